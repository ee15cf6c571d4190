/* A virtual environment with the torch and torch_npu that a CANN needs. */
#ifndef PTOC_BACKEND_TOOLCHAIN_TORCH_ENVIRONMENT_H
#define PTOC_BACKEND_TOOLCHAIN_TORCH_ENVIRONMENT_H

#include "backend/toolchain/toolchain.h"

typedef struct {
    const char *torch, *torch_npu;
} ptoc_torch_versions;

/* Fills in those that are NULL, to suit the others and the toolchain's CANN. Reports an error if it cannot. */
bool ptoc_choose_torch(ptoc_context *context, const ptoc_toolchain *toolchain, ptoc_torch_versions *versions);

/* Makes it with the toolchain's Python, and checks that it sees an NPU. If that fails, the cause is reported and the
 * folder is removed. An environment that is already there is only checked. Returns its Python, or NULL. */
const char *ptoc_make_torch_environment(ptoc_context *context, const ptoc_toolchain *toolchain,
                                        ptoc_torch_versions versions, const char *folder);

#endif
