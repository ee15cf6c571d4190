/* The search for a schedule: one choice at a time, those that attack the slowest stage's bound first. */
#ifndef PTOC_TOOLS_TUNING_SEARCH_H
#define PTOC_TOOLS_TUNING_SEARCH_H

#include "tools/lib/driver/children.h"
#include "tools/lib/driver/points.h"

typedef struct {
    const char *nest, *knob;
    int64_t value;
} setting;
typedef PTOC_ARRAY(setting) setting_list;

typedef struct {
    setting_list settings; /* that differ from the default */
    double *times_us;      /* by point; NULL if it could not be built or timed */
    const char *slowest_stage, *bound;
} candidate;

typedef struct {
    const invocation *call;
    const build_settings *settings;
    const source_file *file;
    const ptoc_module *module;
    point_list points;
    double budget_seconds;

    candidate start, best;
    int tried;
    bool is_complete; /* no change of one choice is left to try */
} tuning;

/* Reports it if even the first schedule cannot be timed. The target must have been chosen. */
exit_status search_schedules(tuning *t);

/* Every choice that the passes make under these settings. NULL if the program cannot be built so. */
ptoc_schedule *full_schedule(const tuning *t, const setting_list *settings);
ptoc_schedule *schedule_of(ptoc_context *context, const setting_list *settings);

#endif
