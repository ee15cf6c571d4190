"""The axes that `dynamic_shapes` leaves open, in a trace for grad=True."""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import sympy
import torch
from torch._dynamo.source import ConstantSource
from torch._subclasses import FakeTensorMode
from torch.fx.experimental.symbolic_shapes import DimDynamic, ShapeEnv

from ._capture import is_open
from ._memory import is_addressable
from ._unknowns import code_of, guards_in

Places = list[tuple[int, int]]  # a leaf of the arguments, and an axis


def open_places(leaves: Sequence[Any], asked: Sequence[Mapping[int, Any]], others: Sequence[torch.Tensor]) -> Places:
    """Those of contiguous tensors that share no memory. PyTorch traces as if an open size were at least 2."""
    if not any(asked):
        return []
    plain = {id(each): each for each in (*leaves, *others) if torch.is_tensor(each) and is_addressable(each)}
    storages = [each.untyped_storage()._cdata for each in plain.values()]
    return [
        (at, axis)
        for at, leaf in enumerate(leaves)
        if id(leaf) in plain and leaf.is_contiguous() and storages.count(leaf.untyped_storage()._cdata) == 1
        for axis, dim in asked[at].items()
        if is_open(dim) and leaf.shape[axis] > 1
    ]


class OpenAxes:
    """Without `is_general` the trace fixes them after all."""

    def __init__(self, places: Places, leaves: Sequence[Any], asked: Sequence[Mapping[int, Any]], is_general: bool):
        self.places, self.environment = places, ShapeEnv()
        self.sizes: dict[tuple[int, int], Any] = {}  # by the tensor's id, which may be several leaves, and the axis
        self.taken_for: list[Any] = []  # by place
        by_name: dict[Any, Any] = {}
        for at, axis in places:
            size, dim, key = leaves[at].shape[axis], asked[at][axis], (id(leaves[at]), axis)
            name = getattr(dim, "__name__", key)
            if is_general and key not in self.sizes and name not in by_name:
                source = ConstantSource(f"size_{len(self.taken_for)}")
                symbol = self.environment.create_symbol(size, source, DimDynamic.DYNAMIC)
                by_name[name] = self.environment.create_symintnode(symbol, hint=size)
                if dim.max is not None and dim.max < 2**31:
                    self.environment.constrain_symbol_range(symbol, max(dim.min or 2, 2), dim.max)
            size = self.sizes.setdefault(key, by_name.get(name, size))
            self.taken_for.append(size.node.expr if is_general else sympy.Integer(size))

    def stand_in(self, tensor: torch.Tensor, mode: FakeTensorMode) -> torch.Tensor:
        shape = [self.sizes.get((id(tensor), axis), size) for axis, size in enumerate(tensor.shape)]
        if not any(isinstance(size, torch.SymInt) for size in shape):
            return tensor
        with mode:
            fake = torch.empty(shape, dtype=tensor.dtype, device=tensor.device, requires_grad=tensor.requires_grad)
            return fake if tensor.is_leaf else fake.clone()

    def acceptor(self) -> Callable[[Sequence[Any]], bool]:
        """After the trace: tells from a call's leaves whether it is right for them."""
        self.sizes.clear()
        reads = [f"leaves[{at}].shape[{axis}]" for at, axis in self.places]
        symbols = {each: read for each, read in zip(self.taken_for, reads, strict=True) if each.is_Symbol}
        conditions = [f"{read} == {each}" for each, read in zip(self.taken_for, reads, strict=True)]
        conditions += [f"({code_of(guard)})" for guard in guards_in(self.environment, symbols.keys())]
        check = f"(lambda {', '.join(map(str, symbols))}: {' and '.join(conditions) or True})"
        accepts: Callable[[Sequence[Any]], bool] = eval(
            f"lambda leaves: {check}({', '.join(symbols.values())})", {"math": math, "torch": torch}
        )
        return accepts
