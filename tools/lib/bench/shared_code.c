#include "tools/lib/bench/shared_code.h"

typedef struct {
    line_numbers of_matmuls, of_others;
} served_lines;

static void list_as_run(ptoc_context *context, const ptoc_tasks *tasks, ptoc_tasks *list)
{
    ptoc_foreach (each, tasks) {
        const ptoc_task *task = *each;
        if (task->kind == PTOC_TASK_CALL) {
            list_as_run(context, &task->callee->body, list);
        } else if (task->kind != PTOC_TASK_FUNCTION) {
            ptoc_push(context, list, *each);
            list_as_run(context, &task->body, list);
            list_as_run(context, &task->otherwise, list);
        }
    }
}

static void add_pair(ptoc_context *context, shared_code *shared, int kept, int original, bool is_matmul)
{
    void **slot = ptoc_map_slot(context, &shared->by_line, &kept, sizeof kept);
    served_lines *served = *slot = *slot ? *slot : ptoc_new(context, served_lines);
    line_numbers *lines = is_matmul ? &served->of_matmuls : &served->of_others;
    ptoc_push(context, lines, original);
}

static void pair_lines(ptoc_context *context, shared_code *shared, const ptoc_task *kept, const ptoc_task *original)
{
    add_pair(context, shared, kept->location.line, original->location.line, kept->kind == PTOC_TASK_CUBE);
    const ptoc_nest *a = kept->nest, *b = original->nest;
    if (kept->kind != PTOC_TASK_VECTOR || original->kind != PTOC_TASK_VECTOR)
        return;
    for (int i = 0; i < a->nodes.count && i < b->nodes.count; i++)
        add_pair(context, shared, a->nodes.items[i]->location.line, b->nodes.items[i]->location.line, false);
    for (int i = 0; i < a->stores.count && i < b->stores.count; i++)
        add_pair(context, shared, a->stores.items[i].location.line, b->stores.items[i].location.line, false);
}

void watch_for_shared_code(void *user, const ptoc_pass *pass, const ptoc_module *module)
{
    shared_code *shared = user;
    ptoc_context *context = module->context;
    if (pass == ptoc_find_pass("outline")) {
        list_as_run(context, &module->loops->tasks, &shared->before);
    } else if (shared->before.count > 0) {
        ptoc_tasks after = {0};
        list_as_run(context, &module->loops->tasks, &after);
        for (int i = 0; after.count == shared->before.count && i < after.count; i++)
            pair_lines(context, shared, after.items[i], shared->before.items[i]);
        shared->before = (ptoc_tasks){0};
    }
}

line_numbers lines_served_by(const shared_code *shared, int line, bool is_on_cube)
{
    const served_lines *served = shared ? ptoc_map_get(&shared->by_line, &line, sizeof line) : NULL;
    if (!served)
        return (line_numbers){0};
    return is_on_cube ? served->of_matmuls : served->of_others;
}
