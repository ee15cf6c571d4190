"""Runs a program's own text in PyTorch, in float64, and compares the gradients with the reference's.

PyTorch refuses some programs, and gives others another meaning, as where an index is out of range. So its gradients
count only if it runs the program and the forward results agree.
"""

import re
import subprocess
import tempfile
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy
import torch
import torch.nn.functional as F
from check import TIMEOUT_SECONDS, Outcome
from program import NAME, Node, Program, Value, listed, nested

FLOATS = {"f16": torch.float16, "bf16": torch.bfloat16, "f32": torch.float32}
# PyTorch wants many indices in 64 bits.
TYPES = {"i8": torch.int8, "u8": torch.uint8, "i32": torch.int64, "i64": torch.int64, "bool": torch.bool}
torch.set_default_dtype(torch.float64)
torch.set_num_threads(1)


def rounded(x: torch.Tensor, dtype: Any) -> torch.Tensor:
    if dtype not in FLOATS:
        return x.to(dtype)
    return x.double() + (x.to(FLOATS[dtype]).double() - x.double()).detach()


torch.Tensor.rounded = rounded  # type: ignore[attr-defined]


def with_type_last(make: Callable[..., torch.Tensor]) -> Callable[..., torch.Tensor]:
    return lambda *arguments: make(*arguments[:-1], dtype=torch.float64 if arguments[-1] in FLOATS else arguments[-1])


def with_numbers(choose: Callable[..., torch.Tensor]) -> Callable[..., torch.Tensor]:
    return lambda a, b: choose(torch.as_tensor(a), torch.as_tensor(b))


def stable_topk(x: torch.Tensor, k: int, dim: int = -1, largest: bool = True) -> Any:
    values, indices = x.sort(stable=True, dim=dim, descending=largest)
    return torch.return_types.topk((values.narrow(dim, 0, k), indices.narrow(dim, 0, k)))


def grouped_matmul(x: torch.Tensor, w: torch.Tensor, ends: torch.Tensor) -> torch.Tensor:
    starts = [0, *ends.tolist()]
    products = [x[start:end] @ own for start, end, own in zip(starts, ends, w, strict=False)]
    return torch.cat([*products, x.new_zeros(len(x) - starts[-1], w.shape[-1])])


def written(x: torch.Tensor, index: Any, piece: Any) -> torch.Tensor:
    """PyTorch's own write passes a gradient to every one of equal indices, though only the last has any effect."""
    positions = torch.arange(x.numel()).reshape(x.shape)[index]
    values = x.new_zeros(positions.shape)
    values[...] = piece
    turns = torch.arange(x.numel() + positions.numel())
    latest = turns[: x.numel()].scatter_reduce(0, positions.flatten(), turns[x.numel() :], "amax")
    return torch.cat([x.flatten(), values.flatten()])[latest].reshape(x.shape)


def interpolate(x: torch.Tensor, **options: Any) -> Any:
    """The language finds the places of its samples in f32, as PyTorch does for all but float64."""
    return F.interpolate(x.float(), **options).double()


def grad(outputs: list[torch.Tensor], inputs: list[torch.Tensor], given: list[torch.Tensor], **_: bool) -> Any:
    total = sum(x.sum() * 0 for x in inputs) + sum(
        (y * dy.detach()).sum() for y, dy in zip(outputs, given, strict=True)
    )
    return torch.autograd.grad(total, inputs)  # type: ignore[arg-type]


SCOPE: dict[str, Any] = {name: function for name, function in (vars(torch) | vars(F)).items() if name[0] != "_"}
SCOPE |= {name: with_type_last(getattr(torch, name)) for name in ("zeros", "ones", "full", "eye")}
SCOPE |= {name: with_numbers(getattr(torch, name)) for name in ("maximum", "minimum")}
SCOPE |= {name: name for name in FLOATS} | TYPES | {"empty": SCOPE["zeros"], "torch": torch, "F": F}
SCOPE |= {"range": range, "min": min, "max": max, "grad": grad, "rounded": rounded, "grouped_matmul": grouped_matmul}
SCOPE |= {"sort": partial(torch.sort, stable=True), "topk": stable_topk}
SCOPE |= {"written": written, "index_of": numpy.s_, "interpolate": interpolate}
SCOPE["promote"] = lambda x, dtype: x.to(torch.float64 if dtype in FLOATS else dtype)
SCOPE["scatter_reduce"] = lambda *arguments: torch.scatter_reduce(*arguments[:5], include_self=arguments[5])
SCOPE["inverse_unit_lower"] = lambda a: torch.linalg.inv(a.tril(-1) + torch.eye(a.shape[-1]))


def python_text(program: Program) -> str:
    lines = []
    for line in nested(program.nodes):
        line = re.sub(r"^( *)parallel ", r"\1for ", re.sub(r" \{$", ":", line))
        line = re.sub(r"^( *)(\w+): (\w+).*? = (.*)", r"\1\2 = rounded(\4, \3)", line)
        line = line.replace(".to(", ".rounded(").replace(".float()", ".double()").replace(".view(", ".reshape(")
        line = re.sub(r"\.sort\((-1)?\)", ".sort(stable=True, dim=-1)", line)  # ties decide where a gradient goes
        line = re.sub(r"^( *)(\w+)(\[.*\]) \+= (.*)", r"\1\2\3 = \2\3 + (\4)", line)
        line = re.sub(r"^( *)(\w+)(\[.*\]) = (.*)", r"\1\2 = written(\2, index_of\3, \4)", line)
        lines += [] if line.strip() == "}" else [line]
    return "\n".join(lines)


def reference_values(reference: str, program: Program, shown: list[Value]) -> list[torch.Tensor]:
    """At the first sizes of the sweep. The values come flat, and an inout's is the one that it starts with."""
    first = {node.values[0] for node in program.nodes if node.role in ("input", "inout")}
    copies = [(Value(f"shown_{x}", x.dtype, x.shape), x) for x in shown]
    nodes = [Node((copy,), f"{copy} = {x}", "output") for copy, x in copies if x in first] + list(program.nodes)
    nodes += [Node((copy,), f"{copy} = {x}", "output") for copy, x in copies if x not in first]
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "random.pto")
        path.write_text(replace(program, nodes=tuple(replace(n, stage=0) for n in nodes), staged=False).text())
        done = subprocess.run([reference, path], capture_output=True, text=True, timeout=TIMEOUT_SECONDS, check=True)
    text = done.stdout.replace("?", "nan")
    rows = {name: row for name, *row in map(str.split, text.splitlines())}
    return [torch.tensor(list(map(float, rows[f"{copy}:"]))) for copy, _ in copies]


def differs(got: torch.Tensor, wanted: torch.Tensor) -> torch.Tensor:
    """Both may round a cast, or settle a tie, after sums in another order. So a few elements may be further off."""
    wanted = wanted.flatten()
    return (~torch.isclose(got, wanted, 1e-4, 1e-4) & wanted.isfinite()).double().mean() > 0.001


def with_pytorchs_verdict(reference: str, program: Program, outcome: Outcome) -> Outcome:
    values = {value.name: value for node in program.nodes for value in node.values}
    call = next(node for node in program.nodes if "grad(" in node.statement)
    results = [values[name] for name in NAME.findall(call.statement.partition("grad(")[2].partition("]")[0])]
    inputs = [node.values[0] for node in program.nodes if node.role in ("input", "inout")]
    if any(x.dtype not in FLOATS | TYPES for x in inputs):
        return replace(outcome, agrees_with_pytorch=False)
    shown = list(dict.fromkeys([*inputs, *results, *call.values]))
    got = dict(zip(shown, reference_values(reference, program, shown), strict=True))
    scope: dict[str, Any] = SCOPE | {dim.name: dim.sweep[0] if dim.sweep else dim.least for dim in program.dims}
    try:
        for x in (node.values[0] for node in program.nodes if node.role):
            shape = eval(listed(x.shape), scope)
            given = got[x].reshape(shape) if x in inputs else torch.zeros(shape)
            scope[x.name] = given.requires_grad_() if x.is_float else given.to(TYPES[x.dtype])
        exec(python_text(program), scope)
        runs_alike = not any(differs(got[y], scope[y.name]) for y in results)
    except Exception:
        runs_alike = False
    for gradient in call.values if runs_alike else ():
        if differs(got[gradient], scope[gradient.name]):
            return Outcome("disagreement", f"the reference's {gradient} is not PyTorch's")
    return replace(outcome, agrees_with_pytorch=runs_alike)
