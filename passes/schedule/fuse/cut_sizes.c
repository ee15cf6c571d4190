#include "passes/schedule/fuse/cut_sizes.h"

#include "passes/analysis/decoding.h"

#include "ir/expr/sizes.h"
#include "ir/schedule/schedule.h"

/* Whether an iteration can take several items of the batch, with an inner axis. Few rows do too little work otherwise.
 */
bool can_step_batch(const region *r)
{
    const ptoc_type *type = ptoc_result(r->seed)->type;
    return has_matmuls(r) && !r->form.tiles_depth && !r->lengths[ROWS] && type->rank > 2 &&
           r->lengths[FIRST_BATCH + type->rank - 3] &&
           type->shape[type->rank - 2 + r->form.is_transposed]->max <= USUAL_BLOCK_ROWS / 4;
}

bool joins_items(const region *r)
{
    return ptoc_multiplies_windows(r->seed) && !r->lengths[ROWS] && !r->lengths[INNER];
}

int64_t longest_batch_step(const region *r)
{
    return LONGEST_BATCH_STEP * (joins_items(r) ? 4 : 1);
}

/* A block of few rows does little with its right operand, unless it has them from all the items that share that. */
bool can_stack(const region *r)
{
    return r->lengths[ROWS] && (ptoc_is_ragged(r->lengths[ROWS]) || r->lengths[ROWS]->min < STACKED_ROWS) &&
           ptoc_stackable_items(r) > 1;
}

bool has_stacks(const region *r, int64_t stacks)
{
    return ptoc_always_multiple(r->lengths[ptoc_innermost_batch_role(r)], stacks * ptoc_stackable_items(r));
}

size_limits heights_of(const region *r, int64_t batch_step)
{
    if (r->form.tiles_depth)
        return (size_limits){USUAL_BLOCK_ROWS / 8, 8 * (int64_t)USUAL_BLOCK_ROWS};
    if (batch_step > 1 && can_stack(r))
        return (size_limits){1, USUAL_BLOCK_ROWS / 2};
    return (size_limits){has_matmuls(r) ? USUAL_BLOCK_ROWS / 2 : 2, 2 * (int64_t)USUAL_BLOCK_ROWS};
}

static bool decodes_along_inner_axis(const region *r)
{
    return r->lengths[INNER] && r->seed->kind == PTOC_OP_MATMUL &&
           ptoc_shows_decoded(ptoc_operand(r->seed, !r->form.is_transposed));
}

/* Tiles are shortest where the right operands of several items have to fit L1 together. Decoded ones come from L2, and
 * need not. */
size_limits tiles_of(const region *r)
{
    bool shares_l1 = (can_step_batch(r) || can_stack(r)) && !decodes_along_inner_axis(r);
    return (size_limits){SHORTEST_TILE / (shares_l1 ? 2 : 1), LONGEST_TILE * (r->form.tiles_depth ? 4 : 1)};
}

int64_t longest_tile(const region *r)
{
    int64_t tile = SHORTEST_TILE;
    while (r->lengths[INNER] && tile < r->lengths[INNER]->max && tile < tiles_of(r).max)
        tile *= 2;
    return r->lengths[INNER] ? tile : 1;
}

/* As many rows as give the widest member a few tiles of UB. */
int64_t first_vector_rows(const region *r)
{
    enum { ELEMENTS = 1 << 15 };
    int64_t rows = heights_of(r, 1).max;
    ptoc_foreach (m, &r->members) {
        const ptoc_type *type = value_of(*m)->type;
        double width = 1;
        for (int axis = 0; axis < type->rank; axis++)
            width *= (*m)->roles.of[axis] ? 1 : (double)type->shape[axis]->max;
        while (rows > heights_of(r, 1).min && (double)rows * width > ELEMENTS)
            rows /= 2;
    }
    return rows;
}

void report_sizes(const fusion *f, ptoc_schedule *schedule, const char *name)
{
    ptoc_context *context = f->r->module->context;
    if (f->r->lengths[ROWS])
        ptoc_cap_choice(ptoc_choice_of(context, schedule, name, "rows"), f->c->block_rows->max,
                        "no core gets so many rows");
    const ptoc_extent *inner = f->r->lengths[INNER];
    if (inner)
        ptoc_cap_choice(ptoc_choice_of(context, schedule, name, "tile"),
                        inner->max < f->c->longest_span ? inner->max : f->c->longest_span, "the axis is shorter");
    for (int role = FIRST_BATCH; role < PTOC_MAX_ROLES && !f->r->lengths[ROWS] && !inner; role++)
        if (f->r->lengths[role])
            ptoc_cap_choice(ptoc_choice_of(context, schedule, name, "items"), f->c->box.lengths[role]->max,
                            "the batch has fewer items");
}

static int64_t choose_size(const region *r, ptoc_schedule *schedule, const char *name, const char *knob, int64_t size,
                           size_limits limits)
{
    int64_t options[8 * sizeof size];
    int count = 0;
    for (int64_t option = limits.min; option <= limits.max; option *= 2)
        options[count++] = option;
    return ptoc_choose(r->module->scratch, schedule, name, knob, size, count, options);
}

tile_sizes choose_sizes(const region *r, ptoc_schedule *schedule, const char *name, tile_sizes sizes)
{
    static const int64_t switches[] = {0, 1};
    if (can_stack(r)) {
        static const int64_t options[] = {0, 1, MOST_STACKS};
        int64_t count = PTOC_COUNT(options) - !has_stacks(r, MOST_STACKS), items = ptoc_stackable_items(r);
        int64_t stacks =
            ptoc_choose(r->module->scratch, schedule, name, "stacks", sizes.batch_step / items, (int)count, options);
        if ((stacks > 0) != (sizes.batch_step > 1))
            sizes.max_rows = stacks ? STACKED_ROWS : USUAL_BLOCK_ROWS;
        sizes.batch_step = stacks ? stacks * items : 1;
    }
    if (r->lengths[ROWS])
        sizes.max_rows = choose_size(r, schedule, name, "rows", sizes.max_rows, heights_of(r, sizes.batch_step));
    if (r->lengths[INNER])
        sizes.tile = choose_size(r, schedule, name, "tile", sizes.tile, tiles_of(r));
    if (has_side(r))
        sizes.batch_step =
            choose_size(r, schedule, name, "items", sizes.batch_step, (size_limits){SHORTEST_SIDE, LONGEST_SIDE});
    if (!r->lengths[ROWS] && (!r->lengths[INNER] || can_step_batch(r)))
        sizes.batch_step =
            choose_size(r, schedule, name, "items", sizes.batch_step, (size_limits){1, longest_batch_step(r)});
    if (ptoc_can_split(r))
        sizes.splits =
            ptoc_choose(r->module->scratch, schedule, name, "split", sizes.splits, PTOC_COUNT(switches), switches);
    if (sizes.splits && r->reductions.count)
        sizes.rounds = choose_size(r, schedule, name, "rounds", sizes.rounds, (size_limits){1, MOST_ROUNDS});
    return sizes;
}
