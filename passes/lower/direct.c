#include "passes/lower/direct.h"

#include "passes/lower/handover.h"
#include "passes/lower/product.h"

/* The rings of a kernel leave the rest of each memory to its tasks' tiles. */
enum { MOST_PERCENT = 55 };

/* A dense matrix that fills a slot of a ring, and the one product that writes it or reads it. */
typedef struct {
    tiler *t;
    const task *loop, *product;
    storage *in;
    extent rows, columns;
    extent share; /* of a result's rows, for each vector core */
    bool is_result;
    int product_accesses, nest_stores;
    bool is_possible;
} candidate;

/* Whether the nest's tiles run along the matrix's rows, or along all of it as one row. */
static bool walks_by_rows(const candidate *c, const nest *n, address at)
{
    if (n->column == NO_AXIS || at.age)
        return false;
    ptoc_context *context = c->t->context;
    extent offset = ptoc_of(context, n->space.symbols[n->column]), share = NULL;
    int shared = shared_axis(n, &share);
    if (at.offset == offset && c->is_result)
        return shared == n->column && ptoc_always_multiple(c->columns, PER_BLOCK) && ptoc_is_constant(c->columns) &&
               share == ptoc_mul(c->share, c->columns);
    if (n->row == NO_AXIS ||
        at.offset != ptoc_add(offset, ptoc_mul(ptoc_of(context, n->space.symbols[n->row]), c->columns)))
        return false;
    return shared == n->row && (!c->is_result || share == c->share);
}

static void check_access(const task *by, address at, bool writes, void *user)
{
    candidate *c = user;
    if (at.storage != c->in)
        return;
    c->product_accesses += by == c->product;
    c->nest_stores += by->nest && writes;
    if (by == c->product)
        return;
    c->is_possible &= by->nest && writes != c->is_result && !by->nest->has_scan && !may_reduce_nothing(by->nest) &&
                      walks_by_rows(c, by->nest, at);
}

static bool can_be_direct(candidate *c, const matrix *m)
{
    const product *p = c->product->product;
    bool is_turned = !is_row_major(m);
    c->rows = is_turned ? m->columns : m->rows;
    c->columns = is_turned ? m->rows : m->columns;
    ptoc_dtype dtype = c->in->dtype;
    bool is_dense = ptoc_equals_int(m->first.offset, 0) && !m->first.age && !m->pages.ids.storage &&
                    (is_turned ? m->column_stride : m->row_stride) == c->columns && c->columns->max > 1 &&
                    c->rows->max > 1;
    if (c->in->loop != c->loop || c->in->direct || !is_dense || p->ends.storage || p->may_lack_depth ||
        !ptoc_equals_int(size_of(c->t->context, &p->batch, ~0U), 1))
        return false;
    c->share = ptoc_exact_div(steady_bound(c->t, c->rows), tiler_int(c->t, 2));
    /* On its way to both cores a result can be neither converted nor split unevenly. */
    if (c->is_result ? is_turned || p->relu || ptoc_dtype_bytes(dtype) != sizeof(float) || !c->share
                     : ptoc_dtype_bytes(dtype) != sizeof(uint16_t))
        return false;
    c->is_possible = true;
    visit_accesses(c->loop, check_access, c);
    return c->is_possible && c->product_accesses == 1 && c->nest_stores == !c->is_result;
}

/* An operand is declared in whole blocks and slices, which is how it is taken out again. */
static ptoc_tile slot_for(const candidate *c, const matrix *m, blocking b)
{
    ptoc_tile slot = {.dtype = c->in->dtype, .offset = tiler_int(c->t, 0)};
    bool is_left = m == &c->product->product->left;
    if (c->is_result) {
        slot.rows = (int)c->share->max;
        slot.columns = (int)round_up(c->columns->max, PER_BLOCK);
    } else {
        slot.layout = is_row_major(m) ? PTOC_NZ : PTOC_ZN;
        slot.rows = (int)round_up(m->rows->max, is_left ? b.rows : b.slice);
        slot.columns = (int)round_up(m->columns->max, is_left ? b.slice : b.columns);
    }
    return whole_tile(slot);
}

static void consider(tiler *t, const task *loop, const task *job, const matrix *m, ptoc_emitter *const *programs)
{
    static const int64_t switches[] = {0, 1};
    candidate c = {t, loop, job, m->first.storage, .is_result = m == &job->product->result};
    ptoc_memory memory = c.is_result ? PTOC_UB : PTOC_L1;
    int64_t room = ptoc_usable_bytes(t->chip, memory) * MOST_PERCENT / 100 - t->ring_bytes[memory];
    if (!can_be_direct(&c, m) || c.rows->max > room || c.columns->max > room)
        return;
    team cores = whole_launch(t, true);
    cores.is_group = true;
    blocking b = choose_blocking(t, job, &cores, false);
    ptoc_tile slot = slot_for(&c, m, b);
    int64_t slot_bytes = (int64_t)slot.rows * slot.columns * ptoc_dtype_bytes(slot.dtype);
    /* A tile that starts at a later column overhangs its slot by less than a row. */
    int64_t bytes = c.in->slots * slot_bytes + (c.is_result ? slot_bytes / slot.rows : 0);
    const char *knob = c.is_result ? "direct_result" : m == &job->product->left ? "direct_left" : "direct_right";
    if (bytes > room || (c.is_result && 2 * slot.rows > b.rows) ||
        !ptoc_choose(t->context, t->options->schedule, job->name, knob, 1, PTOC_COUNT(switches), switches))
        return;

    slot.buffer = ptoc_emit_claim(programs[CUBE], c.in->tensor->name, memory, bytes, 1);
    ptoc_emit_step(programs[VECTORS], PTOC_STEP_CLAIM)->buffer = slot.buffer;
    t->ring_bytes[memory] += round_up(bytes, (int64_t)FRACTAL * PTOC_BLOCK_BYTES);
    c.in->direct = ptoc_new(t->context, direct_ring);
    *c.in->direct = (direct_ring){slot, slot_bytes, c.share};
}

static void choose_in(tiler *t, const task *loop, ptoc_emitter *const *programs)
{
    ptoc_foreach (each, &loop->body) {
        const product *p = (*each)->product;
        if ((*each)->kind == TASK_LOOP)
            choose_in(t, *each, programs);
        if (!p || !is_flat(loop))
            continue;
        consider(t, loop, *each, &p->result, programs);
        consider(t, loop, *each, &p->left, programs);
        consider(t, loop, *each, &p->right, programs);
    }
}

void choose_direct_rings(tiler *t, task *outermost, ptoc_emitter *cube, ptoc_emitter *vector)
{
    if (t->chip->arch == PTOC_ARCH_A5 && t->chip->vectors_per_group == 2)
        choose_in(t, outermost, (ptoc_emitter *[]){[CUBE] = cube, [VECTORS] = vector});
}

ptoc_tile direct_slot(const storage *in)
{
    ptoc_tile slot = in->direct->slot;
    slot.offset = ptoc_mul_int(ptoc_mod_int(in->loop->turn, in->slots), in->direct->slot_bytes);
    return slot;
}

static extent position_along(writer *w, int axis)
{
    return resolve(w->t, ptoc_of(w->t->context, w->n->space.symbols[axis]));
}

void receive_directly(writer *w, ptoc_tile to, address from)
{
    const nest *n = w->n;
    ptoc_tile part = direct_slot(from.storage);
    extent sibling = ptoc_of(w->t->context, w->t->module->program->sibling), first = position_along(w, n->column);
    if (n->row != NO_AXIS && (axes_of(&n->space, from.offset) & axis_bit(n->row)))
        first = ptoc_add(first, ptoc_mul_int(position_along(w, n->row), part.columns));
    first = ptoc_sub(first, ptoc_mul(sibling, ptoc_mul_int(resolve(w->t, from.storage->direct->share), part.columns)));
    part.offset = ptoc_add(part.offset, ptoc_mul_int(first, sizeof(float)));
    part.columns = to.rows == 1 ? (int)least(to.columns, (int64_t)part.rows * part.columns) : part.columns;
    part.rows = (int)least(to.rows, part.rows);
    part.valid_rows = to.valid_rows;
    part.valid_columns = to.valid_columns;
    copy_tile(w, to, part);
}

/* The fractals are made at their declared height, since the library spaces them by the valid one. */
void send_directly(writer *w, ptoc_tile from, address to)
{
    ptoc_tile slot = direct_slot(to.storage);
    if (slot.layout == PTOC_ZN)
        slot = whole_tile((ptoc_tile){.buffer = slot.buffer,
                                      .offset = slot.offset,
                                      .dtype = slot.dtype,
                                      .layout = PTOC_NZ,
                                      .rows = slot.columns,
                                      .columns = slot.rows});
    int rows = (int)round_up(from.rows, FRACTAL);
    ptoc_tile fractals = claim_tile(w, (purpose){"fractals", from.dtype, w->g.slots}, rows, from.columns,
                                    tiler_int(w->t, rows), from.valid_columns);
    fractals.layout = PTOC_NZ;
    ptoc_emit(w->e, PTOC_TMOV, ptoc_tile_argument(fractals), ptoc_tile_argument(from));
    fractals.valid_rows = from.valid_rows;
    ptoc_emit(w->e, PTOC_TINSERT, ptoc_tile_argument(slot), ptoc_tile_argument(fractals),
              ptoc_extent_argument(position_along(w, w->n->row)),
              ptoc_extent_argument(position_along(w, w->n->column)));
}
