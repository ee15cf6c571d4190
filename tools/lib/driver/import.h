/* Models as programs: ONNX files are imported here, and PyTorch's by the Python package in a process of its own. */
#ifndef PTOC_TOOLS_IMPORT_H
#define PTOC_TOOLS_IMPORT_H

#include "tools/lib/driver/driver.h"

/* Refuses options that the input's kind does not take. STATUS_MISSING if it needs PyTorch, and there is none. */
exit_status check_importer(const build_settings *settings);

/* Any input that is a program: a file as it stands, or what an importer makes of a model. An import can take seconds,
 * so keep the result. Reports what is wrong and returns NULL. */
const source_file *read_program(const build_settings *settings, const char *path);

/* A command that runs a module of ptoc's Python package. Reports a failure. */
bool python_command(const build_settings *settings, const char *module, ptoc_command *line);

/* Of a kernel against the PyTorch module that it came from. */
typedef struct {
    bool passed;
    double worst_error;  /* as a fraction of the tolerance */
    const char *message; /* NULL if there was no such check */
} original_check;

/* Checks the import itself, so it runs on the simulator whatever the target, and needs no torch_npu. */
bool compare_with_original(const build_settings *settings, const source_file *file, original_check *check);

#endif
