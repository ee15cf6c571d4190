/* Whether two accesses to one buffer or tensor can touch the same bytes.
 *
 * They run at different times, so a symbol that may have changed in between is replaced, in the earlier one, by a twin
 * with the same range. What can then be shown for all values of the symbols holds for the two runs. */
#include "passes/tile/sync/region.h"

/* A `let` with more terms than this stays a name. */
enum { MOST_TERMS_EXPANDED = 12 };

typedef struct {
    region *region;
    int shared_depth;     /* what is defined this deep, or further out, is the same for both */
    const scope *between; /* holds all that can have run between them */
    const node *loop;     /* which has turned in between, or NULL */
    bool found;
} comparison;

static void find_assigned(const ptoc_symbol *symbol, void *user)
{
    comparison *c = user;
    const symbol_facts *facts = ptoc_facts_of_symbol(c->region, symbol);
    c->found |= facts && facts->assignments.count;
}

static bool mentions_assigned(region *r, const ptoc_extent *extent)
{
    comparison c = {.region = r};
    ptoc_visit_symbols(extent, find_assigned, &c);
    return c.found;
}

static const ptoc_extent *value_of_let(const ptoc_symbol *symbol, void *user)
{
    region *r = user;
    symbol_facts *facts = ptoc_facts_of_symbol(r, symbol);
    if (facts && facts->value && !facts->is_expanded) {
        const ptoc_extent *value = ptoc_substitute_all(facts->value, value_of_let, r);
        facts->value = value->term_count > MOST_TERMS_EXPANDED || mentions_assigned(r, value) ? NULL : value;
        facts->is_expanded = true;
    }
    return facts ? facts->value : NULL;
}

static bool is_assigned_in(const symbol_facts *facts, const scope *s)
{
    ptoc_foreach (gap_index, &facts->assignments)
        if (s->nodes[0].gap_before <= *gap_index && *gap_index < s->last_gap)
            return true;
    return false;
}

static const ptoc_extent *value_earlier(const ptoc_symbol *symbol, void *user)
{
    const comparison *c = user;
    ptoc_context *context = c->region->context;
    symbol_facts *facts = ptoc_facts_of_symbol(c->region, symbol);
    if (!facts || (c->loop && symbol == c->loop->step->symbol) ||
        (!is_assigned_in(facts, c->between) && (!facts->where || facts->where->depth <= c->shared_depth)))
        return NULL;
    if (!facts->twin)
        facts->twin = ptoc_of(context, ptoc_new_symbol(context, symbol->name, symbol->min, symbol->max, symbol->step));
    return facts->twin;
}

static const ptoc_extent *value_later(const ptoc_symbol *symbol, void *user)
{
    const comparison *c = user;
    if (!c->loop || symbol != c->loop->step->symbol)
        return NULL;
    ptoc_context *context = c->region->context;
    symbol_facts *facts = ptoc_facts_of_symbol(c->region, symbol);
    if (!facts->later) {
        const ptoc_extent *variable = ptoc_of(context, symbol);
        int64_t least = c->loop->step->stride->min > 1 ? c->loop->step->stride->min : 1, range = 0;
        if (symbol->max == INT64_MAX || __builtin_sub_overflow(symbol->max, symbol->min, &range))
            range = INT64_MAX;
        int64_t most = range == INT64_MAX ? range : range - least;
        const ptoc_extent *beyond = ptoc_of(context, ptoc_new_symbol(context, "beyond", 0, most > 0 ? most : 0, 1));
        facts->later = ptoc_add(ptoc_add_int(variable, least), beyond);
    }
    return facts->later;
}

static const ptoc_extent *at_time(comparison *c, const ptoc_extent *extent, ptoc_symbol_lookup *time)
{
    if (!extent || ptoc_is_constant(extent))
        return extent;
    return ptoc_substitute_all(ptoc_substitute_all(extent, value_of_let, c->region), time, c);
}

static area area_at_time(comparison *c, area a, ptoc_symbol_lookup *time)
{
    return (area){at_time(c, a.offset, time), at_time(c, a.span, time), at_time(c, a.width, time),
                  at_time(c, a.pitch, time)};
}

/* `high` lies past the end of `low`, or between its lines. */
static bool is_clear_above(area low, area high)
{
    const ptoc_extent *distance = ptoc_sub(high.offset, low.offset);
    if (ptoc_always_le(low.span, distance))
        return true;
    return low.pitch && low.pitch == high.pitch && ptoc_always_le(low.width, distance) &&
           ptoc_always_le(ptoc_add(distance, high.width), low.pitch);
}

static bool may_meet(comparison *c, const access *earlier, const access *later)
{
    if (earlier->area.offset == later->area.offset && ptoc_is_constant(later->area.offset))
        return true;
    area a = area_at_time(c, earlier->area, value_earlier), b = area_at_time(c, later->area, value_later);
    return !is_clear_above(a, b) && !is_clear_above(b, a);
}

/* Whether both fill parts of a buffer, and a run of the scope lies within one claim of that. */
static bool are_parts(const access *a, const access *b, const scope *s)
{
    return a->filled_claim && a->filled_claim == b->filled_claim && a->filled_claim->parent->depth <= s->depth;
}

bool ptoc_may_meet_within(region *r, const access *earlier, const access *later, const scope *shared)
{
    comparison c = {.region = r, .shared_depth = shared->depth, .between = shared};
    return !are_parts(earlier, later, shared) && may_meet(&c, earlier, later);
}

bool ptoc_may_meet_across(region *r, const access *earlier, const access *later, const node *loop)
{
    comparison c = {.region = r, .shared_depth = loop->parent->depth, .between = &loop->body, .loop = loop};
    bool are_in_place = earlier->window && earlier->window->is_in_place && later->window->is_in_place;
    return !are_in_place && !are_parts(earlier, later, loop->parent) && may_meet(&c, earlier, later);
}
