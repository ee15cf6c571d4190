/* A core's calls, on their way from the PTO header to the simulator. */
#include "runtime/pto/core.h"

#include <inttypes.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "ptoc/instruction.h"
#include "runtime/pto/task.h"

enum { SITE_BUCKETS = 4096, EVENT_IDS = 8 };

_Thread_local ptoc_pto_core *ptoc_pto_current_core;

typedef struct kept_site {
    ptoc_sim_site site;
    const char *file, *prefix;
    struct kept_site *next;
    char text[];
} kept_site;

static _Atomic(kept_site *) kept_sites[SITE_BUCKETS];

const ptoc_sim_site *ptoc_pto_keep_site(ptoc_pto_site site, const char *prefix)
{
    static const ptoc_sim_site unknown = {"an unknown place", 0};
    _Atomic(kept_site *) *bucket = &kept_sites[(unsigned)site.line % SITE_BUCKETS];
    for (kept_site *kept = *bucket; kept; kept = kept->next)
        if (kept->site.line == site.line && kept->file == site.file && kept->prefix == prefix)
            return &kept->site;
    size_t size = site.file ? strlen(prefix) + strlen(site.file) + 1 : 0;
    kept_site *kept = size ? malloc(sizeof *kept + size) : NULL;
    if (!kept)
        return &unknown;
    *kept = (kept_site){.site = {kept->text, site.line}, .file = site.file, .prefix = prefix, .next = *bucket};
    (void)snprintf(kept->text, size, "%s%s", prefix, site.file);
    while (!atomic_compare_exchange_weak(bucket, &kept->next, kept)) {
    }
    return &kept->site;
}

__attribute__((destructor)) static void free_sites(void)
{
    for (int i = 0; i < SITE_BUCKETS; i++) {
        for (kept_site *kept = kept_sites[i], *next; kept; kept = next) {
            next = kept->next;
            free(kept);
        }
    }
}

static const ptoc_sim_site *reach(ptoc_pto_site site)
{
    ptoc_pto_core *core = ptoc_pto_current_core;
    if (core->origin == PTOC_CCE_FROM_KERNEL && site.file)
        core->last_site = site;
    return ptoc_pto_keep_site(core->last_site, "");
}

/* Host code can name every instruction, so it has to be told that it cannot run one. */
static bool is_on_core(ptoc_pto_site site)
{
    if (ptoc_pto_current_core)
        return true;
    char text[512];
    (void)snprintf(text, sizeof text, "%s:%d: error: device code was called from the host", site.file, site.line);
    (void)fprintf(stderr, "%s\n", text);
    ptoc_sim_set_error(text);
    return false;
}

#define ON_CORE(site, call)                                                                                            \
    do {                                                                                                               \
        if (is_on_core(site))                                                                                          \
            PTOC_PTO_SIMULATE(call);                                                                                   \
    } while (0)

void ptoc_pto_fault(ptoc_pto_site site, const char *text)
{
    ON_CORE(site, ptoc_sim_fault(reach(site), text));
}

void ptoc_pto_not_modelled(ptoc_pto_site site, const char *what)
{
    char text[256];
    (void)snprintf(text, sizeof text, "%s is not modelled by ptoc's simulator", what);
    ptoc_pto_fault(site, text);
}

int64_t ptoc_pto_ask(ptoc_pto_question question)
{
    switch (question) {
    case PTOC_PTO_BLOCK:
        return ptoc_pto_current_core ? ptoc_sim_block_index() : 0;
    case PTOC_PTO_BLOCKS:
        return ptoc_pto_current_core ? ptoc_sim_block_count() : 1;
    case PTOC_PTO_SUBBLOCK:
        return ptoc_pto_current_core ? ptoc_sim_subblock_index() : 0;
    case PTOC_PTO_SUBBLOCKS:
        return ptoc_pto_current_core ? ptoc_sim_subblock_count() : 1;
    }
    return 0;
}

int64_t ptoc_pto_core_id(ptoc_pto_site site)
{
    int64_t id = 0;
    ON_CORE(site, id = ptoc_sim_core_id(reach(site)));
    return id;
}

/* Between UB and global memory, A2/A3's library moves as many lines as the tensor has, each as long as the tile's valid
 * ones. Kernels rely on that for the tail of a vector. Several lines of another length would be skewed, so that is left
 * for the simulator to refuse. */
static void reconcile_shapes(ptoc_pto_site site, ptoc_opcode opcode, ptoc_isa_operand *tile, ptoc_isa_operand *global)
{
    if (ptoc_pto_chip.arch != PTOC_ARCH_A2A3 || !ptoc_is_tile_in(tile, PTOC_UB) || tile->layout != global->layout ||
        (tile->layout != PTOC_ND && tile->layout != PTOC_DN))
        return;
    bool by_rows = tile->layout == PTOC_ND;
    int64_t *tile_lines = by_rows ? &tile->rows : &tile->columns;
    int64_t *valid_lines = by_rows ? &tile->valid_rows : &tile->valid_columns;
    int64_t valid_length = by_rows ? tile->valid_columns : tile->valid_rows;
    int64_t *length = &global->shape[by_rows ? 4 : 3], lines_in_plane = global->shape[by_rows ? 3 : 4];
    int64_t lines = global->shape[0] * global->shape[1] * global->shape[2] * lines_in_plane;
    if (lines <= 0 || (*length == valid_length ? lines == *valid_lines : lines_in_plane > 1))
        return;
    char text[256];
    (void)snprintf(text, sizeof text,
                   "%s has a tile of %" PRId64 " x %" PRId64 " valid elements, but a tensor of %" PRId64 " x %" PRId64
                   "; it moves %" PRId64 " x %" PRId64 ", and pto-isa's debug build refuses it",
                   ptoc_opcode_name(opcode), tile->valid_rows, tile->valid_columns, by_rows ? lines : *length,
                   by_rows ? *length : lines, by_rows ? lines : valid_length, by_rows ? valid_length : lines);
    ON_CORE(site, ptoc_sim_report(reach(site), PTOC_SIM_SUSPECT, text));
    *length = valid_length;
    *valid_lines = lines;
    *tile_lines = lines > *tile_lines ? lines : *tile_lines;
}

static bool halve(int64_t *count)
{
    bool is_even = *count % 2 == 0;
    *count /= 2;
    return is_even;
}

/* PTO counts fp4 in elements, and the simulator in pairs. False if a count is odd. */
static bool count_pairs(ptoc_isa_operand *operand)
{
    bool along_rows = ptoc_pairs_lie_in_rows(operand->layout);
    if (operand->kind == PTOC_ISA_TILE)
        return halve(along_rows ? &operand->columns : &operand->rows) &&
               halve(along_rows ? &operand->valid_columns : &operand->valid_rows);
    int inner = along_rows ? 4 : 3;
    bool is_even = halve(&operand->shape[inner]);
    for (int axis = 0; axis < PTOC_GLOBAL_RANK; axis++)
        if (axis != inner)
            is_even = (halve(&operand->stride[axis]) || operand->shape[axis] == 1) && is_even;
    return is_even;
}

static bool count_all_pairs(ptoc_opcode opcode, int count, ptoc_isa_operand *operands)
{
    bool is_even = true;
    for (int i = 0; i < count; i++)
        if (!ptoc_is_scalar_operand(&operands[i]) && operands[i].dtype == PTOC_F4E2M1)
            is_even = count_pairs(&operands[i]) && is_even;
    if (opcode == PTOC_TEXTRACT && count == 4 && operands[1].dtype == PTOC_F4E2M1)
        is_even = halve(&operands[ptoc_pairs_lie_in_rows(operands[1].layout) ? 3 : 2].integer) && is_even;
    return is_even;
}

int64_t ptoc_pto_execute(ptoc_pto_site site, ptoc_opcode opcode, const ptoc_modifiers *modifiers,
                         const ptoc_isa_operand *const operands[PTOC_MAX_OPERANDS])
{
    ptoc_isa_operand copies[PTOC_MAX_OPERANDS];
    int count = 0;
    for (; count < PTOC_MAX_OPERANDS && operands[count]; count++) {
        copies[count] = *operands[count];
        if (copies[count].dtype == PTOC_DTYPE_COUNT) {
            char what[128];
            (void)snprintf(what, sizeof what, "the type or layout of operand %d of %s", count + 1,
                           ptoc_opcode_name(opcode));
            ptoc_pto_not_modelled(site, what);
            return 0;
        }
    }
    if (!count_all_pairs(opcode, count, copies)) {
        ptoc_pto_not_modelled(site, "an odd extent, stride or offset of fp4");
        return 0;
    }
    if (count == 2 && (opcode == PTOC_TLOAD || opcode == PTOC_TSTORE))
        reconcile_shapes(site, opcode, &copies[opcode == PTOC_TSTORE], &copies[opcode == PTOC_TLOAD]);
    int64_t result = 0;
    ON_CORE(site, result = ptoc_sim_execute(reach(site), opcode, modifiers, count, copies));
    return result;
}

void ptoc_pto_intrinsic(ptoc_pto_site site, ptoc_cce_intrinsic intrinsic, const ptoc_cce_argument *arguments)
{
    ptoc_pto_core *core = ptoc_pto_current_core;
    ON_CORE(site, ptoc_sim_intrinsic(reach(site), intrinsic, core->origin, arguments));
    if (core && core->origin == PTOC_CCE_FIRST_FROM_LIBRARY)
        core->origin = PTOC_CCE_NEXT_FROM_LIBRARY;
}

void ptoc_pto_set_register(ptoc_cce_register which, uint64_t value)
{
    if (ptoc_pto_current_core)
        ptoc_sim_set_register(which, value);
}

uint64_t ptoc_pto_get_register(ptoc_pto_site site, ptoc_cce_register which)
{
    uint64_t value = 0;
    if (ptoc_pto_current_core)
        PTOC_PTO_SIMULATE(value = ptoc_sim_get_register(which == PTOC_CCE_CONTROL ? NULL : reach(site), which));
    return value;
}

uint64_t ptoc_pto_on_chip(uint64_t address)
{
    ptoc_pto_core *core = ptoc_pto_current_core;
    if (!core || address >= PTOC_PTO_ON_CHIP_LIMIT)
        return address;
    if (!core->ub)
        core->ub = (uintptr_t)ptoc_sim_map_ub();
    return core->ub + address;
}

void ptoc_pto_enter_library(ptoc_pto_site site)
{
    if (ptoc_pto_current_core) {
        ptoc_pto_current_core->last_site = site;
        ptoc_pto_current_core->origin = PTOC_CCE_FIRST_FROM_LIBRARY;
    }
}

void ptoc_pto_leave_library(void)
{
    if (ptoc_pto_current_core)
        ptoc_pto_current_core->origin = PTOC_CCE_FROM_KERNEL;
}

void ptoc_pto_expect_element_access(ptoc_pto_site site)
{
    if (ptoc_pto_current_core) {
        ptoc_pto_current_core->last_site = site;
        ptoc_pto_current_core->element_accesses++;
    }
}

static void print_element(ptoc_pto_site site, const ptoc_isa_operand *tile, int64_t row, int64_t column)
{
    ptoc_isa_operand offset = {.kind = PTOC_ISA_INTEGER};
    offset.integer = tile->layout == PTOC_ND ? row * tile->columns + column : column * tile->rows + row;
    ptoc_isa_operand value = {
        .integer =
            ptoc_pto_execute(site, PTOC_GET_VALUE, NULL, (const ptoc_isa_operand *[PTOC_MAX_OPERANDS]){tile, &offset})};
    if (ptoc_is_float(tile->dtype))
        printf(" %8.4f", value.real);
    else
        printf(" %8lld", (long long)value.integer);
}

void ptoc_pto_print(ptoc_pto_site site, const ptoc_isa_operand *tile)
{
    if (!ptoc_is_tile_in(tile, PTOC_UB) || (tile->layout != PTOC_ND && tile->layout != PTOC_DN)) {
        ptoc_pto_not_modelled(site, "TPRINT of anything but a plain Vec tile");
        return;
    }
    ptoc_pto_barrier(site, PTOC_PIPE_ALL);
    printf("%s:%d: %s[%lld, %lld]\n", site.file, site.line, ptoc_dtype_name(tile->dtype), (long long)tile->valid_rows,
           (long long)tile->valid_columns);
    for (int64_t row = 0; row < tile->valid_rows; row++) {
        for (int64_t column = 0; column < tile->valid_columns; column++)
            print_element(site, tile, row, column);
        printf("\n");
    }
    ptoc_pto_barrier(site, PTOC_PIPE_ALL);
}

void ptoc_pto_set_flag(ptoc_pto_site site, ptoc_pipe from, ptoc_pipe to, int64_t id)
{
    ON_CORE(site, ptoc_sim_set_flag(reach(site), from, to, id));
}

void ptoc_pto_wait_flag(ptoc_pto_site site, ptoc_pipe from, ptoc_pipe to, int64_t id)
{
    ON_CORE(site, ptoc_sim_wait_flag(reach(site), from, to, id));
}

void ptoc_pto_barrier(ptoc_pto_site site, ptoc_pipe pipe)
{
    ON_CORE(site, ptoc_sim_barrier(reach(site), pipe));
}

int ptoc_pto_next_event(ptoc_pipe from, ptoc_pipe to)
{
    return ptoc_pto_current_core ? ptoc_pto_current_core->next_event[from][to]++ % EVENT_IDS : 0;
}

void ptoc_pto_set_ffts_base(uint64_t address)
{
    if (ptoc_pto_current_core)
        ptoc_pto_current_core->ffts_base = address;
}

static void require_ffts_base(ptoc_pto_site site)
{
    const ptoc_pto_core *core = ptoc_pto_current_core;
    if (core && ptoc_pto_chip.arch == PTOC_ARCH_A2A3 && !core->ffts_base)
        PTOC_PTO_SIMULATE(ptoc_sim_report(
            reach(site), PTOC_SIM_FLAG,
            "a cross-core flag needs set_ffts_base_addr first, with the address that the host got from "
            "rtGetC2cCtrlAddr; if CANN's CMake rules do that for this kernel, build with -D PTOC_SIM_FFTS_IS_SET"));
}

void ptoc_pto_signal(ptoc_pto_site site, ptoc_pipe pipe, uint64_t message)
{
    uint64_t count = message & 15, mode = message >> 4 & 15, id = message >> 8;
    require_ffts_base(site);
    if (count != 1 || mode > PTOC_SIM_CUBE_AND_VECTORS)
        ptoc_pto_fault(site, "the message of ffts_cross_core_sync must be 1 | mode << 4 | id << 8, with a mode of 0, "
                             "1 or 2");
    else
        ON_CORE(site, ptoc_sim_signal(reach(site), pipe, (ptoc_sim_signal_mode)mode, (int64_t)id));
}

void ptoc_pto_await(ptoc_pto_site site, ptoc_pipe pipe, int64_t id)
{
    ON_CORE(site, ptoc_sim_await(reach(site), pipe, id));
}

void ptoc_pto_set_intra_block(ptoc_pto_site site, ptoc_pipe pipe, int64_t id)
{
    ON_CORE(site, ptoc_sim_set_intra_block(reach(site), pipe, id));
}

void ptoc_pto_wait_intra_block(ptoc_pto_site site, ptoc_pipe pipe, int64_t id)
{
    ON_CORE(site, ptoc_sim_wait_intra_block(reach(site), pipe, id));
}

void ptoc_pto_sync_all(ptoc_pto_site site, int kind)
{
    require_ffts_base(site);
    ON_CORE(site, ptoc_sim_sync_all(reach(site), (ptoc_sim_sync_kind)kind));
}

void ptoc_pto_flush(ptoc_pto_site site, const void *address)
{
    ON_CORE(site, ptoc_sim_flush_scalar_cache(reach(site), address));
}

void ptoc_pto_promise(ptoc_pto_site site, const char *text, const void *tensor, int64_t bytes, int64_t run,
                      int64_t part)
{
    ON_CORE(site, ptoc_sim_promise(ptoc_pto_keep_site(site, ""), text, (int64_t)(uintptr_t)tensor, bytes, run, part));
}

void ptoc_pto_end_promises(ptoc_pto_site site)
{
    ON_CORE(site, ptoc_sim_end_promises());
}
