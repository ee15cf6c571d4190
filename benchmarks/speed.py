"""Measures how long ptoc takes to compile and to model, and the speed and memory of the checked simulator."""

import os

os.environ["OPENBLAS_NUM_THREADS"] = "1"

import ctypes
import subprocess
import sys
import tempfile
import timeit
from collections.abc import Callable
from pathlib import Path

import numpy as np
from harness import EXAMPLES, table

SIZE = 2048
Rows = list[list[str]]


def best_seconds(work: Callable[[], object], repeats: int) -> float:
    return min(timeit.repeat(work, number=1, repeat=repeats))


def memory_bytes(field: str) -> int:
    lines = Path("/proc/self/status").read_text().splitlines()
    return 1024 * next(int(line.split()[1]) for line in lines if line.startswith(field))


def measure_compiler(ptoc: str, folder: Path) -> Rows:
    def seconds(*options: str | Path) -> float:
        return best_seconds(lambda: subprocess.run([ptoc, EXAMPLES / "attention_block.pto", *options], check=True), 10)

    to_cpp = seconds("--emit", "cpp", "-o", folder / "block.cpp")
    to_library = seconds("--target", "sim", "-o", folder / "block.so")
    return [
        ["The attention block to C++", f"{1000 * to_cpp:.0f} ms"],
        ["The attention block to `kernel.so`", f"{1000 * to_library:.0f} ms"],
    ]


def measure_model(ptoc: str) -> Rows:
    command = [ptoc, "bench", str(EXAMPLES / "gemm.pto"), "--target", "sim", "--at", "M=6144,N=6144,K=6144"]
    seconds = best_seconds(lambda: subprocess.check_output(command), 3)
    return [["`ptoc bench` of a 6144-cubed GEMM, with its build", f"{seconds:.2f} s"]]


def measure_simulator(ptoc: str, folder: Path) -> Rows:
    subprocess.run([ptoc, EXAMPLES / "gemm.pto", "--target", "sim", "-o", folder / "gemm.so"], check=True)
    kernel = ctypes.CDLL(str(folder / "gemm.so"))
    kernel.ptoc_workspace_bytes.restype = ctypes.c_int64
    dims = (ctypes.c_int64 * 3)(SIZE, SIZE, SIZE)
    baseline = memory_bytes("VmRSS")

    def aligned(size: int) -> np.typing.NDArray[np.uint8]:
        block = np.zeros(size + 64, np.uint8)
        return block[-block.ctypes.data % 64 :][:size]

    a, b = (aligned(2 * SIZE**2).view(np.float16).reshape(SIZE, SIZE) for _ in range(2))
    c = aligned(4 * SIZE**2).view(np.float32).reshape(SIZE, SIZE)
    workspace = aligned(kernel.ptoc_workspace_bytes(dims))
    random = np.random.default_rng(0)
    for row in [*a, *b]:
        row[:] = random.standard_normal(SIZE)
    pointers = (ctypes.c_void_p * 3)(a.ctypes.data, b.ctypes.data, c.ctypes.data)

    def launch() -> None:
        if kernel.ptoc_launch(None, pointers, ctypes.c_void_p(workspace.ctypes.data), dims):
            sys.exit("the launch failed")

    simulated = 2 * SIZE**3 / best_seconds(launch, 3) / 1e9
    memory = (memory_bytes("VmHWM") - baseline) / (a.nbytes + b.nbytes + c.nbytes)
    left, right = a.astype(np.float32), b.astype(np.float32).T
    blas = 2 * SIZE**3 / best_seconds(lambda: left @ right, 3) / 1e9
    np.testing.assert_allclose(c, left @ right, atol=1e-2)
    rate = f"{simulated:.1f} GFLOP/s, {simulated / blas:.0%} of one thread of BLAS"
    return [
        [f"Checked simulation of a {SIZE}-cubed GEMM", rate],
        ["Its peak memory, tensors included", f"{memory:.1f} times the tensors'"],
    ]


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        rows = measure_compiler(sys.argv[1], Path(scratch)) + measure_simulator(sys.argv[1], Path(scratch))
    print(table(["Work", "Measured"], rows + measure_model(sys.argv[1])))
