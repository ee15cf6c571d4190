# RUN: rm -rf %t && mkdir %t && cd %t && %{python} %s
"""A signal to ptoc alone ends all that it started, and leaves no temporary folder and no partial output."""

import json
import os
import signal
import subprocess
import time
from pathlib import Path

HERE = Path.cwd()
Path("tmp").mkdir()
Path("bin").mkdir()
Path("k.pto").write_text("input x: f32[8]\ninput w: f32[]\noutput y: f32[8]\ny = x * w\n")
header = json.dumps({"w": {"dtype": "F32", "shape": [], "data_offsets": [0, 4]}}).encode()
Path("w.safetensors").write_bytes(len(header).to_bytes(8, "little") + header + bytes(4))
# A linker that hangs in a child of its own, which STUBBORN makes deaf to all but SIGKILL.
Path("bin/ld.gold").write_text(
    '#!/bin/sh\n[ "$STUBBORN" ] && trap "" TERM\nsleep 600 &\n'
    'echo $$ $! $PPID > "$IDS.new"\nmv "$IDS.new" "$IDS"\nwait\n'
)
Path("bin/ld.gold").chmod(0o755)
os.environ.update(PATH=f"{HERE}/bin:{os.environ['PATH']}", TMPDIR=f"{HERE}/tmp", IDS=f"{HERE}/ids")


def start(line: str, ignored: int = 0) -> subprocess.Popen[bytes]:
    Path("ids").unlink(missing_ok=True)
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, signal.SIG_IGN if number == ignored else signal.SIG_DFL)
    process = subprocess.Popen(["ptoc", *line.split(), "--target=sim"])
    while not Path("ids").exists():
        assert process.poll() is None, line
        time.sleep(0.01)
    return process


def is_running(process_id: str) -> bool:
    try:
        return Path(f"/proc/{process_id}/stat").read_text().split()[2] != "Z"
    except OSError:
        return False


def ends(process: subprocess.Popen[bytes], number: int | None, status: int) -> None:
    if number:
        process.send_signal(number)
    assert process.wait() == status, process
    assert not any(map(is_running, Path("ids").read_text().split())), process
    assert not list(Path("tmp").iterdir()) and not list(HERE.rglob(".ptoc-*")), process


Path("k.so").write_text("old")
for number, line in [
    (signal.SIGINT, "k.pto -o k.so --weights w.safetensors"),
    (signal.SIGTERM, "validate k.pto"),
    (signal.SIGHUP, "bench k.pto"),
    (signal.SIGTERM, "run k.pto -o out"),
    (signal.SIGINT, "tune k.pto -o out"),
    (signal.SIGHUP, "validate k.pto --bisect -o out"),
    (signal.SIGTERM, "pipeline k.pto -o run"),
]:
    ends(start(line), number, -number)
assert Path("k.so").read_text() == "old" and not Path("k.safetensors").exists() and not Path("out").exists()
assert json.loads(Path("run/pipeline_results.json").read_text())["status"] == "interrupted"

# Under nohup. Of two pending signals the lower would come first.
process = start("validate k.pto", ignored=signal.SIGHUP)
process.send_signal(signal.SIGHUP)
ends(process, signal.SIGTERM, -signal.SIGTERM)

ends(start("pipeline k.pto -o late --timeout 3 --no-report"), None, 1)

os.environ["STUBBORN"] = "yes"
ends(start("tune k.pto"), signal.SIGTERM, -signal.SIGTERM)
