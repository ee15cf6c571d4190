/* An instruction becomes a call of the simulator. Its operands are copied from a constant, and then the few fields
 * that depend on run-time values are stored. */
#include "backend/llvm/generator.h"
#include "runtime/abi/kernel.h"

#include <string.h>

/* At most a window's address, three extents and two strides. */
enum { MAX_PATCHES = 6 * PTOC_MAX_OPERANDS };

typedef struct {
    ptoc_generator *g;
    ptoc_isa_operand operands[PTOC_MAX_OPERANDS];
    int patch_count;
    struct {
        size_t offset;
        LLVMValueRef value;
    } patches[MAX_PATCHES];
} operand_list;

/* `field` is one of 64 bits in `list->operands`. */
static void set_value(operand_list *list, void *field, LLVMValueRef value)
{
    memset(field, 0, sizeof(int64_t));
    list->patches[list->patch_count].offset = (size_t)((char *)field - (char *)list->operands);
    list->patches[list->patch_count++].value = value;
}

static void set_extent(operand_list *list, void *field, const ptoc_extent *extent)
{
    if (ptoc_is_constant(extent))
        memcpy(field, &extent->min, sizeof extent->min);
    else
        set_value(list, field, ptoc_llvm_extent(list->g, extent));
}

static void set_tile(operand_list *list, ptoc_isa_operand *operand, const ptoc_tile *tile)
{
    set_extent(list, &operand->address, ptoc_tile_address(tile));
    set_extent(list, &operand->valid_rows, tile->valid_rows);
    set_extent(list, &operand->valid_columns, tile->valid_columns);
}

static LLVMValueRef window_address(const ptoc_generator *g, const ptoc_window *window)
{
    const ptoc_extent *offset = ptoc_mul_int(window->offset, ptoc_dtype_bytes(window->dtype));
    if (window->uncached)
        offset = ptoc_add_int(offset, (int64_t)PTOC_SIM_UNCACHED_OFFSET);
    return ptoc_llvm_address(g, window->tensor, offset);
}

static void set_window(operand_list *list, ptoc_isa_operand *operand, const ptoc_window *window)
{
    enum { PLANES = 2, ROWS, COLUMNS };
    set_value(list, &operand->address, window_address(list->g, window));
    set_extent(list, &operand->shape[ROWS], window->rows);
    set_extent(list, &operand->shape[COLUMNS], window->columns);
    set_extent(list, &operand->stride[window->layout == PTOC_ND ? ROWS : COLUMNS], window->stride);
    if (window->planes) {
        set_extent(list, &operand->shape[PLANES], window->planes);
        set_extent(list, &operand->stride[PLANES], window->plane_stride);
    }
}

/* A float scalar passes through f32, as it does in the C++. */
static void set_real(operand_list *list, ptoc_isa_operand *operand, const ptoc_argument *argument)
{
    const ptoc_generator *g = list->g;
    operand->kind = PTOC_ISA_REAL;
    if (argument->kind == PTOC_ARGUMENT_CONSTANT) {
        operand->real = (float)argument->constant;
    } else if (argument->kind == PTOC_ARGUMENT_REGISTER) {
        set_value(list, &operand->real, ptoc_llvm_binding(g, argument->reg));
    } else {
        LLVMValueRef integer = ptoc_llvm_extent(g, argument->extent);
        LLVMValueRef single = g->api->BuildSIToFP(g->builder, integer, g->api->FloatTypeInContext(g->context), "");
        set_value(list, &operand->real,
                  g->api->BuildFPExt(g->builder, single, g->api->DoubleTypeInContext(g->context), ""));
    }
}

static void set_operand(operand_list *list, const ptoc_step *step, int index)
{
    const ptoc_argument *argument = &step->arguments[index];
    ptoc_isa_operand *operand = &list->operands[index];
    if (argument->kind == PTOC_ARGUMENT_TILE) {
        set_tile(list, operand, &argument->tile);
    } else if (argument->kind == PTOC_ARGUMENT_WINDOW) {
        set_window(list, operand, &argument->window);
    } else if (ptoc_is_float(ptoc_scalar_type(step, index))) {
        set_real(list, operand, argument);
    } else if (argument->kind == PTOC_ARGUMENT_EXTENT) {
        set_extent(list, &operand->integer, argument->extent);
    } else {
        operand->kind = PTOC_ISA_INTEGER;
        operand->integer = (int64_t)argument->constant;
    }
}

void ptoc_llvm_instruction(ptoc_generator *g, const ptoc_step *step)
{
    operand_list list = {.g = g};
    ptoc_describe_step(step, list.operands);
    for (int i = 0; i < step->argument_count; i++)
        set_operand(&list, step, i);

    size_t size = (size_t)step->argument_count * sizeof list.operands[0];
    LLVMValueRef operands = ptoc_llvm_bytes(g, "operands", list.operands, size);
    if (list.patch_count > 0) {
        ptoc_llvm_call(g, g->pointer, "memcpy", PTOC_VALUES(g->operands, operands, ptoc_llvm_i64(g, (int64_t)size)));
        operands = g->operands;
    }
    for (int i = 0; i < list.patch_count; i++)
        ptoc_llvm_store(g, list.patches[i].value, operands, list.patches[i].offset);

    LLVMValueRef site = ptoc_llvm_site(g, step->location);
    LLVMValueRef modifiers = ptoc_llvm_bytes(g, "modifiers", &step->modifiers, sizeof step->modifiers);
    LLVMValueRef result = ptoc_llvm_call(g, g->i64, "ptoc_sim_execute",
                                         PTOC_VALUES(site, ptoc_llvm_i32(g, (int)step->opcode), modifiers,
                                                     ptoc_llvm_i32(g, step->argument_count), operands));
    /* A register stays the bits of a double: it is only ever stored into an operand. */
    if (step->symbol || step->reg)
        ptoc_llvm_bind(g, step->reg ? (const void *)step->reg : step->symbol, result);
}
