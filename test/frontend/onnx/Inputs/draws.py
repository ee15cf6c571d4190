"""Valid nodes with random attributes and shapes."""

from dataclasses import dataclass, field

import numpy as np
import onnx
from onnx.helper import make_node
from running import make_model

f32 = np.float32


@dataclass
class Node:
    op: str
    operands: list  # None is absent
    attributes: dict = field(default_factory=dict)
    dynamic: dict = field(default_factory=dict)  # for each operand that is given at run time, a dim's name by axis
    outputs: int = 1
    opset: int = 22


def model_of(node):
    """The model, and its inputs."""
    names = ["" if value is None else f"in{i}" for i, value in enumerate(node.operands)]
    outputs = [f"out{i}" for i in range(node.outputs)]
    ports, inputs, weights = {}, {}, {}
    for i, name in enumerate(names):
        value = np.asarray(node.operands[i])
        if name and i in node.dynamic:
            dims = node.dynamic[i]
            shape = [dims.get(axis) or dims.get(axis - value.ndim) or size for axis, size in enumerate(value.shape)]
            ports[name], inputs[name] = (value.dtype, shape), value
        elif name:
            weights[name] = value
    made = make_node(node.op, names, outputs, "it")
    for name, value in node.attributes.items():
        made.attribute.append(onnx.helper.make_attribute(name, value, attr_type=7 if value == [] else None))
    return make_model([made], ports, outputs, weights, node.opset), inputs


class Draws:
    """Each method whose name starts with `draw_` gives a node."""

    def __init__(self, seed):
        self.random = np.random.default_rng(seed)

    def pick(self, *choices):
        return choices[self.random.integers(len(choices))]

    def between(self, low, high, count=None):
        return self.random.integers(low, high, count, endpoint=True).tolist()

    def normal(self, *shape):
        return self.random.standard_normal(shape, f32)

    def bytes(self, dtype, *shape):
        return self.random.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, shape, dtype, endpoint=True)

    def maybe(self, value):
        return self.pick(value, None)

    def some_axes(self, axes):
        return {axis: f"n{axis}" for axis in axes if self.random.random() < 0.3}

    def window(self, is_dilated=True):
        """The attributes, and the lengths of the spatial axes."""
        rank = self.pick(1, 2, 2, 3)
        sizes, dilations = self.between(1, 3, rank), self.between(1, self.pick(1, 2) if is_dilated else 1, rank)
        attributes = {"kernel_shape": sizes, "strides": self.between(1, 3, rank)}
        if max(dilations) > 1:
            attributes["dilations"] = dilations
        elif self.random.random() < 0.3:
            attributes["auto_pad"] = self.pick("VALID", "SAME_UPPER", "SAME_LOWER")
            attributes["strides"] = list(map(min, attributes["strides"], sizes))  # or onnxruntime pads by less than 0
        if "auto_pad" not in attributes:
            before, after = ([self.between(0, size - 1) for size in sizes] for _ in range(2))
            attributes["pads"] = before + self.pick(before, after)
        return attributes, self.between(5, 30 // rank, rank)

    def of_images(self, op, operands, attributes, outputs=1, **more):
        return Node(op, operands, attributes, {0: self.some_axes([0, *range(2, operands[0].ndim)])}, outputs, **more)

    def convolution(self):
        """The attributes, and the shapes of the input and the weight."""
        attributes, lengths = self.window()
        groups, channels, filters = self.between(1, 3, 3)
        weight = groups * filters, channels, *attributes["kernel_shape"]
        return attributes | {"group": groups}, (2, groups * channels, *lengths), weight

    def draw_conv(self):
        attributes, x, w = self.convolution()
        return self.of_images("Conv", [self.normal(*x), self.normal(*w), self.maybe(self.normal(w[0]))], attributes)

    def draw_conv_transpose(self):
        attributes, x, w = self.convolution()
        attributes["output_padding"] = [self.between(0, stride - 1) for stride in attributes["strides"]]
        operands = [self.normal(2, w[0], *x[2:]), self.normal(*w), self.maybe(self.normal(x[1]))]
        return self.of_images("ConvTranspose", operands, attributes)

    def draw_conv_integer(self):
        attributes, x, w = self.convolution()
        kinds = self.pick(np.uint8, np.int8), self.pick(np.uint8, np.int8)
        operands = [self.bytes(kinds[0], *x), self.bytes(kinds[1], *w), *(self.maybe(self.bytes(k)) for k in kinds)]
        node = self.of_images("ConvInteger", operands, attributes)
        node.dynamic |= {i: {} for i in (1, 2, 3) if self.pick(0, 1)}
        return node

    def draw_qlinear_conv(self):
        attributes, x, w = self.convolution()
        kind, by_filter = self.pick(np.uint8, np.int8), self.pick((), w[:1])
        scales = np.asarray(2.0 ** self.random.integers(-8, -5, by_filter), f32)  # products with these are exact
        operands = [self.bytes(kind, *x), f32(1), self.bytes(kind)]
        operands += [self.bytes(kind, *w), scales, np.full(by_filter, self.bytes(kind)), f32(4), self.bytes(kind)]
        return self.of_images("QLinearConv", [*operands, self.maybe(np.int32(self.normal(w[0]) * 999))], attributes)

    def pool(self, op, **more):
        attributes, lengths = self.window()
        if "auto_pad" not in attributes:
            attributes["ceil_mode"] = self.pick(0, 1)
        return self.of_images(op, [self.normal(2, 3, *lengths)], attributes | more)

    def draw_max_pool(self):
        node = self.pool("MaxPool", storage_order=self.pick(0, 1))
        node.operands = [self.pick(node.operands[0], np.uint8(node.operands[0] > 1), np.int8(node.operands[0] * 30))]
        node.outputs = self.pick(1, 2) if node.operands[0].dtype != np.uint8 else 1
        return node

    def draw_average_pool(self):
        return self.pool("AveragePool", count_include_pad=self.pick(0, 1))

    def draw_lp_pool(self):
        return self.pool("LpPool", p=self.between(1, 3))

    def draw_pad(self):
        x = self.normal(*self.between(4, 7, self.between(1, 4)))
        mode = self.pick("constant", "reflect", "edge", "wrap")
        pads = np.array(self.between(-1 if mode in ("constant", "edge") else 0, 3, 2 * x.ndim))
        dynamic = {0: self.some_axes(range(x.ndim))} | self.pick({}, {2: {}})
        return Node("Pad", [x, pads, self.maybe(self.normal())], {"mode": mode}, dynamic)

    def draw_resize(self):
        x = self.normal(1, 2, *self.between(4, 9, 2))
        transformations = "half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "align_corners", "asymmetric"
        attributes = {"mode": self.pick("nearest", "linear", "cubic")}
        attributes["coordinate_transformation_mode"] = self.pick(*transformations)
        if attributes["mode"] == "nearest":  # with these scales no rounding decides between two elements
            attributes["nearest_mode"] = self.pick("round_prefer_floor", "round_prefer_ceil", "floor", "ceil")
            attributes["coordinate_transformation_mode"] = self.pick("half_pixel", "asymmetric")
            return self.of_images(
                "Resize", [x, None, f32([1, 1, self.pick(0.5, 2, 4), self.pick(0.25, 2)])], attributes
            )
        if attributes["mode"] == "cubic":
            attributes |= {"cubic_coeff_a": self.pick(-0.5, -0.75), "exclude_outside": self.pick(0, 1)}
        scales, sizes = f32([1, 1, self.pick(0.75, 1.7, 2), 1.5]), np.array([1, 2, *self.between(2, 14, 2)])
        node = self.of_images("Resize", [x, None, *self.pick([scales], [None, sizes])], attributes)
        node.dynamic[0].pop(0, None)
        return node

    def draw_layout(self):
        block = self.between(1, 3)
        x = self.normal(2, 2 * block * block, 2 * block, 3 * block)
        op, operands, attributes = self.pick(
            ("DepthToSpace", [x], {"blocksize": block, "mode": self.pick("DCR", "CRD")}),
            ("SpaceToDepth", [x], {"blocksize": block}),
            ("Tile", [x, np.array(self.between(1, 2, 4))], {}),
        )
        return self.of_images(op, operands, attributes)

    def draw_norm(self):
        x, scale, bias = self.normal(2, 6, *self.between(2, 5, 2)), self.normal(6), self.normal(6)
        op, operands, attributes = self.pick(
            ("BatchNormalization", [scale, bias, self.normal(6), abs(self.normal(6))], {"epsilon": 0.1}),
            ("InstanceNormalization", [scale, bias], {}),
            ("GroupNormalization", [scale, bias], {"num_groups": self.pick(1, 2, 6)}),
            ("LpNormalization", [], {"axis": self.between(-4, 3), "p": self.pick(1, 2)}),
            ("LRN", [], {"size": self.pick(1, 3, 7), "alpha": 0.5}),
            ("GlobalLpPool", [], {"p": self.between(1, 3)}),
            ("GlobalMaxPool", [], {}),
            ("PRelu", [scale[:, None, None]], {}),
            ("Hardmax", [], {"axis": self.between(-4, 3)}),
        )
        return self.of_images(op, [x, *operands], attributes, opset=21)

    def draw_reduction(self):
        op = self.pick("ReduceProd", "ReduceL1", "ReduceL2", "ReduceSumSquare")
        x = self.normal(*self.between(1, 4, 3))
        x = x if op == "ReduceL2" else self.pick(x, np.int32(x * 1.5), np.int64(x * 1.5))
        axes = self.random.permutation(3)[: self.between(1, 3)]
        return Node(op, [x, self.maybe(axes)], {"keepdims": self.pick(0, 1)}, {0: self.some_axes(range(3))})

    def draw_top_k(self):
        x, axis = self.normal(*self.between(3, 9, self.between(1, 3))), self.pick(0, -1)
        operands = [self.pick(x, np.int32(x * 3), np.int64(x * 3)), np.array([self.between(1, 3)])]
        return Node("TopK", operands, {"axis": axis, "largest": self.pick(0, 1)}, {0: self.some_axes(range(x.ndim))}, 2)

    def draw_einsum(self):
        sizes = dict(zip("ijkB", self.between(2, 5, 4), strict=True))
        terms = [
            self.pick("", "", "...") + "".join(self.random.choice([*sizes], self.between(1, 3), False)) for _ in "ab"
        ]
        letters = self.random.permutation(sorted(set("".join(terms)) - {"."}))[: self.between(0, 3)]
        result = "->" + "..." * ("." in "".join(terms)) + "".join(letters)
        operands = [self.normal(*(sizes.get(letter, 3) for letter in term.replace("...", "."))) for term in terms]
        dynamic = {i: {-1: "n"} if term[-1] == "i" and "i" not in terms[1 - i] else {} for i, term in enumerate(terms)}
        return Node("Einsum", operands, {"equation": ", ".join(terms) + self.pick(result, "")}, dynamic)

    def indices_into(self, sizes, *shape):
        return np.stack([self.random.integers(-size, size, shape) for size in sizes], -1)

    def draw_gather_nd(self):
        x, batch = self.normal(*self.between(2, 5, 4)), self.between(0, 2)
        shape = *x.shape[:batch], *self.between(1, 3, self.between(0, 2))
        indices = self.indices_into(x.shape[batch : batch + self.between(1, 2)], *shape)
        return Node("GatherND", [x, indices], {"batch_dims": batch}, {0: self.some_axes(range(batch, 4)), 1: {}})

    def draw_scatter(self):
        x, reduction = self.normal(*self.between(2, 5, 3)), self.pick("none", "add", "mul", "max", "min")
        if self.pick(0, 1):
            indices = self.indices_into(x.shape[: self.between(1, 3)], *self.between(1, 4, self.between(0, 2)))
            op, attributes, updates = "ScatterND", {}, self.normal(*indices.shape[:-1], *x.shape[indices.shape[-1] :])
        else:
            axis = self.between(0, 2)
            shape = [self.between(1, 12 if i == axis else size) for i, size in enumerate(x.shape)]
            indices = self.indices_into([x.shape[axis]], *shape)[..., 0]
            op, attributes, updates = "ScatterElements", {"axis": axis}, self.normal(*shape)
        dynamic = {0: self.some_axes([0]), 1: {}, 2: {}}
        return Node(op, [x, indices, updates], attributes | {"reduction": reduction}, dynamic)

    def draw_recurrence(self):
        op, gates, activations = self.pick(("RNN", 1, 1), ("GRU", 3, 2), ("LSTM", 4, 3))
        direction = self.pick("forward", "reverse", "bidirectional")
        ways, (steps, batch, features, hidden) = 1 + (direction == "bidirectional"), self.between(1, 6, 4)
        attributes = {"direction": direction, "hidden_size": hidden} | self.pick({}, {}, {"clip": 0.75})
        attributes |= {"GRU": {"linear_before_reset": self.pick(0, 1)}, "LSTM": {"input_forget": self.pick(0, 1)}}.get(
            op, {}
        )
        if self.pick(0, 1):
            count = activations * ways
            attributes["activations"] = [self.pick("Tanh", "Softsign", "HardSigmoid", "Sigmoid") for _ in range(count)]
            attributes |= {"activation_alpha": [0.25] * count, "activation_beta": [0.375] * count}
        operands = [self.normal(steps, batch, features)]
        operands += [self.normal(ways, gates * hidden, size) / 2 for size in (features, hidden)]
        optional = [self.normal(ways, 2 * gates * hidden), np.int32(self.between(1, steps, batch))]
        optional += [self.normal(ways, batch, hidden)]
        optional += [self.normal(ways, batch, hidden), self.normal(ways, 3 * hidden)] * (op == "LSTM")
        operands += map(self.maybe, optional)
        n = self.maybe("batch")
        dynamic = {0: {0: self.maybe("steps"), 1: n}, 4: {0: n}, 5: {1: n}, 6: {1: n}}
        return Node(op, operands, attributes, dynamic, 3 if op == "LSTM" else 2)

    def draw_attention(self):
        batch, heads, group, queries, keys, past = self.between(1, 3, 6)
        past, shapes = past * self.pick(0, 1), [(heads * group, queries, 8), (heads, keys, 8), (heads, keys, 4)]
        attributes = {"is_causal": self.pick(0, 1) * (queries == keys)} | self.pick(
            {}, {"softcap": 2.0}, {"scale": 0.5}
        )
        if is_flat := self.pick(0, 1):
            attributes |= {"q_num_heads": heads * group, "kv_num_heads": heads}
        operands = [self.normal(batch, s, h * w) if is_flat else self.normal(batch, h, s, w) for h, s, w in shapes]
        mask = self.normal(*self.pick((), (batch, 1)), queries, past + keys)
        operands += [self.pick(None, mask, (mask > 0) | (np.arange(past + keys) == 0))]
        operands += [self.normal(batch, heads, past, width) for width in (8, 4) if past]
        q, k = ("q", "k") if operands[3] is None else (None, None)
        dynamic = {i: {2 - is_flat: name} for i, name in enumerate([q, k, k])}
        dynamic |= {3: {}, 4: {2: k and "past"}, 5: {2: k and "past"}}
        return Node("Attention", operands, attributes, dynamic, 3 if past else 1, 23)

    def draw_rotary_embedding(self):
        batch, heads, length, pairs = self.between(1, 4, 4)
        is_flat, has_positions = self.pick(0, 1), self.pick(0, 1)
        x = self.normal(batch, length, heads * 8) if is_flat else self.normal(batch, heads, length, 8)
        tables = [self.normal(*((9,) if has_positions else (batch, length)), pairs) for _ in "cs"]
        positions = self.random.integers(0, 9, (batch, length)) if has_positions else None
        attributes = {"interleaved": self.pick(0, 1), "rotary_embedding_dim": 2 * pairs, "num_heads": heads}
        dynamic = {0: {2 - is_flat: "n" if has_positions else None}, 3: {1: "n"}}
        return Node("RotaryEmbedding", [x, *tables, positions], attributes, dynamic, opset=23)


KINDS = [name for name in dir(Draws) if name.startswith("draw_")]
