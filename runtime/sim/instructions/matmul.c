/* The cube's matrix products.
 *
 * They work on the fractals directly, with a small kernel of our own rather than a BLAS: the order of the sum is then
 * fixed, whatever the machine and its threads, and a kernel.so needs no library beside it. */
#include "runtime/sim/instructions/scales.h"
#include "runtime/sim/numbers.h"

#include <math.h>

enum { SIDE = PTOC_FRACTAL_ROWS, MAX_EXTENT = 4095 };

/* A panel is 16 rows of the left operand, or 16 columns of the right, as floats [k][16]. */
typedef struct {
    float *panels;
    int64_t panel_floats;
    bool *undefined; /* for each row or column; NULL if none is */
} packed_operand;

/* Adds the product of two panels to a 16 x 16 fractal. */
#define DEFINE_KERNEL(name, LANES, ROWS)                                                                               \
    static void name(float *c, const float *a, const float *b, int64_t depth)                                          \
    {                                                                                                                  \
        typedef float lanes __attribute__((vector_size((LANES) * sizeof(float)), aligned(sizeof(float))));             \
        enum { PER_ROW = SIDE / (LANES), SUMS = (ROWS) * PER_ROW };                                                    \
        for (ptrdiff_t row = 0; row < SIDE; row += (ROWS)) {                                                           \
            lanes sums[SUMS] = {0};                                                                                    \
            for (int64_t k = 0; k < depth; k++)                                                                        \
                _Pragma("GCC unroll 16") for (int i = 0; i < SUMS; i++) sums[i] +=                                     \
                    a[k * SIDE + row + i / PER_ROW] * ((const lanes *)&b[k * SIDE])[i % PER_ROW];                      \
            _Pragma("GCC unroll 16") for (int i = 0; i < SUMS; i++)((lanes *)&c[row * SIDE])[i] += sums[i];            \
        }                                                                                                              \
    }

typedef void kernel(float *c, const float *a, const float *b, int64_t depth);

DEFINE_KERNEL(multiply_portably, 4, 2)
#ifdef __x86_64__
__attribute__((target("avx2,fma"))) DEFINE_KERNEL(multiply_with_avx2, 8, 4) __attribute__((target("avx512f,fma")))
DEFINE_KERNEL(multiply_with_avx512, 16, 16)
#endif

    static kernel *choose_kernel(void)
{
#ifdef __x86_64__
    if (__builtin_cpu_supports("avx512f"))
        return multiply_with_avx512;
    if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma"))
        return multiply_with_avx2;
#endif
    return multiply_portably;
}

static void note_undefined_line(sim_execution *x, packed_operand *operand, int64_t line, int64_t lines)
{
    if (!operand->undefined)
        operand->undefined = memset(sim_temporary(x, lines), 0, (size_t)lines);
    operand->undefined[line] = true;
}

/* The multiplier ignores what lies beyond `depth` in the last fractal. */
static void find_undefined_lines(sim_execution *x, packed_operand *operand, sim_view fractal, int64_t first_line,
                                 int64_t lines, int64_t bytes)
{
    if (!sim_any_undefined(fractal.undefined, SIM_FRACTAL_BYTES))
        return;
    for (int64_t line = first_line; line < sim_min(first_line + SIDE, lines); line++)
        if (sim_any_undefined(fractal.undefined + (line - first_line) * PTOC_BLOCK_BYTES, bytes))
            note_undefined_line(x, operand, line, lines);
}

/* From a transposed fractal, in which each run of 16 is one byte of every line. Gives the end of the floats. */
static float *widen_fractal(float *to, const uint8_t *elements, ptoc_dtype dtype)
{
    int64_t count = SIM_FRACTAL_BYTES / ptoc_dtype_bytes(dtype);
    uint8_t halves[2 * SIM_FRACTAL_BYTES];
    if (ptoc_is_packed(dtype)) {
        count *= 2;
        for (int i = 0; i < count; i++)
            halves[i] = elements[i / (2 * SIDE) * SIDE + i % SIDE] >> (i / SIDE % 2 ? 4 : 0);
    }
    sim_widen_reals(to, ptoc_is_packed(dtype) ? halves : elements, dtype, count);
    return to + count;
}

/* The depths count pairs of a packed type. */
static packed_operand pack_matrix(sim_execution *x, int index, int64_t lines, int64_t depth, int64_t stored_depth)
{
    ptoc_dtype dtype = x->operands[index].dtype;
    int size = ptoc_dtype_bytes(dtype), per_block = PTOC_BLOCK_BYTES / size;
    sim_fractals fractals = sim_access_packed(x, index, SIM_READ, lines, sim_divide_up(stored_depth, per_block));
    packed_operand operand = {.panel_floats = sim_round_up(depth, per_block) * SIDE * (ptoc_is_packed(dtype) ? 2 : 1)};
    float *next = sim_temporary(x, sim_divide_up(lines, SIDE) * operand.panel_floats * (int64_t)sizeof(float));
    operand.panels = next;
    for (int64_t line = 0; line < lines; line += SIDE)
        for (int64_t k = 0; k < depth; k += per_block) {
            sim_view fractal = sim_line(fractals, line, k / per_block);
            _Alignas(PTOC_BLOCK_BYTES) uint8_t elements[SIM_FRACTAL_BYTES];
            memcpy(elements, fractal.data, sizeof elements);
            sim_transpose_lines(elements, SIDE, per_block, size);
            next = widen_fractal(next, elements, dtype);
            find_undefined_lines(x, &operand, fractal, line, lines, sim_min(per_block, depth - k) * size);
        }
    return operand;
}

static packed_operand pack_vector(sim_execution *x, int index, int64_t depth)
{
    int64_t bytes = depth * sim_size(&x->operands[index]), panel_bytes = depth * SIDE * (int64_t)sizeof(float);
    sim_view row = sim_access_rows(x, index, SIM_READ, 1, bytes);
    packed_operand operand = {memset(sim_temporary(x, panel_bytes), 0, (size_t)panel_bytes), depth * SIDE,
                              sim_temporary(x, 1)};
    for (int64_t k = 0; k < depth; k++)
        sim_widen_reals(&operand.panels[k * SIDE], sim_at(row, 0, k).data, row.dtype, 1);
    operand.undefined[0] = sim_any_undefined(row.undefined, bytes);
    return operand;
}

static void apply_scales(sim_execution *x, int index, packed_operand *operand, int64_t lines, int64_t depth)
{
    sim_require(x, depth % PTOC_SCALED_DEPTH == 0, "has a K of %" PRId64 ", which is no multiple of %d", depth,
                PTOC_SCALED_DEPTH);
    sim_view scales = sim_read_scales(x, index, lines, depth / PTOC_SCALE_GROUP);
    for (int64_t first = 0; first < lines; first += SIDE)
        for (int64_t k = 0; k < depth; k += PTOC_SCALE_GROUP) {
            float factors[SIDE] = {0}, *group = operand->panels + first / SIDE * operand->panel_floats + k * SIDE;
            for (int64_t line = first; line < sim_min(first + SIDE, lines); line++) {
                sim_view scale = sim_scale_at(scales, line, k / PTOC_SCALE_GROUP);
                factors[line - first] = sim_read_real(scale.data, PTOC_E8M0);
                if (*scale.undefined)
                    note_undefined_line(x, operand, line, lines);
            }
            for (ptrdiff_t i = 0; i < PTOC_SCALE_GROUP; i++)
                for (int line = 0; line < SIDE; line++)
                    group[i * SIDE + line] *= factors[line];
        }
}

/* TF32 keeps 11 bits of the mantissa on A2/A3, and 10 on A5. */
static void round_to_tf32(const sim_execution *x, packed_operand operand, int64_t lines)
{
    uint32_t unit = 1U << (x->arch == PTOC_ARCH_A5 ? 13 : 12), *bits = (uint32_t *)operand.panels;
    for (int64_t i = 0; i < sim_divide_up(lines, SIDE) * operand.panel_floats; i++) {
        bool ties_down = x->modifiers->rounding == PTOC_CAST_RINT && !(bits[i] & unit);
        if (isfinite(operand.panels[i]))
            bits[i] = (bits[i] + unit / 2 - ties_down) & ~(unit - 1);
    }
}

/* Sums of up to 1024 products of i8 are exact as floats. */
static void multiply_integers(kernel *multiply, uint32_t *c, const float *a, const float *b, int64_t depth)
{
    enum { EXACT_DEPTH = 1024 };
    for (int64_t k = 0; k < depth; k += EXACT_DEPTH) {
        float sums[SIDE * SIDE] = {0};
        multiply(sums, a + k * SIDE, b + k * SIDE, sim_min(EXACT_DEPTH, depth - k));
        for (int i = 0; i < SIDE * SIDE; i++)
            c[i] += (uint32_t)(int32_t)sums[i];
    }
}

typedef struct {
    int64_t m, n, k;
    sim_view sums; /* strips of 16 columns, `strip_bytes` apart */
    int64_t strip_bytes;
} product;

static sim_view sum_at(const product *p, int64_t row, int64_t column)
{
    return sim_at(sim_at_byte(p->sums, column / SIDE * p->strip_bytes), row, column % SIDE);
}

static void multiply_panels(const product *p, packed_operand a, packed_operand b)
{
    kernel *multiply = choose_kernel();
    for (int64_t column = 0; column < p->n; column += SIDE)
        for (int64_t row = 0; row < p->m; row += SIDE) {
            const float *left = a.panels + row / SIDE * a.panel_floats;
            const float *right = b.panels + column / SIDE * b.panel_floats;
            if (p->sums.dtype == PTOC_F32)
                multiply((float *)sum_at(p, row, column).data, left, right, p->k);
            else
                multiply_integers(multiply, (uint32_t *)sum_at(p, row, column).data, left, right, p->k);
        }
}

/* Where undefined operands are tolerated they are zeros, and the sums are kept. */
static void taint(sim_view sums, int64_t bytes)
{
    if (sim_tolerates_undefined())
        sim_mark(sums, bytes, true);
    else
        sim_poison(sums, bytes);
}

/* Whole fractals are written, and what lies outside m x n means nothing. */
static void spread_undefined(const product *p, packed_operand a, packed_operand b)
{
    int64_t rows = sim_round_up(p->m, SIDE), columns = sim_round_up(p->n, SIDE);
    for (int64_t row = 0; row < rows; row++)
        if (row >= p->m || (a.undefined && a.undefined[row]))
            for (int64_t column = 0; column < columns; column += SIDE)
                taint(sum_at(p, row, column), SIDE * sizeof(float));
    for (int64_t column = 0; column < columns; column++)
        if (column >= p->n || (b.undefined && b.undefined[column]))
            for (int64_t row = 0; row < p->m; row++)
                taint(sum_at(p, row, column), sizeof(float));
}

static void start_from_bias(sim_execution *x, const product *p)
{
    int last = x->count - 1;
    sim_require(x, ptoc_is_tile_in(&x->operands[last], PTOC_BIAS), "needs its bias in the bias table");
    sim_require_same_type(x, last, 0);
    sim_view bias = sim_access_rows(x, last, SIM_READ, 1, sim_round_up(p->n, SIDE) * (int64_t)sizeof(float));
    for (int64_t column = 0; column < p->n; column += SIDE)
        for (int64_t row = 0; row < p->m; row++)
            sim_copy(sum_at(p, row, column), sim_at(bias, 0, column), SIDE * sizeof(float));
}

static void open_accumulator(sim_execution *x, product *p, bool accumulates)
{
    sim_require_layout(x, 0, PTOC_NZ);
    p->strip_bytes = sim_round_up(p->m, SIDE) * SIDE * (int64_t)sizeof(float);
    int64_t bytes = sim_divide_up(p->n, SIDE) * p->strip_bytes, pitch = p->n > SIDE ? p->strip_bytes : 0;
    p->sums = sim_access_rows(x, 0, SIM_WRITE, 1, bytes);
    p->sums.pitch = SIDE * sizeof(float);
    if (accumulates) {
        sim_check_pitch(x, 0, pitch);
        return;
    }
    sim_stamp_pitch(x, 0, bytes, pitch);
    memset(p->sums.data, 0, (size_t)bytes);
    sim_mark(p->sums, bytes, false);
}

void sim_matmul(sim_execution *x)
{
    enum { ORDERED_FRACTALS = 10 }; /* a smaller product may still be in flight when the next one starts */
    bool has_bias = x->opcode == PTOC_TMATMUL_BIAS || x->opcode == PTOC_TGEMV_BIAS || x->opcode == PTOC_TMATMUL_MX_BIAS;
    bool is_scaled = ptoc_is_scaled_product(x->opcode);
    bool is_vector = x->opcode == PTOC_TGEMV || x->opcode == PTOC_TGEMV_ACC || x->opcode == PTOC_TGEMV_BIAS;
    int left = ptoc_left_factor(x->instruction), right = left + 1 + is_scaled;
    const ptoc_isa_operand *c = &x->operands[0], *a = &x->operands[left], *b = &x->operands[right];
    sim_require(x, c->memory == PTOC_L0C && a->memory == PTOC_L0A && b->memory == PTOC_L0B,
                "needs its operands in L0C, L0A and L0B, not in %s, %s and %s", sim_memory_name(c->memory),
                sim_memory_name(a->memory), sim_memory_name(b->memory));
    if (!ptoc_are_factors_alike(a->dtype, b->dtype))
        sim_require_same_type(x, right, left);
    sim_require(x, c->dtype == (a->dtype == PTOC_I8 ? PTOC_I32 : PTOC_F32), "cannot sum products of %s as %s",
                ptoc_dtype_name(a->dtype), ptoc_dtype_name(c->dtype));
    product p = {
        .m = is_vector ? 1 : a->valid_rows, .n = b->valid_columns, .k = is_vector ? b->valid_rows : a->valid_columns};
    int64_t elements = ptoc_is_packed(a->dtype) ? 2 * p.k : p.k;
    sim_require(x, p.m <= MAX_EXTENT && p.n <= MAX_EXTENT && elements <= MAX_EXTENT, "has an extent above %d",
                MAX_EXTENT);

    bool k_aligned = x->arch == PTOC_ARCH_A2A3 && (a->k_aligned || b->k_aligned);
    packed_operand rows = is_vector ? pack_vector(x, left, p.k)
                                    : pack_matrix(x, left, p.m, p.k, k_aligned ? sim_round_up(p.k, SIDE) : p.k);
    packed_operand columns = pack_matrix(x, right, p.n, p.k, p.k);
    p.k = elements;
    if (is_scaled) {
        apply_scales(x, left, &rows, p.m, p.k);
        apply_scales(x, right, &columns, p.n, p.k);
    }
    if (a->dtype == PTOC_F32 && x->modifiers->rounding != PTOC_CAST_NONE) {
        round_to_tf32(x, rows, p.m);
        round_to_tf32(x, columns, p.n);
    }
    open_accumulator(x, &p, ptoc_describe_opcode(x->opcode)->forms[0] == PTOC_ACCESS_UPDATE);
    if (has_bias)
        start_from_bias(x, &p);
    multiply_panels(&p, rows, columns);
    spread_undefined(&p, rows, columns);
    x->keeps_order = sim_divide_up(p.m, SIDE) * sim_divide_up(p.n, SIDE) >= ORDERED_FRACTALS;
}
