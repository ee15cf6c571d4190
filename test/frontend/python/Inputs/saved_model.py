"""A model whose result and cache have classes of its own. It wrote the sample in test/compatibility."""

import collections
import dataclasses
import enum

import torch
from torch import nn
from torch.export import Dim

Scores = collections.namedtuple("Scores", "logits best")


class Phase(enum.Enum):
    PROMPT, STEP = 1, 2


@dataclasses.dataclass
class Cache:
    rows: torch.Tensor
    steps: int = 0


class Output(collections.OrderedDict):
    pass


class Model(nn.Module):
    def __init__(self):
        super().__init__()
        self.embedding, self.head = nn.Embedding(10, 4), nn.Linear(4, 10, bias=False)
        self.head.weight = self.embedding.weight
        self.embedding.weight.data = torch.arange(40.0).view(10, 4) % 7 / 4
        self.register_buffer("calls", torch.zeros(()))

    def forward(self, ids, cache=None, *, scale=1.0):
        self.calls.add_(1)
        rows, phase = self.embedding(ids) * scale, Phase.STEP if cache else Phase.PROMPT
        if cache:
            cache.rows, cache.steps = torch.cat([cache.rows, rows]), cache.steps + 1
        cache = cache or Cache(rows)
        logits = self.head(cache.rows.sum(0)) + torch.tensor([0.5] * 10) + cache.steps + self.calls
        return Output(scores=Scores(logits, logits.max(0)), cache=cache, phase=phase, dtype=logits.dtype)


def decode(model, length, steps):
    """Gives the last result."""
    result = model(torch.arange(length), None, scale=0.5)
    for step in range(steps):
        result = model(torch.tensor([step]), cache=result["cache"], scale=0.5)
    return result


def compiled(ptoc):
    model, shapes = Model(), {"ids": {0: Dim("S", max=8)}, "cache": Dim("past", max=12)}
    kernel = ptoc.compile(model, [torch.arange(3), None], dynamic_shapes=shapes, kwargs={"scale": 0.5})
    decode(kernel, 3, 1)
    model.calls.zero_()
    return model, kernel
