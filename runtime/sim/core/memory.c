/* Access to on-chip memory, and the checks that every access passes. */
#include "runtime/sim/core/global.h"

#include <stdio.h>

/* A core's memories share one history, each in its own part of the address space. */
enum { MEMORY_SHIFT = 32, RESERVED_UB = -1 };

void sim_reject(const sim_execution *x, const char *format, ...)
{
    char text[512];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    sim_fail(x->site, "%s %s", x->name, text);
}

static sim_phrase name_byte(const sim_execution *x, const sim_history *history, int64_t byte)
{
    const sim_launch *launch = x->core->launch;
    if (history == &launch->global || history == &launch->scalar_lines)
        return sim_name_global_byte(byte);
    return sim_say("byte %" PRId64 " of %s", byte & ((INT64_C(1) << MEMORY_SHIFT) - 1),
                   sim_memory_name((ptoc_memory)(byte >> MEMORY_SHIFT)));
}

static const char *verb(sim_mode mode)
{
    return mode == SIM_WRITE ? "writes" : mode == SIM_ATOMIC ? "adds to" : "reads";
}

static void note_remedy(const sim_launch *launch, const sim_history *history, const sim_access *earlier,
                        const sim_access *later)
{
    const char *from = ptoc_sim_pipe_name(earlier->pipe), *to = ptoc_sim_pipe_name(later->pipe);
    if (history == &launch->scalar_lines)
        sim_note(NULL, "a scalar store writes back its whole cache line; give each core its own, or use TSTORE");
    else if (earlier->core != later->core)
        sim_note(NULL,
                 "missing: a cross-core flag that one signals from its pipe (%s, or %s) and the other waits for, or "
                 "SYNCALL",
                 from, to);
    else if (earlier->pipe == later->pipe)
        sim_note(NULL, "missing: pipe_barrier(%s) between them", from);
    else
        sim_note(NULL, "missing: set_flag(%s, %s, id) and its wait_flag between them", from, to);
}

static void report_race(const sim_execution *x, const sim_history *history, const sim_access *earlier,
                        const sim_access *later)
{
    const sim_launch *launch = x->core->launch;
    bool on_one_core = earlier->core == later->core;
    int64_t byte = sim_first_overlap(earlier->footprint, later->footprint);
    if (!sim_find(on_one_core && earlier->pipe == later->pipe ? PTOC_SIM_NO_BARRIER : PTOC_SIM_RACE, later->site,
                  earlier->site, "race: %s on %s %s %s", later->name, ptoc_sim_pipe_name(later->pipe),
                  verb(later->mode), name_byte(x, history, byte).text))
        return;
    sim_note(earlier->site, "%s on %s%s %s it, and nothing orders the two", earlier->name,
             ptoc_sim_pipe_name(earlier->pipe),
             on_one_core ? "" : sim_say(" of %s", sim_core_name(launch, earlier->core).text).text, verb(earlier->mode));
    note_remedy(launch, history, earlier, later);
    sim_end_report();
}

/* Hand-written kernels let both vector cores store the same data, and so does pto-isa's FIFO when it does not split. */
static bool defer_repeated_store(sim_launch *launch, const sim_history *history, const sim_access *earlier,
                                 const sim_access *later)
{
    if (!sim_is_hand_written() || history != &launch->global || launch->repeated_store.is_open ||
        earlier->mode != SIM_WRITE || later->mode != SIM_WRITE || earlier->core == later->core ||
        later->pipe == PTOC_PIPE_S)
        return false;
    launch->repeated_store.earlier = *earlier;
    launch->repeated_store.later = *later;
    launch->repeated_store.changes_bytes = false;
    return launch->repeated_store.is_open = true;
}

static void judge_repeated_store(const sim_execution *x)
{
    sim_launch *launch = x->core->launch;
    const sim_access *earlier = &launch->repeated_store.earlier, *later = &launch->repeated_store.later;
    launch->repeated_store.is_open = false;
    if (launch->repeated_store.changes_bytes) {
        report_race(x, &launch->global, earlier, later);
    } else if (sim_find(PTOC_SIM_SUSPECT, later->site, earlier->site,
                        "%s stores the values that %s stores there too; it would be a race if they differed",
                        later->name, sim_core_name(launch, earlier->core).text)) {
        sim_note(earlier->site, "that is %s on %s", earlier->name, ptoc_sim_pipe_name(earlier->pipe));
        sim_end_report();
    }
}

void sim_report_uninitialised(const sim_execution *x, const char *format, ...)
{
    char text[512];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    if (!sim_find(PTOC_SIM_UNINITIALISED, x->site, NULL, "%s %s", x->name, text))
        return;
    if (x->core->launch->overwrote_top_of_ub_at)
        sim_note(x->core->launch->overwrote_top_of_ub_at,
                 "this instruction took the top of UB as scratch, and the kernel keeps tiles there");
    sim_end_report();
}

void sim_check_access(sim_execution *x, sim_history *history, int operand, sim_mode mode, sim_footprint footprint)
{
    sim_core *core = x->core;
    const sim_pipe *pipe = &core->pipes[x->pipe];
    sim_access access = {footprint,   x->site,     x->name, ++core->launch->sequence,
                         core->index, pipe->epoch, x->pipe, mode};
    bool keeps_order = x->pipe == PTOC_PIPE_S || (x->pipe == PTOC_PIPE_V && x->arch == PTOC_ARCH_A5);
    sim_knowledge knowledge = {&pipe->known, core->scope, keeps_order, x->call ? pipe->library_call_began : 0};
    /* Published kernels overwrite what they have read with GetValue, with no flag: the value is in hand once the
     * scalar unit has issued an instruction that uses it. ptoc's own kernels are held to the flag. */
    if (sim_is_hand_written())
        knowledge.loaded_until = sim_issued_after(core, x->pipe);
    const sim_access *earlier = sim_find_race(history, &access, knowledge);
    if (earlier && !defer_repeated_store(core->launch, history, earlier, &access))
        report_race(x, history, earlier, &access);
    sim_push(&core->launch->pending, ((sim_pending_access){access, history, operand}));
}

static bool is_exactly_in_place(const sim_execution *x, const sim_pending_access *write, const sim_pending_access *read)
{
    sim_footprint a = write->access.footprint, b = read->access.footprint;
    return write->operand == 0 && read->access.mode == SIM_READ && a.start == b.start &&
           sim_size(&x->operands[0]) == sim_size(&x->operands[read->operand]) && a.rows == b.rows &&
           (a.rows == 1 || a.stride == b.stride);
}

static void check_overlap(const sim_execution *x, const sim_pending_access *write, const sim_pending_access *other)
{
    if (write->access.mode == SIM_READ || write->operand == other->operand || write->history != other->history ||
        sim_first_overlap(write->access.footprint, other->access.footprint) < 0)
        return;
    sim_require(x, write->operand != RESERVED_UB && other->operand != RESERVED_UB,
                "takes the top of UB as scratch, where operand %d lies; give it a scratch tile",
                (int)sim_max(write->operand, other->operand) + 1);
    if (!is_exactly_in_place(x, write, other))
        sim_reject(x, "writes operand %d, which overlaps operand %d", write->operand + 1, other->operand + 1);
    sim_require(x, ptoc_instruction_in_place(x->instruction) != PTOC_IN_PLACE_NEVER,
                "cannot work in place: its result overwrites operand %d before that is read", other->operand + 1);
}

void sim_commit_accesses(sim_execution *x)
{
    sim_launch *launch = x->core->launch;
    const sim_pending_access *pending = launch->pending.items;
    uint32_t count = launch->pending.count;
    if (launch->repeated_store.is_open)
        judge_repeated_store(x);
    /* A transfer may have thousands of accesses, but its two sides lie in different memories. */
    if (x->instruction && x->pipe == PTOC_PIPE_V && ptoc_describe_opcode(x->opcode)->cost != PTOC_COST_INDEXED_TRANSFER)
        for (uint32_t i = 0; i < count; i++)
            for (uint32_t j = 0; j < count; j++)
                check_overlap(x, &pending[i], &pending[j]);
    for (uint32_t i = 0; i < count; i++)
        sim_remember(pending[i].history, &pending[i].access);
    launch->pending.count = 0;
}

static void poison_new_pages(const sim_memory *memory, int64_t start, int64_t end)
{
    for (int64_t page = start / SIM_POISON_PAGE_BYTES; page * SIM_POISON_PAGE_BYTES < end; page++) {
        if (memory->page_ready[page])
            continue;
        memory->page_ready[page] = true;
        sim_view whole = {.data = memory->data, .undefined = memory->undefined};
        sim_poison(sim_at_byte(whole, page * SIM_POISON_PAGE_BYTES), SIM_POISON_PAGE_BYTES);
    }
}

static void check_range(const sim_execution *x, int operand, sim_mode mode, sim_footprint footprint)
{
    const ptoc_chip *chip = x->core->launch->info.chip;
    ptoc_memory memory = x->operands[operand].memory;
    int64_t end = sim_footprint_end(footprint), usable = ptoc_usable_bytes(chip, memory);
    if (footprint.start >= 0 && end <= usable)
        return;
    bool reserved = footprint.start >= 0 && end <= ptoc_memory_bytes(chip, memory);
    /* On A2/A3 the top of UB is the kernel's, except while one of a few instructions runs. */
    if (reserved && x->arch == PTOC_ARCH_A2A3) {
        x->core->uses_top_of_ub = true;
        return;
    }
    sim_reject(x, "is out of range: operand %d %s bytes %" PRId64 " to %" PRId64 " of %s, %s %" PRId64, operand + 1,
               verb(mode), footprint.start, end - 1, sim_memory_name(memory),
               reserved ? "which is reserved from byte" : "whose size is",
               reserved ? usable : ptoc_memory_bytes(chip, memory));
}

sim_view sim_access_tile_of(sim_execution *x, sim_core *owner, int operand, sim_mode mode, sim_footprint footprint)
{
    const ptoc_isa_operand *tile = &x->operands[operand];
    const sim_memory *memory = &owner->memories[tile->memory];
    footprint.start += (int64_t)tile->address;
    check_range(x, operand, mode, footprint);
    poison_new_pages(memory, footprint.start, sim_footprint_end(footprint));
    sim_view view = {memory->data + footprint.start, memory->undefined + footprint.start, footprint.stride,
                     tile->dtype};
    footprint.start += (int64_t)tile->memory << MEMORY_SHIFT;
    if (mode != SIM_PEEK)
        sim_check_access(x, &owner->history, operand, mode, footprint);
    return view;
}

sim_view sim_access_tile(sim_execution *x, int operand, sim_mode mode, sim_footprint footprint)
{
    ptoc_memory memory = x->operands[operand].memory;
    sim_require(x, (memory != PTOC_UB) == x->core->is_cube, "uses %s, which a %s core does not have",
                sim_memory_name(memory), x->core->is_cube ? "cube" : "vector");
    return sim_access_tile_of(x, x->core, operand, mode, footprint);
}

sim_view sim_access_rows(sim_execution *x, int operand, sim_mode mode, int64_t rows, int64_t bytes)
{
    int64_t pitch = sim_pitch(&x->operands[operand]);
    sim_require(x, rows == 1 || bytes <= pitch, "needs %" PRId64 " bytes in each row of operand %d, which has %" PRId64,
                bytes, operand + 1, pitch);
    return sim_access_tile(x, operand, mode, (sim_footprint){0, bytes, rows, pitch});
}

sim_view sim_access_valid(sim_execution *x, int operand, sim_mode mode)
{
    const ptoc_isa_operand *tile = &x->operands[operand];
    if (tile->layout == PTOC_DN)
        return sim_access_rows(x, operand, mode, tile->valid_columns, tile->valid_rows * sim_size(tile));
    return sim_access_rows(x, operand, mode, tile->valid_rows, tile->valid_columns * sim_size(tile));
}

void sim_use_scratch(sim_execution *x, int operand, int64_t bytes)
{
    int64_t room = sim_tile_bytes(&x->operands[operand]);
    sim_require(x, bytes <= room, "needs %" PRId64 " bytes of scratch, and its scratch tile has %" PRId64, bytes, room);
    sim_poison(sim_access_rows(x, operand, SIM_WRITE, 1, bytes), bytes);
}

void sim_use_reserved_ub(sim_execution *x, int64_t bytes)
{
    sim_footprint used = {ptoc_usable_bytes(x->core->launch->info.chip, PTOC_UB), bytes, 1, 0};
    sim_check_access(x, &x->core->history, RESERVED_UB, SIM_WRITE, used);
    if (!x->core->uses_top_of_ub)
        return;
    const sim_memory *ub = &x->core->memories[PTOC_UB];
    sim_poison(sim_at_byte((sim_view){.data = ub->data, .undefined = ub->undefined}, used.start), bytes);
    x->core->launch->overwrote_top_of_ub_at = x->site;
}

void sim_clobber(sim_execution *x, int operand, sim_footprint footprint)
{
    if (footprint.bytes <= 0 || footprint.rows <= 0)
        return;
    sim_view view = sim_access_tile(x, operand, SIM_WRITE, footprint);
    for (int64_t row = 0; row < footprint.rows; row++)
        sim_poison(sim_at(view, row, 0), footprint.bytes);
}

void *sim_temporary(sim_execution *x, int64_t bytes)
{
    enum { CACHE_LINE = 64 };
    const sim_launch *launch = x->core->launch;
    uint8_t *next = launch->temporaries + x->temporaries_used;
    size_t gap = -(uintptr_t)next % CACHE_LINE;
    x->temporaries_used += gap + (size_t)bytes;
    sim_require(x, x->temporaries_used <= launch->temporary_bytes, "is out of range: no memory holds its operands");
    return next + gap;
}

sim_view sim_temporary_matrix(sim_execution *x, ptoc_dtype dtype, int64_t rows, int64_t columns)
{
    int64_t pitch = columns * ptoc_dtype_bytes(dtype);
    uint8_t *data = sim_temporary(x, rows * pitch);
    return (sim_view){data, sim_temporary(x, rows * pitch), pitch, dtype};
}

SIM_VECTORISED static uint8_t union_of(const uint8_t *bits, int64_t bytes)
{
    uint8_t any = 0;
    for (int64_t i = 0; i < bytes; i++)
        any |= bits[i];
    return any;
}

bool sim_any_undefined(const uint8_t *undefined, int64_t bytes)
{
    return union_of(undefined, bytes) != 0;
}

SIM_VECTORISED static void unite(uint8_t *to, const uint8_t *a, const uint8_t *b, int64_t bytes)
{
#pragma omp simd /* `to` is apart from each source, or exactly it */
    for (int64_t i = 0; i < bytes; i++)
        to[i] = a[i] | b[i];
}

void sim_merge_undefined(uint8_t *to, const uint8_t *a, const uint8_t *b, int64_t bytes)
{
    unite(to, a, b, bytes);
}

void sim_fill(sim_view view, uint64_t bits, int64_t count)
{
    int64_t size = ptoc_dtype_bytes(view.dtype), bytes = count * size, done = 0;
    for (int64_t width = size; width < (int64_t)sizeof bits; width *= 2)
        bits = (bits & ((UINT64_C(1) << 8 * width) - 1)) * (1 + (UINT64_C(1) << 8 * width));
    for (; done + (int64_t)sizeof bits <= bytes; done += sizeof bits)
        memcpy(view.data + done, &bits, sizeof bits);
    memcpy(view.data + done, &bits, (size_t)(bytes - done));
    sim_mark(view, bytes, false);
}

void sim_convert_undefined(sim_view to, sim_view from, int64_t count)
{
    int64_t to_size = ptoc_dtype_bytes(to.dtype), from_size = ptoc_dtype_bytes(from.dtype);
    sim_mark(to, count * to_size, false);
    if (!sim_any_undefined(from.undefined, count * from_size))
        return;
    for (int64_t i = 0; i < count; i++)
        if (sim_any_undefined(from.undefined + i * from_size, from_size))
            sim_mark(sim_at(to, 0, i), to_size, true);
}
