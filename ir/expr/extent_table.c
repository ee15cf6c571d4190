/* Interning extents, and the cache of operations on them.
 *
 * Most of a compilation is arithmetic on extents, and most of that repeats: the tiler writes a nest once for each tile
 * size that it tries. */
#include "ir/expr/extent_table.h"

#include "internal/hash_table.h"
#include "ir/expr/extent_internal.h"
#include "ir/support/context_internal.h"

#include <stdlib.h>

enum { FIRST_CAPACITY = 512, MAX_CACHE_ENTRIES = 1 << 13, MIN_SMALL = -16, MAX_SMALL = 1024 };

typedef struct {
    ptoc_cache_key key;
    const ptoc_extent *result;
} cache_entry;

struct ptoc_extent_table {
    ptoc_context *root;
    hash_entry *extents; /* at most three quarters full */
    uint64_t count, capacity;
    cache_entry *cache; /* each key has one place, and a later key takes it over */
    uint64_t cache_capacity;
    uint64_t substitutions;
    const ptoc_extent *small[MAX_SMALL - MIN_SMALL + 1];
};

static ptoc_extent_table *new_table(ptoc_context *root)
{
    ptoc_extent_table *table = ptoc_new(root, ptoc_extent_table);
    table->root = root;
    table->capacity = table->cache_capacity = FIRST_CAPACITY;
    table->extents = ptoc_new_array(root, hash_entry, table->capacity);
    table->cache = ptoc_new_array(root, cache_entry, table->cache_capacity);
    return table;
}

static inline ptoc_extent_table *table_of(ptoc_context *context)
{
    ptoc_extent_table **table = ptoc_extent_table_of(context);
    if (!*table)
        *table = new_table(ptoc_root_of(context));
    return *table;
}

static cache_entry *entry_for(const ptoc_extent_table *table, ptoc_cache_key key)
{
    uint64_t hash = hash_mix(hash_mix(hash_mix(0, key.operation), key.left), key.right);
    return &table->cache[hash & (table->cache_capacity - 1)];
}

/* The cache grows with the extents, so that a small program does not pay for a large one's. */
static void enlarge(ptoc_extent_table *table)
{
    const cache_entry *cache = table->cache;
    uint64_t capacity = 4 * table->capacity;
    table->extents = hash_move(table->extents, sizeof(hash_entry), table->capacity,
                               ptoc_new_array(table->root, hash_entry, capacity), capacity);
    table->capacity = capacity;
    if (capacity > MAX_CACHE_ENTRIES)
        return;
    uint64_t entries = table->cache_capacity;
    table->cache = ptoc_new_array(table->root, cache_entry, capacity);
    table->cache_capacity = capacity;
    for (uint64_t i = 0; i < entries; i++)
        if (cache[i].result)
            *entry_for(table, cache[i].key) = cache[i];
}

static void bound_term(const ptoc_term *term, int64_t *min, int64_t *max)
{
    *min = *max = term->coefficient;
    for (int i = 0; i < term->factor_count; i++) {
        const ptoc_atom *atom = term->factors[i];
        int64_t corners[] = {ptoc_saturating_mul(*min, atom->min), ptoc_saturating_mul(*min, atom->max),
                             ptoc_saturating_mul(*max, atom->min), ptoc_saturating_mul(*max, atom->max)};
        *min = *max = corners[0];
        for (int c = 1; c < PTOC_COUNT(corners); c++) {
            *min = corners[c] < *min ? corners[c] : *min;
            *max = corners[c] > *max ? corners[c] : *max;
        }
    }
}

static int64_t divisor_of_atom(const ptoc_atom *atom)
{
    if (atom->kind == PTOC_ATOM_SYMBOL)
        return atom->symbol->step;
    int64_t left = ptoc_known_divisor(atom->left);
    if (atom->kind != PTOC_ATOM_DIV)
        return ptoc_gcd(left, ptoc_known_divisor(atom->right));
    return ptoc_is_constant(atom->right) && left % atom->right->min == 0 ? left / atom->right->min : 1;
}

static int64_t divisor_of_term(const ptoc_term *term)
{
    int64_t divisor = llabs(term->coefficient);
    for (int f = 0; f < term->factor_count; f++) {
        int64_t product = ptoc_saturating_mul(divisor, divisor_of_atom(term->factors[f]));
        divisor = product == INT64_MAX ? divisor : product;
    }
    return divisor;
}

static uint64_t symbols_of_term(const ptoc_term *term)
{
    uint64_t symbols = 0;
    for (int f = 0; f < term->factor_count; f++) {
        const ptoc_atom *atom = term->factors[f];
        symbols |= atom->symbol
                       ? ptoc_symbol_bit(atom->symbol)
                       : ptoc_facts_of_extent(atom->left)->symbols | ptoc_facts_of_extent(atom->right)->symbols;
    }
    return symbols;
}

static const ptoc_extent *new_extent(ptoc_extent_table *table, const ptoc_term *terms, int count)
{
    ptoc_extent_facts *facts =
        ptoc_allocate(table->root, 1, sizeof *facts + sizeof(ptoc_extent) + (size_t)count * sizeof *terms);
    ptoc_extent *extent = (ptoc_extent *)(facts + 1);
    facts->table = table;
    extent->context = table->root;
    extent->term_count = count;
    for (int i = 0; i < count; i++) {
        int64_t min = 0, max = 0;
        bound_term(&terms[i], &min, &max);
        extent->terms[i] = terms[i];
        /* A saturated bound stays saturated. */
        extent->min = min == INT64_MIN || extent->min == INT64_MIN ? INT64_MIN : ptoc_saturating_add(extent->min, min);
        extent->max = max == INT64_MAX || extent->max == INT64_MAX ? INT64_MAX : ptoc_saturating_add(extent->max, max);
        facts->symbols |= symbols_of_term(&terms[i]);
        if (facts->divisor != 1)
            facts->divisor = ptoc_gcd(facts->divisor, divisor_of_term(&terms[i]));
    }
    return extent;
}

typedef struct {
    const ptoc_term *terms;
    int count;
} term_list;

static inline bool has_terms(const hash_entry *entry, const void *key)
{
    const ptoc_extent *extent = entry->pointer;
    const term_list *list = key;
    if (extent->term_count != list->count)
        return false;
    for (int i = 0; i < list->count; i++)
        if (extent->terms[i].coefficient != list->terms[i].coefficient ||
            extent->terms[i].factors != list->terms[i].factors)
            return false;
    return true;
}

const ptoc_extent *ptoc_intern_terms(ptoc_context *context, const ptoc_term *terms, int count)
{
    ptoc_extent_table *table = table_of(context);
    if (table->count >= table->capacity / 4 * 3)
        enlarge(table);
    uint64_t hash = 0;
    for (int i = 0; i < count; i++)
        hash = hash_mix(hash_mix(hash, (uint64_t)terms[i].coefficient), (uintptr_t)terms[i].factors);
    hash_entry *entry =
        hash_probe(table->extents, sizeof *entry, table->capacity, hash, has_terms, &(term_list){terms, count});
    if (!entry->pointer) {
        *entry = (hash_entry){hash, {new_extent(table, terms, count)}};
        table->count++;
    }
    return entry->pointer;
}

const ptoc_extent *ptoc_int(ptoc_context *context, int64_t value)
{
    const ptoc_extent **small =
        value >= MIN_SMALL && value <= MAX_SMALL ? &table_of(context)->small[value - MIN_SMALL] : NULL;
    if (small && *small)
        return *small;
    const ptoc_extent *extent =
        ptoc_intern_terms(context, &(ptoc_term){ptoc_unless_saturated(context, value), 0, NULL}, value != 0);
    if (small)
        *small = extent;
    return extent;
}

uint64_t ptoc_fresh_substitution(const ptoc_extent *a)
{
    return ++ptoc_facts_of_extent(a)->table->substitutions;
}

static inline const ptoc_extent *look_up(const ptoc_extent_table *table, ptoc_cache_key key)
{
    const cache_entry *entry = entry_for(table, key);
    bool is_hit = entry->key.operation == key.operation && entry->key.left == key.left && entry->key.right == key.right;
    return is_hit ? entry->result : NULL;
}

const ptoc_extent *ptoc_recall(ptoc_context *context, ptoc_cache_key key)
{
    return look_up(table_of(context), key);
}

const ptoc_extent *ptoc_remember(ptoc_cache_key key, const ptoc_extent *result)
{
    *entry_for(ptoc_facts_of_extent(result)->table, key) = (cache_entry){key, result};
    return result;
}

const ptoc_extent *ptoc_cached(ptoc_cached_operation operation, ptoc_extent_operation *compute, const ptoc_extent *a,
                               const ptoc_extent *b)
{
    ptoc_cache_key key = {operation, (uintptr_t)a, (uintptr_t)b};
    const ptoc_extent *known = look_up(ptoc_facts_of_extent(a)->table, key);
    return known ? known : ptoc_remember(key, compute(a, b));
}
