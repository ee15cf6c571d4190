"""Turns the sizes that a trace leaves open into the dims of a program."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import sympy
import torch

from ._capture import Axes, Capture
from ._phrases import phrase
from ._strides import is_writable

ASSUMED_MAX = 65536
# A dynamic stride is a multiple of what the example's shares with the step, and may be this many times as long.
STRIDE_STEP, STRIDE_GROWTH = 16, 16


def example_size(environment: Any, symbol: sympy.Symbol) -> int:
    """PyTorch has renamed the table."""
    return int((getattr(environment, "backed_var_to_val", None) or environment.var_to_val)[symbol])


def in_example(size: Any) -> int:
    """Unlike `int`, it adds no guard."""
    return int(size.node.hint if isinstance(size, torch.SymInt) else size)


@dataclass
class Dimension:
    name: str
    declaration: str
    axes: list[tuple[int, int]]  # that are exactly this dim: the input's leaf, and the axis


@dataclass(frozen=True)
class Bounds:
    """The back end's own range for a symbol. With a `floor`, a formula of others, it is that of the excess over it."""

    sizes: range
    floor: sympy.Expr | None = None


class Dimensions:
    """The dims of a program, from the sizes of its inputs."""

    def __init__(self, captured: Capture, claim: Callable[[str], str], settled: Mapping[str, int]) -> None:
        self.captured, self.claim, self.settled = captured, claim, settled
        self.symbols: dict[sympy.Symbol, sympy.Symbol] = {}
        self.examples: dict[sympy.Symbol, int] = {}
        self.ranges: dict[sympy.Symbol, tuple[int, int]] = {}  # of those that stay open
        self.by_name: dict[str, Dimension] = {}

    def declare(self, wish: str, example: int, declaration: str | None = None) -> str:
        name = self.claim(wish)
        reason = "" if name in self.settled else ' assumed "from the example input"'
        self.by_name[name] = Dimension(name, f"dim {name} {declaration or f'= {example}{reason}'}", [])
        return name

    def declare_symbol(self, symbol: sympy.Symbol, wish: str, asked: Any, example: int) -> None:
        # A symbol is the root of a derived Dim, unless the trace took the axis for Dim.AUTO.
        root = getattr(asked, "root", asked) if self.captured.axes != Axes.INFERRED else asked
        declaration = None
        if asked is not None:
            bounds = self.captured.ranges[symbol]
            # PyTorch traces as if sizes were at least 2, and then lets them be 1.
            low = max(getattr(root, "min", None) or 1, int(bounds.lower) if bounds.lower > 2 else 1)
            upper = min(bounds.upper, getattr(root, "max", None) or bounds.upper)
            is_bounded = upper < 2**31
            high = int(upper) if is_bounded else max(ASSUMED_MAX, example)
            remark = "" if is_bounded else ' assumed "no maximum was given"'
            if symbol in self.captured.narrowed:
                low, narrowed_high = self.captured.narrowed[symbol]
                remark = f"{remark * (narrowed_high == high)}  # the model does something else at other sizes"
                high = narrowed_high
            self.ranges[symbol] = low, high
            declaration = f"in {low}..{high} sweep {example}{remark}"
        self.examples[symbol] = example
        name = self.declare(getattr(root, "__name__", wish), example, declaration)
        self.symbols[symbol] = sympy.Symbol(name, integer=True, positive=True)

    def declare_bounded(self, formula: sympy.Expr, bounds: Bounds, wish: str, environment: Any) -> None:
        """Ranges cannot say that one dim is at least another, but `dim B = A + excess` does."""
        examples = {each: example_size(environment, each) for each in formula.free_symbols}
        sizes, example = bounds.sizes, int(formula.xreplace(examples))
        declaration = f"in {sizes[0]}..{sizes[-1]}{f' step {sizes.step}' * (sizes.step > 1)} sweep {example}"
        if bounds.floor is not None:
            self.declare_symbols_of(bounds.floor, wish, None, environment)
            self.declare_bounded(formula - bounds.floor, Bounds(sizes), f"{wish}_excess", environment)
            declaration = f"= {phrase(bounds.floor.xreplace(self.symbols) + self.symbols[formula - bounds.floor]).text}"
        sign = {"positive" if formula.is_Symbol else "nonnegative": True}
        self.symbols[formula] = sympy.Symbol(self.declare(wish, example, declaration), integer=True, **sign)

    def declare_symbols_of(self, formula: sympy.Expr, wish: str, asked: Any, environment: Any) -> None:
        for symbol in sorted(formula.free_symbols, key=str):
            if symbol in self.symbols:
                continue
            if isinstance(bounds := self.captured.ranges.get(symbol), Bounds):
                self.declare_bounded(symbol, bounds, wish, environment)
            else:
                self.declare_symbol(symbol, wish, asked, example_size(environment, symbol))

    def find_symbols(self, inputs: Sequence[tuple[int, torch.Tensor]]) -> None:
        """The user's names come first."""
        axes = [(leaf, axis, size) for leaf, tensor in inputs for axis, size in enumerate(tensor.shape)]
        for leaf, axis, size in sorted(axes, key=lambda each: each[1] not in self.captured.asked[each[0]]):
            if isinstance(size, torch.SymInt):
                wish, asked = f"{self.captured.input_names[leaf]}_{axis}", self.captured.asked[leaf].get(axis)
                self.declare_symbols_of(size.node.expr, wish, asked, size.node.shape_env)
        for node in self.captured.inputs:
            if isinstance(number := node.meta.get("val"), torch.SymInt | torch.SymFloat) and node.users:
                self.declare_symbols_of(number.node.expr, "number", None, number.node.shape_env)

    def shape_of(self, leaf: int, tensor: torch.Tensor, marks_assumed: bool) -> list[Any]:
        shape = []
        for axis, size in enumerate(tensor.shape):
            extent = size.node.expr.xreplace(self.symbols) if isinstance(size, torch.SymInt) else size
            was_not_free = axis not in self.captured.asked[leaf] and (self.captured.axes != Axes.ALL or extent == 1)
            if marks_assumed and was_not_free:
                extent = sympy.Symbol(self.declare(f"{self.captured.input_names[leaf]}_{axis}", int(extent)))
            if isinstance(extent, sympy.Symbol):
                self.by_name[extent.name].axes.append((leaf, axis))
            shape.append(extent)
        return shape

    def declare_stride(self, wish: str, example: int) -> sympy.Symbol:
        step = math.gcd(example, STRIDE_STEP)
        bounds = f"{step}..{max(ASSUMED_MAX, STRIDE_GROWTH * example)}" + f" step {step}" * (step > 1)
        return sympy.Symbol(self.declare(wish, example, f"in {bounds} sweep {example}"))

    def strides_of(self, leaf: int, tensor: torch.Tensor, shape: Sequence[Any], is_written: bool) -> list[Any]:
        """Empty for a tensor that is dense, or that a kernel cannot write. Where a size is open, so is each gap."""
        sizes, examples = [*map(in_example, tensor.shape)], [*map(in_example, tensor.stride())]
        taken = [axis for axis, size in enumerate(sizes) if size > 1]
        is_dense = not all(sizes) or all(examples[axis] == math.prod(sizes[axis + 1 :]) for axis in taken)
        if is_dense or (is_written and not is_writable(sizes, examples)):
            return []
        is_open = any(isinstance(extent, sympy.Basic) and extent.free_symbols for extent in shape)
        strides: list[Any] = [*examples]
        moving = sorted((axis for axis in taken if examples[axis]), key=examples.__getitem__)
        for inner, axis in pairwise(moving) if is_open else ():
            if examples[axis] == examples[inner] * sizes[inner]:
                strides[axis] = strides[inner] * shape[inner]
            else:
                strides[axis] = self.declare_stride(f"{self.captured.input_names[leaf]}_stride_{axis}", examples[axis])
        return strides
