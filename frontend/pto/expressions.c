/* Evaluating expressions. */
#include "frontend/pto/lowering.h"

#include <string.h>

static bool is_named(const pto_node *node, const char *name)
{
    return strcmp(node->text, name) == 0;
}

bool pto_is_module(const pto_lowering *l, const pto_node *node)
{
    for (int depth = 0; depth < 2 && node->kind == PTO_NODE_ATTRIBUTE; depth++, node = node->first)
        if (!is_named(node, "nn") && !is_named(node, "functional") && !is_named(node, "special"))
            return false;
    if (node->kind != PTO_NODE_NAME || !(is_named(node, "torch") || is_named(node, "F") || is_named(node, "math")))
        return false;
    const pto_binding *binding = pto_find(l, l->at.scope, node->text);
    return !binding || !binding->item || binding->item->kind != PTO_ITEM_TENSOR || !is_named(node, "math");
}

static pto_item *module_attribute(pto_lowering *l, const pto_node *node)
{
    static const char *const aliases[][2] = {{"half", "f16"}, {"float", "f32"}, {"int", "i32"}, {"long", "i64"}};
    const char *name = node->text;
    for (int i = 0; i < PTOC_COUNT(aliases); i++)
        if (is_named(node, aliases[i][0]))
            name = aliases[i][1];
    pto_item *constant = pto_builtin_constant(l, name);
    if (!constant)
        pto_fail(l, "unknown constant '%s'; the types are %s", node->text, pto_list_dtypes(l));
    return constant;
}

static pto_item *reversed_axes(pto_lowering *l, pto_item *x)
{
    int order[PTOC_MAX_RANK] = {0};
    for (int axis = 0; axis < pto_rank(x); axis++)
        order[axis] = pto_rank(x) - 1 - axis;
    return pto_permute(l, x, order);
}

static pto_item *sizes_of(pto_lowering *l, pto_item *x)
{
    pto_item *sizes[PTOC_MAX_RANK] = {0};
    for (int axis = 0; axis < pto_rank(x); axis++)
        sizes[axis] = pto_integer(l, x->sizes[axis]);
    return pto_list(l, pto_rank(x), sizes);
}

static pto_item *tensor_attribute(pto_lowering *l, pto_item *x, const pto_node *node)
{
    if (is_named(node, "T"))
        return reversed_axes(l, x);
    if (is_named(node, "mT")) {
        if (pto_rank(x) < 2)
            pto_fail(l, "'.mT' needs two axes or more, but has %s", pto_describe(l, x));
        return pto_move_axis(l, x, pto_rank(x) - 1, pto_rank(x) - 2);
    }
    if (is_named(node, "shape"))
        return sizes_of(l, x);
    if (is_named(node, "ndim"))
        return pto_integer(l, pto_fixed(l, pto_rank(x)));
    if (is_named(node, "dtype"))
        return pto_dtype(l, pto_dtype_of(x));
    if (is_named(node, "device"))
        return pto_none();
    if (ptoc_map_get(&l->builtins, node->text, strlen(node->text)))
        pto_fail(l, "'%s' is a function; call it as .%s()", node->text, node->text);
    pto_fail(l, "a tensor has no attribute '%s'; it has T, mT, shape, ndim and dtype", node->text);
}

static pto_item *evaluate_attribute(pto_lowering *l, const pto_node *node)
{
    const pto_binding *shadow = node->first->kind == PTO_NODE_NAME ? pto_find(l, l->at.scope, node->first->text) : NULL;
    if (pto_is_module(l, node->first) && !(shadow && shadow->item && shadow->item->kind == PTO_ITEM_TENSOR))
        return module_attribute(l, node);
    pto_item *owner = pto_evaluate(l, node->first);
    pto_locate(l, node);
    if (owner->kind == PTO_ITEM_LIST && owner->count == 2 && (is_named(node, "values") || is_named(node, "indices")))
        return owner->elements[is_named(node, "indices")];
    const char *what = l->at.builtin ? "each tensor argument" : ptoc_format(l->context, "what has '.%s'", node->text);
    return tensor_attribute(l, pto_expect_tensor(l, owner, what), node);
}

/* Equality of anything but tensors. */
static bool are_same(pto_item *a, pto_item *b)
{
    double left = 0;
    double right = 0;
    if (a->kind != b->kind)
        return false;
    switch (a->kind) {
    case PTO_ITEM_BOOL:
    case PTO_ITEM_INTEGER:
        return pto_same_size(a->integer, b->integer);
    case PTO_ITEM_LARGE_INTEGER:
        return a->large == b->large;
    case PTO_ITEM_REAL:
        return pto_is_constant(a, &left) && pto_is_constant(b, &right) && left == right;
    case PTO_ITEM_STRING:
        return a->string == b->string;
    case PTO_ITEM_DTYPE:
        return a->dtype == b->dtype;
    case PTO_ITEM_TENSOR:
        return a->value == b->value;
    case PTO_ITEM_LIST:
        for (int i = 0; i < a->count && i < b->count; i++)
            if (!are_same(a->elements[i], b->elements[i]))
                return false;
        return a->count == b->count;
    case PTO_ITEM_NONE:
    case PTO_ITEM_ELLIPSIS:
        break;
    }
    return true;
}

static bool is_numeric(pto_item *item)
{
    return pto_is_number(item) || item->kind == PTO_ITEM_TENSOR;
}

static void append_all(pto_lowering *l, pto_items *items, pto_item *list)
{
    l->steps += list->count;
    for (int i = 0; i < list->count; i++)
        ptoc_push(l->context, items, list->elements[i]);
    if (items->count > PTO_MAX_LIST)
        pto_fail(l, "this list has more than the limit of %d elements", PTO_MAX_LIST);
}

static pto_item *join_lists(pto_lowering *l, pto_item *a, pto_item *b)
{
    pto_items joined = {0};
    append_all(l, &joined, a);
    append_all(l, &joined, b);
    return pto_list(l, joined.count, joined.items);
}

static pto_item *evaluate_binary(pto_lowering *l, const pto_node *node)
{
    pto_item *a = pto_evaluate(l, node->first);
    if (node->op == PTO_AND || node->op == PTO_OR) {
        pto_locate(l, node);
        bool truth = pto_expect_truth(l, a, node->op == PTO_AND ? "the operand of 'and'" : "the operand of 'or'");
        return truth == (node->op == PTO_OR) ? a : pto_evaluate(l, node->second);
    }
    pto_item *b = pto_evaluate(l, node->second);
    pto_locate(l, node);
    if (node->op == PTO_IS || node->op == PTO_IS_NOT)
        return pto_bool(l, are_same(a, b) == (node->op == PTO_IS));
    bool is_equality = node->op == PTO_EQUAL || node->op == PTO_NOT_EQUAL;
    if (is_equality && !(is_numeric(a) && is_numeric(b)) && a->kind != PTO_ITEM_TENSOR && b->kind != PTO_ITEM_TENSOR)
        return pto_bool(l, are_same(a, b) == (node->op == PTO_EQUAL));
    if (node->op == PTO_ADD && a->kind == PTO_ITEM_LIST && b->kind == PTO_ITEM_LIST)
        return join_lists(l, a, b);
    return pto_binary(l, a, node->op, b);
}

static pto_item *evaluate_unary(pto_lowering *l, const pto_node *node)
{
    pto_item *x = pto_evaluate(l, node->first);
    pto_locate(l, node);
    if (node->op == PTO_NOT)
        return pto_bool(l, !pto_expect_truth(l, x, "the operand of 'not'"));
    return pto_unary(l, node->op, x);
}

void pto_evaluate_into(pto_lowering *l, const pto_node *node, pto_items *items)
{
    pto_item *item = pto_evaluate(l, node->kind == PTO_NODE_STARRED ? node->first : node);
    if (node->kind != PTO_NODE_STARRED)
        ptoc_push(l->context, items, item);
    else if (item->kind == PTO_ITEM_LIST)
        append_all(l, items, item);
    else
        pto_fail(l, "'*' spreads a list, but has %s", pto_describe(l, item));
}

static pto_item *evaluate_list(pto_lowering *l, const pto_node *node)
{
    pto_items elements = {0};
    ptoc_foreach (element, &node->items)
        pto_evaluate_into(l, *element, &elements);
    return pto_list(l, elements.count, elements.items);
}

static pto_item *evaluate_by_kind(pto_lowering *l, const pto_node *node)
{
    switch (node->kind) {
    case PTO_NODE_NAME:
        return pto_read(l, node->text);
    case PTO_NODE_INTEGER:
        return pto_whole(l, node->integer);
    case PTO_NODE_REAL:
        return pto_real(l, node->real);
    case PTO_NODE_STRING:
        return pto_new_item(l, (struct pto_item){.kind = PTO_ITEM_STRING, .string = node->text});
    case PTO_NODE_ELLIPSIS:
        return pto_new_item(l, (struct pto_item){.kind = PTO_ITEM_ELLIPSIS});
    case PTO_NODE_LIST:
        return evaluate_list(l, node);
    case PTO_NODE_UNARY:
        return evaluate_unary(l, node);
    case PTO_NODE_BINARY:
        return evaluate_binary(l, node);
    case PTO_NODE_CONDITIONAL:
        return pto_evaluate(l, pto_expect_truth(l, pto_evaluate(l, node->first), "the condition") ? node->second
                                                                                                  : node->third);
    case PTO_NODE_ATTRIBUTE:
        return evaluate_attribute(l, node);
    case PTO_NODE_CALL:
        return pto_call(l, node);
    case PTO_NODE_SUBSCRIPT:
        return pto_subscript(l, pto_evaluate(l, node->first), node);
    default:
        pto_fail(l, "expected a plain value here");
    }
}

pto_item *pto_evaluate(pto_lowering *l, const pto_node *node)
{
    pto_locate(l, node);
    if (++l->steps > PTO_MAX_STEPS)
        ptoc_abandon(l->context, l->builder.location,
                     "with its functions inlined, the program has more than the limit of %d expressions",
                     PTO_MAX_STEPS);
    if (++l->at.depth > PTO_MAX_DEPTH)
        pto_fail(l, "expressions and calls nest deeper than the limit of %d; split this into statements",
                 PTO_MAX_DEPTH);
    pto_item *item = evaluate_by_kind(l, node);
    l->at.depth--;

    pto_locate(l, node);
    if (!l->at.builtin && item->kind == PTO_ITEM_TENSOR && pto_rank(item) > PTO_MAX_RANK)
        pto_fail(l, "this has %d axes, more than the limit of %d", pto_rank(item), PTO_MAX_RANK);
    return item;
}
