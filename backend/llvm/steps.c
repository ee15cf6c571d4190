/* A function for each core program, and one for each of the host's. */
#include "backend/llvm/generator.h"
#include "ir/tile/host.h"
#include "ir/tile/promise.h"
#include "runtime/abi/kernel.h"

LLVMBasicBlockRef ptoc_llvm_new_block(const ptoc_generator *g, const char *name)
{
    return g->api->AppendBasicBlockInContext(g->context, g->function, name);
}

/* Keeps the blocks in the order of the program. */
static void continue_in(const ptoc_generator *g, LLVMBasicBlockRef block)
{
    g->api->MoveBasicBlockAfter(block, g->api->GetInsertBlock(g->builder));
    g->api->PositionBuilderAtEnd(g->builder, block);
}

static void generate_block(ptoc_generator *g, const ptoc_steps *block);

static void assign(const ptoc_generator *g, const ptoc_symbol *variable, LLVMValueRef value)
{
    ptoc_llvm_store(g, value, ptoc_llvm_binding(g, variable), 0);
}

static void define_variable(ptoc_generator *g, const ptoc_symbol *variable, const ptoc_extent *value)
{
    ptoc_llvm_bind(g, variable, g->api->BuildAlloca(g->prologue, g->i64, variable->name));
    assign(g, variable, ptoc_llvm_extent(g, value));
}

static void generate_loop(ptoc_generator *g, const ptoc_step *loop)
{
    LLVMBasicBlockRef head = ptoc_llvm_new_block(g, "for");
    LLVMBasicBlockRef body = ptoc_llvm_new_block(g, "turn");
    LLVMBasicBlockRef end = ptoc_llvm_new_block(g, "end");
    define_variable(g, loop->symbol, loop->value);
    LLVMValueRef counter = ptoc_llvm_binding(g, loop->symbol);
    g->api->BuildBr(g->builder, head);

    continue_in(g, head);
    LLVMValueRef current = ptoc_llvm_load(g, g->i64, counter, 0);
    LLVMValueRef goes_on = g->api->BuildICmp(g->builder, LLVMIntSLT, current, ptoc_llvm_extent(g, loop->limit), "");
    g->api->BuildCondBr(g->builder, goes_on, body, end);

    continue_in(g, body);
    generate_block(g, &loop->body);
    assign(g, loop->symbol, g->api->BuildAdd(g->builder, current, ptoc_llvm_extent(g, loop->stride), ""));
    g->api->BuildBr(g->builder, head);
    continue_in(g, end);
}

static void generate_if(ptoc_generator *g, const ptoc_step *step)
{
    LLVMBasicBlockRef then = ptoc_llvm_new_block(g, "then");
    LLVMBasicBlockRef end = ptoc_llvm_new_block(g, "end");
    LLVMBasicBlockRef otherwise = step->otherwise.first ? ptoc_llvm_new_block(g, "else") : end;
    g->api->BuildCondBr(g->builder, ptoc_llvm_condition(g, step->condition), then, otherwise);
    continue_in(g, then);
    generate_block(g, &step->body);
    g->api->BuildBr(g->builder, end);
    if (step->otherwise.first) {
        continue_in(g, otherwise);
        generate_block(g, &step->otherwise);
        g->api->BuildBr(g->builder, end);
    }
    continue_in(g, end);
}

static void generate_check(ptoc_generator *g, const ptoc_step *step)
{
    LLVMBasicBlockRef fault = ptoc_llvm_new_block(g, "fault");
    LLVMBasicBlockRef end = ptoc_llvm_new_block(g, "checked");
    g->api->BuildCondBr(g->builder, ptoc_llvm_condition(g, step->condition), end, fault);
    continue_in(g, fault);
    LLVMValueRef site = ptoc_llvm_site(g, step->location);
    ptoc_llvm_call(g, g->none, "ptoc_sim_fault", PTOC_VALUES(site, ptoc_llvm_string(g, step->text)));
    g->api->BuildBr(g->builder, end);
    continue_in(g, end);
}

static void generate_promise(ptoc_generator *g, const ptoc_step *step)
{
    LLVMValueRef site = ptoc_llvm_site(g, step->location), text = ptoc_llvm_string(g, step->text);
    LLVMValueRef start = ptoc_llvm_address(g, ptoc_promised_tensor(step), ptoc_int(g->source->context, 0));
    LLVMValueRef bytes = ptoc_llvm_extent(g, ptoc_promised_bytes(step));
    LLVMValueRef run = ptoc_llvm_extent(g, step->limit), part = ptoc_llvm_extent(g, step->value);
    ptoc_llvm_call(g, g->none, "ptoc_sim_promise", PTOC_VALUES(site, text, start, bytes, run, part));
}

static void generate_flag(ptoc_generator *g, const ptoc_step *step)
{
    LLVMValueRef site = ptoc_llvm_site(g, step->location), id = ptoc_llvm_extent(g, step->value);
    ptoc_llvm_call(g, g->none, step->kind == PTOC_STEP_SET_FLAG ? "ptoc_sim_set_flag" : "ptoc_sim_wait_flag",
                   PTOC_VALUES(site, ptoc_llvm_i32(g, (int)step->pipe), ptoc_llvm_i32(g, (int)step->to_pipe), id));
}

static void generate_cross_core(ptoc_generator *g, const ptoc_step *step)
{
    ptoc_arch arch = g->source->program->chip.arch;
    ptoc_signal_means means = ptoc_signal_means_of(arch, step);
    bool is_signal = step->kind == PTOC_STEP_SIGNAL;
    LLVMValueRef site = ptoc_llvm_site(g, step->location), id = ptoc_llvm_extent(g, step->value);
    LLVMValueRef pipe = ptoc_llvm_i32(g, (int)(is_signal || arch == PTOC_ARCH_A5 ? step->pipe : PTOC_PIPE_S));

    if (means == PTOC_BY_SHARED_COUNTER && is_signal) {
        int mode = step->route == PTOC_AMONG_ALL       ? PTOC_SIM_ALL_OF_A_KIND
                   : step->route == PTOC_AMONG_VECTORS ? PTOC_SIM_BOTH_VECTORS
                                                       : PTOC_SIM_CUBE_AND_VECTORS;
        ptoc_llvm_call(g, g->none, "ptoc_sim_signal", PTOC_VALUES(site, pipe, ptoc_llvm_i32(g, mode), id));
    } else if (means == PTOC_BY_SHARED_COUNTER) {
        ptoc_llvm_call(g, g->none, "ptoc_sim_await", PTOC_VALUES(site, pipe, id));
    } else {
        const char *function = is_signal ? "ptoc_sim_set_intra_block" : "ptoc_sim_wait_intra_block";
        ptoc_llvm_call(g, g->none, function, PTOC_VALUES(site, pipe, id));
        if (means == PTOC_BY_INTRA_BLOCK_PAIR) {
            id = ptoc_llvm_extent(g, ptoc_add_int(step->value, PTOC_SECOND_VECTOR_IDS));
            ptoc_llvm_call(g, g->none, function, PTOC_VALUES(site, pipe, id));
        }
    }
}

static void generate_with_constant(ptoc_generator *g, const ptoc_step *step, const char *function, int constant)
{
    ptoc_llvm_call(g, g->none, function, PTOC_VALUES(ptoc_llvm_site(g, step->location), ptoc_llvm_i32(g, constant)));
}

static ptoc_sim_sync_kind sync_kind_of(const ptoc_kernel *kernel)
{
    if (!kernel->cube.first)
        return PTOC_SIM_SYNC_VECTORS;
    return kernel->vector.first ? PTOC_SIM_SYNC_MIX : PTOC_SIM_SYNC_CUBES;
}

static void generate_launch(ptoc_generator *g, const ptoc_kernel *kernel)
{
    LLVMValueRef name = ptoc_llvm_string(g, kernel->name), stage = ptoc_llvm_stage(g, kernel->stage);
    ptoc_llvm_call(g, g->none, "ptoc_kernel_launch",
                   PTOC_VALUES(g->call, name, stage, ptoc_llvm_binding(g, &kernel->cube),
                               ptoc_llvm_binding(g, &kernel->vector), ptoc_llvm_extent(g, kernel->groups)));
}

static void generate_launch_or_call(ptoc_generator *g, const ptoc_step *step)
{
    if (!g->kernel && step->kind == PTOC_STEP_LAUNCH) {
        generate_launch(g, step->kernel);
        return;
    }
    const ptoc_steps *program = g->kernel ? ptoc_program_run_by(step, g->is_cube) : &step->function->host;
    if (!program->first)
        return;
    LLVMValueRef frame = step->kind == PTOC_STEP_CALL ? ptoc_llvm_frame(g, step) : g->call;
    LLVMTypeRef type = g->api->FunctionType(g->none, &g->pointer, 1, false);
    g->api->BuildCall2(g->builder, type, ptoc_llvm_binding(g, program), &frame, 1, "");
}

static void generate_step(ptoc_generator *g, const ptoc_step *step)
{
    switch (step->kind) {
    case PTOC_STEP_COMMENT:
    case PTOC_STEP_CLAIM:
        break;
    case PTOC_STEP_FOR:
        generate_loop(g, step);
        break;
    case PTOC_STEP_IF:
        generate_if(g, step);
        break;
    case PTOC_STEP_LET:
        ptoc_llvm_bind(g, step->symbol, ptoc_llvm_extent(g, step->value));
        break;
    case PTOC_STEP_VARIABLE:
        define_variable(g, step->symbol, step->value);
        break;
    case PTOC_STEP_ASSIGN:
        assign(g, step->symbol, ptoc_llvm_extent(g, step->value));
        break;
    case PTOC_STEP_INSTRUCTION:
        ptoc_llvm_instruction(g, step);
        break;
    case PTOC_STEP_CHECK:
        generate_check(g, step);
        break;
    case PTOC_STEP_PROMISE:
        if (ptoc_promised_tensor(step))
            generate_promise(g, step);
        else
            ptoc_llvm_call(g, g->none, "ptoc_sim_end_promises", 0, NULL);
        break;
    case PTOC_STEP_SET_FLAG:
    case PTOC_STEP_WAIT_FLAG:
        generate_flag(g, step);
        break;
    case PTOC_STEP_BARRIER:
        generate_with_constant(g, step, "ptoc_sim_barrier", (int)step->pipe);
        break;
    case PTOC_STEP_SIGNAL:
    case PTOC_STEP_AWAIT:
        generate_cross_core(g, step);
        break;
    case PTOC_STEP_SYNC_ALL:
        generate_with_constant(g, step, "ptoc_sim_sync_all", (int)sync_kind_of(g->kernel));
        break;
    case PTOC_STEP_LAUNCH:
    case PTOC_STEP_CALL:
        generate_launch_or_call(g, step);
        break;
    }
}

static void generate_block(ptoc_generator *g, const ptoc_steps *block)
{
    ptoc_foreach_step (step, block)
        generate_step(g, step);
}

void ptoc_llvm_begin_function(ptoc_generator *g, const char *name, LLVMTypeRef type)
{
    g->function = g->api->AddFunction(g->module, name, type);
    g->api->SetLinkage(g->function, LLVMInternalLinkage);
    g->call = g->api->GetParam(g->function, 0);
    g->api->PositionBuilderAtEnd(g->prologue, ptoc_llvm_new_block(g, "variables"));
    g->start = ptoc_llvm_new_block(g, "start");
    g->api->PositionBuilderAtEnd(g->builder, g->start);

    LLVMValueRef dims = ptoc_llvm_load(g, g->pointer, g->call, offsetof(ptoc_kernel_call, dims));
    size_t index = 0;
    ptoc_foreach (dim, &g->source->dims)
        if ((*dim)->symbol)
            ptoc_llvm_bind(g, (*dim)->symbol, ptoc_llvm_load(g, g->i64, dims, index++ * sizeof(int64_t)));
}

LLVMValueRef ptoc_llvm_end_function(ptoc_generator *g)
{
    g->api->BuildBr(g->prologue, g->start);
    return g->function;
}

static void begin_core_program(ptoc_generator *g)
{
    static const char *const queries[PTOC_REGISTER_COUNT] = {"ptoc_sim_block_index", "ptoc_sim_block_count",
                                                             "ptoc_sim_subblock_index"};
    for (int i = 0; i < PTOC_REGISTER_COUNT; i++)
        ptoc_llvm_bind(g, g->identity.registers[i], ptoc_llvm_call(g, g->i64, queries[i], 0, NULL));
    for (int i = 0; i < PTOC_IDENTITY_COUNT; i++)
        ptoc_llvm_bind(g, g->identity.symbols[i], ptoc_llvm_extent(g, g->identity.values[i]));
    LLVMTypeRef operands = g->api->ArrayType(g->i64, PTOC_MAX_OPERANDS * sizeof(ptoc_isa_operand) / sizeof(int64_t));
    g->operands = g->api->BuildAlloca(g->prologue, operands, "operands");
}

LLVMValueRef ptoc_llvm_program(ptoc_generator *g, const char *name, const ptoc_kernel *kernel, const ptoc_steps *steps)
{
    ptoc_llvm_begin_function(g, name, g->api->FunctionType(g->none, &g->pointer, 1, false));
    g->kernel = kernel;
    g->is_cube = kernel && steps == &kernel->cube;
    ptoc_llvm_bind_integers(g);
    if (kernel && steps->first)
        begin_core_program(g);
    generate_block(g, steps);
    g->api->BuildRetVoid(g->builder);
    return ptoc_llvm_end_function(g);
}
