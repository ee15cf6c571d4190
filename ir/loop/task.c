/* Tasks and buffers of the loop IR. */
#include "ir/loop/query.h"

#include "ir/expr/sizes.h"

void ptoc_walk_tasks(const ptoc_tasks *tasks, void (*visit)(ptoc_task *task, void *user), void *user)
{
    ptoc_foreach (each, tasks) {
        visit(*each, user);
        ptoc_walk_tasks(&(*each)->body, visit, user);
        ptoc_walk_tasks(&(*each)->otherwise, visit, user);
    }
}

void ptoc_walk_launches(const ptoc_tasks *tasks, void (*visit)(ptoc_task *task, void *user), void *user)
{
    ptoc_foreach (each, tasks) {
        ptoc_task *task = *each;
        if (task->nest || task->sort || task->scatter || task->kind == PTOC_TASK_LOOP) {
            visit(task, user);
        } else {
            ptoc_walk_launches(&task->body, visit, user);
            ptoc_walk_launches(&task->otherwise, visit, user);
        }
    }
}

static void visit_nest(const ptoc_task *task, ptoc_access_visitor *visit, void *user)
{
    ptoc_foreach (each, &task->nest->nodes) {
        const ptoc_scalar_op *is = &(*each)->is;
        if (is->kind == PTOC_NODE_LOAD)
            visit(task, is->from, false, user);
        if (is->pages)
            visit(task, is->pages->ids, false, user);
    }
    ptoc_foreach (store, &task->nest->stores)
        visit(task, store->to, true, user);
}

static void visit_view(const ptoc_task *task, const ptoc_view *view, bool writes, ptoc_access_visitor *visit,
                       void *user)
{
    if (view->buffer)
        visit(task, address_in(view, 0, NULL), writes, user);
}

void ptoc_visit_accesses(const ptoc_task *task, ptoc_access_visitor *visit, void *user)
{
    if (task->nest)
        visit_nest(task, visit, user);
    if (task->kind == PTOC_TASK_READ)
        visit(task, task->from, false, user);
    if (task->sort) {
        visit_view(task, &task->sort->keys, false, visit, user);
        visit_view(task, &task->sort->values, true, visit, user);
        visit_view(task, &task->sort->indices, true, visit, user);
    }
    if (task->scatter) {
        visit_view(task, &task->scatter->ids, false, visit, user);
        visit_view(task, &task->scatter->source, false, visit, user);
        visit_view(task, &task->scatter->base, false, visit, user);
        visit_view(task, &task->scatter->weights, false, visit, user);
        visit_view(task, &task->scatter->to, true, visit, user);
    }
    for (int i = 0; i < task->arguments.count; i++)
        visit(task, task->arguments.items[i], task->callee->parameters.items[i]->is_written, user);
    ptoc_foreach (inner, &task->body)
        ptoc_visit_accesses(*inner, visit, user);
    ptoc_foreach (inner, &task->otherwise)
        ptoc_visit_accesses(*inner, visit, user);
}

static void note_sharing(ptoc_task *task, void *user)
{
    (void)user;
    task->shares_launch = true;
}

void link_shared_tasks(const ptoc_tasks *tasks, const ptoc_task *within)
{
    ptoc_foreach (each, tasks) {
        ptoc_task *task = *each;
        task->within = within;
        if (task->kind == PTOC_TASK_SHARED)
            ptoc_walk_tasks(&task->body, note_sharing, NULL);
        const ptoc_task *inner = task->kind == PTOC_TASK_IF ? within : NULL;
        link_shared_tasks(&task->body, task->kind == PTOC_TASK_SHARED && task->is_parallel ? task : inner);
        link_shared_tasks(&task->otherwise, inner);
    }
}

extent iterations_of(const ptoc_task *loop)
{
    return ptoc_max_int(ptoc_sub(loop->limit, loop->value), 0);
}

/* The parts of different iterations do not share a cache line. */
static int64_t part_alignment(const ptoc_loop_buffer *buffer)
{
    return PTOC_REPEAT_BYTES / ptoc_dtype_bytes(buffer->dtype);
}

extent part_size_of(const ptoc_loop_buffer *buffer)
{
    return ptoc_round_up(buffer->used, part_alignment(buffer));
}

static extent nothing_if_ragged(const ptoc_symbol *symbol, void *user)
{
    const ptoc_module *module = user;
    return ptoc_is_over_dims(module, ptoc_of(module->context, symbol))
               ? NULL
               : ptoc_int(module->context, max64(symbol->min, 0));
}

/* The largest part fits, and so do the parts of sequences that are packed end to end, or that are as long as usual. */
extent capacity_of(const ptoc_module *module, const ptoc_loop_buffer *buffer)
{
    const int64_t most_spare_bytes = 32 << 20;
    int64_t most_spare = most_spare_bytes / ptoc_dtype_bytes(buffer->dtype);
    extent smallest = ptoc_substitute_all(buffer->used, nothing_if_ragged, (void *)module);
    extent each = ptoc_min_int(ptoc_add_int(ptoc_max_int(smallest, 0), part_alignment(buffer)), most_spare);
    extent iterations = ptoc_min_int(ptoc_bound_over_dims(module, iterations_of(buffer->shared)), most_spare);
    extent largest = ptoc_round_up(buffer->size, part_alignment(buffer));
    extent usual = ptoc_min_int(ptoc_bound_over_dims(module, ptoc_usual_value(buffer->used)), most_spare);
    extent spare = ptoc_max(ptoc_mul(each, iterations), ptoc_sub(ptoc_mul(usual, iterations), largest));
    return ptoc_add(largest, ptoc_min_int(spare, most_spare));
}

bool runs_on(const ptoc_task *task, engine which)
{
    bool runs =
        which == CUBE ? task->kind == PTOC_TASK_CUBE : task->kind == PTOC_TASK_VECTOR || task->sort || task->scatter;
    ptoc_foreach (inner, &task->body)
        runs = runs || runs_on(*inner, which);
    return runs;
}

bool holds_only_matmuls(const ptoc_tasks *tasks)
{
    ptoc_foreach (each, tasks)
        if ((*each)->kind == PTOC_TASK_IF
                ? !holds_only_matmuls(&(*each)->body) || !holds_only_matmuls(&(*each)->otherwise)
                : (*each)->kind != PTOC_TASK_CUBE)
            return false;
    return true;
}

ptoc_task *inner_loop_of(const ptoc_task *loop)
{
    ptoc_foreach (inner, &loop->body)
        if ((*inner)->kind == PTOC_TASK_LOOP)
            return *inner;
    return NULL;
}

int longest_lag_of(const ptoc_task *loop)
{
    int64_t longest = 0;
    ptoc_foreach (each, &loop->body)
        longest = max64(longest, (*each)->lag);
    return (int)longest;
}

int addressed_together(const ptoc_loop_buffer *buffer)
{
    return (int)max64(8 * ptoc_dtype_bytes(buffer->tensor->type->dtype) / ptoc_dtype_bits(buffer->dtype), 1);
}

ptoc_loop_buffer *new_argument_buffer(const ptoc_module *module, ptoc_tensor *tensor, ptoc_dtype dtype)
{
    ptoc_loop_buffer *buffer = ptoc_new(module->context, ptoc_loop_buffer);
    extent size = in_other_width(ptoc_tensor_span(module->context, tensor), tensor->type->dtype, dtype);
    *buffer = (ptoc_loop_buffer){tensor, dtype, size, .slots = 1};
    return buffer;
}

ptoc_loop_buffer *ptoc_new_loop_buffer(const ptoc_module *module, const char *name, const ptoc_type *type,
                                       ptoc_task *loop, const char *reason)
{
    /* The host lays out the workspace, and it knows only the dims. */
    extent shape[PTOC_MAX_RANK];
    for (int axis = 0; axis < type->rank; axis++) {
        shape[axis] = ptoc_bound_over_dims(module, type->shape[axis]);
    }
    ptoc_tensor *tensor = ptoc_new(module->context, ptoc_tensor);
    *tensor = (ptoc_tensor){.name = ptoc_intern_string(module->context, name),
                            .role = PTOC_WORKSPACE,
                            .type = ptoc_tensor_type(module->context, type->dtype, type->rank, shape)};
    ptoc_loop_buffer *buffer = new_argument_buffer(module, tensor, type->dtype);
    buffer->loop = loop;
    buffer->reason = reason;
    /* Slots of different groups do not share a cache line. */
    if (loop)
        buffer->size = ptoc_round_up(buffer->size, PTOC_REPEAT_BYTES / ptoc_dtype_bytes(type->dtype));
    return buffer;
}

ptoc_view row_major_view(ptoc_context *context, ptoc_loop_buffer *in, const ptoc_type *type)
{
    ptoc_view dense = {.buffer = in, .offset = ptoc_int(context, 0)};
    extent stride = ptoc_int(context, 1);
    for (int axis = type->rank - 1; axis >= 0; axis--) {
        dense.strides[axis] = stride;
        stride = ptoc_mul(stride, type->shape[axis]);
    }
    return dense;
}

ptoc_address address_in(const ptoc_view *view, int rank, const extent *index)
{
    extent offset = view->offset;
    for (int axis = 0; axis < rank; axis++)
        offset = ptoc_add(offset, ptoc_mul(index[axis], view->strides[axis]));
    return (ptoc_address){view->buffer, view->age, offset};
}
