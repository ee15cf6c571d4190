"""From a module or a function to a program, or to a kernel that is called like it."""

import os
from collections.abc import Mapping
from typing import Any

import torch

from ._capture import HOST, Capture, capture_facts
from ._declaration import Declaration
from ._errors import Error
from ._model import CompiledModel
from ._objects import Growth, Held, Subject
from ._options import Options
from ._program import write_program
from ._ranges import narrow_ranges
from ._training import TrainableModel


def as_arguments(example_inputs: Any) -> tuple[Any, ...]:
    try:
        return (example_inputs,) if isinstance(example_inputs, torch.Tensor) else tuple(example_inputs)
    except TypeError:
        raise Error(f"the example inputs must be a tensor or a tuple, not {type(example_inputs).__name__}") from None


def declare(model: Any, example_inputs: Any, kwargs: Any, dynamic_shapes: Any, takes_objects: bool = True) -> Any:
    """The declaration, and the example's leaves and objects."""
    if not isinstance(kwargs, Mapping | None):
        raise Error(f"kwargs must be a dict, not {type(kwargs).__name__}")
    arguments, keywords = as_arguments(example_inputs), kwargs or {}
    declared = Declaration(model, arguments, keywords, dynamic_shapes, takes_objects)
    return declared, *declared.split(arguments, keywords)


def export(
    module_or_function: Any, example_inputs: Any, dynamic_shapes: Any = None, *, kwargs: Mapping[str, Any] | None = None
) -> str:
    """The model as a .pto program. `dynamic_shapes` is torch.export's, and `kwargs` are as for `compile`."""
    declared, leaves, roots = declare(module_or_function, example_inputs, kwargs, dynamic_shapes)

    def trace(subject: Subject) -> Capture:
        return capture_facts(subject.model, subject.arguments, subject.names, subject.asked)

    captured, subject = declared.capture(leaves, Held(roots, HOST) if roots else None, Growth(), trace)
    captured.warn_of_side_effects()
    narrow_ranges(captured, subject.model, subject.arguments)
    return write_program(captured, subject.leaves, settled={}).text


def compile(
    module_or_function: Any,
    example_inputs: Any,
    fuse: bool = False,
    target: str = "auto",
    dynamic_shapes: Any = None,
    batch_invariant: bool = False,
    *,
    kwargs: Mapping[str, Any] | None = None,
    grad: bool = False,
    nz_weights: bool = False,
    compose: str = "stream",
    chip: str | os.PathLike[str] | None = None,
) -> Any:
    """Compiles all of the model, or raises `ptoc.Error`. The target "auto" is "npu" for inputs that are on one.

    `kwargs` are the example's keyword arguments. With `grad`, the backward pass is compiled too.
    With `nz_weights`, the weights that only matmuls read are copied once into the cube's own layout.
    With `compose="single"` a call is one launch. `chip` is the name of one, or the path of its description.
    """
    options = Options(fuse, target, batch_invariant, compose, chip)
    if grad and (batch_invariant or nz_weights):
        raise Error(f"grad=True does not go with {'nz_weights' if nz_weights else 'batch_invariant'}")
    declared, leaves, roots = declare(module_or_function, example_inputs, kwargs, dynamic_shapes, not grad)
    if grad:
        return TrainableModel(module_or_function, declared, leaves, vars(options))
    return CompiledModel(declared, leaves, roots, options, nz_weights)
