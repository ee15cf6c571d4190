"""A kernel's manifest, and the dims that follow from the shapes of its arguments."""

import ast
import operator
from bisect import bisect_left
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any

import torch

from ._errors import Error
from ._tensors import DTYPES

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

    @staticmethod
    def from_manifest(entry: Mapping[str, Any]) -> "Argument":
        return Argument(entry["name"], entry["role"], DTYPES[entry["dtype"]], entry["shape"], "weight" in entry)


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
    return [value_of(parse(extent), dims) for extent in shape]


def solve(extent: Extent, size: int, dim: Mapping[str, Any], dims: Mapping[str, int]) -> int | None:
    """The one size of the dim that gives the extent this size, where it grows with the dim."""
    sizes = range(dim["min"], dim["max"] + 1, dim["step"])

    def at(candidate: int) -> Any:
        return value_of(parse(extent), {**dims, dim["name"]: candidate})

    first = bisect_left(sizes, size, key=at)
    fitting = [candidate for candidate in sizes[first : first + 2] if at(candidate) == size]
    return fitting[0] if len(fitting) == 1 else None


def solve_dims(
    declared: Sequence[Mapping[str, Any]], tensors: Sequence[tuple[Argument, torch.Tensor]], given: Mapping[str, int]
) -> dict[str, Any]:
    """Checks every shape too. Sizes may be symbolic where each dim is the length of some axis."""
    by_name = {dim["name"]: dim for dim in declared}
    if unknown := sorted(given.keys() - by_name.keys()):
        raise Error(f"the kernel has no dim {unknown[0]}")
    dims: dict[str, Any] = dict(given)
    axes = [pair for argument, tensor in tensors for pair in zip(argument.shape, tensor.shape, strict=False)]
    for extent, size in axes:
        if isinstance(extent, str) and extent in by_name:
            dims.setdefault(extent, size)
    for extent, size in axes * (len(by_name) - len(dims)):
        missing = [*dims_in(extent) - dims.keys()]
        if len(missing) == 1 and (found := solve(extent, int(size), by_name[missing[0]], dims)) is not None:
            dims[missing[0]] = found
    for argument, tensor in tensors:
        wanted = [value_of(parse(each), dims) if dims_in(each) <= dims.keys() else each for each in argument.shape]
        if len(wanted) != tensor.ndim or any(a != b for a, b in zip(wanted, tensor.shape, strict=True)):
            raise Error(f"{argument.name} must have the shape [{', '.join(map(str, wanted))}], not {[*tensor.shape]}")
    for name in by_name.keys() - dims.keys():
        raise Error(f"the dim {name} does not follow from the shapes; pass dims={{'{name}': ...}}")
    return {name: dims[name] for name in by_name}


def check_ranges(declared: Sequence[Mapping[str, Any]], dims: Mapping[str, int]) -> None:
    for dim in declared:
        size = dims[dim["name"]]
        if not dim["min"] <= size <= dim["max"] or size % dim["step"]:
            step = f" step {dim['step']}" if dim["step"] > 1 else ""
            raise Error(f"dim {dim['name']} is {size}, outside its range {dim['min']}..{dim['max']}{step}")
