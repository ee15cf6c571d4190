/* Works back from the outputs to how many elements of each value they depend on. Slices and indexing read only part
 * of their operand. What depends on data, such as a repeated index or a mask, is counted in full here; on the cycle
 * model the count is then lowered to what the kernel was seen to touch. */
#include "tools/lib/bench/bench.h"

#include "ptoc/graph_query.h"
#include "tools/lib/reference/reference.h"
#include "tools/lib/tensors/draw.h"

#include <math.h>

/* Where sizes follow from more elements than this, their usual values stand in. */
enum { MAX_STEERING_ELEMENTS = 1 << 24 };

typedef struct {
    const ptoc_module *module;
    const int64_t *dims;
    const size_totals *totals; /* by value, if the graph reads sizes */
    double *needed;            /* elements, by value */
    bool *is_in_place;         /* by value: it lies in the argument that it ends up in */
    needed_work work;
} demand;

static double elements_in(const demand *d, const ptoc_type *type)
{
    const tensor_shape shape = shape_at(d->module, d->dims, type);
    return (double)element_count(&shape);
}

/* On average, where its size varies. */
static double count_of(const demand *d, const ptoc_value *value)
{
    return d->totals ? d->totals[value->id].elements / fmax(1, d->totals[value->id].times)
                     : elements_in(d, value->type);
}

static double depth_of(const demand *d, const ptoc_op *product)
{
    const ptoc_type *first = ptoc_operand(product, 0)->type;
    const int id = ptoc_result(product)->id;
    const ptoc_extent *depth =
        product->kind == PTOC_OP_CONVOLUTION ? ptoc_convolution_depth(product) : first->shape[first->rank - 1];
    return d->totals ? d->totals[id].terms / fmax(1, d->totals[id].elements)
                     : (double)extent_at(d->module, d->dims, depth);
}

static double iterations_of(const demand *d, const ptoc_op *loop)
{
    if (d->totals && loop->operand_count)
        return d->totals[loop->carried->id].times / fmax(1, d->totals[loop->results->id].times);
    return fmax(0, (double)(extent_at(d->module, d->dims, loop->limit) - extent_at(d->module, d->dims, loop->extent)));
}

static double needed_of(const demand *d, const ptoc_value *value)
{
    return fmin(d->needed[value->id], count_of(d, value));
}

/* Follows writes of parts back from `value`, adds up their elements, and gives the value that they start from. */
static const ptoc_value *trace_writes(const demand *d, const ptoc_value *value, bool marks, double *written)
{
    for (const ptoc_op *op; (op = ptoc_defining_op(value)); value = ptoc_operand(op, (int)(value - op->results))) {
        double inner = 0;
        if (op->kind == PTOC_OP_SCATTER) {
            inner = count_of(d, ptoc_operand(op, 2));
        } else if (op->kind == PTOC_OP_UPDATE) {
            /* The piece may be a slice of the base, with some rows written. */
            const ptoc_op *slice = ptoc_defined_by(trace_writes(d, ptoc_operand(op, 1), false, &inner), PTOC_OP_SLICE);
            if (slice && inner > 0 && ptoc_operand(slice, 0) == ptoc_operand(op, 0))
                trace_writes(d, ptoc_operand(op, 1), marks, &(double){0});
            else
                inner = count_of(d, ptoc_operand(op, 1));
        } else if (op->kind == PTOC_OP_LOOP) {
            const int index = (int)(value - op->results);
            if (trace_writes(d, ptoc_operand(op->body->last, index), marks, &inner) != &op->carried[index])
                break;
            inner *= iterations_of(d, op);
        } else if (op->kind != PTOC_OP_RESHAPE && op->kind != PTOC_OP_SEAM) {
            break;
        }
        *written += inner;
        d->is_in_place[value->id] |= marks;
    }
    return value;
}

/* An argument that is written only in parts keeps the rest where it is. */
static double written_elements(const demand *d, const ptoc_op *output)
{
    double written = 0, all = elements_in(d, output->tensor->type);
    const ptoc_op *start = trace_writes(d, ptoc_operand(output, 0), false, &written)->op;
    if (start->kind == PTOC_OP_EMPTY ? !start->is_unspecified
                                     : start->kind != PTOC_OP_INPUT || start->tensor != output->tensor)
        return all;
    trace_writes(d, ptoc_operand(output, 0), true, &(double){0});
    d->is_in_place[ptoc_result(output)->id] = true;
    return fmin(written, all);
}

/* Of an op that leaves its result in place. Only what is read later has to be read. */
static double demand_of_write(const demand *d, const ptoc_op *op, int index, double turns)
{
    const ptoc_value *operand = ptoc_operand(op, index), *last = ptoc_operand(op, op->operand_count - 1);
    if (op->kind == PTOC_OP_LOOP)
        return needed_of(d, &op->results[index]) + d->needed[op->carried[index].id] / fmax(1, turns);
    if (index > 0)
        return d->is_in_place[operand->id] ? 0 : count_of(d, operand);
    const double later = needed_of(d, ptoc_result(op));
    if (op->operand_count == 1 || d->is_in_place[last->id])
        return later;
    return op->kind == PTOC_OP_SCATTER && op->adds ? later + count_of(d, last) : fmax(0, later - count_of(d, last));
}

static double demand_on_operand(const demand *d, const ptoc_op *op, int index, double turns)
{
    const ptoc_op_class op_class = ptoc_op_info_of(op->kind)->op_class;
    const bool picks = index == 0 && (op->kind == PTOC_OP_TAKE || op->kind == PTOC_OP_GATHER);
    if (op->kind == PTOC_OP_YIELD && d->is_in_place[op->block->owner->results[index].id])
        return 0;
    if (op->result_count && d->is_in_place[op->results[op->body ? index : 0].id])
        return demand_of_write(d, op, index, turns);
    if (op->kind == PTOC_OP_OUTPUT)
        return count_of(d, ptoc_result(op));
    if (op_class == PTOC_CLASS_VIEW || op_class == PTOC_CLASS_ELEMENTWISE || op->kind == PTOC_OP_SEAM || picks)
        return needed_of(d, ptoc_result(op));
    if (op->kind == PTOC_OP_REINTERPRET)
        return needed_of(d, ptoc_result(op)) * ptoc_dtype_bits(ptoc_result(op)->type->dtype) /
               ptoc_dtype_bits(ptoc_operand(op, 0)->type->dtype);
    if (op->kind == PTOC_OP_SCATTER && index == 0)
        return fmax(0, needed_of(d, ptoc_result(op)) - (op->adds ? 0 : count_of(d, ptoc_operand(op, 2))));
    if (op->result_count == 1 && needed_of(d, ptoc_result(op)) == 0)
        return 0;
    return count_of(d, ptoc_operand(op, index));
}

static double multiply_adds(const demand *d, const ptoc_op *op)
{
    if (ptoc_is_product(op) || op->kind == PTOC_OP_CONVOLUTION)
        return needed_of(d, ptoc_result(op)) * depth_of(d, op);
    /* Forward substitution takes n^3 / 6. */
    if (op->kind == PTOC_OP_INVERSE_UNIT_LOWER)
        return needed_of(d, ptoc_result(op)) * depth_of(d, op) / 6;
    return 0;
}

static void note_argument(demand *d, const ptoc_tensor *tensor, int64_t *bytes, double elements)
{
    for (int i = 0; i < d->module->tensors.count; i++)
        if (d->module->tensors.items[i] == tensor)
            bytes[i] += (int64_t)ceil(floor(elements) * ptoc_dtype_bits(tensor->type->dtype) / 8);
}

static void visit_block(demand *d, const ptoc_block *block, double turns)
{
    ptoc_foreach_op_reverse (op, block) {
        if (op->kind == PTOC_OP_LOOP) {
            visit_block(d, op->body, turns * iterations_of(d, op));
        } else if (op->kind == PTOC_OP_INPUT) {
            note_argument(d, op->tensor, d->work.read_bytes, needed_of(d, ptoc_result(op)));
        } else if (op->kind == PTOC_OP_OUTPUT) {
            note_argument(d, op->tensor, d->work.written_bytes, written_elements(d, op));
        }
        for (int i = 0; i < op->operand_count; i++)
            d->needed[ptoc_operand(op, i)->id] += turns * demand_on_operand(d, op, i, turns);
        const double products = multiply_adds(d, op);
        if (products > 0)
            d->work.multiply_adds[ptoc_operand(op, 0)->type->dtype] += turns * products;
    }
}

/* The sizes that the inputs of the timed call give. NULL where they are not worked out. */
static const size_totals *actual_sizes(const demand *d, const bench_request *request)
{
    const ptoc_module *module = d->module;
    ptoc_context *context = module->context;
    const bool *steers = find_steering_values(context, module->graph);
    double elements = 0;
    ptoc_walk_ops (op, &module->graph->body)
        if (steers && op->result_count && steers[ptoc_result(op)->id])
            elements += elements_in(d, ptoc_result(op)->type);
    if (!steers || elements > MAX_STEERING_ELEMENTS)
        return NULL;

    tensor_data *arguments = ptoc_new_array(context, tensor_data, module->tensors.count);
    ptoc_foreach_op (op, &module->graph->body) {
        if (op->kind != PTOC_OP_INPUT || !steers[ptoc_result(op)->id])
            continue;
        ptoc_tensor tensor = *op->tensor, *only = &tensor;
        ptoc_module alone = *module;
        alone.tensors.items = &only;
        alone.tensors.count = 1;
        use_given_inputs(&alone, &request->given);
        if (obstacle_to_drawing(context, &alone, d->dims))
            return NULL;
        for (int i = 0; i < module->tensors.count; i++)
            if (module->tensors.items[i] == op->tensor)
                arguments[i] = *draw_arguments(context, &alone, d->dims, request->seed);
    }
    return total_sizes(context, module, d->dims, arguments, steers);
}

needed_work work_needed(const ptoc_module *module, const int64_t *dims, const bench_request *request)
{
    ptoc_context *context = module->context;
    demand d = {module, dims,
                .work = {.read_bytes = ptoc_new_array(context, int64_t, module->tensors.count),
                         .written_bytes = ptoc_new_array(context, int64_t, module->tensors.count)}};
    if (module->level == PTOC_LEVEL_GRAPH && module->graph && module->graph->body.first) {
        d.needed = ptoc_new_array(context, double, module->graph->value_count);
        d.is_in_place = ptoc_new_array(context, bool, module->graph->value_count);
        d.totals = actual_sizes(&d, request);
        visit_block(&d, &module->graph->body, 1);
        d.work.knows_products = true;
        return d.work;
    }
    ptoc_foreach (entry, &module->tensors) {
        const ptoc_tensor *tensor = *entry;
        if (tensor->role != PTOC_OUTPUT)
            note_argument(&d, tensor, d.work.read_bytes, elements_in(&d, tensor->type));
        if (tensor->role != PTOC_INPUT)
            note_argument(&d, tensor, d.work.written_bytes, elements_in(&d, tensor->type));
    }
    return d.work;
}

double time_at_cube_peak_us(const ptoc_chip *chip, const needed_work *work)
{
    double cycles = 0;
    for (ptoc_dtype dtype = 0; dtype < PTOC_DTYPE_COUNT; dtype++) {
        const bool is_widened = ptoc_is_fp8(dtype) && chip->arch == PTOC_ARCH_A2A3;
        cycles += work->multiply_adds[dtype] / ptoc_macs_per_cycle(chip, is_widened ? PTOC_F16 : dtype);
    }
    return cycles / chip->groups / chip->megahertz;
}

double roofline_us(const ptoc_chip *chip, int64_t bytes, double cube_peak_us)
{
    return chip->sync.launch_ns / 1000 + fmax((double)bytes / chip->gm.uncached_read_gbps / 1000, cube_peak_us);
}
