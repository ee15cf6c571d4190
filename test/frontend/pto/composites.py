# RUN: %{python} %s %t
"""Windows, resizing, einsum, scatters and losses against PyTorch itself.

Each expression is both a line of a .pto program and Python. All go through the float64 reference, with fixed sizes and
with dynamic ones, and some through the simulator too. With `--all` every one does.
"""

import itertools
import re
import subprocess
import sys
import warnings
from pathlib import Path

import numpy
import torch
import torch.nn.functional as F

TYPES = {torch.float16: "f16", torch.float32: "f32", torch.int8: "i8", torch.int32: "i32", torch.int64: "i64"}
TYPES |= {torch.bool: "bool", torch.uint8: "u8"}
SCOPE = {"torch": torch, "F": F, "inf": torch.inf, "nan": torch.nan}
FOLDER = Path(sys.argv[1])
FOLDER.mkdir(exist_ok=True)
SIMULATED_ONE_IN = 1 if "--all" in sys.argv else 12
failures: list[str] = []
Tensors = dict[str, torch.Tensor]


def program(expressions: list[str], eager: list[torch.Tensor], inputs: Tensors, dims: dict[int, str]) -> str:
    """An axis whose length is a key of `dims` is dynamic, with that range."""
    lines = [f"dim D{size} in {span}" for size, span in dims.items()]
    for name, x in inputs.items():
        lines += [f"input {name}: {TYPES[x.dtype]}[{', '.join(f'D{n}' if n in dims else str(n) for n in x.shape)}]"]
    for i, (text, y) in enumerate(zip(expressions, eager, strict=True)):
        shape = ", ".join(f"v{i}.shape[{axis}]" for axis in range(y.ndim))
        lines += [f"v{i} = {text}", f"assert v{i}.dtype == {TYPES[y.dtype]}"]
        lines += [f"output y{i}: {TYPES[y.dtype]}[{shape}]", f"y{i} = v{i}"]
    return "\n".join(lines)


def run(text: str, inputs: Tensors, count: int, simulates: bool) -> list[torch.Tensor]:
    (FOLDER / "k.pto").write_text(text)
    words = ["ptoc", "run", "--target=sim", "-o", "out"] if simulates else ["print-reference"]
    words += ["k.pto", *(f"{name}.npy" for name in inputs)]
    done = subprocess.run(words, cwd=FOLDER, capture_output=True, text=True, timeout=300)
    if done.returncode:
        failures.append(
            f"{done.stderr[-1500:]}in: {text[text.find('v0') :].splitlines()[0] if count == 1 else 'a group'}"
        )
        return []
    if simulates:
        return [torch.from_numpy(numpy.load(FOLDER / f"out/y{i}.npy")) for i in range(count)]
    rows = [row.replace("true", "1").replace("false", "0").split()[1:] for row in done.stdout.splitlines()]
    return [torch.tensor([float(word) for word in row], dtype=torch.float64) for row in rows]


def compare(expressions: list[str], inputs: Tensors, dims: dict[int, str], simulates: bool, atol: float) -> None:
    eager = [eval(text, SCOPE | inputs) for text in expressions]
    results = run(program(expressions, eager, inputs, dims), inputs, len(eager), simulates)
    for text, want, got in zip(expressions, eager, results, strict=False):
        where = f"{text} {'on the simulator' if simulates else 'in float64'}, with the dims {dims}"
        if got.shape != (want.shape if simulates else (want.numel(),)):
            failures.append(f"{where}: the shape is {list(got.shape)}, not {list(want.shape)}")
            continue
        got, wanted = got.flatten().double(), want.flatten().double()
        scale = 200 if want.dtype == torch.float16 else want.is_floating_point()
        wrong = (~torch.isclose(got, wanted, 2e-5 * scale, atol * scale, equal_nan=True)).nonzero()
        if len(wrong):
            at = int(wrong[0])
            failures.append(f"{where}: element {at} is {got[at].item()}, not {wanted[at].item()}")


def check(
    cases: str | list[str], dims: dict[int, str] | None = None, atol: float = 2e-5, **inputs: torch.Tensor
) -> None:
    expressions = [text.strip() for text in re.split(r"[;\n]", cases)] if isinstance(cases, str) else cases
    for name, x in inputs.items():
        numpy.save(FOLDER / f"{name}.npy", x.numpy())
    dims = {size: span for size, span in (dims or {}).items() if any(size in x.shape for x in inputs.values())}
    for first, ranges in enumerate([{}, dims] if dims else [{}]):
        compare(expressions, inputs, ranges, False, atol)
        for text in expressions[first::SIMULATED_ONE_IN]:
            compare([text], inputs, ranges, True, atol)


def combined(pattern: str, *choices: list[object]) -> list[str]:
    return [pattern.format(*chosen) for chosen in itertools.product(*choices)]


def with_ties_and_nans(*shape: int) -> torch.Tensor:
    values = torch.tensor([0, 1, 1, 2, 2, 3, -torch.inf, -torch.inf, -torch.inf, -torch.inf, -1, -2, torch.nan])
    return values[torch.randint(len(values), shape)]


def check_padding() -> None:
    amounts = [[2, 3, 1, 0], [0, 0, 3, 3], [-1, 2, 2, -3], [-2, -1, 0, 1]]
    check(
        combined("F.pad(x, {}, {!r})", amounts, ["constant", "reflect", "replicate", "circular"])
        + combined("F.pad(x, {}, value=-inf)", [[1, 1], [], [0, 1, 0, 0, 2, 0, 1, 1]])
        + combined("F.pad(x, [0, {}])", ["-x.shape[-1] % 8", "10 - x.shape[-1]"])
        + combined("x.roll({})", ["1", "-30", "2, 3", "[1, -2], [2, 3]", "40, -1", "0, 0", "[1, 1], [0, 0]"]),
        IMAGE,
        x=torch.randn(2, 3, 9, 11),
    )
    check(
        "F.pad(x, [20, 18], 'reflect'); F.pad(i, [1, 2], value=7); F.pad(x > 0, [1, 1])",
        x=torch.randn(2, 30),
        i=torch.arange(5),
    )
    check("x.flip(1); x[:, :700].flip(0, -1)", {8320: "8192..9216 step 128"}, x=torch.randn(2, 8320))


def check_convolutions() -> None:
    options = [
        "",
        "stride=2, padding=1",
        "padding='same', dilation=3",
        "padding='valid'",
        "stride=3, dilation=2, padding=4",
    ]
    transposed = ["", "stride=2", "stride=2, padding=1, output_padding=1", "stride=3, dilation=2, padding=2"]
    transposed += ["stride=2, dilation=2, output_padding=1", "dilation=3, output_padding=2, padding=4"]
    transposed += ["stride=4, dilation=6, padding=5", "stride=5, padding=4", "stride=2, dilation=3, padding=3"]
    for axes, shape, kernel in [(1, [11], [4]), (2, [9, 11], [3, 2]), (3, [5, 9, 11], [2, 1, 3])]:
        check(
            combined(f"F.conv{axes}d(x, w, b, {{}})", options)
            + combined(f"F.conv{axes}d({{}})", ["x[0], w", "x, w[:, :2], groups=2", "x, w[:4, :1], b[:4], groups=4"])
            + combined(f"F.conv_transpose{axes}d(x, w.transpose(0, 1), b, {{}})", transposed[: 9 if axes < 3 else 5])
            + combined(f"F.conv_transpose{axes}d({{}}, stride=2)", ["x[0], w[:4]", "x, w[:4], groups=2"]),
            IMAGE,
            x=torch.randn(2, 4, *shape),
            w=torch.randn(6, 4, *kernel),
            b=torch.randn(6),
        )
    check(
        """F.conv2d(x, w, None, [2, 1], [0, 2], [1, 2]); x.unfold(2, 3, 2)
        F.conv_transpose2d(x, w, None, [2, 3], [1, 0], [0, 2], 1, [3, 1])
        F.unfold(x, 3); F.unfold(x, [2, 3], 2, 1, [1, 2]); F.unfold(x[0], kernel_size=2, stride=2)""",
        IMAGE,
        x=torch.randn(2, 4, 9, 11).half(),
        w=torch.randn(4, 4, 3, 3).half(),
    )


def check_pools() -> None:
    windows = ["2", "3, 2, 1", "3, 1", "4, 3, 2", "2, 3, 1", "1, 2"]
    for axes, shape in [(1, [11]), (2, [9, 11]), (3, [6, 9, 11])]:
        sizes = [1, 3, 4, 13, [5, 1, 2][:axes]] + ([[None, 2, 7][:axes]] if axes > 1 else [])
        some = windows[: 6 if axes < 3 else 2]
        check(
            combined(f"F.max_pool{axes}d(x, {{}}, ceil_mode={{}})", some, [False, True])
            + combined(f"F.max_pool{axes}d(t, 3, 2, 1, {{}}, {{}}, True)[{{}}]", [1, 2], [False, True], [0, 1])
            + combined(
                f"F.avg_pool{axes}d(x, {{}}, ceil_mode={{}}, count_include_pad={{}})", some, *[[False, True]] * 2
            )
            + combined(f"F.adaptive_{{}}_pool{axes}d(x, {{}})", ["avg", "max"], sizes)
            + combined(f"F.adaptive_max_pool{axes}d(t, {{}}, True)[1]", sizes)
            + combined(f"F.{{}}_pool{axes}d(x[0], {{}})", ["max", "avg"], [2, "x.shape[2:]"]),
            IMAGE,
            x=torch.randn(2, 3, *shape),
            t=with_ties_and_nans(2, 3, *shape),
        )
    check(
        """F.avg_pool2d(x, [3, 2], [1, 2], [1, 0], True, True, 5); F.max_pool2d(x, [2, 3], [], [1, 0], [2, 1])
        F.max_pool2d(i, 3, 2, 1); F.max_pool2d(i.byte(), 2, 1, 1); F.max_pool2d(x, 2, return_indices=True)[1]""",
        IMAGE,
        x=torch.randn(2, 3, 9, 11).half(),
        i=torch.randint(-128, 0, (2, 9, 11), dtype=torch.int8),
    )


def check_resizing() -> None:
    scales = [
        "scale_factor=2",
        "scale_factor=3.0",
        "scale_factor=0.5",
        "scale_factor=1.5",
        "size=7",
        "size=25",
        "size=1",
    ]
    scales += ["scale_factor=1.25, recompute_scale_factor=True", "scale_factor=0.25", "size=x.shape[2:]"]
    for shape, linear in [([12], ["linear"]), ([9, 12], ["bilinear", "bicubic"]), ([4, 9, 12], ["trilinear"])]:
        some = scales[: 10 if len(shape) < 3 else 5]
        check(
            combined("F.interpolate(x, {}, mode={!r})", some, ["nearest", "nearest-exact", "area"])
            + combined("F.interpolate(x, {}, mode={!r}, align_corners={})", some, linear, [False, True]),
            {9: "8..40", 12: "8..40 step 4"},
            x=torch.randn(2, 3, *shape),
        )
    modes = ["nearest", "nearest-exact", "bilinear", "bicubic"]
    check(
        combined("F.interpolate(x, {}, mode={!r})", ["None, [1.7, 0.3]", "[3, 4]", "[82, 94]"], modes),
        x=torch.randn(1, 2, 9, 12),
    )
    check(
        combined(
            "F.interpolate(x, {}, mode={!r}, align_corners={}, antialias=True)", scales[2:7], modes[2:], [False, True]
        ),
        IMAGE,
        x=torch.randn(1, 2, 9, 11),
    )
    check(combined("F.interpolate(x, None, {}, {!r})", [1.05, 2.05], [*modes[:2], "linear"]), x=torch.randn(1, 2, 12))
    check(
        """F.pixel_shuffle(x, 2); F.pixel_shuffle(x[0], 1); F.pixel_unshuffle(F.pixel_shuffle(x, 2).mT, 2)
        F.interpolate(x, scale_factor=2, mode='bilinear'); F.interpolate(x.abs().byte(), size=[4, 20])""",
        IMAGE,
        x=torch.randn(2, 8, 9, 11).half(),
    )


def check_norms() -> None:
    check(
        """F.batch_norm(x, m, v); F.batch_norm(x, m, v, m, v, eps=0.1); F.batch_norm(x, None, None, v, m, True)
        F.batch_norm(x[:, :, 0, 0], None, None, training=True); F.batch_norm(x.half(), m, v, v); F.instance_norm(x)
        F.instance_norm(x[:, :, 0], weight=v, bias=m); F.instance_norm(x, m, v, use_input_stats=False)""",
        IMAGE,
        x=torch.randn(5, 3, 9, 11),
        m=torch.randn(3),
        v=torch.rand(3),
    )


def check_contractions() -> None:
    equations = """'ij,jk->ik', a, a.T; 'ij,kj', a, a; 'ij->ji', a; 'ij,ij->i', a, a; 'i,j->ji', a[0], a[:, 0]
        'ii', s; 'ii->i', s; 'iji->j', s[:, None].expand(-1, 2, -1); 'bij,kj->bki', x, a; '...j,kj->...k', x, a
        '...ij,...kj', x, a[None]; 'i...->...', x; 'b...,b...->b', x, x; 'bij,bij,ij,ii->jb', [x, x, a, s]
        'Ba,aA', s, a; 'ij->', a
        'ij,ij->ij', a[:1], a[:, :1]; 'ij,jk->ik', a[:, :1], a.T; 'bij,ik->k', x, s; ',ij', a[0, 0], a
        'ij,kj->ik', n, n; 'bij, cij -> cb', x.half(), x.half(); 'ij,kj->ki', a[:1], a; 'iii->i', s * s[..., None]"""
    check(
        combined("torch.einsum({})", re.split(r";\s|\n\s*", equations))
        + combined("x.diagonal({}, {})", [0, 2, -3, 9, 50], ["1, 2", "-1, 0"]),
        IMAGE,
        x=torch.randn(3, 9, 11),
        a=torch.randn(9, 11),
        s=torch.randn(9, 9),
        n=torch.randint(-9, 9, (9, 11), dtype=torch.int32),
    )


def check_scans() -> None:
    for length, span in [(11, "1..40"), (100, "1..300")]:
        x = torch.randn(9, length).exp() * torch.randn(9, length).sign()
        x[1, 3], x[1, 4:7], x[2, 5], x[3, 2], x[4, 1], x[4, 9] = 0, 1e30, torch.nan, -torch.inf, 0, torch.inf
        check(
            combined(
                "{}.{}",
                ["x[2:]", "n", "(x[5:].sign() * (1 + (x[5:] > 3))).half()"],
                ["prod(1)", "prod(0, True)", "cumprod(0)"],
            )
            + combined(
                "{}", ["x.cumprod(-1)", "n.cumprod(1)", "x[5:7].prod()", "x[0, 0].cumprod(0)", "x[:, :0].prod(1)"]
            )
            + combined("{}.{}(1)[{}]", ["t", "n"], ["cummax", "cummin"], [0, 1]),
            {length: span},
            atol=0,
            x=x,
            n=torch.randint(1, 4, (9, length)) * torch.randn(9, length).sign().long() // 2 | 1,
            t=with_ties_and_nans(9, length),
        )


def check_scatters() -> None:
    reductions = ["sum", "mean", "amax", "amin"]
    check(
        combined("x.{}(1, {}, x.flip(1))", ["scatter", "scatter_add"], ["i", "i[:, :3]", "i[:4, :2]"])
        + combined("x.scatter({})", ["0, i % 9, 2.5", "-1, i[:, :1], value=-inf", "1, i, 2, reduce='add'"])
        + combined("{0}.scatter_reduce(1, i, -{0}, {1!r}, include_self={2})", "xi", reductions, [False, True])
        + combined("i[0].bincount({}minlength=11)", ["", "x[0], "])
        + combined("x.scatter_reduce(1, i, x.floor(), 'prod', include_self={})", [False, True])
        + ["x[0, 0].scatter(0, i[0, 0] * 0, x[1, 1])", "x.scatter(1, i, -2, reduce='multiply')"],
        IMAGE,
        x=torch.randn(9, 11),
        i=torch.randint(11, (9, 11)),
    )
    for length in (11, 300):
        check(
            combined("torch.searchsorted({}, {})", ["s, v", "s[0], v", "s[0], 2"], ["right=False", "side='right'"])
            + combined("torch.searchsorted({})", ["s.flip(1), v, sorter=o", "s.nan_to_num().long(), v, out_int32=True"])
            + ["torch.bucketize(v, s[1], right=True)"],
            {length: f"1..{2 * length}"},
            s=torch.randint(-9, 9, (2, length)).float().sort().values,
            o=torch.arange(length).flip(0).repeat(2, 1),
            v=torch.cat([with_ties_and_nans(2, 20), torch.randn(2, 20) * 9], 1),
        )


def check_losses() -> None:
    operands = ["x, t", "x[..., 0], t[:, 0], w", "x[0, :, 0], t[0, 0]"]
    options = ["reduction='none'", "reduction='sum', ignore_index=2", "ignore_index=1"]
    check(
        combined("F.cross_entropy({}, {}, label_smoothing={})", operands, options, [0.0, 0.2])
        + combined("F.nll_loss({}, {})", operands, options)
        + combined("F.cross_entropy(x, (-x).softmax(1), {})", ["", "w, label_smoothing=0.1", "reduction='none'"])
        + combined("F.cross_entropy({})", ["x, t.masked_fill(t > 5, -100), w", "x.half(), t", "x, t * 0 - 100"]),
        IMAGE,
        x=torch.randn(9, 11, 4) * 3,
        t=torch.randint(11, (9, 4)),
        w=torch.rand(11),
    )


def check_empty_and_small() -> None:
    check(
        """F.conv2d(e, w); F.conv_transpose2d(e, w, stride=2); F.max_pool2d(e, 2); F.avg_pool2d(e, 3, 2, 1, True)
        F.adaptive_avg_pool2d(e, 2); F.interpolate(e, 7, mode='bilinear'); F.pad(e, [1, 1, 1, 1], 'reflect')
        e.prod(0); e.cumprod(0); e.cummax(0)[1]; e.diagonal(); F.pixel_shuffle(e[:, :1], 1); F.unfold(e, 2); e.roll(1)
        torch.einsum('abcd,aefg->be', e, e); w.scatter(0, w[:0].long(), w); torch.searchsorted(e.flatten(), w)
        e.roll(1, 0)
        F.adaptive_avg_pool2d(w, 0); F.pad(w, [-1, -1]); F.pad(w, [-2, 3]); F.batch_norm(e, w[0, 0, 0], w[0, 0, 0])
        F.conv_transpose2d(w, w[..., :1, :1], stride=3, padding=1); F.interpolate(w[..., :1], 3, mode='bicubic')
        w[0, 0, 0, 0].prod(0, True); w[0, 0, 0, 0].roll(1); w[0, 0, 0, 0].cummin(0)[0]
        F.conv_transpose1d(w[..., 0], w[..., 0], None, 1, 3, 3, 1, 4); F.max_pool2d(w, 3, 2, ceil_mode=True)""",
        e=torch.randn(0, 2, 3, 3),
        w=torch.randn(2, 2, 2, 2),
    )


IMAGE = {9: "8..40", 11: "8..40"}
warnings.filterwarnings("ignore", "Using padding=.same.")
torch.manual_seed(0)
for name, test in list(globals().items()):
    if name.startswith("check_") and (name in sys.argv or not any(word.startswith("check_") for word in sys.argv)):
        test()
sys.exit("\n".join(failures) or 0)
