/* Replaces a region by a loop over its iterations, with its inner loops. */
#include "passes/schedule/fuse/region.h"

typedef const ptoc_extent *extent;
typedef PTOC_ARRAY(ptoc_value *) value_list;

typedef struct {
    const region *r;
    const tiling *c;
    ptoc_context *context;
    scope iteration;
    extent first, end; /* of the inner loops */
    PTOC_ARRAY(const member *) outputs;
    ptoc_value **collected; /* by output, and then by online reduction if the iterations are shares */
} region_builder;

static ptoc_value **new_values(const region_builder *rb, int count)
{
    return ptoc_new_array(rb->context, ptoc_value *, count + 1);
}

static extent let(ptoc_builder *b, const char *name, extent value, int64_t min, int64_t max)
{
    if (ptoc_is_constant(value) || ptoc_as_symbol(value))
        return value;
    const ptoc_symbol *symbol = ptoc_new_symbol(value->context, name, min, max, 1);
    ptoc_build_let(b, symbol, value);
    return ptoc_of(value->context, symbol);
}

/* Written as a multiple of the tiling's unit, if it is one. That shows that an index can be divided by the unit. */
static extent let_along_inner(const region_builder *rb, ptoc_builder *b, const char *name, extent value, int64_t min,
                              int64_t max)
{
    int64_t unit = ptoc_always_multiple(value, rb->c->inner_unit) ? rb->c->inner_unit : 1;
    return ptoc_mul_int(let(b, name, ptoc_div_int(value, unit), (min + unit - 1) / unit, max / unit), unit);
}

static void enter_iteration(region_builder *rb)
{
    const tiling *c = rb->c;
    ptoc_builder *b = &rb->iteration.b;
    ptoc_foreach (each, &c->definitions)
        ptoc_build_let(b, each->symbol, each->value);
    ptoc_foreach (read, &c->reads) {
        ptoc_value *one = ptoc_slice_tile(b, read->value, read->roles, &c->box);
        ptoc_build_op(b, PTOC_OP_READ, 1, &one, 0, NULL)->symbol = read->symbol;
    }
    extent length = rb->r->lengths[INNER], first = ptoc_int(rb->context, 0), end = length;
    if (!length)
        return;
    first = c->first ? ptoc_min(ptoc_max(first, c->first), length) : first;
    end = c->end ? ptoc_max_int(ptoc_min(end, c->end), 0) : end;
    if (c->sizes.splits) {
        /* What the masks leave is shared evenly, so a long request keeps as many groups busy as a short one. */
        extent step = c->share_length;
        if (c->first || c->end) {
            first = let(b, "unmasked_first", first, 0, length->max);
            end = let(b, "unmasked_end", end, 0, length->max);
            extent even = ptoc_ceil_div(ptoc_max_int(ptoc_sub(end, first), 1), c->shares);
            step = let(b, "share_length", ptoc_round_up(even, share_alignment(c)), 1, c->share_length->max);
        }
        first = ptoc_add(first, ptoc_mul(c->share, step));
        end = ptoc_min(end, ptoc_add(first, step));
        first = c->first || c->end ? ptoc_min(first, length) : first;
    }
    rb->first = let_along_inner(rb, b, "share_first", first, 0, length->max);
    rb->end = let_along_inner(rb, b, "share_end", end, 0, length->max);
}

static void enter_tile(const region_builder *rb, scope *tile, extent start)
{
    extent total = rb->r->lengths[INNER];
    int64_t longest = rb->c->sizes.tile < rb->c->longest_span ? rb->c->sizes.tile : rb->c->longest_span;
    longest = longest < 1 ? 1 : longest;
    start = tile->box.starts[INNER] = let_along_inner(rb, &tile->b, "first_column", start, 0, total->max - 1);
    extent length = ptoc_min_int(ptoc_sub(rb->end, start), longest);
    length = ptoc_max_int(length, ptoc_always_multiple(length, rb->c->inner_unit) ? rb->c->inner_unit : 1);
    bool is_even = ptoc_always_multiple(rb->first, longest) && ptoc_always_multiple(rb->end, longest) &&
                   !rb->c->first && !rb->c->end;
    tile->box.lengths[INNER] =
        is_even ? ptoc_int(rb->context, longest) : let_along_inner(rb, &tile->b, "columns", length, 1, longest);
}

static bool is_written_in(const member *output, int inner_loop)
{
    return has_inner_axis(output->roles) && output->level == inner_loop;
}

static void collect(scope *s, const member *output, ptoc_value **whole)
{
    ptoc_value *tile = ptoc_tile_of(s, value_of(output), output->roles);
    s->b.location = output->op->location;
    *whole = ptoc_update_tile(&s->b, *whole, tile, output->roles, &s->box);
}

/* Gives the tile's partial results, by online reduction. */
static ptoc_value **build_tile(region_builder *rb, scope *tile, int inner_loop)
{
    ptoc_value **partials = new_values(rb, rb->r->reductions.count);
    ptoc_foreach (each, &rb->r->reductions)
        if ((*each)->inner_loop == inner_loop)
            partials[(*each)->index] = ptoc_partial_of(tile, *each, partials);
    for (int i = 0; i < rb->outputs.count; i++)
        if (is_written_in(rb->outputs.items[i], inner_loop))
            collect(tile, rb->outputs.items[i], &rb->collected[i]);
    return partials;
}

/* Where all is masked, one element stands for the rest. */
static void reduce_at_once(region_builder *rb, int inner_loop)
{
    scope tile = {rb->r, rb->iteration.b, rb->iteration.box, &rb->iteration};
    enter_tile(rb, &tile, ptoc_min(rb->first, ptoc_add_int(rb->r->lengths[INNER], -1)));
    ptoc_value **partials = build_tile(rb, &tile, inner_loop);
    ptoc_foreach (each, &rb->r->reductions)
        if ((*each)->inner_loop == inner_loop)
            rb->iteration.states[(*each)->index] = partials[(*each)->index];
}

static void reduce_in_loop(region_builder *rb, int inner_loop)
{
    const region *r = rb->r;
    PTOC_ARRAY(ptoc_value **) carried = {0};
    value_list initial = {0};
    ptoc_foreach (each, &r->reductions) {
        if ((*each)->inner_loop != inner_loop)
            continue;
        rb->iteration.states[(*each)->index] = ptoc_first_state(&rb->iteration, *each);
        ptoc_push(rb->context, &carried, &rb->iteration.states[(*each)->index]);
    }
    bool only_collects = !carried.count;
    for (int i = 0; i < rb->outputs.count; i++)
        if (is_written_in(rb->outputs.items[i], inner_loop))
            ptoc_push(rb->context, &carried, &rb->collected[i]);
    ptoc_foreach (each, &carried)
        ptoc_push(rb->context, &initial, **each);
    if (!carried.count)
        return;

    int64_t step = rb->c->sizes.tile;
    extent tiles = ptoc_ceil_div_int(ptoc_sub(rb->end, rb->first), step);
    const ptoc_symbol *position = ptoc_new_symbol(rb->context, "tile", 0, tiles->max > 1 ? tiles->max - 1 : 1, 1);
    ptoc_op *loop =
        ptoc_build_loop(&rb->iteration.b, position, ptoc_int(rb->context, 0), tiles, initial.count, initial.items);
    loop->is_independent = only_collects;
    for (int i = 0; i < carried.count; i++) {
        *carried.items[i] = &loop->carried[i];
        loop->carried[i].name = loop->results[i].name = only_collects ? "sweep" : "running";
    }

    scope tile = {r, ptoc_builder_at_end(r->module, loop->body), rb->iteration.box, &rb->iteration};
    rb->iteration.b.before = loop;
    enter_tile(rb, &tile, ptoc_add(rb->first, ptoc_mul_int(ptoc_of(rb->context, position), step)));
    ptoc_value **partials = build_tile(rb, &tile, inner_loop), **merged = new_values(rb, r->reductions.count);
    ptoc_foreach (each, &r->reductions)
        if ((*each)->inner_loop == inner_loop)
            merged[(*each)->index] = ptoc_merged_state(&tile.b, *each, rb->iteration.states, partials, merged);
    ptoc_foreach (each, &r->reductions)
        if ((*each)->inner_loop == inner_loop)
            rb->iteration.states[(*each)->index] = merged[(*each)->index];
    rb->iteration.b.before = NULL;

    for (int i = 0; i < carried.count; i++) {
        initial.items[i] = *carried.items[i];
        *carried.items[i] = &loop->results[i];
    }
    ptoc_build_yield(&tile.b, initial.count, initial.items);
}

static ptoc_value *with_first_axis(ptoc_builder *b, ptoc_value *x, extent length, bool is_empty)
{
    extent shape[PTOC_MAX_RANK] = {length};
    for (int axis = 0; axis < x->type->rank; axis++)
        shape[axis + 1] = x->type->shape[axis];
    const ptoc_type *type = ptoc_tensor_type(length->context, x->type->dtype, x->type->rank + 1, shape);
    return is_empty ? ptoc_build_empty(b, type) : ptoc_build_reshape(b, x, type->rank, type->shape);
}

static void collect_share(region_builder *rb, const online_reduction *each, ptoc_value **whole)
{
    ptoc_roles roles = {.of = {INNER}};
    for (int axis = 1; axis < PTOC_MAX_RANK; axis++)
        roles.of[axis] = each->roles.of[axis - 1];
    ptoc_box box = rb->iteration.box;
    box.starts[INNER] = rb->c->share;
    ptoc_value *tile =
        with_first_axis(&rb->iteration.b, rb->iteration.states[each->index], ptoc_int(rb->context, 1), false);
    *whole = ptoc_update_tile(&rb->iteration.b, *whole, tile, roles, &box);
}

static void merge_shares(const region_builder *rb, scope *whole, ptoc_op *loop)
{
    int count = rb->r->reductions.count;
    ptoc_value **shares = new_values(rb, count), **merged = new_values(rb, count);
    ptoc_foreach (each, &rb->r->reductions) {
        int i = (*each)->index;
        shares[i] = &loop->results[rb->outputs.count + i];
        merged[i] = ptoc_merged_shares(&whole->b, *each, shares, merged);
        whole->states[i] =
            ptoc_build_reshape(&whole->b, merged[i], merged[i]->type->rank - 1, merged[i]->type->shape + 1);
    }
}

static bool is_collected(const region_builder *rb, const member *m)
{
    return m->is_output && (!rb->c->sizes.splits || has_inner_axis(m->roles));
}

static ptoc_op *build_loop(region_builder *rb, scope *whole)
{
    const region *r = rb->r;
    int shared = rb->c->sizes.splits ? r->reductions.count : 0, count = rb->outputs.count + shared;
    ptoc_value **initial = new_values(rb, count);
    for (int i = 0; i < rb->outputs.count; i++)
        initial[i] = ptoc_build_empty(&whole->b, value_of(rb->outputs.items[i])->type);
    for (int i = 0; i < shared; i++)
        initial[rb->outputs.count + i] =
            with_first_axis(&whole->b, ptoc_first_state(whole, r->reductions.items[i]), rb->c->shares, true);
    ptoc_op *loop =
        ptoc_build_loop(&whole->b, rb->c->iteration, ptoc_int(rb->context, 0), rb->c->iterations, count, initial);
    loop->is_independent = true;
    rb->collected = new_values(rb, count);
    for (int i = 0; i < count; i++) {
        rb->collected[i] = &loop->carried[i];
        const char *name = i < rb->outputs.count ? value_of(rb->outputs.items[i])->name : "shares";
        loop->results[i].name = loop->carried[i].name = name ? name : "fused";
    }

    rb->iteration =
        (scope){r, ptoc_builder_at_end(r->module, loop->body), rb->c->box, NULL, new_values(rb, r->reductions.count)};
    enter_iteration(rb);
    for (int inner_loop = 0; inner_loop < r->inner_loops; inner_loop++)
        (needs_inner_loop(r, rb->c) ? reduce_in_loop : reduce_at_once)(rb, inner_loop);
    for (int i = 0; i < rb->outputs.count; i++)
        if (!has_inner_axis(rb->outputs.items[i]->roles))
            collect(&rb->iteration, rb->outputs.items[i], &rb->collected[i]);
    for (int i = 0; i < shared; i++)
        collect_share(rb, r->reductions.items[i], &rb->collected[rb->outputs.count + i]);
    ptoc_build_yield(&rb->iteration.b, count, rb->collected);
    if (shared)
        merge_shares(rb, whole, loop);
    return loop;
}

bool ptoc_uses_any(const ptoc_op *op, const ptoc_map *values)
{
    for (int i = 0; i < op->operand_count; i++)
        if (ptoc_map_get(values, &ptoc_operand(op, i)->id, sizeof(int)))
            return true;
    for (const ptoc_op *inner = op->body ? op->body->first : NULL; inner; inner = inner->next)
        if (ptoc_uses_any(inner, values))
            return true;
    return false;
}

static bool is_unused(const ptoc_op *op)
{
    for (int i = 0; i < op->result_count; i++)
        if (op->results[i].uses)
            return false;
    return op->result_count && !op->body && op->kind != PTOC_OP_OUTPUT && op->kind != PTOC_OP_INPUT;
}

void ptoc_clear_up(ptoc_builder *b, const ptoc_op *first, const ptoc_op *last, ptoc_map *results)
{
    ptoc_op *before = first->previous, *after = last->next;
    for (ptoc_op *op = after->previous, *previous = NULL; op != before; op = previous) {
        previous = op->previous;
        if (is_unused(op))
            ptoc_erase_op(op);
    }
    for (ptoc_op *op = before ? before->next : b->block->first, *next = NULL; op != after; op = next) {
        next = op->next;
        if (!ptoc_uses_any(op, results))
            continue;
        ptoc_move_op(b, op);
        for (int i = 0; i < op->result_count; i++)
            *ptoc_map_slot(b->module->context, results, &op->results[i].id, sizeof(int)) = op;
    }
}

ptoc_op *ptoc_build_region(const region *r, const tiling *c)
{
    region_builder rb = {.r = r, .c = c, .context = r->module->context};
    ptoc_op *last = r->members.items[r->members.count - 1]->op;
    scope whole = {r, ptoc_builder_before(r->module, last), .states = new_values(&rb, r->reductions.count)};
    whole.b.before = last->next;
    whole.b.location = r->seed->location;
    for (int role = 0; role < PTOC_MAX_ROLES; role++) {
        whole.box.starts[role] = ptoc_int(rb.context, 0);
        whole.box.lengths[role] = r->lengths[role];
    }
    ptoc_foreach (m, &r->members)
        if (is_collected(&rb, *m))
            ptoc_push(rb.context, &rb.outputs, *m);
    ptoc_op *loop = build_loop(&rb, &whole);
    if (c->first || c->end)
        ptoc_select_additive_masks(r->module, loop->body);

    ptoc_value **replacements = new_values(&rb, r->members.count);
    for (int i = 0, next = 0; i < r->members.count; i++) {
        const member *m = r->members.items[i];
        if (m->is_output)
            replacements[i] =
                is_collected(&rb, m) ? &loop->results[next++] : ptoc_tile_of(&whole, value_of(m), m->roles);
    }
    ptoc_map results = {0};
    for (int i = 0; i < r->members.count; i++) {
        if (!replacements[i])
            continue;
        ptoc_replace_uses(value_of(r->members.items[i]), replacements[i]);
        *ptoc_map_slot(rb.context, &results, &replacements[i]->id, sizeof(int)) = loop;
    }
    ptoc_clear_up(&whole.b, r->members.items[0]->op, last, &results);
    return loop;
}
