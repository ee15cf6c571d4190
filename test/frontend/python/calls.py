# RUN: %{python} %s
"""A compiled model gives PyTorch's result or raises ptoc.Error, whatever has changed since it was traced."""

import collections
import copy
import dataclasses
import os
import subprocess
import sys
import tempfile
import types
import unittest
import warnings
from unittest import mock

import numpy as np
import ptoc
import torch
import torch.nn.functional as F
from ptoc._command import build
from ptoc._snapshot import Snapshot
from ptoc._state import State
from torch import nn
from torch.export import Dim
from torch.testing import assert_close

torch.manual_seed(0)
warnings.simplefilter("error", UserWarning)
OFFSETS = [1.0]


def same(got, wanted):
    tolerance = 2e-2 if wanted.dtype in (torch.float16, torch.bfloat16) else 1e-4
    assert_close(got, wanted, rtol=tolerance, atol=tolerance, equal_nan=True)


def counting_traces():
    return mock.patch("torch.export.export", side_effect=torch.export.export)


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.first, self.second, self.dropout = nn.Linear(4, 4), nn.Linear(4, 4), nn.Dropout()
        self.second.weight = self.first.weight
        self.register_buffer("shift", torch.rand(4))
        self.table, self.settings = [torch.rand(4)], types.SimpleNamespace(scale=2.0)

    def forward(self, x):
        return self.dropout(self.second(self.first(x)) + self.shift + self.table[0].to(x)) * self.settings.scale


class Changes(unittest.TestCase):
    def test_new_weights_need_no_new_trace(self):
        model, x = Net().eval(), torch.rand(3, 4)
        kernels = ptoc.compile(model, [x]), ptoc.compile(lambda x: model(x), [x])
        changes = [
            lambda: model.first.bias.detach().add_(1),
            lambda: setattr(model.first.weight, "data", torch.rand(4, 4).T),
            lambda: setattr(model, "shift", torch.rand(4)),
            lambda: model.table.__setitem__(0, torch.rand(4)),
            lambda: model.load_state_dict(Net().state_dict(), assign=True),
        ]
        with counting_traces() as traces:
            for change in changes:
                change()
                for kernel in kernels:
                    same(kernel(x), model(x))
        self.assertEqual(traces.call_count, 0)

    def test_other_changes_are_traced_again(self):
        model, x = Net().eval(), torch.rand(3, 4)
        kernel = ptoc.compile(model.forward, [x])
        for change in [
            lambda: setattr(model.second, "weight", nn.Parameter(torch.rand(4, 4))),
            lambda: setattr(model, "first", nn.ReLU()),
            lambda: setattr(model.settings, "scale", 3.0),
            lambda: model.second.register_forward_hook(lambda _, __, y: -y),
        ]:
            change()
            same(kernel(x), model(x))
        model.half()
        same(kernel(x.half()), model(x.half()))
        model.train()
        with self.assertRaisesRegex(ptoc.Error, r"call .eval\(\) first"):
            kernel(x.half())

    def test_values_in_other_kinds_of_object(self):
        @dataclasses.dataclass(slots=True)
        class Slotted:
            scale: float = 2.0

            @property
            def twice(self):
                return self.scale * OFFSETS[0]

        settings, array, x = types.ModuleType("settings"), np.ones(1), torch.ones(4)
        settings.scale, slotted, queue = 2.0, Slotted(), collections.deque([2.0])

        def scaled(x):
            return x * (settings.scale * slotted.twice * queue[0] * float(array[0]))

        kernel = ptoc.compile(scaled, [x])
        for change in [
            lambda: setattr(settings, "scale", 3.0),
            lambda: setattr(slotted, "scale", 5.0),
            lambda: OFFSETS.insert(0, 7.0),
            lambda: queue.appendleft(11.0),
            lambda: array.fill(13),
        ]:
            change()
            same(kernel(x), scaled(x))

    def test_a_value_that_was_read_on_the_host(self):
        number, x = torch.tensor(0), torch.rand(4, 4)
        for model in (
            lambda x: x * number.item(),
            lambda x: x * (number + 1).item(),
            lambda x: x * torch.tensor([number, 1, 2, 3]),
            lambda x: x.sum(dim=number),
        ):
            number.fill_(0)
            kernel = ptoc.compile(model, [x])
            number.fill_(1)
            same(kernel(x), model(x))

    def test_data_is_followed_or_refused(self):
        ours, theirs = torch.ones(4), torch.ones(4)
        ptoc.compile(lambda x: x.data.mul_(2), [ours])(ours)
        same(ours, theirs * 2)
        with self.assertRaisesRegex(ptoc.Error, r"assigns to a tensor's .data"):
            ptoc.compile(lambda x: setattr(x, "data", x * 2), [ours])

    def test_python_side_effects_draw_a_warning(self):
        counts = {"step": 0}

        def step(x):
            counts["step"] += 1
            return x * counts["step"]

        with self.assertWarnsRegex(UserWarning, "changes the Python value step"):
            ptoc.compile(step, [torch.ones(4)])

    def test_modes(self):
        layer, x, whole = nn.Linear(4, 4), torch.rand(3, 4), torch.arange(4)
        kernel, halve = ptoc.compile(layer, [x]), ptoc.compile(lambda n: n / 2, [whole])
        with torch.autocast("cpu"):
            same(kernel(x), layer(x))
        with torch.inference_mode(), torch.device("meta"):
            same(kernel(x.clone()), layer(x))
        self.addCleanup(torch.set_default_dtype, torch.float32)
        torch.set_default_dtype(torch.float16)
        same(halve(whole), whole / 2)


class Meta(unittest.TestCase):
    def test_weights_that_are_loaded_later_need_no_new_trace(self):
        class Placed(Net):
            def forward(self, x):
                return super().forward(x) + torch.tensor([1.0, 2, 3, 4], device=self.shift.device) + torch.ones(4)

        real, x = Placed().eval(), torch.rand(3, 4)
        with torch.device("meta"):
            model = Placed().eval()
            kernel = ptoc.compile(model, [torch.ones(3, 4)])
        closure = ptoc.compile(lambda x: model(x), [x])
        self.assertIn("input first_bias: f32[4] ~ normal(0, 0.02)\n", ptoc.export(model, [x]))
        self.assertTrue(model.first.bias.is_meta)
        with counting_traces() as traces:
            with self.assertRaisesRegex(ptoc.Error, r"the weight \w+ is on meta.*load the model's weights"):
                kernel(x)
            model.load_state_dict(real.state_dict(), assign=True)
            with self.assertRaisesRegex(ptoc.Error, "the weight in table is on meta"):
                kernel(x)
            model.table = real.table
            same(kernel(x), real(x))
            same(closure(x), real(x))
            with self.assertRaisesRegex(ptoc.Error, "x is on meta"):
                kernel(x.to("meta"))
        self.assertEqual(traces.call_count, 0)

    def test_to_empty(self):
        layers, x = nn.Sequential(*(nn.Linear(4, 4, device="meta") for _ in range(2))), torch.rand(2, 4)
        kernel = ptoc.compile(layers, [x.to("meta")])
        for layer in layers.to_empty(device="cpu"):
            layer.reset_parameters()
        with counting_traces() as traces:
            same(kernel(x), layers(x))
        self.assertEqual(traces.call_count, 0)

    def test_a_value_that_is_read_on_the_host(self):
        number = torch.tensor(2, device="meta")
        with self.assertRaisesRegex(ptoc.Error, "reads the value of a tensor in Python, and that tensor is on meta"):
            ptoc.compile(lambda x: x * number.item(), [torch.ones(4)])


class Repeats(unittest.TestCase):
    def test_the_model_is_looked_through_only_after_a_change(self):
        model, x = Net().eval(), torch.rand(3, 4)
        kernel = ptoc.compile(model, [x])
        with mock.patch("ptoc._model.State", side_effect=State) as looks:
            for _ in range(3):
                model.eval().first.bias.detach().add_(1)
                same(kernel(x), model(x))
            self.assertEqual(looks.call_count, 0)
            model.table[0] = torch.rand(4)
            same(kernel(x), model(x))
            self.assertEqual(looks.call_count, 1)

    def test_a_snapshot_notices_all_that_a_state_does(self):
        class Own(Net):
            factor = 2

            def forward(self, x, offset=1):
                return x * self.shift.scale * self.shift.grad * cell * OFFSETS[0]

        def rebind():
            nonlocal cell
            cell = 3

        def swap(table, key):
            table[key] = table.pop(key) + 1

        changes = [
            lambda: model.train(),
            lambda: model.half(),
            lambda: model.to("meta"),
            lambda: model.first.register_forward_pre_hook(print),
            lambda: self.addCleanup(nn.modules.module.register_module_forward_hook(lambda *_: None).remove),
            lambda: nn.utils.parametrize.register_parametrization(model.first, "bias", nn.ReLU()),
            lambda: setattr(model.dropout, "__class__", nn.Identity),
            lambda: setattr(model.dropout, "__dict__", vars(nn.Dropout(0.1))),
            lambda: delattr(model, "shift"),
            lambda: setattr(model.shift, "data", torch.rand(4)),
            lambda: setattr(model.shift, "scale", 2),
            lambda: setattr(model.shift, "grad", torch.rand(4)),
            lambda: torch.utils.swap_tensors(model.shift, torch.rand(4)),
            lambda: model.shift.unsqueeze_(0),
            lambda: model.shift.share_memory_(),
            lambda: model.shift.untyped_storage().resize_(0),
            lambda: model.wide.resize_(3, 2, 1, 1, 1, 1),
            lambda: model.table.append(1),
            lambda: model.table.__setitem__(0, 1),
            lambda: model.order.move_to_end("a"),
            lambda: model.names.add("b"),
            lambda: swap(vars(model.settings), "scale"),
            lambda: setattr(Own, "factor", 3),
            lambda: setattr(Own.forward, "__defaults__", (2,)),
            lambda: globals().update(OFFSETS=[*OFFSETS]),
            rebind,
        ]
        for change in changes:
            model, cell = Own().eval(), 2
            model.order, model.names, model.wide = (
                collections.OrderedDict(a=1, b=2),
                {"a"},
                torch.ones(2, 3, 1, 1, 1, 1),
            )
            snapshot = Snapshot().watch_state(State(model))
            with self.subTest(line=change.__code__.co_firstlineno):
                self.assertTrue(snapshot.holds())
                change()
                self.assertFalse(snapshot.holds())

    def test_a_python_without_snapshots(self):
        model, x = Net().eval(), torch.rand(3, 4)
        with mock.patch("ptoc._snapshot.find_offsets", return_value=None):
            kernel = ptoc.compile(model, [x])
            for _ in range(3):
                same(kernel(x), model(x))
                model.shift = torch.rand(4)

    def test_an_argument_that_comes_to_share_memory_with_a_weight(self):
        layer = nn.Linear(8, 1).requires_grad_(False)
        kernel = ptoc.compile(lambda x: layer(x.mul_(2)), [torch.ones(1, 8)])
        kernel(torch.ones(1, 8))
        with self.assertRaisesRegex(ptoc.Error, "share memory"):
            kernel(layer.weight.data)


def padded(x):
    spare = x.shape[0] % 8
    return (F.pad(x, (0, 0, 0, 8 - spare)) if spare else x).mean(0)


def centred(x):
    return x - x.mean(0) if x.shape[0] > 1 else x


class Sizes(unittest.TestCase):
    def test_a_size_that_fails_a_guard_is_traced_again(self):
        for dim in Dim.AUTO, Dim("S", max=64):
            kernel = ptoc.compile(padded, [torch.ones(13, 4)], dynamic_shapes=[{0: dim}])
            with counting_traces() as traces:
                for length in 16, 5, 24, 13:
                    same(kernel(x := torch.rand(length, 4)), padded(x))
            self.assertEqual(traces.call_count, 1)
        with self.assertRaisesRegex(ptoc.Error, "dim S is 65, outside its range 1..64"):
            kernel(torch.ones(65, 4))
        with self.assertRaisesRegex(ptoc.Error, r"x must have the shape \[8, 4\], not \[8, 5\]"):
            kernel(torch.ones(8, 5))

    def test_a_size_of_one_is_traced_again(self):
        kernel = ptoc.compile(centred, [torch.ones(8, 4)], dynamic_shapes=[{0: Dim("S", max=64)}])
        operator = kernel.register("tests::centred")
        for length, call in (1, operator), (1, kernel), (2, kernel):
            same(call(x := torch.rand(length, 4)), centred(x))

    def test_a_model_that_needs_fixed_sizes_says_so(self):
        def counted(x):
            return x + 1, len(x.shape) * x.shape[0]

        with self.assertWarnsRegex(UserWarning, "anew for each size.*returns the size 2\\*S"):
            kernel = ptoc.compile(counted, [torch.ones(3, 2)], dynamic_shapes=[{0: Dim("S")}])
        self.assertEqual(kernel(torch.ones(5, 2))[1], 10)

    def test_sizes_that_were_equal_may_broadcast(self):
        a, b = torch.rand(5), torch.rand(1)
        same(ptoc.compile(torch.add, [a, a], dynamic_shapes=[[{0: Dim.AUTO}] * 2])(a, b), a + b)

    def test_a_written_program_leaves_out_the_sizes_where_it_is_wrong(self):
        for model, dim, declared in (padded, Dim.AUTO, "x_0 in 9..15"), (centred, Dim("S", max=64), "S in 2..64"):
            with self.assertWarnsRegex(UserWarning, "ptoc narrows"):
                self.assertIn(f"dim {declared} ", ptoc.export(model, [torch.ones(13, 4)], [{0: dim}]))


class Arguments(unittest.TestCase):
    def test_an_equal_constant_of_another_type(self):
        whole = torch.arange(4)
        same(ptoc.compile(torch.mul, [whole, 2])(whole, 2.0), whole * 2.0)
        same(ptoc.compile(torch.div, [whole, 0.0])(whole, -0.0), whole / -0.0)
        same(ptoc.compile(torch.mul, [whole, torch.tensor(2)])(whole, 2.5), whole * 2.5)

    def test_wide_integers_and_empty_tensors(self):
        def hashed(ids, past):
            return torch.cat([past, ids * 6364136223846793005 % 1000003]), past.sum(), past * 2

        given = torch.tensor([2**53 + 1, -(2**62), 7]), torch.zeros(0, dtype=torch.int64)
        assert_close(ptoc.compile(hashed, given)(*given), hashed(*given))

    def test_arguments_that_share_memory(self):
        def step(a, b):
            a.mul_(2)
            return a + b

        kernel = ptoc.compile(step, [torch.ones(8)] * 2)
        for start in 0, 3, 8:
            ours, theirs = torch.arange(16.0), torch.arange(16.0)
            same(kernel(ours[:8], ours[start:][:8]), step(theirs[:8], theirs[start:][:8]))
            same(ours, theirs)
        with self.assertRaisesRegex(ptoc.Error, "a and b share memory"):
            kernel(ours[::2], ours[:8])
        with self.assertRaisesRegex(ptoc.Error, "a is updated in place|cannot trace"):
            kernel(torch.ones(1).expand(8), torch.ones(8))

    def test_any_strides(self):
        def step(a, b):
            a.contiguous().add_(1)  # which reaches `a` only if it is contiguous
            return a.mul_(2) + b

        kernel = ptoc.compile(step, [torch.ones(4, 4)] * 2)
        for a, b in (torch.rand(4, 4), torch.rand(4, 4)._neg_view()), (torch.rand(4, 4).T, torch.rand(4).expand(4, 4)):
            twin = copy.deepcopy(a)
            same(kernel(a, b), step(twin, b))
            same(a, twin)
        with self.assertRaisesRegex(ptoc.Error, "b is no plain dense tensor"):
            kernel(a, b.to_sparse())

    def test_autograd_is_told(self):
        kernel, x = ptoc.compile(lambda x: x.add_(1) * 2, [torch.ones(4)]), torch.ones(4, requires_grad=True)
        with self.assertWarnsRegex(UserWarning, "x requires a gradient.*ptoc"):
            self.assertFalse(kernel(x * 1).requires_grad)
        saved = torch.ones(4)
        product = (x * saved).sum()
        kernel(saved)
        with self.assertRaisesRegex(RuntimeError, "modified by an inplace operation"):
            product.backward()


class Files(unittest.TestCase):
    def test_a_damaged_cache_entry_is_built_again(self):
        program = "input x: f32[4]\noutput y: f32[4]\ny = x * 2\n"
        with tempfile.TemporaryDirectory() as folder, mock.patch.dict(os.environ, PTOC_CACHE=folder):
            entry = build(program, ["--target", "sim"], "")
            whole = entry.read_bytes()
            for damaged in b"", whole[:60000], whole[:9000] + b"?" * 512 + whole[9512:]:
                entry.write_bytes(damaged)
                with self.assertRaisesRegex(ptoc.Error, "cannot load.*(too short|cut off|damaged)"):
                    ptoc.load(entry)
                same(ptoc.load(build(program, ["--target", "sim"], ""))(torch.ones(4)), torch.full([4], 2.0))

    def test_importing_the_package_does_not_wait_for_pytorch(self):
        subprocess.run([sys.executable, "-c", "import ptoc, sys; assert 'torch' not in sys.modules"], check=True)


unittest.main()
