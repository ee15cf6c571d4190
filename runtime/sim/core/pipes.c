/* A core's pipes: in-order queues that the scalar unit feeds.
 *
 * Work is executed as it is issued, unless its pipe is held by a wait. Then it queues, and the scalar unit runs ahead
 * as it does on a chip; so a wait may be issued before its set, and only a true deadlock is reported as one. */
#include "runtime/sim/core/machine.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

enum { SYNC_CUBES_ID = 11, SYNC_TO_CUBE_ID, SYNC_TO_VECTORS_ID, SYNC_VECTORS_ID };

typedef struct sim_command {
    struct sim_command *next;
    ptoc_sim_event event;
    int64_t issued_after; /* the sequence of the launch's last access by then */
    sim_open_parts parts;
    ptoc_isa_operand operands[]; /* or an intrinsic's call */
} sim_command;

void sim_complete_pipe(sim_core *core, ptoc_pipe pipe)
{
    core->pipes[pipe].known.own.of[pipe] = core->pipes[pipe].epoch++;
}

static bool try_run(sim_core *core, const ptoc_sim_event *event, int64_t *result)
{
    switch (event->kind) {
    case PTOC_SIM_INSTRUCTION:
        *result = sim_execute(core, event);
        break;
    case PTOC_SIM_INTRINSIC:
        sim_execute_intrinsic(core, event);
        break;
    case PTOC_SIM_SET_FLAG:
        sim_set_flag(core, event);
        break;
    case PTOC_SIM_SIGNAL:
        sim_signal(core, event);
        break;
    case PTOC_SIM_SET_INTRA_BLOCK:
        sim_set_intra_block(core, event);
        break;
    case PTOC_SIM_BARRIER:
        sim_complete_pipe(core, event->pipe);
        core->scalar_waits += event->pipe == PTOC_PIPE_S;
        break;
    case PTOC_SIM_WAIT_FLAG:
    case PTOC_SIM_AWAIT:
    case PTOC_SIM_WAIT_INTRA_BLOCK:
        return sim_try_wait(core, event);
    case PTOC_SIM_SYNC_ALL: /* issued as its signals and waits */
        break;
    }
    return true;
}

int64_t sim_issued_after(const sim_core *core, ptoc_pipe pipe)
{
    return core->pipes[pipe].first ? core->pipes[pipe].first->issued_after : core->launch->sequence;
}

sim_open_parts sim_parts_at_issue(const sim_core *core, ptoc_pipe pipe)
{
    return core->pipes[pipe].first ? core->pipes[pipe].first->parts : core->open_parts;
}

static void drop_first(sim_core *core, sim_pipe *pipe)
{
    sim_command *command = pipe->first;
    pipe->first = command->next;
    core->backlog--;
    free(command);
}

static void run_backlog(sim_core *core)
{
    int64_t result = 0;
    for (int64_t before = 0; core->backlog && core->backlog != before;) {
        before = core->backlog;
        for (sim_pipe *pipe = core->pipes; pipe < core->pipes + PTOC_PIPE_COUNT; pipe++)
            while (pipe->first && try_run(core, &pipe->first->event, &result))
                drop_first(core, pipe);
    }
}

static void hold_until_idle(sim_core *core, ptoc_pipe pipe)
{
    for (run_backlog(core); core->pipes[pipe].first; run_backlog(core))
        sim_yield(core, SIM_WAITING);
}

void sim_drain(sim_core *core, const ptoc_sim_site *site)
{
    core->draining_at = site;
    for (ptoc_pipe pipe = PTOC_PIPE_S; pipe < PTOC_PIPE_ALL; pipe++)
        hold_until_idle(core, pipe);
    core->draining_at = NULL;
}

static void enqueue(sim_core *core, sim_pipe *pipe, const ptoc_sim_event *event)
{
    size_t operand_bytes = (size_t)event->instruction.count * sizeof(ptoc_isa_operand);
    sim_command *command =
        sim_allocate(sizeof *command + (event->intrinsic ? sizeof *event->intrinsic : operand_bytes));
    command->event = *event;
    command->issued_after = core->launch->sequence;
    command->parts = core->open_parts;
    if (event->intrinsic)
        command->event.intrinsic = memcpy(command->operands, event->intrinsic, sizeof *event->intrinsic);
    if (operand_bytes)
        command->event.instruction.operands = memcpy(command->operands, event->instruction.operands, operand_bytes);
    *(pipe->first ? &pipe->last->next : &pipe->first) = command;
    pipe->last = command;
    core->backlog++;
}

static int64_t run_or_enqueue(sim_core *core, ptoc_pipe pipe, const ptoc_sim_event *event)
{
    enum { BACKLOG_PER_TURN = 256 };
    int64_t result = 0;
    if (core->pipes[pipe].first || !try_run(core, event, &result)) {
        enqueue(core, &core->pipes[pipe], event);
        if (pipe == PTOC_PIPE_S)
            hold_until_idle(core, pipe);
        else if (core->backlog % BACKLOG_PER_TURN == 0)
            sim_yield(core, SIM_RUNNABLE);
    }
    run_backlog(core);
    return result;
}

static ptoc_sim_event internal_flag(ptoc_sim_event_kind kind, const ptoc_sim_site *site, ptoc_pipe from, ptoc_pipe to)
{
    return (ptoc_sim_event){kind, .site = site, .pipe = from, .to_pipe = to, .id = SIM_INTERNAL_EVENT};
}

static int64_t submit(sim_core *core, const ptoc_sim_event *event)
{
    ptoc_pipe pipe = event->kind == PTOC_SIM_WAIT_FLAG ? event->to_pipe : event->pipe;
    /* Whatever the scalar unit has waited for precedes all that it issues afterwards. */
    if (pipe != PTOC_PIPE_S && core->pipes[pipe].scalar_waits_seen != core->scalar_waits) {
        core->pipes[pipe].scalar_waits_seen = core->scalar_waits;
        sim_pass_scalar_knowledge(core, pipe);
        ptoc_sim_event wait = internal_flag(PTOC_SIM_WAIT_FLAG, event->site, PTOC_PIPE_S, pipe);
        run_or_enqueue(core, pipe, &wait);
    }
    return run_or_enqueue(core, pipe, event);
}

static void hand_over(sim_core *core, const ptoc_sim_site *site, ptoc_pipe from, ptoc_pipe to)
{
    ptoc_sim_event set = internal_flag(PTOC_SIM_SET_FLAG, site, from, to);
    ptoc_sim_event wait = internal_flag(PTOC_SIM_WAIT_FLAG, site, from, to);
    submit(core, &set);
    submit(core, &wait);
}

void sim_await_pipe(sim_core *core, const ptoc_sim_site *site, ptoc_pipe pipe)
{
    hand_over(core, site, pipe, PTOC_PIPE_S);
}

static void barrier_all(sim_core *core, const ptoc_sim_site *site)
{
    sim_drain(core, site);
    for (ptoc_pipe pipe = PTOC_PIPE_S; pipe < PTOC_PIPE_ALL; pipe++) {
        sim_complete_pipe(core, pipe);
        if (pipe != PTOC_PIPE_S)
            sim_join(&core->pipes[PTOC_PIPE_S].known, &core->pipes[pipe].known, core->scope);
    }
    core->scalar_waits++;
}

static void check_event_is_free(const sim_core *core, const ptoc_sim_event *event, ptoc_pipe from, ptoc_pipe to)
{
    const sim_token *held = core->flags[from][to][0].first;
    if (!held ||
        !sim_find(PTOC_SIM_FLAG, event->site, held->site,
                  "%s uses EVENT_ID0 from %s to %s itself, and would take the kernel's token",
                  ptoc_opcode_name(event->instruction.opcode), ptoc_sim_pipe_name(from), ptoc_sim_pipe_name(to)))
        return;
    sim_note(held->site, "the flag was set here; hold only ids 1 to 7 across an instruction");
    sim_end_report();
}

static void check_library_events_are_free(const sim_core *core, const ptoc_sim_event *event)
{
    check_event_is_free(core, event, event->pipe, PTOC_PIPE_S);
    check_event_is_free(core, event, PTOC_PIPE_S, event->pipe);
    if (event->pipe != PTOC_PIPE_V) {
        check_event_is_free(core, event, event->pipe, PTOC_PIPE_V);
        check_event_is_free(core, event, event->pipe, event->pipe == PTOC_PIPE_MTE2 ? PTOC_PIPE_MTE3 : PTOC_PIPE_MTE2);
    }
}

/* The multiplier and the fixpipe hand an accumulator back and forth in hardware. */
static void pass_unit_flag(sim_core *core, const ptoc_sim_event *event)
{
    hand_over(core, event->site, event->pipe == PTOC_PIPE_M ? PTOC_PIPE_FIX : PTOC_PIPE_M, event->pipe);
}

/* The scalar unit learns what was complete at the instruction's last sim_library_barrier. */
static int64_t submit_and_await_library_barrier(sim_core *core, const ptoc_sim_event *event)
{
    int64_t result = submit(core, event);
    hold_until_idle(core, event->pipe);
    sim_join(&core->pipes[PTOC_PIPE_S].known, &core->pipes[event->pipe].known, core->scope);
    core->scalar_waits++;
    return result;
}

static int64_t issue_instruction(sim_core *core, const ptoc_sim_event *event)
{
    const ptoc_instruction *instruction = &event->instruction;
    if (ptoc_uses_library_event(core->launch->info.chip->arch, instruction))
        check_library_events_are_free(core, event);
    if (sim_execute_scalar_part(core, event))
        hand_over(core, event->site, PTOC_PIPE_S, event->pipe);
    if (instruction->modifiers.unit_flag)
        pass_unit_flag(core, event);
    /* Published kernels rely on this wait to keep a later load from what the vector pipe reads. ptoc's own are held to
     * a flag. */
    if (sim_is_hand_written() && sim_library_awaits_vectors(core->launch->info.chip->arch, instruction)) {
        if (instruction->opcode == PTOC_TROWEXPAND) /* the scalar unit also reads its source */
            return submit_and_await_library_barrier(core, event);
        sim_await_pipe(core, event->site, PTOC_PIPE_V);
    }
    if (!instruction->modifiers.until_exhausted)
        return submit(core, event);

    /* The scalar unit waits for the counts of this merge. */
    hold_until_idle(core, event->pipe);
    int64_t counts = submit(core, event);
    hand_over(core, event->site, event->pipe, PTOC_PIPE_S);
    return counts;
}

static void check_has_pipe(const sim_core *core, const ptoc_sim_site *site, ptoc_pipe pipe)
{
    bool of_cube = pipe == PTOC_PIPE_M || pipe == PTOC_PIPE_MTE1 || pipe == PTOC_PIPE_FIX;
    if (core->is_cube ? pipe == PTOC_PIPE_V : of_cube)
        sim_fail(site, "a %s core has no %s", core->is_cube ? "cube" : "vector", ptoc_sim_pipe_name(pipe));
}

static void check_reserved_ids(const sim_launch *launch)
{
    if (launch->uses_sync_all && launch->reserved_signal_at)
        sim_fail(launch->reserved_signal_at, "cross-core ids %d to %d belong to SYNCALL, which this kernel uses",
                 SYNC_CUBES_ID, SYNC_VECTORS_ID);
}

static void send(sim_core *core, const ptoc_sim_site *site, ptoc_sim_signal_mode mode, int id)
{
    submit(core, &(ptoc_sim_event){PTOC_SIM_SIGNAL, .site = site, .pipe = PTOC_PIPE_S, .mode = mode, .id = id});
}

static void receive(sim_core *core, const ptoc_sim_site *site, int id)
{
    submit(core, &(ptoc_sim_event){PTOC_SIM_AWAIT, .site = site, .pipe = PTOC_PIPE_S, .id = id});
}

static void sync_all(sim_core *core, const ptoc_sim_site *site, ptoc_sim_sync_kind kind)
{
    sim_launch *launch = core->launch;
    if (!launch->info.has_vector && sim_is_a2a3(core))
        sim_fail(site, "SYNCALL hangs in a cube-only kernel on A2/A3; build it as a mixed one");
    launch->uses_sync_all = true;
    check_reserved_ids(launch);
    barrier_all(core, site);

    if (kind == PTOC_SIM_SYNC_MIX && !core->is_cube) {
        send(core, site, PTOC_SIM_CUBE_AND_VECTORS, SYNC_TO_CUBE_ID);
        receive(core, site, SYNC_TO_VECTORS_ID);
    } else if (kind == PTOC_SIM_SYNC_MIX) {
        receive(core, site, SYNC_TO_CUBE_ID);
        send(core, site, PTOC_SIM_ALL_OF_A_KIND, SYNC_CUBES_ID);
        receive(core, site, SYNC_CUBES_ID);
        send(core, site, PTOC_SIM_CUBE_AND_VECTORS, SYNC_TO_VECTORS_ID);
    } else if (core->is_cube == (kind == PTOC_SIM_SYNC_CUBES)) {
        int id = core->is_cube ? SYNC_CUBES_ID : SYNC_VECTORS_ID;
        send(core, site, PTOC_SIM_ALL_OF_A_KIND, id);
        receive(core, site, id);
    }
}

int64_t sim_issue(sim_core *core, const ptoc_sim_event *event)
{
    if (event->kind == PTOC_SIM_SYNC_ALL) {
        sync_all(core, event->site, event->sync_kind);
        return 0;
    }
    if (event->pipe == PTOC_PIPE_ALL) {
        barrier_all(core, event->site);
        return 0;
    }
    if (event->kind == PTOC_SIM_SIGNAL && event->id >= SYNC_CUBES_ID && event->id <= SYNC_VECTORS_ID) {
        core->launch->reserved_signal_at = event->site;
        check_reserved_ids(core->launch);
    }
    /* Shared code runs flags and barriers on both kinds of core, and those of an absent pipe are harmless. */
    if (event->kind != PTOC_SIM_BARRIER && event->kind != PTOC_SIM_SET_FLAG && event->kind != PTOC_SIM_WAIT_FLAG)
        check_has_pipe(core, event->site, event->pipe);
    if (event->intrinsic && event->intrinsic->unit_flag)
        pass_unit_flag(core, event);
    return event->kind == PTOC_SIM_INSTRUCTION ? issue_instruction(core, event) : submit(core, event);
}

void sim_note_waits(const sim_core *core)
{
    sim_phrase name = sim_core_name(core->launch, core->index);
    for (ptoc_pipe pipe = PTOC_PIPE_S; pipe < PTOC_PIPE_ALL; pipe++) {
        const sim_command *held = core->pipes[pipe].first;
        if (held)
            sim_note(held->event.site, "%s of %s waits for %s", ptoc_sim_pipe_name(pipe), name.text,
                     sim_wait_name(&held->event).text);
    }
    if (core->draining_at)
        sim_note(core->draining_at, "%s waits here for all its pipes", name.text);
}

void sim_free_commands(sim_core *core)
{
    for (sim_pipe *pipe = core->pipes; pipe < core->pipes + PTOC_PIPE_COUNT; pipe++) {
        while (pipe->first)
            drop_first(core, pipe);
        free(pipe->known.others);
    }
}
