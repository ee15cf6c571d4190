/* Parses the loop IR. docs/loop-ir.md describes the text. */
#include "ir/loop/query.h"
#include "ir/loop/spelling.h"
#include "ir/text/text.h"

#include <string.h>

enum { MAX_SLOTS = 16 };

typedef struct {
    ptoc_reader *r;
    ptoc_map loops;          /* by name: a buffer names its loop before that is read */
    const ptoc_task *shared; /* the one whose body is being read, or NULL */
} parser;

static ptoc_task *loop_named(parser *p, const char *name)
{
    void **slot = ptoc_map_slot(p->r->context, &p->loops, name, strlen(name));
    if (!*slot)
        *slot = ptoc_new(p->r->context, ptoc_task);
    return *slot;
}

static extent read_after(ptoc_reader *r, const char *before)
{
    ptoc_expect(r, before);
    return ptoc_read_extent(r);
}

static ptoc_loop_buffer *read_buffer_over(ptoc_reader *r, ptoc_tensor *tensor)
{
    if (!tensor)
        return NULL;
    if (tensor->role == PTOC_WORKSPACE)
        ptoc_fail(r, r->token.location, "'%s' is no argument; a buffer of the workspace has a type", tensor->name);
    ptoc_dtype dtype = tensor->type->dtype;
    if (dtype == PTOC_I64 && ptoc_accept(r, "words"))
        dtype = PTOC_I32;
    else if (ptoc_accept(r, "as"))
        dtype = ptoc_read_dtype(r);
    if (!ptoc_is_language_type(dtype))
        ptoc_fail(r, r->token.location, "a buffer cannot have the type %s", ptoc_dtype_name(dtype));
    ptoc_loop_buffer *buffer = new_argument_buffer(r->module, tensor, dtype);
    buffer->elements_read = ptoc_accept(r, "read") ? ptoc_read_extent(r) : NULL;
    return buffer;
}

static ptoc_loop_buffer *read_workspace_buffer(parser *p, const char *name)
{
    ptoc_reader *r = p->r;
    ptoc_expect(r, ":");
    const ptoc_type *type = ptoc_read_type(r);
    ptoc_task *loop = ptoc_accept(r, "of") ? loop_named(p, ptoc_read_name(r)) : NULL;
    ptoc_loop_buffer *buffer = ptoc_new_loop_buffer(r->module, name, type, loop, NULL);
    if (loop && ptoc_accept(r, "slots"))
        buffer->slots = (int)ptoc_read_integer_within(r, 1, MAX_SLOTS);
    if (loop && ptoc_accept(r, "in"))
        buffer->placement = (ptoc_placement)ptoc_read_word(r, ptoc_placement_words, "a placement");
    if (!loop && p->shared && ptoc_accept(r, "using")) {
        buffer->shared = p->shared;
        buffer->used = ptoc_read_extent(r);
    }
    buffer->reason = ptoc_accept(r, "since") ? ptoc_read_name(r) : NULL;
    return buffer;
}

/* buffer: NAME "=" TENSOR ["words" | "as" dtype] ["read" extent] | NAME ":" type ["of" LOOP ["slots" N] ["in" WHERE] |
 * "using" extent] ["since" TEXT]
 */
static void read_buffer(parser *p, ptoc_location own)
{
    ptoc_reader *r = p->r;
    const char *name = ptoc_read_name(r);
    ptoc_loop_buffer *buffer = ptoc_accept(r, "=") ? read_buffer_over(r, ptoc_read_reference(r, PTOC_SPACE_TENSOR))
                                                   : read_workspace_buffer(p, name);
    ptoc_location location = ptoc_read_line_end(r, own);
    if (buffer && buffer->tensor->role == PTOC_WORKSPACE)
        buffer->tensor->location = location;
    ptoc_define_name(r, PTOC_SPACE_BUFFER, name, buffer);
}

/* address: BUFFER ["." "previous"] "[" extent "]" */
static ptoc_address read_address(ptoc_reader *r)
{
    ptoc_address at = {ptoc_read_reference(r, PTOC_SPACE_BUFFER)};
    at.age = ptoc_accept(r, ".");
    if (at.age)
        ptoc_expect(r, "previous");
    at.offset = read_after(r, "[");
    ptoc_expect(r, "]");
    return at;
}

static void read_shape(ptoc_reader *r, int rank, extent *shape)
{
    ptoc_location where = r->token.location;
    if (ptoc_read_extents(r, shape) != rank)
        ptoc_fail(r, where, "expected %d numbers here", rank);
}

static ptoc_view read_view(ptoc_reader *r, const char *role, int rank, bool is_needed)
{
    if (!is_needed && !ptoc_looking_at(r, role))
        return (ptoc_view){0};
    ptoc_expect(r, role);
    ptoc_address at = read_address(r);
    ptoc_view view = {at.buffer, (int)at.age, at.offset};
    ptoc_expect(r, "strides");
    read_shape(r, rank, view.strides);
    ptoc_read_line_end(r, r->token.location);
    return view;
}

static ptoc_node *read_value(ptoc_reader *r)
{
    ptoc_expect(r, "%");
    return ptoc_read_reference(r, PTOC_SPACE_VALUE);
}

/* lookup: "as" SYMBOL "<" extent "in" */
static const ptoc_symbol *read_lookup(ptoc_reader *r, extent *limit)
{
    ptoc_expect(r, "as");
    const char *name = ptoc_read_name(r);
    *limit = read_after(r, "<");
    ptoc_symbol *id = ptoc_new_symbol(r->context, name, 0, max64((*limit)->max - 1, 1), 1);
    ptoc_define_name(r, PTOC_SPACE_SYMBOL, name, id);
    ptoc_expect(r, "in");
    return id;
}

/* load: [lookup] address ["pages" address "size" extent "count" extent "first" extent "stride" extent] */
static void read_load(ptoc_reader *r, ptoc_scalar_op *is, bool is_lookup)
{
    if (is_lookup)
        is->lookup = read_lookup(r, &is->index);
    is->from = read_address(r);
    for (int i = 0; i < PTOC_LOAD_BOUNDS && ptoc_accept(r, "if"); i++) {
        is->bounds[i].index = ptoc_read_extent(r);
        is->bounds[i].limit = read_after(r, "below");
    }
    if (is->bounds[0].index) {
        ptoc_expect(r, "else");
        is->constant = ptoc_read_float(r);
    }
    if (!ptoc_accept(r, "pages"))
        return;
    ptoc_pages *pages = ptoc_new(r->context, ptoc_pages);
    pages->ids = read_address(r);
    pages->size = read_after(r, "size");
    pages->count = read_after(r, "count");
    pages->first = read_after(r, "first");
    pages->stride = read_after(r, "stride");
    is->pages = pages;
}

static void read_node_attributes(ptoc_reader *r, ptoc_scalar_op *is, int operands)
{
    if (has_constant(is)) {
        if (operands)
            ptoc_expect(r, "by");
        is->constant = ptoc_read_float(r);
    }
    if (is->kind == PTOC_NODE_INDEX)
        is->index = ptoc_read_extent(r);
    if (is->kind == PTOC_NODE_LOAD)
        read_load(r, is, operands);
    if (is->kind == PTOC_NODE_CONVERT)
        is->rounding = (ptoc_rounding)ptoc_read_word(r, ptoc_rounding_words, "a way to round");
    if (is->kind == PTOC_NODE_BITCAST && ptoc_accept(r, "of"))
        is->narrow = ptoc_read_dtype(r);
    if (is->kind == PTOC_NODE_NARROW) {
        ptoc_expect(r, "to");
        is->narrow = ptoc_read_dtype(r);
    }
}

/* node: "%" NAME "=" WORD [comparison] [value {"," value}] attributes ":" dtype */
static void read_node(ptoc_reader *r, ptoc_nest *n, ptoc_location own)
{
    const char *name = ptoc_read_value_name(r);
    ptoc_expect(r, "=");
    const ptoc_node_word *word = ptoc_node_words;
    while (word->word && !ptoc_accept(r, word->word))
        word++;
    if (!word->word)
        ptoc_fail_expected(r, "a scalar op");
    ptoc_scalar_op is = {.kind = word->kind, .opcode = word->opcode};
    if (is.kind == PTOC_NODE_SELECT)
        is.comparison = (ptoc_comparison)ptoc_read_word(r, ptoc_comparison_words, "a comparison");
    for (int i = 0; i < word->operands; i++) {
        if (i)
            ptoc_expect(r, ",");
        is.operands[i] = read_value(r);
    }
    read_node_attributes(r, &is, word->operands);
    ptoc_expect(r, ":");
    is.dtype = ptoc_read_dtype(r);
    n->location = ptoc_read_line_end(r, own);
    if (r->failed)
        return;
    ptoc_node *made = append_node(n, is);
    made->name = ptoc_starts_word(name[0]) ? name : NULL;
    ptoc_define_name(r, PTOC_SPACE_VALUE, name, made);
}

static void read_nest_body(ptoc_reader *r, ptoc_nest *n)
{
    r->objects[PTOC_SPACE_VALUE] = (ptoc_map){0};
    while (!ptoc_read_block_end(r)) {
        ptoc_location own = r->token.location;
        if (!ptoc_accept(r, "store")) {
            read_node(r, n, own);
            continue;
        }
        ptoc_store store = {0};
        if (ptoc_looking_at(r, "%")) {
            store.index = read_value(r);
            store.lookup = read_lookup(r, &store.limit);
        }
        store.to = read_address(r);
        ptoc_expect(r, "=");
        store.value = read_value(r);
        store.location = ptoc_read_line_end(r, own);
        ptoc_push(r->context, &n->stores, store);
    }
}

static int read_tile_axis(ptoc_reader *r, const ptoc_space *in, const char *before)
{
    ptoc_expect(r, before);
    if (ptoc_accept(r, "_"))
        return PTOC_NO_AXIS;
    ptoc_location where = r->token.location;
    const ptoc_symbol *symbol = ptoc_read_reference(r, PTOC_SPACE_SYMBOL);
    for (int axis = 0; axis < in->count; axis++)
        if (in->symbols[axis] == symbol)
            return axis;
    ptoc_fail(r, where, "expected an axis of this nest, or '_'");
    return PTOC_NO_AXIS;
}

/* space: "(" [["reduce"] NAME "<" extent {"," ...}] ")" ["tile" "[" AXIS "," AXIS "]"]
 */
static ptoc_nest *read_space(ptoc_reader *r)
{
    ptoc_nest *n = ptoc_new_nest(r->context);
    ptoc_expect(r, "(");
    while (!r->failed && n->space.count < PTOC_MAX_AXES - 1 && !ptoc_looking_at(r, ")")) {
        int axis = n->space.count;
        if (axis)
            ptoc_expect(r, ",");
        *(ptoc_accept(r, "reduce") ? &n->reduction : &n->parallel) |= ptoc_axis_bit(axis);
        const char *name = ptoc_read_name(r);
        ptoc_add_axis(&n->space, read_after(r, "<"));
        ptoc_define_name(r, PTOC_SPACE_SYMBOL, name, (void *)n->space.symbols[axis]);
    }
    ptoc_expect(r, ")");
    n->has_layout = ptoc_accept(r, "tile");
    if (n->has_layout) {
        n->row = read_tile_axis(r, &n->space, "[");
        n->column = read_tile_axis(r, &n->space, ",");
        if (ptoc_looking_at(r, ",")) {
            n->band = n->column;
            n->column = read_tile_axis(r, &n->space, ",");
        }
        ptoc_expect(r, "]");
    }
    return n;
}

/* range: symbol "from" extent "to" extent */
static void read_range(ptoc_reader *r, ptoc_task *loop)
{
    loop->symbol = ptoc_read_symbol_definition(r);
    loop->value = read_after(r, "from");
    loop->limit = read_after(r, "to");
}

static void read_head(ptoc_reader *r, ptoc_task *task)
{
    extent shape[PTOC_MAX_RANK] = {0};
    if (task->kind == PTOC_TASK_VECTOR || task->kind == PTOC_TASK_CUBE)
        task->nest = read_space(r);
    if (task->kind == PTOC_TASK_VECTOR && ptoc_accept(r, "split")) {
        ptoc_expect(r, "if");
        task->condition = ptoc_read_condition(r);
    }
    if (task->kind == PTOC_TASK_SORT) {
        read_shape(r, 2, shape);
        task->sort = ptoc_new(r->context, ptoc_sort);
        *task->sort = (ptoc_sort){.rows = shape[0], .length = shape[1], .kept = read_after(r, "keep")};
        task->sort->is_descending = ptoc_accept(r, "descending");
    }
    if (task->kind == PTOC_TASK_SCATTER) {
        read_shape(r, 3, shape);
        ptoc_scatter *s = task->scatter = ptoc_new(r->context, ptoc_scatter);
        *s = (ptoc_scatter){false, shape[0], shape[1], shape[2], read_after(r, "count")};
        s->adds = ptoc_accept(r, "add");
        s->constant = s->adds ? ptoc_read_float(r) : 0;
    }
    if ((task->kind == PTOC_TASK_LOOP || task->kind == PTOC_TASK_SHARED) && ptoc_accept(r, "for"))
        read_range(r, task);
}

static bool accept_attribute(ptoc_reader *r, ptoc_task *task)
{
    int section = ptoc_accept_word(r, ptoc_section_words);
    if (section >= 0)
        task->section = (ptoc_section)section;
    for (const ptoc_task_attribute *each = ptoc_task_attributes; each->word && section < 0; each++) {
        if ((each->kinds >> task->kind & 1) && ptoc_accept(r, each->word)) {
            ptoc_set_attribute(task, each, each->max ? (int)ptoc_read_integer_within(r, 0, each->max) : 1);
            return true;
        }
    }
    return section >= 0;
}

static void read_tasks(parser *p, ptoc_tasks *tasks);

static void read_body(parser *p, ptoc_task *task)
{
    ptoc_reader *r = p->r;
    ptoc_expect(r, "{");
    task->location = ptoc_read_line_end(r, task->location);
    if (task->nest) {
        read_nest_body(r, task->nest);
    } else if (task->sort) {
        task->sort->keys = read_view(r, "keys", 2, true);
        task->sort->values = read_view(r, "values", 2, false);
        task->sort->indices = read_view(r, "indices", 2, false);
        ptoc_expect(r, "}");
    } else if (task->scatter) {
        task->scatter->ids = read_view(r, "ids", 2, true);
        task->scatter->source = read_view(r, "source", 3, true);
        task->scatter->base = read_view(r, "base", 3, false);
        task->scatter->weights = read_view(r, "weights", 2, false);
        task->scatter->to = read_view(r, "to", 3, true);
        ptoc_expect(r, "}");
    } else {
        const ptoc_task *outer = p->shared;
        p->shared = task->kind == PTOC_TASK_SHARED ? task : NULL;
        read_tasks(p, &task->body);
        p->shared = outer;
    }
    if (task->kind == PTOC_TASK_IF && ptoc_accept(r, "else")) {
        ptoc_expect(r, "{");
        ptoc_read_line_end(r, task->location);
        read_tasks(p, &task->otherwise);
    }
    ptoc_read_line_end(r, task->location);
}

/* "function" NAME "(" {parameter ["words" | "as" dtype] ["read" extent] ","} [symbol] ")" body */
static void read_function(parser *p, ptoc_task *function)
{
    ptoc_reader *r = p->r;
    ptoc_hidden_names hidden = {0};
    function->name = ptoc_read_name(r);
    ptoc_expect(r, "(");
    for (bool more = !ptoc_looking_at(r, ")"); more; more = ptoc_accept(r, ",")) {
        if (ptoc_at_integer_parameter(r)) {
            function->symbol = ptoc_read_symbol_definition(r);
            break;
        }
        ptoc_loop_buffer *parameter = read_buffer_over(r, ptoc_read_parameter(r));
        parameter->function = function;
        ptoc_push(r->context, &function->parameters, parameter);
        ptoc_define_parameter(r, &hidden, PTOC_SPACE_BUFFER, parameter->tensor->name, parameter);
    }
    ptoc_expect(r, ")");
    read_body(p, function);
    ptoc_restore_names(r, &hidden);
    ptoc_define_name(r, PTOC_SPACE_FUNCTION, function->name, function);
    if (!r->failed)
        find_written_parameters(function);
}

/* "call" NAME "(" {address ","} [extent] ")" ["stages" ...] */
static void read_call(ptoc_reader *r, ptoc_task *call)
{
    call->callee = ptoc_read_reference(r, PTOC_SPACE_FUNCTION);
    if (!call->callee)
        return;
    ptoc_expect(r, "(");
    for (int i = 0; i < call->callee->parameters.count + (call->callee->symbol != NULL); i++) {
        if (i > 0)
            ptoc_expect(r, ",");
        if (i < call->callee->parameters.count)
            ptoc_push(r->context, &call->arguments, read_address(r));
        else
            call->value = ptoc_read_extent(r);
    }
    ptoc_expect(r, ")");
    call->stages = ptoc_read_stage_renamings(r);
    call->location = ptoc_read_line_end(r, call->location);
}

/* function | call | "repeat" range body */
static ptoc_task *read_task_of_host(parser *p, ptoc_task *task)
{
    if (task->kind == PTOC_TASK_FUNCTION) {
        read_function(p, task);
    } else if (task->kind == PTOC_TASK_CALL) {
        read_call(p->r, task);
    } else {
        read_range(p->r, task);
        read_body(p, task);
    }
    return task;
}

/* task: ("let" | "read") symbol "=" ... | "if" condition body | KIND NAME ["stage" NAME] head {attribute} body */
static ptoc_task *read_task(parser *p, ptoc_location own)
{
    ptoc_reader *r = p->r;
    ptoc_task head = {.kind = (ptoc_task_kind)ptoc_read_word(r, ptoc_task_words, "a buffer or a task"),
                      .location = own};
    if (head.kind == PTOC_TASK_FUNCTION || head.kind == PTOC_TASK_CALL || head.kind == PTOC_TASK_REPEAT)
        return read_task_of_host(p, new_task(r->context, head.kind, own));
    if (!defines_symbol(&head) && head.kind != PTOC_TASK_IF) {
        head.name = ptoc_read_name(r);
        head.stage = ptoc_accept(r, "stage") ? ptoc_read_name(r) : r->module->name;
    }
    ptoc_task *task = head.kind == PTOC_TASK_LOOP ? loop_named(p, head.name) : ptoc_new(r->context, ptoc_task);
    if (task->name)
        ptoc_fail(r, own, "there is already a loop named '%s'", head.name);
    *task = head;
    if (defines_symbol(task)) {
        task->symbol = ptoc_read_symbol_definition(r);
        ptoc_expect(r, "=");
        if (task->kind == PTOC_TASK_LET)
            task->value = ptoc_read_extent(r);
        else
            task->from = read_address(r);
        if (task->kind == PTOC_TASK_READ && ptoc_accept(r, "below"))
            task->limit = ptoc_read_extent(r);
        task->location = ptoc_read_line_end(r, own);
        return task;
    }
    if (task->kind == PTOC_TASK_IF)
        task->condition = ptoc_read_condition(r);
    read_head(r, task);
    while (accept_attribute(r, task))
        ;
    read_body(p, task);
    return task;
}

static void read_tasks(parser *p, ptoc_tasks *tasks)
{
    ptoc_reader *r = p->r;
    if (!ptoc_enter_level(r))
        return;
    while (!ptoc_read_block_end(r)) {
        ptoc_location own = r->token.location;
        if (ptoc_accept(r, "buffer")) {
            read_buffer(p, own);
        } else {
            ptoc_task *task = read_task(p, own);
            ptoc_push(r->context, tasks, task);
        }
    }
    ptoc_leave_level(r);
}

void ptoc_read_loops(ptoc_reader *r)
{
    ptoc_loops *loops = r->module->loops = ptoc_new(r->context, ptoc_loops);
    ptoc_expect(r, "loops");
    ptoc_expect(r, "for");
    loops->chip = ptoc_read_name(r);
    ptoc_expect(r, "{");
    ptoc_read_line_end(r, r->token.location);
    read_tasks(&(parser){r}, &loops->tasks);
    link_shared_tasks(&loops->tasks, NULL);
    ptoc_read_line_end(r, r->token.location);
}
