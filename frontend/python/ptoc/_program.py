"""Writes an exported graph as a program that reads like its source: a statement for each line of Python."""

import keyword
import operator
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import sympy
import torch
from torch.export.graph_signature import InputKind, OutputKind
from torch.fx import Node

from ._capture import Capture, Dimension, Dimensions
from ._errors import Error, Unsupported
from ._operators import translate
from ._phrases import PRIMARY, Phrase, Value, dtype_name, named_size, phrase
from ._tensors import DTYPES

LONGEST_INLINED = 70
RESERVED = {*keyword.kwlist, *DTYPES, "inf", "nan", "pi", "F", "torch", "math"}
TORCH, PACKAGE = str(Path(torch.__file__).parent), str(Path(__file__).parent)
FRAME = re.compile(r'File "(.*)", line (\d+), in .*\n(?!  File) *(.*)')


@dataclass
class Program:
    text: str = ""
    dims: dict[str, Dimension] = field(default_factory=dict)
    inputs: list[Any] = field(default_factory=list)  # by leaf of the arguments: a name, or a Constant
    weights: dict[str, torch.Tensor] = field(default_factory=dict)
    outputs: list[Any] = field(default_factory=list)  # by leaf of the result: the same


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
        """The innermost line of the user's, or else of PyTorch's layers."""
        frames = FRAME.findall(node.meta.get("stack_trace") or "")
        layers = [
            frame for frame in frames if frame[0].startswith(TORCH + "/nn/modules/") and "module.py" not in frame[0]
        ]
        frames = [frame for frame in frames if not frame[0].startswith((TORCH, PACKAGE))] or layers
        path, number, code = frames[-1] if frames else ("", "", "")
        modules = [name for name, _ in (node.meta.get("nn_module_stack") or {}).values()]
        return Line(path and f"{Path(path).name}:{number}", code.strip(), modules[-1] if modules else "")


def distribution(tensor: torch.Tensor) -> str:
    """Of a sample, which is enough for test data and for the precision warnings."""
    flat = tensor.detach().flatten()
    sample = flat[:: max(len(flat) // 4099, 1)].cpu().double()
    if tensor.dtype == torch.bool or not sample.isfinite().all():
        return ""
    if not tensor.is_floating_point():
        return f" ~ randint({int(flat.min())}, {int(flat.max()) + 1})"
    if 0 <= sample.min() < sample.max():
        return f" ~ uniform({sample.min():.3g}, {sample.max():.3g})"
    mean, deviation = float(sample.mean()), float(sample.std(correction=0))
    return f" ~ normal({mean if abs(mean) > deviation / 4 else 0:.2g}, {deviation:.2g})"


def is_tensor_node(node: Node) -> bool:
    return not isinstance(node.meta.get("val"), int | float | torch.SymInt | torch.SymFloat | torch.SymBool)


class Writer:
    def __init__(self, captured: Capture, marks_assumed: bool, settled: Mapping[str, int]) -> None:
        self.captured, self.marks_assumed = captured, marks_assumed
        self.exported = captured.exported
        self.taken = set(RESERVED)
        self.dims = Dimensions(captured, self.claim, settled)
        self.program = Program(dims=self.dims.by_name)
        self.values: dict[Node, Any] = {}
        self.declarations: list[str] = []
        self.statements: list[str] = []
        self.last_place = ""
        returned: Any = self.exported.graph.output_node().args[0]
        self.results = list(returned)
        self.needed = self.find_needed()

    def claim(self, wish: str) -> str:
        stem = re.sub(r"[\W_]+", "_", wish, flags=re.ASCII).strip("_") or "value"
        name = stem = f"layer_{stem}" if stem[0].isdigit() else stem
        number = 1
        while name in self.taken:
            number += 1
            name = f"{stem}_{number}"
        self.taken.add(name)
        return name

    def find_needed(self) -> set[Node]:
        """Sizes are written from their formulas, and empty tensors not at all."""
        needed = {node for node in self.results if isinstance(node, Node)}
        for node in reversed(self.exported.graph.nodes):
            value = node.meta.get("val")
            is_empty = isinstance(value, torch.Tensor) and any(isinstance(n, int) and not n for n in value.shape)
            if node in needed and is_tensor_node(node) and not is_empty:
                needed.update(node.all_input_nodes)
        return needed

    def typed(self, written: Phrase, value: Any) -> Any:
        if isinstance(value, list | tuple):
            return [self.typed(written, each) for each in value]
        if not isinstance(value, torch.Tensor):
            return None
        shape = [named_size(size, self.dims.symbols) for size in value.shape]
        shape = [int(size) if isinstance(size, sympy.Integer) else size for size in shape]
        return Value(written.text, written.binds, value.dtype, shape)

    def declare(self, role: str, name: str, value: Value, shape: Any, typical: str = "") -> None:
        if 0 in value.shape:
            raise Error(f"{name} has no elements")
        try:
            self.declarations.append(f"{role} {name}: {dtype_name(value.dtype)}{phrase(shape).text}{typical}")
        except Unsupported as reason:
            raise Error(f"{name} is not supported: {reason}") from None

    def declare_inputs(self, examples: list[Any]) -> None:
        signature = self.exported.graph_signature
        specs = list(zip(signature.input_specs, self.exported.graph.find_nodes(op="placeholder"), strict=True))
        written = {spec.target for spec in signature.output_specs if spec.kind != OutputKind.USER_OUTPUT}
        own = [node for spec, node in specs if spec.kind == InputKind.USER_INPUT]
        tensors = [(leaf, node.meta["val"]) for leaf, node in enumerate(own) if torch.is_tensor(examples[leaf])]
        self.program.inputs = [
            self.claim(name) if torch.is_tensor(example) else Constant(example)
            for name, example in zip(self.captured.input_names, examples, strict=True)
        ]
        self.dims.find_symbols(tensors)
        for leaf, tensor in tensors:
            name, shape = self.program.inputs[leaf], self.dims.shape_of(leaf, tensor, self.marks_assumed)
            value = self.values[own[leaf]] = self.typed(Phrase(name), tensor)
            typical = distribution(examples[leaf]) if 0 not in value.shape else ""
            self.declare("inout" if own[leaf].name in written else "input", name, value, shape, typical)
        for spec, node in specs:
            if spec.kind == InputKind.USER_INPUT or (node not in self.needed and spec.target not in written):
                continue
            weight = {**self.exported.state_dict, **self.exported.constants}[spec.target or ""]
            if not isinstance(weight, torch.Tensor):
                raise Error(f"{spec.target} is no tensor")
            name = self.claim(spec.target or "constant")
            value = self.values[node] = self.typed(Phrase(name), weight)
            if 0 not in value.shape:
                self.declare(
                    "inout" if spec.target in written else "input", name, value, value.shape, distribution(weight)
                )
                self.program.weights[name] = weight

    def argument(self, node: Node) -> Any:
        return self.values[node] if is_tensor_node(node) else named_size(node.meta["val"], self.dims.symbols)

    def translate_node(self, node: Node) -> Any:
        result = self.typed(Phrase(""), node.meta.get("val"))
        if isinstance(result, Value) and 0 in result.shape:
            return Phrase("empty")
        given: Any = (node.args, node.kwargs)
        arguments, keywords = torch.fx.map_arg(given, self.argument)
        if node.target is operator.getitem:
            if arguments[1] >= len(arguments[0]):
                raise Unsupported("only its first result is")
            return operator.getitem(*arguments)
        if isinstance(result, Value):
            dtype_name(result.dtype)
        return translate(node.target, result, arguments, dict(keywords))

    def assign(self, line: Line, names: str, written: Phrase) -> None:
        if line.place != self.last_place and line.place:
            self.statements.append("\n# " + re.sub(r"[\x00-\x1f\x7f]", " ", f"{line.place}: {line.code}"))
        self.last_place = line.place
        self.statements.append(f"{names} = {written.text}")

    def name_for(self, node: Node, line: Line, ends_line: bool) -> str:
        target = re.match(r"(\w+) *[-+*/]?=[^=]", line.code)
        wish = target[1] if target and ends_line else re.sub(r"_\d+$", "", node.name)
        return self.claim(f"{line.module}_{wish}")

    def write_node(self, node: Node) -> None:
        written, line, value = self.translate_node(node), Line.of(node), node.meta["val"]
        users = [user for user in node.users if user in self.needed or user.op == "output"]
        stays_on_line = [user.op != "output" and Line.of(user).place == line.place for user in users]
        if isinstance(value, list | tuple) and isinstance(written, Phrase):
            names = [self.claim(f"{line.module}_{node.name}_{part}") for part in ("values", "indices")]
            self.assign(line, ", ".join(names), written)
            written = [Phrase(name) for name in names]
        if isinstance(written, list):
            self.values[node] = written
            return
        is_used_once = stays_on_line == [True] and (*users[0].args, *users[0].kwargs.values()).count(node) <= 1
        if not written.text.isidentifier() and not (is_used_once and len(written.text) <= LONGEST_INLINED):
            name = self.name_for(node, line, ends_line=not any(stays_on_line))
            self.assign(line, name, written)
            written = Phrase(name, PRIMARY)
        self.values[node] = self.typed(written, value)

    def write_nodes(self) -> None:
        """Goes on past what is not supported, so that one message lists it all."""
        refusals: dict[str, None] = {}
        for node in self.exported.graph.nodes:
            if node.op != "call_function" or node not in self.needed or not is_tensor_node(node):
                continue
            try:
                self.write_node(node)
            except (Unsupported, KeyError) as reason:
                line, value = Line.of(node), node.meta.get("val")
                where = f"\n  {line.place}: {line.code}" if line.place else ""
                why = f": {reason}" if isinstance(reason, Unsupported) and str(reason) else ""
                refusals[f"{node.target} is not supported{why}{where}"] = None
                self.values[node] = (
                    [Phrase("refused")] * len(value) if isinstance(value, list | tuple) else Value("refused")
                )
                try:
                    self.values[node] = self.typed(Phrase("refused"), value)
                except Unsupported:
                    break
        if refusals:
            raise Error("\n".join(refusals))

    def write_results(self) -> None:
        """Updates come last, as they hide what their tensors held."""
        signature = self.exported.graph_signature
        placeholders = zip(signature.input_specs, self.exported.graph.find_nodes(op="placeholder"), strict=True)
        updated = {spec.target or node.name: node for spec, node in placeholders}
        updates = {}
        self.statements.append("")
        for spec, node in zip(signature.output_specs, self.results, strict=True):
            if spec.kind != OutputKind.USER_OUTPUT:
                updates[self.values[updated[spec.target or ""]].text] = self.values[node].text
            elif isinstance(node, Node) and isinstance(node.meta["val"], torch.Tensor):
                name, value = self.claim("output"), self.values[node]
                self.declare("output", name, value, value.shape)
                self.statements.append(f"{name} = {value.text}")
                self.program.outputs.append(name)
            else:
                constant = self.argument(node) if isinstance(node, Node) and node.meta["val"] is not None else node
                if isinstance(constant, sympy.Basic):
                    raise Error(f"the model returns the size {constant}, and a kernel can return only tensors")
                self.program.outputs.append(Constant(None if isinstance(constant, Node) else constant))
        if updates:
            self.statements.append(f"{', '.join(updates)} = {', '.join(updates.values())}")


def write_program(captured: Capture, examples: list[Any], marks_assumed: bool, settled: Mapping[str, int]) -> Program:
    """`examples` are the leaves of the example inputs. Dims in `settled` are no guesses."""
    writer = Writer(captured, marks_assumed, settled)
    writer.declare_inputs(examples)
    writer.write_nodes()
    writer.write_results()
    name = re.sub(r"\W", "", captured.name, flags=re.ASCII)
    heading = f"kernel {name if name.isidentifier() and name not in RESERVED else 'model'}"
    parts = [heading], [dim.declaration for dim in writer.dims.by_name.values()], writer.declarations, writer.statements
    writer.program.text = "\n\n".join("\n".join(part).strip() for part in parts if part) + "\n"
    return writer.program
