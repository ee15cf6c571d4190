/* TSORT32 and TMRGSORT. */
#include "runtime/sim/instructions/sort.h"

#include "runtime/sim/numbers.h"

#include <math.h>

enum { RECORD_BYTES = SIM_RECORD_BYTES, INDEX_BYTES = 4, RUN = SIM_SORTED_RUN, WAYS = 4 };

/* A NaN is beyond the infinity of its sign: the library pads short runs with a negative one, so that it comes last. */
static bool goes_before(float value, float other)
{
    if (isnan(value) || isnan(other))
        return (isnan(value) ? signbit(value) ? -1 : 1 : 0) > (isnan(other) ? signbit(other) ? -1 : 1 : 0);
    return value > other;
}

static float key_of(sim_view element)
{
    return sim_read_real(element.data, element.dtype);
}

void sim_sort_run(sim_view records, sim_view values, sim_view indices, int count)
{
    int order[RUN];
    float keys[RUN];
    for (int i = 0; i < count; i++) {
        int place = i;
        keys[i] = key_of(sim_at(values, 0, i));
        for (; place > 0 && goes_before(keys[i], keys[order[place - 1]]); place--)
            order[place] = order[place - 1];
        order[place] = i;
    }
    int64_t size = ptoc_dtype_bytes(values.dtype), bytes = (int64_t)count * RECORD_BYTES;
    sim_fill(records, 0, bytes / size);
    for (int64_t i = 0; i < count; i++) {
        sim_view record = sim_at_byte(records, i * RECORD_BYTES);
        sim_copy_element(record, sim_at(values, 0, order[i]), size);
        sim_copy(sim_at_byte(record, RECORD_BYTES - INDEX_BYTES), sim_at(indices, 0, order[i]), INDEX_BYTES);
    }
    if (sim_any_undefined(values.undefined, count * size))
        sim_mark(records, bytes, true);
}

void sim_sort(sim_execution *x)
{
    const ptoc_isa_operand *from = &x->operands[1], *given = &x->operands[2];
    int64_t rows = from->valid_rows, columns = from->valid_columns;
    sim_require_same_type(x, 1, 0);
    for (int i = 0; i < 3; i++)
        sim_require_layout(x, i, PTOC_ND);
    sim_require(x, sim_size(given) == INDEX_BYTES, "needs 32-bit indices");
    int64_t padded = sim_round_up(columns, RUN), pitch = sim_pitch(&x->operands[0]);
    sim_require(x, padded * RECORD_BYTES <= pitch && rows <= x->operands[0].rows,
                "is out of range: its result needs %" PRId64 " rows of %" PRId64 " bytes", rows, padded * RECORD_BYTES);
    sim_require(x, rows == x->operands[0].valid_rows,
                "sorts as many rows as its result has, %" PRId64 ", but its source has %" PRId64,
                x->operands[0].valid_rows, rows);
    if (columns < padded) {
        sim_require(x, x->count == 4, "needs scratch for %" PRId64 " columns, which are no multiple of %d", columns,
                    RUN);
        /* A row that one instruction cannot sort has only its last run copied. */
        sim_use_scratch(x, 3, (columns > (int64_t)UINT8_MAX * RUN ? RUN : padded) * sim_size(from));
        sim_clobber(x, 0, (sim_footprint){columns * RECORD_BYTES, (padded - columns) * RECORD_BYTES, rows, pitch});
    }
    int64_t index_rows = given->valid_rows == 1 ? 1 : rows; /* one row serves all */
    sim_require_covers(x, 2, index_rows, columns);
    sim_view values = sim_access_valid(x, 1, SIM_READ);
    sim_view indices = sim_access_rows(x, 2, SIM_READ, index_rows, columns * INDEX_BYTES);
    sim_view records = sim_access_rows(x, 0, SIM_WRITE, rows, columns * RECORD_BYTES);
    for (int64_t row = 0; row < rows; row++)
        for (int64_t column = 0; column < columns; column += RUN)
            sim_sort_run(sim_at_byte(sim_at(records, row, 0), column * RECORD_BYTES), sim_at(values, row, column),
                         sim_at(indices, row % index_rows, column), (int)sim_min(RUN, columns - column));
    sim_library_barrier(x);
}

static sim_view head(const sim_sorted_list *list)
{
    return sim_at_byte(list->records, list->taken * RECORD_BYTES);
}

int64_t sim_merge_lists(sim_view result, sim_sorted_list *lists, int ways, bool until_exhausted)
{
    bool undefined = false;
    for (int64_t bytes = 0;;) {
        sim_sorted_list *best = NULL;
        for (sim_sorted_list *list = lists; list < lists + ways; list++) {
            if (list->taken == list->count)
                continue;
            undefined = undefined || head(list).undefined[0];
            if (!best || goes_before(key_of(head(list)), key_of(head(best))))
                best = list;
        }
        if (!best)
            return bytes;
        sim_copy(sim_at_byte(result, bytes), head(best), RECORD_BYTES);
        if (undefined)
            sim_mark(sim_at_byte(result, bytes), RECORD_BYTES, true);
        bytes += RECORD_BYTES;
        if (++best->taken == best->count && until_exhausted)
            return bytes;
    }
}

uint64_t sim_taken_counts(const sim_sorted_list *lists, int ways)
{
    uint64_t counts = 0;
    for (int i = 0; i < ways; i++)
        counts |= (uint64_t)lists[i].taken << 16 * i;
    return counts;
}

static void merge_runs(sim_execution *x)
{
    enum { RUN_UNIT = 64, MAX_MERGES = 255 };
    const ptoc_isa_operand *from = &x->operands[1];
    int64_t length = sim_integer_operand(x, 2), columns = from->valid_columns, size = sim_size(from);
    sim_require(x,
                length > 0 && length <= columns && length % RUN_UNIT == 0 && columns % (WAYS * length) == 0 &&
                    columns / (WAYS * length) <= MAX_MERGES,
                "cannot cut %" PRId64 " columns into 1 to %d groups of four runs of %" PRId64 ", a multiple of %d",
                columns, MAX_MERGES, length, RUN_UNIT);
    sim_require_same_type(x, 1, 0);
    sim_require(x, columns <= x->operands[0].columns, "is out of range: its result is shorter than its source");
    sim_view source = sim_access_rows(x, 1, SIM_READ, 1, columns * size);
    sim_view result = sim_access_rows(x, 0, SIM_WRITE, 1, columns * size);
    for (int64_t start = 0; start < columns; start += WAYS * length) {
        sim_sorted_list lists[WAYS];
        for (int i = 0; i < WAYS; i++)
            lists[i] = (sim_sorted_list){sim_at(source, 0, start + i * length), length * size / RECORD_BYTES, 0};
        sim_merge_lists(sim_at(result, 0, start), lists, WAYS, false);
    }
}

/* The library merges into the scratch, and after a barrier copies as much as the result holds. So the result may lie
 * anywhere, even on a list. */
static void merge_tiles(sim_execution *x)
{
    sim_sorted_list lists[WAYS];
    int ways = x->count - 2;
    int64_t total = 0, size = sim_size(&x->operands[0]);
    for (int i = 0; i < ways; i++) {
        int64_t bytes = x->operands[2 + i].valid_columns * size;
        sim_require_same_type(x, 2 + i, 0);
        lists[i] = (sim_sorted_list){sim_access_rows(x, 2 + i, SIM_READ, 1, bytes), bytes / RECORD_BYTES, 0};
        total += bytes;
    }
    sim_use_scratch(x, 1, total);
    int64_t kept = sim_round_up(x->operands[0].valid_columns * size, PTOC_BLOCK_BYTES);
    sim_view merged = sim_temporary_matrix(x, PTOC_U8, 1, sim_max(total, kept));
    sim_poison(merged, merged.pitch);
    sim_merge_lists(merged, lists, ways, x->modifiers->until_exhausted);
    if (x->modifiers->until_exhausted)
        x->result = (int64_t)sim_taken_counts(lists, ways);

    sim_commit_accesses(x);
    sim_complete_pipe(x->core, x->pipe);
    sim_copy(sim_access_rows(x, 0, SIM_WRITE, 1, kept), merged, kept);
}

void sim_merge(sim_execution *x)
{
    for (int i = 0; i < x->count; i++)
        if (x->operands[i].kind == PTOC_ISA_TILE)
            sim_require(x, x->operands[i].layout == PTOC_ND && x->operands[i].rows == 1, "takes ND tiles of one row");
    (x->count == 3 ? merge_runs : merge_tiles)(x);
}
