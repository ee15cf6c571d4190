/* When each buffer is live, and where it goes.
 *
 * Pipes run ahead of one another, so a buffer that passes between them would stall one if its bytes served anything
 * else in the same loop. Such a buffer is held for the whole of its outermost loop. If that does not fit, it is held
 * for a loop further in, and in the end only from its first use to its last; `sync` orders whatever is shared. */
#include "passes/tile/footprint.h"

#include "passes/tile/allocate/banks.h"
#include "passes/tile/phases.h"

#include <inttypes.h>
#include <stdlib.h>

enum { MOST_BUFFERS_NAMED = 12 };

/* Times number the steps in the order of the text. */
typedef struct loop {
    int start, end;
    int depth; /* 0 for an outermost loop, and -1 for one over phases, for which nothing is held */
    const struct loop *outer;
} loop;

typedef struct {
    const ptoc_step *claim;
    const loop *around; /* the innermost loop around the claim */
    const ptoc_branch *branch;
    int claimed_at;
    int first_use, last_use;            /* 0 until it is used */
    const loop *first_loop, *last_loop; /* the outermost loops, within its life, around those uses */
    unsigned pipes;
    const loop *phase;    /* of a buffer that the other core reaches into, at any time between two all-core barriers */
    int earliest, latest; /* the most that it can be held for */
    const ptoc_parcel *parcel; /* once it is in a group */
    bank_uses results;         /* the instructions that write it, and whose banks matter */
} life;
typedef PTOC_ARRAY(life *) lives;

typedef struct {
    ptoc_context *context;
    lives in_memory[PTOC_MEMORY_COUNT];
    ptoc_map life_of;
    const ptoc_map *visited; /* the buffers that the group's other core claims, or NULL */
    loop *phase;
    const ptoc_branch *branch;
    int time;
    int deepest;
} survey;

static int64_t slot_bytes(const ptoc_buffer *buffer)
{
    /* Whole fractals in the cube's memories. */
    static const int64_t alignments[PTOC_MEMORY_COUNT] = {
        [PTOC_UB] = 32,    [PTOC_L1] = 512,  [PTOC_L0A] = 512,     [PTOC_L0B] = 512,
        [PTOC_L0C] = 1024, [PTOC_BIAS] = 64, [PTOC_SCALING] = 128,
    };
    int64_t alignment = alignments[buffer->memory];
    return (buffer->bytes + alignment - 1) / alignment * alignment;
}

static bool is_within(const loop *inner, const loop *outer)
{
    while (inner && inner != outer)
        inner = inner->outer;
    return inner == outer;
}

/* A buffer that is claimed again keeps its address, so its life spans all of its claims. */
static void note_claim(survey *s, const ptoc_step *claim, const loop *around)
{
    void **slot = ptoc_map_slot(s->context, &s->life_of, (const void *)&claim->buffer, sizeof(void *));
    life *l = *slot;
    if (!l) {
        *slot = l = ptoc_new(s->context, life);
        *l = (life){.claim = claim, .around = around, .branch = s->branch, .claimed_at = s->time};
        if (s->visited && ptoc_map_get(s->visited, (const void *)&claim->buffer, sizeof(void *)))
            l->phase = s->phase;
        ptoc_push(s->context, &s->in_memory[claim->buffer->memory], l);
    }
    if (l->branch != s->branch || l->phase)
        l->branch = NULL;
    while (!is_within(around, l->around))
        l->around = l->around->outer;
}

static void note_use(survey *s, const ptoc_buffer *buffer, ptoc_pipe pipe, const loop *around)
{
    life *l = ptoc_map_get(&s->life_of, (const void *)&buffer, sizeof(void *));
    if (!l)
        return; /* claimed outside of the block that is being measured */
    l->last_loop = NULL;
    for (; around != l->around; around = around->outer)
        l->last_loop = around;
    l->last_use = s->time;
    l->pipes |= 1U << pipe;
    if (!l->first_use) {
        l->first_use = l->last_use;
        l->first_loop = l->last_loop;
    }
}

static life *life_at(const survey *s, const ptoc_step *step, int argument)
{
    const ptoc_argument *given = &step->arguments[argument];
    return given->kind == PTOC_ARGUMENT_TILE
               ? ptoc_map_get(&s->life_of, (const void *)&given->tile.buffer, sizeof(void *))
               : NULL;
}

static void note_uses(survey *s, const ptoc_step *step, const loop *around)
{
    ptoc_isa_operand operands[PTOC_MAX_OPERANDS];
    ptoc_instruction instruction = ptoc_describe_step(step, operands);
    /* Only gathers and scatters change pipe with the architecture, and they are transfers on either. */
    ptoc_pipe pipe = ptoc_instruction_pipe(PTOC_ARCH_A2A3, &instruction);
    for (int i = 0; i < step->argument_count; i++)
        if (step->arguments[i].kind == PTOC_ARGUMENT_TILE)
            note_use(s, step->arguments[i].tile.buffer, pipe, around);
    life *result = s->visited && step->argument_count == 3 ? life_at(s, step, 0) : NULL;
    if (result)
        ptoc_note_bank_use(s->context, &result->results, step, around ? around->depth + 1 : 0);
}

static void start_phase(survey *s)
{
    if (s->phase)
        s->phase->end = s->time;
    s->phase = ptoc_new(s->context, loop);
    *s->phase = (loop){.start = s->time + 1, .end = INT32_MAX};
}

static void survey_block(survey *s, const ptoc_steps *block, const loop *around);

static void survey_loop(survey *s, const ptoc_steps *body, const loop *outer)
{
    loop *l = ptoc_new(s->context, loop);
    *l = (loop){.start = s->time, .depth = outer ? outer->depth + 1 : 0, .outer = outer};
    if (body->owner && ptoc_is_loop_over_phases(body->owner))
        l->depth = -1;
    s->deepest = l->depth > s->deepest ? l->depth : s->deepest;
    survey_block(s, body, l);
    l->end = s->time;
}

static void survey_branch(survey *s, const ptoc_step *condition, const ptoc_steps *arm, const loop *around)
{
    const ptoc_branch *outer = s->branch;
    if (condition->otherwise.first && around) {
        ptoc_branch *branch = ptoc_new(s->context, ptoc_branch);
        *branch = (ptoc_branch){condition, outer, outer ? outer->depth + 1 : 0};
        s->branch = branch;
    }
    if (s->visited && ptoc_holds_phases(arm))
        start_phase(s);
    survey_block(s, arm, around);
    s->branch = outer;
}

static void survey_block(survey *s, const ptoc_steps *block, const loop *around)
{
    ptoc_foreach_step (step, block) {
        s->time++;
        if (step->kind == PTOC_STEP_CLAIM) {
            note_claim(s, step, around);
        } else if (step->kind == PTOC_STEP_INSTRUCTION) {
            note_uses(s, step, around);
        } else if (step->kind == PTOC_STEP_SYNC_ALL && ptoc_holds_phases(block)) {
            start_phase(s);
        } else if (step->kind == PTOC_STEP_FOR) {
            survey_loop(s, &step->body, around);
        } else if (step->kind == PTOC_STEP_IF) {
            survey_branch(s, step, &step->body, around);
            survey_branch(s, step, &step->otherwise, around);
        }
    }
}

/* A buffer that passes between pipes is held for the loop around it at `depth`. One that is not as deep is held for
 * its innermost loop, or with `frees_outer` not at all. */
typedef struct {
    int depth;
    bool frees_outer;
} holding;

static bool passes_between_pipes(const life *l)
{
    return (l->pipes & (l->pipes - 1)) || l->claim->buffer->slots > 1;
}

static ptoc_parcel parcel_of(const life *l, holding hold)
{
    const ptoc_buffer *buffer = l->claim->buffer;
    ptoc_parcel parcel = {
        .start = l->claimed_at, .end = l->claimed_at, .bytes = slot_bytes(buffer) * buffer->slots, .branch = l->branch};
    if (l->phase) {
        parcel.start = l->phase->start;
        parcel.end = l->phase->end > l->last_use ? l->phase->end : INT32_MAX;
    } else if (passes_between_pipes(l) && l->around && l->around->depth >= 0 &&
               !(hold.frees_outer && l->around->depth < hold.depth)) {
        const loop *held = l->around;
        while (held->depth > hold.depth)
            held = held->outer;
        parcel.start = held->start;
        parcel.end = held->end;
    } else if (l->first_use) {
        parcel.start = l->first_loop ? l->first_loop->start : l->first_use;
        parcel.end = l->last_loop ? l->last_loop->end : l->last_use;
    }
    return parcel;
}

/* Buffers of one memory that are never live together with any outside the group. */
typedef struct {
    life **lives;
    int count;
    ptoc_parcel *parcels;
} group;

static int by_earliest(const void *left, const void *right)
{
    const life *a = *(life *const *)left, *b = *(life *const *)right;
    return a->earliest != b->earliest ? a->earliest - b->earliest : a->claimed_at - b->claimed_at;
}

typedef PTOC_ARRAY(group) groups;

static groups find_groups(survey *s, ptoc_memory memory)
{
    lives *all = &s->in_memory[memory];
    ptoc_foreach (l, all) {
        ptoc_parcel widest = parcel_of(*l, (holding){0});
        (*l)->earliest = widest.start;
        (*l)->latest = widest.end;
    }
    if (all->count > 1)
        qsort((void *)all->items, (size_t)all->count, sizeof(life *), by_earliest);

    groups found = {0};
    ptoc_parcel *parcels = ptoc_new_array(s->context, ptoc_parcel, all->count);
    int busy_until = -1;
    for (int i = 0; i < all->count; i++) {
        if (!found.items || all->items[i]->earliest > busy_until)
            ptoc_push(s->context, &found, (group){.lives = &all->items[i], .parcels = &parcels[i]});
        found.items[found.count - 1].count++;
        busy_until = all->items[i]->latest > busy_until ? all->items[i]->latest : busy_until;
    }
    return found;
}

static int64_t pack_group(const survey *s, const group *g, holding hold)
{
    for (int i = 0; i < g->count; i++)
        g->parcels[i] = parcel_of(g->lives[i], hold);
    ptoc_context *scratch = ptoc_context_create_scratch(s->context);
    int64_t needed = ptoc_pack(scratch, g->parcels, g->count);
    ptoc_context_destroy(scratch);
    return needed;
}

static bool is_in_loop(const ptoc_steps *block)
{
    for (; block && block->owner; block = block->owner->block)
        if (block->owner->kind == PTOC_STEP_FOR)
            return true;
    return false;
}

ptoc_footprint ptoc_measure_footprint(ptoc_context *context, const ptoc_steps *block, ptoc_memory memory,
                                      ptoc_nest_sharing sharing)
{
    survey s = {.context = context};
    if (is_in_loop(block))
        survey_loop(&s, block, NULL);
    else
        survey_block(&s, block, NULL);

    ptoc_footprint most = {0};
    groups found = find_groups(&s, memory);
    ptoc_foreach (g, &found) {
        int64_t needed = pack_group(&s, g, (holding){sharing == PTOC_NESTS_APART ? 0 : s.deepest}), held = 0;
        for (int i = 0; i < g->count; i++)
            held += passes_between_pipes(g->lives[i]) ? g->parcels[i].bytes : 0;
        held = held < needed ? held : needed;
        most = (ptoc_footprint){needed > most.bytes ? needed : most.bytes, held > most.held ? held : most.held};
    }
    return most;
}

static bool is_live_at(const ptoc_parcel *parcel, int time)
{
    return parcel->start <= time && time <= parcel->end;
}

static void report_overflow(const survey *s, const group *g, int64_t needed, int64_t usable)
{
    static const char *const names[PTOC_MEMORY_COUNT] = {
        "UB", "L1", "L0A", "L0B", "L0C", "the bias table", "the fixpipe buffer",
    };
    int fullest = 0;
    int64_t peak = -1;
    for (int i = 0; i < g->count; i++) {
        int64_t live = 0;
        for (int k = 0; k < g->count; k++)
            live += is_live_at(&g->parcels[k], g->parcels[i].start) ? g->parcels[k].bytes : 0;
        fullest = live > peak ? i : fullest;
        peak = live > peak ? live : peak;
    }

    ptoc_text list = {.context = s->context};
    int live_count = 0;
    for (int i = 0; i < g->count; i++) {
        const ptoc_buffer *buffer = g->lives[i]->claim->buffer;
        if (!is_live_at(&g->parcels[i], g->parcels[fullest].start) || ++live_count > MOST_BUFFERS_NAMED)
            continue;
        ptoc_print(&list, "%s'%s' (", live_count > 1 ? ", " : "", buffer->name);
        if (buffer->slots > 1)
            ptoc_print(&list, "%d x ", buffer->slots);
        ptoc_print(&list, "%" PRId64 ")", slot_bytes(buffer));
    }
    if (live_count > MOST_BUFFERS_NAMED)
        ptoc_print(&list, " and %d more", live_count - MOST_BUFFERS_NAMED);

    const ptoc_step *claim = g->lives[fullest]->claim;
    ptoc_error(s->context, claim->location,
               "the buffers need %" PRId64 " bytes of %s, which has %" PRId64 "; live at once: %s", needed,
               names[claim->buffer->memory], usable, ptoc_text_string(&list));
}

static void spread_over_banks(const survey *s, const group *g, const ptoc_chip *chip, int64_t usable)
{
    ptoc_context *scratch = ptoc_context_create_scratch(s->context);
    bank_uses uses = {0};
    for (int i = 0; i < g->count; i++)
        g->lives[i]->parcel = &g->parcels[i];
    for (int i = 0; i < g->count; i++) {
        ptoc_foreach (use, &g->lives[i]->results) {
            for (int k = 0; k < PTOC_COUNT(use->parcels); k++)
                use->parcels[k] = life_at(s, use->step, k)->parcel;
            ptoc_push(scratch, &uses, *use);
        }
    }
    ptoc_avoid_bank_conflicts(scratch, chip, g->parcels, g->count, usable, &uses);
    ptoc_context_destroy(scratch);
}

static bool place_group(const survey *s, const group *g, const ptoc_chip *chip, int64_t usable)
{
    int64_t needed = INT64_MAX;
    for (int depth = 0; depth <= s->deepest && needed > usable; depth++) {
        needed = pack_group(s, g, (holding){depth, false});
        if (needed > usable && depth > 0)
            needed = pack_group(s, g, (holding){depth, true});
    }
    if (needed > usable)
        needed = pack_group(s, g, (holding){s->deepest + 1, true});
    for (int i = 0; i < g->count && needed > usable; i++) {
        ptoc_context *scratch = ptoc_context_create_scratch(s->context);
        int64_t layered = ptoc_pack_in_layers(scratch, g->parcels, g->count, g->parcels[i].end - g->parcels[i].start);
        ptoc_context_destroy(scratch);
        needed = layered <= usable ? layered : needed;
    }
    if (needed > usable) {
        report_overflow(s, g, needed, usable);
        return false;
    }
    spread_over_banks(s, g, chip, usable);
    for (int i = 0; i < g->count; i++) {
        ptoc_buffer *buffer = g->lives[i]->claim->buffer;
        buffer->bytes = slot_bytes(buffer);
        buffer->address = g->parcels[i].address;
    }
    return true;
}

static survey survey_program(ptoc_context *context, const ptoc_steps *program, const ptoc_map *visited)
{
    survey s = {.context = context, .visited = visited};
    start_phase(&s);
    survey_block(&s, program, NULL);
    return s;
}

bool ptoc_assign_addresses(ptoc_context *context, const ptoc_chip *chip, const ptoc_kernel *kernel)
{
    /* On A5 a core can write into a buffer of the other kind of core, and then both claim it. */
    survey cube_alone = survey_program(context, &kernel->cube, NULL);
    survey vector = survey_program(context, &kernel->vector, &cube_alone.life_of);
    survey cube = survey_program(context, &kernel->cube, &vector.life_of);
    for (ptoc_memory memory = 0; memory < PTOC_MEMORY_COUNT; memory++) {
        survey *owner = memory == PTOC_UB ? &vector : &cube, *visitor = memory == PTOC_UB ? &cube : &vector;
        groups found = find_groups(owner, memory);
        ptoc_foreach (g, &found)
            if (!place_group(owner, g, chip, ptoc_usable_bytes(chip, memory)))
                return false;
        ptoc_foreach (l, &visitor->in_memory[memory]) {
            const ptoc_step *claim = (*l)->claim;
            if (claim->buffer->address >= 0)
                continue;
            ptoc_error(context, claim->location, "'%s' is in the other core's memory, so that core must claim it too",
                       claim->buffer->name);
            return false;
        }
    }
    return true;
}
