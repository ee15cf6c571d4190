/* A pass that merges the sorted runs of long rows in pairs.
 *
 * What a pair gives is cut into pieces, and each core takes a stretch of all pieces, so even the last pair keeps all
 * cores busy. A binary search tells how much of a piece comes from each run. */
#include "passes/lower/sort/sort.h"

enum { LEFT, RIGHT };

typedef struct {
    const sorting *s;
    int pass;
    extent row, pair;
    extent lengths[2];   /* of the two runs */
    ptoc_tile loaded[2]; /* the part of each that is in UB, if it has a buffer */
} merging;

static int merged_at_once(const tiler *t)
{
    return longest_sorted_run(t->chip) / 2;
}

/* How many keys of a row a merged run stands for. */
static int64_t merged_span(const tiler *t, int pass)
{
    return (int64_t)longest_sorted_run(t->chip) << (pass + 1);
}

static extent pieces_of_span(const tiler *t, const sorting *s, extent span)
{
    return ptoc_ceil_div_int(ptoc_min(s->kept, span), merged_at_once(t));
}

extent merged_pieces(const tiler *t, const sorting *s, int pass)
{
    extent span = tiler_int(t, merged_span(t, pass));
    return ptoc_add(ptoc_mul(ptoc_div(s->length, span), pieces_of_span(t, s, span)),
                    pieces_of_span(t, s, ptoc_mod(s->length, span)));
}

static ptoc_window side_window(writer *w, const merging *m, int side, extent first, extent count)
{
    return run_window(w, m->s, m->pass, m->row, ptoc_add_int(ptoc_mul_int(m->pair, 2), side), first, count);
}

/* An integer in the order of the key, which has a sign and a magnitude. */
static extent rank_of_key(writer *w, const merging *m, int side, extent position)
{
    ptoc_tile from = m->loaded[side];
    if (!from.buffer) {
        from = load_window(w, side_window(w, m, side, position, tiler_int(w->t, 1)), 1, PER_BLOCK, 1);
        position = tiler_int(w->t, 0);
    }
    extent bits = read_word(w, "key", from, ptoc_mul_int(position, RECORD_WORDS), INT32_MIN, INT32_MAX);
    extent below_zero = ptoc_min_int(bits, 0);
    return ptoc_sub(ptoc_sub(ptoc_max_int(bits, 0), below_zero), ptoc_mul_int(ptoc_max_int(below_zero, -1), INT32_MIN));
}

/* How many of the first `count` merged records come from the left run, which wins ties. */
static extent left_share(writer *w, const merging *m, extent count)
{
    bisection s =
        begin_search(w, ptoc_max_int(ptoc_sub(count, m->lengths[RIGHT]), 0), ptoc_min(count, m->lengths[LEFT]));
    extent left = rank_of_key(w, m, LEFT, s.middle);
    extent right = rank_of_key(w, m, RIGHT, ptoc_add_int(ptoc_sub(count, s.middle), -1));
    return end_search(w, s, (ptoc_condition){right, PTOC_IS_LESS_EQUAL, left});
}

/* The next `count` merged records, after `done` of which `taken` came from the left. Advances `taken`. */
static ptoc_tile merge_piece(writer *w, const merging *m, extent done, extent taken, extent count)
{
    int longest = (int)align_up(count->max, FRACTAL);
    extent zero = tiler_int(w->t, 0), firsts[] = {taken, ptoc_sub(done, taken)};
    merging near = *m;
    for (int side = LEFT; side <= RIGHT; side++) {
        extent left_over = ptoc_min(count, ptoc_sub(m->lengths[side], firsts[side]));
        near.lengths[side] = ptoc_emit_let_within(w->e, "left_over", left_over, 0, count->max);
    }
    extent words = ptoc_mul_int(count, RECORD_WORDS);
    ptoc_tile merged = claim_row(w, (purpose){"merged", PTOC_F32, 2}, longest * RECORD_WORDS, words);

    ptoc_emit_if(w->e, ptoc_min(near.lengths[LEFT], near.lengths[RIGHT]), PTOC_IS_EQUAL, zero);
    for (int side = LEFT; side <= RIGHT; side++) {
        ptoc_emit_if(w->e, zero, PTOC_IS_LESS, near.lengths[side]);
        ptoc_emit(w->e, PTOC_TLOAD, ptoc_tile_argument(merged),
                  ptoc_window_argument(side_window(w, m, side, firsts[side], count)));
        ptoc_emit_end(w->e);
    }
    assign(w->e, taken, ptoc_add(taken, near.lengths[LEFT]));
    ptoc_emit_else(w->e);
    for (int side = LEFT; side <= RIGHT; side++) {
        extent length = ptoc_emit_let_within(w->e, "length", near.lengths[side], 1, count->max);
        near.loaded[side] = load_window(w, side_window(w, m, side, firsts[side], length), 1, merged.columns, 2);
    }
    /* No list may be empty, and a record too many falls off the end. */
    extent from_left = left_share(w, &near, count);
    near.loaded[LEFT].valid_columns = ptoc_mul_int(ptoc_max_int(from_left, 1), RECORD_WORDS);
    near.loaded[RIGHT].valid_columns = ptoc_mul_int(ptoc_max_int(ptoc_sub(count, from_left), 1), RECORD_WORDS);
    merge_lists(w, merged, 2, near.loaded);
    assign(w->e, taken, ptoc_add(taken, from_left));
    ptoc_emit_end(w->e);
    return merged;
}

static void store_piece(writer *w, const merging *m, ptoc_tile merged, extent done, extent count)
{
    extent length = resolve(w->t, m->s->length), span = tiler_int(w->t, merged_span(w->t, m->pass));
    ptoc_verdict is_last = ptoc_decide((ptoc_condition){length, PTOC_IS_LESS_EQUAL, span});
    if (is_last == PTOC_SOMETIMES)
        ptoc_emit_if(w->e, length, PTOC_IS_LESS_EQUAL, span);
    if (is_last != PTOC_NEVER)
        store_sorted(w, m->s, merged, m->row, done, count);
    if (is_last == PTOC_SOMETIMES)
        ptoc_emit_else(w->e);
    if (is_last != PTOC_ALWAYS)
        store_window(w, run_window(w, m->s, m->pass + 1, m->row, m->pair, done, count), merged);
    end_if(w->e, is_last == PTOC_SOMETIMES);
}

void write_merge_pass(writer *w, const routine_step *r, const team *cores)
{
    tiler *t = w->t;
    merging m = {.s = r->plan, .pass = r->pass};
    int64_t span = merged_span(t, m.pass);
    ptoc_emit_comment(w->e, "Sorted runs are merged in pairs, %d records at a time.", merged_at_once(t));
    extent kept = resolve(t, m.s->kept), all = resolve(t, r->units);
    extent per_row = ptoc_emit_let_within(w->e, "per_row", resolve(t, merged_pieces(t, m.s, m.pass)), 1, INT64_MAX);
    extent per_pair = resolve(t, pieces_of_span(t, m.s, tiler_int(t, span)));
    extent first = ptoc_emit_let(w->e, "first", ptoc_div(ptoc_mul(all, cores->index), cores->count));
    extent taken = new_variable(w->e, "taken", tiler_int(t, 0), span / 2);

    extent limit = ptoc_div(ptoc_mul(all, ptoc_add_int(cores->index, 1)), cores->count);
    extent piece = ptoc_emit_for(w->e, "piece", first, limit, tiler_int(t, 1));
    extent within = ptoc_emit_let(w->e, "within", ptoc_mod(piece, per_row));
    m.row = ptoc_emit_let(w->e, "row", ptoc_div(piece, per_row));
    m.pair = ptoc_emit_let(w->e, "pair", ptoc_div(within, per_pair));
    for (int side = LEFT; side <= RIGHT; side++) {
        extent keys = ptoc_sub(resolve(t, m.s->length), ptoc_add_int(ptoc_mul_int(m.pair, span), side * span / 2));
        m.lengths[side] = ptoc_emit_let(w->e, "run", ptoc_min(ptoc_max_int(keys, 0), ptoc_min_int(kept, span / 2)));
    }
    extent done = ptoc_emit_let(w->e, "done", ptoc_mul_int(ptoc_mod(within, per_pair), merged_at_once(t)));
    extent rest = ptoc_sub(ptoc_min(kept, ptoc_add(m.lengths[LEFT], m.lengths[RIGHT])), done);
    extent count = ptoc_emit_let_within(w->e, "count", ptoc_min_int(rest, merged_at_once(t)), 1, merged_at_once(t));

    bool opened = begin_if(w->e, done, PTOC_IS_EQUAL, tiler_int(t, 0));
    assign(w->e, taken, tiler_int(t, 0));
    if (opened) {
        ptoc_emit_else(w->e);
        ptoc_emit_if(w->e, piece, PTOC_IS_EQUAL, first);
        assign(w->e, taken, left_share(w, &m, done));
        ptoc_emit_end(w->e);
        ptoc_emit_end(w->e);
    }
    store_piece(w, &m, merge_piece(w, &m, done, taken, count), done, count);
    ptoc_emit_end(w->e);
}
