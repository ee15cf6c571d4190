/* What can be shown of an extent for all values of its symbols. */
#include "ir/expr/extent_internal.h"
#include "ir/expr/extent_table.h"

#include <stdlib.h>

/* A proof may branch at each minimum and maximum. One that needs more steps than this is given up. */
enum { PROOF_STEPS = 48 };

/* Coefficients and bounds this small can be multiplied without overflow. */
static const int64_t SAFE_SIZE = (int64_t)1 << 61;

int64_t ptoc_known_divisor(const ptoc_extent *a)
{
    return ptoc_facts_of_extent(a)->divisor;
}

bool ptoc_always_multiple(const ptoc_extent *a, int64_t of)
{
    return ptoc_known_divisor(a) % of == 0;
}

/* `a == slope * atom + rest`. The slope holds the atom again where `a` has a power of it. */
typedef struct {
    const ptoc_extent *slope, *rest;
} line;

static line line_in(const ptoc_extent *a, const ptoc_atom *atom)
{
    line result = {ptoc_int(a->context, 0), ptoc_int(a->context, 0)};
    for (int i = 0; i < a->term_count; i++) {
        const ptoc_extent *part = ptoc_cancel_factors(a->context, a->terms[i], (ptoc_term){1, 1, &atom});
        if (part)
            result.slope = ptoc_add(result.slope, part);
        else
            result.rest = ptoc_add(result.rest, ptoc_from_term(a->context, a->terms[i]));
    }
    return result;
}

static int64_t largest_coefficient(const ptoc_extent *a)
{
    int64_t largest = 1;
    for (int i = 0; i < a->term_count; i++)
        largest = llabs(a->terms[i].coefficient) > largest ? llabs(a->terms[i].coefficient) : largest;
    return largest;
}

static bool can_multiply(const ptoc_extent *a, const ptoc_extent *b)
{
    int64_t terms = (a->term_count + 1) * (b->term_count + 1);
    return terms <= 128 &&
           ptoc_saturating_mul(ptoc_saturating_mul(largest_coefficient(a), largest_coefficient(b)), terms) < SAFE_SIZE;
}

static bool never_negative(const ptoc_extent *a, int *steps);

/* Whether `slope * (value / scale) + rest` is never negative. */
static bool holds_at(line l, const ptoc_extent *value, int64_t scale, int *steps)
{
    if (!can_multiply(l.slope, value) || !can_multiply(l.rest, ptoc_int(value->context, scale)))
        return false;
    /* The unscaled extent is an integer, so above -1 is enough. */
    const ptoc_extent *scaled = ptoc_add(ptoc_mul(l.slope, value), ptoc_mul_int(l.rest, scale));
    return never_negative(ptoc_add_int(scaled, scale - 1), steps);
}

/* Replaces the atom by a bound on the side where the line is lowest. */
static bool holds_at_bound(line l, const ptoc_atom *atom, bool rises, int *steps)
{
    const ptoc_extent *left = atom->left, *right = atom->right;
    bool shown = false;
    switch (atom->kind) {
    case PTOC_ATOM_SYMBOL:
        break;
    case PTOC_ATOM_DIV:
        if (ptoc_is_constant(right)) {
            int64_t lost = right->min - ptoc_gcd(ptoc_known_divisor(left), right->min);
            shown = holds_at(l, rises ? ptoc_add_int(left, -lost) : left, right->min, steps);
        }
        break;
    case PTOC_ATOM_MOD:
        shown = !rises && holds_at(l, ptoc_add_int(right, -1), 1, steps);
        break;
    case PTOC_ATOM_MIN:
    case PTOC_ATOM_MAX:
        if (rises == (atom->kind == PTOC_ATOM_MIN))
            return holds_at(l, left, 1, steps) && holds_at(l, right, 1, steps);
        return holds_at(l, left, 1, steps) || holds_at(l, right, 1, steps);
    }
    int64_t bound = rises ? atom->min : atom->max;
    return shown ||
           (bound > -SAFE_SIZE && bound < SAFE_SIZE && holds_at(l, ptoc_int(l.rest->context, bound), 1, steps));
}

/* Symbols go last, so that they can cancel against what comes out of the other atoms. */
static bool eliminate(const ptoc_extent *a, bool symbols, int *steps)
{
    for (int i = 0; i < a->term_count; i++) {
        for (int f = 0; f < a->terms[i].factor_count && *steps > 0; f++) {
            const ptoc_atom *atom = a->terms[i].factors[f];
            if ((atom->kind == PTOC_ATOM_SYMBOL) != symbols)
                continue;
            line l = line_in(a, atom);
            if (l.slope->min < 0 && l.slope->max > 0)
                continue;
            if (holds_at_bound(l, atom, l.slope->min >= 0, steps))
                return true;
            if (symbols)
                return false;
        }
    }
    return false;
}

static bool is_linear_in_symbols(const ptoc_extent *a)
{
    for (int i = 0; i < a->term_count; i++)
        if (a->terms[i].factor_count > 1 || (a->terms[i].factor_count && !a->terms[i].factors[0]->symbol))
            return false;
    return true;
}

static bool never_negative(const ptoc_extent *a, int *steps)
{
    if (a->min >= 0)
        return true;
    if (a->max < 0 || is_linear_in_symbols(a))
        return false;
    /* A remembered proof costs the steps that it took, so that no answer depends on what was asked before. */
    ptoc_extent_facts *facts = ptoc_facts_of_extent(a);
    int allowed = *steps;
    if (facts->proof_steps && (facts->proof_steps < allowed || allowed == PROOF_STEPS)) {
        *steps -= facts->proof_steps;
        return facts->is_never_negative;
    }
    if (--*steps < 0)
        return false;
    bool shown = eliminate(a, false, steps) || eliminate(a, true, steps);
    if (*steps > 0 || allowed == PROOF_STEPS) {
        facts->proof_steps = allowed - *steps;
        facts->is_never_negative = shown;
    }
    return shown;
}

bool ptoc_always_le(const ptoc_extent *a, const ptoc_extent *b)
{
    if (a == b || (a->max <= b->min && a->max != INT64_MAX && b->min != INT64_MIN))
        return true;
    int steps = PROOF_STEPS;
    return never_negative(ptoc_sub(b, a), &steps);
}

ptoc_verdict ptoc_decide(ptoc_condition condition)
{
    const ptoc_extent *left = condition.left, *right = condition.right;
    if (condition.relation == PTOC_IS_LESS)
        left = ptoc_add_int(left, 1);
    bool above = ptoc_always_le(ptoc_add_int(right, 1), left);
    if (condition.relation == PTOC_IS_LESS || condition.relation == PTOC_IS_LESS_EQUAL)
        return above ? PTOC_NEVER : ptoc_always_le(left, right) ? PTOC_ALWAYS : PTOC_SOMETIMES;

    bool wants_equal = condition.relation == PTOC_IS_EQUAL;
    if (ptoc_always_le(left, right) && ptoc_always_le(right, left))
        return wants_equal ? PTOC_ALWAYS : PTOC_NEVER;
    if (above || ptoc_always_le(ptoc_add_int(left, 1), right))
        return wants_equal ? PTOC_NEVER : PTOC_ALWAYS;
    return PTOC_SOMETIMES;
}
