/* The `tile` pass: from scheduled loop IR to kernels of PTO instructions. */
#include "passes/analysis/names.h"
#include "passes/loop/nest/nest.h"
#include "passes/lower/cube/cube.h"
#include "passes/lower/lower.h"
#include "passes/lower/scatter/scatter.h"
#include "passes/passes.h"

#include <math.h>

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

static void check_schedule(ptoc_task *task, void *user)
{
    const tiler *t = user;
    const ptoc_nest *n = vector_nest_of(task);
    if (task->kind == PTOC_TASK_CUBE && !task->blocking.rows)
        ptoc_error(t->context, task->location, "'%s' has no blocks yet; the pass tile-matmuls chooses them",
                   task->name);
    else if (n && (!n->has_layout || !task->ub_percent || !task->buffers))
        ptoc_error(t->context, task->location, "'%s' has no tile yet; the passes vectorize and tile-nests choose it",
                   task->name);
    else if (n && !isfinite(cycles_as_laid_out(&t->facts, n)))
        ptoc_error(t->context, task->location, "the loads, stores or scans of '%s' do not allow its tile's axes",
                   task->name);
}

void lower_tasks(tiler *t, ptoc_emitter *host, const ptoc_tasks *tasks)
{
    ptoc_foreach (each, tasks) {
        ptoc_task *task = *each;
        switch (task->kind) {
        case PTOC_TASK_VECTOR:
            launch_nest(t, host, task);
            break;
        case PTOC_TASK_CUBE:
            launch_matmul(t, host, task);
            break;
        case PTOC_TASK_SORT:
        case PTOC_TASK_SCATTER:
            launch_routine(t, host, routine_of(t, task, NULL));
            break;
        case PTOC_TASK_LET:
        case PTOC_TASK_READ: /* the verifier allows none here */
            bind_symbol(t, task->symbol, resolve(t, task->value));
            break;
        case PTOC_TASK_LOOP:
            launch_loop(t, host, task);
            break;
        case PTOC_TASK_IF:
            host->location = task->location;
            ptoc_emit_if(host, resolve(t, task->condition.left), task->condition.relation,
                         resolve(t, task->condition.right));
            lower_tasks(t, host, &task->body);
            ptoc_emit_else(host);
            lower_tasks(t, host, &task->otherwise);
            ptoc_emit_end(host);
            break;
        case PTOC_TASK_FUNCTION:
            lower_function(t, task);
            break;
        case PTOC_TASK_CALL:
            lower_call(t, host, task);
            break;
        case PTOC_TASK_REPEAT:
            lower_repeat(t, host, task);
            break;
        case PTOC_TASK_SHARED:
            launch_shared(t, host, task);
            break;
        }
    }
}

static bool run(ptoc_module *module, const ptoc_options *options)
{
    ptoc_context *context = module->scratch;
    int errors = ptoc_error_count(context);
    tiler t = {context,
               module,
               options,
               options->chip,
               facts_of_loops(module, options->chip),
               shortest_bypass_bytes(module, options->chip)};
    ptoc_walk_tasks(&module->loops->tasks, check_schedule, &t);
    if (ptoc_error_count(context) > errors)
        return false;
    if (options->explanation)
        explain_time(&t);
    ptoc_foreach (tensor, &module->tensors)
        ptoc_unused_name(context, &t.tensor_names, (*tensor)->name);

    ptoc_emitter host = {.module = module, .block = &ptoc_new_program(module, options->chip)->host};
    lower_tasks(&t, &host, &module->loops->tasks);
    ptoc_foreach (kernel, &module->program->kernels) {
        drop_dead_branches(&(*kernel)->cube);
        drop_dead_branches(&(*kernel)->vector);
    }
    close_functions(&t);
    if (options->explanation)
        explain_workspace(&t);
    module->level = PTOC_LEVEL_TILE;
    module->loops = NULL;
    return ptoc_error_count(context) == errors;
}

const ptoc_pass ptoc_pass_tile = {
    .name = "tile",
    .summary = "Lower each task to PTO instructions on tiles",
    .level = PTOC_LEVEL_LOOP,
    .run = run,
};
