/* Reporting errors in the user's terms, and going on after them. */
#include "frontend/pto/lowering.h"
#include "ir/expr/sizes.h"

#include <ctype.h>
#include <string.h>

bool pto_attempt(pto_lowering *l, void (*work)(pto_lowering *l, const pto_node *node), const pto_node *node)
{
    const pto_position position = l->at;
    const ptoc_builder builder = l->builder;
    jmp_buf recovery;
    if (setjmp(recovery)) {
        l->at = position;
        l->builder = builder;
        return false;
    }
    l->at.recovery = &recovery;
    work(l, node);
    l->at.recovery = position.recovery;
    return true;
}

static void note_calls(pto_lowering *l)
{
    enum { MOST_NOTES = 4 };
    int notes = 0;
    for (const pto_scope *scope = l->at.scope; scope->function && notes < MOST_NOTES; scope = scope->caller) {
        if (!scope->function->is_builtin) {
            ptoc_note(l->context, scope->call, "in this call of '%s'", scope->function->definition->text);
            notes++;
        }
    }
}

void pto_fail(pto_lowering *l, const char *format, ...)
{
    ptoc_text message = {.context = l->context};
    if (l->at.builtin)
        ptoc_print(&message, "%s: ", l->at.builtin);
    va_list arguments;
    va_start(arguments, format);
    ptoc_vprint(&message, format, arguments);
    va_end(arguments);
    if (++l->failures > PTO_MAX_ERRORS)
        ptoc_abandon(l->context, (ptoc_location){0}, "stopping after %d errors", PTO_MAX_ERRORS);
    ptoc_error(l->context, l->builder.location, "%s", ptoc_text_string(&message));
    note_calls(l);
    pto_fail_quietly(l);
}

void pto_fail_quietly(pto_lowering *l)
{
    longjmp(*l->at.recovery, 1);
}

void pto_locate(pto_lowering *l, const pto_node *node)
{
    if (!l->at.builtin)
        l->builder.location = node->location;
}

const char *pto_size_string(pto_lowering *l, pto_size size)
{
    const char *value = ptoc_extent_string(size.extent);
    if (!size.spelling || strcmp(size.spelling, value) == 0)
        return value;
    if (ptoc_is_ragged(size.extent))
        return size.spelling;
    return ptoc_format(l->context, strchr(size.spelling, ' ') ? "%s = %s" : "%s=%s", size.spelling, value);
}

const char *pto_shape_string(pto_lowering *l, const pto_shape *shape)
{
    ptoc_text text = {.context = l->context};
    for (int axis = 0; axis < shape->rank; axis++)
        ptoc_print(&text, "%s%s", axis ? ", " : "", pto_size_string(l, shape->sizes[axis]));
    return ptoc_format(l->context, "[%s]", ptoc_text_string(&text));
}

static const char *describe_list(pto_lowering *l, pto_item *list)
{
    enum { MOST_SHOWN = PTO_MAX_RANK };
    ptoc_text text = {.context = l->context};
    for (int i = 0; i < list->count && i < MOST_SHOWN; i++) {
        pto_item *element = list->elements[i];
        ptoc_print(&text, "%s%s", i ? ", " : "", element->kind == PTO_ITEM_LIST ? "[...]" : pto_describe(l, element));
    }
    return ptoc_format(l->context, "[%s%s]", ptoc_text_string(&text), list->count > MOST_SHOWN ? ", ..." : "");
}

static const char *describe_real(pto_lowering *l, const ptoc_number *real)
{
    if (real->kind != PTOC_NUMBER_CONSTANT)
        return "a float that depends on a dynamic dim";
    const char *digits = ptoc_format(l->context, "%g", real->constant);
    return strpbrk(digits, ".en") ? digits : ptoc_format(l->context, "%s.0", digits);
}

const char *pto_describe(pto_lowering *l, pto_item *item)
{
    switch (item->kind) {
    case PTO_ITEM_NONE:
        return "None";
    case PTO_ITEM_ELLIPSIS:
        return "...";
    case PTO_ITEM_BOOL:
        return item->integer.extent->min ? "True" : "False";
    case PTO_ITEM_INTEGER:
        return pto_size_string(l, item->integer);
    case PTO_ITEM_LARGE_INTEGER:
        return ptoc_format(l->context, "%.0Lf", (long double)item->large);
    case PTO_ITEM_REAL:
        return describe_real(l, item->real);
    case PTO_ITEM_STRING:
        return ptoc_format(l->context, "\"%s\"", item->string);
    case PTO_ITEM_DTYPE:
        return ptoc_dtype_name(item->dtype);
    case PTO_ITEM_LIST:
        return describe_list(l, item);
    case PTO_ITEM_TENSOR:
        break;
    }
    pto_shape shape = pto_shape_of(item);
    return ptoc_format(l->context, "%s%s", ptoc_dtype_name(pto_dtype_of(item)), pto_shape_string(l, &shape));
}

enum { LONGEST_COMPARED = 48 };

/* Insertions, deletions, replacements and swaps of neighbours, ignoring case. */
static int edit_distance(const char *a, int a_length, const char *b, int b_length)
{
    int cost[LONGEST_COMPARED + 1][LONGEST_COMPARED + 1];
    for (int i = 0; i <= a_length; i++) {
        for (int j = 0; j <= b_length; j++) {
            int best = i + j;
            if (i && j) {
                best = cost[i - 1][j - 1] + (tolower(a[i - 1]) != tolower(b[j - 1]));
                int gap = 1 + (cost[i - 1][j] < cost[i][j - 1] ? cost[i - 1][j] : cost[i][j - 1]);
                best = gap < best ? gap : best;
            }
            if (i > 1 && j > 1 && a[i - 1] == b[j - 2] && a[i - 2] == b[j - 1] && cost[i - 2][j - 2] + 1 < best)
                best = cost[i - 2][j - 2] + 1;
            cost[i][j] = best;
        }
    }
    return cost[a_length][b_length];
}

void pto_consider(pto_guess *guess, const char *known)
{
    int wrong_length = (int)strnlen(guess->wrong, LONGEST_COMPARED + 1);
    int known_length = (int)strnlen(known, LONGEST_COMPARED + 1);
    if (wrong_length > LONGEST_COMPARED || known_length > LONGEST_COMPARED || strcmp(guess->wrong, known) == 0)
        return;
    int distance = edit_distance(guess->wrong, wrong_length, known, known_length);
    if (distance <= (wrong_length + 1) / 3 && (!guess->nearest || distance < guess->distance)) {
        guess->nearest = known;
        guess->distance = distance;
    }
}

const char *pto_did_you_mean(pto_lowering *l, const pto_guess *guess)
{
    return guess->nearest ? ptoc_format(l->context, "; did you mean '%s'?", guess->nearest) : "";
}
