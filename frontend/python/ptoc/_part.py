"""A part of a graph of torch.compile that ptoc runs."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from typing import Any

import torch
from torch._dispatch.python import enable_python_dispatcher
from torch._subclasses import FakeTensorMode
from torch.fx import GraphModule
from torch.fx.experimental.proxy_tensor import make_fx
from torch.fx.experimental.symbolic_shapes import ShapeEnv

from ._capture import TRACING, Capture, in_own_thread
from ._decompositions import decompositions
from ._direct import DirectLaunch
from ._errors import Error, LaunchFailed, warn
from ._memory import check_addressable
from ._program import Program, write_program
from ._progress import progress
from ._state import State
from ._trace import Trace, build_for
from ._unknowns import Assumptions, Layout, Opening, Unknowns, fixes_a_symbol, layout_of


def allocate(layout: Layout) -> torch.Tensor:
    shape, strides, offset, dtype, device = layout
    if not offset:
        return torch.empty_strided(shape, strides, dtype=dtype, device=device)
    length = offset + 1 + sum(max(size - 1, 0) * stride for size, stride in zip(shape, strides, strict=True))
    return torch.empty(length, dtype=dtype, device=device).as_strided(shape, strides, offset)


def with_layout(result: torch.Tensor, strides: tuple[int, ...], offset: int) -> torch.Tensor:
    """A kernel's results are row-major, but the rest of the graph was traced for the strides that PyTorch gives."""
    if result.stride() == strides and not offset:
        return result
    shape = result.shape
    if not offset and all(a == b for size, a, b in zip(shape, strides, result.stride(), strict=True) if size > 1):
        return result.set_(result.untyped_storage(), 0, shape, strides)
    copy = allocate((shape, strides, offset, result.dtype, result.device))
    # Along a stride of 0 there is only one element to write.
    once = tuple(slice(None if stride else 1) for stride in strides)
    copy[once] = result[once]
    return copy


def translate(
    function: Callable[..., Any],
    arguments: Sequence[Any],
    updated: Sequence[int] = (),
    assumed: Assumptions | None = None,
) -> tuple[Capture, Program, list[Layout]]:
    """`arguments` are layouts and numbers. It also gives the layouts of the results, which must all be tensors.

    The function's last results are the new values of the arguments at the places in `updated`.
    Any symbols in the arguments are those of `assumed`.
    """
    # Many of PyTorch's shape functions in C++ would fix the symbols.
    dispatcher = enable_python_dispatcher() if assumed and assumed.bounds else nullcontext()
    try:
        with TRACING, torch.no_grad(), dispatcher:
            sizes = assumed.environment if assumed else ShapeEnv()  # also for the integers that it reads from tensors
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
        if (value.shape, value.dtype) != (shape, dtype):  # which adds a guard where sizes are open
            raise Error("PyTorch's decomposition of it gives a result of another type")
    count = len(results) - len(updated)
    captured = Capture("part", graph, inputs, ["x"] * len(inputs), [{} for _ in inputs], results[:count])
    captured.updates = {inputs[place]: value for place, value in zip(updated, results[count:], strict=True)}
    constants = [node for node in graph.nodes if node.op == "get_attr"]
    captured.weights = {node: ("constant", getattr(traced, node.target)) for node in constants}
    if assumed:
        assumed.fit(graph)
        captured.ranges = assumed.declared()
    return captured, write_program(captured, keeps_strides=True), layouts[:count]


@dataclass
class Build:
    """`solve` takes the unknowns. Unless the build is not right for them, it gives the values of `dims`, and each
    result's strides and offset."""

    solve: Callable[..., Any]
    trace: Trace | None = None  # none where PyTorch runs the part
    dims: Sequence[str] = ()
    direct: DirectLaunch | None = None

    def run(self, trace: Trace, arguments: Sequence[Any], sizes: Sequence[int], state: State) -> list[torch.Tensor]:
        dims = dict(zip(self.dims, sizes, strict=True))
        self.direct = self.direct or DirectLaunch(trace, arguments, state)
        if (results := self.direct(arguments, dims)) is not None:
            return results
        for each in filter(torch.is_tensor, arguments):
            check_addressable("an input", each)
        return trace.run(*trace.bind(arguments, state), dims=dims)


class Part(torch.nn.Module):
    """Compiled again for a call that no build so far is right for. `updated` is as for `translate`."""

    def __init__(self, graph: GraphModule, updated: Sequence[int], options: Mapping[str, Any]) -> None:
        super().__init__()
        self.graph, self.updated, self.options = graph, updated, options
        self.unknowns = Unknowns([node.meta["val"] for node in graph.graph.find_nodes(op="placeholder")])
        self.builds: list[Build] = []
        self.built_for: list[tuple[Any, ...]] = []  # the unknowns of each
        self.state, self.is_strict, self.opening = State(None), False, Opening.ALL

    def build_under(self, assumed: Assumptions) -> Build:
        with progress("ptoc: translating a graph"):
            captured, program, layouts = in_own_thread(
                lambda: translate(self.graph.forward, assumed.arguments(), self.updated, assumed)
            )
        tensors = [*self.unknowns.traced, *(result.meta["val"] for result in captured.results)]
        trace = Trace(build_for(program.text, tensors, **self.options), captured, program, self.state)
        formulas = {dim.name: formula for formula, dim in program.symbols.items()}
        dims = {dim["name"]: formulas[dim["name"]] for dim in trace.kernel.manifest["dims"] if dim["name"] in formulas}
        solve = assumed.solver([*dims.values()], [(strides, offset) for _, strides, offset, _, _ in layouts])
        return Build(solve, trace, [*dims])

    def build(self, values: tuple[Any, ...]) -> Build:
        self.built_for.append(values)
        opening, obstacle = self.opening, None
        while (assumed := Assumptions(self.unknowns, self.built_for, opening)).bounds:
            try:
                built = self.build_under(assumed)
            except Exception as error:  # a translation that needs a fixed size may fail in any way
                opening, obstacle = Opening(opening + 1), error
                continue
            if self.builds and fixes_a_symbol(assumed.environment):
                warn("ptoc compiles a part of the graph anew for each size, since an operator in it fixes one")
            self.opening = opening
            return built
        try:
            built = self.build_under(assumed)
        except Error as error:
            if self.is_strict:
                raise
            warn(f"ptoc leaves a part of the graph to PyTorch: {error}")
            return Build(assumed.solver([], []))
        if obstacle and opening == Opening.NONE:
            warn(f"ptoc compiles a part of the graph anew for each size, since it cannot for all at once: {obstacle}")
        self.opening = opening
        return built

    def prepare(self) -> str:
        """Builds it for the sizes of the trace, and gives its program. From now on it leaves nothing to PyTorch."""
        self.is_strict = True
        built, _ = self.find(self.unknowns.hints())
        return built.trace.source if built.trace else ""

    def find(self, values: tuple[Any, ...]) -> tuple[Build, Any]:
        for built in self.builds:
            if solved := built.solve(*values):
                return built, solved
        built = self.build(values)
        self.builds.insert(0, built)
        return built, built.solve(*values)

    def forward(self, *arguments: Any) -> Any:
        try:
            built, (sizes, layouts) = self.find(self.unknowns.read(arguments))
            if trace := built.trace:
                results = built.run(trace, arguments, sizes, self.state)
                return [with_layout(result, *layout) for result, layout in zip(results, layouts, strict=True)]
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
