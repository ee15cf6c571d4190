"""A compiled model. It is called like the model, and traces it again for a call that no trace so far is right for."""

import os
from collections.abc import Hashable, Sequence
from contextlib import ExitStack
from typing import Any, TypeVar

import torch

from ._aliases import OnViews, merge_aliases
from ._calls import Current, Model, Pairs, Variant, autocast_types
from ._capture import HOST, Axes, Capture, in_own_thread, is_open
from ._declaration import Declaration
from ._errors import Error, Untraceable, refuses_a_dim, warn
from ._memory import current_device
from ._objects import Held, History, Subject
from ._options import Options
from ._program import write_program
from ._ranges import narrow_ranges
from ._snapshot import Snapshot
from ._state import State
from ._stored import save
from ._trace import Trace

Entry = TypeVar("Entry")
MOST_KEYS = 64  # of those for which traces are kept


def bounded_entry(table: dict[Hashable, Entry], key: Hashable, empty: Entry) -> Entry:
    """A new key takes the place of the oldest."""
    entry = table.setdefault(key, empty)
    if len(table) > MOST_KEYS:
        del table[next(iter(table))]
    return entry


def fixes_a_named_dim(captured: Capture, declared: Sequence[dict[int, Any]]) -> bool:
    pairs = zip(captured.inputs, declared, strict=False)
    sizes = [node.meta["val"].shape[axis] for node, asked in pairs for axis, dim in asked.items() if is_open(dim)]
    return any(isinstance(size, int) and size > 1 for size in sizes)


def home_for(target: str, tensors: Sequence[Any]) -> torch.device:
    """Where what is on meta will be, as far as is known."""
    npus = [each.device for each in tensors if isinstance(each, torch.Tensor) and each.device.type == "npu"]
    return npus[0] if npus else current_device("npu") if target == "npu" and hasattr(torch, "npu") else HOST


class CompiledModel(Model):
    def __init__(
        self, declared: Declaration, leaves: list[Any], roots: dict[int, Any], options: Options, nz_weights: bool
    ) -> None:
        super().__init__(declared, home_for(options.target, leaves))
        self._options, self._nz_weights = options, nz_weights
        self._variants: dict[Hashable, dict[Hashable, list[Variant]]] = {}  # by the keys of the state and of the call
        self._on_views: dict[Hashable, CompiledModel] = {}
        self._history = History()

        held = Held(roots, self._home) if roots else None
        self._check_addressable(leaves, held)
        self._take_first(self._trace_first(leaves, held).trace)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes the weights to a folder, with each kernel that holds for the model as it is now."""
        save(self, self._options, path)

    def _look(self) -> Current:
        state = State(self._declared.model, home=self._home)
        return Current(state, Snapshot().watch_state(state), bounded_entry(self._variants, state.key, {}))

    def _call_on_views(self, variant: Variant, leaves: list[Any], pairs: Pairs) -> tuple[list[Any], Any]:
        leaves, views = merge_aliases(leaves, variant.trace.inputs, pairs)
        layouts = tuple((leaf.shape, leaf.dtype) if torch.is_tensor(leaf) else None for leaf in leaves)
        if (key := (variant.model, views, layouts)) not in self._on_views:
            declared = Declaration(OnViews(variant.model, variant.structure, views), leaves, {}, None)
            self._on_views[key] = CompiledModel(declared, leaves, {}, self._options, self._nz_weights)
        return self._on_views[key]._call(leaves, {})[:2]

    def _capture(self, leaves: list[Any], held: Held | None, axes: Axes) -> tuple[Capture, Subject]:
        growth = self._history.growth_of(held) if held and axes != Axes.NONE else None
        return self._declared.capture(leaves, held, growth, lambda subject: subject.capture(axes, self._home))

    def _capture_as_asked(self, leaves: list[Any], held: Held | None) -> tuple[Capture, Subject]:
        try:
            return self._capture(leaves, held, Axes.ASKED)
        except Error as error:
            # torch.export refuses a Dim if a guard fails anywhere in its range. Those sizes get their own traces.
            if not refuses_a_dim(error):
                raise
            self._declared.check_shapes(leaves)
            captured, subject = self._capture(leaves, held, Axes.INFERRED)
            if fixes_a_named_dim(captured, self._declared.asked):
                raise
            return captured, subject

    def _add_trace(self, leaves: list[Any], held: Held | None, axes: Axes, is_first: bool = False) -> Variant:
        is_asked = axes == Axes.ASKED
        captured, subject = self._capture_as_asked(leaves, held) if is_asked else self._capture(leaves, held, axes)
        captured.warn_of_side_effects()
        if self._options.batch_invariant and axes != Axes.NONE:
            # One kernel must serve all sizes at which its graph is right, also a batch of 1.
            narrow_ranges(captured, subject.model, subject.arguments)
            captured.guards = []
        examples = subject.leaves if is_first else None
        program = write_program(captured, examples, keeps_strides=True, nz_weights=self._nz_weights)
        path = self._options.build(program.text, subject.leaves)
        current = self._now()
        trace = Trace(path, captured, program, current.state)
        variant = Variant(trace, subject.counters, subject.model, subject.structure, bool(held and held.others))
        bounded_entry(current.variants, self._key(leaves, held), []).append(variant)
        if held:
            self._history.add(held)
        return variant

    def _trace_first(self, leaves: list[Any], held: Held | None) -> Variant:
        try:
            return self._add_trace(leaves, held, Axes.ASKED, is_first=True)
        except Error as error:
            if not held and (isinstance(error, Untraceable) or not any(self._declared.asked)):
                raise
            variant = self._add_trace(leaves, held, Axes.NONE, is_first=True)
            warn(f"ptoc compiles this model anew for each size, since it cannot for all at once: {error}")
            return variant

    def _trace_again(self, leaves: list[Any], held: Held | None) -> Variant:
        if self._options.batch_invariant and self._key(leaves, held) in self._now().variants:
            warn("ptoc compiles another kernel for this call, whose bits may differ from those of earlier calls")
        autocasts, obstacles = autocast_types(), []

        def work() -> Variant:
            with ExitStack() as modes:
                for kind, dtype in autocasts:
                    modes.enter_context(torch.autocast(kind, dtype))
                try:
                    if held or any(self._declared.asked):
                        variant = self._add_trace(leaves, held, Axes.INFERRED)
                        if variant.trace.accepts(variant.leaves_for(leaves, held) or [], self._now().state):
                            return variant
                except Error as error:  # some models trace only with fixed sizes
                    obstacles.append(error)
                return self._add_trace(leaves, held, Axes.NONE)

        traced = in_own_thread(work)
        if held and obstacles:
            warn(f"ptoc compiles this model anew for each size, since it cannot for all at once: {obstacles[0]}")
        return traced
