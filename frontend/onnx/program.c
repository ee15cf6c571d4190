/* Writes the program: the contract, and a statement for each value that an output needs. */
#include "frontend/onnx/importer.h"

#include "frontend/writer/identifiers.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

typedef struct {
    int uses;
    const char *name; /* or an expression that reads its argument */
} value_state;

typedef struct {
    onnx_importer *im;
    ptoc_onnx_model *model;
    value_state *states; /* by the value's number */
} program_writer;

static value_state *state_of(const program_writer *w, const onnx_value *value)
{
    return &w->states[strtol(value->text + 1, NULL, 10)];
}

static const char *claim(const program_writer *w, const char *wish)
{
    return pto_claim_identifier(w->im->context, &w->im->identifiers, wish + (wish[0] == '/'));
}

static void check_storable(onnx_importer *im, const onnx_value *value)
{
    im->node = value->node;
    if (!onnx_is_among(value->type, ONNX_ANY & ~(1U << ONNX_F64)))
        onnx_fail(im, "the type of %s is not supported", onnx_describe(im, value));
    im->node = NULL;
}

/* This may narrow a dim and start the import again, so it comes before any name is claimed. */
static void check_argument(onnx_importer *im, const onnx_value *value)
{
    check_storable(im, value);
    onnx_argument_for(im, value, false);
}

/* A value comes after all that it mentions. */
static void count_uses(const program_writer *w)
{
    for (int i = w->im->values.all.count - 1; i >= 0; i--) {
        const onnx_value *value = w->im->values.all.items[i];
        if (!w->states[i].uses)
            continue;
        check_storable(w->im, value);
        for (const char *at = value->expression; at && (at = strchr(at, '$')); at++)
            w->states[strtol(at + 1, NULL, 10)].uses++;
    }
}

static void write_dims(const program_writer *w)
{
    enum { USUAL_BATCH = 2, USUAL_LENGTH = 128 };
    ptoc_text *text = &w->model->program;
    ptoc_foreach (each, &w->im->dims) {
        const onnx_dim *dim = *each;
        if (dim->derived || dim->min == dim->max)
            continue;
        int64_t usual = (dim->is_batch ? USUAL_BATCH : USUAL_LENGTH) / dim->step * dim->step;
        usual = usual < dim->min ? dim->min : usual > dim->max ? dim->max : usual;
        ptoc_print(text, "dim %s in %lld..%lld", dim->name, (long long)dim->min, (long long)dim->max);
        if (dim->step > 1)
            ptoc_print(text, " step %lld", (long long)dim->step);
        ptoc_print(text, " sweep %lld%s\n", (long long)usual,
                   dim->is_assumed ? " assumed \"the model gives no range\"" : "");
    }
    ptoc_foreach (dim, &w->im->dims)
        if ((*dim)->derived || (*dim)->min == (*dim)->max)
            ptoc_print(text, "dim %s = %s\n", (*dim)->name, ptoc_extent_string((*dim)->value));
}

/* From a sample. It serves the precision warnings, and stands in for the weight where the program goes without it. */
static const char *distribution_of_weight(onnx_importer *im, const onnx_argument *weight, const void *contents)
{
    enum { MOST_SAMPLES = 1021 };
    int64_t count = onnx_count(im, &weight->shape)->min, samples = count < MOST_SAMPLES ? count : MOST_SAMPLES;
    double sum = 0, squares = 0, low = INFINITY, high = -INFINITY;
    for (int64_t i = 0; i < samples; i++) {
        onnx_element element = onnx_stored_element(im->context, weight->type, contents, i * count / samples);
        double x = element.integer ? (double)element.integer->min : element.real;
        sum += x / (double)samples;
        squares += x * x / (double)samples;
        low = fmin(low, x);
        high = fmax(high, x);
    }
    if (weight->type == ONNX_BOOL || !isfinite(squares))
        return "";
    if (!onnx_is_among(weight->type, ONNX_FLOATS | ONNX_SMALL_FLOATS))
        return fmax(-low, high) < 0x1p53 ? ptoc_format(im->context, " ~ randint(%.0f, %.0f)", low, high + 1) : "";
    if (low > 0 && low < high)
        return ptoc_format(im->context, " ~ uniform(%.9g, %.9g)", low, high);
    return ptoc_format(im->context, " ~ normal(%.2g, %.2g)", sum, sqrt(fmax(squares - sum * sum, 0)));
}

/* As a layer is initialised. The language's default would overflow in 16 bits. */
static const char *distribution_of_skipped(const onnx_value *value)
{
    return onnx_is_among(value->type, ONNX_FLOATS) ? " ~ normal(0, 0.02)" : "";
}

/* Wide integers that index nothing are mostly masks. */
static const char *distribution_of_input(const onnx_importer *im, const onnx_value *value)
{
    if (value->type != ONNX_I32 && value->type != ONNX_I64)
        return "";
    return ptoc_format(im->context, " ~ randint(0, %s)",
                       value->index_limit ? ptoc_extent_string(value->index_limit) : "2");
}

static const char *declare(const program_writer *w, const char *role, const char *label, const onnx_argument *argument,
                           const char *typical, const void *contents)
{
    onnx_importer *im = w->im;
    const char *name = claim(w, label);
    ptoc_print(&w->model->program, "%s %s: %s%s%s\n", role, name, onnx_dtype(argument->type),
               onnx_shape_text(im, &argument->shape), typical);
    ptoc_push(im->context, &w->model->arguments, (ptoc_onnx_argument){label, contents});
    return name;
}

static void declare_input(const program_writer *w, const onnx_value *value)
{
    onnx_importer *im = w->im;
    onnx_argument argument = onnx_argument_for(im, value, value->stored);
    const bool is_skipped = value->stored && onnx_is_skipped(im, value);
    const void *contents = value->stored && !is_skipped ? onnx_weight_contents(im, value) : NULL;
    const char *typical = contents     ? distribution_of_weight(im, &argument, contents)
                          : is_skipped ? distribution_of_skipped(value)
                                       : distribution_of_input(im, value);
    const char *name =
        declare(w, "input", value->name ? value->name : claim(w, "constant"), &argument, typical, contents);
    const char *loaded = onnx_load_text(im, value, &argument, name);
    state_of(w, value)->name = loaded ? loaded : name;
    if (argument.is_centered)
        *state_of(w, value->centered) = (value_state){.name = name};
}

static void declare_inputs(const program_writer *w)
{
    ptoc_foreach (input, &w->im->values.inputs)
        declare_input(w, *input);
    ptoc_foreach (each, &w->im->values.all)
        if (state_of(w, *each)->uses && !state_of(w, *each)->name && !(*each)->expression)
            declare_input(w, *each);
}

static bool needs_parentheses(const char *expression)
{
    int depth = 0;
    for (const char *at = expression; *at; at++) {
        depth += (*at == '(' || *at == '[') - (*at == ')' || *at == ']');
        if (*at == ' ' && !depth)
            return true;
    }
    return false;
}

/* A step on the way to a node's result is written where it is used, and so is a number. */
static bool is_inlined(const program_writer *w, const onnx_value *value)
{
    enum { MOST_INLINED_INPUTS = 8 }; /* a Sum of thousands would nest too deep */
    const value_state *state = state_of(w, value);
    bool is_small_node = value->node && value->node->n_inputs <= MOST_INLINED_INPUTS;
    return !state->name && (onnx_is_one_number(w->im, value) || (!value->name && state->uses == 1 && is_small_node));
}

static void write_expression(const program_writer *w, const char *expression)
{
    ptoc_text *text = &w->model->program;
    for (const char *at = expression; *at;) {
        int length = (int)strcspn(at, "$");
        ptoc_print(text, "%.*s", length, at);
        if (!*(at += length))
            break;
        const onnx_value *value = w->im->values.all.items[strtol(at + 1, (char **)&at, 10)];
        const char *name = state_of(w, value)->name;
        bool is_wrapped = !name && needs_parentheses(value->expression);
        ptoc_print(text, "%s", name ? name : is_wrapped ? "(" : "");
        if (!name)
            write_expression(w, value->expression);
        ptoc_print(text, "%s", is_wrapped ? ")" : "");
    }
}

static void write_statement(const program_writer *w, const char *name, const char *expression)
{
    ptoc_print(&w->model->program, "%s = ", name);
    write_expression(w, expression);
    ptoc_print(&w->model->program, "\n");
}

static void write_functions(const program_writer *w)
{
    const char *own = ptoc_text_string(&w->im->values.functions);
    ptoc_text needed = {.context = w->im->context};
    ptoc_print(&needed, "%s", own);
    ptoc_foreach (value, &w->im->values.all)
        if (state_of(w, *value)->uses && (*value)->expression)
            ptoc_print(&needed, "%s\n", (*value)->expression);
    onnx_write_functions(&w->model->program, ptoc_text_string(&needed));
    ptoc_print(&w->model->program, "%s", own);
}

static onnx_value *find_output(onnx_importer *im, size_t index)
{
    const char *name = im->graph->outputs[index]->name;
    onnx_value *value = onnx_find(im, name);
    if (!value)
        onnx_fail(im, "nothing defines the output '%s'", name);
    check_argument(im, value);
    return value;
}

const ptoc_onnx_model *onnx_write_program(onnx_importer *im)
{
    ptoc_context *context = im->context;
    program_writer w = {im, ptoc_new(context, ptoc_onnx_model),
                        ptoc_new_array(context, value_state, im->values.all.count + 1)};
    *w.model = (ptoc_onnx_model){.program.context = context, .quantizations = im->values.quantizations};
    size_t output_count = im->graph->n_outputs;
    for (size_t i = 0; i < output_count; i++)
        state_of(&w, find_output(im, i))->uses++;
    ptoc_foreach (input, &im->values.inputs)
        check_argument(im, *input);
    count_uses(&w);
    write_dims(&w);
    declare_inputs(&w);

    const char **outputs = ptoc_new_array(context, const char *, output_count);
    const char **stores = ptoc_new_array(context, const char *, output_count); /* NULL where the value is the output */
    for (size_t i = 0; i < output_count; i++) {
        const onnx_value *value = find_output(im, i);
        onnx_argument argument = onnx_argument_for(im, value, false);
        outputs[i] = declare(&w, "output", im->graph->outputs[i]->name, &argument, "", NULL);
        stores[i] = onnx_store_text(im, value, &argument);
        if (!stores[i] && state_of(&w, value)->name)
            stores[i] = value->text;
        if (!stores[i])
            state_of(&w, value)->name = outputs[i];
    }
    ptoc_print(&w.model->program, "\n");
    write_functions(&w);
    const char *origin = "";
    ptoc_foreach (each, &im->values.all) {
        value_state *state = state_of(&w, *each);
        if (!state->uses || !(*each)->expression || is_inlined(&w, *each))
            continue;
        state->name = state->name ? state->name : claim(&w, (*each)->name ? (*each)->name : "step");
        const char *before = origin;
        origin = (*each)->node ? onnx_origin(context, (*each)->node) : origin;
        if (strcmp(origin, before) != 0)
            ptoc_print(&w.model->program, "%s\n", origin);
        write_statement(&w, state->name, (*each)->expression);
    }
    for (size_t i = 0; i < output_count; i++)
        if (stores[i])
            write_statement(&w, outputs[i], stores[i]);
    return w.model;
}
