/* Showing that a claim about sizes holds over the whole contract, and finding a contract under which it would. */
#include "frontend/pto/proofs.h"
#include "frontend/pto/lowering.h"
#include "ir/expr/sizes.h"

/* The ways in which an extent can move as a symbol grows. */
enum { RISES = 1, FALLS = 2 };

static unsigned trend(const ptoc_extent *extent, const ptoc_symbol *symbol);

static unsigned atom_trend(const ptoc_atom *atom, const ptoc_symbol *symbol)
{
    if (atom->kind == PTOC_ATOM_SYMBOL)
        return atom->symbol == symbol ? RISES : 0;
    unsigned left = trend(atom->left, symbol);
    unsigned right = trend(atom->right, symbol);
    if (atom->kind == PTOC_ATOM_MIN || atom->kind == PTOC_ATOM_MAX)
        return left | right;
    return right || (left && atom->kind == PTOC_ATOM_MOD) ? RISES | FALLS : left;
}

static unsigned trend(const ptoc_extent *extent, const ptoc_symbol *symbol)
{
    unsigned all = 0;
    for (const ptoc_term *term = extent->terms; term < extent->terms + extent->term_count; term++) {
        unsigned moves = 0;
        bool has_negative_factor = false;
        for (int64_t i = 0; i < term->factor_count; i++) {
            moves |= atom_trend(term->factors[i], symbol);
            has_negative_factor |= term->factor_count > 1 && term->factors[i]->min < 0;
        }
        if (moves && has_negative_factor)
            return RISES | FALLS;
        all |= term->coefficient > 0 ? moves : (moves & RISES ? FALLS : 0) | (moves & FALLS ? RISES : 0);
    }
    return all;
}

/* `b - a` in the worst turn of each enclosing loop. A counter's own range is too wide where the bounds are dynamic. */
static const ptoc_extent *least_margin(const pto_lowering *l, const ptoc_extent *a, const ptoc_extent *b)
{
    const ptoc_extent *margin = ptoc_sub(b, a);
    for (const pto_loop *loop = l->at.loop; loop && margin->min < 0; loop = loop->outer) {
        unsigned moves = trend(margin, loop->counter);
        if (moves == RISES || moves == FALLS)
            margin = ptoc_substitute(margin, loop->counter, moves == RISES ? loop->first : loop->last);
    }
    return margin;
}

static void keep_symbol(const ptoc_symbol *symbol, void *user)
{
    *(const ptoc_symbol **)user = symbol;
}

/* Bounds on quotients are too loose at a dim's first few sizes, so those are tried one by one. */
static bool holds_by_cases(const ptoc_extent *margin)
{
    enum { CASES = 64 };
    ptoc_context *context = margin->context;
    const ptoc_extent *zero = ptoc_int(context, 0);
    const ptoc_symbol *dim = NULL;
    ptoc_visit_symbols(margin, keep_symbol, (void *)&dim);
    for (int64_t i = 0, size = dim ? dim->min : 0; dim && size <= dim->max; i++, size += dim->step) {
        bool takes_rest = i == CASES && size < dim->max;
        const ptoc_extent *value =
            takes_rest ? ptoc_of(context, ptoc_new_symbol(context, dim->name, size, dim->max, dim->step))
                       : ptoc_int(context, size);
        if (!ptoc_always_le(zero, ptoc_substitute(margin, dim, value)))
            return false;
        if (takes_rest)
            break;
    }
    return dim != NULL;
}

static void count_from_least(const ptoc_symbol *symbol, void *user)
{
    const ptoc_extent **extent = (const ptoc_extent **)user;
    ptoc_context *context = (*extent)->context;
    if (symbol->min <= 0)
        return;
    const ptoc_symbol *excess = ptoc_new_symbol(context, symbol->name, 0, symbol->max - symbol->min, 1);
    *extent = ptoc_substitute(*extent, symbol, ptoc_add_int(ptoc_of(context, excess), symbol->min));
}

/* A product such as `M * N * (2 * N - 1)` has a negative term, but none once each dim counts from its least size. */
static bool holds_when_shifted(const ptoc_extent *margin)
{
    const ptoc_extent *shifted = margin;
    ptoc_visit_symbols(margin, count_from_least, (void *)&shifted);
    return shifted->min >= 0;
}

bool pto_is_never_negative(const ptoc_extent *extent)
{
    return ptoc_always_le(ptoc_int(extent->context, 0), extent) || holds_by_cases(extent) || holds_when_shifted(extent);
}

bool pto_shown_le(pto_lowering *l, const ptoc_extent *a, const ptoc_extent *b)
{
    if (ptoc_always_le(a, b) || pto_is_never_negative(least_margin(l, a, b)))
        return true;
    return ptoc_is_ragged(a) && ptoc_always_le(ptoc_bound_over_dims(l->module, a), b);
}

bool pto_same_size(pto_size a, pto_size b)
{
    return a.extent == b.extent;
}

typedef struct {
    bool (*holds)(const ptoc_extent *a, const ptoc_extent *b);
    const ptoc_extent *a, *b;
} claim;

static bool holds_with(const claim *wanted, const ptoc_symbol *dim, ptoc_symbol changed)
{
    ptoc_context *context = wanted->a->context;
    if (changed.min > changed.max)
        return false;
    const ptoc_extent *trial =
        ptoc_of(context, ptoc_new_symbol(context, dim->name, changed.min, changed.max, changed.step));
    return wanted->holds(ptoc_substitute(wanted->a, dim, trial), ptoc_substitute(wanted->b, dim, trial));
}

/* Moves one end of `changed`, by as few steps as will make the claim hold. */
static bool narrow_range(const claim *wanted, const ptoc_symbol *dim, ptoc_symbol *changed, int64_t *end, int direction)
{
    int64_t start = *end;
    int64_t too_few = 0;
    int64_t enough = (dim->max - dim->min) / dim->step;
    *end = start + direction * enough * dim->step;
    if (!holds_with(wanted, dim, *changed)) {
        *end = start;
        return false;
    }
    while (enough - too_few > 1) {
        int64_t middle = too_few + (enough - too_few) / 2;
        *end = start + direction * middle * dim->step;
        *(holds_with(wanted, dim, *changed) ? &enough : &too_few) = middle;
    }
    *end = start + direction * enough * dim->step;
    return true;
}

static bool find_range(const claim *wanted, const ptoc_symbol *dim, ptoc_symbol *changed)
{
    return narrow_range(wanted, dim, changed, &changed->min, 1) ||
           narrow_range(wanted, dim, changed, &changed->max, -1);
}

static bool find_step(const claim *wanted, const ptoc_symbol *dim, ptoc_symbol *changed)
{
    enum { TRY_EACH_UP_TO = 1024 };
    for (int64_t factor = 2; factor <= dim->max / dim->step / 2; factor += factor < TRY_EACH_UP_TO ? 1 : factor) {
        changed->step = factor * dim->step;
        changed->min = (dim->min + changed->step - 1) / changed->step * changed->step;
        changed->max = dim->max / changed->step * changed->step;
        if (changed->min < changed->max && holds_with(wanted, dim, *changed))
            return true;
    }
    return false;
}

static const char *advise(pto_lowering *l, claim wanted,
                          bool (*find)(const claim *wanted, const ptoc_symbol *dim, ptoc_symbol *changed))
{
    ptoc_foreach (dim, &l->module->dims) {
        const ptoc_symbol *symbol = (*dim)->symbol;
        if (!symbol || (!ptoc_mentions(wanted.a, symbol) && !ptoc_mentions(wanted.b, symbol)))
            continue;
        ptoc_symbol changed = *symbol;
        if (find(&wanted, symbol, &changed))
            return ptoc_format(l->context, "; 'dim %s in %lld..%lld%s' would do", symbol->name, (long long)changed.min,
                               (long long)changed.max,
                               changed.step > 1 ? ptoc_format(l->context, " step %lld", (long long)changed.step) : "");
    }
    return "";
}

static bool are_equal(const ptoc_extent *a, const ptoc_extent *b)
{
    return a == b;
}

static bool is_multiple(const ptoc_extent *a, const ptoc_extent *of)
{
    return ptoc_exact_div(a, of) != NULL;
}

const char *pto_advice_for_le(pto_lowering *l, const ptoc_extent *a, const ptoc_extent *b)
{
    return advise(l, (claim){ptoc_always_le, ptoc_int(l->context, 0), least_margin(l, a, b)}, find_range);
}

const char *pto_advice_for_equal(pto_lowering *l, const ptoc_extent *a, const ptoc_extent *b)
{
    return advise(l, (claim){are_equal, a, b}, find_step);
}

const char *pto_advice_for_multiple(pto_lowering *l, const ptoc_extent *a, const ptoc_extent *of)
{
    return advise(l, (claim){is_multiple, a, of}, find_step);
}

bool pto_varies_by_turn(const pto_lowering *l, const ptoc_extent *extent)
{
    for (const pto_loop *loop = l->at.loop; loop; loop = loop->outer)
        if (ptoc_mentions(extent, loop->counter))
            return true;
    return false;
}

void pto_check_at_least(pto_lowering *l, pto_size size, int least, const char *what)
{
    const ptoc_extent *bound = ptoc_int(l->context, least);
    if (size.extent->max < least || !pto_shown_le(l, bound, size.extent))
        pto_fail(l, "%s must always be at least %d, but is %s%s", what, least, pto_size_string(l, size),
                 ptoc_is_constant(size.extent) ? "" : pto_advice_for_le(l, bound, size.extent));
}

void pto_check_length(pto_lowering *l, pto_size size, const char *what)
{
    pto_check_at_least(l, size, 0, what);
}

pto_size pto_not_negative(pto_lowering *l, pto_size size)
{
    bool is_shown = pto_shown_le(l, ptoc_int(l->context, 0), size.extent);
    return is_shown ? size : pto_size_operation(l, size, PTO_MAXIMUM, pto_fixed(l, 0));
}
