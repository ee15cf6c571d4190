#include "tools/lib/tune/position.h"

#include <string.h>

const kernel_time *find_kernel(const candidate *c, const char *name)
{
    ptoc_foreach (kernel, &c->kernels)
        if (kernel->name == name)
            return kernel;
    return NULL;
}

bool has_kernel(const tuned_op *op, const char *name)
{
    ptoc_foreach (kernel, &op->kernels)
        if (*kernel == name)
            return true;
    return false;
}

bool share_a_kernel(const tuned_op *a, const tuned_op *b)
{
    ptoc_foreach (kernel, &a->kernels)
        if (has_kernel(b, *kernel))
            return true;
    return !a->kernels.count || !b->kernels.count;
}

static tuned_op *find_op(const position *p, const char *name)
{
    for (int i = p->ops.count - 1; i >= 0; i--)
        if (p->ops.items[i].name == name)
            return &p->ops.items[i];
    return NULL;
}

static double *copy_times(const tuning *t, ptoc_context *memory, const double *times)
{
    return memcpy(ptoc_new_array(memory, double, t->points.count), times, (size_t)t->points.count * sizeof *times);
}

static void add_offer(position *p, const offer *original)
{
    offer copy = {original->used};
    ptoc_foreach (option, &original->options)
        ptoc_push(p->memory, &copy.options, *option);
    if (!find_op(p, copy.used.op))
        ptoc_push(p->memory, &p->ops, (tuned_op){copy.used.op});
    tuned_op *op = find_op(p, copy.used.op);
    ptoc_push(p->memory, &op->offers, copy);
}

static bool has_same_options(const tuned_op *op, const tuned_op *before)
{
    if (!before || before->offers.count != op->offers.count)
        return false;
    for (int i = 0; i < op->offers.count; i++) {
        const offer *now = &op->offers.items[i], *then = &before->offers.items[i];
        if (now->used.knob != then->used.knob || now->options.count != then->options.count ||
            memcmp(now->options.items, then->options.items, (size_t)now->options.count * sizeof(int64_t)) != 0)
            return false;
    }
    return true;
}

static bool has_changed(const tuned_op *op, const tuned_op *before)
{
    if (!has_same_options(op, before))
        return true;
    for (int i = 0; i < op->offers.count; i++)
        if (op->offers.items[i].used.value != before->offers.items[i].used.value)
            return true;
    return false;
}

static void inherit(position *p, const position *before)
{
    p->pinned = before->pinned;
    ptoc_foreach (op, &p->ops) {
        const tuned_op *old = find_op(before, op->name);
        if (!old)
            continue;
        op->changes_structure = old->changes_structure;
        ptoc_foreach (kernel, &old->kernels)
            if (find_kernel(&p->here, *kernel) && !has_kernel(op, *kernel))
                ptoc_push(p->memory, &op->kernels, *kernel);
        op->has_had_grid = old->has_had_grid && p->here.structure == before->here.structure;
        if (!has_changed(op, old) && p->here.structure == before->here.structure)
            ptoc_foreach (value, &old->poor)
                ptoc_push(p->memory, &op->poor, *value);
        if (has_same_options(op, old))
            memcpy(op->has_tried, old->has_tried, sizeof op->has_tried);
    }
    /* An op's own change leaves its grid as it was, but its neighbours have to look again. */
    ptoc_foreach (changed, &p->ops) {
        if (!has_changed(changed, find_op(before, changed->name)))
            continue;
        changed->has_tried[SINGLE_MOVES] = false;
        ptoc_foreach (op, &p->ops)
            if (op != changed && share_a_kernel(op, changed))
                op->has_tried[SINGLE_MOVES] = op->has_tried[GRID_MOVES] = false;
    }
}

position *new_position(const tuning *t, const candidate *here, const position *before)
{
    ptoc_context *memory = ptoc_context_create_scratch(t->call->context);
    position *p = ptoc_new(memory, position);
    *p = (position){memory, .here = {with_changes(memory, &here->settings, &(setting_list){0}),
                                     .times_us = copy_times(t, memory, here->times_us), .structure = here->structure}};
    ptoc_foreach (kernel, &here->kernels)
        ptoc_push(memory, &p->here.kernels,
                  (kernel_time){kernel->name, kernel->work, copy_times(t, memory, kernel->times_us)});
    ptoc_foreach (each, &here->offers)
        add_offer(p, each);
    /* An op that is a launch of its own gives the kernel its name. The others' kernels are learnt from their moves. */
    ptoc_foreach (op, &p->ops)
        if (find_kernel(&p->here, op->name))
            ptoc_push(memory, &op->kernels, op->name);
    if (before)
        inherit(p, before);
    return p;
}

void free_position(position *p)
{
    ptoc_context_destroy(p->memory);
}
