/* What makes libptoc_llvm.so out of Debian's static libraries. */
#include "backend/llvm/api.h"

#include <stdlib.h>

/* The linker takes only the parts of LLVM that something refers to. */
#define PTOC_REFER_TO(name) LLVM##name,
const ptoc_llvm_api ptoc_used_functions = {PTOC_LLVM_FUNCTIONS(PTOC_REFER_TO)};

/* Stands for the set-up of each processor but this one. */
void ptoc_do_nothing(void) {}

/* Stands for Polly, which lld would reach only if it were given bitcode. */
void ptoc_left_out(void)
{
    abort();
}
