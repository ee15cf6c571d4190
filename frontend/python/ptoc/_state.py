"""What a model's result depends on besides its arguments: the tensors and the Python values that it can reach."""

import argparse
import dis
import functools
import numbers
import sys
import types
from collections.abc import Hashable, Iterable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import torch
from torch.overrides import TorchFunctionMode

from ._memory import is_addressable

LONGEST_CONTAINER = 4096  # a longer one, such as a vocabulary, is known by its identity and length
FOUNDATIONS = sys.stdlib_module_names | {"torch", "numpy", "ptoc"}
NAMESPACES = (torch.nn.Module, types.SimpleNamespace, argparse.Namespace)
HOST_READS = frozenset({"item", "tolist", "__bool__", "__float__", "__index__", "__int__", "is_nonzero", "equal"})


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
    return tensor.device, tensor.data_ptr(), tensor.dtype, tensor.shape, tensor.stride(), tensor.is_neg()


@functools.cache
def is_foundation(module: str | None) -> bool:
    return (module or "").partition(".")[0] in FOUNDATIONS - {"__main__", "test"}


@functools.cache
def is_library(module: str | None) -> bool:
    path = getattr(sys.modules.get(module or ""), "__file__", None) or ""
    return is_foundation(module) or "site-packages" in path or "dist-packages" in path


@functools.cache
def globals_read_by(code: types.CodeType) -> list[str]:
    names = [each.argval for each in dis.get_instructions(code) if each.opname == "LOAD_GLOBAL"]
    inner = [name for each in code.co_consts if isinstance(each, types.CodeType) for name in globals_read_by(each)]
    return [*dict.fromkeys(names + inner)]


def variables_of(function: types.FunctionType) -> Iterable[tuple[str, Any]]:
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        with suppress(ValueError):  # it has no value yet
            yield name, cell.cell_contents
    if not is_library(function.__globals__.get("__name__")):
        yield "defaults", (function.__defaults__, function.__kwdefaults__)
        yield from ((name, function.__globals__.get(name)) for name in globals_read_by(function.__code__))


class State:
    """A trace holds for every state with the same `key`. It then reads its weights from the same places in `tensors`.

    The key has each tensor's type, shape and device and which ones are tied, but not their values.
    """

    def __init__(self, model: Any) -> None:
        self.tensors: list[torch.Tensor] = []
        self.places: dict[Hashable, int] = {}  # in `tensors`, by `memory_of`
        self.numbers: list[tuple[Any, str]] = []  # the names and values of attributes and variables
        self._entries: list[Hashable] = []
        self._seen: dict[int, tuple[int, Any]] = {}
        self._visit("", model)
        self.key = tuple(self._entries)

    def _visit(self, name: Any, value: Any) -> None:
        if value is None or isinstance(value, bool | str | bytes):
            entry: Hashable = value
        elif isinstance(value, dict | set) and not value:  # as most of a module's tables are
            return
        elif isinstance(value, torch.Tensor):
            entry = self._describe_tensor(value)
        elif isinstance(value, numbers.Number | torch.dtype | torch.device):
            entry = exactly(value)
            self.numbers.append((name, repr(value)))
        elif id(value) in self._seen and not isinstance(value, tuple):
            entry = self._seen[id(value)][0]
        else:
            self._seen[id(value)] = len(self._entries), value
            entry, parts = self._open(value)
            self._entries.append(name)
            for part in parts:
                self._visit(*part)
        self._entries.append((name, entry))

    def _describe_tensor(self, tensor: torch.Tensor) -> Hashable:
        memory = memory_of(tensor)
        place = self.places.setdefault(memory, len(self.tensors))
        if place == len(self.tensors):
            self.tensors.append(tensor)
        return memory if isinstance(memory, Identity) else (place, tensor.dtype, tensor.shape, tensor.device)

    @staticmethod
    def _open(value: Any) -> tuple[Any, Iterable[tuple[Any, Any]]]:
        """What the object is, and its parts by name."""
        kind = type(value)
        if isinstance(value, dict | list | tuple | set | frozenset):
            if len(value) > LONGEST_CONTAINER:
                return (Identity(value), len(value)), ()
            return kind, [*value.items()] if isinstance(value, dict) else enumerate(value)
        if isinstance(value, types.FunctionType):
            return value.__code__, variables_of(value)
        if isinstance(value, types.MethodType):
            return kind, enumerate((value.__self__, value.__func__))
        if isinstance(value, functools.partial):
            return kind, enumerate((value.func, value.args, value.keywords))
        if isinstance(value, type) and not is_library(value.__module__):
            members = [each for each in vars(value).items() if each[0] == "__call__" or not each[0].startswith("__")]
            return Identity(value), [*members, *enumerate(value.__bases__)]
        has_attributes = hasattr(value, "__dict__") and not isinstance(value, type)
        if isinstance(value, NAMESPACES) or (has_attributes and not is_foundation(kind.__module__)):
            return kind, [*vars(value).items(), ("type", kind)]
        return Identity(value), ()


class HostReads(TorchFunctionMode):
    """Finds the real tensors that a model turns into Python values, as `scale.item()` does. A trace fixes those."""

    def __init__(self) -> None:
        super().__init__()
        self.tensors: list[torch.Tensor] = []

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if getattr(func, "__name__", None) in HOST_READS:
            self.tensors += [each for each in args if type(each) in (torch.Tensor, torch.nn.Parameter)]
        return func(*args, **(kwargs or {}))
