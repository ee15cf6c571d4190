/* LLVM's C interface, loaded on demand. Linking it would cost every run of ptoc about 20 ms, and would make a machine
 * that only builds for its NPU need LLVM. */
#ifndef PTOC_BACKEND_LLVM_API_H
#define PTOC_BACKEND_LLVM_API_H

#include "ptoc/context.h"

#include <llvm-c/Analysis.h>
#include <llvm-c/Core.h>
#include <llvm-c/Target.h>
#include <llvm-c/TargetMachine.h>

/* clang-format off */
#define PTOC_LLVM_FUNCTIONS(X)                                                                                         \
    X(AddCase) X(AddFunction) X(AddGlobal) X(AppendBasicBlockInContext) X(ArrayType) X(BuildAdd) X(BuildAlloca)        \
    X(BuildBr) X(BuildCall2) X(BuildCondBr) X(BuildFPExt) X(BuildGEP2) X(BuildICmp) X(BuildLoad2)      \
    X(BuildMul) X(BuildRet) X(BuildRetVoid) X(BuildSDiv) X(BuildSIToFP) X(BuildSRem)   \
    X(BuildSelect) X(BuildStore) X(BuildSub) X(BuildSwitch) X(ConstInt) X(ConstNull)                     \
    X(ConstStringInContext) X(ConstStructInContext) X(ContextCreate) X(ContextDispose) X(CreateBuilderInContext)       \
    X(CreateTargetDataLayout) X(CreateTargetMachine) X(DisposeBuilder) X(DisposeMessage) X(DisposeModule)              \
    X(DisposeTargetData) X(DisposeTargetMachine) X(DoubleTypeInContext) X(FloatTypeInContext) X(FunctionType)          \
    X(GetDefaultTargetTriple) X(GetNamedFunction) X(GetParam) X(GetTargetFromTriple) X(IntTypeInContext)               \
    X(ModuleCreateWithNameInContext) X(MoveBasicBlockAfter) X(GetInsertBlock) X(PointerTypeInContext)                  \
    X(PositionBuilderAtEnd) X(PrintModuleToString) X(SetAlignment) X(SetGlobalConstant) X(SetInitializer)              \
    X(SetLinkage) X(SetModuleDataLayout) X(SetTarget) X(SetVisibility) X(TargetMachineEmitToFile) X(TypeOf)            \
    X(VerifyModule) X(VoidTypeInContext)
/* clang-format on */

/* `api->BuildAdd` is LLVMBuildAdd. */
typedef struct {
#define PTOC_DECLARE_FUNCTION(name) __typeof__(LLVM##name) *(name);
    PTOC_LLVM_FUNCTIONS(PTOC_DECLARE_FUNCTION)
#undef PTOC_DECLARE_FUNCTION
} ptoc_llvm_api;

/* With the host's target ready for use. Reports an error and returns NULL if LLVM cannot be loaded. */
const ptoc_llvm_api *ptoc_load_llvm(ptoc_context *context);

#endif
