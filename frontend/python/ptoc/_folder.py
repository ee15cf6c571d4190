"""The files of a saved model. `ptoc.json` describes it, and names each of the others with its checksum.

A file's name holds its checksum too, and the description is replaced last. So a folder holds the old model or the new
one at any time, and files that are not ours are left alone.
"""

import json
import os
import re
import tempfile
import zlib
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

from ._errors import Error

DESCRIPTION, FORMAT, VERSION = "ptoc.json", "ptoc model", 1
OWN_FILE = re.compile(r"(?:kernel|weights)-([0-9a-f]{8})\.(?:so|pto|safetensors)")
Adder = Callable[[str, Callable[[Path], Any]], str]


def checksum_of_file(path: Path) -> str:
    """A program's line ends do not count, since Git may change them."""
    if path.suffix == ".pto":
        return format(zlib.crc32(path.read_bytes().replace(b"\r\n", b"\n")), "08x")
    checksum = 0
    with path.open("rb") as file:
        while block := file.read(1 << 24):
            checksum = zlib.crc32(block, checksum)
    return f"{checksum:08x}"


def checksum_of_model(model: Any) -> str:
    return f"{zlib.crc32(json.dumps(model, sort_keys=True).encode()):08x}"


def flush(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def write_folder(folder: Path, describe: Callable[[Adder], Any]) -> None:
    """`describe` gets a function that takes a name and a writer of that file, and gives the file's whole name."""
    made = [each for each in (folder, *folder.parents) if not each.exists()]
    names: list[str] = []
    moved: list[Path] = []
    try:
        folder.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=".ptoc-", dir=folder) as temporary:

            def add(name: str, write: Callable[[Path], Any]) -> str:
                write(path := Path(temporary, name))
                flush(path)
                names.append(path.rename(path.with_stem(f"{path.stem}-{checksum_of_file(path)}")).name)
                return names[-1]

            model = describe(add)
            whole = {"format": FORMAT, "version": VERSION, "checksum": checksum_of_model(model), "model": model}
            Path(temporary, DESCRIPTION).write_text(json.dumps(whole) + "\n", encoding="ascii")
            flush(Path(temporary, DESCRIPTION))
            for name in [*dict.fromkeys(names), DESCRIPTION]:
                moved += [] if (folder / name).exists() else [folder / name]
                Path(temporary, name).replace(folder / name)
            made, moved = [], []
        flush(folder)
        for path in folder.iterdir():
            if OWN_FILE.fullmatch(path.name) and path.name not in names:
                path.unlink()
    except OSError as error:
        raise Error(f"cannot save the model in {folder}: {error}") from error
    finally:
        with suppress(OSError):
            for path in moved:
                path.unlink(missing_ok=True)
            for path in made:
                path.rmdir()


def read_description(folder: Path) -> Any:
    path = folder / DESCRIPTION
    try:
        whole = json.loads(path.read_bytes())
    except FileNotFoundError:
        raise Error(f"{folder} is no saved model, since it has no {DESCRIPTION}") from None
    except OSError as error:
        raise Error(f"cannot read {path}: {error.strerror}") from error
    except (ValueError, RecursionError) as error:
        raise Error(f"{path} is damaged: {error}") from error
    if not isinstance(whole, dict) or whole.get("format") != FORMAT or type(whole.get("version")) is not int:
        raise Error(f"{path} does not describe a model that ptoc saved")
    if whole["version"] > VERSION:
        raise Error(f"{path} has format version {whole['version']}, and this ptoc knows only {VERSION}; update ptoc")
    if whole.get("checksum") != checksum_of_model(whole.get("model")):
        raise Error(f"{path} is damaged: it does not have its checksum")
    return whole["model"]


def checked_file(folder: Path, name: str) -> Path:
    if not (parts := OWN_FILE.fullmatch(name)):
        raise Error(f"{folder / DESCRIPTION} is damaged: it names the file {name!r}")
    try:
        if checksum_of_file(folder / name) != parts[1]:
            raise Error(f"{folder / name} is damaged or cut off: it does not have the checksum in its name")
    except OSError as error:
        raise Error(f"cannot read {folder / name}: {error.strerror}") from error
    return folder / name
