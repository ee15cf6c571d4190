/* Paths, output files and scratch space. Each function reports what goes wrong. */
#ifndef PTOC_TOOLS_FILES_H
#define PTOC_TOOLS_FILES_H

#include "ptoc/context.h"

bool has_suffix(const char *path, const char *suffix);
bool is_cpp_path(const char *path);
bool is_library(const char *path);               /* by its name, or by its first bytes */
bool is_same_file(const char *a, const char *b); /* false for what is no plain file */
const char *base_name(const char *path);
const char *absolute_path(ptoc_context *context, const char *path); /* follows no link */

/* A NULL path, or "-", is standard output. A failure leaves the old file as it was. */
bool write_text(const char *path, const ptoc_text *text);

bool copy_file(ptoc_context *context, const char *from, const char *to);
bool make_folders(ptoc_context *context, const char *path);

/* Runs `work` under a guard, with a new temporary folder that is removed however it ends. */
bool with_scratch_folder(ptoc_context *context, bool (*work)(const char *folder, void *user), void *user);

/* The same with a new context, for memory that should not outlive the work. Its diagnostics go to `context`. */
bool with_scratch_context(ptoc_context *context, bool (*work)(ptoc_context *scratch, void *user), void *user);

#endif
