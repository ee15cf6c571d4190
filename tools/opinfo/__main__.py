"""Checks ptoc.compile, torch.compile(backend="ptoc") and its gradients on the samples of PyTorch's own operator tests.

No sample may be wrong, or raise anything but ptoc.Error. The run goes over all operators in rounds, with more samples
in each. It appends to the log as it goes, and skips what the log already has.
"""

import argparse
import fnmatch
import functools
import gc
import json
import logging
import multiprocessing
import os
import random
import sys
import tempfile
import time
import warnings
from collections import Counter
from contextlib import suppress
from pathlib import Path
from typing import Any

import torch
from check import ENTRIES, FAILURES, check
from ptoc._tensors import DTYPES
from samples import OPERATORS, samples_of

ROUNDS = (slice(0, 2), slice(2, 10), slice(10, 34), slice(34, None))  # which samples of each type
TASKS_PER_PROCESS = 40  # a process keeps every kernel that it has loaded
SECONDS_PER_TASK = 3600
KINDS = ("right", "left", "refused", "pytorch", *FAILURES)
Task = tuple[str, int]  # an operator and a round
Record = dict[str, Any]


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="tools/dev opinfo", description=__doc__)
    parser.add_argument("operators", nargs="*", default=["*"], help="names or patterns, such as 'nn.functional.*'")
    parser.add_argument("--types", nargs="+", choices=DTYPES, default=["f32", "f16", "bf16", "i64"])
    parser.add_argument(
        "--entries", nargs="+", choices=ENTRIES, default=ENTRIES[:3], help="dynamic is ptoc.compile with open axes"
    )
    parser.add_argument("--rounds", type=int, choices=range(1, len(ROUNDS) + 1), default=len(ROUNDS))
    parser.add_argument("--every", action="store_true", help="go on with operators that were refused in round 1 too")
    parser.add_argument("--strided", action="store_true", help="pass each tensor as a permuted and padded view")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--log", type=Path, default=Path("build/opinfo.jsonl"))
    parser.add_argument("--retry", action="store_true", help="run again what the log has as failed")
    parser.add_argument("--report", action="store_true", help="run nothing, and only sum up the log")
    return parser.parse_args()


def settings_of(options: argparse.Namespace) -> list[Any]:
    return [torch.__version__, options.seed, *options.types, *options.entries, *["strided"] * options.strided]


def check_task(task: Task, options: argparse.Namespace) -> Record:
    name, number = task
    start = sum(os.times()[:4])
    by_type = [samples_of(name, each, options.seed, options.strided) for each in options.types]
    with tempfile.TemporaryDirectory() as cache:
        os.environ["PTOC_CACHE"] = cache
        verdicts = [
            [each.entry, each.kind, each.sample.type, each.sample.number]
            + [each.sample.description, each.detail[:600]] * bool(each.detail)
            for each in check([each for samples in by_type for each in samples[ROUNDS[number]]], options.entries)
        ]
    return {"verdicts": verdicts, "samples": [*map(len, by_type)], "seconds": round(sum(os.times()[:4]) - start, 1)}


def run_tasks(tasks: list[Task], options: argparse.Namespace) -> None:
    """In a child process, so that a crash is only one task's failure."""
    context = multiprocessing.get_context("fork")

    def work(chosen: list[Task], pipe: Any) -> None:
        for task in chosen:
            pipe.send(check_task(task, options))

    while tasks:
        chosen, (reader, writer) = tasks[:TASKS_PER_PROCESS], context.Pipe(duplex=False)
        child = context.Process(target=work, args=(chosen, writer), daemon=True)
        child.start()
        writer.close()
        for name, number in chosen:
            print(f"{time.strftime('%X')} round {number + 1}, {len(tasks)} to go: {name}", file=sys.stderr, flush=True)
            tasks, record = tasks[1:], None
            with suppress(EOFError):
                record = reader.recv() if reader.poll(SECONDS_PER_TASK) else None
            ended = [options.entries[0], "raised", "", -1, "", "its process ended or timed out"]
            found = record or {"verdicts": [ended], "samples": [], "seconds": 0}
            with options.log.open("a") as file:
                print(
                    json.dumps({"operator": name, "round": number, "settings": settings_of(options)} | found), file=file
                )
            if not record:
                break
        child.kill()
        child.join()


def read_log(options: argparse.Namespace) -> dict[Task, Record]:
    records = map(json.loads, options.log.read_text().splitlines() if options.log.exists() else [])
    return {(each["operator"], each["round"]): each for each in records if each["settings"] == settings_of(options)}


def failures_in(record: Record) -> list[Any]:
    return [verdict for verdict in record["verdicts"] if verdict[1] in FAILURES]


def is_compiled(record: Record) -> bool:
    return any(verdict[1] == "right" for verdict in record["verdicts"])


def is_pending(task: Task, done: dict[Task, Record], options: argparse.Namespace) -> bool:
    name, number = task
    if task in done:
        return options.retry and bool(failures_in(done[task]))
    if number == 0:
        return True
    first = done[name, 0]
    return max(first["samples"], default=0) > ROUNDS[number].start and (options.every or is_compiled(first))


def report(records: list[Record], entries: list[str]) -> bool:
    for record in records:
        for entry, kind, dtype, number, description, detail in failures_in(record):
            print(f"{kind}: {record['operator']} {dtype} {entry}, sample {number} {description}: {detail}")
    counts = Counter((entry, kind) for record in records for entry, kind, *_ in record["verdicts"])
    print(f"{'':10}" + "".join(f"{kind:>9}" for kind in KINDS))
    for entry in entries:
        print(f"{entry:10}" + "".join(f"{counts[entry, kind]:9}" for kind in KINDS))
    compiled = {record["operator"] for record in records if is_compiled(record)}
    for label, is_wanted in ("compiled", True), ("never compiled", False):
        chosen = [record for record in records if (record["operator"] in compiled) == is_wanted]
        totals = {record["operator"]: sum(record["samples"]) for record in chosen}
        taken = sum(len(range(count)[ROUNDS[record["round"]]]) for record in chosen for count in record["samples"])
        print(f"{len(totals)} operators were {label}; {taken} of their {sum(totals.values())} samples were taken")
    kinds: dict[str, set[str]] = {}
    for record in records:
        for entry, kind, dtype, *_ in record["verdicts"]:
            if (entry, dtype) == ("compile", "f32"):
                kinds.setdefault(record["operator"], set()).add(kind)
    right = sum(each == {"right"} for each in kinds.values())
    print(f"{right} of {len(kinds)} operators were right in every f32 sample that ptoc.compile was given")
    print(f"PyTorch {torch.__version__}, {sum(record['seconds'] for record in records) / 60:.0f} CPU minutes")
    return bool(compiled) and not any(map(failures_in, records))


def warm_up() -> None:
    """PyTorch imports much on first use, and the children inherit that."""
    # Each trace would otherwise list all of PyTorch's operators again, in case one has been registered since.
    patched: Any = torch._export.utils
    patched._materialize_cpp_cia_ops = functools.cache(patched._materialize_cpp_cia_ops)
    with tempfile.TemporaryDirectory() as cache:
        os.environ["PTOC_CACHE"] = cache
        list(check(samples_of("exp", "f32", 0)[:1], ENTRIES[:3]))
    gc.freeze()
    gc.set_threshold(100_000)


def main() -> int:
    options = parse_arguments()
    warnings.simplefilter("ignore")
    logging.disable(logging.CRITICAL)
    torch.set_num_threads(1)
    names = [name for name in OPERATORS if any(fnmatch.fnmatchcase(name, each) for each in options.operators)]
    if not names:
        sys.exit("tools/dev opinfo: error: no operator has such a name")
    random.Random(options.seed).shuffle(names)
    if not options.report:
        warm_up()
        for number in range(options.rounds):
            done = read_log(options)
            run_tasks([(name, number) for name in names if is_pending((name, number), done, options)], options)
    records = [record for (name, _), record in read_log(options).items() if name in names]
    return 0 if report(records, options.entries) else 1


sys.exit(main())
