# RUN: %{python} %s
"""Large integers, exact remainders and empty tensors, at run time and where the importer folds them."""

import sys
import unittest
from pathlib import Path

import numpy as np
from onnx.helper import make_node

sys.path.append(str(Path(__file__).parent / "Inputs"))
from running import RefusedError, make_model, run

LARGEST, SMALLEST = 2**63 - 1, -(2**63)


def outputs_of(nodes, inputs, weights):
    ports = {name: (value.dtype, value.shape) for name, value in inputs.items()}
    return run(make_model(nodes, ports, [node.output[0] for node in nodes], weights), inputs)


class Arithmetic(unittest.TestCase):
    def check(self, a, b, cases):
        """With `a` and `b` as inputs, as weights, and with one element of `b` as a number."""
        nodes = [make_node(op, ["a", "b"], [f"y{i}"], **attributes) for i, (op, attributes, _) in enumerate(cases)]
        forms = [({"a": a, "b": b}, {}), ({}, {"a": a, "b": b}), ({"a": a}, {"b": b[0]}), ({}, {"a": a[0], "b": b[0]})]
        for inputs, weights in forms:
            for (op, _, function), got in zip(cases, outputs_of(nodes, inputs, weights), strict=True):
                np.testing.assert_array_equal(got, function(*(inputs | weights).values()), op, strict=True)

    def test_integers_have_64_bits(self):
        a = np.array([[2**53 + 1], [LARGEST], [SMALLEST], [-1700000000000], [7]])
        b = np.array([-(2**33) - 1, 50021, -3, LARGEST, SMALLEST])
        cases = [("Add", {}, np.add), ("Mul", {}, np.multiply), ("Max", {}, np.maximum), ("Less", {}, np.less)]
        cases += [
            ("Mod", {}, np.mod),
            ("Mod", {"fmod": 1}, np.fmod),
            ("Div", {}, lambda a, b: (a - np.fmod(a, b)) // b),
        ]
        self.check(a, b, cases)

    def test_float_remainders_are_exact(self):
        a, b = np.float32([[1], [-0.5], [6], [1e9], [-7.3]]), np.float32([0.1, -0.2, 3])
        self.check(a, b, [("Mod", {}, np.mod), ("Mod", {"fmod": 1}, np.fmod)])

    def test_the_ends_of_i64_as_numbers(self):
        x = np.array([1, 5, -3])
        nodes = [make_node("Greater", ["x", "two"], ["large"]), make_node("Range", ["first", "last", "two"], ["count"])]
        nodes += [make_node("Where", ["large", "x", name], [f"or_{name}"]) for name in ("largest", "smallest")]
        weights = {"two": 2, "largest": LARGEST, "smallest": SMALLEST, "first": -(2**60), "last": 5 - 2**60}
        wanted = x > 2, np.arange(0, 5, 2) - 2**60, np.where(x > 2, x, LARGEST), np.where(x > 2, x, SMALLEST)
        np.testing.assert_array_equal(np.stack(outputs_of(nodes, {"x": x}, weights)), np.stack(wanted))

    def test_empty_tensors(self):
        nodes = [
            make_node("MatMul", ["x", "w"], ["product"]),
            make_node("ReduceMax", ["x", "one"], ["top"]),
            make_node("Concat", ["x", "product", "x"], ["joined"], axis=1),
            make_node("Softmax", ["x"], ["nothing"]),
        ]
        x, weights = np.ones((3, 0), np.float32), {"w": np.ones((0, 2), np.float32), "one": [1]}
        wanted = np.zeros((3, 2)), np.full((3, 1), -np.inf), np.zeros((3, 2)), x
        for got, want in zip(outputs_of(nodes, {"x": x}, weights), wanted, strict=True):
            np.testing.assert_array_equal(got, want.astype(np.float32), strict=True)
        with self.assertRaisesRegex(RefusedError, "axis 1 of 'x' .* is empty"):
            outputs_of([make_node("ArgMax", ["x"], ["y"], axis=1)], {"x": x}, {})

    def test_a_cache_that_starts_empty(self):
        nodes = [
            make_node("Concat", ["past", "new"], ["keys"], axis=0),
            make_node("ReduceSum", ["past"], ["total"]),
            make_node("Gather", ["new", "ids"], ["picked"]),
        ]
        ports = {"past": (np.float32, ["P", 4]), "new": (np.float32, [1, 4]), "ids": (np.int64, ["P"])}
        model, new = make_model(nodes, ports, ["keys", "total", "picked"], {}), np.float32([[1, 2, 3, 4]])
        for length in 0, 3:
            past, ids = np.ones((length, 4), np.float32), np.zeros(length, np.int64)
            got = run(model, {"past": past, "new": new, "ids": ids}, "--range", "P=0..64")
            for ours, want in zip(got, (np.concatenate([past, new]), past.sum(keepdims=True), new[ids]), strict=True):
                np.testing.assert_array_equal(ours, want, strict=True)


unittest.main()
