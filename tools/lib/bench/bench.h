/* Timing a kernel, on the cycle model or on a device, and what the time is held against. */
#ifndef PTOC_TOOLS_BENCH_H
#define PTOC_TOOLS_BENCH_H

#include "runtime/timing/timing.h"
#include "tools/lib/bench/origins.h"
#include "tools/lib/bench/shared_code.h"
#include "tools/lib/driver/given_inputs.h"
#include "tools/lib/driver/kernel.h"
#include "tools/lib/driver/points.h"

/* The least that any kernel has to do for the result. */
typedef struct {
    int64_t *read_bytes, *written_bytes;    /* by argument */
    double multiply_adds[PTOC_DTYPE_COUNT]; /* of its matrix products, by their operands' type */
    bool knows_products;
} needed_work;

typedef struct bench_request bench_request;

/* roofline.c. A module with no graph needs all of every argument. Sizes that are read from tensors follow from the
 * request's inputs. */
needed_work work_needed(const ptoc_module *module, const int64_t *dims, const bench_request *request);
double time_at_cube_peak_us(const ptoc_chip *chip, const needed_work *work);
double roofline_us(const ptoc_chip *chip, int64_t bytes, double cube_peak_us);

typedef enum {
    BOUND_CUBE,
    BOUND_VECTOR,
    BOUND_MEMORY,
    BOUND_L2,
    BOUND_LOAD,
    BOUND_STORE,
    BOUND_L1,
    BOUND_SCALAR,
    BOUND_LAUNCH,
    BOUND_LATENCY,
    BOUND_COUNT,
} bound_kind;

typedef struct {
    double least, mean, p95, most, deviation;
} time_spread;

typedef struct {
    const char *file; /* interned, or NULL */
    int line;
    ptoc_core_kind core_kind;
    double time_us;
} timed_line;

typedef struct {
    const int64_t *dims;
    bool is_measured; /* on a device, where a stage has only a name and a time, taken alone */
    const ptoc_chip *chip;
    double time_us, roofline_us;
    time_spread spread; /* on a device */
    bound_kind bound;
    int launches; /* 0 if not known */
    int64_t workspace_bytes;
    int64_t read_bytes, written_bytes; /* on a device, those that are needed */
    int64_t needed_bytes;
    double cube_peak_us;
    bool used_values;
    PTOC_ARRAY(ptoc_stage_time) stages;
    /* If `by_line` was asked for: the time until the first instruction, and the lines that share the rest. */
    double start_us;
    PTOC_ARRAY(timed_line *) lines;
} point_time;

typedef struct {
    const loaded_kernel *kernel;
    const ptoc_module *contract; /* says how inputs are drawn */
    const ptoc_chip *chip;       /* of a device; the model takes the kernel's own */
    const int64_t *dims;
    needed_work needed;
    int blocks;
    uint64_t seed;
    ptoc_text *trace;      /* or NULL; on the model only */
    ptoc_time_limit limit; /* on the model only */
    bool by_line;          /* on the model only */
} timing_request;

/* measure.c. Reports what goes wrong. */
bool time_point(ptoc_context *context, const timing_request *request, point_time *result);

/* Zero is the default, but `points` must be set. */
struct bench_request {
    point_list points;
    stored_tensors given; /* the other inputs are drawn */
    int blocks;
    uint64_t seed;
    ptoc_text *trace;              /* gets the last point's; on the model only */
    const ptoc_time_limit *limits; /* by point, or NULL */
    bool by_line;                  /* on the model only */
    void (*on_progress)(const char *activity);
};

typedef struct {
    const ptoc_module *contract;
    PTOC_ARRAY(point_time) points;
    /* The caller may set these. */
    const program_origins *origins;
    const shared_code *shared;
} bench_report;

/* program.c. These report what goes wrong. `program` gives the roofline and the inputs' distributions; it is the
 * kernel's source before lowering, or else its contract. */
bool bench_kernel(const build_settings *settings, const loaded_kernel *kernel, const ptoc_module *program,
                  const bench_request *request, bench_report *report);
/* Lowers and builds a module of either level first. */
bool build_and_bench(const build_settings *settings, ptoc_device *device, ptoc_module *module,
                     const bench_request *request, bench_report *report);
/* The same on the cycle model, whatever the settings' target. */
bool bench_module(const build_settings *settings, ptoc_module *module, const bench_request *request,
                  bench_report *report);

/* bound.c */
const char *bound_name(bound_kind bound);
bound_kind bound_of_stage(const ptoc_stage_time *stage);
bound_kind bound_of_point(const point_time *time);
typedef PTOC_ARRAY(const char *) advice_list;
advice_list advise(ptoc_context *context, const ptoc_stage_time *stage);

/* trace.c. The text is in Chrome's trace format, which Perfetto opens. */
ptoc_tracer start_trace(ptoc_text *trace);
void finish_trace(ptoc_text *trace, const ptoc_call_time *call);

/* shares.c. The result must have its time by the end. */
typedef struct time_shares time_shares;
time_shares *start_shares(ptoc_context *scratch, ptoc_tracer *tracer);
void finish_shares(const time_shares *shares, ptoc_context *context, point_time *result);

/* breakdown.c */
void print_breakdown(const bench_report *report, const point_time *time);
json_t *breakdown_json(const bench_report *report, const point_time *time);

/* report.c */
void print_bench_report(const bench_report *report);
json_t *bench_json(const bench_report *report);
/* Where a time comes from, as people read it. */
const char *source_of_time(const point_time *time);
json_t *rounded_json(double value);

static inline const char *core_kind_name(ptoc_core_kind kind)
{
    return kind == PTOC_CUBE_CORE ? "cube" : "vector";
}

#endif
