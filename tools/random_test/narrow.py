"""The moves on narrow types and on bits. A value of a narrow type is exact, so each is made of exact ones."""

from collections.abc import Sequence

import moves
import writes
from builder import MOST_RANK, Builder, require, with_axis
from moves import Move, mask_for, move, some_axis
from program import BITS, FLOATS, INTEGERS, NARROW, ONE, PACKED, SMALL_FLOATS, Extent, Value, listed

ALL_INTEGERS = ("i4", "u8", *INTEGERS)
VIEWS = (moves.permute, moves.slice_axes, moves.slice_axes, moves.merge_axes, moves.split_axis, moves.regroup)
JOINS = (moves.unit_axis, moves.repeat, moves.concatenate, moves.concatenate, moves.stack)
READS = (moves.take, moves.gather)


def narrow_operand(b: Builder, dtypes: Sequence[str] = NARROW, least_rank: int = 0) -> Value:
    if any(value.dtype in dtypes for value in b.values()) and b.chance(0.7):
        return b.operand(dtypes, least_rank)
    shape = b.fresh_shape()
    require(len(shape) >= least_rank)
    dtype = b.pick(dtypes)
    if dtype in PACKED and not shape[-1].is_even and b.chance(0.6):
        shape = (*shape[:-1], shape[-1] * Extent.of(2))
    return b.input(dtype, shape)


def apply_to(b: Builder, x: Value, chosen: Move) -> Value:
    """A move that takes an operand of any type."""
    b.next_operand = x
    try:
        chosen(b)
    finally:
        b.next_operand = None
    return b.nodes[-1].values[0]


def widen(b: Builder, x: Value) -> Value:
    dtype = b.pick(b.floats)
    factor = " * 0.0078125" if x.dtype == "u8" else " * 0.25" if x.dtype == "i4" else ""
    return b.let(f"{x}.to({dtype}){factor}", dtype, x.shape, exact=True)


@move("narrow", 3)
def from_narrow(b: Builder) -> None:
    x = narrow_operand(b)
    if b.chance(0.6):
        widen(b, x)
    else:
        dtype = b.pick([*NARROW, *INTEGERS, "bool"])
        b.let(f"{x}.to({dtype})", dtype, x.shape)


@move("narrow", 3)
def to_narrow(b: Builder) -> None:
    x, dtype = b.operand(exact=True), b.pick(NARROW)
    # Powers of two keep it exact, and reach the subnormals and the overflow.
    factor = b.pick([1, 1, 4, 256, 2**-7] + [2**15, 2**-15] * (x.dtype != "f16")) if x.is_float else 1
    b.let(f"({x} * {factor}).to({dtype})" if factor != 1 else f"{x}.to({dtype})", dtype, x.shape)


@move("narrow", 5)
def rearrange(b: Builder) -> None:
    x = narrow_operand(b, PACKED if b.chance(0.5) else NARROW, 1)
    for _ in range(b.pick([1, 1, 2, 3])):
        x = apply_to(b, x, b.pick([*VIEWS, *VIEWS, *JOINS, *READS]))
    if b.chance(0.5):
        widen(b, x)


@move("narrow", 1.5)
def select_narrow(b: Builder) -> None:
    x = narrow_operand(b)
    mask, shape = mask_for(b, x)
    forms = [f"where({mask}, {x}, {b.of_type(x.dtype, x.shape)})", f"where({mask}, 3, {x})"]
    forms += [f"where({mask}, {x}, {b.pick(['zeros', 'ones', 'empty'])}({listed(x.shape)}, {x.dtype}))"]
    b.let(b.pick(forms), x.dtype, shape)


@move("narrow", 4)
def write_narrow(b: Builder) -> None:
    require("writes" in b.families)
    x = narrow_operand(b, least_rank=1)
    if b.chance(0.4):
        source = b.input(b.pick(b.floats), x.shape)
        x = b.let(f"({source} * 2).to({x.dtype})", x.dtype, x.shape)
    apply_to(b, x, b.pick([writes.several_writes, writes.paged_write]))


@move("narrow", 2)
def narrow_arithmetic(b: Builder) -> None:
    x = narrow_operand(b, ["u8", "i4"])
    if x.rank and b.chance(0.3):
        apply_to(b, x if x.dtype == "u8" else b.let(f"-{x}", "i8", x.shape), b.pick([moves.reduce, moves.cumsum]))
        return
    y, shape = b.partner(x, ["u8", "i4", "i8", "i32"])
    forms = ["{} + {}", "{} - {}", "{} * {}", "maximum({}, {})", "abs({}) - -{}", "{1} // ({0} % 5 + 1)"]
    if b.chance(0.2):
        b.let(f"{x} {b.pick(['<', '>=', '=='])} {y}", "bool", shape)
    else:
        b.let(b.pick(forms).format(x, y), integer_result(x, y), shape)


@move("narrow", 0.7)
def narrow_index(b: Builder) -> None:
    """A code book."""
    dtype = b.pick(["u8", "i4"])
    codes = narrow_operand(b, [dtype])
    book = b.input(b.pick(b.floats), (Extent.of(2 ** BITS[dtype]), *b.shape(b.between(0, 1), 9)))
    b.view(f"{book}[{codes}]", book, codes.shape + book.shape[1:])


@move("narrow", 0.7)
def order_narrow(b: Builder) -> None:
    x = narrow_operand(b, ["u8", "i4"], 1)
    axis = some_axis(b, x)
    require("sort" in b.families and x.shape[axis].least)
    if b.chance(0.5):
        b.let(f"{x}.argsort({axis}, {b.chance(0.5)})", "i64", x.shape)
    else:
        b.let(f"{x}.{b.pick(['argmax', 'argmin'])}({axis})", "i64", with_axis(x.shape, axis))


def integer_result(x: Value, y: Value) -> str:
    counted = [value for value in (x, y) if value.rank] or [x, y]
    dtypes = {"i8" if value.dtype == "i4" else value.dtype for value in counted}
    return "i32" if dtypes == {"u8", "i8"} else max(dtypes, key=BITS.__getitem__)


def any_bits(b: Builder, least_rank: int = 0) -> Value:
    if b.chance(0.4):
        return b.operand(ALL_INTEGERS, least_rank)
    dtype = b.pick([*ALL_INTEGERS, "i32"])
    half = 2 ** (BITS[dtype] - 1)
    return b.input(dtype, b.fresh_shape(), f"randint({-half}, {half - 1})" if BITS[dtype] > 8 else "")


@move("bits", 5)
def bit_operation(b: Builder) -> None:
    x = any_bits(b)
    width = max(BITS[x.dtype], 8)
    if b.chance(0.5):
        mask = b.pick([1, 15, 0xF0, 2 ** b.between(1, width) - 1, b.between(0, 2**width - 1), -b.between(1, 100)])
        count, other = b.between(0, width + 1), b.between(0, width - 1)
        forms = [f"{x} {sign} {mask}" for sign in "&&|^"] + [f"{x} << {count}", f"{x} >> {count}", f"~{x}"]
        forms += [f"{x} >> {other} & {mask}", f"{x} << {other} >> {count}"]
        b.let(b.pick(forms), integer_result(x, x), x.shape)
        return
    y, shape = b.partner(x, ALL_INTEGERS)
    forms = ["{} & {}", "{} | {}", "{} ^ {}", "~{} & {}", f"{{}} << {{}} % {width + 3}", f"{{}} >> {{}} % {width + 3}"]
    b.let(b.pick([*forms, "{} << {}", "{} >> {}"]).format(x, y), integer_result(x, y), shape)


@move("bits", 1.5)
def unpack_fields(b: Builder) -> None:
    x = any_bits(b)
    width = b.pick([1, 2, 4, 4, 4, 8])
    require(0 < x.rank < MOST_RANK and BITS[x.dtype] >= max(8, 2 * width))
    count = Extent.of(BITS[x.dtype] // width)
    fields = f"{x}[..., None] >> (arange({count}) * {width}).to({x.dtype}) & {2**width - 1}"
    b.let(f"({fields}).flatten(-2)", x.dtype, (*x.shape[:-1], x.shape[-1] * count))


def viewed_as(b: Builder, x: Value, dtype: str) -> Value:
    """Where the last axis may not hold whole elements, a slice of it does."""
    ratio = BITS[dtype] // BITS[x.dtype]
    if ratio == 1:
        return b.let(f"{x}.view({dtype})", dtype, x.shape, exact=True)
    require(x.rank)
    last = x.shape[-1]
    if not ratio:
        return b.let(f"{x}.view({dtype})", dtype, (*x.shape[:-1], last * Extent.of(BITS[x.dtype] // BITS[dtype])), True)
    require(last.least >= ratio)
    if last.is_fixed:
        start = b.between(0, last.least % ratio)
        cut = f"[..., {start}:{start} + {last} // {ratio} * {ratio}]" if last.least % ratio else ""
        return b.let(f"{x}{cut}.view({dtype})", dtype, (*x.shape[:-1], last // ratio), exact=True)
    return b.let(f"{x}[..., :{ratio}].view({dtype})", dtype, (*x.shape[:-1], ONE), exact=True)


@move("bits", 4)
def bit_view(b: Builder) -> None:
    """The bits of a computed NaN or zero are not defined, so floats come straight from an input."""
    dtype = b.pick([*ALL_INTEGERS, *SMALL_FLOATS, *b.floats, "bool"])
    if b.chance(0.6):
        x = any_bits(b)
    else:
        x = b.input(b.pick([*b.floats, *SMALL_FLOATS, "bool"]), b.fresh_shape())
        if x.is_float and b.chance(0.5):
            x = b.let(f"{x}.to({(narrow := b.pick([*NARROW, *b.floats]))})", narrow, x.shape, exact=True)
    if x.rank and b.chance(0.3):
        x = apply_to(b, x, b.pick(VIEWS))
    if dtype in (*FLOATS, "f8e4m3", "f8e5m2", "e8m0"):
        # Without the top bit of its exponent no float is large or NaN. An e8m0 is kept near 1.
        x = viewed_as(b, x, "u8")
        x = b.let(f"{x} & 3 | 124" if dtype == "e8m0" else f"{x} & 0xBF", "u8", x.shape)
    viewed_as(b, x, dtype)
