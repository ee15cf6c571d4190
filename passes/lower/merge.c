/* Merges vector tasks into shared nests, so that what they have in common is read and computed once. */
#include "passes/lower/nest.h"

/* A root looks this far back for a nest to join, and a nest takes this many. */
enum { SEARCHED_TASKS = 8, MOST_ROOTS = 12 };

typedef struct {
    const nest *reader;
    bool reads_its_writes, shares_reads;
} overlap;

static void note_overlap(const task *by, address at, bool writes, void *user)
{
    (void)by;
    overlap *found = user;
    ptoc_foreach (each, &found->reader->nodes) {
        address from = (*each)->is.from;
        bool is_same = from.storage && from.storage->tensor == at.storage->tensor && from.age == at.age;
        found->reads_its_writes |= is_same && writes;
        found->shares_reads |= is_same && !writes;
    }
}

static overlap overlap_of(const nest *reader, const task *other)
{
    overlap found = {.reader = reader};
    visit_accesses(other, note_overlap, &found);
    return found;
}

static nest *laid_out(nest *n)
{
    if (n)
        choose_layout(n);
    return n;
}

/* Tries each of the two as the one that gives the space. */
static bool join(tiler *t, task *host, const task *guest)
{
    root roots[MOST_ROOTS + 1];
    int count = host->roots.count;
    for (int guest_leads = 0; guest_leads < 2; guest_leads++) {
        for (int i = 0; i < count; i++)
            roots[i + guest_leads] = host->roots.items[i];
        roots[guest_leads ? 0 : count] = guest->roots.items[0];
        nest *n = laid_out(try_nest(t, roots, count + 1));
        if (!n || sweeps_of(n) > LONGEST_REDUCTION_CHAIN + 1 || n->cost > host->nest->cost + guest->nest->cost ||
            overlap_of(n, &(task){.nest = n}).reads_its_writes)
            continue;
        host->nest = n;
        host->roots.count = 0;
        for (int i = 0; i <= count; i++)
            ptoc_push(t->context, &host->roots, roots[i]);
        return true;
    }
    return false;
}

static bool may_join(const task *host, const task *guest)
{
    return host->kind == TASK_VECTOR && host->op->stage == guest->op->stage && host->roots.count < MOST_ROOTS &&
           !host->roots.items[0].is_ordered;
}

/* Joins the earliest nest that it has something in common with and can reach, or else the one just before it. */
static bool join_earlier(tiler *t, const task_list *earlier, const task *guest, bool is_urgent)
{
    if (guest->roots.items[0].is_ordered)
        return false;
    int first = earlier->count - 1;
    while (first > 0 && earlier->count - first < SEARCHED_TASKS && earlier->items[first]->kind != TASK_LOOP &&
           !overlap_of(guest->nest, earlier->items[first]).reads_its_writes)
        first--;
    for (int i = (int)most(first, 0); i < earlier->count; i++) {
        task *host = earlier->items[i];
        overlap found = overlap_of(guest->nest, host);
        bool is_related = found.reads_its_writes || (!is_urgent && (found.shares_reads || i == earlier->count - 1));
        if (is_related && may_join(host, guest) && join(t, host, guest))
            return true;
    }
    return false;
}

static void merge_block(tiler *t, task_list *tasks, const ptoc_op *loop)
{
    task_list merged = {0};
    /* In a recurrence, a root that joins for its reads alone would make the next turn wait for more than it needs. */
    bool is_urgent = recurs_through_cube(t, loop);
    ptoc_foreach (each, tasks) {
        task *job = *each;
        if (job->kind == TASK_LOOP)
            merge_block(t, &job->body, job->is_wrapper ? NULL : job->op);
        if (job->kind == TASK_VECTOR) {
            /* Values stored since it was planned are now read rather than computed again. */
            nest *rebuilt = try_nest(t, job->roots.items, 1);
            job->nest = laid_out(rebuilt ? rebuilt : job->nest);
        }
        if (job->kind != TASK_VECTOR || !join_earlier(t, &merged, job, is_urgent))
            ptoc_push(t->context, &merged, job);
    }
    *tasks = merged;
}

/* A value whose readers all joined its nest need not be stored after all. */
static void drop_unread_stores(const task_list *tasks)
{
    ptoc_foreach (each, tasks) {
        drop_unread_stores(&(*each)->body);
        nest *n = (*each)->nest;
        int kept = 0;
        for (int i = 0; n && i < n->stores.count; i++) {
            const storage *to = n->stores.items[i].to.storage;
            if (to->elements_read || to->tensor->role != PTOC_WORKSPACE)
                n->stores.items[kept++] = n->stores.items[i];
        }
        if (n && kept)
            n->stores.count = kept;
    }
}

static void unroll_short_axes(const task_list *tasks)
{
    ptoc_foreach (each, tasks) {
        unroll_short_axes(&(*each)->body);
        if ((*each)->nest)
            (*each)->nest = with_short_axes_unrolled((*each)->nest);
    }
}

void merge_tasks(tiler *t, task_list *tasks)
{
    merge_block(t, tasks, NULL);
    count_reads(t, tasks);
    drop_unread_stores(tasks);
    unroll_short_axes(tasks);
}
