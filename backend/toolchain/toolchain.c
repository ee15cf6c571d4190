#include "backend/toolchain/toolchain.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/utsname.h>

#include "backend/toolchain/process.h"
#include "backend/toolchain/pto_isa.h"

static const ptoc_location nowhere;

static bool is_folder(const char *path)
{
    struct stat status;
    return stat(path, &status) == 0 && S_ISDIR(status.st_mode);
}

static ptoc_setting from_environment(const char *variable)
{
    const char *value = getenv(variable);
    if (!value || !*value)
        return (ptoc_setting){.origin = PTOC_FROM_DEFAULT};
    return (ptoc_setting){.value = value, .origin = PTOC_FROM_ENVIRONMENT, .source = variable};
}

/* What the user said, if anything. A wrong value is a problem to report, never a reason to look elsewhere. */
static ptoc_setting given(const char *option, const char *argument, const char *variable)
{
    if (argument)
        return (ptoc_setting){.value = argument, .origin = PTOC_FROM_ARGUMENT, .source = option};
    return from_environment(variable);
}

static ptoc_setting detected(const char *value)
{
    return (ptoc_setting){.value = value, .origin = value ? PTOC_FROM_DETECTION : PTOC_FROM_DEFAULT};
}

static const char *detect_cann(ptoc_context *context)
{
    const char *parents[] = {"/usr/local", getenv("HOME")};
    static const char *const layouts[] = {"Ascend/cann", "Ascend/ascend-toolkit/latest"};
    for (int parent = 0; parent < PTOC_COUNT(parents) && parents[parent]; parent++) {
        for (int layout = 0; layout < PTOC_COUNT(layouts); layout++) {
            const char *root = ptoc_format(context, "%s/%s", parents[parent], layouts[layout]);
            if (is_folder(root))
                return root;
        }
    }
    return NULL;
}

static void require_cann_folder(ptoc_context *context, ptoc_setting *root)
{
    if (!root->value)
        root->problem = "CANN was not found: install its toolkit and source its set_env.sh, or set ASCEND_HOME_PATH "
                        "to its root";
    else if (!is_folder(root->value))
        root->problem = ptoc_format(context,
                                    "%s is %s, which is not a folder: set it to CANN's root, such as "
                                    "/usr/local/Ascend/cann",
                                    root->source, root->value);
}

static ptoc_setting find_cann(ptoc_context *context, const char *argument)
{
    ptoc_setting cann = given("--cann", argument, "ASCEND_HOME_PATH");
    if (!cann.value)
        cann = from_environment("ASCEND_TOOLKIT_HOME");
    if (!cann.value)
        cann = detected(detect_cann(context));
    require_cann_folder(context, &cann);
    return cann;
}

static ptoc_setting find_toolkit(ptoc_context *context, const ptoc_setting *cann)
{
    ptoc_setting toolkit = from_environment("ASCEND_TOOLKIT_HOME");
    if (cann->origin == PTOC_FROM_ARGUMENT || !toolkit.value)
        return *cann;
    require_cann_folder(context, &toolkit);
    return toolkit;
}

static ptoc_setting find_bisheng(ptoc_context *context, const ptoc_setting *cann)
{
    static const char *const folders[] = {"bin", "compiler/ccec_compiler/bin", "tools/ccec_compiler/bin"};
    const char *program = NULL;
    for (int i = 0; i < PTOC_COUNT(folders) && cann->value && !program; i++)
        program = ptoc_find_program(context, ptoc_format(context, "%s/%s/bisheng", cann->value, folders[i]));
    ptoc_setting bisheng = detected(program ? program : ptoc_find_program(context, "bisheng"));
    if (!bisheng.value)
        bisheng.problem = "bisheng is neither in CANN's bin folder nor on PATH: set ASCEND_HOME_PATH to a whole CANN "
                          "toolkit, not the runtime alone";
    return bisheng;
}

ptoc_setting ptoc_detect_pto_isa(ptoc_context *context, const ptoc_setting *toolkit)
{
    bool is_bundled = ptoc_has_pto_isa(context, toolkit->value);
    if (ptoc_has_pto_isa(context, PTOC_PTO_ISA_CLONE) &&
        (!is_bundled ||
         (ptoc_pto_isa_lacks(context, toolkit->value, NULL) && !ptoc_pto_isa_lacks(context, PTOC_PTO_ISA_CLONE, NULL))))
        return detected(PTOC_PTO_ISA_CLONE);
    ptoc_setting library = detected(is_bundled ? toolkit->value : NULL);
    if (!is_bundled)
        library.problem =
            "pto-isa's headers were not found: set PTO_LIB_PATH to a checkout, or run `ptoc doctor --fix` "
            "to clone one from PTO_ISA_REPO";
    return library;
}

static ptoc_setting find_pto_lib(ptoc_context *context, const char *argument, const ptoc_setting *toolkit)
{
    ptoc_setting library = given("--pto-lib", argument, "PTO_LIB_PATH");
    if (library.value && !ptoc_has_pto_isa(context, library.value))
        library.problem = ptoc_format(context,
                                      "%s is %s, which has no include/pto/pto-inst.hpp: set it to a checkout of "
                                      "pto-isa, or leave it out",
                                      library.source, library.value);
    return library.value ? library : ptoc_detect_pto_isa(context, toolkit);
}

static ptoc_setting find_pto_include(ptoc_context *context, const char *argument)
{
    ptoc_setting include = given("--pto-include", argument, "PTO_INCLUDE_DIR");
    if (include.value && !is_folder(include.value))
        include.problem = ptoc_format(context,
                                      "%s is %s, which is not a folder: set it to the one that has kernel_common.h, "
                                      "or leave it out",
                                      include.source, include.value);
    return include;
}

/* `names` ends in NULL. */
static ptoc_setting find_tool(ptoc_context *context, ptoc_setting tool, const char *const *names, const char *remedy)
{
    if (tool.value) {
        if (!ptoc_find_program(context, tool.value))
            tool.problem =
                ptoc_format(context, "%s is %s, which is not a program: %s", tool.source, tool.value, remedy);
        return tool;
    }
    for (const char *const *name = names; *name && !tool.value; name++)
        tool = detected(ptoc_find_program(context, *name));
    if (!tool.value)
        tool.problem = ptoc_format(context, "%s is not on PATH: %s", names[0], remedy);
    return tool;
}

static const char *read_cann_version(ptoc_context *context, const ptoc_setting *cann)
{
    static const char key[] = "version=";
    struct utsname system;
    if (cann->problem || uname(&system) != 0)
        return NULL;
    FILE *file =
        fopen(ptoc_format(context, "%s/%s-linux/ascend_toolkit_install.info", cann->value, system.machine), "r");
    if (!file)
        return NULL;
    char line[256];
    bool found = false;
    while (!found && fgets(line, sizeof line, file))
        found = strncmp(line, key, strlen(key)) == 0;
    (void)fclose(file);
    return found ? ptoc_copy_string(context, line + strlen(key), strcspn(line + strlen(key), "\r\n")) : NULL;
}

ptoc_toolchain ptoc_find_toolchain(ptoc_context *context, const ptoc_toolchain_arguments *arguments)
{
    ptoc_toolchain found = {.cann = find_cann(context, arguments->cann)};
    found.toolkit = find_toolkit(context, &found.cann);
    found.bisheng = find_bisheng(context, &found.cann);
    found.pto_lib = find_pto_lib(context, arguments->pto_lib, &found.toolkit);
    found.pto_include = find_pto_include(context, arguments->pto_include);
    found.pto_repo = given("--pto-repo", arguments->pto_repo, "PTO_ISA_REPO");
    if (!found.pto_repo.value)
        found.pto_repo.value = PTOC_PTO_ISA_REPOSITORY;
    found.python = find_tool(context, given("--python", arguments->python, "PTO_PYTHON"),
                             (const char *const[]){"python3", "python", NULL},
                             "install Python 3, or set PTO_PYTHON to an interpreter");
    found.cxx = find_tool(context, given("--cxx", arguments->cxx, "PTOC_CXX"),
                          (const char *const[]){"c++", "g++", "clang++", NULL},
                          "install g++ or clang++, or set PTOC_CXX to a C++17 compiler");
    found.cann_version = read_cann_version(context, &found.cann);
    return found;
}

ptoc_target ptoc_choose_target(ptoc_context *context, const ptoc_toolchain *toolchain, ptoc_target asked,
                               const char **reason)
{
    const ptoc_setting *cann = &toolchain->cann;
    *reason = NULL;
    if (asked != PTOC_TARGET_AUTO)
        return asked;
    if (!cann->problem) {
        *reason = ptoc_format(context, "target npu, with CANN in %s", cann->value);
        return PTOC_TARGET_NPU;
    }
    *reason = cann->value ? ptoc_format(context, "target sim, as %s (%s) is not a folder", cann->source, cann->value)
                          : "target sim, as CANN is not installed";
    return PTOC_TARGET_SIM;
}

static bool require(ptoc_context *context, const ptoc_setting *setting)
{
    if (setting->problem)
        ptoc_error(context, nowhere, "%s", setting->problem);
    return !setting->problem;
}

bool ptoc_preflight(ptoc_context *context, const ptoc_toolchain *toolchain, ptoc_target target)
{
    bool ready = require(context, &toolchain->pto_include);
    if (target == PTOC_TARGET_SIM)
        return require(context, &toolchain->cxx) && ready;

    /* Without CANN, the rest would only repeat that it is missing. */
    if (require(context, &toolchain->cann) && require(context, &toolchain->toolkit)) {
        ready &= require(context, &toolchain->bisheng);
        ready &= require(context, &toolchain->pto_lib);
    } else {
        ready = false;
    }
    if (!ready)
        ptoc_note(context, nowhere, "`ptoc doctor` shows what was found; --target sim needs no CANN");
    return ready;
}
