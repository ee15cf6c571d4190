"""Functions in the stage language for operators that it lacks. A program gets a copy of those that it calls."""

import re
from collections.abc import Iterable
from functools import cache
from pathlib import Path

DEFINITION = re.compile(r"^(?:#.*\n)*fn (\w+)\(.*\n(?:[ }].*\n)*", re.MULTILINE)
CALL = re.compile(r"#.*|\b(\w+)\(")


@cache
def library() -> dict[str, str]:
    files = sorted(Path(__file__).with_name("library").glob("*.pto"))
    return {each[1]: each[0] for file in files for each in DEFINITION.finditer(file.read_text(encoding="utf-8"))}


def definitions_for(statements: Iterable[str]) -> list[str]:
    """Each comes after those that it calls."""
    seen, definitions = set(), []

    def visit(text: str) -> None:
        for name in CALL.findall(text):
            if name in library() and name not in seen:
                seen.add(name)
                visit(library()[name])
                definitions.append(library()[name])

    visit("\n".join(statements))
    return definitions
