"""A model file whose operators have no float64 form."""

import torch


class Model(torch.nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.register_buffer("up", torch.randn(64, 32).to(torch.float8_e4m3fn))
        self.register_buffer("pairs", torch.randint(256, (16, 32), dtype=torch.uint8))
        self.register_buffer("scales", torch.rand(16) / 4)
        self.bias = torch.nn.Parameter(torch.randn(64).bfloat16())

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        one = self.scales[0]
        hidden = torch._scaled_mm(x.to(self.up.dtype), self.up.T, one, one, self.bias, out_dtype=torch.bfloat16)
        levels = torch.stack([self.pairs & 15, self.pairs >> 4], -1).flatten(1).view(torch.int8) - 8
        return torch._weight_int8pack_mm(hidden, levels, self.scales.bfloat16())
