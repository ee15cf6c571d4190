"""torch.compile(backend="ptoc"). It compiles both passes, and leaves to PyTorch what ptoc lacks."""

from collections.abc import Mapping, Sequence
from typing import Any

from functorch.compile import make_boxed_func
from torch._dynamo.backends.common import aot_autograd
from torch.fx import GraphModule

from ._errors import Error
from ._flex import expand_flex_attention
from ._foreach import foreach_rules
from ._options import Options
from ._partition import partition
from ._progress import progress
from ._saving import split_passes
from ._sizes import steady_floats_fixed


def backend(
    graph: GraphModule, example_inputs: Sequence[Any], options: Mapping[str, Any] | None = None, mode: str | None = None
) -> Any:
    """`options` may hold `fuse`, `target`, `compose` and `chip`, as for ptoc.compile. `mode` concerns only Inductor."""
    options = options or {}
    if "batch_invariant" in options:
        raise Error("torch.compile gives some batch sizes their own graphs; for batch_invariant, use ptoc.compile")
    if unknown := options.keys() - {"fuse", "target", "compose", "chip"}:
        raise Error(f"the ptoc back end has no option {unknown.pop()!r}")
    options = vars(Options(**options))
    expand_flex_attention(graph)
    # Only the parts that ptoc compiles are decomposed, so whatever PyTorch runs is the operator that the model called.
    # An operator on lists is taken apart first, so that each of its updates can be made in place.
    compile_passes = aot_autograd(
        fw_compiler=lambda forward, _: make_boxed_func(partition(forward, options)),
        bw_compiler=lambda backward, _: make_boxed_func(partition(backward, options)),
        partition_fn=split_passes,
        decompositions=foreach_rules(),
        keep_inference_input_mutations=True,
    )
    with steady_floats_fixed(graph.graph), progress("ptoc: tracing a graph of torch.compile"):
        return compile_passes(graph, example_inputs)
