#include "backend/llvm/api.h"

#include <dlfcn.h>
#include <string.h>

#define SPELLED(name) #name
#define EXPANDED(macro) SPELLED(macro)

static const ptoc_location nowhere;

static bool find_function(ptoc_context *context, void *library, const char *name, void *function)
{
    void *address = dlsym(library, name);
    if (!address)
        ptoc_error(context, nowhere, "%s has no %s", PTOC_LLVM_LIBRARY, name);
    memcpy(function, (const void *)&address, sizeof address);
    return address;
}

static bool initialize_host_target(ptoc_context *context, void *library)
{
    static const char *const steps[] = {EXPANDED(LLVM_NATIVE_TARGETINFO), EXPANDED(LLVM_NATIVE_TARGET),
                                        EXPANDED(LLVM_NATIVE_TARGETMC), EXPANDED(LLVM_NATIVE_ASMPRINTER)};
    for (int i = 0; i < PTOC_COUNT(steps); i++) {
        void (*initialize)(void) = NULL;
        if (!find_function(context, library, steps[i], (void *)&initialize))
            return false;
        initialize();
    }
    return true;
}

const ptoc_llvm_api *ptoc_load_llvm(ptoc_context *context)
{
    static const struct {
        const char *name;
        size_t offset;
    } functions[] = {
#define PTOC_LOCATE_FUNCTION(name) {"LLVM" #name, offsetof(ptoc_llvm_api, name)},
        PTOC_LLVM_FUNCTIONS(PTOC_LOCATE_FUNCTION)
#undef PTOC_LOCATE_FUNCTION
    };

    void *library = dlopen(PTOC_LLVM_LIBRARY, RTLD_LAZY); /* it stays loaded */
    if (!library) {
        ptoc_error(context, nowhere, "building for the simulator needs LLVM %d: %s", LLVM_VERSION_MAJOR, dlerror());
        return NULL;
    }
    ptoc_llvm_api *api = ptoc_new(context, ptoc_llvm_api);
    for (int i = 0; i < PTOC_COUNT(functions); i++)
        if (!find_function(context, library, functions[i].name, (char *)api + functions[i].offset))
            return NULL;
    return initialize_host_target(context, library) ? api : NULL;
}
