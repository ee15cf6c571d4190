/* Functions of the loop IR, and the edits that make a run of tasks into one. */
#include "ir/loop/query.h"

ptoc_task *new_task(ptoc_context *context, ptoc_task_kind kind, ptoc_location location)
{
    ptoc_task *task = ptoc_new(context, ptoc_task);
    task->kind = kind;
    task->location = location;
    return task;
}

ptoc_tensor *new_parameter_like(ptoc_context *context, const ptoc_tensor *model, bool keeps_role)
{
    bool has_role = keeps_role && (model->role == PTOC_INPUT || model->role == PTOC_INOUT);
    ptoc_tensor *parameter = ptoc_new(context, ptoc_tensor);
    *parameter = (ptoc_tensor){model->name, model->location, has_role ? model->role : PTOC_ANY_ROLE, model->type};
    return parameter;
}

ptoc_loop_buffer *add_parameter(const ptoc_module *module, ptoc_task *function, const ptoc_loop_buffer *model,
                                bool keeps_role)
{
    ptoc_loop_buffer *parameter = ptoc_new(module->context, ptoc_loop_buffer);
    *parameter = (ptoc_loop_buffer){new_parameter_like(module->context, model->tensor, keeps_role), model->dtype,
                                    model->size, .slots = 1, .function = function};
    ptoc_push(module->context, &function->parameters, parameter);
    return parameter;
}

static void edit_view(ptoc_view *view, address_editor *edit, void *user)
{
    ptoc_address at = {view->buffer, view->age, view->offset};
    if (at.buffer)
        edit(&at, user);
    view->buffer = at.buffer;
    view->offset = at.offset;
}

/* The table's own offset is that of its first page. Other nodes may share the description of the pages. */
static void edit_paged_load(ptoc_context *context, ptoc_scalar_op *is, address_editor *edit, void *user)
{
    ptoc_pages *pages = ptoc_new(context, ptoc_pages);
    *pages = *is->pages;
    ptoc_address table = {is->from.buffer, is->from.age, pages->first};
    edit(&table, user);
    edit(&pages->ids, user);
    is->from.buffer = table.buffer;
    pages->first = table.offset;
    is->pages = pages;
}

static void edit_nest(ptoc_context *context, ptoc_nest *n, address_editor *edit, void *user)
{
    n->known = (ptoc_map){0};
    ptoc_foreach (each, &n->nodes) {
        if ((*each)->is.pages)
            edit_paged_load(context, &(*each)->is, edit, user);
        else if ((*each)->is.kind == PTOC_NODE_LOAD)
            edit(&(*each)->is.from, user);
    }
    ptoc_foreach (store, &n->stores)
        edit(&store->to, user);
}

void edit_addresses(ptoc_context *context, ptoc_task *task, address_editor *edit, void *user)
{
    if (task->nest)
        edit_nest(context, task->nest, edit, user);
    if (task->kind == PTOC_TASK_READ)
        edit(&task->from, user);
    if (task->sort) {
        edit_view(&task->sort->keys, edit, user);
        edit_view(&task->sort->values, edit, user);
        edit_view(&task->sort->indices, edit, user);
    }
    if (task->scatter) {
        edit_view(&task->scatter->ids, edit, user);
        edit_view(&task->scatter->source, edit, user);
        edit_view(&task->scatter->base, edit, user);
        edit_view(&task->scatter->weights, edit, user);
        edit_view(&task->scatter->to, edit, user);
    }
    ptoc_foreach (argument, &task->arguments)
        edit(argument, user);
    ptoc_foreach (inner, &task->body)
        edit_addresses(context, *inner, edit, user);
    ptoc_foreach (inner, &task->otherwise)
        edit_addresses(context, *inner, edit, user);
}

static void note_write(const ptoc_task *by, ptoc_address at, bool writes, void *user)
{
    (void)by;
    (void)user;
    at.buffer->is_written |= writes && at.buffer->function;
}

void find_written_parameters(const ptoc_task *function)
{
    ptoc_visit_accesses(function, note_write, NULL);
}
