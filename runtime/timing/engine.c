/* A core's scalar unit issues its stream into a queue per pipe, and each pipe works through its queue in order.
 *
 * Most times follow from earlier times alone: a wait ends when its token is ready, and the nth wait takes the nth token
 * whatever the timing. So each core runs on as far as it can, with no global clock. Only transfers compete, for the
 * shared memory system. They wait in a heap, and the earliest is served whenever nothing else can move. */
#include "runtime/timing/engine.h"

#include "runtime/timing/cost.h"

#include <string.h>

/* The schema keeps queue depths within this. */
enum { HISTORY = 64, SIGNAL_MODES = 3, SECOND_VECTOR_IDS = 16 };

/* The least that anything takes to issue. */
static const double sync_issue_cycles = 1;

/* An array that is read from the front. */
#define QUEUE(type)                                                                                                    \
    struct {                                                                                                           \
        type *items;                                                                                                   \
        size_t count, capacity, first;                                                                                 \
    }
#define IS_EMPTY(queue) ((queue)->first == (queue)->count)

typedef QUEUE(double) token_queue; /* when each token can be taken */

typedef struct {
    stream_word word;
    double issued;
    uint64_t address;
} queued_event;

/* All times are in cycles since the call. */
typedef struct {
    QUEUE(queued_event) queue;
    double free;    /* when it can start its next instruction; for the scalar pipe, the core's own clock */
    double drained; /* when all that it has started is complete */
    double busy;
    uint64_t issued, started, transferred;
    double starts[HISTORY], transfer_ends[HISTORY];
    bool awaits_memory;
} pipe_state;

typedef enum { ISSUING, HELD_BY_PIPE, AT_ALL_CORE_BARRIER, ENDED } core_phase;

/* A physical core. It runs its part of every `slots`th block. */
typedef struct {
    int block, part;
    size_t position;
    core_phase phase;
    ptoc_pipe holder;
    bool is_ready;
    pipe_state pipes[PTOC_PIPE_COUNT];
    token_queue flags[PTOC_PIPE_COUNT][PTOC_PIPE_COUNT][FLAG_IDS];
    token_queue received[CROSS_CORE_IDS];
    token_queue sent[SIGNAL_MODES][CROSS_CORE_IDS]; /* signals that the other senders have yet to match */
} core_state;

typedef struct {
    double start;
    core_state *core;
    ptoc_pipe pipe;
} pending_transfer;

typedef struct {
    launch_run *run;
    const recording *streams;
    const ptoc_chip *chip;
    int slots, parts, core_count, traced_blocks;
    core_state *cores;
    core_state **ready;
    int ready_count;
    pending_transfer *heap;
    int heap_count;
    bool is_out_of_memory;
} engine;

/* Some of the cores: every `step`th from `first`, skipping the cubes if `vectors_only`. */
typedef struct {
    core_state *first, *end;
    int step;
    bool vectors_only;
} core_set;

static bool is_cube(const engine *e, const core_state *core)
{
    return e->streams->has_cube && core->part == 0;
}

#define FOREACH_CORE(e, core, set)                                                                                     \
    for (core_state *core = (set).first; core < (set).end; core += (set).step)                                         \
        if (!(set).vectors_only || !is_cube(e, core))

static core_set group_of(const engine *e, core_state *core)
{
    return (core_set){core - core->part, core - core->part + e->parts, 1, false};
}

static core_set all_cores(const engine *e)
{
    return (core_set){e->cores, e->cores + e->core_count, 1, false};
}

static core_set cubes_of(const engine *e, core_set set)
{
    set.step = e->parts;
    return set;
}

static core_set vectors_of(core_set set)
{
    set.vectors_only = true;
    return set;
}

static void wake(engine *e, core_state *core)
{
    if (!core->is_ready)
        e->ready[e->ready_count++] = core;
    core->is_ready = true;
}

/* The new `first` after one item has been taken. What is left moves to the front once that costs little. */
static size_t drop_first(void *items, size_t size, size_t first, size_t *count)
{
    first++;
    if (first < *count && (first < HISTORY || 2 * first < *count))
        return first;
    *count -= first;
    if (*count > 0)
        memmove(items, (char *)items + first * size, *count * size);
    return 0;
}
#define DROP_FIRST(queue)                                                                                              \
    ((queue)->first = drop_first((queue)->items, sizeof *(queue)->items, (queue)->first, &(queue)->count))

static void give_token(engine *e, token_queue *tokens, double time)
{
    e->is_out_of_memory |= !APPEND(tokens, time);
}

/* Raises `*time` to that of the next token, if there is one. */
static bool take_token(token_queue *tokens, double *time)
{
    if (IS_EMPTY(tokens))
        return false;
    *time = later(*time, tokens->items[tokens->first]);
    DROP_FIRST(tokens);
    return true;
}

/* --- Transfers --- */

static void push_transfer(engine *e, pending_transfer transfer)
{
    int at = e->heap_count++;
    for (; at > 0 && e->heap[(at - 1) / 2].start > transfer.start; at = (at - 1) / 2)
        e->heap[at] = e->heap[(at - 1) / 2];
    e->heap[at] = transfer;
}

static pending_transfer pop_transfer(engine *e)
{
    const pending_transfer earliest = e->heap[0], last = e->heap[--e->heap_count];
    int at = 0;
    for (int child = 1; child < e->heap_count; at = child, child = 2 * at + 1) {
        child += child + 1 < e->heap_count && e->heap[child + 1].start < e->heap[child].start;
        if (last.start <= e->heap[child].start)
            break;
        e->heap[at] = e->heap[child];
    }
    e->heap[at] = last;
    return earliest;
}

static const priced_step *step_of(const engine *e, stream_word word)
{
    return &e->streams->steps.items[word.step];
}

static void trace(const engine *e, const core_state *core, const priced_step *step, double start, double end)
{
    const double megahertz = e->chip->megahertz;
    const ptoc_tracer *tracer = e->run->tracer;
    const ptoc_span span = {core->block, core->part,        step->is_on_cube ? PTOC_CUBE_CORE : PTOC_VECTOR_CORE,
                            step->pipe,  step->opcode,      step->file,
                            step->line,  start / megahertz, end / megahertz};
    if (core->block < e->traced_blocks)
        tracer->span(tracer->user, &span);
    if (tracer->every_span)
        tracer->every_span(tracer->every_user, &span);
}

static void complete_step(engine *e, core_state *core, stream_word word, double start, double end, double latency)
{
    const priced_step *step = step_of(e, word);
    pipe_state *pipe = &core->pipes[step->pipe];
    const double from = later(start, pipe->drained);
    pipe->starts[pipe->started++ % HISTORY] = start;
    pipe->free = end;
    pipe->drained = later(pipe->drained, end + latency);
    pipe->busy += pipe->drained - from;
    e->run->uses[word.step].count++;
    e->run->uses[word.step].busy_cycles += pipe->drained - from;
    if (core->block < e->traced_blocks || e->run->tracer->every_span)
        trace(e, core, step, from, pipe->drained);
}

static void serve_transfer(engine *e, pending_transfer transfer)
{
    pipe_state *pipe = &transfer.core->pipes[transfer.pipe];
    const queued_event event = pipe->queue.items[pipe->queue.first];
    const priced_step *step = step_of(e, event.word);
    const double cycles_per_ns = ptoc_cycles_per_ns(e->chip);
    service result = {0};
    e->is_out_of_memory |= !ptoc_memory_serve(e->run->memory, transfer.start / cycles_per_ns, step->access,
                                              event.address, step->shape, e->run->totals, &result);
    const double end = later(transfer.start + step->busy, result.served * cycles_per_ns);
    complete_step(e, transfer.core, event.word, transfer.start, end, result.latency * cycles_per_ns);
    pipe->transfer_ends[pipe->transferred++ % HISTORY] = pipe->drained;
    pipe->awaits_memory = false;
    DROP_FIRST(&pipe->queue);
    wake(e, transfer.core);
}

/* --- Signals between cores --- */

static void deliver(engine *e, core_state *to, uint32_t id, double time)
{
    give_token(e, &to->received[id], time);
    wake(e, to);
}

/* The receivers get a token once every sender has signalled. */
static void signal_together(engine *e, stream_word word, core_set senders, core_set receivers, double delay)
{
    FOREACH_CORE (e, sender, senders) {
        if (IS_EMPTY(&sender->sent[word.mode][word.id]))
            return;
    }
    double time = 0;
    FOREACH_CORE (e, sender, senders) {
        take_token(&sender->sent[word.mode][word.id], &time);
    }
    FOREACH_CORE (e, receiver, receivers) {
        deliver(e, receiver, word.id, time + delay);
    }
}

static void send_signal(engine *e, core_state *core, stream_word word, double time)
{
    const ptoc_sync_costs *costs = &e->chip->sync;
    const core_set group = group_of(e, core), cube = cubes_of(e, group), vectors = vectors_of(group);
    const core_set kind = is_cube(e, core) ? cubes_of(e, all_cores(e)) : vectors_of(all_cores(e));
    give_token(e, &core->sent[word.mode][word.id], time);
    if (word.mode == PTOC_SIM_ALL_OF_A_KIND)
        signal_together(e, word, kind, kind, costs->all_core_cycles - 2 * costs->cross_core_cycles);
    else if (word.mode == PTOC_SIM_BOTH_VECTORS)
        signal_together(e, word, vectors, vectors, costs->cross_core_cycles);
    else if (is_cube(e, core))
        signal_together(e, word, cube, vectors, costs->cross_core_cycles);
    else
        signal_together(e, word, vectors, cube, costs->cross_core_cycles);
}

static void send_within_group(engine *e, core_state *core, uint32_t id, double time)
{
    if (e->parts == 1)
        return;
    time += e->chip->sync.cross_core_cycles;
    if (is_cube(e, core))
        deliver(e, core + 1 + id / SECOND_VECTOR_IDS, id % SECOND_VECTOR_IDS, time);
    else
        deliver(e, core - core->part, id % SECOND_VECTOR_IDS + (uint32_t)(core->part - 1) * SECOND_VECTOR_IDS, time);
}

/* --- Pipes --- */

static bool start_step(engine *e, core_state *core, pipe_state *pipe, const queued_event *event)
{
    const priced_step *step = step_of(e, event->word);
    double start = later(pipe->free, event->issued);
    if (step->access != NO_ACCESS) {
        const uint64_t in_flight = (uint64_t)e->chip->gm.transfers_in_flight;
        if (pipe->transferred >= in_flight)
            start = later(start, pipe->transfer_ends[(pipe->transferred - in_flight) % HISTORY]);
        push_transfer(e, (pending_transfer){start, core, step->pipe});
        pipe->awaits_memory = true;
        return false;
    }
    double earliest_end = 0;
    if (step->holds_scalar) {
        start = later(start, pipe->drained);
    } else if (step->pipe == PTOC_PIPE_V) {
        /* An instruction of several calls cannot end before the last has arrived. */
        const double arrival = event->issued + e->chip->vector_start_cycles;
        start = later(start, arrival);
        earliest_end = arrival + step->issue - e->chip->scalar.issue_cycles;
    }
    complete_step(e, core, event->word, start, later(start + step->busy, earliest_end), step->latency);
    return true;
}

/* False if the pipe has to wait. */
static bool perform(engine *e, core_state *core, pipe_state *pipe, const queued_event *event)
{
    const stream_word word = event->word;
    const double complete = later(later(pipe->free, pipe->drained), event->issued);
    switch ((ptoc_sim_event_kind)word.kind) {
    case PTOC_SIM_INSTRUCTION:
    case PTOC_SIM_INTRINSIC: /* recorded as an instruction */
        return start_step(e, core, pipe, event);
    case PTOC_SIM_WAIT_FLAG:
        return take_token(&core->flags[word.pipe][word.to_pipe][word.id], &pipe->free);
    case PTOC_SIM_AWAIT:
    case PTOC_SIM_WAIT_INTRA_BLOCK:
        return take_token(&core->received[word.id], &pipe->free);
    case PTOC_SIM_SET_FLAG:
        give_token(e, &core->flags[word.pipe][word.to_pipe][word.id], complete + e->chip->sync.flag_cycles);
        break;
    case PTOC_SIM_SIGNAL:
        send_signal(e, core, word, complete);
        break;
    case PTOC_SIM_SET_INTRA_BLOCK:
        send_within_group(e, core, word.id, complete);
        break;
    case PTOC_SIM_BARRIER:
    case PTOC_SIM_SYNC_ALL:
        pipe->free = complete;
        break;
    }
    return true;
}

static bool advance_pipe(engine *e, core_state *core, pipe_state *pipe)
{
    bool has_moved = false;
    while (!IS_EMPTY(&pipe->queue) && !pipe->awaits_memory &&
           perform(e, core, pipe, &pipe->queue.items[pipe->queue.first])) {
        DROP_FIRST(&pipe->queue);
        has_moved = true;
    }
    return has_moved;
}

/* --- The scalar unit --- */

static double *clock_of(core_state *core)
{
    return &core->pipes[PTOC_PIPE_S].free;
}

/* Brings the core's clock to the end of all that it has issued, if that is known yet. */
static bool drain(core_state *core)
{
    double end = 0;
    for (int i = 0; i < PTOC_PIPE_COUNT; i++) {
        if (!IS_EMPTY(&core->pipes[i].queue))
            return false;
        end = later(end, later(core->pipes[i].free, core->pipes[i].drained));
    }
    *clock_of(core) = end;
    return true;
}

/* If all the cores are in this phase, gives them the latest of their clocks plus `delay`, and lets them go on. */
static bool release_together(engine *e, core_set set, core_phase phase, double delay)
{
    double time = 0;
    FOREACH_CORE (e, core, set) {
        if (core->phase != phase)
            return false;
        time = later(time, *clock_of(core));
    }
    FOREACH_CORE (e, core, set) {
        *clock_of(core) = time + delay;
        core->phase = ISSUING;
        wake(e, core);
    }
    return true;
}

static void reach_all_core_barrier(engine *e, core_state *core, ptoc_sim_sync_kind kind)
{
    const core_set all = all_cores(e);
    const core_set set = kind == PTOC_SIM_SYNC_MIX     ? all
                         : kind == PTOC_SIM_SYNC_CUBES ? cubes_of(e, all)
                                                       : vectors_of(all);
    core->phase = AT_ALL_CORE_BARRIER;
    release_together(e, set, AT_ALL_CORE_BARRIER, e->chip->sync.all_core_cycles);
}

static void end_block(engine *e, core_state *core)
{
    const core_set group = group_of(e, core);
    core->phase = ENDED;
    if (core->block + e->slots >= e->streams->blocks ||
        !release_together(e, group, ENDED, e->chip->sync.dispatch_cycles))
        return;
    FOREACH_CORE (e, member, group) {
        member->block += e->slots;
        member->position = 0;
    }
}

static void enqueue(engine *e, core_state *core, pipe_state *pipe, queued_event event, double issue_cycles)
{
    event.issued = *clock_of(core);
    *clock_of(core) += issue_cycles;
    core->pipes[PTOC_PIPE_S].busy += issue_cycles;
    e->is_out_of_memory |= !APPEND(&pipe->queue, event);
    if (pipe->queue.count - pipe->queue.first == 1)
        advance_pipe(e, core, pipe);
}

static bool issue_step(engine *e, core_state *core, const stream_word *words)
{
    const priced_step *step = step_of(e, words[0]);
    pipe_state *pipe = &core->pipes[step->pipe];
    const uint64_t depth = (uint64_t)e->chip->scalar.queue_depth;
    if (pipe->issued - pipe->started >= depth)
        return false;
    if (pipe->issued >= depth)
        *clock_of(core) = later(*clock_of(core), pipe->starts[(pipe->issued - depth) % HISTORY]);
    pipe->issued++;
    queued_event event = {.word = words[0]};
    if (step->access != NO_ACCESS)
        event.address = words[1].half_address | (uint64_t)words[2].half_address << 32;
    core->position += step->access != NO_ACCESS ? 3 : 1;
    if (step->holds_scalar) {
        core->phase = HELD_BY_PIPE;
        core->holder = step->pipe;
    }
    enqueue(e, core, pipe, event, step->issue);
    return true;
}

static bool issue_sync(engine *e, core_state *core, stream_word word)
{
    const ptoc_pipe pipe = word.kind == PTOC_SIM_WAIT_FLAG ? word.to_pipe : word.pipe;
    if (word.kind != PTOC_SIM_SYNC_ALL && pipe != PTOC_PIPE_ALL)
        enqueue(e, core, &core->pipes[pipe], (queued_event){.word = word}, sync_issue_cycles);
    else if (!drain(core))
        return false;
    core->position++;
    if (word.kind == PTOC_SIM_SYNC_ALL)
        reach_all_core_barrier(e, core, word.mode);
    return true;
}

/* False if the scalar unit has to wait. */
static bool issue_next(engine *e, core_state *core)
{
    if (core->phase == HELD_BY_PIPE && IS_EMPTY(&core->pipes[core->holder].queue)) {
        *clock_of(core) = later(*clock_of(core), core->pipes[core->holder].free);
        core->phase = ISSUING;
    }
    if (core->phase != ISSUING || !IS_EMPTY(&core->pipes[PTOC_PIPE_S].queue))
        return false;
    const core_stream *stream = &e->streams->streams[core->block * e->parts + core->part];
    if (core->position == stream->words.count) {
        if (drain(core))
            end_block(e, core);
        return false;
    }
    const stream_word *next = &stream->words.items[core->position];
    return next->kind == PTOC_SIM_INSTRUCTION ? issue_step(e, core, next) : issue_sync(e, core, *next);
}

static void advance_core(engine *e, core_state *core)
{
    for (bool has_moved = true; has_moved && !e->is_out_of_memory;) {
        has_moved = false;
        for (int i = 0; i < PTOC_PIPE_COUNT; i++)
            has_moved |= advance_pipe(e, core, &core->pipes[i]);
        while (issue_next(e, core))
            has_moved = true;
    }
}

/* --- The launch --- */

static int blocks_to_trace(const launch_run *run)
{
    const recording *streams = run->streams;
    int64_t spans = 0;
    for (int core = 0; run->tracer->span && core < streams->blocks * streams->cores_per_block; core++) {
        spans += streams->streams[core].step_count;
        if (spans > run->tracer->limit && core >= streams->cores_per_block)
            return core / streams->cores_per_block;
    }
    return run->tracer->span ? streams->blocks : 0;
}

static double start_delay_ns(const engine *e, double block)
{
    return e->chip->start.first_block_ns + block * e->chip->start.next_block_ns;
}

static void play(engine *e)
{
    for (int i = e->core_count - 1; i >= 0; i--) {
        core_state *core = &e->cores[i];
        core->block = i / e->parts;
        core->part = i % e->parts;
        *clock_of(core) = (e->run->start_ns + start_delay_ns(e, core->block)) * ptoc_cycles_per_ns(e->chip);
        wake(e, core);
    }
    const double limit = e->run->limit_ns * ptoc_cycles_per_ns(e->chip);
    while (!e->is_out_of_memory && (e->ready_count > 0 || e->heap_count > 0)) {
        e->run->is_over_limit = e->ready_count == 0 && e->heap[0].start > limit;
        if (e->run->is_over_limit)
            return;
        if (e->ready_count == 0)
            serve_transfer(e, pop_transfer(e));
        core_state *core = e->ready[--e->ready_count];
        core->is_ready = false;
        advance_core(e, core);
    }
}

/* False if a core never ended. */
static bool add_up(const engine *e)
{
    const ptoc_chip *chip = e->chip;
    ptoc_stage_time *totals = e->run->totals;
    double busiest[PTOC_CORE_KIND_COUNT][PTOC_PIPE_COUNT] = {0};
    totals->start_us += start_delay_ns(e, (e->slots - 1) / 2.0) / 1000;
    e->run->end_ns = e->run->start_ns;
    for (core_state *core = e->cores; core < e->cores + e->core_count; core++) {
        if (core->phase != ENDED)
            return false;
        e->run->end_ns = later(e->run->end_ns, *clock_of(core) / ptoc_cycles_per_ns(chip));
        const ptoc_core_kind kind = is_cube(e, core) ? PTOC_CUBE_CORE : PTOC_VECTOR_CORE;
        const int cores_of_kind = chip->groups * (kind == PTOC_CUBE_CORE ? 1 : chip->vectors_per_group);
        for (int pipe = 0; pipe < PTOC_PIPE_COUNT; pipe++) {
            const double busy_us = core->pipes[pipe].busy / chip->megahertz;
            totals->busy_us[kind][pipe] += busy_us / cores_of_kind;
            busiest[kind][pipe] = later(busiest[kind][pipe], busy_us);
        }
    }
    for (int kind = 0; kind < PTOC_CORE_KIND_COUNT; kind++)
        for (int pipe = 0; pipe < PTOC_PIPE_COUNT; pipe++)
            totals->busiest_us[kind][pipe] += busiest[kind][pipe];
    return true;
}

static void release_core(core_state *core)
{
    for (int from = 0; from < PTOC_PIPE_COUNT; from++) {
        free(core->pipes[from].queue.items);
        for (int to = 0; to < PTOC_PIPE_COUNT; to++)
            for (int id = 0; id < FLAG_IDS; id++)
                free(core->flags[from][to][id].items);
    }
    for (int id = 0; id < CROSS_CORE_IDS; id++) {
        free(core->received[id].items);
        for (int mode = 0; mode < SIGNAL_MODES; mode++)
            free(core->sent[mode][id].items);
    }
}

const char *ptoc_play_launch(launch_run *run)
{
    const recording *streams = run->streams;
    const ptoc_chip *chip = streams->chip;
    const int most_slots = chip->groups * (streams->has_cube ? 1 : chip->vectors_per_group);
    engine e = {run,
                streams,
                chip,
                .slots = streams->blocks < most_slots ? streams->blocks : most_slots,
                .parts = streams->cores_per_block,
                .traced_blocks = blocks_to_trace(run)};
    e.core_count = e.slots * e.parts;
    e.cores = calloc((size_t)e.core_count, sizeof *e.cores);
    e.ready = (core_state **)calloc((size_t)e.core_count, sizeof *e.ready);
    e.heap = calloc((size_t)e.core_count * PTOC_PIPE_COUNT, sizeof *e.heap);
    e.is_out_of_memory = !e.cores || !e.ready || !e.heap;
    if (!e.is_out_of_memory)
        play(&e);
    const bool has_ended = !e.is_out_of_memory && add_up(&e);

    for (int i = 0; e.cores && i < e.core_count; i++)
        release_core(&e.cores[i]);
    free(e.cores);
    free((void *)e.ready);
    free(e.heap);
    if (e.is_out_of_memory)
        return "out of memory";
    return has_ended || run->is_over_limit ? NULL : "a core waits for ever; a run with values says for what";
}
