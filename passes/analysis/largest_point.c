#include "passes/analysis/largest_point.h"

int64_t ptoc_symbol_at(ptoc_sweep_point point, const ptoc_symbol *symbol)
{
    if (symbol->usual)
        return symbol == point.ragged ? point.ragged_size : ptoc_extent_at(point, symbol->usual);
    ptoc_foreach (dim, &point.module->dims) {
        int last = (*dim)->sweep.count - 1;
        if ((*dim)->symbol == symbol && point.sizes)
            return point.sizes[dim - point.module->dims.items];
        if ((*dim)->symbol == symbol && last >= 0 && point.position != PTOC_TOP_OF_RANGES)
            return (*dim)->sweep.items[point.position < last ? point.position : last];
    }
    return symbol->max;
}

static int64_t symbol_at(const ptoc_symbol *symbol, void *user)
{
    return ptoc_symbol_at(*(const ptoc_sweep_point *)user, symbol);
}

int64_t ptoc_extent_at(ptoc_sweep_point point, const ptoc_extent *extent)
{
    return ptoc_evaluate(extent, symbol_at, &point);
}

int ptoc_sweep_positions(const ptoc_module *module)
{
    int positions = 0;
    ptoc_foreach (dim, &module->dims)
        positions = (*dim)->sweep.count > positions ? (*dim)->sweep.count : positions;
    return positions;
}

ptoc_sweep_point ptoc_largest_point(const ptoc_module *module)
{
    int positions = ptoc_sweep_positions(module);
    ptoc_sweep_point largest = {module, 0};
    double most = 0;
    for (ptoc_sweep_point point = largest; positions > 1 && point.position < positions; point.position++) {
        double bytes = 0;
        ptoc_foreach (tensor, &module->tensors)
            if ((*tensor)->role != PTOC_WORKSPACE)
                bytes += (double)ptoc_extent_at(point, ptoc_byte_count(module->context, (*tensor)->type));
        if (bytes > most) {
            most = bytes;
            largest = point;
        }
    }
    return largest;
}

const char *ptoc_point_suffix(ptoc_sweep_point point)
{
    ptoc_text text = {.context = point.module->context};
    ptoc_foreach (dim, &point.module->dims)
        if ((*dim)->symbol)
            ptoc_print(&text, "%s%s=%lld", text.length ? ", " : " at ", (*dim)->name,
                       (long long)ptoc_extent_at(point, (*dim)->value));
    return ptoc_text_string(&text);
}

const char *ptoc_bytes_text(ptoc_context *context, int64_t bytes)
{
    static const char *const units[] = {"B", "KiB", "MiB", "GiB", "TiB", "PiB"};
    double amount = (double)bytes;
    int unit = 0;
    for (; amount >= 1024 && unit + 1 < PTOC_COUNT(units); unit++)
        amount /= 1024;
    return ptoc_format(context, "%.4g %s", amount, units[unit]);
}
