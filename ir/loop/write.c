/* Prints the loop IR. docs/loop-ir.md describes the text. */
#include "ir/loop/query.h"
#include "ir/loop/spelling.h"
#include "ir/text/text.h"

typedef struct {
    ptoc_writer *w;
    ptoc_map declared;       /* the buffers, by address */
    const ptoc_task *shared; /* whose own buffers are being declared, or NULL */
} printer;

static void write_after(ptoc_writer *w, const char *before, extent e)
{
    ptoc_write(w, "%s", before);
    ptoc_write_extent(w, e);
}

static const char *name_of_buffer(ptoc_writer *w, const ptoc_loop_buffer *buffer)
{
    return ptoc_unique_name(w, PTOC_SPACE_BUFFER, buffer, buffer->tensor->name);
}

static void write_use_of_argument(ptoc_writer *w, const ptoc_loop_buffer *buffer)
{
    ptoc_dtype own = buffer->tensor->type->dtype;
    if (own == PTOC_I64 && buffer->dtype == PTOC_I32)
        ptoc_write(w, " words");
    else if (buffer->dtype != own)
        ptoc_write(w, " as %s", ptoc_dtype_name(buffer->dtype));
    if (buffer->elements_read)
        write_after(w, " read ", buffer->elements_read);
}

static void declare_buffer(const ptoc_task *by, ptoc_address at, bool writes, void *user)
{
    (void)by;
    (void)writes;
    printer *p = user;
    ptoc_writer *w = p->w;
    const ptoc_loop_buffer *buffer = at.buffer;
    void **is_declared = ptoc_map_slot(w->module->context, &p->declared, (const void *)&buffer, sizeof(void *));
    if (*is_declared || buffer->function || buffer->shared != p->shared)
        return;
    *is_declared = p;
    ptoc_begin_line(w);
    ptoc_write(w, "buffer %s", name_of_buffer(w, buffer));
    if (buffer->tensor->role != PTOC_WORKSPACE) {
        ptoc_write(w, " = ");
        ptoc_write_tensor_name(w, buffer->tensor);
        write_use_of_argument(w, buffer);
        ptoc_write(w, "\n");
        return;
    }
    ptoc_write(w, ": ");
    ptoc_write_type(w, buffer->tensor->type);
    if (buffer->loop) {
        ptoc_write(w, " of ");
        ptoc_write_name(w, buffer->loop->name);
        ptoc_write(w, " slots %d in %s", buffer->slots, ptoc_placement_words[buffer->placement]);
    }
    if (buffer->shared)
        write_after(w, " using ", buffer->used);
    if (buffer->reason) {
        ptoc_write(w, " since ");
        ptoc_write_string(w, buffer->reason);
    }
    ptoc_end_line(w, buffer->tensor->location);
}

static void write_address(ptoc_writer *w, const char *before, ptoc_address at)
{
    ptoc_write(w, "%s%s%s[", before, name_of_buffer(w, at.buffer), at.age ? ".previous" : "");
    ptoc_write_extent(w, at.offset);
    ptoc_write(w, "]");
}

static void write_view(ptoc_writer *w, const char *role, const ptoc_view *view, int rank)
{
    if (!view->buffer)
        return;
    ptoc_begin_line(w);
    ptoc_write(w, "%s", role);
    write_address(w, " ", address_in(view, 0, NULL));
    ptoc_write(w, " strides ");
    ptoc_write_extents(w, rank, view->strides);
    ptoc_write(w, "\n");
}

static void write_condition(ptoc_writer *w, const char *before, ptoc_condition condition)
{
    write_after(w, before, condition.left);
    ptoc_write(w, " %s", ptoc_relation_words[condition.relation]);
    write_after(w, " ", condition.right);
}

static void write_value(ptoc_writer *w, const char *before, const ptoc_node *each)
{
    if (each->name)
        ptoc_write(w, "%s%%%s", before, ptoc_unique_name(w, PTOC_SPACE_VALUE, each, each->name));
    else
        ptoc_write(w, "%s%%%d", before, each->id);
}

static void write_lookup(ptoc_writer *w, const ptoc_symbol *id, extent limit)
{
    ptoc_write(w, " as %s", ptoc_name_local_symbol(w, id, "id"));
    write_after(w, " < ", limit);
    ptoc_write(w, " in");
}

static void write_load(ptoc_writer *w, const ptoc_scalar_op *is)
{
    if (is->lookup)
        write_lookup(w, is->lookup, is->index);
    write_address(w, " ", is->from);
    ptoc_foreach_bound(bound, is)
    {
        write_after(w, " if ", bound->index);
        write_after(w, " below ", bound->limit);
    }
    if (is->bounds[0].index) {
        ptoc_write(w, " else ");
        ptoc_write_float(w, is->constant);
    }
    if (is->pages) {
        write_address(w, " pages ", is->pages->ids);
        write_after(w, " size ", is->pages->size);
        write_after(w, " count ", is->pages->count);
        write_after(w, " first ", is->pages->first);
        write_after(w, " stride ", is->pages->stride);
    }
}

static void write_node(ptoc_writer *w, const ptoc_node *each)
{
    const ptoc_scalar_op *is = &each->is;
    ptoc_begin_line(w);
    write_value(w, "", each);
    ptoc_write(w, " = %s", ptoc_word_of_node(is)->word);
    if (is->kind == PTOC_NODE_SELECT)
        ptoc_write(w, " %s", ptoc_comparison_words[is->comparison]);
    for (int i = 0; i < PTOC_NODE_OPERANDS && is->operands[i]; i++)
        write_value(w, i ? ", " : " ", is->operands[i]);
    if (has_constant(is)) {
        ptoc_write(w, "%s", is->operands[0] ? " by " : " ");
        ptoc_write_float(w, is->constant);
    }
    if (is->kind == PTOC_NODE_INDEX)
        write_after(w, " ", is->index);
    if (is->kind == PTOC_NODE_LOAD)
        write_load(w, is);
    if (is->kind == PTOC_NODE_CONVERT)
        ptoc_write(w, " %s", ptoc_rounding_words[is->rounding]);
    if (is->kind == PTOC_NODE_BITCAST && is->narrow)
        ptoc_write(w, " of %s", ptoc_dtype_name(is->narrow));
    if (is->kind == PTOC_NODE_NARROW)
        ptoc_write(w, " to %s", ptoc_dtype_name(is->narrow));
    ptoc_write(w, " : %s", ptoc_dtype_name(is->dtype));
    ptoc_end_line(w, each->location);
}

static void write_space(ptoc_writer *w, const ptoc_nest *n)
{
    const char *names[PTOC_MAX_AXES];
    ptoc_write(w, " (");
    for (int axis = 0; axis < n->space.count; axis++) {
        names[axis] = ptoc_name_local_symbol(w, n->space.symbols[axis], ptoc_format(w->module->context, "i%d", axis));
        ptoc_write(w, "%s%s%s", axis ? ", " : "", has_axis(n->reduction, axis) ? "reduce " : "", names[axis]);
        write_after(w, " < ", n->space.lengths[axis]);
    }
    ptoc_write(w, ")");
    if (!n->has_layout)
        return;
    ptoc_write(w, " tile [%s, ", n->row == PTOC_NO_AXIS ? "_" : names[n->row]);
    if (n->band != PTOC_NO_AXIS)
        ptoc_write(w, "%s, ", names[n->band]);
    ptoc_write(w, "%s]", n->column == PTOC_NO_AXIS ? "_" : names[n->column]);
}

static void write_nest_body(ptoc_writer *w, const ptoc_nest *n)
{
    w->uses_by_name[PTOC_SPACE_VALUE] = (ptoc_map){0};
    ptoc_foreach (each, &n->nodes)
        write_node(w, *each);
    ptoc_foreach (store, &n->stores) {
        ptoc_begin_line(w);
        ptoc_write(w, "store");
        if (store->index) {
            write_value(w, " ", store->index);
            write_lookup(w, store->lookup, store->limit);
        }
        write_address(w, " ", store->to);
        write_value(w, " = ", store->value);
        ptoc_end_line(w, store->location);
    }
}

static void write_range(ptoc_writer *w, const ptoc_task *loop)
{
    ptoc_write_symbol_definition(w, loop->symbol);
    write_after(w, " from ", loop->value);
    write_after(w, " to ", loop->limit);
}

static void write_signature(ptoc_writer *w, const ptoc_task *function)
{
    ptoc_write(w, "%s(", ptoc_unique_name(w, PTOC_SPACE_FUNCTION, function, function->name));
    for (int i = 0; i < function->parameters.count; i++) {
        const ptoc_loop_buffer *parameter = function->parameters.items[i];
        ptoc_role role = parameter->tensor->role;
        ptoc_write(w, "%s%s%s: ", i ? ", " : "",
                   role == PTOC_INPUT   ? "input "
                   : role == PTOC_INOUT ? "inout "
                                        : "",
                   name_of_buffer(w, parameter));
        ptoc_write_type(w, parameter->tensor->type);
        write_use_of_argument(w, parameter);
    }
    if (function->symbol) {
        ptoc_write(w, "%s", function->parameters.count ? ", " : "");
        ptoc_write_symbol_definition(w, function->symbol);
    }
    ptoc_write(w, ")");
}

static void write_call(ptoc_writer *w, const ptoc_task *call)
{
    ptoc_write(w, "%s(", ptoc_unique_name(w, PTOC_SPACE_FUNCTION, call->callee, call->callee->name));
    for (int i = 0; i < call->arguments.count; i++)
        write_address(w, i ? ", " : "", call->arguments.items[i]);
    if (call->value)
        write_after(w, call->arguments.count ? ", " : "", call->value);
    ptoc_write(w, ")");
    ptoc_write_stage_renamings(w, &call->stages);
    ptoc_end_line(w, call->location);
}

static void write_head(ptoc_writer *w, const ptoc_task *task)
{
    if (task->nest)
        write_space(w, task->nest);
    if (task->nest && task->condition.left)
        write_condition(w, " split if ", task->condition);
    if (task->sort) {
        ptoc_write(w, " ");
        ptoc_write_extents(w, 2, (extent[]){task->sort->rows, task->sort->length});
        write_after(w, " keep ", task->sort->kept);
        ptoc_write(w, "%s", task->sort->is_descending ? " descending" : "");
    }
    const ptoc_scatter *s = task->scatter;
    if (s) {
        ptoc_write(w, " ");
        ptoc_write_extents(w, 3, (extent[]){s->outer, s->slices, s->inner});
        write_after(w, " count ", s->count);
        ptoc_write(w, "%s", s->adds ? " add " : "");
        if (s->adds)
            ptoc_write_float(w, s->constant);
    }
    if (task->symbol) {
        ptoc_write(w, " for ");
        write_range(w, task);
    }
}

static void write_schedule(ptoc_writer *w, const ptoc_task *task)
{
    if (task->section != PTOC_BODY)
        ptoc_write(w, " %s", ptoc_section_words[task->section]);
    for (const ptoc_task_attribute *each = ptoc_task_attributes; each->word; each++) {
        int value = ptoc_attribute_of(task, each);
        if (value)
            ptoc_write(w, " %s", each->word);
        if (value && each->max)
            ptoc_write(w, " %d", value);
    }
}

static void write_task(ptoc_writer *w, const ptoc_task *task);
static void write_tasks(ptoc_writer *w, const ptoc_tasks *tasks);

static void write_body(ptoc_writer *w, const ptoc_task *task)
{
    ptoc_write(w, " {");
    ptoc_end_line(w, task->location);
    w->depth++;
    if (task->nest)
        write_nest_body(w, task->nest);
    if (task->sort) {
        write_view(w, "keys", &task->sort->keys, 2);
        write_view(w, "values", &task->sort->values, 2);
        write_view(w, "indices", &task->sort->indices, 2);
    }
    if (task->scatter) {
        write_view(w, "ids", &task->scatter->ids, 2);
        write_view(w, "source", &task->scatter->source, 3);
        write_view(w, "base", &task->scatter->base, 3);
        write_view(w, "weights", &task->scatter->weights, 2);
        write_view(w, "to", &task->scatter->to, 3);
    }
    bool has_buffers = task->kind == PTOC_TASK_SHARED && task->is_parallel;
    ptoc_foreach (each, &task->body) {
        /* Their sizes are over the symbols. */
        if (has_buffers && !defines_symbol(*each))
            ptoc_visit_accesses(task, declare_buffer, &(printer){w, .shared = task});
        has_buffers &= defines_symbol(*each);
        write_task(w, *each);
    }
    w->depth--;
    if (task->otherwise.count) {
        ptoc_begin_line(w);
        ptoc_write(w, "} else {\n");
        w->depth++;
        write_tasks(w, &task->otherwise);
        w->depth--;
    }
    ptoc_begin_line(w);
    ptoc_write(w, "}\n");
}

static void write_task(ptoc_writer *w, const ptoc_task *task)
{
    ptoc_begin_line(w);
    ptoc_write(w, "%s ", ptoc_task_words[task->kind]);
    if (defines_symbol(task)) {
        ptoc_write_symbol_definition(w, task->symbol);
        if (task->kind == PTOC_TASK_LET)
            write_after(w, " = ", task->value);
        else
            write_address(w, " = ", task->from);
        if (task->limit)
            write_after(w, " below ", task->limit);
        ptoc_end_line(w, task->location);
        return;
    }
    if (task->kind == PTOC_TASK_CALL) {
        write_call(w, task);
        return;
    }
    if (task->kind == PTOC_TASK_IF) {
        write_condition(w, "", task->condition);
    } else if (task->kind == PTOC_TASK_FUNCTION) {
        write_signature(w, task);
    } else if (task->kind == PTOC_TASK_REPEAT) {
        write_range(w, task);
    } else {
        ptoc_write_name(w, task->name);
        ptoc_write(w, " stage ");
        ptoc_write_name(w, task->stage);
        write_head(w, task);
        write_schedule(w, task);
    }
    write_body(w, task);
}

static void write_tasks(ptoc_writer *w, const ptoc_tasks *tasks)
{
    ptoc_foreach (each, tasks)
        write_task(w, *each);
}

void ptoc_write_loops(ptoc_writer *w)
{
    const ptoc_loops *loops = w->module->loops;
    printer p = {w};
    ptoc_write(w, "loops for ");
    ptoc_write_name(w, loops->chip);
    ptoc_write(w, " {\n");
    w->depth++;
    ptoc_foreach (each, &loops->tasks)
        ptoc_visit_accesses(*each, declare_buffer, &p);
    write_tasks(w, &loops->tasks);
    w->depth--;
    ptoc_write(w, "}\n");
}
