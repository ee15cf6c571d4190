/* What the files of the LLVM code generator share.
 *
 * The generated code runs on the machine that generates it, so it takes the layout of the simulator's structures from
 * the C compiler: constants are copied as bytes, and run-time values stored at `offsetof` their field. */
#ifndef PTOC_BACKEND_LLVM_GENERATOR_H
#define PTOC_BACKEND_LLVM_GENERATOR_H

#include "backend/llvm/api.h"
#include "backend/lowering.h"

typedef struct {
    const ptoc_module *source;
    ptoc_cores cores;
    ptoc_identity identity;

    const ptoc_llvm_api *api;
    LLVMContextRef context;
    LLVMModuleRef module;
    LLVMBuilderRef builder;
    LLVMBuilderRef prologue; /* at the end of the function's first block, which holds its variables */
    LLVMTypeRef none, i32, i64, pointer;
    ptoc_map constants; /* by their bytes */
    ptoc_map bindings; /* the value of a symbol or register, the index of a tensor, the code of a program or function */

    /* The function under construction. */
    const ptoc_host_function *host_function; /* that it is a part of, or NULL */
    const ptoc_kernel *kernel;
    bool is_cube;
    LLVMValueRef function, call, operands;
    LLVMBasicBlockRef start;
} ptoc_generator;

#define PTOC_VALUES(...) PTOC_COUNT(((LLVMValueRef[]){__VA_ARGS__})), ((LLVMValueRef[]){__VA_ARGS__})

/* values.c */
LLVMValueRef ptoc_llvm_i32(const ptoc_generator *g, int value);
LLVMValueRef ptoc_llvm_i64(const ptoc_generator *g, int64_t value);
LLVMValueRef ptoc_llvm_record(const ptoc_generator *g, int count, LLVMValueRef *fields);
/* These four give pointers to constants. A NULL string gives a null pointer. */
LLVMValueRef ptoc_llvm_global(const ptoc_generator *g, const char *name, LLVMValueRef value);
LLVMValueRef ptoc_llvm_string(ptoc_generator *g, const char *string);
LLVMValueRef ptoc_llvm_bytes(ptoc_generator *g, const char *name, const void *bytes, size_t size);
LLVMValueRef ptoc_llvm_site(ptoc_generator *g, ptoc_location location);

LLVMValueRef ptoc_llvm_load(const ptoc_generator *g, LLVMTypeRef type, LLVMValueRef base, size_t offset);
void ptoc_llvm_store(const ptoc_generator *g, LLVMValueRef value, LLVMValueRef base, size_t offset);
/* Declares the function on first use. */
LLVMValueRef ptoc_llvm_call(const ptoc_generator *g, LLVMTypeRef result, const char *name, int count,
                            LLVMValueRef *arguments);

void ptoc_llvm_bind(ptoc_generator *g, const void *object, LLVMValueRef value);
LLVMValueRef ptoc_llvm_binding(const ptoc_generator *g, const void *object); /* a pointer, for a variable */
LLVMValueRef ptoc_llvm_extent(const ptoc_generator *g, const ptoc_extent *extent);
LLVMValueRef ptoc_llvm_condition(const ptoc_generator *g, ptoc_condition condition);

/* steps.c. A function's first parameter is a `ptoc_kernel_call`, and its dims are bound. */
LLVMBasicBlockRef ptoc_llvm_new_block(const ptoc_generator *g, const char *name);
void ptoc_llvm_begin_function(ptoc_generator *g, const char *name, LLVMTypeRef type);
LLVMValueRef ptoc_llvm_end_function(ptoc_generator *g);
LLVMValueRef ptoc_llvm_program(ptoc_generator *g, const char *name, const ptoc_kernel *kernel, const ptoc_steps *steps);

/* functions.c */
void ptoc_llvm_bind_integers(ptoc_generator *g);
LLVMValueRef ptoc_llvm_address(const ptoc_generator *g, const ptoc_tensor *tensor, const ptoc_extent *bytes);
LLVMValueRef ptoc_llvm_stage(ptoc_generator *g, const char *stage); /* its name in this call; NULL gives null */
LLVMValueRef ptoc_llvm_frame(ptoc_generator *g, const ptoc_step *call);

/* instruction.c */
void ptoc_llvm_instruction(ptoc_generator *g, const ptoc_step *step);

/* interface.c: fills the module. */
void ptoc_llvm_generate(ptoc_generator *g);

#endif
