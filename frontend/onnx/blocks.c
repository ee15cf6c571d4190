/* onnxruntime's operators for weights that are quantised in blocks, and packed into bytes with the first in the low
 * bits. */
#include "frontend/onnx/quantization.h"

typedef const ptoc_extent *extent;

enum { BYTE_BITS = 8 };

static int read_bits(onnx_importer *im)
{
    int64_t bits = onnx_integer(im, "bits", 4);
    if (bits != 2 && bits != 4 && bits != BYTE_BITS)
        onnx_fail(im, "'bits' must be 2, 4 or 8, but is %lld", (long long)bits);
    return (int)bits;
}

static int64_t read_size(onnx_importer *im, const char *name, int64_t otherwise, int64_t lowest)
{
    int64_t size = onnx_integer(im, name, otherwise);
    if (size < lowest || size > INT32_MAX)
        onnx_fail(im, "'%s' must be in %lld..%d, but is %lld", name, (long long)lowest, INT32_MAX, (long long)size);
    return size;
}

/* Such an input may come flat. */
static onnx_value *shaped(onnx_importer *im, onnx_value *x, const char *role, const onnx_shape *shape)
{
    onnx_new_value(im, x->type, shape); /* checks that it can be counted */
    bool fits = onnx_require_equal(im, onnx_count(im, &x->shape), onnx_count(im, shape));
    if (!fits || (x->shape.rank > 1 && !onnx_require_equal(im, x->shape.sizes[0], shape->sizes[0])))
        onnx_fail(im, "its attributes call for %s of shape %s, but it has %s", role, onnx_shape_text(im, shape),
                  onnx_describe(im, x));
    return onnx_reshape(im, x, shape);
}

static onnx_value *packed_input(onnx_importer *im, int input, int bits)
{
    onnx_value *bytes = onnx_expect(im, onnx_input(im, input), 1 << ONNX_U8);
    bytes->holds_bits |= bits < BYTE_BITS;
    return bytes;
}

/* The unsigned fields of each byte, along the last axis. */
static onnx_value *unpacked(onnx_importer *im, onnx_value *bytes, int bits)
{
    if (bits == BYTE_BITS)
        return bytes;
    onnx_shape shape = bytes->shape;
    shape.sizes[shape.rank - 1] = ptoc_mul_int(shape.sizes[shape.rank - 1], BYTE_BITS / bits);
    if (bits == 4)
        return onnx_define(im, ONNX_I8, &shape, "%s.view(i4) & 15", bytes->text);
    if (shape.rank == ONNX_MAX_RANK)
        onnx_fail(im, "%s has too many axes to be unpacked", onnx_describe(im, bytes));
    return onnx_define(im, ONNX_I32, &shape, "((%s[..., None] >> arange(4, dtype=i32) * 2) & 3).reshape(%s)",
                       bytes->text, onnx_shape_text(im, &shape));
}

/* One for each scale. A row of them is padded to whole bytes, and they default to the middle of the range. */
static onnx_value *packed_zero_points(onnx_importer *im, int input, const onnx_shape *shape, int bits)
{
    if (!onnx_optional_input(im, input))
        return onnx_number(im, ONNX_U8, 1 << (bits - 1));
    int last = shape->rank - 1;
    onnx_shape bytes = *shape;
    bytes.sizes[last] = ptoc_ceil_div_int(shape->sizes[last], BYTE_BITS / bits);
    onnx_value *fields = unpacked(im, shaped(im, packed_input(im, input, bits), "zero points", &bytes), bits);
    return onnx_slice_axis(im, fields, last, ptoc_int(im->context, 0), shape->sizes[last], 1);
}

static onnx_value *groups_of_columns(onnx_importer *im, onnx_value *groups, extent columns, extent blocks)
{
    if (groups->shape.rank != 1 || !onnx_require_le(im, columns, groups->shape.sizes[0]))
        onnx_fail(im, "%s must give a block for each of %s inputs", onnx_describe(im, groups),
                  ptoc_extent_string(columns));
    const int32_t *known = groups->stored ? onnx_contents(im, groups) : NULL;
    for (int64_t i = 0; known && i < columns->min; i++)
        if (known[i] < 0 || known[i] >= blocks->min)
            onnx_fail(im, "%s names block %d, but there are %lld", onnx_describe(im, groups), known[i],
                      (long long)blocks->min);
    if (groups->drawn_from)
        groups->drawn_from->index_limit = blocks;
    return onnx_slice_axis(im, groups, 0, ptoc_int(im->context, 0), columns, 1);
}

static onnx_value *by_groups(onnx_importer *im, onnx_value *part, const onnx_value *groups)
{
    if (!part->shape.rank)
        return part;
    return onnx_define(im, part->type, &(onnx_shape){2, {part->shape.sizes[0], groups->shape.sizes[0]}},
                       "index_select(%s, 1, %s)", part->text, groups->text);
}

/* As [N, K]. */
static onnx_value *decode_weights(onnx_importer *im, onnx_type type)
{
    ptoc_context *context = im->context;
    int bits = read_bits(im);
    int64_t block_size = read_size(im, "block_size", 0, 1);
    if (block_size * bits % BYTE_BITS)
        onnx_fail(im, "a block of %lld elements of %d bits does not fill its bytes", (long long)block_size, bits);
    extent rows = ptoc_int(context, read_size(im, "N", 0, 1)), columns = ptoc_int(context, read_size(im, "K", 0, 1));
    extent blocks = ptoc_ceil_div_int(columns, block_size), start = ptoc_int(context, 0);
    onnx_shape bytes = {3, {rows, blocks, ptoc_int(context, block_size * bits / BYTE_BITS)}},
               each = {2, {rows, blocks}};
    onnx_shape padded = {2, {rows, ptoc_mul_int(blocks, block_size)}};

    onnx_value *codes =
        onnx_reshape(im, unpacked(im, shaped(im, packed_input(im, 1, bits), "weights", &bytes), bits), &padded);
    onnx_value *scale = shaped(im, onnx_expect(im, onnx_input(im, 2), 1U << type), "scales", &each);
    onnx_value *zero_point = onnx_expect(im, onnx_optional_input(im, 3), ONNX_FLOATS | 1 << ONNX_U8);
    zero_point = zero_point && zero_point->type != ONNX_U8 ? shaped(im, zero_point, "zero points", &each)
                                                           : packed_zero_points(im, 3, &each, bits);
    onnx_value *groups = onnx_expect(im, onnx_optional_input(im, 4), 1 << ONNX_I32);
    if (groups) {
        groups = groups_of_columns(im, groups, columns, blocks);
        onnx_quantized parts = {onnx_slice_axis(im, codes, 1, start, columns, 1), by_groups(im, scale, groups),
                                by_groups(im, zero_point, groups)};
        return onnx_dequantize(im, parts, type);
    }
    onnx_value *reals =
        onnx_dequantize(im, onnx_align(im, (onnx_quantized){codes, scale, zero_point}, 1, block_size), type);
    return onnx_slice_axis(im, onnx_reshape(im, reals, &padded), 1, start, columns, 1);
}

static onnx_value *import_matmul_n_bits(onnx_importer *im)
{
    const onnx_value *x = onnx_input(im, 0);
    onnx_attribute(im, "accuracy_level"); /* it only permits less precision */
    if (onnx_integer(im, "weight_prepacked", 0))
        onnx_fail(im, "weights that are prepacked for another device are not supported");
    const onnx_value *weights = onnx_swap_last_axes(im, decode_weights(im, x->type));
    onnx_shape shape = onnx_product_shape(im, x, weights);
    return onnx_add_bias(im, onnx_define(im, x->type, &shape, "%s @ %s", x->text, weights->text),
                         onnx_optional_input(im, 5));
}

static onnx_quantized read_table(onnx_importer *im)
{
    onnx_value *table = onnx_input(im, 0), *scale = onnx_expect(im, onnx_input(im, 2), ONNX_FLOATS);
    if (scale->shape.rank != table->shape.rank)
        onnx_fail(im, "%s needs scales with as many axes, but has %s", onnx_describe(im, table),
                  onnx_describe(im, scale));
    if (table->type != ONNX_U8) {
        onnx_attribute(im, "bits"); /* the type says it */
        return (onnx_quantized){table, scale, onnx_expect(im, onnx_optional_input(im, 3), 1U << table->type)};
    }
    int bits = read_bits(im);
    return (onnx_quantized){unpacked(im, packed_input(im, 0, bits), bits), scale,
                            packed_zero_points(im, 3, &scale->shape, bits)};
}

static onnx_value *import_gather_block_quantized(onnx_importer *im)
{
    int rank = onnx_input(im, 0)->shape.rank;
    int gathered = onnx_axis(im, onnx_integer(im, "gather_axis", 0), rank);
    int blocked = onnx_axis(im, onnx_integer(im, "quantize_axis", 1), rank);
    int64_t block_size = read_size(im, "block_size", 128, 0);
    onnx_quantized table = read_table(im);
    const onnx_shape *shape = &table.tensor->shape;
    block_size = block_size ? block_size : onnx_fixed(im, shape->sizes[blocked], "the length of a block");
    /* The compiler moves the gather before the decoding. */
    onnx_value *reals = onnx_dequantize(im, onnx_align(im, table, blocked, block_size), table.scale->type);
    return onnx_gather(im, onnx_reshape(im, reals, shape), gathered);
}

const onnx_operator onnx_block_operators[] = {
    {"MatMulNBits", import_matmul_n_bits, ONNX_FLOATS, 6},
    {"GatherBlockQuantized", import_gather_block_quantized, ONNX_QUANTIZED & ~(1U << ONNX_I8), 4},
    {0},
};
