/* Copies the ops around a seed. What they read from elsewhere becomes an input, and what they leave for others an
 * output.
 */
#include "passes/schedule/fuse/trial.h"

#include <string.h>

enum { MAX_NEIGHBOURS = 200 }; /* ops beyond the members, on either side */

typedef struct {
    excerpt x;
    ptoc_context *context;
    ptoc_builder b;
    ptoc_map inside, downstream; /* the ids of values: of the excerpt, and of others that depend on it */
    int upstream_left;
    const ptoc_extent *left_size; /* the elements of what a region leaves to other matmuls to compute again; or NULL */
} copier;

static bool holds(const ptoc_map *set, const ptoc_value *value)
{
    return ptoc_map_get(set, &value->id, sizeof value->id) != NULL;
}

static void add(copier *c, ptoc_map *set, const ptoc_value *value)
{
    *ptoc_map_slot(c->context, set, &value->id, sizeof value->id) = c;
}

static bool is_left_matmul(const copier *c, const ptoc_op *op)
{
    for (int i = 0; op->kind == PTOC_OP_MATMUL && i < op->operand_count; i++)
        if (holds(&c->inside, ptoc_operand(op, i)) &&
            ptoc_element_count(c->context, ptoc_operand(op, i)->type) == c->left_size)
            return true;
    return false;
}

/* Takes in the views and the vector work that follow the members. Gives the op after the last one. */
static const ptoc_op *grow_forward(copier *c, const ptoc_op *first, int members, const ptoc_op *last)
{
    const ptoc_op *op = first;
    for (int left = MAX_NEIGHBOURS; op != last->next && left > 0; op = op->next) {
        bool is_member = op->result_count && holds(&c->inside, ptoc_result(op));
        members -= is_member ? op->result_count : 0;
        left -= !members;
        bool follows = ptoc_uses_any(op, &c->inside), waits = ptoc_uses_any(op, &c->downstream);
        bool joins = follows && !waits && !op->body &&
                     (ptoc_is_transparent(op) || ptoc_is_vector_work(op) || is_left_matmul(c, op));
        for (int i = 0; !is_member && (follows || waits) && i < op->result_count; i++)
            add(c, joins ? &c->inside : &c->downstream, &op->results[i]);
    }
    return op;
}

static ptoc_tensor *add_tensor(copier *c, ptoc_role role, const ptoc_type *type)
{
    ptoc_tensor *tensor = ptoc_new(c->context, ptoc_tensor);
    *tensor = (ptoc_tensor){.name = "value", .role = role, .type = type};
    ptoc_push(c->context, &c->x.part->tensors, tensor);
    return tensor;
}

/* What a nest would compute again is copied. What is in memory becomes an inout, which nothing takes for an input. */
static void copy_upstream(copier *c, ptoc_value *value)
{
    if (ptoc_mapped_value(&c->x.copies, value) != value)
        return;
    const ptoc_op *op = ptoc_defining_op(value);
    bool is_input = op && op->kind == PTOC_OP_INPUT && op->tensor->role == PTOC_INPUT;
    if (is_input || (op && op->kind != PTOC_OP_INPUT && ptoc_is_vector_work(op) && c->upstream_left-- > 0)) {
        for (int i = 0; i < op->operand_count; i++)
            copy_upstream(c, ptoc_operand(op, i));
        ptoc_clone_op(&c->b, op, &c->x.copies);
    } else {
        /* Little of such a cache is new, so it comes from HBM as an input does. */
        bool is_cache = ptoc_is_written_inout(op && op->kind == PTOC_OP_OUTPUT ? ptoc_operand(op, 0) : value);
        c->x.follows_write |= is_cache;
        ptoc_map_value(c->context, &c->x.copies, value,
                       ptoc_build_input(&c->b, add_tensor(c, is_cache ? PTOC_INPUT : PTOC_INOUT, value->type)));
    }
}

static bool escapes(const copier *c, const ptoc_value *value)
{
    ptoc_foreach_use (use, value) {
        const ptoc_op *user = use->user;
        if (!user->result_count || !holds(&c->inside, ptoc_result(user)) ||
            (ptoc_class_of(user) == PTOC_CLASS_VIEW && escapes(c, ptoc_result(user))))
            return true;
    }
    return false;
}

static void copy_op(copier *c, ptoc_op *op)
{
    for (ptoc_op *inner = op->body ? op->body->first : NULL; inner; inner = ptoc_next_op_within(op->body, inner))
        for (int i = 0; i < inner->operand_count; i++)
            if (ptoc_operand(inner, i)->op != op && !ptoc_is_inside(ptoc_operand(inner, i)->op, op))
                copy_upstream(c, ptoc_operand(inner, i));
    for (int i = 0; i < op->operand_count; i++)
        copy_upstream(c, ptoc_operand(op, i));
    ptoc_op *copy = ptoc_clone_op(&c->b, op, &c->x.copies);
    for (ptoc_value *value = op->results; value < op->results + op->result_count; value++) {
        bool is_stored = op->kind == PTOC_OP_OUTPUT || (ptoc_class_of(op) != PTOC_CLASS_VIEW && escapes(c, value));
        ptoc_push(c->context, &c->x.values, (excerpt_value){value, is_stored});
        if (is_stored && (op->kind == PTOC_OP_OUTPUT || op->kind == PTOC_OP_SEAM)) {
            copy->kind = PTOC_OP_OUTPUT;
            copy->tensor = add_tensor(c, PTOC_OUTPUT, value->type);
        } else if (is_stored) {
            ptoc_build_output(&c->b, add_tensor(c, PTOC_OUTPUT, value->type), &copy->results[value->index]);
        }
    }
}

static copier new_copier(const ptoc_module *module)
{
    copier c = {
        {.part = ptoc_new_module(module->scratch, module->name)}, module->scratch, .upstream_left = MAX_NEIGHBOURS};
    c.x.part->dims = module->dims;
    c.x.part->is_batch_invariant = module->is_batch_invariant;
    c.b = ptoc_builder_at_end(c.x.part, &c.x.part->graph->body);
    return c;
}

/* `first` is the earliest of the ops that are inside so far. */
static excerpt copy_from(copier *c, ptoc_op *first, const ptoc_op *last)
{
    c->x.peers = ptoc_peers_of(c->x.part, first);
    const ptoc_op *end = grow_forward(c, first, c->inside.count, last);
    for (ptoc_op *op = first; op != end; op = op->next)
        if (op->result_count && holds(&c->inside, ptoc_result(op)))
            copy_op(c, op);
    return c->x;
}

excerpt ptoc_excerpt_of_loop(const ptoc_module *module, ptoc_op *loop)
{
    copier c = new_copier(module);
    for (int i = 0; i < loop->result_count; i++)
        add(&c, &c.inside, &loop->results[i]);
    return copy_from(&c, loop, loop->block->last);
}

excerpt ptoc_excerpt_around(const ptoc_module *module, const region_list *regions, const ptoc_op *last)
{
    copier c = new_copier(module);
    ptoc_foreach (r, regions)
        if ((*r)->form.recomputes)
            c.left_size = ptoc_element_count(c.context, ptoc_result((*r)->seed)->type);
    ptoc_foreach (r, regions)
        ptoc_foreach (m, &(*r)->members)
            add(&c, &c.inside, value_of(*m));

    /* Each region's members are in order, so the earliest of all is the first of one. */
    ptoc_op *first = regions->items[0]->seed;
    ptoc_foreach (r, regions) {
        ptoc_op *own = (*r)->members.items[0]->op, *at = own;
        while (at != first && at != (*r)->seed)
            at = at->next;
        first = at == first ? own : first;
    }
    return copy_from(&c, first, last);
}

/* Where a slice starts is left out, so that the layers of a stacked weight are alike. */
ptoc_text ptoc_excerpt_key(const excerpt *x, const region_list *regions)
{
    ptoc_text key = {.context = x->part->context};
    ptoc_foreach_op (op, &x->part->graph->body) {
        const ptoc_type *type = ptoc_result(op)->type;
        /* Only %d and its kin are printed quickly. */
        long long constant = 0;
        memcpy(&constant, &op->constant, sizeof constant);
        ptoc_print(&key, "%d %lld %lld %lld %d %d %d:", op->kind, (long long)(intptr_t)type, constant,
                   (long long)(intptr_t)op->extent, op->axis, (int)op->axes,
                   op->tensor ? 2 * (int)op->tensor->role + op->tensor->is_nz : op->flag);
        for (int i = 0; i < op->operand_count; i++)
            ptoc_print(&key, " %d", ptoc_operand(op, i)->id);
        for (int axis = 0; axis < type->rank && (op->order || op->steps); axis++)
            ptoc_print(&key, ",%d", op->order ? op->order[axis] : (int)op->steps[axis]);
        ptoc_print(&key, ";");
    }
    const ptoc_op *branch = regions->items[0]->seed->block->owner;
    ptoc_print(&key, "%lld", branch && ptoc_is_branch(branch) ? (long long)(intptr_t)branch->limit : 0LL);
    ptoc_print(&key, " %lld %d", (long long)(intptr_t)x->peers, x->follows_write);
    ptoc_foreach (r, regions) {
        ptoc_print(&key, "|%d", ptoc_form_number((*r)->form));
        ptoc_foreach (m, &(*r)->members)
            ptoc_print(&key, " %d", ptoc_mapped_value(&x->copies, ptoc_result((*m)->op))->id * 2 + (*m)->is_output);
    }
    return key;
}
