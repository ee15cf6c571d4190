"""The classes of a saved model's results and objects. Where one is not at hand, another with its name stands in."""

import collections
import enum
import functools
import sys
from collections.abc import Mapping
from importlib import import_module
from typing import Any, cast

from ._errors import Error
from ._forms import BASES, base_of, name_of

BASES_BY_NAME = {base.__name__: base for base in (*BASES, object)}


class Fields(collections.OrderedDict[Any, Any]):
    """Like a `ModelOutput`, it is indexed by position too."""

    def __getitem__(self, key: Any) -> Any:
        is_position = isinstance(key, slice) or (isinstance(key, int) and key not in self)
        return tuple(self.values())[key] if is_position else super().__getitem__(key)


def fields_of(kind: Any) -> list[str]:
    return [*getattr(kind, "_fields", getattr(kind, "__match_args__", ()))] if issubclass(kind, tuple) else []


def describe_class(kind: Any) -> dict[str, Any]:
    if issubclass(kind, enum.Enum):
        return {"base": "enum", "fields": [*kind.__members__]}
    return {"base": getattr(base_of(kind), "__name__", "class"), "fields": fields_of(kind)}


def find_class(name: str) -> Any:
    """Only in a package that the process has imported already, so that loading runs no script."""
    module, _, path = name.partition(":")
    if module.partition(".")[0] not in sys.modules:
        return None
    try:
        return functools.reduce(getattr, path.split("."), import_module(module))
    except (ImportError, AttributeError):
        return None


def restore_class(name: str, described: Mapping[str, Any]) -> Any:
    name = name.partition("#")[0]
    kind = find_class(name)
    if isinstance(kind, type) and name_of(kind) == name and describe_class(kind) == described:
        return kind
    return stand_in(name, described["base"], tuple(described["fields"]))


@functools.cache
def stand_in(name: str, base: str, fields: tuple[str, ...]) -> Any:
    module, _, path = name.partition(":")
    short = path.rpartition(".")[2]
    kind: Any
    if base == "enum":
        kind = cast(Any, enum.Enum)(short, [*fields])
    elif fields:
        kind = cast(Any, collections.namedtuple)(short, fields, rename=True)
    elif base in (*BASES_BY_NAME, "class"):
        kind = type(short, (Fields if base == "OrderedDict" else BASES_BY_NAME.get(base, object),), {})
    else:
        raise Error(f"the model needs the class {path}; import {module} before loading it")
    kind.__module__, kind.__qualname__ = module, path
    return kind
