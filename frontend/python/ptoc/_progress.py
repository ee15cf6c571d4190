"""A line of progress on standard error, for work that takes more than a second. It needs a terminal."""

import os
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

HAS_LINE = threading.Lock()


def terminal() -> int | None:
    """The descriptor of standard error, if that is one."""
    with suppress(AttributeError, OSError, ValueError):  # it may be absent, closed or no file
        if sys.stderr.isatty() and os.environ.get("TERM") != "dumb":
            return sys.stderr.fileno()
    return None


@contextmanager
def progress(activity: str) -> Iterator[None]:
    descriptor, has_ended, start = terminal(), threading.Event(), time.monotonic()
    if descriptor is None or not HAS_LINE.acquire(blocking=False):
        yield
        return

    def run_clock(descriptor: int) -> None:
        is_shown = False
        with suppress(OSError):
            while not has_ended.wait(1):
                # The cursor goes back to the start, so that a warning takes the line's place.
                os.write(descriptor, f"\r\033[K{activity:.68} ({time.monotonic() - start:.0f} s)\r".encode())
                is_shown = True
            os.write(descriptor, b"\033[K" * is_shown)

    clock = threading.Thread(target=run_clock, args=(descriptor,), daemon=True)
    try:
        clock.start()
        yield
    finally:
        has_ended.set()
        HAS_LINE.release()
        clock.join()
