/* The graph keeps only the formulas that clamp a slice's bounds. The bounds are among the parts of those formulas, so
 * each part is tried as one, and is kept if clamping it gives the formula back. */
#include "frontend/writer/bounds.h"

typedef const ptoc_extent *extent;
typedef PTOC_ARRAY(extent) extent_list;

/* The innermost first, so that the simplest bound wins. */
static void list_parts(extent_list *parts, extent whole)
{
    ptoc_foreach (known, parts)
        if (*known == whole)
            return;
    for (const ptoc_term *term = whole->terms; term < whole->terms + whole->term_count; term++) {
        for (int i = 0; i < term->factor_count; i++) {
            if (term->factors[i]->kind == PTOC_ATOM_SYMBOL)
                continue;
            list_parts(parts, term->factors[i]->left);
            list_parts(parts, term->factors[i]->right);
        }
    }
    ptoc_push(whole->context, parts, whole);
}

/* A negative bound counts from the end. */
static extent position_of(extent bound, extent all)
{
    return ptoc_sub(bound, ptoc_mul(all, ptoc_max_int(ptoc_min_int(bound, 0), -1)));
}

static bool gives_start(const pto_bounds *bounds, extent low, extent formula)
{
    return ptoc_min(ptoc_max_int(position_of(low, bounds->all), 0), bounds->all) == formula;
}

static bool gives_length(const pto_bounds *bounds, extent high, extent formula)
{
    extent count = ptoc_sub(ptoc_min(position_of(high, bounds->all), bounds->all), bounds->start);
    return ptoc_min_int(ptoc_max_int(count, 0), bounds->length->max) == formula;
}

static extent find_bound(const pto_bounds *bounds, extent formula, bool (*gives)(const pto_bounds *, extent, extent))
{
    extent_list parts = {0};
    list_parts(&parts, formula);
    ptoc_foreach (part, &parts) {
        extent stop = ptoc_add(*part, bounds->start);
        const extent candidates[] = {*part, ptoc_sub(*part, bounds->all), stop, ptoc_sub(stop, bounds->all)};
        for (int i = 0; i < PTOC_COUNT(candidates); i++)
            if (gives(bounds, candidates[i], formula))
                return candidates[i];
    }
    return NULL;
}

static extent formula_of(extent start, const ptoc_op *after)
{
    const ptoc_symbol *symbol = ptoc_as_symbol(start);
    for (const ptoc_op *op = after; op && symbol; op = op->previous ? op->previous : op->block->owner)
        if (op->kind == PTOC_OP_LET && op->symbol == symbol)
            return op->extent;
    return start;
}

bool pto_find_bounds(const ptoc_op *let, pto_bounds *bounds)
{
    extent length = ptoc_of(let->extent->context, let->symbol);
    ptoc_walk_ops (op, let->block) {
        if (op->kind != PTOC_OP_SLICE && op->kind != PTOC_OP_UPDATE)
            continue;
        const ptoc_type *part = op->kind == PTOC_OP_SLICE ? ptoc_result(op)->type : ptoc_operand(op, 1)->type;
        for (int axis = 0; axis < part->rank; axis++) {
            *bounds = (pto_bounds){.all = ptoc_operand(op, 0)->type->shape[axis], op->starts[axis], length};
            if (part->shape[axis] != ptoc_ceil_div_int(length, op->steps ? op->steps[axis] : 1) ||
                ptoc_mentions(bounds->all, let->symbol))
                continue;
            bounds->low = find_bound(bounds, formula_of(bounds->start, let), gives_start);
            bounds->high = bounds->low ? find_bound(bounds, let->extent, gives_length) : NULL;
            if (bounds->high)
                return true;
        }
    }
    return false;
}
