#include "ir/loop/matmul.h"

#include "ir/expr/sizes.h"

#include <assert.h>

static bool is_one(extent e)
{
    return ptoc_equals_int(e, 1);
}

matrix transposed(matrix m)
{
    matrix turned = m;
    turned.rows = m.columns;
    turned.columns = m.rows;
    turned.row_stride = m.column_stride;
    turned.column_stride = m.row_stride;
    turned.segments.run_down = !m.segments.run_down;
    return turned;
}

bool is_row_major(const matrix *m)
{
    if (has_segments(m))
        return m->segments.run_down == m->segments.are_lines;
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

int64_t start_of_piece(const matrix *m, int index)
{
    return index ? m->later[index - 1].start : 0;
}

matrix piece_of(const matrix *m, bool is_left, int index)
{
    matrix piece = {m->first,
                    m->rows,
                    m->columns,
                    m->row_stride,
                    m->column_stride,
                    m->pages,
                    .block_stride = m->block_stride,
                    .segments = m->segments};
    extent *depth = is_left ? &piece.columns : &piece.rows;
    if (m->later_count)
        *depth = ptoc_int((*depth)->context,
                          (index < m->later_count ? m->later[index].start : (*depth)->max) - start_of_piece(m, index));
    if (index) {
        piece.first = m->later[index - 1].first;
        piece.pages = m->later[index - 1].pages;
        *(is_row_major(m) ? &piece.row_stride : &piece.column_stride) = m->later[index - 1].line_stride;
    }
    return piece;
}

bool append_piece(matrix *m, bool is_left, const matrix *piece)
{
    extent *depth = is_left ? &m->columns : &m->rows, more = is_left ? piece->columns : piece->rows;
    ptoc_dtype dtype = m->first.buffer->dtype;
    if (m->later_count == MAX_PIECES - 1 || piece->later_count || m->block_stride || piece->block_stride ||
        has_segments(m) || has_segments(piece) || !ptoc_is_constant(*depth) || !ptoc_is_constant(more) ||
        (*depth)->min < 1 || (*depth)->min % cube_alignment(dtype) || more->min < 2 ||
        piece->first.buffer->dtype != dtype || is_row_major(m) != is_row_major(piece))
        return false;
    m->later[m->later_count++] = (later_piece){
        (*depth)->min, piece->first, is_row_major(m) ? piece->row_stride : piece->column_stride, piece->pages};
    *depth = ptoc_add(*depth, more);
    return true;
}

extent offset_in(const matrix *m, extent row, extent column)
{
    const k_segments *s = &m->segments;
    if (s->length)
        return ptoc_add(ptoc_substitute(s->offset, s->k, s->run_down ? row : column),
                        s->run_down ? ptoc_mul(column, m->column_stride) : ptoc_mul(row, m->row_stride));
    if (!m->block_stride)
        return ptoc_add(ptoc_mul(row, m->row_stride), ptoc_mul(column, m->column_stride));
    bool of_rows = is_one(m->column_stride);
    extent along = of_rows ? column : row, block = of_rows ? m->row_stride : m->column_stride;
    extent within = ptoc_add(ptoc_mul(of_rows ? row : column, block), ptoc_mod(along, block));
    return ptoc_add(ptoc_mul(ptoc_div(along, block), m->block_stride), within);
}

ptoc_address element_of(const matrix *m, extent row, extent column)
{
    ptoc_address at = m->first;
    at.offset = ptoc_add(at.offset, offset_in(m, row, column));
    return at;
}

matrix scales_of(const matrix *m, bool is_left)
{
    matrix lines = is_left ? *m : transposed(*m);
    matrix scales = {m->scales.first, lines.rows, ptoc_div_int(lines.columns, PTOC_SCALE_GROUP), m->scales.line_stride,
                     ptoc_int(m->rows->context, 1)};
    return is_left ? scales : transposed(scales);
}

void narrow_depth(matrix *m, bool is_left, extent start, extent length)
{
    extent zero = ptoc_int(start->context, 0);
    m->first = element_of(m, is_left ? zero : start, is_left ? start : zero);
    *(is_left ? &m->columns : &m->rows) = length;
    if (has_scales(m))
        m->scales.first.offset = ptoc_add(m->scales.first.offset, ptoc_div_int(start, PTOC_SCALE_GROUP));
}

static ptoc_address scale_of_element(const matrix *m, extent across, extent k)
{
    matrix scales = scales_of(m, true);
    return element_of(&scales, across, ptoc_div_int(k, PTOC_SCALE_GROUP));
}

static ptoc_node *binary(ptoc_nest *n, ptoc_node_kind kind, ptoc_opcode opcode, ptoc_node *a, ptoc_node *b)
{
    return append_node(n, (ptoc_scalar_op){kind, a->is.dtype, .opcode = opcode, .operands = {a, b}});
}

static ptoc_node *load(ptoc_nest *n, ptoc_address from, const ptoc_pages *pages)
{
    return append_node(n, (ptoc_scalar_op){PTOC_NODE_LOAD, PTOC_F32, .from = from, .pages = pages});
}

/* Each piece's load is valid only where the selects take it. */
static ptoc_node *load_pieces(ptoc_nest *n, const matrix *m, bool is_left, int index, extent across, extent k)
{
    matrix piece = piece_of(m, is_left, index);
    extent within = ptoc_add_int(k, -start_of_piece(m, index));
    ptoc_node *x = load(n, element_of(&piece, is_left ? across : within, is_left ? within : across), piece.pages);
    if (index == m->later_count)
        return x;
    ptoc_node *beyond =
        append_node(n, (ptoc_scalar_op){PTOC_NODE_INDEX, PTOC_F32, .index = ptoc_add_int(k, -m->later[index].start)});
    ptoc_node *zero = append_node(n, (ptoc_scalar_op){PTOC_NODE_CONSTANT, PTOC_F32});
    ptoc_node *rest = load_pieces(n, m, is_left, index + 1, across, k);
    return append_node(n, (ptoc_scalar_op){PTOC_NODE_SELECT, PTOC_F32, .comparison = PTOC_CMP_LT,
                                           .operands = {beyond, zero, x, rest}});
}

static ptoc_node *load_factor(ptoc_nest *n, const matrix *m, bool is_left, extent across, extent k)
{
    ptoc_node *x = load_pieces(n, m, is_left, 0, across, k);
    if (has_scales(m))
        return binary(n, PTOC_NODE_BINARY, PTOC_TMUL, x, load(n, scale_of_element(m, across, k), NULL));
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
    n->location = location;
    n->has_layout = true;
    n->row = m->batch.count;
    n->column = n->row + 1;
    n->reduction = ptoc_axis_bit(n->column + 1);
    n->parallel = n->reduction - 1;
    extent row = ptoc_add_axis(&n->space, m->result.rows), column = ptoc_add_axis(&n->space, m->result.columns);
    extent k = ptoc_add_axis(&n->space, m->left.columns);
    ptoc_node *left = load_factor(n, &m->left, true, row, k), *right = load_factor(n, &m->right, false, column, k);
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
    extent down = ptoc_of(n->context, in->symbols[row]), along = ptoc_of(n->context, in->symbols[column]);
    extent block = ptoc_int(n->context, ptoc_elements_per_block(at.buffer->dtype));
    bool of_rows = is_one(m->column_stride);
    if (element_of(m, down, along).offset != at.offset && at.buffer->tensor->role != PTOC_WORKSPACE &&
        (of_rows ? m->row_stride : m->column_stride) == block) {
        extent first_line = without_axes(in, at.offset, ptoc_axis_bit(of_rows ? row : column));
        m->block_stride =
            ptoc_sub(ptoc_substitute(first_line, in->symbols[of_rows ? column : row], block), m->first.offset);
    }
    return element_of(m, down, along).offset == at.offset && is_dense_along_an_axis(*m) &&
           (!m->block_stride ||
            (!ptoc_axes_of(in, m->block_stride) && ptoc_always_multiple(m->block_stride, block->min)));
}

static bool match_segmented(const ptoc_nest *n, ptoc_address at, int row, int column, matrix *m)
{
    const ptoc_space *in = &n->space;
    int k = in->count - 1, across = row == k ? column : row;
    extent stride = ptoc_stride_along(in, at.offset, across);
    *m = (matrix){at, in->lengths[row], in->lengths[column], stride, stride};
    m->first.offset = without_axes(in, at.offset, 7U << (unsigned)n->row);
    extent along_k =
        ptoc_sub(ptoc_sub(at.offset, m->first.offset), ptoc_mul(ptoc_of(n->context, in->symbols[across]), stride));
    return !ptoc_axes_of(in, stride) && ptoc_axes_of(in, along_k) == ptoc_axis_bit(k) &&
           match_segments(m, column == k, at.buffer->dtype, in->symbols[k], along_k);
}

/* Where the first of a select's two pieces ends along K, or NULL. */
static extent end_of_piece(const ptoc_nest *n, const ptoc_node *x)
{
    ptoc_node *const *operands = x->is.operands;
    if (x->is.kind != PTOC_NODE_SELECT || x->is.comparison != PTOC_CMP_LT || operands[0]->is.kind != PTOC_NODE_INDEX ||
        operands[1]->is.kind != PTOC_NODE_CONSTANT || operands[1]->is.constant != 0)
        return NULL;
    extent end = ptoc_sub(ptoc_of(n->context, n->space.symbols[n->space.count - 1]), operands[0]->is.index);
    return ptoc_is_constant(end) ? end : NULL;
}

static bool match_scaled_factor(const ptoc_nest *n, const ptoc_node *factor, int row, int column, matrix *m)
{
    const ptoc_node *code = factor->is.operands[0], *scale = factor->is.operands[1];
    if (!is_plain_load(code) || !is_plain_load(scale) || scale->is.pages ||
        !match_matrix(n, code->is.from, row, column, m))
        return false;
    const ptoc_space *in = &n->space;
    int k = in->count - 1, across = row == k ? column : row;
    ptoc_dtype dtype = m->first.buffer->dtype;
    m->pages = code->is.pages;
    m->scales = (block_scales){scale->is.from, ptoc_stride_along(in, scale->is.from.offset, across)};
    m->scales.first.offset = without_axes(in, scale->is.from.offset, 7U << (unsigned)n->row);
    ptoc_address rebuilt =
        scale_of_element(m, ptoc_of(n->context, in->symbols[across]), ptoc_of(n->context, in->symbols[k]));
    return rebuilt.offset == scale->is.from.offset && rebuilt.buffer->dtype == PTOC_E8M0 &&
           ptoc_always_multiple(in->lengths[k], PTOC_SCALED_DEPTH) && !(m->block_stride && m->pages) &&
           (ptoc_is_fp8(dtype) || (dtype == PTOC_F4E2M1 && is_row_major(m) == (column == k)));
}

static bool match_factor(const ptoc_nest *n, const ptoc_node *factor, int row, int column, matrix *m)
{
    if (is_op(factor, PTOC_NODE_BINARY, PTOC_TMUL))
        return match_scaled_factor(n, factor, row, column, m);
    bool is_converted = factor->is.kind == PTOC_NODE_CONVERT && factor->is.dtype == PTOC_I32, is_left = row == n->row;
    extent zero = ptoc_int(n->context, 0), start = zero;
    for (const ptoc_node *rest = is_converted ? factor->is.operands[0] : factor; rest;) {
        extent end = end_of_piece(n, rest);
        const ptoc_node *x = end ? rest->is.operands[2] : rest;
        matrix piece;
        if (!is_plain_load(x) || !(match_matrix(n, x->is.from, row, column, &piece) ||
                                   (!x->is.pages && match_segmented(n, x->is.from, row, column, &piece))))
            return false;
        extent *depth = is_left ? &piece.columns : &piece.rows;
        *depth = ptoc_sub(end ? end : *depth, start);
        piece.pages = x->is.pages;
        piece.first = element_of(&piece, is_left ? zero : start, is_left ? start : zero);
        if (start == zero)
            *m = piece;
        if ((end && (*depth)->max < 1) || (start != zero && !append_piece(m, is_left, &piece)))
            return false;
        start = end;
        rest = end ? rest->is.operands[3] : NULL;
    }
    ptoc_dtype dtype = m->first.buffer->dtype;
    return !(m->block_stride && m->pages) &&
           (is_converted ? dtype == PTOC_I8 : ptoc_is_fp8(dtype) || ptoc_is_wide_float(dtype));
}

static const ptoc_node *match_epilogue(const ptoc_nest *n, const ptoc_node *value, matmul *found)
{
    ptoc_node *const *operands = value->is.operands;
    found->relu = is_op(value, PTOC_NODE_BINARY, PTOC_TMAX) && operands[1]->is.kind == PTOC_NODE_CONSTANT &&
                  operands[1]->is.constant == 0;
    value = found->relu ? operands[0] : value;
    const ptoc_node *bias = is_op(value, PTOC_NODE_BINARY, PTOC_TADD) ? value->is.operands[1] : NULL;
    if (!bias || !is_plain_load(bias) || bias->is.pages || !ptoc_is_wide_float(bias->is.from.buffer->dtype))
        return value;
    found->bias = bias->is.from;
    found->bias.offset = ptoc_sub(found->bias.offset, ptoc_of(n->context, n->space.symbols[n->column]));
    return ptoc_axes_of(&n->space, found->bias.offset) >> n->row ? value : value->is.operands[0];
}

bool match_matmul(const ptoc_nest *n, matmul *found)
{
    int k = n->space.count - 1;
    if (k < 2 || n->reduction != ptoc_axis_bit(k) || n->row != k - 2 || n->column != k - 1 || n->stores.count != 1)
        return false;
    *found = (matmul){.batch = n->space};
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
    return ptoc_are_factors_alike(found->dtype, found->right.first.buffer->dtype) &&
           has_scales(&found->left) == has_scales(&found->right) && !found->result.block_stride &&
           (found->dtype == PTOC_I8 ? stored == PTOC_I32 && !found->relu : ptoc_is_wide_float(stored));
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
    bool is_in_parts = stride->max > LONGEST_STRIDE || m->pages || m->later_count || has_segments(m);
    return is_in_parts ? (int64_t)(of_rows ? rows : columns) * PTOC_BLOCK_BYTES : 0;
}

bool has_one_right(const matmul *m)
{
    return m->batch.count == 1 && !ptoc_axes_of(&m->batch, m->right.first.offset) &&
           !(m->right.pages && ptoc_axes_of(&m->batch, m->right.pages->ids.offset));
}

bool can_share_right(const matmul *m)
{
    bool has_runs = m->batch.count == 2 && ptoc_axes_of(&m->batch, m->right.first.offset) == 1;
    if ((m->batch.count != 1 && !has_runs) || m->right.later_count || has_scales(&m->right) ||
        has_segments(&m->right) || m->left.columns->min < 1)
        return false;
    if (has_one_right(m))
        return true;
    extent offset = m->right.first.offset, line = is_row_major(&m->right) ? m->right.columns : m->right.rows;
    extent along_batch = ptoc_mul(ptoc_of(line->context, m->batch.symbols[0]), line);
    return !m->right.block_stride && ptoc_is_constant(line) && line->min % cube_alignment(m->dtype) == 0 &&
           m->right.rows->max > 1 && m->right.columns->max > 1 &&
           offset == ptoc_add(without_axes(&m->batch, offset, 1), along_batch);
}

matrix adjoined_rights(const matmul *m)
{
    matrix all = m->right;
    extent *line = is_row_major(&all) ? &all.columns : &all.rows;
    *line = has_one_right(m) ? *line : ptoc_mul(*line, m->batch.lengths[0]);
    all.first.offset = without_axes(&m->batch, all.first.offset, 1);
    return all;
}

void right_panel_shape(const matmul *m, const ptoc_blocking *b, int *rows, int *columns)
{
    *rows = b->depth;
    *columns = b->columns;
    if (!b->shares_right || has_one_right(m))
        return;
    /* The last matrix's blocks and slices are declared whole. */
    int64_t others = m->batch.lengths[0]->max - 1;
    if (is_row_major(&m->right))
        *columns = (int)(others * m->right.columns->max + align_up(m->right.columns->max, b->columns));
    else
        *rows += (int)(others * m->right.rows->max);
}

static void note_write(const ptoc_task *by, ptoc_address at, bool writes, void *user)
{
    (void)by;
    const ptoc_tensor **unwritten = user;
    *unwritten = writes && at.buffer->tensor == *unwritten ? NULL : *unwritten;
}

bool can_keep_left(const matmul *m, const ptoc_blocking *b, const ptoc_task *loop)
{
    const ptoc_tensor *unwritten = m->left.first.buffer->tensor;
    if (loop)
        ptoc_visit_accesses(loop, note_write, (void *)&unwritten);
    return unwritten && !m->left.first.buffer->loop && !has_segments(&m->left) && !m->left.pages &&
           !m->left.later_count && !has_scales(&m->left) && m->left.rows->max <= b->rows && m->left.columns->min > 0 &&
           m->left.columns->max <= UINT16_MAX / 2;
}

bool has_plain_weights(const matmul *m)
{
    const matrix *right = &m->right;
    return right->first.buffer->tensor->role == PTOC_INPUT && !m->batch.count && !has_segments(right) &&
           !right->pages && !right->later_count && !has_scales(right) && m->left.columns->min > 0;
}

bool is_preloaded(const matmul *m, const ptoc_blocking *b)
{
    return b->right_slots == 1 && has_plain_weights(m) && !b->shares_right && !b->joins &&
           m->left.columns->max <= b->depth;
}

int left_depth(const matmul *m, const ptoc_blocking *b)
{
    return b->keeps_left ? (int)align_up(m->left.columns->max, b->slice) : b->depth;
}
