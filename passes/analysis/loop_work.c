#include "passes/analysis/loop_work.h"

#include "ir/expr/sizes.h"
#include "passes/analysis/graph_query.h"
#include "passes/analysis/largest_point.h"
#include "passes/analysis/operand_axis.h"

enum {
    WHOLE = 1 << PTOC_MAX_RANK, /* as a demand, beside a bit for each axis */
    CUBE_SIDE = 16,
    WORD_BYTES = 4, /* vector work, states and the cube's results are in 32 bits */
    LANES = PTOC_REPEAT_BYTES / WORD_BYTES,
};

const ptoc_extent *ptoc_peers_of(const ptoc_module *module, const ptoc_op *op)
{
    const ptoc_op *loop = ptoc_parallel_loop_around(op);
    return loop ? ptoc_max_int(ptoc_bound_over_dims(module, ptoc_usual_value(ptoc_sub(loop->limit, loop->extent))), 1)
                : NULL;
}

static unsigned bits_of(const ptoc_map *sets, const ptoc_value *value)
{
    const unsigned *bits = ptoc_map_get(sets, &value->id, sizeof value->id);
    return bits ? *bits : 0;
}

static void add_bits(ptoc_context *scratch, ptoc_map *sets, const ptoc_value *value, unsigned added)
{
    void **slot = ptoc_map_slot(scratch, sets, &value->id, sizeof value->id);
    unsigned *bits = *slot = *slot ? *slot : ptoc_new(scratch, unsigned);
    *bits |= added;
}

static void pass_demand(ptoc_context *scratch, ptoc_independent_axis *axis, const ptoc_op *op, int along)
{
    bool is_whole = along == PTOC_MAX_RANK;
    for (int i = 0; i < op->operand_count && !is_whole; i++)
        is_whole = ptoc_operand_axis(op, i, along) == PTOC_AXIS_IS_MIXED;
    for (int i = 0; i < op->operand_count; i++) {
        int match = is_whole ? PTOC_AXIS_IS_ABSENT : ptoc_operand_axis(op, i, along);
        add_bits(scratch, &axis->demands, ptoc_operand(op, i), match < 0 ? WHOLE : 1U << match);
    }
}

static bool is_independent(ptoc_context *scratch, const ptoc_op *loop, ptoc_independent_axis *axis)
{
    for (int i = 0; i < loop->operand_count; i++)
        add_bits(scratch, &axis->demands, ptoc_operand(loop->body->last, i), 1U << axis->in_carried[i]);
    for (const ptoc_op *op = loop->body->last->previous; op; op = op->previous) {
        if (ptoc_defines_size(op)) {
            for (int i = 0; i < op->operand_count; i++)
                add_bits(scratch, &axis->demands, ptoc_operand(op, i), WHOLE);
            continue;
        }
        if (op->body || op->result_count != 1)
            return false;
        for (int along = 0; along <= PTOC_MAX_RANK; along++)
            if (bits_of(&axis->demands, ptoc_result(op)) >> along & 1)
                pass_demand(scratch, axis, op, along);
    }
    for (int i = 0; i < loop->operand_count; i++)
        if (bits_of(&axis->demands, &loop->carried[i]) & ~(1U << axis->in_carried[i]))
            return false;
    return true;
}

static bool is_taken(const ptoc_loop_distribution *d, int carried, int axis)
{
    for (int k = 0; k < d->axis_count; k++)
        if (d->axes[k].in_carried[carried] == axis)
            return true;
    return false;
}

/* Tries one axis of the first carried value, with the first free axis of that length in the others. */
static void try_axis(ptoc_context *scratch, const ptoc_op *loop, int first_axis, ptoc_loop_distribution *d)
{
    ptoc_independent_axis tried = {loop->carried[0].type->shape[first_axis],
                                   ptoc_new_array(scratch, int, loop->operand_count)};
    for (int i = 0; i < loop->operand_count; i++) {
        const ptoc_type *type = loop->carried[i].type;
        int axis = i ? 0 : first_axis;
        while (axis < type->rank && (type->shape[axis] != tried.length || is_taken(d, i, axis)))
            axis++;
        if (axis == type->rank)
            return;
        tried.in_carried[i] = axis;
    }
    if (tried.length->max > 1 && is_independent(scratch, loop, &tried))
        d->axes[d->axis_count++] = tried;
}

typedef struct {
    const ptoc_chip *chip;
    ptoc_sweep_point point;
    const ptoc_loop_distribution *d;
    bool is_serial; /* a state passes through a matmul, so the engines wait for each other */
    const ptoc_extent *peers;
} estimator;

static double length_of(const estimator *e, const ptoc_extent *length)
{
    return fmax((double)ptoc_extent_at(e->point, length), 1);
}

/* The length of an axis of the part of a value that belongs to one block. */
static double length_in_block(const estimator *e, const ptoc_value *value, int axis)
{
    for (const ptoc_independent_axis *each = e->d->axes; each < e->d->axes + e->d->axis_count; each++)
        if (each->block && bits_of(&each->demands, value) == 1U << axis)
            return (double)each->block;
    return length_of(e, value->type->shape[axis]);
}

/* With its last `padded_axes` rounded up to a multiple of `alignment`. */
static double elements_in_block(const estimator *e, const ptoc_value *value, int padded_axes, double alignment)
{
    double elements = 1;
    for (int axis = 0; axis < value->type->rank; axis++) {
        double length = length_in_block(e, value, axis);
        elements *= axis < value->type->rank - padded_axes ? length : ceil(length / alignment) * alignment;
    }
    return elements;
}

/* Of one iteration of one block, on one group. */
typedef struct {
    double mac_cycles, transfer_cycles, vector_cycles, waiting_cycles;
    double state_bytes, stored_bytes; /* the latter between the engines */
    double matmuls, vector_ops, launches_of_their_own;
} work;

static void add_matmul(const estimator *e, const ptoc_op *op, double times, work *w)
{
    const ptoc_value *left = ptoc_operand(op, 0), *result = ptoc_result(op);
    double results = elements_in_block(e, result, 2, CUBE_SIDE);
    double macs = results * length_of(e, left->type->shape[left->type->rank - 1]);
    double loaded =
        (elements_in_block(e, left, 2, CUBE_SIDE) + elements_in_block(e, ptoc_operand(op, 1), 2, CUBE_SIDE)) *
        ptoc_dtype_bytes(left->type->dtype);
    w->mac_cycles += times * macs / ptoc_macs_per_cycle(e->chip, left->type->dtype);
    w->transfer_cycles += times * (ptoc_transfer_cycles(e->chip, PTOC_GM_TO_L1, loaded) +
                                   ptoc_transfer_cycles(e->chip, PTOC_L0C_TO_GM, results * WORD_BYTES));
    w->waiting_cycles += times * 2 * e->chip->sync.cross_core_cycles;
    w->stored_bytes += results * WORD_BYTES;
    w->matmuls += times;
}

static void add_vector_op(const estimator *e, const ptoc_op *op, double times, work *w)
{
    const ptoc_value *largest = ptoc_is_reduction(op) ? ptoc_operand(op, 0)
                                : ptoc_is_write(op)   ? ptoc_operand(op, op->operand_count - 1)
                                                      : ptoc_result(op);
    int last = largest->type->rank - 1;
    /* Rows that are cut short no longer fill the vector. */
    bool has_cut_rows = last >= 0 && length_in_block(e, largest, last) < length_of(e, largest->type->shape[last]);
    double repeats = ceil(elements_in_block(e, largest, has_cut_rows, LANES) / LANES / e->chip->vectors_per_group);
    ptoc_vector_cost cost = e->chip->vector[PTOC_VECTOR_ADD];
    w->vector_cycles += times * repeats * cost.cycles_per_repeat;
    w->waiting_cycles += times * (cost.latency_cycles + e->chip->scalar.issue_cycles);
    /* The cube converts and clips what it stores. */
    w->vector_ops += op->kind == PTOC_OP_CAST || op->kind == PTOC_OP_PROMOTE || ptoc_is_relu(op) ? 0 : times;
    w->launches_of_their_own += op->kind == PTOC_OP_SORT || (op->kind == PTOC_OP_SCATTER && !op->is_unique) ? times : 0;
}

static void add_block(const estimator *e, const ptoc_block *block, double times, work *w)
{
    ptoc_foreach_op (op, block) {
        ptoc_op_class op_class = ptoc_class_of(op);
        if (op->body)
            add_block(e, op->body, times * length_of(e, ptoc_sub(op->limit, op->extent)), w);
        else if (ptoc_is_product(op))
            add_matmul(e, op, times, w);
        else if (op_class == PTOC_CLASS_ELEMENTWISE || op_class == PTOC_CLASS_COMPUTE)
            add_vector_op(e, op, times, w);
    }
}

bool ptoc_is_carried_in_place(const ptoc_op *loop, int index)
{
    const ptoc_value *initial = ptoc_operand(loop, index), *value = ptoc_operand(loop->body->last, index);
    bool is_read = !ptoc_has_one_use(value);
    while (ptoc_is_written(value)) {
        value = ptoc_operand(value->op, 0);
        is_read |= !ptoc_has_one_use(value);
    }
    while (ptoc_is_written(initial))
        initial = ptoc_operand(initial->op, 0);
    const ptoc_op *empty = ptoc_defined_by(initial, PTOC_OP_EMPTY), *input = ptoc_defined_by(initial, PTOC_OP_INPUT);
    bool is_argument =
        initial->is_carried || (empty && empty->is_unspecified) || (input && input->tensor->role == PTOC_INOUT);
    return value == &loop->carried[index] && (is_argument || (!is_read && !empty));
}

static bool is_only_updated(const ptoc_value *carried)
{
    return ptoc_has_one_use(carried) && ptoc_is_write(carried->uses->user);
}

static work work_of_iteration(const estimator *e, const ptoc_op *loop)
{
    work w = {.waiting_cycles = e->chip->gm.miss_latency_ns * ptoc_cycles_per_ns(e->chip)};
    add_block(e, loop->body, 1, &w);
    for (int i = 0; i < loop->operand_count; i++)
        if (!is_only_updated(&loop->carried[i]) && !ptoc_is_carried_in_place(loop, i))
            w.state_bytes += elements_in_block(e, &loop->carried[i], 0, 1) * WORD_BYTES;
    return w;
}

static double block_count(const estimator *e)
{
    double blocks = e->peers ? length_of(e, e->peers) : 1;
    for (const ptoc_independent_axis *each = e->d->axes; each < e->d->axes + e->d->axis_count; each++)
        blocks *= each->block ? ceil(length_of(e, each->length) / (double)each->block) : 1;
    return blocks;
}

static double cycles_as_one_kernel(const estimator *e, work w)
{
    enum { SLOTS = 2 }; /* of each buffer */
    const ptoc_chip *chip = e->chip;
    double blocks = block_count(e), bytes = (w.stored_bytes + w.state_bytes) * fmin(blocks, chip->groups);
    /* What the groups keep in memory costs a write and a read of HBM once it outgrows L2. */
    double spill_ns =
        bytes * SLOTS > (double)chip->l2_bytes ? bytes / chip->gm.write_gbps + bytes / chip->gm.fill_gbps : 0;
    /* In a serial loop the vector cores' own loads and stores show too, and so does the latency of all four kinds. */
    double exposed_cycles = ptoc_transfer_cycles(chip, PTOC_GM_TO_UB, w.stored_bytes / chip->vectors_per_group) +
                            ptoc_transfer_cycles(chip, PTOC_UB_TO_GM, w.state_bytes / chip->vectors_per_group) +
                            w.matmuls * 4 * chip->gm.miss_latency_ns * ptoc_cycles_per_ns(chip);
    double busy_cycles = e->is_serial ? w.mac_cycles + w.transfer_cycles + w.vector_cycles + exposed_cycles
                                      : fmax(fmax(w.mac_cycles, w.transfer_cycles), w.vector_cycles);
    return ceil(blocks / chip->groups) * (busy_cycles + w.waiting_cycles + spill_ns * ptoc_cycles_per_ns(chip));
}

/* Whether a state passes through a matmul on the way to its own next value. With an axis, only a matmul counts whose
 * other operand each block of that axis would load again. */
static bool recurs_through_matmul(ptoc_context *scratch, const ptoc_op *loop, const ptoc_independent_axis *axis)
{
    enum { FOLLOWS = 1, WAS_MULTIPLIED = 2 };
    for (int state = 0; state < loop->operand_count; state++) {
        ptoc_map marks = {0};
        add_bits(scratch, &marks, &loop->carried[state], FOLLOWS);
        for (const ptoc_op *op = loop->body->first; op->next; op = op->next)
            for (int i = 0; i < op->operand_count; i++) {
                unsigned mark = bits_of(&marks, ptoc_operand(op, i));
                bool counts =
                    op->kind == PTOC_OP_MATMUL && (!axis || bits_of(&axis->demands, ptoc_operand(op, 1 - i)) == WHOLE);
                for (int k = 0; mark && k < op->result_count; k++)
                    add_bits(scratch, &marks, &op->results[k], mark | (counts ? WAS_MULTIPLIED : 0));
            }
        if (bits_of(&marks, ptoc_operand(loop->body->last, state)) & WAS_MULTIPLIED)
            return true;
    }
    return false;
}

typedef struct {
    ptoc_loop_distribution d;
    bool is_too_large;
    double cycles; /* of an iteration, with its share of starting the groups */
} candidate;

/* A block's states should stay in the quarter of UB that the tiler gives them. Only a shared operand is worth more.
 * In a serial loop they go through memory anyway, and it is enough that a nest can load and store them as one tile. */
static void consider(const estimator *e, const ptoc_op *loop, bool may_be_large, candidate *best)
{
    work w = work_of_iteration(e, loop);
    double room = (double)ptoc_usable_bytes(e->chip, PTOC_UB) / (e->is_serial ? 2 : 4) * e->chip->vectors_per_group;
    candidate tried = {*e->d, !may_be_large && w.state_bytes > room};
    tried.d.cycles = cycles_as_one_kernel(e, w);
    double start_ns = fmin(block_count(e), e->chip->groups) * e->chip->start.next_block_ns;
    tried.cycles =
        tried.d.cycles + start_ns * ptoc_cycles_per_ns(e->chip) / length_of(e, ptoc_sub(loop->limit, loop->extent));
    if (tried.is_too_large == best->is_too_large ? tried.cycles < best->cycles : best->is_too_large)
        *best = tried;
}

/* A block takes one index of the outer axes, a part of one axis, and all of the inner ones. The parts that are tried
 * are the powers of two, and the one that gives each group one block. */
ptoc_loop_distribution ptoc_distribute_loop(const ptoc_module *module, const ptoc_chip *chip, const ptoc_op *loop)
{
    ptoc_loop_distribution tried = {.cycles = INFINITY};
    for (int axis = 0; loop->operand_count && axis < loop->carried[0].type->rank; axis++)
        try_axis(module->scratch, loop, axis, &tried);
    estimator e = {chip, ptoc_largest_point(module), &tried, recurs_through_matmul(module->scratch, loop, NULL),
                   ptoc_peers_of(module, loop)};
    candidate best = {tried, true, INFINITY};
    for (ptoc_independent_axis *axis = tried.axes; axis < tried.axes + tried.axis_count; axis++) {
        bool may_be_large = recurs_through_matmul(module->scratch, loop, axis);
        double length = length_of(&e, axis->length), parts = fmax(floor(chip->groups / block_count(&e)), 1);
        int64_t even = (int64_t)ceil(length / parts);
        int64_t unit = even > CUBE_SIDE ? CUBE_SIDE : even > 1 ? chip->vectors_per_group : 1;
        even = (even + unit - 1) / unit * unit;
        axis->block = even < axis->length->max ? even : 0;
        consider(&e, loop, may_be_large, &best);
        for (axis->block = 1; (double)axis->block < length; axis->block *= 2)
            consider(&e, loop, may_be_large, &best);
        axis->block = 1;
    }
    if (!tried.axis_count)
        consider(&e, loop, true, &best);
    return best.d;
}

static bool is_shared(const ptoc_loop_distribution *d, const ptoc_value *value)
{
    for (const ptoc_independent_axis *each = d->axes; each < d->axes + d->axis_count; each++)
        if (each->block && bits_of(&each->demands, value) == WHOLE)
            return true;
    return !value->is_carried && ptoc_class_of(value->op) == PTOC_CLASS_VIEW &&
           is_shared(d, ptoc_operand(value->op, 0));
}

bool ptoc_iteration_fills_chip(const ptoc_module *module, const ptoc_chip *chip, const ptoc_op *loop,
                               bool is_single_launch)
{
    ptoc_loop_distribution d = ptoc_distribute_loop(module, chip, loop);
    bool reloads = false;
    ptoc_foreach_op (op, loop->body)
        reloads |=
            op->kind == PTOC_OP_MATMUL && (is_shared(&d, ptoc_operand(op, 0)) || is_shared(&d, ptoc_operand(op, 1)));
    /* Launches have nothing to gain from a loop in which every group has work that is all its own. */
    if (!reloads && block_count(&(estimator){chip, ptoc_largest_point(module), &d}) >= chip->groups)
        return false;

    estimator whole = {chip, ptoc_largest_point(module), &(ptoc_loop_distribution){.axis_count = 0}};
    work w = work_of_iteration(&whole, loop);
    /* Each matmul may be followed by vector work, for which its result and the states go through memory. */
    double phases = fmin(w.vector_ops, w.matmuls), launches = fmax(w.matmuls + phases, 1) + w.launches_of_their_own;
    double stored_bytes = w.vector_ops > 0 ? w.stored_bytes * phases / fmax(w.matmuls, 1) + w.state_bytes : 0;
    double launch_ns = is_single_launch
                           ? (chip->sync.all_core_cycles - chip->sync.cross_core_cycles) / ptoc_cycles_per_ns(chip) +
                                 chip->gm.miss_latency_ns
                           : ptoc_queued_launch_ns(chip);
    /* The loop's own launch is shared by its iterations. */
    double spared = 1 / length_of(&whole, ptoc_sub(loop->limit, loop->extent));
    double ns = (launches - spared) * launch_ns + stored_bytes / chip->gm.write_gbps;
    double cycles =
        ns * ptoc_cycles_per_ns(chip) + (fmax(w.mac_cycles, w.transfer_cycles) + w.vector_cycles) / chip->groups;
    return cycles < d.cycles;
}
