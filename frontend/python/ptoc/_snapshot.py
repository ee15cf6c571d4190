"""Tells in a few microseconds that nothing which a model can reach has changed, where a `State` takes milliseconds.

CPython gives a dict a new version at each change, and a tensor's address, type, sizes and strides are a few words in
PyTorch's structures. A snapshot copies such words, and a loop in C compares them all. Where the words lie is found
once, and tried on changes of each kind. If that fails, as it does in a Python whose dicts have no version, no snapshot
ever holds, and each call makes a `State`.
"""

import collections
import ctypes
import functools
import gc
import operator
import struct
import sys
import types
from collections.abc import Callable, Container, Iterable
from dataclasses import dataclass
from typing import Any

import torch

from ._command import find_compiler
from ._errors import Error
from ._memory import is_addressable
from ._state import LONGEST_CONTAINER, State, attributes_of, checksum_of, is_array, is_library, slots_of

WORD = ctypes.sizeof(ctypes.c_void_p)
HEADER = object.__basicsize__  # which ends with the object's class
INLINE_AXES = 5  # PyTorch keeps more sizes than these elsewhere
SCALARS = frozenset({type(None), bool, int, float, str, bytes, tuple, frozenset, torch.dtype, torch.device})
# All that counts of these is in their own structure.
STRUCTURES = (types.FunctionType, types.CellType, functools.partial)
address_of_dict = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object)(("_PyObject_GetDictPtr", ctypes.pythonapi))


def word_at(address: int) -> int:
    return ctypes.c_size_t.from_address(address).value


def offset_of(word: int, start: int, most_words: int) -> int:
    for offset in range(0, most_words * WORD, WORD):
        if word_at(start + offset) == word:
            return offset
    raise LookupError


@dataclass(frozen=True)
class Offsets:
    """In bytes."""

    is_unchanged: Callable[[bytes], bool]
    implementation: int  # in a tensor: its TensorImpl
    storage: int  # in that: its StorageImpl, and the dispatch keys, which come after all else that counts
    keys: int
    data: int  # in a StorageImpl: the address of the elements


class Snapshot:
    """It keeps what it watches alive, so that nothing else can take its address."""

    def __init__(self, offsets: Offsets | None = None) -> None:
        self._offsets: Any = offsets or find_offsets()
        self._parts: list[bytes] = []
        self._records = b""
        self._kept: dict[int, Any] = {}
        self._items: tuple[list[Any], list[str], list[Any]] = [], [], []  # dicts that change often, keys and values
        self._probes: list[tuple[Callable[[], Any], Any]] = []  # each with its answer

    def holds(self) -> bool:
        if not self._records:
            if not self._offsets:
                return False
            self._records = b"".join([*self._parts, bytes(WORD)])
        scopes, names, values = self._items
        return (
            self._offsets.is_unchanged(self._records)
            and (not scopes or all(map(operator.is_, map(dict.get, scopes, names), values)))
            and (not self._probes or all(probe() == answer for probe, answer in self._probes))
        )

    def watch_state(self, state: State) -> "Snapshot":
        self.watch(state.values)
        for scope, name in {(id(scope), name): (scope, name) for scope, name in state.variables}.values():
            for column, entry in zip(self._items, (scope, name, scope.get(name)), strict=True):
                column.append(entry)
        for tensor in state.tensors if state.mentioned and self._offsets else ():
            self.watch([vars(tensor)])
            if "grad" in state.mentioned and tensor.is_leaf:
                self._probe(functools.partial(lambda tensor: id(tensor.grad), tensor))
        return self

    def watch(self, values: Iterable[Any], released: Container[int] = ()) -> "Snapshot":
        """Each value alone, without what it holds. The caller sees to it that those with the `released` ids live."""
        for value in values if self._offsets else ():
            if id(value) not in self._kept:
                self._kept[id(value)] = None if id(value) in released else value
                if type(value) not in SCALARS:
                    self._watch(value)
        return self

    def _watch(self, value: Any) -> None:
        kind: Any = type(value)
        address = id(value)
        if isinstance(value, torch.Tensor):
            self._watch_tensor(value)
        elif isinstance(value, type):
            if not is_library(value.__module__):
                self.watch(gc.get_referents(vars(value)))
                self._probe(lambda: value.__bases__)
        elif is_array(value):
            self._probe(lambda: checksum_of(value))
        elif not isinstance(value, types.ModuleType):
            self._watch_items(value)
            if isinstance(value, STRUCTURES) or slots_of(kind):
                self._copy(address + HEADER, (kind.__basicsize__ - HEADER) // WORD)
            if attributes_of(value):
                self._copy(address + HEADER - WORD, 1)
                if hasattr(value, "__dict__"):
                    self.watch([vars(value)])
                if pointer := address_of_dict(value):
                    self._copy(pointer, 1)

    def _watch_items(self, value: Any) -> None:
        address = id(value) + HEADER
        if isinstance(value, collections.OrderedDict) and len(value) > 1:  # whose order has a version of its own
            self._copy(address, (collections.OrderedDict.__basicsize__ - HEADER) // WORD)
        elif isinstance(value, dict):
            self._copy(address + WORD, 1)
            # An object may hold the values of its dict itself, after their count. A change to one keeps the version.
            if sys.version_info >= (3, 13) and (values := word_at(address + 3 * WORD)):
                self._copy(address + 3 * WORD, 1)
                self._copy(values, 1 + ctypes.c_uint8.from_address(values).value)
        elif isinstance(value, list):
            self._copy(address, 2)  # the length, and where the items are
            if 0 < len(value) <= LONGEST_CONTAINER:
                self._copy(word_at(address + WORD), len(value))
        elif isinstance(value, set | collections.deque):
            self._probe(lambda: [*map(id, value)] if len(value) <= LONGEST_CONTAINER else len(value))

    def _watch_tensor(self, tensor: torch.Tensor) -> None:
        """From the outside in, since a pointer that has changed may have left what it pointed to freed."""
        offsets = self._offsets
        self._copy(id(tensor) + offsets.implementation, 1)
        self._copy(tensor._cdata + offsets.storage, (offsets.keys - offsets.storage) // WORD + 1)
        if is_addressable(tensor):
            self._copy(word_at(tensor._cdata + offsets.storage) + offsets.data, 1)
            if tensor.ndim > INLINE_AXES:
                self._probe(lambda: (tensor.shape, tensor.stride()))

    def _copy(self, address: int, count: int) -> None:
        self._parts.append(struct.pack("NN", address, count) + ctypes.string_at(address, count * WORD))
        self._records = b""

    def _probe(self, probe: Callable[[], Any]) -> None:
        self._probes.append((probe, probe()))


def notices_changes(offsets: Offsets) -> bool:
    class Plain:
        __module__ = "__main__"

        def set(self, value: int) -> None:
            self.value = value

    tensor, table, items = torch.zeros(2, 2, device="cpu"), {"a": 1}, [1]
    ordered, plain, module = collections.OrderedDict(a=1, b=2), Plain(), torch.nn.Module()
    for count in range(100):  # until the interpreter has specialised the assignment
        plain.set(count)
    changes: list[Callable[[], Any]] = [
        lambda: table.update(a=2),
        lambda: ordered.move_to_end("a"),
        lambda: items.__setitem__(0, 2),
        lambda: plain.set(-1),
        lambda: module.eval(),
        lambda: tensor.t_(),
        lambda: setattr(tensor, "data", tensor.data.view(torch.int32)),
        lambda: setattr(tensor, "data", tensor.clone()),
        lambda: tensor.untyped_storage().resize_(4096),
    ]
    for change in changes:
        snapshot = Snapshot(offsets).watch([tensor, table, ordered, items, plain, module])
        if not snapshot.holds():
            return False
        change()
        if snapshot.holds():
            return False
    return True


@functools.cache
def find_offsets() -> Offsets | None:
    try:
        # A PyDLL keeps the interpreter's lock, so no other thread frees what is being read.
        library = ctypes.PyDLL(str(find_compiler().resolve().parents[1] / "lib" / "ptoc" / "unchanged.so"))
        library.ptoc_is_unchanged.argtypes, library.ptoc_is_unchanged.restype = [ctypes.c_char_p], ctypes.c_bool
        with torch.inference_mode(False), torch._C.DisableTorchFunction(), torch._C._DisableTorchDispatch():
            tensor = torch.zeros(3, device="cpu")
            storage = tensor.untyped_storage()._cdata
            offsets = Offsets(
                library.ptoc_is_unchanged,
                offset_of(tensor._cdata, id(tensor), torch.Tensor.__basicsize__ // WORD),
                offset_of(storage, tensor._cdata, 8),
                offset_of(torch._C._dispatch_keys(tensor).raw_repr(), tensor._cdata, 32),
                offset_of(tensor.data_ptr(), storage, 8),
            )
            return offsets if notices_changes(offsets) else None
    except (Error, OSError, LookupError):
        return None
