/* How long a matmul takes on one cube core. */
#include "passes/analysis/cost/work.h"

#include "ir/loop/joining.h"
#include "passes/analysis/cost/loads.h"
#include "runtime/timing/cost.h"

#include <math.h>

/* The blocks of a result, as if all were as large as their mean. */
typedef struct {
    double matrices, down, across;
    double rows, columns, depth;
} blocks;

static double in_fractals(double length)
{
    return ceil(length / FRACTAL) * FRACTAL;
}

static blocks blocks_of(const ptoc_chip *chip, const matmul *p, const ptoc_blocking *b, bool is_alone,
                        const valuation *at)
{
    double rows = value_at(at, p->result.rows), columns = value_at(at, p->result.columns);
    blocks all = {1};
    for (int axis = 0; axis < p->batch.count; axis++)
        all.matrices *= value_at(at, p->batch.lengths[axis]);
    all.depth = value_at(at, without_axes(&p->batch, p->left.columns, ~0U));
    if (rows * columns * all.matrices < 1)
        return (blocks){0};
    all.down = ceil(rows / b->rows);
    all.across = ceil(columns / b->columns);
    if (is_alone) {
        /* The lowering narrows the blocks until the last round has work for every core. */
        double others = all.matrices * all.down, alignment = cube_alignment(p->dtype);
        double pieces = floor(ceil(others * all.across / chip->groups) * chip->groups / others);
        all.across = ceil(columns / fmin(ceil(columns / pieces / alignment) * alignment, b->columns));
    }
    all.rows = rows / all.down;
    all.columns = columns / all.across;
    return all;
}

typedef struct {
    double cycles, bytes, bursts;
    double line_bytes; /* of L2, if known. A tap can start a little after a line does. */
} panel;

static panel load_panel(const ptoc_chip *chip, const matrix *m, double rows, double columns, const valuation *at)
{
    if (m->first.buffer->placement != PTOC_IN_GLOBAL)
        return (panel){0};
    bool of_rows = is_row_major(m);
    double element = element_bytes(m->first.buffer->dtype), lines = of_rows ? rows : columns;
    double stride = value_at(at, of_rows ? m->row_stride : m->column_stride), bytes = rows * columns * element;
    if (m->block_stride)
        return (panel){ptoc_transfer_cycles(chip, PTOC_GM_TO_L1, bytes), bytes, ceil(bytes / lines / PTOC_BLOCK_BYTES)};
    if (stride > LONGEST_STRIDE)
        return (panel){lines * ptoc_streamed_load_cycles(chip, 1, bytes / lines, 0, true), bytes, lines};
    double transfers = m->pages ? ceil(lines * stride / value_at(at, m->pages->size)) : 1;
    double cycles = transfers * ptoc_transfer_cycles(chip, PTOC_GM_TO_L1, bytes / transfers);
    if (m->first.buffer->dtype != PTOC_E8M0)
        cycles += ptoc_unaligned_cycles(chip, lines, stride * element);
    return (panel){cycles, bytes, stride == (of_rows ? columns : rows) ? transfers : lines};
}

/* How many different matrices of the batch an operand has. */
static double matrices_of(const matmul *p, const matrix *m, const valuation *at)
{
    double count = 1;
    ptoc_foreach_axis (axis, &p->batch, ptoc_axes_of(&p->batch, m->first.offset))
        count *= value_at(at, p->batch.lengths[axis]);
    return count;
}

/* How an operand is read, in panels that are `across` by `depth`. */
typedef struct {
    bool is_left;
    double across, depth;
    double panels, distinct_panels; /* of all matrices, and of one */
    double together;                /* matrices that one panel takes */
    bool returns;                   /* to the same lines, after all the others */
    double run;                     /* how much one transfer can take across K, if matrices are joined; else 0 */
} reading;

/* Parts of this length that a range meets, on average. */
static double parts_in(double range, double length)
{
    return length > 0 ? fmax(range / length, 1) : 1;
}

static panel load_in_parts(const ptoc_chip *chip, const matrix *m, reading r, const valuation *at)
{
    double runs = parts_in(r.across, r.run), element = element_bytes(m->first.buffer->dtype);
    double segments = parts_in(r.depth, has_segments(m) ? value_at(at, m->segments.length) : 0);
    bool runs_along_k = is_row_major(m) == r.is_left;
    double lines = runs_along_k ? r.across / runs : r.depth / segments, transfers = runs * segments;
    double bytes = r.across * r.depth * element,
           stride = value_at(at, is_row_major(m) ? m->row_stride : m->column_stride);
    double line = chip->gm.l2_line_bytes, bursts = transfers * lines, at_once = stride > LONGEST_STRIDE ? 1 : lines;
    return (panel){bursts / at_once *
                       ptoc_streamed_load_cycles(chip, at_once, bytes / bursts, stride * element,
                                                 m->first.buffer->tensor->role != PTOC_INPUT),
                   bytes, bursts, bursts * ceil((bytes / bursts + m->segments.are_lines * element) / line) * line};
}

/* Gives the cycles of one panel. */
static double read_matrix(const loop_facts *facts, const matmul *p, const matrix *m, reading r, const valuation *at,
                          task_work *w)
{
    panel each = has_segments(m) || r.run > 0
                     ? load_in_parts(facts->chip, m, r, at)
                     : load_panel(facts->chip, m, r.is_left ? r.across : r.depth, r.is_left ? r.depth : r.across, at);
    each.bursts /= r.together;
    double matrices = fmin(matrices_of(p, m, at), r.panels / r.distinct_panels);
    double span =
        element_bytes(m->first.buffer->dtype) * fmax(value_at(at, m->rows) * value_at(at, m->row_stride),
                                                     value_at(at, m->columns) * value_at(at, m->column_stride));
    double distinct = each.bytes * r.distinct_panels * matrices;
    if (has_segments(m)) {
        /* Windows show each element several times. */
        span = element_bytes(m->first.buffer->dtype) * value_at(at, m->first.buffer->size);
        distinct = fmin(distinct, span);
    }
    if (each.bytes > 0)
        ptoc_push(facts->context, &w->moved,
                  (traffic){m->first, false, each.bytes * r.panels, each.bursts * r.panels, distinct,
                            r.returns ? 1 / matrices : 0, span, .line_bytes = each.line_bytes * r.panels});
    return each.cycles;
}

/* The same with an operand's pieces, each of which has its share of every panel, and its scales. */
static double read_operand(const loop_facts *facts, const matmul *p, reading r, const valuation *at, task_work *w)
{
    const matrix *whole = r.is_left ? &p->left : &p->right;
    double cycles = 0;
    for (int i = 0; i <= whole->later_count; i++) {
        matrix m = piece_of(whole, r.is_left, i);
        reading own = r;
        if (whole->later_count)
            own.depth = r.depth * (double)(r.is_left ? m.columns : m.rows)->max / (double)p->left.columns->max;
        cycles += read_matrix(facts, p, &m, own, at, w);
    }
    if (!has_scales(whole))
        return cycles;
    matrix scales = scales_of(whole, r.is_left);
    r.depth /= PTOC_SCALE_GROUP;
    return cycles + read_matrix(facts, p, &scales, r, at, w);
}

static double run_of(const joining *j, bool is_left, const valuation *at)
{
    if (!j->items.count || j->along_rows != is_left)
        return 0;
    return value_at(at, ptoc_mul(run_length(j, is_left ? &j->whole.left : &j->whole.right, false), j->spacing));
}

task_work matmul_work(const loop_facts *facts, const matmul *each_item, const ptoc_task *task, bool is_in_loop,
                      const valuation *at)
{
    const ptoc_blocking *b = &task->blocking;
    const ptoc_chip *chip = facts->chip;
    const joining joined = joining_of(each_item, b);
    const matmul *p = &joined.whole;
    blocks all = blocks_of(chip, p, b, !is_in_loop && !task->within, at);
    if (all.down == 0)
        return (task_work){0};
    all.depth = fmax(all.depth, 1);
    double panels = ceil(all.depth / b->depth), slices = ceil(all.depth / b->slice), element = element_bytes(p->dtype);
    double slice = all.depth / slices, count = all.matrices * all.down * all.across;
    /* On one core, a row of blocks keeps its left operand in L1 where that fits. */
    double left_loads = b->keeps_left ? 0 : is_in_loop && p->left.columns->max <= b->depth ? 1 / all.across : panels;
    task_work reads = {0};
    double left = read_operand(facts, p,
                               (reading){true, all.rows, all.depth / panels, count * left_loads, all.down * panels, 1,
                                         false, run_of(&joined, true, at)},
                               at, &reads);
    double rights = b->shares_right ? matrices_of(p, &p->right, at) : all.matrices;
    double right_loads = rights < all.matrices ? rights / (all.matrices * all.down) : panels;
    /* Such weights arrive while the core waits at the barrier. */
    bool is_in_l1 = is_preloaded(p, b) && count <= (is_in_loop ? 1 : chip->groups);
    double right =
        is_in_l1
            ? 0
            : read_operand(facts, p,
                           (reading){false, all.columns, all.depth / panels, count * right_loads, all.across * panels,
                                     b->shares_right ? rights : 1, all.down > b->band, run_of(&joined, false, at)},
                           at, &reads);

    double multiply =
        ptoc_matmul_cost(chip, p->dtype, (int64_t)ceil(all.rows), (int64_t)ceil(slice), (int64_t)ceil(all.columns))
            .busy;
    double extract =
        ptoc_transfer_cycles(chip, PTOC_L1_TO_L0A, in_fractals(all.rows) * in_fractals(slice) * element) +
        ptoc_transfer_cycles(chip, PTOC_L1_TO_L0B, in_fractals(all.columns) * in_fractals(slice) * element);
    if (has_scales(&p->left))
        extract += ptoc_transfer_cycles(chip, PTOC_L1_TO_L0A, all.rows * slice / PTOC_SCALE_GROUP) +
                   ptoc_transfer_cycles(chip, PTOC_L1_TO_L0B, all.columns * slice / PTOC_SCALE_GROUP);
    const ptoc_loop_buffer *to = p->result.first.buffer;
    double result_bytes = all.rows * all.columns * ptoc_dtype_bytes(to->dtype);
    double store =
        ptoc_transfer_cycles(chip, to->placement == PTOC_IN_GLOBAL ? PTOC_L0C_TO_GM : PTOC_L0C_TO_UB, result_bytes);
    double load = left_loads * left + right_loads * right, compute = slices * fmax(multiply, extract);
    double rounds = is_in_loop ? count : ceil(count / chip->groups);

    task_work w = {.load = rounds * load,
                   .compute = rounds * compute,
                   .store = rounds * store,
                   .first_load = left + right,
                   .last_compute = compute / panels + fmin(multiply, extract),
                   .last_store = store,
                   .tiles = rounds * panels,
                   .busy_cores = fmin(count, chip->groups),
                   .full_cores = count - (rounds - 1) * chip->groups};
    w.compute += fmin(multiply, extract);
    /* Three instructions to a slice, each between flags. */
    w.issue = rounds * slices * 3 * 4 * chip->scalar.issue_cycles;
    if (b->accumulators == 1) {
        /* The multiplier waits for the store, and the loads go on only while L1 has a free slot. */
        double ahead = (b->left_slots - 1) * left + (b->right_slots - 1) * right;
        w.compute += (rounds - 1) * store;
        w.load += (rounds - 1) * fmax(store + w.last_compute - ahead, 0);
    }
    w.spared = fmax(fmax(w.load, w.store), w.compute) / rounds;

    w.moved = reads.moved;
    if (to->placement == PTOC_IN_GLOBAL)
        ptoc_push(facts->context, &w.moved,
                  (traffic){p->result.first, true, result_bytes * count, count * (all.across > 1 ? all.rows : 1),
                            result_bytes * count});
    return w;
}
