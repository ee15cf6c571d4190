"""PyTorch's quantised products and quantising operators. They are translated as those of `_operators` are."""

import math
from collections.abc import Callable
from typing import Any

import torch

from ._casts import as_float, converted
from ._errors import Unsupported
from ._phrases import Phrase, Value, call, infix, method, subscript

BLOCK = 128
TENSOR_WISE, ROW_WISE = 0, 1  # of torch.nn.functional.ScalingType


def rounded(value: Phrase, result: Value) -> Phrase:
    """From f32."""
    return converted(Value(value.text, value.binds), result.dtype)


def finished(product: Phrase, bias: Value | None, result: Value) -> Phrase:
    return rounded(product if bias is None else infix(product, "+", as_float(bias)), result)


def scaled_outside(product: Phrase, scale_a: Value, scale_b: Value) -> Phrase:
    return infix(infix(product, "*", method(scale_a, "reshape", -1, 1)), "*", method(scale_b, "reshape", 1, -1))


def scaled_by_blocks(x: Phrase, shape: list[Any], scale: Phrase, scale_rows: Any, dtype: torch.dtype) -> Phrase:
    """`x` is [rows, K]. A row of `scale` serves one of its rows or a block of them, and a column a block of K."""
    if scale_rows != shape[0] and not isinstance(scale_rows + shape[0], int):
        raise Unsupported("scales for blocks of 128 rows need a fixed number of rows")
    blocks = [1 if scale_rows == shape[0] else BLOCK, BLOCK]
    for axis, (size, block) in enumerate(zip(shape, blocks, strict=True)):
        if size % block != 0:  # the last block is short, or may be
            scale = call("index_select", scale, axis, infix(call("arange", size), "//", block))
            blocks[axis] = 1
    rows, columns = shape[0] // blocks[0], shape[1] // blocks[1]
    values = method(method(x, "float"), "reshape", rows, blocks[0], columns, blocks[1])
    product = infix(values, "*", method(scale, "reshape", rows, 1, columns, 1))
    return method(method(product, "to", dtype), "reshape", *shape)


def scaled_product(
    result: Value, a: Value, b: Value, scale_a: Value, scale_b: Value, bias: Any, scale_result: Any, *_: Any
) -> Phrase:
    if scale_result is not None:
        raise Unsupported("PyTorch's devices disagree on what scale_result does; scale the result yourself")
    if (scale_a.dtype, scale_b.dtype) != (torch.float32, torch.float32):
        raise Unsupported("its scales must be float32, since others lie in an order that depends on the device")
    is_tensor_wise = math.prod(scale_a.shape) == math.prod(scale_b.shape) == 1
    if is_tensor_wise or [*scale_a.shape, *scale_b.shape] == [a.shape[0], 1, 1, b.shape[1]]:
        return finished(scaled_outside(infix(a, "@", b), scale_a, scale_b), bias, result)
    # Scaled operands are rounded, so their type must be as fine as the result's.
    dtype = torch.float32 if result.dtype in (torch.float16, torch.float32) else torch.bfloat16
    left = scaled_by_blocks(a, [*a.shape], scale_a, scale_a.shape[0], dtype)
    right = scaled_by_blocks(method(b, "t"), [*b.shape][::-1], method(scale_b, "t"), scale_b.shape[1], dtype)
    return finished(method(infix(left, "@", method(right, "t")), "float"), bias, result)


def scaled_product_by_recipe(result: Value, a: Value, b: Value, *rest: Any) -> Phrase:
    scales_a, recipes_a, swizzles_a, scales_b, recipes_b, swizzles_b, bias, _, contracted, _ = rest
    if any(recipes not in ([TENSOR_WISE], [ROW_WISE]) for recipes in (recipes_a, recipes_b)):
        raise Unsupported("it takes TensorWise and RowWise scales; for blocks, use torch._scaled_mm")
    if any([*swizzles_a, *swizzles_b]) or [*(contracted or ())] not in ([], [1, 0]):
        raise Unsupported("it takes no swizzle and no contraction_dim")
    return finished(scaled_outside(infix(a, "@", b), scales_a[0], scales_b[0]), bias, result)


def scaled_grouped_product(result: Value, a: Value, b: Value, scale_a: Value, scale_b: Value, *rest: Any) -> Phrase:
    ends, bias, scale_result, *_ = rest
    if ends is None or bias is not None or scale_result is not None or (len(a.shape), len(b.shape)) != (2, 3):
        raise Unsupported("it takes a matrix, a batch of matrices and offsets, and no bias or scale_result")
    if (scale_a.dtype, len(scale_a.shape), len(scale_b.shape)) != (torch.float32, 1, 2):
        raise Unsupported("it takes a float32 scale for each row, and for each column of each group")
    has_ended = infix(method(call("arange", a.shape[0]), "unsqueeze", 1), ">=", ends)
    group = method(method(has_ended, "sum", 1), "clamp_max", b.shape[0] - 1)
    product = infix(call("grouped_matmul", a, b, ends), "*", method(scale_a, "unsqueeze", 1))
    return rounded(infix(product, "*", subscript(scale_b, 0, group.text)), result)


def integer_product(_: Value, a: Value, b: Value) -> Phrase:
    """The cube takes signed bytes, so 128 is taken from an unsigned one, and its share is added back."""
    if a.dtype != torch.uint8:
        return infix(a, "@", b)
    share = method(infix(method(b, "sum", 0), "*", 128), "to", torch.int32)
    return infix(infix(method(infix(a, "^", 128), "to", torch.int8), "@", b), "+", share)


def product_with_int8(_: Value, x: Value, weights: Value, scales: Value) -> Phrase:
    """Every float type holds an i8 exactly, so the scales come after the sum."""
    return infix(infix(x, "@", method(converted(weights, x.dtype), "t")), "*", scales)


# The operators of torch.ops.quantized_decomposed.


def quantised(result: Value, x: Any, scale: Any, zero: Any, low: Any, high: Any, rounds_first: bool) -> Phrase:
    steps = infix(x, "*", infix(1.0, "/", scale) if isinstance(scale, Phrase) else 1.0 / scale)
    level = infix(call("round", steps), "+", zero) if rounds_first else call("round", infix(steps, "+", zero))
    return method(call("clamp", level, low, high), "to", result.dtype)


def dequantised(result: Value, x: Any, scale: Any, zero: Any) -> Phrase:
    level = x if zero is None or zero == 0 else infix(x, "-", zero)
    return method(infix(level, "*", scale), "to", result.dtype)


def single(item: Any) -> Any:
    return method(as_float(item), "reshape", []) if isinstance(item, Value) else item


def along(x: Value, axis: int, vector: Value | None) -> Phrase | None:
    return vector and method(vector, "reshape", -1, *[1] * (len(x.shape) - 1 - axis % len(x.shape)))


def in_groups(x: Value, size: int, *parameters: Value | None) -> list[Any]:
    size = min(size, x.shape[-1])
    rows, groups = x.shape[0], x.shape[1] // size
    columns = [each and method(each, "reshape", rows, groups, 1) for each in parameters]
    return [method(x, "reshape", rows, groups, size), *columns]


def quantise_tensor(result: Value, x: Value, scale: Any, zero: Any, low: Any, high: Any, _: Any) -> Phrase:
    return quantised(result, as_float(x), single(scale), single(zero), single(low), single(high), True)


def dequantise_tensor(result: Value, x: Value, scale: Any, zero: Any, *_: Any) -> Phrase:
    return dequantised(result, as_float(x), single(scale), single(zero))


def quantise_channels(result: Value, x: Value, scales: Value, zeros: Value, axis: int, *limits: Any) -> Phrase:
    return quantised(result, as_float(x), along(x, axis, scales), along(x, axis, zeros), limits[0], limits[1], True)


def dequantise_channels(result: Value, x: Value, scales: Value, zeros: Any, axis: int, *_: Any) -> Phrase:
    return dequantised(result, x, along(x, axis, scales), along(x, axis, zeros))


def quantise_tokens(result: Value, x: Value, scales: Value, zeros: Value, low: int, high: int, _: Any) -> Phrase:
    return quantised(result, x, scales, zeros, low, high, False)


def dequantise_tokens(result: Value, x: Value, scales: Value, zeros: Value, *_: Any) -> Phrase:
    return dequantised(result, x, scales, zeros)


def quantise_groups(result: Value, x: Value, scales: Value, zeros: Value, *rest: Any) -> Phrase:
    low, high, _, size = rest
    values, scale, zero = in_groups(x, size, scales, zeros)
    return method(quantised(result, values, scale, zero, low, high, False), "reshape", *x.shape)


def dequantise_groups(result: Value, x: Value, scales: Value, zeros: Any, *rest: Any) -> Phrase:
    return method(dequantised(result, *in_groups(x, rest[3], scales, zeros)), "reshape", *x.shape)


QUANTISED: dict[str, Callable[..., Phrase]] = {
    "aten::_int_mm": integer_product,
    "aten::_scaled_mm": scaled_product,
    "aten::_scaled_mm_v2": scaled_product_by_recipe,
    "aten::_scaled_grouped_mm": scaled_grouped_product,
    "aten::_weight_int8pack_mm": product_with_int8,
    "quantized_decomposed::quantize_per_tensor": quantise_tensor,
    "quantized_decomposed::dequantize_per_tensor": dequantise_tensor,
    "quantized_decomposed::quantize_per_channel": quantise_channels,
    "quantized_decomposed::dequantize_per_channel": dequantise_channels,
    "quantized_decomposed::quantize_per_token": quantise_tokens,
    "quantized_decomposed::dequantize_per_token": dequantise_tokens,
    "quantized_decomposed::quantize_per_channel_group": quantise_groups,
    "quantized_decomposed::dequantize_per_channel_group": dequantise_groups,
}
