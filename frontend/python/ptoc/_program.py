"""Writes an exported graph as a program that reads like its source: a statement for each line of Python."""

import keyword
import operator
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path
from typing import Any

import sympy
import torch
from torch.fx import Graph, Node
from torch.fx.experimental.symbolic_shapes import free_unbacked_symbols
from torch.utils import _pytree as pytree

from ._capture import Capture
from ._complex import translate_complex
from ._dims import Dimension, Dimensions
from ._errors import Error, Unsupported
from ._library import definitions_for
from ._matmuls import is_only_multiplied
from ._memory import is_addressable
from ._phrases import PRIMARY, Phrase, Value, call, dtype_name, is_ragged, phrase, subscript
from ._reads import Sizes
from ._scans import SCAN, body_of
from ._strides import channels_last_strides, is_channels_last
from ._subscripts import is_read, lookup_by_positions, ragged_views, with_fitted_operands, write_as_lookup, write_parts
from ._tensors import DTYPES
from ._translate import translate
from ._writes import indexed_write, unify_writes

LONGEST_INLINED = 70
RESERVED = {*keyword.kwlist, *DTYPES, "inf", "nan", "pi", "F", "torch", "math"}
TORCH, PACKAGE = str(Path(torch.__file__).parent), str(Path(__file__).parent)
GENERATED = "<eval_with_key>"  # the code of a graph
FRAME = re.compile(r'File "(.*)", line (\d+), in .*\n(?!  File) *(.*)')


@dataclass
class Program:
    text: str = ""
    dims: dict[str, Dimension] = field(default_factory=dict)
    symbols: dict[sympy.Symbol, sympy.Symbol] = field(default_factory=dict)  # from the trace's to the dims
    inputs: list[Any] = field(default_factory=list)  # by leaf of the arguments: a tensor's name, or None
    weights: dict[str, torch.Tensor] = field(default_factory=dict)
    outputs: list[Any] = field(default_factory=list)  # by leaf of the result: a name, or a Constant


@dataclass(frozen=True)
class Constant:
    value: Any


@dataclass(frozen=True)
class Line:
    place: str = ""
    code: str = ""
    module: str = ""

    @staticmethod
    def of(node: Node) -> "Line":
        stack = node.meta.get("nn_module_stack") or {}
        module, _ = next(reversed(stack.values()), ("", None))
        return Line(*innermost_line(node.meta.get("stack_trace") or ""), module)


@lru_cache(1024)
def innermost_line(stack_trace: str) -> tuple[str, str]:
    """The place and the code of the user's, or else of PyTorch's layers. Equal layers have the same traces."""
    frames = FRAME.findall(stack_trace)
    layers = [frame for frame in frames if frame[0].startswith(TORCH + "/nn/modules/") and "module.py" not in frame[0]]
    frames = [frame for frame in frames if not frame[0].startswith((TORCH, PACKAGE, GENERATED))] or layers
    path, number, code = frames[-1] if frames else ("", "", "")
    return path and f"{Path(path).name}:{number}", code.strip()


def distribution(tensor: torch.Tensor) -> str:
    """Of a sample, which is enough for test data and for the precision warnings."""
    if tensor.is_meta or not tensor.numel() or not is_addressable(tensor) or tensor.dtype not in DTYPES.values():
        return ""
    flat = tensor.detach().flatten()
    sample = flat[:: max(len(flat) // 4099, 1)].cpu().double()
    if tensor.dtype == torch.bool or not sample.isfinite().all():
        return ""
    if not tensor.is_floating_point():
        low, high = int(flat.min()), int(flat.max()) + 1
        return f" ~ randint({low}, {high})" if max(-low, high) <= 2**53 else ""
    if 0 <= sample.min() < sample.max():
        return f" ~ uniform({sample.min():.3g}, {sample.max():.3g})"
    mean, deviation = float(sample.mean()), float(sample.std(correction=0))
    return f" ~ normal({mean if abs(mean) > deviation / 4 else 0:.2g}, {deviation:.2g})"


def initial_distribution(weight: torch.Tensor) -> str:
    """For a weight without values. The language's default would overflow in 16 bits."""
    return " ~ normal(0, 0.02)" if weight.is_meta and weight.is_floating_point() and weight.element_size() > 1 else ""


def channels_last_clause(tensor: torch.Tensor, shape: Sequence[Any]) -> str:
    return f" stride {phrase(channels_last_strides(shape)).text}" if is_channels_last(tensor) else ""


def is_tensor_node(node: Node) -> bool:
    return not isinstance(node.meta.get("val"), int | float | torch.SymInt | torch.SymFloat | torch.SymBool)


def is_empty(node: Node) -> bool:
    value = node.meta.get("val")
    return isinstance(value, torch.Tensor) and any(isinstance(size, int) and not size for size in value.shape)


def has_complex(node: Node) -> bool:
    values = [each.meta.get("val") for each in (node, *node.all_input_nodes)]
    return any(isinstance(value, torch.Tensor) and value.is_complex() for value in values)


def reads_in(node: Node) -> set[sympy.Symbol]:
    values = pytree.tree_leaves(node.meta.get("val"))
    sizes = [
        size for each in values for size in (each.shape if torch.is_tensor(each) and not each.is_nested else [each])
    ]
    return set(free_unbacked_symbols([size for size in sizes if isinstance(size, torch.SymInt | torch.SymFloat)]))


def find_needed(graph: Graph, results: Sequence[Any]) -> set[Node]:
    """Sizes are written from their formulas, and an empty tensor needs nothing but its shape."""
    needed = {node for node in results if isinstance(node, Node)}
    sources: dict[sympy.Symbol, Node] = {}  # of the sizes that depend on values
    for node in graph.nodes:
        sources = dict.fromkeys(reads_in(node), node) | sources if node.op == "call_function" else sources
    for node in reversed(graph.nodes):
        if node in needed and (is_tensor_node(node) or is_read(node)) and not is_empty(node):
            needed.update(node.all_input_nodes)
        if node in needed:
            needed.update(sources[symbol] for symbol in reads_in(node) & sources.keys())
    return needed


class Writer:
    def __init__(self, captured: Capture, examples: list[Any] | None, settled: Mapping[str, int] | None) -> None:
        self.captured, self.examples, self.marks_assumed = captured, examples, settled is not None
        self.taken = set(RESERVED)
        self.dims = Dimensions(captured, self.claim, settled or {})
        self.sizes = Sizes(self.dims.symbols, self.define)
        self.program = Program(dims=self.dims.by_name, symbols=self.dims.symbols)
        self.values: dict[Node, Any] = {}
        self.declarations: list[str] = []
        self.statements: list[str] = []
        self.writable: set[str] = set()  # the inouts, and the names that statements have set
        self.line = Line()  # of the node that is being written
        self.last_line = Line()
        self.indent = ""
        self.refusals: dict[str, None] = {}
        self.needed = find_needed(captured.graph, [*captured.results, *captured.updates.values()])

    def claim(self, wish: str) -> str:
        stem = re.sub(r"[\W_]+", "_", wish, flags=re.ASCII).strip("_") or "value"
        name = stem = f"layer_{stem}" if stem[0].isdigit() else stem
        number = 1
        while name in self.taken:
            number += 1
            name = f"{stem}_{number}"
        self.taken.add(name)
        return name

    def typed(self, written: Phrase, value: Any) -> Any:
        if isinstance(value, list | tuple):
            return [self.typed(written, each) for each in value]
        if not isinstance(value, torch.Tensor):
            return None
        if value.layout != torch.strided or value.is_nested:
            raise Unsupported("a kernel takes and gives only dense tensors")
        return Value(written.text, written.binds, value.dtype, [*map(self.sizes.extent, value.shape)])

    def declare(self, role: str, name: str, value: Value, shape: Any, clauses: str = "") -> None:
        if any(map(is_ragged, shape)):
            raise Error("the model returns a tensor whose shape depends on values, which a kernel cannot")
        if role == "inout":
            self.writable.add(name)
        try:
            self.declarations.append(f"{role} {name}: {dtype_name(value.dtype)}{phrase(shape).text}{clauses}")
        except Unsupported as reason:
            raise Error(f"{name} is not supported: {reason}") from None

    def declare_inputs(self, keeps_strides: bool, nz_weights: bool) -> None:
        captured = self.captured
        given = [node.meta.get("val") for node in captured.inputs]
        tensors = [(leaf, value) for leaf, value in enumerate(given) if isinstance(value, torch.Tensor)]
        self.program.inputs = [
            self.claim(name) if torch.is_tensor(value) else None
            for name, value in zip(captured.input_names, given, strict=True)
        ]
        self.dims.find_symbols(tensors)
        for leaf, tensor in tensors:
            node, name = captured.inputs[leaf], self.program.inputs[leaf]
            shape = self.dims.shape_of(leaf, tensor, self.marks_assumed)
            value = self.values[node] = self.typed(Phrase(name), tensor)
            typical = "" if self.examples is None else distribution(self.examples[leaf])
            strides = self.dims.strides_of(leaf, tensor, shape, node in captured.updates) if keeps_strides else []
            layout = f" stride {phrase(strides).text}" if strides else ""
            self.declare("inout" if node in captured.updates else "input", name, value, shape, layout + typical)
        for node, (wish, weight) in captured.weights.items():
            if node not in self.needed and node not in captured.updates:
                continue
            if not isinstance(weight, torch.Tensor):
                raise Error(f"{wish} is no tensor")
            name = self.claim(wish)
            value = self.values[node] = self.typed(Phrase(name), weight)
            typical = "" if self.examples is None else distribution(weight) or initial_distribution(weight)
            is_nz = nz_weights and node not in captured.updates and is_only_multiplied(node)
            layout = " layout nz" if is_nz else channels_last_clause(weight, value.shape) * keeps_strides
            clauses = layout + typical
            self.declare("inout" if node in captured.updates else "input", name, value, value.shape, clauses)
            self.program.weights[name] = weight

    def argument(self, node: Node) -> Any:
        return self.values[node] if is_tensor_node(node) else self.sizes.number(node.meta["val"])

    def translate_node(self, node: Node) -> Any:
        given: Any = (node.args, node.kwargs)
        if has_complex(node) and not is_empty(node):
            result = self.typed(Phrase(""), node.meta["val"])
            return translate_complex(node.target, result, *torch.fx.map_arg(given, self.argument))
        if not is_empty(node) and (views := ragged_views(node, self.values, self.sizes)):
            return views
        result = self.typed(Phrase(""), node.meta.get("val"))
        if isinstance(result, Value) and 0 in result.shape:
            return call("zeros", result.shape, result.dtype)
        if node.target is SCAN:
            return self.write_scan(node, result)
        if view := lookup_by_positions(node, self.argument, result):
            return view
        arguments, keywords = torch.fx.map_arg(given, self.argument)
        if node.target is operator.getitem:
            if arguments[1] >= len(arguments[0]):
                raise Unsupported("only its first result is")
            return operator.getitem(*arguments)
        if isinstance(result, list) and all(isinstance(each, Value) and 0 in each.shape for each in result):
            return [call("zeros", each.shape, each.dtype) for each in result]
        if isinstance(result, Value):
            dtype_name(result.dtype)
        return translate(node.target, result, with_fitted_operands(node.target, result, arguments), dict(keywords))

    def assign(self, names: str, written: Phrase) -> None:
        line = self.line
        if line != self.last_line and line.place:  # `ptoc bench` reads this comment
            origin = f"{line.place}{f' in {line.module}' if line.module else ''}: {line.code}"
            self.statements.append(f"\n{self.indent}# " + re.sub(r"[\x00-\x1f\x7f]", " ", origin))
        self.last_line = line
        self.statements.append(f"{self.indent}{names} = {written.text}")
        self.writable.add(names)

    def define(self, wish: str, written: Phrase) -> str:
        name = self.claim(wish)
        self.assign(name, written)
        return name

    def is_still_read(self, name: str, writer: Node) -> bool:
        """By a node after this one. A phrase that is not written yet would see what the name holds by then."""
        word = re.compile(rf"\b{name}\b")
        for node, value in self.values.items():
            for each in value if isinstance(value, list) else [value]:
                if each and name in each.text and word.search(each.text):
                    later = (user for user in node.users if user not in self.values and user is not writer)
                    if any(user in self.needed or user.op == "output" for user in later):
                        return True
        return False

    def write_indexed(self, node: Node) -> None:
        """To the name itself where nothing needs what it held."""
        if lookup := write_as_lookup(node, self.argument):
            self.values[node] = self.typed(Phrase(self.define("updated", lookup)), node.meta["val"])
            return
        x, index, value = write_parts(node, self.argument, self.sizes)
        name = x.text
        if name not in self.writable or self.is_still_read(name, node):
            name = self.define("updated", x)
        self.assign(f"{name}[{index}]", value)
        self.values[node] = self.typed(Phrase(name), node.meta["val"])

    def write_scan(self, node: Node, results: list[Value]) -> list[Phrase]:
        """Gives the last states, and then what the steps gave, stacked."""
        given: Any = node.args[1:]
        initial, sequences, shared = torch.fx.map_arg(given, self.argument)
        body, line, writable, step = body_of(node), self.line, self.writable, self.claim("step")
        returned = pytree.tree_leaves(body.output_node().args)
        states = [Phrase(self.define("state", each)) for each in initial]
        stacks = [self.define("stack", call("empty", each.shape, each.dtype)) for each in results[len(states) :]]
        starts = [*states, *(subscript(each, 0, step) for each in sequences), *shared]
        for parameter, start in zip(body.find_nodes(op="placeholder"), starts, strict=True):
            if isinstance(start, Phrase):
                self.values[parameter] = self.typed(start, parameter.meta["val"])
        self.statements.append(f"{self.indent}for {step} in {call('range', sequences[0].shape[0]).text} {{")
        # The next step reads what was made before the loop again, so the body may not write to it.
        self.indent, self.writable = self.indent + "  ", set()
        unify_writes(body)
        self.needed |= find_needed(body, returned)
        self.write_nodes(body)
        self.line = line
        for name, each in zip(stacks, returned[len(states) :], strict=True):
            self.assign(f"{name}[{step}]", self.values[each])
        if states:
            news = ", ".join(self.values[each].text for each in returned[: len(states)])
            self.assign(", ".join(state.text for state in states), Phrase(news))
        self.indent, self.writable = self.indent[2:], writable
        self.statements.append(self.indent + "}")
        return [*states, *map(Phrase, stacks)]

    def wish_for(self, stem: str, ends_line: bool) -> str:
        target = re.match(r"(\w+) *[-+*/]?=[^=]", self.line.code)
        wish = target[1] if target and ends_line else re.sub(r"_\d+$", "", stem)
        return f"{self.line.module}_{wish}"

    def write_node(self, node: Node) -> None:
        written, line, value = self.translate_node(node), self.line, node.meta.get("val")
        users = [user for user in node.users if user in self.needed or user.op == "output"]
        stays_on_line = [user.op != "output" and Line.of(user) == line for user in users]
        if isinstance(value, list | tuple) and isinstance(written, Phrase):
            is_indexed = len(value) == 2 and value[1].dtype == torch.int64
            parts = ("values", "indices") if is_indexed else range(len(value))
            names = [self.claim(f"{line.module}_{node.name}_{part}") for part in parts]
            self.assign(", ".join(names), written)
            written = [Phrase(name) for name in names]
        if isinstance(written, list):
            self.values[node] = written
            return
        is_used_once = stays_on_line == [True] and (*users[0].args, *users[0].kwargs.values()).count(node) <= 1
        # It would be written once for each result, or for each part of a complex number.
        is_used_once = is_used_once and not (
            isinstance(users[0].meta.get("val"), list | tuple) or has_complex(users[0])
        )
        if not written.text.isidentifier() and not (is_used_once and len(written.text) <= LONGEST_INLINED):
            written = Phrase(self.define(self.wish_for(node.name, not any(stays_on_line)), written), PRIMARY)
        self.values[node] = self.typed(written, value)

    def write_nodes(self, graph: Graph) -> None:
        """Goes on past what is not supported, so that one message lists it all."""
        for node in graph.nodes:
            if node.op == "get_attr" and node not in self.values:  # the body of a loop or a branch
                self.values[node] = Phrase("refused")
            if node.op != "call_function" or node not in self.needed or not (is_tensor_node(node) or is_read(node)):
                continue
            self.line = Line.of(node)
            try:
                if is_read(node):
                    self.sizes.read(node.meta["val"], self.values[node.all_input_nodes[0]], self.wish_for("item", True))
                    self.values[node] = None
                elif node.target is indexed_write and not is_empty(node) and not has_complex(node):
                    self.write_indexed(node)
                else:
                    self.write_node(node)
            except Unsupported as reason:
                line, operation = self.line, "an indexed write" if node.target is indexed_write else node.target
                where = f"\n  {line.place}: {line.code}" if line.place else ""
                self.refusals[f"{operation} is not supported{f': {reason}' if str(reason) else ''}{where}"] = None
                try:
                    self.values[node] = self.typed(Phrase("refused"), node.meta.get("val"))
                except Unsupported:
                    raise Error("\n".join(self.refusals)) from None

    def write_results(self, keeps_strides: bool) -> None:
        """Updates come last, as they hide what their tensors held."""
        given = (node.meta.get("val") for node in (*self.captured.inputs, *self.captured.weights))
        keeps_format = keeps_strides and any(map(is_channels_last, given))
        self.statements.append("")
        for node in self.captured.results:
            if isinstance(node, Node) and isinstance(node.meta.get("val"), torch.Tensor):
                name, value = self.claim("output"), self.values[node]
                layout = channels_last_clause(node.meta["val"], value.shape) if keeps_format else ""
                self.declare("output", name, value, value.shape, layout)
                self.statements.append(f"{name} = {value.text}")
                self.program.outputs.append(name)
            else:
                constant = node
                if isinstance(node, Node):
                    constant = self.sizes.number(node.meta.get("val"))
                if isinstance(constant, sympy.Basic):
                    raise Error(f"the model returns the size {constant}, and a kernel can return only tensors")
                self.program.outputs.append(Constant(constant))
        updates = {self.values[tensor].text: self.values[value].text for tensor, value in self.captured.updates.items()}
        written = {statement.partition("[")[0] for statement in self.statements}
        if updates := {name: value for name, value in updates.items() if name != value or name not in written}:
            self.statements.append(f"{', '.join(updates)} = {', '.join(updates.values())}")


def write_program(
    captured: Capture,
    examples: list[Any] | None = None,
    settled: Mapping[str, int] | None = None,
    keeps_strides: bool = False,
    nz_weights: bool = False,
) -> Program:
    """With `examples`, the leaves of the example inputs, each tensor's typical values are declared.

    With `settled`, a size that is known only from the example is marked as assumed, unless its dim is in there.
    With `keeps_strides`, arguments that are not contiguous are declared as they lie, and a model that has
    channels-last arguments or weights keeps that format in its weights and results.
    With `nz_weights`, the weights that only matmuls read are declared `layout nz`.
    """
    unify_writes(captured.graph)
    writer = Writer(captured, examples, settled)
    writer.declare_inputs(keeps_strides, nz_weights)
    writer.write_nodes(captured.graph)
    if writer.refusals:
        raise Error("\n".join(writer.refusals))
    writer.write_results(keeps_strides)
    name = re.sub(r"\W", "", captured.name, flags=re.ASCII)
    heading = f"kernel {name if name.isidentifier() and name not in RESERVED else 'model'}"
    dims = [dim.declaration for dim in writer.dims.by_name.values()]
    parts = [heading], definitions_for(writer.statements), dims, writer.declarations, writer.statements
    writer.program.text = "\n\n".join("\n".join(part).strip() for part in parts if part) + "\n"
    return writer.program
