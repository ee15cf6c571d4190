# RUN: %{python} %s
"""A model that was saved in format 1, without its kernel.so files. This sample is never edited.

The process does not have the model's code, so other classes stand in for those of its results.
"""

from pathlib import Path

import ptoc
import torch
from torch.testing import assert_close

model = ptoc.load(Path(__file__).parent / "Inputs" / "saved_model_1")
result = model(torch.tensor([0, 1, 2, 3]), None, scale=0.5)
cache = result["cache"]
for token in 7, 9:
    result = model(torch.tensor([token]), cache=cache, scale=0.5)

weight = torch.arange(40.0).view(10, 4) % 7 / 4
rows = weight[[0, 1, 2, 3, 7, 9]] * 0.5
logits = weight @ rows.sum(0) + 0.5 + 2 + 3
assert [*result] == ["scores", "cache", "phase", "dtype"] and result[1] is cache
assert_close([result["scores"].logits, cache.rows, cache.steps], [logits, rows, 2])
assert_close([result["scores"].best.values, result["scores"].best.indices], [*logits.max(0)])
assert (type(cache).__name__, result["phase"].name, result["dtype"]) == ("Cache", "STEP", torch.float32)
