#include "ir/loop/matmul.h"

#include <assert.h>

static bool is_one(extent e)
{
    return ptoc_equals_int(e, 1);
}

matrix transposed(matrix m)
{
    return (matrix){m.first, m.columns, m.rows, m.column_stride, m.row_stride, m.pages};
}

bool is_row_major(const matrix *m)
{
    bool rows_are_apart = is_one(m->rows) || !ptoc_equals_int(m->row_stride, 0);
    if (is_one(m->columns))
        return rows_are_apart && (is_one(m->rows) || !is_one(m->row_stride));
    return rows_are_apart && is_one(m->column_stride);
}

bool is_dense_along_an_axis(matrix m)
{
    matrix other = transposed(m);
    return is_row_major(&m) || is_row_major(&other);
}

ptoc_address element_of(const matrix *m, extent row, extent column)
{
    ptoc_address at = m->first;
    at.offset = ptoc_add(at.offset, ptoc_add(ptoc_mul(row, m->row_stride), ptoc_mul(column, m->column_stride)));
    return at;
}

static ptoc_node *binary(ptoc_nest *n, ptoc_node_kind kind, ptoc_opcode opcode, ptoc_node *a, ptoc_node *b)
{
    return append_node(n, (ptoc_scalar_op){kind, a->is.dtype, .opcode = opcode, .operands = {a, b}});
}

static ptoc_node *load(ptoc_nest *n, ptoc_address from, const ptoc_pages *pages)
{
    return append_node(n, (ptoc_scalar_op){PTOC_NODE_LOAD, PTOC_F32, .from = from, .pages = pages});
}

static ptoc_node *load_factor(ptoc_nest *n, const matrix *m, extent row, extent column)
{
    ptoc_node *x = load(n, element_of(m, row, column), m->pages);
    if (m->first.buffer->dtype != PTOC_I8)
        return x;
    return append_node(n, (ptoc_scalar_op){PTOC_NODE_CONVERT, PTOC_I32, .rounding = PTOC_CAST_TRUNC, .operands = {x}});
}

ptoc_node *finish_sum(ptoc_nest *n, const matmul *m, ptoc_node *sum, extent column)
{
    if (m->bias.buffer) {
        ptoc_address at = {m->bias.buffer, m->bias.age, ptoc_add(m->bias.offset, column)};
        sum = binary(n, PTOC_NODE_BINARY, PTOC_TADD, sum, load(n, at, NULL));
    }
    if (m->relu)
        sum =
            binary(n, PTOC_NODE_BINARY, PTOC_TMAX, sum, append_node(n, (ptoc_scalar_op){PTOC_NODE_CONSTANT, PTOC_F32}));
    return sum;
}

ptoc_nest *nest_of_matmul(ptoc_context *context, const matmul *m, ptoc_location location)
{
    ptoc_nest *n = ptoc_new_nest(context);
    n->space = m->batch;
    n->ends = m->ends;
    n->location = location;
    n->has_layout = true;
    n->row = m->batch.count;
    n->column = n->row + 1;
    n->reduction = ptoc_axis_bit(n->column + 1);
    n->parallel = n->reduction - 1;
    extent row = ptoc_add_axis(&n->space, m->result.rows), column = ptoc_add_axis(&n->space, m->result.columns);
    extent k = ptoc_add_axis(&n->space, m->left.columns);
    ptoc_node *left = load_factor(n, &m->left, row, k), *right = load_factor(n, &m->right, k, column);
    ptoc_node *sum = binary(n, PTOC_NODE_REDUCE, PTOC_TADD, binary(n, PTOC_NODE_BINARY, PTOC_TMUL, left, right), NULL);
    ptoc_store store = {finish_sum(n, m, sum, column), element_of(&m->result, row, column), location};
    ptoc_push(context, &n->stores, store);
    return n;
}

static bool is_op(const ptoc_node *each, ptoc_node_kind kind, ptoc_opcode opcode)
{
    return each->is.kind == kind && each->is.opcode == opcode;
}

static bool is_plain_load(const ptoc_node *each)
{
    return each->is.kind == PTOC_NODE_LOAD && !each->is.lookup;
}

/* False if the address is not affine in those two axes, or varies along the nest's third. */
static bool match_matrix(const ptoc_nest *n, ptoc_address at, int row, int column, matrix *m)
{
    const ptoc_space *in = &n->space;
    *m = (matrix){at, in->lengths[row], in->lengths[column], ptoc_stride_along(in, at.offset, row),
                  ptoc_stride_along(in, at.offset, column)};
    m->first.offset = without_axes(in, at.offset, 7U << (unsigned)n->row);
    extent rebuilt =
        element_of(m, ptoc_of(n->context, in->symbols[row]), ptoc_of(n->context, in->symbols[column])).offset;
    return rebuilt == at.offset && is_dense_along_an_axis(*m);
}

static bool match_factor(const ptoc_nest *n, const ptoc_node *factor, int row, int column, matrix *m)
{
    bool is_converted = factor->is.kind == PTOC_NODE_CONVERT && factor->is.dtype == PTOC_I32;
    const ptoc_node *x = is_converted ? factor->is.operands[0] : factor;
    if (!is_plain_load(x) || !match_matrix(n, x->is.from, row, column, m))
        return false;
    m->pages = x->is.pages;
    ptoc_dtype dtype = m->first.buffer->dtype;
    return is_converted ? dtype == PTOC_I8 : ptoc_is_float(dtype);
}

static const ptoc_node *match_epilogue(const ptoc_nest *n, const ptoc_node *value, matmul *found)
{
    ptoc_node *const *operands = value->is.operands;
    found->relu = is_op(value, PTOC_NODE_BINARY, PTOC_TMAX) && operands[1]->is.kind == PTOC_NODE_CONSTANT &&
                  operands[1]->is.constant == 0;
    value = found->relu ? operands[0] : value;
    const ptoc_node *bias = is_op(value, PTOC_NODE_BINARY, PTOC_TADD) ? value->is.operands[1] : NULL;
    if (!bias || !is_plain_load(bias) || bias->is.pages || !ptoc_is_float(bias->is.from.buffer->dtype))
        return value;
    found->bias = bias->is.from;
    found->bias.offset = ptoc_sub(found->bias.offset, ptoc_of(n->context, n->space.symbols[n->column]));
    return ptoc_axes_of(&n->space, found->bias.offset) >> n->row ? value : value->is.operands[0];
}

bool match_matmul(const ptoc_nest *n, matmul *found)
{
    int k = n->space.count - 1;
    if (k < 2 || n->reduction != ptoc_axis_bit(k) || n->row != k - 2 || n->column != k - 1 || n->stores.count != 1 ||
        (n->ends.buffer && n->row != 1))
        return false;
    *found = (matmul){.batch = n->space, .ends = n->ends};
    found->batch.count = n->row;
    const ptoc_node *sum = match_epilogue(n, n->stores.items[0].value, found);
    const ptoc_node *product = is_op(sum, PTOC_NODE_REDUCE, PTOC_TADD) ? sum->is.operands[0] : NULL;
    if (!product || !is_op(product, PTOC_NODE_BINARY, PTOC_TMUL) ||
        !match_factor(n, product->is.operands[0], n->row, k, &found->left) ||
        !match_factor(n, product->is.operands[1], k, n->column, &found->right) ||
        !match_matrix(n, n->stores.items[0].to, n->row, n->column, &found->result))
        return false;
    found->dtype = found->left.first.buffer->dtype;
    ptoc_dtype stored = found->result.first.buffer->dtype;
    return found->right.first.buffer->dtype == found->dtype &&
           (found->dtype == PTOC_I8 ? stored == PTOC_I32 && !found->relu : ptoc_is_float(stored));
}

matmul matmul_of(const ptoc_task *cube_task)
{
    matmul found;
    bool matches = match_matmul(cube_task->nest, &found);
    assert(matches && "the verifier checks this");
    (void)matches;
    return found;
}

int64_t overhang_bytes(const matrix *m, int rows, int columns)
{
    bool of_rows = is_row_major(m);
    extent lines = of_rows ? m->rows : m->columns, line = of_rows ? m->columns : m->rows;
    extent stride = ptoc_equals_int(lines, 1) ? line : of_rows ? m->row_stride : m->column_stride;
    bool is_in_parts = stride->max > LONGEST_STRIDE || m->pages;
    return is_in_parts ? (int64_t)(of_rows ? rows : columns) * PTOC_BLOCK_BYTES : 0;
}
