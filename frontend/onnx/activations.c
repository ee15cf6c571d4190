/* Activation functions, as operators and within recurrent layers. */
#include "frontend/onnx/importer.h"

#include <string.h>

/* In a formula, `X` is the input, and `A` and `B` are the parameters. */
static const struct {
    const char *name, *formula;
    const char *parameters[2];
    float defaults[2];
} activations[] = {
    {"Relu", "relu(X)"},
    {"Tanh", "tanh(X)"},
    {"Sigmoid", "sigmoid(X)"},
    {"Softplus", "softplus(X)"},
    {"Softsign", "X / (1 + abs(X))"},
    {"Mish", "mish(X)"},
    {"HardSwish", "hardswish(X)"},
    {"LeakyRelu", "leaky_relu(X, A)", {"alpha"}, {0.01F}},
    {"ThresholdedRelu", "where(X > A, X, 0)", {"alpha"}, {1}},
    {"Elu", "elu(X, A)", {"alpha"}, {1}},
    {"Celu", "where(X > 0, X, A * expm1(X / A))", {"alpha"}, {1}},
    {"Selu", "B * elu(X, A)", {"alpha", "gamma"}, {1.6732632F, 1.050701F}},
    {"HardSigmoid", "clamp(X * A + B, 0, 1)", {"alpha", "beta"}, {0.2F, 0.5F}},
    {"Swish", "X * sigmoid(X * A)", {"alpha"}, {1}},
    {"Shrink", "shrink(X, A, B)", {"lambd", "bias"}, {0.5F, 0}},
    {"Affine", "X * A + B", {"alpha", "beta"}, {1, 0}},
    {"ScaledTanh", "A * tanh(X * B)", {"alpha", "beta"}, {1, 1}},
};

static int find_activation(const char *name)
{
    for (int i = 0; i < PTOC_COUNT(activations); i++)
        if (strcmp(activations[i].name, name) == 0)
            return i;
    return -1;
}

const char *onnx_activation_text(onnx_importer *im, const char *name, const char *x, onnx_parameter_reader *read,
                                 void *user)
{
    int found = find_activation(name);
    if (found < 0)
        onnx_fail(im, "the attribute 'activations' names '%s', which is not supported", name);
    const char *parameters[2] = {0};
    for (int i = 0; i < 2 && activations[found].parameters[i]; i++)
        parameters[i] =
            onnx_real_text(im, read(user, i, activations[found].parameters[i], activations[found].defaults[i]));
    ptoc_text text = {.context = im->context};
    for (const char *at = activations[found].formula; *at; at++) {
        const char *filled = *at == 'X' ? x : *at == 'A' ? parameters[0] : *at == 'B' ? parameters[1] : NULL;
        ptoc_print(&text, "%s", filled ? filled : (char[]){*at, 0});
    }
    return text.data;
}

static double read_attribute(void *im, int index, const char *name, double otherwise)
{
    (void)index;
    return onnx_real(im, name, otherwise);
}

static onnx_value *activated(onnx_importer *im, const char *name)
{
    const onnx_value *x = onnx_input(im, 0);
    return onnx_define(im, x->type, &x->shape, "%s", onnx_activation_text(im, name, x->text, read_attribute, im));
}

static onnx_value *import_activation(onnx_importer *im)
{
    return activated(im, im->op->name);
}

static onnx_value *import_gelu(onnx_importer *im)
{
    const onnx_value *x = onnx_input(im, 0);
    bool is_approximate = onnx_choice(im, "approximate", (const char *[]){"none", "tanh", NULL});
    return onnx_define(im, x->type, &x->shape, "gelu(%s%s)", x->text, is_approximate ? ", approximate=\"tanh\"" : "");
}

static onnx_value *import_gated(onnx_importer *im)
{
    const onnx_value *gate = im->op->spelling ? activated(im, im->op->spelling) : import_gelu(im);
    const onnx_value *value = onnx_expect_shape(im, onnx_expect(im, onnx_input(im, 1), 1U << gate->type), &gate->shape);
    return onnx_define(im, gate->type, &gate->shape, "%s * %s", gate->text, value->text);
}

static onnx_value *import_prelu(onnx_importer *im)
{
    const onnx_value *x = onnx_input(im, 0), *slope = onnx_expect(im, onnx_input(im, 1), 1U << x->type);
    onnx_check_broadcasts_to(im, slope, &x->shape);
    return onnx_define(im, x->type, &x->shape, "where(%s < 0, %s * %s, %s)", x->text, x->text, slope->text, x->text);
}

const onnx_operator onnx_activation_operators[] = {
    {"Relu", import_activation, ONNX_NUMBERS, 1},
    {"Sigmoid", import_activation, ONNX_FLOATS, 1},
    {"Softplus", import_activation, ONNX_FLOATS, 1},
    {"Softsign", import_activation, ONNX_FLOATS, 1},
    {"Mish", import_activation, ONNX_FLOATS, 1},
    {"HardSwish", import_activation, ONNX_FLOATS, 1},
    {"LeakyRelu", import_activation, ONNX_FLOATS, 1},
    {"ThresholdedRelu", import_activation, ONNX_FLOATS, 1},
    {"Elu", import_activation, ONNX_FLOATS, 1},
    {"Celu", import_activation, ONNX_FLOATS, 1},
    {"Selu", import_activation, ONNX_FLOATS, 1},
    {"HardSigmoid", import_activation, ONNX_FLOATS, 1},
    {"Swish", import_activation, ONNX_FLOATS, 1},
    {"Shrink", import_activation, ONNX_FLOATS, 1},
    {"Gelu", import_gelu, ONNX_FLOATS, 1},
    {"GeGLU", import_gated, ONNX_FLOATS, 2},
    {"SwiGLU", import_gated, ONNX_FLOATS, 2, "Swish"},
    {"PRelu", import_prelu, ONNX_NUMBERS, 2},
    {0},
};
