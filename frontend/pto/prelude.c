/* The built-in functions: loading prelude.pto, and listing it for the reference. */
#include "frontend/pto/lowering.h"

#include <assert.h>
#include <string.h>

extern const char pto_prelude_text[];

static const ptoc_source prelude_source = {.path = "prelude.pto", .text = pto_prelude_text};

static pto_nodes parse_prelude(ptoc_context *context)
{
    pto_nodes definitions = {0};
    if (!pto_parse(context, &prelude_source, &definitions))
        ptoc_abandon(context, (ptoc_location){0}, "the compiler's own prelude does not parse");
    return definitions;
}

static void define_builtin(pto_lowering *l, const pto_node *definition)
{
    pto_define_function(l, definition, true);
}

void pto_load_prelude(pto_lowering *l)
{
    static const pto_native *const tables[] = {pto_elementwise_natives, pto_reduction_natives, pto_product_natives,
                                               pto_view_natives,        pto_constant_natives,  pto_indexing_natives};
    pto_nodes definitions = parse_prelude(l->context);
    ptoc_foreach (definition, &definitions)
        pto_attempt(l, define_builtin, *definition);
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
    for (const char *line = pto_prelude_text; *line; line += strcspn(line, "\n") + 1) {
        if (strncmp(line, "## ", 3) == 0) {
            next.group = rest_of_line(context, line + 3);
        } else if (strncmp(line, "# ", 2) == 0) {
            next.summary = rest_of_line(context, line + 2);
        } else if (strncmp(line, "fn ", 3) == 0 && line[3] != '_') {
            next.name = ptoc_copy_string(context, line + 3, strcspn(line + 3, "("));
            next.signature = ptoc_copy_string(context, line + 3, strcspn(line + 3, ")") + 1);
            ptoc_push(context, &functions, next);
        }
    }
    *count = functions.count;
    return functions.items;
}
