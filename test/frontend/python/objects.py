# RUN: %{python} %s
"""Arguments and results that are Python objects. A kernel leaves them as the model does."""

import collections
import copy
import dataclasses
import enum
import gc
import types
import unittest
import warnings
import weakref
from unittest import mock

import ptoc
import torch
from ptoc import _options
from torch import nn
from torch.export import Dim
from torch.testing import assert_close

torch.manual_seed(0)
torch.set_grad_enabled(False)
warnings.simplefilter("error", UserWarning)


class Growing:
    def __init__(self):
        self.rows, self.device = None, None

    def update(self, rows):
        self.rows, self.device = rows if self.rows is None else torch.cat([self.rows, rows]), rows.device
        return self.rows


class Static:
    __slots__ = ("length", "rows")

    def __init__(self):
        self.rows, self.length = torch.zeros(12, 8), torch.tensor(0)

    def update(self, rows):
        self.rows.index_copy_(0, torch.arange(len(rows)) + self.length, rows)
        self.length.add_(len(rows))
        return self.rows


class Sliding:
    def __init__(self):
        self.rows, self.seen = torch.zeros(2, 8), 0

    def update(self, rows):
        whole = torch.cat([self.rows, rows + self.seen])
        self.rows, self.seen = whole[-5:], self.seen + rows.shape[0]
        return whole


class Cache:
    def __init__(self, kind):
        self.kind, self.layers = kind, []


Output = collections.namedtuple("Output", "y cache")


class Decoder(nn.Module):
    def __init__(self):
        super().__init__()
        self.layers = nn.ModuleList([nn.Linear(8, 8), nn.Linear(8, 8)])

    def forward(self, x, cache=None):
        cache = cache or Cache(Growing)
        for at, layer in enumerate(self.layers):
            if at == len(cache.layers):
                cache.layers.append(cache.kind())
            x = x + cache.layers[at].update(layer(x)).mean(0)
        return Output(x, cache)


def contents(value):
    """As plain containers, with the classes."""
    if isinstance(value, list | tuple | collections.deque):
        return [type(value).__name__, *map(contents, value)]
    if isinstance(value, dict):
        return contents([*value.items()])
    if isinstance(value, torch.Tensor | int | float | type | enum.Enum | torch.device | str | None):
        return value
    names = getattr(value, "__slots__", None) or sorted(vars(value))
    return [type(value), *((name, contents(getattr(value, name))) for name in names)]


class Case(unittest.TestCase):
    def setUp(self):
        patch = mock.patch.object(_options, "build", side_effect=_options.build)
        self.builds = patch.start()
        self.addCleanup(patch.stop)

    def same(self, got, wanted):
        (ours, shape), (theirs, wanted_shape) = (torch.utils._pytree.tree_flatten(contents(x)) for x in (got, wanted))
        self.assertEqual(shape, wanted_shape)
        for a, b in zip(ours, theirs, strict=True):
            assert_close(a, b, rtol=1e-4, atol=1e-4) if torch.is_tensor(b) else self.assertEqual(a, b)

    def follow(self, model, kernel, ours, inputs):
        """Gives the number of builds after each call."""
        theirs, counts = copy.deepcopy(ours), []
        for x in inputs:
            self.same((kernel(x, ours), ours), (model(x, theirs), theirs))
            counts.append(self.builds.call_count)
        return counts


class Caches(Case):
    def test_tensors_that_are_written_in_place(self):
        model, cache, steps = Decoder(), Cache(Static), torch.rand(4, 1, 8)
        cache.layers = [Static(), Static()]
        rows, kernel = cache.layers[1].rows, ptoc.compile(model, [steps[0], cache])
        self.assertIn("inout cache_layers_1_rows: f32[12, 8]", kernel.source)
        self.assertIn("input layers_0_weight:", kernel.source)
        self.assertFalse(rows.any())
        self.assertEqual(self.follow(model, kernel, cache, steps), [1] * 4)
        self.assertIs(kernel(steps[0], cache=cache).cache, cache)
        self.assertIs(cache.layers[1].rows, rows)
        cache.layers[0].rows, cache.layers[1] = torch.rand(12, 8), Static()
        self.assertEqual(self.follow(model, kernel, cache, steps), [1] * 4)
        with self.assertRaisesRegex(ptoc.Error, "an operator takes only tensors"):
            kernel.register("tests::decoder")

    def test_a_cache_is_not_kept_alive(self):
        model, cache, x = Decoder(), Cache(Static), torch.rand(1, 8)
        cache.layers = [Static(), Static()]
        kernel, rows = ptoc.compile(model, [x, cache]), weakref.ref(cache.layers[0].rows)
        kernel(x, cache), kernel(x, cache)
        with mock.patch("ptoc._calls.Held", side_effect=AssertionError):
            kernel(x, cache)
        del cache
        gc.collect()
        self.assertIsNone(rows())

    def test_a_growing_length_is_one_dim(self):
        model, prompt = Decoder(), torch.rand(3, 8)
        kernel = ptoc.compile(model, [prompt, None], dynamic_shapes={"x": {0: Dim("S", max=8)}})
        cache = kernel(prompt, None).cache
        self.same(cache, model(prompt).cache)
        self.assertEqual(self.follow(model, kernel, cache, torch.rand(4, 1, 8)), [2] * 4)
        text = ptoc.export(model, [prompt], {"cache": Dim("past", max=100)}, kwargs={"cache": cache})
        self.assertEqual(text.count(" in 1..100 "), 1)

    def test_a_counter_is_a_dim(self):
        model, cache, steps = Decoder(), Cache(Sliding), torch.rand(8, 1, 8)
        cache.layers = [Sliding(), Sliding()]
        counts = self.follow(model, ptoc.compile(model, [steps[0], cache]), cache, steps)
        self.assertLessEqual(counts[-1], 3)
        self.assertEqual(counts[3], counts[-1])

    def test_what_the_caller_keeps_changing_is_a_dim(self):
        def step(x, state):
            return x * state.position + state.rows.sum(0)

        x, state = torch.rand(8), types.SimpleNamespace(position=0, rows=torch.rand(2, 8))
        kernel = ptoc.compile(step, [x, state])
        for position in range(6):
            state.position, state.rows = position, torch.rand(position + 2, 8)
            self.same(kernel(x, state), step(x, state))
        self.assertEqual(self.builds.call_count, 3)


class Mode(enum.Enum):
    ADD, SUBTRACT = 1, 2


@dataclasses.dataclass(frozen=True)
class Batch:
    rows: torch.Tensor
    mode: Mode = Mode.ADD


class Kinds(Case):
    def test_containers_sharing_and_cycles(self):
        def step(x, state):
            state.recent.append(x * 2)
            state.by_name["sum"].append(state.twin["x"].add_(x) + 1)
            state.last, state.pair, state.scale = x, (state.pair[1], state.me.pair[0]), state.scale / 2
            vars(state).pop("once", None)
            return {"recent": state.recent, "largest": x.max(0)}

        state = types.SimpleNamespace(recent=collections.deque([torch.rand(4)], 1), once=True, scale=1.0)
        state.by_name, state.twin = collections.defaultdict(list), {"x": torch.rand(4)}
        state.pair, state.me = (state.twin["x"], torch.rand(4)), state
        theirs, recent = copy.deepcopy(state), state.recent
        kernel = ptoc.compile(step, [torch.rand(4), state])
        for x in torch.rand(2, 4):
            got = kernel(x, state)
            self.same(got, step(x, theirs))
            self.same(vars(state) | {"me": 0}, vars(theirs) | {"me": 0})
        self.assertTrue(got["recent"] is state.recent is recent and recent.maxlen == 1)
        self.assertTrue(state.last is x and state.me is state and state.pair[0] is state.twin["x"])

    def test_dynamic_shapes_reach_into_an_object(self):
        def step(batch):
            return Batch(batch.rows + 1 if batch.mode is Mode.ADD else batch.rows - 1, batch.mode)

        kernel = ptoc.compile(step, [Batch(torch.rand(3, 4))], dynamic_shapes=[{"rows": {0: Dim("M", max=9)}}])
        for batch, builds in (Batch(torch.rand(7, 4)), 1), (Batch(torch.rand(7, 4), Mode.SUBTRACT), 2):
            self.same(kernel(batch), step(batch))
            self.assertEqual(self.builds.call_count, builds)

    def test_a_module_in_an_object(self):
        x, state = torch.rand(4), types.SimpleNamespace(layer=nn.Linear(4, 4))
        kernel = ptoc.compile(lambda x, state: state.layer(x), [x, state])
        for _ in range(2):
            self.same(kernel(x, state), state.layer(x))
            state.layer.bias.data = torch.rand(4)

    def test_an_argument_that_an_object_holds_too(self):
        def step(x, state):
            state.total.mul_(2)
            return x + 1

        ours, theirs = (types.SimpleNamespace(total=torch.ones(4)) for _ in range(2))
        kernel = ptoc.compile(step, [torch.ones(4), ours])
        self.same((kernel(ours.total, ours), ours), (step(theirs.total, theirs), theirs))

    def test_what_cannot_be_left_as_the_model_does(self):
        state = types.SimpleNamespace(rows=torch.ones(4))
        for change, message in [
            (lambda state: setattr(state, "first", state.rows[:2]), "keeps a view.*as first"),
            (lambda state: setattr(state, "later", lambda: state.rows), "returns or keeps a function"),
        ]:
            with self.assertRaisesRegex(ptoc.Error, message):
                ptoc.compile(change, [state])
        self.assertEqual([*vars(state)], ["rows"])


unittest.main()
