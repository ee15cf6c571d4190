"""The error of each mathematical function in f32 on the simulator, against PyTorch in float64."""

import subprocess
import tempfile
from pathlib import Path

import numpy as np
import torch
from harness import Ptoc, table

COUNT = 1 << 20
# The expression, and the bounds of its argument.
FUNCTIONS = [
    ("exp(x)", -87, 88),
    ("expm1(x)", -80, 80),
    ("log(x)", 0, 3e38),
    ("log1p(x)", -0.999, 3e38),
    ("sqrt(x)", 0, 3e38),
    ("rsqrt(x)", 0, 3e38),
    ("reciprocal(x)", -1e37, 1e37),
    ("pow(x, 2.7)", 0, 1e10),
    ("tanh(x)", -100, 100),
    ("sigmoid(x)", -80, 100),
    ("erf(x)", -10, 10),
    ("sin(x)", -1e5, 1e5),
    ("cos(x)", -1e5, 1e5),
    ("asin(x)", -1, 1),
    ("acos(x)", -1, 1),
    ("atan(x)", -1e38, 1e38),
    ("atan2(x, 1 - x)", -100, 100),
    ("sinh(x)", -89, 89),
    ("cosh(x)", -89, 89),
    ("asinh(x)", -1e38, 1e38),
    ("acosh(x)", 1, 3e38),
    ("atanh(x)", -0.9999999, 0.9999999),
    ("softplus(x)", -80, 1e30),
    ("silu(x)", -80, 1e30),
    ("gelu(x)", -10, 1e30),
]


def arguments(low: float, high: float) -> torch.Tensor:
    """Half are spread evenly, and half by magnitude."""
    even = torch.linspace(low, high, COUNT // 2, dtype=torch.float64)
    sizes = torch.logspace(-12, np.log10(max(-low, high)), COUNT // 2, dtype=torch.float64)
    sizes[::2] *= -1 if low < 0 else 1
    return torch.cat([even, sizes]).clamp(low or 1e-12, high).float()


def accuracy(ptoc: Ptoc) -> str:
    rows = []
    for expression, low, high in FUNCTIONS:
        x = arguments(low, high)
        with tempfile.TemporaryDirectory() as folder:
            Path(folder, "f.pto").write_text(f"input x: f32[{COUNT}]\noutput y: f32[{COUNT}]\ny = {expression}\n")
            np.save(f"{folder}/x.npy", x.numpy())
            words = [ptoc.path, "run", "f.pto", "x.npy", "-o", ".", "--target", "sim"]
            subprocess.run(words, cwd=folder, check=True, capture_output=True)
            got = torch.from_numpy(np.load(f"{folder}/y.npy")).double()
        wanted = eval(expression, {**vars(torch.nn.functional), **vars(torch), "x": x.double()})
        error = (got - wanted).abs()
        units = error / torch.from_numpy(np.spacing(wanted.float().abs().numpy()))
        mixed = error / wanted.abs().clamp(min=1)
        rows.append([f"`{expression}`", f"{low:g} to {high:g}", f"{units.max():.3g}", f"{mixed.max():.1e}"])
    return table(["Function", "Range", "Worst error, units in the last place", "Worst error over max(1, result)"], rows)
