"""Sizes that a model reads from tensors with `item()`, and the slices that they bound.

A trace only asserts that such lengths agree, and the language wants a proof. So each slice is written as the model
wrote it and its length gets a name, and where two different lengths meet, one operand is gathered to the other's.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import sympy
import torch

from ._errors import Unsupported
from ._phrases import Length, Phrase, Read, Value, call, infix, is_ragged, method, phrase, subscript

Bounds = tuple[
    Any, Any, int
]  # of a slice, in the trace's terms: its start and its end, which may be None, and its step


def expression_of(size: Any) -> Any:
    return size.node.expr if isinstance(size, torch.SymInt | torch.SymFloat | torch.SymBool) else size


def resized(x: Value, written: Phrase, axis: int, length: Any) -> Value:
    shape = [*x.shape]
    shape[axis] = length
    return Value(written.text, written.binds, x.dtype, shape)


def fitted(x: Value, axis: int, length: Any) -> Value:
    """The axis has this length or 1 when the kernel runs. Any other makes the indices fall out of range."""
    own = x.shape[axis]
    if own in (length, 1) or not (is_ragged(own) or is_ragged(length)):
        return x
    last = infix(own, "-", 1)
    apart = call("maximum", infix(own, "-", length), infix(length, "-", own))
    misfit = infix(call("clamp", call("minimum", last, apart), 0, 1), "*", own)
    ids = infix(call("minimum", call("arange", length), last), "+", misfit)
    return resized(x, subscript(x, axis % len(x.shape), ids.text), axis, length)


def broadcast(x: Any, shape: Sequence[Any]) -> Any:
    for axis in range(-min(len(x.shape), len(shape)), 0) if isinstance(x, Value) else ():
        x = fitted(x, axis, shape[axis])
    return x


class Sizes:
    """From the trace's sizes to the program's. `define` adds a statement, and returns the name that it sets."""

    def __init__(self, dims: Mapping[sympy.Symbol, sympy.Symbol], define: Callable[[str, Phrase], str]) -> None:
        self.dims, self.define = dims, define
        self.names: dict[sympy.Basic, sympy.Basic] = {}  # of reads, and of lengths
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
        return named

    def new_length(self, total: Any, bounds: str) -> Length:
        name = self.define("length", call("len", subscript(call("arange", total), 0, bounds)))
        return Length(name, integer=True, nonnegative=True)

    def extent(self, size: Any) -> Any:
        named = self.number(size)
        if isinstance(named, sympy.Basic) and named.has(Read):
            limit = size.node.shape_env.bound_sympy(size.node.expr).upper
            if not limit < 2**31:
                raise Unsupported(f"the size {named} is read from a tensor, and needs a limit from torch._check")
            named = self.names[size.node.expr] = self.new_length(int(limit), ":" + call("maximum", named, 0).text)
        return int(named) if isinstance(named, sympy.Integer) else named

    def window(self, total: Any, bounds: Bounds) -> tuple[str, Length]:
        """A slice's text and its length. Equal slices get the same, so that the compiler sees that they are."""
        key = total, *map(expression_of, bounds)
        if key not in self.windows:
            words = ["" if each is None else phrase(self.number(each)).text for each in bounds]
            text = ":".join(words[: 2 + (bounds[2] != 1)])
            self.windows[key] = text, self.new_length(total, text)
        return self.windows[key]

    def exactly(self, total: Any, bounds: Bounds, length: Any) -> str:
        """The text of a slice whose length is known to be this one, which is not read from a tensor."""
        start, step = self.number(0 if bounds[0] is None else bounds[0]), bounds[2]
        reach = (length - 1) * step + 1
        from_start = infix(start, "-", infix(total, "*", call("clamp", start, -1, 0)))
        first = self.define("start", call("clamp", from_start, 0, total - reach))
        return f"{first}:{infix(Phrase(first), '+', reach).text}" + f":{step}" * (step != 1)

    def sliced(self, x: Value, axis: int, bounds: Bounds, size: Any) -> Value:
        """`size` is the length that the trace gives it."""
        total, axis, traced = x.shape[axis], axis % len(x.shape), expression_of(size)
        is_fixed = not isinstance(traced, sympy.Basic) or traced.free_symbols <= self.dims.keys()
        if is_fixed and not is_ragged(total):
            length = self.extent(size)
            return resized(x, subscript(x, axis, self.exactly(total, bounds, length)), axis, length)
        text, length = self.window(total, bounds)
        if not is_fixed and not isinstance(self.names.get(traced), Length):
            self.names[traced] = length
        return fitted(resized(x, subscript(x, axis, text), axis, length), axis, self.extent(size))
