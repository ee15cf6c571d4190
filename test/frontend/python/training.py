# RUN: %{python} %s
"""Compiled backward passes and optimiser steps against eager PyTorch."""

import copy
import unittest
import warnings
from dataclasses import dataclass
from unittest import mock

import ptoc
import torch
import torch.nn.functional as F
from torch import nn
from torch.testing import assert_close

torch.manual_seed(0)


@dataclass(frozen=True)
class Result:
    loss: torch.Tensor
    extras: dict


class Reversed(torch.autograd.Function):
    @staticmethod
    def forward(_, x):
        return x * 1

    @staticmethod
    def backward(_, gradient):
        return -gradient


def launches():
    return mock.patch.object(ptoc.Kernel, "_launch", autospec=True, side_effect=ptoc.Kernel._launch)


class Training(unittest.TestCase):
    def setUp(self):
        warnings.filterwarnings("error", "ptoc leaves")

    def assert_same_gradients(self, got, wanted, sources):
        assert_close(got, wanted, rtol=1e-4, atol=1e-4)
        seed = torch.randn_like(wanted)
        with launches() as launched:
            gradients = torch.autograd.grad(got, sources, seed)
        self.assertGreater(launched.call_count, 0)
        assert_close(gradients, torch.autograd.grad(wanted, sources, seed), rtol=1e-4, atol=1e-4)

    def test_parameters_and_statistics(self):
        eager = nn.Sequential(nn.Conv2d(2, 4, 3), nn.BatchNorm2d(4), nn.ReLU(), nn.MaxPool2d(2))
        model, x = copy.deepcopy(eager), torch.randn(2, 2, 6, 6)
        compiled = ptoc.compile(model, (x,), grad=True)
        assert_close(model.state_dict(), eager.state_dict())
        with launches() as launched:
            for each in compiled, eager:
                (each(x) * each(x + 1)).sum().backward()
        self.assertEqual(launched.call_count, 4)
        assert_close(model.state_dict(), eager.state_dict())
        assert_close(*([p.grad for p in each.parameters()] for each in (compiled, eager)), rtol=1e-4, atol=1e-4)

    def test_closures_and_the_models_own_rules(self):
        layer, scale = nn.Linear(8, 8), torch.randn(8, requires_grad=True)
        frozen = scale.detach()

        def model(x):
            with torch.no_grad():
                shift = x * 2
            return Reversed.apply(layer(x)) * scale * frozen + shift + x.detach() * torch.tensor([2.0] * 8)

        x = torch.randn(3, 8)
        compiled = ptoc.compile(model, (x,), grad=True)
        x.requires_grad_()
        got = compiled(x)
        torch.autograd.grad(got.sum(), x, retain_graph=True)
        self.assert_same_gradients(got, model(x), [x, scale, *layer.parameters()])

    def test_attention_keeps_no_scores(self):
        def model(q, k, v):
            return F.scaled_dot_product_attention(q, k, v, is_causal=True, enable_gqa=True)

        inputs = [torch.randn(1, heads, 40, 16, requires_grad=True) for heads in (4, 2, 2)]
        compiled, saved = ptoc.compile(model, inputs, grad=True), []
        with torch.autograd.graph.saved_tensors_hooks(lambda x: saved.append(x.shape) or x, lambda x: x):
            got = compiled(*inputs)
        self.assertIn((1, 4, 40), saved)
        self.assertNotIn((40, 40), [shape[-2:] for shape in saved])
        self.assert_same_gradients(got, model(*inputs), inputs)

    def test_embeddings_and_losses(self):
        def model(table, ids, weight):
            rows = F.embedding(ids, table, padding_idx=1, scale_grad_by_freq=True)
            return F.nll_loss(rows.log_softmax(-1), ids.flip(0), weight, ignore_index=2)

        inputs = torch.randn(6, 6, requires_grad=True), torch.tensor([0, 1, 2, 2, 5, 0, 0]), torch.rand(6)
        self.assert_same_gradients(ptoc.compile(model, inputs, grad=True)(*inputs), model(*inputs), inputs[:1])

    def test_windows(self):
        def model(x):
            results = (
                F.interpolate(x, scale_factor=(1.5, 2, 0.7)),
                F.interpolate(x[0], (7, 3), mode="bilinear", align_corners=True),
                F.interpolate(x[0], scale_factor=(0.6, 1.7), mode="bicubic", antialias=True),
                F.pad(x[0], (2, -1, 0, 3), "replicate"),
                F.avg_pool3d(x, 3, 2, 1, count_include_pad=False),
                F.adaptive_avg_pool3d(x, (2, 3, 4)),
                F.max_pool3d(x, 2, 1),
                F.adaptive_max_pool2d(x[0], 3),
                F.softshrink(x),
                torch._weight_norm(x[0, 0], x[0, 1, :, :1, :1].contiguous()),
            )
            return torch.cat([each.flatten() for each in results])

        x = torch.randn(1, 2, 3, 4, 5, requires_grad=True)
        self.assert_same_gradients(ptoc.compile(model, (x,), grad=True)(x), model(x), [x])

    def test_keywords_and_structured_results(self):
        def model(x, unused=None, *, scale, **more):
            return Result((x * scale + more["shift"]).sum(), {"pair": (x + 1, None), "type": x.dtype})

        x, scale, shift = torch.randn(3, 4).unbind()
        for grad in False, True:
            compiled = ptoc.compile(model, (x,), kwargs={"scale": scale, "shift": shift}, grad=grad)
            got, wanted = (each(shift=scale, x=x, scale=shift) for each in (compiled, model))
            self.assertEqual((type(got), got.extras["type"]), (Result, torch.float32))
            assert_close((got.loss, got.extras["pair"]), (wanted.loss, wanted.extras["pair"]))
            with self.assertRaisesRegex(ptoc.Error, "not those that the model was compiled with"):
                compiled(x, scale=scale, offset=shift)

    def test_refusals(self):
        x = torch.randn(4, 4, requires_grad=True)
        with self.assertRaisesRegex(ptoc.Error, "dropout.* is not supported"):
            ptoc.compile(nn.Dropout(), (x,), grad=True)
        with self.assertRaisesRegex(ptoc.Error, "cannot read a number"):
            ptoc.compile(lambda x, n: x * n.item(), (x, torch.tensor(2)), grad=True)
        with self.assertRaisesRegex(ptoc.Error, "does not go with nz_weights"):
            ptoc.compile(torch.relu, (x,), grad=True, nz_weights=True)

    def test_registered_operator(self):
        layer, x = nn.Linear(8, 8), torch.randn(3, 8, requires_grad=True)
        ptoc.compile(layer, (x,), grad=True).register("training::layer")
        self.assert_same_gradients(torch.ops.training.layer(x), layer(x), [x, *layer.parameters()])
        with self.assertRaisesRegex(Exception, "cannot see the weights"):
            torch.compile(lambda x: torch.ops.training.layer(x), backend="aot_eager", fullgraph=True)(x)
        layer.requires_grad_(False)
        traced = torch.compile(lambda x: torch.ops.training.layer(x).sin(), backend="aot_eager", fullgraph=True)
        self.assert_same_gradients(traced(x), layer(x).sin(), [x])

    def test_optimisers(self):
        for kind, options in (
            (torch.optim.SGD, {"momentum": 0.9, "weight_decay": 0.1, "foreach": True}),
            (torch.optim.AdamW, {"foreach": True}),
            (torch.optim.AdamW, {"foreach": False}),
        ):
            with self.subTest(kind=kind, **options):
                ours = [torch.randn(3, 5, requires_grad=True), torch.randn(7, requires_grad=True)]
                theirs = copy.deepcopy(ours)
                compiled, eager = (kind(each, lr=0.1, **options) for each in (ours, theirs))
                step = torch.compile(compiled.step, backend="ptoc")
                for _ in range(3):
                    for a, b in zip(ours, theirs, strict=True):
                        a.grad = torch.randn_like(a)
                        b.grad = a.grad.clone()
                    with launches() as launched:
                        step()
                    eager.step()
                    assert_close(ours, theirs)
                self.assertEqual(launched.call_count, 1)


unittest.main()
