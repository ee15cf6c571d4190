"""The usual call of a part, whose sizes may be new each time: all tensors lie as the kernel takes them.

A `Launch` would work out everything again for each set of sizes, and would look at each weight.
"""

import ctypes
import operator
from collections.abc import Callable, Mapping, Sequence
from functools import reduce
from typing import Any

import torch
from torch import Tensor

from ._contract import check_ranges, solve_dims
from ._errors import Error
from ._launch import allocate, lies_as_declared
from ._memory import ALIGNMENT, has_plain_format, is_addressable, span
from ._state import State
from ._trace import Trace

PLAIN_TYPES = frozenset((Tensor, torch.nn.Parameter))
kind_of = operator.attrgetter("shape", "dtype", "device")


def formulas(extents: Sequence[Any]) -> str:
    return f"({''.join(f'{each}, ' for each in extents)})"


class Group:
    """Some of the kernel's inputs, which are checked together."""

    def __init__(self, trace: Trace, places: Sequence[int], device: torch.device) -> None:
        self.places, self.device = places, device
        self.arguments = [trace.kernel._inputs[at] for at in places]
        self.dense = [at for at, each in zip(places, self.arguments, strict=True) if not each.strides]
        self.strided = [(each, at) for at, each in zip(places, self.arguments, strict=True) if each.strides]
        kinds = (f"({formulas(each.shape)}, {each.dtype}, device), " for each in self.arguments)
        self.kinds = of_dims(trace, f"[{''.join(kinds)}]", device)

    def lies_ready(self, inputs: Sequence[Tensor], dims: Mapping[str, int]) -> bool:
        tensors, dense = [*map(inputs.__getitem__, self.places)], [*map(inputs.__getitem__, self.dense)]
        return (
            [*map(kind_of, tensors)] == self.kinds(**dims)
            and all(map(Tensor.is_contiguous, dense))
            and not any(map(Tensor.is_neg, tensors))
            and not any(map(Tensor._is_zerotensor, tensors))
            and not reduce(operator.or_, map(Tensor.data_ptr, dense), 0) % ALIGNMENT
            and all(lies_as_declared(each, inputs[at], dims, self.device) for each, at in self.strided)
            and (self.device.type == "cpu" or all(map(has_plain_format, tensors)))
        )


def of_dims(trace: Trace, code: str, device: torch.device) -> Callable[..., Any]:
    """The manifest's extents are Python."""
    names = ", ".join(dim["name"] for dim in trace.kernel.manifest["dims"])
    function: Callable[..., Any] = eval(f"lambda {names}: {code}", {"torch": torch, "device": device})
    return function


def writes_shared_memory(inputs: Sequence[Tensor], pointers: Sequence[int], written: frozenset[int]) -> bool:
    """It may say so of views that only interleave."""
    reach = reach_of_written = 0
    for at in sorted(range(len(inputs)), key=pointers.__getitem__):
        tensor, start = inputs[at], pointers[at]
        if start < (reach if at in written else reach_of_written):
            return True
        stop = start + tensor.nbytes if tensor.is_contiguous() else span(tensor).stop
        reach = max(reach, stop)
        reach_of_written = max(reach_of_written, stop) if at in written else reach_of_written
    return False


class DirectLaunch:
    """`arguments` are those of a first call. Its parameters are checked again only when one has moved, since the
    graph's guards hold their layouts."""

    def __init__(self, trace: Trace, arguments: Sequence[Any], state: State) -> None:
        self.trace, kernel = trace, trace.kernel
        given, self.device = trace.bind(arguments, state)
        self.constants = [given[name] for name in trace.constants]
        numbers = {name: at for at, name in enumerate([*trace.inputs, *trace.constants])}
        self.sources = [numbers[each.name] for each in kernel._inputs]  # among the arguments and then the constants
        steady = {
            at
            for at, each in enumerate(kernel._inputs)
            if isinstance(given[each.name], torch.nn.Parameter) and all(isinstance(size, int) for size in each.shape)
        }
        self.steady = Group(trace, sorted(steady), self.device)
        self.others = Group(trace, [at for at in range(len(kernel._inputs)) if at not in steady], self.device)
        self.checked: list[int] | None = None  # the addresses of the steady inputs
        self.written = frozenset(at for at, each in enumerate(kernel._inputs) if each.role == "inout")
        layouts = (f"({formulas(each.shape)}, {formulas(each.strides)}), " for each in kernel._outputs)
        self.layouts = of_dims(trace, f"[{''.join(layouts)}]", self.device)
        self.pack = ctypes.c_void_p * (len(kernel._inputs) + len(kernel._outputs))

    def __call__(self, arguments: Sequence[Any], dims: dict[str, int]) -> list[Tensor] | None:
        """None if the call needs more care. `dims` are in the manifest's order, and lack only those of strides."""
        kernel, device = self.trace.kernel, self.device
        inputs = [*map([*arguments, *self.constants].__getitem__, self.sources)]
        if not PLAIN_TYPES.issuperset(map(type, inputs)):
            return None
        try:
            pointers = [*map(Tensor.data_ptr, inputs)]
            if len(dims) < len(declared := kernel.manifest["dims"]):
                dims = solve_dims(declared, [(each, inputs[at]) for each, at in self.others.strided], dims)
                check_ranges(declared, dims)
        except (RuntimeError, Error):
            return None
        if not all(pointers) and not all(map(is_addressable, inputs)):
            return None
        if (addresses := [*map(pointers.__getitem__, self.steady.places)]) != self.checked:
            if not self.steady.lies_ready(inputs, dims):
                return None
            self.checked = addresses
        if not self.others.lies_ready(inputs, dims):
            return None
        if self.written and writes_shared_memory(inputs, pointers, self.written):
            return None
        layouts = zip(kernel._outputs, self.layouts(**dims), strict=True)
        outputs = [allocate(argument, shape, strides, device) for argument, (shape, strides) in layouts]
        sizes = (ctypes.c_int64 * (len(dims) + 1))(*dims.values())
        length = kernel._library.ptoc_workspace_bytes(sizes)
        workspace = torch.empty(length, dtype=torch.uint8, device=device) if length else None
        kernel._launch(self.pack(*pointers, *map(Tensor.data_ptr, outputs)), workspace, sizes, device)
        if self.written:
            torch.autograd.graph.increment_version([inputs[at] for at in self.written if not inputs[at].is_inference()])
        return self.trace.results(outputs, device)
