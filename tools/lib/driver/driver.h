/* The steps from a file to a kernel.so, which all commands share. Each reports what goes wrong. */
#ifndef PTOC_TOOLS_DRIVER_H
#define PTOC_TOOLS_DRIVER_H

#include "backend/toolchain/build_cpp.h"
#include "frontend/onnx/onnx.h"
#include "ptoc/pass.h"
#include "tools/lib/support/invocation.h"
#include "tools/lib/tensors/tensor_files.h"

/* How to compile. Copy it to vary it; `options.schedule` is then shared until it is replaced. */
typedef struct {
    ptoc_context *context;
    const invocation *call; /* for what only the importers read */
    ptoc_options options;
    named_sizes defines;
    ptoc_target target;
    ptoc_toolchain toolchain;
    const char *flag_set;
    const char *weights;    /* a file, or NULL */
    const char *last_stage; /* of the part of the program to take, or NULL for all of it */
    bool is_stage_alone;    /* the part leaves out the stages before that one */
    bool skips_weights;     /* a model's large weights are left as inputs, and never read or made */
    bool chip_was_named, print_debug, verbose, explains;
    void (*before_pass)(void *user, const ptoc_pass *pass, const ptoc_module *module); /* or NULL */
    void *pass_user;
} build_settings;

/* What TOOLCHAIN_OPTIONS, the environment and a search say. */
ptoc_toolchain find_toolchain(const invocation *call);
ptoc_target asked_target(const invocation *call);

/* A built-in chip or a description, or NULL. */
const ptoc_chip *load_chip(ptoc_context *context, const char *name_or_path);

/* Reads BUILD_OPTIONS. The target may still be `auto`. */
exit_status read_settings(const invocation *call, build_settings *settings);

/* Settles `auto` and says how. STATUS_MISSING if `npu` cannot be built for. For `npu`, the device's chip replaces the
 * default one. */
exit_status choose_target(build_settings *settings);

typedef struct {
    ptoc_source source;
    size_t length;
    const ptoc_onnx_model *model; /* that the text was imported from, or NULL */
    stored_tensors weights;       /* by the names of the text's inputs */
} source_file;
const source_file *read_source(ptoc_context *context, const char *path);
/* For IR, schedules and C++. The front end does the same for a program. */
const source_file *read_plain_text(ptoc_context *context, const char *path);

/* A verified module from a program (.pto) or from IR of any level (.ir), or NULL. Passes change a module, so
 * parse the source again for each build; warnings come each time. */
ptoc_module *parse_source(const build_settings *settings, const source_file *file);
/* The same with all of its stages, whatever part the settings take. */
ptoc_module *parse_whole_source(const build_settings *settings, const source_file *file);
ptoc_module *load_module(const build_settings *settings, const char *path);

/* Derives the gradients in a graph, and leaves other modules alone. */
bool differentiate_module(const build_settings *settings, ptoc_module *module);

/* Takes a module of graph or loop level to scheduled loop IR. */
bool schedule_module(const build_settings *settings, ptoc_module *module);

/* Runs the passes that the module still needs before a back end. */
bool lower_module(const build_settings *settings, ptoc_module *module);

/* Lowers the module and writes its kernel.so. The target must have been chosen. */
bool build_kernel(const build_settings *settings, ptoc_module *module, const char *path);

/* What the settings say about building C++; the source and the output are left to the caller. */
ptoc_cpp_build cpp_build_for(const build_settings *settings);

#endif
