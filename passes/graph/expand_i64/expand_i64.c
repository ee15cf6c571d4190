/* Gives i64 its 64 bits on a vector unit that has 32.
 *
 * After this pass, each i64 value either fits in 32 bits, or is used only where saturating it to 32 bits changes
 * nothing. So the tiler can hold them all as i32. An op whose ranges prove that already is left alone.
 *
 * Any other i64 value is *wide*. It is built in every form that a user might want, and the forms that none wants are
 * dropped as dead. An index that comes straight from an input therefore costs nothing. */
#include "ir/graph/arithmetic.h"
#include "passes/graph/expand_i64/words.h"
#include "passes/graph/shorthand.h"
#include "passes/passes.h"

typedef enum {
    LOW,       /* i32: the low word */
    HIGH,      /* i32: the high word */
    SATURATED, /* i64: equal to the value once both are saturated to 32 bits */
    IF_NARROW, /* i64: equal to the value wherever that fits in 32 bits, and often cheaper */
    FORM_COUNT,
} form;

typedef struct {
    ptoc_value *forms[FORM_COUNT];
    ptoc_value *excess; /* as in `ptoc_words`, or NULL */
    ptoc_value *pairs;  /* both words along a last axis, as in memory, or NULL */
} wide;

typedef struct {
    ptoc_module *module;
    ptoc_ranges ranges;
    ptoc_map wide_by_id;
    ptoc_builder *b;
} expander;

static ptoc_interval range_of(const expander *e, const ptoc_value *value)
{
    return ptoc_range_of(&e->ranges, value);
}

static bool is_wide(const expander *e, const ptoc_value *value)
{
    return value->type->dtype == PTOC_I64 && !ptoc_fits_i32(range_of(e, value));
}

static void remember(expander *e, const ptoc_value *value, wide x)
{
    wide *kept = ptoc_new(e->module->context, wide);
    *kept = x;
    *ptoc_map_slot(e->module->context, &e->wide_by_id, &value->id, sizeof value->id) = kept;
}

static wide from_words(ptoc_builder *b, ptoc_words x)
{
    ptoc_value *saturated = ptoc_build_promote(b, ptoc_words_to_saturated_i32(b, x), PTOC_I64);
    return (wide){{x.low, x.high, saturated, ptoc_build_promote(b, x.low, PTOC_I64)}, x.excess};
}

static ptoc_words as_words(ptoc_builder *b, wide x)
{
    return x.excess ? (ptoc_words){x.forms[LOW], x.forms[HIGH], x.excess}
                    : ptoc_words_from_memory(b, x.forms[LOW], x.forms[HIGH]);
}

static ptoc_value *word_of_pairs(ptoc_builder *b, ptoc_value *pairs, form which)
{
    ptoc_type type = *pairs->type;
    const ptoc_extent *starts[PTOC_MAX_RANK];
    for (int axis = 0; axis < type.rank; axis++)
        starts[axis] = ptoc_int(b->module->context, axis == type.rank - 1 && which == HIGH);
    type.shape[type.rank - 1] = ptoc_int(b->module->context, 1);
    return ptoc_build_reshape(b, ptoc_build_slice(b, pairs, starts, type.shape, NULL), type.rank - 1, type.shape);
}

static wide from_pairs(ptoc_builder *b, ptoc_value *pairs)
{
    ptoc_value *low = word_of_pairs(b, pairs, LOW);
    wide x = from_words(b, ptoc_words_from_memory(b, low, word_of_pairs(b, pairs, HIGH)));
    x.pairs = pairs;
    return x;
}

static ptoc_value *as_pairs(ptoc_builder *b, wide x)
{
    if (x.pairs)
        return x.pairs;
    ptoc_type type = *x.forms[LOW]->type;
    type.shape[type.rank] = ptoc_int(b->module->context, 1);
    ptoc_value *words[2];
    for (form which = LOW; which <= HIGH; which++)
        words[which] = ptoc_build_reshape(b, x.forms[which], type.rank + 1, type.shape);
    return ptoc_build_concat(b, 2, words, type.rank);
}

/* An argument is taken apart where it is used, since a stage may use only its own values and whole arguments. */
static wide wide_of(const expander *e, ptoc_value *value)
{
    ptoc_builder *b = e->b;
    const wide *known = ptoc_map_get(&e->wide_by_id, &value->id, sizeof value->id);
    if (known && known->forms[LOW])
        return *known;
    if (known) {
        wide argument = from_pairs(b, known->pairs);
        /* What is updated in place must be read in one way only, for the tiler to compare its addresses. */
        if (value->op->tensor->role == PTOC_INPUT)
            argument.forms[SATURATED] = argument.forms[IF_NARROW] = value;
        return argument;
    }
    if (ptoc_defined_by(value, PTOC_OP_EMPTY)) {
        const ptoc_type *type = ptoc_with_dtype(e->module->context, value->type, PTOC_I32);
        return (wide){{ptoc_build_empty(b, type), ptoc_build_empty(b, type), value, value}};
    }
    ptoc_words words = ptoc_words_from_i32(b, CAST(I32, value));
    value = ptoc_build_promote(b, value, PTOC_I64);
    return (wide){{words.low, words.high, value, value}, words.excess};
}

static ptoc_words operand_words(const expander *e, const ptoc_op *op, int index)
{
    return as_words(e->b, wide_of(e, ptoc_operand(op, index)));
}

static ptoc_value *operand_form(const expander *e, const ptoc_op *op, int index, form which)
{
    ptoc_value *value = ptoc_operand(op, index);
    return is_wide(e, value) ? wide_of(e, value).forms[which] : value;
}

/* The operand that holds positions rather than data, or -1. */
static int index_operand(const ptoc_op *op)
{
    if (op->kind == PTOC_OP_TAKE || op->kind == PTOC_OP_GATHER || op->kind == PTOC_OP_SCATTER)
        return 1;
    return op->kind == PTOC_OP_READ ? 0 : -1;
}

/* An op like this one, on other operands, whose result has the type of the last that holds data. */
static ptoc_value *rebuilt(ptoc_builder *b, const ptoc_op *op, ptoc_value *const *operands)
{
    int last = op->operand_count - 1 - (index_operand(op) == op->operand_count - 1);
    const ptoc_type *type = ptoc_with_dtype(b->module->context, ptoc_result(op)->type, operands[last]->type->dtype);
    return ptoc_result(ptoc_build_like(b, op, operands, &type));
}

/* For an op that only picks or moves elements, and so does the same to each form. */
static wide moved(const expander *e, const ptoc_op *op)
{
    ptoc_value **operands = ptoc_new_array(e->module->context, ptoc_value *, FORM_COUNT * op->operand_count);
    for (int i = 0; i < op->operand_count; i++) {
        bool is_data = i != index_operand(op) && ptoc_operand(op, i)->type->dtype == PTOC_I64;
        wide x = is_data ? wide_of(e, ptoc_operand(op, i)) : (wide){0};
        for (int which = 0; which < FORM_COUNT; which++)
            operands[which * op->operand_count + i] = is_data ? x.forms[which] : ptoc_operand(op, i);
    }
    wide result = {0};
    for (int which = 0; which < FORM_COUNT; which++)
        result.forms[which] = rebuilt(e->b, op, &operands[(ptrdiff_t)which * op->operand_count]);
    return result;
}

/* Whole slices move with their words side by side, so an inout can still be written in place. */
static wide copied_slices(const expander *e, const ptoc_op *scatter)
{
    ptoc_value *operands[] = {as_pairs(e->b, wide_of(e, ptoc_operand(scatter, 0))), ptoc_operand(scatter, 1), NULL};
    operands[2] = as_pairs(e->b, wide_of(e, ptoc_operand(scatter, 2)));
    return from_pairs(e->b, ptoc_result(ptoc_build_like(e->b, scatter, operands, &operands[0]->type)));
}

static wide expand_source(ptoc_builder *b, const ptoc_op *op)
{
    const ptoc_type *type = ptoc_with_dtype(b->module->context, ptoc_result(op)->type, PTOC_I32);
    if (op->kind == PTOC_OP_CONSTANT) {
        int64_t value = ptoc_saturate_to_integer(op->constant, PTOC_I64);
        ptoc_value *low = ptoc_build_constant(b, type, (int32_t)value);
        return from_words(b, ptoc_words_from_memory(b, low, ptoc_build_constant(b, type, (double)(value >> 32))));
    }
    if (op->kind == PTOC_OP_IOTA)
        ptoc_abandon(b->module->context, op->location, "indices have 32 bits, but this axis can be longer");
    const int64_t half = (int64_t)1 << 31;
    const ptoc_extent *raised = ptoc_add_int(op->extent, half);
    ptoc_value *low = ptoc_build_extent(b, type, ptoc_add_int(ptoc_mod_int(raised, 2 * half), -half));
    return from_words(b, ptoc_words_from_excess(b, low, ptoc_build_extent(b, type, ptoc_div_int(raised, 2 * half))));
}

/* Saturating keeps the order, so the larger of two saturated values is the saturated larger one. */
static wide with_saturated(ptoc_builder *b, ptoc_words words, ptoc_value *saturated)
{
    wide x = from_words(b, words);
    x.forms[SATURATED] = x.forms[IF_NARROW] = saturated;
    return x;
}

/* Where the elements equal their maximum or minimum, which is given too. The high words decide first. */
static ptoc_value *find_extreme(ptoc_builder *b, ptoc_op_kind kind, ptoc_words x, unsigned axes, ptoc_words *extreme)
{
    const ptoc_type *type = x.low->type;
    ptoc_value *high = ptoc_build_reduce(b, kind, x.high, axes);
    ptoc_value *leads = BINARY(EQ, x.high, ptoc_build_expand(b, high, type->shape));
    ptoc_value *flipped = ptoc_flip_top_bit(b, x.low);
    ptoc_value *low =
        ptoc_build_reduce(b, kind, ptoc_build_select(b, leads, flipped, ptoc_build_identity(b, type, kind)), axes);
    *extreme = ptoc_words_from_memory(b, ptoc_flip_top_bit(b, low), high);
    return BINARY(AND, leads, BINARY(EQ, flipped, ptoc_build_expand(b, low, type->shape)));
}

static wide expand_extreme(const expander *e, const ptoc_op *op)
{
    ptoc_builder *b = e->b;
    wide x = wide_of(e, ptoc_operand(op, 0));
    ptoc_words extreme;
    if (ptoc_is_reduction(op)) {
        find_extreme(b, op->kind, as_words(b, x), op->axes, &extreme);
        return with_saturated(b, extreme, rebuilt(b, op, &x.forms[SATURATED]));
    }
    wide y = wide_of(e, ptoc_operand(op, 1));
    ptoc_words first = as_words(b, x), second = as_words(b, y);
    ptoc_value *is_less = ptoc_words_compare(b, PTOC_OP_LT, first, second);
    extreme = op->kind == PTOC_OP_MINIMUM ? ptoc_words_select(b, is_less, first, second)
                                          : ptoc_words_select(b, is_less, second, first);
    return with_saturated(b, extreme, ptoc_build_binary(b, op->kind, x.forms[SATURATED], y.forms[SATURATED]));
}

static ptoc_words expand_arithmetic(const expander *e, const ptoc_op *op)
{
    ptoc_builder *b = e->b;
    ptoc_words x = operand_words(e, op, 0);
    ptoc_interval range = range_of(e, ptoc_operand(op, 0));
    switch (op->kind) {
    case PTOC_OP_NEG:
    case PTOC_OP_ABS: {
        ptoc_words negated = ptoc_words_arithmetic(b, PTOC_OP_SUB, ptoc_words_from_i32(b, FILLED(x.low, 0)), x);
        return op->kind == PTOC_OP_NEG ? negated : ptoc_words_select(b, SCALAR(LT, x.high, 0), negated, x);
    }
    case PTOC_OP_FLOOR_DIV:
    case PTOC_OP_MOD:
        return ptoc_words_division(b, op->kind, x, range, operand_words(e, op, 1), range_of(e, ptoc_operand(op, 1)));
    case PTOC_OP_SUM:
    case PTOC_OP_CUMSUM:
        return ptoc_words_total(b, op, NULL, x, range);
    case PTOC_OP_SCATTER:
        return ptoc_words_arithmetic(
            b, PTOC_OP_ADD, x,
            ptoc_words_total(b, op, ptoc_operand(op, 1), operand_words(e, op, 2), range_of(e, ptoc_operand(op, 2))));
    default:
        return ptoc_words_arithmetic(b, op->kind, x, operand_words(e, op, 1));
    }
}

/* Of an op that gives one i64. */
static wide expand_integer(const expander *e, const ptoc_op *op)
{
    ptoc_builder *b = e->b;
    switch (op->kind) {
    case PTOC_OP_CAST:
    case PTOC_OP_PROMOTE: {
        ptoc_value *x = ptoc_operand(op, 0);
        if (!ptoc_is_float(x->type->dtype))
            return wide_of(e, x);
        ptoc_value *saturated = ptoc_build_promote(b, CAST(I32, x), PTOC_I64);
        return with_saturated(b, ptoc_words_from_float(b, x), saturated);
    }
    case PTOC_OP_MAXIMUM:
    case PTOC_OP_MINIMUM:
    case PTOC_OP_AMAX:
    case PTOC_OP_AMIN:
        return expand_extreme(e, op);
    case PTOC_OP_SCATTER:
        return op->adds ? from_words(b, expand_arithmetic(e, op)) : copied_slices(e, op);
    case PTOC_OP_NEG:
    case PTOC_OP_ABS:
    case PTOC_OP_ADD:
    case PTOC_OP_SUB:
    case PTOC_OP_MUL:
    case PTOC_OP_FLOOR_DIV:
    case PTOC_OP_MOD:
    case PTOC_OP_SUM:
    case PTOC_OP_CUMSUM:
        return from_words(b, expand_arithmetic(e, op));
    default:
        return op->operand_count ? moved(e, op) : expand_source(b, op);
    }
}

static bool is_strictly_narrow(ptoc_interval range)
{
    return range.min > INT32_MIN && range.max < INT32_MAX;
}

static ptoc_value *expand_comparison(const expander *e, const ptoc_op *op)
{
    if (is_strictly_narrow(range_of(e, ptoc_operand(op, 0))) || is_strictly_narrow(range_of(e, ptoc_operand(op, 1)))) {
        ptoc_value *left = operand_form(e, op, 0, SATURATED);
        return ptoc_build_binary(e->b, op->kind, left, operand_form(e, op, 1, SATURATED));
    }
    ptoc_words left = operand_words(e, op, 0);
    return ptoc_words_compare(e->b, op->kind, left, operand_words(e, op, 1));
}

/* Of an op that takes a wide value and gives none. */
static ptoc_value *expand_consumer(const expander *e, const ptoc_op *op)
{
    ptoc_builder *b = e->b;
    if (ptoc_is_comparison(op->kind))
        return expand_comparison(e, op);
    wide x = wide_of(e, ptoc_operand(op, 0));
    if (op->kind == PTOC_OP_ARGMAX) {
        ptoc_value *is_top = find_extreme(b, PTOC_OP_AMAX, as_words(b, x), op->axes, &(ptoc_words){0});
        return ptoc_build_reduce(b, PTOC_OP_ARGMAX, ptoc_build_promote(b, is_top, PTOC_F32), op->axes);
    }
    ptoc_dtype dtype = ptoc_result(op)->type->dtype;
    ptoc_value *source =
        ptoc_is_float(dtype) ? ptoc_words_to_f32(b, as_words(b, x)) : x.forms[dtype == PTOC_BOOL ? SATURATED : LOW];
    return ptoc_build_in_shape(b, op, &source, source->type->rank, source->type->shape);
}

/* Two stable sorts, of which the second decides most. */
static void expand_sort(expander *e, ptoc_op *op)
{
    ptoc_builder *b = e->b;
    wide x = wide_of(e, ptoc_operand(op, 0));
    const ptoc_type *type = x.forms[LOW]->type;
    int axis = type->rank - 1;
    ptoc_value *by_low =
        &ptoc_build_sort(b, ptoc_flip_top_bit(b, x.forms[LOW]), type->shape[axis], op->is_descending)->results[1];
    ptoc_op *by_high = ptoc_build_sort(b, ptoc_build_gather(b, x.forms[HIGH], axis, by_low),
                                       ptoc_result(op)->type->shape[axis], op->is_descending);
    ptoc_value *indices = ptoc_build_gather(b, by_low, axis, &by_high->results[1]);
    wide sorted = {0};
    for (int which = 0; which < FORM_COUNT; which++)
        sorted.forms[which] = ptoc_build_gather(b, x.forms[which], axis, indices);
    remember(e, ptoc_result(op), sorted);
    ptoc_replace_with_range(&e->ranges, &op->results[1], indices);
}

static void expand_argument(expander *e, ptoc_op *op)
{
    const ptoc_type *type = ptoc_type_of_words(e->module->context, ptoc_result(op)->type);
    ptoc_value *pairs = op->operand_count ? as_pairs(e->b, wide_of(e, ptoc_operand(op, 0))) : NULL;
    ptoc_op *in_words = ptoc_build_like(e->b, op, &pairs, &type);
    in_words->is_in_words = true;
    remember(e, ptoc_result(op), (wide){.pairs = ptoc_result(in_words)});
    if (op->kind != PTOC_OP_OUTPUT)
        return;
    if (!is_wide(e, ptoc_result(op)))
        ptoc_replace_with_range(&e->ranges, ptoc_result(op), ptoc_build_seam(e->b, ptoc_operand(op, 0)));
    /* The ops that still use it are dead by the end of the pass, and a seam then goes with them. */
    op->kind = PTOC_OP_SEAM;
}

typedef PTOC_ARRAY(ptoc_value *) value_list;

/* The operands of a loop or of its yield, with two words for each value that the loop carries wide. */
static value_list carried_words(const expander *e, const ptoc_op *loop, const ptoc_op *op)
{
    value_list values = {0};
    for (int i = 0; i < op->operand_count; i++) {
        bool has_words = is_wide(e, &loop->carried[i]);
        wide x = has_words ? wide_of(e, ptoc_operand(op, i)) : (wide){{ptoc_operand(op, i)}};
        for (int which = LOW; which <= (has_words ? HIGH : LOW); which++)
            ptoc_push(e->module->context, &values, x.forms[which]);
    }
    return values;
}

static void take_over(expander *e, int count, ptoc_value *old_values, ptoc_value *new_values)
{
    for (ptoc_value *old = old_values; old < old_values + count; old++) {
        if (!is_wide(e, old)) {
            ptoc_replace_with_range(&e->ranges, old, new_values++);
            continue;
        }
        new_values[LOW].name = new_values[HIGH].name = old->name;
        remember(e, old, from_words(e->b, ptoc_words_from_memory(e->b, &new_values[LOW], &new_values[HIGH])));
        new_values += 2;
    }
}

static void expand_block(expander *e, ptoc_block *block);

static void expand_loop(expander *e, ptoc_op *loop)
{
    ptoc_builder *outside = e->b;
    value_list initial = carried_words(e, loop, loop);
    if (initial.count == loop->operand_count) {
        expand_block(e, loop->body);
        return;
    }
    ptoc_op *copy = ptoc_build_loop(outside, loop->symbol, loop->extent, loop->limit, initial.count, initial.items);
    copy->is_independent = loop->is_independent;
    copy->is_on_host = loop->is_on_host;
    copy->is_parallel = loop->is_parallel;
    copy->is_shared = loop->is_shared;
    ptoc_builder inside = ptoc_builder_at_end(e->module, copy->body);
    e->b = &inside;
    take_over(e, loop->operand_count, loop->carried, copy->carried);
    expand_block(e, loop->body);

    ptoc_op *yield = loop->body->last;
    while (loop->body->first != yield)
        ptoc_move_op(&inside, loop->body->first);
    e->b = &inside;
    value_list next = carried_words(e, loop, yield);
    ptoc_build_yield(&inside, next.count, next.items);
    e->b = outside;
    take_over(e, loop->operand_count, loop->results, copy->results);
}

static bool touches_wide(const expander *e, const ptoc_op *op)
{
    bool touches = is_wide(e, ptoc_result(op)) ||
                   (op->tensor && op->tensor->role == PTOC_INOUT && ptoc_result(op)->type->dtype == PTOC_I64);
    for (int i = 0; i < op->operand_count; i++)
        touches |= i != index_operand(op) && is_wide(e, ptoc_operand(op, i));
    return touches;
}

static void expand_op(expander *e, ptoc_op *op)
{
    bool had_wide = op->result_count && touches_wide(e, op);
    int index = index_operand(op);
    /* A read out of range is a fault anyway, but a write out of range must be skipped. */
    bool only_reads = op->kind == PTOC_OP_TAKE || op->kind == PTOC_OP_GATHER;
    if (index >= 0)
        ptoc_set_operand(op, index, operand_form(e, op, index, only_reads ? IF_NARROW : SATURATED));
    if (!had_wide)
        return;
    ptoc_value *result = ptoc_result(op);
    if (op->tensor)
        expand_argument(e, op);
    else if (op->kind == PTOC_OP_SORT)
        expand_sort(e, op);
    else if (result->type->dtype != PTOC_I64 || op->kind == PTOC_OP_ARGMAX)
        ptoc_replace_with_range(&e->ranges, result, expand_consumer(e, op));
    else if (is_wide(e, result))
        remember(e, result, expand_integer(e, op));
    else
        ptoc_replace_with_range(&e->ranges, result, expand_integer(e, op).forms[IF_NARROW]);
}

static void expand_block(expander *e, ptoc_block *block)
{
    ptoc_foreach_op_safe (op, block) {
        ptoc_builder b = ptoc_builder_before(e->module, op);
        e->b = &b;
        (op->body ? expand_loop : expand_op)(e, op);
        e->b = NULL;
    }
}

static bool run(ptoc_module *module, const ptoc_options *options)
{
    (void)options;
    expander e = {module, ptoc_find_ranges(module)};
    expand_block(&e, &module->graph->body);
    ptoc_remove_dead_ops(module);
    return true;
}

const ptoc_pass ptoc_pass_expand_i64 = {
    .name = "expand-i64",
    .summary = "Compute the integers that may need over 32 bits as pairs of words",
    .level = PTOC_LEVEL_GRAPH,
    .run = run,
};
