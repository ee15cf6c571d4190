/* A program's stages and seams, as `ptoc check` shows them and as stage_plan.json records them. */
#ifndef PTOC_TOOLS_PLAN_H
#define PTOC_TOOLS_PLAN_H

#include "passes/analysis/largest_point.h"
#include "ptoc/pass.h"

#include <jansson.h>

typedef unsigned __int128 op_set;
#define OP_BIT(kind) ((op_set)1 << PTOC_OP_##kind)
_Static_assert(PTOC_OP_COUNT <= 8 * sizeof(op_set), "each kind of op needs a bit");

typedef struct {
    const char *name;
    const ptoc_type *type;
    const char *role; /* "input", "inout", "output" or "seam" */
} planned_tensor;
typedef PTOC_ARRAY(planned_tensor) planned_tensors;

typedef struct {
    const ptoc_stage *stage;
    const char *source; /* the stage in the stage language */
    int first_line, last_line;
    planned_tensors inputs, outputs;
    op_set op_kinds; /* the OP_BIT of each that it holds */
} planned_stage;

typedef struct {
    planned_tensor tensor;
    ptoc_location location;
    int from, first_reader, last_reader; /* indices of stages */
    int64_t bytes;
    bool outgrows_inputs;
    bool is_opted_into_fusion;
} planned_seam;

/* Sizes are those at `point`. */
typedef struct {
    const ptoc_module *module;
    const ptoc_chip *chip;
    const char *program; /* the text of `--emit stages` */
    bool was_loose;      /* the compiler chose the stages */
    bool has_assumed_dims;
    ptoc_sweep_point point;
    int64_t input_bytes;
    const ptoc_extent *input_growth; /* the bytes of all inputs, over the dynamic dims */
    PTOC_ARRAY(planned_stage) stages;
    PTOC_ARRAY(planned_seam) seams;
} stage_plan;

/* Runs the passes through `decompose` on a freshly loaded module. Reports what is wrong and returns NULL. */
const stage_plan *plan_stages(ptoc_module *module, const ptoc_options *options);

/* "cube", "vec" or "cube+vec". */
const char *engines_of(const planned_stage *stage);

/* "a, b", or "nothing". */
const char *names_of(ptoc_context *context, const planned_tensors *tensors);

/* stage_plan.json, in the schema stage_plan_v1. The caller releases it. */
json_t *plan_json(const stage_plan *plan);
void write_plan_json(ptoc_text *text, const stage_plan *plan);

#endif
