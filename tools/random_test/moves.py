"""Each move adds one well-typed operation to a program. They keep values near 1, so few are ill-conditioned."""

import math
from collections.abc import Callable, Collection
from dataclasses import replace

from builder import MOST_ELEMENTS, Builder, Unsuitable, promoted, require, require_fits, with_axis
from program import FLOATS, INTEGERS, ONE, Extent, Shape, Value, elements, listed

Move = Callable[[Builder], object]
MOVES: list[tuple[str, float, Move]] = []
NUMBERS = FLOATS + INTEGERS


def move(family: str, weight: float) -> Callable[[Move], Move]:
    def register(function: Move) -> Move:
        MOVES.append((family, weight, function))
        return function

    return register


def make_move(b: Builder, families: Collection[str], attempts: int = 1) -> None:
    """With more attempts at each, moves that seldom apply are no rarer than their weights say."""
    moves = [(weight, move) for family, weight, move in MOVES if family in families]
    while True:
        chosen = b.random.choices([move for _, move in moves], [weight for weight, _ in moves])[0]
        for _ in range(attempts):
            nodes = list(b.nodes)
            try:
                chosen(b)
                return
            except Unsuitable:
                b.nodes = nodes


def product(shape: Shape) -> Extent:
    return math.prod(shape, start=ONE)


def numbers(b: Builder) -> tuple[str, ...]:
    return NUMBERS if "integers" in b.families else FLOATS


def some_axis(b: Builder, x: Value) -> int:
    return x.rank - 1 if b.chance(0.4) else b.between(0, x.rank - 1)


def summed_type(x: Value) -> str:
    return x.dtype if x.is_float else "i64"


# Elementwise


@move("elementwise", 8)
def function(b: Builder) -> None:
    x = b.operand(FLOATS)
    forms = ["tanh({})", "sigmoid({})", "erf({})", "sin({})", "cos({})", "silu({})", "gelu({})", "softplus({})"]
    forms += ["exp(-abs({}))", "exp({}.clamp(max=1))", "log(abs({}) + 0.5)", "sqrt(abs({}) + 0.1)", "1 - {} / 3"]
    forms += ["rsqrt({0} * {0} + 0.5)", "reciprocal(abs({}) + 1)", "{} ** 2 * 0.25", "(abs({}) + 0.5) ** 0.7"]
    forms += ['F.gelu({}, approximate="tanh")', "{} * 0.5 + 0.25", "2 ** {}.clamp(-2, 1)"]
    b.let(b.pick(forms).format(x), x.dtype, x.shape)


@move("elementwise", 3)
def exact_function(b: Builder) -> None:
    x = b.operand(FLOATS)
    forms = ["-{}", "abs({})", "relu({})", "{}.clamp(-1, 0.5)", "maximum({}, -0.5)"]
    forms += ["floor({} * 2)", "round({} * 2) * 0.5"] if x.exact else []
    b.let(b.pick(forms).format(x), x.dtype, x.shape, x.exact)


@move("elementwise", 10)
def arithmetic(b: Builder) -> None:
    x = b.operand(FLOATS)
    y, shape = b.partner(x, b.floats)
    x, y = (y, x) if b.chance(0.3) else (x, y)
    form = b.pick(["{} + {}", "{} - {}", "{} * {} * 0.5", "{} / (abs({}) + 1)", "maximum({}, {})", "minimum({}, {})"])
    b.let(form.format(x, y), promoted(x, y), shape)


@move("elementwise", 0.4)
def many_inputs(b: Builder) -> None:
    x = b.operand(FLOATS)
    require(elements(x.shape) <= 20_000)
    terms = [b.input(x.dtype, x.shape) for _ in range(b.between(8, 12))]
    b.let(f"({x} + {' + '.join(map(str, terms))}) * 0.25", x.dtype, x.shape)
    for term in terms if b.chance(0.5) else []:
        b.let(f"{term} - {x}", x.dtype, x.shape)


@move("elementwise", 1)
def scale_by_dim(b: Builder) -> None:
    x = b.operand(FLOATS, 1)
    b.let(f"{x} * (0.5 + {b.pick(x.shape)} ** -0.5)", x.dtype, x.shape)


def positions(x: Value, axis: int) -> str:
    return f"arange({x.shape[axis]}){listed([':'] + ['None'] * (x.rank - 1 - axis))}"


def position_mask(b: Builder, x: Value) -> Value:
    """A threshold or a diagonal, on any axes, that may lie partly or wholly outside the tensor."""
    axes = b.random.sample(range(x.rank), min(b.between(1, 2), x.rank))
    axes = list(range(x.rank))[-2:] if b.chance(0.4) else axes
    bound = str(b.pick([0, 0, b.between(-3, 3), b.between(-2, x.shape[axes[0]].typical + 2)]))
    if len(axes) == 2:
        bound += f" {b.pick(['+', '+', '+', '-', '+ 2 *'])} {positions(x, axes[1])}"
    shape = [extent if axis in axes else ONE for axis, extent in enumerate(x.shape)][min(axes) :]
    return b.let(f"{positions(x, axes[0])} {b.pick(['<', '<=', '>', '>=', '=='])} {bound}", "bool", shape)


def mask_for(b: Builder, x: Value) -> tuple[Value, Shape]:
    if x.rank and b.chance(0.5):
        return position_mask(b, x), x.shape
    if b.chance(0.3):
        return b.partner(x, ["bool"])
    y, shape = b.partner(x, b.floats, exact=True)
    return b.let(f"{y} {b.pick(['<', '<=', '>', '>=', '!='])} 0.25", "bool", y.shape), shape


@move("elementwise", 5)
def select(b: Builder) -> None:
    x = b.operand(numbers(b))
    mask, shape = mask_for(b, x)
    y = b.of_type(x.dtype, x.shape)
    forms = [f"where({mask}, {x}, {y})", f"where(~{mask}, 1, {x})", f"{x} * {mask}"]
    forms += [f"{x}.masked_fill({mask}, -2)"] * 2 if shape == x.shape else []
    b.let(b.pick(forms), x.dtype, shape, x.exact and y.exact)


@move("elementwise", 1.5)
def compare(b: Builder) -> None:
    x = b.operand(numbers(b), exact=True)
    y, shape = b.partner(x, [x.dtype], exact=True)
    b.let(f"{x} {b.pick(['<', '<=', '>', '>=', '==', '!='])} {y}", "bool", shape)


@move("elementwise", 1)
def logic(b: Builder) -> None:
    x = b.operand(["bool"])
    y, shape = b.partner(x, ["bool"])
    b.let(b.pick(["{} & {}", "{} | {}", "~{} & {}"]).format(x, y), "bool", shape)


@move("elementwise", 1.5)
def constant(b: Builder) -> None:
    x = b.operand(numbers(b), 1)
    shape, last = listed(x.shape), x.shape[-1]
    forms = [
        f"{x} + zeros({shape}, {x.dtype})",
        f"{x} - ones({shape}, {x.dtype})",
        f"full([{last}], 2, {x.dtype}) - {x}",
    ]
    forms += [f"{x} + arange({last}) / {last}"] if x.is_float and x.dtype == "f32" else []
    if x.rank >= 2:
        forms += [f"{name}({x}, {b.between(-2, 2)})" for name in ("tril", "triu")]
        forms += [f"{x} + eye({last}, {x.dtype})"] if x.shape[-2] == last else []
    b.let(b.pick(forms), x.dtype, x.shape)


# Types


@move("casts", 3)
def to_float(b: Builder) -> None:
    x, dtype = b.operand(), b.pick(b.floats)
    source = f"({x} % 7)" if x.dtype in INTEGERS else str(x)
    if b.chance(0.3):
        result = Value(b.name("v"), dtype, x.shape, x.exact)
        b.add(f"{result}: {dtype}{listed(x.shape) if b.chance(0.5) else ''} = {source}", result)
    else:
        b.let(f"{source}.to({dtype})", dtype, x.shape, x.exact)


@move("integers", 2)
def to_integer(b: Builder) -> None:
    x, dtype = b.operand(exact=True), b.pick([*INTEGERS, "bool"])
    b.let(
        f"({x} * {b.pick([2, 64, 1024])}).to({dtype})" if x.is_float and x.dtype != "f16" else f"{x}.to({dtype})",
        dtype,
        x.shape,
    )


@move("integers", 4)
def integer_arithmetic(b: Builder) -> None:
    x = b.operand(INTEGERS)
    y, shape = b.partner(x, INTEGERS)
    if x.dtype == "i32" and b.chance(0.3):
        y, shape = b.input("i32", x.shape, "randint(-2147483647, 2147483647)"), x.shape
    dtype = promoted(x, y)
    forms = ["{} - {}", "maximum({}, {})", "minimum(abs({}), -{})", "{1} // ({0} % 5 + 1)", "{1} % ({0} % 9 - 10)"]
    forms += ["{} // 3 + {} % 16", "{} + {}", "{} * {}"]
    b.let(b.pick(forms).format(x, y), dtype, shape)


@move("integers", 1)
def mixed_arithmetic(b: Builder) -> None:
    x = b.operand(FLOATS)
    y, shape = b.partner(x, INTEGERS)
    b.let(b.pick(["{} + {} % 3", "{} * ({} > 0)"]).format(x, y), x.dtype, shape)


# Views


@move("views", 4)
def permute(b: Builder) -> None:
    x = b.operand(least_rank=2)
    order = b.random.sample(range(x.rank), x.rank)
    text = f"{x}.permute({', '.join(map(str, order))})"
    if b.chance(0.5):
        first, second = (x.rank - 2, x.rank - 1) if b.chance(0.5) else order[:2]
        order = [second if axis == first else first if axis == second else axis for axis in range(x.rank)]
        text = f"{x}.mT" if first + second == 2 * x.rank - 3 else f"{x}.transpose({first}, {b.spelled(second, x.rank)})"
    b.view(text + (".contiguous()" if b.chance(0.1) else ""), x, [x.shape[axis] for axis in order])


def subscript(b: Builder, extent: Extent) -> tuple[str, Shape]:
    if b.chance(0.15):
        return str(b.between(-extent.least, extent.least - 1)), ()
    if b.chance(0.15) and extent.is_fixed:
        first, end = (b.between(-extent.least - 3, extent.least + 3) for _ in range(2))
        count = len(range(extent.least)[first:end])
        require(count or "empty" in b.families)
        return f"{first}:{end}", (Extent.of(count),)
    if b.chance(0.2):
        halves = ((n + 1) // 2 for n in (extent.least, extent.typical, extent.most))
        return f"{extent} // 2:", (Extent(f"({extent} - {extent} // 2)", *halves),)
    spare = max(extent.least - 1, 0)
    start = b.between(0, min(spare, 9))
    trimmed = b.between(0, min(spare - start, 5))
    step = b.pick([1, 1, 1, 2, 2, 3, 7])
    length = extent - (start + trimmed)
    text = f"{start or ''}:{-trimmed or ''}"
    return (text, (length,)) if step == 1 else (f"{text}:{step}", ((length + Extent.of(step - 1)) // step,))


@move("views", 4)
def slice_axes(b: Builder) -> None:
    x = b.operand(least_rank=1)
    chosen = some_axis(b, x)
    parts = [
        subscript(b, extent) if axis == chosen or b.chance(0.2) else (":", (extent,))
        for axis, extent in enumerate(x.shape)
    ]
    if b.chance(0.2):
        parts.insert(b.between(0, x.rank), ("None", (ONE,)))
    b.view(f"{x}{listed(text for text, _ in parts)}", x, [extent for _, shape in parts for extent in shape])


@move("views", 2)
def merge_axes(b: Builder) -> None:
    x = b.operand(least_rank=2)
    first = b.between(0, x.rank - 2)
    last = b.between(first + 1, x.rank - 1)
    shape = (*x.shape[:first], product(x.shape[first : last + 1]), *x.shape[last + 1 :])
    b.view(f"{x}.flatten({first}, {last})" if b.chance(0.5) else f"{x}.reshape({listed(shape)})", x, shape)


@move("views", 2)
def split_axis(b: Builder) -> None:
    x = b.operand(least_rank=1)
    axis = some_axis(b, x)
    extent = x.shape[axis]
    steps = {dim.name: dim.step for dim in b.dims}
    multiple = extent.least if extent.is_fixed else steps.get(extent.text, 1)
    factor = b.pick([factor for factor in range(2, 65) if multiple % factor == 0])
    parts = b.random.sample([extent // factor, Extent.of(factor)], 2)
    b.view(f"{x}.view({listed(with_axis(x.shape, axis, *parts))})", x, with_axis(x.shape, axis, *parts))


@move("views", 1.5)
def regroup(b: Builder) -> None:
    """A reshape that no axis survives."""
    x = b.operand(least_rank=2)
    shape = b.random.sample(x.shape, x.rank)
    b.view(f"{x}.reshape({listed(shape)})", x, shape)


@move("views", 2)
def unit_axis(b: Builder) -> None:
    x = b.operand()
    if ONE in x.shape and b.chance(0.5):
        axis = x.shape.index(ONE)
        b.view(f"{x}.squeeze({axis})", x, with_axis(x.shape, axis))
        return
    axis, extent = b.between(0, x.rank), ONE if b.chance(0.4) else b.extent(33)
    shape = (*x.shape[:axis], extent, *x.shape[axis:])
    b.view(f"{x}.unsqueeze({axis})" + ("" if extent == ONE else f".expand({listed(shape)})"), x, shape)


@move("views", 1)
def repeat(b: Builder) -> None:
    x = b.operand(least_rank=1)
    axis, times = some_axis(b, x), b.pick([2, 3, 4, 8])
    b.view(f"{x}.repeat_interleave({times}, dim={axis})", x, with_axis(x.shape, axis, x.shape[axis] * Extent.of(times)))


@move("views", 2)
def concatenate(b: Builder) -> None:
    x = b.operand(least_rank=1)
    axis = some_axis(b, x)
    lengths = [x.shape[axis] if b.chance(0.5) else b.extent(65) for _ in range(b.between(1, 3))]
    pieces = [x, *(b.of_type(x.dtype, with_axis(x.shape, axis, length)) for length in lengths)]
    b.random.shuffle(pieces)
    shape = with_axis(x.shape, axis, sum(lengths, x.shape[axis]))
    b.let(f"cat({listed(pieces)}, dim={b.spelled(axis, x.rank)})", x.dtype, shape, all(piece.exact for piece in pieces))


@move("views", 1)
def stack(b: Builder) -> None:
    x = b.operand()
    axis = b.between(0, x.rank)
    pieces = [x, *(b.of_type(x.dtype, x.shape) for _ in range(b.between(1, 2)))]
    shape = (*x.shape[:axis], Extent.of(len(pieces)), *x.shape[axis:])
    b.let(f"stack({listed(pieces)}, dim={axis})", x.dtype, shape, all(piece.exact for piece in pieces))


# Reductions


def reduced(shape: Shape, axes: list[int], keep: bool) -> list[Extent]:
    return [ONE if axis in axes else extent for axis, extent in enumerate(shape) if keep or axis not in axes]


@move("reductions", 9)
def reduce(b: Builder) -> None:
    x = b.operand(least_rank=1)
    axes = [some_axis(b, x)] if b.chance(0.6) else b.random.sample(range(x.rank), b.between(1, x.rank))
    keep, count = b.chance(0.6), product(tuple(x.shape[axis] for axis in axes))
    where = f"dim={listed(b.spelled(axis, x.rank) for axis in axes)}, keepdim={keep}"
    shape = reduced(x.shape, axes, keep)
    if b.chance(0.35):
        b.let(f"{x}.{b.pick(['amax', 'amin'])}({where})", x.dtype, shape, x.exact)
    elif x.is_float:
        forms = [f"{x}.sum({where}) / {count} ** 0.75", f"{x}.mean({where})", f"{x}.logsumexp({where}) * 0.25"]
        b.let(b.pick([*forms, f"{x}.var({where}, correction={int(count.least > 1)})"]), x.dtype, shape)
    else:
        b.let(f"{x if x.dtype in ('bool', 'i8') else f'({x} % 1000)'}.sum({where})", "i64", shape)


@move("reductions", 2)
def argmax(b: Builder) -> None:
    x = b.operand(numbers(b), 1, exact=True)
    axis, keep = some_axis(b, x), b.chance(0.5)
    require(x.shape[axis].least)
    b.let(f"{x}.argmax(dim={axis}, keepdim={keep})", "i64", reduced(x.shape, [axis], keep))


@move("reductions", 2)
def cumsum(b: Builder) -> None:
    x = b.operand(least_rank=1)
    axis = some_axis(b, x)
    source = f"({x} % 1000)" if x.dtype in ("i32", "i64") else x
    b.let(
        f"{source}.cumsum(dim={axis})" + (f" / {x.shape[axis]} ** 0.75" if x.is_float else ""), summed_type(x), x.shape
    )


@move("reductions", 4)
def layer(b: Builder) -> None:
    x = b.operand(FLOATS, 1)
    axis, trailing = b.spelled(some_axis(b, x), x.rank), x.shape[-b.pick([1, 1, 2]) :]
    weight = b.input(x.dtype, trailing, "normal(1, 0.1)") if b.chance(0.5) else None
    forms = [
        f"softmax({x}, dim={axis})",
        f"log_softmax({x}, dim={axis}) * 0.25",
        f"{x} - {x}.amax(dim={axis}, keepdim=True)",
        f"exp(-{x}.amax(dim={axis}, keepdim=True) + {x})",
        f"exp({x} * 0.3 - 0.3 * {x}.amax(dim={axis}).unsqueeze({axis}))",
        f"exp(-0.5 * (-(-{x}).amin(dim={axis}, keepdim=True) - {x}))",
    ]
    forms += [f"{name}({x}, {listed(trailing)}, {weight}, eps=0.1)" for name in ("layer_norm", "rms_norm")]
    b.let(b.pick(forms), x.dtype, x.shape)


# Products


def keeping_size(depth: Extent) -> str:
    """Weights that give a sum of this many terms the size of one."""
    return f"normal(0, {depth} ** -0.5)" if depth.most else ""


def factor(b: Builder, dtype: str, batch: Shape, rows: Extent, columns: Extent, depth: Extent) -> str:
    draw = keeping_size(depth) if dtype in FLOATS else ""
    if b.chance(0.4):
        return f"{b.input(dtype, (*batch, columns, rows), draw)}.mT"
    return str(b.input(dtype, (*batch, rows, columns), draw))


def product_type(x: Value) -> str:
    return x.dtype if x.is_float else "i32"


def multiplicand(b: Builder, least_rank: int) -> Value:
    return b.operand(("i8",) if b.chance(0.12, "integers") else FLOATS, least_rank)


@move("products", 7)
def matmul(b: Builder) -> None:
    x = multiplicand(b, 2)
    *leading, rows, columns = x.shape
    batch = tuple(ONE if b.chance(0.3) else extent for extent in leading)[b.pick([0, 0, 1, x.rank]) :]
    if b.chance(0.7):
        other = b.extent(
            min(300, MOST_ELEMENTS // elements([*leading, rows]), MOST_ELEMENTS // elements([*batch, columns]))
        )
        b.let(f"{x} @ {factor(b, x.dtype, batch, columns, other, columns)}", product_type(x), (*leading, rows, other))
    else:
        other = b.extent(
            min(300, MOST_ELEMENTS // elements([*leading, columns]), MOST_ELEMENTS // elements([*batch, rows]))
        )
        b.let(f"{factor(b, x.dtype, batch, other, rows, rows)} @ {x}", product_type(x), (*leading, other, columns))


@move("products", 2)
def matmul_of_values(b: Builder) -> None:
    x = multiplicand(b, 2)
    y = b.of_type(x.dtype, x.shape)
    *batch, rows, columns = x.shape
    text, size, depth = (f"{x} @ {y}.mT", rows, columns) if b.chance(0.5) else (f"{x}.mT @ {y}", columns, rows)
    b.let(text + (f" / {depth} ** 0.75" if x.is_float else ""), product_type(x), (*batch, size, size))


@move("products", 1.5)
def matmul_with_vector(b: Builder) -> None:
    x = multiplicand(b, 1)
    axis = x.rank - 2 if x.rank >= 2 and b.chance(0.5) else x.rank - 1
    vector = b.input(x.dtype, (x.shape[axis],), keeping_size(x.shape[axis]) if x.is_float else "")
    b.let(f"{x} @ {vector}" if axis == x.rank - 1 else f"{vector} @ {x}", product_type(x), with_axis(x.shape, axis))


@move("products", 1.5)
def linear(b: Builder) -> None:
    x, width = b.operand(FLOATS, 1), b.extent(300)
    weight = b.input(x.dtype, (width, x.shape[-1]), keeping_size(x.shape[-1]))
    b.let(f"linear({x}, {weight}, {b.input(x.dtype, (width,))})", x.dtype, (*x.shape[:-1], width))


@move("products", 1.5)
def summed_product(b: Builder) -> None:
    x = b.operand(FLOATS, 2)
    axis, width = some_axis(b, x), b.extent(min(100, MOST_ELEMENTS // max(elements(x.shape), 1)))
    place, depth = b.between(0, x.rank), x.shape[axis]
    others = [extent if at == axis or b.chance(0.25) else ONE for at, extent in enumerate(x.shape)]
    others.insert(place, width)
    factors = [f"{x}.unsqueeze({place})", str(b.input(x.dtype, tuple(others), keeping_size(depth)))]
    shape, axis = (*x.shape[:place], width, *x.shape[place:]), axis + (place <= axis)
    if b.chance(0.4):
        factors.append(b.pick(["0.5", str(b.input(x.dtype, tuple(e if b.chance(0.3) else ONE for e in shape)))]))
    b.random.shuffle(factors)
    require_fits(shape)
    b.let(f"({' * '.join(factors)}).sum({axis})", x.dtype, with_axis(shape, axis))


@move("products", 1)
def attention(b: Builder) -> None:
    q = b.operand(FLOATS, 2)
    *batch, rows, depth = q.shape
    length = b.extent(300)
    k, v = (b.of_type(q.dtype, (*batch, length, depth)) for _ in range(2))
    scores = b.let(f"{q} @ {k}.mT * {depth} ** -0.5", q.dtype, (*batch, rows, length))
    if b.chance(0.5):
        scores = b.let(f"{scores}.masked_fill(arange({length}) > arange({rows})[:, None], -inf)", q.dtype, scores.shape)
    b.let(f"softmax({scores}, dim=-1) @ {v}", q.dtype, q.shape)


@move("grouped", 1)
def grouped_matmul(b: Builder) -> None:
    x = multiplicand(b, 2)
    require(x.rank == 2)
    (rows, depth), groups, width = x.shape, b.extent(9), b.extent(129)
    weights = b.input(x.dtype, (groups, depth, width), keeping_size(depth) if x.is_float else "")
    ends = b.input(b.pick(["i32", "i64"]), (groups,), f"offsets({rows})")
    b.let(f"grouped_matmul({x}, {weights}, {ends})", product_type(x), (rows, width))


@move("inverse", 0.5)
def inverse(b: Builder) -> None:
    size = b.extent(129)
    x = b.of_type(b.pick(b.floats), (*b.shape(b.between(0, 2), 6), size, size))
    b.let(f"inverse_unit_lower({x} / ({size} + 1))", x.dtype, x.shape)


# Indexing and ordering


def indices(b: Builder, shape: Shape, draw: str) -> Value:
    return b.input(b.pick(["i32", "i64"]), shape, draw)


@move("indexing", 2)
def take(b: Builder) -> None:
    x = b.operand(least_rank=1)
    require(x.shape[0].least)
    ids = indices(b, b.shape(b.between(1, 2), 300), f"randint(-{x.shape[0].surely}, {x.shape[0].surely})")
    b.view(f"{x}[{ids}]", x, ids.shape + x.shape[1:])


@move("indexing", 2)
def gather(b: Builder) -> None:
    x = b.operand(least_rank=1)
    axis = some_axis(b, x)
    require(x.shape[axis].least)
    index = indices(
        b, with_axis(x.shape, axis, ONE if b.chance(0.3) else b.extent(300)), f"randint(0, {x.shape[axis].surely})"
    )
    b.view(f"{x}.gather({b.spelled(axis, x.rank)}, {index})", x, index.shape)


def scattered(b: Builder, base: str, source: Value, axis: int, size: Extent) -> str:
    """Some of the indices are out of range, which marks padding."""
    count = source.shape[axis]
    if source.dtype == "bool" or b.chance(0.5):
        return f"index_copy({base}, {axis}, {indices(b, (count,), f'distinct(-1, {size} + {count})')}, {source})"
    return f"index_add({base}, {axis}, {indices(b, (count,), f'randint(-1, {size} + {count} // 4 + 1)')}, {source})"


@move("scatter", 2)
def scatter(b: Builder) -> None:
    source = b.operand(least_rank=1)
    axis = 0 if b.chance(0.6) else some_axis(b, source)
    size = source.shape[axis] if b.chance(0.5) else b.extent(300)
    shape = with_axis(source.shape, axis, size)
    if b.chance(0.3):
        cache = Value(b.name("c"), source.dtype, shape)
        b.add(f"{cache} = {scattered(b, cache.name, source, axis, size)}", cache, role="inout")
    else:
        base = f"zeros({listed(shape)}, {source.dtype})" if b.chance(0.3) else b.of_type(source.dtype, shape).name
        b.let(scattered(b, base, source, axis, size), source.dtype, shape)


@move("sort", 2.5)
def sort(b: Builder) -> None:
    x = b.operand(numbers(b), 1, exact=True)
    axis = some_axis(b, x)
    call, shape = f"sort({x}, dim={axis}, descending={b.chance(0.5)})", x.shape
    if b.chance(0.6):
        count = b.between(1, min(x.shape[axis].least, b.pick([8, 100])))
        call, shape = f"topk({x}, {count}, dim={axis})", with_axis(x.shape, axis, Extent.of(count))
    values = replace(x, name=b.name("v"), shape=shape)
    positions = Value(b.name("v"), "i64", shape, True, f"randint(0, {x.shape[axis]})")
    b.add(f"{values}, {positions} = {call}", values, positions)
    if b.chance(0.3):
        other = b.of_type(b.any_dtype(), x.shape)
        b.view(f"{other}.gather({axis}, {positions})", other, shape)
