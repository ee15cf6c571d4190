"""The language's types, and .safetensors files. `ptoc model.py` has to work in any Python that has only PyTorch."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch

from ._errors import Error

DTYPES = {
    "f16": torch.float16,
    "bf16": torch.bfloat16,
    "f32": torch.float32,
    "i8": torch.int8,
    "i32": torch.int32,
    "i64": torch.int64,
    "bool": torch.bool,
}
DTYPE_NAMES = {dtype: name for name, dtype in DTYPES.items()}
LENGTH_BYTES = 8


def write_weights(path: Path, weights: Mapping[str, torch.Tensor]) -> None:
    header: dict[str, Any] = {}
    size = 0
    for name, weight in weights.items():
        offsets = [size, size := size + weight.nbytes]
        header[name] = {"dtype": DTYPE_NAMES[weight.dtype].upper(), "shape": [*weight.shape], "data_offsets": offsets}
    text = json.dumps(header).encode()
    text += b" " * (-len(text) % LENGTH_BYTES)
    with path.open("wb") as file:
        file.write(len(text).to_bytes(LENGTH_BYTES, "little") + text)
        for weight in filter(torch.numel, weights.values()):
            contents = bytearray(weight.nbytes)
            torch.frombuffer(contents, dtype=weight.dtype).copy_(weight.detach().flatten())
            file.write(contents)


def read_weights(path: Path) -> dict[str, torch.Tensor]:
    try:
        contents = bytearray(path.read_bytes())
        start = LENGTH_BYTES + int.from_bytes(contents[:LENGTH_BYTES], "little")
        header = json.loads(contents[LENGTH_BYTES:start])
        header.pop("__metadata__", None)
        data = torch.frombuffer(contents, dtype=torch.uint8)[start:]
        return {
            name: data[slice(*entry["data_offsets"])].clone().view(DTYPES[entry["dtype"].lower()]).view(entry["shape"])
            for name, entry in header.items()
        }
    except (OSError, ValueError, LookupError, TypeError, AttributeError, RuntimeError) as error:
        raise Error(f"cannot read the weights in {path}: {error}") from error
