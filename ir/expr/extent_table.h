/* The table of a compilation's extents: it interns them, and remembers the results of operations on them. */
#ifndef PTOC_IR_EXPR_EXTENT_TABLE_H
#define PTOC_IR_EXPR_EXTENT_TABLE_H

#include "ptoc/extent.h"

typedef struct ptoc_extent_table ptoc_extent_table;

/* What is known of an extent beyond its public fields. It lies just before the extent in memory. */
typedef struct {
    ptoc_extent_table *table;
    uint64_t symbols; /* the union of `ptoc_symbol_bit` over its symbols */
    int64_t divisor;  /* ptoc_known_divisor */
    /* An extent may occur many times in another, and is rebuilt once in each call of ptoc_substitute_all. */
    uint64_t substitution;
    const ptoc_extent *substituted;
    /* The outcome of the proof that it is never negative, and the steps that this took; 0 if not yet known. */
    int proof_steps;
    bool is_never_negative;
} ptoc_extent_facts;

static inline ptoc_extent_facts *ptoc_facts_of_extent(const ptoc_extent *a)
{
    return (ptoc_extent_facts *)a - 1;
}

static inline uint64_t ptoc_symbol_bit(const ptoc_symbol *symbol)
{
    return (uint64_t)1 << (symbol->id & 63);
}

/* `terms` are in order, distinct and not zero, and their lists of factors are interned. */
const ptoc_extent *ptoc_intern_terms(ptoc_context *context, const ptoc_term *terms, int count);

/* A number that no earlier call in this compilation gave, and not 0. */
uint64_t ptoc_fresh_substitution(const ptoc_extent *a);

typedef enum {
    PTOC_CACHE_ADD = 1,
    PTOC_CACHE_SUB,
    PTOC_CACHE_MUL,
    PTOC_CACHE_DIV,
    PTOC_CACHE_MOD,
    PTOC_CACHE_MIN,
    PTOC_CACHE_MAX,
} ptoc_cached_operation;

/* Three words that determine a result. The first is a `ptoc_cached_operation`, or the symbol of a substitution. */
typedef struct {
    uint64_t operation, left, right;
} ptoc_cache_key;

/* The cache has a bounded size and forgets, so NULL only means that the result must be computed again. */
const ptoc_extent *ptoc_recall(ptoc_context *context, ptoc_cache_key key);
/* Returns `result`. */
const ptoc_extent *ptoc_remember(ptoc_cache_key key, const ptoc_extent *result);

typedef const ptoc_extent *ptoc_extent_operation(const ptoc_extent *a, const ptoc_extent *b);

/* `compute(a, b)`, through the cache. */
const ptoc_extent *ptoc_cached(ptoc_cached_operation operation, ptoc_extent_operation *compute, const ptoc_extent *a,
                               const ptoc_extent *b);

#endif
