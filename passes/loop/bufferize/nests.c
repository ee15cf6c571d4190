/* Builds a vector nest: pushes the roots' indices back through the graph until they reach stored values.
 *
 * Where an op cannot be expressed at the index that reaches it, its value is stored instead. That always works, so no
 * program is refused. */
#include "ir/expr/sizes.h"
#include "passes/analysis/access.h"
#include "passes/analysis/graph_query.h"
#include "passes/analysis/vector_limits.h"
#include "passes/loop/bufferize/bufferize.h"

#include <assert.h>

/* A nest stops growing here, so that its tiles stay large and long chains are not recomputed again and again. */
enum { MAX_VALUES = 256, MAX_LOADS = 24, MAX_SPLITS = 8 };

/* Axes are made anew after each split, so a split names its axis by the dim it came from and the halves taken. */
typedef struct {
    int dim, path;
    extent length;
} axis_origin;

typedef struct {
    axis_origin origin;
    extent inner_length;
} split;

typedef struct {
    bufferizer *t;
    const root *roots;
    int root_count;
    bool may_store;
    bool folds;            /* the last axis is the only parallel one, and reductions along it are folds */
    bool matches_from_end; /* where several of the first root's dims have the length of another's */
    cut *wanted_cut;
    split splits[MAX_SPLITS];
    int split_count;

    /* Of the current attempt. */
    ptoc_nest *n;
    index_mapper mapper;
    axis_origin origins[PTOC_MAX_AXES];
    extent dims[PTOC_MAX_RANK]; /* the first root's index */
    ptoc_map seen;
    ptoc_context *scratch; /* of `seen` */
    int values, loads;
    enum { BUILDING, SPLIT_AGAIN, CUT_ROOT, FAILED } state;
} builder;

static ptoc_node *node_at(builder *b, ptoc_value *value, const extent *index);
static bool is_worth_computing(const builder *b, const ptoc_value *value);

static extent make_axes(builder *b, axis_origin origin)
{
    if (ptoc_equals_int(origin.length, 1))
        return ptoc_int(b->t->context, 0);
    for (const split *s = b->splits; s < b->splits + b->split_count; s++) {
        if (s->origin.dim == origin.dim && s->origin.path == origin.path && s->origin.length == origin.length) {
            extent outer = make_axes(
                b, (axis_origin){origin.dim, 2 * origin.path, ptoc_exact_div(origin.length, s->inner_length)});
            extent inner = make_axes(b, (axis_origin){origin.dim, 2 * origin.path + 1, s->inner_length});
            return ptoc_add(ptoc_mul(outer, s->inner_length), inner);
        }
    }
    b->origins[b->n->space.count] = origin;
    return ptoc_add_axis(&b->n->space, origin.length);
}

static ptoc_axes all_axes(const ptoc_nest *n)
{
    return (ptoc_axes)((1ULL << (unsigned)n->space.count) - 1);
}

/* After an index has failed to pass through a view: starts again with a finer space, if that would help. */
static void consider_split(builder *b)
{
    if (b->mapper.inner_length && b->split_count < MAX_SPLITS && b->state == BUILDING) {
        b->splits[b->split_count++] = (split){b->origins[b->mapper.split_axis], b->mapper.inner_length};
        b->state = SPLIT_AGAIN;
    }
    b->mapper.inner_length = NULL;
}

/* What an attempt that has ended builds on. */
static ptoc_node *placeholder(builder *b, const ptoc_value *value)
{
    return constant_node(b->n, compute_type_of(value->type->dtype), 1);
}

/* NULL if the attempt has ended, or ends here. */
static const ptoc_view *require_stored(builder *b, ptoc_value *value, const char *reason)
{
    if (b->state == BUILDING && !b->may_store && !plan_of(b->t, value)->stored)
        b->state = FAILED;
    return b->state == BUILDING ? store_value(b->t, value, reason) : NULL;
}

static ptoc_node *load_at(builder *b, const ptoc_view *from, const ptoc_value *value, const extent *index)
{
    if (!from)
        return placeholder(b, value);
    b->loads++;
    return load_node(b->n, address_in(from, value->type->rank, index));
}

static ptoc_node *load_stored(builder *b, ptoc_value *value, const extent *index)
{
    const char *reason = is_worth_computing(b, value) ? "its users run along other axes than it does"
                         : plan_of(b->t, value)->ends_chain
                             ? "it ends a long chain of reductions"
                             : "the expression that uses it is too large for one loop nest";
    return load_at(b, require_stored(b, value, reason), value, index);
}

static bool follows_from_state(const ptoc_value *value, int steps)
{
    if (value->is_carried)
        return true;
    const ptoc_op *op = value->op;
    for (int i = 0; steps && ptoc_op_info_of(op->kind)->op_class == PTOC_CLASS_ELEMENTWISE && i < op->operand_count;
         i++)
        if (follows_from_state(ptoc_operand(op, i), steps - 1))
            return true;
    return false;
}

/* Few rows of a wide value fit a tile, and each tile would work out its rows' factors anew, in instructions that are
 * all overhead. So a factor that the loop's narrow states need too is stored by their nest. */
static bool is_shared_factor(const ptoc_value *value)
{
    enum { SHORTEST_CHAIN = 3, LONGEST_CHAIN = 5 };
    return !ptoc_has_one_use(value) && !follows_from_state(value, SHORTEST_CHAIN - 1) &&
           follows_from_state(value, LONGEST_CHAIN);
}

/* Rows that run on from one page to the next, as in a tile of a paged cache that is decoded for a matmul. Such a nest
 * can always take its last axis along its tiles' columns. NULL unless the reshape shows such pages. */
static ptoc_node *paged_load(builder *b, const ptoc_op *reshape, const extent *index)
{
    const ptoc_op *take = ptoc_defined_by(ptoc_operand(reshape, 0), PTOC_OP_TAKE);
    const ptoc_value *rows = ptoc_result(reshape);
    int last = b->n->space.count - 1;
    if (!take || plan_of(b->t, ptoc_result(take))->stored || b->root_count > 1 || b->n->reduction || last < 0 ||
        b->state != BUILDING || !is_only_multiplied(b->roots->value))
        return NULL;
    ptoc_view dense = row_major_view(b->t->context, NULL, rows->type);
    ptoc_pages of_size = {.size = page_size_of(b->t, take)};
    ptoc_node load = {{PTOC_NODE_LOAD, compute_type_of(rows->type->dtype),
                       .from = address_in(&dense, rows->type->rank, index), .pages = &of_size}};
    if (access_of(b->n, load.is.from, &load, PTOC_NO_AXIS, last) != ACCESS_DIRECT)
        return NULL;
    load.is.pages = pages_of(b->t, take, &load.is.from);
    b->loads++;
    return load.is.pages ? ptoc_make_node(b->n, load.is) : NULL;
}

static ptoc_node *view_at(builder *b, const ptoc_op *view, const extent *index)
{
    extent operand_index[PTOC_MAX_RANK];
    ptoc_value *operand = ptoc_operand(view, 0);
    ptoc_view source, viewed;
    if (view->kind == PTOC_OP_EXPAND && b->may_store && is_shared_factor(operand))
        require_stored(b, operand, "many tiles would compute it again");
    bool is_in_memory =
        view->kind == PTOC_OP_RESHAPE && b->root_count == 1 && stored_view_of(b->t, operand, false, &source);
    if (is_in_memory && view_of_result(view, &source, &viewed))
        return load_at(b, &viewed, ptoc_result(view), index);
    if (index_through_view(&b->mapper, view, index, operand_index))
        return node_at(b, operand, operand_index);

    if (stored_view_of(b->t, operand, false, &source) && view_of_result(view, &source, &viewed)) {
        b->mapper.inner_length = NULL;
        return load_at(b, &viewed, ptoc_result(view), index);
    }
    ptoc_node *paged = b->mapper.inner_length ? NULL : paged_load(b, view, index);
    if (paged)
        return paged;
    consider_split(b);
    const ptoc_view *stored = require_stored(b, operand, "it is reshaped in a way that indices cannot follow");
    if (stored && view_of_result(view, stored, &viewed))
        return load_at(b, &viewed, ptoc_result(view), index);
    if (stored && !b->may_store && !plan_of(b->t, operand)->rounded)
        b->state = FAILED;
    /* It lies with strides of its own. A dense copy has strides under any reshape. */
    if (b->state != BUILDING || !view_of_result(view, store_rounded(b->t, operand), &viewed))
        return placeholder(b, operand);
    return load_at(b, &viewed, ptoc_result(view), index);
}

static bool try_cut(builder *b, extent index, extent boundary)
{
    const root *first = b->roots;
    for (int dim = 0; b->wanted_cut && b->state == BUILDING && !b->n->reduction && dim < first->value->type->rank;
         dim++) {
        extent offset = ptoc_sub(index, b->dims[dim]), position = ptoc_sub(boundary, offset);
        extent one = ptoc_int(b->t->context, 1), length = first->shape[dim];
        /* Which side of a ragged root is empty shows only on the device. */
        bool may_be_inside = (ptoc_is_ragged(position) || ptoc_is_ragged(length)) &&
                             !ptoc_always_le(length, position) && !ptoc_always_le(position, ptoc_int(b->t->context, 0));
        if (!ptoc_axes_of(&b->n->space, offset) &&
            (may_be_inside || (ptoc_always_le(one, position) && ptoc_always_le(ptoc_add(position, one), length)))) {
            *b->wanted_cut = (cut){dim, position};
            b->state = CUT_ROOT;
            return true;
        }
    }
    return false;
}

/* NULL unless one load can read the concatenation, as a value with bounds. */
static ptoc_node *padded_load(builder *b, const ptoc_op *concat, const extent *index)
{
    padded_element element;
    if (!(is_padding_of_windows(concat) || is_copy_with_margins(b->t, concat)) ||
        !find_padded_element(concat, index, &element))
        return NULL;
    ptoc_view from;
    ptoc_value *value = ptoc_without_widening(element.value);
    ptoc_value *whole = value;
    while (!whole->is_carried && ptoc_class_of(whole->op) == PTOC_CLASS_VIEW)
        whole = ptoc_operand(whole->op, 0);
    if (!whole->is_carried && needs_own_task(whole->op))
        require_stored(b, whole, NULL);
    if (!stored_view_of(b->t, value, false, &from)) {
        const ptoc_view *stored = require_stored(b, value, "windows read it many times");
        if (!stored)
            return placeholder(b, value);
        from = *stored;
    }
    ptoc_scalar_op is = {PTOC_NODE_LOAD, compute_type_of(from.buffer->dtype), .constant = element.fill,
                         .from = address_in(&from, value->type->rank, element.index)};
    memcpy(is.bounds, element.bounds, sizeof is.bounds);
    bool can_load = can_load_with_bounds(b->t, value, &from);
    ptoc_foreach_bound(bound, &is) can_load &=
        !(ptoc_axes_of(&b->n->space, bound->index) & ~ptoc_axes_of(&b->n->space, is.from.offset));
    b->loads += can_load;
    return can_load ? ptoc_make_node(b->n, is) : NULL;
}

static ptoc_node *concat_at(builder *b, ptoc_op *concat, const extent *index)
{
    const ptoc_space *in = &b->n->space;
    extent along = index[concat->axis], lowest = without_axes(in, along, all_axes(b->n)),
           highest = highest_index(in, along);
    extent start = ptoc_int(b->t->context, 0);
    for (int i = 0; i < concat->operand_count; i++) {
        ptoc_value *piece = ptoc_operand(concat, i);
        extent end = ptoc_add(start, piece->type->shape[concat->axis]);
        bool is_last = i == concat->operand_count - 1;
        if ((!i || ptoc_always_le(start, lowest)) && (is_last || ptoc_always_le(ptoc_add_int(highest, 1), end))) {
            extent piece_index[PTOC_MAX_RANK];
            for (int axis = 0; axis < piece->type->rank; axis++)
                piece_index[axis] = axis == concat->axis ? ptoc_sub(along, start) : index[axis];
            return node_at(b, piece, piece_index);
        }
        if (!is_last && try_cut(b, along, end))
            break;
        start = end;
    }
    ptoc_node *padded = b->state == BUILDING ? padded_load(b, concat, index) : NULL;
    return padded ? padded : load_stored(b, ptoc_result(concat), index);
}

/* Makes `inner` the nest's reduction axes, if they are not chosen yet. False if others are. */
static bool claim_reduction_axes(ptoc_nest *n, ptoc_axes inner)
{
    if (!n->reduction) {
        n->reduction = inner;
        n->parallel = all_axes(n) & ~inner;
    }
    return n->reduction == inner;
}

static ptoc_axes axes_of_index(const builder *b, int rank, const extent *index, unsigned except)
{
    ptoc_axes axes = 0;
    for (int dim = 0; dim < rank; dim++)
        axes |= except & ptoc_axis_bit(dim) ? 0 : ptoc_axes_of(&b->n->space, index[dim]);
    return axes;
}

/* A reduction joins the nest if it is needed once for each outer point, and runs over as many elements as the inner
 * axes have. The first one met decides which axes those are. */
static bool enter_reduction(builder *b, const ptoc_op *op, const extent *index, extent *operand_index)
{
    ptoc_nest *n = b->n;
    const ptoc_type *type = ptoc_operand(op, 0)->type;
    extent lengths[PTOC_MAX_RANK], within[PTOC_MAX_RANK] = {0}, size = ptoc_int(b->t->context, 1);
    int count = 0;
    for (int dim = 0; dim < type->rank; dim++) {
        if (op->axes & ptoc_axis_bit(dim)) {
            lengths[count++] = type->shape[dim];
            size = ptoc_mul(size, type->shape[dim]);
        }
    }
    ptoc_axes used = axes_of_index(b, type->rank, index, op->axes);
    /* Axes that are made for this reduction need no proof about sizes, which could fail. */
    bool makes_axes = !n->reduction && used == all_axes(n);
    for (int i = 0; makes_axes && i < count; i++)
        within[i] = make_axes(b, (axis_origin){PTOC_MAX_RANK + i, 1, lengths[i]});

    ptoc_axes inner = all_axes(n) & ~used;
    if (!makes_axes && (size_of(b->t->context, &n->space, inner) != size || (n->reduction && n->reduction != inner)))
        return false;
    if (!makes_axes && !unflatten(&b->mapper, flat_index(b->t->context, &n->space, inner), count, lengths, within)) {
        consider_split(b);
        return false;
    }
    for (int dim = 0, i = 0; dim < type->rank; dim++)
        operand_index[dim] = op->axes & ptoc_axis_bit(dim) ? within[i++] : index[dim];
    return claim_reduction_axes(n, inner);
}

static ptoc_opcode opcode_of(const ptoc_op *reduction)
{
    return reduction->kind == PTOC_OP_SUM ? PTOC_TADD : reduction->kind == PTOC_OP_AMAX ? PTOC_TMAX : PTOC_TMIN;
}

/* NULL unless the op reduces just the nest's parallel axis, for each point of the others. */
static ptoc_node *fold_at(builder *b, ptoc_op *op, const extent *index)
{
    ptoc_nest *n = b->n;
    const ptoc_type *type = ptoc_operand(op, 0)->type;
    int across = n->space.count - 1, dim = __builtin_ctz(op->axes);
    if (op->kind == PTOC_OP_ARGMAX || op->axes != ptoc_axis_bit(dim) || type->shape[dim] != n->space.lengths[across] ||
        axes_of_index(b, type->rank, index, op->axes) != n->reduction)
        return NULL;
    extent operand_index[PTOC_MAX_RANK];
    for (int each = 0; each < type->rank; each++)
        operand_index[each] = each == dim ? ptoc_of(b->t->context, n->space.symbols[across]) : index[each];
    ptoc_node *element = node_at(b, ptoc_operand(op, 0), operand_index);
    n->location = op->location;
    return ptoc_make_node(
        n, (ptoc_scalar_op){PTOC_NODE_FOLD, element->is.dtype, .opcode = opcode_of(op), .operands = {element}});
}

/* A row that a nest takes in a few equal parts, such as the halves of a rotation, is reduced over all of them at once.
 */
static ptoc_node *reduction_of_parts(builder *b, ptoc_op *op, const extent *index)
{
    enum { MOST_PARTS = 4 };
    ptoc_nest *n = b->n;
    const ptoc_type *type = ptoc_operand(op, 0)->type;
    int dim = __builtin_ctz(op->axes);
    ptoc_axes inner = all_axes(n) & ~axes_of_index(b, type->rank, index, op->axes);
    extent part = size_of(b->t->context, &n->space, inner), length = type->shape[dim];
    if (op->kind == PTOC_OP_ARGMAX || op->axes != ptoc_axis_bit(dim) || inner != ptoc_axis_bit(n->space.count - 1) ||
        !ptoc_is_constant(part) || !ptoc_is_constant(length) || part->min < PER_REPEAT / 2 || length->min % part->min ||
        length->min > MOST_PARTS * part->min || !claim_reduction_axes(n, inner))
        return NULL;
    extent operand_index[PTOC_MAX_RANK];
    memcpy((void *)operand_index, (const void *)index, (size_t)type->rank * sizeof *index);
    ptoc_node *all = NULL;
    for (int64_t start = 0; start < length->min; start += part->min) {
        operand_index[dim] = ptoc_add_int(flat_index(b->t->context, &n->space, inner), start);
        ptoc_node *element = node_at(b, ptoc_operand(op, 0), operand_index);
        n->location = op->location;
        all = all ? binary_node(n, opcode_of(op), all, element) : element;
    }
    return reduce_node(n, opcode_of(op), all);
}

static ptoc_node *reduction_at(builder *b, ptoc_op *op, const extent *index)
{
    ptoc_value *operand = ptoc_operand(op, 0);
    if (ptoc_element_count(b->t->context, operand->type) == ptoc_element_count(b->t->context, ptoc_result(op)->type))
        return op->kind == PTOC_OP_ARGMAX ? constant_node(b->n, PTOC_I32, 0) : node_at(b, operand, index);
    extent operand_index[PTOC_MAX_RANK];
    if (!enter_reduction(b, op, index, operand_index))
        return b->state != BUILDING ? NULL : (b->folds ? fold_at : reduction_of_parts)(b, op, index);
    ptoc_node *element = node_at(b, operand, operand_index);
    b->n->location = op->location;
    if (op->kind == PTOC_OP_ARGMAX)
        return argmax_node(b->n, element);
    return reduce_node(b->n, opcode_of(op), element);
}

static ptoc_node *cumsum_at(builder *b, ptoc_op *op, const extent *index)
{
    ptoc_nest *n = b->n;
    ptoc_value *operand = ptoc_operand(op, 0);
    extent length = operand->type->shape[op->axis];
    if (ptoc_equals_int(length, 1))
        return node_at(b, operand, index);
    ptoc_axes inner = ptoc_axes_of(&n->space, index[op->axis]);
    bool covers_axis = inner && index[op->axis] == flat_index(b->t->context, &n->space, inner) &&
                       size_of(b->t->context, &n->space, inner) == length;
    if (!covers_axis ||
        axes_of_index(b, operand->type->rank, index, ptoc_axis_bit(op->axis)) != (all_axes(n) & ~inner) ||
        !claim_reduction_axes(n, inner))
        return NULL;
    ptoc_node *element = node_at(b, operand, index);
    n->location = op->location;
    return scan_node(n, element);
}

/* Whether many lookups would lie within a reduction that few cores share. Each waits for memory. */
static bool is_serial_lookup(const builder *b, int rank, const extent *index)
{
    enum { FEW_RESULTS = 4, MANY_LOOKUPS = 128 };
    const ptoc_nest *n = b->n;
    ptoc_axes axes = axes_of_index(b, rank, index, 0);
    return (axes & n->reduction) && !b->folds && size_of(b->t->context, &n->space, n->parallel)->max <= FEW_RESULTS &&
           typical(&b->t->facts, size_of(b->t->context, &n->space, axes)) >= MANY_LOOKUPS;
}

/* `take` and `gather`: the table stays in memory, and the index that was read becomes a part of the address. */
static ptoc_node *lookup_at(builder *b, ptoc_op *op, const extent *index)
{
    ptoc_value *table = ptoc_operand(op, 0), *ids = ptoc_operand(op, 1);
    int dim = op->kind == PTOC_OP_GATHER ? op->axis : 0, skipped = op->kind == PTOC_OP_GATHER ? 0 : ids->type->rank - 1;
    if (is_serial_lookup(b, ids->type->rank, index))
        return NULL;
    ptoc_node *id = node_at(b, ids, index);
    ptoc_view from;
    if (!stored_view_of(b->t, table, false, &from)) {
        const ptoc_view *stored = require_stored(b, table, "it is indexed by a tensor");
        if (!stored)
            return placeholder(b, table);
        from = *stored;
    }
    extent limit = table->type->shape[dim], table_index[PTOC_MAX_RANK];
    const ptoc_symbol *lookup = ptoc_new_symbol(b->t->context, "id", 0, max64(limit->max - 1, 1), 1);
    for (int axis = 0; axis < table->type->rank; axis++)
        table_index[axis] = axis == dim ? ptoc_of(b->t->context, lookup) : index[axis + skipped];
    b->loads++;
    b->n->location = op->location;
    return lookup_node(b->n, address_in(&from, table->type->rank, table_index), lookup, id, limit);
}

static ptoc_node *elementwise_at(builder *b, const ptoc_op *op, const extent *index)
{
    ptoc_node *operands[PTOC_NODE_OPERANDS] = {0};
    for (int i = 0; i < op->operand_count; i++)
        operands[i] = node_at(b, ptoc_operand(op, i), index);
    b->n->location = op->location;
    return elementwise_node(b->n, op, operands);
}

/* NULL where the op cannot be computed at this index. */
static ptoc_node *compute(builder *b, ptoc_value *value, const extent *index)
{
    ptoc_op *op = value->op;
    ptoc_dtype compute_type = compute_type_of(value->type->dtype);
    b->n->location = op->location;
    switch (op->kind) {
    case PTOC_OP_CONSTANT:
    case PTOC_OP_EMPTY:
        return constant_node(b->n, compute_type, op->kind == PTOC_OP_EMPTY ? 0 : op->constant);
    case PTOC_OP_EXTENT:
    case PTOC_OP_IOTA:
        return index_node(b->n, compute_type, op->kind == PTOC_OP_IOTA ? index[op->axis] : op->extent);
    case PTOC_OP_COPY:
    case PTOC_OP_SEAM:
    case PTOC_OP_OUTPUT:
        return rounded_node(b->n, node_at(b, ptoc_operand(op, 0), index), value->type->dtype);
    case PTOC_OP_CONCAT:
        return concat_at(b, op, index);
    case PTOC_OP_SUM:
    case PTOC_OP_AMAX:
    case PTOC_OP_AMIN:
    case PTOC_OP_ARGMAX:
        return reduction_at(b, op, index);
    case PTOC_OP_CUMSUM:
        return cumsum_at(b, op, index);
    case PTOC_OP_TAKE:
    case PTOC_OP_GATHER:
        return lookup_at(b, op, index);
    default:
        if (ptoc_op_info_of(op->kind)->op_class == PTOC_CLASS_VIEW)
            return view_at(b, op, index);
        return needs_own_task(op) ? NULL : elementwise_at(b, op, index);
    }
}

static bool is_filled_here(const builder *b, const ptoc_value *value)
{
    for (int i = 0; i < b->root_count; i++)
        if (b->roots[i].stands_for == value)
            return true;
    return false;
}

static bool is_worth_computing(const builder *b, const ptoc_value *value)
{
    if (plan_of(b->t, value)->stored)
        return is_filled_here(b, value) && !plan_of(b->t, value)->saved_for;
    ptoc_op_class op_class = ptoc_op_info_of(value->op->kind)->op_class;
    bool has_room = b->values < MAX_VALUES && b->loads < MAX_LOADS && !plan_of(b->t, value)->ends_chain;
    /* Alone, a root was cut to size when it was planned. */
    return has_room || op_class == PTOC_CLASS_SOURCE || op_class == PTOC_CLASS_VIEW ||
           (!b->may_store && b->root_count == 1);
}

static ptoc_node *node_at(builder *b, ptoc_value *value, const extent *index)
{
    if (b->state != BUILDING)
        return placeholder(b, value);
    const void *key[1 + PTOC_MAX_RANK] = {value};
    for (int dim = 0; dim < value->type->rank; dim++)
        key[1 + dim] = index[dim];
    size_t key_size = (size_t)(1 + value->type->rank) * sizeof *key;
    ptoc_node *result = ptoc_map_get(&b->seen, (const void *)key, key_size);
    if (result)
        return result;

    if (is_worth_computing(b, value)) {
        b->values += ptoc_op_info_of(value->op->kind)->op_class != PTOC_CLASS_SOURCE;
        result = compute(b, value, index);
    }
    if (!result)
        result = load_stored(b, value, index);
    if (!result->name)
        result->name = value->name;
    *ptoc_map_slot(b->scratch, &b->seen, (const void *)key, key_size) = result;
    return result;
}

/* Gives each dim of a root the index of a dim of the first root, in order, that has its length. */
static bool match_dims(const builder *b, const root *other, extent *index)
{
    const root *first = b->roots;
    int rank = other->value->type->rank, first_rank = first->value->type->rank;
    for (int dim = 0, next = 0; dim < rank; dim++) {
        index[dim] = ptoc_int(b->t->context, 0);
        if (ptoc_equals_int(other->shape[dim], 1))
            continue;
        int aligned = b->matches_from_end ? dim + first_rank - rank : dim;
        if ((rank == first_rank || b->matches_from_end) && next <= aligned &&
            first->shape[aligned] == other->shape[dim])
            next = aligned;
        while (next < first_rank && first->shape[next] != other->shape[dim])
            next++;
        if (next == first_rank)
            return false;
        index[dim] = b->dims[next++];
    }
    return true;
}

/* Turns an index in the scatter's source into one in its base. */
static void store_at_ids(builder *b, const ptoc_op *scatter, extent *index, ptoc_store *store)
{
    const ptoc_type *base = ptoc_result(scatter)->type;
    store->index = node_at(b, ptoc_operand(scatter, 1), &index[scatter->axis]);
    store->limit = base->shape[scatter->axis];
    for (int axis = 0; axis < base->rank; axis++)
        store->limit = scatter->axes >> axis & 1 ? ptoc_mul(store->limit, base->shape[axis]) : store->limit;
    store->lookup = ptoc_new_symbol(b->t->context, "id", 0, max64(store->limit->max - 1, 1), 1);
    extent rest = ptoc_of(b->t->context, store->lookup);
    for (int axis = base->rank - 1; axis > scatter->axis; axis--) {
        if (!(scatter->axes & ptoc_axis_bit(axis)))
            continue;
        /* Written so, the quotients cancel where the axes adjoin in memory. */
        extent length = ptoc_max_int(base->shape[axis], 1), quotient = ptoc_div(rest, length);
        index[axis] = ptoc_sub(rest, ptoc_mul(quotient, length));
        rest = quotient;
    }
    index[scatter->axis] = rest;
}

static void add_root(builder *b, const root *one)
{
    int rank = one->value->type->rank;
    extent index[PTOC_MAX_RANK];
    if (b->state != BUILDING)
        return;
    if (!match_dims(b, one, index)) {
        b->state = FAILED;
        return;
    }
    for (int dim = 0; dim < rank; dim++)
        index[dim] = ptoc_add(index[dim], one->starts[dim]);
    ptoc_node *value = one->from      ? load_at(b, one->from, one->value, index)
                       : one->defines ? compute(b, one->value, index)
                                      : node_at(b, one->value, index);
    if (!value) {
        assert((!b->may_store || b->state != BUILDING) && "any op can be computed over its own result's axes");
        b->state = b->state == BUILDING ? FAILED : b->state;
        return;
    }
    if (!value->name)
        value->name = one->value->name;
    ptoc_store store = {value, .location = (one->scatter ? one->scatter : one->value->op)->location};
    if (one->scatter)
        store_at_ids(b, one->scatter, index, &store);
    store.to = address_in(&one->to, rank, index);
    ptoc_push(b->t->context, &b->n->stores, store);
}

/* A store that lacks an parallel axis would be made by several cores at once. */
static bool stores_are_disjoint(const ptoc_nest *n)
{
    ptoc_foreach (store, &n->stores) {
        ptoc_axes axes = axes_of_store(n, store);
        if (axes != all_axes(n) && axes != n->parallel)
            return false;
    }
    return true;
}

static ptoc_nest *build(builder *b)
{
    do {
        b->n = ptoc_new_nest(b->t->context);
        b->mapper = (index_mapper){&b->n->space};
        b->seen = (ptoc_map){0};
        b->scratch = ptoc_context_create_scratch(b->t->context);
        b->values = b->loads = 0;
        b->state = BUILDING;
        for (int dim = 0; dim < b->roots->value->type->rank; dim++)
            b->dims[dim] = make_axes(b, (axis_origin){dim, 1, b->roots->shape[dim]});
        b->n->parallel = all_axes(b->n);
        if (b->folds && b->n->space.count < 2)
            b->state = FAILED;
        else if (b->folds)
            claim_reduction_axes(b->n, all_axes(b->n) >> 1);
        for (int i = 0; i < b->root_count; i++)
            add_root(b, &b->roots[i]);
        ptoc_context_destroy(b->scratch);
    } while (b->state == SPLIT_AGAIN);
    /* The parts of a ragged root were left unclamped, for the proofs of which piece they lie in. */
    for (int axis = 0; axis < b->n->space.count; axis++)
        if (ptoc_is_ragged(b->n->space.lengths[axis]))
            b->n->space.lengths[axis] = ptoc_max_int(b->n->space.lengths[axis], 0);
    return b->state == BUILDING && stores_are_disjoint(b->n) ? b->n : NULL;
}

ptoc_nest *build_nest(bufferizer *t, const root *one, cut *wanted)
{
    return build(&(builder){.t = t, .roots = one, .root_count = 1, .may_store = true, .wanted_cut = wanted});
}

ptoc_nest *try_nest(bufferizer *t, const root *roots, int count)
{
    ptoc_nest *n = build(&(builder){.t = t, .roots = roots, .root_count = count});
    bool is_ambiguous = false;
    for (int i = 1; i < count; i++)
        is_ambiguous |= roots[i].value->type->rank < roots->value->type->rank;
    return n || !is_ambiguous
               ? n
               : build(&(builder){.t = t, .roots = roots, .root_count = count, .matches_from_end = true});
}

ptoc_nest *try_nest_with_folds(bufferizer *t, const root *roots, int count)
{
    ptoc_nest *n = build(&(builder){.t = t, .roots = roots, .root_count = count, .folds = true});
    for (int i = 0; i < count; i++)
        n = roots[i].scatter || version_of(t, roots[i].to.buffer) ? NULL : n;
    return n && has_folds(n) && levels_of(n) == 1 && reduction_loops_of(n) == 1 && !n->has_scan &&
                   !ptoc_may_be_zero(n->space.lengths[n->space.count - 1])
               ? n
               : NULL;
}
