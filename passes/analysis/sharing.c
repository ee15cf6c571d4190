/* How the two vector cores of a group share a nest and its buffers. */
#include "passes/analysis/graph_query.h"
#include "passes/analysis/loop_facts.h"

bool may_reduce_nothing(const ptoc_nest *n)
{
    ptoc_foreach_axis (axis, &n->space, n->reduction)
        if (ptoc_may_be_zero(n->space.lengths[axis]))
            return true;
    return false;
}

/* The parallel axis along which the stores step farthest, so that nests that pass a value on divide it alike. */
int shared_axis(const loop_facts *facts, const ptoc_nest *n, extent *share)
{
    int best = PTOC_NO_AXIS;
    int64_t farthest = 0;
    ptoc_foreach_axis (axis, &n->space, n->parallel) {
        const ptoc_store *first = n->stores.items;
        int64_t stride = typical(facts, ptoc_stride_along(&n->space, first->to.offset, axis));
        stride = first->index && has_axis(first->index->axes, axis) ? INT64_MAX : max64(stride, 1);
        if (stride > farthest) {
            farthest = stride;
            best = axis;
        }
    }
    if (best != PTOC_NO_AXIS)
        *share = ptoc_ceil_div_int(invariant_bound(facts, n->space.lengths[best]), facts->chip->vectors_per_group);
    return best;
}

/* A nest that walks a dense tensor from its start, with the shared axis outermost, cuts it at a fixed point. */
extent half_of(const loop_facts *facts, const ptoc_nest *n, ptoc_address at)
{
    /* What then stands in for the nest may be divided along another axis. */
    if (may_reduce_nothing(n) || is_read_with_bounds(n, at.buffer))
        return NULL;
    ptoc_foreach (store, &n->stores)
        if (store->index && store->to.buffer == at.buffer)
            return NULL;
    extent share = NULL;
    int shared = shared_axis(facts, n, &share);
    if (shared == PTOC_NO_AXIS)
        return at.buffer->size;
    extent stride = ptoc_stride_along(&n->space, at.offset, shared), half = ptoc_mul(stride, share);
    extent within = highest_index(&n->space, without_axes(&n->space, at.offset, ptoc_axis_bit(shared)));
    return is_invariant(facts, half) && ptoc_always_le(ptoc_add_int(within, 1), stride) ? half : NULL;
}

static bool is_made_from(const ptoc_node *each, const ptoc_node *source, int depth)
{
    enum { DEEPEST = 6 };
    bool is_found = each == source;
    for (int i = 0; !is_found && depth < DEEPEST && i < PTOC_NODE_OPERANDS && each->is.operands[i]; i++)
        is_found = is_made_from(each->is.operands[i], source, depth + 1);
    return is_found;
}

bool is_replaced(const ptoc_nest *n, ptoc_address at)
{
    ptoc_foreach (store, &n->stores)
        ptoc_foreach (each, &n->nodes)
            if (!n->reduction && at.age == 1 && store->to.buffer == at.buffer && !store->to.age &&
                store->to.offset == at.offset && (*each)->is.from.buffer == at.buffer && (*each)->is.from.age == 1 &&
                (*each)->is.from.offset == at.offset && is_made_from(store->value, *each, 0))
                return true;
    return false;
}

int regular_nests_of(const ptoc_task *loop)
{
    int count = 0;
    ptoc_foreach (each, &loop->body)
        count += runs_on(*each, VECTORS) && (*each)->section == PTOC_BODY;
    return count;
}

bool are_nests_side_by_side(ptoc_context *context, const ptoc_task *loop)
{
    enum { MAX_SIDE_BY_SIDE = 6 }; /* with more, their shares would be too small */
    return !loop->takes_turns && runs_on(loop, VECTORS) && !inner_loop_of(loop) &&
           regular_nests_of(loop) <= MAX_SIDE_BY_SIDE && !recurs_through_cube(context, loop);
}
