# RUN: rm -rf %t && mkdir %t && cd %t && %{python} %s
"""`ptoc bench` gives the time by layer and by source line, and needs no weights for that."""

import json
import os
import subprocess
import unittest
from pathlib import Path

import numpy
import onnx
import ptoc
import torch
from onnx import helper, numpy_helper

Path("net.py").write_text("""
import torch
from torch import nn


class Block(nn.Module):
    def __init__(self, width):
        super().__init__()
        self.small, self.large = nn.Linear(width, width // 8), nn.Linear(width // 8, width * 4)
        self.back = nn.Linear(width * 4, width)

    def forward(self, x):
        return x + self.back(self.large(self.small(x)).relu())


class Model(nn.Module):
    def __init__(self, width=8192):
        super().__init__()
        self.blocks, self.head = nn.Sequential(Block(width), Block(width), Block(width)), nn.Linear(width, 16)

    def forward(self, x):
        return self.head(self.blocks(x))


with torch.device("meta"):
    on_meta = Model(64)


class Reader(nn.Linear):
    def __init__(self):
        super().__init__(1024, 64)
        self.scale, self.rest = self.weight.abs().max().item(), on_meta

    def forward(self, x):
        return self.rest(super().forward(x) / self.scale)


def get_inputs():
    return [torch.ones(4, 8192)]
""")


def bench(*words):
    """Its one point, and the most memory that it or its children held, in MB."""
    with subprocess.Popen(["ptoc", "bench", "--json", "--target", "sim", *words], stdout=subprocess.PIPE) as child:
        (point,) = json.load(child.stdout)["points"]
        return point, os.wait4(child.pid, 0)[2].ru_maxrss / 1000


def by_name(point):
    return {layer["name"]: layer for layer in point["layers"]}


class Breakdown(unittest.TestCase):
    def check_sum(self, point):
        total = point["start_us"] + sum(line["time_us"] for line in point["lines"])
        self.assertAlmostEqual(total, point["time_us"], delta=0.01)

    def test_a_model_with_3_gb_of_weights_in_one_launch(self):
        point, megabytes = bench("net.py", "--compose", "single")
        self.assertLess(megabytes, 1000)
        self.check_sum(point)
        layers = by_name(point)
        self.assertEqual((point["launches"], layers["blocks.{0..2}"]["count"]), (1, 3))
        # Each waits for its weights, which are 32, 4 and 1 times as large.
        back, large, small = (layers[f"blocks.{{0..2}}.{name}"]["time_us"] for name in ("back", "large", "small"))
        self.assertGreater(back, 4 * large)
        self.assertGreater(large, 2 * small)
        first = point["lines"][0]
        self.assertEqual((first["file"], first["line"], first["code"][:20]), ("net.py", 13, "return x + self.back"))

    def test_a_model_that_reads_one_weight_and_has_the_rest_on_meta(self):
        point, _ = bench("net.py", "--module", "Reader", "--input", "f32[M, 1024]", "--at", "M=5")
        self.assertLessEqual({"rest.blocks.{0..2}.small", "rest.head"}, by_name(point).keys())

    def test_from_python(self):
        layers = torch.nn.Sequential(torch.nn.Linear(64, 2048), torch.nn.Linear(2048, 64), torch.nn.Softmax(0))
        kernel = ptoc.compile(layers, [torch.ones(4, 64)], dynamic_shapes=[{0: torch.export.Dim("M", max=99)}])
        (point,) = ptoc.bench(kernel, {"M": 50}, json=True)["points"]
        self.assertEqual((point["dims"], [*by_name(point)]), ({"M": 50}, ["0", "1", "2"]))
        self.assertRegex(ptoc.bench(kernel), r"by layer.*\n +[\d.]+ us +\d+%  0\n")
        with self.assertRaisesRegex(ptoc.Error, "N, which is not a dynamic dim"):
            ptoc.bench(kernel, {"N": 1})

    def test_onnx_without_its_external_data(self):
        names = [f"/blocks/blocks.{at}/project/MatMul" for at in range(2)] + ["node"]
        nodes = [helper.make_node("MatMul", [f"x{at}", f"w{at}"], [f"x{at + 1}"], names[at]) for at in range(3)]
        stack = (
            'File "/a/net.py", line 7, in forward\n  y = self.head(x)\nFile "/b/torch/nn/linear.py", line 1, in f\n  z'
        )
        said = {"pkg.torch.onnx.name_scopes": "['', 'head', 'matmul']", "pkg.torch.onnx.stack_trace": stack}
        helper.set_metadata_props(nodes[2], said)
        weights = [numpy_helper.from_array(numpy.ones((256, 256), "f4"), f"w{at}") for at in range(3)]
        x, y = (helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, [4, 256]) for name in ("x0", "x3"))
        model = helper.make_model(helper.make_graph(nodes, "net", [x], [y], weights))
        onnx.save(model, "net.onnx", save_as_external_data=True, location="net.data")
        Path("net.data").unlink()
        point, _ = bench("net.onnx")
        self.assertEqual([*by_name(point)], ["blocks.{0..1}.project", "head"])
        places = {(line["file"], line["line"], line["code"]) for line in point["lines"]}
        self.assertEqual(places, {("ONNX", 0, "MatMul"), ("net.py", 7, "y = self.head(x)")})

    def test_layers_that_become_a_loop(self):
        layers = [f"# net.py:3 in layers.{at}: x = f(x)\nh = tanh(h @ w[{at}])\n" for at in range(6)]
        head = "input x: f16[16, 64]\ninput w: f16[6, 64, 64] ~ normal(0, 0.1)\noutput y: f16[16, 64]\nh = x\n"
        Path("rolled.pto").write_text(head + "".join(layers) + "\ny = h\n")
        point, _ = bench("rolled.pto")
        (layer,) = point["layers"]
        self.assertEqual((point["launches"], layer["name"], layer["count"]), (1, "layers.{0..5}", 6))
        self.assertGreater(layer["time_us"], 0.8 * (point["time_us"] - point["start_us"]))

    def test_lines_that_share_their_code(self):
        head = "input x: f16[64, 2048]\n" + "".join(
            f"input w{at}: f16[2048, 2048] ~ normal(0, 0.02)\n" for at in range(24)
        )
        layers = "".join(f"h = softmax(h @ w{at}, dim=0)\n" for at in range(24))
        Path("equal.pto").write_text(f"{head}output y: f16[64, 2048]\nh = x\n{layers}y = h\n")
        self.assertIn(
            " call ", subprocess.check_output(["ptoc", "equal.pto", "--emit", "loops", "--target", "sim"], text=True)
        )
        point, _ = bench("equal.pto", "--compose", "single")
        self.check_sum(point)
        times = [line["time_us"] for line in point["lines"] if "softmax" in line["code"]]
        self.assertEqual(len(times), 24)
        self.assertLess(max(times), 1.5 * min(times))

    def test_the_lines_of_a_program(self):
        Path("two.pto").write_text(
            "input x: f32[4096, 1024]\ninput z: f32[64]\noutput y: f32[4096, 1024]\noutput s: f32[64]\n"
            "# Mixed 2:1: this names no source.\ny = softmax(x, dim=0)\ns = z + 1\n"
        )
        for compose in "stream", "single":
            point, _ = bench("two.pto", "--compose", compose)
            self.check_sum(point)
            first = point["lines"][0]
            self.assertEqual((first["line"], first["code"], point["layers"]), (6, "y = softmax(x, dim=0)", []))


unittest.main()
