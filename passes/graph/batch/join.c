#include "passes/graph/batch/join.h"

#include "ir/graph/rules.h"
#include "passes/analysis/operand_axis.h"
#include "passes/graph/axes.h"
#include "passes/graph/shorthand.h"

typedef const ptoc_extent *extent;

enum {
    MAX_DEPTH = 1000, /* of the recursion */
    MAX_VISITS = 16,  /* it keeps the attempts of a pass linear in the program's size */
    NEW_AXES = 2,     /* that a join may need for a while */
};

/* What is known of a family. */
typedef struct {
    ptoc_value *along[1 + PTOC_MAX_RANK]; /* from PTOC_STACKED on */
    bool was_tried[1 + PTOC_MAX_RANK];
} joins;

typedef struct {
    int axis;
    bool was_tried;
    ptoc_value *joined;
} collection;

static ptoc_value *join(ptoc_joiner *j, ptoc_family family, int axis);

static ptoc_context *scratch_of(const ptoc_joiner *j)
{
    return j->b.module->scratch;
}

bool ptoc_varies(const ptoc_joiner *j, const ptoc_value *value)
{
    return ptoc_map_get(&j->varying, &value->id, sizeof value->id) != NULL;
}

const ptoc_extent *ptoc_first_of(const ptoc_joiner *j, const ptoc_extent *of)
{
    return ptoc_substitute(of, j->loop->symbol, j->loop->extent);
}

const ptoc_extent *ptoc_stride_of(const ptoc_joiner *j, const ptoc_extent *of)
{
    const ptoc_symbol *variable = j->loop->symbol;
    extent first = ptoc_first_of(j, of);
    extent stride = ptoc_sub(ptoc_substitute(of, variable, ptoc_add_int(j->loop->extent, 1)), first);
    extent passed = ptoc_sub(ptoc_of(of->context, variable), j->loop->extent);
    return of == ptoc_add(first, ptoc_mul(passed, stride)) ? stride : NULL;
}

static bool is_invariant(const ptoc_joiner *j, ptoc_family family)
{
    for (int k = 1; k < j->width; k++)
        if (family[k] != family[0])
            return false;
    return !ptoc_varies(j, family[0]);
}

static ptoc_value *invariant_value(const ptoc_joiner *j, ptoc_family family)
{
    return ptoc_mapped_value(&j->copies, family[0]);
}

static ptoc_family operands_of(const ptoc_joiner *j, ptoc_family family, int index)
{
    ptoc_value **operands = ptoc_new_array(scratch_of(j), ptoc_value *, j->width);
    for (int k = 0; k < j->width; k++)
        operands[k] = ptoc_operand(family[k]->op, index);
    return operands;
}

static joins *joins_of(ptoc_joiner *j, ptoc_family family)
{
    void **slot =
        ptoc_map_slot(scratch_of(j), &j->joined, (const void *)family, (size_t)j->width * sizeof(ptoc_value *));
    return *slot = *slot ? *slot : ptoc_new(scratch_of(j), joins);
}

void ptoc_set_running(ptoc_joiner *j, const ptoc_value *sum, ptoc_value *stacked)
{
    void **slot = ptoc_map_slot(scratch_of(j), &j->running, &sum->id, sizeof sum->id);
    ptoc_value **known = (ptoc_value **)(*slot = *slot ? *slot : (void *)ptoc_new(scratch_of(j), ptoc_value *));
    *known = stacked;
}

static ptoc_value **running_sums(const ptoc_joiner *j, const ptoc_value *value)
{
    return (ptoc_value **)ptoc_map_get(&j->running, &value->id, sizeof value->id);
}

static void set_stacked(ptoc_joiner *j, ptoc_family family, ptoc_value *stacked)
{
    joins *known = joins_of(j, family);
    known->along[0] = stacked;
    known->was_tried[0] = true;
}

/* Where the join of a value is built: in the copy of the inner loop that defines it, if one does. */
static ptoc_builder *builder_for(ptoc_joiner *j, const ptoc_value *value)
{
    const ptoc_block *block = value->is_carried ? value->op->body : value->op->block;
    ptoc_builder *inside = ptoc_map_get(&j->builders, (const void *)&block, sizeof(ptoc_block *));
    return inside ? inside : &j->b;
}

/* NULL if the members' shapes do not allow it. */
static const ptoc_type *joined_type(const ptoc_joiner *j, ptoc_family family, int axis)
{
    const ptoc_type *type = family[0]->type;
    if (type->rank + NEW_AXES > PTOC_MAX_RANK)
        return NULL;
    extent length = axis == PTOC_STACKED ? NULL : j->loop ? ptoc_mul(type->shape[axis], j->count) : type->shape[axis];
    for (int k = 1; k < j->width; k++) {
        const ptoc_type *other = family[k]->type;
        if (other->rank != type->rank || (length ? ptoc_with_length(other, axis, type->shape[axis]) : other) != type)
            return NULL;
        length = length ? ptoc_add(length, other->shape[axis]) : NULL;
    }
    return length ? ptoc_with_length(type, axis, length) : ptoc_with_new_axis(type, 0, j->count);
}

static bool are_alike(const ptoc_joiner *j, ptoc_family family)
{
    for (int k = 0; k < j->width; k++)
        if (family[k]->is_carried || family[k]->index != family[0]->index ||
            !ptoc_are_alike(family[0]->op, family[k]->op))
            return false;
    return true;
}

static bool starts_move(const ptoc_joiner *j, ptoc_family family)
{
    const ptoc_op *op = family[0]->op;
    int rank = family[0]->type->rank;
    bool moves = false;
    for (int axis = 0; j->loop && op->starts && axis < rank; axis++)
        moves |= ptoc_mentions(op->starts[axis], j->loop->symbol);
    for (int k = 1; k < j->width; k++)
        moves |=
            !ptoc_same_items((const void *)family[k]->op->starts, (const void *)op->starts, rank, sizeof(extent)) ||
            !ptoc_same_items(family[k]->op->steps, op->steps, rank, sizeof *op->steps);
    return moves;
}

static ptoc_value *repeated(const ptoc_joiner *j, ptoc_builder *b, ptoc_value *value)
{
    const ptoc_type *single = ptoc_with_new_axis(value->type, 0, ptoc_int(b->module->context, 1));
    return ptoc_build_expand(b, ptoc_build_reshape_as(b, value, single), ptoc_with_length(single, 0, j->count)->shape);
}

/* `first + stride * index`, for the index along an axis. */
static ptoc_value *ramp(ptoc_builder *b, const ptoc_type *type, int axis, extent first, extent stride)
{
    ptoc_context *context = b->module->context;
    ptoc_type line = {ptoc_is_float(type->dtype) ? PTOC_I64 : type->dtype, type->rank};
    for (int i = 0; i < type->rank; i++)
        line.shape[i] = i == axis ? type->shape[i] : ptoc_int(context, 1);
    const ptoc_type *indices = ptoc_tensor_type(context, line.dtype, line.rank, line.shape);
    ptoc_value *passed = BINARY(MUL, ptoc_build_iota(b, indices, axis), ptoc_build_extent(b, indices, stride));
    ptoc_value *values = BINARY(ADD, passed, ptoc_build_extent(b, indices, first));
    return ptoc_build_expand(b, ptoc_build_promote(b, values, type->dtype), type->shape);
}

/* The indices of a block, `arange(n) + i * n`, continue from one iteration to the next. */
static ptoc_value *join_block_indices(const ptoc_joiner *j, ptoc_builder *b, const ptoc_op *add, int axis,
                                      const ptoc_type *type)
{
    for (int side = 0; side < 2; side++) {
        const ptoc_op *iota = ptoc_defined_by(ptoc_operand(add, side), PTOC_OP_IOTA);
        const ptoc_op *offset = ptoc_defined_by(ptoc_operand(add, 1 - side), PTOC_OP_EXTENT);
        if (iota && offset && iota->axis == axis &&
            ptoc_stride_of(j, offset->extent) == ptoc_result(add)->type->shape[axis])
            return ramp(b, type, axis, ptoc_first_of(j, offset->extent), ptoc_int(b->module->context, 1));
    }
    return NULL;
}

static extent elements_before(ptoc_context *context, const ptoc_type *type, int axis)
{
    return ptoc_element_count(context, ptoc_tensor_type(context, type->dtype, axis, type->shape));
}

/* The axis of a reshape's operand that starts where this axis of its result does; else PTOC_AXIS_IS_MIXED. */
static int axis_before_reshape(const ptoc_joiner *j, ptoc_family family, int axis)
{
    ptoc_context *context = j->b.module->context;
    int found = PTOC_AXIS_IS_MIXED;
    for (int tried = 0; tried < ptoc_operand(family[0]->op, 0)->type->rank; tried++) {
        bool fits = true;
        for (int k = 0; k < j->width && fits; k++) {
            const ptoc_type *from = ptoc_operand(family[k]->op, 0)->type;
            fits = tried < from->rank &&
                   elements_before(context, from, tried) == elements_before(context, family[k]->type, axis);
        }
        found = fits ? tried : found;
    }
    return found;
}

static int operand_axis(const ptoc_joiner *j, ptoc_family family, int operand, int axis)
{
    const ptoc_op *op = family[0]->op;
    if (op->kind == PTOC_OP_RESHAPE)
        return axis_before_reshape(j, family, axis);
    if (op->kind == PTOC_OP_TAKE)
        return axis >= ptoc_operand(op, 1)->type->rank ? PTOC_AXIS_IS_MIXED : operand ? axis : PTOC_AXIS_IS_ABSENT;
    if (op->kind == PTOC_OP_SORT)
        return axis == family[0]->type->rank - 1 ? PTOC_AXIS_IS_MIXED : axis;
    int found = ptoc_operand_axis(op, operand, axis);
    for (int k = 1; k < j->width; k++)
        if (ptoc_operand_axis(family[k]->op, operand, axis) != found)
            return PTOC_AXIS_IS_MIXED;
    return found;
}

/* Gives the op an axis more, before its others. */
static void shift_attributes(ptoc_context *context, ptoc_op *op)
{
    int rank = ptoc_result(op)->type->rank;
    op->axis += op->kind == PTOC_OP_IOTA || op->kind == PTOC_OP_CONCAT || op->kind == PTOC_OP_CUMSUM ||
                op->kind == PTOC_OP_GATHER || op->kind == PTOC_OP_WINDOW;
    op->axes <<= 1;
    int *order = op->order ? ptoc_new_array(context, int, rank) : NULL;
    extent *starts = op->starts ? ptoc_new_array(context, extent, rank) : NULL;
    int64_t *steps = op->steps ? ptoc_new_array(context, int64_t, rank) : NULL;
    for (int axis = 0; axis < rank; axis++) {
        if (order)
            order[axis] = axis ? op->order[axis - 1] + 1 : 0;
        if (starts)
            starts[axis] = axis ? op->starts[axis - 1] : ptoc_int(context, 0);
        if (steps)
            steps[axis] = axis ? op->steps[axis - 1] : 1;
    }
    op->order = order;
    op->starts = starts;
    op->steps = steps;
}

/* The members' op, on their joined operands. */
static ptoc_value *join_through(ptoc_joiner *j, ptoc_family family, int axis, const ptoc_type *type)
{
    const ptoc_op *op = family[0]->op;
    ptoc_context *context = j->b.module->context;
    ptoc_value **operands = ptoc_new_array(scratch_of(j), ptoc_value *, op->operand_count + 1);
    for (int i = 0; i < op->operand_count; i++) {
        ptoc_family of_operand = operands_of(j, family, i);
        int match = axis == PTOC_STACKED ? 0 : operand_axis(j, family, i, axis);
        if (match == PTOC_AXIS_IS_ABSENT || (op->kind == PTOC_OP_TAKE && !i))
            operands[i] = is_invariant(j, of_operand) ? invariant_value(j, of_operand) : NULL;
        else if (match != PTOC_AXIS_IS_MIXED)
            operands[i] = join(j, of_operand, axis == PTOC_STACKED ? axis : match);
        if (!operands[i])
            return NULL;
    }
    const ptoc_type *types[] = {ptoc_with_dtype(context, type, op->results[0].type->dtype),
                                ptoc_with_dtype(context, type, op->results[op->result_count - 1].type->dtype)};
    ptoc_op *joined = ptoc_build_like(builder_for(j, family[0]), op, operands, types);
    if (axis == PTOC_STACKED)
        shift_attributes(context, joined);
    /* A sort's other result is joined with this one. */
    for (int i = 0; i < op->result_count && op->result_count > 1; i++) {
        ptoc_value **results = ptoc_new_array(scratch_of(j), ptoc_value *, j->width);
        for (int k = 0; k < j->width; k++)
            results[k] = &family[k]->op->results[i];
        joins_of(j, results)->along[1 + axis] = &joined->results[i];
    }
    return &joined->results[family[0]->index];
}

/* Vectors that are multiplied by one matrix are the rows, or the columns, of one matmul. */
static ptoc_value *stack_matmuls(ptoc_joiner *j, ptoc_family family, const ptoc_type *type)
{
    for (int side = 0; side < 2; side++) {
        int axis = family[0]->type->rank - 2 + side;
        ptoc_family shared = operands_of(j, family, 1 - side);
        if (!ptoc_equals_int(family[0]->type->shape[axis], 1) || !is_invariant(j, shared))
            continue;
        ptoc_value *vectors = join(j, operands_of(j, family, side), axis), *matrix = invariant_value(j, shared);
        if (!vectors)
            return NULL;
        ptoc_builder *b = builder_for(j, family[0]);
        ptoc_value *product = side ? ptoc_build_matmul(b, matrix, vectors) : ptoc_build_matmul(b, vectors, matrix);
        return ptoc_build_split_axis(b, product, axis, j->count, family[0]->type->shape[axis]);
    }
    return join_through(j, family, PTOC_STACKED, type);
}

static void copy_invariants(ptoc_joiner *j, const ptoc_block *block, ptoc_builder *b)
{
    for (const ptoc_op *op = block->first; op->next; op = op->next)
        if (op->result_count && !ptoc_varies(j, ptoc_result(op)))
            ptoc_clone_op(b, op, &j->copies);
}

static collection *collection_of(const ptoc_joiner *j, const ptoc_value *value)
{
    return ptoc_map_get(&j->collected, &value->id, sizeof value->id);
}

static ptoc_value *join_carried(ptoc_joiner *j, ptoc_value *value)
{
    return collection_of(j, value) ? ptoc_join_collected(j, value) : join(j, &value, PTOC_STACKED);
}

static void set_carried(ptoc_joiner *j, ptoc_value *value, ptoc_value *joined)
{
    if (collection_of(j, value))
        *collection_of(j, value) = (collection){.was_tried = true, .joined = joined};
    else
        set_stacked(j, &value, joined);
}

/* An inner loop stays a loop, and carries stacks. */
static bool stack_loop(ptoc_joiner *j, const ptoc_op *loop, ptoc_builder *b)
{
    int count = loop->operand_count;
    ptoc_value **values = ptoc_new_array(scratch_of(j), ptoc_value *, count);
    for (int i = 0; i < count; i++) {
        values[i] = join_carried(j, ptoc_operand(loop, i));
        if (!values[i])
            return false;
    }
    ptoc_op *copy = ptoc_build_loop(b, loop->symbol, loop->extent, loop->limit, count, values);
    copy->location = loop->location;
    ptoc_builder *inside = ptoc_new(scratch_of(j), ptoc_builder);
    *inside = ptoc_builder_at_end(b->module, copy->body);
    *ptoc_map_slot(scratch_of(j), &j->builders, (const void *)&loop->body, sizeof(ptoc_block *)) = inside;
    copy_invariants(j, loop->body, inside);
    for (int i = 0; i < count; i++) {
        copy->carried[i].name = copy->results[i].name = loop->results[i].name;
        set_carried(j, &loop->carried[i], &copy->carried[i]);
    }
    bool is_joined = true;
    for (int i = 0; i < count && is_joined; i++) {
        values[i] = join_carried(j, ptoc_operand(loop->body->last, i));
        is_joined = values[i] != NULL;
    }
    /* After what its body needed from outside. */
    ptoc_move_op(b, copy);
    if (is_joined)
        ptoc_build_yield(inside, count, values);
    for (int i = 0; i < count; i++)
        set_carried(j, &loop->results[i], is_joined ? &copy->results[i] : NULL);
    return is_joined;
}

static ptoc_value *join_source(const ptoc_joiner *j, ptoc_builder *b, ptoc_family family, int axis,
                               const ptoc_type *type)
{
    const ptoc_op *op = family[0]->op;
    if (op->kind == PTOC_OP_EXTENT && ptoc_varies(j, family[0])) {
        extent stride = ptoc_stride_of(j, op->extent);
        return stride && axis == PTOC_STACKED ? ramp(b, type, 0, ptoc_first_of(j, op->extent), stride) : NULL;
    }
    if (op->kind == PTOC_OP_INPUT || (op->kind == PTOC_OP_IOTA && op->axis == axis))
        return NULL;
    ptoc_op *joined = ptoc_build_like(b, op, NULL, &type);
    if (axis == PTOC_STACKED)
        shift_attributes(b->module->context, joined);
    return ptoc_result(joined);
}

static ptoc_value *join_ops(ptoc_joiner *j, ptoc_family family, int axis, const ptoc_type *type)
{
    const ptoc_op *op = family[0]->op;
    ptoc_builder *b = builder_for(j, family[0]);
    bool is_stacked = axis == PTOC_STACKED;
    if (ptoc_class_of(op) == PTOC_CLASS_SOURCE)
        return join_source(j, b, family, axis, type);
    if (starts_move(j, family)) {
        ptoc_family sources = operands_of(j, family, 0);
        bool is_view = op->kind == PTOC_OP_SLICE && is_invariant(j, sources);
        return is_view ? ptoc_join_slices(j, b, family, invariant_value(j, sources), axis) : NULL;
    }
    if (op->kind == PTOC_OP_LOOP)
        return j->loop && is_stacked && stack_loop(j, op, b) ? joins_of(j, family)->along[0] : NULL;
    if (ptoc_class_of(op) == PTOC_CLASS_STRUCTURE || op->kind == PTOC_OP_SCATTER ||
        op->kind == PTOC_OP_GROUPED_MATMUL || op->kind == PTOC_OP_CONVOLUTION ||
        (op->kind == PTOC_OP_UPDATE && op->steps))
        return NULL;
    if (op->kind == PTOC_OP_MATMUL && is_stacked)
        return stack_matmuls(j, family, type);
    ptoc_value *indices =
        op->kind == PTOC_OP_ADD && j->loop && !is_stacked ? join_block_indices(j, b, op, axis, type) : NULL;
    return indices ? indices : join_through(j, family, axis, type);
}

/* A list's members must lie in the block and the stage in which their join will. */
static bool may_visit(ptoc_joiner *j, ptoc_family family)
{
    for (int k = 0; k < j->width && !j->loop; k++)
        if (family[k]->op->block != j->b.block || family[k]->op->stage != j->b.stage)
            return false;
    if (j->loop || ptoc_class_of(family[0]->op) == PTOC_CLASS_SOURCE)
        return true;
    for (int k = 0; k < j->width; k++)
        ptoc_push(scratch_of(j), &j->members, family[k]->op);
    void **slot = ptoc_map_slot(scratch_of(j), j->visits, &family[0]->id, sizeof family[0]->id);
    int *visits = *slot = *slot ? *slot : ptoc_new(scratch_of(j), int);
    return ++*visits <= MAX_VISITS;
}

static ptoc_value *join_anew(ptoc_joiner *j, ptoc_family family, int axis, const ptoc_type *type)
{
    ptoc_builder *b = builder_for(j, family[0]);
    const ptoc_op *op = family[0]->op;
    const joins *known = joins_of(j, family);
    ptoc_value **sums = running_sums(j, family[0]);
    if (sums)
        return *sums && axis != PTOC_STACKED ? ptoc_build_merge_axes(b, *sums, 0, axis + 1) : *sums;
    bool has_equal_members = joined_type(j, family, PTOC_STACKED) != NULL;
    bool is_source = ptoc_class_of(op) == PTOC_CLASS_SOURCE && op->kind != PTOC_OP_INPUT;
    if (axis == PTOC_STACKED && is_invariant(j, family) && !is_source)
        return repeated(j, b, invariant_value(j, family));
    /* Work is not done twice: what was joined in one way is rearranged for another. */
    bool is_free =
        !family[0]->is_carried && ptoc_class_of(op) <= PTOC_CLASS_VIEW && ptoc_class_of(op) != PTOC_CLASS_ELEMENTWISE;
    for (int other = 0; axis == PTOC_STACKED && !is_free && other < family[0]->type->rank; other++)
        if (known->along[1 + other])
            return ptoc_build_split_axis(b, known->along[1 + other], other, j->count, family[0]->type->shape[other]);
    if (axis != PTOC_STACKED && has_equal_members) {
        bool is_joined = false;
        for (int other = 0; other <= family[0]->type->rank && !is_free; other++)
            is_joined |= known->along[other] != NULL;
        if (is_joined || ptoc_equals_int(family[0]->type->shape[axis], 1)) {
            ptoc_value *stacked = join(j, family, PTOC_STACKED);
            return stacked ? ptoc_build_merge_axes(b, stacked, 0, axis + 1) : NULL;
        }
    }
    /* What all members share can be made longer only if it is the same all along the axis. */
    if (is_invariant(j, family) && !is_source && op->kind != PTOC_OP_EXPAND)
        return NULL;
    return are_alike(j, family) && may_visit(j, family) ? join_ops(j, family, axis, type) : NULL;
}

static ptoc_value *join(ptoc_joiner *j, ptoc_family family, int axis)
{
    joins *known = joins_of(j, family);
    if (known->along[1 + axis] || known->was_tried[1 + axis])
        return known->along[1 + axis];
    const ptoc_type *type = j->depth < MAX_DEPTH ? joined_type(j, family, axis) : NULL;
    j->depth++;
    ptoc_value *joined = type ? join_anew(j, family, axis, type) : NULL;
    j->depth--;
    known->was_tried[1 + axis] = true;
    known->along[1 + axis] = joined && joined->type == type ? joined : NULL;
    return known->along[1 + axis];
}

/* What a failed attempt joined must not lead a later one to the same layout, so the attempt has a table of its own. */
static ptoc_value *try_along(ptoc_joiner *j, ptoc_family family, int axis)
{
    ptoc_joiner trial = *j;
    trial.joined = (ptoc_map){0};
    trial.members.count = trial.members.capacity = 0;
    return !j->has_inner_loop && join(&trial, family, axis) ? join(j, family, axis) : NULL;
}

ptoc_value *ptoc_join_stacked(ptoc_joiner *j, ptoc_family family)
{
    return join(j, family, PTOC_STACKED);
}

ptoc_value *ptoc_join_along(ptoc_joiner *j, ptoc_family family, int axis, bool may_stack)
{
    ptoc_value *joined = try_along(j, family, axis);
    ptoc_value *stacked = !joined && may_stack ? join(j, family, PTOC_STACKED) : NULL;
    return stacked ? ptoc_build_merge_axes(builder_for(j, family[0]), stacked, 0, axis + 1) : joined;
}

void ptoc_set_collected(ptoc_joiner *j, const ptoc_value *value, int axis)
{
    collection *known = ptoc_new(scratch_of(j), collection);
    known->axis = axis;
    *ptoc_map_slot(scratch_of(j), &j->collected, &value->id, sizeof value->id) = known;
}

static ptoc_value *join_updates(ptoc_joiner *j, const ptoc_op *update, int axis)
{
    if (ptoc_stride_of(j, update->starts[axis]) != ptoc_operand(update, 1)->type->shape[axis])
        return NULL;
    ptoc_value *base = ptoc_join_collected(j, ptoc_operand(update, 0));
    ptoc_value *piece = base ? ptoc_join_along(j, &update->operands[1].value, axis, true) : NULL;
    if (!piece)
        return NULL;
    extent starts[PTOC_MAX_RANK];
    for (int i = 0; i < base->type->rank; i++)
        starts[i] = ptoc_first_of(j, update->starts[i]);
    return ptoc_build_update(builder_for(j, ptoc_result(update)), base, piece, starts);
}

ptoc_value *ptoc_join_collected(ptoc_joiner *j, ptoc_value *value)
{
    collection *known = collection_of(j, value);
    if (value->op == j->loop)
        return ptoc_operand(j->loop, value->index);
    if (known->was_tried || j->depth >= MAX_DEPTH)
        return known->joined;
    known->was_tried = true;
    j->depth++;
    if (value->op->body)
        stack_loop(j, value->op, builder_for(j, value));
    else
        known->joined = join_updates(j, value->op, known->axis);
    j->depth--;
    return known->joined;
}

static ptoc_value *sum_matmuls(ptoc_joiner *j, ptoc_family family)
{
    int last = family[0]->type->rank - 1;
    ptoc_family lefts = operands_of(j, family, 0), rights = operands_of(j, family, 1);
    ptoc_value *left = ptoc_join_along(j, lefts, last, true);
    ptoc_value *right = left ? ptoc_join_along(j, rights, last - 1, true) : NULL;
    return right ? ptoc_build_matmul(&j->b, left, right) : NULL;
}

static ptoc_value *reduce_reductions(ptoc_joiner *j, ptoc_family family)
{
    const ptoc_op *op = family[0]->op;
    ptoc_family operands = operands_of(j, family, 0);
    for (int axis = 0; axis < family[0]->type->rank; axis++) {
        ptoc_value *joined = op->axes >> axis & 1 ? try_along(j, operands, axis) : NULL;
        if (joined)
            return ptoc_build_reduce(&j->b, op->kind, joined, op->axes);
    }
    ptoc_value *stacked = join(j, operands, PTOC_STACKED);
    return stacked ? ptoc_build_reshape_as(&j->b, ptoc_build_reduce(&j->b, op->kind, stacked, op->axes << 1 | 1),
                                           family[0]->type)
                   : NULL;
}

/* Whether the op can as well be applied after the reduction. */
static bool commutes_with(const ptoc_joiner *j, ptoc_family family, ptoc_op_kind kind)
{
    const ptoc_op *op = family[0]->op;
    if (!op->operand_count || !joined_type(j, operands_of(j, family, 0), PTOC_STACKED))
        return false;
    if (op->kind != PTOC_OP_MUL && op->kind != PTOC_OP_DIV)
        return op->kind == PTOC_OP_RESHAPE || op->kind == PTOC_OP_PERMUTE || ptoc_only_widens(op);
    const ptoc_op *factor = ptoc_defined_by(ptoc_operand(op, 1), PTOC_OP_CONSTANT);
    return kind == PTOC_OP_SUM && factor && isnormal((float)factor->constant) &&
           is_invariant(j, operands_of(j, family, 1));
}

ptoc_value *ptoc_join_reduced(ptoc_joiner *j, ptoc_family family, ptoc_op_kind kind)
{
    const ptoc_op *op = family[0]->op;
    const ptoc_type *type = family[0]->type;
    bool is_open = !is_invariant(j, family) && !running_sums(j, family[0]) && are_alike(j, family) &&
                   j->depth < MAX_DEPTH && may_visit(j, family);
    if (ptoc_dtype_bytes(type->dtype) == 1 || !joined_type(j, family, PTOC_STACKED))
        return NULL;
    if (is_open && commutes_with(j, family, kind)) {
        j->depth++;
        ptoc_value *operands[2] = {ptoc_join_reduced(j, operands_of(j, family, 0), kind)};
        j->depth--;
        operands[1] = op->operand_count > 1 ? invariant_value(j, operands_of(j, family, 1)) : NULL;
        return operands[0] ? ptoc_result(ptoc_build_like(&j->b, op, operands, &type)) : NULL;
    }
    if (is_open && op->kind == PTOC_OP_MATMUL && kind == PTOC_OP_SUM)
        return sum_matmuls(j, family);
    if (is_open && op->kind == kind)
        return reduce_reductions(j, family);
    ptoc_value *stacked = join(j, family, PTOC_STACKED);
    return stacked ? ptoc_build_reshape_as(&j->b, ptoc_build_reduce(&j->b, kind, stacked, 1), type) : NULL;
}

typedef struct {
    const ptoc_symbol *variable;
    bool found;
} mention;

static void note_mention(extent of, void *user)
{
    mention *search = user;
    search->found |= ptoc_mentions(of, search->variable);
}

static void mark_varying(ptoc_joiner *j, const ptoc_value *values, int count)
{
    for (int i = 0; i < count; i++)
        *ptoc_map_slot(scratch_of(j), &j->varying, &values[i].id, sizeof values[i].id) = (void *)&values[i];
}

ptoc_joiner ptoc_joiner_of_loop(ptoc_module *module, ptoc_op *loop, int count, ptoc_value *const *running)
{
    ptoc_joiner j = {ptoc_builder_before(module, loop), ptoc_max_int(ptoc_sub(loop->limit, loop->extent), 0), 1,
                     .loop = loop, .mark = loop->previous};
    for (int i = 0; i < count; i++) {
        mark_varying(&j, running[i], 1);
        ptoc_set_running(&j, running[i], NULL);
    }
    ptoc_walk_ops (op, loop->body) {
        mention search = {loop->symbol, op->body != NULL};
        ptoc_visit_extents(op, note_mention, &search);
        for (int i = 0; i < op->operand_count; i++)
            search.found |= ptoc_varies(&j, ptoc_operand(op, i));
        mark_varying(&j, op->results, search.found ? op->result_count : 0);
        j.has_inner_loop |= op->body != NULL;
        mark_varying(&j, op->carried, op->body ? op->operand_count : 0);
    }
    for (int i = 0; i < loop->operand_count; i++)
        ptoc_map_value(module->context, &j.copies, &loop->carried[i], ptoc_operand(loop, i));
    copy_invariants(&j, loop->body, &j.b);
    return j;
}

ptoc_joiner ptoc_joiner_of_lists(ptoc_module *module, ptoc_op *before, int width, ptoc_map *visits)
{
    return (ptoc_joiner){ptoc_builder_before(module, before), ptoc_int(module->context, width), width, .visits = visits,
                         .mark = before->previous};
}

static bool is_sound(ptoc_context *context, const ptoc_op *op)
{
    if (op->body)
        ptoc_foreach_op (inner, op->body)
            if (!is_sound(context, inner))
                return false;
    return !ptoc_broken_type_rule(context, op);
}

bool ptoc_join_is_sound(const ptoc_joiner *j)
{
    ptoc_foreach_joined_op(op, j) if (!is_sound(j->b.module->context, op)) return false;
    return true;
}

void ptoc_end_join(ptoc_joiner *j, int count, ptoc_value *const *results)
{
    /* For the time being, this op is their user. */
    ptoc_op *holder = ptoc_build_op(&j->b, PTOC_OP_YIELD, count, results, 0, NULL);
    for (ptoc_op *op = holder->previous, *previous = NULL; op != j->mark; op = previous) {
        previous = op->previous;
        bool is_used = false;
        for (int i = 0; i < op->result_count; i++)
            is_used |= op->results[i].uses != NULL;
        if (!is_used)
            ptoc_erase_op(op);
    }
    ptoc_erase_op(holder);
}
