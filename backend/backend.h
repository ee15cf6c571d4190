/* The two back ends. Each takes a verified tile-level module on which `allocate` has run, reports what is wrong
 * through the module's context, and returns false. */
#ifndef PTOC_BACKEND_BACKEND_H
#define PTOC_BACKEND_BACKEND_H

#include "ptoc/tile.h"

/* One self-contained PTO C++ file that defines the whole interface of a kernel.so. */
bool ptoc_emit_cpp(ptoc_text *text, const ptoc_module *module);

/* LLVM IR that drives the simulator. */
bool ptoc_emit_llvm(ptoc_text *text, const ptoc_module *module);

/* Loads LLVM now and not at its first use, for a process that will fork many builds. Reports a failure. */
bool ptoc_preload_llvm(ptoc_context *context);

/* A kernel.so with the simulator inside. `path` is replaced only on success. */
bool ptoc_build_sim_library(const ptoc_module *module, const char *path);

#endif
