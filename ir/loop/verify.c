/* The loop IR's rules. Those that depend on the chip are checked when it is lowered. */
#include "ir/loop/joining.h"
#include "ir/loop/spelling.h"
#include "ir/text/text.h"

#include <math.h>

typedef struct {
    const ptoc_module *module;
    const ptoc_task *task; /* the one being checked */
    ptoc_location location;
    const ptoc_task *outermost; /* loop around it, or NULL */
    const ptoc_task *shared;    /* the innermost such task around it, or NULL */
    const ptoc_task *holder;    /* the task in whose body it is, or NULL */
    ptoc_map visible_symbols;
    PTOC_ARRAY(const ptoc_task *) open_functions, callable;
    bool is_sound;
} verifier;

static bool require(verifier *v, bool holds, const char *rule)
{
    const ptoc_task *task = v->task;
    if (!holds && task->name)
        ptoc_error(v->module->context, v->location, "%s '%s' %s", ptoc_task_words[task->kind], task->name, rule);
    else if (!holds)
        ptoc_error(v->module->context, v->location, "'%s' %s", ptoc_task_words[task->kind], rule);
    v->is_sound &= holds;
    return holds;
}

static void show_symbol(verifier *v, const ptoc_symbol *symbol, bool is_visible)
{
    if (symbol)
        *ptoc_map_slot(v->module->context, &v->visible_symbols, &symbol->id, sizeof symbol->id) = is_visible ? v : NULL;
}

static void check_symbol(const ptoc_symbol *symbol, void *user)
{
    verifier *v = user;
    if (!ptoc_map_get(&v->visible_symbols, &symbol->id, sizeof symbol->id))
        require(v, false, ptoc_format(v->module->context, "mentions %s, which is not defined here", symbol->name));
}

static void check_extent(verifier *v, extent e)
{
    if (e)
        ptoc_visit_symbols(e, check_symbol, v);
}

static bool holds_loop(const ptoc_task *outer, const ptoc_task *loop)
{
    bool holds = outer == loop;
    ptoc_foreach (inner, &outer->body)
        holds = holds || holds_loop(*inner, loop);
    return holds;
}

static bool is_among(const ptoc_task *const *tasks, int count, const ptoc_task *task)
{
    while (count > 0 && tasks[count - 1] != task)
        count--;
    return count > 0;
}

static void check_address(verifier *v, ptoc_address at, bool writes)
{
    const ptoc_loop_buffer *buffer = at.buffer;
    check_extent(v, at.offset);
    require(v, !writes || buffer->tensor->role != PTOC_INPUT, "writes to an input");
    if (buffer->function) {
        require(v, is_among(v->open_functions.items, v->open_functions.count, buffer->function),
                "uses a parameter outside its function");
        require(v, !writes || buffer->is_written, "writes to a parameter that is not marked as written");
    }
    if (buffer->shared &&
        require(v, buffer->shared == v->shared && v->shared->is_parallel && v->task->kind != PTOC_TASK_READ,
                "uses an iteration's own buffer, but is no task of that parallel iteration"))
        check_extent(v, buffer->used);
    require(v, !at.age || buffer->loop, "uses the previous slot of a buffer that belongs to no loop");
    require(v, !buffer->loop || (v->outermost && holds_loop(v->outermost, buffer->loop)),
            "uses the buffer of a loop that is not in its launch");
}

static void check_view(verifier *v, const ptoc_view *view, int rank, extent columns, bool writes)
{
    if (!view->buffer)
        return;
    check_address(v, address_in(view, 0, NULL), writes);
    for (int axis = 0; axis < rank; axis++)
        check_extent(v, view->strides[axis]);
    check_extent(v, columns);
    require(v, ptoc_equals_int(view->strides[rank - 1], 1) || ptoc_equals_int(columns, 1), "needs dense rows");
}

/* No term has two axes as factors, and no quotient, remainder or bound holds one. */
static bool is_affine(const ptoc_space *in, extent index)
{
    for (const ptoc_term *term = index->terms; term < index->terms + index->term_count; term++) {
        int axes = 0;
        for (int i = 0; i < term->factor_count; i++) {
            const ptoc_atom *atom = term->factors[i];
            if (!atom->symbol && (ptoc_axes_of(in, atom->left) || ptoc_axes_of(in, atom->right)))
                return false;
            for (int axis = 0; axis < in->count; axis++)
                axes += atom->symbol == in->symbols[axis];
        }
        if (axes > 1)
            return false;
    }
    return true;
}

static void check_affine(verifier *v, extent index)
{
    require(v, v->task->kind == PTOC_TASK_CUBE || is_affine(&v->task->nest->space, index),
            "has an index that is not affine in its axes");
}

static void check_bounds(verifier *v, const ptoc_scalar_op *is)
{
    const ptoc_space *in = &v->task->nest->space;
    ptoc_dtype stored = is->from.buffer->dtype;
    ptoc_foreach_bound(bound, is)
    {
        check_extent(v, bound->index);
        check_extent(v, bound->limit);
        check_affine(v, bound->index);
        require(v,
                !ptoc_axes_of(in, bound->limit) &&
                    !(ptoc_axes_of(in, bound->index) & ~ptoc_axes_of(in, is->from.offset)),
                "has a bound that moves while its load does not");
        require(v,
                v->task->kind == PTOC_TASK_VECTOR && !is->lookup && !is->pages && !ptoc_is_packed(stored) &&
                    !ptoc_is_small_float(stored) && can_fill_with(stored, is->constant),
                "has bounds on a load that is not plain, or gives neither 0 nor an infinity beyond them");
    }
}

static void check_load(verifier *v, const ptoc_scalar_op *is)
{
    check_bounds(v, is);
    show_symbol(v, is->lookup, true);
    check_address(v, is->from, false);
    check_affine(v, is->from.offset);
    show_symbol(v, is->lookup, false);
    if (!is->pages)
        return;
    require(v, !is->lookup, "loads pages at an index");
    check_address(v, is->pages->ids, false);
    extent parts[] = {is->pages->size, is->pages->count, is->pages->first, is->pages->stride};
    for (int i = 0; i < PTOC_COUNT(parts); i++)
        check_extent(v, parts[i]);
}

/* A load widens, and a store narrows. An i16 holds the bits of a small float. */
static bool suits_buffer(ptoc_dtype dtype, ptoc_dtype stored)
{
    return dtype == compute_type_of(stored) || (dtype == PTOC_I16 && ptoc_is_small_float(stored)) ||
           (dtype == PTOC_F16 && (stored == PTOC_F16 || ptoc_is_small_integer(stored)));
}

/* The other types of 16 bits serve only elementwise work. */
static bool has_known_type(const ptoc_scalar_op *is)
{
    static const unsigned narrow_kinds = 1U << PTOC_NODE_CONSTANT | 1U << PTOC_NODE_LOAD | 1U << PTOC_NODE_BINARY |
                                         1U << PTOC_NODE_ADD_MULTIPLE | 1U << PTOC_NODE_CONVERT |
                                         1U << PTOC_NODE_SHIFT | 1U << PTOC_NODE_BITCAST;
    return is->dtype == compute_type_of(is->dtype) || (is->dtype == PTOC_BF16 && is->kind == PTOC_NODE_BITCAST) ||
           ((is->dtype == PTOC_F16 || is->dtype == PTOC_I16) && (narrow_kinds >> is->kind & 1));
}

static bool has_right_types(const ptoc_scalar_op *is)
{
    ptoc_node *const *operands = is->operands;
    bool is_float = ptoc_is_float(is->dtype);
    bool keeps_type =
        (!operands[0] || operands[0]->is.dtype == is->dtype) && (!operands[1] || operands[1]->is.dtype == is->dtype);
    int bits = ptoc_dtype_bits(is->dtype);
    switch (is->kind) {
    case PTOC_NODE_CONSTANT:
        return is_float || (is->constant == floor(is->constant) && fabs(is->constant + 0.5) < ldexp(1, bits - 1));
    case PTOC_NODE_LOAD:
        return suits_buffer(is->dtype, is->from.buffer->dtype) && (!operands[0] || operands[0]->is.dtype == PTOC_I32);
    case PTOC_NODE_UNARY:
    case PTOC_NODE_ADD_MULTIPLE:
        return keeps_type && is_float && (!operands[2] || operands[2]->is.dtype == is->dtype);
    case PTOC_NODE_NARROW:
        return keeps_type && is_float && ptoc_is_float(is->narrow) && is->narrow != PTOC_F32 &&
               !ptoc_is_packed(is->narrow);
    case PTOC_NODE_SHIFT:
        return keeps_type && !is_float && is->constant == floor(is->constant) && is->constant > 0 &&
               is->constant < bits;
    case PTOC_NODE_CONVERT:
        return operands[0] && ptoc_can_convert(PTOC_ARCH_A2A3, operands[0]->is.dtype, is->dtype) &&
               !(operands[0]->is.dtype == PTOC_I32 && is->dtype == PTOC_F16);
    case PTOC_NODE_BITCAST:
        return operands[0] && !keeps_type && ptoc_dtype_bits(operands[0]->is.dtype) == bits &&
               (!is->narrow || (bits == 32 && ptoc_is_small_float(is->narrow) && !ptoc_is_packed(is->narrow)));
    case PTOC_NODE_SELECT:
        return operands[0] && operands[1] && operands[0]->is.dtype == operands[1]->is.dtype &&
               ptoc_dtype_bits(operands[0]->is.dtype) == 32 && operands[2]->is.dtype == is->dtype &&
               operands[3]->is.dtype == is->dtype &&
               (is->comparison == PTOC_CMP_EQ || (operands[0]->is.dtype == PTOC_F32 &&
                                                  (is->comparison == PTOC_CMP_LT || is->comparison == PTOC_CMP_LE)));
    case PTOC_NODE_BINARY:
        return keeps_type && is->opcode != (is_float ? PTOC_TAND : PTOC_TDIV);
    case PTOC_NODE_INDEX:
    case PTOC_NODE_REDUCE:
    case PTOC_NODE_SCAN:
    case PTOC_NODE_FOLD:
        break;
    }
    return keeps_type;
}

static bool is_node_of(const ptoc_nest *n, const ptoc_node *each, int before)
{
    return each->id >= 0 && each->id < before && n->nodes.items[each->id] == each;
}

static void check_node(verifier *v, const ptoc_nest *n, int id)
{
    const ptoc_node *each = n->nodes.items[id];
    const ptoc_scalar_op *is = &each->is;
    v->location = each->location;
    if (!require(v, ptoc_word_of_node(is), "has a node with an unknown opcode, or with the wrong number of operands"))
        return;
    for (int i = 0; i < PTOC_NODE_OPERANDS && is->operands[i]; i++)
        require(v, is_node_of(n, is->operands[i], id), "uses a value that is not defined here");
    require(v, has_known_type(is) && has_right_types(is),
            ptoc_word_of_node(is)->operands ? "has a node that does not suit the types of its operands"
                                            : "has a node of the wrong type");
    require(v, each->id == id && each->axes == axes_of_node(n, is), "has a node that was changed in place");
    require(v, n->reduction || (is->kind != PTOC_NODE_REDUCE && is->kind != PTOC_NODE_SCAN),
            "reduces, but has no reduction axis");
    require(v, is->kind != PTOC_NODE_FOLD || (__builtin_popcount(n->parallel) == 1 && !v->outermost && !n->has_scan),
            "reduces across its parallel axes, which it can only do with one of them, with no scan and outside loops");
    check_extent(v, is->index);
    if (is->kind == PTOC_NODE_INDEX)
        check_affine(v, is->index);
    if (is->kind == PTOC_NODE_LOAD)
        check_load(v, is);
}

static void check_store(verifier *v, const ptoc_nest *n, const ptoc_store *store)
{
    v->location = store->location;
    show_symbol(v, store->lookup, true);
    check_address(v, store->to, true);
    show_symbol(v, store->lookup, false);
    check_affine(v, store->to.offset);
    check_extent(v, store->limit);
    if (store->index &&
        !require(v,
                 is_node_of(n, store->index, n->nodes.count) && store->index->is.dtype == PTOC_I32 &&
                     v->task->kind == PTOC_TASK_VECTOR && !has_folds(n),
                 "can store at an index only on the vector cores, and only at one of its own i32 values"))
        return;
    require(v, is_node_of(n, store->value, n->nodes.count), "stores a value that is not defined here");
    if (v->task->kind == PTOC_TASK_CUBE)
        return;
    ptoc_axes axes = axes_of_store(n, store);
    require(v, (axes == n->parallel || axes == (n->parallel | n->reduction)) && !(store->value->axes & ~axes),
            "stores to one element from several points");
    require(v,
            suits_buffer(store->value->is.dtype, store->to.buffer->dtype) && !ptoc_is_packed(store->to.buffer->dtype),
            "stores a value of the wrong type");
}

static void check_blocking(verifier *v, const ptoc_blocking *b, const matmul *p)
{
    int alignment = cube_alignment(p->dtype);
    require(v,
            !b->rows || (b->columns && b->slice && b->depth && b->accumulators && b->left_slots && b->right_slots &&
                         b->band && !(b->rows % alignment) && !(b->columns % alignment) &&
                         !(b->slice % depth_alignment(p)) && !(b->depth % b->slice)),
            "needs its whole blocking or none, with sides that are whole fractals and a depth of whole slices");
}

static void check_nest(verifier *v, const ptoc_task *task)
{
    const ptoc_nest *n = task->nest;
    bool is_cube = task->kind == PTOC_TASK_CUBE, was_sound = v->is_sound;
    v->is_sound = true;
    for (int axis = 0; axis < n->space.count; axis++) {
        check_extent(v, n->space.lengths[axis]);
        /* Only a matmul's K may depend on its batch, as the shares of a split do. */
        require(v, (is_cube && axis == n->space.count - 1) || !ptoc_axes_of(&n->space, n->space.lengths[axis]),
                "has an axis whose length depends on another");
        require(v, has_axis(n->parallel ^ n->reduction, axis), "has an axis that is neither parallel nor reduced");
        show_symbol(v, n->space.symbols[axis], true);
    }
    require(v, n->row != n->column || n->row == PTOC_NO_AXIS, "has one axis along both sides of its tile");
    require(v, n->stores.count > 0, "stores nothing");
    for (int id = 0; id < n->nodes.count; id++)
        check_node(v, n, id);
    ptoc_foreach (store, &n->stores)
        check_store(v, n, store);
    v->location = task->location;
    matmul found;
    if (is_cube && v->is_sound && require(v, match_matmul(n, &found), "is not a matmul that the cube can run")) {
        const ptoc_blocking *b = &task->blocking;
        check_blocking(v, b, &found);
        joining joined = joining_of(&found, b);
        require(v, !b->keeps_left || can_keep_left(&joined.whole, b, v->outermost),
                "can keep its left operand only if no loop around it writes that, and if it is one block of rows");
        require(v, !b->joins || (joined.items.count && !b->shares_right),
                "can join its batch only where the matrices along its last axis share an operand, and not with "
                "shares_right");
        require(v, !b->shares_right || (v->outermost && can_share_right(&found) && b->depth >= found.left.columns->max),
                "can share its right panel only in a loop, where the matrices adjoin and one panel takes all of K");
    }
    for (int axis = 0; axis < n->space.count; axis++)
        show_symbol(v, n->space.symbols[axis], false);
    require(v, !task->condition.left || (!v->outermost && n->reduction && !task->overwrites),
            "can be split only outside loops, if it has a reduction axis and overwrites nothing");
    v->is_sound &= was_sound;
}

static void check_sort(verifier *v, const ptoc_sort *s)
{
    check_extent(v, s->rows);
    check_view(v, &s->keys, 2, s->length, false);
    check_view(v, &s->values, 2, s->kept, true);
    check_view(v, &s->indices, 2, s->kept, true);
    require(v, ptoc_is_float(s->keys.buffer->dtype), "needs keys that are floats");
    require(v, s->values.buffer || s->indices.buffer, "stores nothing");
}

static void check_scatter(verifier *v, const ptoc_scatter *s)
{
    check_extent(v, s->outer);
    check_view(v, &s->weights, 2, s->count, false);
    require(v,
            !s->weights.buffer ||
                (s->adds && s->weights.buffer->dtype == PTOC_F32 && ptoc_is_float(s->to.buffer->dtype)),
            "can have weights only in f32, and where it adds floats");
    check_extent(v, s->slices);
    check_view(v, &s->ids, 2, s->count, false);
    check_view(v, &s->source, 3, s->inner, false);
    check_view(v, &s->base, 3, s->inner, false);
    check_view(v, &s->to, 3, s->inner, true);
}

static void check_tasks(verifier *v, const ptoc_task *holder, const ptoc_tasks *tasks, const ptoc_task *loop,
                        bool is_joined);

static void check_loop(verifier *v, const ptoc_task *loop, bool is_joined)
{
    const ptoc_task *outermost = v->outermost;
    require(v, !outermost || !(loop->is_distributed || loop->is_lockstep || loop->is_joined || !loop->symbol),
            "is in a loop, so it needs a variable, and cannot be distributed, joined or in lockstep");
    require(v, !loop->is_parallel || loop->is_distributed, "can be parallel only if it is distributed");
    require(v, loop->symbol || !(loop->is_distributed || loop->is_joined), "runs once, so it cannot be distributed");
    require(v,
            (!longest_lag_of(loop) && !loop->meets_each_step) ||
                (loop->symbol && !inner_loop_of(loop) && !(outermost ? outermost : loop)->is_lockstep),
            "can have lags only if it is innermost, and not in lockstep");
    if (loop->is_joined) {
        const ptoc_task *inner = inner_loop_of(loop);
        bool is_bare = inner && !inner_loop_of(inner);
        ptoc_foreach (each, &loop->body)
            is_bare &= *each == inner || defines_symbol(*each);
        require(v, is_bare, "is joined, so it must hold only symbols and one innermost loop");
    }
    v->outermost = outermost ? outermost : loop;
    show_symbol(v, loop->symbol, true);
    check_tasks(v, loop, &loop->body, loop, is_joined);
    show_symbol(v, loop->symbol, false);
    v->outermost = outermost;
}

static void check_call(verifier *v, const ptoc_task *call)
{
    const ptoc_task *callee = call->callee;
    if (!require(v, is_among(v->callable.items, v->callable.count, callee), "names no function that is defined here") ||
        !require(v, call->arguments.count == callee->parameters.count && !call->value == !callee->symbol,
                 "needs one argument for each parameter"))
        return;
    for (int i = 0; i < call->arguments.count; i++) {
        const ptoc_loop_buffer *parameter = callee->parameters.items[i], *given = call->arguments.items[i].buffer;
        ptoc_dtype whole = given->tensor->type->dtype;
        check_address(v, call->arguments.items[i], parameter->is_written);
        require(v, given->dtype == parameter->dtype && whole == parameter->tensor->type->dtype,
                "passes a buffer of the wrong type");
        require(v, parameter->tensor->role == PTOC_ANY_ROLE || parameter->tensor->role == given->tensor->role,
                "passes something else for an input or an inout");
        require(v, ptoc_always_multiple(call->arguments.items[i].offset, addressed_together(given)),
                "passes a buffer that may start within an element of its tensor, or within a byte");
    }
}

/* The body of a function or of a loop on the host. */
static void check_on_host(verifier *v, const ptoc_task *task)
{
    int open = v->open_functions.count;
    if (task->kind == PTOC_TASK_FUNCTION)
        ptoc_push(v->module->context, &v->open_functions, task);
    show_symbol(v, task->symbol, true);
    check_tasks(v, task, &task->body, NULL, false);
    show_symbol(v, task->symbol, false);
    v->open_functions.count = open;
}

static void check_shared(verifier *v, const ptoc_task *task)
{
    const ptoc_task *outer = v->shared;
    require(v, !outer || !outer->is_parallel, "cannot be in another that is parallel");
    require(v, task->symbol || !task->is_parallel, "runs once, so it cannot be parallel");
    for (int i = 1; i < task->body.count; i++)
        require(v, !defines_symbol(task->body.items[i]) || defines_symbol(task->body.items[i - 1]),
                "must define its symbols before its other tasks");
    v->shared = task;
    show_symbol(v, task->symbol, true);
    check_tasks(v, task, &task->body, NULL, false);
    show_symbol(v, task->symbol, false);
    v->shared = outer;
}

typedef struct {
    const ptoc_tensor *tensor;
    bool is_written;
} write_search;

static void note_write(const ptoc_task *by, ptoc_address at, bool writes, void *user)
{
    (void)by;
    write_search *search = user;
    search->is_written |= writes && at.buffer->tensor == search->tensor;
}

static void check_read(verifier *v, const ptoc_task *read, const ptoc_task *loop)
{
    if (!require(v, loop || (v->holder && v->holder == v->shared),
                 "must be inside a loop or a shared task, since the host reads no tensor"))
        return;
    write_search search = {read->from.buffer->tensor};
    ptoc_visit_accesses(loop ? v->outermost : v->shared, note_write, &search);
    /* A state alternates between slots, and a barrier ends each iteration. */
    search.is_written &= loop || v->shared->is_parallel || !v->shared->symbol ||
                         read->from.buffer->tensor->role != PTOC_WORKSPACE ||
                         !ptoc_mentions(read->from.offset, v->shared->symbol);
    require(v, !search.is_written && !read->from.buffer->loop && compute_type_of(read->from.buffer->dtype) == PTOC_I32,
            "must read an i32 or i64 that its loop does not write");
    check_address(v, read->from, false);
}

/* `is_joined` says that the loop around the tasks is the inner one of a joined loop. */
static void check_task(verifier *v, const ptoc_task *task, const ptoc_task *loop, bool is_joined)
{
    v->task = task;
    v->location = task->location;
    extent own[] = {task->value, task->limit, task->condition.left, task->condition.right};
    for (int i = 0; i < PTOC_COUNT(own); i++)
        check_extent(v, own[i]);
    require(v, !task->lag || loop, "has a lag, but is in no loop");
    require(v, task->section == PTOC_BODY || (is_joined && task->kind == PTOC_TASK_VECTOR),
            "is a prologue or an epilogue, but is no vector nest of a joined loop");
    switch (task->kind) {
    case PTOC_TASK_VECTOR:
    case PTOC_TASK_CUBE:
        check_nest(v, task);
        break;
    case PTOC_TASK_SORT:
        check_sort(v, task->sort);
        break;
    case PTOC_TASK_SCATTER:
        check_scatter(v, task->scatter);
        break;
    case PTOC_TASK_READ:
        check_read(v, task, loop);
        break;
    case PTOC_TASK_LET:
        break;
    case PTOC_TASK_LOOP:
        check_loop(v, task, loop && loop->is_joined);
        break;
    case PTOC_TASK_IF:
        require(v, !loop, "cannot be in a loop");
        check_tasks(v, task, &task->body, loop, false);
        check_tasks(v, task, &task->otherwise, loop, false);
        break;
    case PTOC_TASK_CALL:
        if (require(v, !loop && !v->shared, "cannot be in a loop"))
            check_call(v, task);
        break;
    case PTOC_TASK_FUNCTION:
    case PTOC_TASK_REPEAT:
        if (require(v, !loop && !v->shared, "cannot be in a loop"))
            check_on_host(v, task);
        break;
    case PTOC_TASK_SHARED:
        if (require(v, !loop, "cannot be in a loop"))
            check_shared(v, task);
        break;
    }
}

static void check_tasks(verifier *v, const ptoc_task *holder, const ptoc_tasks *tasks, const ptoc_task *loop,
                        bool is_joined)
{
    int callable = v->callable.count;
    ptoc_foreach (each, tasks) {
        v->holder = holder;
        check_task(v, *each, loop, is_joined);
        if ((*each)->kind == PTOC_TASK_FUNCTION)
            ptoc_push(v->module->context, &v->callable, *each);
        if (defines_symbol(*each))
            show_symbol(v, (*each)->symbol, true);
    }
    ptoc_foreach (each, tasks)
        if (defines_symbol(*each))
            show_symbol(v, (*each)->symbol, false);
    v->callable.count = callable;
}

bool ptoc_verify_loops(const ptoc_module *module)
{
    verifier v = {.module = module, .is_sound = true};
    ptoc_foreach (dim, &module->dims)
        show_symbol(&v, (*dim)->symbol, true);
    check_tasks(&v, NULL, &module->loops->tasks, NULL, false);
    return v.is_sound;
}
