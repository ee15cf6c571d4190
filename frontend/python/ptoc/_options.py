"""How a program is built."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch

from ._command import build
from ._errors import Error

TARGETS = ("auto", "npu", "sim")


@dataclass(frozen=True)
class Options:
    """Each is the `ptoc` command's option of that name."""

    fuse: bool = False
    target: str = "auto"
    batch_invariant: bool = False
    compose: str = "stream"
    chip: str | os.PathLike[str] | None = None

    def __post_init__(self) -> None:
        if self.target not in TARGETS:
            raise Error(f'the target must be "auto", "npu" or "sim", not {self.target!r}')
        if self.compose not in ("stream", "single"):
            raise Error(f'compose must be "stream" or "single", not {self.compose!r}')
        if not isinstance(self.chip, str | os.PathLike | None):
            raise Error(f"the chip must be a name or the path of a description, not {self.chip!r}")
        if self.chip is not None and os.path.isfile(self.chip):  # the compiler runs in another folder, and maybe later
            object.__setattr__(self, "chip", Path(self.chip).absolute())

    def build(self, text: str, tensors: Sequence[Any]) -> Path:
        """The target "auto" is "npu" if one of the tensors is on one."""
        npus = [each.device for each in tensors if isinstance(each, torch.Tensor) and each.device.type == "npu"]
        words = self.words(("npu" if npus else "sim") if self.target == "auto" else self.target)
        device = torch.get_device_module(npus[0]).get_device_name(npus[0]) if npus else ""
        return build(text, words, device + self._description())

    def words(self, target: str) -> list[str]:
        words = ["--target", target, *["--fuse"] * bool(self.fuse), *["--batch-invariant"] * bool(self.batch_invariant)]
        return [*words, "--compose", self.compose, *(["--chip", os.fspath(self.chip)] if self.chip is not None else [])]

    def _description(self) -> str:
        """A build is cached by what the chip's file holds. The compiler reports one that cannot be read."""
        try:
            return self.chip.read_bytes().hex() if isinstance(self.chip, Path) else ""
        except OSError:
            return ""
