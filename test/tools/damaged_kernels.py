# RUN: rm -rf %t && mkdir %t && cd %t && %{python} %s
"""A damaged kernel.so is an error that names it, in every command that opens one."""

import random
import subprocess
from pathlib import Path

CHECKSUM_BYTES = 21
RUN = "run bad.so x=1 -o out"
COMMANDS = [RUN, "check bad.so", "bench bad.so", "bench k.pto --kernel bad.so", "validate k.pto --kernel bad.so"]
COMMANDS += ["k.pto --emit tile --load-pass bad.so"]


def ptoc(line: str, contents: bytes) -> subprocess.CompletedProcess[str]:
    Path("bad.so").write_bytes(contents)
    return subprocess.run(["ptoc", *line.split()], capture_output=True, text=True, errors="replace")


def refuses(line: str, contents: bytes) -> None:
    done = ptoc(line, contents)
    assert done.returncode == 1 and "bad.so" in done.stderr and not Path("out").exists(), (line, len(contents), done)


Path("k.pto").write_text("input x: f32[]\noutput y: f32[]\ny = x * 2\n")
subprocess.run(["ptoc", "k.pto", "--target=sim", "-o", "k.so"], check=True)
whole = Path("k.so").read_bytes()
half = len(whole) // 2

for line in COMMANDS:
    for contents in (b"", whole[:half], whole[:half] + bytes(len(whole) - half), whole[:half] + b"?" + whole[half:]):
        refuses(line, contents)

random.seed(0)
for length in [3, 40, 64, 4096, *range(len(whole) - CHECKSUM_BYTES + 1, len(whole)), len(whole) - CHECKSUM_BYTES - 1]:
    refuses(RUN, whole[:length])
for at in [*range(0, 64, 3), *random.sample(range(len(whole) - CHECKSUM_BYTES), 30)]:
    refuses(RUN, whole[:at] + bytes([whole[at] ^ 1]) + whole[at + 1 :])

# The first release wrote no checksum, and `strip` removes it.
bare = whole[:-CHECKSUM_BYTES]
refuses(RUN, bare[:half])
for line in (RUN, "check bad.so"):
    refuses(line, bare[:8192] + bytes(half) + bare[8192 + half :])
symbols = subprocess.check_output(["objdump", "-dF", "--disassemble=ptoc_launch", "k.so"], text=True)
entry = int(symbols.split("<ptoc_launch> (File Offset: ")[1].split(")")[0], 16)
refuses(RUN, bare[:entry] + b"\xff" * 16 + bare[entry + 16 :])
assert "has no checksum" in ptoc("check bad.so", bare).stdout
assert "matches its checksum" in ptoc("check bad.so", whole).stdout
subprocess.run(["strip", "k.so"], check=True)
for contents in (whole, bare, Path("k.so").read_bytes()):
    assert ptoc(RUN, contents).returncode == 0
