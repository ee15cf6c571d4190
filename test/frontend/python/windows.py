# RUN: %{python} %s
"""Windows, channels-last tensors and recurrent layers."""

import unittest
import warnings
from functools import partial
from unittest import mock

import ptoc
import torch
import torch.nn.functional as F
from torch import nn
from torch.export import Dim

aten = torch.ops.aten
assert_close = partial(torch.testing.assert_close, rtol=1e-4, atol=1e-4)
torch.manual_seed(0)
torch.set_grad_enabled(False)
image = torch.randn(2, 4, 9, 10)


def check(function, *inputs, **options):
    with warnings.catch_warnings():
        warnings.simplefilter("error", UserWarning)
        kernel = ptoc.compile(function, inputs, **options)
    assert_close(kernel(*inputs), function(*inputs))
    return kernel


class Windows(unittest.TestCase):
    def test_convolutions(self):
        def convolve(x, w, b):
            return (
                F.conv2d(x, w, b, (2, 1), (1, 0), (1, 2), 2),
                F.conv2d(x[:, :2], w[..., :2], padding="same"),
                F.conv_transpose2d(x, w, None, 2, 1, (1, 0), 2),
                F.conv1d(x[0, :2, 0], w[:, :, 0]),
                F.conv_transpose3d(x[..., None], w[..., None], b[:2]),
            )

        warnings.simplefilter("ignore")
        inputs = image, torch.randn(4, 2, 3, 3), torch.randn(4)
        assert_close(ptoc.compile(convolve, inputs)(*inputs), convolve(*inputs))

    def test_pools_padding_and_resizing(self):
        def move(x):
            return (
                F.max_pool2d(x, 3, 2, 1, ceil_mode=True, return_indices=True),
                F.avg_pool2d(x, (2, 3), padding=1, count_include_pad=False),
                F.adaptive_avg_pool2d(x, (4, 3)),
                F.adaptive_max_pool1d(x[0], 4, return_indices=True),
                F.pad(x, (2, -1, 0, 3), value=1.5),
                F.pad(x, (2, 1, 0, 3), "reflect"),
                F.interpolate(x, scale_factor=1.7, mode="nearest-exact"),
                F.interpolate(x, (5, 13), mode="bilinear", align_corners=True),
                x.unfold(2, 3, 2),
            )

        check(move, image)

    def test_gradients(self):
        def gradients(x, w, g):
            return (
                aten.convolution_backward(g, x, w, [4], [2], [1], [1], False, [0], 2, [True] * 3),
                aten.convolution_backward(x, g, w, [4], [2], [1], [1], True, [0, 1], 2, [True, True, False])[:2],
                aten.avg_pool2d_backward(g, x, [3], [2], [1], False, False, None),
                aten._adaptive_avg_pool2d_backward(g, x),
            )

        check(gradients, image, torch.randn(4, 2, 3, 3), torch.randn(2, 4, 5, 5))

    def test_channels_last_is_not_copied(self):
        model = nn.Sequential(nn.Conv2d(4, 6, 3), nn.BatchNorm2d(6), nn.ReLU(), nn.MaxPool2d(2))
        model, x = model.eval().to(memory_format=torch.channels_last), image.to(memory_format=torch.channels_last)
        kernel = check(model, x, dynamic_shapes=({0: Dim("N", max=8)},))
        launch = mock.patch.object(ptoc.Kernel, "_launch", autospec=True, side_effect=ptoc.Kernel._launch)
        with launch as launched:
            y = kernel(x)
        self.assertEqual(y.stride(), model(x).stride())
        passed = {*launched.call_args.args[1]}
        self.assertLessEqual({x.data_ptr(), model[0].weight.data_ptr(), y.data_ptr()}, passed)

    def test_batch_norm_in_training(self):
        ours, theirs = nn.BatchNorm2d(4), nn.BatchNorm2d(4)
        assert_close(ptoc.compile(ours, [image])(image), theirs(image))
        assert_close(ours.state_dict(), theirs.state_dict())


class Recurrent(unittest.TestCase):
    def test_one_kernel_takes_every_length(self):
        model = nn.LSTM(8, 16, 2, batch_first=True, bidirectional=True, proj_size=4).eval()
        kernel = check(model, torch.randn(3, 5, 8), dynamic_shapes=({1: Dim("S", max=64)},))
        longer = torch.randn(3, 11, 8)
        assert_close(kernel(longer), model(longer))
        self.assertEqual(sum(map(len, kernel._now().variants.values())), 1)
        self.assertEqual(kernel.source.count("for t in range"), 1)
        model.weight_hh_l1_reverse.mul_(2)
        assert_close(kernel(longer), model(longer))

    def test_given_states(self):
        check(nn.GRU(8, 16, 2, bidirectional=True, dropout=0.5).eval(), torch.randn(5, 3, 8), torch.randn(4, 3, 16))
        check(nn.RNN(8, 16, nonlinearity="relu", bias=False), torch.randn(5, 8), torch.randn(1, 16))

    def test_export_keeps_a_length_of_one(self):
        for model in nn.GRU(4, 4), nn.LSTM(4, 4):
            self.assertIn("dim S in 1..64", ptoc.export(model, [torch.randn(5, 2, 4)], ({0: Dim("S", max=64)},)))

    def test_dropout_in_training_is_refused(self):
        with self.assertRaisesRegex(ptoc.Error, r"call \.eval\(\) first"):
            ptoc.compile(nn.GRU(4, 4, 2, dropout=0.5), [torch.randn(5, 2, 4)])


unittest.main()
