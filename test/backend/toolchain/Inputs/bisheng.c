/* A stand-in for bisheng. It checks its flags, and builds through ptoc's PTO header against the stand-in runtime.
 *
 *   STAND_IN_OLD=1            it knows only the flags of an older release
 *   STAND_IN_UNKNOWN=TEXT     it does not know the flags that contain this text
 *   STAND_IN_HOST_MACROS=1    the host's pass has the macros of a vector core's */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "backend/toolchain/cleanup.h"
#include "backend/toolchain/cpp_job.h"
#include "ir/target/chip_reader.h"

static const ptoc_location nowhere;

static const char *const old_flags[] = {
    "-fPIC",
    "-shared",
    "-xcce",
    "-O2",
    "-O3",
    "-std=c++17",
    "-std=gnu++17",
    "--cce-enable-print",
    "--cce-fatobj-link",
    "-lruntime",
    "-lprofapi",
    NULL,
};
static const char *const new_flags[] = {
    "--cce-auto-sync=off",
    "--cce-disable-kernel-global-attr-check",
    "--enable-pto-tile-fusion",
    NULL,
};
static const char *const llvm_flags[] = {
    "-cce-aicore-stack-size=0x8000",
    "-cce-aicore-function-stack-size=0x8000",
    "-cce-aicore-record-overflow=false",
    "-cce-aicore-addr-transform",
    "-cce-aicore-dcci-insert-for-scalar=false",
    "-tile-fusion-skip-reduceop-fusion=true",
    "-tile-fusion-skip-legality-check=false",
    NULL,
};

static const struct {
    const char *flag, *chip;
    ptoc_cores cores;
} targets[] = {
    {"--cce-aicore-arch=dav-c220", "910b2", PTOC_CORES_MIXED},
    {"--cce-aicore-arch=dav-c220-cube", "910b2", PTOC_CORES_CUBE},
    {"--cce-aicore-arch=dav-c220-vec", "910b2", PTOC_CORES_VECTOR},
    {"--cce-aicore-arch=dav-c310", "a5", PTOC_CORES_MIXED},
    {"--cce-aicore-arch=dav-c310-cube", "a5", PTOC_CORES_CUBE},
    {"--cce-aicore-arch=dav-c310-vec", "a5", PTOC_CORES_VECTOR},
};

static bool is_among(const char *word, const char *const *words)
{
    while (*words && strcmp(*words, word) != 0)
        words++;
    return *words != NULL;
}

static bool begins(const char *word, const char *prefix)
{
    return strncmp(word, prefix, strlen(prefix)) == 0;
}

static bool read_target(ptoc_cpp_job *job, const char *word, ptoc_chip *chip)
{
    for (int i = 0; i < PTOC_COUNT(targets); i++) {
        if (strcmp(word, targets[i].flag) == 0 && !job->cores) {
            job->cores = targets[i].cores;
            return ptoc_load_chip(job->context, targets[i].chip, chip);
        }
    }
    return false;
}

static bool is_made_unknown(const char *word)
{
    const char *text = getenv("STAND_IN_UNKNOWN");
    return text && strstr(word, text);
}

/* Returns the first word that it does not know, or NULL. */
static const char *read_flags(ptoc_cpp_job *job, const char *const *words, ptoc_chip *chip)
{
    for (const char *word; (word = *words++);) {
        if (is_made_unknown(word))
            return word;
        if (strcmp(word, "-mllvm") == 0 && *words) {
            const char *flag = *words++;
            if (!is_among(flag, llvm_flags) || is_made_unknown(flag))
                return flag;
        } else if (strcmp(word, "-o") == 0 && *words) {
            job->library = *words++;
        } else if (strcmp(word, "-L") == 0 && *words) {
            words++;
        } else if (begins(word, "-D") || begins(word, "-I")) {
            ptoc_push(job->context, &job->user_flags, word);
        } else if (*word != '-' && !job->source) {
            job->source = word;
        } else if (!begins(word, "-W") && !is_among(word, old_flags) && !read_target(job, word, chip) &&
                   (getenv("STAND_IN_OLD") || !is_among(word, new_flags))) {
            return word;
        }
    }
    return NULL;
}

static bool is_ascii(const char *text)
{
    while (*text && (unsigned char)*text < 0x80)
        text++;
    return !*text;
}

static const char *objection(const ptoc_cpp_job *job, const char *const *words)
{
    const ptoc_cpp_build *build = job->build;
    bool is_a5 = build->chip->arch == PTOC_ARCH_A5;
    if (!job->cores || !job->source || !job->library)
        return "an architecture, a source and an output are needed";
    if (!is_among("-xcce", words) || !is_among("-fPIC", words) || !is_among("-shared", words))
        return "a kernel library needs -xcce, -fPIC and -shared";
    if (!is_among(is_a5 ? "-DREGISTER_BASE" : "-DMEMORY_BASE", words))
        return "the memory model's macro does not match the architecture";
    if (!is_a5 && is_among("--enable-pto-tile-fusion", words))
        return "tile fusion is for A5";
    const char *text = ptoc_read_whole_file(job->context, job->source, NULL);
    return text && is_ascii(text) ? NULL : "the source must be a file of ASCII";
}

static bool compile(ptoc_context *context, void *arguments)
{
    const char *const *words = (const char *const *)arguments;
    ptoc_toolchain toolchain = ptoc_find_toolchain(context, &(ptoc_toolchain_arguments){0});
    ptoc_chip chip = {0};
    ptoc_cpp_build build = {.toolchain = &toolchain, .chip = &chip};
    ptoc_cpp_job job = {.context = context, .build = &build};
    const char *unknown = read_flags(&job, words, &chip);
    const char *problem = unknown ? ptoc_format(context, "unknown argument: '%s'", unknown) : objection(&job, words);
    if (problem) {
        ptoc_error(context, nowhere, "%s", problem);
        return false;
    }

    build.source.path = job.source;
    if (getenv("STAND_IN_HOST_MACROS"))
        ptoc_add_words(context, &job.user_flags, "-include", ptoc_installed_path(context, "host_macros.hpp"));
    ptoc_command runtime = {0};
    if (is_among("-lruntime", words))
        ptoc_push(context, &runtime, ptoc_installed_path(context, "lib64/libruntime.so"));
    else
        ptoc_push(context, &runtime, "-Wl,--unresolved-symbols=ignore-all");
    if (!runtime.items[0] || !ptoc_preflight(context, &toolchain, PTOC_TARGET_SIM) ||
        !(job.folder = ptoc_make_temporary_folder(context)))
        return false;
    bool built = ptoc_run_host_compiler(&job, &runtime);
    ptoc_remove_path(job.folder);
    return built;
}

static void print(void *user, const ptoc_diagnostic *diagnostic)
{
    (void)user;
    (void)fprintf(stderr, "bisheng: error: %s\n", diagnostic->message);
}

int main(int count, char **arguments)
{
    ptoc_context *context = ptoc_context_create(print, NULL);
    bool built = count > 0 && context && ptoc_guard(context, compile, (void *)(arguments + 1));
    ptoc_context_destroy(context);
    return built ? EXIT_SUCCESS : EXIT_FAILURE;
}
