/* Walks a graph, keeping each value only until its last use. */
#include "tools/lib/reference/tape.h"

#include "ir/expr/sizes.h"
#include "ptoc/graph_query.h"
#include "tools/lib/tensors/strides.h"

#include <assert.h>
#include <math.h>

typedef struct {
    array_heap heap;
    const ptoc_module *module;
    const int64_t *dims;
    const tensor_data *arguments;
    const reference_errors *errors;
    array *values;              /* by id */
    const ptoc_op **last_users; /* by id: the last op of the value's own block that uses it, or whose body does */
    ptoc_map symbols;           /* to an int64_t, for those that ops define */
    element **results;
    const bool *is_wanted; /* by id; NULL if all are */
    size_totals *totals;   /* by id, or NULL */
    tape *tape;            /* NULL if no gradient is taken */
    bool has_unspecified;  /* whether any value so far has had such elements */
} evaluation;

enum { MOST_FIXED_OPERANDS = 3 };

static void evaluate_block(evaluation *e, const ptoc_block *block);

static int64_t look_up(const ptoc_symbol *symbol, void *user)
{
    const evaluation *e = user;
    const int64_t *defined = ptoc_map_get(&e->symbols, &symbol->id, sizeof symbol->id);
    return defined ? *defined : symbol_at(e->module, e->dims, symbol);
}

static void define(evaluation *e, const ptoc_symbol *symbol, int64_t value)
{
    void **slot = ptoc_map_slot(e->heap.context, &e->symbols, &symbol->id, sizeof symbol->id);
    if (!*slot)
        *slot = ptoc_new(e->heap.context, int64_t);
    *(int64_t *)*slot = value;
}

static int64_t size_of(evaluation *e, const ptoc_extent *extent)
{
    return ptoc_evaluate(extent, look_up, e);
}

static tensor_shape shape_of(evaluation *e, const ptoc_type *type)
{
    tensor_shape shape = {.rank = type->rank};
    for (int axis = 0; axis < type->rank; axis++)
        shape.sizes[axis] = size_of(e, type->shape[axis]);
    return shape;
}

static tensor_shape result_shape(evaluation *e, const ptoc_op *op)
{
    return shape_of(e, ptoc_result(op)->type);
}

static bool is_wanted(const evaluation *e, const ptoc_value *value)
{
    return !e->is_wanted || e->is_wanted[value->id];
}

static void count_definition(evaluation *e, const ptoc_value *value)
{
    if (!e->totals)
        return;
    tensor_shape shape = shape_of(e, value->type);
    const ptoc_type *first = value->op->operand_count ? ptoc_operand(value->op, 0)->type : value->type;
    double elements = (double)element_count(&shape);
    size_totals *totals = &e->totals[value->id];
    totals->times++;
    totals->elements += elements;
    if (ptoc_defined_by(value, PTOC_OP_CONVOLUTION))
        totals->terms += elements * (double)size_of(e, ptoc_convolution_depth(value->op));
    else
        totals->terms += first->rank ? elements * (double)size_of(e, first->shape[first->rank - 1]) : elements;
}

static array *operand(const evaluation *e, const ptoc_op *op, int index)
{
    return &e->values[ptoc_operand(op, index)->id];
}

static int tensor_index(const evaluation *e, const ptoc_tensor *tensor)
{
    int index = 0;
    while (e->module->tensors.items[index] != tensor)
        index++;
    return index;
}

static void find_last_users(evaluation *e, const ptoc_block *block)
{
    ptoc_foreach_op (op, block) {
        for (int i = 0; i < op->operand_count; i++) {
            const ptoc_value *value = ptoc_operand(op, i);
            const ptoc_block *home = value->is_carried ? value->op->body : value->op->block;
            const ptoc_op *user = op;
            while (user->block != home)
                user = user->block->owner;
            e->last_users[value->id] = user;
        }
        if (op->body)
            find_last_users(e, op->body);
    }
}

/* Releases what `op`, which is `finished` or lies inside it, was the last to use. */
static void release_dead(evaluation *e, const ptoc_op *op, const ptoc_op *finished)
{
    for (int i = 0; i < op->operand_count; i++)
        if (e->last_users[ptoc_operand(op, i)->id] == finished)
            release(operand(e, op, i));
    for (const ptoc_op *inner = op->body ? op->body->first : NULL; inner; inner = inner->next)
        release_dead(e, inner, finished);
}

static void assign(evaluation *e, const ptoc_value *value, array contents)
{
    e->values[value->id] = contents;
    if (!e->last_users[value->id])
        release(&e->values[value->id]);
}

/* An `input` or an `output` may see its tensor as it lies in memory: in another type, or as fractals. */
static bool sees_fractals(const ptoc_op *op)
{
    return op->tensor->is_nz && ptoc_result(op)->type->rank > op->tensor->type->rank;
}

static array read_input(evaluation *e, const ptoc_op *op)
{
    const void *dense = e->arguments[tensor_index(e, op->tensor)].bytes;
    tensor_data tensor = {ptoc_result(op)->type->dtype, result_shape(e, op), (void *)dense};
    if (sees_fractals(op)) {
        const memory_layout layout = layout_at(e->module, e->dims, op->tensor);
        tensor.bytes = ptoc_allocate(e->heap.context, layout.bytes, 1);
        lay_out(&layout, tensor.bytes, dense);
    }
    return load_array(&e->heap, &tensor);
}

static array as_declared(evaluation *e, const ptoc_op *output, const array *stored)
{
    const ptoc_type *declared = output->tensor->type;
    const ptoc_type *lying = sees_fractals(output) ? ptoc_type_of_fractals(e->module->context, declared) : declared;
    const ptoc_dtype dtype = ptoc_result(output)->type->dtype;
    array typed = dtype == declared->dtype
                      ? share(*stored)
                      : reinterpreted(&e->heap, stored, dtype, declared->dtype, shape_of(e, lying));
    array result = lying == declared ? share(typed) : rows_of_fractals(&e->heap, &typed, shape_of(e, declared));
    release(&typed);
    return result;
}

static array constant(evaluation *e, const ptoc_op *op, double real, int64_t whole)
{
    ptoc_dtype dtype = ptoc_result(op)->type->dtype;
    array one = filled_array(&e->heap, (tensor_shape){0},
                             ptoc_is_float(dtype) ? (element){.real = real} : (element){.whole = whole});
    wrap_in_place(&one, dtype);
    one.shape = result_shape(e, op);
    return one;
}

static array unspecified(evaluation *e, const ptoc_op *op)
{
    array one = filled_array(&e->heap, (tensor_shape){0}, UNSPECIFIED_ELEMENT);
    e->has_unspecified = true;
    one.shape = result_shape(e, op);
    return one;
}

static array iota(evaluation *e, const ptoc_op *op)
{
    tensor_shape shape = result_shape(e, op);
    array row = new_array(&e->heap, (tensor_shape){1, {shape.sizes[op->axis]}});
    for (int64_t i = 0; i < shape.sizes[op->axis]; i++)
        row.elements[i].whole = i;
    wrap_in_place(&row, ptoc_result(op)->type->dtype);
    array result = {.shape = shape, .elements = row.elements, .storage = row.storage};
    result.strides[op->axis] = 1;
    return result;
}

/* Adding or removing axes of 1 keeps any strides; other reshapes need a dense array. */
static array reshape(evaluation *e, const array *x, tensor_shape shape)
{
    array result = {.shape = shape, .elements = x->elements, .storage = x->storage};
    int from = 0, to = 0;
    for (; to < shape.rank; to++) {
        if (shape.sizes[to] == 1)
            continue;
        while (from < x->shape.rank && x->shape.sizes[from] == 1)
            from++;
        if (from == x->shape.rank || x->shape.sizes[from] != shape.sizes[to])
            break;
        result.strides[to] = x->strides[from++];
    }
    if (to == shape.rank)
        return share(result);
    array dense = densify(&e->heap, x);
    result = dense_view(dense.elements, shape);
    result.storage = dense.storage;
    return result;
}

static array part_of(evaluation *e, const ptoc_op *op, array of, tensor_shape shape)
{
    for (int axis = 0; axis < shape.rank; axis++) {
        int64_t start = size_of(e, op->starts[axis]), step = op->steps ? op->steps[axis] : 1;
        if (shape.sizes[axis] > 0 && (start < 0 || start + (shape.sizes[axis] - 1) * step >= of.shape.sizes[axis]))
            ptoc_abandon(e->heap.context, op->location, "this %s reaches outside axis %d of its tensor",
                         ptoc_op_info_of(op->kind)->name, axis);
        of = narrow(of, axis, start, shape.sizes[axis]);
        of.strides[axis] *= step;
    }
    return of;
}

static array windows(evaluation *e, const ptoc_op *op)
{
    array result = *operand(e, op, 0);
    int last = result.shape.rank;
    int64_t length = result.shape.sizes[op->axis];
    result.shape = result_shape(e, op);
    int64_t reach =
        (result.shape.sizes[op->axis] - 1) * op->steps[op->axis] + (result.shape.sizes[last] - 1) * op->steps[last];
    if (element_count(&result.shape) > 0 && reach >= length)
        ptoc_abandon(e->heap.context, op->location, "this window reaches outside axis %d of its tensor", op->axis);
    return windows_of(op, *operand(e, op, 0), result.shape);
}

static array concatenate(evaluation *e, const ptoc_op *op)
{
    array result = new_array(&e->heap, result_shape(e, op));
    int64_t start = 0;
    for (int i = 0; i < op->operand_count; i++) {
        const array *piece = operand(e, op, i);
        array place = narrow(result, op->axis, start, piece->shape.sizes[op->axis]);
        copy_into(&place, piece);
        start += piece->shape.sizes[op->axis];
    }
    return result;
}

/* Gives the small views of a value copies of their own, but for `spared`. Returns whether those two are then its only
 * holders. */
static bool detach_views(evaluation *e, const ptoc_value *value, const array *spared)
{
    const array *whole = &e->values[value->id];
    int holders = spared ? 2 : 1, value_count = e->module->graph->value_count;
    int64_t budget = element_count(&whole->shape) - value_count;
    for (array *view = e->values; view < e->values + value_count && holder_count(whole) > holders; view++) {
        if (view->storage != whole->storage || view == whole || view == spared)
            continue;
        if ((budget -= element_count(&view->shape)) < 0)
            return false;
        array copy = dense_copy(&e->heap, view);
        release(view);
        *view = copy;
    }
    return holder_count(whole) == holders;
}

/* Taking over a dying value keeps a loop that writes parts of a tensor linear. */
static bool can_take_over(evaluation *e, const ptoc_op *writer, const array *spared)
{
    const ptoc_value *value = ptoc_operand(writer, 0);
    bool is_free = e->last_users[value->id] == writer && is_dense(&e->values[value->id]);
    for (int i = 1; i < writer->operand_count; i++)
        is_free &= ptoc_operand(writer, i) != value;
    return is_free && detach_views(e, value, spared);
}

static array writable_base(evaluation *e, const ptoc_op *op)
{
    return can_take_over(e, op, NULL) ? share(*operand(e, op, 0)) : dense_copy(&e->heap, operand(e, op, 0));
}

static array update(evaluation *e, const ptoc_op *op)
{
    const array *piece = operand(e, op, 1);
    array place = part_of(e, op, *operand(e, op, 0), piece->shape);
    if (is_same_view(&place, piece))
        return share(*operand(e, op, 0));
    array result = writable_base(e, op);
    place = part_of(e, op, result, piece->shape);
    copy_into(&place, piece);
    return result;
}

/* `x[0, ids] = rows` is a slice, a scatter, and an update that puts the slice back. Gives that update, or NULL. */
static const ptoc_op *update_that_puts_back(const ptoc_op *scatter)
{
    const ptoc_value *part = ptoc_operand(scatter, 0), *written = ptoc_result(scatter);
    if (ptoc_has_one_use(part) && ptoc_defined_by(part, PTOC_OP_RESHAPE))
        part = ptoc_operand(part->op, 0);
    const ptoc_op *slice = ptoc_defined_by(part, PTOC_OP_SLICE), *next = scatter->next;
    if (next && next->kind == PTOC_OP_RESHAPE && ptoc_operand(next, 0) == written) {
        written = ptoc_result(next);
        next = next->next;
    }
    if (!slice || slice->block != scatter->block || !ptoc_has_one_use(part) || !next || next->kind != PTOC_OP_UPDATE ||
        ptoc_operand(next, 0) != ptoc_operand(slice, 0) || ptoc_operand(next, 1) != written ||
        written->type != part->type)
        return NULL;
    for (int axis = 0; axis < part->type->rank; axis++)
        if (next->starts[axis] != slice->starts[axis] || (next->steps ? next->steps[axis] : 1) != slice->steps[axis])
            return NULL;
    return next;
}

static array scatter(evaluation *e, const ptoc_op *op)
{
    const ptoc_op *update = update_that_puts_back(op);
    const array *part = operand(e, op, 0);
    bool writes_through = update && e->last_users[ptoc_operand(op, 0)->id] == op &&
                          part->storage == operand(e, update, 0)->storage &&
                          ptoc_operand(update, 0) != ptoc_operand(op, 1) &&
                          ptoc_operand(update, 0) != ptoc_operand(op, 2) && can_take_over(e, update, part);
    array result = writes_through ? share(*part) : writable_base(e, op);
    scatter_into(op, &result, operand(e, op, 1), operand(e, op, 2));
    return result;
}

static array rounded(evaluation *e, const ptoc_value *value, bool rounds)
{
    const array *x = &e->values[value->id];
    ptoc_dtype dtype = value->type->dtype;
    return rounds && ptoc_is_float(dtype) ? map_elements(&e->heap, conversion_to(dtype), 1, x) : share(*x);
}

static array store(evaluation *e, const ptoc_op *op)
{
    array stored = rounded(e, ptoc_operand(op, 0), e->errors), result = as_declared(e, op, &stored);
    release(&stored);
    element *elements = ptoc_new_array(e->heap.context, element, element_count(&result.shape));
    array place = dense_view(elements, result.shape);
    copy_into(&place, &result);
    e->results[tensor_index(e, op->tensor)] = elements;
    release(&result);
    return rounded(e, ptoc_operand(op, 0), e->errors && e->errors->round_seams);
}

static array accumulate(evaluation *e, const ptoc_op *op, const array *terms)
{
    tensor_shape shape = result_shape(e, op);
    if (op->kind == PTOC_OP_SUM)
        return evaluate_reduction(&e->heap, op, terms, shape);
    if (op->kind == PTOC_OP_CUMSUM)
        return evaluate_cumsum(&e->heap, op, terms);
    /* BLAS multiplies bytes too: their sums are exact in float64. */
    ptoc_dtype dtype = ptoc_operand(op, 0)->type->dtype;
    array x = as_reals(&e->heap, &terms[0], dtype), y = as_reals(&e->heap, &terms[1], dtype);
    array result = op->kind == PTOC_OP_MATMUL ? evaluate_matmul(&e->heap, &x, &y, shape)
                   : op->kind == PTOC_OP_CONVOLUTION
                       ? evaluate_convolution(&e->heap, op, &x, &y, size_of(e, op->extent), shape)
                       : evaluate_grouped_matmul(&e->heap, &x, &y, operand(e, op, 2),
                                                 op->extent ? size_of(e, op->extent) : 0, shape);
    release(&x);
    release(&y);
    if (!ptoc_is_float(dtype))
        apply(conversion_to(PTOC_I64), &result, &result, NULL, NULL);
    return result;
}

/* Sums and products. Their error is relative to the sum of the terms' sizes, which cancellation does not shrink. */
static array add_up(evaluation *e, const ptoc_op *op)
{
    bool is_product = op->operand_count > 1;
    int count = is_product ? 2 : 1;
    array terms[2], sizes[2];
    for (int i = 0; i < count; i++)
        terms[i] = rounded(e, ptoc_operand(op, i), e->errors && is_product);
    array result = accumulate(e, op, terms);
    wrap_in_place(&result, ptoc_result(op)->type->dtype);
    if (e->errors && ptoc_is_float(ptoc_result(op)->type->dtype)) {
        for (int i = 0; i < count; i++)
            sizes[i] = map_elements(&e->heap, function_of(PTOC_OP_ABS, PTOC_F32), 1, &terms[i]);
        array scale = accumulate(e, op, sizes);
        add_errors(e->errors, &result, &scale, 1);
        release(&scale);
        for (int i = 0; i < count; i++)
            release(&sizes[i]);
    }
    for (int i = 0; i < count; i++)
        release(&terms[i]);
    return result;
}

/* How many of float32's last places a kernel may be off by. */
static double last_places_of(const ptoc_op *op)
{
    switch (op->kind) {
    case PTOC_OP_ADD:
    case PTOC_OP_SUB:
    case PTOC_OP_MUL:
    case PTOC_OP_DIV:
    case PTOC_OP_SQRT:
    case PTOC_OP_MOD:
    case PTOC_OP_FLOOR_DIV:
        return 1;
    case PTOC_OP_EXP:
    case PTOC_OP_LOG:
    case PTOC_OP_LOG2:
    case PTOC_OP_LOG10:
    case PTOC_OP_ATAN:
    case PTOC_OP_POW:
    case PTOC_OP_LOG1P:
    case PTOC_OP_TANH:
    case PTOC_OP_ERF:
    case PTOC_OP_SIN:
    case PTOC_OP_COS:
    case PTOC_OP_INVERSE_UNIT_LOWER:
        return 4;
    default:
        return 0;
    }
}

static array compute(evaluation *e, const ptoc_op *op)
{
    if (ptoc_op_info_of(op->kind)->op_class == PTOC_CLASS_ELEMENTWISE) {
        array operands[MOST_FIXED_OPERANDS];
        for (int i = 0; i < op->operand_count; i++)
            operands[i] = *operand(e, op, i);
        array result = evaluate_elementwise(&e->heap, op, operands);
        if (e->has_unspecified)
            inherit_unspecified(&e->heap, op, operands, &result);
        return result;
    }
    switch (op->kind) {
    case PTOC_OP_INPUT:
        return read_input(e, op);
    case PTOC_OP_CONSTANT:
        return constant(e, op, op->constant, cast_to_integer(PTOC_I64, op->constant));
    case PTOC_OP_EXTENT:
        return constant(e, op, (double)size_of(e, op->extent), size_of(e, op->extent));
    case PTOC_OP_EMPTY:
        return op->is_unspecified ? unspecified(e, op) : constant(e, op, 0, 0);
    case PTOC_OP_IOTA:
        return iota(e, op);
    case PTOC_OP_RESHAPE:
        return reshape(e, operand(e, op, 0), result_shape(e, op));
    case PTOC_OP_EXPAND:
        return share(stretch(*operand(e, op, 0), result_shape(e, op)));
    case PTOC_OP_PERMUTE:
        return share(permute(operand(e, op, 0), op->order));
    case PTOC_OP_SLICE:
        return share(part_of(e, op, *operand(e, op, 0), result_shape(e, op)));
    case PTOC_OP_WINDOW:
        return share(windows(e, op));
    case PTOC_OP_REINTERPRET:
        return reinterpreted(&e->heap, operand(e, op, 0), ptoc_operand(op, 0)->type->dtype,
                             ptoc_result(op)->type->dtype, result_shape(e, op));
    case PTOC_OP_CONCAT:
        return concatenate(e, op);
    case PTOC_OP_UPDATE:
        return update(e, op);
    case PTOC_OP_SUM:
    case PTOC_OP_CUMSUM:
    case PTOC_OP_MATMUL:
    case PTOC_OP_GROUPED_MATMUL:
    case PTOC_OP_CONVOLUTION:
        return add_up(e, op);
    case PTOC_OP_AMAX:
    case PTOC_OP_AMIN:
        return evaluate_reduction(&e->heap, op, operand(e, op, 0), result_shape(e, op));
    case PTOC_OP_ARGMAX:
        return evaluate_argmax(&e->heap, op, operand(e, op, 0), result_shape(e, op));
    case PTOC_OP_INVERSE_UNIT_LOWER:
        return evaluate_inverse_unit_lower(&e->heap, operand(e, op, 0));
    case PTOC_OP_TAKE:
        return evaluate_take(&e->heap, operand(e, op, 0), operand(e, op, 1), result_shape(e, op));
    case PTOC_OP_GATHER:
        return evaluate_gather(&e->heap, op->axis, operand(e, op, 0), operand(e, op, 1));
    case PTOC_OP_SCATTER:
        return scatter(e, op);
    case PTOC_OP_SURROGATE:
        return share(*operand(e, op, 0));
    case PTOC_OP_COPY:
        return rounded(e, ptoc_operand(op, 0), e->errors);
    case PTOC_OP_SEAM:
        return rounded(e, ptoc_operand(op, 0), e->errors && e->errors->round_seams);
    default:
        assert(op->kind == PTOC_OP_OUTPUT);
        return store(e, op);
    }
}

static bool is_used_inside(const ptoc_value *value, const ptoc_op *loop)
{
    ptoc_foreach_use (use, value)
        if (use->user != loop && ptoc_is_inside(use->user, loop))
            return true;
    return false;
}

/* Between turns the carried values rest in the loop's results. */
static void pass_to_results(evaluation *e, const ptoc_op *from, const ptoc_op *loop)
{
    for (int i = 0; i < loop->operand_count; i++) {
        if (!is_wanted(e, &loop->results[i]))
            continue;
        e->values[loop->results[i].id] = share(*operand(e, from, i));
        if (e->tape)
            record_passing(e->tape, ptoc_operand(from, i), &loop->results[i], operand(e, from, i)->shape);
    }
}

static void evaluate_loop(evaluation *e, const ptoc_op *loop)
{
    pass_to_results(e, loop, loop);
    for (int i = 0; i < loop->operand_count; i++)
        if (e->last_users[ptoc_operand(loop, i)->id] == loop && !is_used_inside(ptoc_operand(loop, i), loop))
            release(operand(e, loop, i));
    for (int64_t turn = size_of(e, loop->extent), limit = size_of(e, loop->limit); turn < limit; turn++) {
        define(e, loop->symbol, turn);
        for (int i = 0; i < loop->operand_count; i++) {
            count_definition(e, &loop->carried[i]);
            if (e->tape)
                record_passing(e->tape, &loop->results[i], &loop->carried[i], e->values[loop->results[i].id].shape);
            assign(e, &loop->carried[i], e->values[loop->results[i].id]);
            e->values[loop->results[i].id].storage = NULL;
        }
        evaluate_block(e, loop->body);
    }
    for (int i = 0; i < loop->operand_count; i++)
        assign(e, &loop->results[i], e->values[loop->results[i].id]);
}

static void assign_results(evaluation *e, const ptoc_op *op, const array *results)
{
    tape_entry *entry = e->tape && op->kind != PTOC_OP_GRAD ? record_op(e->tape, op, e->values, results) : NULL;
    for (int axis = 0; entry && op->starts && axis < results->shape.rank; axis++)
        entry->starts[axis] = size_of(e, op->starts[axis]);
    if (entry && op->extent)
        entry->extent = size_of(e, op->extent);
    for (int i = 0; i < op->result_count; i++)
        assign(e, &op->results[i], results[i]);
}

static void evaluate_op(evaluation *e, const ptoc_op *op)
{
    array results[2];
    switch (op->kind) {
    case PTOC_OP_LOOP:
        evaluate_loop(e, op);
        break;
    case PTOC_OP_YIELD:
        pass_to_results(e, op, op->block->owner);
        break;
    case PTOC_OP_LET:
        define(e, op->symbol, size_of(e, op->extent));
        break;
    case PTOC_OP_READ:
        define(e, op->symbol,
               op->extent ? position_to_read(*operand(e, op, 0)->elements, size_of(e, op->extent))
                          : clamped(operand(e, op, 0)->elements->whole, op->symbol->min, op->symbol->max));
        break;
    case PTOC_OP_SORT:
        evaluate_sort(&e->heap, op, operand(e, op, 0), result_shape(e, op), &results[0], &results[1]);
        assign_results(e, op, results);
        break;
    case PTOC_OP_GRAD: {
        array *gradients = ptoc_new_array(e->heap.context, array, op->result_count);
        evaluate_grad(e->tape, op, e->values, gradients);
        assign_results(e, op, gradients);
        break;
    }
    default:
        results[0] = compute(e, op);
        if (e->errors && last_places_of(op) > 0 && ptoc_is_float(ptoc_result(op)->type->dtype))
            add_errors(e->errors, results, NULL, last_places_of(op));
        assign_results(e, op, results);
    }
}

static void evaluate_block(evaluation *e, const ptoc_block *block)
{
    ptoc_foreach_op (op, block) {
        for (int i = 0; i < op->result_count; i++)
            count_definition(e, &op->results[i]);
        if (op->body || !op->result_count || is_wanted(e, ptoc_result(op)))
            evaluate_op(e, op);
        release_dead(e, op, op);
    }
}

static bool evaluate_graph(ptoc_context *context, void *user)
{
    evaluation *e = user;
    const ptoc_graph *graph = e->module->graph;
    e->values = ptoc_new_array(context, array, graph->value_count);
    e->last_users = ptoc_new_array(context, const ptoc_op *, graph->value_count);
    e->results = ptoc_new_array(context, element *, e->module->tensors.count);
    e->tape = new_tape(&e->heap, graph);
    find_last_users(e, &graph->body);
    evaluate_block(e, &graph->body);
    assert((e->tape || !e->heap.first) && "every value dies");
    return true;
}

element **evaluate_reference(ptoc_context *context, const ptoc_module *module, const int64_t *dims,
                             const tensor_data *arguments, const reference_errors *errors)
{
    evaluation e = {.heap.context = context, .module = module, .dims = dims, .arguments = arguments, .errors = errors};
    bool evaluated = ptoc_guard(context, evaluate_graph, &e);
    release_heap(&e.heap);
    return evaluated ? e.results : NULL;
}

const size_totals *total_sizes(ptoc_context *context, const ptoc_module *module, const int64_t *dims,
                               const tensor_data *arguments, const bool *steers)
{
    evaluation e = {.heap.context = context,
                    .module = module,
                    .dims = dims,
                    .arguments = arguments,
                    .is_wanted = steers,
                    .totals = ptoc_new_array(context, size_totals, module->graph->value_count)};
    bool evaluated = ptoc_guard(context, evaluate_graph, &e);
    release_heap(&e.heap);
    return evaluated ? e.totals : NULL;
}
