# RUN: rm -rf %t && mkdir %t && cd %t
# RUN: %{python} %s reference
# RUN: %{python} %s 910b2
# RUN: %{python} %s a5
"""Every bit pattern of each small float, and casts at and beside every boundary, against PyTorch.

PyTorch cannot convert f4e2m1, so its values are those of the OCP Microscaling specification.
"""

import math
import subprocess
import sys
from pathlib import Path

import numpy
import torch

FLOAT8 = {"f8e4m3": torch.float8_e4m3fn, "f8e5m2": torch.float8_e5m2, "e8m0": torch.float8_e8m0fnu}
WIDE = {"f32": torch.float32, "f16": torch.float16, "bf16": torch.bfloat16}
F4_SIZES = [0.0, 0.5, 1.0, 1.5, 2.0, 3.0, 4.0, 6.0]
F4_VALUES = torch.tensor(F4_SIZES + [-size for size in F4_SIZES])
BYTES = torch.arange(256).to(torch.uint8)
failures = []


def decoded(name):
    if name in FLOAT8:
        return BYTES.view(FLOAT8[name]).float()
    return F4_VALUES[torch.stack([BYTES % 16, BYTES // 16], -1).flatten().long()]


def nearest_f4(value):
    code = min(range(8), key=lambda code: (abs(F4_SIZES[code] - min(abs(value), 6)), code % 2))
    return 0.0 if math.isnan(value) else math.copysign(F4_SIZES[code], value)


def rounded(x, name):
    if name == "f4e2m1":
        return torch.tensor([nearest_f4(value) for value in x.tolist()])
    result = x.to(FLOAT8[name]).float()
    # The one difference from PyTorch, which gives NaN where an e8m0 overflows.
    return result.masked_fill(result.isnan() & ~x.isnan(), 2.0**127) if name == "e8m0" else result


def boundaries(name):
    """Each value, each tie and the edge of overflow, with the f32 on either side, in both signs."""
    sizes = decoded(name).double().abs()
    sizes = torch.cat([sizes[sizes.isfinite()], torch.zeros(1)]).unique()
    beyond = sizes[-1] + (sizes[-1] if name == "e8m0" else sizes[-1] - sizes[-2])
    sizes = torch.cat([sizes, beyond[None]])
    edges = torch.cat([sizes, (sizes[1:] + sizes[:-1]) / 2, torch.tensor([1e-40, 1e30, math.inf, math.nan])]).float()
    edges = torch.cat([edges, *(edges.nextafter(torch.tensor(side)) for side in (-math.inf, math.inf))])
    return torch.cat([edges, -edges])


def evaluate(lines, inputs):
    Path("k.pto").write_text("\n".join(lines))
    for name, x in inputs.items():
        numpy.save(f"{name}.npy", (x.float() if x.is_floating_point() else x).numpy())
    given = [f"{name}.npy" for name in inputs]
    if sys.argv[1] == "reference":
        rows = subprocess.check_output(["print-reference", "k.pto", *given], text=True).splitlines()
        return {row.split(":")[0]: torch.tensor([float(word) for word in row.split()[1:]]) for row in rows}
    subprocess.run(["ptoc", "run", "k.pto", "--target=sim", f"--chip={sys.argv[1]}", *given, "-o", "out"], check=True)
    return {path.stem: torch.from_numpy(numpy.load(path)).float() for path in Path("out").iterdir()}


def check(inputs, types, cases):
    """A case is an output's type, its expression, the values that it comes from and those that it should have."""
    lines = [f"input {name}: {dtype}[{count}]" for name, (dtype, count) in types.items()]
    for i, (dtype, expression, _, wanted) in enumerate(cases):
        lines += [f"output y{i}: {dtype}[{len(wanted)}]", f"y{i} = {expression}"]
    results = evaluate(lines, inputs)
    for i, (dtype, expression, sources, wanted) in enumerate(cases):
        got, wanted = results[f"y{i}"], wanted.float()
        wrong = ~((got == wanted) & (got.signbit() == wanted.signbit()) | got.isnan() & wanted.isnan())
        for at in wrong.nonzero()[:3, 0].tolist():
            failures.append(f"{expression} as {dtype}, of {types}: {sources[at]} gives {got[at]}, not {wanted[at]}")


for name in [*FLOAT8, "f4e2m1"]:
    values = decoded(name)
    cases = [(wide, f"x.to({wide})", values, values.to(dtype)) for wide, dtype in WIDE.items()]
    cases += [("f32", f"bits.view({name}).float()", values, values), ("u8", "x.view(u8)", BYTES, BYTES)]
    cases += [("i8", "x.to(i8)", values, values.nan_to_num(0).clamp(-128, 127).to(torch.int8))]
    cases += [(other, f"x.to({other})", values, rounded(values, other)) for other in [*FLOAT8, "f4e2m1"]]
    check({"x": BYTES, "bits": BYTES}, {"x": (name, len(values)), "bits": ("u8", 256)}, cases)

    sources = {"f32": boundaries(name), "i32": torch.arange(-600, 600).int()}
    for wide in ("f16", "bf16"):
        sources[wide] = torch.arange(2**16).to(torch.int16).view(WIDE[wide])
    cases = []
    for wide, x in sources.items():
        wanted = rounded(x.float(), name)
        cases += [(name, f"x_{wide}", x, wanted), ("f32", f"x_{wide}.to({name}).float()", x, wanted)]
    types = {f"x_{wide}": (wide, len(x)) for wide, x in sources.items()}
    check({f"x_{wide}": x for wide, x in sources.items()}, types, cases)

sys.exit("\n".join(failures) or 0)
