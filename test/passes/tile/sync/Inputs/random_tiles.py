"""Writes random tile programs: random_tiles.py FOLDER FIRST_SEED COUNT.

Each is right if its instructions run one at a time. A buffer is filled as soon as it is claimed, and loops may run no
turn, so that any order of the steps is meaningful.
"""

import random
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

STATE_TILES = 4
LOG_TILES = 16


@dataclass
class Buffer:
    name: str
    memory: str
    parts: int


class Program:
    """The control flow and the global tensors. `log` takes each store at a place of its own, until it is full."""

    processor = ""
    rows = columns = 0
    stored_type = loaded_type = ""

    def __init__(self, rng: random.Random) -> None:
        self.rng = rng
        self.chip = rng.choice(["910b2", "910b2", "a5"])
        self.writes_overlap = rng.random() < 0.5
        self.lines: list[str] = []
        self.buffers: list[Buffer] = []
        self.indices = ["N", "K"]
        self.depth = 0
        self.names = 0
        self.budget = rng.choice([6, 12, 25, 50])

    def name(self, prefix: str) -> str:
        self.names += 1
        return f"{prefix}{self.names}"

    def say(self, line: str) -> None:
        self.lines.append("  " * (self.depth + 2) + line)

    @contextmanager
    def block(self, head: str, index: str | None = None, tail: str | None = "}") -> Iterator[None]:
        self.say(head + " {")
        outer = list(self.buffers), list(self.indices)
        self.indices += [index] if index else []
        self.depth += 1
        yield
        self.depth -= 1
        self.buffers, self.indices = outer
        if tail:
            self.say(tail)

    def index(self, count: int) -> str:
        constant = self.rng.randrange(count)
        return self.rng.choice([str(constant), f"(({self.rng.choice(self.indices)} + {constant}) % {count})"])

    def window(self, tensor: str, index: str) -> str:
        return f"{tensor}[{self.rows}, {self.columns}] at {self.rows * self.columns} * {index}"

    def source(self) -> str:
        return self.window(self.rng.choice(["x", "x", "state"]), self.index(STATE_TILES))

    def log(self, tile: str) -> None:
        with self.block(f"if logged < {LOG_TILES}"):
            self.say(f"TSTORE {self.window('log', 'logged')}, {tile}")
            self.say(f"assign logged = min(logged + 1, {LOG_TILES})")

    def store_state(self, tile: str) -> None:
        if self.writes_overlap:
            atomic = self.rng.choice(["", "", ".atomic_add"])
            self.say(f"TSTORE{atomic} {self.window('state', self.index(STATE_TILES))}, {tile}")

    def loop(self) -> None:
        variable = self.name("i")
        bounds = self.rng.choice(["0 to 2", "0 to 3", "1 to N", "0 to K", f"0 to {self.index(3)}", "1 to 2 * N by 2"])
        with self.block(f"for {variable} from {bounds}", variable):
            self.steps()

    def choice(self) -> None:
        has_else = self.rng.random() < 0.5
        with self.block(
            f"if ({self.rng.choice(self.indices)} + {self.index(2)}) % 2 == 0", tail=None if has_else else "}"
        ):
            self.steps()
        if has_else:
            with self.block("} else"):
                self.steps()

    def operations(self) -> list[Callable[[], None]]:
        raise NotImplementedError

    def steps(self) -> None:
        for _ in range(self.rng.choice([1, 2, 3, 5, 8])):
            if self.budget <= 0:
                return
            self.budget -= 1
            if self.depth < 4 and self.rng.random() < (0.7 if self.depth == 0 else 0.25):
                self.rng.choice([self.loop, self.loop, self.choice])()
            else:
                self.rng.choice(self.operations())()

    def text(self) -> str:
        self.say(f"var logged in 0..{LOG_TILES} = 0")
        while self.budget > 0:
            self.steps()
        shape = f"{self.rows}, {self.columns}]"
        return "\n".join(
            [
                "module random",
                "dim N in 1..4 sweep 1, 2, 4",
                "dim K in 1..3 sweep 1, 2",
                f"input x: {self.loaded_type}[{STATE_TILES}, {shape}",
                f"inout state: {self.loaded_type}[{STATE_TILES}, {shape}",
                f"inout log: {self.stored_type}[{LOG_TILES}, {shape}",
                f'program for "{self.chip}"',
                f"kernel random groups 1{' writes_overlap' if self.writes_overlap else ''} {{",
                f"  {self.processor} {{",
                *self.on_one_core(self.lines),
                "  }",
                "}",
                "",
            ]
        )

    def on_one_core(self, lines: list[str]) -> list[str]:
        return lines

    def slots(self) -> int:
        return self.rng.choice([1, 1, 2, 2, 2, 3, 4, 8])


class VectorProgram(Program):
    processor = "vector"
    rows, columns = 8, 16
    stored_type = loaded_type = "f32"
    tile_bytes = 512

    def on_one_core(self, lines: list[str]) -> list[str]:
        return ["    if lane == 0 {", *lines, "    }"]

    def part(self, buffer: Buffer, index: str | None = None) -> str:
        return f"%{buffer.name} at {self.tile_bytes} * {index or self.index(buffer.parts)}"

    def tile(self) -> str:
        if not self.buffers:
            self.claim()
        return self.part(self.rng.choice(self.buffers[-5:] if self.rng.random() < 0.7 else self.buffers))

    def new_buffer(self, parts: int = 1) -> Buffer:
        buffer = Buffer(self.name("b"), "ub", parts)
        self.say(f"claim %{buffer.name}: ub f32[8, 16] bytes {parts * self.tile_bytes + 32} slots {self.slots()}")
        return buffer

    def fill(self, tile: str) -> None:
        kind = self.rng.random()
        if kind < 0.55:
            self.say(f"TLOAD {tile}, {self.source()}")
        elif kind < 0.65 or not self.buffers:
            self.say(f"TEXPANDS {tile}, {self.rng.randrange(9)}.5")
        else:
            self.say(f"{self.rng.choice(['TADD', 'TSUB'])} {tile}, {self.tile()}, {self.tile()}")

    def claim(self) -> None:
        buffer = self.new_buffer(self.rng.choice([1, 1, 1, 2, 3]))
        variable = self.name("p")
        if buffer.parts > 1:
            with self.block(f"for {variable} from 0 to {buffer.parts}", variable):
                self.fill(self.part(buffer, variable))
        elif self.rng.random() < 0.15:
            with self.block(f"for {variable} from 0 to 16 by 8", variable):
                self.say(f"TLOAD %{buffer.name}[8, 8] at 4 * {variable}, x[8, 8] at {variable} stride 16")
        else:
            self.fill(self.part(buffer))
        self.buffers.append(buffer)

    def many_streams(self) -> None:
        streams = [self.new_buffer() for _ in range(self.rng.randrange(3, 11))]
        total = self.tile()
        for buffer in streams:
            self.say(f"TLOAD %{buffer.name}, {self.source()}")
        for buffer in self.rng.choice([streams, self.rng.sample(streams, len(streams))]):
            self.say(f"TADD {total}, {total}, %{buffer.name}")

    def read_scalar(self) -> None:
        value = self.name("v")
        self.say(f"let ${value} = GET_VALUE {self.tile()}, 3")
        if self.rng.random() < 0.5:
            self.say(f"TADDS {self.tile()}, {self.tile()}, ${value}")
        else:
            self.say(f"SET_VALUE {self.tile()}, 5, ${value}")

    def select(self) -> None:
        mask, scratch = self.name("mask"), self.name("scratch")
        source, result = self.tile(), self.tile()
        self.say(f"claim %{mask}: ub u8[8, 32]")
        self.say(f"TCMPS.lt %{mask}, {source}, 0.0")
        self.say(f"claim %{scratch}: ub f32[1, 8]")
        self.say(f"TSELS {result}, %{mask}, {source}, %{scratch}, 0.25")

    def broadcast(self) -> None:
        column, tile = self.name("column"), self.tile()
        self.say(f"claim %{column}: ub f32[1, 8] slots {self.slots()}")
        self.say(f"TLOAD %{column}, x[1, 8] at {self.index(9)}")
        self.say(f"TROWEXPANDADD {tile}, {tile}, %{column} as f32[8, 1] dn")

    def operations(self) -> list[Callable[[], None]]:
        common: list[Callable[[], None]] = [
            self.claim,
            self.claim,
            lambda: self.fill(self.tile()),
            lambda: self.log(self.tile()),
            lambda: self.store_state(self.tile()),
        ]
        return 3 * common + [self.many_streams, self.read_scalar, self.select, self.broadcast]


class CubeProgram(Program):
    processor = "cube"
    rows = columns = 16
    stored_type, loaded_type = "f32", "f16"

    def tile(self, memory: str) -> str:
        known = [buffer for buffer in self.buffers if buffer.memory == memory]
        if not known or (self.rng.random() < 0.3 and self.names < 60):
            return self.claim(memory)
        return "%" + self.rng.choice(known[-3:]).name

    def filling(self, memory: str) -> tuple[str, str]:
        """An instruction that fills a tile of this memory, and its sources."""
        if memory == "l0c":
            return "TMATMUL", f"{self.tile('l0a')}, {self.tile('l0b')}"
        if memory != "l1":
            return "TEXTRACT", f"{self.tile('l1')}, 0, 0"
        kind = self.rng.random()
        if kind < 0.15 and any(buffer.memory == "l0c" for buffer in self.buffers):
            return "TMOV", self.tile("l0c")
        return ("TEXPANDS", "0.125") if kind < 0.25 else ("TLOAD", self.source())

    def claim(self, memory: str) -> str:
        instruction, sources = self.filling(memory)
        buffer = Buffer(self.name("b"), memory, 1)
        self.say(f"claim %{buffer.name}: {memory} {'f32' if memory == 'l0c' else 'f16'}[16, 16] slots {self.slots()}")
        self.say(f"{instruction} %{buffer.name}, {sources}")
        self.buffers.append(buffer)
        return "%" + buffer.name

    def refill(self) -> None:
        memory = self.rng.choice(["l1", "l0a", "l0b", "l0c"])
        tile = self.tile(memory)
        instruction, sources = self.filling(memory)
        self.say(f"{instruction} {tile}, {sources}")

    def accumulate(self) -> None:
        self.say(f"TMATMUL_ACC {self.tile('l0c')}, {self.tile('l0a')}, {self.tile('l0b')}")

    def operations(self) -> list[Callable[[], None]]:
        return [
            self.refill,
            self.accumulate,
            self.accumulate,
            lambda: self.log(self.tile("l0c")),
            lambda: self.store_state(self.tile("l0c")),
        ]


def main() -> None:
    folder, first, count = Path(sys.argv[1]), int(sys.argv[2]), int(sys.argv[3])
    folder.mkdir(parents=True, exist_ok=True)
    for seed in range(first, first + count):
        kind = CubeProgram if seed % 3 == 0 else VectorProgram
        (folder / f"{seed}.ir").write_text(kind(random.Random(seed)).text())


if __name__ == "__main__":
    main()
