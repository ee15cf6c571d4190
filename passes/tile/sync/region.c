/* The steps of a region as a tree, and the bytes that each instruction reads and writes. */
#include "passes/tile/sync/region.h"

#include "ir/expr/sizes.h"

/* The multiplier finishes a product of this many fractals before the next can reach the same accumulator. */
enum { FRACTALS_THAT_KEEP_ORDER = 10 };

/* Stands for the library's scratch at the end of UB. */
static const ptoc_buffer reserved_scratch = {
    .name = "scratch", .memory = PTOC_UB, .bytes = 1, .slots = 1, .address = -1};

symbol_facts *ptoc_facts_of_symbol(const region *r, const ptoc_symbol *symbol)
{
    return ptoc_map_get(&r->symbols, (const void *)&symbol, sizeof(void *));
}

static symbol_facts *note_symbol(region *r, const ptoc_symbol *symbol)
{
    void **slot = ptoc_map_slot(r->context, &r->symbols, (const void *)&symbol, sizeof(void *));
    if (!*slot)
        *slot = ptoc_new(r->context, symbol_facts);
    return *slot;
}

static buffer_facts *note_buffer(region *r, const ptoc_buffer *buffer)
{
    void **slot = ptoc_map_slot(r->context, &r->buffers, (const void *)&buffer, sizeof(void *));
    if (!*slot) {
        buffer_facts *facts = ptoc_new(r->context, buffer_facts);
        facts->buffer = buffer;
        *slot = facts;
    }
    return *slot;
}

static void note_claim(region *r, node *claim)
{
    buffer_facts *facts = note_buffer(r, claim->step->buffer);
    bool is_claimed_again = facts->claim != NULL;
    facts->claim = claim;
    facts->period = 0;
    claim->claimed = facts;
    int slots = facts->buffer->slots;
    if (slots == 1 || !claim->parent->loop || is_claimed_again)
        return;
    /* Ids rotate with the slots, so a longer ring is treated as one that divides it. */
    facts->period = MOST_CARRIED_EVENTS;
    while (slots % facts->period != 0)
        facts->period--;
}

static area area_of_tile(const region *r, const ptoc_instruction *instruction, int index, const ptoc_tile *tile)
{
    area result = {.offset = tile->offset, .span = ptoc_int(r->context, ptoc_touched_bytes(instruction, index))};
    const ptoc_isa_operand *operand = &instruction->operands[index];
    /* A buffer's scales lie in another memory than its elements. */
    if (operand->memory != tile->buffer->memory)
        result.offset = ptoc_add_int(result.offset, tile->buffer->bytes);
    bool is_transfer = instruction->opcode == PTOC_TLOAD || instruction->opcode == PTOC_TSTORE;
    if (is_transfer && operand->memory == PTOC_UB && operand->layout == PTOC_ND) {
        int64_t size = ptoc_dtype_bytes(operand->dtype);
        result.pitch = ptoc_int(r->context, operand->columns * size);
        result.width = ptoc_round_up(ptoc_int(r->context, operand->valid_columns * size), PTOC_BLOCK_BYTES);
        result.span = ptoc_add(ptoc_mul_int(result.pitch, operand->valid_rows - 1), result.width);
    }
    /* A load into L1 writes a block of each of its lines into every strip of fractals. */
    bool is_nz = operand->layout == PTOC_NZ;
    if (instruction->opcode == PTOC_TLOAD && operand->memory == PTOC_L1 && (is_nz || operand->layout == PTOC_ZN) &&
        instruction->operands[1].layout == (is_nz ? PTOC_ND : PTOC_DN)) {
        result.pitch = ptoc_int(r->context, (is_nz ? operand->rows : operand->columns) * PTOC_BLOCK_BYTES);
        result.width = ptoc_int(r->context, (is_nz ? operand->valid_rows : operand->valid_columns) * PTOC_BLOCK_BYTES);
    }
    return result;
}

static area area_of_window(const region *r, ptoc_opcode opcode, const ptoc_window *window)
{
    bool is_lines = window->layout == PTOC_ND || window->layout == PTOC_DN;
    if (!is_lines || opcode == PTOC_MGATHER || opcode == PTOC_MSCATTER)
        return (area){.offset = ptoc_int(r->context, 0), .span = ptoc_span_bytes(r->context, window->tensor)};

    int64_t size = ptoc_dtype_bytes(window->dtype);
    const ptoc_extent *lines = window->layout == PTOC_DN ? window->columns : window->rows;
    area result = {
        .offset = ptoc_mul_int(window->offset, size),
        .width = ptoc_mul_int(window->layout == PTOC_DN ? window->rows : window->columns, size),
        .pitch = ptoc_mul_int(window->stride, size),
    };
    result.span = ptoc_add(ptoc_mul(ptoc_add_int(lines, -1), result.pitch), result.width);
    if (window->planes) {
        const ptoc_extent *plane_pitch = ptoc_mul_int(window->plane_stride, size);
        result.span = ptoc_add(result.span, ptoc_mul(ptoc_add_int(window->planes, -1), plane_pitch));
        result.pitch = NULL;
    }
    return result;
}

static int64_t least_fractals(const ptoc_extent *valid)
{
    return valid->min <= PTOC_FRACTAL_ROWS ? 1 : (valid->min + PTOC_FRACTAL_ROWS - 1) / PTOC_FRACTAL_ROWS;
}

static bool can_be_overtaken(const region *r, const ptoc_step *step, ptoc_pipe pipe)
{
    if (pipe != PTOC_PIPE_M)
        return pipe != PTOC_PIPE_S && (pipe != PTOC_PIPE_V || r->chip->arch == PTOC_ARCH_A2A3);
    int64_t fractals = 1;
    for (int i = 0; i < step->argument_count; i++) {
        const ptoc_tile *tile = &step->arguments[i].tile;
        if (ptoc_tile_memory(tile) == PTOC_L0A)
            fractals *= least_fractals(tile->valid_rows);
        else if (ptoc_tile_memory(tile) == PTOC_L0B)
            fractals *= least_fractals(tile->valid_columns);
    }
    return fractals < FRACTALS_THAT_KEEP_ORDER;
}

static void add_access_on_chip(region *r, access added, const ptoc_buffer *buffer)
{
    added.buffer = note_buffer(r, buffer);
    added.buffer->pipes |= 1U << added.pipe;
    added.low = buffer->address;
    added.high = buffer->address + buffer->bytes * buffer->slots;
    const ptoc_step *step = added.node->step;
    if (step->opcode == PTOC_TLOAD && step->arguments[1].window.is_part)
        added.filled_claim = added.buffer->claim;
    ptoc_push(r->context, &added.buffer->accesses, r->accesses.count);
    ptoc_push(r->context, &r->accesses, added);
}

static void note_instruction(region *r, node *n)
{
    const ptoc_step *step = n->step;
    ptoc_arch arch = r->chip->arch;
    ptoc_isa_operand operands[PTOC_MAX_OPERANDS];
    ptoc_instruction instruction = ptoc_describe_step(step, operands);
    const char *form = ptoc_instruction_form(&instruction);
    access common = {.node = n, .pipe = ptoc_instruction_pipe(arch, &instruction), .column = -1};
    common.needs_barrier = can_be_overtaken(r, step, common.pipe);

    for (int i = 0; i < step->argument_count; i++) {
        const ptoc_argument *argument = &step->arguments[i];
        access added = common;
        added.writes = form[i] != PTOC_ACCESS_READ;
        if (argument->kind == PTOC_ARGUMENT_WINDOW) {
            added.window = &argument->window;
            added.is_atomic = step->modifiers.atomic_add;
            added.area = area_of_window(r, step->opcode, added.window);
            ptoc_push(r->context, &r->accesses, added);
        } else if (argument->kind == PTOC_ARGUMENT_TILE && form[i] != PTOC_ACCESS_IGNORED) {
            added.area = area_of_tile(r, &instruction, i, &argument->tile);
            add_access_on_chip(r, added, argument->tile.buffer);
            if (!ptoc_scalar_pipe_touches(arch, &instruction, i))
                continue;
            added.pipe = PTOC_PIPE_S;
            added.only_follows = true;
            added.needs_barrier = false;
            add_access_on_chip(r, added, argument->tile.buffer);
        }
    }
    if (ptoc_uses_reserved_ub(arch, &instruction)) {
        common.writes = true;
        common.area = (area){.offset = ptoc_int(r->context, 0), .span = ptoc_int(r->context, reserved_scratch.bytes)};
        add_access_on_chip(r, common, &reserved_scratch);
    }
}

/* A signal also says that what was loaded has been used, even where no store follows from it. */
static void note_signal(region *r, node *n)
{
    access signal = {.node = n, .pipe = n->step->pipe, .only_follows = true, .is_signal = true, .column = -1};
    ptoc_push(r->context, &r->accesses, signal);
}

static void note_definition(region *r, node *n)
{
    const ptoc_step *step = n->step;
    symbol_facts *facts = note_symbol(r, step->symbol);
    if (step->kind == PTOC_STEP_ASSIGN) {
        ptoc_push(r->context, &facts->assignments, n->gap_before);
        return;
    }
    facts->where = step->kind == PTOC_STEP_FOR ? &n->body : n->parent;
    if (step->kind == PTOC_STEP_LET)
        facts->value = step->value;
}

static int add_gap(region *r, ptoc_steps *block, ptoc_step *before, const ptoc_step *near)
{
    ptoc_push(r->context, &r->gaps, (gap){.block = block, .before = before, .location = near->location});
    return r->gaps.count - 1;
}

static void survey_scope(region *r, scope *s, ptoc_step *first, ptoc_step *end);

static void survey_inner_scope(region *r, node *owner, scope *inner, const ptoc_steps *block)
{
    const scope *outer = owner->parent;
    *inner = (scope){.owner = owner, .loop = outer->loop, .nest = outer->nest, .depth = outer->depth + 1};
    if (owner->step->kind == PTOC_STEP_FOR) {
        inner->loop = owner;
        inner->nest = outer->nest ? outer->nest : owner;
    }
    if (block->first)
        survey_scope(r, inner, block->first, NULL);
}

static void survey_node(region *r, node *n)
{
    const ptoc_step *step = n->step;
    n->first_access = r->accesses.count;
    if (step->symbol)
        note_definition(r, n);
    if (step->kind == PTOC_STEP_CLAIM)
        note_claim(r, n);
    if (step->kind == PTOC_STEP_INSTRUCTION)
        note_instruction(r, n);
    if (step->kind == PTOC_STEP_SIGNAL)
        note_signal(r, n);
    if (step->kind == PTOC_STEP_FOR)
        n->always_turns = ptoc_decide((ptoc_condition){step->value, PTOC_IS_LESS, step->limit}) == PTOC_ALWAYS;
    survey_inner_scope(r, n, &n->body, &step->body);
    survey_inner_scope(r, n, &n->otherwise, &step->otherwise);
    n->end_access = r->accesses.count;
}

static void survey_scope(region *r, scope *s, ptoc_step *first, ptoc_step *end)
{
    for (const ptoc_step *step = first; step != end; step = step->next)
        s->count++;
    s->nodes = ptoc_new_array(r->context, node, s->count);

    s->last_gap = add_gap(r, first->block, first, first);
    node *n = s->nodes;
    for (ptoc_step *step = first; step != end; step = step->next, n++) {
        *n = (node){.step = step, .parent = s, .gap_before = s->last_gap};
        survey_node(r, n);
        s->last_gap = n->gap_after = add_gap(r, step->block, step->next, step->next != end ? step->next : step);
    }
}

void ptoc_survey_region(region *r, ptoc_step *first, ptoc_step *end)
{
    survey_scope(r, &r->top, first, end);
}
