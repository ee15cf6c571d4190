/* Give flags their event ids. Each ordered pair of pipes has its own seven.
 *
 * Where those do not suffice, a set moves later or a wait earlier. That only adds to the order, so nothing that was
 * concluded from the flags becomes untrue. */
#include "passes/tile/sync/region.h"

#include <stdlib.h>

typedef struct {
    region *region;
    flag_list forward; /* those with a distance of 0 */
    int carried_ids;   /* the most that one nest needs */
    bool tightened;
} channel;

static int by_wait(const flag *a, const flag *b)
{
    return a->wait_at - b->wait_at;
}

static int by_set(const flag *a, const flag *b)
{
    return a->set_at - b->set_at;
}

static int by_scope_and_distance(const flag *a, const flag *b)
{
    if (a->scope != b->scope)
        return a->scope->last_gap - b->scope->last_gap;
    return a->distance - b->distance;
}

/* The one whose merge with the next moves least, or -1. */
static int closest_neighbours(const flag_list *flags)
{
    int best = -1, least = INT32_MAX;
    for (int i = 0; i + 1 < flags->count; i++) {
        const flag *a = flags->items[i], *b = flags->items[i + 1];
        int moved = b->wait_at - a->wait_at + abs(b->set_at - a->set_at);
        if (by_scope_and_distance(a, b) == 0 && moved < least) {
            best = i;
            least = moved;
        }
    }
    return best;
}

/* Buffers that rotate together are released together. The pipes still run as far apart. */
static void merge_until_fit(channel *c, flag_list *flags)
{
    int ids = 0;
    ptoc_foreach (f, flags)
        ids += (*f)->distance;
    ptoc_sort_flags(c->region, flags, by_scope_and_distance);
    while (ids > MOST_CARRIED_EVENTS) {
        int at = closest_neighbours(flags);
        if (at < 0)
            break;
        flag *kept = flags->items[at], *merged = flags->items[at + 1];
        kept->set_at = merged->set_at > kept->set_at ? merged->set_at : kept->set_at;
        merged->is_dropped = true;
        ids -= merged->distance;
        flags->count--;
        for (int i = at + 1; i < flags->count; i++)
            flags->items[i] = flags->items[i + 1];
        c->tightened = true;
    }
}

/* Rings come first, from the inside out: a flag further out that has to give way is met far less often. */
static int by_claim_to_ids(const flag *a, const flag *b)
{
    if ((a->distance > 1) != (b->distance > 1))
        return b->distance - a->distance;
    return a->scope->loop->body.depth != b->scope->loop->body.depth
               ? b->scope->loop->body.depth - a->scope->loop->body.depth
               : by_wait(a, b);
}

/* Among the runs of ids that none of the first `placed` flags borrows at the same time as `f`, the one whose last
 * user before `f` is furthest back; or -1. */
static int free_run(const flag_list *flags, int placed, const flag *f, int length)
{
    int best = -1, earliest = INT32_MAX;
    for (int start = 0; start + length <= MOST_CARRIED_EVENTS; start++) {
        int latest = 0;
        for (int i = 0; i < placed; i++) {
            const flag *other = flags->items[i];
            int first = other->id - FIRST_EVENT;
            if (first >= start + length || first + other->distance <= start || !other->distance)
                continue;
            bool overlaps = other->wait_at <= f->set_at && f->wait_at <= other->set_at;
            int used_at = overlaps ? INT32_MAX : other->set_at < f->wait_at ? other->set_at : 1;
            latest = used_at > latest ? used_at : latest;
        }
        if (latest < earliest) {
            best = start;
            earliest = latest;
        }
    }
    return best;
}

/* Waits on the spot for all that the other pipe has been given, there and where the flag would have drained. */
static void stop_carrying(channel *c, flag *f)
{
    const node *nest = f->scope->nest;
    int drain_at = position(nest->gap_after, DRAINING);
    flag drain = {.from = f->from, .to = f->to, .scope = nest->parent, .set_at = drain_at, .wait_at = drain_at};
    flag *added = ptoc_add_flag(c->region, drain);
    f->distance = 0;
    f->set_at = f->wait_at;
    ptoc_push(c->region->context, &c->forward, f);
    ptoc_push(c->region->context, &c->forward, added);
}

/* A carried flag borrows a token from its wait to its set. Two that never do so at once can share their ids. */
static void assign_carried(channel *c, flag_list *flags)
{
    merge_until_fit(c, flags);
    ptoc_sort_flags(c->region, flags, by_claim_to_ids);
    for (int placed = 0; placed < flags->count; placed++) {
        flag *f = flags->items[placed];
        int length = f->distance;
        while (length > 0 && (f->distance % length != 0 || free_run(flags, placed, f, length) < 0))
            length--;
        c->tightened |= length < f->distance;
        if (length == 0) {
            stop_carrying(c, f);
            continue;
        }
        int start = free_run(flags, placed, f, length);
        f->distance = length;
        f->id = FIRST_EVENT + start;
        c->carried_ids = start + length > c->carried_ids ? start + length : c->carried_ids;
    }
}

/* The last id is for flags that find no other, and are set only where they are waited for. */
static void assign_forward(channel *c)
{
    int free_from[EVENT_COUNT] = {0};
    ptoc_sort_flags(c->region, &c->forward, by_set);
    ptoc_foreach (each, &c->forward) {
        flag *f = *each;
        int id = c->carried_ids;
        while (id < EVENT_COUNT - 1 && free_from[id] > f->set_at)
            id++;
        f->id = FIRST_EVENT + id;
        free_from[id] = f->wait_at + 1;
        if (id == EVENT_COUNT - 1) {
            c->tightened |= f->set_at != f->wait_at;
            f->set_at = f->wait_at;
        }
    }
}

static bool assign_channel(region *r, flag_list *flags)
{
    channel c = {.region = r};
    flag_list of_nest = {0};
    ptoc_sort_flags(r, flags, by_wait);
    ptoc_foreach (each, flags) {
        flag *f = *each;
        if (f->distance > 0 && of_nest.count > 0 && of_nest.items[0]->scope->nest != f->scope->nest) {
            assign_carried(&c, &of_nest);
            of_nest.count = 0;
        }
        flag_list *kind = f->distance > 0 ? &of_nest : &c.forward;
        ptoc_push(r->context, kind, f);
    }
    assign_carried(&c, &of_nest);
    assign_forward(&c);
    return c.tightened;
}

bool ptoc_assign_event_ids(region *r)
{
    flag_list between[PTOC_PIPE_COUNT][PTOC_PIPE_COUNT] = {0};
    ptoc_foreach (f, &r->flags)
        if (!(*f)->is_dropped)
            ptoc_push(r->context, &between[(*f)->from][(*f)->to], *f);

    bool tightened = false;
    for (ptoc_pipe from = 0; from < PTOC_PIPE_ALL; from++)
        for (ptoc_pipe to = 0; to < PTOC_PIPE_ALL; to++)
            tightened |= assign_channel(r, &between[from][to]);
    return tightened;
}
