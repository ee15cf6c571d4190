/* Estimates each form of a convolution, by the slowest of the cube's pipes and the copies that it needs first. */
#include "ir/expr/sizes.h"
#include "ir/loop/matmul.h"
#include "passes/analysis/cost/loads.h"
#include "passes/analysis/operand_axis.h"
#include "passes/graph/expand_convolutions/forms.h"

/* A usual block of a matmul, and how much of K a panel holds. */
enum { SHORT_SIDE = 128, LONG_SIDE = 256, PANEL_BYTES = 512, MOST_PHASES = 16 };

typedef struct {
    const convolution *c;
    const ptoc_chip *chip;
    ptoc_sweep_point point;
    double element;                                        /* bytes */
    double filters, channels, taps[MAX_IMAGE_RANK], depth; /* of one group */
    bool is_in_memory, has_channels_last;
    int64_t strides[PTOC_MAX_RANK]; /* of an image that is in memory */
} estimator;

static void dense_strides(const ptoc_type *type, ptoc_sweep_point point, int64_t *strides)
{
    int64_t stride = 1;
    for (int axis = type->rank - 1; axis >= 0; axis--) {
        strides[axis] = stride;
        stride *= ptoc_extent_at(point, type->shape[axis]);
    }
}

bool ptoc_strides_in_memory(const ptoc_value *value, ptoc_sweep_point point, int64_t *strides)
{
    const ptoc_op *op = ptoc_defining_op(value);
    int64_t before[PTOC_MAX_RANK], dense[PTOC_MAX_RANK];
    dense_strides(value->type, point, strides);
    if (op && op->kind == PTOC_OP_INPUT) {
        for (int axis = 0; op->tensor->strides && axis < value->type->rank; axis++)
            strides[axis] = ptoc_extent_at(point, op->tensor->strides[axis]);
        return !op->tensor->is_nz;
    }
    if (!op || (op->kind != PTOC_OP_PERMUTE && op->kind != PTOC_OP_SLICE && op->kind != PTOC_OP_RESHAPE) ||
        !ptoc_strides_in_memory(ptoc_operand(op, 0), point, before))
        return op && op->kind == PTOC_OP_SEAM;
    const ptoc_type *from = ptoc_operand(op, 0)->type;
    dense_strides(from, point, dense);
    bool is_dense = true;
    for (int axis = 0; axis < from->rank; axis++)
        is_dense &= before[axis] == dense[axis] || ptoc_equals_int(from->shape[axis], 1);
    for (int axis = 0; axis < value->type->rank && !(op->kind == PTOC_OP_RESHAPE && is_dense); axis++) {
        int source = op->kind == PTOC_OP_SLICE ? axis : ptoc_operand_axis(op, 0, axis);
        if (source < 0 && !ptoc_equals_int(value->type->shape[axis], 1))
            return false;
        strides[axis] = source < 0 ? 1 : before[source] * (op->steps ? op->steps[axis] : 1);
    }
    return true;
}

/* Whether the work that gives the value has this axis innermost. */
static bool is_computed_along(const ptoc_value *value, int axis, int steps)
{
    const ptoc_op *op = ptoc_defining_op(value);
    if (!op || !steps || ptoc_class_of(op) == PTOC_CLASS_SOURCE || op->kind == PTOC_OP_MATMUL)
        return axis == value->type->rank - 1;
    for (int i = 0; i < op->operand_count; i++) {
        const ptoc_value *operand = ptoc_operand(op, i);
        int before = ptoc_operand_axis(op, i, axis);
        if (before >= 0 && !ptoc_is_uniform(operand) && !ptoc_defined_by(operand, PTOC_OP_EXPAND))
            return is_computed_along(operand, before, steps - 1);
    }
    return axis == value->type->rank - 1;
}

static double size_at(const estimator *e, extent length)
{
    return fmax((double)ptoc_extent_at(e->point, length), 1);
}

static double bytes_of(const estimator *e, const ptoc_type *type)
{
    return size_at(e, ptoc_element_count(type->shape[0]->context, type)) * e->element;
}

static double rounded_up(double length, double unit)
{
    return ceil(length / unit) * unit;
}

static bool is_padded(const convolution *c)
{
    bool pads = false;
    for (int axis = FIRST_SPATIAL; axis <= c->last; axis++)
        pads |= c->before[axis] || c->after[axis];
    return pads;
}

/* The strides from one position to the next, and from one tap or channel to the next, in elements. */
typedef struct {
    double position[MAX_IMAGE_RANK], tap[MAX_IMAGE_RANK];
} image_strides;

/* A transfer can take several rows that lie as they will in L1. Else each row should start at a line of L2. */
static int pitch_in(const estimator *e, image_layout layout)
{
    const convolution *c = e->c;
    int unit = cube_alignment(c->x->type->dtype), line = (int)(e->chip->gm.l2_line_bytes / e->element);
    double width = size_at(e, c->result->shape[c->last]);
    double length = width + ceil((e->taps[c->last] - 1) * (double)c->dilations[c->last] / (double)c->strides[c->last]);
    bool has_runs =
        layout == PLANES && c->last > FIRST_SPATIAL && c->strides[c->last - 1] == thinning_of(c, c->last - 1) &&
        c->strides[c->last] == thinning_of(c, c->last) && rounded_up(length, unit) == rounded_up(width, unit);
    return has_runs || length < line ? unit : line;
}

static image_strides strides_in(const estimator *e, image_layout layout)
{
    const convolution *c = e->c;
    double line = e->chip->gm.l2_line_bytes / e->element,
           stride = layout == CHANNELS_LAST ? size_at(e, c->x->type->shape[CHANNELS]) : 1;
    image_strides s = {.tap[CHANNELS] = layout == IN_PLACE ? (double)e->strides[CHANNELS] : 1};
    for (int axis = c->last; axis >= FIRST_SPATIAL; axis--) {
        double thinning = (double)thinning_of(c, axis),
               unit = layout == IN_PLACE ? (double)e->strides[axis] : stride / thinning;
        double length =
            ceil((size_at(e, c->x->type->shape[axis]) + (double)(c->before[axis] + c->after[axis])) / thinning);
        s.position[axis] = unit * (double)c->strides[axis];
        s.tap[axis] = unit * (double)c->dilations[axis];
        if (axis < c->last || layout == IN_PLACE || layout == CHANNELS_LAST) {
            stride *= length;
            continue;
        }
        /* Neighbouring taps lie in different phases. */
        double phases = s.position[axis];
        s.tap[axis] = phases > 1 ? 0 : s.tap[axis];
        s.position[axis] = 1;
        stride = phases * rounded_up(length / phases, (double)pitch_in(e, layout));
        s.tap[CHANNELS] = rounded_up(stride, line);
        stride = layout == ROWS ? s.tap[CHANNELS] * size_at(e, c->x->type->shape[CHANNELS]) : stride;
    }
    if (layout == PLANES)
        s.tap[CHANNELS] = rounded_up(stride, line);
    return s;
}

/* The channels continue in the taps of one axis, if those lie right after them. */
static extent segment_of(const estimator *e, form f, const image_strides *s)
{
    const convolution *c = e->c;
    extent length = c->w->type->shape[f.segment_axis];
    int next = f.has_pixel_rows ? c->last : c->last - 1;
    bool continues =
        f.segment_axis == CHANNELS && next >= FIRST_SPATIAL && s->tap[next] == s->tap[CHANNELS] * e->channels;
    return continues ? ptoc_mul(length, c->w->type->shape[next]) : length;
}

/* The cycles that one core takes to load one element of K for a block of `pixels`. */
static double image_cycles(const estimator *e, form f, double pixels, double spacing)
{
    const convolution *c = e->c;
    double deepest = PANEL_BYTES / e->element, width = size_at(e, c->result->shape[c->last]);
    if (f.layout == PATCHES)
        return ptoc_streamed_load_cycles(e->chip, pixels, PANEL_BYTES, 0, true) / deepest;
    bool is_cached =
        f.layout != IN_PLACE && bytes_of(e, c->x->type) + bytes_of(e, c->result) < (double)e->chip->l2_bytes / 2;
    image_strides s = strides_in(e, f.layout);
    extent segment = segment_of(e, f, &s);
    double length = fmin(size_at(e, segment), deepest), along = s.tap[f.segment_axis], across = s.position[c->last];
    bool has_runs = c->last > FIRST_SPATIAL && s.position[c->last - 1] == spacing * across;
    double transfers = has_runs ? 1 : fmax(pixels / spacing, 1), run = has_runs ? pixels : fmin(width, pixels);
    if (!f.has_pixel_rows) {
        double lines = along > LONGEST_STRIDE || along == 0 ? 1 : length;
        return across != 1
                   ? INFINITY
                   : transfers *
                         ptoc_streamed_load_cycles(e->chip, lines, run * e->element, along * e->element, is_cached) /
                         lines;
    }
    bool has_blocks =
        e->depth == size_at(e, segment) || ptoc_always_multiple(segment, ptoc_elements_per_block(c->x->type->dtype));
    return along != 1 || !has_blocks || across > LONGEST_STRIDE
               ? INFINITY
               : transfers *
                     ptoc_streamed_load_cycles(e->chip, run, length * e->element, across * e->element, is_cached) /
                     length;
}

static double cube_cycles(const estimator *e, form f)
{
    const convolution *c = e->c;
    const ptoc_chip *chip = e->chip;
    double width = size_at(e, c->result->shape[c->last]), unit = cube_alignment(c->x->type->dtype);
    double spacing = f.has_pixel_rows ? width : rounded_up(width, unit);
    double filters = fmin(rounded_up(e->filters, unit), f.has_pixel_rows ? LONG_SIDE : SHORT_SIDE);
    double pixels = filters > SHORT_SIDE ? SHORT_SIDE : LONG_SIDE, columns = f.has_pixel_rows ? filters : pixels;
    bool keeps_weights = !f.has_pixel_rows && e->filters <= filters &&
                         2 * filters * e->depth * e->element <= (double)chip->memory_bytes[PTOC_L1];
    double load = image_cycles(e, f, pixels, spacing) +
                  (keeps_weights ? 0 : filters * e->element / chip->paths[PTOC_GM_TO_L1].bytes_per_cycle);
    double multiply = fmax(filters * pixels /
                               ptoc_macs_per_cycle(chip, ptoc_is_fp8(c->x->type->dtype) ? PTOC_F16 : c->x->type->dtype),
                           columns * e->element / chip->paths[PTOC_L1_TO_L0B].bytes_per_cycle);
    double all = size_at(e, ptoc_element_count(c->groups->context, c->result)) / e->filters * spacing / width;
    return e->depth * fmax(load, multiply) * all / pixels * ceil(e->filters / filters) / chip->groups;
}

/* Of reading or writing a tensor once, in bursts of this many elements. */
static double memory_cycles(const estimator *e, const ptoc_type *type, double burst)
{
    const ptoc_memory_system *gm = &e->chip->gm;
    double bytes = bytes_of(e, type) * (1 + gm->burst_overhead_bytes / (burst * e->element));
    return bytes / gm->write_gbps * ptoc_cycles_per_ns(e->chip);
}

/* Each phase reads the whole image, and a transposition is counted as one more reading. */
static double copy_cycles(const estimator *e, form f)
{
    const convolution *c = e->c;
    double phases = f.has_pixel_rows ? 1 : (double)c->strides[c->last] / (double)thinning_of(c, c->last);
    double width = size_at(e, c->x->type->shape[c->last]), channels = size_at(e, c->x->type->shape[CHANNELS]);
    double read = e->has_channels_last ? channels : f.layout == PATCHES ? e->taps[c->last] : width;
    double written = f.layout == PATCHES ? e->depth : f.has_pixel_rows ? channels : width / phases;
    bool turns = f.layout != PATCHES && f.has_pixel_rows != e->has_channels_last;
    /* What is computed has to be stored anyway. */
    if (!e->is_in_memory && !turns && phases == 1 && f.layout != PATCHES)
        return memory_cycles(e, c->x->type, written);
    return phases > MOST_PHASES ? INFINITY
                                : phases * memory_cycles(e, c->x->type, read) + memory_cycles(e, c->x->type, written) +
                                      turns * memory_cycles(e, c->x->type, INFINITY);
}

static double cycles_of(const estimator *e, form f)
{
    const convolution *c = e->c;
    bool reorders_weights = f.layout != PATCHES && f.segment_axis != c->last && e->depth > e->channels;
    double result = memory_cycles(
        e, c->result, f.has_pixel_rows && !c->is_output ? e->filters : size_at(e, c->result->shape[c->last]));
    double launch =
        (reorders_weights || f.layout != IN_PLACE) * e->chip->sync.queued_launch_ns * ptoc_cycles_per_ns(e->chip);
    double cube = cube_cycles(e, f), memory = result + memory_cycles(e, c->x->type, INFINITY);
    /* The two overlap, but not perfectly. */
    return hypot(cube, memory) + launch + (f.layout == IN_PLACE ? 0 : copy_cycles(e, f)) +
           reorders_weights * 2 * memory_cycles(e, c->w->type, INFINITY);
}

static bool has_disjoint_windows(const convolution *c)
{
    bool are_disjoint = true;
    for (int axis = FIRST_SPATIAL; axis <= c->last; axis++)
        are_disjoint &= ptoc_window_span(c->w->type->shape[axis], c->dilations[axis])->max <= c->strides[axis];
    return are_disjoint;
}

static bool can_take(const estimator *e, form f)
{
    const convolution *c = e->c;
    if (f.segment_axis != CHANNELS && (e->taps[f.segment_axis] == 1 || f.has_pixel_rows))
        return false;
    switch (f.layout) {
    case IN_PLACE:
        return e->is_in_memory && !is_padded(c);
    case PLANES:
        return !f.has_pixel_rows;
    case ROWS:
        return !f.has_pixel_rows && c->last > FIRST_SPATIAL && f.segment_axis == CHANNELS;
    case CHANNELS_LAST:
        return f.has_pixel_rows;
    case PATCHES:
        return f.has_pixel_rows && has_disjoint_windows(c) && e->taps[c->last] * e->element >= PTOC_BLOCK_BYTES / 2.0;
    }
    return false;
}

form ptoc_fastest_form(const convolution *c, const ptoc_chip *chip, ptoc_sweep_point point)
{
    enum { LONGEST_WAY = 32 };
    estimator e = {c, chip, point, ptoc_dtype_bytes(c->x->type->dtype)};
    e.filters = size_at(&e, c->w->type->shape[0]) / size_at(&e, c->groups);
    e.depth = e.channels = size_at(&e, c->w->type->shape[CHANNELS]);
    for (int axis = FIRST_SPATIAL; axis <= c->last; axis++) {
        e.taps[axis] = size_at(&e, c->w->type->shape[axis]);
        e.depth *= e.taps[axis];
    }
    e.is_in_memory = ptoc_strides_in_memory(c->x, point, e.strides);
    e.has_channels_last = e.is_in_memory ? e.strides[CHANNELS] < e.strides[c->last]
                                         : c->gets_channels_last || is_computed_along(c->x, CHANNELS, LONGEST_WAY);

    /* Any convolution can have its windows copied. */
    form best = {PATCHES, true, CHANNELS};
    double least = INFINITY;
    for (image_layout layout = IN_PLACE; layout <= PATCHES; layout++) {
        for (int i = 2 * CHANNELS; i <= 2 * c->last + 1; i++) {
            form f = {layout, i % 2, i / 2};
            double cycles = can_take(&e, f) ? cycles_of(&e, f) : INFINITY;
            best = cycles < least ? f : best;
            least = fmin(least, cycles);
        }
    }
    best.pitch = pitch_in(&e, best.layout);

    best.cycles = least;
    return best;
}
