"""`generate` under torch.compile(backend="ptoc", dynamic=True) gives PyTorch's tokens, in a few builds.

The models are small, with random weights. Arguments pick models and cases by name; a name with a slash is downloaded.
"""

import sys
import time
import warnings
from typing import Any
from unittest import mock

import torch
import transformers
from ptoc._options import Options
from torch._dynamo.utils import counters

library: Any = transformers
torch.manual_seed(0)
warnings.filterwarnings("error", "ptoc (leaves|compiles)")

VOCABULARY, MOST_BUILDS = 256, 4
SIZES = {"vocab_size": VOCABULARY, "hidden_size": 64, "num_hidden_layers": 2, "num_attention_heads": 4}
SIZES |= {"bos_token_id": 1, "eos_token_id": 2, "pad_token_id": 0}
GATED = SIZES | {"intermediate_size": 128, "num_key_value_heads": 2, "head_dim": 16}
MODELS = {
    "llama": ("LlamaForCausalLM", GATED),
    "gpt2": ("GPT2LMHeadModel", SIZES),
    "qwen3": ("Qwen3ForCausalLM", GATED),
    "gemma2": ("Gemma2ForCausalLM", GATED),
    "window": ("Gemma2ForCausalLM", GATED | {"sliding_window": 12}),  # which the text outgrows
}
# For each call of `generate`, the lengths of its prompts; and its settings.
CASES: dict[str, tuple[list[list[int]], dict[str, Any]]] = {
    "greedy": ([[5], [8]], {}),
    "padded": ([[7, 4, 6], [5, 9]], {}),
    "beams": ([[5], [8]], {"num_beams": 3}),
    "static": ([[5], [8]], {"cache_implementation": "static"}),
}


def load(name: str) -> Any:
    if "/" in name:
        return library.AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32).eval()
    kind, options = MODELS[name]
    return getattr(library, kind)(getattr(library, kind).config_class(**options, initializer_range=0.2)).eval()


def prompts(lengths: list[int]) -> dict[str, torch.Tensor]:
    mask = torch.arange(max(lengths), 0, -1) <= torch.tensor(lengths)[:, None]
    return {"input_ids": torch.randint(3, VOCABULARY, mask.shape) * mask, "attention_mask": mask.long()}


def check(name: str, model: Any, case: str) -> None:
    calls, settings = CASES[case]
    settings = settings | {"min_new_tokens": 10, "max_new_tokens": 10, "do_sample": False, "pad_token_id": 0}
    settings |= {"output_logits": True, "return_dict_in_generate": True}
    torch.compiler.reset()
    counters.clear()
    compiled = torch.compile(model.forward, backend="ptoc", dynamic=True, fullgraph=True)
    start, worst, counts = time.monotonic(), 0.0, []
    with mock.patch.object(Options, "build", autospec=True, side_effect=Options.build) as builds:
        for inputs in map(prompts, calls):
            wanted = model.generate(**inputs, **settings)
            with mock.patch.object(model, "forward", compiled):
                got = model.generate(**inputs, **settings)
            logits = torch.stack(got.logits), torch.stack(wanted.logits)
            assert torch.equal(got.sequences, wanted.sequences)
            torch.testing.assert_close(*logits, rtol=1e-3, atol=1e-3)
            worst = max(worst, float((logits[0] - logits[1]).abs().max()))
            counts.append(builds.call_count)
    print(
        f"{name}, {case}: {counts[0]} builds, and {counts[-1] - counts[0]} more for prompts of other sizes; "
        f"logits within {worst:.1e}; {time.monotonic() - start:.0f} s",
        flush=True,
    )
    # At the end of a window Transformers takes other paths, and PyTorch makes a graph of each.
    assert counts[-1] <= counters["stats"]["unique_graphs"]
    assert counts[-1] <= MOST_BUILDS or name == "window"


for name in [each for each in sys.argv[1:] if each not in CASES] or MODELS:
    model = load(name)
    for case in [each for each in sys.argv[1:] if each in CASES] or CASES:
        check(name, model, case)
