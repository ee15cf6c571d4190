/* A task as a string of words that leaves out its names, its locations and where its operands lie. */
#include "ir/expr/extent_internal.h"
#include "ir/loop/spelling.h"
#include "passes/loop/outline/outline.h"
#include "passes/loop/reads.h"

#include <string.h>

typedef struct {
    outliner *o;
    ptoc_context *context;
    task_signature signature;
    PTOC_ARRAY(int64_t) words;
    ptoc_map symbols;                /* from the task's own to those that stand for them */
    PTOC_ARRAY(const void *) locals; /* its loops, and their buffers */
    bool is_unique;
} encoder;

bool is_same_operand(const ptoc_loop_buffer *a, const ptoc_loop_buffer *b)
{
    return a->tensor == b->tensor && a->dtype == b->dtype;
}

static void put(encoder *e, int64_t word)
{
    ptoc_push(e->context, &e->words, word);
}

static void put_float(encoder *e, double value)
{
    int64_t bits = 0;
    memcpy(&bits, &value, sizeof bits);
    put(e, bits);
}

static extent stand_in_for(const ptoc_symbol *symbol, void *user)
{
    const encoder *e = user;
    return ptoc_map_get(&e->symbols, (const void *)&symbol, sizeof(void *));
}

/* Extents are interned, so over the same symbols they compare by address. */
static void put_extent(encoder *e, extent value)
{
    put(e, value ? (int64_t)(intptr_t)ptoc_substitute_all(value, stand_in_for, e) : 0);
}

static void define(encoder *e, const ptoc_symbol *symbol)
{
    if (!symbol) {
        put(e, 0);
        return;
    }
    int64_t key[] = {e->symbols.count, symbol->min, symbol->max, symbol->step};
    void **shared = ptoc_map_slot(e->o->context, &e->o->local_symbols, key, sizeof key);
    if (!*shared)
        *shared = (void *)ptoc_of(e->context, ptoc_new_symbol(e->context, "s", symbol->min, symbol->max, symbol->step));
    *ptoc_map_slot(e->context, &e->symbols, (const void *)&symbol, sizeof(void *)) = *shared;
    put(e, (int64_t)(intptr_t)*shared);
}

/* Returns whether it is new. */
static bool put_local(encoder *e, const void *object)
{
    int index = 0;
    while (index < e->locals.count && e->locals.items[index] != object)
        index++;
    put(e, -1 - index);
    if (index < e->locals.count)
        return false;
    ptoc_push(e->context, &e->locals, object);
    return true;
}

typedef struct {
    const encoder *e;
    bool found;
} symbol_search;

static void note_own_symbol(const ptoc_symbol *symbol, void *user)
{
    symbol_search *search = user;
    search->found |= stand_in_for(symbol, (void *)search->e) != NULL;
}

static bool varies(const encoder *e, const ptoc_term *term)
{
    symbol_search search = {e, false};
    for (int f = 0; f < term->factor_count; f++) {
        const ptoc_atom *atom = term->factors[f];
        if (atom->symbol) {
            note_own_symbol(atom->symbol, &search);
        } else {
            ptoc_visit_symbols(atom->left, note_own_symbol, &search);
            ptoc_visit_symbols(atom->right, note_own_symbol, &search);
        }
    }
    return search.found;
}

/* The terms of the offset that the host can compute. It can point only to whole bytes and elements. */
static extent base_of(const encoder *e, const ptoc_loop_buffer *buffer, extent offset)
{
    extent zero = ptoc_int(e->context, 0), base = zero;
    for (int i = 0; i < offset->term_count; i++)
        if (!varies(e, &offset->terms[i]))
            base = ptoc_add(base, ptoc_from_term(e->context, offset->terms[i]));
    int unit = addressed_together(buffer);
    extent rest = ptoc_mod_int(base, unit);
    return ptoc_is_constant(rest) ? ptoc_sub(base, rest) : zero;
}

/* A parameter has one role for all calls, which matters only to an inout and to an input that may go past L2. */
static void put_operand_kind(encoder *e, const ptoc_loop_buffer *buffer)
{
    const ptoc_tensor *tensor = buffer->tensor;
    extent bytes = tensor->role == PTOC_INPUT ? ptoc_byte_count(e->context, tensor->type) : NULL;
    put(e, buffer->dtype);
    put(e, tensor->type->dtype);
    put(e, tensor->role == PTOC_INOUT);
    put_extent(e, bytes && bytes->max >= SHORTEST_BYPASS_BYTES ? bytes : NULL);
}

static void put_buffer_of_loop(encoder *e, const ptoc_loop_buffer *buffer)
{
    if (!put_local(e, buffer))
        return;
    put_local(e, buffer->loop ? buffer->loop : buffer->shared);
    put_extent(e, buffer->used);
    put(e, (int64_t)(intptr_t)buffer->tensor->type);
    put(e, buffer->slots);
    put(e, buffer->placement);
}

static void put_address(encoder *e, ptoc_address at)
{
    put(e, at.buffer ? 1 + at.age : 0);
    if (!at.buffer)
        return;
    if (at.buffer->loop || at.buffer->shared) {
        put_buffer_of_loop(e, at.buffer);
        put_extent(e, at.offset);
        return;
    }
    task_signature *s = &e->signature;
    int index = 0;
    while (index < s->operands.count && !is_same_operand(s->operands.items[index].buffer, at.buffer))
        index++;
    put(e, index);
    if (index == s->operands.count) {
        ptoc_push(e->o->context, &s->operands, (task_operand){at.buffer, base_of(e, at.buffer, at.offset)});
        put_operand_kind(e, at.buffer);
    }
    /* It could be reached through two parameters, as whole numbers and as words. */
    e->is_unique |= at.buffer->dtype == PTOC_I64 && at.buffer->tensor->role != PTOC_INPUT;
    s->operands.items[index].accesses++;
    put_extent(e, ptoc_sub(at.offset, s->operands.items[index].base));
}

static void put_view(encoder *e, const ptoc_view *view, int rank)
{
    put_address(e, (ptoc_address){view->buffer, view->age, view->offset});
    for (int axis = 0; view->buffer && axis < rank; axis++)
        put_extent(e, view->strides[axis]);
}

static void put_node(encoder *e, const ptoc_scalar_op *is)
{
    int64_t fields[] = {is->kind, is->dtype, is->narrow, is->opcode, is->rounding, is->comparison, is->pages != NULL};
    int64_t packed = 0;
    for (int i = 0; i < PTOC_COUNT(fields); i++)
        packed = packed << 8 | fields[i];
    put(e, packed);
    put_float(e, is->constant);
    for (int i = 0; i < PTOC_NODE_OPERANDS; i++)
        put(e, is->operands[i] ? is->operands[i]->id : -1);
    put_extent(e, is->index);
    if (is->kind != PTOC_NODE_LOAD)
        return;
    define(e, is->lookup);
    for (int i = 0; i < PTOC_LOAD_BOUNDS; i++) {
        put_extent(e, is->bounds[i].index);
        put_extent(e, is->bounds[i].limit);
    }
    if (!is->pages) {
        put_address(e, is->from);
        return;
    }
    put_address(e, (ptoc_address){is->from.buffer, is->from.age, is->pages->first});
    put_address(e, is->pages->ids);
    extent parts[] = {is->from.offset, is->pages->size, is->pages->count, is->pages->stride};
    for (int i = 0; i < PTOC_COUNT(parts); i++)
        put_extent(e, parts[i]);
}

static void put_nest(encoder *e, const ptoc_nest *n)
{
    int64_t fields[] = {n->space.count, n->parallel, n->reduction,   n->has_layout,  n->band,
                        n->row,         n->column,   n->nodes.count, n->stores.count};
    for (int i = 0; i < PTOC_COUNT(fields); i++)
        put(e, fields[i]);
    for (int axis = 0; axis < n->space.count; axis++) {
        put_extent(e, n->space.lengths[axis]);
        define(e, n->space.symbols[axis]);
    }
    ptoc_foreach (each, &n->nodes)
        put_node(e, &(*each)->is);
    ptoc_foreach (store, &n->stores) {
        put(e, store->value->id);
        put(e, store->index ? store->index->id : -1);
        put_extent(e, store->limit);
        define(e, store->lookup);
        put_address(e, store->to);
    }
}

static void put_sort(encoder *e, const ptoc_sort *s)
{
    put(e, s->is_descending);
    put_extent(e, s->rows);
    put_extent(e, s->length);
    put_extent(e, s->kept);
    put_view(e, &s->keys, 2);
    put_view(e, &s->values, 2);
    put_view(e, &s->indices, 2);
}

static void put_scatter(encoder *e, const ptoc_scatter *s)
{
    put(e, s->adds);
    put_float(e, s->constant);
    extent lengths[] = {s->outer, s->slices, s->inner, s->count};
    for (int i = 0; i < PTOC_COUNT(lengths); i++)
        put_extent(e, lengths[i]);
    put_view(e, &s->ids, 2);
    put_view(e, &s->source, 3);
    put_view(e, &s->base, 3);
    put_view(e, &s->weights, 2);
    put_view(e, &s->to, 3);
}

static void put_task(encoder *e, const ptoc_task *task)
{
    e->is_unique |= task->kind == PTOC_TASK_FUNCTION || task->kind == PTOC_TASK_CALL || task->kind == PTOC_TASK_REPEAT;
    if (e->is_unique)
        return;
    int64_t fields[] = {task->kind, task->section, task->body.count, task->otherwise.count, task->condition.relation};
    for (int i = 0; i < PTOC_COUNT(fields); i++)
        put(e, fields[i]);
    for (const ptoc_task_attribute *each = ptoc_task_attributes; each->word; each++)
        if (each->kinds >> task->kind & 1)
            put(e, ptoc_attribute_of(task, each));
    extent own[] = {task->value, task->limit, task->condition.left, task->condition.right};
    for (int i = 0; i < PTOC_COUNT(own); i++)
        put_extent(e, own[i]);
    if (task->kind == PTOC_TASK_READ)
        put_address(e, task->from);
    if (task->kind == PTOC_TASK_LOOP || task->kind == PTOC_TASK_SHARED)
        put_local(e, task);
    define(e, task->symbol);
    e->signature.nests += task->nest || task->sort || task->scatter;
    if (task->nest)
        put_nest(e, task->nest);
    if (task->sort)
        put_sort(e, task->sort);
    if (task->scatter)
        put_scatter(e, task->scatter);
    ptoc_foreach (inner, &task->body)
        put_task(e, *inner);
    ptoc_foreach (inner, &task->otherwise)
        put_task(e, *inner);
}

task_signature signature_of(outliner *o, const ptoc_task *task)
{
    /* Later tasks may use a symbol, so its definition stays where it is. */
    encoder e = {.o = o, .context = ptoc_context_create_scratch(o->context), .is_unique = defines_symbol(task)};
    put_task(&e, task);
    int **id = (int **)(e.is_unique ? &(void *){NULL}
                                    : ptoc_map_slot(o->context, &o->ids, e.words.items,
                                                    (size_t)e.words.count * sizeof *e.words.items));
    e.signature.id = *id ? **id : o->id_count++;
    if (!*id) {
        *id = ptoc_new(o->context, int);
        **id = e.signature.id;
    }
    ptoc_context_destroy(e.context);
    return e.signature;
}
