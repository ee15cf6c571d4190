"""Sizes that a model reads from tensors with `item()`, and the slices that they bound.

A trace only asserts that such lengths agree, and the language wants a proof. So each slice is written as the model
wrote it and its length gets a name, and where two different lengths meet, one operand is gathered to the other's.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import sympy
import torch
from torch.fx.experimental.symbolic_shapes import free_unbacked_symbols
from torch.utils._sympy.functions import FloorDiv

from ._errors import Unsupported
from ._phrases import Length, Phrase, Read, Value, call, infix, is_ragged, method, phrase, subscript

Bounds = tuple[
    Any, Any, int
]  # of a slice, in the trace's terms: its start and its end, which may be None, and its step


def expression_of(size: Any) -> Any:
    """Without the clamping that the ranges of its reads make needless."""
    if not isinstance(size, torch.SymInt | torch.SymFloat | torch.SymBool):
        return size

    def chosen(choice: sympy.Basic) -> sympy.Basic:
        a, b = choice.args
        low, high = (a, b) if is_at_most(size, a, b) else (b, a) if is_at_most(size, b, a) else (choice, choice)
        return low if type(choice).__name__ == "Min" else high

    def is_choice(part: sympy.Basic) -> bool:
        return type(part).__name__ in ("Min", "Max") and len(part.args) == 2

    return size.node.expr.replace(is_choice, chosen) if free_unbacked_symbols(size) else size.node.expr


def with_whole_chunks(size: sympy.Basic) -> sympy.Basic:
    """The padding `(c - n % c) % c` becomes `c * ((n + c - 1) // c) - n`, which the compiler can add to `n`."""

    def is_remainder(part: sympy.Basic) -> bool:
        return type(part).__name__ in ("Mod", "PythonMod") and part.args[1].is_Integer and part.args[1] > 0

    def as_padding(part: sympy.Basic) -> sympy.Basic:
        dividend, chunk = part.args
        whole, rest = dividend.as_coeff_Add()
        if whole % chunk or not rest.could_extract_minus_sign():
            return part
        length = (-rest).args[0] if is_remainder(-rest) and (-rest).args[1] == chunk else -rest
        return chunk * FloorDiv(length + chunk - 1, chunk) - length

    return size.replace(is_remainder, as_padding)


def is_at_most(size: Any, a: Any, b: Any) -> bool:
    """By the ranges of the trace that `size` is from."""
    return bool(size.node.shape_env.bound_sympy(sympy.sympify(b - a)).lower >= 0)


def stays_inside(bounds: Bounds, total: Any) -> bool:
    start, stop, _ = bounds
    if not isinstance(stop, torch.SymInt):
        return False
    first, end = 0 if start is None else expression_of(start), expression_of(stop)
    return is_at_most(stop, 0, first) and is_at_most(stop, 0, end) and is_at_most(stop, end, expression_of(total))


def resized(x: Value, written: Phrase, axis: int, length: Any) -> Value:
    shape = [*x.shape]
    shape[axis] = length
    return Value(written.text, written.binds, x.dtype, shape)


def fitted(x: Value, axis: int, length: Any, broadcasts: bool = False) -> Value:
    """When the kernel runs the axis has this length, or 1 if it broadcasts. Any other puts the indices out of range."""
    own = x.shape[axis]
    if own == length or (broadcasts and own == 1) or not (is_ragged(own) or is_ragged(length)):
        return x
    last = infix(own, "-", 1)
    apart = call("maximum", infix(own, "-", length), infix(length, "-", own))
    misfit = infix(call("clamp", call("minimum", last, apart) if broadcasts else apart, 0, 1), "*", own)
    ids = infix(call("minimum", call("arange", length), last), "+", misfit)
    return resized(x, subscript(x, axis % len(x.shape), ids.text), axis, length)


def broadcast(x: Any, shape: Sequence[Any]) -> Any:
    for axis in range(-min(len(x.shape), len(shape)), 0) if isinstance(x, Value) else ():
        x = fitted(x, axis, shape[axis], broadcasts=True)
    return x


class Sizes:
    """From the trace's sizes to the program's. `define` adds a statement, and returns the name that it sets."""

    def __init__(self, dims: Mapping[sympy.Symbol, sympy.Symbol], define: Callable[[str, Phrase], str]) -> None:
        self.dims, self.define = dims, define
        self.names: dict[sympy.Basic, sympy.Basic] = {}  # of reads, and of lengths
        self.limits: dict[Any, int] = {}  # of the lengths that are no slice's
        self.windows: dict[tuple[Any, ...], tuple[str, Length]] = {}

    def read(self, size: Any, tensor: Value, wish: str) -> None:
        if isinstance(size, torch.SymInt) and size.node.expr.is_Symbol and size.node.expr not in self.names:
            scalar = method(tensor, "reshape", []) if tensor.shape else tensor
            wide = scalar if tensor.dtype == torch.int64 else method(scalar, "long")
            self.names[size.node.expr] = Read(self.define(wish, wide), integer=True)

    def number(self, size: Any) -> Any:
        expression = expression_of(size)
        if not isinstance(expression, sympy.Basic):
            return size
        known = {**self.dims, **self.names}
        named = expression.xreplace(known)
        if not named.free_symbols <= {*known.values()}:
            raise Unsupported("a size or a number here depends on a tensor's values, and is no integer from item()")
        return with_whole_chunks(named)

    def new_length(self, total: Any, bounds: str) -> Length:
        name = self.define("length", call("len", subscript(call("arange", total), 0, bounds)))
        return Length(name, integer=True, nonnegative=True)

    def total_of(self, size: Any) -> Any:
        """The size itself, unless it is a sum that the trace asserts to be fixed, as that of a split's lengths is."""
        traced = expression_of(size)
        if not isinstance(traced, sympy.Add):
            return self.number(size)
        asserted = [each.expr for group in size.node.shape_env.deferred_runtime_asserts.values() for each in group]
        totals = [traced - sign * (x.lhs - x.rhs) for x in asserted if isinstance(x, sympy.Eq) for sign in (1, -1)]
        fixed = [each.xreplace(self.dims) for each in totals if each.free_symbols <= self.dims.keys()]
        return fixed[0] if fixed else self.number(size)

    def extent(self, size: Any) -> Any:
        named = self.total_of(size)
        if isinstance(named, sympy.Basic) and named.has(Read):
            limit = size.node.shape_env.bound_sympy(size.node.expr).upper
            if not limit < 2**31:
                raise Unsupported(f"the size {named} is read from a tensor, and needs a limit from torch._check")
            named = self.names[expression_of(size)] = self.new_length(int(limit), ":" + call("maximum", named, 0).text)
            self.limits[named] = int(limit)
        return int(named) if isinstance(named, sympy.Integer) else named

    def window(self, total: Any, bounds: Bounds) -> tuple[str, Length]:
        """A slice's text and its length. Equal slices get the same, so that the compiler sees that they are."""
        key = total, *map(expression_of, bounds)
        if key not in self.windows:
            words = ["" if each is None else phrase(self.number(each)).text for each in bounds]
            text = ":".join(words[: 2 + (bounds[2] != 1)])
            self.windows[key] = text, self.new_length(total, text)
        return self.windows[key]

    def is_fixed(self, size: Any) -> bool:
        traced = expression_of(size)
        return not isinstance(traced, sympy.Basic) or traced.free_symbols <= self.dims.keys()

    def is_regular(self, total: Any, bounds: Bounds, before: Any, size: Any) -> bool:
        """Whether the slice has a length that is known already, and fits. `before` and `size` are as for `sliced`."""
        limit = self.limits.get(self.names.get(expression_of(size)), math.inf)
        is_known = self.is_fixed(size) or (bounds[2] == 1 and isinstance(total, int) and limit <= total)
        return is_known and not is_ragged(total) and stays_inside(bounds, before)

    def exactly(self, total: Any, bounds: Bounds, length: Any) -> str:
        """The text of a regular slice. The clamp shows the compiler what the model's checks say."""
        step, reach = bounds[2], (length - 1) * bounds[2] + 1
        if bounds[0] is None:
            return f":{phrase(reach).text}" + f":{step}" * (step != 1)
        first = self.define("start", call("clamp", self.number(bounds[0]), 0, total - reach))
        return f"{first}:{infix(Phrase(first), '+', reach).text}" + f":{step}" * (step != 1)

    def sliced(self, x: Value, axis: int, bounds: Bounds, before: Any, size: Any) -> Value:
        """`before` and `size` are the lengths that the trace gives the axis and the slice."""
        total, axis, traced = x.shape[axis], axis % len(x.shape), expression_of(size)
        if self.is_regular(total, bounds, before, size):
            length = self.extent(size)
            return resized(x, subscript(x, axis, self.exactly(total, bounds, length)), axis, length)
        text, length = self.window(total, bounds)
        if not self.is_fixed(size) and not isinstance(self.names.get(traced), Length):
            self.names[traced] = length
        return fitted(resized(x, subscript(x, axis, text), axis, length), axis, self.extent(size))
