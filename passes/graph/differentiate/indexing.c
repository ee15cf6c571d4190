/* The rules of ops that take indices from tensors. */
#include "passes/graph/differentiate/sweep.h"

/* Up to this many indices along an axis are compared with each position, which fuses with the work around it. */
enum { MOST_COMPARED = 8 };

ptoc_value *build_take(ptoc_builder *b, ptoc_value *table, ptoc_value *ids)
{
    const ptoc_type *type = ptoc_with_length(table->type, 0, ids->type->shape[0]);
    return ptoc_result(ptoc_build_op(b, PTOC_OP_TAKE, 2, (ptoc_value *[]){table, ids}, 1, &type));
}

ptoc_value *build_scatter(ptoc_builder *b, ptoc_value *base, ptoc_value *ids, ptoc_value *rows, bool adds)
{
    ptoc_op *op = ptoc_build_op(b, PTOC_OP_SCATTER, 3, (ptoc_value *[]){base, ids, rows}, 1, &base->type);
    op->adds = adds;
    return ptoc_result(op);
}

static ptoc_value *flattened(ptoc_builder *b, ptoc_value *x)
{
    extent count = ptoc_element_count(b->module->context, x->type);
    return ptoc_build_reshape(b, x, 1, &count);
}

/* A lookup's negative index counts from the end. */
static ptoc_value *from_start(ptoc_builder *b, ptoc_value *ids, extent length)
{
    ids = CAST(I32, ids);
    return ptoc_build_select(b, SCALAR(LT, ids, 0), BINARY(ADD, ids, ptoc_build_extent(b, ids->type, length)), ids);
}

void through_take(sweep *s, ptoc_op *op, ptoc_value *g)
{
    ptoc_builder *b = s->b;
    ptoc_value *table = ptoc_operand(op, 0),
               *ids = from_start(b, flattened(b, ptoc_operand(op, 1)), table->type->shape[0]);
    add_term(s, table,
             (term){ptoc_build_reshape_as(b, g, ptoc_with_length(table->type, 0, ids->type->shape[0])), .ids = ids});
}

static ptoc_value *by_comparing(ptoc_builder *b, ptoc_value *g, ptoc_value *index, int axis, const ptoc_type *to)
{
    ptoc_context *context = b->module->context;
    ptoc_value *positions = ptoc_build_iota(b, ptoc_with_dtype(context, to, PTOC_I32), axis), *sum = NULL;
    for (int i = 0; i < g->type->shape[axis]->max; i++) {
        ptoc_value *id = part_along(b, index, axis, ptoc_int(context, i), ptoc_int(context, 1));
        ptoc_value *share = part_along(b, g, axis, ptoc_int(context, i), ptoc_int(context, 1));
        ptoc_value *is_there = BINARY(EQ, positions, ptoc_build_expand(b, id, to->shape));
        share = ptoc_build_select(b, is_there, ptoc_build_expand(b, share, to->shape), zero_adjoint(b, to));
        sum = sum ? BINARY(ADD, sum, share) : share;
    }
    return sum;
}

static ptoc_value *by_scattering(ptoc_builder *b, ptoc_value *g, ptoc_value *index, int axis, const ptoc_type *to)
{
    index = CAST(I64, index);
    ptoc_value *flat = FILLED(index, 0);
    for (int each = 0; each < to->rank; each++)
        flat = BINARY(ADD, BINARY(MUL, flat, ptoc_build_extent(b, index->type, to->shape[each])),
                      each == axis ? index : ptoc_build_iota(b, index->type, each));
    ptoc_value *sum = build_scatter(b, flattened(b, zero_adjoint(b, to)), flattened(b, flat), flattened(b, g), true);
    return ptoc_build_reshape_as(b, sum, to);
}

/* Along its other axes the index may be shorter than x. */
static void add_gathered(sweep *s, const ptoc_value *x, ptoc_value *g, ptoc_value *index, int axis)
{
    extent count = g->type->shape[axis], length = x->type->shape[axis];
    bool is_short = ptoc_is_constant(count) && count->min > 0 && count->min <= MOST_COMPARED;
    ptoc_value *sum = (is_short ? by_comparing : by_scattering)(s->b, g, from_start(s->b, index, length), axis,
                                                                ptoc_with_length(g->type, axis, length));
    add_term(s, x, (term){sum, new_origin(s->b, g->type->rank)});
}

void through_gather(sweep *s, ptoc_op *op, ptoc_value *g)
{
    add_gathered(s, ptoc_operand(op, 0), g, ptoc_operand(op, 1), op->axis);
}

void through_sort(sweep *s, ptoc_op *op, ptoc_value *g)
{
    add_gathered(s, ptoc_operand(op, 0), g, &op->results[1], g->type->rank - 1);
}

static ptoc_value *with_op_of(ptoc_builder *b, const ptoc_op *scatter, ptoc_value *base, ptoc_value *source)
{
    ptoc_value *operands[] = {base, ptoc_operand(scatter, 1), source};
    ptoc_value *result = ptoc_result(ptoc_build_like(b, scatter, operands, &base->type));
    result->name = NULL;
    return result;
}

/* A source's row counts if its index is in range, and in a copy only if no later one has the same. */
static ptoc_value *rows_that_count(ptoc_builder *b, const ptoc_op *op, extent positions, ptoc_value **clamped)
{
    ptoc_context *context = b->module->context;
    ptoc_value *ids = ptoc_operand(op, 1);
    ids = ids->type->dtype == PTOC_I64 ? ids : ptoc_build_promote(b, ids, PTOC_I32);
    *clamped = BINARY(MINIMUM, SCALAR(MAXIMUM, ids, 0), ptoc_build_extent(b, ids->type, ptoc_add_int(positions, -1)));
    if (op->adds || op->is_unique)
        return BINARY(EQ, ids, *clamped);
    ptoc_value *rows = ptoc_build_iota(b, ptoc_with_dtype(context, ids->type, PTOC_I32), 0);
    ptoc_value *nobody = ptoc_build_constant(b, ptoc_with_length(rows->type, 0, positions), -1);
    return BINARY(EQ, build_take(b, build_scatter(b, nobody, ids, rows, false), *clamped), rows);
}

void through_scatter(sweep *s, ptoc_op *op, ptoc_value *g)
{
    ptoc_builder *b = s->b;
    ptoc_value *source = ptoc_operand(op, 2), *table = g, *clamped = NULL;
    add_adjoint(s, ptoc_operand(op, 0), op->adds ? g : with_op_of(b, op, g, zero_adjoint(b, source->type)));
    if (ptoc_is_always_empty(g->type))
        return;
    int last = op->axis;
    for (int axis = op->axis + 1, merged = 0; axis < g->type->rank; axis++) {
        if (op->axes >> axis & 1) {
            table = ptoc_build_merge_axes(b, table, last, axis - merged);
            last = axis - ++merged;
        }
    }
    table = ptoc_build_move_axis(b, table, last, 0);
    /* An empty table gets a row of zeros, so that there is one to look up. */
    extent missing = ptoc_sub(ptoc_max_int(table->type->shape[0], 1), table->type->shape[0]);
    table = padded_along(b, table, 0, ptoc_int(b->module->context, 0), missing);
    ptoc_value *counts = rows_that_count(b, op, table->type->shape[0], &clamped), *rows = build_take(b, table, clamped);
    extent column[PTOC_MAX_RANK] = {counts->type->shape[0]};
    for (int axis = 1; axis < rows->type->rank; axis++)
        column[axis] = ptoc_int(b->module->context, 1);
    counts = ptoc_build_expand(b, ptoc_build_reshape(b, counts, rows->type->rank, column), rows->type->shape);
    rows = ptoc_build_move_axis(b, ptoc_build_select(b, counts, rows, FILLED(rows, 0)), 0, op->axis);
    add_adjoint(s, source, ptoc_build_reshape_as(b, rows, source->type));
}
