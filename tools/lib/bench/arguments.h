/* A kernel's arguments while it is timed. Few of their values bear on the time, so few are held in memory. */
#ifndef PTOC_TOOLS_BENCH_ARGUMENTS_H
#define PTOC_TOOLS_BENCH_ARGUMENTS_H

#include "runtime/sim/control.h"
#include "tools/lib/tensors/tensor_data.h"

typedef struct {
    ptoc_context *scratch; /* holds what is drawn */
    const ptoc_module *contract;
    const int64_t *dims;
    uint64_t seed;
    int count; /* of arguments; the workspace follows them in every array */
    int64_t *bytes;
    void **pointers;
    tensor_data *drawn; /* as they lie in memory; with no bytes until they are needed */
    size_t *mapped;     /* the length of the mapping behind each pointer, or 0 */
    int64_t answered_reads;
} timed_arguments;

timed_arguments new_timed_arguments(ptoc_context *scratch, const ptoc_module *contract, const int64_t *dims,
                                    uint64_t seed, int64_t workspace_bytes);
void unmap_arguments(timed_arguments *arguments);

/* Gives each argument an address with no memory behind it. */
void place_arguments(timed_arguments *arguments);
/* For ptoc_sim_options, after place_arguments. It answers reads of an input, which it draws at the first of them. */
bool read_placed_integer(void *arguments, uint64_t address, ptoc_dtype dtype, int64_t *value);

/* Whether all of it takes memory once mapped. A large input of weights or activations repeats a short draw instead. */
bool is_held_whole(const timed_arguments *arguments, int index);
/* Gives each argument memory and values. Reports what goes wrong. */
bool map_arguments(timed_arguments *arguments);

#endif
