/* Ops as expressions. Broadcasts, promotions and constants are left implicit wherever the language would put them
 * back. */
#include "frontend/writer/phrases.h"

#include "ir/expr/sizes.h"

#include <float.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#define PRIMARY(book, ...) ((pto_phrase){ptoc_format((book)->context, __VA_ARGS__), PTO_BINDS_PRIMARY})

const char *pto_name_of(const pto_phrasebook *book, const void *symbol_or_tensor)
{
    return ptoc_map_get(&book->names, (const void *)&symbol_or_tensor, sizeof symbol_or_tensor);
}

static const char *name_symbol(const ptoc_symbol *symbol, void *book)
{
    return pto_name_of(book, symbol);
}

typedef struct {
    const pto_phrasebook *book;
    bool found;
} read_search;

static void note_read(const ptoc_symbol *symbol, void *user)
{
    read_search *search = user;
    search->found |= ptoc_map_get(&search->book->reads, (const void *)&symbol, sizeof(void *)) != NULL;
}

/* Its text is then a tensor, and no number. */
static bool mentions_read(const pto_phrasebook *book, const ptoc_extent *extent)
{
    read_search search = {book};
    ptoc_visit_symbols(extent, note_read, &search);
    return search.found;
}

const char *pto_extent_text(pto_phrasebook *book, const ptoc_extent *extent)
{
    ptoc_text text = {.context = book->context}, spelled = {.context = book->context};
    ptoc_print_extent(&text, extent, name_symbol, book);
    if (!mentions_read(book, extent))
        return ptoc_text_string(&text);
    /* `min(tensor, 1)` would reduce along an axis. */
    for (const char *at = text.data; *at; at++) {
        bool ends_name =
            *at == '(' && at - text.data >= 3 && (!strncmp(at - 3, "min", 3) || !strncmp(at - 3, "max", 3));
        ptoc_print(&spelled, "%s%c", ends_name ? "imum" : "", *at);
    }
    return spelled.data;
}

const char *pto_shape_text(pto_phrasebook *book, const ptoc_type *type)
{
    ptoc_text text = {.context = book->context};
    for (int axis = 0; axis < type->rank; axis++)
        ptoc_print(&text, "%s%s", axis ? ", " : "", pto_extent_text(book, type->shape[axis]));
    return ptoc_text_string(&text);
}

const char *pto_float_text(ptoc_context *context, double value)
{
    if (isnan(value))
        return "nan";
    const char *text = ptoc_format(context, "%g", value);
    for (int digits = DBL_DIG; strtod(text, NULL) != value; digits++)
        text = ptoc_format(context, "%.*g", digits, value);
    return strpbrk(text, ".en") ? text : ptoc_format(context, "%s.0", text);
}

static pto_phrase number_phrase(const char *text)
{
    bool is_compound = strchr(text, ' ') != NULL;
    return (pto_phrase){text, is_compound ? PTO_BINDS_SUM : *text == '-' ? PTO_BINDS_SIGN : PTO_BINDS_PRIMARY};
}

static const char *at_least(const pto_phrasebook *book, pto_phrase phrase, pto_precedence binds)
{
    return phrase.binds >= binds ? phrase.text : ptoc_format(book->context, "(%s)", phrase.text);
}

static pto_phrase infix(const pto_phrasebook *book, pto_phrase left, const char *sign, pto_precedence binds,
                        pto_phrase right)
{
    bool groups_left = binds != PTO_BINDS_POWER && binds != PTO_BINDS_COMPARISON;
    const char *first = at_least(book, left, groups_left ? binds : binds + 1);
    const char *second = at_least(book, right, binds == PTO_BINDS_POWER ? PTO_BINDS_SIGN : binds + 1);
    return (pto_phrase){ptoc_format(book->context, "%s %s %s", first, sign, second), binds};
}

typedef struct {
    const char *sign;
    pto_precedence binds;
} infix_form;

/* The sign is NULL for an op that is written as a call. */
static infix_form infix_form_of(ptoc_op_kind kind)
{
    static const infix_form forms[] = {
        [PTOC_OP_ADD] = {"+", PTO_BINDS_SUM},
        [PTOC_OP_SUB] = {"-", PTO_BINDS_SUM},
        [PTOC_OP_MUL] = {"*", PTO_BINDS_PRODUCT},
        [PTOC_OP_DIV] = {"/", PTO_BINDS_PRODUCT},
        [PTOC_OP_FLOOR_DIV] = {"//", PTO_BINDS_PRODUCT},
        [PTOC_OP_MOD] = {"%", PTO_BINDS_PRODUCT},
        [PTOC_OP_POW] = {"**", PTO_BINDS_POWER},
        [PTOC_OP_EQ] = {"==", PTO_BINDS_COMPARISON},
        [PTOC_OP_NE] = {"!=", PTO_BINDS_COMPARISON},
        [PTOC_OP_LT] = {"<", PTO_BINDS_COMPARISON},
        [PTOC_OP_LE] = {"<=", PTO_BINDS_COMPARISON},
        [PTOC_OP_AND] = {"&", PTO_BINDS_AND},
        [PTOC_OP_OR] = {"|", PTO_BINDS_OR},
        [PTOC_OP_BIT_AND] = {"&", PTO_BINDS_AND},
        [PTOC_OP_BIT_OR] = {"|", PTO_BINDS_OR},
        [PTOC_OP_BIT_XOR] = {"^", PTO_BINDS_XOR},
        [PTOC_OP_SHIFT_LEFT] = {"<<", PTO_BINDS_SHIFT},
        [PTOC_OP_SHIFT_RIGHT] = {">>", PTO_BINDS_SHIFT},
    };
    return (int)kind < PTOC_COUNT(forms) ? forms[kind] : (infix_form){0};
}

static pto_phrase formula_phrase(pto_phrasebook *book, const ptoc_number *number)
{
    static const ptoc_op_kind kinds[] = {
        [PTOC_NUMBER_ADD] = PTOC_OP_ADD, [PTOC_NUMBER_SUB] = PTOC_OP_SUB, [PTOC_NUMBER_MUL] = PTOC_OP_MUL,
        [PTOC_NUMBER_DIV] = PTOC_OP_DIV, [PTOC_NUMBER_POW] = PTOC_OP_POW,
    };
    if (number->kind == PTOC_NUMBER_EXTENT)
        return number_phrase(pto_extent_text(book, number->extent));
    if (number->kind == PTOC_NUMBER_CONSTANT) {
        bool is_whole = number->constant == floor(number->constant) && fabs(number->constant) <= (double)UINT32_MAX;
        return number_phrase(is_whole ? ptoc_format(book->context, "%.0f", number->constant)
                                      : pto_float_text(book->context, number->constant));
    }
    infix_form form = infix_form_of(kinds[number->kind]);
    return infix(book, formula_phrase(book, number->left), form.sign, form.binds, formula_phrase(book, number->right));
}

const char *pto_number_text(pto_phrasebook *book, const ptoc_number *number)
{
    return formula_phrase(book, number).text;
}

pto_phrase pto_view_as(const pto_phrasebook *book, pto_phrase phrase, ptoc_dtype dtype)
{
    return PRIMARY(book, "%s.view(%s)", at_least(book, phrase, PTO_BINDS_PRIMARY), ptoc_dtype_name(dtype));
}

pto_phrase pto_phrase_of(const pto_phrasebook *book, const ptoc_value *value)
{
    const ptoc_op *op = value->op;
    const char *name = op->kind == PTOC_OP_INPUT ? pto_name_of(book, op->tensor) : book->variables[value->id];
    if (!name)
        return book->phrases[value->id];
    const pto_phrase named = {name, PTO_BINDS_PRIMARY};
    bool is_in_words = (op->kind == PTOC_OP_INPUT || op->kind == PTOC_OP_OUTPUT) && op->is_in_words;
    return is_in_words ? pto_view_as(book, named, value->type->dtype) : named;
}

static const char *receiver(const pto_phrasebook *book, const ptoc_op *op)
{
    return at_least(book, pto_phrase_of(book, ptoc_operand(op, 0)), PTO_BINDS_PRIMARY);
}

static const char *argument(const pto_phrasebook *book, const ptoc_op *op, int index)
{
    return pto_phrase_of(book, ptoc_operand(op, index)).text;
}

static bool is_inline(const pto_phrasebook *book, const ptoc_value *value, ptoc_op_kind kind)
{
    return value->op->kind == kind && !book->variables[value->id];
}

static bool is_literal(const pto_phrasebook *book, const ptoc_value *value)
{
    return is_inline(book, value, PTOC_OP_CONSTANT) ||
           (is_inline(book, value, PTOC_OP_EXTENT) && !mentions_read(book, value->op->extent));
}

static pto_phrase literal(pto_phrasebook *book, const ptoc_op *op)
{
    ptoc_dtype dtype = ptoc_result(op)->type->dtype;
    if (op->kind == PTOC_OP_EXTENT)
        return number_phrase(pto_extent_text(book, op->extent));
    if (dtype == PTOC_BOOL)
        return number_phrase(op->constant != 0 ? "True" : "False");
    return number_phrase(ptoc_is_float(dtype) ? pto_float_text(book->context, op->constant)
                                              : ptoc_format(book->context, "%.0f", op->constant));
}

static bool only_pads_rank(const ptoc_op *reshape)
{
    const ptoc_type *from = ptoc_operand(reshape, 0)->type;
    const ptoc_type *to = ptoc_result(reshape)->type;
    bool pads = to->rank >= from->rank;
    for (int back = 1; pads && back <= from->rank; back++)
        pads = from->shape[from->rank - back] == to->shape[to->rank - back];
    return pads;
}

static const ptoc_value *before_broadcast(const pto_phrasebook *book, const ptoc_value *value)
{
    if (is_inline(book, value, PTOC_OP_EXPAND))
        value = ptoc_operand(value->op, 0);
    bool is_padded = is_inline(book, value, PTOC_OP_RESHAPE) && only_pads_rank(value->op);
    return is_padded ? ptoc_operand(value->op, 0) : value;
}

/* Whether operands of these types broadcast to all of the first `rank` axes of the result. */
static bool fill_shape(const ptoc_value *const *operands, int count, const ptoc_type *result, int rank)
{
    for (int axis = 0; axis < rank; axis++) {
        bool is_filled = false;
        for (int i = 0; i < count; i++) {
            int own = operands[i] ? axis - (result->rank - operands[i]->type->rank) : -1;
            is_filled |= own >= 0 && operands[i]->type->shape[own] == result->shape[axis];
        }
        if (!is_filled)
            return false;
    }
    return true;
}

static bool widens(const ptoc_op *promote)
{
    ptoc_dtype from = ptoc_operand(promote, 0)->type->dtype;
    ptoc_dtype to = ptoc_result(promote)->type->dtype;
    if (ptoc_is_small_float(from) || ptoc_is_packed(from))
        return false;
    if (ptoc_is_float(from) || ptoc_is_float(to))
        return to == PTOC_F32 || !ptoc_is_float(from);
    return to != PTOC_BOOL && ptoc_dtype_bytes(to) >= ptoc_dtype_bytes(from);
}

static pto_phrase apply(const pto_phrasebook *book, const ptoc_op *op, const pto_phrase *operands)
{
    const char *name = ptoc_op_info_of(op->kind)->name;
    infix_form form = infix_form_of(op->kind);
    if (form.sign)
        return infix(book, operands[0], form.sign, form.binds, operands[1]);
    if (op->kind == PTOC_OP_SELECT)
        return PRIMARY(book, "where(%s, %s, %s)", operands[0].text, operands[1].text, operands[2].text);
    return PRIMARY(book, "%s(%s, %s)", name, operands[0].text, operands[1].text);
}

static int merit_as_anchor(const pto_phrasebook *book, const ptoc_value *value)
{
    if (is_literal(book, value))
        return 0;
    return (value->type->rank > 0 ? 3 : 1) + !is_inline(book, value, PTOC_OP_PROMOTE);
}

/* One operand, the anchor, is written in the op's type. The others may then be numbers, or of a narrower type. */
static pto_phrase broadcasting(pto_phrasebook *book, const ptoc_op *op)
{
    const ptoc_value *cores[3] = {0};
    int first = op->kind == PTOC_OP_SELECT;
    int anchor = first;
    int best = -1;
    for (int i = 0; i < op->operand_count; i++) {
        cores[i] = before_broadcast(book, ptoc_operand(op, i));
        int merit = merit_as_anchor(book, cores[i]);
        if (i >= first && merit > best) {
            best = merit;
            anchor = i;
        }
    }

    pto_phrase operands[3] = {0};
    for (int i = 0; i < op->operand_count; i++) {
        bool follows = i != anchor && i >= first;
        if (follows && is_literal(book, cores[i])) {
            operands[i] = literal(book, cores[i]->op);
            cores[i] = NULL;
            continue;
        }
        if (follows && is_inline(book, cores[i], PTOC_OP_PROMOTE) && widens(cores[i]->op))
            cores[i] = ptoc_operand(cores[i]->op, 0);
        operands[i] = pto_phrase_of(book, cores[i]);
    }
    pto_phrase phrase = apply(book, op, operands);
    const ptoc_type *type = ptoc_result(op)->type;
    if (fill_shape(cores, op->operand_count, type, type->rank))
        return phrase;
    return PRIMARY(book, "%s.expand(%s)", at_least(book, phrase, PTO_BINDS_PRIMARY), pto_shape_text(book, type));
}

static pto_phrase elementwise(pto_phrasebook *book, const ptoc_op *op)
{
    ptoc_dtype dtype = ptoc_result(op)->type->dtype;
    if (op->operand_count > 1)
        return broadcasting(book, op);
    if (op->kind == PTOC_OP_BITCAST)
        return pto_view_as(book, pto_phrase_of(book, ptoc_operand(op, 0)), dtype);
    if (op->kind == PTOC_OP_PROMOTE && ptoc_is_float(dtype) && dtype != PTOC_F32)
        return PRIMARY(book, "promote(%s, %s)", argument(book, op, 0), ptoc_dtype_name(dtype));
    if (op->kind == PTOC_OP_CAST || op->kind == PTOC_OP_PROMOTE)
        return PRIMARY(book, "%s.to(%s)", receiver(book, op), ptoc_dtype_name(dtype));
    if (op->kind != PTOC_OP_NEG && op->kind != PTOC_OP_NOT)
        return PRIMARY(book, "%s(%s)", ptoc_op_info_of(op->kind)->name, argument(book, op, 0));
    return (pto_phrase){ptoc_format(book->context, "%c%s", op->kind == PTOC_OP_NEG ? '-' : '~', receiver(book, op)),
                        PTO_BINDS_SIGN};
}

static pto_phrase matrix_product(const pto_phrasebook *book, const ptoc_op *op)
{
    const ptoc_type *type = ptoc_result(op)->type;
    const ptoc_value *cores[2];
    for (int i = 0; i < 2; i++) {
        const ptoc_value *whole = ptoc_operand(op, i);
        const ptoc_value *core = before_broadcast(book, whole);
        bool keeps_matrix = core->type->rank >= 2;
        for (int back = 1; keeps_matrix && back <= 2; back++)
            keeps_matrix = core->type->shape[core->type->rank - back] == whole->type->shape[type->rank - back];
        cores[i] = keeps_matrix ? core : whole;
    }
    if (!fill_shape(cores, 2, type, type->rank - 2))
        cores[0] = ptoc_operand(op, 0);
    return infix(book, pto_phrase_of(book, cores[0]), "@", PTO_BINDS_PRODUCT, pto_phrase_of(book, cores[1]));
}

static pto_phrase in_own_dtype(const pto_phrasebook *book, const ptoc_op *op, pto_phrase as_i64)
{
    ptoc_dtype dtype = ptoc_result(op)->type->dtype;
    return ptoc_is_float(dtype) || dtype == PTOC_I64 ? as_i64
                                                     : PRIMARY(book, "%s.to(%s)", as_i64.text, ptoc_dtype_name(dtype));
}

static pto_phrase reduction(const pto_phrasebook *book, const ptoc_op *op, bool keepdim)
{
    ptoc_text axes = {.context = book->context};
    for (int axis = 0; op->axes >> axis; axis++)
        if (op->axes >> axis & 1)
            ptoc_print(&axes, "%s%d", axes.length ? ", " : "", axis);
    bool several = op->axes & (op->axes - 1);
    pto_phrase phrase = PRIMARY(book, "%s.%s(dim=%s%s%s%s)", receiver(book, op), ptoc_op_info_of(op->kind)->name,
                                several ? "[" : "", axes.data, several ? "]" : "", keepdim ? ", keepdim=True" : "");
    return op->kind == PTOC_OP_SUM ? in_own_dtype(book, op, phrase) : phrase;
}

static bool drops_axes(const ptoc_type *from, const ptoc_type *to, unsigned axes)
{
    int kept = 0;
    for (int axis = 0; axis < from->rank; axis++) {
        if (axes >> axis & 1)
            continue;
        if (kept == to->rank || from->shape[axis] != to->shape[kept])
            return false;
        kept++;
    }
    return kept == to->rank;
}

static pto_phrase slice(pto_phrasebook *book, const ptoc_op *op, unsigned dropped)
{
    return PRIMARY(book, "%s[%s]", receiver(book, op), pto_slice_text(book, op, ptoc_result(op)->type, dropped));
}

const char *pto_read_text(pto_phrasebook *book, const ptoc_op *read)
{
    const ptoc_value *one = ptoc_operand(read, 0);
    const ptoc_symbol *symbol = read->symbol;
    const char *text = !one->type->rank ? receiver(book, read)
                       : is_inline(book, one, PTOC_OP_SLICE)
                           ? slice(book, one->op, (1U << one->type->rank) - 1).text
                           : PRIMARY(book, "%s.reshape([])", receiver(book, read)).text;
    if (read->extent)
        return PRIMARY(book, "arange(%s)[%s]", pto_extent_text(book, read->extent), text).text;
    if (symbol->min > INT32_MIN || symbol->max < INT32_MAX)
        return PRIMARY(book, "%s.clamp(%lld, %lld)", text, (long long)symbol->min, (long long)symbol->max).text;
    return text;
}

const char *pto_scatter_text(pto_phrasebook *book, const ptoc_op *scatter)
{
    const ptoc_type *type = ptoc_result(scatter)->type;
    pto_phrase index = pto_phrase_of(book, ptoc_operand(scatter, 1));
    const char *later = "";
    for (int axis = type->rank - 1; axis > scatter->axis; axis--) {
        pto_phrase length = number_phrase(pto_extent_text(book, type->shape[axis]));
        if (scatter->axes >> axis & 1) {
            later =
                ptoc_format(book->context, ", %s%s", infix(book, index, "%", PTO_BINDS_PRODUCT, length).text, later);
            index = infix(book, index, "//", PTO_BINDS_PRODUCT, length);
        } else if (*later) {
            later = ptoc_format(book->context, ", :%s", later);
        }
    }
    ptoc_text text = {.context = book->context};
    for (int axis = 0; axis < scatter->axis; axis++)
        ptoc_print(&text, ":, ");
    ptoc_print(&text, "%s%s", index.text, later);
    return text.data;
}

const char *pto_rows_text(pto_phrasebook *book, const ptoc_op *scatter)
{
    const ptoc_value *rows = ptoc_operand(scatter, 2);
    if (!scatter->axes)
        return pto_phrase_of(book, rows).text;
    bool was_padded = is_inline(book, rows, PTOC_OP_RESHAPE) &&
                      drops_axes(rows->type, ptoc_operand(rows->op, 0)->type, scatter->axes);
    ptoc_text text = {.context = book->context};
    ptoc_print(&text, "%s",
               at_least(book, pto_phrase_of(book, was_padded ? ptoc_operand(rows->op, 0) : rows), PTO_BINDS_PRIMARY));
    for (int axis = 0; !was_padded && scatter->axes >> axis; axis++)
        ptoc_print(&text, "%s%s%s", axis ? ", " : "[", scatter->axes >> axis & 1 ? "0" : ":",
                   scatter->axes >> axis == 1 ? "]" : "");
    /* As in PyTorch, the axis of indices that stand apart comes first. */
    unsigned following = scatter->axes >> (scatter->axis + 1);
    if (scatter->axis && (following & (following + 1)))
        ptoc_print(&text, ".movedim(%d, 0)", scatter->axis);
    return text.data;
}

static unsigned axes_cut_to_one(const ptoc_op *op)
{
    const ptoc_type *part = ptoc_result(op)->type;
    unsigned axes = 0;
    for (int axis = 0; axis < part->rank; axis++)
        if (ptoc_equals_int(part->shape[axis], 1) && part->shape[axis] != ptoc_operand(op, 0)->type->shape[axis])
            axes |= 1U << axis;
    return axes;
}

static pto_phrase reshape(pto_phrasebook *book, const ptoc_op *op)
{
    const ptoc_value *x = ptoc_operand(op, 0);
    const ptoc_type *type = ptoc_result(op)->type;
    if (x->op->axes && x->op->kind != PTOC_OP_SCATTER && !book->variables[x->id] &&
        drops_axes(x->type, type, x->op->axes))
        return reduction(book, x->op, false);
    if (is_inline(book, x, PTOC_OP_SLICE) && drops_axes(x->type, type, axes_cut_to_one(x->op)) &&
        !pto_axes_that_need_indices(book, x->op, x->type))
        return slice(book, x->op, axes_cut_to_one(x->op));

    ptoc_text entries = {.context = book->context};
    int kept = 0;
    for (int axis = 0; axis < type->rank; axis++) {
        bool is_kept = kept < x->type->rank && x->type->shape[kept] == type->shape[axis];
        ptoc_print(&entries, "%s%s", axis ? ", " : "", is_kept ? ":" : "None");
        kept += is_kept;
    }
    if (kept == x->type->rank && type->rank > kept)
        return PRIMARY(book, "%s[%s]", receiver(book, op), entries.data);
    return PRIMARY(book, "%s.reshape(%s)", receiver(book, op), type->rank ? pto_shape_text(book, type) : "[]");
}

static pto_phrase permute(const pto_phrasebook *book, const ptoc_op *op)
{
    int rank = ptoc_result(op)->type->rank;
    ptoc_text order = {.context = book->context};
    bool swaps_last_two = rank >= 2 && op->order[rank - 1] == rank - 2;
    for (int axis = 0; axis < rank; axis++) {
        ptoc_print(&order, "%s%d", axis ? ", " : "", op->order[axis]);
        swaps_last_two &= axis >= rank - 2 || op->order[axis] == axis;
    }
    return swaps_last_two ? PRIMARY(book, "%s.mT", receiver(book, op))
                          : PRIMARY(book, "%s.permute(%s)", receiver(book, op), ptoc_text_string(&order));
}

static pto_phrase iota(pto_phrasebook *book, const ptoc_op *op)
{
    const ptoc_type *type = ptoc_result(op)->type;
    ptoc_text text = {.context = book->context};
    ptoc_print(&text, "arange(%s)", pto_extent_text(book, type->shape[op->axis]));
    for (int axis = 0; type->rank > 1 && axis < type->rank; axis++)
        ptoc_print(&text, "%s%s%s", axis ? ", " : "[", axis == op->axis ? ":" : "None",
                   axis + 1 < type->rank ? "" : "]");
    if (ptoc_element_count(book->context, type) != type->shape[op->axis])
        ptoc_print(&text, ".expand(%s)", pto_shape_text(book, type));
    return in_own_dtype(book, op, (pto_phrase){text.data, PTO_BINDS_PRIMARY});
}

static const char *all_arguments(const pto_phrasebook *book, const ptoc_op *op)
{
    ptoc_text text = {.context = book->context};
    for (int i = 0; i < op->operand_count; i++)
        ptoc_print(&text, "%s%s", i ? ", " : "", argument(book, op, i));
    return text.data;
}

static pto_phrase sort(pto_phrasebook *book, const ptoc_op *op)
{
    const ptoc_type *type = ptoc_result(op)->type;
    if (type == ptoc_operand(op, 0)->type)
        return PRIMARY(book, "sort(%s%s)", argument(book, op, 0), op->is_descending ? ", descending=True" : "");
    return PRIMARY(book, "topk(%s, %s%s)", argument(book, op, 0), pto_extent_text(book, type->shape[type->rank - 1]),
                   op->is_descending ? "" : ", largest=False");
}

/* `unfold` has no dilation, so each window is taken whole and then thinned. */
static pto_phrase windows(pto_phrasebook *book, const ptoc_op *op)
{
    const ptoc_type *type = ptoc_result(op)->type;
    const ptoc_extent *size = type->shape[type->rank - 1], *count = type->shape[op->axis];
    int64_t step = op->steps[op->axis], dilation = op->steps[type->rank - 1];
    pto_phrase all = PRIMARY(book, "%s.unfold(%d, %s, %lld)", receiver(book, op), op->axis,
                             pto_extent_text(book, ptoc_window_span(size, dilation)), (long long)step);
    if (count != ptoc_window_count(ptoc_operand(op, 0)->type->shape[op->axis], size, step, dilation))
        all = PRIMARY(book, "%s.narrow(%d, 0, %s)", all.text, op->axis, pto_extent_text(book, count));
    return dilation == 1 ? all : PRIMARY(book, "%s[..., ::%lld]", all.text, (long long)dilation);
}

static pto_phrase spread_scalar(pto_phrasebook *book, const ptoc_op *op)
{
    const ptoc_type *type = ptoc_result(op)->type;
    const char *dtype = ptoc_dtype_name(type->dtype);
    pto_phrase scalar = ptoc_is_float(type->dtype)
                            ? PRIMARY(book, "promote(%s, %s)", literal(book, op).text, dtype)
                            : PRIMARY(book, "%s.to(%s)", at_least(book, literal(book, op), PTO_BINDS_PRIMARY), dtype);
    return type->rank ? PRIMARY(book, "%s.expand(%s)", scalar.text, pto_shape_text(book, type)) : scalar;
}

pto_phrase pto_compose_phrase(pto_phrasebook *book, const ptoc_op *op)
{
    const ptoc_type *type = op->result_count ? ptoc_result(op)->type : NULL;
    if (!type)
        return (pto_phrase){0};
    if (ptoc_op_info_of(op->kind)->op_class == PTOC_CLASS_ELEMENTWISE)
        return elementwise(book, op);
    switch (op->kind) {
    case PTOC_OP_CONSTANT:
    case PTOC_OP_EXTENT:
        if (op->kind == PTOC_OP_EXTENT && mentions_read(book, op->extent))
            return spread_scalar(book, op);
        return PRIMARY(book, "full([%s], %s, %s)", pto_shape_text(book, type), literal(book, op).text,
                       ptoc_dtype_name(type->dtype));
    case PTOC_OP_EMPTY:
        return PRIMARY(book, "empty([%s], %s)", pto_shape_text(book, type), ptoc_dtype_name(type->dtype));
    case PTOC_OP_IOTA:
        return iota(book, op);
    case PTOC_OP_RESHAPE:
        return reshape(book, op);
    case PTOC_OP_EXPAND:
        return PRIMARY(book, "%s.expand(%s)", receiver(book, op), pto_shape_text(book, type));
    case PTOC_OP_PERMUTE:
        return permute(book, op);
    case PTOC_OP_SLICE:
        return slice(book, op, 0);
    case PTOC_OP_CONCAT:
        return PRIMARY(book, "cat([%s], dim=%d)", all_arguments(book, op), op->axis);
    case PTOC_OP_SUM:
    case PTOC_OP_AMAX:
    case PTOC_OP_AMIN:
    case PTOC_OP_ARGMAX:
        return reduction(book, op, true);
    case PTOC_OP_CUMSUM:
        return in_own_dtype(book, op, PRIMARY(book, "%s.cumsum(dim=%d)", receiver(book, op), op->axis));
    case PTOC_OP_MATMUL:
        return matrix_product(book, op);
    case PTOC_OP_GROUPED_MATMUL:
    case PTOC_OP_INVERSE_UNIT_LOWER:
        return PRIMARY(book, "%s(%s)", ptoc_op_info_of(op->kind)->name, all_arguments(book, op));
    case PTOC_OP_TAKE:
        return PRIMARY(book, "%s[%s]", receiver(book, op), argument(book, op, 1));
    case PTOC_OP_GATHER:
        return PRIMARY(book, "gather(%s, %d, %s)", argument(book, op, 0), op->axis, argument(book, op, 1));
    case PTOC_OP_SCATTER:
        return PRIMARY(book, "%s(%s, %d, %s, %s)", op->adds ? "index_add" : "index_copy", argument(book, op, 0),
                       op->axis, argument(book, op, 1), argument(book, op, 2));
    case PTOC_OP_SORT:
        return sort(book, op);
    case PTOC_OP_REINTERPRET:
        return pto_view_as(book, pto_phrase_of(book, ptoc_operand(op, 0)), type->dtype);
    case PTOC_OP_WINDOW:
        return windows(book, op);
    case PTOC_OP_COPY: /* the language has no word for a layout, so only the rounding is left */
        return PRIMARY(book, "%s.to(%s)", receiver(book, op), ptoc_dtype_name(type->dtype));
    default:
        return (pto_phrase){0};
    }
}
