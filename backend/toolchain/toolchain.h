/* Where CANN, bisheng, pto-isa, Python and the host compiler are, and which target follows from that. */
#ifndef PTOC_BACKEND_TOOLCHAIN_TOOLCHAIN_H
#define PTOC_BACKEND_TOOLCHAIN_TOOLCHAIN_H

#include "ptoc/context.h"

typedef enum { PTOC_TARGET_AUTO, PTOC_TARGET_NPU, PTOC_TARGET_SIM } ptoc_target;

/* What the command line said; NULL where it was silent. */
typedef struct {
    const char *cann;        /* --cann */
    const char *pto_lib;     /* --pto-lib */
    const char *pto_include; /* --pto-include */
    const char *pto_repo;    /* --pto-repo */
    const char *python;      /* --python */
    const char *cxx;         /* --cxx */
} ptoc_toolchain_arguments;

/* In order of precedence. */
typedef enum { PTOC_FROM_ARGUMENT, PTOC_FROM_ENVIRONMENT, PTOC_FROM_DETECTION, PTOC_FROM_DEFAULT } ptoc_origin;

typedef struct {
    const char *value; /* NULL if there is none */
    ptoc_origin origin;
    const char *source;  /* the option or the variable that gave it, or NULL */
    const char *problem; /* NULL if it is usable, or what is wrong and the remedy */
} ptoc_setting;

typedef struct {
    ptoc_setting cann;        /* ASCEND_HOME_PATH */
    ptoc_setting toolkit;     /* ASCEND_TOOLKIT_HOME, nearly always the same */
    ptoc_setting bisheng;     /* the program */
    ptoc_setting pto_lib;     /* holds include/pto/pto-inst.hpp */
    ptoc_setting pto_include; /* holds kernel_common.h */
    ptoc_setting pto_repo;
    ptoc_setting python;
    ptoc_setting cxx;
    const char *cann_version; /* or NULL */
} ptoc_toolchain;

/* Only looks at files: runs nothing and reports nothing. */
ptoc_toolchain ptoc_find_toolchain(ptoc_context *context, const ptoc_toolchain_arguments *arguments);

/* Never `auto`. When that was asked for, `*reason` is the line that tells the user the choice; otherwise NULL. */
ptoc_target ptoc_choose_target(ptoc_context *context, const ptoc_toolchain *toolchain, ptoc_target asked,
                               const char **reason);

/* Reports all that is missing to build C++ for the target, with remedies. A failure is exit status 3. */
bool ptoc_preflight(ptoc_context *context, const ptoc_toolchain *toolchain, ptoc_target target);

/* CANN's copy, unless there is a clone and that copy is missing or lacks what the clone has. */
ptoc_setting ptoc_detect_pto_isa(ptoc_context *context, const ptoc_setting *toolkit);

#endif
