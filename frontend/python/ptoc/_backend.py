"""torch.compile(backend="ptoc"). It compiles the forward pass, and leaves to PyTorch what ptoc lacks."""

import operator
import warnings
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import torch
from functorch.compile import make_boxed_func
from torch._dynamo.backends.common import aot_autograd
from torch.fx import GraphModule, Node
from torch.fx.passes.infra.partitioner import CapabilityBasedPartitioner
from torch.fx.passes.operator_support import create_op_support
from torch.utils import _pytree as pytree

from ._capture import decompositions
from ._compiler import compile
from ._errors import Error
from ._operators import is_translated
from ._tensors import DTYPE_NAMES


class Part(torch.nn.Module):
    """Compiled once for each set of sizes that it meets."""

    def __init__(self, graph: GraphModule, options: Mapping[str, Any]) -> None:
        super().__init__()
        self.graph, self.options = graph, options
        self.kernels: dict[Any, Callable[..., Any]] = {}

    def forward(self, *arguments: Any) -> Any:
        arguments = tuple(each.contiguous() if torch.is_tensor(each) else each for each in arguments)
        key = tuple((each.shape, each.dtype, each.device) if torch.is_tensor(each) else each for each in arguments)
        if key not in self.kernels:
            try:
                # The thread of a compiled call is in modes under which nothing can be exported.
                with ThreadPoolExecutor(1) as pool:
                    self.kernels[key] = pool.submit(compile, self.graph, arguments, **self.options).result()
            except Error as error:
                warnings.warn(f"ptoc leaves a part of the graph to PyTorch: {error}", stacklevel=1)
                self.kernels[key] = self.graph
        return self.kernels[key](*arguments)


def is_supported(node: Node) -> bool:
    if node.target is operator.getitem:
        return is_supported(node.all_input_nodes[0])
    values = pytree.tree_leaves([each.meta.get("val") for each in (node, *node.all_input_nodes)])
    return is_translated(node.target) and all(each.dtype in DTYPE_NAMES for each in values if torch.is_tensor(each))


def partition(graph: GraphModule, options: Mapping[str, Any]) -> GraphModule:
    calls = [node for node in graph.graph.nodes if node.op == "call_function"]
    left = {
        str(node.target)
        for node in calls
        if not is_supported(node) and node.target is not operator.getitem
        if any(map(torch.is_tensor, pytree.tree_leaves(node.meta.get("val"))))
    }
    if left:
        warnings.warn(f"ptoc leaves these operations to PyTorch: {', '.join(sorted(left))}", stacklevel=1)
    # A kernel's results are dense, whatever strides PyTorch's would have had.
    for node in calls:
        if node.target in (torch.ops.aten.view.default, torch.ops.aten._unsafe_view.default):
            node.target = torch.ops.aten.reshape.default
    support = create_op_support(lambda _, node: is_supported(node))
    graph = CapabilityBasedPartitioner(graph, support, allows_single_node_partition=True).partition_and_fuse()
    for name, part in [*graph.named_children()]:
        if isinstance(part, GraphModule) and name.startswith("fused_"):
            setattr(graph, name, Part(part, options))
    graph.recompile()
    return graph


def backend(graph: GraphModule, example_inputs: Sequence[Any], options: Mapping[str, Any] | None = None) -> Any:
    """`options` may hold `fuse` and `target`, as for ptoc.compile."""
    if unknown := (options or {}).keys() - {"fuse", "target"}:
        raise Error(f"the ptoc back end has no option {unknown.pop()!r}")
    return aot_autograd(
        fw_compiler=lambda forward, _: make_boxed_func(partition(forward, options or {})),
        bw_compiler=lambda backward, _: make_boxed_func(backward),
        decompositions=decompositions(),
    )(graph, example_inputs)
