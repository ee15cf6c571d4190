/* check-sync compare FILE...   tile IR must run clean after the passes, and write what a plain build of it writes
 * check-sync mutate FILE...    the simulator must report the deletion of any flag or barrier; FILE may be a .pto */
#include "interpreter.h"
#include "mutation.h"

#include "backend/toolchain/process.h"
#include "ir/target/chip_reader.h"
#include "passes/passes.h"
#include "passes/tile/footprint.h"
#include "ptoc/frontend.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

typedef struct {
    const char *path;
    bool mutates;
} task;

typedef enum { ROOMY, TIGHT, CAUTIOUS_AND_UNSHARED } build;

static void print_diagnostic(void *user, const ptoc_diagnostic *diagnostic)
{
    (void)user;
    char *text = ptoc_render_diagnostic(diagnostic, false);
    fputs(text, stderr);
    free(text);
}

static ptoc_module *load_tile_module(ptoc_context *context, const char *path, const ptoc_options *options)
{
    size_t size = 0;
    ptoc_source *source = ptoc_new(context, ptoc_source);
    *source = (ptoc_source){path, ptoc_read_whole_file(context, path, &size)};
    if (!source->text)
        return NULL;
    bool is_ir = strcmp(strrchr(path, '.'), ".ir") == 0;
    ptoc_module *module =
        is_ir ? ptoc_parse_module(context, source) : ptoc_parse_program(context, source, size, 0, NULL);
    return module && (is_ir ? ptoc_verify(module) : ptoc_run_pipeline(module, options, NULL, "tile")) ? module : NULL;
}

static void stack_buffers(const ptoc_steps *block, int64_t ends[PTOC_MEMORY_COUNT])
{
    ptoc_foreach_step (step, block) {
        if (step->kind == PTOC_STEP_CLAIM) {
            step->buffer->address = ends[step->buffer->memory];
            ends[step->buffer->memory] += step->buffer->bytes;
        }
        stack_buffers(&step->body, ends);
        stack_buffers(&step->otherwise, ends);
    }
}

/* Leaves each memory just enough for the one kernel with its nests overlaid. */
static void shrink_memories(ptoc_context *context, ptoc_program *program)
{
    const ptoc_kernel *kernel = program->kernels.items[0];
    int64_t *bytes = program->chip.memory_bytes;
    const ptoc_steps *steps = kernel->cube.first ? &kernel->cube : &kernel->vector;
    for (ptoc_memory memory = 0; memory < PTOC_MEMORY_COUNT; memory++)
        bytes[memory] = ptoc_measure_footprint(context, steps, memory, PTOC_NESTS_OVERLAID).bytes;
    bytes[PTOC_UB] += program->chip.ub_reserved_bytes;
}

static ptoc_module *compile(ptoc_context *context, const char *path, build kind)
{
    ptoc_chip *chip = ptoc_new(context, ptoc_chip);
    ptoc_options options = {
        .chip = chip, .schedule = ptoc_new(context, ptoc_schedule), .cautious = kind == CAUTIOUS_AND_UNSHARED};
    ptoc_module *module =
        ptoc_load_chip(context, PTOC_DEFAULT_CHIP, chip) ? load_tile_module(context, path, &options) : NULL;
    if (!module || !ptoc_run_pass(&ptoc_pass_pipeline, module, &options))
        return NULL;

    ptoc_program *program = module->program;
    *chip = program->chip;
    if (kind == TIGHT)
        shrink_memories(context, program);
    if (!ptoc_run_pass(&ptoc_pass_allocate, module, &options))
        return NULL;
    program->chip = *chip;
    if (kind == CAUTIOUS_AND_UNSHARED) {
        stack_buffers(&program->kernels.items[0]->cube, (int64_t[PTOC_MEMORY_COUNT]){0});
        stack_buffers(&program->kernels.items[0]->vector, (int64_t[PTOC_MEMORY_COUNT]){0});
    }
    return ptoc_run_pass(&ptoc_pass_sync, module, &options) ? module : NULL;
}

static ptoc_module *compile_and_run(ptoc_context *context, const char *path, build kind, uint64_t *digest)
{
    ptoc_module *module = compile(context, path, kind);
    const char *fault = module ? run_at_every_point(module, digest) : NULL;
    if (!fault)
        return module;
    ptoc_text text = {.context = context};
    ptoc_print_module(&text, module);
    fprintf(stderr, "%s%s\n", ptoc_text_string(&text), fault);
    return NULL;
}

static bool check(ptoc_context *context, void *user)
{
    const task *t = user;
    uint64_t roomy = 0, tight = 0, plain = 0;
    ptoc_module *module = compile_and_run(context, t->path, ROOMY, &roomy);
    if (!module || t->mutates)
        return module && every_deletion_is_reported(module);
    return compile_and_run(context, t->path, TIGHT, &tight) &&
           compile_and_run(context, t->path, CAUTIOUS_AND_UNSHARED, &plain) && roomy == plain && tight == plain;
}

int main(int argc, char **argv)
{
    int passed = 0;
    for (int i = 2; i < argc; i++) {
        task t = {.path = argv[i], .mutates = strcmp(argv[1], "mutate") == 0};
        ptoc_context *context = ptoc_context_create(print_diagnostic, NULL);
        if (context && ptoc_guard(context, check, &t))
            passed++;
        else
            printf("failed: %s\n", t.path);
        ptoc_context_destroy(context);
    }
    printf("%d of %d programs passed\n", passed, argc - 2);
    return passed != argc - 2;
}
