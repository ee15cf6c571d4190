"""Measures what a call of a compiled model costs on the host. The launch itself is left out."""

import tempfile
import time
import timeit
from collections.abc import Callable
from typing import Any
from unittest import mock

import ptoc
import torch
from harness import table
from torch import nn

WIDTH, CACHED_LAYERS = 16, 30


class Layer:
    def __init__(self) -> None:
        self.keys, self.values, self.length = torch.zeros(8, WIDTH), torch.zeros(8, WIDTH), torch.tensor([0])


class Cache:
    def __init__(self) -> None:
        self.layers = [Layer() for _ in range(CACHED_LAYERS)]


class Decoder(nn.Module):
    def __init__(self, grows: bool) -> None:
        super().__init__()
        self.grows, self.layers = grows, nn.ModuleList(nn.Linear(WIDTH, WIDTH) for _ in range(CACHED_LAYERS))

    def forward(self, x: torch.Tensor, cache: Cache) -> torch.Tensor:
        for linear, layer in zip(self.layers, cache.layers, strict=True):
            x = linear(x)
            if self.grows:
                layer.keys, layer.values = torch.cat([layer.keys, x]), torch.cat([layer.values, -x])
            else:
                layer.keys[layer.length], layer.values[layer.length] = x, -x
                layer.length += 1
        return x


def microseconds(call: Callable[[], Any], count: int = 1000) -> str:
    with mock.patch.object(ptoc.Kernel, "_launch", lambda *_: None):
        call(), call()
        return f"{1e6 * min(timeit.repeat(call, timer=time.thread_time, number=count, repeat=9)) / count:.0f}"


def measure(name: str, model: nn.Module, *objects: Any, count: int = 1000) -> list[str]:
    x = torch.rand(1, WIDTH)
    kernel = ptoc.compile(model, (x, *objects), target="sim")
    with tempfile.TemporaryDirectory() as folder:
        kernel.save(folder)
        loaded = ptoc.load(folder)
    return [name, microseconds(lambda: kernel(x, *objects), count), microseconds(lambda: loaded(x, *objects), count)]


def main() -> None:
    torch.set_grad_enabled(False)
    rows = [
        measure(f"{count} weights", nn.Sequential(*(nn.Linear(WIDTH, WIDTH) for _ in range(count // 2))))
        for count in (2, 10, 100, 1000)
    ]
    rows.append(measure(f"{CACHED_LAYERS} layers, with a cache that is written in place", Decoder(False), Cache()))
    rows.append(measure(f"{CACHED_LAYERS} layers, with a cache that grows", Decoder(True), Cache(), count=10))
    print(table(["A call, in us of the host's time", "From `ptoc.compile`", "From `ptoc.load`"], rows))


if __name__ == "__main__":
    main()
