# RUN: rm -rf %t && mkdir %t && cd %t && %{python} %s
"""Whole models: named dims, weights, names, quantisation and refusals."""

import sys
import unittest
from pathlib import Path

import numpy as np
import onnx
import ptoc as package
import torch
from onnx.helper import make_node
from onnx.reference import ReferenceEvaluator

sys.path.append(str(Path(__file__).parent / "Inputs"))
from running import RefusedError, make_model, ptoc, run

random = np.random.default_rng(0)
f32 = np.float32


def normal(*shape):
    return random.standard_normal(shape, f32)


def integers(dtype, *shape):
    return random.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, shape, dtype, endpoint=True)


def heads():
    """It works out its shapes at run time, and its position table bounds the length."""
    nodes = [
        make_node("Shape", ["in:put/0"], ["shape"]),
        make_node("Slice", ["shape", "one", "two"], ["length"]),
        make_node("Slice", ["pos.weight", "zero", "length"], ["positions"]),
        make_node("Add", ["in:put/0", "positions"], ["placed"]),
        make_node("Slice", ["shape", "zero", "two"], ["leading"]),
        make_node("Concat", ["leading", "split"], ["target"], axis=0),
        make_node("Reshape", ["placed", "target"], ["heads"]),
        make_node("MatMul", ["heads", "w"], ["mixed"]),
        make_node("Softmax", ["mixed"], ["out/put"], axis=1),
    ]
    weights = {"zero": [0], "one": [1], "two": [2], "split": [2, -1], "pos.weight": normal(40, 64), "w": normal(32, 40)}
    return make_model(nodes, {"in:put/0": (f32, ["batch", "seq len", 64])}, ["out/put"], weights)


class Models(unittest.TestCase):
    def assert_like_reference(self, model, inputs, *options, tolerance=0.0):
        wanted = ReferenceEvaluator(model).run(None, inputs)
        for got, want in zip(run(model, inputs, *options), wanted, strict=True):
            np.testing.assert_allclose(got, want, tolerance, tolerance, strict=True)

    def test_named_dims_are_dynamic_and_narrowed(self):
        for shape in (1, 1), (3, 40):
            self.assert_like_reference(heads(), {"in:put/0": normal(*shape, 64)}, tolerance=1e-4)
        onnx.save(heads(), "heads.onnx")
        program = ptoc("heads.onnx", "--emit", "program", "--range", "batch=1..8")
        self.assertIn("dim batch in 1..8 sweep 2\ndim seq_len in 1..40 sweep 40\n", program)
        self.assertIn("dim batch in 1..65536 sweep 2 assumed", ptoc("heads.onnx", "--emit", "program"))
        self.assertIn("passed", ptoc("validate", "heads.onnx", "--target", "sim", "-D", "batch=3"))
        with self.assertRaisesRegex(RefusedError, "allows 'seq_len' only in 1..40"):
            ptoc("check", "heads.onnx", "--range", "seq_len=1..41")

    def test_roll_along_a_dynamic_axis(self):
        nodes = [
            make_node("Shape", ["x"], ["length"]),
            make_node("Mod", ["back", "length"], ["cut"]),
            make_node("Slice", ["x", "zero", "cut"], ["head"]),
            make_node("Slice", ["x", "cut", "length"], ["tail"]),
            make_node("Concat", ["tail", "head"], ["rolled"], axis=0),
            make_node("Add", ["x", "rolled"], ["y"]),
        ]
        for shift, length in (1, 1), (1, 9), (3, 2), (3, 9), (-3, 9):
            model = make_model(nodes, {"x": (f32, ["N"])}, ["y"], {"back": [-shift], "zero": [0]})
            self.assert_like_reference(model, {"x": normal(length)})

    def test_a_mask_of_one_column_is_broadcast_in_opset_23(self):
        node = make_node("Attention", ["x", "x", "x", "mask"], ["y"])
        x, mask = {"x": normal(1, 2, 3, 8)}, np.array([[True], [False], [True]])
        narrow, wide = (
            make_model([node], {"x": (f32, [1, 2, 3, 8])}, ["y"], {"mask": each}, 23)
            for each in (mask, mask.repeat(3, 1))
        )
        np.testing.assert_allclose(run(narrow, x), ReferenceEvaluator(wide).run(None, x), atol=1e-5)

    def test_tensors_may_have_the_names_of_types(self):
        nodes = [
            make_node("Relu", ["i4"], ["u8"]),
            make_node("Cast", ["u8"], ["e8m0"], to=onnx.TensorProto.UINT8),
            make_node("Cast", ["e8m0"], ["y"], to=onnx.TensorProto.FLOAT),
        ]
        self.assert_like_reference(
            make_model(nodes, {"i4": (f32, [8])}, ["y"], {}), {"i4": np.linspace(-9, 9, 8, dtype=f32)}
        )

    def test_external_weights_reach_python(self):
        model, x = heads(), normal(2, 7, 64)
        (wanted,) = ReferenceEvaluator(model).run(None, {"in:put/0": x})
        onnx.save(model, "external.onnx", save_as_external_data=True, location="data.bin", size_threshold=0)
        ptoc("external.onnx", "--target", "sim", "-o", "external.so")
        kernel = package.load("external.so")
        np.testing.assert_allclose(kernel(**{"in:put/0": torch.from_numpy(x)}), wanted, atol=1e-4)
        self.assertEqual([each["name"] for each in kernel.manifest["tensors"] if "weight" in each], ["pos.weight", "w"])

        Path("mine.safetensors").write_text("a checkpoint")
        with self.assertRaisesRegex(RefusedError, "would replace mine.safetensors"):
            ptoc("external.onnx", "--target", "sim", "-o", "mine.so")
        self.assertEqual(sorted(path.name for path in Path().glob("mine*")), ["mine.safetensors"])
        Path("data.bin").write_bytes(b"short")
        with self.assertRaisesRegex(RefusedError, "data.bin"):
            ptoc("check", "external.onnx")

    def test_all_unsupported_operators_are_listed(self):
        nodes = [make_node(op, [f"x{i}"], [f"x{i + 1}"]) for i, op in enumerate(["Det", "Relu", "NonZero", "Det"])]
        with self.assertRaisesRegex(RefusedError, r"operators: Det \(2 nodes\), NonZero \(1 node\)"):
            run(make_model(nodes, {"x0": (f32, [2, 2])}, ["x4"], {}), {})

    def test_quantised_layers_are_bit_exact(self):
        for dtype in np.int8, np.uint8:
            nodes = [
                make_node("QuantizeLinear", ["x", "x_scale", "x_zero"], ["q"]),
                make_node("MatMulInteger", ["q", "w", "x_zero", "w_zero"], ["sums"]),
                make_node(
                    "QLinearMatMul", ["q", "x_scale", "x_zero", "w", "w_scale", "w_zero", "y_scale", "y_zero"], ["r"]
                ),
                make_node("DequantizeLinear", ["r", "y_scale", "y_zero"], ["y"]),
            ]
            weights = {"x_scale": f32(0.03), "x_zero": dtype(5), "y_scale": f32(0.37), "y_zero": dtype(101)}
            weights |= {"w": integers(np.int8, 300, 90), "w_zero": integers(np.int8, 90) // 9}
            weights |= {"w_scale": random.uniform(0.001, 0.02, 90).astype(f32)}
            model = make_model(nodes, {"x": (f32, ["M", 300])}, ["sums", "y"], weights)
            halves = (random.integers(-300, 300, (100, 300)) / 2 * 0.03).astype(f32)
            self.assert_like_reference(model, {"x": np.concatenate([normal(200, 300), halves])})
        onnx.save(model, "quantised.onnx")
        self.assertRegex(ptoc("quantised.onnx", "--emit", "tile"), r"l0a i8\[")
        ptoc("quantised.onnx", "--target", "sim", "-o", "quantised.so")
        listed = package.load("quantised.so").manifest["quantization"]
        self.assertEqual(listed[0], {"tensor": "q", "dtype": "uint8", "scale": [0.0299999993], "zero_point": [5]})
        self.assertEqual((listed[1]["tensor"], listed[1]["axis"], len(listed[1]["scale"])), ("w", 1, 90))

    def test_requantising_breaks_false_ties(self):
        """Each column's scale puts some product so near a half that f32 cannot tell."""
        a, b = np.arange(-127, 128, dtype=np.int8)[:, None], integers(np.int8, 1, 500) | 1
        scales = (
            (random.integers(1, 120, 500) + 0.5) / (random.integers(1, 127, 500) * np.abs(b[0].astype(int)))
        ).astype(f32)
        sums = a.astype(np.int32) @ b.astype(np.int32)
        self.assertTrue((np.rint(sums.astype(f32) * scales) != np.rint(sums * scales)).any())
        node = make_node("QLinearMatMul", ["a", "one", "zero", "b", "scales", "zero", "one", "odd"], ["y"])
        weights = {"one": f32(1), "zero": np.int8(0), "odd": np.int8(1), "b": b, "scales": scales}
        self.assert_like_reference(make_model([node], {"a": (np.int8, a.shape)}, ["y"], weights), {"a": a})

    def test_dequantised_products_use_the_integer_cube(self):
        nodes = [
            make_node("DequantizeLinear", ["a", "a_scale", "a_zero"], ["x"]),
            make_node("DequantizeLinear", ["b", "b_scale"], ["w"], axis=0),
            make_node("Gemm", ["x", "w", "bias"], ["y"], transB=1),
        ]
        weights = {"a_scale": f32(0.01), "a_zero": np.int8(-3), "b": integers(np.int8, 20, 70), "bias": normal(20)}
        model = make_model(nodes, {"a": (np.int8, [9, 70])}, ["y"], weights | {"b_scale": normal(20) / 100})
        self.assert_like_reference(model, {"a": integers(np.int8, 9, 70)}, tolerance=1e-4)
        onnx.save(model, "dequantised.onnx")
        self.assertRegex(ptoc("dequantised.onnx", "--emit", "tile"), r"l0a i8\[")


unittest.main()
