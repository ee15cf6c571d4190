/* What each task loads and stores, and how much of each tensor is read in all. */
#include "passes/lower/product.h"
#include "passes/lower/routine.h"

static void visit_product(const task *job, access_visitor *visit, void *user)
{
    const product *p = job->product;
    address read[] = {p->left.first, p->right.first, p->left.pages.ids, p->right.pages.ids, p->bias, p->ends};
    for (int i = 0; i < PTOC_COUNT(read); i++)
        if (read[i].storage)
            visit(job, read[i], false, user);
    visit(job, p->result.first, true, user);
}

void visit_accesses(const task *job, access_visitor *visit, void *user)
{
    if (job->nest) {
        ptoc_foreach (each, &job->nest->nodes)
            if ((*each)->is.kind == NODE_LOAD)
                visit(job, (*each)->is.from, false, user);
        ptoc_foreach (store, &job->nest->stores)
            visit(job, store->to, true, user);
    }
    if (job->product)
        visit_product(job, visit, user);
    if (job->routine)
        ptoc_foreach (access, &job->routine->accesses)
            visit(job, access->at, access->writes, user);
    ptoc_foreach (inner, &job->body)
        visit_accesses(*inner, visit, user);
}

/* Sizes within a loop are taken from its first turn, which gives them over the dims alone. */
typedef struct {
    tiler *t;
    ptoc_mapping first_turn;
    extent repeats;
} read_counter;

static extent elements_of(const tiler *t, const task *by, address at)
{
    const product *p = by->product;
    if (by->nest)
        return size_of(t->context, &by->nest->space, axes_of(&by->nest->space, at.offset));
    for (int side = 0; p && side < 2; side++) {
        const matrix *m = side ? &p->right : &p->left;
        if (at.storage == m->first.storage && at.offset == m->first.offset) {
            extent matrices = !side && p->ends.storage ? tiler_int(t, 1) : size_of(t->context, &p->batch, ~0U);
            return ptoc_mul(matrices, ptoc_mul(m->rows, m->columns));
        }
    }
    return at.storage->size;
}

static void count_read(const task *by, address at, bool writes, void *user)
{
    const read_counter *c = user;
    storage *from = at.storage;
    if (writes)
        return;
    /* Only an input's count is used as a number. */
    extent elements = tiler_int(c->t, 1);
    if (from->tensor->role == PTOC_INPUT && c->repeats)
        elements = ptoc_mapped_extent(&c->first_turn, elements_of(c->t, by, at));
    bool is_countable = c->repeats && (double)elements->max * (double)c->repeats->max < 0x1p55;
    elements = is_countable ? ptoc_mul(elements, c->repeats) : ptoc_mul_int(from->size, 2);
    bool is_full = from->elements_read && from->elements_read->max > (int64_t)1 << 58;
    if (!is_full)
        from->elements_read = from->elements_read ? ptoc_add(from->elements_read, elements) : elements;
}

static void count_in(read_counter *c, const task_list *tasks)
{
    ptoc_foreach (each, tasks) {
        const task *job = *each;
        const ptoc_op *op = job->op;
        extent outer = c->repeats;
        if (job->kind == TASK_LET) {
            bool is_read = op->kind == PTOC_OP_READ;
            ptoc_map_symbol(&c->first_turn, op->symbol,
                            is_read ? tiler_int(c->t, op->symbol->max)
                                    : ptoc_mapped_extent(&c->first_turn, op->extent));
        } else if (job->kind != TASK_LOOP) {
            visit_accesses(job, count_read, c);
        } else if (!job->is_wrapper) {
            extent turns = ptoc_max_int(ptoc_mapped_extent(&c->first_turn, ptoc_sub(op->limit, op->extent)), 1);
            c->repeats = outer && (double)outer->max * (double)turns->max < 0x1p55 ? ptoc_mul(outer, turns) : NULL;
            ptoc_map_symbol(&c->first_turn, op->symbol, ptoc_mapped_extent(&c->first_turn, op->extent));
        }
        count_in(c, &job->body);
        c->repeats = outer;
    }
}

void count_reads(tiler *t, const task_list *tasks)
{
    count_in(&(read_counter){.t = t, .repeats = tiler_int(t, 1)}, tasks);
}
