"""Makes a failing program smaller, for as long as it keeps failing in the same way."""

import re
from collections.abc import Callable, Iterator
from dataclasses import replace

from check import Outcome
from program import NAME, Dim, Node, Program, Value

MOST_ATTEMPTS = 250


def with_nodes(program: Program, nodes: list[Node]) -> Program:
    return replace(program, nodes=tuple(nodes)).pruned()


def without_results(program: Program, dropped: list[Node]) -> list[Node]:
    """What is still read of them becomes an input."""
    names = {node.values[0].name for node in dropped}
    return [
        replace(node, statement="", role="input") if node in dropped else node
        for node in program.nodes
        if not (node.is_write and node.values[0].name in names)
    ]


def one_result(program: Program) -> Iterator[Program]:
    """Each value as the only output, the earliest first."""
    results = [node for node in program.nodes if node.is_result]
    working = without_results(program, results)
    for node in program.nodes:
        if node.is_result:
            yield with_nodes(program, without_results(program, [other for other in results if other is not node]))
        for value in node.values if not (node.role or node.loops or node.is_bound or node.is_write) else ():
            result = Value("y0", value.dtype if value.can_be_argument else "f32", value.shape)
            if not value.is_ragged:
                yield with_nodes(program, [*working, Node((result,), f"{result} = {value}", "output", node.stage)])


def fewer_nodes(program: Program) -> Iterator[Program]:
    """An output or a write dropped; a statement turned into inputs, or skipped in favour of an operand."""
    nodes = list(program.nodes)
    values = {value.name: value for node in nodes for value in node.values}
    written = {value for node in nodes if node.is_write for value in node.values}
    for i, node in reversed(list(enumerate(nodes))):
        if node.is_result and sum(other.is_result for other in nodes) > 1:
            yield with_nodes(program, without_results(program, [node]))
        if node.is_write:
            yield with_nodes(program, nodes[:i] + nodes[i + 1 :])
        if node.role or node.is_bound or node.values[0] in written:
            continue
        if not any(value.is_ragged for value in node.values):
            inputs = (Node((value,), role="input") for value in node.values)
            yield with_nodes(program, [*nodes[:i], *inputs, *nodes[i + 1 :]])
        result = node.values[0]
        for operand in (values[name] for name in dict.fromkeys(NAME.findall(node.statement)) if name in values):
            is_alike = (operand.dtype, operand.shape) == (result.dtype, result.shape)
            if is_alike and operand not in node.values and operand not in written:
                later = [
                    replace(n, statement=re.sub(rf"\b{result}\b", operand.name, n.statement)) for n in nodes[i + 1 :]
                ]
                yield with_nodes(program, nodes[: i + 1] + later)


def plainer(program: Program) -> Iterator[Program]:
    for option in program.options:
        yield replace(program, options=tuple(other for other in program.options if other != option))
    yield replace(program, staged=False, nodes=tuple(replace(node, stage=0) for node in program.nodes))

    for node in program.nodes:
        if "stride" in node.clauses or "layout" in node.clauses:
            dense = replace(node, clauses=re.sub(r" stride \[.*\]| layout nz", "", node.clauses))
            yield with_nodes(program, [dense if other is node else other for other in program.nodes])


def fewer_actions(program: Program) -> Iterator[Program]:
    """The whole schedule dropped, then a half, and so on down to one action."""
    actions, size = program.schedule, len(program.schedule)
    while size:
        for start in range(0, len(actions), size):
            yield replace(program, schedule=actions[:start] + actions[start + size :])
        size //= 2


def smaller_dims(program: Program, outcome: Outcome) -> Iterator[Program]:
    for dim in program.dims:
        sizes = [outcome.dims.get(dim.name, dim.sweep[0])] if dim.sweep else [n for n in (2, 17, 129) if n < dim.least]
        for size in sizes:
            yield replace(
                program, dims=tuple(Dim(dim.name, size, size) if other is dim else other for other in program.dims)
            )


def statement_count(program: Program) -> int:
    return sum(bool(node.statement) for node in program.nodes)


def shrink(program: Program, outcome: Outcome, check: Callable[[Program], Outcome]) -> tuple[Program, Outcome]:
    tried = {(program.text(), program.options, program.schedule)}
    while True:
        shorter = (
            p for p in (*one_result(program), *fewer_nodes(program)) if statement_count(p) < statement_count(program)
        )
        for candidate in (*fewer_actions(program), *shorter, *plainer(program), *smaller_dims(program, outcome)):
            if (key := (candidate.text(), candidate.options, candidate.schedule)) in tried or len(
                tried
            ) > MOST_ATTEMPTS:
                continue
            tried.add(key)
            if (result := check(candidate)).failure and result.cause == outcome.cause:
                program, outcome = candidate, result
                break
        else:
            return program, outcome
