"""Trains a small language model on the simulator, beside a copy that eager PyTorch trains.

Both passes and AdamW's step are compiled. With --parallel it runs in two processes, which talk through gloo.
"""

import argparse
import codecs
import contextlib
import copy
import io
import os
import tempfile
import warnings
from typing import Any

import ptoc
import torch
import torch.distributed as dist
import torch.nn.functional as F
from torch import Tensor, nn

BATCH, LENGTH, WIDTH, HEADS, LETTERS, PROCESSES = 4, 16, 32, 2, 128, 2


class Block(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.norms = nn.ModuleList(nn.RMSNorm(WIDTH) for _ in range(2))
        self.query, self.key, self.value, self.out = (nn.Linear(WIDTH, WIDTH, bias=False) for _ in range(4))
        self.up, self.down = nn.Linear(WIDTH, 4 * WIDTH), nn.Linear(4 * WIDTH, WIDTH)

    def forward(self, x: Tensor) -> Any:
        normed = self.norms[0](x)
        projections = (each(normed) for each in (self.query, self.key, self.value))
        q, k, v = (each.unflatten(-1, (-1, WIDTH // HEADS)).transpose(1, 2) for each in projections)
        x = x + self.out(F.scaled_dot_product_attention(q, k, v, is_causal=True).transpose(1, 2).flatten(2))
        return x + self.down(F.gelu(self.up(self.norms[1](x))))


class LanguageModel(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.letters, self.places = nn.Embedding(LETTERS, WIDTH), nn.Parameter(torch.randn(LENGTH, WIDTH) / 8)
        self.block, self.head = Block(), nn.Linear(WIDTH, LETTERS)

    def forward(self, text: Tensor) -> Tensor:
        """The loss of predicting each next letter."""
        logits = self.head(self.block(self.letters(text[:, :-1]) + self.places))
        return F.cross_entropy(logits.flatten(0, 1), text[:, 1:].flatten())


def zen_of_python() -> Tensor:
    with contextlib.redirect_stdout(io.StringIO()):
        import this
    return torch.tensor([*codecs.decode(this.s, "rot13").encode()])


def shard(model: LanguageModel) -> None:
    """Each process gets a half of the heads, and of the MLP's columns."""
    from torch.distributed.tensor.parallel import ColwiseParallel, RowwiseParallel, parallelize_module

    plan: dict[str, Any] = {name: ColwiseParallel() for name in ("query", "key", "value", "up")}
    plan |= {name: RowwiseParallel() for name in ("out", "down")}
    parallelize_module(model.block, dist.device_mesh.init_device_mesh("cpu", (PROCESSES,)), plan)


def train(rank: int, options: argparse.Namespace) -> None:
    warnings.filterwarnings("error", "ptoc leaves")
    torch.manual_seed(0)
    model, samples = LanguageModel(), zen_of_python().unfold(0, LENGTH + 1, 1)
    eager = copy.deepcopy(model)
    share = slice(rank, None, PROCESSES) if options.parallel == "data" else slice(None)
    if options.parallel == "tensor":
        shard(model)

    if options.torch_compile:
        wrapped = nn.parallel.DistributedDataParallel(model) if options.parallel == "data" else model
        compiled: Any = torch.compile(wrapped, backend="ptoc")
    else:
        compiled = ptoc.compile(model, (samples[:BATCH][share].contiguous(),), grad=True)
        compiled = nn.parallel.DistributedDataParallel(compiled) if options.parallel == "data" else compiled
    optimiser, eager_optimiser = (torch.optim.AdamW(each.parameters(), lr=0.01) for each in (model, eager))
    update = torch.compile(optimiser.step, backend="ptoc")

    for step in range(1, options.steps + 1):
        batch = samples[torch.randint(len(samples), (BATCH,))]
        loss, wanted = compiled(batch[share].contiguous()), eager(batch)
        loss.backward()
        update()
        optimiser.zero_grad()
        wanted.backward()
        eager_optimiser.step()
        eager_optimiser.zero_grad()

        loss = loss.detach().clone()
        if options.parallel:
            dist.all_reduce(loss)
            loss /= PROCESSES
        if not rank and (step % 10 == 0 or step in (1, options.steps)):
            print(f"step {step}: loss {loss:.5f}, in eager PyTorch {wanted:.5f}", flush=True)
        torch.testing.assert_close(loss, wanted, rtol=1e-4, atol=0)


def train_in_group(rank: int, options: argparse.Namespace, folder: str) -> None:
    os.environ["GLOO_SOCKET_IFNAME"] = "lo"
    dist.init_process_group("gloo", f"file://{folder}/store", rank=rank, world_size=PROCESSES)
    train(rank, options)
    dist.destroy_process_group()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=50)
    parser.add_argument("--parallel", choices=["data", "tensor"], help="what the two processes split")
    parser.add_argument("--torch-compile", action="store_true", help="use torch.compile, and not ptoc.compile")
    options = parser.parse_args()
    if options.parallel:
        with tempfile.TemporaryDirectory() as folder:
            processes: Any = torch.multiprocessing
            processes.spawn(train_in_group, (options, folder), PROCESSES)
    else:
        train(0, options)
