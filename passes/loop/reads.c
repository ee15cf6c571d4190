#include "passes/loop/reads.h"

#include "ir/expr/sizes.h"
#include "ir/loop/matmul.h"
#include "ptoc/graph.h"

typedef struct {
    ptoc_loop_buffer *from;
    extent elements;
} tally;
typedef PTOC_ARRAY(tally) tallies;

/* By the latest launch that touches it. */
typedef struct {
    const void *launch;
    const ptoc_task *first;
    bool is_read, is_written, is_more_than_an_update;
    bool needs_l2; /* in any launch */
} inout_use;

/* Sizes within a loop are taken from its first iteration, which gives them over the dims alone. */
typedef struct {
    ptoc_context *context;
    ptoc_mapping first_iteration;
    extent repeats;     /* NULL if they are too many to count */
    tallies *reads;     /* of the function being counted, or of the program */
    ptoc_map functions; /* the reads of one call of each */
    bool is_single_launch;
    const void *launch; /* its outermost task; for a single launch, this counter */
    bool is_repeated;   /* within that launch, by a loop whose iterations may touch the same elements, or by calls */
    ptoc_map inouts;    /* an `inout_use` for each tensor */
} read_counter;

static extent elements_of(ptoc_context *context, const ptoc_task *by, ptoc_address at)
{
    if (by->kind == PTOC_TASK_VECTOR) {
        ptoc_axes axes = ptoc_axes_of(&by->nest->space, at.offset);
        ptoc_foreach (each, &by->nest->nodes)
            axes |= (*each)->is.lookup && (*each)->is.from.offset == at.offset ? (*each)->axes : 0;
        return size_of(context, &by->nest->space, axes);
    }
    if (by->kind != PTOC_TASK_CUBE)
        return at.buffer->size;
    const matmul p = matmul_of(by);
    extent first = without_axes(&by->nest->space, at.offset, ~0U << (unsigned)p.batch.count),
           zero = ptoc_int(context, 0);
    for (int side = 0; side < 2; side++) {
        const matrix *whole = side ? &p.right : &p.left;
        for (int i = 0; i <= whole->later_count; i++) {
            matrix m = piece_of(whole, !side, i);
            extent back = ptoc_int(context, -start_of_piece(whole, i));
            if (at.buffer != m.first.buffer || first != element_of(&m, side ? back : zero, side ? zero : back).offset)
                continue;
            extent matrices = size_of(context, &p.batch, ~0U);
            return without_axes(&p.batch, ptoc_mul(matrices, ptoc_mul(m.rows, m.columns)), ~0U);
        }
    }
    return at.buffer->size;
}

static void add_reads(const read_counter *c, ptoc_loop_buffer *from, extent elements)
{
    bool is_countable = c->repeats && (double)elements->max * (double)c->repeats->max < 0x1p55;
    elements = is_countable ? ptoc_mul(elements, c->repeats) : ptoc_mul_int(from->size, 2);
    ptoc_push(c->context, c->reads, (tally){from, elements});
}

static bool is_updated_in_place(const ptoc_task *by, const ptoc_loop_buffer *buffer)
{
    for (int i = 0; by->kind == PTOC_TASK_VECTOR && i < by->nest->stores.count; i++)
        ptoc_foreach (each, &by->nest->nodes)
            if (by->nest->stores.items[i].to.buffer == buffer && reads_target_of(*each, &by->nest->stores.items[i]))
                return true;
    return false;
}

/* What a launch has stored it must not read past L2. So if it does both to an inout, that must be one update in place.
 */
static void note_access(read_counter *c, const ptoc_task *by, const ptoc_loop_buffer *buffer, bool writes)
{
    void **slot = ptoc_map_slot(c->context, &c->inouts, (const void *)&buffer->tensor, sizeof(void *));
    inout_use *use = *slot = *slot ? *slot : ptoc_new(c->context, inout_use);
    if (use->launch != c->launch)
        *use = (inout_use){c->launch, by, .needs_l2 = use->needs_l2};
    use->is_read |= !writes;
    use->is_written |= writes;
    use->is_more_than_an_update |= use->first != by || c->is_repeated || !is_updated_in_place(by, buffer);
    use->needs_l2 |= use->is_read && use->is_written && use->is_more_than_an_update;
}

static bool needs_l2(const read_counter *c, const ptoc_tensor *tensor)
{
    const inout_use *use = ptoc_map_get(&c->inouts, (const void *)&tensor, sizeof(void *));
    return use && use->needs_l2;
}

static void count_read(const ptoc_task *by, ptoc_address at, bool writes, void *user)
{
    read_counter *c = user;
    ptoc_role role = at.buffer->tensor->role;
    if (role == PTOC_INOUT)
        note_access(c, by, at.buffer, writes);
    if (!writes && (role == PTOC_INPUT || role == PTOC_INOUT || at.buffer->function))
        add_reads(c, at.buffer, ptoc_mapped_extent(&c->first_iteration, elements_of(c->context, by, at)));
}

static void count_call(read_counter *c, const ptoc_task *call)
{
    for (int i = 0; c->is_single_launch && i < call->arguments.count; i++) {
        if (call->arguments.items[i].buffer->tensor->role != PTOC_INOUT)
            continue;
        note_access(c, call, call->arguments.items[i].buffer, false);
        note_access(c, call, call->arguments.items[i].buffer, true);
    }
    const tallies *reads = ptoc_map_get(&c->functions, (const void *)&call->callee, sizeof(void *));
    ptoc_foreach (read, reads) {
        ptoc_loop_buffer *from = read->from;
        for (int i = 0; i < call->arguments.count; i++)
            from = call->callee->parameters.items[i] == read->from ? call->arguments.items[i].buffer : from;
        if (from->tensor->role == PTOC_INPUT || from->tensor->role == PTOC_INOUT || from->function)
            add_reads(c, from, read->elements);
    }
}

static void count_in(read_counter *c, const ptoc_tasks *tasks);

static extent total_for(ptoc_context *context, const tallies *reads, const ptoc_loop_buffer *from)
{
    extent total = ptoc_int(context, 0);
    ptoc_foreach (read, reads)
        total = read->from == from && total->max <= (int64_t)1 << 56 ? ptoc_add(total, read->elements) : total;
    return total;
}

/* Each buffer is read as often as the branch that is taken reads it. */
static void count_branches(read_counter *c, const ptoc_task *choice)
{
    tallies *outer = c->reads, sides[2] = {0};
    for (int side = 0; side < 2; side++) {
        c->reads = &sides[side];
        count_in(c, side ? &choice->otherwise : &choice->body);
    }
    c->reads = outer;
    ptoc_condition holds = choice->condition;
    extent margin = ptoc_add_int(ptoc_sub(holds.right, holds.left), holds.relation == PTOC_IS_LESS_EQUAL);
    extent is_taken = ptoc_one_if_positive(ptoc_mapped_extent(&c->first_iteration, margin));
    bool is_order = holds.relation == PTOC_IS_LESS || holds.relation == PTOC_IS_LESS_EQUAL;
    ptoc_map seen = {0};
    for (int side = 0; side < 2; side++) {
        ptoc_foreach (read, &sides[side]) {
            void **slot = ptoc_map_slot(c->context, &seen, (const void *)&read->from, sizeof(void *));
            if (*slot)
                continue;
            *slot = read->from;
            extent then = total_for(c->context, &sides[0], read->from),
                   otherwise = total_for(c->context, &sides[1], read->from);
            extent elements = is_order ? ptoc_add(otherwise, ptoc_mul(is_taken, ptoc_sub(then, otherwise)))
                                       : ptoc_max(then, otherwise);
            ptoc_push(c->context, outer, (tally){read->from, elements});
        }
    }
}

static void count_in(read_counter *c, const ptoc_tasks *tasks)
{
    ptoc_mapping *first = &c->first_iteration;
    ptoc_foreach (each, tasks) {
        const ptoc_task *task = *each;
        if (task->kind == PTOC_TASK_IF) {
            count_branches(c, task);
            continue;
        }
        extent outer = c->repeats;
        tallies *outer_reads = c->reads;
        bool was_repeated = c->is_repeated;
        const void *outer_launch = c->launch;
        if (!c->launch && task->kind != PTOC_TASK_FUNCTION && task->kind != PTOC_TASK_REPEAT)
            c->launch = task;
        c->is_repeated |= c->launch && (task->kind == PTOC_TASK_FUNCTION ||
                                        (task->symbol && !task->is_parallel && !task->is_distributed));
        if (task->kind == PTOC_TASK_FUNCTION) {
            c->reads = ptoc_new(c->context, tallies);
            c->repeats = ptoc_int(c->context, 1);
            *ptoc_map_slot(c->context, &c->functions, (const void *)&task, sizeof(void *)) = c->reads;
        } else if (task->limit && !defines_symbol(task)) {
            extent trips = ptoc_max_int(ptoc_mapped_extent(first, ptoc_sub(task->limit, task->value)),
                                        task->kind == PTOC_TASK_LOOP);
            c->repeats = outer && (double)outer->max * (double)trips->max < 0x1p55 ? ptoc_mul(outer, trips) : NULL;
        }
        if (task->kind == PTOC_TASK_CALL)
            count_call(c, task);
        else if (task->symbol)
            ptoc_map_symbol(first, task->symbol,
                            task->symbol->usual ? task->symbol->usual
                            : task->value       ? ptoc_mapped_extent(first, task->value)
                                                : ptoc_int(c->context, task->symbol->max));
        else if (!task->body.count)
            ptoc_visit_accesses(task, count_read, c);
        count_in(c, &task->body);
        c->repeats = outer;
        c->is_repeated = was_repeated;
        c->launch = outer_launch;
        c->reads = outer_reads;
    }
}

/* False for a buffer that had its count at the start. */
static bool is_open(ptoc_context *context, ptoc_map *counted, ptoc_loop_buffer *buffer)
{
    void **is_counted = ptoc_map_slot(context, counted, (const void *)&buffer, sizeof(void *));
    if (!buffer->elements_read)
        *is_counted = buffer;
    return *is_counted;
}

/* A parameter counts as read as much as the most read of its arguments. Going backward, those are complete by then. */
static void count_parameters(const read_counter *c, ptoc_map *counted, const ptoc_tasks *tasks)
{
    for (int position = tasks->count - 1; position >= 0; position--) {
        const ptoc_task *task = tasks->items[position];
        for (int i = 0; i < task->arguments.count; i++) {
            ptoc_loop_buffer *parameter = task->callee->parameters.items[i];
            extent given = task->arguments.items[i].buffer->elements_read;
            ptoc_role role = parameter->tensor->role;
            bool may_bypass = role == PTOC_INPUT || (role == PTOC_INOUT && !needs_l2(c, parameter->tensor));
            if (given && may_bypass && is_open(c->context, counted, parameter))
                parameter->elements_read = parameter->elements_read ? ptoc_max(parameter->elements_read, given) : given;
        }
        count_parameters(c, counted, &task->otherwise);
        count_parameters(c, counted, &task->body);
    }
}

void count_reads(const ptoc_module *module, bool is_single_launch)
{
    ptoc_context *context = module->scratch;
    tallies reads = {0};
    read_counter c = {context, .repeats = ptoc_int(context, 1), .reads = &reads, .is_single_launch = is_single_launch};
    c.launch = is_single_launch ? &c : NULL;
    count_in(&c, &module->loops->tasks);
    ptoc_map counted = {0};
    ptoc_foreach (read, &reads) {
        extent so_far = read->from->elements_read;
        if (is_open(context, &counted, read->from) && (!so_far || so_far->max <= (int64_t)1 << 58))
            read->from->elements_read = so_far ? ptoc_add(so_far, read->elements) : read->elements;
    }
    ptoc_foreach (read, &reads)
        if (needs_l2(&c, read->from->tensor))
            read->from->elements_read = NULL;
    count_parameters(&c, &counted, &module->loops->tasks);
}
