"""all-MiniLM-L6-v2 from ONNX in 8 and in 4 bits, against onnxruntime."""

import logging
import subprocess
import tempfile
import time
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import ptoc
import sentences
import torch
from huggingface_hub import hf_hub_download
from onnxruntime.quantization.matmul_nbits_quantizer import MatMulNBitsQuantizer
from transformers import AutoTokenizer

logging.disable(logging.INFO)
REPOSITORY = "Xenova/all-MiniLM-L6-v2"
TOKENIZER = AutoTokenizer.from_pretrained(sentences.NAME)
TEXTS = [text for batch in sentences.BATCHES for text in batch]
BATCHES = [TOKENIZER(texts, padding=True, return_tensors="pt") for texts in (*sentences.BATCHES, TEXTS, *zip(TEXTS))]


def on_simulator(model: str | Path, folder: Path) -> list[torch.Tensor]:
    start = time.monotonic()
    subprocess.run(["ptoc", model, "--target", "sim", "-o", folder / f"{Path(model).stem}.so"], check=True)
    print(f"compiled {Path(model).name} in {time.monotonic() - start:.1f} s")
    kernel = ptoc.load(folder / f"{Path(model).stem}.so")
    return [kernel(**batch) for batch in BATCHES]


def on_onnxruntime(model: onnx.ModelProto) -> list[torch.Tensor]:
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    # Without it, sums of u8 times i8 saturate at 16 bits on some processors.
    options.add_session_config_entry("session.x64quantprecision", "1")
    session = onnxruntime.InferenceSession(model.SerializeToString(), options)
    return [torch.from_numpy(session.run(None, {name: x.numpy() for name, x in batch.items()})[0]) for batch in BATCHES]


def nudged(path: str, seed: int) -> onnx.ModelProto:
    """The model with each gain of its layer norms moved to a neighbouring f32."""
    model, random = onnx.load(path), np.random.default_rng(seed)
    for tensor in model.graph.initializer:
        if tensor.name.endswith("LayerNorm.weight"):
            gains = onnx.numpy_helper.to_array(tensor)
            ends = random.choice(np.array([-np.inf, np.inf], np.float32), gains.shape)
            tensor.CopyFrom(onnx.numpy_helper.from_array(np.nextafter(gains, ends), tensor.name))
    return model


def distances(who: str, results: list[torch.Tensor], wanted: list[torch.Tensor]) -> list[float]:
    each = [float((got - want).norm() / want.norm()) for got, want in zip(results, wanted, strict=True)]
    print(f"{who:34}", *(f"{distance:.1e}" for distance in each))
    return each


def check_dynamic(plain: str, folder: Path) -> None:
    """Activations are rounded to 255 steps, so a last bit can tip a rounding, and each later layer spreads that."""
    path = hf_hub_download(REPOSITORY, "onnx/model_quantized.onnx")
    got, wanted = on_simulator(path, folder), on_onnxruntime(onnx.load(path))
    print("relative L2 distance from onnxruntime, for each batch:")
    ours = distances("ptoc", got, wanted)
    noise = [
        max(distances("onnxruntime, last bits changed", on_onnxruntime(nudged(path, i)), wanted)) for i in range(8)
    ]
    distances("the f32 model", on_onnxruntime(onnx.load(plain)), wanted)
    assert np.median(ours) < 1e-5, "most batches have no rounding that tips, and must agree closely"
    assert max(ours) < 2 * max(noise)


def check_four_bits(plain: str, folder: Path) -> None:
    """Only the weights are rounded, so the results agree closely."""
    quantiser = MatMulNBitsQuantizer(onnx.load(plain), block_size=32)
    quantiser.process()
    model = folder / "model_q4.onnx"
    onnx.save(quantiser.model.model, model)
    got, wanted = on_simulator(model, folder), on_onnxruntime(onnx.load(model))
    largest = max((ours - want).abs().max() for ours, want in zip(got, wanted, strict=True))
    print(f"the largest difference from onnxruntime is {largest:.1e}")
    torch.testing.assert_close(got, wanted, rtol=1e-4, atol=1e-4)


with tempfile.TemporaryDirectory() as scratch:
    for check in check_dynamic, check_four_bits:
        check(hf_hub_download(REPOSITORY, "onnx/model.onnx"), Path(scratch))
