/* Deals the items of one task of a shared launch to the cores.
 *
 * Every core reads each iteration's sizes, and the items of one iteration are dealt on from where those of the last
 * ended. So the cores get equal shares of ragged work without talking to each other. */
#include "ir/expr/sizes.h"
#include "passes/lower/shared/script.h"

/* No core may start on other work with the same flags, or on the same slots, while another is still at this loop. */
static void end_run_of_loop(script_writer *w, const ptoc_task *loop)
{
    if (!loop->is_lockstep && !runs_on(loop, VECTORS))
        return;
    if (!loop->is_lockstep && !runs_on(loop, CUBE)) {
        emit_signal(&w->e, VECTORS, PTOC_STEP_SIGNAL, PTOC_AMONG_VECTORS, 0);
        emit_signal(&w->e, VECTORS, PTOC_STEP_AWAIT, PTOC_AMONG_VECTORS, 0);
        return;
    }
    emit_group_barrier(&w->e, VECTORS);
    emit_group_barrier(&w->e, CUBE);
}

static int begin_branches(script_writer *w, const path *to)
{
    if (!to->outer)
        return 0;
    int opened = begin_branches(w, to->outer);
    ptoc_condition holds = to->outer->task->condition;
    ptoc_emit_if(&w->e, resolve(w->t, holds.left), holds.relation, resolve(w->t, holds.right));
    if (to->is_otherwise)
        ptoc_emit_else(&w->e);
    return opened + 1;
}

static bool launches_anything(const ptoc_step *step)
{
    bool launches = step->kind == PTOC_STEP_LAUNCH;
    ptoc_foreach_step (inner, &step->body)
        launches |= launches_anything(inner);
    ptoc_foreach_step (inner, &step->otherwise)
        launches |= launches_anything(inner);
    return launches;
}

/* The launches of one task follow from each other, and the next iteration uses the same partial results. */
static void order_launches(script_writer *w, ptoc_step *first, extent dealt, extent cores, int per_group)
{
    int count = 0;
    for (const ptoc_step *step = first; step; step = step->next)
        count += launches_anything(step);
    for (ptoc_step *step = first, *next = NULL; step; step = next) {
        next = step->next;
        ptoc_emitter after = ptoc_emitter_after(w->t->module, step);
        order_launches(w, step->body.first, dealt, cores, per_group);
        order_launches(w, step->otherwise.first, dealt, cores, per_group);
        if (step->kind == PTOC_STEP_LAUNCH) {
            extent items = ptoc_map_get(&w->t->dealt, (const void *)&step->kernel, sizeof(void *));
            items = items ? items : ptoc_mul_int(step->kernel->groups, per_group);
            if (!ptoc_equals_int(items, 0))
                assign(&after, dealt, ptoc_mod(ptoc_add(dealt, items), cores));
        }
        if (count > 1 && launches_anything(step))
            ptoc_emit_step(&after, PTOC_STEP_SYNC_ALL);
    }
}

static bool runs_on_groups(const ptoc_task *task)
{
    return task->kind == PTOC_TASK_CUBE || task->kind == PTOC_TASK_LOOP;
}

/* A variant for sizes that the dims rule out needs no workspace. */
static extent reach_of(const tiler *t, const path *to)
{
    if (!to->outer)
        return tiler_int(t, 1);
    ptoc_condition holds = to->outer->task->condition;
    extent margin = ptoc_add_int(ptoc_sub(holds.right, holds.left), holds.relation == PTOC_IS_LESS_EQUAL);
    margin = to->is_otherwise ? ptoc_sub(tiler_int(t, 1), margin) : margin;
    if (holds.relation == PTOC_IS_EQUAL || !ptoc_is_ragged(margin))
        return reach_of(t, to->outer);
    return ptoc_min(ptoc_max_int(ptoc_bound_over_dims(t->module, margin), 0), reach_of(t, to->outer));
}

/* The task's first item goes to the core whose `place` is 0. */
static void write_at_place(script_writer *w, const path *to, extent place)
{
    tiler *t = w->t;
    const ptoc_task *task = to->task;
    t->rotated[runs_on_groups(task) ? CUBE : VECTORS] = place;
    t->reach = reach_of(t, to);
    t->lanes_dealt = w->lanes_dealt;
    t->peers = task->within
                   ? ptoc_max_int(ptoc_min_int(resolve(t, iterations_of(task->within)), w->lanes_dealt->max + 1), 1)
                   : NULL;
    lower_tasks(t, &w->e, &(ptoc_tasks){(ptoc_task **)&task, 1});
    t->rotated[CUBE] = t->rotated[VECTORS] = t->reach = t->lanes_dealt = t->peers = NULL;
    if (task->kind == PTOC_TASK_LOOP) {
        ptoc_emit_if(&w->e, place, PTOC_IS_LESS, groups_at_work(t, task));
        end_run_of_loop(w, task);
        ptoc_emit_end(&w->e);
    }
}

/* `dealt` is a variable that says which core is first. */
static void write_task(script_writer *w, const path *to, extent dealt)
{
    tiler *t = w->t;
    const ptoc_task *task = to->task;
    int opened = begin_branches(w, to);
    if (task->kind == PTOC_TASK_SHARED) {
        write_shared(w, task);
    } else {
        bool by_groups = runs_on_groups(task);
        team cores = whole_launch(t, by_groups);
        extent place = ptoc_mod(ptoc_add(cores.index, ptoc_sub(cores.count, dealt)), cores.count);
        place = ptoc_emit_let_within(&w->e, "place", place, 0, cores.index->max);
        ptoc_step *before = w->e.block->last;
        write_at_place(w, to, place);
        order_launches(w, before ? before->next : w->e.block->first, dealt, cores.count,
                       by_groups ? 1 : t->chip->vectors_per_group);
    }
    while (opened--)
        ptoc_emit_end(&w->e);
}

/* How long each item of the task runs, if that is a ragged count of steps which follow from each other; else NULL. */
static extent steps_of_item(const tiler *t, const ptoc_task *task)
{
    const ptoc_task *inner = task->kind == PTOC_TASK_LOOP && !task->is_joined ? inner_loop_of(task) : NULL;
    extent steps = inner && inner->symbol ? iterations_of(inner) : NULL;
    bool has_fixed_items =
        steps && (!task->symbol || (task->is_distributed && ptoc_is_over_dims(t->module, iterations_of(task))));
    return has_fixed_items && ptoc_is_ragged(steps) && is_invariant(&t->facts, steps) ? steps : NULL;
}

/* Odd rounds go through the groups backwards, so those that had the longest items get the shortest. */
static void deal_back_and_forth(script_writer *w, const path *to, extent dealt)
{
    tiler *t = w->t;
    extent group = whole_launch(t, true).index;
    t->has_two_places = true;
    extent places = whole_launch(t, true).count, one = tiler_int(t, 1);
    extent is_back = ptoc_emit_for(&w->e, "is_back", tiler_int(t, 0), tiler_int(t, 2), one);
    extent own = ptoc_add(group, ptoc_mul(is_back, ptoc_sub(ptoc_sub(places, one), ptoc_mul_int(group, 2))));
    extent place = ptoc_mod(ptoc_add(own, ptoc_sub(places, dealt)), places);
    write_at_place(w, to, ptoc_emit_let_within(&w->e, "place", place, 0, places->max - 1));
    ptoc_emit_end(&w->e);
    assign(&w->e, dealt, ptoc_mod(ptoc_add(dealt, groups_at_work(t, to->task)), places));
    t->has_two_places = false;
}

/* Items that cannot be cut are dealt longest first. Each pass over the iterations takes those within a fifth of the
 * longest that is left. The last takes all the rest, as does the first if there are so many items that they even out
 * anyway. */
static void write_longest_first(script_writer *w, const path *to, const batch *b, extent steps)
{
    enum { PASSES = 10, MOST_ROUNDS = 16, LONGEST = 1 << 24 };
    tiler *t = w->t;
    extent zero = tiler_int(t, 0), one = tiler_int(t, 1);
    ptoc_emit_comment(&w->e, "The longest items are dealt first.");
    extent dealt = new_variable(&w->e, "dealt", zero, 2 * t->chip->groups - 1);
    extent longest = new_variable(&w->e, "longest", tiler_int(t, LONGEST), LONGEST);
    extent items = ptoc_mul(ptoc_sub(b->end, b->first), ptoc_min_int(groups_at_work(t, to->task), LONGEST));
    extent spare = ptoc_sub(ptoc_mul_int(whole_launch(t, true).count, MOST_ROUNDS), items);
    extent pass = ptoc_emit_for(&w->e, "pass", zero, tiler_int(t, PASSES), one);
    ptoc_emit_if(&w->e, zero, PTOC_IS_LESS, longest);
    extent sorts = ptoc_max_int(ptoc_min_int(ptoc_min(spare, ptoc_sub(tiler_int(t, PASSES - 1), pass)), 1), 0);
    extent too_short = ptoc_emit_let(&w->e, "too_short", ptoc_mul(sorts, ptoc_div_int(ptoc_mul_int(longest, 4), 5)));
    extent next = new_variable(&w->e, "next_longest", zero, LONGEST);
    start_parts(w, b);
    begin_iterations(w, b->loop, b->first, b->end);
    extent length = ptoc_emit_let(&w->e, "steps", ptoc_min_int(ptoc_add_int(resolve(t, steps), 1), LONGEST));
    ptoc_emit_if(&w->e, length, PTOC_IS_LESS_EQUAL, too_short);
    assign(&w->e, next, ptoc_max(next, length));
    ptoc_emit_else(&w->e);
    ptoc_emit_if(&w->e, length, PTOC_IS_LESS_EQUAL, longest);
    promise_iteration(t, &w->e, b->loop, b->promised_run, resolve(t, ptoc_of(t->context, b->loop->symbol)));
    int opened = begin_branches(w, to);
    deal_back_and_forth(w, to, dealt);
    while (opened--)
        ptoc_emit_end(&w->e);
    ptoc_emit_end(&w->e);
    ptoc_emit_end(&w->e);
    advance_parts(w, b);
    ptoc_emit_end(&w->e);
    assign(&w->e, longest, next);
    ptoc_emit_end(&w->e);
    ptoc_emit_end(&w->e);
    promise_iteration(t, &w->e, b->loop, b->promised_run, NULL);
}

void write_path(script_writer *w, const path *to, const batch *b)
{
    tiler *t = w->t;
    if (b && steps_of_item(t, to->task)) {
        write_longest_first(w, to, b, steps_of_item(t, to->task));
        return;
    }
    extent dealt = w->groups_dealt            ? w->groups_dealt
                   : runs_on_groups(to->task) ? new_variable(&w->e, "dealt", tiler_int(t, 0), t->chip->groups - 1)
                                              : w->lanes_dealt;
    if (!b) {
        write_task(w, to, dealt);
        return;
    }
    start_parts(w, b);
    begin_iterations(w, b->loop, b->first, b->end);
    promise_iteration(t, &w->e, b->loop, b->promised_run, resolve(t, ptoc_of(t->context, b->loop->symbol)));
    write_task(w, to, dealt);
    advance_parts(w, b);
    ptoc_emit_end(&w->e);
    promise_iteration(t, &w->e, b->loop, b->promised_run, NULL);
}
