/* A chip description. Plain data with no pointers, so that a kernel built for the simulator can carry a copy.
 *
 * Costs within a core count its cycles. The memory system that all cores share is in GB/s, which is bytes per
 * nanosecond, and in nanoseconds. The values and their sources are in ir/target/chips/. */
#ifndef PTOC_CHIP_H
#define PTOC_CHIP_H

#include "ptoc/isa.h"

#include <stddef.h>

enum { PTOC_MAX_SOCS = 8 };

/* Where a transfer goes. */
typedef enum {
    PTOC_GM_TO_UB,
    PTOC_GM_TO_L1,
    PTOC_UB_TO_GM,
    PTOC_L1_TO_GM,
    PTOC_L0C_TO_GM,
    PTOC_L1_TO_L0A,
    PTOC_L1_TO_L0B,
    PTOC_L1_TO_TABLE, /* the bias table or the fixpipe buffer */
    PTOC_L0C_TO_L1,
    PTOC_L0C_TO_UB,
    PTOC_UB_TO_L1,
    PTOC_L1_FILL,
    PTOC_PATH_COUNT,
} ptoc_path;

/* A transfer holds its pipe for the start-up, and then for its bytes. */
typedef struct {
    double startup_cycles, bytes_per_cycle;
} ptoc_path_cost;

/* What the vector unit itself does. The PTO library builds each instruction from one or more of these. */
typedef enum {
    PTOC_VECTOR_ADD, /* also subtract, maximum, minimum and the bit operations, of two tiles */
    PTOC_VECTOR_MULTIPLY,
    PTOC_VECTOR_MULTIPLY_ADD,
    PTOC_VECTOR_WITH_SCALAR, /* one tile and a number; also abs and relu */
    PTOC_VECTOR_DIVIDE,      /* a repeat of this and the next three is 64 elements of any type */
    PTOC_VECTOR_EXP,
    PTOC_VECTOR_LOG,
    PTOC_VECTOR_SQRT,
    PTOC_VECTOR_RSQRT,
    PTOC_VECTOR_COPY,    /* also fill */
    PTOC_VECTOR_CONVERT, /* repeats of the wider type */
    PTOC_VECTOR_COMPARE,
    PTOC_VECTOR_SELECT,
    PTOC_VECTOR_REDUCE_REPEAT, /* each repeat to one value */
    PTOC_VECTOR_REDUCE_BLOCK,  /* each block to one value */
    PTOC_VECTOR_SPREAD,        /* eight values to a block each */
    PTOC_VECTOR_GATHER,
    PTOC_VECTOR_PATTERN_GATHER,
    PTOC_VECTOR_TRANSPOSE, /* a repeat is 16 blocks */
    PTOC_VECTOR_SORT,      /* a repeat is 32 elements */
    PTOC_VECTOR_MERGE,     /* a repeat is 128 records */
    PTOC_VECTOR_OPERATION_COUNT,
} ptoc_vector_operation;

/* Back-to-back operations hide the latency. A barrier or a flag exposes it. An operation on two tiles has this rate
 * while they conflict in UB's banks, as they do unless they are placed with care. */
typedef struct {
    double cycles_per_repeat, latency_cycles;
} ptoc_vector_cost;

typedef struct {
    double f16_macs_per_cycle; /* bf16 too */
    double f32_macs_per_cycle;
    double i8_macs_per_cycle;
    double startup_cycles;
} ptoc_cube_costs;

typedef struct {
    double issue_cycles;      /* to hand one operation to its pipe, with the address arithmetic around it */
    double access_cycles;     /* to read or write one element of UB */
    double count_mode_cycles; /* extra, to set and restore the mask for a length that is not whole repeats */
    double queue_depth;       /* operations that a pipe takes before the scalar unit has to wait */
} ptoc_scalar_costs;

typedef struct {
    double flag_cycles;       /* from a set to the end of its wait */
    double cross_core_cycles; /* the same, within a group */
    double all_core_cycles;   /* a barrier across the launch */
    double dispatch_cycles;   /* to hand a core its next block, in a launch of more blocks than cores */
    double launch_ns;         /* from a call until the chip has its launch; also the least time between launches */
    double queued_launch_ns;  /* from the end of a launch to the start of one that was already queued */
} ptoc_sync_costs;

/* Reads and writes add up on HBM. L2 serves them side by side. */
typedef struct {
    double uncached_read_gbps; /* the best measured rate, and so the roofline's */
    double fill_gbps;          /* reads that miss L2 and fill it */
    double write_gbps;
    double mixing_factor;        /* how much longer HBM takes while it serves both reads and writes */
    double burst_overhead_bytes; /* what each row of a strided transfer costs HBM beyond its length */
    double write_behind_bytes;   /* how far stores may run ahead of HBM */
    double miss_latency_ns;
    double l2_read_gbps, l2_write_gbps;
    double l2_line_bytes;
    double hit_latency_ns;
    double transfers_in_flight; /* per pipe */
} ptoc_memory_system;

/* The chip starts the blocks of a launch one after another. */
typedef struct {
    double first_block_ns, next_block_ns;
} ptoc_start_costs;

/* Consecutive blocks of UB lie in consecutive groups of banks, and a group is read once in a cycle. */
typedef struct {
    double groups, bank_bytes;
    double cycles_per_repeat[PTOC_VECTOR_OPERATION_COUNT]; /* without a conflict; 0 if that gains nothing */
} ptoc_ub_banks;

typedef struct {
    char name[32];
    char socs[PTOC_MAX_SOCS][32]; /* how the SoC names that it serves begin; empty after the last */
    bool is_calibrated;           /* the cycle model has been held against measurements of this chip's kind */
    uint16_t size;                /* of this structure, or 0 for PTOC_FIRST_CHIP_BYTES */
    ptoc_arch arch;
    int groups;            /* cube cores */
    int vectors_per_group; /* vector cores beside each */
    int megahertz;
    int64_t l2_bytes;
    int64_t memory_bytes[PTOC_MEMORY_COUNT]; /* what one core has */
    int64_t ub_reserved_bytes;               /* the end of UB belongs to the PTO library */

    ptoc_path_cost paths[PTOC_PATH_COUNT];
    ptoc_vector_cost vector[PTOC_VECTOR_OPERATION_COUNT];
    ptoc_cube_costs cube;
    ptoc_scalar_costs scalar;
    ptoc_sync_costs sync;
    ptoc_memory_system gm;

    /* A description may leave these out. They are then 0, and the model leaves out their effect. */
    ptoc_start_costs start;
    ptoc_ub_banks banks;
    double vector_start_cycles;  /* from the issue of an operation until the vector unit can start it */
    double unaligned_row_cycles; /* extra for a row of a load into L1, if the stride puts it inside a line of L2 */
} ptoc_chip;

/* Kernels and plugins that were built with the first release hold this much of it, so it grows only at its end. */
enum { PTOC_FIRST_CHIP_BYTES = offsetof(ptoc_chip, start) };

static inline int64_t ptoc_memory_bytes(const ptoc_chip *chip, ptoc_memory memory)
{
    if (memory < PTOC_MEMORY_COUNT)
        return chip->memory_bytes[memory];
    const int64_t scaled = chip->memory_bytes[memory == PTOC_L0A_SCALES ? PTOC_L0A : PTOC_L0B];
    return chip->arch == PTOC_ARCH_A5 ? scaled / PTOC_BYTES_PER_SCALE : 0;
}

static inline int64_t ptoc_usable_bytes(const ptoc_chip *chip, ptoc_memory memory)
{
    return ptoc_memory_bytes(chip, memory) - (memory == PTOC_UB ? chip->ub_reserved_bytes : 0);
}

static inline double ptoc_cycles_per_ns(const ptoc_chip *chip)
{
    return chip->megahertz / 1000.0;
}

/* Of one cube core, for operands of this type. The published times of fp4 show no more than the 8-bit rate. */
static inline double ptoc_macs_per_cycle(const ptoc_chip *chip, ptoc_dtype dtype)
{
    const int bytes = ptoc_dtype_bytes(dtype);
    if (bytes == 1)
        return chip->cube.i8_macs_per_cycle;
    return bytes == 2 ? chip->cube.f16_macs_per_cycle : chip->cube.f32_macs_per_cycle;
}

/* Of one core, leaving aside what it waits for the shared memory system. */
static inline double ptoc_transfer_cycles(const ptoc_chip *chip, ptoc_path path, double bytes)
{
    return chip->paths[path].startup_cycles + bytes / chip->paths[path].bytes_per_cycle;
}

#endif
