/* Copies in bursts between any two memories, and the fill of L1. */
#include "runtime/sim/instructions/cce/copy.h"

#include "runtime/sim/core/global.h"
#include "runtime/sim/numbers.h"

static sim_footprint rows_of(const ptoc_cce_call *call, const ptoc_cce_operand *operand, int64_t matrix)
{
    return (sim_footprint){matrix * operand->matrix_stride, call->length, call->repeats, operand->repeat_stride};
}

static sim_window access_global_rows(sim_execution *x, int operand, sim_mode mode, sim_footprint rows)
{
    sim_window window = sim_access_global(x, operand, mode, sim_merge_runs(rows));
    rows.start = window.footprint.start;
    window.footprint = rows;
    return window;
}

sim_view sim_read_rows(sim_execution *x, int64_t matrix)
{
    sim_footprint rows = rows_of(x->call, &x->call->src0, matrix);
    if (x->call->src0.memory != PTOC_CCE_GM)
        return sim_access_runs(x, SIM_SRC0, SIM_READ, rows);
    sim_window window = access_global_rows(x, SIM_SRC0, SIM_READ, rows);
    sim_view copy = sim_temporary_matrix(x, PTOC_U8, rows.rows, sim_round_up(rows.bytes, PTOC_BLOCK_BYTES));
    for (int64_t row = 0; row < rows.rows; row++) {
        sim_fill(sim_at(copy, row, rows.bytes), 0, copy.pitch - rows.bytes);
        sim_read_global(&window, row, sim_at(copy, row, 0));
    }
    return copy;
}

void sim_write_rows(sim_execution *x, int64_t matrix, sim_view from)
{
    const ptoc_cce_call *call = x->call;
    sim_footprint rows = rows_of(call, &call->dst, matrix);
    if (call->dst.memory != PTOC_CCE_GM) {
        sim_view to = sim_access_runs(x, SIM_DST, SIM_WRITE, rows);
        for (int64_t row = 0; row < rows.rows; row++)
            sim_copy(sim_at(to, row, 0), sim_at(from, row, 0), rows.bytes);
        return;
    }
    ptoc_cce_atomic atomic = (ptoc_cce_atomic)call->registers[PTOC_CCE_ATOMIC_OPERATION];
    sim_window window = access_global_rows(x, SIM_DST, atomic ? SIM_ATOMIC : SIM_WRITE, rows);
    window.atomic = atomic;
    from.dtype = atomic ? sim_atomic_type(call->registers, call->dst.dtype) : call->dst.dtype;
    for (int64_t row = 0; row < rows.rows; row++)
        sim_write_global(x, &window, row, sim_at(from, row, 0));
}

/* The padding register fills all around the burst if any padding is asked for. Otherwise its first element fills the
 * rest of its last block. */
static void load_padded(sim_execution *x, sim_view from)
{
    const ptoc_cce_call *call = x->call;
    int64_t size = sim_size(x->operands), left = call->padding.left * size, right = call->padding.right * size;
    int64_t bytes = sim_round_up(left + call->length + right, PTOC_BLOCK_BYTES);
    sim_require(x, left <= PTOC_BLOCK_BYTES && right <= PTOC_BLOCK_BYTES, "can pad at most a block on each side");
    sim_view to =
        sim_access_runs(x, SIM_DST, SIM_WRITE, (sim_footprint){0, bytes, call->repeats, call->dst.repeat_stride});
    for (int64_t row = 0; row < call->repeats; row++) {
        sim_view line = sim_at(to, row, 0), source = sim_at(from, row, 0);
        if (left || right)
            sim_fill(line, call->registers[PTOC_CCE_COPY_PADDING], bytes / size);
        for (int64_t byte = call->length / size * size; !left && !right && byte < bytes; byte += size)
            sim_copy_element(sim_at_byte(line, byte), source, size);
        sim_copy(sim_at_byte(line, left), source, call->length);
    }
}

static void widen_bias(sim_execution *x, sim_view from)
{
    const ptoc_cce_call *call = x->call;
    sim_view to = sim_access_runs(x, SIM_DST, SIM_WRITE,
                                  (sim_footprint){0, 2 * call->length, call->repeats, call->dst.repeat_stride});
    from.dtype = PTOC_F16;
    to.dtype = PTOC_F32;
    for (int64_t row = 0; row < call->repeats; row++)
        sim_convert_row(x, sim_at(to, row, 0), sim_at(from, row, 0), call->length / 2, PTOC_CAST_RINT, true);
}

void sim_cce_copy(sim_execution *x, int variant)
{
    (void)variant;
    const ptoc_cce_call *call = x->call;
    if (!call->length)
        return;
    sim_require_aligned(x, SIM_DST, PTOC_BLOCK_BYTES);
    sim_require_aligned(x, SIM_SRC0, PTOC_BLOCK_BYTES);
    sim_require(x, !call->mode || call->dst.memory == PTOC_BIAS, "is not modelled with a padding mode");
    sim_view from = sim_read_rows(x, 0);
    if (call->mode)
        widen_bias(x, from);
    else if (call->dst.memory == PTOC_UB)
        load_padded(x, from);
    else
        sim_write_rows(x, 0, from);
}

/* Each block of a row goes to a strip of its own, and zeros fill the last. */
void sim_cce_nd_to_nz(sim_execution *x, int variant)
{
    (void)variant;
    const ptoc_cce_call *call = x->call;
    const ptoc_cce_operand *dst = &call->dst;
    sim_require_aligned(x, SIM_DST, PTOC_BLOCK_BYTES);
    int64_t blocks = sim_divide_up(call->length, PTOC_BLOCK_BYTES);
    for (int64_t matrix = 0; blocks && matrix < call->matrices; matrix++) {
        sim_view from = sim_read_rows(x, matrix);
        /* Adjacent rows make each strip one run, so that one access has them all. */
        int64_t together = dst->repeat_stride == PTOC_BLOCK_BYTES ? call->repeats : 1;
        for (int64_t first = 0; first < call->repeats; first += together) {
            sim_footprint runs = {matrix * dst->matrix_stride + first * dst->repeat_stride, together * PTOC_BLOCK_BYTES,
                                  blocks, dst->block_stride};
            sim_view strips = sim_access_runs(x, SIM_DST, SIM_WRITE, runs);
            for (int64_t block = 0; block < blocks; block++)
                for (int64_t row = 0; row < together; row++)
                    sim_copy_block(sim_at_byte(sim_at(strips, block, 0), row * PTOC_BLOCK_BYTES),
                                   sim_at(from, first + row, block * PTOC_BLOCK_BYTES));
        }
    }
}

void sim_cce_fill_l1(sim_execution *x, int variant)
{
    (void)variant;
    const ptoc_cce_call *call = x->call;
    sim_require_aligned(x, SIM_DST, PTOC_BLOCK_BYTES);
    sim_view row = sim_temporary_matrix(x, call->dst.dtype, 1, call->length / sim_size(x->operands));
    sim_fill(row, call->scalar, call->length / sim_size(x->operands));
    row.pitch = 0;
    if (call->length)
        sim_write_rows(x, 0, row);
}
