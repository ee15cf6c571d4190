"""Checks ptoc.compile, torch.compile(backend="ptoc") and its gradients on the samples of PyTorch's own operator tests.

No sample may be wrong, or raise anything but ptoc.Error. Each operator's verdicts are appended to the log as it ends,
and a run skips what its log already has.
"""

import argparse
import fnmatch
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
from pathlib import Path
from typing import Any

import torch
from check import ENTRIES, FAILURES, check
from ptoc._tensors import DTYPES
from samples import OPERATORS, samples_of

SECONDS_PER_OPERATOR = 3600
KINDS = ("right", "left", "refused", "pytorch", "untried", *FAILURES)


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="tools/dev opinfo", description=__doc__)
    parser.add_argument("operators", nargs="*", default=["*"], help="names or patterns, such as 'nn.functional.*'")
    parser.add_argument("--types", nargs="+", choices=DTYPES, default=["f32", "f16", "bf16", "i64"])
    parser.add_argument(
        "--entries", nargs="+", choices=ENTRIES, default=ENTRIES[:3], help="dynamic is ptoc.compile with open axes"
    )
    parser.add_argument("--pairs", type=int, help="take only this many pairs of an operator and a type, at random")
    parser.add_argument("--samples", type=int, help="take at most this many samples of each pair, at random")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--log", type=Path, default=Path("build/opinfo.jsonl"))
    parser.add_argument("--retry", action="store_true", help="run again the pairs that the log has as failed")
    return parser.parse_args()


def append(log: Path, record: dict[str, Any]) -> None:
    with log.open("a") as file:
        file.write(json.dumps(record) + "\n")


def check_pair(record: dict[str, Any], options: argparse.Namespace) -> None:
    with tempfile.TemporaryDirectory() as cache:
        os.environ["PTOC_CACHE"] = cache
        samples = samples_of(record["operator"], DTYPES[record["type"]], options.seed)[: options.samples]
        verdicts = [
            [
                each.entry,
                each.kind,
                each.sample.number,
                *[each.sample.description, each.detail[:600]] * bool(each.detail),
            ]
            for each in check(samples, options.entries)
        ]
    append(options.log, record | {"verdicts": verdicts, "seconds": round(sum(os.times()[:4]), 1)})


def read_log(options: argparse.Namespace, settings: list[Any]) -> dict[tuple[str, str], Any]:
    lines = options.log.read_text().splitlines() if options.log.exists() else []
    records = [json.loads(line) for line in lines]
    return {(each["operator"], each["type"]): each for each in records if each["settings"] == settings}


def failures_in(record: dict[str, Any]) -> list[Any]:
    return [verdict for verdict in record["verdicts"] if verdict[1] in FAILURES]


def report(records: list[dict[str, Any]], entries: list[str]) -> bool:
    for record in records:
        for entry, kind, number, description, detail in failures_in(record):
            print(f"{kind}: {record['operator']} {record['type']} {entry}, sample {number} {description}: {detail}")
    counts = Counter((entry, kind) for record in records for entry, kind, *_ in record["verdicts"])
    print(f"{'':10}" + "".join(f"{kind:>9}" for kind in KINDS))
    for entry in entries:
        print(f"{entry:10}" + "".join(f"{counts[entry, kind]:9}" for kind in KINDS))
    operators = {record["operator"] for record in records}
    compiled = {each["operator"] for each in records if any(verdict[1] == "right" for verdict in each["verdicts"])}
    minutes = sum(record["seconds"] for record in records) / 60
    print(
        f"PyTorch {torch.__version__}: {len(operators)} operators, {len(compiled)} compiled, {minutes:.0f} CPU minutes"
    )
    return bool(compiled) and not any(map(failures_in, records))


def main() -> int:
    options = parse_arguments()
    warnings.simplefilter("ignore")
    logging.disable(logging.CRITICAL)
    torch.set_num_threads(1)
    names = [name for name in OPERATORS if any(fnmatch.fnmatchcase(name, each) for each in options.operators)]
    pairs = [(n, t) for t in options.types for n in names if DTYPES[t] in OPERATORS[n].supported_dtypes("cpu")]
    if not pairs:
        sys.exit("tools/dev opinfo: error: no operator of that name takes one of these types")
    pairs = random.Random(options.seed).sample(pairs, min(options.pairs, len(pairs))) if options.pairs else pairs
    settings = [torch.__version__, options.seed, options.samples, *options.entries]
    done = read_log(options, settings)
    pending = [pair for pair in pairs if pair not in done or (options.retry and failures_in(done[pair]))]

    # PyTorch imports much on first use, and the children inherit that.
    with tempfile.TemporaryDirectory() as cache:
        os.environ["PTOC_CACHE"] = cache
        list(check(samples_of("exp", torch.float32, 0)[:1] if pending else [], ENTRIES[:3]))
    gc.freeze()
    for count, (name, dtype) in enumerate(pending):
        print(f"{time.strftime('%X')} {count + 1}/{len(pending)} {name} {dtype}", file=sys.stderr, flush=True)
        record = {"operator": name, "type": dtype, "settings": settings}
        child = multiprocessing.get_context("fork").Process(target=check_pair, args=(record, options), daemon=True)
        child.start()
        child.join(SECONDS_PER_OPERATOR)
        if child.exitcode != 0:
            ending = "it timed out" if child.exitcode is None else f"its process ended with {child.exitcode}"
            child.kill()
            append(options.log, record | {"verdicts": [[options.entries[0], "raised", -1, "", ending]], "seconds": 0})
    done = read_log(options, settings)
    return 0 if report([done[pair] for pair in pairs], options.entries) else 1


sys.exit(main())
