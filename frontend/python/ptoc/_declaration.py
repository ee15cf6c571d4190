"""The arguments that a model was compiled for. A call outside them is refused."""

import inspect
from collections.abc import Callable, Hashable, Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from typing import Any

import torch
from torch.utils import _pytree as pytree

from ._capture import Capture, Wrapper, is_open, leaves_with_shapes, parameters_with_shapes, signature_of
from ._errors import Error, Grows
from ._memory import check_has_values, from_number
from ._objects import Growth, Held, Subject, holds_objects
from ._state import exactly

OTHER_ARGUMENTS = "the arguments are not those that the model was compiled with"


def type_for(number: float, compiled: torch.dtype) -> torch.dtype:
    """A number may stand for a tensor without axes. It keeps its kind, since that decides the types of results."""
    if isinstance(number, bool):
        return torch.bool
    if isinstance(number, int):
        return torch.int64 if compiled.is_floating_point or compiled == torch.bool else compiled
    return compiled if compiled.is_floating_point else torch.float32


def without_values(tensor: torch.Tensor) -> torch.Tensor:
    """A nested tensor has no shape. It is refused later."""
    return torch.empty(() if tensor.is_nested else tensor.shape, dtype=tensor.dtype, device="meta")


class WithKeywords(Wrapper):
    """Passes its last arguments to the model by name."""

    def __init__(self, model: Any, keywords: Sequence[str]) -> None:
        super().__init__(model)
        self.keywords = keywords

    def forward(self, *arguments: Any) -> Any:
        count = len(arguments) - len(self.keywords)
        return self.model(*arguments[:count], **dict(zip(self.keywords, arguments[count:], strict=True)))


def named_arguments(call: inspect.BoundArguments, dynamic_shapes: Any) -> list[tuple[str, Any]]:
    """For each argument, with the keywords last: its name, and its part of `dynamic_shapes`."""
    named = []
    for name, value, shapes in parameters_with_shapes(call, dynamic_shapes):
        if name in call.arguments and call.signature.parameters[name].kind == inspect.Parameter.VAR_POSITIONAL:
            named += [(f"{name}_{at}", shapes and shapes[at]) for at in range(len(value))]
        else:
            named.append((name, shapes))
    return named


def paths_of(structure: Any) -> list[str]:
    """Of its leaves, such as `[0]['mask']`."""
    tree = pytree.tree_unflatten(range(structure.num_leaves), structure)
    return [pytree.keystr(path) for path, _ in pytree.tree_flatten_with_path(tree)[0]]


class Declaration:
    """`model` takes all arguments by position, as `structure` has them. The lists have an entry for each leaf.

    With `takes_objects`, an argument that holds Python objects is set apart, and its leaf is None. An argument that is
    None in the example may be such an object in a call.
    """

    def __init__(
        self,
        model: Any,
        arguments: Sequence[Any],
        keywords: Mapping[str, Any],
        dynamic_shapes: Any,
        takes_objects: bool = False,
    ) -> None:
        self.signature = signature_of(model)
        try:
            call = self.signature.bind(*arguments, **keywords)
            named = named_arguments(call, dynamic_shapes)
            self.keywords, given = [*call.kwargs], (*call.args, *call.kwargs.values())
            are_objects = [takes_objects and (each is None or holds_objects(each)) for each in given]
            self.objects = {at: named[at] for at in range(len(given)) if are_objects[at]}
            plain = tuple(None if is_object else each for each, is_object in zip(given, are_objects, strict=True))
            pairs = zip(named, plain, strict=True)
            leaves = [leaf for (name, shapes), each in pairs for leaf in leaves_with_shapes(name, each, shapes)]
        except (TypeError, LookupError, ZeroDivisionError) as error:
            raise Error(f"the example inputs or their dynamic shapes do not fit the model: {error}") from error
        self.names, self.asked = [name for name, _, _ in leaves], [asked for _, _, asked in leaves]
        self.model = WithKeywords(model, self.keywords) if self.keywords else model
        examples, self.structure = pytree.tree_flatten(plain)
        self.examples = [without_values(leaf) if torch.is_tensor(leaf) else leaf for leaf in examples]
        self.has_objects = any(given[at] is not None for at in self.objects)
        self.count, self._is_flat = len(plain), all(map(pytree.tree_is_leaf, plain))
        self._orders: dict[Hashable, list[int]] = {}

    @cached_property
    def paths(self) -> list[str]:
        return paths_of(self.structure)

    def split(self, arguments: Sequence[Any], keywords: Mapping[str, Any]) -> tuple[list[Any], dict[int, Any]]:
        """The leaves, and the arguments that hold objects, by position."""
        if (order := self._orders.get(key := (len(arguments), *keywords))) is None:
            order = self._orders[key] = self._order_of(len(arguments), [*keywords])
        values = *arguments, *keywords.values()
        given, roots = [values[at] for at in order], {}
        for at in self.objects:
            if given[at] is not None and holds_objects(given[at]):
                roots[at], given[at] = given[at], None
        if self._is_flat:  # a container in the place of a leaf is refused later
            return given, roots
        leaves, structure = pytree.tree_flatten(tuple(given))
        if not self._has_structure(structure):
            raise Error(OTHER_ARGUMENTS)
        return leaves, roots

    def _order_of(self, count: int, keywords: Sequence[str]) -> list[int]:
        """For each of the example's arguments, its place in a call with so many by position and then these."""
        try:
            bound = self.signature.bind(*range(count), **{name: count + at for at, name in enumerate(keywords)})
        except TypeError as error:
            raise Error(str(error)) from None
        if bound.kwargs.keys() != {*self.keywords} or count + len(keywords) != self.count:
            raise Error(OTHER_ARGUMENTS)
        return [*bound.args, *(bound.kwargs[name] for name in self.keywords)]

    def _has_structure(self, structure: Any) -> bool:
        return bool(structure == self.structure)

    def leaves_of(self, arguments: Sequence[Any], keywords: Mapping[str, Any]) -> list[Any]:
        return self.split(arguments, keywords)[0]

    def capture(
        self, leaves: list[Any], held: Held | None, growth: Growth | None, tracer: Callable[[Subject], Capture]
    ) -> tuple[Capture, Subject]:
        """It starts again whenever the model changes a size or an integer that `growth` does not have yet."""
        plain = Subject(self.model, self.structure, leaves, self.names, self.asked)
        while True:
            subject = plain.with_objects(held, growth, self.objects) if held else plain
            with suppress(Grows):
                return tracer(subject), subject

    def with_tensors(self, tensors: Sequence[torch.Tensor]) -> list[Any]:
        """The leaves of a call that gives only the tensors."""
        given = iter(tensors)
        return [next(given) if torch.is_tensor(each) else each for each in self.examples]

    def checked(self, leaves: Sequence[Any]) -> list[Any]:
        checked = [self._checked_leaf(at, leaf) for at, leaf in enumerate(leaves)]
        self.check_shapes(checked)
        return checked

    def _checked_leaf(self, at: int, leaf: Any) -> Any:
        name, example = self.names[at], self.examples[at]
        if not isinstance(example, torch.Tensor):
            if isinstance(leaf, torch.Tensor) or not (exactly(leaf) == exactly(example) or (leaf == example) is True):
                raise Error(f"the model was compiled for the argument {example!r}, not {leaf!r}")
            return leaf
        if isinstance(leaf, int | float) and not example.ndim:
            return from_number(name, leaf, type_for(leaf, example.dtype), torch.device("cpu"))
        if not isinstance(leaf, torch.Tensor):
            raise Error(f"the input {name} is missing" if leaf is None else f"{name} must be a tensor")
        check_has_values(name, leaf)
        return leaf

    def check_shapes(self, leaves: Sequence[Any]) -> None:
        sizes: dict[str, int] = {}
        for name, leaf, example, asked in zip(self.names, leaves, self.examples, self.asked, strict=True):
            if not isinstance(example, torch.Tensor):
                continue
            wanted = [*example.shape]
            for axis, dim in asked.items():
                if is_open(dim) and leaf.ndim == example.ndim:
                    size, label = leaf.shape[axis], getattr(dim, "__name__", f"{name}_{axis}")
                    low, high = dim.min or 0, size if dim.max is None else dim.max
                    if not low <= size <= high:
                        bounds = f"{max(low, 1)}..{high if dim.max is not None and high < 2**31 else ''}"
                        raise Error(f"dim {label} is {size}, outside its range {bounds}")
                    wanted[axis] = sizes.setdefault(label, size)
            if wanted != [*leaf.shape]:
                raise Error(f"{name} must have the shape {wanted}, not {[*leaf.shape]}")
