/* Writes `grouped_matmul` as a parallel loop over the groups, each of which multiplies its own rows.
 *
 * What works row by row before and after it goes into the loop too, where it can be fused with the matmul. The rows
 * after the last group get the same ops, with zeros for the product. */
#include "ir/expr/sizes.h"
#include "ir/graph/stages.h"
#include "passes/analysis/graph_query.h"
#include "passes/analysis/largest_point.h"
#include "passes/graph/groups.h"
#include "passes/graph/roles.h"
#include "passes/graph/shorthand.h"
#include "passes/passes.h"

typedef const ptoc_extent *extent;
typedef PTOC_ARRAY(ptoc_value *) value_list;

enum { ROWS = 1, LONGEST_GAP = 64 };
static const ptoc_roles BY_ROWS = {{ROWS}};

typedef struct {
    ptoc_module *module;
    const ptoc_options *options;
    ptoc_op *seed;
    value_list members; /* the seed, and what follows from it */
    value_list outputs; /* of members, among them */

    /* Of the rows in hand. */
    ptoc_builder b;
    ptoc_box box;
    extent group; /* NULL after the last */
    ptoc_map pieces;
} expander;

static bool is_member(const expander *e, const ptoc_value *value)
{
    ptoc_foreach (each, &e->members)
        if (*each == value)
            return true;
    return false;
}

static bool works_by_rows(const ptoc_op *op)
{
    if (op->body || op->result_count != 1 || !op->operand_count || !ptoc_result(op)->type->rank)
        return false;
    bool does = ptoc_class_of(op) == PTOC_CLASS_ELEMENTWISE || ptoc_class_of(op) == PTOC_CLASS_VIEW ||
                ptoc_is_reduction(op) || op->kind == PTOC_OP_TAKE || op->kind == PTOC_OP_CONCAT;
    for (int i = 0; does && i < op->operand_count; i++)
        does = ptoc_operand_roles(op, i, BY_ROWS, &(ptoc_roles){0});
    return does;
}

static bool can_follow(const expander *e, const ptoc_op *op)
{
    bool can = op->kind == PTOC_OP_SEAM || works_by_rows(op);
    for (int i = 0; can && i < op->operand_count; i++) {
        ptoc_roles roles;
        ptoc_operand_roles(op, i, BY_ROWS, &roles);
        can = !is_member(e, ptoc_operand(op, i)) || ptoc_same_roles(roles, BY_ROWS);
    }
    return can && ptoc_result(op)->type->shape[0] == ptoc_result(e->seed)->type->shape[0];
}

/* The stage goes on with the rounded value, so that storing it can wait until the loop has ended. */
static void bypass_output(expander *e, ptoc_op *output)
{
    ptoc_builder b = ptoc_builder_before(e->module, output);
    b.before = output->next;
    ptoc_value *rounded = NULL;
    for (ptoc_use *use = ptoc_result(output)->uses, *next = NULL; use; use = next) {
        next = use->next;
        if (use->user->stage != output->stage)
            continue;
        rounded = rounded ? rounded : ptoc_build_cast(&b, ptoc_operand(output, 0), ptoc_result(output)->type->dtype);
        ptoc_set_operand(use->user, (int)(use - use->user->operands), rounded);
    }
    ptoc_push(e->module->scratch, &e->outputs, ptoc_result(output));
}

/* It stops at the first user that cannot follow, so all other users but outputs come after the last member. */
static void find_members(expander *e)
{
    ptoc_push(e->module->scratch, &e->members, ptoc_result(e->seed));
    int worthwhile = 1, gap = 0;
    for (ptoc_op *op = e->seed->next; op && !op->body && op->result_count && gap++ < LONGEST_GAP; op = op->next) {
        const ptoc_stage *before = op->previous->stage;
        if (op->stage != before && (!op->stage || e->outputs.count || e->options->no_fusion ||
                                    !(e->options->fuse_all || before->fuse_with_next)))
            break;
        bool follows = false;
        for (int i = 0; i < op->operand_count; i++)
            follows |= is_member(e, ptoc_operand(op, i));
        if (follows && op->kind == PTOC_OP_OUTPUT && op->next && op->next->stage == op->stage) {
            bypass_output(e, op);
            continue;
        }
        if (follows && !can_follow(e, op))
            break;
        if (!follows)
            continue;
        ptoc_push(e->module->scratch, &e->members, ptoc_result(op));
        gap = 0;
        bool widens = op->kind == PTOC_OP_PROMOTE && ptoc_dtype_bytes(ptoc_result(op)->type->dtype) >=
                                                         ptoc_dtype_bytes(ptoc_operand(op, 0)->type->dtype);
        if (ptoc_class_of(op) != PTOC_CLASS_VIEW && op->kind != PTOC_OP_SEAM && !widens)
            worthwhile = e->members.count;
    }
    e->members.count = worthwhile;
}

static ptoc_value *piece_of(expander *e, ptoc_value *value, ptoc_roles roles);

static ptoc_value *product_of(expander *e, const ptoc_op *op)
{
    ptoc_context *context = e->module->context;
    if (!e->group)
        return ptoc_build_constant(&e->b, ptoc_tile_type(context, ptoc_result(op)->type, BY_ROWS, &e->box), 0);
    ptoc_value *rows = piece_of(e, ptoc_operand(op, 0), BY_ROWS), *all = ptoc_operand(op, 1);
    extent zero = ptoc_int(context, 0), shape[] = {ptoc_int(context, 1), all->type->shape[1], all->type->shape[2]};
    e->b.location = op->location;
    ptoc_value *own = ptoc_build_slice(&e->b, all, (extent[]){e->group, zero, zero}, shape, NULL);
    ptoc_value *product = ptoc_build_matmul(&e->b, rows, ptoc_build_reshape(&e->b, own, 2, shape + 1));
    product->name = ptoc_result(op)->name;
    return product;
}

static ptoc_value *build_piece(expander *e, ptoc_value *value, ptoc_roles roles)
{
    const ptoc_op *op = value->op;
    bool is_prologue = !value->is_carried && op->block == e->seed->block && op->stage == e->seed->stage &&
                       ptoc_has_one_use(value) && ptoc_same_roles(roles, BY_ROWS) && works_by_rows(op);
    if (!is_member(e, value) && !is_prologue)
        return ptoc_slice_tile(&e->b, value, roles, &e->box);
    if (op->kind == PTOC_OP_GROUPED_MATMUL)
        return product_of(e, op);
    ptoc_value **operands = ptoc_new_array(e->module->scratch, ptoc_value *, op->operand_count);
    for (int i = 0; i < op->operand_count; i++) {
        ptoc_roles of_operand;
        ptoc_operand_roles(op, i, roles, &of_operand);
        operands[i] = piece_of(e, ptoc_operand(op, i), of_operand);
    }
    return ptoc_compute_tile(&e->b, op, operands, roles, &e->box);
}

static ptoc_value *piece_of(expander *e, ptoc_value *value, ptoc_roles roles)
{
    int key[] = {value->id, ptoc_axis_with_role(roles, ROWS)};
    ptoc_value *piece = ptoc_map_get(&e->pieces, key, sizeof key);
    if (!piece) {
        piece = build_piece(e, value, roles);
        *ptoc_map_slot(e->module->scratch, &e->pieces, key, sizeof key) = piece;
    }
    return piece;
}

/* The ends, counted from the first row and within the rows, along the second axis of `count` rows. */
static ptoc_value *build_ends(ptoc_builder *b, const ptoc_op *op, extent count)
{
    ptoc_context *context = b->module->context;
    ptoc_value *ends = ptoc_operand(op, 2);
    extent groups = ends->type->shape[0];
    extent first = op->extent ? op->extent : ptoc_int(context, 0),
           end = ptoc_add(first, ptoc_result(op)->type->shape[0]);
    ends = ends->type->dtype == PTOC_I64 ? ends : ptoc_build_promote(b, ends, PTOC_I32);
    ends = BINARY(MAXIMUM, ends, ptoc_build_extent(b, ends->type, first));
    ends = ptoc_build_promote(b, BINARY(MINIMUM, ends, ptoc_build_extent(b, ends->type, end)), PTOC_I32);
    ends = BINARY(SUB, ends, ptoc_build_extent(b, ends->type, first));
    return ptoc_build_expand(b, ptoc_build_reshape(b, ends, 2, (extent[]){ptoc_int(context, 1), groups}),
                             (extent[]){count, groups});
}

static ptoc_value *list_of(ptoc_builder *b, const char *name, ptoc_op_kind reduction, ptoc_value *x)
{
    ptoc_value *list = ptoc_build_reshape(b, ptoc_build_reduce(b, reduction, x, 1U << 1), 1, x->type->shape);
    list->name = name;
    return list;
}

ptoc_value *ptoc_build_boundaries(ptoc_builder *b, const ptoc_op *op)
{
    ptoc_value *ends = build_ends(b, op, ptoc_add_int(ptoc_operand(op, 2)->type->shape[0], 1));
    ptoc_value *is_earlier = BINARY(LT, ptoc_build_iota(b, ends->type, 1), ptoc_build_iota(b, ends->type, 0));
    return list_of(b, "boundaries", PTOC_OP_AMAX, ptoc_build_select(b, is_earlier, ends, FILLED(ends, 0)));
}

/* A shorter group takes as long as its weights take to load, whatever follows its product. */
static bool has_long_groups(const ptoc_module *module, const ptoc_op *op)
{
    enum { LONG_GROUP = 512 };
    ptoc_sweep_point point = ptoc_largest_point(module);
    return ptoc_extent_at(point, ptoc_result(op)->type->shape[0]) >=
           LONG_GROUP * ptoc_extent_at(point, ptoc_operand(op, 2)->type->shape[0]);
}

/* The rows of a chunk, or 0 if the groups are not cut. What follows the product needs it in the workspace, and chunks
 * keep that small however long a group is. */
static int64_t chunk_length(const expander *e)
{
    enum { CHUNK_BYTES = 32 << 20, SHORTEST_CHUNK = 1024 };
    const ptoc_type *type = ptoc_result(e->seed)->type;
    bool is_stored_as_it_is = true;
    ptoc_foreach (each, &e->members)
        is_stored_as_it_is &= (*each)->op == e->seed || (*each)->op->kind == PTOC_OP_SEAM ||
                              ((*each)->op->kind == PTOC_OP_CAST && ptoc_is_float(type->dtype));
    int64_t rows = SHORTEST_CHUNK;
    while (rows < type->shape[0]->max && 2 * rows * type->shape[1]->max * (int64_t)sizeof(float) <= CHUNK_BYTES)
        rows *= 2;
    return is_stored_as_it_is || type->shape[0]->max <= rows || ptoc_is_ragged(type->shape[0]) ? 0 : rows;
}

/* A segment is the rows that a group has in a chunk. Each starts another group or another chunk, so the number of a
 * segment is the sum of those two. */
static ptoc_value *build_groups_of_segments(ptoc_builder *b, const ptoc_op *op, extent segments, int64_t chunk)
{
    ptoc_value *ends = build_ends(b, op, segments);
    ptoc_value *earliest = BINARY(SUB, ptoc_build_iota(b, ends->type, 0), SCALAR(FLOOR_DIV, ends, (double)chunk));
    return list_of(b, "owners", PTOC_OP_AMIN, BINARY(MAXIMUM, ptoc_build_iota(b, ends->type, 1), earliest));
}

static ptoc_symbol *new_row_count(const expander *e, const char *name, extent usual, int64_t chunk)
{
    extent rows = ptoc_result(e->seed)->type->shape[0];
    return ptoc_new_ragged_size(e->module, name, chunk ? ptoc_min_int(rows, chunk) : rows, usual);
}

static extent read_boundary(expander *e, ptoc_value *boundaries, extent position, const char *name, extent usual)
{
    extent one = ptoc_int(e->module->context, 1);
    ptoc_value *element = ptoc_build_slice(&e->b, boundaries, &position, &one, NULL);
    ptoc_op *read = ptoc_build_op(&e->b, PTOC_OP_READ, 1, &element, 0, NULL);
    read->symbol = new_row_count(e, name, usual, 0);
    return ptoc_of(e->module->context, read->symbol);
}

static extent read_group(expander *e, ptoc_value *owners, extent segment)
{
    extent one = ptoc_int(e->module->context, 1), groups = ptoc_operand(e->seed, 2)->type->shape[0];
    ptoc_value *element = ptoc_build_slice(&e->b, owners, &segment, &one, NULL);
    ptoc_op *read = ptoc_build_op(&e->b, PTOC_OP_READ, 1, &element, 0, NULL);
    ptoc_symbol *group = ptoc_new_symbol(e->module->context, "group", 0, groups->max, 1);
    read->symbol = group;
    return ptoc_min(ptoc_of(e->module->context, group), ptoc_add_int(groups, -1));
}

/* The caller vouches for a `chunk` that is not 0 as a bound. */
static extent name_rows(expander *e, const char *name, extent value, extent usual, int64_t chunk)
{
    const ptoc_symbol *symbol = new_row_count(e, name, usual, chunk);
    ptoc_build_let(&e->b, symbol, value);
    return ptoc_of(e->module->context, symbol);
}

/* Puts those rows into each of `wholes`. */
static void write_rows(expander *e, extent start, extent length, const value_list *results, ptoc_value **wholes)
{
    e->box.starts[ROWS] = start;
    e->box.lengths[ROWS] = length;
    e->pieces = (ptoc_map){0};
    for (int i = 0; i < results->count; i++) {
        wholes[i] = ptoc_update_tile(&e->b, wholes[i], piece_of(e, results->items[i], BY_ROWS), BY_ROWS, &e->box);
        wholes[i]->name = results->items[i]->name;
    }
}

static value_list results_of(const expander *e)
{
    value_list results = {0};
    ptoc_foreach (each, &e->members) {
        bool escapes = false;
        ptoc_foreach_use (use, *each)
            escapes |= !use->user->result_count || !is_member(e, ptoc_result(use->user));
        if (escapes)
            ptoc_push(e->module->scratch, &results, *each);
    }
    return results;
}

static void replace_result(expander *e, ptoc_value *old, ptoc_value *whole)
{
    ptoc_replace_uses(old, old->op->kind == PTOC_OP_SEAM ? ptoc_build_seam(&e->b, whole) : whole);
}

static void expand(expander *e)
{
    ptoc_context *context = e->module->context;
    find_members(e);
    ptoc_op *last = e->members.items[e->members.count - 1]->op;
    ptoc_merge_stages(context, e->seed, last);
    value_list results = results_of(e);
    ptoc_builder outside = ptoc_builder_before(e->module, last->next);
    outside.stage = last->stage;
    outside.location = e->seed->location;
    e->b = outside;

    extent rows = ptoc_result(e->seed)->type->shape[0], groups = ptoc_operand(e->seed, 2)->type->shape[0];
    ptoc_value *boundaries = ptoc_build_boundaries(&e->b, e->seed);
    ptoc_value **wholes = ptoc_new_array(context, ptoc_value *, results.count);
    for (int i = 0; i < results.count; i++) {
        wholes[i] = ptoc_build_empty(&e->b, results.items[i]->type);
        wholes[i]->op->is_unspecified = true;
    }
    extent zero = ptoc_int(context, 0), some_groups = ptoc_max_int(groups, 1);
    if (ptoc_may_be_zero(groups))
        write_rows(e, zero, ptoc_mul(rows, ptoc_sub(some_groups, groups)), &results, wholes);

    int64_t chunk = ptoc_may_be_zero(groups) || !has_long_groups(e->module, e->seed) ? 0 : chunk_length(e);
    extent count = chunk ? ptoc_add(groups, ptoc_div_int(ptoc_max_int(ptoc_add_int(rows, -1), 0), chunk)) : groups;
    ptoc_value *owners = chunk ? build_groups_of_segments(&e->b, e->seed, count, chunk) : NULL;
    const ptoc_symbol *position =
        ptoc_new_symbol(context, chunk ? "segment" : "group", 0, count->max > 1 ? count->max - 1 : 1, 1);
    ptoc_op *loop = ptoc_build_loop(&outside, position, zero, count, results.count, wholes);
    loop->is_parallel = true;
    for (int i = 0; i < results.count; i++) {
        wholes[i] = &loop->carried[i];
        loop->carried[i].name = loop->results[i].name = results.items[i]->name;
    }
    e->b = ptoc_builder_at_end(e->module, loop->body);
    extent own = ptoc_of(context, position), last_end = read_boundary(e, boundaries, groups, "last_end", rows);
    extent group = chunk ? read_group(e, owners, own) : own, some = ptoc_max_int(count, 1);
    extent start = read_boundary(e, boundaries, group, "start", zero);
    extent end = read_boundary(e, boundaries, ptoc_add_int(group, 1), "end", ptoc_ceil_div(rows, some));

    /* Each iteration takes its share of the rows that belong to no group. */
    extent share = ptoc_ceil_div(ptoc_max_int(ptoc_sub(rows, last_end), 0), some);
    extent rest = name_rows(e, "rest", ptoc_min(ptoc_add(last_end, ptoc_mul(own, share)), rows), rows, 0);
    extent rest_length = ptoc_max_int(ptoc_min(share, ptoc_sub(rows, rest)), 0);
    write_rows(e, rest, name_rows(e, "rest_length", rest_length, zero, chunk), &results, wholes);
    if (chunk) {
        extent first = ptoc_mul_int(ptoc_sub(own, group), chunk);
        start = name_rows(e, "first", ptoc_min(ptoc_max(start, first), rows), zero, 0);
        end = ptoc_min(end, ptoc_add_int(first, chunk));
    }
    e->group = group;
    extent length = name_rows(e, "length", ptoc_max_int(ptoc_sub(end, start), 0), ptoc_ceil_div(rows, some), chunk);
    write_rows(e, start, length, &results, wholes);
    ptoc_build_yield(&e->b, results.count, wholes);

    e->b = outside;
    for (int i = 0; i < results.count; i++)
        replace_result(e, results.items[i], &loop->results[i]);
    for (ptoc_op *op = e->seed, *next = NULL; op != last; op = next) {
        next = op->next;
        ptoc_foreach (output, &e->outputs)
            if (*output == ptoc_result(op))
                ptoc_move_op(&e->b, op);
    }
}

/* Returns whether any had long groups. */
static bool expand_block(ptoc_module *module, const ptoc_options *options, ptoc_block *block)
{
    bool has_long = false;
    ptoc_foreach_op (op, block) {
        if (op->body)
            has_long |= expand_block(module, options, op->body);
        if (op->kind != PTOC_OP_GROUPED_MATMUL || !ptoc_result(op)->uses)
            continue;
        has_long |= has_long_groups(module, op);
        expander e = {module, options, op};
        expand(&e);
        for (int i = e.members.count - 1; i > 0; i--)
            ptoc_erase_op(e.members.items[i]->op);
    }
    return has_long;
}

static bool run(ptoc_module *module, const ptoc_options *options)
{
    bool has_long = expand_block(module, options, &module->graph->body);
    ptoc_remove_dead_ops(module);
    /* Each group's product is a plain matmul now, which a gate's two slices can cut in two, for `fuse` to join them. */
    return !has_long || ptoc_pass_push_slices.run(module, options);
}

const ptoc_pass ptoc_pass_expand_groups = {
    .name = "expand-groups",
    .summary = "Write a grouped matmul, with the work on its rows, as a parallel loop over the groups",
    .level = PTOC_LEVEL_GRAPH,
    .run = run,
};
