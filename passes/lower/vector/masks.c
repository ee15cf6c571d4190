/* Selects whose condition is the sign of an index. Such a mask leaves most tiles alone, and their corners tell which.
 */
#include "passes/lower/vector/writer.h"

/* `kept` stays where `index` is negative, and `other` takes its place elsewhere. */
typedef struct {
    extent index;
    held kept, other;
} mask;

static extent stride_of(writer *w, extent index, int axis)
{
    return resolve(w->t, ptoc_stride_along(&w->n->space, index, axis));
}

/* The index's highest or lowest value in the tile's first column. */
static extent edge_of(writer *w, extent index, bool highest)
{
    extent stride = stride_of(w, index, w->g.row);
    extent toward = highest ? ptoc_max_int(stride, 0) : ptoc_min_int(stride, 0);
    return ptoc_add(resolve(w->t, index), ptoc_mul(toward, ptoc_add_int(w->valid_rows, -1)));
}

static void select_in_place(writer *w, mask m)
{
    held position = index_tile(w, (purpose){"position", PTOC_F32, 1}, m.index);
    emit_select(w, PTOC_CMP_LT, PTOC_F32, m.kept,
                (held[]){position, number(ptoc_constant_argument(0)), m.kept, m.other});
}

/* How many columns, from the start of a block, hold all of the mask's border; 0 if that would spare little. */
static int border_width(writer *w, mask m)
{
    extent along = stride_of(w, m.index, w->g.column), down = stride_of(w, m.index, w->g.row);
    bool has_border = m.other.is_number && m.kept.shape == FULL && w->g.columns <= WIDEST_STRIDED &&
                      (ptoc_equals_int(along, 1) || ptoc_equals_int(along, -1)) && down->min >= -1 && down->max <= 1;
    int width = (int)align_up((ptoc_equals_int(down, 0) ? 0 : w->g.rows - 1) + PER_BLOCK, PER_BLOCK);
    return has_border && 3 * width <= w->g.columns ? width : 0;
}

static void fill_columns(writer *w, mask m, extent first, extent end)
{
    bool opened = begin_if(w->e, first, PTOC_IS_LESS, end);
    extent count = ptoc_emit_let_within(w->e, "hidden", ptoc_sub(end, first), 1, w->g.columns);
    first = ptoc_emit_let_within(w->e, "first_hidden", first, 0, w->g.columns - 1);
    ptoc_emit(w->e, PTOC_TEXPANDS, ptoc_tile_argument(columns_of(m.kept.tile, first, count)), m.other.number);
    end_if(w->e, opened);
}

/* Only a strip along the border needs a select. What lies beyond it is filled. */
static void select_along_border(writer *w, mask m, int width)
{
    extent along = stride_of(w, m.index, w->g.column), zero = tiler_int(w->t, 0);
    bool hides_right = along->min > 0;
    extent first =
        hides_right ? ptoc_sub(zero, edge_of(w, m.index, true)) : ptoc_add_int(edge_of(w, m.index, false), 1);
    first = ptoc_min(ptoc_max(first, zero), ptoc_add_int(w->valid_columns, -1));
    first = ptoc_emit_let_within(w->e, "border", ptoc_mul_int(ptoc_div_int(first, PER_BLOCK), PER_BLOCK), 0,
                                 w->g.columns - 1);

    writer strip = *w;
    strip.g.columns = width;
    strip.valid_columns =
        ptoc_emit_let_within(w->e, "border_columns", ptoc_min_int(ptoc_sub(w->valid_columns, first), width), 1, width);
    ptoc_tile within = columns_of(m.kept.tile, first, strip.valid_columns);
    held border = claim_shape(&strip, (purpose){"border", within.dtype, 1}, FULL);
    copy_tile(w, border.tile, within);
    select_in_place(&strip, (mask){ptoc_add(m.index, ptoc_mul(along, first)), border, m.other});
    copy_tile(w, within, border.tile);
    if (hides_right)
        fill_columns(w, m, ptoc_add_int(first, width), w->valid_columns);
    else
        fill_columns(w, m, zero, first);
}

static bool hides_whole_rows(writer *w, mask m)
{
    extent down = stride_of(w, m.index, w->g.row);
    return m.other.is_number && m.kept.shape == FULL && ptoc_equals_int(stride_of(w, m.index, w->g.column), 0) &&
           (ptoc_equals_int(down, 1) || ptoc_equals_int(down, -1));
}

static void fill_rows(writer *w, mask m)
{
    extent at_top = resolve(w->t, m.index), first = tiler_int(w->t, 0), end = w->valid_rows;
    if (stride_of(w, m.index, w->g.row)->min > 0)
        first = ptoc_emit_let_within(w->e, "first_hidden", ptoc_max_int(ptoc_mul_int(at_top, -1), 0), 0, w->g.rows - 1);
    else
        end = ptoc_min(end, ptoc_add_int(at_top, 1));
    extent count = ptoc_emit_let_within(w->e, "hidden", ptoc_sub(end, first), 1, w->g.rows);
    ptoc_tile all = flat_tile(m.kept.tile);
    ptoc_tile hidden = columns_of(all, ptoc_mul_int(first, w->g.columns), ptoc_mul_int(count, w->g.columns));
    ptoc_emit(w->e, PTOC_TEXPANDS, ptoc_tile_argument(hidden), m.other.number);
}

held select_by_corners(writer *w, const ptoc_node *select, purpose use, held x, held y)
{
    bool keeps_x = !x.is_number || y.is_number;
    held kept = keeps_x ? x : y;
    mask m = {select->is.operands[0]->is.index, broadcast(w, use, kept, shape_of(w, select->axes) | x.shape | y.shape),
              keeps_x ? y : x};
    m.index = ptoc_add_int(m.index, select->is.comparison == PTOC_CMP_LT ? 0 : -1);
    if (!keeps_x)
        m.index = ptoc_add_int(ptoc_mul_int(m.index, -1), -1);
    if (!kept.is_number && m.kept.tile.buffer == kept.tile.buffer && (!kept.is_spent || use.slots > 1)) {
        m.kept = claim_shape(w, use, kept.shape);
        copy_tile(w, flat_tile(m.kept.tile), flat_tile(kept.tile));
    }

    extent rise = ptoc_mul(ptoc_max_int(stride_of(w, m.index, w->g.column), 0), ptoc_add_int(w->valid_columns, -1));
    ptoc_emit_if(w->e, tiler_int(w->t, 0), PTOC_IS_LESS_EQUAL, ptoc_add(edge_of(w, m.index, true), rise));
    int width = border_width(w, m);
    if (hides_whole_rows(w, m))
        fill_rows(w, m);
    else if (width)
        select_along_border(w, m, width);
    else
        select_in_place(w, m);
    ptoc_emit_end(w->e);
    return m.kept;
}
