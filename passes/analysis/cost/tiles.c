#include "passes/analysis/cost/tiles.h"

#include "ir/expr/sizes.h"
#include "passes/analysis/access.h"

#include <math.h>

enum {
    FIRST_BOUND = 128, /* of the ranges that a dynamic row length is sorted into */
    LAST_COARSE_BOUND = 2048,
    ENOUGH_ROWS = 4,
};

/* What the nest's transfers ask of a tile. */
typedef struct {
    int row_alignment, column_alignment, widest;
} demands;

static void add_demands(const ptoc_nest *n, geometry g, ptoc_address at, const ptoc_node *load, demands *d)
{
    access_kind kind = access_of(n, at, load, g.row, g.column);
    ptoc_axes axes = load ? load->axes : ptoc_axes_of(&n->space, at.offset);
    bool has_rows = axes & ptoc_axis_bit(g.row), has_columns = axes & ptoc_axis_bit(g.column);
    /* Wide rows of nibbles are converted as one long row, for which their bytes must fill whole blocks. */
    if (ptoc_is_packed(at.buffer->dtype) && has_columns && n->space.lengths[g.column]->max > 2 * PTOC_BLOCK_BYTES)
        d->column_alignment = (int)max64(d->column_alignment, 2 * PTOC_BLOCK_BYTES);
    if (at.buffer->placement == PTOC_IN_L1 && !load)
        d->column_alignment = (int)max64(d->column_alignment, FRACTAL);
    if (kind == ACCESS_DIRECT || !has_columns || (kind == ACCESS_ROW_LOOKUP && has_rows))
        return;
    /* Tiles of every type then have one pitch. */
    if (kind == ACCESS_PICKED || kind == ACCESS_TILE_LOOKUP) {
        d->column_alignment = (int)max64(d->column_alignment, PTOC_BLOCK_BYTES);
        if (kind == ACCESS_PICKED || g.row == PTOC_NO_AXIS)
            return;
    }
    d->column_alignment = (int)max64(d->column_alignment, FRACTAL);
    int alignment = (int)max64(d->column_alignment, PTOC_BLOCK_BYTES);
    d->widest = WIDEST_STRIDED / alignment * alignment;
    if (kind == ACCESS_TRANSPOSED && has_rows)
        d->row_alignment = FRACTAL;
}

static demands demands_of(const ptoc_nest *n, geometry g)
{
    demands d = {1, n->has_scan && (n->reduction & ptoc_axis_bit(g.column)) ? SCANNED_ALIGNMENT : PER_BLOCK,
                 WIDEST_TILE};
    ptoc_foreach (each, &n->nodes)
        if ((*each)->is.kind == PTOC_NODE_LOAD)
            add_demands(n, g, (*each)->is.from, *each, &d);
    ptoc_foreach (store, &n->stores)
        add_demands(n, g, store->to, NULL, &d);
    return d;
}

int64_t budget_of(const sizer *s)
{
    return s->cores->memory_bytes[PTOC_UB] * s->task->ub_percent / 100;
}

int64_t bytes_needed(const sizer *s, geometry g)
{
    ptoc_footprint needed = s->measure(s, g);
    int64_t room = max64(budget_of(s) + s->cores->borrowed_bytes, 1);
    return max64(needed.held + s->cores->lent_bytes, (needed.bytes * budget_of(s) + room - 1) / room);
}

/* Lowers `size`, one of the geometry's two, until the nest fits. False if it does not at `smallest`. */
static bool shrink_to_fit(const sizer *s, geometry *g, int *size, int smallest, int alignment)
{
    for (;;) {
        int64_t needed = bytes_needed(s, *g);
        if (needed <= budget_of(s) || *size <= smallest)
            return needed <= budget_of(s);
        /* Not all that is needed shrinks with the tile, so a small excess is worked off in single steps. */
        int64_t scaled = min64((*size * budget_of(s) - 1) / needed + 1, *size - 1);
        int64_t unit = size == &g->columns && scaled > PER_REPEAT ? max64(PER_REPEAT, alignment) : alignment;
        *size = (int)max64(scaled / unit * unit, smallest);
    }
}

static int columns_for(int64_t length, demands d)
{
    /* Wide tiles are converted as one long row, for which every type needs the same padding. */
    return (int)align_up(length, max64(length > WIDEST_STRIDED / 2 ? PER_REPEAT : 1, d.column_alignment));
}

static int64_t length_for_core(const sizer *s, int axis)
{
    extent share = NULL;
    return s->cores->is_group && shared_axis(s->facts, s->n, &share) == axis ? share->max
                                                                             : s->n->space.lengths[axis]->max;
}

/* Only a column broadcast limits a tile of independent elements, whose rows may be very short. */
static int64_t tallest_tile(const ptoc_nest *n, geometry g)
{
    enum { MOST_ROWS = 2048 };
    bool is_limited = n->reduction || g.column == PTOC_NO_AXIS;
    ptoc_foreach (each, &n->nodes)
        is_limited |=
            shape_in(g, (*each)->axes) == BY_COLUMN || (*each)->is.kind == PTOC_NODE_INDEX || (*each)->is.lookup;
    return is_limited || demands_of(n, g).widest < WIDEST_TILE ? TALLEST_TILE : MOST_ROWS;
}

static geometry fit_bands(const sizer *s)
{
    const ptoc_nest *n = s->n;
    int band_rows = band_rows_of(n);
    geometry g = {n->row, n->column,        0,       (int)n->space.lengths[n->column]->max,
                  true,   s->task->buffers, n->band, band_rows};
    int64_t length = length_for_core(s, n->row), fitting = budget_of(s) / ((int64_t)band_rows * g.columns);
    g.rows =
        band_rows * (int)max64(min64(min64(length, fitting), min64(tallest_tile(n, g) / band_rows, TALLEST_TILE)), 1);
    shrink_to_fit(s, &g, &g.rows, band_rows, band_rows);
    g.rows = band_rows * (int)((length - 1) / ((length - 1) / step_along(g, n->row) + 1) + 1);
    return g;
}

static bool fit_rows(const sizer *s, geometry *g)
{
    const ptoc_nest *n = s->n;
    int alignment = demands_of(n, *g).row_alignment;
    int64_t length = length_for_core(s, g->row);
    int64_t tallest = min64(min64(length, tallest_tile(s->n, *g)),
                            (budget_of(s) + s->cores->borrowed_bytes) / (g->columns * (int64_t)sizeof(float)));
    g->rows = (int)align_up(max64(tallest, 2), alignment);
    if (!shrink_to_fit(s, g, &g->rows, (int)max64(alignment, 2), alignment))
        return false;
    if (g->rows >= PER_BLOCK && g->rows < length && s->has_resident_rows) {
        alignment = (int)max64(alignment, PER_BLOCK);
        g->rows = g->rows / alignment * alignment;
        /* A last tile that overhangs its buffer cannot be used where it lies. */
        while (length % alignment == 0 && length % g->rows != 0)
            g->rows -= alignment;
    }
    int fitted = g->rows;
    int band =
        n->reduction & ptoc_axis_bit(g->column) ? (int)ptoc_fast_reduction_rows(s->facts->chip->arch, g->columns) : 0;
    if (band && g->rows >= band && band % alignment == 0)
        g->rows = g->rows / band * band;
    else if (length <= tallest_tile(n, *g)) /* equal tiles, where the length is known */
        g->rows = (int)align_up(max64((length - 1) / ((length - 1) / g->rows + 1) + 1, 2), alignment);
    /* A shorter tile can need more, if its rows then take a loop and running values. */
    if (g->rows != fitted && bytes_needed(s, *g) > budget_of(s))
        g->rows = fitted;
    return true;
}

static geometry blank_geometry(const sizer *s, int row)
{
    return (geometry){.row = row, .column = s->n->column, .rows = 1, .columns = PER_BLOCK, .slots = s->task->buffers};
}

/* A tile that holds whole rows of `length`, if one fits. */
static bool fit_whole_rows(const sizer *s, int64_t length, geometry *g)
{
    for (int row = s->n->row;; row = PTOC_NO_AXIS) {
        *g = blank_geometry(s, row);
        demands d = demands_of(s->n, *g);
        g->holds_all_columns = true;
        g->columns = columns_for(length, d);
        if (g->columns <= d.widest && (row == PTOC_NO_AXIS ? bytes_needed(s, *g) <= budget_of(s) : fit_rows(s, g)))
            return true;
        if (row == PTOC_NO_AXIS || d.row_alignment > 1)
            return false;
    }
}

static geometry fit_one_row(const sizer *s, int64_t length, bool holds_all_columns)
{
    geometry g = blank_geometry(s, PTOC_NO_AXIS);
    demands d = demands_of(s->n, g);
    g.holds_all_columns = holds_all_columns;
    g.columns = (int)min64(columns_for(min64(length, WIDEST_TILE), d), d.widest);
    shrink_to_fit(s, &g, &g.columns, d.column_alignment, d.column_alignment);
    return g;
}

/* A tile for rows that are cut. Rows that are reduced are best taken one at a time. */
static geometry fit_cut_rows(const sizer *s, int64_t length)
{
    geometry g = blank_geometry(s, s->n->row);
    demands d = demands_of(s->n, g);
    bool is_reduced = s->n->reduction & ptoc_axis_bit(g.column), is_turned = d.row_alignment > 1;
    if (g.row != PTOC_NO_AXIS && (!is_reduced || is_turned)) {
        for (int64_t widest = is_turned ? WIDEST_TRANSPOSED : WIDEST_WITH_ROWS; widest >= d.column_alignment;
             widest /= 2) {
            int64_t pieces = (length - 1) / widest + 1;
            g.columns = (int)min64(
                align_up((length - 1) / pieces + 1, max64(min64(widest, PER_REPEAT), d.column_alignment)), widest);
            if (fit_rows(s, &g))
                return g;
        }
    }
    return fit_one_row(s, length, false);
}

/* A fold needs whole rows, whatever that takes. */
static geometry fit_for_folds(const sizer *s)
{
    geometry g;
    bool fits = fit_whole_rows(s, s->columns->max, &g);
    if (!fits)
        g = (geometry){PTOC_NO_AXIS, g.column, 1, g.columns, true, g.slots};
    while (!fits && g.slots > 1 && s->measure(s, g).bytes > s->cores->memory_bytes[PTOC_UB])
        g.slots--;
    return g;
}

static variant_list fastest_variants(const sizer *s)
{
    const ptoc_nest *n = s->n;
    ptoc_context *context = s->facts->context;
    variant_list variants = {0};
    geometry g = blank_geometry(s, n->row);
    if (n->column == PTOC_NO_AXIS) {
        ptoc_push(context, &variants,
                  (variant){g.row != PTOC_NO_AXIS && fit_rows(s, &g) ? g : blank_geometry(s, PTOC_NO_AXIS), INT64_MAX});
        return variants;
    }

    if (has_folds(n) || n->band != PTOC_NO_AXIS) {
        ptoc_push(context, &variants, (variant){has_folds(n) ? fit_for_folds(s) : fit_bands(s), INT64_MAX});
        return variants;
    }

    extent length = s->columns, share = NULL;
    if (s->cores->is_group && shared_axis(s->facts, n, &share) == n->column)
        length = ptoc_min(length, share);
    bool is_reduced = n->reduction & ptoc_axis_bit(n->column);
    /* Columns that are independent are held whole only where that saves work, and leaves enough for all cores. */
    int64_t longest = is_reduced               ? WIDEST_TILE
                      : n->row == PTOC_NO_AXIS ? 0
                      : n->has_scan            ? WIDEST_TRANSPOSED
                                               : WIDEST_WITH_ROWS;
    if (s->is_split && is_reduced && n->reduction == ptoc_axis_bit(n->column))
        longest = 0;
    bool is_sorted = n->row != PTOC_NO_AXIS && (is_reduced || ptoc_is_over_dims(s->facts->module, length));
    int64_t covered = align_up(max64(length->min, 1), max64(ptoc_known_divisor(length), 1)) - 1;
    for (int64_t bound = FIRST_BOUND; covered < min64(length->max, longest);
         bound *= bound < LAST_COARSE_BOUND ? 4 : 2) {
        if (bound <= covered)
            continue;
        int64_t wanted = min64(is_sorted && 2 * bound <= length->max ? bound : length->max, longest);
        if (!fit_whole_rows(s, wanted, &g)) {
            if (is_reduced && demands_of(n, blank_geometry(s, n->row)).row_alignment == 1 &&
                (g = fit_one_row(s, wanted, true)).columns > covered)
                ptoc_push(context, &variants, (variant){g, covered = g.columns});
            /* Single buffers cost less than reading a row twice. */
            ptoc_task single = *s->task;
            sizer frugal = *s;
            single.buffers = 1;
            frugal.task = &single;
            if (is_reduced && !s->cores->is_group && n->reduction == ptoc_axis_bit(n->column) &&
                reduction_loops_of(n) > 1 && demands_of(n, blank_geometry(s, n->row)).row_alignment == 1 &&
                (g = fit_one_row(&frugal, min64(length->max, longest), true)).columns > covered)
                ptoc_push(context, &variants, (variant){g, covered = g.columns});
            break;
        }
        /* Few rows to a tile pay dearly for every barrier, so a narrower tile keeps more for as long as it can. */
        geometry narrower;
        int64_t shorter = wanted * 3 / 4 / PER_REPEAT * PER_REPEAT;
        if (g.rows < ENOUGH_ROWS && is_sorted && shorter > covered && fit_whole_rows(s, shorter, &narrower) &&
            narrower.rows > g.rows)
            ptoc_push(context, &variants, (variant){narrower, shorter});
        ptoc_push(context, &variants, (variant){g, covered = wanted});
    }
    if (covered < length->max)
        ptoc_push(context, &variants, (variant){fit_cut_rows(s, length->max), INT64_MAX});
    return variants;
}

/* Those of the variants that add up in the same order as the last. Down a tile's rows, the order follows its height.
 * Along its columns, a whole row is summed as a cut one is, provided that it would fit the first piece. */
static variant_list variants_of_one_order(const sizer *s, variant_list all)
{
    const ptoc_nest *n = s->n;
    variant last = all.items[all.count - 1];
    bool is_along_rows = has_axis(n->reduction, n->row);
    if (!is_along_rows && (!has_axis(n->reduction, n->column) || last.g.holds_all_columns))
        return all;
    variant_list kept = {0};
    int64_t covered = 0;
    for (const variant *each = all.items; each < all.items + all.count - 1 && !is_along_rows; each++) {
        if (covered < last.g.columns)
            ptoc_push(s->facts->context, &kept, (variant){each->g, min64(each->longest, last.g.columns)});
        covered = each->longest;
    }
    ptoc_push(s->facts->context, &kept, last);
    return kept;
}

variant_list variants_of(const sizer *s)
{
    variant_list all = fastest_variants(s);
    bool keeps_order = s->facts->module->is_batch_invariant && has_ordered_sums(s->n);
    return keeps_order && s->columns && !ptoc_is_constant(s->columns) ? variants_of_one_order(s, all) : all;
}

nest_fit try_fit(const sizer *s)
{
    const ptoc_nest *n = s->n;
    variant_list variants = variants_of(s);
    nest_fit fit = {0};
    ptoc_foreach (each, &variants)
        fit.footprint = larger_footprint(fit.footprint, s->measure(s, each->g));

    geometry widest = variants.items[variants.count - 1].g;
    int64_t rows = n->row == PTOC_NO_AXIS ? 1 : length_for_core(s, n->row);
    int64_t columns = n->column == PTOC_NO_AXIS ? 1 : length_for_core(s, n->column);
    bool is_reduced = n->reduction & ptoc_axis_bit(n->column);
    int64_t band = is_reduced ? ptoc_fast_reduction_rows(s->facts->chip->arch, widest.columns) : 0;
    fit.tiles = ceil((double)rows / (widest.band_rows ? step_along(widest, n->row) : widest.rows)) *
                ceil((double)columns / widest.columns);
    fit.is_cramped = n->row != PTOC_NO_AXIS && (is_reduced || s->has_resident_rows) &&
                     widest.rows < min64(rows, max64(band, PER_BLOCK));
    return fit;
}
