/* Passes from outside the tree. A plugin stays loaded, since the IR may point at its strings. */
#include "ptoc/pass.h"

#include <dlfcn.h>
#include <string.h>

static const char *problem_with(ptoc_context *context, const ptoc_plugin *plugin)
{
    if (!plugin)
        return "it has no PTOC_PLUGIN line";
    if (plugin->version != PTOC_PLUGIN_VERSION)
        return ptoc_format(context, "it is of version %d, and this ptoc takes version %d; build it again",
                           plugin->version, PTOC_PLUGIN_VERSION);
    if (!plugin->pass->name || !plugin->pass->summary || !plugin->pass->run || !plugin->after)
        return "its pass needs a name, a summary, a function and a place";
    if (ptoc_find_pass(plugin->pass->name))
        return ptoc_format(context, "there is already a pass named '%s'", plugin->pass->name);
    if (!ptoc_find_pass(plugin->after))
        return ptoc_format(context, "it is to follow '%s', and no pass has that name; see ptoc-opt --list-passes",
                           plugin->after);
    return NULL;
}

bool ptoc_load_plugin(ptoc_context *context, ptoc_options *options, const char *path)
{
    void *library = dlopen(strchr(path, '/') ? path : ptoc_format(context, "./%s", path), RTLD_NOW);
    const ptoc_plugin *plugin = library ? dlsym(library, "ptoc_this_plugin") : NULL;
    const char *problem = library ? problem_with(context, plugin) : dlerror();
    if (problem)
        ptoc_error(context, (ptoc_location){0}, "cannot load the pass in %s: %s", path, problem);
    else
        ptoc_push(context, &options->plugins, plugin);
    return !problem;
}
