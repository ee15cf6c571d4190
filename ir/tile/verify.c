/* The tile IR's verifier: structure, scopes, and which steps a processor can take.
 *
 * Addresses, flag ids and the balance of flags are left to the simulator, which sees their values. */
#include "ir/tile/verify.h"
#include "ir/text/text.h"
#include "ir/tile/host.h"
#include "ir/tile/promise.h"
#include "ir/tile/spelling.h"

#include <inttypes.h>

/* Later passes follow every call, so a few lines of nested calls must not stand for endless work. */
enum { MAX_EXPANDED_STEPS = 1 << 20, MAX_CALL_DEPTH = 64 };

/* Of a function, of the program's own host, or of a kernel that runs others. */
typedef struct {
    int64_t expanded_steps; /* on the host, with every call replaced by its function */
    int depth;              /* of calls */
} host_facts;

typedef struct {
    const ptoc_module *module;
    const ptoc_host_function *function; /* whose host or kernel is being checked, or NULL */
    host_facts *host, *core;
    bool has_claims, runs_kernels; /* the kernel that is being checked */
    ptoc_map hosts;                /* the facts of each function and kernel */
    ptoc_map users;                /* from a workspace tensor to the facts of the host that uses it */
    ptoc_map written;              /* the parameters that a kernel writes */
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

static bool is_complete_call(const ptoc_step *call)
{
    if (!call->function || call->argument_count != call->function->integers.count)
        return false;
    for (int i = 0; i < call->function->tensors.count; i++)
        if (!call->bindings || !call->bindings[i].tensor || !call->bindings[i].offset)
            return false;
    for (int i = 0; i < call->argument_count; i++)
        if (call->arguments[i].kind != PTOC_ARGUMENT_EXTENT || !call->arguments[i].extent)
            return false;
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
    case PTOC_STEP_CALL:
        return is_complete_call(step);
    case PTOC_STEP_PROMISE:
        if (!step->argument_count)
            return true;
        return step->value && step->limit && step->text && step->argument_count == 1 &&
               step->arguments[0].kind == PTOC_ARGUMENT_WINDOW && is_complete_argument(&step->arguments[0]);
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

static void **slot_of(const verifier *v, ptoc_map *map, const void *object)
{
    return ptoc_map_slot(v->module->context, map, (const void *)&object, sizeof object);
}

static bool check_tensor_scope(verifier *v, const ptoc_tensor *tensor)
{
    const void *definition = definition_of(v, tensor);
    if (!definition)
        return REJECT(v, "'%s' is no tensor of this module", tensor->name);
    if (tensor->role != PTOC_WORKSPACE)
        return !v->function || definition == v->function ||
               REJECT(v, "'%s' is no parameter of the function '%s'", tensor->name, v->function->name);
    void **user = slot_of(v, &v->users, tensor);
    *user = *user ? *user : v->host;
    return *user == v->host ||
           REJECT(v, "'%s' is a temporary of a function, so it cannot be used outside that", tensor->name);
}

static bool check_argument_scope(verifier *v, const ptoc_argument *argument)
{
    if (argument->kind == PTOC_ARGUMENT_TILE && !definition_of(v, argument->tile.buffer))
        return REJECT(v, "no claim of '%s' is in scope", argument->tile.buffer->name);
    if (argument->kind == PTOC_ARGUMENT_WINDOW)
        return check_tensor_scope(v, argument->window.tensor);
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
    if (ptoc_promised_tensor(step))
        look_for_undefined(ptoc_promised_bytes(step), v);
    if (v->undefined)
        return REJECT(v, "'%s' is not in scope", v->undefined->name);
    for (int i = 0; i < step->argument_count; i++)
        if (!check_argument_scope(v, &step->arguments[i]))
            return false;
    if (step->symbol && step->kind != PTOC_STEP_ASSIGN && definition_of(v, step->symbol))
        return REJECT(v, "'%s' is defined again within its own scope", step->symbol->name);
    return true;
}

static bool check_value_in_range(const verifier *v, const ptoc_symbol *symbol, const ptoc_extent *value)
{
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
    return check_value_in_range(v, v->step->symbol, v->step->value);
}

static bool can_address(const verifier *v, ptoc_memory memory)
{
    bool is_shared = v->module->program->chip.arch == PTOC_ARCH_A5 && (memory == PTOC_UB || memory == PTOC_L1);
    return is_shared || (memory == PTOC_UB) == (v->processor == PTOC_ON_VECTOR);
}

static bool check_claim(verifier *v)
{
    const ptoc_buffer *buffer = v->step->buffer;
    v->has_claims = true;
    if (v->runs_kernels)
        return REJECT(v, "a core that runs other kernels cannot claim buffers");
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
    if (v->step->route != PTOC_AMONG_ALL && (v->step->route == cubes_route) != (v->processor == PTOC_ON_CUBE))
        return REJECT(v, "this core is at the wrong end of %s", ptoc_route_words[v->step->route]);
    return check_pipe(v, v->step->pipe);
}

static bool check_processor(const verifier *v)
{
    ptoc_step_kind kind = v->step->kind;
    return v->processor != PTOC_ON_HOST || kind == PTOC_STEP_COMMENT || kind == PTOC_STEP_IF || kind == PTOC_STEP_FOR ||
           kind == PTOC_STEP_LAUNCH || kind == PTOC_STEP_CALL || REJECT(v, "the host cannot do this");
}

/* Counts a launch or a call that stands for these steps. */
static bool check_expansion(const verifier *v, const host_facts *callee)
{
    host_facts *caller = v->processor == PTOC_ON_HOST ? v->host : v->core;
    if (callee->depth >= MAX_CALL_DEPTH)
        return REJECT(v, "calls are nested more than %d deep", MAX_CALL_DEPTH);
    if (caller->expanded_steps + callee->expanded_steps > MAX_EXPANDED_STEPS)
        return REJECT(v, "the calls stand for more than %d steps of the host", MAX_EXPANDED_STEPS);
    caller->expanded_steps += callee->expanded_steps;
    caller->depth = callee->depth >= caller->depth ? callee->depth + 1 : caller->depth;
    return true;
}

/* Each kernel has the chip's memories to itself, and its own flags. */
static bool check_run_by_core(verifier *v)
{
    const ptoc_kernel *kernel = ptoc_kernel_run_by(v->step);
    if (!kernel)
        return REJECT(v, "a core can call only a function that is a single launch");
    if (v->has_claims)
        return REJECT(v, "a core that claims buffers cannot run another kernel");
    if (!v->module->program->workspace_bytes)
        return REJECT(v, "a core can run another kernel only once the workspace is laid out");
    v->runs_kernels = true;
    const host_facts *callee = *slot_of(v, &v->hosts, kernel);
    return callee && check_expansion(v, callee);
}

static bool check_launch(verifier *v)
{
    const ptoc_kernel *kernel = v->step->kernel;
    if (!definition_of(v, kernel))
        return REJECT(v, "'%s' is no %skernel of this program", kernel->name,
                      v->processor == PTOC_ON_HOST ? "" : "earlier ");
    if (kernel->function != v->function)
        return REJECT(v, "'%s' is a kernel of another function", kernel->name);
    return v->processor == PTOC_ON_HOST || check_run_by_core(v);
}

static bool check_binding(verifier *v, const ptoc_tensor *parameter, ptoc_tensor_binding bound)
{
    const ptoc_tensor *tensor = bound.tensor;
    if (!check_tensor_scope(v, tensor))
        return false;
    if (tensor->type->dtype != parameter->type->dtype)
        return REJECT(v, "the parameter '%s' is %s, but '%s' is %s", parameter->name,
                      ptoc_dtype_name(parameter->type->dtype), tensor->name, ptoc_dtype_name(tensor->type->dtype));
    if (parameter->role != PTOC_ANY_ROLE && tensor->role != parameter->role)
        return REJECT(v, "the parameter '%s' takes an %s, and '%s' is none", parameter->name,
                      parameter->role == PTOC_INPUT ? "input" : "inout", tensor->name);
    if (!*slot_of(v, &v->written, parameter))
        return true;
    *slot_of(v, &v->written, tensor) = v;
    return tensor->role != PTOC_INPUT ||
           REJECT(v, "it writes the input '%s' through the parameter '%s'", tensor->name, parameter->name);
}

static bool check_call(verifier *v)
{
    const ptoc_step *call = v->step;
    const ptoc_host_function *function = call->function;
    const host_facts *callee = *slot_of(v, &v->hosts, function);
    if (!callee)
        return REJECT(v, "'%s' is no earlier function of this program", function->name);
    if (v->processor == PTOC_ON_HOST ? !check_expansion(v, callee) : !check_run_by_core(v))
        return false;
    for (int i = 0; i < function->tensors.count; i++)
        if (!check_binding(v, function->tensors.items[i], call->bindings[i]))
            return false;
    for (int i = 0; i < call->argument_count; i++)
        if (!check_value_in_range(v, function->integers.items[i], call->arguments[i].extent))
            return false;
    return true;
}

/* The one operand that an instruction writes in global memory is its first. */
static bool check_instruction(verifier *v)
{
    const ptoc_step *step = v->step;
    if (!ptoc_verify_instruction(v->module, step, v->processor))
        return false;
    if (v->function && step->opcode != PTOC_GET_VALUE && step->arguments[0].kind == PTOC_ARGUMENT_WINDOW)
        *slot_of(v, &v->written, step->arguments[0].window.tensor) = v;
    return true;
}

static bool check_own_rules(verifier *v)
{
    const ptoc_step *step = v->step;
    switch (step->kind) {
    case PTOC_STEP_FOR:
        return step->stride->min > 0 ||
               REJECT(v, "the stride %s may not be positive", ptoc_extent_string(step->stride));
    case PTOC_STEP_VARIABLE:
        return check_value_in_range(v, v->step->symbol, v->step->value);
    case PTOC_STEP_ASSIGN:
        return check_assignment(v);
    case PTOC_STEP_CLAIM:
        return check_claim(v);
    case PTOC_STEP_INSTRUCTION:
        return check_instruction(v);
    case PTOC_STEP_SET_FLAG:
    case PTOC_STEP_WAIT_FLAG:
        return check_flag(v);
    case PTOC_STEP_BARRIER:
        return check_pipe(v, step->pipe);
    case PTOC_STEP_SIGNAL:
    case PTOC_STEP_AWAIT:
        return check_route(v);
    case PTOC_STEP_LAUNCH:
        return check_launch(v);
    case PTOC_STEP_CALL:
        return check_call(v);
    case PTOC_STEP_PROMISE:
        return !step->argument_count || ptoc_equals_int(step->arguments[0].window.offset, 0) ||
               REJECT(v, "it must name a whole tensor");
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
    if (v->processor == PTOC_ON_HOST)
        v->host->expanded_steps++;
    else
        v->core->expanded_steps += step->kind == PTOC_STEP_LAUNCH || step->kind == PTOC_STEP_CALL;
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
    check_over_dims(v, kernel->is_short, (ptoc_location){0}, "the shortness of", kernel->name);
    if (kernel->is_short && !(ptoc_always_le(ptoc_int(v->module->context, 0), kernel->is_short) &&
                              ptoc_always_le(kernel->is_short, ptoc_int(v->module->context, 1))))
        ptoc_error(v->module->context, (ptoc_location){0}, "the shortness of '%s' must be 0 or 1", kernel->name);

    int depth = v->scope.count;
    define(v, program->group, v->module);
    define(v, program->groups, v->module);
    define(v, program->lanes, v->module);
    v->core = ptoc_new(v->module->context, host_facts);
    v->has_claims = v->runs_kernels = false;
    v->processor = PTOC_ON_CUBE;
    check_block(v, &kernel->cube, NULL);
    define(v, program->lane, v->module);
    define(v, program->sibling, v->module);
    v->processor = PTOC_ON_VECTOR;
    check_block(v, &kernel->vector, NULL);
    leave_scope(v, depth);
    set_definition(v, kernel, v->module);
    *slot_of(v, &v->hosts, kernel) = v->core;
}

static void check_kernels_and_host(verifier *v, const ptoc_host_function *function, const ptoc_steps *host)
{
    v->function = function;
    v->host = ptoc_new(v->module->context, host_facts);
    ptoc_foreach (kernel, &v->module->program->kernels)
        if ((*kernel)->function == function)
            check_kernel(v, *kernel);
    v->processor = PTOC_ON_HOST;
    check_block(v, host, NULL);
}

static void check_function(verifier *v, const ptoc_host_function *function)
{
    int depth = v->scope.count;
    ptoc_foreach (each, &function->tensors) {
        const ptoc_tensor *tensor = *each;
        if (definition_of(v, tensor) || tensor->role == PTOC_OUTPUT || tensor->role == PTOC_WORKSPACE)
            ptoc_error(v->module->context, tensor->location, "'%s' cannot be a parameter", tensor->name);
        define(v, tensor, function);
    }
    ptoc_foreach (symbol, &function->integers)
        define(v, *symbol, v->module);
    check_kernels_and_host(v, function, &function->host);
    leave_scope(v, depth);
    *slot_of(v, &v->hosts, function) = v->host;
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
    ptoc_foreach (function, &program->functions)
        check_function(&v, *function);
    check_kernels_and_host(&v, NULL, &program->host);
    ptoc_foreach (kernel, &program->kernels)
        if (!definition_of(&v, *kernel))
            ptoc_error(module->context, (ptoc_location){0}, "the kernel '%s' is of no function of this program",
                       (*kernel)->name);
    return ptoc_error_count(module->context) == earlier_errors;
}
