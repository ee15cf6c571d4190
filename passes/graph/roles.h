/* Cutting ops into tiles along axes that they treat alike.
 *
 * A role is a small number that stands for one such axis, wherever it lies in each value. */
#ifndef PTOC_PASSES_GRAPH_ROLES_H
#define PTOC_PASSES_GRAPH_ROLES_H

#include "ptoc/graph.h"
#include "ptoc/loop.h"

enum { PTOC_NO_ROLE = 0, PTOC_MAX_ROLES = PTOC_MAX_RANK + 3 };

/* The role of each axis of a value. An axis of length 1 has none. */
typedef struct {
    uint8_t of[PTOC_MAX_RANK];
} ptoc_roles;

/* The part of each role's axis that a tile covers. */
typedef struct {
    const ptoc_extent *starts[PTOC_MAX_ROLES], *lengths[PTOC_MAX_ROLES];
} ptoc_box;

int ptoc_axis_with_role(ptoc_roles roles, int role); /* or PTOC_NO_AXIS */
bool ptoc_same_roles(ptoc_roles a, ptoc_roles b);

/* The roles in an operand, such that a tile of the result needs only that tile of it. False if there are none. */
bool ptoc_operand_roles(const ptoc_op *op, int operand, ptoc_roles result, ptoc_roles *roles);
/* Where the operand's roles lie in the result. Those on axes that the op reduces or mixes are lost. */
ptoc_roles ptoc_result_roles(const ptoc_op *op, int operand, ptoc_roles roles);

const ptoc_type *ptoc_tile_type(ptoc_context *context, const ptoc_type *whole, ptoc_roles roles, const ptoc_box *box);
/* A tile as a slice of the whole, as the op on tiles of its operands, and written back into the whole. */
ptoc_value *ptoc_slice_tile(ptoc_builder *b, ptoc_value *whole, ptoc_roles roles, const ptoc_box *box);
ptoc_value *ptoc_compute_tile(ptoc_builder *b, const ptoc_op *op, ptoc_value *const *tiles, ptoc_roles roles,
                              const ptoc_box *box);
ptoc_value *ptoc_update_tile(ptoc_builder *b, ptoc_value *whole, ptoc_value *tile, ptoc_roles roles,
                             const ptoc_box *box);

#endif
