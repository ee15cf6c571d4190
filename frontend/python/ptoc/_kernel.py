"""Calling a kernel.so with PyTorch's tensors."""

import ctypes
import hashlib
import json
import os
import struct
import tempfile
from collections.abc import Collection, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import torch

from ._command import SEAL, SEAL_BYTES, is_sealed
from ._contract import Argument, check_ranges, check_strides, shape_at, solve_dims
from ._errors import Error, LaunchFailed, warn
from ._fractals import copy_to_fractals, empty_fractals, from_fractals, in_fractals
from ._memory import (
    check_addressable,
    copied,
    current_device,
    dense,
    from_number,
    moved,
    overlapping,
    strided,
    write_back,
)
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


def layout_of_output(argument: Argument, dims: Mapping[str, Any]) -> tuple[list[Any], list[Any]]:
    """The shape and the strides of the tensor that holds it."""
    shape, strides = shape_at(argument.shape, dims), shape_at(argument.strides, dims)
    if argument.holders:
        return [*shape[:-1], shape[-1] // 2], [*(stride // 2 for stride in strides[:-1]), *strides[-1:]]
    return shape, strides


def allocate(argument: Argument, dims: Mapping[str, Any], device: torch.device) -> torch.Tensor:
    shape, strides = layout_of_output(argument, dims)
    if strides:
        return torch.empty_strided(shape, strides, dtype=argument.dtype, device=device)
    return torch.empty(shape, dtype=argument.dtype, device=device)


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
        self._weights: dict[torch.device, dict[str, torch.Tensor]] = {}
        self._laid_out: dict[torch.device, dict[str, torch.Tensor]] = {}  # in `_weights` these have only their shapes

    def __call__(self, *tensors: Any, dims: Mapping[str, int] | None = None, **named: Any) -> Any:
        if len(tensors) > len(self._passed):
            raise Error(f"{self.manifest['name']} takes {len(self._passed)} inputs, not {len(tensors)}")
        given = {argument.name: tensor for argument, tensor in zip(self._passed, tensors, strict=False)}
        for name in named:
            if name in given or all(name != argument.name for argument in self._inputs):
                raise Error(f"{name} is given twice" if name in given else f"the kernel has no input {name}")
        return self._call_with(given | named, dims or {}, exact=[*given, *named])

    def _call_with(self, given: dict[str, Any], known: Mapping[str, int], exact: Collection[str]) -> Any:
        """The tensors in `exact` are refused unless they have the declared strides."""
        are_dense = {argument.name for argument in self._inputs if not argument.strides and not argument.is_nz}
        for name, tensor in given.items():
            if isinstance(tensor, torch.Tensor):
                check_addressable(name, tensor)
                if name in exact and name in are_dense and not tensor.is_contiguous():
                    raise Error(f"{name} is not contiguous; pass {name}.contiguous()")
        warn_if_detached(given.items())
        device = self._device_of(given)
        laid_out = {}
        if any(argument.is_weight and argument.name not in given for argument in self._inputs):
            weights = self._weights_on(device)
            laid_out = {name: fractals for name, fractals in self._laid_out[device].items() if name not in given}
            given = weights | given
        outputs = self._run(given, known, device, exact, laid_out)
        return outputs[0] if len(outputs) == 1 else tuple(outputs) or None

    def _device_of(self, given: Mapping[str, Any]) -> torch.device:
        """That of the inputs, or the current one if there are none. A tensor without axes may be on the host."""
        target = self.manifest["target"]
        kind = "npu" if target == "npu" else "cpu"
        devices = set()
        for name, tensor in given.items():
            if not isinstance(tensor, torch.Tensor):
                continue
            if tensor.device.type == kind:
                devices.add(tensor.device)
            elif tensor.ndim or tensor.device.type != "cpu":
                raise Error(f"{name} is on {tensor.device}, but a kernel for {target} needs it on {kind}")
        if len(devices) > 1:
            raise Error(f"the inputs are on several devices: {', '.join(sorted(map(str, devices)))}")
        return devices.pop() if devices else current_device(kind)

    def _weights_on(self, device: torch.device) -> dict[str, torch.Tensor]:
        if device not in self._weights:
            weights = read_weights(self.path.with_suffix(".safetensors"))
            stored = [argument for argument in self._inputs if argument.is_weight and argument.name in weights]
            names = [
                each.name for each in stored if each.is_nz and each.role == "input" and weights[each.name].ndim > 1
            ]
            self._laid_out[device] = {name: copy_to_fractals(name, weights[name], device) for name in names}
            self._weights[device] = {
                name: weights[name].to("meta") if name in names else moved(name, weights[name], device)
                for name in (argument.name for argument in stored)
            }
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
    ) -> list[torch.Tensor]:
        """`given` holds the weights too. Its tensors are copied where they need to be, unless `laid_out` has them."""
        inputs = [(argument, self._checked(argument, given.get(argument.name), device)) for argument in self._inputs]
        dims = solve_dims(self.manifest["dims"], inputs, known)
        check_ranges(self.manifest["dims"], dims)
        sizes = (ctypes.c_int64 * (len(dims) + 1))(*dims.values())

        used = {}
        for argument, tensor in inputs:
            if (name := argument.name) in exact:
                check_strides(self.manifest["dims"], argument, tensor, dims)
            used[name] = laid_out[name] if name in laid_out else placed(argument, tensor, dims, device)
        updated = {argument.name: tensor for argument, tensor in inputs if argument.role == "inout"}
        for written, other in overlapping(updated, {argument.name: tensor for argument, tensor in inputs}):
            if other in updated:
                raise Error(f"{written} and {other} are both updated in place, and share memory")
            used[other] = placed(*next(pair for pair in inputs if pair[0].name == other), dims, device, is_copy=True)
        outputs, to_convert = self._allocate(dims, device)
        workspace = torch.empty(self._library.ptoc_workspace_bytes(sizes), dtype=torch.uint8, device=device)
        self._launch([*used.values(), *outputs], workspace, sizes)
        for argument, tensor in inputs:
            if argument.role == "inout":
                new = used[argument.name]
                is_converted = argument.is_nz and new is not tensor
                write_back(tensor, from_fractals(new, tensor.shape, tensor.dtype) if is_converted else new)
        for at, shape in to_convert.items():
            outputs[at] = from_fractals(outputs[at], shape, self._outputs[at].dtype)
        return outputs

    def _allocate(
        self, dims: Mapping[str, Any], device: torch.device
    ) -> tuple[list[torch.Tensor], dict[int, list[int]]]:
        """The outputs, and by place the plain shapes of those whose fractals PyTorch does not know of."""
        outputs, to_convert = [], {}
        for at, argument in enumerate(self._outputs):
            if not argument.is_nz:
                outputs.append(allocate(argument, dims, device))
                continue
            shape, _ = layout_of_output(argument, dims)
            fractals, has_format = empty_fractals(shape, argument.dtype, device)
            outputs.append(fractals)
            if not has_format:
                to_convert[at] = shape
        return outputs, to_convert

    def _launch(self, tensors: Sequence[torch.Tensor], workspace: torch.Tensor, sizes: Any) -> None:
        pointers = (ctypes.c_void_p * len(tensors))(*(tensor.data_ptr() for tensor in tensors))
        if workspace.device.type == "npu":
            npu = torch.get_device_module(workspace.device)
            # Reading the stream drains torch_npu's own queue, so it is read anew, and after every other operation.
            with npu.device(workspace.device):
                status = self._library.ptoc_launch(
                    npu.current_stream().npu_stream, pointers, workspace.data_ptr(), sizes
                )
        else:
            status = self._library.ptoc_launch(None, pointers, workspace.data_ptr(), sizes)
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
            outputs = [allocate(each, dims, tensors[0].device) for each in self._outputs]
            return outputs[0] if count == 1 else tuple(outputs) or None

        schema = f"({', '.join(parameters)}) -> {results}"
        operator = torch.library.custom_op(name, run, mutates_args=[f"x{i}" for i in written], schema=schema)
        operator.register_fake(fake)
        return operator


def load(path: str | os.PathLike[str]) -> Kernel:
    """Opens a kernel.so. An imported model's weights come from the .safetensors file beside it."""
    return Kernel(Path(path).absolute())
