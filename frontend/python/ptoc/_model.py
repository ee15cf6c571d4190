"""A compiled model. It is called like the model, and traces it again for a call that no trace so far is right for."""

from collections.abc import Hashable, Sequence
from contextlib import ExitStack
from dataclasses import replace
from typing import Any

import torch

from ._aliases import OnViews, Views, merge_aliases
from ._capture import Axes, Capture, in_own_thread, is_open
from ._declaration import Declaration
from ._errors import Error, Untraceable, refuses_a_dim, warn
from ._fractals import LaidOutWeights
from ._kernel import Kernel, warn_if_detached
from ._memory import check_addressable, overlapping
from ._objects import Held, History, Subject
from ._options import Options
from ._program import write_program
from ._ranges import narrow_ranges
from ._results import Structure
from ._state import State, exactly
from ._trace import Trace

MOST_KEYS = 64  # of those for which traces are kept


def autocast_types() -> tuple[tuple[str, torch.dtype], ...]:
    kinds = ["cpu", "npu"] if hasattr(torch, "npu") else ["cpu"]
    return tuple((kind, torch.get_autocast_dtype(kind)) for kind in kinds if torch.is_autocast_enabled(kind))


def fixes_a_named_dim(captured: Capture, declared: Sequence[dict[int, Any]]) -> bool:
    pairs = zip(captured.inputs, declared, strict=False)
    sizes = [node.meta["val"].shape[axis] for node, asked in pairs for axis, dim in asked.items() if is_open(dim)]
    return any(isinstance(size, int) and size > 1 for size in sizes)


class CompiledModel(Kernel):
    """Its `source`, `path` and `manifest` are those of the first trace."""

    def __init__(
        self, declared: Declaration, leaves: list[Any], roots: dict[int, Any], options: Options, nz_weights: bool
    ) -> None:
        self._declared, self._options = declared, options
        self._nz_weights, self._copies = nz_weights, LaidOutWeights()
        self._traces: dict[Hashable, list[tuple[Trace, Subject]]] = {}
        self._on_views: dict[Hashable, CompiledModel] = {}
        self._history = History()

        held = Held(roots) if roots else None
        self._check_addressable(leaves, held)
        trace = self._trace_first(leaves, held)
        super().__init__(trace.kernel.path)
        self.source = trace.source
        self._passed = [argument for argument in self._inputs if argument.name in trace.inputs]
        self._has_objects = bool(roots)

    @torch.compiler.disable  # type: ignore[untyped-decorator]
    def __call__(self, *arguments: Any, **keywords: Any) -> Any:
        leaves, roots = self._declared.split(arguments, keywords)
        warn_if_detached(zip(self._declared.names, leaves, strict=True))
        if not roots:
            results, structure = self._call(leaves)
            return structure.build(results)
        held = Held(roots)
        results, structure = self._call(leaves, held)
        return structure.build(results, [*leaves, *held.leaves], [*roots.values()], held.nodes, held.others)

    def register(self, name: str) -> Any:
        if self._has_objects:
            raise Error("an operator takes only tensors, and this model takes an object")
        return super().register(name)

    def _run_as_operator(self, tensors: Sequence[torch.Tensor]) -> Any:
        results, _ = self._call(self._declared.with_tensors(tensors))
        outputs = [result for result in results if torch.is_tensor(result)]
        return outputs[0] if len(outputs) == 1 else tuple(outputs) or None

    def _call(self, leaves: list[Any], held: Held | None = None) -> tuple[list[Any], Structure]:
        """The leaves of the result, and its structure."""
        self._check_addressable(leaves, held)
        leaves = self._declared.checked(leaves)
        state = State(self._declared.model)
        key = self._key(leaves, held, state)
        for trace, subject in self._traces.get(key, ()):
            given = subject.leaves_for(leaves, held)
            if given is not None and trace.accepts(given, state):
                break
        else:
            if self._options.batch_invariant and key in self._traces:
                warn("ptoc compiles another kernel for this call, whose bits may differ from those of earlier calls")
            trace, subject, state = self._trace_again(leaves, held)
            given = subject.leaves_for(leaves, held) or []
        named, device = trace.bind(given, state)
        if pairs := [*overlapping({name: named[name] for name in trace.updated}, named)]:
            return self._call_on_views(subject, *merge_aliases(given, trace.inputs, pairs))
        return trace.run(named, device, self._copies), trace.result_structure

    def _call_on_views(self, subject: Subject, leaves: list[Any], views: Views) -> tuple[list[Any], Structure]:
        layouts = tuple((leaf.shape, leaf.dtype) if torch.is_tensor(leaf) else None for leaf in leaves)
        if (key := (subject.model, views, layouts)) not in self._on_views:
            declared = Declaration(OnViews(subject.model, subject.structure, views), leaves, {}, None)
            self._on_views[key] = CompiledModel(declared, leaves, {}, self._options, self._nz_weights)
        return self._on_views[key]._call(leaves)

    def _check_addressable(self, leaves: Sequence[Any], held: Held | None) -> None:
        for name, leaf in zip(self._declared.names, leaves, strict=True):
            if isinstance(leaf, torch.Tensor):
                check_addressable(name, leaf)
        for leaf in held.leaves if held else ():
            check_addressable("a tensor in an object", leaf)

    # Traces

    def _key(self, leaves: Sequence[Any], held: Held | None, state: State) -> Hashable:
        """All that a trace depends on, except the sizes and the integers in objects."""

        def describe(leaf: Any, is_open: Any = True) -> Hashable:
            if not isinstance(leaf, torch.Tensor):
                return exactly(leaf)
            # Strides decide whether `reshape` and `contiguous` give views. With open sizes only their order is kept,
            # and each trace checks the rest.
            strides = tuple(sorted(range(leaf.ndim), key=leaf.stride)) if is_open else leaf.stride()
            return leaf.dtype, leaf.device, None if leaf.is_contiguous() else strides

        objects = held and (held.key(), tuple(map(describe, held.leaves)))
        arguments = tuple(map(describe, leaves, self._declared.asked))
        return state.key, arguments, objects, autocast_types(), torch.get_default_dtype()

    def _capture(self, leaves: list[Any], held: Held | None, axes: Axes) -> tuple[Capture, Subject]:
        growth = self._history.growth_of(held) if held and axes != Axes.NONE else None
        return self._declared.capture(leaves, held, growth, lambda subject: subject.capture(axes))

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

    def _add_trace(
        self, leaves: list[Any], held: Held | None, axes: Axes, is_first: bool = False
    ) -> tuple[Trace, Subject, State]:
        is_asked = axes == Axes.ASKED
        captured, subject = self._capture_as_asked(leaves, held) if is_asked else self._capture(leaves, held, axes)
        captured.warn_of_side_effects()
        if self._options.batch_invariant and axes != Axes.NONE:
            # One kernel must serve all sizes at which its graph is right, also a batch of 1.
            narrow_ranges(captured, subject.model, subject.arguments)
            captured.guards = []
        state, examples = State(self._declared.model), subject.leaves if is_first else None
        program = write_program(captured, examples, keeps_strides=True, nz_weights=self._nz_weights)
        trace = Trace(self._options.build(program.text, subject.leaves), captured, program, state)
        subject = replace(subject, leaves=[])  # which keeps no tensor alive
        self._traces.setdefault(self._key(leaves, held, state), []).append((trace, subject))
        if len(self._traces) > MOST_KEYS:
            del self._traces[next(iter(self._traces))]
        if held:
            self._history.add(held)
        return trace, subject, state

    def _trace_first(self, leaves: list[Any], held: Held | None) -> Trace:
        try:
            return self._add_trace(leaves, held, Axes.ASKED, is_first=True)[0]
        except Error as error:
            if not held and (isinstance(error, Untraceable) or not any(self._declared.asked)):
                raise
            trace, _, _ = self._add_trace(leaves, held, Axes.NONE, is_first=True)
            warn(f"ptoc compiles this model anew for each size, since it cannot for all at once: {error}")
            return trace

    def _trace_again(self, leaves: list[Any], held: Held | None) -> tuple[Trace, Subject, State]:
        autocasts, obstacles = autocast_types(), []

        def work() -> tuple[Trace, Subject, State]:
            with ExitStack() as modes:
                for kind, dtype in autocasts:
                    modes.enter_context(torch.autocast(kind, dtype))
                try:
                    if held or any(self._declared.asked):
                        trace, subject, state = self._add_trace(leaves, held, Axes.INFERRED)
                        if trace.accepts(subject.leaves_for(leaves, held) or [], state):
                            return trace, subject, state
                except Error as error:  # some models trace only with fixed sizes
                    obstacles.append(error)
                return self._add_trace(leaves, held, Axes.NONE)

        traced = in_own_thread(work)
        if held and obstacles:
            warn(f"ptoc compiles this model anew for each size, since it cannot for all at once: {obstacles[0]}")
        return traced
