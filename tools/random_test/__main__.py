"""Checks random, well-typed programs against the float64 reference, on the simulator with its checks on.
Each program gets a random schedule, drawn from all the actions that it offers.

A refusal, a crash, a fault and a mismatch are all failures. Each is shrunk to a few lines. A point at which the
roundings that the language allows already break the tolerance is compiled and run, but its values are set aside.
Some programs end with a `grad`, which the reference takes by a tape of its own.
"""

import argparse
import os
import shutil
import sys
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from check import VALIDATE, Outcome, check, with_random_schedule
from generate import FAMILIES, generate
from program import Program
from schedules import schedule_text
from shrink import shrink


def families(text: str) -> frozenset[str]:
    if unknown := set(text.split(",")) - FAMILIES:
        raise argparse.ArgumentTypeError(f"no family is named {', '.join(sorted(unknown))}")
    return frozenset(text.split(","))


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        "random_test", description=__doc__, epilog="Families: " + ", ".join(sorted(FAMILIES))
    )
    parser.add_argument("--ptoc", default="build/bin/ptoc")
    parser.add_argument("--seed", type=int, default=0, help="of the first program; each takes the next")
    parser.add_argument("--count", type=int, default=100)
    parser.add_argument("--only", type=families, default=FAMILIES, help="these families, and elementwise operations")
    parser.add_argument("--without", type=families, default=frozenset(), help="these families")
    parser.add_argument(
        "--serving",
        type=float,
        default=0.25,
        metavar="SHARE",
        help="of the programs that get ragged, writes or strides",
    )
    parser.add_argument(
        "--quantised",
        type=float,
        default=0.25,
        metavar="SHARE",
        help="of the programs that get narrow, bits, dequantised or nz",
    )
    parser.add_argument(
        "--vision", type=float, default=0.25, metavar="SHARE", help="of the programs that get windows or composites"
    )
    parser.add_argument(
        "--gradients", type=float, default=0.2, metavar="SHARE", help="of the programs that end with a grad"
    )
    parser.add_argument("--reference", help="the test program print-reference: compare its gradients with PyTorch's")
    parser.add_argument("--jobs", type=int, default=os.cpu_count())
    parser.add_argument("--shrink", type=int, default=2, help="this many failures of each cause")
    parser.add_argument("--failures", type=Path, help="a folder to write the failing programs to")
    parser.add_argument("--show", action="store_true", help="print the programs instead of running them")
    arguments = parser.parse_args()
    arguments.families = arguments.only - arguments.without
    for name in ("serving", "quantised", "vision", "gradients"):
        if not 0 <= (share := getattr(arguments, name)) <= 1:
            parser.error(f"--{name} is a share between 0 and 1, not {share}")
    if ("schedules" in arguments.families or not arguments.show) and not shutil.which(arguments.ptoc):
        parser.error(f"{arguments.ptoc} is not a program")
    return arguments


def reproducer(seed: int, program: Program, outcome: Outcome) -> str:
    comments = [f"seed {seed}: ptoc {' '.join(VALIDATE + program.options)}"]
    if program.schedule:
        comments += ["with --schedule:", *(f"  {line}" for line in schedule_text(program.schedule).splitlines())]
    if outcome.failure:
        point = "".join(f" {name}={size}" for name, size in outcome.dims.items())
        comments += f"{outcome.failure}{point and ' at' + point}: {outcome.message}".splitlines()
    return "".join(f"# {line}\n" for line in comments) + program.text()


def summarise(outcomes: list[Outcome], seeds_by_cause: dict[str, list[int]]) -> None:
    for cause, seeds in sorted(seeds_by_cause.items(), key=lambda item: -len(item[1])):
        print(f"{len(seeds):5} x {cause} (seeds {', '.join(map(str, seeds[:6]))})")
    failed = sum(bool(outcome.failure) for outcome in outcomes)
    passed = sum(outcome.compared > 0 for outcome in outcomes)
    compared, set_aside = sum(o.compared for o in outcomes), sum(o.set_aside for o in outcomes)
    print(f"{compared} points compared, {set_aside} set aside as ill-conditioned")
    if verdicts := [o.agrees_with_pytorch for o in outcomes if o.agrees_with_pytorch is not None]:
        print(f"{sum(verdicts)} programs have PyTorch's gradients, and {verdicts.count(False)} do not run alike in it")
    print(f"{len(outcomes)} programs: {passed} passed, {failed} failed, {len(outcomes) - passed - failed} set aside")


def main() -> int:
    arguments = parse_arguments()
    seeds = range(arguments.seed, arguments.seed + arguments.count)
    os.environ["OPENBLAS_NUM_THREADS"] = "1"
    ptoc = os.path.abspath(shutil.which(arguments.ptoc) or arguments.ptoc)

    def run(program: Program) -> Outcome:
        outcome = check(ptoc, program)
        if outcome.failure or not arguments.reference or "grad(" not in program.text():
            return outcome
        from eager import with_pytorchs_verdict

        return with_pytorchs_verdict(arguments.reference, program, outcome)

    def draw(seed: int) -> Program:
        program = generate(
            seed, arguments.families, arguments.serving, arguments.quantised, arguments.vision, arguments.gradients
        )
        return with_random_schedule(ptoc, program, seed) if "schedules" in arguments.families else program

    def draw_and_run(seed: int) -> tuple[Program, Outcome]:
        program = draw(seed)
        return program, run(program)

    if arguments.show:
        print(*(reproducer(seed, draw(seed), Outcome()) for seed in seeds), sep="\n")
        return 0

    outcomes: list[Outcome] = []
    seeds_by_cause: dict[str, list[int]] = defaultdict(list)
    with ThreadPoolExecutor(arguments.jobs) as pool:
        for seed, (program, outcome) in zip(seeds, pool.map(draw_and_run, seeds), strict=True):
            outcomes.append(outcome)
            if len(outcomes) % 250 == 0:
                print(f"{len(outcomes)} of {len(seeds)}", file=sys.stderr, flush=True)
            if not outcome.failure:
                continue
            seeds_by_cause[outcome.cause].append(seed)
            if len(seeds_by_cause[outcome.cause]) <= arguments.shrink:
                program, outcome = shrink(program, outcome, run)
                print(reproducer(seed, program, outcome), flush=True)
            if arguments.failures:
                arguments.failures.mkdir(parents=True, exist_ok=True)
                path = arguments.failures / f"{outcome.failure}_{seed}.pto"
                path.write_text(reproducer(seed, program, outcome))
                path.with_suffix(".schedule").write_text(schedule_text(program.schedule))
    summarise(outcomes, seeds_by_cause)
    return 1 if seeds_by_cause else 0


sys.exit(main())
