/* The `spread` pass: a sequential loop whose state has independent axes, such as batch and heads, is put inside a
 * loop over those, whose turns go to different cores. */
#include "passes/analysis/largest_point.h"
#include "passes/passes.h"
#include "passes/schedule/fuse/roles.h"

#include <math.h>

typedef const ptoc_extent *extent;

typedef struct {
    ptoc_module *module;
    ptoc_op *loop;
    ptoc_roles *carried_roles;
    extent lengths[PTOC_MOST_ROLES];
    int role_count;
    ptoc_map visited; /* by value and roles: whether it can be cut, or its piece */

    ptoc_builder inside;
    ptoc_box box;
    ptoc_op *copy;
} spreader;

typedef struct {
    int id;
    ptoc_roles roles;
} piece_key;

static bool is_of_body(const spreader *s, const ptoc_value *value)
{
    return value->is_carried || value->op->block == s->loop->body;
}

static bool has_roles(ptoc_roles roles)
{
    return !ptoc_same_roles(roles, (ptoc_roles){0});
}

/* False for an op that has to be computed whole and then sliced. */
static bool passes_roles(const ptoc_op *op, ptoc_roles roles)
{
    ptoc_roles of_operand;
    bool passes = op->operand_count || !has_roles(roles);
    for (int i = 0; i < op->operand_count; i++)
        passes &= ptoc_operand_roles(op, i, roles, &of_operand);
    return passes;
}

/* Whether a piece of the value needs no more of the state than that same piece. */
static bool can_cut(spreader *s, const ptoc_value *value, ptoc_roles roles)
{
    const ptoc_op *op = value->op;
    piece_key key = {value->id, roles};
    if (value->is_carried)
        return ptoc_same_roles(roles, s->carried_roles[value->index]);
    if (!is_of_body(s, value) || ptoc_map_get(&s->visited, &key, sizeof key))
        return true;
    if (op->body || op->result_count != 1)
        return false;
    *ptoc_map_slot(s->module->context, &s->visited, &key, sizeof key) = s;
    if (!passes_roles(op, roles))
        return can_cut(s, value, (ptoc_roles){0});
    for (int i = 0; i < op->operand_count; i++) {
        ptoc_roles of_operand;
        ptoc_operand_roles(op, i, roles, &of_operand);
        if (!can_cut(s, ptoc_operand(op, i), of_operand))
            return false;
    }
    return true;
}

/* Gives a new role to one axis of the first carried value, and to the first free axis of that length in the others. */
static void try_axis(spreader *s, int first_axis)
{
    int count = s->loop->operand_count, role = s->role_count + 1;
    extent length = s->loop->carried[0].type->shape[first_axis];
    bool is_independent = length->max > 1;
    for (int i = 0; i < count; i++) {
        const ptoc_type *type = s->loop->carried[i].type;
        int axis = i ? 0 : first_axis;
        while (axis < type->rank && (type->shape[axis] != length || s->carried_roles[i].of[axis]))
            axis++;
        if (axis < type->rank)
            s->carried_roles[i].of[axis] = (uint8_t)role;
        is_independent &= axis < type->rank;
    }
    s->visited = (ptoc_map){0};
    for (int i = 0; i < count && is_independent; i++)
        is_independent = can_cut(s, ptoc_operand(s->loop->body->last, i), s->carried_roles[i]);
    if (is_independent) {
        s->lengths[++s->role_count] = length;
        return;
    }
    for (int i = 0; i < count; i++)
        if (ptoc_axis_with_role(s->carried_roles[i], role) != PTOC_NO_AXIS)
            s->carried_roles[i].of[ptoc_axis_with_role(s->carried_roles[i], role)] = PTOC_NO_ROLE;
}

static ptoc_value *piece_of(spreader *s, ptoc_value *value, ptoc_roles roles)
{
    const ptoc_op *op = value->op;
    piece_key key = {value->id, roles};
    ptoc_value *piece =
        value->is_carried ? &s->copy->carried[value->index] : ptoc_map_get(&s->visited, &key, sizeof key);
    if (piece)
        return piece;
    if (!is_of_body(s, value) || !passes_roles(op, roles)) {
        ptoc_value *whole = is_of_body(s, value) ? piece_of(s, value, (ptoc_roles){0}) : value;
        piece = ptoc_slice_piece(&s->inside, whole, roles, &s->box);
    } else {
        ptoc_value **pieces = ptoc_new_array(s->module->context, ptoc_value *, op->operand_count + 1);
        for (int i = 0; i < op->operand_count; i++) {
            ptoc_roles of_operand;
            ptoc_operand_roles(op, i, roles, &of_operand);
            pieces[i] = piece_of(s, ptoc_operand(op, i), of_operand);
        }
        piece = ptoc_compute_piece(&s->inside, op, pieces, roles, &s->box);
    }
    *ptoc_map_slot(s->module->context, &s->visited, &key, sizeof key) = piece;
    return piece;
}

static extent let(ptoc_builder *b, const char *name, extent value, int64_t min, int64_t max)
{
    if (min >= max)
        return ptoc_int(value->context, max);
    const ptoc_symbol *symbol = ptoc_new_symbol(value->context, name, min, max, 1);
    ptoc_build_let(b, symbol, value);
    return ptoc_of(value->context, symbol);
}

/* Elements of the smallest carried value, for one index of the roles before this one and all of the rest. */
static double state_elements(const spreader *s, int before_role)
{
    double least = 0;
    for (int i = 0; i < s->loop->operand_count; i++) {
        const ptoc_type *type = s->loop->carried[i].type;
        double elements = 1;
        for (int axis = 0; axis < type->rank; axis++)
            elements *= s->carried_roles[i].of[axis] && s->carried_roles[i].of[axis] <= before_role
                            ? 1
                            : (double)type->shape[axis]->max;
        least = !i || elements < least ? elements : least;
    }
    return least;
}

/* A turn takes one index of the outer axes, and of the last one that is cut as many as make it worth a core. */
static extent choose_steps(spreader *s, const ptoc_options *options, extent *steps)
{
    enum { WORTHWHILE_ELEMENTS = 8192, AMPLE_ELEMENTS = 32768 };
    ptoc_context *context = s->module->context;
    extent turns = ptoc_int(context, 1);
    for (int role = 1; role <= s->role_count; role++) {
        extent length = s->lengths[role];
        bool is_enough = ptoc_extent_at(ptoc_largest_point(s->module), turns) >= 4 * options->chip->groups;
        /* Inner axes stay whole once the outer ones can keep the cores busy, since a product loses by being cut. */
        double wanted = is_enough ? INFINITY : WORTHWHILE_ELEMENTS / state_elements(s, role);
        /* With turns to spare, larger ones share each handover between the engines among more work. */
        double ample = AMPLE_ELEMENTS / state_elements(s, role);
        if ((double)ptoc_extent_at(ptoc_largest_point(s->module), length) >= ample * 4 * options->chip->groups)
            wanted = fmax(wanted, ample);
        steps[role] = wanted >= (double)length->max ? length : ptoc_int(context, wanted < 2 ? 1 : (int64_t)wanted);
        if (steps[role] != length)
            turns = ptoc_mul(turns, ptoc_ceil_div(length, steps[role]));
    }
    return turns;
}

static void enter_turn(spreader *s, ptoc_builder *b, extent position, const extent *steps)
{
    for (int role = s->role_count; role >= 1; role--) {
        extent length = s->lengths[role], step = steps[role];
        s->box.starts[role] = ptoc_int(s->module->context, 0);
        s->box.lengths[role] = length;
        if (step == length)
            continue;
        extent count = ptoc_max_int(ptoc_ceil_div(length, step), 1);
        s->box.starts[role] = let(b, "first_item", ptoc_mul(ptoc_mod(position, count), step), 0, length->max - 1);
        s->box.lengths[role] =
            ptoc_always_multiple(length, step->max)
                ? step
                : let(b, "items", ptoc_min(step, ptoc_sub(length, s->box.starts[role])), 1, step->max);
        position = ptoc_div(position, count);
    }
}

static void build_loops(spreader *s, extent turns, const extent *steps)
{
    ptoc_context *context = s->module->context;
    ptoc_op *loop = s->loop;
    int count = loop->operand_count;
    ptoc_value **values = ptoc_new_array(context, ptoc_value *, count);
    ptoc_builder b = ptoc_builder_before(s->module, loop);
    for (int i = 0; i < count; i++)
        values[i] = ptoc_build_empty(&b, loop->results[i].type);
    const ptoc_symbol *turn = ptoc_new_symbol(context, "turn", 0, turns->max - 1, 1);
    ptoc_op *outer = ptoc_build_loop(&b, turn, ptoc_int(context, 0), turns, count, values);
    outer->is_independent = true;

    b = ptoc_builder_at_end(s->module, outer->body);
    enter_turn(s, &b, ptoc_of(context, turn), steps);
    for (int i = 0; i < count; i++) {
        ptoc_value *initial = ptoc_operand(loop, i);
        values[i] = ptoc_defined_by(initial, PTOC_OP_EMPTY)
                        ? ptoc_build_empty(&b, ptoc_piece_type(context, initial->type, s->carried_roles[i], &s->box))
                        : ptoc_slice_piece(&b, initial, s->carried_roles[i], &s->box);
    }
    s->copy = ptoc_build_loop(&b, loop->symbol, loop->extent, loop->limit, count, values);
    s->inside = ptoc_builder_at_end(s->module, s->copy->body);
    s->visited = (ptoc_map){0};
    for (int i = 0; i < count; i++)
        values[i] = piece_of(s, ptoc_operand(loop->body->last, i), s->carried_roles[i]);
    ptoc_build_yield(&s->inside, count, values);

    for (int i = 0; i < count; i++) {
        const char *name = loop->results[i].name;
        s->copy->carried[i].name = s->copy->results[i].name = outer->carried[i].name = outer->results[i].name = name;
        values[i] = ptoc_update_piece(&b, &outer->carried[i], &s->copy->results[i], s->carried_roles[i], &s->box);
        ptoc_replace_uses(&loop->results[i], &outer->results[i]);
    }
    ptoc_build_yield(&b, count, values);
}

static void spread_loop(ptoc_module *module, const ptoc_options *options, ptoc_op *loop)
{
    spreader s = {module, loop, ptoc_new_array(module->context, ptoc_roles, loop->operand_count)};
    ptoc_foreach_op (op, loop->body)
        if (op->kind == PTOC_OP_LET || op->kind == PTOC_OP_READ)
            return;
    for (int axis = 0; axis < loop->carried[0].type->rank; axis++)
        try_axis(&s, axis);
    extent steps[PTOC_MOST_ROLES], turns = choose_steps(&s, options, steps);
    if (turns->max > 1)
        build_loops(&s, turns, steps);
}

static bool run(ptoc_module *module, const ptoc_options *options)
{
    ptoc_foreach_op (op, &module->graph->body)
        if (op->kind == PTOC_OP_LOOP && !op->is_independent && op->operand_count)
            spread_loop(module, options, op);
    ptoc_remove_dead_ops(module);
    return true;
}

const ptoc_pass ptoc_pass_spread = {
    .name = "spread",
    .summary = "Deal the independent axes of a sequential loop to the cores",
    .level = PTOC_LEVEL_GRAPH,
    .run = run,
};
