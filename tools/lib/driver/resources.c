#include "tools/lib/driver/resources.h"

#include "ir/tile/host.h"

static int64_t order_of_atom(const ptoc_atom *atom, const ptoc_symbol *symbol)
{
    if (atom->kind == PTOC_ATOM_SYMBOL)
        return !symbol || atom->symbol == symbol;
    int64_t left = growth_order(atom->left, symbol);
    int64_t right = growth_order(atom->right, symbol);
    if (atom->kind == PTOC_ATOM_DIV)
        return left - right;
    return (atom->kind == PTOC_ATOM_MAX) == (left > right) ? left : right;
}

int64_t growth_order(const ptoc_extent *extent, const ptoc_symbol *symbol)
{
    int64_t highest = 0;
    for (const ptoc_term *term = extent->terms; term < extent->terms + extent->term_count; term++) {
        int64_t sum = 0;
        for (int64_t i = 0; i < term->factor_count; i++)
            sum += order_of_atom(term->factors[i], symbol);
        highest = sum > highest ? sum : highest;
    }
    return highest;
}

static int64_t dim_at(const ptoc_symbol *dim, void *point)
{
    return ptoc_symbol_at(*(const ptoc_sweep_point *)point, dim);
}

int64_t launches_at(ptoc_sweep_point point)
{
    return ptoc_count_launches(point.module, dim_at, &point);
}

static bool outgrows_arguments(const ptoc_module *module, int64_t order, const ptoc_symbol *dim)
{
    ptoc_foreach (each, &module->tensors)
        if ((*each)->role != PTOC_WORKSPACE &&
            growth_order(ptoc_byte_count(module->context, (*each)->type), dim) >= order)
            return false;
    return true;
}

void warn_if_quadratic(const ptoc_module *module, const ptoc_tensor *tensor)
{
    ptoc_context *context = module->context;
    const ptoc_extent *bytes = ptoc_byte_count(context, tensor->type);
    /* Only a variant for small sizes may store it. */
    ptoc_sweep_point top = {module, PTOC_TOP_OF_RANGES};
    if (ptoc_extent_at(top, module->program->workspace_bytes) < ptoc_extent_at(top, bytes))
        return;
    ptoc_foreach (dim, &module->dims) {
        int64_t order = (*dim)->symbol ? growth_order(bytes, (*dim)->symbol) : 0;
        if (order < 2 || !outgrows_arguments(module, order, (*dim)->symbol))
            continue;
        ptoc_warning(context, tensor->location, "the workspace holds '%s', which grows with %s of %s, up to %s",
                     tensor->name, order == 2 ? "the square" : "a high power", (*dim)->name,
                     ptoc_bytes_text(context, bytes->max));
        return;
    }
}
