# RUN: rm -rf %t && mkdir %t && cd %t && %{python} %s
"""Narrow tensors come from files as values, as bits or as packed words, and weights are written as checkpoints are."""

import json
import subprocess
from pathlib import Path

import numpy as np


def save_safetensors(dtype: str, shape: list[int], data: bytes) -> str:
    header = json.dumps({"x": {"dtype": dtype, "shape": shape, "data_offsets": [0, len(data)]}}).encode()
    Path("x.safetensors").write_bytes(len(header).to_bytes(8, "little") + header + data)
    return "x.safetensors"


def read(declared: str, stored: np.ndarray | str) -> subprocess.CompletedProcess[str]:
    shape = declared[declared.index("[") :]
    Path("k.pto").write_text(f"dim K in 2..64 step 2\ninput x: {declared}\noutput y: f32{shape}\ny = x\n")
    if "K" not in declared:
        Path("k.pto").write_text(Path("k.pto").read_text().partition("\n")[2])
    if not isinstance(stored, str):
        np.save("x.npy", stored)
    path = stored if isinstance(stored, str) else "x.npy"
    return subprocess.run(["print-reference", "k.pto", path], capture_output=True, text=True)


def gives(declared: str, stored: np.ndarray | str, wanted: list[float]) -> None:
    done = read(declared, stored)
    assert done.returncode == 0, done.stderr
    np.testing.assert_array_equal([float(word) for word in done.stdout.split()[1:]], wanted)


def refuses(declared: str, stored: np.ndarray | str, cause: str) -> None:
    done = read(declared, stored)
    assert done.returncode == 1 and cause in done.stderr, (declared, stored, done.stderr)


PAIRS = np.array([0x21, 0x87, 0xF0, 0x9A], "u1")
CODES = np.array([1, 2, 7, 8, 0, 15, 10, 9], "u1")
for name, values in {"i4": [1, 2, 7, -8, 0, -1, -6, -7], "f4e2m1": [0.5, 1, 6, -0.0, 0, -6, -1, -0.5]}.items():
    for length in ("8", "K"):
        for stored in (PAIRS, PAIRS.view("i4"), PAIRS.view("u4"), np.array(values, "f4")):
            gives(f"{name}[{length}]", stored, values)
    for stored in (
        CODES,
        CODES.view("V1"),
        PAIRS.view("i1"),
        PAIRS.view("i2"),
        save_safetensors("U8", [4], bytes(PAIRS)),
    ):
        gives(f"{name}[8]", stored, values)
    refuses(f"{name}[4]", PAIRS, "one element to a byte, and element 0 is 33")
    refuses(f"{name}[6]", PAIRS, "holds u8[4], which has the shape of")
gives("i4[K]", np.array([-8, 7], "i1"), [-8, 7])
gives("i4[2, 2]", np.asfortranarray(np.array([[1, 2], [3, -4]], ">i4")), [1, 2, 3, -4])
refuses("i4[2]", np.array([0, 8], "i1"), "element 1 is 8, which i4 cannot hold")
gives("u8[2]", np.array([0, 255]), [0, 255])
refuses("u8[1]", np.array([-1], "i1"), "is -1, which u8 cannot hold")

BITS = np.array([0x38, 0x7E, 0x81], "u1")
for name, stored_name, values in [
    ("f8e4m3", "F8_E4M3", [1, 448, -(2**-9)]),
    ("f8e5m2", "F8_E5M2", [0.5, np.nan, -(2**-16)]),
]:
    for stored in (BITS, BITS.view("V1"), np.array(values), save_safetensors(stored_name, [3], bytes(BITS))):
        gives(f"{name}[3]", stored, values)
    gives("f16[3]", "x.safetensors", values)
    refuses(f"{name}[3]", BITS.view("i1"), f"could be values or the bits of {name}")
gives("e8m0[2]", np.array([126, 129], "u1"), [0.5, 4])
gives("f32[2]", save_safetensors("F8_E8M0", [2], bytes([126, 129])), [0.5, 4])
gives("f4e2m1[K]", save_safetensors("F4", [2], bytes([0xF1])), [0.5, -6])
refuses("f4e2m1[K]", save_safetensors("F4", [4], bytes([0xF1])), "the bytes of x do not fit its shape")
# A file's values are rounded once, and never saturate.
gives("f8e4m3[2]", np.array([1.0625 + 2**-40, 460]), [1.125, 448])
refuses("f8e4m3[1]", np.array([470.0]), "is 470")
refuses("f8e4m3[1]", np.array([np.inf]), "is inf")
refuses("f4e2m1[2]", np.array([0, np.nan]), "is nan")
refuses("e8m0[1]", np.array([-2.0]), "is -2")

# A kernel's weights are written beside it and read back. An NZ argument is given and returned as the plain tensor.
Path("layer.pto").write_text("""
input q: i4[2, 4] layout nz
input f: f4e2m1[2, 4]
input s: f8e4m3[2, 1]
output y: f32[2, 4] layout nz
output codes: i4[2, 4] stride [6, 1]
output small: f8e5m2[2, 1]
y = (q + f.float()) * s.float()
codes = q.flip(1)
small = s
""")
np.savez("weights.npz", q=PAIRS.reshape(2, 2), f=CODES.reshape(2, 4), s=np.array([[2.0], [-0.5]]))
subprocess.run(["ptoc", "layer.pto", "--weights=weights.npz", "--target=sim", "-o", "layer.so"], check=True)
contents = Path("layer.safetensors").read_bytes()
header = json.loads(contents[8 : 8 + int.from_bytes(contents[:8], "little")])
assert [(header[name]["dtype"], header[name]["shape"]) for name in "qfs"] == [
    ("U8", [2, 2]),
    ("F4", [2, 4]),
    ("F8_E4M3", [2, 1]),
]
subprocess.run(["ptoc", "run", "layer.so", "-o", "out"], check=True)
np.testing.assert_array_equal(np.load("out/y.npy"), np.array([[3, 6, 26, -16], [0, 3.5, 3.5, 3.75]], "f4"), strict=True)
np.testing.assert_array_equal(np.load("out/codes.npy"), np.array([[-8, 7, 2, 1], [-7, -6, -1, 0]], "i1"), strict=True)
np.testing.assert_array_equal(np.load("out/small.npy"), np.array([[2], [-0.5]], "f4"), strict=True)
