"""all-MiniLM-L6-v2 from PyTorch, as one kernel for every length."""

import time
from typing import Any

import ptoc
import sentences
import torch


class Encoder(torch.nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.model = sentences.original()

    def forward(self, ids: torch.Tensor, mask: torch.Tensor, types: torch.Tensor) -> Any:
        return self.model(ids, attention_mask=mask, token_type_ids=types).last_hidden_state


encoder, example = Encoder(), [torch.ones(2, 16, dtype=torch.int64)] * 3
start = time.monotonic()
kernel = ptoc.compile(encoder, example, target="sim", dynamic_shapes=[{1: torch.export.Dim("S", max=512)}] * 3)
print(f"exported and compiled in {time.monotonic() - start:.1f} s")
sentences.compare(kernel)
