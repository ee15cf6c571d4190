"""Operators in terms of others. PyTorch's rules come first, and those here are for what it has none that suits."""

import math
from collections.abc import Callable, Iterator, Sequence
from functools import cache
from typing import Any, TypeVar

import torch
from torch import Tensor
from torch._decomp import decomposition_table

from ._foreach import foreach_rules
from ._gradients import gradient_rules
from ._strides import reach
from ._translate import is_translated

aten = torch.ops.aten
Rule = TypeVar("Rule", bound=Callable[..., Any])
RULES: dict[str, Callable[..., Any]] = {}  # one that gives NotImplemented leaves its operator, which is refused

# PyTorch has rules for these that torch.export does not use.
BORROWED = """_batch_norm_no_update _batch_norm_with_update_functional _native_batch_norm_legit
    _native_batch_norm_legit_functional addmv dist grid_sampler_2d max_pool2d_with_indices_backward narrow_copy
    native_batch_norm native_group_norm_backward native_layer_norm_backward new_empty_strided permute_copy unbind_copy
    view_copy"""


def overloads_of(names: str) -> Iterator[Any]:
    packets = [getattr(aten, name) for name in names.split() if hasattr(aten, name)]
    overloads = (getattr(packet, each) for packet in packets for each in packet.overloads())
    return (each for each in overloads if not each._schema.is_mutable and torch._C._dispatch_has_kernel(each.name()))


@cache
def decompositions() -> dict[Any, Any]:
    table = torch.export.default_decompositions().materialize()
    table |= {each: decomposition_table[each] for each in overloads_of(BORROWED) if each in decomposition_table}
    table |= foreach_rules() | gradient_rules()
    table |= {each: rule for names, rule in RULES.items() for each in overloads_of(names)}
    return {operator: rule for operator, rule in table.items() if not is_translated(operator)}


def decomposes(names: str) -> Callable[[Rule], Rule]:
    def register(rule: Rule) -> Rule:
        RULES[names] = rule
        return rule

    return register


def positions(x: Tensor, dim: int) -> Tensor:
    """Of each element along the axis, in a shape that broadcasts with the tensor."""
    return torch.arange(x.shape[dim], device=x.device).view(-1, *[1] * (x.ndim - 1 - dim % x.ndim))


def floating(*operands: Any) -> list[Tensor]:
    dtype = torch.result_type(*operands)
    dtype = dtype if dtype.is_floating_point else torch.get_default_dtype()
    return [
        each.to(dtype) if torch.is_tensor(each) else operands[0].new_full((), each, dtype=dtype) for each in operands
    ]


# Elementwise


@decomposes("signbit")
def signbit(x: Tensor) -> Tensor:
    return x.float().view(torch.int32) < 0 if x.is_floating_point() else x < 0


@decomposes("copysign")
def copysign(x: Tensor, other: Any) -> Tensor:
    x, other = floating(x, other)
    return torch.where(other.signbit(), x.abs() * -1.0, x.abs())


@decomposes("angle")
def angle(x: Tensor) -> Tensor:
    x, _ = floating(x, x)
    return NotImplemented if x.is_complex() else torch.where(x.isnan(), x, (x < 0).to(x.dtype) * math.pi)


RULES["fmax"] = lambda x, y: torch.where((y != y) | (x > y), x, y)
RULES["fmin"] = lambda x, y: torch.where((y != y) | (x < y), x, y)


@decomposes("hypot")
def hypot(x: Tensor, y: Tensor) -> Tensor:
    large, small = torch.maximum(x.abs(), y.abs()), torch.minimum(x.abs(), y.abs())
    length = torch.where(large == 0, 0, large * (1 + (small / large).square()).sqrt())
    return torch.where(x.isinf() | y.isinf(), math.inf, length)


@decomposes("frexp")
def frexp(x: Tensor) -> tuple[Tensor, Tensor]:
    is_tiny, is_plain = x.float().abs() < 2.0**-126, x.isfinite() & (x != 0)
    bits = torch.where(is_tiny, x.float() * 2.0**24, x.float()).view(torch.int32)
    mantissa = (bits & ~(255 << 23) | 126 << 23).view(torch.float32).to(x.dtype)
    return torch.where(is_plain, mantissa, x), torch.where(is_plain, (bits >> 23 & 255) - 126 - 24 * is_tiny.int(), 0)


@decomposes("nextafter")
def nextafter(x: Tensor, y: Tensor) -> Any:
    if (x.dtype, y.dtype) != (torch.float32, torch.float32):
        return NotImplemented
    bits = torch.where(
        x == 0, y.view(torch.int32) & -(2**31) | 1, x.view(torch.int32) + 2 * ((x < y) == (x > 0)).int() - 1
    )
    return torch.where(x.isnan() | y.isnan(), math.nan, torch.where(x == y, y, bits.view(torch.float32)))


@decomposes("linspace")
def linspace(start: Any, end: Any, steps: int, **options: Any) -> Any:
    """PyTorch's rule takes bounds that are tensors to float64."""
    theirs = decomposition_table[aten.linspace.default]
    if not (torch.is_tensor(start) or torch.is_tensor(end)):
        return theirs(start, end, steps, **options)
    dtype = options.pop("dtype", None) or torch.get_default_dtype()
    if not dtype.is_floating_point:
        return NotImplemented
    shares = theirs(0, 1, steps, dtype=torch.float32, **options)
    return (start * (1 - shares) + end * shares).to(dtype)


@decomposes("logspace")
def logspace(start: Any, end: Any, steps: int, base: float = 10.0, *, dtype: Any = None, **options: Any) -> Any:
    dtype = dtype or torch.get_default_dtype()
    powers = base ** linspace(start, end, steps, dtype=torch.float32, **options)
    return powers.to(dtype) if dtype.is_floating_point else NotImplemented


# Reductions and scans


@decomposes("var_mean")
def var_mean(x: Tensor, *arguments: Any, **options: Any) -> tuple[Tensor, Tensor]:
    dim = arguments[0] if arguments and not isinstance(arguments[0], bool) else options.get("dim")
    variance = torch.var(x, *arguments, **options)
    return variance, x.mean(dim).view(variance.shape)


@decomposes("logcumsumexp")
def logcumsumexp(x: Tensor, dim: int) -> Tensor:
    """By doubling, since one maximum for the whole axis would let early sums underflow."""
    sums, size, step = x.float().clone(), x.shape[dim] if x.ndim else 1, 1
    while step < size:
        joined = torch.logaddexp(sums.narrow(dim, 0, size - step), sums.narrow(dim, step, size - step))
        sums, step = torch.cat([sums.narrow(dim, 0, step), joined], dim), 2 * step
    return sums.to(x.dtype)


def ranked(x: Tensor, dim: int, keepdim: bool, rank: Callable[[Tensor], Tensor]) -> tuple[Tensor, Tensor]:
    """`rank` takes the sorted rows, and gives the place that is wanted in each."""
    rows = torch.atleast_1d(x).movedim(dim, -1)
    values, indices = rows.sort(stable=True)
    at = rank(values).expand(rows.shape[:-1])[..., None]
    values, indices = values.gather(-1, at).movedim(-1, dim), indices.gather(-1, at).movedim(-1, dim)
    return (values, indices) if keepdim and x.ndim else (values.squeeze(dim), indices.squeeze(dim))


@decomposes("kthvalue")
def kthvalue(x: Tensor, k: int, dim: int = -1, keepdim: bool = False) -> tuple[Tensor, Tensor]:
    return ranked(x, dim, keepdim, lambda rows: rows.new_full((), k - 1, dtype=torch.int64))


def median(skips_nan: bool) -> Callable[..., Any]:
    def middle(rows: Tensor) -> Tensor:
        count = (rows == rows).sum(-1)  # NaN is sorted last
        half = (count - 1).clamp_min(0) // 2
        return half if skips_nan else torch.where(count < rows.shape[-1], count, half)

    def rule(x: Tensor, dim: int | None = None, keepdim: bool = False) -> Any:
        if dim is not None:
            return ranked(x, dim, keepdim, middle)
        return ranked(x.flatten(), 0, False, middle)[0] if x.numel() else NotImplemented

    return rule


RULES["median"], RULES["nanmedian"] = median(False), median(True)


@decomposes("mode")
def mode(x: Tensor, dim: int = -1, keepdim: bool = False) -> tuple[Tensor, Tensor]:
    def end_of_longest_run(rows: Tensor) -> Tensor:
        at = positions(rows, -1)
        return (at - torch.where(rows != rows.roll(1, -1), at, 0).cummax(-1).values).argmax(-1)

    return ranked(x, dim, keepdim, end_of_longest_run)


@decomposes("histc")
def histc(x: Tensor, bins: int = 100, low: Any = 0, high: Any = 0) -> Tensor:
    flat = x.flatten().float()
    ends = flat.aminmax() if low == high and x.numel() else (flat.new_full((), low), flat.new_full((), high))
    low, high = ends[0] - (ends[0] == ends[1]).float(), ends[1] + (ends[0] == ends[1]).float()
    is_inside = (low <= flat) & (flat <= high)
    at = torch.where(is_inside, (flat - low) * bins / (high - low), 0).long().clamp_max(bins - 1)
    if bins <= 256:  # comparing with each of a few bins is faster than the sort of a scatter
        each_bin = torch.arange(bins, dtype=torch.int32, device=x.device)[:, None]
        return (torch.where(is_inside, at.int(), -1) == each_bin).sum(-1, dtype=torch.int32).to(x.dtype)
    return flat.new_zeros(bins).index_add(0, at, is_inside.float()).to(x.dtype)


# Products and distances


@decomposes("addbmm")
def addbmm(x: Tensor, left: Tensor, right: Tensor, **factors: Any) -> Tensor:
    return torch.addmm(x, left.transpose(0, 1).flatten(1), right.flatten(0, 1), **factors)


@decomposes("bilinear")
def bilinear(x: Tensor, y: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    return torch.nn.functional.linear((x[..., None] * y[..., None, :]).flatten(-2), weight.flatten(1), bias)


@decomposes("_cdist_forward")
def cdist(x: Tensor, y: Tensor, p: float, _: Any = None) -> Any:
    return torch.linalg.vector_norm(x[..., None, :] - y[..., None, :, :], p, -1)


@decomposes("_pdist_forward")
def pdist(x: Tensor, p: float = 2) -> Any:
    count = x.shape[0]
    # A pair's first row is the number of rows whose pairs all come before it.
    rows, pairs = torch.arange(count, device=x.device), torch.arange(count * (count - 1) // 2, device=x.device)
    starts = rows * (2 * count - 1 - rows) // 2
    first = torch.searchsorted(starts, pairs, right=True) - 1
    return torch.linalg.vector_norm(x[first] - x[pairs - starts[first] + first + 1], p, -1)


@decomposes("_linalg_solve_ex")
def solve(a: Tensor, b: Tensor, *, left: bool = True, check_errors: bool = False) -> tuple[Tensor, ...]:
    lu, pivots, failure = torch.linalg.lu_factor_ex(a)
    is_vector = b.ndim == 1 or (b.ndim == a.ndim - 1 and b.shape == a.shape[:-1])
    x = torch.linalg.lu_solve(lu, pivots, b[..., None] if is_vector else b, left=left)
    return x[..., 0] if is_vector else x, lu, pivots, failure


@decomposes("triangular_solve")
def triangular_solve(b: Tensor, a: Tensor, upper: bool = True, transpose: bool = False, unit: bool = False) -> Any:
    x = torch.linalg.solve_triangular(a.mT if transpose else a, b, upper=upper != transpose, unitriangular=unit)
    return x, a.expand(*x.shape[:-2], -1, -1).clone()


@decomposes("cholesky_solve")
def cholesky_solve(b: Tensor, factor: Tensor, upper: bool = False) -> Any:
    lower = factor.mT if upper else factor
    return torch.linalg.solve_triangular(lower.mT, torch.linalg.solve_triangular(lower, b, upper=False), upper=True)


RULES["cholesky_inverse"] = lambda a, upper=False: cholesky_solve(torch.eye(a.shape[-1], device=a.device), a, upper)
RULES["cholesky"] = lambda a, upper=False: torch.linalg.cholesky_ex(a, upper=upper)[0]
RULES["linalg_lu"] = lambda a, pivot=True: tuple(torch.lu_unpack(*torch.linalg.lu_factor_ex(a, pivot=pivot)[:2]))

# Scatters

RULES["empty_permuted"] = lambda size, _, **options: torch.empty(size, **options)
RULES["diagonal_copy"] = lambda x, *place: x.diagonal(*place).clone()
RULES["unfold_copy"] = lambda x, *window: x.unfold(*window).clone()
RULES["take"] = lambda x, index: x.flatten()[index.flatten()].view(index.shape)


def strided_positions(x: Tensor, size: Sequence[int], stride: Sequence[int], offset: int | None) -> Any:
    """In the flattened tensor. None unless that is the order in memory, and holds all of them."""
    start = 0 if offset is None else offset - x.storage_offset()
    if not x.is_contiguous() or start < 0 or start + reach(size, stride) > x.numel():
        return None
    at: Any = torch.zeros((), dtype=torch.int64, device=x.device) + start
    for count, step in zip(size, stride, strict=True):
        at = at[..., None] + torch.arange(count, device=x.device) * step
    return at


@decomposes("as_strided as_strided_copy")
def as_strided(x: Tensor, size: Sequence[int], stride: Sequence[int], storage_offset: int | None = None) -> Tensor:
    at = strided_positions(x, size, stride, storage_offset)
    return NotImplemented if at is None else x.take(at)


@decomposes("as_strided_scatter")
def as_strided_scatter(x: Tensor, values: Tensor, size: Any, stride: Any, storage_offset: int | None = None) -> Tensor:
    at = strided_positions(x, size, stride, storage_offset)
    return NotImplemented if at is None else put(x, at, values.to(x.dtype))


@decomposes("diagonal_scatter")
def diagonal_scatter(x: Tensor, values: Tensor, offset: int = 0, first: int = 0, second: int = 1) -> Tensor:
    if not values.numel():
        return x.clone()
    rows = torch.diag_embed(values, offset, first, second)
    for dim in first, second:
        rows = torch.nn.functional.pad(rows.movedim(dim, -1), (0, x.shape[dim] - rows.shape[dim])).movedim(-1, dim)
    return torch.where(positions(x, first) + offset == positions(x, second), rows.to(x.dtype), x)


@decomposes("put")
def put(x: Tensor, index: Tensor, values: Tensor, accumulate: bool = False) -> Tensor:
    return x.flatten().index_put((index.flatten(),), values.flatten(), accumulate).view(x.shape)


@decomposes("masked_scatter")
def masked_scatter(x: Tensor, mask: Tensor, values: Tensor) -> Tensor:
    x, mask = torch.broadcast_tensors(x, mask)
    at = (mask.flatten().cumsum(0) - 1).clamp_min(0)
    return torch.where(mask, values.flatten()[at].view(x.shape), x) if values.numel() else x.clone()


@decomposes("nonzero_static")
def nonzero_static(x: Tensor, *, size: int, fill_value: int = -1) -> Tensor:
    if not x.numel() or not x.ndim:
        return x.new_full((size, x.ndim), fill_value, dtype=torch.int64)
    at = torch.searchsorted((x != 0).flatten().cumsum(0), torch.arange(size, device=x.device) + 1)
    places = torch.stack([at // math.prod(x.shape[axis + 1 :]) % x.shape[axis] for axis in range(x.ndim)], 1)
    return torch.where(at[:, None] < x.numel(), places, fill_value)


@decomposes("index_reduce")
def index_reduce(x: Tensor, dim: int, index: Tensor, values: Tensor, reduce: str, include_self: bool = True) -> Any:
    index = index.long()[positions(values, dim)].expand(values.shape) if values.ndim else index.long().view(())
    return x.scatter_reduce(dim, index, values, reduce, include_self=include_self)
