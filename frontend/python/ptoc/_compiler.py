"""From a module or a function to a program, or to a kernel that is called like it."""

import os
from collections.abc import Mapping
from typing import Any

import torch
from torch.utils import _pytree as pytree

from ._capture import capture_facts, describe_inputs
from ._declaration import Declaration
from ._errors import Error
from ._model import CompiledModel
from ._options import Options
from ._program import write_program
from ._ranges import narrow_ranges
from ._training import TrainableModel


def as_arguments(example_inputs: Any) -> tuple[Any, ...]:
    try:
        return (example_inputs,) if isinstance(example_inputs, torch.Tensor) else tuple(example_inputs)
    except TypeError:
        raise Error(f"the example inputs must be a tensor or a tuple, not {type(example_inputs).__name__}") from None


def export(module_or_function: Any, example_inputs: Any, dynamic_shapes: Any = None) -> str:
    """The model as a .pto program. `dynamic_shapes` is torch.export's."""
    model, examples = module_or_function, as_arguments(example_inputs)
    captured = capture_facts(model, examples, *describe_inputs(model, examples, dynamic_shapes))
    captured.warn_of_side_effects()
    narrow_ranges(captured, model, examples)
    return write_program(captured, pytree.tree_leaves(examples), settled={}).text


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
    if not isinstance(kwargs, Mapping | None):
        raise Error(f"kwargs must be a dict, not {type(kwargs).__name__}")
    if grad and (batch_invariant or nz_weights):
        raise Error(f"grad=True does not go with {'nz_weights' if nz_weights else 'batch_invariant'}")
    arguments, keywords = as_arguments(example_inputs), kwargs or {}
    declared = Declaration(module_or_function, arguments, keywords, dynamic_shapes)
    leaves = declared.leaves_of(arguments, keywords)
    if grad:
        return TrainableModel(module_or_function, declared, leaves, vars(options))
    return CompiledModel(declared, leaves, options, nz_weights)
