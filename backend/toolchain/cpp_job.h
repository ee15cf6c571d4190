/* One build of a C++ file, as the two drivers see it. */
#ifndef PTOC_BACKEND_TOOLCHAIN_CPP_JOB_H
#define PTOC_BACKEND_TOOLCHAIN_CPP_JOB_H

#include "backend/toolchain/build_cpp.h"

typedef struct {
    ptoc_context *context;
    const ptoc_cpp_build *build;
    ptoc_cores cores;
    const char *source;      /* a file that exists */
    ptoc_command user_flags; /* -D and -I */
    const char *folder;      /* for what is made on the way */
    const char *library;     /* the result */
} ptoc_cpp_job;

bool ptoc_run_bisheng(const ptoc_cpp_job *job);

/* `runtime` is what the link takes ACL from. */
bool ptoc_run_host_compiler(const ptoc_cpp_job *job, const ptoc_command *runtime);

/* Runs the commands side by side, and reports the first that fails. */
bool ptoc_run_job_commands(const ptoc_cpp_job *job, int count, const ptoc_command *commands, ptoc_outcome *outcomes);
/* Its two halves. */
void ptoc_try_job_commands(const ptoc_cpp_job *job, int count, const ptoc_command *commands, ptoc_outcome *outcomes);
void ptoc_report_job_failure(const ptoc_cpp_job *job, const ptoc_command *command, const ptoc_outcome *outcome);

const char *ptoc_arch_word(ptoc_arch arch);
const char *ptoc_cores_word(ptoc_cores cores);

#endif
