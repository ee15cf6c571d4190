# RUN: %{python} %s
"""flex_attention agrees with PyTorch, through both entry points."""

import warnings

import ptoc
import torch
from torch.nn.attention.flex_attention import create_block_mask, flex_attention

torch.manual_seed(0)
warnings.filterwarnings("ignore", "flex_attention called without|return_lse")
warnings.filterwarnings("error", "ptoc leaves")
q, k, v = torch.randn(2, 4, 24, 16), torch.randn(2, 2, 40, 16), torch.randn(2, 2, 40, 32)
slopes, bias, offsets = torch.rand(4), torch.randn(48, 4, 24), torch.randn(2, 64)
document = torch.arange(40) // 13


def is_visible(batch, head, row, column):
    """The first two rows see nothing."""
    return (row >= column + 2) & (document[row] == document[column])


blocks = create_block_mask(is_visible, None, None, 24, 40, "cpu")


def attend(q, k, v, slopes):
    def score(value, batch, head, row, column):
        capped = 5 * torch.tanh(value / 5) + slopes[head] * (column - row)
        return capped + bias[column, head, row] + offsets[1, row - column + 39] + offsets[batch][row]

    return flex_attention(q, k, v, score, blocks, scale=0.3, enable_gqa=True, return_lse=True)


kernel = ptoc.compile(attend, (q, k, v, slopes), fuse=True)
for compiled in kernel, torch.compile(attend, backend="ptoc", fullgraph=True):
    torch.testing.assert_close(compiled(q, k, v, slopes), attend(q, k, v, slopes), rtol=1e-4, atol=1e-4)
    document += torch.arange(40) > 5  # a captured tensor is read in each call

# A table that is indexed by positions alone needs no gather.
assert "[:40].permute(1, 2, 0)" in kernel.source, kernel.source


def masks(q, k, v, given, lengths):
    made = create_block_mask(lambda b, h, row, column: column < lengths[b], 2, None, 24, 40, "cpu")
    return [flex_attention(q, k, v, block_mask=each, enable_gqa=True) for each in (given, made)]


kernel = ptoc.compile(masks, (q, k, v, blocks, torch.tensor([30, 7])))
for given in blocks, create_block_mask(lambda b, h, row, column: row < column, None, None, 24, 40, "cpu"):
    inputs = q, k, v, given, torch.tensor([1, 35])
    torch.testing.assert_close(kernel(*inputs), masks(*inputs), rtol=1e-4, atol=1e-4)

halves = [each.bfloat16() for each in (q, q * 2, q.flip(2))]
kernel = ptoc.compile(flex_attention, halves, kwargs={"score_mod": lambda score, *_: score})
for score_mod in None, lambda score, batch, head, row, column: score * slopes[head]:
    wanted = flex_attention(*halves, score_mod)
    torch.testing.assert_close(kernel(*halves, score_mod=score_mod), wanted, rtol=2e-2, atol=2e-2)


def padded(mask, x):
    """Only a guard says that the mask is long enough."""
    rows, columns = torch.arange(2)[:, None], torch.arange(x.shape[1])
    return x * mask[rows, columns] if mask.shape[1] >= x.shape[1] else x


warnings.filterwarnings("error", "ptoc compiles")
open_length = {1: torch.export.Dim.AUTO}
kernel = ptoc.compile(padded, (offsets, offsets[:, :9].clone()), dynamic_shapes=(open_length, open_length))
torch.testing.assert_close(kernel(offsets, q[:, 0, 0].clone()), padded(offsets, q[:, 0, 0]))
