/* Elements in memory, as the floats and 64-bit integers that the simulator computes with. Narrowing rounds to nearest
 * even, or wraps. The host is little-endian, like the chip. */
#ifndef PTOC_SIM_NUMBERS_H
#define PTOC_SIM_NUMBERS_H

#include "ptoc/isa.h"

/* `from` and `to` are aligned to the element size. An element of a packed type takes the low half of a byte here. */
void sim_widen_reals(float *to, const void *from, ptoc_dtype dtype, int64_t count);
void sim_narrow_reals(void *to, const float *from, ptoc_dtype dtype, int64_t count);
void sim_widen_integers(int64_t *to, const void *from, ptoc_dtype dtype, int64_t count);
void sim_narrow_integers(void *to, const int64_t *from, ptoc_dtype dtype, int64_t count);

/* One element, at any alignment. */
float sim_read_real(const void *element, ptoc_dtype dtype);
int64_t sim_read_integer(const void *element, ptoc_dtype dtype);
uint64_t sim_real_bits(float value, ptoc_dtype dtype);

bool sim_is_unsigned(ptoc_dtype dtype);
int64_t sim_saturate(int64_t value, ptoc_dtype dtype);
/* Toward zero, and saturated; NaN gives 0. */
int64_t sim_truncate(double value);

#endif
