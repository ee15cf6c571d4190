"""What the MiniLM examples share."""

from typing import Any

import torch
from transformers import AutoModel, AutoTokenizer

NAME = "sentence-transformers/all-MiniLM-L6-v2"
BATCHES = [
    ["A compiler for tensor mathematics.", "It finds races on a laptop, before any chip is involved."],
    ["Short.", "One kernel serves every length in its contract, and so this longer sentence needs no other build."],
]


def original() -> Any:
    return AutoModel.from_pretrained(NAME).eval()


def compare(kernel: Any) -> None:
    tokenizer, model = AutoTokenizer.from_pretrained(NAME), original()
    for batch in BATCHES:
        tokens = tokenizer(batch, padding=True, return_tensors="pt")
        got = kernel(tokens["input_ids"], tokens["attention_mask"], tokens["token_type_ids"])
        with torch.no_grad():
            wanted = model(**tokens).last_hidden_state
        print(f"{[*got.shape]}: the largest difference from PyTorch is {(got - wanted).abs().max():.1e}")
        torch.testing.assert_close(got, wanted, rtol=1e-4, atol=1e-4)
