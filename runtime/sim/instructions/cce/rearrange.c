/* Intrinsics that move elements within UB. */
#include "runtime/sim/instructions/cce/actions.h"
#include "runtime/sim/numbers.h"

#include <limits.h>

/* A copy of the `length` bytes of one repeat that may be longer than eight blocks. */
static sim_view read_long_repeat(sim_execution *x, int64_t repeat)
{
    const ptoc_cce_operand *source = &x->call->src0;
    int64_t length = x->call->length, step = source->block_stride == PTOC_BLOCK_BYTES ? length : PTOC_BLOCK_BYTES;
    sim_view values = sim_temporary_matrix(x, source->dtype, 1, length / ptoc_dtype_bytes(source->dtype));
    for (int64_t done = 0; done < length; done += step) {
        sim_footprint run = {repeat * source->repeat_stride + done / PTOC_BLOCK_BYTES * source->block_stride,
                             sim_min(step, length - done), 1, 0};
        sim_copy(sim_at_byte(values, done), sim_access_runs(x, SIM_SRC0, SIM_READ, run), run.bytes);
    }
    return values;
}

static void require_aligned(const sim_execution *x)
{
    sim_require_aligned(x, SIM_DST, PTOC_BLOCK_BYTES);
    sim_require_aligned(x, SIM_SRC0, PTOC_BLOCK_BYTES);
}

void sim_cce_move(sim_execution *x, int variant)
{
    const ptoc_cce_call *call = x->call;
    if (!call->length) {
        sim_cce_fill(x, variant);
        return;
    }
    require_aligned(x);
    int64_t step = call->dst.block_stride == PTOC_BLOCK_BYTES ? call->length : PTOC_BLOCK_BYTES;
    for (int64_t repeat = 0; repeat < call->repeats; repeat++) {
        sim_view values = read_long_repeat(x, repeat);
        for (int64_t done = 0; done < call->length; done += step) {
            sim_footprint run = {repeat * call->dst.repeat_stride + done / PTOC_BLOCK_BYTES * call->dst.block_stride,
                                 sim_min(step, call->length - done), 1, 0};
            sim_copy(sim_access_runs(x, SIM_DST, SIM_WRITE, run), sim_at_byte(values, done), run.bytes);
        }
    }
}

/* Each of eight elements fills a block. */
void sim_cce_spread(sim_execution *x, int variant)
{
    (void)variant;
    const ptoc_cce_call *call = x->call;
    require_aligned(x);
    sim_stream *source = sim_open_stream(x, SIM_SRC0, SIM_READ, sim_first_lanes(call, PTOC_CCE_BLOCKS_PER_REPEAT));
    sim_stream *result = sim_open_stream(x, SIM_DST, SIM_WRITE, sim_masked_lanes(call));
    sim_view blocks = sim_temporary_repeat(x, call->dst.dtype);
    int64_t size = sim_size(x->operands);
    for (int64_t repeat = 0; repeat < call->repeats; repeat++) {
        sim_view values = sim_read_repeat(source, repeat);
        for (int lane = 0; lane < call->lanes; lane++)
            sim_copy_element(sim_at(blocks, 0, lane), sim_at(values, 0, lane * size / PTOC_BLOCK_BYTES), size);
        sim_write_repeat(result, repeat, blocks);
    }
}

/* Each offset names `bytes` from the base. A repeat is taken to read all between its lowest and its highest. */
static void gather(sim_execution *x, sim_lanes offset_lanes, int64_t bytes)
{
    const ptoc_cce_call *call = x->call;
    sim_require_aligned(x, SIM_DST, PTOC_BLOCK_BYTES);
    sim_require_aligned(x, SIM_SRC1, PTOC_BLOCK_BYTES);
    sim_require(x, call->src1.element_bits == 32, "needs offsets of 32 bits");
    sim_stream *given = sim_open_stream(x, SIM_SRC1, SIM_READ, offset_lanes);
    sim_stream *result = sim_open_stream(x, SIM_DST, SIM_WRITE, sim_masked_lanes(call));
    sim_view values = sim_temporary_repeat(x, call->dst.dtype);
    for (int64_t repeat = 0; repeat < call->repeats; repeat++) {
        ptoc_cce_mask mask = sim_mask_of_repeat(offset_lanes, repeat);
        sim_view view = sim_read_repeat(given, repeat);
        const uint32_t *offsets = (const uint32_t *)view.data;
        int64_t count = PTOC_REPEAT_BYTES / bytes, first = INT64_MAX, last = 0;
        for (int64_t i = 0; i < count; i++) {
            if (!ptoc_cce_is_active(mask, i))
                continue;
            sim_require(x, !sim_any_undefined(sim_at(view, 0, i).undefined, sizeof *offsets),
                        "takes uninitialised data as an offset, in lane %" PRId64 " of repeat %" PRId64, i, repeat);
            sim_require(x, (call->src0.address + offsets[i]) % (uint64_t)bytes == 0,
                        "is misaligned: the offset %" PRIu32 " is no multiple of %" PRId64, offsets[i], bytes);
            first = sim_min(first, offsets[i]);
            last = sim_max(last, offsets[i]);
        }
        if (first > last)
            continue;
        sim_view table = sim_access_runs(x, SIM_SRC0, SIM_READ, (sim_footprint){first, last - first + bytes, 1, 0});
        for (int64_t i = 0; i < count; i++)
            if (ptoc_cce_is_active(mask, i))
                sim_copy_element(sim_at_byte(values, i * bytes), sim_at_byte(table, offsets[i] - first), bytes);
        sim_write_repeat(result, repeat, values);
    }
}

void sim_cce_gather(sim_execution *x, int variant)
{
    (void)variant;
    gather(x, sim_masked_lanes(x->call), sim_size(x->operands));
}

void sim_cce_gather_blocks(sim_execution *x, int variant)
{
    (void)variant;
    gather(x, sim_first_lanes(x->call, PTOC_CCE_BLOCKS_PER_REPEAT), PTOC_BLOCK_BYTES);
}

/* Packs the elements that a fixed pattern keeps or, with pattern 0, the bits of the second source. */
void sim_cce_compress(sim_execution *x, int variant)
{
    static const uint8_t patterns[] = {0, 0x55, 0xaa, 0x11, 0x22, 0x44, 0x88, 0xff};
    (void)variant;
    const ptoc_cce_call *call = x->call;
    int64_t size = sim_size(x->operands), count = call->length / size, kept = 0;
    require_aligned(x);
    sim_view bits = {0}, packed = sim_temporary_matrix(x, call->dst.dtype, call->repeats, count);
    if (!call->mode)
        bits = sim_access_runs(
            x, SIM_SRC1, SIM_READ,
            (sim_footprint){0, sim_divide_up(count, CHAR_BIT), call->repeats, call->src1.repeat_stride});
    for (int64_t repeat = 0; repeat < call->repeats; repeat++) {
        sim_view values = read_long_repeat(x, repeat);
        for (int64_t i = 0; i < count; i++) {
            int64_t byte = repeat * bits.pitch + i / CHAR_BIT;
            sim_require(x, call->mode || !(bits.undefined[byte] >> i % CHAR_BIT & 1),
                        "takes uninitialised data as its pattern, for element %" PRId64, i);
            if ((call->mode ? patterns[call->mode] : bits.data[byte]) >> i % CHAR_BIT & 1)
                sim_copy_element(sim_at(packed, 0, kept++), sim_at(values, 0, i), size);
        }
    }
    if (kept)
        sim_copy(sim_access_runs(x, SIM_DST, SIM_WRITE, (sim_footprint){0, kept * size, 1, 0}), packed, kept * size);
    x->core->registers[PTOC_CCE_KEPT_COUNT] = (uint64_t)kept;
}

enum { SIDE = 16 };

/* Block `i` of each repeat: of the pointer's 16 adjacent ones, or of those in two VA registers. */
static sim_view access_block(sim_execution *x, int operand, int i)
{
    const ptoc_cce_call *call = x->call;
    const ptoc_cce_operand *side = sim_cce_operand(x, operand);
    sim_mode mode = operand == SIM_DST ? SIM_WRITE : SIM_READ;
    sim_footprint runs = {(int64_t)i * PTOC_BLOCK_BYTES, PTOC_BLOCK_BYTES, call->repeats, side->repeat_stride};
    if (side->memory == PTOC_CCE_ABSENT) {
        int64_t number = operand == SIM_DST ? call->blocks.dst_register : call->blocks.src_register;
        uint64_t word = call->registers[PTOC_CCE_BLOCK_ADDRESSES + (2 * number + i / 4) % SIDE];
        runs.start = (int64_t)ptoc_cce_bits(word, i % 4 * 16, 16) * PTOC_BLOCK_BYTES;
        /* A library leaves at 0 the rows that its tile lacks. */
        if (mode == SIM_READ && !runs.start && i && call->origin != PTOC_CCE_FROM_KERNEL)
            mode = SIM_PEEK;
        /* A single repeat takes its stride as an offset. */
        runs.start += call->repeats == 1 ? side->repeat_stride : 0;
    }
    if (call->dst.element_bits == CHAR_BIT) {
        runs.bytes = SIDE;
        runs.start += (operand == SIM_DST ? call->blocks.dst_half : call->blocks.src_half) * SIDE;
    }
    return sim_access_runs(x, operand, mode, runs);
}

/* The source is 16 rows, of a block each or of half a block of bytes. Its columns are written one after the other. */
void sim_cce_transpose(sim_execution *x, int variant)
{
    (void)variant;
    require_aligned(x);
    int64_t size = sim_size(x->operands), per_row = sim_min(SIDE, PTOC_BLOCK_BYTES / size);
    sim_view from[SIDE], to[SIDE], columns = sim_temporary_matrix(x, x->call->dst.dtype, per_row, SIDE);
    for (int i = 0; i < SIDE; i++) {
        from[i] = access_block(x, SIM_SRC0, i);
        to[i] = access_block(x, SIM_DST, i);
    }
    for (int64_t repeat = 0; repeat < x->call->repeats; repeat++) {
        for (int i = 0; i < SIDE; i++)
            for (int64_t j = 0; j < per_row; j++)
                sim_copy_element(sim_at(columns, j, i), sim_at_byte(sim_at(from[i], repeat, 0), j * size), size);
        for (int i = 0; i < SIDE; i++)
            sim_copy(sim_at(to[i], repeat, 0), sim_at(columns, 0, i * per_row), per_row * size);
    }
}
