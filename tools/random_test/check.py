"""Runs `ptoc validate` on a program, and says what came of it."""

import json
import re
import signal
import subprocess
import tempfile
from dataclasses import dataclass, field, replace
from pathlib import Path
from random import Random
from typing import Any

from program import Program
from schedules import Action, draw_schedule, schedule_text

VALIDATE = ("validate", "--target=sim", "--chain-only", "--set-aside", "--limit=1")
TIMEOUT_SECONDS = 900  # a bad schedule of a large program takes minutes to simulate


@dataclass(frozen=True)
class Outcome:
    failure: str = ""  # refusal, crash, timeout, fault, mismatch or disagreement
    message: str = ""
    dims: dict[str, int] = field(default_factory=dict)  # of the point that failed
    compared: int = 0  # points
    set_aside: int = 0
    agrees_with_pytorch: bool | None = None  # False if PyTorch cannot judge the program

    @property
    def cause(self) -> str:
        """The same for failures that are probably one bug."""
        if self.failure in ("mismatch", "disagreement"):
            return self.failure
        gist = re.sub(r"^.*?error: ", "", self.message.partition("\n")[0])
        gist = re.sub(r"\[.*?\]|'.*?'|[\w.]*\d[\w.]*", "#", gist)
        return f"{self.failure}: {gist[:90]}"


def read_report(points: list[dict[str, Any]]) -> Outcome:
    checks = [(point["dims"], check) for point in points for check in point["checks"]]
    for dims, check in checks:
        if check["verdict"] == "failed":
            return Outcome("fault" if check["fault"] else "mismatch", check["message"], dims)
    verdicts = [check["verdict"] for _, check in checks]
    if not verdicts:
        return Outcome("refusal", "every point was left out")
    return Outcome(compared=verdicts.count("passed"), set_aside=verdicts.count("set_aside"))


def with_random_schedule(ptoc: str, program: Program, seed: int) -> Program:
    """Some schedules stay near the default one, and some draw every action."""
    random = Random(seed)
    share = random.choice([0.2, 0.5, 1, 1])

    def pick(action: Action) -> str | None:
        return random.choice(action.options) if random.random() < share else None

    options = [option for option in program.options if not option.startswith("--blocks")]
    with tempfile.TemporaryDirectory() as folder:
        source = Path(folder, "random.pto")
        source.write_text(program.text())
        actions = draw_schedule([ptoc, str(source), *options], source.with_suffix(".schedule"), pick)
    return replace(program, schedule=actions)


def check(ptoc: str, program: Program) -> Outcome:
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "random.pto").write_text(program.text())
        Path(folder, "random.schedule").write_text(schedule_text(program.schedule))
        try:
            done = subprocess.run(
                [ptoc, *VALIDATE, *program.options, "--schedule=random.schedule", "--json", "random.pto"],
                cwd=folder,
                capture_output=True,
                text=True,
                errors="replace",
                timeout=TIMEOUT_SECONDS,
            )
        except subprocess.TimeoutExpired:
            return Outcome("timeout", f"no result in {TIMEOUT_SECONDS} s")
    if done.returncode not in (0, 1):
        how = signal.Signals(-done.returncode).name if done.returncode < 0 else f"exit status {done.returncode}"
        last_words = [line.partition(": ")[2] for line in done.stderr.splitlines() if "Assertion" in line]
        return Outcome("crash", " ".join([*last_words, how]))
    if not done.stdout:
        return Outcome("refusal", done.stderr[done.stderr.rfind("\n", 0, done.stderr.find("error:")) + 1 :].strip())
    return read_report(json.loads(done.stdout)["points"])
