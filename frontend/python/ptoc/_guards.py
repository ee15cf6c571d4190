"""The conditions on its sizes under which a trace holds. They are kept as Python expressions, which can be stored."""

import ast
import math
from collections.abc import Mapping, Sequence
from typing import Any

import torch

FUNCTIONS = {"__builtins__": {}, "math": math, "torch": torch} | {
    each.__name__: each for each in (abs, bool, float, int, max, min, round)
}
SYNTAX = (
    *(ast.Expression, ast.Constant, ast.Name, ast.Load, ast.Call, ast.IfExp),
    *(ast.BoolOp, ast.boolop, ast.BinOp, ast.operator, ast.UnaryOp, ast.unaryop, ast.Compare, ast.cmpop),
)


def is_arithmetic(node: ast.AST) -> bool:
    match node:
        case ast.Attribute(ast.Name("math"), name):
            return not name.startswith("_")
        case ast.Attribute(ast.Name("torch"), name):
            return name.startswith(("sym_", "_sym_"))
    return isinstance(node, SYNTAX)


class Guards:
    """`dims` has the dim for each of the names in the texts."""

    def __init__(self, texts: Sequence[str], dims: Mapping[str, str]) -> None:
        self.texts, self.dims = texts, dims
        tree = ast.parse(" and ".join(f"({text})" for text in texts) or "True", mode="eval")
        if not all(map(is_arithmetic, ast.walk(tree))):
            raise ValueError(f"{ast.unparse(tree)} is no condition on sizes")
        self._code = compile(tree, "guards", "eval")

    def hold(self, sizes: Mapping[str, Any]) -> bool:
        try:
            return bool(eval(self._code, FUNCTIONS, {name: sizes[dim] for name, dim in self.dims.items()}))
        except (ArithmeticError, ValueError):  # as for a division by a size that another guard rules out
            return False
