/* `grad`, and the functions that steer it. */
#include "frontend/pto/lowering.h"

#include <string.h>

static pto_items floats_in(pto_lowering *l, pto_item *item, const char *what)
{
    pto_items all = {0};
    for (int i = 0; i < (item->kind == PTO_ITEM_LIST ? item->count : 1); i++) {
        pto_item *each = pto_expect_tensor(l, item->kind == PTO_ITEM_LIST ? item->elements[i] : item, what);
        if (!ptoc_is_float(pto_dtype_of(each)))
            pto_fail(l, "%s is %s, and only floats have derivatives", what, pto_describe(l, each));
        ptoc_push(l->context, &all, each);
    }
    if (!all.count)
        pto_fail(l, "%s is missing", what);
    return all;
}

static ptoc_value *gradient_of_output(pto_lowering *l, pto_item *output, pto_item *given)
{
    pto_shape shape = pto_shape_of(output);
    ptoc_dtype dtype = ptoc_is_small_float(pto_dtype_of(output)) ? PTOC_F32 : pto_dtype_of(output);
    if (pto_is_none(given)) {
        if (!ptoc_equals_int(pto_product(l, &shape, 0, shape.rank).extent, 1))
            pto_fail(l, "the output is %s, so 'grad_outputs' must give its gradient", pto_describe(l, output));
        return pto_materialize(l, pto_real(l, 1), dtype, &shape)->value;
    }
    pto_shape of_given = pto_shape_of(pto_expect_tensor(l, given, "an output's gradient"));
    if (!pto_same_shape(&shape, &of_given))
        pto_fail(l, "an output is %s, but its gradient is %s", pto_describe(l, output), pto_describe(l, given));
    return pto_convert(l, given, dtype)->value;
}

static pto_item *call_grad(pto_lowering *l, pto_item *const *arguments)
{
    pto_items outputs = floats_in(l, arguments[0], "an output"), inputs = floats_in(l, arguments[1], "an input");
    pto_item *given = arguments[2];
    if (given->kind == PTO_ITEM_LIST ? given->count != outputs.count : outputs.count > 1 && !pto_is_none(given))
        pto_fail(l, "'grad_outputs' must have one gradient for each of the %d outputs", outputs.count);
    PTOC_ARRAY(ptoc_value *) operands = {0};
    for (int i = 0; i < outputs.count; i++) {
        ptoc_value *gradient =
            gradient_of_output(l, outputs.items[i], given->kind == PTO_ITEM_LIST ? given->elements[i] : given);
        ptoc_push(l->context, &operands, outputs.items[i]->value);
        ptoc_push(l->context, &operands, gradient);
    }
    /* As an output whose gradient is 0, each input is used. */
    for (int i = 0; pto_expect_truth(l, arguments[5], "'allow_unused'") && i < inputs.count; i++) {
        ptoc_value *input = inputs.items[i]->value, *zeros = ptoc_build_constant(&l->builder, input->type, 0);
        ptoc_push(l->context, &operands, input);
        ptoc_push(l->context, &operands, zeros);
    }
    const ptoc_type **types = ptoc_new_array(l->context, const ptoc_type *, inputs.count);
    for (int i = 0; i < inputs.count; i++) {
        types[i] = inputs.items[i]->value->type;
        ptoc_push(l->context, &operands, inputs.items[i]->value);
    }
    ptoc_op *op = ptoc_build_op(&l->builder, PTOC_OP_GRAD, operands.count, operands.items, inputs.count, types);
    for (int i = 0; i < inputs.count; i++) {
        pto_shape shape = pto_shape_of(inputs.items[i]);
        inputs.items[i] = pto_tensor(l, &op->results[i], &shape);
    }
    return arguments[1]->kind == PTO_ITEM_LIST ? pto_list(l, inputs.count, inputs.items) : inputs.items[0];
}

bool pto_calls_grad(const pto_nodes *statements)
{
    bool calls = false;
    ptoc_foreach (each, statements) {
        /* A chain such as `a + b + c` nests to the left, and may be long. */
        for (const pto_node *node = *each; node && !calls; node = node->first) {
            pto_node *rest[] = {node->second, node->third};
            calls = (node->kind == PTO_NODE_CALL && strcmp(node->text, "grad") == 0) || pto_calls_grad(&node->items) ||
                    pto_calls_grad(&(pto_nodes){.items = rest, .count = 2});
        }
    }
    return calls;
}

static bool may_get_gradient(const pto_lowering *l, pto_item *x)
{
    return l->calls_grad && x->kind == PTO_ITEM_TENSOR && ptoc_is_float(pto_dtype_of(x));
}

static pto_item *call_may_get_gradient(pto_lowering *l, pto_item *const *arguments)
{
    return pto_bool(l, may_get_gradient(l, arguments[0]));
}

pto_item *pto_call_surrogate(pto_lowering *l, const pto_node *call)
{
    pto_item *x = pto_evaluate(l, call->items.items[0]);
    if (!may_get_gradient(l, x))
        return x;
    pto_shape shape = pto_shape_of(x);
    pto_item *stand_in = pto_materialize(l, pto_evaluate(l, call->items.items[1]), pto_dtype_of(x), &shape);
    ptoc_value *operands[] = {x->value, stand_in->value};
    return pto_tensor(l, ptoc_result(ptoc_build_op(&l->builder, PTOC_OP_SURROGATE, 2, operands, 1, &x->value->type)),
                      &shape);
}

const pto_native pto_gradient_natives[] = {
    {"_may_get_gradient", call_may_get_gradient},
    {"grad", call_grad},
    {0},
};
