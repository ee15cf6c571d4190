"""Functions that a trace sees in another form, because PyTorch would unroll them, or could not trace them."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from contextvars import ContextVar
from functools import partial, wraps
from typing import Any, ParamSpec, TypeVar
from unittest import mock

import torch
import torch.nn.attention.flex_attention
from torch.overrides import TorchFunctionMode

from ._errors import Untraceable, refuses_a_dim
from ._experts import bincount, grouped_mm
from ._flex import FLEX_ATTENTION, flex_attention
from ._recurrent import LAYERS, as_loops
from ._scans import ASSOCIATIVE, SCAN, associative_scan, scan

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")
IS_EXPORTING = torch.compiler.is_exporting
ASKERS: ContextVar[list[str] | None] = ContextVar("askers", default=None)  # the packages that were told "no"

# One that gives NotImplemented leaves the call as it is.
STAND_INS: dict[Any, Callable[..., Any]] = {function: partial(as_loops, kind) for function, kind in LAYERS.items()}
STAND_INS |= {torch._grouped_mm: grouped_mm, torch.bincount: bincount, torch.Tensor.bincount: bincount}
STAND_INS |= {FLEX_ATTENTION: flex_attention, SCAN: scan}


class StandIns(TorchFunctionMode):
    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = STAND_INS[func](*args, **(kwargs or {})) if func in STAND_INS else NotImplemented
        return func(*args, **(kwargs or {})) if result is NotImplemented else result


def is_exporting() -> bool:
    """PyTorch's own code gets the true answer."""
    askers, package = ASKERS.get(), sys._getframe(1).f_globals.get("__name__", "").partition(".")[0]
    if askers is None or package == "torch":
        return IS_EXPORTING()
    askers.append(package)
    return False


@contextmanager
def standing_in() -> Iterator[None]:
    # `flex_attention` must call its operator directly. It would start Dynamo, which hides `vmap` from the trace.
    directly: Any = {"_FLEX_ATTENTION_DISABLE_COMPILE_DEBUG": True, "setup_compilation_env": nullcontext}
    with (
        mock.patch.multiple(torch.nn.attention.flex_attention, create=True, **directly),
        mock.patch.object(ASSOCIATIVE, "generic_associative_scan", associative_scan),
        mock.patch.object(torch.compiler, "is_exporting", is_exporting),
        StandIns(),
    ):
        yield


def as_when_compiled(trace: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    """A model is told that it is compiled and not exported, unless it can be traced only if it is exported.

    For an export, models unroll their scans and triangular solves, since most formats lack those.
    """

    @wraps(trace)
    def retrying(*arguments: Arguments.args, **keywords: Arguments.kwargs) -> Result:
        askers: list[str] = []
        token = ASKERS.set(askers)
        try:
            return trace(*arguments, **keywords)
        except Untraceable as error:
            if not askers or refuses_a_dim(error):
                raise
        finally:
            ASKERS.reset(token)
        return trace(*arguments, **keywords)

    return retrying
