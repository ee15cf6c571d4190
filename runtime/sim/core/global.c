#include "runtime/sim/core/global.h"

#include "runtime/sim/numbers.h"

#include <limits.h>
#include <string.h>

enum { SCALAR_LINE_BYTES = 64 };

static uint8_t *host_pointer(int64_t address)
{
    return (uint8_t *)(uintptr_t)address;
}

static int64_t distance(const sim_region *region, int64_t address)
{
    return sim_max(0, sim_max(region->start - address, address + 1 - region->start - region->bytes));
}

static const sim_region *nearest_region(int64_t address)
{
    const sim_thread *thread = sim_this_thread();
    const sim_region *nearest = thread->region_count ? thread->regions : NULL;
    for (int i = 1; i < thread->region_count; i++)
        if (distance(&thread->regions[i], address) < distance(nearest, address))
            nearest = &thread->regions[i];
    return nearest;
}

sim_phrase sim_name_global_byte(int64_t address)
{
    const sim_region *region = nearest_region(address);
    if (!region)
        return sim_say("global memory at 0x%" PRIx64, (uint64_t)address);
    return sim_say("byte %" PRId64 " of '%s'", address - region->start, region->name);
}

/* Two arguments may be the same memory; then the one that can be written stands for both. But a tensor may lie between
 * the elements of a strided one. */
static int claim_to(const sim_region *region, int64_t address)
{
    return region->role == PTOC_SIM_INPUT ? 1 : sim_first_gap(region, address, 1) < 0 ? 2 : 0;
}

static const sim_region *region_holding(const sim_thread *thread, int64_t start, int64_t end)
{
    const sim_region *found = NULL;
    for (const sim_region *region = thread->regions; region < thread->regions + thread->region_count; region++)
        if (start >= region->start && end <= region->start + region->bytes &&
            (!found || claim_to(region, start) >= claim_to(found, start) + (found->role != PTOC_SIM_INPUT)))
            found = region;
    return found;
}

static void check_gaps_are_spared(const sim_execution *x, const sim_region *region, sim_footprint footprint)
{
    for (int64_t row = 0; row < footprint.rows && region->strides.axis_count; row++) {
        int64_t start = footprint.start + row * footprint.stride, gap = sim_first_gap(region, start, footprint.bytes);
        sim_require(x, gap < 0, "writes byte %" PRId64 " of '%s', which its strides put between its elements",
                    start + gap - region->start, region->name);
    }
}

static const sim_region *checked_region(const sim_execution *x, sim_mode mode, sim_footprint footprint)
{
    enum { NULL_PAGE_BYTES = 4096 };
    const sim_thread *thread = sim_this_thread();
    if (!thread->region_count) {
        sim_require(x, !thread->in_call && footprint.start >= NULL_PAGE_BYTES,
                    "is out of range: it uses a null pointer, or an empty tensor");
        return NULL;
    }
    int64_t end = sim_footprint_end(footprint);
    const sim_region *region = region_holding(thread, footprint.start, end);
    if (!region) {
        region = nearest_region(footprint.start);
        sim_phrase text =
            sim_say("is out of range: it %s bytes %" PRId64 " to %" PRId64 " of", mode == SIM_READ ? "reads" : "writes",
                    footprint.start - region->start, end - 1 - region->start);
        /* Scalar code would make the access itself, so only a transfer can go on. */
        sim_require(x, mode == SIM_READ && x->pipe != PTOC_PIPE_S && distance(region, footprint.start) == 0,
                    "%s '%s', whose size is %" PRId64, text.text, region->name, region->bytes);
        sim_report_finding(PTOC_SIM_OVERREAD, x->site, "%s %s '%s', whose size is %" PRId64, x->name, text.text,
                           region->name, region->bytes);
    }
    sim_require(x, mode == SIM_READ || region->role != PTOC_SIM_INPUT, "writes to the input '%s'", region->name);
    if (mode == SIM_WRITE || mode == SIM_ATOMIC)
        check_gaps_are_spared(x, region, footprint);
    return region;
}

static sim_window access_window(sim_execution *x, int operand, sim_mode mode, sim_footprint footprint)
{
    const sim_region *region = checked_region(x, mode, footprint);
    if (!region || region->role != PTOC_SIM_INPUT) {
        /* First, since a broken promise is the cause of any race that it makes. */
        sim_check_promises(x->core, &(sim_access){footprint, x->site, x->name, .pipe = x->pipe, .mode = mode});
        sim_check_access(x, &x->core->launch->global, operand, mode, footprint);
    }
    return (sim_window){footprint, region, mode == SIM_ATOMIC ? PTOC_CCE_ATOMIC_ADD : PTOC_CCE_NOT_ATOMIC};
}

/* The alias was seen to be coherent with what earlier launches left in L2, and is not known to be within a launch. */
static bool is_as_at_launch(const sim_region *region, sim_footprint footprint)
{
    for (int64_t row = 0; region->stored && row < footprint.rows; row++) {
        int64_t first = footprint.start + row * footprint.stride - region->start;
        for (int64_t byte = first; byte < sim_min(first + footprint.bytes, region->bytes); byte++) {
            if (!region->stored[byte / CHAR_BIT])
                byte |= CHAR_BIT - 1;
            else if (region->stored[byte / CHAR_BIT] >> byte % CHAR_BIT & 1)
                return false;
        }
    }
    return region->role == PTOC_SIM_INPUT || region->role == PTOC_SIM_INOUT;
}

void sim_forget_stores(sim_thread *thread)
{
    for (sim_region *region = thread->regions; region < thread->regions + thread->region_count; region++) {
        if (region->has_stores)
            memset(region->stored, 0, (size_t)(region->bytes + CHAR_BIT - 1) / CHAR_BIT);
        region->has_stores = false;
    }
}

sim_window sim_access_global(sim_execution *x, int operand, sim_mode mode, sim_footprint footprint)
{
    uint64_t address = x->operands[operand].address;
    bool uncached = address >= PTOC_SIM_UNCACHED_OFFSET && address < 2 * PTOC_SIM_UNCACHED_OFFSET;
    footprint.start += (int64_t)(address - (uncached ? PTOC_SIM_UNCACHED_OFFSET : 0));
    sim_window window = access_window(x, operand, mode, footprint);
    if (uncached && window.region)
        sim_require(x, is_as_at_launch(window.region, footprint),
                    "reaches '%s' through the uncached alias, but L2 may hold newer bytes of it", window.region->name);
    return window;
}

static bool is_written(const sim_region *region, int64_t byte)
{
    return region->written[byte / CHAR_BIT] >> byte % CHAR_BIT & 1;
}

int64_t sim_first_unwritten(const sim_region *region, int64_t start, int64_t bytes)
{
    enum { WORD_BITS = 64 };
    if (!region || !region->written)
        return -1;
    int64_t first = start - region->start, end = first + bytes;
    for (int64_t byte = first; byte < end;) {
        uint64_t word = 0;
        if (byte % CHAR_BIT == 0 && byte + WORD_BITS <= end)
            memcpy(&word, &region->written[byte / CHAR_BIT], sizeof word);
        if (word == UINT64_MAX)
            byte += WORD_BITS;
        else if (!is_written(region, byte))
            return byte - first;
        else
            byte += region->written[byte / CHAR_BIT] == UINT8_MAX ? CHAR_BIT - byte % CHAR_BIT : 1;
    }
    return -1;
}

static void mark_byte(uint8_t *bitmap, int64_t byte, bool is_set)
{
    uint8_t *bits = &bitmap[byte / CHAR_BIT], bit = (uint8_t)(1U << byte % CHAR_BIT);
    *bits = is_set ? *bits | bit : *bits & (uint8_t)~bit;
}

static void mark_written(const sim_region *region, int64_t start, int64_t bytes)
{
    uint8_t *bitmap = !region ? NULL : region->written ? region->written : region->stored;
    if (!bitmap)
        return;
    sim_thread *thread = sim_this_thread();
    thread->regions[region - thread->regions].has_stores = !region->written;
    int64_t byte = start - region->start, end = byte + bytes;
    for (; byte < end && byte % CHAR_BIT; byte++)
        mark_byte(bitmap, byte, true);
    for (; byte < end && end % CHAR_BIT; end--)
        mark_byte(bitmap, end - 1, true);
    memset(&bitmap[byte / CHAR_BIT], UINT8_MAX, (size_t)(end - byte) / CHAR_BIT);
}

void sim_read_global(const sim_window *window, int64_t row, sim_view to)
{
    int64_t start = window->footprint.start + row * window->footprint.stride, bytes = window->footprint.bytes;
    if (window->region) {
        bytes = sim_max(0, sim_min(bytes, window->region->start + window->region->bytes - start));
        sim_poison(sim_at_byte(to, bytes), window->footprint.bytes - bytes);
    }
    memcpy(to.data, host_pointer(start), (size_t)bytes);
    sim_mark(to, bytes, false);
    if (!window->region)
        return;
    int64_t first = sim_first_unwritten(window->region, start, bytes);
    for (int64_t i = first; first >= 0 && i < bytes; i++)
        if (!is_written(window->region, start - window->region->start + i))
            sim_poison(sim_at_byte(to, i), 1);
}

static void add_element(uint8_t *to, const uint8_t *from, ptoc_dtype dtype)
{
    uint64_t sum = ptoc_is_float(dtype) ? sim_real_bits(sim_read_real(to, dtype) + sim_read_real(from, dtype), dtype)
                                        : (uint64_t)(sim_read_integer(to, dtype) + sim_read_integer(from, dtype));
    memcpy(to, &sum, (size_t)ptoc_dtype_bytes(dtype));
}

static double value_of(const uint8_t *element, ptoc_dtype dtype)
{
    return ptoc_is_float(dtype) ? sim_read_real(element, dtype) : (double)sim_read_integer(element, dtype);
}

static void combine_element(ptoc_cce_atomic atomic, uint8_t *to, const uint8_t *from, ptoc_dtype dtype)
{
    if (atomic == PTOC_CCE_ATOMIC_ADD)
        add_element(to, from, dtype);
    else if ((value_of(from, dtype) > value_of(to, dtype)) == (atomic == PTOC_CCE_ATOMIC_MAX))
        memcpy(to, from, (size_t)ptoc_dtype_bytes(dtype));
}

static void write_atomically(const sim_execution *x, const sim_window *window, int64_t start, sim_view from)
{
    int64_t bytes = window->footprint.bytes, size = ptoc_dtype_bytes(from.dtype);
    int64_t unwritten = sim_first_unwritten(window->region, start, bytes);
    if (unwritten >= 0)
        sim_report_uninitialised(x, "adds to uninitialised data at %s", sim_name_global_byte(start + unwritten).text);
    sim_require(x, size <= 4, "cannot add %s atomically", ptoc_dtype_name(from.dtype));
    for (int64_t i = 0; i + size <= bytes; i += size)
        combine_element(window->atomic, host_pointer(start + i), from.data + i, from.dtype);
}

void sim_write_global(sim_execution *x, const sim_window *window, int64_t row, sim_view from)
{
    int64_t start = window->footprint.start + row * window->footprint.stride, bytes = window->footprint.bytes;
    const sim_region *region = window->region;
    /* A byte that is defined in part is the end of a comparison's mask. */
    const uint8_t *undefined = memchr(from.undefined, SIM_UNDEFINED, (size_t)bytes);
    int64_t first = undefined ? undefined - from.undefined : bytes;
    bool may_hold_undefined = region && (region->role == PTOC_SIM_WORKSPACE || region->role == PTOC_SIM_PARTIAL_OUTPUT);
    if (undefined && !may_hold_undefined)
        sim_report_uninitialised(
            x, "stores uninitialised data, from row %" PRId64 ", column %" PRId64 " of its window, to %s", row,
            first / ptoc_dtype_bytes(from.dtype), sim_name_global_byte(start + first).text);
    if (x->core->launch->repeated_store.is_open && memcmp(host_pointer(start), from.data, (size_t)bytes) != 0)
        x->core->launch->repeated_store.changes_bytes = true;
    if (window->atomic)
        write_atomically(x, window, start, from);
    else
        memcpy(host_pointer(start), from.data, (size_t)bytes);
    mark_written(region, start, may_hold_undefined ? first : bytes);
    for (int64_t i = first; may_hold_undefined && i < bytes; i++)
        mark_byte(region->written, start - region->start + i, from.undefined[i] != SIM_UNDEFINED);
}

void sim_check_scalar_store(sim_execution *x, sim_footprint footprint)
{
    int64_t line = footprint.start / SCALAR_LINE_BYTES * SCALAR_LINE_BYTES;
    sim_footprint lines = {line, sim_round_up(footprint.start + footprint.bytes - line, SCALAR_LINE_BYTES), 1, 0};
    ptoc_pipe pipe = x->pipe;
    x->pipe = PTOC_PIPE_S;
    sim_check_access(x, &x->core->launch->scalar_lines, 0, SIM_WRITE, lines);
    x->pipe = pipe;
}

/* The scalar unit has a cache of its own, which no other writer updates. */
static void check_line_is_fresh(const sim_execution *x, sim_footprint footprint)
{
    sim_core *core = x->core;
    uint64_t *fetched = sim_table_slot(&core->cached_lines, (uint64_t)footprint.start / SCALAR_LINE_BYTES);
    if (!*fetched)
        *fetched = (uint64_t)++core->launch->sequence;
    const sim_access *write = sim_find_last_write(&core->launch->global, footprint);
    if (!write || (uint64_t)write->sequence < *fetched || (write->core == core->index && write->pipe == PTOC_PIPE_S))
        return;
    if (!sim_find(PTOC_SIM_STALE, x->site, write->site,
                  "stale data: a scalar load finds %s in its cache; a dcci must come first",
                  sim_name_global_byte(footprint.start).text))
        return;
    sim_note(write->site, "%s of %s has written it since", write->name, sim_core_name(core->launch, write->core).text);
    sim_end_report();
}

/* What was read may steer the program, so it counts as an integer. */
static void report_scalar_load(const sim_thread *thread, const ptoc_sim_site *site, const void *address)
{
    const ptoc_isa_operand operands[] = {{PTOC_ISA_GLOBAL, .dtype = PTOC_I32, .address = (uintptr_t)address},
                                         {.kind = PTOC_ISA_INTEGER}};
    const ptoc_sim_observer *observer = thread->options.observer;
    observer->event(observer->context,
                    &(ptoc_sim_event){PTOC_SIM_INSTRUCTION, thread->core->index, site, PTOC_PIPE_S,
                                      .instruction = {PTOC_GET_VALUE, .count = 2, .operands = operands}});
}

void ptoc_sim_scalar_access(const ptoc_sim_site *site, const void *address, int64_t bytes, bool is_store)
{
    const sim_thread *thread = sim_this_thread();
    if (!thread->core || bytes <= 0)
        return;
    /* The access would crash. It counts as a read that got no answer, so the caller runs again with values. */
    const bool lacks_memory = thread->options.without_values && thread->options.read_integer;
    if ((!is_store || lacks_memory) && thread->options.observer)
        report_scalar_load(thread, site, address);
    if (lacks_memory)
        sim_leave_launch();
    if (thread->options.without_values)
        return;
    sim_execution x = {thread->core, site, is_store ? "a scalar store" : "a scalar load", .pipe = PTOC_PIPE_S};
    sim_footprint footprint = {(int64_t)(uintptr_t)address, bytes, 1, 0};
    sim_window window = access_window(&x, 0, is_store ? SIM_WRITE : SIM_READ, footprint);
    if (is_store) {
        sim_check_scalar_store(&x, footprint);
        mark_written(window.region, footprint.start, bytes);
    } else {
        check_line_is_fresh(&x, footprint);
        if (sim_first_unwritten(window.region, footprint.start, bytes) >= 0)
            sim_report_uninitialised(&x, "reads uninitialised data at %s", sim_name_global_byte(footprint.start).text);
    }
    sim_commit_accesses(&x);
}

void ptoc_sim_flush_scalar_cache(const ptoc_sim_site *site, const void *address)
{
    (void)site;
    sim_core *core = sim_this_thread()->core;
    if (core && address)
        *sim_table_slot(&core->cached_lines, (uintptr_t)address / SCALAR_LINE_BYTES) = 0;
    else if (core)
        sim_table_clear(&core->cached_lines);
}
