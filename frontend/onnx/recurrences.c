/* RNN, GRU and LSTM. The inputs of all steps are multiplied at once, and each direction is then a function with a loop.
 */
#include "frontend/onnx/importer.h"

#include <string.h>

typedef const ptoc_extent *extent;

enum { WEIGHT_INPUT = 1, RECURRENCE_INPUT, BIAS_INPUT, LENGTHS_INPUT, STATE_INPUT, CELL_INPUT, PEEPHOLE_INPUT };
typedef enum { FORWARD, REVERSE, BIDIRECTIONAL } order;
typedef enum { RNN, GRU, LSTM } cell_kind;

static const struct {
    int gates, states, activation_count;
    const char *activations[3];
} cells[] = {
    [RNN] = {1, 1, 1, {"Tanh"}},
    [GRU] = {3, 1, 2, {"Sigmoid", "Tanh"}},
    [LSTM] = {4, 2, 3, {"Sigmoid", "Tanh", "Tanh"}},
};

typedef struct {
    onnx_importer *im;
    cell_kind kind;
    onnx_value *x; /* [steps, batch, features] */
    bool is_batch_first;
    int directions;
    int64_t hidden;
    int next_parameter[2]; /* of the activations' alphas and betas */
} layer;

static const int first_axes_swapped[] = {1, 0, 2};

/* One direction's part of an input, whose shape without the directions is given. NULL if the input is left out. */
static onnx_value *part_of(const layer *l, int input, int direction, const onnx_shape *shape)
{
    onnx_importer *im = l->im;
    onnx_value *all = input <= RECURRENCE_INPUT ? onnx_input(im, input) : onnx_optional_input(im, input);
    if (!onnx_expect(im, all, 1U << l->x->type))
        return NULL;
    onnx_shape whole = {shape->rank + 1, {ptoc_int(im->context, l->directions), shape->sizes[0], shape->sizes[1]}};
    bool is_second = l->is_batch_first && (input == STATE_INPUT || input == CELL_INPUT);
    if (is_second)
        whole = (onnx_shape){3, {whole.sizes[1], whole.sizes[0], whole.sizes[2]}};
    onnx_expect_shape(im, all, &whole);
    return onnx_define(im, all->type, shape, "%s[%s%d]", all->text, is_second ? ":, " : "", direction);
}

static double next_parameter(void *user, int index, const char *name, double otherwise)
{
    (void)name;
    layer *l = user;
    const Onnx__Attribute *list = onnx_attribute(l->im, index ? "activation_beta" : "activation_alpha");
    return list && (size_t)l->next_parameter[index] < list->n_reals ? list->reals[l->next_parameter[index]++]
                                                                    : otherwise;
}

/* The direction's activations, as functions whose names end in f, g and h. */
static void write_activations(layer *l, ptoc_text *text, const char *name, int direction)
{
    onnx_importer *im = l->im;
    const Onnx__Attribute *given = onnx_attribute(im, "activations");
    int count = cells[l->kind].activation_count;
    if (given && given->n_texts < (size_t)count * (size_t)l->directions)
        onnx_fail(im, "'activations' must have %d names, but has %zu", count * l->directions, given->n_texts);
    onnx_attribute(im, "activation_alpha");
    onnx_attribute(im, "activation_beta");
    for (int i = 0; i < count; i++) {
        const char *kind = given ? given->texts[direction * count + i] : cells[l->kind].activations[i], *x = "x";
        if (onnx_attribute(im, "clip") && i < 2) { /* an LSTM's cell is not clipped */
            const char *bound = onnx_real_attribute_text(im, "clip", 0);
            x = ptoc_format(im->context, "clamp(x, -%s, %s)", bound, bound);
        }
        ptoc_print(text, "fn %s_%c(x) = %s\n", name, 'f' + i, onnx_activation_text(im, kind, x, next_parameter, l));
    }
}

/* F, G and H stand for the activations. A step gives `new_h`, and an LSTM `new_c` too. */
static const char *step_of(const layer *l)
{
    onnx_importer *im = l->im;
    if (l->kind == RNN)
        return "    new_h = F(x[at] + h @ r.mT)\n";
    if (l->kind == GRU && onnx_integer(im, "linear_before_reset", 0))
        return "    xz, xr, xh = chunk(x[at], 3, -1)\n"
               "    hz, hr, hh = chunk(h @ r.mT, 3, -1)\n"
               "    z = F(xz + hz)\n"
               "    new_h = (1 - z) * G(xh + F(xr + hr) * (hh + extra)) + z * h\n";
    if (l->kind == GRU)
        return "    xz, xr, xh = chunk(x[at], 3, -1)\n"
               "    hz, hr = chunk(h @ r[:2 * h.shape[1]].mT, 2, -1)\n"
               "    z = F(xz + hz)\n"
               "    new_h = (1 - z) * G(xh + (F(xr + hr) * h) @ r[2 * h.shape[1]:].mT + extra) + z * h\n";
    bool peeps = onnx_optional_input(im, PEEPHOLE_INPUT);
    return ptoc_format(im->context,
                       "    i, o, f, g = chunk(x[at] + h @ r.mT, 4, -1)\n"
                       "    i = F(i%s)\n"
                       "    new_c = %s * c + i * G(g)\n"
                       "    new_h = F(o%s) * H(new_c)\n",
                       peeps ? " + extra[0] * c" : "",
                       onnx_integer(im, "input_forget", 0) ? "(1 - i)"
                       : peeps                             ? "F(f + extra[2] * c)"
                                                           : "F(f)",
                       peeps ? " + extra[1] * new_c" : "");
}

/* Gives the name of a function that returns all the states, then the last one, and an LSTM's last cell. */
static const char *define_loop(layer *l, int direction, bool is_reversed)
{
    onnx_importer *im = l->im;
    const char *name = ptoc_format(im->context, "%s_%d", im->op->spelling, im->values.all.count);
    ptoc_text *text = &im->values.functions;
    write_activations(l, text, name, direction);
    ptoc_print(text, "fn %s(x, r, extra, lengths, h, c) {\n", name);
    ptoc_print(text, "  states = empty([len(x), *h.shape], h.dtype)\n  for t in range(len(x)) {\n    at = %s\n",
               is_reversed ? "len(x) - 1 - t" : "t");
    for (const char *at = step_of(l); *at; at++) {
        if (strchr("FGH", *at))
            ptoc_print(text, "%s_%c", name, *at - 'F' + 'f');
        else
            ptoc_print(text, "%c", *at);
    }
    if (onnx_optional_input(im, LENGTHS_INPUT))
        ptoc_print(text,
                   "    goes_on = lengths[:, None] > at\n    states[at] = where(goes_on, new_h, 0)\n"
                   "    h = where(goes_on, new_h, h)\n%s",
                   l->kind == LSTM ? "    c = where(goes_on, new_c, c)\n" : "");
    else
        ptoc_print(text, "    states[at] = new_h\n    h = new_h\n%s", l->kind == LSTM ? "    c = new_c\n" : "");
    ptoc_print(text, "  }\n  return states, h, c\n}\n\n");
    return name;
}

static const char *initial_state(const layer *l, int input, int direction, const onnx_shape *shape)
{
    const onnx_value *given = part_of(l, input, direction, shape);
    return given ? given->text
                 : ptoc_format(l->im->context, "zeros(%s, %s)", onnx_shape_text(l->im, shape), onnx_dtype(l->x->type));
}

static onnx_value *run_direction(layer *l, int direction, bool is_reversed)
{
    onnx_importer *im = l->im;
    const extent *sizes = l->x->shape.sizes;
    long long hidden = l->hidden, all = hidden * cells[l->kind].gates;
    extent gates = ptoc_int(im->context, all);
    onnx_shape state = {2, {sizes[1], ptoc_int(im->context, hidden)}};
    const onnx_value *w = part_of(l, WEIGHT_INPUT, direction, &(onnx_shape){2, {gates, sizes[2]}});
    const onnx_value *r = part_of(l, RECURRENCE_INPUT, direction, &(onnx_shape){2, {gates, state.sizes[1]}});
    const onnx_value *b = part_of(l, BIAS_INPUT, direction, &(onnx_shape){1, {ptoc_mul_int(gates, 2)}});
    const onnx_value *p = part_of(l, PEEPHOLE_INPUT, direction, &(onnx_shape){1, {ptoc_int(im->context, 3 * hidden)}});
    const onnx_value *lengths = onnx_expect_shape(
        im, onnx_expect(im, onnx_optional_input(im, LENGTHS_INPUT), 1 << ONNX_I32), &(onnx_shape){1, {sizes[1]}});

    /* A GRU's last recurrent bias may have to wait for the reset gate. */
    const char *bias = "", *extra = p ? ptoc_format(im->context, "chunk(%s, 3)", p->text) : "0";
    if (b && l->kind == GRU) {
        bias = ptoc_format(im->context, " + (%s[:%lld] + cat([%s[%lld:%lld], zeros([%lld], %s)]))", b->text, all,
                           b->text, all, 2 * all - hidden, hidden, onnx_dtype(b->type));
        extra = ptoc_format(im->context, "%s[%lld:]", b->text, 2 * all - hidden);
    } else if (b) {
        bias = ptoc_format(im->context, " + (%s[:%lld] + %s[%lld:])", b->text, all, b->text, all);
    }
    const onnx_value *x = onnx_define(im, l->x->type, &(onnx_shape){3, {sizes[0], sizes[1], gates}}, "%s @ %s.mT%s",
                                      l->x->text, w->text, bias);
    const char *h = initial_state(l, STATE_INPUT, direction, &state);
    const char *c = l->kind == LSTM ? initial_state(l, CELL_INPUT, direction, &state) : "0";
    return onnx_define(im, x->type, &(onnx_shape){0}, "%s(%s, %s, %s, %s, %s, %s)",
                       define_loop(l, direction, is_reversed), x->text, r->text, extra,
                       lengths ? lengths->text : "None", h, c);
}

/* One of the results of each direction, side by side. */
static onnx_value *output_of(const layer *l, onnx_value *const *runs, int index)
{
    onnx_importer *im = l->im;
    extent steps = l->x->shape.sizes[0], batch = l->x->shape.sizes[1];
    extent directions = ptoc_int(im->context, l->directions), hidden = ptoc_int(im->context, l->hidden);
    onnx_shape shape =
        index ? (onnx_shape){3, {directions, batch, hidden}} : (onnx_shape){4, {steps, directions, batch, hidden}};
    const char *second = l->directions > 1 ? ptoc_format(im->context, ", %s[%d]", runs[1]->text, index) : "";
    onnx_value *y =
        onnx_define(im, l->x->type, &shape, "stack([%s[%d]%s], dim=%d)", runs[0]->text, index, second, !index);
    return !l->is_batch_first ? y : onnx_permute(im, y, index ? first_axes_swapped : (const int[]){2, 0, 1, 3});
}

static onnx_value *import_layer(onnx_importer *im, cell_kind kind)
{
    order way = onnx_choice(im, "direction", (const char *[]){"forward", "reverse", "bidirectional", NULL});
    layer l = {im, kind, onnx_expect_rank(im, onnx_input(im, 0), 3, 3), onnx_bounded(im, "layout", 0, 0, 1),
               way == BIDIRECTIONAL ? 2 : 1};
    l.x = l.is_batch_first ? onnx_permute(im, l.x, first_axes_swapped) : l.x;
    extent hidden = onnx_expect_rank(im, onnx_input(im, RECURRENCE_INPUT), 3, 3)->shape.sizes[2];
    l.hidden = onnx_bounded(im, "hidden_size", onnx_fixed(im, hidden, "'hidden_size'"), 1, INT32_MAX);
    onnx_value *runs[2] = {run_direction(&l, 0, way == REVERSE)};
    if (way == BIDIRECTIONAL)
        runs[1] = run_direction(&l, 1, true);
    for (int index = 1; index <= cells[kind].states; index++)
        onnx_bind_output(im, index, output_of(&l, runs, index));
    return output_of(&l, runs, 0);
}

static onnx_value *import_rnn(onnx_importer *im)
{
    return import_layer(im, RNN);
}

static onnx_value *import_gru(onnx_importer *im)
{
    return import_layer(im, GRU);
}

static onnx_value *import_lstm(onnx_importer *im)
{
    return import_layer(im, LSTM);
}

const onnx_operator onnx_recurrent_operators[] = {
    {"RNN", import_rnn, ONNX_FLOATS, 6, "rnn"},
    {"GRU", import_gru, ONNX_FLOATS, 6, "gru"},
    {"LSTM", import_lstm, ONNX_FLOATS, 8, "lstm"},
    {0},
};
