/* Lowers the graph's elementwise ops to what the vector unit has, folding indices and conditions on the way. */
#include "passes/loop/nest/nest.h"

#include "ir/graph/arithmetic.h"
#include "passes/analysis/graph_query.h"

#include <assert.h>
#include <math.h>

/* Below this, the partial sums that make an index tile are exact in f32. */
enum { EXACT_IN_F32 = 1 << 23 };

static bool lies_within(extent index, int64_t bound)
{
    return index->min >= -bound && index->max < bound;
}

static int64_t wrapped_to_i32(int64_t value)
{
    return (int32_t)(uint32_t)value;
}

ptoc_node *constant_node(ptoc_nest *n, ptoc_dtype dtype, double constant)
{
    if (dtype == PTOC_I32)
        constant = (double)wrapped_to_i32((int64_t)constant);
    return ptoc_make_node(n, (ptoc_scalar_op){.kind = PTOC_NODE_CONSTANT, .dtype = dtype, .constant = constant});
}

ptoc_node *convert_node(ptoc_nest *n, ptoc_node *a, ptoc_dtype dtype, ptoc_rounding rounding)
{
    if (a->is.kind == PTOC_NODE_CONSTANT && (a->is.dtype == PTOC_I32 || (a->is.dtype == PTOC_F16 && dtype == PTOC_I16)))
        return constant_node(n, dtype, a->is.constant);
    if (a->is.kind == PTOC_NODE_INDEX && lies_within(a->is.index, EXACT_IN_F32) && dtype == compute_type_of(dtype))
        return index_node(n, dtype, a->is.index);
    return ptoc_make_node(
        n, (ptoc_scalar_op){.kind = PTOC_NODE_CONVERT, .dtype = dtype, .rounding = rounding, .operands = {a}});
}

ptoc_node *index_node(ptoc_nest *n, ptoc_dtype dtype, extent index)
{
    if (ptoc_is_constant(index))
        return constant_node(n, dtype, (double)index->min);
    if (dtype == PTOC_F32 && !lies_within(index, EXACT_IN_F32) && ptoc_axes_of(&n->space, index))
        return convert_node(n, index_node(n, PTOC_I32, index), PTOC_F32, PTOC_CAST_RINT);
    return ptoc_make_node(n, (ptoc_scalar_op){.kind = PTOC_NODE_INDEX, .dtype = dtype, .index = index});
}

/* The node as an index, where it is a whole number that fits in 32 bits; else NULL. */
static extent as_index(const ptoc_nest *n, const ptoc_node *a)
{
    double constant = a->is.constant;
    if (a->is.kind == PTOC_NODE_CONSTANT && constant == floor(constant) && fabs(constant) <= INT32_MAX)
        return ptoc_int(n->context, (int64_t)constant);
    return a->is.kind == PTOC_NODE_INDEX && lies_within(a->is.index, INT32_MAX) ? a->is.index : NULL;
}

ptoc_node *load_node(ptoc_nest *n, ptoc_address from)
{
    return lookup_node(n, from, NULL, NULL, NULL);
}

ptoc_node *lookup_node(ptoc_nest *n, ptoc_address from, const ptoc_symbol *lookup, ptoc_node *index, extent limit)
{
    ptoc_dtype dtype = compute_type_of(from.buffer->dtype);
    if (index && index->is.dtype != PTOC_I32)
        index = convert_node(n, index, PTOC_I32, PTOC_CAST_TRUNC);
    return ptoc_make_node(n, (ptoc_scalar_op){.kind = PTOC_NODE_LOAD,
                                              .dtype = dtype,
                                              .index = limit,
                                              .from = from,
                                              .lookup = lookup,
                                              .operands = {index}});
}

static ptoc_node *unary_node(ptoc_nest *n, ptoc_opcode opcode, ptoc_node *a)
{
    return ptoc_make_node(
        n, (ptoc_scalar_op){.kind = PTOC_NODE_UNARY, .dtype = a->is.dtype, .opcode = opcode, .operands = {a}});
}

ptoc_node *shift_node(ptoc_nest *n, ptoc_node *a, double bits)
{
    if (a->is.kind == PTOC_NODE_SHIFT)
        return shift_node(n, a->is.operands[0], fmin(bits + a->is.constant, ptoc_dtype_bits(a->is.dtype) - 1));
    return ptoc_make_node(
        n, (ptoc_scalar_op){.kind = PTOC_NODE_SHIFT, .dtype = a->is.dtype, .constant = bits, .operands = {a}});
}

ptoc_node *bitcast_node(ptoc_nest *n, ptoc_node *a, ptoc_dtype dtype)
{
    return ptoc_make_node(n, (ptoc_scalar_op){.kind = PTOC_NODE_BITCAST, .dtype = dtype, .operands = {a}});
}

static extent fold_indices(const ptoc_nest *n, ptoc_opcode opcode, extent a, extent b)
{
    if (opcode == PTOC_TADD || opcode == PTOC_TSUB)
        return opcode == PTOC_TADD ? ptoc_add(a, b) : ptoc_sub(a, b);
    bool stays_small =
        a->term_count * b->term_count <= 4 && lies_within(a, EXACT_IN_F32) && lies_within(b, EXACT_IN_F32);
    bool stays_affine = !ptoc_axes_of(&n->space, a) || !ptoc_axes_of(&n->space, b);
    return opcode == PTOC_TMUL && stays_small && stays_affine ? ptoc_mul(a, b) : NULL;
}

ptoc_node *binary_node(ptoc_nest *n, ptoc_opcode opcode, ptoc_node *a, ptoc_node *b)
{
    extent left = as_index(n, a), right = as_index(n, b);
    extent folded = left && right && a->is.dtype == PTOC_I32 ? fold_indices(n, opcode, left, right) : NULL;
    if (folded && lies_within(folded, INT32_MAX))
        return index_node(n, PTOC_I32, folded);
    return ptoc_make_node(
        n, (ptoc_scalar_op){.kind = PTOC_NODE_BINARY, .dtype = a->is.dtype, .opcode = opcode, .operands = {a, b}});
}

ptoc_node *with_constant(ptoc_nest *n, ptoc_opcode opcode, ptoc_node *a, double constant)
{
    return binary_node(n, opcode, a, constant_node(n, a->is.dtype, constant));
}

static ptoc_node *raw_select(ptoc_nest *n, ptoc_comparison comparison, ptoc_node *a, ptoc_node *b, ptoc_node *x,
                             ptoc_node *y)
{
    if (x == y)
        return x;
    return ptoc_make_node(
        n, (ptoc_scalar_op){
               .kind = PTOC_NODE_SELECT, .dtype = x->is.dtype, .comparison = comparison, .operands = {a, b, x, y}});
}

static ptoc_node *select_by_index(ptoc_nest *n, ptoc_comparison comparison, extent difference, ptoc_node *x,
                                  ptoc_node *y)
{
    ptoc_relation relation = comparison == PTOC_CMP_EQ   ? PTOC_IS_EQUAL
                             : comparison == PTOC_CMP_LT ? PTOC_IS_LESS
                                                         : PTOC_IS_LESS_EQUAL;
    ptoc_verdict verdict = ptoc_decide((ptoc_condition){difference, relation, ptoc_int(n->context, 0)});
    if (verdict != PTOC_SOMETIMES)
        return verdict == PTOC_ALWAYS ? x : y;
    /* Rounding to f32 keeps the sign. */
    return raw_select(n, comparison, index_node(n, PTOC_F32, difference), constant_node(n, PTOC_F32, 0), x, y);
}

static bool is_small_index(const ptoc_nest *n, const ptoc_node *a)
{
    extent index = as_index(n, a);
    return index && lies_within(index, a->is.dtype == PTOC_I32 ? INT32_MAX / 2 : EXACT_IN_F32);
}

/* `comparison` is EQ, LT or LE. */
static ptoc_node *select_node(ptoc_nest *n, ptoc_comparison comparison, ptoc_node *a, ptoc_node *b, ptoc_node *x,
                              ptoc_node *y)
{
    if (is_small_index(n, a) && is_small_index(n, b))
        return select_by_index(n, comparison, ptoc_sub(as_index(n, a), as_index(n, b)), x, y);
    if (a->is.dtype == PTOC_F32 || comparison == PTOC_CMP_EQ)
        return raw_select(n, comparison, a, b, x, y);
    /* A2/A3 compares integers only for equality. */
    ptoc_node *larger = binary_node(n, PTOC_TMAX, a, b);
    return comparison == PTOC_CMP_LE ? raw_select(n, PTOC_CMP_EQ, larger, b, x, y)
                                     : raw_select(n, PTOC_CMP_EQ, larger, a, y, x);
}

static bool is_constant_node(const ptoc_node *a, double constant)
{
    return a->is.kind == PTOC_NODE_CONSTANT && a->is.constant == constant;
}

/* A condition that is itself made of selects between 0 and 1 chooses between x and y directly. */
static ptoc_node *choose(ptoc_nest *n, ptoc_node *condition, ptoc_node *x, ptoc_node *y, int depth)
{
    enum { DEEPEST = 3 };
    if (condition->is.kind == PTOC_NODE_CONSTANT)
        return is_constant_node(condition, 0) ? y : x;
    ptoc_node *const *operands = condition->is.operands;
    bool has_constant_side = condition->is.kind == PTOC_NODE_SELECT &&
                             (operands[2]->is.kind == PTOC_NODE_CONSTANT || operands[3]->is.kind == PTOC_NODE_CONSTANT);
    if (has_constant_side && depth < DEEPEST)
        return raw_select(n, condition->is.comparison, operands[0], operands[1],
                          choose(n, operands[2], x, y, depth + 1), choose(n, operands[3], x, y, depth + 1));
    return raw_select(n, PTOC_CMP_EQ, condition, constant_node(n, PTOC_F32, 0), y, x);
}

static ptoc_node *logical_node(ptoc_nest *n, ptoc_op_kind kind, ptoc_node *a, ptoc_node *b)
{
    ptoc_node *no = constant_node(n, PTOC_F32, 0), *yes = constant_node(n, PTOC_F32, 1);
    bool is_select = a->is.kind == PTOC_NODE_SELECT || a->is.kind == PTOC_NODE_CONSTANT;
    if (kind == PTOC_OP_NOT)
        return is_select ? choose(n, a, no, yes, 0) : binary_node(n, PTOC_TSUB, yes, a);
    if (!is_select)
        return binary_node(n, kind == PTOC_OP_AND ? PTOC_TMIN : PTOC_TMAX, a, b);
    return kind == PTOC_OP_AND ? choose(n, a, b, no, 0) : choose(n, a, yes, b, 0);
}

ptoc_node *reduce_node(ptoc_nest *n, ptoc_opcode opcode, ptoc_node *a)
{
    return ptoc_make_node(
        n, (ptoc_scalar_op){.kind = PTOC_NODE_REDUCE, .dtype = a->is.dtype, .opcode = opcode, .operands = {a}});
}

double identity_of(const ptoc_node *reduction)
{
    bool is_float = reduction->is.dtype == PTOC_F32;
    if (reduction->is.kind == PTOC_NODE_SCAN || reduction->is.opcode == PTOC_TADD)
        return 0;
    if (reduction->is.opcode == PTOC_TMAX)
        return is_float ? -INFINITY : (double)INT32_MIN;
    return is_float ? INFINITY : (double)INT32_MAX;
}

ptoc_node *scan_node(ptoc_nest *n, ptoc_node *a)
{
    return ptoc_make_node(n, (ptoc_scalar_op){.kind = PTOC_NODE_SCAN, .dtype = a->is.dtype, .operands = {a}});
}

/* The least position that holds the maximum. A NaN makes the maximum NaN, and then only NaNs qualify. */
ptoc_node *argmax_node(ptoc_nest *n, ptoc_node *a)
{
    extent position = flat_index(n->context, &n->space, n->reduction);
    ptoc_dtype dtype = lies_within(position, EXACT_IN_F32) ? PTOC_F32 : PTOC_I32;
    ptoc_node *here = index_node(n, dtype, position), *nowhere = constant_node(n, dtype, INT32_MAX);
    ptoc_node *candidate = raw_select(n, PTOC_CMP_EQ, a, reduce_node(n, PTOC_TMAX, a), here, nowhere);
    if (a->is.dtype == PTOC_F32)
        candidate = raw_select(n, PTOC_CMP_EQ, a, a, candidate, here);
    ptoc_node *first = reduce_node(n, PTOC_TMIN, candidate);
    return dtype == PTOC_I32 ? first : convert_node(n, first, PTOC_I32, PTOC_CAST_RINT);
}

ptoc_node *rounded_node(ptoc_nest *n, ptoc_node *a, ptoc_dtype dtype)
{
    bool is_rounded = (a->is.kind == PTOC_NODE_NARROW && a->is.narrow == dtype) ||
                      (a->is.kind == PTOC_NODE_LOAD && a->is.from.buffer->dtype == dtype);
    if (is_rounded || !ptoc_is_float(dtype) || dtype == PTOC_F32 || ptoc_is_packed(dtype))
        return a;
    return ptoc_make_node(
        n, (ptoc_scalar_op){.kind = PTOC_NODE_NARROW, .dtype = PTOC_F32, .narrow = dtype, .operands = {a}});
}

static bool is_within(const ptoc_node *a, int64_t min, int64_t max)
{
    ptoc_interval range;
    return whole_range(a, &range) && range.min >= min && range.max <= max;
}

static ptoc_node *in_type(ptoc_nest *n, ptoc_node *a, ptoc_dtype dtype)
{
    return a->is.dtype == dtype ? a : convert_node(n, a, dtype, dtype == PTOC_I32 ? PTOC_CAST_TRUNC : PTOC_CAST_RINT);
}

/* To i8 or u8. */
static ptoc_node *wrapped(ptoc_nest *n, ptoc_node *a, ptoc_dtype dtype)
{
    const double top = 1 << 24, min = (double)ptoc_integer_min(dtype);
    if (is_within(a, ptoc_integer_min(dtype), ptoc_integer_max(dtype)))
        return in_type(n, a, PTOC_F32);
    ptoc_node *whole = in_type(n, a, PTOC_I32);
    if (dtype == PTOC_U8)
        return in_type(n, with_constant(n, PTOC_TAND, whole, UINT8_MAX), PTOC_F32);
    /* A mask can be applied in 16 bits. */
    if (is_within(a, 0, UINT8_MAX)) {
        ptoc_node *raised = with_constant(n, PTOC_TAND, with_constant(n, PTOC_TSUB, whole, min), UINT8_MAX);
        return in_type(n, with_constant(n, PTOC_TADD, raised, min), PTOC_F32);
    }
    /* The low byte moves to the top, where the product wraps, and back down in f32, where that is exact. */
    return with_constant(n, PTOC_TMUL, in_type(n, with_constant(n, PTOC_TMUL, whole, top), PTOC_F32), 1 / top);
}

static ptoc_node *converted_node(ptoc_nest *n, ptoc_node *a, ptoc_dtype from, ptoc_dtype to)
{
    if (to == PTOC_BOOL && from != PTOC_BOOL)
        return select_node(n, PTOC_CMP_EQ, a, constant_node(n, a->is.dtype, 0), constant_node(n, PTOC_F32, 0),
                           constant_node(n, PTOC_F32, 1));
    if (ptoc_is_small_integer(to) && ptoc_is_float(from)) {
        ptoc_node *above = with_constant(n, PTOC_TMAX, in_type(n, a, PTOC_I32), (double)ptoc_integer_min(to));
        a = with_constant(n, PTOC_TMIN, above, (double)ptoc_integer_max(to));
    } else if (ptoc_is_small_integer(to) && from != PTOC_BOOL && from != to && !(from == PTOC_I4 && to == PTOC_I8)) {
        return wrapped(n, a, to);
    }
    return in_type(n, a, compute_type_of(to));
}

/* The node between a small float and its bits takes those in an i32. */
static ptoc_node *bits_node(ptoc_nest *n, ptoc_node *a, ptoc_dtype from, ptoc_dtype to)
{
    if (to == compute_type_of(to))
        return bitcast_node(n, a, to);
    ptoc_scalar_op is = {PTOC_NODE_BITCAST, PTOC_I32, from, .operands = {a}};
    if (ptoc_is_float(to))
        is = (ptoc_scalar_op){PTOC_NODE_BITCAST, PTOC_F32, to, .operands = {in_type(n, a, PTOC_I32)}};
    return in_type(n, ptoc_make_node(n, is), PTOC_F32);
}

static ptoc_node *arithmetic_node(ptoc_nest *n, ptoc_op_kind kind, ptoc_node *a, ptoc_node *b)
{
    switch (kind) {
    case PTOC_OP_NEG:
        return with_constant(n, PTOC_TMUL, a, -1);
    case PTOC_OP_ABS:
        return a->is.dtype == PTOC_F32 ? unary_node(n, PTOC_TABS, a)
                                       : binary_node(n, PTOC_TMAX, a, with_constant(n, PTOC_TMUL, a, -1));
    case PTOC_OP_ADD:
        return binary_node(n, PTOC_TADD, a, b);
    case PTOC_OP_SUB:
        return binary_node(n, PTOC_TSUB, a, b);
    default:
        assert(kind == PTOC_OP_MUL && "expand-math leaves no other op");
        return binary_node(n, PTOC_TMUL, a, b);
    }
}

ptoc_node *elementwise_node(ptoc_nest *n, const ptoc_op *op, ptoc_node *const *operands)
{
    ptoc_dtype from = ptoc_operand(op, 0)->type->dtype, to = ptoc_result(op)->type->dtype;
    ptoc_node *a = operands[0], *b = operands[1];
    ptoc_node *no = constant_node(n, PTOC_F32, 0), *yes = constant_node(n, PTOC_F32, 1);
    switch (op->kind) {
    case PTOC_OP_CAST:
        return rounded_node(n, converted_node(n, a, from, to), to);
    case PTOC_OP_PROMOTE:
        return converted_node(n, a, from, to);
    case PTOC_OP_MAXIMUM:
        return binary_node(n, PTOC_TMAX, a, b);
    case PTOC_OP_MINIMUM:
        return binary_node(n, PTOC_TMIN, a, b);
    case PTOC_OP_DIV:
        return binary_node(n, PTOC_TDIV, a, b);
    case PTOC_OP_FLOOR_DIV:
        assert(ptoc_shift_of(op) && "expand-math leaves no other division");
        return shift_node(n, a, ptoc_shift_of(op));
    case PTOC_OP_BITCAST:
        return bits_node(n, a, from, to);
    case PTOC_OP_BIT_AND:
        return binary_node(n, PTOC_TAND, a, b);
    case PTOC_OP_EXP:
        return unary_node(n, PTOC_TEXP, a);
    case PTOC_OP_LOG:
        return unary_node(n, PTOC_TLOG, a);
    case PTOC_OP_SQRT:
        return unary_node(n, PTOC_TSQRT, a);
    case PTOC_OP_FLOOR:
        return convert_node(n, a, PTOC_F32, PTOC_CAST_FLOOR);
    case PTOC_OP_ROUND:
        return convert_node(n, a, PTOC_F32, PTOC_CAST_RINT);
    case PTOC_OP_EQ:
        return select_node(n, PTOC_CMP_EQ, a, b, yes, no);
    case PTOC_OP_NE:
        return select_node(n, PTOC_CMP_EQ, a, b, no, yes);
    case PTOC_OP_LT:
        return select_node(n, PTOC_CMP_LT, a, b, yes, no);
    case PTOC_OP_LE:
        return select_node(n, PTOC_CMP_LE, a, b, yes, no);
    case PTOC_OP_AND:
    case PTOC_OP_OR:
    case PTOC_OP_NOT:
        return logical_node(n, op->kind, a, b);
    case PTOC_OP_SELECT:
        return choose(n, a, b, operands[2], 0);
    default: {
        ptoc_node *result = arithmetic_node(n, op->kind, a, b);
        return ptoc_is_small_integer(to) ? wrapped(n, result, to) : result;
    }
    }
}
