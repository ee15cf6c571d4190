/* How large an evaluation is, found from the shapes alone. */
#include "tools/lib/reference/tape.h"

#include "ptoc/graph_query.h"
#include "tools/lib/tensors/strides.h"

#include <math.h>

enum {
    PRODUCTS_PER_OPERATION = 64, /* multiply-adds in the time of one element */
    SORT_OPERATIONS = 16,        /* per element */
    OPERATIONS_PER_OP = 64,      /* whatever its size */
    LIVE_VALUES = 4,             /* as large as the largest */
    LONGEST_OVER_USUAL = 4,      /* of a size that is read from a tensor */
    WORK_WITH_GRADIENTS = 3,     /* over that of the forward ops alone */
    GAP_BYTES_PER_OPERATION = 16,
    COPIES_OF_ARGUMENTS = 3, /* drawn, given to the kernel, and passed on to later stages */
};

static double elements_of(const ptoc_module *module, const int64_t *dims, const ptoc_type *type)
{
    tensor_shape shape = shape_at(module, dims, type);
    return (double)element_count(&shape);
}

typedef struct {
    const ptoc_module *module;
    const int64_t *dims;
} module_point;

static int64_t long_value_of(const ptoc_symbol *symbol, void *user)
{
    const module_point *at = user;
    int64_t usual = symbol_at(at->module, at->dims, symbol);
    if (!symbol->at_most)
        return usual;
    int64_t most = extent_at(at->module, at->dims, symbol->at_most);
    return usual * LONGEST_OVER_USUAL < most ? usual * LONGEST_OVER_USUAL : most;
}

/* In the iteration where it is largest. */
static double most_elements_of(const ptoc_module *module, const int64_t *dims, const ptoc_type *type)
{
    double elements = 1;
    for (int axis = 0; axis < type->rank; axis++)
        elements *= (double)ptoc_evaluate(type->shape[axis], long_value_of, &(module_point){module, dims});
    return elements;
}

static double operations_of(const ptoc_module *module, const int64_t *dims, const ptoc_op *op)
{
    double results = elements_of(module, dims, ptoc_result(op)->type);
    const ptoc_type *first = op->operand_count ? ptoc_operand(op, 0)->type : ptoc_result(op)->type;
    switch (op->kind) {
    case PTOC_OP_MATMUL:
    case PTOC_OP_GROUPED_MATMUL:
    case PTOC_OP_INVERSE_UNIT_LOWER:
        return results * (1 + (double)extent_at(module, dims, first->shape[first->rank - 1]) / PRODUCTS_PER_OPERATION);
    case PTOC_OP_CONVOLUTION: {
        double depth = (double)extent_at(module, dims, ptoc_convolution_depth(op));
        double filters = (double)extent_at(module, dims, ptoc_result(op)->type->shape[1]);
        double unfolded = results * depth * (double)extent_at(module, dims, op->extent) / fmax(filters, 1);
        return results * (1 + depth / PRODUCTS_PER_OPERATION) + unfolded;
    }
    case PTOC_OP_SORT:
        return elements_of(module, dims, first) * SORT_OPERATIONS;
    case PTOC_OP_UPDATE:
        return elements_of(module, dims, ptoc_operand(op, 1)->type);
    case PTOC_OP_SCATTER:
        return elements_of(module, dims, ptoc_operand(op, 2)->type);
    case PTOC_OP_TAKE:
        return results;
    default:
        return fmax(results, elements_of(module, dims, first));
    }
}

static evaluation_cost cost_of_block(const ptoc_module *module, const int64_t *dims, const ptoc_block *block)
{
    evaluation_cost cost = {0};
    ptoc_foreach_op (op, block) {
        bool is_free = ptoc_op_info_of(op->kind)->op_class == PTOC_CLASS_VIEW || op->kind == PTOC_OP_CONSTANT;
        if (op->body) {
            evaluation_cost turn = cost_of_block(module, dims, op->body);
            double turns = (double)extent_at(module, dims, op->limit) - (double)extent_at(module, dims, op->extent);
            cost.operations += turn.operations * fmax(turns, 0);
            cost.bytes = fmax(cost.bytes, turn.bytes);
        } else if (op->result_count > 0 && !is_free) {
            cost.operations += OPERATIONS_PER_OP + operations_of(module, dims, op);
            cost.bytes =
                fmax(cost.bytes, most_elements_of(module, dims, ptoc_result(op)->type) * LIVE_VALUES * sizeof(element));
        }
    }
    return cost;
}

/* The tape keeps the values of every iteration. */
static double bytes_of_tape(const ptoc_module *module, const int64_t *dims, const ptoc_block *block)
{
    double bytes = 0;
    ptoc_foreach_op (op, block) {
        if (op->body)
            bytes += bytes_of_tape(module, dims, op->body) *
                     fmax(0, (double)extent_at(module, dims, op->limit) - (double)extent_at(module, dims, op->extent));
        else if (op->result_count && op->operand_count)
            bytes +=
                sizeof(tape_entry) + op->operand_count * sizeof(array) +
                (adjoint_needs_values(op) ? elements_of(module, dims, ptoc_result(op)->type) * sizeof(element) : 0);
    }
    return bytes;
}

evaluation_cost estimate_cost(const ptoc_module *module, const int64_t *dims)
{
    evaluation_cost cost = cost_of_block(module, dims, &module->graph->body);
    if (takes_gradients(module->graph)) {
        cost.operations *= WORK_WITH_GRADIENTS;
        cost.bytes += bytes_of_tape(module, dims, &module->graph->body);
    }
    ptoc_foreach (tensor, &module->tensors) {
        const ptoc_type *type = (*tensor)->type;
        cost.bytes +=
            elements_of(module, dims, type) * (COPIES_OF_ARGUMENTS * ptoc_dtype_bytes(type->dtype) + sizeof(element));
        double span = (*tensor)->strides || (*tensor)->is_nz ? (double)layout_at(module, dims, *tensor).bytes : 0;
        cost.bytes += span;
        cost.operations += span / GAP_BYTES_PER_OPERATION;
    }
    return cost;
}
