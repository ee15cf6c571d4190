/* Software pipelining across the engines. In an innermost loop, a task runs some iterations behind the one that the
 * other engine feeds it from, so that neither waits. Each buffer then gets the slots that this needs. */
#include "ir/schedule/schedule.h"
#include "passes/analysis/dependences.h"
#include "passes/passes.h"

enum { LONGEST_LAG = 5, LONGEST_LAG_WITH_MEETINGS = 10 };

typedef struct {
    loop_facts facts;
    ptoc_schedule *schedule;
    bool is_cautious;
} pipeliner;

/* A task that reads no other's results, or only small ones, runs as late as it can, so that its own take few slots. */
static void delay_tasks(const ptoc_task *loop, const touch_list *touches)
{
    ptoc_task *const *tasks = loop->body.items;
    for (int i = loop->body.count - 1; i >= 0; i--) {
        int64_t latest = INT64_MAX, growth = 0;
        ptoc_foreach (own, touches) {
            if (own->task != i)
                continue;
            int64_t bytes = own->in->loop == loop ? own->in->size->max * ptoc_dtype_bytes(own->in->dtype) : 0;
            growth += own->writes ? -bytes : bytes;
            ptoc_foreach (later, touches)
                if (later->task != i && depends_on(loop, later, own))
                    latest = min64(latest, tasks[later->task]->lag - (later->by != own->by));
        }
        if (latest != INT64_MAX && growth < 0)
            tasks[i]->lag = (int)max64(tasks[i]->lag, latest);
    }
}

/* Two tasks that are in one recurrence cannot run apart. */
static void choose_lags(const loop_facts *facts, const ptoc_task *loop, int lead)
{
    ptoc_task *const *tasks = loop->body.items;
    touch_list touches = touches_of(facts, loop);
    uint64_t reaches[MAX_ORDERED_TASKS] = {0};
    ptoc_foreach (first, &touches)
        ptoc_foreach (later, &touches)
            reaches[first->task] |= (uint64_t)depends_on(loop, later, first) << later->task;
    for (int via = 0; via < loop->body.count; via++)
        for (int i = 0; i < loop->body.count; i++)
            reaches[i] |= (reaches[i] >> via & 1) ? reaches[via] : 0;

    for (bool changed = true; changed;) {
        changed = false;
        ptoc_foreach (first, &touches) {
            ptoc_foreach (later, &touches) {
                bool can_lag =
                    first->by != later->by && !(reaches[later->task] >> first->task & 1) && first->task != later->task;
                int lag = (int)min64(tasks[first->task]->lag + (can_lag ? lead : 0),
                                     loop->meets_each_step ? LONGEST_LAG_WITH_MEETINGS : LONGEST_LAG);
                if (depends_on(loop, later, first) && lag > tasks[later->task]->lag) {
                    tasks[later->task]->lag = lag;
                    changed = true;
                }
            }
        }
    }
    if (loop->meets_each_step)
        delay_tasks(loop, &touches);
}

static bool alternates_engines(const ptoc_task *task)
{
    return task->kind == PTOC_TASK_LOOP && task->symbol && !inner_loop_of(task) && runs_on(task, CUBE) &&
           runs_on(task, VECTORS);
}

static void skew(ptoc_task *loop, void *user)
{
    static const int64_t leads[] = {0, 1, 2};
    const pipeliner *p = user;
    ptoc_context *context = p->facts.context;
    if (!alternates_engines(loop) || loop->body.count > MAX_ORDERED_TASKS)
        return;
    int lead = (int)ptoc_choose(context, p->schedule, loop->name, "lead", 1, PTOC_COUNT(leads), leads);
    choose_lags(&p->facts, loop, lead);
    if (lead && !longest_lag_of(loop))
        ptoc_cap_choice(ptoc_choice_of(context, p->schedule, loop->name, "lead"), 0,
                        "the cube and the vector cores each wait for the other's last result");
}

/* With deep lags each engine has work for a whole step, and one barrier stands for the signals between steps. */
static void skew_with_meetings(ptoc_task *task, void *user)
{
    const pipeliner *p = user;
    task->meets_each_step = alternates_engines(task) && longest_lag_of(task);
    if (!task->meets_each_step)
        return;
    ptoc_foreach (each, &task->body)
        (*each)->lag = 0;
    choose_lags(&p->facts, task, 1);
    ptoc_cap_choice(ptoc_choice_of(p->facts.context, p->schedule, task->name, "lead"), 1,
                    "the loop has more cross-core dependences than the chip has flags");
}

static void unskew(ptoc_task *task, void *user)
{
    const pipeliner *p = user;
    task->lag = 0;
    task->meets_each_step = false;
    if (alternates_engines(task))
        ptoc_replace_choice(ptoc_choice_of(p->facts.context, p->schedule, task->name, "lead"), 0,
                            "the loop has more cross-core dependences than the chip has flags");
}

typedef struct {
    ptoc_loop_buffer *in;
    int slots;
} slot_count;

typedef struct {
    ptoc_context *context;
    PTOC_ARRAY(slot_count) all;
} slot_list;

static void note_slots(const ptoc_task *by, ptoc_address at, bool writes, void *user)
{
    (void)by;
    (void)writes;
    slot_list *found = user;
    ptoc_push(found->context, &found->all, (slot_count){at.buffer, at.buffer->slots});
}

static bool try_signals(const pipeliner *p, const ptoc_task *loop, const slot_list *first_slots)
{
    ptoc_foreach (each, &first_slots->all)
        each->in->slots = each->slots;
    return !p->is_cautious && plan_signals(&p->facts, loop, &(signal_plan){0});
}

static void pipeline_launch(ptoc_task *loop, void *user)
{
    pipeliner *p = user;
    if (loop->kind != PTOC_TASK_LOOP || loop->is_pipelined)
        return;
    const ptoc_tasks whole = {&loop, 1};
    loop->is_pipelined = true;
    if (!p->is_cautious)
        ptoc_walk_tasks(&whole, skew, p);
    slot_list slots = {p->facts.context};
    ptoc_visit_accesses(loop, note_slots, &slots);
    if (try_signals(p, loop, &slots))
        return;
    ptoc_walk_tasks(&whole, skew_with_meetings, p);
    if (try_signals(p, loop, &slots))
        return;
    /* Without lags, signals can share flags. */
    ptoc_walk_tasks(&whole, unskew, p);
    loop->is_lockstep = !try_signals(p, loop, &slots);
    if (loop->is_lockstep)
        add_needed_slots(&p->facts, loop);
}

static bool run(ptoc_module *module, const ptoc_options *options)
{
    pipeliner p = {facts_of_loops(module, options->chip), options->schedule, options->cautious};
    ptoc_walk_launches(&module->loops->tasks, pipeline_launch, &p);
    return true;
}

const ptoc_pass ptoc_pass_pipeline_loops = {
    .name = "pipeline-loops",
    .summary = "Let the cube and the vector cores work on different iterations of a loop",
    .level = PTOC_LEVEL_LOOP,
    .run = run,
};
