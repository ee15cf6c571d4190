/* Reading the equation of an einsum. The prelude does the rest. */
#include "frontend/pto/lowering.h"
#include "ir/expr/sizes.h"

#include <ctype.h>
#include <string.h>

/* An axis is labelled by its letter. Those that '...' stands for count down from the last, so that they broadcast. */
enum { LAST_UNNAMED = PTOC_MAX_RANK, LABEL_COUNT = 128 };

typedef struct {
    int uses[LABEL_COUNT];
    pto_size sizes[LABEL_COUNT];
    int unnamed; /* the most axes that any '...' stands for */
} label_table;

static const char *without_spaces(pto_lowering *l, const char *text)
{
    char *kept = ptoc_new_array(l->context, char, strlen(text) + 1);
    for (char *end = kept; *text; text++)
        if (*text != ' ')
            *end++ = *text;
    return kept;
}

static int count_letters(pto_lowering *l, const char *term)
{
    const char *dots = strstr(term, "...");
    int letters = 0;
    for (const char *at = term; *at; at += at == dots ? strlen("...") : 1) {
        if (at != dots && (!isascii(*at) || !isalpha(*at)))
            pto_fail(l, "the term \"%s\" may hold only letters and one '...'", term);
        letters += at != dots;
    }
    return letters;
}

static pto_items read_term(pto_lowering *l, const char *term, int unnamed)
{
    pto_items labels = {0};
    for (const char *at = term; *at; at += *at == '.' ? strlen("...") : 1)
        for (int left = *at == '.' ? unnamed : 1; left > 0; left--)
            ptoc_push(l->context, &labels, pto_whole(l, *at == '.' ? LAST_UNNAMED + 1 - left : *at));
    return labels;
}

static int label_of(pto_item *item)
{
    return (int)item->integer.extent->min;
}

static void note_size(pto_lowering *l, label_table *table, int label, pto_size size)
{
    pto_size *known = &table->sizes[label];
    if (!table->uses[label]++ || ptoc_equals_int(known->extent, 1))
        *known = size;
    else if (!pto_same_size(*known, size) && !ptoc_equals_int(size.extent, 1))
        pto_fail(l, "%s is %s in one place and %s in another",
                 label > LAST_UNNAMED ? ptoc_format(l->context, "the axis '%c'", label) : "an axis of '...'",
                 pto_size_string(l, *known), pto_size_string(l, size));
}

static pto_item *read_operand(pto_lowering *l, label_table *table, const char *term, pto_item *x)
{
    int unnamed = pto_rank(pto_expect_tensor(l, x, "each operand")) - count_letters(l, term);
    if (unnamed < 0 || (unnamed && !strchr(term, '.')))
        pto_fail(l, "the term \"%s\" must name each axis of %s", term, pto_describe(l, x));
    table->unnamed = unnamed > table->unnamed ? unnamed : table->unnamed;
    pto_items labels = read_term(l, term, unnamed);
    for (int axis = 0; axis < labels.count; axis++) {
        for (int other = 0; other < axis; other++)
            if (label_of(labels.items[other]) == label_of(labels.items[axis]) &&
                !pto_same_size(x->sizes[other], x->sizes[axis]))
                pto_fail(l, "the term \"%s\" repeats a letter for axes of %s that differ", term, pto_describe(l, x));
        note_size(l, table, label_of(labels.items[axis]), x->sizes[axis]);
    }
    return pto_list(l, labels.count, labels.items);
}

/* Without an arrow the result has the axes of '...', and then the letters that occur once, in their order. */
static const char *implicit_result(pto_lowering *l, const label_table *table)
{
    const char *term = "...";
    for (int label = 'A'; label < LABEL_COUNT; label++)
        term = table->uses[label] == 1 ? ptoc_format(l->context, "%s%c", term, label) : term;
    return term;
}

static pto_item *read_result(pto_lowering *l, const label_table *table, const char *term)
{
    count_letters(l, term);
    for (const char *at = term; *at; at++)
        if (*at != '.' && (!table->uses[(int)*at] || strchr(at + 1, *at)))
            pto_fail(l, "the result's axis '%c' must occur in an operand, and only once in the result", *at);
    pto_items labels = read_term(l, term, table->unnamed);
    return pto_list(l, labels.count, labels.items);
}

/* A list of labels for each operand, and one more for the result. */
static pto_item *call_einsum_labels(pto_lowering *l, pto_item *const *arguments)
{
    pto_item *operands = arguments[1];
    if (arguments[0]->kind != PTO_ITEM_STRING)
        pto_fail(l, "the equation must be a string such as \"ij,jk->ik\", but is %s", pto_describe(l, arguments[0]));
    const char *at = without_spaces(l, arguments[0]->string), *arrow = strstr(at, "->");
    const char *end = arrow ? arrow : at + strlen(at);
    label_table table = {0};
    pto_items terms = {0};
    while (at <= end && terms.count < operands->count) {
        const char *comma = memchr(at, ',', (size_t)(end - at));
        size_t length = (size_t)((comma ? comma : end) - at);
        pto_item *operand = operands->elements[terms.count];
        pto_item *labels = read_operand(l, &table, ptoc_copy_string(l->context, at, length), operand);
        ptoc_push(l->context, &terms, labels);
        at += length + 1;
    }
    if (at <= end || terms.count < operands->count)
        pto_fail(l, "the equation %s must have one term for each operand, and there %s %d",
                 pto_describe(l, arguments[0]), operands->count == 1 ? "is" : "are", operands->count);
    ptoc_push(l->context, &terms, read_result(l, &table, arrow ? arrow + strlen("->") : implicit_result(l, &table)));
    return pto_list(l, terms.count, terms.items);
}

const pto_native pto_einsum_natives[] = {
    {"_einsum_labels", call_einsum_labels},
    {0},
};
