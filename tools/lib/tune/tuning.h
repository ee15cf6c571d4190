/* A search for a schedule: what it is asked, and what it finds. */
#ifndef PTOC_TOOLS_TUNE_TUNING_H
#define PTOC_TOOLS_TUNE_TUNING_H

#include "tools/lib/driver/children.h"
#include "tools/lib/driver/points.h"

/* The value of one choice. The names are interned, so they compare by pointer. */
typedef struct {
    const char *op, *knob;
    int64_t value;
} setting;
typedef PTOC_ARRAY(setting) setting_list;

typedef struct {
    const invocation *call;
    const build_settings *settings;
    const source_file *file;
    const ptoc_module *module;
    point_list points;
    double budget_seconds;

    setting_list best;          /* the choices that are not left to their defaults */
    double *start_us, *best_us; /* by point */
    int tried;
    bool is_complete; /* the search ended before its budget did */
} tuning;

/* search.c. Reports it if even the first schedule cannot be timed. The target must have been chosen. */
exit_status search_schedules(tuning *t);

/* settings.c */
const setting *find_setting(const setting_list *settings, const char *op, const char *knob);
setting_list with_changes(ptoc_context *context, const setting_list *settings, const setting_list *changes);
ptoc_schedule *schedule_of(ptoc_context *context, const setting_list *settings);
/* Every choice that the passes make under these settings. NULL if the program cannot be built so. */
ptoc_schedule *full_schedule(const tuning *t, const setting_list *settings);

#endif
