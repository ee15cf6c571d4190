/* Questions about the host's side of a program: its launches, calls and loops. */
#ifndef PTOC_IR_TILE_HOST_H
#define PTOC_IR_TILE_HOST_H

#include "ptoc/tile.h"

typedef PTOC_ARRAY(const char *) ptoc_stage_names;

/* The place of a tensor among the function's parameters, or -1. `function` may be NULL. */
int ptoc_parameter_index(const ptoc_host_function *function, const ptoc_tensor *tensor);

/* The kernel that a core runs for a launch, or for a call of a function that is a single launch; else NULL. */
ptoc_kernel *ptoc_kernel_run_by(const ptoc_step *step);

static inline const ptoc_steps *ptoc_program_run_by(const ptoc_step *step, bool on_cube)
{
    return on_cube ? &ptoc_kernel_run_by(step)->cube : &ptoc_kernel_run_by(step)->vector;
}

/* What the caller calls a stage of the function. */
const char *ptoc_stage_at_call(const ptoc_step *call, const char *stage);

/* The distinct stages of the function's launches, those of the functions that it calls included. */
ptoc_stage_names ptoc_stages_of_function(ptoc_context *context, const ptoc_host_function *function);

/* The launches of one call of the program, where `value_of` gives the dims. */
int64_t ptoc_count_launches(const ptoc_module *module, int64_t (*value_of)(const ptoc_symbol *dim, void *user),
                            void *user);

#endif
