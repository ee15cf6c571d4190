"""Arguments that are Python objects, such as the caches of a language model.

The tensors that they hold become arguments of their own. The model is traced on copies of the objects, and what it
changes in those is done to the caller's after each call.
"""

import functools
import operator
import types
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import torch
from torch.export import Dim
from torch.utils import _pytree as pytree

from ._capture import Axes, Capture, Wrapper, capture
from ._dims import ASSUMED_MAX, in_example
from ._errors import Error, Grows
from ._forms import COUNT_OFFSET, Builder, Describer, Form, base_of, carrier_of, contents_of, count_in, paths_in
from ._results import Flattened, Results, Structure
from ._state import State, memory_of

Place = tuple[int, int]  # a tensor's number, and its axis


def holds_objects(value: Any) -> bool:
    if type(value) not in pytree.SUPPORTED_NODES and not isinstance(value, tuple):
        return base_of(type(value)) is not None or isinstance(value, types.FunctionType | functools.partial)
    return any(base_of(type(leaf)) for leaf in pytree.tree_leaves(value))


class Held(Describer):
    """What the objects among a call's arguments hold. `roots` are those arguments, by position.

    The meta device counts as `home`.
    """

    def __init__(self, roots: Mapping[int, Any], home: torch.device | None = None) -> None:
        super().__init__(home)
        self.counts: list[Any] = []
        self.others: list[Any] = []  # what cannot be opened, such as functions and modules
        firsts = [self.known.setdefault(id(root), ("root", at)) for at, root in enumerate(roots.values())]
        self.form = tuple(
            (position, self.opened(root) if first[1] == at else first)
            for at, ((position, root), first) in enumerate(zip(roots.items(), firsts, strict=True))
        )

    def opened(self, value: Any) -> Form:
        """An argument may be a function, such as the `score_mod` of `flex_attention`."""
        return super().opened(value) if base_of(type(value)) else self.other(value)

    def integer(self, value: Any) -> Form:
        self.counts.append(value)
        return "count", len(self.counts) - 1

    def other(self, value: Any) -> Form:
        self.known[id(value)] = form = "other", len(self.others)
        self.others.append(value)
        return form

    @cached_property
    def state(self) -> State:
        return State([*self.classes.values(), *self.others])

    def key_of_code(self) -> Hashable:
        """What a trace depends on besides the form, the tensors and the integers."""
        return self.state.key, tuple(map(memory_of, self.state.tensors))

    def paths(self, tag: str) -> dict[int, tuple[Any, ...]]:
        """Of the leaves or of the counts. Each starts with the position of its argument."""
        found = [pair for position, form in self.form for pair in paths_in(form, (position,))]
        return {form[1]: path for form, path in reversed(found) if form[0] == tag}


@dataclass
class Growth:
    """The sizes and the integers that are dims, since they change from call to call."""

    axes: set[Place] = field(default_factory=set)
    counts: set[int] = field(default_factory=set)

    def add(self, before: Held, after: Held) -> bool:
        """Whatever differs between the two, and whether any of it is new."""
        known = len(self.axes) + len(self.counts)
        tensors = {path: after.leaves[at] for at, path in after.paths("leaf").items()}
        for at, path in before.paths("leaf").items():
            if path in tensors and tensors[path].ndim == before.leaves[at].ndim:
                sizes = enumerate(zip(before.leaves[at].shape, tensors[path].shape, strict=True))
                self.axes |= {(at, axis) for axis, (old, new) in sizes if differ(old, new)}
        counts = {path: after.counts[at] for at, path in after.paths("count").items()}
        for at, path in before.paths("count").items():
            if path in counts and differ(before.counts[at], counts[path]) and in_example(before.counts[at]) >= 0:
                self.counts.add(at)
        return len(self.axes) + len(self.counts) > known


def differ(old: Any, new: Any) -> bool:
    """In the example. A size that is read from a tensor has none."""
    first, second = (size.node.hint if isinstance(size, torch.SymInt) else size for size in (old, new))
    return bool(first != second)


class History:
    """The objects that were traced for. What a caller keeps changing between calls is growth too."""

    def __init__(self) -> None:
        self._traced: dict[Form, list[tuple[list[torch.Size], list[int]]]] = {}

    def add(self, held: Held) -> None:
        self._traced.setdefault(held.form, []).append(([each.shape for each in held.leaves], held.counts))

    def growth_of(self, held: Held) -> Growth:
        """That which has a third value now."""
        growth, traced = Growth(), self._traced.get(held.form, [])
        for at, tensor in enumerate(held.leaves):
            shapes = [tensor.shape, *(each[at] for each, _ in traced if len(each[at]) == tensor.ndim)]
            growth.axes |= {(at, axis) for axis, sizes in enumerate(zip(*shapes, strict=True)) if len({*sizes}) > 2}
        for at, count in enumerate(held.counts):
            if count >= 0 and len({count, *(counts[at] for _, counts in traced)}) > 2:
                growth.counts.add(at)
        return growth


@dataclass(frozen=True)
class Counters:
    """What a trace takes the integers in the objects to be. Equal ones that are dims share a carrier."""

    fixed: tuple[tuple[int, int], ...] = ()  # each with its value
    groups: tuple[tuple[int, ...], ...] = ()

    @staticmethod
    def of(counts: Sequence[int], growing: set[int]) -> "Counters":
        groups: dict[int, list[int]] = {}
        for at in sorted(growing):
            groups.setdefault(counts[at], []).append(at)
        fixed = tuple((at, count) for at, count in enumerate(counts) if at not in growing)
        return Counters(fixed, tuple(map(tuple, groups.values())))

    def carriers(self, counts: Sequence[int]) -> list[torch.Tensor] | None:
        """None if the trace does not hold for these."""
        if any(counts[at] != count for at, count in self.fixed):
            return None
        if any(counts[at] != counts[group[0]] or counts[at] < 0 for group in self.groups for at in group):
            return None
        return [carrier_of(counts[group[0]]) for group in self.groups]

    def counts(self, carriers: Sequence[torch.Tensor]) -> list[Any]:
        pairs = zip(self.groups, map(count_in, carriers), strict=True)
        counts = dict(self.fixed) | {at: count for group, count in pairs for at in group}
        return [counts[at] for at in range(len(counts))]


def growing_dim(size: int, asked: Any, offset: int) -> Any:
    """`asked` is what `dynamic_shapes` has for the whole object. The size is `offset` more than what that limits."""
    limit: Any = getattr(asked, "max", None)
    is_limited = limit and size - offset <= limit < 2**31
    return Dim.AUTO(max=offset + (limit if is_limited else max(ASSUMED_MAX, 4 * size)))


def asked_at(shapes: Any, path: Sequence[Any]) -> dict[int, Any]:
    """What `dynamic_shapes` says of the tensor at this path in an object."""
    for step in path:
        is_listed = isinstance(shapes, list | tuple) and isinstance(step, int) and step < len(shapes)
        shapes = shapes.get(step) if isinstance(shapes, Mapping) else shapes[step] if is_listed else None
    axes = (
        shapes.items() if isinstance(shapes, Mapping) else enumerate(shapes if isinstance(shapes, list | tuple) else ())
    )
    return {axis: dim for axis, dim in axes if dim is not None}


class WithObjects(Wrapper):
    """Its last argument lists the objects' tensors and then the carriers. Without `growth`, all sizes are fixed."""

    def __init__(self, model: Any, held: Held, growth: Growth | None) -> None:
        super().__init__(model)
        self.form, self.classes, self.others, self.growth = held.form, held.classes, held.others, growth
        self.counters = Counters.of(held.counts, growth.counts if growth else set())
        self.tensor_count = len(held.leaves)

    def forward(self, *arguments: Any) -> Any:
        *declared, last = arguments
        given = pytree.tree_leaves(arguments)
        tensors, carriers = last[: self.tensor_count], last[self.tensor_count :]
        self.join_equal_sizes(tensors)
        builder = Builder(self.classes, tensors, self.counters.counts(carriers), others=self.others)
        roots = builder.build_roots([form for _, form in self.form])
        by_position = {position: root for (position, _), root in zip(self.form, roots, strict=True)}
        before = Held(by_position)
        objects = [*(each for each in roots if base_of(type(each))), *before.nodes]
        contents = [contents_of(each, base_of(type(each))) for each in objects]

        result = self.model(*(by_position.get(at, each) for at, each in enumerate(declared)))

        after = Held(by_position)
        if self.growth is not None and self.growth.add(before, after):
            raise Grows
        check_no_views(after, tensors)
        results = Results()
        results.nodes = [*before.nodes]
        results.known = before.known | {
            id(each): ("given", at) for at, each in enumerate(given) if torch.is_tensor(each)
        }
        changed = [each for each, old in zip(objects, contents, strict=True) if has_changed(each, old)]
        changes = tuple((results.known[id(each)], results.opened(each)) for each in changed)
        form = results.outermost(result)
        return Flattened(results.leaves, Structure(form, results.classes, changes))

    def join_equal_sizes(self, tensors: Sequence[torch.Tensor]) -> None:
        """Lengths that grow, and are equal now, become one dim."""
        firsts: dict[int, Any] = {}
        for at, axis in sorted(self.growth.axes) if self.growth else ():
            size = tensors[at].shape[axis]
            torch._check(size == firsts.setdefault(in_example(size), size))


def has_changed(node: Any, old: tuple[Sequence[Any], tuple[str, ...], list[Any]]) -> bool:
    base = base_of(type(node))
    keys, names, values = contents_of(node, base)
    if base is pytree:  # its context is made anew each time
        values[-1] = old[2][-1]
    if (keys, names, len(values)) == (*old[:2], len(old[2])) and all(map(operator.is_, values, old[2])):
        return False
    if base is pytree or base is tuple:
        raise Error(f"it changes a {type(node).__name__} that it is given, which ptoc cannot do to the caller's")
    return True


def check_no_views(after: Held, given: Sequence[torch.Tensor]) -> None:
    """A kernel's results share no memory, so a later write to one tensor would not reach the other."""
    ids = {*map(id, given)}
    kept = {each.untyped_storage()._cdata for each in after.leaves if id(each) in ids}
    for at, path in after.paths("leaf").items():
        if id(after.leaves[at]) not in ids and after.leaves[at].untyped_storage()._cdata in kept:
            raise Error(f"it keeps a view of a tensor beside that tensor, as {path[-1]}; keep a clone() instead")


@dataclass
class Subject:
    """A call as it is traced. The lists have an entry for each leaf of the arguments."""

    model: Any
    structure: Any
    leaves: list[Any]
    names: list[str]
    asked: list[dict[int, Any]]
    counters: Counters = Counters()

    @property
    def arguments(self) -> Any:
        return pytree.tree_unflatten(self.leaves, self.structure)

    def capture(self, axes: Axes, home: torch.device) -> Capture:
        asked = [{} for _ in self.leaves] if axes == Axes.NONE else self.asked
        return capture(self.model, self.arguments, self.names, asked, axes, home)

    def with_objects(self, held: Held, growth: Growth | None, described: Mapping[int, tuple[str, Any]]) -> "Subject":
        """`described` has the name of each argument that may be an object, and its part of `dynamic_shapes`."""
        model = WithObjects(self.model, held, growth)
        carriers = model.counters.carriers(held.counts) or []
        tensors, counts = held.paths("leaf"), held.paths("count")
        paths = [*(tensors[at] for at in range(len(tensors))), *(counts[group[0]] for group in model.counters.groups)]
        # An axis as long as one that the user left open, such as the batch, is open unless the model fixes it.
        open_sizes = {leaf.shape[axis] for leaf, asked in zip(self.leaves, self.asked, strict=True) for axis in asked}
        names, asked, growing = [], [], growth.axes if growth else set()
        for at, (tensor, (position, *path)) in enumerate(zip([*held.leaves, *carriers], paths, strict=True)):
            name, shapes = described[position]
            dims = {}
            for axis, size in enumerate(tensor.shape) if growth else ():
                if (at, axis) in growing or (at >= len(tensors) and not axis):
                    dims[axis] = growing_dim(size, shapes, COUNT_OFFSET * (at >= len(tensors)))
                elif size in open_sizes and size > 1:
                    dims[axis] = Dim.AUTO
            if growth and tensor.ndim:
                dims |= {axis % tensor.ndim: dim for axis, dim in asked_at(shapes, path).items()}
            names.append("_".join(map(str, [name, *path])))
            asked.append({axis: dim for axis, dim in dims.items() if tensor.shape[axis] > 1})
        leaves, structure = pytree.tree_flatten((*self.arguments, [*held.leaves, *carriers]))
        return Subject(model, structure, leaves, self.names + names, self.asked + asked, model.counters)
