/* Decide whether the flags and barriers order every dependence, on every path.
 *
 * The state has a row for each pipe and for each token in flight, and a column for each access that another depends on.
 * An entry is the age of the oldest run of that access which the row's holder may not yet know to be complete. A set
 * copies its pipe's row to the token, a wait takes the lesser ages, and paths that join take the greater. So an order
 * that follows from several flags, or from one in an earlier turn, is seen. */
#include "passes/tile/sync/region.h"

#include <assert.h>
#include <string.h>

enum {
    LANES = 8,                     /* rows are padded to this, so that their loops become vector code */
    TRIAL_WORK_PER_GAP = 64 * 1024 /* entries that may be visited in the search for needless flags */
};

typedef struct {
    region *region;
    bool adds_barriers;
    int rows, width;
    int *column_at;              /* for each access, the first column from there on */
    int *first_dependence;       /* for each access, the first whose sink is in that instruction or a later one */
    age *keeps[PTOC_PIPE_COUNT]; /* a mask of the columns that belong to the other pipes */
    age *state;
    age **saved;     /* at the gap before a loop or a condition: the state at its head, or for its other branch */
    int *saved_walk; /* in which that was last written */
    int walks;
    int64_t work;
} checker;

static age *row(const checker *c, int index)
{
    return c->state + (ptrdiff_t)index * c->width;
}

static int state_size(const checker *c)
{
    return c->rows * c->width;
}

static void copy_ages(checker *c, age *to, const age *from, int count)
{
    memcpy(to, from, (size_t)count * sizeof(age));
    c->work += count;
}

static void keep_younger(checker *c, age *restrict to, const age *restrict from)
{
    for (int i = 0; i < c->width; i += LANES)
        for (int k = i; k < i + LANES; k++)
            to[k] = (age)(from[k] < to[k] ? from[k] : to[k]);
    c->work += c->width;
}

/* Returns whether anything changed. */
static bool keep_older(checker *c, age *restrict to, const age *restrict from)
{
    int count = state_size(c);
    age changed[LANES] = {0};
    for (int i = 0; i < count; i += LANES) {
        for (int k = 0; k < LANES; k++) {
            age older = (age)(from[i + k] > to[i + k] ? from[i + k] : to[i + k]);
            changed[k] = (age)(changed[k] | (older ^ to[i + k]));
            to[i + k] = older;
        }
    }
    c->work += count;
    return memcmp(changed, (age[LANES]){0}, sizeof changed) != 0;
}

static void pass_barrier(checker *c, ptoc_pipe pipe)
{
    if (pipe == PTOC_PIPE_ALL)
        memset(c->state, 0, (size_t)state_size(c) * sizeof(age));
    else
        keep_younger(c, row(c, pipe), c->keeps[pipe]);
}

static void set_token(checker *c, const flag *f, int token)
{
    copy_ages(c, row(c, f->rows[token]), row(c, f->from), c->width);
    keep_younger(c, row(c, f->rows[token]), c->keeps[f->from]);
}

/* The scalar pipe issues all later work, so what it waits for holds up every pipe. */
static void await_token(checker *c, const flag *f, int token)
{
    for (ptoc_pipe pipe = 0; pipe < PTOC_PIPE_ALL; pipe++)
        if (f->to == pipe || f->to == PTOC_PIPE_S)
            keep_younger(c, row(c, pipe), row(c, f->rows[token]));
}

/* A flag's tokens form a queue, the oldest first. */
static void act(checker *c, const action *a)
{
    const flag *f = a->flag;
    switch (a->kind) {
    case PRIME:
        for (int token = 0; token < f->distance; token++)
            set_token(c, f, token);
        break;
    case SET:
        set_token(c, f, f->distance > 0 ? f->distance - 1 : 0);
        break;
    case WAIT:
        await_token(c, f, 0);
        for (int token = 1; token < f->distance; token++)
            copy_ages(c, row(c, f->rows[token - 1]), row(c, f->rows[token]), c->width);
        break;
    case DRAIN:
        for (int token = 0; token < f->distance; token++)
            await_token(c, f, token);
        break;
    }
}

static void pass_gap(checker *c, int index)
{
    const gap *g = &c->region->gaps.items[index];
    for (int i = g->first_action; i < g->end_action; i++)
        if (!c->region->actions.items[i].flag->is_dropped)
            act(c, &c->region->actions.items[i]);
    for (ptoc_pipe pipe = 0; g->barriers >> pipe; pipe++)
        if (g->barriers >> pipe & 1)
            pass_barrier(c, pipe);
}

static void add_barrier(checker *c, const dependence *d)
{
    const node *source = d->source->node, *sink = d->sink->node;
    ptoc_pipe pipe = d->sink->pipe;
    gap *g = &c->region->gaps.items[d->wait_gap];
    g->barriers |= 1U << pipe;
    if (d->wait_gap == sink->gap_before)
        pass_barrier(c, pipe);
    if (source->parent == sink->parent && source->end_access == sink->first_access && d->from_age == THIS_TURN)
        g->essential_barriers |= 1U << pipe;
}

static bool pass_instruction(checker *c, const node *n)
{
    for (int i = c->first_dependence[n->first_access]; i < c->first_dependence[n->end_access]; i++) {
        const dependence *d = &c->region->dependences.items[i];
        c->work += LANES;
        if (row(c, d->sink->pipe)[d->source->column] < d->from_age)
            continue;
        if (!c->adds_barriers || d->source->pipe != d->sink->pipe)
            return false;
        add_barrier(c, d);
    }
    for (int column = c->column_at[n->first_access]; column < c->column_at[n->end_access]; column++) {
        for (int i = 0; i < c->rows; i++)
            if (row(c, i)[column] == NOT_PENDING)
                row(c, i)[column] = THIS_TURN;
        c->work += (int64_t)c->rows * LANES;
    }
    return true;
}

static void pass_claim(checker *c, const buffer_facts *buffer)
{
    ptoc_foreach (index, &buffer->accesses) {
        int column = c->region->accesses.items[*index].column;
        for (int i = 0; column >= 0 && i < c->rows; i++) {
            age *entry = &row(c, i)[column];
            if (*entry != NOT_PENDING && *entry < EARLIER_CLAIM + buffer->period)
                *entry = (age)((*entry > EARLIER_CLAIM ? *entry : EARLIER_CLAIM) + 1);
        }
        c->work += (int64_t)c->rows * LANES;
    }
}

static void pass_back_edge(checker *c, const node *loop)
{
    age across = age_across(loop);
    int first = c->column_at[loop->first_access], end = c->column_at[loop->end_access];
    for (int i = 0; i < c->rows; i++)
        for (age *entry = row(c, i) + first; entry < row(c, i) + end; entry++)
            *entry = (age)(*entry != NOT_PENDING && *entry < across ? across : *entry);
    c->work += (int64_t)c->rows * (end - first);
}

static age *saved_state(checker *c, int gap_index)
{
    if (!c->saved[gap_index])
        c->saved[gap_index] = ptoc_new_array(c->region->context, age, state_size(c));
    return c->saved[gap_index];
}

static bool pass_scope(checker *c, const scope *s);

/* The head's state only grows during a walk, so an inner loop does not start afresh in each turn of an outer one. */
static bool pass_loop(checker *c, const node *loop)
{
    age *head = saved_state(c, loop->gap_before);
    if (c->saved_walk[loop->gap_before] == c->walks)
        keep_older(c, head, c->state);
    else
        copy_ages(c, head, c->state, state_size(c));
    c->saved_walk[loop->gap_before] = c->walks;

    do {
        copy_ages(c, c->state, head, state_size(c));
        if (!pass_scope(c, &loop->body))
            return false;
        pass_back_edge(c, loop);
    } while (keep_older(c, head, c->state));

    if (!loop->always_turns)
        copy_ages(c, c->state, head, state_size(c));
    return true;
}

static bool pass_choice(checker *c, const node *choice)
{
    age *other = saved_state(c, choice->gap_before);
    copy_ages(c, other, c->state, state_size(c));
    if (!pass_scope(c, &choice->body))
        return false;

    age *taken = c->state;
    c->state = other;
    bool is_ordered = pass_scope(c, &choice->otherwise);
    c->state = taken;
    keep_older(c, taken, other);
    return is_ordered;
}

static bool pass_node(checker *c, const node *n)
{
    ptoc_step_kind kind = n->step->kind;
    if (kind == PTOC_STEP_INSTRUCTION || kind == PTOC_STEP_SIGNAL)
        return pass_instruction(c, n);
    if (kind == PTOC_STEP_FOR && can_turn_twice(n))
        return pass_loop(c, n);
    if (kind == PTOC_STEP_FOR && n->always_turns)
        return pass_scope(c, &n->body);
    if (kind == PTOC_STEP_FOR || kind == PTOC_STEP_IF)
        return pass_choice(c, n);
    if (kind == PTOC_STEP_CLAIM && n->claimed->period)
        pass_claim(c, n->claimed);
    if (kind == PTOC_STEP_BARRIER || kind == PTOC_STEP_SYNC_ALL)
        pass_barrier(c, kind == PTOC_STEP_BARRIER ? n->step->pipe : PTOC_PIPE_ALL);
    return true;
}

static bool pass_scope(checker *c, const scope *s)
{
    for (int i = 0; i < s->count; i++) {
        pass_gap(c, s->nodes[i].gap_before);
        if (!pass_node(c, &s->nodes[i]))
            return false;
    }
    if (s->count > 0)
        pass_gap(c, s->last_gap);
    return true;
}

static bool is_ordered(checker *c)
{
    c->walks++;
    pass_barrier(c, PTOC_PIPE_ALL);
    return pass_scope(c, &c->region->top);
}

static void assign_columns(checker *c)
{
    region *r = c->region;
    c->first_dependence = ptoc_new_array(r->context, int, r->accesses.count + 1);
    ptoc_foreach (d, &r->dependences) {
        r->accesses.items[d->source - r->accesses.items].column = 0;
        c->first_dependence[d->sink->node->first_access + 1]++;
    }
    c->column_at = ptoc_new_array(r->context, int, r->accesses.count + 1);
    for (int i = 0; i < r->accesses.count; i++) {
        access *each = &r->accesses.items[i];
        c->column_at[i + 1] = c->column_at[i] + (each->column >= 0);
        each->column = each->column >= 0 ? c->column_at[i] : -1;
        c->first_dependence[i + 1] += c->first_dependence[i];
    }
    c->width = (c->column_at[r->accesses.count] / LANES + 1) * LANES;

    for (ptoc_pipe pipe = 0; pipe < PTOC_PIPE_ALL; pipe++) {
        c->keeps[pipe] = ptoc_new_array(r->context, age, c->width);
        ptoc_foreach (each, &r->accesses)
            if (each->column >= 0 && each->pipe != pipe)
                c->keeps[pipe][each->column] = INT16_MAX;
    }
}

/* Tokens that are never in flight together share a row. */
static void assign_rows(checker *c)
{
    PTOC_ARRAY(int) vacant = {0};
    c->rows = PTOC_PIPE_COUNT;
    ptoc_foreach (a, &c->region->actions) {
        flag *f = a->flag;
        for (int token = 0; token < (f->distance > 0 ? f->distance : 1); token++) {
            if (a->kind == (f->distance > 0 ? PRIME : SET))
                f->rows[token] = vacant.count > 0 ? vacant.items[--vacant.count] : c->rows++;
            else if (a->kind == (f->distance > 0 ? DRAIN : WAIT))
                ptoc_push(c->region->context, &vacant, f->rows[token]);
        }
    }
}

static checker new_checker(region *r)
{
    checker c = {.region = r};
    ptoc_list_actions(r);
    assign_columns(&c);
    assign_rows(&c);
    c.state = ptoc_new_array(r->context, age, state_size(&c));
    c.saved = ptoc_new_array(r->context, age *, r->gaps.count);
    c.saved_walk = ptoc_new_array(r->context, int, r->gaps.count);
    return c;
}

void ptoc_place_barriers(region *r)
{
    checker c = new_checker(r);
    c.adds_barriers = true;
    bool flags_suffice = is_ordered(&c);
    assert(flags_suffice);
    (void)flags_suffice;
}

static bool can_afford_trial(const checker *c)
{
    return c->work < (int64_t)TRIAL_WORK_PER_GAP * c->region->gaps.count;
}

static void drop_needless_barriers(checker *c, gap *g)
{
    for (ptoc_pipe pipe = 0; pipe <= PTOC_PIPE_ALL; pipe++) {
        unsigned barrier = 1U << pipe;
        if (!(g->barriers & ~g->essential_barriers & barrier) || !can_afford_trial(c))
            continue;
        g->barriers &= ~barrier;
        if (!is_ordered(c))
            g->barriers |= barrier;
    }
}

/* Of flags that imply one another, those that cost most should go: relays, then those with most ids. */
static int by_cost(const flag *a, const flag *b)
{
    int relays = (b->set_at == b->wait_at) - (a->set_at == a->wait_at);
    return relays ? relays : b->distance - a->distance;
}

/* Barriers go first, since one stalls its pipe, while a flag that stands in for it is set already. */
void ptoc_drop_needless_orders(region *r)
{
    ptoc_sort_flags(r, &r->flags, by_cost);
    checker c = new_checker(r);
    ptoc_foreach (g, &r->gaps)
        drop_needless_barriers(&c, g);
    c.work = 0;
    ptoc_foreach (each, &r->flags) {
        flag *f = *each;
        if (f->is_dropped || !can_afford_trial(&c))
            continue;
        f->is_dropped = true;
        f->is_dropped = is_ordered(&c);
    }
}
