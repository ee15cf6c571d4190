"""distilgpt2 continues a text on the simulator with its default cache, and picks the tokens that PyTorch does."""

import time
from typing import Any

import ptoc
import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

NAME = "distilbert/distilgpt2"

torch.set_grad_enabled(False)
tokenizer = AutoTokenizer.from_pretrained(NAME)
model: Any = AutoModelForCausalLM.from_pretrained(NAME).eval()
text = ids = tokenizer("The capital of France is a city that", return_tensors="pt")["input_ids"]

start = time.monotonic()
shapes = {"input_ids": {1: torch.export.Dim("S", max=1024)}, "cache": torch.export.Dim("past", max=1023)}
kernel = ptoc.compile(model, [ids], target="sim", dynamic_shapes=shapes, kwargs={"cache": None, "logits_to_keep": 1})
print(f"exported and compiled in {time.monotonic() - start:.1f} s; the first decode step is one more build")

ours = theirs = None
for _ in range(4):
    got, wanted = kernel(ids, cache=ours, logits_to_keep=1), model(ids, cache=theirs, logits_to_keep=1)
    torch.testing.assert_close(got.logits, wanted.logits, rtol=1e-4, atol=1e-4)
    assert got.logits.argmax() == wanted.logits.argmax()
    ids, ours, theirs = got.logits.argmax(-1), got.cache, wanted.cache
    text, difference = torch.cat([text, ids], dim=1), (got.logits - wanted.logits).abs().max()
    print(f"{tokenizer.decode(text[0])!r}: the largest difference from PyTorch is {difference:.1e}")
