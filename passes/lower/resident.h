/* Rings that stay in UB, since only nests touch them, and each vector core keeps to its own half.
 *
 * A tile of UB starts at a whole block. Whether every access does so shows only once the nests' tiles are chosen, so a
 * ring is tried, and goes back to global memory if it turns out a misfit. */
#ifndef PTOC_PASSES_LOWER_RESIDENT_H
#define PTOC_PASSES_LOWER_RESIDENT_H

#include "passes/lower/writer.h"

typedef PTOC_ARRAY(storage *) storage_list;

/* Makes resident those rings of a kernel that can be, while they leave room for the tasks. The loops must be ordered.
 */
storage_list choose_resident_rings(tiler *t, const task *outermost);
void claim_resident_rings(const storage_list *rings, ptoc_emitter *vector);
/* Returns whether there were any. The vector cores' program must then be written again. */
bool evict_misfits(tiler *t, const storage_list *rings);

/* Whether the nest has a resident value for each position along `axis`, which its tiles should then cut at blocks. */
bool has_resident_vector(const nest *n, int axis);
ptoc_tile load_resident(writer *w, const node *load, const transfer *of);
void store_resident(writer *w, ptoc_tile from, storage *to, ptoc_window window);
void fill_resident(writer *w, ptoc_argument value, storage *to, const transfer *of);

#endif
