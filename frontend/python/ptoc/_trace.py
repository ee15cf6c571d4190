"""One trace of a model with its kernel, and the calls for which it is right."""

from collections.abc import Hashable, Mapping, Sequence
from pathlib import Path
from typing import Any

import sympy
import torch

from ._capture import Capture
from ._contract import check_ranges, check_strides, solve_dims
from ._errors import Error
from ._fractals import LaidOutWeights
from ._kernel import Kernel
from ._memory import check_addressable, moved
from ._options import Options
from ._program import Constant, Program
from ._state import State, memory_of


def build_for(text: str, tensors: Sequence[Any], **options: Any) -> Path:
    return Options(**options).build(text, tensors)


def holds(guard: sympy.Basic, sizes: Mapping[sympy.Symbol, int]) -> bool:
    try:
        return bool(guard.xreplace({symbol: sympy.Integer(size) for symbol, size in sizes.items()}))
    except (ArithmeticError, AssertionError, TypeError):  # as for a division by a size that another guard rules out
        return False


class Trace:
    """`state` is the model's at the time of the trace."""

    def __init__(self, path: Path, captured: Capture, program: Program, state: State) -> None:
        self.kernel, self.source = Kernel(path), program.text
        self.inputs, self.outputs, self.result_structure = program.inputs, program.outputs, captured.result_structure
        self.guards, self.symbols = captured.guards, program.symbols
        self.counts_from_storage = captured.counts_from_storage
        self.updated = [each.name for each in self.kernel._inputs if each.role == "inout"]
        values = [each.meta.get("val") if isinstance(each, torch.fx.Node) else None for each in captured.results]
        self.result_devices = [value.device if isinstance(value, torch.Tensor) else None for value in values]

        places = {name: state.places.get(memory_of(weight)) for name, weight in program.weights.items()}
        self.places = {name: place for name, place in places.items() if place is not None}
        self.constants = {name: program.weights[name] for name in places.keys() - self.places.keys()}
        self.moved_constants: dict[torch.device, dict[str, torch.Tensor]] = {}
        read = {state.places.get(memory_of(each)): each for each in captured.read}
        self.fixed = {place: tensor.detach().clone() for place, tensor in read.items() if place is not None}
        self.verdicts: dict[Hashable, bool] = {}

    def accepts(self, leaves: Sequence[Any], state: State) -> bool:
        if not all(torch.equal(state.tensors[place], value) for place, value in self.fixed.items()):
            return False
        layouts = tuple((leaf.shape, leaf.stride()) for leaf, name in zip(leaves, self.inputs, strict=True) if name)
        if layouts not in self.verdicts:
            self.verdicts[layouts] = self.accepts_layouts(leaves)
        return self.verdicts[layouts]

    def accepts_layouts(self, leaves: Sequence[Any]) -> bool:
        arguments = {each.name: each for each in self.kernel._inputs}
        tensors = [(arguments[name], leaf) for leaf, name in zip(leaves, self.inputs, strict=True) if name]
        declared = self.kernel.manifest["dims"]
        try:
            dims = solve_dims(declared, tensors, {})
            check_ranges(declared, dims)
            for argument, tensor in tensors:
                check_strides(declared, argument, tensor, dims)
        except Error:
            return False
        # A symbol that became a fixed dim has its example's size, at which every guard holds.
        sizes = {symbol: dims[dim.name] for symbol, dim in self.symbols.items() if dim.name in dims}
        return all(holds(guard, sizes) for guard in self.guards if guard.free_symbols <= sizes.keys())

    def bind(self, leaves: Sequence[Any], state: State) -> tuple[dict[str, torch.Tensor], torch.device]:
        """All of the kernel's inputs by name, and the device to run on."""
        given = {name: leaf for leaf, name in zip(leaves, self.inputs, strict=True) if name}
        weights = {name: state.tensors[place] for name, place in self.places.items()}
        for name, weight in weights.items():
            check_addressable(name, weight)
        for name, tensor in (given | weights).items() if self.counts_from_storage else ():
            if tensor.storage_offset():
                raise Error(f"as_strided is given an offset into the storage, so {name} must start where that does")
        device = self.kernel._device_of(given if any(each.ndim for each in given.values()) else given | weights)
        if device not in self.moved_constants:
            self.moved_constants[device] = {name: moved(name, each, device) for name, each in self.constants.items()}
        return given | weights | self.moved_constants[device], device

    def run(
        self,
        given: Mapping[str, torch.Tensor],
        device: torch.device,
        copies: LaidOutWeights | None = None,
        dims: Mapping[str, int] | None = None,
    ) -> list[Any]:
        """The leaves of the result. `copies` keeps the weights that the kernel takes as NZ.

        `dims` has at least those that do not follow from the shapes.
        """
        names = [each.name for each in self.kernel._inputs if each.is_nz]
        laid_out = {name: copies.get(name, given[name], device) for name in names} if copies else {}
        outputs = iter(self.kernel._run(given, dims or {}, device, (), laid_out))
        return [
            place.value if isinstance(place, Constant) else next(outputs).to(wanted)
            for place, wanted in zip(self.outputs, self.result_devices, strict=True)
        ]
