/* The PyTorch scripts of a run: each stage as a function in float64, and two short scripts that use it. */
#include "tools/lib/pipeline/run.h"

#include "frontend/writer/identifiers.h"
#include "frontend/writer/phrases.h"
#include "passes/graph/extract.h"
#include "tools/lib/driver/weights.h"
#include "tools/lib/support/files.h"
#include "tools/lib/tensors/draw.h"

#include <math.h>
#include <string.h>

typedef struct {
    ptoc_context *context;
    ptoc_text text;
    ptoc_map taken, names; /* by the address of a value or a symbol */
    int depth;
} script;

static const char *name_for(script *s, const void *object, const char *wish)
{
    void **slot = ptoc_map_slot(s->context, &s->names, (const void *)&object, sizeof object);
    if (!*slot)
        *slot = (void *)pto_claim_identifier(s->context, &s->taken, wish);
    return *slot;
}

static const char *name_of_value(script *s, const ptoc_value *value)
{
    return name_for(s, value, value->name ? value->name : "v");
}

static const char *name_of_symbol(const ptoc_symbol *symbol, void *user)
{
    return name_for(user, symbol, symbol->name);
}

static const char *size_text(script *s, const ptoc_extent *extent)
{
    ptoc_text text = {.context = s->context};
    ptoc_print_extent(&text, extent, name_of_symbol, s);
    return text.data;
}

static const char *list_text(script *s, int count, const ptoc_extent *const *sizes)
{
    ptoc_text text = {.context = s->context};
    for (int i = 0; i < count; i++)
        ptoc_print(&text, "%s%s", i ? ", " : "", size_text(s, sizes[i]));
    return ptoc_format(s->context, "[%s]", ptoc_text_string(&text));
}

static const char *integers_text(script *s, int count, const int64_t *integers)
{
    const ptoc_extent *sizes[PTOC_MAX_RANK];
    for (int i = 0; i < count; i++)
        sizes[i] = ptoc_int(s->context, integers[i]);
    return list_text(s, count, sizes);
}

static const char *real_text(script *s, double value)
{
    return ptoc_format(s->context, isfinite(value) ? "%s" : "float(\"%s\")", pto_float_text(s->context, value));
}

PTOC_PRINTF(2, 3) static void write_line(script *s, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    ptoc_print(&s->text, "%*s", 4 * s->depth, "");
    ptoc_vprint(&s->text, format, arguments);
    ptoc_print(&s->text, "\n");
    va_end(arguments);
}

static const char *slice_text(script *s, const ptoc_op *op, const ptoc_type *type)
{
    ptoc_text text = {.context = s->context};
    for (int axis = 0; axis < type->rank; axis++) {
        int64_t stride = op->steps ? op->steps[axis] : 1;
        ptoc_print(&text, "%s%s:%s:%lld", axis ? ", " : "", size_text(s, op->starts[axis]),
                   size_text(s, ptoc_add(op->starts[axis], ptoc_mul_int(type->shape[axis], stride))),
                   (long long)stride);
    }
    return type->rank ? text.data : "...";
}

/* The op's operands, its axes or its order, parted by commas. */
static const char *joined(script *s, const ptoc_op *op)
{
    ptoc_text text = {.context = s->context};
    bool lists_operands = !op->order && !op->axes;
    int count = lists_operands ? op->operand_count : ptoc_result(op)->type->rank;
    for (int i = 0; i < count; i++)
        if (lists_operands)
            ptoc_print(&text, "%s%s", i ? ", " : "", name_of_value(s, ptoc_operand(op, i)));
        else if (op->order || op->axes >> i & 1)
            ptoc_print(&text, "%s%d", text.length ? ", " : "", op->order ? op->order[i] : i);
    return ptoc_text_string(&text);
}

static const char *reinterpreted_text(script *s, const char *value, const ptoc_type *from, const ptoc_type *to)
{
    if (from == to)
        return value;
    return ptoc_format(s->context, "harness.from_bytes(harness.to_bytes(%s, \"%s\"), \"%s\").reshape(%s)", value,
                       ptoc_dtype_name(from->dtype), ptoc_dtype_name(to->dtype), list_text(s, to->rank, to->shape));
}

static const char *source_text(script *s, const ptoc_op *op, const char *shape, const char *dtype)
{
    const ptoc_type *type = ptoc_result(op)->type;
    if (op->kind == PTOC_OP_INPUT)
        return reinterpreted_text(s, ptoc_format(s->context, "tensors[\"%s\"]", op->tensor->name), op->tensor->type,
                                  type);
    if (op->kind == PTOC_OP_EMPTY && op->is_unspecified)
        return ptoc_format(s->context, "harness.unspecified(tensors, \"%s\").expand(%s)", dtype, shape);
    if (op->kind == PTOC_OP_IOTA)
        return ptoc_format(s->context, "torch.arange(%s).view([-1] + [1] * %d).expand(%s)",
                           size_text(s, type->shape[op->axis]), type->rank - 1 - op->axis, shape);
    const char *filler = op->kind == PTOC_OP_EXTENT ? size_text(s, op->extent)
                                                    : real_text(s, op->kind == PTOC_OP_EMPTY ? 0 : op->constant);
    return ptoc_format(s->context, "torch.tensor(%s, dtype=harness.carrier(\"%s\")).expand(%s)", filler, dtype, shape);
}

static const char *expression_of(script *s, const ptoc_op *op)
{
    ptoc_context *context = s->context;
    const ptoc_type *type = ptoc_result(op)->type;
    const char *shape = list_text(s, type->rank, type->shape), *dtype = ptoc_dtype_name(type->dtype),
               *name = ptoc_op_info_of(op->kind)->name;
    if (!op->operand_count)
        return source_text(s, op, shape, dtype);
    const char *a = name_of_value(s, ptoc_operand(op, 0)),
               *b = name_of_value(s, ptoc_operand(op, op->operand_count > 1));
    switch (op->kind) {
    case PTOC_OP_CAST:
        return ptoc_format(context, "harness.cast(%s, \"%s\")", a, dtype);
    case PTOC_OP_PROMOTE:
        return ptoc_format(context, "%s.to(harness.carrier(\"%s\"))", a, dtype);
    case PTOC_OP_FLOOR_DIV:
    case PTOC_OP_MOD:
        return ptoc_format(context, "harness.divided(torch.%s, %s, %s)",
                           op->kind == PTOC_OP_MOD ? "remainder" : "floor_divide", a, b);
    case PTOC_OP_AND:
    case PTOC_OP_OR:
    case PTOC_OP_NOT:
        return ptoc_format(context, "torch.logical_%s(%s)", name, joined(s, op));
    case PTOC_OP_BIT_AND:
    case PTOC_OP_BIT_OR:
    case PTOC_OP_BIT_XOR:
        return ptoc_format(context, "torch.bitwise_%s(%s, %s)", name + strlen("bit_"), a, b);
    case PTOC_OP_SHIFT_LEFT:
    case PTOC_OP_SHIFT_RIGHT:
        return ptoc_format(context, "%s %s %s", a, op->kind == PTOC_OP_SHIFT_LEFT ? "<<" : ">>", b);
    case PTOC_OP_BITCAST:
    case PTOC_OP_REINTERPRET:
        return reinterpreted_text(s, a, ptoc_operand(op, 0)->type, type);
    case PTOC_OP_SELECT:
        return ptoc_format(context, "torch.where(%s)", joined(s, op));
    case PTOC_OP_RESHAPE:
    case PTOC_OP_EXPAND:
        return ptoc_format(context, "%s.%s(%s)", a, name, shape);
    case PTOC_OP_PERMUTE:
        return ptoc_format(context, "%s.permute([%s])", a, joined(s, op));
    case PTOC_OP_SLICE:
        return ptoc_format(context, "%s[%s]", a, slice_text(s, op, type));
    case PTOC_OP_COPY:
        return a;
    case PTOC_OP_WINDOW:
        return ptoc_format(context, "harness.windows(%s, %d, %s, %s)", a, op->axis, shape,
                           integers_text(s, type->rank, op->steps));
    case PTOC_OP_CONVOLUTION:
        return ptoc_format(context, "harness.convolution(%s, %s, %s, %s, %s)", a, b,
                           integers_text(s, type->rank - 2, op->steps + 2),
                           integers_text(s, type->rank - 2, op->dilations + 2), size_text(s, op->extent));
    case PTOC_OP_CONCAT:
        return ptoc_format(context, "torch.cat([%s], %d)", joined(s, op), op->axis);
    case PTOC_OP_UPDATE:
        return ptoc_format(context, "harness.updated(%s, %s, harness.AT[%s])", a, b,
                           slice_text(s, op, ptoc_operand(op, 1)->type));
    case PTOC_OP_SUM:
    case PTOC_OP_AMAX:
    case PTOC_OP_AMIN:
    case PTOC_OP_ARGMAX:
        return op->axes ? ptoc_format(context, "%s.%s((%s), keepdim=True)", a, name, joined(s, op)) : a;
    case PTOC_OP_CUMSUM:
        return ptoc_format(context, "%s.cumsum(%d)", a, op->axis);
    case PTOC_OP_GROUPED_MATMUL:
    case PTOC_OP_INVERSE_UNIT_LOWER:
        return ptoc_format(context, "harness.%s(%s)", name, joined(s, op));
    case PTOC_OP_TAKE:
        return ptoc_format(context, "harness.taken(%s, %s)", a, b);
    case PTOC_OP_GATHER:
        return ptoc_format(context, "%s.gather(%d, %s %% %s.shape[%d])", a, op->axis, b, a, op->axis);
    case PTOC_OP_SCATTER:
        return ptoc_format(context, "harness.scattered(%s, [%d%s%s], %s, %s, %s)", a, op->axis, op->axes ? ", " : "",
                           op->axes ? joined(s, op) : "", b, name_of_value(s, ptoc_operand(op, 2)),
                           op->adds ? "True" : "False");
    case PTOC_OP_SORT:
        return ptoc_format(context, "(each[..., :%s] for each in %s.sort(stable=True, descending=%s))",
                           size_text(s, type->shape[type->rank - 1]), a, op->is_descending ? "True" : "False");
    case PTOC_OP_SEAM:
    case PTOC_OP_OUTPUT:
        return a;
    default:
        return ptoc_format(context, "torch.%s(%s)", name, joined(s, op));
    }
}

static const char *values_text(script *s, int count, const ptoc_value *values)
{
    ptoc_text text = {.context = s->context};
    for (int i = 0; i < count; i++)
        ptoc_print(&text, "%s%s", i ? ", " : "", name_of_value(s, &values[i]));
    return count ? text.data : "()";
}

static bool can_wrap(const ptoc_op *op)
{
    ptoc_dtype dtype = ptoc_result(op)->type->dtype;
    bool is_arithmetic = (op->kind >= PTOC_OP_PROMOTE && op->kind <= PTOC_OP_MUL) || op->kind == PTOC_OP_SUM ||
                         op->kind == PTOC_OP_CUMSUM || op->kind == PTOC_OP_SHIFT_LEFT;
    return is_arithmetic && !ptoc_is_float(dtype) && dtype != PTOC_BOOL;
}

static void write_block(script *s, const ptoc_block *block)
{
    ptoc_foreach_op (op, block) {
        if (op->kind == PTOC_OP_YIELD) {
            write_line(s, "%s = (%s)", values_text(s, op->operand_count, block->owner->carried), joined(s, op));
        } else if (op->kind == PTOC_OP_LET) {
            write_line(s, "%s = %s", name_of_symbol(op->symbol, s), size_text(s, op->extent));
        } else if (op->kind == PTOC_OP_READ && op->extent) {
            write_line(s, "%s = harness.position(%s, %s).item()", name_of_symbol(op->symbol, s), joined(s, op),
                       size_text(s, op->extent));
        } else if (op->kind == PTOC_OP_READ) {
            write_line(s, "%s = %s.clamp(%lld, %lld).item()", name_of_symbol(op->symbol, s), joined(s, op),
                       (long long)op->symbol->min, (long long)op->symbol->max);
        } else if (op->kind == PTOC_OP_LOOP) {
            const char *carried = values_text(s, op->operand_count, op->carried);
            write_line(s, "%s = (%s)", carried, joined(s, op));
            write_line(s, "for %s in range(%s, %s):", name_of_symbol(op->symbol, s), size_text(s, op->extent),
                       size_text(s, op->limit));
            s->depth++;
            write_block(s, op->body);
            s->depth--;
            write_line(s, "%s = %s", values_text(s, op->result_count, op->results), carried);
        } else if (op->result_count && can_wrap(op)) {
            write_line(s, "%s = harness.cast(%s, \"%s\")", name_of_value(s, ptoc_result(op)), expression_of(s, op),
                       ptoc_dtype_name(ptoc_result(op)->type->dtype));
        } else if (op->result_count) {
            write_line(s, "%s = %s", values_text(s, op->result_count, op->results), expression_of(s, op));
        }
    }
}

static void begin_function(script *s, const ptoc_module *module, const char *heading)
{
    static const char *const reserved[] = {
        "as",   "async",   "await",  "break",   "class",    "continue", "def",   "del", "elif",  "except", "finally",
        "from", "global",  "import", "lambda",  "nonlocal", "pass",     "raise", "try", "while", "with",   "yield",
        "dims", "tensors", "torch",  "harness", "each",     "float",    "range", "min", "max"};
    s->taken = s->names = (ptoc_map){0};
    for (int i = 0; i < PTOC_COUNT(reserved); i++)
        pto_claim_identifier(s->context, &s->taken, reserved[i]);
    s->depth = 0;
    write_line(s, "\n\ndef %s:", heading);
    s->depth = 1;
    ptoc_foreach (dim, &module->dims)
        if ((*dim)->symbol)
            write_line(s, "%s = dims[\"%s\"]", name_of_symbol((*dim)->symbol, s), (*dim)->name);
}

static const char *number_text(script *s, const ptoc_number *number)
{
    static const char *const signs[] = {[PTOC_NUMBER_ADD] = "+",
                                        [PTOC_NUMBER_SUB] = "-",
                                        [PTOC_NUMBER_MUL] = "*",
                                        [PTOC_NUMBER_DIV] = "/",
                                        [PTOC_NUMBER_POW] = "**"};
    if (!number || number->kind == PTOC_NUMBER_CONSTANT)
        return real_text(s, number ? number->constant : 0);
    if (number->kind == PTOC_NUMBER_EXTENT)
        return size_text(s, number->extent);
    return ptoc_format(s->context, "(%s) %s (%s)", number_text(s, number->left), signs[number->kind],
                       number_text(s, number->right));
}

static const char *distribution_text(script *s, const ptoc_tensor *tensor)
{
    static const char *const kinds[] = {"", "normal", "uniform", "randint", "distinct", "offsets", "boundaries"};
    ptoc_dtype dtype = tensor->type->dtype;
    if (tensor->draw)
        return ptoc_format(s->context, "\"%s\", %s, %s", kinds[distribution_kind(tensor)],
                           number_text(s, tensor->draw_arguments[0]), number_text(s, tensor->draw_arguments[1]));
    if (tensor->is_unique)
        return ptoc_format(s->context, "\"distinct\", 0, %s",
                           size_text(s, ptoc_element_count(s->context, tensor->type)));
    if (ptoc_is_float(dtype))
        return "\"normal\", 0, 1";
    const integer_range range = default_range(dtype);
    return ptoc_format(s->context, "\"randint\", %lld, %lld", (long long)range.first, (long long)range.end);
}

static void write_inputs(script *s, const pipeline_run *run)
{
    const ptoc_module *module = run->plan->module;
    begin_function(s, module, "inputs(dims)");
    write_line(s, "return {");
    ptoc_foreach (each, &module->tensors) {
        const ptoc_tensor *tensor = *each;
        ptoc_dtype dtype = tensor->type->dtype;
        if (tensor->role == PTOC_OUTPUT || tensor->contents)
            continue;
        int rank = tensor->type->rank;
        write_line(s, "    \"%s\": harness.draw(\"%s\", %s, %s%s%s),", tensor->name, ptoc_dtype_name(dtype),
                   list_text(s, rank, tensor->type->shape), distribution_text(s, tensor), tensor->strides ? ", " : "",
                   tensor->strides ? list_text(s, rank, tensor->strides) : "");
    }
    /* A file's name may hold anything, so it is written as bytes. */
    ptoc_text path = {.context = s->context};
    for (const char *at = weights_beside(s->context, run->program.name); *at; at++)
        ptoc_print(&path, *at >= ' ' && *at < 127 && !strchr("\"\\", *at) ? "%c" : "\\x%02x", (unsigned char)*at);
    ptoc_text types = {.context = s->context};
    ptoc_foreach (tensor, &module->tensors)
        if ((*tensor)->contents)
            ptoc_print(&types, "%s\"%s\": \"%s\"", types.length ? ", " : "", (*tensor)->name,
                       ptoc_dtype_name((*tensor)->type->dtype));
    if (run->program.weights.count)
        write_line(s, "    **harness.read_weights(b\"%s\".decode(errors=\"surrogateescape\"), {%s}),", path.data,
                   ptoc_text_string(&types));
    write_line(s, "}");
}

static void write_stage(script *s, const ptoc_module *part, const char *stem, ptoc_text *types)
{
    begin_function(s, part, ptoc_format(s->context, "stage_%s(dims, tensors)", stem));
    write_block(s, &part->graph->body);
    ptoc_text results = {.context = s->context};
    ptoc_foreach_op (op, &part->graph->body) {
        if (op->kind != PTOC_OP_OUTPUT)
            continue;
        ptoc_print(&results, "%s\"%s\": %s", results.length ? ", " : "", op->tensor->name,
                   reinterpreted_text(s, name_of_value(s, ptoc_result(op)), ptoc_result(op)->type, op->tensor->type));
        ptoc_print(types, "    \"%s\": \"%s\",\n", op->tensor->name, ptoc_dtype_name(op->tensor->type->dtype));
    }
    write_line(s, "return {%s}", ptoc_text_string(&results));
}

static void write_points(script *s, const pipeline_run *run)
{
    dim_list dims = dynamic_dims(run->plan->module);
    ptoc_print(&s->text, "POINTS = [\n");
    ptoc_foreach (at, &run->points) {
        ptoc_print(&s->text, "    {");
        for (int i = 0; i < dims.count; i++)
            ptoc_print(&s->text, "%s\"%s\": %lld", i ? ", " : "", dims.items[i]->name, (long long)at->dims[i]);
        ptoc_print(&s->text, "},\n");
    }
    ptoc_print(&s->text, "]\n");
}

static bool write_caller(const pipeline_run *run, const char *prefix, const char *function, const char *summary,
                         const char *stem)
{
    ptoc_text text = {.context = run->context};
    ptoc_print(&text,
               "\"\"\"%s, at each of reference.POINTS.\"\"\"\n\nimport harness\nimport "
               "reference\n\nharness.%s(\"kernel_%s.so\", reference, reference.stage_%s)\n",
               summary, function, stem, stem);
    return write_in(run->folder, ptoc_format(run->context, "src/%s_%s.py", prefix, stem), text);
}

bool write_scripts(const pipeline_run *run)
{
    ptoc_context *context = run->context;
    script s = {context, {.context = context}};
    ptoc_text types = {.context = context}, stages = {.context = context};
    ptoc_print(&s.text, "\"\"\"The program's stages in PyTorch, in float64. Generated by ptoc.\"\"\"\n\nimport "
                        "harness\nimport torch\n\n");
    write_points(&s, run);
    write_inputs(&s, run);
    for (int i = 0; i < run->plan->stages.count; i++) {
        const char *stem = run->stage_stems[i];
        write_stage(&s, ptoc_extract_stage(run->plan->module, run->plan->stages.items[i].stage), stem, &types);
        ptoc_print(&stages, "    stage_%s,\n", stem);
        if (!write_caller(run, "validation", "validate", "Checks the stage's kernel against PyTorch", stem) ||
            !write_caller(run, "benchmark", "benchmark", "Times the stage's kernel", stem))
            return false;
    }
    ptoc_print(&s.text, "\n\nSTAGES = [\n%s]\nTYPES = {\n%s}\n", ptoc_text_string(&stages), ptoc_text_string(&types));
    const char *harness = ptoc_installed_path(context, "share/ptoc/harness.py");
    return harness && copy_file(context, harness, ptoc_format(context, "%s/src/harness.py", run->folder)) &&
           write_in(run->folder, "src/reference.py", s.text);
}
