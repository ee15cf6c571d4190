/* Sizes that are read from tensors. Each read is a symbol, and the integer arithmetic around it becomes an extent, so
 * that shapes can still be compared. Equal reads and equal formulas share one symbol. */
#include "frontend/pto/lowering.h"
#include "ir/expr/sizes.h"
#include "ptoc/graph_query.h"

#include <math.h>

typedef const ptoc_extent *extent;

/* What a read with no typical values is taken to grow by, from one element to the next. */
enum { USUAL_READ = 128, DEEPEST_FORMULA = 12 };

/* What a `read` or a `let` defines. Extents are interned. */
typedef struct {
    const ptoc_value *source;
    extent value, limit;
} size_key;

static const ptoc_symbol *find_visible(const pto_lowering *l, size_key key)
{
    const ptoc_op *op = ptoc_map_get(&l->named_sizes, &key, sizeof key);
    const ptoc_block *block = l->builder.block;
    while (op && block != op->block && block->owner)
        block = block->owner->block;
    return op && block == op->block && op->stage == l->builder.stage ? op->symbol : NULL;
}

static bool varies_in(const ptoc_op *loop, size_key key)
{
    if (key.limit || ptoc_mentions(key.value, loop->symbol) ||
        (key.source && (key.source->op == loop || ptoc_is_inside(key.source->op, loop))))
        return true;
    ptoc_foreach_op (op, loop->body)
        if (op->symbol && !op->body && ptoc_mentions(key.value, op->symbol))
            return true;
    return false;
}

/* A size is defined outside the inner loops in which it does not change, which leaves those regular. */
static ptoc_builder place_for(const pto_lowering *l, size_key key)
{
    ptoc_builder b = l->builder;
    for (ptoc_op *loop = b.block->owner; loop && loop->block->owner && !varies_in(loop, key); loop = b.block->owner) {
        b.block = loop->block;
        b.before = loop;
    }
    return b;
}

static extent usual_with_counters(const pto_lowering *l, extent size, bool at_first)
{
    for (const pto_loop *loop = l->at.loop; loop; loop = loop->outer)
        size = ptoc_substitute(size, loop->counter,
                               at_first ? loop->first : ptoc_div_int(ptoc_add(loop->first, loop->last), 2));
    return ptoc_usual_value(size);
}

extent pto_usual_size(const pto_lowering *l, extent size)
{
    return usual_with_counters(l, size, false);
}

extent pto_name_size(pto_lowering *l, bool is_length, extent value, int64_t max, extent at_most)
{
    if (ptoc_is_constant(value) || max < 1)
        return max < 1 ? ptoc_int(l->context, 0) : value;
    size_key key = {.value = value};
    const ptoc_symbol *known = find_visible(l, key);
    if (known)
        return ptoc_of(l->context, known);
    ptoc_symbol *symbol = ptoc_new_symbol(l->context, is_length ? "length" : "start", 0, max, 1);
    symbol->at_most = ptoc_min_int(ptoc_bound_over_dims(l->module, at_most), max);
    symbol->usual = ptoc_min(ptoc_max_int(pto_usual_size(l, value), is_length), symbol->at_most);
    ptoc_builder b = place_for(l, key);
    ptoc_build_let(&b, symbol, value);
    *ptoc_map_slot(l->context, &l->named_sizes, &key, sizeof key) = b.before ? b.before->previous : b.block->last;
    return ptoc_of(l->context, symbol);
}

/* NULL unless it is a whole number that an i32 holds. */
static extent as_extent(ptoc_context *context, const ptoc_number *number)
{
    if (number->kind == PTOC_NUMBER_CONSTANT && fabs(number->constant) <= INT32_MAX)
        return ptoc_int(context, (int64_t)number->constant);
    return number->kind == PTOC_NUMBER_EXTENT && number->extent->max <= INT32_MAX ? number->extent : NULL;
}

static extent usual_read(const pto_lowering *l, const ptoc_value *source, extent position)
{
    const ptoc_tensor *tensor = ptoc_defined_by(source, PTOC_OP_INPUT) ? source->op->tensor : NULL;
    ptoc_draw draw = tensor ? tensor->draw : PTOC_DRAW_DEFAULT;
    extent first = draw ? as_extent(l->context, tensor->draw_arguments[0]) : NULL;
    extent second = first && tensor->draw_arguments[1] ? as_extent(l->context, tensor->draw_arguments[1]) : NULL;
    extent count = ptoc_element_count(l->context, source->type);
    position = ptoc_min_int(ptoc_max_int(usual_with_counters(l, position, true), 0), 1);
    if (first && draw == PTOC_DRAW_BOUNDARIES)
        return ptoc_mul(position, ptoc_ceil_div(first, ptoc_max_int(ptoc_add_int(count, -1), 1)));
    if (first && draw == PTOC_DRAW_OFFSETS)
        return ptoc_mul(ptoc_add_int(position, 1), ptoc_ceil_div(first, ptoc_max_int(count, 1)));
    if (second && draw != PTOC_DRAW_NORMAL)
        return ptoc_div_int(ptoc_add(first, second), 2);
    return ptoc_mul_int(ptoc_add_int(position, 1), USUAL_READ);
}

static extent flat_position(ptoc_context *context, const ptoc_type *type, const extent *index)
{
    extent position = ptoc_int(context, 0);
    for (int axis = 0; axis < type->rank; axis++)
        position = ptoc_add(ptoc_mul(position, type->shape[axis]), index[axis]);
    return position;
}

static const char *spell_element(const pto_lowering *l, const ptoc_value *source, const extent *index)
{
    ptoc_text text = {.context = l->context};
    ptoc_print(&text, "%s", source->name ? source->name : "value");
    for (int axis = 0; axis < source->type->rank; axis++)
        ptoc_print(&text, "%s%s%s", axis ? ", " : "[", ptoc_extent_string(index[axis]),
                   axis + 1 == source->type->rank ? "]" : "");
    return ptoc_text_string(&text);
}

/* With a `limit`, the element is an index into an axis of that length. */
static pto_size read_element(pto_lowering *l, ptoc_value *source, const extent *index, extent limit)
{
    size_key key = {source, flat_position(l->context, source->type, index), limit};
    const ptoc_symbol *known = find_visible(l, key);
    if (known)
        return (pto_size){ptoc_of(l->context, known), spell_element(l, source, index)};
    ptoc_symbol *symbol = ptoc_new_symbol(l->context, source->name ? source->name : "size", limit ? 0 : INT32_MIN,
                                          limit ? limit->max - 1 : INT32_MAX, 1);
    symbol->usual = limit ? ptoc_int(l->context, 0) : usual_read(l, source, key.value);
    ptoc_builder b = place_for(l, key);
    extent ones[PTOC_MAX_RANK];
    for (int axis = 0; axis < source->type->rank; axis++)
        ones[axis] = ptoc_int(l->context, 1);
    ptoc_value *wide = ptoc_dtype_bytes(source->type->dtype) == 1 ? ptoc_build_promote(&b, source, PTOC_I32) : source;
    ptoc_value *one = ptoc_build_slice(&b, wide, index, ones, NULL);
    ptoc_op *read = ptoc_build_op(&b, PTOC_OP_READ, 1, &one, 0, NULL);
    read->symbol = symbol;
    read->extent = limit;
    *ptoc_map_slot(l->context, &l->named_sizes, &key, sizeof key) = read;
    return (pto_size){ptoc_of(l->context, symbol), spell_element(l, source, index)};
}

static void index_in_operand(ptoc_context *context, const ptoc_op *view, const extent *index, extent *before)
{
    const ptoc_type *from = ptoc_operand(view, 0)->type, *to = ptoc_result(view)->type;
    extent rest = view->kind == PTOC_OP_RESHAPE ? flat_position(context, to, index) : NULL;
    for (int axis = from->rank - 1; axis >= 0; axis--) {
        if (rest) {
            before[axis] = axis ? ptoc_mod(rest, ptoc_max_int(from->shape[axis], 1)) : rest;
            rest = ptoc_div(rest, ptoc_max_int(from->shape[axis], 1));
        } else if (view->kind == PTOC_OP_PERMUTE) {
            before[view->order[axis]] = index[axis];
        } else if (view->kind == PTOC_OP_WINDOW) {
            before[axis] = ptoc_index_under_window(view, index, axis);
        } else if (view->kind == PTOC_OP_SLICE) {
            before[axis] = ptoc_add(view->starts[axis], ptoc_mul_int(index[axis], view->steps[axis]));
        } else {
            before[axis] = from->shape[axis] == to->shape[axis] ? index[axis] : ptoc_int(context, 0);
        }
    }
}

static pto_size size_at(pto_lowering *l, ptoc_value *value, const extent *index, extent limit, int depth);

static bool is_moderate(pto_size size, double largest)
{
    return fmax(fabs((double)size.extent->min), fabs((double)size.extent->max)) <= largest;
}

/* Its extent is NULL where the scalar unit should not compute the op. */
static pto_size arithmetic_at(pto_lowering *l, const ptoc_op *op, const extent *index, int depth)
{
    static const struct {
        ptoc_op_kind kind;
        pto_operator op;
    } operators[] = {{PTOC_OP_ADD, PTO_ADD},         {PTOC_OP_SUB, PTO_SUBTRACT},
                     {PTOC_OP_MUL, PTO_MULTIPLY},    {PTOC_OP_MAXIMUM, PTO_MAXIMUM},
                     {PTOC_OP_MINIMUM, PTO_MINIMUM}, {PTOC_OP_FLOOR_DIV, PTO_FLOOR_DIVIDE},
                     {PTOC_OP_MOD, PTO_MODULO},      {PTOC_OP_NEG, PTO_SUBTRACT}};
    for (int i = 0; i < PTOC_COUNT(operators); i++) {
        if (op->kind != operators[i].kind)
            continue;
        pto_size a = op->operand_count > 1 ? size_at(l, ptoc_operand(op, 0), index, NULL, depth + 1) : pto_fixed(l, 0);
        pto_size b = size_at(l, ptoc_operand(op, op->operand_count - 1), index, NULL, depth + 1);
        bool divides = op->kind == PTOC_OP_FLOOR_DIV || op->kind == PTOC_OP_MOD;
        if (is_moderate(a, 0x1p36) && is_moderate(b, 0x1p36) && (!divides || b.extent->min > 0) &&
            (op->kind != PTOC_OP_MUL || is_moderate(a, 0x1p20) || is_moderate(b, 0x1p20)))
            return pto_size_operation(l, a, operators[i].op, b);
    }
    return (pto_size){0};
}

static pto_size taken_at(pto_lowering *l, const ptoc_op *take, const extent *index, extent limit, int depth)
{
    ptoc_value *table = ptoc_operand(take, 0), *ids = ptoc_operand(take, 1);
    extent in_table[PTOC_MAX_RANK] = {size_at(l, ids, index, table->type->shape[0], depth + 1).extent};
    for (int axis = 1; axis < table->type->rank; axis++)
        in_table[axis] = index[axis - 1 + ids->type->rank];
    return size_at(l, table, in_table, limit, depth + 1);
}

static bool is_word(const ptoc_value *value)
{
    return value->type->dtype == PTOC_I32 || value->type->dtype == PTOC_I64;
}

/* An index as `take` understands it: a negative one counts from the end, and the rest are clamped. */
static pto_size as_index(pto_size size, extent limit)
{
    if (!limit || !size.extent)
        return size;
    extent from_start = ptoc_sub(size.extent, ptoc_mul(limit, ptoc_max_int(ptoc_min_int(size.extent, 0), -1)));
    return (pto_size){ptoc_min(ptoc_max_int(from_start, 0), ptoc_add_int(limit, -1))};
}

/* What the scalar unit cannot follow is computed as a tensor, and read from there. */
static pto_size size_at(pto_lowering *l, ptoc_value *value, const extent *index, extent limit, int depth)
{
    const ptoc_op *op = depth < DEEPEST_FORMULA ? ptoc_defining_op(value) : NULL;
    pto_size found = {0};
    if (op && ptoc_class_of(op) == PTOC_CLASS_VIEW) {
        extent before[PTOC_MAX_RANK];
        index_in_operand(l->context, op, index, before);
        return size_at(l, ptoc_operand(op, 0), before, limit, depth);
    }
    if (!op || !is_word(value))
        return read_element(l, value, index, limit);
    if (op->kind == PTOC_OP_TAKE && ptoc_operand(op, 0)->type->shape[0]->min > 0)
        return taken_at(l, op, index, limit, depth);
    if ((op->kind == PTOC_OP_PROMOTE || op->kind == PTOC_OP_CAST) && is_word(ptoc_operand(op, 0)))
        return size_at(l, ptoc_operand(op, 0), index, limit, depth);
    if (op->kind == PTOC_OP_CONSTANT)
        found = pto_fixed(l, (int64_t)fmax(fmin(op->constant, INT32_MAX), INT32_MIN));
    else if (op->kind == PTOC_OP_EXTENT || op->kind == PTOC_OP_IOTA)
        found.extent = op->kind == PTOC_OP_IOTA ? index[op->axis] : op->extent;
    else
        found = arithmetic_at(l, op, index, depth);
    return found.extent ? as_index(found, limit) : read_element(l, value, index, limit);
}

pto_size pto_read_size(pto_lowering *l, pto_item *scalar)
{
    pto_size size = size_at(l, scalar->value, (extent[PTOC_MAX_RANK]){0}, NULL, 0);
    if (scalar->value->name && !l->at.builtin)
        size.spelling = scalar->value->name;
    return size;
}
