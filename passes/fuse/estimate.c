/* Rough times, from the chip's description, to choose between a chain and the forms of a loop.
 *
 * Each engine's time is the sum of its work, and a launch or a turn takes the longest of its engines and its memory. */
#include "passes/fuse/region.h"

#include "passes/graph_query.h"

#include <math.h>

enum {
    BLOCK_ROWS = 128,
    BLOCK_COLUMNS = 256,
    RING_SLOTS = 3,
    STEP_CYCLES = 70, /* for a vector op to start and drain, and for the scalar work around it */
    TILE_ELEMENTS = 6144,
};

/* Of the whole region or of one tile, on one group. */
typedef struct {
    double cube, vector;        /* cycles */
    double passed, passed_once; /* bytes that go through memory between its parts, with each reading and without */
    double loaded;              /* bytes that the cube loads */
    int handovers;
} work;

typedef struct {
    const region *r;
    ptoc_sweep_point point;
    double lengths[PTOC_MOST_ROLES]; /* of a piece */
    int64_t tile;
} sizes;

static double size_at(const sizes *s, const ptoc_extent *extent)
{
    return (double)ptoc_extent_at(s->point, extent);
}

static double length_of(const sizes *s, const ptoc_value *value, ptoc_roles roles, int axis)
{
    return roles.of[axis] ? s->lengths[roles.of[axis]] : size_at(s, value->type->shape[axis]);
}

static double elements_of(const sizes *s, const ptoc_value *value, ptoc_roles roles)
{
    double elements = 1;
    for (int axis = 0; axis < value->type->rank; axis++)
        elements *= length_of(s, value, roles, axis);
    return elements;
}

/* In additions of two tiles. */
static double weight_of(const ptoc_op *op)
{
    switch (op->kind) {
    case PTOC_OP_PROMOTE:
    case PTOC_OP_CAST:
        return 0;
    case PTOC_OP_TANH:
    case PTOC_OP_ERF:
    case PTOC_OP_SIN:
    case PTOC_OP_COS:
    case PTOC_OP_POW:
    case PTOC_OP_LOG1P:
    case PTOC_OP_CUMSUM:
    case PTOC_OP_GATHER:
        return 7;
    default:
        return op->operand_count == 2 && ptoc_is_uniform(ptoc_operand(op, 1)) ? 0.5 : 1;
    }
}

static void add_vector_work(const sizes *s, work *w, double elements, double weight)
{
    const ptoc_chip *chip = s->r->chip;
    double each = elements / chip->vectors_per_group;
    w->vector += weight * (each * sizeof(float) / PTOC_REPEAT_BYTES * chip->vector[PTOC_VECTOR_ADD].cycles_per_repeat +
                           ceil(each / TILE_ELEMENTS) * STEP_CYCLES);
}

static void add_product(const sizes *s, work *w, ptoc_dtype dtype, double count, double rows, double depth,
                        double columns)
{
    const ptoc_chip *chip = s->r->chip;
    double bytes = ptoc_dtype_bytes(dtype), results = rows * columns * sizeof(float);
    double loaded = depth * bytes * (rows * ceil(columns / BLOCK_COLUMNS) + columns * ceil(rows / BLOCK_ROWS));
    double multiplying =
        ceil(rows / PTOC_FRACTAL_ROWS) * PTOC_FRACTAL_ROWS * depth * columns / ptoc_macs_per_cycle(chip, dtype);
    double moving =
        fmax(ptoc_transfer_cycles(chip, PTOC_GM_TO_L1, loaded), ptoc_transfer_cycles(chip, PTOC_L0C_TO_GM, results));
    w->cube += count * (1.1 * fmax(multiplying, moving) + 2 * STEP_CYCLES);
    w->loaded += count * loaded;
}

static void add_passing(work *w, double bytes)
{
    w->passed += 2 * bytes;
    w->passed_once += bytes;
    w->handovers++;
}

static void add_member(const sizes *s, work *w, const member *m)
{
    const ptoc_op *op = m->op;
    const ptoc_value *result = ptoc_result(op), *first = ptoc_operand(op, 0);
    int last = result->type->rank - 1;
    double elements = elements_of(s, result, m->roles);
    if (op->kind == PTOC_OP_INVERSE_UNIT_LOWER) {
        enum { PASSES = 10, PRODUCTS = 8 };
        double side = size_at(s, result->type->shape[last]);
        add_product(s, w, PTOC_F32, PRODUCTS * elements / (side * side), side / 2, side / 2, side / 2);
        add_vector_work(s, w, elements, PASSES);
        for (int i = 0; i < PASSES; i++)
            add_passing(w, elements * sizeof(float));
        return;
    }
    if (op->kind != PTOC_OP_MATMUL) {
        ptoc_roles roles = ptoc_roles_in_operand(m, 0);
        bool is_slow =
            ptoc_is_reduction(op) && s->r->chip->arch == PTOC_ARCH_A2A3 &&
            !ptoc_fast_reduction_rows(PTOC_ARCH_A2A3, m->stream ? s->tile : (int64_t)length_of(s, first, roles, last));
        add_vector_work(s, w, fmax(elements, elements_of(s, first, roles)), weight_of(op) * (is_slow ? 2 : 1));
        return;
    }
    double rows = length_of(s, result, m->roles, last - 1), columns = length_of(s, result, m->roles, last);
    add_product(s, w, first->type->dtype, elements / (rows * columns), rows,
                length_of(s, first, ptoc_roles_in_operand(m, 0), last), columns);
    for (int i = 0; i < op->operand_count; i++) {
        double operand = elements_of(s, ptoc_operand(op, i), ptoc_roles_in_operand(m, i));
        if (!ptoc_member_under(s->r, ptoc_operand(op, i)))
            continue;
        add_passing(w, operand * ptoc_dtype_bytes(first->type->dtype));
        add_vector_work(s, w, operand, 1);
    }
}

static bool runs_in_sweep(const member *m)
{
    return is_swept(m->roles) || m->stream;
}

static bool is_vector_input(const region *r, const ptoc_value *value)
{
    ptoc_foreach_use (use, value) {
        const ptoc_op *user = use->user;
        bool passes = ptoc_is_transparent(user) || user->kind == PTOC_OP_PROMOTE || user->kind == PTOC_OP_CAST;
        if (passes ? is_vector_input(r, ptoc_result(user))
                   : user->result_count && ptoc_member_under(r, ptoc_result(user)))
            return true;
    }
    return false;
}

/* Bytes of each element of a product's result. Only a chain rounds it at a seam. */
static int bytes_of_result(const member *m, bool is_chain)
{
    const ptoc_value *result = ptoc_result(m->op);
    bool is_rounded = is_chain && ptoc_has_one_use(result) && result->uses->user->kind == PTOC_OP_SEAM;
    return ptoc_dtype_bytes(is_rounded ? result->type->dtype : PTOC_F32);
}

static work work_of(const sizes *s, bool is_chain, bool in_sweep)
{
    work w = {0};
    ptoc_foreach (each, &s->r->members) {
        const member *m = *each;
        double elements = elements_of(s, ptoc_result(m->op), m->roles);
        if (!is_chain && runs_in_sweep(m) != in_sweep)
            continue;
        add_member(s, &w, m);
        if (m->op->kind == PTOC_OP_MATMUL && (is_vector_input(s->r, ptoc_result(m->op)) || (!is_chain && m->stream)))
            add_passing(&w, elements * bytes_of_result(m, is_chain));
        if (!is_chain && m->stream) {
            add_vector_work(s, &w, elements, 4);
            w.passed += 2 * elements * sizeof(float);
        }
    }
    return w;
}

static double stored_elements(const sizes *s, const ptoc_value *value, int *bytes)
{
    const ptoc_op *op = ptoc_defining_op(value);
    double elements = size_at(s, ptoc_element_count(s->r->module->context, value->type));
    *bytes = ptoc_dtype_bytes(value->type->dtype);
    if (op && ptoc_class_of(op) == PTOC_CLASS_SOURCE && op->kind != PTOC_OP_INPUT)
        return 0;
    bool is_free = op && (ptoc_class_of(op) == PTOC_CLASS_VIEW || ptoc_class_of(op) == PTOC_CLASS_ELEMENTWISE);
    return is_free ? fmin(elements, stored_elements(s, ptoc_operand(op, 0), bytes)) : elements;
}

/* What comes in and goes out, whichever way the region is run. */
static double outside_bytes(const sizes *s)
{
    double total = 0;
    ptoc_foreach (each, &s->r->members) {
        const ptoc_op *op = (*each)->op;
        int bytes = 0;
        for (int i = 0; i < op->operand_count; i++) {
            double elements =
                ptoc_member_under(s->r, ptoc_operand(op, i)) ? 0 : stored_elements(s, ptoc_operand(op, i), &bytes);
            total += elements * bytes;
        }
        if ((*each)->is_output)
            total += size_at(s, ptoc_byte_count(s->r->module->context, ptoc_result(op)->type));
    }
    return total;
}

/* What the region stores for vector work after it, and a chain would compute again within that work instead. */
static double needless_bytes(const sizes *s)
{
    double total = 0;
    ptoc_foreach (each, &s->r->members) {
        const ptoc_value *result = ptoc_result((*each)->op);
        bool is_needless = false;
        ptoc_foreach_use (use, result)
            is_needless |= ptoc_class_of(use->user) == PTOC_CLASS_ELEMENTWISE && use->user->operand_count > 1 &&
                           !ptoc_member_under(s->r, ptoc_result(use->user));
        if (is_needless && ptoc_class_of((*each)->op) == PTOC_CLASS_ELEMENTWISE)
            total += size_at(s, ptoc_byte_count(s->r->module->context, result->type));
    }
    return total;
}

static sizes whole_sizes(const region *r, ptoc_sweep_point point)
{
    sizes s = {r, point};
    for (int role = 0; role < PTOC_MOST_ROLES; role++)
        s.lengths[role] = r->lengths[role] ? size_at(&s, r->lengths[role]) : 1;
    return s;
}

double ptoc_estimate_chain_us(const region *r, ptoc_sweep_point point)
{
    const ptoc_chip *chip = r->chip;
    sizes s = whole_sizes(r, point);
    work w = work_of(&s, true, true);
    double missed = fmin(fmax(2 * w.passed_once / (double)chip->l2_bytes - 0.5, 0), 1);
    double passing_ns = w.passed * (missed / chip->gm.fill_gbps + (1 - missed) / chip->gm.l2_write_gbps);
    double cube_ns = w.cube / chip->groups / ptoc_cycles_per_ns(chip),
           vector_ns = w.vector / chip->groups / ptoc_cycles_per_ns(chip);
    double launch_ns = chip->sync.queued_launch_ns + 2 * chip->gm.miss_latency_ns;
    double busy_ns =
        fmax(cube_ns, passing_ns / 2 + outside_bytes(&s) / chip->gm.fill_gbps) + fmax(vector_ns, passing_ns / 2);
    return (busy_ns + (w.handovers + 1) * launch_ns) / 1000;
}

/* The mean length of the turns' sweeps, from a few of them. A length that is read from a tensor counts in full. */
static double mean_span(const sizes *s, const cutting *c, double turns)
{
    enum { SAMPLES = 7 };
    ptoc_context *context = s->r->module->context;
    double total = 0, length = size_at(s, s->r->lengths[SWEPT]);
    for (int i = 0; i < SAMPLES; i++) {
        ptoc_mapping at = {0};
        ptoc_map_symbol(&at, c->turn, ptoc_int(context, (int64_t)(turns * (i + 0.5) / SAMPLES)));
        for (int d = 0; (c->first || c->end) && d < c->definitions.count; d++) {
            const definition *each = &c->definitions.items[d];
            ptoc_map_symbol(&at, each->symbol,
                            ptoc_int(context, (int64_t)size_at(s, ptoc_mapped_extent(&at, each->value))));
        }
        double first = c->first ? fmax(size_at(s, ptoc_mapped_extent(&at, c->first)), 0) : 0;
        double end = c->end ? fmin(size_at(s, ptoc_mapped_extent(&at, c->end)), length) : length;
        total += fmax(c->reads.count ? length : end - first, 1);
    }
    return total / SAMPLES / size_at(s, c->shares);
}

static sizes piece_sizes(const region *r, const cutting *c, ptoc_sweep_point point)
{
    sizes s = whole_sizes(r, point);
    double batch = 1;
    for (int role = FIRST_BATCH; role < PTOC_MOST_ROLES; role++) {
        batch *= s.lengths[role];
        s.lengths[role] = 1;
    }
    for (int role = FIRST_BATCH; role < PTOC_MOST_ROLES && batch > 0; role++) {
        s.lengths[role] = r->lengths[role] ? batch / size_at(&s, c->batch) : 1;
        batch = r->lengths[role] ? 0 : batch;
    }
    s.tile = c->sizes.tile;
    s.lengths[ROWS] /= size_at(&s, c->blocks);
    return s;
}

static double longest_part(const ptoc_chip *chip, work w)
{
    double l2_cycles = (w.passed / 2 + w.loaded) * chip->groups / chip->gm.l2_read_gbps * ptoc_cycles_per_ns(chip);
    return fmax(fmax(w.cube, w.vector), l2_cycles);
}

static double latency_of(const ptoc_chip *chip, work w)
{
    return w.cube + w.vector + w.handovers * (chip->sync.cross_core_cycles + 4 * STEP_CYCLES);
}

static bool rings_fit(const region *r, const cutting *c)
{
    sizes s = piece_sizes(r, c, (ptoc_sweep_point){r->module, PTOC_TOP_OF_RANGES});
    s.lengths[ROWS] = (double)c->sizes.most_rows;
    s.lengths[SWEPT] = (double)c->sizes.tile;
    double bytes = work_of(&s, false, true).passed_once + work_of(&s, false, false).passed_once;
    return bytes * RING_SLOTS * r->chip->groups <= (double)r->chip->l2_bytes * 2 / 3;
}

double ptoc_estimate_fused_us(const region *r, const cutting *c, ptoc_sweep_point point)
{
    enum { MOST_OVERLAPPED = 5 }; /* handovers; more than that run out of flags, and take turns */
    const ptoc_chip *chip = r->chip;
    if (!rings_fit(r, c))
        return INFINITY;
    sizes s = piece_sizes(r, c, point), whole = whole_sizes(r, point);
    double turns = size_at(&s, c->turns), rounds = ceil(turns / chip->groups);
    double span = r->lengths[SWEPT] ? mean_span(&s, c, turns) : 1, tiles = ceil(span / (double)c->sizes.tile);
    s.lengths[SWEPT] = span / tiles;
    work tile = work_of(&s, false, true), rest = work_of(&s, false, false);
    double cycles = 0;
    if (r->lengths[SWEPT] && has_inner_loop(r, c)) {
        double sweep = (tiles - 1) * longest_part(chip, tile) + latency_of(chip, tile);
        cycles = rounds * (r->sweep_count * sweep + latency_of(chip, rest));
    } else {
        work all = {tile.cube + rest.cube,     tile.vector + rest.vector,      tile.passed + rest.passed, 0,
                    tile.loaded + rest.loaded, tile.handovers + rest.handovers};
        cycles = (rounds - 1) * (all.handovers > MOST_OVERLAPPED ? latency_of : longest_part)(chip, all) +
                 latency_of(chip, all);
    }
    double busy_ns = fmax(cycles / ptoc_cycles_per_ns(chip), outside_bytes(&whole) / chip->gm.fill_gbps);
    busy_ns += 2 * needless_bytes(&whole) / chip->gm.fill_gbps;
    int launches = 1 + (c->sizes.splits && r->streams.count);
    return (busy_ns + launches * (chip->sync.queued_launch_ns + 2 * chip->gm.miss_latency_ns)) / 1000;
}
