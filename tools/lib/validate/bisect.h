/* Bisection: which stage makes a kernel hang or differ, and whether by a race or by its arithmetic. */
#ifndef PTOC_TOOLS_BISECT_H
#define PTOC_TOOLS_BISECT_H

#include "tools/lib/driver/children.h"
#include "tools/lib/driver/points.h"

typedef enum {
    TRIAL_PASSED,
    TRIAL_SET_ASIDE, /* it differs, but rounding alone could make it */
    TRIAL_DIFFERS,
    TRIAL_FAULTS,
    TRIAL_HANGS,
    TRIAL_CRASHES,
} trial_result;

typedef struct {
    const char *title;
    trial_result result;
    const char *message; /* unless it passed */
    bool is_on_device;
} trial;

typedef enum {
    DIAGNOSIS_NONE,
    DIAGNOSIS_DEVICE,
    DIAGNOSIS_ROUNDING,
    DIAGNOSIS_RACE,
    DIAGNOSIS_RACE_IN_CORE,
    DIAGNOSIS_RACE_BETWEEN_CORES,
    DIAGNOSIS_ARITHMETIC,
    DIAGNOSIS_FAULT,
} diagnosis;

/* Its paths are relative to `folder`, which holds the program and any schedule. */
typedef struct bisection {
    const invocation *call;
    const build_settings *settings;
    const ptoc_module *module; /* in stages */
    program_copy program;
    const char *folder;
    void (*on_trial)(const struct bisection *b); /* after each */

    PTOC_ARRAY(trial) trials;
    diagnosis found;
    const int64_t *dims;      /* where the chain fails, or NULL */
    const ptoc_stage *guilty; /* or NULL */
    bool needs_earlier_stages, passes_on_simulator;
    ptoc_command part; /* the options that take what fails from the program */
} bisection;

#define BISECT_SCHEDULE "schedule.txt"

/* The target must have been chosen. */
exit_status bisect_program(const invocation *call, const build_settings *settings, const source_file *file,
                           point_list points);

/* search.c. STATUS_OK means that there is a diagnosis; anything else has been reported. */
exit_status search_for_fault(bisection *b, point_list points);
ptoc_command emitting_line(const bisection *b, ptoc_command part, bool cautious, const char *output);
ptoc_command checking_line(const bisection *b, ptoc_command part, const char *kernel, int blocks);

#endif
