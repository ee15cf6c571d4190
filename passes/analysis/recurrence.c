/* Follows a loop's states through one iteration. */
#include "passes/analysis/loop_facts.h"

enum { MAX_STATES = 64 };

/* A bit for each state that a value follows from, and for each that it follows from through a matmul. */
typedef struct {
    uint64_t states, through_cube;
} sources;

typedef struct {
    sources of_contents;
    uint64_t own_bit; /* 0 unless it is a state */
} buffer_record;

typedef struct {
    ptoc_context *context;
    const ptoc_task *loop;
    ptoc_map records;
    int state_count;
    sources of_task;
    bool recurs;
} follower;

static buffer_record *record_of(follower *f, const ptoc_loop_buffer *buffer)
{
    void **slot = ptoc_map_slot(f->context, &f->records, (const void *)&buffer, sizeof(void *));
    if (!*slot)
        *slot = ptoc_new(f->context, buffer_record);
    return *slot;
}

static sources both(sources a, sources b)
{
    return (sources){a.states | b.states, a.through_cube | b.through_cube};
}

static sources read_from(follower *f, ptoc_address at)
{
    if (!at.buffer || !at.buffer->loop)
        return (sources){0};
    buffer_record *record = record_of(f, at.buffer);
    if (at.buffer->loop != f->loop || !at.age)
        return record->of_contents;
    if (!record->own_bit)
        record->own_bit = (uint64_t)1 << f->state_count++ % MAX_STATES;
    return (sources){record->own_bit, 0};
}

static void write_to(follower *f, ptoc_address at, sources of_value)
{
    buffer_record *record = record_of(f, at.buffer);
    record->of_contents = both(record->of_contents, of_value);
    f->recurs |= (of_value.through_cube & record->own_bit) != 0;
}

/* A task visits what it reads before what it writes. */
static void follow_access(const ptoc_task *by, ptoc_address at, bool writes, void *user)
{
    follower *f = user;
    if (!writes)
        f->of_task = both(f->of_task, read_from(f, at));
    else
        write_to(f, at, both(f->of_task, (sources){0, by->kind == PTOC_TASK_CUBE ? f->of_task.states : 0}));
}

/* A nest may hold stores that have nothing to do with each other, so it is followed node by node. */
static void follow_nest(follower *f, const ptoc_nest *n)
{
    sources *of_node = ptoc_new_array(f->context, sources, n->nodes.count);
    ptoc_foreach (each, &n->nodes) {
        sources found = read_from(f, (*each)->is.from);
        for (int i = 0; i < PTOC_NODE_OPERANDS && (*each)->is.operands[i]; i++)
            found = both(found, of_node[(*each)->is.operands[i]->id]);
        of_node[(*each)->id] = found;
    }
    ptoc_foreach (store, &n->stores)
        write_to(f, store->to, of_node[store->value->id]);
}

bool recurs_through_cube(ptoc_context *context, const ptoc_task *loop)
{
    follower f = {context, loop};
    if (!loop->symbol || !runs_on(loop, CUBE))
        return false;
    ptoc_foreach (each, &loop->body) {
        f.of_task = (sources){0};
        if (vector_nest_of(*each))
            follow_nest(&f, (*each)->nest);
        else
            ptoc_visit_accesses(*each, follow_access, &f);
    }
    return f.recurs;
}
