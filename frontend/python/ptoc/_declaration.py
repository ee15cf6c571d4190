"""The arguments that a model was compiled for. A call outside them is refused."""

from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch.utils import _pytree as pytree

from ._capture import describe_inputs, is_open, signature_of
from ._errors import Error
from ._memory import from_number
from ._state import exactly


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


class WithKeywords(torch.nn.Module):
    """Passes its last arguments to the model by name."""

    def __init__(self, model: Any, keywords: Sequence[str]) -> None:
        super().__init__()
        self.model, self.keywords = model, keywords
        self.__name__ = getattr(model, "__name__", type(model).__name__)

    def forward(self, *arguments: Any) -> Any:
        count = len(arguments) - len(self.keywords)
        return self.model(*arguments[:count], **dict(zip(self.keywords, arguments[count:], strict=True)))


class Declaration:
    """`model` takes all arguments by position, as `structure` has them. The lists have an entry for each leaf."""

    def __init__(self, model: Any, arguments: Sequence[Any], keywords: Mapping[str, Any], dynamic_shapes: Any) -> None:
        self._signature = signature_of(model)
        self.names, self.asked = describe_inputs(model, arguments, dynamic_shapes, keywords)
        bound = self._signature.bind(*arguments, **keywords)
        self._keywords = [*bound.kwargs]
        self.model = WithKeywords(model, self._keywords) if self._keywords else model
        self.structure = pytree.tree_structure((*bound.args, *bound.kwargs.values()))
        leaves = self.leaves_of(arguments, keywords)
        self.examples = [without_values(leaf) if torch.is_tensor(leaf) else leaf for leaf in leaves]

    def leaves_of(self, arguments: Sequence[Any], keywords: Mapping[str, Any]) -> list[Any]:
        try:
            bound = self._signature.bind(*arguments, **keywords)
        except TypeError as error:
            raise Error(str(error)) from None
        leaves, structure = pytree.tree_flatten((*bound.args, *map(bound.kwargs.get, self._keywords)))
        if bound.kwargs.keys() != {*self._keywords} or structure != self.structure:
            raise Error("the arguments are not those that the model was compiled with")
        return leaves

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
        if leaf.is_meta:
            raise Error(f"{name} is on meta, and has no values")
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
