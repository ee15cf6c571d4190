/* A run of `ptoc pipeline`.
 *
 * It is a list of steps, most of them a ptoc command in a process of its own. Their records are the run's index, which
 * is saved after each. The README and the reports are made from the index alone, and so is the start of the next run.
 */
#ifndef PTOC_TOOLS_PIPELINE_RUN_H
#define PTOC_TOOLS_PIPELINE_RUN_H

#include "tools/lib/driver/children.h"
#include "tools/lib/driver/plan.h"
#include "tools/lib/driver/points.h"
#include "tools/lib/report/folder.h"

typedef struct {
    const invocation *call;
    ptoc_context *context;
    const char *folder;
    build_settings settings;
    json_t *index;
    json_t *earlier; /* the steps of an earlier run of the same program, or NULL */
    exit_status status;

    const source_file *file;
    const stage_plan *plan;
    program_copy program;
    point_list points;
    ptoc_map file_stems;
    const char **stage_stems; /* by stage: what its files are called */
} pipeline_run;

typedef struct {
    const char *action;  /* "build", "validate", "bench", "tune", ... */
    const char *subject; /* a stage's name, "chain", "single" or "fused" */
    bool is_stage, is_advice;
    const char *source;   /* of its verdict or its times: "simulator", "model", "device", or NULL */
    ptoc_command line;    /* run in the run directory */
    const char *makes;    /* a file, or NULL */
    const json_t *record; /* once it has run */
} step;
typedef PTOC_ARRAY(step) step_list;

extern const folder_format run_format;

/* steps.c */
#define EMPTY_HASH UINT64_C(0xcbf29ce484222325)
uint64_t hashed(uint64_t hash, const void *bytes, size_t size);
uint64_t hashed_file(uint64_t hash, const char *path); /* a missing file differs from an empty one */
const char *path_in(const pipeline_run *run, const char *name);
bool save_index(const pipeline_run *run);
/* For what is done in this process. `problem` is NULL if it passed. */
void record_own_step(pipeline_run *run, const char *action, const char *problem);
/* Skips those that an earlier run passed. Returns false if one failed. */
bool run_steps(pipeline_run *run, step_list *steps, bool side_by_side);
bool has_passed(const json_t *record);
/* The last such record, or NULL. */
const json_t *find_step(const json_t *index, const char *action, const char *subject, bool is_stage);
const json_t *points_of(const json_t *record);
const char *title_of(ptoc_context *context, const json_t *record); /* "validate stage project" */

/* kernels.c: builds, validates and times the stages, the chain and the fused chain. */
void make_kernels(pipeline_run *run);

/* scripts.c: writes the PyTorch scripts of src/. */
bool write_scripts(const pipeline_run *run);

/* report.c */
bool write_readme(const pipeline_run *run);
bool write_reports(const pipeline_run *run);

/* junit.c */
bool write_junit(const pipeline_run *run);

#endif
