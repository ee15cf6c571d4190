/* Tiles with three axes. Each index of the row axis has a band of the tile's rows, one for each index of the band axis
 * and then some padding. Transfers see such a tile as an ordinary one, with a whole band in each row. */
#ifndef PTOC_PASSES_LOWER_VECTOR_BANDS_H
#define PTOC_PASSES_LOWER_VECTOR_BANDS_H

#include "passes/lower/vector/writer.h"

/* Whether a value that varies along these axes has bands. */
bool has_bands(const writer *w, ptoc_axes axes);
/* The writer for its transfers. */
writer with_bands_as_rows(const writer *w, ptoc_axes axes);
/* A full tile of the one writer, as the other sees it. */
held as_bands(const writer *w, held of_transfer, ptoc_axes axes);
held as_transfer(const writer *of_transfers, held banded);

#endif
