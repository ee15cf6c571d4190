/* Finds the runs of tasks that repeat.
 *
 * A run counts only if its repetitions take in every task that is equal to one of its own, so that no kernel is written
 * twice. Where a model's first and last layers differ a little from the others, a layer is therefore several runs.
 *
 * In a single launch, runs that follow each other directly come first, since their calls make a loop. */
#include "passes/analysis/overlap.h"
#include "passes/loop/outline/outline.h"

#include <string.h>

enum {
    MIN_SAVED_NESTS = 8, /* fewer, such as three equal projections, read better under their own names */
    MAX_RUN_LENGTH = 256,
};

/* The last earlier use of an operand's buffer. */
typedef struct {
    int distance; /* in tasks; 0 if there is none */
    int operand;
    extent shift; /* from the base there to the base here */
} earlier_use;

typedef struct {
    ptoc_context *context;
    const ptoc_tasks *tasks;
    const task_signature *signatures;
    earlier_use **earlier; /* by task and operand */
    bool *is_taken;
    bool *is_boundary; /* by task: whether a run may start there */
    int *left;         /* by id: the tasks that are in no function yet */
    int *last_seen;    /* by id: one more than the start of the last run that had it */
} finder;

typedef PTOC_ARRAY(int) positions;

static void link_operands(finder *f)
{
    typedef struct {
        int task, operand;
    } use;
    ptoc_map last_uses = {0};
    for (int i = 0; i < f->tasks->count; i++) {
        const task_signature *s = &f->signatures[i];
        f->earlier[i] = ptoc_new_array(f->context, earlier_use, s->operands.count);
        for (int k = 0; k < s->operands.count; k++) {
            const task_operand *own = &s->operands.items[k];
            const int64_t key[] = {(int64_t)(intptr_t)own->buffer->tensor, own->buffer->dtype};
            void **slot = ptoc_map_slot(f->context, &last_uses, key, sizeof key);
            use *last = *slot;
            if (last) {
                extent base = f->signatures[last->task].operands.items[last->operand].base;
                f->earlier[i][k] = (earlier_use){i - last->task, last->operand, ptoc_sub(own->base, base)};
            } else {
                *slot = last = ptoc_new(f->context, use);
            }
            *last = (use){i, k};
        }
    }
}

static bool starts_stage(const finder *f, int task)
{
    const char *own = f->tasks->items[task]->stage, *before = f->tasks->items[task - 1]->stage;
    return !own || !before || strcmp(own, before) != 0;
}

/* Whether two runs that are equal in their first `length` tasks are so in the next one too. Their operands must be
 * shared between tasks in the same way. */
static bool go_on_alike(const finder *f, int first, int second, int length)
{
    int a = first + length, b = second + length;
    if (b >= f->tasks->count || f->is_taken[b] || f->signatures[a].id != f->signatures[b].id ||
        (length && starts_stage(f, a) != starts_stage(f, b)))
        return false;
    for (int k = 0; k < f->signatures[a].operands.count; k++) {
        earlier_use x = f->earlier[a][k], y = f->earlier[b][k];
        bool is_inside = x.distance && x.distance <= length;
        if (is_inside ? x.distance != y.distance || x.operand != y.operand || x.shift != y.shift
                      : y.distance && y.distance <= length)
            return false;
    }
    return true;
}

/* Those of the starts whose runs do not overlap an earlier one. `kept` may be NULL. */
static int keep_apart(ptoc_context *context, const positions *starts, int length, repetition *kept)
{
    int count = 0, end = 0;
    ptoc_foreach (start, starts) {
        if (*start < end)
            continue;
        end = *start + length;
        count++;
        if (kept)
            ptoc_push(context, &kept->starts, *start);
    }
    return count;
}

/* Of the runs that begin at `first`, the one whose function saves most. Its length is 0 if none saves enough. */
static repetition best_from(const finder *f, int first, positions starts)
{
    repetition best = {0};
    int most_saved = MIN_SAVED_NESTS - 1, nests = 0, to_cover = 0;
    for (int length = 1; length <= MAX_RUN_LENGTH && first + length <= f->tasks->count; length++) {
        int matching = 0;
        ptoc_foreach (start, &starts)
            if (go_on_alike(f, first, *start, length - 1))
                starts.items[matching++] = *start;
        starts.count = matching;
        int count = keep_apart(f->context, &starts, length, NULL);
        if (count < 2 || starts.items[0] != first)
            break;
        const task_signature *added = &f->signatures[first + length - 1];
        nests += added->nests;
        to_cover += f->last_seen[added->id] == first + 1 ? 0 : f->left[added->id];
        f->last_seen[added->id] = first + 1;
        bool is_whole = true;
        ptoc_foreach (start, &starts)
            is_whole &= f->is_boundary[*start] && f->is_boundary[*start + length];
        if (is_whole && count * length == to_cover && (count - 1) * nests > most_saved) {
            most_saved = (count - 1) * nests;
            best = (repetition){length};
            keep_apart(f->context, &starts, length, &best);
        }
    }
    return best;
}

static bool are_alike(const finder *f, int first, int second, int length)
{
    bool are = second + length <= f->tasks->count && f->is_boundary[second] && f->is_boundary[second + length];
    for (int i = 0; are && i < length; i++)
        are = go_on_alike(f, first, second, i);
    return are;
}

/* The runs that follow each other directly and save most. Their length is 0 if none save enough. */
static repetition best_series(const finder *f)
{
    struct {
        int first, length, count, saved;
    } best = {.saved = MIN_SAVED_NESTS - 1};
    for (int first = 0; first < f->tasks->count; first++) {
        /* From its second run on, a series is only found again. */
        if (best.length && first == best.first + best.length)
            first += (best.count - 1) * best.length;
        for (int length = 1, nests = 0; length <= MAX_RUN_LENGTH && first + 2 * length <= f->tasks->count &&
                                        f->is_boundary[first] && !f->is_taken[first + length - 1];
             length++) {
            nests += f->signatures[first + length - 1].nests;
            int count = 1;
            while (are_alike(f, first, first + count * length, length))
                count++;
            if ((count - 1) * nests > best.saved)
                best = (__typeof__(best)){first, length, count, (count - 1) * nests};
        }
    }
    repetition series = {best.length};
    for (int i = 0; i < best.count; i++)
        ptoc_push(f->context, &series.starts, best.first + i * best.length);
    return series;
}

static bool take(const finder *f, repetition runs, repetitions *found)
{
    if (runs.length)
        ptoc_push(f->context, found, runs);
    ptoc_foreach (start, &runs.starts) {
        for (int k = *start; k < *start + runs.length; k++) {
            f->is_taken[k] = true;
            f->left[f->signatures[k].id]--;
        }
    }
    return runs.length > 0;
}

/* Unless a call parts them, independent tasks need no barrier, and a matmul may wait for its own group's nest alone. */
static bool needs_full_barrier(ptoc_context *context, const ptoc_task *before, const ptoc_task *after)
{
    return must_keep_order(context, before, after) && (runs_on(before, CUBE) || !runs_on(after, CUBE));
}

repetitions find_repetitions(const outliner *o, const ptoc_tasks *tasks, const task_signature *signatures)
{
    ptoc_context *context = o->context;
    finder f = {context,
                tasks,
                signatures,
                ptoc_new_array(context, earlier_use *, tasks->count),
                ptoc_new_array(context, bool, tasks->count),
                ptoc_new_array(context, bool, tasks->count + 1),
                ptoc_new_array(context, int, o->id_count),
                ptoc_new_array(context, int, o->id_count)};
    link_operands(&f);
    for (int i = 0; i <= tasks->count; i++)
        f.is_boundary[i] = !o->is_single_launch || !i || i == tasks->count ||
                           needs_full_barrier(context, tasks->items[i - 1], tasks->items[i]);
    for (int i = 0; i < tasks->count; i++)
        f.left[signatures[i].id]++;
    repetitions found = {0};
    while (o->is_single_launch && take(&f, best_series(&f), &found))
        ;

    positions *by_id = ptoc_new_array(context, positions, o->id_count);
    for (int i = 0; i < tasks->count; i++)
        if (!f.is_taken[i])
            ptoc_push(context, &by_id[signatures[i].id], i);
    for (int i = 0; i < tasks->count; i++) {
        if (f.is_taken[i])
            continue;
        positions *equal = &by_id[signatures[i].id];
        take(&f, best_from(&f, i, *equal), &found);
        equal->count = 0; /* a run that starts at a later one would leave this one out */
    }
    return found;
}
