/* What the PTO header calls: a thin layer over the simulator, linked into every kernel.so that is built from C++. */
#ifndef PTOC_PTO_BRIDGE_H
#define PTOC_PTO_BRIDGE_H

#include <stddef.h>

#include "runtime/sim/cce/interface.h"

#ifdef __cplusplus
extern "C" {
#endif
#pragma GCC visibility push(hidden)

typedef struct {
    const char *file;
    int line;
} ptoc_pto_site;

/* --- Launching. A source is compiled once for the host and once for each kind of core. --- */

/* One pass's version of a __global__ function. `key` is the same in every pass. */
typedef struct ptoc_pto_entry {
    const char *key;
    bool is_cube;
    void (*run)(void *arguments);
    struct ptoc_pto_entry *next;
} ptoc_pto_entry;

void ptoc_pto_enlist(ptoc_pto_entry *entry);

/* `kernel<<<blocks, _, stream>>>(...)` is these two in turn. The arguments are copied. */
void ptoc_pto_prepare(const char *key, const char *name, const void *arguments, size_t size);
void ptoc_pto_launch(int64_t blocks, void *stream);

void ptoc_pto_begin_call(void);
void ptoc_pto_declare(const char *name, void *base, int64_t bytes, int role);
void ptoc_pto_declare_strides(const char *name, int64_t element_bytes, int rank, const int64_t *shape,
                              const int64_t *strides);
const char *ptoc_pto_end_call(void);

/* --- A core --- */

typedef enum { PTOC_PTO_BLOCK, PTOC_PTO_BLOCKS, PTOC_PTO_SUBBLOCK, PTOC_PTO_SUBBLOCKS } ptoc_pto_question;
int64_t ptoc_pto_ask(ptoc_pto_question question);
int64_t ptoc_pto_core_id(ptoc_pto_site site);

/* The list of operands ends at the first NULL. An element type that is not modelled is PTOC_DTYPE_COUNT.
 * Extents and offsets of fp4 count elements, as in the C++. */
int64_t ptoc_pto_execute(ptoc_pto_site site, ptoc_opcode opcode, const ptoc_modifiers *modifiers,
                         const ptoc_isa_operand *const operands[PTOC_MAX_OPERANDS]);
void ptoc_pto_print(ptoc_pto_site site, const ptoc_isa_operand *tile);

void ptoc_pto_intrinsic(ptoc_pto_site site, ptoc_cce_intrinsic intrinsic, const ptoc_cce_argument *arguments);
void ptoc_pto_set_register(ptoc_cce_register which, uint64_t value);
uint64_t ptoc_pto_get_register(ptoc_pto_site site, ptoc_cce_register which);

/* An address in UB as one that the host can follow. Any other is returned as it is. */
uint64_t ptoc_pto_on_chip(uint64_t address);

/* Around a call to an instruction of a user's own PTO library, and before one to its GetValue or SetValue. */
void ptoc_pto_enter_library(ptoc_pto_site site);
void ptoc_pto_leave_library(void);
void ptoc_pto_expect_element_access(ptoc_pto_site site);

void ptoc_pto_set_flag(ptoc_pto_site site, ptoc_pipe from, ptoc_pipe to, int64_t id);
void ptoc_pto_wait_flag(ptoc_pto_site site, ptoc_pipe from, ptoc_pipe to, int64_t id);
void ptoc_pto_barrier(ptoc_pto_site site, ptoc_pipe pipe);
int ptoc_pto_next_event(ptoc_pipe from, ptoc_pipe to);

/* What the runtimes give as the address of the cross-core flags. */
#define PTOC_PTO_FFTS_ADDRESS UINT64_C(0xff75000)

void ptoc_pto_set_ffts_base(uint64_t address);
void ptoc_pto_signal(ptoc_pto_site site, ptoc_pipe pipe, uint64_t message);
void ptoc_pto_await(ptoc_pto_site site, ptoc_pipe pipe, int64_t id);
void ptoc_pto_set_intra_block(ptoc_pto_site site, ptoc_pipe pipe, int64_t id);
void ptoc_pto_wait_intra_block(ptoc_pto_site site, ptoc_pipe pipe, int64_t id);
void ptoc_pto_sync_all(ptoc_pto_site site, int kind);
void ptoc_pto_flush(ptoc_pto_site site, const void *address);
void ptoc_pto_promise(ptoc_pto_site site, const char *text, const void *tensor, int64_t bytes, int64_t run,
                      int64_t part);
void ptoc_pto_end_promises(ptoc_pto_site site);

/* A site without a file stands for the core's last. */
void ptoc_pto_fault(ptoc_pto_site site, const char *text);
void ptoc_pto_not_modelled(ptoc_pto_site site, const char *what);

#pragma GCC visibility pop
#ifdef __cplusplus
}
#endif

#endif
