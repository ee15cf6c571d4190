/* Questions about instructions, answered from instructions.def for the compiler and the simulator alike.
 *
 * None of the answers depends on an address. Where a valid extent is not known, its upper bound gives a safe answer. */
#ifndef PTOC_INSTRUCTION_H
#define PTOC_INSTRUCTION_H

#include "ptoc/isa.h"

#include <stddef.h>

typedef struct {
    ptoc_opcode opcode;
    ptoc_modifiers modifiers;
    int count;
    const ptoc_isa_operand *operands;
} ptoc_instruction;

typedef enum {
    PTOC_ACCESS_WRITE = 'w',
    PTOC_ACCESS_READ = 'r',
    PTOC_ACCESS_UPDATE = 'u',
    PTOC_ACCESS_SCRATCH = 't',
    PTOC_ACCESS_SCALAR = 's',
    PTOC_ACCESS_IGNORED = '-',
} ptoc_access;

/* Whether the result may be exactly a source of its own shape and element size. A partial overlap is never safe. */
typedef enum { PTOC_IN_PLACE_NEVER, PTOC_IN_PLACE_DISCOURAGED, PTOC_IN_PLACE_ALLOWED } ptoc_in_place;

typedef enum {
    PTOC_COST_TRANSFER,
    PTOC_COST_INDEXED_TRANSFER,
    PTOC_COST_TRANSPOSE,
    PTOC_COST_MATMUL,
    PTOC_COST_ADD,
    PTOC_COST_MULTIPLY,
    PTOC_COST_DIVIDE,
    PTOC_COST_MAXIMUM,
    PTOC_COST_ADD_SCALAR,
    PTOC_COST_MULTIPLY_SCALAR,
    PTOC_COST_MAXIMUM_SCALAR,
    PTOC_COST_EXP,
    PTOC_COST_LOG,
    PTOC_COST_SQRT,
    PTOC_COST_RSQRT,
    PTOC_COST_ABS,
    PTOC_COST_BITWISE,
    PTOC_COST_CONVERT,
    PTOC_COST_COMPARE,
    PTOC_COST_SELECT,
    PTOC_COST_ROW_SUM,
    PTOC_COST_ROW_MAXIMUM,
    PTOC_COST_COLUMN_REDUCE,
    PTOC_COST_ROW_EXPAND,
    PTOC_COST_COLUMN_EXPAND,
    PTOC_COST_FILL,
    PTOC_COST_TRIANGLE,
    PTOC_COST_IOTA,
    PTOC_COST_GATHER,
    PTOC_COST_SORT,
    PTOC_COST_MERGE,
    PTOC_COST_SCALAR,
    PTOC_COST_SCALAR_LOOP,
    PTOC_COST_COUNT,
} ptoc_cost_class;

typedef struct {
    const char *name, *forms;
    ptoc_pipe pipe;
    int types[2]; /* by architecture */
    ptoc_in_place in_place;
    ptoc_cost_class cost;
} ptoc_opcode_info;

static inline const ptoc_opcode_info *ptoc_describe_opcode(ptoc_opcode opcode)
{
    static const ptoc_opcode_info table[PTOC_OPCODE_COUNT] = {
#define PTOC_INSTRUCTION(name, forms, pipe, a2a3, a5, in_place, cost)                                                  \
    {#name, forms, PTOC_PIPE_##pipe, {PTOC_TYPES_##a2a3, PTOC_TYPES_##a5}, PTOC_IN_PLACE_##in_place, PTOC_COST_##cost},
#include "ptoc/instructions.def"
#undef PTOC_INSTRUCTION
    };
    return &table[opcode];
}

static inline const char *ptoc_opcode_name(ptoc_opcode opcode)
{
    return ptoc_describe_opcode(opcode)->name;
}

static inline bool ptoc_is_scalar_operand(const ptoc_isa_operand *operand)
{
    return operand->kind == PTOC_ISA_INTEGER || operand->kind == PTOC_ISA_REAL;
}

static inline bool ptoc_is_tile_in(const ptoc_isa_operand *operand, ptoc_memory memory)
{
    return operand->kind == PTOC_ISA_TILE && operand->memory == memory;
}

/* Whether the two elements of a byte are neighbours in a row, so that it is the columns that count pairs. */
static inline bool ptoc_pairs_lie_in_rows(ptoc_layout layout)
{
    return layout != PTOC_DN && layout != PTOC_ZN;
}

/* Whether it is a tile in the fractals of a block-scaled product's scales: ZZ for the left operand, NN for the right.
 */
static inline bool ptoc_holds_scales(const ptoc_isa_operand *operand)
{
    return operand->kind == PTOC_ISA_TILE && operand->dtype == PTOC_E8M0 && operand->layout >= PTOC_ZZ;
}

static inline ptoc_memory ptoc_scale_memory(ptoc_memory of)
{
    return of == PTOC_L0A ? PTOC_L0A_SCALES : PTOC_L0B_SCALES;
}

static inline bool ptoc_is_scaled_product(ptoc_opcode opcode)
{
    return opcode >= PTOC_TMATMUL_MX && opcode <= PTOC_TMATMUL_MX_BIAS;
}

/* Which operand of a product is its left factor. */
static inline int ptoc_left_factor(const ptoc_instruction *product)
{
    const ptoc_opcode opcode = product->opcode;
    if (opcode == PTOC_TMATMUL_ACC || opcode == PTOC_TGEMV_ACC)
        return product->count - 2;
    return opcode == PTOC_TMATMUL_MX_ACC ? product->count - 4 : 1;
}

/* A `ptoc_access` for each operand (not terminated), or NULL if the instruction has no such form. The functions below
 * want an instruction that has one. */
static inline const char *ptoc_instruction_form(const ptoc_instruction *instruction)
{
    for (const char *form = ptoc_describe_opcode(instruction->opcode)->forms;;) {
        int length = 0;
        bool matches = true;
        for (; form[length] && form[length] != '|'; length++)
            matches = matches && length < instruction->count &&
                      (form[length] == PTOC_ACCESS_SCALAR) == ptoc_is_scalar_operand(&instruction->operands[length]);
        if (matches && length == instruction->count)
            return form;
        if (!form[length])
            return NULL;
        form += length + 1;
    }
}

static inline ptoc_pipe ptoc_move_pipe(const ptoc_isa_operand *to, const ptoc_isa_operand *from)
{
    if (from->memory == PTOC_L0C || ptoc_is_tile_in(to, PTOC_SCALING))
        return PTOC_PIPE_FIX;
    if (to->kind == PTOC_ISA_GLOBAL || to->memory == PTOC_L1)
        return PTOC_PIPE_MTE3;
    return from->memory == PTOC_L1 ? PTOC_PIPE_MTE1 : PTOC_PIPE_V;
}

static inline ptoc_pipe ptoc_instruction_pipe(ptoc_arch arch, const ptoc_instruction *instruction)
{
    const ptoc_isa_operand *operands = instruction->operands;
    switch (instruction->opcode) {
    case PTOC_TSTORE:
    case PTOC_TEXTRACT:
    case PTOC_TINSERT:
    case PTOC_TMOV:
        return ptoc_move_pipe(&operands[0], &operands[1]);
    case PTOC_TEXPANDS:
    case PTOC_TFILLPAD:
        return operands[0].memory == PTOC_L1 ? PTOC_PIPE_MTE2 : PTOC_PIPE_V;
    case PTOC_TCI:
        return instruction->count == 2 ? PTOC_PIPE_S : PTOC_PIPE_V;
    case PTOC_MGATHER:
    case PTOC_MSCATTER:
        return arch == PTOC_ARCH_A5 ? PTOC_PIPE_V : ptoc_describe_opcode(instruction->opcode)->pipe;
    default:
        return ptoc_describe_opcode(instruction->opcode)->pipe;
    }
}

/* The library reaches some operands from the scalar pipe without waiting, so earlier work on them must be ordered
 * before that pipe too. Later work need only follow the instruction's own pipe. */
static inline bool ptoc_scalar_pipe_touches(ptoc_arch arch, const ptoc_instruction *instruction, int operand)
{
    ptoc_opcode opcode = instruction->opcode;
    if (arch != PTOC_ARCH_A2A3)
        return false;
    if (opcode == PTOC_MGATHER || opcode == PTOC_MSCATTER)
        return operand == 2;
    return opcode == PTOC_TSELS && operand == 3;
}

static inline bool ptoc_is_row_expand_operation(ptoc_opcode opcode)
{
    return opcode >= PTOC_TROWEXPANDADD && opcode <= PTOC_TROWEXPANDEXPDIF;
}

static inline bool ptoc_is_column_expand_operation(ptoc_opcode opcode)
{
    return opcode >= PTOC_TCOLEXPANDADD && opcode <= PTOC_TCOLEXPANDEXPDIF;
}

enum { PTOC_FAST_REDUCTION_SCRATCH_BYTES = 4096 };

/* The library reduces the rows of a full, static f32 tile by a faster path if it has this many. 0 if it has none. */
static inline int64_t ptoc_fast_reduction_rows(ptoc_arch arch, int64_t columns)
{
    bool has_path = arch == PTOC_ARCH_A2A3 && columns >= 128 && columns <= 1024 && !(columns & (columns - 1));
    return has_path ? 8192 / columns : 0;
}

/* The bytes that TCI rewrites in its scratch. For a repeat or more of 32-bit elements they are more than the 768 that
 * pto-isa's manual gives, since the code adds eight repeats where one would do. */
static inline int64_t ptoc_iota_scratch_bytes(ptoc_arch arch, ptoc_dtype dtype, int64_t columns)
{
    if (arch != PTOC_ARCH_A2A3)
        return PTOC_BLOCK_BYTES;
    return ptoc_dtype_bytes(dtype) == 2 ? 1792 : columns * 4 < PTOC_REPEAT_BYTES ? 768 : 2560;
}

/* Whether it uses the end of UB as scratch, so that two such instructions depend on each other. */
static inline bool ptoc_uses_reserved_ub(ptoc_arch arch, const ptoc_instruction *instruction)
{
    const ptoc_isa_operand *operands = instruction->operands;
    return arch == PTOC_ARCH_A2A3 && ptoc_is_row_expand_operation(instruction->opcode) && instruction->count == 3 &&
           (operands[1].layout == PTOC_DN || operands[2].layout == PTOC_DN);
}

/* A TEXTRACT or TINSERT within UB of a static 1 x 1 is done by the scalar unit, and so needs no alignment. */
static inline bool ptoc_moves_one_element(const ptoc_instruction *instruction)
{
    const ptoc_isa_operand *part = &instruction->operands[instruction->opcode == PTOC_TEXTRACT ? 0 : 1];
    return part->memory == PTOC_UB && !part->dynamic && part->valid_rows == 1 && part->valid_columns == 1;
}

/* Whether the library may work on the scalar pipe inside it, with EVENT_ID0 between that pipe and the others. */
static inline bool ptoc_uses_library_event(ptoc_arch arch, const ptoc_instruction *instruction)
{
    if (arch != PTOC_ARCH_A2A3)
        return false;
    switch (instruction->opcode) {
    case PTOC_TROWSUM:
    case PTOC_TROWMAX:
    case PTOC_TROWMIN:
    case PTOC_TDIVS:
    case PTOC_TRECIP:
        return !ptoc_is_float(instruction->operands[0].dtype);
    case PTOC_TEXTRACT:
    case PTOC_TINSERT:
        return ptoc_moves_one_element(instruction);
    case PTOC_TFILLPAD:
        return instruction->operands[0].memory == PTOC_UB;
    case PTOC_TTRANS:
        return instruction->operands[0].columns % (ptoc_dtype_bytes(instruction->operands[0].dtype) == 1 ? 32 : 16);
    case PTOC_TMRGSORT:
        return instruction->modifiers.until_exhausted;
    case PTOC_TFILLPAD_INPLACE:
    case PTOC_TFILLPAD_EXPAND:
    case PTOC_TROWARGMAX:
    case PTOC_TROWARGMIN:
    case PTOC_TROWEXPAND:
    case PTOC_TSELS:
    case PTOC_TSHL:
    case PTOC_TSHR:
    case PTOC_MGATHER:
    case PTOC_MSCATTER:
        return true;
    default:
        return false;
    }
}

static inline ptoc_in_place ptoc_instruction_in_place(const ptoc_instruction *instruction)
{
    if (instruction->opcode == PTOC_TDIVS && ptoc_is_scalar_operand(&instruction->operands[1]))
        return PTOC_IN_PLACE_NEVER;
    return ptoc_describe_opcode(instruction->opcode)->in_place;
}

/* `dtype` is that of the data worked on: the sources of a product, a comparison or an argmax. */
static inline bool ptoc_supports_type(ptoc_arch arch, ptoc_opcode opcode, ptoc_dtype dtype)
{
    return ptoc_describe_opcode(opcode)->types[arch] >> dtype & 1;
}

/* The two operands of a product have one type, except that the two kinds of fp8 mix. */
static inline bool ptoc_are_factors_alike(ptoc_dtype left, ptoc_dtype right)
{
    return left == right || (ptoc_is_fp8(left) && ptoc_is_fp8(right));
}

/* Whether one TCVT does it.
 *
 * To fp8 the library ignores both modes. It rounds to nearest even and asks for no saturation, so what overflows
 * becomes NaN in f8e4m3 (above 464) and infinite in f8e5m2, and NaN stays NaN. To saturate, clamp first. To i4 and
 * f4e2m1 it always saturates, and NaN gives 0.
 *
 * A row of i4 must have at most 128 elements, or a multiple of 128 up to PTOC_MAX_I4_ROW: after the whole repeats the
 * library looks for the rest at the wrong byte. */
static inline bool ptoc_can_convert(ptoc_arch arch, ptoc_dtype from, ptoc_dtype to)
{
    enum {
        F16 = 1 << PTOC_F16,
        BF16 = 1 << PTOC_BF16,
        F32 = 1 << PTOC_F32,
        I8 = 1 << PTOC_I8,
        U8 = 1 << PTOC_U8 | 1 << PTOC_BOOL,
        I16 = 1 << PTOC_I16,
        U16 = 1 << PTOC_U16,
        I32 = 1 << PTOC_I32,
        U32 = 1 << PTOC_U32,
        I64 = 1 << PTOC_I64,
        I4 = 1 << PTOC_I4,
        F4 = 1 << PTOC_F4E2M1,
    };
    static const int targets[PTOC_DTYPE_COUNT][2] = {
        [PTOC_F32] = {F16 | BF16 | F32 | I16 | I32 | I64, F16 | BF16 | F32 | I16 | I32 | I64 | PTOC_TYPES_FP8},
        [PTOC_F16] = {F32 | I32 | I16 | I8 | U8 | I4, F32 | I32 | I16 | I8 | U8},
        [PTOC_BF16] = {F32 | I32, F32 | I32 | F16 | F4},
        [PTOC_I32] = {F32 | I16 | I64 | F16, F32 | I16 | U16 | I64 | U8},
        [PTOC_I16] = {F16 | F32, F16 | F32 | I32 | U32 | U8},
        [PTOC_I8] = {F16, F16 | I16 | I32},
        [PTOC_U8] = {F16, F16 | U16},
        [PTOC_BOOL] = {F16, F16 | U16},
        [PTOC_I64] = {F32 | I32, F32 | I32},
        [PTOC_U32] = {0, U8 | U16 | I16},
        [PTOC_F8E4M3] = {0, F32},
        [PTOC_F8E5M2] = {0, F32},
        [PTOC_I4] = {F16, 0},
        [PTOC_F4E2M1] = {0, BF16},
    };
    return targets[from][arch] >> to & 1;
}

enum { PTOC_MAX_I4_ROW = 255 * 128 };

/* The elements in each row of a TCVT. A tile of a packed type counts pairs, but the library takes the valid columns of
 * an i4 result as elements. */
static inline int64_t ptoc_converted_columns(const ptoc_isa_operand *result)
{
    return result->valid_columns * (result->dtype == PTOC_F4E2M1 ? 2 : 1);
}

/* How far from its address the instruction may touch a tile operand. */
static inline int64_t ptoc_touched_bytes(const ptoc_instruction *instruction, int operand)
{
    const ptoc_isa_operand *tile = &instruction->operands[operand];
    int64_t size = ptoc_dtype_bytes(tile->dtype), whole = tile->rows * tile->columns * size;
    ptoc_cost_class cost = ptoc_describe_opcode(instruction->opcode)->cost;
    bool heeds_valid_rows = cost != PTOC_COST_FILL && cost != PTOC_COST_GATHER && cost != PTOC_COST_SCALAR &&
                            cost != PTOC_COST_TRANSPOSE &&
                            ptoc_instruction_form(instruction)[operand] != PTOC_ACCESS_SCRATCH;
    if (tile->memory != PTOC_UB || tile->layout != PTOC_ND || !heeds_valid_rows || tile->valid_rows > tile->rows)
        return whole;
    /* From 256 rows on, the library may round a row broadcast up to a multiple of 8 rows. */
    if (ptoc_is_row_expand_operation(instruction->opcode) && tile->valid_rows >= 256)
        return whole;
    return tile->valid_rows * tile->columns * size;
}

#endif
