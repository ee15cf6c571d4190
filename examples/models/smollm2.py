"""SmolLM2-135M-Instruct decodes an answer in bf16 with a StaticCache, in one launch for each token.

PyTorch reads the prompt. The script prints how long the build took, and the time of a token on the cycle model.
"""

import copy
import json
import os
import subprocess
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any
from unittest import mock

import torch
from ptoc import compile
from torch.export import ExportedProgram
from transformers import AutoModelForCausalLM, AutoTokenizer, StaticCache

NAME, CACHE_LENGTH, MOST_TOKENS = "HuggingFaceTB/SmolLM2-135M-Instruct", 256, 12
in_pytorch: list[torch.Tensor] = []


def clocks() -> torch.Tensor:
    """The wall time, and the CPU time of this process and of its children."""
    times = os.times()
    return torch.tensor(
        [time.monotonic(), times.user + times.system, times.children_user + times.children_system], dtype=torch.float64
    )


def timed(function: Callable[..., Any]) -> Callable[..., Any]:
    def call(*arguments: Any, **keywords: Any) -> Any:
        start = clocks()
        result = function(*arguments, **keywords)
        in_pytorch.append(clocks() - start)
        return result

    return call


torch.set_grad_enabled(False)
tokenizer: Any = AutoTokenizer.from_pretrained(NAME)
model: Any = AutoModelForCausalLM.from_pretrained(NAME, dtype=torch.bfloat16).eval()
question = [{"role": "user", "content": "What is the capital of France?"}]
prompt = tokenizer.apply_chat_template(question, add_generation_prompt=True, return_tensors="pt", return_dict=True)
cache = StaticCache(model.config, CACHE_LENGTH)
token = model(prompt["input_ids"], cache=cache).logits[:, -1:].argmax(-1)

with (
    tempfile.TemporaryDirectory() as folder,
    mock.patch.dict(os.environ, PTOC_CACHE=folder),  # so that it is really built
    mock.patch.object(torch.export, "export", timed(torch.export.export)),
    mock.patch.object(ExportedProgram, "run_decompositions", timed(ExportedProgram.run_decompositions)),
):
    start = clocks()
    kernel = compile(model, [token], kwargs={"cache": cache}, target="sim", fuse=True, compose="single")
    exporting = torch.stack(in_pytorch).sum(0)
    wall, python, compiler = clocks() - start - exporting
    Path(folder, "step.pto").write_text(kernel.source)
    command = ["ptoc", "bench", "step.pto", "--target", "sim", "--fuse", "--compose", "single", "--json"]
    (point,) = json.loads(subprocess.check_output(command, cwd=folder))["points"]
print(f"torch.export took {exporting[0]:.1f} s")
print(
    f"ptoc's own part took {wall:.1f} s; its CPU time was {python:.1f} s in Python and {compiler:.1f} s in the compiler"
)
print(f"a token takes {point['time_us']:.0f} us on the cycle model, whose roofline is {point['roofline_us']:.0f} us")

# Both round to bf16, at different places. So each is held against the same weights in float32.
exact, twin, answer = copy.deepcopy(model).float(), copy.deepcopy(cache), [int(token)]
errors = []
while len(answer) < MOST_TOKENS and answer[-1] != tokenizer.eos_token_id:
    got, wanted = kernel(token, cache=cache).logits, model(token, cache=twin).logits
    reference = exact(torch.cat([prompt["input_ids"], torch.tensor([answer])], 1), logits_to_keep=1).logits
    errors.append([float((each - reference).abs().max()) for each in (got, wanted)])
    token = got.argmax(-1)
    assert token == wanted.argmax(-1)
    answer.append(int(token))
ours, theirs = map(max, zip(*errors, strict=True))
print(f"{tokenizer.decode(answer)!r}, with PyTorch's tokens")
print(f"the largest difference of a logit from float32 is {ours:.2f}, and that of PyTorch in bf16 is {theirs:.2f}")
assert ours <= 2 * theirs and cache.get_seq_length() == twin.get_seq_length()
