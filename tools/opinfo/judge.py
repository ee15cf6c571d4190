"""Whether a result is PyTorch's."""

from typing import Any

import torch
from samples import Sample
from torch.utils import _pytree as pytree

# Both relative and absolute. That of f32 is the language's; those of the 16-bit types are two or four rounding steps.
TOLERANCES = {torch.float16: 4e-3, torch.bfloat16: 1.6e-2}
F32_TOLERANCE = 1e-4
UNINITIALISED = {"empty", "empty_like", "empty_permuted", "empty_strided", "new_empty", "new_empty_strided"}
UNINITIALISED |= {"resize_", "resize_as_"}


def is_unstable_sort(sample: Sample) -> bool:
    return sample.operator in ("sort", "argsort") and "'stable': True" not in sample.description


def holds_at(x: torch.Tensor, values: torch.Tensor, indices: torch.Tensor) -> bool:
    """Whether the values are at these indices of an axis that was reduced."""
    for axis in range(x.ndim):
        rows = x.movedim(axis, -1).reshape(-1, x.shape[axis])
        fits = len(rows) == indices.numel() and indices.max() < x.shape[axis]
        if fits and torch.equal(rows.gather(1, indices.reshape(-1, 1)).flatten().to(values), values.flatten()):
            return True
    return False


def specified_part(sample: Sample, result: Any) -> Any:
    """Without what PyTorch leaves open: uninitialised values, and the order of equal elements in a sort."""
    if sample.operator in UNINITIALISED:
        return torch.zeros_like(result)
    if sample.operator == "topk" and result[0].ndim:
        values, indices = result
        x = sample.tensors[0]
        axes = [axis for axis in range(x.ndim) if x.shape[axis] != values.shape[axis]]
        picks = [x.gather(axis, indices) for axis in axes or range(x.ndim) if indices.max() < x.shape[axis]]
        return values.flatten().sort()[0], any(torch.equal(each.to(values), values) for each in picks)
    if sample.operator in ("mode", "kthvalue") and sample.tensors[0].ndim and sample.tensors[0].numel():
        values, indices = result
        return values, indices.shape, indices.dtype, holds_at(sample.tensors[0], values, indices)
    if is_unstable_sort(sample) and sample.tensors[0].ndim == 1:
        values, indices = result if sample.operator == "sort" else (None, result)
        return values, sample.tensors[0][indices], indices.sort()[0]
    return result


def is_close(got: torch.Tensor, wanted: torch.Tensor, tolerance: float) -> torch.Tensor:
    kind = torch.complex128 if got.is_complex() else torch.float64
    return torch.isclose(got.to(kind), wanted.to(kind), tolerance, tolerance, equal_nan=True)


def worst_error(tensor: torch.Tensor, exact: torch.Tensor) -> float:
    return float((tensor.double() - exact).abs().max()) if tensor.numel() else 0.0


def tensor_difference(got: torch.Tensor, eager: torch.Tensor, exact: Any) -> str:
    """An element is right if it is near eager's or float64's, or lies between the two."""
    if (got.shape, got.dtype, got.device, got.layout) != (eager.shape, eager.dtype, eager.device, eager.layout):
        return f"{got.dtype}{[*got.shape]} for {eager.dtype}{[*eager.shape]}"
    got, eager = got.detach().to_dense(), eager.detach().to_dense()
    is_inexact = got.is_floating_point() or got.is_complex()
    tolerance = TOLERANCES.get(got.dtype, F32_TOLERANCE)
    right = is_close(got, eager, tolerance) if is_inexact else got == eager
    if isinstance(exact, torch.Tensor) and exact.shape == got.shape:
        exact = exact.detach().to_dense()
        right |= is_close(got, exact.to(got.dtype), tolerance) if is_inexact else got == exact
        if got.is_floating_point():
            right |= (torch.minimum(eager, exact) <= got) & (got <= torch.maximum(eager, exact))
    if right.all():
        return ""
    return (
        f"{int((~right).sum())} of {right.numel()} differ: {got[~right][:3].tolist()} for {eager[~right][:3].tolist()}"
    )


def difference(got: Any, eager: Any, exact: Any) -> str:
    """Empty if there is none. `exact` is eager's result in float64, or None."""
    ours, theirs = pytree.tree_leaves(got), pytree.tree_leaves(eager)
    if len(ours) != len(theirs):
        return f"{len(ours)} results for {len(theirs)}"
    wide = pytree.tree_leaves(exact)
    for at, (a, b) in enumerate(zip(ours, theirs, strict=True)):
        if torch.is_tensor(a) and torch.is_tensor(b):
            found = tensor_difference(a, b, wide[at] if len(wide) == len(ours) else None)
        else:
            found = "" if repr(a) == repr(b) else f"{a!r} for {b!r}"
        if found:
            return f"result {at}: {found}"
    return ""
