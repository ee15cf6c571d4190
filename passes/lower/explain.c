/* For --explain: what the workspace holds, and why. */
#include "passes/analysis/largest_point.h"
#include "passes/lower/lower.h"

void explain_workspace(const tiler *t)
{
    ptoc_text *text = t->options->explanation;
    ptoc_sweep_point point = ptoc_largest_point(t->module);
    ptoc_foreach (each, &t->workspace) {
        const ptoc_tensor *tensor = (*each)->tensor;
        ptoc_print(text, "workspace %s", tensor->name);
        if (tensor->location.line)
            ptoc_print(text, " of line %d", tensor->location.line);
        const ptoc_extent *bytes = ptoc_byte_count(t->context, tensor->type);
        ptoc_print(text, ": %s%s", ptoc_bytes_text(t->context, ptoc_extent_at(point, bytes)),
                   ptoc_is_constant(bytes) ? "" : ptoc_point_suffix(point));
        if ((*each)->loop)
            ptoc_print(text, " (%d tile%s for each group of cores)", (*each)->slots, (*each)->slots == 1 ? "" : "s");
        ptoc_print(text, "%s%s\n", (*each)->reason ? ", since " : "", (*each)->reason ? (*each)->reason : "");
    }
}
