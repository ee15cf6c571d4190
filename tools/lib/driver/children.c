#include "tools/lib/driver/children.h"

#include "tools/lib/driver/weights.h"
#include "tools/lib/support/files.h"

#include <string.h>
#include <time.h>
#include <unistd.h>

void append_words(ptoc_context *context, ptoc_command *line, ptoc_command more)
{
    ptoc_foreach (word, &more)
        ptoc_push(context, line, *word);
}

void run_children(ptoc_context *context, ptoc_batch batch, int count, const ptoc_command *lines, ptoc_outcome *outcomes)
{
    ptoc_command *commands = ptoc_new_array(context, ptoc_command, count);
    for (int i = 0; i < count; i++) {
        append_words(context, &commands[i], lines[i]);
        if (strcmp(lines[i].items[0], "ptoc") == 0)
            commands[i].items[0] = "/proc/self/exe";
    }
    batch.keep_results_apart = true;
    ptoc_run_batch(context, &batch, count, commands, outcomes);
}

ptoc_outcome run_child(ptoc_context *context, ptoc_command line, const char *folder, int timeout_seconds)
{
    ptoc_outcome outcome;
    run_children(context, (ptoc_batch){.timeout_seconds = timeout_seconds, .folder = folder}, 1, &line, &outcome);
    return outcome;
}

/* A child finds for itself whatever does not depend on this command line or on the working folder. */
static void add_setting(ptoc_context *context, ptoc_command *options, const char *spelling, const ptoc_setting *setting)
{
    if (setting->value && !setting->problem && (setting->origin == PTOC_FROM_ARGUMENT || setting->value[0] != '/'))
        ptoc_add_words(context, options, spelling, absolute_path(context, setting->value));
}

static const char *name_or_path(ptoc_context *context, const char *word, bool is_name)
{
    return is_name || access(word, F_OK) != 0 ? word : absolute_path(context, word);
}

ptoc_command toolchain_options(const build_settings *settings)
{
    ptoc_context *context = settings->context;
    const ptoc_toolchain *toolchain = &settings->toolchain;
    const char *flags = settings->flag_set;
    ptoc_command options = {0};
    add_setting(context, &options, "--cann", &toolchain->cann);
    /* As an option it would also take the place of the simulator's header. */
    if (settings->target != PTOC_TARGET_SIM || toolchain->pto_lib.origin == PTOC_FROM_ARGUMENT)
        add_setting(context, &options, "--pto-lib", &toolchain->pto_lib);
    add_setting(context, &options, "--pto-include", &toolchain->pto_include);
    if (flags)
        ptoc_add_words(context, &options, "--bisheng-flags",
                       name_or_path(context, flags, strcmp(flags, "full") == 0 || strcmp(flags, "minimal") == 0));
    ptoc_foreach (path, &settings->call->options[OPTION_LOAD_PASS].all)
        ptoc_add_words(context, &options, "--load-pass", absolute_path(context, *path));
    if (settings->print_debug)
        ptoc_add_words(context, &options, "--print-debug");
    return options;
}

const char *chip_option(const invocation *call, const build_settings *settings)
{
    const char *named = call->options[OPTION_CHIP].text, *loaded = settings->options.chip->name;
    return named ? name_or_path(call->context, named, strcasecmp(named, loaded) == 0 && !strchr(named, '/')) : loaded;
}

program_copy copy_program(const invocation *call, const source_file *file, const ptoc_module *module,
                          const char *prefix)
{
    ptoc_context *context = call->context;
    const char *name = base_name(call->operands.items[0]);
    if (has_suffix(name, ".py") || has_suffix(name, ".onnx"))
        name = ptoc_format(context, "%.*s.pto", (int)(strrchr(name, '.') - name), name);
    program_copy copy = {ptoc_format(context, "%s%s", prefix, name), {.context = context}, weights_of(module)};
    ptoc_print(&copy.text, "%s", file->source.text);
    pass_on_options(call, TAKES(DEFINE), &copy.definitions);
    /* The text knows its inputs by their identifiers. */
    int next = 0;
    ptoc_foreach (tensor, &module->tensors)
        if ((*tensor)->contents)
            copy.weights.items[next++].name = (*tensor)->name;
    if (copy.weights.count)
        ptoc_add_words(context, &copy.definitions, "--weights", weights_beside(context, copy.name));
    return copy;
}

bool write_program_copy(const program_copy *copy, const char *folder)
{
    ptoc_context *context = copy->text.context;
    const char *path = ptoc_format(context, "%s/%s", folder, copy->name);
    return write_text(path, &copy->text) &&
           (!copy->weights.count || write_weights(context, &copy->weights, weights_beside(context, path)));
}

int job_count(const invocation *call)
{
    enum { MOST_JOBS = 256 };
    int64_t count =
        call->options[OPTION_JOBS].number ? call->options[OPTION_JOBS].number : sysconf(_SC_NPROCESSORS_ONLN);
    return count < 1 ? 1 : count > MOST_JOBS ? MOST_JOBS : (int)count;
}

double seconds_now(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}

double machine_memory_bytes(void)
{
    return (double)sysconf(_SC_PHYS_PAGES) * (double)sysconf(_SC_PAGESIZE);
}
