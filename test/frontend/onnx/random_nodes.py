# RUN: %{python} %s
"""Random nodes with dynamic sizes agree with onnxruntime, and the importer itself refuses damaged ones."""

import argparse
import re
import sys
import tempfile
from collections import Counter
from pathlib import Path

import numpy as np
import onnx
import onnxruntime

sys.path.append(str(Path(__file__).parent / "Inputs"))
from draws import KINDS, Draws, model_of
from running import RefusedError, of_onnxruntime, ptoc, run

EXTREMES = 0, 0, 1, -1, 2, -2, 3, 5, 9, 2**24, 2**31 - 1, 2**31, -(2**31), 2**40, 2**63 - 1, -(2**63)


def compare(node, _draws):
    model, inputs = model_of(node)
    try:
        wanted = of_onnxruntime(model, inputs)
    except Exception:  # its errors have no common base
        return "not run by onnxruntime"
    for got, want in zip(run(model, inputs), wanted, strict=True):
        np.testing.assert_allclose(got, want, *(1e-4, 1e-4) if want.dtype.kind == "f" else (0, 0), strict=True)
    return "right"


def damaged_attribute(value, draws):
    if isinstance(value, list) and value:
        at = draws.between(0, len(value) - 1)
        changed = draws.pick(*EXTREMES) if isinstance(value[at], int) else damaged_attribute(value[at], draws)
        return draws.pick(value[1:], value * 2, *[[*value[:at], changed, *value[at + 1 :]]] * 4)
    if isinstance(value, str):
        at = draws.between(0, len(value))
        return value[:at] + draws.pick("", *'.,i"$\né', "...", "->") + value[at + draws.pick(0, 1) :]
    if isinstance(value, float):
        return draws.pick(0.0, -1.0, 1e38, float("inf"), float("nan"))
    return draws.pick(*EXTREMES, 1.5, "1", [1])


def damaged_operand(value, draws):
    if value is None or not np.ndim(value):
        return draws.pick(None, draws.normal(2), np.int64(3), np.zeros(0, np.float32))
    axis, changed = draws.between(0, value.ndim - 1), value.copy()
    if value.size and value.dtype in (np.int64, np.float32):
        odd_reals = (np.nan, np.inf, 1e-30, 1e-4, 0.999) * (value.dtype == np.float32)
        changed.flat[draws.between(0, value.size - 1)] = draws.pick(*EXTREMES, *odd_reals)
    resized = value.take(np.zeros(draws.pick(0, 0, 1, 7) * bool(value.size), int), axis)
    retyped = np.zeros(value.shape, draws.pick(np.float16, np.float64, np.int8, np.int32, np.int64, np.uint16, bool))
    return draws.pick(None, value[None], value.sum(axis, value.dtype), resized, resized, retyped, changed, changed)


def damage(node, draws):
    for _ in range(draws.pick(1, 1, 2)):
        if node.attributes and draws.pick(0, 1):
            name = draws.pick(*node.attributes)
            value = damaged_attribute(node.attributes.pop(name), draws)
            node.attributes |= draws.pick({}, *[{name: value}] * 5)
        else:
            at = draws.between(0, len(node.operands) - 1)
            node.operands[at] = damaged_operand(node.operands[at], draws)
    with tempfile.NamedTemporaryFile(suffix=".onnx") as file:
        onnx.save(model_of(node)[0], file.name)
        try:
            ptoc(file.name, "--emit", "graph")
        except RefusedError as error:
            # An error at a line is one in the program that the importer wrote.
            assert re.search(r"\.onnx: error: (\w+ node 'it'|the type of)", str(error)), error
            return "refused"
    return "still valid"


parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--count", type=int, default=4, help="of each kind of node; five times as many are damaged")
parser.add_argument("--first", type=int, default=0, help="the first seed")
parser.add_argument("--only", default="", help="a pattern for names such as `compare draw_conv`")
options = parser.parse_args()
onnxruntime.set_default_logger_severity(4)
verdicts = Counter()
for check, count in (compare, options.count), (damage, 5 * options.count):
    for kind in KINDS:
        if not re.search(options.only, f"{check.__name__} {kind}"):
            continue
        for seed in range(options.first, options.first + count):
            draws = Draws(seed)
            node = getattr(draws, kind)()
            try:
                verdicts[check(node, draws)] += 1
            except (AssertionError, RefusedError) as error:
                verdicts["wrong"] += 1
                shapes = [None if x is None else f"{x.dtype}{list(x.shape)}" for x in node.operands]
                print(check.__name__, kind, seed, node.op, *shapes, node.attributes, node.dynamic)
                print("   ", " ".join(str(error).split())[:400], flush=True)
print(dict(verdicts))
assert not verdicts["wrong"] and verdicts["not run by onnxruntime"] <= 0.15 * verdicts["right"]
