/* The elements of small values, worked out while importing. What cannot be worked out exactly is left to the kernel. */
#include "frontend/onnx/importer.h"
#include "ir/graph/arithmetic.h"

#include <math.h>

enum { MOST_OPERANDS = 3, MOST_TERMS = 16 };

int onnx_known_count(const onnx_importer *im, const onnx_shape *shape)
{
    const ptoc_extent *count = onnx_count(im, shape);
    return ptoc_is_constant(count) && count->max <= ONNX_MAX_KNOWN ? (int)count->max : -1;
}

static bool are_same(onnx_element a, onnx_element b)
{
    return a.integer == b.integer && a.excess == b.excess && a.real == b.real && signbit(a.real) == signbit(b.real);
}

onnx_value *onnx_set_elements(onnx_importer *im, onnx_value *result, const onnx_element *elements)
{
    int count = onnx_known_count(im, &result->shape), same = 1;
    while (same < count && are_same(elements[same], elements[0]))
        same++;
    result->elements = elements;
    /* A weight stays one, even if it starts out as all ones. */
    if (same == count && (!result->stored || count == 1)) {
        result->centered = NULL; /* it would still read the source */
        result->expression = ptoc_format(im->context, "full(%s, %s, %s)", onnx_shape_text(im, &result->shape),
                                         onnx_element_text(im, result->type, elements[0]), onnx_dtype(result->type));
    }
    return result;
}

void onnx_strides(const onnx_value *source, int rank, int64_t *strides)
{
    int64_t stride = 1;
    for (int back = 1; back <= rank; back++) {
        int64_t size =
            source->elements && back <= source->shape.rank ? source->shape.sizes[source->shape.rank - back]->min : 1;
        strides[rank - back] = size == 1 ? 0 : stride;
        stride *= size;
    }
}

static int64_t position_of(int index, const onnx_shape *shape, const int64_t *strides)
{
    int64_t position = 0, rest = index;
    for (int axis = shape->rank - 1; axis >= 0; axis--) {
        position += rest % shape->sizes[axis]->min * strides[axis];
        rest /= shape->sizes[axis]->min;
    }
    return position;
}

onnx_value *onnx_fold_view(onnx_importer *im, onnx_value *result, const onnx_value *source, int64_t offset,
                           const int64_t *strides)
{
    result->drawn_from = source->drawn_from;
    int count = onnx_known_count(im, &result->shape);
    if (!source->elements || count < 0)
        return result;
    onnx_element *elements = ptoc_new_array(im->context, onnx_element, count + 1);
    for (int i = 0; i < count; i++)
        elements[i] = source->elements[offset + position_of(i, &result->shape, strides)];
    return onnx_set_elements(im, result, elements);
}

static double magnitude(const ptoc_extent *a)
{
    return fmax(fabs((double)a->min), fabs((double)a->max));
}

static const ptoc_extent *compare(const ptoc_extent *a, ptoc_relation relation, const ptoc_extent *b)
{
    ptoc_verdict verdict = ptoc_decide((ptoc_condition){a, relation, b});
    return verdict == PTOC_SOMETIMES ? NULL : ptoc_int(a->context, verdict == PTOC_ALWAYS);
}

/* Toward zero. */
static const ptoc_extent *divide(const ptoc_extent *a, const ptoc_extent *b)
{
    if (ptoc_is_constant(a) && ptoc_is_constant(b) && b->min != 0)
        return ptoc_int(a->context, a->min / b->min);
    if (a->min < 0 || b->min < 1)
        return NULL;
    return ptoc_is_constant(b) ? ptoc_div(a, b) : ptoc_exact_div(a, b);
}

/* Exporters write `-shift % length` for a roll. */
static const ptoc_extent *remainder_of(const ptoc_extent *a, const ptoc_extent *b)
{
    return a->max < 0 && a->min >= -b->min ? ptoc_add(a, b) : ptoc_mod(a, b);
}

static const ptoc_extent *fold_integers(ptoc_op_kind kind, const ptoc_extent *a, const ptoc_extent *b)
{
    /* Exporters write the largest i64 for "no limit". */
    if ((kind == PTOC_OP_MINIMUM || kind == PTOC_OP_MAXIMUM) && (a->max <= b->min || b->max <= a->min))
        return (a->max <= b->min) == (kind == PTOC_OP_MINIMUM) ? a : b;
    if ((kind == PTOC_OP_EQ || kind == PTOC_OP_LT || kind == PTOC_OP_LE) && (a->max < b->min || b->max < a->min))
        return ptoc_int(a->context, kind != PTOC_OP_EQ && a->max < b->min);
    if ((kind == PTOC_OP_MUL ? magnitude(a) * magnitude(b) : magnitude(a) + magnitude(b)) > 0x1p60 ||
        a->term_count > MOST_TERMS || b->term_count > MOST_TERMS)
        return NULL;
    switch (kind) {
    case PTOC_OP_NEG:
        return ptoc_mul_int(a, -1);
    case PTOC_OP_ABS:
        return ptoc_max(a, ptoc_mul_int(a, -1));
    case PTOC_OP_NOT:
        return ptoc_int(a->context, !a->min);
    case PTOC_OP_ADD:
        return ptoc_add(a, b);
    case PTOC_OP_SUB:
        return ptoc_sub(a, b);
    case PTOC_OP_MUL:
        return ptoc_mul(a, b);
    case PTOC_OP_DIV:
        return divide(a, b);
    case PTOC_OP_MOD:
        return b->min > 0 ? remainder_of(a, b) : NULL;
    case PTOC_OP_MAXIMUM:
    case PTOC_OP_OR:
        return ptoc_max(a, b);
    case PTOC_OP_MINIMUM:
    case PTOC_OP_AND:
        return ptoc_min(a, b);
    case PTOC_OP_EQ:
        return compare(a, PTOC_IS_EQUAL, b);
    case PTOC_OP_NE:
        return compare(a, PTOC_IS_NOT_EQUAL, b);
    case PTOC_OP_LT:
        return compare(a, PTOC_IS_LESS, b);
    case PTOC_OP_LE:
        return compare(a, PTOC_IS_LESS_EQUAL, b);
    default:
        return NULL;
    }
}

/* False where the result has no value or leaves 64 bits, and for the kinds that only `fold_integers` knows. */
static bool fold_constants(ptoc_op_kind kind, int64_t a, int64_t b, int64_t *result)
{
    switch (kind) {
    case PTOC_OP_NEG:
        return !__builtin_sub_overflow(0, a, result);
    case PTOC_OP_ADD:
        return !__builtin_add_overflow(a, b, result);
    case PTOC_OP_SUB:
        return !__builtin_sub_overflow(a, b, result);
    case PTOC_OP_MUL:
        return !__builtin_mul_overflow(a, b, result);
    case PTOC_OP_DIV:
        *result = b && (b != -1 || a != INT64_MIN) ? a / b : 0;
        return b && (b != -1 || a != INT64_MIN);
    case PTOC_OP_MAXIMUM:
    case PTOC_OP_MINIMUM:
        *result = (a < b) == (kind == PTOC_OP_MINIMUM) ? a : b;
        return true;
    case PTOC_OP_EQ:
    case PTOC_OP_LT:
    case PTOC_OP_LE:
        *result = (a == b && kind != PTOC_OP_LT) || (a < b && kind != PTOC_OP_EQ);
        return true;
    default:
        return false;
    }
}

static bool fits(const ptoc_extent *integer, onnx_type type)
{
    if (type == ONNX_BOOL)
        return true;
    ptoc_dtype dtype = onnx_language_type(type);
    return integer->min >= ptoc_integer_min(dtype) && integer->max <= (type == ONNX_U4 ? 15 : ptoc_integer_max(dtype));
}

static bool from_real(ptoc_context *context, double real, onnx_type type, onnx_element *result)
{
    /* Rounding to the narrow floats is left to the compiler. */
    if (isnan(real) || type == ONNX_F16 || type == ONNX_BF16)
        return false;
    if (onnx_is_among(type, ONNX_FLOATS))
        result->real = type == ONNX_F32 ? (float)real : real;
    else if (type == ONNX_BOOL || fabs(real) < 0x1p53)
        result->integer = ptoc_int(context, type == ONNX_BOOL ? real != 0 : (int64_t)real);
    else
        return false;
    return !result->integer || fits(result->integer, type);
}

static bool as_real(onnx_element element, double *real)
{
    *real = element.integer ? (double)element.integer->min : element.real;
    return !element.integer || ptoc_is_constant(element.integer);
}

static bool fold_element(ptoc_context *context, ptoc_op_kind kind, const onnx_element *operands, onnx_type type,
                         onnx_element *result)
{
    const ptoc_extent *a = operands[0].integer, *b = operands[1].integer;
    if (kind == PTOC_OP_SELECT) {
        *result = operands[a->min ? 1 : 2];
        return true;
    }
    double x = 0, y = 0;
    if (!a || !b || onnx_is_among(type, ONNX_FLOATS))
        return as_real(operands[0], &x) && as_real(operands[1], &y) &&
               from_real(context, ptoc_compute(kind, x, y), type, result);
    int64_t constant = 0;
    if (kind == PTOC_OP_CAST)
        result->integer = type == ONNX_BOOL ? compare(a, PTOC_IS_NOT_EQUAL, ptoc_int(context, 0)) : a;
    else if (ptoc_is_constant(a) && ptoc_is_constant(b) &&
             fold_constants(kind, onnx_constant_of(operands[0]), onnx_constant_of(operands[1]), &constant))
        *result = onnx_integer_element(context, constant);
    else if ((result->integer = fold_integers(kind, a, b)) && (result->integer == a || result->integer == b))
        *result = operands[result->integer == b]; /* a minimum or maximum keeps its operand's excess */
    return result->integer && fits(result->integer, type);
}

onnx_value *onnx_fold(onnx_importer *im, onnx_value *result, ptoc_op_kind kind, int count, onnx_value *const *operands)
{
    int64_t strides[MOST_OPERANDS][ONNX_MAX_RANK];
    for (int i = 0; i < count; i++) {
        if (!operands[i]->elements)
            return result;
        onnx_strides(operands[i], result->shape.rank, strides[i]);
    }
    int length = onnx_known_count(im, &result->shape);
    if (length < 0)
        return result;
    onnx_element *elements = ptoc_new_array(im->context, onnx_element, length + 1);
    for (int at = 0; at < length; at++) {
        onnx_element picked[MOST_OPERANDS];
        for (int i = 0; i < MOST_OPERANDS; i++)
            picked[i] = i < count ? operands[i]->elements[position_of(at, &result->shape, strides[i])] : picked[0];
        if (!fold_element(im->context, kind, picked, result->type, &elements[at]))
            return result;
    }
    return onnx_set_elements(im, result, elements);
}
