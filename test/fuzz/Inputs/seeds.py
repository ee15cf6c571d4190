"""seeds.py FOLDER [--mutants]: writes valid files for each reader to start from, and with the option damaged copies."""

import json
import random
import subprocess
import sys
from pathlib import Path

import numpy as np
from onnx.helper import make_node

ROOT = Path(__file__).resolve().parents[3]
sys.path.append(str(ROOT / "test/frontend/onnx/Inputs"))
from draws import KINDS, Draws, model_of  # noqa: E402
from running import make_model  # noqa: E402

folder = Path(sys.argv[1])


def save(reader, name, contents):
    (folder / reader).mkdir(parents=True, exist_ok=True)
    (folder / reader / name).write_bytes(contents)
    for i in range(20 if "--mutants" in sys.argv else 0):
        damaged = bytearray(contents)
        at = random.randrange(len(damaged))
        damaged[at : at + random.choice([0, 1, 1, 8])] = random.choice([b"", b"9" * 19, b"-1", random.randbytes(1)])
        (folder / reader / f"{name}.{i}").write_bytes(damaged)


def emitted(path, kind):
    return subprocess.check_output(["ptoc", path, "--emit", kind], stderr=subprocess.DEVNULL)


random.seed(0)
for path in sorted(ROOT.glob("examples/**/*.pto")):
    save("pto", path.name, path.read_bytes())
    save("ir", path.name, emitted(path, "graph"))
    save("ir", f"{path.name}.loops", emitted(path, "loops"))
LAYERS = [f"# model.py:7 in layers.{i}.mlp: x @ x\nx{i + 1} = x{i} @ x{i}\n" for i in range(3)]
save(
    "pto",
    "origins",
    f"input x0: f32[4, 4]\noutput y: f32[4, 4]\n{''.join(LAYERS)}# ONNX in head: Neg\ny = -x3\n".encode(),
)
save("schedule", "mlp", emitted(ROOT / "examples/gated_mlp.pto", "schedule"))
for path in sorted(ROOT.glob("test/compatibility/Inputs/*/*schedule.txt")):
    save("schedule", f"{path.parent.name}_{path.name}", path.read_bytes())
for path in sorted([*ROOT.glob("test/backend/Inputs/*.ir"), *ROOT.glob("benchmarks/kernels/*.ir")]):
    save("ir", path.name, path.read_bytes())
for path in sorted(ROOT.glob("ir/target/chips/*.xml")):
    save("chip", path.name, path.read_bytes())
for i, array in enumerate(
    [np.ones((2, 3), "f2"), np.ones((2, 3, 2), ">i8", order="F"), np.float32(1), np.ones(3, "?")]
):
    np.save(folder / "array.npy", array)
    save("npy", str(i), (folder / "array.npy").read_bytes())
for write in (np.savez, np.savez_compressed):
    write(folder / "arrays.npz", a=np.ones((2, 3)), b=np.arange(3, dtype="u2"))
    save("npz", write.__name__, (folder / "arrays.npz").read_bytes())
header = json.dumps({"a": {"dtype": "F16", "shape": [2, 3], "data_offsets": [0, 12]}, "__metadata__": {}}).encode()
save("safetensors", "a", len(header).to_bytes(8, "little") + header + bytes(12))

CONSTANTS = {"zero": [0], "one": [1], "shape": [0, -1], "i": 1, "n": 5, "s": np.float32(0.5), "z": np.int8(3)}
CONSTANTS |= {"w": np.eye(4, dtype="f4"), "row": np.arange(4, dtype="f4"), "q": np.eye(4, dtype="i1")}
NODES = """Add x row; Div ids ids; Pow x s; Max x x row; Clip x s s
    Cast x; CastLike x ids; Shape x; Size x; Range i n i
    ConstantOfShape one; Reshape x shape; Flatten x; Unsqueeze x one; Squeeze x; Transpose x; Expand x one; Concat x x
    Slice x zero one one one; Split x; Gather w ids; GatherElements x ids; Trilu x i; ReduceMean ids one; ArgMax x
    CumSum x i; MatMul x w; Gemm x w row; Softmax x; LayerNormalization x row row; QuantizeLinear x s z
    DequantizeLinear q row; MatMulInteger q q z z; QLinearMatMul q s z q s z s z"""
ATTRIBUTES = {"Cast": {"to": 6}, "Concat": {"axis": 1}, "Transpose": {"perm": [1, 0]}, "Gemm": {"transB": 1}}
for op, *inputs in map(str.split, NODES.replace("\n", ";").split(";")):
    nodes = [make_node(op, inputs, ["y"], **ATTRIBUTES.get(op, {})), make_node("Identity", ["y"], ["out"])]
    used = {name: value for name, value in CONSTANTS.items() if name in inputs}
    model = make_model(nodes, {"x": ("f4", ["N", 4]), "ids": ("i8", ["N", 4])}, ["out"], used)
    save("onnx", op, model.SerializeToString())
for kind in KINDS:
    save("onnx", kind, model_of(getattr(Draws(0), kind)())[0].SerializeToString())
