/* Reads the text of the tile IR. Each function is headed by its rule; docs/tile-ir.md says what the words mean. */
#include "ir/target/chip_reader.h"
#include "ir/text/text.h"
#include "ir/tile/promise.h"
#include "ir/tile/ranges.h"
#include "ir/tile/spelling.h"

#include <string.h>

enum { MAX_TILE_EXTENT = 1 << 24, MAX_SLOTS = 1 << 16 };
#define MAX_BYTES (INT64_C(1) << 40)

typedef struct {
    ptoc_reader *r;
    ptoc_emitter e;
    ptoc_map usual_tiles; /* by buffer: the type that its claim states */
} program_reader;

static ptoc_pipe read_pipe(ptoc_reader *r)
{
    return (ptoc_pipe)ptoc_read_word(r, ptoc_pipe_words, "a pipe, such as MTE2");
}

static const ptoc_extent *read_after(ptoc_reader *r, const char *word)
{
    ptoc_expect(r, word);
    return ptoc_read_extent(r);
}

/* A reader one token further on, which reports nothing. */
static ptoc_reader look_ahead(const ptoc_reader *r)
{
    ptoc_reader ahead = *r;
    ahead.failed = true;
    ptoc_advance(&ahead);
    return ahead;
}

static bool second_is(const ptoc_reader *r, const char *spelling)
{
    ptoc_reader ahead = look_ahead(r);
    return ptoc_looking_at(&ahead, spelling);
}

/* A symbol that is named before its value is read, and must not be visible in it. */
typedef struct {
    const char *name;
    bool has_range;
    ptoc_range range;
} definition;

/* definition: name ["in" integer ".." integer ["step" integer]] */
static definition read_definition(ptoc_reader *r)
{
    definition defined = {.name = ptoc_read_name(r)};
    defined.has_range = ptoc_accept(r, "in");
    if (defined.has_range) {
        defined.range.min = ptoc_read_integer(r);
        ptoc_expect(r, "..");
        defined.range.max = ptoc_read_integer_within(r, defined.range.min, INT64_MAX);
        defined.range.step = ptoc_accept(r, "step") ? ptoc_read_integer_within(r, 1, INT64_MAX) : 1;
    }
    return defined;
}

static const ptoc_symbol *define_symbol(ptoc_reader *r, definition defined, ptoc_range implied)
{
    ptoc_range range = defined.has_range ? defined.range : implied;
    ptoc_symbol *symbol = ptoc_new_symbol(r->context, defined.name, range.min, range.max, range.step);
    ptoc_define_name(r, PTOC_SPACE_SYMBOL, defined.name, symbol);
    return symbol;
}

/* shape: "[" extent "," extent "]" */
static void read_shape(ptoc_reader *r, const ptoc_extent **rows, const ptoc_extent **columns)
{
    *rows = read_after(r, "[");
    *columns = read_after(r, ",");
    ptoc_expect(r, "]");
}

/* tile-type: dtype "[" integer "," integer "]" [layout] ["pad" pad] ["compact"] */
static void read_tile_type(ptoc_reader *r, ptoc_tile *tile)
{
    tile->dtype = ptoc_read_dtype(r);
    ptoc_expect(r, "[");
    tile->rows = (int)ptoc_read_integer_within(r, 1, MAX_TILE_EXTENT);
    ptoc_expect(r, ",");
    tile->columns = (int)ptoc_read_integer_within(r, 1, MAX_TILE_EXTENT);
    ptoc_expect(r, "]");
    int layout = ptoc_accept_word(r, ptoc_layout_words);
    tile->layout =
        layout >= 0 ? (ptoc_layout)layout : ptoc_usual_layout(r->module->program->chip.arch, ptoc_tile_memory(tile));
    tile->pad = ptoc_accept(r, "pad") ? (ptoc_pad)ptoc_read_word(r, ptoc_pad_words, "zero, max or min") : PTOC_PAD_NULL;
    tile->compact = ptoc_accept(r, "compact");
}

static void **usual_tile_of(program_reader *p, const ptoc_buffer *buffer)
{
    return ptoc_map_slot(p->r->context, &p->usual_tiles, (const void *)&buffer, sizeof(const ptoc_buffer *));
}

/* tile: "%" buffer [shape] {"as" tile-type | "at" extent} */
static ptoc_tile read_tile(program_reader *p)
{
    ptoc_reader *r = p->r;
    ptoc_location where = r->token.location;
    ptoc_buffer *buffer = ptoc_read_reference(r, PTOC_SPACE_BUFFER);
    if (!buffer)
        return (ptoc_tile){0};
    ptoc_tile tile = *(const ptoc_tile *)*usual_tile_of(p, buffer);
    if (ptoc_looking_at(r, "["))
        read_shape(r, &tile.valid_rows, &tile.valid_columns);
    for (;;) {
        if (ptoc_accept(r, "as"))
            read_tile_type(r, &tile);
        else if (ptoc_accept(r, "at"))
            tile.offset = ptoc_read_extent(r);
        else
            break;
    }
    if (tile.rows == 0)
        ptoc_fail(r, where, "the claim of '%s' states no type, so each of its tiles needs 'as'", buffer->name);
    if (!tile.valid_rows) {
        tile.valid_rows = ptoc_int(r->context, tile.rows);
        tile.valid_columns = ptoc_int(r->context, tile.columns);
    }
    return tile;
}

/* window-clause: "as" dtype | layout | "at" extent | "stride" extent | "planes" extent "by" extent | "uncached" |
 * "in_place" | "part" */
static bool accept_window_clause(ptoc_reader *r, ptoc_window *window)
{
    int layout = ptoc_accept_word(r, ptoc_layout_words);
    if (layout >= 0) {
        window->layout = (ptoc_layout)layout;
    } else if (ptoc_accept(r, "as")) {
        window->dtype = ptoc_read_dtype(r);
    } else if (ptoc_accept(r, "at")) {
        window->offset = ptoc_read_extent(r);
    } else if (ptoc_accept(r, "stride")) {
        window->stride = ptoc_read_extent(r);
    } else if (ptoc_accept(r, "planes")) {
        window->planes = ptoc_read_extent(r);
        window->plane_stride = read_after(r, "by");
    } else if (ptoc_accept(r, "in_place")) {
        window->is_in_place = true;
    } else if (ptoc_accept(r, "part")) {
        window->is_part = true;
    } else if (ptoc_accept(r, "uncached")) {
        window->uncached = true;
    } else {
        return false;
    }
    return true;
}

/* window: tensor shape {window-clause} */
static ptoc_window read_window(ptoc_reader *r)
{
    ptoc_window window = {.tensor = ptoc_read_reference(r, PTOC_SPACE_TENSOR), .offset = ptoc_int(r->context, 0)};
    if (!window.tensor)
        return window;
    window.dtype = window.tensor->type->dtype;
    read_shape(r, &window.rows, &window.columns);
    while (accept_window_clause(r, &window))
        continue;
    if (!window.stride)
        window.stride = window.layout == PTOC_DN ? window.rows : window.columns;
    return window;
}

static bool starts_constant(const ptoc_reader *r)
{
    ptoc_reader number = ptoc_looking_at(r, "-") ? look_ahead(r) : *r;
    bool is_symbol = ptoc_map_get(&r->objects[PTOC_SPACE_SYMBOL], number.token.start, number.token.length);
    return number.token.kind == PTOC_TOKEN_FLOAT ||
           (!is_symbol && (ptoc_looking_at(&number, "inf") || ptoc_looking_at(&number, "nan")));
}

/* argument: tile | window | "$" register | float | extent */
static ptoc_argument read_argument(program_reader *p)
{
    ptoc_reader *r = p->r;
    if (ptoc_accept(r, "%"))
        return ptoc_tile_argument(read_tile(p));
    if (ptoc_accept(r, "$"))
        return (ptoc_argument){.kind = PTOC_ARGUMENT_REGISTER, .reg = ptoc_read_reference(r, PTOC_SPACE_REGISTER)};
    if (second_is(r, "["))
        return ptoc_window_argument(read_window(r));
    if (starts_constant(r))
        return ptoc_constant_argument(ptoc_read_float(r));
    return ptoc_extent_argument(ptoc_read_extent(r));
}

static ptoc_opcode read_opcode(ptoc_reader *r)
{
    for (int opcode = 0; opcode < PTOC_OPCODE_COUNT; opcode++)
        if (ptoc_accept(r, ptoc_opcode_name((ptoc_opcode)opcode)))
            return (ptoc_opcode)opcode;
    ptoc_fail_expected(r, "a step or an instruction");
    return PTOC_TLOAD;
}

static void read_modifier(ptoc_reader *r, ptoc_modifiers *modifiers)
{
    const ptoc_modifier_word *word = ptoc_modifier_words;
    while (word->word && !ptoc_accept(r, word->word))
        word++;
    if (word->word)
        ptoc_set_modifier(modifiers, word);
    else
        ptoc_fail_expected(r, "a modifier, such as rint");
}

/* instruction: opcode {"." modifier} argument {"," argument} */
static void read_instruction(program_reader *p, ptoc_step *step)
{
    ptoc_reader *r = p->r;
    step->kind = PTOC_STEP_INSTRUCTION;
    step->opcode = read_opcode(r);
    while (ptoc_accept(r, "."))
        read_modifier(r, &step->modifiers);
    PTOC_ARRAY(ptoc_argument) arguments = {0};
    do {
        ptoc_argument argument = read_argument(p);
        ptoc_push(r->context, &arguments, argument);
    } while (ptoc_accept(r, ","));
    step->arguments = arguments.items;
    step->argument_count = arguments.count;
}

/* "let" "$" name "=" instruction */
static void read_register(program_reader *p, ptoc_step *step)
{
    ptoc_register *reg = ptoc_new(p->r->context, ptoc_register);
    reg->name = ptoc_read_name(p->r);
    ptoc_expect(p->r, "=");
    read_instruction(p, step);
    reg->dtype = step->arguments[0].kind == PTOC_ARGUMENT_TILE ? step->arguments[0].tile.dtype : PTOC_F32;
    step->reg = reg;
    ptoc_define_name(p->r, PTOC_SPACE_REGISTER, reg->name, reg);
}

/* ("let" | "var") definition "=" extent  |  "let" definition "=" instruction */
static void read_binding(program_reader *p, ptoc_step *step)
{
    ptoc_reader *r = p->r;
    definition defined = read_definition(r);
    ptoc_expect(r, "=");
    bool is_read = step->kind == PTOC_STEP_LET && ptoc_looking_at(r, ptoc_opcode_name(PTOC_GET_VALUE));
    if (!defined.has_range && (is_read || step->kind == PTOC_STEP_VARIABLE))
        ptoc_fail(r, step->location, "'%s' needs a range, as in '%s in 0..9'", defined.name, defined.name);
    if (is_read) {
        read_instruction(p, step);
        step->symbol = define_symbol(r, defined, defined.range);
    } else {
        step->value = ptoc_read_extent(r);
        step->symbol = define_symbol(r, defined, ptoc_range_within(step->value, INT64_MIN, INT64_MAX));
    }
}

/* "for" definition "from" extent "to" extent ["by" extent] */
static void read_loop_head(ptoc_reader *r, ptoc_step *loop)
{
    definition defined = read_definition(r);
    loop->value = read_after(r, "from");
    loop->limit = read_after(r, "to");
    loop->stride = ptoc_accept(r, "by") ? ptoc_read_extent(r) : ptoc_int(r->context, 1);
    loop->symbol = define_symbol(r, defined, ptoc_range_of_loop(loop->value, loop->limit, loop->stride));
}

/* condition: extent ("<" | "<=" | "==" | "!=" | ">" | ">=") extent */
/* claim-clause: "bytes" integer | "slots" integer | "slot" extent | "at" integer */
static bool accept_claim_clause(ptoc_reader *r, ptoc_buffer *buffer)
{
    if (ptoc_accept(r, "bytes"))
        buffer->bytes = ptoc_read_integer_within(r, 1, MAX_BYTES);
    else if (ptoc_accept(r, "slots"))
        buffer->slots = (int)ptoc_read_integer_within(r, 1, MAX_SLOTS);
    else if (ptoc_accept(r, "slot"))
        buffer->slot = ptoc_read_extent(r);
    else if (ptoc_accept(r, "at"))
        buffer->address = ptoc_read_integer_within(r, 0, MAX_BYTES);
    else
        return false;
    return true;
}

/* "claim" "%" name [":" memory [tile-type] {claim-clause}] */
static ptoc_buffer *read_claim(program_reader *p)
{
    ptoc_reader *r = p->r;
    ptoc_expect(r, "%");
    if (!second_is(r, ":"))
        return ptoc_read_reference(r, PTOC_SPACE_BUFFER);

    ptoc_buffer *buffer = ptoc_new(r->context, ptoc_buffer);
    *buffer = (ptoc_buffer){.name = ptoc_read_name(r), .slots = 1, .address = -1};
    ptoc_expect(r, ":");
    buffer->memory = (ptoc_memory)ptoc_read_word(r, ptoc_memory_words, "a memory, such as ub");
    ptoc_tile *usual = ptoc_new(r->context, ptoc_tile);
    *usual = (ptoc_tile){.buffer = buffer, .offset = ptoc_int(r->context, 0)};
    if (second_is(r, "["))
        read_tile_type(r, usual);
    buffer->bytes = ptoc_tile_bytes(usual);
    while (accept_claim_clause(r, buffer))
        continue;
    if (buffer->slots == 1 && !buffer->slot)
        buffer->slot = ptoc_int(r->context, 0);
    *usual_tile_of(p, buffer) = usual;
    ptoc_define_name(r, PTOC_SPACE_BUFFER, buffer->name, buffer);
    return buffer;
}

/* "call" name "(" {tensor ["at" extent] ","} {extent ","} ")" ["stages" name "as" name {"," name "as" name}] */
static void read_call(ptoc_reader *r, ptoc_step *call)
{
    call->function = ptoc_read_reference(r, PTOC_SPACE_FUNCTION);
    if (!call->function)
        return;
    int tensors = call->function->tensors.count;
    call->bindings = ptoc_new_array(r->context, ptoc_tensor_binding, tensors);
    call->argument_count = call->function->integers.count;
    call->arguments = ptoc_new_array(r->context, ptoc_argument, call->argument_count);
    ptoc_expect(r, "(");
    for (int i = 0; i < tensors + call->argument_count; i++) {
        if (i > 0)
            ptoc_expect(r, ",");
        if (i >= tensors) {
            call->arguments[i - tensors] = ptoc_extent_argument(ptoc_read_extent(r));
            continue;
        }
        call->bindings[i].tensor = ptoc_read_reference(r, PTOC_SPACE_TENSOR);
        call->bindings[i].offset = ptoc_accept(r, "at") ? ptoc_read_extent(r) : ptoc_int(r->context, 0);
    }
    ptoc_expect(r, ")");
    call->stages = ptoc_read_stage_renamings(r);
}

/* "promise" tensor "part" extent "run" extent string  |  "promise" "end" */
static void read_promise(ptoc_reader *r, ptoc_step *promise)
{
    if (!second_is(r, "part") && ptoc_accept(r, "end"))
        return;
    ptoc_tensor *tensor = ptoc_read_reference(r, PTOC_SPACE_TENSOR);
    if (!tensor)
        return;
    ptoc_set_promised_tensor(r->context, promise, tensor);
    promise->value = read_after(r, "part");
    promise->limit = read_after(r, "run");
    promise->text = ptoc_read_name(r);
}

/* All of a step's first line but its word and its end. */
static void read_fields(program_reader *p, ptoc_step *step)
{
    ptoc_reader *r = p->r;
    switch (step->kind) {
    case PTOC_STEP_COMMENT:
        step->text = ptoc_read_name(r);
        break;
    case PTOC_STEP_FOR:
        read_loop_head(r, step);
        break;
    case PTOC_STEP_IF:
        step->condition = ptoc_read_condition(r);
        break;
    case PTOC_STEP_LET:
    case PTOC_STEP_VARIABLE:
        if (step->kind == PTOC_STEP_LET && ptoc_accept(r, "$"))
            read_register(p, step);
        else
            read_binding(p, step);
        break;
    case PTOC_STEP_ASSIGN:
        step->symbol = ptoc_read_reference(r, PTOC_SPACE_SYMBOL);
        step->value = read_after(r, "=");
        break;
    case PTOC_STEP_CLAIM:
        step->buffer = read_claim(p);
        break;
    case PTOC_STEP_INSTRUCTION:
        read_instruction(p, step);
        break;
    case PTOC_STEP_CHECK:
        step->condition = ptoc_read_condition(r);
        step->text = ptoc_read_name(r);
        break;
    case PTOC_STEP_SET_FLAG:
    case PTOC_STEP_WAIT_FLAG:
        step->pipe = read_pipe(r);
        ptoc_expect(r, "->");
        step->to_pipe = read_pipe(r);
        step->value = read_after(r, ",");
        break;
    case PTOC_STEP_BARRIER:
        step->pipe = read_pipe(r);
        break;
    case PTOC_STEP_SIGNAL:
    case PTOC_STEP_AWAIT:
        step->route = (ptoc_route)ptoc_read_word(r, ptoc_route_words, "a route, such as cube_to_vectors");
        step->pipe = read_pipe(r);
        step->value = read_after(r, ",");
        break;
    case PTOC_STEP_LAUNCH:
        step->kernel = ptoc_read_reference(r, PTOC_SPACE_KERNEL);
        break;
    case PTOC_STEP_CALL:
        read_call(r, step);
        break;
    case PTOC_STEP_PROMISE:
        read_promise(r, step);
        break;
    case PTOC_STEP_SYNC_ALL:
        break;
    }
}

static void read_step(program_reader *p);

/* block: "{" newline {step} "}". Gives the location of its first line. */
static ptoc_location read_block(program_reader *p, ptoc_steps *block, ptoc_location own)
{
    ptoc_expect(p->r, "{");
    ptoc_location location = ptoc_read_line_end(p->r, own);
    if (!ptoc_enter_level(p->r))
        return location;
    ptoc_steps *outer = p->e.block;
    p->e.block = block;
    while (!ptoc_read_block_end(p->r))
        read_step(p);
    p->e.block = outer;
    ptoc_leave_level(p->r);
    return location;
}

static void read_step(program_reader *p)
{
    ptoc_reader *r = p->r;
    ptoc_location own = r->token.location;
    int kind = ptoc_accept_word(r, ptoc_step_words);
    ptoc_step *step = ptoc_emit_step(&p->e, kind < 0 ? PTOC_STEP_INSTRUCTION : (ptoc_step_kind)kind);
    step->location = own;
    read_fields(p, step);
    if (step->kind != PTOC_STEP_FOR && step->kind != PTOC_STEP_IF) {
        step->location = ptoc_read_line_end(r, own);
        return;
    }
    step->location = read_block(p, &step->body, own);
    if (step->kind == PTOC_STEP_IF && ptoc_accept(r, "else"))
        read_block(p, &step->otherwise, own);
    ptoc_read_line_end(r, own);
}

/* section: word block */
static bool accept_section(program_reader *p, const char *word, ptoc_steps *block)
{
    ptoc_location own = p->r->token.location;
    if (!ptoc_accept(p->r, word))
        return false;
    read_block(p, block, own);
    ptoc_read_line_end(p->r, own);
    return true;
}

/* "kernel" name ["stage" name] ["groups" extent] ["short" extent] ["writes_overlap"]
 * "{" newline {"cube" block | "vector" block} "}" */
static void read_kernel(program_reader *p, const ptoc_host_function *function)
{
    ptoc_reader *r = p->r;
    const char *name = ptoc_read_name(r);
    ptoc_kernel *kernel = ptoc_new_kernel(r->module, name, ptoc_accept(r, "stage") ? ptoc_read_name(r) : NULL);
    kernel->function = function;
    ptoc_define_name(r, PTOC_SPACE_KERNEL, name, kernel);
    if (ptoc_accept(r, "groups"))
        kernel->groups = ptoc_read_extent(r);
    if (ptoc_accept(r, "short"))
        kernel->is_short = ptoc_read_extent(r);
    kernel->writes_overlap = ptoc_accept(r, "writes_overlap");
    ptoc_expect(r, "{");
    ptoc_read_line_end(r, r->token.location);
    while (!ptoc_read_block_end(r))
        if (!accept_section(p, "cube", &kernel->cube) && !accept_section(p, "vector", &kernel->vector))
            ptoc_fail_expected(r, "'cube', 'vector' or '}'");
    ptoc_read_line_end(r, r->token.location);
}

/* ["host" block]. Without it each kernel is launched once. */
static void read_host(program_reader *p, const ptoc_host_function *function, ptoc_steps *host)
{
    if (accept_section(p, "host", host))
        return;
    p->e.block = host;
    ptoc_foreach (kernel, &p->r->module->program->kernels)
        if ((*kernel)->function == function)
            ptoc_emit_step(&p->e, PTOC_STEP_LAUNCH)->kernel = *kernel;
}

/* parameters: "(" {["input" | "inout"] name ":" type ","} {definition ","} ")" */
static ptoc_hidden_names read_parameters(ptoc_reader *r, ptoc_host_function *function)
{
    ptoc_hidden_names hidden = {0};
    ptoc_expect(r, "(");
    for (bool more = !ptoc_looking_at(r, ")"); more; more = ptoc_accept(r, ",")) {
        if (!function->integers.count && !ptoc_at_integer_parameter(r)) {
            ptoc_tensor *tensor = ptoc_read_parameter(r);
            ptoc_push(r->context, &function->tensors, tensor);
            ptoc_define_parameter(r, &hidden, PTOC_SPACE_TENSOR, tensor->name, tensor);
            continue;
        }
        ptoc_location where = r->token.location;
        definition defined = read_definition(r);
        if (!defined.has_range)
            ptoc_fail(r, where, "expected an integer with its range, as in 'i in 0..9': tensors come before integers");
        ptoc_symbol *symbol =
            ptoc_new_symbol(r->context, defined.name, defined.range.min, defined.range.max, defined.range.step);
        ptoc_push(r->context, &function->integers, symbol);
        ptoc_define_parameter(r, &hidden, PTOC_SPACE_SYMBOL, symbol->name, symbol);
    }
    ptoc_expect(r, ")");
    return hidden;
}

/* "function" name parameters "{" newline {kernel} ["host" block] "}" */
static void read_function(program_reader *p)
{
    ptoc_reader *r = p->r;
    ptoc_host_function *function = ptoc_new_host_function(r->module, ptoc_read_name(r));
    ptoc_hidden_names hidden = read_parameters(r, function);
    ptoc_expect(r, "{");
    ptoc_read_line_end(r, r->token.location);
    while (ptoc_accept(r, "kernel"))
        read_kernel(p, function);
    read_host(p, function, &function->host);
    ptoc_expect(r, "}");
    ptoc_read_line_end(r, r->token.location);
    ptoc_restore_names(r, &hidden);
    ptoc_define_name(r, PTOC_SPACE_FUNCTION, function->name, function);
}

/* Where a dim has the name, the writer has added a suffix. */
static void define_identity(ptoc_reader *r, const ptoc_symbol *symbol)
{
    const char *name = symbol->name;
    for (int suffix = 1; ptoc_map_get(&r->objects[PTOC_SPACE_SYMBOL], name, strlen(name)); suffix++)
        name = ptoc_format(r->context, "%s_%d", symbol->name, suffix);
    ptoc_define_name(r, PTOC_SPACE_SYMBOL, name, (void *)symbol);
}

/* program: "program" "for" chip ["workspace" extent] newline {function | kernel} ["host" block] */
void ptoc_read_program(ptoc_reader *r)
{
    ptoc_expect(r, "program");
    ptoc_expect(r, "for");
    ptoc_location where = r->token.location;
    const char *chip_name = ptoc_read_name(r);
    ptoc_chip chip;
    if (r->failed || !ptoc_load_chip(r->context, chip_name, &chip)) {
        ptoc_fail(r, where, "the program's chip has no description");
        return;
    }
    ptoc_program *program = ptoc_new_program(r->module, &chip);
    if (ptoc_accept(r, "workspace"))
        program->workspace_bytes = ptoc_read_extent(r);
    ptoc_read_line_end(r, where);
    const ptoc_symbol *identity[] = {program->group, program->groups, program->lane, program->lanes, program->sibling};
    for (int i = 0; i < PTOC_COUNT(identity); i++)
        define_identity(r, identity[i]);

    program_reader p = {.r = r, .e = {.module = r->module}};
    for (;;) {
        if (ptoc_accept(r, "function"))
            read_function(&p);
        else if (ptoc_accept(r, "kernel"))
            read_kernel(&p, NULL);
        else
            break;
    }
    read_host(&p, NULL, &program->host);
}
