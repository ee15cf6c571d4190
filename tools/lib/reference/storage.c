/* Values as they lie in memory: their bits in another type, and the fractals of the NZ layout. */
#include "tools/lib/reference/operations.h"

#include <string.h>

array load_array(array_heap *heap, const tensor_data *tensor)
{
    array result = new_array(heap, tensor->shape);
    for (int64_t i = 0, count = element_count(&tensor->shape); i < count; i++)
        result.elements[i] = load_exactly(tensor, i);
    return result;
}

array reinterpreted(array_heap *heap, const array *x, ptoc_dtype from, ptoc_dtype to, tensor_shape shape)
{
    array dense = densify(heap, x), room = new_array(heap, x->shape);
    const tensor_data bits = {from, x->shape, room.elements};
    memset(bits.bytes, 0, byte_count(&bits));
    for (int64_t i = 0, count = element_count(&x->shape); i < count; i++)
        store_exactly(&bits, i, dense.elements[i]);
    array result = load_array(heap, &(tensor_data){to, shape, bits.bytes});
    const int64_t from_bits = ptoc_dtype_bits(from), to_bits = ptoc_dtype_bits(to);
    for (int64_t i = element_count(&x->shape) - 1; i >= 0; i--)
        for (int64_t bit = i * from_bits; is_unspecified(dense.elements[i]) && bit < (i + 1) * from_bits;
             bit += to_bits)
            result.elements[bit / to_bits] = UNSPECIFIED_ELEMENT;
    release(&dense);
    release(&room);
    return result;
}

array rows_of_fractals(array_heap *heap, const array *fractals, tensor_shape shape)
{
    const int last = shape.rank - 1;
    const int64_t rows = shape.sizes[last - 1], columns = shape.sizes[last];
    const int64_t *lying = &fractals->shape.sizes[last - 1], blocks = lying[0], padded_rows = lying[1],
                  width = lying[2];
    array result = new_array(heap, shape);
    for (int64_t i = element_count(&shape) - 1; i >= 0; i--) {
        const int64_t row = i / columns, column = i % columns;
        result.elements[i] = *element_at(
            fractals, ((row / rows * blocks + column / width) * padded_rows + row % rows) * width + column % width);
    }
    return result;
}
