#include "runtime/timing/recording.h"

#include "runtime/timing/cost.h"

#include <string.h>

_Static_assert(sizeof(priced_step) == 56 && sizeof(stream_word) == 4, "steps compare as bytes");

void ptoc_recording_begin(recording *r, const ptoc_chip *chip, const ptoc_sim_launch_info *launch)
{
    r->chip = chip;
    r->has_cube = launch->has_cube;
    r->has_vector = launch->has_vector;
    r->blocks = (int)launch->blocks;
    r->cores_per_block = launch->cores_per_block;
    r->recent_file = r->recent_copy = NULL;
    r->step_index.key_bytes = r->step_index.record_bytes = sizeof(priced_step);
    r->streams = calloc((size_t)r->blocks * (size_t)r->cores_per_block, sizeof *r->streams);
    r->is_out_of_memory |= !r->streams;
}

void ptoc_recording_drop_streams(recording *r)
{
    for (int i = 0; r->streams && i < r->blocks * r->cores_per_block; i++)
        free(r->streams[i].words.items);
    free(r->streams);
    r->streams = NULL;
}

void ptoc_recording_release(recording *r)
{
    ptoc_recording_drop_streams(r);
    for (size_t i = 0; i < r->files.count; i++)
        free(r->files.items[i]);
    free((void *)r->files.items);
    free(r->steps.items);
    free(r->step_index.places);
}

/* The kernel's own text may be unloaded before the times are read. */
static const char *kept_copy(recording *r, const char *file)
{
    for (size_t i = 0; i < r->files.count; i++)
        if (strcmp(r->files.items[i], file) == 0)
            return r->files.items[i];
    char *copy = strdup(file);
    if (copy && APPEND(&r->files, copy))
        return copy;
    free(copy);
    r->is_out_of_memory = true;
    return NULL;
}

static const char *file_of(recording *r, const ptoc_sim_site *site)
{
    const char *file = site ? site->file : NULL;
    if (file != r->recent_file) {
        r->recent_file = file;
        r->recent_copy = file ? kept_copy(r, file) : NULL;
    }
    return r->recent_copy;
}

static void add_word(recording *r, int core, stream_word word)
{
    r->is_out_of_memory |= !APPEND(&r->streams[core].words, word);
}

static void add_step(recording *r, const ptoc_sim_event *event, instruction_cost cost, access_kind access,
                     access_shape shape)
{
    const priced_step step = {
        .file = file_of(r, event->site),
        .shape = shape,
        .line = event->site ? event->site->line : 0,
        .opcode = (uint16_t)(event->kind == PTOC_SIM_INTRINSIC ? PTOC_OPCODE_COUNT + event->intrinsic->intrinsic
                                                               : event->instruction.opcode),
        .pipe = (uint8_t)event->pipe,
        .access = (uint8_t)access,
        .issue = (float)cost.issue,
        .busy = (float)cost.busy,
        .latency = (float)cost.latency,
        .cube_peak = (float)cost.cube_peak,
        .holds_scalar = cost.holds_scalar,
        .is_on_cube = r->has_cube && event->core % r->cores_per_block == 0,
    };
    int64_t number = ptoc_find_record(&r->step_index, r->steps.items, &step);
    if (number < 0) {
        number = (int64_t)r->steps.count;
        r->is_out_of_memory |=
            !APPEND(&r->steps, step) || !ptoc_index_last_record(&r->step_index, r->steps.items, r->steps.count);
    }
    stream_word word = {.kind = PTOC_SIM_INSTRUCTION};
    word.step = (uint32_t)number;
    add_word(r, event->core, word);
    core_stream *stream = &r->streams[event->core];
    stream->step_count++;
    stream->issue_cycles += cost.issue;
    stream->busy_cycles[event->pipe] += cost.busy;
    r->is_too_long |= later(stream->issue_cycles, stream->busy_cycles[event->pipe]) > r->max_cycles;
}

static ptoc_path path_of(const ptoc_instruction *transfer)
{
    const bool is_store = transfer->operands[0].kind == PTOC_ISA_GLOBAL;
    const ptoc_isa_operand *tile = &transfer->operands[is_store];
    if (tile->memory == PTOC_UB)
        return is_store ? PTOC_UB_TO_GM : PTOC_GM_TO_UB;
    if (tile->memory == PTOC_L1)
        return is_store ? PTOC_L1_TO_GM : PTOC_GM_TO_L1;
    return PTOC_L0C_TO_GM;
}

/* A cost was measured only for matrices whose rows are not a whole number of lines apart. */
static int64_t unaligned_rows(const ptoc_chip *chip, uint64_t address, access_shape shape)
{
    const uint64_t inside_line = (uint64_t)chip->gm.l2_line_bytes - 1;
    if (((uint64_t)shape.stride & inside_line) == 0)
        return 0;
    int64_t count = 0;
    for (uint32_t row = 0; row < shape.rows; row++, address += (uint64_t)shape.stride)
        count += (address & inside_line) != 0;
    return count;
}

static void add_dma(recording *r, const ptoc_sim_event *event, ptoc_path path, uint64_t address, access_shape shape,
                    double extra_issue)
{
    const bool is_store = path != PTOC_GM_TO_UB && path != PTOC_GM_TO_L1;
    /* Rows go into fractals one by one, even where they are adjacent. The published MXFP8 product shows no such cost
     * for its scales. */
    const bool is_of_scales = event->kind == PTOC_SIM_INSTRUCTION && ptoc_holds_scales(event->instruction.operands);
    const int64_t unaligned = path == PTOC_GM_TO_L1 && !is_of_scales ? unaligned_rows(r->chip, address, shape) : 0;
    if (shape.stride == shape.row_bytes || shape.rows == 1)
        shape = (access_shape){0, 1, shape.rows * shape.row_bytes};
    instruction_cost cost = ptoc_dma_cost(r->chip, path, shape.rows * round_up(shape.row_bytes, PTOC_BLOCK_BYTES));
    cost.issue += extra_issue;
    cost.busy += (double)unaligned * r->chip->unaligned_row_cycles;
    const access_kind read = address & PTOC_SIM_UNCACHED_OFFSET ? UNCACHED_READ : CACHED_READ;
    add_step(r, event, cost, is_store ? CACHED_WRITE : read, shape);
    address &= ~PTOC_SIM_UNCACHED_OFFSET;
    add_word(r, event->core, (stream_word){.half_address = (uint32_t)address});
    add_word(r, event->core, (stream_word){.half_address = (uint32_t)(address >> 32)});
}

static const ptoc_isa_operand *global_of(const ptoc_instruction *instruction)
{
    return &instruction->operands[instruction->operands[0].kind == PTOC_ISA_GLOBAL ? 0 : 1];
}

static access_shape shape_along(const ptoc_isa_operand *global, int axis, int64_t row_elements)
{
    const int64_t size = ptoc_dtype_bytes(global->dtype);
    return (access_shape){global->stride[axis] * size, (uint32_t)global->shape[axis], (uint32_t)(row_elements * size)};
}

/* The library makes one DMA for each index of the outer axes. */
static void add_transfer(recording *r, const ptoc_sim_event *event)
{
    const ptoc_isa_operand *global = global_of(&event->instruction);
    const int64_t *extent = global->shape;
    const int outer_axes = global->layout == PTOC_NZ ? 1 : 3;
    const access_shape shape = global->layout == PTOC_NZ   ? shape_along(global, 1, extent[2] * extent[3] * extent[4])
                               : global->layout == PTOC_DN ? shape_along(global, 4, extent[3])
                                                           : shape_along(global, 3, extent[4]);
    const int64_t count = outer_axes == 1 ? extent[0] : extent[0] * extent[1] * extent[2];
    for (int64_t i = 0; i < count; i++) {
        int64_t offset = 0, rest = i;
        for (int axis = outer_axes - 1; rest > 0; rest /= extent[axis--])
            offset += rest % extent[axis] * global->stride[axis];
        add_dma(r, event, path_of(&event->instruction),
                global->address + (uint64_t)(offset * ptoc_dtype_bytes(global->dtype)), shape, 0);
    }
}

/* The stream does not carry the indices, so they are taken to be scattered evenly over the table. */
static void add_indexed_transfer(recording *r, const ptoc_sim_event *event)
{
    const ptoc_instruction *instruction = &event->instruction;
    const ptoc_isa_operand *table = global_of(instruction);
    const ptoc_isa_operand *tile = &instruction->operands[table == instruction->operands ? 1 : 0];
    const bool by_element = instruction->modifiers.by_element;
    const int64_t size = ptoc_dtype_bytes(table->dtype),
                  count = tile->valid_rows * (by_element ? tile->valid_columns : 1);
    const uint64_t choices = (uint64_t)(table->shape[3] * (by_element ? table->shape[4] : 1));
    const access_shape shape = {0, 1, (uint32_t)(by_element ? size : size * tile->valid_columns)};
    for (int64_t i = 0; i < count && choices > 0; i++) {
        r->scatter_state += UINT64_C(0x9e3779b97f4a7c15);
        const uint64_t offset =
            (r->scatter_state >> 16) % choices * (uint64_t)(by_element ? size : size * table->stride[3]);
        add_dma(r, event, path_of(instruction), table->address + offset, shape, r->chip->scalar.access_cycles);
    }
}

/* A line that the scalar cache lacks is taken to miss L2 too. */
static void add_scalar_load(recording *r, const ptoc_sim_event *event)
{
    const ptoc_isa_operand *operands = event->instruction.operands;
    const uint64_t offset = (uint64_t)(operands[1].integer * ptoc_dtype_bytes(operands[0].dtype));
    const uint64_t line = (operands[0].address + offset) / SCALAR_LINE_BYTES;
    uint64_t *held = &r->streams[event->core].scalar_lines[line % SCALAR_LINES];
    const double miss = *held == line ? 0 : r->chip->gm.miss_latency_ns * ptoc_cycles_per_ns(r->chip);
    *held = line;
    add_step(r, event, (instruction_cost){.issue = r->chip->scalar.access_cycles + miss}, NO_ACCESS, (access_shape){0});
}

static void add_unit_flag(recording *r, const ptoc_sim_event *event)
{
    if (event->pipe != PTOC_PIPE_FIX)
        return;
    stream_word hand_over = {
        .kind = PTOC_SIM_SET_FLAG, .pipe = PTOC_PIPE_M, .to_pipe = PTOC_PIPE_FIX, .id = HAND_OVER_ID};
    add_word(r, event->core, hand_over);
    hand_over.kind = PTOC_SIM_WAIT_FLAG;
    add_word(r, event->core, hand_over);
}

static void add_intrinsic(recording *r, const ptoc_sim_event *event)
{
    const ptoc_cce_call *call = event->intrinsic;
    const ptoc_cce_operand *global = call->dst.memory == PTOC_CCE_GM ? &call->dst : &call->src0;
    if (call->unit_flag)
        add_unit_flag(r, event);
    if (global->memory != PTOC_CCE_GM || !call->repeats || !call->length) {
        add_step(r, event, ptoc_intrinsic_cost(r->chip, call), NO_ACCESS, (access_shape){0});
        return;
    }
    const access_shape shape = {global->repeat_stride, (uint32_t)call->repeats, (uint32_t)call->length};
    for (int64_t i = 0; i < call->matrices; i++)
        add_dma(r, event, ptoc_intrinsic_path(call), global->address + (uint64_t)(i * global->matrix_stride), shape, 0);
}

static void add_instruction(recording *r, const ptoc_sim_event *event)
{
    const ptoc_instruction *instruction = &event->instruction;
    if (instruction->modifiers.unit_flag)
        add_unit_flag(r, event);
    r->read_integers += instruction->opcode == PTOC_GET_VALUE && !ptoc_is_float(instruction->operands[0].dtype);
    if (instruction->opcode == PTOC_MGATHER || instruction->opcode == PTOC_MSCATTER)
        add_indexed_transfer(r, event);
    else if (instruction->opcode == PTOC_GET_VALUE && instruction->operands[0].kind == PTOC_ISA_GLOBAL)
        add_scalar_load(r, event);
    else if (global_of(instruction)->kind == PTOC_ISA_GLOBAL)
        add_transfer(r, event);
    else
        add_step(r, event, ptoc_on_chip_cost(r->chip, instruction, event->pipe), NO_ACCESS, (access_shape){0});
}

void ptoc_recording_add(recording *r, const ptoc_sim_event *event)
{
    if (r->is_out_of_memory)
        return;
    if (event->kind == PTOC_SIM_INSTRUCTION || event->kind == PTOC_SIM_INTRINSIC) {
        (event->kind == PTOC_SIM_INSTRUCTION ? add_instruction : add_intrinsic)(r, event);
        return;
    }
    /* The simulator reports a wrong id or pipe only when it checks; here they just have to stay within the tables. */
    const bool is_flag = event->kind == PTOC_SIM_SET_FLAG || event->kind == PTOC_SIM_WAIT_FLAG;
    add_word(
        r, event->core,
        (stream_word){.kind = event->kind,
                      .pipe = event->kind == PTOC_SIM_BARRIER ? event->pipe : event->pipe % PTOC_PIPE_ALL,
                      .to_pipe = event->to_pipe % PTOC_PIPE_ALL,
                      .mode = event->kind == PTOC_SIM_SYNC_ALL ? (uint32_t)event->sync_kind : (uint32_t)event->mode,
                      .id = (uint32_t)event->id % (is_flag ? HAND_OVER_ID : CROSS_CORE_IDS)});
}
