/* The `tile` pass: from the graph to kernels of PTO instructions. tiler.h gives the outline. */
#include "passes/lower/product.h"
#include "passes/lower/routine.h"
#include "passes/passes.h"

#include <string.h>

/* The size at which a dynamic dim with no sweep is taken to matter. */
enum { MIDDLING_SIZE = 2048 };

extent tiler_int(const tiler *t, int64_t value)
{
    return ptoc_int(t->context, value);
}

int64_t round_up(int64_t value, int64_t multiple)
{
    return (value + multiple - 1) / multiple * multiple;
}

int64_t least(int64_t a, int64_t b)
{
    return a < b ? a : b;
}

int64_t most(int64_t a, int64_t b)
{
    return a > b ? a : b;
}

void bind_symbol(tiler *t, const ptoc_symbol *symbol, extent value)
{
    *ptoc_map_slot(t->context, &t->bound, (const void *)&symbol, sizeof(void *)) = (void *)value;
}

static extent look_up_bound(const ptoc_symbol *symbol, void *user)
{
    const tiler *t = user;
    return ptoc_map_get(&t->bound, (const void *)&symbol, sizeof(void *));
}

extent resolve(tiler *t, extent e)
{
    return ptoc_substitute_all(e, look_up_bound, t);
}

static const ptoc_dim *dim_of(const tiler *t, const ptoc_symbol *symbol)
{
    ptoc_foreach (dim, &t->module->dims)
        if ((*dim)->symbol == symbol)
            return *dim;
    return NULL;
}

static int64_t typical_value(const ptoc_symbol *symbol, void *user)
{
    const ptoc_dim *dim = dim_of(user, symbol);
    if (!dim)
        return symbol->max;
    int64_t largest = dim->sweep.count ? 0 : most(symbol->min, least(symbol->max, MIDDLING_SIZE));
    ptoc_foreach (size, &dim->sweep)
        largest = most(largest, *size);
    return largest;
}

int64_t typical(const tiler *t, extent e)
{
    return ptoc_evaluate(e, typical_value, (void *)t);
}

typedef struct {
    const tiler *t;
    bool only_dims;
} symbol_search;

static void note_symbol(const ptoc_symbol *symbol, void *user)
{
    symbol_search *search = user;
    search->only_dims &= dim_of(search->t, symbol) != NULL;
}

bool depends_only_on_dims(const tiler *t, extent e)
{
    symbol_search search = {t, true};
    ptoc_visit_symbols(e, note_symbol, &search);
    return search.only_dims;
}

extent let_positive(ptoc_emitter *e, const char *name, extent value)
{
    return ptoc_emit_let_within(e, name, value, 1, INT64_MAX);
}

extent new_variable(ptoc_emitter *e, const char *name, extent value, int64_t max)
{
    ptoc_step *step = ptoc_emit_step(e, PTOC_STEP_VARIABLE);
    step->symbol = ptoc_new_symbol(value->context, name, 0, most(max, 1), 1);
    step->value = value;
    return ptoc_of(value->context, step->symbol);
}

void assign(ptoc_emitter *e, extent variable, extent value)
{
    ptoc_step *step = ptoc_emit_step(e, PTOC_STEP_ASSIGN);
    step->symbol = ptoc_as_symbol(variable);
    step->value = value;
}

const char *unique_name(tiler *t, ptoc_map *taken, const char *wanted)
{
    const char *name = wanted;
    int *uses = ptoc_map_get(taken, wanted, strlen(wanted));
    while (ptoc_map_get(taken, name, strlen(name)))
        name = ptoc_format(t->context, "%s_%d", wanted, ++*uses + 1);
    *ptoc_map_slot(t->context, taken, name, strlen(name)) = ptoc_new(t->context, int);
    return name;
}

ptoc_kernel *add_launch(tiler *t, ptoc_emitter *host, const task *job, const char *suffix)
{
    const char *name = unique_name(t, &t->kernel_names, ptoc_format(t->context, "%s%s", job->name, suffix));
    ptoc_kernel *kernel = ptoc_new_kernel(t->module, name, job->op->stage ? job->op->stage->name : t->module->name);
    host->location = job->op->location;
    ptoc_emit_step(host, PTOC_STEP_LAUNCH)->kernel = kernel;
    return kernel;
}

team whole_launch(const tiler *t, bool of_cubes)
{
    const ptoc_program *program = t->module->program;
    team all = {.index = ptoc_of(t->context, of_cubes ? program->group : program->lane),
                .count = ptoc_of(t->context, of_cubes ? program->groups : program->lanes)};
    for (int memory = 0; memory < PTOC_MEMORY_COUNT; memory++)
        all.memory_bytes[memory] = ptoc_usable_bytes(t->chip, memory) - t->ring_bytes[memory];
    return all;
}

bool begin_if(ptoc_emitter *e, extent left, ptoc_relation relation, extent right)
{
    if (ptoc_decide((ptoc_condition){left, relation, right}) == PTOC_ALWAYS)
        return false;
    ptoc_emit_if(e, left, relation, right);
    return true;
}

void end_if(ptoc_emitter *e, bool opened)
{
    if (opened)
        ptoc_emit_end(e);
}

/* Code under a condition that never holds was written for sizes that do not occur, so its tiles may be impossible. */
static void drop_dead_branches(ptoc_steps *block)
{
    ptoc_foreach_step_safe (step, block) {
        if (step->kind == PTOC_STEP_IF && ptoc_decide(step->condition) == PTOC_NEVER) {
            step->body.first = step->body.last = NULL;
            if (!step->otherwise.first)
                ptoc_unlink_step(step);
        }
        drop_dead_branches(&step->body);
        drop_dead_branches(&step->otherwise);
    }
}

/* A schedule knows a task by its stage and by what it stores. */
static void name_tasks(tiler *t, const task_list *tasks, ptoc_map *taken)
{
    ptoc_foreach (each, tasks) {
        task *job = *each;
        if (job->kind == TASK_LET)
            continue;
        const char *stores = job->nest ? job->nest->stores.items[0].name : job->name;
        bool is_named_by_stage = job->op->stage && strcmp(job->op->stage->name, stores) != 0;
        job->name = unique_name(
            t, taken, is_named_by_stage ? ptoc_format(t->context, "%s_%s", job->op->stage->name, stores) : stores);
        name_tasks(t, &job->body, taken);
    }
}

static bool run(ptoc_module *module, const ptoc_options *options)
{
    ptoc_context *context = module->scratch;
    int errors = ptoc_error_count(context);
    tiler t = {.context = context, .module = module, .options = options, .chip = options->chip};
    t.values = ptoc_new_array(context, value_plan, module->graph->value_count);
    ptoc_foreach (tensor, &module->tensors)
        unique_name(&t, &t.tensor_names, (*tensor)->name);

    cut_reduction_chains(&t, &module->graph->body);
    task_list tasks = plan_tasks(&t);
    merge_tasks(&t, &tasks);
    name_tasks(&t, &tasks, &(ptoc_map){0});

    ptoc_emitter host = {.module = module, .block = &ptoc_new_program(module, options->chip)->host};
    ptoc_foreach (each, &tasks) {
        task *job = *each;
        switch (job->kind) {
        case TASK_VECTOR:
            launch_nest(&t, &host, job);
            break;
        case TASK_CUBE:
            launch_product(&t, &host, job);
            break;
        case TASK_ROUTINE:
            launch_routine(&t, &host, job);
            break;
        case TASK_LET:
            if (job->op->kind == PTOC_OP_READ)
                ptoc_abandon(context, job->op->location,
                             "`read` must be inside a loop, since the host reads no tensor");
            bind_symbol(&t, job->op->symbol, resolve(&t, job->op->extent));
            break;
        case TASK_LOOP:
            launch_loop(&t, &host, job);
            break;
        }
    }
    ptoc_foreach (kernel, &module->program->kernels) {
        drop_dead_branches(&(*kernel)->cube);
        drop_dead_branches(&(*kernel)->vector);
    }
    if (options->explanation)
        explain_workspace(&t);
    module->level = PTOC_LEVEL_TILE;
    return ptoc_error_count(context) == errors;
}

const ptoc_pass ptoc_pass_tile = {
    .name = "tile",
    .summary = "Cut each stage into vector and cube nests over all cores",
    .level = PTOC_LEVEL_GRAPH,
    .run = run,
};
