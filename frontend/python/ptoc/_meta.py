"""A model on the meta device is traced as it will run once it has its weights, on tensors that are never filled."""

from collections.abc import Hashable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any
from unittest import mock

import torch

from ._memory import is_addressable
from ._state import State, memory_of
from ._substitution import Substitute


def blank_like(tensor: torch.Tensor, home: torch.device) -> torch.Tensor:
    """On the host, memory that is never touched costs nothing."""
    device = home if tensor.is_meta else tensor.device
    return torch.empty_strided(tensor.shape, tensor.stride(), dtype=tensor.dtype, device=device)


@contextmanager
def off_meta(model: Any, home: torch.device) -> Iterator[dict[Hashable, torch.Tensor]]:
    """It gives the model's own tensors, by the `memory_of` what stands in for them."""
    state = State(model)
    originals = {id(each): each for each in state.mentions if each.is_meta and is_addressable(each)}
    stand_ins = {}
    for key, tensor in originals.items():
        blank = blank_like(tensor, home)
        is_parameter = isinstance(tensor, torch.nn.Parameter)
        stand_ins[key] = torch.nn.Parameter(blank, tensor.requires_grad) if is_parameter else blank
    with ExitStack() as changes:
        for module in state.modules() if originals else ():
            for table in vars(module), module._parameters, module._buffers:
                if own := {name: id(each) for name, each in table.items() if id(each) in originals}:
                    changes.enter_context(mock.patch.dict(table, {name: stand_ins[key] for name, key in own.items()}))
        if originals and any(each.is_meta for each in State(model).mentions):  # in a list or a closure
            changes.enter_context(Substitute(stand_ins))
        if torch.get_default_device().type == "meta":
            changes.enter_context(torch.device("cpu"))
        yield {memory_of(stand_ins[key]): tensor for key, tensor in originals.items() if tensor.numel()}
