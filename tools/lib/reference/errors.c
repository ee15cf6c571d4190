/* The errors that float32 arithmetic may make. */
#include "tools/lib/reference/operations.h"
#include "tools/lib/tensors/random.h"

#include <float.h>
#include <math.h>
#include <string.h>

/* The direction depends only on the value, so values that any kernel computes alike stay equal. */
static double direction_for(const reference_errors *errors, double value)
{
    uint64_t bits;
    memcpy(&bits, &value, sizeof bits);
    return (scramble(bits + errors->seed) & 1) == errors->mirrored ? 1 : -1;
}

void add_errors(const reference_errors *errors, const array *x, const array *scale, double last_places)
{
    array distinct = unstretch(*x);
    for (int64_t i = element_count(&distinct.shape) - 1; i >= 0; i--) {
        double value = distinct.elements[i].real, size = scale ? scale->elements[i].real : fabs(value);
        if (value != (float)value && isfinite(value))
            distinct.elements[i].real =
                (float)(value + direction_for(errors, value) * size * last_places * FLT_EPSILON);
    }
}
