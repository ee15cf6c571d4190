/* Where the plugins and kernels that were built with the first release expect things. */
#include "ptoc/pass.h"

_Static_assert(PTOC_PLUGIN_VERSION == 1, "built plugins load");
_Static_assert(offsetof(ptoc_chip, arch) == 292 && PTOC_FIRST_CHIP_BYTES == 1120, "a chip grows at its end");
_Static_assert(offsetof(ptoc_program, group) == 1120 && offsetof(ptoc_program, workspace_bytes) == 1200,
               "a program grows at its end");
_Static_assert(sizeof(ptoc_isa_operand) == 152, "a kernel's events keep their operands");
