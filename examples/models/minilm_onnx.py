"""all-MiniLM-L6-v2 from ONNX, as one kernel for every batch and length."""

import subprocess
import tempfile
import time

import ptoc
import sentences
from huggingface_hub import hf_hub_download

model = hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx")
with tempfile.TemporaryDirectory() as folder:
    start = time.monotonic()
    subprocess.run(["ptoc", model, "--target", "sim", "-o", f"{folder}/minilm.so"], check=True)
    print(f"compiled in {time.monotonic() - start:.1f} s")
    sentences.compare(ptoc.load(f"{folder}/minilm.so"))
