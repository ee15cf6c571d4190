"""Arguments that share memory with one that the model updates. The model is traced again, on views of one tensor."""

from collections.abc import Iterable, Sequence
from typing import Any

import torch
from torch.utils import _pytree as pytree

from ._capture import Wrapper
from ._errors import Error
from ._memory import span

# For each leaf of the arguments: None, or the leaf that holds its base, its offset in that, and its shape.
Views = tuple[tuple[int, int, torch.Size] | None, ...]


class OnViews(Wrapper):
    def __init__(self, model: Any, structure: Any, views: Views) -> None:
        super().__init__(model)
        self.structure, self.views = structure, views

    def forward(self, *leaves: Any) -> Any:
        arguments = list(leaves)
        for leaf, view in enumerate(self.views):
            if view:
                base, offset, shape = view
                arguments[leaf] = leaves[base][offset : offset + shape.numel()].view(shape)
        return self.model(*pytree.tree_unflatten(arguments, self.structure))


def merge_aliases(
    leaves: Sequence[Any], names: Sequence[str], pairs: Iterable[tuple[str, str]]
) -> tuple[list[Any], Views]:
    """The arguments of `OnViews`. Each group of tensors that overlap becomes one vector, in the place of its first."""
    groups: list[set[str]] = []
    for pair in pairs:
        joined = set(pair).union(*(group for group in groups if group & {*pair}))
        groups = [group for group in groups if not group & joined] + [joined]
    merged = list(leaves)
    views: list[Any] = [None] * len(leaves)
    for group in groups:
        members = {leaf: leaves[leaf] for leaf, name in enumerate(names) if name in group}
        kinds = {(each.dtype, each.untyped_storage().data_ptr(), each.is_neg()) for each in members.values()}
        if len(members) < len(group) or len(kinds) > 1 or not all(each.is_contiguous() for each in members.values()):
            raise Error(f"{' and '.join(sorted(group))} share memory, and one of them is updated in place")
        first = min(members.values(), key=torch.Tensor.data_ptr)
        length = (max(span(each).stop for each in members.values()) - first.data_ptr()) // first.element_size()
        for leaf, tensor in members.items():
            views[leaf] = min(members), tensor.storage_offset() - first.storage_offset(), tensor.shape
            merged[leaf] = None
        merged[min(members)] = first.detach().as_strided((length,), (1,))
    return merged, tuple(views)
