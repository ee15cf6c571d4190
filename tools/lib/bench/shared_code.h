/* `outline` makes equal runs of tasks share the code of the first, so the instructions of one line may stand for those
 * of others. This finds out which, by comparing the tasks that run before that pass and after it. */
#ifndef PTOC_TOOLS_BENCH_SHARED_CODE_H
#define PTOC_TOOLS_BENCH_SHARED_CODE_H

#include "ptoc/loop.h"
#include "ptoc/pass.h"

typedef PTOC_ARRAY(int) line_numbers;

/* It starts zeroed. */
typedef struct {
    ptoc_tasks before;
    ptoc_map by_line;
} shared_code;

/* A `before_pass` of build_settings, for a shared_code. */
void watch_for_shared_code(void *user, const ptoc_pass *pass, const ptoc_module *module);

/* The lines that have equal parts in the time of a line's instructions on one kind of core. A line may come more than
 * once. It is empty for a line of which nothing is known. `shared` may be NULL. */
line_numbers lines_served_by(const shared_code *shared, int line, bool is_on_cube);

#endif
