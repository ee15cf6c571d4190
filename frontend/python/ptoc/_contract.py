"""A kernel's manifest, and the dims that follow from the shapes and strides of its arguments."""

import ast
import operator
from bisect import bisect_left
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any

import torch

from ._errors import Error
from ._strides import has_strides, is_writable
from ._tensors import DTYPES, PACKED

Extent = int | str
OPERATORS: dict[type, Callable[[Any, Any], Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.FloorDiv: operator.floordiv,
    ast.Mod: operator.mod,
}


@dataclass(frozen=True)
class Argument:
    name: str
    role: str
    dtype: torch.dtype
    shape: Sequence[Extent]
    is_weight: bool
    strides: Sequence[Extent] = ()  # none if it is dense
    holders: Sequence[torch.dtype] = ()  # of a 4-bit type: the tensors that may hold it, of which `dtype` is the first
    is_nz: bool = False

    @staticmethod
    def from_manifest(entry: Mapping[str, Any]) -> "Argument":
        name, holders, layout = entry["name"], PACKED.get(entry["dtype"], ()), entry.get("layout")
        if not holders and entry["dtype"] not in DTYPES:
            raise Error(f"{name} is {entry['dtype']}, which PyTorch {torch.__version__} has no type for")
        if layout not in (None, "nz"):
            raise Error(f"{name} has the layout {layout}, which this ptoc does not know")
        dtype, strides = holders[0] if holders else DTYPES[entry["dtype"]], entry.get("stride", ())
        return Argument(name, entry["role"], dtype, entry["shape"], "weight" in entry, strides, holders, layout == "nz")

    @property
    def unit(self) -> str:
        """For a message that gives a shape or strides."""
        return ", counted in 4-bit elements" if self.holders else ""

    def per_item(self, dtype: torch.dtype) -> int:
        """How many of its elements one item of such a tensor holds."""
        return 2 * dtype.itemsize if self.holders else 1

    def unpacked(self, tensor: torch.Tensor) -> torch.Tensor:
        """A tensor whose shape and strides count elements, as the contract does."""
        if not self.holders or not tensor.ndim:
            return tensor
        count, (*shape, last), (*strides, step) = self.per_item(tensor.dtype), tensor.shape, tensor.stride()
        strides = [stride * count for stride in strides]
        return torch.empty_strided([*shape, last * count], [*strides, step if last > 1 else 1], device="meta")


@cache
def parse(extent: Extent) -> ast.expr:
    return ast.parse(str(extent), mode="eval").body


@cache
def dims_in(extent: Extent) -> frozenset[str]:
    nodes = list(ast.walk(parse(extent)))
    functions = [node.func for node in nodes if isinstance(node, ast.Call)]
    return frozenset(node.id for node in nodes if isinstance(node, ast.Name) and node not in functions)


def value_of(node: ast.expr, dims: Mapping[str, Any]) -> Any:
    match node:
        case ast.Constant(value):
            return value
        case ast.Name(name):
            return dims[name]
        case ast.UnaryOp(ast.USub(), operand):
            return -value_of(operand, dims)
        case ast.BinOp(left, sign, right) if type(sign) in OPERATORS:
            return OPERATORS[type(sign)](value_of(left, dims), value_of(right, dims))
        case ast.Call(ast.Name("min" | "max" as name), [left, right]):
            return (min if name == "min" else max)(value_of(left, dims), value_of(right, dims))
    raise Error(f"'{ast.unparse(node)}' is no size")


def shape_at(shape: Sequence[Extent], dims: Mapping[str, Any]) -> list[Any]:
    return [extent if type(extent) is int else value_of(parse(extent), dims) for extent in shape]


def solve(extent: Extent, size: int, dim: Mapping[str, Any], dims: Mapping[str, int]) -> int | None:
    """The one size of the dim that gives the extent this size, where it grows with the dim."""
    sizes = range(dim["min"], dim["max"] + 1, dim["step"])

    def at(candidate: int) -> Any:
        return value_of(parse(extent), {**dims, dim["name"]: candidate})

    first = bisect_left(sizes, size, key=at)
    fitting = [candidate for candidate in sizes[first : first + 2] if at(candidate) == size]
    return fitting[0] if len(fitting) == 1 else None


def solve_all(
    equations: Sequence[tuple[Extent, Any]], by_name: Mapping[str, Mapping[str, Any]], dims: dict[str, Any]
) -> None:
    for extent, size in [*equations] * (len(by_name) - len(dims)):
        missing = [*dims_in(extent) - dims.keys()]
        if len(missing) == 1 and (found := solve(extent, int(size), by_name[missing[0]], dims)) is not None:
            dims[missing[0]] = found


def least_stride(dim: Mapping[str, Any], tensors: Sequence[tuple[Argument, torch.Tensor]], dims: dict[str, Any]) -> int:
    """For a dim that no tensor's strides give: the least size that keeps the elements of each tensor apart."""

    def fits(size: int) -> bool:
        known = dims | {dim["name"]: size}
        for argument, tensor in tensors:
            if any(dim["name"] in dims_in(each) for each in argument.strides):
                axes = zip(tensor.shape, argument.strides, strict=False)
                solved = [(length, stride) for length, stride in axes if stride and dims_in(stride) <= known.keys()]
                if not is_writable([length for length, _ in solved], shape_at([stride for _, stride in solved], known)):
                    return False
        return True

    sizes = range(dim["min"], dim["max"] + 1, dim["step"])
    return sizes[bisect_left(sizes, True, key=fits) % len(sizes)]


def solve_strides(
    by_name: Mapping[str, Mapping[str, Any]], tensors: Sequence[tuple[Argument, torch.Tensor]], dims: dict[str, Any]
) -> None:
    """Where the tensors disagree, an inout decides, since an input is cheaper to copy."""
    strided = sorted((pair for pair in tensors if pair[0].strides), key=lambda pair: pair[0].role != "inout")
    if not strided:
        return
    equations = [
        (extent, stride)
        for argument, tensor in strided
        for extent, size, stride in zip(argument.strides, tensor.shape, tensor.stride(), strict=False)
        if size > 1 and tensor.numel()
    ]
    solve_all(equations, by_name, dims)
    in_shapes = {name for argument, _ in tensors for extent in argument.shape for name in dims_in(extent)}
    for name in [name for argument, _ in strided for each in argument.strides[::-1] for name in sorted(dims_in(each))]:
        if name not in dims and name not in in_shapes:
            dims[name] = least_stride(by_name[name], strided, dims)
            solve_all(equations, by_name, dims)


def solve_dims(
    declared: Sequence[Mapping[str, Any]], tensors: Sequence[tuple[Argument, torch.Tensor]], given: Mapping[str, int]
) -> dict[str, Any]:
    """Checks every shape too. Sizes may be symbolic where each dim is the length of some axis."""
    by_name = {dim["name"]: dim for dim in declared}
    tensors = [(argument, argument.unpacked(tensor)) for argument, tensor in tensors]
    if unknown := sorted(given.keys() - by_name.keys()):
        raise Error(f"the kernel has no dim {unknown[0]}")
    dims: dict[str, Any] = dict(given)
    distinct: dict[Any, tuple[Argument, torch.Tensor]] = {}  # the layers of a cache all say the same
    for argument, tensor in tensors:
        shape = tensor.shape if type(tensor) is torch.Tensor else argument.name  # a symbolic size is no key
        distinct.setdefault((shape, *argument.shape), (argument, tensor))
    axes = [pair for argument, tensor in distinct.values() for pair in zip(argument.shape, tensor.shape, strict=False)]
    for extent, size in axes:
        if isinstance(extent, str) and extent in by_name:
            dims.setdefault(extent, size)
    solve_all(axes, by_name, dims)
    solve_strides(by_name, tensors, dims)
    for argument, tensor in distinct.values():
        wanted = [value_of(parse(each), dims) if dims_in(each) <= dims.keys() else each for each in argument.shape]
        if len(wanted) != tensor.ndim or any(a != b for a, b in zip(wanted, tensor.shape, strict=True)):
            shape = ", ".join(map(str, wanted))
            raise Error(f"{argument.name} must have the shape [{shape}], not {[*tensor.shape]}{argument.unit}")
    for name in by_name.keys() - dims.keys():
        raise Error(f"the dim {name} does not follow from the shapes; pass dims={{'{name}': ...}}")
    return {name: dims[name] for name in by_name}


def range_text(dim: Mapping[str, Any]) -> str:
    return f"{dim['min']}..{dim['max']}" + (f" step {dim['step']}" if dim["step"] > 1 else "")


def check_strides(
    declared: Sequence[Mapping[str, Any]], argument: Argument, tensor: torch.Tensor, dims: Mapping[str, int]
) -> None:
    tensor = argument.unpacked(tensor)
    if not argument.strides or has_strides(tensor, wanted := shape_at(argument.strides, dims)):
        return
    used = [dim for dim in declared if any(dim["name"] in dims_in(each) for each in argument.strides)]
    ranges = ", ".join(f"{dim['name']} in {range_text(dim)}" for dim in used)
    formula = f" ([{', '.join(map(str, argument.strides))}] with {ranges})" if used else ""
    raise Error(f"{argument.name} must have the strides {wanted}{formula}, not {[*tensor.stride()]}{argument.unit}")


def check_ranges(declared: Sequence[Mapping[str, Any]], dims: Mapping[str, int]) -> None:
    for dim in declared:
        size = dims[dim["name"]]
        if not dim["min"] <= size <= dim["max"] or size % dim["step"]:
            raise Error(f"dim {dim['name']} is {size}, outside its range {range_text(dim)}")
