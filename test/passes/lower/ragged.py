"""Kernels whose sizes and addresses come from tensors, on index data that the drawn inputs never have."""

# RUN: rm -rf %t && mkdir %t && cd %t && %{python} %s

import json
import subprocess
from pathlib import Path

import numpy

PACKED = """
    dim T in 1..65536 sweep 200
    dim B in 1..256 sweep 5
    dim D = 64
    input x: f16[T, D]
    input cu: i32[B + 1] ~ boundaries(T)
"""
PROGRAMS = {
    "attend": PACKED
    + """output y: f16[T, D]
    parallel b in range(B) {
      part = x[cu[b]:cu[b + 1]]
      y[cu[b]:cu[b + 1]] = scaled_dot_product_attention(part, part, part, is_causal=True)
    }""",
    "scale": PACKED
    + """input gain: f16[B, D]
    output y: f16[T, D]
    parallel b in range(B) {
      y[cu[b]:cu[b + 1]] = tanh(x[cu[b]:cu[b + 1]] * gain[b])
    }""",
    "summarise": PACKED
    + """output total: f32[B, D]
    output gram: f32[B, D, D]
    parallel b in range(B) {
      part = x[cu[b]:cu[b + 1]]
      total[b] = part.float().sum(0)
      gram[b] = part.T @ part
    }""",
    "in_order": PACKED
    + """inout y: f32[T, D]
    for b in range(B) {
      y[cu[b]:cu[b + 1]] = x[cu[b]:cu[b + 1]] * (b + 1)
    }""",
    "store": """
    input x: f32[8, 16]
    input slot: i64[8]
    input own: i32[8] unique
    inout pool: f32[10, 16]
    inout pages: f32[5, 2, 4, 16]
    inout state: f32[10, 16]
    pool[slot] = x
    pages[slot // 4, :, slot % 4] = x[:, None]
    state[own] = x""",
    "chunk": """
    input x: f32[40]
    input ends: i64[2]
    output y: i32[2]
    y[0] = len(x[ends[0]:ends[1]])
    y[1] = len(x[ends[0]:ends[1].clamp_max(ends[0] + 8)])""",
    "replace": """
    input x: f32[3, 16]
    input slot: i32[3]
    inout pool: f32[10, 16]
    parallel b in range(3) {
      pool[slot[b]] = x[b]
    }""",
}
for name, text in PROGRAMS.items():
    Path(f"{name}.pto").write_text(text + "\n")
    subprocess.run(["ptoc", f"{name}.pto", "--target=sim", "-o", f"{name}.so"], check=True)
random = numpy.random.default_rng(0)
LARGEST, SMALLEST = 2**31 - 1, -(2**31)


def attempt(name, **inputs):
    numpy.savez("inputs.npz", **inputs)
    return subprocess.run(["ptoc", "run", f"{name}.so", "inputs.npz", "-o", "out"], capture_output=True, text=True)


def run(name, **inputs):
    """The simulator fails the run at any access outside a tensor."""
    done = attempt(name, **inputs)
    assert done.returncode == 0, done.stderr
    return {path.stem: numpy.load(path) for path in Path("out").iterdir()}


def fault(name, **inputs):
    done = attempt(name, **inputs)
    assert done.returncode == 1, done.stderr
    return done.stderr


# Boundaries of any kind give Python's slices.
x = random.integers(-3, 4, (200, 64)).astype("float32")
for cu in ([-30, -5, 90, 1000, 7, 7], [150, 20, 199, 3, -1, 0], [SMALLEST, LARGEST, SMALLEST, 100, LARGEST, -201]):
    slices = list(map(slice, cu, cu[1:]))
    got = run("summarise", x=x, cu=cu)
    assert numpy.array_equal(got["total"], [x[rows].sum(0) for rows in slices]), cu
    assert numpy.array_equal(got["gram"], [x[rows].T @ x[rows] for rows in slices]), cu
    want = numpy.full_like(x, 9)
    got = run("in_order", x=x, cu=cu, y=want)
    for b, rows in enumerate(slices):
        want[rows] = x[rows] * (b + 1)
    assert numpy.array_equal(got["y"], want), cu

# A size is clamped to i32 and does not wrap, and a chunk is no longer than its bounds lie apart.
for ends, lengths in ([3, 2**32 + 5], [37, 8]), ([-(2**32), 5], [5, 0]), ([3, -1], [36, 8]):
    got = run("chunk", x=numpy.zeros(40), ends=ends)["y"].tolist()
    assert got == lengths, (ends, got)

# A write skips an index that is out of range, and of equal ones the last wins. Padding may repeat in a `unique` input.
rows = random.normal(size=(8, 16)).astype("float32")
slot, own = [3, -1, 2**32 + 1, 12, 3, -(2**40), 20, 9], [-1, 4, -1, 10, 10, LARGEST, SMALLEST, 0]
pools = {"pool": numpy.ones((10, 16)), "pages": numpy.ones((5, 2, 4, 16)), "state": numpy.ones((10, 16))}
got = run("store", x=rows, slot=slot, own=own, **pools)
pools["pool"][[3, 9]] = rows[[4, 7]]
pools["pages"][[0, 3, 2], :, [3, 0, 1]] = rows[[4, 3, 7], None]
pools["state"][[4, 0]] = rows[[1, 7]]
assert all(numpy.array_equal(got[name], want) for name, want in pools.items())

# A broken promise is reported at its line, even where the values would come out right.
report = fault("store", x=rows, slot=slot, own=[0, 1, 2, 3, 4, 5, 2, 7], **pools)
assert "store.pto:10" in report and "unique" in report and "parts 2 and 6" in report, report
report = fault("replace", x=numpy.ones((3, 16)), slot=[4, 7, 4], pool=pools["pool"])
assert "replace.pto:5" in report and "parallel" in report and "parts 0 and 2" in report, report
report = fault("attend", x=x, cu=[0, 100, 50, 120, 160, 200])
assert "attend.pto:8" in report and "parallel" in report, report

# A tile may hold rows of the next request. A mask that multiplied them by 0 would let its infinities through.
cu = [0, 37, 38, 101, 170, 200]
poisoned = x.copy()
poisoned[38:70], poisoned[70:101] = numpy.inf, numpy.nan
for name, output, spoiled in ("attend", "y", range(38, 101)), ("summarise", "gram", [2]), ("summarise", "total", [2]):
    clean, got = (run(name, x=each, cu=cu)[output] for each in (x, poisoned))
    assert not numpy.isfinite(got[spoiled]).any()
    assert numpy.array_equal(numpy.delete(got, spoiled, 0), numpy.delete(clean, spoiled, 0)), name


def modelled(name, cu):
    numpy.save("cu.npy", cu)
    words = ["ptoc", "bench", f"{name}.pto", "cu.npy", f"--at=T={cu[-1]}", "--target=sim", "--json"]
    return json.loads(subprocess.check_output(words))["points"][0]


# All cores share one long sequence among many of one token. If one group had it, the pipes would be 4% busy.
for name, length in ("scale", 60000), ("attend", 16000):
    among = modelled(name, [*range(32), *range(length + 31, length + 64)])
    assert among["time_us"] < 1.4 * modelled(name, [0, length])["time_us"], (name, among)
    assert max(among["stages"][0]["busy"]["vector"].values()) > 0.3, (name, among)
