#include "passes/analysis/access.h"

/* A table is gathered from on chip a piece at a time. Past this many pieces, a transfer for each element is faster. */
enum { MAX_TABLE_PIECES = 128, LONGEST_PIECE_OF_VECTOR = 8192, LONGEST_PIECE_OF_ROWS = 1024, TALLEST_PIECE = 128 };

/* Elements. Two bands make the smallest tile. */
enum { WIDEST_BAND = 4096 };

/* A transfer holds the gap between its rows in 32 bits. */
static bool fits_transfer(ptoc_address at, extent stride)
{
    return stride->max < INT32_MAX / ptoc_dtype_bytes(at.buffer->dtype);
}

extent lookup_stride(const ptoc_node *load)
{
    extent offset = load->is.from.offset;
    return ptoc_sub(ptoc_substitute(offset, load->is.lookup, ptoc_int(offset->context, 1)),
                    ptoc_substitute(offset, load->is.lookup, ptoc_int(offset->context, 0)));
}

int table_piece(const ptoc_nest *n, const ptoc_node *load, int row, int column)
{
    ptoc_address at = load->is.from;
    extent down = ptoc_stride_along(&n->space, at.offset, row), along = ptoc_stride_along(&n->space, at.offset, column);
    extent stride = lookup_stride(load);
    int longest = 0;
    if (ptoc_equals_int(along, 0) && ptoc_equals_int(stride, 1) && fits_transfer(at, down))
        longest = ptoc_equals_int(down, 0) ? LONGEST_PIECE_OF_VECTOR : LONGEST_PIECE_OF_ROWS;
    else if (ptoc_equals_int(along, 1) && ptoc_equals_int(down, 0) && fits_transfer(at, stride) &&
             !ptoc_equals_int(stride, 0))
        longest = TALLEST_PIECE;
    int64_t limit = load->is.index->max;
    return limit <= (int64_t)longest * MAX_TABLE_PIECES ? (int)min64(limit, longest) : 0;
}

static access_kind lookup_access(const ptoc_nest *n, const ptoc_node *load, int row, int column)
{
    ptoc_axes of_ids = load->is.operands[0]->axes;
    if (has_axis(of_ids, column) && table_piece(n, load, row, column))
        return ACCESS_TILE_LOOKUP;
    bool is_vector = !has_axis(load->axes, row) || !has_axis(load->axes, column);
    bool has_whole_rows =
        !has_axis(of_ids, column) && ptoc_equals_int(ptoc_stride_along(&n->space, load->is.from.offset, column), 1);
    return is_vector || has_whole_rows ? ACCESS_ROW_LOOKUP : ACCESS_IMPOSSIBLE;
}

bool constant_distance(ptoc_address from, ptoc_address to, int64_t *distance)
{
    if (from.buffer != to.buffer || from.age != to.age)
        return false;
    extent difference = ptoc_sub(to.offset, from.offset);
    *distance = difference->min;
    return ptoc_is_constant(difference);
}

/* Whether two plain loads differ at most in where they are. */
static bool are_alike(const ptoc_scalar_op *a, const ptoc_scalar_op *b)
{
    bool are = b->kind == PTOC_NODE_LOAD && !b->lookup && !b->pages && a->dtype == b->dtype &&
               a->from.buffer == b->from.buffer && a->from.age == b->from.age && a->constant == b->constant;
    for (int i = 0; i < PTOC_LOAD_BOUNDS; i++)
        are &= a->bounds[i].limit == b->bounds[i].limit;
    return are;
}

/* Whether the bounds of `b` are those of `a`, after it has moved `distance` elements along an axis. */
static bool bounds_follow(const ptoc_nest *n, const ptoc_scalar_op *a, const ptoc_scalar_op *b, int axis,
                          extent distance)
{
    extent step = ptoc_stride_along(&n->space, a->from.offset, axis);
    for (int i = 0; i < PTOC_LOAD_BOUNDS && a->bounds[i].index; i++)
        if (ptoc_mul(ptoc_sub(b->bounds[i].index, a->bounds[i].index), step) !=
            ptoc_mul(ptoc_stride_along(&n->space, a->bounds[i].index, axis), distance))
            return false;
    return true;
}

static bool distance_to(const ptoc_nest *n, ptoc_address from, const ptoc_node *load, int column, int other,
                        int64_t *distance)
{
    if (!load)
        return constant_distance(from, n->stores.items[other].to, distance);
    const ptoc_scalar_op *is = &n->nodes.items[other]->is;
    return are_alike(&load->is, is) && constant_distance(from, is->from, distance) &&
           bounds_follow(n, &load->is, is, column, ptoc_sub(is->from.offset, from.offset));
}

static bool rows_between(const ptoc_nest *n, const ptoc_node *load, const ptoc_node *other, int row, int64_t *rows)
{
    if (!are_alike(&load->is, &other->is) || other->axes != load->axes)
        return false;
    extent distance = ptoc_sub(other->is.from.offset, load->is.from.offset);
    extent steps = ptoc_exact_div(distance, ptoc_stride_along(&n->space, load->is.from.offset, row));
    *rows = steps ? steps->min : 0;
    return steps && ptoc_is_constant(steps) && bounds_follow(n, &load->is, &other->is, row, distance);
}

access_halo halo_of(const ptoc_nest *n, const ptoc_node *load, int row, int column)
{
    enum { WIDEST_GAP = 4, TALLEST = 15 };
    const ptoc_scalar_op *is = &load->is;
    const access_halo alone = {load, 1};
    /* A loop may keep its buffers on chip, where no load is needed. */
    bool can_share = has_axis(load->axes, row) && has_axis(load->axes, column) && !is->lookup && !is->pages &&
                     n->band == PTOC_NO_AXIS && !(is->from.buffer->loop && is->from.buffer->dtype == is->dtype);
    ptoc_foreach (store, &n->stores)
        can_share &= !reads_target_of(load, store);
    access_halo found = {load};
    int64_t rows = 0, highest = 0, lowest = 0;
    ptoc_foreach (other, &n->nodes) {
        if (!can_share || !rows_between(n, load, *other, row, &rows))
            continue;
        found.members++;
        found.top = rows < highest ? *other : found.top;
        highest = min64(highest, rows);
        lowest = max64(lowest, rows);
    }
    if (found.members < 2 || lowest - highest > min64(WIDEST_GAP * (found.members - 1), TALLEST))
        return alone;
    access_kind kind = access_of(n, found.top->is.from, found.top, row, column);
    found.row = (int)-highest;
    found.extra_rows = (int)(lowest - highest);
    return kind == ACCESS_DIRECT || kind == ACCESS_PICKED ? found : alone;
}

/* The scalar unit waits for each load, so it takes only those of small tensors, which are soon in L2. */
bool can_load_as_number(const ptoc_node *each)
{
    enum { MOST_ELEMENTS = 1 << 18 };
    const ptoc_scalar_op *is = &each->is;
    return is->kind == PTOC_NODE_LOAD && is->dtype == PTOC_F32 && !is->lookup && !is->pages && !has_bounds(each) &&
           is->from.buffer->tensor->role == PTOC_INPUT && is->from.buffer->size->max <= MOST_ELEMENTS &&
           (is->from.buffer->dtype == PTOC_F32 || is->from.buffer->dtype == PTOC_F16);
}

access_span span_of(const ptoc_nest *n, ptoc_address at, const ptoc_node *load, int column)
{
    int count = load ? n->nodes.count : n->stores.count;
    access_span found = {.step = (int)ptoc_stride_along(&n->space, at.offset, column)->min};
    int64_t distance = 0, lowest = 0;
    for (int other = 0; other < count; other++)
        lowest = distance_to(n, at, load, column, other, &distance) ? min64(lowest, distance) : lowest;
    int64_t start = lowest % found.step, first = 0, last = 0;
    for (int other = 0; other < count; other++) {
        if (!distance_to(n, at, load, column, other, &distance) || distance < start || distance >= start + found.step)
            continue;
        found.leader = found.members++ && distance >= first ? found.leader : other;
        first = found.members == 1 ? distance : min64(first, distance);
        last = max64(last, distance);
    }
    found.position = (int)-first;
    found.width = (int)(last - first + 1);
    return found;
}

static bool has_span(const ptoc_nest *n, ptoc_address at, const ptoc_node *load, int row, int column)
{
    extent down = ptoc_stride_along(&n->space, at.offset, row), step = ptoc_stride_along(&n->space, at.offset, column);
    if (!ptoc_is_constant(step) || step->min < 2 || step->min > LONGEST_PICKED_STEP || (load && load->is.lookup))
        return false;
    access_span s = span_of(n, at, load, column);
    extent length = ptoc_add_int(ptoc_mul(n->space.lengths[column], step), s.width - s.step);
    /* What lies between the columns may be another core's to write. */
    bool is_written = !load || at.buffer->tensor->role == PTOC_INOUT || at.buffer->tensor->role == PTOC_OUTPUT;
    ptoc_foreach (store, &n->stores) {
        if (!load && store->index && store->to.offset == at.offset)
            return false;
        is_written |= store->to.buffer->tensor == at.buffer->tensor && store->to.age == at.age;
    }
    return (!is_written || s.members == s.step) && (ptoc_equals_int(down, 0) || ptoc_always_le(length, down));
}

bool stays_in_page(const ptoc_nest *n, const ptoc_node *load, ptoc_axes axes)
{
    extent offset = load->is.from.offset, first = without_axes(&n->space, offset, axes);
    int64_t aligned = ptoc_gcd(ptoc_known_divisor(first), ptoc_known_divisor(load->is.pages->size));
    return highest_index(&n->space, ptoc_sub(offset, first))->max < aligned;
}

/* Each row lies within a page, and a page holds a whole number of rows. */
static access_kind paged_access(const ptoc_nest *n, const ptoc_node *load, int row, int column)
{
    extent offset = load->is.from.offset, down = ptoc_stride_along(&n->space, offset, row);
    bool has_lines = ptoc_equals_int(ptoc_stride_along(&n->space, offset, column), 1) &&
                     stays_in_page(n, load, ptoc_axis_bit(column));
    bool has_rows = ptoc_equals_int(down, 0) || (down->min > 0 && ptoc_exact_div(load->is.pages->size, down));
    return has_lines && has_rows ? ACCESS_DIRECT : ACCESS_IMPOSSIBLE;
}

/* Each bound runs along one side of the tile at most. Along the columns it counts the elements in memory. */
static access_kind bounded_access(const ptoc_nest *n, const ptoc_node *load, int row, int column)
{
    ptoc_address at = load->is.from;
    extent down = ptoc_stride_along(&n->space, at.offset, row), along = ptoc_stride_along(&n->space, at.offset, column);
    bool is_possible = fits_transfer(at, down) && (has_axis(load->axes, column) || !has_axis(load->axes, row));
    ptoc_foreach_bound(bound, &load->is)
    {
        ptoc_axes axes = ptoc_axes_of(&n->space, bound->index);
        is_possible &= has_axis(axes, column)
                           ? !has_axis(axes, row) && ptoc_stride_along(&n->space, bound->index, column) == along
                           : !has_axis(axes, row) || ptoc_stride_along(&n->space, bound->index, row)->min > 0;
    }
    if (is_possible && has_span(n, at, load, row, column))
        return ACCESS_PICKED;
    bool has_lines =
        ptoc_equals_int(along, 1) && (!has_axis(load->axes, row) || ptoc_always_le(n->space.lengths[column], down));
    return is_possible && (has_lines || !has_axis(load->axes, column)) ? ACCESS_DIRECT : ACCESS_IMPOSSIBLE;
}

/* As those of windows may. A transfer cannot step back between its rows. */
static bool lines_overlap(const ptoc_nest *n, extent apart, int along)
{
    extent length = n->space.lengths[along];
    return apart->max > 0 && apart->max < length->max && !ptoc_always_le(length, apart);
}

access_kind access_of(const ptoc_nest *n, ptoc_address at, const ptoc_node *load, int row, int column)
{
    if (has_bounds(load))
        return bounded_access(n, load, row, column);
    if (load && load->is.pages)
        return paged_access(n, load, row, column);
    if (load && load->is.lookup && (load->is.operands[0]->axes & (ptoc_axis_bit(row) | ptoc_axis_bit(column))))
        return lookup_access(n, load, row, column);
    extent down = ptoc_stride_along(&n->space, at.offset, row), along = ptoc_stride_along(&n->space, at.offset, column);
    if (!fits_transfer(at, down) || !fits_transfer(at, along))
        return ACCESS_IMPOSSIBLE;
    if (has_span(n, at, load, row, column))
        return ACCESS_PICKED;
    if (ptoc_equals_int(along, 1) ? lines_overlap(n, down, column)
                                  : ptoc_equals_int(down, 1) && lines_overlap(n, along, row))
        return ACCESS_IMPOSSIBLE;
    if (ptoc_equals_int(along, 0)) {
        along = down;
        down = ptoc_int(n->context, 0);
    }
    if (ptoc_equals_int(along, 0) || ptoc_equals_int(along, 1))
        return ACCESS_DIRECT;
    return ptoc_equals_int(down, 0) || ptoc_equals_int(down, 1) ? ACCESS_TRANSPOSED : ACCESS_IMPOSSIBLE;
}

access_kind access_of_store(const ptoc_nest *n, const ptoc_store *store, int row, int column)
{
    ptoc_axes of_ids = store->index ? store->index->axes : 0;
    if (has_axis(of_ids, column))
        return ACCESS_IMPOSSIBLE;
    if (!has_axis(of_ids, row))
        return access_of(n, store->to, NULL, row, column);
    extent along = ptoc_stride_along(&n->space, store->to.offset, column);
    return ptoc_equals_int(along, 0) || ptoc_equals_int(along, 1) ? ACCESS_ROW_LOOKUP : ACCESS_IMPOSSIBLE;
}

bool are_read_one_by_one(const ptoc_nest *n, const ptoc_node *ids, const ptoc_node *load, int row, int column)
{
    if (ids->is.kind == PTOC_NODE_INDEX && !ids->axes)
        return true;
    return ids->is.kind == PTOC_NODE_LOAD && !ids->is.lookup && !ids->is.pages && !has_bounds(ids) &&
           ids->is.from.buffer->tensor->role == PTOC_INPUT &&
           !(load && access_of(n, load->is.from, load, row, column) == ACCESS_TILE_LOOKUP);
}

int band_rows_of(const ptoc_nest *n)
{
    return n->band == PTOC_NO_AXIS ? 0 : (int)align_up(n->space.lengths[n->band]->max, FRACTAL);
}

/* A band of a full tile must be one burst. A value that lacks the columns is a small matrix. */
static bool suits_bands(const ptoc_nest *n, ptoc_address at, const ptoc_node *load)
{
    ptoc_axes axes = ptoc_axes_of(&n->space, at.offset);
    if (at.buffer->loop && compute_type_of(at.buffer->dtype) == at.buffer->dtype)
        return false;
    if (!has_axis(axes, n->row) && !has_axis(axes, n->band))
        return access_of(n, at, load, n->row, n->column) == ACCESS_DIRECT;
    if (!has_axis(axes, n->column))
        return access_of(n, at, load, n->row, n->band) == ACCESS_DIRECT;
    return access_of(n, at, load, n->row, n->column) == ACCESS_DIRECT &&
           ptoc_equals_int(ptoc_stride_along(&n->space, at.offset, n->column), 1) &&
           ptoc_stride_along(&n->space, at.offset, n->band) == n->space.lengths[n->column];
}

bool can_have_bands(const ptoc_nest *n)
{
    ptoc_axes three = ptoc_axis_bit(n->row) | ptoc_axis_bit(n->band) | ptoc_axis_bit(n->column);
    if (__builtin_popcount(three) != 3 || n->reduction)
        return false;
    extent width = n->space.lengths[n->column];
    bool can = ptoc_is_constant(width) && width->min % FRACTAL == 0 && width->min > 0 &&
               n->space.lengths[n->band]->max <= WIDEST_BAND / width->min &&
               band_rows_of(n) * width->min <= WIDEST_BAND;
    ptoc_foreach (each, &n->nodes) {
        const ptoc_scalar_op *is = &(*each)->is;
        if (is->kind == PTOC_NODE_INDEX || is->pages || has_bounds(*each) || (is->lookup && is->operands[0]->axes))
            can &= !((*each)->axes & three);
        can = can && (is->kind != PTOC_NODE_LOAD || suits_bands(n, is->from, *each));
    }
    ptoc_foreach (store, &n->stores)
        can = can && !store->index && suits_bands(n, store->to, NULL);
    return can;
}
