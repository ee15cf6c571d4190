/* Merges vector tasks into shared nests, so that what they have in common is read and computed once. */
#include "passes/analysis/graph_query.h"
#include "passes/analysis/overlap.h"
#include "passes/loop/bufferize/bufferize.h"

/* A root looks this far back for a nest to join, and a nest takes this many. */
enum { SEARCHED_TASKS = 8, MAX_ROOTS = 16 };

/* What a task has to do with an earlier one. */
typedef struct {
    bool reads_its_writes, shares_reads;
    bool replaces_its_reads, replaces_its_writes; /* in place */
    bool reads_what_it_replaced;                  /* so that it should have come first */
} overlap;

static overlap overlap_of(const bufferizer *t, const ptoc_task *later, const ptoc_task *earlier)
{
    overlap found = {0};
    access_list own = accesses_of(t->context, later), others = accesses_of(t->context, earlier);
    ptoc_foreach (a, &own) {
        ptoc_foreach (b, &others) {
            if (a->at.buffer->tensor != b->at.buffer->tensor || a->at.age != b->at.age)
                continue;
            bool is_stale = is_overwritten_by(t, a->at, b->at),
                 replaces = a->writes && is_overwritten_by(t, b->at, a->at);
            found.reads_its_writes |= !a->writes && b->writes && !is_stale;
            found.reads_what_it_replaced |= !a->writes && b->writes && is_stale && may_overlap(a, b);
            found.shares_reads |= !a->writes && !b->writes;
            found.replaces_its_reads |= replaces && !b->writes && may_overlap(a, b);
            found.replaces_its_writes |= replaces && b->writes && may_overlap(a, b);
        }
    }
    return found;
}

static bool must_follow(overlap found)
{
    return found.reads_its_writes || found.replaces_its_reads || found.replaces_its_writes;
}

static double cycles_of(const bufferizer *t, const ptoc_task *task)
{
    if (planned(task)->cycles == 0)
        planned(task)->cycles = choose_layout(&t->facts, task->nest);
    return planned(task)->cycles;
}

static bool tile_alike(const ptoc_nest *a, const ptoc_nest *b)
{
    return a->reduction == b->reduction && a->row == b->row && a->column == b->column &&
           a->space.count == b->space.count &&
           ptoc_same_items(a->space.lengths, b->space.lengths, a->space.count, sizeof(extent));
}

/* Whether the nest only runs the reduction loops of the two in turn. The estimate charges each loop for all nodes. */
static bool only_chains(const ptoc_nest *n, const ptoc_nest *first, const ptoc_nest *second)
{
    return n->reduction && tile_alike(n, first) && tile_alike(n, second) &&
           reduction_loops_of(n) == reduction_loops_of(first) + reduction_loops_of(second);
}

/* Tries each of the two as the one that gives the space, and then again with folds, for reductions that cross. */
static bool join(bufferizer *t, ptoc_task *host, const ptoc_task *guest)
{
    root roots[MAX_ROOTS + 1];
    int count = planned(host)->roots.count;
    bool is_launch = !ptoc_is_in_kernel_loop(planned(host)->op) && !ptoc_parallel_loop_around(planned(host)->op) &&
                     planned(host)->op->kind != PTOC_OP_LOOP;
    double spared = is_launch ? t->facts.chip->sync.queued_launch_ns * ptoc_cycles_per_ns(t->facts.chip) : 0;
    bool may_fold =
        is_launch && host->nest->reduction && guest->nest->reduction && overlap_of(t, guest, host).shares_reads;
    for (int attempt = 0; attempt < (may_fold ? 4 : 2); attempt++) {
        int guest_leads = attempt % 2;
        for (int i = 0; i < count; i++)
            roots[i + guest_leads] = planned(host)->roots.items[i];
        roots[guest_leads ? 0 : count] = planned(guest)->roots.items[0];
        ptoc_nest *n = (attempt < 2 ? try_nest : try_nest_with_folds)(t, roots, count + 1);
        double cycles = n ? choose_layout(&t->facts, n) : 0;
        if (!n || reduction_loops_of(n) > LONGEST_REDUCTION_CHAIN + 1 ||
            (cycles > cycles_of(t, host) + cycles_of(t, guest) + spared &&
             !(is_launch && only_chains(n, host->nest, guest->nest))) ||
            overlap_of(t, &(ptoc_task){.nest = n}, &(ptoc_task){.nest = n}).reads_its_writes ||
            !is_safe_in_place(t, n) || (has_folds(n) && !can_hold_whole_rows(&t->facts, n)))
            continue;
        planned(host)->cycles = cycles;
        host->nest = n;
        planned(host)->roots.count = 0;
        for (int i = 0; i <= count; i++)
            ptoc_push(t->context, &planned(host)->roots, roots[i]);
        return true;
    }
    return false;
}

/* The pieces of a concatenation may interleave in memory, and are then stored quickly only all together. Returns how
 * many of the tasks after the first have joined it. */
static int join_pieces(bufferizer *t, ptoc_task *const *tasks, int available)
{
    planned_task *host = planned(tasks[0]);
    root roots[MAX_ROOTS];
    double apart = 0;
    int count = 0;
    for (; count < available && count < MAX_ROOTS && tasks[count]->kind == PTOC_TASK_VECTOR; count++) {
        roots[count] = planned(tasks[count])->roots.items[0];
        if (planned(tasks[count])->op != host->op || roots[count].to.buffer != roots[0].to.buffer ||
            roots[count].is_ordered)
            break;
    }
    if (count < 3)
        return 0;
    ptoc_nest *n = try_nest(t, roots, count);
    for (int i = 0; n && i < count; i++)
        apart += cycles_of(t, tasks[i]);
    double cycles = n ? choose_layout(&t->facts, n) : 0;
    if (!n || cycles > apart || !is_safe_in_place(t, n))
        return 0;
    host->task.nest = n;
    host->cycles = cycles;
    for (int i = 1; i < count; i++)
        ptoc_push(t->context, &host->roots, roots[i]);
    return count - 1;
}

static bool may_join(const ptoc_task *host, const ptoc_task *guest, bool is_urgent)
{
    return host->kind == PTOC_TASK_VECTOR && planned(host)->op->stage == planned(guest)->op->stage &&
           (is_urgent || (planned(host)->waits == FOLLOWS_STATE_THROUGH_CUBE) ==
                             (planned(guest)->waits == FOLLOWS_STATE_THROUGH_CUBE)) &&
           planned(host)->roots.count < MAX_ROOTS && !planned(host)->roots.items[0].is_ordered;
}

/* Joins the earliest nest that it has something in common with and can reach, or else the one just before it. */
static bool join_earlier(bufferizer *t, const ptoc_tasks *earlier, const ptoc_task *guest, bool is_urgent)
{
    if (planned(guest)->roots.items[0].is_ordered)
        return false;
    int first = earlier->count - 1;
    while (first > 0 && earlier->count - first < SEARCHED_TASKS && earlier->items[first]->kind != PTOC_TASK_LOOP &&
           !must_follow(overlap_of(t, guest, earlier->items[first])))
        first--;
    for (int i = (int)max64(first, 0); i < earlier->count; i++) {
        ptoc_task *host = earlier->items[i];
        overlap found = overlap_of(t, guest, host);
        bool is_free = !is_urgent || (!planned(host)->waits && !planned(guest)->waits);
        bool is_related = found.reads_its_writes || found.reads_what_it_replaced ||
                          (is_free && (found.shares_reads || i == earlier->count - 1));
        if (is_related && !found.replaces_its_writes && may_join(host, guest, is_urgent) && join(t, host, guest))
            return true;
    }
    return false;
}

/* Work that waits for a state to pass through the cube shares no nest with work that does not, which may well be what
 * the next state waits for. */
static void find_waits(const bufferizer *t, const ptoc_tasks *body)
{
    ptoc_foreach (each, body) {
        const ptoc_nest *n = (*each)->nest;
        planned_task *task = planned(*each);
        for (int id = 0; n && id < n->nodes.count; id++)
            task->waits = n->nodes.items[id]->is.from.age ? FOLLOWS_STATE : task->waits;
        for (ptoc_task *const *earlier = body->items; n && earlier < each; earlier++)
            if (planned(*earlier)->waits > task->waits && overlap_of(t, *each, *earlier).reads_its_writes)
                task->waits = planned(*earlier)->waits;
        if (task->waits && (*each)->kind == PTOC_TASK_CUBE)
            task->waits = FOLLOWS_STATE_THROUGH_CUBE;
    }
}

/* A nest that reads an old value goes before the task that writes over it, if nothing that it needs lies between. */
static void append_or_hoist(const bufferizer *t, ptoc_tasks *tasks, ptoc_task *task)
{
    int place = tasks->count;
    bool may_move = t->versions.count && task->kind == PTOC_TASK_VECTOR && !planned(task)->roots.items[0].is_ordered;
    for (int i = tasks->count - 1; may_move && i >= 0 && tasks->count - i <= SEARCHED_TASKS; i--) {
        overlap found = overlap_of(t, task, tasks->items[i]);
        if (must_follow(found) || defines_symbol(tasks->items[i]))
            break;
        place = found.reads_what_it_replaced ? i : place;
    }
    ptoc_push(t->context, tasks, task);
    for (int i = tasks->count - 1; i > place; i--)
        tasks->items[i] = tasks->items[i - 1];
    tasks->items[place] = task;
}

static void merge_block(bufferizer *t, ptoc_tasks *tasks, const ptoc_task *loop)
{
    ptoc_tasks merged = {0};
    /* In a recurrence, a root that joins for its reads alone would make the next iteration wait for more than it needs.
     */
    bool is_urgent = loop && recurs_through_cube(t->context, loop);
    if (loop)
        find_waits(t, tasks);
    ptoc_foreach (each, tasks) {
        ptoc_task *task = *each;
        merge_block(t, &task->body, task->kind == PTOC_TASK_LOOP ? task : NULL);
        merge_block(t, &task->otherwise, NULL);
        if (task->kind == PTOC_TASK_VECTOR) {
            /* Values stored since it was planned are now read rather than computed again. */
            ptoc_nest *rebuilt = try_nest(t, planned(task)->roots.items, 1);
            task->nest = rebuilt ? rebuilt : task->nest;
            tidy_nest(task->nest);
        }
        int joined =
            task->kind == PTOC_TASK_VECTOR ? join_pieces(t, each, (int)(tasks->items + tasks->count - each)) : 0;
        if (task->kind != PTOC_TASK_VECTOR || joined || !join_earlier(t, &merged, task, is_urgent))
            append_or_hoist(t, &merged, task);
        each += joined;
    }
    *tasks = merged;
}

typedef struct {
    ptoc_context *context;
    ptoc_map buffers;
} read_set;

static void note_read(const ptoc_task *by, ptoc_address at, bool writes, void *user)
{
    (void)by;
    read_set *read = user;
    if (!writes)
        *ptoc_map_slot(read->context, &read->buffers, (const void *)&at.buffer->tensor, sizeof(void *)) = read;
}

/* A value whose readers all joined its nest need not be stored after all. */
static void drop_unread_stores(ptoc_task *task, void *user)
{
    const read_set *read = user;
    ptoc_nest *n = vector_nest_of(task);
    int kept = 0;
    for (int i = 0; n && i < n->stores.count; i++) {
        const ptoc_loop_buffer *to = n->stores.items[i].to.buffer;
        if (to->tensor->role != PTOC_WORKSPACE ||
            ptoc_map_get(&read->buffers, (const void *)&to->tensor, sizeof(void *)))
            n->stores.items[kept++] = n->stores.items[i];
    }
    if (n && kept)
        n->stores.count = kept;
}

void merge_tasks(bufferizer *t, ptoc_tasks *tasks)
{
    merge_block(t, tasks, NULL);
    read_set read = {t->context};
    ptoc_foreach (each, tasks)
        ptoc_visit_accesses(*each, note_read, &read);
    ptoc_walk_tasks(tasks, drop_unread_stores, &read);
}
