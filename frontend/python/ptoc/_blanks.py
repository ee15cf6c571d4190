"""Tracing a model whose weights have no values, so that a large one takes no memory.

PyTorch cannot mix tensors on the meta device with others. So while a model is traced, each is replaced by a *blank*:
a tensor on the CPU whose pages are never touched.
"""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch.nn.modules.module import register_module_parameter_registration_hook

LEAST_SKIPPED = 1 << 16


def is_skipped(weight: torch.Tensor) -> bool:
    """Wide integers and masks may steer the kernel, so they keep their values."""
    is_data = weight.is_floating_point() or weight.dtype in (torch.int8, torch.uint8)
    return is_data and weight.numel() >= LEAST_SKIPPED


@contextmanager
def large_parameters_on_meta() -> Iterator[None]:
    """A layer registers its parameters before it initialises them, so they are never drawn."""

    def moved(_module: torch.nn.Module, _name: str, parameter: Any) -> Any:
        if type(parameter) is not torch.nn.Parameter or parameter.is_meta or not is_skipped(parameter):
            return None
        return torch.nn.Parameter(parameter.detach().to("meta"), parameter.requires_grad)

    with register_module_parameter_registration_hook(moved):
        yield


def blank(value: Any) -> Any:
    if not torch.is_tensor(value) or not value.is_meta:
        return value
    return torch.empty_strided(value.shape, value.stride(), dtype=value.dtype, device="cpu")


class Blanks:
    """Turns those of the tensors that are on the meta device into blanks, in place."""

    def __init__(self, tensors: Iterable[torch.Tensor]) -> None:
        self.storages: set[int] = set()
        for tensor in tensors:
            if tensor.is_meta:
                new = blank(tensor)
                is_parameter = isinstance(tensor, torch.nn.Parameter)
                torch.utils.swap_tensors(tensor, torch.nn.Parameter(new, tensor.requires_grad) if is_parameter else new)
                self.storages.add(tensor.untyped_storage()._cdata)

    def holds(self, value: Any) -> bool:
        return bool(self.storages) and torch.is_tensor(value) and value.untyped_storage()._cdata in self.storages

    def on_meta(self, value: Any) -> Any:
        return value.detach().to("meta") if self.holds(value) else value
