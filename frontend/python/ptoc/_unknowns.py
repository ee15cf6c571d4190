"""The sizes and numbers that differ between the calls of a part, and the calls for which one trace of it is right."""

import enum
import math
from collections.abc import Callable, Hashable, Sequence, Set
from typing import Any

import sympy
import torch
from torch._dynamo.source import ConstantSource
from torch.fx import Graph
from torch.fx.experimental.symbolic_shapes import DimDynamic, ShapeEnv
from torch.utils import _pytree as pytree
from torch.utils._sympy.functions import Mod, PythonMod
from torch.utils._sympy.printers import PythonPrinter
from torch.utils._sympy.value_ranges import ValueRanges, bound_sympy

from ._dims import ASSUMED_MAX, Bounds
from ._state import exactly

SYMBOLIC = torch.SymInt | torch.SymFloat | torch.SymBool
LARGEST_DIM = 2**31 - 1
MOST_ELEMENTS = 2**48  # of a tensor in a graph; the compiler's limit is 2**56, also for those inside an operator
GROWTH = 16  # a range reaches at least this many times as far as the size that it is built for

# A tensor's shape, strides, offset, type and device.
Layout = tuple[tuple[Any, ...], tuple[Any, ...], Any, torch.dtype, torch.device]


def layout_of(tensor: torch.Tensor) -> Layout:
    return tuple(tensor.shape), tensor.stride(), tensor.storage_offset(), tensor.dtype, tensor.device


def is_open(value: Any) -> bool:
    return isinstance(value, SYMBOLIC) and bool(value.node.expr.free_symbols)


def formula_of(value: Any) -> sympy.Basic:
    return value.node.expr if isinstance(value, SYMBOLIC) else sympy.sympify(value)


def code_of(value: Any) -> str:
    """Python for a formula, a number or a tuple of them."""
    if isinstance(value, tuple | list):
        return f"({''.join(code_of(each) + ', ' for each in value)})"
    return str(PythonPrinter().doprint(formula_of(value)))


def guards_in(environment: ShapeEnv, symbols: Set[sympy.Symbol]) -> list[sympy.Basic]:
    """What a trace has assumed of these symbols."""
    recorded = [each.expr for each in (*environment.guards, *environment.deferred_runtime_asserts.get(None, ()))]
    recorded = [part for guard in recorded for part in sympy.And.make_args(guard)]
    recorded += [sympy.Eq(*pair) for pair in environment.replacements.items()]
    return [guard for guard in dict.fromkeys(recorded) if guard.free_symbols <= symbols]


def fixes_a_symbol(environment: ShapeEnv) -> bool:
    return any(each.is_number for each in environment.replacements.values())


def slack_of(guard: sympy.Basic) -> sympy.Expr:
    """A formula that the guard keeps from being negative."""
    if not isinstance(guard, sympy.Le | sympy.Lt | sympy.Ge | sympy.Gt):
        return sympy.Integer(0)
    return sympy.expand(guard.gts - guard.lts - int(isinstance(guard, sympy.Lt | sympy.Gt)))


class Unknowns:
    """`traced` has the part's arguments as the whole graph was traced. All their sizes follow from the unknowns."""

    def __init__(self, traced: Sequence[Any]) -> None:
        self.traced = traced
        tensors = [(f"arguments[{at}]", each) for at, each in enumerate(traced) if torch.is_tensor(each)]
        places = [(f"arguments[{at}]", each) for at, each in enumerate(traced)]
        places += [(f"{code}.shape[{axis}]", size) for code, each in tensors for axis, size in enumerate(each.shape)]
        places += [(f"{code}.stride({at})", step) for code, each in tensors for at, step in enumerate(each.stride())]
        places = [(code, value) for code, value in places if is_open(value)]
        plain = {value.node.expr for _, value in places if value.node.expr.is_Symbol}
        found: dict[sympy.Basic, tuple[str, Any]] = {}
        for code, value in places:
            formula = value.node.expr
            if formula in plain or not formula.free_symbols <= plain or isinstance(value, torch.SymBool):
                found.setdefault(formula, (code, value))
        self.symbolic = [value for _, value in found.values()]
        # Compiled, since it runs in each call.
        self.read: Callable[[Sequence[Any]], tuple[Any, ...]] = eval(
            f"lambda arguments: ({''.join(code + ', ' for code, _ in found.values())})"
        )

    def hints(self) -> tuple[Any, ...]:
        return tuple(each.node.hint for each in self.symbolic)


class Opening(enum.IntEnum):
    """Which unknowns a trace takes for symbols. Where a build fails, the next is tried."""

    ALL = 0
    CHANGED = 1  # leaves out a kernel's size, say, which PyTorch opens too under dynamic=True
    NONE = 2


class Assumptions:
    """What one trace takes the unknowns for. `calls` has their values at each build so far, and last at this one.

    Unknowns that have always been equal get one symbol, since PyTorch leaves many equalities unchecked that ptoc has
    to prove. PyTorch traces as if a symbol were at least 2, so smaller values are constants.
    """

    def __init__(self, unknowns: Unknowns, calls: Sequence[tuple[Any, ...]], opening: Opening) -> None:
        self.unknowns, self.values, self.environment = unknowns, calls[-1], ShapeEnv()
        self.bounds: dict[sympy.Symbol, tuple[int, int]] = {}
        self.examples: dict[sympy.Symbol, int] = {}
        self.taken_for: list[Any] = []  # by unknown: a symbol or a constant
        symbols: dict[Hashable, sympy.Symbol] = {}
        for at, (symbolic, history) in enumerate(zip(unknowns.symbolic, zip(*calls, strict=True), strict=True)):
            value = history[-1]
            is_wanted = opening == Opening.ALL or (opening == Opening.CHANGED and len({*history}) > 1)
            if not (is_wanted and type(value) is int and 2 <= value <= LARGEST_DIM):
                self.taken_for.append(value)
                continue
            if history not in symbols:
                symbol = self.environment.create_symbol(value, ConstantSource(f"unknown_{at}"), DimDynamic.DYNAMIC)
                allowed = symbolic.node.shape_env.bound_sympy(symbolic.node.expr)
                assumed = min(max(ASSUMED_MAX, GROWTH * value), LARGEST_DIM)
                high = allowed.upper if allowed.upper <= LARGEST_DIM else assumed
                symbols[history], self.bounds[symbol] = symbol, (int(max(allowed.lower, 2)), int(high))
                self.examples[symbol] = value
            self.taken_for.append(symbols[history])
        formulas = (each.node.expr for each in unknowns.symbolic)
        self.substitution = dict(zip(formulas, map(sympy.sympify, self.taken_for), strict=True))

    def number(self, traced: Any) -> Any:
        """In this trace's terms."""
        if not isinstance(traced, SYMBOLIC):
            return traced
        formula = traced.node.expr.xreplace(self.substitution)
        if not formula.free_symbols:
            return traced.node.pytype(formula)
        if isinstance(traced, torch.SymFloat):
            return self.environment.create_symfloatnode(formula, hint=None)
        return self.environment.create_symintnode(formula, hint=None)

    def arguments(self) -> list[Any]:
        """Layouts and numbers. No result's values depend on an offset, so one that is no unknown is left out."""

        def layout(tensor: torch.Tensor) -> Layout:
            shape, strides, offset, dtype, device = layout_of(tensor)
            is_known = not is_open(offset) or offset.node.expr.free_symbols <= self.substitution.keys()
            sizes = tuple(map(self.number, shape)), tuple(map(self.number, strides))
            return *sizes, self.number(offset) if is_known else 0, dtype, device

        return [layout(each) if torch.is_tensor(each) else self.number(each) for each in self.unknowns.traced]

    # After the trace

    def fit(self, graph: Graph) -> None:
        """With many symbols the ranges have to be shorter. Each then reaches equally many times its example."""
        values = pytree.tree_leaves([node.meta.get("val") for node in graph.nodes]) if self.bounds else []
        shapes = {tuple(map(formula_of, each.shape)) for each in values if torch.is_tensor(each)}
        limits = {sympy.Mul(*shape): MOST_ELEMENTS for shape in shapes}
        limits |= {size: LARGEST_DIM for shape in shapes for size in shape}  # sorts and scatters index with 32 bits
        limits = {count: limit for count, limit in limits.items() if set() < count.free_symbols <= self.bounds.keys()}
        for growth in (2**power for power in range(31, -1, -1)):
            highs = {symbol: min(high, growth * self.examples[symbol]) for symbol, (_, high) in self.bounds.items()}
            if all(count.xreplace(highs) <= limit for count, limit in limits.items()):
                break
        self.bounds = {symbol: (low, highs[symbol]) for symbol, (low, _) in self.bounds.items()}

    def guards(self) -> list[sympy.Basic]:
        return guards_in(self.environment, self.bounds.keys())

    def ranges(self) -> dict[sympy.Symbol, range]:
        """A guard that a symbol is a multiple of some number becomes its step."""
        steps = dict.fromkeys(self.bounds, 1)
        for guard in self.guards():
            if isinstance(guard, sympy.Eq) and guard.rhs == 0 and isinstance(guard.lhs, Mod | PythonMod):
                dividend, divisor = guard.lhs.args
                factor, symbol = dividend.as_coeff_Mul()
                if symbol in steps and divisor.is_Integer:
                    steps[symbol] = math.lcm(steps[symbol], int(divisor) // math.gcd(int(factor), int(divisor)))
        ranges = {}
        for symbol, (low, high) in self.bounds.items():
            guarded, step = self.environment.var_to_range[symbol], steps[symbol]
            low, high = int(max(low, guarded.lower)), int(min(high, guarded.upper))
            ranges[symbol] = range(low + -low % step, high + 1, step)
        return ranges

    def declared(self) -> dict[sympy.Symbol, Bounds]:
        """A guard such as `n <= m` makes `n` the floor of `m`, unless `m` would lose a bound of its own."""
        declared = {symbol: Bounds(sizes) for symbol, sizes in self.ranges().items()}
        lows = {symbol: ValueRanges(each.sizes[0], each.sizes[-1]) for symbol, each in declared.items()}
        taken: set[sympy.Symbol] = set()  # no floor may depend on a symbol that gets its own later
        for slack in map(slack_of, map(self.environment.replace, self.guards())):
            for symbol in sorted(slack.free_symbols - taken, key=str):
                floor, sizes = symbol - slack, declared[symbol].sizes
                is_free = sizes.step == 1 and self.environment.var_to_range[symbol].upper > LARGEST_DIM
                is_linear = floor.free_symbols and floor.is_polynomial() and symbol not in floor.free_symbols
                if is_free and is_linear and bound_sympy(floor, lows).lower >= sizes[0]:
                    declared[symbol] = Bounds(range(sizes[-1] + 1), floor)
                    taken |= slack.free_symbols
                    break
        return declared

    def solver(self, dims: Sequence[sympy.Expr], wanted: Any) -> Callable[..., Any]:
        """A function of the unknowns. Where the trace is right it gives these formulas' values, and else None."""
        names, conditions = list[str](), []
        for at, each in enumerate(self.taken_for):
            is_symbol = isinstance(each, sympy.Symbol)
            names.append(each.name if is_symbol and each.name not in names else f"unknown_{at}")
            if not is_symbol:
                conditions.append(f"exactly({names[-1]}) == constants[{at}]")
            elif names[-1] != each.name:
                conditions.append(f"{names[-1]} == {each.name}")
        # The kernel knows nothing of a symbol that is only in offsets and strides, so that may grow at will.
        in_kernel = {symbol for formula in dims for symbol in formula.free_symbols}
        for symbol, sizes in self.ranges().items():
            conditions.append(f"{symbol} in {sizes}" if symbol in in_kernel else f"{symbol} >= 2")
        conditions += [f"({code_of(guard)})" for guard in self.guards()]
        known = {"math": math, "torch": torch, "exactly": exactly, "constants": [*map(exactly, self.values)]}
        code = f"lambda {', '.join(names)}: {code_of([dims, wanted])} if {' and '.join(conditions) or True} else None"
        solve: Callable[..., Any] = eval(code, known)
        return solve
