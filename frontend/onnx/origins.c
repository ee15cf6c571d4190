/* The comment that says which layer and which line of Python a node comes from, for readers and for `ptoc bench`. */
#include "frontend/onnx/importer.h"

#include <string.h>

static const char *metadata_of(const Onnx__Node *node, const char *key)
{
    for (size_t i = 0; i < node->n_metadata; i++)
        if (strcmp(node->metadata[i]->key, key) == 0)
            return node->metadata[i]->value;
    return "";
}

/* torch.onnx.export lists the modules around a node, and then the node: ['', 'block', 'block.norm', 'mul']. */
static const char *layer_from_scopes(ptoc_context *context, const char *scopes)
{
    const char *layer = NULL, *last = NULL;
    for (const char *at = scopes; (at = strchr(at, '\'')) && strchr(at + 1, '\''); at = strchr(at + 1, '\'') + 1) {
        layer = last;
        last = at + 1;
    }
    return layer ? ptoc_copy_string(context, layer, strcspn(layer, "'")) : NULL;
}

/* Other exporters name a node by its path, which may repeat a list's name: /blocks/blocks.0/norm/Mul. */
static const char *layer_from_name(ptoc_context *context, const char *name)
{
    ptoc_text layer = {.context = context};
    for (const char *end; (end = strchr(name, '/')); name = end + 1) {
        const size_t length = (size_t)(end - name);
        const bool is_repeated = strncmp(name, end + 1, length) == 0 && end[1 + length] == '.';
        if (length && !is_repeated)
            ptoc_print(&layer, "%s%.*s", layer.length ? "." : "", (int)length, name);
    }
    return ptoc_text_string(&layer);
}

typedef struct {
    const char *place, *code;
} source_line;

/* The innermost frame of a Python traceback that is not PyTorch's own. */
static source_line line_from_stack(ptoc_context *context, const char *stack, source_line found)
{
    static const char opening[] = "File \"", middle[] = "\", line ";
    for (const char *at = stack; (at = strstr(at, opening)); at += strcspn(at, "\n")) {
        char *path = ptoc_copy_string(context, at + strlen(opening), strcspn(at, "\n") - strlen(opening));
        char *end = strstr(path, middle);
        const char *code = at + strcspn(at, "\n");
        if (!end || strstr(path, "/torch/") || strstr(path, "\\torch\\") || *path == '<')
            continue;
        const char *number = end + strlen(middle), *name = end;
        *end = 0;
        while (name > path && name[-1] != '/' && name[-1] != '\\')
            name--;
        code += strspn(code, "\n ");
        const bool has_code = *code && strncmp(code, opening, strlen(opening)) != 0;
        found.place = ptoc_format(context, "%s:%.*s", name, (int)strspn(number, "0123456789"), number);
        found.code = ptoc_copy_string(context, code, has_code ? strcspn(code, "\n") : 0);
    }
    return found;
}

const char *onnx_origin(ptoc_context *context, const Onnx__Node *node)
{
    const char *layer = layer_from_scopes(context, metadata_of(node, "pkg.torch.onnx.name_scopes"));
    layer = layer ? layer : layer_from_name(context, node->name);
    const source_line line =
        line_from_stack(context, metadata_of(node, "pkg.torch.onnx.stack_trace"), (source_line){"ONNX", node->op});
    char *comment = ptoc_format(context, "# %s%s%s: %s", line.place, *layer ? " in " : "", layer, line.code);
    for (char *at = comment; *at; at++)
        if ((unsigned char)*at < ' ' || *at == 0x7f)
            *at = ' ';
    return comment;
}
