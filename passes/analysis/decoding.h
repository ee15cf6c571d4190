/* Values that are decoded from quantised ones, element by element. They are cheaper to compute again than to store. */
#ifndef PTOC_PASSES_ANALYSIS_DECODING_H
#define PTOC_PASSES_ANALYSIS_DECODING_H

#include "ptoc/graph.h"

/* Whether each of the op's elements follows from the same element of this operand. A lookup in a list does. */
bool ptoc_maps_elements(const ptoc_op *op, int operand);
/* Whether a few such ops, and views between them, make the value from one of a byte or less or from bit fields. */
bool ptoc_is_decoded(const ptoc_value *value);
/* The same, or the value is a view or a `take` of one that is. */
bool ptoc_shows_decoded(const ptoc_value *value);

#endif
