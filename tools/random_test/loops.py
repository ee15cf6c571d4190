"""The moves that add a loop, or a long chain of layers."""

from builder import Builder, require, with_axis
from moves import factor, move, some_axis
from program import FLOATS, ONE, Shape, Value, elements, listed


def next_state(b: Builder, state: Value, item: str) -> str:
    forms = [f"{state} * 0.5 + {item}", f"maximum({state}, {item})", f"tanh({state} - {item})"]
    if state.rank >= 1 and "reductions" in b.families:
        forms.append(f"{item} + {state}.mean(dim={some_axis(b, state)}, keepdim=True) * 0.5")
    if state.rank >= 1 and state.shape[-1].typical <= 129 and b.chance(0.4, "products"):
        width = state.shape[-1]
        return f"tanh({state} @ {factor(b, state.dtype, (), width, width, width)}) * 0.5 + {item}"
    return b.pick(forms)


@move("loops", 2.5)
def loop(b: Builder) -> None:
    x = b.operand(FLOATS, 1)
    axis = b.pick([axis for axis, extent in enumerate(x.shape) if extent.typical <= 33])
    turn, shape = b.name("turn"), with_axis(x.shape, axis)
    state, collected = Value(b.name("v"), x.dtype, shape), Value(b.name("v"), x.dtype, x.shape)
    at = listed([":"] * axis + [turn])
    first = f"zeros({listed(shape)}, {x.dtype})" if b.chance(0.5) else b.of_type(x.dtype, shape)
    collects = b.chance(0.6)
    lines = [f"{state} = {first}", *[f"{collected} = empty({listed(x.shape)}, {x.dtype})"] * collects]
    lines.append(f"for {turn} in range({x.shape[axis] - int(not collects and b.chance(0.4))}) {{")
    lines.append(f"  {state} = {next_state(b, state, f'{x}{at}')}")
    lines += [f"  {collected}{at} = {state}{b.pick(['', ' * 0.5', f' / ({turn} + 1)'])}"] * collects
    b.add("\n".join([*lines, "}"]), state, *[collected] * collects)


def as_shape(value: Value, shape: Shape) -> str:
    """Of two states in one loop, each has the shape of an item or one element."""
    if value.shape == shape:
        return value.name
    if elements(shape) > 1 or any(not extent.is_fixed for extent in shape):
        return f"{value}.reshape([]).expand({listed(shape)})" if value.rank else f"{value}.expand({listed(shape)})"
    return f"{value}.amax().reshape({listed(shape)})"


def feed(b: Builder, state: Value, sources: list[Value]) -> str:
    first, second = (as_shape(b.pick(sources), state.shape) for _ in range(2))
    forms = ["{1}", "{1}", "{1} * 0.5", "({0} + {1}) * 0.4 + {2} * 0.2", "tanh({1} - {2})", "maximum({0} * 0.5, {1})"]
    return f"{state} = {b.pick(forms).format(state, first, second)}"


@move("loops", 2.5)
def several_states(b: Builder) -> None:
    """States that feed each other in any order: delay lines, swaps and rotations among them."""
    x = b.operand(FLOATS, 1) if b.chance(0.6) else b.input(b.pick(b.floats), (b.extent(33),))
    axis = b.pick([axis for axis, extent in enumerate(x.shape) if extent.typical <= 33])
    turn, item = b.name("turn"), Value(b.name("v"), x.dtype, with_axis(x.shape, axis))
    require(all(extent.least for extent in item.shape))
    shapes = [item.shape, item.shape, item.shape, (), (ONE,)]
    states = [Value(b.name("v"), x.dtype, b.pick(shapes)) for _ in range(b.between(2, 4))]
    at = listed([":"] * axis + [turn])
    body = [feed(b, state, [*states, item]) for state in [*states, *b.random.sample(states, b.between(0, 2))]]
    b.random.shuffle(body)
    if b.chance(0.4):
        old = Value(b.name("v"), x.dtype, states[0].shape)
        body = [f"{old} = {states[0]}", *body, f"{states[-1]} = {as_shape(old, states[-1].shape)}"]
    if b.chance(0.2):
        body = [f"for {b.name('turn')} in range({b.between(1, 3)}) {{", *("  " + line for line in body), "}"]
    collected = [Value(b.name("v"), x.dtype, x.shape) for _ in range(b.between(0, 2))]
    for value in collected:
        body.insert(b.pick([0, len(body)]), f"{value}{at} = {as_shape(b.pick(states), item.shape)}")

    lines = [f"{value} = empty({listed(x.shape)}, {x.dtype})" for value in collected]
    for state in states:
        constant = f"full({listed(state.shape)}, {b.pick([0, 1, -0.5])}, {x.dtype})"
        lines.append(f"{state} = {constant if b.chance(0.5) else b.of_type(x.dtype, state.shape)}")
    lines += [f"for {turn} in range({x.shape[axis]}) {{", f"  {item} = {x}{at}", *("  " + line for line in body), "}"]
    b.add("\n".join(lines), *b.random.sample(states, b.between(1, len(states))), *collected)


@move("chains", 0.4)
def chain(b: Builder) -> None:
    """Each layer forgets a part of the last one's error, so that any depth is well conditioned."""
    x = b.operand(FLOATS, 1)
    require(elements(x.shape) <= 10_000)
    axis, last = some_axis(b, x), listed(x.shape[-1:])
    forms = [f"softmax({{0}} + {x}, {axis})", f"{{0}} * 0.5 + rms_norm({{0}} + {x}, {last}, eps=4)"]
    forms += [f"{x} + layer_norm({{0}}, {last}, eps=4)", f"{x} - {{0}}.mean({axis}, keepdim=True) * 0.5"]
    forms += [f"tanh({{0}}) * 0.5 + {x}", f"sin({{0}} * 0.5) - {x}", f"{x} + {{0}}.flip({axis}) * 0.5"]
    forms = b.random.sample(forms[: None if x.shape[axis].is_fixed else -1], b.between(1, 3))
    result = Value(b.name("v"), x.dtype, x.shape)
    layers = [f"{result} = {b.pick(forms).format(result)}" for _ in range(b.between(5, 40))]
    b.add("\n".join([f"{result} = {x}", *layers]), result)
