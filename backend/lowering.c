#include "backend/lowering.h"

#include "ir/tile/host.h"

#include <assert.h>

static bool check_block_allocated(ptoc_context *context, const ptoc_steps *block)
{
    ptoc_foreach_step (step, block) {
        const ptoc_buffer *buffer = step->buffer;
        if (step->kind == PTOC_STEP_CLAIM && (buffer->address < 0 || (buffer->slots > 1 && !buffer->slot))) {
            ptoc_error(context, step->location, "'%s' has no %s has not run", buffer->name,
                       buffer->address < 0 ? "address yet: 'allocate'" : "slot yet: 'pipeline'");
            return false;
        }
        if (!check_block_allocated(context, &step->body) || !check_block_allocated(context, &step->otherwise))
            return false;
    }
    return true;
}

bool ptoc_check_allocated(const ptoc_module *module)
{
    assert(module->level == PTOC_LEVEL_TILE);
    ptoc_context *context = module->context;
    ptoc_foreach (kernel, &module->program->kernels)
        if (!check_block_allocated(context, &(*kernel)->cube) || !check_block_allocated(context, &(*kernel)->vector))
            return false;
    for (int i = ptoc_argument_count(module); i < module->tensors.count; i++) {
        const ptoc_tensor *tensor = module->tensors.items[i];
        if (tensor->role != PTOC_WORKSPACE) {
            ptoc_error(context, tensor->location, "the argument '%s' comes after a part of the workspace",
                       tensor->name);
            return false;
        }
        if (!tensor->offset || !module->program->workspace_bytes) {
            ptoc_error(context, tensor->location, "'%s' has no place in the workspace: 'allocate' has not run yet",
                       tensor->name);
            return false;
        }
    }
    return true;
}

static bool talks_to_other_cores(const ptoc_steps *block)
{
    ptoc_walk_steps (step, block)
        if (step->kind == PTOC_STEP_SIGNAL || step->kind == PTOC_STEP_AWAIT || step->kind == PTOC_STEP_SYNC_ALL ||
            (ptoc_kernel_run_by(step) && ptoc_has_cross_core_steps(ptoc_kernel_run_by(step))))
            return true;
    return false;
}

bool ptoc_has_cross_core_steps(const ptoc_kernel *kernel)
{
    return talks_to_other_cores(&kernel->cube) || talks_to_other_cores(&kernel->vector);
}

ptoc_cores ptoc_cores_of(const ptoc_program *program)
{
    bool has_cube = false, has_vector = false;
    ptoc_foreach (kernel, &program->kernels) {
        if (ptoc_has_cross_core_steps(*kernel))
            return PTOC_CORES_MIXED;
        has_cube = has_cube || (*kernel)->cube.first;
        has_vector = has_vector || (*kernel)->vector.first;
    }
    if (!has_cube)
        return PTOC_CORES_VECTOR;
    return has_vector ? PTOC_CORES_MIXED : PTOC_CORES_CUBE;
}

int ptoc_argument_count(const ptoc_module *module)
{
    int count = 0;
    while (count < module->tensors.count && module->tensors.items[count]->role != PTOC_WORKSPACE)
        count++;
    return count;
}

const ptoc_extent *ptoc_workspace_size(const ptoc_module *module)
{
    return module->program->workspace_bytes ? module->program->workspace_bytes : ptoc_int(module->context, 0);
}

ptoc_identity ptoc_identity_of(const ptoc_module *module, ptoc_cores cores)
{
    ptoc_context *context = module->context;
    const ptoc_program *program = module->program;
    int64_t siblings = program->chip.vectors_per_group;
    int64_t per_group = cores == PTOC_CORES_VECTOR ? siblings : 1;
    int64_t most_blocks = program->chip.groups * per_group;
    ptoc_identity identity = {
        .registers = {ptoc_new_symbol(context, "block", 0, most_blocks - 1, 1),
                      ptoc_new_symbol(context, "blocks", per_group, most_blocks, per_group),
                      ptoc_new_symbol(context, "subblock", 0, siblings - 1, 1)},
        .symbols = {program->group, program->groups, program->lane, program->lanes, program->sibling},
    };
    const ptoc_extent *block = ptoc_of(context, identity.registers[PTOC_BLOCK_INDEX]);
    const ptoc_extent *blocks = ptoc_of(context, identity.registers[PTOC_BLOCK_COUNT]);
    const ptoc_extent *subblock = ptoc_of(context, identity.registers[PTOC_SUBBLOCK_INDEX]);
    bool blocks_are_lanes = cores == PTOC_CORES_VECTOR;
    identity.values[0] = ptoc_div_int(block, per_group);
    identity.values[1] = ptoc_div_int(blocks, per_group);
    identity.values[2] = blocks_are_lanes ? block : ptoc_add(ptoc_mul_int(block, siblings), subblock);
    identity.values[3] = blocks_are_lanes ? blocks : ptoc_mul_int(blocks, siblings);
    identity.values[4] = blocks_are_lanes ? ptoc_mod_int(block, siblings) : subblock;
    return identity;
}

const ptoc_extent *ptoc_tile_address(const ptoc_tile *tile)
{
    const ptoc_buffer *buffer = tile->buffer;
    const ptoc_extent *in_first_slot = ptoc_add_int(tile->offset, buffer->address);
    const ptoc_extent *address =
        buffer->slot ? ptoc_add(in_first_slot, ptoc_mul_int(buffer->slot, buffer->bytes)) : in_first_slot;
    return ptoc_tile_memory(tile) == buffer->memory ? address : ptoc_div_int(address, PTOC_BYTES_PER_SCALE);
}

ptoc_signal_means ptoc_signal_means_of(ptoc_arch arch, const ptoc_step *step)
{
    if (arch == PTOC_ARCH_A2A3 || step->route == PTOC_AMONG_VECTORS || step->route == PTOC_AMONG_ALL)
        return PTOC_BY_SHARED_COUNTER;
    bool is_on_cube = (step->kind == PTOC_STEP_SIGNAL) == (step->route == PTOC_CUBE_TO_VECTORS);
    return is_on_cube ? PTOC_BY_INTRA_BLOCK_PAIR : PTOC_BY_INTRA_BLOCK;
}
