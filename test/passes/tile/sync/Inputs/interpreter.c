#include "interpreter.h"

#include "backend/lowering.h"
#include "runtime/sim/control.h"

#include <stdlib.h>
#include <string.h>

enum { MOST_REGISTERS = 256, FEW_GROUPS = 3 };

typedef struct {
    const ptoc_module *module;
    ptoc_cores cores;
    ptoc_identity identity;
    int symbol_count;
    int64_t *host_values; /* by symbol id */
    int64_t *core_values; /* the same for each core in turn */
    int cores_started;
    int64_t groups;
    uint8_t **arguments, *workspace;
    const ptoc_kernel *kernel;
    ptoc_map sites; /* of steps */
} machine;

typedef struct {
    machine *machine;
    int64_t *values;
    bool is_cube;
    const ptoc_register *registers[MOST_REGISTERS];
    double reals[MOST_REGISTERS];
} core;

static int64_t value_of(const ptoc_symbol *symbol, void *values)
{
    return ((const int64_t *)values)[symbol->id];
}

static int64_t evaluate(const core *c, const ptoc_extent *extent)
{
    return ptoc_evaluate(extent, value_of, c->values);
}

static bool holds(const core *c, ptoc_condition condition)
{
    int64_t left = evaluate(c, condition.left), right = evaluate(c, condition.right);
    if (condition.relation == PTOC_IS_LESS || condition.relation == PTOC_IS_LESS_EQUAL)
        return left < right + (condition.relation == PTOC_IS_LESS_EQUAL);
    return (left == right) == (condition.relation == PTOC_IS_EQUAL);
}

static double *register_of(core *c, const ptoc_register *reg)
{
    int index = 0;
    while (c->registers[index] && c->registers[index] != reg)
        if (++index == MOST_REGISTERS)
            abort();
    c->registers[index] = reg;
    return &c->reals[index];
}

static const ptoc_sim_site *site_of(machine *m, const ptoc_step *step)
{
    void **slot = ptoc_map_slot(m->module->context, &m->sites, (const void *)&step, sizeof(void *));
    if (!*slot) {
        ptoc_sim_site *site = ptoc_new(m->module->context, ptoc_sim_site);
        *site = (ptoc_sim_site){step->location.source ? step->location.source->path : "", step->location.line};
        *slot = site;
    }
    return *slot;
}

static void bind_window(const core *c, const ptoc_window *window, ptoc_isa_operand *operand)
{
    const machine *m = c->machine;
    int index = 0;
    while (m->module->tensors.items[index] != window->tensor)
        index++;
    const uint8_t *base =
        window->tensor->offset ? m->workspace + evaluate(c, window->tensor->offset) : m->arguments[index];
    operand->address = (uintptr_t)(base + evaluate(c, window->offset) * ptoc_dtype_bytes(window->dtype));
    operand->shape[3] = evaluate(c, window->rows);
    operand->shape[4] = evaluate(c, window->columns);
    operand->stride[window->layout == PTOC_ND ? 3 : 4] = evaluate(c, window->stride);
    if (window->planes) {
        operand->shape[2] = evaluate(c, window->planes);
        operand->stride[2] = evaluate(c, window->plane_stride);
    }
}

static void execute(core *c, const ptoc_step *step, const ptoc_sim_site *site)
{
    ptoc_isa_operand operands[PTOC_MAX_OPERANDS];
    ptoc_describe_step(step, operands);
    for (int i = 0; i < step->argument_count; i++) {
        const ptoc_argument *argument = &step->arguments[i];
        if (argument->kind == PTOC_ARGUMENT_TILE) {
            const ptoc_buffer *buffer = argument->tile.buffer;
            int64_t slot_address = buffer->address + evaluate(c, buffer->slot) * buffer->bytes;
            operands[i].address = (uint64_t)(slot_address + evaluate(c, argument->tile.offset));
            operands[i].valid_rows = evaluate(c, argument->tile.valid_rows);
            operands[i].valid_columns = evaluate(c, argument->tile.valid_columns);
        } else if (argument->kind == PTOC_ARGUMENT_WINDOW) {
            bind_window(c, &argument->window, &operands[i]);
        } else if (argument->kind == PTOC_ARGUMENT_EXTENT) {
            operands[i].integer = evaluate(c, argument->extent);
        } else if (argument->kind == PTOC_ARGUMENT_REGISTER) {
            operands[i].real = *register_of(c, argument->reg);
        }
    }
    int64_t result = ptoc_sim_execute(site, step->opcode, &step->modifiers, step->argument_count, operands);
    if (step->symbol)
        c->values[step->symbol->id] = result;
    if (step->reg)
        memcpy(register_of(c, step->reg), &result, sizeof result);
}

static void pass_between_cores(const core *c, const ptoc_step *step, const ptoc_sim_site *site)
{
    ptoc_arch arch = c->machine->module->program->chip.arch;
    ptoc_signal_means means = ptoc_signal_means_of(arch, step);
    bool is_signal = step->kind == PTOC_STEP_SIGNAL;
    int64_t id = evaluate(c, step->value);
    if (means == PTOC_BY_SHARED_COUNTER && is_signal) {
        int mode = step->route == PTOC_AMONG_VECTORS ? PTOC_SIM_BOTH_VECTORS : PTOC_SIM_CUBE_AND_VECTORS;
        ptoc_sim_signal(site, step->pipe, step->route == PTOC_AMONG_ALL ? PTOC_SIM_ALL_OF_A_KIND : mode, id);
    } else if (means == PTOC_BY_SHARED_COUNTER) {
        ptoc_sim_await(site, arch == PTOC_ARCH_A5 ? step->pipe : PTOC_PIPE_S, id);
    } else {
        for (int64_t peer = 0; peer < (means == PTOC_BY_INTRA_BLOCK_PAIR ? 2 : 1); peer++)
            (is_signal ? ptoc_sim_set_intra_block : ptoc_sim_wait_intra_block)(site, step->pipe,
                                                                               id + peer * PTOC_SECOND_VECTOR_IDS);
    }
}

static void launch(machine *m, const ptoc_kernel *kernel);

static void run_block(core *c, const ptoc_steps *block)
{
    ptoc_foreach_step (step, block) {
        const ptoc_sim_site *site = site_of(c->machine, step);
        switch (step->kind) {
        case PTOC_STEP_FOR:
            for (int64_t i = evaluate(c, step->value); i < evaluate(c, step->limit); i += evaluate(c, step->stride)) {
                c->values[step->symbol->id] = i;
                run_block(c, &step->body);
            }
            break;
        case PTOC_STEP_IF:
            run_block(c, holds(c, step->condition) ? &step->body : &step->otherwise);
            break;
        case PTOC_STEP_LET:
        case PTOC_STEP_VARIABLE:
        case PTOC_STEP_ASSIGN:
            c->values[step->symbol->id] = evaluate(c, step->value);
            break;
        case PTOC_STEP_INSTRUCTION:
            execute(c, step, site);
            break;
        case PTOC_STEP_SET_FLAG:
            ptoc_sim_set_flag(site, step->pipe, step->to_pipe, evaluate(c, step->value));
            break;
        case PTOC_STEP_WAIT_FLAG:
            ptoc_sim_wait_flag(site, step->pipe, step->to_pipe, evaluate(c, step->value));
            break;
        case PTOC_STEP_BARRIER:
            ptoc_sim_barrier(site, step->pipe);
            break;
        case PTOC_STEP_SIGNAL:
        case PTOC_STEP_AWAIT:
            pass_between_cores(c, step, site);
            break;
        case PTOC_STEP_SYNC_ALL:
            ptoc_sim_sync_all(site, PTOC_SIM_SYNC_MIX);
            break;
        case PTOC_STEP_LAUNCH:
            if (c->values == c->machine->host_values)
                launch(c->machine, step->kernel);
            else
                run_block(c, c->is_cube ? &step->kernel->cube : &step->kernel->vector);
            break;
        case PTOC_STEP_CALL: /* the generated programs have no functions */
        case PTOC_STEP_COMMENT:
        case PTOC_STEP_CLAIM:
        case PTOC_STEP_CHECK:
        case PTOC_STEP_PROMISE:
            break;
        }
    }
}

static void run_core(machine *m, const ptoc_steps *program)
{
    core c = {.machine = m, .values = m->core_values + (ptrdiff_t)m->cores_started++ * m->symbol_count};
    c.is_cube = program == &m->kernel->cube;
    memcpy(c.values, m->host_values, (size_t)m->symbol_count * sizeof(int64_t));
    c.values[m->identity.registers[PTOC_BLOCK_INDEX]->id] = ptoc_sim_block_index();
    c.values[m->identity.registers[PTOC_BLOCK_COUNT]->id] = ptoc_sim_block_count();
    c.values[m->identity.registers[PTOC_SUBBLOCK_INDEX]->id] = ptoc_sim_subblock_index();
    for (int i = 0; i < PTOC_IDENTITY_COUNT; i++)
        c.values[m->identity.symbols[i]->id] = evaluate(&c, m->identity.values[i]);
    run_block(&c, program);
}

static void run_cube(void *user)
{
    machine *m = user;
    run_core(m, &m->kernel->cube);
}

static void run_vector(void *user)
{
    machine *m = user;
    run_core(m, &m->kernel->vector);
}

static void launch(machine *m, const ptoc_kernel *kernel)
{
    const ptoc_chip *chip = &m->module->program->chip;
    int64_t groups = ptoc_evaluate(kernel->groups, value_of, m->host_values);
    groups = groups < m->groups ? groups : m->groups;
    m->kernel = kernel;
    m->cores_started = 0;
    ptoc_sim_launch(chip, kernel->name, kernel->stage, m->cores == PTOC_CORES_VECTOR ? NULL : run_cube,
                    m->cores == PTOC_CORES_CUBE ? NULL : run_vector, m,
                    (groups > 1 ? groups : 1) * (m->cores == PTOC_CORES_VECTOR ? chip->vectors_per_group : 1));
}

/* Small numbers of either sign; zeros where they may be indices. */
static void fill_tensor(uint8_t *data, int64_t bytes, ptoc_dtype dtype)
{
    enum { SMALL_F16 = 0x2800, SMALL_F32 = 0x3c00, SIGN_AND_FRACTION = 0x83ff };
    uint32_t state = 1;
    memset(data, 0, (size_t)bytes);
    for (int64_t i = 0; ptoc_is_float(dtype) && i < bytes; i += 2) {
        state = state * 1664525U + 1013904223U;
        uint16_t half = (uint16_t)((state >> 16 & SIGN_AND_FRACTION) | (dtype == PTOC_F16 ? SMALL_F16 : SMALL_F32));
        memcpy(data + i, &half, sizeof half);
    }
}

static uint8_t *new_region(const char *name, int64_t bytes, ptoc_sim_role role)
{
    enum { ALIGNMENT = 512 };
    uint8_t *data = aligned_alloc(ALIGNMENT, (size_t)(bytes / ALIGNMENT + 1) * ALIGNMENT);
    if (!data)
        abort();
    ptoc_sim_add_region(name, data, bytes, role);
    return data;
}

static bool run_once(machine *m, uint64_t *digest)
{
    static const ptoc_sim_role roles[] = {PTOC_SIM_INPUT, PTOC_SIM_INOUT, PTOC_SIM_OUTPUT};
    const ptoc_module *module = m->module;
    core host = {.machine = m, .values = m->host_values};
    ptoc_sim_begin_call();
    for (int i = 0; i < ptoc_argument_count(module); i++) {
        const ptoc_tensor *tensor = module->tensors.items[i];
        int64_t bytes = evaluate(&host, ptoc_byte_count(module->context, tensor->type));
        m->arguments[i] = new_region(tensor->name, bytes, roles[tensor->role]);
        fill_tensor(m->arguments[i], bytes, tensor->type->dtype);
    }
    m->workspace = new_region("workspace", evaluate(&host, ptoc_workspace_size(module)), PTOC_SIM_WORKSPACE);
    run_block(&host, &module->program->host);
    bool is_clean = ptoc_sim_end_call() == 0;

    for (int i = 0; i < ptoc_argument_count(module); i++) {
        const ptoc_tensor *tensor = module->tensors.items[i];
        int64_t bytes = evaluate(&host, ptoc_byte_count(module->context, tensor->type));
        for (int64_t k = 0; tensor->role != PTOC_INPUT && k < bytes; k++)
            *digest = (*digest ^ m->arguments[i][k]) * UINT64_C(0x100000001b3);
        free(m->arguments[i]);
    }
    free(m->workspace);
    return is_clean;
}

static bool run_sweep(machine *m, int dim_index, uint64_t *digest)
{
    if (dim_index == m->module->dims.count)
        return run_once(m, digest);
    const ptoc_dim *dim = m->module->dims.items[dim_index];
    if (!dim->symbol)
        return run_sweep(m, dim_index + 1, digest);
    ptoc_foreach (value, &dim->sweep) {
        m->host_values[dim->symbol->id] = *value;
        if (!run_sweep(m, dim_index + 1, digest))
            return false;
    }
    return true;
}

const char *run_at_every_point(const ptoc_module *module, uint64_t *digest)
{
    ptoc_context *context = module->context;
    machine m = {.module = module, .cores = ptoc_cores_of(module->program)};
    m.identity = ptoc_identity_of(module, m.cores);
    m.symbol_count = ptoc_new_symbol(context, "last", 0, 0, 1)->id;
    m.host_values = ptoc_new_array(context, int64_t, m.symbol_count);
    int cores = FEW_GROUPS * (1 + module->program->chip.vectors_per_group);
    m.core_values = ptoc_new_array(context, int64_t, cores *m.symbol_count);
    m.arguments = ptoc_new_array(context, uint8_t *, module->tensors.count);

    bool is_shared_out = false;
    ptoc_foreach (kernel, &module->program->kernels)
        is_shared_out |= (*kernel)->groups->max > 1;
    ptoc_sim_control_v1(&(ptoc_sim_options){.quiet = true});
    *digest = 0;
    for (m.groups = 1; m.groups <= (is_shared_out ? FEW_GROUPS : 1); m.groups += FEW_GROUPS - 1)
        if (!run_sweep(&m, 0, digest))
            return ptoc_format(context, "%s", ptoc_sim_last_error());
    return NULL;
}
