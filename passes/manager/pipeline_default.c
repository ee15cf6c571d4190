/* Every pass, and the order in which they run. A new pass is a file, an entry here and a test. */
#include "passes/passes.h"

static const ptoc_pass *const all_passes[] = {
    &ptoc_pass_contract,
    &ptoc_pass_simplify,
    &ptoc_pass_batch_loops,
    &ptoc_pass_unroll,
    &ptoc_pass_reroll,
    &ptoc_pass_merge_slices,
    &ptoc_pass_split_concats,
    &ptoc_pass_push_slices,
    &ptoc_pass_fold_transposes,
    &ptoc_pass_regroup_rows,
    &ptoc_pass_form_matmuls,
    &ptoc_pass_join_matmuls,
    &ptoc_pass_decompose,
    &ptoc_pass_fuse,
    &ptoc_pass_spread,
    &ptoc_pass_scalarize,
    &ptoc_pass_expand_i64,
    &ptoc_pass_expand_sort,
    &ptoc_pass_expand_math,
    &ptoc_pass_bufferize,
    &ptoc_pass_outline,
    &ptoc_pass_vectorize,
    &ptoc_pass_join_loops,
    &ptoc_pass_pipeline_loops,
    &ptoc_pass_place,
    &ptoc_pass_tile_matmuls,
    &ptoc_pass_tile_nests,
    &ptoc_pass_tile,
    &ptoc_pass_compose,
    &ptoc_pass_pipeline,
    &ptoc_pass_allocate,
    &ptoc_pass_sync,
    &ptoc_pass_expand_groups,
    &ptoc_pass_share_loops,
    &ptoc_pass_expand_scatters,
    &ptoc_pass_combine_launches,
    &ptoc_pass_expand_bits,
    &ptoc_pass_sink_decoding,
    &ptoc_pass_expand_layouts,
    &ptoc_pass_narrow_nests,
    &ptoc_pass_expand_convolutions,
    &ptoc_pass_differentiate,
    &ptoc_pass_stack_rows,
    NULL,
};

static const ptoc_pass *const default_pipeline[] = {
    &ptoc_pass_differentiate, /* while each value is still the one that the user named */
    &ptoc_pass_contract,      /* early, so that warnings speak of what the user wrote */
    &ptoc_pass_simplify,
    &ptoc_pass_expand_convolutions,
    &ptoc_pass_expand_bits, /* once it shows which counts and masks are constants */
    &ptoc_pass_batch_loops,
    &ptoc_pass_unroll, /* before stages are cut, so that they are those of the unrolled spelling */
    &ptoc_pass_merge_slices,
    &ptoc_pass_split_concats,
    &ptoc_pass_push_slices,
    &ptoc_pass_form_matmuls, /* before stages are cut at matmuls */
    &ptoc_pass_reroll,
    &ptoc_pass_fold_transposes, /* after the passes that make transposes */
    &ptoc_pass_stack_rows,
    &ptoc_pass_regroup_rows, /* once it is settled which axis is the last */
    &ptoc_pass_join_matmuls,
    &ptoc_pass_decompose,
    &ptoc_pass_expand_groups, /* after stages are cut, which it keeps unless they are opted into fusion */
    &ptoc_pass_sink_decoding, /* into the loop over the groups too */
    &ptoc_pass_share_loops,   /* before fusion, which works in the bodies of those loops too */
    &ptoc_pass_fuse,          /* while the graph still shows whole exponentials and quotients */
    &ptoc_pass_spread,
    &ptoc_pass_scalarize, /* the block that a group has been given */
    &ptoc_pass_simplify,  /* the views that those made */
    &ptoc_pass_expand_scatters,
    &ptoc_pass_expand_layouts,
    &ptoc_pass_expand_i64, /* after fusion has read the masks, and before the sorts and divisions that it makes */
    &ptoc_pass_expand_sort,
    &ptoc_pass_expand_math,
    &ptoc_pass_simplify, /* the formulas' constants */
    &ptoc_pass_bufferize,
    &ptoc_pass_outline, /* before the choices, so that each is made once for all equal layers */
    &ptoc_pass_narrow_nests,
    &ptoc_pass_vectorize,
    &ptoc_pass_join_loops,
    &ptoc_pass_pipeline_loops,   /* after joining, which moves tasks into the inner loop */
    &ptoc_pass_place,            /* once the buffers have their slots */
    &ptoc_pass_tile_matmuls,     /* in what is left of L1 */
    &ptoc_pass_tile_nests,       /* after the split of K, which adds a nest */
    &ptoc_pass_combine_launches, /* once it is known which nests are split */
    &ptoc_pass_tile,
    &ptoc_pass_compose, /* before allocation: one launch shares its memories */
    &ptoc_pass_pipeline,
    &ptoc_pass_allocate,
    &ptoc_pass_sync, /* last: it orders bytes, so it needs addresses */
    NULL,
};

const ptoc_pass *const *ptoc_all_passes(void)
{
    return all_passes;
}

ptoc_passes ptoc_default_pipeline(ptoc_context *context, const ptoc_options *options)
{
    ptoc_passes passes = {0};
    for (const ptoc_pass *const *pass = default_pipeline; *pass; pass++) {
        bool is_first_run = true;
        ptoc_foreach (earlier, &passes)
            is_first_run &= *earlier != *pass;
        ptoc_push(context, &passes, *pass);
        ptoc_foreach (plugin, &options->plugins)
            if (is_first_run && ptoc_find_pass((*plugin)->after) == *pass)
                ptoc_push(context, &passes, (*plugin)->pass);
    }
    return passes;
}
