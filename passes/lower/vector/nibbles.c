#include "passes/lower/vector/nibbles.h"

enum { REPEAT = PTOC_REPEAT_BYTES / 2, LONGEST = 255 * REPEAT }; /* elements of f16 */

extent byte_margin(const ptoc_window *window)
{
    extent odd = ptoc_mod_int(window->offset, 2);
    return ptoc_mul_int(ptoc_equals_int(window->rows, 1) ? odd : ptoc_add(odd, ptoc_mod_int(window->stride, 2)), -1);
}

ptoc_window window_of_bytes(ptoc_window window)
{
    window.dtype = PTOC_U8;
    window.offset = ptoc_div_int(window.offset, 2);
    window.columns = ptoc_ceil_div_int(window.columns, 2);
    window.stride = ptoc_ceil_div_int(window.stride, 2);
    return window;
}

ptoc_tile claim_unpacked(writer *w, const ptoc_node *load, const transfer *of)
{
    purpose use = {of->window.tensor->name, PTOC_F16, w->states[load->id].is_stored ? w->g.slots : 1};
    return claim_tile(w, use, of->rows, of->columns, of->window.rows, of->window.columns);
}

/* A product puts each nibble of a byte at the top of one half of a word. */
static void unpack_by_shifts(writer *w, ptoc_tile to, ptoc_tile bytes)
{
    enum { BOTH_NIBBLES_UP = 1 << 12 | 1 << 24, DOWN = 12 };
    ptoc_tile words = widened(w, NULL, (purpose){"nibbles", PTOC_I32, 1}, bytes, to.columns / 2), halves = to;
    ptoc_argument all_words = ptoc_tile_argument(flat_tile(words));
    ptoc_emit(w->e, PTOC_TMULS, all_words, all_words, ptoc_constant_argument(BOTH_NIBBLES_UP));
    halves.dtype = PTOC_I16;
    ptoc_tile raised = halves;
    raised.buffer = words.buffer;
    raised.offset = words.offset;
    ptoc_emit(w->e, PTOC_TSHRS, ptoc_tile_argument(flat_tile(halves)), ptoc_tile_argument(flat_tile(raised)),
              ptoc_constant_argument(DOWN));
    convert_tile(w, to, halves, PTOC_CAST_RINT);
}

/* pto-isa converts a row rightly only if it is one repeat at most, or up to 255 whole ones. */
static void convert_nibbles(writer *w, ptoc_tile to, ptoc_tile from)
{
    if (to.valid_columns->max > REPEAT) {
        to.valid_columns = ptoc_round_up(to.valid_columns, REPEAT);
        to.columns = (int)align_up(to.columns, REPEAT);
        from.columns = to.rows == 1 ? to.columns / 2 : from.columns;
    }
    extent zero = tiler_int(w->t, 0);
    for (int first = 0; first < to.valid_columns->max; first += LONGEST) {
        bool opened = begin_if(w->e, tiler_int(w->t, first), PTOC_IS_LESS, to.valid_columns);
        extent count = ptoc_max_int(ptoc_min_int(ptoc_add_int(to.valid_columns, -first), LONGEST), 1);
        ptoc_emit(w->e, PTOC_TCVT, ptoc_tile_argument(tile_part(to, zero, first, to.rows, to.valid_rows, count)),
                  ptoc_tile_argument(
                      tile_part(from, zero, first / 2, from.rows, from.valid_rows, ptoc_ceil_div_int(count, 2))));
        end_if(w->e, opened);
    }
}

void unpack_nibbles(writer *w, ptoc_tile to, ptoc_tile bytes)
{
    if (!ptoc_can_convert(w->t->chip->arch, PTOC_I4, PTOC_F16)) {
        unpack_by_shifts(w, to, bytes);
        return;
    }
    bytes.dtype = PTOC_I4;
    if (to.columns == 2 * bytes.columns || to.rows == 1) {
        convert_nibbles(w, flat_tile(to), flat_tile(bytes));
        return;
    }
    /* The pitches differ, so the repeats go one at a time down the rows. */
    extent step = tiler_int(w->t, REPEAT),
           first = ptoc_emit_for(w->e, "first", tiler_int(w->t, 0), to.valid_columns, step);
    extent count = ptoc_emit_let_within(w->e, "count", ptoc_min(step, ptoc_sub(to.valid_columns, first)), 1,
                                        min64(REPEAT, to.columns));
    convert_nibbles(w, columns_of(to, first, count),
                    columns_of(bytes, ptoc_div_int(first, 2), ptoc_ceil_div_int(count, 2)));
    ptoc_emit_end(w->e);
}

void load_row_of_nibbles(writer *w, const ptoc_node *load, ptoc_tile to, ptoc_window window)
{
    extent one = tiler_int(w->t, 1), skipped = ptoc_emit_let(w->e, "skipped", ptoc_mod_int(window.offset, 2));
    transfer row = {window, 1, to.columns + 2};
    row.window.offset = ptoc_sub(window.offset, skipped);
    row.window.rows = one;
    row.window.columns = row.window.stride = ptoc_add(window.columns, skipped);
    ptoc_tile bytes = claim_staging(w, &row);
    load_from_memory(w, load, bytes, row.window);
    ptoc_tile all = claim_tile(w, (purpose){"nibbles", PTOC_F16, 1}, 1, row.columns, one, row.window.columns);
    unpack_nibbles(w, all, bytes);

    ptoc_tile positions = claim_tile(w, (purpose){"position", PTOC_I32, 1}, 1, to.columns, one, window.columns);
    write_iota(w, whole_tile(positions));
    ptoc_emit(w->e, PTOC_TADDS, ptoc_tile_argument(positions), ptoc_tile_argument(positions),
              ptoc_extent_argument(skipped));
    gather_tile(w, to, all, positions);
}

static void load_whole_bytes(writer *w, const ptoc_node *load, transfer of, ptoc_tile to)
{
    /* Short rows that adjoin stay so, since each would be padded to a block. */
    if (of.rows > 1 && of.window.stride == of.window.columns && ptoc_equals_int(of.window.columns, to.columns) &&
        !load->is.pages) {
        to = flat_tile(to);
        of = (transfer){of.window, 1, to.columns};
        of.window.rows = to.valid_rows;
        of.window.columns = of.window.stride = to.valid_columns;
    }
    ptoc_tile bytes = claim_staging(w, &of);
    load_from_memory(w, load, bytes, of.window);
    unpack_nibbles(w, to, bytes);
}

ptoc_tile load_nibbles(writer *w, const ptoc_node *load, const transfer *of)
{
    extent zero = tiler_int(w->t, 0), one = tiler_int(w->t, 1), margin = byte_margin(&of->window);
    ptoc_tile to = claim_unpacked(w, load, of);
    bool opened = margin->max == 0 && begin_if(w->e, zero, PTOC_IS_LESS_EQUAL, margin);
    if (margin->max == 0)
        load_whole_bytes(w, load, *of, to);
    if (opened)
        ptoc_emit_else(w->e);
    if (opened || margin->max < 0) {
        extent row = ptoc_emit_for(w->e, "row", zero, of->window.rows, one);
        ptoc_window window = of->window;
        window.offset = ptoc_add(window.offset, ptoc_mul(row, window.stride));
        load_row_of_nibbles(w, load, tile_part(to, row, 0, 1, one, window.columns), window);
        ptoc_emit_end(w->e);
    }
    end_if(w->e, opened);
    return to;
}
