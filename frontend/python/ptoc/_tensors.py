"""The language's types, and .safetensors files. `ptoc model.py` has to work in any Python that has only PyTorch."""

import ctypes
import json
from collections.abc import Mapping
from io import BufferedReader
from pathlib import Path
from typing import Any

import torch

from ._errors import Error

DTYPES = {
    "f16": torch.float16,
    "bf16": torch.bfloat16,
    "f32": torch.float32,
    "i8": torch.int8,
    "u8": torch.uint8,
    "i32": torch.int32,
    "i64": torch.int64,
    "bool": torch.bool,
    "f8e4m3": torch.float8_e4m3fn,
    "f8e5m2": torch.float8_e5m2,
}
# Older versions of PyTorch lack these two.
DTYPES |= {"e8m0": torch.float8_e8m0fnu} if hasattr(torch, "float8_e8m0fnu") else {}
FLOAT4_PAIRS = [torch.float4_e2m1fn_x2] if hasattr(torch, "float4_e2m1fn_x2") else []
# The 4-bit types, each with the tensors that may hold its elements.
PACKED = {"i4": [torch.uint8, torch.int32], "f4e2m1": [torch.uint8, torch.int32, *FLOAT4_PAIRS]}
DTYPE_NAMES = {dtype: name for name, dtype in DTYPES.items()}
STORED_NAMES = {name: name.upper() for name in DTYPES} | {"f8e4m3": "F8_E4M3", "f8e5m2": "F8_E5M2", "e8m0": "F8_E8M0"}
STORED_TYPES = {STORED_NAMES[name]: dtype for name, dtype in DTYPES.items()}
LENGTH_BYTES = 8


def write_weights(path: Path, weights: Mapping[str, torch.Tensor]) -> None:
    header: dict[str, Any] = {}
    size = 0
    for name, weight in weights.items():
        offsets = [size, size := size + weight.nbytes]
        stored = STORED_NAMES[DTYPE_NAMES[weight.dtype]]
        header[name] = {"dtype": stored, "shape": [*weight.shape], "data_offsets": offsets}
    text = json.dumps(header).encode()
    text += b" " * (-len(text) % LENGTH_BYTES)
    with path.open("wb") as file:
        file.write(len(text).to_bytes(LENGTH_BYTES, "little") + text)
        for weight in filter(torch.numel, weights.values()):
            contents = bytearray(weight.nbytes)
            torch.frombuffer(contents, dtype=weight.dtype).copy_(weight.detach().flatten())
            file.write(contents)


def read_entry(file: BufferedReader, start: int, size: int, entry: Mapping[str, Any]) -> torch.Tensor:
    """The data are `size` bytes from `start` on. The shape of an F4 counts its elements, and it is read as bytes."""
    (first, end), shape = entry["data_offsets"], entry["shape"]
    if not 0 <= first <= end <= size:
        raise ValueError("the file is cut off")
    contents = torch.empty(end - first, dtype=torch.uint8, device="cpu")
    file.seek(start + first)
    file.readinto((ctypes.c_char * len(contents)).from_address(contents.data_ptr()))
    if entry["dtype"].upper() == "F4":
        return contents.view(*shape[:-1], shape[-1] // 2)
    return contents.view(STORED_TYPES[entry["dtype"].upper()]).view(shape)


def read_weights(path: Path) -> dict[str, torch.Tensor]:
    try:
        with path.open("rb") as file:
            start, size = LENGTH_BYTES + int.from_bytes(file.read(LENGTH_BYTES), "little"), path.stat().st_size
            header = json.loads(file.read(min(start, size) - file.tell()))
            header.pop("__metadata__", None)
            return {name: read_entry(file, start, size - start, entry) for name, entry in header.items()}
    except (OSError, ValueError, LookupError, TypeError, AttributeError, RuntimeError) as error:
        raise Error(f"cannot read the weights in {path}: {error}") from error
