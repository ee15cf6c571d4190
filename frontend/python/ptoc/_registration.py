"""Gives torch.compile the back end "ptoc", also where the package has no entry point, as in a build tree.

Importing PyTorch's compiler takes seconds, so this waits until something else has imported it.
"""

import sys
from importlib import import_module
from importlib.machinery import ModuleSpec, PathFinder
from types import ModuleType
from typing import Any

REGISTRY = "torch._dynamo.backends.registry"


def backend(*arguments: Any, **keywords: Any) -> Any:
    return import_module("ptoc._backend").backend(*arguments, **keywords)


def add_to(registry: ModuleType) -> None:
    if "ptoc" not in registry._COMPILER_FNS:
        registry.register_backend(backend, name="ptoc")


class RegistryFinder:
    def find_spec(self, name: str, path: Any, target: ModuleType | None = None) -> ModuleSpec | None:
        spec = PathFinder.find_spec(name, path, target) if name == REGISTRY else None
        if spec:
            loader: Any = spec.loader
            execute = loader.exec_module

            def execute_and_register(registry: ModuleType) -> None:
                execute(registry)
                add_to(registry)

            loader.exec_module = execute_and_register
        return spec


def register_backend() -> None:
    if REGISTRY in sys.modules:
        add_to(sys.modules[REGISTRY])
    else:
        sys.meta_path.insert(0, RegistryFinder())
