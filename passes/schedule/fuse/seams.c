/* Which seams lie within vector work, so that one nest can do what is on both sides. */
#include "ir/loop/query.h"
#include "passes/schedule/fuse/region.h"

bool ptoc_is_vector_work(const ptoc_op *op)
{
    return ptoc_class_of(op) <= PTOC_CLASS_VIEW || ptoc_is_reduction(op) || op->kind == PTOC_OP_CUMSUM ||
           op->kind == PTOC_OP_CONCAT || op->kind == PTOC_OP_TAKE || op->kind == PTOC_OP_GATHER;
}

/* The cube can do this as it stores a result. It converts only among floats. */
static bool only_converts(const ptoc_op *op)
{
    return ptoc_class_of(op) == PTOC_CLASS_VIEW ||
           ((op->kind == PTOC_OP_PROMOTE || op->kind == PTOC_OP_CAST) && ptoc_is_float(ptoc_result(op)->type->dtype) &&
            ptoc_is_float(ptoc_operand(op, 0)->type->dtype));
}

static bool is_made_by_vectors(const ptoc_value *value)
{
    return only_converts(value->op) ? is_made_by_vectors(ptoc_operand(value->op, 0)) : ptoc_is_vector_work(value->op);
}

/* Whether only vector work reads it, so that no task needs it in memory. A loop would compute it again each iteration.
 */
static bool is_read_by_vectors(const ptoc_value *value)
{
    ptoc_foreach_use (use, value) {
        const ptoc_op *user = use->user;
        bool is_stored_again =
            user->kind == PTOC_OP_SEAM || user->kind == PTOC_OP_OUTPUT || user->kind == PTOC_OP_YIELD;
        bool is_table = (user->kind == PTOC_OP_TAKE || user->kind == PTOC_OP_GATHER) && use == user->operands;
        if (user->block != value->op->block || is_table || user->kind == PTOC_OP_EXPAND ||
            !(ptoc_is_vector_work(user) || is_stored_again) ||
            (ptoc_class_of(user) == PTOC_CLASS_VIEW && !is_read_by_vectors(ptoc_result(user))))
            return false;
    }
    return true;
}

/* Whether it is a few elementwise steps from values that are broadcast, and so far smaller. */
static bool is_made_from_little(const ptoc_value *value, int *steps_left)
{
    enum { LEAST_STRETCH = 32 };
    const ptoc_op *op = ptoc_defining_op(value);
    if (op && op->kind == PTOC_OP_EXPAND) {
        double stretch = 1;
        for (int axis = 0; axis < value->type->rank; axis++)
            stretch *=
                (double)value->type->shape[axis]->max / (double)max64(ptoc_operand(op, 0)->type->shape[axis]->max, 1);
        return stretch >= LEAST_STRETCH;
    }
    bool is_little = op && op->kind != PTOC_OP_INPUT && ptoc_class_of(op) <= PTOC_CLASS_ELEMENTWISE;
    for (int i = 0; is_little && i < op->operand_count; i++)
        is_little = (i || (*steps_left)-- > 0) && is_made_from_little(ptoc_operand(op, i), steps_left);
    return is_little;
}

/* Whether loops read it only in slices that move with their iterations, and nothing reads it many times. */
static bool is_read_in_parts(const ptoc_value *value, bool is_sliced)
{
    ptoc_foreach_use (use, value) {
        const ptoc_op *user = use->user;
        bool moves = is_sliced;
        for (int axis = 0; user->kind == PTOC_OP_SLICE && axis < value->type->rank; axis++)
            moves |= !ptoc_is_constant(user->starts[axis]);
        if (ptoc_class_of(user) == PTOC_CLASS_VIEW
                ? user->kind == PTOC_OP_EXPAND || !is_read_in_parts(ptoc_result(user), moves)
                : ptoc_class_of(user) != PTOC_CLASS_ELEMENTWISE || (ptoc_is_in_kernel_loop(user) && !moves))
            return false;
    }
    return true;
}

/* How many stored values of its own size it is computed from, up to a little over `limit`. */
static int count_sources(const ptoc_value *value, int limit, int *steps_left)
{
    const ptoc_op *op = ptoc_defining_op(value);
    if (op && (op->kind == PTOC_OP_EXPAND || (ptoc_class_of(op) == PTOC_CLASS_SOURCE && op->kind != PTOC_OP_INPUT)))
        return 0;
    if (!op || op->kind == PTOC_OP_INPUT || ptoc_class_of(op) > PTOC_CLASS_VIEW || (*steps_left)-- <= 0)
        return 1;
    int count = 0;
    for (int i = 0; i < op->operand_count && count <= limit; i++)
        if (!i || ptoc_operand(op, i) != ptoc_operand(op, i - 1))
            count += count_sources(ptoc_operand(op, i), limit - count, steps_left);
    return count;
}

/* Whether a matmul waits for the value, or for vector work on it. */
static bool leads_to_matmul(const ptoc_value *value, const ptoc_op *skipped, int *steps_left)
{
    ptoc_foreach_use (use, value) {
        const ptoc_op *user = use->user;
        bool passes_on = (ptoc_is_vector_work(user) || user->kind == PTOC_OP_SEAM) && user != skipped;
        if (ptoc_is_product(user) || user->body || user->block != value->op->block ||
            (passes_on && (*steps_left)-- > 0 && leads_to_matmul(ptoc_result(user), skipped, steps_left)))
            return true;
    }
    return false;
}

/* Such as a model's residual stream. One nest computes it for the next matmul, and a later one would read all its terms
 * again: more in each layer. Storing it and loading it back costs as much as reading two. */
static bool is_cheaper_stored(const ptoc_op *seam)
{
    enum { STORE_AND_LOAD = 2, MAX_STEPS = 32 };
    ptoc_value *made = ptoc_without_widening(ptoc_operand(seam, 0));
    return count_sources(made, STORE_AND_LOAD, &(int){MAX_STEPS}) > STORE_AND_LOAD &&
           leads_to_matmul(made, seam, &(int){MAX_STEPS});
}

bool ptoc_can_dissolve(const ptoc_op *seam)
{
    enum { MAX_STEPS = 6 };
    const ptoc_value *made = ptoc_operand(seam, 0), *read = ptoc_result(seam);
    /* Computing such a value again in a loop costs less than reading it from HBM. */
    return (is_made_by_vectors(made) && is_read_by_vectors(read) && !is_cheaper_stored(seam)) ||
           (is_made_from_little(made, &(int){MAX_STEPS}) && is_read_in_parts(read, false));
}

void ptoc_dissolve_seams(ptoc_block *block)
{
    ptoc_foreach_op_safe (op, block) {
        if (op->kind != PTOC_OP_SEAM)
            continue;
        /* What a branch gives is stored by the seam or output that follows it. */
        bool is_only_yielded = ptoc_has_one_use(ptoc_result(op)) && ptoc_result(op)->uses->user->kind == PTOC_OP_YIELD;
        if (is_only_yielded || ptoc_can_dissolve(op))
            ptoc_replace_op(op, ptoc_operand(op, 0));
    }
}
