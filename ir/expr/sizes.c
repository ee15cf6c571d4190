#include "ir/expr/sizes.h"

typedef struct {
    const ptoc_module *module;
    bool only_dims;
} symbol_search;

static void note_symbol(const ptoc_symbol *symbol, void *user)
{
    symbol_search *search = user;
    bool is_dim = false;
    ptoc_foreach (dim, &search->module->dims)
        is_dim |= (*dim)->symbol == symbol;
    search->only_dims &= is_dim;
}

bool ptoc_is_over_dims(const ptoc_module *module, const ptoc_extent *extent)
{
    symbol_search search = {module, true};
    ptoc_visit_symbols(extent, note_symbol, &search);
    return search.only_dims;
}

static void note_ragged(const ptoc_symbol *symbol, void *user)
{
    *(bool *)user |= symbol->usual != NULL;
}

bool ptoc_is_ragged(const ptoc_extent *extent)
{
    bool is_ragged = false;
    ptoc_visit_symbols(extent, note_ragged, &is_ragged);
    return is_ragged;
}

static const ptoc_extent *bound_of_atom(const ptoc_module *module, const ptoc_atom *atom)
{
    ptoc_context *context = module->context;
    switch (atom->kind) {
    case PTOC_ATOM_SYMBOL:
        if (atom->symbol->at_most)
            return atom->symbol->at_most;
        return ptoc_is_over_dims(module, ptoc_of(context, atom->symbol)) ? ptoc_of(context, atom->symbol)
                                                                         : ptoc_int(context, atom->max);
    case PTOC_ATOM_MIN:
    case PTOC_ATOM_MAX:
        return (atom->kind == PTOC_ATOM_MIN ? ptoc_min : ptoc_max)(ptoc_bound_over_dims(module, atom->left),
                                                                   ptoc_bound_over_dims(module, atom->right));
    case PTOC_ATOM_DIV:
        if (ptoc_is_over_dims(module, atom->right))
            return ptoc_div(ptoc_bound_over_dims(module, atom->left), atom->right);
        break;
    case PTOC_ATOM_MOD:
        break;
    }
    return ptoc_int(context, atom->max);
}

const ptoc_extent *ptoc_bound_over_dims(const ptoc_module *module, const ptoc_extent *extent)
{
    ptoc_context *context = module->context;
    const ptoc_extent *largest = ptoc_int(context, extent->max), *sum = ptoc_int(context, 0);
    if (ptoc_is_over_dims(module, extent))
        return extent;
    if (!ptoc_is_ragged(extent))
        return largest;
    for (const ptoc_term *term = extent->terms; term < extent->terms + extent->term_count; term++) {
        const ptoc_extent *product = ptoc_int(context, term->coefficient);
        for (int i = 0; i < term->factor_count; i++) {
            const ptoc_atom *atom = term->factors[i];
            if (atom->min < 0 && term->factor_count > 1)
                return largest;
            product = term->coefficient > 0 ? ptoc_mul(product, bound_of_atom(module, atom))
                                            : ptoc_mul_int(product, atom->min);
        }
        sum = ptoc_add(sum, product);
    }
    return ptoc_max_int(ptoc_min(sum, largest), extent->min);
}

static const ptoc_extent *usual_of(const ptoc_symbol *symbol, void *user)
{
    (void)user;
    return symbol->usual;
}

const ptoc_extent *ptoc_usual_value(const ptoc_extent *extent)
{
    return ptoc_substitute_all(extent, usual_of, NULL);
}

ptoc_symbol *ptoc_new_ragged_size(const ptoc_module *module, const char *name, const ptoc_extent *most,
                                  const ptoc_extent *usual)
{
    ptoc_symbol *symbol = ptoc_new_symbol(module->context, name, 0, most->max, 1);
    symbol->at_most = ptoc_bound_over_dims(module, most);
    symbol->usual = ptoc_bound_over_dims(module, ptoc_usual_value(usual));
    return symbol;
}

ptoc_symbol *ptoc_symbol_like(ptoc_context *context, const ptoc_symbol *model)
{
    ptoc_symbol *symbol = ptoc_new_symbol(context, model->name, model->min, model->max, model->step);
    symbol->at_most = model->at_most;
    symbol->usual = model->usual;
    return symbol;
}

const ptoc_extent *ptoc_span_bytes(ptoc_context *context, const ptoc_tensor *tensor)
{
    return ptoc_bytes_of_elements(ptoc_tensor_span(context, tensor), tensor->type->dtype);
}

const ptoc_extent *ptoc_bytes_of_elements(const ptoc_extent *count, ptoc_dtype dtype)
{
    return ptoc_is_packed(dtype) ? ptoc_ceil_div_int(count, 2) : ptoc_mul_int(count, ptoc_dtype_bytes(dtype));
}

const ptoc_type *ptoc_type_of_fractals(ptoc_context *context, const ptoc_type *type)
{
    ptoc_type lying = *type;
    const ptoc_extent **matrix = &lying.shape[type->rank - 2], *rows = matrix[0];
    matrix[0] = ptoc_ceil_div_int(matrix[1], ptoc_elements_per_block(type->dtype));
    matrix[1] = ptoc_round_up(rows, PTOC_FRACTAL_ROWS);
    matrix[2] = ptoc_int(context, ptoc_elements_per_block(type->dtype));
    return ptoc_tensor_type(context, type->dtype, type->rank + 1, lying.shape);
}

const ptoc_type *ptoc_reinterpreted_type(ptoc_context *context, const ptoc_type *type, ptoc_dtype dtype)
{
    int from = ptoc_dtype_bits(type->dtype), to = ptoc_dtype_bits(dtype);
    if (from == to || !type->rank)
        return from == to ? ptoc_with_dtype(context, type, dtype) : NULL;
    ptoc_type other = *type;
    const ptoc_extent **last = &other.shape[type->rank - 1];
    if (from < to && !ptoc_always_multiple(*last, to / from))
        return NULL;
    *last = from < to ? ptoc_div_int(*last, to / from) : ptoc_mul_int(*last, from / to);
    return ptoc_tensor_type(context, dtype, other.rank, other.shape);
}

/* Of any two axes of more than one element, one must step over all of the other. */
const ptoc_extent *ptoc_overlap_margin(ptoc_context *context, const ptoc_tensor *tensor)
{
    const ptoc_extent *const *shape = tensor->type->shape, *const *strides = tensor->strides;
    const ptoc_extent *zero = ptoc_int(context, 0), *margin = zero, *shortest = ptoc_int(context, 1);
    for (int a = 0; strides && a < tensor->type->rank; a++) {
        const ptoc_extent *is_short = ptoc_sub(ptoc_int(context, 1), shape[a]);
        shortest = ptoc_min(shortest, shape[a]);
        margin = ptoc_min(margin, ptoc_max(is_short, ptoc_add_int(strides[a], -1)));
        for (int b = 0; b < a; b++) {
            const ptoc_extent *apart = ptoc_max(ptoc_sub(strides[a], ptoc_mul(strides[b], shape[b])),
                                                ptoc_sub(strides[b], ptoc_mul(strides[a], shape[a])));
            margin = ptoc_min(margin, ptoc_max(apart, ptoc_max(is_short, ptoc_sub(ptoc_int(context, 1), shape[b]))));
        }
    }
    return ptoc_mul(margin, shortest);
}
