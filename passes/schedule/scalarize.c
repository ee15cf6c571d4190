/* The `scalarize` pass: a loop over a batch of tiny tensors carries each of their elements as a vector of its own,
 * along the batch. The vector unit's lanes are then full, and nothing is gathered from one iteration to the next. */
#include "passes/analysis/graph_query.h"
#include "passes/analysis/operand_axis.h"
#include "passes/graph/axes.h"
#include "passes/graph/shorthand.h"
#include "passes/passes.h"

enum { MAX_ELEMENTS = 16, SHORTEST_BATCH = 32, MAX_OPS = 40, LONGEST_PROLOGUE = 12 };

typedef struct {
    ptoc_module *module;
    const ptoc_op *loop;
    const ptoc_extent *batch;
    ptoc_builder b;
    ptoc_value *const *states; /* the elements of all carried values, in order */
    ptoc_map elements;
} scalarizer;

/* Of one item of the batch, which is the first axis; 0 if that is no tiny tensor. */
static int64_t elements_of(const ptoc_type *type, const ptoc_extent *batch)
{
    int64_t count = type->rank && type->shape[0] == batch;
    for (int axis = 1; axis < type->rank && count; axis++)
        count = ptoc_is_constant(type->shape[axis]) && type->shape[axis]->min <= MAX_ELEMENTS / count
                    ? count * type->shape[axis]->min
                    : 0;
    return count;
}

static bool has_constant_starts(const ptoc_op *slice)
{
    for (int axis = 0; axis < ptoc_result(slice)->type->rank; axis++)
        if (!ptoc_is_constant(slice->starts[axis]))
            return false;
    return true;
}

static bool can_take_apart(const scalarizer *s, const ptoc_op *op)
{
    bool is_known = ptoc_class_of(op) == PTOC_CLASS_ELEMENTWISE ||
                    (ptoc_is_reduction(op) && op->kind != PTOC_OP_ARGMAX) ||
                    (ptoc_class_of(op) == PTOC_CLASS_VIEW && op->kind != PTOC_OP_WINDOW &&
                     (op->kind != PTOC_OP_SLICE || has_constant_starts(op)));
    is_known = is_known && op->stage == s->loop->stage && elements_of(ptoc_result(op)->type, s->batch);
    for (int i = 0; is_known && i < op->operand_count; i++)
        is_known = elements_of(ptoc_operand(op, i)->type, s->batch) && ptoc_operand_axis(op, i, 0) == 0;
    return is_known;
}

static void unflatten(const ptoc_type *type, int64_t element, int64_t *index)
{
    for (int axis = type->rank - 1; axis > 0; axis--) {
        index[axis] = element % type->shape[axis]->min;
        element /= type->shape[axis]->min;
    }
}

static int64_t flatten(const ptoc_type *type, const int64_t *index)
{
    int64_t element = 0;
    for (int axis = 1; axis < type->rank; axis++)
        element = element * type->shape[axis]->min + (ptoc_equals_int(type->shape[axis], 1) ? 0 : index[axis]);
    return element;
}

static int64_t element_of_operand(const ptoc_op *view, int64_t element)
{
    int64_t index[PTOC_MAX_RANK] = {0}, before[PTOC_MAX_RANK] = {0};
    const ptoc_type *type = ptoc_result(view)->type;
    unflatten(type, element, index);
    for (int axis = 1; axis < type->rank; axis++)
        before[view->order ? view->order[axis] : axis] =
            view->starts ? view->starts[axis]->min + index[axis] * view->steps[axis] : index[axis];
    return view->kind == PTOC_OP_RESHAPE ? element : flatten(ptoc_operand(view, 0)->type, before);
}

static ptoc_value *element_of(scalarizer *s, ptoc_value *value, int64_t element, int steps);

static ptoc_value *reduced(scalarizer *s, const ptoc_op *op, int64_t element, int steps)
{
    ptoc_value *x = ptoc_operand(op, 0), *total = NULL;
    for (int64_t each = 0; each < elements_of(x->type, s->batch); each++) {
        int64_t index[PTOC_MAX_RANK] = {0};
        unflatten(x->type, each, index);
        if (flatten(ptoc_result(op)->type, index) != element)
            continue;
        ptoc_value *term = element_of(s, x, each, steps);
        total = total ? ptoc_build_binary(&s->b, ptoc_merging_op(op->kind), total, term) : term;
    }
    return total;
}

static ptoc_value *sliced(scalarizer *s, ptoc_value *value, int64_t element)
{
    ptoc_context *context = s->module->context;
    int64_t index[PTOC_MAX_RANK] = {0};
    const ptoc_extent *starts[PTOC_MAX_RANK], *shape[PTOC_MAX_RANK];
    unflatten(value->type, element, index);
    for (int axis = 0; axis < value->type->rank; axis++) {
        starts[axis] = ptoc_int(context, index[axis]);
        shape[axis] = axis ? ptoc_int(context, 1) : s->batch;
    }
    return ptoc_build_reshape(&s->b, ptoc_build_slice(&s->b, value, starts, shape, NULL), 1, shape);
}

/* What the loop does not compute is taken apart for `steps` more ops, and then sliced. */
static ptoc_value *build_element(scalarizer *s, ptoc_value *value, int64_t element, int steps)
{
    const ptoc_op *op = value->op;
    if (value->is_carried && op == s->loop) {
        for (int i = 0; i < value->index; i++)
            element += elements_of(op->carried[i].type, s->batch);
        return s->states[element];
    }
    steps -= op->block != s->loop->body;
    if (value->is_carried || steps < 0 || !can_take_apart(s, op))
        return sliced(s, value, element);
    if (ptoc_class_of(op) == PTOC_CLASS_VIEW)
        return element_of(s, ptoc_operand(op, 0), element_of_operand(op, element), steps);
    if (ptoc_is_reduction(op))
        return reduced(s, op, element, steps);
    ptoc_value *operands[3];
    for (int i = 0; i < op->operand_count; i++)
        operands[i] = element_of(s, ptoc_operand(op, i), element, steps);
    return ptoc_build_in_shape(&s->b, op, operands, 1, &s->batch);
}

static ptoc_value *element_of(scalarizer *s, ptoc_value *value, int64_t element, int steps)
{
    int64_t key[] = {value->id, element};
    ptoc_value *built = ptoc_map_get(&s->elements, key, sizeof key);
    if (!built) {
        built = build_element(s, value, element, steps);
        *ptoc_map_slot(s->module->scratch, &s->elements, key, sizeof key) = built;
    }
    return built;
}

/* Whether all that follows from the value can be taken apart. Counts the reductions among it. */
static bool follows_apart(const scalarizer *s, const ptoc_value *value, int *steps_left, int *reductions)
{
    ptoc_foreach_use (use, value) {
        const ptoc_op *user = use->user;
        *reductions += ptoc_is_reduction(user);
        if (user != s->loop->body->last &&
            ((*steps_left)-- <= 0 || user->block != s->loop->body || !can_take_apart(s, user) ||
             !follows_apart(s, ptoc_result(user), steps_left, reductions)))
            return false;
    }
    return true;
}

/* How many vectors the loop would carry, or 0. Without a reduction, its tensors are flat vectors as they are. */
static int count_states(const scalarizer *s)
{
    int64_t count = 0;
    int steps_left = MAX_OPS * MAX_OPS, reductions = 0, ops = 0;
    for (int i = 0; i < s->loop->operand_count; i++) {
        const ptoc_value *carried = &s->loop->carried[i];
        if (!elements_of(carried->type, s->batch) || !follows_apart(s, carried, &steps_left, &reductions))
            return 0;
        count += elements_of(carried->type, s->batch);
    }
    ptoc_foreach_op (op, s->loop->body)
        ops += op->body || ptoc_defines_size(op) ? MAX_OPS : ptoc_class_of(op) != PTOC_CLASS_SOURCE;
    return reductions && ops <= MAX_OPS && count <= MAX_ELEMENTS && count > s->loop->operand_count ? (int)count : 0;
}

static void take_operands_apart(scalarizer *s, const ptoc_op *op, ptoc_value **elements)
{
    s->elements = (ptoc_map){0};
    for (int i = 0; i < op->operand_count; i++)
        for (int64_t each = 0; each < elements_of(ptoc_operand(op, i)->type, s->batch); each++)
            *elements++ = element_of(s, ptoc_operand(op, i), each, LONGEST_PROLOGUE);
}

static void scalarize(ptoc_module *module, ptoc_op *loop)
{
    const ptoc_type *first = loop->carried[0].type;
    scalarizer s = {module, loop, first->rank ? first->shape[0] : NULL, ptoc_builder_before(module, loop)};
    int count = s.batch && s.batch->max >= SHORTEST_BATCH ? count_states(&s) : 0;
    if (!count)
        return;
    ptoc_value *values[MAX_ELEMENTS], *states[MAX_ELEMENTS];
    take_operands_apart(&s, loop, values);
    ptoc_op *copy = ptoc_build_loop(&s.b, loop->symbol, loop->extent, loop->limit, count, values);
    for (int i = 0; i < count; i++)
        states[i] = &copy->carried[i];
    s.states = states;

    /* The old body moves along, for what is only sliced. What follows from the old states is dead by then. */
    ptoc_op *yield = loop->body->last;
    s.b = ptoc_builder_at_end(module, copy->body);
    take_operands_apart(&s, yield, values);
    ptoc_build_yield(&s.b, count, values);
    s.b.before = copy->body->first;
    while (loop->body->first != yield)
        ptoc_move_op(&s.b, loop->body->first);

    ptoc_builder after = ptoc_builder_before(module, loop);
    const ptoc_extent *column[] = {s.batch, ptoc_int(module->context, 1)};
    for (int i = 0, next = 0; i < loop->operand_count; i++) {
        int elements = (int)elements_of(loop->results[i].type, s.batch);
        for (int each = 0; each < elements; each++, next++) {
            copy->carried[next].name = copy->results[next].name = loop->results[i].name;
            values[each] = ptoc_build_reshape(&after, &copy->results[next], PTOC_COUNT(column), column);
        }
        ptoc_value *whole = ptoc_build_concat(&after, elements, values, 1);
        ptoc_replace_uses(&loop->results[i], ptoc_build_reshape_as(&after, whole, loop->results[i].type));
    }
}

static void scalarize_loops(ptoc_module *module, ptoc_block *block)
{
    ptoc_foreach_op (op, block) {
        if (op->body && (ptoc_is_chip_wide(op) || op->is_independent || op->is_parallel))
            scalarize_loops(module, op->body);
        else if (op->body && op->operand_count)
            scalarize(module, op);
    }
}

static bool run(ptoc_module *module, const ptoc_options *options)
{
    (void)options;
    scalarize_loops(module, &module->graph->body);
    ptoc_remove_dead_ops(module);
    return true;
}

const ptoc_pass ptoc_pass_scalarize = {
    .name = "scalarize",
    .summary = "Have a loop over a batch of tiny tensors carry each element as a vector along the batch",
    .level = PTOC_LEVEL_GRAPH,
    .run = run,
};
