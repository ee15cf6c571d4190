/* Extents as numbers. */
#include "passes/analysis/cost/work.h"

void bind_value(valuation *at, const ptoc_symbol *symbol, int64_t value)
{
    ptoc_foreach (each, &at->bindings) {
        if (each->symbol == symbol) {
            each->value = value;
            return;
        }
    }
    ptoc_push(at->context, &at->bindings, (binding){symbol, value});
}

static int64_t bound_value(const ptoc_symbol *symbol, void *user)
{
    const valuation *at = user;
    ptoc_foreach (each, &at->bindings)
        if (each->symbol == symbol)
            return each->value;
    return symbol->usual ? ptoc_evaluate(symbol->usual, bound_value, user) : symbol->max;
}

double value_at(const valuation *at, extent e)
{
    return (double)(e->min == e->max ? e->min : ptoc_evaluate(e, bound_value, (void *)at));
}

bool holds_at(const valuation *at, ptoc_condition condition)
{
    double left = value_at(at, condition.left), right = value_at(at, condition.right);
    switch (condition.relation) {
    case PTOC_IS_LESS:
        return left < right;
    case PTOC_IS_LESS_EQUAL:
        return left <= right;
    case PTOC_IS_EQUAL:
        return left == right;
    case PTOC_IS_NOT_EQUAL:
        break;
    }
    return left != right;
}
