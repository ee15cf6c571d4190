# RUN: %{python} %s
"""Indexed writes and sizes from item() give PyTorch's results, and leave a pool where it is."""

import copy
import math
import unittest
import warnings
from unittest import mock

import ptoc
import torch
from torch.export import Dim
from torch.testing import assert_close

torch.manual_seed(0)
warnings.simplefilter("error", UserWarning)
SLOTS = torch.tensor([5, -1, 300, -7])


def put(pool, slots, x):
    pool[1, slots] = x


def put_apart(pool, slots, x):
    pool[slots % 2, :, slots % 16] = x[:, :1]


def put_in_a_view(pool, slots, x):
    pool.view(-1, 16).index_copy_(0, slots.abs(), x)


def put_and_read(pool, slots, x):
    old = pool[0, slots]
    pool[0].index_put_((slots,), old * 0.5 + x)
    return old + pool[0, :4]


def accumulate(pool, slots, x):
    pool.index_put_((slots[:, None] % 2, slots // 2), x, accumulate=True)


def assign_slices(pool, slots, x):
    pool[0, 2:10:2] = x
    pool[1, -1, 3:] = 7
    pool[:, 20:24].copy_(x)
    pool[1, 30:34][:, 2] += slots


def launched():
    return mock.patch.object(ptoc.Kernel, "_launch", autospec=True, side_effect=ptoc.Kernel._launch)


class Case(unittest.TestCase):
    def check(self, kernel, model, *arguments):
        twins = copy.deepcopy(arguments)
        assert_close((kernel(*arguments), arguments), (model(*twins), twins), rtol=1e-4, atol=1e-4)


class Writes(Case):
    def check_pools(self, compile):
        for model in put, put_apart, put_in_a_view, put_and_read, accumulate, assign_slices:
            pool, x = torch.randn(2, 16384, 16), torch.randn(4, 16)
            with self.subTest(model.__name__), launched() as launch:
                self.check(compile(model, (pool, SLOTS, x)), model, pool, SLOTS, x)
                (kernel, pointers, workspace, _, _), _ = launch.call_args
                shapes = [entry["shape"] for entry in kernel.manifest["tensors"]]
                large = [pointer for pointer, shape in zip(pointers, shapes, strict=True) if math.prod(shape) > 1000]
                self.assertEqual(large, [pool.data_ptr()])
                self.assertLess(0 if workspace is None else workspace.nbytes, pool.nbytes // 4)

    def test_a_pool_is_not_copied(self):
        self.check_pools(ptoc.compile)

    def test_nor_does_the_back_end_copy_it(self):
        self.check_pools(lambda model, _: torch.compile(model, backend="ptoc"))

    def test_the_program_writes_to_the_inout(self):
        text = ptoc.export(put, (torch.randn(2, 400, 16), SLOTS, torch.randn(4, 16)))
        self.assertRegex(text, r"\npool\[1, where\(slots < 0, slots \+ \w+, slots\)\] = x\n$")

    def test_old_values_are_kept(self):
        def model(a, b):
            before, row = a.clone(), a[0] * 2
            a[1:] = b[:-1]
            b[0] = before[1] + row
            return before, torch.slice_scatter(a, b[:2], 0, 1, 3), torch.select_scatter(a, row, 0, -1), a + 1

        rows = {0: Dim("N", min=4, max=50)}
        kernel = ptoc.compile(model, (torch.randn(6, 5), torch.randn(6, 5)), dynamic_shapes=(rows, rows))
        self.check(kernel, model, torch.randn(9, 5), torch.randn(9, 5))
        self.check(torch.compile(model, backend="ptoc"), model, torch.randn(9, 5), torch.randn(9, 5))

    def test_pytorch_reads_what_the_back_end_wrote(self):
        def model(pool, slots, x):
            before = pool.igamma(pool)
            pool[slots] = x + before[:4]
            return pool.igammac(pool) * 2, before

        arguments = torch.rand(400, 16) + 3, SLOTS, torch.rand(4, 16) + 1
        with self.assertWarnsRegex(UserWarning, "to PyTorch: aten.igamma.default, aten.igammac.default$"):
            self.check(torch.compile(model, backend="ptoc"), model, *arguments)

    def test_updates_while_training_and_at_any_size(self):
        def model(x, total, history):
            y = x * total.clone()
            total.add_(x.detach().sum(0))
            history[: len(x)] = y.detach()
            return y + total

        compiled = torch.compile(model, backend="ptoc", dynamic=True)
        for rows in 3, 5:
            x, state = torch.randn(rows, 8, requires_grad=True), (torch.randn(8), torch.randn(9, 8))
            twins = copy.deepcopy(state)
            got, wanted = compiled(x, *state), model(x, *twins)
            assert_close((got, state), (wanted, twins))
            assert_close(*(torch.autograd.grad(y.square().sum(), x) for y in (got, wanted)))

    def test_the_back_end_updates_what_it_cannot_compile(self):
        with mock.patch("ptoc._part.build_for", side_effect=ptoc.Error("no compiler")):
            torch.compiler.reset()
            arguments = torch.randn(2, 400, 16), SLOTS, torch.randn(4, 16)
            with self.assertWarnsRegex(UserWarning, "leaves a part of the graph to PyTorch: no compiler"):
                self.check(torch.compile(put_and_read, backend="ptoc"), put_and_read, *arguments)
        torch.compiler.reset()


class Items(Case):
    def check_at(self, model, *bounds):
        def arguments(at):
            return torch.randn(40, 8), torch.randn(30, 8), torch.tensor(at, dtype=torch.int32)

        kernel = ptoc.compile(model, arguments(bounds[0]))
        for at in bounds:
            with self.subTest(at):
                self.check(kernel, model, *arguments(at))
        return kernel

    def test_slices_are_those_of_python(self):
        def model(x, y, at):
            lo, hi = at[0].item(), at[1].item()
            rows = x[lo:hi]
            x[lo:hi] = (rows @ rows.T).softmax(-1) @ rows * torch.arange(rows.shape[0])[:, None]
            return y[lo:hi:2].sum(0) / (hi + 100), y[:hi][1:].flatten().sum()

        self.check_at(model, [3, 20], [7, 7], [9, 2], [-12, -1], [-99, 99])

    def test_checked_bounds(self):
        def model(x, y, at):
            lo, hi = at.tolist()
            torch._check(lo >= 0)
            torch._check(hi >= lo)
            torch._check(hi <= 27)
            y[: hi - lo] = x[lo:hi] + torch.arange(lo, hi)[:, None]
            x.narrow(0, lo, 2).copy_(y[-2:])
            return x.narrow(0, lo, 3) * 2, x.narrow(0, lo, hi - lo).sum(0)

        self.check_at(model, [3, 20], [0, 27], [5, 5], [26, 27])

    def test_a_position(self):
        def model(x, y, at):
            position = at[0].item()
            x[position : position + 4] = y[:4]
            y.select(0, position).copy_(x[position] + 1)
            return x[at[1].item()] * 2

        kernel = self.check_at(model, [3, 0], [26, 39], [-6, -1])
        with self.assertRaisesRegex(ptoc.Error, "index"):  # only two rows fit
            kernel(torch.randn(40, 8), torch.randn(30, 8), torch.tensor([-42, 0], dtype=torch.int32))

    def test_a_slice_of_one_row_is_broadcast(self):
        def model(x, y, at):
            lo, hi, count = at.tolist()
            x[lo:hi] = y[:count]

        kernel = self.check_at(model, [3, 8, 5], [3, 8, 1], [40, 41, 1], [2, 2, 0])
        with self.assertRaisesRegex(ptoc.Error, "index"):
            kernel(torch.randn(40, 8), torch.randn(30, 8), torch.tensor([3, 8, 2], dtype=torch.int32))

    def test_a_length_that_the_trace_only_assumes(self):
        def model(x, y, at):
            lo = at[0].item()
            return x[lo : lo + 4] + y[:4]

        kernel = self.check_at(model, [3], [36], [-9])
        with self.assertRaisesRegex(ptoc.Error, "index"):
            kernel(torch.randn(40, 8), torch.randn(30, 8), torch.tensor([39], dtype=torch.int32))

    def test_a_split(self):
        def model(x, y, at):
            return [part.sum(0) for part in x.split(at.tolist())]

        self.check_at(model, [10, 0, 30], [1, 38, 1])

    def test_the_back_end_compiles_once_for_all_values(self):
        def model(cache, rows, at):
            start = at.item()
            torch._check(start >= 0)
            torch._check(start <= 38)
            cache[start : start + 2] = rows
            return (cache[:start] * torch.arange(start)[:, None]).sum(0)

        compiled = torch.compile(model, backend="ptoc", fullgraph=True)
        with launched() as launch:
            for at in 5, 17, 38:
                self.check(compiled, model, torch.randn(40, 8), torch.randn(2, 8), torch.tensor(at))
        first, *others = [call.args[0] for call in launch.call_args_list]
        self.assertEqual(others, [first, first])

    def test_the_back_end_returns_what_an_item_sizes(self):
        def model(x, n):
            return x[: n.item()].exp(), n.item() + 1

        compiled = torch.compile(model, backend="ptoc", fullgraph=True)
        with launched() as launch:
            for n in 5, 2:
                self.check(compiled, model, torch.randn(9), torch.tensor(n))
        self.assertTrue(launch.called)

    def test_what_a_kernel_cannot_do(self):
        x, n = torch.randn(9), torch.tensor(3)
        for model, message in [
            (lambda x, n: x[: n.item()] * 2, "returns a tensor whose shape depends on values"),
            (lambda x, n: torch.arange(n.item()).sum(), "needs a limit from torch._check"),
            (lambda x, n: x * x[0].item(), "is no integer from item"),
        ]:
            with self.assertRaisesRegex(ptoc.Error, message):
                ptoc.compile(model, (x, n))


unittest.main()
