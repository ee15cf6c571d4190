/* Extents and scalars as C++ expressions. Every symbol is an int64_t, and so all index arithmetic is 64 bits wide. */
#include "backend/cpp/writer.h"

#include <assert.h>
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

static const char *operand_text(ptoc_cpp_writer *w, const ptoc_extent *extent)
{
    const char *text = ptoc_cpp_extent(w, extent);
    return ptoc_as_symbol(extent) || ptoc_is_constant(extent) ? text : ptoc_format(w->context, "(%s)", text);
}

static const char *atom_text(ptoc_cpp_writer *w, const ptoc_atom *atom, bool stands_alone)
{
    static const char *const helpers[] = {[PTOC_ATOM_DIV] = "floor_div",
                                          [PTOC_ATOM_MOD] = "floor_mod",
                                          [PTOC_ATOM_MIN] = "min_of",
                                          [PTOC_ATOM_MAX] = "max_of"};
    if (atom->kind == PTOC_ATOM_SYMBOL) {
        assert(ptoc_cpp_name(w, atom->symbol));
        return ptoc_cpp_name(w, atom->symbol);
    }
    if ((atom->kind == PTOC_ATOM_DIV || atom->kind == PTOC_ATOM_MOD) && atom->left->min >= 0)
        return ptoc_format(w->context, "%s%s %c %s%s", stands_alone ? "" : "(", operand_text(w, atom->left),
                           atom->kind == PTOC_ATOM_DIV ? '/' : '%', operand_text(w, atom->right),
                           stands_alone ? "" : ")");
    w->needs.atoms[atom->kind] = true;
    return ptoc_format(w->context, "%s(%s, %s)", helpers[atom->kind], ptoc_cpp_extent(w, atom->left),
                       ptoc_cpp_extent(w, atom->right));
}

static void print_term(ptoc_cpp_writer *w, ptoc_text *text, const ptoc_term *term)
{
    int64_t magnitude = llabs(term->coefficient);
    if (text->length > 0)
        ptoc_print(text, " %c ", term->coefficient < 0 ? '-' : '+');
    else if (term->coefficient < 0)
        ptoc_print(text, "-");
    for (int64_t i = 0; i < term->factor_count; i++)
        ptoc_print(text, "%s%s", i ? " * " : "",
                   atom_text(w, term->factors[i], term->coefficient == 1 && term->factor_count == 1));
    if (magnitude != 1 || term->factor_count == 0)
        ptoc_print(text, "%s%" PRId64, term->factor_count ? " * " : "", magnitude);
}

/* What is added comes before what is taken away. */
const char *ptoc_cpp_sum(ptoc_cpp_writer *w, const char *base, const ptoc_extent *offset)
{
    ptoc_text text = {.context = w->context};
    ptoc_print(&text, "%s", base);
    for (int64_t i = 0; i < offset->term_count; i++)
        if (offset->terms[i].coefficient > 0)
            print_term(w, &text, &offset->terms[i]);
    for (int64_t i = 0; i < offset->term_count; i++)
        if (offset->terms[i].coefficient < 0)
            print_term(w, &text, &offset->terms[i]);
    return text.length ? ptoc_text_string(&text) : "0";
}

const char *ptoc_cpp_extent(ptoc_cpp_writer *w, const ptoc_extent *extent)
{
    return ptoc_cpp_sum(w, "", extent);
}

const char *ptoc_cpp_condition(ptoc_cpp_writer *w, ptoc_condition condition)
{
    static const char *const forward[] = {"<", "<=", "==", "!="}, *const backward[] = {">", ">=", "==", "!="};
    /* Compilers warn of a variable that is compared with itself. */
    if (condition.left == condition.right)
        return condition.relation == PTOC_IS_LESS_EQUAL || condition.relation == PTOC_IS_EQUAL ? "true" : "false";
    const char *left = ptoc_cpp_extent(w, condition.left), *right = ptoc_cpp_extent(w, condition.right);
    if (ptoc_is_constant(condition.left))
        return ptoc_format(w->context, "%s %s %s", right, backward[condition.relation], left);
    return ptoc_format(w->context, "%s %s %s", left, forward[condition.relation], right);
}

/* With the fewest digits that read back exactly. Device code has no <cmath>. */
static const char *float_literal(ptoc_context *context, float value)
{
    if (isnan(value))
        return "__builtin_nanf(\"\")";
    if (isinf(value))
        return value < 0 ? "-__builtin_inff()" : "__builtin_inff()";
    const char *digits = NULL;
    for (int precision = 6; !digits || strtof(digits, NULL) != value; precision++)
        digits = ptoc_format(context, "%.*g", precision, (double)value);
    return ptoc_format(context, "%s%sf", digits, strpbrk(digits, ".e") ? "" : ".0");
}

/* The conversion is always spelled out: a bare variable would match the overloads that take a tile or an event. */
const char *ptoc_cpp_scalar(ptoc_cpp_writer *w, const ptoc_argument *scalar, ptoc_dtype dtype)
{
    const char *type = ptoc_cpp_type(dtype), *value = NULL;
    if (scalar->kind == PTOC_ARGUMENT_REGISTER)
        value = ptoc_cpp_name(w, scalar->reg);
    else if (scalar->kind == PTOC_ARGUMENT_EXTENT)
        value = ptoc_cpp_extent(w, scalar->extent);
    else if (ptoc_is_float(dtype))
        value = float_literal(w->context, (float)scalar->constant);
    else
        value = ptoc_format(w->context, "%" PRId64, (int64_t)scalar->constant);

    if (scalar->kind == PTOC_ARGUMENT_CONSTANT && dtype == PTOC_F32)
        return value;
    bool is_direct = scalar->kind == PTOC_ARGUMENT_CONSTANT || dtype == PTOC_F32 || !ptoc_is_float(dtype) ||
                     (scalar->kind == PTOC_ARGUMENT_REGISTER && scalar->reg->dtype == dtype);
    return ptoc_format(w->context, is_direct ? "%s(%s)" : "%s(float(%s))", type, value);
}
