"""Operators on lists of tensors, as the optimisers use them, in terms of those on one tensor."""

from collections.abc import Callable
from functools import cache, partial
from typing import Any

import torch
from torch import Tensor
from torch._inductor.inductor_prims import fma

aten = torch.ops.aten
PREFIX = "_foreach_"
# For the others, PyTorch has a function of the same name that takes the same arguments.
ON_ONE: dict[str, Callable[..., Tensor]] = {
    "addcdiv": lambda x, above, below, value=1: (x + value * above / below).to(x.dtype),
    "addcmul": lambda x, left, right, value=1: (x + value * left * right).to(x.dtype),
    "copy": aten.copy,
    "maximum": torch.clamp_min,
    "minimum": torch.clamp_max,
    "norm": lambda x, order=2, dtype=None: torch.linalg.vector_norm(x, order, dtype=dtype),
    "zero": torch.zeros_like,
}


def on_each(function: Callable[..., Tensor], *arguments: Any, **options: Any) -> list[Tensor]:
    def is_list(argument: Any) -> bool:
        """A vector at the fourth place holds a factor for each tensor."""
        return isinstance(argument, list | tuple) or (isinstance(argument, Tensor) and len(arguments) == 4)

    count = next(len(each) for each in arguments if is_list(each))
    return [function(*(each[at] if is_list(each) else each for each in arguments), **options) for at in range(count)]


@cache
def foreach_rules() -> dict[Any, Any]:
    rules: dict[Any, Any] = {fma: lambda x, y, z: x * y + z}  # Dynamo spells some updates with it
    for name in (name for name in dir(torch) if name.startswith(PREFIX) and not name.endswith("_")):
        stem, packet = name.removeprefix(PREFIX), getattr(aten, name)
        if function := ON_ONE.get(stem) or getattr(torch, stem, None):
            overloads = (getattr(packet, each) for each in packet.overloads())
            rules |= {each: partial(on_each, function) for each in overloads if not each._schema.is_mutable}
    return rules
