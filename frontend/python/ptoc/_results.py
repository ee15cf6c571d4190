"""A model's result as a list of leaves. Besides PyTorch's trees it may hold dataclasses and other plain objects."""

import enum
import types
from dataclasses import dataclass
from typing import Any

import torch
from torch.utils import _pytree as pytree

from ._state import is_foundation, slots_of


@dataclass
class Fixed:
    """A leaf that a graph cannot return. It becomes a part of the structure."""

    value: Any


@dataclass
class Record:
    kind: type
    attributes: dict[str, Any]


def rebuilt(values: Any, context: tuple[Any, list[str]]) -> Any:
    kind, names = context
    result = kind.__new__(kind)
    for name, value in zip(names, values, strict=True):
        object.__setattr__(result, name, value)  # it may be frozen
    return result


pytree.register_pytree_node(Fixed, lambda fixed: ([], fixed.value), lambda _, value: value)
pytree.register_pytree_node(Record, lambda x: ([*x.attributes.values()], (x.kind, [*x.attributes])), rebuilt)


def opened(leaf: Any) -> Any:
    kind: Any = type(leaf)
    if isinstance(leaf, torch.dtype | torch.device | type | enum.Enum):
        return Fixed(leaf)
    is_plain = kind.__new__ is object.__new__ and not is_foundation(kind.__module__) and not callable(leaf)
    if not is_plain and kind is not types.SimpleNamespace:
        return leaf
    slots = {name: getattr(leaf, name) for name in slots_of(kind) if hasattr(leaf, name)}
    return Record(kind, pytree.tree_map(opened, getattr(leaf, "__dict__", {}) | slots))


def flatten_result(result: Any) -> tuple[list[Any], Any]:
    """`pytree.tree_unflatten` gives the objects back."""
    return pytree.tree_flatten(pytree.tree_map(opened, result))
