/* The manifest of a kernel.so. It has a line per dim and per tensor, since people read it in the C++. */
#include "backend/lowering.h"

#include <inttypes.h>
#include <jansson.h>
#include <math.h>
#include <stdlib.h>

enum { ABI_VERSION = 1 };

static void print_string(ptoc_text *text, const char *string)
{
    json_t *value = json_string(string);
    if (!value) {
        /* A file's name, and so a kernel's, need not be UTF-8. */
        char *ascii = ptoc_format(text->context, "%s", string);
        for (char *at = ascii; *at; at++)
            if ((unsigned char)*at >= 0x80)
                *at = '?';
        value = json_string(ascii);
    }
    size_t flags = JSON_ENCODE_ANY | JSON_ENSURE_ASCII;
    size_t size = json_dumpb(value, NULL, 0, flags);
    char *quoted = ptoc_new_array(text->context, char, size + 1);
    json_dumpb(value, quoted, size, flags);
    json_decref(value);
    ptoc_print(text, "%s", quoted);
}

/* With the fewest digits that read back exactly. JSON has no infinity. */
static void print_tolerance(ptoc_text *text, const char *key, double tolerance)
{
    double finite = fmin(tolerance, 1e308);
    const char *digits = ptoc_format(text->context, "%.15g", finite);
    if (strtod(digits, NULL) != finite)
        digits = ptoc_format(text->context, "%.17g", finite);
    ptoc_print(text, ", \"%s\": %s", key, digits);
}

static void print_dim(ptoc_text *text, const ptoc_dim *dim)
{
    ptoc_print(text, "{\"name\": ");
    print_string(text, dim->name);
    ptoc_print(text, ", \"min\": %" PRId64 ", \"max\": %" PRId64 ", \"step\": %" PRId64, dim->symbol->min,
               dim->symbol->max, dim->symbol->step);
    for (int i = 0; i < dim->sweep.count; i++)
        ptoc_print(text, "%s%" PRId64, i ? ", " : ", \"sweep\": [", dim->sweep.items[i]);
    ptoc_print(text, "%s}", dim->sweep.count ? "]" : "");
}

static void print_extents(ptoc_text *text, const char *key, int count, const ptoc_extent *const *extents)
{
    ptoc_print(text, ", \"%s\": [", key);
    for (int i = 0; i < count; i++) {
        ptoc_print(text, "%s", i ? ", " : "");
        if (ptoc_is_constant(extents[i]))
            ptoc_print(text, "%" PRId64, extents[i]->min);
        else
            print_string(text, ptoc_extent_string(extents[i]));
    }
    ptoc_print(text, "]");
}

static void print_tensor(ptoc_text *text, const ptoc_tensor *tensor)
{
    static const char *const roles[] = {[PTOC_INPUT] = "input", [PTOC_INOUT] = "inout", [PTOC_OUTPUT] = "output"};
    ptoc_print(text, "{\"name\": ");
    print_string(text, ptoc_public_name(tensor));
    ptoc_print(text, ", \"role\": \"%s\", \"dtype\": \"%s\"", roles[tensor->role],
               ptoc_dtype_name(tensor->type->dtype));
    print_extents(text, "shape", tensor->type->rank, tensor->type->shape);
    if (tensor->strides)
        print_extents(text, "stride", tensor->type->rank, tensor->strides);
    if (tensor->is_nz)
        ptoc_print(text, ", \"layout\": \"nz\"");
    if (tensor->is_unique)
        ptoc_print(text, ", \"unique\": true");
    if (tensor->role != PTOC_INPUT) {
        print_tolerance(text, "rtol", tensor->rtol);
        print_tolerance(text, "atol", tensor->atol);
    }
    ptoc_print(text, "%s}", tensor->contents ? ", \"weight\": true" : "");
}

static void print_parameter(ptoc_text *text, const char *key, const ptoc_parameter *parameter)
{
    if (!parameter->name && !parameter->values.count)
        return;
    ptoc_print(text, ", \"%s\": ", key);
    if (parameter->name)
        print_string(text, parameter->name);
    for (int i = 0; i < parameter->values.count; i++)
        ptoc_print(text, "%s%.9g%s", i ? ", " : "[", parameter->values.items[i],
                   i == parameter->values.count - 1 ? "]" : "");
}

static void print_quantizations(ptoc_text *text, const ptoc_quantizations *all)
{
    ptoc_foreach (each, all) {
        ptoc_print(text, "%s\n    {\"tensor\": ", each == all->items ? ",\n  \"quantization\": [" : ",");
        print_string(text, each->tensor);
        ptoc_print(text, ", \"dtype\": \"%s\"", each->dtype);
        print_parameter(text, "scale", &each->scale);
        print_parameter(text, "zero_point", &each->zero_point);
        if (each->axis >= 0)
            ptoc_print(text, ", \"axis\": %d", each->axis);
        if (each->block_size)
            ptoc_print(text, ", \"block_size\": %" PRId64, each->block_size);
        ptoc_print(text, "}%s", each == all->items + all->count - 1 ? "\n  ]" : "");
    }
}

void ptoc_print_manifest(ptoc_text *text, const ptoc_module *module, const char *target)
{
    ptoc_print(text, "{\n  \"abi\": %d,\n  \"name\": ", ABI_VERSION);
    print_string(text, module->name);
    ptoc_print(text, ",\n  \"target\": \"%s\",\n  \"chip\": ", target);
    print_string(text, module->program->chip.name);
    ptoc_print(text, ",\n  \"max_blocks\": %d,\n  \"dims\": [", module->program->chip.groups);
    int printed = 0;
    ptoc_foreach (dim, &module->dims) {
        if ((*dim)->symbol) {
            ptoc_print(text, "%s\n    ", printed++ ? "," : "");
            print_dim(text, *dim);
        }
    }
    ptoc_print(text, "%s],\n  \"tensors\": [", printed ? "\n  " : "");
    for (int i = 0, count = ptoc_argument_count(module); i < count; i++) {
        ptoc_print(text, "%s\n    ", i ? "," : "");
        print_tensor(text, module->tensors.items[i]);
    }
    ptoc_print(text, "\n  ]");
    print_quantizations(text, &module->quantizations);
    ptoc_print(text, "\n}");
}
