#include "frontend/onnx/windows.h"

typedef const ptoc_extent *extent;

enum { LARGEST_NUMBER = 1 << 24 };

static onnx_list checked_list(onnx_importer *im, const char *name, int count, int64_t least)
{
    onnx_list list = onnx_optional_list(im, name, ONNX_ABSENT);
    if (list.is_given && list.count != count)
        onnx_fail(im, "'%s' must have %d number%s, but has %d", name, count, count == 1 ? "" : "s", list.count);
    for (int i = 0; i < list.count; i++)
        if (list.items[i]->min < least || list.items[i]->max > LARGEST_NUMBER)
            onnx_fail(im, "'%s' must lie in %lld..%d, but holds %s", name, (long long)least, LARGEST_NUMBER,
                      ptoc_extent_string(list.items[i]));
    return list;
}

bool onnx_spatial_attribute(onnx_importer *im, const char *name, int rank, int64_t least, int64_t *numbers)
{
    onnx_list list = checked_list(im, name, rank - ONNX_FIRST_SPATIAL, least);
    for (int axis = ONNX_FIRST_SPATIAL; axis < rank; axis++)
        numbers[axis] = list.is_given ? list.items[axis - ONNX_FIRST_SPATIAL]->min : least;
    return list.is_given;
}

static void read_sizes(onnx_importer *im, onnx_window *window, const onnx_value *weight)
{
    bool is_given = onnx_spatial_attribute(im, "kernel_shape", window->rank, 1, window->sizes);
    if (!is_given && !weight)
        onnx_fail(im, "'kernel_shape' is missing");
    for (int axis = ONNX_FIRST_SPATIAL; weight && axis < window->rank; axis++) {
        int64_t size = onnx_fixed(im, weight->shape.sizes[axis], "the kernel's size");
        if (is_given && size != window->sizes[axis])
            onnx_fail(im, "'kernel_shape' is not that of %s", onnx_describe(im, weight));
        if (size < 1 || size > LARGEST_NUMBER)
            onnx_fail(im, "the kernel of %s is empty or too large", onnx_describe(im, weight));
        window->sizes[axis] = size;
    }
}

onnx_window onnx_read_window(onnx_importer *im, const onnx_value *x, const onnx_value *weight)
{
    onnx_window window = {x->shape.rank, .margins = onnx_no_margins(im)};
    int count = window.rank - ONNX_FIRST_SPATIAL;
    read_sizes(im, &window, weight);
    onnx_spatial_attribute(im, "strides", window.rank, 1, window.strides);
    onnx_spatial_attribute(im, "dilations", window.rank, 1, window.dilations);
    window.auto_pad =
        onnx_choice(im, "auto_pad", (const char *[]){"NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER", NULL});
    onnx_list pads = checked_list(im, "pads", 2 * count, 0);
    for (int i = 0; i < pads.count; i++) {
        if (window.auto_pad != ONNX_PADS_GIVEN && pads.items[i]->min)
            onnx_fail(im, "it takes 'pads' or 'auto_pad', but not both");
        (i < count ? window.margins.before : window.margins.after)[ONNX_FIRST_SPATIAL + i % count] = pads.items[i];
    }
    for (int axis = ONNX_FIRST_SPATIAL; axis < window.rank; axis++)
        if (onnx_span(&window, axis) > LARGEST_NUMBER)
            onnx_fail(im, "with its 'dilations', the window spans more than %d elements", LARGEST_NUMBER);
    return window;
}

int64_t onnx_span(const onnx_window *window, int axis)
{
    return (window->sizes[axis] - 1) * window->dilations[axis] + 1;
}

void onnx_apply_auto_pad(onnx_window *window, const onnx_shape *input)
{
    for (int axis = ONNX_FIRST_SPATIAL; window->auto_pad >= ONNX_SAME_UPPER && axis < window->rank; axis++) {
        extent after_last_start = ptoc_mod_int(ptoc_add_int(input->sizes[axis], -1), window->strides[axis]);
        extent total = ptoc_max_int(ptoc_add_int(ptoc_mul_int(after_last_start, -1), onnx_span(window, axis) - 1), 0);
        extent before = ptoc_div_int(ptoc_add_int(total, window->auto_pad == ONNX_SAME_LOWER), 2);
        window->margins.before[axis] = before;
        window->margins.after[axis] = ptoc_sub(total, before);
    }
}

onnx_shape onnx_windowed_shape(onnx_importer *im, const onnx_value *x, const onnx_window *window)
{
    onnx_shape shape = x->shape;
    for (int axis = ONNX_FIRST_SPATIAL; axis < shape.rank; axis++) {
        extent padded =
            ptoc_add(shape.sizes[axis], ptoc_add(window->margins.before[axis], window->margins.after[axis]));
        extent span = ptoc_int(im->context, onnx_span(window, axis));
        if (!onnx_require_le(im, ptoc_int(im->context, 1), shape.sizes[axis]) || !onnx_require_le(im, span, padded))
            onnx_fail(im, "a window that spans %lld does not fit axis %d of %s", (long long)span->min, axis,
                      onnx_describe(im, x));
        onnx_require_indexable(im, padded);
        shape.sizes[axis] = ptoc_add_int(ptoc_div_int(ptoc_sub(padded, span), window->strides[axis]), 1);
    }
    return shape;
}

bool onnx_is_padded_evenly(const onnx_window *window, int64_t *amounts)
{
    for (int axis = ONNX_FIRST_SPATIAL; axis < window->rank; axis++) {
        extent before = window->margins.before[axis];
        if (!ptoc_is_constant(before) || before != window->margins.after[axis])
            return false;
        amounts[axis] = before->min;
    }
    return true;
}

const char *onnx_spatial_text(const onnx_importer *im, int rank, const int64_t *numbers)
{
    onnx_shape list = {0};
    for (int axis = ONNX_FIRST_SPATIAL; axis < rank; axis++)
        list.sizes[list.rank++] = ptoc_int(im->context, numbers[axis]);
    return onnx_shape_text(im, &list);
}
