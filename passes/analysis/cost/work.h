/* What the parts of the cost function share. Times are in cycles of a core. */
#ifndef PTOC_PASSES_ANALYSIS_COST_WORK_H
#define PTOC_PASSES_ANALYSIS_COST_WORK_H

#include "ir/loop/matmul.h"
#include "passes/analysis/cost/cost.h"
#include "passes/analysis/cost/tiles.h"

typedef struct {
    const ptoc_symbol *symbol;
    int64_t value;
} binding;

/* The values of the dims, and of the symbols that are in scope. */
typedef struct {
    ptoc_context *context;
    PTOC_ARRAY(binding) bindings;
} valuation;

/* valuation.c. A symbol without a value is at its usual one, or else at its maximum. */
void bind_value(valuation *at, const ptoc_symbol *symbol, int64_t value);
double value_at(const valuation *at, extent e);
bool holds_at(const valuation *at, ptoc_condition condition);

/* The loads, or the stores, of one access. */
typedef struct {
    ptoc_address at;
    bool writes;
    double bytes, bursts;
    double distinct;   /* of those bytes */
    double lifetime;   /* the share of the launch that lies between the first and the last read of one byte */
    double span;       /* of a strided matrix: the bytes from its first element to its last */
    double line_bytes; /* of all the lines of L2 that it reads, or 0 if that follows from the bursts */
    /* Where it falls, once a call's arguments stand for its parameters. */
    const ptoc_tensor *tensor;
    int64_t first, last;
} traffic;

typedef PTOC_ARRAY(traffic) traffic_list;

/* What a task gives the busiest of its cores to do, in tiles that follow each other through three pipes. */
typedef struct {
    double load, compute, store;
    double issue;                                /* on the scalar unit */
    double first_load, last_compute, last_store; /* of one tile */
    double tiles;
    double busy_cores, full_cores; /* those that have work, and those that have as much as this */
    double spared;                 /* what the others take less */
    int extra_launches;
    double extra_cycles; /* of those together */
    traffic_list moved;  /* by all cores */
} task_work;

/* nest_cost.c */
typedef struct nest_profile nest_profile;
nest_profile *profile_nest(const loop_facts *facts, const ptoc_nest *n);
/* For the variants of a profiled nest. */
sizer estimating_sizer(const loop_facts *facts, const ptoc_task *task, const team *cores, nest_profile *profile);
/* A bit for each select by an index that matters at these values. */
unsigned masks_in_effect(const nest_profile *profile, const valuation *at);
task_work nest_work(const sizer *s, const variant_list *variants, const valuation *at);

/* matmul_cost.c */
task_work matmul_work(const loop_facts *facts, const matmul *each_item, const ptoc_task *task, bool is_in_loop,
                      const valuation *at);

/* routine_cost.c */
task_work routine_work(const loop_facts *facts, const ptoc_task *task, double cores, const valuation *at);

/* memory_cost.c */
typedef struct {
    const ptoc_tensor *tensor;
    int64_t first, last; /* of the offsets */
    double bytes, when;
} cached_range;

typedef struct {
    const ptoc_chip *chip;
    ptoc_context *context;
    bool may_bypass;
    double allocated; /* the bytes that L2 has taken in so far */
    PTOC_ARRAY(cached_range) cached;
    double workspace_bytes; /* the most that one launch has written */
} memory_state;

typedef struct {
    double busy_ns;    /* of HBM or of a port of L2, whichever is the busiest */
    double cold_share; /* of the bytes that the cores load, those that come from HBM */
    double cold_gbps;
    double loaded_bytes;
} memory_time;

void note_cached(memory_state *m, const ptoc_tensor *tensor, int64_t first, int64_t last, double bytes);
memory_time serve_launch(memory_state *m, const traffic_list *moved, bool stores_throughout, const valuation *at);

/* loop_cost.c */
typedef struct loop_profile loop_profile;
loop_profile *profile_loop(const loop_facts *facts, const ptoc_task *outermost);
/* All of it counts as `compute`, but for what the first iteration loads and the last stores. */
task_work loop_work(loop_profile *profile, ptoc_sweep_point point, valuation *at);

static inline double cycles_of_ns(const ptoc_chip *chip, double ns)
{
    return ns * ptoc_cycles_per_ns(chip);
}

#endif
