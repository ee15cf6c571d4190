/* Times many moves with few candidates.
 *
 * The model gives the time of each kernel. So moves of ops in different kernels go into one candidate, and each is
 * credited with the change in its own kernels. A program of many kernels then needs no more candidates than its
 * most complex kernel does. If anything else changed, the moves are timed again, each alone. */
#include "tools/lib/tune/position.h"

#include <math.h>
#include <string.h>

/* How many candidates are drawn up before their results are read, unless there are more workers. */
enum { WAVE = 16 };
/* How much slower than the position a group may be. Giving one up costs a candidate for each of its moves. */
enum { MAX_GROUP_RATIO = 8 };

typedef PTOC_ARRAY(move *) move_group;

typedef struct {
    move_group shared, alone; /* its moves that have no times yet, the next one last */
} op_queue;

typedef struct {
    trial_runner *runner;
    ptoc_context *scratch;
    const position *p;
    const double *limits_us, *group_limits_us; /* by point */
    op_queue *queues;                          /* by op */
    int next_op;
} screening;

static op_queue *queue_of(const screening *s, const tuned_op *op)
{
    return &s->queues[op - s->p->ops.items];
}

static bool can_join(const move_group *group, const tuned_op *op)
{
    ptoc_foreach (member, group)
        if (op->changes_structure || (*member)->op->changes_structure || share_a_kernel(op, (*member)->op))
            return false;
    return true;
}

/* The ops take turns to begin a group. It is empty when no move is left. */
static move_group next_group(screening *s, ptoc_context *memory)
{
    move_group group = {0};
    const int count = s->p->ops.count, first = s->next_op;
    for (int i = 0; i < count; i++) {
        const int index = (first + i) % count;
        op_queue *queue = &s->queues[index];
        const bool is_alone = !group.count && queue->alone.count;
        move_group *from = is_alone ? &queue->alone : &queue->shared;
        if (!from->count || !can_join(&group, &s->p->ops.items[index]))
            continue;
        if (!group.count)
            s->next_op = index + 1;
        ptoc_push(memory, &group, from->items[--from->count]);
        if (is_alone)
            break;
    }
    return group;
}

static candidate candidate_for(const screening *s, ptoc_context *memory, const move_group *group)
{
    setting_list changes = {0};
    ptoc_foreach (member, group)
        ptoc_foreach (change, &(*member)->changes)
            ptoc_push(memory, &changes, *change);
    return (candidate){with_changes(memory, &s->p->here.settings, &changes)};
}

static bool is_unchanged(const kernel_time *kernel, const candidate *in)
{
    const kernel_time *other = find_kernel(in, kernel->name);
    return other && other->work == kernel->work;
}

typedef PTOC_ARRAY(const char *) name_list;

/* Those that are new, gone or different. */
static name_list changed_kernels(ptoc_context *memory, const candidate *before, const candidate *after)
{
    name_list names = {0};
    ptoc_foreach (kernel, &after->kernels)
        if (!is_unchanged(kernel, before))
            ptoc_push(memory, &names, kernel->name);
    ptoc_foreach (kernel, &before->kernels)
        if (!find_kernel(after, kernel->name))
            ptoc_push(memory, &names, kernel->name);
    return names;
}

static void take_times(const screening *s, move *m, const candidate *c)
{
    const int count = s->runner->t->points.count;
    if (!c->times_us)
        return;
    m->times_us = memcpy(ptoc_new_array(s->scratch, double, count), c->times_us, (size_t)count * sizeof(double));
    m->structure = c->structure;
    m->op->changes_structure |= c->structure != s->p->here.structure;
}

static void credit_alone(const screening *s, ptoc_context *memory, move *m, const candidate *c)
{
    take_times(s, m, c);
    const name_list changed = c->kernels.count ? changed_kernels(memory, &s->p->here, c) : (name_list){0};
    ptoc_foreach (name, &changed)
        if (!has_kernel(m->op, *name))
            ptoc_push(s->p->memory, &m->op->kernels, *name);
}

/* The groups of a wave are drawn up together, so an op may have turned out since to reach further. */
static bool can_tell_apart(const screening *s, ptoc_context *memory, const move_group *group, const candidate *c)
{
    if (!c->times_us || !c->kernels.count || c->structure != s->p->here.structure)
        return false;
    const name_list changed = changed_kernels(memory, &s->p->here, c);
    ptoc_foreach (name, &changed) {
        int owners = 0;
        ptoc_foreach (member, group)
            owners += has_kernel((*member)->op, *name);
        if (owners != 1)
            return false;
    }
    return true;
}

static void credit_share(const screening *s, ptoc_context *memory, move *m, const candidate *c)
{
    take_times(s, m, &s->p->here);
    ptoc_foreach (name, &m->op->kernels) {
        const kernel_time *before = find_kernel(&s->p->here, *name), *after = find_kernel(c, *name);
        for (int i = 0; i < s->runner->t->points.count; i++)
            m->times_us[i] += (after ? after->times_us[i] : 0) - (before ? before->times_us[i] : 0);
    }
    candidate inferred = candidate_for(s, memory, &(move_group){&m, 1, 1});
    inferred.times_us = m->times_us;
    inferred.structure = m->structure;
    remember_candidate(s->runner, &inferred);
}

/* False if no move was left. */
static bool time_wave(screening *s, ptoc_context *memory)
{
    const int jobs = job_count(s->runner->t->call), size = jobs > WAVE ? jobs : WAVE;
    move_group *groups = ptoc_new_array(memory, move_group, size);
    candidate *candidates = ptoc_new_array(memory, candidate, size);
    int count = 0;
    for (; count < size && (groups[count] = next_group(s, memory)).count; count++) {
        candidates[count] = candidate_for(s, memory, &groups[count]);
        candidates[count].is_group = groups[count].count > 1;
        candidates[count].limits_us = candidates[count].is_group ? s->group_limits_us : s->limits_us;
    }
    time_candidates(s->runner, memory, count, candidates);
    for (int i = 0; i < count; i++) {
        const bool is_told_apart = groups[i].count > 1 && can_tell_apart(s, memory, &groups[i], &candidates[i]);
        ptoc_foreach (member, &groups[i]) {
            if (groups[i].count == 1)
                credit_alone(s, memory, *member, &candidates[i]);
            else if (is_told_apart)
                credit_share(s, memory, *member, &candidates[i]);
            else
                ptoc_push(s->scratch, &queue_of(s, (*member)->op)->alone, *member);
        }
    }
    return count > 0;
}

static const double *limits_of(const trial_runner *runner, ptoc_context *scratch, const position *p, double ratio)
{
    double *limits_us = ptoc_new_array(scratch, double, runner->t->points.count);
    for (int i = 0; i < runner->t->points.count; i++)
        limits_us[i] = ratio * fmax(p->here.times_us[i], runner->t->start_us[i]);
    return limits_us;
}

void time_moves(trial_runner *runner, ptoc_context *scratch, const position *p, const move_list *moves,
                double max_ratio)
{
    screening s = {runner,
                   scratch,
                   p,
                   limits_of(runner, scratch, p, max_ratio),
                   limits_of(runner, scratch, p, MAX_GROUP_RATIO),
                   ptoc_new_array(scratch, op_queue, p->ops.count)};
    for (int i = moves->count - 1; i >= 0; i--) {
        move *m = &moves->items[i];
        ptoc_context *memory = ptoc_context_create_scratch(scratch);
        candidate c = candidate_for(&s, memory, &(move_group){&m, 1, 1});
        if (recall_candidate(runner, memory, &c))
            take_times(&s, m, &c);
        else
            ptoc_push(scratch, &queue_of(&s, m->op)->shared, m);
        ptoc_context_destroy(memory);
    }
    for (bool has_more = true; has_more && may_go_on(runner);) {
        ptoc_context *memory = ptoc_context_create_scratch(scratch);
        has_more = time_wave(&s, memory);
        ptoc_context_destroy(memory);
    }
}
