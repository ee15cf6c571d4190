/* Chooses the blocks of a cube nest, so that every level of memory holds two or more of what passes through it. */
#include "ir/schedule/schedule.h"
#include "passes/lower/product.h"

/* A stream from memory needs bursts of about this many bytes to come near its full rate. */
enum { LONG_BURST = 2048, SHALLOW = 256, L1_GRAIN = 512 };

static int power_of_two_below(int64_t value)
{
    int power = 1;
    while (2 * (int64_t)power <= value)
        power *= 2;
    return power;
}

static int64_t choose_side(tiler *t, const task *job, const char *knob, int64_t preferred)
{
    static const int64_t sides[] = {32, 64, 128, 256};
    return ptoc_choose(t->context, t->options->schedule, job->name, knob, preferred, PTOC_COUNT(sides), sides);
}

static void report_blocking(tiler *t, const task *job, const blocking *b, bool has_bands)
{
    const matrix *result = &job->product->result;
    ptoc_schedule *schedule = t->options->schedule;
    ptoc_choice *columns = ptoc_choice_of(t->context, schedule, job->name, "block_columns");
    ptoc_cap_choice(ptoc_choice_of(t->context, schedule, job->name, "block_rows"), b->rows,
                    "the result has fewer rows");
    ptoc_cap_choice(columns, b->columns, "the result has fewer columns");
    if (b->columns < result->columns->max)
        ptoc_replace_choice(
            columns, b->columns,
            ptoc_format(t->module->context, "with %d rows the block does not fit the cube's memories", b->rows));
    ptoc_choice *band = has_bands ? ptoc_choice_of(t->context, schedule, job->name, "band") : NULL;
    if (band && job->product->ends.storage)
        ptoc_cap_choice(band, 1, "a grouped matmul has no bands");
    else if (band)
        ptoc_cap_choice(band, most((result->rows->max - 1) / most(b->rows, 1) + 1, 1),
                        "the result has fewer rows of blocks");
}

int64_t overhang_bytes(tiler *t, const matrix *m, int rows, int columns)
{
    bool of_rows = is_row_major(m);
    extent lines = of_rows ? m->rows : m->columns, line = of_rows ? m->columns : m->rows;
    extent stride = ptoc_equals_int(lines, 1) ? line : of_rows ? m->row_stride : m->column_stride;
    bool is_in_parts = resolve(t, stride)->max > LONGEST_STRIDE || m->pages.ids.storage;
    return is_in_parts ? (int64_t)(of_rows ? rows : columns) * PTOC_BLOCK_BYTES : 0;
}

/* What one slot of each operand takes in L1. */
typedef struct {
    int64_t left, right, bias;
} panel_bytes;

static panel_bytes panels_of(tiler *t, const blocking *b, const product *p)
{
    int64_t bytes = ptoc_dtype_bytes(p->dtype);
    return (panel_bytes){bytes * b->rows * b->depth + overhang_bytes(t, &p->left, b->rows, b->depth),
                         bytes * b->depth * b->columns + overhang_bytes(t, &p->right, b->depth, b->columns),
                         p->bias.storage ? round_up(b->columns * (int64_t)sizeof(float), L1_GRAIN) : 0};
}

static int64_t spare_bytes(panel_bytes panels, int64_t room)
{
    return room - SLOTS * (panels.left + panels.right + panels.bias);
}

/* An overhang grows with the depth too, and can be larger than a narrow panel. */
static void shorten_to_fit(tiler *t, blocking *b, const product *p, int64_t room)
{
    while (b->depth > b->grain && spare_bytes(panels_of(t, b, p), room) < 0) {
        b->depth = power_of_two_below(b->depth - 1);
        b->slice = (int)least(b->slice, b->depth);
    }
}

/* The multiplier waits while a lone accumulator is stored. With a third slot in L1, the loads go on meanwhile. */
static void add_spare_slots(tiler *t, blocking *b, const product *p, int64_t room)
{
    panel_bytes panels = panels_of(t, b, p);
    int64_t left = panels.left, right = panels.right, spare = spare_bytes(panels, room);
    bool adds_right = right <= spare && (right >= left || left > spare);
    b->right_slots += adds_right;
    b->left_slots += !adds_right && left <= spare;
}

blocking choose_blocking(tiler *t, const task *job, const team *cores, bool has_few_rows)
{
    static const int64_t bands[] = {1, 2, 4, 8, 16};
    const product *p = job->product;
    const int64_t *room = cores->memory_bytes;
    int64_t bytes = ptoc_dtype_bytes(p->dtype), grain = most(FRACTAL, PTOC_BLOCK_BYTES / bytes);
    int64_t results = room[PTOC_L0C] / (int64_t)sizeof(float), rows = FEW_ROWS, columns = 0, band = 1;
    if (has_few_rows) {
        columns = is_row_major(&p->right) ? LONG_BURST / bytes : 2 * FEW_ROWS;
    } else {
        /* With a short K the store takes as long as the product, so the two must overlap. */
        rows = choose_side(t, job, "block_rows", 128);
        columns = choose_side(t, job, "block_columns", typical(t, p->left.columns) <= SHALLOW ? 128 : 256);
        if (!cores->is_group)
            band = ptoc_choose(t->context, t->options->schedule, job->name, "band", 8, PTOC_COUNT(bands), bands);
    }
    rows = least(rows, round_up(p->result.rows->max, grain));
    columns = least(least(columns, round_up(p->result.columns->max, grain)), power_of_two_below(results / rows));
    columns = least(columns, room[PTOC_L0B] / (SLOTS * bytes * grain));
    if (p->bias.storage)
        columns = least(columns, room[PTOC_BIAS] / (int64_t)sizeof(float));

    int64_t depth = round_up(p->left.columns->max, grain);
    int64_t in_l1 = room[PTOC_L1] * 15 / 16 / (SLOTS * bytes * (rows + columns));
    int64_t slice = least(least(room[PTOC_L0A] / rows, room[PTOC_L0B] / columns) / (SLOTS * bytes), most(in_l1, grain));
    slice = least(power_of_two_below(slice), depth);
    int64_t fitting = power_of_two_below(in_l1 / slice) * slice;
    blocking b = {.rows = (int)rows,
                  .columns = (int)columns,
                  .depth = (int)least(least(fitting, most(slice, LONG_BURST / bytes)), round_up(depth, slice)),
                  .slice = (int)slice,
                  .grain = (int)grain,
                  .accumulators = rows * columns * SLOTS <= results ? SLOTS : 1,
                  .left_slots = SLOTS,
                  .right_slots = SLOTS,
                  .band = (int)band};
    shorten_to_fit(t, &b, p, room[PTOC_L1]);
    if (b.accumulators == 1 && !cores->is_group)
        add_spare_slots(t, &b, p, room[PTOC_L1]);
    if (!has_few_rows)
        report_blocking(t, job, &b, !cores->is_group);
    return b;
}
