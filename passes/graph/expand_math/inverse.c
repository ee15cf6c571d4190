/* The inverse of a unit lower triangular matrix, from products on the cube.
 *
 * The lower left quarter of the inverse of [P 0; C Q] is -Q^-1 C P^-1, so the inverted diagonal blocks can be doubled
 * in size. Unlike a power series, that forms nothing larger than entries of the inverse itself. */
#include "ir/expr/sizes.h"
#include "passes/graph/expand_math/formulas.h"

/* Below this size a product costs no less, so smaller blocks are picked by masks rather than cut out. */
enum { SMALLEST_CUT = 32 };

typedef const ptoc_extent *extent;

/* The index along one axis, as f32 and with extent 1 on the others. */
static ptoc_value *positions(ptoc_builder *b, const ptoc_type *type, int along)
{
    ptoc_context *context = b->module->context;
    const ptoc_extent *shape[PTOC_MAX_RANK];
    for (int axis = 0; axis < type->rank; axis++)
        shape[axis] = axis == along ? type->shape[axis] : ptoc_int(context, 1);
    ptoc_value *iota = ptoc_build_iota(b, ptoc_tensor_type(context, PTOC_I32, type->rank, shape), along);
    return ptoc_build_promote(b, iota, PTOC_F32);
}

/* Masks within one lower triangular matrix, by the sizes of its diagonal blocks. */
typedef struct {
    ptoc_builder *b;
    ptoc_value *row, *columns, *zeros;
} masker;

/* `inside` from the start of each row's diagonal block onwards, and `outside` before it. */
static ptoc_value *from_block_on(const masker *m, double size, ptoc_value *inside, ptoc_value *outside)
{
    ptoc_builder *b = m->b;
    ptoc_value *block = ptoc_build_unary(b, PTOC_OP_FLOOR, ptoc_build_with_constant(b, PTOC_OP_MUL, m->row, 1 / size));
    ptoc_value *start =
        ptoc_build_expand(b, ptoc_build_with_constant(b, PTOC_OP_MUL, block, size), inside->type->shape);
    return ptoc_build_select(b, ptoc_build_binary(b, PTOC_OP_LT, m->columns, start), outside, inside);
}

static ptoc_value *by_masks(ptoc_builder *b, ptoc_value *a)
{
    int last = a->type->rank - 1;
    masker m = {b, positions(b, a->type, last - 1), ptoc_build_expand(b, positions(b, a->type, last), a->type->shape),
                ptoc_build_constant(b, a->type, 0)};
    ptoc_value *is_diagonal = ptoc_build_binary(b, PTOC_OP_EQ, m.columns, ptoc_build_expand(b, m.row, a->type->shape));
    ptoc_value *identity = ptoc_build_select(b, is_diagonal, ptoc_build_constant(b, a->type, 1), m.zeros);
    ptoc_value *whole = from_block_on(&m, 1, identity, a), *negated = ptoc_build_unary(b, PTOC_OP_NEG, whole);
    ptoc_value *inverse = from_block_on(&m, 1, identity, from_block_on(&m, 2, negated, m.zeros));
    for (int64_t size = 2; size < a->type->shape[last]->max; size *= 2) {
        /* With [P 0; -C Q] between two inverses the cube needs no help. Each such step doubles the error so far. */
        bool is_cube_only = size < SMALLEST_CUT, is_last = 2 * size >= a->type->shape[last]->max;
        ptoc_value *pair = is_last ? negated : from_block_on(&m, 2 * (double)size, negated, m.zeros);
        ptoc_value *middle = from_block_on(&m, (double)size, is_cube_only ? whole : m.zeros, pair);
        ptoc_value *product = ptoc_build_matmul(b, ptoc_build_matmul(b, inverse, middle), inverse);
        inverse = is_cube_only ? product : ptoc_build_binary(b, PTOC_OP_ADD, inverse, product);
    }
    return inverse;
}

/* Of [count, n, n]: `taken` matrices from `first` on, and of each the square of `side` at that row and column. */
static ptoc_value *part_of(ptoc_builder *b, ptoc_value *x, extent first, extent taken, int64_t row, int64_t column,
                           int64_t side)
{
    ptoc_context *context = b->module->context;
    extent starts[] = {first, ptoc_int(context, row), ptoc_int(context, column)};
    return ptoc_build_slice(b, x, starts, (extent[]){taken, ptoc_int(context, side), ptoc_int(context, side)}, NULL);
}

static ptoc_value *joined(ptoc_builder *b, int axis, ptoc_value *first, ptoc_value *second)
{
    return ptoc_build_concat(b, 2, (ptoc_value *[]){first, second}, axis);
}

/* The two diagonal blocks of each of [count, n, n] are inverted as one batch. */
static ptoc_value *by_halves(ptoc_builder *b, ptoc_value *a)
{
    extent count = a->type->shape[0], size = a->type->shape[2], zero = ptoc_int(b->module->context, 0);
    int64_t half = size->max / 2;
    if (!ptoc_is_constant(size) || size->max % 2 || size->max <= SMALLEST_CUT)
        return by_masks(b, a);
    ptoc_value *both = by_halves(
        b, joined(b, 0, part_of(b, a, zero, count, 0, 0, half), part_of(b, a, zero, count, half, half, half)));
    ptoc_value *upper = part_of(b, both, zero, count, 0, 0, half), *lower = part_of(b, both, count, count, 0, 0, half);
    ptoc_value *coupling =
        ptoc_build_matmul(b, lower, ptoc_build_matmul(b, part_of(b, a, zero, count, half, 0, half), upper));
    return joined(b, 1, joined(b, 2, upper, ptoc_build_constant(b, upper->type, 0)),
                  joined(b, 2, ptoc_build_unary(b, PTOC_OP_NEG, coupling), lower));
}

/* A chunk of a sequence is seldom cut short, so it is best inverted at its full size. */
static ptoc_value *padded(ptoc_builder *b, ptoc_value *a)
{
    enum { LARGEST_CHUNK = 256 };
    ptoc_context *context = b->module->context;
    extent size = a->type->shape[2], zero = ptoc_int(context, 0), full = ptoc_int(context, size->max);
    if (!ptoc_is_ragged(size) || size->max > LARGEST_CHUNK || size->max <= SMALLEST_CUT)
        return a;
    const ptoc_type *type = ptoc_tensor_type(context, a->type->dtype, 3, (extent[]){a->type->shape[0], full, full});
    return ptoc_build_update(b, ptoc_build_constant(b, type, 0), a, (extent[]){zero, zero, zero});
}

ptoc_value *ptoc_expand_inverse_unit_lower(ptoc_builder *b, ptoc_value *a)
{
    const ptoc_type *type = a->type;
    extent size = type->shape[type->rank - 1];
    extent count = ptoc_element_count(b->module->context,
                                      ptoc_tensor_type(b->module->context, type->dtype, type->rank - 2, type->shape));
    extent shape[] = {count, size, size}, zero = ptoc_int(b->module->context, 0);
    ptoc_value *inverse = by_halves(b, padded(b, ptoc_build_reshape(b, a, 3, shape)));
    if (inverse->type->shape[2] != size)
        inverse = ptoc_build_slice(b, inverse, (extent[]){zero, zero, zero}, shape, NULL);
    return ptoc_build_reshape(b, inverse, type->rank, type->shape);
}
