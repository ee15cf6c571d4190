/* Cutting ops into pieces along axes that they treat alike.
 *
 * A role is a small number that stands for one such axis, wherever it lies in each value. */
#ifndef PTOC_PASSES_SCHEDULE_FUSE_ROLES_H
#define PTOC_PASSES_SCHEDULE_FUSE_ROLES_H

#include "ptoc/graph.h"
#include "ptoc/loop.h"

enum { PTOC_NO_ROLE = 0, PTOC_MOST_ROLES = PTOC_MAX_RANK + 3 };

/* The role of each axis of a value. An axis of length 1 has none. */
typedef struct {
    uint8_t of[PTOC_MAX_RANK];
} ptoc_roles;

/* The part of each role's axis that a piece covers. */
typedef struct {
    const ptoc_extent *starts[PTOC_MOST_ROLES], *lengths[PTOC_MOST_ROLES];
} ptoc_box;

int ptoc_axis_with_role(ptoc_roles roles, int role); /* or PTOC_NO_AXIS */
bool ptoc_same_roles(ptoc_roles a, ptoc_roles b);

/* The roles in an operand, such that a piece of the result needs only that piece of it. False if there are none. */
bool ptoc_operand_roles(const ptoc_op *op, int operand, ptoc_roles result, ptoc_roles *roles);
/* Where the operand's roles lie in the result. Those on axes that the op reduces or mixes are lost. */
ptoc_roles ptoc_result_roles(const ptoc_op *op, int operand, ptoc_roles roles);

const ptoc_type *ptoc_piece_type(ptoc_context *context, const ptoc_type *whole, ptoc_roles roles, const ptoc_box *box);
/* A piece as a slice of the whole, as the op on pieces of its operands, and written back into the whole. */
ptoc_value *ptoc_slice_piece(ptoc_builder *b, ptoc_value *whole, ptoc_roles roles, const ptoc_box *box);
ptoc_value *ptoc_compute_piece(ptoc_builder *b, const ptoc_op *op, ptoc_value *const *pieces, ptoc_roles roles,
                               const ptoc_box *box);
ptoc_value *ptoc_update_piece(ptoc_builder *b, ptoc_value *whole, ptoc_value *piece, ptoc_roles roles,
                              const ptoc_box *box);

#endif
