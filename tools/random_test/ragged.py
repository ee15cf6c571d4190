"""The moves whose sizes are read from tensors: loops over packed sequences, and single slices."""

from collections.abc import Callable
from contextlib import ExitStack

from builder import Builder, Loop, Window, require, with_axis
from moves import factor, make_move, move
from program import FLOATS, Extent, Value, elements, listed
from scopes import argument, bound, first_value, open_window, scope, slots_of, table, variable
from spellings import along

# The families whose moves need no fixed sizes, and declare no results.
INNER = {"casts", "integers", "views", "reductions", "products", "indexing", "sort", "loops", "inverse", "writes"}
INNER |= {"narrow", "bits", "dequantised", "windows", "composites"}
Bounds = Callable[[str], tuple[str, str]]  # from a sequence's number to its start and its end


def some_moves(b: Builder, least: int = 0) -> None:
    for _ in range(max(b.pick([0, 1, 1, 2, 2, 3, 4]), least)):
        make_move(b, (b.families & INNER) | {"elementwise"})


def packed_rows(b: Builder, least_rank: int = 1) -> tuple[Value, int]:
    """A value, and the axis along which it holds sequences."""
    if b.chance(0.5) and b.values():
        x = b.operand(() if b.chance(0.2) else FLOATS, least_rank)
    else:
        rows = b.new_dim(b.pick([3, 17, 40, 100, 130, 300, 700, 2500]))
        x = b.input(b.pick(b.floats), (rows, *b.shape(b.pick([least_rank - 1, 1, 1, 1, 2]), 20_000 // rows.typical)))
    axis = 0 if b.chance(0.75) else b.between(0, x.rank - 1)
    require(x.rank >= least_rank and x.shape[axis].typical > 1 and elements(x.shape) <= 40_000)
    require(x.shape[axis].is_fixed or "-" not in x.shape[axis].text)  # a total must be shown not to be negative
    return x, axis


def counted(b: Builder, count: Extent, parallel_share: float = 0.75) -> Loop:
    name = b.name("b")
    return Loop(f"{'parallel' if b.chance(parallel_share) else 'for'} {name} in range({count})", name, count)


def batch_loop(b: Builder) -> Loop:
    return counted(b, b.extent(b.pick([5, 9, 9, 65])))


def disjoint_bounds(b: Builder, count: Extent, total: Extent) -> Bounds:
    """Ascending from 0, and not beyond the total."""
    if b.chance(0.75):
        cu = table(b, (count + Extent.of(1),), f"boundaries({total})")
        return lambda i: (f"{cu}[{i}]", f"{cu}[{i} + 1]")
    lengths = table(b, (count,), f"randint(0, 2 * {total} // ({count} + 1) + 2)")
    ends = Value(b.name("v"), "i64", (count,))
    b.add(f"{ends} = {lengths}.cumsum(0)", ends, is_bound=True)
    b.hidden.add(ends.name)
    return lambda i: (f"({ends}[{i}] - {lengths}[{i}]).clamp_max({total})", f"{ends}[{i}].clamp_max({total})")


def any_bounds(b: Builder, count: Extent, total: Extent) -> Bounds:
    """They may overlap, count from the end, or lie outside the axis."""
    draw = b.pick([f"randint(-{total} - 3, {total} + 4)", f"randint(0, {total} + 1)"])
    first, second = (table(b, (count,), draw) for _ in range(2))
    forms = [("{0}", "{1}"), ("{0}", "{1}"), ("", "{1}"), ("", "{1}"), ("{0}", ""), ("{0} // 2", "{1} + 2")]
    forms += [("{0}", f"{{0}} + {b.pick([1, 5, 16, 64])}"), ("minimum({0}, {1})", "maximum({0}, {1})"), ("1", "-{1}")]
    start, end = b.pick(forms)

    def bounds(i: str) -> tuple[str, str]:
        reads = f"{first}[{i}]", f"{second}[{i}]"
        return start.format(*reads), end.format(*reads)

    return bounds


def spelt(b: Builder, ends: tuple[str, str], is_named: bool = False) -> str:
    is_named = is_named or b.chance(0.5)
    return ":".join(bound(b, end) if end and is_named else end for end in ends)


def sliced(b: Builder, x: Value, axis: int, length: Extent) -> Value:
    return b.view(f"{x}{along(axis, b.windows[length].bounds)}", x, with_axis(x.shape, axis, length))


def attend(b: Builder, x: Value, axis: int) -> None:
    """To keys of the same length, or of the length of another window."""
    require(x.is_float and x.rank >= 2 and "products" in b.families)
    length = x.shape[axis]
    others = with_axis(x.shape, axis)
    q = b.view(f"{x}.movedim({axis}, -2)", x, (*others[:-1], length, others[-1]))
    keys = b.pick(list(b.windows))
    k, v = (b.of_type(x.dtype, with_axis(q.shape, q.rank - 2, keys)) for _ in range(2))
    if b.chance(0.5):
        b.let(f"scaled_dot_product_attention({q}, {k}, {v}, is_causal={b.chance(0.7)})", x.dtype, q.shape)
        return
    later = f"arange({keys}) > arange({length})[:, None]{b.pick(['', f' + maximum({keys} - {length}, 0)'])}"
    scores = f"({q} @ {k}.mT * ({others[-1]} + 1) ** -0.5).masked_fill({later}, -inf)"
    b.let(f"softmax({b.let(scores, x.dtype, (*q.shape[:-1], keys))}, -1) @ {v}", x.dtype, q.shape)


def short_filter(b: Builder, x: Value, axis: int, loop: Loop) -> None:
    """Shifted slices of a sequence that follows its state, which is then replaced."""
    require(x.is_float and b.loops == [loop])
    taps = b.between(1, 3)
    slots, size = slots_of(b, loop.count, not loop.is_parallel)
    pool = argument(b, "inout", x.dtype, (size, *with_axis(x.shape, axis, Extent.of(taps))))
    own, longer = f"{pool}[{slots}[{loop.counter}]]", with_axis(x.shape, axis, x.shape[axis] + Extent.of(taps))
    joined = b.let(f"cat([{own}, {x}], {axis})", x.dtype, longer)
    shifted = [f"{joined}{along(axis, f'{i}:{i - taps or str()}')} * {0.5 - i / 4}" for i in range(taps + 1)]
    b.add(f"{own} = {joined}{along(axis, f'-{taps}:')}", pool, is_write=True)
    b.let(" + ".join(shifted), x.dtype, x.shape)


def differences(b: Builder, x: Value, axis: int) -> None:
    require(x.is_float)
    by, length = b.between(1, 3), x.shape[axis]
    shorter = Extent(f"maximum({length} - {by}, 0)", 0, max(length.typical - by, 0), max(length.most - by, 1))
    b.let(f"{x}{along(axis, f'{by}:')} - {x}{along(axis, f':-{by}')}", x.dtype, with_axis(x.shape, axis, shorter))


def work_on(b: Builder, x: Value, axis: int, loop: Loop | None) -> None:
    kind = b.pick(["attend", "attend", "filter", "differences", "product", "product", *["moves"] * 6])
    if kind == "attend":
        attend(b, x, axis)
    elif kind == "filter" and loop:
        short_filter(b, x, axis, loop)
    elif kind == "differences":
        differences(b, x, axis)
    elif kind == "product":
        require(x.is_float and x.rank >= 2 and "products" in b.families)
        *batch, rows, columns = x.shape
        # The ragged axis is M, K, or the N of the transposed result.
        width, is_left = b.extent(129), b.chance(0.5)
        if is_left:
            b.let(f"{x} @ {factor(b, x.dtype, (), columns, width, columns)}", x.dtype, (*batch, rows, width))
        else:
            b.let(f"{x}.mT @ {factor(b, x.dtype, (), rows, width, rows)}", x.dtype, (*batch, columns, width))
    some_moves(b, least=kind == "moves")


@move("ragged", 6)
def each_sequence(b: Builder) -> None:
    """Perhaps inside or around a loop over another axis."""
    (x, axis), loop = packed_rows(b), batch_loop(b)
    total, is_disjoint = x.shape[axis], b.chance(0.7)
    bounds = (disjoint_bounds if is_disjoint else any_bounds)(b, loop.count, total)
    heads = [at for at, extent in enumerate(x.shape) if at != axis and extent.typical <= 9]
    head = b.pick(heads) if heads and b.chance(0.4) else None
    loops = b.random.sample([loop, counted(b, x.shape[head])], 2) if head is not None else [loop]
    with ExitStack() as scopes:
        for each in loops:
            scopes.enter_context(scope(b, each))
            if each is loop:
                length = open_window(b, Window(total, spelt(b, bounds(loop.counter)), (loop,) * is_disjoint))
                x = sliced(b, x, axis, length)
            elif head is not None:
                x = b.view(f"{x}{along(head, each.counter)}", x, with_axis(x.shape, head))
                axis -= head < axis
        if b.chance(0.15):
            other = b.new_dim(b.pick([9, 70, 200]))
            open_window(b, Window(other, spelt(b, any_bounds(b, loop.count, other)(loop.counter))))
        work_on(b, x, axis, loop)


@move("ragged", 1.2)
def paged_sequences(b: Builder) -> None:
    loop, pages, page = batch_loop(b), b.extent(5), Extent.of(b.pick([1, 4, 16, 32, 128]))
    size = b.new_dim(b.between(2, 9))
    require(size.least)
    pool = b.input(b.pick(b.floats), (size, page, *b.shape(b.between(1, 2), 129)))
    where, total = table(b, (loop.count, pages), f"randint(0, {size})"), pages * page
    lengths = table(b, (loop.count,), f"randint(0, {total} + 2)")
    with scope(b, loop):
        x = b.view(f"{pool}[{where}[{loop.counter}]].flatten(0, 1)", pool, (total, *pool.shape[2:]))
        work_on(b, sliced(b, x, 0, open_window(b, Window(total, f":{lengths}[{loop.counter}]"))), 0, loop)


@move("ragged", 2)
def one_slice(b: Builder) -> None:
    """Outside any loop, by bounds that are inputs or are computed."""
    x, axis = packed_rows(b)
    total = x.shape[axis]
    is_computed = b.chance(0.5)
    if not is_computed:
        ends = any_bounds(b, Extent.of(2), total)(str(b.between(-2, 1)))
    else:
        marks = b.input(b.pick(b.floats), (total,))
        forms = [f"({marks} > 0).sum()", f"({marks} > 1).sum() - 2", *[f"{marks}.argmax()"] * (total.least > 0)]
        ends = b.pick([("", b.pick(forms)), (b.pick(forms), ""), (f"{table(b, (), 'randint(0, 3)')}", b.pick(forms))])
    with scope(b):
        work_on(b, sliced(b, x, axis, open_window(b, Window(total, spelt(b, ends, is_computed)))), axis, None)


def chunks(b: Builder, x: Value, state: Value, ends: tuple[str, str], outer: Loop) -> None:
    size, at = b.pick([2, 7, 16, 32, 64, 128]), b.name("t")
    require(x.shape[0].typical <= 50 * size)
    loop = Loop(f"for {at} in range({ends[0]}, {ends[1]}, {size})")
    with scope(b, loop):
        end = bound(b, b.pick([f"{ends[1]}.clamp_max({at} + {size})", f"minimum({at} + {size}, {ends[1]})"]))
        rows = sliced(b, x, 0, open_window(b, Window(x.shape[0], f"{at}:{end}", (outer, loop)), size))
        if state.rank == x.rank:
            keys = b.of_type(x.dtype, rows.shape)
            b.let(f"{rows} @ {state} / ({x.shape[-1]} + 1) ** 0.5", x.dtype, rows.shape)
            added = f"tanh({keys}.mT @ {rows} / {size})"
        else:
            b.let(f"{rows}{b.pick(['', f'.cumsum(0) / {size}'])} + {state}", x.dtype, rows.shape)
            added = b.pick([f"{rows}.mean(0)", f"{rows}.amax(0)", f"{rows}[-1]", f"{rows}[0]"])
        some_moves(b)
        b.add(f"{state} = {state} * 0.5 + {added}", state, is_write=True)


def steps(b: Builder, x: Value, state: Value, ends: tuple[str, str]) -> None:
    """A row at a time."""
    require(x.shape[0].typical <= 130 and state.rank < x.rank)
    at = b.name("t")
    out = argument(b, b.pick(["output", "inout"]), x.dtype, x.shape) if b.chance(0.6) else None
    with scope(b, Loop(f"for {at} in range({ends[0]}, {ends[1]})")):
        forms = ["{0} * 0.5 + {1}", "tanh({0} - {1})", f"{{0}} * 0.5 + {{1}} / ({at} + 1)"]
        b.add(f"{state} = {b.pick(forms).format(state, f'{x}[{at}]')}", state, is_write=True)
        if out:
            b.add(f"{out}[{at}] = {state}", out, is_write=True)


@move("ragged", 3)
def recurrence(b: Builder) -> None:
    """Each sequence carries a state along its rows, perhaps from a pool and back."""
    (x, axis), loop = packed_rows(b), batch_loop(b)
    require(x.is_float and axis == 0)
    is_matrix = x.rank == 2 and x.shape[1].typical <= 129 and b.chance(0.5, "products")
    shape = (x.shape[1], x.shape[1]) if is_matrix else x.shape[1:]
    bounds, pool = disjoint_bounds(b, loop.count, x.shape[0]), None
    if b.chance(0.6):
        slots, size = slots_of(b, loop.count, not loop.is_parallel)
        pool = argument(b, "inout", x.dtype, (size, *shape))
    with scope(b, loop):
        start = f"{pool}[{slots}[{loop.counter}]]" if pool else first_value(b, x.dtype, shape)
        state = variable(b, start, x.dtype, shape)
        if b.chance(0.7):
            chunks(b, x, state, bounds(loop.counter), loop)
        else:
            steps(b, x, state, bounds(loop.counter))
        if pool:
            b.add(f"{start} = {state}", pool, is_write=True)
        if not pool or b.chance(0.3):
            b.let(state.name, x.dtype, shape)


@move("ragged", 1.5)
def each_row(b: Builder) -> None:
    """No size is ragged. A row may be chosen by a tensor, or run its own number of steps."""
    x = b.operand(FLOATS, 1)
    require(x.shape[0].typical <= 65 and elements(x.shape) <= 40_000)
    loop = counted(b, x.shape[0], 0.9)
    chosen = table(b, x.shape[:1], f"randint(-{x.shape[0]}, maximum({x.shape[0]}, 1))")
    counts = table(b, x.shape[:1], "randint(-1, 5)")
    with scope(b, loop):
        row = b.view(f"{x}{listed([b.pick([loop.counter, f'{chosen}[{loop.counter}]'])])}", x, x.shape[1:])
        if b.chance(0.5):
            state, at = variable(b, row.name, x.dtype, row.shape), b.name("t")
            with scope(b, Loop(f"for {at} in range({counts}[{loop.counter}])")):
                b.add(f"{state} = tanh({state}) + {at} * 0.25", state, is_write=True)
            b.let(state.name, x.dtype, row.shape)
        some_moves(b)
