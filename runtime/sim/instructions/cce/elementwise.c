/* Intrinsics whose every lane depends on that lane of the sources alone. */
#include "runtime/sim/instructions/arithmetic.h"
#include "runtime/sim/instructions/cce/actions.h"
#include "runtime/sim/numbers.h"

/* Leaves one repeat in `result`, which holds the destination's old values. */
typedef void lane_function(sim_execution *x, int variant, sim_view result, sim_view a, sim_view b);

static sim_stream *open_masked(sim_execution *x, int operand, sim_mode mode)
{
    if (sim_cce_operand(x, operand)->memory == PTOC_CCE_ABSENT)
        return NULL;
    sim_require_aligned(x, operand, PTOC_BLOCK_BYTES);
    return sim_open_stream(x, operand, mode, sim_masked_lanes(x->call));
}

/* A result with a repeat stride of 0 accumulates. Otherwise the unit reads ahead of its writes, by a distance that no
 * source gives, so a repeat sees its sources as they were before the intrinsic. */
static sim_stream *open_source(sim_execution *x, int operand)
{
    sim_stream *source = open_masked(x, operand, SIM_READ);
    if (source && x->call->dst.repeat_stride && x->call->repeats > 1)
        sim_read_ahead(x, source);
    return source;
}

static bool has_equal_sources(const ptoc_cce_call *call)
{
    const ptoc_cce_operand *a = &call->src0, *b = &call->src1;
    return a->memory == b->memory && a->address == b->address && a->block_stride == b->block_stride &&
           a->repeat_stride == b->repeat_stride;
}

/* An absent source is the scalar, which is zero unless the intrinsic takes one. */
static void map_lanes(sim_execution *x, lane_function *function, int variant)
{
    const ptoc_cce_call *call = x->call;
    sim_stream *a = open_source(x, SIM_SRC0), *b = has_equal_sources(call) ? a : open_source(x, SIM_SRC1);
    sim_stream *result = open_masked(x, SIM_DST, SIM_WRITE);
    sim_view scalar = sim_uniform(x, a ? call->src0.dtype : call->dst.dtype, call->scalar, call->lanes);
    size_t temporaries = x->temporaries_used;
    for (int64_t repeat = 0; repeat < call->repeats; repeat++) {
        if (call->origin == PTOC_CCE_FROM_KERNEL && (sim_is_overwritten(a, repeat) || sim_is_overwritten(b, repeat)))
            sim_report_finding(PTOC_SIM_SUSPECT, x->site,
                               "%s reads in repeat %" PRId64 " what an earlier repeat writes, and may get either value",
                               x->name, repeat);
        sim_view values = sim_read_repeat(result, repeat);
        function(x, variant, values, a ? sim_read_repeat(a, repeat) : scalar, b ? sim_read_repeat(b, repeat) : scalar);
        sim_write_repeat(result, repeat, values);
        x->temporaries_used = temporaries;
    }
}

static sim_view converted(sim_execution *x, sim_view from, ptoc_dtype dtype, ptoc_rounding rounding)
{
    sim_view to = sim_temporary_matrix(x, dtype, 1, x->call->lanes);
    sim_convert_row(x, to, from, x->call->lanes, rounding, true);
    return to;
}

static sim_view as_type(sim_execution *x, sim_view from, ptoc_dtype dtype)
{
    return from.dtype == dtype ? from : converted(x, from, dtype, PTOC_CAST_RINT);
}

static void compute(sim_execution *x, int operation, sim_view result, sim_view a, sim_view b)
{
    if (operation == SIM_ADD_PRODUCT) { /* f16 sources may add to f32 */
        a = as_type(x, a, result.dtype);
        b = as_type(x, b, result.dtype);
    }
    sim_apply((sim_operation)operation, result, a, b, 1, x->call->lanes);
}

void sim_cce_compute(sim_execution *x, int operation)
{
    sim_require(x, !x->call->mode, "is not modelled with rounding");
    if (operation != SIM_ADD_PRODUCT || x->call->dst.dtype != PTOC_F32)
        sim_require_same_type(x, SIM_SRC0, SIM_DST);
    if (x->call->src1.memory != PTOC_CCE_ABSENT)
        sim_require_same_type(x, SIM_SRC1, SIM_SRC0);
    map_lanes(x, compute, operation);
}

static void rectify(sim_execution *x, int operation, sim_view result, sim_view a, sim_view b)
{
    int64_t lanes = x->call->lanes;
    sim_view wide = result.dtype == a.dtype ? result : sim_temporary_repeat(x, a.dtype);
    sim_apply((sim_operation)operation, wide, a, b, 1, lanes);
    sim_apply(SIM_MAXIMUM, wide, wide, sim_uniform(x, a.dtype, 0, lanes), 1, lanes);
    sim_copy(result, as_type(x, wide, result.dtype), lanes * ptoc_dtype_bytes(result.dtype));
}

void sim_cce_rectify(sim_execution *x, int operation)
{
    sim_require_same_type(x, SIM_SRC1, SIM_SRC0);
    map_lanes(x, rectify, operation);
}

static void convert(sim_execution *x, int rounding, sim_view result, sim_view from, sim_view unused)
{
    (void)unused;
    const ptoc_cce_call *call = x->call;
    bool wraps = ptoc_cce_bits(call->registers[PTOC_CCE_CONTROL], PTOC_CCE_WRAPS, 1);
    result.dtype = call->dst.element_bits == 4 ? PTOC_I4 : result.dtype;
    from.dtype = call->src0.element_bits == 4 ? PTOC_I4 : from.dtype;
    sim_convert_row(x, result, from, call->lanes, (ptoc_rounding)rounding, !wraps);
}

void sim_cce_convert(sim_execution *x, int rounding)
{
    map_lanes(x, convert, rounding);
}

static void dequantise(sim_execution *x, int variant, sim_view result, sim_view from, sim_view unused)
{
    (void)variant, (void)unused;
    int64_t lanes = x->call->lanes;
    float scale = sim_read_real(&x->call->registers[PTOC_CCE_DEQUANTISATION_SCALE], PTOC_F16);
    sim_view reals = as_type(x, from, PTOC_F32);
    sim_apply(SIM_MULTIPLY, reals, reals, sim_uniform(x, PTOC_F32, sim_real_bits(scale, PTOC_F32), lanes), 1, lanes);
    sim_convert_row(x, result, reals, lanes, PTOC_CAST_RINT, true);
}

void sim_cce_dequantise(sim_execution *x, int variant)
{
    map_lanes(x, dequantise, variant);
}

static void copy(sim_execution *x, int variant, sim_view result, sim_view from, sim_view unused)
{
    (void)x, (void)variant, (void)unused;
    sim_copy(result, from, PTOC_REPEAT_BYTES);
}

void sim_cce_fill(sim_execution *x, int variant)
{
    map_lanes(x, copy, variant);
}
