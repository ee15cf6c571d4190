"""The moves that repeat one layer: written out, so that it becomes a function, or in a loop that runs on the host."""

from collections.abc import Callable

from builder import Builder, require
from moves import keeping_size, move
from program import FLOATS, Dim, Extent, Node, Shape, Value, elements, listed

Layer = Callable[[int | str], list[str]]  # the statements for an index, which is a number or a loop's variable


MAX_WEIGHT_ELEMENTS = 5_000_000  # above the usual limit: they are only read, and by few rows


def large_input(b: Builder, dtype: str, shape: Shape, draw: str) -> Value:
    value = Value(b.name("x"), dtype, shape, True, draw)
    b.nodes.append(Node((value,), "", "input", b.stage))
    return value


def weights(
    b: Builder, dtype: str, shape: Shape, count: Extent, in_loop: bool, draw: str
) -> Callable[[int | str], str]:
    """Separate for each layer, slices of a stack along any axis, or shared by all."""
    kind = b.pick(["stacked", "shared"] + ["separate"] * (not in_loop))
    if kind == "separate":
        separate = [b.input(dtype, shape, draw) for _ in range(count.most)]
        return lambda index: str(separate[int(index)])
    if kind == "shared" or elements((count, *shape)) > MAX_WEIGHT_ELEMENTS:
        shared = large_input(b, dtype, shape, draw)
        return lambda _: str(shared)
    axis = b.pick([0, 0, 0, len(shape) - 1, len(shape)])
    stack = large_input(b, dtype, (*shape[:axis], count, *shape[axis:]), draw)
    return lambda index: f"{stack}{listed([':'] * axis + [index])}"


def draw_statement(b: Builder, state: Value, other: Value, count: Extent, in_loop: bool, is_matmul: bool) -> Layer:
    """Each forgets a part of the state's error, so that any depth is well conditioned."""
    h, width = state.name, state.shape[-1]

    def matrix() -> Callable[[int | str], str]:
        return weights(b, state.dtype, (width, width), count, in_loop, keeping_size(width))

    if is_matmul:
        w, v = matrix(), matrix()
        forms = ["tanh({h} @ {w}) * 0.5 + {x}", "relu({h} @ {w})", "{h} * 0.5 + tanh({h} @ {w}) @ {v}.mT * 0.25"]
        forms += ["tanh({h} @ {w}) * sigmoid({h} @ {v})", "softmax({h} @ {w}, -1) @ {v} + {x}"]
        if state.shape[-2].typical <= 300:
            forms.append("softmax(tanh({h} @ {w}) @ {x}.mT * " + f"{width} ** -0.5" + ", -1) @ {x} + {h} * 0.25")
    else:
        w = v = weights(b, state.dtype, (width,), count, in_loop, "uniform(-0.7, 0.7)")
        forms = ["{h} * {w} + {x}", "rms_norm({h} + {x}, " + listed([width]) + ", {w}, eps=4)"]
        forms += ["{x} - {h}.mean(0, keepdim=True) * {w}", "{h} * 0.5 + {x} / ({i} + 1)"]
        forms += ["{h}.sort(-1)[0] * {w}"] * ("sort" in b.families)
    form = b.pick(forms)
    return lambda i: [f"{h} = {form.format(h=h, x=other, w=w(i), v=v(i), i=i)}"]


def draw_layer(b: Builder, x: Value, count: Extent, in_loop: bool) -> tuple[list[str], Layer, list[Value]]:
    """What comes before the layers, one layer, and the results."""
    state = Value(b.name("v"), x.dtype, x.shape)
    kinds = [True, *(b.chance(0.5) for _ in range(b.between(0, 3)))]
    b.random.shuffle(kinds)
    parts = [draw_statement(b, state, x, count, in_loop, is_matmul) for is_matmul in kinds]
    start, results = [f"{state} = {b.pick([x, x, f'{x} * 0.5', f'zeros_like({x})'])}"], [state]
    if b.chance(0.3):
        second = Value(b.name("v"), x.dtype, x.shape)
        step = b.pick([f"{second} = {second} * 0.5 + {state}", f"{second} = {state}"])
        start.append(f"{second} = {x}")
        parts.insert(b.between(0, len(parts)), lambda _: [step])
        parts.append(lambda _: [f"{state} = ({state} + {second}) * 0.3"])
        results.append(second)
    if b.chance(0.3) and elements((count, *x.shape)) <= 400_000:
        collected = Value(b.name("v"), x.dtype, (count, *x.shape))
        start.append(f"{collected} = zeros({listed(collected.shape)}, {x.dtype})")
        parts.insert(b.between(0, len(parts)), lambda i: [f"{collected}[{i}] = {state}"])
        results.append(collected)
    return start, lambda index: [line for part in parts for line in part(index)], results


@move("layers", 0.5)
def repeated_layers(b: Builder) -> None:
    x = b.operand(FLOATS, 2) if b.chance(0.4) else b.input(b.pick(b.floats), (b.extent(300), b.extent(129)))
    require(x.shape[-1].typical <= 129 and elements(x.shape) <= 40_000 and all(extent.least for extent in x.shape))
    count = b.between(3, 12)
    start, layer, results = draw_layer(b, x, Extent.of(count), False)
    b.add("\n".join([*start, *(line for index in range(count) for line in layer(index))]), *results)


@move("layers", 0.5)
def loop_of_layers(b: Builder) -> None:
    """Few rows and wide weights leave most of the cores idle unless each iteration is launches of its own."""
    x = b.input(b.pick(b.floats), (b.extent(100), b.new_dim(b.pick([768, 1000, 1024]))))
    require(all(extent.least for extent in x.shape) and x.shape[1].most <= 2048)
    name, least, typical = b.name("N"), b.between(0, 2), b.between(2, 5)
    b.dims.append(Dim(name, least, b.pick([typical + 1, 32]), 1, (typical, b.between(least, typical))))
    count, index = Extent(name, least, typical, b.dims[-1].most), b.name("turn")
    start, layer, results = draw_layer(b, x, count, True)
    head = f"for {index} in range({b.pick(['', '', '', '1, '])}{count}) {{"
    b.add("\n".join([*start, head, *("  " + line for line in layer(index)), "}"]), *results)
