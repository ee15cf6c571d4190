# RUN: %{python} %s %t
"""Gradients against torch.autograd.

Each case is both .pto and Python, but for its braces. All go through the reference's tape and through the derived
graph, in float64, with fixed sizes and with dynamic ones. Some go through the simulator, and with `--all` every one.
"""

import itertools
import re
import subprocess
import sys
import warnings
from pathlib import Path
from typing import Any

import numpy
import torch
import torch.nn.functional as F

TYPES = {torch.float32: "f32", torch.int64: "i64", torch.bool: "bool"}
FOLDER = Path(sys.argv[1])
FOLDER.mkdir(exist_ok=True)
SIMULATED_ONE_IN = 1 if "--all" in sys.argv else 10
failures: list[str] = []
case_numbers = itertools.count()
Tensors = dict[str, torch.Tensor]


def grouped_matmul(x: torch.Tensor, w: torch.Tensor, ends: torch.Tensor) -> torch.Tensor:
    starts = [0, *ends.tolist()]
    products = [x[start:end] @ own for start, end, own in zip(starts, ends, w, strict=False)]
    return torch.cat([*products, x.new_zeros(len(x) - starts[-1], w.shape[-1])])


def grad(outputs: Any, inputs: Any, given: Any = None, allow_unused: bool = False) -> Any:
    found = torch.autograd.grad(outputs, inputs, given, create_graph=True, materialize_grads=allow_unused)
    return list(found) if isinstance(inputs, list) else found[0]


SCOPE = {"torch": torch, "F": F, "inf": torch.inf, "grad": grad, "grouped_matmul": grouped_matmul}
SCOPE["inverse_unit_lower"] = lambda a: torch.linalg.inv(a.tril(-1) + torch.eye(a.shape[-1]))
SCOPE |= {name: getattr(torch, name) for name in ("zeros", "zeros_like", "arange", "where", "cat", "stack")}


def statements(case: str, inputs: Tensors) -> tuple[list[str], list[str]]:
    """Those that take the gradients of the last expression, weighted unevenly, and the inputs that get one."""
    *lines, last = [line.strip() for line in re.split(r"[;\n]", case.replace("{", "{\n").replace("}", "\n}\n"))]
    wanted = [name for name, x in inputs.items() if x.is_floating_point() and re.search(rf"\b{name}\b(?![(=])", case)]
    lines += [f"y = {last}", "dy = (arange(y.numel()) * 7 % 11 - 4.5).reshape(y.shape) / 4"]
    return [*filter(None, lines), f"d = grad(y, [{', '.join(wanted)}], dy, allow_unused=True)"], wanted


def eager(lines: list[str], inputs: Tensors) -> list[torch.Tensor]:
    scope = SCOPE | {name: x.double().requires_grad_() if x.is_floating_point() else x for name, x in inputs.items()}
    depth, text = 0, ""
    for line in lines:
        line = re.sub(r"^stage .*{", "if True {", re.sub("^parallel ", "for ", line))
        line = re.sub(r"^((\w+)\[.*\] \+?= )(.*)", r"piece = \3; \2 = \2.clone(); \1piece", line)
        text += "" if line == "}" else " " * depth + line.replace("{", ":") + "\n"
        depth += line.count("{") - line.count("}")
    exec(text, scope)
    return [scope["y"], *scope["d"]]  # type: ignore[list-item, misc]


def program(lines: list[str], wanted: list[str], inputs: Tensors, dims: dict[int, str]) -> str:
    """An axis whose length is a key of `dims` is dynamic, with that range."""
    shapes = {name: [f"D{n}" if n in dims else str(n) for n in x.shape] for name, x in inputs.items()}
    head = [f"dim D{size} in {span}" for size, span in dims.items() if any(size in x.shape for x in inputs.values())]
    head += [f"input {name}: {TYPES[x.dtype]}[{', '.join(shapes[name])}]" for name, x in inputs.items()]
    head += ["output y0: f32[]"] + [f"output y{i}: f32[{', '.join(shapes[name])}]" for i, name in enumerate(wanted, 1)]
    tail = [*lines[-3:], "y0 = y.nan_to_num(0, 0, 0).tanh().sum()"] + [f"y{i + 1} = d[{i}]" for i in range(len(wanted))]
    return "\n".join(head + lines[:-3] + (["stage last {", *tail, "}"] if "stage" in lines[0] else tail))


def call(*words: str) -> str:
    done = subprocess.run(words, cwd=FOLDER, capture_output=True, text=True, timeout=300)
    if done.returncode:
        raise RuntimeError(f"status {done.returncode}: {done.stderr[-600:]}")
    return done.stdout


def results_of(way: str, inputs: Tensors, count: int) -> list[torch.Tensor]:
    files = [f"{name}.npy" for name in inputs]
    if way == "simulator":
        call("ptoc", "run", "--target=sim", "-o", "out", "k.pto", *files)
        return [torch.from_numpy(numpy.load(FOLDER / f"out/y{i}.npy")) for i in range(count)]
    if way == "derived graph":
        (FOLDER / "k.ir").write_text(call("ptoc-opt", "--passes=differentiate", "k.pto"))
    rows = call("print-reference", "k.pto" if way == "tape" else "k.ir", *files).splitlines()
    return [torch.tensor([float(word) for word in row.split()[1:]]) for row in rows]


def compare(case: str, inputs: Tensors, dims: dict[int, str], ways: list[str]) -> None:
    """Where PyTorch's gradient is not finite, any will do."""
    lines, wanted = statements(case, inputs)
    try:
        y, *gradients = eager(lines, inputs)
    except (RuntimeError, IndexError, SyntaxError, TypeError) as error:
        failures.append(f"{case}\n  in PyTorch: {error}")
        return
    (FOLDER / "k.pto").write_text(program(lines, wanted, inputs, dims))
    for way in ways:
        where = f"{case}\n  by the {way}, with the dims {dims}"
        try:
            results = results_of(way, inputs, 1 + len(wanted))
        except RuntimeError as error:
            failures.append(f"{where}: {error}")
            continue
        # The places of interpolated samples are rounded to float32.
        tolerance = 1e-4 if way == "simulator" else 1e-5 if "interpolate" in case else 1e-8
        for name, want, got in zip(
            ["y", *wanted], [y.nan_to_num(0, 0, 0).tanh().sum(), *gradients], results, strict=True
        ):
            want, got = want.flatten(), got.flatten().double()
            if len(wrong := (~torch.isclose(got, want, tolerance, tolerance) & want.isfinite()).nonzero()):
                failures.append(
                    f"{where}: element {wrong[0, 0]} for {name} is {got[wrong[0, 0]]}, not {want[wrong[0, 0]]}"
                )


def check(
    cases: str | list[str], dims: dict[int, str] | None = None, uses_tape: bool = True, **inputs: torch.Tensor
) -> None:
    """A string holds expressions. In a list, statements may come before each."""
    inputs = {name: x.float() if x.is_floating_point() else x for name, x in inputs.items()}
    for name, x in inputs.items():
        numpy.save(FOLDER / f"{name}.npy", x.numpy())
    for case in [text.strip() for text in re.split(r"[;\n]", cases)] if isinstance(cases, str) else cases:
        simulated = next(case_numbers) % (2 * SIMULATED_ONE_IN)
        for i, ranges in enumerate([{}, dims] if dims else [{}]):
            simulates = simulated == i * SIMULATED_ONE_IN or SIMULATED_ONE_IN == 1
            compare(case, inputs, ranges, ["tape"] * uses_tape + ["derived graph"] + ["simulator"] * simulates)


def combined(pattern: str, *choices: list[object]) -> list[str]:
    return [pattern.format(*chosen) for chosen in itertools.product(*choices)]


ROWS = {5: "1..64", 7: "4..40"}
KINKS = torch.tensor([0, 1, -1, 3, -3, 6, 0.5, -0.5, 0.25, 2.5, -1.75, 1e-4, 30, -30])
FUNCTIONS = "abs exp expm1 exp2 log log2 log10 log1p sqrt rsqrt reciprocal square sign floor ceil trunc round tanh erf"
FUNCTIONS += " sin cos tan atan asin acos sinh cosh asinh atanh neg sigmoid"
ACTIVATIONS = "relu relu6 leaky_relu elu logsigmoid silu gelu softplus mish hardtanh hardsigmoid hardswish"


def check_elementwise() -> None:
    check([f"x.{name}()" for name in FUNCTIONS.split()] + ["x.abs().acosh()"], x=KINKS)
    extremes = torch.cat([KINKS, torch.tensor([100, -100, 800, -800, 1e4, -1e4])])
    check([f"F.{name}(x)" for name in ACTIVATIONS.split()], x=extremes)
    check(
        """x.sigmoid(); x.tanh(); x.asinh(); x.erf(); F.gelu(x, approximate='tanh'); F.softplus(x, 2, 5)
        F.glu(cat([x.flip(0), x])); x.clamp(-1, 3); x.clamp(min=0); x.clamp_max(1); x.clamp_min(1); F.elu(x, 0.5)
        x.detach() * x; where(x > 0, x, -inf); x.masked_fill(x < 0, inf).nan_to_num(posinf=1); x ** 2; x ** 0""",
        x=extremes,
    )
    check(
        """a + b; a - b; a * b; a / b; b / a; a ** b; a % b; a.fmod(b); a.maximum(b); a.minimum(b); a.logaddexp(b)
        a.atan2(b); a.lerp(b, 0.25); where(a > b, a, b * b); a.clamp(b, b + 2); a * a * b; 2 ** a; a ** 3 / (b * b + 1)
        a.div(b, rounding_mode='trunc') + a""",
        a=KINKS[:9, None] * torch.ones(8),
        b=KINKS[:8],
    )
    check("a.logaddexp(b)", a=torch.tensor([-torch.inf, 0, 200]), b=torch.tensor([1, -torch.inf, -200]))


def check_views_and_reductions() -> None:
    check(
        """x.permute(2, 0, 1); x.flatten(); x[1:, ::2, 1]; x[:, :2] * x[:, 2:4]; x[:, 1:] * x[:, :-1]; x[-1] * x[0]
        x[..., 0] * x[..., 2] + x[0, :, 1]; cat([x, x * x, x[:, :1]], 1); stack([x, x.sin()], 2); x.repeat(2, 1, 2)
        x.repeat_interleave(2, 1); x.flip(0, 1); x.roll(2, 1); x.tril(); x[:, None].expand(-1, 2, -1, -1)
        x.unfold(1, 3, 1); x.unfold(1, 2, 2); x.unfold(1, 2, 3); x.unfold(1, 3, 2); x.sum(1); x.mean([0, 2]); x.var(1)
        x.cumsum(0); x.cumsum(1); x.softmax(1); x.log_softmax(-1); x.logsumexp([0, 1]); x.sort(1).values
        x.topk(2, 1).values; F.layer_norm(x, [3], x[0, 0], x[0, 1]); F.rms_norm(x, [3], x[0, 0], 1e-6)
        F.group_norm(x.mT, 3); F.batch_norm(x, None, None, training=True); F.instance_norm(x.mT)
        (x - x.amax(1, True)).exp(); (x - x.amax(1, True)).exp() / (x - x.amax(1, True)).exp().sum(0)
        (x - x.amax(1, True).detach()).exp().sum(1).log(); F.pad(x, [1, 2, 2, -1]); F.pad(x, [2, 1], 'reflect')
        F.pad(x, [2, 1], 'replicate'); F.pad(x, [2, 1], 'circular')""",
        ROWS,
        x=torch.randn(5, 7, 3),
    )
    ties = torch.randint(-1, 3, (5, 7)).double() * torch.tensor([1, 0, 1, 1, 1])[:, None]
    check(
        """x.amax(1); x.amin(); x.max(); x.max(1).values; x.min(0, True).values; x.cummax(1).values; x.cummin(0).values
        x.prod(1); x.cumprod(1); x.std(1); x.var(1); F.normalize(x, eps=0.01); x.sort(stable=True).values"""
        + "".join(f"; x.norm({p}, 1)" for p in (1, 2, 3, 0.5, "inf")),
        ROWS,
        x=ties,
    )
    long = 1 + torch.randn(3, 70) / 8
    long[0, 9] = long[1, 5] = long[1, 66] = 0
    check("x.prod(1); x.cumprod(1); x.unfold(1, 66, 2); x.topk(20).values", x=long)
    check(
        [
            "x.sum(0)",
            "x.T @ x",
            "x.softmax(1)",
            "cat([x, w]) @ w.T",
            "x.cumsum(0)",
            "w[x[:, 0].long()]",
            "s = w[0]; for t in range(len(x)) { s = s * x[t] }; s",
        ],
        {0: "0..9"},
        x=torch.randn(0, 3),
        w=torch.randn(2, 3),
    )


def check_indexing() -> None:
    scatters = combined(
        "x.scatter_reduce(1, j, s, {!r}, include_self={})", ["sum", "mean", "prod", "amax", "amin"], [True, False]
    )
    check(
        ["x[i]", "x[i - 2]", "x[:, j]", "x[i, i]", "x.index_select(1, i)", "F.embedding(i, x) @ x.T", *scatters]
        + ["x.gather(1, j)", "x.gather(1, j[:, :2])", "x.gather(0, j[:1, :3] % 2)", "x.scatter_add(1, j, s)"]
        + [
            "x.index_add(0, i, x[i] * x[0])",
            "x.index_copy(1, u, s[:, :3])",
            "x.scatter(1, u.expand(len(x), 3), s[:, :3])",
        ]
        + [
            f"z = x * 1; {write}; z * x"
            for write in ("z[0] = x[0] * x[-1]", "z[:, 1:4:2] = s[:, :2]", "z[:, u] = s[:, :3]")
        ]
        + ["z = x * 1; z[u, u] += s[0, :3]; z * x", "z = zeros_like(x); z[:, :2] = s[:, :2]; z[:, 1:3] += s[:, :2]; z"],
        ROWS,
        x=torch.randint(-2, 3, (5, 7)).double(),
        s=torch.randint(-2, 3, (5, 10)).double(),
        i=torch.tensor([3, 0, 3, 1]),
        j=torch.randint(6, (5, 10)),
        u=torch.tensor([3, 0, 2]),
    )
    check(
        [
            *combined("F.cross_entropy(x, {})", ["t", "t, reduction='none'", "t % 7, ignore_index=2", "x.sigmoid()"]),
            "F.cross_entropy(x, t, x[0].detach().abs(), label_smoothing=0.25)",
            "F.nll_loss(x, t)",
            "F.cross_entropy(x.masked_fill(arange(x.shape[1]) == 3, -inf) * 100, t)",
        ],
        ROWS,
        x=torch.randn(5, 7),
        t=torch.tensor([2, 0, 6, -100, 2]),
    )


def check_products() -> None:
    check(
        """x @ w; x[0] @ w; x @ w[:, 0]; x[0, 0] @ w; w.T @ x.mT; x @ x.mT; F.linear(x, w.T, w[0])
        torch.einsum('bik,bjk->ij', x, x); (x @ w).softmax(-1) @ w.T; (x / x.exp().sum(-1, True)) @ w
        inverse_unit_lower(x.mT[:, :4] @ x[..., :4] / 4); grouped_matmul(x[0], stack([w, w * w, -w, w]), ends)""",
        {5: "5..64", 7: "4..40"},
        x=torch.randn(2, 5, 7),
        w=torch.randn(7, 3),
        ends=torch.tensor([1, 1, 3, 4]),
    )
    allowed = torch.rand(5, 7) < 0.7
    allowed[1] = False
    options = ["", "is_causal=True", "m", "where(m, k[0, 0, :, 0], -inf)", "m[:1], scale=3"]
    check(
        [
            *combined("F.scaled_dot_product_attention(q, k, v, {})", options),
            "F.scaled_dot_product_attention(q, k[:, :1], v[:, :1], enable_gqa=True)",
        ],
        ROWS,
        q=torch.randn(1, 2, 5, 8),
        k=torch.randn(1, 2, 7, 8),
        v=torch.randn(1, 2, 7, 8),
        m=allowed,
    )


def check_windows() -> None:
    options = ["", "stride=2, padding=1", "padding='same', dilation=2", "stride=3, dilation=2, padding=4"]
    for axes, shape, kernel in [(1, [11], [4]), (2, [9, 11], [3, 2]), (3, [5, 9, 11], [2, 1, 3])]:
        dims = {2: "1..4", 11: "9..30"}
        check(
            combined(f"F.conv{axes}d(x, w, b, {{}})", options)
            + combined(f"F.conv{axes}d(x, {{}}, {{}})", ["w[:, :2], groups=2", "w[:4, :1], groups=4"], ["", "stride=2"])
            + combined(f"F.conv_transpose{axes}d(x, w[:4], {{}})", ["", "stride=2, padding=1, output_padding=1"]),
            {11: "9..30", 8: "1..8"},
            x=torch.randn(8 if axes == 1 else 1, 4, *shape),
            w=torch.randn(6, 4, *kernel) / 4,
            b=torch.randn(6),
        )
        check(
            combined(f"F.{{}}_pool{axes}d(x, {{}})", ["max", "avg"], ["2", "3, 2, 1, ceil_mode=True"])
            + combined(f"F.adaptive_{{}}_pool{axes}d(x, {{}})", ["max", "avg"], [1, 4]),
            dims,
            x=torch.randint(3, (2, 3, *shape)).double(),
        )
    modes = ["'nearest'", "'bilinear'", "'bicubic', align_corners=True", "'area'", "'bilinear', antialias=True"]
    check(
        [
            *combined("F.interpolate(x, {}, mode={})", ["scale_factor=2", "size=[4, 13]"], modes),
            "F.unfold(x, 3, padding=1)",
            "F.pixel_shuffle(x, 2)",
        ],
        x=torch.randn(1, 4, 9, 11),
    )


def check_loops() -> None:
    start, rows = "s = w[0]; o = zeros_like(x)", "t in range(len(x))"
    check(
        [
            f"{start}; for {rows} {{ s = (s @ w + x[t]).tanh() }}; s",
            f"{start}; for {rows} {{ s = s * x[t]; o[t] = s }}; o * s",
            f"{start}; for {rows} {{ o[t] = s; s = x[t].sin() }}; o",
            f"{start}; for {rows} {{ s = s + x[t] * x[0] }}; s",
            f"{start}; r = w[1]; for {rows} {{ u = r; r = s * x[t]; s = u.cos() }}; s",
            f"{start}; for {rows} {{ for i in range(t + 1) {{ s = (s + x[i]).sin() }}; o[t] = s }}; o",
            f"{start}; for t in range(1, len(x)) {{ o[t] = o[t - 1] * s + x[t] * x[t - 1] }}; o",
            f"{start}; for {rows} {{ o[t // 2] = x[t] * s }}; o",
            f"{start}; for {rows} {{ o[0] += x[t] * s }}; o",
            f"{start}; for t in range(0, len(x), 2) {{ o[t:t + 2] = x[t:t + 2] * s; s = s * o[t] }}; o",
            f"{start}; for t in range(len(x) - 1, -1, -1) {{ s = s * 0.5 + x[t]; o[t] = s * s }}; o",
            f"{start}; for t in range(3) {{ o = (o + x).softmax(-1) @ w }}; o",
            f"{start}; for {rows} {{ s = s.maximum(x[t].amax()); o[t] = (x[t] - s).exp() }}; o",
            f"{start}; for {rows} {{ o[t] = (x[t] - x[t].amax()).exp() }}; o",
            f"m = x.amax(); o = zeros_like(x); for {rows} {{ o[t] = (x[t] - m).exp() }}; o",
            f"{start}; for t in range(4) {{ s = s * x[ids[t]]; o[ids[t]] = s }}; o",
            f"{start}; parallel {rows} {{ o[t] = x[t] @ w * x[0] }}; o",
            f"o = x * x; parallel {rows} {{ o[t] = o[t] * w[0] }}; o",
            f"{start}; parallel t in range(3) {{ o[at[t]:at[t + 1]] = x[at[t]:at[t + 1]].softmax(0) @ w }}; o",
            f"{start}; parallel t in range(3) {{ o[at[t]:at[t + 1]] = x[at[t]:at[t + 1]] * x[:at[t]].sum(0) }}; o",
            f"{start}; for t in range(3) {{ s = s * x[at[t]:at[t + 1]].sum(0) + w[t] }}; s",
            f"{start}; parallel t in range(3) {{ h = w[t]; for i in range(at[t], at[t + 1]) {{"
            " h = (h * x[i]).sin(); o[i] = h } }; o",
            f"{start}; for t in range(many[0], many[1]) {{ s = (s * 0.99 + x[0] * (s @ w).sin() / 50) }}; s",
            f"{start}; r = w[1]; for {rows} {{ s = s * x[t]; r = r + s * inf }}; s",
            "stage a { h = (x @ w).tanh() }; stage b { u = h * h @ w + x }; u * h",
            "stage a { h = x @ w; e = (h - h.amax(1, True)).exp() }; e / e.sum(1, True)",
            f"stage a {{ {start}; for {rows} {{ s = (s + x[t]).sin(); o[t] = s }} }}; o * s",
        ],
        {5: "1..64"},
        x=torch.randn(5, 6),
        w=torch.randn(6, 6) / 2,
        at=torch.tensor([0, 2, 2, 5]),
        ids=torch.tensor([3, 0, 3, 1]),
        many=torch.tensor([-3, 140]),
    )


def check_several_gradients() -> None:
    inputs = {"x": torch.randn(5, 6), "w": torch.randn(6, 6) / 2}
    step = "u = u - 0.1 * grad((x @ u).tanh().sum(), u)"
    check(
        [
            "h = x @ w; a, b = grad([h.sin(), h * x], [h, w], [x, x * x]); (a.sum() * b).detach() * w",
            "c = x.clone(); grad((c * x).sum(), c).detach() * x",
            f"u = w * 1; for t in range(3) {{ {step} }}; u.detach() * w",
            "o = zeros_like(x); for t in range(len(x)) { o[t] = grad((x[t] @ w).cos().sum(), w)[0] }; o.detach() * x",
        ],
        {5: "1..64"},
        **inputs,
    )
    loop = "s = w[0]; for t in range(len(x)) { s = (s @ w + x[t]).tanh() }"
    check(
        [
            *combined(
                "grad(({}).square().sum(), x)",
                [
                    "(x @ w).softmax(1) @ w",
                    "x.logsumexp(0)",
                    "F.layer_norm(x, [6], w[0])",
                    "x.norm(2, 1)",
                    "x.prod(1)",
                    "x.max(1).values",
                    "x.sort().values * w[0]",
                    "F.conv1d(x[None], w[:2, :3, None].mT.expand(2, len(x), 3))",
                ],
            ),
            f"{loop}; grad(s.sum(), w)",
            f"u = w * 1; for t in range(2) {{ {step} }}; u",
        ],
        uses_tape=False,
        **inputs,
    )
    smooth = "sigmoid silu gelu softplus logsigmoid mish elu hardswish"
    check(
        [f"grad((F.{name}(x) * x).sum(), x)" for name in smooth.split()]
        + [f"grad(x.{name}().sum(), x)" for name in ("sinh", "cosh", "asinh", "atanh", "expm1")],
        uses_tape=False,
        x=torch.tensor([0, 0.5, -0.75, 1e-3]),
    )


def check_same_bits() -> None:
    """The sums go over repeated indices, and over the cores."""
    inputs = {"table": torch.randn(20, 64).float(), "ids": torch.randint(20, (3000,))}
    case = "table[ids].softmax(1) @ table.T / 8"
    check([case], **inputs)
    runs = [[gradient.numpy().tobytes() for gradient in results_of("simulator", inputs, 2)] for _ in range(3)]
    if any(run != runs[0] for run in runs):
        failures.append(f"{case}: the bits differ between runs")


warnings.simplefilter("ignore")
torch.set_default_dtype(torch.float64)
torch.set_num_threads(1)
torch.manual_seed(0)
for name, group in list(globals().items()):
    if name.startswith("check_") and (name in sys.argv or not any(word.startswith("check_") for word in sys.argv)):
        group()
print(*failures, f"{next(case_numbers)} cases, {len(failures)} failures", sep="\n")
sys.exit(bool(failures))
