/* Sorting and merging 8-byte records, a value and its index, from the largest value down. */
#ifndef PTOC_SIM_SORT_H
#define PTOC_SIM_SORT_H

#include "runtime/sim/core/execution.h"

enum { SIM_RECORD_BYTES = 8, SIM_SORTED_RUN = 32 };

/* Stable, of at most a run. One undefined value leaves the place of every other unknown. */
void sim_sort_run(sim_view records, sim_view values, sim_view indices, int count);

typedef struct {
    sim_view records;
    int64_t count, taken;
} sim_sorted_list;

/* The earlier list wins a tie. Returns the bytes written. */
int64_t sim_merge_lists(sim_view result, sim_sorted_list *lists, int ways, bool until_exhausted);
/* 16 bits for each list, from the lowest. */
uint64_t sim_taken_counts(const sim_sorted_list *lists, int ways);

#endif
