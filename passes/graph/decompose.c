/* Cuts loose statements into stages: runs of vector work alternate with groups of matrix products.
 *
 * Each op gets a level, even for vector work and odd for the cube's, and each level becomes a stage. Views, widenings,
 * the decoding of a product's operand and what is made from constants alone are free: every stage that uses one gets a
 * copy, and none is stored. */
#include "passes/analysis/decoding.h"
#include "passes/analysis/graph_query.h"
#include "passes/graph/inline_loop.h"
#include "passes/passes.h"

#include <limits.h>
#include <string.h>

typedef struct {
    bool is_free;
    bool is_generated;  /* made from constants and indices alone */
    int level;          /* of a free value, the level of what it is made from */
    int first_use;      /* the lowest level that uses it */
    int last_use;       /* the highest */
    int last_exact_use; /* the highest that may see more than the value's type holds */
    ptoc_value *seam;
} placement;

typedef PTOC_ARRAY(ptoc_op *) op_list;
typedef PTOC_ARRAY(ptoc_use *) use_list;

typedef struct {
    ptoc_module *module;
    placement *placements; /* by value id, for the values that were there at the start */
    ptoc_map stage_names;
} cutter;

static placement *placement_of(const cutter *c, const ptoc_value *value)
{
    return &c->placements[value->id];
}

static int larger(int a, int b)
{
    return a > b ? a : b;
}

/* The uses, by the op or within its body, of values at the top level. */
static void find_outer_uses(ptoc_context *context, ptoc_op *op, use_list *uses)
{
    for (int i = 0; i < op->operand_count; i++)
        if (!ptoc_operand(op, i)->is_carried && !ptoc_operand(op, i)->op->block->owner)
            ptoc_push(context, uses, &op->operands[i]);
    if (op->body)
        ptoc_foreach_op (inner, op->body)
            find_outer_uses(context, inner, uses);
}

static use_list outer_uses(const cutter *c, ptoc_op *op)
{
    use_list uses = {0};
    find_outer_uses(c->module->context, op, &uses);
    return uses;
}

static bool uses_cube(const ptoc_op *op)
{
    if (op->body)
        ptoc_foreach_op (inner, op->body)
            if (uses_cube(inner))
                return true;
    return ptoc_is_product(op) || op->kind == PTOC_OP_INVERSE_UNIT_LOWER;
}

static bool is_widening(const ptoc_op *op)
{
    return (op->kind == PTOC_OP_PROMOTE || op->kind == PTOC_OP_CAST) &&
           ptoc_dtype_bytes(ptoc_result(op)->type->dtype) > ptoc_dtype_bytes(ptoc_operand(op, 0)->type->dtype);
}

/* The op that gives a float which nothing else uses, past widenings; else NULL. */
static const ptoc_op *private_source(const ptoc_value *value)
{
    if (!ptoc_has_one_use(value) || !ptoc_is_float(value->type->dtype))
        return NULL;
    return is_widening(value->op) ? private_source(ptoc_operand(value->op, 0)) : value->op;
}

/* Whether the value repeats, down its rows, an input vector of a type that the cube can start its sums from.
 * That must hold on every chip, since a program's stages do not depend on the chip. */
static bool is_bias(const ptoc_value *value)
{
    const ptoc_extent *columns = value->type->shape[value->type->rank - 1];
    while (value->op->kind == PTOC_OP_EXPAND || value->op->kind == PTOC_OP_RESHAPE || is_widening(value->op)) {
        value = ptoc_operand(value->op, 0);
        if (!value->type->rank || value->type->shape[value->type->rank - 1] != columns)
            return false;
    }
    const ptoc_type *type = value->type;
    return value->op->kind == PTOC_OP_INPUT && type->rank == 1 && (type->dtype == PTOC_F16 || type->dtype == PTOC_F32);
}

/* A product, then perhaps a bias, then perhaps a ReLU: the cube does them all. */
static bool is_work_of_cube(const ptoc_op *op, bool may_be_relu)
{
    if (op && may_be_relu && ptoc_is_relu(op))
        return is_work_of_cube(private_source(ptoc_operand(op, 0)), false);
    for (int side = 0; op && op->kind == PTOC_OP_ADD && side < 2; side++) {
        const ptoc_op *product = private_source(ptoc_operand(op, side));
        if (product && product->kind == PTOC_OP_MATMUL && is_bias(ptoc_operand(op, 1 - side)))
            return true;
    }
    return op && op->kind == PTOC_OP_MATMUL;
}

/* Storing and rounding belong with the work that made the value, whichever engine did it. */
static bool follows_operand(const ptoc_op *op)
{
    return op->kind == PTOC_OP_OUTPUT || op->kind == PTOC_OP_CAST || op->kind == PTOC_OP_PROMOTE ||
           op->kind == PTOC_OP_SEAM || (op->kind != PTOC_OP_MATMUL && is_work_of_cube(op, true));
}

static bool is_read_by_vectors(const ptoc_value *value)
{
    ptoc_foreach_use (use, value)
        if (ptoc_class_of(use->user) == PTOC_CLASS_VIEW ? is_read_by_vectors(ptoc_result(use->user))
                                                        : ptoc_class_of(use->user) == PTOC_CLASS_ELEMENTWISE)
            return true;
    return false;
}

/* A matmul's result crosses in f32 if vector work reads it. A part that only another matmul reads, such as the values
 * of a joint projection, then gets a seam of its own. Otherwise the whole would be copied to round that part. */
static bool is_rounded_apart(const ptoc_op *op)
{
    if (op->kind != PTOC_OP_SLICE)
        return false;
    const ptoc_value *part = ptoc_result(op), *whole = part;
    while (ptoc_class_of(whole->op) == PTOC_CLASS_VIEW)
        whole = ptoc_operand(whole->op, 0);
    return ptoc_is_narrow_float(part->type->dtype) && ptoc_is_product(whole->op) && ptoc_reaches_product(part) &&
           !is_read_by_vectors(part) && is_read_by_vectors(whole);
}

static bool shows_input(const ptoc_value *value)
{
    return ptoc_class_of(value->op) == PTOC_CLASS_VIEW ? shows_input(ptoc_operand(value->op, 0))
                                                       : value->op->kind == PTOC_OP_INPUT;
}

/* Such as the weights of the chosen experts. The cube loads them where they lie. */
static bool picks_matrices(const ptoc_op *op)
{
    return op->kind == PTOC_OP_TAKE && ptoc_operand(op, 0)->type->rank > 2 && shows_input(ptoc_operand(op, 0)) &&
           ptoc_reaches_product(ptoc_result(op)) && !is_read_by_vectors(ptoc_result(op));
}

static void place_early(const cutter *c, ptoc_op *op)
{
    placement place = {.first_use = INT_MAX, .last_use = -1, .last_exact_use = -1};
    place.is_generated = op->kind != PTOC_OP_INPUT && ptoc_class_of(op) <= PTOC_CLASS_VIEW;
    use_list uses = outer_uses(c, op);
    ptoc_foreach (use, &uses) {
        place.level = larger(place.level, placement_of(c, (*use)->value)->level);
        place.is_generated &= placement_of(c, (*use)->value)->is_generated;
    }
    place.is_free = placement_of(c, ptoc_result(op))->is_free || place.is_generated || op->kind == PTOC_OP_INPUT ||
                    ptoc_class_of(op) == PTOC_CLASS_VIEW || is_widening(op) || picks_matrices(op);
    place.is_free &= !is_rounded_apart(op);
    if (!place.is_free && !follows_operand(op) && place.level % 2 != uses_cube(op))
        place.level++;
    for (int i = 0; i < op->result_count; i++)
        *placement_of(c, &op->results[i]) = place;
}

/* Vector work on the inputs alone waits until it is needed, which saves its seam. */
static void delay(const cutter *c, ptoc_op *op)
{
    int first_use = INT_MAX;
    for (int i = 0; i < op->result_count; i++)
        if (placement_of(c, &op->results[i])->first_use < first_use)
            first_use = placement_of(c, &op->results[i])->first_use;
    for (int i = 0; i < op->result_count && first_use != INT_MAX; i++)
        placement_of(c, &op->results[i])->level = first_use - first_use % 2;
}

static void note_uses(const cutter *c, ptoc_op *op)
{
    placement own = *placement_of(c, ptoc_result(op));
    if (!own.is_free)
        own.first_use = own.last_use = own.level;
    if (ptoc_class_of(op) != PTOC_CLASS_VIEW)
        own.last_exact_use = own.last_use;
    use_list uses = outer_uses(c, op);
    ptoc_foreach (use, &uses) {
        ptoc_value *value = (*use)->value;
        placement *used = placement_of(c, value);
        used->first_use = own.first_use < used->first_use ? own.first_use : used->first_use;
        used->last_use = larger(used->last_use, own.last_use);
        if (!ptoc_is_product((*use)->user))
            used->last_exact_use = larger(used->last_exact_use, own.last_exact_use);
        if (own.is_free && !value->name)
            value->name = ptoc_result(op)->name;
    }
}

static void free_decoding(const cutter *c, const ptoc_value *value)
{
    const ptoc_op *op = ptoc_defining_op(value);
    if (!op || placement_of(c, value)->is_free || (ptoc_class_of(op) != PTOC_CLASS_VIEW && !ptoc_shows_decoded(value)))
        return;
    placement_of(c, value)->is_free = true;
    for (int i = 0; i < op->operand_count; i++)
        free_decoding(c, ptoc_operand(op, i));
}

/* An inout's old value would have to be saved if it were replaced before its last use. So an update that needs only the
 * inputs, such as that of a step counter, waits until the end. */
static int level_of_update(const cutter *c, const ptoc_op *op, int count)
{
    int last_use = 0;
    if (op->kind != PTOC_OP_OUTPUT || op->tensor->role != PTOC_INOUT || ptoc_result(op)->uses ||
        placement_of(c, ptoc_result(op))->level || ptoc_is_written(ptoc_operand(op, 0)))
        return 0;
    ptoc_foreach_op (input, op->block)
        if (input->kind == PTOC_OP_INPUT && input->tensor == op->tensor)
            last_use = larger(last_use, placement_of(c, ptoc_result(input))->last_use);
    return last_use ? larger(last_use + last_use % 2, (count - 1) / 2 * 2) : 0;
}

static int place_all(const cutter *c, const int *late_levels)
{
    int count = 1;
    ptoc_foreach_op (op, &c->module->graph->body) {
        place_early(c, op);
        placement *place = placement_of(c, ptoc_result(op));
        place->level = larger(place->level, late_levels[ptoc_result(op)->id]);
    }
    ptoc_foreach_op_reverse (op, &c->module->graph->body) {
        const placement *place = placement_of(c, ptoc_result(op));
        if (!place->is_free && place->level == 0 && op->kind != PTOC_OP_OUTPUT)
            delay(c, op);
        note_uses(c, op);
        count = larger(count, place->level + 1);
    }
    return count;
}

/* Gives the number of levels. */
static int assign_levels(const cutter *c)
{
    ptoc_graph *graph = c->module->graph;
    ptoc_walk_ops (op, &graph->body)
        for (int i = 0; ptoc_is_product(op) && i < 2; i++)
            free_decoding(c, ptoc_operand(op, i));
    int *late_levels = ptoc_new_array(c->module->scratch, int, graph->value_count);
    int count = place_all(c, late_levels);
    bool has_late = false;
    ptoc_foreach_op (op, &graph->body) {
        late_levels[ptoc_result(op)->id] = level_of_update(c, op, count);
        has_late |= late_levels[ptoc_result(op)->id] > 0;
    }
    return has_late ? place_all(c, late_levels) : count;
}

/* A seam rounds, and the program did not ask for that, so a narrow float crosses as f32 where someone could tell.
 * What is written to an inout is rounded anyway. */
static bool crosses_widened(const cutter *c, const ptoc_value *value)
{
    const placement *place = placement_of(c, value);
    return ptoc_is_narrow_float(value->type->dtype) && !ptoc_is_rounded(value) && !ptoc_is_written_inout(value) &&
           place->last_exact_use > place->level;
}

/* What was written in place is in memory already. */
static ptoc_value *seam_for(const cutter *c, ptoc_value *value)
{
    placement *place = placement_of(c, value);
    bool widens = crosses_widened(c, value);
    ptoc_foreach_use (use, value)
        if (ptoc_is_written(value) && !widens && use->user->kind == PTOC_OP_OUTPUT &&
            use->user->stage == value->op->stage)
            return ptoc_result(use->user);
    if (!place->seam) {
        ptoc_builder b = ptoc_builder_before(c->module, value->op);
        b.before = value->op->next;
        place->seam = ptoc_build_seam(&b, widens ? ptoc_build_promote(&b, value, PTOC_F32) : value);
        place->seam->name = value->name;
    }
    return place->seam;
}

/* What stands for the value in the stage being built. */
static ptoc_value *localise(const cutter *c, ptoc_builder *b, ptoc_mapping *copies, ptoc_value *value)
{
    ptoc_op *op = value->op;
    if (op->stage == b->stage || op->kind == PTOC_OP_INPUT || op->kind == PTOC_OP_OUTPUT)
        return value;
    if (ptoc_mapped_value(copies, value) != value)
        return ptoc_mapped_value(copies, value);
    if (placement_of(c, value)->is_free) {
        for (int i = 0; i < op->operand_count; i++)
            localise(c, b, copies, ptoc_operand(op, i));
        return ptoc_result(ptoc_clone_op(b, op, copies));
    }
    b->location = op->location;
    ptoc_value *local = ptoc_build_promote(b, seam_for(c, value), value->type->dtype);
    ptoc_map_value(c->module->context, copies, value, local);
    return local;
}

/* After the last named value that leaves the stage. */
static const char *name_stage(cutter *c, const op_list *ops, int level)
{
    ptoc_context *context = c->module->context;
    const char *base = level % 2 ? "product" : "vector";
    ptoc_foreach (op, ops) {
        const ptoc_value *result = ptoc_result(*op);
        if (result->name && ((*op)->kind == PTOC_OP_OUTPUT || placement_of(c, result)->last_use > level))
            base = ptoc_format(context, "%s_%s", level % 2 ? "multiply" : "compute", result->name);
    }
    const char *name = base;
    for (int suffix = level; ptoc_map_get(&c->stage_names, name, strlen(name)); suffix++)
        name = ptoc_format(context, "%s_%d", base, suffix);
    *ptoc_map_slot(context, &c->stage_names, name, strlen(name)) = c;
    return name;
}

static ptoc_builder open_stage(ptoc_module *module, const char *name, ptoc_location location)
{
    ptoc_builder b = ptoc_builder_at_end(module, &module->graph->body);
    b.stage = ptoc_new(module->context, ptoc_stage);
    *b.stage = (ptoc_stage){.name = name, .location = location};
    ptoc_push(module->context, &module->graph->stages, b.stage);
    return b;
}

static void build_stage(cutter *c, const op_list *ops, int level)
{
    ptoc_builder b = open_stage(c->module, name_stage(c, ops, level), ops->items[0]->location);
    ptoc_mapping copies = {0};
    ptoc_foreach (op, ops) {
        use_list uses = outer_uses(c, *op);
        ptoc_foreach (use, &uses) {
            ptoc_op *user = (*use)->user;
            ptoc_set_operand(user, (int)(*use - user->operands), localise(c, &b, &copies, (*use)->value));
        }
        ptoc_move_op(&b, *op);
    }
}

/* A symbol lasts only for its stage, so statements that define one cannot be cut apart. */
static bool defines_symbols(const ptoc_graph *graph)
{
    ptoc_foreach_op (op, &graph->body)
        if (op->kind == PTOC_OP_LET || op->kind == PTOC_OP_READ)
            return true;
    return false;
}

static void make_one_stage(ptoc_module *module)
{
    ptoc_block *body = &module->graph->body;
    ptoc_builder b = open_stage(module, "compute", body->last->location);
    for (ptoc_op *op = body->first, *next = NULL; op && !op->stage; op = next) {
        next = op->next;
        if (op->kind != PTOC_OP_INPUT)
            ptoc_move_op(&b, op);
    }
}

static void cut_into_stages(ptoc_module *module)
{
    ptoc_graph *graph = module->graph;
    ptoc_remove_dead_ops(module);
    if (defines_symbols(graph)) {
        make_one_stage(module);
        return;
    }
    cutter c = {.module = module, .placements = ptoc_new_array(module->context, placement, graph->value_count)};
    int level_count = assign_levels(&c);
    op_list *levels = ptoc_new_array(module->context, op_list, level_count);
    ptoc_foreach_op (op, &graph->body) {
        const placement *place = placement_of(&c, ptoc_result(op));
        if (!place->is_free)
            ptoc_push(module->context, &levels[place->level], op);
    }
    for (int level = 0; level < level_count; level++)
        if (levels[level].count)
            build_stage(&c, &levels[level], level);
    ptoc_remove_dead_ops(module);
}

static bool run(ptoc_module *module, const ptoc_options *options)
{
    if (!module->graph->stages.count)
        cut_into_stages(module);
    /* A loop of one iteration has now done all that it can, which is to keep its ops in one stage. */
    bool has_inlined = false;
    ptoc_foreach_op_safe (op, &module->graph->body)
        if (op->body && !op->is_independent && ptoc_inlinable_iterations(op) == 1) {
            ptoc_inline_loop(module, op);
            has_inlined = true;
        }
    return !has_inlined || ptoc_pass_simplify.run(module, options);
}

const ptoc_pass ptoc_pass_decompose = {
    .name = "decompose",
    .summary = "Cut loose statements into stages",
    .level = PTOC_LEVEL_GRAPH,
    .run = run,
};
