"""`write` makes the inputs of affine.pto in the current folder, in many forms; `check FOLDER...` checks its outputs."""

import json
import sys
from pathlib import Path

import numpy as np

X = np.arange(24, dtype=np.float32).reshape(4, 6)
BIAS = np.array([0.5, -1, 2, 257, 0, 3], dtype=np.float32)
BIAS_IN_BF16 = np.array([0.5, -1, 2, 256, 0, 3], dtype=np.float32)
CALLS = np.array([7, -9], dtype=np.int32)


def safetensors(tensors: dict[str, tuple[str, list[int], bytes]]) -> bytes:
    header: dict[str, object] = {"__metadata__": {"format": "pt"}}
    data = b""
    for name, (dtype, shape, contents) in tensors.items():
        header[name] = {"dtype": dtype, "shape": shape, "data_offsets": [len(data), len(data) + len(contents)]}
        data += contents
    text = json.dumps(header).encode()
    return len(text).to_bytes(8, "little") + text + data


def write() -> None:
    forms = {"x": X, "fortran": np.asfortranarray(X), "big_endian": X.astype(">f4"), "double": X.astype(np.float64)}
    forms |= {"both": np.asfortranarray(X.astype(">f4")), "odd_rows": X[:3], "flat": X.ravel(), "narrow": X[:, :4]}
    forms |= {"half": X.astype("f2"), "long": np.asfortranarray(X.astype(">i8")), "bytes": X.astype("u1")}
    forms |= {"huge": X.astype("f8") * 1e300, "complex": X.astype("c8"), "scale": np.array(2)}
    for name, array in forms.items():
        np.save(name, array)
    np.save("bias", BIAS)
    np.save("calls", CALLS)
    for version in (2, 3):
        with open(f"version_{version}.npy", "wb") as file:
            np.lib.format.write_array(file, X, version=(version, 0))
    np.savez("plain .npz", x=X, notes=np.array([{}, None]))
    np.savez("unnamed.npz", X)
    np.savez("weights.npz", scale=2.0)
    np.savez_compressed("compressed.npz", x=X.astype("f8"), bias=BIAS, calls=CALLS.astype("i8"), title="text")
    archive = Path("plain .npz").read_bytes()
    Path("cut.npz").write_bytes(archive[:-30])
    Path("flipped.npz").write_bytes(archive.replace(X.tobytes(), (-X).tobytes()))
    Path("wide.safetensors").write_bytes(safetensors({"x": ("F64", [4, 6], X.astype("f8").tobytes())}))
    Path("cut.npy").write_bytes(Path("x.npy").read_bytes()[:-3])
    Path("text.npy").write_text("1, 2, 3\n")
    model = safetensors(
        {
            "unused": ("U8", [1], b"\1"),
            "x": ("F32", [4, 6], X.tobytes()),
            "bias": ("BF16", [6], (BIAS_IN_BF16.view(np.uint32) >> 16).astype(np.uint16).tobytes()),
        }
    )
    Path("model.safetensors").write_bytes(model)
    Path("cut.safetensors").write_bytes(model[:-1])


def check(folder: Path) -> None:
    for name, wanted in {"y": X * 2 + BIAS_IN_BF16, "rounded": -BIAS_IN_BF16, "calls": CALLS + 1}.items():
        np.testing.assert_array_equal(np.load(folder / f"{name}.npy"), wanted, strict=True)
    assert len(list(folder.iterdir())) == 3


if sys.argv[1] == "write":
    write()
for argument in sys.argv[2:]:
    check(Path(argument))
