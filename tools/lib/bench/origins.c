#include "tools/lib/bench/origins.h"

#include "internal/hash_table.h"
#include "ptoc/graph.h"
#include "tools/lib/support/files.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

enum { MOST_DEPTH = 32 };
static const char digits[] = "0123456789";

typedef struct {
    ptoc_context *context;
    program_origins *origins;
    ptoc_map layers; /* by path */
} origin_reader;

static model_layer *layer_at(origin_reader *r, const char *path)
{
    model_layer *layer = r->origins->model;
    const char *name = path;
    for (int depth = 0; *name && depth < MOST_DEPTH; depth++) {
        const size_t length = strcspn(name, ".");
        void **slot = ptoc_map_slot(r->context, &r->layers, path, (size_t)(name - path) + length);
        if (!*slot) {
            model_layer *fresh = *slot = ptoc_new(r->context, model_layer);
            *fresh = (model_layer){ptoc_copy_string(r->context, name, length), .parent = layer};
            ptoc_push(r->context, &layer->sublayers, fresh);
        }
        layer = *slot;
        name += length + (name[length] == '.');
    }
    return layer;
}

/* Takes the text after "# ", and writes over it. False for any other comment. */
static bool read_comment(origin_reader *r, char *text, line_origin *origin)
{
    char *code = strstr(text, ": ");
    if (!code)
        return false;
    *code = 0;
    char *rest = text + strlen("ONNX");
    long line = 0;
    if (strncmp(text, "ONNX", strlen("ONNX")) != 0 || (*rest && *rest != ' ')) {
        char *colon = strchr(text, ':');
        if (!colon || !isdigit((unsigned char)colon[1]) || strspn(colon + 1, digits) > 9)
            return false;
        line = strtol(colon + 1, &rest, 10);
        *colon = 0;
        if (!strpbrk(text, ".<")) /* a file's name, or Python's <stdin> */
            return false;
    }
    if (*rest && strncmp(rest, " in ", strlen(" in ")) != 0)
        return false;
    model_layer *layer = layer_at(r, *rest ? rest + strlen(" in ") : "");
    *rest = 0;
    *origin = (line_origin){ptoc_intern_string(r->context, text), (int)line,
                            ptoc_intern_string(r->context, code + strlen(": ")), layer};
    return true;
}

static void read_lines(origin_reader *r, const char *text)
{
    line_origin current = {0};
    const char *path = ptoc_intern_string(r->context, r->origins->path);
    while (*text) {
        text += strspn(text, " \t");
        const size_t length = strcspn(text, "\r\n");
        char *line = ptoc_copy_string(r->context, text, length);
        if (!length || (strncmp(line, "# ", 2) == 0 && !read_comment(r, line + 2, &current)))
            current = (line_origin){0};
        const line_origin own = {path, r->origins->lines.count + 1, ptoc_intern_string(r->context, line)};
        ptoc_push(r->context, &r->origins->lines, current.file ? current : own);
        text += length + (strncmp(text + length, "\r\n", 2) == 0 ? 2 : text[length] != 0);
    }
}

static void hash_work(const program_origins *origins, const ptoc_block *block)
{
    ptoc_foreach_op (op, block) {
        if (op->body)
            hash_work(origins, op->body);
        if (!op->location.source || !op->result_count)
            continue;
        uint64_t hash = hash_mix(hash_mix(1, op->kind), (uintptr_t)op->results[0].type);
        for (int i = 0; i < op->operand_count; i++)
            hash = hash_mix(hash, (uintptr_t)ptoc_operand(op, i)->type);
        model_layer *layer = origin_of(origins, op->location.source->path, op->location.line).layer;
        for (; layer; layer = layer->parent)
            *(op->kind == PTOC_OP_MATMUL ? &layer->heavy_work : &layer->light_work) += hash;
    }
}

static void merge(ptoc_context *context, model_layer *layer, model_layer *into)
{
    layer->merged_into = into;
    ptoc_map by_name = {0};
    ptoc_foreach (each, &into->sublayers)
        *ptoc_map_slot(context, &by_name, (*each)->name, strlen((*each)->name)) = *each;
    ptoc_foreach (each, &layer->sublayers) {
        model_layer *match = ptoc_map_get(&by_name, (*each)->name, strlen((*each)->name));
        if (match) {
            merge(context, *each, match);
        } else {
            (*each)->parent = into;
            ptoc_push(context, &into->sublayers, *each);
        }
    }
}

/* Layers with matmuls are compared by those alone, since an exporter leaves what they all share in the first. */
static const char *likeness(ptoc_context *context, const model_layer *layer)
{
    ptoc_text key = {.context = context};
    ptoc_print(&key, "%llx ", (unsigned long long)(layer->heavy_work ? layer->heavy_work : layer->light_work));
    for (const char *at = layer->name; *at;) {
        const size_t number = strspn(at, digits);
        ptoc_print(&key, "%c", number ? '.' : *at);
        at += number ? number : 1;
    }
    return ptoc_text_string(&key);
}

static void merge_equal_sublayers(ptoc_context *context, model_layer *layer)
{
    ptoc_map first_of = {0};
    int kept = 0;
    ptoc_foreach (each, &layer->sublayers) {
        const char *key = likeness(context, *each);
        void **slot = ptoc_map_slot(context, &first_of, key, strlen(key));
        model_layer *first = *slot;
        if (first) {
            ptoc_push(context, &first->twins, (*each)->name);
            merge(context, *each, first);
        } else {
            *slot = layer->sublayers.items[kept++] = *each;
        }
    }
    layer->sublayers.count = kept;
    ptoc_foreach (each, &layer->sublayers)
        merge_equal_sublayers(context, *each);
}

const program_origins *read_origins(const ptoc_source *source, const ptoc_module *module)
{
    ptoc_context *context = module->context;
    origin_reader r = {context, ptoc_new(context, program_origins)};
    *r.origins = (program_origins){source->path, .model = ptoc_new(context, model_layer)};
    read_lines(&r, source->text);
    if (module->graph)
        hash_work(r.origins, &module->graph->body);
    merge_equal_sublayers(context, r.origins->model);
    return r.origins;
}

line_origin origin_of(const program_origins *origins, const char *file, int line)
{
    /* A kernel that is given with --kernel may have been built in another folder. */
    if (!origins || !file || strcmp(base_name(file), base_name(origins->path)) != 0 || line < 1 ||
        line > origins->lines.count)
        return (line_origin){file, line};
    line_origin origin = origins->lines.items[line - 1];
    while (origin.layer && origin.layer->merged_into)
        origin.layer = origin.layer->merged_into;
    return origin;
}

static bool counts_up(ptoc_context *context, const model_layer *layer)
{
    if (strspn(layer->name, digits) != strlen(layer->name) || strlen(layer->name) > 9)
        return false;
    long number = strtol(layer->name, NULL, 10);
    ptoc_foreach (name, &layer->twins)
        if (strcmp(*name, ptoc_format(context, "%ld", ++number)) != 0)
            return false;
    return true;
}

const char *layer_label(ptoc_context *context, const model_layer *layer)
{
    if (!layer->twins.count)
        return layer->name;
    if (counts_up(context, layer))
        return ptoc_format(context, "{%s..%s}", layer->name, layer->twins.items[layer->twins.count - 1]);
    ptoc_text label = {.context = context};
    ptoc_print(&label, "{%s", layer->name);
    ptoc_foreach (name, &layer->twins)
        ptoc_print(&label, ",%s", *name);
    ptoc_print(&label, "}");
    return ptoc_text_string(&label);
}
