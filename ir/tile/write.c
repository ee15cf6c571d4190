/* The tile IR as text; read.c has the grammar. Whatever a reader would assume is left out. */
#include "ir/text/text.h"
#include "ir/tile/promise.h"
#include "ir/tile/ranges.h"
#include "ir/tile/spelling.h"

#include <inttypes.h>
#include <string.h>

typedef struct {
    const ptoc_tile *usual; /* the buffer's first tile, whose type its claim states; NULL if it has none */
    bool is_declared;
} buffer_state;

typedef struct {
    ptoc_writer *w;
    ptoc_arch arch;
    ptoc_map buffers;
} program_writer;

static buffer_state *state_of(program_writer *p, const ptoc_buffer *buffer)
{
    ptoc_context *context = p->w->module->context;
    void **slot = ptoc_map_slot(context, &p->buffers, (const void *)&buffer, sizeof(const ptoc_buffer *));
    if (!*slot)
        *slot = ptoc_new(context, buffer_state);
    return *slot;
}

static void find_usual_tiles(program_writer *p, const ptoc_steps *block)
{
    ptoc_foreach_step (step, block) {
        for (int i = 0; i < step->argument_count; i++) {
            const ptoc_tile *tile = &step->arguments[i].tile;
            if (step->arguments[i].kind == PTOC_ARGUMENT_TILE && !state_of(p, tile->buffer)->usual)
                state_of(p, tile->buffer)->usual = tile;
        }
        find_usual_tiles(p, &step->body);
        find_usual_tiles(p, &step->otherwise);
    }
}

static void write_after(ptoc_writer *w, const char *words, const ptoc_extent *extent)
{
    ptoc_write(w, "%s", words);
    ptoc_write_extent(w, extent);
}

static const char *symbol_name(ptoc_writer *w, const ptoc_symbol *symbol)
{
    return ptoc_unique_name(w, PTOC_SPACE_SYMBOL, symbol, symbol->name);
}

static const char *buffer_name(ptoc_writer *w, const ptoc_buffer *buffer)
{
    return ptoc_unique_name(w, PTOC_SPACE_BUFFER, buffer, buffer->name);
}

static const char *register_name(ptoc_writer *w, const ptoc_register *reg)
{
    return ptoc_unique_name(w, PTOC_SPACE_REGISTER, reg, reg->name);
}

static void write_definition(ptoc_writer *w, const ptoc_symbol *symbol, ptoc_range implied)
{
    if (symbol->min == implied.min && symbol->max == implied.max && symbol->step == implied.step)
        ptoc_write(w, "%s", symbol_name(w, symbol));
    else
        ptoc_write_symbol_definition(w, symbol);
}

static void write_tile_type(const program_writer *p, const ptoc_tile *tile)
{
    ptoc_write(p->w, "%s[%d, %d]", ptoc_dtype_name(tile->dtype), tile->rows, tile->columns);
    if (tile->layout != ptoc_usual_layout(p->arch, ptoc_tile_memory(tile)))
        ptoc_write(p->w, " %s", ptoc_layout_words[tile->layout]);
    if (tile->pad != PTOC_PAD_NULL)
        ptoc_write(p->w, " pad %s", ptoc_pad_words[tile->pad]);
    if (tile->compact)
        ptoc_write(p->w, " compact");
}

static bool have_one_type(const ptoc_tile *a, const ptoc_tile *b)
{
    return a->dtype == b->dtype && a->rows == b->rows && a->columns == b->columns && a->layout == b->layout &&
           a->pad == b->pad && a->compact == b->compact;
}

static void write_tile(program_writer *p, const ptoc_tile *tile)
{
    ptoc_write(p->w, "%%%s", buffer_name(p->w, tile->buffer));
    if (!ptoc_equals_int(tile->valid_rows, tile->rows) || !ptoc_equals_int(tile->valid_columns, tile->columns))
        ptoc_write_extents(p->w, 2, (const ptoc_extent *[]){tile->valid_rows, tile->valid_columns});
    if (!have_one_type(tile, state_of(p, tile->buffer)->usual)) {
        ptoc_write(p->w, " as ");
        write_tile_type(p, tile);
    }
    if (!ptoc_equals_int(tile->offset, 0))
        write_after(p->w, " at ", tile->offset);
}

static void write_window(ptoc_writer *w, const ptoc_window *window)
{
    ptoc_write_tensor_name(w, window->tensor);
    ptoc_write_extents(w, 2, (const ptoc_extent *[]){window->rows, window->columns});
    if (window->dtype != window->tensor->type->dtype)
        ptoc_write(w, " as %s", ptoc_dtype_name(window->dtype));
    if (window->layout != PTOC_ND)
        ptoc_write(w, " %s", ptoc_layout_words[window->layout]);
    if (!ptoc_equals_int(window->offset, 0))
        write_after(w, " at ", window->offset);
    if (window->stride != (window->layout == PTOC_DN ? window->rows : window->columns))
        write_after(w, " stride ", window->stride);
    if (window->planes) {
        write_after(w, " planes ", window->planes);
        write_after(w, " by ", window->plane_stride);
    }
    if (window->uncached)
        ptoc_write(w, " uncached");
    if (window->is_in_place)
        ptoc_write(w, " in_place");
    if (window->is_part)
        ptoc_write(w, " part");
}

/* Digits alone would read back as an extent. */
static void write_constant(ptoc_writer *w, double constant)
{
    size_t start = w->text->length;
    ptoc_write_float(w, constant);
    if (!strpbrk(w->text->data + start, ".en"))
        ptoc_write(w, ".0");
}

static void write_argument(program_writer *p, const ptoc_argument *argument)
{
    switch (argument->kind) {
    case PTOC_ARGUMENT_TILE:
        write_tile(p, &argument->tile);
        break;
    case PTOC_ARGUMENT_WINDOW:
        write_window(p->w, &argument->window);
        break;
    case PTOC_ARGUMENT_CONSTANT:
        write_constant(p->w, argument->constant);
        break;
    case PTOC_ARGUMENT_EXTENT:
        ptoc_write_extent(p->w, argument->extent);
        break;
    case PTOC_ARGUMENT_REGISTER:
        ptoc_write(p->w, "$%s", register_name(p->w, argument->reg));
        break;
    }
}

static void write_instruction(program_writer *p, const ptoc_step *step)
{
    ptoc_writer *w = p->w;
    if (step->reg) {
        ptoc_write(w, "let $%s = ", register_name(w, step->reg));
    } else if (step->symbol) {
        ptoc_write(w, "let ");
        ptoc_write_symbol_definition(w, step->symbol);
        ptoc_write(w, " = ");
    }
    ptoc_write(w, "%s", ptoc_opcode_name(step->opcode));
    for (const ptoc_modifier_word *word = ptoc_modifier_words; word->word; word++) {
        bool applies = word->value != 0 || step->opcode == PTOC_TCMP || step->opcode == PTOC_TCMPS;
        if (applies && ptoc_has_modifier(&step->modifiers, word))
            ptoc_write(w, ".%s", word->word);
    }
    for (int i = 0; i < step->argument_count; i++) {
        ptoc_write(w, "%s", i ? ", " : " ");
        write_argument(p, &step->arguments[i]);
    }
}

static void write_claim(program_writer *p, const ptoc_buffer *buffer)
{
    ptoc_writer *w = p->w;
    buffer_state *state = state_of(p, buffer);
    ptoc_write(w, " %%%s", buffer_name(w, buffer));
    if (state->is_declared)
        return;
    state->is_declared = true;
    ptoc_write(w, ": %s", ptoc_memory_words[buffer->memory]);
    if (state->usual) {
        ptoc_write(w, " ");
        write_tile_type(p, state->usual);
    }
    if (!state->usual || buffer->bytes != ptoc_tile_bytes(state->usual))
        ptoc_write(w, " bytes %" PRId64, buffer->bytes);
    if (buffer->slots != 1)
        ptoc_write(w, " slots %d", buffer->slots);
    if (buffer->slot && (buffer->slots != 1 || !ptoc_equals_int(buffer->slot, 0)))
        write_after(w, " slot ", buffer->slot);
    if (buffer->address >= 0)
        ptoc_write(w, " at %" PRId64, buffer->address);
}

static void write_condition(ptoc_writer *w, ptoc_condition condition)
{
    write_after(w, " ", condition.left);
    ptoc_write(w, " %s", ptoc_relation_words[condition.relation]);
    write_after(w, " ", condition.right);
}

static void write_loop_head(ptoc_writer *w, const ptoc_step *loop)
{
    ptoc_write(w, " ");
    write_definition(w, loop->symbol, ptoc_range_of_loop(loop->value, loop->limit, loop->stride));
    write_after(w, " from ", loop->value);
    write_after(w, " to ", loop->limit);
    if (!ptoc_equals_int(loop->stride, 1))
        write_after(w, " by ", loop->stride);
}

static void write_binding(ptoc_writer *w, const ptoc_step *step)
{
    ptoc_write(w, " ");
    if (step->kind == PTOC_STEP_LET)
        write_definition(w, step->symbol, ptoc_range_within(step->value, INT64_MIN, INT64_MAX));
    else if (step->kind == PTOC_STEP_VARIABLE)
        ptoc_write_symbol_definition(w, step->symbol);
    else
        ptoc_write(w, "%s", symbol_name(w, step->symbol));
    write_after(w, " = ", step->value);
}

static const char *function_name(ptoc_writer *w, const ptoc_host_function *function)
{
    return ptoc_unique_name(w, PTOC_SPACE_FUNCTION, function, function->name);
}

static void write_call(ptoc_writer *w, const ptoc_step *call)
{
    int tensors = call->function->tensors.count;
    ptoc_write(w, " %s(", function_name(w, call->function));
    for (int i = 0; i < tensors; i++) {
        ptoc_write(w, "%s", i ? ", " : "");
        ptoc_write_tensor_name(w, call->bindings[i].tensor);
        if (!ptoc_equals_int(call->bindings[i].offset, 0))
            write_after(w, " at ", call->bindings[i].offset);
    }
    for (int i = 0; i < call->argument_count; i++)
        write_after(w, tensors + i ? ", " : "", call->arguments[i].extent);
    ptoc_write(w, ")");
    ptoc_write_stage_renamings(w, &call->stages);
}

static void write_promise(ptoc_writer *w, const ptoc_step *promise)
{
    ptoc_write(w, " %s", ptoc_promised_tensor(promise) ? "" : "end");
    if (!ptoc_promised_tensor(promise))
        return;
    ptoc_write_tensor_name(w, ptoc_promised_tensor(promise));
    write_after(w, " part ", promise->value);
    write_after(w, " run ", promise->limit);
}

/* All of a step's first line but its word and its end. */
static void write_fields(program_writer *p, const ptoc_step *step)
{
    ptoc_writer *w = p->w;
    switch (step->kind) {
    case PTOC_STEP_FOR:
        write_loop_head(w, step);
        break;
    case PTOC_STEP_IF:
    case PTOC_STEP_CHECK:
        write_condition(w, step->condition);
        break;
    case PTOC_STEP_LET:
    case PTOC_STEP_VARIABLE:
    case PTOC_STEP_ASSIGN:
        write_binding(w, step);
        break;
    case PTOC_STEP_CLAIM:
        write_claim(p, step->buffer);
        break;
    case PTOC_STEP_INSTRUCTION:
        write_instruction(p, step);
        break;
    case PTOC_STEP_SET_FLAG:
    case PTOC_STEP_WAIT_FLAG:
        ptoc_write(w, " %s -> %s", ptoc_pipe_words[step->pipe], ptoc_pipe_words[step->to_pipe]);
        write_after(w, ", ", step->value);
        break;
    case PTOC_STEP_BARRIER:
        ptoc_write(w, " %s", ptoc_pipe_words[step->pipe]);
        break;
    case PTOC_STEP_SIGNAL:
    case PTOC_STEP_AWAIT:
        ptoc_write(w, " %s %s", ptoc_route_words[step->route], ptoc_pipe_words[step->pipe]);
        write_after(w, ", ", step->value);
        break;
    case PTOC_STEP_LAUNCH:
        ptoc_write(w, " %s", ptoc_unique_name(w, PTOC_SPACE_KERNEL, step->kernel, step->kernel->name));
        break;
    case PTOC_STEP_CALL:
        write_call(w, step);
        break;
    case PTOC_STEP_PROMISE:
        write_promise(w, step);
        break;
    case PTOC_STEP_COMMENT:
    case PTOC_STEP_SYNC_ALL:
        break;
    }
    if (step->kind == PTOC_STEP_COMMENT || step->kind == PTOC_STEP_CHECK || ptoc_promised_tensor(step)) {
        ptoc_write(w, " ");
        ptoc_write_string(w, step->text);
    }
}

static void write_step(program_writer *p, const ptoc_step *step);

/* From the opening brace to the closing one. */
static void write_block(program_writer *p, const ptoc_steps *block, ptoc_location location)
{
    ptoc_write(p->w, " {");
    ptoc_end_line(p->w, location);
    p->w->depth++;
    ptoc_foreach_step (step, block)
        write_step(p, step);
    p->w->depth--;
    ptoc_begin_line(p->w);
    ptoc_write(p->w, "}");
}

static void write_step(program_writer *p, const ptoc_step *step)
{
    ptoc_begin_line(p->w);
    ptoc_write(p->w, "%s", ptoc_step_words[step->kind]);
    write_fields(p, step);
    if (step->kind != PTOC_STEP_FOR && step->kind != PTOC_STEP_IF) {
        ptoc_end_line(p->w, step->location);
        return;
    }
    write_block(p, &step->body, step->location);
    if (step->otherwise.first) {
        ptoc_write(p->w, " else");
        write_block(p, &step->otherwise, (ptoc_location){0});
    }
    ptoc_write(p->w, "\n");
}

static void write_section(program_writer *p, const char *word, const ptoc_steps *block)
{
    find_usual_tiles(p, block);
    ptoc_begin_line(p->w);
    ptoc_write(p->w, "%s", word);
    write_block(p, block, (ptoc_location){0});
    ptoc_write(p->w, "\n");
}

static void write_kernel(program_writer *p, const ptoc_kernel *kernel)
{
    ptoc_writer *w = p->w;
    ptoc_begin_line(w);
    ptoc_write(w, "kernel %s", ptoc_unique_name(w, PTOC_SPACE_KERNEL, kernel, kernel->name));
    if (kernel->stage) {
        ptoc_write(w, " stage ");
        ptoc_write_name(w, kernel->stage);
    }
    if (!ptoc_equals_int(kernel->groups, w->module->program->chip.groups))
        write_after(w, " groups ", kernel->groups);
    if (kernel->is_short)
        write_after(w, " short ", kernel->is_short);
    ptoc_write(w, "%s {\n", kernel->writes_overlap ? " writes_overlap" : "");
    w->depth++;
    if (kernel->cube.first)
        write_section(p, "cube", &kernel->cube);
    if (kernel->vector.first)
        write_section(p, "vector", &kernel->vector);
    w->depth--;
    ptoc_begin_line(w);
    ptoc_write(w, "}\n");
}

static void write_kernels_and_host(program_writer *p, const ptoc_host_function *function, const ptoc_steps *host)
{
    ptoc_foreach (kernel, &p->w->module->program->kernels) {
        if ((*kernel)->function != function)
            continue;
        write_kernel(p, *kernel);
        ptoc_write(p->w, "\n");
    }
    write_section(p, "host", host);
}

static void write_function(program_writer *p, const ptoc_host_function *function)
{
    ptoc_writer *w = p->w;
    ptoc_write(w, "function %s(", function_name(w, function));
    for (int i = 0; i < function->tensors.count; i++) {
        const ptoc_tensor *tensor = function->tensors.items[i];
        ptoc_write(w, "%s", i ? ", " : "");
        ptoc_write_parameter(w, tensor);
    }
    for (int i = 0; i < function->integers.count; i++) {
        ptoc_write(w, "%s", function->tensors.count + i ? ", " : "");
        ptoc_write_symbol_definition(w, function->integers.items[i]);
    }
    ptoc_write(w, ") {\n");
    w->depth++;
    write_kernels_and_host(p, function, &function->host);
    w->depth--;
    ptoc_write(w, "}\n\n");
}

void ptoc_write_program(ptoc_writer *w)
{
    const ptoc_program *program = w->module->program;
    program_writer p = {.w = w, .arch = program->chip.arch};
    /* Named first, so that a later symbol of the same name is the one to give way. */
    const ptoc_symbol *identity[] = {program->group, program->groups, program->lane, program->lanes, program->sibling};
    for (int i = 0; i < PTOC_COUNT(identity); i++)
        symbol_name(w, identity[i]);

    ptoc_write(w, "program for ");
    ptoc_write_string(w, program->chip.name);
    if (program->workspace_bytes)
        write_after(w, " workspace ", program->workspace_bytes);
    ptoc_write(w, "\n\n");
    ptoc_foreach (function, &program->functions)
        write_function(&p, *function);
    write_kernels_and_host(&p, NULL, &program->host);
}
