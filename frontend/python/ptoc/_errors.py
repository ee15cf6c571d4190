"""What the package raises."""


class Error(Exception):
    """A model that cannot be compiled, or a call that a kernel refuses."""


class Unsupported(Error):
    """Why one operation cannot be written in the stage language; it may have no text."""
