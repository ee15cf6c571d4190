#include "passes/schedule/fuse/work.h"

#include "passes/analysis/graph_query.h"
#include "passes/analysis/placement.h"

#include <math.h>

enum {
    BLOCK_ROWS = 128,
    BLOCK_COLUMNS = 256,
    TILE_ELEMENTS = 8192,
    STEP_CYCLES = 22,            /* for a vector instruction to start and drain */
    SHORTEST_SPLIT_BYTES = 8192, /* of K */
    SHORTEST_SPLIT_ROW = 65536,
    PRODUCT_CYCLES = 140, /* the same for a product */
};

/* The price of a vector op: its passes over a tile, counted in additions of two tiles, and its instructions. */
typedef struct {
    double passes, steps;
} price;

/* For the loads, the conversions and the stalls around the arithmetic. */
static const double VECTOR_SLACK = 1.4;

double ptoc_size_at(const sizes *s, const ptoc_extent *e)
{
    return (double)ptoc_extent_at(s->point, e);
}

static double length_of(const sizes *s, const ptoc_value *value, ptoc_roles roles, int axis)
{
    return roles.of[axis] ? s->lengths[roles.of[axis]] : ptoc_size_at(s, value->type->shape[axis]);
}

static double elements_of(const sizes *s, const ptoc_value *value, ptoc_roles roles)
{
    double elements = 1;
    for (int axis = 0; axis < value->type->rank; axis++)
        elements *= length_of(s, value, roles, axis);
    return elements;
}

/* One that does not depend on the region's floats is mostly one of indices, and leaves most tiles alone. */
static bool is_outer_mask(const region *r, const ptoc_value *value, int depth)
{
    const member *m = ptoc_member_under(r, value);
    bool is_outer = !m || (depth > 0 && !ptoc_is_float(ptoc_result(m->op)->type->dtype));
    for (int i = 0; m && is_outer && i < m->op->operand_count; i++)
        is_outer = is_outer_mask(r, ptoc_operand(m->op, i), depth - 1);
    return is_outer;
}

static double passes_of(const region *r, const ptoc_op *op)
{
    enum { DEEPEST_MASK = 5 };
    if (ptoc_result(op)->type->dtype == PTOC_BOOL && is_outer_mask(r, ptoc_result(op), DEEPEST_MASK))
        return 0;
    switch (op->kind) {
    case PTOC_OP_PROMOTE:
    case PTOC_OP_CAST:
        return 0;
    case PTOC_OP_DIV:
        return 2;
    case PTOC_OP_SELECT:
        return is_outer_mask(r, ptoc_operand(op, 0), DEEPEST_MASK) ? 0.5 : 3;
    case PTOC_OP_TANH:
        return 4;
    case PTOC_OP_ERF:
    case PTOC_OP_LOG1P:
    case PTOC_OP_LOG2:
    case PTOC_OP_LOG10:
    case PTOC_OP_POW:
    case PTOC_OP_CUMSUM:
    case PTOC_OP_GATHER:
        return 8;
    case PTOC_OP_SIN:
    case PTOC_OP_COS:
        return 24;
    default:
        return op->operand_count == 2 && ptoc_is_uniform(ptoc_operand(op, 1)) ? 0.5 : 1;
    }
}

static double tiles_for(const sizes *s, double elements)
{
    return ceil(elements / s->r->chip->vectors_per_group / TILE_ELEMENTS);
}

static void add_vector_work(const sizes *s, work *w, price each, double elements, double tiles)
{
    const ptoc_chip *chip = s->r->chip;
    double repeats = elements / chip->vectors_per_group * sizeof(float) / PTOC_REPEAT_BYTES;
    w->vector += VECTOR_SLACK * each.passes * repeats * chip->vector[PTOC_VECTOR_ADD].cycles_per_repeat +
                 each.steps * tiles * STEP_CYCLES;
}

static void add_vector_op(const sizes *s, work *w, const member *m)
{
    static const price fast_reduction = {0.4, 3}, folded_reduction = {1.25, 6};
    const ptoc_chip *chip = s->r->chip;
    const ptoc_value *first = ptoc_operand(m->op, 0);
    ptoc_roles roles = ptoc_roles_in_operand(m, 0);
    double elements = fmax(elements_of(s, ptoc_result(m->op), m->roles), elements_of(s, first, roles));
    bool is_tiled = s->c && is_swept(roles);
    double tiles = tiles_for(s, is_tiled ? elements / s->lengths[SWEPT] * s->width : elements);
    price each = {passes_of(s->r, m->op), ceil(passes_of(s->r, m->op))};
    if (ptoc_is_reduction(m->op)) {
        int64_t length = (int64_t)length_of(s, first, roles, first->type->rank - 1);
        bool is_fast = chip->arch != PTOC_ARCH_A2A3 || (!s->is_ragged && ptoc_fast_reduction_rows(chip->arch, length));
        each = is_fast ? fast_reduction : folded_reduction;
        /* The fast ones take all the rows that a tile declares. */
        elements = is_fast && is_tiled ? tiles * TILE_ELEMENTS * chip->vectors_per_group : elements;
    }
    /* A tile of fewer rows than fill a block passes its row vectors through memory. */
    each.steps *= is_tiled && s->width * PTOC_BLOCK_BYTES > TILE_ELEMENTS * sizeof(float) ? 1.4 : 1;
    /* In a chain each row that is reduced goes to one core, unless it is very long. */
    if (!s->c && s->r->streams.count && is_swept(roles) && s->lengths[SWEPT] < SHORTEST_SPLIT_ROW)
        elements = fmax(elements, s->lengths[SWEPT] * chip->groups * chip->vectors_per_group);
    add_vector_work(s, w, each, elements, tiles);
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
    double cycles = count * (fmax(multiplying, moving) + PRODUCT_CYCLES);
    /* A launch with work for only a share of the cores takes longer, or is split and followed by another. */
    double share = count * ceil(rows / BLOCK_ROWS) * ceil(columns / PTOC_FRACTAL_ROWS) / chip->groups;
    bool is_split = !s->c && share <= 0.5 && depth * bytes >= SHORTEST_SPLIT_BYTES;
    w->cube += s->c || is_split ? cycles : cycles / fmin(share, 1);
    w->handovers += is_split;
    w->products++;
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
        double side = ptoc_size_at(s, result->type->shape[last]);
        add_product(s, w, PTOC_F32, PRODUCTS * elements / (side * side), side / 2, side / 2, side / 2);
        add_vector_work(s, w, (price){PASSES, PASSES}, elements, tiles_for(s, elements));
        for (int i = 0; i < PASSES; i++)
            add_passing(w, elements * sizeof(float));
        return;
    }
    if (op->kind != PTOC_OP_MATMUL) {
        add_vector_op(s, w, m);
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
        add_vector_work(s, w, (price){1, 1}, operand, tiles_for(s, operand));
    }
}

/* Merges a tile's result into the state, or only finishes it. */
static void add_stream(const sizes *s, work *w, const member *m)
{
    static const price finishing = {2, 6}, merging = {1, 3}, rebasing = {3.5, 8}, spilling = {1, 0};
    const region *r = s->r;
    double elements = elements_of(s, ptoc_result(m->op), m->roles), tiles = tiles_for(s, elements);
    if (!has_inner_loop(r, s->c)) {
        add_vector_work(s, w, finishing, elements, tiles);
        return;
    }
    add_vector_work(s, w, m->stream->reference ? rebasing : merging, elements, tiles);
    double declared = r->lengths[ROWS] ? elements / s->lengths[ROWS] * (double)s->c->sizes.most_rows : elements;
    if (declared * sizeof(float) / r->chip->vectors_per_group > (double)resident_bytes(r->chip)) {
        add_vector_work(s, w, spilling, elements, tiles);
        w->passed += 2 * elements * sizeof(float);
        w->spills = true;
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

/* A factor that is known only after the sweeps is applied to their results instead. */
static bool is_deferred(const region *r, const member *m)
{
    return is_swept(m->roles) && m->level >= r->sweep_count &&
           (m->op->kind == PTOC_OP_DIV || m->op->kind == PTOC_OP_MUL);
}

work ptoc_work_of(const sizes *s, bool in_sweep)
{
    work w = {0};
    ptoc_foreach (each, &s->r->members) {
        const member *m = *each;
        if (s->c && (runs_in_sweep(m) != in_sweep || is_deferred(s->r, m)))
            continue;
        bool is_streamed = s->c && m->stream;
        add_member(s, &w, m);
        if (m->op->kind == PTOC_OP_MATMUL && (is_streamed || is_vector_input(s->r, ptoc_result(m->op))))
            add_passing(&w, elements_of(s, ptoc_result(m->op), m->roles) * bytes_of_result(m, !s->c));
        if (is_streamed)
            add_stream(s, &w, m);
    }
    return w;
}

static double stored_elements(const sizes *s, const ptoc_value *value, int *bytes)
{
    const ptoc_op *op = ptoc_defining_op(value);
    double elements = ptoc_size_at(s, ptoc_element_count(s->r->module->context, value->type));
    *bytes = ptoc_dtype_bytes(value->type->dtype);
    if (op && ptoc_class_of(op) == PTOC_CLASS_SOURCE && op->kind != PTOC_OP_INPUT)
        return 0;
    bool is_free = op && (ptoc_class_of(op) == PTOC_CLASS_VIEW || ptoc_class_of(op) == PTOC_CLASS_ELEMENTWISE);
    return is_free ? fmin(elements, stored_elements(s, ptoc_operand(op, 0), bytes)) : elements;
}

double ptoc_outside_bytes(const sizes *whole)
{
    double total = 0;
    ptoc_foreach (each, &whole->r->members) {
        const ptoc_op *op = (*each)->op;
        int bytes = 0;
        for (int i = 0; i < op->operand_count; i++) {
            double elements = ptoc_member_under(whole->r, ptoc_operand(op, i))
                                  ? 0
                                  : stored_elements(whole, ptoc_operand(op, i), &bytes);
            total += elements * bytes;
        }
        if ((*each)->is_output)
            total += ptoc_size_at(whole, ptoc_byte_count(whole->r->module->context, ptoc_result(op)->type));
    }
    return total;
}

double ptoc_needless_bytes(const sizes *whole)
{
    double total = 0;
    ptoc_foreach (each, &whole->r->members) {
        const ptoc_value *result = ptoc_result((*each)->op);
        bool is_needless = false;
        ptoc_foreach_use (use, result)
            is_needless |= ptoc_class_of(use->user) == PTOC_CLASS_ELEMENTWISE && use->user->operand_count > 1 &&
                           !ptoc_member_under(whole->r, ptoc_result(use->user));
        if (is_needless && ptoc_class_of((*each)->op) == PTOC_CLASS_ELEMENTWISE)
            total += ptoc_size_at(whole, ptoc_byte_count(whole->r->module->context, result->type));
    }
    return total;
}

double ptoc_state_bytes(const sizes *whole)
{
    double total = 0;
    ptoc_foreach (m, &whole->r->members)
        total += (*m)->stream ? elements_of(whole, ptoc_result((*m)->op), (*m)->roles) * sizeof(float) : 0;
    return total;
}

sizes ptoc_whole_sizes(const region *r, ptoc_sweep_point point)
{
    sizes s = {r, point};
    for (int role = 0; role < PTOC_MOST_ROLES; role++)
        s.lengths[role] = r->lengths[role] ? ptoc_size_at(&s, r->lengths[role]) : 1;
    return s;
}
