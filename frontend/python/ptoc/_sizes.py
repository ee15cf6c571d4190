"""The symbolic sizes and the Python floats in a graph of torch.compile."""

from collections.abc import Iterator
from contextlib import contextmanager

import sympy
import torch
from torch._dynamo.exc import TensorifyScalarRestartAnalysis
from torch._dynamo.pgo import auto_dynamic, get_code_state
from torch._dynamo.symbolic_convert import TensorifyState
from torch.fx import Graph, Node, Proxy
from torch.fx.experimental.symbolic_shapes import free_symbols
from torch.fx.proxy import GraphAppendingTracer
from torch.utils._sympy.interp import sympy_interp
from torch.utils._sympy.reference import PythonReferenceAnalysis

aten = torch.ops.aten
NUMBER = int | float | torch.SymInt | torch.SymFloat | torch.SymBool
QUESTIONS = (aten.sym_size.int, aten.sym_stride.int, aten.sym_numel.default, aten.sym_storage_offset.default)


@contextmanager
def steady_floats_fixed(graph: Graph) -> Iterator[None]:
    """With `dynamic=True`, Dynamo passes each Python float, such as a norm's epsilon, as a new tensor in each call.

    This makes it trace again with a constant for each float that it has not seen change, as it does by default.
    """
    entries = (entry for state in get_code_state().values() for entry in state.automatic_dynamic.items())
    changing = {name for name, entry in entries if entry.scalar is auto_dynamic}
    steady = []
    for node in graph.find_nodes(op="placeholder"):
        argument, number = node.meta.get("grapharg"), getattr(node.meta.get("example_value"), "item_memo", None)
        if isinstance(number, torch.SymFloat) and getattr(argument, "pass_arg_as_tensor", False):
            name = str(number.node._expr)
            if argument.source.name not in changing and not TensorifyState.should_specialize(name):
                steady.append(name)
    for name in steady:
        TensorifyState.specialize(name)
    if steady:
        raise TensorifyScalarRestartAnalysis
    yield
    TensorifyState.clear()  # or it would fix floats of these names in all later graphs too


def host_arithmetic(graph: Graph) -> set[Node]:
    """That on Python's floats, which PyTorch has turned into float64 tensors without axes."""
    scalars: dict[Node, bool] = {}  # the tensors that follow from numbers alone, and whether each is a float64
    for node in graph.nodes:
        value = node.meta.get("val")
        operands = [each for each in node.all_input_nodes if not isinstance(each.meta.get("val"), NUMBER)]
        is_scalar = torch.is_tensor(value) and not value.ndim and value.device.type == "cpu"
        if is_scalar and all(each in scalars for each in operands):
            scalars[node] = value.dtype == torch.float64
    found = {node for node in scalars if any(scalars.get(each) for each in (node, *node.all_input_nodes))}
    return found | {node for node in scalars if node.target is aten.scalar_tensor.default and found & node.users.keys()}


def use_aten_casts(graph: Graph) -> None:
    """PyTorch adds casts of another spelling around arithmetic with such floats."""
    for node in graph.find_nodes(op="call_function", target=torch.ops.prims.convert_element_type.default):
        with graph.inserting_before(node):
            cast = graph.call_function(aten._to_copy.default, node.args[:1], {"dtype": node.args[1]})
        cast.meta = node.meta
        node.replace_all_uses_with(cast)
        graph.erase_node(node)


def symbols_in(node: Node) -> list[sympy.Symbol]:
    value = node.meta.get("val")
    is_sized = isinstance(value, torch.SymInt | torch.SymFloat | torch.Tensor)
    return sorted(free_symbols(value), key=str) if is_sized else []


def roots_of(graph: Graph) -> dict[sympy.Symbol, Node]:
    """For each symbol, the input that is its value, or else the question to an input that gives it."""
    inputs = graph.find_nodes(op="placeholder")
    questions = [user for each in inputs for user in each.users if user.target in QUESTIONS]
    roots: dict[sympy.Symbol, Node] = {}
    for node in *inputs, *questions:
        if isinstance(value := node.meta.get("val"), torch.SymInt) and value.node.expr.is_Symbol:
            roots.setdefault(value.node.expr, node)
    return roots


def compute_sizes_from_inputs(graph: Graph) -> None:
    """To ask a computed tensor for its size, PyTorch would need that tensor, which would end a part."""
    inputs = graph.find_nodes(op="placeholder")
    if not any(map(symbols_in, inputs)):
        return
    roots = {symbol: node for symbol, node in roots_of(graph).items() if node.op == "placeholder"}
    for tensor in inputs:
        for axis, size in enumerate(getattr(tensor.meta.get("val"), "shape", ())):
            if isinstance(size, torch.SymInt) and size.node.expr.is_Symbol and size.node.expr not in roots:
                with graph.inserting_after(inputs[-1]):
                    roots[size.node.expr] = graph.call_function(aten.sym_size.int, (tensor, axis))
                roots[size.node.expr].meta["val"] = size
    tracer = GraphAppendingTracer(graph)
    proxies = {symbol: Proxy(node, tracer) for symbol, node in roots.items()}
    for node in [each for each in graph.nodes if each.target in QUESTIONS and each not in roots.values()]:
        size = node.meta.get("val")
        if isinstance(size, torch.SymInt) and size.node.expr.free_symbols <= roots.keys():
            with graph.inserting_before(node):
                computed = sympy_interp(PythonReferenceAnalysis, proxies, size.node.expr)
            if isinstance(computed, Proxy):
                computed = computed.node
                computed.meta["val"] = size
            node.replace_all_uses_with(computed)
            graph.erase_node(node)
