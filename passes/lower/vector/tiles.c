/* Tiles in UB: claiming them, viewing them, and the instructions that only move data. */
#include "passes/lower/vector/writer.h"

tile_shape shape_of(const writer *w, ptoc_axes axes)
{
    return shape_in(w->g, axes);
}

ptoc_tile claim_tile(writer *w, purpose use, int rows, int columns, extent valid_rows, extent valid_columns)
{
    int bytes = ptoc_dtype_bytes(use.dtype);
    columns = (int)align_up(columns, PTOC_BLOCK_BYTES / bytes);
    /* A comparison reads whole repeats. */
    int64_t size = align_up((int64_t)rows * columns * bytes, PTOC_REPEAT_BYTES);
    return (ptoc_tile){.buffer = ptoc_emit_claim(w->e, use.name, PTOC_UB, size, (int)max64(use.slots, 1)),
                       .offset = tiler_int(w->t, 0),
                       .dtype = use.dtype,
                       .rows = rows,
                       .columns = columns,
                       .valid_rows = valid_rows,
                       .valid_columns = valid_columns};
}

held claim_shape(writer *w, purpose use, tile_shape shape)
{
    extent one = tiler_int(w->t, 1);
    held fresh = {.shape = shape, .is_spent = use.slots <= 1};
    if (shape == FULL)
        fresh.tile = claim_tile(w, use, w->g.rows, w->g.columns, w->valid_rows, w->valid_columns);
    else if (shape == BY_COLUMN)
        fresh.tile = claim_tile(w, use, 1, w->g.columns, one, w->valid_columns);
    else if (shape == BY_ROW)
        fresh.tile = claim_tile(w, use, 1, (int)align_up(w->g.rows, FRACTAL), one, w->valid_rows);
    else
        fresh.tile = claim_tile(w, use, 1, PER_BLOCK, one, one);
    return fresh;
}

held number(ptoc_argument value)
{
    return (held){.is_number = true, .number = value};
}

ptoc_tile whole_tile(ptoc_tile tile)
{
    tile.valid_rows = ptoc_int(tile.offset->context, tile.rows);
    tile.valid_columns = ptoc_int(tile.offset->context, tile.columns);
    return tile;
}

/* The valid rows, padding and all, as one row. */
ptoc_tile flat_tile(ptoc_tile tile)
{
    if (tile.rows == 1)
        return tile;
    tile.valid_columns = ptoc_mul_int(tile.valid_rows, tile.columns);
    tile.valid_rows = ptoc_int(tile.offset->context, 1);
    tile.columns *= tile.rows;
    tile.rows = 1;
    return tile;
}

/* `rows` rows from `row` and `column` on. The pitch stays, so several rows from a later column overhang the tile. */
ptoc_tile tile_part(ptoc_tile tile, extent row, int column, int rows, extent valid_rows, extent valid_columns)
{
    extent first = ptoc_add_int(ptoc_mul_int(row, tile.columns), column);
    tile.offset = ptoc_add(tile.offset, ptoc_mul_int(first, ptoc_dtype_bytes(tile.dtype)));
    tile.rows = rows;
    tile.columns -= rows == 1 ? column : 0;
    tile.valid_rows = valid_rows;
    tile.valid_columns = valid_columns;
    return tile;
}

/* The same for columns from a `first` that is known only at run time. It must be the start of a block. */
ptoc_tile columns_of(ptoc_tile tile, extent first, extent count)
{
    tile.offset = ptoc_add(tile.offset, ptoc_mul_int(first, ptoc_dtype_bytes(tile.dtype)));
    tile.valid_columns = count;
    return tile;
}

/* The form in which row reductions write a vector, and row broadcasts read it. */
ptoc_tile as_column(ptoc_tile vector)
{
    ptoc_tile column = vector;
    column.layout = PTOC_DN;
    column.rows = vector.columns;
    column.columns = 1;
    column.valid_rows = vector.valid_columns;
    column.valid_columns = vector.valid_rows;
    return column;
}

void fill_tile(writer *w, ptoc_tile tile, ptoc_argument value)
{
    ptoc_emit(w->e, PTOC_TEXPANDS, ptoc_tile_argument(flat_tile(tile)), value);
}

/* TMOV would need equal declared shapes. */
void copy_tile(writer *w, ptoc_tile to, ptoc_tile from)
{
    if (to.rows > 1 && from.columns > WIDEST_STRIDED)
        ptoc_emit(w->e, PTOC_TMAX, ptoc_tile_argument(to), ptoc_tile_argument(from), ptoc_tile_argument(from));
    else
        ptoc_emit(w->e, PTOC_TMULS, ptoc_tile_argument(to), ptoc_tile_argument(from), ptoc_constant_argument(1));
}

void convert_tile(writer *w, ptoc_tile to, ptoc_tile from, ptoc_rounding rounding)
{
    int widest = (int)max64(ptoc_dtype_bytes(to.dtype), ptoc_dtype_bytes(from.dtype));
    int per_repeat = PTOC_REPEAT_BYTES / widest;
    /* The library converts a row at a time, but the rows' last, partial repeats together, with a step of 8 bits. */
    bool is_wide = to.rows > 1 && to.columns * widest > WIDEST_STRIDED * 4;
    bool is_full = ptoc_equals_int(to.valid_columns, to.columns);
    if (to.columns == from.columns && (to.columns < PER_REPEAT || is_full || (is_wide && to.columns % per_repeat))) {
        to = flat_tile(to);
        from = flat_tile(from);
    } else if (is_wide) {
        to.valid_columns = from.valid_columns = ptoc_round_up(to.valid_columns, per_repeat);
    }
    ptoc_step *step = ptoc_emit(w->e, PTOC_TCVT, ptoc_tile_argument(to), ptoc_tile_argument(from));
    step->modifiers.rounding = rounding;
    /* Left to wrap, a narrowing takes a slow path. */
    if (!ptoc_is_float(to.dtype) && (ptoc_dtype_bytes(to.dtype) < widest || to.dtype == PTOC_I16))
        step->modifiers.saturation = PTOC_SATURATE_ON;
    if (ptoc_is_fp8(to.dtype))
        step->modifiers.saturation = to.dtype == PTOC_F8E5M2 ? PTOC_SATURATE_OFF : PTOC_SATURATE_ON;
}

/* pto-isa's CPU back end adds only tiles of one declared shape. False if their pitches differ. */
static bool declare_alike(ptoc_tile *to, ptoc_tile *a, ptoc_tile *b)
{
    int rows = (int)min64(to->rows, min64(a->rows, b->rows));
    if (rows > 1 && (to->columns != a->columns || to->columns != b->columns))
        return false;
    to->rows = a->rows = b->rows = rows;
    to->columns = a->columns = b->columns = (int)min64(to->columns, min64(a->columns, b->columns));
    return true;
}

void emit_binary(writer *w, ptoc_opcode opcode, ptoc_tile to, ptoc_tile a, ptoc_tile b)
{
    if (opcode == PTOC_TADD && !declare_alike(&to, &a, &b) && to.dtype == PTOC_F32 && to.buffer != b.buffer) {
        if (to.buffer != a.buffer)
            copy_tile(w, to, a);
        ptoc_emit(w->e, PTOC_TAXPY, ptoc_tile_argument(to), ptoc_tile_argument(b), ptoc_constant_argument(1));
        return;
    }
    ptoc_emit(w->e, opcode, ptoc_tile_argument(to), ptoc_tile_argument(a), ptoc_tile_argument(b));
}

void gather_tile(writer *w, ptoc_tile to, ptoc_tile from, ptoc_tile positions)
{
    purpose use = {"scratch", PTOC_I32, 1};
    ptoc_tile scratch = claim_tile(w, use, to.rows, to.columns, to.valid_rows, to.valid_columns);
    ptoc_emit(w->e, PTOC_TGATHER, ptoc_tile_argument(to), ptoc_tile_argument(whole_tile(from)),
              ptoc_tile_argument(positions), ptoc_tile_argument(scratch));
}

void write_iota(writer *w, ptoc_tile row)
{
    int words = (int)(ptoc_iota_scratch_bytes(w->t->chip->arch, row.dtype, row.columns) / sizeof(float));
    ptoc_tile scratch = whole_tile(claim_tile(w, (purpose){"scratch", PTOC_F32, 1}, 1, words, NULL, NULL));
    ptoc_emit(w->e, PTOC_TCI, ptoc_tile_argument(row), ptoc_constant_argument(0), ptoc_tile_argument(scratch));
}

ptoc_tile ramp_like(const writer *w, ptoc_tile like, ptoc_dtype dtype)
{
    like.buffer = w->ramps[dtype == PTOC_F32].tile.buffer;
    like.offset = tiler_int(w->t, 0);
    like.dtype = dtype;
    return like;
}

/* Whole tiles are transposed, since short ones have gone wrong on chips. `from.rows` is a multiple of FRACTAL. */
ptoc_tile transposed_tile(writer *w, purpose use, ptoc_tile from)
{
    ptoc_tile to = claim_tile(w, use, from.columns, from.rows, from.valid_columns, from.valid_rows);
    ptoc_tile scratch = claim_tile(w, (purpose){"scratch", use.dtype, 1}, from.columns, from.rows, NULL, NULL);
    ptoc_emit(w->e, PTOC_TTRANS, ptoc_tile_argument(whole_tile(to)), ptoc_tile_argument(whole_tile(from)),
              ptoc_tile_argument(whole_tile(scratch)));
    return to;
}
