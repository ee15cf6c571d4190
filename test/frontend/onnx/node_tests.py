# RUN: %{python} %s
"""The onnx package's node tests that use only our operators and types. None may be wrong, and nine in ten must run.

An argument is a pattern for their names. Without one, only a sample runs of those that expand an operator.
"""

import re
import sys
import warnings
from collections import Counter
from pathlib import Path

import numpy as np
import onnx
from onnx import TensorProto, numpy_helper
from onnx.backend.test.case.node import collect_testcases

sys.path.append(str(Path(__file__).parent / "Inputs"))
from running import RefusedError, comparable, of_onnxruntime, run

SOURCES = (Path(__file__).parents[3] / "frontend" / "onnx").glob("*.c")
OPERATORS = {name for source in SOURCES for name in re.findall(r'{"(\w+)", import_', source.read_text())}
TYPES = {getattr(TensorProto, name) for name in ("FLOAT", "FLOAT16", "BFLOAT16", "INT8", "INT32", "INT64", "BOOL")}
TYPES |= {getattr(TensorProto, name) for name in ("UINT8", "INT4", "UINT4", "FLOAT4E2M1")}
TYPES |= {getattr(TensorProto, f"FLOAT8{name}") for name in ("E4M3FN", "E5M2", "E8M0")}
# The first input from which an operator's inputs are shapes or axes.
FIRST_CONSTANT = {"ConstantOfShape": 0, "Range": 0}
FIRST_CONSTANT |= dict.fromkeys(("Reshape", "Expand", "Slice", "Split", "Squeeze", "Unsqueeze", "CumSum"), 1)
FIRST_CONSTANT |= dict.fromkeys(("CumProd", "Dropout", "OneHot", "Pad", "Resize", "Tile", "TopK"), 1)
FIRST_CONSTANT |= {name: 1 for name in OPERATORS if name.startswith("Reduce")}
# This counts what a window overhangs with ceil_mode, unlike onnxruntime and PyTorch. So onnxruntime decides it.
DISPUTED = {"test_averagepool_3d_dilations_large_count_include_pad_is_1_ceil_mode_is_True"}


def applies(graph):
    ports = [port.type.tensor_type.elem_type for port in (*graph.input, *graph.output)]
    return all(node.op_type in OPERATORS for node in graph.node) and set(ports) <= TYPES


def as_array(value):
    return numpy_helper.to_array(value) if isinstance(value, onnx.TensorProto) else np.asarray(value)


def check(case):
    graph = case.model.graph
    inputs, wanted = ([*map(as_array, values)] for values in case.data_sets[0])
    given = {port.name: value for port, value in zip(graph.input, inputs, strict=True)}
    for node in graph.node:
        for name in node.input[FIRST_CONSTANT.get(node.op_type, len(node.input)) :]:
            if name in given:
                graph.initializer.append(numpy_helper.from_array(given.pop(name), name))
    if case.name in DISPUTED:
        wanted = of_onnxruntime(case.model, given)
    for output, expected in zip(run(case.model, given), wanted, strict=True):
        got, want = comparable(output, expected)
        assert got.shape == want.shape, f"the shape is {got.shape}, not {want.shape}"
        assert got.dtype == want.dtype, f"the type is {got.dtype}"
        if got.dtype.kind != "f" or expected.dtype.itemsize == 1:
            np.testing.assert_array_equal(got, want)
            continue
        # The expected values of a narrow type were rounded at each step.
        rtol, atol = (2e-2, 2e-2) if expected.dtype.itemsize == 2 else (case.rtol, max(case.atol, 1e-6))
        np.testing.assert_allclose(got, want, rtol, atol)


with warnings.catch_warnings(action="ignore"):
    cases = [case for case in collect_testcases(None) if case.model and applies(case.model.graph)]
assert len(cases) > 500
if sys.argv[1:]:
    cases = [case for case in cases if re.search(sys.argv[1], case.name)]
else:
    cases = [case for i, case in enumerate(cases) if "_expanded" not in case.name or i % 7 == 0]
verdicts = Counter()
for case in cases:
    try:
        check(case)
        verdicts["right"] += 1
    except RefusedError as error:
        message = re.search(r"(.*)error: (.*)", str(error))
        # An error at a line is one in the program that the importer wrote.
        verdict = "wrong" if re.search(r":\d+:", message[1]) else "refused"
        verdicts[verdict] += 1
        print(f"{verdict} {case.name}: {message[2]}")
    except AssertionError as error:
        verdicts["wrong"] += 1
        print(f"wrong {case.name}: {' '.join(str(error).split())[:300]}")
print(f"onnx {onnx.__version__}, {len(cases)} tests: {dict(verdicts)}")
assert not verdicts["wrong"] and verdicts["right"] >= 0.9 * len(cases)
