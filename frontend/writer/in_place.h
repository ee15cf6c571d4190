/* Which writes of a written program must go to the variable of the value that they start from.
 *
 * A `parallel` loop may only write parts of what it carries, and only an output's own name starts unspecified. */
#ifndef PTOC_FRONTEND_WRITER_IN_PLACE_H
#define PTOC_FRONTEND_WRITER_IN_PLACE_H

#include "ptoc/graph.h"

typedef struct {
    bool continues;            /* it takes over the variable of the operand that it is written into */
    bool is_overwritten;       /* another value takes over its own */
    const ptoc_tensor *output; /* whose first write it is, or NULL */
} pto_write_plan;

/* By value id. */
const pto_write_plan *pto_plan_writes(const ptoc_module *module);
/* Whether a loop's body only writes parts of this value that it carries. */
bool pto_writes_only_parts(const ptoc_op *loop, int index);

#endif
