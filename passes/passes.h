/* The built-in passes. */
#ifndef PTOC_PASSES_PASSES_H
#define PTOC_PASSES_PASSES_H

#include "ptoc/pass.h"

extern const ptoc_pass ptoc_pass_contract;
extern const ptoc_pass ptoc_pass_simplify;
extern const ptoc_pass ptoc_pass_expand_bits;
extern const ptoc_pass ptoc_pass_sink_decoding;
extern const ptoc_pass ptoc_pass_expand_layouts;
extern const ptoc_pass ptoc_pass_narrow_nests;
extern const ptoc_pass ptoc_pass_batch_loops;
extern const ptoc_pass ptoc_pass_unroll;
extern const ptoc_pass ptoc_pass_merge_slices;
extern const ptoc_pass ptoc_pass_push_slices;
extern const ptoc_pass ptoc_pass_split_concats;
extern const ptoc_pass ptoc_pass_scalarize;
extern const ptoc_pass ptoc_pass_join_matmuls;
extern const ptoc_pass ptoc_pass_expand_convolutions;
extern const ptoc_pass ptoc_pass_differentiate;
extern const ptoc_pass ptoc_pass_form_matmuls;
extern const ptoc_pass ptoc_pass_fold_transposes;
extern const ptoc_pass ptoc_pass_stack_rows;
extern const ptoc_pass ptoc_pass_regroup_rows;
extern const ptoc_pass ptoc_pass_reroll;
extern const ptoc_pass ptoc_pass_decompose;
extern const ptoc_pass ptoc_pass_fuse;
extern const ptoc_pass ptoc_pass_share_loops;
extern const ptoc_pass ptoc_pass_expand_groups;
extern const ptoc_pass ptoc_pass_expand_scatters;
extern const ptoc_pass ptoc_pass_combine_launches;
extern const ptoc_pass ptoc_pass_spread;
extern const ptoc_pass ptoc_pass_expand_i64;
extern const ptoc_pass ptoc_pass_expand_sort;
extern const ptoc_pass ptoc_pass_expand_math;
extern const ptoc_pass ptoc_pass_bufferize;
extern const ptoc_pass ptoc_pass_outline;
extern const ptoc_pass ptoc_pass_vectorize;
extern const ptoc_pass ptoc_pass_join_loops;
extern const ptoc_pass ptoc_pass_pipeline_loops;
extern const ptoc_pass ptoc_pass_place;
extern const ptoc_pass ptoc_pass_tile_matmuls;
extern const ptoc_pass ptoc_pass_tile_nests;
extern const ptoc_pass ptoc_pass_tile;
extern const ptoc_pass ptoc_pass_compose;
extern const ptoc_pass ptoc_pass_pipeline;
extern const ptoc_pass ptoc_pass_allocate;
extern const ptoc_pass ptoc_pass_sync;

#endif
