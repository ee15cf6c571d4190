"""What the scripts of a run directory share. It needs only PyTorch, and torch_npu for a kernel that runs on an NPU."""

import ctypes
import json
import re
import statistics
import subprocess
import sys
import zlib
from collections.abc import Callable, Sequence
from importlib import import_module
from pathlib import Path
from typing import Any

import torch

Dims = dict[str, int]
Tensors = dict[str, torch.Tensor]
Stage = Callable[[Dims, Tensors], Tensors]
HERE = Path(__file__).resolve().parent
DTYPES = {"f16": torch.half, "bf16": torch.bfloat16, "f32": torch.float, "bool": torch.bool}
DTYPES |= {"i8": torch.int8, "i32": torch.int32, "i64": torch.int64}
REPETITIONS = 15
FILLER = "<unspecified>"

# The reference carries floats in float64 and integers in int64.


def wide(x: torch.Tensor) -> torch.Tensor:
    return x.double() if x.is_floating_point() else x if x.dtype == torch.bool else x.long()


def carrier(dtype: str) -> torch.dtype:
    return wide(torch.empty(0, dtype=DTYPES[dtype])).dtype


def cast(x: torch.Tensor, dtype: str) -> torch.Tensor:
    stored = DTYPES["i32" if dtype == "i64" else dtype]
    if x.is_floating_point() and dtype.startswith("i"):
        x = x.nan_to_num(0).clamp(torch.iinfo(stored).min, torch.iinfo(stored).max)
    return wide(x.to(stored))


def divided(operation: Callable[..., torch.Tensor], x: torch.Tensor, y: torch.Tensor) -> torch.Tensor:
    return operation(x, y.masked_fill(y == 0, 1)).masked_fill(y == 0, 0)


def unspecified(tensors: Tensors, dtype: str) -> torch.Tensor:
    """What an output holds where it is never written. `validate` finds those elements by changing this."""
    return tensors.setdefault(FILLER, torch.tensor(0)).to(carrier(dtype))


def position(index: torch.Tensor, size: int) -> torch.Tensor:
    return torch.where(index < 0, index + size, index).clamp(0, size - 1)


def taken(table: torch.Tensor, ids: torch.Tensor) -> torch.Tensor:
    return table[position(ids, len(table))] if len(table) else table.new_zeros([*ids.shape, *table.shape[1:]])


class Subscript:
    def __getitem__(self, index: Any) -> Any:
        return index


AT = Subscript()


def updated(base: torch.Tensor, piece: torch.Tensor, where: Any) -> torch.Tensor:
    result = base.clone(memory_format=torch.contiguous_format)
    result[where] = piece
    return result


def scattered(base: torch.Tensor, axes: list[int], index: torch.Tensor, rows: torch.Tensor, adds: bool) -> torch.Tensor:
    """The index counts through all the axes, in row-major order."""
    front = list(range(len(axes)))
    moved = base.movedim(axes, front)
    table, rows = moved.flatten(0, front[-1]), rows.movedim(axes, front).flatten(0, front[-1])
    kept = ((index >= 0) & (index < len(table))).nonzero()[:, 0]
    if not adds:
        kept = torch.tensor(
            list(dict(zip(index[kept].tolist(), kept.tolist(), strict=True)).values()), dtype=torch.long
        )
    result = (table.index_add if adds else table.index_copy)(0, index[kept], rows[kept])
    return result.reshape(moved.shape).movedim(front, axes)


def grouped_matmul(x: torch.Tensor, w: torch.Tensor, ends: torch.Tensor) -> torch.Tensor:
    result, start = x.new_zeros(len(x), w.shape[-1]), 0
    for group, end in enumerate(ends.cummax(0).values.clamp(min=0).tolist()):
        result[start:end], start = x[start:end] @ w[group], end
    return result


def inverse_unit_lower(a: torch.Tensor) -> torch.Tensor:
    eye = torch.eye(a.shape[-1], dtype=a.dtype).expand_as(a)
    inverse: torch.Tensor = torch.linalg.solve_triangular(a, eye, upper=False, unitriangular=True)
    return inverse


def laid_out(values: torch.Tensor, strides: Sequence[int], poison: float = 0) -> tuple[torch.Tensor, torch.Tensor]:
    """The memory of a tensor with these strides, and where each element is in it."""
    span = 1 + sum((size - 1) * stride for size, stride in zip(values.shape, strides, strict=True))
    memory = values.new_full([span if values.numel() else 0], poison)
    places = torch.arange(len(memory)).as_strided(values.shape, strides)
    memory[places] = values
    return memory, places


def draw(
    dtype: str, shape: Sequence[int], kind: str, first: float, second: float, strides: Sequence[int] | None = None
) -> torch.Tensor:
    count = torch.Size(shape).numel()
    if kind == "normal":
        values = first + second * torch.randn(count)
    elif kind == "uniform":
        values = first + (second - first) * torch.rand(count)
    elif kind == "randint":
        values = torch.randint(int(first), int(second), [count])
    elif kind == "distinct":
        values = int(first) + torch.randperm(int(second - first))[:count]
    else:
        values = torch.cat([torch.randint(int(first) + 1, [count - 1]).sort().values, torch.tensor([int(first)])])
        if kind == "boundaries" and count > 1:
            values[0] = 0
    if strides:
        memory, places = laid_out(values.reshape(shape), strides)
        values = memory[places]
    return values.reshape(shape).to(DTYPES[dtype])


def read_weights(path: str) -> Tensors:
    contents = bytearray((HERE.parent / path).read_bytes())
    start = 8 + int.from_bytes(contents[:8], "little")
    data = torch.frombuffer(contents, dtype=torch.uint8)[start:]
    return {
        name: data[slice(*entry["data_offsets"])].clone().view(DTYPES[entry["dtype"].lower()]).view(entry["shape"])
        for name, entry in json.loads(contents[8:start]).items()
        if name != "__metadata__"
    }


def read_kernel(path: Path) -> bytes:
    """A damaged library would crash the loader. ptoc ends each with a checksum, which `strip` removes."""
    contents = path.read_bytes()
    library, mark, checksum = contents.rpartition(b"\nptoc crc32 ")
    sections_at, sections = (int.from_bytes(field, "little") for field in (contents[40:48], contents[60:62]))
    is_cut_off = not 0 < sections_at + 64 * sections <= len(contents)
    if is_cut_off or (mark and checksum != b"%08x\n" % zlib.crc32(library)):
        sys.exit(f"{path} is cut off or damaged; run `ptoc pipeline` again")
    return contents


def strides_at(entry: dict[str, Any], dims: Dims) -> list[int]:
    formulas = (re.sub(r"\w+", lambda word: str(dims.get(word[0], word[0])), str(each)) for each in entry["stride"])
    return [eval(formula, {"__builtins__": {"min": min, "max": max}}) for formula in formulas]


def poison_for(dtype: torch.dtype) -> float:
    return torch.nan if dtype.is_floating_point else 1


class Kernel:
    def __init__(self, name: str) -> None:
        self.path = HERE / name
        # A kernel for an NPU needs CANN's runtime, which torch_npu loads.
        self.npu = import_module("torch_npu").npu if b'"target": "npu"' in read_kernel(self.path) else None
        self.library = ctypes.CDLL(str(self.path))
        self.library.ptoc_manifest.restype = self.library.ptoc_last_error.restype = ctypes.c_char_p
        self.library.ptoc_workspace_bytes.restype = ctypes.c_int64
        self.library.ptoc_launch.argtypes = [ctypes.c_void_p] * 4
        self.arguments = json.loads(self.library.ptoc_manifest())["tensors"]

    def bind(self, dims: Dims, inputs: Tensors, wanted: Tensors) -> tuple[Tensors, Callable[[], None]]:
        """The memory of its arguments, with the outputs poisoned, and a function that launches it."""
        device, tensors = "npu" if self.npu else "cpu", {}
        for entry in self.arguments:
            name, dtype = entry["name"], DTYPES[entry["dtype"]]
            tensor = torch.full_like(wanted[name], poison_for(dtype)) if entry["role"] == "output" else inputs[name]
            if "stride" in entry:
                tensor, _places = laid_out(tensor, strides_at(entry, dims), poison_for(dtype))
            tensors[name] = tensor.to(dtype, copy=True).contiguous().to(device)
        sizes = (ctypes.c_int64 * (len(dims) + 1))(*dims.values())
        workspace = torch.empty(self.library.ptoc_workspace_bytes(sizes), dtype=torch.uint8).to(device)
        pointers = (ctypes.c_void_p * len(tensors))(*(tensor.data_ptr() for tensor in tensors.values()))

        def launch() -> None:
            stream = self.npu.current_stream().npu_stream if self.npu else None
            if self.library.ptoc_launch(stream, pointers, workspace.data_ptr(), sizes):
                sys.exit(self.library.ptoc_last_error().decode())

        return tensors, launch


def evaluate(reference: Any, stage: Stage, dims: Dims) -> tuple[Tensors, Tensors]:
    """What the stage is given, with seams from the stages before it, and what it should give."""
    torch.manual_seed(0)
    tensors = {name: wide(tensor) for name, tensor in reference.inputs(dims).items()}
    for earlier in reference.STAGES[: reference.STAGES.index(stage)]:
        tensors |= {name: cast(value, reference.TYPES[name]) for name, value in earlier(dims, tensors).items()}
    return tensors, stage(dims, tensors)


def validate(name: str, reference: Any, stage: Stage) -> None:
    kernel, passed = Kernel(name), True
    for dims in reference.POINTS:
        inputs, wanted = evaluate(reference, stage, dims)
        tensors, launch = kernel.bind(dims, inputs, wanted)
        launch()
        refilled = stage(dims, inputs | {FILLER: torch.tensor(1)}) if FILLER in inputs else wanted
        for entry in (entry for entry in kernel.arguments if entry["role"] != "input"):
            got, exact = tensors[entry["name"]].cpu().double(), wanted[entry["name"]].double()
            is_close = True
            if "stride" in entry:
                memory, places = laid_out(exact, strides_at(entry, dims), poison_for(DTYPES[entry["dtype"]]))
                gaps, got = got.clone(), got[places]
                gaps[places] = exact
                is_close = torch.allclose(gaps, memory, 0, 0, equal_nan=True)
            is_specified = torch.isclose(exact, refilled[entry["name"]].double(), 0, 0, equal_nan=True)
            got, exact = got[is_specified], exact[is_specified]
            is_close &= torch.allclose(got, exact, entry["rtol"], entry["atol"], equal_nan=True)
            finite = exact.isfinite()
            if entry["rtol"] > 0 and exact.numel() >= 256:
                is_close &= bool((got - exact)[finite].norm() <= entry["rtol"] * exact[finite].norm())
            print("ok    " if is_close else "FAILED", entry["name"], dims, "(device)" if kernel.npu else "(simulator)")
            passed &= is_close
    sys.exit(not passed)


def benchmark(name: str, reference: Any, stage: Stage) -> None:
    """A device is timed with a cold L2. The simulator's own speed means nothing, so there ptoc's model is asked."""
    kernel = Kernel(name)
    for dims in reference.POINTS:
        if not kernel.npu:
            at = [f"--at={dim}={size}" for dim, size in dims.items()]
            result = json.loads(subprocess.check_output(["ptoc", "bench", kernel.path, "--json", *at]))
            print(f"{dims} {result['points'][0]['time_us']:.2f} us (model)")
            continue
        _tensors, launch = kernel.bind(dims, *evaluate(reference, stage, dims))
        flush = torch.empty(256 << 20, dtype=torch.uint8).to("npu")
        events = [[kernel.npu.Event(enable_timing=True) for _ in range(2)] for _ in range(5 + REPETITIONS)]
        for start, end in events:
            flush.zero_()
            start.record()
            launch()
            end.record()
        kernel.npu.synchronize()
        median = statistics.median(start.elapsed_time(end) for start, end in events[-REPETITIONS:])
        print(f"{dims} {1000 * median:.2f} us (device)")
