"""ATen's operators in the stage language. PyTorch decomposes the ones that are not here.

A translation takes the result's type, then the operator's arguments in the order of its schema, defaults included.
"""

import math
import re
from collections.abc import Callable, Sequence
from itertools import zip_longest
from typing import Any, TypeVar

import torch

from ._casts import as_float, compared_with, converted, is_mask, wrapped
from ._errors import Unsupported
from ._phrases import Phrase, Value, call, infix, method, phrase, prefix, subscript
from ._reads import fitted, resized

# A list has a phrase for each result. One phrase for several results is unpacked.
Translation = Callable[..., Phrase | list[Phrase]]
AnyTranslation = TypeVar("AnyTranslation", bound=Translation)
NAMESPACE = "_ptoc"  # of the operators that this package defines
TRANSLATIONS: dict[str, Translation] = {}  # by name; that of another library starts with its namespace

SIGNS = {"mul": "*", "pow": "**", "matmul": "@", "mm": "@", "bmm": "@", "mv": "@", "dot": "@"}
SIGNS |= {"eq": "==", "ne": "!=", "lt": "<", "le": "<=", "gt": ">", "ge": ">=", "floor_divide": "//", "remainder": "%"}
SIGNS |= {"bitwise_and": "&", "bitwise_or": "|", "bitwise_xor": "^"}
SIGNS |= {"bitwise_left_shift": "<<", "bitwise_right_shift": ">>", "__lshift__": "<<", "__rshift__": ">>"}
BIT_SIGNS = ("&", "|", "^", "<<", ">>")
COMPARISONS = ("==", "!=", "<", "<=", ">", ">=")


def translates(names: str) -> Callable[[AnyTranslation], AnyTranslation]:
    def register(translation: AnyTranslation) -> AnyTranslation:
        TRANSLATIONS.update(dict.fromkeys(names.split(), translation))
        return translation

    return register


def with_sign(sign: str) -> Translation:
    def translation(result: Value, left: Any, right: Any) -> Phrase:
        is_integer = not result.dtype.is_floating_point
        if sign == "@" and is_integer:
            raise Unsupported("integers are multiplied only by torch._int_mm")
        if sign in BIT_SIGNS and not is_integer:
            raise Unsupported("it takes only integers")
        if sign in BIT_SIGNS:
            return infix(wrapped(left, result.dtype), sign, wrapped(right, result.dtype))
        if sign in COMPARISONS:
            return infix(compared_with(right, left), sign, compared_with(left, right))
        return infix(left, sign, right)

    return translation


TRANSLATIONS.update({name: with_sign(sign) for name, sign in SIGNS.items()})


def scaled(x: Any, factor: Any) -> Any:
    return x if factor == 1 else infix(x, "*", factor)


def reshaped(x: Any, shape: Sequence[Any]) -> Phrase:
    return x if isinstance(x, Value) and [*x.shape] == [*shape] else method(x, "reshape", *(shape or [[]]))


# Arithmetic


@translates("add")
def add(result: Value, x: Any, other: Any, alpha: Any) -> Phrase:
    if result.dtype == torch.bool:
        return infix(x, "|", other if alpha else infix(other, "&", False))
    return infix(x, "+", scaled(other, alpha))


@translates("sub")
def subtract(_: Value, x: Any, other: Any, alpha: Any) -> Phrase:
    return infix(x, "-", scaled(other, alpha))


@translates("rsub")
def subtract_from(_: Value, x: Any, other: Any, alpha: Any) -> Phrase:
    return infix(other, "-", scaled(x, alpha))


@translates("div")
def divide(_: Value, x: Any, other: Any, rounding: str | None = None) -> Phrase:
    if rounding == "trunc":
        return call("div", x, other, rounding_mode=rounding)
    return infix(x, "//" if rounding else "/", other)


@translates("isposinf")
def is_positive_infinity(_: Value, x: Value) -> Phrase:
    return infix(x, "==", math.inf)


@translates("isneginf")
def is_negative_infinity(_: Value, x: Value) -> Phrase:
    return infix(x, "==", -math.inf)


@translates("neg")
def negate(_: Value, x: Value) -> Phrase:
    return prefix("-", x)


@translates("bitwise_not")
def invert(_: Value, x: Value) -> Phrase:
    return prefix("~", x)


@translates("ldexp")
def load_exponent(result: Value, x: Value, exponent: Value) -> Phrase:
    """An integer's power of two may leave the range of f32 where the product does not, so it is applied in halves."""
    if exponent.dtype.is_floating_point:
        return infix(x, "*", call("exp2", exponent))
    whole = call("clamp", as_float(exponent), -252, 254)
    half = call("floor", infix(whole, "*", 0.5))
    product = infix(infix(as_float(x), "*", call("exp2", half)), "*", call("exp2", infix(whole, "-", half)))
    return call("promote", product, result.dtype)


@translates("elu")
def elu(_: Value, x: Value, alpha: float, scale: float, input_scale: float) -> Phrase:
    if input_scale == 1:
        return phrase(scaled(call("elu", x, alpha), scale))
    return phrase(
        scaled(call("where", infix(x, ">", 0), x, scaled(call("expm1", scaled(x, input_scale)), alpha)), scale)
    )


@translates("log_sigmoid")
def log_sigmoid(_: Value, x: Value) -> Phrase:
    return call("logsigmoid", x)


@translates("log_sigmoid_forward")
def log_sigmoid_forward(results: list[Value], x: Value) -> list[Phrase]:
    """PyTorch's decomposition would round the result to its type. The backward pass reads the second one."""
    is_unused = 0 in results[1].shape
    saved = call("zeros", results[1].shape, x.dtype) if is_unused else call("exp", infix(0, "-", call("abs", x)))
    return [call("logsigmoid", x), saved]


@translates("linalg_vector_norm")
def vector_norm(result: Value, x: Value, order: Any, dim: Any, keepdim: bool, _: Any) -> Phrase:
    return call("norm", converted(x, result.dtype), order, dim or None, keepdim)


# Layers


@translates("addmm baddbmm")
def add_product(_: Value, bias: Value, left: Value, right: Value, beta: Any, alpha: Any) -> Phrase:
    product = phrase(scaled(infix(left, "@", right), alpha))
    return infix(product, "+", scaled(bias, beta)) if beta else product


@translates("einsum")
def einsum(result: Value, equation: str, operands: list[Value], _: Any) -> Phrase:
    if not re.fullmatch(r"[A-Za-z.,> -]*", equation):
        raise Unsupported(f"{equation!r} is no equation")
    return call("einsum", Phrase(f'"{equation}"'), *(converted(each, result.dtype) for each in operands))


@translates("_softmax")
def softmax(result: Value, x: Value, dim: int, _: bool) -> Phrase:
    return call("softmax", converted(x, result.dtype), dim=dim)


@translates("_log_softmax")
def log_softmax(result: Value, x: Value, dim: int, _: bool) -> Phrase:
    return call("log_softmax", converted(x, result.dtype), dim=dim)


@translates("native_layer_norm")
def layer_norm(results: list[Value], x: Value, shape: list[Any], weight: Any, bias: Any, eps: float) -> list[Phrase]:
    axes = [*range(-len(shape), 0)]
    statistics = call("mean", x, axes, True), call("rsqrt", infix(call("var", x, axes, False, True), "+", eps))
    return [
        call("layer_norm", x, shape, weight, bias, eps),
        *(call("promote", s, results[1].dtype) for s in statistics),
    ]


@translates("native_group_norm")
def group_norm(results: list[Value], x: Value, weight: Any, bias: Any, *sizes: Any) -> list[Phrase]:
    batch, _, _, count, eps = sizes
    groups = reshaped(x, [batch, count, math.prod(x.shape[1:]) // count])
    statistics = call("mean", groups, -1), call("rsqrt", infix(call("var", groups, -1, False), "+", eps))
    return [
        call("group_norm", x, count, weight, bias, eps),
        *(call("promote", s, results[1].dtype) for s in statistics),
    ]


@translates("_native_batch_norm_legit_no_training")
def batch_norm(
    _: list[Value], x: Value, weight: Any, bias: Any, mean: Value, variance: Value, __: float, eps: float
) -> list[Phrase]:
    return [call("batch_norm", x, mean, variance, weight, bias, eps=eps)]


@translates("instance_norm")
def instance_norm(_: Value, x: Value, weight: Any, bias: Any, *rest: Any) -> Phrase:
    mean, variance, uses_input, _, eps, _ = rest
    if uses_input and mean is not None:
        raise Unsupported("it updates its running statistics; call .eval() first")
    return call("instance_norm", x, mean, variance, weight, bias, uses_input, eps=eps)


@translates("cross_entropy_loss")
def cross_entropy(
    _: Value, x: Value, target: Value, weight: Any, reduction: int, ignored: int, smoothing: float
) -> Phrase:
    how = ("none", "mean", "sum")[reduction]
    return call("cross_entropy", x, target, weight, ignore_index=ignored, reduction=how, label_smoothing=smoothing)


@translates("native_dropout")
def dropout(results: list[Value], x: Value, share: float, is_training: bool | None) -> list[Phrase]:
    if share and is_training is not False:
        raise Unsupported("kernels draw no random numbers; call .eval() first")
    return [x, call("full", results[1].shape, True, torch.bool)]


@translates("_scaled_dot_product_flash_attention_for_cpu")
def flash_attention(
    results: list[Value], query: Value, key: Value, value: Value, dropout: float, is_causal: bool, mask: Any, scale: Any
) -> list[Phrase]:
    """The backward pass reads the second result. PyTorch's own decomposition puts something else there."""
    if dropout:
        raise Unsupported("kernels draw no random numbers; call .eval() first")
    is_grouped = query.shape[1] != key.shape[1]
    mixed = call("scaled_dot_product_attention", query, key, value, mask, 0.0, is_causal, scale, is_grouped)
    keys = call("repeat_interleave", key, query.shape[1] // key.shape[1], 1) if is_grouped else key
    product = call("promote", infix(query, "@", method(keys, "transpose", -1, -2)), torch.float32)
    scores = infix(product, "*", infix(query.shape[-1], "**", -0.5) if scale is None else scale)
    if is_causal:
        rows = method(call("arange", query.shape[2]), "unsqueeze", 1)
        scores = call("where", infix(rows, ">=", call("arange", key.shape[2])), scores, -math.inf)
    total = call("logsumexp", scores if mask is None else infix(scores, "+", mask), -1)
    # A row that is wholly masked gets 0.
    return [mixed, call("promote", call("nan_to_num", total, math.nan, math.inf, 0.0), results[1].dtype)]


# Constants and copies


@translates("clone alias detach lift_fresh_copy _to_copy")
def copy(result: Value, x: Any, *_: Any) -> Phrase:
    """Under vmap, PyTorch copies numbers too."""
    return converted(x, result.dtype) if isinstance(x, Value) else call("full", [], x, result.dtype)


@translates("copy")
def overwrite(result: Value, _: Value, source: Value, __: bool) -> Phrase:
    value = converted(source, result.dtype)
    return value if [*source.shape] == [*result.shape] else method(value, "expand", result.shape)


def filled_with(value: Callable[..., Any]) -> Translation:
    return lambda result, *arguments: call("full", result.shape, value(*arguments), result.dtype)


for names, filler in {
    "zeros zeros_like new_zeros empty empty_like new_empty empty_strided": lambda *_: 0,
    "ones ones_like new_ones": lambda *_: 1,
    "scalar_tensor": lambda value, *_: value,
    "full full_like": lambda _, value, *__: value,
    "new_full": lambda _, __, value, *___: value,
}.items():
    translates(names)(filled_with(filler))


@translates("arange")
def arange(result: Value, *arguments: Any) -> Phrase:
    bounds = arguments[:-4]
    start, step = bounds[0] if len(bounds) > 1 else 0, bounds[2] if len(bounds) > 2 else 1
    if not result.dtype.is_floating_point:  # PyTorch finds the length first, and then cuts off the fractions
        start, step = (int(each) if isinstance(each, float) else each for each in (start, step))
    counted = scaled(call("arange", result.shape[0]), step)
    counted = counted if start == 0 else infix(counted, "+", start)
    return phrase(counted) if result.dtype == torch.int64 else method(counted, "to", result.dtype)


@translates("eye")
def eye(result: Value, *_: Any) -> Phrase:
    return call("eye", *result.shape, dtype=result.dtype)


# Views


@translates("view _unsafe_view reshape squeeze")
def view(result: Value, x: Value, *shape: Any) -> Phrase:
    if shape and isinstance(shape[0], torch.dtype):
        return x if x.dtype == result.dtype else method(x, "view", result.dtype)
    return reshaped(x, result.shape)


@translates("unsqueeze")
def unsqueeze(_: Value, x: Value, dim: int) -> Phrase:
    return method(x, "unsqueeze", dim)


@translates("expand")
def expand(result: Value, x: Value, *_: Any) -> Phrase:
    return x if [*x.shape] == [*result.shape] else method(x, "expand", *result.shape)


@translates("permute")
def permute(_: Value, x: Value, order: list[int]) -> Phrase:
    return method(x, "permute", *order) if len(order) > 1 else x


@translates("transpose t")
def transpose(_: Value, x: Value, first: int = 0, second: int = 1) -> Phrase:
    return method(x, "transpose", first, second) if len(x.shape) > 1 else x


def position(x: Value, dim: int, index: Any) -> Any:
    """Counted from the start, and clamped where the sizes are known."""
    size = x.shape[dim]
    if index is None or not (index < 0 if isinstance(index, int) else index.is_negative):
        return min(index or 0, size) if isinstance(index or 0, int) and isinstance(size, int) else index or 0
    return max(index + size, 0) if isinstance(index + size, int) else index + size


def slice_text(x: Value, dim: int, start: Any, length: Any, step: int) -> str:
    end = start + (length - 1) * step + 1
    bounds = ["" if start == 0 else phrase(start).text, "" if end == x.shape[dim] else phrase(end).text]
    return ":".join(bounds + [str(step)] * (step != 1))


def part(x: Value, dim: int, start: Any, length: Any, step: int = 1) -> Phrase:
    index = slice_text(x, dim, start, length, step)
    return x if index == ":" else subscript(x, dim % len(x.shape), index)


@translates("slice")
def take_slice(result: Value, x: Value, dim: int, start: Any, _: Any, step: int) -> Phrase:
    if result.shape[dim] == x.shape[dim]:  # as for `x[-8:]`, in a trace for the sizes up to 8
        return x
    return part(x, dim, position(x, dim, start), result.shape[dim], step)


@translates("select")
def select(_: Value, x: Value, dim: int, index: Any) -> Phrase:
    return subscript(x, dim % len(x.shape), phrase(index).text)


@translates("split split_with_sizes")
def split(results: list[Value], x: Value, _: Any, dim: int) -> list[Phrase]:
    lengths = [each.shape[dim] for each in results]
    return [part(x, dim, sum(lengths[:i]), length) for i, length in enumerate(lengths)]


@translates("cat")
def concatenate(result: Value, pieces: list[Value], dim: int) -> Phrase:
    kept = [converted(piece, result.dtype) for piece in pieces if 0 not in piece.shape]
    joined = kept[0] if len(kept) == 1 else call("cat", kept, dim=dim)
    length = sum(piece.shape[dim] for piece in pieces if 0 not in piece.shape)
    return fitted(resized(result, joined, dim, length), dim, result.shape[dim])


@translates("unfold")
def unfold(result: Value, x: Value, dim: int, size: Any, step: Any) -> Phrase:
    return method(x, "unfold", dim, size, step) if x.shape else reshaped(x, result.shape)


@translates("repeat_interleave")
def repeat_interleave(_: Value, x: Value, repeats: Any, dim: Any = None, __: Any = None) -> Phrase:
    if repeats is None or isinstance(repeats, Value):
        raise Unsupported("the number of repeats cannot be a tensor")
    return call("repeat_interleave", x, repeats, dim=dim)


# Indexing


@translates("embedding")
def embedding(_: Value, table: Value, ids: Value, *__: Any) -> Phrase:
    return subscript(table, 0, ids.text)


def from_start(index: Phrase, size: Any) -> Phrase:
    return call("where", infix(index, "<", 0), infix(index, "+", size), index)


def indexed_axes(indices: list[Any]) -> range:
    axes = [axis for axis, index in enumerate(indices) if index is not None]
    if any(is_mask(indices[axis].dtype) for axis in axes):
        raise Unsupported("a mask as an index gives a shape that depends on its values; use where()")
    if axes != [*range(axes[0], axes[-1] + 1)]:
        raise Unsupported("the axes that tensors index must be adjacent")
    return range(axes[0], axes[-1] + 1)


def merged(x: Value, axes: range) -> Phrase:
    return reshaped(x, [*x.shape[: axes.start], math.prod(x.shape[axes.start : axes.stop]), *x.shape[axes.stop :]])


def joint_index(x: Value, indices: list[Any], axes: range) -> Phrase:
    """Into the axes once they are merged."""
    index = from_start(indices[axes[0]], x.shape[axes[0]])
    for axis in axes[1:]:
        index = infix(infix(index, "*", x.shape[axis]), "+", from_start(indices[axis], x.shape[axis]))
    return index


@translates("index")
def take(result: Value, x: Value, indices: list[Any]) -> Phrase:
    is_indexed = "".join(" " if index is None else "x" for index in indices)
    if " " in is_indexed.strip() and all(index is None or not is_mask(index.dtype) for index in indices):
        return subscript(x, 0, ", ".join(":" if index is None else index.text for index in indices))
    axes = indexed_axes(indices)
    table, index = merged(x, axes), indices[axes[0]] if len(axes) == 1 else joint_index(x, indices, axes)
    if axes.start == 0:
        return subscript(table, 0, index.text)
    return reshaped(call("index_select", table, axes.start, method(index, "flatten")), result.shape)


def put_where(x: Value, mask: Value, rows: Value, accumulates: bool) -> Phrase:
    """`rows` has one for each true element in order, or one for all."""
    rank = len(x.shape) - len(mask.shape)
    new = reshaped(rows, rows.shape[max(len(rows.shape) - rank - 1, 0) :])
    if len(rows.shape) > rank and rows.shape[-rank - 1] != 1:
        counted = call("cumsum", call("flatten", mask), 0)
        new = subscript(new, 0, reshaped(call("clamp_min", infix(counted, "-", 1), 0), mask.shape).text)
    elif len(rows.shape) > rank:
        new = subscript(new, 0, "0")
    return call("where", reshaped(mask, [*mask.shape, *[1] * rank]), infix(x, "+", new) if accumulates else new, x)


@translates("index_put")
def put(_: Value, x: Value, indices: list[Any], rows: Value, accumulates: bool) -> Phrase:
    """With a mask, or accumulating. The others are statements."""
    if indices[0] is not None and indices[0].dtype == torch.bool and len(indices) == 1:
        return x if 0 in rows.shape else put_where(x, indices[0], rows, accumulates)
    axes = indexed_axes(indices)
    from_last = zip_longest(*(indices[axis].shape[::-1] for axis in axes), fillvalue=1)
    of_index = [next((size for size in sizes if size != 1), 1) for sizes in from_last][::-1]
    before, index, after = x.shape[: axes.start], joint_index(x, indices, axes), x.shape[axes.stop :]
    shape = [*before, *of_index, *after]
    source = rows if [*rows.shape] == shape else method(reshaped(rows, rows.shape[-len(shape) :]), "expand", shape)
    if len(of_index) != 1:
        index, source = method(index, "reshape", -1), method(source, "reshape", *before, math.prod(of_index), *after)
    added = call("index_add", merged(x, axes), axes.start, index, source)
    return added if len(axes) == 1 else method(added, "reshape", x.shape)
