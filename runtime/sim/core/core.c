/* What a core's program calls. Each call becomes an event, for the observer and then for the core's pipes. */
#include "runtime/sim/core/machine.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static sim_core *this_core(const sim_thread *thread)
{
    if (!thread->core) {
        fputs("error: device code was called outside a launch\n", stderr);
        abort();
    }
    return thread->core;
}

int64_t ptoc_sim_block_index(void)
{
    return this_core(sim_this_thread())->block->index;
}

int64_t ptoc_sim_block_count(void)
{
    return this_core(sim_this_thread())->launch->info.blocks;
}

int64_t ptoc_sim_subblock_index(void)
{
    return this_core(sim_this_thread())->subblock;
}

int64_t ptoc_sim_subblock_count(void)
{
    const sim_core *core = this_core(sim_this_thread());
    return core->is_cube ? 1 : core->launch->info.cores_per_block - core->launch->info.has_cube;
}

static int64_t result_without_values(sim_thread *thread, const ptoc_sim_event *event)
{
    if (event->kind != PTOC_SIM_INSTRUCTION || event->instruction.opcode != PTOC_GET_VALUE)
        return 0;
    const ptoc_isa_operand *from = event->instruction.operands;
    const uint64_t address = from->address + (uint64_t)(from[1].integer * ptoc_dtype_bytes(from->dtype));
    int64_t value = 0;
    const bool is_known = from->kind == PTOC_ISA_GLOBAL && !ptoc_is_float(from->dtype) &&
                          thread->options.read_integer &&
                          thread->options.read_integer(thread->options.reader, address, from->dtype, &value);
    *(is_known ? &thread->has_read : &thread->has_guessed) = true;
    return value;
}

/* The cube cores are numbered first. */
int64_t ptoc_sim_core_id(const ptoc_sim_site *site)
{
    const sim_core *core = this_core(sim_this_thread());
    const sim_launch *launch = core->launch;
    if (launch->info.blocks > launch->resident_blocks)
        ptoc_sim_fault(site, "get_coreid is not modelled in a launch whose blocks take turns on the cores");
    int64_t block = core->block->index % launch->resident_blocks;
    return core->is_cube ? block : launch->info.chip->groups + block * ptoc_sim_subblock_count() + core->subblock;
}

static int64_t issue(ptoc_sim_event *event)
{
    sim_thread *thread = sim_this_thread();
    sim_core *core = this_core(thread);
    event->core = core->index;
    if (event->kind == PTOC_SIM_INSTRUCTION)
        event->pipe = thread->options.without_values
                          ? ptoc_instruction_pipe(core->launch->info.chip->arch, &event->instruction)
                          : sim_decode(core, event);
    if (thread->options.observer)
        thread->options.observer->event(thread->options.observer->context, event);
    return thread->options.without_values ? result_without_values(thread, event) : sim_issue(core, event);
}

static void pass_library_flag(const ptoc_sim_site *site, ptoc_pipe from, ptoc_pipe to)
{
    if (from == to)
        return;
    ptoc_sim_set_flag(site, from, to, 0);
    ptoc_sim_wait_flag(site, from, to, 0);
}

/* On A2/A3 the library surrounds its loop with flags, on which callers rely. A gather of rows does not wait for MTE2.
 */
static void issue_indexed_transfer(ptoc_sim_event *event)
{
    bool gathers = event->instruction.opcode == PTOC_MGATHER, by_element = event->instruction.modifiers.by_element;
    ptoc_pipe own = gathers ? PTOC_PIPE_MTE2 : PTOC_PIPE_MTE3, other = gathers ? PTOC_PIPE_MTE3 : PTOC_PIPE_MTE2;
    pass_library_flag(event->site, PTOC_PIPE_V, PTOC_PIPE_S);
    pass_library_flag(event->site, other, PTOC_PIPE_S);
    if (by_element)
        pass_library_flag(event->site, own, PTOC_PIPE_S);
    issue(event);
    const ptoc_pipe later[] = {PTOC_PIPE_V, PTOC_PIPE_MTE2, PTOC_PIPE_MTE3};
    for (size_t i = 0; i < sizeof later / sizeof *later; i++)
        pass_library_flag(event->site, event->pipe, later[i]);
}

static bool has_default_mask(const sim_core *core)
{
    return !ptoc_cce_bits(core->registers[PTOC_CCE_CONTROL], PTOC_CCE_COUNT_MODE, 1) &&
           core->registers[PTOC_CCE_MASK_LOW] == UINT64_MAX;
}

/* What intrinsics have left in the registers holds for tile instructions too. */
static void heed_registers(sim_core *core, const ptoc_sim_site *site, ptoc_instruction *instruction)
{
    bool checks = !sim_this_thread()->options.without_values;
    ptoc_opcode opcode = instruction->opcode;
    uint64_t *atomic = &core->registers[PTOC_CCE_ATOMIC_OPERATION];
    if (ptoc_describe_opcode(opcode)->cost == PTOC_COST_MATMUL && !instruction->modifiers.rounding)
        instruction->modifiers.rounding = sim_product_rounding(core->registers);
    if (*atomic && (opcode == PTOC_TSTORE || opcode == PTOC_TSTORE_FP)) {
        ptoc_dtype stored = instruction->operands[0].dtype;
        if (instruction->modifiers.atomic_add) /* the library sets the mode, and then clears it */
            *atomic = PTOC_CCE_NOT_ATOMIC;
        else if (checks && (*atomic != PTOC_CCE_ATOMIC_ADD || sim_atomic_type(core->registers, stored) != stored))
            sim_fail(site, "TSTORE is modelled in an atomic mode only as a sum of its own type; use --pto-lib");
        instruction->modifiers.atomic_add = true;
    }
    if (checks && !has_default_mask(core) && sim_is_a2a3(core) && ptoc_describe_opcode(opcode)->pipe == PTOC_PIPE_V &&
        ptoc_describe_opcode(opcode)->cost != PTOC_COST_TRANSFER && !core->is_cube)
        sim_report_finding(PTOC_SIM_SUSPECT, site,
                           "%s runs in count mode or under a partial mask, but most of the library assumes "
                           "set_mask_norm() and set_vector_mask(-1, -1); --pto-lib shows what it then does",
                           ptoc_opcode_name(opcode));
}

int64_t ptoc_sim_execute(const ptoc_sim_site *site, ptoc_opcode opcode, const ptoc_modifiers *modifiers, int count,
                         const ptoc_isa_operand *operands)
{
    ptoc_instruction instruction = {opcode, modifiers ? *modifiers : (ptoc_modifiers){0}, count, operands};
    heed_registers(this_core(sim_this_thread()), site, &instruction);
    ptoc_sim_event event = {PTOC_SIM_INSTRUCTION, .site = site, .instruction = instruction};
    /* On A2/A3 the library puts a barrier before this store, for the sake of the scales. */
    if (opcode == PTOC_TSTORE_FP && sim_is_a2a3(this_core(sim_this_thread())))
        ptoc_sim_barrier(site, PTOC_PIPE_FIX);
    if ((opcode != PTOC_MGATHER && opcode != PTOC_MSCATTER) || !sim_is_a2a3(this_core(sim_this_thread())))
        return issue(&event);
    issue_indexed_transfer(&event);
    return 0;
}

void ptoc_sim_intrinsic(const ptoc_sim_site *site, ptoc_cce_intrinsic intrinsic, ptoc_cce_origin origin,
                        const ptoc_cce_argument *arguments)
{
    const sim_thread *thread = sim_this_thread();
    sim_core *core = this_core(thread);
    if (!sim_is_a2a3(core))
        sim_fail(site, "%s is modelled only on A2/A3", ptoc_cce_name(intrinsic));
    ptoc_cce_call call = {intrinsic, origin, .changes_mask = core->has_new_mask && !has_default_mask(core)};
    memcpy(call.registers, core->registers, sizeof call.registers);
    sim_decode_intrinsic(&call, arguments);
    if (origin != PTOC_CCE_NEXT_FROM_LIBRARY)
        core->library_pipes = 0;
    else if (!(core->library_pipes >> call.pipe & 1))
        call.origin = PTOC_CCE_FIRST_FROM_LIBRARY;
    core->library_pipes |= 1U << call.pipe;
    core->has_new_mask &= call.pipe != PTOC_PIPE_V;
    if (!thread->options.without_values)
        sim_check_intrinsic(site, &call, arguments);
    issue(&(ptoc_sim_event){PTOC_SIM_INTRINSIC, .site = site, .pipe = call.pipe, .intrinsic = &call});
}

void ptoc_sim_set_register(ptoc_cce_register which, uint64_t value)
{
    sim_core *core = this_core(sim_this_thread());
    core->has_new_mask |= which == PTOC_CCE_MASK_LOW;
    core->registers[which] = value;
}

uint64_t ptoc_sim_get_register(const ptoc_sim_site *site, ptoc_cce_register which)
{
    const sim_thread *thread = sim_this_thread();
    sim_core *core = this_core(thread);
    if ((which == PTOC_CCE_KEPT_COUNT || which == PTOC_CCE_MERGED_COUNTS) && !thread->options.without_values)
        sim_await_pipe(core, site, PTOC_PIPE_V);
    return core->registers[which];
}

void *ptoc_sim_map_ub(void)
{
    sim_core *core = this_core(sim_this_thread());
    if (!core->mapped_ub && !core->is_cube)
        sim_map_ub(core);
    return core->mapped_ub;
}

static int checked_id(const ptoc_sim_site *site, int64_t id, int ids)
{
    if (id < 0 || id >= ids)
        sim_fail(site, "the flag id %" PRId64 " is outside 0 to %d", id, ids - 1);
    return (int)id;
}

static ptoc_pipe single_pipe(const ptoc_sim_site *site, ptoc_pipe pipe)
{
    if ((unsigned)pipe >= PTOC_PIPE_COUNT)
        sim_fail(site, "a flag needs a single pipe, not PIPE_ALL");
    return pipe;
}

static void issue_flag(ptoc_sim_event_kind kind, const ptoc_sim_site *site, ptoc_pipe from, ptoc_pipe to, int64_t id)
{
    issue(&(ptoc_sim_event){kind, .site = site, .pipe = single_pipe(site, from), .to_pipe = single_pipe(site, to),
                            .id = checked_id(site, id, SIM_EVENT_IDS)});
}

void ptoc_sim_set_flag(const ptoc_sim_site *site, ptoc_pipe from, ptoc_pipe to, int64_t id)
{
    issue_flag(PTOC_SIM_SET_FLAG, site, from, to, id);
}

void ptoc_sim_wait_flag(const ptoc_sim_site *site, ptoc_pipe from, ptoc_pipe to, int64_t id)
{
    issue_flag(PTOC_SIM_WAIT_FLAG, site, from, to, id);
}

void ptoc_sim_barrier(const ptoc_sim_site *site, ptoc_pipe pipe)
{
    issue(&(ptoc_sim_event){PTOC_SIM_BARRIER, .site = site, .pipe = pipe});
}

void ptoc_sim_signal(const ptoc_sim_site *site, ptoc_pipe pipe, ptoc_sim_signal_mode mode, int64_t id)
{
    if ((unsigned)mode >= SIM_SIGNAL_MODES)
        sim_fail(site, "there is no cross-core mode %d", (int)mode);
    issue(&(ptoc_sim_event){PTOC_SIM_SIGNAL, .site = site, .pipe = single_pipe(site, pipe), .mode = mode,
                            .id = checked_id(site, id, SIM_SIGNAL_IDS)});
}

void ptoc_sim_await(const ptoc_sim_site *site, ptoc_pipe pipe, int64_t id)
{
    pipe = sim_is_a2a3(this_core(sim_this_thread())) ? PTOC_PIPE_S : single_pipe(site, pipe);
    issue(&(ptoc_sim_event){PTOC_SIM_AWAIT, .site = site, .pipe = pipe, .id = checked_id(site, id, SIM_SIGNAL_IDS)});
}

static void issue_intra_block(ptoc_sim_event_kind kind, const ptoc_sim_site *site, ptoc_pipe pipe, int64_t id)
{
    const sim_core *core = this_core(sim_this_thread());
    if (sim_is_a2a3(core))
        sim_fail(site, "A2/A3 has no intra-block flags");
    int ids = core->is_cube ? 2 * SIM_SIGNAL_IDS : SIM_SIGNAL_IDS;
    issue(&(ptoc_sim_event){kind, .site = site, .pipe = single_pipe(site, pipe), .id = checked_id(site, id, ids)});
}

void ptoc_sim_set_intra_block(const ptoc_sim_site *site, ptoc_pipe pipe, int64_t id)
{
    issue_intra_block(PTOC_SIM_SET_INTRA_BLOCK, site, pipe, id);
}

void ptoc_sim_wait_intra_block(const ptoc_sim_site *site, ptoc_pipe pipe, int64_t id)
{
    issue_intra_block(PTOC_SIM_WAIT_INTRA_BLOCK, site, pipe, id);
}

void ptoc_sim_sync_all(const ptoc_sim_site *site, ptoc_sim_sync_kind kind)
{
    issue(&(ptoc_sim_event){PTOC_SIM_SYNC_ALL, .site = site, .sync_kind = kind});
}

void ptoc_sim_promise(const ptoc_sim_site *site, const char *text, int64_t address, int64_t bytes, int64_t run,
                      int64_t part)
{
    const sim_thread *thread = sim_this_thread();
    if (!thread->options.without_values)
        sim_enter_part(this_core(thread), site, text, (sim_footprint){address, bytes, 1, 0}, run, part);
}

void ptoc_sim_end_promises(void)
{
    sim_core *core = this_core(sim_this_thread());
    core->open_parts.count = 0;
    core->promise_generation++;
}

void ptoc_sim_report(const ptoc_sim_site *site, ptoc_sim_finding kind, const char *text)
{
    if (!sim_this_thread()->options.without_values)
        sim_report_finding(kind, site, "%s", text);
}

void ptoc_sim_fault(const ptoc_sim_site *site, const char *text)
{
    const sim_thread *thread = sim_this_thread();
    if (thread->options.without_values && (!thread->has_read || thread->has_guessed))
        return;
    sim_error(site, "%s", text);
    if (thread->launch)
        sim_abandon_launch();
    sim_end_report();
}
