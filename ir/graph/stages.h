#ifndef PTOC_IR_GRAPH_STAGES_H
#define PTOC_IR_GRAPH_STAGES_H

#include "ptoc/graph.h"

/* Makes one stage of those from that of `first` through that of `last`. */
void ptoc_merge_stages(ptoc_context *context, ptoc_op *first, const ptoc_op *last);

#endif
