"""Calls the entry points of a kernel.so that was built from hand-written C++."""

import ctypes
from typing import Any

import numpy as np


def aligned(values: Any, dtype: Any = np.float32) -> Any:
    """A copy at a multiple of 64 bytes, as device memory is."""
    source = np.asarray(values, dtype)
    room = np.empty(source.nbytes + 64, np.uint8)
    start = -room.ctypes.data % 64
    copy = room[start : start + source.nbytes].view(dtype).reshape(source.shape)
    copy[...] = source
    return copy


class Library:
    def __init__(self, path: str) -> None:
        self.library = ctypes.CDLL(path)
        self.library.ptoc_last_error.restype = ctypes.c_char_p

    def fault_of(self, name: str, *arguments: Any) -> str:
        """Passes arrays as pointers and numbers as int64_t, and returns what the simulator reported."""
        words = [ctypes.c_int64(a) if isinstance(a, int) else ctypes.c_void_p(a.ctypes.data) for a in arguments]
        getattr(self.library, name)(*words)
        return str(self.library.ptoc_last_error().decode())

    def call(self, name: str, *arguments: Any) -> None:
        fault = self.fault_of(name, *arguments)
        assert not fault, fault
