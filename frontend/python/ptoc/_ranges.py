"""A program that is written out cannot be traced again, so its ranges must leave out the sizes where it is wrong.

A guard of the trace fails at many sizes where the graph is right all the same, such as at 1 for most models. So at such
a size the model is traced once more, and the two graphs are run and compared.
"""

import math
from collections.abc import Iterator, Mapping, Sequence
from itertools import islice, product
from typing import Any

import sympy
import torch
from torch.fx import Interpreter
from torch.utils import _pytree as pytree
from torch.utils._sympy.printers import PythonPrinter

from ._capture import Axes, Capture, capture
from ._dims import Dimensions
from ._errors import Error, warn

MOST_COMPARISONS = 2  # at each end of each range
LONGEST_SCAN = 1 << 17
Sizes = dict[sympy.Symbol, int]


def holds(guard: sympy.Basic, sizes: Mapping[sympy.Symbol, int]) -> bool:
    try:
        return bool(guard.xreplace({symbol: sympy.Integer(size) for symbol, size in sizes.items()}))
    except (ArithmeticError, AssertionError, TypeError):  # as for a division by a size that another guard rules out
        return False


def resized(example: torch.Tensor, axis: int, size: int) -> torch.Tensor:
    return example.index_select(axis, torch.arange(size, device=example.device) % example.shape[axis])


def evaluate(captured: Capture, leaves: Sequence[Any]) -> list[Any]:
    given = dict(zip(captured.inputs, leaves, strict=True)) | {node: w for node, (_, w) in captured.weights.items()}
    module: Any = captured.graph.owning_module
    with torch.no_grad():
        return list(Interpreter(module).run(*(given[node] for node in captured.graph.find_nodes(op="placeholder"))))


class Checker:
    def __init__(self, captured: Capture, model: Any, examples: Sequence[Any]) -> None:
        self.captured, self.model = captured, model
        self.leaves, self.structure = pytree.tree_flatten(tuple(examples))
        dims = Dimensions(captured, claim=lambda wish: wish, settled={})
        dims.find_symbols([(at, each.meta["val"]) for at, each in enumerate(captured.inputs) if self.is_tensor(at)])
        self.names, self.examples, self.ranges = dims.symbols, dims.examples, dims.ranges
        self.guards = [compile(PythonPrinter().doprint(guard), "guard", "eval") for guard in captured.guards]

    def is_tensor(self, leaf: int) -> bool:
        return torch.is_tensor(self.leaves[leaf])

    def guards_hold(self, sizes: Sizes) -> bool:
        names = {"math": math, "torch": torch} | {symbol.name: size for symbol, size in sizes.items()}
        try:
            return all(eval(guard, names) for guard in self.guards)
        except ArithmeticError:
            return False

    def is_right_at(self, sizes: Sizes) -> bool:
        tensors = [*self.leaves, *(weight for _, weight in self.captured.weights.values())]
        if any(torch.is_tensor(each) and each.is_meta for each in tensors):  # there are no values to compare
            return all(size == 1 or size == self.examples[symbol] for symbol, size in sizes.items())
        leaves = list(self.leaves)
        for leaf, node in enumerate(self.captured.inputs):
            for axis, size in enumerate(node.meta["val"].shape if self.is_tensor(leaf) else ()):
                if isinstance(size, torch.SymInt):
                    leaves[leaf] = resized(leaves[leaf], axis, int(size.node.expr.subs(sizes)))
        # Examples such as all ones would hide a difference.
        generator = torch.Generator().manual_seed(0)
        for leaf, tensor in enumerate(leaves):
            if self.is_tensor(leaf) and tensor.is_floating_point():
                leaves[leaf] = tensor + torch.rand(tensor.shape, generator=generator, device="cpu").to(tensor) / 4
        try:
            inputs = pytree.tree_unflatten(leaves, self.structure)
            again = capture(self.model, inputs, self.captured.input_names, [{} for _ in leaves], Axes.NONE)
            torch.testing.assert_close(evaluate(self.captured, leaves), evaluate(again, leaves), equal_nan=True)
        except Exception:
            return False
        return True

    def last_right(self, symbol: sympy.Symbol, end: int) -> int:
        """From the example's size toward the end of the range, with the other dims as in the example."""
        example = self.examples[symbol]
        step = 1 if end > example else -1
        sizes: Iterator[int] = islice(range(example + step, end + step, step), LONGEST_SCAN)
        suspects = (size for size in sizes if not self.guards_hold(self.examples | {symbol: size}))
        for count, size in enumerate(suspects):
            if count == MOST_COMPARISONS or not self.is_right_at(self.examples | {symbol: size}):
                return size - step
        return end


def narrow_ranges(captured: Capture, model: Any, examples: Sequence[Any]) -> None:
    """Sets `captured.narrowed`, and warns of each range that it changes."""
    checker = Checker(captured, model, examples)
    ranges = {
        symbol: (checker.last_right(symbol, low), checker.last_right(symbol, high))
        for symbol, (low, high) in checker.ranges.items()
    }
    joint = [guard for guard in captured.guards if len(guard.free_symbols & ranges.keys()) > 1]
    for corner in product(*((max(low, 2), high) for low, high in ranges.values())) if joint else ():
        for guard in joint:
            if not holds(guard, checker.examples | dict(zip(ranges, corner, strict=True))):
                raise Error(f"the trace holds only where {guard.xreplace(checker.names)}, which no ranges can express")
    captured.narrowed = {symbol: bounds for symbol, bounds in ranges.items() if bounds != checker.ranges[symbol]}
    for symbol, (low, high) in captured.narrowed.items():
        warn(f"ptoc narrows {checker.names[symbol]} to {low}..{high}, since the model does something else beyond that")
