/* What each op on the tape adds to the adjoints of its operands. A view's adjoint is added through the same view. */
#include "tools/lib/reference/tape.h"

#include <math.h>

static bool is_active(const tape_entry *entry)
{
    return entry && entry->is_active;
}

static void add_into(array to, const array *added)
{
    apply(function_of(PTOC_OP_ADD, PTOC_F32), &to, &to, added, NULL);
}

void add_to_adjoint(array_heap *heap, tape_entry *entry, array added)
{
    if (is_active(entry) && !entry->adjoint.storage)
        entry->adjoint = densify(heap, &added);
    else if (is_active(entry))
        add_into(entry->adjoint, &added);
    release(&added);
}

static array adjoint_of(array_heap *heap, tape_entry *entry)
{
    if (!entry->adjoint.storage)
        entry->adjoint = filled_array(heap, entry->result.shape, (element){0});
    return entry->adjoint;
}

bool adjoint_needs_values(const ptoc_op *op)
{
    switch (op->kind) {
    case PTOC_OP_CAST:
    case PTOC_OP_PROMOTE:
    case PTOC_OP_NEG:
    case PTOC_OP_ADD:
    case PTOC_OP_SUB:
    case PTOC_OP_SELECT:
        return false;
    case PTOC_OP_AMAX:
    case PTOC_OP_AMIN:
    case PTOC_OP_MATMUL:
    case PTOC_OP_GROUPED_MATMUL:
    case PTOC_OP_CONVOLUTION:
    case PTOC_OP_INVERSE_UNIT_LOWER:
        return true;
    default:
        return ptoc_op_info_of(op->kind)->op_class == PTOC_CLASS_ELEMENTWISE;
    }
}

/* The share of an operand in `y = op(a, b)`, whose adjoint is g. */
static double share_of(ptoc_op_kind kind, int operand, const element *operands, double y, double g)
{
    double a = operands[0].real, b = operands[1].real, own = operands[operand].real;
    switch (kind) {
    case PTOC_OP_NEG:
        return -g;
    case PTOC_OP_ABS:
        return a == 0 ? 0 : a < 0 ? -g : g;
    case PTOC_OP_SUB:
        return operand ? -g : g;
    case PTOC_OP_MUL:
        return g * (operand ? a : b);
    case PTOC_OP_DIV:
        return operand ? -g * y / b : g / b;
    case PTOC_OP_MAXIMUM:
    case PTOC_OP_MINIMUM:
        return a == b ? g / 2 : own == y || isnan(y) ? g : 0;
    case PTOC_OP_EXP:
        return g == 0 && isinf(y) ? 0 : g * y; /* as in a sigmoid that has saturated */
    case PTOC_OP_LOG:
        return g / a;
    case PTOC_OP_LOG2:
        return g * M_LOG2E / a;
    case PTOC_OP_LOG10:
        return g * M_LOG10E / a;
    case PTOC_OP_LOG1P:
        return g / (1 + a);
    case PTOC_OP_SQRT:
        return g / 2 / y;
    case PTOC_OP_POW:
        return operand ? g * (a == 0 && b >= 0 ? 0 : y * log(a)) : b == 0 ? 0 : g * (b * pow(a, b - 1));
    case PTOC_OP_TANH:
        return g / cosh(a) / cosh(a);
    case PTOC_OP_ERF:
        return g * 2 / sqrt(M_PI) * exp(-a * a);
    case PTOC_OP_SIN:
        return g * cos(a);
    case PTOC_OP_COS:
        return -g * sin(a);
    case PTOC_OP_ATAN:
        return g / (1 + a * a);
    case PTOC_OP_MOD:
        return operand ? -g * round((a - y) / b) : g;
    case PTOC_OP_SELECT:
        return (operands[0].whole != 0) == (operand == 1) ? g : 0;
    default:
        return g; /* a sum, or a conversion */
    }
}

static array elements_or_zeros(array_heap *heap, const array *x, tensor_shape shape)
{
    return x && x->storage ? densify(heap, x) : filled_array(heap, shape, (element){0});
}

static array through_elements(array_heap *heap, const tape_entry *entry, int index, const array *g)
{
    array a = elements_or_zeros(heap, &entry->operands[0], g->shape),
          b = elements_or_zeros(heap, entry->source_count > 1 ? &entry->operands[1] : NULL, g->shape),
          y = elements_or_zeros(heap, &entry->result, g->shape), shares = new_array(heap, g->shape);
    for (int64_t i = element_count(&g->shape) - 1; i >= 0; i--)
        shares.elements[i].real = share_of(entry->op->kind, index, (element[3]){a.elements[i], b.elements[i]},
                                           y.elements[i].real, g->elements[i].real);
    release(&a);
    release(&b);
    release(&y);
    return shares;
}

static array part_at(const tape_entry *entry, array of, tensor_shape shape)
{
    for (int axis = 0; axis < shape.rank; axis++) {
        of = narrow(of, axis, entry->starts[axis], shape.sizes[axis]);
        of.strides[axis] *= entry->op->steps ? entry->op->steps[axis] : 1;
    }
    return of;
}

static array view_like(const tape_entry *entry, array of, tensor_shape shape)
{
    const ptoc_op *op = entry->op;
    switch (op->kind) {
    case PTOC_OP_EXPAND:
        return stretch(of, shape);
    case PTOC_OP_PERMUTE:
        return permute(&of, op->order);
    case PTOC_OP_SLICE:
        return part_at(entry, of, shape);
    case PTOC_OP_WINDOW:
        return windows_of(op, of, shape);
    default:
        return dense_view(of.elements, shape);
    }
}

/* Looks up each element's own position, to find where the result came from. */
static void through_lookup(array_heap *heap, const tape_entry *entry, const array *g, array sum)
{
    const ptoc_op *op = entry->op;
    if (!element_count(&sum.shape))
        return;
    array positions = new_array(heap, sum.shape);
    for (int64_t i = element_count(&sum.shape) - 1; i >= 0; i--)
        positions.elements[i].whole = i;
    array read = op->kind == PTOC_OP_TAKE     ? evaluate_take(heap, &positions, &entry->operands[1], g->shape)
                 : op->kind == PTOC_OP_GATHER ? evaluate_gather(heap, op->axis, &positions, &entry->operands[1])
                                              : evaluate_gather(heap, sum.shape.rank - 1, &positions, &entry->result);
    for (int64_t i = element_count(&g->shape) - 1; i >= 0; i--)
        sum.elements[read.elements[i].whole].real += g->elements[i].real;
    release(&positions);
    release(&read);
}

static void through_extreme(array_heap *heap, const tape_entry *entry, const array *g, array sum)
{
    array counts = filled_array(heap, g->shape, (element){0}), x = densify(heap, &entry->operands[0]);
    array ties = stretch(counts, x.shape), best = stretch(entry->result, x.shape), shared = stretch(*g, x.shape);
    array is_best = map_elements(heap, function_of(PTOC_OP_EQ, PTOC_F32), 2, (array[]){x, best});
    apply(function_of(PTOC_OP_ADD, PTOC_I64), &ties, &ties, &is_best, NULL);
    for (int64_t i = element_count(&x.shape) - 1; i >= 0; i--)
        if (element_at(&is_best, i)->whole)
            sum.elements[i].real += element_at(&shared, i)->real / (double)element_at(&ties, i)->whole;
    release(&counts);
    release(&x);
    release(&is_best);
}

static void through_cumsum(const ptoc_op *op, const array *g, array sum)
{
    for (int64_t i = g->shape.sizes[op->axis] - 1; i > 0; i--) {
        array later = narrow(*g, op->axis, i, 1);
        add_into(narrow(*g, op->axis, i - 1, 1), &later);
    }
    add_into(sum, g);
}

static array transposed(array x)
{
    int order[PTOC_MAX_RANK], last = x.shape.rank - 1;
    for (int axis = 0; axis <= last; axis++)
        order[axis] = axis < last - 1 ? axis : 2 * last - 1 - axis;
    return permute(&x, order);
}

/* Of one operand of `x @ y`. */
static array share_of_factor(array_heap *heap, int index, array x, array y, array g)
{
    array left = index ? transposed(x) : g, right = index ? g : transposed(y);
    return evaluate_matmul(heap, &left, &right, index ? y.shape : x.shape);
}

static void add_and_release(array to, array added)
{
    array shaped = dense_view(added.elements, to.shape);
    add_into(to, &shaped);
    release(&added);
}

/* Dense elements as a matrix. */
static array matrix_at(array of, int64_t offset, int64_t rows, int64_t columns)
{
    array matrix = dense_view(of.elements + offset, (tensor_shape){2, {rows, columns}});
    matrix.storage = of.storage;
    return matrix;
}

static void through_groups(array_heap *heap, const tape_entry *entry, int index, const array *g, array sum)
{
    array w = densify(heap, &entry->operands[1]);
    int64_t depth = w.shape.sizes[1], columns = w.shape.sizes[2], start = 0;
    for (int64_t group = 0; group < w.shape.sizes[0]; group++) {
        int64_t end = clamped(element_at(&entry->operands[2], group)->whole - entry->extent, start, g->shape.sizes[0]);
        add_and_release(index ? narrow(sum, 0, group, 1) : narrow(sum, 0, start, end - start),
                        share_of_factor(heap, index, narrow(entry->operands[0], 0, start, end - start),
                                        matrix_at(w, group * depth * columns, depth, columns),
                                        narrow(*g, 0, start, end - start)));
        start = end;
    }
    release(&w);
}

/* In each image and group, the result is the product of the filters and the patches. */
static void through_convolution(array_heap *heap, const tape_entry *entry, int index, const array *g, array sum)
{
    if (!element_count(&g->shape) || !element_count(&entry->operands[1].shape))
        return;
    array w = densify(heap, &entry->operands[1]);
    int64_t groups = entry->extent, filters = g->shape.sizes[1] / groups, channels = w.shape.sizes[1];
    int64_t depth = element_count(&w.shape) / w.shape.sizes[0], pixels = g->strides[1];
    for (int64_t each = 0; each < g->shape.sizes[0] * groups; each++) {
        int64_t group = each % groups;
        array image =
            narrow(narrow(index ? entry->operands[0] : sum, 0, each / groups, 1), 1, group * channels, channels);
        array patches = patches_of(entry->op, &image, &w, g->shape), unfolded = dense_copy(heap, &patches);
        add_and_release(index ? narrow(sum, 0, group * filters, filters) : patches,
                        share_of_factor(heap, !index, matrix_at(w, group * filters * depth, filters, depth),
                                        matrix_at(unfolded, 0, depth, pixels),
                                        matrix_at(*g, each * filters * pixels, filters, pixels)));
        release(&unfolded);
    }
    release(&w);
}

/* Row i of the inverse is that of the identity, less a[i, j] times each earlier row j. This undoes those steps. */
static void through_inverse(array_heap *heap, const tape_entry *entry, const array *g, array sum)
{
    array a = densify(heap, &entry->operands[0]);
    int64_t size = g->shape.sizes[g->shape.rank - 1];
    for (int64_t row = element_count(&g->shape) - size; size && row >= 0; row -= size) {
        for (int64_t j = 0, i = row / size % size; j < i; j++) {
            for (int64_t k = 0, earlier = row - (i - j) * size; k <= j; k++) {
                sum.elements[row + j].real -= g->elements[row + k].real * entry->result.elements[earlier + k].real;
                g->elements[earlier + k].real -= g->elements[row + k].real * a.elements[row + j].real;
            }
        }
    }
    release(&a);
}

static void clear(array part)
{
    copy_into(&part, &(array){.elements = &(element){0}});
}

/* Undoes the writes from the last. What is left of `g` belongs to the base. */
static void through_write(array_heap *heap, const tape_entry *entry, const array *g)
{
    const ptoc_op *op = entry->op;
    tape_entry *written = entry->sources[op->operand_count - 1];
    bool is_update = op->kind == PTOC_OP_UPDATE;
    for (int64_t i = is_update ? 0 : entry->operands[1].shape.sizes[0] - 1; i >= 0; i--) {
        array part = is_update ? part_at(entry, *g, entry->operands[1].shape) : *g;
        if (!is_update && !narrow_to_position(op, &part, element_at(&entry->operands[1], i)->whole))
            continue;
        if (is_active(written))
            add_into(is_update ? adjoint_of(heap, written) : narrow(adjoint_of(heap, written), op->axis, i, 1), &part);
        if (is_update || !op->adds)
            clear(part);
    }
}

/* An op that has only one float operand may overwrite `g`. */
static void add_share(array_heap *heap, const tape_entry *entry, int index, const array *g)
{
    const ptoc_op *op = entry->op;
    tape_entry *source = entry->sources[index];
    array part = *g;
    switch (op->kind) {
    case PTOC_OP_GRAD:
        ptoc_abandon(heap->context, op->location, "the reference cannot take the gradient of this gradient");
    case PTOC_OP_BITCAST:
    case PTOC_OP_REINTERPRET:
        ptoc_abandon(heap->context, op->location, "a view of bits has no derivative");
    case PTOC_OP_FLOOR:
    case PTOC_OP_ROUND:
    case PTOC_OP_FLOOR_DIV:
        break;
    case PTOC_OP_CONCAT:
        for (int i = 0; i < index; i++)
            part = narrow(part, op->axis, entry->operands[i].shape.sizes[op->axis], 0);
        part.shape = source->result.shape;
        add_into(adjoint_of(heap, source), &part);
        break;
    case PTOC_OP_SUM:
        part = stretch(part, source->result.shape);
        add_into(adjoint_of(heap, source), &part);
        break;
    case PTOC_OP_AMAX:
    case PTOC_OP_AMIN:
        through_extreme(heap, entry, g, adjoint_of(heap, source));
        break;
    case PTOC_OP_CUMSUM:
        through_cumsum(op, g, adjoint_of(heap, source));
        break;
    case PTOC_OP_MATMUL:
        add_to_adjoint(heap, source, share_of_factor(heap, index, entry->operands[0], entry->operands[1], *g));
        break;
    case PTOC_OP_GROUPED_MATMUL:
        through_groups(heap, entry, index, g, adjoint_of(heap, source));
        break;
    case PTOC_OP_CONVOLUTION:
        through_convolution(heap, entry, index, g, adjoint_of(heap, source));
        break;
    case PTOC_OP_INVERSE_UNIT_LOWER:
        through_inverse(heap, entry, g, adjoint_of(heap, source));
        break;
    case PTOC_OP_TAKE:
    case PTOC_OP_GATHER:
    case PTOC_OP_SORT:
        through_lookup(heap, entry, g, adjoint_of(heap, source));
        break;
    default:
        if (ptoc_op_info_of(op->kind)->op_class == PTOC_CLASS_ELEMENTWISE)
            add_to_adjoint(heap, source, through_elements(heap, entry, index, g));
        else /* a view, or an op that only passes its operand on */
            add_into(view_like(entry, adjoint_of(heap, source), g->shape), g);
    }
}

void pass_adjoint_back(array_heap *heap, tape_entry *entry)
{
    array g = entry->adjoint;
    entry->adjoint.storage = NULL;
    if (!g.storage)
        return;
    if (!entry->op || entry->op->kind == PTOC_OP_UPDATE || entry->op->kind == PTOC_OP_SCATTER) {
        if (entry->op)
            through_write(heap, entry, &g);
        add_to_adjoint(heap, entry->sources[0], g);
        return;
    }
    for (int i = 0; i < entry->source_count; i++)
        if (is_active(entry->sources[i]))
            add_share(heap, entry, i, &g);
    release(&g);
}
