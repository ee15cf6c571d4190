/* Lowers the graph's elementwise ops to what the vector unit has, folding indices and conditions on the way. */
#include "passes/lower/nest.h"

#include "passes/analysis/graph_query.h"

#include <assert.h>
#include <math.h>

/* Below this, the partial sums that make an index tile are exact in f32. */
enum { EXACT_IN_F32 = 1 << 23 };

ptoc_dtype carrier_of(ptoc_dtype dtype)
{
    return dtype == PTOC_I32 || dtype == PTOC_I64 ? PTOC_I32 : PTOC_F32;
}

axis_set axes_of_node(const nest *n, const operation *is)
{
    if (is->kind == NODE_REDUCE || is->kind == NODE_SCAN)
        return is->kind == NODE_SCAN ? n->outer | n->inner : n->outer;
    axis_set axes = is->kind == NODE_INDEX  ? axes_of(&n->space, is->index)
                    : is->kind == NODE_LOAD ? axes_of(&n->space, is->from.offset)
                                            : 0;
    for (int i = 0; i < MOST_OPERANDS && is->operands[i]; i++)
        axes |= is->operands[i]->axes;
    return axes;
}

node *make_node(nest *n, operation is)
{
    ptoc_context *context = n->tiler->context;
    void **known = ptoc_map_slot(context, &n->known, &is, sizeof is);
    if (*known)
        return *known;
    node *fresh = ptoc_new(context, node);
    *known = fresh;
    *fresh = (node){.is = is, .id = n->nodes.count, .axes = axes_of_node(n, &is), .location = n->location};
    for (int i = 0; i < MOST_OPERANDS && is.operands[i]; i++) {
        fresh->sweep = (int)most(fresh->sweep, is.operands[i]->sweep);
        fresh->depth = (int)most(fresh->depth, is.operands[i]->depth + 1);
    }
    fresh->sweep += is.kind == NODE_REDUCE;
    ptoc_push(context, &n->nodes, fresh);
    return fresh;
}

static bool lies_within(extent index, int64_t bound)
{
    return index->min >= -bound && index->max < bound;
}

static int64_t wrapped_to_i32(int64_t value)
{
    return (int32_t)(uint32_t)value;
}

node *constant_node(nest *n, ptoc_dtype dtype, double constant)
{
    if (dtype == PTOC_I32)
        constant = (double)wrapped_to_i32((int64_t)constant);
    return make_node(n, (operation){.kind = NODE_CONSTANT, .dtype = dtype, .constant = constant});
}

static node *convert_node(nest *n, node *a, ptoc_dtype dtype, ptoc_rounding rounding)
{
    if (a->is.kind == NODE_CONSTANT && a->is.dtype == PTOC_I32)
        return constant_node(n, dtype, a->is.constant);
    if (a->is.kind == NODE_INDEX && lies_within(a->is.index, EXACT_IN_F32))
        return index_node(n, dtype, a->is.index);
    return make_node(n, (operation){.kind = NODE_CONVERT, .dtype = dtype, .rounding = rounding, .operands = {a}});
}

node *index_node(nest *n, ptoc_dtype dtype, extent index)
{
    if (ptoc_is_constant(index))
        return constant_node(n, dtype, (double)index->min);
    if (dtype == PTOC_F32 && !lies_within(index, EXACT_IN_F32) && axes_of(&n->space, index))
        return convert_node(n, index_node(n, PTOC_I32, index), PTOC_F32, PTOC_CAST_RINT);
    return make_node(n, (operation){.kind = NODE_INDEX, .dtype = dtype, .index = index});
}

/* The node as an index, where it is a whole number that fits in 32 bits; else NULL. */
static extent as_index(const nest *n, const node *a)
{
    double constant = a->is.constant;
    if (a->is.kind == NODE_CONSTANT && constant == floor(constant) && fabs(constant) <= INT32_MAX)
        return tiler_int(n->tiler, (int64_t)constant);
    return a->is.kind == NODE_INDEX && lies_within(a->is.index, INT32_MAX) ? a->is.index : NULL;
}

node *load_node(nest *n, address from)
{
    return lookup_node(n, from, NULL, NULL, NULL);
}

node *lookup_node(nest *n, address from, const ptoc_symbol *lookup, node *index, extent limit)
{
    ptoc_dtype dtype = carrier_of(from.storage->dtype);
    if (index && index->is.dtype != PTOC_I32)
        index = convert_node(n, index, PTOC_I32, PTOC_CAST_TRUNC);
    return make_node(
        n, (operation){
               .kind = NODE_LOAD, .dtype = dtype, .index = limit, .from = from, .lookup = lookup, .operands = {index}});
}

static node *unary_node(nest *n, ptoc_opcode opcode, node *a)
{
    return make_node(n, (operation){.kind = NODE_UNARY, .dtype = a->is.dtype, .opcode = opcode, .operands = {a}});
}

static node *shift_node(nest *n, node *a, double bits)
{
    if (a->is.kind == NODE_SHIFT)
        return shift_node(n, a->is.operands[0], fmin(bits + a->is.constant, 31));
    return make_node(n, (operation){.kind = NODE_SHIFT, .dtype = PTOC_I32, .constant = bits, .operands = {a}});
}

static extent fold_indices(const nest *n, ptoc_opcode opcode, extent a, extent b)
{
    if (opcode == PTOC_TADD || opcode == PTOC_TSUB)
        return opcode == PTOC_TADD ? ptoc_add(a, b) : ptoc_sub(a, b);
    bool stays_small =
        a->term_count * b->term_count <= 4 && lies_within(a, EXACT_IN_F32) && lies_within(b, EXACT_IN_F32);
    bool stays_affine = !axes_of(&n->space, a) || !axes_of(&n->space, b);
    return opcode == PTOC_TMUL && stays_small && stays_affine ? ptoc_mul(a, b) : NULL;
}

node *binary_node(nest *n, ptoc_opcode opcode, node *a, node *b)
{
    extent left = as_index(n, a), right = as_index(n, b);
    extent folded = left && right && a->is.dtype == PTOC_I32 ? fold_indices(n, opcode, left, right) : NULL;
    if (folded && lies_within(folded, INT32_MAX))
        return index_node(n, PTOC_I32, folded);
    return make_node(n, (operation){.kind = NODE_BINARY, .dtype = a->is.dtype, .opcode = opcode, .operands = {a, b}});
}

static node *with_constant(nest *n, ptoc_opcode opcode, node *a, double constant)
{
    return binary_node(n, opcode, a, constant_node(n, a->is.dtype, constant));
}

static node *raw_select(nest *n, ptoc_comparison comparison, node *a, node *b, node *x, node *y)
{
    if (x == y)
        return x;
    return make_node(
        n, (operation){.kind = NODE_SELECT, .dtype = x->is.dtype, .comparison = comparison, .operands = {a, b, x, y}});
}

static node *select_by_index(nest *n, ptoc_comparison comparison, extent difference, node *x, node *y)
{
    ptoc_relation relation = comparison == PTOC_CMP_EQ   ? PTOC_IS_EQUAL
                             : comparison == PTOC_CMP_LT ? PTOC_IS_LESS
                                                         : PTOC_IS_LESS_EQUAL;
    ptoc_verdict verdict = ptoc_decide((ptoc_condition){difference, relation, tiler_int(n->tiler, 0)});
    if (verdict != PTOC_SOMETIMES)
        return verdict == PTOC_ALWAYS ? x : y;
    /* Rounding to f32 keeps the sign. */
    return raw_select(n, comparison, index_node(n, PTOC_F32, difference), constant_node(n, PTOC_F32, 0), x, y);
}

static bool is_small_index(const nest *n, const node *a)
{
    extent index = as_index(n, a);
    return index && lies_within(index, a->is.dtype == PTOC_I32 ? INT32_MAX / 2 : EXACT_IN_F32);
}

/* `comparison` is EQ, LT or LE. */
static node *select_node(nest *n, ptoc_comparison comparison, node *a, node *b, node *x, node *y)
{
    if (is_small_index(n, a) && is_small_index(n, b))
        return select_by_index(n, comparison, ptoc_sub(as_index(n, a), as_index(n, b)), x, y);
    if (a->is.dtype == PTOC_F32 || comparison == PTOC_CMP_EQ)
        return raw_select(n, comparison, a, b, x, y);
    /* A2/A3 compares integers only for equality. */
    node *larger = binary_node(n, PTOC_TMAX, a, b);
    return comparison == PTOC_CMP_LE ? raw_select(n, PTOC_CMP_EQ, larger, b, x, y)
                                     : raw_select(n, PTOC_CMP_EQ, larger, a, y, x);
}

static bool is_constant_node(const node *a, double constant)
{
    return a->is.kind == NODE_CONSTANT && a->is.constant == constant;
}

/* A condition that is itself made of selects between 0 and 1 chooses between x and y directly. */
static node *choose(nest *n, node *condition, node *x, node *y, int depth)
{
    enum { DEEPEST = 3 };
    if (condition->is.kind == NODE_CONSTANT)
        return is_constant_node(condition, 0) ? y : x;
    node *const *operands = condition->is.operands;
    bool has_constant_side = condition->is.kind == NODE_SELECT &&
                             (operands[2]->is.kind == NODE_CONSTANT || operands[3]->is.kind == NODE_CONSTANT);
    if (has_constant_side && depth < DEEPEST)
        return raw_select(n, condition->is.comparison, operands[0], operands[1],
                          choose(n, operands[2], x, y, depth + 1), choose(n, operands[3], x, y, depth + 1));
    return raw_select(n, PTOC_CMP_EQ, condition, constant_node(n, PTOC_F32, 0), y, x);
}

static node *logical_node(nest *n, ptoc_op_kind kind, node *a, node *b)
{
    node *no = constant_node(n, PTOC_F32, 0), *yes = constant_node(n, PTOC_F32, 1);
    bool is_select = a->is.kind == NODE_SELECT || a->is.kind == NODE_CONSTANT;
    if (kind == PTOC_OP_NOT)
        return is_select ? choose(n, a, no, yes, 0) : binary_node(n, PTOC_TSUB, yes, a);
    if (!is_select)
        return binary_node(n, kind == PTOC_OP_AND ? PTOC_TMIN : PTOC_TMAX, a, b);
    return kind == PTOC_OP_AND ? choose(n, a, b, no, 0) : choose(n, a, yes, b, 0);
}

node *reduce_node(nest *n, ptoc_opcode opcode, node *a)
{
    return make_node(n, (operation){.kind = NODE_REDUCE, .dtype = a->is.dtype, .opcode = opcode, .operands = {a}});
}

double identity_of(const node *reduction)
{
    bool is_float = reduction->is.dtype == PTOC_F32;
    if (reduction->is.kind == NODE_SCAN || reduction->is.opcode == PTOC_TADD)
        return 0;
    if (reduction->is.opcode == PTOC_TMAX)
        return is_float ? -INFINITY : (double)INT32_MIN;
    return is_float ? INFINITY : (double)INT32_MAX;
}

node *scan_node(nest *n, node *a)
{
    return make_node(n, (operation){.kind = NODE_SCAN, .dtype = a->is.dtype, .operands = {a}});
}

/* The least position that holds the maximum. A NaN makes the maximum NaN, and then only NaNs qualify. */
node *argmax_node(nest *n, node *a)
{
    extent position = flat_index(n->tiler->context, &n->space, n->inner);
    ptoc_dtype dtype = lies_within(position, EXACT_IN_F32) ? PTOC_F32 : PTOC_I32;
    node *here = index_node(n, dtype, position), *nowhere = constant_node(n, dtype, INT32_MAX);
    node *candidate = raw_select(n, PTOC_CMP_EQ, a, reduce_node(n, PTOC_TMAX, a), here, nowhere);
    if (a->is.dtype == PTOC_F32)
        candidate = raw_select(n, PTOC_CMP_EQ, a, a, candidate, here);
    node *first = reduce_node(n, PTOC_TMIN, candidate);
    return dtype == PTOC_I32 ? first : convert_node(n, first, PTOC_I32, PTOC_CAST_RINT);
}

node *rounded_node(nest *n, node *a, ptoc_dtype dtype)
{
    bool is_rounded = (a->is.kind == NODE_NARROW && a->is.narrow == dtype) ||
                      (a->is.kind == NODE_LOAD && a->is.from.storage->dtype == dtype);
    if (is_rounded || (dtype != PTOC_F16 && dtype != PTOC_BF16))
        return a;
    return make_node(n, (operation){.kind = NODE_NARROW, .dtype = PTOC_F32, .narrow = dtype, .operands = {a}});
}

/* Moves the low byte to the top, where the product wraps, and back down in f32, where that is exact. */
static node *wrapped_to_i8(nest *n, node *a)
{
    const double top = 1 << 24;
    node *whole = a->is.dtype == PTOC_I32 ? a : convert_node(n, a, PTOC_I32, PTOC_CAST_TRUNC);
    return with_constant(n, PTOC_TMUL,
                         convert_node(n, with_constant(n, PTOC_TMUL, whole, top), PTOC_F32, PTOC_CAST_RINT), 1 / top);
}

static node *converted_node(nest *n, node *a, ptoc_dtype from, ptoc_dtype to)
{
    if (to == PTOC_BOOL && from != PTOC_BOOL)
        return select_node(n, PTOC_CMP_EQ, a, constant_node(n, a->is.dtype, 0), constant_node(n, PTOC_F32, 0),
                           constant_node(n, PTOC_F32, 1));
    if (to == PTOC_I8 && carrier_of(from) == PTOC_I32)
        return wrapped_to_i8(n, a);
    if (to == PTOC_I8 && ptoc_is_float(from)) {
        node *whole = convert_node(n, a, PTOC_I32, PTOC_CAST_TRUNC);
        a = with_constant(n, PTOC_TMIN, with_constant(n, PTOC_TMAX, whole, INT8_MIN), INT8_MAX);
    }
    if (a->is.dtype == carrier_of(to))
        return a;
    return convert_node(n, a, carrier_of(to), a->is.dtype == PTOC_F32 ? PTOC_CAST_TRUNC : PTOC_CAST_RINT);
}

static node *arithmetic_node(nest *n, ptoc_op_kind kind, node *a, node *b)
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

node *elementwise_node(nest *n, const ptoc_op *op, node *const *operands)
{
    ptoc_dtype from = ptoc_operand(op, 0)->type->dtype, to = ptoc_result(op)->type->dtype;
    node *a = operands[0], *b = operands[1];
    node *no = constant_node(n, PTOC_F32, 0), *yes = constant_node(n, PTOC_F32, 1);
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
        return make_node(n, (operation){.kind = NODE_BITCAST, .dtype = to, .operands = {a}});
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
        node *result = arithmetic_node(n, op->kind, a, b);
        return to == PTOC_I8 ? wrapped_to_i8(n, result) : result;
    }
    }
}
