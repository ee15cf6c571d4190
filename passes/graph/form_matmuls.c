/* Turns the sum of a product of broadcast tensors, such as `(a[:, :, None] * b[None]).sum(1)`, into a matmul.
 *
 * The factors are split into two sides, each of which is the same along some axis that the result keeps. Those axes are
 * the matmul's rows and columns, the other kept ones are its batch, and the summed ones are its K.
 *
 * A sum over a matmul's batch becomes a longer K. A matmul of which the cube could make nothing, a batch of dot
 * products or an outer product, becomes vector work. One of operands that were only widened takes them as they were. */
#include "passes/graph/axes.h"
#include "passes/graph/shorthand.h"
#include "passes/passes.h"

enum {
    MOST_FACTORS = 8,
    /* The cube multiplies blocks of 16 by 16 by 16. With K shorter than one, or with few of them in an item of the
     * batch, it mostly waits, and its result has to go through memory. */
    BLOCK_SIDE = 16,
    FEWEST_BLOCKS = 8,
};

typedef struct {
    ptoc_value *value; /* before it was broadcast */
    unsigned axes;     /* along which it varies */
} factor;

typedef struct {
    factor items[MOST_FACTORS];
    int count;
    unsigned axes;
} factors;

static void add_factor(factors *list, factor added)
{
    list->items[list->count++] = added;
    list->axes |= added.axes;
}

/* False if there are too many. A product that something else uses too is one factor. */
static bool find_factors(ptoc_value *value, factors *found)
{
    ptoc_value *product = ptoc_without_widening(value);
    if (ptoc_defined_by(product, PTOC_OP_MUL) && ptoc_has_one_use(product) && ptoc_has_one_use(value))
        return find_factors(ptoc_operand(product->op, 0), found) && find_factors(ptoc_operand(product->op, 1), found);
    if (found->count == MOST_FACTORS)
        return false;
    factor f = {ptoc_defined_by(value, PTOC_OP_EXPAND) ? ptoc_without_widening(ptoc_operand(value->op, 0)) : product,
                0};
    for (int axis = 0; axis < value->type->rank && !ptoc_is_uniform(f.value); axis++)
        f.axes |= (unsigned)!ptoc_equals_int(f.value->type->shape[axis], 1) << axis;
    add_factor(found, f);
    return true;
}

/* The shape of `full` with only these axes longer than 1. */
static const ptoc_type *restricted(ptoc_context *context, const ptoc_type *full, unsigned axes)
{
    const ptoc_extent *shape[PTOC_MAX_RANK];
    for (int axis = 0; axis < full->rank; axis++)
        shape[axis] = axes >> axis & 1 ? full->shape[axis] : ptoc_int(context, 1);
    return ptoc_tensor_type(context, full->dtype, full->rank, shape);
}

static const ptoc_extent *length_of(ptoc_context *context, const ptoc_type *full, unsigned axes)
{
    return ptoc_element_count(context, restricted(context, full, axes));
}

/* The product of `first`, which may be NULL, and the factors. */
static ptoc_value *multiply(ptoc_builder *b, ptoc_value *first, const factors *list, const ptoc_type *type)
{
    for (const factor *f = list->items; f < list->items + list->count; f++) {
        ptoc_value *next = ptoc_is_uniform(f->value)
                               ? ptoc_build_in_shape(b, f->value->op, NULL, type->rank, type->shape)
                               : ptoc_build_expand(b, f->value, type->shape);
        next = ptoc_build_promote(b, next, type->dtype);
        first = first ? BINARY(MUL, first, next) : next;
    }
    return first;
}

/* A tensor's axes in the order of a batch of matrices. Axes of 1 are left out, so that views of it fold. */
typedef struct {
    int rank;
    const ptoc_extent *shape[PTOC_MAX_RANK], *reordered[PTOC_MAX_RANK];
    int order[PTOC_MAX_RANK], inverse[PTOC_MAX_RANK];
} matrix_axes;

static matrix_axes order_axes(const ptoc_type *type, unsigned batch, unsigned rows, unsigned columns)
{
    const unsigned groups[] = {batch, rows, columns};
    matrix_axes m = {0};
    for (int group = 0; group < PTOC_COUNT(groups); group++)
        for (int axis = 0; axis < type->rank; axis++) {
            if (!(groups[group] >> axis & 1))
                continue;
            int place = __builtin_popcount((batch | rows | columns) & ((1U << axis) - 1));
            m.shape[place] = m.reordered[m.rank] = type->shape[axis];
            m.order[m.rank] = place;
            m.inverse[place] = m.rank++;
        }
    return m;
}

static ptoc_value *as_matrices(ptoc_builder *b, ptoc_value *x, unsigned batch, unsigned rows, unsigned columns)
{
    matrix_axes m = order_axes(x->type, batch, rows, columns);
    ptoc_value *permuted = ptoc_build_permute(b, ptoc_build_reshape(b, x, m.rank, m.shape), m.order);
    int rank = __builtin_popcount(batch);
    m.reordered[rank] = length_of(b->module->context, x->type, rows);
    m.reordered[rank + 1] = length_of(b->module->context, x->type, columns);
    return ptoc_build_reshape(b, permuted, rank + 2, m.reordered);
}

static ptoc_value *from_matrices(ptoc_builder *b, ptoc_value *matrices, const ptoc_type *type, unsigned batch,
                                 unsigned rows, unsigned columns)
{
    matrix_axes m = order_axes(type, batch, rows, columns);
    ptoc_value *permuted = ptoc_build_permute(b, ptoc_build_reshape(b, matrices, m.rank, m.reordered), m.inverse);
    return ptoc_build_reshape(b, permuted, type->rank, type->shape);
}

/* A matmul rounds its operands to their type, which the product did not. So a narrow one is used only if nothing is
 * lost. */
static ptoc_dtype operand_dtype(const ptoc_value *value)
{
    ptoc_dtype dtype = value->type->dtype;
    return ptoc_is_rounded(value) && (ptoc_is_narrow_float(dtype) || ptoc_is_fp8(dtype)) ? dtype : PTOC_F32;
}

static ptoc_dtype exact_dtype(const factors *side)
{
    return side->count == 1 ? operand_dtype(side->items[0].value) : PTOC_F32;
}

static ptoc_value *build_matmul(ptoc_builder *b, const ptoc_op *sum, const factors *left, const factors *right)
{
    ptoc_context *context = b->module->context;
    ptoc_dtype dtype = exact_dtype(left) == exact_dtype(right) ? exact_dtype(left) : PTOC_F32;
    const ptoc_type *full = ptoc_with_dtype(context, ptoc_operand(sum, 0)->type, dtype);
    unsigned summed = left->axes & sum->axes, batch = left->axes & right->axes & ~summed;
    unsigned rows = left->axes & ~right->axes, columns = right->axes & ~left->axes;
    ptoc_value *x = as_matrices(b, multiply(b, NULL, left, restricted(context, full, left->axes)), batch, rows, summed);
    ptoc_value *y =
        as_matrices(b, multiply(b, NULL, right, restricted(context, full, right->axes)), batch, summed, columns);
    return from_matrices(b, ptoc_build_matmul(b, x, y), restricted(context, full, batch | rows | columns), batch, rows,
                         columns);
}

static bool suits_cube(ptoc_context *context, const ptoc_op *sum, const factors *left, const factors *right)
{
    const ptoc_type *full = ptoc_operand(sum, 0)->type;
    const ptoc_extent *depth = length_of(context, full, sum->axes);
    unsigned rows = left->axes & ~right->axes, columns = right->axes & ~left->axes;
    if (!rows || !columns || ((rows | columns) & sum->axes) ||
        length_of(context, full, left->axes & sum->axes) != depth)
        return false;
    int64_t products = length_of(context, full, rows | columns | sum->axes)->max;
    return depth->max >= BLOCK_SIDE && products / BLOCK_SIDE / BLOCK_SIDE / BLOCK_SIDE >= FEWEST_BLOCKS;
}

static ptoc_value *form_matmul(ptoc_builder *b, const ptoc_op *sum)
{
    ptoc_context *context = b->module->context;
    const ptoc_type *type = ptoc_result(sum)->type;
    factors all = {0}, left = {0}, right = {0}, outside = {0};
    if (!ptoc_is_float(type->dtype) || !find_factors(ptoc_operand(sum, 0), &all))
        return NULL;

    unsigned widest = 0;
    for (const factor *f = all.items; f < all.items + all.count; f++)
        if ((f->axes & sum->axes) && __builtin_popcount(f->axes & ~sum->axes) > __builtin_popcount(widest))
            widest = f->axes & ~sum->axes;
    /* Outside a sum of nothing, an infinite factor would give NaN. */
    bool may_be_empty = ptoc_may_be_zero(length_of(context, ptoc_operand(sum, 0)->type, sum->axes));
    for (const factor *f = all.items; f < all.items + all.count; f++)
        add_factor(!(f->axes & sum->axes) && !may_be_empty ? &outside
                   : f->axes & ~sum->axes & ~widest        ? &right
                                                           : &left,
                   *f);
    if (!suits_cube(context, sum, &left, &right))
        return NULL;

    /* With the earlier axes as its rows, the result is not transposed. */
    bool is_swapped = (left.axes & ~right.axes) > (right.axes & ~left.axes);
    ptoc_value *product = is_swapped ? build_matmul(b, sum, &right, &left) : build_matmul(b, sum, &left, &right);
    return multiply(b, ptoc_build_expand(b, ptoc_build_promote(b, product, type->dtype), type->shape), &outside, type);
}

/* Whether the two axes of a view lie in memory as one would. */
static bool are_adjacent(const ptoc_value *value, int outer, int inner)
{
    const ptoc_op *permute = ptoc_defined_by(value, PTOC_OP_PERMUTE);
    return permute ? permute->order[outer] + 1 == permute->order[inner] : outer + 1 == inner;
}

static ptoc_value *sum_over_batch(ptoc_builder *b, const ptoc_op *sum)
{
    ptoc_value *terms = ptoc_operand(sum, 0), *product = ptoc_without_widening(terms);
    const ptoc_op *matmul = ptoc_defined_by(product, PTOC_OP_MATMUL);
    int last = terms->type->rank - 1;
    unsigned batch = matmul ? sum->axes & ((1U << (last - 1)) - 1) : 0;
    if (!batch || !ptoc_has_one_use(terms) || !ptoc_has_one_use(product) || matmul->block != sum->block)
        return NULL;
    ptoc_value *left = ptoc_operand(matmul, 0), *right = ptoc_operand(matmul, 1);
    int axis = 31 - __builtin_clz(batch);
    /* An operand in which the two axes are apart has to be copied, which must cost less than storing each term. */
    double rows = (double)left->type->shape[last - 1]->max, columns = (double)right->type->shape[last]->max;
    double copied = (are_adjacent(left, axis, last) ? 0 : rows) + (are_adjacent(right, axis, last - 1) ? 0 : columns);
    if (copied * (double)left->type->shape[last]->max * ptoc_dtype_bytes(left->type->dtype) >
        rows * columns * sizeof(float))
        return NULL;
    ptoc_value *wide = ptoc_build_merge_axes(b, left, axis, last);
    ptoc_value *summed = ptoc_build_matmul(b, wide, ptoc_build_merge_axes(b, right, axis, last - 1));
    summed = ptoc_build_promote(b, summed, terms->type->dtype);
    summed = ptoc_build_reshape_as(b, summed, ptoc_with_length(terms->type, axis, ptoc_int(b->module->context, 1)));
    return ptoc_build_reduce(b, PTOC_OP_SUM, summed, sum->axes);
}

static ptoc_value *as_vector_work(ptoc_builder *b, const ptoc_op *matmul)
{
    ptoc_value *left = ptoc_operand(matmul, 0), *right = ptoc_operand(matmul, 1);
    const ptoc_type *type = ptoc_result(matmul)->type;
    int last = type->rank - 1;
    if (!ptoc_is_float(type->dtype))
        return NULL;
    bool is_row = ptoc_equals_int(type->shape[last - 1], 1), is_column = ptoc_equals_int(type->shape[last], 1);
    const ptoc_extent *depth = left->type->shape[last];
    if (!ptoc_equals_int(depth, 1) && !(is_row && is_column) && !((is_row || is_column) && depth->max < BLOCK_SIDE))
        return NULL;
    left = ptoc_build_promote(b, left, type->dtype);
    right = ptoc_build_promote(b, right, type->dtype);
    if (ptoc_equals_int(depth, 1)) {
        ptoc_value *column = ptoc_build_expand(b, left, type->shape);
        return BINARY(MUL, column, ptoc_build_expand(b, right, type->shape));
    }
    ptoc_value *matrix = is_column ? left : right;
    ptoc_value *vector =
        ptoc_build_expand(b, ptoc_build_move_axis(b, is_column ? right : left, last, last - 1), matrix->type->shape);
    return ptoc_build_reduce(b, PTOC_OP_SUM, BINARY(MUL, matrix, vector), 1U << (is_column ? last : last - 1));
}

/* The type that an operand had before the matmul's own stage widened it, if it was rounded to that. */
static ptoc_dtype dtype_before_widening(const ptoc_op *matmul, const ptoc_value *value)
{
    if (value->type->dtype != PTOC_F32)
        return operand_dtype(value);
    const ptoc_op *op = ptoc_defining_op(value);
    bool keeps_values = op && op->stage == matmul->stage && op->kind != PTOC_OP_SEAM &&
                        (ptoc_only_widens(op) || ptoc_class_of(op) == PTOC_CLASS_VIEW);
    return keeps_values ? dtype_before_widening(matmul, ptoc_operand(op, 0)) : PTOC_F32;
}

static ptoc_value *before_widening(ptoc_builder *b, ptoc_value *value)
{
    if (value->type->dtype != PTOC_F32)
        return value;
    ptoc_value *narrow = before_widening(b, ptoc_operand(value->op, 0));
    const ptoc_type *type = ptoc_with_dtype(b->module->context, value->type, narrow->type->dtype);
    return ptoc_only_widens(value->op) ? narrow : ptoc_result(ptoc_build_like(b, value->op, &narrow, &type));
}

/* The cube sums exact products in f32 whatever their type, and those of 16 bits four times as fast. */
static ptoc_value *in_16_bits(ptoc_builder *b, const ptoc_op *matmul)
{
    ptoc_value *left = ptoc_operand(matmul, 0), *right = ptoc_operand(matmul, 1);
    ptoc_dtype dtype = left->type->dtype == PTOC_F32 ? dtype_before_widening(matmul, left) : PTOC_F32;
    if (dtype == PTOC_F32 || dtype != dtype_before_widening(matmul, right))
        return NULL;
    left = before_widening(b, left);
    return ptoc_build_promote(b, ptoc_build_matmul(b, left, before_widening(b, right)), PTOC_F32);
}

static ptoc_value *rewrite(ptoc_builder *b, ptoc_op *op, void *user)
{
    ptoc_value *value = NULL;
    if (op->kind == PTOC_OP_MATMUL) {
        value = as_vector_work(b, op);
        value = value ? value : in_16_bits(b, op);
    } else if (op->kind == PTOC_OP_SUM) {
        value = sum_over_batch(b, op);
        value = value ? value : form_matmul(b, op);
    }
    *(bool *)user |= value != NULL;
    return value;
}

static bool run(ptoc_module *module, const ptoc_options *options)
{
    bool has_changed = false;
    ptoc_rewrite_ops(module, rewrite, &has_changed);
    if (has_changed)
        ptoc_rewrite_ops(module, rewrite, &has_changed); /* the new matmuls */
    return !has_changed || ptoc_pass_simplify.run(module, options);
}

const ptoc_pass ptoc_pass_form_matmuls = {
    .name = "form-matmuls",
    .summary = "Turn sums of products of broadcast tensors into matmuls",
    .level = PTOC_LEVEL_GRAPH,
    .run = run,
};
