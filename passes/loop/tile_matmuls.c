/* Chooses the blocks of each matmul. Outside loops the host picks among variants by the sizes: few rows get blocks of
 * their own, and few blocks a split of K. */
#include "passes/analysis/cost/cost.h"
#include "passes/analysis/overlap.h"
#include "passes/analysis/placement.h"
#include "passes/loop/blocking.h"
#include "passes/loop/nest/nest.h"
#include "passes/passes.h"

#include <math.h>
#include <string.h>

enum {
    LONG_STREAM_BYTES = 8 << 20,  /* a smaller right operand is gone before the length of its bursts could matter */
    SHORTEST_STREAM_BYTES = 4096, /* of K, for a matmul in a loop */
    WIDEST_PRELOAD = 512,         /* columns of a block */
    MAX_SIDE_BY_SIDE = 3,         /* more matmuls of a loop use all of L1, one after another */
};

typedef struct {
    loop_facts facts;
    ptoc_context *context; /* the module's */
    const ptoc_options *options;
} matmul_tiler;

/* Such a matmul spends so long on a block that the gap before the next hardly counts, but short panels would. */
static bool streams_its_operands(const matmul_tiler *t, const ptoc_task *task)
{
    const matmul p = matmul_of(task);
    return typical(&t->facts, p.left.columns) * ptoc_dtype_bytes(p.dtype) >= SHORTEST_STREAM_BYTES &&
           !p.left.first.buffer->loop && !p.right.first.buffer->loop;
}

static bool take_turns_in_l1(const matmul_tiler *t, const ptoc_task *loop)
{
    int count = 0, streams = 0;
    ptoc_foreach (each, &loop->body) {
        count += (*each)->kind == PTOC_TASK_CUBE;
        streams += (*each)->kind == PTOC_TASK_CUBE && streams_its_operands(t, *each);
    }
    return count > MAX_SIDE_BY_SIDE || (count > 1 && streams == count);
}

static int count_matmuls(const ptoc_task *loop)
{
    int count = 0;
    ptoc_foreach (each, &loop->body)
        count += (*each)->kind == PTOC_TASK_CUBE;
    return count;
}

/* A variant's blocks would differ from the others', and so would its rounding. */
static bool preloads(const matmul_tiler *t, const ptoc_task *task)
{
    const matmul p = matmul_of(task);
    return t->options->single_launch && !task->within && !t->facts.module->is_batch_invariant && has_plain_weights(&p);
}

static ptoc_blocking blocking_in_loop(const matmul_tiler *t, const ptoc_task *task, const ptoc_task *loop,
                                      int64_t l1_bytes)
{
    matmul p = matmul_of(task);
    /* Matmuls that take turns in L1 can keep nothing there. */
    bool may_keep = loop && loop->is_distributed && !take_turns_in_l1(t, loop);
    blocking_request request = {&t->facts,
                                t->options->schedule,
                                task->name,
                                &p,
                                l1_bytes,
                                .is_in_loop = true,
                                .distributed = may_keep ? loop : NULL};
    request.streams = loop && streams_its_operands(t, task) && (count_matmuls(loop) == 1 || take_turns_in_l1(t, loop));
    ptoc_blocking b;
    bool runs_once = may_keep && !inner_loop_of(loop) && iterations_of(loop)->max <= t->facts.chip->groups;
    return preloads(t, task) && runs_once && block_for_preloading(&request, p.result.columns->max, &b)
               ? b
               : choose_blocking(&request);
}

/* The matmuls of an innermost loop lie side by side in L1, so that one can load while another multiplies. */
static void tile_within(const matmul_tiler *t, const ptoc_task *loop, int64_t l1_bytes)
{
    int count = count_matmuls(loop);
    int64_t share = count && !take_turns_in_l1(t, loop) && !inner_loop_of(loop) ? l1_bytes / count : l1_bytes;
    int64_t unused = 0;
    ptoc_foreach (each, &loop->body) {
        if ((*each)->kind == PTOC_TASK_LOOP)
            tile_within(t, *each, l1_bytes);
        if ((*each)->kind != PTOC_TASK_CUBE || (*each)->blocking.rows)
            continue;
        /* A panel for a whole batch may need what the earlier matmuls have left. */
        matmul p = matmul_of(*each);
        int64_t room = share + (can_share_right(&p) && share < l1_bytes ? unused : 0);
        (*each)->blocking = blocking_in_loop(t, *each, loop, room);
        unused += share - l1_bytes_of(&(*each)->blocking, &p);
    }
}

static void tile_loop(const matmul_tiler *t, const ptoc_task *outermost)
{
    int64_t whole = t->facts.chip->memory_bytes[PTOC_L1], left = whole;
    direct_path_list paths = possible_direct_paths(&t->facts, outermost);
    ptoc_foreach (path, &paths) {
        if (path->m.first.buffer->placement != PTOC_IN_L1)
            continue;
        ptoc_blocking b = blocking_in_loop(t, path->cube_task, NULL, whole);
        left -= direct_bytes(path, &b);
    }
    tile_within(t, outermost, max64(left, 0));
}

static ptoc_task *add_variant(const matmul_tiler *t, ptoc_tasks *to, const ptoc_task *model, const char *suffix,
                              const matmul *p)
{
    ptoc_task *task = ptoc_new(t->context, ptoc_task);
    *task = *model;
    task->name = ptoc_format(t->context, "%s%s", model->name, suffix);
    task->nest = p ? nest_of_matmul(t->context, p, model->location) : NULL;
    ptoc_push(t->context, to, task);
    return task;
}

/* Where the tasks go for a margin that is not negative, and for one that is. NULL if that cannot happen. */
typedef struct {
    ptoc_tasks *then, *otherwise;
} branches;

static branches branch_on(const matmul_tiler *t, ptoc_tasks *to, const ptoc_task *model, extent margin)
{
    ptoc_condition holds = {ptoc_int(t->context, 0), PTOC_IS_LESS_EQUAL, margin};
    ptoc_verdict verdict = margin ? ptoc_decide(holds) : PTOC_NEVER;
    if (verdict != PTOC_SOMETIMES)
        return verdict == PTOC_ALWAYS ? (branches){to, NULL} : (branches){NULL, to};
    ptoc_task *choice = ptoc_new(t->context, ptoc_task);
    *choice = (ptoc_task){PTOC_TASK_IF, .location = model->location, .condition = holds};
    ptoc_push(t->context, to, choice);
    return (branches){&choice->body, &choice->otherwise};
}

/* The same matmul with one more batch axis, over shares of K, whose results lie side by side. */
static matmul with_shares(const matmul_tiler *t, const matmul *p, ptoc_blocking b, extent blocks)
{
    extent depth = p->left.columns,
           wanted = ptoc_max_int(ptoc_div(ptoc_int(t->context, t->facts.chip->groups), blocks), 1);
    extent length = ptoc_max_int(ptoc_round_up(ptoc_ceil_div(depth, wanted), b.depth), b.depth);
    matmul split = {p->dtype, p->batch, p->left, p->right, p->result};
    extent shares = ptoc_max_int(ptoc_min_int(ptoc_ceil_div(depth, length), t->facts.chip->groups), 1);
    extent first = ptoc_mul(ptoc_add_axis(&split.batch, shares), length),
           own = ptoc_min(length, ptoc_sub(depth, first));
    narrow_depth(&split.left, true, first, own);
    narrow_depth(&split.right, false, first, own);

    extent size = ptoc_int(t->context, (int64_t)t->facts.chip->groups * b.rows * b.columns);
    const ptoc_type *type = ptoc_tensor_type(t->context, p->dtype == PTOC_I8 ? PTOC_I32 : PTOC_F32, 1, &size);
    extent each = ptoc_mul(p->result.rows, p->result.columns);
    ptoc_axes axes = ptoc_axes_of(&p->batch, p->result.first.offset) | ptoc_axis_bit(p->batch.count);
    split.result.first = (ptoc_address){
        ptoc_new_loop_buffer(t->facts.module, "partials", type, NULL, "the cores each add up a part of a matmul's K"),
        0, ptoc_mul(flat_index(t->context, &split.batch, axes), each)};
    split.result.row_stride = p->result.columns;
    split.result.column_stride = ptoc_int(t->context, 1);
    return split;
}

static extent axis_unless_one(ptoc_space *in, extent length)
{
    return ptoc_equals_int(length, 1) ? ptoc_int(length->context, 0) : ptoc_add_axis(in, length);
}

/* Adds the shares up in their order, and applies what the cube would have. The share is the batch's last axis. */
static ptoc_nest *sum_of_shares(const matmul_tiler *t, const matmul *p, const matmul *split, ptoc_location location)
{
    ptoc_nest *n = ptoc_new_nest(t->context);
    n->space = split->batch;
    n->reduction = ptoc_axis_bit(p->batch.count);
    n->location = location;
    extent row = axis_unless_one(&n->space, p->result.rows), column = axis_unless_one(&n->space, p->result.columns);
    ptoc_address to = element_of(&p->result, row, column);
    n->parallel = ptoc_axes_of(&n->space, to.offset);
    ptoc_node *sum = reduce_node(n, PTOC_TADD, load_node(n, element_of(&split->result, row, column)));
    ptoc_push(t->context, &n->stores, (ptoc_store){finish_sum(n, p, sum, column), to, location});
    choose_layout(&t->facts, n);
    return n;
}

static extent block_count(const matmul_tiler *t, const matmul *p, ptoc_blocking b)
{
    extent each = ptoc_mul(ptoc_ceil_div_int(p->result.rows, b.rows), ptoc_ceil_div_int(p->result.columns, b.columns));
    return ptoc_max_int(ptoc_mul(each, size_of(t->context, &p->batch, ~0U)), 1);
}

/* K is split where this is not negative. NULL if it never can be. */
static extent split_margin(const matmul_tiler *t, const matmul *p, ptoc_blocking b)
{
    extent is_long = ptoc_add_int(p->left.columns, -SHORTEST_SPLIT_BYTES / ptoc_dtype_bytes(p->dtype));
    extent spare_cores = ptoc_sub(ptoc_int(t->context, t->facts.chip->groups / 2), block_count(t, p, b));
    bool shares_vary = !ptoc_is_constant(is_long) || !ptoc_is_constant(spare_cores);
    if (shares_vary && t->facts.module->is_batch_invariant)
        return NULL;
    bool is_in_parts = p->left.later_count || p->right.later_count || has_segments(&p->left) || has_segments(&p->right);
    return is_in_parts || b.joins ? NULL : ptoc_min(is_long, spare_cores);
}

typedef struct {
    blocking_request request;
    ptoc_task task;
    launch_times usual;
    block_sizes best;
    double gain;
} block_search;

static void try_blocks(const matmul_tiler *t, block_search *s, block_sizes sizes)
{
    s->request.preferred = sizes;
    ptoc_blocking b = choose_blocking(&s->request);
    if (memcmp(&b, &s->task.blocking, sizeof b) == 0)
        return;
    s->task.blocking = b;
    double gain = gain_over(s->usual, estimate_launch(t->facts.module, t->options, &s->task));
    if (gain > s->gain) {
        s->best = sizes;
        s->gain = gain;
    }
}

/* The usual blocks, unless the cost function finds others clearly faster. Where K may be split, the usual ones stay:
 * smaller ones would look good only because they too give every core work. */
static block_sizes fastest_blocks(const matmul_tiler *t, const ptoc_task *task, blocking_request request)
{
    request.schedule = NULL;
    block_search s = {request, *task, .gain = log(1.03)};
    s.task.blocking = choose_blocking(&request);
    extent margin = task->within ? NULL : split_margin(t, request.p, s.task.blocking);
    if (request.has_few_rows || (margin && margin->max >= 0))
        return s.best;
    s.usual = estimate_launch(t->facts.module, t->options, &s.task);
    for (int64_t rows = 256; rows >= 64; rows /= 2)
        for (int64_t columns = 256; columns >= 64; columns /= 2)
            try_blocks(t, &s, (block_sizes){rows, columns});
    return s.best;
}

static ptoc_blocking blocking_of_launch(const matmul_tiler *t, const ptoc_task *task, bool has_few_rows, int slice)
{
    const matmul p = matmul_of(task);
    blocking_request request = {&t->facts,
                                t->options->schedule,
                                task->name,
                                &p,
                                t->facts.chip->memory_bytes[PTOC_L1],
                                .has_few_rows = has_few_rows,
                                .slice = slice};
    request.preferred = fastest_blocks(t, task, request);
    return choose_blocking(&request);
}

static void add_variants(const matmul_tiler *t, ptoc_tasks *to, const ptoc_task *task, bool has_few_rows,
                         ptoc_blocking b)
{
    const matmul p = matmul_of(task);
    const char *suffix = has_few_rows ? "_few_rows" : "";
    branches splits = branch_on(t, to, task, task->within ? NULL : split_margin(t, &p, b));
    if (splits.then) {
        const matmul split = with_shares(t, &p, b, block_count(t, &p, b));
        add_variant(t, splits.then, task, has_few_rows ? "_few_rows_split" : "_split", &split)->blocking =
            blocking_of_shares(&split, b);
        ptoc_task *sum = add_variant(t, splits.then, task, "_sum", NULL);
        sum->kind = PTOC_TASK_VECTOR;
        sum->nest = sum_of_shares(t, &p, &split, task->location);
    }
    if (splits.otherwise)
        add_variant(t, splits.otherwise, task, suffix, &p)->blocking = b;
}

/* Each instruction adds one slice of K to the sums, so variants round alike if their slices are equal. */
static void add_equal_variants(const matmul_tiler *t, ptoc_tasks *to, const ptoc_task *task, extent margin)
{
    const matmul p = matmul_of(task);
    ptoc_blocking usual = blocking_of_launch(t, task, false, 0), few = blocking_of_launch(t, task, true, usual.slice);
    branches has_few_rows = branch_on(t, to, task, few.slice == usual.slice ? margin : NULL);
    if (has_few_rows.then)
        add_variant(t, has_few_rows.then, task, "_few_rows", &p)->blocking = few;
    if (has_few_rows.otherwise)
        add_variant(t, has_few_rows.otherwise, task, "", &p)->blocking = usual;
}

static bool are_independent(const matmul_tiler *t, const ptoc_task *a, const ptoc_task *b)
{
    return a->kind == PTOC_TASK_CUBE && b->kind == PTOC_TASK_CUBE && !must_keep_order(t->facts.context, a, b);
}

/* The narrowest blocks that give no group a second one, among the matmuls that will share a launch with this one. */
static int64_t columns_for_each_group(const matmul_tiler *t, const ptoc_tasks *tasks, ptoc_task *const *own)
{
    ptoc_task *const *first = own, *const *last = own;
    while (first > tasks->items && are_independent(t, first[-1], *own))
        first--;
    while (last + 1 < tasks->items + tasks->count && are_independent(t, last[1], *own))
        last++;
    int64_t alignment = cube_alignment(matmul_of(*own).dtype), columns = 0, blocks = INT64_MAX;
    while (blocks > max64(t->facts.chip->groups, last - first + 1) && columns <= WIDEST_PRELOAD) {
        columns += alignment;
        blocks = 0;
        for (ptoc_task *const *each = first; each <= last; each++)
            blocks += (matmul_of(*each).result.columns->max + columns - 1) / columns;
    }
    return columns;
}

/* Gives where the variants for more rows go, or NULL if there are none. */
static ptoc_tasks *add_preloading_variant(const matmul_tiler *t, ptoc_tasks *to, const ptoc_task *task, int64_t columns)
{
    const matmul p = matmul_of(task);
    blocking_request request = {&t->facts,           NULL, task->name, &p, t->facts.chip->memory_bytes[PTOC_L1],
                                .has_few_rows = true};
    ptoc_blocking b;
    if (columns > WIDEST_PRELOAD || !block_for_preloading(&request, columns, &b))
        return to;
    branches few = branch_on(t, to, task, ptoc_sub(ptoc_int(t->context, FEW_ROWS), p.result.rows));
    if (few.then)
        add_variant(t, few.then, task, "_few_rows", &p)->blocking = b;
    return few.otherwise;
}

static void tile_launch(const matmul_tiler *t, ptoc_tasks *to, const ptoc_task *task, bool may_have_few_rows)
{
    const matmul each_item = matmul_of(task), p = joining_that_pays(&t->facts, &each_item).whole;
    double streamed = (double)size_of(t->context, &p.batch, ~0U)->max * (double)p.right.rows->max *
                      (double)p.right.columns->max * element_bytes(p.dtype);
    extent margin = streamed < LONG_STREAM_BYTES || !may_have_few_rows
                        ? NULL
                        : ptoc_sub(ptoc_int(t->context, FEW_ROWS), p.result.rows);
    if (t->facts.module->is_batch_invariant && margin && margin->min < 0 && margin->max >= 0) {
        add_equal_variants(t, to, task, margin);
        return;
    }
    branches has_few_rows = branch_on(t, to, task, margin);
    if (has_few_rows.then)
        add_variants(t, has_few_rows.then, task, true, blocking_of_launch(t, task, true, 0));
    if (has_few_rows.otherwise)
        add_variants(t, has_few_rows.otherwise, task, false, blocking_of_launch(t, task, false, 0));
}

static ptoc_tasks tile_block(const matmul_tiler *t, const ptoc_tasks *tasks)
{
    ptoc_tasks tiled = {0};
    ptoc_foreach (each, tasks) {
        ptoc_task *task = *each;
        if (task->kind == PTOC_TASK_CUBE && !task->blocking.rows) {
            ptoc_tasks *rest = preloads(t, task)
                                   ? add_preloading_variant(t, &tiled, task, columns_for_each_group(t, tasks, each))
                                   : &tiled;
            if (rest)
                tile_launch(t, rest, task, rest == &tiled);
            continue;
        }
        if (task->kind == PTOC_TASK_LOOP) {
            tile_loop(t, task);
        } else {
            task->body = tile_block(t, &task->body);
            task->otherwise = tile_block(t, &task->otherwise);
        }
        ptoc_push(t->context, &tiled, task);
    }
    return tiled;
}

static bool run(ptoc_module *module, const ptoc_options *options)
{
    matmul_tiler t = {facts_of_loops(module, options->chip), module->context, options};
    module->loops->tasks = tile_block(&t, &module->loops->tasks);
    link_shared_tasks(&module->loops->tasks, NULL);
    return true;
}

const ptoc_pass ptoc_pass_tile_matmuls = {
    .name = "tile-matmuls",
    .summary = "Choose each matmul's blocks, with variants for few rows and for a split of K",
    .level = PTOC_LEVEL_LOOP,
    .run = run,
};
