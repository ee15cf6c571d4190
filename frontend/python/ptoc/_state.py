"""What a model's result depends on besides its arguments: the tensors and the Python values that it can reach."""

import argparse
import collections
import dis
import functools
import numbers
import sys
import types
import zlib
from collections.abc import Container, Hashable, Iterable
from contextlib import suppress
from dataclasses import dataclass
from itertools import zip_longest
from typing import Any

import torch

from ._memory import is_addressable

LONGEST_CONTAINER = 4096  # a longer one, such as a vocabulary, is known by its identity and length
FOUNDATIONS = sys.stdlib_module_names | {"torch", "numpy", "ptoc"}
NAMESPACES = (torch.nn.Module, types.SimpleNamespace, argparse.Namespace, collections.UserDict, collections.UserList)
CONTAINERS = (dict, list, tuple, set, frozenset, collections.deque)
WRAPPERS: dict[type, tuple[str, ...]] = {
    types.MethodType: ("__self__", "__func__"),
    functools.partial: ("func", "args", "keywords"),
    property: ("fget",),
    staticmethod: ("__func__",),
    classmethod: ("__func__",),
}
# No change to one of these tables of a module matters to its forward pass, unless another table changes too.
IDLE_TABLES = frozenset(
    """_backward_hooks _backward_pre_hooks _forward_hooks_always_called _forward_hooks_with_kwargs
    _forward_pre_hooks_with_kwargs _load_state_dict_post_hooks _load_state_dict_pre_hooks _non_persistent_buffers_set
    _state_dict_hooks _state_dict_pre_hooks""".split()  # noqa: SIM905
)
GLOBAL_HOOKS = ("_global_forward_pre_hooks", "_global_forward_hooks")


@dataclass(frozen=True, eq=False)
class Identity:
    """It keeps the object alive, so that no other can take its id."""

    value: Any

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Identity) and self.value is other.value

    def __hash__(self) -> int:
        return id(self.value)


def exactly(value: Any) -> tuple[Any, str]:
    """Tells 2 from 2.0 and True, and 0.0 from -0.0; and a NaN equals itself."""
    return type(value), repr(value)


def memory_of(tensor: torch.Tensor) -> Hashable:
    """Equal for tensors that always hold the same values."""
    if not is_addressable(tensor):
        return Identity(tensor)
    address: Hashable = tensor.data_ptr()
    if tensor.is_meta and tensor.numel():
        address = tensor.untyped_storage()._cdata, tensor.storage_offset()
    return tensor.device, address, tensor.dtype, tensor.shape, tensor.stride(), tensor.is_neg()


@functools.cache
def is_foundation(module: str | None) -> bool:
    return (module or "").partition(".")[0] in FOUNDATIONS - {"__main__", "test"}


@functools.cache
def is_library(module: str | None) -> bool:
    path = getattr(sys.modules.get(module or ""), "__file__", None) or ""
    return is_foundation(module) or "site-packages" in path or "dist-packages" in path


@functools.cache
def names_in(code: types.CodeType, *kinds: str) -> list[str]:
    """The operands of these kinds of instruction, in inner functions too."""
    names = [each.argval for each in dis.get_instructions(code) if each.opname in kinds]
    inner = [name for each in code.co_consts if isinstance(each, types.CodeType) for name in names_in(each, *kinds)]
    return [*dict.fromkeys(names + inner)]


def is_users(function: types.FunctionType) -> bool:
    return not is_library(function.__globals__.get("__name__"))


def variables_of(function: types.FunctionType) -> Iterable[tuple[str, Any]]:
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        with suppress(ValueError):  # it has no value yet
            yield name, cell.cell_contents
    if is_users(function):
        yield "defaults", (function.__defaults__, function.__kwdefaults__)
        yield from ((name, function.__globals__.get(name)) for name in names_in(function.__code__, "LOAD_GLOBAL"))


@functools.cache
def slots_of(kind: type) -> list[str]:
    members = [each for base in kind.__mro__ if "__slots__" in vars(base) for each in vars(base).items()]
    return [name for name, member in members if isinstance(member, types.MemberDescriptorType)]


def attributes_of(value: Any) -> list[tuple[str, Any]]:
    kind: Any = type(value)
    if is_foundation(kind.__module__) and not isinstance(value, NAMESPACES):
        return []
    slots = [(name, getattr(value, name, None)) for name in slots_of(kind)]
    return [*getattr(value, "__dict__", {}).items(), *slots, ("type", kind)]


def is_array(value: Any) -> bool:
    return type(value).__module__ == "numpy" and type(value).__name__ == "ndarray"


def checksum_of(array: Any) -> Hashable:
    return array.shape, zlib.crc32(array.tobytes())


def parts_of(value: Any) -> tuple[Hashable, Iterable[tuple[Any, Any]]]:
    """What the object is, and its parts by name."""
    kind: Any = type(value)
    if isinstance(value, CONTAINERS):
        if len(value) > LONGEST_CONTAINER:
            return (Identity(value), len(value)), ()
        return kind, [*(value.items() if isinstance(value, dict) else enumerate(value)), *attributes_of(value)]
    if isinstance(value, types.FunctionType):
        return value.__code__, variables_of(value)
    if kind in WRAPPERS:
        return kind, enumerate(getattr(value, name) for name in WRAPPERS[kind])
    if isinstance(value, type):
        if is_library(value.__module__):
            return Identity(value), ()
        members = [
            (name, member)
            for name, member in vars(value).items()
            if not name.startswith("__") or (isinstance(member, types.FunctionType) and name != "__init__")
        ]
        return Identity(value), [*members, *enumerate(value.__bases__)]
    if is_array(value):
        return (Identity(value), checksum_of(value)), ()
    attributes = attributes_of(value)
    return (kind, attributes) if len(attributes) > 1 else (Identity(value), attributes)


class State:
    """A trace holds for every state with the same `key`. It then reads its weights from the same places in `tensors`.

    The key has each tensor's type, shape and device and which ones are tied, but not their values. Each of its entries
    starts with the name of the nearest attribute or variable. A tensor on meta counts as one on the device `home`.
    """

    def __init__(self, model: Any, skipped: Container[str] = (), home: torch.device | None = None) -> None:
        self.tensors: list[torch.Tensor] = []
        self.labels: dict[int, str] = {}  # by place: the attribute or variable that holds it
        self.places: dict[Hashable, int] = {}  # in `tensors`, by `memory_of`
        self.mentions: list[torch.Tensor] = []  # autograd tells apart what shares a place
        self.values: list[Any] = []  # all that it has looked at
        self.variables: list[tuple[dict[str, Any], str]] = []  # the globals that it has looked up
        self._skipped, self._home = skipped, home
        self._entries: list[tuple[str, Any, Hashable]] = []
        self._seen: dict[int, tuple[int, Any]] = {}
        self.mentioned: dict[str, None] = {}  # the attributes that the user's functions name
        self._scopes: list[dict[str, Any]] = []  # of which only those attributes count
        self._visit("", "", model)
        self._visit("", "hooks", [getattr(torch.nn.modules.module, name) for name in GLOBAL_HOOKS])
        self._visit_scopes()
        self.key = tuple(self._entries)

    @staticmethod
    def of_tensors(tensors: Iterable[torch.Tensor]) -> "State":
        state = State(None)
        for tensor in tensors:
            state._describe_tensor(tensor, "")
        return state

    def change_to(self, later: "State") -> str | None:
        """The name of the first value that differs."""
        changed = (after or before for before, after in zip_longest(self.key, later.key) if before != after)
        return next((entry[0] for entry in changed), None)

    def modules(self) -> list[torch.nn.Module]:
        return [value for _, value in self._seen.values() if isinstance(value, torch.nn.Module)]

    def _visit(self, label: str, name: Any, value: Any) -> None:
        label = name if isinstance(name, str) else label
        if label not in IDLE_TABLES:
            self.values.append(value)
        if value is None or isinstance(value, bool | str | bytes):
            entry: Hashable = value
        elif (isinstance(value, dict | set) and not value and not attributes_of(value)) or label in self._skipped:
            return  # most of a module's tables are empty
        elif isinstance(value, torch.Tensor):
            entry = self._describe_tensor(value, label)
        elif isinstance(value, numbers.Number | torch.dtype | torch.device):
            entry = exactly(value)
        elif id(value) in self._seen and not isinstance(value, tuple):
            entry = self._seen[id(value)][0]
        else:
            self._seen[id(value)] = len(self._entries), value
            entry = self._open(label, name, value)
        self._entries.append((label, name, entry))

    def _open(self, label: str, name: Any, value: Any) -> Hashable:
        if isinstance(value, types.ModuleType):
            self._scopes += [] if is_library(value.__name__) else [vars(value)]
            return Identity(value)
        if isinstance(value, types.FunctionType):
            self.values += value.__closure__ or ()
        if isinstance(value, types.FunctionType) and is_users(value):
            self.variables += [(value.__globals__, name) for name in names_in(value.__code__, "LOAD_GLOBAL")]
            self.mentioned |= dict.fromkeys(names_in(value.__code__, "LOAD_ATTR", "LOAD_METHOD"))
        entry, parts = parts_of(value)
        self._entries.append((label, name, "begins"))
        for part in parts:
            self._visit(label, *part)
        return entry

    def _visit_scopes(self) -> None:
        """Python modules and tensors hold much that the model never reads."""
        done: set[tuple[int, str]] = set()
        while pending := [
            (at, name)
            for at, scope in enumerate(self._scopes)
            for name in self.mentioned
            if name in scope and (at, name) not in done
        ]:
            done.update(pending)
            for at, name in pending:
                self.variables.append((self._scopes[at], name))
                self._visit("", name, self._scopes[at][name])

    def _describe_tensor(self, tensor: torch.Tensor, label: str) -> Hashable:
        self.mentions.append(tensor)
        memory = memory_of(tensor)
        place = self.places.setdefault(memory, len(self.tensors))
        if place == len(self.tensors):
            self.tensors.append(tensor)
            self.labels[place] = label
            gradient = tensor.grad if tensor.is_leaf else None
            if vars(tensor) or gradient is not None:
                self._scopes.append(vars(tensor) | {"grad": gradient})
        if isinstance(memory, Identity):
            return memory
        return place, tensor.dtype, tensor.shape, self._home if tensor.is_meta else tensor.device
