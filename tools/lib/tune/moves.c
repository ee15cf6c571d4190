/* The moves of one op: each other value of each choice, and their combinations. */
#include "tools/lib/tune/position.h"

/* An op with a larger grid gets only the pairs. */
enum { MAX_GRID = 128 };

bool is_poor(const tuned_op *op, setting value)
{
    ptoc_foreach (poor, &op->poor)
        if (poor->knob == value.knob && poor->value == value.value)
            return true;
    return false;
}

void add_single_moves(ptoc_context *scratch, const position *p, tuned_op *op, bool with_poor, move_list *moves)
{
    ptoc_foreach (each, &op->offers) {
        if (each->used.op == p->pinned.op && each->used.knob == p->pinned.knob)
            continue;
        ptoc_foreach (option, &each->options) {
            move single = {op};
            ptoc_push(scratch, &single.changes, (setting){op->name, each->used.knob, *option});
            if (*option != each->used.value && (with_poor || !is_poor(op, single.changes.items[0])))
                ptoc_push(scratch, moves, single);
        }
    }
}

/* `values` are in the order of their choices. Adds each way to extend `chosen` to `size` changes with those from
 * `first` on. */
static void add_combinations(ptoc_context *scratch, move chosen, const setting_list *values, int first, int size,
                             move_list *moves)
{
    if (chosen.changes.count == size) {
        ptoc_push(scratch, moves, chosen);
        return;
    }
    for (int i = first; i < values->count; i++) {
        setting *next = &values->items[i];
        if (!find_setting(&chosen.changes, next->op, next->knob))
            add_combinations(scratch,
                             (move){chosen.op, with_changes(scratch, &chosen.changes, &(setting_list){next, 1, 1})},
                             values, i + 1, size, moves);
    }
}

/* Values that add or remove ops are left to detours. */
static setting_list grid_values(ptoc_context *scratch, const position *p, const tuned_op *op, const move_list *singles,
                                bool with_poor)
{
    setting_list values = {0};
    ptoc_foreach (single, singles)
        if (single->op == op && (!single->times_us || single->structure == p->here.structure) &&
            (with_poor || !is_poor(op, single->changes.items[0])))
            ptoc_push(scratch, &values, single->changes.items[0]);
    return values;
}

/* All pairs, since one change can make up for another, as when two axes trade places. Then the whole grid of the
 * values that are not poor. */
void add_grid_moves(ptoc_context *scratch, const position *p, tuned_op *op, const move_list *singles, move_list *moves)
{
    const setting_list all = grid_values(scratch, p, op, singles, true),
                       good = grid_values(scratch, p, op, singles, false);
    add_combinations(scratch, (move){op}, &all, 0, 2, moves);
    double points = 1;
    ptoc_foreach (each, &op->offers) {
        int count = 1;
        ptoc_foreach (value, &good)
            count += value->knob == each->used.knob;
        points *= count;
    }
    for (int size = 3; points <= MAX_GRID && size <= op->offers.count; size++)
        add_combinations(scratch, (move){op}, &good, 0, size, moves);
}
