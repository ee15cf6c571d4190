#include "passes/loop/blocking.h"

#include "ir/schedule/schedule.h"

/* A stream from memory needs bursts of about this many bytes to come near its full rate. */
enum { LONG_BURST = 2048, SHALLOW = 256, L1_ALIGNMENT = 512, SLOTS = 2 };

static int power_of_two_below(int64_t value)
{
    int power = 1;
    while (2 * (int64_t)power <= value)
        power *= 2;
    return power;
}

static int64_t choose_side(const blocking_request *r, const char *knob, int64_t preferred, int64_t usual)
{
    static const int64_t sides[] = {32, 64, 128, 256};
    return ptoc_choose(r->facts->context, r->schedule, r->name, knob, preferred ? preferred : usual, PTOC_COUNT(sides),
                       sides);
}

static void report_blocking(const blocking_request *r, const ptoc_blocking *b, bool has_bands)
{
    const matrix *result = &r->p->result;
    ptoc_schedule *schedule = r->schedule;
    ptoc_choice *columns = ptoc_choice_of(r->facts->context, schedule, r->name, "block_columns");
    ptoc_cap_choice(ptoc_choice_of(r->facts->context, schedule, r->name, "block_rows"), b->rows,
                    "the result has fewer rows");
    ptoc_cap_choice(columns, b->columns, "the result has fewer columns");
    if (b->columns < result->columns->max)
        ptoc_replace_choice(
            columns, b->columns,
            ptoc_format(r->facts->module->context, "with %d rows the block does not fit the cube's memories", b->rows));
    ptoc_choice *band = has_bands ? ptoc_choice_of(r->facts->context, schedule, r->name, "band") : NULL;
    if (band)
        ptoc_cap_choice(band, max64((result->rows->max - 1) / max64(b->rows, 1) + 1, 1),
                        "the result has fewer rows of blocks");
}

/* What one slot of each operand takes in L1. */
typedef struct {
    int64_t left, right, bias;
} panel_bytes;

static int64_t scale_bytes(const matmul *p, int64_t lines, int64_t depth)
{
    return has_scales(&p->left) ? align_up(lines * depth / PTOC_SCALE_GROUP, L1_ALIGNMENT) : 0;
}

static panel_bytes panels_of(const ptoc_blocking *b, const matmul *p)
{
    int64_t bits = ptoc_dtype_bits(p->dtype);
    int rows = 0, columns = 0;
    right_panel_shape(p, b, &rows, &columns);
    int depth = left_depth(p, b);
    int64_t left =
        bits * b->rows * depth / 8 + overhang_bytes(&p->left, b->rows, depth) + scale_bytes(p, b->rows, depth);
    return (panel_bytes){left / (b->keeps_left ? SLOTS : 1),
                         bits * rows * columns / 8 + overhang_bytes(&p->right, rows, columns) +
                             scale_bytes(p, columns, rows),
                         p->bias.buffer ? align_up(b->columns * (int64_t)sizeof(float), L1_ALIGNMENT) : 0};
}

static int64_t spare_bytes(panel_bytes panels, int64_t room)
{
    return room - SLOTS * (panels.left + panels.right + panels.bias);
}

int64_t l1_bytes_of(const ptoc_blocking *b, const matmul *p)
{
    const joining j = joining_of(p, b);
    panel_bytes panels = panels_of(b, &j.whole);
    return -spare_bytes(panels, 0) - (b->left_slots == 1 ? panels.left : 0) - (b->right_slots == 1 ? panels.right : 0);
}

/* An overhang grows with the depth too, and can be larger than a narrow panel. */
static void shorten_to_fit(ptoc_blocking *b, const matmul *p, int64_t room)
{
    while (b->depth > depth_alignment(p) && spare_bytes(panels_of(b, p), room) < 0) {
        b->depth = power_of_two_below(b->depth - 1);
        b->slice = (int)min64(power_of_two_below(b->slice), b->depth);
    }
}

/* The multiplier waits while a lone accumulator is stored. With a third slot in L1, the loads go on meanwhile. */
static void add_spare_slots(ptoc_blocking *b, const matmul *p, int64_t room)
{
    panel_bytes panels = panels_of(b, p);
    int64_t left = panels.left, right = panels.right, spare = spare_bytes(panels, room);
    bool adds_right = right <= spare && (right >= left || left > spare);
    b->right_slots += adds_right;
    b->left_slots += !adds_right && left <= spare;
}

/* Short lines waste HBM's bursts, so those that adjoin are loaded together if they fit. A right operand that
 * is the same for the whole batch is loaded once. */
static void share_right_panel(ptoc_blocking *b, const matmul *p, int64_t room)
{
    enum { NARROWEST = 32 };
    bool of_rows = is_row_major(&p->right);
    int64_t bytes = ptoc_dtype_bytes(p->dtype), line = (of_rows ? p->right.columns : p->right.rows)->max;
    if (!can_share_right(p) || p->right.first.buffer->loop || p->left.columns->max > b->depth ||
        (has_one_right(p) ? p->result.rows->max > FEW_ROWS : line * bytes >= LONG_BURST / 2))
        return;
    ptoc_blocking shared = *b;
    shared.shares_right = 1;
    for (; shared.columns % cube_alignment(p->dtype) == 0; shared.columns /= 2) {
        bool fits = spare_bytes(panels_of(&shared, p), room) >= 0;
        *b = fits ? shared : *b;
        if (fits || of_rows || shared.columns <= NARROWEST)
            return;
    }
}

/* Few rows are loaded again for each block of columns, and would take as long as those do. A convolution
 * has the same weights in all its blocks. */
static void keep_left_operand(ptoc_blocking *b, const blocking_request *r)
{
    ptoc_blocking kept = *b;
    kept.keeps_left = 1;
    bool is_reused = b->joins || has_segments(&r->p->right) ||
                     (!r->is_in_loop && r->p->batch.count && !ptoc_axes_of(&r->p->batch, r->p->left.first.offset));
    bool pays = is_reused ? r->distributed || !r->is_in_loop
                          : r->distributed && r->p->right.first.buffer->loop && !r->p->batch.count;
    if (!pays || !can_keep_left(r->p, b, r->distributed) ||
        SLOTS * panels_of(&kept, r->p).left > r->l1_bytes * (is_reused ? 3 : 2) / 4)
        return;
    while (kept.depth > kept.slice && spare_bytes(panels_of(&kept, r->p), r->l1_bytes) < 0)
        kept.depth -= kept.slice;
    *b = spare_bytes(panels_of(&kept, r->p), r->l1_bytes) >= 0 ? kept : *b;
}

static ptoc_blocking block_whole(const blocking_request *r, bool joins)
{
    static const int64_t bands[] = {1, 2, 4, 8, 16};
    const matmul *p = r->p;
    const int64_t *room = r->facts->chip->memory_bytes;
    int64_t bytes = ptoc_dtype_bytes(p->dtype), alignment = cube_alignment(p->dtype);
    int64_t bits = ptoc_dtype_bits(p->dtype), depth_unit = depth_alignment(p);
    int64_t results = room[PTOC_L0C] / (int64_t)sizeof(float), rows = FEW_ROWS, columns = 0, band = 1;
    /* Lines that lie too far apart for one transfer are loaded one by one, and only a few can be in flight. */
    bool has_far_lines = !is_row_major(&p->right) && typical(r->facts, p->right.column_stride) > LONGEST_STRIDE;
    int64_t burst = LONG_BURST * (has_far_lines ? 2 : 1);
    if (r->has_few_rows) {
        columns = is_row_major(&p->right) ? LONG_BURST / bytes : burst > LONG_BURST ? alignment : 2 * FEW_ROWS;
    } else {
        /* With a short K the store takes as long as the matmul, so the two must overlap. */
        bool is_deep = typical(r->facts, p->left.columns) > SHALLOW;
        /* Where one side is short, the other can be long and still leave room for two accumulators. */
        rows = choose_side(r, "block_rows", r->preferred.rows,
                           r->is_in_loop && p->result.columns->max <= FEW_ROWS ? 256 : 128);
        /* With few rows the weights' bursts set the speed, and only a narrow panel leaves room for long ones. */
        bool is_narrow = r->streams && p->result.rows->max <= 2 * FEW_ROWS && !is_row_major(&p->right);
        columns = choose_side(r, "block_columns", r->preferred.columns,
                              is_narrow                                                       ? FEW_ROWS
                              : is_deep || (r->is_in_loop && p->result.rows->max <= FEW_ROWS) ? 256
                                                                                              : 128);
        if (!r->is_in_loop)
            band = ptoc_choose(r->facts->context, r->schedule, r->name, "band", 8, PTOC_COUNT(bands), bands);
    }
    rows = min64(rows, align_up(p->result.rows->max, alignment));
    columns = min64(min64(columns, align_up(p->result.columns->max, alignment)), power_of_two_below(results / rows));
    columns = min64(columns, room[PTOC_L0B] * 8 / (SLOTS * bits * max64(r->slice, depth_unit)));
    if (p->bias.buffer)
        columns = min64(columns, room[PTOC_BIAS] / (int64_t)sizeof(float));

    int64_t depth = align_up(p->left.columns->max, depth_unit);
    int64_t in_l1 = r->l1_bytes * 15 / 16 * 8 / (SLOTS * bits * (rows + columns));
    int64_t slice =
        min64(min64(room[PTOC_L0A] / rows, room[PTOC_L0B] / columns) * 8 / (SLOTS * bits), max64(in_l1, depth_unit));
    slice = r->slice ? r->slice : min64(power_of_two_below(slice), depth);
    /* Within a loop the left operand stays in L1 if one panel takes all of K, which is worth shorter slices. */
    bool holds_all = r->is_in_loop && depth <= min64(in_l1, LONG_BURST * 8 / bits);
    while (holds_all && align_up(depth, slice) > in_l1)
        slice -= depth_unit;
    int64_t fitting = holds_all ? align_up(depth, slice) : power_of_two_below(in_l1 / slice) * slice;
    ptoc_blocking b = {
        .rows = (int)rows,
        .columns = (int)columns,
        .depth =
            (int)(holds_all ? fitting : min64(min64(fitting, max64(slice, burst * 8 / bits)), align_up(depth, slice))),
        .slice = (int)slice,
        .accumulators = rows * columns * SLOTS <= results ? SLOTS : 1,
        .left_slots = SLOTS,
        .right_slots = SLOTS,
        .band = (int)band,
        .joins = joins};
    shorten_to_fit(&b, p, r->l1_bytes);
    if (r->is_in_loop && !joins)
        share_right_panel(&b, p, r->l1_bytes);
    keep_left_operand(&b, r);
    if (b.accumulators == 1 && (!r->is_in_loop || r->streams))
        add_spare_slots(&b, p, r->l1_bytes);
    if (!r->has_few_rows)
        report_blocking(r, &b, !r->is_in_loop);
    return b;
}

/* A share of K may be empty, and then cannot be kept. The usual slots fitted before the operand was kept. */
ptoc_blocking blocking_of_shares(const matmul *shares, ptoc_blocking b)
{
    if (b.keeps_left && !can_keep_left(shares, &b, NULL)) {
        b.keeps_left = 0;
        b.left_slots = b.right_slots = SLOTS;
    }
    return b;
}

bool block_for_preloading(const blocking_request *r, int64_t columns, ptoc_blocking *b)
{
    const matmul *p = r->p;
    const int64_t *room = r->facts->chip->memory_bytes;
    int64_t alignment = cube_alignment(p->dtype), bits = ptoc_dtype_bits(p->dtype), unit = depth_alignment(p);
    int64_t rows = align_up(min64(p->result.rows->max, r->has_few_rows ? FEW_ROWS : 2 * FEW_ROWS), alignment);
    columns = align_up(min64(columns, p->result.columns->max), alignment);
    int64_t longest_slice = min64(room[PTOC_L0A] / rows, room[PTOC_L0B] / columns) * 8 / (SLOTS * bits);
    if (!has_plain_weights(p) || has_segments(&p->left) || has_scales(&p->left) || longest_slice < unit ||
        (!r->has_few_rows && p->result.rows->max > rows) || p->left.columns->max > LONGEST_STRIDE ||
        rows * columns * (int64_t)sizeof(float) > room[PTOC_L0C] ||
        (p->bias.buffer && columns * (int64_t)sizeof(float) > room[PTOC_BIAS]))
        return false;
    int64_t depth = align_up(p->left.columns->max, unit), slice = min64(power_of_two_below(longest_slice), depth);
    ptoc_blocking whole = {.rows = (int)rows,
                           .columns = (int)columns,
                           .depth = (int)align_up(depth, slice),
                           .slice = (int)slice,
                           .accumulators = 1,
                           .left_slots = 1,
                           .right_slots = 1,
                           .band = 1};
    if (l1_bytes_of(&whole, p) > r->l1_bytes)
        return false;
    *b = whole;
    return true;
}

/* Joined matrices fill their blocks, and load the operand that they share less often. Where K is long enough for the
 * cores to share it, that is done instead. */
joining joining_that_pays(const loop_facts *facts, const matmul *p)
{
    enum { FULL_WIDTH = 256 };
    const joining j = join_batch(p);
    bool pays = j.items.count && (has_segments(j.along_rows ? &p->left : &p->right) ||
                                  (!j.along_rows && typical(facts, j.width) < FULL_WIDTH && is_row_major(&p->right) &&
                                   p->left.columns->max * ptoc_dtype_bytes(p->dtype) < SHORTEST_SPLIT_BYTES));
    return pays ? j : (joining){*p};
}

ptoc_blocking choose_blocking(const blocking_request *r)
{
    const joining j = joining_that_pays(r->facts, r->p);
    blocking_request whole = *r;
    whole.p = &j.whole;
    return block_whole(&whole, j.items.count);
}
