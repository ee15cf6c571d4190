"""The tools on programs with sizes that are read from tensors, writes in place and strides."""

# RUN: rm -rf %t && mkdir %t && cd %t && %{python} %s

import json
import resource
import subprocess
from pathlib import Path

import numpy

PROGRAMS = {
    "scores": """
        dim T in 1..4096 sweep 256
        dim B = 2
        dim D = 256
        input x: f16[T, D]
        input edges: i32[B + 1] ~ boundaries(T)
        output y: f16[T, D]
        parallel b in range(B) {
          part = x[edges[b]:edges[b + 1]]
          y[edges[b]:edges[b + 1]] = softmax(part @ part.T, dim=-1).half() @ part
        }""",
    "double": """
        dim T in 1..1000000
        input x: f16[T, 256]
        input edges: i32[3] ~ boundaries(T)
        output y: f16[T, 256]
        parallel b in range(2) {
          y[edges[b]:edges[b + 1]] = x[edges[b]:edges[b + 1]] * 2
        }""",
    "pool": """
        dim B in 1..64 sweep 3
        dim SLOTS in 64..100000 sweep 64
        input slot: i32[B] unique
        inout pool: f32[SLOTS, 4096]
        parallel b in range(B) {
          pool[slot[b]] = pool[slot[b]] * 2
        }""",
    "views": """
        dim T in 1..40 sweep 5
        dim ROW in 0..64 sweep 24
        input x: f32[T, 16] stride [1, 1]
        input scale: f32[T, 16] stride [0, 1]
        inout q: f32[T, 16] stride [ROW, 1]
        q = q * scale + x""",
    "some": """
        dim N in 4..40 sweep 8
        input x: i32[N]
        input edges: i32[3] ~ boundaries(N)
        output y: i32[N]
        stage head { y[:edges[1] // 2] = x[:edges[1] // 2] }
        stage tail { y[N - 1] = x.amax() }""",
}
for name, text in PROGRAMS.items():
    Path(f"{name}.pto").write_text(text + "\n")


def points(command, *words):
    return json.loads(subprocess.check_output(["ptoc", command, *words, "--target=sim", "--json"]))["points"]


def refused(text, command, *words):
    target = [] if "--kernel" in words else ["--target=sim"]
    done = subprocess.run(["ptoc", command, *words, *target], capture_output=True, text=True)
    assert done.returncode == 1 and text in done.stdout + done.stderr, done.stdout + done.stderr


# The roofline follows the given boundaries: the squares of the lengths count, and only the rows that are named.
def scores(edges, *words):
    numpy.save("edges.npy", edges)
    return points("bench", "scores.pto", "edges.npy", *words)[0]


even, skewed, short = scores([0, 128, 256]), scores([0, 0, 256]), scores([0, 10, 30])
assert abs(skewed["cube_peak_us"] / even["cube_peak_us"] - 2) < 0.01
assert 0 <= short["needed_bytes"] - 30 * 256 * 2 * 2 <= 12

# A write in place needs only its rows, and neither 1.6 GB of pool nor 1 GB of activations is held in memory.
assert 0 <= points("bench", "pool.pto", "--at", "SLOTS=100000")[0]["needed_bytes"] - 3 * 4096 * 4 * 2 <= 12
points("bench", "double.pto", "edges.npy", "--at", "T=1000000")
assert resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss < 500 * 1024

# `unique` indices are drawn without repeats, and given ones are held to their promise.
points("validate", "pool.pto", "--at", "B=64")
numpy.save("slot.npy", [5, 9, 5])
refused("parts 0 and 2 both touch", "validate", "pool.pto", "slot.npy")

# Inputs may overlap themselves, and an inout may not.
left_out = [point for point in points("validate", "views.pto") if "reason" in point]
assert left_out and all(point["dims"]["ROW"] < 16 and "overlap itself" in point["reason"] for point in left_out)
refused("the strides of q make it overlap itself", "validate", "views.pto", "--at", "ROW=15")
numpy.save("scale.npy", numpy.arange(80, dtype="float32").reshape(5, 16))
refused("the strides of scale make some of its elements share memory", "validate", "views.pto", "scale.npy")
subprocess.run(["ptoc", "views.pto", "--target=sim", "-o", "views.so"], check=True)
Path("dense.pto").write_text(PROGRAMS["views"].replace(" stride [0, 1]", ""))
refused("scale: f32[T, 16] stride [0, 1]", "validate", "dense.pto", "--kernel", "views.so")

# What an output never gets is not compared, in a stage alone or in the chain. What it gets is.
assert all(len(point["checks"]) == 3 for point in points("validate", "some.pto"))
Path("wrong.pto").write_text(PROGRAMS["some"].replace("x.amax()", "x.amin()"))
subprocess.run(["ptoc", "wrong.pto", "--target=sim", "-o", "wrong.so"], check=True)
refused("y[7] is", "validate", "some.pto", "--kernel", "wrong.so", "--at", "N=8")
