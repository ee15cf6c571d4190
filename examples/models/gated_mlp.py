"""A gated MLP in the KernelBench convention, for `ptoc gated_mlp.py`. Run with a path, it writes itself as ONNX."""

import sys

import torch
from torch import nn


class Model(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.gate = nn.Linear(width, 2 * width, bias=False)
        self.up = nn.Linear(width, 2 * width, bias=False)
        self.down = nn.Linear(2 * width, width, bias=False)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        y: torch.Tensor = self.down(nn.functional.silu(self.gate(x)) * self.up(x))
        return y


def get_inputs() -> list[torch.Tensor]:
    return [torch.randn(64, 128)]


def get_init_inputs() -> list[int]:
    return [128]


if __name__ == "__main__":
    model, names = Model(*get_init_inputs()), {"x": {0: "tokens"}}
    torch.onnx.export(model, tuple(get_inputs()), sys.argv[1], input_names=["x"], dynamic_axes=names, dynamo=False)
