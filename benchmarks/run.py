"""Reruns the benchmark, and prints each section's tables as they stand in the manual."""

import argparse
import os
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path

from advice import advice
from calibration import calibration
from cost import cost
from decode import decode
from defaults import defaults
from folders import quantised, ragged, vision
from fusion import attention, fusion
from harness import ROOT, Ptoc
from invariance import invariance
from rates import rates
from regret import regret
from scaling import layers, scaling
from serving import serving
from tuning import tuning

PAGES = [ROOT / "docs" / "figures.md", ROOT / "docs" / "fast-programs.md"]


def speed(ptoc: Ptoc) -> str:
    """It reads its own process's peak memory, so it gets a new one."""
    return subprocess.check_output([sys.executable, "-B", ROOT / "benchmarks" / "speed.py", ptoc.path], text=True)


def calls(ptoc: Ptoc) -> str:
    """It needs the Python package that is beside the compiler."""
    package = {"PYTHONPATH": str(Path(ptoc.path).parents[1] / "share" / "ptoc" / "python")}
    command = [sys.executable, "-B", str(ROOT / "benchmarks" / "calls.py")]
    return subprocess.check_output(command, text=True, env=os.environ | package)


def accuracy(ptoc: Ptoc) -> str:
    """Imported late: a child's peak memory counts its parent's, and PyTorch would spoil that of `scaling`."""
    from accuracy import accuracy

    return accuracy(ptoc)


SECTIONS: list[Callable[[Ptoc], str]] = [
    speed,
    calls,
    scaling,
    layers,
    calibration,
    rates,
    attention,
    serving,
    ragged,
    decode,
    quantised,
    vision,
    invariance,
    fusion,
    advice,
    tuning,
    defaults,
    cost,
    regret,
    accuracy,
]


def update_page(section: str, text: str) -> None:
    """Replaces what lies between the section's two markers."""
    for page in PAGES:
        before, opening, rest = page.read_text().partition(f"<!-- bench {section} -->")
        _, closing, after = rest.partition("<!-- end -->")
        if closing:
            page.write_text(f"{before}{opening}\n{text}\n{closing}{after}")
            return
    sys.exit(f"no page has markers for the section {section}")


def main() -> None:
    sections = {section.__name__: section for section in SECTIONS}
    parser = argparse.ArgumentParser(prog="tools/dev bench", description=__doc__)
    parser.add_argument("sections", nargs="*", metavar="SECTION", help=f"{', '.join(sections)}; all by default")
    parser.add_argument("--update", action="store_true", help="also write the tables into the manual")
    parser.add_argument("--ptoc", default=str(ROOT / "build" / "bin" / "ptoc"), help="the compiler to measure")
    arguments = parser.parse_args()
    for name in arguments.sections:
        if name not in sections:
            parser.error(f"there is no section {name}; choose from {', '.join(sections)}")
    for name in arguments.sections or sections:
        print(f"## {name}\n", flush=True)
        text = sections[name](Ptoc(arguments.ptoc)).strip()
        print(f"{text}\n", flush=True)
        if arguments.update:
            update_page(name, text)


if __name__ == "__main__":
    main()
