/* The rule of loops. The forward loop saves the state with which each iteration starts. A second loop takes the
 * iterations from the last, computes each one's body again and sweeps it. It carries the states' adjoints, and sums
 * those of the values that the body uses from outside. */
#include "passes/graph/differentiate/sweep.h"

typedef struct {
    sweep *outer;
    ptoc_op *loop;
    bool *is_collected;   /* by carried value: it is only written, each part once, so its adjoint need not be carried */
    value_list saved;     /* by carried value: its states along a new first axis, or NULL */
    extent capacity;      /* how many of them, if the loop may run longer than that; else NULL */
    value_list outsiders; /* that are active */
    bool *is_reached;     /* by carried value */
    ptoc_op *backward;
    ptoc_mapping copies; /* of the body, in the backward loop */
} reversal;

typedef struct {
    const ptoc_op *loop;
    bool is_found;
} symbol_search;

static bool uses_size_of_body(const ptoc_op *loop, extent e)
{
    ptoc_foreach_op (op, loop->body)
        if (ptoc_defines_size(op) && ptoc_mentions(e, op->symbol))
            return true;
    return false;
}

static bool varies_in(const ptoc_op *loop, extent e)
{
    return ptoc_mentions(e, loop->symbol) || uses_size_of_body(loop, e);
}

static void note_varying(extent e, void *user)
{
    symbol_search *search = user;
    search->is_found |= varies_in(search->loop, e);
}

static bool is_inside(const ptoc_value *value, const ptoc_op *loop)
{
    return value->is_carried ? value->op == loop || ptoc_is_inside(value->op, loop) : ptoc_is_inside(value->op, loop);
}

void hoist_views(ptoc_module *module, const ptoc_block *block)
{
    ptoc_op *loop = block->owner;
    ptoc_foreach_op (op, block)
        if (op->body)
            hoist_views(module, op->body);
    ptoc_foreach_op_safe (op, block) {
        symbol_search search = {loop};
        if (!loop || ptoc_class_of(op) != PTOC_CLASS_VIEW || op->kind == PTOC_OP_SLICE ||
            is_inside(ptoc_operand(op, 0), loop))
            continue;
        ptoc_visit_extents(op, note_varying, &search);
        ptoc_builder before = ptoc_builder_before(module, loop);
        if (!search.is_found)
            ptoc_move_op(&before, op);
    }
}

/* Whether the stretches of all iterations follow each other, forwards or backwards. */
static bool moves_on(const ptoc_op *loop, extent start, extent length)
{
    extent later = ptoc_add_int(ptoc_of(start->context, loop->symbol), 1);
    extent next = ptoc_substitute(start, loop->symbol, later);
    return next != start && !uses_size_of_body(loop, start) && !uses_size_of_body(loop, length) &&
           (ptoc_always_le(ptoc_add(start, length), next) ||
            ptoc_always_le(ptoc_add(next, ptoc_substitute(length, loop->symbol, later)), start));
}

static bool is_collected(const reversal *r, int index)
{
    const ptoc_op *loop = r->loop, *write = NULL;
    const ptoc_value *value = &loop->carried[index];
    int writes = 0;
    for (; ptoc_has_one_use(value) && ptoc_is_write(value->uses->user) && value->uses == value->uses->user->operands;
         writes++) {
        write = value->uses->user;
        value = ptoc_result(write);
    }
    if (!write || !ptoc_has_one_use(value) || ptoc_operand(loop->body->last, index) != value ||
        is_active(r->outer->d, ptoc_operand(loop, index)))
        return false;
    bool are_apart = loop->is_parallel;
    for (int axis = 0; writes == 1 && write->kind == PTOC_OP_UPDATE && !write->steps && axis < value->type->rank;
         axis++)
        are_apart |= moves_on(loop, write->starts[axis], ptoc_operand(write, 1)->type->shape[axis]);
    return are_apart;
}

static void find_outsiders(reversal *r)
{
    derivation *d = r->outer->d;
    ptoc_map seen = {0};
    ptoc_walk_ops (op, r->loop->body) {
        for (int i = 0; i < op->operand_count; i++) {
            ptoc_value *value = ptoc_operand(op, i);
            void **slot = ptoc_map_slot(d->context, &seen, &value->id, sizeof value->id);
            if (!*slot && is_active(d, value) && !is_inside(value, r->loop))
                ptoc_push(d->context, &r->outsiders, value);
            *slot = value;
        }
    }
}

static ptoc_op *build_loop_like(ptoc_builder *b, const ptoc_op *model, const value_list *initial)
{
    return ptoc_build_loop(b, ptoc_symbol_like(b->module->context, model->symbol), model->extent, model->limit,
                           initial->count, initial->items);
}

static void copy_body(ptoc_builder *b, const ptoc_op *loop, ptoc_mapping *copies)
{
    for (const ptoc_op *op = loop->body->first; op != loop->body->last; op = op->next)
        ptoc_clone_op(b, op, copies);
}

/* A count of iterations that is read from a tensor may have no useful bound. A loop over a ragged sequence seldom
 * runs for longer than it takes to cross the longest axis that it slices. */
static extent likely_limit(const ptoc_module *module, const ptoc_op *loop, extent trips)
{
    if (!ptoc_is_ragged(trips))
        return NULL;
    extent limit = ptoc_max_int(ptoc_bound_over_dims(module, ptoc_usual_value(trips)), 1);
    ptoc_walk_ops (op, loop->body) {
        for (int axis = 0; op->kind == PTOC_OP_SLICE && axis < ptoc_result(op)->type->rank; axis++) {
            extent whole = ptoc_bound_over_dims(module, ptoc_operand(op, 0)->type->shape[axis]);
            int64_t piece = ptoc_result(op)->type->shape[axis]->max;
            if (piece > 0 && varies_in(loop, op->starts[axis]))
                limit = ptoc_max(limit, ptoc_ceil_div_int(whole, piece));
        }
    }
    return ptoc_bound_over_dims(module, trips)->max > limit->max ? limit : NULL;
}

/* Builds the loop again, with a list of each state. Those that the sweep does not read are dead code. */
static void save_states(reversal *r)
{
    derivation *d = r->outer->d;
    ptoc_op *loop = r->loop;
    ptoc_builder before = ptoc_builder_before(r->outer->b->module, loop);
    ptoc_context *context = before.module->context;
    int count = loop->operand_count;
    value_list values = {0};
    for (int i = 0; i < count; i++)
        ptoc_push(d->context, &values, ptoc_operand(loop, i));
    extent trips = ptoc_max_int(ptoc_sub(loop->limit, loop->extent), 0);
    r->capacity = likely_limit(before.module, loop, trips);
    trips = r->capacity ? ptoc_add_int(r->capacity, 1) : trips; /* the last place takes the states that are lost */
    for (int i = 0; i < count; i++) {
        ptoc_push(d->context, &r->saved, NULL);
        if (!r->is_collected[i])
            ptoc_push(d->context, &values,
                      ptoc_build_empty(&before, ptoc_with_new_axis(loop->carried[i].type, 0, trips)));
    }
    if (values.count == count)
        return;

    ptoc_op *copy = build_loop_like(&before, loop, &values);
    ptoc_builder b = ptoc_builder_at_end(before.module, copy->body);
    ptoc_mapping copies = {0};
    ptoc_map_symbol(&copies, loop->symbol, ptoc_of(context, copy->symbol));
    for (int i = 0, next = count; i < count; i++) {
        ptoc_map_value(context, &copies, &loop->carried[i], &copy->carried[i]);
        copy->carried[i].name = copy->results[i].name = loop->results[i].name;
        ptoc_push(d->context, &d->replacements, (replacement){&loop->results[i], &copy->results[i]});
        if (r->is_collected[i])
            continue;
        ptoc_value *list = &copy->carried[next];
        extent *starts = new_origin(&b, list->type->rank);
        starts[0] = ptoc_sub(ptoc_of(context, copy->symbol), loop->extent);
        starts[0] = r->capacity ? ptoc_min(starts[0], r->capacity) : starts[0];
        ptoc_value *state =
            ptoc_build_reshape_as(&b, &copy->carried[i], ptoc_with_length(list->type, 0, ptoc_int(context, 1)));
        values.items[next] = ptoc_build_update(&b, list, state, starts);
        r->saved.items[i] = &copy->results[next++];
        r->saved.items[i]->name = list->name =
            ptoc_format(context, "each_%s", loop->results[i].name ? loop->results[i].name : "state");
    }
    copy_body(&b, loop, &copies);
    for (int i = 0; i < count; i++)
        values.items[i] = ptoc_mapped_value(&copies, ptoc_operand(loop->body->last, i));
    ptoc_build_yield(&b, values.count, values.items);
}

/* A parallel loop promises that its iterations write apart, so a stretch that alone decides where they write lies
 * apart. */
static bool is_promised_apart(const ptoc_op *loop, const ptoc_mapping *copies, extent start, extent length)
{
    ptoc_foreach_op (op, loop->body) {
        if (!loop->is_parallel || op->kind != PTOC_OP_UPDATE || op->steps || !ptoc_operand(op, 0)->is_carried ||
            ptoc_operand(op, 0)->op != loop)
            continue;
        const ptoc_type *piece = ptoc_operand(op, 1)->type;
        int varying = 0, matching = 0;
        for (int axis = 0; axis < piece->rank; axis++) {
            bool varies = varies_in(loop, op->starts[axis]) || varies_in(loop, piece->shape[axis]);
            varying += varies || ptoc_may_be_zero(piece->shape[axis]);
            matching += varies && ptoc_mapped_extent(copies, op->starts[axis]) == start &&
                        ptoc_mapped_extent(copies, piece->shape[axis]) == length;
        }
        if (varying == 1 && matching == 1)
            return true;
    }
    return false;
}

/* An axis along which all the terms lie in one stretch that no other iteration has; or -1. */
static int own_axis(const reversal *r, const term_list *terms, int rank)
{
    for (int axis = 0; terms->count && terms->items[0].starts && axis < rank; axis++) {
        extent start = terms->items[0].starts[axis], length = terms->items[0].value->type->shape[axis];
        bool is_own = moves_on(r->backward, start, length) || is_promised_apart(r->loop, &r->copies, start, length);
        ptoc_foreach (each, terms)
            is_own = is_own && each->starts && each->starts[axis] == start &&
                     each->value->type->shape[axis] == length && (!each->steps || each->steps[axis] == 1);
        if (is_own)
            return axis;
    }
    return -1;
}

/* Stretches that lie apart cover an axis if their lengths add up to its own. */
static bool covers(const ptoc_op *loop, extent length, extent whole)
{
    return !varies_in(loop, length) && ptoc_mul(ptoc_sub(loop->limit, loop->extent), length) == whole;
}

/* Where the iterations' terms lie apart, each is only written. Returns whether they do. */
static bool accumulate(ptoc_builder *b, const reversal *r, const term_list *terms, ptoc_value **sum)
{
    const ptoc_type *type = (*sum)->type;
    int axis = own_axis(r, terms, type->rank);
    if (axis < 0) {
        *sum = sum_of_terms(b, type, terms, *sum);
        return !terms->count;
    }
    extent *where = new_origin(b, type->rank);
    where[axis] = terms->items[0].starts[axis];
    ptoc_foreach (each, terms) {
        extent *starts = new_origin(b, type->rank);
        for (int other = 0; other < type->rank; other++)
            starts[other] = other == axis ? starts[other] : each->starts[other];
        each->starts = starts;
    }
    const ptoc_type *own = ptoc_with_length(type, axis, terms->items[0].value->type->shape[axis]);
    ptoc_operand(r->backward, (*sum)->index)->op->is_unspecified =
        covers(r->backward, own->shape[axis], type->shape[axis]);
    *sum = ptoc_build_update(b, *sum, sum_of_terms(b, own, terms, NULL), where);
    return true;
}

/* Runs the forward loop from one iteration up to another. It starts from `states`, and leaves its results there. */
static void catch_up(ptoc_builder *b, const reversal *r, extent from, extent to, value_list *states)
{
    ptoc_context *context = b->module->context;
    const ptoc_op *loop = r->loop;
    ptoc_op *copy = ptoc_build_loop(b, ptoc_symbol_like(context, loop->symbol), from, to, states->count, states->items);
    ptoc_builder inside = ptoc_builder_at_end(b->module, copy->body);
    ptoc_mapping copies = {0};
    value_list next = {0};
    ptoc_map_symbol(&copies, loop->symbol, ptoc_of(context, copy->symbol));
    for (int i = 0; i < states->count; i++)
        ptoc_map_value(context, &copies, &loop->carried[i], &copy->carried[i]);
    copy_body(&inside, loop, &copies);
    for (int i = 0; i < states->count; i++) {
        ptoc_push(b->module->scratch, &next, ptoc_mapped_value(&copies, ptoc_operand(loop->body->last, i)));
        states->items[i] = r->saved.items[i] ? &copy->results[i] : states->items[i];
    }
    ptoc_build_yield(&inside, next.count, next.items);
}

/* Copies the forward body of the iteration in hand, and lists the copies for the sweep. */
static void replay(reversal *r, sweep *inner)
{
    const ptoc_op *backward = r->backward;
    ptoc_mapping *copies = &r->copies;
    ptoc_builder *b = inner->b;
    ptoc_context *context = b->module->context;
    const ptoc_op *loop = r->loop;
    extent counter = ptoc_of(context, backward->symbol);
    bool has_states = false;
    ptoc_foreach (saved, &r->saved)
        has_states |= *saved != NULL;
    if (has_states)
        counter = ptoc_sub(ptoc_add_int(ptoc_add(loop->extent, loop->limit), -1), counter);
    ptoc_map_symbol(copies, loop->symbol, counter);
    extent place = ptoc_sub(counter, loop->extent);
    place = r->capacity ? ptoc_min(place, ptoc_add_int(r->capacity, -1)) : place;
    value_list states = {0};
    for (int i = 0; i < loop->operand_count; i++) {
        ptoc_value *state = ptoc_operand(loop, i), *saved = r->saved.items[i];
        if (saved)
            state = ptoc_build_reshape_as(b, part_along(b, saved, 0, place, ptoc_int(context, 1)), state->type);
        ptoc_push(inner->d->context, &states, state);
    }
    if (has_states && r->capacity)
        catch_up(b, r, ptoc_add(loop->extent, place), counter, &states);
    for (int i = 0; i < loop->operand_count; i++) {
        if (r->saved.items[i] && is_active(inner->d, &loop->carried[i]))
            mark_active(inner->d, states.items[i]);
        ptoc_map_value(context, copies, &loop->carried[i], states.items[i]);
    }
    const ptoc_op *last = backward->body->last;
    copy_body(b, loop, copies);
    for (ptoc_op *op = last ? last->next : backward->body->first; op; op = op->next) {
        spread_activity(inner->d, op);
        ptoc_push(inner->d->context, &inner->ops, op);
    }
}

static bool carries_adjoint(const reversal *r, int index)
{
    return r->is_reached[index] && !r->is_collected[index] && is_active(r->outer->d, &r->loop->carried[index]);
}

static void build_backward(reversal *r)
{
    sweep *s = r->outer;
    derivation *d = s->d;
    const ptoc_op *loop = r->loop;
    value_list values = {0}, of_results = {0};
    for (int i = 0; i < loop->operand_count; i++) {
        ptoc_push(d->context, &of_results, is_active(d, &loop->results[i]) ? adjoint_of(s, &loop->results[i]) : NULL);
        if (carries_adjoint(r, i))
            ptoc_push(d->context, &values, of_results.items[i]);
    }
    int states = values.count;
    ptoc_foreach (each, &r->outsiders)
        ptoc_push(d->context, &values, ptoc_build_empty(s->b, zero_adjoint(s->b, (*each)->type)->type));
    ptoc_op *backward = r->backward = build_loop_like(s->b, loop, &values);
    ptoc_builder b = ptoc_builder_at_end(s->b->module, backward->body);
    sweep inner = {d, &b};
    replay(r, &inner);
    for (int i = 0, next = 0; i < loop->operand_count; i++) {
        ptoc_value *yielded = ptoc_mapped_value(&r->copies, ptoc_operand(loop->body->last, i));
        if (!r->is_reached[i])
            continue;
        ptoc_push(d->context, &inner.seeds, yielded);
        add_adjoint(&inner, yielded, carries_adjoint(r, i) ? &backward->carried[next++] : of_results.items[i]);
    }
    run_sweep(&inner);

    for (int i = 0, next = 0; next < states; i++) {
        if (!carries_adjoint(r, i))
            continue;
        values.items[next] = adjoint_of(&inner, ptoc_mapped_value(&r->copies, &loop->carried[i]));
        add_adjoint(s, ptoc_operand(loop, i), &backward->results[next++]);
    }
    backward->is_parallel = loop->is_parallel && !states;
    for (int i = states; i < values.count; i++) {
        const ptoc_value *outsider = r->outsiders.items[i - states];
        const term_list *terms = terms_of(&inner, outsider);
        values.items[i] = &backward->carried[i];
        if (!terms)
            continue;
        backward->is_parallel &= accumulate(&b, r, terms, &values.items[i]);
        add_adjoint(s, outsider, &backward->results[i]);
    }
    ptoc_build_yield(&b, values.count, values.items);
}

void through_loop(sweep *s, ptoc_op *loop)
{
    bool is_reached = false;
    for (int i = 0; i < loop->result_count; i++)
        is_reached |= terms_of(s, &loop->results[i]) != NULL;
    if (!is_reached)
        return;
    reversal r = {s, loop, ptoc_new_array(s->d->context, bool, loop->operand_count)};
    for (int i = 0; i < loop->operand_count; i++)
        r.is_collected[i] = is_collected(&r, i);
    r.is_reached = find_reached_states(s, loop);
    find_outsiders(&r);
    save_states(&r);
    build_backward(&r);
}
