"""The moves that slide a window or resize: convolutions, pools, padding and interpolation."""

from builder import Builder, require, with_axis
from moves import keeping_size, move, numbers, product, product_type, some_axis
from program import FLOATS, ONE, Extent, Shape, Value, elements, listed

MAX_PRODUCTS = 30_000_000


def image(b: Builder, dtypes: tuple[str, ...] = FLOATS) -> Value:
    """A value with a batch axis, a channel axis and one to three more."""
    x = b.operand(dtypes) if b.values() and b.chance(0.7) else None
    if x and 3 <= x.rank <= 5 and all(extent.least for extent in x.shape[1:]):
        return x
    axes = b.pick([1, 2, 2, 2, 3])
    shape = (b.extent(4), b.extent(b.pick([5, 33, 65])), *(b.extent([0, 513, 48, 9][axes]) for _ in range(axes)))
    require(all(extent.least for extent in shape[1:]))
    return b.input(b.pick([dtype for dtype in dtypes if dtype in b.floats or dtype not in FLOATS]), shape)


def changed(extent: Extent, amount: int) -> Extent:
    return extent + Extent.of(amount) if amount > 0 else extent - -amount


def window_count(length: Extent, padding: int, span: int, stride: int) -> Extent:
    """With `padding` at both ends together."""
    require(length.least + padding >= span)
    return changed(length, padding - span + stride) // stride


def channel_weights(b: Builder, x: Value, kernel: list[int]) -> tuple[Extent, Extent, Extent, str]:
    """The groups, the input and output channels of each, and the weights' distribution."""
    channels, groups = x.shape[1], ONE
    if b.chance(0.25):
        groups, inputs, outputs = channels, ONE, Extent.of(b.pick([1, 1, 1, 2]))
    elif channels.is_fixed and b.chance(0.3):
        count = b.pick([count for count in range(2, 9) if channels.least % count == 0])
        groups, inputs, outputs = Extent.of(count), channels // count, b.extent(17)
    else:
        inputs, outputs = channels, b.extent(65)
    require(outputs.least and elements([*x.shape, outputs, *map(Extent.of, kernel)]) <= MAX_PRODUCTS)
    return groups, inputs, outputs, keeping_size(product((inputs, *map(Extent.of, kernel)))) if x.is_float else ""


def convolved(b: Builder) -> Value:
    return image(b, ("i8",) if b.chance(0.08, "integers") else FLOATS)


def bias_for(b: Builder, x: Value, channels: Extent) -> Value | None:
    return b.input(product_type(x), (channels,)) if b.chance(0.5) else None


@move("windows", 5)
def convolution(b: Builder) -> None:
    x = convolved(b)
    lengths, size = x.shape[2:], b.pick([1, 2, 3, 3, 3, 4, 5, 7])
    kernel = [size if b.chance(0.8) else b.between(1, 5) for _ in lengths]
    strides, dilations = (
        [b.pick([1, 1, 1, 2, 2, 3]) if is_drawn else 1 for _ in lengths] for is_drawn in (True, b.chance(0.3))
    )
    spans = [dilation * (size - 1) + 1 for size, dilation in zip(kernel, dilations, strict=True)]
    padding = [b.pick([0, span // 2, span // 2, b.between(0, span)]) for span in spans]
    groups, inputs, outputs, draw = channel_weights(b, x, kernel)
    if b.chance(0.15):
        options = "padding='same'"
    else:
        options = f"stride={strides}, padding={padding}"
        lengths = tuple(map(window_count, lengths, [2 * amount for amount in padding], spans, strides))
    weight = b.input(x.dtype, (groups * outputs, inputs, *map(Extent.of, kernel)), draw)
    operands = f"{x}, {weight}, {bias_for(b, x, groups * outputs)}"
    call = f"conv{len(kernel)}d({operands}, {options}, dilation={dilations}, groups={groups})"
    b.let(call, product_type(x), (x.shape[0], groups * outputs, *lengths))


@move("windows", 2)
def transposed_convolution(b: Builder) -> None:
    x = convolved(b)
    axes = []
    for length in x.shape[2:]:
        size, stride, dilation = b.between(1, 5), b.pick([1, 2, 2, 2, 3, 4]), b.pick([1, 1, 1, 2, 3])
        padding, extra = b.between(0, size - 1), b.between(0, stride - 1)
        grown = changed(length * Extent.of(stride), dilation * (size - 1) + 1 - stride - 2 * padding + extra)
        require(grown.least > 0)
        axes.append((size, stride, padding, extra, dilation, grown))
    kernel, strides, paddings, extras, dilations, lengths = map(list, zip(*axes, strict=True))
    groups, _, outputs, draw = channel_weights(b, x, kernel)
    weight = b.input(x.dtype, (x.shape[1], outputs, *map(Extent.of, kernel)), draw)
    options = f"{bias_for(b, x, groups * outputs)}, {strides}, {paddings}, {extras}, {groups}, {dilations}"
    call = f"conv_transpose{len(kernel)}d({x}, {weight}, {options})"
    b.let(call, product_type(x), (x.shape[0], groups * outputs, *lengths))


def maximum_or_its_index(b: Builder, x: Value, name: str, arguments: str, shape: Shape) -> None:
    if x.exact and b.chance(0.2, "integers"):
        b.let(f"{name}({x}, {arguments}, return_indices=True)[1]", "i64", shape)
    else:
        b.let(f"{name}({x}, {arguments})", x.dtype, shape, x.exact)


@move("windows", 4)
def pool(b: Builder) -> None:
    is_maximum, ceil_mode = b.chance(0.5), b.chance(0.3)
    x = image(b, numbers(b) if is_maximum and b.chance(0.2) else FLOATS)
    axes = []
    for length in x.shape[2:]:
        size = b.pick([1, 2, 2, 3, 3, 3, 4, 5, 11])
        stride, padding = b.pick([1, 2, size, size, b.between(1, 4)]), b.pick([0, b.between(0, size // 2)])
        # A dilated window may hold only padding.
        dilation = b.pick([1, 1, 2, 3]) if is_maximum and not padding else 1
        span = dilation * (size - 1) + 1
        after = min(padding + stride - 1, span - 1) if ceil_mode else padding
        axes.append((size, stride, padding, dilation, window_count(length, padding + after, span, stride)))
    kernel, strides, paddings, dilations, lengths = map(list, zip(*axes, strict=True))
    window, shape = f"{kernel}, {strides}, {paddings}", (*x.shape[:2], *lengths)
    if is_maximum:
        maximum_or_its_index(b, x, f"max_pool{len(axes)}d", f"{window}, {dilations}, {ceil_mode}", shape)
    else:
        b.let(f"avg_pool{len(axes)}d({x}, {window}, {ceil_mode}, {b.chance(0.5)})", x.dtype, shape)


@move("windows", 1.5)
def adaptive_pool(b: Builder) -> None:
    x, is_global = image(b), b.chance(0.3)
    sizes = [ONE if is_global else Extent.of(b.between(1, 9)) for _ in x.shape[2:]]
    shape = (*x.shape[:2], *sizes)
    if b.chance(0.4):
        maximum_or_its_index(b, x, f"adaptive_max_pool{len(sizes)}d", listed(sizes), shape)
    else:
        b.let(f"adaptive_avg_pool{len(sizes)}d({x}, {listed(sizes)})", x.dtype, shape)


@move("windows", 3)
def pad(b: Builder) -> None:
    x, mode = b.operand(least_rank=1), b.pick(["constant", "constant", "reflect", "replicate", "circular"])
    shape, amounts = list(x.shape), []
    for axis in range(-1, -1 - b.between(1, min(x.rank, 3)), -1):
        least = shape[axis].least
        require(least or mode == "constant")
        most = min(b.pick([1, 3, 20]), {"reflect": least - 1, "circular": least}.get(mode, 20))
        cut = min(least // 2, 3) if mode != "circular" and b.chance(0.2) else 0
        amounts += [b.between(-cut, most), b.between(-cut, most)]
        shape[axis] = changed(shape[axis], sum(amounts[-2:]))
    value = b.pick([None, 1]) if mode == "constant" else None
    b.let(f"pad({x}, {amounts}, {mode!r}, {value})", x.dtype, shape, x.exact)


@move("windows", 3)
def interpolate(b: Builder) -> None:
    x = image(b)
    linear = [["linear"], ["bilinear", "bicubic"], ["trilinear"]][x.rank - 3]
    mode = b.pick(["nearest", "nearest", "nearest-exact", "area", *linear, *linear])
    if b.chance(0.6):
        quarters = b.pick([8, 8, 8, 12, 2, 6, 3])
        lengths = [length * Extent.of(quarters) // 4 for length in x.shape[2:]]
        options = f"scale_factor={quarters / 4}"
    else:
        lengths = [b.extent(2 * length.typical + 2) for length in x.shape[2:]]
        options = f"size={listed(lengths)}"
    require(all(length.least for length in lengths))
    if mode in linear:
        options += f", align_corners={b.chance(0.3)}, antialias={x.rank == 4 and b.chance(0.1)}"
    shape = (*x.shape[:2], *lengths)
    b.let(f"interpolate({x}, {options}, mode={mode!r})", x.dtype, shape, x.exact and mode.startswith("nearest"))


@move("windows", 2)
def unfold(b: Builder) -> None:
    x = b.operand(least_rank=1)
    axis, size, step = some_axis(b, x), b.pick([1, 2, 3, 4, 8, 16, 33]), b.pick([1, 1, 2, 3, 8, 16])
    count = window_count(x.shape[axis], 0, size, step)
    b.view(f"{x}.unfold({axis}, {size}, {step})", x, (*with_axis(x.shape, axis, count), Extent.of(size)))


@move("windows", 0.7)
def image_to_columns(b: Builder) -> None:
    x, size, stride, padding = image(b), b.between(1, 3), b.between(1, 3), b.between(0, 1)
    require(x.rank == 4)
    positions = product(tuple(window_count(length, 2 * padding, size, stride) for length in x.shape[2:]))
    shape = (x.shape[0], x.shape[1] * Extent.of(size * size), positions)
    b.let(f"F.unfold({x}, {size}, 1, {padding}, {stride})", x.dtype, shape, x.exact)


@move("windows", 0.7)
def pixel_shuffle(b: Builder) -> None:
    x, factor = b.operand(least_rank=3), b.pick([2, 2, 3])
    *leading, channels, rows, columns = x.shape
    require(channels.is_fixed and channels.least % factor**2 == 0)
    shape = (*leading, channels // factor**2, rows * Extent.of(factor), columns * Extent.of(factor))
    b.view(f"pixel_shuffle({x}, {factor})", x, shape)


@move("windows", 1.5)
def channel_norm(b: Builder) -> None:
    x = image(b)
    gain, shift = b.input(x.dtype, x.shape[1:2], "uniform(0.5, 1.5)"), b.input(x.dtype, x.shape[1:2])
    forms = [f"batch_norm({x}, {shift}, {gain}, {gain}, {shift})", f"instance_norm({x}, weight={gain}, eps=0.1)"]
    b.let(b.pick([*forms, f"batch_norm({x}, None, None, {gain}, {shift}, True, eps=0.1)"]), x.dtype, x.shape)
