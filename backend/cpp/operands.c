/* Declares tiles and global tensors where they are first needed, and the aliases of their types. */
#include "backend/cpp/writer.h"
#include "ir/tile/spelling.h"

#include <string.h>

static const char *const layout_names[] = {"ND", "DN", "NZ", "ZN", "ZZ", "NN"};

static const struct {
    const char *alias, *tile_type;
    bool is_in_library; /* PTO has the alias, in the layout of the chip */
} memories[PTOC_ALL_MEMORY_COUNT] = {
    [PTOC_UB] = {"Ub", "Vec", false},
    [PTOC_L1] = {"L1", "Mat", false},
    [PTOC_L0A] = {"TileLeft", "Left", true},
    [PTOC_L0B] = {"TileRight", "Right", true},
    [PTOC_L0C] = {"TileAcc", "Acc", true},
    [PTOC_BIAS] = {"Bias", "Bias", false},
    [PTOC_SCALING] = {"Scaling", "Scaling", false},
    [PTOC_L0A_SCALES] = {"TileLeftScale", "ScaleLeft", true},
    [PTOC_L0B_SCALES] = {"TileRightScale", "ScaleRight", true},
};

/* A declared operand. It is out of date once a variable that it was made from has been assigned. */
typedef struct {
    int64_t assignments;
} view;

typedef struct {
    const ptoc_cpp_writer *w;
    int64_t count;
} assignment_tally;

static int64_t *assignments_to(const ptoc_cpp_writer *w, const ptoc_symbol *variable)
{
    return ptoc_map_get(&w->assignments, &variable->id, sizeof variable->id);
}

void ptoc_cpp_note_assignment(ptoc_cpp_writer *w, const ptoc_symbol *variable)
{
    if (!assignments_to(w, variable))
        *ptoc_map_slot(w->context, &w->assignments, &variable->id, sizeof variable->id) = ptoc_new(w->context, int64_t);
    ++*assignments_to(w, variable);
}

static void tally_symbol(const ptoc_symbol *symbol, void *user)
{
    assignment_tally *tally = user;
    const int64_t *count = assignments_to(tally->w, symbol);
    tally->count += count ? *count : 0;
}

static void tally_extent(const ptoc_extent *extent, void *tally)
{
    ptoc_visit_symbols(extent, tally_symbol, tally);
}

/* The view that `declaration`, made for `owner`, would give. It has a name if that is in scope and up to date. */
static const view *view_of(ptoc_cpp_writer *w, const void *owner, const char *declaration, ptoc_argument argument)
{
    assignment_tally tally = {w, 0};
    ptoc_visit_step_extents(&(ptoc_step){.argument_count = 1, .arguments = &argument}, tally_extent, &tally);
    const char *key = ptoc_format(w->context, "%p %s", owner, declaration);
    void **slot = ptoc_map_slot(w->context, &w->views, key, strlen(key));
    view *known = *slot;
    if (!known || known->assignments != tally.count) {
        known = ptoc_new(w->context, view);
        known->assignments = tally.count;
        *slot = known;
    }
    return known;
}

/* Only a full extent is static: for one that is static and short, PTO's TEXPANDS fills the wrong elements. */
ptoc_dynamic_extents ptoc_dynamic_extents_of(const ptoc_tile *tile)
{
    return (ptoc_dynamic_extents){!ptoc_equals_int(tile->valid_rows, tile->rows),
                                  !ptoc_equals_int(tile->valid_columns, tile->columns)};
}

static const char *tile_type(ptoc_cpp_writer *w, const ptoc_tile *tile, ptoc_dynamic_extents dynamic)
{
    static const char *const pads[] = {"Null", "Zero", "Max", "Min"};
    ptoc_memory memory = ptoc_tile_memory(tile);
    bool is_ours = !memories[memory].is_in_library;
    bool has_pad = is_ours && tile->pad != PTOC_PAD_NULL;
    w->needs.tiles[memory][tile->layout] = is_ours;

    ptoc_text type = {.context = w->context};
    ptoc_print(&type, "%s%s%s<%s, %d, %d", memories[memory].alias, is_ours ? layout_names[tile->layout] : "",
               tile->compact ? "Compact" : "", ptoc_cpp_type(tile->dtype), tile->rows, tile->columns);
    if (dynamic.rows || dynamic.columns || has_pad) {
        ptoc_print(&type, ", %s", dynamic.rows ? "DYNAMIC" : ptoc_cpp_extent(w, tile->valid_rows));
        ptoc_print(&type, ", %s", dynamic.columns ? "DYNAMIC" : ptoc_cpp_extent(w, tile->valid_columns));
    }
    ptoc_print(&type, "%s%s>", has_pad ? ", PadValue::" : "", has_pad ? pads[tile->pad] : "");
    return ptoc_text_string(&type);
}

static const char *valid_arguments(ptoc_cpp_writer *w, const ptoc_tile *tile, ptoc_dynamic_extents dynamic)
{
    if (!dynamic.rows && !dynamic.columns)
        return "";
    return ptoc_format(w->context, "(%s%s%s)", dynamic.rows ? ptoc_cpp_extent(w, tile->valid_rows) : "",
                       dynamic.rows && dynamic.columns ? ", " : "",
                       dynamic.columns ? ptoc_cpp_extent(w, tile->valid_columns) : "");
}

/* The memory's name, unless the buffer's ends in it already. */
static const char *tile_suffix(const ptoc_tile *tile)
{
    const ptoc_buffer *buffer = tile->buffer;
    if (ptoc_tile_memory(tile) != buffer->memory)
        return "scales";
    const char *suffix = ptoc_memory_words[buffer->memory], *last_word = strrchr(buffer->name, '_');
    return last_word && strcmp(last_word + 1, suffix) == 0 ? "" : suffix;
}

/* PTO counts fp4 in elements, where the tile IR counts pairs. */
static ptoc_tile tile_in_elements(ptoc_tile tile)
{
    if (tile.dtype != PTOC_F4E2M1)
        return tile;
    bool along_rows = ptoc_pairs_lie_in_rows(tile.layout);
    const ptoc_extent **valid = along_rows ? &tile.valid_columns : &tile.valid_rows;
    *valid = ptoc_mul_int(*valid, 2);
    *(along_rows ? &tile.columns : &tile.rows) *= 2;
    return tile;
}

/* Its offset still counts bytes. */
static ptoc_window window_in_elements(ptoc_window window)
{
    if (window.dtype != PTOC_F4E2M1)
        return window;
    const ptoc_extent **length = ptoc_pairs_lie_in_rows(window.layout) ? &window.columns : &window.rows;
    *length = ptoc_mul_int(*length, 2);
    window.stride = ptoc_mul_int(window.stride, 2);
    window.plane_stride = window.planes ? ptoc_mul_int(window.plane_stride, 2) : NULL;
    return window;
}

const char *ptoc_cpp_tile(ptoc_cpp_writer *w, const ptoc_tile *tile, ptoc_dynamic_extents dynamic)
{
    const ptoc_tile declared = tile_in_elements(*tile);
    const char *type = tile_type(w, &declared, dynamic), *valid = valid_arguments(w, &declared, dynamic);
    const char *address = ptoc_cpp_extent(w, ptoc_tile_address(tile));
    const view *known =
        view_of(w, tile->buffer, ptoc_format(w->context, "%s%s %s", type, valid, address), ptoc_tile_argument(*tile));
    if (ptoc_cpp_name(w, known))
        return ptoc_cpp_name(w, known);

    const char *name = ptoc_cpp_bind(w, known, tile->buffer->name, tile_suffix(tile));
    ptoc_cpp_pair(w, ptoc_format(w->context, "%s %s%s;", type, name, valid),
                  ptoc_format(w->context, "TASSIGN(%s, %s);", name, address));
    if (ptoc_is_k_aligned(tile))
        ptoc_cpp_line(w, "%s.SetKAligned(true);", name);
    return name;
}

const char *ptoc_cpp_window_pointer(ptoc_cpp_writer *w, const ptoc_window *window)
{
    const ptoc_tensor *tensor = window->tensor;
    const char *base = ptoc_cpp_name(w, window->uncached ? ptoc_uncached_alias(tensor) : tensor);
    if (strcmp(ptoc_cpp_type(window->dtype), ptoc_cpp_pointee(tensor)) != 0)
        base = ptoc_format(w->context, "(__gm__ %s *)%s", ptoc_cpp_type(window->dtype), base);
    return ptoc_cpp_sum(w, base, window->offset);
}

const char *ptoc_cpp_window(ptoc_cpp_writer *w, const ptoc_window *given)
{
    const ptoc_window declared = window_in_elements(*given), *window = &declared;
    bool has_planes = window->planes;
    w->needs.windows[window->layout][has_planes] = true;
    const char *type = ptoc_format(w->context, "Gm%s%s<%s>", layout_names[window->layout], has_planes ? "Planes" : "",
                                   ptoc_cpp_type(window->dtype));
    const char *separator = has_planes ? ", " : "";
    ptoc_words arguments = {0};
    ptoc_cpp_add(w, &arguments, "%s", ptoc_cpp_window_pointer(w, window));
    ptoc_cpp_add(w, &arguments, "{%s%s%s, %s}", has_planes ? ptoc_cpp_extent(w, window->planes) : "", separator,
                 ptoc_cpp_extent(w, window->rows), ptoc_cpp_extent(w, window->columns));
    ptoc_cpp_add(w, &arguments, "{%s%s%s}", has_planes ? ptoc_cpp_extent(w, window->plane_stride) : "", separator,
                 ptoc_cpp_extent(w, window->stride));

    const char *declaration =
        ptoc_format(w->context, "%s %s%s%s", type, arguments.items[0], arguments.items[1], arguments.items[2]);
    const view *known = view_of(w, window->tensor, declaration, ptoc_window_argument(*window));
    if (!ptoc_cpp_name(w, known)) {
        const char *name = ptoc_cpp_bind(w, known, window->tensor->name, "gm");
        ptoc_cpp_list(w, ptoc_format(w->context, "%s %s(", type, name), &arguments, ");");
    }
    return ptoc_cpp_name(w, known);
}

static void write_tile_alias(ptoc_cpp_writer *w, ptoc_memory memory, ptoc_layout layout)
{
    static const char *const outer[] = {"RowMajor", "ColMajor", "ColMajor", "RowMajor", "RowMajor", "ColMajor"};
    static const char *const inner[] = {"NoneBox", "NoneBox", "RowMajor", "ColMajor", "RowMajor", "ColMajor"};
    ptoc_cpp_line(w,
                  "template <typename T, int R, int C, int ValidR = R, int ValidC = C, PadValue Pad = PadValue::Null>");
    ptoc_cpp_line(w, "using %s%s = Tile<TileType::%s, T, R, C, BLayout::%s, ValidR, ValidC, SLayout::%s, %d, Pad>;",
                  memories[memory].alias, layout_names[layout], memories[memory].tile_type, outer[layout],
                  inner[layout], layout >= PTOC_ZZ ? PTOC_BLOCK_BYTES : PTOC_BLOCK_BYTES * PTOC_FRACTAL_ROWS);
}

static void write_window_alias(ptoc_cpp_writer *w, ptoc_layout layout, bool has_planes)
{
    static const char *const orders[] = {"ND", "DN", [PTOC_ZZ] = "MX_A_ND", [PTOC_NN] = "MX_B_DN"};
    const char *planes = has_planes ? "DYNAMIC" : "1";
    ptoc_cpp_line(w, "template <typename T> // (pointer, {%srows, columns}, {%s%s stride})",
                  has_planes ? "planes, " : "", has_planes ? "plane stride, " : "",
                  layout == PTOC_DN ? "column" : "row");
    ptoc_words arguments = {0};
    ptoc_cpp_add(w, &arguments, "pto::Shape<1, 1, %s, DYNAMIC, DYNAMIC>", planes);
    ptoc_cpp_add(w, &arguments, "pto::Stride<1, 1, %s, %s>", planes, layout == PTOC_DN ? "1, DYNAMIC" : "DYNAMIC, 1");
    ptoc_cpp_add(w, &arguments, "Layout::%s", orders[layout]);
    const char *head =
        ptoc_format(w->context, "using Gm%s%s = GlobalTensor<T, ", layout_names[layout], has_planes ? "Planes" : "");
    ptoc_cpp_list(w, head, &arguments, ">;");
}

void ptoc_cpp_operand_aliases(ptoc_cpp_writer *w)
{
    for (int memory = 0; memory < PTOC_MEMORY_COUNT; memory++)
        for (int layout = 0; layout < PTOC_LAYOUT_COUNT; layout++)
            if (w->needs.tiles[memory][layout])
                write_tile_alias(w, (ptoc_memory)memory, (ptoc_layout)layout);
    for (int layout = 0; layout < PTOC_LAYOUT_COUNT; layout++)
        for (int has_planes = 0; has_planes <= 1; has_planes++)
            if (w->needs.windows[layout][has_planes])
                write_window_alias(w, (ptoc_layout)layout, has_planes);
}
