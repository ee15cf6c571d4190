"""Runs torch.export, and turns the sizes that it leaves open into dims."""

import inspect
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, suppress
from dataclasses import dataclass
from itertools import dropwhile
from traceback import StackSummary
from typing import Any
from unittest import mock

import sympy
import torch
from torch.export import Dim, ExportedProgram
from torch.utils import _pytree as pytree

from ._errors import Error
from ._operators import is_translated

ASSUMED_MAX = 65536


class Function(torch.nn.Module):
    """torch.export takes only modules."""

    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__()
        self.function = function

    def forward(self, *arguments: Any) -> Any:
        return self.function(*arguments)


@dataclass
class Capture:
    name: str
    exported: ExportedProgram
    signature: inspect.Signature
    input_names: list[str]  # of the leaves of the example inputs
    asked: list[dict[int, Any]]  # by leaf: what the user said of its axes
    is_static: bool  # it left open no axis of which the user said nothing


def whole_stack_traces() -> AbstractContextManager[Any]:
    """PyTorch records only frames named `forward`, which loses the lines of functions and helper methods."""

    def keep(_: Any, stack: StackSummary) -> StackSummary:
        frames = list(dropwhile(lambda frame: frame.name != "forward", stack))
        return StackSummary.from_list(frames)

    return mock.patch.object(torch.fx.proxy.TracerBase, "_filter_traceback_frames", keep, create=True)


def decompositions() -> Any:
    table = torch.export.default_decompositions().materialize()
    return {operator: rule for operator, rule in table.items() if not is_translated(operator)}


def leaves_with_shapes(name: str, value: Any, shapes: Any) -> Iterator[tuple[str, Any, dict[int, Any]]]:
    """In the order of PyTorch's trees. `shapes` is the matching part of `dynamic_shapes`."""
    if isinstance(value, torch.Tensor):
        axes = shapes.items() if isinstance(shapes, Mapping) else enumerate(shapes or ())
        yield name, value, {axis % value.ndim: dim for axis, dim in axes if dim is not None}
    elif isinstance(value, Mapping | list | tuple):
        for key, item in value.items() if isinstance(value, Mapping) else enumerate(value):
            inner = shapes and (shapes.get(key) if isinstance(shapes, Mapping) else shapes[key])
            yield from leaves_with_shapes(f"{name}_{key}", item, inner)
    else:
        yield from ((name, leaf, {}) for leaf in pytree.tree_leaves(value))


def capture(model: Any, inputs: Sequence[Any], dynamic_shapes: Any, finds_assumed: bool) -> Capture:
    """With `finds_assumed`, axes stay symbolic unless the model fixes them, which tells guesses from facts."""
    module = model if isinstance(model, torch.nn.Module) else Function(model)
    try:
        signature = inspect.signature(model.forward if model is module else model)
    except ValueError:
        signature = inspect.signature(module.forward)
    try:
        bound = signature.bind(*inputs).arguments
        shapes = (
            dynamic_shapes
            if isinstance(dynamic_shapes, Mapping)
            else dict(zip(bound, dynamic_shapes or (), strict=False))
        )
        if unknown := shapes.keys() - bound.keys():
            raise Error(f"dynamic_shapes names {unknown.pop()}, which is none of the inputs ({', '.join(bound)})")
        leaves = [leaf for name, value in bound.items() for leaf in leaves_with_shapes(name, value, shapes.get(name))]
    except (TypeError, LookupError, ZeroDivisionError) as error:
        raise Error(f"the example inputs or their dynamic shapes do not fit the model: {error}") from error
    # torch.export would take one tensor that is passed twice for one input.
    examples = [leaf.detach() if isinstance(leaf, torch.Tensor) else leaf for _, leaf, _ in leaves]
    arguments = pytree.tree_unflatten(examples, pytree.tree_structure(tuple(inputs)))

    def attempt(is_static: bool) -> Capture:
        collection: Any = torch.export.ShapesCollection()
        for example, (_, _, asked) in zip(examples, leaves, strict=True):
            if isinstance(example, torch.Tensor):
                free = [axis for axis, size in enumerate(example.shape) if size > 1 and not is_static]
                collection[example] = dict.fromkeys(free, Dim.AUTO) | asked
        with torch.no_grad(), whole_stack_traces(), warnings.catch_warnings():
            warnings.filterwarnings("ignore", category=FutureWarning)  # of PyTorch's own use of itself
            exported = torch.export.export(module, arguments, dynamic_shapes=collection, strict=False)
            exported = exported.run_decompositions(decompositions())
        name = getattr(model, "__name__", type(model).__name__)
        return Capture(name, exported, signature, [leaf[0] for leaf in leaves], [leaf[2] for leaf in leaves], is_static)

    if finds_assumed:
        with suppress(Exception):  # many models trace only with fixed sizes
            return attempt(is_static=False)
    try:
        return attempt(is_static=True)
    except Exception as error:
        raise Error(f"torch.export cannot trace the model: {error}") from error


def example_size(environment: Any, symbol: sympy.Symbol) -> int:
    """PyTorch has renamed the table."""
    return int((getattr(environment, "backed_var_to_val", None) or environment.var_to_val)[symbol])


@dataclass
class Dimension:
    name: str
    declaration: str
    axes: list[tuple[int, int]]  # that are exactly this dim: the input's leaf, and the axis


class Dimensions:
    """The dims of a program, from the sizes of its inputs."""

    def __init__(self, captured: Capture, claim: Callable[[str], str], settled: Mapping[str, int]) -> None:
        self.captured, self.claim, self.settled = captured, claim, settled
        self.symbols: dict[sympy.Symbol, sympy.Symbol] = {}
        self.by_name: dict[str, Dimension] = {}

    def declare(self, wish: str, example: int, declaration: str | None = None) -> str:
        name = self.claim(wish)
        reason = "" if name in self.settled else ' assumed "from the example input"'
        self.by_name[name] = Dimension(name, f"dim {name} {declaration or f'= {example}{reason}'}", [])
        return name

    def declare_symbol(self, symbol: sympy.Symbol, wish: str, asked: Any, example: int) -> None:
        root = getattr(asked, "root", asked)
        declaration = None
        if asked is not None:
            bounds = self.captured.exported.range_constraints[symbol]
            # PyTorch traces as if sizes were at least 2, and then lets them be 1.
            low = max(getattr(root, "min", None) or 1, int(bounds.lower) if bounds.lower > 2 else 1)
            is_bounded = bounds.upper < 2**31
            high = int(bounds.upper) if is_bounded else max(ASSUMED_MAX, example)
            declaration = f"in {low}..{high} sweep {example}" + (
                "" if is_bounded else ' assumed "no maximum was given"'
            )
        name = self.declare(getattr(root, "__name__", wish), example, declaration)
        self.symbols[symbol] = sympy.Symbol(name, integer=True, positive=True)

    def find_symbols(self, inputs: Sequence[tuple[int, torch.Tensor]]) -> None:
        """The user's names come first."""
        axes = [(leaf, axis, size) for leaf, tensor in inputs for axis, size in enumerate(tensor.shape)]
        for leaf, axis, size in sorted(axes, key=lambda each: each[1] not in self.captured.asked[each[0]]):
            if not isinstance(size, torch.SymInt):
                continue
            for symbol in sorted(size.node.expr.free_symbols - self.symbols.keys(), key=str):
                wish, asked = f"{self.captured.input_names[leaf]}_{axis}", self.captured.asked[leaf].get(axis)
                self.declare_symbol(symbol, wish, asked, example_size(size.node.shape_env, symbol))

    def shape_of(self, leaf: int, tensor: torch.Tensor, marks_assumed: bool) -> list[Any]:
        shape = []
        for axis, size in enumerate(tensor.shape):
            extent = size.node.expr.xreplace(self.symbols) if isinstance(size, torch.SymInt) else size
            was_not_free = axis not in self.captured.asked[leaf] and (self.captured.is_static or extent == 1)
            if marks_assumed and was_not_free:
                extent = sympy.Symbol(self.declare(f"{self.captured.input_names[leaf]}_{axis}", int(extent)))
            if isinstance(extent, sympy.Symbol):
                self.by_name[extent.name].axes.append((leaf, axis))
            shape.append(extent)
        return shape
