/* `ptoc doctor`: what was found of the toolchain and the device, where, and what is missing.
 * Given programs, it goes on to validate each, which makes one report of how ptoc fares on this machine. */
#include <limits.h>
#include <string.h>

#include "backend/toolchain/pto_isa.h"
#include "backend/toolchain/torch_environment.h"
#include "ir/target/chip_reader.h"
#include "runtime/device/device.h"
#include "tools/lib/driver/driver.h"
#include "tools/lib/support/console.h"
#include "tools/ptoc/commands.h"

typedef struct {
    const char *key, *title;
    ptoc_setting setting;
    const char *detail; /* or NULL */
    const char *lacks;  /* what it is too old to have, or NULL */
} finding;

static const char *const origin_names[] = {"argument", "environment", "detection", "default"};

static finding examine_device(ptoc_context *context, const ptoc_toolchain *toolchain)
{
    finding found = {.key = "device", .title = "device", .setting.origin = PTOC_FROM_DETECTION};
    ptoc_device *device = ptoc_new(context, ptoc_device);
    if (toolchain->cann.problem) {
        found.setting.problem = "an NPU is reached through CANN";
        return found;
    }
    if (!ptoc_device_open(device, &(ptoc_device_options){.npu = true, .cann = toolchain->cann.value})) {
        found.setting.problem = device->error;
        return found;
    }
    ptoc_device_close(device);
    const char *chip = ptoc_chip_for_soc(context, device->soc);
    found.setting.value = device->soc;
    if (chip)
        found.detail = ptoc_format(context, "chip %s, %d cube and %d vector cores", chip, device->cube_cores,
                                   device->vector_cores);
    else
        found.setting.problem = ptoc_format(context, "%s is not supported: the chips are %s", device->soc,
                                            ptoc_builtin_chip_names(context));
    return found;
}

static finding examine_python(ptoc_context *context, const ptoc_setting *python)
{
    enum { TIMEOUT_SECONDS = 30 };
    static const char script[] = "import importlib.util as u, platform\n"
                                 "names = ['torch', 'torch_npu', 'matplotlib']\n"
                                 "words = [('with ' if u.find_spec(n) else 'no ') + n for n in names]\n"
                                 "print(', '.join(['version ' + platform.python_version()] + words), end='')";
    finding found = {.key = "python", .title = "Python", .setting = *python};
    if (python->problem)
        return found;
    ptoc_command probe = {0};
    ptoc_add_words(context, &probe, python->value, "-c", script);
    ptoc_outcome outcome = ptoc_run_command(context, &probe, TIMEOUT_SECONDS);
    if (outcome.failure)
        found.setting.problem =
            ptoc_format(context, "%s %s: set PTO_PYTHON to a Python 3 interpreter", python->value, outcome.failure);
    else
        found.detail = outcome.output;
    return found;
}

static finding examine_pto_isa(ptoc_context *context, const ptoc_toolchain *toolchain)
{
    finding found = {.key = "pto_lib", .title = "pto-isa", .setting = toolchain->pto_lib};
    if (found.setting.problem)
        return found;
    const char *bundled = toolchain->toolkit.value;
    if ((found.lacks = ptoc_pto_isa_lacks(context, found.setting.value, NULL)))
        found.detail = ptoc_format(context, "which lacks %s: %s", found.lacks, ptoc_pto_isa_remedy(context, toolchain));
    else if (!found.setting.source && ptoc_has_pto_isa(context, bundled) && strcmp(bundled, found.setting.value) != 0)
        found.detail = ptoc_format(context, "as CANN's copy lacks %s", ptoc_pto_isa_lacks(context, bundled, NULL));
    return found;
}

static finding examine_preamble(const ptoc_toolchain *toolchain)
{
    finding found = {.key = "pto_include", .title = "kernel_common.h", .setting = toolchain->pto_include};
    if (!found.setting.value)
        found.setting.value = "ptoc's own";
    return found;
}

static void print_finding(const finding *found)
{
    const ptoc_setting *setting = &found->setting;
    print_coloured(stdout, setting->problem || found->lacks ? COLOUR_YELLOW : COLOUR_GREEN,
                   setting->problem ? "missing"
                   : found->lacks   ? "old    "
                                    : "found  ");
    printf("  %-16s ", found->title);
    if (setting->problem) {
        printf("%s\n", setting->problem);
        return;
    }
    if (setting->source)
        printf("%s (from %s)", setting->value, setting->source);
    else
        printf("%s (by %s)", setting->value, origin_names[setting->origin]);
    printf("%s%s\n", found->detail ? ", " : "", found->detail ? found->detail : "");
}

static json_t *finding_json(const finding *found)
{
    const ptoc_setting *setting = &found->setting;
    return json_pack("{s:b, s:o, s:s, s:o, s:o, s:o, s:o*}", "found", !setting->problem, "value",
                     json_text_or_null(setting->value), "origin", origin_names[setting->origin], "source",
                     json_text_or_null(setting->source), "detail", json_text_or_null(found->detail), "problem",
                     json_text_or_null(setting->problem), "lacks", found->lacks ? json_text(found->lacks) : NULL);
}

/* The simulator needs nothing installed, and building for an NPU needs no device. */
static bool is_ready(const ptoc_toolchain *toolchain, ptoc_target target)
{
    return target == PTOC_TARGET_SIM ||
           !(toolchain->cann.problem || toolchain->toolkit.problem || toolchain->bisheng.problem ||
             toolchain->pto_lib.problem || toolchain->pto_include.problem);
}

/* In a process of its own, so that a kernel that hangs or crashes costs only its own line of the report. */
static ptoc_outcome run_ptoc(const invocation *call, const char *name, const char *program, const char *target)
{
    enum { TIMEOUT_SECONDS = 3600 };
    ptoc_command child = {0};
    ptoc_add_words(call->context, &child, "/proc/self/exe", name, "--target", target);
    pass_on_options(call, TAKES(CANN) | TAKES(PTO_LIB) | TAKES(CHIP) | TAKES(BISHENG_FLAGS), &child);
    ptoc_add_words(call->context, &child, "--", program);
    return ptoc_run_command(call->context, &child, TIMEOUT_SECONDS);
}

static void print_indented(const char *text)
{
    while (*text) {
        int length = (int)strcspn(text, "\n");
        printf("%*s%.*s\n", length ? 4 : 0, "", length, text);
        text += length + (text[length] == '\n');
    }
}

/* Adds the results to `report`, or prints them if there is none. Returns how many programs failed. */
static int try_programs(const invocation *call, const char *target, json_t *report)
{
    json_t *results = json_array();
    int failures = 0;
    ptoc_foreach (program, &call->operands) {
        show_progress(ptoc_format(call->context, "validating %s", *program));
        ptoc_outcome validation = run_ptoc(call, "validate", *program, target);
        show_progress("");
        failures += validation.failure != NULL;
        json_array_append_new(results, json_pack("{s:o, s:b, s:o}", "path", json_text(*program), "passed",
                                                 !validation.failure, "output", json_text(validation.output)));
        if (report)
            continue;
        printf("\n");
        print_coloured(stdout, validation.failure ? COLOUR_RED : COLOUR_GREEN, validation.failure ? "FAIL" : "pass");
        printf(" %s%s%s\n", *program, validation.failure ? ": validation " : "",
               validation.failure ? validation.failure : "");
        print_indented(validation.output);
        (void)fflush(stdout);
    }
    if (report)
        json_object_set(report, "programs", results);
    else
        printf("\nptoc %s, target %s: %d of %d programs passed\n", PTOC_VERSION, target,
               call->operands.count - failures, call->operands.count);
    json_decref(results);
    return failures;
}

/* From then on the toolchain's Python is the environment's. */
static exit_status make_environment(const invocation *call, ptoc_toolchain *toolchain, const finding *device)
{
    ptoc_context *context = call->context;
    const char *folder = call->options[OPTION_VENV].text;
    /* Found out now, this spares a long download. */
    const ptoc_setting *needs[] = {&toolchain->cann, &device->setting, &toolchain->python};
    for (int i = 0; i < PTOC_COUNT(needs); i++) {
        if (needs[i]->problem) {
            fail(context, "--venv needs CANN, an NPU and Python, but %s", needs[i]->problem);
            return STATUS_MISSING;
        }
    }
    ptoc_torch_versions versions = {call->options[OPTION_TORCH_VERSION].text,
                                    call->options[OPTION_TORCH_NPU_VERSION].text};
    if (!ptoc_choose_torch(context, toolchain, &versions))
        return STATUS_USAGE;
    (void)fprintf(stderr, "ptoc: setting up %s with torch %s and torch_npu %s\n", folder, versions.torch,
                  versions.torch_npu);
    const char *python = ptoc_make_torch_environment(context, toolchain, versions, folder);
    if (!python)
        return STATUS_MISSING;
    ptoc_command quoted = {0};
    ptoc_add_words(context, &quoted, python);
    (void)fprintf(stderr, "ptoc: it sees the NPU; to use it, export PTO_PYTHON=%s\n",
                  ptoc_quote_command(context, &quoted));
    toolchain->python = (ptoc_setting){.value = python, .origin = PTOC_FROM_ARGUMENT, .source = "--venv"};
    return STATUS_OK;
}

static exit_status check_options(const invocation *call)
{
    if (!has_option(call, OPTION_VENV))
        return refuse_options(call, TAKES(TORCH_VERSION) | TAKES(TORCH_NPU_VERSION), "a run without --venv");
    if (asked_target(call) == PTOC_TARGET_SIM)
        return refuse_options(call, TAKES(VENV), "--target sim");
    return has_option(call, OPTION_FIX) ? STATUS_OK : usage_error(call, "--venv installs packages, so it needs --fix");
}

static exit_status doctor(const invocation *call)
{
    ptoc_context *context = call->context;
    if (check_options(call) != STATUS_OK)
        return STATUS_USAGE;
    ptoc_toolchain toolchain = find_toolchain(call);
    const char *reason;
    ptoc_target target = ptoc_choose_target(context, &toolchain, asked_target(call), &reason);
    if (has_option(call, OPTION_FIX) && target == PTOC_TARGET_NPU)
        ptoc_fetch_pto_isa(context, &toolchain);

    const char *version = toolchain.cann_version;
    const finding device = examine_device(context, &toolchain), headers = examine_pto_isa(context, &toolchain);
    exit_status status = has_option(call, OPTION_VENV) ? make_environment(call, &toolchain, &device) : STATUS_OK;
    if (status != STATUS_OK)
        return status;
    const finding findings[] = {
        {"cann", "CANN", toolchain.cann, version ? ptoc_format(context, "version %s", version) : NULL},
        {"toolkit", "CANN toolkit", toolchain.toolkit, NULL},
        {"bisheng", "bisheng", toolchain.bisheng, NULL},
        headers,
        {"pto_repo", "pto-isa's source", toolchain.pto_repo, NULL},
        examine_preamble(&toolchain),
        examine_python(context, &toolchain.python),
        {"cxx", "host C++", toolchain.cxx, NULL},
        device,
    };
    const char *name = target == PTOC_TARGET_NPU ? "npu" : "sim";
    bool ready = is_ready(&toolchain, target);
    json_t *report = has_option(call, OPTION_JSON)
                         ? json_pack("{s:i, s:s, s:b}", "version", 1, "target", name, "ready", ready)
                         : NULL;
    for (int i = 0; i < PTOC_COUNT(findings); i++) {
        if (report)
            json_object_set_new(report, findings[i].key, finding_json(&findings[i]));
        else
            print_finding(&findings[i]);
    }
    if (!report)
        printf("\n%s: %s\n", reason ? reason : ptoc_format(context, "target %s", name),
               !ready ? "not ready to build"
               : target == PTOC_TARGET_NPU && headers.lacks
                   ? "ready to build only the kernels that need nothing that pto-isa lacks"
                   : "ready to build");

    status = ready ? STATUS_OK : STATUS_MISSING;
    if (ready && call->operands.count > 0) {
        if (target == PTOC_TARGET_NPU && device.setting.problem) {
            fail(context, "validating on an NPU needs a device");
            status = STATUS_MISSING;
        } else if (try_programs(call, name, report) > 0) {
            status = STATUS_FAILED;
        }
    }
    if (report)
        print_json(report);
    return status;
}

const command doctor_command = {
    .name = "doctor",
    .synopsis = "[FILE.pto...] [OPTION...]",
    .summary = "Show what was found of the toolchain and the device, and validate any programs given",
    .options = TOOLCHAIN_OPTIONS | TAKES(TARGET) | TAKES(FIX) | TAKES(JSON) | TAKES(CHIP) | TAKES(BISHENG_FLAGS) |
               TAKES(VENV) | TAKES(TORCH_VERSION) | TAKES(TORCH_NPU_VERSION),
    .most_operands = INT_MAX,
    .run = doctor,
};
