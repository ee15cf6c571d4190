/* What a kernel.so built through LLVM is made of, besides the simulator: generated code, which defines
 * `ptoc_this_kernel` and `call_kernel`, and the rest of the interface, which is the same for every kernel. */
#ifndef PTOC_RUNTIME_KERNEL_H
#define PTOC_RUNTIME_KERNEL_H

#include "runtime/sim/sim.h"

enum { PTOC_KERNEL_MAX_RANK = 12 };

/* In these four structures every field is a pointer or 64 bits, so that generated code need know no padding. */
typedef struct {
    const char *name;
    int64_t min, max, step;
} ptoc_kernel_dim;

typedef struct {
    const char *name;
    int64_t role; /* a ptoc_sim_role */
    /* Of one that is written by strides; else `rank` is 0. From `first_size` on, the kernel's sizes are its overlap
     * margin, its shape and its strides. */
    int64_t rank, element_bytes, first_size;
} ptoc_kernel_tensor;

/* The argument of every generated function. */
typedef struct {
    void *const *tensors;
    void *workspace;
    const int64_t *dims;
    int64_t groups; /* the most that a launch may use */
} ptoc_kernel_call;

typedef struct {
    const char *manifest;
    const ptoc_chip *chip;
    int64_t dim_count;
    const ptoc_kernel_dim *dims;
    int64_t tensor_count;
    const ptoc_kernel_tensor *tensors;
    /* The bytes of each tensor, then of the workspace, then the sizes that describe strides. */
    int64_t (*size_at)(const ptoc_kernel_call *call, int64_t index);
    void (*run)(const ptoc_kernel_call *call);
} ptoc_kernel_description;

extern const ptoc_kernel_description ptoc_this_kernel;

/* `groups` have work. A program is NULL if the whole kernel.so leaves that kind of core out. */
void ptoc_kernel_launch(ptoc_kernel_call *call, const char *name, const char *stage, ptoc_sim_program cube,
                        ptoc_sim_program vector, int64_t groups);

/* docs/kernel-interface.md describes these. */
#define PTOC_EXPORT __attribute__((visibility("default")))
PTOC_EXPORT const char *ptoc_manifest(void);
PTOC_EXPORT int64_t ptoc_workspace_bytes(const int64_t *dims);
PTOC_EXPORT int ptoc_launch(void *stream, void *const *tensors, void *workspace, const int64_t *dims);
PTOC_EXPORT int ptoc_launch_blocks(uint32_t block_dim, void *stream, void *const *tensors, void *workspace,
                                   const int64_t *dims);
PTOC_EXPORT const char *ptoc_last_error(void);

#endif
