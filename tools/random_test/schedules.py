"""Random schedules, drawn from the actions that `ptoc --emit schedule` lists for a program."""

import re
import subprocess
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

ACTION = re.compile(r"^(\S.*?) (\S+) +# (.*)$", re.MULTILINE)
NOT_OFFERED = re.compile(r": '(.*) \S+' is not (?:offered|applied, as the other actions)")
MAX_ROUNDS = 20
TIMEOUT_SECONDS = 120


@dataclass(frozen=True)
class Action:
    head: str  # the line up to its value
    default: str
    options: list[str]


def schedule_text(lines: Sequence[str]) -> str:
    return "".join(f"{line}\n" for line in ["ptoc schedule 2", *lines])


def draw_schedule(command: Sequence[str], path: Path, pick: Callable[[Action], str | None]) -> tuple[str, ...]:
    """Writes a schedule for the compiling command to `path`, and returns its lines. `pick` gives an action's value, or
    None to leave it out.

    One action decides which others there are and what they offer, so the list is read again until nothing in it is
    new. A schedule that fails to compile for any other reason is returned as it is, since that is a finding."""
    drawn: dict[str, str | None] = {}
    for rounds_left in range(MAX_ROUNDS, -1, -1):
        lines = tuple(f"{head} {value}" for head, value in drawn.items() if value)
        path.write_text(schedule_text(lines))
        words = [*command, "--emit=schedule", f"--schedule={path}"]
        try:
            done = subprocess.run(words, capture_output=True, text=True, errors="replace", timeout=TIMEOUT_SECONDS)
        except subprocess.TimeoutExpired:
            break
        if stale := NOT_OFFERED.findall(done.stderr):
            drawn = {head: value for head, value in drawn.items() if head not in stale}
            continue
        offered = [Action(head, value, options.split(", ")) for head, value, options in ACTION.findall(done.stdout)]
        # Nothing is added in the later rounds, so that they can drop all that is stale.
        if done.returncode or rounds_left < MAX_ROUNDS // 2 or list(drawn) == [action.head for action in offered]:
            break
        drawn = {action.head: drawn[action.head] if action.head in drawn else pick(action) for action in offered}
    return lines
