/* Matrices of a batch that share one operand, side by side as one large matmul. The rows of an image are such. */
#ifndef PTOC_IR_LOOP_JOINING_H
#define PTOC_IR_LOOP_JOINING_H

#include "ir/loop/matmul.h"

typedef struct {
    matmul whole;     /* for its sizes and the rest of its batch. Its addresses still use the items' symbols. */
    ptoc_space items; /* the last axes of the batch; none if nothing is joined */
    bool along_rows;  /* they share the right operand; else the left, and lie along the columns */
    extent width;     /* of one item */
    extent spacing;   /* from one item to the next, in whole fractals unless the result is stored in one piece */
} joining;

joining join_batch(const matmul *p);
/* The same if the blocking says so, and else the matmul as it is. */
joining joining_of(const matmul *p, const ptoc_blocking *b);
/* How many items in a row lie `spacing` apart in memory too, so that one transfer takes them. `m` is the result, or the
 * operand that they do not share, of the matmul as it was. */
extent run_length(const joining *j, const matrix *m, bool is_result);
bool is_one_run(const joining *j, const matrix *m, bool is_result); /* with nothing between or after its items */

#endif
