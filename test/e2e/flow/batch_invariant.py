"""With --batch-invariant a row has the same bits in every batch. Without it, these programs show that it need not."""

# RUN: rm -rf %t && mkdir %t && cd %t && %{python} %s

import subprocess
import sys
import warnings
from pathlib import Path

import ptoc
import torch
from torch.export import Dim

torch.manual_seed(0)
CASES = {}


def case(text, *options, differs=True):
    """The function yields the results of the same rows, from several batches."""
    return lambda results: CASES.setdefault(results.__name__, (text, options, differs, results))


def halves(*shape):
    return torch.randn(shape).half()


def in_batches(kernel, x, *weights):
    """The last row: among all, alone, and first or third of a few."""
    count = len(x)
    for rows in (range(count), [count - 1], [count - 1, 0], [0, 1, count - 1, *range(2, min(37, count - 1))]):
        yield kernel(x[rows], *weights)[rows.index(count - 1)]


@case("""
    dim M in 1..4096
    input x: f16[M, 8192]
    input w: f16[8192, 64]
    output y: f32[M, 64]
    y = (x @ w).float()""")
def split_of_k(kernel):
    return in_batches(kernel, halves(300, 8192), halves(8192, 64))


@case("""
    dim M in 1..4096
    input x: f16[M, 512]
    input w: f16[512, 8192]
    output y: f32[M, 8192]
    y = (x @ w).float()""")
def few_rows(kernel):
    return in_batches(kernel, halves(50, 512), halves(512, 8192))


@case("""
    dim M in 1..64
    input x: f32[M, 70000]
    output y: f32[M, 70000]
    y = softmax(x, dim=-1) + x.cumsum(-1) * x.sum(-1, keepdim=True)""")
def long_rows(kernel):
    return in_batches(kernel, torch.randn(14, 70000))


@case("""
    dim M in 1..4096
    input x: f32[2000, M]
    output y: f32[M]
    y = x.sum(0)""")
def batch_along_columns(kernel):
    x = torch.randn(2000, 1100)
    return (kernel(x[:, :count].contiguous())[:20] for count in (20, 300, 1100))


@case(
    """
    dim M in 1..4096 sweep 1, 4096
    input x: f16[M, 256]
    input up: f16[256, 8192]
    input down: f16[8192, 256]
    output y: f32[M, 256]
    y = (silu(rms_norm(x, [256]) @ up) @ down).float()""",
    "--fuse",
)
def fused_layer(kernel):
    return in_batches(kernel, halves(400, 256), halves(256, 8192) / 16, halves(8192, 256))


@case("""
    dim M in 1..64
    dim N in 1..100000
    input x: f32[M, N]
    output y: f32[M, 2]
    y = cat([logsumexp(x, dim=-1, keepdim=True), x.exp().sum(-1, keepdim=True)], dim=-1)""")
def padded_rows(kernel):
    rows = [torch.randn(8, length) for length in (37, 100, 1000, 5000, 9001)]
    for padding in (0, 28, 700, 12000):
        yield torch.cat([kernel(torch.nn.functional.pad(x, (0, padding), value=-torch.inf)) for x in rows])


@case("""
    dim N in 1..1000000
    input x: f32[4, N]
    output y: f32[4]
    y = x.sum(-1)""")
def padded_rows_of_a_fixed_batch(kernel):
    x = torch.randn(4, 40000)
    return (kernel(torch.nn.functional.pad(x, (0, padding))) for padding in (0, 5, 300000))


@case("""
    dim B in 1..64 sweep 2
    dim S in 1..32768 sweep 32768
    input q: f16[B, 8, 64]
    input k: f16[B, S, 64]
    input v: f16[B, S, 64]
    input length: i32[B] ~ randint(1, S + 1)
    output o: f32[B, 8, 64]
    stage attend {
      s = ((q @ k.mT).float() / 8).masked_fill(arange(S) >= length[:, None, None], -inf)
      o = (softmax(s, dim=-1).half() @ v).float()
    }""")
def decode(kernel):
    q, k, v = halves(30, 8, 64), halves(30, 6000, 64), halves(30, 6000, 64)
    lengths = torch.randint(1, 6000, (30,), dtype=torch.int32)
    lengths[5] = 3333
    for rows, padded in (([5], 3333), ([5], 6000), ([7, 5, 9], 6000), (range(30), 6000)):
        yield kernel(q[rows], k[rows, :padded], v[rows, :padded], lengths[rows])[rows.index(5)]


@case("""
    dim T in 1..65536 sweep 32768
    dim B in 1..16 sweep 4
    dim S in 1..32768 sweep 16384
    input q: f16[T, 64]
    input k: f16[B, S, 64]
    input v: f16[B, S, 64]
    input edges: i32[B + 1] ~ boundaries(T)
    input past: i32[B] ~ randint(0, 200)
    output o: f32[T, 64]
    stage attend {
      parallel b in range(B) {
        new = q[edges[b]:edges[b + 1]]
        keys = k[b, :past[b] + new.size(0)]
        age = past[b] + arange(new.size(0))[:, None] - arange(keys.size(0))
        s = ((new @ keys.T).float() / 8).masked_fill((age < 0) | (age > 300), -inf)
        o[edges[b]:edges[b + 1]] = (softmax(s, dim=-1).half() @ v[b, :past[b] + new.size(0)]).float()
      }
    }""")
def windows_of_packed_sequences(kernel):
    """Position 700 of one sequence: in its whole prompt, in a part of that, and as a single token."""
    q, k, v = halves(3, 900, 64), halves(3, 900, 64), halves(3, 900, 64)
    for parts in ([(0, 0, 900)], [(0, 700, 701)], [(1, 0, 333), (0, 650, 777), (2, 5, 6)]):
        which, first, end = torch.tensor(parts).T
        edges = torch.cat([torch.tensor([0]), (end - first).cumsum(0)])
        o = kernel(torch.cat([q[b, i:j] for b, i, j in parts]), k[which], v[which], edges.int(), first.int())
        at = which.tolist().index(0)
        yield o[edges[at] + 700 - first[at]]


@case(
    """
    dim M in 1..4096
    input x: f32[M, 4, 64]
    output y: f32[M, 64]
    y = zeros(M, 64).index_add(0, arange(4 * M) // 4, x.flatten(0, 1)).topk(64, dim=-1)[0]""",
    differs=False,
)
def scatter_and_sort(kernel):
    return in_batches(kernel, torch.randn(1100, 4, 64))


def results_of(name, *flags):
    text, options, _, results = CASES[name]
    Path(f"{name}.pto").write_text(text + "\n")
    path = f"{name}{len(flags)}.so"
    subprocess.run(["ptoc", f"{name}.pto", "--target=sim", "-o", path, *options, *flags], check=True)
    return [each.contiguous() for each in results(ptoc.load(path))]


def agree(results):
    return all(torch.equal(each.view(torch.int32), results[0].view(torch.int32)) for each in results[1:])


wrong = []
for name in sys.argv[1:] or CASES:
    torch.manual_seed(0)
    usual = results_of(name)
    torch.manual_seed(0)
    invariant = results_of(name, "--batch-invariant")
    torch.testing.assert_close(invariant, usual, rtol=2e-3, atol=2e-3 * float(usual[0].abs().max()))
    wrong += [f"{name} differs"] * (not agree(invariant))
    wrong += [f"{name} no longer shows anything"] * (CASES[name][2] and agree(usual))
assert not wrong, wrong

# Saved IR keeps the flag.
subprocess.run("ptoc-opt --batch-invariant --through=simplify split_of_k.pto > saved.ir", shell=True, check=True)
subprocess.run(["ptoc", "saved.ir", "--target=sim", "-o", "saved.so"], check=True)
assert agree([*CASES["split_of_k"][3](ptoc.load("saved.so"))])

# A pipeline passes the flag on to its steps.
words = ["ptoc", "pipeline", "split_of_k.pto", "--target=sim", "--at=M=2", "--budget=0", "--no-report", "-o", "run"]
subprocess.run([*words, "--batch-invariant"], check=True)
kernels = [*Path("run/src").rglob("*.so")]
assert kernels and all(agree([*CASES["split_of_k"][3](ptoc.load(each))]) for each in kernels)

# A compiled model has one kernel for all batches, and says so when it needs another.
warnings.simplefilter("error", UserWarning)
x, shapes = torch.randn(14, 70000), ({0: Dim("M", max=64)},)
model = ptoc.compile(lambda x: x * x.sum(-1, keepdim=True), x, dynamic_shapes=shapes, batch_invariant=True)
assert agree([*in_batches(model, x)])
with warnings.catch_warnings(record=True) as caught:
    warnings.simplefilter("always")
    model = ptoc.compile(lambda x: x + (len(x) > 1), x, dynamic_shapes=shapes, batch_invariant=True)
    assert torch.equal(model(x[:1]), x[:1])
assert any("bits may differ" in str(each.message) for each in caught)
