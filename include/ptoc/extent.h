/* Symbolic integers: shapes in the graph, and every index, bound and address in the tile IR.
 *
 * An extent is a polynomial over atoms: symbols, quotients, remainders, minima and maxima. Extents are canonical and
 * interned, so equal polynomials compare by pointer. Arithmetic that would overflow abandons the compilation. */
#ifndef PTOC_EXTENT_H
#define PTOC_EXTENT_H

#include "ptoc/context.h"

typedef struct ptoc_extent ptoc_extent;

/* A dim, a loop variable or another integer known only at run time. The range is inclusive and must not change once
 * the symbol is in an extent: simplification relies on it. Names need not be unique; printers make them so.
 * Only ptoc_new_symbol can make one. */
typedef struct {
    const char *name;
    int64_t min, max;
    int64_t step; /* always a multiple of this */
    int id;       /* in order of creation */
    /* Of a size that is read from a tensor, or follows from one. Both are over the dims, and may be NULL. */
    const ptoc_extent *at_most; /* which sizes the workspace */
    const ptoc_extent *usual;   /* for estimates */
} ptoc_symbol;

typedef enum {
    PTOC_ATOM_SYMBOL,
    PTOC_ATOM_DIV, /* rounds down; the divisor is positive */
    PTOC_ATOM_MOD, /* never negative; the divisor is positive */
    PTOC_ATOM_MIN,
    PTOC_ATOM_MAX,
} ptoc_atom_kind;

typedef struct {
    ptoc_atom_kind kind;
    const ptoc_symbol *symbol;
    const ptoc_extent *left, *right;
    int64_t min, max;
} ptoc_atom;

typedef struct {
    int64_t coefficient;
    int64_t factor_count; /* 0 in the constant term, which comes last */
    const ptoc_atom *const *factors;
} ptoc_term;

struct ptoc_extent {
    ptoc_context *context;
    int64_t min, max;   /* bounds over all values of the symbols; they saturate at INT64_MIN and INT64_MAX */
    int64_t term_count; /* 0 for zero */
    ptoc_term terms[];
};

ptoc_symbol *ptoc_new_symbol(ptoc_context *context, const char *name, int64_t min, int64_t max, int64_t step);

const ptoc_extent *ptoc_int(ptoc_context *context, int64_t value);
const ptoc_extent *ptoc_of(ptoc_context *context, const ptoc_symbol *symbol);
const ptoc_extent *ptoc_add(const ptoc_extent *a, const ptoc_extent *b);
const ptoc_extent *ptoc_sub(const ptoc_extent *a, const ptoc_extent *b);
const ptoc_extent *ptoc_mul(const ptoc_extent *a, const ptoc_extent *b);
const ptoc_extent *ptoc_div(const ptoc_extent *a, const ptoc_extent *b);
const ptoc_extent *ptoc_ceil_div(const ptoc_extent *a, const ptoc_extent *b);
const ptoc_extent *ptoc_mod(const ptoc_extent *a, const ptoc_extent *b);
const ptoc_extent *ptoc_min(const ptoc_extent *a, const ptoc_extent *b);
const ptoc_extent *ptoc_max(const ptoc_extent *a, const ptoc_extent *b);

/* The same, with a constant on the right. */
const ptoc_extent *ptoc_add_int(const ptoc_extent *a, int64_t b);
const ptoc_extent *ptoc_mul_int(const ptoc_extent *a, int64_t b);
const ptoc_extent *ptoc_div_int(const ptoc_extent *a, int64_t b);
const ptoc_extent *ptoc_ceil_div_int(const ptoc_extent *a, int64_t b);
const ptoc_extent *ptoc_mod_int(const ptoc_extent *a, int64_t b);
const ptoc_extent *ptoc_min_int(const ptoc_extent *a, int64_t b);
const ptoc_extent *ptoc_max_int(const ptoc_extent *a, int64_t b);
const ptoc_extent *ptoc_round_up(const ptoc_extent *a, int64_t multiple);

/* `a / b` where it is a whole number for all values of the symbols and that can be shown; else NULL. */
const ptoc_extent *ptoc_exact_div(const ptoc_extent *a, const ptoc_extent *b);

/* True if the extent holds no symbol; it then equals both of its bounds. */
bool ptoc_is_constant(const ptoc_extent *a);
bool ptoc_equals_int(const ptoc_extent *a, int64_t value);
const ptoc_symbol *ptoc_as_symbol(const ptoc_extent *a); /* NULL unless it is exactly one symbol */
bool ptoc_mentions(const ptoc_extent *a, const ptoc_symbol *symbol);
void ptoc_visit_symbols(const ptoc_extent *a, void (*visit)(const ptoc_symbol *symbol, void *user), void *user);

/* These say true only where it holds for all values of the symbols. False means "not shown". */
bool ptoc_always_le(const ptoc_extent *a, const ptoc_extent *b);
bool ptoc_always_multiple(const ptoc_extent *a, int64_t of);
int64_t ptoc_known_divisor(const ptoc_extent *a); /* the largest that can be shown; 0 for zero */

int64_t ptoc_gcd(int64_t a, int64_t b);
int64_t ptoc_floor_div(int64_t a, int64_t b);

/* Replaces each symbol for which `lookup` gives an extent. It must give one answer for each symbol. */
typedef const ptoc_extent *ptoc_symbol_lookup(const ptoc_symbol *symbol, void *user);
const ptoc_extent *ptoc_substitute_all(const ptoc_extent *a, ptoc_symbol_lookup *lookup, void *user);
const ptoc_extent *ptoc_substitute(const ptoc_extent *a, const ptoc_symbol *symbol, const ptoc_extent *value);

/* The value at one point. Allocates nothing; saturates on overflow. */
int64_t ptoc_evaluate(const ptoc_extent *a, int64_t (*value_of)(const ptoc_symbol *symbol, void *user), void *user);

/* As in the stage language: `2 * M + N // 4`, `min(M, 128)`. `name_of` may be NULL. */
typedef const char *ptoc_symbol_namer(const ptoc_symbol *symbol, void *user);
void ptoc_print_extent(ptoc_text *text, const ptoc_extent *a, ptoc_symbol_namer *name_of, void *user);
const char *ptoc_extent_string(const ptoc_extent *a);

typedef enum { PTOC_IS_LESS, PTOC_IS_LESS_EQUAL, PTOC_IS_EQUAL, PTOC_IS_NOT_EQUAL } ptoc_relation;

typedef struct {
    const ptoc_extent *left;
    ptoc_relation relation;
    const ptoc_extent *right;
} ptoc_condition;

typedef enum { PTOC_NEVER, PTOC_SOMETIMES, PTOC_ALWAYS } ptoc_verdict;
ptoc_verdict ptoc_decide(ptoc_condition condition);

#endif
