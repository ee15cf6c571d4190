"""A stand-in for torch_npu, with two devices whose memory is the host's. Device 0 is current."""

import types
from contextlib import contextmanager

import torch
from torch.overrides import TorchFunctionMode

ND, FRACTAL_NZ = 2, 29
state = types.SimpleNamespace(device=0, is_capturing=False, copies_from_host=0)


class OnDevice(torch.Tensor):
    """In FRACTAL_NZ it claims to be contiguous, as a real one does, while its memory is in another order."""

    __torch_function__ = torch._C._disabled_torch_function_impl
    device = property(lambda self: torch.device("npu", self.index))

    @staticmethod
    def holding(values, index, format=ND):
        tensor = (values if format == ND else values.flatten().flip(0).view(values.shape)).as_subclass(OnDevice)
        tensor.index, tensor.format = index, format
        return tensor

    def cpu(self):
        memory = self.as_subclass(torch.Tensor)
        return memory if self.format == ND else memory.flatten().flip(0).view(self.shape)

    def detach(self):
        return self

    def clone(self):
        return OnDevice.holding(self.cpu().clone(), self.index, self.format)

    def copy_(self, source):
        self.as_subclass(torch.Tensor).copy_(OnDevice.holding(source.cpu(), self.index, self.format))
        return self


def get_npu_format(tensor):
    return tensor.format


def npu_format_cast(tensor, format):
    return OnDevice.holding(tensor.cpu().clone(), tensor.index, format)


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
