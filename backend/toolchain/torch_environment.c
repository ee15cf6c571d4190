#include "backend/toolchain/torch_environment.h"

#include "backend/toolchain/cleanup.h"
#include "backend/toolchain/process.h"

#include <errno.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

enum { INSTALL_TIMEOUT_SECONDS = 3600, CHECK_TIMEOUT_SECONDS = 300 };

static const ptoc_location nowhere;

/* The releases of torch_npu for each release of CANN, newest first, from README.md and COMPATIBILITY.en.md of
 * Ascend/pytorch. Each is for the torch whose version it begins with. */
static const struct {
    const char *cann, *torch_npu[5];
} releases[] = {
    {"9.1", {"2.12.0", "2.11.0", "2.10.0.post4", "2.9.0.post6", "2.7.1.post8"}},
    {"9.0", {"2.10.0.post2", "2.9.0.post2", "2.8.0.post4", "2.7.1.post4"}},
    {"8.5", {"2.9.0", "2.8.0.post2", "2.7.1.post2", "2.6.0.post5"}},
    {"8.3", {"2.8.0", "2.7.1", "2.6.0.post3", "2.1.0.post17"}},
    {"8.2", {"2.6.0", "2.5.1.post1", "2.1.0.post13"}},
    {"8.1", {"2.5.1", "2.4.0.post4", "2.3.1.post6", "2.1.0.post12"}},
};

/* The numbers that a version begins with: 2.9.0 for 2.9.0.post2, 2.9.0rc1 and 2.9.0+cpu. */
static const char *release_of(ptoc_context *context, const char *version)
{
    size_t length = strspn(version, "0123456789.");
    return ptoc_copy_string(context, version, length - (length > 0 && version[length - 1] == '.'));
}

/* 8.5 begins 8.5 and 8.5.1, but not 8.50. */
static bool begins(const char *start, const char *version)
{
    size_t length = strlen(start);
    return strncmp(version, start, length) == 0 && (!version[length] || version[length] == '.');
}

static bool check_version(ptoc_context *context, const char *option, const char *version)
{
    static const char allowed[] = "0123456789.+abcdefghijklmnopqrstuvwxyz";
    if (!version || (*release_of(context, version) && !version[strspn(version, allowed)]))
        return true;
    ptoc_error(context, nowhere, "%s takes a version such as 2.9.0, not '%s'", option, version);
    return false;
}

static bool choose_torch_npu(ptoc_context *context, const ptoc_toolchain *toolchain, ptoc_torch_versions *versions)
{
    const char *cann = toolchain->cann_version, *remedy = "name the one to install with --torch-npu-version";
    if (!cann) {
        ptoc_error(context, nowhere, "the CANN in %s does not give its version, so its torch_npu is not known: %s",
                   toolchain->cann.value, remedy);
        return false;
    }
    ptoc_text others = {.context = context};
    for (int i = 0; i < PTOC_COUNT(releases); i++) {
        for (int k = 0;
             begins(releases[i].cann, cann) && k < PTOC_COUNT(releases[i].torch_npu) && releases[i].torch_npu[k]; k++) {
            const char *torch = release_of(context, releases[i].torch_npu[k]);
            if (!versions->torch || begins(release_of(context, versions->torch), torch)) {
                versions->torch_npu = releases[i].torch_npu[k];
                return true;
            }
            ptoc_print(&others, "%s%s", k ? ", " : "", torch);
        }
    }
    if (others.length)
        ptoc_error(context, nowhere, "CANN %s has a torch_npu for torch %s, but not for %s: take one of those, or %s",
                   cann, others.data, versions->torch, remedy);
    else
        ptoc_error(context, nowhere, "ptoc knows the torch_npu of CANN %s to %s, but not that of %s: %s",
                   releases[PTOC_COUNT(releases) - 1].cann, releases[0].cann, cann, remedy);
    return false;
}

bool ptoc_choose_torch(ptoc_context *context, const ptoc_toolchain *toolchain, ptoc_torch_versions *versions)
{
    if (!check_version(context, "--torch-version", versions->torch) ||
        !check_version(context, "--torch-npu-version", versions->torch_npu) ||
        (!versions->torch_npu && !choose_torch_npu(context, toolchain, versions)))
        return false;
    const char *matching = release_of(context, versions->torch_npu);
    if (!versions->torch || begins(versions->torch, matching)) /* 2.7 stands for 2.7.1 */
        versions->torch = matching;
    return true;
}

/* These two return NULL, or what went wrong. */
static const char *install(ptoc_context *context, const char *base_python, ptoc_torch_versions versions,
                           const char *folder, const char *python)
{
    /* Under -I, a torch on PYTHONPATH does not pass for an installed one. */
    ptoc_outcome outcome =
        ptoc_run_words(context, INSTALL_TIMEOUT_SECONDS, base_python, "-I", "-m", "venv", "--", folder);
    if (outcome.failure)
        return ptoc_format(context,
                           "`%s -m venv` %s: install its venv module, or name another Python with --python\n%s",
                           base_python, outcome.failure, outcome.output);
    /* torch_npu is built on torch's build for the CPU, which pip prefers once it is offered. It imports the last three
     * without asking for them. */
    outcome =
        ptoc_run_words(context, INSTALL_TIMEOUT_SECONDS, python, "-I", "-m", "pip", "install", "--quiet", "--no-input",
                       "--disable-pip-version-check", "--extra-index-url=https://download.pytorch.org/whl/cpu",
                       ptoc_format(context, "torch==%s", versions.torch),
                       ptoc_format(context, "torch-npu==%s", versions.torch_npu), "numpy", "pyyaml", "setuptools");
    if (outcome.failure)
        return ptoc_format(context,
                           "pip %s installing torch %s and torch_npu %s: check its index, and that they exist for "
                           "the version of %s\n%s",
                           outcome.failure, versions.torch, versions.torch_npu, base_python, outcome.output);
    return NULL;
}

static const char *check(ptoc_context *context, const ptoc_toolchain *toolchain, ptoc_torch_versions versions,
                         const char *python)
{
    enum { OTHER_VERSION = 90 };
    static const char script[] =
        "import sys\n"
        "sys.path = [folder for folder in sys.path if folder]\n"
        "import torch, torch_npu\n"
        "for module, wanted in zip((torch, torch_npu), sys.argv[1:]):\n"
        "    if wanted not in (str(module.__version__), module.__version__.split('+')[0]):\n"
        "        print('it imports', module.__name__, module.__version__, 'from', module.__file__)\n"
        "        sys.exit(%d)\n"
        "if not torch.npu.is_available():\n"
        "    sys.exit('torch.npu.is_available() is False')\n"
        "torch.npu.get_device_name(0)\n";
    ptoc_outcome outcome =
        ptoc_run_words(context, CHECK_TIMEOUT_SECONDS, python, "-B", "-c", ptoc_format(context, script, OTHER_VERSION),
                       versions.torch, versions.torch_npu);
    if (outcome.exit_status == OTHER_VERSION)
        return ptoc_format(context, "its Python does not have torch %s and torch_npu %s\n%s", versions.torch,
                           versions.torch_npu, outcome.output);
    if (outcome.failure)
        return ptoc_format(context,
                           "torch %s with torch_npu %s cannot see the NPU, as the check %s: source the set_env.sh of "
                           "the CANN in %s, or try another --torch-npu-version\n%s",
                           versions.torch, versions.torch_npu, outcome.failure, toolchain->cann.value, outcome.output);
    return NULL;
}

const char *ptoc_make_torch_environment(ptoc_context *context, const ptoc_toolchain *toolchain,
                                        ptoc_torch_versions versions, const char *folder)
{
    const char *python = ptoc_format(context, "%s/bin/python", folder), *problem = NULL;
    if (access(ptoc_format(context, "%s/pyvenv.cfg", folder), F_OK) == 0) {
        if ((problem = check(context, toolchain, versions, python)))
            ptoc_error(context, nowhere, "%s already exists, and was left as it is, but %s", folder, problem);
        return problem ? NULL : python;
    }

    /* An environment cannot be moved, so it is made in its place, and is tracked until it has passed. */
    sigset_t mask = ptoc_hold_signals();
    int error = mkdir(folder, 0777) == 0 ? 0 : errno;
    if (!error)
        ptoc_track_path(folder);
    ptoc_release_signals(&mask);
    if (error) {
        ptoc_error(context, nowhere, "cannot make the new folder %s: %s", folder, strerror(error));
        return NULL;
    }
    if ((problem = install(context, toolchain->python.value, versions, folder, python)) ||
        (problem = check(context, toolchain, versions, python))) {
        ptoc_remove_path(folder);
        ptoc_error(context, nowhere, "%s was not made: %s", folder, problem);
        return NULL;
    }
    ptoc_untrack_path(folder);
    return python;
}
