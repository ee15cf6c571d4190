/* Runs the cores of a launch as coroutines on the calling thread.
 *
 * A core runs until it must wait, and a block begins only when no earlier one can go on. The order is fixed, so results
 * are reproducible; and it hides nothing, because races are judged by clocks and not by this order. */
#include "runtime/sim/core/machine.h"

#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

enum { GUARD_BYTES = 1 << 16, STACK_BYTES = 1 << 20, ON_CHIP_PAGE_SHIFT = 12, GLOBAL_PAGE_SHIFT = 14 };

static size_t padded_bytes(const ptoc_chip *chip, ptoc_memory memory)
{
    return (size_t)sim_round_up(ptoc_memory_bytes(chip, memory), SIM_POISON_PAGE_BYTES);
}

static size_t memory_total(const ptoc_chip *chip)
{
    size_t total = 0;
    for (int memory = PTOC_UB; memory < PTOC_ALL_MEMORY_COUNT; memory++)
        total += padded_bytes(chip, memory);
    return total;
}

static size_t bookkeeping_bytes(const ptoc_chip *chip)
{
    size_t total = memory_total(chip);
    return total / SIM_STAMP_BYTES * sizeof(int32_t) + total / SIM_POISON_PAGE_BYTES * sizeof(bool);
}

static size_t storage_bytes(const ptoc_chip *chip)
{
    return GUARD_BYTES + STACK_BYTES + 2 * memory_total(chip) + bookkeeping_bytes(chip);
}

/* Mapped rather than allocated, so that only the pages in use cost anything, and an overflowing stack faults. */
static uint8_t *take_storage(sim_launch *launch)
{
    if (launch->spare_storage.count)
        return launch->spare_storage.items[--launch->spare_storage.count];
    void *storage =
        mmap(NULL, storage_bytes(launch->info.chip), PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (storage == MAP_FAILED)
        sim_fail(NULL, "the simulator is out of memory");
    mprotect(storage, GUARD_BYTES, PROT_NONE);
    return storage;
}

static void lay_out_memories(sim_core *core)
{
    const ptoc_chip *chip = core->launch->info.chip;
    size_t total = memory_total(chip), offset = 0;
    uint8_t *data = core->storage + GUARD_BYTES + STACK_BYTES;
    int32_t *pitches = memset(data + 2 * total, 0, bookkeeping_bytes(chip));
    bool *page_ready = (bool *)(pitches + total / SIM_STAMP_BYTES);
    for (int memory = PTOC_UB; memory < PTOC_ALL_MEMORY_COUNT; memory++) {
        core->memories[memory] =
            (sim_memory){data + offset, data + total + offset, page_ready + offset / SIM_POISON_PAGE_BYTES,
                         pitches + offset / SIM_STAMP_BYTES};
        offset += padded_bytes(chip, memory);
    }
}

/* Room for any stray offset that is checked, not only for UB. */
enum { MAPPED_UB_BYTES = 1 << 20 };

void sim_map_ub(sim_core *core)
{
    const size_t alignment = (size_t)1 << 32;
    uint8_t *reserved = mmap(NULL, alignment + MAPPED_UB_BYTES, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (reserved == MAP_FAILED)
        sim_fail(NULL, "the simulator is out of address space");
    size_t before = -(uintptr_t)reserved % alignment;
    core->mapped_ub = reserved + before;
    munmap(reserved, before);
    munmap(core->mapped_ub + MAPPED_UB_BYTES, alignment - before);
    if (mprotect(core->mapped_ub, MAPPED_UB_BYTES, PROT_READ | PROT_WRITE))
        sim_fail(NULL, "the simulator is out of memory");

    sim_memory *ub = &core->memories[PTOC_UB];
    for (size_t at = 0; ub->data && at < padded_bytes(core->launch->info.chip, PTOC_UB); at += SIM_POISON_PAGE_BYTES)
        if (ub->page_ready[at / SIM_POISON_PAGE_BYTES])
            memcpy(core->mapped_ub + at, ub->data + at, SIM_POISON_PAGE_BYTES);
    ub->data = core->mapped_ub;
}

static void run_program(const sim_core *core)
{
    (core->is_cube ? core->launch->cube : core->launch->vector)(core->launch->argument);
}

static void coroutine(void)
{
    sim_core *core = sim_this_thread()->core;
    run_program(core);
    sim_drain(core, NULL);
    core->state = SIM_FINISHED;
}

static void prepare_to_run(sim_core *core)
{
    core->storage = take_storage(core->launch);
    lay_out_memories(core);
    core->history.page_shift = ON_CHIP_PAGE_SHIFT;
    for (int pipe = 0; pipe < PTOC_PIPE_COUNT; pipe++)
        core->pipes[pipe].epoch = 1;
    getcontext(&core->context);
    core->context.uc_stack = (stack_t){.ss_sp = core->storage + GUARD_BYTES, .ss_size = STACK_BYTES};
    core->context.uc_link = &core->launch->scheduler;
    makecontext(&core->context, coroutine, 0);
}

static sim_block *begin_block(sim_launch *launch, int64_t index)
{
    int cores = launch->info.cores_per_block, first = (int)index * cores;
    sim_block *block = sim_allocate(sizeof *block + (size_t)cores * sizeof *block->cores);
    sim_push(&launch->blocks, block);
    block->index = index;
    bool all_resident = launch->info.blocks <= launch->resident_blocks;
    for (int member = 0; member < cores; member++) {
        sim_core *core = &block->cores[member];
        core->launch = launch;
        core->block = block;
        core->index = first + member;
        core->is_cube = launch->info.has_cube && member == 0;
        core->subblock = member ? member - 1 : 0;
        core->registers[PTOC_CCE_MASK_LOW] = core->registers[PTOC_CCE_MASK_HIGH] = UINT64_MAX;
        core->registers[PTOC_CCE_ATOMIC_TYPE] = PTOC_DTYPE_COUNT;
        memset(&core->mask_register, UINT8_MAX, sizeof core->mask_register);
        core->scope = all_resident ? (sim_scope){0, (int)launch->info.blocks * cores} : (sim_scope){first, cores};
    }
    return block;
}

static void free_block(sim_launch *launch, uint32_t position)
{
    sim_block *block = launch->blocks.items[position];
    for (int member = 0; member < launch->info.cores_per_block; member++) {
        sim_core *core = &block->cores[member];
        sim_free_commands(core);
        sim_free_counters(core);
        sim_forget(&core->history);
        sim_table_clear(&core->cached_lines);
        free(core->parts.items);
        if (core->mapped_ub)
            munmap(core->mapped_ub, MAPPED_UB_BYTES);
        if (core->storage)
            munmap(core->storage, storage_bytes(launch->info.chip));
    }
    free(block);
    launch->blocks.count--;
    for (uint32_t i = position; i < launch->blocks.count; i++)
        launch->blocks.items[i] = launch->blocks.items[i + 1];
}

static void retire_block(sim_launch *launch, uint32_t position)
{
    sim_block *block = launch->blocks.items[position];
    for (int member = 0; member < launch->info.cores_per_block; member++)
        sim_check_counters_are_clear(&block->cores[member]);
    for (int member = launch->info.cores_per_block - 1; member >= 0; member--) {
        sim_push(&launch->spare_storage, block->cores[member].storage);
        block->cores[member].storage = NULL;
    }
    free_block(launch, position);
}

void sim_yield(sim_core *core, sim_core_state state)
{
    core->state = state;
    swapcontext(&core->context, &core->launch->scheduler);
}

static void resume(sim_core *core)
{
    sim_this_thread()->core = core;
    swapcontext(&core->launch->scheduler, &core->context);
    sim_this_thread()->core = NULL;
}

static int count_cores(const sim_launch *launch, const sim_block *block, sim_core_state state)
{
    int count = 0;
    for (int member = 0; member < launch->info.cores_per_block; member++)
        count += block->cores[member].state == state;
    return count;
}

/* Returns whether any core ran. */
static bool run_round(sim_launch *launch)
{
    bool ran = false;
    for (uint32_t position = 0; position < launch->blocks.count;) {
        sim_block *block = launch->blocks.items[position];
        for (; count_cores(launch, block, SIM_RUNNABLE); ran = true)
            for (int member = 0; member < launch->info.cores_per_block; member++)
                if (block->cores[member].state == SIM_RUNNABLE)
                    resume(&block->cores[member]);
        if (count_cores(launch, block, SIM_FINISHED) == launch->info.cores_per_block)
            retire_block(launch, position);
        else
            position++;
    }
    return ran;
}

_Noreturn static void report_deadlock(const sim_launch *launch)
{
    enum { BLOCKS_SHOWN = 2 };
    sim_error(NULL, "deadlock: no core can go on, in %u of the blocks", launch->blocks.count);
    for (uint32_t position = 0; position < launch->blocks.count && position < BLOCKS_SHOWN; position++)
        for (int member = 0; member < launch->info.cores_per_block; member++) {
            const sim_core *core = &launch->blocks.items[position]->cores[member];
            if (core->state == SIM_FINISHED)
                sim_note(NULL, "%s has finished", sim_core_name(launch, core->index).text);
            sim_note_waits(core);
            sim_note_unanswered_signals(core);
        }
    sim_abandon_launch();
}

static void run_checked(sim_launch *launch)
{
    launch->global.page_shift = launch->scalar_lines.page_shift = GLOBAL_PAGE_SHIFT;
    /* Enough for an instruction to hold its operands several times over, widened. */
    launch->temporary_bytes = 16 * memory_total(launch->info.chip);
    launch->temporaries = sim_resize(NULL, launch->temporary_bytes);
    for (int64_t index = 0; index < launch->info.blocks; index++) {
        sim_block *block = begin_block(launch, index);
        for (int member = 0; member < launch->info.cores_per_block; member++)
            prepare_to_run(&block->cores[member]);
        while (run_round(launch))
            continue;
        if (launch->blocks.count && launch->info.blocks > launch->resident_blocks)
            break; /* later blocks cannot signal this one */
    }
    if (launch->blocks.count)
        report_deadlock(launch);
}

/* Nothing waits when nothing is computed. */
static void run_without_values(sim_launch *launch)
{
    for (int64_t index = 0; index < launch->info.blocks; index++) {
        sim_block *block = begin_block(launch, index);
        for (int member = 0; member < launch->info.cores_per_block; member++) {
            sim_this_thread()->core = &block->cores[member];
            run_program(&block->cores[member]);
        }
        sim_this_thread()->core = NULL;
        free_block(launch, 0);
    }
}

static void free_launch(sim_launch *launch)
{
    while (launch->blocks.count)
        free_block(launch, launch->blocks.count - 1);
    for (uint32_t i = 0; i < launch->spare_storage.count; i++)
        munmap(launch->spare_storage.items[i], storage_bytes(launch->info.chip));
    free((void *)launch->blocks.items);
    free((void *)launch->spare_storage.items);
    free(launch->pending.items);
    free(launch->temporaries);
    sim_forget(&launch->global);
    sim_forget(&launch->scalar_lines);
    sim_forget_promises(launch);
    sim_table_clear(&launch->reported);
}

void sim_leave_launch(void)
{
    sim_launch *launch = sim_this_thread()->launch;
    launch->was_left = true;
    setcontext(&launch->escape);
    abort();
}

void sim_run_launch(sim_launch *launch)
{
    sim_this_thread()->launch = launch;
    getcontext(&launch->escape); /* returns again after a fault */
    sim_thread *thread = sim_this_thread();
    if (!thread->is_halted && !launch->was_left)
        (thread->options.without_values ? run_without_values : run_checked)(launch);
    sim_forget_stores(thread);
    thread->core = NULL;
    thread->launch = NULL;
    free_launch(launch);
}
