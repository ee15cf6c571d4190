/* The built-in functions: loading the files of prelude/, and listing them for the reference.
 *
 * A function is parsed when it is first called, so a program pays only for those that it uses. */
#include "frontend/pto/lowering.h"

#include <assert.h>
#include <string.h>

extern const char pto_prelude_text[];

static const char *next_line(const char *line)
{
    return line + strcspn(line, "\n") + 1;
}

static bool starts_function(const char *line)
{
    return strncmp(line, "fn ", 3) == 0;
}

static const char *function_name(ptoc_context *context, const char *line)
{
    return ptoc_copy_string(context, line + 3, strcspn(line + 3, "("));
}

void pto_parse_builtin(pto_lowering *l, pto_function *function)
{
    const char *end = next_line(function->text);
    while (*end && !starts_function(end))
        end = next_line(end);
    ptoc_source *source = ptoc_new(l->context, ptoc_source);
    source->path = function->name;
    source->text = ptoc_copy_string(l->context, function->text, (size_t)(end - function->text));
    pto_nodes definitions = {0};
    if (!pto_parse(l->context, source, &definitions))
        ptoc_abandon(l->context, (ptoc_location){0}, "the compiler's own prelude does not parse");
    function->definition = definitions.items[0];
}

void pto_load_prelude(pto_lowering *l)
{
    static const pto_native *const tables[] = {pto_elementwise_natives, pto_reduction_natives, pto_product_natives,
                                               pto_view_natives,        pto_constant_natives,  pto_indexing_natives,
                                               pto_size_natives,        pto_einsum_natives,    pto_gradient_natives};
    for (const char *line = pto_prelude_text; *line; line = next_line(line)) {
        if (!starts_function(line))
            continue;
        pto_function *function = ptoc_new(l->context, pto_function);
        *function = (pto_function){.name = function_name(l->context, line), .text = line, .is_builtin = true};
        void **slot = ptoc_map_slot(l->context, &l->builtins, function->name, strlen(function->name));
        assert(!*slot && "the prelude defines each function once");
        *slot = function;
        ptoc_push(l->context, &l->all_functions, function);
    }
    for (int i = 0; i < PTOC_COUNT(tables); i++) {
        for (const pto_native *native = tables[i]; native->name; native++) {
            pto_function *function = ptoc_map_get(&l->builtins, native->name, strlen(native->name));
            assert(function && "the prelude declares every native");
            function->native = native;
        }
    }
}

static const char *rest_of_line(ptoc_context *context, const char *text)
{
    return ptoc_copy_string(context, text, strcspn(text, "\n"));
}

const ptoc_function_info *ptoc_language_functions(ptoc_context *context, int *count)
{
    PTOC_ARRAY(ptoc_function_info) functions = {0};
    ptoc_function_info next = {0};
    for (const char *line = pto_prelude_text; *line; line = next_line(line)) {
        if (strncmp(line, "## ", 3) == 0) {
            next.group = rest_of_line(context, line + 3);
        } else if (strncmp(line, "# ", 2) == 0) {
            next.summary = rest_of_line(context, line + 2);
        } else if (starts_function(line) && line[3] != '_') {
            next.name = function_name(context, line);
            next.signature = ptoc_copy_string(context, line + 3, strcspn(line + 3, ")") + 1);
            ptoc_push(context, &functions, next);
        }
    }
    *count = functions.count;
    return functions.items;
}
