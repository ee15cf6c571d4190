/* Make each buffer of several slots move on to its next slot at every claim.
 *
 * The rotation carries on from one turn of an outer loop to the next, so the pipes stay full across short inner loops.
 * The loop's own variable does that where it can. Elsewhere the buffers of a block share a counter. */
#include "passes/passes.h"
#include "passes/tile/phases.h"

typedef struct {
    ptoc_module *module;
    bool single_slots;
    ptoc_map claimed; /* of buffers */
} pipeliner;

/* The slot of the buffers that one block claims with this many slots. */
typedef struct {
    int slots;
    const ptoc_extent *slot;
} rotation;
typedef PTOC_ARRAY(rotation) rotations;

static const char *slot_name(const ptoc_buffer *buffer)
{
    static const char *const names[PTOC_MEMORY_COUNT] = {
        [PTOC_UB] = "slot",      [PTOC_L1] = "l1_slot",     [PTOC_L0A] = "l0_slot",        [PTOC_L0B] = "l0_slot",
        [PTOC_L0C] = "acc_slot", [PTOC_BIAS] = "bias_slot", [PTOC_SCALING] = "scale_slot",
    };
    return names[buffer->memory];
}

static const ptoc_extent *slot_from_loop(pipeliner *p, const ptoc_step *claim, const ptoc_step *outermost, int slots)
{
    const ptoc_steps *block = claim->block;
    ptoc_step *loop = block->owner;
    /* Dividing by a stride that is known only at run time would cost more than counting. */
    if (loop->kind != PTOC_STEP_FOR || !ptoc_is_constant(loop->stride) || !ptoc_is_constant(loop->value))
        return NULL;
    const ptoc_extent *span = ptoc_sub(loop->limit, loop->value);
    if (loop != outermost && !ptoc_always_multiple(ptoc_ceil_div(span, loop->stride), slots))
        return NULL;

    const ptoc_extent *variable = ptoc_of(p->module->context, loop->symbol);
    const ptoc_extent *turn = ptoc_div(ptoc_sub(variable, loop->value), loop->stride);
    ptoc_emitter e = ptoc_emitter_before(p->module, block->first);
    return ptoc_emit_let(&e, slot_name(claim->buffer), ptoc_mod_int(turn, slots));
}

static const ptoc_extent *slot_from_counter(pipeliner *p, const ptoc_step *claim, ptoc_step *outermost, int slots)
{
    ptoc_context *context = p->module->context;
    const ptoc_symbol *counter = ptoc_new_symbol(context, slot_name(claim->buffer), 0, slots - 1, 1);
    const ptoc_extent *slot = ptoc_of(context, counter);

    ptoc_emitter e = ptoc_emitter_before(p->module, outermost);
    ptoc_step *start = ptoc_emit_step(&e, PTOC_STEP_VARIABLE);
    start->symbol = counter;
    start->value = ptoc_int(context, 0);

    e = ptoc_emitter_after(p->module, claim->block->last);
    ptoc_step *advance = ptoc_emit_step(&e, PTOC_STEP_ASSIGN);
    advance->symbol = counter;
    advance->value = ptoc_mod_int(ptoc_add_int(slot, 1), slots);
    return slot;
}

static const ptoc_extent *shared_slot(pipeliner *p, rotations *known, const ptoc_step *claim, ptoc_step *outermost)
{
    int slots = claim->buffer->slots;
    ptoc_foreach (other, known)
        if (other->slots == slots)
            return other->slot;

    const ptoc_extent *slot = slot_from_loop(p, claim, outermost, slots);
    if (!slot)
        slot = slot_from_counter(p, claim, outermost, slots);
    ptoc_push(p->module->scratch, known, (rotation){slots, slot});
    return slot;
}

static bool is_pipelined_loop(const ptoc_step *step)
{
    return step->kind == PTOC_STEP_FOR && !ptoc_is_loop_over_phases(step);
}

static void rotate_buffers(pipeliner *p, ptoc_steps *block, ptoc_step *outermost)
{
    rotations known = {0};
    ptoc_foreach_step (step, block) {
        if (step->kind == PTOC_STEP_CLAIM && !step->buffer->slot) {
            ptoc_buffer *buffer = step->buffer;
            if (buffer->slots > 1)
                buffer->slot = shared_slot(p, &known, step, outermost);
            else
                buffer->slot = ptoc_int(p->module->context, 0);
        }
        rotate_buffers(p, &step->body, outermost || !is_pipelined_loop(step) ? outermost : step);
        rotate_buffers(p, &step->otherwise, outermost);
    }
}

/* Only a buffer with one claim, which is in a loop, has a use for more than one slot. */
static void trim_slots(pipeliner *p, const ptoc_steps *block, bool is_in_loop)
{
    ptoc_foreach_step (step, block) {
        if (step->kind == PTOC_STEP_CLAIM && !step->buffer->slot) {
            void **seen = ptoc_map_slot(p->module->scratch, &p->claimed, (const void *)&step->buffer, sizeof(void *));
            if (p->single_slots || !is_in_loop || *seen)
                step->buffer->slots = 1;
            *seen = step->buffer;
        }
        trim_slots(p, &step->body, is_in_loop || is_pipelined_loop(step));
        trim_slots(p, &step->otherwise, is_in_loop);
    }
}

static bool run(ptoc_module *module, const ptoc_options *options)
{
    pipeliner p = {.module = module, .single_slots = options->cautious};
    ptoc_foreach (kernel, &module->program->kernels) {
        trim_slots(&p, &(*kernel)->cube, false);
        trim_slots(&p, &(*kernel)->vector, false);
        rotate_buffers(&p, &(*kernel)->cube, NULL);
        rotate_buffers(&p, &(*kernel)->vector, NULL);
    }
    return true;
}

const ptoc_pass ptoc_pass_pipeline = {
    .name = "pipeline",
    .summary = "Rotate buffers through their slots",
    .level = PTOC_LEVEL_TILE,
    .run = run,
};
