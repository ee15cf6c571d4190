/* Running passes, with the verifier after each. */
#include "passes/manager/pass_manager.h"

#include "ir/target/chip_reader.h"
#include "passes/passes.h"

#include <assert.h>
#include <string.h>

/* The entry with this name, or else the NULL that ends the list. */
static const ptoc_pass *const *find_in(const ptoc_pass *const *passes, const char *name)
{
    while (*passes && strcmp((*passes)->name, name) != 0)
        passes++;
    return passes;
}

const ptoc_pass *ptoc_find_pass(const char *name)
{
    return *find_in(ptoc_all_passes(), name);
}

const ptoc_pass *ptoc_find_pass_or_plugin(const ptoc_options *options, const char *name)
{
    ptoc_foreach (plugin, &options->plugins)
        if (strcmp((*plugin)->pass->name, name) == 0)
            return (*plugin)->pass;
    return ptoc_find_pass(name);
}

/* A pass on the loop IR takes a graph too, and the pipeline's passes from `bufferize` up to it then run first. */
static bool prepare_loops(const ptoc_pass *pass, ptoc_module *module, const ptoc_options *options)
{
    ptoc_passes passes = ptoc_default_pipeline(module->context, options);
    ptoc_push(module->context, &passes, NULL);
    const ptoc_pass *const *next = find_in(passes.items, ptoc_pass_bufferize.name);
    const ptoc_pass *const *end = find_in(next, pass->name);
    for (end = *end ? end : next + 1; next < end; next++)
        if (!ptoc_run_pass(*next, module, options))
            return false;
    return true;
}

/* Loop IR stays with the chip that it was scheduled for. */
static const ptoc_chip *chip_of_loops(const ptoc_module *module, const ptoc_chip *given)
{
    const char *name = module->loops->chip;
    if (strcmp(name, given->name) == 0)
        return given;
    ptoc_chip *chip = ptoc_new(module->context, ptoc_chip);
    if (ptoc_is_builtin_chip(name))
        return ptoc_load_chip(module->context, name, chip) ? chip : NULL;
    ptoc_error(module->context, (ptoc_location){0},
               "this loop IR is for the chip '%s'; give its description with --chip", name);
    return NULL;
}

static bool check_differentiated(const ptoc_pass *pass, const ptoc_module *module)
{
    ptoc_walk_ops (op, &module->graph->body) {
        if (op->kind == PTOC_OP_GRAD || op->kind == PTOC_OP_SURROGATE) {
            ptoc_error(module->context, op->location, "the pass '%s' cannot take a '%s'; run '%s' first", pass->name,
                       ptoc_op_info_of(op->kind)->name, ptoc_pass_differentiate.name);
            return false;
        }
    }
    return true;
}

bool ptoc_run_pass(const ptoc_pass *pass, ptoc_module *module, const ptoc_options *options)
{
    ptoc_context *context = module->context;
    if (module->level == PTOC_LEVEL_GRAPH && pass != &ptoc_pass_differentiate && !check_differentiated(pass, module))
        return false;
    if (pass->level == PTOC_LEVEL_LOOP && module->level == PTOC_LEVEL_GRAPH && !prepare_loops(pass, module, options))
        return false;
    ptoc_options own = *options;
    own.is_batch_invariant = module->is_batch_invariant |= options->is_batch_invariant;
    if (module->loops && !(own.chip = chip_of_loops(module, options->chip)))
        return false;
    if (module->program)
        own.chip = &module->program->chip;
    if (pass->level != module->level) {
        ptoc_error(context, (ptoc_location){0}, "the pass '%s' takes %s IR, but this is %s IR", pass->name,
                   ptoc_level_name(pass->level), ptoc_level_name(module->level));
        return false;
    }
    int errors_before = ptoc_error_count(context);
    ptoc_context *outer_scratch = module->scratch;
    module->scratch = ptoc_context_create_scratch(context);
    bool succeeded = pass->run(module, &own);
    ptoc_context_destroy(module->scratch);
    module->scratch = outer_scratch;
    if (!succeeded || ptoc_error_count(context) > errors_before)
        return false;
    if (ptoc_verify(module))
        return true;
    ptoc_note(context, (ptoc_location){0}, "the pass '%s' left the IR broken, which is a fault in that pass",
              pass->name);
    return false;
}

static bool is_named(const ptoc_pass *pass, const char *name)
{
    return name && strcmp(pass->name, name) == 0;
}

bool ptoc_run_pipeline_part(ptoc_module *module, const ptoc_options *options, const ptoc_pipeline_part *part)
{
    const ptoc_passes passes = ptoc_default_pipeline(module->context, options);
    int at = 0;
    while (part->after && !is_named(passes.items[at++], part->after))
        assert(at < passes.count);
    for (; at < passes.count && !is_named(passes.items[at], part->before); at++) {
        if (part->on_pass)
            part->on_pass(&passes, at, part->user);
        if (!ptoc_run_pass(passes.items[at], module, options))
            return false;
        if (is_named(passes.items[at], part->through))
            break;
    }
    return true;
}

bool ptoc_run_pipeline(ptoc_module *module, const ptoc_options *options, const char *after, const char *through)
{
    return ptoc_run_pipeline_part(module, options, &(ptoc_pipeline_part){.after = after, .through = through});
}
