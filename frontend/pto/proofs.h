/* The proof about sizes that an importer must share with the language, so that both spell a slice's length alike. */
#ifndef PTOC_FRONTEND_PTO_PROOFS_H
#define PTOC_FRONTEND_PTO_PROOFS_H

#include "ptoc/extent.h"

bool pto_is_never_negative(const ptoc_extent *extent);

#endif
