#include "tools/lib/bench/arguments.h"

#include "tools/lib/support/invocation.h"
#include "tools/lib/tensors/draw.h"
#include "tools/lib/tensors/strides.h"

#include <errno.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

enum {
    PLACE_SHIFT = 44,
    LARGEST_PAGE = 65536,
    SHORT_DRAW_BYTES = 61 * LARGEST_PAGE, /* a prime number of pages, so that the rows of a large tensor differ */
};

static const ptoc_tensor *tensor_of(const timed_arguments *a, int index)
{
    return index < a->count ? a->contract->tensors.items[index] : NULL;
}

timed_arguments new_timed_arguments(ptoc_context *scratch, const ptoc_module *contract, const int64_t *dims,
                                    uint64_t seed, int64_t workspace_bytes)
{
    const int count = contract->tensors.count;
    const timed_arguments a = {scratch,
                               contract,
                               dims,
                               seed,
                               count,
                               .bytes = ptoc_new_array(scratch, int64_t, count + 1),
                               .pointers = ptoc_new_array(scratch, void *, count + 1),
                               .drawn = ptoc_new_array(scratch, tensor_data, count + 1),
                               .mapped = ptoc_new_array(scratch, size_t, count + 1)};
    for (int i = 0; i < count; i++)
        a.bytes[i] = (int64_t)layout_at(contract, dims, tensor_of(&a, i)).bytes;
    a.bytes[count] = workspace_bytes;
    return a;
}

bool is_held_whole(const timed_arguments *a, int index)
{
    const ptoc_tensor *tensor = tensor_of(a, index);
    if (!tensor || tensor->role == PTOC_OUTPUT || tensor->contents || a->bytes[index] <= SHORT_DRAW_BYTES)
        return true;
    return !ptoc_is_float(tensor->type->dtype) &&
           (ptoc_dtype_bytes(tensor->type->dtype) > 1 || tensor->type->dtype == PTOC_BOOL);
}

typedef struct {
    timed_arguments *arguments;
    int index;
} draw_job;

static bool draw_argument(ptoc_context *scratch, void *user)
{
    const draw_job *job = user;
    const timed_arguments *a = job->arguments;
    ptoc_tensor tensor = *tensor_of(a, job->index), *only = &tensor;
    ptoc_module alone = *a->contract;
    alone.tensors.items = &only;
    alone.tensors.count = 1;
    const ptoc_dtype dtype = tensor.type->dtype;
    const ptoc_extent *short_length = ptoc_int(scratch, SHORT_DRAW_BYTES * 8 / ptoc_dtype_bits(dtype));
    if (!is_held_whole(a, job->index)) {
        tensor.type = ptoc_tensor_type(scratch, dtype, 1, &short_length);
        tensor.strides = NULL;
        tensor.is_nz = false;
    }
    if (obstacle_to_drawing(scratch, &alone, a->dims))
        return false;
    tensor_data values = *draw_arguments(scratch, &alone, a->dims, a->seed);
    const memory_layout layout = layout_at(&alone, a->dims, &tensor);
    if (!layout.is_dense) {
        const void *dense = values.bytes;
        values = new_tensor(scratch, PTOC_U8, (tensor_shape){1, {(int64_t)layout.bytes}});
        lay_out(&layout, values.bytes, dense);
    }
    a->drawn[job->index] = values;
    return true;
}

/* NULL if it cannot be drawn. The simulator may be the caller, so nothing may jump out of it. */
static const tensor_data *values_of(timed_arguments *a, int index)
{
    const bool is_drawn = a->drawn[index].bytes || ptoc_guard(a->scratch, draw_argument, &(draw_job){a, index});
    return is_drawn ? &a->drawn[index] : NULL;
}

void place_arguments(timed_arguments *a)
{
    for (int i = 0; i <= a->count; i++)
        a->pointers[i] = (void *)((uintptr_t)(i + 1) << PLACE_SHIFT); /* NOLINT(performance-no-int-to-ptr) */
}

bool read_placed_integer(void *arguments, uint64_t address, ptoc_dtype dtype, int64_t *value)
{
    timed_arguments *a = arguments;
    const int index = (int)(address >> PLACE_SHIFT) - 1;
    const int64_t offset = (int64_t)(address % (UINT64_C(1) << PLACE_SHIFT)), size = ptoc_dtype_bytes(dtype);
    const ptoc_tensor *tensor = index >= 0 ? tensor_of(a, index) : NULL;
    if (!tensor || tensor->role != PTOC_INPUT || offset + size > a->bytes[index] || offset % size != 0)
        return false;
    /* A kernel may read the bits as another type, such as the halves of an i64 as i32. */
    const tensor_data *values = values_of(a, index);
    if (!values)
        return false;
    const tensor_data stored = {dtype, .bytes = (char *)values->bytes + (size_t)offset % byte_count(values)};
    *value = (int64_t)load_element(&stored, 0);
    a->answered_reads++;
    return true;
}

/* Every copy of the draw is the same pages, until the kernel writes to one. */
static bool map_repeatedly(char *memory, size_t length, const tensor_data *values)
{
    const int file = memfd_create("ptoc draw", MFD_CLOEXEC);
    bool is_mapped = file >= 0 && write(file, values->bytes, SHORT_DRAW_BYTES) == SHORT_DRAW_BYTES;
    for (size_t at = 0; is_mapped && at < length; at += SHORT_DRAW_BYTES)
        is_mapped = mmap(memory + at, length - at < SHORT_DRAW_BYTES ? length - at : SHORT_DRAW_BYTES,
                         PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_FIXED | MAP_NORESERVE, file, 0) != MAP_FAILED;
    if (file >= 0)
        close(file);
    return is_mapped;
}

static bool map_argument(timed_arguments *a, int index, const tensor_data *values)
{
    const size_t length = (size_t)a->bytes[index] + LARGEST_PAGE;
    char *memory = mmap(NULL, length, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (memory == MAP_FAILED)
        return false;
    a->pointers[index] = memory;
    a->mapped[index] = length;
    if (!is_held_whole(a, index))
        return map_repeatedly(memory, length, values);
    if (values)
        memcpy(memory, values->bytes, (size_t)a->bytes[index]);
    return true;
}

bool map_arguments(timed_arguments *a)
{
    const char *obstacle = obstacle_to_drawing(a->scratch, a->contract, a->dims);
    if (obstacle) {
        fail(a->scratch, "cannot draw the inputs: %s", obstacle);
        return false;
    }
    for (int i = 0; i <= a->count; i++) {
        const bool has_values = i < a->count && tensor_of(a, i)->role != PTOC_OUTPUT && a->bytes[i] > 0;
        if (has_values && !values_of(a, i))
            return false;
        if (!map_argument(a, i, has_values ? &a->drawn[i] : NULL)) {
            fail(a->scratch, "cannot map the tensors of %s: %s", a->contract->name, strerror(errno));
            return false;
        }
    }
    return true;
}

void unmap_arguments(timed_arguments *a)
{
    for (int i = 0; a->mapped && i <= a->count; i++)
        if (a->mapped[i])
            munmap(a->pointers[i], a->mapped[i]);
}
