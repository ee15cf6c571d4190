# RUN: rm -rf %t && mkdir %t && cd %t && %{python} %s
"""The Python API: compile, export, load, register and the torch.compile back end."""

import copy
import os
import subprocess
import sys
import unittest
import warnings
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from unittest import mock

import ptoc
import torch
from ptoc._backend import backend
from ptoc._command import build
from torch import nn
from torch.export import Dim
from torch.testing import assert_close

sys.path.append(str(Path(__file__).parent / "Inputs"))
from layers import LlamaLayer

torch.manual_seed(0)
torch.set_grad_enabled(False)
SCALE = """dim M in 1..100
dim N in 2..10 step 2
input x: f32[M, 2 * N + 1]
input factor: f32[]
inout total: f32[M]
output y: f32[M, N]
y = x[:, :N] * factor
total = total + 1
"""


def built(text, name="kernel"):
    Path(f"{name}.pto").write_text(text)
    subprocess.run(["ptoc", f"{name}.pto", "-o", f"{name}.so", "--target", "sim"], check=True)
    return ptoc.load(f"{name}.so")


class Layers(unittest.TestCase):
    def check(self, layer, dtype, tolerance):
        layer = layer.eval().to(dtype)
        for fuse in False, True:
            example = torch.randn(2, 40, 128, dtype=dtype)
            kernel = ptoc.compile(layer, [example], fuse=fuse, dynamic_shapes=[{1: Dim("S", max=512)}])
            for length in 1, 150:
                x = torch.randn(2, length, 128, dtype=dtype)
                assert_close(
                    kernel(x).double(), copy.deepcopy(layer).double()(x.double()), rtol=tolerance, atol=tolerance
                )

    def test_llama(self):
        self.check(LlamaLayer(), torch.float16, 2e-2)

    def test_encoder(self):
        self.check(nn.TransformerEncoderLayer(128, 4, 256, activation="gelu", batch_first=True), torch.float32, 1e-4)


class Calls(unittest.TestCase):
    def test_the_program_is_readable(self):
        text = ptoc.export(LlamaLayer(), [torch.randn(2, 8, 128)], {"x": {1: Dim("S", max=512)}})
        self.assertIn('dim S in 1..512 sweep 8\ndim x_0 = 2 assumed "from the example input"\n', text)
        self.assertIn("input x: f32[x_0, S, 128]", text)
        self.assertIn("input gate_weight: f32[384, 128]", text)
        self.assertRegex(text, r"# layers.py:\d+ in mlp_norm: normed = self.mlp_norm\(x\)\n\w*normed\w* = rms_norm\(")

    def test_unsupported_operations_are_named_with_their_lines(self):
        def model(x):
            y = x.igamma(x)
            return y.igammac(x)

        with self.assertRaisesRegex(ptoc.Error, r"(?s)aten.igamma.*kernels.py:\d+: y = x.igamma\(x\).*igammac"):
            ptoc.compile(model, [torch.rand(4)])
        with self.assertRaisesRegex(ptoc.Error, r"call .eval\(\) first"):
            ptoc.compile(nn.Dropout(), [torch.rand(4)])
        with self.assertRaisesRegex(ptoc.Error, "no torch.float64"):
            ptoc.compile(torch.exp, [torch.rand(4).double()])

    def test_it_is_called_like_the_original(self):
        def step(pair, cache, scale):
            cache.index_copy_(0, pair["at"], pair["rows"] * scale)
            return {"sum": cache.sum(0), "none": None}

        pair, cache = {"at": torch.tensor([2, 0]), "rows": torch.rand(2, 8)}, torch.rand(5, 8)
        kernel, twin = ptoc.compile(step, [pair, cache, 3.0]), cache.clone()
        assert_close(kernel(pair, scale=3.0, cache=cache), step(pair, twin, 3.0))
        assert_close(cache, twin)
        with self.assertRaisesRegex(ptoc.Error, "compiled for the argument 3.0, not 4.0"):
            kernel(pair, cache, 4.0)

    def test_arguments_are_checked(self):
        kernel, x, total = built(SCALE), torch.rand(3, 9), torch.zeros(4)[1:]
        assert_close(kernel(x, 2.0, total), x[:, :4] * 2)
        assert_close(total, torch.ones(3))
        for wrong, message in [
            (x.half(), "x must be torch.float32, not torch.float16"),
            (torch.rand(9, 3).T, "x is not contiguous"),
            (x.to("meta"), "x is on meta"),
            (torch.rand(2, 9), r"total must have the shape \[2\], not \[3\]"),
            (torch.rand(3, 7), r"x must have the shape \[3, .*N"),
            (None, "the input x is missing"),
        ]:
            with self.assertRaisesRegex(ptoc.Error, message):
                kernel(wrong, 2.0, total)
        with self.assertRaisesRegex(ptoc.Error, "dim M is 101, outside its range 1..100"):
            kernel(torch.rand(101, 9), 2.0, torch.zeros(101))

    def test_a_rebuilt_kernel_is_loaded_anew(self):
        for factor in 2, 3:
            kernel = built(f"input x: f32[4]\noutput y: f32[4]\ny = x * {factor}\n", "rebuilt")
            assert_close(kernel(torch.ones(4)), torch.full([4], float(factor)))

    def test_builds_share_the_cache(self):
        with mock.patch.dict(os.environ, PTOC_CACHE="own cache"), ThreadPoolExecutor(4) as pool:
            (path,) = set(pool.map(lambda _: build(SCALE, ["--target", "sim"], ""), range(4)))
            with mock.patch("subprocess.Popen", side_effect=AssertionError):
                self.assertEqual(build(SCALE, ["--target", "sim"], ""), path)
        self.assertEqual([*Path("own cache").absolute().iterdir()], [path])

    def test_compose_and_the_chip(self):
        layers, x = nn.Sequential(nn.Linear(16, 16), nn.Softmax(0), nn.Linear(16, 8)), torch.rand(5, 16)
        for groups in 8, 4:
            chip = (
                f'<chip version="1" name="own" base="910b2" arch="a2a3" calibrated="false"><cores groups="{groups}"/>'
            )
            Path("own.xml").write_text(f"{chip}</chip>")
            with mock.patch("subprocess.Popen", side_effect=subprocess.Popen) as compiler:
                kernel = ptoc.compile(layers, [x], compose="single", chip="own.xml")
            self.assertIn("--compose single", " ".join(compiler.call_args.args[0]))
            self.assertEqual(kernel.manifest["max_blocks"], groups)
        assert_close(kernel(x), layers(x))
        for options, message in ({"chip": "911"}, "unknown chip '911'"), ({"compose": True}, "compose must be"):
            with self.assertRaisesRegex(ptoc.Error, message):
                ptoc.compile(layers, [x], **options)

    def test_a_kernel_is_an_operator(self):
        layer, x = nn.Linear(16, 8), torch.rand(5, 16)
        ptoc.compile(layer, [x], dynamic_shapes=[{0: Dim("M", max=64)}]).register("tests::linear")
        assert_close(torch.ops.tests.linear(x[:3]), layer(x[:3]))
        torch.library.opcheck(torch.ops.tests.linear, (x,))

    def test_the_back_end_says_what_it_leaves(self):
        layer = nn.Sequential(nn.Linear(16, 32), nn.LayerNorm(32), nn.GELU())

        def model(x):
            return (
                torch.igamma(torch.ones(()), layer(x).transpose(0, 1) + 2)
                .transpose(0, 1)
                .contiguous()
                .view(-1)
                .softmax(0)
            )

        compiled = torch.compile(model, backend=backend)
        launch = mock.patch.object(ptoc.Kernel, "_launch", autospec=True, side_effect=ptoc.Kernel._launch)
        with warnings.catch_warnings(record=True) as caught, launch as launches, torch.enable_grad():
            warnings.simplefilter("always")
            for rows in 3, 5:
                x = torch.rand(rows, 2, 16, requires_grad=True)
                got, wanted = compiled(x), model(x)
                assert_close(got, wanted)
                assert_close(torch.autograd.grad(got[0], x), torch.autograd.grad(wanted[0], x))
        self.assertEqual(launches.call_count, 6)  # each call has two, and its backward pass one
        said = {str(warning.message) for warning in caught if "ptoc" in str(warning.message)}
        self.assertEqual(said, {"ptoc leaves these operations to PyTorch: aten.igamma.default"})


unittest.main()
