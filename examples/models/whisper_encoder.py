"""Whisper-tiny's encoder takes 30 seconds of sound on the simulator."""

import time
from typing import Any

import ptoc
import torch
from transformers import WhisperFeatureExtractor, WhisperModel

NAME, RATE = "openai/whisper-tiny", 16000


class Encoder(torch.nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.model = WhisperModel.from_pretrained(NAME).eval().encoder

    def forward(self, features: torch.Tensor) -> Any:
        return self.model(features).last_hidden_state


torch.manual_seed(0)
seconds = torch.arange(30 * RATE) / RATE
sound = 0.3 * torch.sin(600 * seconds + 100 * seconds**2) + 0.01 * torch.randn(len(seconds))
extract = WhisperFeatureExtractor.from_pretrained(NAME)
encoder, features = Encoder(), extract(sound.numpy(), sampling_rate=RATE, return_tensors="pt")["input_features"]
start = time.monotonic()
kernel = ptoc.compile(encoder, [features], target="sim")
print(f"exported and compiled in {time.monotonic() - start:.1f} s")
with torch.no_grad():
    got, wanted = kernel(features), encoder(features)
    exact = encoder.double()(features.double())
# A few frames are ill-conditioned, so that PyTorch's own f32 misses 1e-4 there. Its error is the measure.
ours, theirs = (got - exact).abs().max(), (wanted - exact).abs().max()
print(f"the largest difference from PyTorch is {(got - wanted).abs().max():.1e}")
print(f"that from float64 is {ours:.1e}, and PyTorch's own is {theirs:.1e}")
assert ours <= max(2 * theirs, 1e-4)
assert (got - exact).norm() <= 1e-5 * exact.norm()
