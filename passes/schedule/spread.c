/* The `spread` pass: a sequential loop whose state has independent axes, such as batch and heads, is put inside a
 * loop over those, whose iterations go to different cores. */
#include "passes/analysis/loop_work.h"
#include "passes/passes.h"
#include "passes/schedule/fuse/trial.h"

typedef const ptoc_extent *extent;

typedef struct {
    ptoc_module *module;
    ptoc_op *loop;
    ptoc_roles *carried_roles;
    extent lengths[PTOC_MAX_ROLES];
    int role_count;
    ptoc_map pieces; /* by value and roles: its piece */

    ptoc_builder inside;
    ptoc_box box;
    ptoc_op *copy;
    bool *is_whole; /* by carried value */
} spreader;

typedef struct {
    int id;
    ptoc_roles roles;
} piece_key;

static bool is_of_body(const spreader *s, const ptoc_value *value)
{
    return !value->is_carried && value->op->block == s->loop->body;
}

static bool has_roles(ptoc_roles roles)
{
    return !ptoc_same_roles(roles, (ptoc_roles){0});
}

/* False for an op that has to be computed whole and then sliced. */
static bool passes_roles(const ptoc_op *op, ptoc_roles roles)
{
    ptoc_roles of_operand;
    bool passes = (op->operand_count && op->result_count == 1) || !has_roles(roles);
    for (int i = 0; i < op->operand_count; i++)
        passes &= ptoc_operand_roles(op, i, roles, &of_operand);
    return passes;
}

/* The index of the carried value of which this is a version, if that is written in place; else -1. */
static int whole_under(const spreader *s, const ptoc_value *value)
{
    const ptoc_value *first = value;
    while (ptoc_is_written(first))
        first = ptoc_operand(first->op, 0);
    if (!first->is_carried || first->op != s->loop || !s->is_whole[first->index])
        return -1;
    const ptoc_value *version = ptoc_operand(s->loop->body->last, first->index);
    while (version != value && version != first)
        version = ptoc_operand(version->op, 0);
    return version == value ? first->index : -1;
}

static ptoc_value *piece_of(spreader *s, ptoc_value *value, ptoc_roles roles);

static ptoc_value *written_whole(spreader *s, ptoc_value *value, ptoc_roles roles)
{
    ptoc_value *known =
        value->is_carried ? &s->copy->carried[value->index] : ptoc_map_get(&s->pieces, &value->id, sizeof value->id);
    if (known)
        return known;
    const ptoc_op *op = value->op;
    ptoc_value *base = written_whole(s, ptoc_operand(op, 0), roles), *whole = NULL;
    ptoc_value *piece = piece_of(s, ptoc_operand(op, op->operand_count - 1), roles);
    if (op->kind == PTOC_OP_SCATTER) {
        ptoc_value *ids = piece_of(s, ptoc_operand(op, 1), (ptoc_roles){0});
        ptoc_value *operands[] = {ptoc_slice_tile(&s->inside, base, roles, &s->box), ids, piece};
        whole = ptoc_update_tile(&s->inside, base, ptoc_compute_tile(&s->inside, op, operands, roles, &s->box), roles,
                                 &s->box);
    } else {
        extent *starts = ptoc_new_array(s->module->context, extent, value->type->rank);
        for (int axis = 0; axis < value->type->rank; axis++)
            starts[axis] = roles.of[axis] ? s->box.starts[roles.of[axis]] : op->starts[axis];
        whole = ptoc_result(ptoc_build_like(&s->inside, op, (ptoc_value *[]){base, piece}, &value->type));
        whole->op->starts = starts;
    }
    return *ptoc_map_slot(s->module->scratch, &s->pieces, &value->id, sizeof value->id) = whole;
}

static ptoc_value *piece_of(spreader *s, ptoc_value *value, ptoc_roles roles)
{
    int carried = whole_under(s, value);
    if (carried >= 0)
        return ptoc_slice_tile(&s->inside, written_whole(s, value, s->carried_roles[carried]), roles, &s->box);
    const ptoc_op *op = value->op;
    piece_key key = {value->id, roles};
    ptoc_value *piece = value->is_carried && value->op == s->loop ? &s->copy->carried[value->index]
                                                                  : ptoc_map_get(&s->pieces, &key, sizeof key);
    if (piece)
        return piece;
    if (!is_of_body(s, value) || !passes_roles(op, roles)) {
        ptoc_value *whole = is_of_body(s, value) ? piece_of(s, value, (ptoc_roles){0}) : value;
        piece = ptoc_slice_tile(&s->inside, whole, roles, &s->box);
    } else {
        ptoc_value **pieces = ptoc_new_array(s->module->context, ptoc_value *, op->operand_count + 1);
        for (int i = 0; i < op->operand_count; i++) {
            ptoc_roles of_operand;
            ptoc_operand_roles(op, i, roles, &of_operand);
            pieces[i] = piece_of(s, ptoc_operand(op, i), of_operand);
        }
        piece = ptoc_compute_tile(&s->inside, op, pieces, roles, &s->box);
    }
    *ptoc_map_slot(s->module->scratch, &s->pieces, &key, sizeof key) = piece;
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

static void enter_block(spreader *s, ptoc_builder *b, extent position, const extent *steps)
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

static void copy_sizes(spreader *s)
{
    ptoc_foreach_op (op, s->loop->body) {
        if (!ptoc_defines_size(op))
            continue;
        ptoc_value *source = op->operand_count ? piece_of(s, ptoc_operand(op, 0), (ptoc_roles){0}) : NULL;
        ptoc_build_like(&s->inside, op, &source, NULL);
    }
}

static void build_loops(spreader *s, extent blocks, const extent *steps)
{
    ptoc_context *context = s->module->context;
    ptoc_op *loop = s->loop;
    int count = loop->operand_count;
    ptoc_value **values = ptoc_new_array(context, ptoc_value *, count);
    ptoc_builder b = ptoc_builder_before(s->module, loop);
    bool *is_whole = s->is_whole = ptoc_new_array(context, bool, count), keeps_old_values = false;
    for (int i = 0; i < count; i++)
        keeps_old_values |= is_whole[i] = ptoc_is_carried_in_place(loop, i);
    for (int i = 0; i < count; i++) {
        values[i] = is_whole[i] ? ptoc_operand(loop, i) : ptoc_build_empty(&b, loop->results[i].type);
        if (!is_whole[i])
            values[i]->op->is_unspecified = keeps_old_values;
    }
    const ptoc_symbol *iteration = ptoc_new_symbol(context, "iteration", 0, blocks->max - 1, 1);
    ptoc_op *outer = ptoc_build_loop(&b, iteration, ptoc_int(context, 0), blocks, count, values);
    outer->is_independent = !keeps_old_values;
    outer->is_parallel = keeps_old_values;

    b = ptoc_builder_at_end(s->module, outer->body);
    enter_block(s, &b, ptoc_of(context, iteration), steps);
    for (int i = 0; i < count; i++) {
        ptoc_value *initial = ptoc_operand(loop, i);
        values[i] = is_whole[i] ? &outer->carried[i]
                    : ptoc_defined_by(initial, PTOC_OP_EMPTY)
                        ? ptoc_build_empty(&b, ptoc_tile_type(context, initial->type, s->carried_roles[i], &s->box))
                        : ptoc_slice_tile(&b, initial, s->carried_roles[i], &s->box);
    }
    s->copy = ptoc_build_loop(&b, loop->symbol, loop->extent, loop->limit, count, values);
    s->inside = ptoc_builder_at_end(s->module, s->copy->body);
    copy_sizes(s);
    for (int i = 0; i < count; i++)
        values[i] = (is_whole[i] ? written_whole : piece_of)(s, ptoc_operand(loop->body->last, i), s->carried_roles[i]);
    ptoc_build_yield(&s->inside, count, values);

    for (int i = 0; i < count; i++) {
        const char *name = loop->results[i].name;
        s->copy->carried[i].name = s->copy->results[i].name = outer->carried[i].name = outer->results[i].name = name;
        values[i] = is_whole[i]
                        ? &s->copy->results[i]
                        : ptoc_update_tile(&b, &outer->carried[i], &s->copy->results[i], s->carried_roles[i], &s->box);
        ptoc_replace_uses(&loop->results[i], &outer->results[i]);
    }
    ptoc_build_yield(&b, count, values);
}

static void distribute(ptoc_module *module, ptoc_op *loop, ptoc_loop_distribution d)
{
    spreader s = {module, loop, ptoc_new_array(module->scratch, ptoc_roles, loop->operand_count)};
    extent steps[PTOC_MAX_ROLES], blocks = ptoc_int(module->context, 1);
    for (const ptoc_independent_axis *axis = d.axes; axis < d.axes + d.axis_count; axis++) {
        int role = ++s.role_count;
        for (int i = 0; i < loop->operand_count; i++)
            s.carried_roles[i].of[axis->in_carried[i]] = (uint8_t)role;
        s.lengths[role] = axis->length;
        steps[role] = axis->block ? ptoc_int(module->context, axis->block) : axis->length;
        if (axis->block)
            blocks = ptoc_mul(blocks, ptoc_ceil_div(axis->length, steps[role]));
    }
    if (blocks->max > 1)
        build_loops(&s, blocks, steps);
}

typedef struct {
    const excerpt *x;
    const ptoc_op *loop;
    ptoc_loop_distribution d;
} spread_trial;

static void distribute_copy(ptoc_module *copy, const ptoc_mapping *copies, const void *user)
{
    const spread_trial *t = user;
    distribute(copy, ptoc_mapped_value(copies, ptoc_mapped_value(&t->x->copies, ptoc_result(t->loop)))->op, t->d);
    ptoc_remove_dead_ops(copy);
}

/* The mean logarithm of its times. */
static double slowness_of(const spread_trial *t, const ptoc_options *options, const probe_set *probes)
{
    price *prices = ptoc_new_array(t->x->part->context, price, probes->all.count);
    ptoc_try_change((experiment){t->x, &ptoc_pass_spread, distribute_copy, t}, options, probes, prices);
    double slowness = 0;
    for (int i = 0; i < probes->all.count; i++)
        slowness += probes->all.items[i].weight * log(fmax(prices[i].us, 1));
    return slowness;
}

/* The first estimate does not see how the tasks share UB and wait for each other. So the cost function tries the block
 * of the innermost axis that is cut at half and at twice its size. */
static ptoc_loop_distribution refined(const ptoc_module *module, const ptoc_options *options, ptoc_op *loop,
                                      ptoc_loop_distribution d)
{
    int cut = d.axis_count - 1;
    while (cut >= 0 && !d.axes[cut].block)
        cut--;
    bool has_matmul = false;
    ptoc_foreach_op (op, loop->body)
        has_matmul |= op->kind == PTOC_OP_MATMUL;
    if (cut < 0 || !has_matmul)
        return d;
    excerpt x = ptoc_excerpt_of_loop(module, loop);
    probe_set probes = ptoc_probes_for(module->scratch, module, loop);
    spread_trial t = {&x, loop, d};
    double least = slowness_of(&t, options, &probes) - log(1.05);
    const int64_t others[] = {d.axes[cut].block / 2, d.axes[cut].block * 2};
    for (int i = 0; i < PTOC_COUNT(others); i++) {
        t.d.axes[cut].block = others[i];
        double slowness =
            others[i] && others[i] < d.axes[cut].length->max ? slowness_of(&t, options, &probes) : INFINITY;
        d = slowness < least ? t.d : d;
        least = fmin(least, slowness);
    }
    return d;
}

static void distribute_loops(ptoc_module *module, const ptoc_options *options, ptoc_block *block)
{
    ptoc_foreach_op (op, block) {
        if (ptoc_is_chip_wide(op))
            distribute_loops(module, options, op->body);
        else if (op->kind == PTOC_OP_LOOP && !op->is_independent && !op->is_parallel && op->operand_count)
            distribute(module, op, refined(module, options, op, ptoc_distribute_loop(module, options->chip, op)));
    }
}

static bool run(ptoc_module *module, const ptoc_options *options)
{
    distribute_loops(module, options, &module->graph->body);
    ptoc_remove_dead_ops(module);
    return true;
}

const ptoc_pass ptoc_pass_spread = {
    .name = "spread",
    .summary = "Distribute the independent axes of a sequential loop among the cores",
    .level = PTOC_LEVEL_GRAPH,
    .run = run,
};
