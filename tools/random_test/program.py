"""A generated program as data that can be edited, and its text."""

import math
import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace

FLOATS = ("f16", "bf16", "f32")
INTEGERS = ("i8", "i32", "i64")
SMALL_FLOATS = ("f8e4m3", "f8e5m2", "e8m0", "f4e2m1")
PACKED = ("i4", "f4e2m1")
NARROW = ("u8", "i4", *SMALL_FLOATS)
BITS = {"f16": 16, "bf16": 16, "f32": 32, "i8": 8, "i32": 32, "i64": 64, "bool": 8}
BITS |= {dtype: 4 if dtype in PACKED else 8 for dtype in NARROW}
NAME = re.compile(r"\b[A-Za-z]\d+\b")
READ_SIZE = re.compile(r"\bn\d+\b")


@dataclass(frozen=True)
class Extent:
    """An axis's length: its text, and its value at the least, at the largest sweep point, and at the most."""

    text: str
    least: int
    typical: int
    most: int
    is_doubled: bool = field(default=False, compare=False, kw_only=True)  # it has an even factor

    @staticmethod
    def of(size: int) -> "Extent":
        return Extent(str(size), size, size, size)

    def __str__(self) -> str:
        return self.text

    @property
    def is_fixed(self) -> bool:
        return self.least == self.most

    @property
    def is_even(self) -> bool:
        return self.least % 2 == 0 if self.is_fixed else self.is_doubled

    @property
    def is_ragged(self) -> bool:
        return bool(READ_SIZE.search(self.text))

    @property
    def surely(self) -> "Extent":
        """What the bound of drawn indices may be, since no draw can see a size that is read from a tensor."""
        return Extent.of(self.least) if self.is_ragged else self

    def combine(self, operator: str, other: "Extent", function: Callable[[int, int], int]) -> "Extent":
        """For a function that rises with both extents, or with this one if the other is fixed."""
        sizes = map(function, (self.least, self.typical, self.most), (other.least, other.typical, other.most))
        return Extent(f"({self} {operator} {other})", *sizes)

    def __add__(self, other: "Extent") -> "Extent":
        return self.combine("+", other, int.__add__)

    def __sub__(self, amount: int) -> "Extent":
        return self.combine("-", Extent.of(amount), int.__sub__) if amount else self

    def __mul__(self, other: "Extent") -> "Extent":
        product = other if self == ONE else self if other == ONE else self.combine("*", other, int.__mul__)
        return replace(product, is_doubled=self.is_even or other.is_even)

    def __floordiv__(self, divisor: int) -> "Extent":
        return self.combine("//", Extent.of(divisor), int.__floordiv__)


ONE = Extent.of(1)
Shape = tuple[Extent, ...]


def elements(shape: Iterable[Extent]) -> int:
    """With an empty axis counted as 1, since this bounds the work."""
    return math.prod(max(extent.typical, 1) for extent in shape)


def listed(items: Iterable[object]) -> str:
    return "[" + ", ".join(map(str, items)) + "]"


@dataclass(frozen=True)
class Value:
    name: str
    dtype: str
    shape: Shape
    exact: bool = False  # every kernel gets the same bits, so thresholds and orderings of it are well defined
    draw: str = ""  # the distribution of an input that could stand in for it

    def __str__(self) -> str:
        return self.name

    @property
    def rank(self) -> int:
        return len(self.shape)

    @property
    def is_float(self) -> bool:
        return self.dtype in FLOATS

    @property
    def is_ragged(self) -> bool:
        return any(extent.is_ragged for extent in self.shape)

    @property
    def can_be_argument(self) -> bool:
        return self.dtype not in PACKED or (self.rank > 0 and self.shape[-1].is_even)

    def declared(self, role: str, clauses: str = "") -> str:
        draw = f" ~ {self.draw}" if self.draw and role != "output" else ""
        return f"{role} {self}: {self.dtype}{listed(self.shape)}{clauses}{draw}"


@dataclass(frozen=True)
class Node:
    """An input, a statement or an output. The values are those that it defines, or writes a part of."""

    values: tuple[Value, ...]
    statement: str = ""
    role: str = ""
    stage: int = 0
    loops: tuple[str, ...] = ()  # the headers of those around it
    clauses: str = ""  # of its declaration
    is_write: bool = False  # it changes a name that an earlier node defines
    is_bound: bool = False  # a promise may rest on it, so it must not be replaced

    @property
    def is_result(self) -> bool:
        return self.role in ("output", "inout")

    def text(self) -> str:
        return " ".join([*self.loops, self.statement, self.declared()])

    def declared(self) -> str:
        return self.values[0].declared(self.role, self.clauses) if self.role else ""


def nested(nodes: Iterable[Node]) -> list[str]:
    """The statements, inside their loops."""
    lines: list[str] = []
    around: list[str] = []
    for node in [*(node for node in nodes if node.statement), Node(())]:
        while tuple(around) != node.loops[: len(around)]:
            around.pop()
            lines.append("  " * len(around) + "}")
        for header in node.loops[len(around) :]:
            lines.append("  " * len(around) + header + " {")
            around.append(header)
        lines += ["  " * len(around) + line for line in node.statement.splitlines()]
    return lines


@dataclass(frozen=True)
class Dim:
    name: str
    least: int
    most: int
    step: int = 1
    sweep: tuple[int, ...] = ()

    def declared(self) -> str:
        if not self.sweep:
            return f"dim {self.name} = {self.least}"
        step = f" step {self.step}" if self.step > 1 else ""
        return f"dim {self.name} in {self.least}..{self.most}{step} sweep {', '.join(map(str, self.sweep))}"


@dataclass(frozen=True)
class Program:
    dims: tuple[Dim, ...]
    nodes: tuple[Node, ...]
    staged: bool
    options: tuple[str, ...]
    schedule: tuple[str, ...] = ()  # its actions

    def pruned(self) -> "Program":
        """Without what no result depends on."""
        needed: set[str] = set()
        kept: set[Node] = set()
        while found := [
            node
            for node in self.nodes
            if (node.is_result or any(value.name in needed for value in node.values)) and node not in kept
        ]:
            kept.update(found)
            needed.update(name for node in found for name in NAME.findall(node.text()))
        nodes = (node for node in self.nodes if node in kept)
        return replace(self, dims=tuple(dim for dim in self.dims if dim.name in needed), nodes=tuple(nodes))

    def text(self) -> str:
        lines = [dim.declared() for dim in self.dims]
        lines += [node.declared() for node in self.nodes if node.role]
        exact = (node.values[0] for node in self.nodes if node.is_result and node.values[0].dtype in SMALL_FLOATS)
        lines += [f"tolerance {result}: rtol=0, atol=0" for result in exact]
        for stage in sorted({node.stage for node in self.nodes if node.statement}):
            body = nested(node for node in self.nodes if node.stage == stage)
            lines += [f"stage s{stage} {{", *("  " + line for line in body), "}"] if self.staged else body
        return "\n".join(lines) + "\n"
