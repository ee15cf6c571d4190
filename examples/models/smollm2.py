"""SmolLM2-135M-Instruct answers a question through torch.compile(backend="ptoc"), with PyTorch's tokens."""

import time
import warnings
from typing import Any

import ptoc  # noqa: F401 (in a build tree, this registers the back end)
import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

NAME = "HuggingFaceTB/SmolLM2-135M-Instruct"

tokenizer = AutoTokenizer.from_pretrained(NAME)
model: Any = AutoModelForCausalLM.from_pretrained(NAME, dtype=torch.float32).eval()
question = [{"role": "user", "content": "What is the capital of France?"}]
prompt: Any = tokenizer.apply_chat_template(question, add_generation_prompt=True, return_tensors="pt", return_dict=True)
settings = {"max_new_tokens": 12, "do_sample": False, "output_logits": True, "return_dict_in_generate": True}
wanted = model.generate(**prompt, **settings)

warnings.filterwarnings("error", "ptoc leaves")
model.forward = torch.compile(model.forward, backend="ptoc", fullgraph=True)
start = time.monotonic()
got = model.generate(**prompt, **settings)
logits = torch.stack(got.logits), torch.stack(wanted.logits)
print(f"{tokenizer.decode(got.sequences[0, -len(got.logits) :])!r}")
print(f"{len(got.logits)} tokens in {time.monotonic() - start:.0f} s, compiling included")
print(f"the largest difference from PyTorch is {(logits[0] - logits[1]).abs().max():.1e}")
assert torch.equal(got.sequences, wanted.sequences)
torch.testing.assert_close(*logits, rtol=1e-3, atol=1e-3)
