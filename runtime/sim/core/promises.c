/* Promises: that no part of some work writes a byte that another part of the same run touches.
 *
 * Order does not excuse it, so no clocks are needed. Each run keeps the intervals that its parts have touched. */
#include "runtime/sim/core/global.h"

#include <stdlib.h>

/* A page's intervals are searched one by one. Its key is the number of its run, and then its own. */
enum { PAGE_BYTES = 2048, PAGE_NUMBER_BITS = 32 };

typedef struct {
    int64_t start, end; /* from the start of the tensor */
    int64_t part;
    const ptoc_sim_site *site;
    bool writes;
} touch;

typedef SIM_ARRAY(touch) page;

typedef struct sim_promise {
    const ptoc_sim_site *site;
    const char *text;
    int64_t start, bytes;
    SIM_ARRAY(page) pages;
    sim_table run_numbers, page_numbers; /* from 1 */
} promise;

typedef struct sim_part {
    promise *promise;
    uint64_t run_number;
    int64_t part;
} part_entry;

void sim_forget_promises(sim_launch *launch)
{
    for (uint32_t i = 0; i < launch->promises.count; i++) {
        promise *p = launch->promises.items[i];
        for (uint32_t j = 0; j < p->pages.count; j++)
            free(p->pages.items[j].items);
        free(p->pages.items);
        sim_table_clear(&p->run_numbers);
        sim_table_clear(&p->page_numbers);
        free(p);
    }
    free((void *)launch->promises.items);
    memset(&launch->promises, 0, sizeof launch->promises);
}

static promise *find_promise(sim_launch *launch, const ptoc_sim_site *site, const char *text, sim_footprint tensor)
{
    for (uint32_t i = 0; i < launch->promises.count; i++) {
        promise *p = launch->promises.items[i];
        if (p->start == tensor.start && p->bytes == tensor.bytes && p->site->line == site->line &&
            strcmp(p->site->file, site->file) == 0 && strcmp(p->text, text) == 0)
            return p;
    }
    promise *added = sim_allocate(sizeof *added);
    *added = (promise){site, text, tensor.start, .bytes = tensor.bytes};
    sim_push(&launch->promises, added);
    return added;
}

void sim_enter_part(sim_core *core, const ptoc_sim_site *site, const char *text, sim_footprint tensor, int64_t run,
                    int64_t part)
{
    sim_launch *launch = core->launch;
    if (core->promise_generation > launch->promise_generation) {
        sim_forget_promises(launch);
        launch->promise_generation = core->promise_generation;
    }
    promise *p = find_promise(launch, site, text, tensor);

    /* A command that waits in a pipe belongs to the parts of its issue, so those stay. */
    sim_open_parts before = core->open_parts;
    uint32_t first = core->parts.count = core->backlog ? core->parts.count : 0;
    for (uint32_t i = before.first; i < before.first + before.count; i++) {
        part_entry other = core->parts.items[i];
        if (other.promise != p)
            sim_push(&core->parts, other);
    }
    if (part >= 0) {
        uint64_t *number = sim_table_slot(&p->run_numbers, (uint64_t)run);
        *number = *number ? *number : p->run_numbers.count;
        sim_push(&core->parts, ((part_entry){p, *number, part}));
    }
    core->open_parts = (sim_open_parts){first, core->parts.count - first};
}

static page *page_holding(const part_entry *open, int64_t byte)
{
    promise *p = open->promise;
    uint64_t key = open->run_number << PAGE_NUMBER_BITS | (uint64_t)(byte / PAGE_BYTES);
    uint64_t *number = sim_table_slot(&p->page_numbers, key);
    if (!*number) {
        sim_push(&p->pages, (page){0});
        *number = p->pages.count;
    }
    return &p->pages.items[*number - 1];
}

_Noreturn static void report_broken(const promise *p, const touch *earlier, const touch *later)
{
    sim_error(p->site, "race: %s: parts %" PRId64 " and %" PRId64 " both touch %s", p->text, earlier->part, later->part,
              sim_name_global_byte(p->start + sim_max(earlier->start, later->start)).text);
    sim_note(earlier->site, "part %" PRId64 " %s it here", earlier->part, earlier->writes ? "writes" : "reads");
    sim_note(later->site, "part %" PRId64 " %s it here", later->part, later->writes ? "writes" : "reads");
    sim_abandon_launch();
}

static void touch_page(const promise *p, page *known, touch added)
{
    touch *neighbour = NULL;
    const touch *reader = NULL;
    bool is_implied = false;
    for (uint32_t i = 0; i < known->count; i++) {
        touch *old = &known->items[i];
        if (old->start > added.end || old->end < added.start)
            continue;
        bool covers = old->start <= added.start && old->end >= added.end;
        if (old->part == added.part) {
            is_implied |= covers && (old->writes || !added.writes);
            neighbour = old->writes == added.writes && old->site == added.site ? old : neighbour;
        } else if (old->start < added.end && old->end > added.start) {
            if (old->writes || added.writes)
                report_broken(p, old, &added);
            /* Two parts that read a byte conflict with any writer, so a third need not be kept. */
            is_implied |= covers && reader && reader->part != old->part;
            reader = covers ? old : reader;
        }
    }
    if (is_implied)
        return;
    if (neighbour) {
        neighbour->start = sim_min(neighbour->start, added.start);
        neighbour->end = sim_max(neighbour->end, added.end);
    } else {
        sim_push(known, added);
    }
}

static void check_part(const part_entry *open, const sim_access *access)
{
    const promise *p = open->promise;
    sim_footprint runs = access->footprint;
    if (runs.start >= p->start + p->bytes || sim_footprint_end(runs) <= p->start)
        return;
    if (runs.stride == runs.bytes)
        runs = (sim_footprint){runs.start, runs.rows * runs.bytes, 1, 0};
    for (int64_t row = 0; row < runs.rows; row++) {
        int64_t first = runs.start + row * runs.stride - p->start, end = sim_min(first + runs.bytes, p->bytes);
        for (int64_t start = sim_max(first, 0), next = 0; start < end; start = next) {
            next = sim_min(sim_round_up(start + 1, PAGE_BYTES), end);
            touch_page(p, page_holding(open, start),
                       (touch){start, next, open->part, access->site, access->mode != SIM_READ});
        }
    }
}

void sim_check_promises(sim_core *core, const sim_access *access)
{
    sim_open_parts open = sim_parts_at_issue(core, access->pipe);
    for (uint32_t i = 0; i < open.count && access->mode != SIM_PEEK; i++)
        check_part(&core->parts.items[open.first + i], access);
}
