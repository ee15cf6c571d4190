"""From a seed to a program and the options to compile it with."""

from random import Random

import composites  # noqa: F401
import dequantised  # noqa: F401
import extremes  # noqa: F401
import layers  # noqa: F401
import loops  # noqa: F401
import narrow  # noqa: F401
import patterns  # noqa: F401
import ragged  # noqa: F401
import spellings  # noqa: F401
import windows  # noqa: F401
import writes  # noqa: F401
from builder import Builder
from gradients import add_gradients
from moves import MOVES, make_move
from program import Program, Value
from strides import add_layouts, add_strides

CHIPS = ("910b2", "910b2", "910b1", "910b3", "910b4", "a3", "a5", "a5")
SERVING = frozenset({"ragged", "writes", "strides"})
QUANTISED = frozenset({"narrow", "bits", "dequantised", "nz"})
VISION = frozenset({"windows", "composites"})
FAMILIES = (
    SERVING
    | QUANTISED
    | frozenset(
        {family for family, _, _ in MOVES}
        | {"dynamic", "empty", "long", "stages", "inout", "fuse", "single", "schedules", "gradients"}
    )
)


def store(b: Builder, value: Value) -> None:
    if value.is_float and b.chance(0.1, "inout"):
        result = Value(b.name("c"), value.dtype, value.shape)
        b.add(f"{result} = {result} * 0.5 + {value}", result, role="inout")
    else:
        dtype = b.pick(b.floats) if value.is_float and b.chance(0.2) else value.dtype
        dtype = dtype if value.can_be_argument else "i8" if dtype == "i4" else "f8e4m3"
        result = Value(b.name("y"), dtype, value.shape)
        b.add(f"{result} = {value}", result, role="output")


def choose_options(b: Builder) -> tuple[str, ...]:
    options = [f"--chip={b.pick(CHIPS)}", f"--blocks={b.pick([0, 0, 0, 1, 2, 3, 7, b.between(1, 48)])}"]
    options += ["--fuse"] * b.chance(0.35, "fuse") + ["--compose=single"] * b.chance(0.25, "single")
    return tuple(options)


def generate(
    seed: int,
    families: frozenset[str],
    serving_share: float,
    quantised_share: float,
    vision_share: float,
    gradient_share: float,
) -> Program:
    # Each choice has its own generator, so that its share does not change the other programs.
    serving = families & SERVING if Random(f"serving {seed}").random() < serving_share else frozenset()
    quantised = families & QUANTISED if Random(f"quantised {seed}").random() < quantised_share else frozenset()
    vision = families & VISION if Random(f"vision {seed}").random() < vision_share else frozenset()
    families = families - QUANTISED - VISION | quantised | vision
    b = Builder(seed, families)
    b.staged = b.chance(0.6, "stages")
    count = b.pick([1, 1, 2, 2, 3, 4, 5] if serving else [1, 2, 3, 3, 4, 4, 5, 6, 8, 12])
    serving_moves = {b.between(0, count - 1) for _ in range(b.pick([1, 1, 2]))} if serving - {"strides"} else set()
    for at in range(count):
        b.stage += b.staged and b.chance(0.3)
        if at in serving_moves:
            make_move(b, serving, attempts=10)
        elif vision and (at == 0 or b.chance(0.5)):
            make_move(b, vision, attempts=10)
        elif quantised - {"nz"} and (at == 0 or b.chance(0.5)):
            make_move(b, quantised, attempts=10)
        else:
            make_move(b, (families - SERVING) | {"elementwise"})
        if b.chance(0.05) and b.values():
            store(b, b.values()[-1])
    if "gradients" in families and Random(f"gradients {seed}").random() < gradient_share:
        add_gradients(b)
    for value in b.unused():
        store(b, value)
    if "strides" in serving and (not serving_moves or b.chance(0.4)):
        add_strides(b)
    if "nz" in quantised and (len(quantised) == 1 or b.chance(0.4)):
        add_layouts(b)
    return Program(tuple(b.dims), tuple(b.nodes), b.staged, choose_options(b)).pruned()
