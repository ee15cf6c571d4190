# RUN: rm -rf %t && mkdir %t && cd %t && %{python} %s
"""Types of a byte or less: how they are stored, cast and quantised, against ONNX's reference."""

import sys
import unittest
from pathlib import Path

import ml_dtypes
import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper
from onnx.helper import make_node
from onnx.reference import ReferenceEvaluator

sys.path.append(str(Path(__file__).parent / "Inputs"))
from running import RefusedError, comparable, make_model, ptoc, run

random = np.random.default_rng(0)
f32 = np.float32
INTEGERS = np.uint8, ml_dtypes.int4, ml_dtypes.uint4
FLOATS = ml_dtypes.float4_e2m1fn, ml_dtypes.float8_e4m3fn, ml_dtypes.float8_e5m2
E8M0 = ml_dtypes.float8_e8m0fnu


def code_of(dtype):
    return helper.np_dtype_to_tensor_dtype(np.dtype(dtype))


def any_bits(dtype, *shape):
    return random.integers(0, 16 if "8" not in np.dtype(dtype).name else 256, shape, np.uint8).view(dtype)


def model_of(nodes, inputs, weights):
    ports = {name: (value.dtype, value.shape) for name, value in inputs.items()}
    return make_model(nodes, ports, [node.output[0] for node in nodes], weights, opset=24)


def decoded(name):
    return make_node("Cast", [name], [f"{name}_real"], to=TensorProto.FLOAT)


class NarrowTypes(unittest.TestCase):
    def check(self, model, inputs, tolerance=0):
        with np.errstate(all="ignore"):
            wanted = ReferenceEvaluator(model).run(None, inputs)
        for port, got, want in zip(model.graph.output, run(model, inputs), wanted, strict=True):
            np.testing.assert_allclose(*comparable(got, want), tolerance, tolerance, err_msg=port.name, strict=True)

    def test_weights_in_every_form_and_shape(self):
        weights = {
            f"{form}_{np.dtype(dtype).name}_{i}": any_bits(dtype, *shape)
            for form in ("raw", "typed")
            for dtype in (*INTEGERS, *FLOATS, E8M0)
            for i, shape in enumerate([(), (3, 5), (37, 31), (2, 6)])
        }
        model = model_of([*map(decoded, weights)], {}, weights)
        for tensor in model.graph.initializer:
            if tensor.name.startswith("typed"):
                tensor.int32_data.extend(tensor.raw_data)
                tensor.ClearField("raw_data")
        self.check(model, {})
        onnx.save(model, "inside.onnx")
        onnx.save(model, "outside.onnx", save_as_external_data=True, location="data.bin", size_threshold=0)
        for name in "inside", "outside":
            ptoc(f"{name}.onnx", "--target", "sim", "-o", f"{name}.so")
        self.assertEqual(Path("inside.safetensors").read_bytes(), Path("outside.safetensors").read_bytes())
        stored = numpy_helper.from_array(weights["raw_uint4_2"]).raw_data
        self.assertIn(stored, Path("inside.safetensors").read_bytes())

    def test_how_arguments_are_declared(self):
        weights = {"bytes": any_bits(np.uint8, 2, 6), "odd": any_bits(ml_dtypes.int4, 3, 5)}
        nodes = [*map(decoded, ["x", *weights])]
        model = make_model(nodes, {"x": (ml_dtypes.uint4, [3, "N"])}, [node.output[0] for node in nodes], weights)
        onnx.save(model, "declared.onnx")
        program = ptoc("declared.onnx", "--emit", "program")
        for text in "step 2", "x: i4[3, N]", "bytes: i8[2, 6]", "odd: i4[16]":
            self.assertIn(text, program)

    def test_inputs_and_outputs_pass_through_views(self):
        inputs = {
            f"{np.dtype(dtype).name}_{i}": any_bits(dtype, *shape)
            for dtype in (*INTEGERS, *FLOATS, E8M0)
            for i, shape in enumerate([(3, 5), (4, 3), (3, 6)])
        }
        self.check(model_of([make_node("Transpose", [name], [f"{name}_t"]) for name in inputs], inputs, {}), inputs)

    def test_casts_round_and_saturate(self):
        steps = np.ldexp(np.arange(16, 32), np.arange(-22, 13)[:, None]).ravel()
        x = f32([*steps, *-steps, 464, 464.001, 61439, 61440, 1e30, np.inf, -np.inf, np.nan, 0, -0.0])
        nodes = [
            make_node("Cast", ["x"], [f"y{code_of(dtype)}_{saturate}"], to=code_of(dtype), saturate=saturate)
            for dtype in FLOATS
            for saturate in (0, 1)
        ]
        self.check(model_of(nodes, {"x": x}, {}), {"x": x})

    def test_casts_to_powers_of_two(self):
        x = np.ldexp(f32([1, 1.01, 1.49, 1.5, 1.99]), np.array([-127, -126, -3, 0, 126, 127])[:, None])
        nodes = [
            make_node("Cast", ["x"], [f"{mode}{saturate}"], to=code_of(E8M0), saturate=saturate, round_mode=mode)
            for mode in ("up", "down", "nearest")
            for saturate in (0, 1)
        ]
        self.check(model_of(nodes, {"x": x}, {}), {"x": x})
        # The reference differs here from the table in Cast's specification.
        ends = {"x": f32([0, 2.0**-130, np.inf, np.nan])}
        strict, saturated = run(model_of(nodes[:2], ends, {}), ends)
        np.testing.assert_array_equal(saturated, [2.0**-127, 2.0**-127, 2.0**127, np.nan])
        self.assertTrue(np.isnan(strict).all())

    def test_quantising_by_tensor_axis_and_block(self):
        x = random.normal(0, 3, (6, 20)).astype(f32)
        x[0] *= 1e5
        forms = [((), {}), ((6,), {"axis": 0}), ((20,), {"axis": -1})]
        forms += [((6, 5), {"block_size": 4}), ((6, 3), {"block_size": 8}), ((2, 20), {"axis": 0, "block_size": 3})]
        for dtype in np.int8, *INTEGERS, *FLOATS:
            nodes, weights = [], {}
            for i, (shape, attributes) in enumerate(forms):
                weights[f"scale{i}"] = random.uniform(0.05, 1, shape).astype(f32)
                weights[f"zero{i}"] = np.zeros(shape, dtype) if dtype in FLOATS else any_bits(dtype, *shape)
                nodes += [make_node("QuantizeLinear", ["x", f"scale{i}", f"zero{i}"], [f"q{i}"], **attributes)]
                nodes += [make_node("DequantizeLinear", [f"q{i}", f"scale{i}", f"zero{i}"], [f"y{i}"], **attributes)]
            with self.subTest(dtype):
                self.check(model_of(nodes, {"x": x}, weights), {"x": x})

    def test_microscaled_weights(self):
        scales = np.ldexp(f32(1), random.integers(-6, 0, (2, 24))).astype(E8M0)
        weights = {"q": any_bits(ml_dtypes.float4_e2m1fn, 64, 24), "scale": scales}
        nodes = [
            make_node("DequantizeLinear", ["q", "scale"], ["w"], axis=0, block_size=32, output_dtype=TensorProto.FLOAT),
            make_node("MatMul", ["x", "w"], ["y"]),
        ]
        x = {"x": random.standard_normal((5, 64), f32)}
        self.check(model_of(nodes, x, weights), x, 1e-5)

    def test_products_of_narrow_operands(self):
        e4m3, e5m2 = FLOATS[1:]
        nodes = [make_node("DequantizeLinear", [name, "scale"], [f"{name}_real"]) for name in "ab"]
        nodes += [make_node("MatMul", ["a_real", "b_real"], ["y"])]
        for left, right in (np.uint8, ml_dtypes.uint4), (np.int8, ml_dtypes.int4), (e4m3, e5m2), (e4m3, np.int8):
            a, b = random.uniform(0, 8, (5, 40)).astype(left), random.uniform(0, 8, (40, 18)).astype(right)
            self.check(model_of(nodes, {"a": a}, {"b": b, "scale": f32(0.3)}), {"a": a}, 1e-5)

    def test_dynamic_quantisation_is_bit_exact(self):
        nodes = [make_node("DynamicQuantizeLinear", [f"x{i}"], [f"y{i}", f"scale{i}", f"zero{i}"]) for i in range(12)]
        inputs = {f"x{i}": random.normal(i - 6, 1.7, (9, 50)).astype(f32) for i in range(12)}
        ports = {name: (f32, [9, 50]) for name in inputs}
        self.check(make_model(nodes, ports, [name for node in nodes for name in node.output], {}), inputs)

    def test_refusals_name_their_cause(self):
        def refuse(message, model):
            with self.assertRaisesRegex(RefusedError, message):
                run(model, {})

        cut = model_of([decoded("w")], {}, {"w": any_bits(ml_dtypes.int4, 3, 5)})
        cut.graph.initializer[0].raw_data = bytes(7)
        refuse("'w' has 7 bytes, but its shape needs 8", cut)
        odd = make_model([decoded("x")], {"x": (ml_dtypes.int4, ["N", 3])}, ["x_real"], {})
        refuse(r"'x' \(int4\[N, 3\]\) .* needs an even last axis", odd)
        refuse("float8e4m3fnuz", model_of([decoded("w")], {}, {"w": np.zeros(4, ml_dtypes.float8_e4m3fnuz)}))
        blocks = make_node("DequantizeLinear", ["w", "scale"], ["y"], block_size=4)
        weights = {"w": any_bits(np.uint8, 2, 9), "scale": np.ones((2, 4), f32)}
        refuse(r"needs parameters of shape \[2, 3\]", model_of([blocks], {}, weights))


unittest.main()
