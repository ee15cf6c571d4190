"""Whether --fuse, or a dim that is fixed, ever makes a generated program slower."""

import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from generated import Program, generate
from harness import Ptoc, table

PROGRAMS, WORST_RATIO, WORST_SHOWN = 200, 1.05, 8
FUSING, FIXING = "`--fuse`", "Fixing N"


@dataclass(frozen=True)
class Comparison:
    change: str
    where: str
    before_us: float
    after_us: float

    @property
    def ratio(self) -> float:
        return self.after_us / self.before_us


def compare(ptoc: Ptoc, program: Program) -> Iterator[Comparison]:
    """At the sweep, and at two sizes that the compiler was not told of."""
    with tempfile.TemporaryDirectory() as folder:
        path = program.write(Path(folder))
        sizes = sorted({program.size, program.size // 5 + 1, min(8, program.size)}) if program.size else [0]
        for size in sizes:
            at, where = ({"N": size}, f"{program.name}, N={size}") if size else ({}, program.name)
            fused = ptoc.bench(path, at, "--fuse")["time_us"]
            yield Comparison(FUSING, where, ptoc.bench(path, at, "--no-fuse")["time_us"], fused)
            if size:
                yield Comparison(FIXING, where, fused, ptoc.bench(path, {}, "--fuse", "-D", f"N={size}")["time_us"])


def regret(ptoc: Ptoc, count: int = PROGRAMS, shown: int = WORST_SHOWN) -> str:
    results = [each for index in range(count) for each in compare(ptoc, generate(index, is_dynamic=True))]
    totals = []
    for change in (FUSING, FIXING):
        ratios = [each.ratio for each in results if each.change == change]
        slower = sum(ratio > WORST_RATIO for ratio in ratios)
        totals.append([change, len(ratios), slower, f"{max(ratios):.2f}"])
    worst = [
        [each.where, each.change, f"{each.before_us:.1f}", f"{each.after_us:.1f}", f"{each.ratio:.2f}"]
        for each in sorted(results, key=lambda each: -each.ratio)[:shown]
    ]
    return "\n\n".join(
        [
            table(["Change", "Cases", "Over 5% slower", "At worst"], totals),
            table(["Worst cases", "Change", "Before, us", "After, us", "Ratio"], worst),
        ]
    )
