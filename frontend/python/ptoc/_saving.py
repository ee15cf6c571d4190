"""Decides what the forward pass keeps for the backward pass."""

from typing import Any

import torch
from functorch.compile import default_partition, min_cut_rematerialization_partition
from torch._functorch._aot_autograd.descriptors import InputMutationAOTOutput
from torch.fx import GraphModule


def split_passes(joint: GraphModule, *arguments: Any, **options: Any) -> Any:
    """The minimum cut would compute values again from an input that has been updated since."""
    updates = joint.graph.find_nodes(op="call_function", target=torch.ops.aten.copy_.default)
    updates += [each for each in joint.graph.output_node().meta["desc"] if isinstance(each, InputMutationAOTOutput)]
    return (default_partition if updates else min_cut_rematerialization_partition)(joint, *arguments, **options)
