"""Small Transformers models with random weights get PyTorch's gradients, with nothing left to PyTorch.

Each goes through ptoc.compile(grad=True) and torch.compile(backend="ptoc"). Arguments pick models by name.
"""

import copy
import sys
import warnings
from typing import Any

import ptoc
import torch
import transformers

library: Any = transformers
torch.manual_seed(0)
warnings.filterwarnings("error", "ptoc leaves")

SIZES = {"hidden_size": 64, "num_hidden_layers": 2, "num_attention_heads": 4}
ENCODER = SIZES | {"intermediate_size": 128, "hidden_dropout_prob": 0.0, "attention_probs_dropout_prob": 0.0}
DECODER = SIZES | {"vocab_size": 256, "use_cache": False, "bos_token_id": 0, "eos_token_id": 0}
ids, padding = torch.randint(256, (2, 24)), torch.arange(24) >= torch.tensor([[0], [5]])
TEXT = {"input_ids": ids, "attention_mask": padding.long(), "labels": ids.clone()}
IMAGES = {"pixel_values": torch.randn(4, 3, 32, 32), "labels": torch.tensor([0, 1, 1, 0])}
MODELS: dict[str, tuple[str, dict[str, Any], dict[str, torch.Tensor]]] = {
    "llama": ("LlamaForCausalLM", DECODER | {"intermediate_size": 128, "num_key_value_heads": 2}, TEXT),
    "gpt2": ("GPT2LMHeadModel", DECODER | {"attn_pdrop": 0.0, "embd_pdrop": 0.0, "resid_pdrop": 0.0}, TEXT),
    "bert": ("BertForMaskedLM", ENCODER | {"vocab_size": 256}, TEXT),
    "vit": ("ViTForImageClassification", ENCODER | {"image_size": 32, "patch_size": 8}, IMAGES),
    "resnet": (
        "ResNetForImageClassification",
        {"embedding_size": 16, "hidden_sizes": [16, 32], "depths": [1, 1], "layer_type": "basic"},
        IMAGES,
    ),
}


def worst_error(model: torch.nn.Module, reference: torch.nn.Module) -> float:
    """Relative to each gradient's norm. Some are 0 but for rounding, as that of the keys' bias, so there is a floor."""
    pairs: Any = [(a.grad, b.grad) for a, b in zip(model.parameters(), reference.parameters(), strict=True)]
    floor = 1e-4 * max(wanted.norm() for _, wanted in pairs)
    return float(torch.stack([(got - wanted).norm() / max(wanted.norm(), floor) for got, wanted in pairs]).max())


for name in sys.argv[1:] or MODELS:
    kind, options, inputs = MODELS[name]
    reference = getattr(library, kind)(getattr(library, kind).config_class(**options)).train()
    reference.loss_type = reference.loss_type or "ForCausalLM"  # or GPT-2 logs a line, which breaks the graph
    first, second = copy.deepcopy(reference), copy.deepcopy(reference)
    wanted = reference(**inputs)
    wanted.loss.backward()
    for entry, model, compiled in (
        ("ptoc.compile", first, ptoc.compile(first, (), kwargs=inputs, grad=True)),
        ("torch.compile", second, torch.compile(second, backend="ptoc", fullgraph=True)),
    ):
        got = compiled(**inputs)
        got.loss.backward()
        worst, count = worst_error(model, reference), len([*model.parameters()])
        print(f"{name}, {entry}: the largest relative error among {count} gradients is {worst:.1e}", flush=True)
        torch.testing.assert_close(got.loss, wanted.loss)
        torch.testing.assert_close(model.state_dict(), reference.state_dict())  # batch norm's statistics
        assert type(got) is type(wanted)
        assert worst < 1e-4
