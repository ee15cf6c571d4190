"""What a model does while it is traced that its graph does not show."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import torch
from torch.export import ExportedProgram
from torch.overrides import TorchFunctionMode
from torch.utils import _pytree as pytree
from torch.utils._python_dispatch import TorchDispatchMode

from ._errors import Error, warn
from ._results import flatten_result
from ._stand_ins import standing_in
from ._state import State

aten = torch.ops.aten
READING_OPERATORS = (aten.item.default, aten._local_scalar_dense.default, aten.is_nonzero.default, aten.equal.default)
READING_FUNCTIONS = frozenset({"item", "tolist", "__bool__", "__float__", "__index__", "__int__", "equal", "allclose"})
FROM_LISTS = frozenset({"tensor", "as_tensor", "asarray", "new_tensor"})
NO_SIDE_EFFECTS = ("_buffers", "_flat_weights", "_flat_weight_refs")  # the last two are a cache of nn.LSTM
DATA: Any = torch.Tensor.data


def python_values(model: Any, arguments: Any) -> State:
    with torch._C.DisableTorchFunction():
        return State({"model": model, "an argument": arguments}, skipped=NO_SIDE_EFFECTS)


def warn_of_change(name: str | None) -> None:
    if name is not None:
        warn(f"the model changes the Python value {name} as it runs, which calls of a ptoc kernel do not")


def real_tensors(values: Any) -> list[torch.Tensor]:
    return [each for each in pytree.tree_leaves(values) if type(each) in (torch.Tensor, torch.nn.Parameter)]


class Functions(TorchFunctionMode):
    def __init__(self, read: list[torch.Tensor]) -> None:
        super().__init__()
        self.read = read

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        name = getattr(func, "__name__", None)
        if getattr(func, "__self__", None) is DATA:  # which torch.export does not follow
            if name == "__get__":
                return args[0].detach()
            raise Error("it assigns to a tensor's .data; use copy_()")
        if name in READING_FUNCTIONS:
            self.read += real_tensors(args)
        elif name in FROM_LISTS:
            self.read += real_tensors([each for each in args if isinstance(each, list | tuple)])
        return func(*args, **(kwargs or {}))


class Operators(TorchDispatchMode):
    """Sees a tensor that is given where a number belongs, as in `x.sum(dim=tensor)`."""

    supports_higher_order_operators = True

    @classmethod
    def ignore_compile_internals(cls) -> bool:
        """Or else Dynamo would not run, and it finds the tensors that the body of a `scan` captures."""
        return True

    def __init__(self, read: list[torch.Tensor]) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self.read = read

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func in READING_OPERATORS:
            self.read += real_tensors(args)
        return func(*args, **(kwargs or {}))


def sources_of_numbers(exported: ExportedProgram) -> list[torch.Tensor]:
    """The constants behind each `item()`. Decomposing the graph works those numbers out, and fixes them."""
    needed = set()
    for node in reversed(exported.graph.nodes):
        if node in needed or node.target in READING_OPERATORS:
            needed.update(node.all_input_nodes)
    targets = exported.graph_signature.inputs_to_lifted_tensor_constants
    return real_tensors([exported.constants[targets[node.name]] for node in needed if node.name in targets])


class Watch:
    """torch.export undoes what the model did to itself, so this looks from inside the call."""

    def __init__(self) -> None:
        self.read: list[torch.Tensor] = []  # real tensors that became Python values, which the trace fixes
        self.changed: str | None = None  # the name of a Python value that the call changed
        self.result_structure: Any = None  # the trace sees only the leaves
        self._modes = ExitStack()
        self._depth = 0

    @contextmanager
    def over(self, module: torch.nn.Module) -> Iterator[None]:
        call: Any = module._call_impl

        def leaving_modes(*arguments: Any, **keywords: Any) -> Any:
            """While a model is traced, PyTorch calls no hook after an exception."""
            try:
                return call(*arguments, **keywords)
            except BaseException:
                self._modes.close()
                raise

        with module.register_forward_pre_hook(self._start, prepend=True), module.register_forward_hook(self._finish):
            vars(module)["_call_impl"] = leaving_modes
            try:
                yield
            finally:
                vars(module).pop("_call_impl", None)

    def _start(self, module: torch.nn.Module, arguments: Any) -> None:
        self._depth += 1  # a module may call itself
        if self._depth == 1:
            self._arguments, self._before = arguments, python_values(module, arguments)
            self._modes.enter_context(standing_in())
            self._modes.enter_context(Functions(self.read))
            self._modes.enter_context(Operators(self.read))
            self._buffer_types = {name: buffer.dtype for name, buffer in module.named_buffers()}

    def _finish(self, module: torch.nn.Module, _: Any, result: Any) -> list[Any] | None:
        self._depth -= 1
        if self._depth:
            return None
        self._modes.close()
        for name, buffer in module.named_buffers():
            if self._buffer_types.get(name, buffer.dtype) != buffer.dtype:
                raise Error(f"it replaces the buffer {name} with one of another type")
        self.changed = self._before.change_to(python_values(module, self._arguments))
        leaves, self.result_structure = flatten_result(result)
        return leaves
