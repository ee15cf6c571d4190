"""A tiny Llama with random weights gets PyTorch's gradients under torch.compile(backend="ptoc")."""

import warnings
from typing import Any

import ptoc  # noqa: F401 (in a build tree, this registers the back end)
import torch
from transformers import AutoModelForCausalLM, LlamaConfig

torch.manual_seed(0)
sizes: dict[str, Any] = {"vocab_size": 256, "hidden_size": 64, "intermediate_size": 128, "num_hidden_layers": 2}
model: Any = AutoModelForCausalLM.from_config(LlamaConfig(num_attention_heads=4, num_key_value_heads=2, **sizes))
warnings.filterwarnings("error", "ptoc leaves")
compiled = torch.compile(model, backend="ptoc")

ids = torch.randint(256, (2, 24))
padding = torch.arange(24) >= torch.tensor([[0], [5]])
for name, mask in ("causal", None), ("padded", padding.long()):
    losses = [each(ids, attention_mask=mask, labels=ids, use_cache=False).loss for each in (compiled, model)]
    got, wanted = (torch.autograd.grad(loss, [*model.parameters()]) for loss in losses)
    worst = max(float((a - b).norm() / b.norm()) for a, b in zip(got, wanted, strict=True))
    print(f"{name}: the largest relative error among {len(got)} gradients is {worst:.1e}")
    torch.testing.assert_close(*losses)
    assert worst < 1e-4
