/* The tile IR's verifier: structure, scopes, and which steps a processor can take.
 *
 * Addresses, flag ids and the balance of flags are left to the simulator, which sees their values. */
#include "ir/tile/verify.h"
#include "ir/text/text.h"
#include "ir/tile/spelling.h"

#include <inttypes.h>

typedef struct {
    const ptoc_module *module;
    ptoc_processor processor;
    const ptoc_step *step;
    ptoc_map definitions; /* from what is in scope to the step that defines it, or to the module */
    PTOC_ARRAY(const void *) scope;
    const ptoc_symbol *undefined; /* the last such symbol that a walk has met */
} verifier;

#define REJECT(v, ...) ptoc_reject_step((v)->module, (v)->step, __VA_ARGS__)

bool ptoc_reject_step(const ptoc_module *module, const ptoc_step *step, const char *format, ...)
{
    ptoc_text text = {.context = module->context};
    va_list arguments;
    va_start(arguments, format);
    ptoc_vprint(&text, format, arguments);
    va_end(arguments);
    const char *name =
        step->kind == PTOC_STEP_INSTRUCTION ? ptoc_opcode_name(step->opcode) : ptoc_step_words[step->kind];
    ptoc_error(module->context, step->location, "%s: %s", name, ptoc_text_string(&text));
    return false;
}

static const void *definition_of(const verifier *v, const void *object)
{
    return ptoc_map_get(&v->definitions, (const void *)&object, sizeof object);
}

static void set_definition(verifier *v, const void *object, const void *definition)
{
    *ptoc_map_slot(v->module->context, &v->definitions, (const void *)&object, sizeof object) = (void *)definition;
}

static void define(verifier *v, const void *object, const void *definition)
{
    if (definition_of(v, object))
        return;
    set_definition(v, object, definition);
    ptoc_push(v->module->context, &v->scope, object);
}

static void leave_scope(verifier *v, int depth)
{
    while (v->scope.count > depth)
        set_definition(v, v->scope.items[--v->scope.count], NULL);
}

static void note_if_undefined(const ptoc_symbol *symbol, void *user)
{
    verifier *v = user;
    if (!definition_of(v, symbol))
        v->undefined = symbol;
}

static void look_for_undefined(const ptoc_extent *extent, void *user)
{
    ptoc_visit_symbols(extent, note_if_undefined, user);
}

static bool is_complete_argument(const ptoc_argument *argument)
{
    const ptoc_tile *tile = &argument->tile;
    const ptoc_window *window = &argument->window;
    switch (argument->kind) {
    case PTOC_ARGUMENT_TILE:
        return tile->buffer && tile->offset && tile->valid_rows && tile->valid_columns;
    case PTOC_ARGUMENT_WINDOW:
        return window->tensor && window->offset && window->rows && window->columns && window->stride &&
               (!window->planes || window->plane_stride);
    case PTOC_ARGUMENT_EXTENT:
        return argument->extent;
    case PTOC_ARGUMENT_REGISTER:
        return argument->reg;
    case PTOC_ARGUMENT_CONSTANT:
        break;
    }
    return true;
}

static bool is_complete(const ptoc_step *step)
{
    switch (step->kind) {
    case PTOC_STEP_COMMENT:
        return step->text;
    case PTOC_STEP_FOR:
        return step->symbol && step->value && step->limit && step->stride;
    case PTOC_STEP_IF:
    case PTOC_STEP_CHECK:
        return step->condition.left && step->condition.right && (step->text || step->kind == PTOC_STEP_IF);
    case PTOC_STEP_LET:
    case PTOC_STEP_VARIABLE:
    case PTOC_STEP_ASSIGN:
        return step->symbol && step->value;
    case PTOC_STEP_CLAIM:
        return step->buffer;
    case PTOC_STEP_SET_FLAG:
    case PTOC_STEP_WAIT_FLAG:
    case PTOC_STEP_SIGNAL:
    case PTOC_STEP_AWAIT:
        return step->value;
    case PTOC_STEP_LAUNCH:
        return step->kernel;
    case PTOC_STEP_INSTRUCTION:
    case PTOC_STEP_BARRIER:
    case PTOC_STEP_SYNC_ALL:
        break;
    }
    for (int i = 0; i < step->argument_count; i++)
        if (!is_complete_argument(&step->arguments[i]))
            return false;
    return true;
}

static bool check_argument_scope(const verifier *v, const ptoc_argument *argument)
{
    if (argument->kind == PTOC_ARGUMENT_TILE && !definition_of(v, argument->tile.buffer))
        return REJECT(v, "no claim of '%s' is in scope", argument->tile.buffer->name);
    if (argument->kind == PTOC_ARGUMENT_WINDOW && !definition_of(v, argument->window.tensor))
        return REJECT(v, "'%s' is no tensor of this module", argument->window.tensor->name);
    if (argument->kind == PTOC_ARGUMENT_REGISTER && !definition_of(v, argument->reg))
        return REJECT(v, "'%s' is not in scope", argument->reg->name);
    return true;
}

static bool check_scope(verifier *v)
{
    const ptoc_step *step = v->step;
    v->undefined = NULL;
    ptoc_visit_step_extents(step, look_for_undefined, v);
    if (step->kind == PTOC_STEP_CLAIM && step->buffer->slot)
        look_for_undefined(step->buffer->slot, v);
    if (v->undefined)
        return REJECT(v, "'%s' is not in scope", v->undefined->name);
    for (int i = 0; i < step->argument_count; i++)
        if (!check_argument_scope(v, &step->arguments[i]))
            return false;
    if (step->symbol && step->kind != PTOC_STEP_ASSIGN && definition_of(v, step->symbol))
        return REJECT(v, "'%s' is defined again within its own scope", step->symbol->name);
    return true;
}

static bool check_value_in_range(const verifier *v)
{
    const ptoc_symbol *symbol = v->step->symbol;
    const ptoc_extent *value = v->step->value;
    if (value->min <= symbol->max && value->max >= symbol->min &&
        (!ptoc_is_constant(value) || value->min % symbol->step == 0))
        return true;
    return REJECT(v, "%s is never in the range of '%s', %" PRId64 "..%" PRId64 " step %" PRId64,
                  ptoc_extent_string(value), symbol->name, symbol->min, symbol->max, symbol->step);
}

static bool check_assignment(const verifier *v)
{
    const void *definition = definition_of(v, v->step->symbol);
    if (!definition || definition == v->module || ((const ptoc_step *)definition)->kind != PTOC_STEP_VARIABLE)
        return REJECT(v, "'%s' is no variable in scope", v->step->symbol->name);
    return check_value_in_range(v);
}

static bool can_address(const verifier *v, ptoc_memory memory)
{
    bool is_shared = v->module->program->chip.arch == PTOC_ARCH_A5 && (memory == PTOC_UB || memory == PTOC_L1);
    return is_shared || (memory == PTOC_UB) == (v->processor == PTOC_ON_VECTOR);
}

static bool check_claim(const verifier *v)
{
    const ptoc_buffer *buffer = v->step->buffer;
    if (!can_address(v, buffer->memory))
        return REJECT(v, "this core has no %s", ptoc_memory_words[buffer->memory]);
    if (buffer->bytes < 1 || buffer->slots < 1)
        return REJECT(v, "'%s' is empty", buffer->name);
    if (buffer->slots > 1 && buffer->bytes % PTOC_BLOCK_BYTES != 0)
        return REJECT(v, "the slots of '%s' have %" PRId64 " bytes, which is no multiple of %d", buffer->name,
                      buffer->bytes, PTOC_BLOCK_BYTES);
    if (buffer->slot && (buffer->slot->max < 0 || buffer->slot->min >= buffer->slots))
        return REJECT(v, "'%s' has no slot %s", buffer->name, ptoc_extent_string(buffer->slot));
    return true;
}

static bool check_pipe(const verifier *v, ptoc_pipe pipe)
{
    bool is_cubes = pipe == PTOC_PIPE_M || pipe == PTOC_PIPE_MTE1 || pipe == PTOC_PIPE_FIX;
    if (v->processor == PTOC_ON_CUBE ? pipe == PTOC_PIPE_V : is_cubes)
        return REJECT(v, "this core has no pipe %s", ptoc_pipe_words[pipe]);
    return pipe != PTOC_PIPE_ALL || v->step->kind == PTOC_STEP_BARRIER || REJECT(v, "it must name a single pipe");
}

static bool check_flag(const verifier *v)
{
    return check_pipe(v, v->step->pipe) && check_pipe(v, v->step->to_pipe) &&
           (v->step->pipe != v->step->to_pipe || REJECT(v, "a flag joins two different pipes"));
}

static bool check_route(const verifier *v)
{
    ptoc_route cubes_route = v->step->kind == PTOC_STEP_SIGNAL ? PTOC_CUBE_TO_VECTORS : PTOC_VECTORS_TO_CUBE;
    if ((v->step->route == cubes_route) != (v->processor == PTOC_ON_CUBE))
        return REJECT(v, "this core is at the wrong end of %s", ptoc_route_words[v->step->route]);
    return check_pipe(v, v->step->pipe);
}

static bool check_processor(const verifier *v)
{
    ptoc_step_kind kind = v->step->kind;
    if (kind == PTOC_STEP_COMMENT || kind == PTOC_STEP_IF)
        return true;
    return (kind == PTOC_STEP_LAUNCH) == (v->processor == PTOC_ON_HOST) ||
           REJECT(v, v->processor == PTOC_ON_HOST ? "the host cannot do this" : "only the host can do this");
}

static bool check_own_rules(const verifier *v)
{
    const ptoc_step *step = v->step;
    switch (step->kind) {
    case PTOC_STEP_FOR:
        return step->stride->min > 0 ||
               REJECT(v, "the stride %s may not be positive", ptoc_extent_string(step->stride));
    case PTOC_STEP_VARIABLE:
        return check_value_in_range(v);
    case PTOC_STEP_ASSIGN:
        return check_assignment(v);
    case PTOC_STEP_CLAIM:
        return check_claim(v);
    case PTOC_STEP_INSTRUCTION:
        return ptoc_verify_instruction(v->module, step, v->processor);
    case PTOC_STEP_SET_FLAG:
    case PTOC_STEP_WAIT_FLAG:
        return check_flag(v);
    case PTOC_STEP_BARRIER:
        return check_pipe(v, step->pipe);
    case PTOC_STEP_SIGNAL:
    case PTOC_STEP_AWAIT:
        return check_route(v);
    case PTOC_STEP_LAUNCH:
        return definition_of(v, step->kernel) || REJECT(v, "'%s' is no kernel of this program", step->kernel->name);
    case PTOC_STEP_COMMENT:
    case PTOC_STEP_IF:
    case PTOC_STEP_LET:
    case PTOC_STEP_CHECK:
    case PTOC_STEP_SYNC_ALL:
        break;
    }
    return true;
}

static void check_block(verifier *v, const ptoc_steps *block, const ptoc_step *owner);

static void check_step(verifier *v, const ptoc_step *step)
{
    v->step = step;
    if (!is_complete(step)) {
        REJECT(v, "a field is missing");
        return;
    }
    if (check_processor(v) && check_scope(v))
        check_own_rules(v);

    /* Even a faulty step defines its result, or each use would be reported too. */
    int depth = v->scope.count;
    if (step->symbol && step->kind != PTOC_STEP_ASSIGN)
        define(v, step->symbol, step);
    if (step->reg)
        define(v, step->reg, step);
    if (step->kind == PTOC_STEP_CLAIM)
        define(v, step->buffer, step);
    if (step->kind == PTOC_STEP_FOR || step->kind == PTOC_STEP_IF) {
        check_block(v, &step->body, step);
        check_block(v, &step->otherwise, step);
        leave_scope(v, depth);
    }
}

static void check_block(verifier *v, const ptoc_steps *block, const ptoc_step *owner)
{
    int depth = v->scope.count;
    const ptoc_step *previous = NULL;
    ptoc_foreach_step (step, block) {
        if (step->block != block || step->previous != previous || block->owner != owner ||
            (!step->next && block->last != step))
            ptoc_reject_step(v->module, step, "its links to its block and its neighbours are wrong");
        check_step(v, step);
        previous = step;
    }
    leave_scope(v, depth);
}

static void check_over_dims(verifier *v, const ptoc_extent *extent, ptoc_location where, const char *what,
                            const char *name)
{
    v->undefined = NULL;
    if (extent)
        look_for_undefined(extent, v);
    if (v->undefined)
        ptoc_error(v->module->context, where, "%s '%s' may depend only on dims, and not on '%s'", what, name,
                   v->undefined->name);
}

static void check_kernel(verifier *v, const ptoc_kernel *kernel)
{
    const ptoc_program *program = v->module->program;
    if (!kernel->groups)
        ptoc_error(v->module->context, (ptoc_location){0}, "the kernel '%s' has no count of groups", kernel->name);
    check_over_dims(v, kernel->groups, (ptoc_location){0}, "the groups of", kernel->name);

    int depth = v->scope.count;
    define(v, program->group, v->module);
    define(v, program->groups, v->module);
    define(v, program->lanes, v->module);
    v->processor = PTOC_ON_CUBE;
    check_block(v, &kernel->cube, NULL);
    define(v, program->lane, v->module);
    define(v, program->sibling, v->module);
    v->processor = PTOC_ON_VECTOR;
    check_block(v, &kernel->vector, NULL);
    leave_scope(v, depth);
    define(v, kernel, v->module);
}

bool ptoc_verify_program(const ptoc_module *module)
{
    int earlier_errors = ptoc_error_count(module->context);
    const ptoc_program *program = module->program;
    verifier v = {.module = module};
    ptoc_foreach (dim, &module->dims)
        if ((*dim)->symbol)
            define(&v, (*dim)->symbol, module);
    ptoc_foreach (tensor, &module->tensors) {
        check_over_dims(&v, (*tensor)->offset, (*tensor)->location, "the offset of", (*tensor)->name);
        define(&v, *tensor, module);
    }
    check_over_dims(&v, program->workspace_bytes, (ptoc_location){0}, "the workspace of", module->name);
    ptoc_foreach (kernel, &program->kernels)
        check_kernel(&v, *kernel);
    v.processor = PTOC_ON_HOST;
    check_block(&v, &program->host, NULL);
    return ptoc_error_count(module->context) == earlier_errors;
}
