# RUN: %{python} %s
"""PyTorch's scans agree with it, and one kernel serves every length."""

import warnings

import ptoc
import torch
from torch._higher_order_ops import associative_scan, scan

torch.manual_seed(0)
mixing = torch.randn(8, 8) / 4
LENGTH = torch.export.Dim("length", max=100)


def recurrence(x, gain):
    shared = gain * 2

    def step(states, row):
        fast, slow = states
        patched = shared.clone()
        patched[0] += row[0, 0]  # which the next step must not see
        return (slow.clone(), torch.tanh(fast @ mixing + row * patched)), fast + slow

    return scan(step, (torch.zeros(4, 8), torch.ones(4, 8)), x, reverse=True)


def linear_recurrence(x, gain):
    def combine(early, late):
        return early[0] * late[0], late[0] * early[1] + late[1]

    return associative_scan(combine, (x.sigmoid(), x * gain), 0, combine_mode="generic")


gain = torch.randn(8)
for function, lengths in (recurrence, (5, 9)), (linear_recurrence, (5, 9)), (linear_recurrence, (5,)):
    shapes = ({0: LENGTH}, None) if len(lengths) > 1 else None
    kernel = ptoc.compile(function, (torch.randn(5, 4, 8), gain), dynamic_shapes=shapes)
    assert ("for step in range(length)" in kernel.source) == bool(shapes)
    for length in lengths:
        x = torch.randn(length, 4, 8)
        torch.testing.assert_close(kernel(x, gain), function(x, gain), rtol=1e-4, atol=1e-4)


def by_chunks(x):
    """As in Mamba 2 and the delta rules."""
    padded = torch.nn.functional.pad(x, (0, 0, 0, (8 - x.shape[0] % 8) % 8))
    return padded.reshape(-1, 8, 4).cumsum(1).flatten(0, 1)[: x.shape[0]]


warnings.filterwarnings("error", "ptoc compiles")
kernel, x = ptoc.compile(by_chunks, (torch.randn(12, 4),), dynamic_shapes=({0: LENGTH},)), torch.randn(21, 4)
torch.testing.assert_close(kernel(x), by_chunks(x))


# Models keep their scans if they are compiled, and unroll them if they are exported.
def prefers_compiling(x):
    return x - 1 if torch.compiler.is_exporting() else x + 1


def needs_exporting(x):
    if not torch.compiler.is_exporting() and x.isnan().any():
        raise ValueError
    return x + 1


for function in prefers_compiling, needs_exporting:
    torch.testing.assert_close(ptoc.compile(function, (gain,))(gain), gain + 1)
