/* The contract: dims, consts, the kernel's arguments and their tolerances. */
#include "frontend/pto/lowering.h"

#include "ir/expr/arguments.h"
#include "ir/expr/sizes.h"

#include <math.h>
#include <string.h>

/* The name stays spoiled unless its whole declaration is right, so one mistake gives one error. */
static pto_binding *declare_spoiled(pto_lowering *l, const pto_node *node, pto_name_kind kind)
{
    pto_binding *binding = pto_declare(l, node->text, kind);
    binding->is_spoiled = true;
    l->at.declaring = binding;
    return binding;
}

static void check_dim_limit(pto_lowering *l, const char *name, int64_t largest)
{
    if (largest > (int64_t)1 << PTO_MAX_DIM_BITS)
        pto_fail(l, "dim '%s' can be %lld, over the limit of 2^%d", name, (long long)largest, PTO_MAX_DIM_BITS);
}

static int64_t read_count(pto_lowering *l, const pto_binding *binding, const pto_node *node, int least,
                          const char *what)
{
    int64_t value = pto_expect_fixed(l, pto_evaluate(l, node), what);
    if (value < least)
        pto_fail(l, "%s must be at least %d, but is %lld", what, least, (long long)value);
    check_dim_limit(l, binding->name, value);
    return value;
}

static void check_in_range(pto_lowering *l, const ptoc_symbol *symbol, int64_t value, const char *what)
{
    if (value < symbol->min || value > symbol->max)
        pto_fail(l, "%s %lld is outside the range of '%s', %lld..%lld", what, (long long)value, symbol->name,
                 (long long)symbol->min, (long long)symbol->max);
    if (value % symbol->step)
        pto_fail(l, "%s %lld is not a multiple of the step of '%s', %lld", what, (long long)value, symbol->name,
                 (long long)symbol->step);
}

static void read_dynamic_dim(pto_lowering *l, const pto_binding *binding, const pto_node *node, ptoc_dim *dim)
{
    long long min = read_count(l, binding, node->first, 0, "the lower bound");
    long long max = read_count(l, binding, node->second, 0, "the upper bound");
    if (min > max)
        pto_fail(l, "the range %lld..%lld is empty", min, max);
    long long step = node->third ? read_count(l, binding, node->third, 1, "the step") : 1;
    if (min % step || max % step)
        pto_fail(l, "both bounds must be multiples of the step, %lld; %lld..%lld would do", step,
                 (min + step - 1) / step * step, (max + step - 1) / step * step);

    dim->symbol = ptoc_new_symbol(l->context, dim->name, min, max, step);
    dim->value = ptoc_of(l->context, dim->symbol);
    ptoc_foreach (point, &node->items) {
        int64_t size = read_count(l, binding, *point, 0, "a sweep point");
        check_in_range(l, dim->symbol, size, "the sweep point");
        ptoc_push(l->context, &dim->sweep, size);
    }
}

static void apply_override(pto_lowering *l, ptoc_dim *dim)
{
    const ptoc_override *last = NULL;
    for (int i = 0; i < l->override_count; i++)
        if (strcmp(l->overrides[i].name, dim->name) == 0)
            last = &l->overrides[i];
    if (!last)
        return;
    if (dim->symbol)
        check_in_range(l, dim->symbol, last->value, "-D: the value");
    *dim = (ptoc_dim){
        .name = dim->name, .location = dim->location, .value = ptoc_int(l->context, last->value), .overridden = true};
}

static void check_known_to_host(pto_lowering *l, const ptoc_extent *size, const char *what)
{
    if (!ptoc_is_over_dims(l->module, size))
        pto_fail(l, "%s must be made of dims and consts, and cannot be read from a tensor", what);
}

static void lower_dim(pto_lowering *l, const pto_node *node)
{
    pto_binding *binding = declare_spoiled(l, node, PTO_NAME_DIM);
    const char *what = ptoc_format(l->context, "dim '%s'", node->text);
    ptoc_dim *dim = ptoc_new(l->context, ptoc_dim);
    *dim = (ptoc_dim){.name = node->text, .location = node->location, .assumed = node->assumed};
    if (node->second)
        read_dynamic_dim(l, binding, node, dim);
    else
        dim->value = pto_expect_size(l, pto_evaluate(l, node->first), what).extent;

    pto_locate(l, node);
    if (!dim->symbol)
        check_known_to_host(l, dim->value, what);
    apply_override(l, dim);
    check_dim_limit(l, dim->name, dim->value->max);
    pto_check_length(l, (pto_size){.extent = dim->value}, what);
    ptoc_push(l->context, &l->module->dims, dim);
    binding->item = pto_integer(l, (pto_size){dim->value, dim->symbol ? NULL : dim->name});
    binding->is_spoiled = false;
}

static void lower_const(pto_lowering *l, const pto_node *node)
{
    pto_binding *binding = declare_spoiled(l, node, PTO_NAME_CONST);
    pto_item *item = pto_evaluate(l, node->first);
    if (!pto_is_number(item))
        pto_fail(l, "const '%s' must be a number made of dims and other consts, but is %s", node->text,
                 pto_describe(l, item));
    if (item->kind == PTO_ITEM_INTEGER)
        check_known_to_host(l, item->integer.extent, "a const");
    binding->item =
        item->kind == PTO_ITEM_INTEGER ? pto_integer(l, (pto_size){item->integer.extent, node->text}) : item;
    binding->is_spoiled = false;
}

bool pto_read_type(pto_lowering *l, const pto_node *type, ptoc_dtype *dtype, pto_shape *shape)
{
    bool has_shape = type->kind == PTO_NODE_SUBSCRIPT;
    const pto_node *name = has_shape ? type->first : type;
    pto_locate(l, name);
    bool is_name = name->kind == PTO_NODE_NAME || (name->kind == PTO_NODE_ATTRIBUTE && pto_is_module(l, name->first));
    if (!is_name)
        pto_fail(l, "expected a type, such as f16 or f16[M, K]");
    if (!pto_find_dtype(name->text, dtype))
        pto_fail(l, "unknown type '%s'; the types are %s", name->text, pto_list_dtypes(l));

    *shape = (pto_shape){0};
    for (int axis = 0; has_shape && axis < type->items.count; axis++) {
        if (axis == PTO_MAX_RANK)
            pto_fail(l, "this has %d axes, more than the limit of %d", type->items.count, PTO_MAX_RANK);
        pto_size size = pto_expect_size(l, pto_evaluate(l, type->items.items[axis]), "a size");
        size = ptoc_is_ragged(size.extent) ? pto_not_negative(l, size) : size;
        pto_check_length(l, size, "a size");
        pto_insert_axis(l, shape, axis, size);
    }
    pto_locate(l, name);
    return has_shape;
}

typedef struct {
    const char *name;
    ptoc_draw draw;
    int count;
    const char *parameters[2];
} distribution;

static const distribution *find_distribution(pto_lowering *l, const pto_node *call)
{
    static const distribution distributions[] = {
        {"normal", PTOC_DRAW_NORMAL, 2, {"mean", "std"}}, {"uniform", PTOC_DRAW_UNIFORM, 2, {"lo", "hi"}},
        {"randint", PTOC_DRAW_RANDINT, 2, {"lo", "hi"}},  {"distinct", PTOC_DRAW_DISTINCT, 2, {"lo", "hi"}},
        {"offsets", PTOC_DRAW_OFFSETS, 1, {"total"}},     {"boundaries", PTOC_DRAW_BOUNDARIES, 1, {"total"}},
    };
    for (int i = 0; i < PTOC_COUNT(distributions); i++)
        if (call->kind == PTO_NODE_CALL && strcmp(call->text, distributions[i].name) == 0 &&
            call->items.count == distributions[i].count)
            return &distributions[i];
    pto_fail(l, "typical values are normal(mean, std), uniform(lo, hi), randint(lo, hi), distinct(lo, hi), "
                "offsets(total) or boundaries(total)");
}

static void check_integer_draw(pto_lowering *l, const pto_binding *binding, pto_item *const *arguments)
{
    __int128 first = 0, end = 0;
    if (binding->tensor->draw == PTOC_DRAW_RANDINT && pto_is_whole(arguments[0], &first) &&
        pto_is_whole(arguments[1], &end) && first >= INT64_MIN && first < end && end - 1 <= INT64_MAX)
        return;
    pto_size low = pto_expect_size(l, arguments[0], "the bound");
    if (binding->tensor->draw == PTOC_DRAW_OFFSETS || binding->tensor->draw == PTOC_DRAW_BOUNDARIES) {
        if (binding->declared->rank != 1 || low.extent->min < 0)
            pto_fail(l, "%s(total) needs a tensor with one axis, and a total of 0 or more",
                     binding->tensor->draw == PTOC_DRAW_OFFSETS ? "offsets" : "boundaries");
        return;
    }
    pto_size choices = pto_size_operation(l, pto_expect_size(l, arguments[1], "the bound"), PTO_SUBTRACT, low);
    pto_size needed = pto_product(l, binding->declared, 0, binding->declared->rank);
    if (binding->tensor->draw != PTOC_DRAW_DISTINCT)
        needed = pto_size_operation(l, needed, PTO_MINIMUM, pto_fixed(l, 1));
    /* Typical values matter only at the sizes that are tried, so only a range that never does is an error. */
    if (pto_shown_le(l, ptoc_add_int(choices.extent, 1), needed.extent))
        pto_fail(l, "the range holds %s values ('hi' is excluded), but '%s' needs %s", pto_size_string(l, choices),
                 binding->name, pto_size_string(l, needed));
}

static void check_real_draw(pto_lowering *l, ptoc_draw draw, pto_item *const *arguments)
{
    double first = 0;
    double second = 0;
    bool first_known = pto_is_constant(arguments[0], &first);
    bool second_known = pto_is_constant(arguments[1], &second);
    if (!isfinite(first) || !isfinite(second))
        pto_fail(l, "typical values must be finite");
    if (draw == PTOC_DRAW_NORMAL && second_known && second < 0)
        pto_fail(l, "'std' cannot be negative");
    if (draw == PTOC_DRAW_UNIFORM && first_known && second_known && first > second)
        pto_fail(l, "'lo' cannot be above 'hi'");
}

static void read_distribution(pto_lowering *l, pto_binding *binding, const pto_node *call)
{
    pto_locate(l, call);
    if (binding->kind == PTO_NAME_OUTPUT)
        pto_fail(l, "only an input or an inout has typical values");
    const distribution *chosen = find_distribution(l, call);
    pto_item *arguments[2] = {pto_none(), pto_none()};
    for (int i = 0; i < chosen->count; i++) {
        const pto_node *argument = call->items.items[i];
        bool is_keyword = argument->kind == PTO_NODE_KEYWORD;
        int at = is_keyword ? chosen->count > 1 && strcmp(argument->text, chosen->parameters[1]) == 0 : i > 0;
        if (!pto_is_none(arguments[at]) || (is_keyword && strcmp(argument->text, chosen->parameters[at]) != 0))
            pto_fail(l, "%s() needs its argument '%s'", chosen->name, chosen->parameters[i]);
        arguments[at] = pto_evaluate(l, is_keyword ? argument->first : argument);
        if (!pto_is_number(arguments[at]))
            pto_fail(l, "'%s' must be a number, but is %s", chosen->parameters[at], pto_describe(l, arguments[at]));
        binding->tensor->draw_arguments[at] = pto_as_real(l, arguments[at]);
    }
    pto_locate(l, call);
    binding->tensor->draw = chosen->draw;
    if (chosen->draw == PTOC_DRAW_NORMAL || chosen->draw == PTOC_DRAW_UNIFORM)
        check_real_draw(l, chosen->draw, arguments);
    else
        check_integer_draw(l, binding, arguments);
}

/* Strides that are those of a dense tensor are dropped, so that they change nothing. */
static void read_strides(pto_lowering *l, const pto_binding *binding, const pto_node *list)
{
    const pto_shape *shape = binding->declared;
    pto_locate(l, list);
    if (list->items.count != shape->rank)
        pto_fail(l, "'%s' has %d axes, so it needs as many strides, but has %d", binding->name, shape->rank,
                 list->items.count);
    const ptoc_extent **strides = ptoc_new_array(l->context, const ptoc_extent *, PTOC_MAX_RANK);
    bool is_dense = true;
    double span = 0;
    for (int axis = 0; axis < shape->rank; axis++) {
        pto_size stride = pto_expect_size(l, pto_evaluate(l, list->items.items[axis]), "a stride");
        const ptoc_extent *length = shape->sizes[axis].extent,
                          *dense = pto_product(l, shape, axis + 1, shape->rank).extent;
        check_known_to_host(l, stride.extent, "a stride");
        pto_check_length(l, stride, "a stride");
        strides[axis] = length->max > 1 ? stride.extent : dense;
        is_dense &= strides[axis] == dense;
        span += (double)length->max * (double)strides[axis]->max;
    }
    pto_locate(l, list);
    if (span > ldexp(1, PTO_MAX_TENSOR_BITS))
        pto_fail(l, "with these strides '%s' can span %.3g elements, over the limit of 2^%d", binding->name, span,
                 PTO_MAX_TENSOR_BITS);
    binding->tensor->strides = is_dense ? NULL : strides;
    if (binding->kind != PTO_NAME_INPUT && ptoc_overlap_margin(l->context, binding->tensor)->max < 0)
        pto_fail(l, "with these strides some elements of '%s' share their memory, so it cannot be written",
                 binding->name);
}

static void read_layout(pto_lowering *l, const pto_binding *binding, const pto_node *node)
{
    ptoc_tensor *tensor = binding->tensor, as_written = *tensor;
    pto_locate(l, node->items.count ? node->items.items[0] : node);
    if (node->items.count && strcmp(node->items.items[0]->text, "nz") != 0)
        pto_fail(l, "unknown layout '%s'; the only one is 'nz', and without it a tensor is row-major",
                 node->items.items[0]->text);
    as_written.is_nz = node->items.count > 0;
    /* Strides that were dropped as dense still contradict a layout. */
    if (as_written.is_nz && node->third)
        as_written.strides = tensor->type->shape;
    const char *obstacle = ptoc_obstacle_to_layout(l->context, &as_written);
    if (obstacle)
        pto_fail(l, "'%s' %s", binding->name, obstacle);
    tensor->is_nz = as_written.is_nz;
    if (tensor->is_nz && ptoc_tensor_span(l->context, tensor)->max > (int64_t)1 << PTO_MAX_TENSOR_BITS)
        pto_fail(l, "with the padding of 'layout nz', '%s' can span more than the limit of 2^%d elements",
                 binding->name, PTO_MAX_TENSOR_BITS);
}

static void read_uniqueness(pto_lowering *l, const pto_binding *binding)
{
    ptoc_dtype dtype = binding->tensor->type->dtype;
    if (binding->kind == PTO_NAME_OUTPUT || ptoc_is_float(dtype) || dtype == PTOC_BOOL)
        pto_fail(l, "only an input or an inout of integers can be 'unique', since it promises something of indices");
    binding->tensor->is_unique = true;
}

/* Inputs come first in the graph, wherever they are declared. */
static pto_item *build_input(pto_lowering *l, const pto_binding *binding)
{
    ptoc_builder front = l->builder;
    front.location = binding->location;
    front.before = l->last_input ? l->last_input->next : front.block->first;
    ptoc_value *value = ptoc_build_input(&front, binding->tensor);
    value->name = binding->name;
    l->last_input = value->op;
    return pto_tensor(l, value, binding->declared);
}

static void lower_tensor(pto_lowering *l, const pto_node *node, pto_name_kind kind, ptoc_role role)
{
    pto_binding *binding = declare_spoiled(l, node, kind);
    if (role != PTOC_INPUT)
        ptoc_push(l->context, &l->outputs, binding);
    ptoc_dtype dtype = PTOC_F32;
    binding->declared = ptoc_new(l->context, pto_shape);
    if (!pto_read_type(l, node->first, &dtype, binding->declared))
        pto_fail(l, "'%s' needs a shape, as in %s[M, K]; a scalar is %s[]", node->text, ptoc_dtype_name(dtype),
                 ptoc_dtype_name(dtype));

    for (int axis = 0; axis < binding->declared->rank; axis++)
        check_known_to_host(l, binding->declared->sizes[axis].extent, "the shape of an argument");
    const ptoc_type *type = pto_type(l, dtype, binding->declared);
    binding->tensor = ptoc_new(l->context, ptoc_tensor);
    *binding->tensor = (ptoc_tensor){.name = node->text, .location = node->location, .role = role, .type = type};
    if (role != PTOC_OUTPUT) {
        ptoc_push(l->context, &l->module->tensors, binding->tensor);
        binding->item = build_input(l, binding);
    }
    binding->is_spoiled = false;
    if (node->is_promised)
        read_uniqueness(l, binding);
    if (node->third)
        read_strides(l, binding, node->third);
    read_layout(l, binding, node);
    if (node->second)
        read_distribution(l, binding, node->second);
}

static const pto_binding *find_output(pto_lowering *l, const char *name)
{
    const pto_binding *binding = pto_find(l, &l->file, name);
    if (binding && (binding->kind == PTO_NAME_OUTPUT || binding->kind == PTO_NAME_INOUT))
        return binding;
    pto_guess guess = {.wrong = name};
    ptoc_foreach (output, &l->outputs)
        pto_consider(&guess, (*output)->name);
    pto_fail(l, "no output named '%s' is declared above%s", name, pto_did_you_mean(l, &guess));
}

static void lower_tolerance(pto_lowering *l, const pto_node *node)
{
    pto_tolerance tolerance = {.output = node->text ? find_output(l, node->text) : NULL};
    ptoc_foreach (entry, &node->items) {
        const char *key = (*entry)->kind == PTO_NODE_KEYWORD ? (*entry)->text : "";
        pto_locate(l, *entry);
        tolerance.is_relative = strcmp(key, "rtol") == 0;
        if (!tolerance.is_relative && strcmp(key, "atol") != 0)
            pto_fail(l, "a tolerance is written 'tolerance rtol=1e-2, atol=1e-2', or 'tolerance y: rtol=0, atol=1'");
        pto_item *value = pto_evaluate(l, (*entry)->first);
        if (!pto_is_constant(value, &tolerance.value) || !isfinite(tolerance.value) || tolerance.value < 0)
            pto_fail(l, "'%s' must be a fixed number of 0 or more, but is %s", key, pto_describe(l, value));
        if (tolerance.output && tolerance.output->tensor)
            ptoc_push(l->context, &l->tolerances, tolerance);
        else if (!tolerance.output)
            *(tolerance.is_relative ? &l->rtol : &l->atol) = tolerance.value;
    }
}

void pto_lower_declaration(pto_lowering *l, const pto_node *declaration)
{
    pto_locate(l, declaration);
    switch (declaration->kind) {
    case PTO_NODE_KERNEL:
        if (l->module->name)
            pto_fail(l, "the kernel is already named '%s'", l->module->name);
        l->module->name = declaration->text;
        break;
    case PTO_NODE_DIM:
        lower_dim(l, declaration);
        break;
    case PTO_NODE_CONST:
        lower_const(l, declaration);
        break;
    case PTO_NODE_INPUT:
        lower_tensor(l, declaration, PTO_NAME_INPUT, PTOC_INPUT);
        break;
    case PTO_NODE_INOUT:
        lower_tensor(l, declaration, PTO_NAME_INOUT, PTOC_INOUT);
        break;
    case PTO_NODE_OUTPUT:
        lower_tensor(l, declaration, PTO_NAME_OUTPUT, PTOC_OUTPUT);
        break;
    case PTO_NODE_TOLERANCE:
        lower_tolerance(l, declaration);
        break;
    default:
        pto_define_function(l, declaration);
    }
    l->at.declaring = NULL;
}

void pto_finish_outputs(pto_lowering *l)
{
    ptoc_foreach (output, &l->outputs) {
        ptoc_tensor *tensor = (*output)->tensor;
        if ((*output)->is_spoiled)
            continue;
        if (!(*output)->store)
            ptoc_error(l->context, tensor->location, "%s '%s' is never assigned",
                       tensor->role == PTOC_OUTPUT ? "output" : "inout", tensor->name);
        if (tensor->role == PTOC_OUTPUT)
            ptoc_push(l->context, &l->module->tensors, tensor);
        ptoc_set_default_tolerance(tensor, l->uses_half);
        if (ptoc_is_float(tensor->type->dtype)) {
            tensor->rtol = isnan(l->rtol) ? tensor->rtol : l->rtol;
            tensor->atol = isnan(l->atol) ? tensor->atol : l->atol;
        }
    }
    ptoc_foreach (tolerance, &l->tolerances) {
        ptoc_tensor *tensor = tolerance->output->tensor;
        *(tolerance->is_relative ? &tensor->rtol : &tensor->atol) = tolerance->value;
    }
}
