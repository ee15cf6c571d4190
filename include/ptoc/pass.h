/* Passes, and the pipeline that runs them. */
#ifndef PTOC_PASS_H
#define PTOC_PASS_H

#include "ptoc/graph.h"
#include "ptoc/schedule.h"
#include "ptoc/tile.h"

/* What the user asked for. Zero is the default, but `chip` and `schedule` must be set. */
typedef struct {
    const ptoc_chip *chip;
    ptoc_schedule *schedule;
    bool fuse_all;
    bool no_fusion; /* not even within a stage */
    bool single_launch;
    bool no_l2_bypass;
    bool cautious;          /* one slot per buffer and a full barrier after each instruction, to rule out races */
    ptoc_text *explanation; /* where passes say what they decided and why, or NULL */
} ptoc_options;

typedef struct {
    const char *name;
    const char *summary;
    ptoc_level level; /* of its input */
    /* Reports what is wrong and returns false. */
    bool (*run)(ptoc_module *module, const ptoc_options *options);
} ptoc_pass;

const ptoc_pass *ptoc_find_pass(const char *name);
/* Every pass, and the passes of the default pipeline in order. Both end with NULL. */
const ptoc_pass *const *ptoc_all_passes(void);
const ptoc_pass *const *ptoc_default_pipeline(void);

/* Runs one pass, then the verifier. */
bool ptoc_run_pass(const ptoc_pass *pass, ptoc_module *module, const ptoc_options *options);

/* Runs the default pipeline from after the pass named `after` through the one named `through`. NULL means its start,
 * or its end. A pass that runs twice is named by its first run. */
bool ptoc_run_pipeline(ptoc_module *module, const ptoc_options *options, const char *after, const char *through);

#endif
