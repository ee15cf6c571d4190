/* A function's tasks keep the names of its first run, so a schedule's entries for that run hold for all. A later task
 * that has other entries of its own stays apart. */
#include "passes/loop/outline/outline.h"

#include <string.h>

typedef struct {
    const ptoc_schedule *schedule;
    ptoc_text text;
    int position;
} entry_printer;

static bool is_entry_for(const ptoc_choice *choice, const ptoc_task *task)
{
    return choice->is_given && task->name && strcmp(choice->nest, task->name) == 0;
}

static void print_entries(ptoc_task *task, void *user)
{
    entry_printer *p = user;
    ptoc_foreach (each, &p->schedule->choices)
        if (is_entry_for(*each, task))
            ptoc_print(&p->text, "%d %s %lld\n", p->position, (*each)->knob, (long long)(*each)->value);
    p->position++;
}

/* The given entries for a task and those within it, without their names. */
static const char *entries_of(const outliner *o, const ptoc_schedule *schedule, const ptoc_task *task)
{
    entry_printer p = {schedule, {.context = o->context}};
    ptoc_walk_tasks(&(ptoc_tasks){(ptoc_task **)&task, 1}, print_entries, &p);
    return ptoc_text_string(&p.text);
}

static bool has_given_entries(const ptoc_schedule *schedule)
{
    ptoc_foreach (each, &schedule->choices)
        if ((*each)->is_given)
            return true;
    return false;
}

void separate_by_schedule(outliner *o, const ptoc_schedule *schedule, const ptoc_tasks *tasks,
                          task_signature *signatures)
{
    if (!has_given_entries(schedule))
        return;
    const char **of_first = ptoc_new_array(o->context, const char *, o->id_count);
    ptoc_map separated = {0};
    for (int i = 0; i < tasks->count; i++) {
        const char *entries = entries_of(o, schedule, tasks->items[i]), **first = &of_first[signatures[i].id];
        *first = *first ? *first : entries;
        if (!entries[0] || strcmp(entries, *first) == 0)
            continue;
        const char *key = ptoc_format(o->context, "%d\n%s", signatures[i].id, entries);
        void **like = ptoc_map_slot(o->context, &separated, key, strlen(key));
        signatures[i].id = *like ? ((const task_signature *)*like)->id : o->id_count++;
        *like = &signatures[i];
    }
}

static void drop_entries(ptoc_task *task, void *user)
{
    const ptoc_schedule *schedule = user;
    ptoc_foreach (each, &schedule->choices)
        if (is_entry_for(*each, task))
            (*each)->is_given = false;
}

void drop_repeated_entries(const outliner *o, ptoc_schedule *schedule, const ptoc_task *copy, const ptoc_task *kept)
{
    if (has_given_entries(schedule) && strcmp(entries_of(o, schedule, copy), entries_of(o, schedule, kept)) == 0)
        ptoc_walk_tasks(&(ptoc_tasks){(ptoc_task **)&copy, 1}, drop_entries, schedule);
}
