/* Claims UB and L1 for the buffers that are placed there. */
#include "passes/lower/lower.h"

void claim_direct_buffers(tiler *t, const ptoc_task *outermost, ptoc_emitter *cube, ptoc_emitter *vector)
{
    direct_path_list paths = possible_direct_paths(&t->facts, outermost);
    ptoc_foreach (path, &paths) {
        const ptoc_loop_buffer *in = path->m.first.buffer;
        const ptoc_blocking *b = &path->cube_task->blocking;
        if (in->placement != (path->is_result ? PTOC_IN_UB_FROM_CUBE : PTOC_IN_L1) ||
            (path->is_result && 2 * path->share->max > b->rows))
            continue;
        ptoc_memory memory = path->is_result ? PTOC_UB : PTOC_L1;
        buffer_state *state = state_of(t, in);
        state->direct = path;
        state->first_slot = direct_slot_shape(path, b);
        state->first_slot.buffer = ptoc_emit_claim(cube, in->tensor->name, memory, direct_bytes(path, b), 1);
        ptoc_emit_step(vector, PTOC_STEP_CLAIM)->buffer = state->first_slot.buffer;
        t->placed_bytes[memory] += direct_bytes(path, b);
    }
}

static void warn_if_unplaced(const ptoc_task *by, ptoc_address at, bool writes, void *user)
{
    (void)by;
    (void)writes;
    const buffer_state *state = state_of(user, at.buffer);
    if (at.buffer->placement == PTOC_IN_GLOBAL || state->resident || state->direct)
        return;
    at.buffer->placement = PTOC_IN_GLOBAL;
    ptoc_warning(((tiler *)user)->context, at.buffer->tensor->location,
                 "'%s' stays in global memory, as its accesses do not allow the placement", at.buffer->tensor->name);
}

residence_list resident_buffers(tiler *t, const ptoc_task *outermost)
{
    residence_list all = outermost->is_lockstep ? (residence_list){0} : possible_residences(&t->facts, outermost);
    ptoc_foreach (each, &all) {
        if (each->in->placement == PTOC_IN_UB) {
            state_of(t, each->in)->resident = each;
            t->placed_bytes[PTOC_UB] += each->bytes;
        }
    }
    ptoc_visit_accesses(outermost, warn_if_unplaced, t);
    return all;
}

void claim_resident_buffers(tiler *t, const residence_list *residents, ptoc_emitter *vector)
{
    ptoc_foreach (each, residents) {
        buffer_state *state = state_of(t, each->in);
        if (state->resident)
            state->claimed = ptoc_emit_claim(vector, each->in->tensor->name, PTOC_UB, each->bytes, 1);
    }
}

bool evict_misfits(tiler *t, const residence_list *residents)
{
    bool has_evicted = false;
    ptoc_foreach (each, residents) {
        buffer_state *state = state_of(t, each->in);
        if (!state->resident || !state->is_misfit)
            continue;
        t->placed_bytes[PTOC_UB] -= each->bytes;
        state->resident = NULL;
        has_evicted = true;
    }
    return has_evicted;
}
