"""Loops whose bodies are made of moves, and the ways in which values leave them."""

from collections.abc import Iterator
from contextlib import contextmanager

from builder import Builder, Loop, Window, require, require_fits, with_axis
from program import Extent, Node, Shape, Value, listed


def bound(b: Builder, expression: str, prefix: str = "p") -> str:
    """Names an integer."""
    value = Value(b.name(prefix), "i32", ())
    b.add(f"{value} = {expression}", value, is_bound=True)
    b.hidden.add(value.name)
    return value.name


def table(b: Builder, shape: Shape, draw: str, clauses: str = "") -> Value:
    """An input that steers the kernel."""
    value = b.input(b.pick(["i32", "i32", "i64"]), shape, draw, clauses)
    b.hidden.add(value.name)
    return value


def slots_of(b: Builder, count: Extent, may_repeat: bool) -> tuple[Value, Extent]:
    """A table of slots, and the size of their pool. A distinct slot of -1 reads the last row, which no other names."""
    size = count + Extent.of(b.between(2, 6))
    if may_repeat and b.chance(0.4):
        return table(b, (count,), f"randint({b.pick([0, -2])}, {size})"), size
    draw = b.pick([f"distinct(0, {size})", f"distinct(-1, {size} - 1)"])
    return table(b, (count,), draw, " unique" * b.chance(0.8)), size


def open_window(b: Builder, window: Window, most: int | None = None) -> Extent:
    """Its length, which moves may then use as any other extent."""
    name, total = bound(b, f"len(arange({window.total})[{window.bounds}])", "n"), window.total
    length = Extent(name, 0, min(total.typical, most or total.typical), min(total.most, most or total.most))
    b.windows[length] = window
    b.extents.append(length)
    return length


def argument(b: Builder, role: str, dtype: str, shape: Shape) -> Value:
    """An output or an inout that later statements write."""
    value = Value(b.name("y" if role == "output" else "c"), dtype, shape)
    require_fits(shape)
    require(value.can_be_argument)
    b.nodes.append(Node((value,), "", role, b.stage))
    b.hidden.add(value.name)
    return value


def variable(b: Builder, start: str, dtype: str, shape: Shape) -> Value:
    value = Value(b.name("v"), dtype, shape)
    b.add(f"{value} = {start}", value)
    b.hidden.add(value.name)
    return value


def first_value(b: Builder, dtype: str, shape: Shape) -> str:
    # An input that has to be cut from a larger one would be cut inside the loops.
    if b.chance(0.5) or (b.loops and not Value("", dtype, shape).can_be_argument):
        return f"{b.pick(['empty', 'zeros', 'ones'])}({listed(shape)}, {dtype})"
    return b.input(dtype, shape).name


def target_before_loops(b: Builder, dtype: str, shape: Shape) -> Value:
    if (role := b.pick(["output", "output", "inout", ""])) != "":
        return argument(b, role, dtype, shape)
    require_fits(shape)
    value, start = Value(b.name("v"), dtype, shape), first_value(b, dtype, shape)
    outermost = tuple(loop.header for loop in b.loops[:1])
    inside = [at for at, node in enumerate(b.nodes) if node.loops and node.loops[:1] == outermost]
    b.nodes.insert(min(inside, default=len(b.nodes)), Node((value,), f"{value} = {start}", stage=b.stage))
    b.hidden.add(value.name)
    b.filled.append(value)
    return value


def collapsed(b: Builder, x: Value, axis: int) -> Value:
    """Without a ragged axis. It stays finite where that is empty."""
    if not x.is_float:
        return b.let(f"({x}.to(i32) % 7).sum({axis})", "i64", with_axis(x.shape, axis))
    forms = [f"{x}.sum({axis}) / ({x}.size({axis}) + 1) ** 0.75", f"{x}.amax({axis}).clamp(min=-3)"]
    forms.append(f"{x}{listed([':'] * axis + [b.pick(['-1:', ':2'])])}.sum({axis})")
    return b.let(b.pick(forms), x.dtype, with_axis(x.shape, axis))


def write_out(b: Builder, x: Value) -> None:
    """Into a tensor of a fixed shape, in which each iteration of a parallel loop has a part of its own."""
    for axis in reversed(range(x.rank)):
        if x.shape[axis].is_ragged and (x.shape[axis] not in b.windows or b.chance(0.25)):
            x = collapsed(b, x, axis)
    whole, entries = b.packed(x.shape)
    shape = list(whole)
    separated = {loop for extent in x.shape if extent in b.windows for loop in b.windows[extent].separates}
    for loop in b.loops:
        if loop.counter and loop not in separated and (loop.is_parallel or b.chance(0.7)):
            axis = 0 if b.chance(0.7) else b.between(0, len(shape))
            shape.insert(axis, loop.count)
            entries.insert(axis, loop.counter)
            separated.add(loop)
    target = target_before_loops(b, x.dtype, tuple(shape))
    # A sum that is stored in 16 bits after each of many iterations drifts by more than the tolerance.
    may_add = x.dtype == "f32" or (x.is_float and separated >= {*b.loops})
    adds = may_add and not target.name.startswith("y") and b.chance(0.3)
    b.add(f"{target}{listed(entries or ['...'])} {'+=' if adds else '='} {x}", target, is_write=True)


@contextmanager
def scope(b: Builder, loop: Loop | None = None) -> Iterator[None]:
    """What is computed in it and not used is written out, and its values and windows end with it."""
    before = {value.name for node in b.nodes for value in node.values}
    loops, windows, is_outermost = b.loops, dict(b.windows), not b.loops and not b.windows
    b.loops = [*loops, loop] if loop else loops
    b.filled = [] if is_outermost else b.filled
    try:
        yield
        for value in b.unused():
            if value.name not in before:
                write_out(b, value)
    finally:
        b.loops, b.windows = loops, windows
        b.extents = [extent for extent in b.extents if not extent.is_ragged or extent in windows]
    b.hidden |= {value.name for node in b.nodes for value in node.values} - before
    for value in b.filled if is_outermost else ():
        if any(value in node.values for node in b.nodes):
            b.let(value.name, value.dtype, value.shape)
