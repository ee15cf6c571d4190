"""The moves that use quantised weights and caches, with a scale for a tensor, a row, a column, a group or a block."""

from dataclasses import dataclass

from builder import Builder, require
from moves import indices, move
from program import FLOATS, ONE, Extent, Shape, Value, listed

FP8 = ("f8e4m3", "f8e5m2")
# How far from 0 each type's values typically are, and their draw if it is not the default.
STORED = {"i8": (74, ""), "u8": (74, ""), "i4": (4.6, ""), "f4e2m1": (2.5, "normal(0, 2.5)")}
STORED |= dict.fromkeys(FP8, (60, "normal(0, 60)"))
SCHEMES = ("all all", "each all", "all each", "each group", "each group", "group each", "group group")


@dataclass(frozen=True)
class Axis:
    """Made of `count` groups of `size`, or of no known groups if that is 1."""

    count: Extent
    size: int = 1

    @property
    def length(self) -> Extent:
        return self.count * Extent.of(self.size)


def grouped_axis(b: Builder, most: int) -> Axis:
    size = b.pick([size for size in (2, 6, 8, 16, 32, 32, 64, 128) if size <= most])
    return Axis(b.extent(most // size), size)


def codes(b: Builder, batch: Shape, rows: Axis, columns: Axis, picks: str) -> tuple[str, float]:
    """A tensor that arithmetic takes, and the size of its values."""
    shape = (*batch, rows.length, columns.length)
    if columns.size % 8 == 0 and b.chance(0.3):
        dtype, count = b.pick([("i32", 8), ("u8", 2)])
        packed = (*shape[:-1], columns.count * Extent.of(columns.size // count))
        words = f"{b.input(dtype, packed, 'randint(-2147483648, 2147483647)' * (dtype == 'i32'))}{picks}"
        fields = f"({words}[..., None] >> arange({count}).int() * 4 & 15).flatten(-2)"
        halves = f"stack([{words} & 15, {words} >> 4], -1).flatten(-2).int()"
        forms = [f"{words}.view(i4)", f"{words}.view(f4e2m1).float()", f"({fields} - 8)"]
        return b.pick(forms + [f"({halves} - 8)"] * (dtype == "u8")), 4.6
    dtype = b.pick([*STORED, "i4"])
    size, draw = STORED[dtype]
    stored = f"{b.input(dtype, shape, draw)}{picks}"
    if dtype == "u8":
        return f"({stored}.int() - 128)", size
    return stored if dtype in ("i8", "i4") and b.chance(0.5) else f"{stored}.to({b.pick(['f32', *b.floats])})", size


def dequantised(b: Builder, dtype: str, batch: Shape, rows: Axis, columns: Axis, size: str, picks: str = "") -> str:
    """Matrices with values of this size. `picks` indexes the first axis of the batch."""
    text, spread = codes(b, batch, rows, columns, picks)
    has_batch = bool(batch) and b.chance(0.7)
    shape, entries, splits, merges = list(batch if has_batch else ()), ["..."], "", ""
    groups: dict[int, str] = {}  # for an entry, the group of each element along it
    for at, axis, scheme in zip((-2, -1), (rows, columns), b.pick(SCHEMES).split(), strict=True):
        entries.append("None" if scheme == "all" else ":")
        if scheme == "each":
            shape.append(axis.length)
        elif scheme == "group" and axis.size > 1 and axis.count.least:
            shape.append(axis.count)
            entries.append("None")
            splits += f".unflatten({at}, [{axis.count}, {axis.size}])"
            merges = f".flatten({at - 1}, {at}){merges}"
        elif scheme == "group":
            group = b.pick([3, 16, 32])
            shape.append(axis.length // group + ONE)
            groups[len(entries) - 1] = f"arange({axis.length}) // {group}"
    lookups = "".join(f".index_select({at - len(entries)}, {ids})" for at, ids in groups.items())

    def spread_out(values: Value) -> str:
        widened = ".float()" if values.dtype == "e8m0" else ""
        return f"{values}{picks * has_batch}{widened}{listed(entries)}{lookups}"

    draw = f"uniform({0.5 / spread:.3g} * {size}, {1.5 / spread:.3g} * {size})"
    scale = spread_out(b.input(b.pick([dtype, dtype, "f32", "e8m0"]), tuple(shape), draw))
    text += splits
    if b.chance(0.25):
        text = f"({text}.float() - {spread_out(b.input('u8', tuple(shape), 'randint(0, 4)'))})"
    return f"({text} * {scale}).to({dtype}){merges}"


def activations(b: Builder, rank: int | None = None) -> tuple[Value, Axis]:
    if b.chance(0.35):
        x = b.operand(FLOATS, 2)
        require(rank in (None, x.rank))
        return x, Axis(x.shape[-1])
    depth = grouped_axis(b, b.pick([128, 512, 1024]))
    return b.input(b.pick(b.floats), (*b.shape((rank or b.pick([2, 2, 3])) - 1, 130), depth.length)), depth


def weights(b: Builder, dtype: str, batch: Shape, depth: Axis, width: Axis) -> str:
    size = f"({depth.length} + 1) ** -0.5"
    if b.chance(0.65):
        return f"{dequantised(b, dtype, batch, width, depth, size)}.mT"
    return dequantised(b, dtype, batch, depth, width, size)


def some_width(b: Builder, most: int) -> Axis:
    return grouped_axis(b, most) if b.chance(0.5) else Axis(b.extent(most))


@move("dequantised", 4)
def dequantised_product(b: Builder) -> None:
    (x, depth), width = activations(b), some_width(b, 300)
    w = weights(b, x.dtype, x.shape[:-2] if b.chance(0.3) else (), depth, width)
    b.let(f"{x} @ {w}" if b.chance(0.8) else f"({w}.mT @ {x}.mT).mT", x.dtype, (*x.shape[:-1], width.length))


@move("dequantised", 2)
def dequantised_experts(b: Builder) -> None:
    require("grouped" in b.families)
    (x, depth), width, groups = activations(b, 2), some_width(b, 129), b.extent(5)
    ends = indices(b, (groups,), f"offsets({x.shape[0]})")
    b.let(
        f"grouped_matmul({x}, {weights(b, x.dtype, (groups,), depth, width)}, {ends})",
        x.dtype,
        (x.shape[0], width.length),
    )


@move("dequantised", 2.5)
def dequantised_pages(b: Builder) -> None:
    pool, page, depth, dtype = b.extent(17), some_width(b, 64), grouped_axis(b, 128), b.pick(b.floats)
    require(pool.least)
    batch, count = b.extent(5), b.extent(5)
    table = indices(b, (batch, count), f"randint(0, {pool.surely})")
    length = count * page.length

    def pages() -> Value:
        if b.chance(0.7):
            gathered = dequantised(b, dtype, (pool,), page, depth, "1", f"[{table}]")
        else:
            gathered = f"{dequantised(b, dtype, (pool,), page, depth, '1')}[{table}]"
        return b.let(f"{gathered}.flatten(1, 2)", dtype, (batch, length, depth.length))

    keys = pages()
    if b.chance(0.7):
        q = b.input(dtype, (batch, b.extent(17), depth.length))
        scores = b.let(f"{q} @ {keys}.mT * ({depth.length} + 1) ** -0.5", dtype, (*q.shape[:2], length))
        if b.chance(0.6):
            b.let(f"softmax({scores}, -1) @ {pages()}", dtype, q.shape)


@move("dequantised", 2.5)
def narrow_product(b: Builder) -> None:
    """Both operands are quantised, so the scales follow the product."""
    rows, depth, width = b.extent(130), b.extent(513), b.extent(300)
    dtypes = FP8 if b.chance(0.7) else ("i8", "i4")
    left, right = b.pick(dtypes), b.pick(dtypes)
    x = str(b.input(left, (rows, depth), STORED[left][1]))
    if b.chance(0.3):
        x = f"({b.input(b.pick(b.floats), (rows, depth))} * {4 if left == 'i4' else 64}).to({left})"
    groups = (b.extent(5),) if b.chance(0.3, "grouped") else ()
    is_transposed = b.chance(0.6)
    matrix = (width, depth) if is_transposed else (depth, width)
    w = f"{b.input(right, (*groups, *matrix), STORED[right][1])}{'.mT' * is_transposed}"
    product = f"grouped_matmul({x}, {w}, {indices(b, groups, f'offsets({rows})')})" if groups else f"({x} @ {w})"
    size = f"{1 / STORED[left][0] / STORED[right][0]:.3g} * ({depth} + 1) ** -0.5"
    scale = b.input("f32", b.pick([(), (rows, ONE), (width,)]), f"uniform(0.5 * {size}, {size})")
    b.let(f"{product} * {scale}", "f32", (rows, width))
