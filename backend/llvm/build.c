/* From tile IR, through LLVM, to text or to a kernel.so. */
#include "backend/backend.h"
#include "backend/llvm/generator.h"
#include "backend/toolchain/cleanup.h"
#include "backend/toolchain/output.h"

#include <dlfcn.h>
#include <gnu/lib-names.h>
#include <link.h>
#include <stdlib.h>

enum { LINK_TIMEOUT_SECONDS = 300 };

static const ptoc_location nowhere;

typedef struct {
    ptoc_generator g;
    LLVMTargetMachineRef machine;
    char *message; /* LLVM's, until it has been copied */
    ptoc_text *text;
    const char *object_path;
} compilation;

static bool report_message(const compilation *c, const char *what)
{
    ptoc_error(c->g.source->context, nowhere, "%s: %s", what, c->message);
    return false;
}

static char **fresh_message(compilation *c)
{
    c->g.api->DisposeMessage(c->message);
    c->message = NULL;
    return &c->message;
}

/* Nearly all of a kernel's time is spent inside the simulator, so optimising its calls would only slow the build. */
static bool choose_machine(compilation *c)
{
    const ptoc_llvm_api *api = c->g.api;
    *fresh_message(c) = api->GetDefaultTargetTriple();
    const char *triple = ptoc_format(c->g.source->context, "%s", c->message);
    LLVMTargetRef target = NULL;
    if (api->GetTargetFromTriple(triple, &target, fresh_message(c)))
        return report_message(c, "LLVM cannot generate code for this machine");
    c->machine =
        api->CreateTargetMachine(target, triple, "", "", LLVMCodeGenLevelNone, LLVMRelocPIC, LLVMCodeModelDefault);
    LLVMTargetDataRef layout = api->CreateTargetDataLayout(c->machine);
    api->SetModuleDataLayout(c->g.module, layout);
    api->DisposeTargetData(layout);
    api->SetTarget(c->g.module, triple);
    return true;
}

static bool generate_and_emit(ptoc_context *context, void *user)
{
    compilation *c = user;
    ptoc_generator *g = &c->g;
    g->cores = ptoc_cores_of(g->source->program);
    g->identity = ptoc_identity_of(g->source, g->cores);
    if (!choose_machine(c))
        return false;
    ptoc_llvm_generate(g);
    if (g->api->VerifyModule(g->module, LLVMReturnStatusAction, fresh_message(c)))
        return report_message(c, "internal error: the generated LLVM IR is invalid");

    if (c->text) {
        *fresh_message(c) = g->api->PrintModuleToString(g->module);
        ptoc_print(c->text, "%s", c->message);
        return true;
    }
    char *path = ptoc_format(context, "%s", c->object_path); /* older releases take no const */
    return !g->api->TargetMachineEmitToFile(c->machine, g->module, path, LLVMObjectFile, fresh_message(c)) ||
           report_message(c, "cannot write the kernel's object file");
}

/* Into `text`, or else to an object file. */
static bool compile(const ptoc_module *module, ptoc_text *text, const char *object_path)
{
    const ptoc_llvm_api *api = ptoc_check_allocated(module) ? ptoc_load_llvm(module->context) : NULL;
    if (!api)
        return false;
    LLVMContextRef context = api->ContextCreate();
    compilation c = {
        .g = {.source = module,
              .api = api,
              .context = context,
              .module = api->ModuleCreateWithNameInContext(module->name, context),
              .builder = api->CreateBuilderInContext(context),
              .prologue = api->CreateBuilderInContext(context),
              .none = api->VoidTypeInContext(context),
              .i32 = api->IntTypeInContext(context, 32),
              .i64 = api->IntTypeInContext(context, 64),
              .pointer = api->PointerTypeInContext(context, 0)},
        .text = text,
        .object_path = object_path,
    };
    bool succeeded = ptoc_guard(module->context, generate_and_emit, &c);
    api->DisposeMessage(c.message);
    api->DisposeTargetMachine(c.machine);
    api->DisposeBuilder(c.g.prologue);
    api->DisposeBuilder(c.g.builder);
    api->DisposeModule(c.g.module);
    api->ContextDispose(context);
    return succeeded;
}

bool ptoc_preload_llvm(ptoc_context *context)
{
    return ptoc_load_llvm(context) != NULL;
}

bool ptoc_emit_llvm(ptoc_text *text, const ptoc_module *module)
{
    return compile(module, text, NULL);
}

/* The linker is called without a compiler to tell it where the C library is, so it gets the one that ptoc runs on. */
static bool add_c_library(ptoc_context *context, ptoc_command *command)
{
    static const char *const parts[] = {LIBM_SO, LIBC_SO, LD_SO};
    for (int i = 0; i < PTOC_COUNT(parts); i++) {
        void *library = dlopen(parts[i], RTLD_LAZY);
        struct link_map *loaded = NULL;
        if (!library || dlinfo(library, RTLD_DI_LINKMAP, (void *)&loaded) != 0) {
            ptoc_error(context, nowhere, "cannot link the kernel: %s", dlerror());
            return false;
        }
        ptoc_push(context, command, ptoc_format(context, "%s", loaded->l_name));
        dlclose(library);
    }
    return true;
}

static bool link_library(ptoc_context *context, const char *object, const char *library)
{
    const char *runtime = ptoc_installed_path(context, "lib/ptoc/runtime.o");
#ifdef PTOC_BUNDLED_LINKER
    const char *linker = ptoc_installed_path(context, PTOC_BUNDLED_LINKER);
#else
    const char *linker = ptoc_find_program(context, "ld.gold") ? "ld.gold" : "ld"; /* gold is several times as fast */
#endif
    if (!runtime || !linker)
        return false;
    ptoc_command command = {0};
    /* -Bsymbolic, so that each of several kernels in one process calls its own interface. */
    ptoc_add_words(context, &command, linker, "-shared", "-Bsymbolic", "--no-undefined", "--eh-frame-hdr", "-z",
                   "relro", "-z", "noexecstack", "-o", library, object, runtime);
    if (!add_c_library(context, &command))
        return false;
    ptoc_outcome outcome = ptoc_run_command(context, &command, LINK_TIMEOUT_SECONDS);
    if (outcome.failure)
        ptoc_error(context, nowhere, "cannot link the kernel: %s %s\n%s", command.items[0], outcome.failure,
                   outcome.output);
    return !outcome.failure;
}

typedef struct {
    const ptoc_module *module;
    const char *folder, *path;
} library_build;

static bool build_in_folder(ptoc_context *context, void *user)
{
    const library_build *build = user;
    const char *object = ptoc_format(context, "%s/kernel.o", build->folder);
    const char *library = ptoc_format(context, "%s/kernel.so", build->folder);
    return compile(build->module, NULL, object) && link_library(context, object, library) &&
           ptoc_publish_library(context, library, build->path);
}

bool ptoc_build_sim_library(const ptoc_module *module, const char *path)
{
    library_build build = {module, ptoc_make_temporary_folder(module->context), path};
    if (!build.folder)
        return false;
    bool succeeded = ptoc_guard(module->context, build_in_folder, &build);
    ptoc_remove_path(build.folder);
    return succeeded;
}
