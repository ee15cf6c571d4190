"""Small Transformers models with random weights, exported by torch.onnx.export and compared with onnxruntime."""

import argparse
import itertools
import subprocess
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
import ptoc
import torch
import transformers
from onnx.reference import ReferenceEvaluator
from onnxruntime.capi.onnxruntime_pybind11_state import InvalidArgument

TOLERANCE = 1e-4
VOCABULARY = 96
LAYERS: dict[str, Any] = {"hidden_size": 64, "intermediate_size": 128, "num_hidden_layers": 2, "num_attention_heads": 4}
Inputs = dict[str, torch.Tensor]


@dataclass
class Family:
    build: Callable[[], torch.nn.Module]
    inputs: Callable[[int, int], Inputs]  # for a batch and a length
    with_length: tuple[str, ...] = ()  # the inputs whose second axis is the length


class FirstOutput(torch.nn.Module):
    def __init__(self, model: torch.nn.Module, names: list[str]) -> None:
        super().__init__()
        self.model, self.names = model, names

    def forward(self, inputs: list[torch.Tensor]) -> Any:
        return self.model(**dict(zip(self.names, inputs, strict=True)))[0]


def text(batch: int, length: int) -> Inputs:
    """Each sequence is padded by one token more than the one before it."""
    mask = torch.arange(length) < (length - torch.arange(batch)[:, None]).clamp_min(1)
    return {"input_ids": torch.randint(VOCABULARY, (batch, length)), "attention_mask": mask.long()}


def images(batch: int, _length: int) -> Inputs:
    return {"pixel_values": torch.randn(batch, 3, 32, 32)}


def speech(batch: int, length: int) -> Inputs:
    return {"input_features": torch.randn(batch, 16, 48), "decoder_input_ids": text(batch, length)["input_ids"]}


def llama() -> Any:
    config = transformers.LlamaConfig(vocab_size=VOCABULARY, num_key_value_heads=2, use_cache=False, **LAYERS)
    return transformers.LlamaForCausalLM(config)


def bert() -> Any:
    return transformers.BertModel(transformers.BertConfig(vocab_size=VOCABULARY, **LAYERS))


def gpt2() -> Any:
    config = transformers.GPT2Config(
        vocab_size=VOCABULARY, n_embd=64, n_layer=2, n_head=4, bos_token_id=0, eos_token_id=0, use_cache=False
    )
    return transformers.GPT2LMHeadModel(config)


def vit() -> Any:
    return transformers.ViTForImageClassification(transformers.ViTConfig(image_size=32, patch_size=8, **LAYERS))


def whisper() -> Any:
    sizes: dict[str, Any] = dict.fromkeys(("pad_token_id", "bos_token_id", "eos_token_id", "decoder_start_token_id"), 0)
    for side in "encoder", "decoder":
        sizes |= {f"{side}_layers": 2, f"{side}_attention_heads": 4, f"{side}_ffn_dim": 128}
    config = transformers.WhisperConfig(
        vocab_size=VOCABULARY, d_model=64, num_mel_bins=16, max_source_positions=24, use_cache=False, **sizes
    )
    return transformers.WhisperForConditionalGeneration(config)


def resnet() -> Any:
    config = transformers.ResNetConfig(embedding_size=16, hidden_sizes=[32, 64], depths=[1, 2])
    return transformers.ResNetForImageClassification(config)


FAMILIES = {
    "llama": Family(llama, text, ("input_ids", "attention_mask")),
    "bert": Family(bert, text, ("input_ids", "attention_mask")),
    "gpt2": Family(gpt2, text, ("input_ids", "attention_mask")),
    "vit": Family(vit, images),
    "whisper": Family(whisper, speech, ("decoder_input_ids",)),
    "resnet": Family(resnet, images),
}


def export(family: Family, opset: int, is_dynamic: bool, path: Path) -> None:
    model, example = family.build(), family.inputs(2, 12)
    with torch.no_grad():
        for parameter in model.parameters():  # biases start at 0 and scales at 1, which would hide mistakes
            parameter.add_(0.05 * torch.randn_like(parameter))
    axes = [{0: "batch", 1: "length"} if name in family.with_length else {0: "batch"} for name in example]
    torch.onnx.export(
        FirstOutput(model, list(example)).eval(),
        (list(example.values()),),
        path,
        input_names=list(example),
        opset_version=opset,
        dynamic_shapes=(axes,) if is_dynamic else None,
        verbose=False,
    )


def expected(path: Path, inputs: Inputs) -> torch.Tensor:
    arrays = {name: value.numpy() for name, value in inputs.items()}
    try:
        outputs = onnxruntime.InferenceSession(path).run(None, arrays)
    except InvalidArgument as error:
        # PyTorch gives RotaryEmbedding one table of angles for the whole batch, which onnxruntime does not broadcast.
        if "RotaryEmbedding" not in str(error):
            raise
        print(f"       onnxruntime refuses {path.stem} at these sizes, so ONNX's reference stands in")
        outputs = ReferenceEvaluator(str(path)).run(None, arrays)
    return torch.from_numpy(outputs[0])


def largest_difference(family: Family, is_dynamic: bool, path: Path) -> float:
    """As a share of the largest output."""
    subprocess.run(["ptoc", path, "--target", "sim", "-o", path.with_suffix(".so")], check=True)
    kernel, differences = ptoc.load(path.with_suffix(".so")), []
    for sizes in [(2, 12), (1, 1), (1, 20), (3, 37)] if is_dynamic else [(2, 12)]:
        inputs = family.inputs(*sizes)
        got, wanted = kernel(*inputs.values()), expected(path, inputs)
        assert got.shape == wanted.shape, f"the shape is {got.shape}, not {wanted.shape}"
        differences.append((got - wanted).abs().max() / wanted.abs().max())
    return float(np.max(differences))


def main() -> int:
    parser = argparse.ArgumentParser(prog="tools/dev exports", description=__doc__)
    parser.add_argument("models", nargs="*", metavar="MODEL", help=f"any of {', '.join(FAMILIES)}; all by default")
    parser.add_argument("--keep", type=Path, metavar="FOLDER", help="keep the exports there, and reuse those that are")
    options = parser.parse_args()
    if unknown := set(options.models) - set(FAMILIES):
        parser.error(f"there is no model {', '.join(sorted(unknown))}")
    onnxruntime.set_default_logger_severity(4)
    failures = 0
    with tempfile.TemporaryDirectory() as scratch:
        folder = options.keep or Path(scratch)
        folder.mkdir(parents=True, exist_ok=True)
        for name, opset, shapes in itertools.product(options.models or FAMILIES, (18, 23), ("fixed", "dynamic")):
            torch.manual_seed(0)
            path = folder / f"{name}_{opset}_{shapes}.onnx"
            if not path.exists():
                export(FAMILIES[name], opset, shapes == "dynamic", path)
            start = time.monotonic()
            try:
                difference = largest_difference(FAMILIES[name], shapes == "dynamic", path)
                is_right, verdict = difference <= TOLERANCE, f"differs by {difference:.1e}"
            except (subprocess.CalledProcessError, ptoc.Error) as error:
                is_right, verdict = False, str(error)
            failures += not is_right
            seconds = time.monotonic() - start
            print(f"{'ok    ' if is_right else 'FAILED'} {path.stem}: {verdict} ({seconds:.0f} s)", flush=True)
    return 1 if failures else 0


if __name__ == "__main__":
    raise SystemExit(main())
