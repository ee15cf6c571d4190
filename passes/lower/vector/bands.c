#include "passes/lower/vector/bands.h"

bool has_bands(const writer *w, ptoc_axes axes)
{
    return w->g.band_rows && (shape_of(w, axes) & BY_ROW);
}

writer with_bands_as_rows(const writer *w, ptoc_axes axes)
{
    writer other = *w;
    int width = has_axis(axes, w->g.column) ? w->g.columns : 1;
    other.g = transfer_geometry(w->g, axes);
    other.valid_rows = w->valid_bands;
    other.valid_columns = ptoc_mul_int(w->band_length, width);
    return other;
}

held as_bands(const writer *w, held of_transfer, ptoc_axes axes)
{
    held banded = of_transfer;
    bool is_full = has_axis(axes, w->g.column);
    banded.shape = is_full ? FULL : BY_ROW;
    banded.tile.rows = is_full ? w->g.rows : 1;
    banded.tile.columns = is_full ? w->g.columns : w->g.rows;
    banded.tile.valid_rows = is_full ? w->valid_rows : tiler_int(w->t, 1);
    banded.tile.valid_columns = is_full ? w->valid_columns : w->valid_rows;
    return banded;
}

held as_transfer(const writer *of_transfers, held banded)
{
    banded.tile.rows = of_transfers->g.rows;
    banded.tile.columns = of_transfers->g.columns;
    banded.tile.valid_rows = of_transfers->valid_rows;
    banded.tile.valid_columns = of_transfers->valid_columns;
    return banded;
}
