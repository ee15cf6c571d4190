#include "passes/analysis/cost/tile_cost.h"

#include "runtime/timing/cost.h"

#include <math.h>

static ptoc_isa_operand tile_of(int64_t rows, int64_t columns, int64_t valid_rows, int64_t valid_columns,
                                ptoc_dtype dtype)
{
    return (ptoc_isa_operand){PTOC_ISA_TILE,
                              dtype,
                              .dynamic = true,
                              .rows = rows,
                              .columns = columns,
                              .valid_rows = valid_rows,
                              .valid_columns = valid_columns};
}

static ptoc_isa_operand shaped(const tile_pricer *p, tile_shape shape, ptoc_dtype dtype)
{
    if (shape == BY_ROW)
        return tile_of(1, align_up(p->g.rows, FRACTAL), 1, p->rows, dtype);
    if (shape == UNIFORM)
        return tile_of(1, PER_BLOCK, 1, 1, dtype);
    ptoc_isa_operand tile =
        tile_of(shape == FULL ? p->g.rows : 1, p->g.columns, shape == FULL ? p->rows : 1, p->columns, dtype);
    tile.only_rows_dynamic = p->is_full;
    return tile;
}

static ptoc_isa_operand flat(ptoc_isa_operand tile)
{
    if (tile.rows == 1)
        return tile;
    return tile_of(1, tile.rows * tile.columns, 1, tile.valid_rows * tile.columns, tile.dtype);
}

static ptoc_isa_operand lanes(const tile_pricer *p, tile_shape shape, ptoc_dtype dtype)
{
    ptoc_isa_operand tile = shaped(p, shape, dtype);
    return tile.columns < PER_REPEAT || p->is_full ? flat(tile) : tile;
}

static const ptoc_isa_operand NUMBER = {PTOC_ISA_REAL};

/* Nearly every instruction needs the one before, so a barrier follows it. Its sources are taken to lie in
 * different banks, as `allocate` tries to place them. */
static void spend(tile_pricer *p, ptoc_opcode opcode, ptoc_isa_operand to, ptoc_isa_operand a,
                  const ptoc_isa_operand *b)
{
    ptoc_isa_operand operands[] = {to, a, b ? *b : NUMBER};
    operands[2].address = (uint64_t)p->chip->banks.groups * (uint64_t)p->chip->banks.bank_bytes + PTOC_REPEAT_BYTES;
    ptoc_instruction instruction = {opcode, {.saturation = PTOC_SATURATE_ON}, b ? 3 : 2, operands};
    instruction_cost cost = ptoc_vector_instruction_cost(p->chip, &instruction);
    p->vector += p->times * (fmax(cost.busy, cost.issue - p->chip->scalar.issue_cycles) + cost.latency);
    p->issue += p->times * (cost.issue + p->chip->scalar.issue_cycles);
}

static void spend_on(tile_pricer *p, ptoc_opcode opcode, ptoc_isa_operand tile, const ptoc_isa_operand *second)
{
    spend(p, opcode, tile, tile, second);
}

static void convert(tile_pricer *p, ptoc_isa_operand tile, ptoc_dtype from, ptoc_dtype to)
{
    ptoc_isa_operand source = tile;
    source.dtype = from;
    tile.dtype = to;
    spend(p, PTOC_TCVT, tile, source, NULL);
}

/* Between a buffer's type and a node's. One-byte types go by way of f16, but for floats that the chip converts. */
static void convert_stored(tile_pricer *p, ptoc_isa_operand tile, ptoc_dtype stored)
{
    bool is_native = ptoc_is_small_float(stored) && p->dtype == PTOC_F32;
    if (ptoc_is_packed(stored) && !ptoc_can_convert(p->chip->arch, PTOC_I4, PTOC_F16))
        for (int shifts = 0; shifts < 4; shifts++)
            convert(p, tile, PTOC_I16, PTOC_F16);
    if (ptoc_dtype_bytes(stored) == 1 && !is_native)
        convert(p, tile, PTOC_U8, PTOC_F16);
    if (stored != p->dtype && p->dtype != PTOC_F16)
        convert(p, tile, stored == PTOC_I64 ? PTOC_I64 : PTOC_F16, p->dtype == PTOC_I16 ? PTOC_I16 : PTOC_F32);
}

/* Integers take as long as floats of their width. */
static ptoc_dtype working_type(const tile_pricer *p)
{
    return ptoc_dtype_bytes(p->dtype) == ptoc_dtype_bytes(PTOC_F16) ? PTOC_F16 : PTOC_F32;
}

void price_fill(tile_pricer *p, tile_shape shape)
{
    spend(p, PTOC_TEXPANDS, flat(shaped(p, shape, working_type(p))), NUMBER, NULL);
}

static void with_row_values(tile_pricer *p, ptoc_opcode opcode, tile_shape shape)
{
    ptoc_isa_operand column = tile_of(align_up(p->g.rows, FRACTAL), 1, p->rows, 1, working_type(p));
    column.layout = PTOC_DN;
    spend_on(p, opcode, shaped(p, shape, working_type(p)), &column);
}

static tile_shape shape_of_node(const tile_pricer *p, const ptoc_node *each)
{
    return shape_in(p->g, each->axes);
}

bool is_number(geometry g, const ptoc_node *each)
{
    return (!each->axes && !each->level) || is_loaded_as_number(g, each) ||
           (each->is.kind == PTOC_NODE_INDEX && shape_in(g, each->axes) == UNIFORM);
}

static void broadcast(tile_pricer *p, const ptoc_node *each, tile_shape shape)
{
    tile_shape own = shape_of_node(p, each);
    if (is_number(p->g, each)) {
        price_fill(p, shape);
    } else if (own == BY_COLUMN && shape == FULL) {
        spend(p, PTOC_TCOLEXPAND, shaped(p, FULL, working_type(p)), shaped(p, BY_COLUMN, working_type(p)), NULL);
    } else if (own != shape) {
        price_fill(p, shape);
        with_row_values(p, PTOC_TROWEXPANDADD, shape);
    }
}

static void price_binary(tile_pricer *p, ptoc_opcode opcode, const ptoc_node *a, const ptoc_node *b)
{
    tile_shape shape = shape_of_node(p, a) | shape_of_node(p, b);
    bool divides = opcode == PTOC_TDIV;
    ptoc_isa_operand tile = lanes(p, shape, working_type(p)), row = shaped(p, BY_COLUMN, working_type(p));
    if (!divides && !is_number(p->g, b) && shape_of_node(p, b) == shape &&
        (is_number(p->g, a) || shape_of_node(p, a) != shape)) {
        if (opcode == PTOC_TSUB)
            spend_on(p, PTOC_TMULS, tile, &NUMBER);
        price_binary(p, PTOC_TADD, b, a);
        return;
    }
    if (is_number(p->g, b) || is_number(p->g, a)) {
        spend_on(p, divides ? PTOC_TDIVS : PTOC_TMULS, tile, &NUMBER);
        return;
    }
    broadcast(p, a, shape);
    if (shape_of_node(p, b) == shape)
        spend_on(p, opcode, tile, &tile);
    else if (shape_of_node(p, b) == BY_COLUMN)
        spend_on(p, divides ? PTOC_TCOLEXPANDDIV : PTOC_TCOLEXPANDADD, shaped(p, shape, working_type(p)), &row);
    else
        with_row_values(p, divides ? PTOC_TROWEXPANDDIV : PTOC_TROWEXPANDADD, shape);
}

static void price_index(tile_pricer *p, tile_shape shape)
{
    for (tile_shape side = BY_ROW; side <= BY_COLUMN; side++)
        if (shape & side)
            spend_on(p, PTOC_TADDS, shaped(p, side, PTOC_F32), &NUMBER);
    if (shape == FULL) {
        spend(p, PTOC_TCOLEXPAND, shaped(p, FULL, PTOC_F32), shaped(p, BY_COLUMN, PTOC_F32), NULL);
        with_row_values(p, PTOC_TROWEXPANDADD, FULL);
    }
}

static void price_choice(tile_pricer *p, const ptoc_node *select, tile_shape shape)
{
    ptoc_node *const *operands = select->is.operands;
    ptoc_isa_operand tile = flat(shaped(p, shape, PTOC_F32));
    for (int i = 0; i < PTOC_NODE_OPERANDS; i++)
        if (i != 1 || !is_number(p->g, operands[1]))
            broadcast(p, operands[i], shape);
    spend_on(p, PTOC_TCMP, tile, &tile);
    spend_on(p, PTOC_TSEL, tile, &tile);
}

/* A constant is selected only in a strip along the mask's border, where that is narrow, and filled in beyond it. */
static void price_mask(tile_pricer *p, const ptoc_node *select, tile_shape shape)
{
    ptoc_node *const *operands = select->is.operands;
    tile_shape of_index = shape_of_node(p, operands[0]);
    bool hides_with_number = shape == FULL && (is_number(p->g, operands[2]) || is_number(p->g, operands[3]));
    tile_pricer strip = *p;
    int width = (int)align_up((of_index & BY_ROW ? p->g.rows - 1 : 0) + PER_BLOCK, PER_BLOCK);
    if (hides_with_number && (of_index == BY_ROW || 3 * width <= p->g.columns)) {
        ptoc_isa_operand hidden = shaped(p, FULL, PTOC_F32);
        hidden.valid_columns = (hidden.valid_columns + 1) / 2;
        spend(&strip, PTOC_TEXPANDS, hidden, NUMBER, NULL);
        strip.columns = strip.g.columns = width;
        strip.is_full = false;
        for (int copies = 0; copies < 2; copies++)
            spend_on(&strip, PTOC_TMULS, shaped(&strip, FULL, PTOC_F32), &NUMBER);
    }
    price_index(&strip, of_index);
    price_choice(&strip, select, shape);
    p->vector = strip.vector;
    p->issue = strip.issue;
}

static void transpose(tile_pricer *p, int64_t rows, int64_t columns)
{
    rows = align_up(rows, FRACTAL);
    columns = align_up(columns, PER_BLOCK);
    spend(p, PTOC_TTRANS, tile_of(columns, rows, columns, rows, PTOC_F32),
          tile_of(rows, columns, rows, columns, PTOC_F32), NULL);
}

/* Halves the rows or the columns until at most `goal` are left. */
static void fold(tile_pricer *p, ptoc_isa_operand tile, bool of_rows, int64_t goal)
{
    int64_t *valid = of_rows ? &tile.valid_rows : &tile.valid_columns, length = *valid;
    for (int64_t size = of_rows ? tile.rows : tile.columns; size > goal; length = min64(length, size)) {
        size = align_up((size + 1) / 2, goal);
        *valid = length - size;
        if (*valid > 0)
            spend_on(p, PTOC_TMAX, tile, &tile);
    }
}

static void price_reduction(tile_pricer *p, const ptoc_node *reduction, tile_shape over)
{
    tile_shape shape = shape_of_node(p, reduction) | over;
    ptoc_isa_operand tile = shaped(p, shape, PTOC_F32);
    if (shape == FULL && (over & BY_ROW)) {
        fold(p, tile, true, 1);
        tile = shaped(p, BY_COLUMN, PTOC_F32);
        over &= BY_COLUMN;
    }
    int64_t height = ptoc_fast_reduction_rows(p->chip->arch, tile.columns);
    ptoc_isa_operand result = tile_of(tile.rows, 1, tile.valid_rows, 1, PTOC_F32);
    result.layout = PTOC_DN;
    if (!over) {
        spend_on(p, PTOC_TMULS, tile, &NUMBER);
    } else if (reduction->is.dtype != PTOC_F32) {
        fold(p, tile, false, PER_BLOCK);
        transpose(p, tile.rows, PER_BLOCK);
        fold(p, tile_of(PER_BLOCK, align_up(tile.rows, FRACTAL), PER_BLOCK, tile.valid_rows, PTOC_F32), true, 1);
    } else if (height && tile.rows % height == 0 && tile.valid_columns == tile.columns) {
        ptoc_isa_operand band = tile_of(height, tile.columns, height, tile.columns, PTOC_F32);
        band.dynamic = false;
        for (int64_t first = 0; first < tile.valid_rows; first += height)
            spend(p, PTOC_TROWSUM, result, band, &band);
    } else {
        fold(p, tile, false, PER_REPEAT);
        tile.valid_columns = min64(tile.valid_columns, PER_REPEAT);
        spend(p, PTOC_TROWSUM, result, tile, &tile);
    }
}

/* Down the rows, a scan adds each row to the next. Along a row, it does that to the row's transpose, in blocks. */
static void price_scan(tile_pricer *p, tile_shape over)
{
    ptoc_isa_operand row = shaped(p, BY_COLUMN, PTOC_F32);
    double times = p->times;
    if (over & BY_COLUMN) {
        for (int way = 0; way < 2; way++) {
            transpose(p, p->g.columns / FRACTAL, FRACTAL);
            spend_on(p, PTOC_TADD, row, &row);
        }
        row.valid_columns = row.columns = max64(p->columns / FRACTAL, 1);
    }
    p->times *= over & BY_COLUMN ? 2 * FRACTAL : over & BY_ROW ? (double)p->rows : 1;
    spend_on(p, PTOC_TADD, row, &row);
    p->times = times;
}

void price_accumulation(tile_pricer *p, const ptoc_node *reduction)
{
    tile_shape shape = shape_in(p->g, ~0U);
    ptoc_isa_operand tile = shaped(p, shape, PTOC_F32);
    broadcast(p, reduction->is.operands[0], shape);
    spend_on(p, PTOC_TADD, tile, &tile);
}

void price_node(tile_pricer *p, const ptoc_node *each, tile_shape reduced, bool is_masked)
{
    tile_shape shape = shape_of_node(p, each);
    p->dtype = each->is.dtype;
    ptoc_isa_operand tile = lanes(p, shape, working_type(p));
    ptoc_node *const *operands = each->is.operands;
    switch (each->is.kind) {
    case PTOC_NODE_CONSTANT:
    case PTOC_NODE_LOAD:
    case PTOC_NODE_BITCAST:
        break;
    case PTOC_NODE_INDEX:
        price_index(p, shape);
        break;
    case PTOC_NODE_UNARY:
        spend_on(p, each->is.opcode, tile, NULL);
        break;
    case PTOC_NODE_BINARY:
        for (int i = 0; each->is.opcode == PTOC_TAND && i < 2; i++)
            broadcast(p, operands[i], shape);
        if (each->is.opcode == PTOC_TAND)
            spend_on(p, PTOC_TADD, tile, &tile);
        else
            price_binary(p, each->is.opcode, operands[0], operands[1]);
        break;
    case PTOC_NODE_ADD_MULTIPLE:
        spend_on(p, PTOC_TAXPY, tile, &NUMBER);
        break;
    case PTOC_NODE_NARROW:
        convert(p, tile, PTOC_F32, PTOC_F16);
        convert(p, tile, PTOC_F16, PTOC_F32);
        break;
    case PTOC_NODE_CONVERT:
        convert(p, tile, ptoc_dtype_bits(operands[0]->is.dtype) == 16 ? PTOC_F16 : PTOC_F32, working_type(p));
        break;
    case PTOC_NODE_SHIFT:
        spend_on(p, PTOC_TMULS, tile, &NUMBER);
        break;
    case PTOC_NODE_SELECT:
        if (!compares_corners(each)) {
            price_choice(p, each, shape);
            break;
        }
        broadcast(p, operands[is_number(p->g, operands[2]) && !is_number(p->g, operands[3]) ? 3 : 2], shape);
        if (is_masked)
            price_mask(p, each, shape);
        break;
    case PTOC_NODE_REDUCE:
        price_reduction(p, each, reduced);
        break;
    case PTOC_NODE_FOLD:
        price_reduction(p, each, BY_COLUMN);
        break;
    case PTOC_NODE_SCAN:
        price_scan(p, reduced);
        break;
    }
}

/* The transfers of an access, and what rearranges its elements on chip. Gives the tile as it is converted. */
static ptoc_isa_operand price_transfers(tile_pricer *p, ptoc_dtype dtype, tile_shape shape, const access_plan *plan,
                                        bool writes, moved_tile *moved)
{
    ptoc_isa_operand tile = lanes(p, shape, PTOC_F32), exact = shaped(p, shape, PTOC_F32), all = flat(exact);
    double elements = (double)(exact.valid_rows * exact.valid_columns), transfers = 1;
    double bursts = plan->has_adjacent_rows && p->is_full ? 1 : (double)exact.valid_rows;
    if (p->g.band_rows && (shape & BY_ROW)) {
        bursts = (double)p->rows / p->g.band_rows;
        elements *= p->band_share;
    } else if (plan->kind == ACCESS_TRANSPOSED) {
        bursts = (double)exact.valid_columns;
        transpose(p, exact.columns, exact.rows);
        tile = flat(
            tile_of(exact.columns, align_up(exact.rows, PER_BLOCK), exact.valid_columns, exact.valid_rows, PTOC_F32));
    } else if (plan->kind == ACCESS_PICKED) {
        transfers = 1.0 / plan->span.members;
        elements *= plan->span.step * transfers;
        bursts *= transfers;
        tile.columns = tile.valid_columns = max64(all.valid_columns * plan->span.step / plan->span.members, 1);
        tile.rows = tile.valid_rows = 1;
        spend_on(p, PTOC_TMULS, all, &NUMBER);
        spend_on(p, PTOC_TGATHER, all, &all);
    } else if (plan->kind == ACCESS_ROW_LOOKUP) {
        transfers = bursts = shape == FULL ? (double)p->rows : elements;
        p->issue += p->times * transfers * p->chip->scalar.access_cycles;
        if (shape != FULL)
            transpose(p, exact.columns, 1);
    } else if (plan->kind == ACCESS_TILE_LOOKUP) {
        double times = p->times;
        transfers = bursts = plan->table_pieces;
        elements = plan->table_bytes / element_bytes(dtype);
        p->times *= transfers;
        spend_on(p, PTOC_TGATHER, all, &all);
        spend_on(p, PTOC_TSEL, all, &all);
        p->times = times;
    }
    *moved = (moved_tile){elements * element_bytes(dtype), bursts};
    double each = ptoc_transfer_cycles(p->chip, writes ? PTOC_UB_TO_GM : PTOC_GM_TO_UB, moved->bytes / transfers);
    /* Only a few transfers can wait for memory at a time. */
    double waiting = p->chip->gm.hit_latency_ns * ptoc_cycles_per_ns(p->chip) / p->chip->gm.transfers_in_flight;
    *(writes ? &p->store : &p->load) += p->times * transfers * fmax(each, waiting);
    /* A transfer comes with two flags, each of which is set and awaited. */
    p->issue += p->times * (transfers + 4) * p->chip->scalar.issue_cycles;
    return tile;
}

moved_tile price_load(tile_pricer *p, const ptoc_node *load, const access_plan *plan, bool is_only_copied)
{
    const ptoc_loop_buffer *from = load->is.from.buffer;
    tile_shape shape = shape_of_node(p, load);
    moved_tile moved = {0};
    /* A tile's indices arrive behind the rows of the tile before, and its own rows wait until they are converted. */
    if (load->is.lookup && plan->kind != ACCESS_TILE_LOOKUP)
        p->load += p->times * (p->chip->gm.miss_latency_ns * ptoc_cycles_per_ns(p->chip) +
                               2 * (p->chip->vector_start_cycles + p->chip->vector[PTOC_VECTOR_ADD].latency_cycles));
    if (from->placement == PTOC_IN_UB_FROM_CUBE)
        spend_on(p, PTOC_TMULS, lanes(p, shape, PTOC_F32), &NUMBER);
    if (from->placement != PTOC_IN_GLOBAL)
        return moved;
    if (is_loaded_as_number(p->g, load)) {
        p->issue += p->times * p->chip->scalar.access_cycles;
        return moved;
    }
    if (plan->halo.members > 1 && plan->halo.top != load)
        return moved;
    p->rows += plan->halo.extra_rows;
    p->g.rows += plan->halo.extra_rows;
    ptoc_isa_operand tile = price_transfers(p, from->dtype, shape, plan, false, &moved);
    if (!is_only_copied)
        convert_stored(p, tile, from->dtype);
    if (has_bounds(load))
        spend(p, PTOC_TEXPANDS, tile_of(p->g.rows, p->g.columns, p->rows, 1, PTOC_F32), NUMBER, NULL);
    p->rows -= plan->halo.extra_rows;
    p->g.rows -= plan->halo.extra_rows;
    return moved;
}

moved_tile price_store(tile_pricer *p, const ptoc_store *store, tile_shape shape, const access_plan *plan, bool is_copy)
{
    const ptoc_loop_buffer *to = store->to.buffer;
    ptoc_isa_operand tile = lanes(p, shape, PTOC_F32);
    moved_tile moved = {0};
    p->dtype = store->value->is.dtype;
    broadcast(p, store->value, shape);
    if (to->placement == PTOC_IN_GLOBAL)
        tile = price_transfers(p, to->dtype, shape, plan, true, &moved);
    else if (!is_copy)
        spend_on(p, PTOC_TMULS, tile, &NUMBER);
    if (to->placement == PTOC_IN_L1)
        p->store += p->times *
                    ptoc_transfer_cycles(p->chip, PTOC_UB_TO_L1,
                                         (double)(tile.valid_rows * tile.valid_columns * ptoc_dtype_bytes(to->dtype)));
    if (!is_copy)
        convert_stored(p, tile, to->dtype);
    return moved;
}
