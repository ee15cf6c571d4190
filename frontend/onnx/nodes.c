/* One node: finding its operator, and reading its inputs and attributes. */
#include "frontend/onnx/importer.h"

#include <ctype.h>
#include <string.h>

typedef enum { KIND_UNSAID, KIND_REAL, KIND_INTEGER, KIND_STRING, KIND_INTEGERS = 7 } attribute_kind;

void onnx_fail(onnx_importer *im, const char *format, ...)
{
    if (im->has_clamped) /* the import starts again without, and reports what remains */
        longjmp(im->exit, ONNX_FAILED);
    ptoc_text message = {.context = im->context};
    const Onnx__Node *node = im->node;
    if (node)
        ptoc_print(&message, "%s node '%s': ", node->op,
                   *node->name || !node->n_outputs ? node->name : node->outputs[0]);
    va_list arguments;
    va_start(arguments, format);
    ptoc_vprint(&message, format, arguments);
    va_end(arguments);
    for (size_t at = 0; at < message.length; at++)
        if (iscntrl((unsigned char)message.data[at]))
            message.data[at] = '?';
    ptoc_error(im->context, (ptoc_location){.source = im->source}, "%s", ptoc_text_string(&message));
    longjmp(im->exit, ONNX_FAILED);
}

static const onnx_operator *find_operator(const Onnx__Node *node)
{
    static const struct {
        const char *domain;
        const onnx_operator *operators;
    } tables[] = {
        {"ai.onnx", onnx_elementwise_operators},
        {"ai.onnx", onnx_cast_operators},
        {"ai.onnx", onnx_constant_operators},
        {"ai.onnx", onnx_view_operators},
        {"ai.onnx", onnx_indexing_operators},
        {"ai.onnx", onnx_reduction_operators},
        {"ai.onnx", onnx_layer_operators},
        {"ai.onnx", onnx_activation_operators},
        {"ai.onnx", onnx_norm_operators},
        {"ai.onnx", onnx_attention_operators},
        {"ai.onnx", onnx_scatter_operators},
        {"ai.onnx", onnx_recurrent_operators},
        {"ai.onnx", onnx_resize_operators},
        {"ai.onnx", onnx_layout_operators},
        {"ai.onnx", onnx_einsum_operators},
        {"ai.onnx", onnx_convolution_operators},
        {"ai.onnx", onnx_pool_operators},
        {"ai.onnx", onnx_quantization_operators},
        {"ai.onnx", onnx_integer_product_operators},
        {"com.microsoft", onnx_microsoft_quantization_operators},
        {"com.microsoft", onnx_microsoft_product_operators},
        {"com.microsoft", onnx_qlinear_operators},
        {"com.microsoft", onnx_block_operators},
    };
    const char *domain = *node->domain ? node->domain : "ai.onnx";
    for (int i = 0; i < PTOC_COUNT(tables); i++)
        for (const onnx_operator *op = tables[i].operators; op->name; op++)
            if (strcmp(op->name, node->op) == 0 && strcmp(tables[i].domain, domain) == 0)
                return op;
    return NULL;
}

void onnx_check_operators(onnx_importer *im)
{
    ptoc_map counts = {0};
    PTOC_ARRAY(const char *) names = {0};
    for (size_t i = 0; i < im->graph->n_nodes; i++) {
        const Onnx__Node *node = im->graph->nodes[i];
        if (find_operator(node))
            continue;
        const char *name = ptoc_format(im->context, "%s%s%s", node->domain, *node->domain ? "." : "", node->op);
        void **count = ptoc_map_slot(im->context, &counts, name, strlen(name));
        if (!*count) {
            *count = ptoc_new(im->context, int);
            ptoc_push(im->context, &names, name);
        }
        ++*(int *)*count;
    }
    ptoc_text list = {.context = im->context};
    ptoc_foreach (name, &names) {
        int count = *(int *)ptoc_map_get(&counts, *name, strlen(*name));
        ptoc_print(&list, "%s%s (%d node%s)", list.length ? ", " : "", *name, count, count == 1 ? "" : "s");
    }
    if (names.count)
        onnx_fail(im, "unsupported operator%s: %s", names.count == 1 ? "" : "s", list.data);
}

void onnx_import_node(onnx_importer *im, const Onnx__Node *node)
{
    im->node = node;
    im->op = find_operator(node);
    im->is_attribute_read = ptoc_new_array(im->context, bool, node->n_attributes);
    if (node->n_inputs > (size_t)im->op->most_inputs)
        onnx_fail(im, "it has %zu inputs, and takes at most %d", node->n_inputs, im->op->most_inputs);
    if (!node->n_outputs)
        onnx_fail(im, "it has no output");
    if (im->op->most_inputs)
        onnx_expect(im, onnx_input(im, 0), im->op->types);
    onnx_bind_output(im, 0, im->op->import(im));

    /* An attribute that nothing has looked at may well change what the node means. */
    for (size_t i = 0; i < node->n_attributes; i++)
        if (!im->is_attribute_read[i])
            onnx_fail(im, "the attribute '%s' is not supported", node->attributes[i]->name);
    for (size_t i = 1; i < node->n_outputs; i++)
        if (*node->outputs[i] && !onnx_find(im, node->outputs[i]))
            onnx_fail(im, "its output %zu, '%s', is not supported", i, node->outputs[i]);
    im->node = NULL;
}

onnx_value *onnx_find(const onnx_importer *im, const char *name)
{
    return ptoc_map_get(&im->values.by_name, name, strlen(name));
}

void onnx_name(onnx_importer *im, const char *name, onnx_value *value)
{
    void **slot = ptoc_map_slot(im->context, &im->values.by_name, name, strlen(name));
    if (*slot)
        onnx_fail(im, "the tensor '%s' is defined twice", name);
    *slot = value;
    value->name = value->name ? value->name : name;
}

bool onnx_has_output(const onnx_importer *im, int index)
{
    return (size_t)index < im->node->n_outputs && *im->node->outputs[index];
}

void onnx_bind_output(onnx_importer *im, int index, onnx_value *value)
{
    if (onnx_has_output(im, index))
        onnx_name(im, im->node->outputs[index], value);
}

onnx_value *onnx_optional_input(onnx_importer *im, int index)
{
    if ((size_t)index >= im->node->n_inputs || !*im->node->inputs[index])
        return NULL;
    onnx_value *value = onnx_find(im, im->node->inputs[index]);
    if (!value)
        onnx_fail(im, "nothing before it defines its input '%s'", im->node->inputs[index]);
    return value;
}

onnx_value *onnx_input(onnx_importer *im, int index)
{
    onnx_value *value = onnx_optional_input(im, index);
    if (!value)
        onnx_fail(im, "its input %d is missing", index);
    return value;
}

onnx_value *onnx_expect(onnx_importer *im, onnx_value *value, unsigned types)
{
    if (value && !onnx_is_among(value->type, types))
        onnx_fail(im, "the type of %s is not supported here", onnx_describe(im, value));
    return value;
}

onnx_value *onnx_expect_rank(onnx_importer *im, onnx_value *value, int min, int max)
{
    int rank = value->shape.rank, nearest = rank < min ? min : max;
    if (rank < min || rank > max)
        onnx_fail(im, "%s must have %s%d ax%s", onnx_describe(im, value),
                  min == max   ? ""
                  : rank < min ? "at least "
                               : "at most ",
                  nearest, nearest == 1 ? "is" : "es");
    return value;
}

onnx_value *onnx_expect_shape(onnx_importer *im, onnx_value *value, const onnx_shape *shape)
{
    bool fits = !value || value->shape.rank == shape->rank;
    for (int axis = 0; value && fits && axis < shape->rank; axis++)
        fits = onnx_require_equal(im, value->shape.sizes[axis], shape->sizes[axis]);
    if (!fits)
        onnx_fail(im, "%s must have the shape %s", onnx_describe(im, value), onnx_shape_text(im, shape));
    return value;
}

const Onnx__Attribute *onnx_attribute(onnx_importer *im, const char *name)
{
    for (size_t i = 0; i < im->node->n_attributes; i++) {
        if (strcmp(im->node->attributes[i]->name, name) == 0) {
            im->is_attribute_read[i] = true;
            return im->node->attributes[i];
        }
    }
    return NULL;
}

static const Onnx__Attribute *attribute_of_kind(onnx_importer *im, const char *name, attribute_kind kind)
{
    const Onnx__Attribute *attribute = onnx_attribute(im, name);
    if (attribute && attribute->kind != KIND_UNSAID && attribute->kind != (int)kind)
        onnx_fail(im, "the attribute '%s' has the wrong type", name);
    return attribute;
}

int64_t onnx_integer(onnx_importer *im, const char *name, int64_t otherwise)
{
    const Onnx__Attribute *attribute = attribute_of_kind(im, name, KIND_INTEGER);
    return attribute ? attribute->integer : otherwise;
}

double onnx_real(onnx_importer *im, const char *name, double otherwise)
{
    const Onnx__Attribute *attribute = attribute_of_kind(im, name, KIND_REAL);
    return attribute ? attribute->real : otherwise;
}

const char *onnx_string(onnx_importer *im, const char *name, const char *otherwise)
{
    const Onnx__Attribute *attribute = attribute_of_kind(im, name, KIND_STRING);
    return attribute ? attribute->text : otherwise;
}

const char *onnx_real_attribute_text(onnx_importer *im, const char *name, float otherwise)
{
    return onnx_real_text(im, onnx_real(im, name, otherwise));
}

int onnx_choice(onnx_importer *im, const char *name, const char *const *choices)
{
    const char *given = onnx_string(im, name, choices[0]);
    ptoc_text all = {.context = im->context};
    for (int i = 0; choices[i]; i++) {
        if (strcmp(given, choices[i]) == 0)
            return i;
        ptoc_print(&all, "%s%s", !i ? "" : choices[i + 1] ? ", " : " or ", choices[i]);
    }
    onnx_fail(im, "'%s' must be %s, but is '%s'", name, all.data, given);
}

int64_t onnx_bounded(onnx_importer *im, const char *name, int64_t otherwise, int64_t min, int64_t max)
{
    int64_t given = onnx_integer(im, name, otherwise);
    if (given >= min && given <= max)
        return given;
    if (!onnx_attribute(im, name))
        onnx_fail(im, "'%s' is missing", name);
    onnx_fail(im, "'%s' must lie in %lld..%lld, but is %lld", name, (long long)min, (long long)max, (long long)given);
}

onnx_list onnx_optional_list(onnx_importer *im, const char *name, int input)
{
    const onnx_value *value = onnx_expect(im, onnx_optional_input(im, input), ONNX_INTEGERS);
    const Onnx__Attribute *attribute = value ? NULL : attribute_of_kind(im, name, KIND_INTEGERS);
    if (!value && !attribute)
        return (onnx_list){0};
    if (value && !value->elements)
        onnx_fail(im, "'%s' must follow from constants and shapes, but %s is known only at run time", name,
                  onnx_describe(im, value));
    onnx_list list = {true, value ? onnx_known_count(im, &value->shape) : (int)attribute->n_integers, NULL};
    list.items = ptoc_new_array(im->context, const ptoc_extent *, list.count);
    for (int i = 0; i < list.count; i++)
        list.items[i] =
            (value ? value->elements[i] : onnx_integer_element(im->context, attribute->integers[i])).integer;
    return list;
}

onnx_list onnx_required_list(onnx_importer *im, const char *name, int input)
{
    onnx_list list = onnx_optional_list(im, name, input);
    if (!list.is_given)
        onnx_fail(im, "'%s' is missing", name);
    return list;
}

int64_t onnx_fixed(onnx_importer *im, const ptoc_extent *extent, const char *what)
{
    if (!ptoc_is_constant(extent))
        onnx_fail(im, "%s must be fixed, but is %s; set the dim with -D", what, ptoc_extent_string(extent));
    return extent->min;
}

const ptoc_extent *onnx_divide(onnx_importer *im, const ptoc_extent *size, int64_t parts, const char *what)
{
    const ptoc_extent *part = ptoc_div_int(size, parts);
    if (!onnx_require_equal(im, ptoc_mul_int(part, parts), size))
        onnx_fail(im, "'%s' is %lld, which does not divide an axis of %s", what, (long long)parts,
                  ptoc_extent_string(size));
    return part;
}

int onnx_axis(onnx_importer *im, int64_t axis, int rank)
{
    if (axis < -rank || axis >= rank)
        onnx_fail(im, "there is no axis %lld among %d", (long long)axis, rank);
    return (int)(axis < 0 ? axis + rank : axis);
}

unsigned onnx_axis_set(onnx_importer *im, onnx_list axes, int rank)
{
    unsigned set = 0;
    for (int i = 0; i < axes.count; i++) {
        int axis = onnx_axis(im, onnx_fixed(im, axes.items[i], "an axis"), rank);
        if (set >> axis & 1)
            onnx_fail(im, "axis %d is named twice", axis);
        set |= 1U << axis;
    }
    return set;
}
