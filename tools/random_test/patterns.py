"""The moves whose parts fit together in ways that passes look for, and that seldom come about by chance."""

from builder import MOST_RANK, Builder, require, with_axis
from moves import factor, indices, move
from program import FLOATS, Extent, Value, listed
from spellings import loop_text, work


@move("patterns", 2)
def matmul_in_pieces(b: Builder) -> None:
    """Operands that lie in several tensors along K."""
    require("products" in b.families)
    x = b.operand(FLOATS, 2)
    depths = [x.shape[-1], *(b.extent(129) for _ in range(b.between(1, 2)))]
    require(depths[0].typical <= 1031)
    width, batch = b.extent(257), x.shape[:-2] if b.chance(0.4) else ()
    lefts = [x, *(b.of_type(x.dtype, (*x.shape[:-1], depth)) for depth in depths[1:])]
    rights = [factor(b, x.dtype, batch, depth, width, depth) for depth in depths]
    summed = " + ".join(f"({left} @ {right}).float()" for left, right in zip(lefts, rights, strict=True))
    joined = f"(cat({listed(lefts)}, -1) @ cat({listed(rights)}, -2)).float()"
    b.let(b.pick(["{}", "softmax({}, -1)", "tanh({})"]).format(b.pick([summed, joined])), "f32", (*x.shape[:-1], width))


@move("patterns", 1)
def softmax_with_a_sink(b: Builder) -> None:
    x = b.operand(FLOATS, 1)
    sink = b.input(x.dtype, with_axis(x.shape, x.rank - 1, Extent.of(b.pick([1, 1, 3]))))
    first, last = f"[..., :{x.shape[-1]}]", f"[..., {sink.shape[-1]}:]"
    parts, kept = ([x, sink], first) if b.chance(0.7) else ([sink, x], last)
    b.let(f"softmax(cat({listed(parts)}, -1), -1){kept}", x.dtype, x.shape)


@move("patterns", 2)
def crossed_reductions(b: Builder) -> None:
    """Along the rows and across them, of one value."""
    x = b.operand(FLOATS, 2)
    require(x.shape[0].least > 0 and x.shape[-1].least > 0)
    along, across = b.pick(["mean", "amax"]), b.pick(["mean", "amax", "amin"])
    b.let(f"{x} - {x}.{along}(-1, keepdim=True)", x.dtype, x.shape)
    b.let(f"{work(b, x.dtype, x.shape, False).format(x)}.{across}(0)", x.dtype, x.shape[1:])


@move("patterns", 1)
def tiny_matrices(b: Builder) -> None:
    """A recurrence on each item of a long batch."""
    shape = (b.extent(2049), Extent.of(b.between(2, 4)), Extent.of(b.between(2, 5)))
    x = b.of_type(b.pick(b.floats), shape)
    m = Value(b.name("v"), x.dtype, shape)
    forms = ["{0} / ({0}.sum({1}, keepdim=True) + 0.1)", "0.5 * {0} + 0.5 * {0}.amax({1}, keepdim=True)"]
    body = [f"{m} = {b.pick(forms).format(m, axis)}" for axis in (-2, -1)]
    b.add("\n".join([f"{m} = sigmoid({x})", *loop_text([(b.name("at"), f"range({b.between(3, 20)})")], body)]), m)


@move("patterns", 1)
def weighted_scatter(b: Builder) -> None:
    require("scatter" in b.families)
    x = b.operand(FLOATS, 2)
    size = b.extent(300)
    shape, weights = with_axis(x.shape, 0, size), b.input(x.dtype, x.shape[:1], "uniform(-1, 1)")
    where = indices(b, x.shape[:1], f"randint(-1, {size} + {x.shape[0]} // 4 + 1)")
    weighted = f"{x} * {weights}{listed([':', *['None'] * (x.rank - 1)])}"
    b.let(f"index_add(zeros({listed(shape)}, {x.dtype}), 0, {where}, {weighted})", x.dtype, shape)


@move("patterns", 1)
def picked_logit(b: Builder) -> None:
    require("products" in b.families)
    x = b.operand(FLOATS, 2)
    depth, width = x.shape[-1], b.extent(1031)
    require(depth.typical <= 1031 and width.least > 0 and x.rank < MOST_RANK)
    logits = b.let(f"{x} @ {factor(b, x.dtype, (), depth, width, depth)}", x.dtype, (*x.shape[:-1], width))
    target = indices(b, x.shape[:-1], f"randint(0, {width})")
    b.let(f"logsumexp({logits}, -1) - {logits}.gather(-1, {target}[..., None])[..., 0]", x.dtype, x.shape[:-1])


@move("patterns", 1)
def widened_matmul(b: Builder) -> None:
    require("products" in b.families)
    x = b.operand(FLOATS, 2)
    depth, width = x.shape[-1], b.extent(129)
    w = factor(b, b.pick([x.dtype, *b.floats]), (), depth, width, depth)
    b.let(f"{x}.float() @ {w}.float()", "f32", (*x.shape[:-1], width))
