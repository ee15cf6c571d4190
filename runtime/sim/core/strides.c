/* Which bytes of its region a strided tensor owns. */
#include "runtime/sim/core/global.h"

void ptoc_sim_set_strides(const char *name, int64_t element_bytes, int rank, const int64_t *shape,
                          const int64_t *strides)
{
    const sim_thread *thread = sim_this_thread();
    sim_region *region = thread->region_count ? &thread->regions[thread->region_count - 1] : NULL;
    if (!region || strcmp(region->name, name) != 0 || rank > SIM_MAX_AXES)
        return;
    sim_strides s = {.run_bytes = element_bytes};
    for (int axis = 0; axis < rank; axis++) {
        if (shape[axis] < 2 || strides[axis] < 1)
            continue;
        int at = s.axis_count++;
        for (; at > 0 && s.axes[at - 1].bytes < strides[axis] * element_bytes; at--)
            s.axes[at] = s.axes[at - 1];
        s.axes[at].count = shape[axis];
        s.axes[at].bytes = strides[axis] * element_bytes;
    }
    while (s.axis_count && s.axes[s.axis_count - 1].bytes == s.run_bytes)
        s.run_bytes *= s.axes[--s.axis_count].count;
    region->strides = s;
}

int64_t sim_first_gap(const sim_region *region, int64_t start, int64_t bytes)
{
    const sim_strides *s = &region->strides;
    int64_t offset = start - region->start;
    for (int axis = 0; axis < s->axis_count; axis++) {
        if (offset / s->axes[axis].bytes >= s->axes[axis].count)
            return 0;
        offset %= s->axes[axis].bytes;
    }
    return s->axis_count && offset + bytes > s->run_bytes ? sim_max(0, s->run_bytes - offset) : -1;
}

static int64_t first_unwritten_from(const sim_region *region, int axis, int64_t offset)
{
    const sim_strides *s = &region->strides;
    if (axis == s->axis_count) {
        int64_t byte = sim_first_unwritten(region, region->start + offset, axis ? s->run_bytes : region->bytes);
        return byte < 0 ? -1 : offset + byte;
    }
    int64_t found = -1;
    for (int64_t i = 0; i < s->axes[axis].count && found < 0; i++)
        found = first_unwritten_from(region, axis + 1, offset + i * s->axes[axis].bytes);
    return found;
}

int64_t sim_first_unwritten_element(const sim_region *region)
{
    return first_unwritten_from(region, 0, 0);
}
