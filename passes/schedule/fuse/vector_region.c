/* Grows a region of vector work alone. The seed's roles spread to all that is connected with it, upstream, downstream
 * and through shared operands, within a run of ops that holds no matmul. */
#include "passes/schedule/fuse/grower.h"

typedef struct {
    grower g;
    ptoc_map in_run;     /* by the id of an op's first result */
    ptoc_map before_run; /* the same, for ops that join only if nothing else uses them */
    ptoc_map proposals;  /* the same: the member that the op would be */
    ptoc_map spread;     /* the ids of the values whose users have been proposed */
} vector_grower;

static void **slot_of(vector_grower *v, ptoc_map *map, const ptoc_value *value)
{
    return ptoc_map_slot(v->g.scratch, map, &value->id, sizeof value->id);
}

static bool is_in_run(const vector_grower *v, const ptoc_op *op)
{
    return op->result_count && ptoc_map_get(&v->in_run, &ptoc_result(op)->id, sizeof(int));
}

static bool has_all_roles(const region *r, ptoc_roles roles)
{
    for (int role = ROWS; role < PTOC_MAX_ROLES; role++)
        if (r->lengths[role] && ptoc_axis_with_role(roles, role) == PTOC_NO_AXIS)
            return false;
    return true;
}

static void propose(vector_grower *v, member m);

static void spread_to_users(vector_grower *v, const ptoc_value *value, ptoc_roles roles)
{
    void **is_spread = slot_of(v, &v->spread, value);
    if (*is_spread || !has_all_roles(v->g.r, roles))
        return;
    *is_spread = v;
    ptoc_foreach_use (use, value) {
        ptoc_op *user = use->user;
        if (ptoc_is_transparent(user))
            spread_to_users(v, ptoc_result(user), ptoc_result_roles(user, 0, roles));
        else if (is_in_run(v, user))
            propose(v, (member){user, ptoc_result_roles(user, (int)(use - user->operands), roles), PTOC_NO_AXIS});
    }
}

static void spread_to_source(vector_grower *v, const ptoc_value *value, ptoc_roles roles)
{
    bool is_private = ptoc_has_one_use(value);
    while (!value->is_carried && ptoc_is_transparent(value->op)) {
        if (!ptoc_operand_roles(value->op, 0, roles, &roles))
            return;
        value = ptoc_operand(value->op, 0);
        is_private &= ptoc_has_one_use(value);
    }
    if (!value->is_carried && ptoc_class_of(value->op) == PTOC_CLASS_SOURCE && value->op->kind != PTOC_OP_INPUT)
        return;
    if (!value->is_carried && (is_in_run(v, value->op) || (is_private && *slot_of(v, &v->before_run, value))))
        propose(v, (member){value->op, roles, PTOC_NO_AXIS});
    spread_to_users(v, value, roles);
}

static void propose(vector_grower *v, member m)
{
    if (!has_all_roles(v->g.r, m.roles) || *slot_of(v, &v->proposals, ptoc_result(m.op)))
        return;
    member *kept = ptoc_new(v->g.scratch, member);
    *kept = m;
    *slot_of(v, &v->proposals, ptoc_result(m.op)) = kept;
    ptoc_roles roles;
    for (int i = 0; i < m.op->operand_count; i++)
        if (ptoc_operand_roles(m.op, i, m.roles, &roles))
            spread_to_source(v, ptoc_operand(m.op, i), roles);
    for (int i = 0; i < m.op->result_count; i++)
        spread_to_users(v, &m.op->results[i], m.roles);
}

static bool ends_run(const ptoc_op *op)
{
    return !op->result_count || op->body || ptoc_is_product(op) || op->kind == PTOC_OP_SCATTER;
}

/* Gives the first op that may join, and the one after the last. */
static ptoc_op *mark_run(vector_grower *v, const ptoc_op *first, const ptoc_op *last, const ptoc_op **end)
{
    ptoc_op *earliest = v->g.r->seed;
    for (int left = MAX_MEMBERS; left && earliest != first && !ends_run(earliest->previous); left--)
        earliest = earliest->previous;
    int left = 2 * MAX_MEMBERS;
    for (*end = earliest; left-- >= 0 && *end != last->next && !ends_run(*end); *end = (*end)->next)
        *slot_of(v, &v->in_run, ptoc_result(*end)) = v;
    for (left = MAX_MEMBERS; left && earliest != first && earliest->previous->result_count; left--) {
        earliest = earliest->previous;
        if (!ends_run(earliest) && earliest->result_count == 1)
            *slot_of(v, &v->before_run, ptoc_result(earliest)) = v;
    }
    return earliest;
}

/* False if the seed has no such axes. */
static bool assign_roles(region *r, member *m)
{
    const ptoc_op *seed = r->seed;
    const ptoc_type *type = (ptoc_is_reduction(seed) ? ptoc_operand(seed, 0) : ptoc_result(seed))->type;
    unsigned whole = seed->kind == PTOC_OP_SORT ? 1U << (type->rank - 1)
                     : ptoc_is_reduction(seed)  ? seed->axes
                                                : 1U << seed->axis;
    *m = (member){r->seed, .reduced_axis = PTOC_NO_AXIS};
    for (int axis = 0, passed = 0; axis < type->rank; axis++) {
        if (type->shape[axis]->max < 2 || whole >> axis & 1)
            continue;
        int role = passed++ == r->form.batch_axes ? ROWS : FIRST_BATCH + axis;
        m->roles.of[axis] = (uint8_t)role;
        r->lengths[role] = type->shape[axis];
        if (role == ROWS)
            return true;
    }
    return false;
}

static bool is_read_through_windows(const ptoc_value *value)
{
    ptoc_foreach_use (use, value)
        if (use->user->kind == PTOC_OP_WINDOW ||
            (ptoc_class_of(use->user) == PTOC_CLASS_VIEW && is_read_through_windows(ptoc_result(use->user))))
            return true;
    return false;
}

/* A guess: each sort is a launch, each table or operand of windows that is made here, and each kind of reduction. */
static bool takes_several_launches(const region *r)
{
    const ptoc_op *reduction = NULL;
    bool has_sort = false, has_more = false;
    ptoc_foreach (m, &r->members) {
        const ptoc_op *op = (*m)->op;
        bool looks_up =
            (op->kind == PTOC_OP_GATHER || op->kind == PTOC_OP_TAKE) && ptoc_member_under(r, ptoc_operand(op, 0));
        bool differs = ptoc_is_reduction(op) && reduction &&
                       (op->axes != reduction->axes ||
                        ptoc_operand(op, 0)->type->shape[__builtin_ctz(op->axes)] !=
                            ptoc_operand(reduction, 0)->type->shape[__builtin_ctz(op->axes)] ||
                        ptoc_element_count(r->module->context, ptoc_operand(op, 0)->type) !=
                            ptoc_element_count(r->module->context, ptoc_operand(reduction, 0)->type));
        if (looks_up || differs || (op->kind != PTOC_OP_CONCAT && is_read_through_windows(value_of(*m))))
            return true;
        reduction = ptoc_is_reduction(op) && op->axes ? op : reduction;
        has_sort |= op->kind == PTOC_OP_SORT;
        has_more |= op->kind != PTOC_OP_SORT && op->kind != PTOC_OP_CAST && op->kind != PTOC_OP_PROMOTE;
    }
    return has_sort && has_more;
}

/* Whether it is elementwise work on what is in memory anyway, which its other users can do again. */
static bool is_light(const region *r, const ptoc_value *value, int steps)
{
    const member *m = ptoc_member_under(r, value);
    bool light = !m || (steps && ptoc_class_of(m->op) == PTOC_CLASS_ELEMENTWISE);
    for (int i = 0; m && light && i < m->op->operand_count; i++)
        light = is_light(r, ptoc_operand(m->op, i), steps - 1);
    return light;
}

static bool is_stored_anyway(const ptoc_value *value)
{
    ptoc_foreach_use (use, value)
        if (ptoc_class_of(use->user) == PTOC_CLASS_VIEW ? is_stored_anyway(ptoc_result(use->user))
                                                        : ptoc_is_transparent(use->user) || ends_run(use->user))
            return true;
    return false;
}

region *ptoc_grow_vector_region(ptoc_module *module, const ptoc_chip *chip, ptoc_op *seed, region_form form,
                                const ptoc_op *first, const ptoc_op *last)
{
    enum { LONGEST_LIGHT = 3 };
    region *r = ptoc_new(module->scratch, region);
    *r = (region){.module = module, .chip = chip, .form = form, .seed = seed, .peers = ptoc_peers_of(module, seed)};
    member start;
    if (!assign_roles(r, &start))
        return NULL;
    vector_grower v = {{r, ptoc_context_create_scratch(module->context)}};
    const ptoc_op *end = NULL, *earliest = mark_run(&v, first, last, &end);
    propose(&v, start);
    for (const ptoc_op *op = earliest; op != end; op = op->next) {
        const member *m = *slot_of(&v, &v.proposals, ptoc_result(op));
        if (m && ptoc_can_be_member(&v.g, m))
            ptoc_add_member(&v.g, *m);
        else if (!ptoc_is_transparent(op))
            ptoc_pass_over(&v.g, op);
    }
    ptoc_context_destroy(v.g.scratch);
    if (!ptoc_member_under(r, ptoc_result(seed)))
        return NULL;
    ptoc_list_members(r, earliest, end);
    bool has_output = false;
    ptoc_foreach (m, &r->members) {
        (*m)->is_output &= !is_light(r, value_of(*m), LONGEST_LIGHT) || is_stored_anyway(value_of(*m));
        has_output |= (*m)->is_output;
    }
    return has_output && takes_several_launches(r) ? r : NULL;
}
