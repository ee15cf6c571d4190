/* Operators that work element by element. */
#include "frontend/onnx/importer.h"

#include <limits.h>
#include <string.h>

static void expect_same_type(onnx_importer *im, const onnx_value *a, const onnx_value *b)
{
    if (a->type != b->type)
        onnx_fail(im, "%s and %s differ in type", onnx_describe(im, a), onnx_describe(im, b));
}

static onnx_value *import_function(onnx_importer *im)
{
    onnx_value *x = onnx_input(im, 0);
    onnx_value *result = onnx_define(im, x->type, &x->shape, "%s(%s)", im->op->spelling, x->text);
    return onnx_fold(im, result, im->op->kind, 1, &x);
}

static onnx_value *combine(onnx_importer *im, onnx_value *a, onnx_value *b, onnx_type type)
{
    expect_same_type(im, a, b);
    const char *spelling = im->op->spelling, *left = onnx_operand(im, a, b), *right = onnx_operand(im, b, a);
    onnx_shape shape = onnx_broadcast(im, &a->shape, &b->shape);
    onnx_value *result = spelling[0] == 'm' ? onnx_define(im, type, &shape, "%s(%s, %s)", spelling, left, right)
                                            : onnx_define(im, type, &shape, "%s %s %s", left, spelling, right);
    bool is_mirrored = spelling[0] == '>';
    return onnx_fold(im, result, im->op->kind, 2, (onnx_value *[]){is_mirrored ? b : a, is_mirrored ? a : b});
}

static onnx_value *import_combination(onnx_importer *im)
{
    onnx_value *result = onnx_input(im, 0);
    int count = im->op->most_inputs == 2 ? 2 : (int)im->node->n_inputs;
    for (int i = 1; i < count; i++)
        result = combine(im, result, onnx_input(im, i), result->type);
    return result;
}

static onnx_value *import_comparison(onnx_importer *im)
{
    return combine(im, onnx_input(im, 0), onnx_input(im, 1), ONNX_BOOL);
}

static onnx_value *import_mean(onnx_importer *im)
{
    const onnx_value *sum = import_combination(im);
    return onnx_define(im, sum->type, &sum->shape, "%s / %zu", sum->text, im->node->n_inputs);
}

onnx_value *onnx_truncated_quotient(onnx_importer *im, const onnx_shape *shape, const onnx_value *a, const char *b)
{
    return onnx_define(im, a->type, shape, "div(%s, %s, rounding_mode=\"trunc\")", a->text, b);
}

static onnx_value *import_div(onnx_importer *im)
{
    onnx_value *operands[] = {onnx_input(im, 0), onnx_input(im, 1)};
    if (onnx_is_among(operands[0]->type, ONNX_FLOATS))
        return import_combination(im);
    expect_same_type(im, operands[0], operands[1]);
    onnx_shape shape = onnx_broadcast(im, &operands[0]->shape, &operands[1]->shape);
    return onnx_fold(im, onnx_truncated_quotient(im, &shape, operands[0], operands[1]->text), PTOC_OP_DIV, 2, operands);
}

static onnx_value *import_mod(onnx_importer *im)
{
    if (!onnx_integer(im, "fmod", 0))
        return import_combination(im);
    const onnx_value *a = onnx_input(im, 0), *b = onnx_input(im, 1);
    expect_same_type(im, a, b);
    onnx_shape shape = onnx_broadcast(im, &a->shape, &b->shape);
    return onnx_define(im, a->type, &shape, "fmod(%s, %s)", a->text, b->text);
}

static onnx_value *import_pow(onnx_importer *im)
{
    enum { LARGEST_INTEGER_POWER = 63 };
    onnx_value *base = onnx_input(im, 0), *exponent = onnx_expect(im, onnx_input(im, 1), ONNX_NUMBERS);
    onnx_shape shape = onnx_broadcast(im, &base->shape, &exponent->shape);
    if (onnx_is_among(base->type, ONNX_FLOATS)) {
        const char *power = onnx_operand(im, exponent, base);
        bool is_promoted = power == exponent->text && exponent->type != base->type;
        onnx_value *result =
            onnx_define(im, base->type, &shape, is_promoted ? "promote(%s ** promote(%s, f32), %s)" : "%s ** %s",
                        base->text, power, onnx_dtype(base->type));
        return onnx_fold(im, result, PTOC_OP_POW, 2, (onnx_value *[]){base, exponent});
    }
    const ptoc_extent *power = onnx_is_one_number(im, exponent) ? exponent->elements[0].integer : NULL;
    if (!power || !ptoc_is_constant(power) || power->min < 0 || power->max > LARGEST_INTEGER_POWER)
        onnx_fail(im, "integers can be raised only to one constant, whole power up to %d", LARGEST_INTEGER_POWER);
    return onnx_reshape(im, onnx_define(im, base->type, &base->shape, "%s ** %d", base->text, (int)power->min), &shape);
}

static const char *bound_of_clip(onnx_importer *im, const char *name, int input)
{
    const onnx_value *x = onnx_input(im, 0), *bound = onnx_optional_input(im, input);
    if (!bound)
        return onnx_attribute(im, name) ? onnx_real_text(im, onnx_real(im, name, 0)) : NULL;
    expect_same_type(im, x, bound);
    onnx_check_broadcasts_to(im, bound, &x->shape);
    return onnx_operand(im, bound, x);
}

static onnx_value *import_clip(onnx_importer *im)
{
    onnx_value *x = onnx_input(im, 0);
    const char *low = bound_of_clip(im, "min", 1), *high = bound_of_clip(im, "max", 2);
    if (!low && !high)
        return x;
    return onnx_define(im, x->type, &x->shape, "clamp(%s, %s, %s)", x->text, low ? low : "None", high ? high : "None");
}

onnx_value *onnx_where(onnx_importer *im, onnx_value *condition, onnx_value *a, onnx_value *b)
{
    onnx_value *operands[] = {condition, a, b};
    expect_same_type(im, operands[1], operands[2]);
    onnx_shape shape = onnx_broadcast(im, &operands[1]->shape, &operands[2]->shape);
    shape = onnx_broadcast(im, &operands[0]->shape, &shape);
    onnx_value *result =
        onnx_define(im, operands[1]->type, &shape, "where(%s, %s, %s)", operands[0]->text,
                    onnx_operand(im, operands[1], operands[2]), onnx_operand(im, operands[2], operands[1]));
    return onnx_fold(im, result, PTOC_OP_SELECT, 3, operands);
}

static onnx_value *import_where(onnx_importer *im)
{
    return onnx_where(im, onnx_input(im, 0), onnx_expect(im, onnx_input(im, 1), ONNX_ANY), onnx_input(im, 2));
}

static onnx_value *import_is_nan(onnx_importer *im)
{
    const onnx_value *x = onnx_input(im, 0);
    return onnx_define(im, ONNX_BOOL, &x->shape, onnx_is_among(x->type, ONNX_FP8) ? "isnan(%s.to(f32))" : "isnan(%s)",
                       x->text);
}

static onnx_value *import_is_inf(onnx_importer *im)
{
    onnx_value *x = onnx_input(im, 0);
    x = onnx_is_among(x->type, ONNX_FP8) ? onnx_cast(im, x, ONNX_F32) : x;
    bool low = onnx_integer(im, "detect_negative", 1), high = onnx_integer(im, "detect_positive", 1);
    return low && high ? onnx_define(im, ONNX_BOOL, &x->shape, "isinf(%s)", x->text)
                       : onnx_define(im, ONNX_BOOL, &x->shape, "%s == %s", x->text,
                                     low    ? "-inf"
                                     : high ? "inf"
                                            : "nan");
}

static onnx_value *import_bit_shift(onnx_importer *im)
{
    const char *direction = onnx_string(im, "direction", "");
    if (strcmp(direction, "LEFT") != 0 && strcmp(direction, "RIGHT") != 0)
        onnx_fail(im, "'direction' must be LEFT or RIGHT");
    const onnx_value *a = onnx_input(im, 0), *b = onnx_input(im, 1);
    expect_same_type(im, a, b);
    onnx_shape shape = onnx_broadcast(im, &a->shape, &b->shape);
    return onnx_define(im, a->type, &shape, "%s %s %s", a->text, *direction == 'L' ? "<<" : ">>",
                       onnx_operand(im, b, a));
}

static onnx_value *import_identity(onnx_importer *im)
{
    return onnx_input(im, 0);
}

static bool is_known_zero(const onnx_importer *im, const onnx_value *value)
{
    return onnx_is_one_number(im, value) &&
           (value->elements->integer ? ptoc_equals_int(value->elements->integer, 0) : value->elements->real == 0);
}

static onnx_value *import_dropout(onnx_importer *im)
{
    onnx_value *x = onnx_input(im, 0), *ratio = onnx_optional_input(im, 1), *trains = onnx_optional_input(im, 2);
    onnx_attribute(im, "seed");
    onnx_attribute(im, "ratio");
    if (trains && !is_known_zero(im, trains) && !(ratio && is_known_zero(im, ratio)))
        onnx_fail(im, "'training_mode' must be the constant false, as kernels draw no random numbers");
    onnx_bind_output(im, 1, onnx_define(im, ONNX_BOOL, &x->shape, "ones(%s, bool)", onnx_shape_text(im, &x->shape)));
    return x;
}

const onnx_operator onnx_elementwise_operators[] = {
    {"Abs", import_function, ONNX_NUMBERS, 1, "abs", PTOC_OP_ABS},
    {"Ceil", import_function, ONNX_FLOATS, 1, "ceil"},
    {"Cos", import_function, ONNX_FLOATS, 1, "cos"},
    {"Erf", import_function, ONNX_FLOATS, 1, "erf"},
    {"Exp", import_function, ONNX_FLOATS, 1, "exp"},
    {"Floor", import_function, ONNX_FLOATS, 1, "floor", PTOC_OP_FLOOR},
    {"Log", import_function, ONNX_FLOATS, 1, "log"},
    {"Neg", import_function, ONNX_NUMBERS, 1, "neg", PTOC_OP_NEG},
    {"Not", import_function, ONNX_BOOLS, 1, "logical_not", PTOC_OP_NOT},
    {"Reciprocal", import_function, ONNX_FLOATS, 1, "reciprocal"},
    {"Round", import_function, ONNX_FLOATS, 1, "round"},
    {"Sin", import_function, ONNX_FLOATS, 1, "sin"},
    {"Sqrt", import_function, ONNX_FLOATS, 1, "sqrt", PTOC_OP_SQRT},
    {"Tanh", import_function, ONNX_FLOATS, 1, "tanh"},
    {"Expm1", import_function, ONNX_FLOATS, 1, "expm1"},
    {"Log1p", import_function, ONNX_FLOATS, 1, "log1p"},
    {"Tan", import_function, ONNX_FLOATS, 1, "tan"},
    {"Asin", import_function, ONNX_FLOATS, 1, "asin"},
    {"Acos", import_function, ONNX_FLOATS, 1, "acos"},
    {"Atan", import_function, ONNX_FLOATS, 1, "atan"},
    {"Sinh", import_function, ONNX_FLOATS, 1, "sinh"},
    {"Cosh", import_function, ONNX_FLOATS, 1, "cosh"},
    {"Asinh", import_function, ONNX_FLOATS, 1, "asinh"},
    {"Acosh", import_function, ONNX_FLOATS, 1, "acosh"},
    {"Atanh", import_function, ONNX_FLOATS, 1, "atanh"},
    {"Sign", import_function, ONNX_NUMBERS, 1, "sign"},
    {"IsInf", import_is_inf, ONNX_FLOATS | ONNX_FP8, 1},
    {"IsNaN", import_is_nan, ONNX_FLOATS | ONNX_FP8, 1},
    {"Add", import_combination, ONNX_NUMBERS, 2, "+", PTOC_OP_ADD},
    {"Sub", import_combination, ONNX_NUMBERS, 2, "-", PTOC_OP_SUB},
    {"Mul", import_combination, ONNX_NUMBERS, 2, "*", PTOC_OP_MUL},
    {"Div", import_div, ONNX_NUMBERS, 2, "/", PTOC_OP_DIV},
    {"Mod", import_mod, ONNX_NUMBERS, 2, "%", PTOC_OP_MOD},
    {"Pow", import_pow, ONNX_NUMBERS, 2},
    {"And", import_combination, ONNX_BOOLS, 2, "&", PTOC_OP_AND},
    {"Or", import_combination, ONNX_BOOLS, 2, "|", PTOC_OP_OR},
    {"Xor", import_combination, ONNX_BOOLS, 2, "^", PTOC_OP_NE},
    {"BitwiseNot", import_function, ONNX_INTEGERS, 1, "bitwise_not"},
    {"BitwiseAnd", import_combination, ONNX_INTEGERS, 2, "&"},
    {"BitwiseOr", import_combination, ONNX_INTEGERS, 2, "|"},
    {"BitwiseXor", import_combination, ONNX_INTEGERS, 2, "^"},
    {"BitShift", import_bit_shift, ONNX_INTEGERS, 2},
    {"Max", import_combination, ONNX_NUMBERS, INT_MAX, "maximum", PTOC_OP_MAXIMUM},
    {"Min", import_combination, ONNX_NUMBERS, INT_MAX, "minimum", PTOC_OP_MINIMUM},
    {"Sum", import_combination, ONNX_FLOATS, INT_MAX, "+", PTOC_OP_ADD},
    {"Mean", import_mean, ONNX_FLOATS, INT_MAX, "+", PTOC_OP_ADD},
    {"Equal", import_comparison, ONNX_NUMBERS | ONNX_BOOLS, 2, "==", PTOC_OP_EQ},
    {"Less", import_comparison, ONNX_NUMBERS, 2, "<", PTOC_OP_LT},
    {"LessOrEqual", import_comparison, ONNX_NUMBERS, 2, "<=", PTOC_OP_LE},
    {"Greater", import_comparison, ONNX_NUMBERS, 2, ">", PTOC_OP_LT},
    {"GreaterOrEqual", import_comparison, ONNX_NUMBERS, 2, ">=", PTOC_OP_LE},
    {"Clip", import_clip, ONNX_NUMBERS, 3},
    {"Where", import_where, ONNX_BOOLS, 3},
    {"Dropout", import_dropout, ONNX_FLOATS, 3},
    {"Identity", import_identity, ONNX_ANY, 1},
    {0},
};
