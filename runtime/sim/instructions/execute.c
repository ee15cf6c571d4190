/* Decoding: the rules that every instruction obeys, and the function that executes it. */
#include "runtime/sim/core/execution.h"
#include "runtime/sim/numbers.h"

#include <math.h>

const char *sim_layout_name(ptoc_layout layout)
{
    static const char *const names[] = {"ND", "DN", "NZ", "ZN", "ZZ", "NN"};
    return names[layout];
}

void sim_require_layout(const sim_execution *x, int operand, ptoc_layout layout)
{
    const ptoc_isa_operand *tile = &x->operands[operand];
    sim_require(x, tile->layout == layout, "needs operand %d in the layout %s, not %s", operand + 1,
                sim_layout_name(layout), sim_layout_name(tile->layout));
}

static ptoc_dtype on_chip(ptoc_dtype dtype)
{
    return dtype == PTOC_BOOL ? PTOC_U8 : dtype;
}

void sim_require_same_type(const sim_execution *x, int operand, int other)
{
    ptoc_dtype a = x->operands[operand].dtype, b = x->operands[other].dtype;
    sim_require(x, on_chip(a) == on_chip(b), "needs one type for operands %d and %d, not %s and %s", other + 1,
                operand + 1, ptoc_dtype_name(b), ptoc_dtype_name(a));
}

_Noreturn static void reject_shape(const sim_execution *x, int operand, const char *bound, int64_t rows,
                                   int64_t columns)
{
    const ptoc_isa_operand *tile = &x->operands[operand];
    sim_reject(x, "needs operand %d to have %s%" PRId64 " x %" PRId64 " valid elements, not %" PRId64 " x %" PRId64,
               operand + 1, bound, rows, columns, tile->valid_rows, tile->valid_columns);
}

void sim_require_valid_shape(const sim_execution *x, int operand, int64_t rows, int64_t columns)
{
    if (x->operands[operand].valid_rows != rows || x->operands[operand].valid_columns != columns)
        reject_shape(x, operand, "", rows, columns);
}

void sim_require_covers(const sim_execution *x, int operand, int64_t rows, int64_t columns)
{
    if (x->operands[operand].valid_rows < rows || x->operands[operand].valid_columns < columns)
        reject_shape(x, operand, "at least ", rows, columns);
}

int64_t sim_integer_operand(const sim_execution *x, int operand)
{
    return (int64_t)sim_scalar_bits(&x->operands[operand], PTOC_I64);
}

uint64_t sim_scalar_bits(const ptoc_isa_operand *scalar, ptoc_dtype dtype)
{
    bool is_real = scalar->kind == PTOC_ISA_REAL;
    if (ptoc_is_float(dtype))
        return sim_real_bits(is_real ? (float)scalar->real : (float)scalar->integer, dtype);
    return (uint64_t)(is_real ? sim_truncate(scalar->real) : scalar->integer);
}

uint64_t sim_pad_bits(const ptoc_isa_operand *tile)
{
    if (tile->custom_pad)
        return (uint64_t)tile->integer;
    if (tile->pad != PTOC_PAD_MAX && tile->pad != PTOC_PAD_MIN)
        return 0;
    if (ptoc_is_float(tile->dtype))
        return sim_real_bits(tile->pad == PTOC_PAD_MAX ? INFINITY : -INFINITY, tile->dtype);
    return (uint64_t)sim_saturate(tile->pad == PTOC_PAD_MAX ? INT64_MAX : INT64_MIN, tile->dtype);
}

static sim_execution begin(sim_core *core, const ptoc_sim_event *event)
{
    const ptoc_instruction *instruction = &event->instruction;
    return (sim_execution){
        .core = core,
        .site = event->site,
        .name = ptoc_opcode_name(instruction->opcode),
        .pipe = event->pipe,
        .arch = core->launch->info.chip->arch,
        .instruction = instruction,
        .opcode = instruction->opcode,
        .modifiers = &instruction->modifiers,
        .count = instruction->count,
        .operands = instruction->operands,
    };
}

static void check_declared_shape(const sim_execution *x, int operand)
{
    enum { MAX_EXTENT = 1 << 24 };
    const ptoc_isa_operand *tile = &x->operands[operand];
    bool whole = tile->rows > 0 && tile->columns > 0 && tile->rows < MAX_EXTENT && tile->columns < MAX_EXTENT;
    bool by_columns = tile->layout == PTOC_ZN || tile->layout == PTOC_NN;
    int64_t lines = by_columns ? tile->columns : tile->rows;
    int64_t line_bytes = by_columns ? tile->rows * sim_size(tile) : sim_pitch(tile);
    if (ptoc_holds_scales(tile))
        line_bytes *= PTOC_FRACTAL_ROWS;
    if (tile->layout != PTOC_ND && tile->layout != PTOC_DN && tile->memory != PTOC_UB)
        whole = whole && (lines == 1 || lines % PTOC_FRACTAL_ROWS == 0);
    sim_require(x, whole && line_bytes % PTOC_BLOCK_BYTES == 0,
                "is misaligned: operand %d, %s %" PRId64 " x %" PRId64 " of %s, is not made of whole blocks",
                operand + 1, sim_layout_name(tile->layout), tile->rows, tile->columns, ptoc_dtype_name(tile->dtype));
}

static void check_tile(const sim_execution *x, int operand, ptoc_access access)
{
    enum { FRACTAL_BYTES = 512 };
    const ptoc_isa_operand *tile = &x->operands[operand];
    bool is_scalar_access = ptoc_describe_opcode(x->opcode)->cost == PTOC_COST_SCALAR;
    int64_t alignment = tile->memory == PTOC_L0A || tile->memory == PTOC_L0B ? FRACTAL_BYTES
                        : tile->memory == PTOC_L0C                           ? 2 * PTOC_BLOCK_BYTES
                        : is_scalar_access                                   ? sim_size(tile)
                                                                             : PTOC_BLOCK_BYTES;
    sim_require(x, tile->address <= INT32_MAX, "is out of range: operand %d lies at byte %" PRId64 " of %s",
                operand + 1, (int64_t)tile->address, sim_memory_name(tile->memory));
    sim_require(x, (int64_t)tile->address % alignment == 0,
                "is misaligned: operand %d lies at byte %" PRIu64 " of %s, which is no multiple of %" PRId64,
                operand + 1, tile->address, sim_memory_name(tile->memory), alignment);
    check_declared_shape(x, operand);
    if (access == PTOC_ACCESS_SCRATCH || is_scalar_access)
        return;
    sim_require(x,
                tile->valid_rows > 0 && tile->valid_rows <= tile->rows && tile->valid_columns > 0 &&
                    tile->valid_columns <= tile->columns,
                "has %" PRId64 " x %" PRId64 " valid elements in operand %d, which allows 1 x 1 to %" PRId64
                " x %" PRId64,
                tile->valid_rows, tile->valid_columns, operand + 1, tile->rows, tile->columns);
}

/* The operand whose type the table speaks of. */
static const ptoc_isa_operand *data_operand(const sim_execution *x)
{
    if (x->pipe == PTOC_PIPE_M)
        return &x->operands[ptoc_left_factor(x->instruction)];
    if (x->opcode == PTOC_TROWARGMAX || x->opcode == PTOC_TROWARGMIN)
        return &x->operands[x->count - 2];
    return &x->operands[x->opcode == PTOC_TCMP || x->opcode == PTOC_TCMPS];
}

static int global_operand(ptoc_opcode opcode)
{
    if (opcode == PTOC_TLOAD || opcode == PTOC_MGATHER)
        return 1;
    return opcode == PTOC_TSTORE || opcode == PTOC_TSTORE_FP || opcode == PTOC_MSCATTER ? 0 : -1;
}

ptoc_pipe sim_decode(sim_core *core, const ptoc_sim_event *event)
{
    sim_execution x = begin(core, event);
    const char *form = ptoc_instruction_form(x.instruction);
    sim_require(&x, form, "is not modelled with these %d operands", x.count);
    for (int i = 0; i < x.count; i++) {
        bool is_global = x.operands[i].kind == PTOC_ISA_GLOBAL;
        bool takes_either = x.opcode == PTOC_GET_VALUE && i == 0;
        sim_require(&x, takes_either || is_global == (i == global_operand(x.opcode)), "cannot take a %s as operand %d",
                    is_global ? "global tensor" : "tile", i + 1);
        if (x.operands[i].kind == PTOC_ISA_TILE)
            check_tile(&x, i, (ptoc_access)form[i]);
    }
    x.pipe = ptoc_instruction_pipe(x.arch, x.instruction);
    ptoc_dtype dtype = data_operand(&x)->dtype;
    sim_require(&x, ptoc_supports_type(x.arch, x.opcode, dtype), "does not take %s on %s", ptoc_dtype_name(dtype),
                x.arch == PTOC_ARCH_A5 ? "A5" : "A2/A3");
    return x.pipe;
}

typedef void executor(sim_execution *x);

static executor *executor_of(ptoc_opcode opcode)
{
    static executor *const special[PTOC_OPCODE_COUNT] = {
        [PTOC_TLOAD] = sim_load,
        [PTOC_TSTORE] = sim_store,
        [PTOC_TSTORE_FP] = sim_store,
        [PTOC_TEXTRACT] = sim_move,
        [PTOC_TINSERT] = sim_move,
        [PTOC_TMOV] = sim_move,
        [PTOC_TTRANS] = sim_transpose,
        [PTOC_TMATMUL] = sim_matmul,
        [PTOC_TMATMUL_ACC] = sim_matmul,
        [PTOC_TMATMUL_BIAS] = sim_matmul,
        [PTOC_TGEMV] = sim_matmul,
        [PTOC_TGEMV_ACC] = sim_matmul,
        [PTOC_TGEMV_BIAS] = sim_matmul,
        [PTOC_TMATMUL_MX] = sim_matmul,
        [PTOC_TMATMUL_MX_ACC] = sim_matmul,
        [PTOC_TMATMUL_MX_BIAS] = sim_matmul,
        [PTOC_TCVT] = sim_convert,
        [PTOC_TCMP] = sim_compare,
        [PTOC_TCMPS] = sim_compare,
        [PTOC_TSEL] = sim_select,
        [PTOC_TSELS] = sim_select,
        [PTOC_TROWSUM] = sim_reduce_rows,
        [PTOC_TROWMAX] = sim_reduce_rows,
        [PTOC_TROWMIN] = sim_reduce_rows,
        [PTOC_TROWARGMAX] = sim_find_extreme,
        [PTOC_TROWARGMIN] = sim_find_extreme,
        [PTOC_TCOLSUM] = sim_reduce_columns,
        [PTOC_TCOLMAX] = sim_reduce_columns,
        [PTOC_TCOLMIN] = sim_reduce_columns,
        [PTOC_TROWEXPAND] = sim_expand_rows,
        [PTOC_TCOLEXPAND] = sim_expand_columns,
        [PTOC_TEXPANDS] = sim_expand_scalar,
        [PTOC_TFILLPAD] = sim_fill_padding,
        [PTOC_TFILLPAD_INPLACE] = sim_fill_padding,
        [PTOC_TFILLPAD_EXPAND] = sim_fill_padding,
        [PTOC_TTRI] = sim_triangle,
        [PTOC_TCI] = sim_iota,
        [PTOC_TGATHER] = sim_gather,
        [PTOC_MGATHER] = sim_indexed_transfer,
        [PTOC_MSCATTER] = sim_indexed_transfer,
        [PTOC_TSORT32] = sim_sort,
        [PTOC_TMRGSORT] = sim_merge,
        [PTOC_GET_VALUE] = sim_get_value,
        [PTOC_SET_VALUE] = sim_set_value,
    };
    return special[opcode] ? special[opcode] : sim_elementwise;
}

int64_t sim_execute(sim_core *core, const ptoc_sim_event *event)
{
    sim_execution x = begin(core, event);
    executor_of(x.opcode)(&x);
    sim_commit_accesses(&x);
    if (x.keeps_order)
        sim_complete_pipe(core, x.pipe);
    return x.result;
}

bool sim_library_awaits_vectors(ptoc_arch arch, const ptoc_instruction *instruction)
{
    if (!ptoc_uses_library_event(arch, instruction))
        return false;
    switch (instruction->opcode) {
    case PTOC_TROWEXPAND:
        return sim_expands_by_scalar_unit(instruction->operands);
    case PTOC_TROWSUM:
    case PTOC_TROWMAX:
    case PTOC_TROWMIN:
    case PTOC_TDIVS:
    case PTOC_TRECIP:
        return true;
    default:
        return false;
    }
}

bool sim_execute_scalar_part(sim_core *core, const ptoc_sim_event *event)
{
    sim_execution x = begin(core, event);
    x.pipe = PTOC_PIPE_S;
    for (int i = 0; i < x.count; i++) {
        if (!ptoc_scalar_pipe_touches(x.arch, x.instruction, i))
            continue;
        if (ptoc_instruction_form(x.instruction)[i] == PTOC_ACCESS_SCRATCH)
            sim_use_scratch(&x, i, PTOC_BLOCK_BYTES);
        else
            sim_access_valid(&x, i, SIM_READ);
        sim_commit_accesses(&x);
        return true;
    }
    return false;
}
