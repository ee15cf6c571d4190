/* Makes one launch of a chain of them, where the user asked for it.
 *
 * A new kernel does on every core what the host did: it follows the conditions and loops, calls the functions, and runs
 * that core's part of each kernel. So equal layers still share their code. None of this depends on the core, so all
 * take the same path and meet the same barriers. */
#include "ir/expr/sizes.h"
#include "ir/tile/host.h"
#include "passes/passes.h"
#include "passes/tile/barriers.h"
#include "passes/tile/prologues.h"
#include "passes/tile/replicate.h"
#include "passes/tile/workspace.h"

/* A bit for each set of cores that may have run the last kernel, depending on the path taken. */
typedef unsigned predecessors;

typedef struct {
    ptoc_module *module;
    ptoc_map before;       /* the predecessors of each kernel, and of the first step of each function and loop */
    ptoc_map after;        /* those at the end of each function */
    ptoc_map replications; /* by the kernel that follows */
    bool has_grown;
} composer;

static bool may_launch_twice(const ptoc_steps *host)
{
    int count = 0;
    ptoc_walk_steps (step, host) {
        count += step->kind == PTOC_STEP_LAUNCH || step->kind == PTOC_STEP_CALL;
        if (step->kind == PTOC_STEP_FOR || (step->kind == PTOC_STEP_CALL && may_launch_twice(&step->function->host)))
            return true;
    }
    return count > 1;
}

/* Gives all that are now known. */
static predecessors add_predecessors(composer *c, ptoc_map *map, const void *key, predecessors more)
{
    void **slot = ptoc_map_slot(c->module->scratch, map, (const void *)&key, sizeof key);
    predecessors *known = *slot = *slot ? *slot : ptoc_new(c->module->scratch, predecessors);
    c->has_grown |= (more & ~*known) != 0;
    return *known |= more;
}

static predecessors follow(composer *c, const ptoc_steps *host, predecessors last)
{
    ptoc_foreach_step (step, host) {
        if (step->kind == PTOC_STEP_LAUNCH && cores_of_kernel(step->kernel)) {
            add_predecessors(c, &c->before, step->kernel, last);
            last = 1U << cores_of_kernel(step->kernel);
        } else if (step->kind == PTOC_STEP_CALL) {
            add_predecessors(c, &c->before, step->function, last);
            last = add_predecessors(c, &c->after, step->function, 0);
        } else if (step->kind == PTOC_STEP_IF) {
            last = follow(c, &step->body, last) | follow(c, &step->otherwise, last);
        } else if (step->kind == PTOC_STEP_FOR) {
            predecessors at_end = follow(c, &step->body, add_predecessors(c, &c->before, step, last));
            add_predecessors(c, &c->before, step, at_end);
            last = ptoc_always_le(ptoc_add_int(step->value, 1), step->limit) ? at_end : at_end | last;
        }
    }
    return last;
}

static void find_predecessors(composer *c)
{
    const ptoc_program *program = c->module->program;
    do {
        c->has_grown = false;
        follow(c, &program->host, 1U << NO_CORES);
        ptoc_foreach (function, &program->functions)
            add_predecessors(c, &c->after, *function,
                             follow(c, &(*function)->host, add_predecessors(c, &c->before, *function, 0)));
    } while (c->has_grown);
}

/* Where the last kernel depends on the path, all cores that may be involved both signal and wait. One that only
 * signalled could run ahead through a loop, until the counter of its signals overflowed. */
static barrier barrier_before(composer *c, const ptoc_kernel *kernel)
{
    predecessors last = add_predecessors(c, &c->before, kernel, 0);
    const replication *copied = replication_before(kernel, &c->replications);
    core_kinds involved = cores_of_kernel(kernel);
    for (core_kinds each = NO_CORES; each <= ALL_CORES; each++) {
        if (last == 1U << each)
            return (barrier){each, cores_of_kernel(kernel), copied ? copied->is_replicated : NULL};
        involved |= last >> each & 1 ? each : NO_CORES;
    }
    return (barrier){involved, involved};
}

static bool makes_promises(const ptoc_steps *program)
{
    ptoc_walk_steps (step, program)
        if (step->kind == PTOC_STEP_PROMISE)
            return true;
    return false;
}

static ptoc_step *emit_copy(ptoc_emitter *e, const ptoc_step *step)
{
    ptoc_step *copy = ptoc_new(e->module->context, ptoc_step);
    *copy = *step;
    copy->body = copy->otherwise = (ptoc_steps){.owner = copy};
    ptoc_insert_step(e, copy);
    return copy;
}

static void write_launch(composer *c, ptoc_emitter *e, core_kinds own, const ptoc_step *launch)
{
    const ptoc_steps *program = own == CUBE_CORES ? &launch->kernel->cube : &launch->kernel->vector;
    if (cores_of_kernel(launch->kernel))
        emit_arrival(e, own, barrier_before(c, launch->kernel), launch->kernel);
    if (program->first)
        emit_copy(e, launch);
    if (makes_promises(program))
        ptoc_emit_step(e, PTOC_STEP_PROMISE);
}

static void write_block(composer *c, ptoc_steps *to, core_kinds own, const ptoc_steps *host)
{
    ptoc_foreach_step (step, host) {
        ptoc_emitter e = {.module = c->module, .block = to, .location = step->location};
        if (step->kind == PTOC_STEP_LAUNCH) {
            write_launch(c, &e, own, step);
        } else if (step->kind == PTOC_STEP_CALL) {
            if (ptoc_program_run_by(step, own == CUBE_CORES)->first)
                emit_copy(&e, step);
        } else if (step->kind != PTOC_STEP_COMMENT) {
            ptoc_step *copy = emit_copy(&e, step);
            write_block(c, &copy->body, own, &step->body);
            write_block(c, &copy->otherwise, own, &step->otherwise);
            if (!copy->body.first && !copy->otherwise.first)
                ptoc_unlink_step(copy);
        }
    }
}

static const ptoc_extent *groups_for(const ptoc_module *module)
{
    const ptoc_extent *groups = ptoc_int(module->context, 1);
    ptoc_foreach (kernel, &module->program->kernels)
        groups = ptoc_max(groups, ptoc_is_over_dims(module, (*kernel)->groups)
                                      ? (*kernel)->groups
                                      : ptoc_int(module->context, module->program->chip.groups));
    return groups;
}

static void replace_host(composer *c, ptoc_steps *host, const ptoc_host_function *function, const ptoc_extent *groups)
{
    const char *name = function ? function->name : c->module->name;
    ptoc_kernel *whole = ptoc_new_kernel(c->module, name, c->module->name);
    whole->function = function;
    whole->groups = groups;
    write_block(c, &whole->cube, CUBE_CORES, host);
    write_block(c, &whole->vector, VECTOR_CORES, host);
    ptoc_emitter e = {.module = c->module, .block = host};
    e.location = host->first ? host->first->location : e.location;
    *host = (ptoc_steps){0};
    ptoc_emit_step(&e, PTOC_STEP_LAUNCH)->kernel = whole;
}

static bool run(ptoc_module *module, const ptoc_options *options)
{
    ptoc_program *program = module->program;
    if (!options->single_launch && options->fuse_all && !options->cautious)
        join_prologues(module);
    if (!options->single_launch || !may_launch_twice(&program->host))
        return true;

    composer c = {module, .replications = replicate_small_kernels(module, true)};
    /* The host's launches say when each seam is live, and they are about to go. */
    ptoc_lay_out_workspace(module, NULL, NULL);

    find_predecessors(&c);
    const ptoc_extent *groups = groups_for(module);
    int kernel_count = program->kernels.count;
    ptoc_foreach (function, &program->functions)
        replace_host(&c, &(*function)->host, *function, groups);
    replace_host(&c, &program->host, NULL, groups);
    for (int i = 0; i < kernel_count; i++)
        wait_within_kernel(module, barrier_before(&c, program->kernels.items[i]), program->kernels.items[i]);
    return true;
}

const ptoc_pass ptoc_pass_compose = {
    .name = "compose",
    .summary = "Make one launch of all, or with fusion of a short nest and the matmul after it",
    .level = PTOC_LEVEL_TILE,
    .run = run,
};
