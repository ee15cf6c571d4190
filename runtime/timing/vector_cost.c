/* The vector unit takes whole repeats with one stride, so on A2/A3 the PTO library builds an instruction from loops of
 * operations with barriers between them. Each function here retraces one such expansion. A5's unit has registers and
 * keeps its own order, so there an instruction is one sweep over its rows. */
#include "runtime/timing/banks.h"
#include "runtime/timing/cost.h"

/* The limits of an operation's encoding. */
enum { MOST_REPEATS = 255, LONGEST_PITCH = 255 * PTOC_BLOCK_BYTES };
enum { BLOCKS_PER_REPEAT = PTOC_REPEAT_BYTES / PTOC_BLOCK_BYTES, SORTED_RUN = 32, RECORD_BYTES = 8 };

typedef struct {
    const ptoc_chip *chip;
    const ptoc_instruction *instruction;
    const ptoc_isa_operand *result, *source;
    instruction_cost cost;
    double cycles_per_repeat; /* if not 0, that of the next operation, given where its operands lie */
} expansion;

/* `repeats` counts those of all the calls together. Calls beyond those that the queue holds come no faster than they
 * are issued. */
static void run(expansion *e, ptoc_vector_operation operation, int64_t calls, int64_t repeats)
{
    const ptoc_scalar_costs *scalar = &e->chip->scalar;
    e->cost.issue += (double)calls * scalar->issue_cycles;
    const double each = e->cycles_per_repeat ? e->cycles_per_repeat : e->chip->vector[operation].cycles_per_repeat;
    e->cycles_per_repeat = 0;
    e->cost.busy += later((double)repeats * each, ((double)calls - scalar->queue_depth) * scalar->issue_cycles);
    e->cost.latency = e->chip->vector[operation].latency_cycles;
}

static void barriers(expansion *e, int64_t count)
{
    e->cost.busy += (double)count * e->cost.latency;
    e->cost.latency = 0;
}

/* Calls of which each waits for the one before. */
static void run_in_turn(expansion *e, ptoc_vector_operation operation, int64_t calls, int64_t repeats_each)
{
    if (calls > 0) {
        e->cost.issue += (double)calls * e->chip->scalar.issue_cycles;
        run(e, operation, 0, calls * repeats_each);
        barriers(e, calls);
    }
}

static void scalar_loop(expansion *e, int64_t accesses)
{
    e->cost.busy += e->cost.latency + (double)accesses * e->chip->scalar.access_cycles;
    e->cost.latency = 0;
    e->cost.holds_scalar = true;
}

static int64_t row_bytes(const ptoc_isa_operand *tile)
{
    return tile->valid_columns * ptoc_dtype_bytes(tile->dtype);
}

static int64_t pitch(const ptoc_isa_operand *tile)
{
    return tile->columns * ptoc_dtype_bytes(tile->dtype);
}

static int64_t elements(const ptoc_isa_operand *tile)
{
    return tile->valid_rows * tile->valid_columns;
}

static int64_t row_repeats(const ptoc_isa_operand *tile)
{
    return divide_up(row_bytes(tile), PTOC_REPEAT_BYTES);
}

/* Whether its C++ type says that its rows are adjacent. */
static bool has_full_static_width(const ptoc_isa_operand *tile)
{
    return tile->valid_columns == tile->columns && (!tile->dynamic || tile->only_rows_dynamic);
}

static void set_masks(expansion *e, int64_t count)
{
    e->cost.busy += (double)count * e->chip->scalar.count_mode_cycles;
}

static void call_per_row(expansion *e, ptoc_vector_operation operation, const ptoc_isa_operand *tile)
{
    run(e, operation, tile->valid_rows, tile->valid_rows * row_repeats(tile) * ptoc_slowness(operation, tile->dtype));
}

/* A call for each column of repeats, running down the rows. */
static void call_per_column(expansion *e, ptoc_vector_operation operation, const ptoc_isa_operand *tile)
{
    run(e, operation, row_repeats(tile) * divide_up(tile->valid_rows, MOST_REPEATS),
        tile->valid_rows * row_repeats(tile) * ptoc_slowness(operation, tile->dtype));
}

/* Whichever of the two takes fewer calls. */
static void strided(expansion *e, ptoc_vector_operation operation, const ptoc_isa_operand *tile)
{
    if (pitch(tile) > LONGEST_PITCH || tile->valid_rows < row_repeats(tile))
        call_per_row(e, operation, tile);
    else
        call_per_column(e, operation, tile);
}

static bool have_one_width(const ptoc_instruction *instruction)
{
    for (int i = 1; i < instruction->count; i++) {
        const ptoc_isa_operand *operand = &instruction->operands[i];
        if (operand->kind == PTOC_ISA_TILE && operand->columns != instruction->operands[0].columns)
            return false;
    }
    return true;
}

static void sweep(expansion *e, ptoc_vector_operation operation, const ptoc_isa_operand *tile)
{
    const int64_t bytes = tile->valid_rows * row_bytes(tile);
    const bool is_ragged = row_bytes(tile) > PTOC_REPEAT_BYTES && row_bytes(tile) % PTOC_REPEAT_BYTES != 0;
    set_masks(e, is_ragged || bytes % PTOC_REPEAT_BYTES != 0 || bytes > (int64_t)MOST_REPEATS * PTOC_REPEAT_BYTES);
    if (tile->valid_rows > 1 && !have_one_width(e->instruction))
        call_per_row(e, operation, tile);
    else if (tile->valid_rows > 1 && tile->valid_columns != tile->columns)
        strided(e, operation, tile);
    else
        run(e, operation, 1, divide_up(bytes, PTOC_REPEAT_BYTES) * ptoc_slowness(operation, tile->dtype));
}

static void sweep_result(expansion *e, ptoc_vector_operation operation)
{
    sweep(e, operation, e->result);
}

/* The next operation takes the instruction's two sources row by row. One of a single row serves every row. */
static void heed_banks(expansion *e, ptoc_vector_operation operation)
{
    ub_walk walks[3];
    for (int i = 0; i < 3; i++) {
        const ptoc_isa_operand *tile = &e->instruction->operands[i];
        walks[i] = (ub_walk){tile->address, tile->valid_rows > 1 ? pitch(tile) : 0};
    }
    e->cycles_per_repeat = ptoc_cycles_per_repeat(e->chip, operation, walks[0], walks[1], walks[2]);
}

/* Two tiles narrower than a repeat are worked a row to a repeat, even where their rows are adjacent. */
static void binary(expansion *e, ptoc_vector_operation operation)
{
    heed_banks(e, operation);
    if (pitch(e->result) < PTOC_REPEAT_BYTES && e->result->rows <= MOST_REPEATS) {
        set_masks(e, 1);
        strided(e, operation, e->result);
    } else {
        sweep_result(e, operation);
    }
}

static const ptoc_isa_operand *wider_of(const ptoc_isa_operand *a, const ptoc_isa_operand *b)
{
    return ptoc_dtype_bytes(a->dtype) >= ptoc_dtype_bytes(b->dtype) ? a : b;
}

/* A call for the whole repeats of each row, even where the rows are adjacent, and then one down the rest of them. */
static void convert_rows(expansion *e, const ptoc_isa_operand *tile)
{
    const int64_t rows = tile->valid_rows, whole = row_bytes(tile) / PTOC_REPEAT_BYTES;
    run(e, PTOC_VECTOR_CONVERT, rows * divide_up(whole, MOST_REPEATS), rows * whole);
    if (row_bytes(tile) % PTOC_REPEAT_BYTES != 0) {
        set_masks(e, 1);
        run(e, PTOC_VECTOR_CONVERT, divide_up(rows, MOST_REPEATS), rows);
    }
}

static void convert(expansion *e)
{
    ptoc_isa_operand shape = *e->result;
    shape.valid_columns = ptoc_converted_columns(e->result);
    shape.dtype = wider_of(e->result, e->source)->dtype;
    const bool wraps = e->instruction->modifiers.saturation != PTOC_SATURATE_ON && ptoc_is_float(e->source->dtype) &&
                       (e->result->dtype == PTOC_I16 || e->result->dtype == PTOC_I8);
    /* Wrapping goes by way of a wider integer and a mask. */
    for (int pass = wraps ? 3 : 1; pass > 0; pass--) {
        barriers(e, 1);
        convert_rows(e, &shape);
    }
}

static void divide_by_or_into_scalar(expansion *e)
{
    if (!ptoc_is_float(e->result->dtype)) {
        scalar_loop(e, 2 * elements(e->result));
    } else if (e->source->kind == PTOC_ISA_TILE && e->source->address == e->result->address) {
        sweep_result(e, PTOC_VECTOR_WITH_SCALAR);
    } else {
        sweep_result(e, PTOC_VECTOR_COPY);
        barriers(e, 1);
        sweep_result(e, PTOC_VECTOR_DIVIDE);
    }
}

static void reciprocal_root(expansion *e)
{
    const bool is_exact = e->instruction->count == 3;
    sweep_result(e, is_exact ? PTOC_VECTOR_SQRT : PTOC_VECTOR_RSQRT);
    if (is_exact) {
        barriers(e, 1);
        sweep_result(e, PTOC_VECTOR_DIVIDE);
    }
}

static void compare(expansion *e)
{
    call_per_row(e, PTOC_VECTOR_COMPARE, e->source);
    if (e->instruction->modifiers.comparison == PTOC_CMP_NE)
        run_in_turn(e, PTOC_VECTOR_ADD, e->source->valid_rows, 1);
}

static void select_elements(expansion *e)
{
    /* Between two tiles, each row's mask is named through UB, with a barrier and a count on either side. */
    const int64_t steps = e->instruction->opcode == PTOC_TSEL ? 2 * e->result->valid_rows : 1;
    run(e, PTOC_VECTOR_COPY, 1, 1);
    barriers(e, steps);
    set_masks(e, steps);
    call_per_row(e, PTOC_VECTOR_SELECT, e->result);
}

static bool has_fast_reduction(const expansion *e)
{
    const ptoc_isa_operand *tile = e->source;
    const bool is_static_and_full = !tile->dynamic && elements(tile) == tile->rows * tile->columns;
    return is_static_and_full && tile->dtype == PTOC_F32 && e->result->layout == PTOC_DN &&
           tile->rows == ptoc_fast_reduction_rows(e->chip->arch, tile->columns);
}

/* Blocks are reduced until a row is under a repeat, and then added in pairs down to one block. */
static void reduce_rows_fast(expansion *e)
{
    const int64_t rows = e->source->rows;
    int64_t blocks = row_bytes(e->source) / PTOC_BLOCK_BYTES;
    for (; blocks >= BLOCKS_PER_REPEAT; blocks /= BLOCKS_PER_REPEAT)
        run_in_turn(e, PTOC_VECTOR_REDUCE_BLOCK, 1, rows * blocks / BLOCKS_PER_REPEAT);
    for (blocks /= 2; blocks >= 1; blocks /= 2)
        run_in_turn(e, PTOC_VECTOR_ADD, 1, rows * blocks / BLOCKS_PER_REPEAT);
    run_in_turn(e, PTOC_VECTOR_REDUCE_BLOCK, 1, rows / BLOCKS_PER_REPEAT);
}

static void reduce_rows(expansion *e)
{
    const ptoc_isa_operand *tile = e->source;
    const int64_t rows = tile->valid_rows, folds = row_repeats(tile) - 1;
    if (has_fast_reduction(e)) {
        reduce_rows_fast(e);
    } else if (!ptoc_is_float(tile->dtype)) {
        run_in_turn(e, PTOC_VECTOR_ADD, rows * (divide_up(row_bytes(tile), PTOC_BLOCK_BYTES) + 1), 1);
        scalar_loop(e, rows * (PTOC_BLOCK_BYTES / ptoc_dtype_bytes(tile->dtype) + 1));
    } else {
        if (folds == 1 && row_bytes(tile) % PTOC_REPEAT_BYTES != 0)
            run_in_turn(e, PTOC_VECTOR_COPY, 1, rows);
        if (folds > 0) {
            run(e, PTOC_VECTOR_ADD, folds * (pitch(tile) > LONGEST_PITCH ? rows : 1), folds * rows);
            barriers(e, folds);
        }
        run_in_turn(e, PTOC_VECTOR_REDUCE_REPEAT, 1, rows);
    }
}

static void find_row_extremes(expansion *e)
{
    const ptoc_isa_operand *tile = &e->instruction->operands[e->instruction->count - 2];
    const int64_t rows = tile->valid_rows, per_repeat = PTOC_REPEAT_BYTES / ptoc_dtype_bytes(tile->dtype);
    int64_t left = row_repeats(tile);
    for (; left > 1; left = divide_up(left, per_repeat))
        run_in_turn(e, PTOC_VECTOR_REDUCE_REPEAT, rows, left);
    run_in_turn(e, PTOC_VECTOR_REDUCE_REPEAT, 1, rows);
    if (row_repeats(tile) > 1)
        scalar_loop(e, 3 * rows);
}

static void reduce_columns(expansion *e)
{
    const int64_t repeats = row_repeats(e->source);
    run_in_turn(e, PTOC_VECTOR_COPY, 1, repeats);
    if (!e->instruction->modifiers.binary) {
        run_in_turn(e, PTOC_VECTOR_ADD, e->source->valid_rows - 1, repeats);
        return;
    }
    for (int64_t rows = e->source->valid_rows; rows > 1; rows /= 2) {
        run(e, PTOC_VECTOR_ADD, rows / 2, rows / 2 * repeats);
        barriers(e, 1);
        run_in_turn(e, PTOC_VECTOR_ADD, rows % 2, repeats);
    }
}

static void spread(expansion *e)
{
    run(e, PTOC_VECTOR_SPREAD, 1, divide_up(e->result->valid_rows, BLOCKS_PER_REPEAT));
}

static void expand_rows(expansion *e)
{
    const ptoc_isa_operand *tile = e->result;
    if (!tile->dynamic && !e->source->dynamic && pitch(tile) == PTOC_BLOCK_BYTES &&
        elements(tile) == tile->rows * tile->columns) {
        spread(e);
        return;
    }
    /* The scalar unit reads each row's value between two flags, so no row overlaps the next. */
    const double flag = e->chip->sync.flag_cycles;
    e->cost.busy += (double)tile->valid_rows * (flag + later(flag, e->chip->vector_start_cycles));
    scalar_loop(e, tile->valid_rows);
    run_in_turn(e, PTOC_VECTOR_COPY, tile->valid_rows, row_repeats(tile));
}

/* The first primitive of an instruction that works element by element. */
static ptoc_vector_operation operation_of(ptoc_opcode opcode)
{
    if (opcode == PTOC_TAXPY || opcode == PTOC_TMULADDDST || opcode == PTOC_TFUSEDMULADD)
        return PTOC_VECTOR_MULTIPLY_ADD;
    if (opcode == PTOC_TROWEXPANDEXPDIF || opcode == PTOC_TCOLEXPANDEXPDIF)
        return PTOC_VECTOR_ADD;
    switch (ptoc_describe_opcode(opcode)->cost) {
    case PTOC_COST_MULTIPLY:
        return PTOC_VECTOR_MULTIPLY;
    case PTOC_COST_DIVIDE:
        return PTOC_VECTOR_DIVIDE;
    case PTOC_COST_ADD_SCALAR:
    case PTOC_COST_MULTIPLY_SCALAR:
    case PTOC_COST_MAXIMUM_SCALAR:
    case PTOC_COST_ABS:
        return PTOC_VECTOR_WITH_SCALAR;
    case PTOC_COST_EXP:
        return PTOC_VECTOR_EXP;
    case PTOC_COST_LOG:
        return PTOC_VECTOR_LOG;
    case PTOC_COST_SQRT:
    case PTOC_COST_RSQRT:
        return PTOC_VECTOR_SQRT;
    case PTOC_COST_CONVERT:
        return PTOC_VECTOR_CONVERT;
    case PTOC_COST_TRANSFER:
    case PTOC_COST_FILL:
    case PTOC_COST_ROW_EXPAND:
    case PTOC_COST_COLUMN_EXPAND:
        return PTOC_VECTOR_COPY;
    case PTOC_COST_GATHER:
        return PTOC_VECTOR_GATHER;
    default:
        return PTOC_VECTOR_ADD;
    }
}

static void combine_with_vector(expansion *e)
{
    const ptoc_opcode opcode = e->instruction->opcode;
    const bool is_by_row = ptoc_is_row_expand_operation(opcode);
    if (is_by_row && (e->source->layout == PTOC_DN || e->instruction->operands[2].layout == PTOC_DN)) {
        spread(e);
        barriers(e, 1);
    }
    const bool counts_each_row = !is_by_row && e->result->rows > 1 && !has_full_static_width(e->result);
    set_masks(e, counts_each_row || row_bytes(e->result) % PTOC_REPEAT_BYTES != 0);
    if (is_by_row) {
        strided(e, operation_of(opcode), e->result);
    } else {
        heed_banks(e, operation_of(opcode));
        (counts_each_row ? call_per_row : call_per_column)(e, operation_of(opcode), e->result);
    }
    if (opcode == PTOC_TROWEXPANDEXPDIF || opcode == PTOC_TCOLEXPANDEXPDIF) {
        barriers(e, 1);
        strided(e, PTOC_VECTOR_EXP, e->result);
    }
}

static void copy(expansion *e)
{
    const ptoc_isa_operand *tile = elements(e->result) < elements(e->source) ? e->result : e->source;
    const int64_t blocks = tile->valid_rows * divide_up(row_bytes(tile), PTOC_BLOCK_BYTES);
    run(e, PTOC_VECTOR_COPY, 1, divide_up(blocks, BLOCKS_PER_REPEAT));
}

static void fill(expansion *e)
{
    const ptoc_isa_operand *tile = e->result;
    set_masks(e, 1);
    if (tile->layout != PTOC_ND || has_full_static_width(tile))
        run(e, PTOC_VECTOR_COPY, 1, divide_up(tile->valid_rows * row_bytes(tile), PTOC_REPEAT_BYTES));
    else
        call_per_row(e, PTOC_VECTOR_COPY, tile);
}

static void fill_padding(expansion *e)
{
    if (e->result->address != e->source->address) {
        copy(e);
        barriers(e, 1);
    }
    const int64_t rows = e->source->valid_rows, right = pitch(e->result) - row_bytes(e->source);
    const int64_t below = e->result->valid_rows > rows ? (e->result->valid_rows - rows) * pitch(e->result) : 0;
    const int64_t columns_of_repeats = divide_up(right, PTOC_REPEAT_BYTES);
    run(e, PTOC_VECTOR_COPY, columns_of_repeats + 1, rows * columns_of_repeats + divide_up(below, PTOC_REPEAT_BYTES));
}

static void transpose(expansion *e)
{
    const ptoc_isa_operand *tile = e->source;
    const int64_t side = ptoc_dtype_bytes(tile->dtype) == 1 ? 2 * PTOC_FRACTAL_ROWS : PTOC_FRACTAL_ROWS;
    if (e->result->columns % side != 0 || pitch(tile) > LONGEST_PITCH) {
        scalar_loop(e, 2 * elements(tile));
        return;
    }
    const int64_t strips = divide_up(row_bytes(tile), PTOC_BLOCK_BYTES),
                  blocks = strips * round_up(tile->valid_rows, side);
    run(e, PTOC_VECTOR_TRANSPOSE, strips, blocks / PTOC_FRACTAL_ROWS);
    barriers(e, 1);
    run(e, PTOC_VECTOR_COPY, 1, blocks / BLOCKS_PER_REPEAT);
}

static void iota(expansion *e)
{
    if (e->instruction->count == 2) {
        scalar_loop(e, e->result->valid_columns);
        return;
    }
    /* One block is doubled up to a repeat, and further repeats add to it. */
    run_in_turn(e, PTOC_VECTOR_WITH_SCALAR, BLOCKS_PER_REPEAT, 1);
    run_in_turn(e, PTOC_VECTOR_WITH_SCALAR, row_repeats(e->result), 1);
}

static void gather(expansion *e)
{
    if (e->instruction->count == 2) {
        run(e, PTOC_VECTOR_PATTERN_GATHER, 1, e->source->valid_rows * row_repeats(e->source));
        return;
    }
    const ptoc_isa_operand *indices = &e->instruction->operands[2];
    run_in_turn(e, PTOC_VECTOR_WITH_SCALAR, indices->valid_rows, row_repeats(indices));
    call_per_row(e, PTOC_VECTOR_GATHER, indices);
}

static void merge(expansion *e)
{
    const bool has_lists = e->instruction->count > 3;
    int64_t bytes = has_lists ? 0 : row_bytes(e->source);
    for (int i = 2; has_lists && i < e->instruction->count; i++)
        bytes += row_bytes(&e->instruction->operands[i]);
    run(e, PTOC_VECTOR_MERGE, 1, divide_up(bytes / RECORD_BYTES, MERGED_RECORDS));
    if (has_lists) {
        barriers(e, 1);
        run(e, PTOC_VECTOR_COPY, 1, row_repeats(e->result));
    }
}

static void sort_runs(expansion *e)
{
    const int64_t rows = e->source->valid_rows;
    run(e, PTOC_VECTOR_SORT, rows, rows * divide_up(e->source->valid_columns, SORTED_RUN));
}

static void work_by_element(expansion *e)
{
    const ptoc_opcode opcode = e->instruction->opcode;
    if (ptoc_is_row_expand_operation(opcode) || ptoc_is_column_expand_operation(opcode))
        combine_with_vector(e);
    else if (opcode == PTOC_TDIVS || opcode == PTOC_TRECIP)
        divide_by_or_into_scalar(e);
    else if (e->instruction->count == 3 && e->instruction->operands[2].kind == PTOC_ISA_TILE)
        binary(e, operation_of(opcode));
    else
        sweep_result(e, operation_of(opcode));
}

static void expand_for_a2a3(expansion *e)
{
    const ptoc_opcode opcode = e->instruction->opcode;
    switch (ptoc_describe_opcode(opcode)->cost) {
    case PTOC_COST_TRANSFER:
        copy(e);
        break;
    case PTOC_COST_TRANSPOSE:
        transpose(e);
        break;
    case PTOC_COST_RSQRT:
        reciprocal_root(e);
        break;
    case PTOC_COST_CONVERT:
        convert(e);
        break;
    case PTOC_COST_COMPARE:
        compare(e);
        break;
    case PTOC_COST_SELECT:
        select_elements(e);
        break;
    case PTOC_COST_ROW_SUM:
    case PTOC_COST_ROW_MAXIMUM:
        if (opcode == PTOC_TROWARGMAX || opcode == PTOC_TROWARGMIN)
            find_row_extremes(e);
        else
            reduce_rows(e);
        break;
    case PTOC_COST_COLUMN_REDUCE:
        reduce_columns(e);
        break;
    case PTOC_COST_ROW_EXPAND:
        expand_rows(e);
        break;
    case PTOC_COST_COLUMN_EXPAND:
        call_per_row(e, PTOC_VECTOR_COPY, e->result);
        break;
    case PTOC_COST_FILL:
        if (opcode == PTOC_TEXPANDS)
            fill(e);
        else
            fill_padding(e);
        break;
    case PTOC_COST_TRIANGLE:
        run_in_turn(e, PTOC_VECTOR_COPY, 2 * e->result->valid_rows, row_repeats(e->result));
        break;
    case PTOC_COST_IOTA:
        iota(e);
        break;
    case PTOC_COST_GATHER:
        gather(e);
        break;
    case PTOC_COST_SCALAR_LOOP:
        scalar_loop(e, 3 * elements(e->result));
        break;
    default:
        work_by_element(e);
        break;
    }
}

static void expand_for_a5(expansion *e)
{
    const ptoc_isa_operand *tile = e->result;
    const ptoc_opcode opcode = e->instruction->opcode;
    const ptoc_cost_class cost = ptoc_describe_opcode(opcode)->cost;
    const bool reduces_rows = cost == PTOC_COST_ROW_SUM || cost == PTOC_COST_ROW_MAXIMUM;
    if (reduces_rows)
        tile = &e->instruction->operands[e->instruction->count - 2];
    else if (cost == PTOC_COST_COLUMN_REDUCE || cost == PTOC_COST_COMPARE)
        tile = e->source;
    else if (cost == PTOC_COST_CONVERT)
        tile = wider_of(e->result, e->source);
    const ptoc_vector_operation operation = operation_of(opcode);
    run(e, operation, 1, tile->valid_rows * row_repeats(tile) * ptoc_slowness(operation, tile->dtype));
    if (reduces_rows)
        run(e, PTOC_VECTOR_REDUCE_REPEAT, 0, tile->valid_rows);
    if (cost == PTOC_COST_RSQRT)
        run(e, PTOC_VECTOR_DIVIDE, 0, tile->valid_rows * row_repeats(tile));
    if (opcode == PTOC_TROWEXPANDEXPDIF || opcode == PTOC_TCOLEXPANDEXPDIF)
        run(e, PTOC_VECTOR_EXP, 0, tile->valid_rows * row_repeats(tile));
    barriers(e, 1);
}

instruction_cost ptoc_vector_instruction_cost(const ptoc_chip *chip, const ptoc_instruction *instruction)
{
    expansion e = {chip, instruction, .result = &instruction->operands[0], .source = &instruction->operands[1]};
    const ptoc_cost_class cost = ptoc_describe_opcode(instruction->opcode)->cost;
    if (cost == PTOC_COST_SCALAR)
        scalar_loop(&e, 1);
    else if (cost == PTOC_COST_SORT)
        sort_runs(&e);
    else if (cost == PTOC_COST_MERGE)
        merge(&e);
    else if (chip->arch == PTOC_ARCH_A5)
        expand_for_a5(&e);
    else
        expand_for_a2a3(&e);
    return e.cost;
}
