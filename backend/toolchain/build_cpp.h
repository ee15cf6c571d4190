/* PTO C++, emitted or hand-written, to kernel.so: with bisheng, or with the host compiler over the simulator. */
#ifndef PTOC_BACKEND_TOOLCHAIN_BUILD_CPP_H
#define PTOC_BACKEND_TOOLCHAIN_BUILD_CPP_H

#include "backend/toolchain/process.h"
#include "backend/toolchain/toolchain.h"
#include "ptoc/chip.h"

/* Which cores a file has code for. It decides what a launch's block count counts. */
typedef enum { PTOC_CORES_UNKNOWN, PTOC_CORES_CUBE, PTOC_CORES_VECTOR, PTOC_CORES_MIXED } ptoc_cores;

/* What a file says of itself, in a line such as `// ptoc: arch=a2a3 cores=mixed chip=910b2`. */
typedef struct {
    bool has_arch;
    ptoc_arch arch;
    ptoc_cores cores;
    const char *chip; /* or NULL */
} ptoc_cpp_traits;

/* Reports a malformed line. A file may have none, or leave out any of the words. */
bool ptoc_read_cpp_traits(ptoc_context *context, const ptoc_source *source, ptoc_cpp_traits *traits);

typedef struct {
    ptoc_source source; /* its text is required */
    bool generated;     /* the text is in no file yet, and the path is only a name for it */
    const char *output;
    ptoc_target target; /* not `auto`; it has passed the preflight */
    const ptoc_toolchain *toolchain;
    const ptoc_chip *chip;
    ptoc_cores cores;         /* --cores; if unknown, what the file says, else a guess from its text */
    ptoc_command definitions; /* -D: NAME or NAME=VALUE */
    ptoc_command includes;    /* -I */
    const char *flag_set;     /* --bisheng-flags: full, minimal or a description's path; NULL goes by CANN's version */
    unsigned warnings;        /* --warn: a bit for each ptoc_sim_finding */
    bool is_timed;            /* --time */
    bool print_debug;         /* --print-debug */
    bool verbose;             /* -v: each command becomes a note */
} ptoc_cpp_build;

/* The copy of pto-isa that stands in for our header on the simulator, or NULL. Only --pto-lib asks for that: a copy
 * that the environment names, or that CANN holds, is there for bisheng. */
const char *ptoc_simulated_pto_lib(const ptoc_toolchain *toolchain, ptoc_target target);

/* A failure is reported with the compiler's output. It leaves `output` alone, and keeps generated source. */
bool ptoc_build_cpp(ptoc_context *context, const ptoc_cpp_build *build);

#endif
