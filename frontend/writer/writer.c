/* The declarations and statements of a written program. A value gets a variable if the user named it, if it is used
 * twice, or if its expression grows long. */
#include "frontend/writer/writer.h"
#include "frontend/pto/limits.h"
#include "frontend/writer/identifiers.h"
#include "frontend/writer/in_place.h"
#include "frontend/writer/phrases.h"

#include <limits.h>
#include <string.h>

typedef struct {
    pto_phrasebook book;
    const ptoc_module *module;
    ptoc_text *text;
    int depth;
    ptoc_map taken;                      /* names, each with the next number to try after it */
    ptoc_map last_reader;                /* the last stage that reads an inout's old value after its update */
    PTOC_ARRAY(const ptoc_op *) updates; /* of inouts: they wait for the stage's end, as they hide the old value */
    const pto_write_plan *plans;         /* by value id */
    const char **homes;                  /* by value id: the variable that a write in place goes to */
} writer;

PTOC_PRINTF(2, 3) static void write_line(writer *w, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    ptoc_print(w->text, "%*s", 2 * w->depth, "");
    ptoc_vprint(w->text, format, arguments);
    ptoc_print(w->text, "\n");
    va_end(arguments);
}

static const char *claim(writer *w, const char *wish)
{
    return pto_claim_identifier(w->book.context, &w->taken, wish);
}

static const char *name_object(writer *w, const void *symbol_or_tensor, const char *wish)
{
    const char *name = claim(w, wish);
    *ptoc_map_slot(w->book.context, &w->book.names, (const void *)&symbol_or_tensor, sizeof symbol_or_tensor) =
        (void *)name;
    return name;
}

static const char *new_variable(writer *w, const ptoc_value *value)
{
    return w->book.variables[value->id] = claim(w, value->name ? value->name : "t");
}

static const char *text_of(const writer *w, const ptoc_value *value)
{
    return pto_phrase_of(&w->book, value).text;
}

static bool has_one_use(const ptoc_value *value)
{
    return value->uses && !value->uses->next;
}

static bool needs_variable(const writer *w, const ptoc_op *op)
{
    enum { LONGEST_INLINE = 72 };
    const ptoc_value *value = ptoc_result(op);
    bool is_implicit = op->kind == PTOC_OP_CONSTANT || op->kind == PTOC_OP_EXTENT ||
                       (op->kind == PTOC_OP_EXPAND && ptoc_operand(op, 0)->op->kind != PTOC_OP_EXPAND);
    if (is_implicit || !value->uses || (op->kind == PTOC_OP_EMPTY && w->plans[value->id].is_overwritten))
        return false;
    if (!has_one_use(value) || value->uses->user->block != op->block)
        return true;
    ptoc_op_kind user = value->uses->user->kind;
    if (user == PTOC_OP_OUTPUT || user == PTOC_OP_SEAM || user == PTOC_OP_LOOP || user == PTOC_OP_YIELD)
        return false;
    if (user == PTOC_OP_SCATTER && value->uses->user->axes && ptoc_operand(value->uses->user, 1) == value)
        return true;
    bool names_output = user == PTOC_OP_PROMOTE && value->name && ptoc_result(value->uses->user)->name == value->name;
    return (value->name && !names_output) || strlen(text_of(w, value)) > LONGEST_INLINE;
}

/* Gives `to` a variable of its own, with the contents of `from`. */
static void write_copy(writer *w, const ptoc_value *to, const ptoc_value *from)
{
    const char *contents = text_of(w, from);
    bool is_variable = w->book.variables[from->id] || from->op->kind == PTOC_OP_INPUT;
    write_line(w, "%s = %s%s", new_variable(w, to), contents, is_variable ? ".clone()" : "");
}

/* The value is now in `home`. Its readers get a copy if that will be written over. */
static void settle(writer *w, const ptoc_value *value, const char *home)
{
    w->homes[value->id] = w->book.variables[value->id] = home;
    if (!w->plans[value->id].is_overwritten || has_one_use(value))
        return;
    w->book.variables[value->id] = claim(w, ptoc_format(w->book.context, "%s_before", home));
    write_line(w, "%s = %s.clone()", w->book.variables[value->id], home);
}

/* The variable of a result that continues its operand; else NULL. */
static const char *planned_home(const writer *w, const ptoc_op *op, int index)
{
    const pto_write_plan *plan = &w->plans[op->results[index].id];
    if (plan->output)
        return pto_name_of(&w->book, plan->output);
    return plan->continues ? w->homes[ptoc_operand(op, index)->id] : NULL;
}

static void write_seam(writer *w, const ptoc_op *op)
{
    if (planned_home(w, op, 0)) {
        settle(w, ptoc_result(op), planned_home(w, op, 0));
        return;
    }
    const ptoc_value *stored = ptoc_operand(op, 0);
    const char **variables = w->book.variables;
    if (variables[stored->id] && stored->op->stage == op->stage) {
        variables[ptoc_result(op)->id] = variables[stored->id];
        return;
    }
    const char *name = ptoc_result(op)->name ? ptoc_result(op)->name : stored->name;
    variables[ptoc_result(op)->id] = claim(w, name ? name : "t");
    write_line(w, "%s = %s", variables[ptoc_result(op)->id], text_of(w, stored));
}

static const char *stored_text(const writer *w, const ptoc_op *output)
{
    const ptoc_value *value = ptoc_operand(output, 0);
    if (output->is_in_words)
        return pto_view_as(&w->book, pto_phrase_of(&w->book, value), output->tensor->type->dtype).text;
    bool converts = value->op->kind == PTOC_OP_PROMOTE && !w->book.variables[value->id];
    return text_of(w, converts ? ptoc_operand(value->op, 0) : value);
}

static void write_output(writer *w, const ptoc_op *op)
{
    const char *name = pto_name_of(&w->book, op->tensor);
    if (op->tensor->role == PTOC_INOUT) {
        ptoc_push(w->book.context, &w->updates, op);
        w->book.phrases[ptoc_result(op)->id] = pto_phrase_of(&w->book, ptoc_operand(op, 0));
        return;
    }
    if (w->homes[ptoc_operand(op, 0)->id] != name)
        write_line(w, "%s = %s", name, stored_text(w, op));
    w->book.variables[ptoc_result(op)->id] = name;
}

static void write_inout_updates(writer *w, const ptoc_stage *stage)
{
    ptoc_text names = {.context = w->book.context};
    ptoc_text values = {.context = w->book.context};
    ptoc_foreach (update, &w->updates)
        ptoc_print(&values, "%s%s", values.length ? ", " : "", stored_text(w, *update));
    ptoc_foreach (update, &w->updates) {
        const ptoc_tensor *tensor = (*update)->tensor;
        const char *name = pto_name_of(&w->book, tensor);
        ptoc_print(&names, "%s%s", names.length ? ", " : "", name);
        w->book.variables[ptoc_result(*update)->id] = name;
        const ptoc_stage *reader = ptoc_map_get(&w->last_reader, tensor->name, strlen(tensor->name));
        if (reader && reader != stage)
            write_line(w, "%s = %s.clone()", name_object(w, tensor, name), name);
    }
    if (w->updates.count)
        write_line(w, "%s = %s", names.data, values.data);
    w->updates.count = 0;
}

/* The variable in which the op's result is made, holding its first operand. */
static const char *open_for_writing(writer *w, const ptoc_op *op)
{
    const ptoc_value *base = ptoc_operand(op, 0);
    const ptoc_block *block = base->is_carried ? base->op->body : base->op->block;
    bool is_stored = base->op->kind == PTOC_OP_SEAM || base->op->kind == PTOC_OP_OUTPUT;
    if (planned_home(w, op, 0))
        return planned_home(w, op, 0);
    if (w->book.variables[base->id] && has_one_use(base) && block == op->block && !is_stored)
        return w->book.variables[base->id];
    write_copy(w, ptoc_result(op), base);
    return text_of(w, ptoc_result(op));
}

static void write_part(writer *w, const ptoc_op *op)
{
    const char *home = open_for_writing(w, op);
    const ptoc_value *piece = ptoc_operand(op, 1);
    if (op->kind == PTOC_OP_UPDATE)
        write_line(w, "%s[%s] = %s", home, pto_slice_text(&w->book, op, piece->type, 0), text_of(w, piece));
    else
        write_line(w, "%s[%s] = %s", home, pto_scatter_text(&w->book, op), pto_rows_text(&w->book, op));
    settle(w, ptoc_result(op), home);
}

static void write_read(writer *w, const ptoc_op *op)
{
    const char *text = pto_read_text(&w->book, op);
    write_line(w, "%s = %s", name_object(w, op->symbol, op->symbol->name), text);
    *ptoc_map_slot(w->book.context, &w->book.reads, (const void *)&op->symbol, sizeof(void *)) = w;
}

/* Whether it is more than the start of slices that are written with their bounds. */
static bool needs_size_variable(const ptoc_op *let)
{
    pto_bounds bounds;
    ptoc_walk_ops (op, let->block) {
        if (op->kind == PTOC_OP_LET && ptoc_mentions(op->extent, let->symbol) && !pto_find_bounds(op, &bounds))
            return true;
        const ptoc_type *type = op->kind == PTOC_OP_UPDATE ? ptoc_operand(op, 1)->type
                                : op->result_count         ? ptoc_result(op)->type
                                                           : NULL;
        for (int axis = 0; type && axis < type->rank; axis++) {
            bool starts_here = op->starts && ptoc_mentions(op->starts[axis], let->symbol);
            if (ptoc_mentions(type->shape[axis], let->symbol) ||
                (starts_here && !(ptoc_as_symbol(op->starts[axis]) && ptoc_as_symbol(type->shape[axis]))))
                return true;
        }
    }
    return false;
}

/* The language names a size only as the length of a slice. */
static void write_let(writer *w, const ptoc_op *op)
{
    pto_phrasebook *book = &w->book;
    const ptoc_symbol *symbol = op->symbol;
    pto_bounds bounds;
    const bool has_bounds = pto_find_bounds(op, &bounds);
    if (has_bounds)
        ptoc_push(book->context, &book->bounds, bounds);
    else
        bounds = (pto_bounds){ptoc_int(book->context, 0), op->extent,
                              symbol->at_most ? symbol->at_most : ptoc_int(book->context, symbol->max)};
    const char *text = ptoc_format(book->context, "len(arange(%s)[%s:%s])", pto_extent_text(book, bounds.all),
                                   ptoc_equals_int(bounds.low, 0) ? "" : pto_extent_text(book, bounds.low),
                                   pto_extent_text(book, bounds.high));
    if (has_bounds || needs_size_variable(op))
        write_line(w, "%s = %s", name_object(w, symbol, symbol->name), text);
    else
        *ptoc_map_slot(book->context, &book->names, (const void *)&symbol, sizeof(void *)) = (void *)text;
}

static void write_yield(writer *w, const ptoc_op *op)
{
    ptoc_text names = {.context = w->book.context};
    ptoc_text values = {.context = w->book.context};
    for (int i = 0; i < op->operand_count; i++) {
        const char *name = w->homes[op->block->owner->carried[i].id];
        if (name == text_of(w, ptoc_operand(op, i)))
            continue;
        ptoc_print(&names, "%s%s", names.length ? ", " : "", name);
        ptoc_print(&values, "%s%s", values.length ? ", " : "", text_of(w, ptoc_operand(op, i)));
    }
    if (names.length)
        write_line(w, "%s = %s", names.data, values.data);
}

static void write_op(writer *w, const ptoc_op *op);

static void write_loop(writer *w, const ptoc_op *loop)
{
    const char **homes = ptoc_new_array(w->book.context, const char *, loop->operand_count);
    bool is_parallel = loop->is_parallel;
    for (int i = 0; i < loop->operand_count; i++) {
        is_parallel = is_parallel && pto_writes_only_parts(loop, i);
        if ((homes[i] = planned_home(w, loop, i)))
            continue;
        write_copy(w, &loop->carried[i], ptoc_operand(loop, i));
        homes[i] = text_of(w, &loop->carried[i]);
    }
    bool from_zero = ptoc_equals_int(loop->extent, 0);
    write_line(w, "%s %s in range(%s%s%s) {", is_parallel ? "parallel" : "for",
               name_object(w, loop->symbol, loop->symbol->name),
               from_zero ? "" : pto_extent_text(&w->book, loop->extent), from_zero ? "" : ", ",
               pto_extent_text(&w->book, loop->limit));
    w->depth++;
    for (int i = 0; i < loop->operand_count; i++)
        settle(w, &loop->carried[i], homes[i]);
    ptoc_foreach_op (op, loop->body)
        write_op(w, op);
    w->depth--;
    write_line(w, "}");
    for (int i = 0; i < loop->operand_count; i++)
        settle(w, &loop->results[i], homes[i]);
}

static void write_expression(writer *w, const ptoc_op *op)
{
    pto_phrase phrase = pto_compose_phrase(&w->book, op);
    if (!phrase.text)
        ptoc_abandon(w->book.context, op->location, "the stage language cannot express the op '%s'",
                     ptoc_op_info_of(op->kind)->name);
    w->book.phrases[ptoc_result(op)->id] = phrase;
    if (op->result_count == 2) {
        const char *first = new_variable(w, &op->results[0]);
        write_line(w, "%s, %s = %s", first, new_variable(w, &op->results[1]), phrase.text);
    } else if (needs_variable(w, op)) {
        write_line(w, "%s = %s", new_variable(w, ptoc_result(op)), phrase.text);
    }
}

static void write_op(writer *w, const ptoc_op *op)
{
    switch (op->kind) {
    case PTOC_OP_SEAM:
        write_seam(w, op);
        break;
    case PTOC_OP_OUTPUT:
        write_output(w, op);
        break;
    case PTOC_OP_UPDATE:
        write_part(w, op);
        break;
    case PTOC_OP_SCATTER:
        (op->axes || w->plans[ptoc_result(op)->id].continues ? write_part : write_expression)(w, op);
        break;
    case PTOC_OP_READ:
        write_read(w, op);
        break;
    case PTOC_OP_LET:
        write_let(w, op);
        break;
    case PTOC_OP_LOOP:
        write_loop(w, op);
        break;
    case PTOC_OP_YIELD:
        write_yield(w, op);
        break;
    default:
        write_expression(w, op);
    }
}

static void find_last_readers(writer *w, const ptoc_block *block, ptoc_map *updated)
{
    ptoc_foreach_op (op, block) {
        for (int i = 0; i < op->operand_count; i++) {
            const ptoc_op *source = ptoc_operand(op, i)->op;
            const char *name = source->kind == PTOC_OP_INPUT ? source->tensor->name : NULL;
            if (name && ptoc_map_get(updated, name, strlen(name)))
                *ptoc_map_slot(w->book.context, &w->last_reader, name, strlen(name)) = op->stage;
        }
        if (op->kind == PTOC_OP_OUTPUT)
            *ptoc_map_slot(w->book.context, updated, op->tensor->name, strlen(op->tensor->name)) = op;
        if (op->kind == PTOC_OP_LOOP)
            find_last_readers(w, op->body, updated);
    }
}

static const char *quoted(ptoc_context *context, const char *string)
{
    ptoc_text text = {.context = context};
    for (const char *at = string; *at; at++)
        ptoc_print(&text, "%s%c", strchr("\"\\\n\r", *at) ? "\\" : "", *at == '\n' || *at == '\r' ? 'n' : *at);
    return ptoc_format(context, "\"%s\"", ptoc_text_string(&text));
}

/* Shapes no longer mention the other dims, so declaring those would let -D change them with no effect. */
static void write_dim(writer *w, const ptoc_dim *dim)
{
    const ptoc_symbol *symbol = dim->symbol;
    if (symbol)
        ptoc_print(w->text, "dim %s in %lld..%lld", name_object(w, symbol, dim->name), (long long)symbol->min,
                   (long long)symbol->max);
    else
        ptoc_print(w->text, "%s %s = %s", dim->assumed ? "dim" : "#", claim(w, dim->name),
                   pto_extent_text(&w->book, dim->value));
    if (symbol && symbol->step > 1)
        ptoc_print(w->text, " step %lld", (long long)symbol->step);
    for (int i = 0; i < dim->sweep.count; i++)
        ptoc_print(w->text, "%s%lld", i ? ", " : " sweep ", (long long)dim->sweep.items[i]);
    if (dim->assumed)
        ptoc_print(w->text, " assumed %s", quoted(w->book.context, dim->assumed));
    ptoc_print(w->text, "\n");
}

/* The bounds of integers must be integers however large, and the largest i64 is kept rounded up. */
static const char *draw_argument_text(writer *w, const ptoc_tensor *tensor, int index)
{
    const ptoc_number *number = tensor->draw_arguments[index];
    if (number->kind != PTOC_NUMBER_CONSTANT || tensor->draw == PTOC_DRAW_NORMAL || tensor->draw == PTOC_DRAW_UNIFORM)
        return pto_number_text(&w->book, number);
    return ptoc_format(w->book.context, "%lld", number->constant >= 0x1p63 ? LLONG_MAX : (long long)number->constant);
}

static void write_tensor(writer *w, const ptoc_tensor *tensor)
{
    static const char *const roles[] = {[PTOC_INPUT] = "input", [PTOC_INOUT] = "inout", [PTOC_OUTPUT] = "output"};
    static const char *const draws[] = {
        [PTOC_DRAW_NORMAL] = "normal",     [PTOC_DRAW_UNIFORM] = "uniform", [PTOC_DRAW_RANDINT] = "randint",
        [PTOC_DRAW_DISTINCT] = "distinct", [PTOC_DRAW_OFFSETS] = "offsets", [PTOC_DRAW_BOUNDARIES] = "boundaries",
    };
    ptoc_print(w->text, "%s %s: %s[%s]", roles[tensor->role], name_object(w, tensor, tensor->name),
               ptoc_dtype_name(tensor->type->dtype), pto_shape_text(&w->book, tensor->type));
    if (tensor->strides)
        ptoc_print(w->text, " stride [%s]",
                   pto_shape_text(&w->book, ptoc_tensor_type(w->book.context, tensor->type->dtype, tensor->type->rank,
                                                             tensor->strides)));
    ptoc_print(w->text, "%s%s", tensor->is_nz ? " layout nz" : "", tensor->is_unique ? " unique" : "");
    if (tensor->draw != PTOC_DRAW_DEFAULT) {
        ptoc_print(w->text, " ~ %s(%s", draws[tensor->draw], draw_argument_text(w, tensor, 0));
        if (tensor->draw != PTOC_DRAW_OFFSETS && tensor->draw != PTOC_DRAW_BOUNDARIES)
            ptoc_print(w->text, ", %s", draw_argument_text(w, tensor, 1));
        ptoc_print(w->text, ")");
    }
    ptoc_print(w->text, "\n");
}

static void write_contract(writer *w)
{
    ptoc_context *context = w->book.context;
    ptoc_map kernel_names = {0};
    write_line(w, "kernel %s\n", pto_claim_identifier(context, &kernel_names, w->module->name));
    ptoc_foreach (dim, &w->module->dims)
        write_dim(w, *dim);
    if (w->module->dims.count)
        ptoc_print(w->text, "\n");
    ptoc_foreach (tensor, &w->module->tensors)
        write_tensor(w, *tensor);
    ptoc_foreach (each, &w->module->tensors) {
        const ptoc_tensor *tensor = *each;
        if (tensor->role != PTOC_INPUT && (ptoc_is_float(tensor->type->dtype) || tensor->rtol > 0 || tensor->atol > 0))
            write_line(w, "tolerance %s: rtol=%s, atol=%s", pto_name_of(&w->book, tensor),
                       pto_float_text(context, tensor->rtol), pto_float_text(context, tensor->atol));
    }
}

/* Returns the op after the stage's last. */
static const ptoc_op *write_stage(writer *w, const ptoc_op *op, const char *name)
{
    const ptoc_stage *stage = op->stage;
    write_line(w, "stage %s {", name);
    w->depth++;
    for (; op && op->stage == stage; op = op->next)
        write_op(w, op);
    write_inout_updates(w, stage);
    w->depth--;
    write_line(w, "}");
    return op;
}

static void write_stages(writer *w, ptoc_text *program, const char **stage_texts)
{
    ptoc_context *context = w->book.context;
    ptoc_text fusions = {.context = context};
    ptoc_map stage_names = {0};
    const char *fused = NULL; /* the latest stage written, if it fuses with the next */
    bool continues = false;
    const ptoc_op *op = w->module->graph->body.first;
    for (int i = 0; i < w->module->graph->stages.count; i++) {
        const ptoc_stage *stage = w->module->graph->stages.items[i];
        ptoc_text text = {.context = context};
        while (op && !op->stage)
            op = op->next;
        if (op && op->stage == stage) {
            const char *name = pto_claim_identifier(context, &stage_names, stage->name);
            w->text = &text;
            op = write_stage(w, op, name);
            ptoc_print(program, "\n%s", text.data);
            if (fused && !continues)
                ptoc_print(&fusions, "\nfuse %s", fused);
            if (fused)
                ptoc_print(&fusions, ", %s", name);
            continues = fused != NULL;
            fused = name;
        }
        fused = stage->fuse_with_next ? fused : NULL;
        stage_texts[i] = ptoc_text_string(&text);
    }
    w->text = program;
    if (fusions.length)
        write_line(w, "%s", fusions.data);
}

pto_written_program pto_write_program(const ptoc_module *module)
{
    ptoc_context *context = module->context;
    const ptoc_graph *graph = module->graph;
    ptoc_text program = {.context = context};
    writer w = {
        .book = {.context = context,
                 .phrases = ptoc_new_array(context, pto_phrase, graph->value_count),
                 .variables = ptoc_new_array(context, const char *, graph->value_count)},
        .module = module,
        .text = &program,
        .plans = pto_plan_writes(module),
        .homes = ptoc_new_array(context, const char *, graph->value_count),
    };
    write_contract(&w);
    pto_reserve_built_in_names(context, &w.taken);
    claim(&w, "t"); /* the parameter of the functions that the text defines */
    find_last_readers(&w, &graph->body, &(ptoc_map){0});

    const char **stage_texts = ptoc_new_array(context, const char *, graph->stages.count);
    write_stages(&w, &program, stage_texts);
    return (pto_written_program){program.data, stage_texts, w.book.variables};
}

bool pto_check_can_be_written(const ptoc_module *module)
{
    ptoc_walk_ops (op, &module->graph->body) {
        if (op->result_count && ptoc_result(op)->type->rank > PTO_MAX_RANK) {
            ptoc_error(
                module->context, op->location,
                "the stages cannot be written as a program: this is computed in %d axes, and the language has %d; "
                "--emit graph has no such limit",
                ptoc_result(op)->type->rank, PTO_MAX_RANK);
            return false;
        }
    }
    return true;
}
