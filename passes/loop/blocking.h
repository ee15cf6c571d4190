/* Chooses the blocks of a matmul, so that every level of memory holds two or more of what passes through it. */
#ifndef PTOC_PASSES_LOOP_BLOCKING_H
#define PTOC_PASSES_LOOP_BLOCKING_H

#include "ir/loop/joining.h"
#include "passes/analysis/loop_facts.h"
#include "ptoc/schedule.h"

enum { FEW_ROWS = 32 };

/* Of a block of the result. 0 stands for the usual size. */
typedef struct {
    int64_t rows, columns;
} block_sizes;

typedef struct {
    const loop_facts *facts;
    ptoc_schedule *schedule;
    const char *name;
    const matmul *p;
    int64_t l1_bytes;  /* its share */
    bool is_in_loop;   /* so that one core does all of it */
    bool has_few_rows; /* so that it does little but stream its right operand */
    block_sizes preferred;
    int slice;                    /* of K, if it must be that of another variant; else 0 */
    const ptoc_task *distributed; /* the outermost loop, if the matmul lies directly in it and its iterations are so */
    bool streams;                 /* in a loop: both operands come from memory, along a long K, and it has all of L1 */
} blocking_request;

joining joining_that_pays(const loop_facts *facts, const matmul *p);
ptoc_blocking choose_blocking(const blocking_request *r);
/* Adapts the blocking of a whole matmul to its shares of K. */
ptoc_blocking blocking_of_shares(const matmul *shares, ptoc_blocking b);
/* Blocks of so many columns, with all of K in one panel. In a single launch a core then loads its weights while it
 * waits for its left operand. False, and `b` is left alone, unless that fits. */
bool block_for_preloading(const blocking_request *r, int64_t columns, ptoc_blocking *b);
int64_t l1_bytes_of(const ptoc_blocking *b, const matmul *p); /* with at most two slots for each operand */

#endif
