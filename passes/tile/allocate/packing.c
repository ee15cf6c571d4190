/* First fit, in a few orders, until one needs no more than what is live at the fullest moment.
 *
 * Largest first leaves no holes when sizes divide one another, as a tile's types make them do. */
#include "passes/tile/allocate/packing.h"

#include <math.h>
#include <stdlib.h>

typedef struct item {
    ptoc_parcel *parcel;
    PTOC_ARRAY(struct item *) neighbours; /* those live at the same time */
    int64_t address;                      /* in the current attempt; -1 until placed */
    int64_t rank;                         /* the lowest goes first */
} item;

typedef enum { LARGEST_FIRST, LONGEST_FIRST, EARLIEST_FIRST, BULKIEST_FIRST, ORDER_COUNT } order;

static int64_t rank_in(order by, const ptoc_parcel *parcel)
{
    int64_t length = (int64_t)parcel->end - parcel->start + 1;
    if (by == EARLIEST_FIRST)
        return 0;
    return -(by == LONGEST_FIRST ? 1 : parcel->bytes) * (by == LARGEST_FIRST ? 1 : length);
}

static int by_rank(const void *left, const void *right)
{
    const item *a = *(item *const *)left, *b = *(item *const *)right;
    if (a->rank != b->rank)
        return a->rank < b->rank ? -1 : 1;
    if (a->parcel->start != b->parcel->start)
        return a->parcel->start - b->parcel->start;
    return a->parcel < b->parcel ? -1 : a->parcel > b->parcel;
}

static int by_address(const void *left, const void *right)
{
    const item *a = *(item *const *)left, *b = *(item *const *)right;
    return a->address < b->address ? -1 : a->address > b->address;
}

static void sort_items(item **items, int count, int (*compare)(const void *, const void *))
{
    if (count > 1)
        qsort((void *)items, (size_t)count, sizeof(item *), compare);
}

static bool are_alternatives(const ptoc_branch *a, const ptoc_branch *b)
{
    while (a && b && a != b) {
        if (a->condition == b->condition)
            return true;
        if (a->depth >= b->depth)
            a = a->outer;
        else
            b = b->outer;
    }
    return false;
}

/* Returns the most bytes that are live at once, or 0 where conditions make that hard to tell. */
static int64_t find_neighbours(ptoc_context *context, item **by_start, int count)
{
    item **live = ptoc_new_array(context, item *, count);
    int live_count = 0;
    int64_t peak = 0;
    bool has_alternatives = false;
    for (int i = 0; i < count; i++) {
        item *next = by_start[i];
        int64_t bytes = next->parcel->bytes;
        int kept = 0;
        for (int k = 0; k < live_count; k++) {
            if (live[k]->parcel->end < next->parcel->start)
                continue;
            live[kept++] = live[k];
            if (are_alternatives(live[k]->parcel->branch, next->parcel->branch)) {
                has_alternatives = true;
                continue;
            }
            ptoc_push(context, &next->neighbours, live[k]);
            ptoc_push(context, &live[k]->neighbours, next);
            bytes += live[k]->parcel->bytes;
        }
        live[kept] = next;
        live_count = kept + 1;
        peak = bytes > peak ? bytes : peak;
    }
    return has_alternatives ? 0 : peak;
}

static int64_t lowest_hole(item *next)
{
    sort_items(next->neighbours.items, next->neighbours.count, by_address);
    int64_t address = 0;
    ptoc_foreach (each, &next->neighbours) {
        const item *other = *each;
        if (other->address >= address + next->parcel->bytes)
            break;
        if (other->address >= 0 && other->address + other->parcel->bytes > address)
            address = other->address + other->parcel->bytes;
    }
    return address;
}

static int64_t place_in_order(item **items, int count, order by)
{
    for (int i = 0; i < count; i++) {
        items[i]->address = -1;
        items[i]->rank = rank_in(by, items[i]->parcel);
    }
    sort_items(items, count, by_rank);
    int64_t top = 0;
    for (int i = 0; i < count; i++) {
        items[i]->address = lowest_hole(items[i]);
        int64_t end = items[i]->address + items[i]->parcel->bytes;
        top = end > top ? end : top;
    }
    return top;
}

static int64_t pack_above(ptoc_context *context, item **items, int count, int64_t floor)
{
    sort_items(items, count, by_rank);
    int64_t peak = find_neighbours(context, items, count);
    int64_t best = INT64_MAX;
    for (order by = 0; by < ORDER_COUNT && best > peak; by++) {
        int64_t top = place_in_order(items, count, by);
        if (top >= best)
            continue;
        best = top;
        for (int i = 0; i < count; i++)
            items[i]->parcel->address = floor + items[i]->address;
    }
    return floor + best;
}

int64_t ptoc_pack(ptoc_context *context, ptoc_parcel *parcels, int count)
{
    int last_start = 0, first_end = INT32_MAX;
    for (int i = 0; i < count; i++) {
        last_start = parcels[i].start > last_start ? parcels[i].start : last_start;
        first_end = parcels[i].end < first_end ? parcels[i].end : first_end;
    }

    /* What meets every other parcel is simply stacked at the bottom. */
    item *storage = ptoc_new_array(context, item, count);
    item **rest = ptoc_new_array(context, item *, count);
    int rest_count = 0;
    int64_t floor = 0;
    for (int i = 0; i < count; i++) {
        if (!parcels[i].branch && parcels[i].start <= first_end && parcels[i].end >= last_start) {
            parcels[i].address = floor;
            floor += parcels[i].bytes;
        } else {
            storage[i].parcel = &parcels[i];
            rest[rest_count++] = &storage[i];
        }
    }
    return pack_above(context, rest, rest_count, floor);
}

int64_t ptoc_pack_in_layers(ptoc_context *context, ptoc_parcel *parcels, int count, int shortest_lasting)
{
    item *storage = ptoc_new_array(context, item, count);
    item **rest = ptoc_new_array(context, item *, count);
    int rest_count = 0;
    int64_t floor = 0;
    for (int i = 0; i < count; i++) {
        if (parcels[i].end - parcels[i].start >= shortest_lasting) {
            parcels[i].address = floor;
            floor += parcels[i].bytes;
        } else {
            storage[i].parcel = &parcels[i];
            rest[rest_count++] = &storage[i];
        }
    }
    sort_items(rest, rest_count, by_rank);
    int64_t top = floor;
    for (int first = 0, end = 0; first < rest_count; first = end) {
        for (int busy_until = rest[first]->parcel->end; end < rest_count && rest[end]->parcel->start <= busy_until;
             end++)
            busy_until = rest[end]->parcel->end > busy_until ? rest[end]->parcel->end : busy_until;
        int64_t own = pack_above(context, rest + first, end - first, floor);
        top = own > top ? own : top;
    }
    return top;
}

/* The lowest of the cheapest addresses in the free range from `low` up to `high`, if it is cheaper than `*least`. */
static void try_hole(const ptoc_preferences *wishes, item *next, int64_t low, int64_t high, double *least)
{
    for (int64_t start = low; start + next->parcel->bytes <= high && *least > 0;
         start = (start / wishes->region_bytes + 1) * wishes->region_bytes) {
        int64_t aligned = (start + wishes->step_bytes - 1) / wishes->step_bytes * wishes->step_bytes;
        const int64_t addresses[] = {start, aligned, aligned + wishes->step_bytes};
        for (int i = 0; i < PTOC_COUNT(addresses) && addresses[i] + next->parcel->bytes <= high; i++) {
            double cost = wishes->cost_at(next->parcel, addresses[i], wishes->user);
            next->address = cost < *least ? addresses[i] : next->address;
            *least = cost < *least ? cost : *least;
        }
    }
}

/* Gives the total cost, which is infinite if they do not fit. A tight packing takes the first hole that fits. */
static double place_as_preferred(item **items, int count, order by, bool is_tight, int64_t room,
                                 const ptoc_preferences *wishes)
{
    for (int i = 0; i < count; i++) {
        items[i]->parcel->address = items[i]->address = -1;
        items[i]->rank = rank_in(by, items[i]->parcel);
    }
    sort_items(items, count, by_rank);
    double total = 0;
    for (int i = 0; i < count && isfinite(total); i++) {
        item *next = items[i];
        double least = INFINITY;
        int64_t low = 0;
        sort_items(next->neighbours.items, next->neighbours.count, by_address);
        for (int k = 0; k <= next->neighbours.count && least > 0 && !(is_tight && next->address >= 0); k++) {
            const item *other = k < next->neighbours.count ? next->neighbours.items[k] : NULL;
            if (other && other->address < 0)
                continue;
            int64_t high = other ? other->address : room, reach = low + next->parcel->bytes + 2 * wishes->step_bytes;
            try_hole(wishes, next, low, is_tight && reach < high ? reach : high, &least);
            low = other && other->address + other->parcel->bytes > low ? other->address + other->parcel->bytes : low;
        }
        next->parcel->address = next->address;
        total += least;
    }
    return total;
}

void ptoc_repack(ptoc_context *context, ptoc_parcel *parcels, int count, int64_t room, const ptoc_preferences *wishes,
                 double cost)
{
    item *storage = ptoc_new_array(context, item, count), **items = ptoc_new_array(context, item *, count);
    int64_t *best = ptoc_new_array(context, int64_t, count);
    for (int i = 0; i < count; i++) {
        storage[i].parcel = &parcels[i];
        items[i] = &storage[i];
        best[i] = parcels[i].address;
    }
    sort_items(items, count, by_rank);
    find_neighbours(context, items, count);
    for (int attempt = 0; attempt < 2 * ORDER_COUNT && cost > 0; attempt++) {
        double its_cost = place_as_preferred(items, count, attempt / 2, attempt % 2, room, wishes);
        for (int i = 0; its_cost < cost && i < count; i++)
            best[i] = parcels[i].address;
        cost = fmin(cost, its_cost);
    }
    for (int i = 0; i < count; i++)
        parcels[i].address = best[i];
}
