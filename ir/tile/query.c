/* Questions about single steps of the tile IR. */
#include "ptoc/tile.h"

#include <assert.h>

int64_t ptoc_tile_bytes(const ptoc_tile *tile)
{
    return (int64_t)tile->rows * tile->columns * ptoc_dtype_bytes(tile->dtype);
}

ptoc_memory ptoc_tile_memory(const ptoc_tile *tile)
{
    ptoc_memory memory = tile->buffer->memory;
    return tile->dtype == PTOC_E8M0 && (memory == PTOC_L0A || memory == PTOC_L0B) ? ptoc_scale_memory(memory) : memory;
}

bool ptoc_is_k_aligned(const ptoc_tile *tile)
{
    return tile->compact && tile->dtype == PTOC_F32 && tile->buffer->memory == PTOC_L0A;
}

static ptoc_isa_operand describe_tile(const ptoc_tile *tile)
{
    const bool has_all_rows = ptoc_equals_int(tile->valid_rows, tile->rows);
    const bool has_all_columns = ptoc_equals_int(tile->valid_columns, tile->columns);
    return (ptoc_isa_operand){
        .kind = PTOC_ISA_TILE,
        .dtype = tile->dtype,
        .layout = tile->layout,
        .memory = ptoc_tile_memory(tile),
        .pad = tile->pad,
        .compact = tile->compact,
        .k_aligned = ptoc_is_k_aligned(tile),
        .dynamic = !has_all_rows || !has_all_columns,
        .only_rows_dynamic = !has_all_rows && has_all_columns,
        .rows = tile->rows,
        .columns = tile->columns,
        .valid_rows = tile->valid_rows->max < tile->rows ? tile->valid_rows->max : tile->rows,
        .valid_columns = tile->valid_columns->max < tile->columns ? tile->valid_columns->max : tile->columns,
    };
}

static ptoc_isa_operand describe_window(const ptoc_window *window)
{
    bool by_rows = window->layout == PTOC_ND;
    int64_t stride = window->stride->max;
    return (ptoc_isa_operand){
        .kind = PTOC_ISA_GLOBAL,
        .dtype = window->dtype,
        .layout = window->layout,
        .shape = {1, 1, window->planes ? window->planes->max : 1, window->rows->max, window->columns->max},
        .stride = {1, 1, window->planes ? window->plane_stride->max : 1, by_rows ? stride : 1, by_rows ? 1 : stride},
    };
}

static ptoc_isa_operand describe_argument(const ptoc_argument *argument)
{
    switch (argument->kind) {
    case PTOC_ARGUMENT_TILE:
        return describe_tile(&argument->tile);
    case PTOC_ARGUMENT_WINDOW:
        return describe_window(&argument->window);
    case PTOC_ARGUMENT_CONSTANT:
        return (ptoc_isa_operand){.kind = PTOC_ISA_REAL, .real = argument->constant};
    case PTOC_ARGUMENT_EXTENT:
        return (ptoc_isa_operand){.kind = PTOC_ISA_INTEGER, .integer = argument->extent->max};
    case PTOC_ARGUMENT_REGISTER:
        break;
    }
    return (ptoc_isa_operand){.kind = PTOC_ISA_REAL};
}

ptoc_instruction ptoc_describe_step(const ptoc_step *step, ptoc_isa_operand operands[PTOC_MAX_OPERANDS])
{
    assert(step->kind == PTOC_STEP_INSTRUCTION && step->argument_count <= PTOC_MAX_OPERANDS);
    for (int i = 0; i < step->argument_count; i++)
        operands[i] = describe_argument(&step->arguments[i]);
    return (ptoc_instruction){step->opcode, step->modifiers, step->argument_count, operands};
}

ptoc_dtype ptoc_scalar_type(const ptoc_step *step, int argument)
{
    switch (step->opcode) {
    case PTOC_TSTORE:
    case PTOC_TEXTRACT:
    case PTOC_TINSERT:
    case PTOC_TMOV:
    case PTOC_TTRI:
    case PTOC_TMRGSORT:
    case PTOC_GET_VALUE:
        return PTOC_I64;
    case PTOC_SET_VALUE:
        return argument == 1 ? PTOC_I64 : step->arguments[0].tile.dtype;
    case PTOC_TCMPS:
    case PTOC_TAXPY:
        return step->arguments[1].tile.dtype;
    default:
        return step->arguments[0].tile.dtype;
    }
}

typedef struct {
    void (*visit)(const ptoc_extent *extent, void *user);
    void *user;
} extent_visitor;

static void visit_present(extent_visitor visitor, int count, const ptoc_extent *const *extents)
{
    for (int i = 0; i < count; i++)
        if (extents[i])
            visitor.visit(extents[i], visitor.user);
}

static void visit_argument(extent_visitor visitor, const ptoc_argument *argument)
{
    if (argument->kind == PTOC_ARGUMENT_TILE) {
        const ptoc_tile *tile = &argument->tile;
        const ptoc_extent *extents[] = {tile->buffer->slot, tile->offset, tile->valid_rows, tile->valid_columns};
        visit_present(visitor, PTOC_COUNT(extents), extents);
    } else if (argument->kind == PTOC_ARGUMENT_WINDOW) {
        const ptoc_window *window = &argument->window;
        const ptoc_extent *extents[] = {window->offset, window->rows,   window->columns,
                                        window->stride, window->planes, window->planes ? window->plane_stride : NULL};
        visit_present(visitor, PTOC_COUNT(extents), extents);
    } else if (argument->kind == PTOC_ARGUMENT_EXTENT) {
        visit_present(visitor, 1, &argument->extent);
    }
}

void ptoc_visit_step_extents(const ptoc_step *step, void (*visit)(const ptoc_extent *extent, void *user), void *user)
{
    extent_visitor visitor = {visit, user};
    const ptoc_extent *extents[] = {step->value, step->limit, step->stride, step->condition.left,
                                    step->condition.right};
    visit_present(visitor, PTOC_COUNT(extents), extents);
    for (int i = 0; i < step->argument_count; i++)
        visit_argument(visitor, &step->arguments[i]);
    for (int i = 0; step->bindings && i < step->function->tensors.count; i++)
        visit_present(visitor, 1, &step->bindings[i].offset);
}
