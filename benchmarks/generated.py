"""A seeded generator of varied programs at realistic, fixed sizes. They are meant to be built with --fuse.

Each program first draws the time that it should take, and then gets as many rows as take about that long.
"""

import argparse
import math
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from random import Random

SHORTEST_US, LONGEST_US = 8, 250
# Round figures for a 910B. They only set the sizes.
BYTES_PER_US, MULTIPLY_ADDS_PER_US, VECTOR_OPERATIONS_PER_US = 1.2e6, 1.4e8, 4e6

BYTES = {"f16": 2, "bf16": 2, "f32": 4, "i8": 1}
WIDTHS = [64, 128, 256, 320, 512, 768, 1000, 1024, 1536, 2048, 2560, 3072, 4096, 5120, 7168, 8192]
ACTIVATIONS = ["relu({})", "gelu({})", "silu({})", "tanh({})", "sigmoid({})", "leaky_relu({})", "softplus({})"]
UNARY = [*ACTIVATIONS, "abs({})", "({} * 0.5 + 1)", "clamp({}, -2, 2)", "exp(-abs({}))", "rsqrt(abs({}) + 1)"]
BINARY = ["{} + {}", "{} - {}", "{} * {}", "maximum({}, {})", "{} / (abs({}) + 1)"]
REDUCTIONS = ["sum", "mean", "amax", "amin", "var", "logsumexp", "norm"]


@dataclass(frozen=True)
class Program:
    name: str
    family: str
    text: str
    size: int | None = None  # the sweep of its dim N, if it has one

    def write(self, folder: Path) -> Path:
        path = folder / f"{self.name}.pto"
        path.write_text(self.text)
        return path


class Dim(int):
    """A size that is written as the dim N. Arithmetic on it gives a plain number again."""

    def __repr__(self) -> str:
        return "N"


class Draft(Random):
    """The declarations and statements of one program, and the random numbers that they are drawn with."""

    def __init__(self, seed: str, is_dynamic: bool) -> None:
        super().__init__(seed)
        self.is_dynamic = is_dynamic
        self.size = 0
        self.target_us = math.exp(self.uniform(math.log(SHORTEST_US), math.log(LONGEST_US)))
        self.half = self.choice(["f16", "bf16"])
        self.type = self.choice([self.half, self.half, "f32"])
        self.declarations: list[str] = []
        self.statements: list[str] = []

    def width(self, low: int, high: int) -> int:
        return self.choice([width for width in WIDTHS if low <= width <= high])

    def count(self, moved: float = 0, multiply_adds: float = 0, operations: float = 0) -> int:
        """How many items take the target time, if each moves these bytes and does this cube and vector work."""
        each_us = max(moved / BYTES_PER_US, multiply_adds / MULTIPLY_ADDS_PER_US, operations / VECTOR_OPERATIONS_PER_US)
        count = max(1, round(self.target_us / each_us))
        # Most real sizes are round numbers.
        unit = 1 << max(0, count.bit_length() - self.choice([1, 2, 2, 3, 64]))
        self.size = (count + unit // 2) // unit * unit
        return Dim(self.size) if self.is_dynamic else self.size

    def input(self, name: str, dtype: str, shape: Sequence[int], values: str = "") -> str:
        self.declarations.append(f"input {name}: {dtype}{list(shape)}{f' ~ {values}' if values else ''}")
        return name

    def weight(self, name: str, dtype: str, depth: int, width: int) -> str:
        """An operand of shape [depth, width], which is stored either way round."""
        is_transposed = self.random() < 0.5
        self.input(name, dtype, [width, depth] if is_transposed else [depth, width], f"normal(0, {depth} ** -0.5)")
        return f"{name}.T" if is_transposed else name

    def let(self, name: str, expression: str) -> str:
        self.statements.append(f"{name} = {expression}")
        return name

    def output(self, name: str, dtype: str, shape: Sequence[int], expression: str) -> None:
        self.declarations.append(f"output {name}: {dtype}{list(shape)}")
        self.let(name, expression)

    def maybe(self, forms: Sequence[str], value: str) -> str:
        return self.choice(forms).format(value) if self.random() < 0.5 else value

    def normalised(self, x: str, dtype: str, width: int) -> str:
        gain = self.input("gain", dtype, [width], "normal(1, 0.1)")
        if self.random() < 0.5:
            return f"rms_norm({x}, [{width}], {gain}, 1e-6)"
        return f"layer_norm({x}, [{width}], {gain}, {self.input('shift', dtype, [width])})"


def elementwise(d: Draft) -> None:
    width, length = d.width(64, 8192), d.randint(1, 6)
    kinds = [d.choice(["whole", "whole", "row", "column", "unary", "unary"]) for _ in range(length)]
    rows = d.count(width * BYTES[d.type] * (2 + kinds.count("whole")), operations=width * (2 + 5 * length))
    value = d.input("x", d.type, [rows, width])
    for step, kind in enumerate(kinds):
        shape = {"whole": [rows, width], "row": [width], "column": [rows, 1]}.get(kind)
        other = d.input(f"a{step}", d.type, shape) if shape else None
        value = d.let(f"t{step}", d.choice(BINARY).format(value, other) if other else d.choice(UNARY).format(value))
    d.output("y", d.type, [rows, width], value)


def reduced_operand(d: Draft, shape: Sequence[int]) -> str:
    x = d.input("x", d.type, shape)
    return d.maybe(UNARY, f"({x} * {d.input('z', d.type, shape)})" if d.random() < 0.3 else x) + ".float()"


def row_reduction(d: Draft) -> None:
    width = d.choice([16, 32, *WIDTHS, 32000, 131072])
    rows = d.count(width * BYTES[d.type], operations=6 * width)
    operand = reduced_operand(d, [rows, width])
    if d.random() < 0.15:
        d.output("y", "i64", [rows], f"{d.input('scores', 'f32', [rows, width])}.argmax(dim=-1)")
    d.output("r", "f32", [rows], f"{operand}.{d.choice(REDUCTIONS)}(dim=-1)")


def column_reduction(d: Draft) -> None:
    width, batch = d.width(64, 8192), d.choice([[], [], [8], [64]])
    rows = max(2, d.count(width * math.prod(batch) * BYTES[d.type], operations=6 * width * math.prod(batch)))
    operand = reduced_operand(d, [*batch, rows, width])
    d.output("r", "f32", [*batch, width], f"{operand}.{d.choice(REDUCTIONS)}(dim=-2)")


def norm(d: Draft) -> None:
    width, kind = d.width(128, 8192), d.choice(["plain", "residual", "quantised", "batch"])
    rows = d.count(width * BYTES[d.type] * (4 if kind == "residual" else 2), operations=10 * width)
    x = d.input("x", d.type, [rows, width])
    if kind == "batch":
        d.let("centred", "x - x.mean(dim=0)")
        d.output("y", d.type, [rows, width], "centred * rsqrt((centred * centred).mean(dim=0) + 1e-5)")
        return
    if kind == "residual":
        d.output("h", d.type, [rows, width], f"x + {d.input('residual', d.type, [rows, width])}")
        x = "h"
    d.let("n", d.normalised(x, d.type, width))
    if kind == "quantised":
        d.output("scale", "f32", [rows, 1], "n.float().abs().amax(dim=-1, keepdim=True) / 127")
        d.output("y", "i8", [rows, width], "round(n / scale).to(i8)")
    else:
        d.output("y", d.type, [rows, width], d.maybe(ACTIVATIONS, "n"))


def softmax(d: Draft) -> None:
    width = d.choice([*WIDTHS, 32000, 50257])
    rows = max(2, d.count(2 * width * BYTES[d.type], operations=9 * width))
    x = d.maybe(["({} * 0.125)"], d.input("x", d.type, [rows, width]))
    if d.random() < 0.3:
        x = f"({x} + {d.input('mask', d.type, [width])})"
    d.output("y", d.type, [rows, width], f"{x}.{d.choice(['softmax', 'log_softmax'])}(dim={d.choice([-1, -1, -1, 0])})")


def matmul_sizes(d: Draft, dtype: str) -> tuple[int, int, int]:
    """Rows, depth and columns: for a prompt, for decoding, or for a weight's gradient."""
    kind, size = d.choice(["tall", "tall", "tall", "few rows", "deep"]), BYTES[dtype]
    slowness = {"i8": 0.5, "f32": 4}.get(dtype, 1)
    a, b = d.width(128, 4096), d.width(128, 4096)
    if kind == "few rows":
        rows, depth = d.choice([1, 4, 16, 32, 64]), d.width(1024, 8192)
        return rows, depth, max(64, d.count(depth * size, slowness * rows * depth) // 16 * 16)
    if kind == "deep":
        a, b = d.width(64, 1024), d.width(64, 1024)
        return a, max(64, d.count((a + b) * size, slowness * a * b) // 16 * 16), b
    return d.count((a + b) * size, slowness * a * b), a, b


def matmul(d: Draft) -> None:
    dtype = d.choice([d.half, d.half, d.half, d.type, "i8"])
    rows, depth, width = matmul_sizes(d, dtype)
    if dtype == "i8":
        x, w = d.input("x", dtype, [rows, depth]), d.input("w", dtype, [depth, width])
        scale = d.input("scale", "f32", [width], "uniform(1e-6, 1e-5)")
        d.output("y", d.half, [rows, width], f"({x} @ {w}) * {scale}")
        return
    is_transposed = d.random() < 0.2
    d.input("x", dtype, [depth, rows] if is_transposed else [rows, depth])
    d.output("y", dtype, [rows, width], f"{'x.T' if is_transposed else 'x'} @ {d.weight('w', dtype, depth, width)}")


def batched_matmul(d: Draft) -> None:
    rows, depth, width = (d.choice([32, 64, 128, 197, 256, 512]) for _ in range(3))
    batch = d.count(2 * (rows * depth + depth * width + rows * width), rows * depth * width)
    d.input("a", d.half, [batch, rows, depth])
    d.input("b", d.half, [batch, depth, width], f"normal(0, {depth} ** -0.5)")
    d.output("y", d.half, [batch, rows, width], d.maybe(UNARY, "(a @ b)"))


def linear(d: Draft) -> None:
    """A matmul with a prologue, an epilogue or both."""
    rows, depth, width = matmul_sizes(d, d.half)
    x, prologue = d.input("x", d.half, [rows, depth]), d.choice(["none", "none", "norm", "activation"])
    if prologue != "none":
        x = d.let("n", d.normalised(x, d.half, depth) if prologue == "norm" else d.choice(ACTIVATIONS).format(x))
    d.let("p", f"{x} @ {d.weight('w', d.half, depth, width)}")
    biased = f"(p + {d.input('bias', d.half, [width])})" if d.random() < 0.6 else "p"
    epilogue = d.choice(["activation", "activation", "residual", "softmax", "reduction"])
    if epilogue == "reduction":
        d.output("y", "f32", [rows], f"{biased}.float().{d.choice(REDUCTIONS)}(dim=-1)")
    elif epilogue == "residual":
        d.output("y", d.half, [rows, width], f"{biased} + {d.input('residual', d.half, [rows, width])}")
    else:
        form = "{}.softmax(dim=-1)" if epilogue == "softmax" else d.choice(ACTIVATIONS)
        d.output("y", d.half, [rows, width], form.format(biased))


def mlp(d: Draft) -> None:
    width, is_gated = d.width(64, 1024), d.random() < 0.5
    hidden = width * d.choice([2, 3, 4])
    rows = d.count(4 * width, (2 + is_gated) * width * hidden, 12 * hidden)
    x = d.input("x", d.half, [rows, width])
    if d.random() < 0.3:
        x = d.let("n", d.normalised(x, d.half, width))
    h = d.choice(ACTIVATIONS).format(f"{x} @ {d.weight('w_up', d.half, width, hidden)}")
    d.let("h", f"{h} * ({x} @ {d.weight('w_gate', d.half, width, hidden)})" if is_gated else h)
    d.output("y", d.half, [rows, width], d.maybe(["x + {}"], f"h @ {d.weight('w_down', d.half, hidden, width)}"))


def attention(d: Draft) -> None:
    depth, keys = d.choice([64, 64, 80, 128, 128]), d.choice([128, 197, 256, 512, 1024, 2048])
    queries = d.choice([keys, keys, keys, 1, 16, 128])
    heads = d.count(4 * depth * (keys + queries), 2 * queries * keys * depth, 12 * queries * keys)
    d.input("q", d.half, [heads, queries, depth])
    d.input("k", d.half, [heads, keys, depth])
    d.input("v", d.half, [heads, keys, depth])
    s, kind = d.let("s", f"q @ k.mT * {depth} ** -0.5"), d.choice(["plain", "causal", "bias", "capped", "sigmoid"])
    if kind == "causal":
        s = f"s.masked_fill(arange({keys})[None, :] > arange({queries})[:, None] + {max(0, keys - queries)}, -inf)"
    elif kind == "bias":
        s = f"(s + {d.input('bias', d.half, [queries, keys])})"
    elif kind == "capped":
        s = "(30 * tanh(s / 30))"
    d.let("p", f"sigmoid(s) / {keys}" if kind == "sigmoid" else f"{s}.softmax(dim=-1)")
    d.output("o", d.half, [heads, queries, depth], "p @ v")


def loss(d: Draft) -> None:
    kind = d.choice(["cross entropy", "head", "divergence", "squared", "cosine"])
    width, depth = d.choice([1000, 4096, 10000, 32000]), d.width(128, 512)
    if kind == "head":
        rows = d.count(2 * depth, width * depth, 8 * width)
        logits = f"({d.input('h', d.half, [rows, depth])} @ {d.weight('w', d.half, depth, width)}).float()"
        d.output("y", "f32", [rows], f"logsumexp({logits}, dim=-1)")
        return
    rows = d.count(width * BYTES[d.type] * (1 if kind == "cross entropy" else 2), operations=10 * width)
    d.let("a", d.input("x", d.type, [rows, width]) + ".float()")
    if kind == "cross entropy":
        d.input("target", "i32", [rows, 1], f"randint(0, {width})")
        each = "logsumexp(a, dim=-1) - a.gather(1, target)[:, 0]"
    else:
        d.let("b", d.input("z", d.type, [rows, width]) + ".float()")
        each = {
            "divergence": "(b.softmax(dim=-1) * (b.log_softmax(dim=-1) - a.log_softmax(dim=-1))).sum(dim=-1)",
            "squared": "square(a - b).mean(dim=-1)",
            "cosine": "1 - (a * b).sum(dim=-1) / (a.norm(dim=-1) * b.norm(dim=-1))",
        }[kind]
    is_mean = d.random() < 0.5
    d.output("y", "f32", [] if is_mean else [rows], f"({each}).mean()" if is_mean else each)


def transpose(d: Draft) -> None:
    inner, order = d.choice(
        [
            ([d.width(256, 4096)], [1, 0]),
            ([d.width(64, 512), d.width(64, 512)], [0, 2, 1]),
            ([d.choice([128, 512]), d.choice([8, 12, 32]), d.choice([64, 128])], [0, 2, 1, 3]),
            ([d.choice([32, 64, 256]), *[d.choice([14, 28, 56])] * 2], [0, 2, 3, 1]),
        ]
    )
    shape = [d.count(3 * math.prod(inner) * BYTES[d.type]), *inner]
    d.input("x", d.type, shape)
    d.output("y", d.type, [shape[axis] for axis in order], d.maybe(UNARY, f"x.permute({str(order)[1:-1]})"))


def gather(d: Draft) -> None:
    width, entries, bag = d.width(128, 4096), d.choice([1000, 8192, 32000]), d.choice([[], [], [4], [16]])
    rows = d.count(2 * max(1024, width * BYTES[d.type]) * math.prod(bag))
    d.input("table", d.type, [entries, width])
    d.input("ids", d.choice(["i32", "i64"]), [rows, *bag], f"randint(0, {entries})")
    if bag:
        d.output("y", d.type, [rows, width], "table[ids].sum(dim=1)")
    else:
        d.let("e", f"table[ids] + {d.input('position', d.type, [rows, width])}" if d.random() < 0.5 else "table[ids]")
        d.output("y", d.type, [rows, width], d.normalised("e", d.type, width) if d.random() < 0.4 else "e")


def scan(d: Draft) -> None:
    width = d.width(64, 4096)
    rows = max(2, d.count(8 * width, operations=30 * width))
    x = d.maybe(UNARY, d.input("x", d.type, [rows, width]))
    d.output("y", "f32", [rows, width], f"{x}.float().cumsum(dim={d.choice([0, 1, 1])})")
    d.declarations.append("tolerance rtol=2e-2, atol=2e-2")


def recurrence(d: Draft) -> None:
    kind, steps = d.choice(["decay", "gated", "dense"]), d.choice([8, 16, 32])
    width = d.choice([64, 128, 256]) if kind == "dense" else d.width(256, 2048)
    batch = d.count(12 * steps * width, operations=steps * width * (60 if kind == "dense" else 12))
    d.input("x", d.half, [batch, steps, width])
    if kind == "dense":
        update = f"tanh(state.to({d.half}) @ {d.weight('w', d.half, width, width)} + x[:, t]).float()"
    elif kind == "gated":
        update = (
            f"lerp(state, x[:, t].float(), sigmoid({d.input('gate', d.half, [batch, steps, width])}[:, t].float()))"
        )
    else:
        update = f"{d.input('decay', 'f32', [width], 'uniform(0.5, 1)')} * state + x[:, t]"
    d.let("state", f"zeros([{batch}, {width}], f32)")
    d.let("states", f"empty([{batch}, {steps}, {width}], f32)")
    d.statements.append(f"for t in range({steps}) {{\n  state = {update}\n  states[:, t] = state\n}}")
    d.output("y", "f32", [batch, steps, width], "states")


FAMILIES: list[Callable[[Draft], None]] = [
    elementwise,
    matmul,
    row_reduction,
    linear,
    norm,
    attention,
    column_reduction,
    mlp,
    softmax,
    loss,
    batched_matmul,
    transpose,
    gather,
    scan,
    recurrence,
]


def generate(index: int, seed: int = 0, is_dynamic: bool = False) -> Program:
    """The families take turns, so the first few programs are as varied as many. A dynamic one may have a dim N."""
    family, draft = FAMILIES[index % len(FAMILIES)], Draft(f"{seed} {index}", is_dynamic)
    family(draft)
    text = "\n".join([*draft.declarations, "", *draft.statements, ""])
    name = f"p{index:03}_{family.__name__}"
    if not re.search(r"\bN\b", text):
        return Program(name, family.__name__, text)
    return Program(name, family.__name__, f"dim N in 1..{4 * draft.size} sweep {draft.size}\n{text}", draft.size)


def main() -> None:
    parser = argparse.ArgumentParser(description="Writes the first of the generated programs into a folder.")
    parser.add_argument("folder", type=Path)
    parser.add_argument("--count", type=int, default=200)
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    try:
        arguments.folder.mkdir(parents=True, exist_ok=True)
        for index in range(arguments.count):
            generate(index, arguments.seed).write(arguments.folder)
    except OSError as error:
        parser.exit(1, f"cannot write the programs: {error}\n")


if __name__ == "__main__":
    main()
