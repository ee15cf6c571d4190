/* Flags within a core and between cores. They are all counters, whose tokens carry clocks from pipe to pipe. */
#include "runtime/sim/core/machine.h"

#include <inttypes.h>
#include <stdlib.h>

static sim_token *add_token(sim_counter *counter, const ptoc_sim_site *site)
{
    sim_token *token = sim_allocate(sizeof *token);
    token->site = site;
    *(counter->first ? &counter->last->next : &counter->first) = token;
    counter->last = token;
    counter->count++;
    return token;
}

static void drop_token(sim_counter *counter)
{
    sim_token *token = counter->first;
    counter->first = token->next;
    counter->count--;
    free(token->clock.others);
    free(token);
}

/* The token says that all earlier work of the pipe is complete. Later work of that pipe does not wait for it. */
static sim_token *release(sim_core *core, const ptoc_sim_event *event, sim_counter *counter)
{
    sim_pipe *pipe = &core->pipes[event->pipe];
    sim_token *token = add_token(counter, event->site);
    sim_join(&token->clock, &pipe->known, core->scope);
    token->clock.own.of[event->pipe] = pipe->epoch++;
    return token;
}

static sim_phrase flag_name(ptoc_pipe from, ptoc_pipe to, int id)
{
    return sim_say("set_flag(%s, %s, EVENT_ID%d)", ptoc_sim_pipe_name(from), ptoc_sim_pipe_name(to), id);
}

void sim_set_flag(sim_core *core, const ptoc_sim_event *event)
{
    sim_counter *counter = &core->flags[event->pipe][event->to_pipe][event->id];
    release(core, event, counter);
    /* Tokens also pile up while the waiting pipe is held, but then their waits may have been issued. */
    if (counter->count > SIM_COUNTER_LIMIT && !core->pipes[event->to_pipe].first)
        sim_report_finding(PTOC_SIM_FLAG, event->site, "counter overflow: %s is set %d times with no wait",
                           flag_name(event->pipe, event->to_pipe, event->id).text, counter->count);
}

void sim_pass_scalar_knowledge(sim_core *core, ptoc_pipe pipe)
{
    sim_token *token = add_token(&core->flags[PTOC_PIPE_S][pipe][SIM_INTERNAL_EVENT], NULL);
    sim_join(&token->clock, &core->pipes[PTOC_PIPE_S].known, core->scope);
}

static void check_run_ahead(const ptoc_sim_event *event, const sim_counter *counter)
{
    if (counter->count > SIM_COUNTER_LIMIT)
        sim_fail(event->site, "counter overflow: cross-core flag %d can be %d signals ahead of its waits; it holds %d",
                 event->id, counter->count, SIM_COUNTER_LIMIT);
}

static void wake(sim_core *core)
{
    if (core->state == SIM_WAITING)
        core->state = SIM_RUNNABLE;
}

/* Cores `first` to `last` of each of `block_count` blocks. */
typedef struct {
    sim_block *const *blocks;
    int block_count, first, last;
} party;

static int party_size(party cores)
{
    return cores.block_count * (cores.last - cores.first + 1);
}

static sim_core *party_member(party cores, int index)
{
    int per_block = cores.last - cores.first + 1;
    return &cores.blocks[index / per_block]->cores[cores.first + index % per_block];
}

static party in_block(sim_core *core, bool cube)
{
    const ptoc_sim_launch_info *info = &core->launch->info;
    return (party){&core->block, 1, cube ? 0 : info->has_cube, cube ? 0 : info->cores_per_block - 1};
}

/* Once each signaller has sent a token, each receiver gets one that joins them all. */
static void deliver_when_complete(const ptoc_sim_event *event, party signallers, party receivers)
{
    for (int i = party_size(signallers) - 1; i >= 0; i--)
        if (!party_member(signallers, i)->sent[event->mode][event->id].first)
            return;
    const sim_token *joined = NULL;
    for (int i = 0; i < party_size(receivers); i++) {
        sim_core *receiver = party_member(receivers, i);
        sim_token *token = add_token(&receiver->received[event->id], event->site);
        if (joined)
            sim_join(&token->clock, &joined->clock, receiver->scope);
        for (int j = 0; !joined && j < party_size(signallers); j++) {
            sim_counter *sent = &party_member(signallers, j)->sent[event->mode][event->id];
            sim_join(&token->clock, &sent->first->clock, receiver->scope);
            drop_token(sent);
        }
        joined = token;
        check_run_ahead(event, &receiver->received[event->id]);
        wake(receiver);
    }
}

static void check_is_mixed(const sim_core *core, const ptoc_sim_site *site)
{
    if (core->launch->info.cores_per_block == 1)
        sim_fail(site, "deadlock: a flag within a group needs a mixed kernel, and this one has only %s cores",
                 core->is_cube ? "cube" : "vector");
}

void sim_signal(sim_core *core, const ptoc_sim_event *event)
{
    const sim_launch *launch = core->launch;
    sim_counter *sent = &core->sent[event->mode][event->id];
    sim_export_clock(&release(core, event, sent)->clock, core->index, core->scope);
    check_run_ahead(event, sent);

    party signallers = in_block(core, core->is_cube);
    if (event->mode != PTOC_SIM_ALL_OF_A_KIND) {
        check_is_mixed(core, event->site);
        bool to_other_kind = event->mode == PTOC_SIM_CUBE_AND_VECTORS;
        deliver_when_complete(event, signallers, to_other_kind ? in_block(core, !core->is_cube) : signallers);
    } else if (launch->info.blocks > launch->resident_blocks) {
        sim_fail(event->site,
                 "deadlock: an all-core barrier among %" PRId64 " blocks, of which only %" PRId64 " run at once",
                 launch->info.blocks, launch->resident_blocks);
    } else if (launch->blocks.count == launch->info.blocks) {
        signallers.blocks = launch->blocks.items;
        signallers.block_count = (int)launch->blocks.count;
        deliver_when_complete(event, signallers, signallers);
    }
}

void sim_set_intra_block(sim_core *core, const ptoc_sim_event *event)
{
    check_is_mixed(core, event->site);
    int member = core->is_cube ? 1 + event->id / SIM_SIGNAL_IDS : 0;
    if (member >= core->launch->info.cores_per_block)
        sim_fail(event->site, "intra-block flag %d names a vector core that this chip lacks", event->id);
    sim_core *receiver = &core->block->cores[member];
    sim_counter *counter = &receiver->intra_block[event->id % SIM_SIGNAL_IDS + core->subblock * SIM_SIGNAL_IDS];
    sim_export_clock(&release(core, event, counter)->clock, core->index, core->scope);
    check_run_ahead(event, counter);
    wake(receiver);
}

bool sim_try_wait(sim_core *core, const ptoc_sim_event *event)
{
    bool is_local = event->kind == PTOC_SIM_WAIT_FLAG;
    sim_counter *counter = is_local                        ? &core->flags[event->pipe][event->to_pipe][event->id]
                           : event->kind == PTOC_SIM_AWAIT ? &core->received[event->id]
                                                           : &core->intra_block[event->id];
    if (!counter->first)
        return false;
    ptoc_pipe pipe = is_local ? event->to_pipe : event->pipe;
    if (is_local)
        sim_join(&core->pipes[pipe].known, &counter->first->clock, core->scope);
    else
        sim_import_clock(&core->pipes[pipe].known, &counter->first->clock, core->index, core->scope);
    drop_token(counter);
    core->scalar_waits += pipe == PTOC_PIPE_S;
    return true;
}

sim_phrase sim_wait_name(const ptoc_sim_event *event)
{
    if (event->kind != PTOC_SIM_WAIT_FLAG)
        return sim_say("%s flag %d", event->kind == PTOC_SIM_AWAIT ? "cross-core" : "intra-block", event->id);
    if (event->id == SIM_INTERNAL_EVENT)
        return sim_say("%s, inside an instruction", ptoc_sim_pipe_name(event->pipe));
    return flag_name(event->pipe, event->to_pipe, event->id);
}

void sim_note_unanswered_signals(const sim_core *core)
{
    for (int mode = 0; mode < SIM_SIGNAL_MODES; mode++)
        for (int id = 0; id < SIM_SIGNAL_IDS; id++)
            if (core->sent[mode][id].first)
                sim_note(core->sent[mode][id].first->site, "%s signalled cross-core flag %d, but %s has not",
                         sim_core_name(core->launch, core->index).text, id,
                         mode == PTOC_SIM_ALL_OF_A_KIND ? "another core of its kind" : "the other vector core");
}

static void check_signal_is_clear(const sim_core *core, const sim_counter *counter, const char *kind, int id)
{
    if (counter->first)
        sim_report_finding(PTOC_SIM_FLAG, counter->first->site,
                           "%s flag %d is left set: %s ends without waiting for it", kind, id,
                           sim_core_name(core->launch, core->index).text);
}

void sim_check_counters_are_clear(const sim_core *core)
{
    for (ptoc_pipe from = PTOC_PIPE_S; from < PTOC_PIPE_ALL; from++)
        for (ptoc_pipe to = PTOC_PIPE_S; to < PTOC_PIPE_ALL; to++)
            for (int id = 0; id < SIM_EVENT_IDS; id++)
                if (core->flags[from][to][id].first)
                    sim_report_finding(PTOC_SIM_FLAG, core->flags[from][to][id].first->site,
                                       "%s is left set: %s ends without waiting for it", flag_name(from, to, id).text,
                                       sim_core_name(core->launch, core->index).text);
    for (int id = 0; id < SIM_SIGNAL_IDS; id++) {
        check_signal_is_clear(core, &core->received[id], "cross-core", id);
        for (int mode = 0; mode < SIM_SIGNAL_MODES; mode++)
            if (core->sent[mode][id].first)
                sim_report_finding(
                    PTOC_SIM_FLAG, core->sent[mode][id].first->site,
                    "cross-core flag %d is left set: %s signals it more often than the other cores that must", id,
                    sim_core_name(core->launch, core->index).text);
    }
    for (int id = 0; id < 2 * SIM_SIGNAL_IDS; id++)
        check_signal_is_clear(core, &core->intra_block[id], "intra-block", id);
}

static void empty(sim_counter *counters, int count)
{
    for (int i = 0; i < count; i++)
        while (counters[i].first)
            drop_token(&counters[i]);
}

void sim_free_counters(sim_core *core)
{
    for (int from = 0; from < PTOC_PIPE_COUNT; from++)
        for (int to = 0; to < PTOC_PIPE_COUNT; to++)
            empty(core->flags[from][to], SIM_EVENT_IDS + 1);
    for (int mode = 0; mode < SIM_SIGNAL_MODES; mode++)
        empty(core->sent[mode], SIM_SIGNAL_IDS);
    empty(core->received, SIM_SIGNAL_IDS);
    empty(core->intra_block, 2 * SIM_SIGNAL_IDS);
}
