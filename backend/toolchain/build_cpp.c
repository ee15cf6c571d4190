#include <stdlib.h>
#include <string.h>

#include "backend/toolchain/cleanup.h"
#include "backend/toolchain/cpp_job.h"
#include "backend/toolchain/output.h"

/* bisheng can take minutes over one kernel. */
enum { COMPILE_TIMEOUT_SECONDS = 1800 };

static const ptoc_location nowhere;

const char *ptoc_arch_word(ptoc_arch arch)
{
    return arch == PTOC_ARCH_A5 ? "a5" : "a2a3";
}

const char *ptoc_cores_word(ptoc_cores cores)
{
    static const char *const words[] = {"", "cube", "vector", "mixed"};
    return words[cores];
}

static const char *value_of(const char *word, const char *key)
{
    size_t length = strlen(key);
    return strncmp(word, key, length) == 0 && word[length] == '=' && word[length + 1] ? word + length + 1 : NULL;
}

static bool read_trait(const char *word, ptoc_cpp_traits *traits)
{
    const char *arch = value_of(word, "arch"), *cores = value_of(word, "cores"), *chip = value_of(word, "chip");
    if (arch) {
        traits->has_arch = true;
        traits->arch = strcmp(arch, ptoc_arch_word(PTOC_ARCH_A5)) == 0 ? PTOC_ARCH_A5 : PTOC_ARCH_A2A3;
        return strcmp(arch, ptoc_arch_word(traits->arch)) == 0;
    }
    for (ptoc_cores kind = PTOC_CORES_CUBE; cores && kind <= PTOC_CORES_MIXED; kind++) {
        if (strcmp(cores, ptoc_cores_word(kind)) == 0) {
            traits->cores = kind;
            return true;
        }
    }
    if (chip)
        traits->chip = chip;
    return chip != NULL;
}

bool ptoc_read_cpp_traits(ptoc_context *context, const ptoc_source *source, ptoc_cpp_traits *traits)
{
    static const char mark[] = "// ptoc:";
    *traits = (ptoc_cpp_traits){0};
    ptoc_location where = {.source = source, .line = 1};
    const char *line = source->text;
    for (; strncmp(line, mark, strlen(mark)) != 0; line++, where.line++)
        if (!(line = strchr(line, '\n')))
            return true;
    for (const char *at = line + strlen(mark); *(at += strspn(at, " \t\r")) && *at != '\n';) {
        const char *word = ptoc_copy_string(context, at, strcspn(at, " \t\r\n"));
        if (!read_trait(word, traits)) {
            where.column = (int)(at - line) + 1;
            ptoc_error(context, where, "expected arch=a2a3|a5, cores=cube|vector|mixed or chip=NAME, found '%s'", word);
            return false;
        }
        at += strlen(word);
    }
    return true;
}

static bool mentions(const char *text, const char *const *words)
{
    while (*words && !strstr(text, *words))
        words++;
    return *words != NULL;
}
#define MENTIONS(text, ...) mentions(text, (const char *const[]){__VA_ARGS__, NULL})

/* Vector code that asks for its sub-block, or that comes from npu-skillyard, is meant to be launched in groups. */
static ptoc_cores guess_cores(const char *text)
{
    bool cube = MENTIONS(text, "_CUBE__", "TileType::Mat", "TMATMUL", "TGEMV");
    bool vector = MENTIONS(text, "_VEC__", "TileType::Vec");
    if (cube == vector || MENTIONS(text, "get_subblock", "kernel_common.h", "SYNCALL", "ffts_cross_core_sync"))
        return PTOC_CORES_MIXED;
    return cube ? PTOC_CORES_CUBE : PTOC_CORES_VECTOR;
}

static bool settle_cores(ptoc_cpp_job *job)
{
    const ptoc_cpp_build *build = job->build;
    ptoc_cpp_traits traits;
    if (!ptoc_read_cpp_traits(job->context, &build->source, &traits))
        return false;
    if (traits.has_arch && traits.arch != build->chip->arch) {
        ptoc_error(job->context, nowhere, "%s was written for %s, but the chip %s is %s: choose another with --chip",
                   build->source.path, ptoc_arch_word(traits.arch), build->chip->name,
                   ptoc_arch_word(build->chip->arch));
        return false;
    }
    job->cores = build->cores ? build->cores : traits.cores;
    if (!job->cores) {
        job->cores = guess_cores(build->source.text);
        ptoc_note(job->context, nowhere, "building %s with --cores %s", build->source.path,
                  ptoc_cores_word(job->cores));
    }
    return true;
}

static bool gather_user_flags(ptoc_cpp_job *job)
{
    ptoc_context *context = job->context;
    const ptoc_cpp_build *build = job->build;
    ptoc_foreach (definition, &build->definitions)
        ptoc_push(context, &job->user_flags, ptoc_format(context, "-D%s", *definition));
    ptoc_foreach (folder, &build->includes)
        ptoc_push(context, &job->user_flags, ptoc_format(context, "-I%s", *folder));
    if (build->toolchain->pto_include.value)
        ptoc_push(context, &job->user_flags, ptoc_format(context, "-I%s", build->toolchain->pto_include.value));
    if (build->target == PTOC_TARGET_NPU && !strstr(build->source.text, "kernel_common.h"))
        return true;
    const char *preamble = ptoc_installed_path(context, "share/ptoc/kernel");
    if (preamble)
        ptoc_push(context, &job->user_flags, ptoc_format(context, "-I%s", preamble));
    return preamble != NULL;
}

void ptoc_try_job_commands(const ptoc_cpp_job *job, int count, const ptoc_command *commands, ptoc_outcome *outcomes)
{
    for (int i = 0; i < count && job->build->verbose; i++)
        ptoc_note(job->context, nowhere, "%s", ptoc_quote_command(job->context, &commands[i]));
    ptoc_run_commands(job->context, count, commands, COMPILE_TIMEOUT_SECONDS, outcomes);
}

void ptoc_report_job_failure(const ptoc_cpp_job *job, const ptoc_command *command, const ptoc_outcome *outcome)
{
    int length = (int)strlen(outcome->output);
    length -= length > 0 && outcome->output[length - 1] == '\n';
    ptoc_error(job->context, nowhere, "cannot build %s, as %s %s%s%.*s", job->build->source.path, command->items[0],
               outcome->failure, length ? ":\n" : "", length, outcome->output);
}

bool ptoc_run_job_commands(const ptoc_cpp_job *job, int count, const ptoc_command *commands, ptoc_outcome *outcomes)
{
    ptoc_try_job_commands(job, count, commands, outcomes);
    for (int i = 0; i < count; i++) {
        if (outcomes[i].failure) {
            ptoc_report_job_failure(job, &commands[i], &outcomes[i]);
            return false;
        }
    }
    return true;
}

const char *ptoc_simulated_pto_lib(const ptoc_toolchain *toolchain, ptoc_target target)
{
    return target == PTOC_TARGET_SIM && toolchain->pto_lib.origin == PTOC_FROM_ARGUMENT ? toolchain->pto_lib.value
                                                                                        : NULL;
}

static bool build_for_simulator(ptoc_cpp_job *job)
{
    const ptoc_toolchain *toolchain = job->build->toolchain;
    if (ptoc_simulated_pto_lib(toolchain, PTOC_TARGET_SIM) && toolchain->pto_lib.problem) {
        ptoc_error(job->context, nowhere, "%s", toolchain->pto_lib.problem);
        return false;
    }
    const char *acl = ptoc_installed_path(job->context, "lib/ptoc/libptoc_host_acl.a");
    ptoc_command runtime = {0};
    ptoc_add_words(job->context, &runtime, "-Wl,--whole-archive", acl);
    if (job->build->is_timed) {
        const char *model = ptoc_installed_path(job->context, "lib/ptoc/libptoc_timed_launch.a");
        if (!model)
            return false;
        ptoc_add_words(job->context, &runtime, model);
    }
    ptoc_add_words(job->context, &runtime, "-Wl,--no-whole-archive");
    ptoc_add_words(job->context, &job->user_flags, "-DPTOC_SIM");
    if (job->build->print_debug)
        ptoc_add_words(job->context, &job->user_flags, "-D_DEBUG");
    return acl && ptoc_run_host_compiler(job, &runtime);
}

bool ptoc_build_cpp(ptoc_context *context, const ptoc_cpp_build *build)
{
    const char *path = build->source.path, *text = build->source.text;
    ptoc_cpp_job job = {.context = context, .build = build};
    if (!settle_cores(&job) || !gather_user_flags(&job) || !(job.folder = ptoc_make_temporary_folder(context)))
        return false;
    job.library = ptoc_format(context, "%s/kernel.so", job.folder);
    /* A compiler would take a leading - for an option, and a leading @ for a file of options. */
    job.source = build->generated ? ptoc_format(context, "%s/kernel.cpp", job.folder)
                                  : ptoc_format(context, "%s%s", *path == '-' || *path == '@' ? "./" : "", path);

    bool has_source = !build->generated || ptoc_replace_file(context, job.source, text, strlen(text), false);
    bool built = has_source && (build->target == PTOC_TARGET_NPU ? ptoc_run_bisheng(&job) : build_for_simulator(&job));
    if (!built && has_source && build->generated) {
        ptoc_untrack_path(job.folder);
        ptoc_note(context, nowhere, "the source is kept in %s", job.source);
        return false;
    }
    built = built && ptoc_publish_library(context, job.library, build->output);
    ptoc_remove_path(job.folder);
    return built;
}
