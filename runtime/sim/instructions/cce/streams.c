/* An intrinsic's way to on-chip memory. For the vector unit, a mask and the strides cut each repeat into pieces. */
#include "runtime/sim/instructions/cce/actions.h"

#include <limits.h>

/* A repeat of 128 offsets is the longest. */
enum { LONGEST_REPEAT_BYTES = 2 * PTOC_REPEAT_BYTES };

/* Adjacent bytes, in the repeat and in memory alike. */
typedef struct {
    int64_t in_repeat, in_memory, bytes;
} piece;

typedef struct {
    int count;
    piece pieces[PTOC_CCE_MAX_LANES / 2 + LONGEST_REPEAT_BYTES / PTOC_BLOCK_BYTES];
} piece_list;

struct sim_stream {
    sim_view memory, copy;
    const uint8_t *live; /* UB itself, once `memory` is an earlier copy of it */
    int64_t repeats;
    piece_list usual, last;
};

sim_view sim_access_runs(sim_execution *x, int operand, sim_mode mode, sim_footprint runs)
{
    sim_footprint footprint = sim_merge_runs(runs);
    sim_view view = sim_at_byte(sim_access_tile(x, operand, mode, footprint), runs.start - footprint.start);
    view.pitch = runs.stride;
    return view;
}

void sim_require_aligned(const sim_execution *x, int operand, int64_t alignment)
{
    const ptoc_isa_operand *tile = &x->operands[operand];
    sim_require(x, tile->kind == PTOC_ISA_GLOBAL || tile->address % (uint64_t)alignment == 0,
                "is misaligned: its %s lies at byte %" PRIu64 " of %s, which is no multiple of %" PRId64,
                operand == SIM_DST ? "result" : "source", tile->address, sim_memory_name(tile->memory), alignment);
}

sim_lanes sim_masked_lanes(const ptoc_cce_call *call)
{
    return (sim_lanes){call->repeats, call->mask, call->last_mask};
}

sim_lanes sim_first_lanes(const ptoc_cce_call *call, int64_t count)
{
    return (sim_lanes){call->repeats, ptoc_cce_first_lanes(count), ptoc_cce_first_lanes(count)};
}

/* The first lane from `lane` on whose bit is `active`. */
static int next_lane(ptoc_cce_mask mask, int lane, bool active)
{
    for (; lane < PTOC_CCE_MAX_LANES; lane = (lane | 63) + 1) {
        uint64_t rest = (active ? mask.words[lane / 64] : ~mask.words[lane / 64]) >> lane % 64;
        if (rest)
            return lane + __builtin_ctzll(rest);
    }
    return PTOC_CCE_MAX_LANES;
}

static void add_piece(piece_list *list, piece next)
{
    piece *last = list->count ? &list->pieces[list->count - 1] : NULL;
    if (last && last->in_repeat + last->bytes >= next.in_repeat &&
        last->in_memory - last->in_repeat == next.in_memory - next.in_repeat)
        last->bytes = next.in_repeat + next.bytes - last->in_repeat;
    else
        list->pieces[list->count++] = next;
}

static void cut_into_pieces(piece_list *list, const ptoc_cce_operand *operand, ptoc_cce_mask mask)
{
    list->count = 0;
    for (int first = next_lane(mask, 0, true); first < PTOC_CCE_MAX_LANES;) {
        int end = next_lane(mask, first, false);
        int64_t byte = (int64_t)first * operand->element_bits / CHAR_BIT;
        int64_t end_byte = sim_divide_up((int64_t)end * operand->element_bits, CHAR_BIT);
        while (byte < end_byte) {
            int64_t block = byte / PTOC_BLOCK_BYTES, bytes = sim_min(end_byte, (block + 1) * PTOC_BLOCK_BYTES) - byte;
            add_piece(list, (piece){byte, block * operand->block_stride + byte % PTOC_BLOCK_BYTES, bytes});
            byte += bytes;
        }
        first = next_lane(mask, end, true);
    }
}

static void access_pieces(sim_execution *x, int operand, sim_mode mode, const piece_list *list, int64_t first_repeat,
                          int64_t repeats)
{
    int64_t stride = sim_cce_operand(x, operand)->repeat_stride;
    for (const piece *p = list->pieces; repeats && p < list->pieces + list->count; p++)
        sim_access_runs(x, operand, mode,
                        (sim_footprint){first_repeat * stride + p->in_memory, p->bytes, repeats, stride});
}

sim_view sim_temporary_repeat(sim_execution *x, ptoc_dtype dtype)
{
    sim_view view = sim_temporary_matrix(x, dtype, 1, LONGEST_REPEAT_BYTES / ptoc_dtype_bytes(dtype));
    memset(view.data, 0, LONGEST_REPEAT_BYTES);
    sim_mark(view, LONGEST_REPEAT_BYTES, false);
    return view;
}

sim_stream *sim_open_stream(sim_execution *x, int operand, sim_mode mode, sim_lanes lanes)
{
    const ptoc_cce_operand *described = sim_cce_operand(x, operand);
    sim_stream *stream = sim_temporary(x, sizeof *stream);
    cut_into_pieces(&stream->usual, described, lanes.mask);
    cut_into_pieces(&stream->last, described, lanes.last_mask);
    bool last_differs = memcmp(&lanes.mask, &lanes.last_mask, sizeof lanes.mask) != 0;
    access_pieces(x, operand, mode, &stream->usual, 0, lanes.repeats - last_differs);
    access_pieces(x, operand, mode, &stream->last, lanes.repeats - 1, last_differs);

    const sim_memory *ub = &x->core->memories[PTOC_UB];
    stream->memory = sim_at_byte((sim_view){ub->data, ub->undefined, described->repeat_stride, described->dtype},
                                 (int64_t)described->address);
    stream->copy = sim_temporary_repeat(x, described->dtype);
    stream->repeats = lanes.repeats;
    stream->live = NULL;
    return stream;
}

static const piece_list *pieces_of(const sim_stream *stream, int64_t repeat)
{
    return repeat + 1 < stream->repeats ? &stream->usual : &stream->last;
}

static int64_t end_of_repeat(const sim_stream *stream, int64_t repeat)
{
    const piece_list *list = pieces_of(stream, repeat);
    int64_t end = 0;
    for (const piece *p = list->pieces; p < list->pieces + list->count; p++)
        end = sim_max(end, repeat * stream->memory.pitch + p->in_memory + p->bytes);
    return end;
}

void sim_read_ahead(sim_execution *x, sim_stream *stream)
{
    int64_t bytes = sim_max(end_of_repeat(stream, stream->repeats - 2), end_of_repeat(stream, stream->repeats - 1));
    sim_view earlier = sim_temporary_matrix(x, PTOC_U8, 1, bytes);
    sim_copy(earlier, stream->memory, bytes);
    stream->live = stream->memory.data;
    stream->memory.data = earlier.data;
    stream->memory.undefined = earlier.undefined;
}

bool sim_is_overwritten(const sim_stream *stream, int64_t repeat)
{
    if (!stream || !stream->live)
        return false;
    const piece_list *list = pieces_of(stream, repeat);
    for (const piece *p = list->pieces; p < list->pieces + list->count; p++) {
        int64_t at = repeat * stream->memory.pitch + p->in_memory;
        if (memcmp(stream->live + at, stream->memory.data + at, (size_t)p->bytes) != 0)
            return true;
    }
    return false;
}

static void move_repeat(const sim_stream *stream, int64_t repeat, sim_view values, bool to_memory)
{
    const piece_list *list = pieces_of(stream, repeat);
    for (const piece *p = list->pieces; p < list->pieces + list->count; p++) {
        sim_view inside = sim_at_byte(sim_at(stream->memory, repeat, 0), p->in_memory);
        sim_view outside = sim_at_byte(values, p->in_repeat);
        sim_copy(to_memory ? inside : outside, to_memory ? outside : inside, p->bytes);
    }
}

sim_view sim_read_repeat(sim_stream *stream, int64_t repeat)
{
    move_repeat(stream, repeat, stream->copy, false);
    return stream->copy;
}

void sim_write_repeat(const sim_stream *stream, int64_t repeat, sim_view values)
{
    move_repeat(stream, repeat, values, true);
}
