# RUN: rm -rf %t && mkdir %t && cd %t && %{python} %s
"""A file of any numeric type gives what NumPy's own conversion gives, or an error where that would change a value."""

import subprocess
from pathlib import Path

import numpy as np

TYPES = {"f16": "f2", "bf16": "f4", "f32": "f4", "i8": "i1", "i32": "i4", "i64": "i8", "bool": "?"}
for name in TYPES:
    Path(f"{name}.pto").write_text(f"dim N in 1..9999\ninput x: {name}[N]\noutput y: {name}[N]\ny = x\n")
    subprocess.run(["ptoc", f"{name}.pto", "--target=sim", "-o", f"{name}.so"], check=True)


def run(name: str, array: np.ndarray) -> subprocess.CompletedProcess[str]:
    np.save("x.npy", array)
    return subprocess.run(["ptoc", "run", f"{name}.so", "x.npy", "-o", "out"], capture_output=True, text=True)


def gives(name: str, array: np.ndarray, wanted: np.ndarray | None = None) -> None:
    done = run(name, array)
    assert done.returncode == 0, done.stderr
    np.testing.assert_array_equal(np.load("out/y.npy"), array.astype(TYPES[name]) if wanted is None else wanted)


def refuses(name: str, array: np.ndarray, cause: str) -> None:
    done = run(name, array)
    assert done.returncode == 1 and cause in done.stderr, (name, array, done.stderr)


for stored in ("f2", "f4", ">f8", "g", "i1", "i2", ">i4", "i8", "u1", ">u2", "u4", "u8", "?"):
    for name in ("f16", "i32", "bool"):
        gives(name, np.array([0, 1, 1], stored))
gives("f32", np.array([0.1, -1e-50, np.inf, np.nan, 3.4e38]))
gives("i8", np.array([-128, 127]))
gives("i32", np.array([-(2**31), 2**31 - 1]))
gives("i64", np.array([-32768, 5], ">i2"))
gives("f32", np.array([2**24, -(2**62)]))

# Just past a tie, where rounding to f32 first would land on the tie and then go the wrong way.
gives("f16", np.append(np.random.default_rng(0).normal(size=999), [1 + 2**-11 + 2**-40, 65519.999]))
gives("bf16", np.array([1 + 2**-8 + 2**-40, 1 + 2**-8]), np.array([1 + 2**-7, 1]))
gives("bf16", np.array([0x3FC0, 0xC000], "u2").view("V2"), np.array([1.5, -2]))

refuses("i32", np.array([0, 2**31]), "element 1 is 2147483648, which i32 cannot hold")
refuses("i64", np.array([2**63], "u8"), "is 9223372036854775808")
refuses("i8", np.array([200], "u1"), "is 200")
refuses("i32", np.array([0.5]), "is 0.5")
refuses("i32", np.array([np.nan]), "is nan")
refuses("f32", np.array([2**24 + 1]), "is 16777217")
refuses("f16", np.array([70000], "f4"), "is 70000")
refuses("bool", np.array([2]), "is 2")
refuses("bf16", np.array([0x3F80], "u2"), "could be values or the bits of bf16")
refuses("f16", np.zeros(2, "V2"), "holds void16")
refuses("f32", np.array(["1"]), "holds strings")
refuses("i64", np.array(["2020"], "M8[D]"), "holds NumPy's 'M8[D]'")
