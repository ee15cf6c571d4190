/* The decisions on which both back ends must agree, so that their kernels behave alike. */
#ifndef PTOC_BACKEND_LOWERING_H
#define PTOC_BACKEND_LOWERING_H

#include "backend/toolchain/build_cpp.h"
#include "ptoc/tile.h"

/* Reports whatever still lacks an address. */
bool ptoc_check_allocated(const ptoc_module *module);

bool ptoc_has_cross_core_steps(const ptoc_kernel *kernel);
/* A kernel.so is built for one kind of launch as a whole. */
ptoc_cores ptoc_cores_of(const ptoc_program *program);

/* The tensors that are arguments come first in the module. */
int ptoc_argument_count(const ptoc_module *module);

/* Such an argument must not overlap itself, and what lies between its elements is left alone. */
static inline bool ptoc_is_written_by_strides(const ptoc_tensor *tensor)
{
    return tensor->strides && tensor->role != PTOC_INPUT;
}
const ptoc_extent *ptoc_workspace_size(const ptoc_module *module);

/* What a core can ask the hardware. */
typedef enum { PTOC_BLOCK_INDEX, PTOC_BLOCK_COUNT, PTOC_SUBBLOCK_INDEX, PTOC_REGISTER_COUNT } ptoc_core_register;
enum { PTOC_IDENTITY_COUNT = 5 };

/* The program's `group`, `groups`, `lane`, `lanes` and `sibling`, in terms of those registers. */
typedef struct {
    const ptoc_symbol *registers[PTOC_REGISTER_COUNT];
    const ptoc_symbol *symbols[PTOC_IDENTITY_COUNT];
    const ptoc_extent *values[PTOC_IDENTITY_COUNT];
} ptoc_identity;

ptoc_identity ptoc_identity_of(const ptoc_module *module, ptoc_cores cores);

const ptoc_extent *ptoc_tile_address(const ptoc_tile *tile);

/* How a signal or an await reaches the other core. */
typedef enum {
    PTOC_BY_SHARED_COUNTER,  /* ffts_cross_core_sync and wait_flag_dev */
    PTOC_BY_INTRA_BLOCK,     /* on a vector core of an A5 */
    PTOC_BY_INTRA_BLOCK_PAIR /* on its cube, which addresses each vector core apart */
} ptoc_signal_means;
enum { PTOC_SECOND_VECTOR_IDS = 16 };

ptoc_signal_means ptoc_signal_means_of(ptoc_arch arch, const ptoc_step *step);

/* JSON over several lines, in ASCII. `target` is inserted as it is. */
void ptoc_print_manifest(ptoc_text *text, const ptoc_module *module, const char *target);

#endif
