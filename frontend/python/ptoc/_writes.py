"""Gives a graph's indexed writes one form, which is the language's `x[index] = value`.

A trace spells `x[1, 2:] = v` as a write to a copy of `x[1]`, which is then written back. Here that becomes one write.
"""

from collections.abc import Sequence
from typing import Any

import torch
from torch.fx import Graph, Node
from torch.fx.experimental.symbolic_shapes import free_unbacked_symbols

from ._casts import is_mask

aten = torch.ops.aten
WHOLE = slice(None, None, 1)
BEYOND_ANY_AXIS = 2**62
VIEW_OF = {aten.slice_scatter.default: aten.slice.Tensor, aten.select_scatter.default: aten.select.int}


def indexed_write(x: torch.Tensor, index: Sequence[Any], value: torch.Tensor, wraps: bool) -> torch.Tensor:
    """The index has an entry for each axis. Unless it `wraps`, no tensor in it is negative."""
    result = x.clone()
    result[tuple(index)] = value
    return result


def arguments_of(node: Node) -> list[Any]:
    target: Any = node.target
    parameters = target._schema.arguments
    return [*node.args, *(node.kwargs.get(each.name, each.default_value) for each in parameters[len(node.args) :])]


def value_of(item: Any) -> Any:
    return item.meta["val"] if isinstance(item, Node) else item


def is_tensor(entry: Any) -> bool:
    return isinstance(value_of(entry), torch.Tensor)


def along(x: Node, dim: int, entry: Any) -> list[Any]:
    rank = value_of(x).ndim
    return [entry if axis == dim % rank else WHOLE for axis in range(rank)]


def view_index(x: Node, dim: int, *bounds: Any) -> list[Any]:
    """From the arguments of `slice` or `select`."""
    if len(bounds) == 1:
        return along(x, dim, bounds[0])
    start, stop, step = bounds
    is_open = isinstance(stop, int) and stop >= BEYOND_ANY_AXIS
    return along(x, dim, slice(start or None, None if is_open else stop, step))


def are_equal(a: Any, b: Any) -> bool:
    """A trace makes a view anew each time that it needs it."""
    if isinstance(a, list | tuple) and isinstance(b, list | tuple):
        return len(a) == len(b) and all(map(are_equal, a, b))
    if a is b or not isinstance(a, Node) or not isinstance(b, Node):
        return bool(a == b)
    if not is_tensor(a) and not is_tensor(b):
        return str(value_of(a)) == str(value_of(b))
    return a.target == b.target and getattr(a.target, "is_view", False) and are_equal(a.args, b.args)


def without_broadcast(value: Node) -> Node:
    """The write broadcasts its value itself."""
    while value.target in (aten.copy.default, aten.expand.default, aten.view.default):
        source: Any = value.args[value.target is aten.copy.default]
        before, after = value_of(source), value_of(value)
        is_reshape = value.target is aten.view.default and str(before.shape) != str(after.shape)
        if is_reshape or before.dtype != after.dtype:
            break
        value = source
    return value


def is_ragged_slice(entry: Any) -> bool:
    return isinstance(entry, slice) and bool(
        free_unbacked_symbols([value_of(entry.start or 0), value_of(entry.stop or 0)])
    )


def join(node: Node, view: list[Any]) -> None:
    """Where a write's value is a write to the view that it replaces."""
    arguments: Any = node.args
    x, outer, inner, _ = arguments
    if not (isinstance(inner, Node) and inner.target is indexed_write):
        return
    inner_arguments: Any = inner.args
    part, inner_index, value, wraps = inner_arguments
    if part.target != view[0] or not are_equal(arguments_of(part), view[1:]):
        return
    index: list[Any] = [*outer]
    lengths = [*node.meta["lengths"]]
    kept = [axis for axis, entry in enumerate(index) if isinstance(entry, slice)]
    for axis, entry, length in zip(kept, inner_index, inner.meta["lengths"], strict=True):
        if entry != WHOLE and index[axis] != WHOLE:
            return
        if entry != WHOLE:
            index[axis], lengths[axis] = entry, length
    if not (any(map(is_tensor, index)) and any(map(is_ragged_slice, index))):
        node.args, node.meta["lengths"] = (x, tuple(index), value, wraps), lengths


def rewrite(node: Node, index: list[Any], value: Node, wraps: bool) -> None:
    """`meta["lengths"]` has the length of each of the index's slices."""
    x: Any = node.args[0]
    sizes = iter(value_of(value).shape)
    is_view = node.target in VIEW_OF
    node.meta["lengths"] = [next(sizes) if is_view and isinstance(entry, slice) else None for entry in index]
    node.target, node.args, node.kwargs = indexed_write, (x, tuple(index), without_broadcast(value), wraps), {}


def unify_writes(graph: Graph) -> None:
    for node in graph.nodes:
        if node.target in VIEW_OF:
            x, value, *place = arguments_of(node)
            view = [VIEW_OF[node.target], x, *place]
            rewrite(node, view_index(x, *place), value, True)
            join(node, view)
        elif node.target is aten.index_copy.default:
            x, dim, ids, value = arguments_of(node)
            if value_of(x).ndim and value_of(ids).ndim and value_of(value).ndim:
                rewrite(node, along(x, dim, ids), value, False)
        elif node.target is aten.index_put.default:
            x, ids, value, accumulates = arguments_of(node)
            if not accumulates and all(each is None or not is_mask(value_of(each).dtype) for each in ids):
                rewrite(node, [each or WHOLE for each in [*ids, *[None] * (value_of(x).ndim - len(ids))]], value, True)
