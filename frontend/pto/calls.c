/* Defining functions, and inlining calls of them with Python's rules for arguments. */
#include "frontend/pto/lowering.h"

#include <string.h>

enum { MAX_PARAMETERS = 256 };

/* A parameter is `name`, `name=default` or `*name`. */
static const char *parameter_name(const pto_node *parameter)
{
    return parameter->kind == PTO_NODE_STARRED ? parameter->first->text : parameter->text;
}

static const pto_nodes *parameters_of(const pto_function *function)
{
    return &function->definition->first->items;
}

static int find_parameter(const pto_function *function, const char *name)
{
    const pto_nodes *parameters = parameters_of(function);
    for (int i = 0; i < parameters->count; i++)
        if (strcmp(parameter_name(parameters->items[i]), name) == 0)
            return i;
    return -1;
}

static void check_definition(pto_lowering *l, const pto_function *function)
{
    const pto_node *definition = function->definition;
    const pto_nodes *parameters = parameters_of(function);
    if (parameters->count > MAX_PARAMETERS)
        pto_fail(l, "'%s' has more than the limit of %d parameters", definition->text, MAX_PARAMETERS);
    for (int i = 0; i < parameters->count; i++) {
        const pto_node *parameter = parameters->items[i];
        const pto_node *name = parameter->kind == PTO_NODE_STARRED ? parameter->first : parameter;
        pto_locate(l, parameter);
        if (name->kind != PTO_NODE_NAME && name->kind != PTO_NODE_KEYWORD)
            pto_fail(l, "a parameter is a name, which may have a default");
        if (find_parameter(function, name->text) != i)
            pto_fail(l, "there are two parameters named '%s'", name->text);
    }
    pto_locate(l, definition);
    const pto_nodes *body = &definition->items;
    if (!body->count || body->items[body->count - 1]->kind != PTO_NODE_RETURN)
        pto_fail(l, "function '%s' must end in 'return'", definition->text);
}

void pto_define_function(pto_lowering *l, const pto_node *definition)
{
    const char *name = definition->text;
    void **slot = ptoc_map_slot(l->context, &l->functions, name, strlen(name));
    const pto_function *old = *slot;
    if (old)
        pto_fail(l, "function '%s' is already defined, on line %d", name, old->definition->location.line);

    pto_function *function = ptoc_new(l->context, pto_function);
    *function = (pto_function){.name = name, .definition = definition, .order = l->all_functions.count};
    *slot = function;
    ptoc_push(l->context, &l->all_functions, function);
    function->is_spoiled = true;
    check_definition(l, function);
    function->is_spoiled = false;
}

static _Noreturn void fail_unknown(pto_lowering *l, const char *name)
{
    size_t length = strlen(name);
    if (length > 1 && name[length - 1] == '_' && ptoc_map_get(&l->builtins, name, length - 1))
        pto_fail(l, "nothing works in place, as '%s' would; assign the result of '%.*s'", name, (int)length - 1, name);
    if (strcmp(name, "range") == 0)
        pto_fail(l, "'range' is only for 'for' loops; the tensor is 'arange'");
    pto_guess guess = {.wrong = name};
    ptoc_foreach (function, &l->all_functions)
        if (!(*function)->is_builtin || (*function)->name[0] != '_')
            pto_consider(&guess, (*function)->name);
    pto_fail(l, "unknown function '%s'%s", name, pto_did_you_mean(l, &guess));
}

static const pto_function *find_builtin(pto_lowering *l, const char *name, bool through_module)
{
    /* The one name that means two things in PyTorch: `x.unfold` slides a window, and `F.unfold` is im2col. */
    name = through_module && strcmp(name, "unfold") == 0 ? "im2col" : name;
    pto_function *builtin = ptoc_map_get(&l->builtins, name, strlen(name));
    if (builtin && !builtin->definition)
        pto_parse_builtin(l, builtin);
    return builtin;
}

/* A user's function hides a built-in one from there on. The prelude's helpers, named `_...`, are its own. */
static const pto_function *find_function(pto_lowering *l, const char *name, bool through_module)
{
    const pto_function *caller = l->at.scope->function;
    const pto_function *builtin = find_builtin(l, name, through_module);
    if (caller && caller->is_builtin && builtin)
        return builtin;
    builtin = name[0] == '_' ? NULL : builtin;

    const pto_function *own = ptoc_map_get(&l->functions, name, strlen(name));
    if (own && (!caller || own->order < caller->order))
        return own;
    if (own && own == caller && !(through_module && builtin))
        pto_fail(l, "function '%s' calls itself; functions are inlined, so they cannot recurse", name);
    if (own && !builtin)
        pto_fail(l, "function '%s' is defined later, on line %d; functions call only earlier ones, and cannot recurse",
                 name, own->definition->location.line);
    if (!builtin)
        fail_unknown(l, name);
    return builtin;
}

static int keyword_position(pto_lowering *l, const pto_function *function, const pto_node *keyword)
{
    /* PyTorch takes NumPy's names too, and spells some of its own in two ways. */
    static const char *const aliases[][2] = {
        {"axis", "dim"}, {"keepdims", "keepdim"}, {"split_size", "split_size_or_sections"}};
    int position = find_parameter(function, keyword->text);
    for (int i = 0; i < PTOC_COUNT(aliases) && position < 0 && function->is_builtin; i++)
        if (strcmp(keyword->text, aliases[i][0]) == 0)
            position = find_parameter(function, aliases[i][1]);
    if (position >= 0)
        return position;

    pto_guess guess = {.wrong = keyword->text};
    ptoc_text names = {.context = l->context};
    ptoc_foreach (parameter, parameters_of(function)) {
        pto_consider(&guess, parameter_name(*parameter));
        ptoc_print(&names, "%s%s", names.length ? ", " : "; it takes ", parameter_name(*parameter));
    }
    pto_fail(l, "'%s' has no argument '%s'%s", function->definition->text, keyword->text,
             guess.nearest ? pto_did_you_mean(l, &guess) : ptoc_text_string(&names));
}

static void bind_positional(pto_lowering *l, const pto_function *function, pto_items given, pto_item **arguments)
{
    const pto_nodes *parameters = parameters_of(function);
    for (int i = 0; i < given.count; i++) {
        if (i == parameters->count)
            pto_fail(l, "'%s' takes at most %d argument%s, but has %d", function->definition->text, parameters->count,
                     parameters->count == 1 ? "" : "s", given.count);
        if (parameters->items[i]->kind == PTO_NODE_STARRED) {
            arguments[i] = pto_list(l, given.count - i, given.items + i);
            return;
        }
        arguments[i] = given.items[i];
    }
}

static void bind_keyword(pto_lowering *l, const pto_function *function, const pto_node *keyword, pto_item **arguments)
{
    pto_item *value = pto_evaluate(l, keyword->first);
    pto_locate(l, keyword);
    int position = keyword_position(l, function, keyword);
    if (arguments[position])
        pto_fail(l, "argument '%s' of '%s' is given twice", keyword->text, function->definition->text);
    bool is_starred = parameters_of(function)->items[position]->kind == PTO_NODE_STARRED;
    arguments[position] = is_starred ? pto_list(l, 1, &value) : value;
}

/* An item for each parameter, or NULL where the call leaves it to its default. */
static pto_item **evaluate_arguments(pto_lowering *l, const pto_function *function, const pto_node *call,
                                     pto_items positional)
{
    const pto_nodes *parameters = parameters_of(function);
    pto_item **arguments = ptoc_new_array(l->context, pto_item *, parameters->count);
    int next = 0;
    for (; next < call->items.count && call->items.items[next]->kind != PTO_NODE_KEYWORD; next++)
        pto_evaluate_into(l, call->items.items[next], &positional);
    pto_locate(l, call);
    bind_positional(l, function, positional, arguments);

    for (; next < call->items.count; next++) {
        pto_locate(l, call->items.items[next]);
        if (call->items.items[next]->kind != PTO_NODE_KEYWORD)
            pto_fail(l, "an argument without a name cannot follow one with a name");
        bind_keyword(l, function, call->items.items[next], arguments);
    }
    pto_locate(l, call);
    for (int i = 0; i < parameters->count; i++)
        if (!arguments[i] && parameters->items[i]->kind == PTO_NODE_NAME)
            pto_fail(l, "'%s' needs its argument '%s'", call->text, parameters->items[i]->text);
    return arguments;
}

static pto_item *run_body(pto_lowering *l, const pto_function *function, pto_item **arguments)
{
    const pto_nodes *parameters = parameters_of(function);
    for (int i = 0; i < parameters->count; i++) {
        const pto_node *parameter = parameters->items[i];
        if (!arguments[i])
            arguments[i] =
                parameter->kind == PTO_NODE_STARRED ? pto_list(l, 0, NULL) : pto_evaluate(l, parameter->first);
    }
    if (function->native)
        return function->native->call(l, arguments);

    for (int i = 0; i < parameters->count; i++)
        pto_declare(l, parameter_name(parameters->items[i]), PTO_NAME_VALUE)->item = arguments[i];
    const pto_nodes *body = &function->definition->items;
    for (int i = 0; i < body->count - 1; i++)
        pto_lower_statement(l, body->items[i]);
    return pto_evaluate(l, body->items[body->count - 1]->first);
}

pto_item *pto_call(pto_lowering *l, const pto_node *call)
{
    bool through_module = call->first && pto_is_module(l, call->first);
    pto_items positional = {0};
    if (call->first && !through_module)
        pto_evaluate_into(l, call->first, &positional);
    pto_locate(l, call);
    const pto_function *function = find_function(l, call->text, through_module);
    if (function->is_spoiled)
        pto_fail_quietly(l);
    if (function->is_builtin && strcmp(function->name, "_surrogate") == 0)
        return pto_call_surrogate(l, call);
    pto_item **arguments = evaluate_arguments(l, function, call, positional);

    pto_position caller = l->at;
    pto_scope scope = {.function = function, .caller = caller.scope, .call = call->location, .id = ++l->scope_count};
    l->at.scope = &scope;
    if (function->is_builtin && !caller.builtin)
        l->at.builtin = call->text;
    pto_item *result = run_body(l, function, arguments);
    l->at = caller;
    return result;
}
