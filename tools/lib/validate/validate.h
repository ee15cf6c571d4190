/* Validation: each stage alone and the whole chain, against the float64 reference, at a list of points. */
#ifndef PTOC_TOOLS_VALIDATE_H
#define PTOC_TOOLS_VALIDATE_H

#include "tools/lib/driver/driver.h"
#include "tools/lib/driver/given_inputs.h"
#include "tools/lib/driver/import.h"
#include "tools/lib/driver/points.h"

typedef enum {
    CHECK_PASSED,
    CHECK_SET_ASIDE, /* it ran without a fault, but rounding alone can break the tolerance */
    CHECK_FAILED,
} check_verdict;

typedef struct {
    const char *stage; /* NULL for the chain */
    ptoc_location location;
    check_verdict verdict;
    double worst_error;  /* as a fraction of the tolerance */
    const char *message; /* unless it passed */
    bool is_fault;       /* the launch itself went wrong */
    bool has_hung;
    bool is_ill_conditioned;
} check_result;

typedef struct {
    point at;
    const char *left_out;            /* why nothing ran, or NULL */
    PTOC_ARRAY(check_result) checks; /* the stages in order, then the chain */
} point_result;

enum { DEFAULT_OPERATION_LIMIT = 100 };

/* Zero is the default, but `points` must be set. */
typedef struct {
    point_list points;
    stored_tensors given; /* the other inputs are drawn */
    int blocks;
    uint64_t seed;
    int64_t operation_limit; /* in millions; an edge or awkward size that needs more is left out */
    bool chain_only;
    const char *kernel_path; /* a kernel.so to check as the chain, in place of a new build; implies `chain_only` */
    /* Decide for each check, before it runs, whether to set it aside. Otherwise only a stage that fails can be. */
    bool set_aside_first;
    void (*on_progress)(const char *activity, void *user);
    void (*on_point)(const point_result *result, void *user);
    void *user;
} validation_request;

typedef struct {
    const ptoc_module *module;
    const char *target, *chip; /* what ran */
    PTOC_ARRAY(point_result) points;
    original_check original;
    /* Nothing failed, something ran, and only edges and awkward sizes were left out. */
    bool passed;
} validation_report;

/* The sweep, the edges and awkward sizes. */
point_list usual_points(const ptoc_module *module);

/* The sweep and what was asked for must run. */
bool is_required(point at);
/* Why a point is not run, or NULL. `more_bytes` are needed besides those of the module. */
const char *reason_to_leave_out(const ptoc_module *module, point at, int64_t operation_limit, double more_bytes);

/* STATUS_OK means that the report is complete, not that it `passed`; anything else has been reported. The target must
 * have been chosen. Only the chain is built with the settings' schedule. */
exit_status validate_program(const build_settings *settings, const source_file *file, const validation_request *request,
                             validation_report *report);

/* The first check that failed, or NULL. */
const check_result *first_failure(const point_result *result);

/* report.c */
void print_point_result(const ptoc_module *module, const point_result *result);
void print_validation_summary(const validation_report *report);
void report_validation_failure(const validation_report *report); /* as an error, at the first stage that went wrong */
json_t *validation_json(const validation_report *report);

#endif
