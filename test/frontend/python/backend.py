# RUN: %{python} %s
"""torch.compile(backend="ptoc") against eager PyTorch: gradients, views, strides, and what it leaves to PyTorch."""

import sys
import unittest
import warnings
from contextlib import contextmanager
from pathlib import Path
from unittest import mock

import ptoc
import torch
import torch.nn.functional as F
from torch import nn
from torch.testing import assert_close

sys.path.append(str(Path(__file__).parent / "Inputs"))
from layers import LlamaLayer

torch.manual_seed(0)


class Backend(unittest.TestCase):
    @contextmanager
    def expect(self, launches, left=""):
        launch = mock.patch.object(ptoc.Kernel, "_launch", autospec=True, side_effect=ptoc.Kernel._launch)
        with warnings.catch_warnings(record=True) as caught, launch as launched:
            warnings.simplefilter("always")
            yield
        said = "\n".join(str(each.message) for each in caught if "ptoc" in str(each.message))
        self.assertRegex(said, left or "^$")
        self.assertEqual(launched.call_count, launches)

    def check_gradients(self, model, inputs, weights=()):
        inputs = [each.requires_grad_() for each in inputs]
        with self.expect(launches=1):
            got = torch.compile(model, backend="ptoc")(*inputs)
        wanted = model(*inputs)
        seeds, sources = [torch.randn_like(each) for each in wanted], [*inputs, *weights]
        assert_close(got, wanted, rtol=1e-4, atol=1e-4)
        with self.expect(launches=1):
            gradients = [torch.autograd.grad(results, sources, seeds) for results in (got, wanted)]
        assert_close(*gradients, rtol=1e-4, atol=1e-4)

    def test_attention_gradients(self):
        mask = torch.rand(5, 7) > 0.4
        mask[2] = False
        attend = F.scaled_dot_product_attention

        def model(q, k, v):
            return (
                attend(q[:, :2], k, v),
                attend(q, k, v, is_causal=True, enable_gqa=True),
                attend(q, k, v, mask, scale=0.3, enable_gqa=True),
                attend(q[:, 2:], k, v, mask * 2.0),
            )

        self.check_gradients(model, [torch.randn(2, 4, 5, 16), torch.randn(2, 2, 7, 16), torch.randn(2, 2, 7, 16)])

    def test_gradients_that_use_second_results(self):
        classes = torch.tensor([1, -100, 3, 0])

        def model(x, w):
            norms = F.layer_norm(x, [6], w, w), F.rms_norm(x, [6], w), F.group_norm(x, 2, w, w)
            return *norms, F.logsigmoid(x), x.max(1)[0], x.topk(2)[0], F.cross_entropy(x[..., 0], classes)

        self.check_gradients(model, [torch.randn(4, 6, 6), torch.rand(6)])

    def test_a_tiny_llama_gets_its_gradients(self):
        layers = nn.Sequential(LlamaLayer(32), LlamaLayer(32))
        self.check_gradients(lambda x: [layers(x)], [torch.randn(2, 6, 32)], layers.parameters())

    def test_results_have_the_views_and_strides_of_eager(self):
        def model(x):
            y = x.t() + 1
            return y, y[0], y.split(2)[1], x[1:], y.t().view(-1) * 2, y[1].as_strided((2, 2), (1, 2), 1) + 2

        x = torch.rand(5, 4)
        with self.expect(launches=2, left="operations to PyTorch: aten.as_strided.default$"):
            got = torch.compile(model, backend="ptoc", mode="reduce-overhead")(x)
        wanted = model(x)
        assert_close(got, wanted, check_stride=True)
        for results in got, wanted:
            results[0].neg_()
        x.neg_()
        assert_close(got, wanted)

    def test_a_result_whose_elements_share_memory(self):
        with self.expect(launches=1):
            got = torch.compile(lambda x: (x + 1, torch.empty_strided((3, 4), (0, 1))), backend="ptoc")(torch.ones(2))
        self.assertEqual(got[1].stride(), (0, 1))

    def test_only_what_is_refused_is_left_and_random_numbers_keep_their_order(self):
        def model(x):
            y = F.dropout(x.exp(), 0.5)
            return y + torch.rand(4), y.igamma(x) * 2

        x, compiled = torch.rand(4), torch.compile(model, backend="ptoc")
        with self.expect(launches=2, left="aten.igamma.default, aten.native_dropout.default, aten.rand"):
            torch.manual_seed(1)
            got = compiled(x)
        torch.manual_seed(1)
        assert_close(got, model(x))

    def test_a_fault_in_a_kernel_becomes_the_error_of_pytorch(self):
        compiled = torch.compile(lambda table, ids: table[ids] * 2, backend="ptoc")
        with self.expect(launches=1, left="leaves a part of the graph"), self.assertRaises(IndexError):
            compiled(torch.rand(4, 2), torch.tensor([4]))

    def test_it_still_runs_after_a_model_has_failed_to_trace(self):
        with self.assertRaisesRegex(ptoc.Error, "cannot trace"):
            ptoc.compile(lambda x: x.view(3), [torch.ones(4)])
        with self.expect(launches=1):
            assert_close(torch.compile(lambda x: x * 3, backend="ptoc")(torch.ones(4)), torch.full([4], 3.0))

    def test_autocast_and_updates_in_place(self):
        layer = nn.Linear(8, 8)

        def model(x, total):
            total.add_(layer(x).sum(0))
            return layer(x)

        x, ours, theirs = torch.rand(3, 8)._neg_view(), torch.ones(8), torch.ones(8)
        with torch.autocast("cpu"), torch.inference_mode(), self.expect(launches=1):
            got, wanted = torch.compile(model, backend="ptoc")(x, ours), model(x, theirs)
        assert_close((got, ours), (wanted, theirs), rtol=2e-2, atol=2e-2)


unittest.main()
