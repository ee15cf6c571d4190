"""Backward operators in terms of others, where torch.export has no rule or none that suits."""

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch._decomp import decomposition_table

aten = torch.ops.aten
BORROWED = (aten.native_batch_norm_backward.default, aten.batch_norm_backward.default)
UPSAMPLES = """_upsample_bicubic2d_aa _upsample_bilinear2d_aa _upsample_nearest_exact1d _upsample_nearest_exact2d
    _upsample_nearest_exact3d upsample_bicubic2d upsample_bilinear2d upsample_linear1d upsample_nearest1d
    upsample_nearest2d upsample_nearest3d upsample_trilinear3d"""


def attention_backward(
    gradient: Tensor,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    mixed: Tensor,
    logsumexp: Tensor,
    dropout: float,
    is_causal: bool,
    *,
    attn_mask: Tensor | None = None,
    scale: float | None = None,
) -> Any:
    """The scores are computed again. With their log-sum-exp, no tile of them needs another."""
    if dropout:
        return NotImplemented
    group = query.shape[1] // key.shape[1]
    keys, values = (each.repeat_interleave(group, 1) if group > 1 else each for each in (key, value))
    scale = query.shape[-1] ** -0.5 if scale is None else scale
    scores = (query @ keys.mT).float() * scale
    if is_causal:
        rows, columns = (torch.arange(each.shape[2], device=query.device) for each in (query, key))
        scores = torch.where(rows[:, None] >= columns, scores, -math.inf)
    weights = ((scores if attn_mask is None else scores + attn_mask) - logsumexp[..., None]).exp()
    mean = (gradient.float() * mixed.float()).sum(-1, keepdim=True)
    of_scores = (weights * ((gradient @ values.mT).float() - mean) * scale).to(query.dtype)
    shared = of_scores.mT @ query, weights.to(value.dtype).mT @ gradient
    return of_scores @ keys, *(each.unflatten(1, (-1, group)).sum(2) if group > 1 else each for each in shared)


def embedding_backward(gradient: Tensor, ids: Tensor, count: int, padding: int, by_frequency: bool) -> Tensor:
    ids, rows = ids.flatten(), gradient.reshape(ids.numel(), gradient.shape[-1]).float()
    if padding >= 0:
        rows = torch.where(ids[:, None] == padding, 0, rows)
    if by_frequency:
        rows = rows / rows.new_zeros(count).index_add(0, ids, rows.new_ones(ids.shape))[ids, None]
    return rows.new_zeros(count, rows.shape[1]).index_add(0, ids, rows).to(gradient.dtype)


def likelihood_backward(
    gradient: Tensor, x: Tensor, target: Tensor, weight: Tensor | None, reduction: int, ignored: int, total: Tensor
) -> Tensor:
    """By a comparison, which fuses with the softmax's gradient. PyTorch's rule scatters into zeros."""
    axis, is_counted = min(1, x.ndim - 1), target != ignored
    factor = -gradient / total if reduction == 1 else -gradient
    if weight is not None:
        factor = factor * weight[torch.where(is_counted, target, 0).flatten()].view(target.shape)
    classes = torch.arange(x.shape[axis], device=x.device).view(-1, *[1] * (x.ndim - 1 - axis))
    return torch.where(classes == target.unsqueeze(axis), torch.where(is_counted, factor, 0).unsqueeze(axis), 0)


def convolution_backward(gradient: Tensor, x: Tensor, weight: Tensor, _: Any, *options: Any) -> tuple[Any, ...]:
    rank = x.ndim - 2
    stride, padding, dilation = ([*each] * (rank // len(each)) for each in options[:3])
    is_transposed, _, groups, wanted = options[3:]
    large, small = (gradient, x) if is_transposed else (x, gradient)
    axes = zip(large.shape[2:], small.shape[2:], weight.shape[2:], stride, padding, dilation, strict=True)
    unread = [size + 2 * pad - (count - 1) * step - (taps - 1) * gap - 1 for size, count, taps, step, pad, gap in axes]
    of_x = torch.convolution(
        gradient,
        weight,
        None,
        stride,
        padding,
        dilation,
        not is_transposed,
        [0] * rank if is_transposed else unread,
        groups,
    )
    # For the weight's, the batch is what is summed over, and stride and dilation change places.
    by_channel = large.unflatten(1, (groups, -1)).transpose(0, 2).flatten(1, 2)
    of_weight = torch.convolution(
        by_channel, small.transpose(0, 1), None, dilation, padding, stride, False, [0] * rank, groups
    )
    gradients = (
        of_x[tuple(map(slice, x.shape))],
        of_weight.transpose(0, 1)[tuple(map(slice, weight.shape))],
        gradient.sum([0, *range(2, x.ndim)]),
    )
    return tuple(each if is_wanted else None for each, is_wanted in zip(gradients, wanted, strict=True))


def through_axes(gradient: Tensor, sizes: Sequence[int], along: Callable[[Tensor, int], Tensor]) -> Tensor:
    """For a linear operator that treats each of the last axes alone. `along` applies it to one of those.

    Applied to the identity it gives its matrix, whose transpose takes the gradient back.
    """
    result, rank = gradient.float(), len(sizes)
    for axis, size in enumerate(sizes):
        identity = torch.eye(size, device=gradient.device).view(1, size, *only(sizes, axis, 1))
        matrix = along(identity, axis).reshape(size, -1)
        result = (result.movedim(axis - rank, -1) @ matrix.T).movedim(-1, axis - rank)
    return result.to(gradient.dtype)


def only(values: Sequence[Any], axis: int, otherwise: Any) -> list[Any]:
    return [each if at == axis else otherwise for at, each in enumerate(values)]


def upsample_backward(forward: Any, gradient: Tensor, sizes: Sequence[int], shape: Sequence[int], *rest: Any) -> Tensor:
    count = len(forward._schema.arguments) - 2 - len(sizes)  # of the arguments before the scales
    scales = [*rest[count:], *[None] * len(sizes)][: len(sizes)]

    def along(x: Tensor, axis: int) -> Any:
        return forward(x, only(sizes, axis, 1), *rest[:count], *only(scales, axis, scales[axis] and 1.0))

    return through_axes(gradient, shape[2:], along)


def replication_backward(gradient: Tensor, x: Tensor, widths: Sequence[int]) -> Tensor:
    rank = len(widths) // 2

    def along(identity: Tensor, axis: int) -> Tensor:
        own = [width if rank - 1 - at // 2 == axis else 0 for at, width in enumerate(widths)]
        return torch.nn.functional.pad(identity, own, "replicate")

    return through_axes(gradient, x.shape[-rank:], along)


def adaptive_pool_backward(pool: Any, rank: int, gradient: Tensor, x: Tensor) -> Tensor:
    return through_axes(gradient, x.shape[-rank:], lambda eye, axis: pool(eye, only(gradient.shape[-rank:], axis, 1)))


def average_pool_backward(
    pool: Any, rank: int, gradient: Tensor, x: Tensor, kernel: Any, stride: Any, padding: Any, *counting: Any
) -> Tensor:
    *options, divisor = counting
    kernel, stride, padding = ([*each] * (rank // len(each)) for each in (kernel, stride or kernel, padding))

    def along(eye: Tensor, axis: int) -> Any:
        return pool(eye, only(kernel, axis, 1), only(stride, axis, 1), only(padding, axis, 0), *options, divisor and 1)

    return through_axes(gradient, x.shape[-rank:], along) / (divisor or 1)


def max_pool_backward(rank: int, gradient: Tensor, x: Tensor, *rest: Any) -> Tensor:
    """The last argument has the place of each maximum."""
    zeros = gradient.new_zeros(x.shape, dtype=torch.float32).flatten(-rank)
    return zeros.scatter_add(-1, rest[-1].flatten(-rank), gradient.flatten(-rank).float()).view(x.shape).to(x.dtype)


def shrink_backward(gradient: Tensor, x: Tensor, limit: float) -> Tensor:
    return torch.where(x.abs() <= limit, 0, gradient)


def weight_norm_backward(gradient: Tensor, v: Tensor, g: Tensor, norms: Tensor, dim: int) -> tuple[Tensor, Tensor]:
    norms, others = norms.view(g.shape), [axis for axis in range(v.ndim) if axis != dim]
    products = gradient.float() * v.float()
    of_g = (products.sum(others, keepdim=True) if others else products) / norms
    return (g / norms * (gradient - v * (of_g / norms))).to(v.dtype), of_g.to(g.dtype)


def gradient_rules() -> dict[Any, Any]:
    rules: dict[str, Any] = {
        "_scaled_dot_product_flash_attention_for_cpu": attention_backward,
        "_weight_norm_interface": weight_norm_backward,
        "convolution": convolution_backward,
        "embedding_dense": embedding_backward,
        "hardshrink": shrink_backward,
        "max_pool3d_with_indices": partial(max_pool_backward, 3),
        "nll_loss": likelihood_backward,
        "nll_loss2d": likelihood_backward,
        "softshrink": shrink_backward,
    }
    rules |= {name: partial(upsample_backward, getattr(aten, name).default) for name in UPSAMPLES.split()}
    rules |= {f"replication_pad{rank}d": replication_backward for rank in (1, 2, 3)}
    for rank in 2, 3:
        adaptive, average = f"_adaptive_avg_pool{rank}d", f"avg_pool{rank}d"
        rules[adaptive] = partial(adaptive_pool_backward, getattr(aten, adaptive), rank)
        rules[average] = partial(average_pool_backward, getattr(aten, average), rank)
        rules[f"adaptive_max_pool{rank}d"] = partial(max_pool_backward, rank)
    borrowed = {each: decomposition_table[each] for each in BORROWED if each in decomposition_table}
    return borrowed | {getattr(aten, f"{name}_backward").default: rule for name, rule in rules.items()}
