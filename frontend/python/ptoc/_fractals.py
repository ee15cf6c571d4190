"""The NZ layout: the last two axes [R, C] lie as [ceil(C / C0), ceil(R / 16), 16, C0], where C0 is 32 bytes."""

import math
from collections.abc import Hashable, Sequence
from importlib import import_module

import torch

from ._memory import ALIGNMENT, dense
from ._state import memory_of

FRACTAL_NZ, ROWS, ROW_BYTES = 29, 16, 32
WIDEST_ELEMENT = 2  # torch_npu's C0 is 16 for wider types too, so their FRACTAL_NZ is another layout


def fractal_shape(shape: Sequence[int], dtype: torch.dtype) -> list[int]:
    """[matrices, blocks of columns, padded rows, C0]"""
    *batch, rows, columns = shape
    width = ROW_BYTES // dtype.itemsize
    return [math.prod(batch), -(-columns // width), rows + -rows % ROWS, width]


def lies_in_fractals(tensor: torch.Tensor) -> bool:
    """A view of a FRACTAL_NZ tensor reports that format too, but the fractals are those of its base."""
    if tensor.device.type != "npu" or tensor.element_size() > WIDEST_ELEMENT or not tensor.numel():
        return False
    torch_npu = import_module("torch_npu")
    if int(torch_npu.get_npu_format(tensor)) != FRACTAL_NZ or not tensor.is_contiguous() or tensor.is_neg():
        return False
    base = torch_npu._C._tensor_construct_from_storage(tensor.untyped_storage())
    is_whole = (base.shape, base.element_size()) == (tensor.shape, tensor.element_size())
    is_sized = torch_npu.get_storage_size(tensor) == math.prod(fractal_shape(tensor.shape, tensor.dtype))
    return bool(is_whole and is_sized and not tensor.storage_offset() and not tensor.data_ptr() % ALIGNMENT)


def as_bits(tensor: torch.Tensor) -> torch.Tensor:
    """Few operators take the small floats."""
    return tensor.view(torch.uint8) if tensor.element_size() == 1 else tensor


def copy_to_fractals(name: str, tensor: torch.Tensor, device: torch.device) -> torch.Tensor:
    count, blocks, height, width = fractal_shape(tensor.shape, tensor.dtype)
    rows, columns = tensor.shape[-2:]
    plain = as_bits(dense(name, tensor, device).detach()).reshape(count, rows, columns)
    padded = torch.nn.functional.pad(plain, (0, blocks * width - columns, 0, height - rows))
    return padded.view(count, height, blocks, width).transpose(1, 2).clone(memory_format=torch.contiguous_format)


def in_fractals(name: str, tensor: torch.Tensor, device: torch.device) -> torch.Tensor:
    """The tensor itself if it lies so, or else a copy of the shape that `fractal_shape` gives."""
    return tensor if tensor.device == device and lies_in_fractals(tensor) else copy_to_fractals(name, tensor, device)


def from_fractals(fractals: torch.Tensor, shape: Sequence[int], dtype: torch.dtype) -> torch.Tensor:
    count, blocks, height, width = fractals.shape
    padded = as_bits(fractals).transpose(1, 2).reshape(count, height, blocks * width)
    return padded[:, : shape[-2], : shape[-1]].contiguous().view(*shape).view(dtype)


def empty_fractals(shape: Sequence[int], dtype: torch.dtype, device: torch.device) -> tuple[torch.Tensor, bool]:
    """And whether it is a FRACTAL_NZ tensor. torch_npu gives none where its internal formats are switched off."""
    if device.type == "npu" and dtype.itemsize <= WIDEST_ELEMENT:
        tensor = import_module("torch_npu").empty_with_format(shape, dtype=dtype, device=device, acl_format=FRACTAL_NZ)
        if lies_in_fractals(tensor):
            return tensor, True
    return torch.empty(fractal_shape(shape, dtype), dtype=dtype, device=device), False


class LaidOutWeights:
    """Copies of a model's weights. One is made again if its weight was replaced, or PyTorch counted a write to it."""

    def __init__(self) -> None:
        self.copies: dict[tuple[str, torch.device], tuple[Hashable, torch.Tensor, torch.Tensor]] = {}

    def get(self, name: str, weight: torch.Tensor, device: torch.device) -> torch.Tensor:
        version = memory_of(weight), None if weight.is_inference() else weight._version
        if (name, device) not in self.copies or self.copies[name, device][0] != version:
            # The alias keeps the weight's memory, so that no other tensor can take its address.
            self.copies[name, device] = version, weight.detach(), in_fractals(name, weight, device)
        return self.copies[name, device][2]
