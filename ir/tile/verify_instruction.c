/* The static rules of instructions: forms, memories, layouts and types.
 *
 * A rule about an extent is broken only if no value can meet it. The simulator judges the values that occur. */
#include "ir/tile/spelling.h"
#include "ir/tile/verify.h"

#include <inttypes.h>
#include <math.h>

typedef struct {
    const ptoc_module *module;
    const ptoc_step *step;
    ptoc_arch arch;
    ptoc_processor core;
    const ptoc_isa_operand *operands;
    const char *form;
} checked_instruction;

#define REJECT(checked, ...) ptoc_reject_step((checked)->module, (checked)->step, __VA_ARGS__)

enum {
    IN_UB = 1 << PTOC_UB,
    IN_L1 = 1 << PTOC_L1,
    IN_L0A = 1 << PTOC_L0A,
    IN_L0B = 1 << PTOC_L0B,
    IN_L0C = 1 << PTOC_L0C,
    IN_BIAS = 1 << PTOC_BIAS,
    IN_SCALING = 1 << PTOC_SCALING,
    IN_GLOBAL = 1 << PTOC_MEMORY_COUNT,
};

static const char *arch_name(ptoc_arch arch)
{
    return arch == PTOC_ARCH_A5 ? "A5" : "A2/A3";
}

static bool is_boxed(ptoc_layout layout)
{
    return layout != PTOC_ND && layout != PTOC_DN;
}

static bool is_move(ptoc_opcode opcode)
{
    return opcode == PTOC_TMOV || opcode == PTOC_TEXTRACT || opcode == PTOC_TINSERT;
}

static bool is_product(ptoc_opcode opcode)
{
    return ptoc_describe_opcode(opcode)->cost == PTOC_COST_MATMUL;
}

static bool check_tile_shape(const checked_instruction *checked, const ptoc_tile *tile)
{
    ptoc_memory memory = tile->buffer->memory;
    int block = memory == PTOC_L0C ? PTOC_FRACTAL_ROWS : PTOC_BLOCK_BYTES / ptoc_dtype_bytes(tile->dtype);
    int row_unit = tile->layout == PTOC_DN || tile->layout == PTOC_ZN ? block : PTOC_FRACTAL_ROWS;
    int column_unit = tile->layout == PTOC_ZN ? PTOC_FRACTAL_ROWS : block;
    if (tile->layout == PTOC_ND || (is_boxed(tile->layout) && (tile->rows == 1 || memory == PTOC_UB)))
        row_unit = 1;
    if (tile->layout == PTOC_DN)
        column_unit = 1;
    if (tile->dtype == PTOC_E8M0 && tile->layout >= PTOC_ZZ) {
        row_unit = tile->layout == PTOC_ZZ ? PTOC_FRACTAL_ROWS : 2;
        column_unit = PTOC_BLOCK_BYTES / row_unit;
    }

    if (tile->rows < 1 || tile->columns < 1 || tile->rows % row_unit != 0 || tile->columns % column_unit != 0)
        return REJECT(checked, "'%s' is %d x %d, but the shape of an %s %s tile is a multiple of %d x %d",
                      tile->buffer->name, tile->rows, tile->columns, ptoc_dtype_name(tile->dtype),
                      ptoc_layout_words[tile->layout], row_unit, column_unit);
    if (tile->valid_rows->max < 0 || tile->valid_rows->min > tile->rows || tile->valid_columns->max < 0 ||
        tile->valid_columns->min > tile->columns)
        return REJECT(checked, "the valid region of '%s', %s x %s, lies outside its %d x %d", tile->buffer->name,
                      ptoc_extent_string(tile->valid_rows), ptoc_extent_string(tile->valid_columns), tile->rows,
                      tile->columns);
    return true;
}

/* A view into the middle of a plain tile keeps that tile's pitch, so only its valid part has to fit. */
static int64_t least_bytes_needed(const ptoc_tile *tile)
{
    if (is_boxed(tile->layout) || ptoc_equals_int(tile->offset, 0))
        return ptoc_tile_bytes(tile);
    int64_t rows = tile->valid_rows->min > 1 ? tile->valid_rows->min : 1;
    int64_t columns = tile->valid_columns->min > 1 ? tile->valid_columns->min : 1;
    int64_t elements =
        tile->layout == PTOC_ND ? (rows - 1) * tile->columns + columns : (columns - 1) * tile->rows + rows;
    return elements * ptoc_dtype_bytes(tile->dtype);
}

static bool check_tile(const checked_instruction *checked, const ptoc_tile *tile)
{
    const ptoc_buffer *buffer = tile->buffer;
    bool is_in_l0 = buffer->memory == PTOC_L0A || buffer->memory == PTOC_L0B || buffer->memory == PTOC_L0C;
    ptoc_layout usual = ptoc_usual_layout(checked->arch, ptoc_tile_memory(tile));
    if (buffer->memory != PTOC_UB && buffer->memory != PTOC_L1 && tile->layout != usual)
        return REJECT(checked, "'%s' is %s, but on %s a tile in %s is %s", buffer->name,
                      ptoc_layout_words[tile->layout], arch_name(checked->arch), ptoc_memory_words[buffer->memory],
                      ptoc_layout_words[usual]);
    if (tile->compact && !is_in_l0)
        return REJECT(checked, "'%s' is compact, but not in L0", buffer->name);
    if (!check_tile_shape(checked, tile))
        return false;
    if (ptoc_is_constant(tile->offset) && tile->offset->min % PTOC_BLOCK_BYTES != 0)
        return REJECT(checked, "a tile starts %" PRId64 " bytes into '%s', which is no multiple of %d",
                      tile->offset->min, buffer->name, PTOC_BLOCK_BYTES);
    int64_t needed = least_bytes_needed(tile);
    if (ptoc_tile_memory(tile) != buffer->memory && needed * PTOC_BYTES_PER_SCALE + tile->offset->max > buffer->bytes)
        return REJECT(checked, "'%s' has room for one scale to every %d of its bytes", buffer->name,
                      PTOC_BYTES_PER_SCALE);
    if (tile->offset->max < 0 || needed > buffer->bytes || tile->offset->min > buffer->bytes - needed)
        return REJECT(checked, "a tile of %" PRId64 " bytes at offset %s lies outside '%s', which has %" PRId64, needed,
                      ptoc_extent_string(tile->offset), buffer->name, buffer->bytes);
    return true;
}

static bool check_window(const checked_instruction *checked, const ptoc_window *window, bool is_written)
{
    const char *name = window->tensor->name;
    if (is_boxed(window->layout))
        return REJECT(checked, "a window of '%s' is %s, but must be nd or dn", name, ptoc_layout_words[window->layout]);
    if (is_written && window->tensor->role == PTOC_INPUT)
        return REJECT(checked, "it writes the input '%s'", name);
    if (window->uncached && window->tensor->role != PTOC_INPUT && window->tensor->role != PTOC_INOUT)
        return REJECT(checked, "only an input or an inout may be uncached, and '%s' is neither", name);
    return true;
}

static bool check_scalar(const checked_instruction *checked, int index)
{
    const ptoc_argument *argument = &checked->step->arguments[index];
    if (ptoc_is_float(ptoc_scalar_type(checked->step, index)) || argument->kind == PTOC_ARGUMENT_EXTENT)
        return true;
    if (argument->kind == PTOC_ARGUMENT_CONSTANT && fabs(argument->constant) < 0x1p63 &&
        argument->constant == trunc(argument->constant))
        return true;
    return REJECT(checked, "operand %d must be an integer", index + 1);
}

static int sources_of_move(ptoc_arch arch, ptoc_memory destination)
{
    bool has_direct_paths = arch == PTOC_ARCH_A5;
    if (destination == PTOC_UB)
        return IN_UB | (has_direct_paths ? IN_L0C : 0);
    if (destination == PTOC_L1)
        return IN_L0C | (has_direct_paths ? IN_UB : 0);
    return IN_L1;
}

static int places_in_product(const checked_instruction *checked, int index)
{
    static const int plain[] = {IN_L0C, IN_L0A, IN_L0B, IN_BIAS};
    static const int scaled[] = {IN_L0C, IN_L0A, IN_L0A, IN_L0B, IN_L0B, IN_BIAS};
    const int *places = ptoc_is_scaled_product(checked->step->opcode) ? scaled : plain;
    bool names_accumulator_twice = checked->form[1] == PTOC_ACCESS_IGNORED;
    return places[names_accumulator_twice && index > 0 ? index - 1 : index];
}

/* Where an operand that is no scalar may lie. */
static int places_of(const checked_instruction *checked, int index)
{
    ptoc_opcode opcode = checked->step->opcode;
    if (is_product(opcode))
        return places_in_product(checked, index);
    if (index == 2 && (is_move(opcode) || opcode == PTOC_TSTORE_FP))
        return IN_SCALING;
    if (is_move(opcode))
        return index == 0 ? ~(IN_GLOBAL | IN_L0C) : sources_of_move(checked->arch, checked->operands[0].memory);
    switch (opcode) {
    case PTOC_TLOAD:
        return index == 0 ? IN_UB | IN_L1 : IN_GLOBAL;
    case PTOC_TSTORE:
        return index == 0 ? IN_GLOBAL : IN_UB | IN_L0C | (checked->arch == PTOC_ARCH_A2A3 ? IN_L1 : 0);
    case PTOC_TSTORE_FP:
        return index == 0 ? IN_GLOBAL : IN_L0C;
    case PTOC_GET_VALUE:
        return IN_UB | IN_GLOBAL;
    case PTOC_MGATHER:
        return index == 1 ? IN_GLOBAL : IN_UB;
    case PTOC_MSCATTER:
        return index == 0 ? IN_GLOBAL : IN_UB;
    case PTOC_TEXPANDS:
    case PTOC_TFILLPAD:
        return index == 0 ? IN_UB | IN_L1 : 1 << checked->operands[0].memory;
    default:
        return IN_UB;
    }
}

static bool check_operand(const checked_instruction *checked, int index)
{
    const ptoc_argument *argument = &checked->step->arguments[index];
    if (checked->form[index] == PTOC_ACCESS_SCALAR)
        return check_scalar(checked, index);
    bool is_tile = argument->kind == PTOC_ARGUMENT_TILE;
    if (!(places_of(checked, index) & (is_tile ? 1 << argument->tile.buffer->memory : IN_GLOBAL)))
        return REJECT(checked, "operand %d cannot be in %s on %s", index + 1,
                      is_tile ? ptoc_memory_words[argument->tile.buffer->memory] : "global memory",
                      arch_name(checked->arch));
    return is_tile ? check_tile(checked, &argument->tile)
                   : check_window(checked, &argument->window, checked->form[index] != PTOC_ACCESS_READ);
}

/* The source's memory says whose instruction it is: on A5 a core writes into its partner's memory. */
static bool check_core(const checked_instruction *checked)
{
    if (checked->step->opcode == PTOC_GET_VALUE && checked->operands[0].kind == PTOC_ISA_GLOBAL)
        return true;
    bool has_source_tile = is_move(checked->step->opcode) || checked->operands[0].kind == PTOC_ISA_GLOBAL;
    ptoc_processor core = checked->operands[has_source_tile ? 1 : 0].memory == PTOC_UB ? PTOC_ON_VECTOR : PTOC_ON_CUBE;
    return core == checked->core ||
           REJECT(checked, "it belongs on a %s core", core == PTOC_ON_VECTOR ? "vector" : "cube");
}

/* The operand whose type the instruction table speaks of. */
static int data_operand(const checked_instruction *checked)
{
    ptoc_opcode opcode = checked->step->opcode;
    if (is_product(opcode))
        return checked->form[1] == PTOC_ACCESS_IGNORED ? 2 : 1;
    if (opcode == PTOC_TROWARGMAX || opcode == PTOC_TROWARGMIN)
        return checked->step->argument_count - 2;
    return opcode == PTOC_TCMP || opcode == PTOC_TCMPS || opcode == PTOC_TAXPY ? 1 : 0;
}

/* Whether the operand has the data's type, rather than being a mask, an index, scratch or a conversion's other side. */
static bool holds_data(const checked_instruction *checked, int index)
{
    ptoc_opcode opcode = checked->step->opcode;
    if (checked->form[index] == PTOC_ACCESS_SCALAR || checked->form[index] == PTOC_ACCESS_SCRATCH)
        return false;
    if (is_product(opcode))
        return checked->operands[index].memory == PTOC_L0B;
    if (is_move(opcode))
        return checked->step->arguments[0].tile.buffer->memory == PTOC_L0A ||
               checked->step->arguments[0].tile.buffer->memory == PTOC_L0B;
    switch (opcode) {
    case PTOC_TLOAD:
    case PTOC_TSTORE:
    case PTOC_TSTORE_FP:
    case PTOC_TCVT:
    case PTOC_TAXPY:
    case PTOC_TROWARGMAX:
    case PTOC_TROWARGMIN:
        return false;
    case PTOC_TCMP:
    case PTOC_TCMPS:
        return index != 0;
    case PTOC_TSEL:
    case PTOC_TSELS:
        return index != 1;
    case PTOC_TGATHER:
        return index == 1 && checked->step->argument_count > 2;
    case PTOC_TSORT32:
    case PTOC_MGATHER:
    case PTOC_MSCATTER:
        return index != 2;
    default:
        return true;
    }
}

static bool check_types(const checked_instruction *checked)
{
    const ptoc_isa_operand *operands = checked->operands;
    ptoc_opcode opcode = checked->step->opcode;
    ptoc_dtype dtype = operands[data_operand(checked)].dtype;
    if (!ptoc_supports_type(checked->arch, opcode, dtype))
        return REJECT(checked, "%s has no %s form", arch_name(checked->arch), ptoc_dtype_name(dtype));
    for (int i = 0; i < checked->step->argument_count; i++)
        if (holds_data(checked, i) &&
            !(is_product(opcode) ? ptoc_are_factors_alike(dtype, operands[i].dtype) : operands[i].dtype == dtype))
            return REJECT(checked, "operand %d is %s, but must be %s", i + 1, ptoc_dtype_name(operands[i].dtype),
                          ptoc_dtype_name(dtype));
    if (opcode == PTOC_TCVT && !ptoc_can_convert(checked->arch, operands[1].dtype, dtype))
        return REJECT(checked, "%s cannot convert %s to %s", arch_name(checked->arch),
                      ptoc_dtype_name(operands[1].dtype), ptoc_dtype_name(dtype));
    if (is_product(opcode) && operands[0].dtype != (dtype == PTOC_I8 ? PTOC_I32 : PTOC_F32))
        return REJECT(checked, "a product of %s cannot accumulate in %s", ptoc_dtype_name(dtype),
                      ptoc_dtype_name(operands[0].dtype));
    return true;
}

static bool can_transfer(const checked_instruction *checked, const ptoc_isa_operand *tile, ptoc_layout global)
{
    if (tile->layout == global)
        return true;
    if (checked->step->opcode == PTOC_TSTORE)
        return tile->memory == PTOC_L0C ? global == PTOC_ND : tile->rows == 1 || tile->columns == 1;
    if (tile->memory != PTOC_L1)
        return false;
    if (ptoc_holds_scales(tile))
        return global == (tile->layout == PTOC_ZZ ? PTOC_ND : PTOC_DN);
    if (tile->layout == PTOC_NZ)
        return global == PTOC_ND || (checked->arch == PTOC_ARCH_A5 && !ptoc_is_packed(tile->dtype));
    return tile->layout == PTOC_ZN && global == PTOC_DN;
}

static bool check_transfer(const checked_instruction *checked)
{
    bool is_load = checked->step->opcode == PTOC_TLOAD;
    const ptoc_isa_operand *tile = &checked->operands[is_load ? 0 : 1], *global = &checked->operands[is_load ? 1 : 0];
    if (!can_transfer(checked, tile, global->layout))
        return REJECT(checked, "there is no transfer between an %s tile in %s and a window that is %s",
                      ptoc_layout_words[tile->layout], ptoc_memory_words[tile->memory],
                      ptoc_layout_words[global->layout]);
    ptoc_dtype source = checked->operands[1].dtype;
    if (!ptoc_supports_type(checked->arch, checked->step->opcode, source))
        return REJECT(checked, "%s cannot transfer %s: take it as u8", arch_name(checked->arch),
                      ptoc_dtype_name(source));
    if (tile->memory == PTOC_L0C ? ptoc_is_small_float(global->dtype)
                                 : ptoc_dtype_bits(tile->dtype) != ptoc_dtype_bits(global->dtype))
        return REJECT(checked, "a transfer cannot convert between %s and %s", ptoc_dtype_name(tile->dtype),
                      ptoc_dtype_name(global->dtype));
    if (is_load && is_boxed(tile->layout) && checked->step->arguments[1].window.planes)
        return REJECT(checked, "a load into fractals takes a single plane");
    return true;
}

static bool check_row_major(const checked_instruction *checked)
{
    for (int i = 0; i < checked->step->argument_count; i++)
        if (holds_data(checked, i) && checked->operands[i].layout != PTOC_ND)
            return REJECT(checked, "operand %d must be nd", i + 1);
    return true;
}

/* PTO's templates take these operands as one C++ type. */
static bool check_alike(const checked_instruction *checked, int first, int second)
{
    const ptoc_tile *a = &checked->step->arguments[first].tile, *b = &checked->step->arguments[second].tile;
    return (a->rows == b->rows && a->columns == b->columns && a->layout == b->layout && a->compact == b->compact) ||
           REJECT(checked, "operands %d and %d must have the same declared shape", first + 1, second + 1);
}

/* The multiplier finds the scales by the address of their factor. */
static bool check_scales(const checked_instruction *checked, int index)
{
    const ptoc_tile *factor = &checked->step->arguments[index].tile,
                    *scales = &checked->step->arguments[index + 1].tile;
    if (factor->dtype == PTOC_E8M0 || scales->dtype != PTOC_E8M0 || scales->buffer != factor->buffer ||
        scales->offset != factor->offset)
        return REJECT(checked, "operand %d must be the scales of operand %d: the same buffer, as e8m0", index + 2,
                      index + 1);
    int depth = factor->buffer->memory == PTOC_L0A ? factor->columns : factor->rows;
    return depth * 8 / ptoc_dtype_bits(factor->dtype) % PTOC_SCALED_DEPTH == 0 ||
           REJECT(checked, "operand %d must have a multiple of %d elements along K", index + 1, PTOC_SCALED_DEPTH);
}

static bool check_shapes(const checked_instruction *checked)
{
    ptoc_opcode opcode = checked->step->opcode;
    if (ptoc_is_scaled_product(opcode) &&
        !(check_scales(checked, data_operand(checked)) && check_scales(checked, data_operand(checked) + 2)))
        return false;
    if (opcode == PTOC_TLOAD || opcode == PTOC_TSTORE)
        return check_transfer(checked);
    if (opcode == PTOC_TSEL)
        return check_row_major(checked) && check_alike(checked, 0, 2) && check_alike(checked, 0, 3);
    if ((opcode == PTOC_TFILLPAD && checked->operands[0].memory == PTOC_L1) ||
        (is_product(opcode) && checked->form[1] == PTOC_ACCESS_IGNORED))
        return check_alike(checked, 0, 1);
    bool is_elementwise = opcode >= PTOC_TADD && opcode <= PTOC_TSELS;
    return !is_elementwise || check_row_major(checked);
}

static bool check_result(const checked_instruction *checked)
{
    const ptoc_step *step = checked->step;
    if (step->opcode != PTOC_GET_VALUE)
        return (!step->symbol && !step->reg) || REJECT(checked, "it has no result");
    ptoc_dtype dtype = checked->operands[0].dtype;
    if (ptoc_is_float(dtype))
        return (step->reg && step->reg->dtype == dtype && !step->symbol) ||
               REJECT(checked, "its result must be a register of type %s", ptoc_dtype_name(dtype));
    return (step->symbol && !step->reg) || REJECT(checked, "its result must be a symbol");
}

bool ptoc_verify_instruction(const ptoc_module *module, const ptoc_step *step, ptoc_processor core)
{
    ptoc_isa_operand operands[PTOC_MAX_OPERANDS] = {0};
    checked_instruction checked = {module, step, module->program->chip.arch, core, operands, NULL};
    if (step->argument_count <= PTOC_MAX_OPERANDS) {
        ptoc_instruction instruction = ptoc_describe_step(step, operands);
        checked.form = ptoc_instruction_form(&instruction);
    }
    if (!checked.form)
        return REJECT(&checked, "its operands fit none of the forms %s (written, read, updated, temporary, scalar)",
                      ptoc_describe_opcode(step->opcode)->forms);
    for (int i = 0; i < step->argument_count; i++)
        if (!check_operand(&checked, i))
            return false;
    return check_core(&checked) && check_types(&checked) && check_shapes(&checked) && check_result(&checked);
}
