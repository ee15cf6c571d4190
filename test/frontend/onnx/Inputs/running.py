"""Compiles and runs an ONNX model with the ptoc command."""

import json
import subprocess
import tempfile
from pathlib import Path

import numpy as np
import onnx
from onnx import helper, numpy_helper


class RefusedError(Exception):
    pass


def ptoc(*words):
    done = subprocess.run(["ptoc", *map(str, words)], capture_output=True, text=True)
    assert done.returncode in (0, 1), f"ptoc {words} ended with {done.returncode}: {done.stderr}"
    if done.returncode:
        raise RefusedError(done.stderr)
    return done.stdout


def run(model, inputs, *options):
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        onnx.save(model, folder / "model.onnx")
        ptoc(folder / "model.onnx", "--target", "sim", "-o", folder / "kernel.so", *options)
        words = []
        for i, (name, value) in enumerate(inputs.items()):
            np.save(folder / f"{i}.npy", value.astype(np.float32) if value.dtype.name == "bfloat16" else value)
            words.append(f"{name}={folder}/{i}.npy")
        report = json.loads(ptoc("run", folder / "kernel.so", *words, "-o", folder / "out", "--json"))
        return [np.load(output["path"]) for output in report["outputs"]]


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
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", opset)])
