/* A flag for each dependence between two pipes: set right after the source, waited for right before the sink. Both
 * halves are in one scope, so they balance on every path. */
#include "passes/tile/sync/region.h"

#include <stdlib.h>

#define PIPE(name) (1U << PTOC_PIPE_##name)

/* The pairs that occur in kernels known to run on chips. */
static bool is_attested(const region *r, ptoc_pipe from, ptoc_pipe to)
{
    static const unsigned from_on_cube[PTOC_PIPE_COUNT] = {
        [PTOC_PIPE_MTE2] = PIPE(MTE1) | PIPE(FIX),
        [PTOC_PIPE_MTE1] = PIPE(MTE2) | PIPE(M) | PIPE(MTE3),
        [PTOC_PIPE_M] = PIPE(MTE1) | PIPE(FIX) | PIPE(MTE2),
        [PTOC_PIPE_FIX] = PIPE(M) | PIPE(MTE2) | PIPE(MTE1) | PIPE(MTE3),
    };
    return !r->is_cube || (from_on_cube[from] >> to & 1);
}

/* A ring that only copies has been seen to fail with flags directly between its two DMA pipes. */
static bool is_pure_copy(const region *r, const dependence *d)
{
    const buffer_facts *buffer = d->sink->buffer;
    return !r->is_cube && r->chip->arch == PTOC_ARCH_A2A3 && buffer && buffer == d->source->buffer &&
           buffer->pipes == (PIPE(MTE2) | PIPE(MTE3));
}

/* The pipe that the source should tell: the sink's, one that can pass it on, or PTOC_PIPE_ALL if there is none. */
static ptoc_pipe first_hop(const region *r, const dependence *d)
{
    ptoc_pipe from = d->source->pipe, to = d->sink->pipe;
    if (is_pure_copy(r, d))
        return PTOC_PIPE_V;
    if (is_attested(r, from, to))
        return to;
    ptoc_pipe via = 0;
    while (via < PTOC_PIPE_ALL && !(is_attested(r, from, via) && is_attested(r, via, to)))
        via++;
    return via;
}

flag *ptoc_add_flag(region *r, flag proposal)
{
    flag *added = ptoc_new(r->context, flag);
    *added = proposal;
    ptoc_push(r->context, &r->flags, added);
    return added;
}

static void propose(region *r, const dependence *d)
{
    ptoc_pipe via = first_hop(r, d), to = d->sink->pipe;
    if (via == PTOC_PIPE_ALL) {
        r->gaps.items[d->wait_gap].barriers |= PIPE(ALL);
        return;
    }
    ptoc_add_flag(r, (flag){.from = d->source->pipe,
                            .to = via,
                            .scope = d->scope,
                            .set_at = position(d->set_gap, SETTING),
                            .wait_at = position(d->wait_gap, WAITING),
                            .distance = d->distance,
                            .slot = d->distance > 1 ? d->sink->buffer->buffer->slot : NULL});
    int relay_at = position(d->wait_gap, RELAYING);
    if (via != to)
        ptoc_add_flag(r, (flag){.from = via, .to = to, .scope = d->scope, .set_at = relay_at, .wait_at = relay_at});
}

typedef struct {
    flag *flag;
    int (*compare)(const flag *a, const flag *b);
    int sequence;
} sort_entry;

static int compare_entries(const void *left, const void *right)
{
    const sort_entry *a = left, *b = right;
    int order = a->compare(a->flag, b->flag);
    return order ? order : a->sequence - b->sequence;
}

void ptoc_sort_flags(const region *r, flag_list *flags, int (*compare)(const flag *a, const flag *b))
{
    if (flags->count < 2)
        return;
    sort_entry *entries = ptoc_new_array(r->context, sort_entry, flags->count);
    for (int i = 0; i < flags->count; i++)
        entries[i] = (sort_entry){flags->items[i], compare, i};
    qsort(entries, (size_t)flags->count, sizeof *entries, compare_entries);
    for (int i = 0; i < flags->count; i++)
        flags->items[i] = entries[i].flag;
}

static int by_channel(const flag *a, const flag *b)
{
    if (a->scope != b->scope)
        return a->scope->last_gap - b->scope->last_gap;
    return a->from != b->from ? (int)a->from - (int)b->from : (int)a->to - (int)b->to;
}

/* The flag whose token is set later comes first. */
static int by_freshness(const flag *a, const flag *b)
{
    return a->distance != b->distance ? a->distance - b->distance : b->set_at - a->set_at;
}

static int by_channel_and_wait(const flag *a, const flag *b)
{
    int order = by_channel(a, b);
    if (order == 0)
        order = a->wait_at - b->wait_at;
    return order ? order : by_freshness(a, b);
}

/* A flag adds nothing to one that is waited for no later and set no earlier. */
static void drop_covered_flags(region *r)
{
    ptoc_sort_flags(r, &r->flags, by_channel_and_wait);
    int kept = 0;
    for (int i = 0; i < r->flags.count; i++) {
        flag *next = r->flags.items[i];
        const flag *last = kept > 0 ? r->flags.items[kept - 1] : NULL;
        if (!last || by_channel(last, next) != 0 || by_freshness(next, last) < 0)
            r->flags.items[kept++] = next;
    }
    r->flags.count = kept;
}

void ptoc_propose_flags(region *r)
{
    ptoc_foreach (d, &r->dependences)
        if (d->source->pipe != d->sink->pipe)
            propose(r, d);
    drop_covered_flags(r);
}

static void add_action(region *r, action_kind kind, flag *f, int at)
{
    action added = {kind, f, at, r->actions.count};
    ptoc_push(r->context, &r->actions, added);
}

static int by_position(const void *left, const void *right)
{
    const action *a = left, *b = right;
    return a->at != b->at ? a->at - b->at : a->sequence - b->sequence;
}

void ptoc_list_actions(region *r)
{
    r->actions.count = 0;
    ptoc_foreach (each, &r->flags) {
        flag *f = *each;
        if (f->is_dropped)
            continue;
        add_action(r, SET, f, f->set_at);
        add_action(r, WAIT, f, f->wait_at);
        if (f->distance > 0) {
            add_action(r, PRIME, f, position(f->scope->nest->gap_before, SETTING));
            add_action(r, DRAIN, f, position(f->scope->nest->gap_after, DRAINING));
        }
    }
    if (r->actions.count > 1)
        qsort(r->actions.items, (size_t)r->actions.count, sizeof(action), by_position);

    int next = 0;
    for (int i = 0; i < r->gaps.count; i++) {
        r->gaps.items[i].first_action = next;
        while (next < r->actions.count && r->actions.items[next].at / PHASE_COUNT == i)
            next++;
        r->gaps.items[i].end_action = next;
    }
}
