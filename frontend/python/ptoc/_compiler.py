"""From a module or a function to a kernel that is called like it."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch
from torch.utils import _pytree as pytree

from ._capture import Capture, capture
from ._command import build
from ._errors import Error
from ._kernel import Kernel
from ._program import Constant, Program, write_program


class CompiledModel(Kernel):
    """It reads the model's own parameters, and so follows changes that are made to them in place."""

    def __init__(self, path: Path, captured: Capture, program: Program, examples: tuple[Any, ...]) -> None:
        super().__init__(path)
        self.source = program.text
        self._program, self._signature = program, captured.signature
        self._structures = pytree.tree_structure(examples), captured.exported.call_spec.out_spec
        self._passed = [argument for argument in self._inputs if argument.name not in program.weights]

    @property
    def _weights(self) -> Mapping[str, torch.Tensor]:
        return self._program.weights

    def __call__(self, *arguments: Any, **keywords: Any) -> Any:
        try:
            bound = self._signature.bind(*arguments, **keywords)
        except TypeError as error:
            raise Error(str(error)) from None
        leaves, structure = pytree.tree_flatten(bound.args)
        if bound.kwargs or structure != self._structures[0]:
            raise Error("the arguments are not those that the model was compiled with")
        given = {}
        for leaf, place in zip(leaves, self._program.inputs, strict=True):
            if not isinstance(place, Constant):
                given[place] = leaf
            elif isinstance(leaf, torch.Tensor) or leaf != place.value:
                raise Error(f"the model was compiled for the argument {place.value!r}, not {leaf!r}")
        outputs = iter(self._run(given, {}))
        results = [place.value if isinstance(place, Constant) else next(outputs) for place in self._program.outputs]
        return pytree.tree_unflatten(results, self._structures[1])


def as_arguments(example_inputs: Any) -> tuple[Any, ...]:
    return (example_inputs,) if isinstance(example_inputs, torch.Tensor) else tuple(example_inputs)


def export(module_or_function: Any, example_inputs: Any, dynamic_shapes: Any = None) -> str:
    """The model as a .pto program. `dynamic_shapes` is torch.export's."""
    examples = as_arguments(example_inputs)
    captured = capture(module_or_function, examples, dynamic_shapes, finds_assumed=True)
    return write_program(captured, pytree.tree_leaves(examples), marks_assumed=True, settled={}).text


def compile(
    module_or_function: Any, example_inputs: Any, fuse: bool = False, target: str = "auto", dynamic_shapes: Any = None
) -> CompiledModel:
    """Compiles all of the model, or raises `ptoc.Error`. The target "auto" is "npu" for inputs that are on one."""
    if target not in ("auto", "npu", "sim"):
        raise Error(f'the target must be "auto", "npu" or "sim", not {target!r}')
    examples = as_arguments(example_inputs)
    leaves = pytree.tree_leaves(examples)
    captured = capture(module_or_function, examples, dynamic_shapes, finds_assumed=False)
    program = write_program(captured, leaves, marks_assumed=False, settled={})
    npus = [leaf.device for leaf in leaves if isinstance(leaf, torch.Tensor) and leaf.device.type == "npu"]
    options = ["--target", ("npu" if npus else "sim") if target == "auto" else target, *["--fuse"] * bool(fuse)]
    device_name = torch.get_device_module(npus[0]).get_device_name(npus[0]) if npus else ""
    return CompiledModel(build(program.text, options, device_name), captured, program, examples)
