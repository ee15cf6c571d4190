/* Which axis of an operand corresponds to an axis of an op's result. */
#ifndef PTOC_PASSES_ANALYSIS_OPERAND_AXIS_H
#define PTOC_PASSES_ANALYSIS_OPERAND_AXIS_H

#include "ptoc/graph.h"

enum {
    PTOC_AXIS_IS_ABSENT =
        -1, /* every part of the result needs the whole operand, as a matmul's rows need its right one */
    PTOC_AXIS_IS_MIXED = -2, /* the op cannot compute a part of the axis alone */
};

/* The axis of the operand of which a part of the result's axis needs only the same part, or one of the above. */
int ptoc_operand_axis(const ptoc_op *op, int operand, int axis);
/* Whether this axis of the value is the one along which it lies in memory. */
bool ptoc_is_innermost(const ptoc_value *value, int axis);

#endif
