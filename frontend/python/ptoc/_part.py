"""A part of a graph of torch.compile that ptoc runs."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Any

import torch
from torch._subclasses import FakeTensorMode
from torch.fx import GraphModule
from torch.fx.experimental.proxy_tensor import make_fx
from torch.fx.experimental.symbolic_shapes import ShapeEnv

from ._capture import TRACING, Capture, in_own_thread
from ._decompositions import decompositions
from ._errors import Error, LaunchFailed, warn
from ._memory import check_addressable
from ._program import Program, write_program
from ._state import State, exactly
from ._trace import Trace, build_for

# What is known of an argument when a part is compiled: a tensor's shape, strides, offset, type and device, or a number.
Layout = tuple[tuple[int, ...], tuple[int, ...], int, torch.dtype, torch.device]


def layout_of(tensor: torch.Tensor) -> Layout:
    return tuple(tensor.shape), tensor.stride(), int(tensor.storage_offset()), tensor.dtype, tensor.device


def allocate(layout: Layout) -> torch.Tensor:
    shape, strides, offset, dtype, device = layout
    length = offset + 1 + sum(max(size - 1, 0) * stride for size, stride in zip(shape, strides, strict=True))
    if not offset:
        return torch.empty_strided(shape, strides, dtype=dtype, device=device)
    return torch.empty(length, dtype=dtype, device=device).as_strided(shape, strides, offset)


def with_layout(result: torch.Tensor, layout: Layout) -> torch.Tensor:
    """A kernel's results are row-major, but the rest of the graph was traced for the strides that PyTorch gives."""
    shape, strides, offset, _, _ = layout
    if result.stride() == strides and not offset:
        return result
    if not offset and all(a == b for size, a, b in zip(shape, strides, result.stride(), strict=True) if size > 1):
        return result.set_(result.untyped_storage(), 0, shape, strides)
    copy = allocate(layout)
    # Along a stride of 0 there is only one element to write.
    once = tuple(slice(None if stride else 1) for stride in strides)
    copy[once] = result[once]
    return copy


def translate(
    function: Callable[..., Any], arguments: Sequence[Any], updated: Sequence[int] = ()
) -> tuple[Capture, Program, list[Layout]]:
    """`arguments` are layouts and numbers. It also gives the layouts of the results, which must all be tensors.

    The function's last results are the new values of the arguments at the places in `updated`.
    """
    try:
        with TRACING, torch.no_grad():
            sizes = ShapeEnv()  # for the integers that it reads from tensors
            mode = FakeTensorMode(allow_non_fake_inputs=True, static_shapes=True, shape_env=sizes)
            with mode, sizes.ignore_fresh_unbacked_symbols():
                fakes = [allocate(each) if isinstance(each, tuple) else each for each in arguments]
                layouts = [layout_of(result) for result in function(*fakes)]
            traced = make_fx(lambda *given: function(*given), decompositions(), tracing_mode="fake")(*fakes)
    except Exception as error:
        raise Error(f"it cannot be traced: {error}") from error
    graph = traced.graph
    inputs = graph.find_nodes(op="placeholder")
    returned: Any = graph.output_node().args[0]
    results = list(returned)
    for result, (shape, _, _, dtype, _) in zip(results, layouts, strict=True):
        value = result.meta["val"]
        if (value.shape, value.dtype) != (shape, dtype):
            raise Error("PyTorch's decomposition of it gives a result of another type")
    count = len(results) - len(updated)
    captured = Capture("part", graph, inputs, ["x"] * len(inputs), [{} for _ in inputs], results[:count])
    captured.updates = {inputs[place]: value for place, value in zip(updated, results[count:], strict=True)}
    constants = [node for node in graph.nodes if node.op == "get_attr"]
    captured.weights = {node: ("constant", getattr(traced, node.target)) for node in constants}
    return captured, write_program(captured, keeps_strides=True), layouts[:count]


def key_of(arguments: Sequence[Any]) -> Hashable:
    return tuple(
        (each.shape, each.stride(), each.dtype, each.device) if torch.is_tensor(each) else exactly(each)
        for each in arguments
    )


class Part(torch.nn.Module):
    """Compiled once for each set of sizes that it meets. `updated` is as for `translate`."""

    def __init__(self, graph: GraphModule, updated: Sequence[int], options: Mapping[str, Any]) -> None:
        super().__init__()
        self.graph, self.updated, self.options = graph, updated, options
        self.traces: dict[Hashable, tuple[Trace, list[Layout]] | None] = {}
        self.state, self.is_strict = State(None), False

    def build(self, arguments: Sequence[Any]) -> tuple[Trace, list[Layout]]:
        known = [layout_of(each) if torch.is_tensor(each) else each for each in arguments]
        captured, program, layouts = in_own_thread(lambda: translate(self.graph.forward, known, self.updated))
        tensors = [*arguments, *(result.meta["val"] for result in captured.results)]
        return Trace(build_for(program.text, tensors, **self.options), captured, program, self.state), layouts

    def prepare(self) -> Trace:
        """Builds it for the sizes of the trace. From now on it leaves nothing to PyTorch."""
        examples = [node.meta["val"] for node in self.graph.graph.find_nodes(op="placeholder")]
        self.is_strict = True
        self.traces[key_of(examples)] = compiled = self.build(examples)
        return compiled[0]

    def forward(self, *arguments: Any) -> Any:
        try:
            for each in filter(torch.is_tensor, arguments):
                check_addressable("an input", each)
            key = key_of(arguments)
            if key not in self.traces or (self.is_strict and not self.traces[key]):
                self.traces[key] = None
                self.traces[key] = self.build(arguments)
            if compiled := self.traces[key]:
                trace, layouts = compiled
                return [*map(with_layout, trace.run(*trace.bind(arguments, self.state)), layouts)]
        except Error as error:
            # After a failed launch, PyTorch would start from what is half written.
            if self.is_strict or (self.updated and isinstance(error, LaunchFailed)):
                raise
            warn(f"ptoc leaves a part of the graph to PyTorch: {error}")
        results = self.graph(*arguments)
        count = len(results) - len(self.updated)
        # A new value may be a view of another argument that is updated.
        for place, value in zip(self.updated, [each.clone() for each in results[count:]], strict=True):
            arguments[place].detach().copy_(value)
        return results[:count]
