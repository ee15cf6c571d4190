"""The moves that leave the values near 1: large and tiny floats, infinities, NaN, and integers of all 64 bits."""

from builder import Builder, require
from moves import move, reduced, some_axis
from program import FLOATS

LARGEST = {"f16": 1e4, "bf16": 1e37, "f32": 1e37}


@move("special", 0.7)
def not_finite(b: Builder) -> None:
    x = b.operand(FLOATS, exact=True)
    b.let(b.pick(["log({} + 2)", "sqrt({} + 2)"]).format(x), x.dtype, x.shape)


@move("special", 1.5)
def planted(b: Builder) -> None:
    """Exact, so that comparisons, maxima and sorts may follow."""
    x = b.operand(FLOATS, exact=True)
    forms = ["where({0} > 2, inf, {0})", "{0}.masked_fill({0} < -1, -inf)", "{0}.masked_fill({0} > 2.5, nan)"]
    forms += ["where(abs({0}) > 2, {0} * inf, {0})", "where({0} > 0, {0}, -0.0)"]
    special = b.let(b.pick(forms).format(x), x.dtype, x.shape, exact=True)
    if b.chance(0.2):
        b.let(f"{b.pick(['isnan', 'isinf', 'isfinite'])}({special})", "bool", x.shape)
    elif b.chance(0.2):
        b.let(f"nan_to_num({special}, 0.5, 2, -2)", x.dtype, x.shape, exact=True)


@move("special", 2)
def far_from_one(b: Builder) -> None:
    """Through a function that brings it back."""
    dtype = b.pick(b.floats)
    scale = min(b.pick([1e-30, 1e-6, 30, 100, 1e4, 1e9, 1e20, 1e37]), LARGEST[dtype])
    x = b.input(dtype, b.fresh_shape(), f"normal(0, {scale})")
    if scale > 1e6:  # other moves may take its sine, which is only accurate up to 2 ** 24
        b.hidden.add(x.name)
    axis, small = some_axis(b, x), f"/ {max(scale, 1)}"
    forms = ["tanh({0})", "sigmoid({0})", "erf({0})", "log1p(abs({0})) / 32", "{0} / (abs({0}) + 1)", "sign({0})"]
    forms += [f"{name}({{0}}) {small}" for name in ("silu", "gelu", "softplus", "logsigmoid", "mish", "elu", "round")]
    forms += [f'gelu({{0}}, approximate="tanh") {small}', f"logaddexp({{0}}, -{{0}}) {small}", "exp2(-abs({0}))"]
    forms += [f"softmax({{0}}, {axis})", f"log_softmax({{0}}, {axis}) {small}", "log2(abs({0}) + 1) / 32"]
    forms += ["{0} % 1.5", "fmod({0}, -0.75)"] if scale < 1e30 else []
    b.let(b.pick(forms).format(x), dtype, x.shape)
    if b.chance(0.1):
        b.let(f"{x}.to({(integer := b.pick(['i8', 'i32', 'i64']))})", integer, x.shape)


@move("special", 0.7)
def float_division(b: Builder) -> None:
    x = b.operand(FLOATS, exact=True)
    y, shape = b.partner(x, [x.dtype], exact=True)
    forms = ["{} % {}", "fmod({}, {})", "tanh({} // {})", 'tanh(div({}, {}, rounding_mode="trunc"))']
    b.let(b.pick(forms).format(x, y), x.dtype, shape)


@move("integers", 2)
def wide_integers(b: Builder) -> None:
    x = b.operand(["i32", "i64"])
    bits = b.pick([31, 32, 33, 40, 53, 62, 63])
    y = b.input("i64", x.shape, f"randint({-(2**bits)}, {2**bits - 1})")
    number = b.pick([-1, 1]) * b.between(1, 2 ** b.pick([4, 20, 31, 32, 45, 62]))
    forms = ["{1}", "{0} + {1}", "{0} * {1}", "{1} * {1} - {0}", "maximum({0}, {1})", "abs({1}) - {0}"]
    forms += ["{1} // ({0} * 2 + 1)", "{1} % ({0} * 2 + 1)", f"{{1}} // {number}", f"{{1}} % {number}"]
    forms += [f"{{0}}.to(i64) * {number} + {{1}}", f"where({{1}} > {number}, {{0}}, {{1}})"]
    b.let(b.pick(forms).format(x, y), "i64", x.shape)


@move("integers", 1)
def wide_sum(b: Builder) -> None:
    x = b.operand(["i32", "i64"], 1)
    require("reductions" in b.families)
    axis = some_axis(b, x)
    if b.chance(0.5):
        b.let(f"{x}.sum({axis})", "i64", reduced(x.shape, [axis], False))
    else:
        b.let(f"{x}.cumsum({axis})", "i64", x.shape)
