"""Expressions of the stage language: values, sizes and the calls that join them."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import sympy
import torch

from ._errors import Unsupported
from ._tensors import DTYPE_NAMES

PRIMARY, SIGN = 10, 8
BINDING = {"==": 1, "!=": 1, "<": 1, "<=": 1, ">": 1, ">=": 1, "|": 2, "^": 3, "&": 4, "<<": 5, ">>": 5}
BINDING |= {"+": 6, "-": 6, "*": 7, "/": 7, "//": 7, "%": 7, "@": 7, "**": 9}
SIZE_OPERATORS = {"Add": "+", "Mul": "*", "FloorDiv": "//", "CleanDiv": "//", "Mod": "%", "PythonMod": "%"}
SIZE_OPERATORS |= {"Pow": "**", "PowByNatural": "**", "FloatPow": "**", "FloatTrueDiv": "/", "IntTrueDiv": "/"}
SIZE_FUNCTIONS = {"Min": "min", "Max": "max", "ToFloat": "float", "TruncToInt": "int", "OpaqueUnaryFn_sqrt": "sqrt"}


@dataclass(frozen=True)
class Phrase:
    text: str
    binds: int = PRIMARY


@dataclass(frozen=True)
class Value(Phrase):
    """A tensor. Its sizes are integers, or SymPy expressions over symbols that are named as the dims."""

    dtype: torch.dtype = torch.float32
    shape: Sequence[Any] = ()


class Read(sympy.Symbol):  # type: ignore[misc]
    """An integer that is read from a tensor. In the program it is a tensor without axes."""


class Length(sympy.Symbol):  # type: ignore[misc]
    """The length of an axis, which depends on what is read from tensors."""


def is_ragged(size: Any) -> bool:
    return isinstance(size, sympy.Basic) and bool(size.has(Read, Length))


def dtype_name(dtype: torch.dtype) -> str:
    if dtype not in DTYPE_NAMES:
        raise Unsupported(f"the language has no {dtype}")
    return DTYPE_NAMES[dtype]


def size_phrase(size: sympy.Basic) -> Phrase:
    kind = type(size).__name__
    if size.is_Symbol:
        return Phrase(str(size))
    if size.is_Number:
        return phrase(int(size) if size.is_Integer else float(size))
    if kind not in SIZE_OPERATORS and kind not in SIZE_FUNCTIONS:
        raise Unsupported(f"the size {size} cannot be written")
    if kind == "TruncToInt" and is_ragged(size):
        raise Unsupported(f"the size {size} is read from a tensor, and cannot pass through a float")
    # On a tensor, `min` and `max` would take the second operand for an axis.
    function = SIZE_FUNCTIONS.get(kind, "") + "imum" * (kind in ("Min", "Max") and size.has(Read))
    first, *rest = size.as_ordered_terms() if kind == "Add" else size.args
    result = phrase(first)
    for term in rest:
        if kind in SIZE_FUNCTIONS:
            result = call(function, result, term)
        elif kind == "Add" and term.could_extract_minus_sign():
            result = infix(result, "-", -term)
        else:
            result = infix(result, SIZE_OPERATORS[kind], term)
    return result if rest else call(function, result)


def phrase(item: Any) -> Phrase:
    if isinstance(item, Phrase):
        return item
    if isinstance(item, sympy.Basic):
        return size_phrase(item)
    if isinstance(item, torch.dtype):
        return Phrase(dtype_name(item))
    if isinstance(item, list | tuple):
        return Phrase(f"[{', '.join(phrase(each).text for each in item)}]")
    if isinstance(item, str) and item.replace("-", "_").isidentifier():
        return Phrase(f'"{item}"')
    if item is None or isinstance(item, int | float):
        return Phrase(repr(item), SIGN if item is not None and math.copysign(1, item) < 0 else PRIMARY)
    raise Unsupported(f"the argument {item!r} cannot be written")


def bound(item: Any, tightness: int) -> str:
    written = phrase(item)
    return written.text if written.binds >= tightness else f"({written.text})"


def infix(left: Any, sign: str, right: Any) -> Phrase:
    binds = BINDING[sign]
    chains = sign == "**" or binds == BINDING["<"]
    return Phrase(f"{bound(left, binds + chains)} {sign} {bound(right, binds + 1)}", binds)


def prefix(sign: str, operand: Any) -> Phrase:
    return Phrase(sign + bound(operand, PRIMARY), SIGN)


def call(function: str, /, *arguments: Any, **keywords: Any) -> Phrase:
    words = [phrase(each).text for each in arguments] + [f"{key}={phrase(each).text}" for key, each in keywords.items()]
    return Phrase(f"{function}({', '.join(words)})")


def method(value: Any, name: str, *arguments: Any) -> Phrase:
    return call(f"{bound(value, PRIMARY)}.{name}", *arguments)


def subscript(value: Any, axis: int, index: str) -> Phrase:
    return Phrase(f"{bound(value, PRIMARY)}[{':, ' * axis}{index}]")
