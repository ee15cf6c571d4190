/* A short kernel, such as the norm of a few tokens, takes hardly longer if every group runs all of it.
 *
 * Each group then keeps a copy of its own of the results that the next kernel reads, and only the first group stores
 * the others. A kernel is right on any number of groups, so each runs it as if it were the only one. */
#include "passes/tile/replicate.h"

#include "ir/expr/sizes.h"
#include "ir/tile/host.h"
#include "passes/tile/workspace.h"

enum { MAX_COPIED_BYTES = 128 << 10, COPY_ALIGNMENT = 512 };

typedef PTOC_ARRAY(ptoc_tensor *) tensor_list;
typedef PTOC_ARRAY(ptoc_kernel *) kernel_list;

typedef struct {
    tensor_list read, written;
    bool is_plain; /* it has nothing to do with other cores */
} accesses;

typedef struct {
    ptoc_module *module;
    ptoc_context *context;
    bool is_single_launch;
    ptoc_map reads;    /* by tensor: the programs that read it */
    ptoc_map writes;   /* by tensor: the kernels that write it, and the calls that pass it */
    ptoc_map launches; /* by kernel */
    ptoc_map accesses; /* by program. Replicating a kernel changes none of them. */
    ptoc_map found;
} replicator;

static bool holds(const tensor_list *list, const ptoc_tensor *tensor)
{
    ptoc_foreach (each, list)
        if (*each == tensor)
            return true;
    return false;
}

static bool is_written_by(const ptoc_step *step, int argument)
{
    return step->kind == PTOC_STEP_INSTRUCTION && !argument && step->opcode != PTOC_GET_VALUE;
}

static accesses find_accesses(ptoc_context *context, const ptoc_steps *program)
{
    accesses found = {.is_plain = true};
    ptoc_walk_steps (step, program) {
        found.is_plain &= step->kind != PTOC_STEP_SIGNAL && step->kind != PTOC_STEP_AWAIT &&
                          step->kind != PTOC_STEP_SYNC_ALL && step->kind != PTOC_STEP_PROMISE &&
                          !ptoc_kernel_run_by(step) && !step->modifiers.atomic_add;
        for (int i = 0; i < step->argument_count; i++) {
            tensor_list *list = is_written_by(step, i) ? &found.written : &found.read;
            if (step->arguments[i].kind == PTOC_ARGUMENT_WINDOW && !holds(list, step->arguments[i].window.tensor))
                ptoc_push(context, list, step->arguments[i].window.tensor);
        }
    }
    return found;
}

static accesses accesses_of(replicator *r, const ptoc_steps *program)
{
    void **slot = ptoc_map_slot(r->context, &r->accesses, (const void *)&program, sizeof(void *));
    if (!*slot) {
        accesses *found = *slot = ptoc_new(r->context, accesses);
        *found = find_accesses(r->context, program);
    }
    return *(const accesses *)*slot;
}

static bool intersect(const tensor_list *a, const tensor_list *b)
{
    ptoc_foreach (each, a)
        if (holds(b, *each))
            return true;
    return false;
}

static int *count_of(const replicator *r, ptoc_map *counts, const void *key)
{
    void **slot = ptoc_map_slot(r->context, counts, (const void *)&key, sizeof key);
    return *slot = *slot ? *slot : ptoc_new(r->context, int);
}

static void count_in_host(replicator *r, const ptoc_steps *host)
{
    ptoc_walk_steps (step, host) {
        for (int i = 0; step->kind == PTOC_STEP_CALL && i < step->function->tensors.count; i++)
            ++*count_of(r, &r->writes, step->bindings[i].tensor);
        if (step->kind != PTOC_STEP_LAUNCH)
            continue;
        ++*count_of(r, &r->launches, step->kernel);
        for (int on_cube = 0; on_cube < 2; on_cube++) {
            accesses own = accesses_of(r, ptoc_program_run_by(step, on_cube));
            ptoc_foreach (tensor, &own.written)
                ++*count_of(r, &r->writes, *tensor);
            ptoc_foreach (tensor, &own.read)
                ++*count_of(r, &r->reads, *tensor);
        }
    }
}

/* Finds the kernels that the step may launch first. Returns whether it always launches one of them. */
static bool find_first_kernels(const replicator *r, const ptoc_step *step, kernel_list *found)
{
    if (step && step->kind == PTOC_STEP_IF) {
        bool does = find_first_kernels(r, step->body.first, found);
        return find_first_kernels(r, step->otherwise.first, found) && does;
    }
    if (step && step->kind == PTOC_STEP_LAUNCH)
        ptoc_push(r->context, found, step->kernel);
    return step && step->kind == PTOC_STEP_LAUNCH;
}

/* Whether the kernel needs nothing of the producer but results that can be copied, and only on its cube. */
static bool can_follow(replicator *r, const accesses *producer, const ptoc_kernel *kernel)
{
    accesses cube = accesses_of(r, &kernel->cube);
    accesses vector = accesses_of(r, &kernel->vector);
    bool can = *count_of(r, &r->launches, kernel) == 1 && intersect(&cube.read, &producer->written) &&
               !intersect(&vector.read, &producer->written);
    for (int on_cube = 0; on_cube < 2; on_cube++) {
        const tensor_list *written = on_cube ? &cube.written : &vector.written;
        can = can && !intersect(written, &producer->read) && !intersect(written, &producer->written);
    }
    ptoc_foreach (tensor, &producer->written)
        can &= !holds(&cube.read, *tensor) ||
               ((*tensor)->role == PTOC_WORKSPACE && *count_of(r, &r->writes, *tensor) == 1);
    return can;
}

static const ptoc_extent *one_if_at_most(const ptoc_extent *value, int64_t limit)
{
    return ptoc_one_if_positive(ptoc_add_int(ptoc_mul_int(value, -1), limit + 1));
}

static void shift_windows(const ptoc_steps *program, const ptoc_tensor *tensor, const ptoc_extent *bytes)
{
    ptoc_walk_steps (step, program) {
        for (int i = 0; i < step->argument_count; i++) {
            ptoc_window *window = &step->arguments[i].window;
            if (step->arguments[i].kind == PTOC_ARGUMENT_WINDOW && window->tensor == tensor)
                window->offset = ptoc_add(window->offset, ptoc_div_int(bytes, ptoc_dtype_bytes(window->dtype)));
        }
    }
}

/* Every kernel of a single launch runs on the same groups, so later readers can use their own group's copy too. */
static void copy_for_each_group(const replicator *r, ptoc_tensor *tensor, const ptoc_extent *is_replicated)
{
    ptoc_context *context = r->module->context;
    const ptoc_program *program = r->module->program;
    const ptoc_extent *bytes = ptoc_byte_count(context, tensor->type);
    const ptoc_extent *stride =
        ptoc_mul(is_replicated, ptoc_round_up(ptoc_min_int(bytes, MAX_COPIED_BYTES), COPY_ALIGNMENT));
    ptoc_foreach (kernel, &program->kernels) {
        shift_windows(&(*kernel)->cube, tensor, ptoc_mul(stride, ptoc_of(context, program->group)));
        shift_windows(&(*kernel)->vector, tensor, ptoc_mul(stride, ptoc_of(context, program->group)));
    }
    const ptoc_extent *all = ptoc_add(bytes, ptoc_mul_int(stride, program->chip.groups - 1));
    const ptoc_extent *length = ptoc_ceil_div_int(ptoc_mul_int(all, 8), ptoc_dtype_bits(tensor->type->dtype));
    tensor->type = ptoc_tensor_type(context, tensor->type->dtype, 1, &length);
}

typedef struct {
    const ptoc_symbol *from[4];
    const ptoc_extent *to[4];
} renaming;

static const ptoc_extent *renamed_symbol(const ptoc_symbol *symbol, void *user)
{
    const renaming *names = user;
    for (int i = 0; i < PTOC_COUNT(names->from); i++)
        if (names->from[i] == symbol)
            return names->to[i];
    return NULL;
}

static void rename_all(renaming *names, int count, const ptoc_extent **const *fields)
{
    for (int i = 0; i < count; i++)
        *fields[i] = *fields[i] ? ptoc_substitute_all(*fields[i], renamed_symbol, names) : NULL;
}

#define RENAME(names, ...)                                                                                             \
    rename_all(names, PTOC_COUNT(((const ptoc_extent **[]){__VA_ARGS__})), (const ptoc_extent **[]){__VA_ARGS__})

static void rename_in(renaming *names, ptoc_step *step)
{
    RENAME(names, &step->value, &step->limit, &step->stride, &step->condition.left, &step->condition.right);
    if (step->kind == PTOC_STEP_CLAIM)
        RENAME(names, &step->buffer->slot);
    for (ptoc_argument *each = step->arguments; each < step->arguments + step->argument_count; each++) {
        ptoc_window *window = &each->window;
        if (each->kind == PTOC_ARGUMENT_TILE)
            RENAME(names, &each->tile.offset, &each->tile.valid_rows, &each->tile.valid_columns);
        else if (each->kind == PTOC_ARGUMENT_WINDOW)
            RENAME(names, &window->offset, &window->rows, &window->columns, &window->stride, &window->planes,
                   &window->plane_stride);
        else if (each->kind == PTOC_ARGUMENT_EXTENT)
            RENAME(names, &each->extent);
    }
}

static void run_as_only_group(const replicator *r, ptoc_steps *program, const ptoc_extent *is_replicated)
{
    ptoc_context *context = r->module->context;
    const ptoc_program *p = r->module->program;
    renaming names = {{p->group, p->groups, p->lane, p->lanes}};
    const ptoc_extent *alone[] = {ptoc_int(context, 0), ptoc_int(context, 1), ptoc_of(context, p->sibling),
                                  ptoc_int(context, p->chip.vectors_per_group)};
    ptoc_step *first = program->first;
    ptoc_emitter e = ptoc_emitter_before(r->module, first);
    for (int i = 0; i < PTOC_COUNT(alone); i++) {
        const ptoc_symbol *symbol = names.from[i];
        const ptoc_extent *usual = ptoc_of(context, symbol);
        names.to[i] = ptoc_emit_let_within(&e, ptoc_format(context, "own_%s", symbol->name),
                                           ptoc_add(usual, ptoc_mul(is_replicated, ptoc_sub(alone[i], usual))),
                                           symbol->min, symbol->max);
    }
    for (ptoc_step *step = first; step; step = ptoc_next_step_within(program, step))
        rename_in(&names, step);
}

static void store_from_first_group(const replicator *r, ptoc_steps *block, const tensor_list *copied,
                                   const ptoc_extent *is_replicated)
{
    ptoc_context *context = r->module->context;
    ptoc_foreach_step_safe (step, block) {
        store_from_first_group(r, &step->body, copied, is_replicated);
        store_from_first_group(r, &step->otherwise, copied, is_replicated);
        if (!is_written_by(step, 0) || step->arguments[0].kind != PTOC_ARGUMENT_WINDOW ||
            holds(copied, step->arguments[0].window.tensor))
            continue;
        ptoc_emitter e = ptoc_emitter_before(r->module, step);
        ptoc_emit_if(&e, ptoc_mul(is_replicated, ptoc_of(context, r->module->program->group)), PTOC_IS_EQUAL,
                     ptoc_int(context, 0));
        ptoc_unlink_step(step);
        ptoc_insert_step(&e, step);
    }
}

/* A later launch may have more groups than there are copies. */
static bool are_only_read_by(replicator *r, const tensor_list *copied, const kernel_list *followers)
{
    bool are = true;
    ptoc_foreach (tensor, copied) {
        int readers = 0;
        ptoc_foreach (kernel, followers) {
            accesses cube = accesses_of(r, &(*kernel)->cube);
            readers += holds(&cube.read, *tensor);
        }
        are &= readers == *count_of(r, &r->reads, *tensor);
    }
    return are;
}

static void try_replicating(replicator *r, ptoc_step *launch, const ptoc_step *next)
{
    ptoc_kernel *producer = launch->kernel;
    if (producer->cube.first || !producer->vector.first || *count_of(r, &r->launches, producer) > 1 ||
        !ptoc_is_over_dims(r->module, producer->groups))
        return;
    accesses own = accesses_of(r, &producer->vector);
    kernel_list first = {0}, followers = {0};
    tensor_list copied = {0};
    bool always_follows = own.is_plain && !intersect(&own.read, &own.written) && find_first_kernels(r, next, &first);
    const ptoc_extent *is_replicated = one_if_at_most(producer->groups, 1);
    if (producer->is_short)
        is_replicated = ptoc_max(is_replicated, producer->is_short);
    ptoc_foreach (kernel, &first) {
        if (!can_follow(r, &own, *kernel))
            continue;
        ptoc_push(r->context, &followers, *kernel);
        accesses cube = accesses_of(r, &(*kernel)->cube);
        ptoc_foreach (tensor, &own.written) {
            if (!holds(&cube.read, *tensor) || holds(&copied, *tensor))
                continue;
            ptoc_push(r->context, &copied, *tensor);
            is_replicated =
                ptoc_min(is_replicated, one_if_at_most(ptoc_byte_count(r->context, (*tensor)->type), MAX_COPIED_BYTES));
        }
    }
    if (!followers.count || is_replicated->max < 1)
        return;
    if (!r->is_single_launch &&
        (!always_follows || followers.count < first.count || !are_only_read_by(r, &copied, &followers)))
        return;
    run_as_only_group(r, &producer->vector, is_replicated);
    store_from_first_group(r, &producer->vector, &copied, is_replicated);
    ptoc_foreach (tensor, &copied)
        copy_for_each_group(r, *tensor, is_replicated);
    replication *made = ptoc_new(r->context, replication);
    *made = (replication){producer, is_replicated, launch, launch->block};
    ptoc_foreach (kernel, &followers)
        *ptoc_map_slot(r->context, &r->found, (const void *)kernel, sizeof(void *)) = made;
}

static void replicate_in_host(replicator *r, const ptoc_steps *host)
{
    ptoc_walk_steps (step, host)
        if (step->kind == PTOC_STEP_LAUNCH)
            try_replicating(r, step, step->next);
}

static ptoc_kernel *replicated_before(const ptoc_kernel *kernel, const void *all)
{
    const replication *found = replication_before(kernel, all);
    return found ? found->producer : NULL;
}

ptoc_map replicate_small_kernels(ptoc_module *module, bool is_single_launch)
{
    const ptoc_program *program = module->program;
    replicator r = {module, module->scratch, is_single_launch};
    if (program->workspace_bytes)
        return r.found;
    count_in_host(&r, &program->host);
    ptoc_foreach (function, &program->functions)
        count_in_host(&r, &(*function)->host);
    replicate_in_host(&r, &program->host);
    ptoc_foreach (function, &program->functions)
        replicate_in_host(&r, &(*function)->host);
    if (r.found.count)
        ptoc_lay_out_workspace(module, replicated_before, &r.found);
    return r.found;
}
