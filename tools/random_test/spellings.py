"""The moves that spell work in loops, slices and transposes, which the graph passes put into one form."""

from builder import MOST_RANK, Builder, require, with_axis
from moves import factor, move, some_axis
from program import FLOATS, ONE, Extent, Shape, Value, listed


def work(b: Builder, dtype: str, shape: Shape, mixes: bool = True) -> str:
    """A formula in `{0}` that keeps its shape. Unless it `mixes`, it treats each element alone."""
    text = "{0}"
    for _ in range(b.between(1, 3)):
        forms = ["tanh(@)", "(@ * 0.5 + 0.25)", "relu(@)", "(@ - sin({0}))"]
        if shape and mixes:
            axis, width = b.between(0, len(shape) - 1), shape[-1]
            forms += [
                f"softmax(@, {axis})",
                f"({{0}} - @.mean({axis}, keepdim=True))",
                f"(tanh(@).cumsum({axis}) / 300)",
            ]
            forms += [f"(@ * {b.input(dtype, (width,), 'uniform(-1, 1)')})", f"(@ + sin(arange({width}) % 5))"]
            forms += ["@.sort(-1).values"] * (width.typical <= 300 and "sort" in b.families)
            if width.typical <= 129 and "products" in b.families:
                forms += [f"tanh(matmul(promote(@, {dtype}), {factor(b, dtype, (), width, width, width)}))"] * 4
        text = b.pick(forms).replace("@", text)
    return f"promote({text}, {dtype})"


def along(axis: int, *entries: str) -> str:
    return listed([":"] * axis + list(entries))


def blocks_of(b: Builder, x: Value, axis: int) -> tuple[str, str, str, Shape]:
    """A loop's variable, its range, the subscript of an item along the axis, and the item's shape."""
    name, length = b.name("at"), x.shape[axis]
    if b.chance(0.5) and length.typical <= 65:
        first = int(length.least > 0 and b.chance(0.2))
        return name, f"range({first}, {length})", name, with_axis(x.shape, axis)
    size = b.pick([size for size in (1, 2, 3, 8, 16, 100) if 1 < length.typical // size <= 65])
    shape = with_axis(x.shape, axis, Extent.of(size))
    return name, f"range({length} // {size})", f"{name} * {size}:({name} + 1) * {size}", shape


def loop_text(headers: list[tuple[str, str]], body: list[str]) -> list[str]:
    for name, bounds in reversed(headers):
        body = [f"for {name} in {bounds} {{", *("  " + line for line in body), "}"]
    return body


@move("spellings", 3)
def independent_loop(b: Builder) -> None:
    """One loop or two, which collect, accumulate or scan."""
    x = b.operand(FLOATS, 1)
    axis = some_axis(b, x)
    name, bounds, entry, shape = blocks_of(b, x, axis)
    headers, entries = [(name, bounds)], [":"] * axis + [entry]
    if axis and b.chance(0.4):
        outer = b.between(0, axis - 1)
        other, bounds, entries[outer], shape = blocks_of(b, Value("", x.dtype, shape), outer)
        headers.insert(b.between(0, 1), (other, bounds))
    at, item = listed(entries), Value(b.name("v"), x.dtype, shape)
    offset = b.pick(["", "", f" + {name} * 0.01"])
    lines, body, results = [], [f"{item} = {work(b, x.dtype, shape).format(f'{x}{at}')}{offset}"], []
    for _ in range(b.between(1, 2)):
        if b.chance(0.5):
            out = Value(b.name("v"), x.dtype, x.shape)
            lines.append(f"{out} = {b.pick([f'empty({listed(x.shape)}, {x.dtype})', f'{x} * 0.5'])}")
            body.append(f"{out}{at} {b.pick(['=', '=', '+='])} {item}")
        else:
            summed = b.between(0, len(shape) - 1) if shape and b.chance(0.4) else None
            out = Value(b.name("v"), x.dtype, shape if summed is None else with_axis(shape, summed))
            term = item.name if summed is None else f"{item}.mean({summed})"
            lines.append(f"{out} = full({listed(out.shape)}, {b.pick([0, 0, 0.5])}, {x.dtype})")
            forms = ["{0} + {1} / 64", "{0} - {1} / 64", "maximum({0}, {1})", "minimum({1}, {0})", "{0} * 0.5 + {1}"]
            body.append(f"{out} = {b.pick(forms).format(out, term)}")
            item = out if summed is None and b.chance(0.5) else item
        results.append(out)
    b.add("\n".join(lines + loop_text(headers, body)), *results)


@move("spellings", 1)
def recurrence_for_each(b: Builder) -> None:
    x = b.operand(FLOATS, 2)
    require(x.shape[0].typical <= 17 and x.shape[1].typical <= 17)
    each, step = b.name("at"), b.name("at")
    state, out = Value(b.name("v"), x.dtype, x.shape[2:]), Value(b.name("v"), x.dtype, x.shape)
    body = [f"{state} = {work(b, x.dtype, state.shape).format(state)} * 0.25 + {x}[{each}, {step}]"]
    body = loop_text([(step, f"range({x.shape[1]})")], [*body, f"{out}[{each}, {step}] = {state}"])
    body = loop_text([(each, f"range({x.shape[0]})")], [f"{state} = zeros({listed(state.shape)}, {x.dtype})", *body])
    b.add("\n".join([f"{out} = empty({listed(x.shape)}, {x.dtype})", *body]), out)


@move("spellings", 1.5)
def written_layers(b: Builder) -> None:
    """Equal layers, one after another. One may differ, or be used afterwards."""
    require("products" in b.families)
    x = b.operand(FLOATS, 2)
    width, count = x.shape[-1], b.between(2, 5)
    require(width.typical <= 129)
    w = factor(b, x.dtype, (Extent.of(count),), width, width, width)
    state, other = Value(b.name("v"), x.dtype, x.shape), Value(b.name("v"), x.dtype, x.shape)
    formula = work(b, x.dtype, x.shape).format(state)
    ending = b.pick(["", f" + {x}", f" + {state} * 0.5", f" - {other} * 0.25"])
    order = list(range(count))[:: b.pick([1, 1, -1])] if b.chance(0.8) else [b.between(0, 1) for _ in range(count)]
    lines = [f"{state} = {x}", f"{other} = {b.pick([str(x), f'sin({x})'])}"]
    every_layer = b.chance(0.4)
    for layer in order:
        lines.append(f"{state} = tanh({formula} @ {w}[{layer}]){ending}")
        lines += [f"{other} = {other} * 0.5 + {state}"] * (every_layer or b.chance(0.15))
    b.add("\n".join(lines), state, *[other] * b.chance(0.5))


def parts_of(b: Builder, length: Extent) -> list[str]:
    """Slices that cover an axis. They are not always in order."""
    count = b.between(2, 4)
    cuts = ["", *(f"{length} * {k} // {count}" for k in range(1, count)), ""]
    parts = [f"{cuts[k]}:{cuts[k + 1]}" for k in range(count)]
    return parts[::-1] if b.chance(0.1) else parts


@move("spellings", 2)
def split_rows(b: Builder) -> None:
    x = b.operand(FLOATS, 1)
    axis = some_axis(b, x)
    formula = work(b, x.dtype, x.shape, axis < x.rank - 1)
    parts = [along(axis, part) for part in parts_of(b, x.shape[axis])]
    out = Value(b.name("v"), x.dtype, x.shape)
    if b.chance(0.3):
        lines = [f"{out}{part} = {formula.format(f'{x}{part}')}" for part in parts[b.chance(0.2) :]]
        b.add("\n".join([f"{out} = empty({listed(x.shape)}, {x.dtype})", *lines]), out)
    elif b.chance(0.3):
        terms = [f"{formula.format(f'{x}{part}')}.sum({axis})" for part in parts]
        b.let(f"({' + '.join(terms)}) / {max(x.shape[axis].typical, 1)}", x.dtype, with_axis(x.shape, axis))
    else:
        b.add(f"{out} = cat({listed(formula.format(f'{x}{part}') for part in parts)}, {axis})", out)


@move("spellings", 3)
def spelt_matmul(b: Builder) -> None:
    require("products" in b.families)
    x = b.operand(FLOATS, 2)
    depth, width = x.shape[-1], b.extent(129)
    require(depth.typical <= 1031 and x.rank < MOST_RANK)
    w, shape = factor(b, x.dtype, (), depth, width, depth), (*x.shape[:-1], width)
    bias, total, step = b.input(x.dtype, (width,)), b.name("v"), b.name("at")
    forms = [
        " + ".join(f"{x}[..., {part}] @ {w}[{part}]" for part in parts_of(b, depth)),
        f"cat({listed(f'{x} @ {w}[:, {part}] + {bias}[{part}]' for part in parts_of(b, width))}, -1)",
        f"relu({w}.T @ {x}.mT + {bias}[:, None]).mT",
        f"softmax({w}.T @ {x}.mT, -2).mT",
        f"softmax(({x} @ {w}).movedim(0, -1), -2).movedim(-1, 0)",
        f"stack([{x} @ {w}, tanh({x}) @ {w}], -2).amax(-2)",
        f"tanh({x}.flatten(0, -2) @ {w} + {bias}).reshape({listed(shape)})",
        f"softmax(({x} @ {w}).flatten(0, -2), -1).reshape({listed(shape)})",
    ]
    if width.is_fixed and b.chance(0.2):
        half = width // 2
        b.add(f"{total} = {x} @ {w} + {bias}", Value(total, x.dtype, shape))
        b.let(f"tanh({total}[..., :{half}]) * {total}[..., {half}:2 * {half}]", x.dtype, (*shape[:-1], half))
    elif b.chance(0.25):
        size = b.pick([1, 4, 16])
        part = f"{step} * {size}:({step} + 1) * {size}"
        body = loop_text([(step, f"range({depth} // {size})")], [f"{total} += {x}[..., {part}] @ {w}[{part}]"])
        b.add("\n".join([f"{total} = zeros({listed(shape)}, f32)", *body]), Value(total, "f32", shape))
    elif x.rank > 2 and b.chance(0.2):
        b.let(f"({x} @ {w}).sum(0, keepdim=True) / {max(shape[0].typical, 1)}", x.dtype, (ONE, *shape[1:]))
    else:
        b.let(b.pick(forms), x.dtype, shape)
