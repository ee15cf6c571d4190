# RUN: %{python} %s
"""Narrow types, bit operations and quantised layers. Each function is compiled, and must agree with PyTorch."""

import sys
import unittest
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import ptoc
import torch
import torch.ao.quantization.fx._decomposed
import torch.nn.functional as F
from torch.testing import assert_close
from torch.utils import _pytree as pytree

sys.path.append(str(Path(__file__).parent / "Inputs"))
from dequantised import layers

torch.manual_seed(0)
E4M3, E5M2, E8M0 = torch.float8_e4m3fn, torch.float8_e5m2, torch.float8_e8m0fnu
Tensor = torch.Tensor
BYTES = torch.arange(256, dtype=torch.uint8).view(16, 16)


def check(function: Callable[..., Any], *inputs: Tensor, tolerance: float = 0, reference: Any = None) -> None:
    """The inputs are compared too, since they may be updated."""
    ours, theirs = [each.clone() for each in inputs], [each.clone() for each in inputs]
    got = pytree.tree_leaves([ptoc.compile(function, inputs)(*ours), ours])
    wanted = pytree.tree_leaves([(reference or function)(*theirs), theirs])
    assert [each.dtype for each in got] == [each.dtype for each in wanted]
    got, wanted = ([each.float() if each.is_floating_point() else each for each in side] for side in (got, wanted))
    assert_close(got, wanted, rtol=tolerance, atol=tolerance, equal_nan=True)


def blocks_of(x: Tensor, scales: Tensor) -> Tensor:
    for axis in 0, 1:
        scales = scales.repeat_interleave(1 if scales.shape[axis] == x.shape[axis] else 128, axis)
    return x.float() * scales[: x.shape[0], : x.shape[1]]


class Operators(unittest.TestCase):
    def test_bits(self) -> None:
        def bits(u: Tensor, n: Tensor) -> Any:
            copy = n.clone()
            copy >>= 3
            copy ^= u
            shifts = 1 << (u & 7), (u >> 1) + 1 << 2, n >> u, n.long() << u % 70, u << 257
            return *shifts, copy, ~u, n & 0xF0F0F0F0, 3 | u ^ 5, torch.bitwise_left_shift(3, u), (u > 9) & 1

        check(bits, BYTES, torch.randint(-(2**31), 2**31, (16, 16), dtype=torch.int32))

    def test_bytes(self) -> None:
        def wrap(u: Tensor) -> Any:
            comparisons = u == -1, u > u.char(), u[0, 3].long() - 6 == u
            return u + 200, -u, *comparisons, u.sum(0), (u - 128.5).byte(), torch._int_mm(u.repeat(2, 1), u.char())

        check(wrap, BYTES)

    def test_views_of_bits(self) -> None:
        def views(u: Tensor, x: Tensor) -> Any:
            return u.view(torch.int32), u.view(E4M3), (x * 3).view(torch.uint8), (u.int() << 23).view(torch.float32)

        check(views, BYTES, torch.randn(4, 8).bfloat16())

    def test_small_floats(self) -> None:
        def casts(x: Tensor, u: Tensor) -> Any:
            small = u.view(E4M3)
            moved = torch.cat([small, small.T])[3:], torch.where(u > 9, small, small.T), small.isnan(), small == 2
            return [x.to(dtype) for dtype in (E4M3, E5M2, E8M0)], u.view(E5M2).half(), u.view(E8M0)[1:].float(), moved

        special = torch.tensor([0, 464, 465, 61440, 3e38, torch.inf, -torch.inf, torch.nan])
        check(casts, torch.cat([torch.randn(200) * 100, special]), BYTES)

    def test_ldexp_beyond_the_powers_of_two(self) -> None:
        check(torch.ldexp, torch.tensor([0.5, 0, 2.0**100, 3, 1]), torch.tensor([128, 300, -200, -5, 200]))

    def test_refusals(self) -> None:
        a, one = torch.ones(16, 16).to(E4M3), torch.ones(())
        for message, function, *inputs in [
            ("no torch.int16", lambda u: u + u.char(), BYTES),
            ("a mask as an index", lambda u: u.index_put((u[0],), u[1]), BYTES),
            ("no torch.float4_e2m1fn_x2", lambda u: u.view(torch.uint8), BYTES.view(torch.float4_e2m1fn_x2)),
            ("scale_result", lambda a, s: torch._scaled_mm(a, a.T, s, s, scale_result=s), a, one),
        ]:
            with self.assertRaisesRegex(ptoc.Error, message):
                ptoc.compile(function, inputs)

    def test_quantising(self) -> None:
        ops, signed, unsigned = torch.ops.quantized_decomposed, (-128, 127, torch.int8), (0, 255, torch.uint8)

        def there_and_back(x: Tensor, scales: Tensor, zeros: Tensor) -> Any:
            results = []
            for kind, arguments, more in [
                ("tensor", (0.02, 100, *unsigned), ()),
                ("channel", (scales[0], zeros[0], -1 % x.ndim, *signed), ()),
                ("token", (scales[:, :1], zeros[:, :1], *signed), (x.dtype,)),
                ("channel_group", (scales[:, :2], zeros[:, :2], -8, 7, torch.int8, 8), (x.dtype,)),
            ]:
                levels = getattr(ops, f"quantize_per_{kind}")(x, *arguments)
                results += [levels, getattr(ops, f"dequantize_per_{kind}")(levels, *arguments, *more)]
            one = scales[0, 0], zeros[0, 0], *signed
            return results, ops.dequantize_per_tensor.tensor(ops.quantize_per_tensor.tensor(x, *one), *one)

        check(there_and_back, torch.randn(6, 16), torch.rand(6, 16) / 4, torch.randint(-3, 4, (6, 16)), tolerance=1e-6)


class Products(unittest.TestCase):
    def setUp(self) -> None:
        self.a, self.b = torch.randn(20, 320).to(E4M3), torch.randn(256, 320).to(E5M2)

    def test_scales_for_tensors_and_rows(self) -> None:
        def products(a: Tensor, b: Tensor, rows: Tensor, columns: Tensor, bias: Tensor) -> Any:
            row_wise = F.ScalingType.RowWise
            return (
                torch._scaled_mm(a, b.T, rows[0, 0], columns[0, 0], out_dtype=torch.float32),
                torch._scaled_mm(a, b.T, rows, columns, bias, out_dtype=torch.float32),
                F.scaled_mm(a, b.T, rows, row_wise, columns, row_wise, bias=bias, output_dtype=torch.float32),
            )

        check(products, self.a, self.b, torch.rand(20, 1), torch.rand(1, 256), torch.randn(256), tolerance=1e-4)

    def test_scales_for_blocks(self) -> None:
        """PyTorch has these on a GPU only. The last block of K is short."""
        check(
            lambda a, b, left, right: torch._scaled_mm(a, b.T, left, right, out_dtype=torch.float32),
            *(self.a, self.b, torch.rand(20, 3), torch.rand(3, 2)),
            tolerance=1e-4,
            reference=lambda a, b, left, right: blocks_of(a, left) @ blocks_of(b.T, right),
        )

    def test_groups(self) -> None:
        """PyTorch has these on a GPU only."""

        def by_group(a: Tensor, b: Tensor, rows: Tensor, columns: Tensor, ends: Tensor) -> Tensor:
            parts = zip((a.float() * rows[:, None]).tensor_split(ends[:1].long()), b, columns, strict=True)
            return torch.cat([part @ weight.float().T * scales for part, weight, scales in parts]).bfloat16()

        check(
            lambda a, b, *rest: torch._scaled_grouped_mm(a, b.mT, *rest, out_dtype=torch.bfloat16),
            *(
                self.a,
                self.b.to(E4M3).view(2, 128, 320),
                torch.rand(20),
                torch.rand(2, 128),
                torch.tensor([7, 20]).int(),
            ),
            tolerance=2e-2,
            reference=by_group,
        )

    def test_the_back_end_takes_them_whole(self) -> None:
        def layer(x: Tensor, b: Tensor, pairs: Tensor, scales: Tensor) -> Tensor:
            hidden = torch._scaled_mm(x.to(E4M3), b.T, scales[0], scales[1], out_dtype=torch.float32)
            return torch._weight_int8pack_mm(hidden, (pairs.view(torch.int8) >> 4).contiguous(), scales)

        inputs = torch.randn(20, 320), self.b, torch.randint(256, (32, 256), dtype=torch.uint8), torch.rand(32) / 4
        with warnings.catch_warnings():
            warnings.filterwarnings("error", "ptoc leaves")
            assert_close(torch.compile(layer, backend="ptoc")(*inputs), layer(*inputs), rtol=1e-4, atol=1e-4)

    def test_dequantising_layers(self) -> None:
        """As one model, since a trace costs more than a layer."""
        cases = layers(5, 256, 256)

        def together(*inputs: Tensor) -> list[Tensor]:
            given = iter(inputs)
            return [function(*(next(given) for _ in arguments)) for function, *arguments in cases]

        check(together, *(each for _, *arguments in cases for each in arguments), tolerance=2e-2)


unittest.main()
