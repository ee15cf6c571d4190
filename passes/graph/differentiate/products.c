/* The rules of matrix products, and of the triangular inverse. */
#include "passes/graph/differentiate/sweep.h"
#include "passes/graph/groups.h"

static ptoc_value *transposed(ptoc_builder *b, ptoc_value *x, ptoc_dtype dtype)
{
    return ptoc_build_move_axis(b, ptoc_build_promote(b, x, dtype), x->type->rank - 1, x->type->rank - 2);
}

/* The gradient of a transposed operand is made as it lies, by the transposed product. */
static ptoc_value *product_for(ptoc_builder *b, const ptoc_value *operand, ptoc_value *left, ptoc_value *right)
{
    const ptoc_op *permute = ptoc_defined_by(operand, PTOC_OP_PERMUTE);
    int last = operand->type->rank - 1;
    ptoc_dtype dtype = left->type->dtype;
    if (!permute || permute->order[last - 1] != last)
        return ptoc_build_matmul(b, left, right);
    return transposed(b, ptoc_build_matmul(b, transposed(b, right, dtype), transposed(b, left, dtype)), dtype);
}

void through_matmul(sweep *s, ptoc_op *op, ptoc_value *g)
{
    ptoc_builder *b = s->b;
    ptoc_value *left = ptoc_operand(op, 0), *right = ptoc_operand(op, 1);
    ptoc_dtype dtype = g->type->dtype;
    add_term(s, left,
             (term){product_for(b, left, g, transposed(b, right, dtype)), .product = ptoc_result(op), .of_product = g});
    add_adjoint(s, right, product_for(b, right, transposed(b, left, dtype), g));
}

static extent row_number(ptoc_builder *b, const char *name, extent rows, extent usual, ptoc_value *read, extent value)
{
    ptoc_symbol *symbol = ptoc_new_ragged_size(b->module, name, rows, usual);
    if (read)
        ptoc_build_op(b, PTOC_OP_READ, 1, &read, 0, NULL)->symbol = symbol;
    else
        ptoc_build_let(b, symbol, value);
    return ptoc_of(b->module->context, symbol);
}

/* Each group's weights get the product of its own rows. */
static ptoc_value *products_by_group(ptoc_builder *outside, const ptoc_op *op, ptoc_value *g)
{
    ptoc_context *context = outside->module->context;
    const ptoc_type *type = ptoc_with_dtype(context, ptoc_operand(op, 1)->type, g->type->dtype);
    extent groups = type->shape[0], rows = g->type->shape[0], zero = ptoc_int(context, 0), one = ptoc_int(context, 1);
    extent usual = ptoc_ceil_div(rows, ptoc_max_int(groups, 1));
    ptoc_value *boundaries = ptoc_build_boundaries(outside, op), *all = ptoc_build_empty(outside, type);
    const ptoc_symbol *symbol = ptoc_new_symbol(context, "group", 0, groups->max > 1 ? groups->max - 1 : 1, 1);
    ptoc_op *loop = ptoc_build_loop(outside, symbol, zero, groups, 1, &all);
    loop->is_parallel = true;

    ptoc_builder inside = ptoc_builder_at_end(outside->module, loop->body), *b = &inside;
    extent group = ptoc_of(context, symbol);
    extent start = row_number(b, "start", rows, zero, part_along(b, boundaries, 0, group, one), NULL);
    extent end = row_number(b, "end", rows, usual, part_along(b, boundaries, 0, ptoc_add_int(group, 1), one), NULL);
    extent length = row_number(b, "length", rows, usual, NULL, ptoc_max_int(ptoc_sub(end, start), 0));
    ptoc_value *x = transposed(b, part_along(b, ptoc_operand(op, 0), 0, start, length), type->dtype);
    ptoc_value *own = ptoc_build_matmul(b, x, part_along(b, g, 0, start, length));
    own = ptoc_build_reshape_as(b, own, ptoc_with_length(type, 0, one));
    all = ptoc_build_update(b, &loop->carried[0], own, (extent[]){group, zero, zero});
    ptoc_build_yield(b, 1, &all);
    return ptoc_result(loop);
}

void through_grouped_matmul(sweep *s, ptoc_op *op, ptoc_value *g)
{
    ptoc_builder *b = s->b;
    ptoc_value *x = ptoc_operand(op, 0), *w = ptoc_operand(op, 1);
    ptoc_value *operands[] = {g, transposed(b, w, g->type->dtype), ptoc_operand(op, 2)};
    const ptoc_type *type = ptoc_with_dtype(b->module->context, x->type, g->type->dtype);
    ptoc_value *share = ptoc_result(ptoc_build_like(b, op, operands, &type));
    share->name = NULL;
    add_adjoint(s, x, share);
    add_adjoint(s, w, products_by_group(b, op, g));
}

/* With t the inverse, it is minus `t.T @ g @ t.T`, below the diagonal. The rest of the operand is not read. */
void through_inverse(sweep *s, ptoc_op *op, ptoc_value *g)
{
    ptoc_builder *b = s->b;
    int last = g->type->rank - 1;
    const ptoc_type *of_index = ptoc_with_dtype(b->module->context, g->type, PTOC_I32);
    ptoc_value *t = transposed(b, ptoc_result(op), g->type->dtype);
    ptoc_value *all = UNARY(NEG, ptoc_build_matmul(b, ptoc_build_matmul(b, t, g), t));
    ptoc_value *is_below = BINARY(LT, ptoc_build_iota(b, of_index, last), ptoc_build_iota(b, of_index, last - 1));
    add_adjoint(s, ptoc_operand(op, 0), ptoc_build_select(b, is_below, all, FILLED(all, 0)));
}
