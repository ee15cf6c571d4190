/* The forms that a region around one seed can take. */
#include "passes/analysis/decoding.h"
#include "passes/schedule/fuse/choose.h"

enum { MAX_MATMULS = 4, MAX_BATCH_AXES = 2 };

static bool is_constant_along_rows(const ptoc_op *expand)
{
    const ptoc_type *small = ptoc_operand(expand, 0)->type;
    int last = small->rank - 1;
    return last > 0 && small->shape[last] != ptoc_result(expand)->type->shape[last] && small->shape[last - 1]->max > 1;
}

/* A bias along the rows and a ReLU are the cube's own business. */
static bool has_work_to_share(const region *r)
{
    int others = 0, adds = 0;
    ptoc_foreach (m, &r->members) {
        const ptoc_op *op = (*m)->op;
        bool is_free = op == r->seed || ptoc_is_relu(op) ||
                       ((op->kind == PTOC_OP_CAST || op->kind == PTOC_OP_PROMOTE) && !ptoc_is_decoded(ptoc_result(op)));
        bool is_bias = op->kind == PTOC_OP_ADD && ptoc_defined_by(ptoc_operand(op, 1), PTOC_OP_EXPAND) &&
                       !is_constant_along_rows(ptoc_operand(op, 1)->op);
        others += !is_free && !(is_bias && !adds++);
    }
    return others > 0;
}

static bool are_alike(const region *a, const region *b)
{
    bool is_same = a->members.count == b->members.count;
    for (int i = 0; is_same && i < a->members.count; i++)
        is_same = a->members.items[i]->op == b->members.items[i]->op &&
                  a->members.items[i]->is_output == b->members.items[i]->is_output &&
                  ptoc_same_roles(a->members.items[i]->roles, b->members.items[i]->roles);
    return is_same;
}

static void add_if_new(ptoc_context *context, region_list *regions, const region *r)
{
    bool is_new = r && has_work_to_share(r);
    ptoc_foreach (earlier, regions)
        is_new = is_new && !are_alike(*earlier, r);
    if (is_new)
        ptoc_push(context, regions, r);
}

static bool stores_along_inner_axis(const region *r)
{
    ptoc_foreach (m, &r->members)
        if ((*m)->is_output && has_inner_axis((*m)->roles))
            return true;
    return false;
}

static region_list around_matmul(ptoc_module *module, const ptoc_chip *chip, ptoc_op *seed, const ptoc_op *first,
                                 const ptoc_op *last)
{
    enum { TILES_INNER_AXIS = 1, TAKES_PROLOGUE = 2, IS_TRANSPOSED = 4, FORMS = 8 };
    region_list regions = {0};
    for (int bits = 0; bits < FORMS; bits++) {
        region_form form = {bits & IS_TRANSPOSED, bits & TILES_INNER_AXIS, bits & TAKES_PROLOGUE, 0};
        const region *r = NULL;
        do {
            r = ptoc_grow_region(module, chip, seed, form, first, last);
            add_if_new(module->scratch, &regions, r);
            region_form recomputing = form;
            recomputing.recomputes = true;
            if (r && (form.max_matmuls || r->reductions.count) && stores_along_inner_axis(r))
                add_if_new(module->scratch, &regions, ptoc_grow_region(module, chip, seed, recomputing, first, last));
        } while (r && r->was_cut_short && form.max_matmuls++ < MAX_MATMULS);
    }
    for (int side = 0; side < 2; side++) {
        region_form form = {side, .tiles_inner_axis = true, .tiles_depth = true};
        add_if_new(module->scratch, &regions, ptoc_grow_region(module, chip, seed, form, first, last));
    }
    return regions;
}

region_list ptoc_regions_around(ptoc_module *module, const ptoc_chip *chip, ptoc_op *seed, const ptoc_op *first,
                                const ptoc_op *last)
{
    if (ptoc_is_product(seed))
        return around_matmul(module, chip, seed, first, last);
    region_list regions = {0};
    for (int axes = 0; axes <= MAX_BATCH_AXES; axes++) {
        region_form form = {.batch_axes = axes};
        add_if_new(module->scratch, &regions, ptoc_grow_vector_region(module, chip, seed, form, first, last));
    }
    return regions;
}
