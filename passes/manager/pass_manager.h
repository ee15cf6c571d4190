/* Running a part of the pipeline under the eye of a tool. */
#ifndef PTOC_PASSES_MANAGER_PASS_MANAGER_H
#define PTOC_PASSES_MANAGER_PASS_MANAGER_H

#include "ptoc/pass.h"

typedef struct {
    const char *after, *before, *through; /* names of passes, or NULL for the ends of the pipeline */
    void (*on_pass)(const ptoc_passes *pipeline, int index, void *user); /* called before each runs, unless NULL */
    void *user;
} ptoc_pipeline_part;

bool ptoc_run_pipeline_part(ptoc_module *module, const ptoc_options *options, const ptoc_pipeline_part *part);

#endif
