"""random_loops.py FIRST COUNT: validates random fused loops under random schedules, in the current folder.

Random programs are seldom large enough to be fused, and they keep their default schedules.
"""

import random
import subprocess
import sys
from pathlib import Path

sys.path.append(str(Path(__file__).resolve().parents[4] / "tools/random_test"))
from schedules import draw_schedule

MASKS = [
    "",
    "back < 0",
    "back <= -3",
    "back > 40",
    "(back < 0) | (back >= 150)",
    "(back < -20) | (back > 20)",
    "arange(S) >= length[:, None, None]",
]
RESULTS = {
    "softmax(s, dim=-1).to(DTYPE) @ v": "[H, T, E]",
    "(softmax(s, dim=-1).to(DTYPE) @ v) * gain": "[H, T, E]",
    "(relu(s) / 16).to(DTYPE) @ v": "[H, T, E]",
    "logsumexp(s, dim=-1)": "[H, T]",
    "s.amax(dim=-1)": "[H, T]",
    "sigmoid(s).sum(dim=-1)": "[H, T]",
    "softmax(s, dim=-1)": "[H, T, S]",
    "tanh(s)": "[H, T, S]",
}


def program(pick):
    dtype, mask = pick(["f16", "bf16"]), pick(MASKS)
    query = pick(["q", "q", "q", f"(q * 0.5).to({dtype})"])
    lines = [
        f"dim H = {pick([1, 2, 3, 7])}",
        f"dim D = {pick([16, 40, 64])}",
        f"dim E = {pick([8, 36, 64, 128, 200])}",
        pick([f"dim T in 1..4096 sweep {pick([1, 17, 130, 333])}", f"dim T = {pick([1, 5, 64, 200, 400])}"]),
        pick([f"dim S in 1..8192 sweep {pick([1, 129, 300, 700, 1100])}", f"dim S = {pick([256, 333, 1024])}"]),
        f"input q: {dtype}[H, T, D]",
        f"input k: {dtype}[H, S, D]",
        f"input v: {dtype}[H, S, E]",
        "input gain: f32[E]",
        "input length: i32[H] ~ randint(1, S + 1)",
    ]
    results = dict.fromkeys(pick(list(RESULTS)) for _ in range(pick([1, 1, 2])))
    lines += [f"output y{i}: f32{RESULTS[result]}" for i, result in enumerate(results)]
    lines += ["stage attend {", f"s = ({query} @ k.mT).float() * D ** -0.5"]
    lines += ["back = arange(T)[:, None] - arange(S)[None, :]"] * ("back" in mask)
    lines += [f"s = s.masked_fill({mask}, -inf)"] * bool(mask)
    lines += [f"y{i} = {result}".replace("DTYPE", dtype) for i, result in enumerate(results)] + ["}"]
    return "\n".join(lines) + "\n"


def shuffled_schedule(pick, options):
    def drawn(action):
        verb, op, *rest = action.head.split()
        if verb == "fuse" and not rest:
            return "on"
        return pick(action.options) if op.startswith("around_") or pick([True, False, False]) else None

    draw_schedule(["ptoc", "loop.pto", *options], Path("loop.schedule"), drawn)
    return ["--schedule=loop.schedule"]


def check(seed):
    pick = random.Random(seed).choice
    Path("loop.pto").write_text(program(pick))
    options = ["--target=sim", f"--chip={pick(['910b2', '910b2', '910b4', 'a5'])}"]
    options += ["--compose=single"] * pick([0, 0, 0, 1])
    options += shuffled_schedule(pick, options)
    words = ["ptoc", "validate", "loop.pto", "--chain-only", "--set-aside", "--limit=1", *options]
    words += [f"--blocks={pick([0, 1, 1, 2, 5])}"]
    done = subprocess.run(words, capture_output=True, text=True)
    if done.returncode:
        texts = [Path(name).read_text() for name in ("loop.pto", "loop.schedule")]
        print(f"seed {seed}: {' '.join(words)}", *texts, done.stdout, done.stderr, sep="\n")
    return done.returncode == 0


first, count = map(int, sys.argv[1:])
passed = sum(map(check, range(first, first + count)))
print(f"{passed} of {count} passed")
sys.exit(passed != count)
