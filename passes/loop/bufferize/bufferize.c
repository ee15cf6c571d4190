/* The `bufferize` pass: from the graph to the loop IR. bufferize.h gives the outline. */
#include "passes/loop/bufferize/bufferize.h"

#include "passes/analysis/graph_query.h"
#include "passes/analysis/names.h"
#include "passes/passes.h"

#include <string.h>

ptoc_task *add_task(bufferizer *t, ptoc_tasks *tasks, ptoc_task_kind kind, const ptoc_op *op, const char *name)
{
    planned_task *fresh = ptoc_new(t->module->context, planned_task);
    fresh->task = (ptoc_task){kind, name, op->stage ? op->stage->name : t->module->name, op->location};
    fresh->op = op;
    if (tasks)
        ptoc_push(t->context, tasks, &fresh->task);
    return &fresh->task;
}

/* A schedule knows a task by its stage and by what it stores. */
static const char *name_for(const bufferizer *t, const ptoc_task *task, ptoc_map *taken)
{
    const char *stores = vector_nest_of(task) ? task->nest->stores.items[0].to.buffer->tensor->name : task->name;
    bool is_named_by_stage = planned(task)->op->stage && strcmp(task->stage, stores) != 0;
    return ptoc_unused_name(t->context, taken,
                            is_named_by_stage ? ptoc_format(t->context, "%s_%s", task->stage, stores) : stores);
}

static bool is_in_sequential_loop(const ptoc_op *op)
{
    const ptoc_op *loop = op->block->owner;
    return ptoc_is_in_kernel_loop(op) && (!(loop->is_independent || loop->is_parallel) || is_in_sequential_loop(loop));
}

/* In a sequential loop, any write in place may. Elsewhere it matters only where the cores could not share a reduction.
 */
static bool overwrites(const bufferizer *t, const ptoc_task *task)
{
    const ptoc_nest *n = task->nest;
    const ptoc_op *op = planned(task)->op;
    bool does = planned(task)->roots.items[0].is_ordered;
    ptoc_foreach (store, &n->stores) {
        does |= store->index || (version_of(t, store->to.buffer) && is_in_sequential_loop(op));
        ptoc_foreach (each, &n->nodes)
            does |= reads_target_of(*each, store) && version_of(t, store->to.buffer) &&
                    (n->has_scan || !(axes_of_store(n, store) & n->reduction));
    }
    return does;
}

/* Names the tasks, and moves them out of the scratch memory. */
static ptoc_tasks publish(const bufferizer *t, const ptoc_tasks *tasks, ptoc_map *taken)
{
    ptoc_context *context = t->module->context;
    ptoc_tasks kept = {0};
    ptoc_foreach (each, tasks) {
        ptoc_task *task = *each;
        task->name = task->name ? ptoc_intern_string(context, name_for(t, task, taken)) : NULL;
        if (task->kind == PTOC_TASK_VECTOR) {
            task->overwrites = overwrites(t, task);
            tidy_nest(task->nest);
            task->nest->has_layout = false;
            task->nest->row = task->nest->column = PTOC_NO_AXIS;
            task->nest = ptoc_rewrite_nest(context, task->nest, NULL, NULL);
        }
        task->body = publish(t, &task->body, taken);
        task->otherwise = publish(t, &task->otherwise, taken);
        ptoc_push(context, &kept, task);
    }
    return kept;
}

/* ptoc-opt can run this pass without those before it. */
static bool check_expanded(ptoc_context *context, const ptoc_block *block)
{
    static const ptoc_op_kind lacking[] = {PTOC_OP_TANH,  PTOC_OP_ERF,       PTOC_OP_SIN,   PTOC_OP_COS,
                                           PTOC_OP_LOG1P, PTOC_OP_LOG2,      PTOC_OP_LOG10, PTOC_OP_ATAN,
                                           PTOC_OP_POW,   PTOC_OP_FLOOR_DIV, PTOC_OP_MOD,   PTOC_OP_INVERSE_UNIT_LOWER};
    ptoc_foreach_op (op, block) {
        for (int i = 0; i < PTOC_COUNT(lacking); i++) {
            if (op->kind == lacking[i] && !(op->kind == PTOC_OP_FLOOR_DIV && ptoc_shift_of(op))) {
                ptoc_error(context, op->location, "the chips lack this operation; run expand-math before bufferize");
                return false;
            }
        }
        if (op->kind == PTOC_OP_REINTERPRET || (ptoc_is_bit_operation(op->kind) && op->kind != PTOC_OP_BIT_AND) ||
            (op->kind == PTOC_OP_BIT_AND && ptoc_result(op)->type->dtype != PTOC_I32) ||
            (op->result_count && op->kind != PTOC_OP_INPUT && op->tensor &&
             ptoc_is_packed(ptoc_result(op)->type->dtype))) {
            ptoc_error(context, op->location, "the chips lack this operation; run expand-bits before bufferize");
            return false;
        }
        if (op->tensor && op->tensor->is_nz && !op->is_in_words) {
            ptoc_error(context, op->location, "an argument in the NZ layout needs expand-layouts before bufferize");
            return false;
        }
        if (op->body && !check_expanded(context, op->body))
            return false;
    }
    return true;
}

/* What is written to an inout is in memory already, so later stages read it there. */
static void drop_seams_of_inouts(ptoc_block *block)
{
    ptoc_foreach_op_safe (op, block)
        if (op->kind == PTOC_OP_SEAM && ptoc_is_written_inout(ptoc_result(op)))
            ptoc_replace_op(op, ptoc_operand(op, 0));
}

static bool run(ptoc_module *module, const ptoc_options *options)
{
    if (!check_expanded(module->context, &module->graph->body))
        return false;
    bufferizer t = {module->scratch, module, facts_of_loops(module, options->chip)};
    ptoc_tasks tasks;
    drop_seams_of_inouts(&module->graph->body);
    number_ops(&t);
    do {
        t.values = ptoc_new_array(t.context, value_plan, module->graph->value_count);
        t.versions = (ptoc_map){0};
        t.saved.count = 0;
        cut_reduction_chains(&t, &module->graph->body);
        tie_values(&t);
        tasks = plan_tasks(&t);
        merge_tasks(&t, &tasks);
    } while (find_hazards(&t, &tasks));

    module->loops = ptoc_new(module->context, ptoc_loops);
    module->loops->chip = ptoc_intern_string(module->context, options->chip->name);
    module->loops->tasks = publish(&t, &tasks, &(ptoc_map){0});
    migrate_schedule(t.context, options->schedule, &module->loops->tasks);
    share_homes(&t, &module->loops->tasks);
    link_shared_tasks(&module->loops->tasks, NULL);
    module->level = PTOC_LEVEL_LOOP;
    return true;
}

const ptoc_pass ptoc_pass_bufferize = {
    .name = "bufferize",
    .summary = "Decide which values are stored, and write the loop nests that compute them",
    .level = PTOC_LEVEL_GRAPH,
    .run = run,
};
