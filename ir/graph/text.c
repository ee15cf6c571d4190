/* The text form of the graph. Both directions follow one table of which op has which attributes.
 *
 *     graph {
 *       %x = input x : f32[M, 8]
 *       stage total fuse {
 *         %0 = sum %x axes [1] : f32[M, 1]
 *         %y = output %0 to y : f32[M, 1]
 *       }
 *     }
 */
#include "ir/text/text.h"
#include "ptoc/graph.h"

#include <inttypes.h>

enum {
    HAS_TENSOR = 1 << 0,
    HAS_CONSTANT = 1 << 1,
    HAS_EXTENT = 1 << 2,
    HAS_AXIS = 1 << 3,
    HAS_AXES = 1 << 4,
    HAS_ORDER = 1 << 5,
    HAS_STARTS = 1 << 6,
    HAS_STEPS = 1 << 7,
    HAS_SYMBOL = 1 << 8,
    HAS_DILATIONS = 1 << 9,
};

typedef struct {
    unsigned attributes;
    const char *flag; /* the word for a set `flag` */
} op_syntax;

static const op_syntax syntax_of[PTOC_OP_COUNT] = {
    [PTOC_OP_INPUT] = {HAS_TENSOR, "words"},
    [PTOC_OP_CONSTANT] = {HAS_CONSTANT, NULL},
    [PTOC_OP_EXTENT] = {HAS_EXTENT, NULL},
    [PTOC_OP_IOTA] = {HAS_AXIS, NULL},
    [PTOC_OP_EMPTY] = {0, "unspecified"},
    [PTOC_OP_PERMUTE] = {HAS_ORDER, NULL},
    [PTOC_OP_SLICE] = {HAS_STARTS | HAS_STEPS, NULL},
    [PTOC_OP_CONCAT] = {HAS_AXIS, NULL},
    [PTOC_OP_UPDATE] = {HAS_STARTS | HAS_STEPS, NULL},
    [PTOC_OP_SUM] = {HAS_AXES, NULL},
    [PTOC_OP_AMAX] = {HAS_AXES, NULL},
    [PTOC_OP_AMIN] = {HAS_AXES, NULL},
    [PTOC_OP_ARGMAX] = {HAS_AXES, NULL},
    [PTOC_OP_CUMSUM] = {HAS_AXIS, NULL},
    [PTOC_OP_GATHER] = {HAS_AXIS, NULL},
    [PTOC_OP_SCATTER] = {HAS_AXIS, "add"},
    [PTOC_OP_SORT] = {0, "descending"},
    [PTOC_OP_LET] = {HAS_SYMBOL | HAS_EXTENT, NULL},
    [PTOC_OP_READ] = {HAS_SYMBOL, NULL},
    [PTOC_OP_OUTPUT] = {HAS_TENSOR, "words"},
    [PTOC_OP_WINDOW] = {HAS_AXIS | HAS_STEPS, NULL},
    [PTOC_OP_CONVOLUTION] = {HAS_STEPS | HAS_DILATIONS, NULL},
    [PTOC_OP_COPY] = {HAS_STEPS, NULL},
};

typedef struct {
    ptoc_writer *w;
    int *number_by_id; /* of values that have no name; from 1 */
    int numbered;
} printer;

static void write_value(printer *p, const ptoc_value *value)
{
    if (value->name) {
        ptoc_write(p->w, "%%%s", ptoc_unique_name(p->w, PTOC_SPACE_VALUE, value, value->name));
        return;
    }
    if (!p->number_by_id[value->id])
        p->number_by_id[value->id] = ++p->numbered;
    ptoc_write(p->w, "%%%d", p->number_by_id[value->id]);
}

static void write_integers(ptoc_writer *w, const char *label, int count, const int64_t *integers)
{
    ptoc_write(w, " %s [", label);
    for (int i = 0; i < count; i++)
        ptoc_write(w, "%s%" PRId64, i ? ", " : "", integers[i]);
    ptoc_write(w, "]");
}

static void write_axis_attributes(ptoc_writer *w, const ptoc_op *op, unsigned has)
{
    int rank = ptoc_result(op)->type->rank;
    int64_t integers[PTOC_MAX_RANK];
    int count = 0;
    bool has_stride = false;
    for (int axis = 0; axis < rank; axis++) {
        if (has & HAS_ORDER)
            integers[count++] = op->order[axis];
        else if (op->axes >> axis & 1)
            integers[count++] = axis;
        has_stride |= (has & HAS_STEPS) && op->steps && op->steps[axis] != 1;
    }
    if (has & HAS_AXIS)
        ptoc_write(w, " axis %d", op->axis);
    if (has & (HAS_AXES | HAS_ORDER))
        write_integers(w, has & HAS_AXES ? "axes" : "order", count, integers);
    if (has & HAS_STARTS) {
        ptoc_write(w, " at ");
        ptoc_write_extents(w, rank, op->starts);
    }
    if (has_stride || ((has & HAS_STEPS) && !(has & HAS_STARTS)))
        write_integers(w, "steps", rank, op->steps);
    if (has & HAS_DILATIONS)
        write_integers(w, "dilations", rank, op->dilations);
}

static void write_attributes(ptoc_writer *w, const ptoc_op *op)
{
    unsigned has = syntax_of[op->kind].attributes | (op->kind == PTOC_OP_SCATTER && op->axes ? HAS_AXES : 0);
    if (has & (HAS_TENSOR | HAS_CONSTANT | HAS_SYMBOL | HAS_EXTENT))
        ptoc_write(w, "%s", op->operand_count ? " to " : " ");
    if (has & HAS_TENSOR)
        ptoc_write_tensor_name(w, op->tensor);
    if (has & HAS_CONSTANT)
        ptoc_write_float(w, op->constant);
    if (has & HAS_SYMBOL)
        ptoc_write_symbol_definition(w, op->symbol);
    if (has & HAS_EXTENT) {
        ptoc_write(w, "%s", has & HAS_SYMBOL ? " = " : "");
        ptoc_write_extent(w, op->extent);
    }
    if ((op->kind == PTOC_OP_GROUPED_MATMUL || op->kind == PTOC_OP_READ) && op->extent) {
        ptoc_write(w, op->kind == PTOC_OP_READ ? " below " : " from ");
        ptoc_write_extent(w, op->extent);
    }
    if (op->kind == PTOC_OP_CONVOLUTION) {
        ptoc_write(w, " groups ");
        ptoc_write_extent(w, op->extent);
    }
    if (op->result_count)
        write_axis_attributes(w, op, has);
    if (op->flag && syntax_of[op->kind].flag)
        ptoc_write(w, " %s", syntax_of[op->kind].flag);
    ptoc_write(w, "%s", op->is_unique ? " unique" : "");
}

static void write_op(printer *p, const ptoc_op *op);

static void open_block(ptoc_writer *w, ptoc_location location)
{
    ptoc_write(w, " {");
    ptoc_end_line(w, location);
    w->depth++;
}

static void close_block(ptoc_writer *w)
{
    w->depth--;
    ptoc_begin_line(w);
    ptoc_write(w, "}\n");
}

static void write_loop(printer *p, const ptoc_op *loop)
{
    ptoc_writer *w = p->w;
    ptoc_write(w, " ");
    ptoc_write_symbol_definition(w, loop->symbol);
    ptoc_write(w, " from ");
    ptoc_write_extent(w, loop->extent);
    ptoc_write(w, " to ");
    ptoc_write_extent(w, loop->limit);
    ptoc_write(w, "%s", loop->is_independent ? " independent" : "");
    ptoc_write(w, "%s", loop->is_on_host ? " on_host" : "");
    ptoc_write(w, "%s%s", loop->is_parallel ? " parallel" : "", loop->is_shared ? " shared" : "");
    for (int i = 0; i < loop->operand_count; i++) {
        ptoc_write(w, "%s", i ? ", " : " carry ");
        write_value(p, &loop->carried[i]);
        ptoc_write(w, " = ");
        write_value(p, ptoc_operand(loop, i));
    }
    open_block(w, loop->location);
    ptoc_foreach_op (op, loop->body)
        write_op(p, op);
    close_block(w);
}

static void write_op(printer *p, const ptoc_op *op)
{
    ptoc_writer *w = p->w;
    ptoc_begin_line(w);
    for (int i = 0; i < op->result_count; i++) {
        write_value(p, &op->results[i]);
        ptoc_write(w, "%s", i + 1 < op->result_count ? ", " : " = ");
    }
    ptoc_write(w, "%s", ptoc_op_info_of(op->kind)->name);
    if (op->kind == PTOC_OP_LOOP) {
        write_loop(p, op);
        return;
    }
    for (int i = 0; i < op->operand_count; i++) {
        ptoc_write(w, "%s", i ? ", " : " ");
        write_value(p, ptoc_operand(op, i));
    }
    write_attributes(w, op);
    for (int i = 0; i < op->result_count; i++) {
        ptoc_write(w, "%s", i ? ", " : " : ");
        ptoc_write_type(w, op->results[i].type);
    }
    ptoc_end_line(w, op->location);
}

void ptoc_write_graph(ptoc_writer *w)
{
    const ptoc_graph *graph = w->module->graph;
    printer p = {.w = w, .number_by_id = ptoc_new_array(w->module->context, int, graph->value_count)};
    ptoc_write(w, "graph");
    open_block(w, (ptoc_location){0});
    ptoc_foreach_op (op, &graph->body) {
        if (op->stage && (!op->previous || op->previous->stage != op->stage)) {
            ptoc_begin_line(w);
            ptoc_write(w, "stage ");
            ptoc_write_name(w, op->stage->name);
            ptoc_write(w, "%s", op->stage->fuse_with_next ? " fuse" : "");
            open_block(w, op->stage->location);
        }
        write_op(&p, op);
        if (op->stage && (!op->next || op->next->stage != op->stage))
            close_block(w);
    }
    close_block(w);
}

typedef PTOC_ARRAY(const char *) name_list;
typedef PTOC_ARRAY(ptoc_value *) value_list;

static void name_values(ptoc_reader *r, ptoc_value *values, const name_list *names)
{
    for (int i = 0; i < names->count; i++) {
        values[i].name = ptoc_starts_word(names->items[i][0]) ? names->items[i] : NULL;
        ptoc_define_name(r, PTOC_SPACE_VALUE, names->items[i], &values[i]);
    }
}

static void read_operand(ptoc_reader *r, value_list *operands)
{
    ptoc_expect(r, "%");
    ptoc_value *value = ptoc_read_reference(r, PTOC_SPACE_VALUE);
    if (value)
        ptoc_push(r->context, operands, value);
}

static int read_integers(ptoc_reader *r, int64_t min, int64_t max, int64_t integers[PTOC_MAX_RANK])
{
    int count = 0;
    ptoc_expect(r, "[");
    while (!r->failed && count < PTOC_MAX_RANK && !ptoc_looking_at(r, "]")) {
        if (count)
            ptoc_expect(r, ",");
        integers[count++] = ptoc_read_integer_within(r, min, max);
    }
    ptoc_expect(r, "]");
    return count;
}

/* Gives the length of the lists that have an entry for each axis, or -1 if the op has none. */
static int read_axis_attributes(ptoc_reader *r, ptoc_op *op, unsigned has)
{
    int64_t integers[PTOC_MAX_RANK];
    int rank = -1;
    if (has & HAS_AXIS) {
        ptoc_expect(r, "axis");
        op->axis = (int)ptoc_read_integer_within(r, 0, PTOC_MAX_RANK - 1);
    }
    if ((has & HAS_AXES) || (op->kind == PTOC_OP_SCATTER && ptoc_looking_at(r, "axes"))) {
        ptoc_expect(r, "axes");
        for (int i = read_integers(r, 0, PTOC_MAX_RANK - 1, integers); i > 0; i--)
            op->axes |= 1U << integers[i - 1];
    }
    if (has & HAS_ORDER) {
        int *order = ptoc_new_array(r->context, int, PTOC_MAX_RANK);
        ptoc_expect(r, "order");
        rank = read_integers(r, 0, PTOC_MAX_RANK - 1, integers);
        for (int axis = 0; axis < rank; axis++)
            order[axis] = (int)integers[axis];
        op->order = order;
    }
    if (has & HAS_STARTS) {
        const ptoc_extent **starts = ptoc_new_array(r->context, const ptoc_extent *, PTOC_MAX_RANK);
        ptoc_expect(r, "at");
        rank = ptoc_read_extents(r, starts);
        op->starts = starts;
    }
    if (has & HAS_STEPS) {
        int64_t *steps = ptoc_new_array(r->context, int64_t, PTOC_MAX_RANK);
        for (int axis = 0; axis < rank; axis++)
            steps[axis] = 1;
        bool has_steps = ptoc_accept(r, "steps");
        int count = has_steps ? read_integers(r, 1, INT64_MAX, steps) : rank;
        if (!(has & HAS_STARTS) && !has_steps)
            ptoc_fail_expected(r, "'steps'");
        else if (!(has & HAS_STARTS))
            rank = count;
        else if (count != rank)
            ptoc_fail(r, op->location, "expected a step for each of the %d axes", rank);
        op->steps = has_steps || op->kind == PTOC_OP_SLICE ? steps : NULL;
    }
    if (has & HAS_DILATIONS) {
        int64_t *dilations = ptoc_new_array(r->context, int64_t, PTOC_MAX_RANK);
        ptoc_expect(r, "dilations");
        if (read_integers(r, 1, INT64_MAX, dilations) != rank)
            ptoc_fail(r, op->location, "expected a dilation for each of the %d axes", rank);
        op->dilations = dilations;
    }
    return rank;
}

static void read_attributes(ptoc_reader *r, ptoc_op *op)
{
    unsigned has = syntax_of[op->kind].attributes;
    if (op->operand_count && (has & (HAS_TENSOR | HAS_SYMBOL)))
        ptoc_expect(r, "to");
    if (has & HAS_TENSOR)
        op->tensor = ptoc_read_reference(r, PTOC_SPACE_TENSOR);
    if (has & HAS_CONSTANT)
        op->constant = ptoc_read_float(r);
    if (op->kind == PTOC_OP_GROUPED_MATMUL && ptoc_accept(r, "from"))
        op->extent = ptoc_read_extent(r);
    if (op->kind == PTOC_OP_CONVOLUTION) {
        ptoc_expect(r, "groups");
        op->extent = ptoc_read_extent(r);
    }
    if (has & HAS_SYMBOL)
        op->symbol = ptoc_read_symbol_definition(r);
    if (op->kind == PTOC_OP_READ && ptoc_accept(r, "below"))
        op->extent = ptoc_read_extent(r);
    if (has & HAS_EXTENT) {
        if (has & HAS_SYMBOL)
            ptoc_expect(r, "=");
        op->extent = ptoc_read_extent(r);
    }
}

static void read_block(ptoc_reader *r, ptoc_builder *b);

static void read_loop(ptoc_reader *r, ptoc_builder *b, const name_list *result_names)
{
    const ptoc_symbol *variable = ptoc_read_symbol_definition(r);
    ptoc_expect(r, "from");
    const ptoc_extent *start = ptoc_read_extent(r);
    ptoc_expect(r, "to");
    const ptoc_extent *limit = ptoc_read_extent(r);
    bool is_independent = ptoc_accept(r, "independent"), is_on_host = ptoc_accept(r, "on_host");
    bool is_parallel = ptoc_accept(r, "parallel"), is_shared = ptoc_accept(r, "shared");

    name_list carried_names = {0};
    value_list initial = {0};
    for (bool more = ptoc_accept(r, "carry"); more; more = ptoc_accept(r, ",")) {
        const char *name = ptoc_read_value_name(r);
        ptoc_push(r->context, &carried_names, name);
        ptoc_expect(r, "=");
        read_operand(r, &initial);
    }
    ptoc_expect(r, "{");
    if (initial.count != result_names->count)
        ptoc_fail(r, b->location, "the loop carries %d values but names %d results", initial.count,
                  result_names->count);
    if (r->failed)
        return;

    ptoc_op *loop = ptoc_build_loop(b, variable, start, limit, initial.count, initial.items);
    loop->is_independent = is_independent;
    loop->is_on_host = is_on_host;
    loop->is_parallel = is_parallel;
    loop->is_shared = is_shared;
    loop->location = ptoc_read_line_end(r, b->location);
    name_values(r, loop->carried, &carried_names);
    ptoc_builder inside = ptoc_builder_at_end(b->module, loop->body);
    read_block(r, &inside);
    name_values(r, loop->results, result_names);
}

static void read_plain_op(ptoc_reader *r, ptoc_builder *b, ptoc_op_kind kind, const name_list *result_names)
{
    value_list operands = {0};
    for (bool more = ptoc_looking_at(r, "%"); more; more = ptoc_accept(r, ","))
        read_operand(r, &operands);

    ptoc_op model = {
        .kind = kind, .location = b->location, .operand_count = operands.count, .result_count = result_names->count};
    read_attributes(r, &model);
    int rank = read_axis_attributes(r, &model, syntax_of[kind].attributes);
    model.flag = syntax_of[kind].flag && ptoc_accept(r, syntax_of[kind].flag);
    model.is_unique = kind == PTOC_OP_SCATTER && ptoc_accept(r, "unique");

    const ptoc_type **types = ptoc_new_array(r->context, const ptoc_type *, model.result_count);
    for (int i = 0; i < model.result_count; i++) {
        ptoc_expect(r, i ? "," : ":");
        types[i] = ptoc_read_type(r);
        if (rank >= 0 && rank != types[i]->rank)
            ptoc_fail(r, b->location, "expected an entry for each of the %d axes, found %d", types[i]->rank, rank);
    }
    model.location = ptoc_read_line_end(r, b->location);
    model.results = ptoc_new_array(r->context, ptoc_value, model.result_count);
    if (!r->failed)
        name_values(r, ptoc_build_like(b, &model, operands.items, types)->results, result_names);
}

static void read_op(ptoc_reader *r, ptoc_builder *b)
{
    name_list result_names = {0};
    for (bool more = ptoc_looking_at(r, "%"); more; more = ptoc_accept(r, ",")) {
        const char *name = ptoc_read_value_name(r);
        ptoc_push(r->context, &result_names, name);
    }
    if (result_names.count)
        ptoc_expect(r, "=");

    int kind = 0;
    while (kind < PTOC_COUNT(syntax_of) && !ptoc_accept(r, ptoc_op_info_of((ptoc_op_kind)kind)->name))
        kind++;
    if (kind == PTOC_COUNT(syntax_of))
        ptoc_fail_expected(r, "an op");
    else if (kind == PTOC_OP_LOOP)
        read_loop(r, b, &result_names);
    else
        read_plain_op(r, b, (ptoc_op_kind)kind, &result_names);
}

static void read_stage(ptoc_reader *r, ptoc_builder *b)
{
    ptoc_stage *stage = ptoc_new(r->context, ptoc_stage);
    stage->name = ptoc_read_name(r);
    stage->fuse_with_next = ptoc_accept(r, "fuse");
    ptoc_expect(r, "{");
    stage->location = ptoc_read_line_end(r, b->location);
    ptoc_push(r->context, &r->module->graph->stages, stage);
    b->stage = stage;
    read_block(r, b);
    b->stage = NULL;
}

static void read_block(ptoc_reader *r, ptoc_builder *b)
{
    if (!ptoc_enter_level(r))
        return;
    while (!ptoc_read_block_end(r)) {
        b->location = r->token.location;
        if (!b->stage && !b->block->owner && ptoc_accept(r, "stage"))
            read_stage(r, b);
        else
            read_op(r, b);
    }
    ptoc_read_line_end(r, b->location);
    ptoc_leave_level(r);
}

void ptoc_read_graph(ptoc_reader *r)
{
    ptoc_builder b = ptoc_builder_at_end(r->module, &r->module->graph->body);
    ptoc_expect(r, "graph");
    ptoc_expect(r, "{");
    ptoc_read_line_end(r, b.location);
    read_block(r, &b);
}
