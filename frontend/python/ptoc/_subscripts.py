"""Subscripts that an operator's table cannot translate: writes, ragged views, and lookups that are really slices."""

import math
import operator
from collections.abc import Callable, Mapping, Sequence
from itertools import accumulate
from typing import Any

import sympy
import torch
from torch.fx import Node
from torch.fx.experimental.symbolic_shapes import free_unbacked_symbols, statically_known_true

from ._casts import is_mask
from ._operators import from_start, part, position, reshaped, slice_text
from ._phrases import Phrase, Value, call, infix, is_ragged, method, phrase, subscript
from ._reads import Bounds, Sizes, broadcast, fitted, resized
from ._writes import WHOLE, arguments_of, is_ragged_slice, is_tensor, value_of, view_index

aten = torch.ops.aten
MATMULS = (aten.mm.default, aten.bmm.default, aten.matmul.default, aten.mv.default, aten.dot.default)
RESHAPES = ("view", "_unsafe_view", "reshape", "unsqueeze", "expand", "slice", "alias", "clone", "_to_copy")


def is_read(node: Node) -> bool:
    return node.target in (aten._local_scalar_dense.default, aten.item.default)


def bounds_of(entry: slice) -> Bounds:
    return value_of(entry.start), value_of(entry.stop), value_of(entry.step)


def ragged_views(node: Node, values: Mapping[Node, Any], sizes: Sizes) -> Phrase | list[Phrase] | None:
    """None unless the node is a slice or a split that depends on values."""
    if node.target is aten.slice.Tensor:
        x, dim, *_ = arguments = arguments_of(node)
        entry = view_index(*arguments)[dim]
        if entry != WHOLE and (is_ragged_slice(entry) or is_ragged(values[x].shape[dim])):
            return sizes.sliced(values[x], dim, bounds_of(entry), value_of(x).shape[dim], value_of(node).shape[dim])
    elif node.target is aten.split_with_sizes.default:
        x, given, dim = arguments_of(node)
        if free_unbacked_symbols(lengths := [*map(value_of, given)]):
            places = zip(accumulate(lengths), lengths, strict=True)
            total = value_of(x).shape[dim]
            return [sizes.sliced(values[x], dim, (end - length, end, 1), total, length) for end, length in places]
    return None


def is_count(node: Node) -> bool:
    """Whether its elements are 0, 1, 2 and so on."""
    name = getattr(node.target, "_opname", "")
    if name == "arange":
        bounds = arguments_of(node)[:-4]
        return len(bounds) == 1 or (bounds[0] == 0 and bounds[2:] in ([], [1]))
    if name not in RESHAPES and not (name == "add" and node.args[1] == 0):
        return False
    before, after = value_of(node.args[0]), value_of(node)
    is_whole = before.dtype == after.dtype and statically_known_true(before.numel() == after.numel())
    return is_whole and is_count(node.all_input_nodes[0])


def lookup_by_positions(node: Node, argument: Callable[[Node], Any], result: Any) -> Phrase | None:
    """In `bias[heads[:, None], columns]`, an index that only counts is a slice, which needs no gather.

    None unless there is such an index, and each index runs along an axis of its own.
    """
    if node.target is not aten.index.Tensor:
        return None
    given: Any = node.args
    indices = {axis: index for axis, index in enumerate(given[1]) if index is not None}
    table, ids = argument(given[0]), {axis: argument(index) for axis, index in indices.items()}
    runs = {axis: [at for at in range(-len(x.shape), 0) if x.shape[at] != 1] for axis, x in ids.items()}
    along, first, last = [at for run in runs.values() for at in run], min(ids), max(ids)
    is_separate = max(map(len, runs.values())) <= 1 and len({*along}) == len(along) and last - first < len(ids)
    is_plain = not any(is_mask(x.dtype) for x in ids.values()) and not any(
        map(is_ragged, [*table.shape, *result.shape])
    )
    if not (is_separate and is_plain and any(map(is_count, indices.values()))):
        return None
    for axis, x in ids.items():
        length = math.prod(x.shape)
        # The trace may know more from its guards, but the compiler has to prove that the slice fits.
        spare = sympy.sympify(table.shape[axis] - length)
        is_slice = is_count(indices[axis]) and spare.is_Integer and spare >= 0
        taken = part(table, axis, 0, length) if is_slice else call("index_select", table, axis, reshaped(x, [length]))
        table = resized(table, taken, axis, length)
    order = [*range(first), *sorted(runs, key=runs.__getitem__), *range(last + 1, len(table.shape))]
    return reshaped(table if order == sorted(order) else method(table, "permute", *order), result.shape)


def with_fitted_operands(target: Any, result: Any, arguments: Sequence[Any]) -> Sequence[Any]:
    """Where the operator needs lengths to agree that are read from tensors."""
    if target in MATMULS:
        left, right = arguments
        return left, fitted(right, max(len(right.shape) - 2, 0), left.shape[-1])
    broadcasts = target in (aten.expand.default, aten.copy.default) or torch.Tag.pointwise in getattr(
        target, "tags", ()
    )
    return (
        [broadcast(each, result.shape) for each in arguments] if broadcasts and isinstance(result, Value) else arguments
    )


def is_permutation(index: Any, length: Any) -> bool:
    """Whether it is the order that a sort of so many elements gave."""
    if not isinstance(index, Node) or not is_tensor(index) or value_of(index).ndim != 1:
        return False
    sort = index.all_input_nodes[0] if index.target is operator.getitem and index.args[1] == 1 else index
    is_sort = getattr(sort.target, "_opname", "") in ("sort", "argsort")
    return is_sort and statically_known_true(value_of(index).shape[0] == length)


def write_as_lookup(node: Node, argument: Callable[[Node], Any]) -> Phrase | None:
    """A write of whole rows through a permutation leaves nothing of the old tensor, and a gather is faster."""
    given: Any = node.args
    index, rows, result = given[1], argument(given[2]), value_of(node)
    is_whole = len(index) and all(entry == WHOLE for entry in index[1:]) and rows.shape == argument(given[0]).shape
    if not is_whole or rows.dtype != result.dtype or not is_permutation(index[0], result.shape[0]):
        return None
    return subscript(rows, 0, call("argsort", argument(index[0])).text)


def write_parts(node: Node, argument: Callable[[Node], Any], sizes: Sizes) -> tuple[Value, str, Value]:
    """The three parts of `x[index] = value`."""
    given: Any = node.args
    x, index, value, wraps = argument(given[0]), given[1], argument(given[2]), given[3]
    entries = []
    for axis, (entry, traced) in enumerate(zip(index, node.meta["lengths"], strict=True)):
        total = x.shape[axis]
        in_value = -sum(isinstance(each, slice) for each in index[axis:])
        length = value.shape[in_value] if 0 < -in_value <= len(value.shape) else 1
        if not isinstance(entry, slice):
            at = argument(entry) if isinstance(entry, Node) else entry
            # The language skips a write at a negative index that it reads from a tensor.
            if isinstance(at, Value) and wraps:
                at = from_start(at, total)
            elif is_ragged(at) or (is_ragged(total) and not isinstance(at, Value)):
                at = infix(at, "-", infix(total, "*", call("clamp", at, -1, 0)))
            entries.append(phrase(at).text)
        elif entry == WHOLE:
            entries.append(":")
        elif not is_ragged_slice(entry) and not is_ragged(total):
            start, _, step = map(sizes.number, bounds_of(entry))
            count = sizes.extent(traced)
            entries.append(slice_text(x, axis, position(x, axis, start), count, step) if count != 0 else "0:0")
        elif sizes.is_regular(total, bounds_of(entry), value_of(given[0]).shape[axis], traced):
            own = sizes.extent(traced)
            value = value if length == 1 else fitted(value, in_value, own, broadcasts=True)
            entries.append(sizes.exactly(total, bounds_of(entry), own))
        else:
            text, own = sizes.window(total, bounds_of(entry))
            value = value if length == 1 else fitted(value, in_value, own, broadcasts=True)
            entries.append(text)
    while entries[-1:] == [":"]:
        entries.pop()
    return x, ", ".join(entries) or "...", value
