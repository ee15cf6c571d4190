"""The state of a program under construction, and the choices that all moves share."""

import math
import random
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TypeVar

from program import FLOATS, INTEGERS, NAME, NARROW, ONE, READ_SIZE, Dim, Extent, Node, Shape, Value, elements, listed

T = TypeVar("T")

MOST_RANK = 8
MOST_ELEMENTS = 400_000  # at a sweep point
MOST_ELEMENTS_IN_RANGE = 2**36
LONG_ROW = (50_000, 130_000)  # of f32, or even of f16, more than UB holds
SIZES = (
    (1, 2, 2, 3, 3, 4, 5),
    (6, 7, 8, 9, 12, 15, 16, 17, 24, 31, 32, 33),
    (48, 63, 64, 65, 96, 100, 127, 128, 129, 200, 255, 256, 257, 300),
    (511, 512, 513, 777, 1024, 1031, 2049, 4096, 4099),
)


class Unsuitable(Exception):
    """The move does not apply here; try another."""


def require(condition: object) -> None:
    if not condition:
        raise Unsuitable


def require_fits(shape: Shape) -> None:
    require(len(shape) <= MOST_RANK and elements(shape) <= MOST_ELEMENTS)
    require(math.prod(extent.most for extent in shape) <= MOST_ELEMENTS_IN_RANGE)
    require(all(extent.most < 2**31 for extent in shape))


def promoted(a: Value, b: Value) -> str:
    """PyTorch's rule, in which a tensor of rank 0 counts only if it is of a higher kind."""

    def kind(value: Value) -> int:
        return 2 if value.is_float else 0 if value.dtype == "bool" else 1

    if kind(a) != kind(b):
        return max(a, b, key=kind).dtype
    if (a.rank == 0) != (b.rank == 0):
        return a.dtype if a.rank else b.dtype
    if a.dtype == b.dtype:
        return a.dtype
    return "f32" if a.is_float else max(a.dtype, b.dtype, key=INTEGERS.index)


@dataclass(frozen=True)
class Loop:
    header: str
    counter: str = ""  # with its count, unless that is read from a tensor
    count: Extent = ONE

    @property
    def is_parallel(self) -> bool:
        return self.header.startswith("parallel")


@dataclass(frozen=True)
class Window:
    """A slice whose bounds are read from tensors."""

    total: Extent
    bounds: str
    separates: tuple[Loop, ...] = ()  # no two iterations of these get the same element


class Builder:
    def __init__(self, seed: int, families: frozenset[str]) -> None:
        self.random = random.Random(seed)
        self.families = families
        self.dims: list[Dim] = []
        self.extents: list[Extent] = []
        self.nodes: list[Node] = []
        self.stage = 0
        self.staged = False
        self.loops: list[Loop] = []
        self.windows: dict[Extent, Window] = {}  # by their lengths
        self.filled: list[Value] = []  # the local values that the current loops write to
        self.hidden: set[str] = set()  # names that are no operands: bounds, what is written, and those of ended loops
        self.next_operand: Value | None = None  # for a move that takes any type, which else gets no narrow one
        self.name_count = 0
        # Programs of f32 alone are held to a far tighter tolerance, so many should be.
        self.floats = self.pick([("f32",), ("f32",), ("f16",), ("f16", "f32"), ("bf16",), ("bf16", "f32"), FLOATS])

    def pick(self, options: Sequence[T]) -> T:
        require(options)
        return self.random.choice(options)

    def between(self, least: int, most: int) -> int:
        require(least <= most)
        return self.random.randint(least, most)

    def chance(self, probability: float, family: str | None = None) -> bool:
        return self.random.random() < probability and (family is None or family in self.families)

    def name(self, prefix: str) -> str:
        self.name_count += 1
        return f"{prefix}{self.name_count}"

    def any_dtype(self) -> str:
        return self.pick([*INTEGERS, "i32", "bool"]) if self.chance(0.25, "integers") else self.pick(self.floats)

    def spelled(self, axis: int, rank: int) -> int:
        """An axis, counted from either end."""
        return axis - rank if self.chance(0.5) else axis

    def new_dim(self, size: int) -> Extent:
        name = self.name("N")
        dim = Dim(name, size, size)
        if self.chance(0.35, "dynamic") and sum(bool(other.sweep) for other in self.dims) < 3:
            step = self.pick([step for step in (1, 1, 1, 1, 1, 2, 8, 16, 128) if size % step == 0])
            least = step * self.pick([1, 1, self.between(1, size // step)])
            least = 0 if self.chance(0.15, "empty") else least
            most = max(least + step, size * self.pick([1, 2, 16, 1000]))
            dim = Dim(name, least, most, step, (size, step * self.between(least // step, size // step)))
        self.dims.append(dim)
        self.extents.append(Extent(name, dim.least, size, dim.most))
        return self.extents[-1]

    def extent(self, most: int) -> Extent:
        """A dim that is typically no larger than this, often one that the program has already."""
        known = [extent for extent in self.extents if extent.typical <= most]
        if known and self.chance(0.3):
            return self.pick(known)
        sizes = [size for size in self.pick([group for group in SIZES if group[0] <= max(most, 1)]) if size <= most]
        return self.new_dim(self.pick(sizes)) if sizes else ONE

    def shape(self, rank: int, most: int) -> Shape:
        extents: list[Extent] = []
        for axis in range(rank):
            room = most // elements(extents) // 2 ** (rank - 1 - axis)
            extents.append(ONE if self.chance(0.07) else self.extent(room))
        self.random.shuffle(extents)
        return tuple(extents)

    def fresh_shape(self) -> Shape:
        if self.chance(0.08, "long"):
            extents = [self.new_dim(self.between(*LONG_ROW)), *self.shape(self.between(0, 2), 3)]
            return tuple(extents if self.chance(0.3) else reversed(extents))
        return self.shape(self.pick([1, 1, 2, 2, 2, 2, 3, 3, 3, 4, 4, 5, 6, 7, 8]), self.pick([500, 10_000, 60_000]))

    def add(
        self,
        statement: str,
        *values: Value,
        role: str = "",
        clauses: str = "",
        is_write: bool = False,
        is_bound: bool = False,
    ) -> None:
        for value in values:
            require_fits(value.shape)
            require(not role or value.can_be_argument)
            require(not self.loops or elements([*value.shape, *(loop.count for loop in self.loops)]) <= MOST_ELEMENTS)
        loops = tuple(loop.header for loop in self.loops if statement)
        self.nodes.append(Node(values, statement, role, self.stage, loops, clauses, is_write, is_bound))

    def packed(self, shape: Shape) -> tuple[Shape, list[str]]:
        """The shape that holds every window of this one, and the subscript that takes the current one from it."""
        require(all(extent in self.windows for extent in shape if extent.is_ragged))
        windows = [self.windows.get(extent, Window(extent, ":")) for extent in shape]
        return tuple(window.total for window in windows), [window.bounds for window in windows]

    def input(self, dtype: str, shape: Shape, draw: str = "", clauses: str = "") -> Value:
        """One with a size that is read from a tensor is a slice of a larger one."""
        whole, entries = self.packed(shape)
        totals = {length.text: window.total.text for length, window in self.windows.items()}
        value = Value(self.name("x"), dtype, whole, True, READ_SIZE.sub(lambda name: totals[name[0]], draw))
        require_fits(whole)
        if value.can_be_argument:
            self.nodes.append(Node((value,), "", "input", self.stage, clauses=clauses))
        else:
            value = self.half_of_input(value)
        if whole == shape:
            return value
        self.hidden.add(value.name)
        return self.view(f"{value}{listed(entries)}", value, shape)

    def half_of_input(self, like: Value) -> Value:
        """A 4-bit value with any last axis."""
        last = like.shape[-1] if like.rank else ONE
        twice = self.input(like.dtype, (*like.shape[:-1], last * Extent.of(2)), like.draw)
        self.hidden.add(twice.name)
        cuts = ["::2", f":{last}", f"{last}:"] + ["1::2", f"1:{last} + 1"] * (last.least > 0)
        return self.view(f"{twice}[..., {self.pick(cuts if like.rank else ['0', '1'])}]", twice, like.shape)

    def let(self, expression: str, dtype: str, shape: Sequence[Extent], exact: bool = False, draw: str = "") -> Value:
        value = Value(self.name("v"), dtype, tuple(shape), exact or dtype not in FLOATS, draw)
        self.add(f"{value} = {expression}", value)
        return value

    def view(self, expression: str, of: Value, shape: Sequence[Extent]) -> Value:
        return self.let(expression, of.dtype, shape, of.exact, of.draw)

    def values(self) -> list[Value]:
        defined = (value for node in self.nodes if not node.is_result for value in node.values)
        return [value for value in defined if value.name not in self.hidden]

    def unused(self) -> list[Value]:
        used = {name for node in self.nodes for name in set(NAME.findall(node.statement)) - set(map(str, node.values))}
        computed = (value for node in self.nodes if not node.role for value in node.values)
        return [value for value in computed if value.name not in used | self.hidden]

    def operand(self, dtypes: Sequence[str] = (), least_rank: int = 0, exact: bool = False) -> Value:
        """Usually the latest value that fits, so that operations form chains."""
        if self.next_operand and not dtypes:
            given, self.next_operand = self.next_operand, None
            require(given.rank >= least_rank)
            return given
        fitting = [
            value
            for value in self.values()
            if (value.dtype in dtypes if dtypes else value.dtype not in NARROW) and value.rank >= least_rank
            if value.exact or not exact
        ]
        if self.windows and self.chance(0.8):
            fitting = [value for value in fitting if value.is_ragged] or fitting
        if fitting and self.chance(0.95):
            return fitting[-1] if self.chance(0.7) else self.pick(fitting)
        allowed = [dtype for dtype in dtypes if dtype in self.floats or dtype not in FLOATS]
        require(len(shape := self.fresh_shape()) >= least_rank)
        return self.input(self.pick(allowed) if dtypes else self.any_dtype(), shape)

    def of_type(self, dtype: str, shape: Shape) -> Value:
        same = [value for value in self.values() if value.dtype == dtype and value.shape == shape]
        return self.pick(same) if same and self.chance(0.5) else self.input(dtype, shape)

    def partner(self, of: Value, dtypes: Sequence[str], exact: bool = False) -> tuple[Value, Shape]:
        """A value that broadcasts with this one, on either side, and the shape of the two together."""
        known = [
            (value, shape)
            for value in self.values()
            if value.dtype in dtypes and (value.exact or not exact) and value != of
            if (shape := broadcast(of.shape, value.shape)) is not None and elements(shape) <= MOST_ELEMENTS
        ]
        if known and self.chance(0.6):
            return self.pick(known)
        extents = list(of.shape)
        if self.chance(0.6):
            extents = [ONE if self.chance(0.35) else extent for extent in extents]
            extents = [
                self.extent(33) if mine == ONE and self.chance(0.5) else extent
                for mine, extent in zip(of.shape, extents, strict=True)
            ]
            extents = [self.extent(5), *extents] if self.chance(0.1) else extents[self.pick([0, 0, 1, of.rank]) :]
        dtype = of.dtype if of.dtype in dtypes and self.chance(0.8) else self.pick(dtypes)
        return self.input(dtype, tuple(extents)), broadcast(of.shape, tuple(extents)) or ()


def broadcast(a: Shape, b: Shape) -> Shape | None:
    rank = max(len(a), len(b))
    pairs = list(zip((ONE,) * (rank - len(a)) + a, (ONE,) * (rank - len(b)) + b, strict=True))
    if any(x != y and ONE not in (x, y) for x, y in pairs):
        return None
    return tuple(y if x == ONE else x for x, y in pairs)


def with_axis(shape: Shape, axis: int, *extents: Extent) -> Shape:
    """The shape with one axis replaced by any number."""
    return (*shape[:axis], *extents, *shape[axis + 1 :])
