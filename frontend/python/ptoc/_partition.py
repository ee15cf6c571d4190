"""Cuts a graph of torch.compile into parts for ptoc and operators for PyTorch.

A kernel's results are new tensors, so a view never crosses a part's border. Its base does, and whichever side needs the
view makes it again. PyTorch's operators and the caller thus get real views.
"""

import operator
from collections.abc import Hashable, Mapping
from typing import Any

import torch
from torch.fx import Graph, GraphModule, Node, map_arg
from torch.fx.experimental.symbolic_shapes import free_unbacked_symbols
from torch.utils import _pytree as pytree

from ._capture import in_own_thread
from ._decompositions import decompositions
from ._errors import Error, warn
from ._part import Part, translate
from ._sizes import compute_sizes_from_inputs, host_arithmetic, roots_of, symbols_in, use_aten_casts
from ._subscripts import is_read
from ._tensors import DTYPE_NAMES
from ._translate import is_translated

aten = torch.ops.aten
COLLECTIVES = ("_c10d_functional", "_c10d_functional_autograd", "_dtensor")
USUAL_SIZE = 2  # stands in for a size that depends on a tensor's values


def example_of(value: Any) -> Any:
    """A tensor's layout or a number, at the sizes of the call that is being compiled."""
    if isinstance(value, torch.Tensor):
        return tuple(map(example_of, value.shape)), tuple(map(example_of, value.stride())), 0, value.dtype, value.device
    if isinstance(value, torch.SymInt | torch.SymFloat | torch.SymBool):
        return USUAL_SIZE if value.node.hint is None else value.node.hint
    return value


def tensors_in(node: Node) -> list[torch.Tensor]:
    return [each for each in pytree.tree_leaves(node.meta.get("val")) if isinstance(each, torch.Tensor)]


def producer(node: Node) -> Node:
    """For one of several results, the node that gives them all."""
    return node.all_input_nodes[0] if node.target is operator.getitem else node


def aliases(node: Node) -> list[Node]:
    """It, and all that may share its memory."""
    views = [
        user
        for user in node.users
        if user.target in (operator.getitem, aten._unsafe_view.default)
        or (
            isinstance(user.target, torch._ops.OpOverload)
            and any(each.alias_info for each in user.target._schema.returns)
        )
    ]
    return [node, *(alias for view in views if view.target is not aten.copy_.default for alias in aliases(view))]


def is_update(node: Node) -> bool:
    return (
        node.target is aten.copy_.default
        and len(node.all_input_nodes) == 2
        and node.all_input_nodes[0].op == "placeholder"
    )


def update_early(graph: Graph) -> None:
    """A graph ends by copying new values into the inputs that the model updates. Each such copy moves up to where the
    value is made, if the old one is dead by then, and the rest of the graph reads the input instead."""
    for update in [node for node in graph.nodes if is_update(node)]:
        tensor, value = update.all_input_nodes
        old = aliases(tensor)
        is_read_later = any(user > value and user is not update for alias in old for user in alias.users)
        is_kept = any(
            user.op == "output" or (user is not update and is_update(user))
            for alias in aliases(value)
            for user in alias.users
        )
        if not is_read_later and not is_kept and value not in old and value.op == "call_function":
            value.append(update)
            if str(tensors_in(tensor)[0].stride()) == str(tensors_in(value)[0].stride()):
                value.replace_all_uses_with(update, lambda user, update=update: user is not update)


def is_candidate(node: Node) -> bool:
    """Whether ptoc knows the operator, and takes tensors like these."""
    target: Any = node.target
    if not isinstance(target, torch._ops.OpOverload) or not (is_translated(target) or target in decompositions()):
        return False
    tensors = [tensor for each in (node, *node.all_input_nodes) for tensor in tensors_in(each)]
    devices = {tensor.device for tensor in tensors if tensor.ndim or tensor.device.type != "cpu"}
    if not tensors_in(node) or len(devices) > 1 or any(each.type not in ("cpu", "npu") for each in devices):
        return False
    if any(each.dtype not in DTYPE_NAMES or each.layout != torch.strided for each in tensors):
        return False
    # A part sees only the elements of its arguments, and not their storage.
    return not (target._schema.is_mutable or target._opname.startswith(("as_strided", "resize")))


class Support:
    """Finds out whether ptoc takes an operator with these arguments, by translating it alone."""

    def __init__(self) -> None:
        self.verdicts: dict[Hashable, bool] = {}

    def __call__(self, node: Node) -> bool:
        if not is_candidate(node):
            return False
        target: Any = node.target
        operands = node.all_input_nodes
        examples = [example_of(each.meta.get("val")) for each in operands]
        used = [user.args[1] for user in node.users if user.target is operator.getitem and tensors_in(user)]
        key: Any = target, repr(map_arg((node.args, node.kwargs), lambda each: examples[operands.index(each)])), *used

        def alone(*values: Any) -> list[Any]:
            arguments, keywords = map_arg((node.args, node.kwargs), lambda each: values[operands.index(each)])
            result = target(*arguments, **keywords)
            return [result[index] for index in used] if used else [result]

        if key not in self.verdicts:
            try:
                translate(alone, examples)
                self.verdicts[key] = True
            except Error:
                self.verdicts[key] = False
        return self.verdicts[key]


class Partitioner:
    """A part grows until PyTorch needs one of its results. PyTorch's operators keep their order."""

    def __init__(self, module: GraphModule, options: Mapping[str, Any], supported: set[Node]) -> None:
        self.module, self.options, self.supported = module, options, supported
        self.graph = Graph()
        self.outer: dict[Node, Node] = {}
        self.bases: dict[Node, list[Node]] = {}  # of each view that ptoc takes: the other nodes that it is made from
        self.pending: dict[Node, None] = {}
        self.updates: dict[Node, Node] = {}  # that the pending part makes: each `copy_`, and the value that it copies
        self.part_count = 0
        self.roots = roots_of(module.graph)

    def is_view(self, node: Node) -> bool:
        target: Any = producer(node).target
        return node in self.supported and (getattr(target, "is_view", False) or target is aten._unsafe_view.default)

    def sources(self, node: Node) -> list[Node]:
        return [base for each in node.all_input_nodes for base in self.bases.get(each, [each])]

    def can_update(self, node: Node) -> bool:
        """Whether the pending part can write the value that it makes straight into the input."""
        if not is_update(node):
            return False
        tensor, value = node.all_input_nodes
        (old,), (new,) = tensors_in(tensor), tensors_in(value)
        is_alike = (old.dtype, old.device, str(old.shape)) == (new.dtype, new.device, str(new.shape))
        return is_alike and any(base in self.pending for base in self.bases.get(value, [value]))

    def escapes(self, node: Node) -> bool:
        users = [user for user in node.users if user not in self.updates]
        return any(self.escapes(user) if self.is_view(user) else user not in self.pending for user in users)

    def outside(self, node: Node) -> Node:
        if node not in self.outer:
            self.outer[node] = self.graph.node_copy(node, self.outside)
        return self.outer[node]

    def finish_part(self) -> None:
        graph, inner, inputs = Graph(), dict[Node, Node](), []
        sources = [source for node in [*self.pending, *self.updates] for source in self.sources(node)]
        sources = [source for source in sources if source not in self.pending and source not in self.updates]
        # A size such as `batch * length` does not tell the values of its symbols.
        symbols = [symbol for source in sources for symbol in symbols_in(source)]
        for source in dict.fromkeys([*sources, *(self.roots[each] for each in symbols if each in self.roots)]):
            inner[source] = graph.placeholder(source.name)
            inner[source].meta["val"] = source.meta.get("val")
            inputs.append(self.outside(source))

        def inside(node: Node) -> Node:
            if node in self.updates:
                return inside(self.updates[node])
            if node not in inner:
                inner[node] = graph.node_copy(node, inside)
                if node.target in (aten.view.default, aten._unsafe_view.default):
                    inner[node].target = aten.reshape.default  # a decomposition may give its base other strides
            return inner[node]

        for node in self.pending:
            inside(node)
        results = [node for node in self.pending if self.escapes(node)]
        graph.output([inside(node) for node in [*results, *self.updates]])
        targets = {node: self.outside(node.all_input_nodes[0]) for node in self.updates}
        self.outer |= targets
        self.pending, self.updates = {}, {}
        if results or targets:
            name, self.part_count = f"part_{self.part_count}", self.part_count + 1
            updated = [inputs.index(tensor) for tensor in targets.values()]
            self.module.add_submodule(name, Part(GraphModule(torch.nn.Module(), graph), updated, self.options))
            call = self.graph.call_module(name, tuple(inputs))
            for index, node in enumerate(results):
                self.outer[node] = self.graph.call_function(operator.getitem, (call, index))

    def run(self) -> GraphModule:
        for node in self.module.graph.nodes:
            if self.is_view(node):
                self.bases[node] = self.sources(node)
            elif node in self.supported:
                if node.target is not operator.getitem:  # the results of one operator stay together
                    self.pending |= dict.fromkeys([node, *(each for each in node.users if producer(each) is node)])
            elif self.can_update(node):
                self.updates[node] = node.all_input_nodes[1]
            else:
                writes = isinstance(node.target, torch._ops.OpOverload) and node.target._schema.is_mutable
                if (
                    writes
                    or node.op == "output"
                    or any(source in self.pending or source in self.updates for source in self.sources(node))
                ):
                    self.finish_part()
                self.outside(node)
        return GraphModule(self.module, self.graph)


def is_about_reads(node: Node) -> bool:
    """An `item()`, or arithmetic or an assertion on what those give."""
    if node.target is aten._assert_scalar.default:
        return any(map(is_about_reads, node.all_input_nodes))
    value = node.meta.get("val")
    return isinstance(value, torch.SymInt | torch.SymFloat | torch.SymBool) and bool(free_unbacked_symbols(value))


def is_translatable(part: Part) -> bool:
    for node in part.graph.graph.find_nodes(op="call_function", target=aten._assert_scalar.default):
        node.target, node.args = torch._check, node.args[:1]  # which narrows the ranges when it is traced again
    part.graph.recompile()
    examples = [example_of(node.meta["val"]) for node in part.graph.graph.find_nodes(op="placeholder")]
    try:
        translate(part.graph.forward, examples, part.updated)
    except Error:
        return False
    return True


def drop_absent_results(graph: Graph) -> None:
    """A backward operator gives None for each gradient that is not wanted."""
    for node in graph.find_nodes(op="call_function", target=operator.getitem):
        results = producer(node).meta.get("val")
        if isinstance(results, list | tuple) and results[node.args[1]] is None:
            node.replace_all_uses_with(None)
            graph.erase_node(node)


def operations_besides(supported: set[Node], calls: list[Node]) -> str:
    """Collectives are torch.distributed's job, so they are not named."""
    left = [node for node in calls if node not in supported and producer(node) is node and tensors_in(node)]
    left = [node for node in left if not is_update(node) and getattr(node.target, "namespace", "") not in COLLECTIVES]
    return ", ".join(sorted({str(node.target) for node in left}))


def partition(module: GraphModule, options: Mapping[str, Any], is_strict: bool = False) -> GraphModule:
    """If it `is_strict`, what would be left to PyTorch is an error."""
    drop_absent_results(module.graph)
    compute_sizes_from_inputs(module.graph)
    update_early(module.graph)
    use_aten_casts(module.graph)
    on_host = host_arithmetic(module.graph)
    calls = [node for node in module.graph.nodes if node.op == "call_function" and node not in on_host]
    if is_strict and any(map(is_about_reads, calls)):
        raise Error("with grad=True, a model cannot read a number from a tensor, as item() does")
    is_supported = is_candidate if is_strict else Support()
    supported = in_own_thread(lambda: {node for node in calls if is_supported(node)})
    supported |= {node for node in calls if producer(node) in supported}
    if left := operations_besides(supported, calls):
        if is_strict:
            raise Error(
                f"these operations are not supported, or not on tensors of their type, layout or device: {left}"
            )
        warn(f"ptoc leaves these operations to PyTorch: {left}")
    # The kernels read integers themselves unless such an integer, or a shape made of one, has to leave a part.
    if any(map(is_read, calls)):
        reading = Partitioner(module, options, supported | {*filter(is_about_reads, calls)}).run()
        if in_own_thread(lambda: all(is_translatable(each) for each in reading.children() if isinstance(each, Part))):
            return reading
    return Partitioner(module, options, supported).run()
