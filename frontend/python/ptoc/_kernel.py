"""Calling a kernel.so with PyTorch's tensors."""

import ctypes
import hashlib
import json
import os
import tempfile
from collections.abc import Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import torch

from ._contract import Argument, shape_at, solve_dims
from ._errors import Error
from ._tensors import read_weights

KNOWN_ABI = 1
ALIGNMENT = 32
LIBRARIES: dict[bytes, ctypes.CDLL] = {}


def open_library(path: Path) -> ctypes.CDLL:
    """The loader knows a library by its path, and would give the old one for a file that has been rebuilt."""
    contents = path.read_bytes()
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

    @cached_property
    def _weights(self) -> Mapping[str, torch.Tensor]:
        weights = read_weights(self.path.with_suffix(".safetensors"))
        on_npu = self.manifest["target"] == "npu"
        return {name: weight.to("npu") for name, weight in weights.items()} if on_npu else weights

    def __call__(self, *tensors: Any, dims: Mapping[str, int] | None = None, **named: Any) -> Any:
        if len(tensors) > len(self._passed):
            raise Error(f"{self.manifest['name']} takes {len(self._passed)} inputs, not {len(tensors)}")
        given = {argument.name: tensor for argument, tensor in zip(self._passed, tensors, strict=False)}
        for name in named:
            if name in given or all(name != argument.name for argument in self._inputs):
                raise Error(f"{name} is given twice" if name in given else f"the kernel has no input {name}")
        outputs = self._run(given | named, dims or {})
        return outputs[0] if len(outputs) == 1 else tuple(outputs) or None

    def _checked(self, argument: Argument, given: Mapping[str, Any]) -> torch.Tensor:
        name, device = argument.name, "npu" if self.manifest["target"] == "npu" else "cpu"
        is_passed = name in given or argument in self._passed
        tensor = (given if is_passed else self._weights).get(name)
        if isinstance(tensor, int | float) and not argument.shape and argument.role == "input":
            tensor = torch.tensor(tensor, dtype=argument.dtype, device=device)
        if not isinstance(tensor, torch.Tensor):
            raise Error(f"the input {name} is missing" if tensor is None else f"{name} must be a tensor")
        if tensor.dtype != argument.dtype:
            raise Error(f"{name} must be {argument.dtype}, not {tensor.dtype}")
        if tensor.device.type != device:
            raise Error(
                f"{name} is on {tensor.device}, but a kernel for {self.manifest['target']} needs it on {device}"
            )
        if not is_passed and argument.role == "input":
            tensor = tensor.contiguous()
        if not tensor.is_contiguous():
            raise Error(f"{name} is not contiguous; pass {name}.contiguous()")
        if tensor.dtype == torch.int64 and device == "cpu" and not torch.equal(tensor, tensor.int().long()):
            raise Error(f"the values of {name} must fit in 32 bits")
        return tensor

    def _run(self, given: Mapping[str, Any], given_dims: Mapping[str, int]) -> list[torch.Tensor]:
        inputs = [(argument, self._checked(argument, given)) for argument in self._inputs]
        dims = solve_dims(self.manifest["dims"], inputs, given_dims)
        sizes = (ctypes.c_int64 * (len(dims) + 1))(*dims.values())
        for dim, size in zip(self.manifest["dims"], dims.values(), strict=True):
            if not dim["min"] <= size <= dim["max"] or size % dim["step"]:
                step = f" step {dim['step']}" if dim["step"] > 1 else ""
                raise Error(f"dim {dim['name']} is {size}, outside its range {dim['min']}..{dim['max']}{step}")
        devices = {tensor.device for _, tensor in inputs}
        if len(devices) > 1:
            raise Error(f"the inputs are on several devices: {', '.join(sorted(map(str, devices)))}")
        device = devices.pop() if devices else torch.device("npu" if self.manifest["target"] == "npu" else "cpu")

        aligned = [tensor.detach().clone() if tensor.data_ptr() % ALIGNMENT else tensor for _, tensor in inputs]
        outputs = self._allocate(dims, device)
        workspace = torch.empty(self._library.ptoc_workspace_bytes(sizes), dtype=torch.uint8, device=device)
        self._launch([*aligned, *outputs], workspace, sizes)
        for (argument, tensor), used in zip(inputs, aligned, strict=True):
            if argument.role == "inout" and used is not tensor:
                tensor.detach().copy_(used)
        return outputs

    def _allocate(self, dims: Mapping[str, Any], device: torch.device) -> list[torch.Tensor]:
        return [torch.empty(shape_at(each.shape, dims), dtype=each.dtype, device=device) for each in self._outputs]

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
            raise Error(self._library.ptoc_last_error().decode(errors="replace"))

    def register(self, name: str) -> Any:
        """Makes it the operator `torch.ops.NAMESPACE.NAME`, for a name of the form "NAMESPACE::NAME"."""
        count = len(self._outputs)
        written = [i for i, argument in enumerate(self._passed) if argument.role == "inout"]
        parameters = [f"Tensor{f'(a{i}!)' if i in written else ''} x{i}" for i in range(len(self._passed))]
        results = "Tensor" if count == 1 else f"({', '.join(['Tensor'] * count)})"

        def run(*tensors: torch.Tensor) -> Any:
            return Kernel.__call__(self, *(x if i in written else x.contiguous() for i, x in enumerate(tensors)))

        def fake(*tensors: torch.Tensor) -> Any:
            dims = solve_dims(self.manifest["dims"], list(zip(self._passed, tensors, strict=True)), {})
            outputs = self._allocate(dims, tensors[0].device)
            return outputs[0] if count == 1 else tuple(outputs) or None

        schema = f"({', '.join(parameters)}) -> {results}"
        operator = torch.library.custom_op(name, run, mutates_args=[f"x{i}" for i in written], schema=schema)
        operator.register_fake(fake)
        return operator


def load(path: str | os.PathLike[str]) -> Kernel:
    """Opens a kernel.so. An imported model's weights come from the .safetensors file beside it."""
    return Kernel(Path(path).absolute())
