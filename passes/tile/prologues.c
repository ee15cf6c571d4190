/* Spares the launch of a short vector kernel before a matmul: every group of the matmul's launch runs it first.
 *
 * Each cube then waits only for its own vector cores, so the launch needs no barrier across the chip. */
#include "passes/tile/prologues.h"

#include "ir/tile/host.h"
#include "passes/tile/barriers.h"
#include "passes/tile/replicate.h"

static void emit_launch(ptoc_emitter *e, ptoc_kernel *kernel)
{
    ptoc_emit_step(e, PTOC_STEP_LAUNCH)->kernel = kernel;
}

static ptoc_kernel *with_prologue(ptoc_module *module, const ptoc_step *launch, const replication *prologue)
{
    ptoc_kernel *kernel = launch->kernel, *both = ptoc_new_kernel(module, kernel->name, kernel->stage);
    both->function = kernel->function;
    both->groups = kernel->groups;
    barrier b = {VECTOR_CORES, CUBE_CORES, prologue->is_replicated, .is_only_local = true};
    wait_within_kernel(module, b, kernel);
    emit_launch(&(ptoc_emitter){module, &both->cube, NULL, launch->location}, kernel);

    ptoc_emitter e = {module, &both->vector, NULL, launch->location};
    ptoc_emit_if(&e, prologue->is_replicated, PTOC_IS_EQUAL, ptoc_int(module->context, 1));
    emit_launch(&e, prologue->producer);
    emit_arrival(&e, VECTOR_CORES, b, kernel);
    ptoc_emit_end(&e);
    if (kernel->vector.first)
        emit_launch(&e, kernel);
    return both;
}

static void join_in_block(ptoc_module *module, ptoc_steps *block, const ptoc_map *replications)
{
    ptoc_foreach_step_safe (step, block) {
        join_in_block(module, &step->body, replications);
        join_in_block(module, &step->otherwise, replications);
        const replication *own = step->kind == PTOC_STEP_LAUNCH ? replication_before(step->kernel, replications) : NULL;
        if (!own)
            continue;
        step->kernel = with_prologue(module, step, own);
        ptoc_step *alone = own->launch;
        if (!alone->block || alone->block != own->block)
            continue;
        /* The producer keeps its own launch for the sizes at which it is not short. */
        ptoc_emitter e = ptoc_emitter_before(module, alone);
        if (own->is_replicated->min < 1)
            ptoc_emit_if(&e, own->is_replicated, PTOC_IS_EQUAL, ptoc_int(module->context, 0));
        ptoc_unlink_step(alone);
        alone->block = NULL;
        if (own->is_replicated->min < 1)
            ptoc_insert_step(&e, alone);
    }
}

void join_prologues(ptoc_module *module)
{
    ptoc_map replications = replicate_small_kernels(module, false);
    join_in_block(module, &module->program->host, &replications);
    ptoc_foreach (function, &module->program->functions)
        join_in_block(module, &(*function)->host, &replications);
}
