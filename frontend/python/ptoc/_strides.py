"""Questions about shapes and strides, which are counted in elements."""

import math
from collections.abc import Sequence
from typing import Any

import torch


def reach(shape: Sequence[int], strides: Sequence[int]) -> int:
    """How many elements there are from the first to the end of the last."""
    return 1 + sum((size - 1) * stride for size, stride in zip(shape, strides, strict=True)) if all(shape) else 0


def has_strides(tensor: torch.Tensor, strides: Sequence[int]) -> bool:
    """A stride that is never taken does not count."""
    axes = zip(tensor.shape, tensor.stride(), strides, strict=True)
    return not tensor.numel() or all(size == 1 or own == wanted for size, own, wanted in axes)


def is_channels_last(tensor: Any) -> bool:
    """And not contiguous as well. Open sizes count as in the example, and get no guard."""
    if not torch.is_tensor(tensor) or tensor.ndim not in (4, 5) or tensor.layout != torch.strided or tensor.is_nested:
        return False
    sizes = [each.node.hint if isinstance(each, torch.SymInt) else each for each in (*tensor.shape, *tensor.stride())]
    if None in sizes:
        return False
    example = torch.empty_strided(sizes[: tensor.ndim], sizes[tensor.ndim :], device="meta")
    return not example.is_contiguous() and has_strides(example, channels_last_strides(example.shape))


def channels_last_strides(shape: Sequence[Any]) -> list[Any]:
    _, channels, *space = shape
    return [channels * math.prod(space), 1, *(channels * math.prod(space[at + 1 :]) for at in range(len(space)))]


def is_writable(shape: Sequence[int], strides: Sequence[int]) -> bool:
    """A kernel's rule for what it writes: each axis steps over the whole of every axis with a smaller stride."""
    least = 1
    for stride, size in sorted(zip(strides, shape, strict=True)):
        if size > 1 and stride < least:
            return not all(shape)
        least = stride * size if size > 1 else least
    return True


def are_interleaved(a: torch.Tensor, b: torch.Tensor) -> bool:
    """Whether they keep to different columns of rows of some length, as the parts of one projection do."""

    def width(tensor: torch.Tensor, row: int) -> int:
        item, axes = tensor.element_size(), zip(tensor.shape, tensor.stride(), strict=True)
        return item + sum((size - 1) * (stride * item % row) for size, stride in axes)

    rows = {stride * tensor.element_size() for tensor in (a, b) for stride in tensor.stride() if stride}
    return any(width(a, row) <= (b.data_ptr() - a.data_ptr()) % row <= row - width(b, row) for row in rows)
