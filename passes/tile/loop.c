#include "passes/tile/tiler.h"
void launch_loop(tiler *t, ptoc_emitter *host, task *loop)
{
    (void)host;
    ptoc_error(t->context, loop->op->location, "the tiler has no lowering for loops");
}
