"""Ends a program with the gradients of what it has computed."""

import re

from builder import MOST_ELEMENTS, Builder
from program import Value, elements, listed


def add_gradients(b: Builder) -> None:
    results = [value for value in b.unused() if value.is_float]
    inputs = [node.values[0] for node in b.nodes if node.role == "input" and node.values[0].is_float]
    inputs = [x for x in inputs if elements(x.shape) <= MOST_ELEMENTS]
    # A view of bits as a float has no derivative.
    views_as_float = any(re.search(r"\.view\((b?f|e8)\w+\)", node.statement) for node in b.nodes)
    if not results or not inputs or views_as_float:
        return
    inputs = [x for x in inputs if b.chance(0.8)] or inputs
    given = [b.input(y.dtype, y.shape) for y in results]
    b.stage += b.staged and b.chance(0.3)
    found = [Value(b.name("g"), x.dtype, x.shape) for x in inputs]
    call = f"grad({listed(results)}, {listed(inputs)}, {listed(given)}, allow_unused=True)"
    b.add(f"{', '.join(map(str, found))} = {call}{'[0]' * (len(found) == 1)}", *found)
    for y in results if b.chance(0.5) else ():
        b.let(y.name, y.dtype, y.shape)
