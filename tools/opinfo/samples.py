"""PyTorch's OpInfo samples, as functions of tensors alone."""

import random
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from ptoc._tensors import DTYPES
from torch.testing._internal import common_methods_invocations as database
from torch.utils import _pytree as pytree

# The database seeds its random operators from inside, which no tracer takes. Whole calls are seeded instead.
vars(database)["wrapper_set_seed"] = lambda operator, *arguments, **keywords: operator(*arguments, **keywords)
OPERATORS: dict[str, Any] = {each.full_name: each for each in database.op_db}


@dataclass
class Sample:
    operator: str
    type: str
    number: int  # in the order of the database
    function: Callable[..., Any]
    tensors: list[torch.Tensor]
    description: str

    @property
    def file(self) -> str:
        """Where its function claims to be written, so that ptoc's refusals name the sample."""
        return self.function.__code__.co_filename


class Code(str):
    __repr__ = str.__str__


def as_sample(operator: Any, type_name: str, number: int, given: Any) -> Sample:
    """The call is written out, since torch.compile is slow to trace code that rebuilds the arguments."""
    leaves, structure = pytree.tree_flatten(
        ((given.input, *given.args), given.kwargs), is_leaf=lambda each: isinstance(each, torch.Size)
    )
    names = [Code(f"x{at}") for at in range(len(leaves))]
    tensors = {name: leaf for name, leaf in zip(names, leaves, strict=True) if torch.is_tensor(leaf)}
    constants = {name: leaf for name, leaf in zip(names, leaves, strict=True) if name not in tensors}
    arguments, keywords = pytree.tree_unflatten(names, structure)
    source = f"lambda call, {', '.join(constants)}: lambda {', '.join(tensors)}: call(*{arguments}, **{keywords})"
    function = eval(compile(source, f"{type_name}_{number}.py", "eval"))(operator.op, *constants.values())

    shown = pytree.tree_map_only(torch.Tensor, lambda x: Code(f"{str(x.dtype)[6:]}{[*x.shape]}"), leaves)
    description = str(pytree.tree_unflatten(shown, structure))
    return Sample(operator.full_name, type_name, number, function, [*tensors.values()], description)


def as_view(tensor: torch.Tensor, choices: random.Random) -> torch.Tensor:
    """The same values, with the axes in any order in memory, and gaps between some rows."""
    if tensor.layout != torch.strided or not tensor.is_contiguous():
        return tensor
    strides, stride = [0] * tensor.ndim, choices.choice([1, 1, 2])
    for axis in choices.sample(range(tensor.ndim), tensor.ndim):
        strides[axis], stride = stride, stride * max(tensor.shape[axis], 1) + choices.choice([0, 3])
    return tensor.new_ones(stride).as_strided(tensor.shape, strides).copy_(tensor)


def samples_of(name: str, type_name: str, seed: int, is_strided: bool = False) -> list[Sample]:
    """Shuffled, so that the first few stand for all. The values are the database's own, which it seeds."""
    operator, dtype = OPERATORS[name], DTYPES[type_name]
    if dtype not in operator.supported_dtypes("cpu"):
        return []
    torch.manual_seed(seed)
    samples = [as_sample(operator, type_name, *each) for each in enumerate(operator.sample_inputs("cpu", dtype))]
    choices = random.Random(f"{seed} {type_name}")
    choices.shuffle(samples)
    for sample in samples if is_strided else ():
        sample.tensors = [as_view(tensor, choices) for tensor in sample.tensors]
    return samples


def together(samples: Sequence[Sample]) -> Callable[..., list[Any]]:
    """One function for many samples, since a trace and a build cost more than an operator does."""
    functions = [sample.function for sample in samples]
    return lambda *groups: [function(*group) for function, group in zip(functions, groups, strict=True)]
