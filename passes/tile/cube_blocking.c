/* Chooses the blocks of a cube nest, so that every level of memory holds two of what passes through it. */
#include "passes/tile/product.h"

/* A stream from memory needs bursts of about this many bytes to come near its full rate. */
enum { LONG_BURST = 2048, SHALLOW = 256 };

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
    return (blocking){.rows = (int)rows,
                      .columns = (int)columns,
                      .depth = (int)least(least(fitting, most(slice, LONG_BURST / bytes)), round_up(depth, slice)),
                      .slice = (int)slice,
                      .grain = (int)grain,
                      .accumulators = rows * columns * SLOTS <= results ? SLOTS : 1,
                      .band = (int)band};
}
