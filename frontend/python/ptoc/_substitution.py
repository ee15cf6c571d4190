"""Runs a model on other tensors than those that it holds, so that a trace takes its weights as inputs."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import torch
from torch.overrides import TorchFunctionMode
from torch.utils import _pytree as pytree

from ._errors import Error
from ._watch import Functions


class Substitute(TorchFunctionMode):
    """For the tensors that no module holds, such as those of a closure."""

    def __init__(self, stand_ins: Mapping[int, torch.Tensor]) -> None:
        super().__init__()
        self.stand_ins = stand_ins

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        args, kwargs = pytree.tree_map(lambda each: self.stand_ins.get(id(each), each), (args, kwargs or {}))
        return func(*args, **kwargs)


def update_buffers(buffers: Mapping[str, Any], before: Mapping[str, Any]) -> None:
    """`self.buffer = value` becomes an update in place."""
    for name, new in buffers.items():
        if (old := before.get(name)) is not new:
            if old is None or new is None or (old.shape, old.dtype) != (new.shape, new.dtype):
                raise Error(f"it replaces the buffer {name} with one of another shape or type")
            old.copy_(new.detach())


@contextmanager
def substituted(modules: Sequence[torch.nn.Module], stand_ins: Mapping[int, torch.Tensor]) -> Iterator[None]:
    """`stand_ins` are by the id of what they replace. Afterwards the modules have their old attributes."""
    tables: list[Any] = [table for each in modules for table in (vars(each), each._parameters, each._buffers)]
    saved = [dict(table) for table in tables]
    try:
        for table in tables:
            table.update({name: stand_ins[id(value)] for name, value in table.items() if id(value) in stand_ins})
        buffers = [dict(each._buffers) for each in modules]
        with Functions([]), Substitute(stand_ins):
            yield
        for module, before in zip(modules, buffers, strict=True):
            update_buffers(module._buffers, before)
    finally:
        for table, contents in zip(tables, saved, strict=True):
            table.clear()
            table.update(contents)
