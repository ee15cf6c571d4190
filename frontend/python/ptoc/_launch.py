"""A launch of a kernel. What follows from the layouts of its inputs is worked out once, and not in each call."""

import copy
import ctypes
import operator
from bisect import bisect_left
from collections.abc import Collection, Hashable, Mapping, Sequence
from itertools import accumulate
from typing import TYPE_CHECKING, Any

import torch

from ._contract import Argument, check_ranges, check_strides, shape_at, solve_dims
from ._fractals import copy_to_fractals, empty_fractals, from_fractals, in_fractals
from ._memory import (
    ALIGNMENT,
    check_addressable,
    check_not_expanded,
    copied,
    dense,
    has_plain_format,
    overlapping,
    span,
    strided,
    write_back,
)
from ._strides import has_strides

if TYPE_CHECKING:
    from ._kernel import Kernel

MOST_LAYOUTS = 256  # of those for which launches are kept
version_of, first_of = operator.attrgetter("_version"), operator.itemgetter(0)


def remember(table: dict[Any, Any], key: Hashable, value: Any) -> None:
    if len(table) >= MOST_LAYOUTS:
        table.clear()
    table[key] = value


def layout_of(tensor: torch.Tensor) -> Hashable:
    """All about it but its address and its values. It may raise a RuntimeError if the tensor is not addressable."""
    if type(tensor) is not torch.Tensor:
        check_addressable("an input", tensor)
    return tensor.shape, tensor.stride(), tensor.dtype, tensor.device, tensor.is_neg(), not tensor.data_ptr()


def placed(
    argument: Argument, tensor: torch.Tensor, dims: Mapping[str, int], device: torch.device, is_copy: bool = False
) -> torch.Tensor:
    """The tensor as the kernel takes it. That is a copy with `is_copy`, or where the tensor lies in another way."""
    name = argument.name
    if argument.is_nz:
        return (copy_to_fractals if is_copy else in_fractals)(name, tensor, device)
    if not argument.strides:
        tensor = dense(name, tensor, device)
        return tensor.detach().clone() if is_copy else tensor
    *strides, last = shape_at(argument.strides, dims)
    count = argument.per_item(tensor.dtype)
    if any(size > 1 and stride % count for size, stride in zip(tensor.shape, strides, strict=False)):
        tensor, count = dense(name, tensor, device).view(torch.uint8), 2  # rows may start inside a word
    strides = [*(stride // count for stride in strides), last]
    tensor = strided(name, tensor, device, strides)
    return copied(name, tensor, strides) if is_copy else tensor


def lies_as_declared(argument: Argument, tensor: torch.Tensor, dims: Mapping[str, int], device: torch.device) -> bool:
    """By its layout. Its address may still be unaligned, and its format one of torch_npu's own."""
    if argument.is_nz or tensor.device != device or tensor.is_neg() or tensor._is_zerotensor():
        return False
    if not argument.strides:
        return tensor.is_contiguous()
    return not argument.holders and has_strides(tensor, shape_at(argument.strides, dims))


def is_ready(argument: Argument, tensor: torch.Tensor) -> bool:
    """The rest of what `lies_as_declared` asks."""
    return bool(argument.strides or not tensor.data_ptr() % ALIGNMENT) and has_plain_format(tensor)


def layout_of_output(argument: Argument, dims: Mapping[str, Any]) -> tuple[list[Any], list[Any]]:
    """The shape and the strides of the tensor that holds it."""
    shape, strides = shape_at(argument.shape, dims), shape_at(argument.strides, dims)
    if argument.holders:
        return [*shape[:-1], shape[-1] // 2], [*(stride // 2 for stride in strides[:-1]), *strides[-1:]]
    return shape, strides


def allocate(argument: Argument, shape: Sequence[Any], strides: Sequence[Any], device: torch.device) -> torch.Tensor:
    if strides:
        return torch.empty_strided(shape, strides, dtype=argument.dtype, device=device)
    return torch.empty(shape, dtype=argument.dtype, device=device)


class Spans:
    """Ranges of addresses."""

    def __init__(self, spans: Sequence[range] = ()) -> None:
        ordered = sorted((each.start, each.stop) for each in spans if each)
        self.starts, self.stops = [start for start, _ in ordered], [*accumulate((stop for _, stop in ordered), max)]

    def meet(self, start: int, stop: int) -> bool:
        count = bisect_left(self.starts, stop)
        return count > 0 and self.stops[count - 1] > start


class Resident:
    """Inputs that stay the same from call to call, such as weights. Each is checked once, and used where it lies."""

    def __init__(self, kernel: "Kernel") -> None:
        self.free = [*enumerate(kernel._inputs)]  # the others, with their places
        self.pointers = (ctypes.c_void_p * (len(kernel._inputs) + len(kernel._outputs)))()
        self.spans: list[tuple[Spans, Spans]] = []  # of all of them, and of those that the kernel writes
        self.updated: list[torch.Tensor] = []  # of which autograd has to learn
        self.launches: dict[Hashable, Launch] = {}
        self._kept: list[list[torch.Tensor]] = []
        self._copied: list[torch.Tensor] = []
        self._versions: list[int] = []

    def extended(
        self, given: Mapping[str, torch.Tensor], device: torch.device, laid_out: Mapping[str, torch.Tensor]
    ) -> "Resident":
        """By those of the tensors that need no copy, have fixed sizes, and share no memory that is written."""
        taken = {at: each for at, each in self.free if each.name in given and can_stay(each, given[each.name])}
        taken = {
            at: each
            for at, each in taken.items()
            if each.name in laid_out
            or (lies_as_declared(each, given[each.name], {}, device) and is_ready(each, given[each.name]))
        }
        tensors = {each.name: given[each.name] for each in taken.values()}
        updated = {each.name: given[each.name] for each in taken.values() if each.role == "inout"}
        spans = {name: span(tensor) for name, tensor in tensors.items() if not tensor.is_meta}
        if any(overlapping(updated, tensors)) or any(
            self._meets(each.start, each.stop, name in updated) for name, each in spans.items()
        ):
            return self
        new = copy.copy(self)
        new.free, new.launches = [pair for pair in self.free if pair[0] not in taken], {}
        new.pointers = type(self.pointers).from_buffer_copy(self.pointers)
        for at, argument in taken.items():
            new.pointers[at] = laid_out.get(argument.name, tensors[argument.name]).data_ptr()
        new.spans = [*self.spans, (Spans([*spans.values()]), Spans([spans[name] for name in updated]))]
        new.updated = self.updated + [each for each in updated.values() if not each.is_inference()]
        new._kept = [*self._kept, [*tensors.values(), *laid_out.values()]]
        if copied := [each for name, each in tensors.items() if name in laid_out and not each.is_inference()]:
            new._copied, new._versions = self._copied + copied, [*self._versions, *map(version_of, copied)]
        return new

    def _meets(self, start: int, stop: int, is_written: bool) -> bool:
        """Whether a tensor at these addresses may share memory with one of these, where either is written."""
        return start < stop and any(pair[not is_written].meet(start, stop) for pair in self.spans)

    def is_stale(self) -> bool:
        """Whether a tensor has been written since it was laid out."""
        return bool(self._copied) and [*map(version_of, self._copied)] != self._versions


def can_stay(argument: Argument, tensor: torch.Tensor) -> bool:
    is_fixed = not any(isinstance(extent, str) for extent in argument.strides)
    has_type = tensor.dtype in (argument.holders or [argument.dtype])
    return is_fixed and has_type and [*argument.unpacked(tensor).shape] == argument.shape


class Launch:
    """For all calls whose free inputs have the layouts of `tensors`. Those in `exact` need the declared strides."""

    def __init__(
        self,
        kernel: "Kernel",
        resident: Resident,
        tensors: Sequence[torch.Tensor],
        known: Mapping[str, int],
        device: torch.device,
        exact: Collection[str] = (),
    ) -> None:
        self.kernel, self.device = kernel, device
        self.pointers, self.updated, self.resident_spans = resident.pointers, resident.updated, resident.spans
        self.arguments = [argument for _, argument in resident.free]
        self.places = [*(at for at, _ in resident.free), *range(len(kernel._inputs), len(resident.pointers))]
        inputs, declared = [*zip(self.arguments, tensors, strict=True)], kernel.manifest["dims"]
        self.dims = dims = solve_dims(declared, inputs, known)
        check_ranges(declared, dims)
        for argument, tensor in inputs:
            if argument.name in exact:
                check_strides(declared, argument, tensor, dims)
            if argument.role == "inout":
                check_not_expanded(argument.name, tensor)
        self.sizes = (ctypes.c_int64 * (len(dims) + 1))(*dims.values())
        self.workspace_bytes = kernel._library.ptoc_workspace_bytes(self.sizes)
        self.are_plain = [lies_as_declared(argument, tensor, dims, device) for argument, tensor in inputs]
        self.written = [at for at, argument in enumerate(self.arguments) if argument.role == "inout"]
        writes = self.written or any(written.starts for _, written in resident.spans)
        self.lengths = [len(span(tensor)) for tensor in tensors] if writes else []
        self.outputs = [(argument, *layout_of_output(argument, dims)) for argument in kernel._outputs]

    def overlaps(self, tensors: Sequence[torch.Tensor]) -> list[tuple[str, str]]:
        """Among the free inputs, as `overlapping` gives them."""
        if not self.written:
            return []
        named = {argument.name: tensor for argument, tensor in zip(self.arguments, tensors, strict=True)}
        return [*overlapping({self.arguments[at].name: tensors[at] for at in self.written}, named)]

    def may_overlap(self, tensors: Sequence[torch.Tensor]) -> bool:
        """A quick test, which includes the resident inputs."""
        if not self.lengths:
            return False
        starts = map(torch.Tensor.data_ptr, tensors)
        reach = reach_of_written = 0
        for start, length, argument in sorted(zip(starts, self.lengths, self.arguments, strict=True), key=first_of):
            if not length:
                continue
            stop, is_written = start + length, argument.role == "inout"
            if start < (reach if is_written else reach_of_written):
                return True
            for pair in self.resident_spans:
                if pair[not is_written].meet(start, stop):
                    return True
            reach = max(reach, stop)
            reach_of_written = max(reach_of_written, stop) if is_written else reach_of_written
        return False

    def run(self, tensors: Sequence[torch.Tensor], ready: Mapping[str, torch.Tensor]) -> list[torch.Tensor]:
        """It copies what the kernel cannot use where it lies. `ready` has copies that were made before."""
        device, used = self.device, []
        for argument, tensor, is_plain in zip(self.arguments, tensors, self.are_plain, strict=True):
            if argument.name in ready:
                tensor = ready[argument.name]
            elif not is_plain or not is_ready(argument, tensor):
                tensor = placed(argument, tensor, self.dims, device)
            used.append(tensor)
        outputs: list[torch.Tensor] = []
        to_convert = []
        for argument, shape, strides in self.outputs:
            if argument.is_nz:
                fractals, has_format = empty_fractals(shape, argument.dtype, device)
                to_convert += [] if has_format else [len(outputs)]
                outputs.append(fractals)
            else:
                outputs.append(allocate(argument, shape, strides, device))
        used += outputs
        pointers = type(self.pointers).from_buffer_copy(self.pointers)
        for place, tensor in zip(self.places, used, strict=True):
            pointers[place] = tensor.data_ptr()
        size = self.workspace_bytes
        workspace = torch.empty(size, dtype=torch.uint8, device=device) if size else None
        self.kernel._launch(pointers, workspace, self.sizes, device)
        if self.updated:
            torch.autograd.graph.increment_version(self.updated)
        for at in self.written:
            tensor, new = tensors[at], used[at]
            is_converted = self.arguments[at].is_nz and new is not tensor
            write_back(tensor, from_fractals(new, tensor.shape, tensor.dtype) if is_converted else new)
        for at in to_convert:
            outputs[at] = from_fractals(outputs[at], self.outputs[at][1], self.outputs[at][0].dtype)
        return outputs
