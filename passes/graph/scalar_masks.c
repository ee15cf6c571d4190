/* A mask such as `arange(S) > context[b] + arange(n)[:, None]` compares positions, shifted by a number from a tensor.
 * As a size that is clamped to where it matters, that number needs no vector work and no 64-bit sums, and fusion can
 * tell which tiles are masked. */
#include "passes/graph/scalar_masks.h"

#include "ir/expr/sizes.h"
#include "passes/analysis/graph_query.h"

#include <stdlib.h>

typedef const ptoc_extent *extent;

enum { LARGEST_POSITION = 1 << 22, DEEPEST = 10 };

/* A sum of positions, none of which is further from 0 than `reach`, and of numbers. */
typedef struct {
    int64_t reach;
    int reads; /* numbers that are ragged or come from an input */
} sum;

static bool only_passes_on(const ptoc_op *op)
{
    return op->kind == PTOC_OP_EXPAND || op->kind == PTOC_OP_RESHAPE || op->kind == PTOC_OP_PERMUTE ||
           (op->kind == PTOC_OP_PROMOTE && ptoc_result(op)->type->dtype == PTOC_I64);
}

static bool is_element_of_input(const ptoc_value *value)
{
    const ptoc_op *op = value->op;
    bool is_one = value->type->dtype == PTOC_I32;
    for (int axis = 0; axis < value->type->rank; axis++)
        is_one &= ptoc_equals_int(value->type->shape[axis], 1);
    while (ptoc_class_of(op) == PTOC_CLASS_VIEW)
        op = ptoc_operand(op, 0)->op;
    return is_one && op->kind == PTOC_OP_INPUT && op->tensor->role == PTOC_INPUT;
}

static bool survey(const ptoc_value *value, sum *found, int depth)
{
    const ptoc_op *op = ptoc_defining_op(value);
    if (!op || depth > DEEPEST)
        return false;
    if (only_passes_on(op))
        return survey(ptoc_operand(op, 0), found, depth + 1);
    if (is_element_of_input(value) ||
        (op->kind == PTOC_OP_EXTENT && llabs(op->extent->min / 2) + llabs(op->extent->max / 2) < 1LL << 40)) {
        found->reads +=
            op->kind != PTOC_OP_EXTENT || llabs(op->extent->min) + llabs(op->extent->max) > LARGEST_POSITION;
        return true;
    }
    if (op->kind == PTOC_OP_IOTA)
        found->reach += value->type->shape[op->axis]->max;
    if (op->kind == PTOC_OP_IOTA || op->kind == PTOC_OP_CONSTANT)
        return !ptoc_is_small_integer(value->type->dtype) && found->reach <= LARGEST_POSITION &&
               fabs(op->constant) <= LARGEST_POSITION;
    /* A sum of i32 may wrap. */
    return (op->kind == PTOC_OP_ADD || op->kind == PTOC_OP_SUB) && value->type->dtype == PTOC_I64 &&
           survey(ptoc_operand(op, 0), found, depth + 1) && survey(ptoc_operand(op, 1), found, depth + 1);
}

static extent read_element(ptoc_builder *b, ptoc_value *element)
{
    ptoc_context *context = b->module->context;
    ptoc_foreach_use (use, element)
        if (use->user->kind == PTOC_OP_READ && !use->user->extent && use->user->block == element->op->block) {
            for (const ptoc_op *earlier = b->before; earlier;
                 earlier = earlier->previous ? earlier->previous : earlier->block->owner)
                if (earlier == use->user)
                    return ptoc_of(context, earlier->symbol);
        }
    ptoc_symbol *symbol = ptoc_new_symbol(context, "offset", INT32_MIN, INT32_MAX, 1);
    symbol->usual = ptoc_int(context, LARGEST_POSITION);
    ptoc_build_op(b, PTOC_OP_READ, 1, &element, 0, NULL)->symbol = symbol;
    return ptoc_of(context, symbol);
}

/* The value without its numbers, which are added to `numbers` with this sign. */
static ptoc_value *positions_of(ptoc_builder *b, ptoc_value *value, int sign, extent *numbers)
{
    const ptoc_op *op = value->op;
    ptoc_context *context = b->module->context;
    if (op->kind == PTOC_OP_IOTA)
        return value;
    if (only_passes_on(op) || op->kind == PTOC_OP_ADD || op->kind == PTOC_OP_SUB) {
        ptoc_value *operands[2];
        for (int i = 0; i < op->operand_count; i++)
            operands[i] = positions_of(b, ptoc_operand(op, i), i && op->kind == PTOC_OP_SUB ? -sign : sign, numbers);
        return ptoc_result(ptoc_build_like(b, op, operands, &value->type));
    }
    extent number = op->kind == PTOC_OP_CONSTANT ? ptoc_int(context, (int64_t)op->constant)
                    : op->kind == PTOC_OP_EXTENT ? op->extent
                                                 : read_element(b, value);
    *numbers = ptoc_add(*numbers, ptoc_mul_int(number, sign));
    return ptoc_build_constant(b, value->type, 0);
}

static void rewrite_comparison(ptoc_module *module, ptoc_op *op)
{
    sum found = {0};
    ptoc_dtype dtype = ptoc_operand(op, 0)->type->dtype;
    if ((dtype != PTOC_I32 && dtype != PTOC_I64) || !survey(ptoc_operand(op, 0), &found, 0) ||
        !survey(ptoc_operand(op, 1), &found, 0) || !found.reads || !found.reach)
        return;
    ptoc_builder b = ptoc_builder_before(module, op);
    extent numbers = ptoc_int(module->context, 0);
    ptoc_value *left = positions_of(&b, ptoc_operand(op, 0), 1, &numbers);
    ptoc_value *right = positions_of(&b, ptoc_operand(op, 1), -1, &numbers);
    numbers = ptoc_min_int(ptoc_max_int(numbers, -found.reach), found.reach);
    ptoc_symbol *shift = ptoc_new_symbol(module->context, "shift", -found.reach, found.reach, 1);
    shift->usual = ptoc_bound_over_dims(module, ptoc_usual_value(numbers));
    ptoc_build_let(&b, shift, numbers);
    ptoc_set_operand(
        op, 0,
        ptoc_build_binary(&b, PTOC_OP_ADD, left, ptoc_build_extent(&b, left->type, ptoc_of(module->context, shift))));
    ptoc_set_operand(op, 1, right);
}

void ptoc_read_offsets_of_masks(ptoc_module *module, ptoc_op *loop)
{
    ptoc_foreach_op (op, loop->body)
        if (ptoc_is_comparison(op->kind))
            rewrite_comparison(module, op);
}
