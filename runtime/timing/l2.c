/* Memory is tracked in spans of 16 blocks, each of which takes one place in L2 and has a bit per block for each fact.
 */
#include "runtime/timing/l2.h"

#include "runtime/timing/growing.h"
#include "runtime/timing/index.h"

enum { BLOCKS_PER_SPAN = 16, SPAN_BYTES = BLOCKS_PER_SPAN * PTOC_BLOCK_BYTES, SPANS_PER_PAGE = 1024, LOOKAHEAD = 16 };

typedef struct {
    uint16_t held, dirty;
    uint16_t stage_read, stage_written;
    uint16_t read, written;
} span;

typedef struct {
    uint64_t number;
    span *spans;
    bool is_in_stage;
} page;

struct l2_cache {
    uint64_t line_bytes;
    GROWING(page) pages;
    record_index page_index;
    size_t recent_page;
    span **places; /* NULL where other data lies */
    uint64_t place_count;
    uint64_t random_state;
    uint64_t state_ahead; /* LOOKAHEAD draws later, so that the host can fetch that place early */
};

static uint64_t next_random(uint64_t state)
{
    return state * UINT64_C(6364136223846793005) + UINT64_C(1442695040888963407);
}

l2_cache *ptoc_l2_create(const ptoc_chip *chip)
{
    l2_cache *cache = calloc(1, sizeof *cache);
    if (!cache)
        return NULL;
    cache->line_bytes = (uint64_t)chip->gm.l2_line_bytes;
    cache->page_index = (record_index){.key_bytes = sizeof(uint64_t), .record_bytes = sizeof(page)};
    for (int i = 0; i < LOOKAHEAD; i++)
        cache->state_ahead = next_random(cache->state_ahead);
    cache->place_count = (uint64_t)chip->l2_bytes / SPAN_BYTES;
    cache->places = (span **)calloc(cache->place_count, sizeof(span *));
    if (cache->places)
        return cache;
    free(cache);
    return NULL;
}

void ptoc_l2_destroy(l2_cache *cache)
{
    if (!cache)
        return;
    for (size_t i = 0; i < cache->pages.count; i++)
        free(cache->pages.items[i].spans);
    free(cache->pages.items);
    free(cache->page_index.places);
    free((void *)cache->places);
    free(cache);
}

static bool turn_to_page(l2_cache *cache, uint64_t number)
{
    const int64_t found = ptoc_find_record(&cache->page_index, cache->pages.items, &number);
    cache->recent_page = found >= 0 ? (size_t)found : cache->pages.count;
    if (found >= 0)
        return true;
    if (!APPEND(&cache->pages, (page){.number = number}))
        return false;
    page *added = &cache->pages.items[cache->recent_page];
    added->spans = calloc(SPANS_PER_PAGE, sizeof(span));
    return added->spans && ptoc_index_last_record(&cache->page_index, cache->pages.items, cache->pages.count);
}

/* The spans of a page, or NULL when out of memory. */
static span *spans_of(l2_cache *cache, uint64_t number)
{
    const bool is_recent = cache->pages.count > 0 && cache->pages.items[cache->recent_page].number == number;
    if (!is_recent && !turn_to_page(cache, number))
        return NULL;
    page *recent = &cache->pages.items[cache->recent_page];
    recent->is_in_stage = true;
    return recent->spans;
}

static span **place_at(const l2_cache *cache, uint64_t random_state)
{
    return &cache->places[(random_state >> 32) * cache->place_count >> 32];
}

static void give_place(l2_cache *cache, span *newcomer)
{
    cache->random_state = next_random(cache->random_state);
    cache->state_ahead = next_random(cache->state_ahead);
    __builtin_prefetch((const void *)place_at(cache, cache->state_ahead), 1);
    span **place = place_at(cache, cache->random_state);
    if (*place)
        (*place)->held = (*place)->dirty = 0;
    *place = newcomer;
}

/* The blocks that hold any of a span's bytes from `first` to `last`. */
static uint16_t blocks_between(uint64_t first, uint64_t last)
{
    return (uint16_t)((2U << last / PTOC_BLOCK_BYTES) - (1U << first / PTOC_BLOCK_BYTES));
}

static int64_t bytes_of(uint16_t blocks)
{
    return blocks == UINT16_MAX ? SPAN_BYTES : (int64_t)__builtin_popcount(blocks) * PTOC_BLOCK_BYTES;
}

static void access_span(l2_cache *cache, access_kind kind, span *s, uint64_t first, uint64_t last, l2_outcome *outcome)
{
    *(kind == CACHED_WRITE ? &s->stage_written : &s->stage_read) |= blocks_between(first, last);
    if (kind == UNCACHED_READ)
        return;
    first &= ~(cache->line_bytes - 1);
    last |= cache->line_bytes - 1;
    outcome->line_bytes += (int64_t)(last + 1 - first);
    const uint16_t lines = blocks_between(first, last);
    const uint16_t fresh = lines & (uint16_t)~(kind == CACHED_WRITE ? s->dirty : s->held);
    if (!fresh)
        return;
    outcome->hbm_bytes += bytes_of(fresh);
    if (!s->held)
        give_place(cache, s);
    s->held |= lines;
    if (kind == CACHED_WRITE)
        s->dirty |= lines;
}

bool ptoc_l2_access(l2_cache *cache, access_kind kind, uint64_t address, access_shape shape, l2_outcome *outcome)
{
    l2_outcome sum = {0};
    span *spans = NULL;
    uint64_t page_number = UINT64_MAX;
    for (uint32_t row = 0; row < shape.rows; row++, address += (uint64_t)shape.stride) {
        const int64_t before = sum.hbm_bytes;
        const uint64_t end = address + shape.row_bytes;
        for (uint64_t at = address; at < end; at = (at | (SPAN_BYTES - 1)) + 1) {
            const uint64_t number = at / SPAN_BYTES, last = end - 1 - number * SPAN_BYTES;
            if (number / SPANS_PER_PAGE != page_number) {
                page_number = number / SPANS_PER_PAGE;
                if (!(spans = spans_of(cache, page_number)))
                    return false;
            }
            access_span(cache, kind, &spans[number % SPANS_PER_PAGE], at % SPAN_BYTES,
                        last < SPAN_BYTES ? last : SPAN_BYTES - 1, &sum);
        }
        sum.hbm_rows += sum.hbm_bytes > before;
    }
    *outcome = sum;
    return true;
}

int64_t ptoc_l2_end_stage(l2_cache *cache)
{
    int64_t bytes = 0;
    for (size_t i = 0; i < cache->pages.count; i++) {
        page *p = &cache->pages.items[i];
        for (int j = 0; p->is_in_stage && j < SPANS_PER_PAGE; j++) {
            span *s = &p->spans[j];
            bytes += bytes_of(s->stage_read ^ s->stage_written);
            s->read |= s->stage_read;
            s->written |= s->stage_written;
            s->stage_read = s->stage_written = 0;
        }
        p->is_in_stage = false;
    }
    return bytes;
}

int64_t ptoc_l2_touched_bytes(const l2_cache *cache, uint64_t address, int64_t bytes, bool written)
{
    const uint64_t end = address + (uint64_t)bytes;
    int64_t touched = 0;
    for (size_t i = 0; i < cache->pages.count; i++) {
        const page *p = &cache->pages.items[i];
        uint64_t start = p->number * SPANS_PER_PAGE * SPAN_BYTES;
        for (int j = 0; j < SPANS_PER_PAGE && start < end; j++, start += SPAN_BYTES) {
            if (start + SPAN_BYTES <= address)
                continue;
            const uint16_t inside = blocks_between(address > start ? address - start : 0,
                                                   end - start < SPAN_BYTES ? end - start - 1 : SPAN_BYTES - 1);
            touched += bytes_of(inside & (written ? p->spans[j].written : p->spans[j].read));
        }
    }
    return touched < bytes ? touched : bytes;
}
