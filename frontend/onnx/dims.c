/* Named dims. ONNX gives them no range, and a kernel's contract needs one in which every node is valid. So each starts
 * wide, and a node that needs more (two dims that are equal, a length within a table, a multiple) narrows it. The range
 * of a symbol cannot change once it is in use, so the import then starts again. */
#include "frontend/onnx/importer.h"

#include "frontend/writer/identifiers.h"

#include <string.h>

enum { ASSUMED_MAX = 65536, LARGEST_STEP = 1024 };

static onnx_dim *find_dim(const onnx_importer *im, const char *identifier)
{
    return ptoc_map_get(&im->dims_by_identifier, identifier, strlen(identifier));
}

/* NULL for a fixed axis. One with neither a size nor a name is a dim of its own. */
static onnx_dim *dim_of_axis(onnx_importer *im, const Onnx__Port *input, int axis)
{
    const Onnx__Axis *given = input->type->tensor->shape->axes[axis];
    if (given->has_size && given->size >= 0)
        return NULL;
    bool is_named = *given->name && strcmp(given->name, "?") != 0;
    const char *name = is_named ? given->name : ptoc_format(im->context, "%s_%d", input->name, axis);
    void **slot = ptoc_map_slot(im->context, &im->dims_by_name, name, strlen(name) + !is_named);
    if (!*slot) {
        onnx_dim *dim = *slot = ptoc_new(im->context, onnx_dim);
        *dim = (onnx_dim){pto_claim_identifier(im->context, &im->identifiers, name), 1, ASSUMED_MAX, 1,
                          .is_assumed = true};
        *ptoc_map_slot(im->context, &im->dims_by_identifier, dim->name, strlen(dim->name)) = dim;
        ptoc_push(im->context, &im->dims, dim);
    }
    return *slot;
}

void onnx_collect_dims(onnx_importer *im, const Onnx__Port *input)
{
    int rank = (int)input->type->tensor->shape->n_axes;
    onnx_dim *first = rank ? dim_of_axis(im, input, 0) : NULL;
    for (int axis = 1; axis < rank; axis++) {
        const onnx_dim *later = dim_of_axis(im, input, axis);
        if (first && later && later != first)
            first->is_batch = true;
    }
}

const ptoc_extent *onnx_input_size(onnx_importer *im, const Onnx__Port *input, int axis)
{
    const onnx_dim *dim = dim_of_axis(im, input, axis);
    return dim ? dim->value : ptoc_int(im->context, input->type->tensor->shape->axes[axis]->size);
}

void onnx_apply_ranges(onnx_importer *im)
{
    ptoc_foreach (range, &im->request->ranges) {
        onnx_dim *dim = find_dim(im, range->name);
        if (!dim) {
            ptoc_text names = {.context = im->context};
            ptoc_foreach (each, &im->dims)
                ptoc_print(&names, "%s%s", names.length ? ", " : "", (*each)->name);
            onnx_fail(im, "the model has no dim '%s' (its dims: %s)", range->name, names.length ? names.data : "none");
        }
        if (range->min < 0 || range->max < range->min || range->max > INT32_MAX)
            onnx_fail(im, "the sizes of '%s' must lie between 0 and %d, the smaller first", dim->name, INT32_MAX);
        dim->min = range->min;
        dim->max = range->max;
        dim->is_assumed = false;
    }
}

void onnx_check_ranges(onnx_importer *im)
{
    ptoc_foreach (range, &im->request->ranges) {
        const onnx_dim *dim = find_dim(im, range->name);
        if (range->min == range->max)
            continue;
        if (dim->derived)
            onnx_fail(im, "'%s' cannot have a range of its own: the model makes it %s", dim->name,
                      ptoc_extent_string(dim->value));
        if (dim->min - range->min >= dim->step || range->max - dim->max >= dim->step)
            onnx_fail(im, "the model allows '%s' only in %lld..%lld", dim->name, (long long)dim->min,
                      (long long)dim->max);
    }
}

static const ptoc_extent *current_value(const ptoc_symbol *symbol, void *user)
{
    const onnx_dim *dim = find_dim(user, symbol->name);
    return dim->derived ? ptoc_substitute_all(dim->derived, current_value, user) : dim->value;
}

void onnx_start_dims(onnx_importer *im)
{
    ptoc_context *context = im->context;
    ptoc_foreach (each, &im->dims) {
        onnx_dim *dim = *each;
        dim->value = dim->min == dim->max
                         ? ptoc_int(context, dim->min)
                         : ptoc_of(context, ptoc_new_symbol(context, dim->name, dim->min, dim->max, dim->step));
    }
    ptoc_foreach (dim, &im->dims)
        if ((*dim)->derived)
            (*dim)->value = ptoc_substitute_all((*dim)->derived, current_value, im);
}

/* NULL unless the dim is dynamic and the claim depends on it. */
static const ptoc_symbol *symbol_in(const onnx_dim *dim, ptoc_condition claim)
{
    const ptoc_symbol *symbol = dim->derived ? NULL : ptoc_as_symbol(dim->value);
    return symbol && (ptoc_mentions(claim.left, symbol) || ptoc_mentions(claim.right, symbol)) ? symbol : NULL;
}

static bool holds_with(ptoc_condition claim, const ptoc_symbol *symbol, const ptoc_extent *value)
{
    const ptoc_extent *left = ptoc_substitute(claim.left, symbol, value);
    const ptoc_extent *right = ptoc_substitute(claim.right, symbol, value);
    return claim.relation == PTOC_IS_EQUAL ? left == right : ptoc_always_le(left, right);
}

static bool holds_within(ptoc_condition claim, const ptoc_symbol *symbol, int64_t min, int64_t max, int64_t step)
{
    ptoc_context *context = claim.left->context;
    return min < max &&
           holds_with(claim, symbol, ptoc_of(context, ptoc_new_symbol(context, symbol->name, min, max, step)));
}

/* Keeps one end of the range, and moves the other as little as will do. */
static bool narrow_one_end(onnx_dim *dim, ptoc_condition claim, const ptoc_symbol *symbol, bool keeps_min)
{
    int64_t good = 0, bad = (dim->max - dim->min) / dim->step;
    while (bad - good > 1) {
        int64_t middle = good + (bad - good) / 2, span = middle * dim->step;
        bool holds = keeps_min ? holds_within(claim, symbol, dim->min, dim->min + span, dim->step)
                               : holds_within(claim, symbol, dim->max - span, dim->max, dim->step);
        *(holds ? &good : &bad) = middle;
    }
    if (good && keeps_min) {
        dim->max = dim->min + good * dim->step;
        dim->is_assumed = false;
    } else if (good) {
        dim->min = dim->max - good * dim->step;
    }
    return good != 0;
}

static bool narrow_range(onnx_dim *dim, ptoc_condition claim, const ptoc_symbol *symbol)
{
    return narrow_one_end(dim, claim, symbol, true) || narrow_one_end(dim, claim, symbol, false);
}

static bool narrow_step(onnx_dim *dim, ptoc_condition claim, const ptoc_symbol *symbol)
{
    for (int64_t step = 2 * dim->step; claim.relation == PTOC_IS_EQUAL && step <= LARGEST_STEP; step += dim->step) {
        int64_t min = (dim->min + step - 1) / step * step, max = dim->max / step * step;
        if (holds_within(claim, symbol, min, max, step)) {
            dim->min = min;
            dim->max = max;
            dim->step = step;
            return true;
        }
    }
    return false;
}

/* Solves an equation that is linear in the dim. */
static bool derive(onnx_dim *dim, ptoc_condition claim, const ptoc_symbol *symbol)
{
    if (claim.relation != PTOC_IS_EQUAL)
        return false;
    const ptoc_extent *difference = ptoc_sub(claim.left, claim.right);
    const ptoc_extent *at_zero = ptoc_substitute(difference, symbol, ptoc_int(difference->context, 0));
    const ptoc_extent *slope = ptoc_sub(ptoc_substitute(difference, symbol, ptoc_int(difference->context, 1)), at_zero);
    bool rises = slope->min > 0;
    if (!rises && slope->max >= 0)
        return false;
    const ptoc_extent *value =
        ptoc_exact_div(ptoc_mul_int(at_zero, rises ? -1 : 1), ptoc_mul_int(slope, rises ? 1 : -1));
    if (!value || value->min < 1 || !holds_with(claim, symbol, value))
        return false;
    dim->derived = value;
    return true;
}

static bool require(onnx_importer *im, ptoc_condition claim)
{
    static bool (*const remedies[])(onnx_dim *, ptoc_condition, const ptoc_symbol *) = {derive, narrow_range,
                                                                                        narrow_step};
    for (int i = 0; i < PTOC_COUNT(remedies); i++) {
        /* Later dims give way to earlier ones. */
        for (int at = im->dims.count - 1; at >= 0; at--) {
            const ptoc_symbol *symbol = symbol_in(im->dims.items[at], claim);
            if (symbol && remedies[i](im->dims.items[at], claim, symbol))
                longjmp(im->exit, ONNX_NARROWED);
        }
    }
    return false;
}

bool onnx_require_equal(onnx_importer *im, const ptoc_extent *a, const ptoc_extent *b)
{
    return a == b || require(im, (ptoc_condition){a, PTOC_IS_EQUAL, b});
}

bool onnx_require_le(onnx_importer *im, const ptoc_extent *a, const ptoc_extent *b)
{
    return a->max <= b->min || ptoc_always_le(a, b) || require(im, (ptoc_condition){a, PTOC_IS_LESS_EQUAL, b});
}

bool onnx_require_at_most(onnx_importer *im, const ptoc_extent *a, int64_t limit)
{
    if (a->max <= limit)
        return true;
    bool is_narrowed = false;
    ptoc_foreach (each, &im->dims) {
        onnx_dim *dim = *each;
        int64_t half = dim->max / 2 / dim->step * dim->step;
        if (dim->is_assumed && half > dim->min && symbol_in(dim, (ptoc_condition){a, PTOC_IS_EQUAL, a})) {
            dim->max = half;
            is_narrowed = true;
        }
    }
    if (is_narrowed)
        longjmp(im->exit, ONNX_NARROWED);
    return false;
}
