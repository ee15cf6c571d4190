"""Python values as forms: nested tuples that can be compared and stored, from which the values can be built again.

None, a bool, an int or a str is its own form. Any other starts with a tag:

    "leaf", i                               an entry of a list of tensors and numbers that goes with the form
    "count", i                              an int that a leaf carries
    "node", class, keys, names, parts       a container or an object: its items, and then its attributes
    "seen", i                               the node with this number, in the order in which nodes start
    "root", i; "given", i; "other", i       an object, a tensor or another value that a call was given
    "float", text; "dtype", name; "device", text; "class", name; "enum", class, member
"""

import collections
import enum
import functools
import types
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import torch
from torch.utils import _pytree as pytree

from ._state import is_foundation, slots_of

Form = Any
# What holds a class's items. An OrderedDict is a dict too, so it comes first.
BASES = (collections.OrderedDict, collections.defaultdict, dict, list, tuple, set, collections.deque)
MAPPINGS = BASES[:3]
SETTINGS = {collections.defaultdict: ("default_factory",), collections.deque: ("maxlen",)}
BLOCK_MASK = "torch.nn.attention.flex_attention:BlockMask"  # the one plain object of PyTorch's that models are given
# An int that may vary is the length of an empty tensor, less this much, since a trace fixes the lengths 0 and 1.
COUNT_OFFSET = 2


def carrier_of(count: Any) -> torch.Tensor:
    return torch.empty((count + COUNT_OFFSET, 0), dtype=torch.bool, device="cpu")


def count_in(carrier: torch.Tensor) -> Any:
    return carrier.shape[0] - COUNT_OFFSET


def name_of(kind: type) -> str:
    return f"{kind.__module__}:{kind.__qualname__}"


def find_base(kind: Any) -> Any:
    """One of `BASES`; `object` for a plain object; `pytree` for what only PyTorch's trees can open; or else None."""
    if base := next((each for each in BASES if issubclass(kind, each)), None):
        return base
    is_called = any("__call__" in vars(each) for each in kind.__mro__)
    is_plain = kind.__new__ is object.__new__ and not is_foundation(kind.__module__) and not is_called
    if is_plain or issubclass(kind, types.SimpleNamespace) or name_of(kind) == BLOCK_MASK:
        return object
    return pytree if kind in pytree.SUPPORTED_NODES else None


base_of: Callable[[Any], Any] = functools.lru_cache(1024)(find_base)


def contents_of(value: Any, base: Any) -> tuple[Sequence[Any], tuple[str, ...], list[Any]]:
    """The keys of its items, the names of its attributes, and the values of both."""
    kind: Any = type(value)
    if base is pytree:
        children, context = pytree.SUPPORTED_NODES[kind].flatten_fn(value)
        return (), ("context",), [*children, context]
    attributes = getattr(value, "__dict__", {})
    if special := (*slots_of(kind), *SETTINGS.get(base, ())):
        attributes = attributes | {name: getattr(value, name) for name in special if hasattr(value, name)}
    if base in MAPPINGS:
        return [*base.keys(value)], tuple(attributes), [*base.values(value), *attributes.values()]
    return (), tuple(attributes), [*(() if base is object else base.__iter__(value)), *attributes.values()]


def blank(kind: Any) -> Any:
    """An empty one, or None if it can be made only from its items."""
    base = base_of(kind)
    return None if base is tuple or base is pytree else (kind if base is object else base).__new__(kind)


def fill(node: Any, base: Any, keys: Sequence[Any], names: Sequence[str], values: Sequence[Any]) -> None:
    """It passes by the class's own methods, which may be frozen or do more."""
    count = len(values) - len(names)
    if base in MAPPINGS:
        for key, value in zip(keys, values, strict=False):
            base.__setitem__(node, key, value)
    elif base is collections.deque:
        base.__init__(node, values[:count], values[-1])
        names = names[:-1]
    elif base in (list, set):
        base.__init__(node, values[:count])
    for name, value in zip(names, values[count:], strict=False):
        object.__setattr__(node, name, value)


class Describer:
    """Makes forms. A subclass says what becomes of tensors, of integers and of what cannot be opened."""

    def __init__(self, home: torch.device | None = None) -> None:
        self.home = home  # which stands for the meta device
        self.leaves: list[Any] = []
        self.scalars: list[Any] = []  # the strings, floats and so on
        self.nodes: list[Any] = []
        self.classes: dict[str, type] = {}
        self.known: dict[int, Form] = {}  # by id
        self._class_names: dict[type, str] = {}

    def describe(self, value: Any) -> Form:
        kind: Any = type(value)
        if value is None or kind is bool:
            return value
        if kind is int or kind is torch.SymInt:
            return self.integer(value)
        if id(value) in self.known:
            return self.known[id(value)]
        if isinstance(value, torch.Tensor):
            self.known[id(value)] = form = self.leaf(value)
            return form
        if base_of(kind) and not isinstance(value, enum.Enum):
            return self.node(value)
        self.scalars.append(value)
        if kind is str:
            return value
        if kind is torch.device:
            return "device", str(self.home if self.home and value.type == "meta" else value)
        if kind is torch.dtype:
            return "dtype", str(value).removeprefix("torch.")
        if kind is float or kind is torch.SymFloat:
            return "float", float(value).hex()
        if kind is torch.SymBool:
            return bool(value)
        if isinstance(value, type):
            return "class", self.class_name(value)
        if isinstance(value, enum.Enum) and value.name in kind.__members__:
            return "enum", self.class_name(kind), value.name
        return self.other(value)

    def node(self, value: Any) -> Form:
        self.known.setdefault(id(value), ("seen", len(self.nodes)))
        self.nodes.append(value)
        return self.opened(value)

    def opened(self, value: Any) -> Form:
        keys, names, values = contents_of(value, base_of(type(value)))
        return "node", self.class_name(type(value)), self.keys(keys), names, tuple(map(self.describe, values))

    def keys(self, keys: Sequence[Any]) -> tuple[Form, ...]:
        return tuple([key if type(key) is int else self.describe(key) for key in keys]) if keys else ()

    def class_name(self, kind: type) -> str:
        if kind not in self._class_names:
            name = name_of(kind)
            self._class_names[kind] = name = f"{name}#{len(self.classes)}" if name in self.classes else name
            self.classes[name] = kind
        return self._class_names[kind]

    def leaf(self, value: Any) -> Form:
        self.leaves.append(value)
        return "leaf", len(self.leaves) - 1

    def integer(self, value: Any) -> Form:
        raise NotImplementedError

    def other(self, value: Any) -> Form:
        raise NotImplementedError


@dataclass(slots=True)
class Builder:
    """Makes the values of forms. Each list has what the forms with that tag stand for."""

    classes: dict[str, Any]
    leaves: Sequence[Any]
    counts: Sequence[Any] | None = None  # unless leaves carry them
    nodes: list[Any] = field(default_factory=list)
    roots: Sequence[Any] = ()
    given: Sequence[Any] = ()
    others: Sequence[Any] = ()

    def build(self, form: Form) -> Any:
        if type(form) is not tuple:
            return form
        match form[0]:
            case "leaf":
                return self.leaves[form[1]]
            case "node":
                return self.node(form)
            case "seen":
                return self.nodes[form[1]]
            case "root":
                return self.roots[form[1]]
            case "given":
                return self.given[form[1]]
            case "device":
                return torch.device(form[1])
            case "count":
                return count_in(self.leaves[form[1]]) if self.counts is None else self.counts[form[1]]
            case "other":
                return self.others[form[1]]
            case "float":
                return float.fromhex(form[1])
            case "dtype":
                return getattr(torch, form[1])
            case "class":
                return self.classes[form[1]]
            case "enum":
                return self.classes[form[1]][form[2]]
        raise ValueError(f"no form has the tag {form[0]!r}")

    def node(self, form: Form) -> Any:
        number = len(self.nodes)
        self.nodes.append(blank(self.classes[form[1]]))
        self.nodes[number] = node = self.completed(self.nodes[number], form)
        return node

    def build_roots(self, forms: Sequence[Form]) -> list[Any]:
        """Each may hold the others, or be one of them."""
        self.roots = roots = [blank(self.classes[form[1]]) if form[0] == "node" else None for form in forms]
        for at, form in enumerate(forms):
            roots[at] = self.completed(roots[at], form) if form[0] == "node" else self.build(form)
        return roots

    def completed(self, node: Any, form: Form) -> Any:
        """`node` is from `blank`."""
        _, name, keys, names, parts = form
        kind = self.classes[name]
        base, keys, values = base_of(kind), [*map(self.build, keys)], [*map(self.build, parts)]
        if base is pytree:
            return pytree.SUPPORTED_NODES[kind].unflatten_fn(values[:-1], values[-1])
        if base is tuple:
            items = values[: len(values) - len(names)]
            is_native = is_foundation(kind.__module__) and not hasattr(kind, "_fields")  # such as torch.Size
            node = kind(items) if is_native else tuple.__new__(kind, items)
        fill(node, base, keys, names, values)
        return node

    def refill(self, node: Any, form: Form) -> None:
        """Gives an existing node the contents that the form has."""
        kind: Any = type(node)
        if (base := base_of(kind)) in MAPPINGS:
            base.clear(node)
        for name in [*getattr(node, "__dict__", ()), *slots_of(kind)]:
            if name not in form[3] and hasattr(node, name):
                object.__delattr__(node, name)
        self.completed(node, form)


def paths_in(form: Form, path: tuple[Any, ...]) -> Iterator[tuple[Form, tuple[Any, ...]]]:
    """Each leaf and count, with the keys and names that lead to it."""
    if type(form) is tuple and form[0] in ("leaf", "count"):
        yield form, path
    elif type(form) is tuple and form[0] == "node":
        _, _, keys, names, parts = form
        for step, part in zip([*(keys or range(len(parts) - len(names))), *names], parts, strict=True):
            yield from paths_in(part, (*path, step))
