/* For --explain: how long the cost function expects a call to take, what the workspace holds, and why. */
#include "passes/analysis/cost/cost.h"
#include "passes/lower/lower.h"

void explain_time(const tiler *t)
{
    const ptoc_module *module = t->module;
    estimator *e = new_estimator(module, t->options);
    for (ptoc_sweep_point point = {module, 0}; point.position < max64(ptoc_sweep_positions(module), 1);
         point.position++)
        ptoc_print(t->options->explanation, "estimated time%s: %.1f us\n", ptoc_point_suffix(point),
                   estimate_us(e, point));
}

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
