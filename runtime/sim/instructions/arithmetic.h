/* The vector unit's arithmetic, on matrices that are already checked. */
#ifndef PTOC_SIM_ARITHMETIC_H
#define PTOC_SIM_ARITHMETIC_H

#include "runtime/sim/core/execution.h"

typedef enum {
    SIM_ADD,
    SIM_SUBTRACT,
    SIM_MULTIPLY,
    SIM_DIVIDE,
    SIM_MAXIMUM,
    SIM_MINIMUM,
    SIM_LEAKY_RELU,
    SIM_AND,
    SIM_OR,
    SIM_SHIFT_LEFT,
    SIM_SHIFT_RIGHT,
    SIM_ADD_PRODUCT,   /* result + a * b */
    SIM_SCALE_AND_ADD, /* a * result + b */
    /* The rest ignore b. */
    SIM_EXP,
    SIM_LOG,
    SIM_SQRT,
    SIM_ROUGH_RSQRT,
    SIM_ROUGH_RECIPROCAL,
    SIM_ABS,
    SIM_NOT,
} sim_operation;

/* Rounds once, to the result's type, and passes on what is undefined. A source with a pitch of 0 repeats its row, and
 * the result may be exactly a source. */
void sim_apply(sim_operation operation, sim_view result, sim_view a, sim_view b, int64_t rows, int64_t columns);

/* The index of the largest of `count` values or, with a sign of -1, the smallest. The first of equals wins, and so does
 * the first NaN. */
int64_t sim_find_extreme_in_row(sim_view row, int64_t count, double sign);

/* Packs a bit for each element, the lowest first. */
void sim_compare_row(sim_execution *x, sim_view mask, sim_view a, sim_view b, int64_t count,
                     ptoc_comparison comparison);
/* A set bit chooses a. */
void sim_select_row(sim_execution *x, sim_view result, sim_view mask, sim_view a, sim_view b, int64_t count);

/* A source that holds one value everywhere. */
sim_view sim_uniform(sim_execution *x, ptoc_dtype dtype, uint64_t bits, int64_t columns);

#endif
