#include "ir/graph/rules.h"

#include "ir/expr/sizes.h"
#include "ir/graph/arithmetic.h"

static const ptoc_type *operand_type(const ptoc_op *op, int index)
{
    return ptoc_operand(op, index)->type;
}

static bool is_index(ptoc_dtype dtype)
{
    return dtype == PTOC_I8 || dtype == PTOC_U8 || dtype == PTOC_I32 || dtype == PTOC_I64;
}

/* Such values are only moved, selected and converted. */
static bool is_only_stored(ptoc_dtype dtype)
{
    return ptoc_is_small_float(dtype) || ptoc_is_packed(dtype);
}

/* Equal ranks, and equal extents on all axes but those in `free_axes`. */
static bool agree_except(const ptoc_type *a, const ptoc_type *b, unsigned free_axes)
{
    for (int axis = 0; axis < a->rank; axis++)
        if (!(free_axes >> axis & 1) && a->shape[axis] != b->shape[axis])
            return false;
    return a->rank == b->rank;
}

static bool always_equal(const ptoc_extent *a, const ptoc_extent *b)
{
    return a == b || ptoc_decide((ptoc_condition){a, PTOC_IS_EQUAL, b}) == PTOC_ALWAYS;
}

static const char *expect_result(ptoc_context *context, const ptoc_op *op, const ptoc_type *expected)
{
    const ptoc_type *type = ptoc_tensor_type(context, expected->dtype, expected->rank, expected->shape);
    if (ptoc_result(op)->type == type)
        return NULL;
    return ptoc_format(context, "gives %s, not %s", ptoc_type_string(context, type),
                       ptoc_type_string(context, ptoc_result(op)->type));
}

static const char *check_counts(ptoc_context *context, const ptoc_op *op)
{
    const ptoc_op_info *info = ptoc_op_info_of(op->kind);
    if (info->operands >= 0 && op->operand_count != info->operands)
        return ptoc_format(context, "takes %d operands, not %d", info->operands, op->operand_count);
    if (info->results >= 0 && op->result_count != info->results)
        return ptoc_format(context, "gives %d results, not %d", info->results, op->result_count);
    for (int i = 0; i < op->result_count; i++)
        if (!ptoc_is_language_type(op->results[i].type->dtype))
            return "gives a type that the stage language lacks";
    return NULL;
}

static const char *check_element_type(ptoc_op_kind kind, ptoc_dtype dtype)
{
    if (kind == PTOC_OP_CAST || kind == PTOC_OP_PROMOTE || kind == PTOC_OP_SELECT || kind == PTOC_OP_BITCAST)
        return NULL;
    if (is_only_stored(dtype))
        return "takes no small float and no packed type";
    switch (kind) {
    case PTOC_OP_EQ:
    case PTOC_OP_NE:
        return NULL;
    case PTOC_OP_BIT_AND:
    case PTOC_OP_BIT_OR:
    case PTOC_OP_BIT_XOR:
    case PTOC_OP_SHIFT_LEFT:
    case PTOC_OP_SHIFT_RIGHT:
        return is_index(dtype) ? NULL : "takes integers";
    case PTOC_OP_NEG:
    case PTOC_OP_ABS:
    case PTOC_OP_ADD:
    case PTOC_OP_SUB:
    case PTOC_OP_MUL:
    case PTOC_OP_MAXIMUM:
    case PTOC_OP_MINIMUM:
    case PTOC_OP_LT:
    case PTOC_OP_LE:
    case PTOC_OP_FLOOR_DIV:
    case PTOC_OP_MOD:
        return dtype != PTOC_BOOL ? NULL : "takes numbers";
    case PTOC_OP_AND:
    case PTOC_OP_OR:
    case PTOC_OP_NOT:
        return dtype == PTOC_BOOL ? NULL : "takes bool";
    default:
        return ptoc_is_float(dtype) ? NULL : "takes floats";
    }
}

static bool has_bits_in(ptoc_dtype real, ptoc_dtype integer)
{
    return ptoc_is_float(real) && ptoc_dtype_bits(real) == ptoc_dtype_bits(integer) &&
           (integer == PTOC_I8 || integer == PTOC_I32);
}

static const char *check_elementwise(ptoc_context *context, const ptoc_op *op)
{
    const ptoc_type *type = operand_type(op, op->operand_count - 1);
    for (int i = 0; i < op->operand_count; i++) {
        bool is_condition = op->kind == PTOC_OP_SELECT && i == 0;
        const ptoc_type *wanted = is_condition ? ptoc_with_dtype(context, type, PTOC_BOOL) : type;
        if (operand_type(op, i) != wanted)
            return ptoc_format(context, "takes %s as operand %d, not %s", ptoc_type_string(context, wanted), i + 1,
                               ptoc_type_string(context, operand_type(op, i)));
    }
    ptoc_type expected = *type;
    if (op->kind == PTOC_OP_CAST || op->kind == PTOC_OP_PROMOTE || op->kind == PTOC_OP_BITCAST)
        expected.dtype = ptoc_result(op)->type->dtype;
    else if (ptoc_is_comparison(op->kind))
        expected.dtype = PTOC_BOOL;
    if (op->kind == PTOC_OP_BITCAST && !has_bits_in(type->dtype, expected.dtype) &&
        !has_bits_in(expected.dtype, type->dtype))
        return "goes between f32 and i32, or between a float of one byte and i8";
    if (op->kind == PTOC_OP_PROMOTE && ptoc_is_float(type->dtype) && !ptoc_is_float(expected.dtype))
        return "cannot make an integer of a float";
    if (op->kind == PTOC_OP_PROMOTE && is_only_stored(expected.dtype) && expected.dtype != type->dtype)
        return "cannot give a small float or a packed type, which needs a cast";
    const char *broken = check_element_type(op->kind, type->dtype);
    return broken ? broken : expect_result(context, op, &expected);
}

static bool never_runs(const ptoc_op *op)
{
    const ptoc_op *loop = op->block->owner;
    return loop && (ptoc_always_le(loop->limit, loop->extent) || never_runs(loop));
}

/* Bounds may rest on what a `let` vouches for, so only a part that is always outside is refused. */
static const char *check_part(const ptoc_op *op, const ptoc_type *whole, const ptoc_type *part)
{
    if (whole->rank != part->rank || whole->dtype != part->dtype)
        return "keeps the rank and the element type";
    for (int axis = 0; axis < whole->rank; axis++) {
        const ptoc_extent *span = ptoc_mul_int(ptoc_add_int(part->shape[axis], -1), op->steps ? op->steps[axis] : 1);
        if (op->starts[axis]->max < 0 ||
            (part->shape[axis]->min > 0 && ptoc_always_le(whole->shape[axis], ptoc_add(op->starts[axis], span))))
            return never_runs(op) ? NULL : "reaches outside its operand";
    }
    return NULL;
}

static const char *check_permute(ptoc_context *context, const ptoc_op *op)
{
    const ptoc_type *from = operand_type(op, 0);
    ptoc_type expected = *from;
    unsigned seen = 0;
    for (int axis = 0; axis < from->rank; axis++) {
        seen |= 1U << op->order[axis];
        expected.shape[axis] = from->shape[op->order[axis]];
    }
    return seen == (1U << from->rank) - 1 ? expect_result(context, op, &expected) : "must name each axis once";
}

/* Whether the last of so many windows always ends beyond the axis. */
static bool overruns(const ptoc_op *op, const ptoc_extent *length, const ptoc_extent *count, int64_t step,
                     const ptoc_extent *span)
{
    return count->min > 0 && span->min > 0 && !never_runs(op) &&
           ptoc_always_le(ptoc_add_int(length, 1), ptoc_add(ptoc_mul_int(ptoc_add_int(count, -1), step), span));
}

static const char *check_window(const ptoc_op *op, const ptoc_type *from, const ptoc_type *to)
{
    if (op->axis >= from->rank || to->rank != from->rank + 1)
        return "takes an axis of its operand, and adds a last one";
    for (int axis = 0; axis < from->rank; axis++)
        if (axis != op->axis && (from->shape[axis] != to->shape[axis] || op->steps[axis] != 1))
            return "keeps its other axes";
    return overruns(op, from->shape[op->axis], to->shape[op->axis], op->steps[op->axis],
                    ptoc_window_span(to->shape[from->rank], op->steps[from->rank]))
               ? "reaches outside its operand"
               : NULL;
}

static const char *check_view(ptoc_context *context, const ptoc_op *op)
{
    const ptoc_type *from = operand_type(op, 0);
    const ptoc_type *to = ptoc_result(op)->type;
    if (from->dtype != to->dtype)
        return "keeps the element type";
    if (op->kind == PTOC_OP_RESHAPE)
        return always_equal(ptoc_element_count(context, from), ptoc_element_count(context, to))
                   ? NULL
                   : "keeps the number of elements";
    if (op->kind == PTOC_OP_WINDOW)
        return check_window(op, from, to);
    if (from->rank != to->rank)
        return "keeps the rank";
    if (op->kind == PTOC_OP_PERMUTE)
        return check_permute(context, op);
    if (op->kind == PTOC_OP_SLICE)
        return check_part(op, from, to);
    for (int axis = 0; axis < from->rank; axis++)
        if (from->shape[axis] != to->shape[axis] && !ptoc_equals_int(from->shape[axis], 1))
            return "stretches only axes of 1";
    return NULL;
}

static const char *check_concat(ptoc_context *context, const ptoc_op *op)
{
    ptoc_type expected = *ptoc_result(op)->type;
    expected.shape[op->axis] = ptoc_int(context, 0);
    for (int i = 0; i < op->operand_count; i++) {
        const ptoc_type *piece = operand_type(op, i);
        if (piece->dtype != expected.dtype || !agree_except(piece, &expected, 1U << op->axis))
            return "takes pieces that differ only along its axis";
        expected.shape[op->axis] = ptoc_add(expected.shape[op->axis], piece->shape[op->axis]);
    }
    return op->operand_count ? expect_result(context, op, &expected) : "takes at least one piece";
}

static const char *check_reduction(ptoc_context *context, const ptoc_op *op)
{
    ptoc_type expected = *operand_type(op, 0);
    if (ptoc_dtype_bytes(expected.dtype) == 1)
        return "takes a float, i32 or i64";
    if (op->axes >> expected.rank)
        return "names an axis that its operand lacks";
    if (op->kind == PTOC_OP_ARGMAX && __builtin_popcount(op->axes) != 1)
        return "takes one axis";
    if (op->kind == PTOC_OP_ARGMAX)
        expected.dtype = PTOC_I64;
    for (int axis = 0; axis < expected.rank; axis++)
        if (op->axes >> axis & 1)
            expected.shape[axis] = ptoc_int(context, 1);
    return expect_result(context, op, &expected);
}

static const char *check_convolution(ptoc_context *context, const ptoc_op *op)
{
    const ptoc_type *x = operand_type(op, 0), *w = operand_type(op, 1), *result = ptoc_result(op)->type;
    if (x->rank < 3 || x->rank > 5 || w->rank != x->rank || result->rank != x->rank ||
        !always_equal(x->shape[1], ptoc_mul(w->shape[1], op->extent)) || op->extent->min < 1 ||
        !ptoc_exact_div(w->shape[0], op->extent))
        return "takes x [B, C, ...] and w [F, C / groups, ...] with 1 to 3 more axes, and groups that divide F";
    ptoc_type expected = *x;
    expected.dtype = ptoc_product_dtype(x->dtype);
    expected.shape[1] = w->shape[0];
    for (int axis = 0; axis < x->rank; axis++) {
        if (axis < 2 && (op->steps[axis] != 1 || op->dilations[axis] != 1))
            return "has strides and dilations only along its spatial axes";
        if (axis >= 2)
            expected.shape[axis] =
                ptoc_window_count(x->shape[axis], w->shape[axis], op->steps[axis], op->dilations[axis]);
    }
    return expect_result(context, op, &expected);
}

static const char *check_product(ptoc_context *context, const ptoc_op *op)
{
    const ptoc_type *x = operand_type(op, 0);
    const ptoc_type *y = operand_type(op, 1);
    bool is_usual = (ptoc_is_float(x->dtype) && !is_only_stored(x->dtype)) || x->dtype == PTOC_I8;
    if (!(is_usual && x->dtype == y->dtype) && !(ptoc_is_fp8(x->dtype) && ptoc_is_fp8(y->dtype)))
        return "takes operands of one type, a float or i8, or any two of fp8";
    if (op->kind == PTOC_OP_CONVOLUTION)
        return check_convolution(context, op);
    if (op->kind == PTOC_OP_MATMUL) {
        if (x->rank < 2 || !agree_except(x, y, 3U << (x->rank - 2)))
            return "takes matrices with equal batch axes";
    } else {
        const ptoc_type *ends = operand_type(op, 2);
        if (x->rank != 2 || y->rank != 3 || ends->rank != 1 || ends->shape[0] != y->shape[0] || !is_index(ends->dtype))
            return "takes x [T, K], w [G, K, N] and integer ends [G]";
    }
    if (x->shape[x->rank - 1] != y->shape[y->rank - 2])
        return "takes equal inner extents";
    ptoc_type expected = *x;
    expected.dtype = ptoc_product_dtype(x->dtype);
    expected.shape[x->rank - 1] = y->shape[y->rank - 1];
    return expect_result(context, op, &expected);
}

static const char *check_indexing(ptoc_context *context, const ptoc_op *op)
{
    const ptoc_type *x = operand_type(op, 0);
    const ptoc_type *index = operand_type(op, 1);
    if (!is_index(index->dtype))
        return "takes integer indices";
    if (op->axis >= x->rank)
        return "names an axis that its operand lacks";
    if (op->kind == PTOC_OP_SCATTER) {
        const ptoc_type *source = operand_type(op, 2);
        if (index->rank != 1 || source->dtype != x->dtype || !agree_except(x, source, 1U << op->axis | op->axes) ||
            source->shape[op->axis] != index->shape[0])
            return "takes an index [R] and a source like the base, with R along the axis";
        for (int axis = 0; axis < PTOC_MAX_RANK; axis++)
            if ((op->axes >> axis & 1) &&
                (op->adds || axis <= op->axis || axis >= x->rank || !ptoc_equals_int(source->shape[axis], 1)))
                return "counts on only through later axes, where its source has length 1, and only if it copies";
        return expect_result(context, op, x);
    }
    ptoc_type expected = *index;
    expected.dtype = x->dtype;
    if (op->kind == PTOC_OP_GATHER)
        return index->rank == x->rank ? expect_result(context, op, &expected) : "takes an index of its operand's rank";
    if (index->rank + x->rank - 1 > PTOC_MAX_RANK)
        return "gives too many axes";
    for (int axis = 1; axis < x->rank; axis++)
        expected.shape[expected.rank++] = x->shape[axis];
    return expect_result(context, op, &expected);
}

static const char *check_sort(ptoc_context *context, const ptoc_op *op)
{
    const ptoc_type *x = operand_type(op, 0);
    const ptoc_type *values = op->results[0].type;
    if (is_only_stored(x->dtype))
        return "takes no small float and no packed type";
    if (x->rank == 0 || values->dtype != x->dtype || !agree_except(x, values, 1U << (x->rank - 1)))
        return "changes only the length of the last axis";
    if (values->shape[x->rank - 1]->min > x->shape[x->rank - 1]->max)
        return "gives more than it takes";
    return op->results[1].type == ptoc_with_dtype(context, values, PTOC_I64) ? NULL : "gives an i64 for each value";
}

static const char *check_compute(ptoc_context *context, const ptoc_op *op)
{
    const ptoc_type *result = ptoc_result(op)->type;
    if ((op->kind == PTOC_OP_CONCAT || op->kind == PTOC_OP_CUMSUM) && op->axis >= result->rank)
        return "names an axis that its operand lacks";
    switch (op->kind) {
    case PTOC_OP_CONCAT:
        return check_concat(context, op);
    case PTOC_OP_UPDATE:
        return result == operand_type(op, 0) ? check_part(op, result, operand_type(op, 1)) : "keeps the base's type";
    case PTOC_OP_MATMUL:
    case PTOC_OP_GROUPED_MATMUL:
    case PTOC_OP_CONVOLUTION:
        return check_product(context, op);
    case PTOC_OP_INVERSE_UNIT_LOWER:
        if (result->rank < 2 || result->shape[result->rank - 1] != result->shape[result->rank - 2] ||
            !ptoc_is_float(result->dtype))
            return "takes square matrices of floats";
        return expect_result(context, op, operand_type(op, 0));
    case PTOC_OP_COPY:
        return result->dtype == PTOC_I64 || ptoc_is_packed(result->dtype)
                   ? "takes no i64 and no packed type"
                   : expect_result(context, op, operand_type(op, 0));
    case PTOC_OP_TAKE:
    case PTOC_OP_GATHER:
    case PTOC_OP_SCATTER:
        return check_indexing(context, op);
    case PTOC_OP_SORT:
        return check_sort(context, op);
    case PTOC_OP_REINTERPRET:
        return result == ptoc_reinterpreted_type(context, operand_type(op, 0), result->dtype) &&
                       result->dtype != PTOC_BOOL && operand_type(op, 0)->dtype != PTOC_BOOL
                   ? NULL
                   : "keeps the bits along the last axis, and takes no bool";
    default:
        return check_reduction(context, op);
    }
}

/* The type in which an `input` or an `output` sees its tensor, if it wants to see it as `wanted`. */
static const ptoc_type *argument_type(ptoc_context *context, const ptoc_op *op)
{
    const ptoc_type *type = op->tensor->type, *wanted = ptoc_result(op)->type;
    if (!op->is_in_words || type->rank + 2 > PTOC_MAX_RANK)
        return type;
    bool has_words = type->dtype == PTOC_I64 && wanted->rank > type->rank + op->tensor->is_nz;
    const ptoc_type *other = has_words ? NULL : ptoc_reinterpreted_type(context, type, wanted->dtype);
    type = other ? other : type;
    type = op->tensor->is_nz && wanted->rank > type->rank ? ptoc_type_of_fractals(context, type) : type;
    return has_words ? ptoc_type_of_words(context, type) : type;
}

static const char *check_source(ptoc_context *context, const ptoc_op *op)
{
    const ptoc_type *type = ptoc_result(op)->type;
    if (op->kind == PTOC_OP_INPUT)
        return op->tensor->role == PTOC_INPUT || op->tensor->role == PTOC_INOUT
                   ? expect_result(context, op, argument_type(context, op))
                   : "takes an input or an inout";
    if (op->kind == PTOC_OP_IOTA && (op->axis >= type->rank || !is_index(type->dtype)))
        return "gives integers along one of its axes";
    return op->kind == PTOC_OP_EXTENT && type->dtype == PTOC_BOOL ? "gives numbers" : NULL;
}

static const char *check_yield(const ptoc_op *op)
{
    const ptoc_op *loop = op->block->owner;
    bool fits = !loop || op->operand_count == loop->operand_count;
    for (int i = 0; loop && fits && i < op->operand_count; i++)
        fits = operand_type(op, i) == loop->carried[i].type;
    return fits ? NULL : "must give the types that its loop carries";
}

static const char *check_grad(const ptoc_op *op)
{
    int first_input = op->operand_count - op->result_count;
    bool fits = op->result_count > 0 && first_input > 0 && first_input % 2 == 0;
    for (int i = 0; fits && i < op->operand_count; i++)
        fits = ptoc_is_float(operand_type(op, i)->dtype) &&
               (i < first_input ? agree_except(operand_type(op, i), operand_type(op, i ^ 1), 0)
                                : operand_type(op, i) == op->results[i - first_input].type);
    return fits ? NULL : "takes floats: pairs of one shape, and then one of each result's type";
}

static const char *check_structure(ptoc_context *context, const ptoc_op *op)
{
    switch (op->kind) {
    case PTOC_OP_YIELD:
        return check_yield(op);
    case PTOC_OP_READ:
        return is_index(operand_type(op, 0)->dtype) &&
                       ptoc_equals_int(ptoc_element_count(context, operand_type(op, 0)), 1)
                   ? NULL
                   : "takes one integer";
    case PTOC_OP_OUTPUT:
        if (op->tensor->role == PTOC_INPUT || operand_type(op, 0) != argument_type(context, op))
            return "takes an output or an inout, and a value of its type";
        return expect_result(context, op, operand_type(op, 0));
    case PTOC_OP_GRAD:
        return check_grad(op);
    case PTOC_OP_SURROGATE:
        if (operand_type(op, 0) != operand_type(op, 1) || !ptoc_is_float(operand_type(op, 0)->dtype))
            return "takes two floats of one type";
        return expect_result(context, op, operand_type(op, 0));
    case PTOC_OP_SEAM:
        return expect_result(context, op, operand_type(op, 0));
    case PTOC_OP_LOOP:
        for (int i = 0; i < op->operand_count; i++)
            if (operand_type(op, i) != op->results[i].type)
                return "must start from values of the types that it carries";
        return NULL;
    default:
        return NULL;
    }
}

const char *ptoc_broken_type_rule(ptoc_context *context, const ptoc_op *op)
{
    const char *broken = check_counts(context, op);
    if (broken)
        return broken;
    switch (ptoc_class_of(op)) {
    case PTOC_CLASS_SOURCE:
        return check_source(context, op);
    case PTOC_CLASS_ELEMENTWISE:
        return check_elementwise(context, op);
    case PTOC_CLASS_VIEW:
        return check_view(context, op);
    case PTOC_CLASS_COMPUTE:
        return check_compute(context, op);
    case PTOC_CLASS_STRUCTURE:
        return check_structure(context, op);
    }
    return NULL;
}
