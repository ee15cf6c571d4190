"""Casts that give PyTorch's values, also where the language's own would not."""

import math
from typing import Any

import torch

from ._phrases import Phrase, Value, call, infix, method
from ._tensors import DTYPES

NARROW_INTEGERS = (torch.uint8, torch.int8, torch.int32)
E8M0_OVERFLOW = 1.5 * 2.0**127


def is_small_float(x: Any) -> bool:
    return isinstance(x, Value) and x.dtype.is_floating_point and x.dtype.itemsize == 1


def is_mask(dtype: torch.dtype) -> bool:
    """As an index. The language would read a u8 as positions."""
    return dtype in (torch.bool, torch.uint8)


def converted(x: Value, dtype: torch.dtype) -> Phrase:
    if x.dtype == dtype:
        return x
    if dtype == torch.uint8 and x.dtype.is_floating_point:  # PyTorch wraps, so -1.0 is 255
        return method(method(x, "to", torch.int32), "to", dtype)
    if dtype == DTYPES.get("e8m0") and x.dtype.is_floating_point:  # PyTorch does not saturate
        wide = converted(x, torch.float32)
        return method(call("where", infix(call("abs", wide), "<", E8M0_OVERFLOW), wide, math.nan), "to", dtype)
    return method(x, "to", dtype)


def as_float(x: Value) -> Value:
    wide = converted(x, torch.float32)
    return Value(wide.text, wide.binds, torch.float32, x.shape)


def wrapped(number: Any, dtype: torch.dtype) -> Any:
    """PyTorch brings an integer into a narrow type before it computes, so 259 equals the i8 that is 3."""
    if type(number) is not int or dtype not in NARROW_INTEGERS:
        return number
    limits = torch.iinfo(dtype)
    return (number - limits.min) % (1 << limits.bits) + limits.min


def compared_with(x: Any, other: Any) -> Any:
    """`other` as PyTorch compares it with `x`. An integer without axes wraps as a number does."""
    if not isinstance(x, Value) or x.dtype not in NARROW_INTEGERS:
        return other
    if isinstance(other, Value) and x.shape and not other.shape and not other.dtype.is_floating_point:
        return converted(other, x.dtype)
    return wrapped(other, x.dtype)
