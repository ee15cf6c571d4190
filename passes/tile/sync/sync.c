/* Order the pipes of each core with flags and barriers.
 *
 * Each dependence gets a flag of its own (dependences.c, flags.c), or a barrier within one pipe. Those that the others
 * imply are dropped (ordering.c), and the rest are fitted to the event ids (events.c). */
#include "passes/passes.h"
#include "passes/tile/barriers.h"
#include "passes/tile/phases.h"
#include "passes/tile/sync/region.h"

enum {
    /* Beyond this many loops a program is cut by full barriers, as far out as can be, to keep the time linear. */
    LOOPS_PER_REGION = 48,
    /* With more flags than this, they are fitted to the ids first, as the analysis is slower for each token. */
    MOST_FLAGS_UNFITTED = 256,
    EVENTS_PER_SIBLING = 3,
};

typedef struct {
    ptoc_module *module;
    const ptoc_kernel *kernel;
    bool is_cube;
} synchroniser;

static void emit_barrier(ptoc_emitter e, ptoc_pipe pipe)
{
    ptoc_emit_step(&e, PTOC_STEP_BARRIER)->pipe = pipe;
}

static void emit_flag(ptoc_emitter *e, const action *a, const ptoc_extent *id)
{
    ptoc_step *step = ptoc_emit_step(e, a->kind == PRIME || a->kind == SET ? PTOC_STEP_SET_FLAG : PTOC_STEP_WAIT_FLAG);
    step->pipe = a->flag->from;
    step->to_pipe = a->flag->to;
    step->value = id;
}

static void emit_gap(ptoc_module *module, const region *r, const gap *g)
{
    ptoc_emitter e = {.module = module, .block = g->block, .before = g->before, .location = g->location};
    /* Flags that share ids prime and drain them once. */
    uint8_t primed[PTOC_PIPE_COUNT][PTOC_PIPE_COUNT] = {0}, drained[PTOC_PIPE_COUNT][PTOC_PIPE_COUNT] = {0};
    for (int i = g->first_action; i < g->end_action; i++) {
        const action *a = &r->actions.items[i];
        const flag *f = a->flag;
        if (a->kind == SET || a->kind == WAIT) {
            const ptoc_extent *turn = f->distance > 1 ? ptoc_mod_int(f->slot, f->distance) : ptoc_int(r->context, 0);
            emit_flag(&e, a, ptoc_add_int(turn, f->id));
            continue;
        }
        uint8_t *done = a->kind == PRIME ? &primed[f->from][f->to] : &drained[f->from][f->to];
        for (int id = f->id; id < f->id + f->distance; id++) {
            if (!(*done >> id & 1))
                emit_flag(&e, a, ptoc_int(r->context, id));
            *done |= 1U << id;
        }
    }
    for (ptoc_pipe pipe = 0; pipe <= PTOC_PIPE_ALL; pipe++)
        if (g->barriers >> pipe & 1)
            emit_barrier(e, pipe);
}

static void order_region(const synchroniser *s, ptoc_step *first, ptoc_step *end)
{
    region r = {
        .context = ptoc_context_create_scratch(s->module->context),
        .chip = &s->module->program->chip,
        .is_cube = s->is_cube,
        .writes_overlap = s->kernel->writes_overlap,
    };
    ptoc_survey_region(&r, first, end);
    ptoc_find_dependences(&r);
    ptoc_propose_flags(&r);
    if (r.flags.count > MOST_FLAGS_UNFITTED)
        ptoc_assign_event_ids(&r);
    ptoc_place_barriers(&r);
    ptoc_drop_needless_orders(&r);
    if (ptoc_assign_event_ids(&r))
        ptoc_drop_needless_orders(&r);

    ptoc_list_actions(&r);
    ptoc_foreach (g, &r.gaps)
        emit_gap(s->module, &r, g);
    ptoc_context_destroy(r.context);
}

static bool drains_core(const ptoc_step *step)
{
    return step->kind == PTOC_STEP_SYNC_ALL || (step->kind == PTOC_STEP_BARRIER && step->pipe == PTOC_PIPE_ALL);
}

static int count_steps(const ptoc_step *step, ptoc_step_kind kind)
{
    int count = step->kind == kind;
    ptoc_foreach_step (inner, &step->body)
        count += count_steps(inner, kind);
    ptoc_foreach_step (inner, &step->otherwise)
        count += count_steps(inner, kind);
    return count;
}

static void cut_into_regions(ptoc_module *module, ptoc_steps *block)
{
    int loops = 0;
    bool has_work = false;
    ptoc_foreach_step (step, block) {
        int added = count_steps(step, PTOC_STEP_FOR);
        bool is_full = has_work && loops + added > LOOPS_PER_REGION && !drains_core(step);
        if (is_full)
            emit_barrier(ptoc_emitter_before(module, step), PTOC_PIPE_ALL);
        if (is_full || drains_core(step)) {
            loops = 0;
            has_work = false;
        }
        loops += added;
        has_work |= count_steps(step, PTOC_STEP_INSTRUCTION) > 0;
    }
}

/* The pipes are idle before and after the block. */
static void order_block(const synchroniser *s, ptoc_steps *block)
{
    cut_into_regions(s->module, block);
    for (ptoc_step *first = block->first; first;) {
        ptoc_step *end = first, *worker = NULL;
        int workers = 0;
        for (; end && !drains_core(end); end = end->next) {
            if (count_steps(end, PTOC_STEP_INSTRUCTION) > 0) {
                workers++;
                worker = end;
            }
        }
        if (workers == 1 && (worker->kind == PTOC_STEP_IF || ptoc_is_loop_over_phases(worker) ||
                             count_steps(worker, PTOC_STEP_FOR) > LOOPS_PER_REGION)) {
            order_block(s, &worker->body);
            order_block(s, &worker->otherwise);
            if (worker->kind == PTOC_STEP_FOR && !drains_core(worker->body.last))
                emit_barrier(ptoc_emitter_after(s->module, worker->body.last), PTOC_PIPE_ALL);
        } else if (workers > 0) {
            order_region(s, first, end);
        }
        first = end ? end->next : NULL;
    }
}

static void drain_after_each_instruction(ptoc_module *module, ptoc_steps *block)
{
    ptoc_walk_steps (step, block)
        if (step->kind == PTOC_STEP_INSTRUCTION)
            emit_barrier(ptoc_emitter_after(module, step), PTOC_PIPE_ALL);
}

static bool is_flag(const ptoc_step *step)
{
    return step->kind == PTOC_STEP_SET_FLAG || step->kind == PTOC_STEP_WAIT_FLAG;
}

/* One report has the two vector cores of a mixed launch sharing their ids, so they get their own where those fit. */
static void separate_siblings(ptoc_module *module, const ptoc_steps *vector)
{
    bool is_crowded[PTOC_PIPE_COUNT][PTOC_PIPE_COUNT] = {0};
    ptoc_walk_steps (step, vector)
        if (is_flag(step))
            is_crowded[step->pipe][step->to_pipe] |= step->value->max >= FIRST_EVENT + EVENTS_PER_SIBLING;

    const ptoc_extent *shift = ptoc_mul_int(ptoc_of(module->context, module->program->sibling), EVENTS_PER_SIBLING);
    ptoc_walk_steps (step, vector)
        if (is_flag(step) && !is_crowded[step->pipe][step->to_pipe] &&
            FIRST_EVENT + shift->max + EVENTS_PER_SIBLING <= EVENT_COUNT)
            step->value = ptoc_add(step->value, shift);
}

/* Reports what `sync` cannot work with. */
static bool is_ready(ptoc_context *context, const ptoc_steps *block)
{
    ptoc_walk_steps (step, block) {
        if (is_flag(step)) {
            ptoc_error(context, step->location, "'sync' needs a program that has no flags yet");
            return false;
        }
        if (step->kind == PTOC_STEP_CLAIM &&
            (step->buffer->address < 0 || (step->buffer->slots > 1 && !step->buffer->slot))) {
            ptoc_error(context, step->location,
                       "buffer '%s' has no place yet: run 'pipeline' and 'allocate' before 'sync'", step->buffer->name);
            return false;
        }
    }
    return true;
}

static bool order_program(const synchroniser *s, ptoc_steps *program, bool cautious)
{
    if (!is_ready(s->module->context, program))
        return false;
    if (cautious)
        drain_after_each_instruction(s->module, program);
    else
        order_block(s, program);
    /* A store still in flight can disturb the next launch. */
    if (program->last && !drains_core(program->last))
        emit_barrier(ptoc_emitter_after(s->module, program->last), PTOC_PIPE_ALL);
    return true;
}

static bool run(ptoc_module *module, const ptoc_options *options)
{
    bool is_mixed = false;
    ptoc_foreach (kernel, &module->program->kernels)
        is_mixed |= (*kernel)->cube.first != NULL;
    ptoc_foreach (each, &module->program->kernels) {
        ptoc_kernel *kernel = *each;
        if (!order_program(&(synchroniser){module, kernel, true}, &kernel->cube, options->cautious) ||
            !order_program(&(synchroniser){module, kernel, false}, &kernel->vector, options->cautious))
            return false;
        if (is_mixed && module->program->chip.arch == PTOC_ARCH_A2A3)
            separate_siblings(module, &kernel->vector);
    }
    spell_out_sync_all(module);
    return true;
}

const ptoc_pass ptoc_pass_sync = {
    .name = "sync",
    .summary = "Order the pipes with flags and barriers",
    .level = PTOC_LEVEL_TILE,
    .run = run,
};
