/* Grows a region: forward from its seed through whatever can be cut as the seed is, then backward through whatever
 * only the region uses. No path leaves the region and comes back, so it can be replaced by one op. */
#include "passes/analysis/decoding.h"
#include "passes/schedule/fuse/grower.h"

/* What the members that use a value ask of it. */
typedef struct {
    ptoc_roles roles;
    int uses;
    bool is_contradictory;
} demand;

bool ptoc_is_transparent(const ptoc_op *op)
{
    return ptoc_class_of(op) == PTOC_CLASS_VIEW || op->kind == PTOC_OP_SEAM || op->kind == PTOC_OP_OUTPUT;
}

static void *look_up(const ptoc_map *map, const ptoc_value *value)
{
    return ptoc_map_get(map, &value->id, sizeof value->id);
}

static void **slot_for(const grower *g, ptoc_map *map, const ptoc_value *value)
{
    return ptoc_map_slot(map == &g->r->member_of ? g->r->module->scratch : g->scratch, map, &value->id,
                         sizeof value->id);
}

static const ptoc_value *shown_by(const ptoc_value *value)
{
    while (!value->is_carried && ptoc_is_transparent(value->op))
        value = ptoc_operand(value->op, 0);
    return value;
}

member *ptoc_member_under(const region *r, const ptoc_value *value)
{
    return look_up(&r->member_of, shown_by(value));
}

static bool find_operand_roles(const member *m, int operand, ptoc_roles *roles)
{
    if (!ptoc_operand_roles(m->op, operand, m->roles, roles))
        return false;
    if (m->reduced_axis != PTOC_NO_AXIS)
        roles->of[m->reduced_axis - operand] = INNER;
    return true;
}

ptoc_roles ptoc_roles_in_operand(const member *m, int operand)
{
    ptoc_roles roles;
    find_operand_roles(m, operand, &roles);
    return roles;
}

static ptoc_roles roles_through_views(const region *r, const ptoc_value *value)
{
    const member *m = look_up(&r->member_of, value);
    return m ? m->roles : ptoc_result_roles(value->op, 0, roles_through_views(r, ptoc_operand(value->op, 0)));
}

/* Whether a member can have the value in these roles. */
static bool can_supply(const grower *g, const ptoc_value *value, ptoc_roles roles)
{
    const member *m = ptoc_member_under(g->r, value);
    if (!m)
        return !look_up(&g->downstream, shown_by(value));
    for (; value->op != m->op; value = ptoc_operand(value->op, 0))
        if (!ptoc_operand_roles(value->op, 0, roles, &roles))
            return false;
    return ptoc_same_roles(roles, m->roles);
}

bool ptoc_can_be_member(const grower *g, const member *m)
{
    const ptoc_op *op = m->op;
    bool is_known = ptoc_class_of(op) == PTOC_CLASS_ELEMENTWISE || ptoc_is_reduction(op) || op == g->r->seed ||
                    op->kind == PTOC_OP_MATMUL || op->kind == PTOC_OP_CONCAT || op->kind == PTOC_OP_CUMSUM ||
                    op->kind == PTOC_OP_GATHER || op->kind == PTOC_OP_INVERSE_UNIT_LOWER || op->kind == PTOC_OP_TAKE ||
                    (op->kind == PTOC_OP_SORT && !has_matmuls(g->r));
    for (int role = ROWS; role < PTOC_MAX_ROLES; role++)
        is_known &= !g->r->lengths[role] || (role == side_role(g->r) && has_inner_axis(m->roles)) ||
                    ptoc_axis_with_role(m->roles, role) != PTOC_NO_AXIS;
    if (!is_known || g->member_count >= MAX_MEMBERS)
        return false;

    double width = 1;
    const ptoc_type *type = ptoc_result(op)->type;
    for (int axis = 0; axis < type->rank; axis++)
        width *= m->roles.of[axis] ? 1 : (double)type->shape[axis]->max;
    ptoc_roles roles;
    for (int i = 0; i < op->operand_count; i++)
        if (!find_operand_roles(m, i, &roles) || !can_supply(g, ptoc_operand(op, i), roles))
            return false;
    return width <= WIDEST_UNCUT;
}

static int count_uses_in_block(const ptoc_value *value)
{
    int count = 0;
    ptoc_foreach_use (use, value)
        if (use->user->block == value->op->block)
            count += ptoc_is_transparent(use->user) ? count_uses_in_block(ptoc_result(use->user)) : 1;
    return count;
}

void ptoc_add_member(grower *g, member m)
{
    for (m.result = 0; m.result < m.op->result_count; m.result++) {
        member *kept = ptoc_new(g->r->module->scratch, member);
        *kept = m;
        *slot_for(g, &g->r->member_of, value_of(kept)) = kept;
        g->member_count++;
    }
}

/* The member that the op would be, by the roles of one operand. */
static member follow_operand(const region *r, ptoc_op *op, int operand)
{
    ptoc_roles roles = roles_through_views(r, ptoc_operand(op, operand));
    member m = {.op = op, .roles = ptoc_result_roles(op, operand, roles), .reduced_axis = PTOC_NO_AXIS};
    bool merges = op->kind == PTOC_OP_MATMUL || (ptoc_is_reduction(op) && op->kind != PTOC_OP_ARGMAX);
    if (merges && has_inner_axis(roles) && !has_inner_axis(m.roles))
        m.reduced_axis = ptoc_axis_with_role(roles, INNER) + operand;
    return m;
}

static bool join_forward(grower *g, ptoc_op *op)
{
    bool is_matmul = op->kind == PTOC_OP_MATMUL;
    for (int i = 0; i < op->operand_count && op->result_count == 1 && !op->body; i++) {
        if (!ptoc_member_under(g->r, ptoc_operand(op, i)))
            continue;
        member m = follow_operand(g->r, op, i);
        if (!ptoc_can_be_member(g, &m))
            continue;
        if (is_matmul && g->matmuls == g->r->form.max_matmuls) {
            g->r->was_cut_short = true;
            return false;
        }
        g->matmuls += is_matmul;
        ptoc_add_member(g, m);
        return true;
    }
    return false;
}

typedef enum { USES_NEITHER, USES_DOWNSTREAM, USES_MEMBER } dependence;

static dependence dependence_of(const grower *g, const ptoc_op *op)
{
    dependence found = USES_NEITHER;
    for (int i = 0; i < op->operand_count; i++) {
        if (ptoc_member_under(g->r, ptoc_operand(op, i)))
            return USES_MEMBER;
        if (look_up(&g->downstream, shown_by(ptoc_operand(op, i))))
            found = USES_DOWNSTREAM;
    }
    for (const ptoc_op *inner = op->body ? op->body->first : NULL; inner && !found; inner = inner->next)
        found = dependence_of(g, inner) ? USES_DOWNSTREAM : USES_NEITHER;
    return found;
}

void ptoc_pass_over(grower *g, const ptoc_op *op)
{
    for (int i = 0; dependence_of(g, op) && i < op->result_count; i++)
        *slot_for(g, &g->downstream, &op->results[i]) = g;
}

/* Returns the last member. Ops that define symbols cannot be reordered, so growth stops at one. It also stops
 * after the last use of a member, or each walk would cross several of a model's layers. */
static ptoc_op *grow_forward(grower *g, const ptoc_op *last)
{
    ptoc_op *latest = g->r->seed;
    int gap = 0, uses_ahead = count_uses_in_block(ptoc_result(latest));
    for (ptoc_op *op = latest->next; uses_ahead && op != last->next && op->result_count && gap++ < LONGEST_GAP;
         op = op->next) {
        dependence uses = ptoc_is_transparent(op) ? USES_NEITHER : dependence_of(g, op);
        for (int i = 0; uses == USES_MEMBER && i < op->operand_count; i++)
            uses_ahead -= ptoc_member_under(g->r, ptoc_operand(op, i)) != NULL;
        if (uses == USES_MEMBER && join_forward(g, op)) {
            uses_ahead += count_uses_in_block(ptoc_result(op));
            latest = op;
            gap = 0;
            continue;
        }
        if (uses == USES_MEMBER && !g->r->obstacle)
            g->r->obstacle = op;
        if (uses)
            ptoc_pass_over(g, op);
    }
    return latest;
}

static bool can_be_met_behind(const grower *g, const ptoc_value *value)
{
    return !value->is_carried && value->op->block == g->r->seed->block && value->op->result_count == 1 &&
           value->op->kind != PTOC_OP_INPUT;
}

static void note_demand(grower *g, const ptoc_value *value, ptoc_roles roles)
{
    void **slot = slot_for(g, &g->demands, value);
    if (!*slot) {
        demand *fresh = *slot = ptoc_new(g->scratch, demand);
        fresh->roles = roles;
        g->demands_behind += can_be_met_behind(g, value);
    }
    demand *known = *slot;
    known->uses++;
    known->is_contradictory |= !ptoc_same_roles(known->roles, roles);
}

/* NULL unless every use of the op's result is a member's, and all are in the same roles. */
static const demand *sole_demand(const grower *g, const ptoc_op *op)
{
    const demand *found = op->result_count == 1 ? look_up(&g->demands, ptoc_result(op)) : NULL;
    if (!found || found->is_contradictory || op->kind == PTOC_OP_OUTPUT)
        return NULL;
    int uses = 0;
    ptoc_foreach_use (use, ptoc_result(op))
        uses++;
    return uses == found->uses ? found : NULL;
}

static bool has_decoded_operand(const ptoc_op *op, region_form form)
{
    return op->kind == PTOC_OP_MATMUL && ptoc_shows_decoded(ptoc_operand(op, form.is_transposed));
}

static const ptoc_extent *depth_of(const ptoc_op *matmul)
{
    const ptoc_type *left = ptoc_operand(matmul, 0)->type;
    return left->shape[left->rank - 1];
}

/* Returns the first member. */
static ptoc_op *grow_backward(grower *g, const ptoc_op *first, ptoc_op *latest)
{
    ptoc_op *earliest = latest;
    bool is_past_seed = false;
    int gap = 0;
    for (ptoc_op *op = latest; op != first->previous && op->result_count && gap++ <= LONGEST_GAP; op = op->previous) {
        if (is_past_seed && !g->demands_behind)
            break;
        is_past_seed |= op == g->r->seed;
        g->demands_behind -= can_be_met_behind(g, ptoc_result(op)) && look_up(&g->demands, ptoc_result(op));
        const demand *wanted = sole_demand(g, op);
        ptoc_roles roles;
        if (ptoc_is_transparent(op)) {
            if (wanted && ptoc_operand_roles(op, 0, wanted->roles, &roles))
                note_demand(g, ptoc_operand(op, 0), roles);
            continue;
        }
        if (wanted && !look_up(&g->r->member_of, ptoc_result(op))) {
            member joining = {.op = op, .roles = wanted->roles, .reduced_axis = PTOC_NO_AXIS};
            if (g->r->form.tiles_depth && has_decoded_operand(op, g->r->form) && depth_of(op) == g->r->lengths[INNER] &&
                !has_inner_axis(joining.roles))
                joining.reduced_axis = ptoc_result(op)->type->rank - 1;
            if ((g->r->form.takes_prologue || g->r->form.tiles_depth || has_inner_axis(joining.roles)) &&
                ptoc_can_be_member(g, &joining))
                ptoc_add_member(g, joining);
        }
        const member *m = look_up(&g->r->member_of, ptoc_result(op));
        for (int i = 0; m && i < op->operand_count; i++)
            note_demand(g, ptoc_operand(op, i), ptoc_roles_in_operand(m, i));
        earliest = m ? op : earliest;
        gap = m ? 0 : gap;
    }
    return earliest;
}

static bool is_used_outside(const region *r, const ptoc_value *value)
{
    ptoc_foreach_use (use, value) {
        const ptoc_op *user = use->user;
        if (user->kind == PTOC_OP_OUTPUT || !user->result_count)
            return true;
        if (ptoc_is_transparent(user) ? is_used_outside(r, ptoc_result(user))
                                      : !ptoc_member_under(r, ptoc_result(user)))
            return true;
    }
    return false;
}

void ptoc_list_members(region *r, const ptoc_op *first, const ptoc_op *end)
{
    for (const ptoc_op *op = first; op != end; op = op->next) {
        for (int i = 0; i < op->result_count; i++) {
            member *m = look_up(&r->member_of, &op->results[i]);
            if (m) {
                m->is_output = is_used_outside(r, &op->results[i]);
                ptoc_push(r->module->scratch, &r->members, m);
            }
        }
    }
}

/* Whether only matmuls need the value outside, so that it could be left to a loop of theirs. */
static bool only_feeds_matmuls(const region *r, const ptoc_value *value, int steps)
{
    ptoc_foreach_use (use, value) {
        const ptoc_op *user = use->user;
        bool passes_on = steps && user->kind != PTOC_OP_OUTPUT &&
                         (ptoc_is_transparent(user) || ptoc_class_of(user) == PTOC_CLASS_ELEMENTWISE);
        if (user->kind != PTOC_OP_MATMUL && !(user->result_count && look_up(&r->member_of, ptoc_result(user))) &&
            !(passes_on && only_feeds_matmuls(r, ptoc_result(user), steps - 1)))
            return false;
    }
    return true;
}

/* What is left to others starts from this loop's results, such as a row's maximum, and not from further back. */
static void keep_for_others(region *r, const member *left, ptoc_map *seen)
{
    for (int i = 0; i < left->op->operand_count; i++) {
        member *m = ptoc_member_under(r, ptoc_operand(left->op, i));
        void **slot = m ? ptoc_map_slot(r->module->scratch, seen, &value_of(m)->id, sizeof(int)) : NULL;
        if (!m || *slot)
            continue;
        *slot = m;
        if (has_inner_axis(m->roles))
            keep_for_others(r, m, seen);
        else
            m->is_output = true;
    }
}

/* False unless there is something to leave to others, and something to keep. */
static bool leave_to_others(region *r)
{
    enum { LONGEST_WAY = 8 };
    PTOC_ARRAY(const member *) left = {0};
    bool keeps = false;
    ptoc_foreach (each, &r->members) {
        member *m = *each;
        bool is_left = m->is_output && has_inner_axis(m->roles);
        if (is_left && !only_feeds_matmuls(r, value_of(m), LONGEST_WAY))
            return false;
        m->is_output &= !is_left;
        if (is_left)
            ptoc_push(r->module->scratch, &left, m);
        keeps |= m->is_output && m->op->kind != PTOC_OP_AMAX && m->op->kind != PTOC_OP_SUM;
    }
    ptoc_map seen = {0};
    ptoc_foreach (m, &left)
        keep_for_others(r, *m, &seen);
    return left.count && keeps;
}

/* Rows that make one block at most are left whole, so that what all of them share can join too. */
static member seed_member(region *r)
{
    member m = {.op = r->seed, .reduced_axis = PTOC_NO_AXIS};
    const ptoc_type *type = ptoc_result(r->seed)->type;
    int row_axis = type->rank - 2 + r->form.is_transposed;
    for (int axis = 0; axis < type->rank; axis++) {
        int other = r->form.tiles_depth ? side_role(r) : r->form.tiles_inner_axis ? INNER : PTOC_NO_ROLE;
        int role = axis < type->rank - 2 ? FIRST_BATCH + axis : axis == row_axis ? ROWS : other;
        if (role && type->shape[axis]->max > (role == ROWS           ? USUAL_BLOCK_ROWS
                                              : role == side_role(r) ? SHORTEST_SIDE
                                                                     : 1)) {
            m.roles.of[axis] = (uint8_t)role;
            r->lengths[role] = type->shape[axis];
        }
    }
    if (r->form.tiles_depth && has_decoded_operand(r->seed, r->form) && depth_of(r->seed)->max > USUAL_BLOCK_ROWS) {
        m.reduced_axis = type->rank - 1;
        r->lengths[INNER] = depth_of(r->seed);
    }
    return m;
}

region *ptoc_grow_region(ptoc_module *module, const ptoc_chip *chip, ptoc_op *seed, region_form form,
                         const ptoc_op *first, const ptoc_op *last)
{
    region *r = ptoc_new(module->scratch, region);
    *r = (region){.module = module, .chip = chip, .form = form, .seed = seed, .peers = ptoc_peers_of(module, seed)};
    grower g = {.r = r};
    member start = seed_member(r);
    /* With neither side cut, an iteration can take several rows of an image. */
    bool cuts_nothing = form.is_transposed && !r->lengths[ROWS] && !form.tiles_inner_axis;
    if (!ptoc_can_be_member(&g, &start) || (cuts_nothing && !ptoc_multiplies_windows(seed)) ||
        (form.tiles_inner_axis && !r->lengths[INNER]))
        return NULL;
    g.scratch = ptoc_context_create_scratch(module->context);
    ptoc_add_member(&g, start);
    const ptoc_op *end = grow_forward(&g, last)->next;
    ptoc_list_members(r, grow_backward(&g, first, end->previous), end);
    ptoc_context_destroy(g.scratch);
    if (form.recomputes && !leave_to_others(r))
        return NULL;
    ptoc_plan_reductions(r);
    return r;
}

region *ptoc_copy_region(const region *model, ptoc_module *module, const ptoc_mapping *copies)
{
    region *r = ptoc_new(module->scratch, region);
    *r = (region){module, model->chip, model->form, ptoc_mapped_value(copies, ptoc_result(model->seed))->op};
    r->peers = model->peers;
    memcpy((void *)r->lengths, (const void *)model->lengths, sizeof r->lengths);
    ptoc_foreach (each, &model->members) {
        member *m = ptoc_new(module->scratch, member);
        *m = (member){ptoc_mapped_value(copies, ptoc_result((*each)->op))->op, (*each)->roles, (*each)->reduced_axis,
                      .is_output = (*each)->is_output, (*each)->result};
        *ptoc_map_slot(module->scratch, &r->member_of, &value_of(m)->id, sizeof(int)) = m;
        ptoc_push(module->scratch, &r->members, m);
    }
    return r;
}
