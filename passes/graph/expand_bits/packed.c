/* Gives the 4-bit values that are not views of inputs a type whose elements can be addressed.
 *
 * A value is held as its bytes for as long as the ops keep its pairs together, so that a cache is still written in
 * place. After any other op it is held unpacked, in a wider type. While the pass runs, a `reinterpret` of the bytes or
 * a `cast` of the unpacked value stands for it. Each user looks through that, so in the end it is unused. */
#include "ir/expr/sizes.h"
#include "passes/graph/expand_bits/bits.h"
#include "passes/graph/shorthand.h"

typedef enum { AS_LOADED, AS_BYTES, UNPACKED } form;

static form form_of(const ptoc_value *x)
{
    return ptoc_defined_by(x, PTOC_OP_REINTERPRET) ? AS_BYTES : ptoc_defined_by(x, PTOC_OP_CAST) ? UNPACKED : AS_LOADED;
}

static const ptoc_type *type_in(ptoc_context *context, const ptoc_type *type, form held)
{
    return held == AS_BYTES ? ptoc_reinterpreted_type(context, type, PTOC_U8)
                            : ptoc_with_dtype(context, type, ptoc_unpacked_dtype(type->dtype));
}

static form best_form(ptoc_context *context, const ptoc_type *type)
{
    return type_in(context, type, AS_BYTES) ? AS_BYTES : UNPACKED;
}

static ptoc_value *stand_in(ptoc_builder *b, ptoc_value *x, ptoc_dtype dtype, form held)
{
    return held == AS_BYTES ? ptoc_build_reinterpret(b, x, dtype) : ptoc_build_cast(b, x, dtype);
}

static ptoc_value *in_form(ptoc_builder *b, ptoc_value *x, form wanted)
{
    ptoc_dtype dtype = x->type->dtype;
    if (!ptoc_is_packed(dtype))
        return x;
    if (form_of(x) == wanted)
        return ptoc_operand(x->op, 0);
    if (wanted == UNPACKED && form_of(x) == AS_LOADED)
        return ptoc_build_promote(b, x, ptoc_unpacked_dtype(dtype));
    if (wanted == UNPACKED)
        return ptoc_value_of_code(b, ptoc_regrouped_codes(b, CAST(I32, ptoc_operand(x->op, 0)), 8, 4), dtype);
    ptoc_value *loaded = form_of(x) == AS_LOADED ? ptoc_input_seen_as(b, x, PTOC_U8) : NULL;
    return loaded ? loaded : CAST(U8, ptoc_regrouped_codes(b, ptoc_code_of(b, in_form(b, x, UNPACKED), dtype), 4, 8));
}

/* Changes the type of a loop's own value, and has its users take a stand-in. */
static void retype(ptoc_builder *b, ptoc_value *value, form held)
{
    const ptoc_type *packed = value->type;
    value->type = type_in(b->module->context, packed, held);
    ptoc_value *standing = stand_in(b, value, packed->dtype, held);
    ptoc_replace_uses(value, standing);
    ptoc_set_operand(standing->op, 0, value);
}

static void expand_carried(ptoc_module *module, ptoc_op *loop)
{
    ptoc_builder before = ptoc_builder_before(module, loop), after = before;
    ptoc_builder inside = ptoc_builder_before(module, loop->body->first);
    after.before = loop->next;
    for (int i = 0; i < loop->operand_count; i++) {
        if (!ptoc_is_packed(loop->carried[i].type->dtype))
            continue;
        form held = best_form(module->context, loop->carried[i].type);
        ptoc_set_operand(loop, i, in_form(&before, ptoc_operand(loop, i), held));
        retype(&inside, &loop->carried[i], held);
        retype(&after, &loop->results[i], held);
    }
}

static ptoc_value *rebuilt_in(ptoc_builder *b, const ptoc_op *op, form held)
{
    ptoc_context *context = b->module->context;
    ptoc_value **operands = ptoc_new_array(b->module->scratch, ptoc_value *, op->operand_count + 1);
    for (int i = 0; i < op->operand_count; i++)
        operands[i] = in_form(b, ptoc_operand(op, i), held);
    const ptoc_type *type = type_in(context, ptoc_result(op)->type, held);
    ptoc_op *copy = ptoc_build_like(b, op, operands, &type);
    if (op->tensor)
        copy->is_in_words = true;
    if (held == AS_BYTES)
        ptoc_scale_last_start(context, copy, 4, 8);
    return stand_in(b, ptoc_result(copy), ptoc_result(op)->type->dtype, held);
}

/* For an op that gives a packed type. NULL if it stays. */
static ptoc_value *expand_producer(ptoc_builder *b, ptoc_op *op)
{
    const ptoc_type *type = ptoc_result(op)->type;
    ptoc_value *x = op->operand_count ? ptoc_operand(op, 0) : NULL;
    switch (op->kind) {
    case PTOC_OP_REINTERPRET:
        return NULL;
    case PTOC_OP_INPUT:
        return op->tensor->role == PTOC_INPUT ? NULL : rebuilt_in(b, op, AS_BYTES);
    case PTOC_OP_OUTPUT:
    case PTOC_OP_EMPTY:
        return rebuilt_in(b, op, best_form(b->module->context, type));
    case PTOC_OP_CAST:
    case PTOC_OP_PROMOTE:
        x = ptoc_operand(op, 0);
        if (x->type->dtype == type->dtype)
            return x;
        x = ptoc_code_of(b, in_form(b, x, UNPACKED), type->dtype);
        return stand_in(b, ptoc_value_of_code(b, x, type->dtype), type->dtype, UNPACKED);
    default:
        break;
    }
    bool only_picks = ptoc_class_of(op) == PTOC_CLASS_VIEW || op->kind == PTOC_OP_TAKE || op->kind == PTOC_OP_GATHER;
    if (x && only_picks && form_of(x) == AS_LOADED)
        return NULL;
    return rebuilt_in(b, op, x && form_of(x) != UNPACKED && ptoc_keeps_runs(op, 2) ? AS_BYTES : UNPACKED);
}

static void expand_consumer(ptoc_builder *b, ptoc_op *op)
{
    for (int i = 0; i < op->operand_count; i++) {
        ptoc_value *x = ptoc_operand(op, i);
        if (!ptoc_is_packed(x->type->dtype))
            continue;
        bool wants_bytes = op->kind == PTOC_OP_REINTERPRET ||
                           (op->kind == PTOC_OP_YIELD && op->block->owner->carried[i].type->dtype == PTOC_U8);
        ptoc_set_operand(op, i, in_form(b, x, wants_bytes ? AS_BYTES : UNPACKED));
    }
    if (op->kind == PTOC_OP_REINTERPRET)
        ptoc_replace_op(op, ptoc_operand(op, 0));
}

static void expand_block(ptoc_module *module, ptoc_block *block)
{
    ptoc_foreach_op_safe (op, block) {
        ptoc_builder b = ptoc_builder_before(module, op);
        if (op->body) {
            expand_carried(module, op);
            expand_block(module, op->body);
        } else if (op->result_count && ptoc_is_packed(ptoc_result(op)->type->dtype)) {
            ptoc_value *value = expand_producer(&b, op);
            if (value)
                ptoc_replace_op(op, value);
        } else {
            expand_consumer(&b, op);
        }
    }
}

void ptoc_expand_packed_values(ptoc_module *module)
{
    expand_block(module, &module->graph->body);
    ptoc_remove_dead_ops(module);
}
