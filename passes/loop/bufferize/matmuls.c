/* Finds the matrices of a matmul in memory. Views of the operands become strides, and cost nothing. */
#include "ir/expr/sizes.h"
#include "passes/analysis/graph_query.h"
#include "passes/loop/bufferize/bufferize.h"

static bool is_one(extent e)
{
    return ptoc_equals_int(e, 1);
}

static matrix matrix_in(const ptoc_view *where, const ptoc_type *type, const extent *batch_index)
{
    int last = type->rank - 1;
    return (matrix){address_in(where, batch_index ? last - 1 : 0, batch_index), type->shape[last - 1],
                    type->shape[last], where->strides[last - 1], where->strides[last]};
}

bool cube_can_store(const ptoc_value *result, const ptoc_view *to)
{
    ptoc_dtype stored = to->buffer->dtype;
    bool converts =
        ptoc_is_float(result->type->dtype) ? ptoc_is_float(stored) && !ptoc_is_small_float(stored) : stored == PTOC_I32;
    matrix m = matrix_in(to, result->type, NULL);
    return converts && is_dense_along_an_axis(m);
}

/* NULL unless the value is an argument, or lies in one, with strides of its own. */
static const ptoc_view *strided_view_of(const bufferizer *t, const ptoc_value *value)
{
    const ptoc_view *stored = plan_of(t, value)->stored;
    return stored && stored->buffer->dtype == value->type->dtype && !is_dense_view(stored, value->type) ? stored : NULL;
}

/* The input whose fractals the value shows row by row, as `expand-layouts` wrote it. Else NULL. */
static const ptoc_value *fractals_under(const ptoc_value *value)
{
    const ptoc_op *permute = ptoc_defined_by(value, PTOC_OP_PERMUTE);
    const ptoc_op *input = permute ? ptoc_defined_by(ptoc_operand(permute, 0), PTOC_OP_INPUT) : NULL;
    int rank = value->type->rank;
    bool shows = input && input->tensor->is_nz && input->tensor->role == PTOC_INPUT;
    for (int axis = 0; shows && axis < rank; axis++)
        shows = permute->order[axis] == (axis == rank - 3 ? axis + 1 : axis == rank - 2 ? axis - 1 : axis);
    return shows ? ptoc_result(input) : NULL;
}

static bool is_looked_through(const bufferizer *t, const ptoc_value *value)
{
    return !value->is_carried && ptoc_class_of(value->op) == PTOC_CLASS_VIEW && !plan_of(t, value)->saved_for &&
           !fractals_under(value);
}

/* The first value up a chain of views, and where the value lies in it. One that has no strides yet will be dense. */
static ptoc_value *view_of_dense(const bufferizer *t, ptoc_value *value, ptoc_view *viewed)
{
    const ptoc_op *op = ptoc_defining_op(value);
    if (!is_looked_through(t, value)) {
        *viewed =
            strided_view_of(t, value) ? *strided_view_of(t, value) : row_major_view(t->context, NULL, value->type);
        viewed->offset = ptoc_int(t->context, 0);
        return value;
    }
    ptoc_view operand;
    ptoc_value *base = view_of_dense(t, ptoc_operand(op, 0), &operand);
    return base && view_of_result(op, &operand, viewed) ? base : NULL;
}

/* The same for one element. Batch indices are not axes of `in`, so they may be divided, as shared heads need. */
static ptoc_value *locate(const bufferizer *t, index_mapper *in, ptoc_value *value, const extent *index, extent *offset)
{
    ptoc_view viewed;
    ptoc_value *base = view_of_dense(t, value, &viewed);
    if (base) {
        *offset = address_in(&viewed, value->type->rank, index).offset;
        return base;
    }
    extent operand_index[PTOC_MAX_RANK];
    if (!index_through_view(in, value->op, index, operand_index))
        return NULL;
    return locate(t, in, ptoc_operand(value->op, 0), operand_index, offset);
}

/* Whether a page holds a whole number of the matrix's lines, and enough of them to be worth a transfer. */
static bool has_lines_in_pages(const matrix *m, extent page)
{
    bool of_rows = is_row_major(m);
    extent stride = of_rows ? m->row_stride : m->column_stride, line = of_rows ? m->columns : m->rows;
    extent lines = is_one(of_rows ? m->rows : m->columns) || stride->min < 1 ? NULL : ptoc_exact_div(page, stride);
    return lines && lines->min >= FRACTAL && stride->max <= UINT16_MAX &&
           ptoc_always_le(ptoc_add(ptoc_mod(m->first.offset, stride), line), stride);
}

static bool read_from_table(bufferizer *t, const ptoc_value *taken, matrix *m)
{
    const ptoc_op *take = plan_of(t, taken)->stored ? NULL : ptoc_defined_by(taken, PTOC_OP_TAKE);
    return take && has_lines_in_pages(m, page_size_of(t, take)) && (m->pages = pages_of(t, take, &m->first));
}

/* A matrix of a value: the index is over the two axes of `in`, and over the batch. */
typedef struct {
    ptoc_value *value;
    ptoc_space in;
    extent index[PTOC_MAX_RANK];
} matrix_part;

static matrix_part part_of(const bufferizer *t, ptoc_value *value, const extent *batch_index, int k_axis, extent start,
                           extent length)
{
    const ptoc_type *type = value->type;
    matrix_part part = {value};
    for (int dim = 0; dim < type->rank; dim++) {
        int axis = dim - (type->rank - 2);
        extent own = axis == k_axis ? length : type->shape[dim];
        part.index[dim] = axis < 0 ? batch_index[dim] : ptoc_add_axis(&part.in, own);
        part.index[dim] = axis >= 0 && is_one(own) ? ptoc_int(t->context, 0) : part.index[dim];
        part.index[dim] = axis == k_axis ? ptoc_add(part.index[dim], start) : part.index[dim];
    }
    return part;
}

/* As the windows of an argument with strides can have. Only `plan_windows` takes those. */
static bool has_overlapping_lines(const matrix *m)
{
    matrix lines = is_row_major(m) ? *m : transposed(*m);
    return !is_one(lines.rows) && ptoc_is_constant(lines.row_stride) && lines.row_stride->max < lines.columns->max;
}

static bool shows_windows(const bufferizer *t, const ptoc_value *value)
{
    return is_looked_through(t, value) &&
           (value->op->kind == PTOC_OP_WINDOW || shows_windows(t, ptoc_operand(value->op, 0)));
}

/* Gives the value of which the part is a view, and the part's place in that as if it were dense. NULL unless the cube
 * can read it so. */
static ptoc_value *find_matrix(const bufferizer *t, const matrix_part *part, matrix *m)
{
    extent offset = NULL;
    ptoc_value *base = locate(t, &(index_mapper){&part->in}, part->value, part->index, &offset);
    if (!base)
        return NULL;
    *m = (matrix){{.offset = without_axes(&part->in, offset, ~0U)},
                  part->in.lengths[0],
                  part->in.lengths[1],
                  ptoc_stride_along(&part->in, offset, 0),
                  ptoc_stride_along(&part->in, offset, 1)};
    return is_dense_along_an_axis(*m) && !has_overlapping_lines(m) ? base : NULL;
}

/* The matrix must have whole rows of the input as its lines, from the start of a block on. */
static bool read_from_fractals(const bufferizer *t, const ptoc_value *base, matrix *m)
{
    const ptoc_value *input = fractals_under(base);
    if (!input)
        return false;
    const extent *lying = &input->type->shape[input->type->rank - 3];
    extent block = lying[2], width = ptoc_mul(lying[0], block), size = ptoc_mul(width, lying[1]);
    bool of_rows = is_row_major(m);
    extent *line_stride = of_rows ? &m->row_stride : &m->column_stride, offset = m->first.offset;
    if (*line_stride != width || !is_one(of_rows ? m->column_stride : m->row_stride) || is_one(m->rows) ||
        is_one(m->columns) || !ptoc_always_multiple(offset, block->min))
        return false;
    /* Lines that run on into the next matrix would not lie evenly. */
    extent row = ptoc_div(ptoc_mod(offset, size), width);
    if (ptoc_element_count(t->context, input->type) != size &&
        !ptoc_always_le(of_rows ? m->rows : m->columns, lying[1]))
        return false;
    if (ptoc_element_count(t->context, input->type) != size && ptoc_is_constant(row) &&
        !ptoc_always_le(ptoc_add(row, of_rows ? m->rows : m->columns), lying[1]))
        return false;
    extent within = ptoc_add(ptoc_mul(ptoc_mod(offset, width), lying[1]), ptoc_mul(row, block));
    m->first =
        (ptoc_address){plan_of(t, input)->stored->buffer, 0, ptoc_add(ptoc_mul(ptoc_div(offset, size), size), within)};
    *line_stride = block;
    m->block_stride = (of_rows ? m->columns : m->rows)->max > block->min ? ptoc_mul(lying[1], block) : NULL;
    return true;
}

static ptoc_address stored_address(bufferizer *t, ptoc_value *base, extent offset)
{
    const ptoc_view *stored = strided_view_of(t, base) ? strided_view_of(t, base) : store_rounded(t, base);
    return (ptoc_address){stored->buffer, stored->age, ptoc_add(stored->offset, offset)};
}

static void read_from(bufferizer *t, ptoc_value *base, matrix *m)
{
    if (!read_from_table(t, base, m) && !read_from_fractals(t, base, m))
        m->first = stored_address(t, base, m->first.offset);
}

/* The concatenation that the value shows, if that is not stored, and the index in it. Else NULL. */
static const ptoc_op *concat_under(const bufferizer *t, index_mapper *in, const ptoc_value *value, extent *index)
{
    const ptoc_op *op = ptoc_defining_op(value);
    if (!op || plan_of(t, value)->stored || plan_of(t, value)->rounded)
        return NULL;
    extent operand_index[PTOC_MAX_RANK];
    if (ptoc_class_of(op) != PTOC_CLASS_VIEW || !index_through_view(in, op, index, operand_index))
        return op->kind == PTOC_OP_CONCAT ? op : NULL;
    memcpy((void *)index, (const void *)operand_index, sizeof operand_index);
    return concat_under(t, in, ptoc_operand(op, 0), index);
}

/* Reads a concatenation along K from its pieces, so that it need not be stored. */
static bool plan_pieces(bufferizer *t, ptoc_value *value, const extent *batch_index, bool is_left, matrix *joined)
{
    extent depth = value->type->shape[value->type->rank - 2 + is_left], start = ptoc_int(t->context, 0);
    matrix_part whole = part_of(t, value, batch_index, is_left, start, depth);
    const ptoc_op *concat = concat_under(t, &(index_mapper){&whole.in}, value, whole.index);
    if (!concat || concat->operand_count > MAX_PIECES || ptoc_result(concat)->type->shape[concat->axis] != depth ||
        ptoc_as_symbol(whole.index[concat->axis]) != whole.in.symbols[is_left] ||
        depth->max * ptoc_dtype_bytes(value->type->dtype) >= SHORTEST_SPLIT_BYTES)
        return false;
    matrix pieces[MAX_PIECES];
    ptoc_value *bases[MAX_PIECES];
    ptoc_loop_buffer stand_in = {.dtype = value->type->dtype};
    for (int i = 0; i < concat->operand_count; i++) {
        extent length = ptoc_operand(concat, i)->type->shape[concat->axis];
        matrix_part part = part_of(t, value, batch_index, is_left, start, length);
        if (!concat_under(t, &(index_mapper){&part.in}, value, part.index))
            return false;
        part.value = ptoc_operand(concat, i);
        part.index[concat->axis] = ptoc_sub(part.index[concat->axis], start);
        bases[i] = find_matrix(t, &part, &pieces[i]);
        pieces[i].first.buffer = &stand_in;
        *joined = i ? *joined : pieces[0];
        if (!bases[i] || fractals_under(bases[i]) || (i && !append_piece(joined, is_left, &pieces[i])))
            return false;
        start = ptoc_add(start, length);
    }
    for (int i = 0; i < concat->operand_count; i++) {
        read_from(t, bases[i], &pieces[i]);
        if (i)
            append_piece(joined, is_left, &pieces[i]);
        else
            *joined = pieces[0];
    }
    return true;
}

/* Windows overlap, so a copy of them would be far larger than what they show. K is no axis of the space here, so its
 * index may be divided. */
static bool plan_windows(bufferizer *t, ptoc_value *value, const extent *batch_index, bool is_left, matrix *m)
{
    const ptoc_type *type = value->type;
    const int line_dim = type->rank - 1 - is_left, k_dim = type->rank - 2 + is_left;
    ptoc_space in = {0}, depth = {0};
    extent index[PTOC_MAX_RANK], offset = NULL, zero = ptoc_int(t->context, 0);
    memcpy((void *)index, (const void *)batch_index, (size_t)(type->rank - 2) * sizeof *index);
    extent line = ptoc_add_axis(&in, type->shape[line_dim]), k = ptoc_add_axis(&depth, type->shape[k_dim]);
    index[line_dim] = is_one(type->shape[line_dim]) ? zero : line;
    index[k_dim] = is_one(type->shape[k_dim]) ? zero : k;
    ptoc_value *base = locate(t, &(index_mapper){&in}, value, index, &offset);
    if (!base || ptoc_is_packed(base->type->dtype))
        return false;
    extent across = ptoc_stride_along(&in, offset, 0), first = without_axes(&depth, without_axes(&in, offset, 1), 1);
    extent along_k = ptoc_sub(without_axes(&in, offset, 1), first);
    *m = (matrix){{.offset = first}, type->shape[type->rank - 2], type->shape[type->rank - 1], across, across};
    for (int dim = 0; dim < type->rank - 2; dim++)
        if (ptoc_as_symbol(batch_index[dim]) && ptoc_mentions(along_k, ptoc_as_symbol(batch_index[dim])))
            return false;
    if (ptoc_axes_of(&depth, across) || !match_segments(m, is_left, type->dtype, depth.symbols[0], along_k))
        return false;
    m->first = stored_address(t, base, first);
    return true;
}

static matrix plan_operand(bufferizer *t, ptoc_value *value, const extent *batch_index, bool is_left)
{
    matrix m;
    if (shows_windows(t, value))
        return plan_windows(t, value, batch_index, is_left, &m)
                   ? m
                   : matrix_in(store_rounded(t, value), value->type, batch_index);
    if (plan_pieces(t, value, batch_index, is_left, &m))
        return m;
    matrix_part whole = part_of(t, value, batch_index, PTOC_MAX_RANK, NULL, NULL);
    ptoc_value *base = find_matrix(t, &whole, &m);
    if (!base)
        return matrix_in(store_rounded(t, value), value->type, batch_index);
    read_from(t, base, &m);
    return m;
}

/* An operand of a block-scaled product, with its lines as rows. The offsets are in those two values, as if dense. */
typedef struct {
    matrix m;
    ptoc_value *codes, *scales;
} scaled_operand;

/* Whether lines that start here each start at a whole pair of elements. */
static bool starts_at_pairs(const bufferizer *t, const ptoc_value *base, extent offset, extent line_stride)
{
    const ptoc_view *stored = plan_of(t, base)->stored;
    return ptoc_always_multiple(offset, 2) && ptoc_always_multiple(line_stride, 2) &&
           (!stored || ptoc_always_multiple(stored->offset, 2));
}

/* No nest stores a packed type, so such codes must lie in an argument. */
static bool can_read_packed(bufferizer *t, const ptoc_value *base, matrix m)
{
    const ptoc_view *stored = plan_of(t, base)->stored;
    return is_one(m.column_stride) && starts_at_pairs(t, base, m.first.offset, m.row_stride) &&
           (read_from_table(t, base, &m) || read_from_fractals(t, base, &m) ||
            (stored && stored->buffer->dtype == base->type->dtype));
}

static bool find_scaled(bufferizer *t, ptoc_value *value, const extent *batch_index, bool is_left,
                        scaled_operand *found)
{
    enum { LINE, GROUP, WITHIN };
    const int line_dim = value->type->rank - 1 - is_left, k_dim = value->type->rank - 2 + is_left;
    extent lines = value->type->shape[line_dim], depth = value->type->shape[k_dim], zero = ptoc_int(t->context, 0);
    if (!ptoc_always_multiple(depth, PTOC_SCALED_DEPTH))
        return false;
    ptoc_space in = {0};
    index_mapper mapper = {&in};
    indexed_value element = {value}, code, scale;
    for (int dim = 0; dim < value->type->rank - 2; dim++)
        element.index[dim] = batch_index[dim];
    extent line = ptoc_add_axis(&in, lines), group = ptoc_add_axis(&in, ptoc_div_int(depth, PTOC_SCALE_GROUP));
    extent within = ptoc_add_axis(&in, ptoc_int(t->context, PTOC_SCALE_GROUP)), of_code = NULL, of_scale = NULL;
    element.index[line_dim] = is_one(lines) ? zero : line;
    element.index[k_dim] = ptoc_add(ptoc_mul_int(group, PTOC_SCALE_GROUP), within);
    if (!is_scaled_code(&mapper, element, &code, &scale))
        return false;
    found->codes = locate(t, &mapper, code.value, code.index, &of_code);
    found->scales = locate(t, &mapper, scale.value, scale.index, &of_scale);
    if (!found->codes || !found->scales)
        return false;

    matrix *m = &found->m;
    *m = (matrix){{.offset = without_axes(&in, of_code, ~0U)},
                  lines,
                  depth,
                  ptoc_stride_along(&in, of_code, LINE),
                  ptoc_stride_along(&in, of_code, WITHIN)};
    m->scales = (block_scales){{.offset = without_axes(&in, of_scale, ~0U)}, ptoc_stride_along(&in, of_scale, LINE)};
    matrix scales = scales_of(m, true);
    return of_code == element_of(m, element.index[line_dim], element.index[k_dim]).offset &&
           of_scale == element_of(&scales, element.index[line_dim], group).offset && is_dense_along_an_axis(*m) &&
           !has_overlapping_lines(m) && is_row_major(&scales) && !has_overlapping_lines(&scales) &&
           starts_at_pairs(t, found->scales, scales.first.offset, scales.row_stride) &&
           (!ptoc_is_packed(found->codes->type->dtype) || can_read_packed(t, found->codes, *m));
}

static matrix read_scaled(bufferizer *t, scaled_operand operand)
{
    read_from(t, operand.codes, &operand.m);
    operand.m.scales.first = stored_address(t, operand.scales, operand.m.scales.first.offset);
    return operand.m;
}

/* Where both operands are small floats with a power of two for each group along K, A5's cube takes them as they are. */
static bool plan_scaled_operands(bufferizer *t, const ptoc_op *op, const extent *batch_index, matmul *p)
{
    scaled_operand left, right;
    if (t->facts.chip->arch != PTOC_ARCH_A5 || !find_scaled(t, ptoc_operand(op, 0), batch_index, true, &left) ||
        !find_scaled(t, ptoc_operand(op, 1), batch_index, false, &right) ||
        !ptoc_are_factors_alike(left.codes->type->dtype, right.codes->type->dtype))
        return false;
    p->dtype = left.codes->type->dtype;
    p->left = read_scaled(t, left);
    p->right = transposed(read_scaled(t, right));
    return true;
}

/* Whether the batch axis continues the matrix's rows. If so, `merged` is the taller matrix. */
static bool continues_piece(const ptoc_space *batch, int axis, const matrix *m, matrix *merged)
{
    extent offset = m->first.offset, stride = ptoc_stride_along(batch, offset, axis);
    extent rest = without_axes(batch, offset, ptoc_axis_bit(axis));
    extent position = ptoc_of(offset->context, batch->symbols[axis]);
    *merged = *m;
    merged->first.offset = rest;
    merged->rows = ptoc_mul(m->rows, batch->lengths[axis]);
    if (is_one(m->rows))
        merged->row_stride = stride;
    return (!has_segments(m) || !is_one(m->rows)) && !ptoc_axes_of(batch, stride) &&
           offset == ptoc_add(rest, ptoc_mul(stride, position)) && stride == ptoc_mul(merged->row_stride, m->rows) &&
           is_dense_along_an_axis(*merged);
}

static bool continues_rows(const ptoc_space *batch, int axis, const matrix *m, matrix *merged)
{
    bool continues = true;
    for (int i = 0; continues && i <= m->later_count; i++) {
        matrix piece = piece_of(m, true, i), taller;
        continues = !piece.pages && !piece.block_stride && continues_piece(batch, axis, &piece, &taller) &&
                    (!i || append_piece(merged, true, &taller));
        *merged = i || !continues ? *merged : taller;
    }
    if (!continues || !has_scales(m))
        return continues;
    matrix scales = scales_of(m, true), taller;
    continues = continues_piece(batch, axis, &scales, &taller) && is_row_major(&taller);
    merged->scales = (block_scales){taller.first, taller.row_stride};
    return continues;
}

static bool varies_with(const matrix *m, const ptoc_symbol *symbol)
{
    bool varies =
        ptoc_mentions(m->first.offset, symbol) || (has_scales(m) && ptoc_mentions(m->scales.first.offset, symbol));
    for (int i = 0; i < m->later_count; i++)
        varies |= ptoc_mentions(m->later[i].first.offset, symbol);
    return varies;
}

/* Matrices that share a right operand are one tall matmul, which tiles better. With a bias the result must stay
 * row-major, since the cube adds one only along its rows. */
static void merge_batch_into_rows(bufferizer *t, matmul *p)
{
    for (int axis = p->batch.count - 1; axis >= 0; axis--) {
        matrix left = {0}, result = {0};
        const ptoc_symbol *position = p->batch.symbols[axis];
        bool is_shared =
            !varies_with(&p->right, position) && !(p->bias.buffer && ptoc_mentions(p->bias.offset, position));
        if (is_shared && continues_rows(&p->batch, axis, &p->left, &left) &&
            continues_rows(&p->batch, axis, &p->result, &result) && (!p->bias.buffer || is_row_major(&result))) {
            p->left = left;
            p->result = result;
            p->batch.lengths[axis] = ptoc_int(t->context, 1);
        }
    }
}

/* Where runs of the batch have one right operand each, as grouped heads do, the runs become an axis of their own. */
static void split_by_right_operand(const bufferizer *t, const ptoc_op *op, ptoc_space *batch, extent *batch_index)
{
    enum { LONGEST_BATCH = 64 };
    int64_t length = ptoc_is_constant(batch->lengths[0]) ? batch->lengths[0]->max : 0;
    int dim = 0;
    while (!ptoc_axes_of(batch, batch_index[dim]))
        dim++;
    extent whole = batch_index[dim];
    for (int64_t run = length <= LONGEST_BATCH ? length : 0; run > 1; run--) {
        if (length % run)
            continue;
        ptoc_space split = {0};
        batch_index[dim] = run < length ? ptoc_mul_int(ptoc_add_axis(&split, ptoc_int(t->context, length / run)), run)
                                        : ptoc_int(t->context, 0);
        batch_index[dim] = ptoc_add(batch_index[dim], ptoc_add_axis(&split, ptoc_int(t->context, run)));
        matrix_part right = part_of(t, ptoc_operand(op, 1), batch_index, PTOC_MAX_RANK, NULL, NULL);
        matrix m;
        if (find_matrix(t, &right, &m) && !ptoc_mentions(m.first.offset, split.symbols[split.count - 1])) {
            *batch = split;
            return;
        }
    }
    batch_index[dim] = whole;
}

static matmul *plan_batched(bufferizer *t, const ptoc_op *op)
{
    const ptoc_type *type = ptoc_result(op)->type;
    matmul *p = ptoc_new(t->context, matmul);
    extent batch_index[PTOC_MAX_RANK];
    for (int dim = 0; dim < type->rank - 2; dim++)
        batch_index[dim] =
            is_one(type->shape[dim]) ? ptoc_int(t->context, 0) : ptoc_add_axis(&p->batch, type->shape[dim]);
    if (ptoc_is_in_kernel_loop(op) && p->batch.count == 1)
        split_by_right_operand(t, op, &p->batch, batch_index);
    if (!plan_scaled_operands(t, op, batch_index, p)) {
        p->dtype = ptoc_operand(op, 0)->type->dtype;
        p->left = plan_operand(t, ptoc_operand(op, 0), batch_index, true);
        p->right = plan_operand(t, ptoc_operand(op, 1), batch_index, false);
    }
    p->result = matrix_in(plan_of(t, ptoc_result(op))->stored, type, batch_index);
    const epilogue *then = plan_of(t, ptoc_result(op))->then;
    p->relu = then && then->relu;
    if (then && then->bias.buffer)
        p->bias = address_in(&then->bias, type->rank - 2, batch_index);
    merge_batch_into_rows(t, p);

    /* The cube stores rows only, but the transposed result is the matmul of the transposed operands, exchanged. */
    if (!is_row_major(&p->result)) {
        matrix left = p->left;
        p->left = transposed(p->right);
        p->right = transposed(left);
        p->result = transposed(p->result);
    }
    return p;
}

/* Axes of the batch that went into the rows are no longer mentioned. */
static void drop_merged_axes(ptoc_space *batch)
{
    int kept = 0;
    for (int axis = 0; axis < batch->count; axis++) {
        batch->symbols[kept] = batch->symbols[axis];
        batch->lengths[kept] = batch->lengths[axis];
        kept += !is_one(batch->lengths[axis]);
    }
    batch->count = kept;
}

ptoc_nest *plan_matmul(bufferizer *t, const ptoc_op *op)
{
    matmul *p = plan_batched(t, op);
    drop_merged_axes(&p->batch);
    return nest_of_matmul(t->module->context, p, op->location);
}
