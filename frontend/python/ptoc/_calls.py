"""A call of a compiled model: finding the trace that holds for it, with little work if nothing has changed."""

import operator
import weakref
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field
from typing import Any

import torch

from ._declaration import Declaration
from ._errors import Error
from ._fractals import LaidOutWeights
from ._kernel import Kernel, warn_if_detached
from ._launch import Launch, Resident, layout_of, remember
from ._memory import check_addressable, check_has_values, overlapping
from ._objects import Counters, Held
from ._snapshot import Snapshot
from ._state import State, exactly
from ._trace import Trace

Pairs = list[tuple[str, str]]


def autocast_types() -> tuple[tuple[str, torch.dtype], ...]:
    if not torch._C._is_any_autocast_enabled():
        return ()
    kinds = ["cpu", "npu"] if hasattr(torch, "npu") else ["cpu"]
    return tuple((kind, torch.get_autocast_dtype(kind)) for kind in kinds if torch.is_autocast_enabled(kind))


@dataclass(eq=False)
class Variant:
    """A trace, with what it was made of."""

    trace: Trace
    counters: Counters
    model: Any = None  # which takes the trace's leaves, as `structure` has them
    structure: Any = None
    has_others: bool = False  # whether its objects hold what cannot be opened

    def leaves_for(self, leaves: list[Any], held: Held | None) -> list[Any] | None:
        """Those of the trace, or None if the objects have integers for which it does not hold."""
        if held is None:
            return leaves
        carriers = self.counters.carriers(held.counts)
        return None if carriers is None else [*leaves, *held.leaves, *carriers]


@dataclass(slots=True)
class Route:
    """How a call goes whose leaves have certain layouts, while the model and the objects stay as they are."""

    variant: Variant
    resident: Resident
    launch: Launch
    tensors: list[Any]  # the launch's, with None where a leaf goes
    places: list[tuple[int, int]]  # of each such leaf: in `tensors`, and among the leaves


@dataclass
class Objects:
    """The routes for certain objects, which it does not keep alive, or for calls without any."""

    held: Held | None = None
    snapshot: Snapshot | None = None
    roots: Sequence[weakref.ref[Any]] = ()
    routes: dict[Hashable, Route] = field(default_factory=dict)


@dataclass
class Current:
    """What is known while the model stays in one state."""

    state: State
    snapshot: Snapshot | None  # none if it cannot change
    variants: dict[Hashable, list[Variant]]  # by the key of the call
    weights: dict[tuple[Variant, torch.device], tuple[Resident, dict[str, torch.Tensor]]] = field(default_factory=dict)
    plain: Objects = field(default_factory=Objects)
    objects: dict[Hashable, Objects] = field(default_factory=dict)  # by position and id

    def keep(self, roots: dict[int, Any], objects: Objects, held: Held) -> None:
        """Until one of the roots dies."""
        key, table = identity_of(roots), self.objects
        try:
            objects.roots = [weakref.ref(root, lambda _: table.pop(key, None)) for root in roots.values()]
        except TypeError:  # as for a list
            return
        watched = [*roots.values(), *held.nodes, *held.leaves, *held.counts, *held.scalars]
        objects.snapshot = Snapshot().watch(watched, [*map(id, roots.values())]).watch_state(held.state)
        remember(table, key, objects)


def identity_of(roots: dict[int, Any]) -> Hashable:
    return *roots, *map(id, roots.values())


class Model(Kernel):
    """It is called like the model. A subclass says what the model's state is, and what to do where no trace holds."""

    def __init__(self, declared: Declaration, home: torch.device) -> None:
        self._declared, self._home = declared, home
        self._copies = LaidOutWeights()
        self._current: Current | None = None

    def _take_first(self, trace: Trace) -> None:
        """Its `source`, `path` and `manifest` are those of the first trace."""
        vars(self).update(vars(trace.kernel))
        self.source = trace.source
        self._passed = [argument for argument in self._inputs if argument.name in trace.inputs]

    def _look(self) -> Current:
        raise NotImplementedError

    def _trace_again(self, leaves: list[Any], held: Held | None) -> Variant:
        raise NotImplementedError

    def _call_on_views(self, variant: Variant, leaves: list[Any], pairs: Pairs) -> tuple[list[Any], Any]:
        raise Error(f"{' and '.join(sorted(pairs[0]))} share memory, and one of them is updated in place")

    @torch.compiler.disable  # type: ignore[untyped-decorator]
    def __call__(self, *arguments: Any, **keywords: Any) -> Any:
        leaves, roots = self._declared.split(arguments, keywords)
        if torch.is_grad_enabled():
            warn_if_detached(zip(self._declared.names, leaves, strict=True))
        results, structure, held = self._call(leaves, roots)
        if held is None:
            return structure.build(results)
        return structure.build(results, leaves + held.leaves, [*roots.values()], held.nodes, held.others)

    def register(self, name: str) -> Any:
        if self._declared.has_objects:
            raise Error("an operator takes only tensors, and this model takes an object")
        return super().register(name)

    def _run_as_operator(self, tensors: Sequence[torch.Tensor]) -> Any:
        results, _, _ = self._call(self._declared.with_tensors(tensors), {})
        outputs = [result for result in results if torch.is_tensor(result)]
        return outputs[0] if len(outputs) == 1 else tuple(outputs) or None

    def _now(self) -> Current:
        current = self._current
        if current is None or (current.snapshot and not current.snapshot.holds()):
            self._current = current = self._look()
        return current

    def _call(self, leaves: list[Any], roots: dict[int, Any]) -> tuple[list[Any], Any, Held | None]:
        """The leaves of the result, its structure, and what the objects held."""
        current = self._now()
        objects = current.objects.get(identity_of(roots)) if roots else current.plain
        if objects is None or (objects.snapshot and not objects.snapshot.holds()):
            current.objects.pop(identity_of(roots), None)
            objects = Objects(Held(roots, self._home))
        try:
            layouts = [layout_of(each) if isinstance(each, torch.Tensor) else exactly(each) for each in leaves]
        except (RuntimeError, Error):
            self._check_addressable(leaves, None)
            raise
        key = *layouts, autocast_types(), torch.get_default_dtype()
        route, held = objects.routes.get(key), objects.held
        if route is None or route.resident.is_stale() or not route.variant.trace.has_its_values(current.state):
            self._check_addressable(leaves, held)
            given, leaves = leaves, self._declared.checked(leaves)
            if variant := self._find(current, leaves, held):
                stays = not variant.trace.result_structure.changes
            else:
                variant, stays = self._trace_again(leaves, held), False
                current = self._now()
            route = self._route(current, variant, leaves, held, stays)
            if stays and all(map(operator.is_, given, leaves)):
                remember(objects.routes, key, route)
                if held and not objects.snapshot:
                    current.keep(roots, objects, held)
        tensors = route.tensors.copy()
        for place, leaf in route.places:
            tensors[place] = leaves[leaf]
        trace, launch = route.variant.trace, route.launch
        if trace.counts_from_storage or launch.may_overlap(tensors):
            return *self._call_with_care(route.variant, leaves, held, current.state), held
        return trace.results(launch.run(tensors, {}), launch.device), trace.result_structure, held

    def _call_with_care(
        self, variant: Variant, leaves: list[Any], held: Held | None, state: State
    ) -> tuple[list[Any], Any]:
        """It looks at each weight."""
        trace, leaves = variant.trace, variant.leaves_for(leaves, held) or []
        named, device = trace.bind(leaves, state)
        if pairs := [*overlapping({name: named[name] for name in trace.updated}, named)]:
            return self._call_on_views(variant, leaves, pairs)
        return trace.run(named, device, self._copies), trace.result_structure

    def _check_addressable(self, leaves: Sequence[Any], held: Held | None) -> None:
        for name, leaf in zip(self._declared.names, leaves, strict=True):
            if isinstance(leaf, torch.Tensor):
                check_addressable(name, leaf)
        for leaf in held.leaves if held else ():
            check_addressable("a tensor in an object", leaf)

    def _key(self, leaves: Sequence[Any], held: Held | None) -> Hashable:
        """All that a trace depends on, except the model's state, the sizes and the integers in objects."""
        return self._key_of_data(leaves, held), held and held.key_of_code()

    def _key_of_data(self, leaves: Sequence[Any], held: Held | None) -> Hashable:
        def describe(leaf: Any, is_open: Any = True) -> Hashable:
            if not isinstance(leaf, torch.Tensor):
                return exactly(leaf)
            device = self._home if leaf.is_meta else leaf.device
            if leaf.is_contiguous():
                return leaf.dtype, device
            # Strides decide whether `reshape` and `contiguous` give views. With open sizes only their order is kept,
            # and each trace checks the rest.
            return leaf.dtype, device, tuple(sorted(range(leaf.ndim), key=leaf.stride)) if is_open else leaf.stride()

        arguments = tuple(map(describe, leaves, self._declared.asked))
        objects = held and (held.form, tuple(map(describe, held.leaves)))
        return arguments, objects, autocast_types(), torch.get_default_dtype()

    def _find(self, current: Current, leaves: list[Any], held: Held | None) -> Variant | None:
        for leaf in held.leaves if held else ():
            check_has_values("a tensor in an object", leaf)
        for variant in current.variants.get(self._key(leaves, held), ()):
            given = variant.leaves_for(leaves, held)
            if given is not None and variant.trace.accepts(given, current.state):
                return variant
        return None

    def _route(self, current: Current, variant: Variant, leaves: list[Any], held: Held | None, stays: bool) -> Route:
        """`stays` is whether the objects are as before after the call."""
        trace = variant.trace
        given = trace.named(variant.leaves_for(leaves, held) or [])
        device = trace.device_for(given, current.state)
        resident, weights = current.weights.get((variant, device), (None, {}))
        if resident is None or resident.is_stale():
            weights = trace.weights_on(device, current.state)
            resident = Resident(trace.kernel).extended(weights, device, trace.laid_out(weights, device, self._copies))
            current.weights[variant, device] = resident, weights
            if current.snapshot:
                current.snapshot.watch(weights.values())  # the trace may have found some that the state did not
        numbers = {name: at for at, name in enumerate(trace.inputs[: len(leaves)]) if name}
        if held and stays:
            resident = resident.extended({name: given[name] for name in given.keys() - numbers.keys()}, device, {})
        names = [argument.name for _, argument in resident.free]
        tensors = [given[name] if name in given else weights[name] for name in names]
        launch = Launch(trace.kernel, resident, tensors, {}, device)
        places = [(place, numbers[name]) for place, name in enumerate(names) if name in numbers]
        kept = [None if name in numbers else tensor for name, tensor in zip(names, tensors, strict=True)]
        return Route(variant, resident, launch, kept, places)
