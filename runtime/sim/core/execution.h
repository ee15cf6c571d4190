/* One instruction being executed, and its way to on-chip memory. Every view that it is given has been checked for
 * range, alignment and races. */
#ifndef PTOC_SIM_EXECUTION_H
#define PTOC_SIM_EXECUTION_H

#include "runtime/sim/core/machine.h"

#include <inttypes.h>
#include <string.h>

/* A byte of `undefined` for a whole byte of uninitialised data, which is also the poison: a NaN in every float type. */
enum { SIM_UNDEFINED = 0xff };

typedef struct {
    sim_core *core;
    const ptoc_sim_site *site;
    const char *name;
    ptoc_pipe pipe;
    ptoc_arch arch;
    const ptoc_cce_call *call; /* of an intrinsic, which has no `instruction` */
    const ptoc_instruction *instruction;
    ptoc_opcode opcode;
    const ptoc_modifiers *modifiers;
    int count;
    const ptoc_isa_operand *operands;
    size_t temporaries_used;
    int64_t result;
    bool keeps_order; /* later work of its pipe follows it with no barrier */
} sim_execution;

typedef struct {
    uint8_t *data, *undefined;
    int64_t pitch; /* bytes */
    ptoc_dtype dtype;
} sim_view;

static inline sim_view sim_at_byte(sim_view view, int64_t offset)
{
    return (sim_view){view.data + offset, view.undefined + offset, view.pitch, view.dtype};
}

static inline sim_view sim_at(sim_view view, int64_t row, int64_t column)
{
    return sim_at_byte(view, row * view.pitch + column * ptoc_dtype_bytes(view.dtype));
}

static inline void sim_copy(sim_view to, sim_view from, int64_t bytes)
{
    memmove(to.data, from.data, (size_t)bytes);
    memmove(to.undefined, from.undefined, (size_t)bytes);
}

/* Constant sizes become single moves. */
static inline void sim_copy_element(sim_view to, sim_view from, int64_t size)
{
    if (size == 4)
        sim_copy(to, from, 4);
    else if (size == 2)
        sim_copy(to, from, 2);
    else
        sim_copy(to, from, size);
}

static inline void sim_copy_block(sim_view to, sim_view from)
{
    memcpy(to.data, from.data, PTOC_BLOCK_BYTES);
    memcpy(to.undefined, from.undefined, PTOC_BLOCK_BYTES);
}

static inline void sim_mark(sim_view view, int64_t bytes, bool undefined)
{
    memset(view.undefined, undefined ? SIM_UNDEFINED : 0, (size_t)bytes);
}

static inline bool sim_tolerates_undefined(void)
{
    return sim_this_thread()->lowered_findings >> PTOC_SIM_UNINITIALISED & 1;
}

/* The bytes are NaNs, so that they show. An author who only wants a warning of them gets zeros, and so usable values.
 */
static inline void sim_poison(sim_view view, int64_t bytes)
{
    memset(view.data, sim_tolerates_undefined() ? 0 : SIM_UNDEFINED, (size_t)bytes);
    sim_mark(view, bytes, true);
}

static inline int64_t sim_size(const ptoc_isa_operand *operand)
{
    return ptoc_dtype_bytes(operand->dtype);
}

static inline int64_t sim_tile_bytes(const ptoc_isa_operand *tile)
{
    return tile->rows * tile->columns * sim_size(tile);
}

/* From one row of an ND tile to the next, or one column of a DN tile. */
static inline int64_t sim_pitch(const ptoc_isa_operand *tile)
{
    return (tile->layout == PTOC_DN ? tile->rows : tile->columns) * sim_size(tile);
}

/* A2/A3 has no lanes of one byte, so its library takes such elements in pairs and may write one too many. */
static inline int64_t sim_whole_lanes(const sim_execution *x, int64_t elements)
{
    return x->arch == PTOC_ARCH_A2A3 && sim_size(x->operands) == 1 ? sim_round_up(elements, 2) : elements;
}

/* Where the library for A2/A3 has a barrier, or waits on the scalar pipe, inside an instruction. What the instruction
 * touches after this point needs no barrier before it, and what it has touched needs none after. */
static inline void sim_library_barrier(const sim_execution *x)
{
    if (x->arch == PTOC_ARCH_A2A3)
        sim_complete_pipe(x->core, x->pipe);
}

/* --- memory.c --- */

/* The text follows the instruction's name. */
_Noreturn void sim_reject(const sim_execution *x, const char *format, ...) SIM_PRINTF(2, 3);
#define sim_require(x, condition, ...) ((condition) ? (void)0 : sim_reject(x, __VA_ARGS__))

/* The launch goes on after this one. */
void sim_report_uninitialised(const sim_execution *x, const char *format, ...) SIM_PRINTF(2, 3);

/* The footprint starts at the tile's address. */
sim_view sim_access_tile(sim_execution *x, int operand, sim_mode mode, sim_footprint footprint);
sim_view sim_access_tile_of(sim_execution *x, sim_core *owner, int operand, sim_mode mode, sim_footprint footprint);
sim_view sim_access_rows(sim_execution *x, int operand, sim_mode mode, int64_t rows, int64_t bytes);
sim_view sim_access_valid(sim_execution *x, int operand, sim_mode mode);
/* Checks that the scratch tile has room, and leaves those bytes poisoned. */
void sim_use_scratch(sim_execution *x, int operand, int64_t bytes);
void sim_use_reserved_ub(sim_execution *x, int64_t bytes);
/* The library writes these bytes of an operand too, and what it leaves there is of no use. */
void sim_clobber(sim_execution *x, int operand, sim_footprint footprint);

/* Checks an access against a history, which it joins when the instruction commits. */
void sim_check_access(sim_execution *x, sim_history *history, int operand, sim_mode mode, sim_footprint footprint);
void sim_commit_accesses(sim_execution *x);

/* Memory that lasts for the instruction. */
void *sim_temporary(sim_execution *x, int64_t bytes);
sim_view sim_temporary_matrix(sim_execution *x, ptoc_dtype dtype, int64_t rows, int64_t columns);

bool sim_any_undefined(const uint8_t *undefined, int64_t bytes);
void sim_merge_undefined(uint8_t *to, const uint8_t *a, const uint8_t *b, int64_t bytes);
/* For `count` elements that change their size. */
void sim_convert_undefined(sim_view to, sim_view from, int64_t count);
/* From one view's type to the other's. The result may be exactly the source. `count` is of elements, not pairs. */
void sim_convert_row(sim_execution *x, sim_view result, sim_view from, int64_t count, ptoc_rounding rounding,
                     bool saturates);
/* Stores `count` copies of an element's bits. */
void sim_fill(sim_view view, uint64_t bits, int64_t count);

/* --- execute.c --- */

const char *sim_layout_name(ptoc_layout layout);
void sim_require_layout(const sim_execution *x, int operand, ptoc_layout layout);
void sim_require_same_type(const sim_execution *x, int operand, int other);
void sim_require_valid_shape(const sim_execution *x, int operand, int64_t rows, int64_t columns);
void sim_require_covers(const sim_execution *x, int operand, int64_t rows, int64_t columns);
int64_t sim_integer_operand(const sim_execution *x, int operand);
uint64_t sim_scalar_bits(const ptoc_isa_operand *scalar, ptoc_dtype dtype);
uint64_t sim_pad_bits(const ptoc_isa_operand *tile);

/* --- The instructions --- */

void sim_load(sim_execution *x);
void sim_store(sim_execution *x);
void sim_move(sim_execution *x);
void sim_transpose(sim_execution *x);
void sim_matmul(sim_execution *x);
void sim_elementwise(sim_execution *x);
void sim_convert(sim_execution *x);
void sim_compare(sim_execution *x);
void sim_select(sim_execution *x);
void sim_reduce_rows(sim_execution *x);
void sim_find_extreme(sim_execution *x);
void sim_reduce_columns(sim_execution *x);
bool sim_expands_by_scalar_unit(const ptoc_isa_operand *operands);
void sim_expand_rows(sim_execution *x);
void sim_expand_columns(sim_execution *x);
void sim_expand_scalar(sim_execution *x);
void sim_fill_padding(sim_execution *x);
void sim_triangle(sim_execution *x);
void sim_iota(sim_execution *x);
void sim_get_value(sim_execution *x);
void sim_set_value(sim_execution *x);
void sim_gather(sim_execution *x);
void sim_indexed_transfer(sim_execution *x);
void sim_sort(sim_execution *x);
void sim_merge(sim_execution *x);

#endif
