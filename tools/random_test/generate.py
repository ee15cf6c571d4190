"""From a seed to a program and the options to compile it with."""

import extremes  # noqa: F401
import layers  # noqa: F401
import loops  # noqa: F401
import patterns  # noqa: F401
import spellings  # noqa: F401
from builder import Builder, Unsuitable
from moves import MOVES
from program import NAME, Program, Value

CHIPS = ("910b2", "910b2", "910b1", "910b3", "910b4", "a3", "a5", "a5")
FAMILIES = frozenset(
    {family for family, _, _ in MOVES} | {"dynamic", "empty", "long", "stages", "inout", "fuse", "single", "schedules"}
)


def make_move(b: Builder) -> None:
    moves = [(weight, move) for family, weight, move in MOVES if family in b.families or family == "elementwise"]
    while True:
        node_count = len(b.nodes)
        try:
            b.random.choices([move for _, move in moves], [weight for weight, _ in moves])[0](b)
            return
        except Unsuitable:
            del b.nodes[node_count:]


def store(b: Builder, value: Value) -> None:
    if value.is_float and b.chance(0.1, "inout"):
        result = Value(b.name("c"), value.dtype, value.shape)
        b.add(f"{result} = {result} * 0.5 + {value}", result, role="inout")
    else:
        dtype = b.pick(b.floats) if value.is_float and b.chance(0.2) else value.dtype
        result = Value(b.name("y"), dtype, value.shape)
        b.add(f"{result} = {value}", result, role="output")


def store_unused(b: Builder) -> None:
    used = {name for node in b.nodes for name in set(NAME.findall(node.statement)) - set(map(str, node.values))}
    for node in list(b.nodes):
        for value in node.values:
            if not node.role and value.name not in used:
                store(b, value)


def choose_options(b: Builder) -> tuple[str, ...]:
    options = [f"--chip={b.pick(CHIPS)}", f"--blocks={b.pick([0, 0, 0, 1, 2, 3, 7, b.between(1, 48)])}"]
    options += ["--fuse"] * b.chance(0.35, "fuse") + ["--compose=single"] * b.chance(0.25, "single")
    return tuple(options)


def generate(seed: int, families: frozenset[str]) -> Program:
    b = Builder(seed, families)
    staged = b.chance(0.6, "stages")
    for _ in range(b.pick([1, 2, 3, 3, 4, 4, 5, 6, 8, 12])):
        b.stage += staged and b.chance(0.3)
        make_move(b)
        if b.chance(0.05) and b.values():
            store(b, b.values()[-1])
    store_unused(b)
    return Program(tuple(b.dims), tuple(b.nodes), staged, choose_options(b)).pruned()
