"""PyTorch's OpInfo samples, as functions of tensors alone."""

import random
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch.testing._internal import common_methods_invocations as database
from torch.utils import _pytree as pytree

# The database seeds its random operators from inside, which no tracer takes. Whole calls are seeded instead.
vars(database)["wrapper_set_seed"] = lambda operator, *arguments, **keywords: operator(*arguments, **keywords)
OPERATORS: dict[str, Any] = {each.full_name: each for each in database.op_db}


@dataclass
class Sample:
    operator: str
    number: int  # in the order of the database
    function: Callable[..., Any]
    tensors: list[torch.Tensor]
    description: str


def as_sample(operator: Any, number: int, given: Any) -> Sample:
    leaves, structure = pytree.tree_flatten(
        ((given.input, *given.args), given.kwargs), is_leaf=lambda each: isinstance(each, torch.Size)
    )
    places = [at for at, leaf in enumerate(leaves) if torch.is_tensor(leaf)]
    constants = [None if torch.is_tensor(leaf) else leaf for leaf in leaves]
    call = operator.op

    def function(*tensors: torch.Tensor) -> Any:
        filled = list(constants)
        for at, tensor in zip(places, tensors, strict=True):
            filled[at] = tensor
        arguments, keywords = pytree.tree_unflatten(filled, structure)
        return call(*arguments, **keywords)

    shown = pytree.tree_map_only(torch.Tensor, lambda x: f"{str(x.dtype)[6:]}{[*x.shape]}", leaves)
    description = str(pytree.tree_unflatten(shown, structure)).replace("'", "")
    return Sample(operator.full_name, number, function, [leaves[at] for at in places], description)


def samples_of(name: str, dtype: torch.dtype, seed: int) -> list[Sample]:
    """Shuffled, so that the first few stand for all. The values are the database's own, which it seeds."""
    operator = OPERATORS[name]
    if dtype not in operator.supported_dtypes("cpu"):
        return []
    torch.manual_seed(seed)
    samples = [as_sample(operator, *each) for each in enumerate(operator.sample_inputs("cpu", dtype))]
    random.Random(seed).shuffle(samples)
    return samples


def together(samples: Sequence[Sample]) -> Callable[..., list[Any]]:
    """One function for many samples, since a trace and a build cost more than an operator does."""
    functions = [sample.function for sample in samples]
    return lambda *groups: [function(*group) for function, group in zip(functions, groups, strict=True)]
