/* What a core's program needs to issue a CCE intrinsic. The C++ header shares it with the simulator. */
#ifndef PTOC_SIM_CCE_INTERFACE_H
#define PTOC_SIM_CCE_INTERFACE_H

#include "ptoc/isa.h"

typedef enum {
#define PTOC_INTRINSIC(name, ...) PTOC_CCE_##name,
#include "intrinsics.def"
#undef PTOC_INTRINSIC
    PTOC_CCE_INTRINSIC_COUNT,
} ptoc_cce_intrinsic;

/* A pointer and the type that it points to, or a number's bits and its type. */
typedef struct {
    uint64_t bits;
    ptoc_dtype dtype;
} ptoc_cce_argument;

/* A core's special registers. An intrinsic sees them as they are when it is issued. */
typedef enum {
    PTOC_CCE_CONTROL,
    PTOC_CCE_MASK_LOW, /* in count mode, the number of elements */
    PTOC_CCE_MASK_HIGH,
    PTOC_CCE_ATOMIC_OPERATION, /* a ptoc_cce_atomic */
    PTOC_CCE_ATOMIC_TYPE,      /* a ptoc_dtype; until it is set, PTOC_DTYPE_COUNT stands for that of each store */
    PTOC_CCE_COPY_PADDING,
    PTOC_CCE_IMAGE_PADDING,
    PTOC_CCE_IMAGE_SHAPE,
    PTOC_CCE_IMAGE_SHAPE_B,
    PTOC_CCE_IMAGE_REPEAT,
    PTOC_CCE_ND_MATRICES,
    PTOC_CCE_FIXPIPE_SCALE,
    PTOC_CCE_FIXPIPE_TABLE,
    PTOC_CCE_DEQUANTISATION_SCALE,
    /* The vector unit writes these two, so reading one waits for it. */
    PTOC_CCE_KEPT_COUNT,
    PTOC_CCE_MERGED_COUNTS,
    /* VA0 to VA7. Each takes two words, of four 16-bit block numbers. */
    PTOC_CCE_BLOCK_ADDRESSES,
    PTOC_CCE_REGISTER_COUNT = PTOC_CCE_BLOCK_ADDRESSES + 16,
} ptoc_cce_register;

/* Bits of the control register. */
enum { PTOC_CCE_TF32 = 46, PTOC_CCE_TF32_TIES_AWAY = 47, PTOC_CCE_COUNT_MODE = 56, PTOC_CCE_WRAPS = 59 };

typedef enum { PTOC_CCE_NOT_ATOMIC, PTOC_CCE_ATOMIC_ADD, PTOC_CCE_ATOMIC_MAX, PTOC_CCE_ATOMIC_MIN } ptoc_cce_atomic;

/* Whether a PTO library made the call, as part of one instruction. Its own vector calls need no barriers between them,
 * and it rounds some reads up past the tile. */
typedef enum { PTOC_CCE_FROM_KERNEL, PTOC_CCE_FIRST_FROM_LIBRARY, PTOC_CCE_NEXT_FROM_LIBRARY } ptoc_cce_origin;

#endif
