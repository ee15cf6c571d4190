#include "passes/lower/vector/resident.h"

static bool is_resident_vector(tiler *t, const ptoc_nest *n, ptoc_address at, int axis)
{
    return at.buffer && state_of(t, at.buffer)->resident &&
           ptoc_equals_int(ptoc_stride_along(&n->space, at.offset, axis), 1);
}

bool has_resident_vector(tiler *t, const ptoc_nest *n, int axis)
{
    ptoc_foreach (each, &n->nodes)
        if (is_resident_vector(t, n, (*each)->is.from, axis))
            return true;
    ptoc_foreach (store, &n->stores)
        if (is_resident_vector(t, n, store->to, axis))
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
static ptoc_tile part_of_resident(writer *w, const ptoc_loop_buffer *in, ptoc_window window, ptoc_tile like)
{
    ptoc_tile part = like;
    part.buffer = state_of(w->t, in)->claimed;
    part.offset = ptoc_mul_int(window.offset, sizeof(float));
    bool has_pitch = ptoc_is_constant(window.stride) && window.stride->max % PER_BLOCK == 0 &&
                     window.stride->max <= WIDEST_STRIDED && ptoc_always_le(window.columns, window.stride);
    if (like.rows > 1 && has_pitch)
        part.columns = (int)window.stride->max;
    if (!w->t->is_measuring && !(ptoc_always_multiple(window.offset, PER_BLOCK) && (like.rows == 1 || has_pitch)))
        state_of(w->t, in)->is_misfit = true;
    return part;
}

/* Some instructions read all that a tile declares, in whole repeats. */
static bool lies_within_buffer(ptoc_tile tile)
{
    int64_t bytes = align_up((int64_t)tile.rows * tile.columns * (int64_t)sizeof(float), PTOC_REPEAT_BYTES);
    return tile.offset->max <= tile.buffer->bytes - bytes;
}

/* Declares no more than its buffer holds. */
static ptoc_tile trimmed(ptoc_tile part)
{
    part.rows = (int)min64(part.rows, part.valid_rows->max);
    if (part.rows == 1)
        part.columns = (int)min64(part.columns, align_up(part.valid_columns->max, PER_BLOCK));
    return part;
}

static void copy_lanes(writer *w, ptoc_tile to, ptoc_tile from)
{
    bool is_flat = to.columns == from.columns && ptoc_equals_int(to.valid_columns, to.columns);
    copy_tile(w, is_flat ? flat_tile(to) : to, is_flat ? flat_tile(from) : from);
}

static bool is_overwritten(const ptoc_nest *n, ptoc_address from)
{
    ptoc_foreach (store, &n->stores)
        if (store->to.buffer == from.buffer && (from.buffer->slots == 1 || store->to.age == from.age))
            return true;
    return false;
}

/* A value is used where it lies unless the nest writes over it. If replacing it is all that the nest does, the new
 * value can even be worked out there. */
ptoc_tile load_resident(writer *w, const ptoc_node *load, const transfer *of)
{
    ptoc_address from = load->is.from;
    node_state *state = &w->states[load->id];
    ptoc_tile like = tile_like(of);
    ptoc_tile part = part_of_resident(w, from.buffer, of->window, like);
    bool is_usable = part.columns == like.columns && lies_within_buffer(part) && !state->is_stored;
    state->is_borrowed = is_usable && !is_overwritten(w->n, from);
    bool is_replaced_whole = w->n->stores.count == 1 && is_replaced(w->n, from) &&
                             (part.rows == 1 || ptoc_equals_int(part.valid_columns, part.columns));
    if (state->is_borrowed || (is_usable && is_replaced_whole))
        return part;
    purpose use = {from.buffer->tensor->name, like.dtype, state->is_stored ? w->g.slots : 1};
    ptoc_tile copy = claim_tile(w, use, like.rows, like.columns, like.valid_rows, like.valid_columns);
    copy_lanes(w, copy, trimmed(part));
    return copy;
}

void store_resident(writer *w, ptoc_tile from, ptoc_loop_buffer *to, ptoc_window window)
{
    ptoc_tile part = part_of_resident(w, to, window, from);
    if (from.buffer != part.buffer || from.offset != part.offset)
        copy_lanes(w, trimmed(part), from);
}

void fill_resident(writer *w, ptoc_argument value, ptoc_loop_buffer *to, const transfer *of)
{
    ptoc_emit(w->e, PTOC_TEXPANDS, ptoc_tile_argument(trimmed(part_of_resident(w, to, of->window, tile_like(of)))),
              value);
}
