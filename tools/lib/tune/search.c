/* The search for a schedule.
 *
 * It times every change of one choice, and makes all that gain in one step. When none gains it does the same with
 * each op's grid. Last come detours, for moves that gain only once other ops have been tuned to suit them. */
#include "tools/lib/support/console.h"
#include "tools/lib/support/files.h"
#include "tools/lib/tune/position.h"

#include <math.h>

/* These losses are shares of the time in an op's kernels. A value that loses so much alone is not tried again each time
 * that another op changes. */
static const double poor_loss = 0.1;
/* What a detour may lose at its start, and before its grids are tried. */
static const double max_detour_loss = 0.5, max_loss_before_grids = 0.05;

typedef struct {
    tuning *t;
    trial_runner runner;
    exit_status status;
} searcher;

/* The geometric mean over the points, against the start. */
static double relative_time(const searcher *s, const double *times_us)
{
    double logarithm = 0;
    for (int i = 0; times_us && i < s->t->points.count; i++)
        logarithm += log(times_us[i] / s->t->start_us[i]) / s->t->points.count;
    return times_us ? exp(logarithm) : INFINITY;
}

/* No point may end up slower than at the start. Within a detour one can be, and must then not get worse. */
static bool loses_nowhere(const searcher *s, const double *times_us, const double *than)
{
    for (int i = 0; times_us && i < s->t->points.count; i++)
        if (times_us[i] > fmax(than[i], s->t->start_us[i]))
            return false;
    return times_us != NULL;
}

static bool is_better(const searcher *s, const double *times_us, const double *than)
{
    const double min_gain = s->t->settings->target == PTOC_TARGET_NPU ? 0.02 : 0.002; /* a device's times vary */
    return loses_nowhere(s, times_us, than) && relative_time(s, times_us) < relative_time(s, than) * (1 - min_gain);
}

static candidate time_in_detail(searcher *s, ptoc_context *scratch, const candidate *from, const setting_list *changes)
{
    candidate c = {with_changes(scratch, &from->settings, changes), .wants_details = true};
    time_candidates(&s->runner, scratch, 1, &c);
    return c;
}

static void move_to(const searcher *s, position **p, const candidate *c)
{
    position *next = new_position(s->t, c, *p);
    free_position(*p);
    *p = next;
}

static bool are_rivals(const move *a, const move *b)
{
    return a->op == b->op &&
           (a->changes.count > 1 || b->changes.count > 1 || a->changes.items->knob == b->changes.items->knob);
}

/* Of the moves that change the same choice, or the same op's grid, the fastest. They come fastest first. */
static move_list best_of_each(const searcher *s, ptoc_context *scratch, const move_list *moves)
{
    move_list best = {0};
    ptoc_foreach (m, moves) {
        int at = 0;
        while (at < best.count && !are_rivals(&best.items[at], m))
            at++;
        if (at == best.count)
            ptoc_push(scratch, &best, *m);
        else if (relative_time(s, m->times_us) >= relative_time(s, best.items[at].times_us))
            continue;
        for (; at > 0 && relative_time(s, m->times_us) < relative_time(s, best.items[at - 1].times_us); at--)
            best.items[at] = best.items[at - 1];
        best.items[at] = *m;
    }
    return best;
}

/* Makes all the gaining moves at once if they agree, and else each in turn that still gains. */
static void make_gaining_moves(searcher *s, ptoc_context *scratch, position **p, const move_list *moves)
{
    move_list gaining = {0};
    ptoc_foreach (m, moves)
        if (is_better(s, m->times_us, (*p)->here.times_us))
            ptoc_push(scratch, &gaining, *m);
    const move_list winners = best_of_each(s, scratch, &gaining);
    if (winners.count > 1) {
        setting_list all = {0};
        ptoc_foreach (m, &winners)
            all = with_changes(scratch, &all, &m->changes);
        const candidate together = time_in_detail(s, scratch, &(*p)->here, &all);
        if (is_better(s, together.times_us, winners.items->times_us)) {
            move_to(s, p, &together);
            return;
        }
    }
    ptoc_foreach (m, &winners) {
        if (m != winners.items && !may_go_on(&s->runner))
            break;
        const candidate next = time_in_detail(s, scratch, &(*p)->here, &m->changes);
        if (is_better(s, next.times_us, (*p)->here.times_us))
            move_to(s, p, &next);
    }
}

/* How much longer these times are, as a share of the time in the op's kernels. */
static double loss_of(const searcher *s, const position *p, const tuned_op *op, const double *times_us)
{
    double own = 0, all = 0;
    ptoc_foreach (kernel, &p->here.kernels) {
        for (int i = 0; i < s->t->points.count; i++) {
            own += has_kernel(op, kernel->name) ? kernel->times_us[i] / p->here.times_us[i] : 0;
            all += kernel->times_us[i] / p->here.times_us[i];
        }
    }
    return (relative_time(s, times_us) / relative_time(s, p->here.times_us) - 1) * (own > 0 ? all / own : 1);
}

/* Those of the ops that have not tried this kind of move. What was timed before costs nothing. */
static move_list timed_singles(searcher *s, ptoc_context *scratch, const position *p, move_kind kind)
{
    move_list singles = {0};
    ptoc_foreach (op, &p->ops)
        if (!op->has_tried[kind])
            add_single_moves(scratch, p, op, kind == DETOURS || (kind == GRID_MOVES && !op->has_had_grid), &singles);
    time_moves(&s->runner, scratch, p, &singles, 1 + max_detour_loss);
    ptoc_foreach (m, &singles)
        if (loss_of(s, p, m->op, m->times_us) > poor_loss && !is_poor(m->op, m->changes.items[0]))
            ptoc_push(p->memory, &m->op->poor, m->changes.items[0]);
    return singles;
}

static void step(searcher *s, ptoc_context *scratch, position **p, move_kind kind)
{
    const move_list singles = timed_singles(s, scratch, *p, kind);
    move_list grids = {0};
    ptoc_foreach (op, &(*p)->ops) {
        if (kind == GRID_MOVES && !op->has_tried[kind])
            add_grid_moves(scratch, *p, op, &singles, &grids);
        op->has_tried[kind] = true;
        op->has_had_grid |= kind == GRID_MOVES;
    }
    time_moves(&s->runner, scratch, *p, &grids, 1);
    make_gaining_moves(s, scratch, p, kind == GRID_MOVES ? &grids : &singles);
}

static move_kind first_untried(const position *p)
{
    for (move_kind kind = 0; kind < MOVE_KIND_COUNT; kind++)
        ptoc_foreach (op, &p->ops)
            if (!op->has_tried[kind])
                return kind;
    return MOVE_KIND_COUNT;
}

static void try_detours(searcher *s, ptoc_context *scratch, position **p);

/* Goes on until no move gains, of the kinds up to `last`. */
static void descend(searcher *s, position **p, move_kind last)
{
    for (move_kind kind; (kind = first_untried(*p)) <= last && may_go_on(&s->runner);) {
        ptoc_context *scratch = ptoc_context_create_scratch(s->t->call->context);
        if (kind == DETOURS)
            try_detours(s, scratch, p);
        else
            step(s, scratch, p, kind);
        ptoc_context_destroy(scratch);
    }
}

/* An op that is asked before the others of its kernel, such as a fusion, sets the sizes that they work on. */
static bool shapes_other_ops(const position *p, const tuned_op *op)
{
    ptoc_foreach (other, &p->ops)
        if (other != op && other->kernels.count && op->kernels.count && share_a_kernel(op, other))
            return other > op;
    return false;
}

/* Returns where it ends, or NULL. */
static position *take_detour(searcher *s, const position *p, const move *m)
{
    ptoc_context *scratch = ptoc_context_create_scratch(s->t->call->context);
    const candidate first = time_in_detail(s, scratch, &p->here, &m->changes);
    position *there = first.times_us ? new_position(s->t, &first, p) : NULL;
    ptoc_context_destroy(scratch);
    if (!there)
        return NULL;
    there->pinned = m->changes.items[0];
    descend(s, &there, SINGLE_MOVES);
    if (loss_of(s, p, m->op, there->here.times_us) <= max_loss_before_grids && m->structure != p->here.structure)
        descend(s, &there, GRID_MOVES);
    return there;
}

/* Those of one op. */
static void try_detours(searcher *s, ptoc_context *scratch, position **p)
{
    const move_list singles = timed_singles(s, scratch, *p, DETOURS);
    move_list promising = {0};
    const tuned_op *chosen = NULL;
    ptoc_foreach (m, &singles) {
        const double loss = loss_of(s, *p, m->op, m->times_us);
        const bool has_effect = m->structure != (*p)->here.structure || (loss != 0 && shapes_other_ops(*p, m->op));
        if (has_effect && loss <= max_detour_loss && (!chosen || m->op == chosen)) {
            chosen = m->op;
            ptoc_push(scratch, &promising, *m);
        }
    }
    ptoc_foreach (op, &(*p)->ops)
        op->has_tried[DETOURS] |= !chosen || op <= chosen;

    position *best = *p;
    const move_list starts = best_of_each(s, scratch, &promising);
    ptoc_foreach (m, &starts) {
        position *there = may_go_on(&s->runner) ? take_detour(s, *p, m) : NULL, *worse = there;
        if (there && is_better(s, there->here.times_us, best->here.times_us)) {
            worse = best;
            best = there;
        }
        if (worse && worse != *p)
            free_position(worse);
    }
    if (best == *p)
        return;
    free_position(*p);
    *p = best;
    best->pinned = (setting){0};
    ptoc_foreach (op, &best->ops)
        op->has_tried[SINGLE_MOVES] = false;
}

/* A setting can lose its use to a later move. Without those, what is left says what the gain came from. */
static void drop_idle_settings(searcher *s, position **p, const setting_list *given)
{
    for (int i = (*p)->here.settings.count - 1; i >= 0 && has_time_left(&s->runner); i--) {
        const candidate *here = &(*p)->here;
        if (i >= here->settings.count || find_setting(given, here->settings.items[i].op, here->settings.items[i].knob))
            continue;
        ptoc_context *scratch = ptoc_context_create_scratch(s->t->call->context);
        candidate without = {.wants_details = true};
        ptoc_foreach (each, &here->settings)
            if (each != &here->settings.items[i])
                ptoc_push(scratch, &without.settings, *each);
        time_candidates(&s->runner, scratch, 1, &without);
        if (loses_nowhere(s, without.times_us, here->times_us) &&
            relative_time(s, without.times_us) <= relative_time(s, here->times_us))
            move_to(s, p, &without);
        ptoc_context_destroy(scratch);
    }
}

static bool search_in(const char *folder, void *user)
{
    searcher *s = user;
    tuning *t = s->t;
    ptoc_context *context = t->call->context;
    candidate start = {0};
    ptoc_foreach (choice, &t->settings->options.schedule->choices)
        if ((*choice)->is_given)
            ptoc_push(context, &start.settings, (setting){(*choice)->nest, (*choice)->knob, (*choice)->value});
    t->is_complete = true;
    if ((s->status = start_trials(&s->runner, t, folder, &start)) != STATUS_OK)
        return true;
    t->start_us = start.times_us;
    position *p = new_position(t, &start, NULL);
    descend(s, &p, DETOURS);
    if (t->settings->target != PTOC_TARGET_NPU) /* where equal kernels would not get equal times */
        drop_idle_settings(s, &p, &start.settings);
    t->best = p->here.settings;
    t->best_us = p->here.times_us;
    return true;
}

exit_status search_schedules(tuning *t)
{
    searcher s = {t};
    bool has_run = with_scratch_folder(t->call->context, search_in, &s);
    show_progress("");
    return has_run ? s.status : STATUS_FAILED;
}
