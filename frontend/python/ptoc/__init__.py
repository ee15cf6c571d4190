"""Compiles PyTorch modules and functions into kernels for Ascend NPUs, and calls kernels from PyTorch."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from ._errors import Error
from ._registration import register_backend as _register_backend

if TYPE_CHECKING:
    from ._bench import bench
    from ._compiler import compile, export
    from ._kernel import Kernel, load

__all__ = ["Error", "Kernel", "bench", "compile", "export", "load"]
_HOMES = {"compile": "._compiler", "export": "._compiler", "Kernel": "._kernel", "load": "._kernel", "bench": "._bench"}

_register_backend()


def __getattr__(name: str) -> Any:
    """The `ptoc` command starts from this package, and must not wait for PyTorch."""
    if name not in _HOMES:
        raise AttributeError(f"module 'ptoc' has no attribute {name!r}")
    return getattr(import_module(_HOMES[name], __name__), name)
