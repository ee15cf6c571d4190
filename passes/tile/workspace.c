/* Lay out the workspace. A tensor is live from the first launch that uses it to the last, and throughout a host loop
 * that uses it. A function's temporary is live in that way once in each call.
 *
 * Sizes depend on the dims, so tensors are not packed by address. They take turns in bins, which lie end to end and are
 * each as large as their largest tensor. That keeps every offset a short formula, however long the chain. */
#include "passes/tile/workspace.h"

#include "ir/expr/sizes.h"
#include "ir/tile/host.h"
#include "ir/tile/promise.h"

enum { WORKSPACE_ALIGNMENT = 512 };

typedef struct {
    PTOC_ARRAY(const ptoc_extent *) sizes; /* of its tensors, but for those that another is known to cover */
    const ptoc_extent *offset;
    int64_t typical_bytes;
    bool *is_busy; /* at each launch */
} bin;

/* Launches are numbered in the order of the text, with each call replaced by its function. */
typedef struct {
    int first, last;
} interval;

/* Extents over the dims, each 1 where a branch is taken and else 0. */
typedef PTOC_ARRAY(const ptoc_extent *) guard_list;

typedef struct {
    ptoc_tensor *tensor;
    PTOC_ARRAY(interval) lives;
    const struct frame *frame; /* of its latest life */
    guard_list guards;         /* those that all of its uses share; it takes no room where one is 0 */
    int bin;
} tenant;

/* One call of a function, or the program's own host. */
typedef struct frame {
    struct frame *caller;
    const ptoc_step *call;
    int loop_start;               /* the first launch of the outermost loop that is open here, or -1 */
    PTOC_ARRAY(tenant *) in_loop; /* those that this loop uses */
} frame;

typedef struct {
    ptoc_tensor *tensor;
    const ptoc_steps *block; /* the innermost of one core's program that holds all of its uses there */
} tensor_use;

typedef PTOC_ARRAY(tensor_use *) use_list;

typedef struct {
    const ptoc_module *module;
    ptoc_context *context;
    ptoc_overlapped_kernel *overlapped;
    const void *user;
    PTOC_ARRAY(tenant *) tenants; /* in order of first use */
    ptoc_map tenant_of, uses_of_kernel;
    PTOC_ARRAY(bin) bins;
    int launches;
} planner;

static bool encloses(const ptoc_steps *outer, const ptoc_steps *inner)
{
    while (inner != outer && inner->owner)
        inner = inner->owner->block;
    return inner == outer;
}

/* 1 where this branch of its `if` is taken, else 0. */
static const ptoc_extent *one_if_taken(const ptoc_steps *branch)
{
    ptoc_condition condition = branch->owner->condition;
    const ptoc_extent *above = ptoc_sub(condition.right, condition.left);
    const ptoc_extent *below = ptoc_sub(condition.left, condition.right);
    bool holds = branch == &branch->owner->body;
    if (condition.relation == PTOC_IS_LESS)
        return ptoc_one_if_positive(holds ? above : ptoc_add_int(below, 1));
    if (condition.relation == PTOC_IS_LESS_EQUAL)
        return ptoc_one_if_positive(holds ? ptoc_add_int(above, 1) : below);

    const ptoc_extent *distance = ptoc_max(above, below);
    bool differs = holds == (condition.relation == PTOC_IS_NOT_EQUAL);
    return ptoc_one_if_positive(differs ? distance : ptoc_add_int(ptoc_mul_int(distance, -1), 1));
}

static bool is_decided_by_dims(const planner *p, const ptoc_step *step)
{
    return step->kind == PTOC_STEP_IF && ptoc_is_over_dims(p->module, step->condition.left) &&
           ptoc_is_over_dims(p->module, step->condition.right);
}

static bool has_guard(const guard_list *guards, const ptoc_extent *guard)
{
    ptoc_foreach (each, guards)
        if (*each == guard)
            return true;
    return false;
}

static void add_guards(const planner *p, guard_list *guards, const ptoc_steps *branch)
{
    for (; branch && branch->owner; branch = branch->owner->block) {
        const ptoc_extent *guard = is_decided_by_dims(p, branch->owner) ? one_if_taken(branch) : NULL;
        if (guard && !has_guard(guards, guard))
            ptoc_push(p->context, guards, guard);
    }
}

static void keep_shared_guards(guard_list *guards, const guard_list *others)
{
    int kept = 0;
    ptoc_foreach (guard, guards)
        if (has_guard(others, *guard))
            guards->items[kept++] = *guard;
    guards->count = kept;
}

/* `branch` is a block of the host. */
static void note_use(planner *p, frame *f, tensor_use use, const ptoc_steps *branch)
{
    ptoc_tensor *tensor = use.tensor;
    int parameter = f->call ? ptoc_parameter_index(f->call->function, tensor) : -1;
    if (parameter >= 0)
        note_use(p, f->caller, (tensor_use){f->call->bindings[parameter].tensor}, f->call->block);
    if (tensor->role != PTOC_WORKSPACE)
        return;

    guard_list guards = {0};
    add_guards(p, &guards, branch);
    add_guards(p, &guards, use.block);
    void **slot = ptoc_map_slot(p->context, &p->tenant_of, (const void *)&tensor, sizeof(void *));
    tenant *t = *slot;
    if (!t) {
        *slot = t = ptoc_new(p->context, tenant);
        *t = (tenant){.tensor = tensor, .guards = guards};
        ptoc_push(p->context, &p->tenants, t);
    }
    if (t->frame != f)
        ptoc_push(p->context, &t->lives, (interval){.first = f->loop_start >= 0 ? f->loop_start : p->launches});
    t->frame = f;
    t->lives.items[t->lives.count - 1].last = p->launches;
    if (f->loop_start >= 0)
        ptoc_push(p->context, &f->in_loop, t);
    keep_shared_guards(&t->guards, &guards);
}

static void list_tensors(planner *p, ptoc_map *listed, const ptoc_steps *program)
{
    ptoc_walk_steps (step, program)
        for (int i = 0; i < step->argument_count && step->kind != PTOC_STEP_PROMISE; i++)
            if (step->arguments[i].kind == PTOC_ARGUMENT_WINDOW) {
                ptoc_tensor *tensor = step->arguments[i].window.tensor;
                *ptoc_map_slot(p->context, listed, (const void *)&tensor, sizeof(void *)) = tensor;
            }
}

static void list_uses(planner *p, use_list *list, const ptoc_steps *program)
{
    ptoc_map use_of = {0};
    ptoc_walk_steps (step, program) {
        for (int i = 0; i < step->argument_count; i++) {
            if (step->arguments[i].kind != PTOC_ARGUMENT_WINDOW)
                continue;
            ptoc_tensor *tensor = step->arguments[i].window.tensor;
            void **slot = ptoc_map_slot(p->context, &use_of, (const void *)&tensor, sizeof(void *));
            tensor_use *use = *slot;
            if (!use) {
                *slot = use = ptoc_new(p->context, tensor_use);
                *use = (tensor_use){tensor, step->block};
                ptoc_push(p->context, list, use);
            }
            while (!encloses(use->block, step->block))
                use->block = use->block->owner->block;
        }
    }
}

/* The bytes of a tensor that the kernel does not use may be another's. */
static void drop_idle_promises(const ptoc_map *listed, ptoc_steps *block)
{
    ptoc_foreach_step_safe (step, block) {
        drop_idle_promises(listed, &step->body);
        drop_idle_promises(listed, &step->otherwise);
        const ptoc_tensor *tensor = ptoc_promised_tensor(step);
        if (tensor && !ptoc_map_get(listed, (const void *)&tensor, sizeof(void *)))
            ptoc_unlink_step(step);
    }
}

static const use_list *uses_of(planner *p, ptoc_kernel *kernel)
{
    void **slot = ptoc_map_slot(p->context, &p->uses_of_kernel, (const void *)&kernel, sizeof(void *));
    if (!*slot) {
        ptoc_map listed = {0};
        list_tensors(p, &listed, &kernel->cube);
        list_tensors(p, &listed, &kernel->vector);
        drop_idle_promises(&listed, &kernel->cube);
        drop_idle_promises(&listed, &kernel->vector);
        *slot = ptoc_new(p->context, use_list);
        list_uses(p, *slot, &kernel->cube);
        list_uses(p, *slot, &kernel->vector);
    }
    return *slot;
}

static void note_uses_of_kernel(planner *p, frame *f, ptoc_kernel *kernel, const ptoc_steps *branch)
{
    const use_list *uses = kernel ? uses_of(p, kernel) : &(use_list){0};
    ptoc_foreach (use, uses)
        note_use(p, f, **use, branch);
}

static void note_uses(planner *p, frame *f, const ptoc_steps *block);

static void note_uses_in_outermost_loop(planner *p, frame *f, const ptoc_step *loop)
{
    f->loop_start = p->launches;
    note_uses(p, f, &loop->body);
    ptoc_foreach (t, &f->in_loop)
        (*t)->lives.items[(*t)->lives.count - 1].last = p->launches - 1;
    f->in_loop.count = 0;
    f->loop_start = -1;
}

static void note_uses(planner *p, frame *f, const ptoc_steps *block)
{
    ptoc_foreach_step (step, block) {
        if (step->kind == PTOC_STEP_LAUNCH) {
            note_uses_of_kernel(p, f, step->kernel, block);
            note_uses_of_kernel(p, f, p->overlapped ? p->overlapped(step->kernel, p->user) : NULL, block);
            p->launches++;
        } else if (step->kind == PTOC_STEP_CALL) {
            frame *callee = ptoc_new(p->context, frame);
            *callee = (frame){.caller = f, .call = step, .loop_start = -1};
            note_uses(p, callee, &step->function->host);
        } else if (step->kind == PTOC_STEP_FOR && f->loop_start < 0) {
            note_uses_in_outermost_loop(p, f, step);
        } else {
            note_uses(p, f, &step->body);
            note_uses(p, f, &step->otherwise);
        }
    }
}

static bool is_free_for(const bin *candidate, const tenant *t)
{
    ptoc_foreach (life, &t->lives)
        for (int launch = life->first; launch <= life->last; launch++)
            if (candidate->is_busy[launch])
                return false;
    return true;
}

/* The free bin that has to grow least, and of those the smallest. */
static int choose_bin(const planner *p, const tenant *t, int64_t bytes)
{
    int best = -1;
    for (int i = 0; i < p->bins.count; i++) {
        const bin *candidate = &p->bins.items[i];
        if (!is_free_for(candidate, t))
            continue;
        int64_t size = candidate->typical_bytes, best_size = best < 0 ? -1 : p->bins.items[best].typical_bytes;
        if (best_size < bytes ? size > best_size : size >= bytes && size < best_size)
            best = i;
    }
    return best;
}

static void add_size(const planner *p, bin *home, const ptoc_extent *bytes)
{
    ptoc_foreach (size, &home->sizes)
        if (ptoc_always_le(bytes, *size))
            return;
    int kept = 0;
    ptoc_foreach (size, &home->sizes)
        if (!ptoc_always_le(*size, bytes))
            home->sizes.items[kept++] = *size;
    home->sizes.count = kept;
    ptoc_push(p->context, &home->sizes, bytes);
}

static const ptoc_extent *size_of_bin(const bin *each)
{
    const ptoc_extent *bytes = each->sizes.items[0];
    ptoc_foreach (size, &each->sizes)
        bytes = ptoc_max(bytes, *size);
    return ptoc_round_up(bytes, WORKSPACE_ALIGNMENT);
}

static void house(planner *p, tenant *t)
{
    const ptoc_extent *bytes = ptoc_byte_count(p->context, t->tensor->type);
    int64_t typical_bytes = bytes->max;
    ptoc_foreach (guard, &t->guards)
        bytes = ptoc_mul(bytes, *guard);

    t->bin = choose_bin(p, t, typical_bytes);
    if (t->bin < 0) {
        t->bin = p->bins.count;
        ptoc_push(p->context, &p->bins, (bin){.is_busy = ptoc_new_array(p->context, bool, p->launches)});
    }
    bin *home = &p->bins.items[t->bin];
    add_size(p, home, bytes);
    ptoc_foreach (life, &t->lives)
        for (int launch = life->first; launch <= life->last; launch++)
            home->is_busy[launch] = true;
    if (typical_bytes > home->typical_bytes)
        home->typical_bytes = typical_bytes;
}

void ptoc_lay_out_workspace(ptoc_module *module, ptoc_overlapped_kernel *overlapped, const void *user)
{
    if (module->program->workspace_bytes)
        return;

    planner p = {.module = module, .context = module->scratch, .overlapped = overlapped, .user = user};
    note_uses(&p, &(frame){.loop_start = -1}, &module->program->host);
    ptoc_foreach (t, &p.tenants)
        house(&p, *t);

    const ptoc_extent *end = ptoc_int(p.context, 0);
    ptoc_foreach (tensor, &module->tensors)
        if ((*tensor)->role == PTOC_WORKSPACE)
            (*tensor)->offset = end; /* one that no launch uses takes no room */
    ptoc_foreach (each, &p.bins) {
        each->offset = end;
        end = ptoc_add(end, size_of_bin(each));
    }
    ptoc_foreach (t, &p.tenants)
        (*t)->tensor->offset = p.bins.items[(*t)->bin].offset;
    module->program->workspace_bytes = end;
}
