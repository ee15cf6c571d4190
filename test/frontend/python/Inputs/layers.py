"""Modules that the tests import."""

import torch
import torch.nn.functional as F
from torch import nn


class LlamaLayer(nn.Module):
    def __init__(self, width=128, heads=4, key_heads=2):
        super().__init__()
        self.size = width // heads
        self.attention_norm, self.mlp_norm = nn.RMSNorm(width, 1e-6), nn.RMSNorm(width, 1e-6)
        self.q, self.o = nn.Linear(width, width, False), nn.Linear(width, width, False)
        self.kv = nn.Linear(width, 2 * key_heads * self.size, False)
        self.gate, self.up = nn.Linear(width, 3 * width, False), nn.Linear(width, 3 * width, False)
        self.down = nn.Linear(3 * width, width, False)
        self.register_buffer("frequencies", 1e4 ** -(torch.arange(0, self.size, 2) / self.size))

    def heads(self, x):
        return x.unflatten(-1, (-1, self.size)).transpose(1, 2)

    def rotate(self, x):
        angles = torch.outer(torch.arange(x.shape[2]).float(), self.frequencies.float()).repeat(1, 2)
        first, second = x.chunk(2, dim=-1)
        return (x * angles.cos() + torch.cat([-second, first], dim=-1) * angles.sin()).to(x.dtype)

    def forward(self, x):
        normed = self.attention_norm(x)
        k, v = map(self.heads, self.kv(normed).chunk(2, dim=-1))
        q = self.rotate(self.heads(self.q(normed)))
        mixed = F.scaled_dot_product_attention(q, self.rotate(k), v, is_causal=True, enable_gqa=True)
        x = x + self.o(mixed.transpose(1, 2).flatten(2))
        normed = self.mlp_norm(x)
        return x + self.down(F.silu(self.gate(normed)) * self.up(normed))
