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
DTYPES |= {"i8": torch.int8, "i32": torch.int32, "i64": torch.int64, "u8": torch.uint8}
# PyTorch has no single elements of 4 bits, so wider types stand in. An older one also lacks some of 8.
PACKED = {"i4": torch.int8, "f4e2m1": torch.half}
FLOAT8 = {"f8e4m3": "float8_e4m3fn", "f8e5m2": "float8_e5m2", "e8m0": "float8_e8m0fnu"}
DTYPES |= PACKED | {name: getattr(torch, own) for name, own in FLOAT8.items() if hasattr(torch, own)}
SATURATES_AT = {"f8e4m3": 448.0, "e8m0": 2.0**127}
F4_SIZES = torch.tensor([0, 0.5, 1, 1.5, 2, 3, 4, 6], dtype=torch.double)
POISON = 0xFF  # NaN in every float type that has one
REPETITIONS = 15
FILLER = "<unspecified>"

# The reference carries floats in float64 and integers in int64.


def wide(x: torch.Tensor) -> torch.Tensor:
    return x.double() if x.is_floating_point() else x if x.dtype == torch.bool else x.long()


def carrier(dtype: str) -> torch.dtype:
    return wide(torch.empty(0, dtype=DTYPES[dtype])).dtype


def f4_codes(x: torch.Tensor) -> torch.Tensor:
    size, ties = x.float().double().abs().nan_to_num(0).contiguous(), (F4_SIZES[1:] + F4_SIZES[:-1]) / 2
    below, above = torch.bucketize(size, ties), torch.bucketize(size, ties, right=True)
    return torch.where(below % 2 == 0, below, above) + 8 * (x.signbit() & ~x.isnan())


def f4_values(codes: torch.Tensor) -> torch.Tensor:
    return torch.cat([F4_SIZES, -F4_SIZES])[codes]


def cast(x: torch.Tensor, dtype: str) -> torch.Tensor:
    stored = DTYPES[dtype]
    if dtype == "f4e2m1":
        return f4_values(f4_codes(x))
    if dtype in SATURATES_AT:
        x = x.float().clamp(-SATURATES_AT[dtype], SATURATES_AT[dtype])
    elif x.is_floating_point() and not stored.is_floating_point and dtype != "bool":
        low, high = (-8, 7) if dtype == "i4" else (torch.iinfo(stored).min, torch.iinfo(stored).max)
        x = x.double().nan_to_num(0).clamp(min=low)
        # No double holds the largest i64.
        x = x.masked_fill(x >= high, 0).long().masked_fill(x >= high, high)
    return (x.long() + 8) % 16 - 8 if dtype == "i4" else wide(x.to(stored))


def to_bytes(x: torch.Tensor, dtype: str) -> torch.Tensor:
    """The memory of a dense tensor."""
    x = cast(x, dtype).flatten()
    if dtype not in PACKED:
        return x.to(DTYPES[dtype]).contiguous().view(torch.uint8)
    codes = torch.nn.functional.pad(x & 15 if dtype == "i4" else f4_codes(x), [0, len(x) % 2])
    return (codes[0::2] | codes[1::2] << 4).to(torch.uint8)


def from_bytes(memory: torch.Tensor, dtype: str) -> torch.Tensor:
    memory = memory.flatten().clone()
    if dtype not in PACKED:
        return wide(memory.view(DTYPES[dtype]))
    codes = torch.stack([memory & 15, memory >> 4], -1).flatten().long()
    return cast(codes, dtype) if dtype == "i4" else f4_values(codes)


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


def windows(x: torch.Tensor, axis: int, shape: Sequence[int], steps: Sequence[int]) -> torch.Tensor:
    strides = [stride * step for stride, step in zip([*x.stride(), x.stride(axis)], steps, strict=True)]
    return x.as_strided(shape, strides)


def convolution(
    x: torch.Tensor, w: torch.Tensor, strides: Sequence[int], dilations: Sequence[int], groups: int
) -> torch.Tensor:
    zeros = [0] * len(strides)
    return torch.convolution(x.double(), w.double(), None, strides, zeros, dilations, False, zeros, groups).to(x.dtype)


def inverse_unit_lower(a: torch.Tensor) -> torch.Tensor:
    eye = torch.eye(a.shape[-1], dtype=a.dtype).expand_as(a)
    inverse: torch.Tensor = torch.linalg.solve_triangular(a, eye, upper=False, unitriangular=True)
    return inverse


def strided_places(shape: Sequence[int], strides: Sequence[int]) -> tuple[int, torch.Tensor]:
    """How much memory a tensor with these strides spans, and where each element is in it."""
    span = 1 + sum((size - 1) * stride for size, stride in zip(shape, strides, strict=True)) if all(shape) else 0
    return span, torch.arange(span).as_strided(shape, strides).flatten()


def nz_places(shape: Sequence[int]) -> tuple[int, torch.Tensor]:
    """The same for matrices of bytes in the NZ layout."""
    *batch, rows, columns = shape
    padded = torch.Size([*batch, -(-columns // 32), -(-rows // 16) * 16, 32])
    places = torch.arange(padded.numel()).view(padded).transpose(-2, -3).flatten(-2)
    return padded.numel(), places[..., :rows, :columns].flatten()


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
        span, places = strided_places(shape, strides)
        values = values.new_zeros(span).index_copy(0, places, values)[places]
    return cast(values.reshape(shape), dtype)


def read_weights(path: str, types: dict[str, str]) -> Tensors:
    contents = bytearray((HERE.parent / path).read_bytes())
    start = 8 + int.from_bytes(contents[:8], "little")
    data, entries = torch.frombuffer(contents, dtype=torch.uint8)[start:], json.loads(contents[8:start])
    weights = {}
    for name, dtype in types.items():
        shape = entries[name]["shape"]
        shape = [*shape[:-1], 2 * shape[-1]] if dtype == "i4" else shape
        weights[name] = from_bytes(data[slice(*entries[name]["data_offsets"])], dtype).view(shape)
    return weights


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


class Argument:
    """Where the bytes of the dense tensor lie in a kernel's memory, and what lies between them."""

    def __init__(self, entry: dict[str, Any], dims: Dims, shape: torch.Size) -> None:
        self.dtype, self.shape, self.gap = entry["dtype"], shape, 0 if "layout" in entry else POISON
        bits = 4 if self.dtype in PACKED else 8 * torch.empty(0, dtype=DTYPES[self.dtype]).element_size()
        self.places: torch.Tensor | slice = slice(None)
        self.span = -(-shape.numel() * bits // 8)
        if "layout" in entry:
            self.span, self.places = nz_places([*shape[:-1], shape[-1] * bits // 8])
        elif "stride" in entry:
            strides = [stride * bits // 8 for stride in strides_at(entry, dims)]
            if self.dtype in PACKED:
                self.span, self.places = strided_places([*shape[:-1], shape[-1] // 2], [*strides[:-1], 1])
            else:
                self.span, self.places = strided_places([*shape, bits // 8], [*strides, 1])

    def memory(self, values: torch.Tensor | None) -> torch.Tensor:
        memory = torch.full([self.span], POISON if values is None else self.gap, dtype=torch.uint8)
        if values is not None:
            memory[self.places] = to_bytes(values, self.dtype)
        return memory

    def values(self, memory: torch.Tensor) -> torch.Tensor:
        dtype = "u8" if self.dtype == "bool" else self.dtype
        return from_bytes(memory[self.places], dtype)[: self.shape.numel()].view(self.shape)

    def has_intact_gaps(self, memory: torch.Tensor) -> bool:
        gaps = memory.clone()
        gaps[self.places] = self.gap
        return bool((gaps == self.gap).all())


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
            name = entry["name"]
            values = None if entry["role"] == "output" else inputs[name]
            shape = (wanted[name] if values is None else values).shape
            tensors[name] = Argument(entry, dims, shape).memory(values).to(device)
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
        refilled = stage(dims, inputs | {FILLER: torch.tensor(0x11)}) if FILLER in inputs else wanted
        for entry in (entry for entry in kernel.arguments if entry["role"] != "input"):
            memory, exact = tensors[entry["name"]].cpu(), wanted[entry["name"]].double()
            argument = Argument(entry, dims, exact.shape)
            got, is_close = argument.values(memory).double(), argument.has_intact_gaps(memory)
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
