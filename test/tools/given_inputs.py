"""`bench` and `validate` take some inputs from files, and draw the rest."""

# RUN: rm -rf %t && mkdir %t && cd %t && %{python} %s

import json
import resource
import subprocess
from pathlib import Path

import numpy

Path("experts.pto").write_text("""
dim M in 1..4096 sweep 64, 128
dim E = 4
dim N = 64
input x: f16[M, N]
input w: f16[E, N, N] ~ normal(0, 0.1)
input ends: i32[E] ~ offsets(M)
output y: f16[M, N]
y = grouped_matmul(x, w, ends)
""")
Path("rows.pto").write_text("""
dim M in 1..4096 sweep 8, 16
dim V in 1..1000000 sweep 100
input table: f16[V, 4096]
input ids: i64[M] ~ randint(0, V)
output y: f16[M, 4096]
y = table[ids]
""")
Path("pairs.pto").write_text("""
dim A in 1..64 sweep 2, 4
dim B in 1..64 sweep 3, 5
input x: f32[A * B]
output y: f32[A, B]
stage first { t = x.reshape(A, B) * 2 }
stage second { y = t + 1 }
""")


def points(command, *words):
    return json.loads(subprocess.check_output(["ptoc", command, *words, "--target=sim", "--json"]))["points"]


def refused(text, command, *words):
    done = subprocess.run(["ptoc", command, *words, "--target=sim"], capture_output=True, text=True)
    assert done.returncode in (1, 2) and text in done.stderr, done.stderr


# The values steer the kernel: an expert with no rows is not loaded. A file that settles no dim leaves the sweep.
numpy.save("one.npy", [64, 64, 64, 64])
numpy.save("four.npy", [16, 32, 48, 64])
(one,), (four,) = (points("bench", "experts.pto", f"ends={name}.npy", "--at", "M=64") for name in ("one", "four"))
assert four["gm_read_bytes"] - one["gm_read_bytes"] == 3 * 64 * 64 * 2
assert [point["dims"]["M"] for point in points("bench", "experts.pto", "ends=four.npy")] == [64, 128]

# Neither 2 GB of weights nor a table of 2 GB is held in memory.
numpy.save("ids.npy", [5, 99, 0])
points("bench", "experts.pto", "ends=one.npy", "-D", "N=16384", "--at", "M=64")
assert points("bench", "rows.pto", "ids.npy", "--at", "V=250000")[0]["dims"] == {"M": 3, "V": 250000}
assert resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss < 1000 * 1024

numpy.save("far.npy", [5, 100, 0])
numpy.save("x.npy", numpy.ones(14, "float32"))
for command in ("bench", "validate"):
    assert [point["dims"] for point in points(command, "rows.pto", "ids.npy")] == [{"M": 3, "V": 100}]
    assert [point["dims"] for point in points(command, "pairs.pto", "x.npy")] == [{"A": 2, "B": 7}]
    refused("out of range", command, "rows.pto", "ids=far.npy")
    refused("has shape [3], but must be", command, "rows.pto", "ids.npy", "--at", "M=4")
    refused("has no input named y", command, "rows.pto", "y=ids.npy")

numpy.save("t.npy", numpy.ones((7, 9), "float32"))
assert points("validate", "pairs.pto", "--stage", "second", "t.npy")[0]["dims"] == {"A": 7, "B": 9}
refused("cannot take 'ids.npy'", "validate", "rows.pto", "ids.npy", "--every", "3")
refused("would overwrite the input, far.npy", "bench", "rows.pto", "ids=far.npy", "--trace", "far.npy")
