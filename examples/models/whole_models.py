"""Compiles small Transformers models as they come, and compares them with PyTorch."""

import argparse
import copy
import itertools
import time
from typing import Any

import ptoc
import torch
import transformers
from families import MAIN, Family

TYPES = {"f32": torch.float32, "bf16": torch.bfloat16}


def converted(inputs: dict[str, Any], dtype: torch.dtype) -> dict[str, Any]:
    return {name: x.to(dtype) if torch.is_tensor(x) and x.is_floating_point() else x for name, x in inputs.items()}


def distance(got: torch.Tensor, wanted: torch.Tensor) -> float:
    assert got.shape == wanted.shape, f"a result has the shape {got.shape}, not {wanted.shape}"
    return float((got.float() - wanted).norm() / wanted.norm())


@torch.no_grad()
def check(family: Family, dtype: torch.dtype, fuse: bool) -> str:
    torch.manual_seed(0)
    model, inputs = family.model().to(dtype), converted(family.inputs(), dtype)
    model.config.use_cache = False
    exact = copy.deepcopy(model).float()(**converted(inputs, torch.float32))[0]
    got = ptoc.compile(model, (), kwargs=inputs, fuse=fuse)(**inputs)[0]
    error, allowed = distance(got, exact), max(1e-5, 2 * distance(model(**inputs)[0], exact))
    assert error <= allowed, f"the relative error is {error:.1e}, where {allowed:.1e} is allowed"
    return f"{error:.1e}"


def main() -> int:
    parser = argparse.ArgumentParser(prog="tools/dev families", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="FAMILY", help=f"any of {', '.join(MAIN)}; all by default")
    options = parser.parse_args()
    if unknown := set(options.names) - set(MAIN):
        parser.error(f"there is no family {', '.join(sorted(unknown))}")
    transformers.logging.set_verbosity_error()
    failures = 0
    for name, dtype, fuse in itertools.product(options.names or MAIN, TYPES, (False, True)):
        start = time.monotonic()
        try:
            is_right, verdict = True, check(MAIN[name], TYPES[dtype], fuse)
        except (ptoc.Error, AssertionError) as error:
            is_right, verdict = False, str(error)
        failures += not is_right
        case, seconds = f"{name} {dtype}{' fused' * fuse}", time.monotonic() - start
        print(f"{'ok    ' if is_right else 'FAILED'} {case}: {verdict} ({seconds:.0f} s)", flush=True)
    return 1 if failures else 0


if __name__ == "__main__":
    raise SystemExit(main())
