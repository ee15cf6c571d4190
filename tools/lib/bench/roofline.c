/* Works back from the outputs to how many elements of each value they depend on. Slices and indexing read only part
 * of their operand. What depends on data, such as a repeated index or a mask, is counted in full here; on the cycle
 * model the count is then lowered to what the kernel was seen to touch. */
#include "tools/lib/bench/bench.h"

#include <math.h>

typedef struct {
    const ptoc_module *module;
    const int64_t *dims;
    double *needed; /* elements, by value */
    needed_work work;
} demand;

static double count_of(const demand *d, const ptoc_type *type)
{
    const tensor_shape shape = shape_at(d->module, d->dims, type);
    return (double)element_count(&shape);
}

static double last_extent(const demand *d, const ptoc_value *value)
{
    return (double)extent_at(d->module, d->dims, value->type->shape[value->type->rank - 1]);
}

static double needed_of(const demand *d, const ptoc_value *value)
{
    return fmin(d->needed[value->id], count_of(d, value->type));
}

/* An inout that is changed only by scatters keeps the rest of its rows where they are. */
static double written_elements(const demand *d, const ptoc_op *output)
{
    const double all = count_of(d, output->tensor->type);
    double scattered = 0;
    const ptoc_op *op = ptoc_defining_op(ptoc_operand(output, 0));
    for (; op && op->kind == PTOC_OP_SCATTER; op = ptoc_defining_op(ptoc_operand(op, 0)))
        scattered += count_of(d, ptoc_operand(op, 2)->type);
    return op && op->kind == PTOC_OP_INPUT && op->tensor == output->tensor ? fmin(scattered, all) : all;
}

static double demand_on_operand(const demand *d, const ptoc_op *op, int index)
{
    const ptoc_op_class op_class = ptoc_op_info_of(op->kind)->op_class;
    const bool picks = index == 0 && (op->kind == PTOC_OP_TAKE || op->kind == PTOC_OP_GATHER);
    if (op->kind == PTOC_OP_OUTPUT)
        return written_elements(d, op) + needed_of(d, ptoc_result(op));
    if (op_class == PTOC_CLASS_VIEW || op_class == PTOC_CLASS_ELEMENTWISE || op->kind == PTOC_OP_SEAM || picks)
        return needed_of(d, ptoc_result(op));
    if (op->kind == PTOC_OP_SCATTER && index == 0)
        return fmax(0, needed_of(d, ptoc_result(op)) - (op->adds ? 0 : count_of(d, ptoc_operand(op, 2)->type)));
    if (op->result_count == 1 && needed_of(d, ptoc_result(op)) == 0)
        return 0;
    return count_of(d, ptoc_operand(op, index)->type);
}

static double multiply_adds(const demand *d, const ptoc_op *op)
{
    if (op->kind == PTOC_OP_MATMUL || op->kind == PTOC_OP_GROUPED_MATMUL)
        return needed_of(d, ptoc_result(op)) * last_extent(d, ptoc_operand(op, 0));
    /* Forward substitution takes n^3 / 6. */
    if (op->kind == PTOC_OP_INVERSE_UNIT_LOWER)
        return needed_of(d, ptoc_result(op)) * last_extent(d, ptoc_operand(op, 0)) / 6;
    return 0;
}

static void note_argument(demand *d, const ptoc_tensor *tensor, int64_t *bytes, double elements)
{
    for (int i = 0; i < d->module->tensors.count; i++)
        if (d->module->tensors.items[i] == tensor)
            bytes[i] += (int64_t)elements * ptoc_dtype_bytes(tensor->type->dtype);
}

static void visit_block(demand *d, const ptoc_block *block, double turns)
{
    ptoc_foreach_op_reverse (op, block) {
        if (op->kind == PTOC_OP_LOOP) {
            const int64_t count = extent_at(d->module, d->dims, op->limit) - extent_at(d->module, d->dims, op->extent);
            visit_block(d, op->body, turns * fmax(0, (double)count));
        } else if (op->kind == PTOC_OP_INPUT) {
            note_argument(d, op->tensor, d->work.read_bytes, needed_of(d, ptoc_result(op)));
        } else if (op->kind == PTOC_OP_OUTPUT) {
            note_argument(d, op->tensor, d->work.written_bytes, written_elements(d, op));
        }
        for (int i = 0; i < op->operand_count; i++)
            d->needed[ptoc_operand(op, i)->id] += turns * demand_on_operand(d, op, i);
        const double products = multiply_adds(d, op);
        if (products > 0)
            d->work.multiply_adds[ptoc_operand(op, 0)->type->dtype] += turns * products;
    }
}

needed_work work_needed(const ptoc_module *module, const int64_t *dims)
{
    ptoc_context *context = module->context;
    demand d = {module, dims,
                .work = {.read_bytes = ptoc_new_array(context, int64_t, module->tensors.count),
                         .written_bytes = ptoc_new_array(context, int64_t, module->tensors.count)}};
    if (module->level == PTOC_LEVEL_GRAPH && module->graph && module->graph->body.first) {
        d.needed = ptoc_new_array(context, double, module->graph->value_count);
        visit_block(&d, &module->graph->body, 1);
        d.work.knows_products = true;
        return d.work;
    }
    ptoc_foreach (entry, &module->tensors) {
        const ptoc_tensor *tensor = *entry;
        if (tensor->role != PTOC_OUTPUT)
            note_argument(&d, tensor, d.work.read_bytes, count_of(&d, tensor->type));
        if (tensor->role != PTOC_INPUT)
            note_argument(&d, tensor, d.work.written_bytes, count_of(&d, tensor->type));
    }
    return d.work;
}

double time_at_cube_peak_us(const ptoc_chip *chip, const needed_work *work)
{
    double cycles = 0;
    for (ptoc_dtype dtype = 0; dtype < PTOC_DTYPE_COUNT; dtype++)
        cycles += work->multiply_adds[dtype] / ptoc_macs_per_cycle(chip, dtype);
    return cycles / chip->groups / chip->megahertz;
}

double roofline_us(const ptoc_chip *chip, int64_t bytes, double cube_peak_us)
{
    return chip->sync.launch_ns / 1000 + fmax((double)bytes / chip->gm.uncached_read_gbps / 1000, cube_peak_us);
}
