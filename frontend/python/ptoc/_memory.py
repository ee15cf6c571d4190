"""From PyTorch's tensors to the memory that a kernel takes: on one device, and dense or with the declared strides."""

import math
import sys
from collections.abc import Iterator, Mapping, Sequence

import torch

from ._errors import Error
from ._strides import are_interleaved, has_strides, is_writable, reach

ALIGNMENT = 32
# torch_npu's formats that lie in memory as their strides say: NCHW, NHWC, ND and NCDHW. The others, such as
# FRACTAL_NZ, are cut into blocks, although their tensors claim to be contiguous.
PLAIN_FORMATS, ND = (0, 1, 2, 30), 2


def is_addressable(tensor: torch.Tensor) -> bool:
    """Sparse, nested, lazy and fake tensors are not, nor are wrappers such as DTensor or those that vmap makes."""
    if isinstance(tensor, torch._subclasses.FakeTensor) or torch.nn.parameter.is_lazy(tensor):
        return False
    if tensor.layout != torch.strided or tensor.is_nested:
        return False
    try:
        return bool(tensor.data_ptr() or tensor.is_meta or not tensor.numel() or tensor._is_zerotensor())
    except RuntimeError:
        return False


def check_addressable(name: str, tensor: torch.Tensor) -> None:
    if not is_addressable(tensor):
        raise Error(f"{name} is no plain dense tensor, so a kernel cannot read its memory")


def check_has_values(name: str, tensor: torch.Tensor) -> None:
    if tensor.is_meta:
        raise Error(f"{name} is on meta, and has no values")


def current_device(kind: str) -> torch.device:
    if kind == "cpu":
        return torch.device(kind)
    if not hasattr(torch, kind):
        raise Error("a kernel for npu needs torch_npu")
    return torch.device(kind, torch.get_device_module(kind).current_device())


def from_number(name: str, number: float, dtype: torch.dtype, device: torch.device) -> torch.Tensor:
    """The device fills it in. A copy from the host would wait for the stream, which a graph capture forbids."""
    if dtype.is_floating_point:
        return torch.full((), torch.tensor(float(number), dtype=dtype, device="cpu").item(), dtype=dtype, device=device)
    low, high = (0, 1) if dtype == torch.bool else (torch.iinfo(dtype).min, torch.iinfo(dtype).max)
    if not (math.isfinite(number) and number == int(number) and (low <= number <= high or dtype == torch.bool)):
        raise Error(f"{name} is {dtype}, which cannot hold {number}")
    return torch.full((), int(number), dtype=dtype, device=device)


def moved(name: str, tensor: torch.Tensor, device: torch.device) -> torch.Tensor:
    if tensor.device == device:
        return tensor
    check_has_values(name, tensor)
    if not tensor.numel():
        return torch.empty(tensor.shape, dtype=tensor.dtype, device=device)
    if tensor.numel() == 1 and tensor.device.type == "cpu":
        return torch.full(tensor.shape, tensor.item(), dtype=tensor.dtype, device=device)
    if device.type == "npu" and torch.get_device_module(device).is_current_stream_capturing():
        raise Error(f"{name} cannot be copied to {device} while a graph is captured; call the kernel once before")
    return tensor.detach().to(device)


def has_plain_format(tensor: torch.Tensor) -> bool:
    return tensor.device.type != "npu" or int(sys.modules["torch_npu"].get_npu_format(tensor)) in PLAIN_FORMATS


def in_plain_format(tensor: torch.Tensor) -> torch.Tensor:
    return tensor if has_plain_format(tensor) else sys.modules["torch_npu"].npu_format_cast(tensor.detach(), ND)


def dense(name: str, tensor: torch.Tensor, device: torch.device) -> torch.Tensor:
    """The tensor itself if a kernel can use it as it lies, or else a copy."""
    tensor = moved(name, tensor, device)
    if not tensor.is_contiguous() or tensor.is_neg() or tensor._is_zerotensor():
        tensor = torch.empty(tensor.shape, dtype=tensor.dtype, device=device).copy_(tensor.detach())
    tensor = in_plain_format(tensor)
    return tensor.detach().clone() if tensor.data_ptr() % ALIGNMENT else tensor


def strided(name: str, tensor: torch.Tensor, device: torch.device, strides: Sequence[int]) -> torch.Tensor:
    """Like `dense`. Such a tensor's rows may start anywhere, so it needs no alignment."""
    tensor = in_plain_format(moved(name, tensor, device))
    if has_strides(tensor, strides) and not tensor.is_neg() and not tensor._is_zerotensor():
        return tensor
    return copied(name, tensor, strides)


def copied(name: str, tensor: torch.Tensor, strides: Sequence[int]) -> torch.Tensor:
    if is_writable(tensor.shape, strides):
        return torch.empty_strided(tensor.shape, strides, dtype=tensor.dtype, device=tensor.device).copy_(
            tensor.detach()
        )
    if not has_strides(tensor, strides):
        raise Error(f"{name} must have the strides {[*strides]}, not {[*tensor.stride()]}")
    memory = tensor.detach().as_strided([reach(tensor.shape, strides)], [1])
    return memory.clone().as_strided(tensor.shape, strides)


def write_back(tensor: torch.Tensor, used: torch.Tensor) -> None:
    """After a kernel has updated `used`. Autograd learns of the update, and then refuses a stale saved value."""
    if used is not tensor:
        with torch.inference_mode(tensor.is_inference()):
            tensor.detach().copy_(used)
    elif not tensor.is_inference():
        torch.autograd.graph.increment_version(tensor)


def span(tensor: torch.Tensor) -> range:
    """The addresses from its first element to the end of its last."""
    if tensor.is_contiguous():
        return range(tensor.data_ptr(), tensor.data_ptr() + tensor.nbytes)
    return range(tensor.data_ptr(), tensor.data_ptr() + reach(tensor.shape, tensor.stride()) * tensor.element_size())


def check_not_expanded(name: str, tensor: torch.Tensor) -> None:
    if any(size > 1 and not stride for size, stride in zip(tensor.shape, tensor.stride(), strict=True)):
        raise Error(f"{name} is updated in place, but it is expanded, so its elements share memory")


def overlapping(updated: Mapping[str, torch.Tensor], tensors: Mapping[str, torch.Tensor]) -> Iterator[tuple[str, str]]:
    """Each tensor that is updated, with each other one that may share memory with it."""
    for name, tensor in updated.items():
        check_not_expanded(name, tensor)
    spans = [(span(tensor), name) for name, tensor in tensors.items()] if updated else []
    begun: list[tuple[range, str]] = []
    for own, name in sorted((pair for pair in spans if pair[0]), key=lambda pair: pair[0].start):
        begun = [pair for pair in begun if pair[0].stop > own.start]
        for written, other in [pair for _, earlier in begun for pair in ((earlier, name), (name, earlier))]:
            a, b = tensors[written], tensors[other]
            if written in updated and a.device == b.device and not are_interleaved(a, b):
                yield written, other
        begun.append((own, name))
