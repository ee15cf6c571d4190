"""Backward operators in terms of others, where torch.export has no rule or none that suits."""

import math
from typing import Any

import torch
from torch import Tensor
from torch._decomp import decomposition_table

aten = torch.ops.aten
BORROWED = (aten.native_batch_norm_backward.default, aten.batch_norm_backward.default)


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


def gradient_rules() -> dict[Any, Any]:
    return {each: decomposition_table[each] for each in BORROWED if each in decomposition_table} | {
        aten._scaled_dot_product_flash_attention_for_cpu_backward.default: attention_backward,
        aten.embedding_dense_backward.default: embedding_backward,
        aten.nll_loss_backward.default: likelihood_backward,
        aten.nll_loss2d_backward.default: likelihood_backward,
    }
