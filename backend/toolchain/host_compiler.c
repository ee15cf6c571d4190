/* Builds PTO C++ over the simulator as bisheng builds it for a chip: one pass for the host, and one for each kind of
 * core. Each pass is preprocessed, rewritten and compiled; then all are linked with the simulator. */
#include <inttypes.h>
#include <string.h>

#include "backend/toolchain/cpp_job.h"
#include "backend/toolchain/output.h"
#include "backend/toolchain/rewrite_device_code.h"
#include "backend/toolchain/rewrite_launches.h"

typedef enum { HOST_PASS, CUBE_PASS, VECTOR_PASS, PASS_KINDS } pass_kind;

typedef struct {
    const ptoc_cpp_job *job;
    const char *compiler, *headers;
    const char *pto_lib; /* NULL for our own header */
    bool is_gcc;
    int count;
    pass_kind passes[PASS_KINDS];
} host_build;

static const char *pass_file(const host_build *build, pass_kind pass, const char *suffix)
{
    static const char *const names[PASS_KINDS] = {"host", "cube", "vector"};
    return ptoc_format(build->job->context, "%s/%s.%s", build->job->folder, names[pass], suffix);
}

static void add_chip_macros(const host_build *build, pass_kind pass, ptoc_command *command)
{
    ptoc_context *context = build->job->context;
    const ptoc_chip *chip = build->job->build->chip;
    ptoc_text sizes = {.context = context};
    for (int memory = 0; memory < PTOC_MEMORY_COUNT; memory++)
        ptoc_print(&sizes, "%s%" PRId64, memory ? "," : "-DPTOC_SIM_MEMORY_BYTES=", chip->memory_bytes[memory]);
    ptoc_add_words(context, command, ptoc_text_string(&sizes));

    bool is_a5 = chip->arch == PTOC_ARCH_A5;
    if (is_a5)
        ptoc_add_words(context, command, "-DPTOC_SIM_A5", "-DREGISTER_BASE");
    else
        ptoc_add_words(context, command, "-DMEMORY_BASE");
    if (pass == HOST_PASS)
        return;
    const char *core = pass == CUBE_PASS ? "CUBE" : "VEC", *generation = is_a5 ? "310" : "220";
    ptoc_add_words(context, command, is_a5 ? "-D__NPU_ARCH__=3510" : "-D__NPU_ARCH__=2201",
                   ptoc_format(context, "-D__CCE_AICORE__=%s", generation), ptoc_format(context, "-D__DAV_%s__", core),
                   ptoc_format(context, "-D__DAV_C%s_%s__", generation, core));
}

static void preprocess_command(const host_build *build, pass_kind pass, ptoc_command *command)
{
    ptoc_context *context = build->job->context;
    ptoc_add_words(context, command, build->compiler, "-std=gnu++17", "-w", "-fPIC", "-E", "-DPTOC_SIM_REWRITES");
    add_chip_macros(build, pass, command);
    if (build->pto_lib)
        ptoc_add_words(context, command, ptoc_format(context, "-I%s/include", build->pto_lib));
    /* Ours come before the user's folders, as one of them may hold the real library. */
    ptoc_add_words(context, command, ptoc_format(context, "-I%s", build->headers), "-include",
                   ptoc_format(context, "%s/pto/sim/cce.hpp", build->headers));
    ptoc_foreach (flag, &build->job->user_flags)
        ptoc_push(context, command, *flag);
    ptoc_add_words(context, command, "-x", "c++", build->job->source, "-o", pass_file(build, pass, "ii"));
}

/* The simulator takes nearly all of a run's time, so optimising the kernel would only slow the build. */
static void compile_command(const host_build *build, pass_kind pass, ptoc_command *command)
{
    ptoc_context *context = build->job->context;
    ptoc_add_words(context, command, build->compiler, "-std=gnu++17", "-w", "-fPIC", "-O0", "-ffp-contract=off",
                   "-fno-trapping-math", "-fno-strict-aliasing", "-ffunction-sections", "-fdata-sections");
    if (pass != HOST_PASS) /* see runtime/pto/scalar_access.c */
        ptoc_add_words(context, command, "-fsanitize=thread");
    /* pto-isa is written for clang, which lets C++17 call a template that is declared later. */
    if (build->is_gcc && build->pto_lib)
        ptoc_add_words(context, command, "-std=gnu++20", "-fpermissive");
    if (build->is_gcc) /* its unique symbols cannot be made local */
        ptoc_add_words(context, command, "-fno-gnu-unique");
    ptoc_add_words(context, command, "-c", pass_file(build, pass, "ii"), "-o", pass_file(build, pass, "o"));
}

/* The passes define the same names with different bodies. Only the host's stay visible; a core's kernels make
 * themselves known as the library is loaded. Some compilers leave copies and fills to the C library's functions, which
 * would not announce their accesses: clang 14 assigns a `half` that way. */
static void localise_command(const host_build *build, pass_kind pass, ptoc_command *command)
{
    if (pass != HOST_PASS)
        ptoc_add_words(build->job->context, command, "objcopy", "--wildcard", "--localize-symbol=*",
                       "--remove-section=.group", "--redefine-sym=memcpy=__tsan_memcpy",
                       "--redefine-sym=memmove=__tsan_memmove", "--redefine-sym=memset=__tsan_memset",
                       pass_file(build, pass, "o"));
}

static bool run_for_passes(const host_build *build, void (*make)(const host_build *, pass_kind, ptoc_command *))
{
    ptoc_command commands[PASS_KINDS] = {{0}};
    ptoc_outcome outcomes[PASS_KINDS];
    int count = 0;
    for (int i = 0; i < build->count; i++) {
        make(build, build->passes[i], &commands[count]);
        count += commands[count].count > 0;
    }
    return ptoc_run_job_commands(build->job, count, commands, outcomes);
}

/* See runtime/pto/task.h. */
static void define_settings(ptoc_text *text, const ptoc_cpp_build *build)
{
    const ptoc_chip *chip = build->chip;
    ptoc_print(text, "\nextern \"C\" const unsigned ptoc_pto_warnings = %u;", build->warnings);
    ptoc_print(text, "\nextern \"C\" { alignas(%zu) extern const unsigned char ptoc_pto_chip[] = {",
               _Alignof(ptoc_chip));
    for (size_t i = 0; i < sizeof *chip; i++)
        ptoc_print(text, "%d,", ((const unsigned char *)chip)[i]);
    ptoc_print(text, "}; }\n");
}

static bool rewrite_passes(const host_build *build)
{
    ptoc_context *context = build->job->context;
    for (int i = 0; i < build->count; i++) {
        bool is_host = build->passes[i] == HOST_PASS;
        const char *path = pass_file(build, build->passes[i], "ii");
        const char *preprocessed = ptoc_read_whole_file(context, path, NULL);
        if (!preprocessed)
            return false;
        ptoc_cpp_tokens file = ptoc_read_cpp_tokens(context, preprocessed);
        if (build->pto_lib && !is_host)
            ptoc_mark_library_calls(&file);
        ptoc_rewrite_launches(&file, is_host);
        ptoc_rewrite_device_code(&file, is_host);
        ptoc_text text = {.context = context};
        ptoc_write_cpp_tokens(&text, &file);
        if (is_host)
            define_settings(&text, build->job->build);
        if (!ptoc_replace_file(context, path, text.data, text.length, false))
            return false;
    }
    return true;
}

static bool link_passes(const host_build *build, const ptoc_command *runtime)
{
    ptoc_context *context = build->job->context;
    const char *bridge = ptoc_installed_path(context, "lib/ptoc/libptoc_pto.a");
    const char *simulator = ptoc_installed_path(context, "lib/ptoc/libptoc_sim.a");
    if (!bridge || !simulator)
        return false;
    ptoc_command command = {0};
    ptoc_add_words(context, &command, build->compiler, "-shared", "-Wl,-Bsymbolic,--gc-sections,--no-undefined");
    for (int i = 0; i < build->count; i++)
        ptoc_add_words(context, &command, pass_file(build, build->passes[i], "o"));
    ptoc_add_words(context, &command, "-Wl,--whole-archive", bridge, simulator, "-Wl,--no-whole-archive");
    ptoc_foreach (word, runtime)
        ptoc_push(context, &command, *word);
    ptoc_add_words(context, &command, "-ldl", "-pthread", "-o", build->job->library);
    ptoc_outcome outcome;
    return ptoc_run_job_commands(build->job, 1, &command, &outcome);
}

static bool is_gcc(ptoc_context *context, const char *compiler)
{
    enum { TIMEOUT_SECONDS = 60 };
    ptoc_command command = {0};
    ptoc_add_words(context, &command, compiler, "--version");
    return strstr(ptoc_run_command(context, &command, TIMEOUT_SECONDS).output, "Free Software Foundation") != NULL;
}

bool ptoc_run_host_compiler(const ptoc_cpp_job *job, const ptoc_command *runtime)
{
    host_build build = {
        .job = job,
        .compiler = job->build->toolchain->cxx.value,
        .is_gcc = is_gcc(job->context, job->build->toolchain->cxx.value),
        .headers = ptoc_installed_path(job->context, "share/ptoc/include"),
        .pto_lib = ptoc_simulated_pto_lib(job->build->toolchain, job->build->target),
    };
    if (build.pto_lib && job->build->chip->arch != PTOC_ARCH_A2A3) {
        ptoc_error(job->context, (ptoc_location){0},
                   "the simulator runs pto-isa's own headers only for A2/A3, not for the chip %s: leave out --pto-lib",
                   job->build->chip->name);
        return false;
    }
    if (job->cores != PTOC_CORES_VECTOR)
        build.passes[build.count++] = CUBE_PASS;
    if (job->cores != PTOC_CORES_CUBE)
        build.passes[build.count++] = VECTOR_PASS;
    build.passes[build.count++] = HOST_PASS;
    return build.headers && run_for_passes(&build, preprocess_command) && rewrite_passes(&build) &&
           run_for_passes(&build, compile_command) && run_for_passes(&build, localise_command) &&
           link_passes(&build, runtime);
}
