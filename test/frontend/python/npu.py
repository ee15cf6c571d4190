# RUN: rm -rf %t && mkdir %t && cd %t && %{python} %s
"""Calls on a stand-in for torch_npu. The kernel is the simulator's, and is told that it is for npu."""

import subprocess
import sys
import unittest
from dataclasses import replace
from pathlib import Path
from unittest import mock

import ptoc
import torch
from ptoc._tensors import DTYPE_NAMES, write_weights
from torch.testing import assert_close

sys.path.append(str(Path(__file__).parent / "Inputs"))
from torch_npu import FRACTAL_NZ, ND, Devices, OnDevice, state

Path("kernel.pto").write_text("""input x: f32[16, 16]
input factor: f32[]
inout total: f32[16, 16]
input w: f32[16, 16]
output y: f32[16, 16]
y = x * factor + w
total = total + x
""")
subprocess.run(["ptoc", "kernel.pto", "-o", "kernel.so", "--target", "sim"], check=True)
x, w = torch.rand(16, 16), torch.rand(16, 16)
write_weights(Path("kernel.safetensors"), {"w": w})


class Calls(unittest.TestCase):
    def setUp(self):
        self.kernel = ptoc.load("kernel.so")
        self.kernel.manifest["target"] = "npu"
        self.kernel._inputs[-1] = replace(self.kernel._passed.pop(), is_weight=True)
        state.is_capturing, state.copies_from_host = False, 0

    def call(self, index, factor=2.0, **where):
        total = OnDevice.holding(w.clone(), index, **where)
        with Devices():
            y = self.kernel(OnDevice.holding(x.clone(), index, **where), factor, total)
        self.assertEqual(y.device, torch.device("npu", index))
        assert_close((y.cpu(), total.cpu()), (x * factor + w, w + x))

    def test_an_internal_format_is_converted(self):
        self.call(0, format=FRACTAL_NZ)

    def test_all_goes_to_the_device_of_the_inputs(self):
        library = self.kernel._library
        with mock.patch.object(library, "ptoc_launch", side_effect=library.ptoc_launch) as launch:
            for index in 1, 0, 1:
                self.call(index)
        self.assertEqual([call.args[0] for call in launch.call_args_list], [0x101, 0x100, 0x101])
        self.assertEqual(state.copies_from_host, 2)
        with Devices(), self.assertRaisesRegex(ptoc.Error, "several devices: npu:0, npu:1"):
            self.kernel(OnDevice.holding(x, 0), 2.0, OnDevice.holding(w, 1))

    def test_views_are_passed_where_they_lie(self):
        Path("views.pto").write_text("""dim ROW in 8..64
inout a: f32[16, 8] stride [ROW, 1]
input b: f32[16, 8] stride [ROW, 1]
output y: f32[16, 8] stride [1, 20]
y = a - b
a = a * b
""")
        subprocess.run(["ptoc", "views.pto", "-o", "views.so", "--target", "sim"], check=True)
        kernel, both = ptoc.load("views.so"), x.clone()
        kernel.manifest["target"] = "npu"
        with Devices(), mock.patch.object(OnDevice, "copy_", side_effect=AssertionError):
            y = kernel(OnDevice.holding(both[:, :8], 1), OnDevice.holding(both[:, 8:], 1))
        self.assertEqual((y.device, y.stride()), (torch.device("npu", 1), (1, 20)))
        assert_close((y.cpu(), both), (x[:, :8] - x[:, 8:], torch.cat([x[:, :8] * x[:, 8:], x[:, 8:]], 1)))

    def test_a_call_can_be_captured(self):
        self.call(1)
        state.is_capturing = True
        self.call(1, 3.0)
        self.call(1, torch.tensor(4.0))
        with self.assertRaisesRegex(ptoc.Error, "w cannot be copied to npu:0 while a graph is captured"):
            self.call(0)


class Fractals(unittest.TestCase):
    def call(self, dtype, hold=lambda values: OnDevice.holding(values, 1, FRACTAL_NZ)):
        """Checks the results, and gives the output and whether each argument was passed where it lies."""
        name = DTYPE_NAMES[dtype]
        if not Path(f"{name}.so").exists():
            Path(f"{name}.pto").write_text(f"""input a: {name}[24, 40] layout nz
inout total: {name}[24, 40] layout nz
output y: {name}[40, 24] layout nz
y = a.T
total = total + a * arange(40).to({name})
""")
            subprocess.run(["ptoc", f"{name}.pto", "-o", f"{name}.so", "--target", "sim"], check=True)
        kernel = ptoc.load(f"{name}.so")
        kernel.manifest["target"] = "npu"
        a, total = torch.randint(-3, 4, (2, 24, 40)).to(dtype)
        given = hold(a.clone()), hold(total.clone())
        with Devices(), mock.patch.object(kernel, "_launch", side_effect=kernel._launch) as launch:
            y = kernel(*given)
        assert_close((y.cpu(), given[1].cpu()), (a.T, total + a * torch.arange(40).to(dtype)))
        passed = launch.call_args.args[0]
        return y, [ours.data_ptr() == theirs for ours, theirs in zip([*given, y], passed, strict=True)]

    def test_they_are_passed_where_they_lie(self):
        for dtype in torch.float16, torch.int8:
            y, are_passed = self.call(dtype)
            self.assertEqual((y.format, are_passed), (FRACTAL_NZ, [True] * 3))

    def test_those_of_four_bytes_are_another_layout(self):
        self.assertEqual(self.call(torch.float32)[1], [False] * 3)

    def test_those_of_a_view_are_its_bases(self):
        def as_view(values):
            return OnDevice.holding(values.view(40, 24), 1, FRACTAL_NZ).viewed_as(24, 40)

        self.assertEqual(self.call(torch.float16, as_view)[1], [False, False, True])

    def test_without_internal_formats(self):
        with mock.patch.object(state, "allows_formats", False):
            self.assertEqual(self.call(torch.float16, lambda values: OnDevice.holding(values, 1, ND))[1], [False] * 3)


unittest.main()
