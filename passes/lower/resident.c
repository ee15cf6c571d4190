#include "passes/lower/resident.h"

#include "passes/lower/handover.h"

typedef struct {
    storage *in;
    extent half; /* NULL once it is ruled out */
} candidate;

typedef struct {
    tiler *t;
    PTOC_ARRAY(candidate *) candidates;
    ptoc_map candidate_of;
} survey;

static bool is_looked_up(const nest *n, const storage *in)
{
    ptoc_foreach (each, &n->nodes)
        if ((*each)->is.lookup && (*each)->is.from.storage == in)
            return true;
    return false;
}

static void note_access(const task *by, address at, bool writes, void *user)
{
    (void)writes;
    survey *s = user;
    storage *in = at.storage;
    ptoc_dtype dtype = in->dtype;
    if (!in->loop || carrier_of(dtype) != dtype)
        return;
    extent share = NULL;
    bool is_halved = by->nest && shared_axis(by->nest, &share) != NO_AXIS && !is_looked_up(by->nest, in);
    extent half = is_halved ? half_of(s->t, by->nest, at) : NULL;
    candidate **known = (candidate **)ptoc_map_slot(s->t->context, &s->candidate_of, (const void *)&in, sizeof(void *));
    if (!*known) {
        *known = ptoc_new(s->t->context, candidate);
        **known = (candidate){in, half};
        ptoc_push(s->t->context, &s->candidates, *known);
    }
    if ((*known)->half != half)
        (*known)->half = NULL;
}

/* The last tile of a slot may be declared longer than what is left of it. */
static int64_t ring_bytes(const storage *in)
{
    return in->slots * in->resident->pitch * (int64_t)sizeof(float) + PTOC_REPEAT_BYTES;
}

static candidate *smallest_left(const survey *s)
{
    candidate *smallest = NULL;
    ptoc_foreach (each, &s->candidates)
        if ((*each)->half && !(*each)->in->resident && (!smallest || (*each)->half->max < smallest->half->max))
            smallest = *each;
    return smallest;
}

/* Small rings go first: a transfer's latency is saved whatever its size. */
storage_list choose_resident_rings(tiler *t, const task *outermost)
{
    survey s = {.t = t};
    storage_list chosen = {0};
    visit_accesses(outermost, note_access, &s);
    int64_t room = ptoc_resident_bytes(t->chip);
    for (candidate *c = smallest_left(&s); c && c->half->max < room; c = smallest_left(&s)) {
        c->in->resident = ptoc_new(t->context, resident_ring);
        *c->in->resident = (resident_ring){c->half, round_up(c->half->max, PER_BLOCK)};
        if (ring_bytes(c->in) > room) {
            c->in->resident = NULL;
            break;
        }
        room -= ring_bytes(c->in);
        t->ring_bytes[PTOC_UB] += ring_bytes(c->in);
        ptoc_push(t->context, &chosen, c->in);
    }
    return chosen;
}

void claim_resident_rings(const storage_list *rings, ptoc_emitter *vector)
{
    ptoc_foreach (in, rings)
        if ((*in)->resident)
            (*in)->resident->buffer = ptoc_emit_claim(vector, (*in)->tensor->name, PTOC_UB, ring_bytes(*in), 1);
}

bool evict_misfits(tiler *t, const storage_list *rings)
{
    bool has_evicted = false;
    ptoc_foreach (in, rings) {
        if (!(*in)->resident || !(*in)->resident->is_misfit)
            continue;
        t->ring_bytes[PTOC_UB] -= ring_bytes(*in);
        (*in)->resident = NULL;
        has_evicted = true;
    }
    return has_evicted;
}

static bool is_resident_vector(const nest *n, address at, int axis)
{
    return at.storage && at.storage->resident && ptoc_equals_int(stride_along(&n->space, at.offset, axis), 1);
}

bool has_resident_vector(const nest *n, int axis)
{
    ptoc_foreach (each, &n->nodes)
        if (is_resident_vector(n, (*each)->is.from, axis))
            return true;
    ptoc_foreach (store, &n->stores)
        if (is_resident_vector(n, store->to, axis))
            return true;
    return false;
}

static ptoc_tile tile_like(const transfer *of)
{
    return (ptoc_tile){.dtype = of->window.dtype,
                       .rows = of->rows,
                       .columns = of->columns,
                       .valid_rows = of->window.rows,
                       .valid_columns = of->window.columns};
}

/* The window as a tile, declared as `like` is but for its pitch. */
static ptoc_tile part_of_ring(writer *w, const storage *in, ptoc_window window, ptoc_tile like)
{
    ptoc_tile part = like;
    part.buffer = in->resident->buffer;
    part.offset = ptoc_mul_int(window.offset, sizeof(float));
    bool has_pitch = ptoc_is_constant(window.stride) && window.stride->max % PER_BLOCK == 0 &&
                     window.stride->max <= WIDEST_STRIDED && ptoc_always_le(window.columns, window.stride);
    if (like.rows > 1 && has_pitch)
        part.columns = (int)window.stride->max;
    if (!w->t->is_measuring && !(ptoc_always_multiple(window.offset, PER_BLOCK) && (like.rows == 1 || has_pitch)))
        in->resident->is_misfit = true;
    return part;
}

/* Some instructions read all that a tile declares, in whole repeats. */
static bool lies_within_buffer(ptoc_tile tile)
{
    int64_t bytes = round_up((int64_t)tile.rows * tile.columns * (int64_t)sizeof(float), PTOC_REPEAT_BYTES);
    return tile.offset->max <= tile.buffer->bytes - bytes;
}

/* Declares no more than its buffer holds. */
static ptoc_tile trimmed(ptoc_tile part)
{
    part.rows = (int)least(part.rows, part.valid_rows->max);
    if (part.rows == 1)
        part.columns = (int)least(part.columns, round_up(part.valid_columns->max, PER_BLOCK));
    return part;
}

static void copy_lanes(writer *w, ptoc_tile to, ptoc_tile from)
{
    bool is_flat = to.columns == from.columns && ptoc_equals_int(to.valid_columns, to.columns);
    copy_tile(w, is_flat ? flat_tile(to) : to, is_flat ? flat_tile(from) : from);
}

static bool is_overwritten(const nest *n, address from)
{
    ptoc_foreach (store, &n->stores)
        if (store->to.storage == from.storage && (from.storage->slots == 1 || store->to.age == from.age))
            return true;
    return false;
}

/* A value is used where it lies unless the nest writes over it. If replacing it is all that the nest does, the new
 * value can even be worked out there. */
ptoc_tile load_resident(writer *w, const node *load, const transfer *of)
{
    address from = load->is.from;
    node_state *state = &w->states[load->id];
    ptoc_tile like = tile_like(of);
    ptoc_tile part = part_of_ring(w, from.storage, of->window, like);
    bool is_usable = part.columns == like.columns && lies_within_buffer(part) && !state->is_stored;
    state->is_borrowed = is_usable && !is_overwritten(w->n, from);
    bool is_replaced_whole = w->n->stores.count == 1 && is_replaced(w->n, from) &&
                             (part.rows == 1 || ptoc_equals_int(part.valid_columns, part.columns));
    if (state->is_borrowed || (is_usable && is_replaced_whole))
        return part;
    purpose use = {from.storage->tensor->name, like.dtype, state->is_stored ? w->g.slots : 1};
    ptoc_tile copy = claim_tile(w, use, like.rows, like.columns, like.valid_rows, like.valid_columns);
    copy_lanes(w, copy, trimmed(part));
    return copy;
}

void store_resident(writer *w, ptoc_tile from, storage *to, ptoc_window window)
{
    ptoc_tile part = part_of_ring(w, to, window, from);
    if (from.buffer != part.buffer || from.offset != part.offset)
        copy_lanes(w, trimmed(part), from);
}

void fill_resident(writer *w, ptoc_argument value, storage *to, const transfer *of)
{
    ptoc_emit(w->e, PTOC_TEXPANDS, ptoc_tile_argument(trimmed(part_of_ring(w, to, of->window, tile_like(of)))), value);
}
