"""Runs `ptoc pipeline` on every example, on the simulator and on the stand-in toolkit.

    every_example.py FOLDER STAND_IN [NAME...]

Each example is taken at the sizes of its own test, since most sweeps are too large to simulate.
"""

import os
import shutil
import subprocess
import sys
import time
from pathlib import Path

TESTS = Path(__file__).resolve().parents[2]
EXAMPLES = TESTS.parents[1] / "examples"


def programs(folder):
    for test in sorted((TESTS / "examples").rglob("*.test")):
        example = EXAMPLES / test.relative_to(TESTS / "examples").with_suffix(".pto")
        if example.exists():
            yield example, test.read_text().partition("%t.so")[2].splitlines()[0].split()
    model = EXAMPLES / "models" / "gated_mlp.py"
    yield model, ["--range", "x_0=1..512"]
    subprocess.run([os.environ["PTO_PYTHON"], "-B", model, folder / "gated_mlp.onnx"], check=True)
    yield folder / "gated_mlp.onnx", ["--range", "tokens=1..512"]


def main():
    folder, stand_in, *names = sys.argv[1:]
    shutil.rmtree(folder, ignore_errors=True)
    os.makedirs(folder)
    passed = failed = 0
    for program, sizes in programs(Path(folder)):
        for target in ("sim", "npu") if not names or program.stem in names else ():
            start, run = time.monotonic(), Path(folder, f"{program.name}-{target}")
            words = ["ptoc", "pipeline", program, "-o", run, "--target", target, "--cann", stand_in, "--budget", "1"]
            done = subprocess.run([*words, *sizes], capture_output=True, text=True)
            print(f"{'FAILED' if done.returncode else 'ok':7}{run.name}, {time.monotonic() - start:.0f} s", flush=True)
            print(done.stderr if done.returncode else "", end="")
            passed, failed = passed + (not done.returncode), failed + bool(done.returncode)
    print(f"{passed} passed, {failed} failed")
    return 1 if failed or not passed else 0


sys.exit(main())
