/* What each graph op demands of its types and attributes. */
#ifndef PTOC_IR_GRAPH_RULES_H
#define PTOC_IR_GRAPH_RULES_H

#include "ptoc/graph.h"

/* The first rule that the op breaks, worded to follow its name; or NULL. */
const char *ptoc_broken_type_rule(ptoc_context *context, const ptoc_op *op);

#endif
