/* Accesses are kept whole, as strided footprints, and indexed by the pages that they touch. A pipe that repeats a
 * footprint replaces its earlier access, since whatever follows the later one follows both; so loops add nothing. */
#include "runtime/sim/check/history.h"

#include "internal/hash_table.h"

#include <stdlib.h>

enum { SEVERAL_CORES = -1, LONG_LIST = 32, WORD_BITS = 64 };

/* The reads of a page, or its writes. While they come from one core, `latest` often spares a look at each. */
typedef struct {
    SIM_ARRAY(uint32_t) accesses;
    int core;
    sim_epochs latest;
    uint64_t *touched; /* of a long list: a bit for each byte of the page, so that a new byte needs no search */
} access_list;

struct sim_page {
    access_list reads, writes;
};

sim_footprint sim_merge_runs(sim_footprint runs)
{
    if (runs.stride < 0)
        runs = (sim_footprint){runs.start + (runs.rows - 1) * runs.stride, runs.bytes, runs.rows, -runs.stride};
    if (runs.rows > 1 && runs.stride > runs.bytes)
        return runs;
    return (sim_footprint){runs.start, sim_footprint_end(runs) - runs.start, 1, 0};
}

static int64_t first_overlap_with_run(sim_footprint footprint, int64_t start, int64_t end)
{
    int64_t row = 0;
    if (footprint.rows > 1 && start >= footprint.start + footprint.bytes)
        row = (start - footprint.start - footprint.bytes) / footprint.stride + 1;
    int64_t row_start = footprint.start + row * footprint.stride;
    bool overlaps = row < footprint.rows && row_start < end && start < row_start + footprint.bytes;
    return overlaps ? sim_max(start, row_start) : -1;
}

static bool lie_side_by_side(sim_footprint a, sim_footprint b)
{
    if (a.rows == 1 || b.rows == 1 || a.stride != b.stride)
        return false;
    int64_t column = ((a.start - b.start) % a.stride + a.stride) % a.stride;
    return column >= b.bytes && column + a.bytes <= a.stride;
}

int64_t sim_first_overlap(sim_footprint a, sim_footprint b)
{
    if (a.start >= sim_footprint_end(b) || b.start >= sim_footprint_end(a) || lie_side_by_side(a, b))
        return -1;
    sim_footprint few = a.rows < b.rows ? a : b, many = a.rows < b.rows ? b : a;
    for (int64_t row = 0; row < few.rows; row++) {
        int64_t start = few.start + row * few.stride;
        int64_t first = first_overlap_with_run(many, start, start + few.bytes);
        if (first >= 0)
            return first;
    }
    return -1;
}

/* The first page from `page` on that the footprint touches, or -1. */
static int64_t next_page(const sim_history *history, sim_footprint footprint, int64_t page)
{
    int64_t first = first_overlap_with_run(footprint, page << history->page_shift, INT64_MAX);
    return first < 0 ? -1 : first >> history->page_shift;
}

/* Whether any of the footprint's bytes in this page was marked before. */
static bool test_bytes(const sim_history *history, int64_t page, uint64_t *touched, sim_footprint footprint, bool marks)
{
    const int64_t base = page << history->page_shift, size = INT64_C(1) << history->page_shift;
    int64_t row = footprint.rows > 1 ? sim_max(0, (base - footprint.start) / footprint.stride) : 0;
    uint64_t hits = 0;
    for (int64_t start; row < footprint.rows && (start = footprint.start + row * footprint.stride - base) < size;
         row++) {
        const int64_t end = sim_min(start + footprint.bytes, size);
        for (int64_t at = sim_max(start, 0), count; at < end; at += count) {
            count = sim_min(end - at, WORD_BITS - at % WORD_BITS);
            const uint64_t bits = UINT64_MAX >> (WORD_BITS - count) << at % WORD_BITS;
            hits |= touched[at / WORD_BITS] & bits;
            touched[at / WORD_BITS] |= marks ? bits : 0;
        }
    }
    return hits != 0;
}

static const struct sim_page *find_page(const sim_history *history, int64_t page)
{
    uint64_t number = sim_table_get(&history->page_numbers, (uint64_t)page);
    return number ? &history->pages.items[number - 1] : NULL;
}

static bool is_complete(int core, ptoc_pipe pipe, uint32_t epoch, const sim_access *access, sim_knowledge knowledge)
{
    if (core == access->core)
        return epoch <= knowledge.clock->own.of[pipe] || (pipe == access->pipe && knowledge.pipe_keeps_order);
    int slot = core - knowledge.scope.first_core;
    return knowledge.clock->others && slot >= 0 && slot < knowledge.scope.cores &&
           epoch <= knowledge.clock->others[slot].of[pipe];
}

static bool all_complete(const access_list *list, const sim_access *access, sim_knowledge knowledge)
{
    if (list->core == SEVERAL_CORES)
        return false;
    for (ptoc_pipe pipe = PTOC_PIPE_S; pipe < PTOC_PIPE_ALL; pipe++)
        if (list->latest.of[pipe] && !is_complete(list->core, pipe, list->latest.of[pipe], access, knowledge))
            return false;
    return true;
}

static bool is_trusted(const sim_access *earlier, const sim_access *access, sim_knowledge knowledge)
{
    if (earlier->core != access->core)
        return false;
    if (earlier->pipe == PTOC_PIPE_S && earlier->mode == SIM_READ && earlier->sequence <= knowledge.loaded_until)
        return true;
    return earlier->pipe == access->pipe && knowledge.trusted_from && earlier->sequence >= knowledge.trusted_from;
}

static const sim_access *find_race_in(const sim_history *history, int64_t page, const access_list *list,
                                      const sim_access *access, sim_knowledge knowledge)
{
    if (!list->accesses.count || all_complete(list, access, knowledge) ||
        (list->touched && !test_bytes(history, page, list->touched, access->footprint, false)))
        return NULL;
    for (uint32_t i = 0; i < list->accesses.count; i++) {
        const sim_access *earlier = &history->accesses.items[list->accesses.items[i]];
        bool commute = earlier->mode == SIM_ATOMIC && access->mode == SIM_ATOMIC;
        if (!commute && !is_trusted(earlier, access, knowledge) &&
            !is_complete(earlier->core, earlier->pipe, earlier->epoch, access, knowledge) &&
            sim_first_overlap(earlier->footprint, access->footprint) >= 0)
            return earlier;
    }
    return NULL;
}

const sim_access *sim_find_race(const sim_history *history, const sim_access *access, sim_knowledge knowledge)
{
    for (int64_t at = 0; (at = next_page(history, access->footprint, at)) >= 0; at++) {
        const struct sim_page *page = find_page(history, at);
        if (!page)
            continue;
        const sim_access *earlier = NULL;
        if (access->mode != SIM_READ)
            earlier = find_race_in(history, at, &page->reads, access, knowledge);
        if (!earlier)
            earlier = find_race_in(history, at, &page->writes, access, knowledge);
        if (earlier)
            return earlier;
    }
    return NULL;
}

const sim_access *sim_find_last_write(const sim_history *history, sim_footprint footprint)
{
    const sim_access *last = NULL;
    for (int64_t at = 0; (at = next_page(history, footprint, at)) >= 0; at++) {
        const struct sim_page *page = find_page(history, at);
        for (uint32_t i = 0; page && i < page->writes.accesses.count; i++) {
            const sim_access *write = &history->accesses.items[page->writes.accesses.items[i]];
            if ((!last || write->sequence > last->sequence) && sim_first_overlap(write->footprint, footprint) >= 0)
                last = write;
        }
    }
    return last;
}

static bool repeats(const sim_access *a, const sim_access *b)
{
    return a->footprint.start == b->footprint.start && a->footprint.bytes == b->footprint.bytes &&
           a->footprint.rows == b->footprint.rows && a->footprint.stride == b->footprint.stride && a->core == b->core &&
           a->pipe == b->pipe && a->mode == b->mode;
}

static uint64_t hash_access(const sim_access *access)
{
    const sim_footprint *footprint = &access->footprint;
    int64_t parts[] = {footprint->start, footprint->bytes, footprint->rows, footprint->stride,
                       (int64_t)access->core << 8 | access->pipe << 4 | access->mode};
    uint64_t hash = 0;
    for (size_t i = 0; i < sizeof parts / sizeof *parts; i++)
        hash = hash_mix(hash, (uint64_t)parts[i]);
    return hash;
}

static access_list *list_for(sim_history *history, int64_t at, sim_mode mode)
{
    uint64_t *number = sim_table_slot(&history->page_numbers, (uint64_t)at);
    if (!*number) {
        sim_push(&history->pages, (struct sim_page){0});
        *number = history->pages.count;
    }
    struct sim_page *page = &history->pages.items[*number - 1];
    return mode == SIM_READ ? &page->reads : &page->writes;
}

static void append(const sim_history *history, int64_t page, access_list *list, uint32_t index)
{
    uint32_t marked = list->touched ? list->accesses.count : 0;
    sim_push(&list->accesses, index);
    if (list->accesses.count == LONG_LIST)
        list->touched = sim_allocate(((size_t)1 << history->page_shift) / 8 + sizeof *list->touched);
    for (; list->touched && marked < list->accesses.count; marked++)
        test_bytes(history, page, list->touched, history->accesses.items[list->accesses.items[marked]].footprint, true);
}

void sim_remember(sim_history *history, const sim_access *access)
{
    uint64_t *number = sim_table_slot(&history->access_numbers, hash_access(access));
    bool is_new = !*number || !repeats(&history->accesses.items[*number - 1], access);
    if (is_new) {
        sim_push(&history->accesses, *access);
        *number = history->accesses.count;
    }
    uint32_t index = (uint32_t)*number - 1;
    history->accesses.items[index] = *access;

    for (int64_t at = 0; (at = next_page(history, access->footprint, at)) >= 0; at++) {
        access_list *list = list_for(history, at, access->mode);
        list->core = !list->accesses.count || list->core == access->core ? access->core : SEVERAL_CORES;
        list->latest.of[access->pipe] = access->epoch;
        if (is_new)
            append(history, at, list, index);
    }
}

static void free_list(const access_list *list)
{
    free(list->accesses.items);
    free(list->touched);
}

void sim_forget(sim_history *history)
{
    for (uint32_t i = 0; i < history->pages.count; i++) {
        free_list(&history->pages.items[i].reads);
        free_list(&history->pages.items[i].writes);
    }
    free(history->pages.items);
    free(history->accesses.items);
    sim_table_clear(&history->access_numbers);
    sim_table_clear(&history->page_numbers);
    *history = (sim_history){.page_shift = history->page_shift};
}
