# RUN: %{python} %s %{root}/examples/llm %t
"""The chunked delta rules and their decode steps, against the recurrence in float64, a token at a time."""

import subprocess
import sys
from pathlib import Path

import ptoc
import torch

HEADS, CHUNKS, WIDTH = 2, 2, 128
EXAMPLES, SCRATCH = map(Path, sys.argv[1:])


def build(name):
    path = f"{SCRATCH}.{name}.so"
    subprocess.run(["ptoc", EXAMPLES / f"{name}.pto", "--target", "sim", "-o", path], check=True)
    return ptoc.load(path)


def recur(q, k, v, log_decay, beta):
    state, outputs = torch.zeros(HEADS, WIDTH, WIDTH, dtype=torch.double), []
    for t in range(q.shape[1]):
        state = state * log_decay[:, t].exp().reshape(HEADS, -1, 1)
        error = v[:, t] - torch.einsum("hk,hkv->hv", k[:, t], state)
        state = state + torch.einsum("h,hk,hv->hkv", beta[:, t], k[:, t], error)
        outputs.append(torch.einsum("hk,hkv->hv", q[:, t], state))
    return torch.stack(outputs, 1), state


def expect(got, wanted):
    assert (got.double() - wanted).norm() < 3e-3 * wanted.norm()


def check(chunked, step, chunk, decay_shape, strongest=0.1):
    tokens = (HEADS, CHUNKS * chunk)
    q, k, v = (torch.randn(*tokens, WIDTH).mul(scale).half() for scale in (WIDTH**-0.5, WIDTH**-0.5, 1))
    inputs = [q, k, v, -strongest * torch.rand(*tokens, *decay_shape), torch.rand(tokens).half()]
    outputs, last_state = recur(*(x.double() for x in inputs))

    got, got_state = build(chunked)(*(x.unflatten(1, (CHUNKS, chunk)) for x in inputs))
    expect(got.flatten(1, 2), outputs)
    expect(got_state, last_state)

    kernel, state = build(step), torch.zeros(HEADS, WIDTH, WIDTH)
    expect(torch.stack([kernel(*(x[:, t].contiguous() for x in inputs), state) for t in range(tokens[1])], 1), outputs)
    expect(state, last_state)


torch.manual_seed(0)
check("gated_delta_rule", "gated_delta_step", 128, [])
check("kimi_delta_attention", "kimi_delta_step", 64, [WIDTH])
check("kimi_delta_attention", "kimi_delta_step", 64, [WIDTH], strongest=20)
