"""A compiled model. It is called like the model, and traces it again for a call that no trace so far is right for."""

from collections.abc import Hashable, Sequence
from contextlib import ExitStack, suppress
from typing import Any

import torch
from torch.utils import _pytree as pytree

from ._aliases import OnViews, Views, merge_aliases
from ._capture import Axes, Capture, capture, in_own_thread, is_open
from ._declaration import Declaration
from ._errors import Error, Untraceable, warn
from ._fractals import LaidOutWeights
from ._kernel import Kernel, warn_if_detached
from ._memory import check_addressable, overlapping
from ._options import Options
from ._program import write_program
from ._ranges import narrow_ranges
from ._state import State, exactly
from ._trace import Trace

MOST_KEYS = 64  # of those for which traces are kept


def autocast_types() -> tuple[tuple[str, torch.dtype], ...]:
    kinds = ["cpu", "npu"] if hasattr(torch, "npu") else ["cpu"]
    return tuple((kind, torch.get_autocast_dtype(kind)) for kind in kinds if torch.is_autocast_enabled(kind))


def fixes_a_named_dim(captured: Capture) -> bool:
    pairs = zip(captured.inputs, captured.asked, strict=True)
    sizes = [node.meta["val"].shape[axis] for node, asked in pairs for axis, dim in asked.items() if is_open(dim)]
    return any(isinstance(size, int) and size > 1 for size in sizes)


class CompiledModel(Kernel):
    """Its `source`, `path` and `manifest` are those of the first trace."""

    def __init__(self, declared: Declaration, leaves: list[Any], options: Options, nz_weights: bool) -> None:
        self._declared, self._model, self._structure = declared, declared.model, declared.structure
        self._names, self._asked = declared.names, declared.asked
        self._options = options
        self._nz_weights, self._copies = nz_weights, LaidOutWeights()
        self._check_addressable(leaves)
        self._traces: dict[Hashable, list[Trace]] = {}
        self._on_views: dict[Hashable, CompiledModel] = {}

        trace = self._trace_first(leaves)
        super().__init__(trace.kernel.path)
        self.source = trace.source
        self._passed = [argument for argument in self._inputs if argument.name in trace.inputs]

    @torch.compiler.disable  # type: ignore[untyped-decorator]
    def __call__(self, *arguments: Any, **keywords: Any) -> Any:
        leaves = self._declared.leaves_of(arguments, keywords)
        warn_if_detached(zip(self._names, leaves, strict=True))
        return pytree.tree_unflatten(*self._call(leaves))

    def _run_as_operator(self, tensors: Sequence[torch.Tensor]) -> Any:
        results, _ = self._call(self._declared.with_tensors(tensors))
        outputs = [result for result in results if torch.is_tensor(result)]
        return outputs[0] if len(outputs) == 1 else tuple(outputs) or None

    def _call(self, leaves: list[Any]) -> tuple[list[Any], Any]:
        """The leaves of the result, and its structure."""
        self._check_addressable(leaves)
        leaves = self._declared.checked(leaves)
        state = State(self._model)
        trace = next(
            (each for each in self._traces.get(self._key(leaves, state), ()) if each.accepts(leaves, state)), None
        )
        if trace is None:
            if self._options.batch_invariant and self._key(leaves, state) in self._traces:
                warn("ptoc compiles another kernel for this call, whose bits may differ from those of earlier calls")
            trace, state = self._trace_again(leaves)
        given, device = trace.bind(leaves, state)
        if pairs := [*overlapping({name: given[name] for name in trace.updated}, given)]:
            return self._call_on_views(*merge_aliases(leaves, trace.inputs, pairs))
        return trace.run(given, device, self._copies), trace.result_structure

    def _call_on_views(self, leaves: list[Any], views: Views) -> tuple[list[Any], Any]:
        key = views, tuple((leaf.shape, leaf.dtype) if torch.is_tensor(leaf) else None for leaf in leaves)
        if key not in self._on_views:
            declared = Declaration(OnViews(self._model, self._structure, views), leaves, {}, None)
            self._on_views[key] = CompiledModel(declared, leaves, self._options, self._nz_weights)
        return self._on_views[key]._call(leaves)

    def _check_addressable(self, leaves: Sequence[Any]) -> None:
        for name, leaf in zip(self._names, leaves, strict=True):
            if isinstance(leaf, torch.Tensor):
                check_addressable(name, leaf)

    # Traces

    def _key(self, leaves: Sequence[Any], state: State) -> Hashable:
        """All that a trace depends on, except the sizes."""

        def describe(leaf: Any, asked: dict[int, Any]) -> Hashable:
            if not isinstance(leaf, torch.Tensor):
                return exactly(leaf)
            # Strides decide whether `reshape` and `contiguous` give views. With open sizes only their order is kept,
            # and each trace checks the rest.
            strides = tuple(sorted(range(leaf.ndim), key=leaf.stride)) if asked else leaf.stride()
            return leaf.dtype, leaf.device, None if leaf.is_contiguous() else strides

        return state.key, tuple(map(describe, leaves, self._asked)), autocast_types(), torch.get_default_dtype()

    def _capture(self, leaves: list[Any], axes: Axes) -> Capture:
        asked = [{} for _ in leaves] if axes == Axes.NONE else self._asked
        return capture(self._model, pytree.tree_unflatten(leaves, self._structure), self._names, asked, axes)

    def _capture_as_asked(self, leaves: list[Any]) -> Capture:
        try:
            return self._capture(leaves, Axes.ASKED)
        except Error as error:
            # torch.export refuses a Dim if a guard fails anywhere in its range. Those sizes get their own traces.
            if "Constraints violated" not in str(error):
                raise
            self._declared.check_shapes(leaves)
            captured = self._capture(leaves, Axes.INFERRED)
            if fixes_a_named_dim(captured):
                raise
            return captured

    def _add_trace(self, leaves: list[Any], axes: Axes, is_first: bool = False) -> tuple[Trace, State]:
        captured = self._capture_as_asked(leaves) if axes == Axes.ASKED else self._capture(leaves, axes)
        captured.warn_of_side_effects()
        if self._options.batch_invariant and axes != Axes.NONE:
            # One kernel must serve all sizes at which its graph is right, also a batch of 1.
            narrow_ranges(captured, self._model, pytree.tree_unflatten(leaves, self._structure))
            captured.guards = []
        state = State(self._model)
        program = write_program(captured, leaves if is_first else None, keeps_strides=True, nz_weights=self._nz_weights)
        path = self._options.build(program.text, leaves)
        trace = Trace(path, captured, program, state)
        self._traces.setdefault(self._key(leaves, state), []).append(trace)
        if len(self._traces) > MOST_KEYS:
            del self._traces[next(iter(self._traces))]
        return trace, state

    def _trace_first(self, leaves: list[Any]) -> Trace:
        try:
            return self._add_trace(leaves, Axes.ASKED, is_first=True)[0]
        except Error as error:
            if isinstance(error, Untraceable) or not any(self._asked):
                raise
            trace, _ = self._add_trace(leaves, Axes.NONE, is_first=True)
            warn(f"ptoc compiles this model anew for each size, since it cannot for all at once: {error}")
            return trace

    def _trace_again(self, leaves: list[Any]) -> tuple[Trace, State]:
        autocasts = autocast_types()

        def work() -> tuple[Trace, State]:
            with ExitStack() as modes:
                for kind, dtype in autocasts:
                    modes.enter_context(torch.autocast(kind, dtype))
                if any(self._asked):
                    with suppress(Error):  # some models trace only with fixed sizes
                        trace, state = self._add_trace(leaves, Axes.INFERRED)
                        if trace.accepts(leaves, state):
                            return trace, state
                return self._add_trace(leaves, Axes.NONE)

        return in_own_thread(work)
