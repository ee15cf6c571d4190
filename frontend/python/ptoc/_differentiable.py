"""A model with a compiled backward pass as a `torch.library` operator.

An eager call goes straight to the model. A tracer gets the operator and a second one for its gradients, which runs the
forward pass again.
"""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor
from torch._subclasses.fake_tensor import is_fake
from torch.utils import _pytree as pytree

from ._declaration import Declaration
from ._errors import Error
from ._results import flatten_result
from ._state import State
from ._substitution import substituted

Run = Callable[..., list[Tensor]]


def packed(results: Sequence[Tensor]) -> Any:
    return results[0] if len(results) == 1 else tuple(results) or None


def fake_results(declared: Declaration, tensors: Sequence[Tensor]) -> list[Tensor]:
    state = State(declared.model)
    fakes = {id(each): torch.empty(each.shape, dtype=each.dtype, device=each.device) for each in state.mentions}
    with substituted(state.modules(), fakes):
        result = declared.model(*pytree.tree_unflatten(declared.with_tensors(tensors), declared.structure))
    return [each.new_empty(each.shape) for each in flatten_result(result)[0] if torch.is_tensor(each)]


def fresh(tensor: Tensor) -> Tensor:
    """An operator's results share no memory, and lie as `fake_results` says."""
    return tensor.detach().clone(memory_format=torch.contiguous_format)


def gradients(run: Run, tensors: Sequence[Tensor], seeds: Sequence[Tensor]) -> list[Tensor]:
    keys = torch._C.DispatchKey
    with (  # which an operator's body is otherwise without
        torch._C._SetExcludeDispatchKeyGuard(keys.AutogradFunctionality, False),
        torch._C._SetExcludeDispatchKeyGuard(keys.ADInplaceOrView, False),
        torch.enable_grad(),
    ):
        inputs = [each.detach().requires_grad_(each.is_floating_point()) for each in tensors]
        pairs = [pair for pair in zip(run(*inputs), seeds, strict=True) if pair[0].requires_grad]
        if pairs:
            results, used = zip(*pairs, strict=True)
            torch.autograd.backward(results, used, inputs=[each for each in inputs if each.requires_grad])
    return [each.new_zeros(each.shape) if each.grad is None else fresh(each.grad) for each in inputs]


def register_differentiable(name: str, run: Run, declared: Declaration, count: int, updates: bool) -> Any:
    """`run` takes the tensors among the arguments, and gives the `count` tensors of the result."""
    parameters = [f"Tensor x{at}" for at, each in enumerate(declared.examples) if torch.is_tensor(each)]
    results = "Tensor" if count == 1 else f"({', '.join(['Tensor'] * count)})"
    torch.library.define(name, f"({', '.join(parameters)}) -> {results}")
    namespace, _, stem = name.partition("::")
    operator = getattr(getattr(torch.ops, namespace), stem)
    backward = torch.library.custom_op(
        f"{name}_backward",
        lambda tensors, seeds: gradients(run, tensors, seeds),
        mutates_args=(),
        schema="(Tensor[] tensors, Tensor[] seeds) -> Tensor[]",
    )
    backward.register_fake(lambda tensors, _: [each.new_empty(each.shape) for each in tensors])

    class Traced(torch.autograd.Function):
        @staticmethod
        def forward(context: Any, *tensors: Tensor) -> Any:
            context.save_for_backward(*tensors)
            with torch._C._AutoDispatchBelowAutograd():
                return operator(*tensors)

        @staticmethod
        def backward(context: Any, *seeds: Tensor) -> Any:
            pairs = zip(backward([*context.saved_tensors], [*seeds]), context.needs_input_grad, strict=True)
            return tuple(gradient if is_needed else None for gradient, is_needed in pairs)

    def with_autograd(*tensors: Tensor) -> Any:
        if not any(map(is_fake, tensors)):
            return packed(run(*tensors))
        learns = any(each.requires_grad for each in State(declared.model).mentions)
        if updates or (learns and torch.is_grad_enabled()):
            raise Error(f"a trace cannot see the weights that {name} trains or updates; pass them as arguments")
        return Traced.apply(*tensors)  # type: ignore[no-untyped-call]

    def without_autograd(*tensors: Tensor) -> Any:
        with torch.no_grad():
            return packed([*map(fresh, run(*tensors))])

    torch.library.impl(name, "Autograd", with_autograd)
    torch.library.impl(name, "default", without_autograd)
    torch.library.register_fake(name, lambda *tensors: packed(fake_results(declared, tensors)))
    return operator
