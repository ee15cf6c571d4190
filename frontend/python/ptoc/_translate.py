"""Picks the translation of an operator."""

from collections.abc import Sequence
from typing import Any

import torch
from torch.utils import _pytree as pytree

from . import _experts, _flex, _functions, _recurrent, _windows  # noqa: F401
from ._casts import as_float, converted, is_small_float
from ._errors import Unsupported
from ._operators import NAMESPACE, TRANSLATIONS
from ._phrases import Phrase, Value, call, phrase
from ._quantised import QUANTISED
from ._writes import VIEW_OF

# The language has these under the same names, with the same arguments.
SAME = frozenset(
    """abs acos acosh all amax amin any argmax argmin argsort asin asinh atan atan2 atanh bucketize ceil clamp
    clamp_max clamp_min cos cosh cummax cummin cumprod cumsum diagonal erf exp exp2 expm1 flip floor fmod
    gather gelu glu group_norm hardsigmoid hardswish hardtanh index_add index_copy index_select isfinite
    isinf isnan layer_norm leaky_relu lerp linear log log10 log1p log2 log_softmax logaddexp logical_and
    logical_not logical_or logical_xor logsumexp masked_fill max maximum mean min minimum mish nan_to_num
    outer prod reciprocal relu relu6 repeat rms_norm roll round rsqrt scaled_dot_product_attention scatter
    scatter_add scatter_reduce searchsorted sigmoid sign silu sin sinh softmax softplus sort sqrt square
    stack std sum tan tanh topk tril triu trunc var where""".split()  # noqa: SIM905
)
# These arguments do not change a result.
IGNORED = frozenset({"cudnn_enable", "cudnn_enabled", "sparse_grad", "stable"})
# These only move or make elements, which the language does for the small floats too.
MOVES = frozenset(
    """_to_copy _unsafe_view alias cat clone constant_pad_nd copy detach embedding empty empty_like empty_strided expand
    flip full full_like gather index index_select lift_fresh_copy new_empty new_full new_ones new_zeros ones ones_like
    permute repeat repeat_interleave reshape scalar_tensor select slice split split_with_sizes squeeze stack t transpose
    unsqueeze view zeros zeros_like""".split()  # noqa: SIM905
)


def name_of(operator: Any) -> str:
    return str(operator._opname if operator.namespace in ("aten", NAMESPACE) else operator._schema.name)


def is_translated(operator: Any) -> bool:
    if not isinstance(operator, torch._ops.OpOverload):
        return False
    name = name_of(operator)
    return name in SAME or name in TRANSLATIONS or operator in VIEW_OF or operator._schema.name in QUANTISED


def in_schema_order(operator: Any, arguments: Sequence[Any], keywords: dict[str, Any]) -> list[Any]:
    later = operator._schema.arguments[len(arguments) :]
    return [*arguments, *(keywords.get(each.name, each.default_value) for each in later)]


def translate_in_f32(operator: Any, result: Any, arguments: Sequence[Any], keywords: dict[str, Any]) -> Phrase:
    """The language computes on a small float only after a cast."""
    if not isinstance(result, Value):
        raise Unsupported("cast its float8 operand first")
    wide, *given = pytree.tree_map(lambda x: as_float(x) if is_small_float(x) else x, (result, arguments, keywords))
    value = phrase(translate(operator, wide, *given))
    return converted(Value(value.text, value.binds, wide.dtype), result.dtype)


def translate(operator: Any, result: Any, arguments: Sequence[Any], keywords: dict[str, Any]) -> Phrase | list[Phrase]:
    if not is_translated(operator):
        raise Unsupported
    parameters, in_order = operator._schema.arguments, in_schema_order(operator, arguments, keywords)
    if operator._schema.name in QUANTISED:
        return QUANTISED[operator._schema.name](result, *in_order)
    if operator._opname not in MOVES and any(map(is_small_float, pytree.tree_leaves(in_order))):
        return translate_in_f32(operator, result, arguments, keywords)
    if name_of(operator) in TRANSLATIONS:
        return TRANSLATIONS[name_of(operator)](result, *in_order)
    required, optional = [], {}
    for each, value in zip(parameters, in_order, strict=True):
        if each.name in IGNORED or (each.name == "dim" and value in (None, [])):
            continue
        if not each.has_default_value() and not each.kwarg_only and each.name not in ("dim", "keepdim"):
            required.append(value)
        elif not each.has_default_value() or value != each.default_value:
            optional[each.name] = value
    if "dim" in optional and len(required) > 1 and parameters[1].name == "dim":
        required.insert(1, optional.pop("dim"))
    return call(operator._opname, *required, **optional)
