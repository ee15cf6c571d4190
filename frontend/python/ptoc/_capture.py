"""Traces a model into a graph of ATen operators."""

import enum
import inspect
import threading
import warnings
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from itertools import dropwhile
from traceback import StackSummary
from typing import Any, TypeVar
from unittest import mock

import sympy
import torch
from torch.export import Dim, ExportedProgram
from torch.export.graph_signature import InputKind, OutputKind
from torch.fx import Graph, Node
from torch.utils import _pytree as pytree

from ._decompositions import decompositions
from ._errors import Error, Grows, Untraceable
from ._meta import blank_like, off_meta
from ._progress import progress
from ._stand_ins import as_when_compiled
from ._state import memory_of
from ._watch import Watch, sources_of_numbers, warn_of_change
from ._writes import arguments_of

Result = TypeVar("Result")
HOST = torch.device("cpu")
TRACING = threading.RLock()  # PyTorch's tracers patch global state


class Axes(enum.Enum):
    """Which axes of the inputs a trace leaves open."""

    ALL = enum.auto()  # also those of which the user said nothing, unless the model fixes them
    ASKED = enum.auto()  # as the user described them
    INFERRED = enum.auto()  # those that the user described, but under whatever guards the model needs
    NONE = enum.auto()


class Function(torch.nn.Module):
    """torch.export takes only modules."""

    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__()
        self.function = function

    def forward(self, *arguments: Any) -> Any:
        return self.function(*arguments)


class Wrapper(torch.nn.Module):
    """Calls a model in another way. It is left out of the names of weights and layers."""

    def __init__(self, model: Any) -> None:
        super().__init__()
        self.model = model
        self.__name__ = getattr(model, "__name__", type(model).__name__)


@dataclass
class Capture:
    name: str
    graph: Graph
    inputs: list[Node]  # by leaf of the arguments, as are the next two
    input_names: list[str]
    asked: list[dict[int, Any]]  # what the user said of its axes
    results: list[Any]  # by leaf of the result: a node or a constant
    weights: dict[Node, tuple[str, Any]] = field(default_factory=dict)  # with their names
    updates: dict[Node, Node] = field(default_factory=dict)  # the new values of inputs and weights
    ranges: dict[sympy.Symbol, Any] = field(default_factory=dict)
    guards: list[sympy.Basic] = field(default_factory=list)  # the graph is right only at sizes where these hold
    narrowed: dict[sympy.Symbol, tuple[int, int]] = field(default_factory=dict)  # ranges that stand for the guards
    axes: Axes = Axes.NONE
    result_structure: Any = None
    read: list[torch.Tensor] = field(default_factory=list)  # whose values the trace fixed
    counts_from_storage: bool = False  # whether it takes each tensor to start where its storage does
    changed: str | None = None  # a Python value that the model changes

    def warn_of_side_effects(self) -> None:
        warn_of_change(self.changed)


def in_own_thread(work: Callable[[], Result]) -> Result:
    """A compiled function or an operator runs in thread-local modes under which nothing can be traced."""
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(work).result()


def whole_stack_traces() -> AbstractContextManager[Any]:
    """PyTorch records only frames named `forward`, which loses the lines of functions and helper methods."""

    def keep(_: Any, stack: StackSummary) -> StackSummary:
        frames = list(dropwhile(lambda frame: frame.name != "forward", stack))
        return StackSummary.from_list(frames)

    return mock.patch.object(torch.fx.proxy.TracerBase, "_filter_traceback_frames", keep, create=True)


def leaves_with_shapes(name: str, value: Any, shapes: Any) -> Iterator[tuple[str, Any, dict[int, Any]]]:
    """In the order of PyTorch's trees. `shapes` is the matching part of `dynamic_shapes`."""
    if isinstance(value, torch.Tensor):
        axes = shapes.items() if isinstance(shapes, Mapping) else enumerate(shapes or ())
        yield name, value, {axis % value.ndim: dim for axis, dim in axes if dim is not None}
    elif isinstance(value, Mapping | list | tuple):
        for key, item in value.items() if isinstance(value, Mapping) else enumerate(value):
            inner = shapes and (shapes.get(key) if isinstance(shapes, Mapping) else shapes[key])
            yield from leaves_with_shapes(f"{name}_{key}", item, inner)
    else:
        yield from ((name, leaf, {}) for leaf in pytree.tree_leaves(value))


def signature_of(model: Any) -> inspect.Signature:
    try:
        return inspect.signature(model.forward if isinstance(model, torch.nn.Module) else model)
    except ValueError:
        return inspect.signature(Function(model).forward)
    except TypeError:
        raise Error(f"the model must be a module or a function, not {type(model).__name__}") from None


def parameters_with_shapes(call: inspect.BoundArguments, dynamic_shapes: Any) -> list[tuple[str, Any, Any]]:
    """The name and the value of each parameter and of each further keyword, with its part of `dynamic_shapes`."""
    rest = [name for name, each in call.signature.parameters.items() if each.kind == each.VAR_KEYWORD]
    bound = {name: value for name, value in call.arguments.items() if name not in rest} | call.kwargs
    is_by_name = isinstance(dynamic_shapes, Mapping)
    shapes = dynamic_shapes if is_by_name else dict(zip(bound, dynamic_shapes or (), strict=False))
    if unknown := shapes.keys() - bound.keys():
        raise Error(f"dynamic_shapes names {unknown.pop()}, which is none of the inputs ({', '.join(bound)})")
    return [(name, value, shapes.get(name)) for name, value in bound.items()]


def describe_inputs(model: Any, inputs: Sequence[Any], dynamic_shapes: Any) -> tuple[list[str], list[dict[int, Any]]]:
    """For each leaf of the inputs: a name, and the axes that `dynamic_shapes` leaves open."""
    try:
        parameters = parameters_with_shapes(signature_of(model).bind(*inputs), dynamic_shapes)
        leaves = [leaf for parameter in parameters for leaf in leaves_with_shapes(*parameter)]
    except (TypeError, LookupError, ZeroDivisionError) as error:
        raise Error(f"the example inputs or their dynamic shapes do not fit the model: {error}") from error
    return [name for name, _, _ in leaves], [asked for _, _, asked in leaves]


def is_open(dim: Any) -> bool:
    """Whether an entry of `dynamic_shapes` lets the size vary."""
    return dim is not None and not isinstance(dim, int) and dim != Dim.STATIC


def stand_in(leaf: Any, home: torch.device) -> Any:
    """The trace must not depend on which of the examples share memory."""
    return blank_like(leaf, home) if isinstance(leaf, torch.Tensor) else leaf


def guards_of(inputs: Sequence[Node]) -> list[sympy.Basic]:
    """Besides those that it records, a trace assumes that no open size is 0 or 1."""
    tensors = [node.meta["val"] for node in inputs if torch.is_tensor(node.meta.get("val"))]
    sizes = [size.node for tensor in tensors for size in tensor.shape if isinstance(size, torch.SymInt)]
    if not sizes:
        return []
    environment = sizes[0].shape_env
    recorded = [*environment.guards, *environment.deferred_runtime_asserts.get(None, ())]
    symbols = set().union(*(size.expr.free_symbols for size in sizes))
    guards = [environment.replace(guard.expr) for guard in recorded] + [size.expr >= 2 for size in sizes]
    return [guard for guard in dict.fromkeys(guards) if guard.free_symbols and guard.free_symbols <= symbols]


def gives_storage_offset(node: Node) -> bool:
    name = getattr(node.target, "_opname", "")
    return name.startswith("as_strided") and arguments_of(node)[-1] is not None


def drop_error_checks(exported: ExportedProgram) -> None:
    """A kernel cannot raise because a matrix is singular. The trace orders such checks with a token."""
    graph, signature = exported.graph, exported.graph_signature
    checks = graph.find_nodes(op="call_function", target=torch.ops.higher_order.with_effects)
    if not checks or any(each.args[1] is not torch.ops.aten._linalg_check_errors.default for each in checks):
        return
    returned: Any = graph.output_node().args[0]
    graph.output_node().args = (returned[1:],)
    for node in reversed([graph.find_nodes(op="placeholder")[0], *checks]):
        for each in [*node.users, node]:
            graph.erase_node(each)
    del signature.input_specs[0], signature.output_specs[0]


def read_exported(
    name: str, exported: ExportedProgram, input_names: list[str], asked: list[dict[int, Any]], axes: Axes
) -> Capture:
    captured = Capture(name, exported.graph, [], input_names, asked, [], axes=axes)
    signature, stored = exported.graph_signature, {**exported.state_dict, **exported.constants}
    by_target = {}
    for spec, node in zip(signature.input_specs, exported.graph.find_nodes(op="placeholder"), strict=True):
        by_target[spec.target or node.name] = node
        if spec.kind == InputKind.USER_INPUT:
            captured.inputs.append(node)
        elif spec.target is None:
            raise Error("the model has a side effect, such as printing, that a kernel cannot have")
        else:
            captured.weights[node] = spec.target, stored[spec.target]
    returned: Any = exported.graph.output_node().args[0]
    for output, result in zip(signature.output_specs, returned, strict=True):
        if output.kind == OutputKind.USER_OUTPUT:
            captured.results.append(result)
        else:
            captured.updates[by_target[output.target or ""]] = result
    captured.ranges, captured.guards = exported.range_constraints, guards_of(captured.inputs)
    return captured


def return_to_meta(captured: Capture, originals: Mapping[Hashable, torch.Tensor]) -> None:
    if any(memory_of(each) in originals for each in captured.read):
        raise Error("the model reads the value of a tensor in Python, and that tensor is on meta")
    for node, (name, weight) in captured.weights.items():
        if torch.is_tensor(weight):
            captured.weights[node] = name, originals.get(memory_of(weight), weight)


def unwrap_names(captured: Capture, model: Any) -> None:
    prefix = ""
    while isinstance(model, Wrapper):
        model, prefix = model.model, f"{prefix}model."
    captured.weights = {node: (name.removeprefix(prefix), each) for node, (name, each) in captured.weights.items()}
    for node in captured.graph.nodes if prefix else ():
        stack = node.meta.get("nn_module_stack") or {}
        node.meta["nn_module_stack"] = {key: (name[len(prefix) :], kind) for key, (name, kind) in stack.items()}


@as_when_compiled
def capture(
    model: Any,
    inputs: Sequence[Any],
    names: list[str],
    asked: list[dict[int, Any]],
    axes: Axes,
    home: torch.device = HOST,
) -> Capture:
    """`names` and `asked` are those of `describe_inputs`. What is on meta is traced as if it were on `home`."""
    module = model if isinstance(model, torch.nn.Module) else Function(model)
    leaves, structure = pytree.tree_flatten(tuple(inputs))
    watch = Watch()
    try:
        examples = [stand_in(leaf, home) for leaf in leaves]
        collection: Any = torch.export.ShapesCollection()
        for example, dims in zip(examples, asked, strict=True):
            if isinstance(example, torch.Tensor):
                free = {axis: Dim.AUTO for axis, size in enumerate(example.shape) if size > 1}
                collection[example] = {
                    Axes.ALL: free | dims,
                    Axes.ASKED: dims,
                    Axes.INFERRED: {axis: free[axis] for axis in free if is_open(dims.get(axis))},
                    Axes.NONE: {},
                }[axes]
        arguments = pytree.tree_unflatten(examples, structure)
        shapes = collection if leaves else None  # torch.export fails on the shapes of no arguments
        with (
            TRACING,
            off_meta(model, home) as originals,
            progress("ptoc: tracing the model"),
            torch.no_grad(),
            whole_stack_traces(),
            warnings.catch_warnings(),
        ):
            warnings.filterwarnings("ignore", category=FutureWarning)  # of PyTorch's own use of itself
            warnings.filterwarnings("ignore", r"The tensor attributes? self[\w.]*\._flat_weights")  # a cache of nn.LSTM
            with watch.over(module):
                exported = torch.export.export(module, arguments, dynamic_shapes=shapes, strict=False)
            read = watch.read + sources_of_numbers(exported)
            counts_from_storage = any(map(gives_storage_offset, exported.graph.nodes))
            exported = exported.run_decompositions(dict(decompositions()))
            drop_error_checks(exported)
    except Grows:
        raise
    except Exception as error:
        raise Untraceable(f"torch.export cannot trace the model: {error}") from error
    captured = read_exported(getattr(model, "__name__", type(model).__name__), exported, names, asked, axes)
    captured.read, captured.changed, captured.counts_from_storage = read, watch.changed, counts_from_storage
    captured.result_structure = watch.result_structure
    if originals:
        return_to_meta(captured, originals)
    unwrap_names(captured, model)
    return captured


def capture_facts(model: Any, inputs: Sequence[Any], names: list[str], asked: list[dict[int, Any]]) -> Capture:
    """Axes stay symbolic unless the model fixes them, which tells guesses from facts."""
    try:
        return capture(model, inputs, names, asked, Axes.ALL)
    except Error:  # many models trace only with fixed sizes
        return capture(model, inputs, names, asked, Axes.ASKED)
