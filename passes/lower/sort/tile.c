/* Sorts a tile in UB. */
#include "passes/lower/sort/sort.h"

/* NaNs are ordered by their sign: the library itself pads with the negative one, so that it comes last. */
static const double GREATEST_KEY = 0x7FC00000, MIN_KEY = INT32_MIN + 0x7FC00000;

enum { RECORDS_PER_BLOCK = PER_BLOCK / RECORD_WORDS };

void for_each_width(writer *w, extent length, void (*write)(writer *w, int width, void *user), void *user)
{
    int widest = (int)align_up(min64(length->max, longest_sorted_run(w->t->chip)), SORTED_AT_ONCE), opened = 0;
    if (ptoc_known_divisor(length) > widest)
        return; /* only a length of 0 is that short */
    for (int width = SORTED_AT_ONCE; width < widest; width *= MERGED_AT_ONCE) {
        if (width < length->min || width < ptoc_known_divisor(length))
            continue;
        ptoc_emit_if(w->e, length, PTOC_IS_LESS_EQUAL, tiler_int(w->t, width));
        write(w, width, user);
        ptoc_emit_else(w->e);
        opened++;
    }
    write(w, widest, user);
    while (opened--)
        ptoc_emit_end(w->e);
}

ptoc_tile column_numbers(writer *w, int rows, int width)
{
    purpose use = {"numbers", PTOC_I32, 1};
    ptoc_tile row = claim_row(w, use, width, NULL);
    write_iota(w, row);
    if (rows == 1)
        return row;
    ptoc_tile all = whole_tile(claim_tile(w, use, rows, width, NULL, NULL));
    ptoc_emit(w->e, PTOC_TCOLEXPAND, ptoc_tile_argument(all), ptoc_tile_argument(row));
    return all;
}

static ptoc_tile claim_like(writer *w, const char *name, ptoc_tile model)
{
    return claim_tile(w, (purpose){name, model.dtype, 1}, model.rows, model.columns, model.valid_rows,
                      model.valid_columns);
}

static void apply(writer *w, ptoc_opcode opcode, ptoc_tile to, ptoc_tile from, ptoc_argument number)
{
    ptoc_emit(w->e, opcode, ptoc_tile_argument(flat_tile(to)), ptoc_tile_argument(flat_tile(from)), number);
}

/* Adding 0 makes the two zeros one. */
static void apply_order(writer *w, const sorting *s, ptoc_tile to, ptoc_tile from)
{
    if (s->order == ASCENDING)
        apply(w, PTOC_TMULS, to, from, ptoc_constant_argument(-1));
    apply(w, PTOC_TADDS, to, s->order == ASCENDING ? to : from, ptoc_constant_argument(0));
}

/* As in PyTorch, every NaN is above every number. */
static void replace_nans(writer *w, const sorting *s, ptoc_tile keys)
{
    ptoc_tile reals = flat_tile(keys), bits = retyped(reals, PTOC_I32), nans = claim_like(w, "nans", bits);
    ptoc_tile mask = claim_row(w, (purpose){"is_number", PTOC_U8, 1}, (int)align_up(reals.columns, PER_REPEAT) / 8,
                               ptoc_ceil_div_int(reals.valid_columns, 8));
    ptoc_tile scratch = claim_row(w, (purpose){"scratch", PTOC_U32, 1}, PER_BLOCK, NULL);
    fill_tile(w, nans, ptoc_constant_argument(s->order == ASCENDING ? MIN_KEY : GREATEST_KEY));
    ptoc_emit(w->e, PTOC_TCMP, ptoc_tile_argument(mask), ptoc_tile_argument(reals), ptoc_tile_argument(reals));
    ptoc_emit(w->e, PTOC_TSEL, ptoc_tile_argument(bits), ptoc_tile_argument(mask), ptoc_tile_argument(bits),
              ptoc_tile_argument(nans), ptoc_tile_argument(scratch));
}

/* The bits of the keys, with every row padded by keys that come last. */
static ptoc_tile load_keys(writer *w, const sorting *s, sort_window part)
{
    extent offset = ptoc_add(ptoc_mul(part.first_row, s->keys.strides[0]), part.first_column);
    ptoc_window window = window_in(w, &s->keys, offset, part.valid_rows, part.valid_columns);
    ptoc_tile loaded = load_window(w, window, part.rows, part.width, 1);
    ptoc_tile wide = in_type(w, (purpose){"keys", compute_type_of(loaded.dtype), 1}, loaded);
    ptoc_tile keys = wide.buffer == loaded.buffer ? claim_like(w, "keys", wide) : wide;
    if (s->order == BY_ROW_NUMBER) {
        apply(w, PTOC_TMAXS, keys, wide, ptoc_constant_argument(-1));
        apply(w, PTOC_TMINS, keys, keys, ptoc_extent_argument(resolve(w->t, s->limit)));
        apply(w, PTOC_TADDS, keys, keys, ptoc_constant_argument(FIRST_ROW_KEY));
    } else {
        apply_order(w, s, keys, wide);
        replace_nans(w, s, keys);
    }
    keys = retyped(keys, PTOC_I32);
    if (ptoc_equals_int(part.valid_columns, part.width))
        return keys;
    ptoc_tile padded = claim_like(w, "padded", keys), all = padded;
    all.valid_columns = tiler_int(w->t, part.width);
    fill_tile(w, all, ptoc_constant_argument(MIN_KEY));
    copy_tile(w, padded, keys);
    return all;
}

void merge_lists(writer *w, ptoc_tile to, int count, const ptoc_tile *lists)
{
    /* pto-isa's CPU back end ignores the scratch, so it would write over a list that it has yet to read. */
    if (to.buffer == lists[0].buffer) {
        ptoc_tile merged = claim_row(w, (purpose){"merged", to.dtype, 1}, to.columns, to.valid_columns);
        merge_lists(w, merged, count, lists);
        copy_tile(w, retyped(to, PTOC_I32), retyped(merged, PTOC_I32));
        return;
    }
    ptoc_argument arguments[2 + MERGED_AT_ONCE] = {ptoc_tile_argument(to)};
    int words = 0;
    for (int i = 0; i < count; i++) {
        arguments[2 + i] = ptoc_tile_argument(lists[i]);
        words += lists[i].columns;
    }
    arguments[1] = ptoc_tile_argument(claim_row(w, (purpose){"scratch", PTOC_F32, 1}, words, NULL));
    ptoc_emit_instruction(w->e, PTOC_TMRGSORT, 2 + count, arguments);
}

static ptoc_tile list_at(ptoc_tile records, extent first, int count)
{
    records.offset = ptoc_add(records.offset, ptoc_mul_int(first, RECORD_WORDS * sizeof(float)));
    records.rows = 1;
    records.columns = count * RECORD_WORDS;
    return whole_tile(records);
}

/* Merges the runs among `count` records from `first` on, in place, heeding only the first `kept` of each. */
static void merge_group(writer *w, ptoc_tile records, extent first, int count, int run, int kept)
{
    ptoc_tile lists[MERGED_AT_ONCE];
    int list_count = 0;
    for (int start = 0; start < count; start += run)
        lists[list_count++] = list_at(records, ptoc_add_int(first, start), (int)min64(min64(run, kept), count - start));
    if (list_count > 1)
        merge_lists(w, list_at(records, first, (int)min64(count, kept)), list_count, lists);
}

static void merge_group_by_group(writer *w, ptoc_tile records, int run, int kept)
{
    int width = records.columns / RECORD_WORDS, group = run * MERGED_AT_ONCE, whole = width / group * group;
    extent zero = tiler_int(w->t, 0);
    extent row = records.rows > 1 ? ptoc_emit_for(w->e, "row", zero, records.valid_rows, tiler_int(w->t, 1)) : zero;
    extent first = ptoc_mul_int(row, width);
    if (whole) {
        extent start = ptoc_emit_for(w->e, "start", zero, tiler_int(w->t, whole), tiler_int(w->t, group));
        merge_group(w, records, ptoc_add(first, start), group, run, kept);
        ptoc_emit_end(w->e);
    }
    merge_group(w, records, ptoc_add_int(first, whole), width - whole, run, kept);
    end_if(w->e, records.rows > 1);
}

ptoc_tile sorted_records(writer *w, const sorting *s, sort_window part, ptoc_tile numbers)
{
    ptoc_tile keys = load_keys(w, s, part), indices = numbers;
    indices.valid_rows = part.valid_rows;
    if (!ptoc_equals_int(part.first_column, 0)) {
        indices = claim_like(w, "indices", indices);
        apply(w, PTOC_TADDS, indices, numbers, ptoc_extent_argument(part.first_column));
    }
    int words = part.width * RECORD_WORDS, kept = (int)align_up(min64(s->kept->max, part.width), RECORDS_PER_BLOCK);
    ptoc_tile records =
        claim_tile(w, (purpose){"records", PTOC_F32, 1}, part.rows, words, part.valid_rows, tiler_int(w->t, words));
    ptoc_emit(w->e, PTOC_TSORT32, ptoc_tile_argument(flat_tile(records)),
              ptoc_tile_argument(flat_tile(retyped(keys, PTOC_F32))),
              ptoc_tile_argument(flat_tile(retyped(indices, PTOC_U32))));

    /* One instruction merges all runs of a tile in fours. That beats one for each four, until most can be left out. */
    for (int run = SORTED_AT_ONCE; run < part.width; run *= MERGED_AT_ONCE) {
        if (part.width % (run * MERGED_AT_ONCE) || (run > SORTED_AT_ONCE && 2 * kept <= run)) {
            merge_group_by_group(w, records, run, kept);
            continue;
        }
        ptoc_tile merged = claim_like(w, "records", records);
        ptoc_emit(w->e, PTOC_TMRGSORT, ptoc_tile_argument(flat_tile(merged)), ptoc_tile_argument(flat_tile(records)),
                  ptoc_constant_argument(run * RECORD_WORDS));
        records = merged;
    }
    return records;
}

/* Rows of `columns` records, with nothing between them. */
static ptoc_tile packed(writer *w, ptoc_tile records, int columns)
{
    ptoc_tile bits = retyped(records, PTOC_I32);
    bits.valid_columns = tiler_int(w->t, (int64_t)columns * RECORD_WORDS);
    if (bits.rows == 1 || bits.columns == columns * RECORD_WORDS)
        return bits;
    ptoc_tile to = claim_tile(w, (purpose){"kept", PTOC_I32, 1}, bits.rows, columns * RECORD_WORDS, bits.valid_rows,
                              bits.valid_columns);
    copy_tile(w, to, bits);
    return to;
}

static ptoc_tile field_of(writer *w, purpose use, ptoc_tile records, ptoc_pattern pattern)
{
    int columns = (int)records.valid_columns->max / RECORD_WORDS;
    ptoc_tile field = claim_tile(w, use, records.rows, columns, records.valid_rows, tiler_int(w->t, columns));
    ptoc_emit(w->e, PTOC_TGATHER, ptoc_tile_argument(flat_tile(whole_tile(field))),
              ptoc_tile_argument(flat_tile(retyped(records, use.dtype))))
        ->modifiers.pattern = pattern;
    return field;
}

static void store_field(writer *w, const ptoc_view *to, ptoc_tile field, extent first_row, extent first_column,
                        extent count)
{
    extent offset = ptoc_add(ptoc_mul(first_row, to->strides[0]), first_column);
    ptoc_window window = window_in(w, to, offset, field.valid_rows, count);
    store_window(w, window, in_type(w, (purpose){window.tensor->name, window.dtype, 1}, field));
}

void store_sorted(writer *w, const sorting *s, ptoc_tile records, extent first_row, extent first_column, extent count)
{
    if (s->records.buffer) {
        store_field(w, &s->records, retyped(records, PTOC_I32), first_row, ptoc_mul_int(first_column, RECORD_WORDS),
                    ptoc_mul_int(count, RECORD_WORDS));
        return;
    }
    records = packed(w, records, (int)align_up(min64(count->max, records.columns / RECORD_WORDS), FRACTAL));
    if (s->values.buffer) {
        ptoc_tile values = field_of(w, (purpose){"values", PTOC_F32, 1}, records, PTOC_P0101);
        if (s->order == ASCENDING)
            apply_order(w, s, values, values);
        store_field(w, &s->values, values, first_row, first_column, count);
    }
    if (s->indices.buffer)
        store_field(w, &s->indices, field_of(w, (purpose){"indices", PTOC_I32, 1}, records, PTOC_P1010), first_row,
                    first_column, count);
}
