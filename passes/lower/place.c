/* Places in global memory: their strides, views of them, and the windows that read them. */
#include "passes/lower/tiler.h"

place dense_place(const tiler *t, storage *in, const ptoc_type *type)
{
    place dense = {.storage = in, .offset = tiler_int(t, 0)};
    extent stride = tiler_int(t, 1);
    for (int axis = type->rank - 1; axis >= 0; axis--) {
        dense.strides[axis] = stride;
        stride = ptoc_mul(stride, type->shape[axis]);
    }
    return dense;
}

storage *new_storage(tiler *t, const char *name, const ptoc_type *type, task *loop, const char *reason)
{
    storage *fresh = ptoc_new(t->context, storage);
    *fresh = (storage){.dtype = type->dtype, .loop = loop, .size = tiler_int(t, 1), .slots = 1};
    for (int axis = 0; axis < type->rank; axis++) {
        extent length = type->shape[axis];
        fresh->size = ptoc_mul(fresh->size, depends_only_on_dims(t, length) ? length : tiler_int(t, length->max));
    }
    /* Slots of different groups do not share a cache line. */
    if (loop)
        fresh->size = ptoc_round_up(fresh->size, PTOC_REPEAT_BYTES / ptoc_dtype_bytes(type->dtype));
    fresh->reason = reason;
    fresh->tensor = ptoc_new(t->module->context, ptoc_tensor);
    *fresh->tensor = (ptoc_tensor){.name = name, .role = PTOC_WORKSPACE, .type = type};
    return fresh;
}

static bool is_dense(const place *where, const ptoc_type *type)
{
    extent stride = ptoc_int(where->offset->context, 1);
    for (int axis = type->rank - 1; axis >= 0; axis--) {
        if (where->strides[axis] != stride && !ptoc_equals_int(type->shape[axis], 1))
            return false;
        stride = ptoc_mul(stride, type->shape[axis]);
    }
    return true;
}

/* Takes axes from the innermost, a run of contiguous ones at a time, and deals each run out to the new axes. */
bool reshape_place(const place *old, const ptoc_type *from, const ptoc_type *to, place *result)
{
    ptoc_context *context = old->offset->context;
    *result = (place){.storage = old->storage, .age = old->age, .offset = old->offset};
    /* A dense tensor is one run, so it needs no division of lengths, which cannot always be proved exact. */
    bool is_one_run = is_dense(old, from);
    int next = from->rank - 1;
    extent stride = ptoc_int(context, 1), left_in_run = stride;
    for (int axis = to->rank - 1; axis >= 0; axis--) {
        extent length = to->shape[axis];
        while (!is_one_run && !ptoc_exact_div(left_in_run, length)) {
            if (next < 0)
                return false;
            if (ptoc_equals_int(left_in_run, 1))
                stride = old->strides[next];
            else if (!ptoc_equals_int(from->shape[next], 1) && old->strides[next] != ptoc_mul(stride, left_in_run))
                return false;
            left_in_run = ptoc_mul(left_in_run, from->shape[next--]);
        }
        result->strides[axis] = stride;
        stride = ptoc_mul(stride, length);
        left_in_run = is_one_run ? NULL : ptoc_exact_div(left_in_run, length);
    }
    return true;
}

place shifted_place(const place *whole, int rank, const extent *starts)
{
    place part = *whole;
    part.offset = address_in(whole, rank, starts).offset;
    return part;
}

bool view_place(const ptoc_op *view, const place *operand, place *result)
{
    const ptoc_type *from = ptoc_operand(view, 0)->type, *to = ptoc_result(view)->type;
    if (view->kind == PTOC_OP_RESHAPE)
        return reshape_place(operand, from, to, result);
    *result = view->kind == PTOC_OP_SLICE ? shifted_place(operand, from->rank, view->starts) : *operand;
    for (int axis = 0; axis < to->rank; axis++) {
        if (view->kind == PTOC_OP_PERMUTE)
            result->strides[axis] = operand->strides[view->order[axis]];
        else if (view->kind == PTOC_OP_SLICE)
            result->strides[axis] = ptoc_mul_int(operand->strides[axis], view->steps ? view->steps[axis] : 1);
        else if (from->shape[axis] != to->shape[axis])
            result->strides[axis] = ptoc_int(operand->offset->context, 0);
    }
    return true;
}

bool unview_place(const ptoc_op *view, const place *result, place *operand)
{
    const ptoc_type *from = ptoc_operand(view, 0)->type, *to = ptoc_result(view)->type;
    if (view->kind == PTOC_OP_RESHAPE)
        return reshape_place(result, to, from, operand);
    if (view->kind != PTOC_OP_PERMUTE)
        return false;
    *operand = *result;
    for (int axis = 0; axis < to->rank; axis++)
        operand->strides[view->order[axis]] = result->strides[axis];
    return true;
}

address address_in(const place *where, int rank, const extent *index)
{
    extent offset = where->offset;
    for (int axis = 0; axis < rank; axis++)
        offset = ptoc_add(offset, ptoc_mul(index[axis], where->strides[axis]));
    return (address){where->storage, where->age, offset};
}

/* Planning makes tensors that merging may render needless, so one joins the module only when it is first used. */
static void declare(tiler *t, storage *in)
{
    ptoc_tensor *tensor = in->tensor;
    if (tensor->role != PTOC_WORKSPACE || in->is_declared)
        return;
    in->is_declared = true;
    tensor->name = ptoc_intern_string(t->context, unique_name(t, &t->tensor_names, tensor->name));
    if (in->loop) {
        extent shape[] = {tiler_int(t, t->chip->groups), tiler_int(t, in->slots), in->size};
        tensor->type = ptoc_tensor_type(t->context, tensor->type->dtype, PTOC_COUNT(shape), shape);
    }
    ptoc_push(t->module->context, &t->module->tensors, tensor);
    ptoc_push(t->context, &t->workspace, in);
}

static extent start_of_slot(tiler *t, const storage *in, extent slot)
{
    const ptoc_program *program = t->module->program;
    if (in->resident)
        return ptoc_sub(ptoc_mul_int(slot, in->resident->pitch),
                        ptoc_mul(ptoc_of(t->context, program->sibling), resolve(t, in->resident->half)));
    return ptoc_mul(ptoc_add(ptoc_mul_int(ptoc_of(t->context, program->group), in->slots), slot), in->size);
}

ptoc_window window_at(tiler *t, address at)
{
    storage *in = at.storage;
    if (!in->direct && !in->resident)
        declare(t, in);
    extent offset = resolve(t, at.offset), one = tiler_int(t, 1);
    if (in->loop) {
        extent slot = ptoc_mod_int(ptoc_add_int(in->loop->turn, in->slots - at.age), in->slots);
        offset = ptoc_add(offset, start_of_slot(t, in, slot));
    }
    ptoc_dtype dtype = in->dtype;
    return (ptoc_window){.tensor = in->tensor,
                         .offset = offset,
                         .dtype = dtype == PTOC_BOOL ? PTOC_U8 : dtype,
                         .rows = one,
                         .columns = one,
                         .stride = one};
}

extent read_integer_at(tiler *t, ptoc_emitter *e, const char *name, address at)
{
    ptoc_step *read =
        ptoc_emit(e, PTOC_GET_VALUE, ptoc_window_argument(window_at(t, at)), ptoc_extent_argument(tiler_int(t, 0)));
    /* An i64 is taken as it is, so its range must not let a later clamp fold away. */
    int64_t limit = at.storage->dtype == PTOC_I64 ? INT64_MAX / 4 : INT32_MAX;
    read->symbol = ptoc_new_symbol(t->context, name, -limit - 1, limit, 1);
    return ptoc_of(t->context, read->symbol);
}

void check_index(ptoc_emitter *e, const storage *table, ptoc_condition is_in_range)
{
    ptoc_step *check = ptoc_emit_step(e, PTOC_STEP_CHECK);
    check->condition = is_in_range;
    check->text = ptoc_format(e->module->context, "an index into %s is out of range", table->tensor->name);
}

extent checked_index(ptoc_emitter *e, extent id, extent limit, const storage *table)
{
    check_index(e, table, (ptoc_condition){ptoc_mul_int(limit, -1), PTOC_IS_LESS_EQUAL, id});
    check_index(e, table, (ptoc_condition){id, PTOC_IS_LESS, limit});
    extent from_start = ptoc_sub(id, ptoc_mul(limit, ptoc_max_int(ptoc_min_int(id, 0), -1)));
    extent clamped = ptoc_min(ptoc_max_int(from_start, 0), ptoc_add_int(limit, -1));
    return ptoc_emit_let_within(e, "found", clamped, 0, limit->max - 1);
}

/* Past L2 a stream is faster, but only one that is long, in long bursts, and never read again. */
enum { SHORTEST_BYPASS_BYTES = 32 * 1000 * 1000, SHORTEST_BYPASS_BURST = 512 };

/* Not negative where the load should go past L2; NULL if it never should. */
static extent bypass_margin(tiler *t, ptoc_window window, const storage *from, extent passes)
{
    const ptoc_tensor *tensor = from->tensor;
    if (!passes || tensor->role != PTOC_INPUT || t->options->no_l2_bypass || !from->elements_read)
        return NULL;
    extent line = window.layout == PTOC_DN ? window.rows : window.columns;
    extent burst = window.stride == line ? ptoc_mul(window.rows, window.columns) : line;
    if (typical(t, burst) * ptoc_dtype_bytes(window.dtype) < SHORTEST_BYPASS_BURST)
        return NULL;
    /* Reads are counted in whole tiles, so an eighth more still means once. */
    extent elements = from->size;
    extent margins[] = {ptoc_add_int(ptoc_byte_count(t->context, tensor->type), -SHORTEST_BYPASS_BYTES),
                        ptoc_sub(tiler_int(t, 1), passes),
                        ptoc_sub(ptoc_add(elements, ptoc_div_int(elements, 8)), from->elements_read)};
    extent zero = tiler_int(t, 0), margin = NULL;
    for (int i = 0; i < PTOC_COUNT(margins); i++) {
        ptoc_verdict holds = ptoc_decide((ptoc_condition){zero, PTOC_IS_LESS_EQUAL, margins[i]});
        if (holds == PTOC_NEVER || (i == 2 && ptoc_always_le(ptoc_mul_int(elements, 2), from->elements_read)))
            return NULL;
        if (holds == PTOC_SOMETIMES)
            margin = margin ? ptoc_min(margin, margins[i]) : margins[i];
    }
    return margin ? margin : zero;
}

void emit_load(tiler *t, ptoc_emitter *e, ptoc_tile tile, ptoc_window window, const storage *from, extent passes)
{
    extent margin = bypass_margin(t, window, from, passes);
    if (margin) {
        bool opened = begin_if(e, tiler_int(t, 0), PTOC_IS_LESS_EQUAL, margin);
        ptoc_window uncached = window;
        uncached.uncached = true;
        ptoc_emit(e, PTOC_TLOAD, ptoc_tile_argument(tile), ptoc_window_argument(uncached));
        if (!opened)
            return;
        ptoc_emit_else(e);
    }
    ptoc_emit(e, PTOC_TLOAD, ptoc_tile_argument(tile), ptoc_window_argument(window));
    end_if(e, margin != NULL);
}
