/* The vector cores' side of the paths between them and their cube core. */
#ifndef PTOC_PASSES_LOWER_VECTOR_DIRECT_H
#define PTOC_PASSES_LOWER_VECTOR_DIRECT_H

#include "passes/lower/vector/writer.h"

void receive_directly(writer *w, ptoc_tile to, ptoc_address from);
void send_directly(writer *w, ptoc_tile from, ptoc_address to);

#endif
