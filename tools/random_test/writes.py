"""The moves that write parts of inouts, outputs and local values."""

from dataclasses import replace

from builder import Builder, require, require_fits
from moves import move, some_axis, subscript
from program import FLOATS, ONE, Extent, Shape, Value, elements, listed
from scopes import argument, first_value, slots_of, table, variable
from spellings import along, work


def index_tensor(b: Builder, shape: Shape, size: Extent, is_read: bool) -> Value:
    """One that is also read stays in range."""
    if is_read:
        require(size.least)
        return table(b, shape, f"randint({b.pick(['0', f'-{size.surely}'])}, {size.surely})")
    if len(shape) == 1 and b.chance(0.5):
        return table(b, shape, f"distinct(-1, {size} + {shape[0]})", " unique" * b.chance(0.7))
    return table(b, shape, f"randint(-1, {size} + 1)")


def any_index(b: Builder, of: Shape, is_read: bool) -> tuple[str, Shape]:
    """A subscript, and the shape that it selects."""
    tensor_share = b.pick([0, 0, 0.3, 0.7])
    ids = b.shape(b.pick([1, 1, 1, 2]), 40)
    positions = 1  # that the tensors can name together, which an i32 must hold
    entries: list[str] = []
    kept: list[Extent | None] = []  # None stands for an axis that a tensor with axes indexes
    for extent in of:
        if b.chance(0.08):
            entries.append("None")
            kept.append(ONE)
        if extent.is_ragged and b.chance(0.7):
            entries.append(":")
            kept.append(extent)
        elif b.chance(tensor_share):
            shape = b.pick([ids, ids, ids[-1:]]) if None in kept else ids
            entries.append(index_tensor(b, shape, extent, is_read).name)
            kept.append(None)
            positions *= extent.most
        elif b.chance(0.1):
            entries.append(index_tensor(b, (), extent, is_read).name)
            positions *= extent.most
        else:
            entry, shape = subscript(b, extent) if b.chance(0.6) else (":", (extent,))
            entries.append(entry)
            kept += shape
    require(positions < 2**31)
    if ":" in entries and b.chance(0.3):
        entries[entries.index(":")] = "..."
    while entries[-1:] == [":"] and "..." not in entries:
        entries.pop()
    # As in PyTorch, the indices' axes come first unless the axes that they index are adjacent.
    indexed = [at for at, extent in enumerate(kept) if extent is None]
    place = indexed[0] if indexed and indexed[-1] - indexed[0] < len(indexed) else 0
    rest = [extent for extent in kept if extent]
    return listed(entries or ["..."]), (*rest[:place], *(ids if indexed else ()), *rest[place:])


def piece_for(b: Builder, target: Value, shape: Shape) -> str:
    if b.chance(0.15):
        return "True" if target.dtype == "bool" else b.pick(["0", "2", "-1"])
    if b.chance(0.25):
        shape = tuple(ONE if b.chance(0.4) else extent for extent in shape)[b.between(0, len(shape)) :]
    piece = b.of_type(b.pick(b.floats) if target.is_float and b.chance(0.2) else target.dtype, shape)
    if piece.is_float and not piece.is_ragged and b.chance(0.4):
        return work(b, piece.dtype, shape, all(extent.least for extent in shape)).format(piece)
    return piece.name


def write_part(b: Builder, target: Value, is_readable: bool) -> None:
    if is_readable and target.rank and b.chance(0.15):
        axis, by = some_axis(b, target), b.between(1, 3)
        to, source = b.random.sample([along(axis, f"{by}:"), along(axis, f":-{by}")], 2)
        b.add(f"{target}{to} = {target}{source}", target, is_write=True)
        return
    is_read = is_readable and target.is_float and b.chance(0.3)
    index, shape = any_index(b, target.shape, is_read)
    require_fits(shape)
    piece = piece_for(b, target, shape)
    forms = [f"+= {piece}", f"= tanh({target}{index}) - {piece}"] if is_read else [f"= {piece}"]
    b.add(f"{target}{index} {b.pick(forms)}", target, is_write=True)


def look_at(b: Builder, target: Value) -> Value:
    index, shape = any_index(b, target.shape, True) if b.chance(0.5) else ("", target.shape)
    return b.let(f"{target}{index}", target.dtype, shape)


def write_in_loop(b: Builder, target: Value, is_readable: bool) -> None:
    """Each iteration writes a slice, which may be made of the one before."""
    require(target.rank)
    axis, at = some_axis(b, target), b.name("t")
    length, rest = target.shape[axis], target.shape[:axis] + target.shape[axis + 1 :]
    require(length.typical <= 33)
    piece, header = piece_for(b, target, rest), f"{b.pick(['for', 'parallel'])} {at} in range({length})"
    entry = b.pick([at, f"{length} - 1 - {at}"])
    if is_readable and target.is_float and b.chance(0.5):
        header, entry = f"for {at} in range(1, {length})", at
        piece = f"{target}{along(axis, f'{at} - 1')} * 0.5 + {piece}"
    elif header.startswith("for") and b.chance(0.5):
        entry = f"{index_tensor(b, (length,), length, False)}[{at}]"
    b.add(f"{header} {{\n  {target}{along(axis, entry)} = {piece}\n}}", target, is_write=True)


def writable(b: Builder) -> tuple[Value, bool]:
    """A name to write to, and whether all of it is specified."""
    is_inside = bool(b.loops or b.windows)
    earlier = [node.values[0] for node in b.nodes if node.role == "inout"]
    if earlier and not is_inside and b.chance(0.4):
        return b.pick(earlier), True
    x = b.operand(least_rank=1)
    require(elements(x.shape) <= 60_000)
    role = "" if is_inside else b.pick(["", "", "inout", "inout", "output"])
    if not role:
        return variable(b, x.name if b.chance(0.7) else first_value(b, x.dtype, x.shape), x.dtype, x.shape), True
    target = argument(b, role, x.dtype, x.shape)
    if role == "output" and b.chance(0.5):
        b.nodes[-1] = replace(b.nodes[-1], statement=f"{target} = {x}")
    return target, role == "inout" or bool(b.nodes[-1].statement)


@move("writes", 5)
def several_writes(b: Builder) -> None:
    target, is_readable = writable(b)
    earlier = []
    for _ in range(b.pick([1, 1, 2, 2, 3, 4])):
        if is_readable and b.chance(0.25):
            earlier.append(look_at(b, target))
        (write_in_loop if b.chance(0.15) else write_part)(b, target, is_readable)
        b.stage += b.staged and not (b.loops or b.windows) and b.chance(0.25)
    for old in earlier:
        b.let(f"{old} * 0.5" if old.is_float else old.name, old.dtype, old.shape)
    if not any(node.role and target in node.values for node in b.nodes):
        b.let(target.name, target.dtype, target.shape)
    elif is_readable and b.chance(0.4):
        look_at(b, target)


@move("writes", 1.5)
def pool_step(b: Builder) -> None:
    """States are read from their slots, and written back."""
    require(not b.loops and not b.windows)
    x = b.operand(FLOATS, 1)
    require(x.shape[0].typical <= 300)
    slots, size = slots_of(b, x.shape[0], True)
    layer = [b.between(0, 1)] * b.chance(0.25)
    pool = argument(b, "inout", x.dtype, (*[Extent.of(2)] * len(layer), size, *x.shape[1:]))
    own = f"{pool}{listed([*layer, slots])}"
    old = b.let(own, x.dtype, x.shape)
    new = b.let(f"{work(b, x.dtype, x.shape).format(old)} * 0.5 + {x}", x.dtype, x.shape)
    b.add(f"{own} = {new}", pool, is_write=True)
    if b.chance(0.7):
        b.let(f"{b.pick([new, old, own])} * {x} * 0.5", x.dtype, x.shape)


@move("writes", 1)
def paged_write(b: Builder) -> None:
    require(not b.loops and not b.windows)
    x = b.operand(least_rank=1)
    pages, page, between = b.extent(9), Extent.of(b.pick([2, 5, 16, 128])), b.between(0, min(x.rank - 1, 1))
    slots = index_tensor(b, x.shape[:1], pages * page, False)
    rest = x.shape[1:]
    cache = argument(b, "inout", x.dtype, (Extent.of(2), pages, *rest[:between], page, *rest[between:]))
    for half in b.random.sample([0, 1], b.between(1, 2)):
        index = listed([half, f"{slots} // {page}", *[":"] * between, f"{slots} % {page}"])
        b.add(f"{cache}{index} = {piece_for(b, cache, x.shape) if half else x}", cache, is_write=True)


@move("writes", 1.5)
def crossed_updates(b: Builder) -> None:
    """Inouts that are each replaced by what the others held, before or after their own updates."""
    require(not b.loops and not b.windows)
    x = b.operand(FLOATS, 1)
    targets = [argument(b, "inout", x.dtype, x.shape) for _ in range(b.between(2, 3))]
    sources = [x, *targets, *(b.let(target.name, x.dtype, x.shape) for target in targets if b.chance(0.6))]
    forms = ["{0}", "{0} + {1} * 0.5", f"{{0}}.flip({some_axis(b, x)}) - {{1}}"]
    forms += ["{0}.mT", "{0}.mT + {1}"] if x.rank > 1 and x.shape[-1] == x.shape[-2] else []
    for target in targets:
        value = b.pick(forms).format(b.pick(sources), b.pick(sources))
        value = work(b, x.dtype, x.shape).format(f"({value})") if b.chance(0.5) else value
        b.add(f"{target} = {value}", target, is_write=True)
        b.stage += b.staged and b.chance(0.2)
