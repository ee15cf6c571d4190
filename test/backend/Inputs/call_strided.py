"""Calls the kernel of strides.ir on views of one buffer, as a caller with a fused projection would."""

import ctypes
import json
import sys

import numpy as np

kernel = ctypes.CDLL(sys.argv[1])
kernel.ptoc_manifest.restype = kernel.ptoc_last_error.restype = ctypes.c_char_p
kernel.ptoc_workspace_bytes.restype = ctypes.c_int64

described = json.loads(kernel.ptoc_manifest())["tensors"]
assert [each.get("stride") for each in described] == [["ROW", 1], ["ROW", 1], [32, 1], None]
assert [each.get("unique") for each in described] == [None, True, None, None]

before = np.arange(72, dtype=np.int32).reshape(3, 24)


def call(row: int = 24, width: int = 8, rows: int = 3) -> tuple[str, np.ndarray, np.ndarray]:
    both, y, first = before.copy(), np.full((3, 32), -7, np.int32), np.empty((3, 8), np.int32)
    pointers = (ctypes.c_void_p * 4)(*(each.ctypes.data for each in (both, both[:, 8:], y, first)))
    dims = (ctypes.c_int64 * 4)(3, row, width, rows)
    failed = kernel.ptoc_launch(None, pointers, None, dims)
    error = kernel.ptoc_last_error().decode()
    assert bool(failed) == bool(error)
    assert (kernel.ptoc_workspace_bytes(dims) < 0) == (row < 8)
    return error, both, y


error, both, y = call()
assert not error, error
assert (both[:, :8] == before[:, :8] + before[:, 8:16]).all() and (both[:, 8:] == before[:, 8:]).all()
assert (y[:, :8] == before[:, 8:16]).all() and (y[:, 8:] == -7).all()

assert "writes byte 32 of 'q', which its strides put between its elements" in call(width=16)[0]
assert "the output 'y' is not fully written: nothing stored byte 256" in call(rows=2)[0]
error, both, y = call(row=0)
assert error == "at these sizes the strides of q make it overlap itself, so it cannot be written"
assert (both == before).all()
