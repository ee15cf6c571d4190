"""PyTorch's `scan`, which becomes a `for` loop, and its `associative_scan`."""

import inspect
from collections.abc import Callable, Sequence
from importlib import import_module
from typing import Any

import torch
from torch import Tensor
from torch.fx import Graph, Node
from torch.utils import _pytree as pytree

SCAN = import_module("torch._higher_order_ops.scan").scan_op
ASSOCIATIVE = import_module("torch._higher_order_ops.associative_scan")
AS_TREE = ASSOCIATIVE.generic_associative_scan


def body_of(loop: Node) -> Graph:
    name: Any = loop.all_input_nodes[0].target
    body: Graph = getattr(loop.graph.owning_module, name).graph
    return body


def scan(body: Callable[..., Any], initial: Any, sequences: Any, additional_inputs: Sequence[Any]) -> Any:
    """PyTorch fails on a captured tensor that the trace has not met yet."""
    return SCAN(body, initial, sequences, [x.detach() if torch.is_tensor(x) else x for x in additional_inputs])


def associative_scan(combine: Any, leaves: list[Tensor], additional_inputs: Sequence[Any]) -> Any:
    """Along the first axis, over which `combine` is mapped. PyTorch's tree of combinations needs a fixed length."""
    length = leaves[0].shape[0]
    if isinstance(length, int):
        return AS_TREE(combine, leaves, additional_inputs=additional_inputs)
    # The body of a loop cannot hold a vmap.
    unmapped = inspect.getclosurevars(combine.keywords["combine_fn"]).nonlocals["func"]

    def step(*given: Tensor) -> list[Tensor]:
        *both, at = given
        combined = pytree.tree_leaves(combine(*both, combine_fn=unmapped))
        pairs = zip(both[len(leaves) :], combined, strict=True)
        states = [torch.where(at == 0, first, later).contiguous() for first, later in pairs]
        return [*states, *(each.clone() for each in states)]

    initial = [each.new_zeros(each.shape[1:]) for each in leaves]
    return SCAN(step, initial, [*leaves, torch.arange(length, device=leaves[0].device)], ())[len(leaves) :]
