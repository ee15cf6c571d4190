/* Operators whose results follow from attributes and shapes. */
#include "frontend/onnx/importer.h"

#include <math.h>

static onnx_shape vector_of(onnx_importer *im, const ptoc_extent *length)
{
    onnx_shape shape = {0};
    onnx_append_axis(im, &shape, length);
    return shape;
}

static onnx_value *import_constant(onnx_importer *im)
{
    static const char *const names[] = {"value_float", "value_floats", "value_int", "value_ints"};
    const Onnx__Attribute *given = onnx_attribute(im, "value");
    if (given && given->tensor)
        return onnx_stored_value(im, given->tensor);
    for (int i = 0; i < PTOC_COUNT(names); i++) {
        if (!(given = onnx_attribute(im, names[i])))
            continue;
        bool is_real = i < 2, is_list = i % 2;
        Onnx__Tensor *tensor = ptoc_new(im->context, Onnx__Tensor);
        onnx__tensor__init(tensor);
        tensor->type = is_real ? ONNX_F32 : ONNX_I64;
        tensor->n_floats = is_list ? given->n_reals : 1;
        tensor->floats = is_list ? given->reals : (float *)&given->real;
        tensor->n_int64s = is_list ? given->n_integers : 1;
        tensor->int64s = is_list ? given->integers : (int64_t *)&given->integer;
        tensor->n_sizes = is_list;
        tensor->sizes = ptoc_new(im->context, int64_t);
        *tensor->sizes = (int64_t)(is_real ? tensor->n_floats : tensor->n_int64s);
        return onnx_stored_value(im, tensor);
    }
    onnx_fail(im, "only dense tensors and numbers are supported");
}

static onnx_value *import_constant_of_shape(onnx_importer *im)
{
    onnx_list sizes = onnx_required_list(im, "shape", 0);
    onnx_shape shape = {0};
    for (int i = 0; i < sizes.count; i++)
        onnx_append_axis(im, &shape, sizes.items[i]);
    const Onnx__Attribute *given = onnx_attribute(im, "value");
    onnx_value *filler =
        given && given->tensor ? onnx_expect(im, onnx_stored_value(im, given->tensor), ONNX_ANY) : NULL;
    if (filler && !onnx_is_one_number(im, filler))
        onnx_fail(im, "'value' must have one element");
    if (!filler)
        filler =
            onnx_set_elements(im, onnx_new_value(im, ONNX_F32, &(onnx_shape){0}), ptoc_new(im->context, onnx_element));
    onnx_value *result =
        onnx_define(im, filler->type, &shape, "full(%s, %s, %s)", onnx_shape_text(im, &shape),
                    onnx_element_text(im, filler->type, filler->elements[0]), onnx_dtype(filler->type));
    return onnx_fold_view(im, result, filler, 0, (int64_t[ONNX_MAX_RANK]){0});
}

static onnx_value *import_eye_like(onnx_importer *im)
{
    const onnx_value *x = onnx_expect_rank(im, onnx_input(im, 0), 2, 2);
    onnx_type type = onnx_type_attribute(im, "dtype", x->type, ONNX_NUMBERS | ONNX_BOOLS);
    return onnx_define(im, type, &x->shape, "(arange(%s)[:, None] + %d == arange(%s)).to(%s)",
                       ptoc_extent_string(x->shape.sizes[0]), (int)onnx_bounded(im, "k", 0, -INT32_MAX, INT32_MAX),
                       ptoc_extent_string(x->shape.sizes[1]), onnx_dtype(type));
}

static int clamped_axis(int64_t axis, int rank)
{
    return (int)(axis < -rank ? 0 : axis < 0 ? axis + rank : axis > rank ? rank : axis);
}

static onnx_value *import_shape(onnx_importer *im)
{
    const onnx_shape *whole = &onnx_input(im, 0)->shape;
    onnx_shape part = onnx_axes_between(whole, clamped_axis(onnx_integer(im, "start", 0), whole->rank),
                                        clamped_axis(onnx_integer(im, "end", whole->rank), whole->rank));
    onnx_element *elements = ptoc_new_array(im->context, onnx_element, part.rank + 1);
    ptoc_text pieces = {.context = im->context};
    for (int axis = 0; axis < part.rank; axis++) {
        elements[axis].integer = part.sizes[axis];
        ptoc_print(&pieces, "%sfull([1], %s, i64)", axis ? ", " : "", ptoc_extent_string(part.sizes[axis]));
    }
    onnx_shape shape = vector_of(im, ptoc_int(im->context, part.rank));
    return onnx_set_elements(im, onnx_define(im, ONNX_I64, &shape, "cat([%s])", ptoc_text_string(&pieces)), elements);
}

static onnx_value *import_size(onnx_importer *im)
{
    onnx_element *count = ptoc_new(im->context, onnx_element);
    count->integer = onnx_count(im, &onnx_input(im, 0)->shape);
    return onnx_set_elements(im, onnx_new_value(im, ONNX_I64, &(onnx_shape){0}), count);
}

static onnx_element bound_of_range(onnx_importer *im, int input)
{
    const onnx_value *bound = onnx_expect(im, onnx_input(im, input), 1U << onnx_input(im, 0)->type);
    if (!onnx_is_one_number(im, bound))
        onnx_fail(im, "its length must follow from constants and shapes, but depends on %s", onnx_describe(im, bound));
    onnx_element element = bound->elements[0];
    const int64_t limit = INT64_C(1) << 61; /* so that differences do not overflow */
    if (element.integer && (element.integer->min < -limit || element.integer->max > limit))
        onnx_fail(im, "%s is too large", onnx_describe(im, bound));
    return element;
}

static const ptoc_extent *length_of_range(onnx_importer *im, onnx_element start, onnx_element limit, onnx_element step)
{
    int64_t stride = step.integer ? onnx_fixed(im, step.integer, "the step") : 0;
    double length = step.integer ? 0 : ceil((limit.real - start.real) / step.real);
    if (step.integer ? !stride : !(fabs(length) <= INT32_MAX))
        onnx_fail(im, "it never ends");
    if (!step.integer)
        return ptoc_int(im->context, length < 0 ? 0 : (int64_t)length);
    const ptoc_extent *span = ptoc_mul_int(ptoc_sub(limit.integer, start.integer), stride < 0 ? -1 : 1);
    return ptoc_max_int(ptoc_ceil_div_int(span, stride < 0 ? -stride : stride), 0);
}

static onnx_value *import_range(onnx_importer *im)
{
    onnx_type type = onnx_input(im, 0)->type;
    onnx_attribute(im, "stash_type");
    onnx_element start = bound_of_range(im, 0), step = bound_of_range(im, 2);
    onnx_shape shape = vector_of(im, length_of_range(im, start, bound_of_range(im, 1), step));
    const char *length = ptoc_extent_string(shape.sizes[0]), *dtype = onnx_dtype(type);
    bool counts = step.integer && ptoc_equals_int(start.integer, 0) && ptoc_equals_int(step.integer, 1);
    onnx_value *result =
        counts ? onnx_define(im, type, &shape, "arange(%s, dtype=%s)", length, dtype)
               : onnx_define(im, type, &shape, "(arange(%s) * %s + %s).to(%s)", length,
                             onnx_element_text(im, type, step), onnx_element_text(im, type, start), dtype);
    int count = onnx_known_count(im, &shape);
    if (count < 0 || !step.integer)
        return result;
    onnx_element *elements = ptoc_new_array(im->context, onnx_element, count + 1);
    for (int i = 0; i < count; i++)
        elements[i].integer = ptoc_add(start.integer, ptoc_mul_int(step.integer, i));
    return onnx_set_elements(im, result, elements);
}

const onnx_operator onnx_constant_operators[] = {
    {"Constant", import_constant, 0, 0},
    {"ConstantOfShape", import_constant_of_shape, ONNX_INTEGERS, 1},
    {"EyeLike", import_eye_like, ONNX_ANY, 1},
    {"Shape", import_shape, ONNX_ANY, 1},
    {"Size", import_size, ONNX_ANY, 1},
    {"Range", import_range, ONNX_NUMBERS & ~(1U << ONNX_U8), 3},
    {0},
};
