"""The decoder of transformer.py as a PyTorch module. `transformer_module.py LAYERS` prints its exported program."""

import sys

import ptoc
import torch
from torch import Tensor, nn
from torch.nn import functional

HEADS, HEAD_WIDTH = 8, 64
WIDTH = HEADS * HEAD_WIDTH


class Layer(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.first_norm, self.second_norm = nn.RMSNorm(WIDTH, 1e-5), nn.RMSNorm(WIDTH, 1e-5)
        self.q, self.k, self.v, self.o = (nn.Linear(WIDTH, WIDTH, bias=False) for _ in range(4))
        self.gate, self.up = (nn.Linear(WIDTH, 4 * WIDTH, bias=False) for _ in range(2))
        self.down = nn.Linear(4 * WIDTH, WIDTH, bias=False)

    def forward(self, h: Tensor) -> Tensor:
        n = self.first_norm(h)
        q, k, v = (linear(n).view(1, -1, HEADS, HEAD_WIDTH).transpose(1, 2) for linear in (self.q, self.k, self.v))
        mixed = functional.scaled_dot_product_attention(q, k, v, is_causal=True)
        h = h + self.o(mixed.transpose(1, 2).reshape(1, -1, WIDTH))
        m = self.second_norm(h)
        result: Tensor = h + self.down(functional.silu(self.gate(m)) * self.up(m))
        return result


if __name__ == "__main__":
    model = nn.Sequential(*(Layer() for _ in range(int(sys.argv[1])))).half().eval()
    length = torch.export.Dim("S", min=2, max=4096)
    print(ptoc.export(model, (torch.randn(1, 512, WIDTH).half(),), dynamic_shapes=({1: length},)))
