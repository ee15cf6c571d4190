"""Compiles small Transformers models as they come, and compares their results and caches with PyTorch's."""

import argparse
import copy
import itertools
import time
import warnings
from collections.abc import Callable, Iterator
from typing import Any

import ptoc
import torch
from families import MAIN, OTHERS, Family, Inputs, library

TYPES = {"f32": torch.float32, "bf16": torch.bfloat16}
STEPS, CAPACITY = 3, 24
Prepare = Callable[[Any, Inputs], Callable[..., Any]]  # from a model and an example to what is called in its place


def tensors_in(value: Any) -> Iterator[torch.Tensor]:
    """In a result, its cache included."""
    if torch.is_tensor(value):
        yield from [value.clone()] if value.is_floating_point() and value.numel() else []
    elif isinstance(value, dict | list | tuple):
        for item in value.values() if isinstance(value, dict) else value:
            yield from tensors_in(item)
    elif "cache" in type(value).__module__:
        yield from tensors_in(dict(sorted(vars(value).items())))


def next_inputs(model: Any, inputs: Inputs, cache: Any, step: int) -> Inputs:
    tokens = torch.tensor([[5 + step], [40 - step]])
    if "decoder_input_ids" in inputs:
        return inputs | {"decoder_input_ids": tokens, "cache": cache}
    if model.config.model_type.startswith("mamba"):  # whose mask covers only the new tokens
        return {"input_ids": tokens, "cache": cache}
    mask = torch.nn.functional.pad(inputs["attention_mask"], (0, 1), value=1)
    return {"input_ids": tokens, "attention_mask": mask, "cache": cache}


def results(model: Any, inputs: Inputs, prepare: Prepare, is_static: bool) -> list[torch.Tensor]:
    """Of the default call, and then of some decode steps if the model generates text."""
    inputs = {name: x.to(model.dtype) if x.is_floating_point() else x for name, x in inputs.items()}
    if is_static:
        inputs["cache"] = library.StaticCache(model.config, max_cache_len=CAPACITY)
    result = prepare(model, inputs)(**inputs)
    found, decode = [*tensors_in(result)], None
    for step in range(STEPS if model.can_generate() else 0):
        inputs = next_inputs(model, inputs, result.cache, step)
        decode = decode or prepare(model, inputs)
        result = decode(**inputs)
        found += tensors_in(result)
    return found


def distance(got: torch.Tensor, wanted: torch.Tensor) -> float:
    assert got.shape == wanted.shape, f"a result has the shape {got.shape}, not {wanted.shape}"
    return float((got.float() - wanted).norm() / wanted.norm().clamp_min(1e-30))


@torch.no_grad()
def check(family: Family, dtype: torch.dtype, fuse: bool, options: argparse.Namespace) -> str:
    """Each tensor is compared with PyTorch's in f32. In bf16 it may be twice as far off as PyTorch's own worst."""

    def compiled(model: Any, example: Inputs) -> Any:
        if options.torch_compile:
            return torch.compile(model, backend="ptoc", fullgraph=True, options={"fuse": fuse})
        shapes = {"attention_mask": {1: torch.export.Dim("seen", max=CAPACITY)}}
        is_decoding = example.get("input_ids", torch.empty(0)).shape[-1] == 1 and "attention_mask" in example
        return ptoc.compile(model, (), kwargs=example, fuse=fuse, dynamic_shapes=shapes if is_decoding else None)

    torch.manual_seed(0)
    torch.compiler.reset()
    model, inputs = family.model().to(dtype), family.inputs()
    exact = results(copy.deepcopy(model).float(), inputs, lambda model, _: model, options.static)
    errors = []
    for prepare in compiled, lambda model, _: model:
        found = results(model, inputs, prepare, options.static)
        assert len(found) == len(exact), f"it gives {len(found)} tensors, not {len(exact)}"
        errors.append(float(torch.tensor([*map(distance, found, exact)]).max()))
    allowed = max(2e-5, 2 * errors[1])
    assert errors[0] <= allowed, f"the relative error is {errors[0]:.1e}, where {allowed:.1e} is allowed"
    return f"the largest relative error in {len(exact)} tensors is {errors[0]:.1e}"


def main() -> int:
    families = MAIN | OTHERS
    parser = argparse.ArgumentParser(prog="tools/dev families", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="FAMILY", help=f"by default {', '.join(MAIN)}")
    parser.add_argument("--others", action="store_true", help=f"take {', '.join(OTHERS)} instead")
    parser.add_argument("--quick", action="store_true", help="only in f32 without fusion, and in bf16 with it")
    parser.add_argument("--static", action="store_true", help="give a StaticCache to the families that take one")
    parser.add_argument("--torch-compile", action="store_true", help="go through torch.compile, not ptoc.compile")
    options = parser.parse_args()
    if unknown := set(options.names) - set(families):
        parser.error(f"there is no family {', '.join(sorted(unknown))}")
    names = options.names or [*(OTHERS if options.others else MAIN)]
    names = [name for name in names if not options.static or families[name].takes_static_cache()]
    modes = [("f32", False), ("bf16", True)] if options.quick else [*itertools.product(TYPES, (False, True))]
    library.logging.set_verbosity_error()
    warnings.filterwarnings("error", "ptoc (leaves|compiles)")
    failures = 0
    for name, (dtype, fuse) in itertools.product(names, modes):
        start = time.monotonic()
        try:
            is_right, verdict = True, check(families[name], TYPES[dtype], fuse, options)
        except (ptoc.Error, AssertionError, torch._dynamo.exc.TorchDynamoException, UserWarning) as error:
            is_right, verdict = False, str(error)
        failures += not is_right
        case, seconds = f"{name} {dtype}{' fused' * fuse}", time.monotonic() - start
        print(f"{'ok    ' if is_right else 'FAILED'} {case}: {verdict} ({seconds:.0f} s)", flush=True)
    return 1 if failures else 0


if __name__ == "__main__":
    raise SystemExit(main())
