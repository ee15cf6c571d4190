/* A bias and a ReLU after a matmul cost the cube nothing: the sums start from the one, and are stored through the
 * other. */
#include "passes/analysis/graph_query.h"
#include "passes/loop/bufferize/bufferize.h"

static bool is_private(const bufferizer *t, const ptoc_value *value, const ptoc_op *user)
{
    const value_plan *plan = plan_of(t, value);
    return !value->is_carried && value->op->block == user->block && ptoc_has_one_use(value) && !plan->stored &&
           !plan->rounded;
}

/* The op that gives an operand, past widenings; NULL if anything else needs that value. */
static const ptoc_op *private_source(const bufferizer *t, const ptoc_op *user, int operand)
{
    const ptoc_value *value = ptoc_operand(user, operand);
    if (!is_private(t, value, user))
        return NULL;
    return ptoc_only_widens(value->op) ? private_source(t, value->op, 0) : value->op;
}

static bool view_of_widened(const bufferizer *t, const ptoc_value *value, ptoc_view *found)
{
    const ptoc_op *op = ptoc_defining_op(value);
    ptoc_view operand;
    if (stored_view_of(t, value, false, found))
        return true;
    if (op && ptoc_only_widens(op))
        return view_of_widened(t, ptoc_operand(op, 0), found);
    return op && ptoc_class_of(op) == PTOC_CLASS_VIEW && view_of_widened(t, ptoc_operand(op, 0), &operand) &&
           view_of_result(op, &operand, found);
}

static bool is_bias(const bufferizer *t, const ptoc_value *value, ptoc_view *bias)
{
    int last = value->type->rank - 1;
    /* Any other tensor might be written only after the matmul. */
    if (!view_of_widened(t, value, bias) || bias->buffer->tensor->role != PTOC_INPUT)
        return false;
    ptoc_dtype dtype = bias->buffer->dtype;
    bool converts =
        dtype == PTOC_F32 || dtype == PTOC_F16 || (dtype == PTOC_BF16 && t->facts.chip->arch == PTOC_ARCH_A5);
    return converts && ptoc_equals_int(bias->strides[last], 1) &&
           (ptoc_equals_int(bias->strides[last - 1], 0) || ptoc_equals_int(value->type->shape[last - 1], 1));
}

bool forward_as_epilogue(bufferizer *t, const ptoc_op *op, const ptoc_view *to)
{
    const ptoc_type *type = ptoc_result(op)->type;
    if (type->rank < 2 || !ptoc_is_float(type->dtype))
        return false;
    epilogue then = {.relu = ptoc_is_relu(op)};
    const ptoc_op *source = then.relu ? private_source(t, op, 0) : op;
    if (source && source->kind == PTOC_OP_ADD) {
        const ptoc_op *left = private_source(t, source, 0);
        int side = !left || left->kind != PTOC_OP_MATMUL;
        source = is_bias(t, ptoc_operand(source, 1 - side), &then.bias) ? private_source(t, source, side) : NULL;
    }
    if (!source || source == op || source->kind != PTOC_OP_MATMUL || !cube_can_store(ptoc_result(source), to) ||
        !is_known_at(t, to, type->rank, source))
        return false;
    /* A result that is stored transposed would want the bias down its columns. */
    matrix result = {.rows = type->shape[type->rank - 2],
                     .columns = type->shape[type->rank - 1],
                     .row_stride = to->strides[type->rank - 2],
                     .column_stride = to->strides[type->rank - 1]};
    /* With no K there is no multiplication to start from the bias. */
    const ptoc_type *left = ptoc_operand(source, 0)->type;
    if (then.bias.buffer && (!is_row_major(&result) || ptoc_may_be_zero(left->shape[left->rank - 1])))
        return false;
    value_plan *plan = plan_of(t, ptoc_result(source));
    plan->stored = ptoc_new(t->context, ptoc_view);
    plan->then = ptoc_new(t->context, epilogue);
    *plan->stored = *to;
    *plan->then = then;
    return true;
}
