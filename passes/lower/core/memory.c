/* The windows and tiles through which a kernel reaches a buffer. */
#include "passes/analysis/names.h"
#include "passes/loop/reads.h"
#include "passes/lower/core/tiler.h"

buffer_state *state_of(tiler *t, const ptoc_loop_buffer *buffer)
{
    void **slot = ptoc_map_slot(t->context, &t->buffer_states, (const void *)&buffer, sizeof(void *));
    if (!*slot)
        *slot = ptoc_new(t->context, buffer_state);
    return *slot;
}

extent iteration_of(const tiler *t, const ptoc_task *loop)
{
    return ptoc_map_get(&t->iterations, (const void *)&loop, sizeof(void *));
}

void set_iteration(tiler *t, const ptoc_task *loop, extent iteration)
{
    *ptoc_map_slot(t->context, &t->iterations, (const void *)&loop, sizeof(void *)) = (void *)iteration;
}

ptoc_tile direct_slot(tiler *t, const ptoc_loop_buffer *in)
{
    ptoc_tile slot = state_of(t, in)->first_slot;
    int64_t bytes = (int64_t)slot.rows * slot.columns * ptoc_dtype_bytes(slot.dtype);
    slot.offset = ptoc_mul_int(ptoc_mod_int(iteration_of(t, in->loop), in->slots), bytes);
    return slot;
}

/* A buffer joins the module's tensors when it is first used in global memory. */
static void declare(tiler *t, ptoc_loop_buffer *in)
{
    ptoc_tensor *tensor = in->tensor;
    if (tensor->role != PTOC_WORKSPACE || state_of(t, in)->is_declared)
        return;
    state_of(t, in)->is_declared = true;
    tensor->name = ptoc_intern_string(t->context, ptoc_unused_name(t->context, &t->tensor_names, tensor->name));
    if (in->loop) {
        extent shape[] = {ptoc_mul_int(t->reach ? t->reach : tiler_int(t, 1), t->chip->groups), tiler_int(t, in->slots),
                          in->size};
        tensor->type = ptoc_tensor_type(t->context, tensor->type->dtype, PTOC_COUNT(shape), shape);
    }
    if (in->shared) {
        extent capacity = capacity_of(t->module, in);
        tensor->type = ptoc_tensor_type(t->context, tensor->type->dtype, 1, &capacity);
    }
    ptoc_push(t->module->context, &t->module->tensors, tensor);
    ptoc_push(t->context, &t->workspace, in);
}

static extent start_of_slot(tiler *t, const ptoc_loop_buffer *in, extent slot)
{
    const ptoc_program *program = t->module->program;
    const residence *resident = state_of(t, in)->resident;
    if (resident)
        return ptoc_sub(ptoc_mul_int(slot, resident->pitch),
                        ptoc_mul(ptoc_of(t->context, program->sibling), resolve(t, resident->half)));
    return ptoc_mul(ptoc_add(ptoc_mul_int(ptoc_of(t->context, program->group), in->slots), slot), in->size);
}

ptoc_window window_at(tiler *t, ptoc_address at)
{
    ptoc_loop_buffer *in = at.buffer;
    if (!state_of(t, in)->direct && !state_of(t, in)->resident)
        declare(t, in);
    extent offset = resolve(t, at.offset), one = tiler_int(t, 1);
    if (in->loop) {
        extent slot = ptoc_mod_int(ptoc_add_int(iteration_of(t, in->loop), in->slots - at.age), in->slots);
        offset = ptoc_add(offset, start_of_slot(t, in, slot));
    }
    offset = in->shared ? ptoc_add(offset, state_of(t, in)->base) : offset;
    ptoc_dtype dtype = in->dtype;
    return (ptoc_window){.tensor = in->tensor,
                         .offset = offset,
                         .dtype = dtype == PTOC_BOOL || dtype == PTOC_E8M0 ? PTOC_U8
                                  : ptoc_is_fp8(dtype)                     ? PTOC_I8
                                                                           : dtype,
                         .rows = one,
                         .columns = one,
                         .stride = one};
}

extent read_integer_at(tiler *t, ptoc_emitter *e, const char *name, ptoc_address at)
{
    ptoc_step *read =
        ptoc_emit(e, PTOC_GET_VALUE, ptoc_window_argument(window_at(t, at)), ptoc_extent_argument(tiler_int(t, 0)));
    /* An i64 is taken as it is, so its range must not let a later clamp fold away. */
    int64_t limit = at.buffer->dtype == PTOC_I64 ? INT64_MAX / 4 : INT32_MAX;
    read->symbol = ptoc_new_symbol(t->context, name, -limit - 1, limit, 1);
    return ptoc_of(t->context, read->symbol);
}

void check_index(ptoc_emitter *e, const ptoc_loop_buffer *table, ptoc_condition is_in_range)
{
    ptoc_step *check = ptoc_emit_step(e, PTOC_STEP_CHECK);
    check->condition = is_in_range;
    check->text =
        ptoc_format(e->module->context, "an index into %s is out of range", table ? table->tensor->name : "a tensor");
}

extent checked_index(ptoc_emitter *e, extent id, extent limit, const ptoc_loop_buffer *table)
{
    check_index(e, table, (ptoc_condition){ptoc_mul_int(limit, -1), PTOC_IS_LESS_EQUAL, id});
    check_index(e, table, (ptoc_condition){id, PTOC_IS_LESS, limit});
    extent from_start = ptoc_sub(id, ptoc_mul(limit, ptoc_max_int(ptoc_min_int(id, 0), -1)));
    extent clamped = ptoc_min(ptoc_max_int(from_start, 0), ptoc_add_int(limit, -1));
    return ptoc_emit_let_within(e, "found", clamped, 0, limit->max - 1);
}

extent value_of_symbol(tiler *t, ptoc_emitter *e, const ptoc_task *let_or_read)
{
    const ptoc_symbol *symbol = let_or_read->symbol;
    if (let_or_read->kind == PTOC_TASK_LET)
        return resolve(t, let_or_read->value);
    e->location = let_or_read->location;
    extent read = read_integer_at(t, e, symbol->name, let_or_read->from);
    if (let_or_read->limit)
        return checked_index(e, read, resolve(t, let_or_read->limit), NULL);
    return ptoc_min_int(ptoc_max_int(read, symbol->min), symbol->max);
}

/* Not negative where the load should go past L2; NULL if it never should. */
static extent bypass_margin(tiler *t, ptoc_window window, const ptoc_loop_buffer *from, extent passes)
{
    const ptoc_tensor *tensor = from->tensor;
    if (!passes || (tensor->role != PTOC_INPUT && tensor->role != PTOC_INOUT) || t->options->no_l2_bypass ||
        !from->elements_read)
        return NULL;
    extent line = window.layout == PTOC_DN ? window.rows : window.columns;
    extent burst = window.stride == line ? ptoc_mul(window.rows, window.columns) : line;
    if (typical(&t->facts, burst) * ptoc_dtype_bytes(window.dtype) < SHORTEST_BYPASS_BURST)
        return NULL;
    /* Reads are counted in whole tiles, so an eighth more still means once. */
    extent elements = from->size;
    extent margins[] = {ptoc_add_int(ptoc_byte_count(t->context, tensor->type), -t->shortest_bypass),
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

void emit_load(tiler *t, ptoc_emitter *e, ptoc_tile tile, ptoc_window window, const ptoc_loop_buffer *from,
               extent passes)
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

page_part begin_pages(tiler *t, ptoc_emitter *e, ptoc_address table, const ptoc_pages *pages, ptoc_window *window,
                      extent lines)
{
    table.offset = tiler_int(t, 0);
    extent start = ptoc_emit_let(e, "start", ptoc_sub(window->offset, window_at(t, table).offset));
    extent size = resolve(t, pages->size), stride = ptoc_equals_int(lines, 1) ? size : window->stride;
    extent first_line = ptoc_div(start, stride), per_page = ptoc_exact_div(size, stride);
    extent page = ptoc_emit_for(e, "page", ptoc_div(first_line, per_page),
                                ptoc_ceil_div(ptoc_add(first_line, lines), per_page), tiler_int(t, 1));
    extent page_line = ptoc_sub(ptoc_mul(page, per_page), first_line);
    page_part part = {ptoc_emit_let_within(e, "done", ptoc_max_int(page_line, 0), 0, lines->max - 1)};
    extent count = ptoc_sub(ptoc_min(ptoc_add(page_line, per_page), lines), part.first);
    part.count = ptoc_emit_let_within(e, "lines", count, 1, min64(lines->max, per_page->max));

    ptoc_address id = pages->ids;
    id.offset = ptoc_add(id.offset, page);
    extent found = checked_index(e, read_integer_at(t, e, "id", id), resolve(t, pages->count), table.buffer);
    extent moved = ptoc_sub(ptoc_mul(found, pages->stride), ptoc_mul(page, pages->size));
    window->offset = ptoc_add(window->offset, resolve(t, ptoc_add(pages->first, moved)));
    return part;
}
