/* Passes, and the pipeline that runs them. */
#ifndef PTOC_PASS_H
#define PTOC_PASS_H

#include "ptoc/graph.h"
#include "ptoc/loop.h"
#include "ptoc/schedule.h"
#include "ptoc/tile.h"

typedef struct ptoc_plugin ptoc_plugin;

/* What the user asked for. Zero is the default, but `chip` and `schedule` must be set. */
typedef struct {
    const ptoc_chip *chip;
    ptoc_schedule *schedule;
    bool fuse_all;
    bool no_fusion; /* not even within a stage */
    bool single_launch;
    bool no_l2_bypass;
    bool is_batch_invariant; /* the order of a reduction depends on no size but its own length */
    bool cautious;           /* one slot per buffer and a full barrier after each instruction, to rule out races */
    ptoc_text *explanation;  /* where passes say what they decided and why, or NULL */
    PTOC_ARRAY(const ptoc_plugin *) plugins;
} ptoc_options;

typedef struct {
    const char *name;
    const char *summary;
    ptoc_level level; /* of its input */
    /* Reports what is wrong and returns false. */
    bool (*run)(ptoc_module *module, const ptoc_options *options);
} ptoc_pass;

/* A pass in a library of its own, for --load-pass. The version changes with the layout of the structures in these
 * headers, and a plugin of another version has to be built again. */
enum { PTOC_PLUGIN_VERSION = 1 };
struct ptoc_plugin {
    int version;
    const ptoc_pass *pass;
    const char *after; /* the pass of the default pipeline whose first run it follows */
};
#define PTOC_PLUGIN(pass, after)                                                                                       \
    __attribute__((visibility("default"))) const ptoc_plugin ptoc_this_plugin = {PTOC_PLUGIN_VERSION, &(pass), after}

/* Adds it to the options. Reports what is wrong and returns false. */
bool ptoc_load_plugin(ptoc_context *context, ptoc_options *options, const char *path);

typedef PTOC_ARRAY(const ptoc_pass *) ptoc_passes;

const ptoc_pass *ptoc_find_pass(const char *name);
const ptoc_pass *ptoc_find_pass_or_plugin(const ptoc_options *options, const char *name);
const ptoc_pass *const *ptoc_all_passes(void); /* ends with NULL */
/* The default pipeline, with the options' plugins in their places. */
ptoc_passes ptoc_default_pipeline(ptoc_context *context, const ptoc_options *options);

/* Runs one pass, then the verifier. */
bool ptoc_run_pass(const ptoc_pass *pass, ptoc_module *module, const ptoc_options *options);

/* Runs the default pipeline from after the pass named `after` through the one named `through`. NULL means its start,
 * or its end. A pass that runs twice is named by its first run. */
bool ptoc_run_pipeline(ptoc_module *module, const ptoc_options *options, const char *after, const char *through);

#endif
