"""Runs the samples of one operator in one type through ptoc."""

import math
import re
import warnings
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any
from unittest import mock

import ptoc
import torch
from judge import difference, is_unstable_sort, specified_part, worst_error
from samples import OPERATORS, Sample, together
from torch.utils import _pytree as pytree

ENTRIES = ("compile", "backend", "gradients", "dynamic")
BATCH = 32
NEIGHBOURS = 4
FAILURES = ("wrong", "raised")


@dataclass
class Verdict:
    """`kind` is one of FAILURES, or "right", "refused" by ptoc.Error, "left" to PyTorch in part and right,
    or "pytorch" where torch.compile is as wrong without ptoc."""

    entry: str
    sample: Sample
    kind: str
    detail: str = ""


def copy_of(tensor: torch.Tensor, is_wide: bool, needs_gradient: bool) -> torch.Tensor:
    """It keeps the strides and the memory around it, which as_strided can see."""
    is_float = tensor.is_floating_point()
    dtype = torch.float64 if is_wide and is_float else tensor.dtype
    if tensor.layout == torch.strided and not tensor.is_conj() and not tensor.is_neg():
        memory = tensor.new_empty(0).set_(tensor.untyped_storage()).to(dtype, copy=True)
        copy = memory.as_strided(tensor.shape, tensor.stride(), tensor.storage_offset()).detach()
    else:
        copy = tensor.detach().to(dtype, copy=True)
    return copy.requires_grad_(needs_gradient and is_float and getattr(tensor, "is_differentiable", True))


def gradients_of(result: Any, inputs: Sequence[torch.Tensor]) -> list[Any]:
    outputs = [each for each in pytree.tree_leaves(result) if torch.is_tensor(each) and each.requires_grad]
    sources = [each for each in inputs if each.requires_grad]
    if not outputs or not sources:
        return []
    # Multiples of a quarter, which every type holds exactly.
    generator = torch.Generator().manual_seed(0)
    seeds = [(torch.randint(-4, 5, each.shape, generator=generator) / 4).to(each.dtype) for each in outputs]
    return list(torch.autograd.grad(outputs, sources, seeds, retain_graph=True, materialize_grads=True))


def run(function: Callable[..., Any], samples: Sequence[Sample], entry: str, is_wide: bool = False) -> list[Any]:
    """For each sample: its result, its inputs afterwards, and any gradients."""
    has_gradients = entry == "gradients"
    groups = [[copy_of(each, is_wide, has_gradients) for each in sample.tensors] for sample in samples]
    torch.manual_seed(0)
    results = function(*groups)
    return [
        (specified_part(sample, result), group, gradients_of(result, group) if has_gradients else [])
        for sample, result, group in zip(samples, results, groups, strict=True)
    ]


def is_valid(sample: Sample, entry: str) -> bool:
    """Whether eager PyTorch has a result, and for that entry a gradient."""
    try:
        ((_, _, gradients),) = run(together([sample]), [sample], entry)
    except Exception:
        return False
    return entry != "gradients" or bool(gradients)


def is_differentiable(sample: Sample) -> bool:
    """Class weights and running statistics have no gradient, so tensors are left out from the last until one exists."""
    picks_any = sample.operator in ("topk", "msort", "mode", "kthvalue") or is_unstable_sort(sample)
    if picks_any and sample.tensors[0].unique().numel() < sample.tensors[0].numel():
        return False  # the gradient goes to whichever of equal elements was taken
    for tensor in reversed(sample.tensors):
        if is_valid(sample, "gradients"):
            return True
        vars(tensor)["is_differentiable"] = False
    return False


def in_float64(sample: Sample, entry: str) -> Any:
    try:
        return run(together([sample]), [sample], entry, is_wide=True)[0]
    except Exception:
        return None


def nudged(sample: Sample, seed: int) -> Sample:
    """With each float moved by about one rounding step."""
    generator, tensors = torch.Generator().manual_seed(seed), []
    for tensor in sample.tensors:
        tensors.append(copy_of(tensor, False, False))
        vars(tensors[-1]).update(vars(tensor))
        if tensor.is_floating_point() and tensor.is_contiguous():
            tensors[-1] *= 1 + torch.finfo(tensor.dtype).eps * torch.randn(tensor.shape, generator=generator)
    return replace(sample, tensors=tensors)


def gradient_noise(sample: Sample) -> list[float]:
    """For each gradient, eager's own worst error at the sample and at a few beside it."""
    errors = []
    for each in [sample, *(nudged(sample, seed) for seed in range(NEIGHBOURS))]:
        if exact := in_float64(each, "gradients"):
            ((_, _, eager),) = run(together([each]), [each], "gradients")
            errors.append([*map(worst_error, eager, exact[2])])
    return [max(filter(math.isfinite, column), default=0.0) for column in zip(*errors, strict=True)]


def error_beside_float64(sample: Sample, entry: str, got: Any, eager: Any) -> str:
    """Where PyTorch's backward pass cancels, one rounding step in the forward pass moves a 16-bit gradient by many.

    So such a gradient is also right if its worst error is at most twice eager's own.
    """
    exact = in_float64(sample, entry)
    if exact and got[2] and sample.type in ("f16", "bf16"):
        gradients = zip(got[2], eager[2], exact[2], gradient_noise(sample), strict=True)
        got = (
            *got[:2],
            [b if a.dtype == b.dtype and worst_error(a, c) <= 2 * most else a for a, b, c, most in gradients],
        )
    return difference(got, eager, exact)


def through(entry: str, samples: Sequence[Sample], backend: str = "ptoc") -> Callable[..., Any]:
    def call(*groups: list[torch.Tensor]) -> Any:
        if entry in ("compile", "dynamic"):
            axes = [[dict.fromkeys(range(x.ndim), torch.export.Dim.AUTO) for x in group] for group in groups]
            return ptoc.compile(together(samples), groups, dynamic_shapes=[axes] if entry == "dynamic" else None)(
                *groups
            )
        torch._dynamo.reset()
        # In a batch a graph break would leave the other samples untested.
        return torch.compile(together(samples), backend=backend, dynamic=False, fullgraph=len(samples) > 1)(*groups)

    return call


def refusals_in(message: str, entry: str, samples: Sequence[Sample]) -> list[Verdict]:
    reasons = {file: reason for reason, file in re.findall(r"(.* is not supported.*)\n  (\S+):\d+:", message)}
    return [Verdict(entry, sample, "refused", reasons[sample.file]) for sample in samples if sample.file in reasons]


def attempt(entry: str, samples: Sequence[Sample]) -> list[Verdict]:
    """After an error, only the samples that it can be traced to get a verdict."""
    launch = mock.patch.object(ptoc.Kernel, "_launch", autospec=True, side_effect=ptoc.Kernel._launch)
    try:
        with warnings.catch_warnings(record=True) as caught, launch as launched:
            warnings.simplefilter("always")
            results = run(through(entry, samples), samples, entry)
    except Exception as error:
        kind = "refused" if isinstance(error, ptoc.Error) and entry in ("compile", "dynamic") else "raised"
        if len(samples) == 1:
            return [Verdict(entry, samples[0], kind, f"{type(error).__name__}: {error}")]
        return refusals_in(str(error), entry, samples) if kind == "refused" else []
    left = "\n".join(str(each.message) for each in caught if str(each.message).startswith("ptoc leaves"))
    if "a part of the graph" in left and len(samples) > 1:
        return []
    verdicts = []
    for sample, got, eager in zip(samples, results, run(together(samples), samples, entry), strict=True):
        found = difference(got, eager, None) and error_beside_float64(sample, entry, got, eager)
        kind = "wrong" if found else "left" if left or not launched.call_count else "right"
        verdicts.append(Verdict(entry, sample, kind, found or left))
    return verdicts


def is_fault_of_pytorch(verdict: Verdict, samples: Sequence[Sample]) -> bool:
    """Whether torch.compile raises, or gives the same wrong result, with PyTorch's own operators too.

    It takes the whole batch, since a sample's random numbers depend on those that were drawn before it.
    """
    entry, at = verdict.entry, [id(each) for each in samples].index(id(verdict.sample))
    try:
        theirs = run(through(entry, samples, "aot_eager"), samples, entry)[at]
    except Exception:
        return verdict.kind == "raised"
    return (
        verdict.kind == "wrong"
        and bool(difference(theirs, run(together(samples), samples, entry)[at], None))
        and not difference(run(through(entry, samples), samples, entry)[at], theirs, None)
    )


def check_batch(entry: str, samples: Sequence[Sample]) -> Iterator[Verdict]:
    verdicts = attempt(entry, samples)
    for verdict in verdicts:
        if verdict.kind in FAILURES and entry in ("backend", "gradients") and is_fault_of_pytorch(verdict, samples):
            verdict.kind = "pytorch"
        yield verdict
    rest = [sample for sample in samples if all(verdict.sample is not sample for verdict in verdicts)]
    size = max(len(rest) if verdicts else len(rest) // 4, 1)
    for start in range(0, len(rest), size):
        yield from check_batch(entry, rest[start : start + size])


def check_all(entry: str, samples: Sequence[Sample]) -> list[Verdict]:
    return [each for at in range(0, len(samples), BATCH) for each in check_batch(entry, samples[at : at + BATCH])]


def check(samples: Sequence[Sample], entries: Sequence[str]) -> Iterator[Verdict]:
    """ptoc.compile goes first. What it takes and what it refuses then form separate batches for the other entries."""
    first = check_all("compile", [sample for sample in samples if is_valid(sample, "compile")])
    for entry in entries:
        if entry == "compile":
            yield from first
        elif entry != "gradients" or (samples and OPERATORS[samples[0].operator].supports_autograd):
            chosen = [each for each in first if entry != "gradients" or is_differentiable(each.sample)]
            for is_refused in (False,) if entry == "dynamic" else (False, True):
                yield from check_all(entry, [each.sample for each in chosen if (each.kind == "refused") == is_refused])
