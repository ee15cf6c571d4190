/* Only what lies within the bounds is transferred, and the rest of the tile is filled in afterwards. A transfer cannot
 * start within a block of UB, though. So a row that starts too early is read from there all the same, which takes the
 * end of the row before it. */
#include "passes/lower/vector/bounds.h"

#include "ir/expr/sizes.h"

/* The part of a tile's side that is within bounds. `first` may exceed `end`. */
typedef struct {
    extent first, end;
} stretch;

static void narrow(stretch *s, extent index, extent limit, extent step)
{
    s->first = ptoc_max(s->first, ptoc_ceil_div(ptoc_mul_int(index, -1), step));
    s->end = ptoc_min(s->end, ptoc_ceil_div(ptoc_sub(limit, index), step));
}

static stretch named(writer *w, stretch s, extent length)
{
    extent first = ptoc_emit_let(w->e, "before", ptoc_min(s.first, length));
    return (stretch){first, ptoc_emit_let(w->e, "end", ptoc_max(s.end, first))};
}

static void find_stretches(writer *w, const ptoc_node *load, ptoc_window window, int skipped, stretch *rows,
                           stretch *columns)
{
    extent zero = tiler_int(w->t, 0), one = tiler_int(w->t, 1);
    *rows = (stretch){zero, window.rows};
    *columns = (stretch){zero, window.columns};
    ptoc_foreach_bound(bound, &load->is)
    {
        extent index = resolve(w->t, bound->index), limit = resolve(w->t, bound->limit);
        ptoc_axes axes = ptoc_axes_of(&w->n->space, bound->index);
        if (has_axis(axes, w->g.column)) {
            narrow(columns, ptoc_add_int(index, -skipped), limit, one);
        } else if (has_axis(axes, w->g.row)) {
            narrow(rows, index, limit, resolve(w->t, ptoc_stride_along(&w->n->space, bound->index, w->g.row)));
        } else {
            extent is_within = ptoc_min_int(ptoc_min(ptoc_add_int(index, 1), ptoc_sub(limit, index)), 1);
            rows->end = ptoc_min(rows->end, ptoc_mul(window.rows, ptoc_max_int(is_within, 0)));
        }
    }
    *columns = named(w, *columns, window.columns);
    rows->end = ptoc_min(rows->end, ptoc_mul(window.rows, ptoc_min_int(ptoc_sub(columns->end, columns->first), 1)));
    *rows = named(w, *rows, window.rows);
}

/* The rows from `first` up to `end`, of which there are some. */
static ptoc_tile rows_of(writer *w, ptoc_tile tile, extent first, extent end, extent columns)
{
    extent count = ptoc_emit_let_within(w->e, "rows", ptoc_sub(end, first), 1, tile.rows);
    return tile_part(tile, ptoc_min_int(first, tile.rows - 1), 0, (int)count->max, count,
                     ptoc_min_int(ptoc_max_int(columns, 1), tile.columns));
}

static void fill_rows(writer *w, const ptoc_node *load, ptoc_tile tile, extent first, extent end)
{
    if (ptoc_always_le(end, first))
        return;
    bool opened = begin_if(w->e, first, PTOC_IS_LESS, end);
    fill_tile(w, rows_of(w, tile, first, end, tiler_int(w->t, tile.columns)),
              ptoc_constant_argument(load->is.constant));
    end_if(w->e, opened);
}

static void shift_right(writer *w, ptoc_tile tile, extent distance)
{
    extent zero = tiler_int(w->t, 0), one = tiler_int(w->t, 1);
    ptoc_tile positions = claim_tile(w, (purpose){"position", PTOC_I32, 1}, 1, tile.columns, one, tile.valid_columns);
    ptoc_argument all = ptoc_tile_argument(positions);
    ptoc_emit(w->e, PTOC_TADDS, all, ptoc_tile_argument(ramp_like(w, positions, PTOC_I32)),
              ptoc_extent_argument(ptoc_mul_int(distance, -1)));
    ptoc_emit(w->e, PTOC_TMAXS, all, all, ptoc_constant_argument(0));
    ptoc_tile row =
        tile_part(tile, ptoc_emit_for(w->e, "row", zero, tile.valid_rows, one), 0, 1, one, tile.valid_columns);
    ptoc_tile shifted = claim_tile(w, (purpose){"shifted", tile.dtype, 1}, 1, tile.columns, one, tile.valid_columns);
    gather_tile(w, shifted, row, positions);
    copy_tile(w, row, shifted);
    ptoc_emit_end(w->e);
}

/* Sets what follows the first `kept` columns to the tile's pad value, in as many rows at a time as pto-isa takes. */
static void pad_rows(writer *w, ptoc_tile tile, extent kept)
{
    for (int first = 0; first < tile.valid_rows->max; first += PTOC_MOST_PADDED_ROWS) {
        extent start = tiler_int(w->t, first);
        int rows = (int)min64(tile.rows - first, PTOC_MOST_PADDED_ROWS);
        bool opened = first > 0 && begin_if(w->e, start, PTOC_IS_LESS, tile.valid_rows);
        extent left = first > 0 ? ptoc_max_int(ptoc_sub(tile.valid_rows, start), 1) : tile.valid_rows;
        ptoc_tile whole = tile_part(tile, start, 0, rows, ptoc_min_int(left, rows), tiler_int(w->t, tile.columns));
        ptoc_tile part = whole;
        part.valid_columns = kept;
        part.pad = PTOC_PAD_NULL;
        ptoc_emit(w->e, PTOC_TFILLPAD_INPLACE, ptoc_tile_argument(whole), ptoc_tile_argument(part));
        end_if(w->e, opened);
    }
}

static void fill_sides(writer *w, const ptoc_node *load, ptoc_tile tile, stretch columns)
{
    extent zero = tiler_int(w->t, 0);
    if (columns.first->max > 0) {
        bool opened = begin_if(w->e, zero, PTOC_IS_LESS, columns.first);
        ptoc_tile part = tile;
        part.valid_columns = ptoc_min_int(ptoc_max_int(columns.first, 1), tile.columns);
        ptoc_emit(w->e, PTOC_TEXPANDS, ptoc_tile_argument(part), ptoc_constant_argument(load->is.constant));
        end_if(w->e, opened);
    }
    if (ptoc_always_le(tile.valid_columns, columns.end))
        return;
    bool opened = begin_if(w->e, columns.end, PTOC_IS_LESS, tile.valid_columns);
    tile.pad = load->is.constant == 0 ? PTOC_PAD_ZERO : load->is.constant < 0 ? PTOC_PAD_MIN : PTOC_PAD_MAX;
    pad_rows(w, tile, ptoc_min_int(ptoc_max_int(columns.end, 1), tile.columns));
    end_if(w->e, opened);
}

ptoc_tile load_within_bounds(writer *w, const ptoc_node *load, purpose use, const transfer *of, int skipped)
{
    extent zero = tiler_int(w->t, 0), late = zero;
    stretch rows, columns;
    find_stretches(w, load, of->window, skipped, &rows, &columns);
    ptoc_window window = of->window;
    extent moved = ptoc_mul(rows.first, window.stride);
    /* Nothing may be read before the tensor's start. There the rows are loaded late, and put right on chip. */
    if (columns.first->max > 0) {
        extent start = ptoc_add(ptoc_add_int(resolve(w->t, load->is.from.offset), -skipped), moved);
        extent is_before = ptoc_one_if_positive(ptoc_mul_int(start, -1));
        late = ptoc_emit_let(w->e, "late", ptoc_mul(columns.first, is_before));
    }

    ptoc_tile staging = claim_staging(w, of);
    if (!ptoc_always_le(rows.end, rows.first)) {
        bool opened = begin_if(w->e, rows.first, PTOC_IS_LESS, rows.end);
        ptoc_tile part = rows_of(w, staging, rows.first, rows.end, ptoc_sub(columns.end, late));
        window.offset = ptoc_add(window.offset, ptoc_add(moved, late));
        window.rows = part.valid_rows;
        window.columns = part.valid_columns;
        window.stride = of->rows == 1 ? window.columns : window.stride;
        load_from_memory(w, load, part, window);
        end_if(w->e, opened);
    }

    ptoc_tile tile = widened(w, load, use, staging, of->columns);
    if (late->max > 0) {
        bool opened = begin_if(w->e, zero, PTOC_IS_LESS, late);
        shift_right(w, tile, late);
        end_if(w->e, opened);
    }
    fill_sides(w, load, tile, columns);
    fill_rows(w, load, tile, zero, rows.first);
    fill_rows(w, load, tile, rows.end, of->window.rows);
    return tile;
}
