"""Complex numbers inside a model, as rotary embeddings use them. Such a value has a last axis for its two parts."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch.utils import _pytree as pytree

from ._casts import as_float
from ._errors import Unsupported
from ._phrases import PRIMARY, Phrase, Value, call, infix, method, prefix, subscript
from ._translate import in_schema_order, translate

Parts = tuple[Any, Any]  # the real and the imaginary one

# These do the same to each part.
LINEAR = frozenset(
    """_to_copy _unsafe_view alias cat clone detach expand flip gather index index_select mean neg permute repeat
    reshape select slice squeeze stack sum t transpose unsqueeze view""".split()  # noqa: SIM905
)


def is_complex(x: Any) -> bool:
    return isinstance(x, complex) or (isinstance(x, Value) and x.dtype.is_complex)


def parts_of(x: Any) -> Parts:
    if not isinstance(x, Value):
        return x.real if isinstance(x, complex) else x, x.imag if isinstance(x, complex) else 0.0
    if not is_complex(x):
        return as_float(x), Value(call("zeros", x.shape).text, PRIMARY, torch.float32, x.shape)
    real, imaginary = (Value(subscript(x, 0, f"..., {at}").text, PRIMARY, torch.float32, x.shape) for at in (0, 1))
    return real, imaginary


def product(x: Any, y: Any) -> Parts:
    (a, b), (c, d) = parts_of(x), parts_of(y)
    if not is_complex(y):
        return infix(a, "*", c), infix(b, "*", c)
    return infix(infix(a, "*", c), "-", infix(b, "*", d)), infix(infix(a, "*", d), "+", infix(b, "*", c))


def total(sign: str) -> Callable[..., Parts]:
    def rule(x: Any, y: Any, alpha: Any) -> Parts:
        (a, b), (c, d) = parts_of(x), parts_of(y) if alpha == 1 else product(y, alpha)
        return infix(a, sign, c), infix(b, sign, d)

    return rule


def polar(length: Any, angle: Any) -> Parts:
    return infix(length, "*", call("cos", angle)), infix(length, "*", call("sin", angle))


RULES: dict[str, Callable[..., Parts]] = {"mul": product, "add": total("+"), "sub": total("-"), "polar": polar}
RULES["complex"] = lambda real, imaginary: (real, imaginary)
RULES["exp"] = lambda x: polar(call("exp", parts_of(x)[0]), parts_of(x)[1])
RULES["_conj"] = RULES["_conj_physical"] = lambda x: (parts_of(x)[0], prefix("-", parts_of(x)[1]))


def translate_complex(operator: Any, result: Any, arguments: Sequence[Any], keywords: dict[str, Any]) -> Phrase:
    name = operator._opname if getattr(operator, "namespace", "") == "aten" else ""
    values = [each for each in pytree.tree_leaves((result, arguments)) if isinstance(each, Value)]
    if any(is_complex(each) and each.dtype != torch.complex64 for each in values):
        raise Unsupported("of complex numbers, only complex64 is")
    if name in ("view_as_complex", "view_as_real"):
        return Phrase(arguments[0].text, arguments[0].binds)
    parts: Sequence[Any]
    if name in RULES:
        parts = [
            method(each, "expand", result.shape)
            for each in RULES[name](*in_schema_order(operator, arguments, keywords))
        ]
    elif name in LINEAR and is_complex(result) and operator is not torch.ops.aten.view.dtype:
        real = Value("", PRIMARY, torch.float32, result.shape)
        options = {key: value for key, value in keywords.items() if key != "dtype"}
        parts = [
            translate(
                operator,
                real,
                [pytree.tree_map(lambda x, at=at: parts_of(x)[at], arguments[0]), *arguments[1:]],
                options,
            )
            for at in (0, 1)
        ]
    else:
        raise Unsupported("it takes no complex numbers")
    return call("stack", parts, -1)
