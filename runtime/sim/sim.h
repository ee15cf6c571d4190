/* The simulator as a kernel sees it, whether generated through LLVM or written in PTO C++.
 *
 * All state is per thread. A launch goes on after the kinds of finding in findings.h. Any other fault abandons it: the
 * call that found it does not return to the core's program.
 * Every `ptoc_sim_site` must outlive the launch, and every string the call. */
#ifndef PTOC_SIM_H
#define PTOC_SIM_H

#include "ptoc/chip.h"
#include "runtime/sim/cce/interface.h"
#include "runtime/sim/findings.h"

#ifdef __cplusplus
extern "C" {
#endif

/* Added to a global's pointer, it reads the same bytes past L2. */
#define PTOC_SIM_UNCACHED_OFFSET (UINT64_C(1) << 55)

typedef struct {
    const char *file;
    int32_t line;
} ptoc_sim_site;

/* --- The host --- */

/* An input is read-only. Outputs and the workspace are uninitialised on entry. Only the workspace and a partial output
 * may stay so, or be given uninitialised data. */
typedef enum {
    PTOC_SIM_INPUT,
    PTOC_SIM_INOUT,
    PTOC_SIM_OUTPUT,
    PTOC_SIM_WORKSPACE,
    PTOC_SIM_PARTIAL_OUTPUT
} ptoc_sim_role;

/* A call is one `ptoc_launch`: begin, name every tensor, launch any number of times, end. After a fault the remaining
 * launches do nothing. A launch outside a call knows no tensors, and trusts every pointer. */
void ptoc_sim_begin_call(void);
void ptoc_sim_add_region(const char *name, void *base, int64_t bytes, ptoc_sim_role role);
/* After `ptoc_sim_add_region`, for a tensor that does not overlap itself: what lies between its elements is not its
 * own. The strides count elements. */
void ptoc_sim_set_strides(const char *name, int64_t element_bytes, int rank, const int64_t *shape,
                          const int64_t *strides);
int ptoc_sim_end_call(void); /* 0 if nothing failed */

typedef void (*ptoc_sim_program)(void *argument);

/* With both programs a block is a group, with one a core of that kind. `name` and `stage` may be NULL. Returns 0 if
 * nothing failed. */
int ptoc_sim_launch(const ptoc_chip *chip, const char *name, const char *stage, ptoc_sim_program cube,
                    ptoc_sim_program vector, void *argument, int64_t blocks);

/* The groups that this thread's launches may use: the chip's, unless the control symbol granted fewer. */
int64_t ptoc_sim_granted_groups(const ptoc_chip *chip);

/* For this thread's launches, makes warnings of these kinds of finding: a bit for each ptoc_sim_finding. If any is set,
 * the kernel is hand-written: other findings then say how they are lowered, and do not keep later launches from
 * running. */
void ptoc_sim_lower_findings(unsigned kinds);

/* Records an error of the host's own, such as a dim outside the contract; the text is copied. */
void ptoc_sim_set_error(const char *text);
/* "" after a clean call. Outside a call an error stays until the first launch after it has been read. */
const char *ptoc_sim_last_error(void);

/* --- A core --- */

int64_t ptoc_sim_block_index(void);
int64_t ptoc_sim_block_count(void);
int64_t ptoc_sim_subblock_index(void);
/* Of the physical core. It is a fault in a launch that has more blocks than the chip runs at once. */
int64_t ptoc_sim_core_id(const ptoc_sim_site *site);
int64_t ptoc_sim_subblock_count(void); /* 2 on a vector core of a mixed launch, else 1 */

/* `modifiers` may be NULL. GET_VALUE returns an integer, or the bits of a double for a float tile. TMRGSORT with
 * `until_exhausted` returns the records taken from each list, 16 bits each from the lowest. The rest return 0. */
int64_t ptoc_sim_execute(const ptoc_sim_site *site, ptoc_opcode opcode, const ptoc_modifiers *modifiers, int count,
                         const ptoc_isa_operand *operands);

/* A2/A3 only. It has as many arguments as its format. */
void ptoc_sim_intrinsic(const ptoc_sim_site *site, ptoc_cce_intrinsic intrinsic, ptoc_cce_origin origin,
                        const ptoc_cce_argument *arguments);
void ptoc_sim_set_register(ptoc_cce_register which, uint64_t value);
uint64_t ptoc_sim_get_register(const ptoc_sim_site *site, ptoc_cce_register which);

void ptoc_sim_set_flag(const ptoc_sim_site *site, ptoc_pipe from, ptoc_pipe to, int64_t id);
void ptoc_sim_wait_flag(const ptoc_sim_site *site, ptoc_pipe from, ptoc_pipe to, int64_t id);
void ptoc_sim_barrier(const ptoc_sim_site *site, ptoc_pipe pipe);

/* ffts_cross_core_sync and wait_flag_dev. On A2/A3 the wait holds PTOC_PIPE_S, and so the whole core. */
typedef enum { PTOC_SIM_ALL_OF_A_KIND, PTOC_SIM_BOTH_VECTORS, PTOC_SIM_CUBE_AND_VECTORS } ptoc_sim_signal_mode;
void ptoc_sim_signal(const ptoc_sim_site *site, ptoc_pipe pipe, ptoc_sim_signal_mode mode, int64_t id);
void ptoc_sim_await(const ptoc_sim_site *site, ptoc_pipe pipe, int64_t id);

/* A5. The cube adds 16 to the id to mean vector core 1. */
void ptoc_sim_set_intra_block(const ptoc_sim_site *site, ptoc_pipe pipe, int64_t id);
void ptoc_sim_wait_intra_block(const ptoc_sim_site *site, ptoc_pipe pipe, int64_t id);

typedef enum { PTOC_SIM_SYNC_VECTORS, PTOC_SIM_SYNC_CUBES, PTOC_SIM_SYNC_MIX } ptoc_sim_sync_kind;
void ptoc_sim_sync_all(const ptoc_sim_site *site, ptoc_sim_sync_kind kind);

/* Announces a load or store that scalar code is about to make in global memory, and a `dcci` of that line (NULL for
 * the whole cache). */
void ptoc_sim_scalar_access(const ptoc_sim_site *site, const void *address, int64_t bytes, bool is_store);
void ptoc_sim_flush_scalar_cache(const ptoc_sim_site *site, const void *address);

/* Where the host keeps this core's UB, or NULL on a cube core. It is a multiple of 2^32, so the lower half of a pointer
 * into it is the chip's own address. Scalar code announces each access before it makes it. */
void *ptoc_sim_map_ub(void);
void ptoc_sim_scalar_access_ub(const ptoc_sim_site *site, int64_t offset, int64_t bytes, bool is_store,
                               bool is_from_library);

/* The accesses that this core issues to these bytes of global memory now belong to `part` of `run`, or to none if that
 * is negative. It is a fault if one part writes a byte that another of its run touches. Calls with the same site, text
 * and address are of one promise. */
void ptoc_sim_promise(const ptoc_sim_site *site, const char *text, int64_t address, int64_t bytes, int64_t run,
                      int64_t part);
/* Where two launches were made one: every core calls it before their SYNCALL, and later promises start afresh. */
void ptoc_sim_end_promises(void);

/* A finding of the caller's own. */
void ptoc_sim_report(const ptoc_sim_site *site, ptoc_sim_finding kind, const char *text);
/* A failed check, or something that is not modelled. It returns only when no values are computed. */
void ptoc_sim_fault(const ptoc_sim_site *site, const char *text);

#ifdef __cplusplus
}
#endif

#endif
