"""`ptoc bench` for a model that is already compiled."""

import tempfile
from collections.abc import Mapping
from json import loads
from pathlib import Path
from typing import Any

from ._command import find_compiler, run_compiler
from ._errors import Error
from ._kernel import Kernel
from ._model import CompiledModel


def bench(kernel: Kernel, at: Mapping[str, int] | None = None, *, json: bool = False) -> Any:
    """The report of `ptoc bench`, as text or with `json` as a dict. `at` gives sizes to dims that are not fixed."""
    if not isinstance(kernel, Kernel):
        raise Error(
            f"ptoc.bench takes a kernel from ptoc.load, or from ptoc.compile without grad=True, not {kernel!r:.80}"
        )
    words = ["--at", ",".join(f"{name}={size}" for name, size in at.items())] if at else []
    with tempfile.TemporaryDirectory() as folder:
        if isinstance(kernel, CompiledModel):  # a kernel.so alone does not tell which lines share their code
            Path(folder, "model.pto").write_text(kernel.source, encoding="utf-8")
            words += ["model.pto", *kernel._options.words(kernel.manifest["target"])]
        else:
            words.append(str(kernel.path))
        command = [str(find_compiler()), "bench", *["--json"] * json, *words]
        status, output, messages = run_compiler(command, folder)
    if status:
        raise Error(messages or f"ptoc exited with status {status}")
    return loads(output) if json else output
