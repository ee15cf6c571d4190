/* Launches a product. The host picks by the sizes: few rows get blocks of their own, and few blocks a split of K. */
#include "passes/lower/nest.h"
#include "passes/lower/product.h"

/* A split costs a launch, which K must be this many bytes long to repay. */
enum { SHORTEST_SPLIT_BYTES = 8192 };

static void launch_blocks(tiler *t, ptoc_emitter *host, const task *job, const product *p, blocking b,
                          const char *suffix)
{
    team cores = whole_launch(t, true);
    ptoc_emitter e = {t->module, &add_launch(t, host, job, suffix)->cube, NULL, job->op->location};
    write_blocks(&(cube_writer){t, &e, p, &cores, b});
}

static address element_of(const matrix *m, extent row, extent column)
{
    address at = m->first;
    at.offset = ptoc_add(at.offset, ptoc_add(ptoc_mul(row, m->row_stride), ptoc_mul(column, m->column_stride)));
    return at;
}

static extent axis_unless_one(space *in, extent length)
{
    return ptoc_equals_int(length, 1) ? ptoc_int(length->context, 0) : add_axis(in, length);
}

/* Adds the shares up in their order, and applies what the cube would have. The share is the batch's last axis. */
static void launch_sum(tiler *t, ptoc_emitter *host, const task *job, const product *split)
{
    const product *p = job->product;
    nest *n = ptoc_new(t->context, nest);
    *n = (nest){.tiler = t, .space = split->batch, .inner = axis_bit(p->batch.count), .location = job->op->location};
    extent row = axis_unless_one(&n->space, p->result.rows), column = axis_unless_one(&n->space, p->result.columns);
    address to = element_of(&p->result, row, column);
    n->outer = axes_of(&n->space, to.offset);
    node *sum = reduce_node(n, PTOC_TADD, load_node(n, element_of(&split->result, row, column)));
    if (p->bias.storage)
        sum = binary_node(n, PTOC_TADD, sum,
                          load_node(n, (address){p->bias.storage, 0, ptoc_add(p->bias.offset, column)}));
    if (p->relu)
        sum = binary_node(n, PTOC_TMAX, sum, constant_node(n, PTOC_F32, 0));
    ptoc_push(t->context, &n->stores, (nest_store){sum, to, to.storage->tensor->name, job->op->location});
    choose_layout(n);

    task adding = {.op = job->op, .name = ptoc_format(t->context, "%s_sum", job->name), .nest = n};
    team cores = whole_launch(t, false);
    write_nest(t, &(ptoc_emitter){.module = t->module, .block = &add_launch(t, host, &adding, "")->vector}, &adding,
               &cores);
}

/* The same product with one more batch axis, over shares of K, whose results lie side by side. */
static product *with_shares(tiler *t, const product *p, blocking b, extent blocks)
{
    extent depth = p->left.columns, wanted = ptoc_max_int(ptoc_div(tiler_int(t, t->chip->groups), blocks), 1);
    extent length = ptoc_max_int(ptoc_round_up(ptoc_ceil_div(depth, wanted), b.depth), b.depth);
    product *split = ptoc_new(t->context, product);
    *split = (product){p->dtype, p->batch, p->left, p->right, p->result};
    extent shares = ptoc_max_int(ptoc_min_int(ptoc_ceil_div(depth, length), t->chip->groups), 1);
    extent first = ptoc_mul(add_axis(&split->batch, shares), length), zero = tiler_int(t, 0);
    split->left.first = element_of(&p->left, zero, first);
    split->right.first = element_of(&p->right, first, zero);
    split->left.columns = split->right.rows = ptoc_min(length, ptoc_sub(depth, first));

    extent size = tiler_int(t, (int64_t)t->chip->groups * b.rows * b.columns);
    const ptoc_type *type = ptoc_tensor_type(t->context, p->dtype == PTOC_I8 ? PTOC_I32 : PTOC_F32, 1, &size);
    extent each = ptoc_mul(p->result.rows, p->result.columns);
    axis_set axes = axes_of(&p->batch, p->result.first.offset) | axis_bit(p->batch.count);
    split->result.first =
        (address){new_storage(t, "partials", type, NULL, "the cores each add up a part of a matmul's K"), 0,
                  ptoc_mul(flat_index(t->context, &split->batch, axes), each)};
    split->result.row_stride = p->result.columns;
    split->result.column_stride = tiler_int(t, 1);
    return split;
}

/* Opens an `if` on the host where the sizes decide whether `margin` is negative. */
static ptoc_verdict begin_choice(tiler *t, ptoc_emitter *host, extent margin)
{
    ptoc_condition holds = {tiler_int(t, 0), PTOC_IS_LESS_EQUAL, resolve(t, margin)};
    ptoc_verdict verdict = ptoc_decide(holds);
    if (verdict == PTOC_SOMETIMES)
        ptoc_emit_if(host, holds.left, holds.relation, holds.right);
    return verdict;
}

static void launch_with(tiler *t, ptoc_emitter *host, const task *job, bool has_few_rows)
{
    const product *p = job->product;
    const char *suffix = has_few_rows ? "_few_rows" : "";
    team cores = whole_launch(t, true);
    blocking b = choose_blocking(t, job, &cores, has_few_rows);
    extent blocks =
        ptoc_mul(ptoc_ceil_div_int(p->result.rows, b.rows), ptoc_ceil_div_int(p->result.columns, b.columns));
    blocks = ptoc_max_int(ptoc_mul(blocks, size_of(t->context, &p->batch, ~0U)), 1);
    extent is_long = ptoc_add_int(p->left.columns, -SHORTEST_SPLIT_BYTES / ptoc_dtype_bytes(p->dtype));
    extent spare_cores = ptoc_sub(tiler_int(t, t->chip->groups / 2), blocks);
    ptoc_verdict splits = p->ends.storage ? PTOC_NEVER : begin_choice(t, host, ptoc_min(is_long, spare_cores));
    if (splits != PTOC_NEVER) {
        const product *split = with_shares(t, p, b, blocks);
        launch_blocks(t, host, job, split, b, ptoc_format(t->context, "%s_split", suffix));
        launch_sum(t, host, job, split);
    }
    if (splits == PTOC_SOMETIMES)
        ptoc_emit_else(host);
    if (splits != PTOC_ALWAYS)
        launch_blocks(t, host, job, p, b, suffix);
    end_if(host, splits == PTOC_SOMETIMES);
}

void launch_product(tiler *t, ptoc_emitter *host, const task *job)
{
    /* A right operand below this many bytes is gone before the length of its bursts could matter. */
    enum { LONG_STREAM_BYTES = 8 << 20 };
    const product *p = job->product;
    bool opened = begin_unless_no_result(t, host, p);
    extent usual_rows = p->ends.storage
                            ? ptoc_div(ptoc_mul_int(p->result.rows, 2), ptoc_max_int(p->batch.lengths[0], 1))
                            : p->result.rows;
    double streamed = (double)size_of(t->context, &p->batch, ~0U)->max * (double)p->right.rows->max *
                      (double)p->right.columns->max * ptoc_dtype_bytes(p->dtype);
    ptoc_verdict has_few_rows =
        streamed < LONG_STREAM_BYTES ? PTOC_NEVER : begin_choice(t, host, ptoc_sub(tiler_int(t, FEW_ROWS), usual_rows));
    if (has_few_rows != PTOC_NEVER)
        launch_with(t, host, job, true);
    if (has_few_rows == PTOC_SOMETIMES)
        ptoc_emit_else(host);
    if (has_few_rows != PTOC_ALWAYS)
        launch_with(t, host, job, false);
    end_if(host, has_few_rows == PTOC_SOMETIMES);
    end_if(host, opened);
}
