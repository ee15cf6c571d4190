"""Calling a kernel.so with PyTorch's tensors."""

import ctypes
import hashlib
import json
import os
import struct
import tempfile
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path
from typing import Any

import torch

from ._command import SEAL, SEAL_BYTES, is_sealed
from ._contract import Argument, solve_dims
from ._errors import Error, LaunchFailed, warn
from ._fractals import copy_to_fractals
from ._launch import Launch, Resident, allocate, layout_of, layout_of_output, placed, remember
from ._memory import check_addressable, current_device, from_number, moved
from ._tensors import FLOAT4_PAIRS, read_weights

KNOWN_ABI = 1
LIBRARIES: dict[bytes, ctypes.CDLL] = {}


def is_cut_off(contents: bytes) -> bool:
    """The loader crashes on such a file. The section headers are the last part of an ELF library."""
    header = struct.Struct("<4s36xQ10xHH2x")
    magic, offset, size, count = header.unpack_from(contents.ljust(header.size, b"\0"))
    return bool(magic == b"\x7fELF" and offset + size * count > len(contents))


def open_library(path: Path) -> ctypes.CDLL:
    """The loader knows a library by its path, and would give the old one for a file that has been rebuilt."""
    contents = path.read_bytes()
    if is_cut_off(contents):
        raise OSError("the file is cut off")
    if contents[-SEAL_BYTES:].startswith(SEAL) and not is_sealed(contents):
        raise OSError("the file is damaged")
    digest = hashlib.sha256(contents)
    if digest.digest() not in LIBRARIES:
        with tempfile.TemporaryDirectory() as folder:
            copy = Path(folder, f"{digest.hexdigest()}.so")
            copy.write_bytes(contents)
            LIBRARIES[digest.digest()] = ctypes.CDLL(str(copy))
    library = LIBRARIES[digest.digest()]
    library.ptoc_manifest.restype = library.ptoc_last_error.restype = ctypes.c_char_p
    library.ptoc_workspace_bytes.restype = ctypes.c_int64
    library.ptoc_launch.argtypes = [ctypes.c_void_p] * 4
    return library


def warn_if_detached(inputs: Iterable[tuple[str, Any]]) -> None:
    names = [name for name, tensor in inputs if isinstance(tensor, torch.Tensor) and tensor.requires_grad]
    if names and torch.is_grad_enabled():
        warn(
            f"{names[0]} requires a gradient, but a ptoc kernel's results are detached, so none flows through them; "
            "call it under torch.no_grad(), or use ptoc.compile(grad=True)"
        )


@dataclass
class Weights:
    """An imported model's, on one device."""

    tensors: dict[str, torch.Tensor]  # those that are laid out have only their shapes
    laid_out: dict[str, torch.Tensor]
    resident: Resident


class Kernel:
    """A compiled kernel. Call it with its inputs, in order or by name; it returns its outputs."""

    def __init__(self, path: Path) -> None:
        self.path = path
        try:
            self._library = open_library(path)
        except (OSError, AttributeError) as error:
            raise Error(f"cannot load {path} as a kernel: {error}") from error
        self.manifest: dict[str, Any] = json.loads(self._library.ptoc_manifest())
        if self.manifest["abi"] > KNOWN_ABI:
            raise Error(f"{path} has interface version {self.manifest['abi']}, and this ptoc knows only {KNOWN_ABI}")
        arguments = [Argument.from_manifest(entry) for entry in self.manifest["tensors"]]
        self._inputs = [argument for argument in arguments if argument.role != "output"]
        self._outputs = arguments[len(self._inputs) :]
        self._passed = [argument for argument in self._inputs if not argument.is_weight]
        self._by_name = {argument.name: argument for argument in self._inputs}
        self._no_residents = Resident(self)
        self._weights: dict[torch.device, Weights] = {}

    def __call__(self, *tensors: Any, dims: Mapping[str, int] | None = None, **named: Any) -> Any:
        if len(tensors) > len(self._passed):
            raise Error(f"{self.manifest['name']} takes {len(self._passed)} inputs, not {len(tensors)}")
        given = {argument.name: tensor for argument, tensor in zip(self._passed, tensors, strict=False)}
        for name in named:
            if name in given or name not in self._by_name:
                raise Error(f"{name} is given twice" if name in given else f"the kernel has no input {name}")
        return self._call_with(given | named, dims or {}, exact=[*given, *named])

    def _call_with(self, given: dict[str, Any], known: Mapping[str, int], exact: Collection[str]) -> Any:
        """The tensors in `exact` are refused unless they have the declared strides."""
        for name, tensor in given.items():
            if isinstance(tensor, torch.Tensor):
                check_addressable(name, tensor)
                argument = self._by_name[name]
                if not tensor.is_contiguous() and name in exact and not argument.strides and not argument.is_nz:
                    raise Error(f"{name} is not contiguous; pass {name}.contiguous()")
        warn_if_detached(given.items())
        device = self._device_of(given)
        resident, laid_out = None, {}
        overridden = [name for name in given if self._by_name[name].is_weight]
        if len(overridden) < len(self._inputs) - len(self._passed):
            weights = self._weights_on(device)
            if overridden:
                laid_out = {name: fractals for name, fractals in weights.laid_out.items() if name not in given}
                given = weights.tensors | given
            else:
                resident, laid_out = weights.resident, weights.laid_out
                given = {each.name: given.get(each.name, weights.tensors.get(each.name)) for _, each in resident.free}
        outputs = self._run(given, known, device, exact, laid_out, resident)
        return outputs[0] if len(outputs) == 1 else tuple(outputs) or None

    def _device_of(self, given: Mapping[str, Any]) -> torch.device:
        """That of the inputs, or the current one if there are none. A number or an empty tensor may be on the host."""
        target = self.manifest["target"]
        kind = "npu" if target == "npu" else "cpu"
        devices = set()
        for name, tensor in given.items():
            if not isinstance(tensor, torch.Tensor):
                continue
            if tensor.device.type == kind:
                devices.add(tensor.device)
            elif (tensor.ndim and tensor.numel()) or tensor.device.type != "cpu":
                raise Error(f"{name} is on {tensor.device}, but a kernel for {target} needs it on {kind}")
        if len(devices) > 1:
            raise Error(f"the inputs are on several devices: {', '.join(sorted(map(str, devices)))}")
        return devices.pop() if devices else current_device(kind)

    def _weights_on(self, device: torch.device) -> Weights:
        if device not in self._weights:
            weights = read_weights(self.path.with_suffix(".safetensors"))
            stored = [argument for argument in self._inputs if argument.is_weight and argument.name in weights]
            names = [
                each.name for each in stored if each.is_nz and each.role == "input" and weights[each.name].ndim > 1
            ]
            laid_out = {name: copy_to_fractals(name, weights[name], device) for name in names}
            tensors = {
                name: weights[name].to("meta") if name in laid_out else moved(name, weights[name], device)
                for name in (argument.name for argument in stored)
            }
            self._weights[device] = Weights(tensors, laid_out, Resident(self).extended(tensors, device, laid_out))
        return self._weights[device]

    def _checked(self, argument: Argument, tensor: Any, device: torch.device) -> torch.Tensor:
        name = argument.name
        if isinstance(tensor, int | float) and not argument.shape and argument.role == "input":
            tensor = from_number(name, tensor, argument.dtype, device)
        if not isinstance(tensor, torch.Tensor):
            raise Error(f"the input {name} is missing" if tensor is None else f"{name} must be a tensor")
        if argument.holders and tensor.dtype not in argument.holders:
            holders = " or ".join(map(str, argument.holders))
            raise Error(f"{name} has 4-bit elements, so it must be packed into {holders}, not {tensor.dtype}")
        if not argument.holders and tensor.dtype != argument.dtype:
            raise Error(f"{name} must be {argument.dtype}, not {tensor.dtype}")
        return tensor.view(torch.uint8) if tensor.dtype in FLOAT4_PAIRS else tensor  # which PyTorch can copy

    def _run(
        self,
        given: Mapping[str, Any],
        known: Mapping[str, int],
        device: torch.device,
        exact: Collection[str],
        laid_out: Mapping[str, torch.Tensor],
        resident: Resident | None = None,
    ) -> list[torch.Tensor]:
        """`given` holds all inputs that are not resident. They are copied where need be, unless `laid_out` has them."""
        resident = resident or self._no_residents
        tensors = [self._checked(argument, given.get(argument.name), device) for _, argument in resident.free]
        key = *map(layout_of, tensors), *known.items(), device, *exact
        if not (launch := resident.launches.get(key)):
            launch = Launch(self, resident, tensors, known, device, exact)
            remember(resident.launches, key, launch)
        copies = {}
        for written, other in launch.overlaps(tensors) if launch.may_overlap(tensors) else ():
            if (argument := self._by_name[other]).role == "inout":
                raise Error(f"{written} and {other} are both updated in place, and share memory")
            copies[other] = placed(argument, self._checked(argument, given[other], device), launch.dims, device, True)
        return launch.run(tensors, {**laid_out, **copies} if copies else laid_out)

    def _launch(self, pointers: Any, workspace: torch.Tensor | None, sizes: Any, device: torch.device) -> None:
        scratch = None if workspace is None else workspace.data_ptr()
        if device.type == "npu":
            npu = torch.get_device_module(device)
            # Reading the stream drains torch_npu's own queue, so it is read anew, and after every other operation.
            with npu.device(device):
                status = self._library.ptoc_launch(npu.current_stream().npu_stream, pointers, scratch, sizes)
        else:
            status = self._library.ptoc_launch(None, pointers, scratch, sizes)
        if status:
            raise LaunchFailed(self._library.ptoc_last_error().decode(errors="replace"))

    def _run_as_operator(self, tensors: Sequence[torch.Tensor]) -> Any:
        given = {argument.name: tensor for argument, tensor in zip(self._passed, tensors, strict=True)}
        return self._call_with(given, {}, exact=[each.name for each in self._passed if each.role == "inout"])

    def register(self, name: str) -> Any:
        """Makes it the operator `torch.ops.NAMESPACE.NAME`, for a name of the form "NAMESPACE::NAME"."""
        count = len(self._outputs)
        written = [i for i, argument in enumerate(self._passed) if argument.role == "inout"]
        parameters = [f"Tensor{f'(a{i}!)' if i in written else ''} x{i}" for i in range(len(self._passed))]
        results = "Tensor" if count == 1 else f"({', '.join(['Tensor'] * count)})"

        def run(*tensors: torch.Tensor) -> Any:
            with torch.no_grad():
                return self._run_as_operator(tensors)

        def fake(*tensors: torch.Tensor) -> Any:
            dims = solve_dims(self.manifest["dims"], list(zip(self._passed, tensors, strict=True)), {})
            outputs = [allocate(each, *layout_of_output(each, dims), tensors[0].device) for each in self._outputs]
            return outputs[0] if count == 1 else tuple(outputs) or None

        schema = f"({', '.join(parameters)}) -> {results}"
        operator = torch.library.custom_op(name, run, mutates_args=[f"x{i}" for i in written], schema=schema)
        operator.register_fake(fake)
        return operator


def load(path: str | os.PathLike[str]) -> Kernel:
    """Opens a saved model's folder, or a kernel.so. An imported model's weights are in the .safetensors beside that."""
    if os.path.isdir(path):
        return import_module("._stored", __package__).load_folder(Path(path).absolute())  # type: ignore[no-any-return]
    return Kernel(Path(path).absolute())
