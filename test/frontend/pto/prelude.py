# RUN: %{python} %s %{root}/frontend/pto/prelude %t
"""Every function of the prelude against PyTorch itself, since the reference of `validate` shares the prelude.

Each expression is both a line of a .pto program and Python. Its type and shape must be eager PyTorch's.
"""

import itertools
import math
import re
import subprocess
import sys
from pathlib import Path

import numpy
import torch
import torch.nn.functional as F

TYPES = {"f16": torch.float16, "bf16": torch.bfloat16, "f32": torch.float32}
TYPES |= {"i8": torch.int8, "i32": torch.int32, "i64": torch.int64, "bool": torch.bool, "u8": torch.uint8}
NAMES = {dtype: name for name, dtype in TYPES.items()}
PRELUDE = {
    name for part in Path(sys.argv[1]).iterdir() for name in re.findall(r"^fn ([a-z]\w*)\(", part.read_text(), re.M)
}
# These are left to composites.py, which writes a family such as conv1d, conv2d and conv3d as one pattern.
COMPOSITES = {name for name in PRELUDE if re.search(r"\dd$", name)} | {"im2col"}
COMPOSITES |= set(re.findall(r"[.\"](\w+)[(\"]", Path(__file__).with_name("composites.py").read_text()))
FOLDER = Path(sys.argv[2])
FOLDER.mkdir(exist_ok=True)
called, failures = set(), []
inf, nan = math.inf, math.nan


def grouped_matmul(x, w, ends):
    bounds = [0, *ends.tolist()]
    parts = [x[lo:hi] @ w[g] for g, (lo, hi) in enumerate(itertools.pairwise(bounds))]
    return F.pad(torch.cat(parts), (0, 0, 0, len(x) - bounds[-1]))


SCOPE = {"torch": torch, "F": F, "inf": inf, "nan": nan, "grouped_matmul": grouped_matmul, "promote": torch.Tensor.to}
SCOPE["inverse_unit_lower"] = lambda a: torch.linalg.inv(torch.eye(a.shape[-1], dtype=a.dtype) + a.tril(-1))
SCOPE |= {name: dtype for name, dtype in TYPES.items() if name != "bool"}


def run_kernel(inputs, expressions, results):
    def declared(x):
        return f"{NAMES[x.dtype]}{list(x.shape)}"

    lines = [f"input {name}: {declared(x)}" for name, x in inputs.items()]
    lines += [f"output y{i}: {declared(y)}" for i, y in enumerate(results)] + ["stage all {"]
    for i, (expression, y) in enumerate(zip(expressions, results, strict=True)):
        lines += [f"v{i} = {expression}", f"assert v{i}.dtype == {NAMES[y.dtype]}", f"y{i} = v{i}"]
    (FOLDER / "k.pto").write_text("\n".join([*lines, "}"]))
    for name, x in inputs.items():
        numpy.save(FOLDER / f"{name}.npy", (x.float() if x.dtype == torch.bfloat16 else x).numpy())
    given = [f"{name}={name}.npy" for name in inputs]
    for words in (["k.pto", "--target=sim", "-o", "k.so"], ["run", "k.so", *given, "-o", "out"]):
        done = subprocess.run(["ptoc", *words], cwd=FOLDER, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr[done.stderr.find("error:") - 20 :]
    return [torch.from_numpy(numpy.load(FOLDER / f"out/y{i}.npy")).to(y.dtype) for i, y in enumerate(results)]


def check(expressions, exact=False, atol=None, **inputs):
    """Inexact results may be a few last places from eager PyTorch's, or from what it gives in float64."""
    expressions = [text.strip() for text in re.split(r"[;\n]", expressions) if text.strip()]
    called.update(name for text in expressions for name in re.findall(r"(\w+)\(", text))
    eager = [eval(text, SCOPE | inputs) for text in expressions]
    doubles = {name: x.double() if x.is_floating_point() else x for name, x in inputs.items()}
    for text, want, got in zip(expressions, eager, run_kernel(inputs, expressions, eager), strict=True):
        right = (got == want) | (got.isnan() & want.isnan())
        if want.is_floating_point() and not exact:
            rtol = torch.finfo(want.dtype).eps * (16 if want.dtype == torch.float32 else 1)
            for witness in (want, eval(text, SCOPE | doubles).to(want.dtype)):
                right |= torch.isclose(got, witness, rtol, rtol if atol is None else atol, equal_nan=True)
        # PyTorch's vector code has no remainder where the quotient overflows, though its scalar code has.
        if "%" in text or "fmod" in text:
            right |= want.isnan() & (got == eval(text, SCOPE | doubles))
        if not right.all():
            at = tuple((~right).nonzero()[0].tolist())
            operands = {name: x[at].item() for name, x in inputs.items() if x.shape == want.shape}
            types = "/".join(NAMES[x.dtype] for x in inputs.values())
            failures.append(f"{text} of {types}, at {at} {operands}: {got[at].item()}, not {want[at].item()}")


def pairs(values):
    return {"a": values.repeat_interleave(len(values)), "b": values.repeat(len(values))}


def any_floats(count):
    return torch.randint(-(2**31), 2**31, (count,)).int().view(torch.float32)


def any_integers(*shape):
    return torch.randint(-(2**63), 2**63 - 1, shape) >> torch.randint(0, 64, shape)


torch.manual_seed(0)
SIZES = [0, 1e-30, 1e-6, 0.1, 0.5, 1, 1.5, 2, 2.5, 3, 7, 19, 88, 100, 1000, 10000, 65504, inf]
SPECIAL = torch.tensor([nan, *SIZES, *(-float(size) for size in SIZES)])

for dtype in (torch.float32, torch.float16, torch.bfloat16):
    x = torch.cat([SPECIAL, torch.randn(200) * 3]).to(dtype)
    check(
        """x.exp(); x.exp2(); x.expm1(); x.log(); x.log2(); x.log10(); x.log1p(); x.sqrt(); x.rsqrt(); x.reciprocal()
        x.square(); x.tanh(); x.erf(); x.sin(); x.cos(); x.clamp(-1.5, 1.5).tan(); x.pow(3); x.pow(-2); x ** 2.7; 3 ** x
        F.relu(x); F.relu6(x); F.leaky_relu(x, 0.2); F.elu(x, 1.5); x.sigmoid(); F.logsigmoid(x); F.silu(x); F.mish(x)
        F.gelu(x.nan_to_num(0, 1, 1)); F.gelu(x.nan_to_num(0, 1, 1), approximate="tanh"); F.softplus(x)
        F.softplus(x, 2, 5); F.hardtanh(x, -2, 3); F.hardsigmoid(x)
        F.hardswish(x); x.clamp(-99, 99).round(decimals=1)""",
        x=x,
    )
    near_one = 1 + torch.cat([torch.randn(100) * 1e-2, torch.randn(100) * 1e-6])
    check(
        "x.asin(); x.acos(); x.atan(); x.sinh(); x.cosh(); x.asinh(); x.acosh(); x.atanh()",
        atol=1e-44,
        x=torch.cat([x, any_floats(500), near_one, -near_one, torch.tensor([89.4, -89.4])]).to(dtype),
    )
    check(
        """x.abs(); x.sign(); x.floor(); x.ceil(); x.trunc(); x.round(); x.neg(); x.clamp(-1, 2); x.clip(min=0.5)
        x.clamp_min(1); x.clamp_max(1); x.isnan(); x.isinf(); x.isfinite(); x.nan_to_num(); x.nan_to_num(1.0, 2.0, -3.0)
        (x * x).isinf(); (x * x).isfinite(); (x * x).nan_to_num(); x * x == inf; x == 0.1; x > 0.1; 0.1 >= x
        x != -10000.0; x < 2049; x.masked_fill(x > 1, 0.1) == 0.1; x.logical_not(); x.bool(); x.half(); x.bfloat16()
        x.masked_fill(x > -99, 0.1) == x; x + 1 == x; x + 1 > x
        x.float(); x.to(f16); x.type_as(x.half()); promote(x, f32); x.nan_to_num(0, 0, 0).int(); x % 1; x % 0.1; x % -7
        x.nan_to_num(0, 0, 0).long(); x // 0.1; 7 // x; x.fmod(2.5); F.dropout(x, 0.5, False)""",
        exact=True,
        x=x,
    )
    both = pairs(SPECIAL.to(dtype))
    check("a.atan2(b)", atol=1e-44, **both)
    check("a.logaddexp(b); a.pow(b); a.add(b, alpha=2); a.sub(b, alpha=0.5); a.lerp(b, 0.25); a.div(b)", **both)
    check(
        """a.maximum(b); a.minimum(b); a.max(b); a.min(b); a.mul(b)
        a.eq(b); a.ne(b); a.lt(b); a.le(b); a.gt(b); a.ge(b)
        a.logical_and(b); a.logical_or(b); a.logical_xor(b); torch.where(a > b, a, b); a.remainder(b); a.fmod(b)""",
        exact=True,
        **both,
    )
    check(
        """x.sum(); x.sum(1); x.sum([0, 2], True); x.mean(-1); x.var(1)
        x.var(0, correction=0); x.std([1, 2], False, True)
        x.logsumexp(2); x.norm(); x.norm(1, 1); x.norm(3, 0); x.norm(inf, 2); x.norm(-inf, 2); x.norm(0, 1); x.cumsum(1)
        x.softmax(1); x.log_softmax(-1); F.layer_norm(x, [6], w, w)
        F.layer_norm(x, [4, 6]); F.rms_norm(x, [6], w, 1e-3)
        F.group_norm(x, 2, w[:4], w[2:]); F.normalize(x); F.normalize(x, 1, -1); F.glu(x); w.outer(w)""",
        x=torch.randn(3, 4, 6).to(dtype),
        w=torch.randn(6).to(dtype),
    )
    check(
        """F.linear(x, w, w[0, :5]); x.matmul(w.T); x[0].mm(w.t()); x.bmm(x.mT); F.scaled_dot_product_attention(x, x, x)
        F.scaled_dot_product_attention(x, x, x, is_causal=True, scale=0.5)
        F.scaled_dot_product_attention(x, x, x, x[0, :, :4] > 0.3)
        F.scaled_dot_product_attention(x[None], x[None, :1], x[None, 1:], enable_gqa=True)
        grouped_matmul(x[0], x.mT, ends)""",
        atol=8 * torch.finfo(dtype).eps,
        x=torch.randn(2, 4, 6).to(dtype),
        w=torch.randn(5, 6).to(dtype),
        ends=torch.tensor([1, 3]),
    )
    check(
        """F.layer_norm(x, [10001]); F.layer_norm(x[:, :1000], [1000]); F.layer_norm(x[:, :999] * 0.7, [999]); x.std(1)
        F.group_norm(x[:, None], 1); x.var(1)""",
        atol=1e-6,
        x=torch.tensor([57777.7, -0.1, 333.3])[:, None].repeat(1, 10001).to(dtype),
    )
check("inverse_unit_lower(a)", a=torch.randn(2, 5, 5) / 4)

QUOTIENTS = """a % b; a // b; a.floor_divide(b); a.fmod(b); a.div(b, rounding_mode="floor")
    a.div(b, rounding_mode="trunc")"""
check(QUOTIENTS, exact=True, **pairs(SPECIAL))
check(QUOTIENTS + "; a % 7; a // 0.3; a % 16; 2.0 ** 99 % b", exact=True, a=any_floats(3000), b=any_floats(3000))
check("a % b; a // b", exact=True, a=torch.rand(3000) * 1e8, b=torch.randn(3000))
twos = torch.arange(-149, 128)
check("n.exp2(); 2.0 ** n; 0.25 ** n; x.log2(); x ** -1.0; (x * 0 + 2) ** n", True, n=twos, x=2.0**twos)
check("x.log10(); x.log10().floor()", exact=True, x=torch.tensor([10.0**n for n in range(-10, 30)]))
check("x.log2(); x.log10(); x ** 0.3; x ** -1.7", atol=1e-44, x=any_floats(2000).abs())

for dtype in (torch.int64, torch.int32, torch.int8):
    bits = torch.iinfo(dtype).bits
    edges = [sign * 2**n + step for n in (0, 7, 16, 24, 31, 32, 53, 62, 63) for sign in (1, -1) for step in (-1, 0, 1)]
    edges = torch.tensor([n for n in edges if -(2 ** (bits - 1)) <= n < 2 ** (bits - 1)])
    both = {name: torch.cat([x, any_integers(1000)]).to(dtype) for name, x in pairs(edges).items()}
    check(
        """a + b; a - b; a * b; -a; a.abs(); a.sign(); a ** 3; a.maximum(b); a.minimum(b); a == b; a != b; a < b; a <= b
        a > 5; a.clamp(-3, 100); torch.where(b > 0, a, b); a.float()
        a.half(); a.bfloat16(); a.int(); a.long(); a.to(i8)
        a.bool(); a // 7; a % 7; a // -16; a % 64; a // 64; (a.long() * 1000003 + 7) % 50021; 2 ** (a % 70); a.round()
        a.long() * 6364136223846793005 + 1442695040888963407; a.long() // 10 ** 12; a.isinf(); a.floor()
        a.long().masked_fill(b < 2, 2 ** 63 - 1); a.long() == -9223372036854775808; a / 3 > 0""",
        exact=True,
        **both,
    )
    # PyTorch traps on these two divisors.
    both["b"] = both["b"].masked_fill((both["b"] == 0) | (both["b"] == -1), 3)
    check(QUOTIENTS, exact=True, **both)
    x = any_integers(5, 300).to(dtype)
    x[:, 100:200] = x[:, :100] + torch.randint(2, (5, 100), dtype=dtype)
    check(
        """x.sum(); x.sum(0); x.cumsum(1); x.cumsum(0); x.amax(1); x.amin(); x.argmax(1); x.argmin(1); x.argmin()
        x.max(0).values; x.min(1, True).indices; x.sort(stable=True).values; x.argsort(descending=True, stable=True)
        x.topk(7).values; x.topk(3, 0, False).values; x.any(1); x.all(0); x.index_add(0, i % 5, x[i % 3])
        x.index_copy(1, i, x[:, :4]); x[i % 5]; x.gather(1, i[None]); x.index_select(1, i); x[i % 5, i - 200]""",
        exact=True,
        x=x,
        i=torch.tensor([3, 298, 17, 8]),
    )
BIT_OPERATIONS = """a & b; a | b; a ^ b; ~a; a << b; a >> b; a << b % 70; a >> b % 70; a & 15; a >> 4 & 0xF
    1 << (b & 7); a | 1 << 3; a ^ -1; a << 7; a >> 7; a.bitwise_and(b); a.bitwise_or(b); a.bitwise_xor(b)
    a.bitwise_not(); a.bitwise_left_shift(3); a.bitwise_right_shift(3); a & (b > 0); a.byte(); a.char()
    a.view(u8); a.view(i32); a.view(dtype=i64); a.view(i8)"""
for dtype in (torch.int64, torch.int32, torch.int8, torch.uint8):
    check(BIT_OPERATIONS, exact=True, a=any_integers(1000).to(dtype), b=any_integers(1000).to(dtype))
check("a & 0xF0000000; a & b; a >> b % 8", exact=True, a=any_integers(99).int(), b=any_integers(99).byte())
check("x.view(i32); x.half().view(u8); x.view(bf16); (x > 0).view(u8); x.view(i64)", exact=True, x=torch.randn(3, 6))

both = pairs(torch.tensor([0, 1, 2, 7, 100, 127, 128, 129, 200, 254, 255], dtype=torch.uint8))
check(
    """a + b; a - b; a * b; -a; a.abs(); a.sign(); a ** 3; a.maximum(b); a.minimum(b); a == b; a < b; a > 130; a + 200
    a.clamp(3, 200); torch.where(b > 127, a, b); a.float(); a.half(); a.bfloat16(); a.long(); a.bool(); a // 7; a % 7
    a // b.clamp_min(1); a.fmod(b.clamp_min(1)); 2 ** (a % 10); a.ceil(); a.trunc(); a.square(); a.relu(); a.isinf()
    a.sum(); a.cumsum(0); a.amax(); b.argmin(); b.argmax(); b.sort(stable=True).values; b.topk(30).values
    a.int() + b; a * 0.5; a.view(11, 11).tril(); torch.cat([a, b]); a.flip(0); (a.float() * 0.9).byte()""",
    exact=True,
    **both,
)
check("a / 3; a.sqrt(); a.sigmoid(); a.log1p(); a.tanh()", **both)
check("x.sum(); x.cumsum(0); x.int().sum()", exact=True, x=torch.randint(-(2**62), 2**62, (70000,)) | 0x7FFFFFF0)
check("x.long()", exact=True, x=torch.cat([torch.randn(500) * 2.0 ** torch.randint(61, (500,)), 2.0 ** twos[:212]]))

check(
    """x.reshape(4, -1); x.view(24); x.view_as(x.mT.contiguous())
    x.reshape_as(x.mT); x.flatten(1); x.unflatten(2, [2, -1])
    x.transpose(0, 2); x.permute(1, 2, 0); x.movedim(0, -1); x.unsqueeze(1); x[:1].squeeze(); x[:, :1].expand(-1, 5, -1)
    x[0].expand_as(x); x[0].broadcast_to([5, 3, 4]); x.clone().detach(); x.repeat_interleave(2, 1); x.repeat(2, 1, 1, 2)
    torch.cat([x, x + 1], 1); torch.concat([x, x]); torch.stack([x, x * 2], -1); x.split(3, 2)[1]; x.split([1, 2], 1)[1]
    x.chunk(2, 1)[1]; x.unbind(1)[2]; x.narrow(2, 1, 2); x.select(1, -1)
    x.flip(0, 2); x.tril(1); x.triu(-1); x[:, -9:9]
    x * x.size(1) + x.dim() + x.numel() + len(x) + x.is_floating_point()
    torch.arange(2, 11, 3); torch.arange(0, 1, 0.25)
    torch.zeros(2, 3); torch.ones(2, dtype=i32); torch.empty(0)
    torch.full([2], 7); torch.zeros_like(x); torch.eye(2, 3)
    torch.ones_like(x, dtype=f16); torch.empty_like(x[:0])
    torch.full_like(x, 2.5); F.embedding(i, x[0]); F.one_hot(i, 3)""",
    exact=True,
    x=torch.randn(2, 3, 4),
    i=torch.tensor([[2, 0], [1, 1]]),
)
check(
    """x.cumsum(0); x.flip(0); x.sort(0).values; x.argsort(-1)
    x.topk(1).indices; x.argmax(0); x.argmin(-1, True); x.sum(0)
    x.max(0).values; x.softmax(0); x.log_softmax(-1); x.logsumexp(0); x.transpose(0, -1); x.movedim(0, 0); x.squeeze(0)
    x.gather(0, i); x.index_select(0, i); x.index_add(0, i, x); x.index_copy(0, i, -x); x.mean(0); x.any(0); x.t()
    x.var(0, False); x.flatten(); x.repeat(2); x.norm(2, 0); i.cumsum(0)""",
    exact=True,
    x=torch.tensor(5.0),
    i=torch.tensor(0),
)
check(
    """e.sum(1); e.sum(0); e.mean(1); e.logsumexp(1); e.any(1); e.all(1); e.cumsum(1); e.softmax(1); e @ e.T; e.T @ x
    torch.cat([e, x, e], 1); x[:, 3:1]; x[:, 9:].sum(1); e.sort().indices; e.flip(1); e.reshape(0, 7); e.repeat(2, 2)
    x[i]; x.index_add(0, i, x[:0]); x.topk(0).values; torch.arange(3, 1 + 2); x.repeat(0, 1); e.norm(2, 1); e.amax(0)
    e.chunk(2, 1)[1]; e.split(2, 1)[0]; x.split([0, 4], 1)[0]; i.sum(); F.linear(e, e, x[:, 0]); F.layer_norm(e.T, [3])
    e.T.unflatten(1, [-1, 1]); F.group_norm(x[:0], 2); x.narrow(0, 3, 0); e.tril()""",
    exact=True,
    e=torch.zeros(3, 0),
    x=torch.randn(3, 4),
    i=torch.zeros(0, dtype=torch.int64),
)

failures += [f"{name} is not tested" for name in sorted(PRELUDE - called - COMPOSITES - {"grad"})]  # see gradients.py
sys.exit("\n".join(failures) or 0)
