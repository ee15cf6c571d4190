"""Loading a model without its large weights, so that it takes no memory."""

from collections.abc import Iterator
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
