"""Compile time and memory, for programs of 100 and of 1000 parts, and for a transformer of 1 and of 32 layers."""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

from harness import ROOT, Ptoc, table
from transformer import SPELLINGS

HEAD = "dim M in 1..4096\ninput v0: f16[M, 256]\ninput w: f16[256, 256] ~ normal(0, 0.06)\noutput y: f16[M, 256]\n"
STEPS = ["{} @ w", "relu({}) + 1", "softmax({}, dim=-1)", "{} * v0"]


def statements(count: int) -> list[str]:
    return [f"v{i + 1} = {STEPS[i % len(STEPS)].format(f'v{i}')}" for i in range(count)]


def stages(count: int) -> str:
    return "".join(
        f"stage s{i} {{\n  {line}\n}}\n" for i, line in enumerate([*statements(count - 1), f"y = v{count - 1}"])
    )


def one_stage(count: int) -> str:
    return "stage all {\n  " + "\n  ".join([*statements(count), f"y = v{count}"]) + "\n}\n"


def measure(ptoc: Ptoc, body: str, options: list[str]) -> tuple[float, float]:
    """Seconds and MiB."""
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "long.pto").write_text(HEAD + body)
        start = time.monotonic()
        with subprocess.Popen(
            [ptoc.path, "long.pto", "-o", "out", *options], cwd=folder, stderr=subprocess.DEVNULL
        ) as child:
            _, status, usage = os.wait4(child.pid, 0)
        if status:
            raise RuntimeError(f"ptoc ended with the status {status}")
        return time.monotonic() - start, usage.ru_maxrss / 1024


def scaling(ptoc: Ptoc) -> str:
    rows = []
    for work, program in ("Stages", stages), ("Operations in one stage", one_stage):
        for result, options in ("C++", ["--emit", "cpp"]), ("`kernel.so`", ["--target", "sim"]):
            (short, little), (long, much) = (measure(ptoc, program(count), options) for count in (100, 1000))
            rows.append(
                [
                    work,
                    result,
                    f"{short:.2f} s, {little:.0f} MiB",
                    f"{long:.2f} s, {much:.0f} MiB",
                    f"{long / short:.1f}, {much / little:.1f}",
                ]
            )
    return table(["Parts", "To", "100", "1000", "Ratios"], rows)


def exported(ptoc: Ptoc, count: int) -> str:
    package = Path(ptoc.path).resolve().parent.parent / "share" / "ptoc" / "python"
    command = [sys.executable, "-B", str(ROOT / "benchmarks" / "transformer_module.py"), str(count)]
    return subprocess.check_output(command, text=True, env={**os.environ, "PYTHONPATH": str(package)})


def time_and_lines(ptoc: Ptoc, program: str) -> tuple[float, int]:
    """The least CPU time of seven compilations, in seconds, and the lines of C++."""
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "model.pto").write_text(program)
        times = []
        for _ in range(7):
            with subprocess.Popen(
                [ptoc.path, "model.pto", "--fuse", "--emit", "cpp", "-o", "out"], cwd=folder
            ) as child:
                _, status, usage = os.wait4(child.pid, 0)
            if status:
                raise RuntimeError(f"ptoc ended with the status {status}")
            times.append(usage.ru_utime + usage.ru_stime)
        return min(times), len(Path(folder, "out").read_text().splitlines())


def layers(ptoc: Ptoc) -> str:
    spellings: dict[str, Callable[[int], str]] = {
        "A `fn`, with separate weights": SPELLINGS["separate"],
        "A `fn`, with slices of stacked weights": SPELLINGS["stacked"],
        "A `for` over stacked weights": SPELLINGS["loop"],
        "Exported from PyTorch": partial(exported, ptoc),
    }
    rows = []
    for name, program in spellings.items():
        (short, few), (long, many) = (time_and_lines(ptoc, program(count)) for count in (1, 32))
        sizes = [f"{short:.3f} s, {few} lines", f"{long:.3f} s, {many} lines"]
        rows.append([name, *sizes, f"{long / short:.1f}, {many / few:.1f}"])
    return table(["Spelling", "1 layer", "32 layers", "Ratios"], rows)
