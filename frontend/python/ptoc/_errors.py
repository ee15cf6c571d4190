"""What the package raises, and how it warns."""

import inspect
import warnings


class Error(Exception):
    """A model that cannot be compiled, or a call that a kernel refuses."""


class Untraceable(Error):
    """PyTorch cannot make a graph of the model."""


class Grows(Exception):
    """Ends a trace in which the model has changed a size or an integer of an object that the trace took as fixed."""


class LaunchFailed(Error):
    """The kernel may have written a part of its results."""


class Unsupported(Error):
    """Why one operation cannot be written in the stage language; it may have no text."""


def refuses_a_dim(error: Error) -> bool:
    """Whether a guard fails somewhere in the range of a `Dim`. PyTorch may fail again as it suggests another range."""
    return "Constraints violated" in str(error) or "Cannot create Dim with inconsistent" in str(error)


def warn(message: str) -> None:
    """At the line that called into this package."""
    frame, level = inspect.currentframe(), 1
    while frame and frame.f_globals.get("__package__") == __package__:
        frame, level = frame.f_back, level + 1
    warnings.warn(message, stacklevel=level)
