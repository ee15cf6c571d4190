# RUN: %{python} %s
"""Slices with the bounds that exporters write for "no bound", on fixed and on dynamic axes."""

import random
import sys
import unittest
from pathlib import Path

import numpy as np
from onnx.helper import make_node

sys.path.append(str(Path(__file__).parent / "Inputs"))
from running import make_model, run

LARGEST, SMALLEST = 2**63 - 1, -(2**63)
BOUNDS = [0, 1, 2, 5, -1, -2, -5, 100, -100, LARGEST, SMALLEST, SMALLEST + 1, 2**31 - 1, -(2**31), 2**62]
STEPS = [1, 1, 2, -1, -1, -3, LARGEST, SMALLEST]


def sliced(x, start, end, step):
    """As NumPy does it, except that a backward slice that starts before the axis takes its first element."""
    return x[:, max(start, -x.shape[1]) : end : step]


class Slices(unittest.TestCase):
    def check(self, cases, length, sizes):
        nodes, weights = [], {"axis": [1]}
        for i, case in enumerate(cases):
            nodes.append(make_node("Slice", ["x", f"start{i}", f"end{i}", "axis", f"step{i}"], [f"y{i}"]))
            weights |= {f"{name}{i}": [value] for name, value in zip(("start", "end", "step"), case, strict=True)}
        model = make_model(nodes, {"x": (np.float32, [2, length])}, [node.output[0] for node in nodes], weights)
        options = ["--range", "N=0..65536"] if length == "N" else []
        for size in sizes:
            x = np.arange(2.0 * size, dtype=np.float32).reshape(2, size)
            for case, got in zip(cases, run(model, {"x": x}, *options), strict=True):
                np.testing.assert_array_equal(got, sliced(x, *case), f"{case} of {size}", strict=True)

    def test_bounds_and_steps(self):
        draw = random.Random(0).choice
        for length, sizes in (10, [10]), ("N", [0, 1, 3, 10, 130]):
            cases = [(draw(BOUNDS), draw(BOUNDS), draw(STEPS)) for _ in range(80)]
            self.check(cases, length, sizes)

    def test_no_bound_is_folded(self):
        nodes = [
            make_node("Shape", ["x"], ["length"], start=1),
            make_node("Equal", ["largest", "length"], ["is_whole"]),
            make_node("Sub", ["largest", "one"], ["large"]),
            make_node("Min", ["large", "length"], ["bounded"]),
            make_node("Where", ["is_whole", "one", "bounded"], ["end"]),
            make_node("Slice", ["x", "one", "end", "one"], ["part"]),
            make_node("Trilu", ["part", "no_diagonal"], ["y"], upper=0),
        ]
        weights, x = {"largest": [LARGEST], "no_diagonal": LARGEST, "one": [1]}, np.ones((2, 7), np.float32).cumsum(1)
        (got,) = run(make_model(nodes, {"x": (np.float32, [2, "N"])}, ["y"], weights), {"x": x})
        np.testing.assert_array_equal(got, x[:, 1:])

    def test_a_dim_is_narrowed_where_later_nodes_need_the_whole_slice(self):
        nodes = [
            make_node("Slice", ["x", "zero", "four", "one"], ["part"]),
            make_node("Reshape", ["part", "pairs"], ["y"]),
        ]
        weights = {"zero": [0], "four": [4], "one": [1], "pairs": [0, -1, 2]}
        x = np.ones((3, 7), np.float32).cumsum(1)
        (got,) = run(make_model(nodes, {"x": (np.float32, ["B", "N"])}, ["y"], weights), {"x": x})
        np.testing.assert_array_equal(got, x[:, :4].reshape(3, 2, 2))


unittest.main()
