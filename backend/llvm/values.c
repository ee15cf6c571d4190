/* Constants, calls and index arithmetic. */
#include "backend/llvm/generator.h"

#include <assert.h>
#include <string.h>

LLVMValueRef ptoc_llvm_i32(const ptoc_generator *g, int value)
{
    return g->api->ConstInt(g->i32, (unsigned long long)value, true);
}

LLVMValueRef ptoc_llvm_i64(const ptoc_generator *g, int64_t value)
{
    return g->api->ConstInt(g->i64, (unsigned long long)value, true);
}

LLVMValueRef ptoc_llvm_record(const ptoc_generator *g, int count, LLVMValueRef *fields)
{
    return g->api->ConstStructInContext(g->context, fields, (unsigned)count, false);
}

LLVMValueRef ptoc_llvm_global(const ptoc_generator *g, const char *name, LLVMValueRef value)
{
    LLVMValueRef global = g->api->AddGlobal(g->module, g->api->TypeOf(value), name);
    g->api->SetInitializer(global, value);
    g->api->SetGlobalConstant(global, true);
    g->api->SetLinkage(global, LLVMPrivateLinkage);
    g->api->SetAlignment(global, sizeof(int64_t));
    return global;
}

LLVMValueRef ptoc_llvm_bytes(ptoc_generator *g, const char *name, const void *bytes, size_t size)
{
    void **slot = ptoc_map_slot(g->source->context, &g->constants, bytes, size);
    if (!*slot)
        *slot = ptoc_llvm_global(g, name, g->api->ConstStringInContext(g->context, bytes, (unsigned)size, true));
    return *slot;
}

LLVMValueRef ptoc_llvm_string(ptoc_generator *g, const char *string)
{
    return string ? ptoc_llvm_bytes(g, "text", string, strlen(string) + 1) : g->api->ConstNull(g->pointer);
}

LLVMValueRef ptoc_llvm_site(ptoc_generator *g, ptoc_location location)
{
    LLVMValueRef file = ptoc_llvm_string(g, location.source ? location.source->path : g->source->name);
    LLVMValueRef site = ptoc_llvm_record(g, PTOC_VALUES(file, ptoc_llvm_i32(g, location.line)));
    LLVMValueRef global = ptoc_llvm_binding(g, site);
    if (!global) {
        global = ptoc_llvm_global(g, "site", site);
        ptoc_llvm_bind(g, site, global);
    }
    return global;
}

static LLVMValueRef field_of(const ptoc_generator *g, LLVMValueRef base, size_t offset)
{
    LLVMValueRef index = ptoc_llvm_i64(g, (int64_t)offset);
    return offset ? g->api->BuildGEP2(g->builder, g->api->IntTypeInContext(g->context, 8), base, &index, 1, "") : base;
}

LLVMValueRef ptoc_llvm_load(const ptoc_generator *g, LLVMTypeRef type, LLVMValueRef base, size_t offset)
{
    return g->api->BuildLoad2(g->builder, type, field_of(g, base, offset), "");
}

void ptoc_llvm_store(const ptoc_generator *g, LLVMValueRef value, LLVMValueRef base, size_t offset)
{
    g->api->BuildStore(g->builder, value, field_of(g, base, offset));
}

LLVMValueRef ptoc_llvm_call(const ptoc_generator *g, LLVMTypeRef result, const char *name, int count,
                            LLVMValueRef *arguments)
{
    LLVMTypeRef parameters[8];
    assert(count <= PTOC_COUNT(parameters));
    for (int i = 0; i < count; i++)
        parameters[i] = g->api->TypeOf(arguments[i]);
    LLVMTypeRef type = g->api->FunctionType(result, parameters, (unsigned)count, false);
    LLVMValueRef function = g->api->GetNamedFunction(g->module, name);
    if (!function)
        function = g->api->AddFunction(g->module, name, type);
    return g->api->BuildCall2(g->builder, type, function, arguments, (unsigned)count, "");
}

void ptoc_llvm_bind(ptoc_generator *g, const void *object, LLVMValueRef value)
{
    *ptoc_map_slot(g->source->context, &g->bindings, (const void *)&object, sizeof object) = value;
}

LLVMValueRef ptoc_llvm_binding(const ptoc_generator *g, const void *object)
{
    return ptoc_map_get(&g->bindings, (const void *)&object, sizeof object);
}

static LLVMValueRef is_less(const ptoc_generator *g, LLVMValueRef left, LLVMValueRef right)
{
    return g->api->BuildICmp(g->builder, LLVMIntSLT, left, right, "");
}

/* The machine rounds toward zero, so a negative remainder means one divisor too few. */
static LLVMValueRef floor_remainder(const ptoc_generator *g, LLVMValueRef dividend, LLVMValueRef divisor)
{
    LLVMValueRef rest = g->api->BuildSRem(g->builder, dividend, divisor, "");
    LLVMValueRef raised = g->api->BuildAdd(g->builder, rest, divisor, "");
    return g->api->BuildSelect(g->builder, is_less(g, rest, ptoc_llvm_i64(g, 0)), raised, rest, "");
}

static LLVMValueRef atom_value(const ptoc_generator *g, const ptoc_atom *atom)
{
    const ptoc_llvm_api *api = g->api;
    if (atom->kind == PTOC_ATOM_SYMBOL) {
        LLVMValueRef bound = ptoc_llvm_binding(g, atom->symbol);
        return api->TypeOf(bound) == g->pointer ? ptoc_llvm_load(g, g->i64, bound, 0) : bound;
    }
    LLVMValueRef left = ptoc_llvm_extent(g, atom->left), right = ptoc_llvm_extent(g, atom->right);
    bool may_be_negative = atom->left->min < 0;
    if (atom->kind == PTOC_ATOM_MOD)
        return may_be_negative ? floor_remainder(g, left, right) : api->BuildSRem(g->builder, left, right, "");
    if (atom->kind == PTOC_ATOM_DIV) {
        if (may_be_negative)
            left = api->BuildSub(g->builder, left, floor_remainder(g, left, right), "");
        return api->BuildSDiv(g->builder, left, right, "");
    }
    LLVMValueRef picks_left = atom->kind == PTOC_ATOM_MIN ? is_less(g, left, right) : is_less(g, right, left);
    return api->BuildSelect(g->builder, picks_left, left, right, "");
}

static LLVMValueRef term_value(const ptoc_generator *g, const ptoc_term *term)
{
    LLVMValueRef product = term->coefficient != 1 || !term->factor_count ? ptoc_llvm_i64(g, term->coefficient) : NULL;
    for (int64_t i = 0; i < term->factor_count; i++) {
        LLVMValueRef factor = atom_value(g, term->factors[i]);
        product = product ? g->api->BuildMul(g->builder, factor, product, "") : factor;
    }
    return product;
}

LLVMValueRef ptoc_llvm_extent(const ptoc_generator *g, const ptoc_extent *extent)
{
    if (ptoc_is_constant(extent))
        return ptoc_llvm_i64(g, extent->min);
    LLVMValueRef sum = term_value(g, &extent->terms[0]);
    for (int64_t i = 1; i < extent->term_count; i++)
        sum = g->api->BuildAdd(g->builder, sum, term_value(g, &extent->terms[i]), "");
    return sum;
}

LLVMValueRef ptoc_llvm_condition(const ptoc_generator *g, ptoc_condition condition)
{
    static const LLVMIntPredicate predicates[] = {
        [PTOC_IS_LESS] = LLVMIntSLT,
        [PTOC_IS_LESS_EQUAL] = LLVMIntSLE,
        [PTOC_IS_EQUAL] = LLVMIntEQ,
        [PTOC_IS_NOT_EQUAL] = LLVMIntNE,
    };
    LLVMValueRef left = ptoc_llvm_extent(g, condition.left);
    LLVMValueRef right = ptoc_llvm_extent(g, condition.right);
    return g->api->BuildICmp(g->builder, predicates[condition.relation], left, right, "");
}
