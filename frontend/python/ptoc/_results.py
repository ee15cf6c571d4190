"""A model's result as a list of leaves, with a structure that builds it again from them."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch.utils import _pytree as pytree

from ._errors import Error
from ._forms import Builder, Describer, Form, base_of, carrier_of, contents_of

NUMBERS = (bool, int, float, str, torch.SymBool, torch.SymInt, torch.SymFloat, type(None))


@dataclass(frozen=True)
class Structure:
    form: Form
    classes: dict[str, Any]
    changes: tuple[tuple[Form, Form], ...] = ()  # each object that the call was given and changes, with its new form

    def build(
        self,
        leaves: Sequence[Any],
        given: Sequence[Any] = (),
        roots: Sequence[Any] = (),
        nodes: Sequence[Any] = (),
        others: Sequence[Any] = (),
    ) -> Any:
        """It makes the changes too. The last four are as for `Builder`."""
        builder = Builder(self.classes, leaves, None, [*nodes], roots, given, others)
        for changed, form in self.changes:
            builder.refill(builder.build(changed), form)
        return builder.build(self.form)


@dataclass(frozen=True)
class Flattened:
    """A result that has been taken apart already."""

    leaves: list[Any]
    structure: Structure


class Results(Describer):
    """Outside of objects, the leaves are those of PyTorch's trees."""

    def __init__(self) -> None:
        super().__init__()
        self._counts: dict[Any, Form] = {}

    def outermost(self, value: Any) -> Form:
        if isinstance(value, torch.Tensor):
            form = self.leaf(value)
            self.known.setdefault(id(value), form)
            return form
        if type(value) in NUMBERS:
            return self.leaf(value)
        if id(value) in self.known or pytree.tree_is_leaf(value) or not base_of(type(value)):
            return self.describe(value)
        self.nodes.append(value)
        keys, names, values = contents_of(value, base_of(type(value)))
        form = "node", self.class_name(type(value)), self.keys(keys), names
        count = len(values) - len(names)
        return *form, (*map(self.outermost, values[:count]), *map(self.describe, values[count:]))

    def integer(self, value: Any) -> Form:
        if type(value) is int or value.node.expr.is_number:
            return int(value)
        if value.node.expr not in self._counts:
            self._counts[value.node.expr] = "count", self.leaf(carrier_of(value))[1]
        return self._counts[value.node.expr]

    def other(self, value: Any) -> Form:
        raise Error(f"it returns or keeps a {type(value).__name__}, which a kernel cannot make")


def flatten_result(result: Any) -> tuple[list[Any], Structure]:
    if isinstance(result, Flattened):
        return result.leaves, result.structure
    results = Results()
    form = results.outermost(result)
    return results.leaves, Structure(form, results.classes)
