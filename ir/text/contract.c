/* The lines that open the text of both levels:
 *
 *     module gemm
 *     version 2
 *     dim M in 1..4096 sweep 256, 512
 *     dim K = 2 * M assumed "a guess"
 *     input x: f16[M, 64] ~ normal(0, pow(extent(M), -0.5))
 *     output y: f16[M, 64] rtol 0.02 atol 0.02
 *     workspace h: f32[M] at 512
 */
#include "ir/expr/arguments.h"
#include "ir/text/text.h"

#include <inttypes.h>

/* Text without the line is of version 1, which version 2 only adds to. */
enum { TEXT_VERSION = 2 };

static const char *const role_names[] = {"input", "inout", "output", "workspace"};
static const char *const draw_names[] = {"default",  "normal",  "uniform",   "randint",
                                         "distinct", "offsets", "boundaries"};
static const char *const number_names[] = {"constant", "extent", "add", "sub", "mul", "div", "pow"};

static void write_dim(ptoc_writer *w, const ptoc_dim *dim)
{
    ptoc_write(w, "dim ");
    if (dim->symbol) {
        ptoc_write_symbol_definition(w, dim->symbol);
    } else {
        ptoc_write_name(w, dim->name);
        ptoc_write(w, " = ");
        ptoc_write_extent(w, dim->value);
    }
    for (int i = 0; i < dim->sweep.count; i++)
        ptoc_write(w, "%s %" PRId64, i ? "," : " sweep", dim->sweep.items[i]);
    if (dim->assumed) {
        ptoc_write(w, " assumed ");
        ptoc_write_string(w, dim->assumed);
    }
    if (dim->overridden)
        ptoc_write(w, " overridden");
    ptoc_end_line(w, dim->location);
}

static void write_number(ptoc_writer *w, const ptoc_number *number)
{
    if (number->kind == PTOC_NUMBER_CONSTANT) {
        ptoc_write_float(w, number->constant);
        return;
    }
    ptoc_write(w, "%s(", number_names[number->kind]);
    if (number->kind == PTOC_NUMBER_EXTENT) {
        ptoc_write_extent(w, number->extent);
    } else {
        write_number(w, number->left);
        ptoc_write(w, ", ");
        write_number(w, number->right);
    }
    ptoc_write(w, ")");
}

static int draw_argument_count(ptoc_draw draw)
{
    return draw == PTOC_DRAW_OFFSETS || draw == PTOC_DRAW_BOUNDARIES ? 1 : 2;
}

static void write_tensor(ptoc_writer *w, const ptoc_tensor *tensor)
{
    ptoc_write(w, "%s ", role_names[tensor->role]);
    ptoc_write_tensor_name(w, tensor);
    ptoc_write(w, ": ");
    ptoc_write_type(w, tensor->type);
    if (tensor->strides) {
        ptoc_write(w, " stride ");
        ptoc_write_extents(w, tensor->type->rank, tensor->strides);
    }
    if (tensor->is_nz)
        ptoc_write(w, " layout nz");
    if (tensor->is_unique)
        ptoc_write(w, " unique");
    if (tensor->is_partial)
        ptoc_write(w, " partial");
    if (tensor->draw != PTOC_DRAW_DEFAULT) {
        ptoc_write(w, " ~ %s(", draw_names[tensor->draw]);
        for (int i = 0; i < draw_argument_count(tensor->draw); i++) {
            ptoc_write(w, "%s", i ? ", " : "");
            write_number(w, tensor->draw_arguments[i]);
        }
        ptoc_write(w, ")");
    }
    if (tensor->rtol != 0 || tensor->atol != 0) {
        ptoc_write(w, " rtol ");
        ptoc_write_float(w, tensor->rtol);
        ptoc_write(w, " atol ");
        ptoc_write_float(w, tensor->atol);
    }
    if (tensor->offset) {
        ptoc_write(w, " at ");
        ptoc_write_extent(w, tensor->offset);
    }
    ptoc_end_line(w, tensor->location);
}

void ptoc_write_parameter(ptoc_writer *w, const ptoc_tensor *tensor)
{
    if (tensor->role != PTOC_ANY_ROLE)
        ptoc_write(w, "%s ", role_names[tensor->role]);
    ptoc_write_tensor_name(w, tensor);
    ptoc_write(w, ": ");
    ptoc_write_type(w, tensor->type);
}

void ptoc_write_contract(ptoc_writer *w)
{
    ptoc_write(w, "module ");
    ptoc_write_name(w, w->module->name);
    ptoc_write(w, "\nversion %d\n", TEXT_VERSION);
    if (w->module->is_batch_invariant)
        ptoc_write(w, "batch_invariant\n");
    ptoc_foreach (dim, &w->module->dims)
        write_dim(w, *dim);
    ptoc_foreach (tensor, &w->module->tensors)
        write_tensor(w, *tensor);
    ptoc_write(w, "\n");
}

static bool second_is(const ptoc_reader *r, const char *spelling)
{
    ptoc_reader ahead = *r;
    ahead.failed = true; /* so that a fault is not reported twice */
    ptoc_advance(&ahead);
    return ptoc_looking_at(&ahead, spelling);
}

static void read_dim(ptoc_reader *r, ptoc_location own)
{
    ptoc_dim *dim = ptoc_new(r->context, ptoc_dim);
    if (second_is(r, "in")) {
        dim->symbol = ptoc_read_symbol_definition(r);
        dim->name = dim->symbol->name;
        dim->value = ptoc_of(r->context, dim->symbol);
    } else {
        dim->name = ptoc_read_name(r);
        ptoc_expect(r, "=");
        dim->value = ptoc_read_extent(r);
    }
    for (bool more = ptoc_accept(r, "sweep"); more; more = ptoc_accept(r, ",")) {
        int64_t size = ptoc_read_integer_within(r, 0, INT64_MAX);
        ptoc_push(r->context, &dim->sweep, size);
    }
    if (ptoc_accept(r, "assumed"))
        dim->assumed = ptoc_read_name(r);
    dim->overridden = ptoc_accept(r, "overridden");
    dim->location = ptoc_read_line_end(r, own);
    ptoc_push(r->context, &r->module->dims, dim);
}

/* The index of the word that comes next, which is then taken; or -1. */
static int accept_one_of(ptoc_reader *r, const char *const *words, int first, int count)
{
    for (int i = first; i < count; i++)
        if (ptoc_accept(r, words[i]))
            return i;
    return -1;
}

static const ptoc_number *read_number(ptoc_reader *r)
{
    ptoc_number *number = ptoc_new(r->context, ptoc_number);
    int kind = accept_one_of(r, number_names, PTOC_NUMBER_EXTENT, PTOC_COUNT(number_names));
    if (kind < 0 || !ptoc_enter_level(r)) {
        number->constant = ptoc_read_float(r);
        return number;
    }
    number->kind = kind;
    ptoc_expect(r, "(");
    if (kind == PTOC_NUMBER_EXTENT) {
        number->extent = ptoc_read_extent(r);
    } else {
        number->left = read_number(r);
        ptoc_expect(r, ",");
        number->right = read_number(r);
    }
    ptoc_expect(r, ")");
    ptoc_leave_level(r);
    return number;
}

static void read_draw(ptoc_reader *r, ptoc_tensor *tensor)
{
    int draw = accept_one_of(r, draw_names, PTOC_DRAW_NORMAL, PTOC_COUNT(draw_names));
    if (draw < 0) {
        ptoc_fail_expected(r, "a distribution");
        return;
    }
    tensor->draw = (ptoc_draw)draw;
    for (int i = 0; i < draw_argument_count(tensor->draw); i++) {
        ptoc_expect(r, i ? "," : "(");
        tensor->draw_arguments[i] = read_number(r);
    }
    ptoc_expect(r, ")");
}

static void read_strides(ptoc_reader *r, ptoc_tensor *tensor, ptoc_location own)
{
    const ptoc_extent **strides = ptoc_new_array(r->context, const ptoc_extent *, PTOC_MAX_RANK);
    bool is_sound = ptoc_read_extents(r, strides) == tensor->type->rank && tensor->role != PTOC_WORKSPACE;
    for (int axis = 0; is_sound && axis < tensor->type->rank; axis++)
        is_sound = strides[axis]->min >= 0;
    if (!is_sound)
        ptoc_fail(r, own, "only an argument has strides, one for each axis, and none is negative");
    tensor->strides = is_sound ? strides : NULL;
}

static void read_tensor(ptoc_reader *r, ptoc_role role, ptoc_location own)
{
    ptoc_tensor *tensor = ptoc_new(r->context, ptoc_tensor);
    tensor->role = role;
    tensor->name = ptoc_read_name(r);
    ptoc_expect(r, ":");
    tensor->type = ptoc_read_type(r);
    if (ptoc_accept(r, "stride"))
        read_strides(r, tensor, own);
    tensor->is_nz = ptoc_accept(r, "layout");
    if (tensor->is_nz)
        ptoc_expect(r, "nz");
    const char *obstacle = ptoc_obstacle_to_layout(r->context, tensor);
    if (obstacle)
        ptoc_fail(r, own, "'%s' %s", tensor->name, obstacle);
    tensor->is_unique = ptoc_accept(r, "unique");
    tensor->is_partial = role == PTOC_OUTPUT && ptoc_accept(r, "partial");
    if (ptoc_accept(r, "~"))
        read_draw(r, tensor);
    if (ptoc_accept(r, "rtol"))
        tensor->rtol = ptoc_read_float(r);
    if (ptoc_accept(r, "atol"))
        tensor->atol = ptoc_read_float(r);
    if (ptoc_accept(r, "at"))
        tensor->offset = ptoc_read_extent(r);
    tensor->location = ptoc_read_line_end(r, own);
    ptoc_define_name(r, PTOC_SPACE_TENSOR, tensor->name, tensor);
    ptoc_push(r->context, &r->module->tensors, tensor);
}

ptoc_tensor *ptoc_read_parameter(ptoc_reader *r)
{
    ptoc_tensor *tensor = ptoc_new(r->context, ptoc_tensor);
    tensor->location = r->token.location;
    int role = second_is(r, ":") ? -1 : accept_one_of(r, role_names, PTOC_INPUT, PTOC_INOUT + 1);
    tensor->role = role < 0 ? PTOC_ANY_ROLE : (ptoc_role)role;
    tensor->name = ptoc_read_name(r);
    ptoc_expect(r, ":");
    tensor->type = ptoc_read_type(r);
    return tensor;
}

void ptoc_read_contract(ptoc_reader *r)
{
    ptoc_expect(r, "module");
    r->module->name = ptoc_read_name(r);
    ptoc_read_line_end(r, r->token.location);
    if (ptoc_accept(r, "version")) {
        ptoc_location where = r->token.location;
        int64_t version = ptoc_read_integer_within(r, 1, INT32_MAX);
        if (version > TEXT_VERSION)
            ptoc_fail(r, where,
                      "this IR is of version %" PRId64 ", and needs a newer ptoc; this one reads up to version %d",
                      version, TEXT_VERSION);
        ptoc_read_line_end(r, where);
    }
    r->module->is_batch_invariant = ptoc_accept(r, "batch_invariant");
    if (r->module->is_batch_invariant)
        ptoc_read_line_end(r, r->token.location);
    for (;;) {
        ptoc_location own = r->token.location;
        int role = accept_one_of(r, role_names, 0, PTOC_COUNT(role_names));
        if (role >= 0)
            read_tensor(r, (ptoc_role)role, own);
        else if (ptoc_accept(r, "dim"))
            read_dim(r, own);
        else
            return;
    }
}
