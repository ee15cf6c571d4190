/* Give every buffer its address, and every workspace tensor its offset. */
#include "passes/passes.h"
#include "passes/tile/footprint.h"
#include "passes/tile/workspace.h"

static bool run(ptoc_module *module, const ptoc_options *options)
{
    (void)options;
    const ptoc_chip *chip = &module->program->chip;
    ptoc_foreach (kernel, &module->program->kernels)
        if (!ptoc_assign_addresses(module->scratch, chip, *kernel))
            return false;
    ptoc_lay_out_workspace(module, NULL, NULL);
    return true;
}

const ptoc_pass ptoc_pass_allocate = {
    .name = "allocate",
    .summary = "Place buffers on chip and tensors in the workspace, by liveness",
    .level = PTOC_LEVEL_TILE,
    .run = run,
};
