"""The operators of mixtures of experts: grouped matmuls, and counting the tokens that each expert gets."""

from typing import Any

import torch
from torch import Tensor

from ._errors import Error, Unsupported
from ._operators import NAMESPACE, translates
from ._phrases import Phrase, Value, call, infix, method


@translates("_grouped_mm")
def grouped_product(result: Value, a: Value, b: Value, ends: Any, bias: Any = None, _: Any = None) -> Phrase:
    """The offsets cut the axis that stands for the batch which an operand lacks. If both lack it, they cut K."""
    ranks = len(a.shape), len(b.shape)
    if bias is not None:
        raise Unsupported("it takes no bias")
    if ranks == (3, 3):
        product = infix(a, "@", b)
    elif ranks == (3, 2):
        product = method(call("grouped_matmul", method(b, "t"), method(a, "transpose", 1, 2), ends), "t")
    else:
        product = call("grouped_matmul" if ranks == (2, 3) else "matmuls_of_groups", a, b, ends)
    return call("promote", product, result.dtype)


# Transformers calls these for the types in which PyTorch cannot trace `_grouped_mm`.

translates("transformers::grouped_mm_fallback")(grouped_product)


@translates("transformers::grouped_mm_fallback_backward")
def grouped_gradients(_: list[Value], x: Value, weights: Value, ends: Value, gradient: Value) -> list[Phrase]:
    return [
        call("grouped_matmul", gradient, method(weights, "transpose", 1, 2), ends),
        call("matmuls_of_groups", method(x, "t"), gradient, ends),
    ]


@torch.library.custom_op(f"{NAMESPACE}::_grouped_mm", mutates_args=())
def any_grouped_mm(a: Tensor, b: Tensor, ends: Tensor | None) -> Tensor:
    return torch._grouped_mm(a, b, ends).contiguous()


@any_grouped_mm.register_fake
def grouped_result(a: Tensor, b: Tensor, ends: Tensor | None) -> Tensor:
    """PyTorch's own rule checks the shapes, once it is given the type and the alignment that it wants."""
    if a.dtype != b.dtype:
        raise Error(f"a grouped matmul needs two operands of one type, not {a.dtype} and {b.dtype}")
    aligned = [
        each.new_empty(*each.shape[:-1], 8 * each.shape[-1], dtype=torch.bfloat16)[..., : each.shape[-1]]
        for each in (a, b)
    ]
    return a.new_empty(torch._grouped_mm(aligned[0], aligned[1], ends).shape)


def grouped_mm(self: Tensor, mat2: Tensor, offs: Tensor | None = None, bias: Any = None, out_dtype: Any = None) -> Any:
    """PyTorch computes it in any float type, but traces it only in bfloat16."""
    is_plain = bias is None and out_dtype in (None, self.dtype)
    return any_grouped_mm(self, mat2, offs) if is_plain else NotImplemented


@torch.library.custom_op(f"{NAMESPACE}::counts_below", mutates_args=())
def counts_below(ids: Tensor, weights: Tensor | None, length: int) -> Tensor:
    return torch.bincount(ids, weights, length)


@counts_below.register_fake
def counts_result(ids: Tensor, weights: Tensor | None, length: int) -> Tensor:
    if weights is None:
        return ids.new_empty(length, dtype=torch.int64)
    return ids.new_empty(length, dtype=torch.float32 if weights.dtype == torch.float32 else torch.float64)


translates("counts_below")(lambda _, *arguments: call("counts_below", *arguments))


def bincount(input: Tensor, weights: Tensor | None = None, minlength: int = 0) -> Any:
    """PyTorch would give the result a length that depends on the values."""
    if isinstance(minlength, int) and minlength < 1:
        raise Error("bincount needs a minlength above all the values, since that is the length of its result")
    return counts_below(input, weights, minlength)
