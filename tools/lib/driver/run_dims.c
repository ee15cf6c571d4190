/* Solves a kernel's dims from the shapes of its inputs. */
#include "tools/lib/driver/points.h"
#include "tools/lib/driver/run_inputs.h"

#include <inttypes.h>

typedef struct {
    const ptoc_module *contract;
    dim_list dynamic;
    int64_t *dims;
} solver;

enum { NONE_UNKNOWN = -1, SEVERAL_UNKNOWN = -2 };

static int only_unknown_in(const solver *s, const ptoc_extent *extent)
{
    int unknown = NONE_UNKNOWN;
    for (int i = 0; i < s->dynamic.count; i++)
        if (s->dims[i] == UNSET_DIM && ptoc_mentions(extent, s->dynamic.items[i]->symbol))
            unknown = unknown == NONE_UNKNOWN ? i : SEVERAL_UNKNOWN;
    return unknown;
}

static int64_t extent_if(const solver *s, const ptoc_extent *extent, int unknown, int64_t size)
{
    s->dims[unknown] = size;
    int64_t value = extent_at(s->contract, s->dims, extent);
    s->dims[unknown] = UNSET_DIM;
    return value;
}

/* Bisects for the first size that fits, as an extent rises or falls with a dim. Returns how many do: 0, 1, or 2 for
 * several, as with `M // 2`. */
static int count_fitting_sizes(const solver *s, const ptoc_extent *extent, int unknown, int64_t actual, int64_t *size)
{
    const ptoc_symbol *symbol = s->dynamic.items[unknown]->symbol;
    bool rises = extent_if(s, extent, unknown, symbol->min) <= extent_if(s, extent, unknown, symbol->max);
    int64_t low = symbol->min / symbol->step, high = symbol->max / symbol->step;
    while (low < high) {
        int64_t middle = low + (high - low) / 2, value = extent_if(s, extent, unknown, middle * symbol->step);
        if (rises ? value < actual : value > actual)
            low = middle + 1;
        else
            high = middle;
    }
    *size = low * symbol->step;
    if (extent_if(s, extent, unknown, *size) != actual)
        return 0;
    return *size < symbol->max && extent_if(s, extent, unknown, *size + symbol->step) == actual ? 2 : 1;
}

static bool report_shape(const solver *s, const ptoc_tensor *tensor, const tensor_shape *actual, const char *detail)
{
    ptoc_context *context = s->contract->context;
    fail(context, "%s has shape %s, but must be %s%s", tensor->name, shape_string(context, actual),
         ptoc_type_string(context, tensor->type), detail);
    return false;
}

static const char *known_dims_in(const solver *s, const ptoc_extent *extent)
{
    ptoc_text text = {.context = s->contract->context};
    for (int i = 0; i < s->dynamic.count; i++)
        if (ptoc_mentions(extent, s->dynamic.items[i]->symbol))
            ptoc_print(&text, "%s%s = %" PRId64, text.length ? ", " : " with ", s->dynamic.items[i]->name, s->dims[i]);
    return ptoc_text_string(&text);
}

/* Checks the axes that are known, and solves those that have one unknown. */
static bool match_shape(const solver *s, const ptoc_tensor *tensor, const tensor_shape *actual, bool *progress)
{
    if (actual->rank != tensor->type->rank)
        return report_shape(s, tensor, actual, "");
    for (int axis = 0; axis < actual->rank; axis++) {
        const ptoc_extent *extent = tensor->type->shape[axis];
        int unknown = only_unknown_in(s, extent);
        if (unknown == NONE_UNKNOWN && extent_at(s->contract, s->dims, extent) != actual->sizes[axis])
            return report_shape(s, tensor, actual, known_dims_in(s, extent));
        if (unknown < 0)
            continue;
        const ptoc_dim *dim = s->dynamic.items[unknown];
        int64_t size;
        int fitting = count_fitting_sizes(s, extent, unknown, actual->sizes[axis], &size);
        if (fitting == 0)
            return report_shape(
                s, tensor, actual,
                ptoc_format(extent->context, " with %s in %s", dim->name, range_string(extent->context, dim->symbol)));
        if (fitting == 1) {
            s->dims[unknown] = size;
            *progress = true;
        }
    }
    return true;
}

bool solve_some_dims(const ptoc_module *contract, const tensor_data *arguments, const char **origins, int64_t *dims)
{
    solver s = {contract, dynamic_dims(contract), dims};
    for (int i = 0; i < s.dynamic.count; i++)
        if (s.dynamic.items[i]->symbol->min == s.dynamic.items[i]->symbol->max)
            dims[i] = s.dynamic.items[i]->symbol->min;
    for (bool progress = true; progress;) {
        progress = false;
        for (int i = 0; i < contract->tensors.count; i++) {
            const ptoc_tensor *tensor = contract->tensors.items[i];
            const bool is_given = origins ? origins[i] != NULL : tensor->role != PTOC_OUTPUT;
            if (is_given && !match_shape(&s, tensor, &arguments[i].shape, &progress))
                return false;
        }
    }
    return true;
}

static const ptoc_tensor *tensor_strided_by(const ptoc_module *contract, const ptoc_symbol *dim)
{
    ptoc_foreach (tensor, &contract->tensors)
        for (int axis = 0; (*tensor)->strides && axis < (*tensor)->type->rank; axis++)
            if (ptoc_mentions((*tensor)->strides[axis], dim))
                return *tensor;
    return NULL;
}

bool solve_dims(const ptoc_module *contract, const tensor_data *arguments, int64_t *dims)
{
    if (!solve_some_dims(contract, arguments, NULL, dims))
        return false;
    dim_list dynamic = dynamic_dims(contract);
    for (int i = 0; i < dynamic.count; i++) {
        if (dims[i] == UNSET_DIM) {
            const char *name = dynamic.items[i]->name;
            const ptoc_tensor *strided = tensor_strided_by(contract, dynamic.items[i]->symbol);
            fail(contract->context, "the inputs' shapes do not settle %s%s; give it with --at %s=SIZE", name,
                 strided ? ptoc_format(contract->context, ", which is in the strides of %s", strided->name) : "", name);
            return false;
        }
    }
    return true;
}
