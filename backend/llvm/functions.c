/* The host's functions, and their calls.
 *
 * A call makes a frame: a copy of the `ptoc_kernel_call`, and after it a word for the address of each tensor, for each
 * integer, and for the name of each stage. The function and its kernels all take the frame as their argument. */
#include "backend/llvm/generator.h"
#include "ir/tile/host.h"
#include "runtime/abi/kernel.h"

#include <string.h>

static size_t offset_of_word(int word)
{
    return sizeof(ptoc_kernel_call) + (size_t)word * sizeof(int64_t);
}

static size_t offset_of_integer(const ptoc_host_function *function, int index)
{
    return offset_of_word(function->tensors.count + index);
}

static size_t offset_of_stage(const ptoc_host_function *function, int index)
{
    return offset_of_integer(function, function->integers.count + index);
}

void ptoc_llvm_bind_integers(ptoc_generator *g)
{
    const ptoc_host_function *function = g->host_function;
    for (int i = 0; function && i < function->integers.count; i++)
        ptoc_llvm_bind(g, function->integers.items[i],
                       ptoc_llvm_load(g, g->i64, g->call, offset_of_integer(function, i)));
}

LLVMValueRef ptoc_llvm_address(const ptoc_generator *g, const ptoc_tensor *tensor, const ptoc_extent *bytes)
{
    LLVMValueRef base = NULL;
    int parameter = ptoc_parameter_index(g->host_function, tensor);
    if (parameter >= 0) {
        base = ptoc_llvm_load(g, g->i64, g->call, offset_of_word(parameter));
    } else if (tensor->role == PTOC_WORKSPACE) {
        base = ptoc_llvm_load(g, g->i64, g->call, offsetof(ptoc_kernel_call, workspace));
        bytes = ptoc_add(bytes, tensor->offset);
    } else {
        LLVMValueRef tensors = ptoc_llvm_load(g, g->pointer, g->call, offsetof(ptoc_kernel_call, tensors));
        LLVMValueRef index = ptoc_llvm_binding(g, tensor);
        base = ptoc_llvm_load(g, g->i64, g->api->BuildGEP2(g->builder, g->pointer, tensors, &index, 1, ""), 0);
    }
    return g->api->BuildAdd(g->builder, base, ptoc_llvm_extent(g, bytes), "");
}

LLVMValueRef ptoc_llvm_stage(ptoc_generator *g, const char *stage)
{
    if (!g->host_function || !stage)
        return ptoc_llvm_string(g, stage);
    ptoc_stage_names stages = ptoc_stages_of_function(g->source->context, g->host_function);
    int index = 0;
    while (strcmp(stages.items[index], stage) != 0)
        index++;
    return ptoc_llvm_load(g, g->pointer, g->call, offset_of_stage(g->host_function, index));
}

LLVMValueRef ptoc_llvm_frame(ptoc_generator *g, const ptoc_step *call)
{
    const ptoc_host_function *function = call->function;
    ptoc_stage_names stages = ptoc_stages_of_function(g->source->context, function);
    unsigned words = (unsigned)(offset_of_stage(function, stages.count) / sizeof(int64_t));
    LLVMValueRef frame = g->api->BuildAlloca(g->prologue, g->api->ArrayType(g->i64, words), "frame");
    ptoc_llvm_call(g, g->pointer, "memcpy", PTOC_VALUES(frame, g->call, ptoc_llvm_i64(g, sizeof(ptoc_kernel_call))));
    for (int i = 0; i < function->tensors.count; i++) {
        ptoc_tensor_binding bound = call->bindings[i];
        const ptoc_extent *bytes = ptoc_mul_int(bound.offset, ptoc_dtype_bytes(bound.tensor->type->dtype));
        ptoc_llvm_store(g, ptoc_llvm_address(g, bound.tensor, bytes), frame, offset_of_word(i));
    }
    for (int i = 0; i < call->argument_count; i++)
        ptoc_llvm_store(g, ptoc_llvm_extent(g, call->arguments[i].extent), frame, offset_of_integer(function, i));
    for (int i = 0; i < stages.count; i++)
        ptoc_llvm_store(g, ptoc_llvm_stage(g, ptoc_stage_at_call(call, stages.items[i])), frame,
                        offset_of_stage(function, i));
    return frame;
}
