/* ptoc run by ptoc. In a process of its own, a kernel that hangs or crashes costs only that process. */
#ifndef PTOC_TOOLS_CHILDREN_H
#define PTOC_TOOLS_CHILDREN_H

#include "tools/lib/driver/driver.h"

/* A command line as a person would type it. Its first word, "ptoc", stands for this very program. */
#define ptoc_line(context, ...) ptoc_command_of(context, (const char *const[]){"ptoc", __VA_ARGS__, NULL})
void append_words(ptoc_context *context, ptoc_command *line, ptoc_command more);

/* As ptoc_run_batch, with the results kept apart. A line may also name another program. */
void run_children(ptoc_context *context, ptoc_batch batch, int count, const ptoc_command *lines,
                  ptoc_outcome *outcomes);
ptoc_outcome run_child(ptoc_context *context, ptoc_command line, const char *folder, int timeout_seconds);

/* Options with which a child in any folder has the same toolchain, and builds for the same chip. */
ptoc_command toolchain_options(const build_settings *settings);
const char *chip_option(const invocation *call, const build_settings *settings);

/* The program as a child should read it from a file: a model is imported once, and not by each child. */
typedef struct {
    const char *name; /* of the file, relative to the child's folder */
    ptoc_text text;
    stored_tensors weights;
    ptoc_command definitions; /* the options that it still needs */
} program_copy;
/* `module` is the file's. `prefix` is "", or a folder with its slash. */
program_copy copy_program(const invocation *call, const source_file *file, const ptoc_module *module,
                          const char *prefix);
bool write_program_copy(const program_copy *copy, const char *folder);

/* What --jobs says, or else the number of cores. */
int job_count(const invocation *call);
double seconds_now(void);
double machine_memory_bytes(void);

#endif
