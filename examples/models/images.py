"""Compares an image classifier from Hugging Face with PyTorch."""

import time
from typing import Any

import ptoc
import torch
from transformers import AutoModelForImageClassification


class Classifier(torch.nn.Module):
    def __init__(self, name: str) -> None:
        super().__init__()
        self.model = AutoModelForImageClassification.from_pretrained(name).eval()

    def forward(self, pixels: torch.Tensor) -> Any:
        return self.model(pixels).logits


def picture() -> torch.Tensor:
    """Coloured rings, with noise."""
    torch.manual_seed(0)
    axis = torch.linspace(-1, 1, 224)
    rings = torch.sin(axis.hypot(axis[:, None]) * torch.tensor([20.0, 23.0, 26.0])[:, None, None])
    return rings[None] + 0.1 * torch.randn(1, 3, 224, 224)


def compare(model: torch.nn.Module, pixels: torch.Tensor) -> None:
    start = time.monotonic()
    kernel = ptoc.compile(model, [pixels], target="sim")
    print(f"exported and compiled in {time.monotonic() - start:.1f} s")
    with torch.no_grad():
        got, wanted = kernel(pixels), model(pixels)
    torch.testing.assert_close(got, wanted, rtol=1e-4, atol=1e-4)
    assert torch.equal(got.topk(5).indices, wanted.topk(5).indices)
    print(f"the same five best classes; the largest difference from PyTorch is {(got - wanted).abs().max():.1e}")
