/* Einsum. The equation is checked and written anew, with its result named and a letter for each axis of an ellipsis. */
#include "frontend/onnx/importer.h"

#include <limits.h>
#include <string.h>

static const char letters[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz";

typedef struct {
    onnx_importer *im;
    const char *at;
    char spare[ONNX_MAX_RANK + 1]; /* an ellipsis takes its letters from the end of these */
    int widest_ellipsis;
    const ptoc_extent *sizes[CHAR_MAX + 1]; /* by letter */
    int uses[CHAR_MAX + 1];
} equation;

static _Noreturn void refuse(const equation *e, const char *reason)
{
    onnx_fail(e->im, "the 'equation' '%.100s' %s", onnx_string(e->im, "equation", ""), reason);
}

/* Without spaces. */
static equation start_equation(onnx_importer *im)
{
    const char *given = onnx_string(im, "equation", "");
    char *text = ptoc_format(im->context, "%s", given), *end = text;
    for (const char *at = given; *at; at++)
        if (*at != ' ')
            *end++ = *at;
    *end = 0;
    equation e = {im, text};
    int count = 0;
    for (const char *letter = letters; *letter && count < ONNX_MAX_RANK; letter++)
        if (!strchr(text, *letter))
            e.spare[count++] = *letter;
    if (count < ONNX_MAX_RANK && strchr(text, '.'))
        refuse(&e, "has too many letters");
    return e;
}

/* The next term's letters. An ellipsis fills it up to the rank, or is as wide as the widest if the rank is negative. */
static const char *read_term(equation *e, int rank)
{
    const char *head = e->at;
    int before = (int)strspn(head, letters);
    bool has_ellipsis = strncmp(head + before, "...", 3) == 0;
    const char *tail = head + before + (has_ellipsis ? 3 : 0);
    int after = (int)strspn(tail, letters);
    int hidden = !has_ellipsis ? 0 : rank < 0 ? e->widest_ellipsis : rank - before - after;
    if (hidden < 0 || (rank >= 0 && before + hidden + after != rank))
        refuse(e, "does not have a letter for each axis");
    e->at = tail + after;
    e->widest_ellipsis = hidden > e->widest_ellipsis ? hidden : e->widest_ellipsis;
    return ptoc_format(e->im->context, "%.*s%s%.*s", before, head, e->spare + ONNX_MAX_RANK - hidden, after, tail);
}

static const char *read_operand(equation *e, const onnx_value *x)
{
    const char *term = read_term(e, x->shape.rank);
    for (int axis = 0; axis < x->shape.rank; axis++) {
        int letter = (unsigned char)term[axis];
        const ptoc_extent *size = x->shape.sizes[axis], *known = e->sizes[letter];
        const ptoc_extent *own = x->shape.sizes[strchr(term, letter) - term];
        if (!onnx_require_equal(e->im, own, size) ||
            (known && !ptoc_equals_int(known, 1) && !ptoc_equals_int(size, 1) &&
             !onnx_require_equal(e->im, known, size)))
            refuse(e, ptoc_format(e->im->context, "gives axis %d of %s another length", axis, onnx_describe(e->im, x)));
        e->sizes[letter] = known && ptoc_equals_int(size, 1) ? known : size;
        e->uses[letter]++;
    }
    return term;
}

/* Without an arrow, the result has the ellipsis and then the letters that occur once. */
static const char *read_result(equation *e)
{
    if (strncmp(e->at, "->", 2) == 0) {
        e->at += 2;
        return read_term(e, -1);
    }
    ptoc_text term = {.context = e->im->context};
    ptoc_print(&term, "%s", e->spare + ONNX_MAX_RANK - e->widest_ellipsis);
    for (const char *letter = letters; *letter; letter++)
        if (e->uses[(int)*letter] == 1 && !strchr(e->spare, *letter))
            ptoc_print(&term, "%c", *letter);
    return ptoc_text_string(&term);
}

static onnx_value *import_einsum(onnx_importer *im)
{
    equation e = start_equation(im);
    onnx_type type = onnx_input(im, 0)->type;
    ptoc_text terms = {.context = im->context}, operands = terms;
    for (int i = 0; (size_t)i < im->node->n_inputs; i++) {
        if (i && *e.at++ != ',')
            refuse(&e, "does not have a term for each input");
        const onnx_value *x = onnx_expect(im, onnx_input(im, i), 1U << type);
        ptoc_print(&terms, "%s%s", i ? "," : "", read_operand(&e, x));
        ptoc_print(&operands, ", %s", x->text);
    }
    const char *result = read_result(&e);
    if (*e.at)
        refuse(&e, *e.at == ',' ? "has more terms than there are inputs" : "is malformed");
    onnx_shape shape = {0};
    for (const char *letter = result; *letter; letter++) {
        if (!e.sizes[(int)*letter] || strchr(letter + 1, *letter))
            refuse(&e, "must give the result letters of the inputs, each at most once");
        onnx_append_axis(im, &shape, e.sizes[(int)*letter]);
    }
    return onnx_define(im, type, &shape, "promote(einsum(\"%s->%s\"%s), %s)", ptoc_text_string(&terms), result,
                       operands.data, onnx_dtype(type));
}

const onnx_operator onnx_einsum_operators[] = {
    {"Einsum", import_einsum, ONNX_NUMBERS, INT_MAX},
    {0},
};
