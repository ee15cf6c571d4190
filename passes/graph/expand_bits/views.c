/* Bit views. One of an input costs nothing, since the loads then take the other type. */
#include "ir/expr/sizes.h"
#include "passes/graph/expand_bits/bits.h"
#include "passes/graph/shorthand.h"

static bool holds_runs(const ptoc_type *type, int count)
{
    return type->rank && ptoc_always_multiple(type->shape[type->rank - 1], count);
}

bool ptoc_keeps_runs(const ptoc_op *op, int count)
{
    const ptoc_type *from = ptoc_operand(op, 0)->type, *to = ptoc_result(op)->type;
    int last = to->rank - 1;
    if (!holds_runs(from, count) || !holds_runs(to, count))
        return false;
    switch (op->kind) {
    case PTOC_OP_RESHAPE:
    case PTOC_OP_SEAM:
        return true;
    case PTOC_OP_PERMUTE:
        return op->order[last] == last;
    case PTOC_OP_EXPAND:
        return from->shape[last] == to->shape[last];
    case PTOC_OP_SLICE:
    case PTOC_OP_UPDATE:
        return (!op->steps || op->steps[last] == 1) && ptoc_always_multiple(op->starts[last], count) &&
               holds_runs(ptoc_operand(op, op->operand_count - 1)->type, count);
    case PTOC_OP_TAKE:
        return from->rank > 1;
    case PTOC_OP_SCATTER:
        return !op->adds && op->axis != last && !(op->axes >> last);
    default:
        return false;
    }
}

void ptoc_scale_last_start(ptoc_context *context, ptoc_op *op, int from_bits, int to_bits)
{
    int rank = ptoc_result(op)->type->rank;
    if (!op->starts || !rank)
        return;
    const ptoc_extent **starts = ptoc_new_array(context, const ptoc_extent *, rank);
    memcpy((void *)starts, (const void *)op->starts, (size_t)rank * sizeof *starts);
    starts[rank - 1] = ptoc_div_int(ptoc_mul_int(starts[rank - 1], from_bits), to_bits);
    op->starts = starts;
}

static ptoc_value *input_as(ptoc_module *module, const ptoc_op *input, const ptoc_type *type)
{
    ptoc_builder b = ptoc_builder_before(module, module->graph->body.first);
    b.stage = NULL;
    ptoc_op *other = ptoc_build_like(&b, input, NULL, &type);
    other->is_in_words = type != input->tensor->type;
    return ptoc_result(other);
}

static bool can_load_as(const ptoc_tensor *tensor, ptoc_dtype dtype)
{
    int own = ptoc_dtype_bits(tensor->type->dtype), wanted = ptoc_dtype_bits(dtype), last = tensor->type->rank - 1;
    bool can = tensor->role == PTOC_INPUT && dtype != PTOC_I64;
    for (int axis = 0; tensor->strides && own != wanted && axis <= last; axis++)
        can &= axis == last ? ptoc_equals_int(tensor->strides[axis], 1)
                            : ptoc_always_multiple(ptoc_mul_int(tensor->strides[axis], own), wanted);
    return can;
}

ptoc_value *ptoc_input_seen_as(ptoc_builder *b, ptoc_value *x, ptoc_dtype dtype)
{
    const ptoc_op *op = ptoc_defining_op(x);
    const ptoc_type *type = ptoc_reinterpreted_type(b->module->context, x->type, dtype);
    if (!op || !type)
        return NULL;
    if (op->kind == PTOC_OP_INPUT)
        return can_load_as(op->tensor, dtype) ? input_as(b->module, op, type) : NULL;

    int from = ptoc_dtype_bits(x->type->dtype), to = ptoc_dtype_bits(dtype);
    if ((ptoc_class_of(op) != PTOC_CLASS_VIEW && op->kind != PTOC_OP_TAKE) ||
        (from != to && !ptoc_keeps_runs(op, to > from ? to / from : 1)))
        return NULL;
    ptoc_value *operands[] = {ptoc_input_seen_as(b, ptoc_operand(op, 0), dtype),
                              ptoc_operand(op, op->operand_count - 1)};
    if (!operands[0])
        return NULL;
    ptoc_op *view = ptoc_build_like(b, op, operands, &type);
    ptoc_scale_last_start(b->module->context, view, from, to);
    return ptoc_result(view);
}

static ptoc_value *words_of(ptoc_builder *b, ptoc_value *x)
{
    const ptoc_type *single = ptoc_with_new_axis(x->type, x->type->rank, ptoc_int(b->module->context, 1));
    ptoc_value *wide = ptoc_build_reshape_as(b, x, single), *words[] = {CAST(I32, wide), ptoc_high_word(b, wide)};
    return ptoc_build_reshape_as(b, ptoc_build_concat(b, 2, words, x->type->rank),
                                 ptoc_reinterpreted_type(b->module->context, x->type, PTOC_I32));
}

ptoc_value *ptoc_bit_view(ptoc_builder *b, ptoc_value *x, ptoc_dtype dtype)
{
    ptoc_dtype from = x->type->dtype;
    ptoc_value *loaded = from == dtype ? x : ptoc_input_seen_as(b, x, dtype);
    if (loaded)
        return loaded;
    if (ptoc_is_packed(from) && ptoc_is_packed(dtype))
        return ptoc_build_cast(b, ptoc_value_of_code(b, ptoc_code_of(b, x, from), dtype), dtype);
    if (ptoc_is_packed(from))
        return ptoc_bit_view(b, ptoc_build_reinterpret(b, x, PTOC_U8), dtype);
    if (ptoc_is_packed(dtype))
        return ptoc_build_reinterpret(b, ptoc_bit_view(b, x, PTOC_U8), dtype);
    if (from == PTOC_I64)
        return ptoc_bit_view(b, words_of(b, x), dtype);
    if (dtype == PTOC_I64) {
        ptoc_value *words = ptoc_bit_view(b, x, PTOC_I32);
        return ptoc_joined_words(b, ptoc_every_nth(b, words, 0, 2), ptoc_every_nth(b, words, 1, 2));
    }
    ptoc_value *code = ptoc_regrouped_codes(b, ptoc_code_of(b, x, from), ptoc_dtype_bits(from), ptoc_dtype_bits(dtype));
    return ptoc_value_of_code(b, code, dtype);
}
