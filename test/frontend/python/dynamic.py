# RUN: %{python} %s
"""torch.compile(backend="ptoc") and grad=True with dynamic shapes: PyTorch's results at all sizes, from few builds."""

import copy
import unittest
import warnings
from unittest import mock

import ptoc._part
import torch
import torch.nn.functional as F
from torch import nn
from torch.testing import assert_close

torch.manual_seed(0)
randn = torch.randn


class Decoder(nn.Module):
    """Its cache grows by a concatenation, as those of Transformers do."""

    def __init__(self):
        super().__init__()
        self.embed, self.project, self.eps = nn.Embedding(32, 16), nn.Linear(16, 48), 1e-5

    def forward(self, ids, keys, values):
        x = self.embed(ids)
        x = x * torch.rsqrt(x.square().mean(-1, keepdim=True) + self.eps)
        q, k, v = self.project(x).unflatten(-1, (3, 2, 8)).permute(2, 0, 3, 1, 4)
        keys, values = torch.cat([keys, k], 2), torch.cat([values, v], 2)
        mixed = F.scaled_dot_product_attention(q, keys, values)
        return mixed.transpose(1, 2).flatten(2) @ self.embed.weight.T, keys, values


class Dynamic(unittest.TestCase):
    def setUp(self):
        torch.compiler.reset()
        self.enterContext(warnings.catch_warnings())
        warnings.filterwarnings("error", "ptoc")
        self.builds = self.enterContext(mock.patch.object(ptoc._part, "build_for", side_effect=ptoc._part.build_for))

    def check(self, model, calls, builds, dynamic=True, **options):
        compiled = torch.compile(model, backend="ptoc", dynamic=dynamic, fullgraph=True, options=options)
        for arguments in calls:
            twins = copy.deepcopy(arguments)
            with torch.no_grad():
                got, wanted = compiled(*arguments), model(*twins)
            assert_close((got, arguments), (wanted, twins), rtol=1e-4, atol=1e-4, check_stride=True)
        self.assertEqual(self.builds.call_count, builds)

    def test_a_growing_cache(self):
        sizes = (3, 5), (3, 6), (2, 7), (4, 4), (2, 40)
        calls = [(torch.randint(32, (b, 1)), randn(b, 2, n, 8), randn(b, 2, n, 8)) for b, n in sizes]
        self.check(Decoder(), calls, builds=1, compose="single", fuse=True, chip="910b4")
        (text, _), options = self.builds.call_args
        self.assertIn("+ 1e-05", text)
        self.assertEqual((options["compose"], options["fuse"], options["chip"]), ("single", True, "910b4"))

    def test_sizes_that_were_equal_only_by_chance(self):
        calls = [(randn(m, 8), n) for m, n in ((4, 4), (6, 6), (3, 5), (7, 2), (4, 4))]
        self.check(lambda x, n: x.sum(0) * torch.arange(n)[:, None] / len(x) ** 0.5, calls, builds=2)

    def test_beyond_the_assumed_range(self):
        calls = [(randn(n),) for n in (5, 65536, 65537, 200000, 9)]
        self.check(lambda x: F.pad(x.flip(0), (0, 1)) + torch.arange(len(x) + 1), calls, builds=2)

    def test_five_open_axes(self):
        calls = [(randn(2, 3, 4, 5, 6),), (randn(7, 2, 9, 3, 20),)]
        self.check(lambda x: (x.amax(1, keepdim=True) - x).flatten(2).sort().values, calls, builds=1)

    def test_integers_of_any_size(self):
        calls = [(torch.arange(4), n) for n in (5, 6, 1, -3, 2**20, 2**40, 7)]
        self.check(lambda x, n: x + n, calls, builds=5)

    def test_one_size_bounds_another(self):
        def model(x, table):
            table[: len(x)] += x
            return x * table[-len(x) :]

        self.check(model, [(randn(m, 8), randn(n, 8)) for m, n in ((3, 9), (5, 6), (2, 30))], builds=1)

    def test_a_size_that_is_a_multiple(self):
        self.check(lambda x: x.view(-1, 4).sum(1), [(randn(n),) for n in (12, 40, 8)], builds=1)

    def test_views_as_arguments(self):
        compiled = torch.compile(lambda x: x.t() * 2, backend="ptoc", dynamic=True)
        for rows, width, start in (5, 32, 2), (7, 48, 3), (4, 21, 9):
            x = randn(rows, width)[:, start : start + 8]
            assert_close(compiled(x), x.t() * 2, check_stride=True)
        self.assertEqual(self.builds.call_count, 1)

    def test_parameters_that_move_between_calls(self):
        layer = nn.Linear(8, 8, bias=False).requires_grad_(False)
        compiled = torch.compile(layer, backend="ptoc", dynamic=True)
        with mock.patch.object(ptoc.Kernel, "_run", autospec=True, side_effect=ptoc.Kernel._run) as with_care:
            for rows, offset, count in (3, 0, 0), (4, 0, 0), (5, 1, 1), (6, 0, 1):  # an odd offset needs a copy
                x, layer.weight.data = randn(rows, 8), randn(65)[offset : offset + 64].view(8, 8)
                assert_close(compiled(x), layer(x), rtol=1e-4, atol=1e-4)
                self.assertEqual(with_care.call_count, count)

    def test_a_float_is_a_constant_until_it_changes(self):
        calls = [(randn(5), factor) for factor in (0.5, 0.5, 0.25, 3.0, -1.5)]
        self.check(lambda x, factor: x * factor, calls, builds=2)

    def test_a_guard_of_a_decomposition(self):
        # It doubles a step until that reaches the size.
        self.check(lambda x: x.logcumsumexp(0), [(randn(n),) for n in (6, 7, 11, 12, 6)], builds=2)

    def test_a_size_that_must_be_fixed_leaves_the_others_open(self):
        # The first build fails, the second is for the first sizes, and the third serves the rest.
        self.check(F.conv_transpose1d, [(randn(2, 4, n), randn(4, 5, 3)) for n in (9, 12, 20, 7)], builds=3)

    def test_what_needs_fixed_sizes(self):
        real = self.builds.side_effect

        def only_fixed(text, *arguments, **options):
            if "\ndim " in text:
                raise ptoc.Error("no dims today")
            return real(text, *arguments, **options)

        self.builds.side_effect = only_fixed
        with self.assertWarnsRegex(UserWarning, "anew for each size.*no dims today"):
            self.check(torch.exp, [(randn(n),) for n in (3, 4, 5, 3)], builds=5)

    def test_both_passes(self):
        model = nn.Sequential(nn.Linear(8, 16), nn.GELU(), nn.LayerNorm(16), nn.Linear(16, 4))
        compiled = torch.compile(lambda x: model(x).flatten(0, 1).mean(0), backend="ptoc", dynamic=True)
        for sizes in (2, 5), (3, 7), (6, 2):
            x = randn(*sizes, 8, requires_grad=True)
            results = compiled(x), model(x).flatten(0, 1).mean(0)
            gradients = [torch.autograd.grad(y.square().sum(), [x, *model.parameters()]) for y in results]
            assert_close(*gradients, rtol=1e-4, atol=1e-4)
        self.assertEqual(self.builds.call_count, 2)

    def test_grad_true(self):
        layer = nn.Linear(8, 4)

        def model(x, target):
            y = layer(x).tanh() / x.shape[1] ** 0.5
            return F.mse_loss(y if x.shape[0] < 8 else -y, target)

        axes = {0: torch.export.Dim("batch", max=16), 1: torch.export.Dim("length")}
        compiled = ptoc.compile(model, (randn(3, 5, 8), randn(3, 5, 4)), dynamic_shapes=(axes, axes), grad=True)
        for sizes, builds in ((4, 9), 2), ((2, 3), 2), ((9, 5), 4), ((16, 2), 4), ((7, 6), 4):
            x, target = randn(*sizes, 8), randn(*sizes, 4)
            losses = compiled(x, target), model(x, target)
            assert_close(*[(loss, torch.autograd.grad(loss, layer.weight)) for loss in losses], rtol=1e-4, atol=1e-4)
            self.assertEqual(self.builds.call_count, builds)

    def test_by_default_the_second_size_opens_it(self):
        self.check(lambda x: x.softmax(0), [(randn(n, 8),) for n in (3, 4, 5, 6)], builds=2, dynamic=None)


unittest.main()
