"""distilgpt2 continues a text on the simulator, and picks the tokens that PyTorch does."""

import time
from typing import Any

import ptoc
import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

NAME = "distilbert/distilgpt2"


class NextToken(torch.nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.model = AutoModelForCausalLM.from_pretrained(NAME).eval()

    def forward(self, ids: torch.Tensor) -> Any:
        return self.model(ids, use_cache=False, logits_to_keep=1).logits[:, 0]


tokenizer, model = AutoTokenizer.from_pretrained(NAME), NextToken()
ids = tokenizer("The capital of France is a city that", return_tensors="pt")["input_ids"]
start = time.monotonic()
kernel = ptoc.compile(model, [ids], target="sim", dynamic_shapes=[{1: torch.export.Dim("S", max=1024)}])
print(f"exported and compiled in {time.monotonic() - start:.1f} s")
for _ in range(4):
    with torch.no_grad():
        got, wanted = kernel(ids), model(ids)
    torch.testing.assert_close(got, wanted, rtol=1e-4, atol=1e-4)
    assert got.argmax() == wanted.argmax()
    ids = torch.cat([ids, got.argmax(-1, keepdim=True)], dim=1)
    print(f"{tokenizer.decode(ids[0])!r}: the largest difference from PyTorch is {(got - wanted).abs().max():.1e}")
