"""Gives some of a finished program's arguments strides, or the NZ layout."""

from dataclasses import replace

from builder import MOST_ELEMENTS, Builder
from program import BITS, ONE, PACKED, Dim, Extent, Node, elements, listed


def padded(b: Builder, stride: Extent) -> Extent:
    if not b.chance(0.35, "dynamic"):
        return stride + Extent.of(b.pick([1, 3, 8, 16, 40]))
    # The dim is either the stride itself, or only the gap.
    step, name = b.pick([1, 1, 16]), b.name("N")
    least = -(-stride.most // step) * step if stride.is_fixed else 0
    typical = least + step * b.between(1, 5)
    b.dims.append(Dim(name, least, typical + step * b.pick([1, 5000]), step, (typical, b.pick([least, typical]))))
    dim = Extent(name, least, typical, b.dims[-1].most)
    return dim if stride.is_fixed else stride + dim


def strides_of(b: Builder, node: Node) -> list[Extent] | None:
    (value,) = node.values
    if any("-" in extent.text and not extent.is_fixed for extent in value.shape):
        return None  # the compiler cannot show that a product of differences is never negative
    if value.dtype in PACKED:
        row = value.shape[-1] + Extent.of(b.pick([0, 2, 6, 64]))
        rows = strides_of(b, replace(node, values=(replace(value, dtype="u8", shape=value.shape[:-1]),)))
        return (
            [*(stride * row for stride in rows), ONE]
            if rows
            and elements([*value.shape[:-1], row]) <= MOST_ELEMENTS
            and max(stride.most for stride in rows) * row.most < 2**40
            else None
        )
    order = list(reversed(range(value.rank)))
    if b.chance(0.35):
        b.random.shuffle(order)
    # Integers that are drawn to be distinct or ascending cannot share an element.
    may_repeat = node.role == "input" and (value.is_float or not value.draw)
    strides, stride = [ONE] * value.rank, Extent.of(b.pick([2, 3])) if b.chance(0.15) else ONE
    for axis in order:
        if may_repeat and b.chance(0.12):
            strides[axis] = Extent.of(0)
            continue
        strides[axis] = stride = padded(b, stride) if axis != order[0] and b.chance(0.6) else stride
        stride *= value.shape[axis]
    return strides if elements([stride]) <= 4 * MOST_ELEMENTS and stride.most < 2**40 else None


def add_strides(b: Builder) -> None:
    share = b.pick([0.3, 0.6, 1])
    for at, node in enumerate(b.nodes):
        if node.role and node.values[0].rank and b.chance(share) and (strides := strides_of(b, node)):
            b.nodes[at] = replace(node, clauses=f" stride {listed(strides)}{node.clauses}")


def add_layouts(b: Builder) -> None:
    share = b.pick([0.3, 0.6, 1])
    for at, node in enumerate(b.nodes):
        if node.role and node.values[0].rank >= 2 and "stride" not in node.clauses and b.chance(share):
            *batch, rows, columns = node.values[0].shape
            padded_shape = [*batch, rows + Extent.of(15), columns + Extent.of(256 // BITS[node.values[0].dtype])]
            if elements(padded_shape) <= 4 * MOST_ELEMENTS:
                b.nodes[at] = replace(node, clauses=f" layout nz{node.clauses}")
