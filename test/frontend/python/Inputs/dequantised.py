"""Layers with quantised weights, as checkpoints store them and as their loaders spell them."""

from typing import Any

import torch
import torch.nn.functional as F

GROUP = 128
E2M1 = torch.tensor([0, 0.5, 1, 1.5, 2, 3, 4, 6, -0.0, -0.5, -1, -1.5, -2, -3, -4, -6], dtype=torch.bfloat16)
QUANTILES = torch.distributions.Normal(0, 0.5).icdf(torch.linspace(0.03, 0.97, 16))
Tensor = torch.Tensor


def gptq(x: Tensor, words: Tensor, zero_words: Tensor, scales: Tensor, group_of: Tensor) -> Tensor:
    """A word holds eight inputs' weights, and each input has a group of its own choice."""
    shifts = torch.arange(0, 32, 4, dtype=torch.int32)
    zeros = torch.bitwise_right_shift(zero_words.unsqueeze(2).expand(-1, -1, 8), shifts).to(torch.int8)
    zeros = (torch.bitwise_and(zeros, 15) + 1).reshape(scales.shape)
    levels = torch.bitwise_right_shift(words.unsqueeze(1).expand(-1, 8, -1), shifts.unsqueeze(-1)).to(torch.int8)
    levels = torch.bitwise_and(levels, 15).flatten(0, 1)
    return x @ (scales[group_of.long()] * (levels - zeros[group_of.long()]))


def awq(x: Tensor, words: Tensor, zero_words: Tensor, scales: Tensor) -> Tensor:
    """A word holds eight outputs' weights, the even ones first."""

    def unpacked(words: Tensor) -> Tensor:
        levels = (words[:, :, None] >> torch.arange(0, 32, 4)).to(torch.int8).flatten(1)
        order = torch.arange(levels.shape[1], dtype=torch.int32).view(-1, 8)[:, [0, 4, 1, 5, 2, 6, 3, 7]]
        return levels[:, order.view(-1)] & 15

    zeros = unpacked(zero_words).repeat_interleave(GROUP, dim=0)
    return x @ ((unpacked(words) - zeros) * scales.repeat_interleave(GROUP, dim=0))


def nf4(x: Tensor, pairs: Tensor, peaks: Tensor) -> Tensor:
    """The first of a pair is in the high bits."""
    codes = torch.stack([pairs >> 4, pairs & 15], dim=-1).view(-1, 64)
    return F.linear(x, (QUANTILES[codes.long()] * peaks[:, None]).view(-1, x.shape[1]).to(x.dtype))


def mxfp4(x: Tensor, blocks: Tensor, exponents: Tensor) -> Tensor:
    pairs = blocks.flatten(0, 1)
    values = torch.empty(len(pairs), 32, dtype=x.dtype)
    values[:, 0::2] = E2M1[(pairs & 0x0F).long()]
    values[:, 1::2] = E2M1[(pairs >> 4).long()]
    torch.ldexp(values, (exponents.int() - 127).view(-1, 1), out=values)
    return F.linear(x, values.view(-1, x.shape[1]))


def fp8_blocks(x: Tensor, weight: Tensor, scales: Tensor) -> Tensor:
    rows, columns = scales.shape
    blocks = weight.view(rows, GROUP, columns, GROUP).transpose(1, 2).contiguous().view(-1, GROUP * GROUP)
    values = (blocks.float() * scales.view(-1, 1)).to(x.dtype)
    return F.linear(x, values.view(rows, columns, GROUP, GROUP).transpose(1, 2).contiguous().view(weight.shape))


def int8_cache(query: Tensor, new: Tensor, cache: Tensor, steps: Tensor, position: Tensor) -> Tensor:
    """Keys and values are [2, batch, heads, tokens, size], with a scale for each token."""
    step = new.float().abs().amax(-1, keepdim=True) / 127
    cache[:, :, :, position] = (new / step).round().to(torch.int8)
    steps[:, :, :, position] = step.to(steps.dtype)
    keys, values = cache.to(query.dtype) * steps
    is_visible = torch.arange(cache.shape[3]) <= position[:, None]
    return F.scaled_dot_product_attention(query, keys, values, is_visible, enable_gqa=True)


def layers(tokens: int, inputs: int, outputs: int) -> list[tuple[Any, ...]]:
    """Each with arguments."""

    def bits(*shape: int, dtype: torch.dtype = torch.uint8) -> Tensor:
        return torch.randint(256, (*shape[:-1], shape[-1] * dtype.itemsize), dtype=torch.uint8).view(dtype)

    x, groups = torch.randn(tokens, inputs), inputs // GROUP
    zeros, scales = bits(groups, outputs // 8, dtype=torch.int32), (torch.rand(groups, outputs) / 100).half()
    group_of = (torch.randperm(inputs) // GROUP).int()
    exponents = torch.randint(118, 123, (outputs, inputs // 32), dtype=torch.uint8)
    in_fp8 = torch.randn(outputs, inputs).to(torch.float8_e4m3fn), torch.rand(outputs // GROUP, groups) / 10
    cache, steps = bits(2, tokens, 2, inputs, 128, dtype=torch.int8), (torch.rand(2, tokens, 2, inputs, 1) / 50).half()
    query, new = torch.randn(tokens, 8, 1, 128).half(), torch.randn(2, tokens, 2, 1, 128).half()
    return [
        (gptq, x.half(), bits(inputs // 8, outputs, dtype=torch.int32), zeros, scales, group_of),
        (awq, x.half(), bits(inputs, outputs // 8, dtype=torch.int32), zeros, scales),
        (nf4, x.bfloat16(), bits(outputs * inputs // 2), torch.rand(outputs * inputs // 64) / 10),
        (mxfp4, x.bfloat16(), bits(outputs, inputs // 32, 16), exponents),
        (fp8_blocks, x.bfloat16(), *in_fp8),
        (int8_cache, query, new, cache, steps, torch.tensor([inputs - 9])),
    ]
