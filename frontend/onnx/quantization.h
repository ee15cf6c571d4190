/* What the quantised operators are made of. */
#ifndef PTOC_FRONTEND_ONNX_QUANTIZATION_H
#define PTOC_FRONTEND_ONNX_QUANTIZATION_H

#include "frontend/onnx/importer.h"

/* parameters.c: scales and zero points. */
bool onnx_is_one_element(const onnx_importer *im, const onnx_value *value); /* or NULL */
/* Lists the parameters of the tensor with this name in the manifest. */
void onnx_record(onnx_importer *im, const char *tensor, onnx_type type, onnx_quantized given, int64_t axis,
                 int64_t block_size);
/* The parameters in shapes that broadcast against the tensor, whose axis may be split into blocks for that. */
onnx_quantized onnx_align(onnx_importer *im, onnx_quantized given, int64_t axis, int64_t block_size);
/* From the node's inputs at these positions: a tensor of bytes, and aligned parameters for all of it or along the axis.
 */
onnx_quantized onnx_read_operand(onnx_importer *im, int input, int scale, int zero_point, int axis);
/* The same for the node's output, whose real values are `reals`. Without a zero point it has the type `otherwise`. */
onnx_quantized onnx_read_result(onnx_importer *im, onnx_value *reals, int scale, int axis, onnx_type otherwise);
onnx_quantized onnx_transposed(onnx_importer *im, onnx_quantized parts);
/* The same real numbers, from integers in i8. */
onnx_quantized onnx_in_i8(onnx_importer *im, onnx_quantized parts);
onnx_value *onnx_shifted_zero_point(onnx_importer *im, const onnx_value *zero_point, int shift);
/* ` - 5`, given the sign `-`; or nothing for a zero point of 0. */
const char *onnx_zero_point_term(onnx_importer *im, const char *sign, const onnx_value *zero_point);

/* quantization.c. These take aligned parameters. */
onnx_value *onnx_dequantize(onnx_importer *im, onnx_quantized parts, onnx_type type);
onnx_value *onnx_quantize(onnx_importer *im, onnx_quantized parts, onnx_type type);
onnx_value *onnx_saturate(onnx_importer *im, const onnx_value *steps, const onnx_value *zero_point, onnx_type type);
onnx_quantized onnx_quantize_dynamically(onnx_importer *im, onnx_value *x);

/* integer_products.c. Any bilinear operation of two operands in i8, such as a matmul, as it would be with their zero
 * points subtracted. It needs three results of the operation, in shapes that broadcast against the first. */
typedef struct {
    const onnx_value *both;  /* of the two tensors as they are */
    const onnx_value *right; /* of ones and the right tensor */
    const onnx_value *left;  /* of the left tensor less its zero point, and ones */
} onnx_integer_sums;
onnx_value *onnx_subtract_zero_points(onnx_importer *im, onnx_integer_sums sums, const onnx_value *left_zero_point,
                                      const onnx_value *right_zero_point);
/* What one step of the sums stands for, and the real numbers that they stand for. */
onnx_value *onnx_unit_of_sums(onnx_importer *im, const onnx_value *left_scale, const onnx_value *right_scale);
onnx_value *onnx_sums_in_reals(onnx_importer *im, const onnx_value *sums, const onnx_value *unit, onnx_type type);
/* The node's output, from sums in i32 that count in units of `unit`. Its scale is the input at `scale`. */
onnx_value *onnx_requantize(onnx_importer *im, onnx_value *sums, const onnx_value *unit, int scale, int axis);
/* The product of two dequantised tensors, made on their narrow elements; NULL where that cannot be done. */
onnx_value *onnx_dequantized_product(onnx_importer *im, const onnx_value *a, const onnx_value *b);

#endif
