"""The `ptoc` program, and the cache of what it has built."""

import hashlib
import os
import shutil
import subprocess
import sys
import tempfile
import zlib
from collections.abc import Sequence
from contextlib import ExitStack
from functools import cache, partial
from pathlib import Path
from subprocess import PIPE

from ._errors import Error, warn
from ._progress import terminal

PACKAGE = Path(__file__).resolve().parent
SEAL, SEAL_BYTES = b"\nptoc crc32 ", 21


def own_program(name: str) -> Path | None:
    """In the wheel, or in the tree whose share/ptoc/python holds this package."""
    paths = (prefix / "bin" / name for prefix in (PACKAGE / "native", *PACKAGE.parents[3:4]))
    return next(filter(Path.is_file, paths), None)


def find_compiler() -> Path:
    if found := own_program("ptoc") or shutil.which("ptoc"):
        return Path(found)
    raise Error("the ptoc program is neither beside this package nor on PATH")


def become(program: str) -> int:
    """Runs one of the package's programs. Its default Python is the one that it was installed into."""
    if path := own_program(program):  # not from PATH, which would give this script again
        os.environ.setdefault("PTO_PYTHON", sys.executable)
        os.execv(path, [program, *sys.argv[1:]])
    print(f"{program}: error: {PACKAGE} has no programs; does PYTHONPATH hide the installed package?", file=sys.stderr)
    return 3


main, opt, check_pass = (partial(become, program) for program in ("ptoc", "ptoc-opt", "ptoc-check-pass"))


def cache_folder() -> Path:
    home = os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache"
    return Path(os.environ.get("PTOC_CACHE") or Path(home) / "ptoc").absolute()


@cache
def digest_of_file(path: Path, _modified: int) -> str:
    return hashlib.sha256(path.read_bytes()).hexdigest()


def is_sealed(contents: bytes) -> bool:
    """ptoc ends each kernel.so with a checksum of all before it. The first release did not."""
    return contents[-SEAL_BYTES:] == SEAL + b"%08x\n" % zlib.crc32(contents[:-SEAL_BYTES])


def is_intact(entry: Path) -> bool:
    try:
        return is_sealed(entry.read_bytes())
    except OSError:
        return False


def run_compiler(words: Sequence[str], folder: str) -> tuple[int, str, str]:
    """Its status, output and messages. On an interrupt it is asked to end, so that it removes its temporary files."""
    with ExitStack() as stack:
        environment, own = dict(os.environ), []
        if (descriptor := terminal()) is not None:
            own = [os.dup(descriptor)]
            stack.callback(os.close, *own)
            environment["PTOC_PROGRESS_FD"] = str(*own)
        child = stack.enter_context(
            subprocess.Popen(
                words, cwd=folder, env=environment, pass_fds=own, stdout=PIPE, stderr=PIPE, text=True, errors="replace"
            )
        )
        stack.callback(child.terminate)
        output, messages = child.communicate()
    return child.returncode, output, messages.strip()


def build(program: str, options: Sequence[str], device_name: str) -> Path:
    """A kernel.so named by all that went into it. It appears whole or not at all, so processes can share the cache."""
    compiler = find_compiler()
    toolchain = [os.environ.get(name) for name in ("ASCEND_HOME_PATH", "ASCEND_TOOLKIT_HOME", "PTO_LIB_PATH")]
    version = digest_of_file(compiler, compiler.stat().st_mtime_ns)
    digest = hashlib.sha256(repr((program, list(options), device_name, toolchain, version)).encode())
    kernel = cache_folder() / f"{digest.hexdigest()}.so"
    if is_intact(kernel):
        return kernel
    try:
        kernel.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=kernel.parent) as folder:
            Path(folder, "model.pto").write_text(program, encoding="utf-8")
            status, _, messages = run_compiler([str(compiler), "model.pto", "-o", "kernel.so", *options], folder)
            if status:
                raise Error(messages or f"ptoc exited with status {status}")
            if messages:
                warn(messages)
            Path(folder, "kernel.so").replace(kernel)
    except OSError as error:
        raise Error(f"cannot build in {kernel.parent}: {error}; PTOC_CACHE names another folder") from error
    return kernel
