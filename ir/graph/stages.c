#include "ir/graph/stages.h"

#include <string.h>

static void move_to_stage(ptoc_op *op, ptoc_stage *stage)
{
    op->stage = stage;
    if (op->body)
        ptoc_foreach_op (inner, op->body)
            move_to_stage(inner, stage);
}

void ptoc_merge_stages(ptoc_context *context, ptoc_op *first, const ptoc_op *last)
{
    ptoc_stage *kept = first->stage, *final = last->stage, *current = kept;
    for (ptoc_op *op = first; op && kept != final && (current != final || op->stage == final); op = op->next) {
        if (op->stage != current && strlen(kept->name) < 64)
            kept->name = ptoc_format(context, "%s_%s", kept->name, op->stage->name);
        current = op->stage;
        move_to_stage(op, kept);
    }
    if (kept)
        kept->fuse_with_next = final->fuse_with_next;
}
