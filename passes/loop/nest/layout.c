/* Chooses which axes of a nest run along a tile's rows and columns. */
#include "passes/loop/nest/nest.h"

#include <math.h>

double choose_layout(const loop_facts *facts, ptoc_nest *n)
{
    tidy_nest(n);
    /* With no axis at all, a tile is one element: slow, but always possible. */
    n->has_layout = true;
    n->row = n->column = PTOC_NO_AXIS;
    double best = layout_cycles(facts, n, PTOC_NO_AXIS, PTOC_NO_AXIS);
    for (int column = n->space.count - 1; column >= PTOC_NO_AXIS; column--) {
        for (int row = n->space.count - 1; row >= PTOC_NO_AXIS; row--) {
            double cycles = row == column ? INFINITY : layout_cycles(facts, n, row, column);
            if (cycles < best) {
                best = cycles;
                n->row = row;
                n->column = column;
            }
        }
    }
    return best;
}
