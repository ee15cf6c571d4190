/* Between the small floats and their codes, in nodes of 16 bits. A code is an i16 that holds the stored bits: with
 * their sign, or for e8m0 with none. */
#ifndef PTOC_PASSES_LOOP_NEST_SMALL_FLOATS_H
#define PTOC_PASSES_LOOP_NEST_SMALL_FLOATS_H

#include "ptoc/loop.h"

ptoc_node *decoded_node(ptoc_nest *n, ptoc_node *code, ptoc_dtype dtype); /* gives f32 */
/* Within the finite numbers of a type that has no infinity. */
ptoc_node *saturated_node(ptoc_nest *n, ptoc_node *x, ptoc_dtype dtype);
ptoc_node *encoded_node(ptoc_nest *n, ptoc_node *x, ptoc_dtype dtype); /* rounds an f32 to a float of one byte */

#endif
