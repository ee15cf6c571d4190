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
print(f"the largest difference from PyTorch is {(got - wanted).abs().max():.1e}")
torch.testing.assert_close(got, wanted, rtol=1e-4, atol=1e-4)
