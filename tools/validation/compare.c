#include "tools/validation/compare.h"

#include <inttypes.h>
#include <math.h>

enum { LEAST_FOR_L2 = 256 };

static const char *element_name(ptoc_context *context, const char *tensor, const tensor_shape *shape, int64_t index)
{
    tensor_shape position = *shape;
    for (int axis = shape->rank - 1; axis >= 0; axis--) {
        position.sizes[axis] = index % shape->sizes[axis];
        index /= shape->sizes[axis];
    }
    return ptoc_format(context, "%s%s", tensor, shape->rank ? shape_string(context, &position) : "");
}

/* As a fraction of what is allowed. NaN and the infinities must match exactly. */
static double error_of(const ptoc_tensor *tensor, double got, double wanted)
{
    if (got == wanted || (isnan(got) && isnan(wanted)))
        return 0;
    if (!isfinite(got) || !isfinite(wanted))
        return INFINITY;
    return fabs(got - wanted) / (tensor->atol + tensor->rtol * fabs(wanted));
}

static comparison compare_tensor(ptoc_context *context, const ptoc_tensor *tensor, const tensor_data *got,
                                 const double *wanted)
{
    comparison result = {0};
    int64_t count = element_count(&got->shape), wrong = 0, first_wrong = 0;
    double error_squares = 0, wanted_squares = 0;
    for (int64_t i = 0; i < count; i++) {
        double value = load_element(got, i), error = error_of(tensor, value, wanted[i]);
        result.worst = error > result.worst ? error : result.worst;
        if (error > 1 && wrong++ == 0)
            first_wrong = i;
        if (isfinite(wanted[i])) {
            error_squares += (value - wanted[i]) * (value - wanted[i]);
            wanted_squares += wanted[i] * wanted[i];
        }
    }
    if (wrong > 0) {
        int digits = ptoc_is_float(got->dtype) ? 7 : 19;
        result.mismatch = ptoc_format(
            context,
            "%s is %.*g, but should be %.*g (%" PRId64 " of %" PRId64 " elements are outside rtol=%g, atol=%g)",
            element_name(context, tensor->name, &got->shape, first_wrong), digits, load_element(got, first_wrong),
            digits, wanted[first_wrong], wrong, count, tensor->rtol, tensor->atol);
    } else if (tensor->rtol > 0 && count >= LEAST_FOR_L2) {
        double relative = sqrt(error_squares) / fmax(sqrt(wanted_squares), 1e-30);
        result.worst = fmax(result.worst, relative / tensor->rtol);
        if (relative > tensor->rtol)
            result.mismatch = ptoc_format(context, "%s has a relative L2 error of %.3g, over rtol=%g", tensor->name,
                                          relative, tensor->rtol);
    }
    return result;
}

comparison compare_results(ptoc_context *context, const ptoc_module *module, const tensor_data *got,
                           double *const *wanted)
{
    comparison all = {0};
    for (int i = 0; i < module->tensors.count; i++) {
        if (!wanted[i])
            continue;
        comparison one = compare_tensor(context, module->tensors.items[i], &got[i], wanted[i]);
        one.worst = all.worst = fmax(all.worst, one.worst);
        if (one.mismatch && !all.mismatch)
            all = one;
    }
    return all;
}

tensor_data *store_results(ptoc_context *context, const ptoc_module *module, const tensor_data *arguments,
                           double *const *results)
{
    tensor_data *stored = ptoc_new_array(context, tensor_data, module->tensors.count);
    for (int i = 0; i < module->tensors.count; i++) {
        stored[i] = results[i] ? new_tensor(context, arguments[i].dtype, arguments[i].shape) : arguments[i];
        for (int64_t at = 0, count = results[i] ? element_count(&stored[i].shape) : 0; at < count; at++)
            store_element(&stored[i], at, results[i][at]);
    }
    return stored;
}

bool is_ill_conditioned(ptoc_context *context, const ptoc_module *module, const int64_t *dims,
                        const tensor_data *arguments, double *const *wanted)
{
    /* Mirrored errors cross any threshold that lies near a value. Fusion may drop the rounding of a seam. */
    static const reference_errors samples[] = {
        {.round_seams = true, .seed = 1},
        {.round_seams = true, .seed = 1, .mirrored = true},
        {.seed = 2},
        {.seed = 2, .mirrored = true},
    };
    for (int i = 0; i < PTOC_COUNT(samples); i++) {
        double **results = evaluate_reference(context, module, dims, arguments, &samples[i]);
        if (results &&
            compare_results(context, module, store_results(context, module, arguments, results), wanted).worst > 0.5)
            return true;
    }
    return false;
}
