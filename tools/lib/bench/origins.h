/* Where the lines of a program come from. The importers say so in a comment before each group of statements:
 *
 *     # modeling.py:67 in layers.0.norm: return self.weight * x
 *     # ONNX in layers.0.norm: Mul
 *
 * Outside any layer there is no "in". A line under no such comment is its own origin. */
#ifndef PTOC_TOOLS_BENCH_ORIGINS_H
#define PTOC_TOOLS_BENCH_ORIGINS_H

#include "ptoc/module.h"

typedef struct model_layer {
    const char *name;                           /* the last part of its path */
    PTOC_ARRAY(const char *) twins;             /* the names of the equal layers beside it that it stands for too */
    PTOC_ARRAY(struct model_layer *) sublayers; /* in the order of the program */
    struct model_layer *parent;
    struct model_layer *merged_into; /* or NULL */
    uint64_t heavy_work, light_work; /* hashes of its ops and its sublayers' */
} model_layer;

typedef struct {
    const char *file; /* interned, like `code` */
    int line;         /* 0 for an ONNX operator */
    const char *code; /* or NULL */
    model_layer *layer;
} line_origin;

typedef struct {
    const char *path;
    PTOC_ARRAY(line_origin) lines;
    model_layer *model; /* the root */
} program_origins;

/* The module is the source's, before any pass. Layers that differ only in a number in their names, and that do the
 * same work, are merged: the compiler may make one loop of them, whose instructions have the lines of only one. */
const program_origins *read_origins(const ptoc_source *source, const ptoc_module *module);

/* Of a place that a kernel names. `origins` may be NULL. The layer is one that has not been merged, or NULL. */
line_origin origin_of(const program_origins *origins, const char *file, int line);

/* Such as "mlp", "{0..31}" or "{fc1,fc2}". */
const char *layer_label(ptoc_context *context, const model_layer *layer);

#endif
