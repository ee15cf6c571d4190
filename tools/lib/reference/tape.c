/* Records the tape, and plays it backwards for each `grad`. */
#include "tools/lib/reference/tape.h"

#include "ptoc/graph_query.h"

struct tape {
    array_heap *heap;
    bool *is_input;      /* by value id: of some `grad` */
    tape_entry **latest; /* by value id, or NULL */
    PTOC_ARRAY(tape_entry *) entries;
};

static int first_input(const ptoc_op *grad)
{
    return grad->operand_count - grad->result_count;
}

static const ptoc_value *input_of(const ptoc_op *grad, int index)
{
    const ptoc_value *value = ptoc_operand(grad, first_input(grad) + index);
    while (ptoc_defined_by(value, PTOC_OP_SEAM) || ptoc_defined_by(value, PTOC_OP_OUTPUT))
        value = ptoc_operand(value->op, 0);
    return value;
}

tape *new_tape(array_heap *heap, const ptoc_graph *graph)
{
    if (!takes_gradients(graph))
        return NULL;
    tape *t = ptoc_new(heap->context, tape);
    *t = (tape){heap, ptoc_new_array(heap->context, bool, graph->value_count),
                ptoc_new_array(heap->context, tape_entry *, graph->value_count)};
    ptoc_walk_ops (op, &graph->body)
        for (int i = 0; op->kind == PTOC_OP_GRAD && i < op->result_count; i++)
            t->is_input[input_of(op, i)->id] = true;
    return t;
}

static tape_entry *new_entry(tape *t, const ptoc_value *value, tensor_shape shape, int source_count)
{
    tape_entry *entry = ptoc_new(t->heap->context, tape_entry);
    *entry = (tape_entry){.source_count = source_count,
                          .sources = ptoc_new_array(t->heap->context, tape_entry *, source_count),
                          .result.shape = shape,
                          .position = t->entries.count};
    ptoc_push(t->heap->context, &t->entries, entry);
    return t->latest[value->id] = entry;
}

void record_passing(tape *t, const ptoc_value *from, const ptoc_value *to, tensor_shape shape)
{
    tape_entry *source = t->latest[from->id];
    if (source || t->is_input[to->id])
        new_entry(t, to, shape, 1)->sources[0] = source;
    else
        t->latest[to->id] = NULL;
}

tape_entry *record_op(tape *t, const ptoc_op *op, const array *values, const array *results)
{
    const ptoc_value *value = ptoc_result(op);
    int first = op->kind == PTOC_OP_SURROGATE;
    bool has_source = false;
    for (int i = first; i < op->operand_count; i++)
        has_source |= t->latest[ptoc_operand(op, i)->id] != NULL;
    t->latest[value->id] = NULL;
    if (!ptoc_is_float(value->type->dtype) || (!has_source && !t->is_input[value->id]))
        return NULL;
    tape_entry *entry = new_entry(t, value, results[0].shape, op->operand_count);
    bool keeps = has_source && adjoint_needs_values(op);
    entry->op = op;
    entry->operands = ptoc_new_array(t->heap->context, array, op->operand_count);
    for (int i = first; i < op->operand_count; i++) {
        const ptoc_value *operand = ptoc_operand(op, i);
        entry->sources[i] = t->latest[operand->id];
        entry->operands[i] = keeps || !ptoc_is_float(operand->type->dtype) ? share(values[operand->id])
                                                                           : (array){values[operand->id].shape};
    }
    /* Of a sort it is the indices that matter. */
    if (keeps || op->kind == PTOC_OP_SORT)
        entry->result = share(results[op->result_count - 1]);
    return entry;
}

/* Returns the position of the earliest input. */
static int find_active_entries(tape *t, const ptoc_op *grad)
{
    int earliest = t->entries.count;
    for (int i = 0; i < grad->result_count; i++) {
        tape_entry *input = t->latest[input_of(grad, i)->id];
        input->is_active = true;
        earliest = input->position < earliest ? input->position : earliest;
    }
    for (int at = earliest; at < t->entries.count; at++) {
        tape_entry *entry = t->entries.items[at];
        for (int i = 0; i < entry->source_count; i++)
            entry->is_active |= entry->sources[i] && entry->sources[i]->is_active;
    }
    return earliest;
}

static array gradient_at(tape *t, const tape_entry *input, ptoc_dtype dtype)
{
    if (!input->adjoint.storage)
        return filled_array(t->heap, input->result.shape, (element){0});
    return ptoc_is_small_float(dtype) ? map_elements(t->heap, conversion_to(dtype), 1, &input->adjoint)
                                      : dense_copy(t->heap, &input->adjoint);
}

void evaluate_grad(tape *t, const ptoc_op *grad, const array *values, array *results)
{
    int earliest = find_active_entries(t, grad);
    for (int i = 0; i < first_input(grad); i += 2)
        add_to_adjoint(t->heap, t->latest[ptoc_operand(grad, i)->id],
                       dense_copy(t->heap, &values[ptoc_operand(grad, i + 1)->id]));
    for (int at = t->entries.count - 1; at >= earliest; at--) {
        tape_entry *entry = t->entries.items[at];
        for (int i = 0; i < grad->result_count; i++)
            if (t->latest[input_of(grad, i)->id] == entry)
                results[i] = gradient_at(t, entry, grad->results[i].type->dtype);
        pass_adjoint_back(t->heap, entry);
        entry->is_active = false;
    }
    for (int i = 0; i < grad->result_count; i++) {
        tape_entry *entry = new_entry(t, &grad->results[i], results[i].shape, grad->operand_count);
        entry->op = grad;
        for (int each = 0; each < first_input(grad); each++)
            entry->sources[each] = t->latest[ptoc_operand(grad, each)->id];
    }
}

bool takes_gradients(const ptoc_graph *graph)
{
    ptoc_walk_ops (op, &graph->body)
        if (op->kind == PTOC_OP_GRAD)
            return true;
    return false;
}

/* A value that depends on the inputs of a `grad`, perhaps by way of another. */
typedef struct {
    const ptoc_value *value;
    bool is_derived;
} dependent;

static bool derives_a_gradient(ptoc_context *context, const ptoc_graph *graph, const ptoc_op *grad)
{
    bool *is_seen = ptoc_new_array(context, bool, 2 * graph->value_count);
    PTOC_ARRAY(dependent) pending = {0};
    for (int i = 0; i < grad->result_count; i++)
        ptoc_push(context, &pending, (dependent){input_of(grad, i)});
    while (pending.count) {
        dependent from = pending.items[--pending.count];
        if (!ptoc_is_float(from.value->type->dtype) || is_seen[2 * from.value->id + from.is_derived])
            continue;
        is_seen[2 * from.value->id + from.is_derived] = true;
        ptoc_foreach_use (use, from.value) {
            int index = (int)(use - use->user->operands);
            const ptoc_op *user = use->user->kind == PTOC_OP_YIELD ? use->user->block->owner : use->user;
            if (user == grad && from.is_derived && index < first_input(grad) && index % 2 == 0)
                return true;
            if (user->body)
                ptoc_push(context, &pending, (dependent){&user->carried[index], from.is_derived});
            for (int i = 0; user != grad && i < user->result_count; i++)
                if (!user->body || i == index)
                    ptoc_push(context, &pending,
                              (dependent){&user->results[i], from.is_derived || user->kind == PTOC_OP_GRAD});
        }
    }
    return false;
}

const ptoc_op *find_second_derivative(ptoc_context *context, const ptoc_graph *graph)
{
    ptoc_walk_ops (op, &graph->body)
        if (op->kind == PTOC_OP_GRAD && derives_a_gradient(context, graph, op))
            return op;
    return NULL;
}
