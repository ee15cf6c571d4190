/* Moves the choices of a version 1 schedule to the tasks that have taken over from the ones it names.
 *
 * A task is named after its stage and its result, with a number if that name is taken. Since the first release, more
 * stages are merged and more tasks share a name, so the same task can have a longer stage and another number. */
#include "passes/loop/bufferize/bufferize.h"

#include <ctype.h>
#include <string.h>

typedef struct {
    ptoc_context *context;
    PTOC_ARRAY(ptoc_task *) tasks;
    ptoc_map by_name; /* by a kind and a name: the task that the schedule means by them */
    ptoc_map claimed; /* the names of those tasks */
} migration;

/* False for the choices of fusions and plugins. */
static bool find_kind(const char *knob, ptoc_task_kind *kind)
{
    static const struct {
        const char *knob;
        ptoc_task_kind kind;
    } kinds[] = {{"block_rows", PTOC_TASK_CUBE},    {"block_columns", PTOC_TASK_CUBE}, {"band", PTOC_TASK_CUBE},
                 {"direct_result", PTOC_TASK_CUBE}, {"direct_left", PTOC_TASK_CUBE},   {"direct_right", PTOC_TASK_CUBE},
                 {"ub_percent", PTOC_TASK_VECTOR},  {"buffers", PTOC_TASK_VECTOR},     {"lead", PTOC_TASK_LOOP}};
    for (int i = 0; i < PTOC_COUNT(kinds); i++) {
        *kind = kinds[i].kind;
        if (strcmp(knob, kinds[i].knob) == 0)
            return true;
    }
    return false;
}

static void list_task(ptoc_task *task, void *user)
{
    migration *m = user;
    if (task->name && task->stage)
        ptoc_push(m->context, &m->tasks, task);
}

static const char *without_number(ptoc_context *context, const char *name)
{
    size_t end = strlen(name);
    while (end && isdigit((unsigned char)name[end - 1]))
        end--;
    return end && name[end] && name[end - 1] == '_' ? ptoc_copy_string(context, name, end - 1) : name;
}

typedef enum { SAME_NAME, SAME_RESULT, OTHER_NUMBER } likeness;

/* Whether `name` is made of a part of the task's stage, and of its result. */
static bool is_like(ptoc_context *context, const ptoc_task *task, const char *name, likeness wanted)
{
    const size_t stage_length = strlen(task->stage);
    if (wanted == SAME_NAME || strncmp(task->name, task->stage, stage_length) != 0)
        return strcmp(task->name, name) == 0;
    const char *result = task->name + stage_length;
    if (wanted == OTHER_NUMBER) {
        name = without_number(context, name);
        result = without_number(context, result);
        /* Version 1's name for a loop that has no result of its own. */
        if (task->kind == PTOC_TASK_LOOP && strcmp(strrchr(ptoc_format(context, "_%s", name), '_'), "_sweep") == 0)
            result = "_sweep";
    }
    const int old_stage_length = (int)strlen(name) - (int)strlen(result);
    return old_stage_length > 0 && strcmp(name + old_stage_length, result) == 0 &&
           strstr(ptoc_format(context, "_%s_", task->stage), ptoc_format(context, "_%.*s_", old_stage_length, name));
}

/* The first call for a name that finds a task settles it. */
static const ptoc_task *task_for(migration *m, const ptoc_choice *choice, likeness wanted)
{
    ptoc_task_kind kind = PTOC_TASK_VECTOR;
    if (!choice->is_given || !find_kind(choice->knob, &kind))
        return NULL;
    const char *key = ptoc_format(m->context, "%d %s", kind, choice->nest);
    void **found = ptoc_map_slot(m->context, &m->by_name, key, strlen(key));
    for (int i = 0; !*found && i < m->tasks.count; i++) {
        ptoc_task *task = m->tasks.items[i];
        if (task->kind == kind && !ptoc_map_get(&m->claimed, task->name, strlen(task->name)) &&
            is_like(m->context, task, choice->nest, wanted))
            *found = *ptoc_map_slot(m->context, &m->claimed, task->name, strlen(task->name)) = task;
    }
    return *found;
}

void migrate_schedule(ptoc_context *context, ptoc_schedule *schedule, const ptoc_tasks *tasks)
{
    if (!schedule || schedule->version != 1)
        return;
    migration m = {context};
    ptoc_walk_tasks(tasks, list_task, &m);
    const int count = schedule->choices.count;
    for (likeness wanted = SAME_NAME; wanted < OTHER_NUMBER; wanted++)
        for (int i = 0; i < count; i++)
            task_for(&m, schedule->choices.items[i], wanted);
    for (int i = 0; i < count; i++) {
        ptoc_choice *old = schedule->choices.items[i];
        const ptoc_task *task = task_for(&m, old, OTHER_NUMBER);
        if (!task || strcmp(task->name, old->nest) == 0)
            continue;
        ptoc_choice *moved = ptoc_choice_of(context, schedule, task->name, old->knob);
        moved->value = old->value;
        moved->location = old->location;
        moved->is_given = true;
        old->is_given = false;
    }
}
