/* A whole file: its stages, and the front end's entry point. */
#include "frontend/pto/lowering.h"

#include <math.h>
#include <string.h>

static bool is_loose_statement(const pto_node *node)
{
    return node->kind == PTO_NODE_ASSIGN || node->kind == PTO_NODE_AUGMENT || node->kind == PTO_NODE_FOR;
}

static void check_stage(pto_lowering *l, const pto_node *node)
{
    pto_locate(l, node);
    ptoc_stage *const *old = ptoc_map_get(&l->stages, node->text, strlen(node->text));
    if (old)
        pto_fail(l, "there is already a stage '%s', on line %d", node->text, (*old)->location.line);
    if (node->items.count == 0)
        pto_fail(l, "stage '%s' is empty", node->text);
}

static void lower_stage(pto_lowering *l, const pto_node *node)
{
    ptoc_graph *graph = l->module->graph;
    ptoc_stage *stage = ptoc_new(l->context, ptoc_stage);
    *stage = (ptoc_stage){.name = node->text, .location = node->location};
    pto_attempt(l, check_stage, node);
    ptoc_push(l->context, &graph->stages, stage);
    *ptoc_map_slot(l->context, &l->stages, stage->name, strlen(stage->name)) =
        &graph->stages.items[graph->stages.count - 1];

    l->builder.stage = stage;
    ptoc_foreach (statement, &node->items)
        pto_try_statement(l, *statement);
    l->builder.stage = NULL;
}

static ptoc_stage **find_stage(pto_lowering *l, const pto_node *name)
{
    pto_locate(l, name);
    ptoc_stage **stage = ptoc_map_get(&l->stages, name->text, strlen(name->text));
    if (stage)
        return stage;
    pto_guess guess = {.wrong = name->text};
    ptoc_foreach (known, &l->module->graph->stages)
        pto_consider(&guess, (*known)->name);
    pto_fail(l, "there is no stage '%s'%s", name->text,
             l->stages.count ? pto_did_you_mean(l, &guess) : "; loose statements are fused with --fuse");
}

static void lower_fuse(pto_lowering *l, const pto_node *node)
{
    ptoc_stage **previous = find_stage(l, node->items.items[0]);
    if (node->items.count < 2)
        pto_fail(l, "'fuse' needs two stages or more");
    for (int i = 1; i < node->items.count; i++) {
        ptoc_stage **stage = find_stage(l, node->items.items[i]);
        if (stage != previous + 1)
            pto_fail(l, "fused stages must be adjacent and in order, but '%s' does not come right after '%s'",
                     (*stage)->name, (*previous)->name);
        (*previous)->fuse_with_next = true;
        previous = stage;
    }
}

/* Returns the number of stages, or -1 if they are mixed with loose statements. */
static int count_stages(pto_lowering *l, const pto_nodes *statements)
{
    const pto_node *loose = NULL;
    int count = 0;
    ptoc_foreach (statement, statements) {
        count += (*statement)->kind == PTO_NODE_STAGE;
        loose = !loose && is_loose_statement(*statement) ? *statement : loose;
    }
    if (!count || !loose)
        return count;
    ptoc_error(l->context, loose->location,
               "this statement is outside any stage; a file has either stage blocks or loose statements, not both");
    return -1;
}

static void check_overrides(pto_lowering *l, const ptoc_source *source)
{
    for (int i = 0; i < l->override_count; i++) {
        const char *name = l->overrides[i].name;
        const pto_binding *binding = pto_find(l, &l->file, pto_intern_name(l->context, name, strlen(name)));
        if (binding && binding->kind == PTO_NAME_DIM)
            continue;
        pto_guess guess = {.wrong = name};
        ptoc_foreach (dim, &l->module->dims)
            pto_consider(&guess, (*dim)->name);
        ptoc_error(l->context, (ptoc_location){0}, "-D sets '%s', but %s has no such dim%s", name, source->path,
                   pto_did_you_mean(l, &guess));
    }
}

static const char *stem_of(ptoc_context *context, const char *path)
{
    const char *slash = strrchr(path, '/');
    const char *name = slash ? slash + 1 : path;
    const char *dot = strrchr(name, '.');
    return ptoc_copy_string(context, name, dot && dot != name ? (size_t)(dot - name) : strlen(name));
}

static void lower_file(pto_lowering *l, const ptoc_source *source, const pto_nodes *statements)
{
    ptoc_graph *graph = l->module->graph;
    int stage_count = count_stages(l, statements);
    if (stage_count < 0)
        return;
    /* The table of stages points into this array, so it must not move. */
    graph->stages.items = ptoc_new_array(l->context, ptoc_stage *, stage_count);
    graph->stages.capacity = stage_count;

    ptoc_foreach (statement, statements) {
        pto_node_kind kind = (*statement)->kind;
        if (kind == PTO_NODE_STAGE)
            lower_stage(l, *statement);
        else if (kind < PTO_NODE_KERNEL)
            pto_try_statement(l, *statement);
        else if (kind != PTO_NODE_FUSE)
            pto_attempt(l, pto_lower_declaration, *statement);
    }
    ptoc_foreach (statement, statements)
        if ((*statement)->kind == PTO_NODE_FUSE)
            pto_attempt(l, lower_fuse, *statement);

    pto_finish_outputs(l);
    if (!l->outputs.count && !l->failures)
        ptoc_error(l->context, (ptoc_location){source, 1, 1},
                   "the program has no result; declare one, as in 'output y: f16[M, K]'");
    check_overrides(l, source);
    if (!l->module->name)
        l->module->name = stem_of(l->context, source->path);
}

typedef struct {
    const ptoc_source *source;
    size_t length;
    pto_lowering lowering;
} job;

static bool run_job(ptoc_context *context, void *user)
{
    job *work = user;
    int earlier_errors = ptoc_error_count(context);
    const ptoc_source *source = pto_clean_source(context, work->source, work->length);
    pto_nodes statements = {0};
    if (!source || !pto_parse(context, source, &statements))
        return false;

    pto_lowering *l = &work->lowering;
    l->module = ptoc_new_module(context, NULL);
    l->builder = ptoc_builder_at_end(l->module, &l->module->graph->body);
    l->at.scope = &l->file;
    l->calls_grad = pto_calls_grad(&statements);
    pto_load_prelude(l);
    lower_file(l, source, &statements);
    return ptoc_error_count(context) == earlier_errors && ptoc_verify(l->module);
}

ptoc_module *ptoc_parse_program(ptoc_context *context, const ptoc_source *source, size_t length, int override_count,
                                const ptoc_override *overrides)
{
    job work = {
        .source = source,
        .length = length,
        .lowering =
            {.context = context, .override_count = override_count, .overrides = overrides, .rtol = NAN, .atol = NAN},
    };
    return ptoc_guard(context, run_job, &work) ? work.lowering.module : NULL;
}
