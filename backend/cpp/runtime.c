/* The part of the host code that asks CANN about the device, or tells the simulator about the call. */
#include "backend/cpp/writer.h"
#include "ir/target/chip_reader.h"

#include <string.h>

void ptoc_cpp_runtime_prototypes(ptoc_cpp_writer *w)
{
    ptoc_cpp_verbatim(
        w, "// Weak, since releases of CANN differ in which of these they have, and the kernel is linked to few.\n"
           "extern \"C\" {\n"
           "__attribute__((weak)) const char *aclrtGetSocName();\n"
           "__attribute__((weak)) int aclrtGetDevice(int32_t *device);\n"
           "__attribute__((weak)) int aclrtGetResInCurrentThread(int kind, uint32_t *cores);\n"
           "__attribute__((weak)) int aclrtGetDeviceInfo(uint32_t device, int attribute, int64_t *value);\n"
           "__attribute__((weak)) int aclGetDeviceCapability(uint32_t device, int attribute, int64_t *value);\n"
           "__attribute__((weak)) int aclrtPeekAtLastError(int level);\n"
           "__attribute__((weak)) int32_t rtGetTaskIdAndStreamID(uint32_t *task, uint32_t *stream);\n"
           "__attribute__((weak)) int32_t rtGetC2cCtrlAddr(uint64_t *address, uint32_t *length);\n"
           "__attribute__((weak)) int32_t rtGetL2CacheOffset(uint32_t device, uint64_t *offset);\n"
           "}\n\n");
}

static const char errors[] = "#if defined(__clang__)\n"
                             "#if !__has_feature(tls) // a core's pass, which only parses the host's code\n"
                             "#define PTOC_PER_THREAD\n"
                             "#endif\n"
                             "#endif\n"
                             "#if !defined(PTOC_PER_THREAD)\n"
                             "#define PTOC_PER_THREAD thread_local\n"
                             "#endif\n"
                             "PTOC_PER_THREAD char refusal[512];\n"
                             "PTOC_PER_THREAD const char *last_error = \"\";\n"
                             "\n"
                             "__attribute__((format(printf, 1, 2))) bool fail(const char *format, ...)\n"
                             "{\n"
                             "    va_list arguments;\n"
                             "    va_start(arguments, format);\n"
                             "    vsnprintf(refusal, sizeof refusal, format, arguments);\n"
                             "    va_end(arguments);\n"
                             "    last_error = refusal;\n"
                             "    return false;\n"
                             "}\n\n";

static const char lookup[] =
    "// The process may have loaded CANN privately, as PyTorch does.\n"
    "template <typename Function> Function *find_in_cann(Function *linked, const char *name)\n"
    "{\n"
    "    static const char *const kLibraries[] = {\"libacl_rt.so\", \"libascendcl.so\", \"libruntime.so\"};\n"
    "    for (const char *library : kLibraries)\n"
    "        if (void *handle = linked ? nullptr : dlopen(library, RTLD_LAZY | RTLD_NOLOAD))\n"
    "            linked = reinterpret_cast<Function *>(dlsym(handle, name));\n"
    "    return linked;\n"
    "}\n"
    "#define PTOC_FIND(name) find_in_cann(name, #name)\n\n";

static const char device_number[] = "uint32_t current_device()\n"
                                    "{\n"
                                    "    static const auto get_device = PTOC_FIND(aclrtGetDevice);\n"
                                    "    int32_t device = 0;\n"
                                    "    return get_device && get_device(&device) == 0 ? device : 0;\n"
                                    "}\n\n";

static const char architecture_check[] =
    "bool check_architecture()\n"
    "{\n"
    "    static const auto get_soc_name = PTOC_FIND(aclrtGetSocName);\n"
    "    const char *soc = get_soc_name ? get_soc_name() : nullptr;\n"
    "    for (const char *prefix : kSocs)\n"
    "        if (!soc || strncmp(soc, prefix, strlen(prefix)) == 0)\n"
    "            return true;\n"
    "    return fail(\"this kernel was compiled for %s, but the device is an %s\", kArchitecture, soc);\n"
    "}\n\n";

static const char granted_groups[] =
    "// A quota can leave this thread fewer cores than the chip has.\n"
    "int64_t granted_groups()\n"
    "{\n"
    "    enum { kCubeCores = 0, kVectorCores = 1, kCapabilityCores = 0, kAttributeCores = 101 };\n"
    "    static const auto get_quota = PTOC_FIND(aclrtGetResInCurrentThread);\n"
    "    static const auto get_attribute = PTOC_FIND(aclrtGetDeviceInfo);\n"
    "    static const auto get_capability = PTOC_FIND(aclGetDeviceCapability);\n"
    "    uint32_t cubes = 0, vectors = 0;\n"
    "    if (get_quota && get_quota(kCubeCores, &cubes) == 0 && get_quota(kVectorCores, &vectors) == 0)\n"
    "        return %s;\n"
    "    int64_t cores = 0;\n"
    "    if ((get_attribute && get_attribute(current_device(), kAttributeCores, &cores) == 0) ||\n"
    "        (get_capability && get_capability(current_device(), kCapabilityCores, &cores) == 0))\n"
    "        return cores;\n"
    "    return kMaxBlocks;\n"
    "}\n\n";

static const char signal_address_query[] =
    "    static const auto get_signal_address = PTOC_FIND(rtGetC2cCtrlAddr);\n"
    "    uint32_t length = 0;\n"
    "    if (const int code = get_signal_address ? get_signal_address(&device.signal_address, &length) : -1)\n"
    "        return fail(\"the runtime gives no address for cross-core flags (error %d)\", code);\n";

static const char uncached_offset_query[] =
    "    static const auto get_uncached_offset = PTOC_FIND(rtGetL2CacheOffset);\n"
    "    if (!get_uncached_offset || get_uncached_offset(current_device(), &device.uncached_offset) != 0)\n"
    "        device.uncached_offset = 0;\n";

static const char call_brackets[] =
    "#if defined(PTOC_SIM)\n"
    "// The simulator checks each access against the tensors of the call.\n"
    "using ptoc_sim::begin_call;\n"
    "using ptoc_sim::declare;\n"
    "using ptoc_sim::Role;\n"
    "void check_launch() {}\n"
    "\n"
    "bool end_call()\n"
    "{\n"
    "    const char *fault = ptoc_sim::end_call();\n"
    "    last_error = fault && !*last_error ? fault : last_error;\n"
    "    return !fault;\n"
    "}\n"
    "#else\n"
    "enum class Role { Input, Inout, Output, Workspace, PartialOutput };\n"
    "void declare(const char *, void *, int64_t, Role) {}\n"
    "\n"
    "PTOC_PER_THREAD uint64_t known_task;\n"
    "PTOC_PER_THREAD int launch_error;\n"
    "\n"
    "uint64_t last_task()\n"
    "{\n"
    "    static const auto get_task = PTOC_FIND(rtGetTaskIdAndStreamID);\n"
    "    uint32_t task = 0, stream = 0;\n"
    "    return get_task && get_task(&task, &stream) == 0 ? uint64_t(stream) << 32 | task : 0;\n"
    "}\n"
    "\n"
    "void begin_call()\n"
    "{\n"
    "    known_task = last_task();\n"
    "    launch_error = 0;\n"
    "}\n"
    "\n"
    "// A launch returns nothing, and each query of the thread's last error writes a line to CANN's log.\n"
    "// So that is asked only after a launch that added no task.\n"
    "[[maybe_unused]] void check_launch()\n"
    "{\n"
    "    static const auto peek_at_error = PTOC_FIND(aclrtPeekAtLastError);\n"
    "    const uint64_t task = last_task();\n"
    "    if (task == known_task && !launch_error && peek_at_error)\n"
    "        launch_error = peek_at_error(0);\n"
    "    known_task = task;\n"
    "}\n"
    "\n"
    "bool end_call() { return launch_error == 0 || fail(\"the runtime refused a launch (error %d)\", launch_error); }\n"
    "#endif\n\n";

/* A name is needless if a shorter one begins it. The built-in chips come in an order that has that one first. */
static void add_socs(const ptoc_cpp_writer *w, ptoc_words *socs, const ptoc_chip *chip)
{
    for (int i = 0; i < PTOC_MAX_SOCS && chip->socs[i][0] && chip->arch == w->arch; i++) {
        const char *literal = ptoc_cpp_string(w, chip->socs[i]);
        bool is_new = true;
        ptoc_foreach (known, socs)
            is_new = is_new && strncmp(*known, literal, strlen(*known) - strlen("\"")) != 0;
        if (is_new)
            ptoc_push(w->context, socs, literal);
    }
}

/* A kernel runs on every chip of its architecture. */
static ptoc_words socs_of_architecture(const ptoc_cpp_writer *w)
{
    ptoc_words socs = {0};
    int count = 0;
    const ptoc_chip *chips = ptoc_load_builtin_chips(w->context, &count);
    for (int i = 0; i < count; i++)
        add_socs(w, &socs, &chips[i]);
    add_socs(w, &socs, &w->module->program->chip);
    return socs;
}

static void write_constants(ptoc_cpp_writer *w)
{
    const ptoc_chip *chip = &w->module->program->chip;
    ptoc_words socs = socs_of_architecture(w);
    ptoc_cpp_line(w, "constexpr int64_t kMaxBlocks = %d; // groups, for which the workspace is sized", chip->groups);
    if (w->cores != PTOC_CORES_CUBE)
        ptoc_cpp_line(w, "constexpr int64_t kVectorsPerGroup = %d;", chip->vectors_per_group);
    ptoc_cpp_line(w, "constexpr const char *kArchitecture = \"%s\";", w->arch == PTOC_ARCH_A5 ? "A5" : "A2/A3");
    ptoc_cpp_list(w, "constexpr const char *kSocs[] = {", &socs, "};");
    ptoc_cpp_verbatim(w, "\n");
}

static void write_device(ptoc_cpp_writer *w, bool needs_signal_address, bool needs_uncached_offset)
{
    ptoc_cpp_verbatim(w, "struct Device {\n    int64_t groups;\n");
    if (needs_signal_address)
        ptoc_cpp_verbatim(w, "    uint64_t signal_address;\n");
    if (needs_uncached_offset)
        ptoc_cpp_verbatim(w, "    uint64_t uncached_offset; // added to a pointer, it reads the same bytes past L2\n");
    bool counts_lanes = w->cores == PTOC_CORES_VECTOR;
    ptoc_cpp_line(w, "\n    // The blocks of a launch in which this many groups have work.%s",
                  counts_lanes ? " Here a block is one vector core." : "");
    ptoc_cpp_line(w, "    uint32_t blocks(int64_t busy) const { return max_of(min_of(busy, groups), 1)%s; }\n};\n",
                  counts_lanes ? " * kVectorsPerGroup" : "");

    ptoc_cpp_verbatim(w, "bool query_device(Device &device, uint32_t block_dim)\n"
                         "{\n"
                         "    if (!check_architecture())\n"
                         "        return false;\n"
                         "    device.groups = min_of(min_of(granted_groups(), kMaxBlocks), "
                         "block_dim ? block_dim : kMaxBlocks);\n");
    ptoc_cpp_verbatim(w, needs_signal_address ? signal_address_query : "");
    ptoc_cpp_verbatim(w, needs_uncached_offset ? uncached_offset_query : "");
    ptoc_cpp_verbatim(w, "    return true;\n}\n\n");
}

void ptoc_cpp_runtime(ptoc_cpp_writer *w, bool needs_uncached_offset)
{
    static const char *const groups_in_quota[] = {
        [PTOC_CORES_CUBE] = "cubes",
        [PTOC_CORES_VECTOR] = "vectors / kVectorsPerGroup",
        [PTOC_CORES_MIXED] = "min_of(cubes, vectors / kVectorsPerGroup)",
    };
    bool needs_signal_address = false;
    ptoc_foreach (kernel, &w->module->program->kernels)
        needs_signal_address = needs_signal_address || ptoc_needs_signal_address(w, *kernel);

    write_constants(w);
    ptoc_cpp_verbatim(w, errors);
    ptoc_cpp_verbatim(w, lookup);
    ptoc_cpp_verbatim(w, device_number);
    ptoc_cpp_verbatim(w, architecture_check);
    ptoc_print(w->text, granted_groups, groups_in_quota[w->cores]);
    write_device(w, needs_signal_address, needs_uncached_offset);
    ptoc_cpp_verbatim(w, call_brackets);
}
