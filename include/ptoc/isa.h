/* The vocabulary of PTO-ISA, shared by the compiler and the simulator. */
#ifndef PTOC_ISA_H
#define PTOC_ISA_H

#include "ptoc/dtype.h"

enum { PTOC_BLOCK_BYTES = 32, PTOC_REPEAT_BYTES = 256, PTOC_FRACTAL_ROWS = 16 };
/* On A2/A3, pto-isa's TFILLPAD pads the rows' last blocks with two instructions, each of up to 255 repeats. */
enum { PTOC_MOST_PADDED_ROWS = 2 * 255 };

typedef enum { PTOC_ARCH_A2A3, PTOC_ARCH_A5 } ptoc_arch;

/* Sets of types, a bit for each. */
enum {
    PTOC_TYPES_NONE = 0,
    PTOC_TYPES_8 = 1 << PTOC_I8 | 1 << PTOC_U8 | 1 << PTOC_BOOL,
    PTOC_TYPES_64 = 1 << PTOC_I64 | 1 << PTOC_U64,
    PTOC_TYPES_SHIFT = 1 << PTOC_I16 | 1 << PTOC_U16 | 1 << PTOC_I32 | 1 << PTOC_U32,
    PTOC_TYPES_BITS = PTOC_TYPES_SHIFT | PTOC_TYPES_8,
    PTOC_TYPES_F = 1 << PTOC_F16 | 1 << PTOC_F32,
    PTOC_TYPES_F_I32 = PTOC_TYPES_F | 1 << PTOC_I32,
    PTOC_TYPES_FI = PTOC_TYPES_F_I32 | 1 << PTOC_I16,
    PTOC_TYPES_FI_I8 = PTOC_TYPES_FI | 1 << PTOC_I8,
    PTOC_TYPES_FI_64 = PTOC_TYPES_FI | PTOC_TYPES_64,
    PTOC_TYPES_FI_8_64 = PTOC_TYPES_FI_64 | PTOC_TYPES_8,
    PTOC_TYPES_CUBE = PTOC_TYPES_F | 1 << PTOC_BF16 | 1 << PTOC_I8,
    PTOC_TYPES_WORD_NO_BF16 = PTOC_TYPES_F | PTOC_TYPES_SHIFT,
    PTOC_TYPES_WORD = PTOC_TYPES_WORD_NO_BF16 | 1 << PTOC_BF16,
    PTOC_TYPES_NARROW = PTOC_TYPES_WORD | PTOC_TYPES_8,
    PTOC_TYPES_QUOTIENT = PTOC_TYPES_WORD_NO_BF16 | PTOC_TYPES_64,
    PTOC_TYPES_PRODUCT = PTOC_TYPES_WORD | PTOC_TYPES_64,
    PTOC_TYPES_WIDE_NO_BF16 = PTOC_TYPES_QUOTIENT | PTOC_TYPES_8,
    PTOC_TYPES_ANY = PTOC_TYPES_NARROW | PTOC_TYPES_64,
    PTOC_TYPES_FP8 = 1 << PTOC_F8E4M3 | 1 << PTOC_F8E5M2,
    PTOC_TYPES_SMALL = PTOC_TYPES_FP8 | 1 << PTOC_F4E2M1 | 1 << PTOC_E8M0,
    PTOC_TYPES_MX = PTOC_TYPES_FP8 | 1 << PTOC_F4E2M1,
    PTOC_TYPES_CUBE_FP8 = PTOC_TYPES_CUBE | PTOC_TYPES_FP8,
    PTOC_TYPES_NARROW_SMALL = PTOC_TYPES_NARROW | PTOC_TYPES_SMALL,
    PTOC_TYPES_ANY_SMALL = PTOC_TYPES_ANY | PTOC_TYPES_SMALL,
    PTOC_TYPES_ANY_I4 = PTOC_TYPES_ANY | 1 << PTOC_I4,
};

typedef enum {
    PTOC_UB,
    PTOC_L1,
    PTOC_L0A,
    PTOC_L0B,
    PTOC_L0C,
    PTOC_BIAS,
    PTOC_SCALING,
    PTOC_MEMORY_COUNT, /* of those that have a size of their own, and are allocated */
    /* On A5 a tile in L0A or L0B has its scales in one of these, at its own address over PTOC_BYTES_PER_SCALE. */
    PTOC_L0A_SCALES = PTOC_MEMORY_COUNT,
    PTOC_L0B_SCALES,
} ptoc_memory;
enum { PTOC_ALL_MEMORY_COUNT = PTOC_L0B_SCALES + 1, PTOC_BYTES_PER_SCALE = 16 };

/* A block-scaled product has a scale for each group of elements along K, and takes the groups in pairs. */
enum { PTOC_SCALE_GROUP = 32, PTOC_SCALED_DEPTH = 2 * PTOC_SCALE_GROUP };

typedef enum {
    PTOC_PIPE_S,
    PTOC_PIPE_V,
    PTOC_PIPE_M,
    PTOC_PIPE_MTE1,
    PTOC_PIPE_MTE2,
    PTOC_PIPE_MTE3,
    PTOC_PIPE_FIX,
    PTOC_PIPE_ALL,
} ptoc_pipe;
enum { PTOC_PIPE_COUNT = PTOC_PIPE_ALL };

typedef enum { PTOC_ND, PTOC_DN, PTOC_NZ, PTOC_ZN, PTOC_ZZ, PTOC_NN } ptoc_layout;
typedef enum { PTOC_PAD_NULL, PTOC_PAD_ZERO, PTOC_PAD_MAX, PTOC_PAD_MIN } ptoc_pad;

typedef enum {
    PTOC_CAST_NONE,
    PTOC_CAST_RINT,
    PTOC_CAST_ROUND,
    PTOC_CAST_FLOOR,
    PTOC_CAST_CEIL,
    PTOC_CAST_TRUNC,
    PTOC_CAST_ODD,
} ptoc_rounding;
typedef enum { PTOC_SATURATE_DEFAULT, PTOC_SATURATE_ON, PTOC_SATURATE_OFF } ptoc_saturation;
typedef enum { PTOC_CMP_EQ, PTOC_CMP_NE, PTOC_CMP_LT, PTOC_CMP_LE, PTOC_CMP_GT, PTOC_CMP_GE } ptoc_comparison;
typedef enum {
    PTOC_PATTERN_NONE,
    PTOC_P0101,
    PTOC_P1010,
    PTOC_P0001,
    PTOC_P0010,
    PTOC_P0100,
    PTOC_P1000,
} ptoc_pattern;

typedef enum { PTOC_TO_VECTOR0, PTOC_TO_VECTOR1, PTOC_SPLIT_ROWS, PTOC_SPLIT_COLUMNS } ptoc_delivery;
typedef enum { PTOC_BOUNDS_UNCHECKED, PTOC_BOUNDS_CLAMP, PTOC_BOUNDS_WRAP, PTOC_BOUNDS_SKIP } ptoc_bounds;

/* An instruction's template arguments and mode arguments. Zero is the plain form. */
typedef struct {
    ptoc_rounding rounding;     /* TCVT; for a product of f32, how its operands become TF32 */
    ptoc_saturation saturation; /* TCVT */
    ptoc_comparison comparison; /* TCMP, TCMPS */
    ptoc_pattern pattern;       /* TGATHER without indices */
    bool atomic_add;            /* TSTORE */
    bool relu;                  /* TSTORE of an accumulator */
    bool upper;                 /* TTRI */
    bool descending;            /* TCI */
    bool binary;                /* TCOLSUM with scratch */
    bool by_element;            /* MGATHER, MSCATTER: an index names an element rather than a row */
    bool until_exhausted;       /* TMRGSORT of lists: stop when one runs out */
    bool unit_flag;             /* a matmul and the store of its result hand over in hardware, with no flag */
    ptoc_bounds bounds;         /* MGATHER, MSCATTER; a skipped gather gives zero */
    ptoc_delivery delivery;     /* TMOV from L0C to UB */
} ptoc_modifiers;

typedef enum { PTOC_ISA_TILE, PTOC_ISA_GLOBAL, PTOC_ISA_INTEGER, PTOC_ISA_REAL } ptoc_isa_kind;
enum { PTOC_GLOBAL_RANK = 5, PTOC_MAX_OPERANDS = 6 };

/* An operand as a chip sees it. A scalar is converted to the type that the instruction takes there. */
typedef struct {
    ptoc_isa_kind kind;
    ptoc_dtype dtype;   /* tiles and globals */
    ptoc_layout layout; /* tiles and globals */
    ptoc_memory memory;
    ptoc_pad pad;
    bool custom_pad; /* pad with the bits in `integer` instead */
    bool compact;    /* L0 only: fractals are packed to the valid extents */
    bool k_aligned;  /* SetKAligned */
    bool dynamic;    /* a valid extent is DYNAMIC in the C++ type */
    int64_t rows, columns, valid_rows, valid_columns;
    uint64_t address; /* bytes into a tile's memory, or a global's pointer */
    union {
        int64_t integer;
        double real;
    };
    union {
        int64_t shape[PTOC_GLOBAL_RANK]; /* a global's, in elements */
        bool only_rows_dynamic;          /* a `dynamic` tile's valid columns are static */
    };
    int64_t stride[PTOC_GLOBAL_RANK]; /* a global's, in elements */
} ptoc_isa_operand;

/* One opcode per C++ name, PTOC_TADD for TADD. Operands come in the order of the C++ call. Besides the instructions
 * proper there are PTOC_GET_VALUE (tile, offset) and PTOC_SET_VALUE (tile, offset, value). TMATMUL_MX has an opcode for
 * each of its overloads. */
typedef enum {
#define PTOC_INSTRUCTION(name, ...) PTOC_##name,
#include "ptoc/instructions.def"
#undef PTOC_INSTRUCTION
    PTOC_OPCODE_COUNT,
} ptoc_opcode;

#endif
