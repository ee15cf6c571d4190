/* A CCE intrinsic once its arguments and the core's registers have been decoded, for the simulator and the cycle model.
 */
#ifndef PTOC_SIM_CCE_INTRINSIC_H
#define PTOC_SIM_CCE_INTRINSIC_H

#include "runtime/sim/cce/interface.h"

enum { PTOC_CCE_MAX_LANES = 128, PTOC_CCE_BLOCKS_PER_REPEAT = 8, PTOC_CCE_LISTS = 4 };

/* Where an operand lies, besides a ptoc_memory. */
enum { PTOC_CCE_GM = PTOC_MEMORY_COUNT, PTOC_CCE_ABSENT };

/* Block `b` of repeat `r` lies `r * repeat_stride + b * block_stride` bytes from the address. For a copy, a repeat is a
 * burst or a row. */
typedef struct {
    int memory;
    ptoc_dtype dtype;
    int element_bits; /* those of the type, but 1 in a comparison's mask and 4 for int4 */
    uint64_t address;
    int64_t block_stride, repeat_stride, matrix_stride;
} ptoc_cce_operand;

/* A bit for each element of a repeat. */
typedef struct {
    uint64_t words[PTOC_CCE_MAX_LANES / 64];
} ptoc_cce_mask;

typedef struct {
    int64_t size, padding_before, padding_after, stride, filter, filter_high, dilation;
} ptoc_cce_image_axis;

typedef struct {
    ptoc_cce_intrinsic intrinsic;
    ptoc_cce_origin origin;
    ptoc_pipe pipe;
    ptoc_cce_operand dst, src0, src1;
    int64_t repeats;
    int64_t mode;    /* the last argument of many, whose meaning varies */
    uint64_t scalar; /* its bits, in the sources' type */

    /* The vector unit. Count mode has been turned into repeats and the mask of the last one. */
    int lanes;
    ptoc_cce_mask mask, last_mask;
    bool changes_mask; /* the mask is not the default, and was set since the last vector intrinsic */

    /* A copy moves `matrices * repeats` runs of `length` bytes, as global memory sees them if it takes part. In count
     * mode each repeat of vcopy and vreducev2 is `length` bytes too. */
    int64_t matrices, length;

    int64_t m, k, n, unit_flag;
    union {
        struct {
            int64_t left, right; /* elements */
        } padding;
        struct {
            int64_t dst_register, src_register, dst_half, src_half;
        } blocks;
        struct {
            int64_t addresses[PTOC_CCE_LISTS], lengths[PTOC_CCE_LISTS];
        } merge;
        struct {
            int64_t first, transposes, descends;
        } fractals;
        struct {
            ptoc_cce_image_axis w, h;
            int64_t k_start, m_start, transposes, channels;
        } image;
        struct {
            int64_t k_aligned, adds_bias, starts_from_zero, bias_address;
        } matmul;
        struct {
            int64_t relu, splits_channels, to_nd;
        } fixpipe;
    };
    int64_t ignored;
    uint64_t registers[PTOC_CCE_REGISTER_COUNT];
} ptoc_cce_call;

static inline const char *ptoc_cce_name(ptoc_cce_intrinsic intrinsic)
{
    static const char *const names[] = {
#define PTOC_INTRINSIC(name, ...) #name,
#include "runtime/sim/cce/intrinsics.def"
#undef PTOC_INTRINSIC
    };
    return names[intrinsic];
}

static inline uint64_t ptoc_cce_bits(uint64_t word, int first, int count)
{
    return word >> first & (UINT64_MAX >> (64 - count));
}

static inline bool ptoc_cce_is_active(ptoc_cce_mask mask, int64_t lane)
{
    return mask.words[lane / 64] >> lane % 64 & 1;
}

static inline ptoc_cce_mask ptoc_cce_first_lanes(int64_t count)
{
    return (ptoc_cce_mask){{count >= 64 ? UINT64_MAX : (UINT64_C(1) << count) - 1,
                            count <= 64 ? 0 : UINT64_MAX >> (PTOC_CCE_MAX_LANES - count)}};
}

#endif
