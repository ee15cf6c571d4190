/* Has vector nests compute in 16 bits wherever that gives the same bits, and spells out the small floats that the chip
 * cannot convert.
 *
 * Two kinds of work qualify. One is arithmetic on small whole numbers. The other is one operation on f16 numbers whose
 * result is rounded to f16, since f32 has enough digits for the two roundings to agree with one. */
#include "ir/loop/query.h"
#include "passes/loop/nest/nest.h"
#include "passes/loop/nest/small_floats.h"
#include "passes/passes.h"

#include <math.h>

enum { EXACT_IN_F16 = 2048 };

typedef struct {
    const ptoc_chip *chip;
    ptoc_context *context;
} narrower;

/* The copy of a nest, as it is built. */
typedef struct {
    const ptoc_chip *chip;
    const ptoc_nest *old;
    ptoc_nest *n;
    const int *users;   /* by old id */
    ptoc_node **copies; /* by old id, each in the type of its original */
    ptoc_node **codes;  /* by old id, of a value that was decoded from a small float */
} nest_copy;

static bool is_conversion_from(const ptoc_node *x, ptoc_dtype dtype)
{
    return x->is.kind == PTOC_NODE_CONVERT && x->is.operands[0]->is.dtype == dtype;
}

static bool is_small_whole(const ptoc_node *x)
{
    ptoc_interval range;
    return whole_range(x, &range) && range.min >= -EXACT_IN_F16 && range.max <= EXACT_IN_F16;
}

static ptoc_node *load_as(ptoc_nest *n, ptoc_scalar_op is, ptoc_dtype dtype)
{
    is.dtype = dtype;
    return ptoc_make_node(n, is);
}

/* The same numbers as an f16 node, where that takes no more instructions than the node itself. Else NULL. */
static ptoc_node *as_half(ptoc_nest *n, const ptoc_node *x)
{
    const ptoc_scalar_op *is = &x->is;
    switch (is->kind) {
    case PTOC_NODE_CONSTANT:
        return ptoc_decode_float(PTOC_F16, ptoc_encode_float(PTOC_F16, is->constant)) == is->constant
                   ? constant_node(n, PTOC_F16, is->constant)
                   : NULL;
    case PTOC_NODE_LOAD:
        return !has_bounds(x) && (is->from.buffer->dtype == PTOC_F16 || is_small_whole(x)) ? load_as(n, *is, PTOC_F16)
                                                                                           : NULL;
    case PTOC_NODE_NARROW:
        return is->narrow == PTOC_F16 ? convert_node(n, is->operands[0], PTOC_F16, PTOC_CAST_RINT) : NULL;
    case PTOC_NODE_CONVERT:
        if (is_conversion_from(x, PTOC_F16) && is->dtype == PTOC_F32)
            return is->operands[0];
        if (!is_small_whole(is->operands[0]))
            return NULL;
        return is_conversion_from(x, PTOC_F16) ? is->operands[0] : as_half(n, is->operands[0]);
    default:
        return NULL;
    }
}

static ptoc_node *as_short(ptoc_nest *n, ptoc_node *half)
{
    return is_conversion_from(half, PTOC_I16) ? half->is.operands[0] : convert_node(n, half, PTOC_I16, PTOC_CAST_RINT);
}

static ptoc_node *from_half(ptoc_nest *n, ptoc_node *half, ptoc_dtype dtype)
{
    return convert_node(n, half, dtype, dtype == PTOC_F32 ? PTOC_CAST_NONE : PTOC_CAST_RINT);
}

/* The operation in 16 bits, rounded to f16. NULL unless its operands can be had so. */
static ptoc_node *computed_in_halves(ptoc_nest *n, const ptoc_node *x)
{
    ptoc_scalar_op is = x->is;
    bool is_bitwise = is.kind == PTOC_NODE_SHIFT || (is.kind == PTOC_NODE_BINARY && is.opcode == PTOC_TAND);
    if ((!is_bitwise && (is.kind != PTOC_NODE_BINARY || is.opcode == PTOC_TDIV)) ||
        is.dtype != compute_type_of(is.dtype))
        return NULL;
    for (int i = 0; i < 2 && is.operands[i]; i++) {
        is.operands[i] = as_half(n, is.operands[i]);
        if (!is.operands[i])
            return NULL;
        is.operands[i] = is_bitwise ? as_short(n, is.operands[i]) : is.operands[i];
    }
    is.dtype = is_bitwise ? PTOC_I16 : PTOC_F16;
    is.constant = fmin(is.constant, 15);
    ptoc_node *result = ptoc_make_node(n, is);
    return is_bitwise ? convert_node(n, result, PTOC_F16, PTOC_CAST_RINT) : result;
}

/* An old node rounded to f16, if that can be had with no f32 on the way. A load is left alone, for plain copies. */
static ptoc_node *rounded_in_halves(const nest_copy *c, const ptoc_node *old)
{
    const ptoc_node *x = c->copies[old->id];
    if (x->is.kind == PTOC_NODE_LOAD && x->is.from.buffer->dtype == PTOC_F16)
        return NULL;
    ptoc_node *half = x->is.kind == PTOC_NODE_CONSTANT || x->is.dtype != PTOC_F32 ? NULL : as_half(c->n, x);
    return half || c->users[old->id] > 1 ? half : computed_in_halves(c->n, x);
}

static bool is_converted_by_chip(const nest_copy *c, ptoc_dtype dtype)
{
    return ptoc_can_convert(c->chip->arch, PTOC_F32, dtype);
}

/* The small float to whose numbers an old f32 node is confined, or f32. */
static ptoc_dtype small_type_of(const ptoc_node *old)
{
    const ptoc_scalar_op *is = &old->is;
    ptoc_dtype dtype = is->kind == PTOC_NODE_LOAD ? is->from.buffer->dtype : is->narrow;
    return is->dtype == PTOC_F32 && ptoc_is_small_float(dtype) ? dtype : PTOC_F32;
}

static ptoc_node *code_of(const nest_copy *c, const ptoc_node *old, ptoc_dtype dtype)
{
    return small_type_of(old) == dtype ? c->codes[old->id] : encoded_node(c->n, c->copies[old->id], dtype);
}

/* Between a code and the low byte of an i32, whose sign e8m0's code lacks. */
static ptoc_node *code_of_integer(ptoc_nest *n, ptoc_node *x, ptoc_dtype dtype)
{
    ptoc_node *half = as_half(n, x), *code = half ? as_short(n, half) : convert_node(n, x, PTOC_I16, PTOC_CAST_NONE);
    return dtype == PTOC_E8M0 ? with_constant(n, PTOC_TAND, code, UINT8_MAX) : code;
}

static ptoc_node *integer_of_code(ptoc_nest *n, ptoc_node *code, ptoc_dtype dtype)
{
    if (dtype == PTOC_E8M0)
        code = binary_node(n, PTOC_TSUB, code, with_constant(n, PTOC_TMUL, shift_node(n, code, 7), 1 << 8));
    return from_half(n, convert_node(n, code, PTOC_F16, PTOC_CAST_RINT), PTOC_I32);
}

static ptoc_node *copy_small_float(const nest_copy *c, const ptoc_node *old, ptoc_scalar_op is)
{
    ptoc_dtype dtype = small_type_of(old);
    ptoc_node *code = is.kind == PTOC_NODE_LOAD     ? load_as(c->n, is, PTOC_I16)
                      : is.kind == PTOC_NODE_NARROW ? code_of(c, old->is.operands[0], dtype)
                                                    : code_of_integer(c->n, is.operands[0], dtype);
    c->codes[old->id] = code;
    if (is.kind == PTOC_NODE_BITCAST || !is_converted_by_chip(c, dtype))
        return decoded_node(c->n, code, dtype);
    if (is.kind == PTOC_NODE_NARROW)
        is.operands[0] = saturated_node(c->n, is.operands[0], dtype);
    return ptoc_make_node(c->n, is);
}

static ptoc_node *copy_node(const nest_copy *c, const ptoc_node *old)
{
    ptoc_scalar_op is = old->is;
    for (int i = 0; i < PTOC_NODE_OPERANDS && is.operands[i]; i++)
        is.operands[i] = c->copies[is.operands[i]->id];
    if (small_type_of(old) != PTOC_F32)
        return copy_small_float(c, old, is);
    if (is.kind == PTOC_NODE_BITCAST && ptoc_is_small_float(is.narrow))
        return integer_of_code(c->n, code_of(c, old->is.operands[0], is.narrow), is.narrow);

    ptoc_node *plain = ptoc_make_node(c->n, is), *half = NULL;
    if (is.kind == PTOC_NODE_NARROW && is.narrow == PTOC_F16)
        half = rounded_in_halves(c, old->is.operands[0]);
    else if (is.kind == PTOC_NODE_CONVERT && is_conversion_from(is.operands[0], PTOC_F16) && is_small_whole(plain))
        half = as_half(c->n, plain);
    else if (is_small_whole(plain))
        half = computed_in_halves(c->n, plain);
    return half && is.dtype == compute_type_of(is.dtype) ? from_half(c->n, half, is.dtype) : plain;
}

static ptoc_node *stored_value(const nest_copy *c, const ptoc_store *store)
{
    ptoc_dtype dtype = store->to.buffer->dtype;
    const ptoc_node *old = store->value;
    ptoc_node *x = c->copies[old->id], *half = NULL;
    if (x->is.dtype != PTOC_F32)
        return x;
    if (ptoc_is_small_float(dtype)) {
        bool has_code =
            (small_type_of(old) == dtype && old->is.kind != PTOC_NODE_NARROW) || old->is.kind == PTOC_NODE_CONSTANT;
        return has_code || !is_converted_by_chip(c, dtype) ? code_of(c, old, dtype)
               : small_type_of(old) == dtype               ? x
                                                           : saturated_node(c->n, x, dtype);
    }
    if (dtype == PTOC_F16)
        half = rounded_in_halves(c, old);
    else if (ptoc_is_small_integer(dtype) && is_small_whole(x) &&
             (x->is.kind != PTOC_NODE_LOAD || x->is.from.buffer->dtype != dtype))
        half = as_half(c->n, x);
    return half ? half : x;
}

/* What is wanted in both widths is loaded or rounded once. */
static ptoc_node *share_halves(ptoc_nest *n, ptoc_scalar_op is, void *user)
{
    const ptoc_nest *all = user;
    ptoc_foreach (each, &all->nodes) {
        const ptoc_scalar_op *other = &(*each)->is;
        if (is.kind == PTOC_NODE_LOAD && is.dtype == PTOC_F32 && other->kind == PTOC_NODE_LOAD &&
            other->dtype == PTOC_F16 && other->from.buffer == is.from.buffer && other->from.offset == is.from.offset &&
            other->from.age == is.from.age && !has_bounds(*each) && !is.bounds[0].index)
            return from_half(n, load_as(n, is, PTOC_F16), PTOC_F32);
    }
    return NULL;
}

static bool has_narrow_values(const ptoc_nest *n)
{
    ptoc_foreach (each, &n->nodes)
        if ((*each)->is.dtype != compute_type_of((*each)->is.dtype) || small_type_of(*each) != PTOC_F32)
            return true;
    ptoc_foreach (store, &n->stores)
        if (ptoc_is_small_float(store->to.buffer->dtype))
            return true;
    return false;
}

static void narrow(ptoc_task *task, void *user)
{
    const narrower *w = user;
    const ptoc_nest *old = vector_nest_of(task);
    if (!old)
        return;
    nest_copy c = {w->chip,
                   old,
                   empty_copy(w->context, old),
                   count_users(w->context, old),
                   ptoc_new_array(w->context, ptoc_node *, old->nodes.count),
                   ptoc_new_array(w->context, ptoc_node *, old->nodes.count)};
    ptoc_foreach (each, &old->nodes) {
        c.n->location = (*each)->location;
        ptoc_node *copy = c.copies[(*each)->id] = copy_node(&c, *each);
        copy->name = copy->name ? copy->name : (*each)->name;
    }
    ptoc_foreach (store, &old->stores) {
        ptoc_store copy = store_over(store, c.copies);
        c.n->location = store->value->location;
        copy.value = stored_value(&c, store);
        copy.value->name = copy.value->name ? copy.value->name : store->value->name;
        ptoc_push(w->context, &c.n->stores, copy);
    }
    ptoc_nest *used = ptoc_rewrite_nest(w->context, c.n, NULL, NULL);
    if (has_narrow_values(used))
        task->nest = ptoc_rewrite_nest(old->context, used, share_halves, used);
}

static bool run(ptoc_module *module, const ptoc_options *options)
{
    ptoc_walk_tasks(&module->loops->tasks, narrow, &(narrower){options->chip, module->scratch});
    return true;
}

const ptoc_pass ptoc_pass_narrow_nests = {
    .name = "narrow-nests",
    .summary = "Compute in 16 bits where that gives the same bits, and decode the small floats that the chip lacks",
    .level = PTOC_LEVEL_LOOP,
    .run = run,
};
