/* What names stand for. Reading a name across a stage boundary is what makes a seam. */
#include "frontend/pto/lowering.h"
#include "ir/expr/sizes.h"

#include <math.h>
#include <string.h>

typedef struct {
    intptr_t scope;
    const char *name;
} binding_key;

pto_binding *pto_find(const pto_lowering *l, const pto_scope *scope, const char *name)
{
    binding_key key = {scope->id, name};
    return ptoc_map_get(&l->bindings, &key, sizeof key);
}

const char *pto_name_kind_string(pto_name_kind kind)
{
    static const char *const strings[] = {
        [PTO_NAME_VALUE] = "a value",           [PTO_NAME_DIM] = "a dim",       [PTO_NAME_CONST] = "a const",
        [PTO_NAME_INPUT] = "an input",          [PTO_NAME_INOUT] = "an inout",  [PTO_NAME_OUTPUT] = "an output",
        [PTO_NAME_COUNTER] = "a loop variable", [PTO_NAME_EXPIRED] = "a value",
    };
    return strings[kind];
}

pto_binding *pto_declare(pto_lowering *l, const char *name, pto_name_kind kind)
{
    binding_key key = {l->at.scope->id, name};
    void **slot = ptoc_map_slot(l->context, &l->bindings, &key, sizeof key);
    const pto_binding *old = *slot;
    if (old && old->kind != PTO_NAME_EXPIRED)
        pto_fail(l, "'%s' is already %s, from line %d", name, pto_name_kind_string(old->kind), old->location.line);
    if (strcmp(name, "True") == 0 || strcmp(name, "False") == 0 || strcmp(name, "None") == 0)
        pto_fail(l, "'%s' cannot be a name", name);

    pto_binding *binding = ptoc_new(l->context, pto_binding);
    *binding = (pto_binding){.name = name,
                             .kind = kind,
                             .location = l->builder.location,
                             .stage = l->builder.stage,
                             .earlier = l->at.scope->latest};
    l->at.scope->latest = binding;
    *slot = binding;
    return binding;
}

pto_item *pto_builtin_constant(pto_lowering *l, const char *name)
{
    ptoc_dtype dtype = PTOC_F32;
    if (strcmp(name, "True") == 0 || strcmp(name, "False") == 0)
        return pto_bool(l, name[0] == 'T');
    if (strcmp(name, "None") == 0)
        return pto_none();
    if (strcmp(name, "inf") == 0)
        return pto_real(l, INFINITY);
    if (strcmp(name, "nan") == 0)
        return pto_real(l, NAN);
    if (strcmp(name, "pi") == 0)
        return pto_real(l, M_PI);
    return pto_find_dtype(name, &dtype) ? pto_dtype(l, dtype) : NULL;
}

static ptoc_value *seam_of(pto_lowering *l, ptoc_value *value, const pto_binding *binding)
{
    ptoc_op *op = value->op;
    if (op->kind == PTOC_OP_INPUT || op->kind == PTOC_OP_SEAM || op->kind == PTOC_OP_OUTPUT)
        return value;
    ptoc_value *seam = ptoc_map_get(&l->seams, &value->id, sizeof value->id);
    if (!seam) {
        ptoc_builder after = ptoc_builder_before(l->module, op);
        after.before = op->next;
        after.location = binding->location;
        seam = ptoc_build_seam(&after, value);
        seam->name = binding->name;
        *ptoc_map_slot(l->context, &l->seams, &value->id, sizeof value->id) = seam;
    }
    return seam;
}

static bool is_ragged_real(const ptoc_number *real)
{
    return real->left ? is_ragged_real(real->left) || is_ragged_real(real->right)
                      : real->extent && ptoc_is_ragged(real->extent);
}

static bool has_ragged_size(pto_item *item)
{
    for (int axis = 0; item->kind == PTO_ITEM_TENSOR && axis < pto_rank(item); axis++)
        if (ptoc_is_ragged(item->sizes[axis].extent))
            return true;
    return item->kind == PTO_ITEM_REAL ? is_ragged_real(item->real)
                                       : item->kind == PTO_ITEM_INTEGER && ptoc_is_ragged(item->integer.extent);
}

static pto_item *from_earlier_stage(pto_lowering *l, pto_item *item, const pto_binding *binding)
{
    if (has_ragged_size(item))
        pto_fail(l,
                 "'%s' has a size that is read from a tensor, so it cannot pass to another stage; use one stage, or "
                 "write it into a tensor of a fixed shape",
                 binding->name);
    if (item->kind == PTO_ITEM_TENSOR) {
        pto_shape shape = pto_shape_of(item);
        return pto_tensor(l, binding->store ? ptoc_result(binding->store) : seam_of(l, item->value, binding), &shape);
    }
    if (item->kind != PTO_ITEM_LIST)
        return item;
    pto_items elements = {0};
    for (int i = 0; i < item->count; i++)
        ptoc_push(l->context, &elements, from_earlier_stage(l, item->elements[i], binding));
    return pto_list(l, elements.count, elements.items);
}

static _Noreturn void fail_unknown(pto_lowering *l, const char *name)
{
    static const char *const constants[] = {"True", "False", "None", "inf", "f16", "bf16", "f32", "i32", "i64", "bool"};
    if (strcmp(name, "self") == 0)
        pto_fail(l, "there is no 'self'; declare weights as inputs, and write a layer as linear(x, weight, bias)");
    if (ptoc_map_get(&l->builtins, name, strlen(name)) || ptoc_map_get(&l->functions, name, strlen(name)))
        pto_fail(l, "unknown name '%s'; the function of that name is called as %s(...)", name, name);

    pto_guess guess = {.wrong = name};
    for (const pto_binding *binding = l->at.scope->latest; binding; binding = binding->earlier)
        pto_consider(&guess, binding->name);
    for (const pto_binding *binding = l->file.latest; binding; binding = binding->earlier)
        pto_consider(&guess, binding->name);
    for (int i = 0; i < PTOC_COUNT(constants); i++)
        pto_consider(&guess, constants[i]);
    pto_fail(l, "unknown name '%s'%s", name, pto_did_you_mean(l, &guess));
}

/* A user's function sees the file's dims and consts, and the prelude sees nothing of the file. */
static const pto_binding *find_visible(pto_lowering *l, const char *name)
{
    const pto_binding *binding = pto_find(l, l->at.scope, name);
    if (binding || !l->at.scope->function || l->at.scope->function->is_builtin)
        return binding;
    binding = pto_find(l, &l->file, name);
    if (binding && binding->kind != PTO_NAME_DIM && binding->kind != PTO_NAME_CONST)
        pto_fail(l, "a function sees only dims and consts, but '%s' is %s; pass it as an argument", name,
                 pto_name_kind_string(binding->kind));
    return binding;
}

pto_item *pto_read(pto_lowering *l, const char *name)
{
    const pto_binding *binding = find_visible(l, name);
    if (!binding) {
        pto_item *constant = pto_builtin_constant(l, name);
        if (!constant)
            fail_unknown(l, name);
        return constant;
    }
    if (binding == l->at.declaring)
        pto_fail(l, "'%s' is used in its own declaration", name);
    if (binding->is_spoiled)
        pto_fail_quietly(l);
    if (binding->kind == PTO_NAME_EXPIRED)
        pto_fail(l, "'%s' exists only inside its loop (line %d); to carry a value out, set it before the loop", name,
                 binding->location.line);
    if (!binding->item)
        pto_fail(l, "output '%s' is read before it is assigned; one that is updated is an 'inout'", name);
    return binding->stage == l->builder.stage ? binding->item : from_earlier_stage(l, binding->item, binding);
}
