#include "passes/loop/reads.h"

#include "ir/loop/matmul.h"
#include "ptoc/graph.h"

/* Sizes within a loop are taken from its first iteration, which gives them over the dims alone. */
typedef struct {
    ptoc_context *context;
    ptoc_mapping first_iteration;
    extent repeats;   /* NULL if they are too many to count */
    ptoc_map counted; /* the buffers that had no count at the start */
} read_counter;

static extent elements_of(ptoc_context *context, const ptoc_task *by, ptoc_address at)
{
    if (by->kind == PTOC_TASK_VECTOR)
        return size_of(context, &by->nest->space, ptoc_axes_of(&by->nest->space, at.offset));
    if (by->kind != PTOC_TASK_CUBE)
        return at.buffer->size;
    const matmul p = matmul_of(by);
    extent first = without_axes(&by->nest->space, at.offset, ~0U << (unsigned)p.batch.count);
    for (int side = 0; side < 2; side++) {
        const matrix *m = side ? &p.right : &p.left;
        if (at.buffer == m->first.buffer && first == m->first.offset) {
            extent matrices = !side && p.ends.buffer ? ptoc_int(context, 1) : size_of(context, &p.batch, ~0U);
            return without_axes(&p.batch, ptoc_mul(matrices, ptoc_mul(m->rows, m->columns)), ~0U);
        }
    }
    return at.buffer->size;
}

static void count_read(const ptoc_task *by, ptoc_address at, bool writes, void *user)
{
    read_counter *c = user;
    ptoc_loop_buffer *from = at.buffer;
    if (writes || from->tensor->role != PTOC_INPUT)
        return;
    void **is_counted = ptoc_map_slot(c->context, &c->counted, (const void *)&from, sizeof(void *));
    if (from->elements_read && (!*is_counted || from->elements_read->max > (int64_t)1 << 58))
        return;
    *is_counted = c;
    extent elements = ptoc_mapped_extent(&c->first_iteration, elements_of(c->context, by, at));
    bool is_countable = c->repeats && (double)elements->max * (double)c->repeats->max < 0x1p55;
    elements = is_countable ? ptoc_mul(elements, c->repeats) : ptoc_mul_int(from->size, 2);
    from->elements_read = from->elements_read ? ptoc_add(from->elements_read, elements) : elements;
}

static void count_in(read_counter *c, const ptoc_tasks *tasks)
{
    ptoc_mapping *first = &c->first_iteration;
    ptoc_foreach (each, tasks) {
        const ptoc_task *task = *each;
        extent outer = c->repeats;
        if (task->kind == PTOC_TASK_LOOP && task->symbol) {
            extent trips = ptoc_max_int(ptoc_mapped_extent(first, ptoc_sub(task->limit, task->value)), 1);
            c->repeats = outer && (double)outer->max * (double)trips->max < 0x1p55 ? ptoc_mul(outer, trips) : NULL;
        }
        if (task->symbol)
            ptoc_map_symbol(first, task->symbol,
                            task->value ? ptoc_mapped_extent(first, task->value)
                                        : ptoc_int(c->context, task->symbol->max));
        else if (!task->body.count)
            ptoc_visit_accesses(task, count_read, c);
        /* The branches of an `if` are variants of the same work. */
        count_in(c, &task->body);
        c->repeats = outer;
    }
}

void count_reads(const ptoc_module *module)
{
    count_in(&(read_counter){module->scratch, .repeats = ptoc_int(module->context, 1)}, &module->loops->tasks);
}
