"""What `ptoc model.py` runs: imports the model of a Python file, or compares a kernel with it in float64."""

import argparse
import copy
import inspect
import json
import re
import runpy
import sys
import traceback
from contextlib import nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from torch.export import Dim
from torch.overrides import TorchFunctionMode
from torch.utils import _pytree as pytree

from ptoc._capture import Axes, Capture, capture, capture_facts, describe_inputs
from ptoc._errors import Error
from ptoc._program import Program, write_program
from ptoc._quantised import QUANTISED
from ptoc._ranges import narrow_ranges, resized
from ptoc._skipping import is_skipped, large_parameters_on_meta
from ptoc._state import State
from ptoc._tensors import DTYPES, write_weights
from ptoc._trace import Trace

USUAL_SIZE = 64
LEAST_FOR_NORM = 256
WITHOUT_FLOAT64 = {name.partition("::")[2] for name in QUANTISED}
Places = list[tuple[int, int]]


@dataclass
class Subject:
    model: Any
    inputs: tuple[Any, ...]
    captured: Capture
    program: Program


def read_type(text: str) -> tuple[torch.dtype, list[str]]:
    form = re.fullmatch(r"\s*(\w+)\s*\[\s*((?:(?:[1-9]\d*|[A-Za-z_]\w*)\s*,?\s*)*)\]\s*", text, re.ASCII)
    if not form or form[1] not in DTYPES:
        raise Error(f"--input takes a type such as f16[M, 512], with one of {', '.join(DTYPES)}; not '{text}'")
    return DTYPES[form[1]], re.findall(r"\w+", form[2])


def typed_inputs(types: list[str], sizes: dict[str, int]) -> tuple[list[torch.Tensor], dict[str, Places]]:
    """Integers are drawn from 0 and 1, which suits indices and masks alike."""
    inputs, dims = [], dict[str, Places]()
    for leaf, (dtype, extents) in enumerate(map(read_type, types)):
        for axis, extent in enumerate(extents):
            if not extent.isdigit():
                dims.setdefault(extent, []).append((leaf, axis))
        shape = [int(extent) if extent.isdigit() else sizes.get(extent, USUAL_SIZE) for extent in extents]
        inputs.append((torch.randn(shape) if dtype.is_floating_point else torch.randint(2, shape)).to(dtype))
    return inputs, dims


def load_model(path: str, name: str, has_types: bool) -> tuple[Any, list[Any]]:
    sys.path.insert(0, str(Path(path).absolute().parent))
    torch.manual_seed(0)
    names = runpy.run_path(path, run_name=Path(path).stem)
    if name not in names:
        raise Error(f"it defines no {name}; name a module or a function with --module")
    if not has_types and "get_inputs" not in names:
        raise Error("it defines no get_inputs(); give the type of each argument with --input")
    model = names[name]
    if inspect.isclass(model):
        model = model(*names.get("get_init_inputs", list)())
    return model.eval() if isinstance(model, torch.nn.Module) else model, [] if has_types else names["get_inputs"]()


def prepare(arguments: argparse.Namespace, skips_weights: bool = False) -> Subject:
    with large_parameters_on_meta() if skips_weights else nullcontext():
        model, inputs = load_model(arguments.model, arguments.module, bool(arguments.input))
    fixed = {name: int(size) for name, size in (each.split("=") for each in arguments.define)}
    ranges = {name: [*map(int, span.split(".."))] for name, span in (each.split("=") for each in arguments.range)}

    def export(leaves: list[Any], asked: dict[tuple[int, int], Any], settled: dict[str, int]) -> Subject:
        shapes = [{axis: dim for (at, axis), dim in asked.items() if at == leaf} or None for leaf in range(len(leaves))]
        examples = pytree.tree_unflatten(leaves, structure)
        signature = inspect.signature(model.forward if isinstance(model, torch.nn.Module) else model)
        by_name = signature.bind(*pytree.tree_unflatten(shapes, structure)).arguments
        described = describe_inputs(model, examples, by_name)
        if arguments.input:
            captured = capture(model, examples, *described, Axes.ASKED)
        else:
            captured = capture_facts(model, examples, *described)
        narrow_ranges(captured, model, examples)
        return Subject(model, examples, captured, write_program(captured, leaves, None if arguments.input else settled))

    dims: dict[str, Places] = {}
    if arguments.input:
        inputs, dims = typed_inputs(arguments.input, fixed)
    leaves, structure = pytree.tree_flatten(tuple(inputs))
    if not arguments.input:
        subject = export(leaves, {}, {})
        if not fixed and not ranges:
            return subject
        dims = {name: dim.axes for name, dim in subject.program.dims.items()}
    for name in (fixed.keys() | ranges.keys()) - dims.keys():
        raise Error(f"it has no dim '{name}' (its dims: {', '.join(dims) or 'none'})")

    asked: dict[Any, Any] = {}
    for name, axes in dims.items():
        low, high = ranges.get(name, (1, None))
        is_dynamic = name not in fixed and (name in ranges or bool(arguments.input))
        if not low:
            raise Error(f"the range of {name} must start at 1 or more, since PyTorch's traces do not hold at 0")
        if low == high:
            raise Error(f"the range of {name} has one size; set it with -D")
        for leaf, axis in axes:
            size = fixed.get(name, leaves[leaf].shape[axis])
            if is_dynamic:
                size = min(max(size, low, 2), high or size)
                asked[leaf, axis] = asked.get(axes[0]) or Dim(name, min=low, max=high)
            leaves[leaf] = resized(leaves[leaf], axis, size)
    subject = export(leaves, asked, fixed)
    # ptoc applies -D to the text too, so each such dim has to be in it.
    missing = "".join(f"dim {name} = {size}\n" for name, size in fixed.items() if name not in subject.program.dims)
    subject.program.text = subject.program.text.replace("\n\n", f"\n\n{missing}", 1)
    return subject


def prepare_without_weights(arguments: argparse.Namespace) -> Subject:
    """Unless the file needs their values, as when it quantises them."""
    try:
        return prepare(arguments, skips_weights=True)
    except Exception as error:
        if not re.search(r"(?i)\bmeta\b|swap|incompatible tensor type", str(error)):
            raise
    return prepare(arguments)


def widened(value: Any) -> Any:
    """The small floats stay, since nothing is computed in them, and some operators need them."""
    is_widened = isinstance(value, torch.Tensor) and value.is_floating_point() and value.element_size() > 1
    return value.double() if is_widened else value


def narrowed(value: Any) -> Any:
    return value.float() if isinstance(value, torch.Tensor) and value.dtype == torch.float64 else value


class InFloat64(TorchFunctionMode):
    """Whatever types the model names: a cast still rounds, and its result is widened again."""

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        name, kwargs = getattr(func, "__name__", "").partition(".")[0], kwargs or {}
        if name == "view" and isinstance(kwargs.get("dtype", args[-1]), torch.dtype) and args[0].dtype == torch.float64:
            raise Error("it views the bits of a float, so it has no float64 form; validate its --emit program instead")
        if name in WITHOUT_FLOAT64:
            args, kwargs = pytree.tree_map(narrowed, (args, kwargs))
        result = func(*args, **kwargs)
        return widened(result) if isinstance(result, torch.Tensor) else result


def error_of(got: torch.Tensor, wanted: torch.Tensor, rtol: float, atol: float) -> float:
    """As a fraction of the tolerance."""
    got = got.cpu().to(wanted.dtype)
    agrees = (got == wanted) | (got.isnan() & wanted.isnan())
    # Large integers that differ can be the same double.
    distance = (got.double() - wanted.double()).abs().clamp_min(0 if wanted.is_floating_point() else 1)
    got, wanted = got.double(), wanted.double()
    errors = (distance / (atol + rtol * wanted.abs())).nan_to_num(torch.inf, torch.inf)
    worst = float(errors.masked_fill(agrees, 0).max()) if errors.numel() else 0.0
    finite = wanted.isfinite() & got.isfinite()
    if rtol > 0 and wanted.numel() >= LEAST_FOR_NORM and wanted[finite].any():
        worst = max(worst, float((got - wanted)[finite].norm() / wanted[finite].norm()) / rtol)
    return worst


def compare(subject: Subject, path: Path) -> dict[str, Any]:
    tensors = [*subject.program.weights.values(), *filter(torch.is_tensor, pytree.tree_leaves(subject.inputs))]
    if any(each.is_meta for each in tensors):
        raise Error("it is on the meta device, so it has no values to compare with")
    state = State(subject.model)
    trace = Trace(path, subject.captured, subject.program, state)
    original = copy.deepcopy(subject.model)
    wide = pytree.tree_map(widened, copy.deepcopy(subject.inputs))
    with torch.no_grad(), InFloat64():
        wanted = (original._apply(widened) if isinstance(original, torch.nn.Module) else original)(*wide)
    inputs = pytree.tree_map_only(torch.Tensor, torch.clone, pytree.tree_leaves(subject.inputs))
    results = zip(
        subject.program.outputs, trace.run(*trace.bind(inputs, state)), pytree.tree_leaves(wanted), strict=True
    )
    updates = zip(subject.program.inputs, inputs, pytree.tree_leaves(wide), strict=True)
    judged = {entry["name"]: entry for entry in trace.kernel.manifest["tensors"] if entry["role"] != "input"}
    errors = {
        name: error_of(got, exact, judged[name]["rtol"], judged[name]["atol"])
        for name, got, exact in (*results, *updates)
        if isinstance(name, str) and name in judged
    }
    name = max(errors, key=errors.__getitem__, default="")
    worst = errors.get(name, 0.0)
    message = (
        "" if worst <= 1 else f"{name} differs from the original model in float64, by {worst:.3g} times its tolerance"
    )
    return {"passed": worst <= 1, "worst_error": worst if worst < torch.inf else None, "message": message}


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("action", choices=["import", "compare"])
    parser.add_argument("model")
    parser.add_argument("path", type=Path, help="the program to write, or the kernel to compare")
    parser.add_argument("--module", default="Model")
    parser.add_argument("--input", action="append", default=[])
    parser.add_argument("--range", action="append", default=[])
    parser.add_argument("-D", dest="define", action="append", default=[])
    parser.add_argument("--skip-weights", action="store_true")
    arguments = parser.parse_args()
    try:
        subject = prepare_without_weights(arguments) if arguments.skip_weights else prepare(arguments)
        if arguments.action == "import":
            subject.captured.warn_of_side_effects()
            arguments.path.write_text(subject.program.text, encoding="utf-8")
            weights = {name: each for name, each in subject.program.weights.items() if not each.is_meta}
            if arguments.skip_weights:
                weights = {name: each for name, each in weights.items() if not is_skipped(each)}
            write_weights(arguments.path.with_suffix(".safetensors"), weights)
        else:
            arguments.path.with_suffix(".json").write_text(json.dumps(compare(subject, arguments.path)))
    except Error as error:
        sys.exit(str(error))
    except Exception as error:
        frames = traceback.extract_tb(error.__traceback__)
        own = [frame for frame in frames if frame.filename == arguments.model]
        sys.exit("".join([*traceback.format_exception_only(error), *traceback.format_list(own)]).strip())


if __name__ == "__main__":
    main()
