/* The generated half of a kernel.so's interface: `call_kernel`, and the description that runtime/abi reads. */
#include "backend/llvm/generator.h"
#include "ir/expr/arguments.h"
#include "ir/expr/sizes.h"
#include "runtime/abi/kernel.h"

static LLVMValueRef generate_core_program(ptoc_generator *g, const ptoc_kernel *kernel, bool is_cube)
{
    if (g->cores == (is_cube ? PTOC_CORES_VECTOR : PTOC_CORES_CUBE))
        return g->api->ConstNull(g->pointer);
    /* The dot keeps the name apart from every C function's. */
    const char *name = ptoc_format(g->source->context, "%s.%s", is_cube ? "cube" : "vector", kernel->name);
    return ptoc_llvm_program(g, name, kernel, is_cube ? &kernel->cube : &kernel->vector);
}

static void generate_kernels(ptoc_generator *g, const ptoc_host_function *function)
{
    g->host_function = function;
    ptoc_foreach (kernel, &g->source->program->kernels) {
        if ((*kernel)->function != function)
            continue;
        ptoc_llvm_bind(g, &(*kernel)->cube, generate_core_program(g, *kernel, true));
        ptoc_llvm_bind(g, &(*kernel)->vector, generate_core_program(g, *kernel, false));
    }
}

/* Code calls only what comes before it in this order. */
static LLVMValueRef generate_run(ptoc_generator *g)
{
    for (int i = 0; i < g->source->tensors.count; i++)
        ptoc_llvm_bind(g, g->source->tensors.items[i], ptoc_llvm_i64(g, i));
    ptoc_foreach (function, &g->source->program->functions) {
        generate_kernels(g, *function);
        const char *name = ptoc_format(g->source->context, "host.%s", (*function)->name);
        ptoc_llvm_bind(g, &(*function)->host, ptoc_llvm_program(g, name, NULL, &(*function)->host));
    }
    generate_kernels(g, NULL);
    return ptoc_llvm_program(g, "host", NULL, &g->source->program->host);
}

typedef PTOC_ARRAY(const ptoc_extent *) size_list;

static LLVMValueRef generate_size_at(ptoc_generator *g, const size_list *sizes)
{
    const ptoc_llvm_api *api = g->api;
    ptoc_llvm_begin_function(g, "size_at", api->FunctionType(g->i64, (LLVMTypeRef[]){g->pointer, g->i64}, 2, false));
    LLVMBasicBlockRef first = ptoc_llvm_new_block(g, "size");
    LLVMValueRef choice = api->BuildSwitch(g->builder, api->GetParam(g->function, 1), first, (unsigned)sizes->count);
    for (int i = 0; i < sizes->count; i++) {
        LLVMBasicBlockRef block = i ? ptoc_llvm_new_block(g, "size") : first;
        api->AddCase(choice, ptoc_llvm_i64(g, i), block);
        api->PositionBuilderAtEnd(g->builder, block);
        api->BuildRet(g->builder, ptoc_llvm_extent(g, sizes->items[i]));
    }
    return ptoc_llvm_end_function(g);
}

/* Gathers consecutive parameters of 64 bits into an array. */
static LLVMValueRef gather_parameters(const ptoc_generator *g, int first, int count)
{
    LLVMValueRef array = g->api->BuildAlloca(g->builder, g->api->ArrayType(g->i64, (unsigned)count + 1), "");
    for (int i = 0; i < count; i++)
        ptoc_llvm_store(g, g->api->GetParam(g->function, (unsigned)(first + i)), array, (size_t)i * sizeof(int64_t));
    return array;
}

static void generate_call_kernel(ptoc_generator *g, int tensor_count, int dim_count)
{
    enum { BLOCK_DIM, STREAM, FIRST_TENSOR };
    const ptoc_llvm_api *api = g->api;
    int workspace = FIRST_TENSOR + tensor_count, count = workspace + 1 + dim_count;
    LLVMTypeRef *parameters = ptoc_new_array(g->source->context, LLVMTypeRef, count);
    parameters[BLOCK_DIM] = g->i32;
    for (int i = STREAM; i < count; i++)
        parameters[i] = i <= workspace ? g->pointer : g->i64;
    LLVMTypeRef type = api->FunctionType(g->none, parameters, (unsigned)count, false);
    g->function = api->AddFunction(g->module, "call_kernel", type);
    api->PositionBuilderAtEnd(g->builder, ptoc_llvm_new_block(g, "start"));

    LLVMValueRef tensors = gather_parameters(g, FIRST_TENSOR, tensor_count);
    LLVMValueRef dims = gather_parameters(g, workspace + 1, dim_count);
    ptoc_llvm_call(g, g->i32, "ptoc_launch_blocks",
                   PTOC_VALUES(api->GetParam(g->function, BLOCK_DIM), api->GetParam(g->function, STREAM), tensors,
                               api->GetParam(g->function, (unsigned)workspace), dims));
    api->BuildRetVoid(g->builder);
}

typedef PTOC_ARRAY(LLVMValueRef) value_list;

static value_list describe_dims(ptoc_generator *g)
{
    value_list records = {0};
    ptoc_foreach (dim, &g->source->dims) {
        const ptoc_symbol *symbol = (*dim)->symbol;
        if (!symbol)
            continue;
        LLVMValueRef record =
            ptoc_llvm_record(g, PTOC_VALUES(ptoc_llvm_string(g, (*dim)->name), ptoc_llvm_i64(g, symbol->min),
                                            ptoc_llvm_i64(g, symbol->max), ptoc_llvm_i64(g, symbol->step)));
        ptoc_push(g->source->context, &records, record);
    }
    return records;
}

static LLVMValueRef describe_tensor(ptoc_generator *g, const ptoc_tensor *tensor, size_list *sizes)
{
    static const ptoc_sim_role roles[] = {
        [PTOC_INPUT] = PTOC_SIM_INPUT, [PTOC_INOUT] = PTOC_SIM_INOUT, [PTOC_OUTPUT] = PTOC_SIM_OUTPUT};
    _Static_assert((int)PTOC_MAX_RANK <= PTOC_KERNEL_MAX_RANK, "the runtime has room for every stride");
    ptoc_context *context = g->source->context;
    int rank = ptoc_is_written_by_strides(tensor) ? tensor->type->rank : 0, first_size = sizes->count;
    tensor = rank ? ptoc_in_whole_bytes(context, tensor) : tensor;
    if (rank)
        ptoc_push(context, sizes, ptoc_overlap_margin(context, tensor));
    for (int i = 0; i < 2 * rank; i++)
        ptoc_push(context, sizes, i < rank ? tensor->type->shape[i] : tensor->strides[i - rank]);
    ptoc_sim_role role = tensor->is_partial ? PTOC_SIM_PARTIAL_OUTPUT : roles[tensor->role];
    return ptoc_llvm_record(
        g, PTOC_VALUES(ptoc_llvm_string(g, tensor->name), ptoc_llvm_i64(g, role), ptoc_llvm_i64(g, rank),
                       ptoc_llvm_i64(g, ptoc_dtype_bytes(tensor->type->dtype)), ptoc_llvm_i64(g, first_size)));
}

static value_list describe_tensors(ptoc_generator *g, size_list *sizes)
{
    ptoc_context *context = g->source->context;
    int count = ptoc_argument_count(g->source);
    for (int i = 0; i < count; i++)
        ptoc_push(context, sizes, ptoc_span_bytes(context, g->source->tensors.items[i]));
    ptoc_push(context, sizes, ptoc_workspace_size(g->source));
    value_list records = {0};
    for (int i = 0; i < count; i++) {
        LLVMValueRef record = describe_tensor(g, g->source->tensors.items[i], sizes);
        ptoc_push(context, &records, record);
    }
    return records;
}

static LLVMValueRef table_of(const ptoc_generator *g, const char *name, value_list records)
{
    return ptoc_llvm_global(g, name, ptoc_llvm_record(g, records.count, records.items));
}

void ptoc_llvm_generate(ptoc_generator *g)
{
    ptoc_text manifest = {.context = g->source->context};
    ptoc_print_manifest(&manifest, g->source, "sim");
    size_list sizes = {0};
    value_list dims = describe_dims(g), tensors = describe_tensors(g, &sizes);

    /* In the order of `ptoc_kernel_description`. */
    LLVMValueRef fields[8];
    fields[0] = ptoc_llvm_string(g, ptoc_text_string(&manifest));
    fields[1] = ptoc_llvm_bytes(g, "chip", &g->source->program->chip, sizeof(ptoc_chip));
    fields[2] = ptoc_llvm_i64(g, dims.count);
    fields[3] = table_of(g, "dims", dims);
    fields[4] = ptoc_llvm_i64(g, tensors.count);
    fields[5] = table_of(g, "tensors", tensors);
    fields[6] = generate_size_at(g, &sizes);
    fields[7] = generate_run(g);
    _Static_assert(sizeof fields == sizeof(ptoc_kernel_description), "a field of the description is not generated");

    LLVMValueRef description = ptoc_llvm_global(g, "ptoc_this_kernel", ptoc_llvm_record(g, PTOC_COUNT(fields), fields));
    g->api->SetLinkage(description, LLVMExternalLinkage);
    g->api->SetVisibility(description, LLVMHiddenVisibility);
    generate_call_kernel(g, tensors.count, dims.count);
}
