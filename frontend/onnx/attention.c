/* Attention and RotaryEmbedding. */
#include "frontend/onnx/importer.h"

typedef const ptoc_extent *extent;

enum { BATCH, HEADS, LENGTH, WIDTH };
enum { MASK_INPUT = 3, PAST_KEY_INPUT, PAST_VALUE_INPUT, VALID_KEYS_INPUT };
enum { SCORES_OUTPUT = 3 };
typedef enum { AFTER_PRODUCT, AFTER_CAP, AFTER_MASK, AFTER_SOFTMAX } scores_mode;

static const int heads_and_length_swapped[] = {BATCH, LENGTH, HEADS, WIDTH};

/* As [batch, heads, length, width]. With three axes, the heads lie side by side in the last. */
static onnx_value *split_heads(onnx_importer *im, onnx_value *x, const char *attribute)
{
    const extent *sizes = onnx_expect_rank(im, x, 3, 4)->shape.sizes;
    if (x->shape.rank == 4) {
        int64_t given = onnx_bounded(im, attribute, 0, 0, INT32_MAX);
        if (given && !onnx_require_equal(im, sizes[HEADS], ptoc_int(im->context, given)))
            onnx_fail(im, "'%s' is %lld, unlike axis 1 of %s", attribute, (long long)given, onnx_describe(im, x));
        return x;
    }
    int64_t heads = onnx_bounded(im, attribute, 0, 1, INT32_MAX);
    onnx_shape split = {
        4, {sizes[0], sizes[1], ptoc_int(im->context, heads), onnx_divide(im, sizes[2], heads, attribute)}};
    return onnx_permute(im, onnx_reshape(im, x, &split), heads_and_length_swapped);
}

/* To the rank of the node's first input. */
static onnx_value *join_heads(onnx_importer *im, onnx_value *x)
{
    const extent *sizes = x->shape.sizes;
    if (onnx_input(im, 0)->shape.rank == 4)
        return x;
    return onnx_reshape(im, onnx_permute(im, x, heads_and_length_swapped),
                        &(onnx_shape){3, {sizes[BATCH], sizes[LENGTH], ptoc_mul(sizes[HEADS], sizes[WIDTH])}});
}

/* The keys or the values, after those of the past. */
static onnx_value *present(onnx_importer *im, int input, int past_input, onnx_type type)
{
    int rank = onnx_input(im, 0)->shape.rank;
    onnx_value *x = onnx_expect_rank(im, onnx_expect(im, onnx_input(im, input), 1U << type), rank, rank);
    x = split_heads(im, x, "kv_num_heads");
    onnx_value *past = onnx_optional_input(im, past_input);
    if (past)
        x = onnx_concat(im, &(onnx_values){.items = (onnx_value *[]){onnx_expect_rank(im, past, 4, 4), x}, .count = 2},
                        LENGTH);
    onnx_bind_output(im, input, x);
    return x;
}

static onnx_value *for_each_query_head(onnx_importer *im, onnx_value *x, extent heads)
{
    if (x->shape.sizes[HEADS] == heads)
        return x;
    int64_t wanted = onnx_fixed(im, heads, "the number of heads");
    int64_t own = onnx_fixed(im, x->shape.sizes[HEADS], "the number of heads");
    if (!own || wanted < own || wanted % own)
        onnx_fail(im, "%lld heads of queries cannot share %lld of keys", (long long)wanted, (long long)own);
    onnx_shape shape = x->shape;
    shape.sizes[HEADS] = heads;
    return onnx_define(im, x->type, &shape, "repeat_interleave(%s, %lld, dim=1)", x->text, (long long)(wanted / own));
}

static onnx_value *only_where(onnx_importer *im, const onnx_value *scores, const char *condition)
{
    return onnx_define(im, ONNX_F32, &scores->shape, "where(%s, %s, -inf)", condition, scores->text);
}

/* A mask that is too short leaves out the last keys, but before opset 24 one column stands for all. */
static onnx_value *with_mask(onnx_importer *im, onnx_value *scores)
{
    enum { SHORT_MASKS_FROM = 24 };
    onnx_value *mask = onnx_expect(im, onnx_optional_input(im, MASK_INPUT), ONNX_NUMBERS | ONNX_BOOLS);
    if (!mask)
        return scores;
    int last = onnx_expect_rank(im, mask, 1, 4)->shape.rank - 1;
    mask = onnx_is_among(mask->type, ONNX_INTEGERS) ? onnx_cast(im, mask, ONNX_F32) : mask;
    extent missing = ptoc_sub(scores->shape.sizes[WIDTH], mask->shape.sizes[last]);
    bool is_broadcast = im->opset < SHORT_MASKS_FROM && ptoc_equals_int(mask->shape.sizes[last], 1);
    if (missing->min >= 0 && !is_broadcast) {
        onnx_margins margins = onnx_no_margins(im);
        margins.after[last] = missing;
        mask = onnx_pad(im, mask, &margins, mask->type == ONNX_BOOL ? "False" : "-inf");
    }
    onnx_check_broadcasts_to(im, mask, &scores->shape);
    return mask->type == ONNX_BOOL ? only_where(im, scores, mask->text)
                                   : onnx_define(im, ONNX_F32, &scores->shape, "%s + %s", scores->text, mask->text);
}

/* Leaves out the keys that are padding, or too far from the query. */
static onnx_value *within_reach(onnx_importer *im, onnx_value *scores)
{
    const extent *sizes = scores->shape.sizes;
    const onnx_value *past = onnx_optional_input(im, PAST_KEY_INPUT);
    const onnx_value *valid = onnx_expect(im, onnx_optional_input(im, VALID_KEYS_INPUT), 1 << ONNX_I64);
    const char *queries = ptoc_extent_string(sizes[LENGTH]);
    const char *key = ptoc_format(im->context, "arange(%s)", ptoc_extent_string(sizes[WIDTH]));
    const char *query = ptoc_format(im->context, "arange(%s)[:, None]", queries);
    if (valid && past)
        onnx_fail(im, "it takes 'past_key' or 'nonpad_kv_seqlen', but not both");
    if (valid) {
        onnx_expect_shape(im, onnx_input(im, VALID_KEYS_INPUT), &(onnx_shape){1, {sizes[BATCH]}});
        const char *end = ptoc_format(im->context, "%s[:, None, None, None]", valid->text);
        scores = only_where(im, scores, ptoc_format(im->context, "%s < %s", key, end));
        query = ptoc_format(im->context, "%s + (%s - (%s))", query, end, queries);
    } else if (past) {
        query = ptoc_format(im->context, "%s + (%s)", query, ptoc_extent_string(past->shape.sizes[LENGTH]));
    }
    int64_t left = onnx_bounded(im, "left_window_size", -1, -1, INT32_MAX);
    int64_t right = onnx_bounded(im, "right_window_size", -1, -1, INT32_MAX);
    if (onnx_integer(im, "is_causal", 0))
        scores = only_where(im, scores, ptoc_format(im->context, "%s >= %s", query, key));
    else if (right >= 0)
        scores = only_where(im, scores, ptoc_format(im->context, "%s + %lld >= %s", query, (long long)right, key));
    return left < 0 ? scores
                    : only_where(im, scores, ptoc_format(im->context, "%s - %lld <= %s", query, (long long)left, key));
}

static onnx_value *scaled_scores(onnx_importer *im, const onnx_value *q, const onnx_value *k)
{
    const extent *sizes = q->shape.sizes;
    if (!onnx_require_le(im, ptoc_int(im->context, 1), sizes[WIDTH]))
        onnx_fail(im, "the heads of %s are empty", onnx_describe(im, q));
    const char *scale = onnx_attribute(im, "scale")
                            ? onnx_real_attribute_text(im, "scale", 1)
                            : ptoc_format(im->context, "(%s) ** -0.5", ptoc_extent_string(sizes[WIDTH]));
    onnx_shape shape = {4, {sizes[BATCH], sizes[HEADS], sizes[LENGTH], k->shape.sizes[LENGTH]}};
    return onnx_define(im, ONNX_F32, &shape, "promote(%s @ %s.mT, f32) * %s", q->text, k->text, scale);
}

static onnx_value *import_attention(onnx_importer *im)
{
    onnx_value *q = split_heads(im, onnx_input(im, 0), "q_num_heads");
    if (!onnx_optional_input(im, PAST_KEY_INPUT) != !onnx_optional_input(im, PAST_VALUE_INPUT))
        onnx_fail(im, "it needs both 'past_key' and 'past_value', or neither");
    onnx_value *k = present(im, 1, PAST_KEY_INPUT, q->type);
    onnx_value *v = present(im, 2, PAST_VALUE_INPUT, onnx_expect(im, onnx_input(im, 2), ONNX_FLOATS)->type);
    extent batch = q->shape.sizes[BATCH], heads = k->shape.sizes[HEADS], keys = k->shape.sizes[LENGTH];
    onnx_expect_shape(im, k, &(onnx_shape){4, {batch, heads, keys, q->shape.sizes[WIDTH]}});
    onnx_expect_shape(im, v, &(onnx_shape){4, {batch, heads, keys, v->shape.sizes[WIDTH]}});
    onnx_type_attribute(im, "softmax_precision", ONNX_F32, ONNX_FLOATS); /* it is always f32 */

    onnx_value *scores[AFTER_SOFTMAX + 1];
    scores[AFTER_PRODUCT] = scaled_scores(im, q, for_each_query_head(im, k, q->shape.sizes[HEADS]));
    const onnx_shape *square = &scores[AFTER_PRODUCT]->shape;
    double cap = onnx_real(im, "softcap", 0);
    scores[AFTER_CAP] = cap > 0 ? onnx_define(im, ONNX_F32, square, "tanh(%s / %s) * %s", scores[AFTER_PRODUCT]->text,
                                              onnx_real_text(im, cap), onnx_real_text(im, cap))
                                : scores[AFTER_PRODUCT];
    scores[AFTER_MASK] = with_mask(im, within_reach(im, scores[AFTER_CAP]));
    const char *masked = scores[AFTER_MASK]->text;
    scores[AFTER_SOFTMAX] = onnx_define(im, ONNX_F32, square, "unless_masked(%s, softmax(%s, -1))", masked, masked);
    const onnx_value *shown = scores[onnx_bounded(im, "qk_matmul_output_mode", AFTER_PRODUCT, 0, AFTER_SOFTMAX)];
    if (onnx_has_output(im, SCORES_OUTPUT))
        onnx_bind_output(im, SCORES_OUTPUT,
                         onnx_define(im, q->type, square, "promote(%s, %s)", shown->text, onnx_dtype(q->type)));

    onnx_shape shape = q->shape;
    shape.sizes[WIDTH] = v->shape.sizes[WIDTH];
    onnx_value *y = onnx_define(im, v->type, &shape, "promote(softmax(%s, -1), %s) @ %s", masked, onnx_dtype(v->type),
                                for_each_query_head(im, v, shape.sizes[HEADS])->text);
    bool may_lack_keys = onnx_optional_input(im, MASK_INPUT) || onnx_optional_input(im, VALID_KEYS_INPUT) ||
                         onnx_integer(im, "left_window_size", -1) >= 0;
    if (may_lack_keys)
        y = onnx_define(im, v->type, &shape, "unless_masked(%s, %s)", masked, y->text);
    return join_heads(im, onnx_cast(im, y, q->type));
}

/* As [batch, 1, length, pairs]. */
static onnx_value *angles_at(onnx_importer *im, int input, const onnx_value *x, extent pairs)
{
    onnx_value *table = onnx_expect(im, onnx_input(im, input), 1U << x->type);
    if (onnx_optional_input(im, 3)) {
        extent rows = onnx_expect_rank(im, table, 2, 2)->shape.sizes[0];
        const onnx_value *positions = onnx_expect_rank(im, onnx_indices(im, 3, rows), 2, 2);
        onnx_shape shape = positions->shape;
        onnx_append_axis(im, &shape, table->shape.sizes[1]);
        table = onnx_define(im, table->type, &shape, "%s[%s]", table->text, positions->text);
    }
    const extent *sizes = onnx_expect_rank(im, table, 3, 3)->shape.sizes;
    onnx_expect_shape(im, table, &(onnx_shape){3, {sizes[0], sizes[1], pairs}});
    onnx_check_broadcasts_to(im, table, &(onnx_shape){3, {x->shape.sizes[BATCH], x->shape.sizes[LENGTH], pairs}});
    return onnx_reshape(im, table, &(onnx_shape){4, {sizes[0], ptoc_int(im->context, 1), sizes[1], pairs}});
}

static onnx_value *import_rotary_embedding(onnx_importer *im)
{
    const onnx_value *x = split_heads(im, onnx_input(im, 0), "num_heads");
    int64_t width = onnx_fixed(im, x->shape.sizes[WIDTH], "the size of a head");
    int64_t turned = onnx_bounded(im, "rotary_embedding_dim", 0, 0, width);
    turned = turned ? turned : width;
    if (turned % 2)
        onnx_fail(im, "'rotary_embedding_dim', or else the size of a head, must be even, but is %lld",
                  (long long)turned);
    extent pairs = ptoc_int(im->context, turned / 2);
    const onnx_value *cos = angles_at(im, 1, x, pairs), *sin = angles_at(im, 2, x, pairs);
    return join_heads(im, onnx_define(im, x->type, &x->shape, "rotate_pairs(%s, %s, %s, %s)", x->text, cos->text,
                                      sin->text, onnx_integer(im, "interleaved", 0) ? "True" : "False"));
}

const onnx_operator onnx_attention_operators[] = {
    {"Attention", import_attention, ONNX_FLOATS, 7},
    {"RotaryEmbedding", import_rotary_embedding, ONNX_FLOATS, 4},
    {0},
};
