/* Rewrites sorts into the ones that the chips have, of floats, and spares a small k the sort of a long row.
 *
 * A scatter sorts its indices within the tiler. Only its sums of bytes are rewritten here, since the chips add none. */
#include "passes/analysis/graph_query.h"
#include "passes/analysis/integer_ranges.h"
#include "passes/graph/axes.h"
#include "passes/passes.h"

#include <math.h>

enum {
    EXACT_IN_F32 = 1 << 24,
    /* Choosing groups first takes several launches, so the row must be this long, and this many times what is left. */
    SHORTEST_GROUPED_ROW = 8192,
    LEAST_SAVING = 4,
    SMALLEST_GROUP = 32,
    LARGEST_GROUP = 1024,
};

typedef const ptoc_extent *extent;

typedef struct {
    ptoc_value *values, *indices;
} sorted;

static int last_axis(const ptoc_value *x)
{
    return x->type->rank - 1;
}

static const ptoc_type *with_length(ptoc_builder *b, const ptoc_value *x, ptoc_dtype dtype, extent length)
{
    ptoc_type type = *x->type;
    type.shape[last_axis(x)] = length;
    return ptoc_tensor_type(b->module->context, dtype, type.rank, type.shape);
}

static sorted build_sort(ptoc_builder *b, ptoc_value *x, extent kept, bool descending)
{
    ptoc_op *sort = ptoc_build_sort(b, x, kept, descending);
    return (sorted){&sort->results[0], &sort->results[1]};
}

static ptoc_value *columns_of(ptoc_builder *b, ptoc_value *x, extent first, extent count)
{
    extent starts[PTOC_MAX_RANK];
    for (int axis = 0; axis <= last_axis(x); axis++)
        starts[axis] = axis == last_axis(x) ? first : ptoc_int(b->module->context, 0);
    return ptoc_build_slice(b, x, starts, with_length(b, x, x->type->dtype, count)->shape, NULL);
}

/* The last axis as two, of `groups` by `size`. */
static ptoc_value *in_groups(ptoc_builder *b, ptoc_value *x, extent groups, int64_t size)
{
    ptoc_type type = *x->type;
    type.shape[type.rank - 1] = groups;
    type.shape[type.rank] = ptoc_int(b->module->context, size);
    return ptoc_build_reshape(b, x, type.rank + 1, type.shape);
}

/* The element of each group that a sort puts first. NaN is above every number, so it is the least only of NaNs. */
static ptoc_value *first_of_groups(ptoc_builder *b, ptoc_value *groups, bool descending)
{
    unsigned axis = 1U << (unsigned)last_axis(groups);
    if (descending)
        return ptoc_build_reduce(b, PTOC_OP_AMAX, groups, axis);
    ptoc_value *is_number = ptoc_build_binary(b, PTOC_OP_EQ, groups, groups);
    ptoc_value *numbers = ptoc_build_select(b, is_number, groups, ptoc_build_constant(b, groups->type, INFINITY));
    ptoc_value *least = ptoc_build_reduce(b, PTOC_OP_AMIN, numbers, axis);
    ptoc_value *any = ptoc_build_reduce(b, PTOC_OP_AMAX, ptoc_build_promote(b, is_number, least->type->dtype), axis);
    return ptoc_build_binary(b, PTOC_OP_MUL, least, any); /* inf * 0 is NaN */
}

/* 0 where the row is best sorted as it is. */
static int64_t group_size_for(const ptoc_value *x, extent kept)
{
    int64_t length = x->type->shape[last_axis(x)]->min, size = SMALLEST_GROUP;
    while (size < LARGEST_GROUP && 2 * size * size * kept->max <= length)
        size *= 2;
    bool saves = length >= SHORTEST_GROUPED_ROW && LEAST_SAVING * (kept->max + 1) * size <= length;
    return saves && x->type->rank < PTOC_MAX_RANK ? size : 0;
}

/* The first k elements lie in the k groups whose first elements come first, or in the last group, which may be short.
 * The groups are put back in their order, so that ties still keep the lower index first. */
static sorted sort_floats(ptoc_builder *b, ptoc_value *x, extent kept, bool descending)
{
    int64_t size = group_size_for(x, kept);
    if (!size)
        return build_sort(b, x, kept, descending);
    int axis = last_axis(x);
    extent length = x->type->shape[axis], count = ptoc_div_int(ptoc_add_int(length, -1), size);
    extent grouped = ptoc_mul_int(count, size), picked = ptoc_mul_int(kept, size);
    ptoc_value *groups = in_groups(b, columns_of(b, x, ptoc_int(b->module->context, 0), grouped), count, size);
    ptoc_value *firsts =
        ptoc_build_reshape_as(b, first_of_groups(b, groups, descending), with_length(b, x, x->type->dtype, count));
    ptoc_value *best = ptoc_build_cast(b, build_sort(b, firsts, kept, descending).indices, PTOC_F32);
    ptoc_value *chosen = ptoc_build_cast(b, build_sort(b, best, kept, false).values, PTOC_I64);

    ptoc_type spread = *groups->type;
    spread.shape[axis] = kept;
    ptoc_value *members =
        ptoc_build_gather(b, groups, axis, ptoc_build_expand(b, in_groups(b, chosen, kept, 1), spread.shape));
    ptoc_value *pieces[] = {ptoc_build_reshape_as(b, members, with_length(b, x, x->type->dtype, picked)),
                            columns_of(b, x, grouped, ptoc_sub(length, grouped))};
    sorted found = build_sort(b, ptoc_build_concat(b, 2, pieces, axis), kept, descending);

    const ptoc_type *type = found.indices->type;
    ptoc_value *slot =
        ptoc_build_with_constant(b, PTOC_OP_MUL, ptoc_build_cast(b, found.indices, PTOC_F32), 1.0 / size);
    slot = ptoc_build_cast(b, slot, PTOC_I64);
    ptoc_value *last_slot = ptoc_build_extent(b, type, ptoc_add_int(kept, -1));
    ptoc_value *group =
        ptoc_build_select(b, ptoc_build_binary(b, PTOC_OP_LE, slot, last_slot),
                          ptoc_build_gather(b, chosen, axis, ptoc_build_binary(b, PTOC_OP_MINIMUM, slot, last_slot)),
                          ptoc_build_extent(b, type, count));
    ptoc_value *moved = ptoc_build_with_constant(b, PTOC_OP_MUL, ptoc_build_binary(b, PTOC_OP_SUB, group, slot), size);
    found.indices = ptoc_build_binary(b, PTOC_OP_ADD, found.indices, moved);
    return found;
}

/* Integers are in the order of their nearest floats, and among equal ones in that of what the rounding lost. */
static ptoc_value *rounding_loss(ptoc_builder *b, ptoc_value *x, ptoc_value *nearest)
{
    ptoc_value *loss = ptoc_build_binary(b, PTOC_OP_SUB, x, ptoc_build_cast(b, nearest, x->type->dtype));
    return ptoc_build_cast(b, loss, PTOC_F32);
}

/* Two stable sorts, of which the second decides most. */
static ptoc_value *order_integers(ptoc_builder *b, ptoc_value *x, extent kept, bool descending)
{
    int axis = last_axis(x);
    ptoc_value *loss = rounding_loss(b, x, ptoc_build_cast(b, x, PTOC_F32));
    ptoc_value *by_loss = build_sort(b, loss, x->type->shape[axis], descending).indices;
    ptoc_value *nearest = ptoc_build_cast(b, ptoc_build_gather(b, x, axis, by_loss), PTOC_F32);
    return ptoc_build_gather(b, by_loss, axis, build_sort(b, nearest, kept, descending).indices);
}

/* The indices of the first k integers, with equal ones in order: the loss matters only at the k-th nearest float. */
static ptoc_value *choose_integers(ptoc_builder *b, ptoc_value *x, extent kept, bool descending)
{
    ptoc_value *nearest = ptoc_build_cast(b, x, PTOC_F32);
    ptoc_value *last = columns_of(b, sort_floats(b, nearest, kept, descending).values, ptoc_add_int(kept, -1),
                                  ptoc_int(b->module->context, 1));
    last = ptoc_build_expand(b, last, x->type->shape);
    ptoc_value *side =
        ptoc_build_with_constant(b, PTOC_OP_MUL, ptoc_build_binary(b, PTOC_OP_SUB, nearest, last), INFINITY);
    ptoc_value *is_at_edge = ptoc_build_binary(b, PTOC_OP_EQ, nearest, last);
    return sort_floats(b, ptoc_build_select(b, is_at_edge, rounding_loss(b, x, nearest), side), kept, descending)
        .indices;
}

static sorted sort_integers(ptoc_builder *b, ptoc_value *x, extent kept, bool descending, bool is_small)
{
    int axis = last_axis(x);
    if (is_small) {
        sorted found = sort_floats(b, ptoc_build_cast(b, x, PTOC_F32), kept, descending);
        return (sorted){ptoc_build_cast(b, found.values, x->type->dtype), found.indices};
    }
    ptoc_value *indices = NULL;
    if (LEAST_SAVING * kept->max <= x->type->shape[axis]->max) {
        ptoc_value *chosen = choose_integers(b, x, kept, descending);
        indices = ptoc_build_gather(b, chosen, axis,
                                    order_integers(b, ptoc_build_gather(b, x, axis, chosen), kept, descending));
    } else {
        indices = order_integers(b, x, kept, descending);
    }
    return (sorted){ptoc_build_gather(b, x, axis, indices), indices};
}

static void expand_sort(ptoc_builder *b, const ptoc_ranges *ranges, ptoc_op *op)
{
    ptoc_value *x = ptoc_operand(op, 0);
    extent kept = ptoc_result(op)->type->shape[last_axis(x)];
    bool is_float = ptoc_is_float(x->type->dtype);
    if (is_float && !group_size_for(x, kept))
        return;
    bool is_small = !is_float && ptoc_largest_size(ptoc_range_of(ranges, x)) <= EXACT_IN_F32;
    sorted found =
        is_float ? sort_floats(b, x, kept, op->is_descending) : sort_integers(b, x, kept, op->is_descending, is_small);
    found.values->name = op->results[0].name;
    found.indices->name = op->results[1].name;
    ptoc_replace_uses(&op->results[0], found.values);
    ptoc_replace_uses(&op->results[1], found.indices);
}

static void widen_scatter(ptoc_builder *b, ptoc_op *op)
{
    ptoc_value *operands[] = {ptoc_build_promote(b, ptoc_operand(op, 0), PTOC_I32), ptoc_operand(op, 1),
                              ptoc_build_promote(b, ptoc_operand(op, 2), PTOC_I32)};
    ptoc_replace_op(op, ptoc_build_cast(b, ptoc_result(ptoc_build_like(b, op, operands, &operands[0]->type)),
                                        ptoc_result(op)->type->dtype));
}

/* Backwards, so that the ranges of earlier sorts are still known. */
static void expand_block(ptoc_module *module, const ptoc_ranges *ranges, const ptoc_block *block)
{
    for (ptoc_op *op = block->last, *previous = NULL; op; op = previous) {
        previous = op->previous;
        ptoc_builder b = ptoc_builder_before(module, op);
        if (op->body)
            expand_block(module, ranges, op->body);
        else if (op->kind == PTOC_OP_SORT)
            expand_sort(&b, ranges, op);
        else if (op->kind == PTOC_OP_SCATTER && op->adds && ptoc_is_small_integer(ptoc_result(op)->type->dtype))
            widen_scatter(&b, op);
    }
}

static bool run(ptoc_module *module, const ptoc_options *options)
{
    (void)options;
    ptoc_ranges ranges = ptoc_find_ranges(module);
    expand_block(module, &ranges, &module->graph->body);
    ptoc_remove_dead_ops(module);
    return true;
}

const ptoc_pass ptoc_pass_expand_sort = {
    .name = "expand-sort",
    .summary = "Sort integers by way of floats, and find a small k among the best groups of a long row",
    .level = PTOC_LEVEL_GRAPH,
    .run = run,
};
