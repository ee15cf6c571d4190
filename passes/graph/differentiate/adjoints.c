/* Collects the terms of each adjoint, and adds them up with as few zeros as it can. */
#include "passes/graph/differentiate/sweep.h"

ptoc_dtype adjoint_dtype(ptoc_dtype dtype)
{
    return ptoc_is_small_float(dtype) ? PTOC_F32 : dtype;
}

ptoc_value *zero_adjoint(ptoc_builder *b, const ptoc_type *type)
{
    return ptoc_build_constant(b, ptoc_with_dtype(b->module->context, type, adjoint_dtype(type->dtype)), 0);
}

extent *new_origin(ptoc_builder *b, int rank)
{
    extent *starts = ptoc_new_array(b->module->context, extent, rank + 1);
    for (int axis = 0; axis < rank; axis++)
        starts[axis] = ptoc_int(b->module->context, 0);
    return starts;
}

ptoc_value *part_along(ptoc_builder *b, ptoc_value *x, int axis, extent start, extent length)
{
    extent *starts = new_origin(b, x->type->rank);
    starts[axis] = start;
    return ptoc_build_slice(b, x, starts, ptoc_with_length(x->type, axis, length)->shape, NULL);
}

static void add_zeros(ptoc_builder *b, value_list *pieces, const ptoc_type *like, int axis, extent length)
{
    if (length->max > 0)
        ptoc_push(b->module->scratch, pieces, zero_adjoint(b, ptoc_with_length(like, axis, length)));
}

static ptoc_value *joined(ptoc_builder *b, const value_list *pieces, int axis)
{
    return pieces->count == 1 ? pieces->items[0] : ptoc_build_concat(b, pieces->count, pieces->items, axis);
}

ptoc_value *padded_along(ptoc_builder *b, ptoc_value *x, int axis, extent before, extent after)
{
    value_list pieces = {0};
    add_zeros(b, &pieces, x->type, axis, before);
    ptoc_push(b->module->scratch, &pieces, x);
    add_zeros(b, &pieces, x->type, axis, after);
    return joined(b, &pieces, axis);
}

term_list *terms_of(const sweep *s, const ptoc_value *value)
{
    return ptoc_map_get(&s->adjoints, &value->id, sizeof value->id);
}

static bool lie_alike(const term *a, const term *b)
{
    int rank = a->value->type->rank;
    return a->starts && a->value->type == b->value->type &&
           ptoc_same_items(a->starts, b->starts, rank, sizeof(extent)) &&
           ptoc_same_items(a->steps, b->steps, rank, sizeof *a->steps);
}

void add_term(sweep *s, const ptoc_value *to, term added)
{
    ptoc_builder *b = s->b;
    if (!is_active(s->d, to))
        return;
    void **slot = ptoc_map_slot(s->d->context, &s->adjoints, &to->id, sizeof to->id);
    term_list *terms = *slot = *slot ? *slot : ptoc_new(s->d->context, term_list);
    if (!added.value || ptoc_is_constant_value(added.value, 0))
        return;
    added.value = ptoc_build_promote(b, added.value, adjoint_dtype(to->type->dtype));
    ptoc_foreach (earlier, terms) {
        if (lie_alike(earlier, &added)) {
            earlier->value = BINARY(ADD, earlier->value, added.value);
            return;
        }
    }
    ptoc_push(s->d->context, terms, added);
}

/* The one axis along which a part is shorter than the whole, if its place there is known on the host; else -1. */
static int cut_axis_of(const ptoc_module *module, const ptoc_type *whole, const term *part)
{
    int found = -1;
    for (int axis = 0; part->starts && axis < whole->rank; axis++) {
        extent start = part->starts[axis], length = part->value->type->shape[axis];
        if (length == whole->shape[axis])
            continue;
        if (found >= 0 || (part->steps && part->steps[axis] != 1) || ptoc_bound_over_dims(module, start) != start ||
            ptoc_bound_over_dims(module, length) != length ||
            !ptoc_always_le(ptoc_add(start, length), whole->shape[axis]))
            return -1;
        found = axis;
    }
    return found;
}

/* Takes parts that follow each other along the axis out of the list, and concatenates them. The first is among them. */
static ptoc_value *take_adjacent_parts(ptoc_builder *b, const ptoc_type *whole, term_list *left, int axis)
{
    value_list pieces = {0};
    extent position = ptoc_int(b->module->context, 0);
    for (;;) {
        term *next = NULL;
        ptoc_foreach (each, left)
            if (cut_axis_of(b->module, whole, each) == axis &&
                (!pieces.count || ptoc_always_le(position, each->starts[axis])) &&
                (!next || ptoc_always_le(each->starts[axis], next->starts[axis])))
                next = each;
        if (!next)
            break;
        add_zeros(b, &pieces, whole, axis, ptoc_sub(next->starts[axis], position));
        ptoc_push(b->module->scratch, &pieces, next->value);
        position = ptoc_add(next->starts[axis], next->value->type->shape[axis]);
        *next = left->items[--left->count];
    }
    add_zeros(b, &pieces, whole, axis, ptoc_sub(whole->shape[axis], position));
    return joined(b, &pieces, axis);
}

static ptoc_value *with_part_added(ptoc_builder *b, ptoc_value *base, const term *part)
{
    ptoc_value *piece = part->value;
    if (!ptoc_is_constant_value(base, 0))
        piece = BINARY(ADD, ptoc_build_slice(b, base, part->starts, piece->type->shape, part->steps), piece);
    ptoc_value *sum = ptoc_build_update(b, base, piece, part->starts);
    sum->op->steps = part->steps;
    return sum;
}

ptoc_value *sum_of_terms(ptoc_builder *b, const ptoc_type *type, const term_list *terms, ptoc_value *base)
{
    term_list left = {0};
    ptoc_value *sum = base;
    ptoc_foreach (each, terms) {
        if (each->ids ||
            (each->starts && !ptoc_same_items(each->value->type->shape, type->shape, type->rank, sizeof(extent))))
            ptoc_push(b->module->scratch, &left, *each);
        else
            sum = sum ? BINARY(ADD, sum, each->value) : each->value;
    }
    for (int i = 0; !base && i < left.count; i++) {
        int axis = cut_axis_of(b->module, type, &left.items[i]);
        if (axis < 0)
            continue;
        ptoc_value *parts = take_adjacent_parts(b, type, &left, axis);
        sum = sum ? BINARY(ADD, sum, parts) : parts;
        i = -1;
    }
    sum = sum ? sum : zero_adjoint(b, type);
    ptoc_foreach (each, &left)
        sum = each->ids ? build_scatter(b, sum, each->ids, each->value, true) : with_part_added(b, sum, each);
    return sum;
}

ptoc_value *adjoint_of(sweep *s, const ptoc_value *value)
{
    term_list *terms = terms_of(s, value);
    if (!terms)
        return zero_adjoint(s->b, value->type);
    ptoc_value *sum = sum_of_terms(s->b, value->type, terms, NULL);
    if (terms->count > 1 || (terms->count && terms->items[0].value != sum)) {
        terms->items[0] = (term){sum};
        terms->count = 1;
    }
    if (value->name && !sum->name && !sum->is_carried && ptoc_class_of(sum->op) != PTOC_CLASS_SOURCE)
        sum->name = ptoc_format(s->b->module->context, "d_%s", value->name);
    return sum;
}
