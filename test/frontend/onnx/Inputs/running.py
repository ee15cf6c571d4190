"""Compiles and runs an ONNX model with the ptoc command."""

import json
import subprocess
import tempfile
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
from onnx import helper, numpy_helper

FOUR_BITS = "int4", "uint4", "float4_e2m1fn"


class RefusedError(Exception):
    pass


def ptoc(*words):
    done = subprocess.run(["ptoc", *map(str, words)], capture_output=True, text=True)
    assert done.returncode in (0, 1), f"ptoc {words} ended with {done.returncode}: {done.stderr}"
    if done.returncode:
        raise RefusedError(done.stderr)
    return done.stdout


def save(path, value):
    """A kernel takes a 4-bit tensor with an odd last axis as ONNX packs it, which is flat."""
    name = value.dtype.name
    if name in FOUR_BITS and (not value.shape or value.shape[-1] % 2):
        value = np.frombuffer(numpy_helper.from_array(value).raw_data, np.uint8)
    elif name in FOUR_BITS:
        value = value.view(np.uint8) & 15
    elif name.startswith("float8"):
        value = value.view(np.uint8)
    np.save(path, value.astype(np.float32) if name == "bfloat16" else value)


def comparable(got, want):
    """An output and its expected value, both in the model's shape and in the type that a .npy file can hold."""
    name = want.dtype.name
    if name in FOUR_BITS and (not want.shape or want.shape[-1] % 2):
        assert got.shape == (want.size + want.size % 2,), f"the shape is {got.shape}"
        got = got[: want.size].reshape(want.shape)
    if name in ("int4", "uint4"):
        return got & 15 if name == "uint4" else got, want.astype(np.int8)
    return got, want.astype(np.float32) if name.startswith(("float8", "float4", "bfloat16")) else want


def run(model, inputs, *options):
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        onnx.save(model, folder / "model.onnx")
        ptoc(folder / "model.onnx", "--target", "sim", "-o", folder / "kernel.so", *options)
        words = []
        for i, (name, value) in enumerate(inputs.items()):
            save(folder / f"{i}.npy", value)
            words.append(f"{name}={folder}/{i}.npy")
        report = json.loads(ptoc("run", folder / "kernel.so", *words, "-o", folder / "out", "--json"))
        return [np.load(output["path"]) for output in report["outputs"]]


def of_onnxruntime(model, inputs):
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads = 1
    # Without it, sums of u8 times i8 saturate at 16 bits on some processors.
    options.add_session_config_entry("session.x64quantprecision", "1")
    return onnxruntime.InferenceSession(model.SerializeToString(), options).run(None, inputs)


def make_model(nodes, inputs, outputs, weights, opset=21):
    """`inputs` gives each name a NumPy type and a shape."""
    ports = [
        helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(np.dtype(dtype)), shape)
        for name, (dtype, shape) in inputs.items()
    ]
    stored = [numpy_helper.from_array(np.asarray(value), name) for name, value in weights.items()]
    graph = helper.make_graph(
        nodes, "test", ports, [helper.make_empty_tensor_value_info(name) for name in outputs], stored
    )
    return helper.make_model(
        graph, opset_imports=[helper.make_opsetid("", opset), helper.make_opsetid("com.microsoft", 1)], ir_version=11
    )
