"""A stand-in for torch_npu, with two devices whose memory is the host's. Device 0 is current."""

import math
import types
from contextlib import contextmanager

import torch
from torch.overrides import TorchFunctionMode

ND, FRACTAL_NZ = 2, 29
state = types.SimpleNamespace(device=0, is_capturing=False, copies_from_host=0, allows_formats=True)
bases = {}  # the FRACTAL_NZ tensors, by the address of their memory


def places_in_fractals(shape, itemsize):
    """Of each element, and how many places there are. Types of four bytes have 16 columns to a block too."""
    width, (rows, columns) = 32 // min(itemsize, 2), shape[-2:]
    height = math.ceil(rows / 16) * 16
    size = height * math.ceil(columns / width) * width
    row, column, matrix = torch.arange(rows)[:, None], torch.arange(columns), torch.arange(math.prod(shape[:-2]))
    places = matrix[:, None, None] * size + (column // width * height + row) * width + column % width
    return places.view(shape), len(matrix) * size


class OnDevice(torch.Tensor):
    """In FRACTAL_NZ it claims to be contiguous, as a real one does, while its memory is in another order."""

    __torch_function__ = torch._C._disabled_torch_function_impl
    device = property(lambda self: torch.device("npu", self.index))

    @staticmethod
    def holding(values, index, format=ND):
        if format == FRACTAL_NZ:
            places, count = places_in_fractals(values.shape, values.element_size())
            memory = values.new_zeros(count).index_put_((places,), values)
            values = bases[memory.data_ptr()] = memory[: values.numel()].view(values.shape)
        return OnDevice.over(values, index, format)

    @staticmethod
    def over(memory, index, format):
        tensor = memory.as_subclass(OnDevice)
        tensor.index, tensor.format = index, format
        return tensor

    def viewed_as(self, *shape):
        """A view keeps the format of its base."""
        return OnDevice.over(self.view(shape), self.index, self.format)

    def memory(self):
        return torch.empty(0, dtype=self.dtype).set_(self.untyped_storage())

    def places(self):
        return places_in_fractals(bases[self.data_ptr()].shape, self.element_size())[0].view(self.shape)

    def cpu(self):
        return self.as_subclass(torch.Tensor) if self.format == ND else self.memory()[self.places()]

    def detach(self):
        return self

    def clone(self):
        return OnDevice.holding(self.cpu().clone(), self.index, self.format)

    def copy_(self, source):
        if self.format == ND:
            self.cpu().copy_(source.cpu())
        else:
            self.memory()[self.places()] = source.cpu()
        return self


def get_npu_format(tensor):
    return tensor.format


def npu_format_cast(tensor, format):
    return OnDevice.holding(tensor.cpu().clone(), tensor.index, format)


def get_storage_size(tensor):
    return len(tensor.memory())


def empty_with_format(shape, dtype, device, acl_format):
    return OnDevice.holding(torch.ones(shape, dtype=dtype), device.index, acl_format if state.allows_formats else ND)


_C = types.SimpleNamespace(_tensor_construct_from_storage=lambda storage: bases[storage.data_ptr()])


@contextmanager
def device(chosen):
    previous, state.device = state.device, chosen.index
    yield
    state.device = previous


class Devices(TorchFunctionMode):
    """Makes tensors on the devices. A copy from the host waits for the stream, which a capture does not allow."""

    def __torch_function__(self, func, types, args=(), kwargs=None):
        kwargs = dict(kwargs or {})
        is_move = func is torch.Tensor.to and isinstance(args[1], str | torch.device)
        wanted = torch.device(args[1] if is_move else kwargs.get("device") or "cpu")
        if wanted.type != "npu":
            return func(*args, **kwargs)
        if is_move or func is torch.tensor:
            assert not state.is_capturing, "a copy from the host during a capture"
            state.copies_from_host += 1
        values = args[0].clone() if is_move else func(*args, **kwargs | {"device": "cpu"})
        return OnDevice.holding(values, state.device if wanted.index is None else wanted.index)


torch.utils.rename_privateuse1_backend("npu")
npu = types.ModuleType("torch.npu")
npu.device, npu.current_device = device, lambda: state.device
npu.current_stream = lambda: types.SimpleNamespace(npu_stream=0x100 + state.device)
npu.is_current_stream_capturing = lambda: state.is_capturing
torch._register_device_module("npu", npu)
