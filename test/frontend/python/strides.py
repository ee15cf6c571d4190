# RUN: rm -rf %t && mkdir %t && cd %t && %{python} %s
"""Views are used where they lie: by kernels that declare strides, by compiled models and by the back end."""

import subprocess
import unittest
import warnings
from contextlib import contextmanager
from pathlib import Path
from unittest import mock

import ptoc
import torch
from torch.export import Dim
from torch.testing import assert_close

torch.manual_seed(0)
warnings.simplefilter("error", UserWarning)
ROTATE = """dim T in 1..64
dim ROW in 12..4096 step 2
inout q: f32[T, 2, 6] stride [ROW, 6, 1]
input k: f32[T, 6] stride [ROW, 1]
output y: f32[T, 6] stride [2 * ROW, 2]
y = k - q[:, 0]
q = q * k[:, None]
"""


def built(text):
    Path("kernel.pto").write_text(text)
    subprocess.run(["ptoc", "kernel.pto", "-o", "kernel.so", "--target", "sim"], check=True)
    return ptoc.load("kernel.so")


def rotate(q, k):
    y = k - q[:, 0]
    q.mul_(k[:, None].clone())
    return y


def parts(projection, k_at=13):
    return projection[:, 1:13].unflatten(1, (2, 6)), projection[:, k_at : k_at + 6]


class Views(unittest.TestCase):
    @contextmanager
    def passing(self, *tensors):
        """One kernel is launched, on the memory of these."""
        with mock.patch.object(ptoc.Kernel, "_launch", autospec=True, side_effect=ptoc.Kernel._launch) as launch:
            yield
        (call,) = launch.call_args_list
        self.assertLessEqual({each.data_ptr() for each in tensors}, {*call.args[1]})

    def check_rotation(self, kernel, rows, width):
        ours = torch.randn(rows, width)
        theirs = ours.clone()
        with self.passing(*parts(ours)):
            y = kernel(*parts(ours))
        assert_close((y, ours), (rotate(*parts(theirs)), theirs))
        return y


class Loaded(Views):
    def test_the_parts_of_one_projection(self):
        kernel = built(ROTATE)
        for rows, width in (5, 20), (64, 50):
            self.assertEqual(self.check_rotation(kernel, rows, width).stride(), (2 * width, 2))
        self.check_rotation(kernel, 1, 19)  # whose stride is never taken

    def test_an_input_that_overlaps_an_inout_keeps_its_values(self):
        ours = torch.randn(40, 20)
        theirs = ours.clone()
        assert_close((built(ROTATE)(*parts(ours, 4)), ours), (rotate(*parts(theirs, 4)), theirs))

    def test_inouts_may_interleave_but_not_overlap(self):
        kernel = built("inout a: f32[9] stride [2]\ninout b: f32[9] stride [2]\na, b = b, a\n")
        x = torch.arange(20.0)
        kernel(x[0:18:2], x[1:18:2])
        assert_close(x[:18], torch.arange(18.0).view(9, 2).flip(1).flatten())
        with self.assertRaisesRegex(ptoc.Error, "a and b are both updated in place, and share memory"):
            kernel(x[0:18:2], x[2:20:2])

    def test_other_strides_are_refused(self):
        kernel, (q, k) = built(ROTATE), parts(torch.randn(5, 20))
        for arguments, message in [
            ((q, k.contiguous()), r"k must have the strides \[20, 1\] \(\[ROW, 1\] with ROW in 12..4096 step 2\), not"),
            (parts(torch.randn(5, 21)), r"q must have the strides .*step 2\), not \[21, 6, 1\]"),
            ((torch.randn(5, 6, 2).mT, k), r"q must have the strides .*, not \[12, 1, 2\]"),
        ]:
            with self.assertRaisesRegex(ptoc.Error, message):
                kernel(*arguments)

    def test_an_expanded_input(self):
        kernel = built("input x: f32[3, 5] stride [0, 1]\noutput y: f32[3, 5]\ny = x.cumsum(0)\n")
        x = torch.randn(5).expand(3, 5)
        for given in x, x._neg_view():
            assert_close(kernel(given), given.cumsum(0))
        with self.assertRaisesRegex(ptoc.Error, r"x must have the strides \[0, 1\], not \[5, 1\]"):
            kernel(x.contiguous())

    def test_an_operator_copies_only_the_inputs_that_need_it(self):
        operator = built(ROTATE).register("tests::rotate")
        self.check_rotation(operator, 5, 20)
        q, k = parts(torch.randn(5, 20))
        wanted = k - q[:, 0]
        with self.passing(q):
            assert_close(operator(q, k.contiguous()), wanted)
        with torch._subclasses.FakeTensorMode():
            self.assertEqual(operator(*parts(torch.empty(5, 20))).stride(), (40, 2))


class Compiled(Views):
    def test_fixed_strides(self):
        kernel = ptoc.compile(rotate, parts(torch.randn(5, 20)))
        self.assertIn("inout q: f32[5, 2, 6] stride [20, 6, 1]", kernel.source)
        for width in 20, 31:
            self.check_rotation(kernel, 5, width)
        q, k = torch.randn(5, 2, 6), torch.randn(6, 5).T
        twin = q.clone()
        assert_close((kernel(q, k), q), (rotate(twin, k), twin))

    def test_a_gap_is_a_dim_where_a_size_is(self):
        rows = {0: Dim("T", max=64)}
        kernel = ptoc.compile(rotate, parts(torch.randn(5, 20)), dynamic_shapes=(rows, rows))
        self.assertIn("inout q: f32[T, 2, 6] stride [q_stride_0, 6, 1]", kernel.source)
        with mock.patch("torch.export.export", side_effect=torch.export.export) as traces:
            self.check_rotation(kernel, 9, 48)
            self.assertEqual(traces.call_count, 0)
            for _ in range(2):
                self.check_rotation(kernel, 9, 21)
            self.assertEqual(traces.call_count, 1)

    def test_transposed_expanded_and_overlapping_inputs(self):
        def model(a, b, windows):
            return (a + b) @ windows

        def inputs(rows):
            return torch.randn(8, rows).T, torch.randn(8).expand(rows, 8), torch.randn(11).unfold(0, 4, 1)

        rows = {0: Dim("M", max=64)}
        kernel = ptoc.compile(model, inputs(5), dynamic_shapes=(rows, rows, None))
        self.assertRegex(kernel.source, r"(?s)stride \[1, M\].*stride \[0, 1\].*stride \[1, 1\]")
        given = inputs(33)
        with self.passing(*given):
            assert_close(kernel(*given), model(*given), rtol=1e-4, atol=1e-4)

    def test_a_written_program_stays_dense(self):
        self.assertNotIn("stride", ptoc.export(torch.exp, [torch.randn(4, 6).T]))

    def test_the_back_end(self):
        def model(x, w):
            x.mul_(2)
            return x @ w

        ours, w = torch.randn(9, 20), torch.randn(5, 7).T
        theirs, compiled = ours.clone(), torch.compile(model, backend="ptoc")
        with self.passing(ours[:, 3:10], w):
            got = compiled(ours[:, 3:10], w)
        assert_close((got, ours), (model(theirs[:, 3:10], w), theirs), rtol=1e-4, atol=1e-4)


unittest.main()
