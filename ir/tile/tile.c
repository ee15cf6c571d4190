/* Building and editing the tile IR. */
#include "ir/tile/ranges.h"

#include <assert.h>
#include <string.h>

ptoc_program *ptoc_new_program(ptoc_module *module, const ptoc_chip *chip)
{
    ptoc_context *context = module->context;
    int64_t siblings = chip->vectors_per_group;
    int64_t lanes = chip->groups * siblings;
    ptoc_program *program = ptoc_new(context, ptoc_program);
    program->chip = *chip;
    memcpy(program->chip_for_built_plugins, chip, sizeof program->chip_for_built_plugins);
    program->group = ptoc_new_symbol(context, "group", 0, chip->groups - 1, 1);
    program->groups = ptoc_new_symbol(context, "groups", 1, chip->groups, 1);
    program->lane = ptoc_new_symbol(context, "lane", 0, lanes - 1, 1);
    program->lanes = ptoc_new_symbol(context, "lanes", siblings, lanes, siblings);
    program->sibling = ptoc_new_symbol(context, "sibling", 0, siblings - 1, 1);
    module->program = program;
    return program;
}

ptoc_kernel *ptoc_new_kernel(ptoc_module *module, const char *name, const char *stage)
{
    ptoc_kernel *kernel = ptoc_new(module->context, ptoc_kernel);
    kernel->name = ptoc_intern_string(module->context, name);
    kernel->stage = stage;
    kernel->groups = ptoc_int(module->context, module->program->chip.groups);
    ptoc_push(module->context, &module->program->kernels, kernel);
    return kernel;
}

ptoc_host_function *ptoc_new_host_function(ptoc_module *module, const char *name)
{
    ptoc_host_function *function = ptoc_new(module->context, ptoc_host_function);
    function->name = ptoc_intern_string(module->context, name);
    ptoc_push(module->context, &module->program->functions, function);
    return function;
}

ptoc_tensor *ptoc_new_workspace(ptoc_module *module, const char *name, const ptoc_type *type)
{
    ptoc_tensor *tensor = ptoc_new(module->context, ptoc_tensor);
    tensor->name = ptoc_intern_string(module->context, name);
    tensor->role = PTOC_WORKSPACE;
    tensor->type = type;
    ptoc_push(module->context, &module->tensors, tensor);
    return tensor;
}

ptoc_emitter ptoc_emitter_before(ptoc_module *module, ptoc_step *step)
{
    return (ptoc_emitter){.module = module, .block = step->block, .before = step, .location = step->location};
}

ptoc_emitter ptoc_emitter_after(ptoc_module *module, ptoc_step *step)
{
    return (ptoc_emitter){.module = module, .block = step->block, .before = step->next, .location = step->location};
}

void ptoc_insert_step(ptoc_emitter *e, ptoc_step *step)
{
    ptoc_steps *block = e->block;
    assert(!e->before || e->before->block == block);
    step->block = block;
    step->next = e->before;
    step->previous = e->before ? e->before->previous : block->last;
    *(step->previous ? &step->previous->next : &block->first) = step;
    *(step->next ? &step->next->previous : &block->last) = step;
}

void ptoc_unlink_step(ptoc_step *step)
{
    *(step->previous ? &step->previous->next : &step->block->first) = step->next;
    *(step->next ? &step->next->previous : &step->block->last) = step->previous;
    step->block = NULL;
    step->previous = step->next = NULL;
}

ptoc_step *ptoc_emit_step(ptoc_emitter *e, ptoc_step_kind kind)
{
    ptoc_step *step = ptoc_new(e->module->context, ptoc_step);
    step->kind = kind;
    step->location = e->location;
    step->body.owner = step->otherwise.owner = step;
    ptoc_insert_step(e, step);
    return step;
}

void ptoc_emit_comment(ptoc_emitter *e, const char *format, ...)
{
    ptoc_text text = {.context = e->module->context};
    va_list arguments;
    va_start(arguments, format);
    ptoc_vprint(&text, format, arguments);
    va_end(arguments);
    ptoc_emit_step(e, PTOC_STEP_COMMENT)->text = ptoc_text_string(&text);
}

static void enter(ptoc_emitter *e, ptoc_steps *block)
{
    e->block = block;
    e->before = NULL;
}

static const ptoc_symbol *new_symbol(const ptoc_emitter *e, const char *name, ptoc_range range)
{
    return ptoc_new_symbol(e->module->context, name, range.min, range.max, range.step);
}

const ptoc_extent *ptoc_emit_for(ptoc_emitter *e, const char *name, const ptoc_extent *start, const ptoc_extent *limit,
                                 const ptoc_extent *stride)
{
    ptoc_step *step = ptoc_emit_step(e, PTOC_STEP_FOR);
    step->symbol = new_symbol(e, name, ptoc_range_of_loop(start, limit, stride));
    step->value = start;
    step->limit = limit;
    step->stride = stride;
    enter(e, &step->body);
    return ptoc_of(e->module->context, step->symbol);
}

void ptoc_emit_if(ptoc_emitter *e, const ptoc_extent *left, ptoc_relation relation, const ptoc_extent *right)
{
    ptoc_step *step = ptoc_emit_step(e, PTOC_STEP_IF);
    step->condition = (ptoc_condition){left, relation, right};
    enter(e, &step->body);
}

void ptoc_emit_else(ptoc_emitter *e)
{
    assert(e->block->owner && e->block->owner->kind == PTOC_STEP_IF);
    enter(e, &e->block->owner->otherwise);
}

void ptoc_emit_end(ptoc_emitter *e)
{
    const ptoc_step *owner = e->block->owner;
    assert(owner);
    e->block = owner->block;
    e->before = owner->next;
}

const ptoc_extent *ptoc_emit_let(ptoc_emitter *e, const char *name, const ptoc_extent *value)
{
    return ptoc_emit_let_within(e, name, value, INT64_MIN, INT64_MAX);
}

const ptoc_extent *ptoc_emit_let_within(ptoc_emitter *e, const char *name, const ptoc_extent *value, int64_t min,
                                        int64_t max)
{
    bool tightens = min > value->min || max < value->max;
    if (ptoc_is_constant(value) || (ptoc_as_symbol(value) && !tightens))
        return value;

    ptoc_step *step = ptoc_emit_step(e, PTOC_STEP_LET);
    step->symbol = new_symbol(e, name, ptoc_range_within(value, min, max));
    step->value = value;
    return ptoc_of(e->module->context, step->symbol);
}

ptoc_buffer *ptoc_emit_claim(ptoc_emitter *e, const char *name, ptoc_memory memory, int64_t bytes, int slots)
{
    ptoc_buffer *buffer = ptoc_new(e->module->context, ptoc_buffer);
    name = ptoc_intern_string(e->module->context, name);
    *buffer = (ptoc_buffer){.name = name, .memory = memory, .bytes = bytes, .slots = slots, .address = -1};
    ptoc_emit_step(e, PTOC_STEP_CLAIM)->buffer = buffer;
    return buffer;
}

ptoc_step *ptoc_emit_instruction(ptoc_emitter *e, ptoc_opcode opcode, int count, const ptoc_argument *arguments)
{
    ptoc_step *step = ptoc_emit_step(e, PTOC_STEP_INSTRUCTION);
    step->opcode = opcode;
    step->argument_count = count;
    step->arguments = ptoc_new_array(e->module->context, ptoc_argument, count);
    for (int i = 0; i < count; i++)
        step->arguments[i] = arguments[i];
    return step;
}
