/* Instruction selection for the elementwise nodes of a vector nest. */
#include "passes/lower/vector/writer.h"

typedef struct {
    ptoc_opcode plain, with_number, with_row_values, with_column_values;
} opcode_family;

static opcode_family family_of(ptoc_opcode plain)
{
    static const opcode_family families[] = {
        {PTOC_TADD, PTOC_TADDS, PTOC_TROWEXPANDADD, PTOC_TCOLEXPANDADD},
        {PTOC_TSUB, PTOC_TSUBS, PTOC_TROWEXPANDSUB, PTOC_TCOLEXPANDSUB},
        {PTOC_TMUL, PTOC_TMULS, PTOC_TROWEXPANDMUL, PTOC_TCOLEXPANDMUL},
        {PTOC_TDIV, PTOC_TDIVS, PTOC_TROWEXPANDDIV, PTOC_TCOLEXPANDDIV},
        {PTOC_TMAX, PTOC_TMAXS, PTOC_TROWEXPANDMAX, PTOC_TCOLEXPANDMAX},
        {PTOC_TMIN, PTOC_TMINS, PTOC_TROWEXPANDMIN, PTOC_TCOLEXPANDMIN},
    };
    const opcode_family *family = families;
    while (family->plain != plain)
        family++;
    return *family;
}

static purpose temporary(purpose use)
{
    return (purpose){use.name, use.dtype, 1};
}

/* Narrow rows would each take a repeat. Wide ones are safe: the library takes few, long rows one at a time. */
static ptoc_argument lanes_of(held a)
{
    if (a.is_number)
        return a.number;
    bool is_flat = a.tile.columns < PER_REPEAT || ptoc_equals_int(a.tile.valid_columns, a.tile.columns);
    return ptoc_tile_argument(is_flat ? flat_tile(a.tile) : a.tile);
}

static held result_for(writer *w, purpose use, tile_shape shape, held a, held b)
{
    for (int i = 0; i < 2 && use.slots <= 1; i++) {
        held operand = i ? b : a;
        if (operand.is_spent && operand.shape == shape &&
            ptoc_dtype_bytes(operand.tile.dtype) == ptoc_dtype_bytes(use.dtype)) {
            operand.tile.dtype = use.dtype;
            return operand;
        }
    }
    return claim_shape(w, use, shape);
}

static const held NOTHING;

held broadcast(writer *w, purpose use, held a, tile_shape shape)
{
    if (!a.is_number && a.shape == shape)
        return a;
    if (!a.is_number && a.shape == UNIFORM && shape == FULL)
        a = broadcast(w, temporary(use), a, BY_ROW);
    held result = claim_shape(w, use, shape);
    if (a.is_number) {
        fill_tile(w, result.tile, a.number);
    } else if (a.shape == BY_COLUMN) {
        ptoc_emit(w->e, PTOC_TCOLEXPAND, ptoc_tile_argument(result.tile), ptoc_tile_argument(a.tile));
    } else {
        /* TROWEXPAND loops on the scalar pipe. Adding to -0 changes no value. */
        fill_tile(w, result.tile, ptoc_constant_argument(ptoc_is_float(use.dtype) ? -0.0 : 0));
        ptoc_emit(w->e, PTOC_TROWEXPANDADD, ptoc_tile_argument(result.tile), ptoc_tile_argument(result.tile),
                  ptoc_tile_argument(as_column(a.tile)));
    }
    return result;
}

static held with_number(writer *w, purpose use, ptoc_opcode opcode, held a, ptoc_argument value)
{
    /* TSUBS negates through f32, which is inexact for large integers. */
    if (opcode == PTOC_TSUB && use.dtype == PTOC_I32) {
        opcode = PTOC_TADD;
        if (value.kind == PTOC_ARGUMENT_EXTENT)
            value.extent = ptoc_mul_int(value.extent, -1);
        else if (value.constant != INT32_MIN)
            value.constant = -value.constant;
    }
    /* In place, TDIVS multiplies by the reciprocal. */
    held result = result_for(w, use, a.shape, opcode == PTOC_TDIV ? NOTHING : a, NOTHING);
    ptoc_emit(w->e, family_of(opcode).with_number, lanes_of(result), lanes_of(a), value);
    return result;
}

static void emit_with_column_values(writer *w, ptoc_opcode opcode, ptoc_tile result, ptoc_tile a, ptoc_tile b)
{
    if (result.columns <= WIDEST_STRIDED) {
        ptoc_emit(w->e, family_of(opcode).with_column_values, ptoc_tile_argument(result), ptoc_tile_argument(a),
                  ptoc_tile_argument(b));
        return;
    }
    extent one = tiler_int(w->t, 1), row = ptoc_emit_for(w->e, "row", tiler_int(w->t, 0), result.valid_rows, one);
    ptoc_emit(w->e, opcode, ptoc_tile_argument(tile_part(result, row, 0, 1, one, result.valid_columns)),
              ptoc_tile_argument(tile_part(a, row, 0, 1, one, result.valid_columns)), ptoc_tile_argument(b));
    ptoc_emit_end(w->e);
}

held combine(writer *w, purpose use, ptoc_opcode opcode, held a, held b)
{
    tile_shape shape = a.shape | b.shape;
    bool commutes = opcode != PTOC_TSUB && opcode != PTOC_TDIV;
    if (commutes && !b.is_number && b.shape == shape && (a.is_number || a.shape != shape))
        return combine(w, use, opcode, b, a);
    /* Only the second operand can be the smaller. Negating costs less than spreading the first. */
    if (opcode == PTOC_TSUB && !b.is_number && b.shape == shape && (a.is_number || a.shape != shape))
        return combine(w, use, PTOC_TADD, with_number(w, temporary(use), PTOC_TMUL, b, ptoc_constant_argument(-1)), a);
    if (a.is_number && !b.is_number) {
        held quotient = claim_shape(w, use, shape);
        ptoc_emit(w->e, PTOC_TDIVS, lanes_of(quotient), a.number, lanes_of(b));
        return quotient;
    }

    a = broadcast(w, temporary(use), a, shape);
    if (b.is_number)
        return with_number(w, use, opcode, a, b.number);
    if (b.shape == UNIFORM && shape == FULL)
        b = broadcast(w, temporary(use), b, BY_ROW);
    held result = result_for(w, use, shape, a, b);
    if (b.shape == shape)
        ptoc_emit(w->e, opcode, lanes_of(result), lanes_of(a), lanes_of(b));
    else if (b.shape == BY_COLUMN)
        emit_with_column_values(w, opcode, result.tile, a.tile, b.tile);
    else
        ptoc_emit(w->e, family_of(opcode).with_row_values, ptoc_tile_argument(result.tile), ptoc_tile_argument(a.tile),
                  ptoc_tile_argument(as_column(b.tile)));
    return result;
}

static held extent_number(extent value)
{
    return number(ptoc_is_constant(value) ? ptoc_constant_argument((double)value->min) : ptoc_extent_argument(value));
}

held with_integer(writer *w, purpose use, ptoc_opcode opcode, held a, extent value)
{
    bool changes_nothing = ptoc_equals_int(value, opcode == PTOC_TMUL) && opcode != PTOC_TMAX && opcode != PTOC_TMIN;
    return changes_nothing ? a : combine(w, use, opcode, a, extent_number(value));
}

held scaled_ramp(writer *w, purpose use, tile_shape shape, extent stride)
{
    held ramp = w->ramps[use.dtype == PTOC_F32];
    ramp.shape = shape;
    ramp.tile.columns = shape == BY_ROW ? (int)align_up(w->g.rows, FRACTAL) : w->g.columns;
    ramp.tile.valid_columns = shape == BY_ROW ? w->valid_rows : w->valid_columns;
    return with_integer(w, temporary(use), PTOC_TMUL, ramp, resolve(w->t, stride));
}

held index_tile(writer *w, purpose use, extent index)
{
    const ptoc_space *in = &w->n->space;
    tile_shape shape = shape_of(w, ptoc_axes_of(in, index));
    held sum = extent_number(resolve(w->t, index));
    if (shape & BY_COLUMN)
        sum = combine(w, shape == FULL ? temporary(use) : use, PTOC_TADD, sum,
                      scaled_ramp(w, use, BY_COLUMN, ptoc_stride_along(in, index, w->g.column)));
    if (shape & BY_ROW)
        sum = combine(w, use, PTOC_TADD, sum, scaled_ramp(w, use, BY_ROW, ptoc_stride_along(in, index, w->g.row)));
    return sum;
}

/* TSEL has two barriers for each row, so it gets one long row. */
void emit_select(writer *w, ptoc_comparison comparison, ptoc_dtype dtype, held result, const held *operands)
{
    held a = operands[0], b = operands[1], x = operands[2], y = operands[3];
    purpose compared = {"compared", dtype, 1}, chosen = {"choice", result.tile.dtype, 1};
    ptoc_tile left = flat_tile(broadcast(w, compared, a, result.shape).tile);
    ptoc_argument right =
        b.is_number ? b.number : ptoc_tile_argument(flat_tile(broadcast(w, compared, b, result.shape).tile));
    ptoc_tile mask = claim_tile(w, (purpose){"mask", PTOC_U8, 1}, 1, (int)align_up(left.columns, PER_REPEAT) / 8,
                                left.valid_rows, ptoc_ceil_div_int(left.valid_columns, 8));
    ptoc_emit(w->e, b.is_number ? PTOC_TCMPS : PTOC_TCMP, ptoc_tile_argument(mask), ptoc_tile_argument(left), right)
        ->modifiers.comparison = comparison;

    ptoc_tile if_true = flat_tile(broadcast(w, chosen, x, result.shape).tile);
    ptoc_tile if_false = flat_tile(broadcast(w, chosen, y, result.shape).tile);
    ptoc_tile scratch = whole_tile(claim_tile(w, (purpose){"scratch", PTOC_U32, 1}, 1, PER_BLOCK, NULL, NULL));
    ptoc_emit(w->e, PTOC_TSEL, ptoc_tile_argument(flat_tile(result.tile)), ptoc_tile_argument(mask),
              ptoc_tile_argument(if_true), ptoc_tile_argument(if_false), ptoc_tile_argument(scratch));
}

static held select_tile(writer *w, const ptoc_node *select, purpose use)
{
    ptoc_node *const *operands = select->is.operands;
    held x = take(w, operands[2]), y = take(w, operands[3]);
    if (compares_corners(select))
        return select_by_corners(w, select, use, x, y);
    held a = take(w, operands[0]), b = take(w, operands[1]);
    tile_shape shape = a.shape | b.shape | x.shape | y.shape;
    held result = result_for(w, use, shape, x, y);
    emit_select(w, select->is.comparison, operands[0]->is.dtype, result, (held[]){a, b, x, y});
    return result;
}

/* Adds a multiple of a tile to one that is spent, in one instruction. */
static bool add_multiple(writer *w, purpose use, held sum, held term, held factor)
{
    /* A chip may round once here, and whether a tile is spent can differ between a nest's variants. */
    if (w->t->module->is_batch_invariant)
        return false;
    if (!sum.is_spent || use.slots > 1 || term.is_number || term.shape != sum.shape || !factor.is_number)
        return false;
    ptoc_emit(w->e, PTOC_TAXPY, lanes_of(sum), lanes_of(term), factor.number);
    return true;
}

/* In halves, since older revisions of pto-isa take no words. It has gone wrong on chips in place. */
static held masked_tile(writer *w, purpose use, held a, held b)
{
    tile_shape shape = a.shape | b.shape;
    held result = claim_shape(w, use, shape);
    ptoc_argument tiles[] = {lanes_of(result), lanes_of(broadcast(w, temporary(use), a, shape)),
                             lanes_of(broadcast(w, temporary(use), b, shape))};
    int halves = ptoc_dtype_bytes(use.dtype) / ptoc_dtype_bytes(PTOC_I16);
    for (int i = 0; i < PTOC_COUNT(tiles); i++) {
        tiles[i].tile.dtype = PTOC_I16;
        tiles[i].tile.columns *= halves;
        tiles[i].tile.valid_columns = ptoc_mul_int(tiles[i].tile.valid_columns, halves);
    }
    ptoc_emit_instruction(w->e, PTOC_TAND, PTOC_COUNT(tiles), tiles);
    return result;
}

static held binary_tile(writer *w, const ptoc_node *each, purpose use)
{
    held a = take(w, each->is.operands[0]), b = take(w, each->is.operands[1]);
    if (each->is.kind == PTOC_NODE_BINARY)
        return each->is.opcode == PTOC_TAND ? masked_tile(w, use, a, b) : combine(w, use, each->is.opcode, a, b);
    a.is_spent |= each->is.operands[0] == each->is.operands[1] && b.is_spent;
    held factor =
        each->is.operands[2] ? take(w, each->is.operands[2]) : number(ptoc_constant_argument(each->is.constant));
    if (add_multiple(w, use, a, b, factor))
        return a;
    /* Both operands may be one tile, which is then still needed. */
    b.is_spent &= a.is_number || b.tile.buffer != a.tile.buffer;
    return combine(w, use, PTOC_TADD, a, combine(w, temporary(use), PTOC_TMUL, b, factor));
}

static held unary_tile(writer *w, const ptoc_node *each, purpose use)
{
    const ptoc_node *operand = each->is.operands[0];
    held a = take(w, operand);
    a = broadcast(w, (purpose){use.name, operand->is.dtype, 1}, a, a.shape);
    ptoc_tile from = a.tile;
    if (each->is.kind == PTOC_NODE_NARROW) {
        from = claim_shape(w, (purpose){use.name, each->is.narrow, 1}, a.shape).tile;
        convert_tile(w, from, a.tile, PTOC_CAST_RINT);
    }
    held result = result_for(w, use, a.shape, a, NOTHING);
    if (each->is.kind == PTOC_NODE_UNARY)
        ptoc_emit(w->e, each->is.opcode, lanes_of(result), lanes_of(a));
    else
        convert_tile(w, result.tile, from, each->is.rounding);
    return result;
}

static held bitwise_tile(writer *w, const ptoc_node *each, purpose use)
{
    const ptoc_node *operand = each->is.operands[0];
    held a = take(w, operand);
    a = broadcast(w, (purpose){use.name, operand->is.dtype, 1}, a, a.shape);
    /* A shift in place has gone wrong on chips. */
    held result = result_for(w, use, a.shape, each->is.kind == PTOC_NODE_SHIFT ? NOTHING : a, NOTHING), bits = result;
    a.tile.dtype = bits.tile.dtype = ptoc_dtype_bytes(use.dtype) == ptoc_dtype_bytes(PTOC_I32) ? PTOC_I32 : PTOC_I16;
    if (each->is.kind == PTOC_NODE_SHIFT)
        ptoc_emit(w->e, PTOC_TSHRS, lanes_of(bits), lanes_of(a), ptoc_constant_argument(each->is.constant));
    else if (bits.tile.buffer != a.tile.buffer)
        copy_tile(w, lanes_of(bits).tile, lanes_of(a).tile);
    return result;
}

held compute_node(writer *w, const ptoc_node *each, purpose use)
{
    switch (each->is.kind) {
    case PTOC_NODE_CONSTANT:
        return number(ptoc_constant_argument(each->is.constant));
    case PTOC_NODE_INDEX:
        return index_tile(w, use, each->is.index);
    case PTOC_NODE_LOAD:
        return load_node_tile(w, each, use);
    case PTOC_NODE_UNARY:
    case PTOC_NODE_CONVERT:
    case PTOC_NODE_NARROW:
        return unary_tile(w, each, use);
    case PTOC_NODE_SHIFT:
    case PTOC_NODE_BITCAST:
        return bitwise_tile(w, each, use);
    case PTOC_NODE_BINARY:
    case PTOC_NODE_ADD_MULTIPLE:
        return binary_tile(w, each, use);
    case PTOC_NODE_SELECT:
        return select_tile(w, each, use);
    case PTOC_NODE_SCAN:
        return scan_tile(w, each, use);
    case PTOC_NODE_FOLD:
        return reduce_tile(w, use, each->is.opcode, take(w, each->is.operands[0]), BY_COLUMN);
    case PTOC_NODE_REDUCE:
        break;
    }
    if (w->states[each->id].partials)
        return merge_partials(w, each, use, w->shares);
    return reduce_tile(w, use, each->is.opcode, take(w, each->is.operands[0]), inner_shape(w));
}
