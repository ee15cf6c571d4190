"""`flex_attention`. Its score and mask functions are mapped over all scores, so the rest is plain attention."""

import math
from collections.abc import Callable, Sequence
from importlib import import_module
from typing import Any

import torch
from torch import Tensor
from torch.fx import GraphModule
from torch.overrides import TorchFunctionMode

from ._operators import NAMESPACE, translates
from ._phrases import Value, infix, method

FLEX_ATTENTION = import_module("torch._higher_order_ops.flex_attention").flex_attention


@torch.library.custom_op(f"{NAMESPACE}::wide_matmul", mutates_args=())
def wide_matmul(a: Tensor, b: Tensor) -> Tensor:
    """With a cast of the operands the cube would multiply in f32, and with one of the result it may be rounded."""
    return a.float() @ b.float()


wide_matmul.register_fake(lambda a, b: a.float() @ b.float())


@translates("wide_matmul")
def wide_product(_: Value, a: Value, b: Value) -> Any:
    return method(infix(a, "@", b), "float")


class Lookups(TorchFunctionMode):
    """An index without axes stays a tensor, where a trace would read it as a number."""

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func is not Tensor.__getitem__:
            return func(*args, **(kwargs or {}))
        table, index = args[0], args[1] if isinstance(args[1], tuple) else args[1:]
        if not any(map(torch.is_tensor, index)) or not all(isinstance(each, Tensor | int | slice) for each in index):
            return func(*args)
        # As in PyTorch, numbers and slices are applied first.
        part = table[tuple(slice(None) if torch.is_tensor(each) else each for each in index)]
        tensors = [each if torch.is_tensor(each) else None for each in index if not isinstance(each, int)]
        return torch.ops.aten.index(part, tensors)


def over_scores(function: Callable[..., Tensor], shape: Sequence[int], device: Any, *scores: Tensor) -> Tensor:
    """`function` takes one score, if any are given, and then its index along each axis."""
    for axis in reversed(range(len(shape))):
        indexed = [0 if each == axis else None for each in range(len(shape))]
        function = torch.vmap(function, (*[0] * len(scores), *indexed))
    with Lookups():
        return function(*scores, *(torch.arange(size, device=device) for size in shape))


def flex_attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    score_mod: Callable[..., Tensor],
    block_mask: Sequence[Any],
    scale: float,
    _: Any,
    for_scores: Sequence[Any] = (),
    for_mask: Sequence[Any] = (),
) -> tuple[Tensor, Tensor, Tensor]:
    """As PyTorch's operator, it also gives each row's log-sum-exp and maximum, divided by log(2).

    As in eager PyTorch, only the function of a block mask is read. The compiler finds the tiles that it hides.
    """
    dtype = torch.get_autocast_dtype(query.device.type) if torch.is_autocast_enabled(query.device.type) else query.dtype
    group = query.shape[1] // key.shape[1]
    key, value = (each.to(dtype).repeat_interleave(group, 1) if group != 1 else each.to(dtype) for each in (key, value))
    scores = wide_matmul(query.to(dtype), key.mT) * scale
    is_visible = over_scores(lambda *given: block_mask[-1](*given, *for_mask), scores.shape, query.device)
    scores = over_scores(lambda *given: score_mod(*given, *for_scores), scores.shape, query.device, scores)
    scores = torch.where(is_visible, scores.float(), -math.inf)
    top = scores.amax(-1, keepdim=True)
    weights = (scores - top).exp()
    total, is_shut = weights.sum(-1, keepdim=True), top == -math.inf
    mixed = torch.where(is_shut, 0, (weights / total).to(dtype) @ value)
    log_total = torch.where(is_shut, top, top + total.log())
    return mixed, log_total[..., 0] / math.log(2), top[..., 0] / math.log(2)


def expand_flex_attention(module: GraphModule) -> None:
    """In a graph of Dynamo's, so that the next trace goes through it."""
    for node in module.graph.find_nodes(op="call_function", target=FLEX_ATTENTION):
        node.target = flex_attention
        module.recompile()
