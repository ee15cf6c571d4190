# RUN: rm -rf %t && mkdir %t && cd %t && %{python} %s
"""What onnxruntime's quantisers write, and the operators of its own domain, against onnxruntime."""

import logging
import sys
import unittest
from pathlib import Path

import ml_dtypes
import numpy as np
import onnx
from onnx.helper import make_node
from onnxruntime import quantization
from onnxruntime.quantization import QuantFormat, QuantType
from onnxruntime.quantization.matmul_nbits_quantizer import MatMulNBitsQuantizer

sys.path.append(str(Path(__file__).parent / "Inputs"))
from draws import Draws
from running import RefusedError, make_model, of_onnxruntime, ptoc, run

logging.disable(logging.WARNING)
random = np.random.default_rng(0)
pictures = Draws(2)
f32 = np.float32


def normal(*shape):
    return random.standard_normal(shape, f32)


def scales(*shape):
    return random.uniform(0.01, 0.02, shape).astype(f32)


def integers(dtype, *shape):
    return random.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, shape, dtype, endpoint=True)


def network():
    """One of each operator that the quantisers replace, but for convolutions and pools."""
    nodes = [
        make_node("Gather", ["table", "ids"], ["rows"]),
        make_node("Add", ["x", "rows"], ["placed"]),
        make_node("MatMul", ["placed", "w1"], ["hidden"]),
        make_node("Sigmoid", ["hidden"], ["gate"]),
        make_node("LeakyRelu", ["hidden"], ["leaked"], alpha=0.2),
        make_node("Mul", ["gate", "leaked"], ["gated"]),
        make_node("Where", ["mask", "gated", "hidden"], ["chosen"]),
        make_node("Concat", ["chosen", "gate"], ["joined"], axis=1),
        make_node("Gemm", ["joined", "w2", "bias"], ["linear"], transB=1),
        make_node("Relu", ["linear"], ["y"]),
        make_node("Transpose", ["y"], ["turned"]),
        make_node("MatMul", ["y", "turned"], ["scores"]),
        make_node("Softmax", ["scores"], ["attention"]),
    ]
    weights = {"table": normal(50, 72), "w1": normal(72, 48) / 9, "w2": normal(20, 96) / 20, "bias": normal(20) / 4}
    ports = {"x": (f32, ["T", 72]), "ids": (np.int64, ["T"]), "mask": (bool, ["T", 48])}
    model = make_model(nodes, ports, ["y", "attention"], weights)
    for port in model.graph.output:
        port.CopyFrom(onnx.helper.make_tensor_value_info(port.name, onnx.TensorProto.FLOAT, ["T", None]))
    return onnx.shape_inference.infer_shapes(model)


def sample():
    return {"x": normal(33, 72), "ids": random.integers(0, 50, 33), "mask": normal(33, 48) > 0}


def convolutional():
    normal = Draws(1).normal
    nodes = [
        make_node("Conv", ["x", "w1", "b1"], ["features"], pads=[1, 1, 1, 1]),
        make_node("MaxPool", ["features"], ["pooled"], kernel_shape=[2, 2], strides=[2, 2]),
        make_node("Conv", ["pooled", "w2"], ["grouped"], group=2, auto_pad="SAME_UPPER", strides=[1, 2]),
        # The mean of an odd number of steps is never a tie.
        make_node("AveragePool", ["grouped"], ["y"], kernel_shape=[3, 3], pads=[1, 1, 0, 0], count_include_pad=1),
        make_node("GlobalAveragePool", ["y"], ["means"]),
    ]
    weights = {"w1": normal(16, 3, 3, 3) / 5, "b1": normal(16), "w2": normal(24, 8, 2, 3) / 7}
    model = make_model(nodes, {"x": (f32, ["N", 3, 12, 16])}, ["y", "means"], weights)
    for port in model.graph.output:
        port.CopyFrom(onnx.helper.make_tensor_value_info(port.name, onnx.TensorProto.FLOAT, ["N", 24, None, None]))
    return onnx.shape_inference.infer_shapes(model)


def images():
    return {"x": pictures.normal(4, 3, 12, 16)}


class Samples(quantization.CalibrationDataReader):
    def __init__(self, draw=sample):
        self.samples = iter([draw(), draw()])

    def get_next(self):
        return next(self.samples, None)


def microsoft(op, inputs, weights, **attributes):
    """A model of one node, with its operands in order. Those in `inputs` are given at run time; None is absent."""
    names = ["" if value is None else name for name, value in weights.items()]
    node = make_node(op, names, ["y"], domain="com.microsoft", **attributes)
    given = {name: weights[name] for name in inputs}
    stored = {name: weights[name] for name in names if name and name not in inputs}
    return make_model([node], {name: (x.dtype, x.shape) for name, x in given.items()}, ["y"], stored), given


def n_bits(bits=4, k=72, dtype=f32, **changes):
    blocks = -(-k // 32)
    operands = {"x": normal(2, 5, k).astype(dtype), "w": integers(np.uint8, 19, blocks, 4 * bits)}
    operands |= {"scales": scales(19 * blocks).astype(dtype), "zeros": None, "groups": None, "bias": None}
    return microsoft("MatMulNBits", ["x"], operands | changes, K=k, N=19, bits=bits, block_size=32)


class Quantisers(unittest.TestCase):
    def check(self, model, inputs, tolerance=1e-5):
        for got, want in zip(run(model, inputs), of_onnxruntime(model, inputs), strict=True):
            np.testing.assert_allclose(got, want, tolerance, tolerance, strict=True)

    def check_steps(self, model, operators, draw=sample):
        """A last bit can tip a rounding, so a few elements may differ by a step or two of their 255."""
        self.assertLessEqual(operators, {node.op_type for node in model.graph.node})
        inputs = draw()
        for got, want in zip(run(model, inputs), of_onnxruntime(model, inputs), strict=True):
            steps = np.abs(got - want) / np.ptp(want) * 255
            self.assertLess(steps.max(), 3)
            self.assertLess((steps > 0.01).mean(), 0.02)

    def test_dynamic(self):
        for weights, per_channel in (QuantType.QInt8, True), (QuantType.QUInt8, False):
            quantization.quantize_dynamic(network(), "dynamic.onnx", weight_type=weights, per_channel=per_channel)
            self.check_steps(onnx.load("dynamic.onnx"), {"DynamicQuantizeLinear", "MatMulInteger"})
        self.assertRegex(ptoc("dynamic.onnx", "--emit", "tile"), r"l0a i8\[")

    def test_static_operators(self):
        names = "Add", "Mul", "MatMul", "Sigmoid", "LeakyRelu", "Softmax", "Concat", "Where"
        for activations, per_channel in (QuantType.QUInt8, True), (QuantType.QInt8, False):
            options = {"activation_type": activations, "per_channel": per_channel}
            options["extra_options"] = {"ForceQuantizeNoInputCheck": True}  # or it leaves Where out
            quantization.quantize_static(network(), "static.onnx", Samples(), QuantFormat.QOperator, **options)
            self.check_steps(onnx.load("static.onnx"), {"QGemm"} | {f"QLinear{name}" for name in names})

    def test_static_pairs(self):
        for activations, weights in (QuantType.QUInt8, QuantType.QInt8), (QuantType.QInt8, QuantType.QInt4):
            options = {"activation_type": activations, "weight_type": weights, "per_channel": True}
            quantization.quantize_static(network(), "pairs.onnx", Samples(), QuantFormat.QDQ, **options)
            self.check_steps(onnx.load("pairs.onnx"), {"QuantizeLinear", "DequantizeLinear"})

    def test_convolutions(self):
        quantization.quantize_dynamic(convolutional(), "conv.onnx", weight_type=QuantType.QUInt8)
        self.check_steps(onnx.load("conv.onnx"), {"ConvInteger"}, images)
        operators = {"QLinearConv", "QLinearAveragePool", "QLinearGlobalAveragePool"}
        for form, names in (QuantFormat.QOperator, operators), (QuantFormat.QDQ, {"Conv", "QuantizeLinear"}):
            for activations, per_channel in (QuantType.QUInt8, True), (QuantType.QInt8, False):
                options = {"activation_type": activations, "per_channel": per_channel}
                quantization.quantize_static(convolutional(), "conv.onnx", Samples(images), form, **options)
                self.check_steps(onnx.load("conv.onnx"), names, images)
                self.assertRegex(ptoc("conv.onnx", "--emit", "graph"), r"= convolution .*: i32\[")

    def test_pools_with_channels_last(self):
        operands = {"x": pictures.bytes(np.uint8, 2, 5, 7, 3), "scale": f32(0.5), "zero": np.uint8(9)}
        operands |= {"y_scale": f32(0.25), "y_zero": np.uint8(3)}
        self.check(*microsoft("QLinearGlobalAveragePool", ["x"], operands, channels_last=1), tolerance=0)
        self.check(*microsoft("QLinearAveragePool", ["x"], operands, channels_last=1, kernel_shape=[3, 5]), tolerance=0)

    def test_weights_in_blocks(self):
        for form, symmetric in (QuantFormat.QOperator, True), (QuantFormat.QOperator, False), (QuantFormat.QDQ, False):
            options = {"is_symmetric": symmetric, "quant_format": form, "op_types_to_quantize": ("MatMul", "Gather")}
            if form == QuantFormat.QDQ:
                options["op_types_to_quantize"] = ("MatMul",)
            quantiser = MatMulNBitsQuantizer(network(), block_size=32, **options)
            quantiser.process()
            written = {node.op_type for node in quantiser.model.model.graph.node}
            self.assertLessEqual(
                {"DequantizeLinear"} if form == QuantFormat.QDQ else {"MatMulNBits", "GatherBlockQuantized"}, written
            )
            self.check(quantiser.model.model, sample())

    def test_matmul_n_bits(self):
        for bits in 2, 4, 8:
            self.check(*n_bits(bits, zeros=integers(np.uint8, 19, -(-3 * bits // 8)), bias=normal(19)), 1e-4)
            self.check(*n_bits(bits, k=64), 1e-4)
        self.check(*n_bits(zeros=normal(19, 3) + 8))
        self.check(*n_bits(k=20, dtype=np.float16), 2e-3)

    def test_matmul_n_bits_with_reordered_blocks(self):
        """onnxruntime ignores packed zero points beside g_idx, so it gets the same ones as floats."""
        operands = {"x": normal(5, 96), "w": integers(np.uint8, 19, 3, 16), "scales": scales(19, 3), "k": 96}
        operands["groups"] = random.permutation(np.arange(96, dtype=np.int32) // 32)
        packed = integers(np.uint8, 19, 2)
        floats = np.stack([packed[:, 0] & 15, packed[:, 0] >> 4, packed[:, 1] & 15], 1).astype(f32)
        wanted = of_onnxruntime(*n_bits(zeros=floats, **operands))
        for zeros in packed, floats:
            np.testing.assert_allclose(run(*n_bits(zeros=zeros, **operands)), wanted, 1e-5, 1e-5)

    def test_gather_block_quantized(self):
        ids = np.array([[3, -1, 0], [9, 3, 2]])
        for bits in 2, 4, 8:
            operands = {"table": integers(np.uint8, 10, 6 * bits), "ids": ids, "scales": scales(10, 3)}
            operands["zeros"] = None if bits == 8 else integers(np.uint8, 10, -(-3 * bits // 8))
            self.check(*microsoft("GatherBlockQuantized", ["ids"], operands, bits=bits, block_size=16))
        for dtype, axes in (ml_dtypes.int4, (1, 1)), (ml_dtypes.uint4, (0, 1)), (ml_dtypes.uint4, (2, 1)):
            operands = {"table": integers(np.int8, 11, 35, 13).astype(dtype), "ids": ids, "scales": scales(11, 3, 13)}
            operands["zeros"] = integers(np.int8, 11, 3, 13).astype(dtype) if axes[0] else None
            attributes = {"gather_axis": axes[0], "quantize_axis": axes[1], "block_size": 16}
            self.check(*microsoft("GatherBlockQuantized", ["ids"], operands, **attributes))

    def test_fused_integer_products(self):
        for left, right in (np.uint8, np.uint8), (np.int8, np.int8):
            a, b, a_zero, b_zero = integers(left, 2, 7, 50), integers(right, 50, 9), left(3), integers(right, 9)
            operands = {"x": normal(2, 7, 50), "b": b, "b_scale": scales(9), "b_zero": b_zero, "bias": normal(9)}
            self.check(*microsoft("DynamicQuantizeMatMul", ["x"], operands))
            operands = {"a": a, "b": b, "a_scale": f32(0.1), "b_scale": scales(9), "a_zero": a_zero, "b_zero": b_zero}
            self.check(*microsoft("MatMulIntegerToFloat", ["a"], operands | {"bias": normal(9)}))
            operands = {
                "a": a[0].T,
                "a_scale": f32(0.1),
                "a_zero": a_zero,
                "b": b,
                "b_scale": scales(9),
                "b_zero": b_zero,
            }
            operands["bias"] = random.integers(-9999, 9999, (7, 1), np.int32)
            self.check(*microsoft("QGemm", ["a"], operands, transA=1, alpha=0.3))

    def test_inconsistent_nodes_are_refused(self):
        cases = {
            r"call for weights of shape \[19, 3, 16\]": n_bits(w=integers(np.uint8, 19, 2, 16)),
            r"call for scales of shape \[19, 3\]": n_bits(scales=scales(3, 19)),
            r"call for zero points of shape \[19, 2\]": n_bits(zeros=integers(np.uint8, 29)),
            "names block 3, but there are 3": n_bits(groups=np.full(72, 3, np.int32)),
            "'bits' must be 2, 4 or 8": n_bits(bits=3),
        }
        operands = {"x": integers(np.uint8, 4), "scale": scales(4), "zero": None, "y_scale": f32(1)}
        cases["'scale' .* must have one element"] = microsoft("QLinearSigmoid", ["x"], operands)
        for message, (model, inputs) in cases.items():
            with self.assertRaisesRegex(RefusedError, message):
                run(model, inputs)


unittest.main()
