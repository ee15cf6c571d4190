/* The state of a simulated launch, and of the thread that makes it. */
#ifndef PTOC_SIM_MACHINE_H
#define PTOC_SIM_MACHINE_H

#include "runtime/sim/check/history.h"
#include "runtime/sim/control.h"

#include <stdarg.h>
#include <ucontext.h>

enum {
    SIM_EVENT_IDS = 8,
    SIM_INTERNAL_EVENT = SIM_EVENT_IDS, /* for hand-overs that the library or the hardware makes by itself */
    SIM_SIGNAL_IDS = 16,
    SIM_SIGNAL_MODES = 3,
    SIM_COUNTER_LIMIT = 15,
    SIM_MAX_CORES_PER_BLOCK = 3,
    SIM_MAX_AXES = 12,
    SIM_STAMP_BYTES = 512,
    SIM_POISON_PAGE_BYTES = 4096,
};

/* A flag is a counter; each unit of it carries the clock of the pipe that added it. */
typedef struct sim_token {
    struct sim_token *next;
    const ptoc_sim_site *site;
    sim_clock clock;
} sim_token;

typedef struct {
    sim_token *first, *last;
    int count;
} sim_counter;

typedef struct {
    uint32_t epoch;
    sim_clock known;
    struct sim_command *first, *last; /* issued, but behind a wait */
    int64_t scalar_waits_seen;
    int64_t library_call_began; /* the sequence of the first access of the intrinsics that it is running */
} sim_pipe;

/* One of a core's memories. Pages are poisoned when first touched. */
typedef struct {
    uint8_t *data;
    uint8_t *undefined; /* a bit for each bit of data */
    bool *page_ready;
    int32_t *pitches; /* L0: the fractal pitch with which each SIM_STAMP_BYTES were last written */
} sim_memory;

/* A range of a core's `parts`: those that it was in at some time. */
typedef struct {
    uint32_t first, count;
} sim_open_parts;

typedef enum { SIM_RUNNABLE, SIM_WAITING, SIM_FINISHED } sim_core_state;

typedef struct {
    struct sim_launch *launch;
    struct sim_block *block;
    int index; /* in the launch */
    bool is_cube;
    int subblock;
    sim_scope scope;

    sim_core_state state;
    ucontext_t context;
    uint8_t *storage; /* its stack and its memories */
    sim_memory memories[PTOC_ALL_MEMORY_COUNT];
    sim_history history;
    bool uses_top_of_ub;    /* for tiles of its own */
    sim_table cached_lines; /* of global memory: when the scalar unit fetched each */

    SIM_ARRAY(struct sim_part) parts; /* of promises; older ones stay while commands wait */
    sim_open_parts open_parts;
    int64_t promise_generation; /* how often it has ended them */

    uint8_t *mapped_ub; /* NULL until the program asks for pointers into UB */

    uint64_t registers[PTOC_CCE_REGISTER_COUNT];
    unsigned library_pipes; /* those to which the current call of a PTO library has issued intrinsics */
    bool has_new_mask;      /* since the last vector intrinsic */
    struct {
        uint8_t data[PTOC_CCE_MAX_LANES / 8], undefined[PTOC_CCE_MAX_LANES / 8];
    } mask_register; /* between a comparison and a selection */

    sim_pipe pipes[PTOC_PIPE_COUNT];
    int64_t scalar_waits, backlog;
    const ptoc_sim_site *draining_at;
    sim_counter flags[PTOC_PIPE_COUNT][PTOC_PIPE_COUNT][SIM_EVENT_IDS + 1];
    sim_counter sent[SIM_SIGNAL_MODES][SIM_SIGNAL_IDS]; /* until the other signallers have caught up */
    sim_counter received[SIM_SIGNAL_IDS];
    sim_counter intra_block[2 * SIM_SIGNAL_IDS];
} sim_core;

typedef struct sim_block {
    int64_t index;
    sim_core cores[]; /* the cube first */
} sim_block;

/* An access of the instruction being executed. */
typedef struct {
    sim_access access;
    sim_history *history;
    int operand;
} sim_pending_access;

typedef struct sim_launch {
    ptoc_sim_launch_info info;
    ptoc_sim_program cube, vector;
    void *argument;
    int64_t resident_blocks; /* how many can run at once */

    SIM_ARRAY(sim_block *) blocks; /* begun and not finished, in order */
    SIM_ARRAY(uint8_t *) spare_storage;
    ucontext_t scheduler, escape;
    bool was_left; /* through `escape` */

    sim_history global, scalar_lines;
    SIM_ARRAY(struct sim_promise *) promises;
    int64_t promise_generation;
    int64_t sequence;
    SIM_ARRAY(sim_pending_access) pending;
    /* Another core has stored where the instruction being executed does. That is harmless if no byte changes. */
    struct {
        sim_access earlier, later;
        bool is_open, changes_bytes;
    } repeated_store;
    uint8_t *temporaries;
    size_t temporary_bytes;
    const ptoc_sim_site *reserved_signal_at;
    bool uses_sync_all;
    const ptoc_sim_site *overwrote_top_of_ub_at; /* the library, where the kernel kept something */
    sim_table reported;                          /* the findings so far, by kind and sites */
} sim_launch;

/* The runs of bytes that a strided tensor owns. With no axes it owns all of its region. */
typedef struct {
    int axis_count;
    struct {
        int64_t count, bytes;
    } axes[SIM_MAX_AXES]; /* the longest stride first */
    int64_t run_bytes;
} sim_strides;

typedef struct {
    const char *name;
    int64_t start, bytes;
    ptoc_sim_role role;
    uint8_t *written; /* a bit for each byte; NULL where all are initialised */
    uint8_t *stored;  /* of an inout: a bit for each byte that this launch has stored */
    bool has_stores;  /* in that */
    sim_strides strides;
} sim_region;

typedef struct {
    char text[4096];
    bool is_warning;
    const char *kind; /* of a finding, else NULL */
} sim_report;

typedef struct {
    ptoc_sim_options options;
    bool in_call, failed, error_read;
    bool has_read, has_guessed; /* without values: a GET_VALUE got the true value, or did not */
    bool is_halted;             /* the error is one after which no launch runs */
    unsigned lowered_findings;  /* none for a kernel that ptoc wrote */
    sim_report report;          /* the one being written */
    char error[16384];          /* the reports of all errors, as many as fit */
    sim_region *regions;
    int region_count;
    sim_launch *launch;
    sim_core *core;
} sim_thread;

sim_thread *sim_this_thread(void);

static inline bool sim_is_hand_written(void)
{
    return sim_this_thread()->lowered_findings != 0;
}

static inline bool sim_is_a2a3(const sim_core *core)
{
    return core->launch->info.chip->arch == PTOC_ARCH_A2A3;
}

/* How the control register has products of f32 round their operands to TF32, if it does. */
static inline ptoc_rounding sim_product_rounding(const uint64_t *registers)
{
    uint64_t control = registers[PTOC_CCE_CONTROL];
    if (!ptoc_cce_bits(control, PTOC_CCE_TF32, 1))
        return PTOC_CAST_NONE;
    return ptoc_cce_bits(control, PTOC_CCE_TF32_TIES_AWAY, 1) ? PTOC_CAST_ROUND : PTOC_CAST_RINT;
}

static inline ptoc_dtype sim_atomic_type(const uint64_t *registers, ptoc_dtype stored)
{
    return registers[PTOC_CCE_ATOMIC_TYPE] < PTOC_DTYPE_COUNT ? (ptoc_dtype)registers[PTOC_CCE_ATOMIC_TYPE] : stored;
}

/* --- report.c --- */

typedef struct {
    char text[160];
} sim_phrase;

sim_phrase sim_say(const char *format, ...) SIM_PRINTF(1, 2);
sim_phrase sim_core_name(const sim_launch *launch, int core);
const char *sim_memory_name(ptoc_memory memory);

/* A report is an error or a finding, any number of notes, and its end. */
void sim_error(const ptoc_sim_site *site, const char *format, ...) SIM_PRINTF(2, 3);
/* Begins nothing, and returns false, if the launch has reported this kind for these two sites. `other` may be NULL. */
bool sim_find(ptoc_sim_finding kind, const ptoc_sim_site *site, const ptoc_sim_site *other, const char *format, ...)
    SIM_PRINTF(4, 5);
void sim_note(const ptoc_sim_site *site, const char *format, ...) SIM_PRINTF(2, 3);
void sim_end_report(void);
_Noreturn void sim_abandon_launch(void); /* ends the report too */
#define sim_fail(...) (sim_error(__VA_ARGS__), sim_abandon_launch())
#define sim_report_finding(kind, site, ...) (sim_find(kind, site, NULL, __VA_ARGS__) ? sim_end_report() : (void)0)

/* --- scheduler.c --- */

void sim_run_launch(sim_launch *launch);
_Noreturn void sim_leave_launch(void); /* returns from sim_run_launch */
void sim_yield(sim_core *core, sim_core_state state);
void sim_map_ub(sim_core *core);

/* --- pipes.c --- */

int64_t sim_issue(sim_core *core, const ptoc_sim_event *event);
/* Returns when every pipe has executed all that was issued to it. */
void sim_drain(sim_core *core, const ptoc_sim_site *site);
void sim_complete_pipe(sim_core *core, ptoc_pipe pipe);
/* The sequence of the launch's last access when the instruction that the pipe is executing was issued. */
int64_t sim_issued_after(const sim_core *core, ptoc_pipe pipe);
/* The parts that the core was in at that time. */
sim_open_parts sim_parts_at_issue(const sim_core *core, ptoc_pipe pipe);
/* The scalar unit waits for all that it has issued to one pipe. */
void sim_await_pipe(sim_core *core, const ptoc_sim_site *site, ptoc_pipe pipe);
void sim_note_waits(const sim_core *core);
void sim_free_commands(sim_core *core);

/* --- counters.c --- */

void sim_set_flag(sim_core *core, const ptoc_sim_event *event);
void sim_pass_scalar_knowledge(sim_core *core, ptoc_pipe pipe);
void sim_signal(sim_core *core, const ptoc_sim_event *event);
void sim_set_intra_block(sim_core *core, const ptoc_sim_event *event);
bool sim_try_wait(sim_core *core, const ptoc_sim_event *event);
sim_phrase sim_wait_name(const ptoc_sim_event *event);
void sim_note_unanswered_signals(const sim_core *core);
void sim_check_counters_are_clear(const sim_core *core);
void sim_free_counters(sim_core *core);

/* --- promises.c --- */

void sim_enter_part(sim_core *core, const ptoc_sim_site *site, const char *text, sim_footprint tensor, int64_t run,
                    int64_t part);
void sim_check_promises(sim_core *core, const sim_access *access);
void sim_forget_stores(sim_thread *thread); /* at the end of a launch */
void sim_forget_promises(sim_launch *launch);

/* --- instructions/execute.c --- */

/* Checks what the instruction's types alone decide, and returns its pipe. */
ptoc_pipe sim_decode(sim_core *core, const ptoc_sim_event *event);
int64_t sim_execute(sim_core *core, const ptoc_sim_event *event);
/* Whether the library's scalar code is sure to wait for all earlier work of the vector pipe. */
bool sim_library_awaits_vectors(ptoc_arch arch, const ptoc_instruction *instruction);
/* The part that the library does on the scalar pipe, if any. */
bool sim_execute_scalar_part(sim_core *core, const ptoc_sim_event *event);

/* --- instructions/cce/ --- */

/* Completes a call that has its intrinsic and its registers. */
void sim_decode_intrinsic(ptoc_cce_call *call, const ptoc_cce_argument *arguments);
/* Its types, and whether its fields hold its arguments. */
void sim_check_intrinsic(const ptoc_sim_site *site, ptoc_cce_call *call, const ptoc_cce_argument *arguments);
void sim_execute_intrinsic(sim_core *core, const ptoc_sim_event *event);

#endif
