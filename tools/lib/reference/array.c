#include "tools/lib/reference/array.h"

#include <stdlib.h>

typedef struct array_storage {
    struct array_storage *next, **back;
    int64_t references;
    element elements[];
} array_storage;

array dense_view(element *elements, tensor_shape shape)
{
    array view = {.shape = shape, .elements = elements};
    int64_t stride = 1;
    for (int axis = shape.rank - 1; axis >= 0; axis--) {
        view.strides[axis] = stride;
        stride *= shape.sizes[axis];
    }
    return view;
}

array new_array(array_heap *heap, tensor_shape shape)
{
    size_t count = (size_t)element_count(&shape);
    array_storage *storage = count < SIZE_MAX / 16 ? malloc(sizeof *storage + count * sizeof(element)) : NULL;
    if (!storage)
        ptoc_abandon(heap->context, (ptoc_location){0}, "out of memory for the reference's %zu elements", count);
    *storage = (array_storage){.next = heap->first, .back = &heap->first, .references = 1};
    if (heap->first)
        heap->first->back = &storage->next;
    heap->first = storage;
    array fresh = dense_view(storage->elements, shape);
    fresh.storage = storage;
    return fresh;
}

array filled_array(array_heap *heap, tensor_shape shape, element value)
{
    array filled = new_array(heap, shape);
    for (int64_t i = element_count(&shape) - 1; i >= 0; i--)
        filled.elements[i] = value;
    return filled;
}

array share(array of)
{
    of.storage->references++;
    return of;
}

void release(array *of)
{
    array_storage *storage = of->storage;
    of->storage = NULL;
    if (!storage || --storage->references > 0)
        return;
    *storage->back = storage->next;
    if (storage->next)
        storage->next->back = storage->back;
    free(storage);
}

void release_heap(array_heap *heap)
{
    while (heap->first) {
        array_storage *storage = heap->first;
        heap->first = storage->next;
        free(storage);
    }
}

int64_t holder_count(const array *of)
{
    return of->storage->references;
}

bool is_same_view(const array *a, const array *b)
{
    for (int axis = 0; axis < a->shape.rank; axis++)
        if (a->shape.sizes[axis] > 1 && a->strides[axis] != b->strides[axis])
            return false;
    return a->elements == b->elements;
}

bool is_dense(const array *of)
{
    array dense = dense_view(NULL, of->shape);
    for (int axis = 0; axis < of->shape.rank; axis++)
        if (of->shape.sizes[axis] > 1 && of->strides[axis] != dense.strides[axis])
            return false;
    return true;
}

array dense_copy(array_heap *heap, const array *of)
{
    array copy = new_array(heap, of->shape);
    copy_into(&copy, of);
    return copy;
}

array densify(array_heap *heap, const array *of)
{
    return is_dense(of) ? share(*of) : dense_copy(heap, of);
}

array stretch(array of, tensor_shape shape)
{
    for (int axis = 0; axis < shape.rank; axis++)
        if (of.shape.sizes[axis] != shape.sizes[axis])
            of.strides[axis] = 0;
    of.shape = shape;
    return of;
}

array unstretch(array of)
{
    for (int axis = 0; axis < of.shape.rank; axis++)
        if (of.strides[axis] == 0 && of.shape.sizes[axis] > 1)
            of.shape.sizes[axis] = 1;
    return of;
}

array narrow(array of, int axis, int64_t start, int64_t length)
{
    of.elements += start * of.strides[axis];
    of.shape.sizes[axis] = length;
    return of;
}

array permute(const array *x, const int *order)
{
    array result = *x;
    for (int axis = 0; axis < x->shape.rank; axis++) {
        result.shape.sizes[axis] = x->shape.sizes[order[axis]];
        result.strides[axis] = x->strides[order[axis]];
    }
    return result;
}

array leading_axes(array of, int count)
{
    of.shape.rank = count;
    return of;
}

element *element_at(const array *of, int64_t index)
{
    element *found = of->elements;
    for (int axis = of->shape.rank - 1; axis >= 0 && index > 0; axis--) {
        found += index % of->shape.sizes[axis] * of->strides[axis];
        index /= of->shape.sizes[axis];
    }
    return found;
}

enum { WALKED = 4 };

/* The axes of a result and three operands, with neighbours merged wherever all four allow it. */
typedef struct {
    int rank;
    int64_t sizes[PTOC_MAX_RANK], strides[PTOC_MAX_RANK][WALKED];
} walk;

static walk plan_walk(const array *const arrays[WALKED])
{
    walk plan = {0};
    for (int axis = 0; axis < arrays[0]->shape.rank; axis++) {
        int64_t size = arrays[0]->shape.sizes[axis];
        if (size == 1)
            continue;
        bool merges = plan.rank > 0;
        for (int i = 0; merges && i < WALKED; i++)
            merges = plan.strides[plan.rank - 1][i] == size * arrays[i]->strides[axis];
        if (!merges)
            plan.sizes[plan.rank++] = 1;
        plan.sizes[plan.rank - 1] *= size;
        for (int i = 0; i < WALKED; i++)
            plan.strides[plan.rank - 1][i] = arrays[i]->strides[axis];
    }
    if (plan.rank == 0)
        plan.sizes[plan.rank++] = 1;
    return plan;
}

static void walk_axis(const walk *plan, int axis, element_function *function, element *result, const element *a,
                      const element *b, const element *c)
{
    const int64_t *step = plan->strides[axis];
    for (int64_t i = 0; i < plan->sizes[axis]; i++)
        if (axis + 1 < plan->rank)
            walk_axis(plan, axis + 1, function, result + i * step[0], a + i * step[1], b + i * step[2],
                      c + i * step[3]);
        else
            result[i * step[0]] = function(a[i * step[1]], b[i * step[2]], c[i * step[3]]);
}

void apply(element_function *function, const array *result, const array *a, const array *b, const array *c)
{
    const array zero = {.elements = &(element){0}};
    const array *const arrays[WALKED] = {result, a, b ? b : &zero, c ? c : &zero};
    walk plan = plan_walk(arrays);
    walk_axis(&plan, 0, function, result->elements, a->elements, arrays[2]->elements, arrays[3]->elements);
}

static element first_operand(element a, element b, element c)
{
    (void)b, (void)c;
    return a;
}

void copy_into(const array *result, const array *from)
{
    apply(first_operand, result, from, NULL, NULL);
}
