/* Measures what a vector nest needs of UB, and writes it in each of the tile sizes that this allows. */
#include "ir/expr/sizes.h"
#include "ir/schedule/schedule.h"
#include "passes/analysis/loop_work.h"
#include "passes/lower/vector/resident.h"
#include "passes/tile/footprint.h"

#include <inttypes.h>

/* A sizer's `user`. */
typedef struct {
    tiler *t;
    ptoc_loop_buffer **partials; /* by node; NULL unless the nest is split */
} lowering;

static tiler *tiler_of(const sizer *s)
{
    return ((const lowering *)s->user)->t;
}

static ptoc_footprint footprint_of(const sizer *s, geometry g)
{
    const lowering *l = s->user;
    ptoc_footprint needed = {0};
    ptoc_module discarded = *l->t->module;
    discarded.context = ptoc_context_create_scratch(l->t->context);
    l->t->is_measuring = true;
    for (int phase = l->partials ? 0 : NOT_SPLIT; phase < (l->partials ? phases_of(s->n) : 0); phase++) {
        ptoc_steps outside = {0};
        ptoc_step iterations = {.kind = PTOC_STEP_FOR, .block = &outside};
        ptoc_steps trial = {.owner = s->cores->is_side_by_side ? &iterations : NULL};
        write_loops(l->t, &(ptoc_emitter){.module = &discarded, .block = &trial}, s->n, g, s->cores, l->partials,
                    phase);
        ptoc_nest_sharing sharing = s->cores->is_side_by_side ? PTOC_NESTS_APART : PTOC_NESTS_OVERLAID;
        needed = larger_footprint(needed, ptoc_measure_footprint(discarded.context, &trial, PTOC_UB, sharing));
    }
    l->t->is_measuring = false;
    ptoc_context_destroy(discarded.context);
    return needed;
}

sizer nest_sizer(const ptoc_task *task, const team *cores, void *tiler_in_use)
{
    tiler *t = tiler_in_use;
    const ptoc_nest *n = task->nest;
    lowering *l = ptoc_new(t->context, lowering);
    l->t = t;
    return (sizer){&t->facts,
                   task,
                   n,
                   cores,
                   n->column == PTOC_NO_AXIS ? NULL : resolve(t, n->space.lengths[n->column]),
                   .has_resident_rows = has_resident_vector(t, n, n->row),
                   .measure = footprint_of,
                   .user = l};
}

static void describe(const sizer *s, ptoc_emitter *e, geometry g, int phase)
{
    const ptoc_nest *n = s->n;
    ptoc_text text = {.context = tiler_of(s)->context};
    ptoc_foreach (store, &n->stores)
        ptoc_print(&text, "%s%s", text.length ? ", " : "", store->to.buffer->tensor->name);
    ptoc_print(&text, ": tiles of %d x %d, the largest that fit.", g.rows, g.column == PTOC_NO_AXIS ? 1 : g.columns);
    bool holds_inner = !(n->reduction & ~(g.holds_all_columns ? ptoc_axis_bit(g.column) : 0));
    if (phase != NOT_SPLIT)
        ptoc_print(&text, " Too few rows for the cores, so each takes a share of one: step %d of %d.", phase + 1,
                   phases_of(n));
    else if (n->reduction)
        ptoc_print(&text,
                   holds_inner ? " A tile holds whole rows, so memory is read once." : " Reductions run across tiles.");
    ptoc_emit_comment(e, "%s", text.data);
}

static bool rotates_buffers(const ptoc_step *step, bool is_in_loop)
{
    for (; step; step = step->next)
        if ((step->kind == PTOC_STEP_CLAIM && step->buffer->slots > 1 && is_in_loop) ||
            rotates_buffers(step->body.first, is_in_loop || step->kind == PTOC_STEP_FOR) ||
            rotates_buffers(step->otherwise.first, is_in_loop))
            return true;
    return false;
}

/* `first` is the first of the steps that were written for the variants. */
static void report_choices(const sizer *s, const variant_list *variants, const ptoc_step *first)
{
    ptoc_schedule *schedule = tiler_of(s)->options->schedule;
    ptoc_choice *buffers = ptoc_choice_of(tiler_of(s)->context, schedule, s->task->name, "buffers");
    ptoc_choice *percent = ptoc_choice_of(tiler_of(s)->context, schedule, s->task->name, "ub_percent");
    ptoc_cap_choice(buffers, rotates_buffers(first, s->cores->is_group) ? s->task->buffers : 1,
                    "the nest has no tile to load or store while it computes another");
    if (tiler_of(s)->options->cautious)
        ptoc_replace_choice(buffers, 1, "--cautious allows only single buffers");
    int64_t needed = 0, whole = max64(s->cores->memory_bytes[PTOC_UB], 1);
    ptoc_foreach (each, variants)
        needed = s->task->ub_percent < 100 ? max64(needed, bytes_needed(s, each->g)) : 0;
    if (needed > budget_of(s))
        ptoc_replace_choice(percent, min64((needed * 100 - 1) / whole + 1, 100), "the smallest tile needs more");
}

static void write_variants(const sizer *s, ptoc_emitter *e, const variant_list *variants, int phase)
{
    extent length = s->n->column == PTOC_NO_AXIS ? NULL : resolve(tiler_of(s), s->n->space.lengths[s->n->column]);
    e->location = s->task->location;
    const ptoc_step *previous = e->block->last;
    int opened = begin_unless_table_is_empty(tiler_of(s), e, s->n);
    ptoc_foreach (each, variants) {
        bool is_last = each == &variants->items[variants->count - 1];
        ptoc_verdict applies =
            is_last ? PTOC_ALWAYS
                    : ptoc_decide((ptoc_condition){length, PTOC_IS_LESS_EQUAL, tiler_int(tiler_of(s), each->longest)});
        if (applies == PTOC_NEVER)
            continue;
        if (applies == PTOC_SOMETIMES)
            ptoc_emit_if(e, length, PTOC_IS_LESS_EQUAL, tiler_int(tiler_of(s), each->longest));
        describe(s, e, each->g, phase);
        write_loops(tiler_of(s), e, s->n, each->g, s->cores, ((const lowering *)s->user)->partials, phase);
        if (applies == PTOC_ALWAYS)
            break;
        ptoc_emit_else(e);
        opened++;
    }
    while (opened--)
        ptoc_emit_end(e);
    report_choices(s, variants, previous ? previous->next : e->block->first);
}

static void write_unsplit(tiler *t, ptoc_emitter *e, const ptoc_task *task, const team *cores)
{
    sizer s = nest_sizer(task, cores, t);
    variant_list variants = variants_of(&s);
    write_variants(&s, e, &variants, NOT_SPLIT);
}

void write_nest(tiler *t, ptoc_emitter *e, const ptoc_task *task, const team *cores)
{
    t->is_in_recurrence = task->overwrites;
    write_unless_empty(t, e, task, cores, write_unsplit);
}

static void launch_split(tiler *t, ptoc_emitter *host, const ptoc_task *task, const team *cores)
{
    sizer s = nest_sizer(task, cores, t);
    const ptoc_nest *n = s.n = s.n->has_scan ? with_scan_totals(t->context, s.n) : with_online_sums(t->context, s.n);
    s.is_split = true;
    ptoc_loop_buffer **partials = ((lowering *)s.user)->partials =
        ptoc_new_array(t->context, ptoc_loop_buffer *, n->nodes.count);
    ptoc_foreach (each, &n->nodes)
        if ((*each)->is.kind == PTOC_NODE_REDUCE)
            partials[(*each)->id] =
                ptoc_new_loop_buffer(t->module, "partials", ptoc_tensor_type(t->context, (*each)->is.dtype, 0, NULL),
                                     NULL, "the cores each reduce a part of a long axis");
    variant_list variants = variants_of(&s);

    int64_t lanes = cores->count->max, elements = 0;
    ptoc_foreach (each, &variants) {
        geometry g = each->g;
        bool has_rows = n->parallel & ptoc_axis_bit(g.row), has_columns = n->parallel & ptoc_axis_bit(g.column);
        int64_t items =
            lanes / FEWEST_SHARES * (has_columns && !g.holds_all_columns ? (WIDEST_WITH_ROWS - 1) / g.columns + 1 : 1);
        elements = max64(elements, max64(lanes, items) * (has_rows ? align_up(g.rows, FRACTAL) : 1) *
                                       (has_columns ? g.columns : PER_BLOCK));
    }
    extent size = tiler_int(t, elements);
    ptoc_foreach (each, &n->nodes)
        if (partials[(*each)->id])
            partials[(*each)->id]->tensor->type = ptoc_tensor_type(t->context, (*each)->is.dtype, 1, &size);

    for (int phase = 0; phase < phases_of(n); phase++) {
        ptoc_kernel *kernel = add_launch(t, host, task, ptoc_format(t->context, "_split%d", phase + 1));
        write_variants(&s, &(ptoc_emitter){.module = t->module, .block = &kernel->vector}, &variants, phase);
    }
}

/* 1 where one group would take no longer over the nest than a launch of its own does, or the meeting of all cores that
 * stands for one. NULL if that is never so, or nothing would come of it. */
static extent shortness_of(tiler *t, const ptoc_nest *n)
{
    const ptoc_chip *chip = t->chip;
    extent size = size_of(t->context, &n->space, ~0U);
    if (!(t->options->single_launch || t->options->fuse_all) || !ptoc_is_over_dims(t->module, size))
        return NULL;
    double spared = t->options->single_launch ? chip->sync.all_core_cycles - 2 * chip->sync.cross_core_cycles
                                              : ptoc_queued_launch_ns(chip) * ptoc_cycles_per_ns(chip);
    double each = cycles_as_laid_out(&t->facts, n) * chip->groups / (double)max64(typical(&t->facts, size), 1);
    extent margin = ptoc_sub(tiler_int(t, (int64_t)fmin(spared / each, INT32_MAX) + 1), size);
    return margin->max > 0 ? ptoc_one_if_positive(margin) : NULL;
}

static void launch_variants(tiler *t, ptoc_emitter *host, const ptoc_task *task, const team *cores)
{
    const ptoc_nest *n = task->nest;
    ptoc_condition when = task->condition;
    if (when.left)
        when = (ptoc_condition){resolve(t, when.left), when.relation, resolve(t, when.right)};
    ptoc_verdict splits = when.left ? ptoc_decide(when) : PTOC_NEVER;
    if (splits == PTOC_SOMETIMES)
        ptoc_emit_if(host, when.left, when.relation, when.right);
    if (splits != PTOC_NEVER)
        launch_split(t, host, task, cores);
    if (splits == PTOC_SOMETIMES)
        ptoc_emit_else(host);
    if (splits != PTOC_ALWAYS) {
        ptoc_kernel *kernel = add_launch(t, host, task, "");
        extent busy =
            ptoc_ceil_div_int(resolve(t, parallel_units(n, columns_worth_a_core(n))), t->chip->vectors_per_group);
        kernel->groups = ptoc_min(kernel->groups, ptoc_max_int(busy, 1));
        kernel->is_short = shortness_of(t, n);
        note_dealt(t, kernel, tiler_int(t, 0)); /* the nest counts its own items */
        write_unsplit(t, &(ptoc_emitter){.module = t->module, .block = &kernel->vector}, task, cores);
    }
    end_if(host, splits == PTOC_SOMETIMES);
}

void launch_nest(tiler *t, ptoc_emitter *host, const ptoc_task *task)
{
    team cores = whole_launch(t, false);
    write_unless_empty(t, host, task, &cores, launch_variants);
}
