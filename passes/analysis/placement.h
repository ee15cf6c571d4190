/* Which buffers of a loop can lie on chip instead of in global memory, and what they take there. */
#ifndef PTOC_PASSES_ANALYSIS_PLACEMENT_H
#define PTOC_PASSES_ANALYSIS_PLACEMENT_H

#include "ir/loop/matmul.h"
#include "passes/analysis/loop_facts.h"
#include "ptoc/tile.h"

/* Past L2 a stream is faster, but only one that is long, in long bursts, and never read again. */
enum { SHORTEST_BYPASS_BYTES = 8 * 1000 * 1000, SHORTEST_BYPASS_BURST = 512 };

/* A smaller input may be left in L2 by an earlier call, unless all of them together are too large for it. */
int64_t shortest_bypass_bytes(const ptoc_module *module, const ptoc_chip *chip);

/* How much of UB a loop may keep for its buffers. The nests' tiles need the rest more. */
static inline int64_t resident_bytes(const ptoc_chip *chip)
{
    return ptoc_usable_bytes(chip, PTOC_UB) / 4;
}

/* A buffer that can stay in UB, since only vector nests touch it, and each vector core keeps to its own half. */
typedef struct {
    ptoc_loop_buffer *in;
    extent half;   /* of a slot: the elements that each core has */
    int64_t pitch; /* from slot to slot */
    int64_t bytes;
} residence;

typedef PTOC_ARRAY(residence) residence_list;

/* The smallest first. The loop's slots must be chosen. */
residence_list possible_residences(const loop_facts *facts, const ptoc_task *outermost);

/* A dense matrix that fills a slot of a buffer, and passes between one matmul and vector nests, on a chip that has
 * paths between them. A result goes from L0C to UB, half of its rows to each vector core, and an operand from UB to L1.
 */
typedef struct {
    const ptoc_task *cube_task;
    matrix m;
    bool is_result, is_left;
    extent rows, columns; /* as it lies in memory */
    extent share;         /* of a result's rows, for each vector core */
} direct_path;

typedef PTOC_ARRAY(direct_path) direct_path_list;

direct_path_list possible_direct_paths(const loop_facts *facts, const ptoc_task *outermost);
/* The first slot, without a buffer. In UB it is one core's half. */
ptoc_tile direct_slot_shape(const direct_path *path, const ptoc_blocking *b);
int64_t direct_bytes(const direct_path *path, const ptoc_blocking *b); /* of all slots */

#endif
