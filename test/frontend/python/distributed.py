# RUN: %{python} %s
"""Data and tensor parallelism in two processes, which talk through gloo on the loopback interface."""

import copy
import os
import tempfile
import warnings

import ptoc
import torch
import torch.distributed as dist
from torch import nn
from torch.distributed.tensor import DTensor
from torch.distributed.tensor.parallel import ColwiseParallel, RowwiseParallel, parallelize_module
from torch.nn.parallel import DistributedDataParallel


class AllReduce(torch.autograd.Function):
    @staticmethod
    def forward(_, x):
        x = x.clone()
        dist.all_reduce(x)
        return x

    @staticmethod
    def backward(_, gradient):
        return gradient


def work(rank, folder):
    warnings.filterwarnings("error", "ptoc leaves")
    dist.init_process_group("gloo", f"file://{folder}/store", rank=rank, world_size=2)
    mesh = dist.device_mesh.init_device_mesh("cpu", (2,))
    torch.manual_seed(0)
    start, x = nn.Sequential(nn.Linear(8, 16), nn.GELU(), nn.Linear(16, 8)), torch.randn(4, 8)
    eager = copy.deepcopy(start)
    eager(x).square().mean().backward()

    def check(model, compiled, rows):
        compiled(rows).square().mean().backward()
        got = [each.grad.full_tensor() if isinstance(each, DTensor) else each.grad for each in model.parameters()]
        torch.testing.assert_close(got, [each.grad for each in eager.parameters()])

    for wrap in (
        lambda model: DistributedDataParallel(ptoc.compile(model, (x[rank::2],), grad=True)),
        lambda model: torch.compile(DistributedDataParallel(model), backend="ptoc"),
    ):
        model = copy.deepcopy(start)
        check(model, wrap(model), x[rank::2])
    for wrap in lambda model: ptoc.compile(model, (x,), grad=True), torch.compile(backend="ptoc"):
        model = parallelize_module(copy.deepcopy(start), mesh, {"0": ColwiseParallel(), "2": RowwiseParallel()})
        check(model, wrap(model), x)

    def by_hand(x):
        hidden = start[1](start[0](x)) * (torch.arange(16) % 2 == rank)
        return AllReduce.apply(hidden @ start[2].weight.T) + start[2].bias

    ptoc.compile(by_hand, (x,), grad=True)(x).square().mean().backward()
    dist.all_reduce(start[0].weight.grad)
    torch.testing.assert_close(start[0].weight.grad, eager[0].weight.grad)
    dist.destroy_process_group()


os.environ["GLOO_SOCKET_IFNAME"] = "lo"
with tempfile.TemporaryDirectory() as folder:
    torch.multiprocessing.start_processes(work, (folder,), 2, start_method="fork")
