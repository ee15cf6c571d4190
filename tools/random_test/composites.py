"""The moves that call the prelude's larger functions: einsum, scatters, products, searches and losses."""

from builder import Builder, require, with_axis
from moves import keeping_size, move, numbers, product, reduced, some_axis, summed_type
from program import FLOATS, Extent, elements


@move("composites", 1.5)
def inverse_function(b: Builder) -> None:
    x = b.operand(FLOATS)
    forms = ["atan({})", "asinh({})", "asin({}.clamp(-0.9, 0.9))", "acos(tanh({}) * 0.9)", "atanh(sin({}) * 0.8)"]
    forms += ["sinh({}.clamp(-2, 2))", "cosh({}.clamp(-2, 2))", "acosh(abs({}) + 1.2)", "atan2(1, {})"]
    b.let(b.pick(forms).format(x), x.dtype, x.shape)


@move("composites", 2)
def einsum(b: Builder) -> None:
    x = b.operand(FLOATS, 1)
    sizes = dict(zip("abcdefgh", x.shape, strict=False))
    mine = list(sizes)
    shared = b.random.sample(mine, b.between(0, min(x.rank, 3)))
    summed = [letter for letter in mine if b.chance(0.7 if letter in shared else 0.1)]
    sizes |= {letter: b.extent(33) for letter in "yz"[: b.between(0, 2)]}
    require(elements(sizes.values()) <= 5_000_000)
    others, kept = [*shared, *list(sizes)[x.rank :]], [letter for letter in sizes if letter not in summed]
    b.random.shuffle(others)
    b.random.shuffle(kept)
    draw = keeping_size(product(tuple(sizes[letter] for letter in summed)))
    y = b.input(x.dtype, tuple(sizes[letter] for letter in others), draw)
    equation = f"{''.join(mine)},{''.join(others)}->{''.join(kept)}"
    b.let(f"einsum({equation!r}, {x}, {y})", x.dtype, [sizes[letter] for letter in kept])


@move("composites", 1)
def roll_or_flip(b: Builder) -> None:
    x = b.operand(least_rank=1)
    axis = some_axis(b, x)
    b.view(b.pick([f"{x}.roll({b.between(-9, 9)}, {axis})", f"{x}.flip({axis})"]), x, x.shape)


@move("composites", 0.7)
def diagonal(b: Builder) -> None:
    x = b.operand(least_rank=2)
    first, second = b.random.sample(range(x.rank), 2)
    offset = b.between(0, min(x.shape[second].least, 2))
    rows, columns = x.shape[first], x.shape[second] - offset
    bounds = map(min, (rows.least, rows.typical, rows.most), (columns.least, columns.typical, columns.most))
    shape = [*reduced(x.shape, [first, second], False), Extent(f"min({rows}, {columns})", *bounds)]
    b.view(f"{x}.diagonal({offset}, {first}, {second})", x, shape)


@move("composites", 1.5)
def multiply_along(b: Builder) -> None:
    x = b.operand(numbers(b), 1)
    axis = some_axis(b, x)
    require(x.is_float or x.shape[axis].most <= 300)
    factors = f"(1 + tanh({x}.float()) / ({x.shape[axis]} + 1))" if x.is_float else f"({x} | 1)"
    dtype = "f32" if x.is_float else summed_type(x)
    if b.chance(0.5):
        b.let(f"{factors}.prod({axis})", dtype, with_axis(x.shape, axis))
    else:
        b.let(f"{factors}.cumprod({axis})", dtype, x.shape)


@move("composites", 0.5)
def running_extreme(b: Builder) -> None:
    x = b.operand(numbers(b), 1)
    call = f"{x}.{b.pick(['cummax', 'cummin'])}({some_axis(b, x)})"
    if x.exact and b.chance(0.4):
        b.let(f"{call}.indices", "i64", x.shape)
    else:
        b.let(f"{call}.values", x.dtype, x.shape, x.exact)


@move("composites", 1.5)
def scatter(b: Builder) -> None:
    x = b.operand(numbers(b), 1)
    axis = some_axis(b, x)
    shape = with_axis(x.shape, axis, b.extent(33))
    require(x.shape[axis].least and elements(shape) <= 20_000 and product(x.shape).most < 2**31 > product(shape).most)
    index = b.input(b.pick(["i32", "i64"]), shape, f"randint(-1, {x.shape[axis].surely} + 1)")
    operands = f"{x}, {axis}, {index}, {b.of_type(x.dtype, shape)}"
    forms = [f"scatter({operands})", f"scatter_add({operands})"]
    forms += [f"scatter_reduce({operands}, {b.pick(['mean', 'amax', 'amin'])!r}, {b.chance(0.5)})"]
    b.let(b.pick(forms), x.dtype, x.shape)


@move("composites", 0.4)
def bincount(b: Builder) -> None:
    x, bins = b.operand(["i32", "i64"], 1), b.extent(300)
    require(bins.least and elements(x.shape) <= 20_000 and product(x.shape).most < 2**31)
    b.let(f"bincount({x}.flatten() % {bins}, minlength={bins})", "i64", [bins])


@move("composites", 0.7)
def searchsorted(b: Builder) -> None:
    x = b.operand(FLOATS, 1, exact=True)
    length, is_shared = b.extent(1031), b.chance(0.5)
    require(elements(x.shape) <= 5_000)
    sequence = b.input(x.dtype, (length,) if is_shared else (*x.shape[:-1], length))
    b.let(f"searchsorted({sequence}.sort().values, {x}, right={b.chance(0.5)})", "i64", x.shape)


@move("composites", 1)
def cross_entropy(b: Builder) -> None:
    x = b.operand(FLOATS, 2)
    require(x.shape[1].least)
    shape, reduction = with_axis(x.shape, 1), b.pick(["none", "mean"])
    target = b.input(b.pick(["i32", "i64"]), shape, f"randint(0, {x.shape[1].surely})")
    weight = b.input(x.dtype, x.shape[1:2], "uniform(0.5, 1.5)") if b.chance(0.3) else None
    options = f"ignore_index={b.pick([-100, 1])}, reduction={reduction!r}, label_smoothing={b.pick([0, 0, 0.1])}"
    b.let(f"cross_entropy({x}, {target}, {weight}, {options}) * 0.25", x.dtype, shape if reduction == "none" else [])
