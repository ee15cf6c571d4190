"""How close the default schedules of generated programs come to tuned ones, and which actions win where they do not."""

import argparse
import sys
import tempfile
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path
from statistics import geometric_mean

from generated import Program, generate
from harness import ROOT, Json, Ptoc, table

PROGRAMS, CLOSE_RATIO, WORST_SHOWN = 200, 1.1, 10
# Every search should end by itself, well within this.
BUDGET_SECONDS = 600


@dataclass(frozen=True)
class Result:
    program: Program
    default_us: float
    tuned_us: float
    actions: list[str]
    tried: int
    is_complete: bool

    @property
    def ratio(self) -> float:
        return self.default_us / self.tuned_us


def without_op(change: Json) -> str:
    """Ops have long names, which differ from one program to the next."""
    verb, _, *rest = change["action"].split()
    return " ".join([verb, *rest]) + (" (fusion)" if verb == "split" and change["nest"].startswith("around_") else "")


def tune(ptoc: Ptoc, program: Program) -> Result:
    with tempfile.TemporaryDirectory() as folder:
        options = ["--fuse", "--no-validate", "--budget", str(BUDGET_SECONDS)]
        found = ptoc.run("tune", program.write(Path(folder)), {}, *options)
    (point,) = found["points"]
    actions = [without_op(change) for change in found["changes"]]
    result = Result(program, point["default_us"], point["tuned_us"], actions, found["tried"], found["complete"])
    print(f"{program.name}: {result.ratio:.2f} in {result.tried} tries; {', '.join(actions)}", file=sys.stderr)
    return result


def close_count(results: list[Result]) -> int:
    return sum(result.ratio <= CLOSE_RATIO for result in results)


def summary(results: list[Result]) -> str:
    close, cut_short = close_count(results), sum(not result.is_complete for result in results)
    return (
        f"{close} of {len(results)} default schedules are within 10% of the tuned ones. "
        f"{sum(result.tried for result in results)} schedules were "
        f"tried{f', and the budget cut {cut_short} of the searches short' if cut_short else ''}."
    )


def by_family(results: list[Result]) -> str:
    families: dict[str, list[Result]] = defaultdict(list)
    for result in results:
        families[result.program.family].append(result)
    rows = []
    for name, members in [*families.items(), ("all", results)]:
        ratios = [member.ratio for member in members]
        rows.append(
            [name, f"{close_count(members)} of {len(members)}", f"{geometric_mean(ratios):.2f}", f"{max(ratios):.2f}"]
        )
    return table(["Family", "Within 10%", "Default over tuned", "At worst"], rows)


def worst_cases(results: list[Result]) -> str:
    worst = sorted(results, key=lambda result: -result.ratio)[:WORST_SHOWN]
    rows = [
        [r.program.name, f"{r.default_us:.1f}", f"{r.tuned_us:.1f}", f"{r.ratio:.2f}", ", ".join(r.actions)]
        for r in worst
    ]
    return table(["Worst cases", "Default, us", "Tuned, us", "Ratio", "Actions that won"], rows)


def winning_actions(results: list[Result]) -> str:
    winners: dict[str, list[Result]] = defaultdict(list)
    for result in results:
        for action in dict.fromkeys(result.actions):
            winners[action].append(result)
    rows = [[action, len(where), len(where) - close_count(where)] for action, where in winners.items()]
    rows.sort(key=lambda row: (row[2], row[1]), reverse=True)
    return table(["Action", "Programs where it won", "Of those, defaults over 10% slower"], rows[:WORST_SHOWN])


def defaults(ptoc: Ptoc, count: int = PROGRAMS, seed: int = 0) -> str:
    results = [tune(ptoc, generate(index, seed)) for index in range(count)]
    return "\n\n".join(part(results) for part in (summary, by_family, worst_cases, winning_actions))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--ptoc", default=str(ROOT / "build" / "bin" / "ptoc"))
    parser.add_argument("--count", type=int, default=PROGRAMS)
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    if arguments.count < 1:
        parser.error("--count must be at least 1")
    print(defaults(Ptoc(arguments.ptoc), arguments.count, arguments.seed))
