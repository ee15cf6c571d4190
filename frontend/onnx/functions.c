/* Copies into a program the paragraphs of functions.pto that it calls. */
#include "frontend/onnx/importer.h"

#include <ctype.h>
#include <string.h>

extern const char onnx_functions_text[];

/* `call` is a name with its opening bracket. */
static bool calls(const char *text, const char *call)
{
    for (const char *at = text; (at = strstr(at, call)); at++)
        if (at == text || !(isalnum((unsigned char)at[-1]) || at[-1] == '_'))
            return true;
    return false;
}

void onnx_write_functions(ptoc_text *program, const char *expressions)
{
    ptoc_context *context = program->context;
    PTOC_ARRAY(const char *) paragraphs = {0};
    for (const char *at = strstr(onnx_functions_text, "\n\n"), *end; at; at = end) {
        at += 2;
        end = strstr(at, "\n\n");
        ptoc_push(context, &paragraphs, end ? ptoc_format(context, "%.*s\n", (int)(end - at), at) : at);
    }
    const char *chosen = "";
    for (int i = paragraphs.count - 1; i >= 0; i--) {
        const char *paragraph = paragraphs.items[i];
        const char *name = (*paragraph == '#' ? strstr(paragraph, "\nfn ") + 1 : paragraph) + strlen("fn ");
        const char *call = ptoc_format(context, "%.*s(", (int)strcspn(name, "("), name);
        if (calls(expressions, call) || calls(chosen, call))
            chosen = ptoc_format(context, "%s\n%s", paragraph, chosen);
    }
    ptoc_print(program, "%s", chosen);
}
