/* Sorting with TSORT32 and TMRGSORT, which put records of a key and an index in descending order of their keys.
 *
 * A row that fits in UB is sorted there, several short ones at a time. A longer one is cut into runs of that size, and
 * each further pass merges them in pairs. No step keeps more of a run than the result has. */
#ifndef PTOC_PASSES_LOWER_SORT_H
#define PTOC_PASSES_LOWER_SORT_H

#include "passes/lower/sort/routine.h"

enum {
    RECORD_WORDS = 2, /* the key, then the index */
    /* Integers from this on have the bits of normal floats in the same order. */
    FIRST_ROW_KEY = (1 << 23) + 1,
    MAX_ROW_KEYS = 0x7F800000 - FIRST_ROW_KEY,
};

typedef enum {
    DESCENDING,
    ASCENDING,
    BY_ROW_NUMBER, /* descending integers, clamped to -1 and `limit`, plus FIRST_ROW_KEY */
} sort_order;

typedef struct {
    sort_order order;
    extent rows, length, kept, limit;
    ptoc_view keys;                     /* [rows, length] */
    ptoc_view values, indices, records; /* [rows, kept]; without a buffer where it is not wanted */
    ptoc_view runs[2];                  /* what the passes over long rows write by turns */
} sorting;

/* A part of the keys that is sorted in UB. */
typedef struct {
    int rows, width;
    extent first_row, first_column, valid_rows, valid_columns;
} sort_window;

/* tile.c */
/* Calls `write` for each width that rows of `length` can have in UB, under the condition that picks it. */
void for_each_width(writer *w, extent length, void (*write)(writer *w, int width, void *user), void *user);
ptoc_tile column_numbers(writer *w, int rows, int width);
/* Gives a row of records for each row, of which the first `kept` are in order. */
ptoc_tile sorted_records(writer *w, const sorting *s, sort_window part, ptoc_tile numbers);
void merge_lists(writer *w, ptoc_tile to, int count, const ptoc_tile *lists);
/* Stores the first `count` records of each row as that part of the results. */
void store_sorted(writer *w, const sorting *s, ptoc_tile records, extent first_row, extent first_column, extent count);

/* sort.c */
/* With `only_long`, rows that fit in UB are left to the caller. */
void add_sort_steps(tiler *t, routine *r, sorting *s, bool only_long);
void plan_sort_steps(tiler *t, routine *r);
/* Where a run lies after `pass` passes of merging. */
ptoc_window run_window(writer *w, const sorting *s, int pass, extent row, extent run, extent first, extent count);

/* merge.c */
extent merged_pieces(const tiler *t, const sorting *s, int pass);
void write_merge_pass(writer *w, const routine_step *r, const team *cores);

#endif
