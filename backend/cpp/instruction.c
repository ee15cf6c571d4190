/* An instruction as a call of PTO-ISA. Its modifiers become template arguments or trailing arguments. */
#include "backend/cpp/writer.h"

#include <assert.h>

typedef struct {
    ptoc_cpp_writer *w;
    const ptoc_step *step;
    ptoc_words templates, arguments;
} call;

/* Whether PTO's template gives this operand and the result one C++ type. */
static bool shares_type_with_result(const ptoc_step *step, int index)
{
    switch (step->opcode) {
    case PTOC_TSEL:
        return index == 0 || index == 2 || index == 3;
    case PTOC_TFILLPAD:
        return step->arguments[0].tile.buffer->memory == PTOC_L1;
    case PTOC_TMATMUL_ACC:
    case PTOC_TGEMV_ACC:
        return step->argument_count == 4 && index < 2;
    case PTOC_TMATMUL_MX_ACC:
        return step->argument_count == 6 && index < 2;
    default:
        return false;
    }
}

/* An A5's header compares these with the window's extents, and passes only if both sides are dynamic or neither is. */
static ptoc_dynamic_extents indexed_extents(const ptoc_step *step, int index)
{
    const ptoc_tile *tile = &step->arguments[index].tile;
    bool is_row_list = index == 2 && !step->modifiers.by_element;
    return (ptoc_dynamic_extents){!is_row_list || tile->rows > 1, !is_row_list || tile->columns > 1};
}

static const char *tile_operand(const call *c, int index)
{
    const ptoc_step *step = c->step;
    ptoc_tile tile = step->arguments[index].tile;
    if (c->w->arch == PTOC_ARCH_A5 && (step->opcode == PTOC_MGATHER || step->opcode == PTOC_MSCATTER))
        return ptoc_cpp_tile(c->w, &tile, indexed_extents(step, index));
    /* The CPU back end wants the declared heights equal. Only valid rows are read. */
    if (step->opcode == PTOC_TROWSUM && index == 1 && tile.rows < step->arguments[0].tile.rows)
        tile.rows = step->arguments[0].tile.rows;
    ptoc_dynamic_extents dynamic = ptoc_dynamic_extents_of(&tile);
    if (!shares_type_with_result(step, index))
        return ptoc_cpp_tile(c->w, &tile, dynamic);
    for (int i = 0; i < step->argument_count; i++) {
        if (shares_type_with_result(step, i)) {
            ptoc_dynamic_extents other = ptoc_dynamic_extents_of(&step->arguments[i].tile);
            dynamic = (ptoc_dynamic_extents){dynamic.rows || other.rows, dynamic.columns || other.columns};
        }
    }
    tile.pad = step->arguments[0].tile.pad;
    return ptoc_cpp_tile(c->w, &tile, dynamic);
}

/* The type of the C++ parameter. */
static ptoc_dtype parameter_type(const ptoc_step *step, int index)
{
    switch (step->opcode) {
    case PTOC_TEXTRACT:
    case PTOC_TINSERT:
        return index >= step->argument_count - 2 ? PTOC_U16 : PTOC_U64;
    case PTOC_TSTORE:
    case PTOC_TMOV:
        return PTOC_U64;
    case PTOC_TTRI:
        return PTOC_I32;
    case PTOC_TMRGSORT:
        return PTOC_U32;
    default:
        return ptoc_scalar_type(step, index);
    }
}

static const char *element_pointer(const call *c)
{
    ptoc_window element = c->step->arguments[0].window;
    const ptoc_argument *position = &c->step->arguments[1];
    element.offset = position->kind == PTOC_ARGUMENT_EXTENT ? ptoc_add(element.offset, position->extent)
                                                            : ptoc_add_int(element.offset, (int64_t)position->constant);
    return ptoc_cpp_window_pointer(c->w, &element);
}

/* PTO counts the offset of an extraction from fp4 in elements, where the tile IR counts pairs. */
static ptoc_argument argument_in_elements(const ptoc_step *step, int index)
{
    ptoc_argument argument = step->arguments[index];
    if (step->opcode != PTOC_TEXTRACT || step->arguments[1].tile.dtype != PTOC_F4E2M1 ||
        index != (ptoc_pairs_lie_in_rows(step->arguments[1].tile.layout) ? 3 : 2))
        return argument;
    return argument.kind == PTOC_ARGUMENT_EXTENT ? ptoc_extent_argument(ptoc_mul_int(argument.extent, 2))
                                                 : ptoc_constant_argument(2 * argument.constant);
}

/* PTO sees scales in global memory as [lines, pairs of groups, 2], in a layout that names the tile which they go to. */
static const char *window_operand(const call *c, const ptoc_window *window)
{
    const ptoc_tile *to = &c->step->arguments[0].tile;
    if (c->step->opcode != PTOC_TLOAD || to->layout < PTOC_ZZ)
        return ptoc_cpp_window(c->w, window);
    ptoc_window scales = *window;
    scales.layout = to->layout;
    scales.planes = window->layout == PTOC_ND ? window->rows : window->columns;
    scales.plane_stride = window->stride;
    scales.rows = ptoc_div_int(window->layout == PTOC_ND ? window->columns : window->rows, 2);
    scales.columns = scales.stride = ptoc_int(c->w->context, 2);
    return ptoc_cpp_window(c->w, &scales);
}

static const char *operand(const call *c, int index)
{
    const ptoc_argument given = argument_in_elements(c->step, index), *argument = &given;
    if (argument->kind == PTOC_ARGUMENT_TILE)
        return tile_operand(c, index);
    if (argument->kind == PTOC_ARGUMENT_WINDOW)
        return c->step->opcode == PTOC_GET_VALUE ? element_pointer(c) : window_operand(c, &argument->window);
    ptoc_dtype dtype = parameter_type(c->step, index);
    if (argument->kind == PTOC_ARGUMENT_EXTENT && !ptoc_is_float(dtype)) {
        const ptoc_extent *extent = argument->extent;
        bool is_offset = index == 1 && (c->step->opcode == PTOC_GET_VALUE || c->step->opcode == PTOC_SET_VALUE);
        bool fits_any_type = ptoc_is_constant(extent) && extent->min >= 0 && extent->min <= INT8_MAX;
        if (is_offset || fits_any_type)
            return ptoc_cpp_extent(c->w, extent);
    }
    return ptoc_cpp_scalar(c->w, argument, dtype);
}

static void add_type_of(call *c, int index)
{
    ptoc_cpp_add(c->w, &c->templates, "decltype(%s)", c->arguments.items[index]);
}

static void add_template(call *c, const char *scope, const char *name)
{
    ptoc_cpp_add(c->w, &c->templates, "%s%s", scope, name);
}

static void add_store_modes(call *c)
{
    const ptoc_modifiers *modifiers = &c->step->modifiers;
    if (modifiers->unit_flag)
        add_template(c, "STPhase::", "Final");
    if (!modifiers->atomic_add && !modifiers->relu)
        return;
    add_type_of(c, 1);
    add_type_of(c, 0);
    if (c->step->opcode == PTOC_TSTORE_FP)
        add_type_of(c, 2);
    add_template(c, "AtomicType::", modifiers->atomic_add ? "AtomicAdd" : "AtomicNone");
    if (modifiers->relu)
        add_template(c, "ReluPreMode::", "NormalRelu");
}

static void add_move_modes(call *c)
{
    static const char *const deliveries[] = {"SingleModeVec0", "SingleModeVec1", "DualModeSplitM", "DualModeSplitN"};
    const ptoc_step *step = c->step;
    bool is_delivery =
        step->arguments[0].tile.buffer->memory == PTOC_UB && step->arguments[1].tile.buffer->memory == PTOC_L0C;
    if (!is_delivery && !step->modifiers.relu)
        return;
    for (int i = 0; i < step->argument_count && step->arguments[i].kind == PTOC_ARGUMENT_TILE; i++)
        add_type_of(c, i);
    if (is_delivery)
        add_template(c, "AccToVecMode::", deliveries[step->modifiers.delivery]);
    if (step->modifiers.relu)
        add_template(c, "ReluPreMode::", "NormalRelu");
}

static void add_product_modes(call *c)
{
    const ptoc_step *step = c->step;
    if (step->modifiers.unit_flag)
        add_template(c, "AccPhase::", "Final");
    /* The form that names the accumulator twice is the one that all such instructions have. */
    bool accumulates = ptoc_describe_opcode(step->opcode)->forms[0] == PTOC_ACCESS_UPDATE;
    if (accumulates && step->arguments[1].tile.buffer->memory != PTOC_L0C)
        c->arguments.items[0] = ptoc_format(c->w->context, "%s, %s", c->arguments.items[0], c->arguments.items[0]);
}

static void add_conversion_modes(call *c)
{
    static const char *const roundings[] = {"NONE", "RINT", "ROUND", "FLOOR", "CEIL", "TRUNC", "ODD"};
    const ptoc_modifiers *modifiers = &c->step->modifiers;
    ptoc_cpp_add(c->w, &c->arguments, "RoundMode::CAST_%s", roundings[modifiers->rounding]);
    if (modifiers->saturation != PTOC_SATURATE_DEFAULT)
        ptoc_cpp_add(c->w, &c->arguments, "SaturationMode::%s",
                     modifiers->saturation == PTOC_SATURATE_ON ? "ON" : "OFF");
}

static void add_indexing_modes(call *c)
{
    static const char *const policies[] = {"Undefined", "Clamp", "Wrap", "Skip"};
    const ptoc_modifiers *modifiers = &c->step->modifiers;
    add_template(c, "Coalesce::", modifiers->by_element ? "Elem" : "Row");
    if (c->step->opcode == PTOC_MGATHER) {
        add_template(c, "GatherOOB::", modifiers->bounds == PTOC_BOUNDS_SKIP ? "Zero" : policies[modifiers->bounds]);
    } else {
        add_template(c, "ScatterAtomicOp::", modifiers->atomic_add ? "Add" : "None");
        add_template(c, "ScatterOOB::", policies[modifiers->bounds]);
    }
}

static void add_iota_modes(call *c)
{
    add_type_of(c, 0);
    if (c->step->argument_count == 3)
        add_type_of(c, 2);
    add_template(c, "", ptoc_cpp_type(c->step->arguments[0].tile.dtype));
    add_template(c, "", c->step->modifiers.descending ? "1" : "0");
}

/* A merge of lists also reports how many records it took from each. */
static void add_merge_modes(call *c)
{
    if (c->step->arguments[2].kind != PTOC_ARGUMENT_TILE)
        return;
    for (int i = 0; i < c->step->argument_count; i++)
        add_type_of(c, i);
    add_template(c, "", c->step->modifiers.until_exhausted ? "true" : "false");
    const char *counts = ptoc_cpp_bind(c->w, c->step, "merged", "counts");
    ptoc_cpp_line(c->w, "MrgSortExecutedNumList %s;", counts);
    c->arguments.items[0] = ptoc_format(c->w->context, "%s, %s", c->arguments.items[0], counts);
}

static void add_modes(call *c)
{
    static const char *const comparisons[] = {"EQ", "NE", "LT", "LE", "GT", "GE"};
    static const char *const patterns[] = {"P1111", "P0101", "P1010", "P0001", "P0010", "P0100", "P1000"};
    const ptoc_modifiers *modifiers = &c->step->modifiers;
    switch (c->step->opcode) {
    case PTOC_TSTORE:
    case PTOC_TSTORE_FP:
        add_store_modes(c);
        break;
    case PTOC_TMOV:
    case PTOC_TEXTRACT:
    case PTOC_TINSERT:
        add_move_modes(c);
        break;
    case PTOC_TCVT:
        add_conversion_modes(c);
        break;
    case PTOC_TCMP:
    case PTOC_TCMPS:
        ptoc_cpp_add(c->w, &c->arguments, "CmpMode::%s", comparisons[modifiers->comparison]);
        break;
    case PTOC_TCOLSUM:
        if (c->step->argument_count == 3)
            ptoc_cpp_add(c->w, &c->arguments, "%s", modifiers->binary ? "true" : "false");
        break;
    case PTOC_TTRI:
        add_type_of(c, 0);
        add_template(c, "", modifiers->upper ? "1" : "0");
        break;
    case PTOC_TCI:
        add_iota_modes(c);
        break;
    case PTOC_TGATHER:
        if (c->step->argument_count == 2) {
            add_type_of(c, 0);
            add_type_of(c, 1);
            add_template(c, "MaskPattern::", patterns[modifiers->pattern]);
        }
        break;
    case PTOC_MGATHER:
    case PTOC_MSCATTER:
        add_indexing_modes(c);
        break;
    case PTOC_TMRGSORT:
        add_merge_modes(c);
        break;
    default:
        if (ptoc_describe_opcode(c->step->opcode)->cost == PTOC_COST_MATMUL)
            add_product_modes(c);
        break;
    }
}

/* The scalar cache does not see what a transfer writes, so it is flushed for any tensor that a kernel can change. */
static const char *global_element(const call *c)
{
    const ptoc_window *window = &c->step->arguments[0].window;
    const char *pointer = c->arguments.items[0];
    if (window->tensor->role == PTOC_INPUT)
        return ptoc_format(c->w->context, "*(%s)", pointer);
    ptoc_cpp_line(c->w, "dcci((__gm__ void *)(%s), cache_line_t::SINGLE_CACHE_LINE);", pointer);
    ptoc_cpp_line(c->w, "dsb(DSB_DDR);");
    return ptoc_format(c->w->context, "*(volatile __gm__ %s *)(%s)", ptoc_cpp_type(window->dtype), pointer);
}

static void write_read(const call *c)
{
    ptoc_cpp_writer *w = c->w;
    const ptoc_step *step = c->step;
    const char *read = step->arguments[0].kind == PTOC_ARGUMENT_WINDOW
                           ? global_element(c)
                           : ptoc_format(w->context, "%s.GetValue(%s)", c->arguments.items[0], c->arguments.items[1]);
    if (!ptoc_is_used(w->uses, step))
        ptoc_cpp_line(w, "(void)%s;", read);
    else if (step->reg)
        ptoc_cpp_line(w, "const %s %s = %s;", ptoc_cpp_type(step->reg->dtype),
                      ptoc_cpp_bind(w, step->reg, step->reg->name, ""), read);
    else
        ptoc_cpp_line(w, "const int64_t %s = %s;", ptoc_cpp_bind(w, step->symbol, step->symbol->name, ""), read);
}

static void write_call(call *c)
{
    add_modes(c);
    ptoc_text head = {.context = c->w->context};
    ptoc_print(&head, "%s",
               ptoc_opcode_name(ptoc_is_scaled_product(c->step->opcode) ? PTOC_TMATMUL_MX : c->step->opcode));
    for (int i = 0; i < c->templates.count; i++)
        ptoc_print(&head, "%s%s", i ? ", " : "<", c->templates.items[i]);
    ptoc_print(&head, "%s(", c->templates.count ? ">" : "");
    ptoc_cpp_list(c->w, ptoc_text_string(&head), &c->arguments, ");");
}

/* The first instruction, if its result is a tile and only synchronisation comes before it. */
static const ptoc_step *leading_instruction(const ptoc_steps *block)
{
    const ptoc_step *step = block->first;
    while (step && (step->kind == PTOC_STEP_BARRIER || step->kind == PTOC_STEP_WAIT_FLAG))
        step = step->next;
    return step && step->kind == PTOC_STEP_INSTRUCTION && step->arguments[0].kind == PTOC_ARGUMENT_TILE ? step : NULL;
}

void ptoc_cpp_declare_common_result(ptoc_cpp_writer *w, const ptoc_step *branch)
{
    const ptoc_step *first = leading_instruction(&branch->body), *second = leading_instruction(&branch->otherwise);
    if (first && second && first->arguments[0].tile.buffer == second->arguments[0].tile.buffer)
        tile_operand(&(call){.w = w, .step = first}, 0);
}

/* On A2/A3 vector instructions assume normal mode and a full mask. */
void ptoc_cpp_reset_mask(ptoc_cpp_writer *w)
{
    if (w->arch == PTOC_ARCH_A2A3)
        ptoc_cpp_line(w, "set_mask_norm(); set_vector_mask(-1, -1);");
}

void ptoc_cpp_instruction(ptoc_cpp_writer *w, const ptoc_step *step)
{
    assert(step->argument_count > 0);
    call c = {.w = w, .step = step};
    for (int i = 0; i < step->argument_count; i++) {
        const char *text = operand(&c, i);
        ptoc_push(w->context, &c.arguments, text);
    }
    if (step->opcode == PTOC_GET_VALUE)
        write_read(&c);
    else if (step->opcode == PTOC_SET_VALUE)
        ptoc_cpp_line(w, "%s.SetValue(%s, %s);", c.arguments.items[0], c.arguments.items[1], c.arguments.items[2]);
    else
        write_call(&c);
    /* With scratch it runs on the vector pipe, and leaves the mask changed. */
    if (step->opcode == PTOC_TCI && step->argument_count == 3) {
        ptoc_cpp_reset_mask(w);
        w->needs.ramp = true;
    }
}
