"""Loads kernel.so files through ctypes alone, as a user's script would, and checks what they do.

    kernels.py CASE LIBRARY...

Every library must meet the case's expectations, and all must write the same bits.
"""

import ctypes
import json
import sys
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np

Array = np.ndarray[Any, Any]


class Kernel:
    def __init__(self, path: str) -> None:
        self.library = ctypes.CDLL(path, mode=ctypes.RTLD_GLOBAL)
        self.library.ptoc_manifest.restype = ctypes.c_char_p
        self.library.ptoc_last_error.restype = ctypes.c_char_p
        self.library.ptoc_workspace_bytes.restype = ctypes.c_int64
        self.manifest = json.loads(self.library.ptoc_manifest())

    def error(self) -> str:
        return str(self.library.ptoc_last_error().decode())

    def workspace_bytes(self, *dims: int) -> int:
        return int(self.library.ptoc_workspace_bytes((ctypes.c_int64 * len(dims))(*dims)))

    def launch(self, tensors: list[Array | None], dims: list[int], blocks: int | None = None) -> int:
        workspace = np.full(max(self.workspace_bytes(*dims), 0), 0xFF, np.uint8)
        pointers = (ctypes.c_void_p * len(tensors))(*(None if t is None else t.ctypes.data for t in tensors))
        arguments = (None, pointers, ctypes.c_void_p(workspace.ctypes.data), (ctypes.c_int64 * len(dims))(*dims))
        if blocks is None:
            return int(self.library.ptoc_launch(*arguments))
        return int(self.library.ptoc_launch_blocks(blocks, *arguments))

    def run(self, tensors: list[Array | None], dims: list[int], blocks: int | None = None) -> None:
        assert self.launch(tensors, dims, blocks) == 0, self.error()
        assert self.error() == ""


def draw(*shape: int, dtype: type = np.float32) -> Array:
    return np.random.default_rng(sum(shape)).standard_normal(shape).astype(dtype)


def poisoned(*shape: int, dtype: type = np.float32) -> Array:
    return np.full(shape, np.nan, dtype)


def scale(kernel: Kernel) -> list[Array]:
    results = []
    for rows, blocks in [(1, None), (1000, None), (203, 1), (203, 7), (203, 1000)]:
        x, y = draw(rows, 24), poisoned(rows, 24)
        kernel.run([x, y], [rows], blocks)
        np.testing.assert_array_equal(y, x * np.float32(2.5) + 1)
        results.append(y)
    return results


def interface(kernel: Kernel) -> list[Array]:
    assert kernel.manifest == {
        "abi": 1,
        "name": "scale",
        "target": "sim",
        "chip": "910b2",
        "max_blocks": 24,
        "dims": [{"name": "M", "min": 1, "max": 1000, "step": 1, "sweep": [64, 256]}],
        "tensors": [
            {"name": "x", "role": "input", "dtype": "f32", "shape": ["M", 24]},
            {"name": "y", "role": "output", "dtype": "f32", "shape": ["M", 24], "rtol": 1e-4, "atol": 1e-4},
        ],
    }
    assert [kernel.workspace_bytes(rows) for rows in (0, 1, 1000, 1001)] == [-1, 0, 0, -1]

    x, y = draw(5, 24), poisoned(5, 24)
    assert kernel.launch([x, y], [1001]) != 0
    assert kernel.error() == "dim M is 1001, outside its range 1..1000"
    assert np.isnan(y).all()
    assert kernel.launch([x, None], [5]) != 0
    assert kernel.error() == "the pointer to y is null"

    seen_elsewhere: list[str] = []
    thread = threading.Thread(target=lambda: seen_elsewhere.append(kernel.error()))
    thread.start()
    thread.join()
    assert seen_elsewhere == [""]

    pointers = [ctypes.c_void_p(t.ctypes.data) for t in (x, y)]
    kernel.library.call_kernel(0, None, *pointers, None, ctypes.c_int64(5))
    assert kernel.error() == ""
    np.testing.assert_array_equal(y, x * np.float32(2.5) + 1)
    return scale(kernel)


def threads(kernel: Kernel) -> list[Array]:
    with ThreadPoolExecutor(2) as pool:
        runs = [pool.submit(scale, kernel) for _ in range(20)]
    return [y for run in runs for y in run.result()]


def direct(kernel: Kernel) -> list[Array]:
    x, y = draw(70, 32, 32, dtype=np.float16), poisoned(70, 32, 32)
    kernel.run([x, y], [70])
    wide = x.astype(np.float32)
    np.testing.assert_allclose(y, -(wide @ wide).astype(np.float16) @ wide, atol=0.1)
    return [y]


def tour(kernel: Kernel) -> list[Array]:
    x, ids, total = draw(8, 64), np.full(8, -9, np.int32), np.ones(64, np.float32)
    y, h = poisoned(16, 64), poisoned(64, dtype=np.float16)
    kernel.run([x, ids, y, h, total], [24])

    columns = np.arange(64)
    padded = np.concatenate([x[[0, 4], :21], np.full((2, 3), -np.inf), np.zeros((2, 40))], axis=1)
    expected = [
        x[0],
        columns + 24 - 70,
        5 - columns,
        np.full(64, 100 * (-9 // 7) + -9 % 5),
        np.where(x[0] < 0.25, x[1], x[2]),
        x.sum(axis=0),
        x[0, 3] / x[3],
        np.where(columns == 1, 0.1, x[0]),
        *padded,
        *np.triu(np.ones((2, 64)), 3),
        x[:2].reshape(-1)[1::2],
        *(x - x.max(axis=1, keepdims=True))[:3],
    ]
    np.testing.assert_allclose(y, np.array(expected), rtol=1e-5, atol=1e-6)
    np.testing.assert_array_equal(total, 1 + y[5])
    np.testing.assert_array_equal(h, x[0].astype(np.float16) * np.float16(0.1) + np.float16(24))

    assert kernel.launch([x, ids, y.copy(), h.copy(), total.copy()], [20]) != 0
    assert kernel.error() == "dim N is 20, which is no multiple of 8"
    assert kernel.launch([x, ids + 17, y.copy(), h.copy(), total.copy()], [24]) != 0
    assert "the index in ids is out of range" in kernel.error()
    return [y, h, total]


def product(kernel: Kernel) -> list[Array]:
    results = []
    for rows, blocks in [(1, None), (200, None), (77, 2)]:
        a, b, c = draw(rows, 64, dtype=np.float16), draw(32, 64, dtype=np.float16), poisoned(rows, 32)
        kernel.run([a, b, c], [rows], blocks)
        np.testing.assert_allclose(c, np.maximum(a.astype(float) @ b.astype(float).T, 0), atol=1e-4)
        results.append(c)
    return results


def relay(kernel: Kernel) -> list[Array]:
    assert kernel.workspace_bytes(40) == 2 * 40 * 1024
    results = []
    for count, blocks in [(1, None), (40, None), (9, 1)]:
        x, y = draw(count, 16, 16, dtype=np.float16), poisoned(count, 16, 16)
        kernel.run([x, y], [count], blocks)
        np.testing.assert_allclose(y, -(x.astype(float) @ x.astype(float))[::-1], atol=1e-4)
        results.append(y)
    return results


def layers(kernel: Kernel) -> list[Array]:
    results = []
    for rows, count, blocks in [(1, 0, None), (100, 1, None), (37, 5, 2)]:
        x, w, y = draw(rows, 24), draw(count + 1, 24), poisoned(rows, 24)
        kernel.run([x, w, y], [rows, count], blocks)
        expected = x
        for index, row in [(0, 0), *((i, i + 1) for i in range(count)), (7, 0)]:
            expected = expected * w[row] + np.float32(index)
        np.testing.assert_array_equal(y, expected)
        results.append(y)
    return results


def names(kernel: Kernel) -> list[Array]:
    assert kernel.manifest["name"] == ')json" größe'
    assert [tensor["name"] for tensor in kernel.manifest["tensors"]] == ["int", "NULL", "größe", "workspace", "TADD"]
    first, second, outputs = draw(16), draw(8), [poisoned(16), poisoned(8)]
    kernel.run([first, draw(3), second, *outputs], [16, 3])
    np.testing.assert_array_equal(np.concatenate(outputs), np.concatenate([first, second]))
    assert kernel.launch([first, draw(4), second, poisoned(16), poisoned(8)], [16, 4]) != 0
    assert 'a "quoted" ??/ %s größe\\' in kernel.error()
    return outputs


def race(kernel: Kernel) -> list[Array]:
    assert kernel.launch([draw(5, 24), poisoned(5, 24)], [5]) != 0
    assert all(word in kernel.error() for word in ("race", "TLOAD", "TMULS")), kernel.error()
    return []


def overrun(kernel: Kernel) -> list[Array]:
    """The memory is there, so only the tensor's registered size can give the fault away."""
    y = poisoned(6, 24)
    assert kernel.launch([draw(6, 24), y], [5]) != 0
    assert "TSTORE" in kernel.error(), kernel.error()
    assert np.isnan(y[5]).all()
    return []


CASES: list[Callable[[Kernel], list[Array]]] = [
    scale,
    interface,
    threads,
    direct,
    tour,
    product,
    relay,
    layers,
    names,
    race,
    overrun,
]


def main(cases: list[Callable[[Kernel], list[Array]]]) -> None:
    case = next(case for case in cases if case.__name__ == sys.argv[1])
    kernels = [Kernel(path) for path in sys.argv[2:]]
    bits = {b"".join(result.tobytes() for result in case(kernel)) for kernel in kernels}
    assert len(bits) == 1, "the builds differ"


if __name__ == "__main__":
    main(CASES)
