# RUN: %{python} %s
"""Each function is compiled, and must agree with PyTorch."""

import ptoc
import torch
import torch.nn.functional as F
from torch import nn

torch.manual_seed(0)
x, y, square = torch.randn(4, 6, 16), torch.randn(4, 6, 16), torch.randn(2, 16, 16) / 8
ids = torch.tensor([3, 0, -2])
whole = torch.randint(-50, 50, (6, 16))


def assigned(x, y):
    z = x.clone()
    z[:, 1:3] = y[:, :2]
    z[1] += 1
    z[..., ::2] = 0.5
    z[z > 1] = -1.0
    return z


def rotated(x, y):
    turns = torch.polar(y[0, :, :8].abs(), y[1, :, :8])
    z = torch.view_as_complex(x.view(4, 6, 8, 2)) * (turns * 2)[None].flip(-1)
    other = torch.cat([torch.exp(1j * y[0]), torch.complex(x[0], y[2])]).T.sub(y[0, 0, 0], alpha=2j)
    return torch.view_as_real(z).flatten(-2), (z * z.conj()).sum(-1).real, other.imag


def batch_norm():
    norm = nn.BatchNorm1d(6)
    norm(x * 3 + 1)
    return nn.Sequential(norm, nn.Dropout(), nn.GroupNorm(2, 6), nn.InstanceNorm1d(6), nn.PReLU()).eval()


ACTIVATIONS = F.relu, F.relu6, F.gelu, F.silu, F.mish, F.elu, F.selu, F.celu, F.softplus, F.softsign, F.leaky_relu
ACTIVATIONS += F.hardtanh, F.hardswish, F.hardsigmoid, F.logsigmoid, F.glu, F.tanhshrink, F.normalize
SPECIAL = [
    getattr(torch.special, name)
    for name in """gammaln digamma erfc log_ndtr i0 i1 bessel_j0 bessel_j1 bessel_y0 bessel_y1 modified_bessel_k0
    modified_bessel_k1 spherical_bessel_j0""".split()  # noqa: SIM905
]
CASES = {
    "activations": (lambda x: [f(x) for f in ACTIVATIONS] + [F.gelu(x, approximate="tanh"), F.threshold(x, 0.1, 2)], x),
    "arithmetic": (
        lambda x, y: (1 - x, x - (y - x), (-x) ** 2, 2**x, x / (y * y + 1), x.add(y, alpha=2), -(x + y)),
        x,
        y,
    ),
    "integers": (lambda n: (n // 7, n % 7, n.div(-7, rounding_mode="trunc"), ~(n > 0) | (n == 3), n.int() * 2), whole),
    "numbers": (
        lambda n: (
            n.char() == 259,
            n.int() < 2**32,
            torch.arange(0, 5, 1.5, dtype=n.dtype),
            (n > 0).add(n < 0, alpha=0),
        ),
        whole,
    ),
    "reductions": (
        lambda x: (x.sum(), x.mean((0, 2), True), x.var(1), x.std(-1, correction=0), x.max(1), x.argmin(2), x.amax(0)),
        x,
    ),
    "rows": (
        lambda x: (x.logsumexp(1), x.norm(dim=1), (x > 2).any(-1), x.cumsum(1), x.softmax(0), x.log_softmax(-1)),
        x,
    ),
    "views": (
        lambda x: (
            x[1, ::2, -5:],
            x.permute(2, 0, 1),
            x[:, None].expand(-1, 3, -1, -1),
            x.split([1, 5], 1),
            x.unbind(),
        ),
        x,
    ),
    "joins": (lambda x, y: (torch.stack([x, y], 1), x.flip(1), x.roll(2, 1), F.pad(x, (1, 2, 0, 3), value=7.0)), x, y),
    "products": (
        lambda x, s: (torch.einsum("bij,kjl->bikl", x, s), torch.baddbmm(s, s, s, alpha=2), x[0] @ s[0, 0]),
        x,
        square,
    ),
    "masks": (
        lambda x: (x.tril(-1), x.masked_fill(x > 0, -torch.inf), torch.where(x > 0, x, 0.0), x.clamp(max=0.5)),
        x,
    ),
    "complex": (rotated, x, y),
    "constants": (lambda x: x + torch.arange(2, 34, 2) + torch.eye(6, 16) + x.new_ones(16) + torch.tensor([2.0]), x),
    "lookups": (
        lambda x, i: (
            x[i],
            x[:, i],
            x[i, i],
            x[i, :, i],
            x.gather(1, i.abs().expand(4, 2, 3)),
            F.embedding(i.abs(), x[0]),
        ),
        x,
        ids,
    ),
    "scatters": (
        lambda x, y, i: (x.index_add(0, i.abs(), y[:3]), x.index_copy(1, i.abs(), y[:, :3]), x.index_put((i,), y[0])),
        *(x, y, ids),
    ),
    "ordering": (lambda x: (x.topk(3), x.sort(1, descending=True), x.argsort(), x.repeat_interleave(2, 1)), x),
    "assignments": (assigned, x, y),
    "empty": (lambda x: (F.pad(x[:0], (0, 1), "circular"), x + 1), x),
    "norms": (batch_norm(), x),
    "triangular": (lambda s: torch.linalg.solve_triangular(s, s, upper=False, unitriangular=True), square),
    "inverses": (lambda x: (x.tanh().acos(), x.atan2(x[0]), x.asinh(), x.cosh(), x.hypot(x[0]), x.frexp()), x),
    "signs": (lambda x, y: (x.copysign(y), x.signbit(), x.log().fmax(y), x.nextafter(y) - x != 0, x.angle()), x, y),
    "special": (
        lambda t: [f(t) for f in SPECIAL] + [t.polygamma(2), torch.special.zeta(t + 13, 1.5), (t / 12).erfinv()],
        torch.linspace(-11.9, 11.9, 96),
    ),
    "polynomials": (
        lambda x, n: (torch.special.legendre_polynomial_p(x / 4, n // 8), torch.special.chebyshev_polynomial_u(x, 3)),
        *(x, whole),
    ),
    "spaces": (lambda x: (torch.linspace(x.min(), 2, 7), torch.logspace(-1, x.max(), 5, 2)), x),
    "masked writes": (
        lambda x, y, mask: (x.index_put((mask,), y[0, :4]), x.index_put((mask[:, 0],), y[:1, :1], True)),
        *(x, y, torch.eye(4, 6, dtype=torch.bool)),
    ),
    "tails": (lambda p: (torch.special.ndtri(p), p.lgamma()), torch.tensor([0, 1e-30, 1e-3, 0.5, 0.9, 1, torch.nan])),
    "scans": (lambda x: (x.prod(1), x.cumprod(1), x.round().cummax(2), x.logcumsumexp(1), torch.var_mean(x, 1)), x),
    "ranks": (lambda x: (x.median(1), x.log().nanmedian(), x.kthvalue(3), x.round().mode(1)[0], x.histc(5)), x),
    "diagonals": (
        lambda x: (x.diagonal(1, 2, 1), x.diagonal_scatter(x[:3, 0].T, -1), x.as_strided((3, 2), (5, 1), 2)),
        x,
    ),
    "reducing scatters": (
        lambda x, y, i: (
            [x.scatter_reduce(1, i, y, how, include_self=False) for how in ("mean", "prod", "amin")]
            + [x.scatter_add(1, i, y), x.scatter(1, i, 2.0, reduce="add"), x.masked_scatter(x > 0, y)]
        ),
        *(x, y, torch.randint(6, (4, 5, 16))),
    ),
    "searches": (
        lambda x: (torch.bucketize(x, x[0, 0].sort()[0]), (x > 2).nonzero_static(size=12), F.pdist(x[0], 1)),
        x,
    ),
    "bags": (
        lambda x, i: [F.embedding_bag(i.abs(), x[0], torch.tensor([0, 2, 2]), mode=mode) for mode in ("mean", "max")],
        *(x, ids),
    ),
    "factorisations": (
        lambda a: (a.inverse(), a.slogdet(), torch.linalg.lu(a[:, :3]), torch.linalg.cholesky(a @ a.mT, upper=True)),
        square[:, :5, :5] + torch.eye(5).flip(0),
    ),
    "quantised": (lambda n: torch._int_mm(n.char().repeat(4, 1), n.char().repeat(4, 1).T), whole),
    "grouped": (
        lambda x, s, ends: torch._grouped_mm(x.flatten(0, 1), s, ends),
        *(x.bfloat16(), square.bfloat16(), torch.tensor([8, 24], dtype=torch.int32)),
    ),
}

failures = 0
for name, (function, *inputs) in CASES.items():
    try:
        tolerance = 2e-2 if inputs[0].dtype == torch.bfloat16 else 1e-4
        got, wanted = ptoc.compile(function, inputs)(*inputs), function(*inputs)
        torch.testing.assert_close(got, wanted, rtol=tolerance, atol=tolerance, equal_nan=True)
    except (ptoc.Error, AssertionError) as error:
        failures += 1
        print(f"{name}: error: {error}")
assert not failures
assert torch.equal(ptoc.compile(lambda _: torch.arange(3), [[]])([]), torch.arange(3))
