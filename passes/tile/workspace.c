/* Lay out the workspace. A tensor is live from the first launch that uses it to the last.
 *
 * Sizes depend on the dims, so tensors are not packed by address. They take turns in bins, which lie end to end and are
 * each as large as their largest tensor. That keeps every offset a short formula, however long the chain. */
#include "passes/tile/workspace.h"

enum { WORKSPACE_ALIGNMENT = 512 };

typedef struct {
    const ptoc_extent *bytes, *offset;
    int64_t typical_bytes;
    int last_launch; /* of its latest tensor */
} bin;

typedef struct {
    ptoc_tensor *tensor;
    int first_launch, last_launch;
    const ptoc_steps *branch; /* the innermost block of the host that holds all of its launches */
    int bin;
} tenant;

typedef struct {
    ptoc_context *context;
    PTOC_ARRAY(tenant *) tenants; /* in order of first use */
    ptoc_map tenant_of;
    PTOC_ARRAY(bin) bins;
    int launches;
} planner;

static bool encloses(const ptoc_steps *outer, const ptoc_steps *inner)
{
    while (inner != outer && inner->owner)
        inner = inner->owner->block;
    return inner == outer;
}

static void note_use(planner *p, ptoc_tensor *tensor, const ptoc_steps *branch)
{
    void **slot = ptoc_map_slot(p->context, &p->tenant_of, (const void *)&tensor, sizeof(void *));
    tenant *t = *slot;
    if (!t) {
        *slot = t = ptoc_new(p->context, tenant);
        *t = (tenant){.tensor = tensor, .first_launch = p->launches, .branch = branch};
        ptoc_push(p->context, &p->tenants, t);
    }
    t->last_launch = p->launches;
    while (!encloses(t->branch, branch))
        t->branch = t->branch->owner->block;
}

static void note_uses(planner *p, const ptoc_steps *block, const ptoc_steps *branch)
{
    ptoc_foreach_step (step, block) {
        for (int i = 0; i < step->argument_count; i++) {
            const ptoc_argument *argument = &step->arguments[i];
            if (argument->kind == PTOC_ARGUMENT_WINDOW && argument->window.tensor->role == PTOC_WORKSPACE)
                note_use(p, argument->window.tensor, branch);
        }
        if (step->kind == PTOC_STEP_LAUNCH) {
            note_uses(p, &step->kernel->cube, block);
            note_uses(p, &step->kernel->vector, block);
            p->launches++;
        }
        note_uses(p, &step->body, branch);
        note_uses(p, &step->otherwise, branch);
    }
}

static const ptoc_extent *one_if_positive(const ptoc_extent *value)
{
    return ptoc_min_int(ptoc_max_int(value, 0), 1);
}

/* 1 where the host takes this branch of its `if`, else 0. */
static const ptoc_extent *one_if_taken(const ptoc_steps *branch)
{
    ptoc_condition condition = branch->owner->condition;
    const ptoc_extent *above = ptoc_sub(condition.right, condition.left);
    const ptoc_extent *below = ptoc_sub(condition.left, condition.right);
    bool holds = branch == &branch->owner->body;
    if (condition.relation == PTOC_IS_LESS)
        return one_if_positive(holds ? above : ptoc_add_int(below, 1));
    if (condition.relation == PTOC_IS_LESS_EQUAL)
        return one_if_positive(holds ? ptoc_add_int(above, 1) : below);

    const ptoc_extent *distance = ptoc_max(above, below);
    bool differs = holds == (condition.relation == PTOC_IS_NOT_EQUAL);
    return one_if_positive(differs ? distance : ptoc_add_int(ptoc_mul_int(distance, -1), 1));
}

/* The free bin that has to grow least, and of those the smallest. */
static int choose_bin(const planner *p, const tenant *t, int64_t bytes)
{
    int best = -1;
    for (int i = 0; i < p->bins.count; i++) {
        const bin *candidate = &p->bins.items[i];
        if (candidate->last_launch >= t->first_launch)
            continue;
        int64_t size = candidate->typical_bytes, best_size = best < 0 ? -1 : p->bins.items[best].typical_bytes;
        if (best_size < bytes ? size > best_size : size >= bytes && size < best_size)
            best = i;
    }
    return best;
}

static void house(planner *p, tenant *t)
{
    const ptoc_extent *bytes = ptoc_byte_count(p->context, t->tensor->type);
    int64_t typical_bytes = bytes->max;
    for (const ptoc_steps *branch = t->branch; branch->owner; branch = branch->owner->block)
        bytes = ptoc_mul(bytes, one_if_taken(branch));

    t->bin = choose_bin(p, t, typical_bytes);
    if (t->bin < 0) {
        t->bin = p->bins.count;
        ptoc_push(p->context, &p->bins, (bin){.bytes = bytes});
    }
    bin *home = &p->bins.items[t->bin];
    home->bytes = ptoc_max(home->bytes, bytes);
    home->last_launch = t->last_launch;
    if (typical_bytes > home->typical_bytes)
        home->typical_bytes = typical_bytes;
}

void ptoc_lay_out_workspace(ptoc_module *module)
{
    if (module->program->workspace_bytes)
        return;

    planner p = {.context = module->scratch};
    note_uses(&p, &module->program->host, NULL);
    ptoc_foreach (t, &p.tenants)
        house(&p, *t);

    const ptoc_extent *end = ptoc_int(p.context, 0);
    ptoc_foreach (tensor, &module->tensors)
        if ((*tensor)->role == PTOC_WORKSPACE)
            (*tensor)->offset = end; /* one that no launch uses takes no room */
    ptoc_foreach (each, &p.bins) {
        each->offset = end;
        end = ptoc_add(end, ptoc_round_up(each->bytes, WORKSPACE_ALIGNMENT));
    }
    ptoc_foreach (t, &p.tenants)
        (*t)->tensor->offset = p.bins.items[(*t)->bin].offset;
    module->program->workspace_bytes = end;
}
