/* Assignments, loops and assertions. */
#include "frontend/pto/lowering.h"
#include "ir/expr/sizes.h"

#include <string.h>

static void check_writable(pto_lowering *l, const pto_binding *binding)
{
    const char *name = binding->name;
    if (binding->kind == PTO_NAME_INPUT)
        pto_fail(l, "input '%s' cannot be assigned; use a new name, or declare it 'inout' to update it", name);
    if (binding->kind == PTO_NAME_DIM || binding->kind == PTO_NAME_CONST || binding->kind == PTO_NAME_COUNTER)
        pto_fail(l, "'%s' is %s, and cannot be assigned", name, pto_name_kind_string(binding->kind));
}

static void check_assignable(pto_lowering *l, const pto_binding *binding)
{
    check_writable(l, binding);
    if (binding->stage && binding->stage != l->builder.stage)
        pto_fail(l, "'%s' belongs to stage '%s', and cannot be reassigned in another; use a new name", binding->name,
                 binding->stage->name);
}

static bool is_result(const pto_binding *binding)
{
    return binding->kind == PTO_NAME_OUTPUT || binding->kind == PTO_NAME_INOUT;
}

static void give_name(pto_lowering *l, pto_item *item, const char *name)
{
    if (item->kind == PTO_ITEM_TENSOR && !l->at.builtin && !item->value->name)
        item->value->name = name;
}

/* A result that is filled in parts is stored once, after the last of them. What earlier stages left is a seam. */
static void store_result(pto_lowering *l, pto_binding *binding)
{
    if (binding->store && ptoc_result(binding->store)->uses) {
        binding->store->kind = PTOC_OP_SEAM;
        binding->store->tensor = NULL;
    } else if (binding->store) {
        ptoc_erase_op(binding->store);
    }
    ptoc_value *stored = ptoc_build_output(&l->builder, binding->tensor, binding->item->value);
    stored->name = binding->name;
    binding->store = stored->op;
}

static void set(pto_lowering *l, pto_binding *binding, pto_item *item)
{
    give_name(l, item, binding->name);
    binding->item = item;
    binding->is_spoiled = false;
    binding->stage = l->builder.stage;
    if (is_result(binding) && !l->at.loop)
        store_result(l, binding);
}

static pto_item *as_result(pto_lowering *l, pto_binding *binding, pto_item *item)
{
    const char *role = binding->kind == PTO_NAME_OUTPUT ? "output" : "inout";
    if (binding->assigned_line)
        pto_fail(l, "%s '%s' is assigned only once, and was on line %d", role, binding->name, binding->assigned_line);
    if (l->at.loop)
        pto_fail(l,
                 "%s '%s' is assigned only once, so not in a loop; write parts of it, or carry a value and assign it "
                 "afterwards",
                 role, binding->name);
    if (!binding->tensor)
        pto_fail_quietly(l);
    if (!pto_is_number(item))
        pto_expect_tensor(l, item, ptoc_format(l->context, "the value of '%s'", binding->name));
    pto_shape shape = pto_shape_of(item);
    if (!pto_same_shape(&shape, binding->declared))
        pto_fail(l, "%s '%s' is declared with shape %s, but this value has shape %s", role, binding->name,
                 pto_shape_string(l, binding->declared), pto_shape_string(l, &shape));
    binding->assigned_line = l->builder.location.line;
    return pto_tensor(l, pto_convert(l, item, binding->tensor->type->dtype)->value, binding->declared);
}

/* Another name for an inout must keep the old contents, so it has to be a value that a stage can store. */
static pto_item *detached_from_inout(pto_lowering *l, pto_item *item)
{
    if (item->kind != PTO_ITEM_TENSOR || !l->builder.stage || l->at.scope->function)
        return item;
    const ptoc_op *op = item->value->op;
    if (op->kind != PTOC_OP_INPUT || op->tensor->role != PTOC_INOUT)
        return item;
    pto_shape shape = pto_shape_of(item);
    ptoc_op *copy = ptoc_build_op(&l->builder, PTOC_OP_RESHAPE, 1, &item->value, 1, &item->value->type);
    return pto_tensor(l, ptoc_result(copy), &shape);
}

static void assign_name(pto_lowering *l, const char *name, pto_item *item)
{
    pto_binding *binding = pto_find(l, l->at.scope, name);
    if (!binding || binding->kind == PTO_NAME_EXPIRED)
        binding = pto_declare(l, name, PTO_NAME_VALUE);
    /* `B, S, D = x.shape` restates dims rather than assigning them. */
    if (binding->kind == PTO_NAME_DIM && binding->item && item->kind == PTO_ITEM_INTEGER &&
        pto_same_size(binding->item->integer, item->integer))
        return;

    if (is_result(binding)) {
        item = as_result(l, binding, item);
    } else {
        check_assignable(l, binding);
        item = detached_from_inout(l, item);
        binding->location = l->builder.location;
    }
    set(l, binding, binding->carried ? pto_convert(l, item, pto_dtype_of(binding->carried)) : item);
}

/* Makes the name's value one that this stage can write parts of. An output starts with nothing specified. */
static void open_for_writing(pto_lowering *l, pto_binding *binding)
{
    if (binding->kind == PTO_NAME_OUTPUT && !binding->item && !binding->is_spoiled) {
        ptoc_value *nothing = ptoc_build_empty(&l->builder, binding->tensor->type);
        nothing->op->is_unspecified = binding->tensor->is_partial = true;
        binding->item = pto_tensor(l, nothing, binding->declared);
    } else {
        binding->item = pto_read(l, binding->name);
    }
    binding->stage = l->builder.stage;
}

static void assign_part(pto_lowering *l, const pto_node *target, pto_item *piece)
{
    if (target->first->kind != PTO_NODE_NAME)
        pto_fail(l, "only a name can be indexed on the left of '='; write one subscript, as in o[i, j]");
    pto_binding *binding = pto_find(l, l->at.scope, target->first->text);
    if (!binding) {
        pto_evaluate(l, target->first);
        pto_fail(l, "'%s' cannot be assigned here", target->first->text);
    }
    check_writable(l, binding);
    open_for_writing(l, binding);
    set(l, binding, pto_update(l, binding->item, target, piece));
}

static void assign(pto_lowering *l, const pto_node *target, pto_item *item)
{
    pto_locate(l, target);
    if (target->kind == PTO_NODE_NAME) {
        assign_name(l, target->text, item);
    } else if (target->kind == PTO_NODE_SUBSCRIPT) {
        assign_part(l, target, item);
    } else if (target->kind == PTO_NODE_LIST) {
        if (item->kind != PTO_ITEM_LIST || item->count != target->items.count)
            pto_fail(l, "%d names need as many values, but have %s", target->items.count, pto_describe(l, item));
        for (int i = 0; i < item->count; i++)
            assign(l, target->items.items[i], item->elements[i]);
    } else {
        pto_fail(l, "the left of '=' must be a name, several names, or a name with a subscript");
    }
}

static pto_item *annotated(pto_lowering *l, const pto_node *annotation, pto_item *item)
{
    ptoc_dtype dtype = PTOC_F32;
    pto_shape declared;
    bool has_shape = pto_read_type(l, annotation, &dtype, &declared);
    item = pto_cast(l, item, dtype);
    pto_shape shape = pto_shape_of(item);
    if (has_shape && !pto_same_shape(&shape, &declared))
        pto_fail(l, "the annotation says shape %s, but the value has shape %s", pto_shape_string(l, &declared),
                 pto_shape_string(l, &shape));
    return has_shape ? pto_tensor(l, item->value, &declared) : item;
}

static void lower_assignment(pto_lowering *l, const pto_node *node)
{
    pto_item *item = pto_evaluate(l, node->second);
    assign(l, node->first, node->third ? annotated(l, node->third, item) : item);
}

/* As in PyTorch, a tensor keeps its type and its shape under `+=`. */
static void lower_augmented(pto_lowering *l, const pto_node *node)
{
    pto_item *old = pto_evaluate(l, node->first);
    pto_item *operand = pto_evaluate(l, node->second);
    pto_locate(l, node);
    pto_item *result = pto_binary(l, old, node->op, operand);
    if (old->kind == PTO_ITEM_TENSOR) {
        pto_shape before = pto_shape_of(old);
        pto_shape after = pto_shape_of(result);
        if (!pto_same_shape(&before, &after) || ptoc_is_float(pto_dtype_of(result)) > ptoc_is_float(pto_dtype_of(old)))
            pto_fail(l, "the result %s does not fit in %s; write the assignment out with '='", pto_describe(l, result),
                     pto_describe(l, old));
        result = pto_convert(l, result, pto_dtype_of(old));
    }
    assign(l, node->first, result);
}

/* In the message, `{name}` stands for a description of that value. */
static void lower_assertion(pto_lowering *l, const pto_node *node)
{
    pto_item *condition = pto_evaluate(l, node->first);
    if (condition->kind == PTO_ITEM_TENSOR)
        pto_fail(l, "an assertion must hold over the dims' whole ranges, and cannot depend on a tensor's values");
    if (pto_expect_truth(l, condition, "an assertion"))
        return;
    ptoc_text message = {.context = l->context};
    for (const char *at = node->text ? node->text : "this assertion fails"; *at; at++) {
        size_t length = *at == '{' ? strcspn(at + 1, "{}") : 0;
        const pto_binding *named = length && at[length + 1] == '}'
                                       ? pto_find(l, l->at.scope, pto_intern_name(l->context, at + 1, length))
                                       : NULL;
        if (named && named->item) {
            ptoc_print(&message, "%s", pto_describe(l, named->item));
            at += length + 1;
        } else {
            ptoc_print(&message, "%c", *at);
        }
    }
    pto_fail(l, "%s", ptoc_text_string(&message));
}

typedef void name_visitor(pto_lowering *l, const pto_node *name, bool is_whole, void *user);

/* Visits the names that a statement, or the left side of one, sets as a whole or in part. */
static void visit_assigned(pto_lowering *l, const pto_node *node, name_visitor *visit, void *user)
{
    bool is_whole = true;
    for (; node->kind == PTO_NODE_ASSIGN || node->kind == PTO_NODE_AUGMENT || node->kind == PTO_NODE_SUBSCRIPT;
         node = node->first)
        is_whole &= node->kind != PTO_NODE_SUBSCRIPT;
    if (node->kind == PTO_NODE_NAME)
        visit(l, node, is_whole, user);
    else if (node->kind == PTO_NODE_LIST || node->kind == PTO_NODE_FOR)
        ptoc_foreach (part, &node->items)
            visit_assigned(l, *part, visit, user);
}

typedef struct {
    pto_binding *binding;
    pto_item *outer; /* what the enclosing loop carries under this name */
} carried_name;

typedef struct {
    PTOC_ARRAY(carried_name) names;
    PTOC_ARRAY(ptoc_value *) values;
    ptoc_map seen;
    bool is_parallel;
} carried_set;

static void carry_if_set_before(pto_lowering *l, const pto_node *target, bool is_whole, void *user)
{
    carried_set *carried = user;
    const char *name = target->text;
    pto_binding *binding = pto_find(l, l->at.scope, name);
    if (!binding || binding->is_spoiled || (binding->kind != PTO_NAME_VALUE && !is_result(binding)))
        return;
    if (!is_whole)
        open_for_writing(l, binding);
    if (is_whole && carried->is_parallel && !is_result(binding)) {
        pto_locate(l, target);
        pto_fail(l,
                 "a parallel loop carries nothing from one iteration to the next, but '%s' is set before it and "
                 "assigned in it; use a new name, write a part of '%s', or use 'for'",
                 name, name);
    }
    void **seen = ptoc_map_slot(l->context, &carried->seen, name, strlen(name));
    if (*seen || !binding->item || (binding->stage && binding->stage != l->builder.stage))
        return;
    *seen = binding;
    if (binding->item->kind != PTO_ITEM_TENSOR)
        pto_fail(l,
                 "'%s' is carried through this loop, so it must start as a tensor such as zeros(shape, f32), not as %s",
                 name, pto_describe(l, binding->item));
    ptoc_push(l->context, &carried->names, (carried_name){binding, binding->carried});
    ptoc_push(l->context, &carried->values, binding->item->value);
}

typedef struct {
    pto_loop loop;
    pto_size variable; /* in terms of the counter */
} loop_range;

static loop_range read_range(pto_lowering *l, const pto_node *node)
{
    const pto_node *call = node->first;
    pto_items bounds = {0};
    if (call->kind == PTO_NODE_CALL && !call->first && strcmp(call->text, "range") == 0)
        ptoc_foreach (argument, &call->items)
            pto_evaluate_into(l, *argument, &bounds);
    pto_locate(l, call);
    if (bounds.count < 1 || bounds.count > 3)
        pto_fail(l, "a loop runs over range(stop), range(start, stop) or range(start, stop, step)");
    pto_size start = bounds.count > 1 ? pto_expect_size(l, bounds.items[0], "the range's start") : pto_fixed(l, 0);
    pto_size stop = pto_expect_size(l, bounds.items[bounds.count > 1], "the range's end");
    int64_t step = bounds.count > 2 ? pto_expect_fixed(l, bounds.items[2], "the range's step") : 1;

    loop_range range = {.loop = {.outer = l->at.loop, .depth = l->at.loop ? l->at.loop->depth + 1 : 1}};
    if (range.loop.depth > PTO_MAX_LOOP_DEPTH)
        pto_fail(l, "loops nest deeper than the limit of %d", PTO_MAX_LOOP_DEPTH);
    pto_size turns = pto_range_length(l, start, stop, step);
    range.loop.first = step == 1 ? start.extent : ptoc_int(l->context, 0);
    range.loop.last = ptoc_add_int(step == 1 ? stop.extent : turns.extent, -1);
    int64_t least = range.loop.first->min;
    int64_t most = range.loop.last->max > least ? range.loop.last->max : least;
    ptoc_symbol *counter = ptoc_new_symbol(l->context, node->text, least, most, 1);
    if (ptoc_is_ragged(range.loop.first) || ptoc_is_ragged(range.loop.last))
        counter->usual = pto_usual_size(l, range.loop.first);
    range.loop.counter = counter;
    range.variable.extent = ptoc_of(l->context, range.loop.counter);
    if (step != 1) {
        pto_size offset = pto_size_operation(l, range.variable, PTO_MULTIPLY, pto_fixed(l, step));
        range.variable = (pto_size){pto_size_operation(l, start, PTO_ADD, offset).extent, node->text};
    }
    return range;
}

static void enter_loop(pto_lowering *l, ptoc_op *loop, const carried_set *carried)
{
    for (int i = 0; i < carried->names.count; i++) {
        pto_binding *binding = carried->names.items[i].binding;
        pto_shape shape = pto_shape_of(binding->item);
        binding->item = binding->carried = pto_tensor(l, &loop->carried[i], &shape);
        binding->stage = l->builder.stage;
        give_name(l, binding->item, binding->name);
    }
    l->builder.block = loop->body;
}

static void yield_carried(pto_lowering *l, const carried_set *carried)
{
    for (int i = 0; i < carried->names.count; i++) {
        const pto_binding *binding = carried->names.items[i].binding;
        if (binding->is_spoiled)
            pto_fail_quietly(l);
        if (binding->item->value->type != binding->carried->value->type)
            pto_fail(l, "'%s' must keep its shape from turn to turn, but starts as %s and ends as %s", binding->name,
                     pto_describe(l, binding->carried), pto_describe(l, binding->item));
        carried->values.items[i] = binding->item->value;
    }
    ptoc_build_op(&l->builder, PTOC_OP_YIELD, carried->values.count, carried->values.items, 0, NULL);
}

static void leave_loop(pto_lowering *l, ptoc_op *loop, const carried_set *carried)
{
    l->builder.block = loop->block;
    for (int i = 0; i < carried->names.count; i++) {
        pto_binding *binding = carried->names.items[i].binding;
        pto_shape shape = pto_shape_of(binding->item);
        binding->carried = carried->names.items[i].outer;
        set(l, binding, pto_tensor(l, &loop->results[i], &shape));
    }
}

static void lower_loop(pto_lowering *l, const pto_node *node)
{
    loop_range range = read_range(l, node);
    pto_locate(l, node);
    carried_set carried = {.is_parallel = node->is_promised};
    visit_assigned(l, node, carry_if_set_before, &carried);
    const pto_binding *outside = l->at.scope->latest;
    pto_declare(l, node->text, PTO_NAME_COUNTER)->item = pto_integer(l, range.variable);

    ptoc_op *loop = ptoc_build_loop(&l->builder, range.loop.counter, range.loop.first, ptoc_add_int(range.loop.last, 1),
                                    carried.values.count, carried.values.items);
    loop->is_parallel = node->is_promised;
    enter_loop(l, loop, &carried);
    l->at.loop = &range.loop;
    ptoc_foreach (statement, &node->items)
        (l->at.scope->function ? pto_lower_statement : pto_try_statement)(l, *statement);
    l->at.loop = range.loop.outer;
    for (pto_binding *inner = l->at.scope->latest; inner != outside; inner = inner->earlier)
        inner->kind = PTO_NAME_EXPIRED;

    pto_locate(l, node);
    yield_carried(l, &carried);
    leave_loop(l, loop, &carried);
}

/* The prelude has no use for loops of the graph. Its own are unrolled, and may also run over a list. */
static void unroll_loop(pto_lowering *l, const pto_node *node)
{
    bool is_range = node->first->kind == PTO_NODE_CALL && strcmp(node->first->text, "range") == 0;
    pto_item *over = pto_evaluate(l, is_range ? node->first->items.items[0] : node->first);
    int64_t count = is_range ? pto_expect_fixed(l, over, "the number of steps") : over->count;
    for (int64_t i = 0; i < count; i++) {
        assign_name(l, node->text, is_range ? pto_whole(l, i) : over->elements[i]);
        ptoc_foreach (statement, &node->items)
            pto_lower_statement(l, *statement);
    }
}

void pto_lower_statement(pto_lowering *l, const pto_node *statement)
{
    pto_locate(l, statement);
    switch (statement->kind) {
    case PTO_NODE_ASSIGN:
        lower_assignment(l, statement);
        break;
    case PTO_NODE_AUGMENT:
        lower_augmented(l, statement);
        break;
    case PTO_NODE_FOR:
        (l->at.builtin ? unroll_loop : lower_loop)(l, statement);
        break;
    case PTO_NODE_ASSERT:
        lower_assertion(l, statement);
        break;
    case PTO_NODE_RETURN:
        pto_fail(l, "'return' is only the last statement of a function; a kernel's results are its outputs");
    default:
        pto_fail(l, "a declaration cannot stand inside a block");
    }
}

static void spoil(pto_lowering *l, const pto_node *target, bool is_whole, void *user)
{
    (void)is_whole;
    (void)user;
    const char *name = target->text;
    pto_binding *binding = pto_find(l, l->at.scope, name);
    if ((!binding || binding->kind == PTO_NAME_EXPIRED) && !pto_builtin_constant(l, name))
        binding = pto_declare(l, name, PTO_NAME_VALUE);
    if (binding && (binding->kind == PTO_NAME_VALUE || is_result(binding)))
        binding->is_spoiled = true;
}

void pto_try_statement(pto_lowering *l, const pto_node *statement)
{
    if (!pto_attempt(l, pto_lower_statement, statement))
        visit_assigned(l, statement, spoil, NULL);
}
