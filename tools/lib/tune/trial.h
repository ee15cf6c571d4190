/* Timing candidate schedules. Each is built and timed in a forked worker, which finds the program parsed and LLVM
 * loaded, and takes its memory and any crash with it. */
#ifndef PTOC_TOOLS_TUNE_TRIAL_H
#define PTOC_TOOLS_TUNE_TRIAL_H

#include "tools/lib/tune/tuning.h"

/* A choice that a pass asked for. */
typedef struct {
    setting used;
    PTOC_ARRAY(int64_t) options;
} offer;
typedef PTOC_ARRAY(offer) offer_list;

/* All launches of one kernel. Only the model can tell these times. */
typedef struct {
    const char *name; /* interned */
    uint64_t work;    /* a hash of how many instructions it runs and how many bytes it moves */
    double *times_us; /* by point */
} kernel_time;

typedef struct {
    setting_list settings;
    /* Time it even if its tile IR was timed before, and list its offers. Settings that did not apply are removed. */
    bool wants_details;
    bool is_group;           /* of moves that count as tried one by one, and need the times of the kernels */
    const double *limits_us; /* by point, or NULL; the model gives up there */

    double *times_us;                /* by point; NULL if it could not be built, or reached a limit */
    uint64_t structure;              /* a hash of which ops there are */
    PTOC_ARRAY(kernel_time) kernels; /* empty if the times were remembered */
    offer_list offers;
} candidate;

/* Times by the hash of a candidate's settings or of its tile IR. It has a fixed size, so old entries can be lost. */
typedef struct {
    uint64_t *keys, *structures;
    double *times_us; /* NAN for a candidate without times */
} time_cache;

typedef struct {
    tuning *t;
    const char *folder;   /* for temporary files */
    ptoc_module *module;  /* each worker lowers its own copy */
    program_copy program; /* for a device */
    time_cache cache;
    double deadline;
} trial_runner;

/* Times the first candidate, whatever the budget. Reports what goes wrong. */
exit_status start_trials(trial_runner *runner, tuning *t, const char *folder, candidate *first);

/* The results go into `scratch`. Once the budget is spent, only candidates that want details are timed. */
void time_candidates(trial_runner *runner, ptoc_context *scratch, int count, candidate *candidates);
bool has_time_left(const trial_runner *runner);
/* The same, for when there is more to try: the search is then marked as incomplete. */
bool may_go_on(trial_runner *runner);

/* Fills in the times and the structure if these settings were tried before. */
bool recall_candidate(const trial_runner *runner, ptoc_context *scratch, candidate *c);
/* For a candidate whose times were inferred. It counts as tried. */
void remember_candidate(trial_runner *runner, const candidate *c);

/* --- Between trial.c and worker.c --- */

uint64_t hash_bytes(uint64_t hash, const void *bytes, size_t size);
const double *cached_times(const trial_runner *runner, uint64_t key); /* or NULL */

/* Runs in the worker, and prints what it found as JSON. */
exit_status run_trial(const trial_runner *runner, const candidate *c, int index);

#endif
