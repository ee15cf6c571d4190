#include "tools/lib/validate/compare.h"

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

double difference_of(ptoc_dtype dtype, element got, element wanted)
{
    if (!ptoc_is_float(dtype))
        return fabs((double)((__int128)got.whole - wanted.whole));
    if (got.real == wanted.real || (isnan(got.real) && isnan(wanted.real)))
        return 0;
    return isfinite(got.real) && isfinite(wanted.real) ? fabs(got.real - wanted.real) : INFINITY;
}

double magnitude_of(ptoc_dtype dtype, element value)
{
    return !ptoc_is_float(dtype) ? fabs((double)value.whole) : isfinite(value.real) ? fabs(value.real) : 0;
}

const char *element_string(ptoc_context *context, ptoc_dtype dtype, element value, int digits)
{
    if (!ptoc_is_float(dtype))
        return ptoc_format(context, "%" PRId64, value.whole);
    return ptoc_format(context, "%.*g", digits, isnan(value.real) ? NAN : value.real);
}

static comparison compare_tensor(ptoc_context *context, const ptoc_tensor *tensor, const tensor_data *got,
                                 const element *wanted)
{
    comparison result = {0};
    int64_t count = element_count(&got->shape), compared = 0, wrong = 0, first_wrong = 0;
    double error_squares = 0, wanted_squares = 0;
    for (int64_t i = 0; i < count; i++) {
        if (is_unspecified(wanted[i]))
            continue;
        compared++;
        double difference = difference_of(got->dtype, load_exactly(got, i), wanted[i]);
        double size = magnitude_of(got->dtype, wanted[i]);
        double error = difference == 0 ? 0 : difference / (tensor->atol + tensor->rtol * size);
        result.worst = error > result.worst ? error : result.worst;
        if (error > 1 && wrong++ == 0)
            first_wrong = i;
        error_squares += difference * difference;
        wanted_squares += size * size;
    }
    if (wrong > 0) {
        enum { DIGITS = 7 };
        result.mismatch = ptoc_format(
            context, "%s is %s, but should be %s (%" PRId64 " of %" PRId64 " elements are outside rtol=%g, atol=%g)",
            element_name(context, tensor->name, &got->shape, first_wrong),
            element_string(context, got->dtype, load_exactly(got, first_wrong), DIGITS),
            element_string(context, got->dtype, wanted[first_wrong], DIGITS), wrong, compared, tensor->rtol,
            tensor->atol);
    } else if (tensor->rtol > 0 && compared >= LEAST_FOR_L2) {
        double relative = sqrt(error_squares) / fmax(sqrt(wanted_squares), 1e-30);
        result.worst = fmax(result.worst, relative / tensor->rtol);
        if (relative > tensor->rtol)
            result.mismatch = ptoc_format(context, "%s has a relative L2 error of %.3g, over rtol=%g", tensor->name,
                                          relative, tensor->rtol);
    }
    return result;
}

comparison compare_results(ptoc_context *context, const ptoc_module *module, const tensor_data *got,
                           element *const *wanted)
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
                           element *const *results)
{
    tensor_data *stored = ptoc_new_array(context, tensor_data, module->tensors.count);
    for (int i = 0; i < module->tensors.count; i++) {
        stored[i] = results[i] ? new_tensor(context, arguments[i].dtype, arguments[i].shape) : arguments[i];
        for (int64_t at = 0, count = results[i] ? element_count(&stored[i].shape) : 0; at < count; at++)
            store_exactly(&stored[i], at, results[i][at]);
    }
    return stored;
}

bool is_ill_conditioned(ptoc_context *context, const ptoc_module *module, const int64_t *dims,
                        const tensor_data *arguments, element *const *wanted)
{
    /* Mirrored errors cross any threshold that lies near a value. Fusion may drop the rounding of a seam. */
    static const reference_errors samples[] = {
        {.round_seams = true, .seed = 1},
        {.round_seams = true, .seed = 1, .mirrored = true},
        {.seed = 2},
        {.seed = 2, .mirrored = true},
    };
    for (int i = 0; i < PTOC_COUNT(samples); i++) {
        element **results = evaluate_reference(context, module, dims, arguments, &samples[i]);
        if (results &&
            compare_results(context, module, store_results(context, module, arguments, results), wanted).worst > 0.5)
            return true;
    }
    return false;
}
