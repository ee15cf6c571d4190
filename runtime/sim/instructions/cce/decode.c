/* From an intrinsic's arguments and the core's registers to a ptoc_cce_call, in which every length is in bytes. */
#include "runtime/sim/instructions/cce/actions.h"
#include "runtime/sim/numbers.h"

#include "runtime/sim/cce/formats.def"

typedef struct {
    enum { POINTER, FIELD, OPTIONAL, SCALAR } kind;
    const char *name;
    size_t member; /* its offset in ptoc_cce_call */
    int bits;      /* or a pointer's memory */
    int unit;
} field;

enum { UB = PTOC_UB, L1, L0A, L0B, L0C, BIAS, SCALING, GM };
_Static_assert((int)SCALING == PTOC_SCALING && (int)GM == PTOC_CCE_GM, "formats.def names the memories in order");

#define DESCRIBE_FIELD(kind, name, member, bits, unit) {kind, #name, offsetof(ptoc_cce_call, member), bits, unit},
#define DESCRIBE_FORMAT(format) static const field format##_FIELDS[] = {PTOC_CCE_##format(DESCRIBE_FIELD){0}};
PTOC_CCE_FORMATS(DESCRIBE_FORMAT)

/* What the table's columns of types hold, besides the sets and the types of isa.h. */
enum { PTOC_AS_GIVEN = PTOC_DTYPE_COUNT, PTOC_BIT };
#define ONE_TYPE(name) PTOC_TYPES_##name = 1 << PTOC_##name
enum { ONE_TYPE(F16), ONE_TYPE(BF16), ONE_TYPE(F32), ONE_TYPE(I4), ONE_TYPE(I8), ONE_TYPE(I16) };
enum { ONE_TYPE(I32), ONE_TYPE(I64), ONE_TYPE(U8), ONE_TYPE(U16), ONE_TYPE(U32) };

typedef struct {
    const field *fields; /* up to one without a name */
    int types, result;
    sim_action action;
} description;

static const description descriptions[] = {
#define PTOC_INTRINSIC(name, format, types, result, action, variant, cost)                                             \
    {format##_FIELDS, PTOC_TYPES_##types, PTOC_##result, SIM_ACTION_##action},
#include "runtime/sim/cce/intrinsics.def"
#undef PTOC_INTRINSIC
};

static void set_type(ptoc_cce_operand *operand, int type)
{
    operand->dtype = type < PTOC_DTYPE_COUNT && type != PTOC_I4 ? (ptoc_dtype)type : PTOC_U8;
    operand->element_bits = type == PTOC_BIT ? 1 : type == PTOC_I4 ? 4 : 8 * ptoc_dtype_bytes(operand->dtype);
}

static int64_t element_bytes(const ptoc_cce_operand *operand)
{
    return ptoc_dtype_bytes(operand->dtype);
}

static uint64_t scalar_as(ptoc_cce_argument scalar, ptoc_dtype dtype)
{
    if (scalar.dtype == dtype)
        return scalar.bits;
    if (!ptoc_is_float(scalar.dtype))
        return sim_scalar_bits(&(ptoc_isa_operand){PTOC_ISA_INTEGER, .integer = (int64_t)scalar.bits}, dtype);
    return sim_scalar_bits(&(ptoc_isa_operand){PTOC_ISA_REAL, .real = sim_read_real(&scalar.bits, scalar.dtype)},
                           dtype);
}

/* The operand whose type the table speaks of. */
static ptoc_cce_operand *typed_operand(ptoc_cce_call *call)
{
    bool is_gather = descriptions[call->intrinsic].action == SIM_ACTION_GATHER ||
                     descriptions[call->intrinsic].action == SIM_ACTION_GATHER_BLOCKS;
    return call->src0.memory == PTOC_CCE_ABSENT || is_gather ? &call->dst : &call->src0;
}

static void read_fields(ptoc_cce_call *call, const ptoc_cce_argument *arguments)
{
    const description *row = &descriptions[call->intrinsic];
    for (const field *f = row->fields; f->name; f++, arguments++) {
        void *member = (char *)call + f->member;
        if (f->kind == POINTER) {
            /* The upper half of an on-chip pointer says where the host keeps that memory. */
            *(ptoc_cce_operand *)member =
                (ptoc_cce_operand){f->bits, .address = f->bits == GM ? arguments->bits : (uint32_t)arguments->bits,
                                   .block_stride = PTOC_BLOCK_BYTES};
            set_type(member, arguments->dtype);
        } else if (f->kind == SCALAR) {
            call->scalar = scalar_as(*arguments, typed_operand(call)->dtype);
        } else {
            *(int64_t *)member = (int64_t)ptoc_cce_bits(arguments->bits, 0, f->bits) * f->unit;
        }
    }
    if (row->types == PTOC_TYPES_I4)
        set_type(&call->src0, PTOC_I4);
    if (row->result != PTOC_AS_GIVEN)
        set_type(&call->dst, row->result);
}

static ptoc_pipe pipe_of(const ptoc_cce_call *call)
{
    int to = call->dst.memory, from = call->src0.memory;
    if (to == L0C)
        return PTOC_PIPE_M;
    if (from == L0C || to == SCALING)
        return PTOC_PIPE_FIX;
    if (from == GM || to == L1)
        return PTOC_PIPE_MTE2;
    return to == GM ? PTOC_PIPE_MTE3 : from == L1 ? PTOC_PIPE_MTE1 : PTOC_PIPE_V;
}

static bool is_in_count_mode(const ptoc_cce_call *call)
{
    return ptoc_cce_bits(call->registers[PTOC_CCE_CONTROL], PTOC_CCE_COUNT_MODE, 1);
}

static int64_t counted_elements(const ptoc_cce_call *call)
{
    return (uint32_t)call->registers[PTOC_CCE_MASK_LOW];
}

/* A repeat is 256 bytes of the widest operand. */
static void count_lanes(ptoc_cce_call *call)
{
    call->lanes =
        8 * PTOC_REPEAT_BYTES / (int)sim_max(16, sim_max(call->dst.element_bits, typed_operand(call)->element_bits));
    call->mask = call->last_mask = ptoc_cce_first_lanes(call->lanes);
}

static void apply_mask(ptoc_cce_call *call)
{
    count_lanes(call);
    if (is_in_count_mode(call)) {
        call->repeats = sim_divide_up(counted_elements(call), call->lanes);
        call->last_mask = ptoc_cce_first_lanes((counted_elements(call) + call->lanes - 1) % call->lanes + 1);
        return;
    }
    call->mask.words[0] &= call->registers[PTOC_CCE_MASK_LOW];
    call->mask.words[1] &= call->registers[PTOC_CCE_MASK_HIGH];
    call->last_mask = call->mask;
}

/* For these the count is that of each repeat, which may then be of any length. */
static void apply_mask_to_each_repeat(ptoc_cce_call *call)
{
    count_lanes(call);
    call->length = counted_elements(call) * element_bytes(&call->src0);
}

static void decode_reduction(ptoc_cce_call *call, sim_action action)
{
    enum { ONLY_VALUE = 2, ONLY_INDEX };
    apply_mask(call);
    int64_t size = element_bytes(&call->src0), yield = size;
    if (action == SIM_ACTION_REDUCE_BLOCKS)
        yield = PTOC_CCE_BLOCKS_PER_REPEAT * size;
    else if (action == SIM_ACTION_REDUCE_PAIRS)
        yield = PTOC_REPEAT_BYTES / 2;
    else if (action == SIM_ACTION_FIND_EXTREMES && call->mode != ONLY_VALUE)
        yield = call->mode == ONLY_INDEX ? (int64_t)sizeof(uint32_t) : 2 * size;
    call->dst.repeat_stride *= yield;
}

static void decode_copy(ptoc_cce_call *call)
{
    int64_t padded = call->length + (call->padding.left + call->padding.right) * element_bytes(&call->dst);
    int64_t on_chip = sim_round_up(padded, PTOC_BLOCK_BYTES) * (call->dst.memory == BIAS && call->mode ? 2 : 1);
    call->dst.repeat_stride += call->dst.memory == GM ? call->length : on_chip;
    call->src0.repeat_stride += call->src0.memory == GM ? call->length : sim_round_up(call->length, PTOC_BLOCK_BYTES);
}

static void decode_nd_to_nz(ptoc_cce_call *call)
{
    int64_t size = element_bytes(&call->dst);
    call->length *= size;
    call->src0.repeat_stride *= size;
    call->src0.matrix_stride *= size;
    call->dst.matrix_stride *= size;
}

static void decode_load_2d(ptoc_cce_call *call, int64_t fractals_per_repeat)
{
    enum { FRACTAL_BYTES = PTOC_FRACTAL_ROWS * PTOC_BLOCK_BYTES };
    call->length = fractals_per_repeat * FRACTAL_BYTES;
    call->src0.address += (uint64_t)(call->fractals.first * fractals_per_repeat);
    call->src0.repeat_stride *= call->fractals.descends ? -fractals_per_repeat : fractals_per_repeat;
    call->dst.repeat_stride += FRACTAL_BYTES;
    call->dst.block_stride += FRACTAL_BYTES;
}

static void decode_image_axis(ptoc_cce_image_axis *axis, uint64_t shape, int index)
{
    axis->size = (int64_t)ptoc_cce_bits(shape, 16 * index, 16);
    axis->padding_before = (int64_t)ptoc_cce_bits(shape, 32 + 16 * index, 8);
    axis->padding_after = (int64_t)ptoc_cce_bits(shape, 40 + 16 * index, 8);
    axis->filter += axis->filter_high;
}

static void decode_image(ptoc_cce_call *call)
{
    uint64_t shape = call->registers[call->mode ? PTOC_CCE_IMAGE_SHAPE_B : PTOC_CCE_IMAGE_SHAPE];
    decode_image_axis(&call->image.w, shape, 0);
    decode_image_axis(&call->image.h, shape, 1);
    call->image.transposes |= call->dst.memory == L0B;
    call->length =
        sim_round_up(call->m, PTOC_FRACTAL_ROWS) * sim_round_up(call->k * element_bytes(&call->src0), PTOC_BLOCK_BYTES);
}

/* NZ is written in strips of 16 columns; of 32 if they are bytes, and of 8 if f32 is split. */
static void decode_fixpipe(ptoc_cce_call *call)
{
    enum { FRACTAL_BYTES = 1024 };
    int64_t size = element_bytes(&call->dst);
    if (call->fixpipe.to_nd) {
        uint64_t matrices = call->registers[PTOC_CCE_ND_MATRICES];
        call->matrices = (int64_t)ptoc_cce_bits(matrices, 0, 16);
        call->src0.matrix_stride = (int64_t)ptoc_cce_bits(matrices, 16, 16) * FRACTAL_BYTES;
        call->dst.matrix_stride = (int64_t)ptoc_cce_bits(matrices, 32, 16) * size;
        call->repeats = call->m;
        call->length = call->n * size;
        call->dst.repeat_stride *= size;
        return;
    }
    int64_t width = size == 1 || call->fixpipe.splits_channels ? PTOC_BLOCK_BYTES / size : PTOC_FRACTAL_ROWS;
    call->repeats = sim_divide_up(call->n, width);
    call->length = call->m * width * size;
    call->dst.repeat_stride *= PTOC_BLOCK_BYTES;
}

static void derive_the_rest(ptoc_cce_call *call, const ptoc_cce_argument *arguments)
{
    sim_action action = descriptions[call->intrinsic].action;
    switch (action) {
    case SIM_ACTION_COMPUTE:
    case SIM_ACTION_RECTIFY:
    case SIM_ACTION_CONVERT:
    case SIM_ACTION_DEQUANTISE:
    case SIM_ACTION_FILL:
        apply_mask(call);
        break;
    case SIM_ACTION_SELECT:
    case SIM_ACTION_COMPARE:
        apply_mask(call);
        /* A mask in UB is packed, whatever its strides say. */
        if (action == SIM_ACTION_COMPARE || call->mode == 1) {
            ptoc_cce_operand *bits = action == SIM_ACTION_COMPARE ? &call->dst : &call->src1;
            set_type(bits, PTOC_BIT);
            bits->block_stride = PTOC_BLOCK_BYTES;
            bits->repeat_stride = call->lanes / 8;
        }
        break;
    case SIM_ACTION_REDUCE_REPEATS:
    case SIM_ACTION_REDUCE_BLOCKS:
    case SIM_ACTION_REDUCE_PAIRS:
    case SIM_ACTION_FIND_EXTREMES:
        decode_reduction(call, action);
        break;
    case SIM_ACTION_MOVE:
    case SIM_ACTION_COMPRESS:
        (is_in_count_mode(call) ? apply_mask_to_each_repeat : apply_mask)(call);
        if (action == SIM_ACTION_COMPRESS && !is_in_count_mode(call))
            call->length = PTOC_REPEAT_BYTES;
        else if (is_in_count_mode(call) && !call->length)
            call->repeats = 0;
        break;
    case SIM_ACTION_GATHER:
        apply_mask(call);
        call->src1.repeat_stride = call->lanes * (int64_t)sizeof(uint32_t);
        break;
    case SIM_ACTION_GATHER_BLOCKS:
        count_lanes(call);
        call->src1.repeat_stride = PTOC_BLOCK_BYTES;
        break;
    case SIM_ACTION_SPREAD:
        count_lanes(call);
        call->src0.repeat_stride = PTOC_CCE_BLOCKS_PER_REPEAT * element_bytes(&call->src0);
        break;
    case SIM_ACTION_COPY:
        decode_copy(call);
        break;
    case SIM_ACTION_FILL_L1:
        call->dst.repeat_stride += call->length;
        break;
    case SIM_ACTION_ND_TO_NZ:
        decode_nd_to_nz(call);
        break;
    case SIM_ACTION_LOAD_FRACTALS:
        decode_load_2d(call, 1);
        break;
    case SIM_ACTION_LOAD_SQUARES:
        decode_load_2d(call, element_bytes(&call->src0) == 2 ? 1 : 2);
        break;
    case SIM_ACTION_LOAD_IMAGE:
        decode_image(call);
        break;
    case SIM_ACTION_MULTIPLY:
        call->matmul.bias_address = (int64_t)(arguments[0].bits >> 32);
        break;
    case SIM_ACTION_FIXPIPE:
        decode_fixpipe(call);
        break;
    case SIM_ACTION_MOVE_MASK_REGISTER:
    case SIM_ACTION_TRANSPOSE:
    case SIM_ACTION_SORT:
    case SIM_ACTION_MERGE:
        break;
    }
}

void sim_decode_intrinsic(ptoc_cce_call *call, const ptoc_cce_argument *arguments)
{
    call->dst.memory = call->src0.memory = call->src1.memory = PTOC_CCE_ABSENT;
    call->repeats = call->matrices = 1;
    read_fields(call, arguments);
    call->pipe = pipe_of(call);
    derive_the_rest(call, arguments);
}

/* A stride that nothing steps by may hold anything, and so may the repeats where a count takes their place. */
static bool is_used(const ptoc_cce_call *call, const field *f)
{
    size_t in_operand = (f->member - offsetof(ptoc_cce_call, dst)) % sizeof call->dst;
    if (f->member == offsetof(ptoc_cce_call, repeats))
        return !is_in_count_mode(call) || !call->lanes || call->length;
    if (f->member >= offsetof(ptoc_cce_call, repeats) || in_operand == offsetof(ptoc_cce_operand, block_stride))
        return true;
    return in_operand == offsetof(ptoc_cce_operand, matrix_stride) ? call->matrices > 1 : call->repeats > 1;
}

void sim_check_intrinsic(const ptoc_sim_site *site, ptoc_cce_call *call, const ptoc_cce_argument *arguments)
{
    const description *row = &descriptions[call->intrinsic];
    const char *name = ptoc_cce_name(call->intrinsic);
    ptoc_dtype dtype = typed_operand(call)->dtype;
    if (row->types != PTOC_TYPES_I4 && !(row->types >> dtype & 1))
        sim_fail(site, "%s does not take %s", name, ptoc_dtype_name(dtype));
    for (const field *f = row->fields; f->name; f++, arguments++) {
        if ((f->kind != FIELD && f->kind != OPTIONAL) || !is_used(call, f))
            continue;
        uint64_t kept = ptoc_cce_bits(arguments->bits, 0, f->bits);
        if (kept != arguments->bits)
            sim_report_finding(PTOC_SIM_SUSPECT, site, "%s has %d bits for its %s, so it takes %" PRId64 " as %" PRIu64,
                               name, f->bits, f->name, (int64_t)arguments->bits, kept);
    }
}
