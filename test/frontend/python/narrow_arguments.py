# RUN: rm -rf %t && mkdir %t && cd %t && %{python} %s
"""Kernels whose arguments have narrow types, or the NZ layout."""

import subprocess
import unittest
from pathlib import Path
from unittest import mock

import ptoc
import torch
from ptoc import _fractals
from ptoc._tensors import write_weights
from torch import nn
from torch.testing import assert_close

torch.manual_seed(0)
torch.set_grad_enabled(False)
E2M1 = torch.tensor([0, 0.5, 1, 1.5, 2, 3, 4, 6, -0.0, -0.5, -1, -1.5, -2, -3, -4, -6])


def built(name: str, text: str, *options: str) -> ptoc.Kernel:
    Path(f"{name}.pto").write_text(text)
    subprocess.run(["ptoc", f"{name}.pto", "-o", f"{name}.so", "--target", "sim", *options], check=True)
    return ptoc.load(f"{name}.so")


def packed(codes: torch.Tensor) -> torch.Tensor:
    return (codes[..., ::2] & 15 | codes[..., 1::2] << 4).byte()


def counting_layouts() -> mock._patch:
    return mock.patch.object(_fractals, "fractal_shape", side_effect=_fractals.fractal_shape)


class Packed(unittest.TestCase):
    def test_bytes_words_and_pairs(self) -> None:
        kernel = built(
            "packed",
            """dim K in 2..256 step 2
input a: i4[3, K]
input b: f4e2m1[3, K]
inout c: i4[3, K]
output y: f32[3, K]
output z: f4e2m1[3, K]
y = a * b.float()
z = (-b.float()).to(f4e2m1)
c = (c ^ a).to(i4)
""",
        )
        a, b, c = torch.randint(-8, 8, (3, 3, 24))
        for words, pairs in (torch.uint8, torch.float4_e2m1fn_x2), (torch.int32, torch.int32):
            updated = packed(c).view(words)
            y, z = kernel(packed(a).view(words), packed(b).view(pairs), updated)
            assert_close((y, z, updated.view(torch.uint8)), (a * E2M1[b], packed(b ^ 8), packed(c ^ a)))
        operator = kernel.register("narrow::packed")
        torch.library.opcheck(
            operator, (packed(a).view(torch.int32), packed(b), packed(c)), test_utils="test_faketensor"
        )
        with self.assertRaisesRegex(ptoc.Error, "a has 4-bit elements, so .* into torch.uint8 or torch.int32, not"):
            kernel(a.char(), packed(b), packed(c))
        with self.assertRaisesRegex(ptoc.Error, r"b must have the shape \[3, 24\], not \[3, 48\], counted in 4-bit"):
            kernel(packed(a), b.byte(), packed(c))

    def test_strides_count_elements(self) -> None:
        kernel = built(
            "rows",
            """dim ROW in 16..256 step 2
input a: i4[3, 16] stride [ROW, 1]
input b: i4[3, 16] stride [18, 1]
output y: i4[3, 16] stride [20, 1]
y = (a + b).to(i4)
""",
        )
        a, b = torch.randint(-8, 8, (3, 40)), torch.randint(-8, 8, (3, 18))
        words, wanted = packed(a).view(torch.int32)[:, 1:3], packed(a[:, 8:24] + b[:, :16])
        y = kernel(words, packed(b)[:, :8])
        self.assertEqual(y.stride(), (10, 1))
        assert_close(y, wanted)
        assert_close(kernel.register("narrow::rows")(words, packed(b[:, :16]).view(torch.int32)), wanted)
        with self.assertRaisesRegex(ptoc.Error, r"strides \[18, 1\], not \[16, 1\], counted in 4-bit"):
            kernel(words, packed(b[:, :16]))


class Weights(unittest.TestCase):
    def test_those_beside_a_kernel(self) -> None:
        codes, floats = torch.randint(-8, 8, (20, 72)), torch.rand(20, 72) + 0.1
        weights = {"a": packed(codes), "b": packed(codes), "c": floats.to(torch.float8_e4m3fn), "f": codes.byte()}
        weights |= {"d": floats.to(torch.float8_e5m2), "e": floats.to(torch.float8_e8m0fnu)}
        write_weights(Path("given.safetensors"), weights)
        kernel = built(
            "weighted",
            """input x: f8e4m3[]
input a: i4[20, 72] layout nz
input b: f4e2m1[20, 72]
input c: f8e4m3[20, 72] layout nz
input d: f8e5m2[20, 72]
input e: e8m0[20, 72]
input f: u8[20, 72]
output y: f32[6, 20, 72]
y = stack([a.float(), b.float(), c.float(), d.float(), e.float(), f.float()]) * x.float()
""",
            *("--weights", "given.safetensors"),
        )
        wanted = torch.stack([codes, E2M1[codes], *(weights[name].float() for name in "cdef")])
        assert_close(kernel(2.0), 2 * wanted)
        with counting_layouts() as laid_out:
            assert_close(kernel(0.5), wanted / 2)
        laid_out.assert_not_called()
        assert_close(kernel(1.0, a=packed(~codes).view(torch.int32))[0], (~codes).float())

    def test_a_models_are_laid_out_once(self) -> None:
        class Model(nn.Module):
            def __init__(self) -> None:
                super().__init__()
                self.up, self.tied = nn.Linear(24, 40), nn.Embedding(50, 24)
                self.down = nn.Parameter(torch.randn(24, 40) / 8)

            def forward(self, ids: torch.Tensor) -> torch.Tensor:
                return self.up(self.tied(ids)) @ self.down.T @ self.tied.weight.T

        model, ids = Model(), torch.arange(5)
        kernel = ptoc.compile(model, (ids,), nz_weights=True)
        self.assertEqual(
            {each["name"] for each in kernel.manifest["tensors"] if "layout" in each}, {"down", "up_weight"}
        )
        for change, count in [
            (lambda: None, 2),
            (lambda: None, 0),
            (lambda: model.down.neg_(), 1),
            (lambda: setattr(model.down, "data", model.down * 2), 1),
        ]:
            change()
            with counting_layouts() as laid_out:
                assert_close(kernel(ids), model(ids), rtol=1e-4, atol=1e-4)
            self.assertEqual(laid_out.call_count, count)


unittest.main()
