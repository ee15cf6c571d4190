/* What the compiler does with choices beyond the public header. */
#ifndef PTOC_IR_SCHEDULE_SCHEDULE_H
#define PTOC_IR_SCHEDULE_SCHEDULE_H

#include "ir/schedule/actions.h"

/* The entry that a file's action fills, added if new. For use before any pass has run. */
ptoc_choice *ptoc_entry_for_action(ptoc_context *context, ptoc_schedule *schedule, ptoc_action action, const char *op);

/* The pass used another value, of which ptoc_check_schedule_fits warns. `reason` can follow the word "as". */
void ptoc_replace_choice(ptoc_choice *choice, int64_t used, const char *reason);

/* All values from `limit` up give one kernel, as with a block that is longer than its axis. The smallest option that
 * covers the limit still counts as obeyed. Of several calls, the largest limit holds. */
void ptoc_cap_choice(ptoc_choice *choice, int64_t limit, const char *reason);

/* The smallest option that gives the same kernel as the choice's value. */
int64_t ptoc_effective_value(const ptoc_choice *choice);

#endif
