"""What the sections of the benchmark share: running ptoc, and writing Markdown tables."""

import json
import subprocess
import sys
import tempfile
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parent.parent
EXAMPLES = ROOT / "examples"
KERNELS = ROOT / "benchmarks" / "kernels"

Json = dict[str, Any]


def sizes_text(sizes: dict[str, int], separator: str = ", ") -> str:
    return separator.join(f"{name}={size}" for name, size in sizes.items())


@dataclass(frozen=True)
class Ptoc:
    path: str

    def run(self, command: str, program: Path, sizes: dict[str, int], *options: str) -> Json:
        """Runs a command on the cycle model, at one point or, with no sizes, over the sweep."""
        at = ["--at", sizes_text(sizes, ",")] if sizes else []
        words = [self.path, command, str(program), "--target", "sim", "--json", *at, *options]
        done = subprocess.run(words, capture_output=True, text=True)
        if done.returncode:
            sys.exit(f"{' '.join(words)} failed:\n{done.stderr}")
        result: Json = json.loads(done.stdout)
        return result

    def bench(self, program: Path, sizes: dict[str, int], *options: str) -> Json:
        """The point of `ptoc bench --json`; with no sizes, the sweep's longest."""
        points: list[Json] = self.run("bench", program, sizes, *options)["points"]
        return max(points, key=lambda point: float(point["roofline_us"]))

    def bench_variant(self, program: Path, changes: dict[str, str], sizes: dict[str, int]) -> Json:
        """The same, for a copy of the program in which some text is replaced."""
        text = program.read_text()
        for old, new in changes.items():
            if old not in text:
                sys.exit(f"{program} no longer says '{old}'")
            text = text.replace(old, new)
        with tempfile.TemporaryDirectory() as folder:
            Path(folder, program.name).write_text(text)
            return self.bench(Path(folder, program.name), sizes)


def examples() -> list[Path]:
    return [*sorted(EXAMPLES.glob("*.pto")), *sorted(EXAMPLES.glob("llm/*.pto"))]


def share(point: Json) -> float:
    return float(point["roofline_us"] / point["time_us"])


def table(heading: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    lines = ["| " + " | ".join(map(str, row)) + " |" for row in [heading, *rows]]
    return "\n".join([lines[0], "|---" * len(heading) + "|", *lines[1:]])
