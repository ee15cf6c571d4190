#include "passes/analysis/placement.h"

#include "passes/analysis/graph_query.h"
#include "passes/analysis/vector_limits.h"

typedef struct {
    const loop_facts *facts;
    PTOC_ARRAY(residence *) candidates; /* `half` is NULL once one is ruled out */
    ptoc_map by_buffer;
} survey;

static bool is_looked_up(const ptoc_nest *n, const ptoc_loop_buffer *in)
{
    ptoc_foreach (each, &n->nodes)
        if ((*each)->is.lookup && (*each)->is.from.buffer == in)
            return true;
    return false;
}

static void note_access(const ptoc_task *by, ptoc_address at, bool writes, void *user)
{
    (void)writes;
    survey *s = user;
    ptoc_context *context = s->facts->context;
    ptoc_loop_buffer *in = at.buffer;
    if (!in->loop || compute_type_of(in->dtype) != in->dtype)
        return;
    const ptoc_nest *n = vector_nest_of(by);
    extent share = NULL;
    bool is_halved = n && shared_axis(s->facts, n, &share) != PTOC_NO_AXIS && !is_looked_up(n, in);
    extent half = is_halved ? half_of(s->facts, n, at) : NULL;
    residence **known = (residence **)ptoc_map_slot(context, &s->by_buffer, (const void *)&in, sizeof(void *));
    if (!*known) {
        *known = ptoc_new(context, residence);
        **known = (residence){in, half};
        ptoc_push(context, &s->candidates, *known);
    }
    if ((*known)->half != half)
        (*known)->half = NULL;
}

residence_list possible_residences(const loop_facts *facts, const ptoc_task *outermost)
{
    survey s = {facts};
    residence_list found = {0};
    ptoc_visit_accesses(outermost, note_access, &s);
    ptoc_foreach (each, &s.candidates) {
        residence r = **each;
        if (!r.half || r.half->max >= ptoc_usable_bytes(facts->chip, PTOC_UB))
            continue;
        r.pitch = align_up(r.half->max, PER_BLOCK);
        /* The last tile of a slot may be declared longer than what is left of it. */
        r.bytes = r.in->slots * r.pitch * (int64_t)sizeof(float) + PTOC_REPEAT_BYTES;
        ptoc_push(facts->context, &found, r);
        for (residence *at = &found.items[found.count - 1]; at > found.items && at[-1].half->max > r.half->max; at--) {
            at[0] = at[-1];
            at[-1] = r;
        }
    }
    return found;
}

typedef struct {
    const loop_facts *facts;
    direct_path path;
    int cube_accesses, vector_stores;
    bool is_possible;
} path_check;

/* Whether the nest's tiles run along the matrix's rows, or along all of it as one row. */
static bool walks_by_rows(const loop_facts *facts, const direct_path *path, const ptoc_nest *n, ptoc_address at)
{
    if (n->column == PTOC_NO_AXIS || at.age)
        return false;
    extent offset = ptoc_of(facts->context, n->space.symbols[n->column]), share = NULL;
    int shared = shared_axis(facts, n, &share);
    if (at.offset == offset && path->is_result)
        return shared == n->column && ptoc_always_multiple(path->columns, PER_BLOCK) &&
               ptoc_is_constant(path->columns) && share == ptoc_mul(path->share, path->columns);
    if (n->row == PTOC_NO_AXIS ||
        at.offset != ptoc_add(offset, ptoc_mul(ptoc_of(facts->context, n->space.symbols[n->row]), path->columns)))
        return false;
    return shared == n->row && (!path->is_result || share == path->share);
}

static void check_access(const ptoc_task *by, ptoc_address at, bool writes, void *user)
{
    path_check *c = user;
    const ptoc_nest *n = vector_nest_of(by);
    if (at.buffer != c->path.m.first.buffer)
        return;
    c->cube_accesses += by == c->path.cube_task;
    c->vector_stores += n && writes;
    if (by != c->path.cube_task)
        c->is_possible &= n && n->band == PTOC_NO_AXIS && writes != c->path.is_result && !n->has_scan &&
                          !may_reduce_nothing(n) && !is_read_with_bounds(n, at.buffer) &&
                          walks_by_rows(c->facts, &c->path, n, at);
}

static bool can_be_direct(const loop_facts *facts, const ptoc_task *outermost, const ptoc_task *loop, const matmul *p,
                          direct_path *path)
{
    const matrix *m = &path->m;
    bool is_transposed = !is_row_major(m);
    path->rows = is_transposed ? m->columns : m->rows;
    path->columns = is_transposed ? m->rows : m->columns;
    ptoc_dtype dtype = m->first.buffer->dtype;
    bool is_dense = ptoc_equals_int(m->first.offset, 0) && !m->first.age && !m->pages && !m->later_count &&
                    !has_segments(m) && (is_transposed ? m->column_stride : m->row_stride) == path->columns &&
                    min64(path->rows->max, path->columns->max) > 1 &&
                    max64(path->rows->max, path->columns->max) <= facts->chip->memory_bytes[PTOC_L1];
    if (m->first.buffer->loop != loop || !is_dense || ptoc_may_be_zero(p->left.columns) ||
        !ptoc_equals_int(size_of(facts->context, &p->batch, ~0U), 1))
        return false;
    path->share = ptoc_exact_div(invariant_bound(facts, path->rows), ptoc_int(facts->context, 2));
    /* On its way to both cores a result can be neither converted nor split unevenly. */
    if (path->is_result ? is_transposed || p->relu || ptoc_dtype_bytes(dtype) != sizeof(float) || !path->share
                        : ptoc_dtype_bytes(dtype) != sizeof(uint16_t))
        return false;
    path_check c = {facts, *path, .is_possible = true};
    ptoc_visit_accesses(outermost, check_access, &c);
    return c.is_possible && c.cube_accesses == 1 && c.vector_stores == !path->is_result;
}

static void find_direct_paths(const loop_facts *facts, const ptoc_task *outermost, const ptoc_task *loop,
                              direct_path_list *found)
{
    ptoc_foreach (each, &loop->body) {
        if ((*each)->kind == PTOC_TASK_LOOP)
            find_direct_paths(facts, outermost, *each, found);
        if ((*each)->kind != PTOC_TASK_CUBE || inner_loop_of(loop))
            continue;
        matmul p = matmul_of(*each);
        direct_path paths[] = {
            {*each, p.result, .is_result = true}, {*each, p.left, .is_left = true}, {*each, p.right}};
        for (int i = 0; i < PTOC_COUNT(paths); i++)
            if (can_be_direct(facts, outermost, loop, &p, &paths[i]))
                ptoc_push(facts->context, found, paths[i]);
    }
}

direct_path_list possible_direct_paths(const loop_facts *facts, const ptoc_task *outermost)
{
    direct_path_list found = {0};
    /* A direct buffer keeps its place for the whole launch, which would leave too little to the launch's other tasks.
     */
    if (facts->chip->arch == PTOC_ARCH_A5 && facts->chip->vectors_per_group == 2 && !outermost->shares_launch)
        find_direct_paths(facts, outermost, outermost, &found);
    return found;
}

/* An operand is declared in whole blocks and slices, which is how it is taken out again. */
ptoc_tile direct_slot_shape(const direct_path *path, const ptoc_blocking *b)
{
    ptoc_context *context = path->rows->context;
    ptoc_tile slot = {.dtype = path->m.first.buffer->dtype, .offset = ptoc_int(context, 0)};
    if (path->is_result) {
        slot.rows = (int)path->share->max;
        slot.columns = (int)align_up(path->columns->max, PER_BLOCK);
    } else {
        slot.layout = is_row_major(&path->m) ? PTOC_NZ : PTOC_ZN;
        slot.rows = (int)align_up(path->m.rows->max, path->is_left ? b->rows : b->slice);
        slot.columns = (int)align_up(path->m.columns->max, path->is_left ? b->slice : b->columns);
    }
    slot.valid_rows = ptoc_int(context, slot.rows);
    slot.valid_columns = ptoc_int(context, slot.columns);
    return slot;
}

int64_t direct_bytes(const direct_path *path, const ptoc_blocking *b)
{
    ptoc_tile slot = direct_slot_shape(path, b);
    /* A tile that starts at a later column overhangs its slot by less than a row. */
    int64_t rows = (int64_t)path->m.first.buffer->slots * slot.rows + path->is_result;
    return align_up(rows * slot.columns * ptoc_dtype_bytes(slot.dtype), (int64_t)FRACTAL * PTOC_BLOCK_BYTES);
}

int64_t shortest_bypass_bytes(const ptoc_module *module, const ptoc_chip *chip)
{
    enum { SHORTEST_OF_MANY = 64 << 10 };
    double bytes = 0;
    ptoc_foreach (tensor, &module->tensors)
        bytes += (*tensor)->role == PTOC_INPUT ? (double)ptoc_byte_count(module->scratch, (*tensor)->type)->min : 0;
    return bytes > (double)chip->l2_bytes ? SHORTEST_OF_MANY : SHORTEST_BYPASS_BYTES;
}
