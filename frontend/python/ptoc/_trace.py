"""One trace of a model with its kernel, and the calls for which it is right."""

from collections.abc import Container, Hashable, Mapping, Sequence
from pathlib import Path
from typing import Any

import torch
from torch.utils._sympy.printers import PythonPrinter

from ._capture import Capture
from ._contract import check_ranges, check_strides, solve_dims
from ._errors import Error
from ._fractals import LaidOutWeights
from ._guards import Guards
from ._kernel import Kernel
from ._launch import remember
from ._memory import check_addressable, moved
from ._options import Options
from ._program import Program
from ._state import State, memory_of


def build_for(text: str, tensors: Sequence[Any], **options: Any) -> Path:
    return Options(**options).build(text, tensors)


def guards_for(captured: Capture, program: Program, dims: Container[str]) -> Guards:
    """A symbol that became a fixed dim has its example's size, at which every guard holds."""
    symbols = {symbol: dim.name for symbol, dim in program.symbols.items() if symbol.is_Symbol and dim.name in dims}
    texts = [PythonPrinter().doprint(guard) for guard in captured.guards if guard.free_symbols <= symbols.keys()]
    return Guards(texts, {symbol.name: dim for symbol, dim in symbols.items()})


class Trace:
    """`state` is the model's at the time of the trace."""

    def __init__(self, path: Path, captured: Capture, program: Program, state: State) -> None:
        self._start(Kernel(path), program.text)
        self.inputs, self.outputs, self.result_structure = program.inputs, program.outputs, captured.result_structure
        self.guards = guards_for(captured, program, {dim["name"] for dim in self.kernel.manifest["dims"]})
        self.counts_from_storage = captured.counts_from_storage
        values = [each.meta.get("val") if isinstance(each, torch.fx.Node) else None for each in captured.results]
        self.result_devices = [value.device if isinstance(value, torch.Tensor) else None for value in values]

        places = {name: state.places.get(memory_of(weight)) for name, weight in program.weights.items()}
        self.places = {name: place for name, place in places.items() if place is not None}
        self.constants = {name: program.weights[name] for name, place in places.items() if place is None}
        read = {state.places.get(memory_of(each)): each for each in captured.read}
        self.fixed = {place: tensor.detach().clone() for place, tensor in read.items() if place is not None}

    def _start(self, kernel: Kernel, source: str) -> None:
        self.kernel, self.source = kernel, source
        self.updated = [each.name for each in kernel._inputs if each.role == "inout"]
        self._in_fractals = [each.name for each in kernel._inputs if each.is_nz]
        self._moved_constants: dict[torch.device, dict[str, torch.Tensor]] = {}
        self._verdicts: dict[Hashable, bool] = {}

    def has_its_values(self, state: State) -> bool:
        """Of the tensors that the model read on the host."""
        return not self.fixed or all(torch.equal(state.tensors[place], value) for place, value in self.fixed.items())

    def accepts(self, leaves: Sequence[Any], state: State) -> bool:
        if not self.has_its_values(state):
            return False
        given = self.named(leaves)
        layouts = tuple([(leaf.shape, leaf.stride()) for leaf in given.values()])
        if (verdict := self._verdicts.get(layouts)) is None:
            remember(self._verdicts, layouts, verdict := self._accepts_layouts(given))
        return verdict

    def _accepts_layouts(self, given: Mapping[str, torch.Tensor]) -> bool:
        tensors = [(self.kernel._by_name[name], leaf) for name, leaf in given.items()]
        declared = self.kernel.manifest["dims"]
        try:
            dims = solve_dims(declared, tensors, {})
            check_ranges(declared, dims)
            for argument, tensor in tensors:
                check_strides(declared, argument, tensor, dims)
        except Error:
            return False
        return self.guards.hold(dims)

    def named(self, leaves: Sequence[Any]) -> dict[str, torch.Tensor]:
        return {name: leaf for leaf, name in zip(leaves, self.inputs, strict=True) if name}

    def device_for(self, given: Mapping[str, torch.Tensor], state: State) -> torch.device:
        """That of the arguments, or of the weights if the arguments are only numbers."""
        if any(each.ndim and each.numel() for each in given.values()):
            return self.kernel._device_of(given)
        return self.kernel._device_of({**given, **self._weights_in(state)})

    def _weights_in(self, state: State) -> dict[str, torch.Tensor]:
        weights = {name: state.tensors[place] for name, place in self.places.items()}
        for name, weight in weights.items():
            check_addressable(name, weight)
            if weight.is_meta:
                label = f"in {state.labels[self.places[name]]}" if name.startswith("lifted_tensor") else name
                raise Error(f"the weight {label} is on meta, and has no values; load the model's weights before a call")
        return weights

    def weights_on(self, device: torch.device, state: State) -> dict[str, torch.Tensor]:
        """The model's own are where the model has them."""
        if device not in self._moved_constants:
            self._moved_constants[device] = {name: moved(name, each, device) for name, each in self.constants.items()}
        return self._weights_in(state) | self._moved_constants[device]

    def laid_out(
        self, weights: Mapping[str, torch.Tensor], device: torch.device, copies: LaidOutWeights
    ) -> dict[str, torch.Tensor]:
        """Those that the kernel takes as NZ."""
        return {name: copies.get(name, weights[name], device) for name in self._in_fractals}

    def bind(self, leaves: Sequence[Any], state: State) -> tuple[dict[str, torch.Tensor], torch.device]:
        """All of the kernel's inputs by name, and the device to run on."""
        given = self.named(leaves)
        for name, tensor in (given | self._weights_in(state)).items() if self.counts_from_storage else ():
            if tensor.storage_offset():
                raise Error(f"as_strided is given an offset into the storage, so {name} must start where that does")
        device = self.device_for(given, state)
        return given | self.weights_on(device, state), device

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
        laid_out = self.laid_out(given, device, copies) if copies else {}
        return self.results(self.kernel._run(given, dims or {}, device, (), laid_out), device)

    def results(self, outputs: Sequence[torch.Tensor], device: torch.device) -> list[Any]:
        """The leaves of the result, from the kernel's outputs on the device."""
        remaining = iter(outputs)
        return [
            place.value
            if wanted is None
            else next(remaining)
            if wanted == device
            else to_device(next(remaining), wanted)
            for place, wanted in zip(self.outputs, self.result_devices, strict=True)
        ]


def to_device(result: torch.Tensor, device: torch.device) -> torch.Tensor:
    """A copy would wait for the stream, even of an empty tensor."""
    return result.to(device) if result.numel() else torch.empty(result.shape, dtype=result.dtype, device=device)
