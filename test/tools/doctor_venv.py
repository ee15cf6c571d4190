# RUN: rm -rf %t && mkdir %t && cd %t && %{python} %s %{cann}
"""`ptoc doctor --fix --venv`, on the stand-in toolkit, with stand-in wheels from a folder."""

import json
import os
import platform
import signal
import subprocess
import sys
import time
import zipfile
from pathlib import Path

TORCH_NPU = """
import os, types, torch
torch.npu = types.SimpleNamespace(is_available=lambda: "BLIND" not in os.environ, get_device_name=str)
"""


def write_wheel(name: str, version: str, code: str = "") -> None:
    info = f"{name}-{version}.dist-info"
    with zipfile.ZipFile(f"wheels/{name}-{version}-py3-none-any.whl", "w") as wheel:
        wheel.writestr(f"{name}.py", f"__version__ = {version!r}\n{code}")
        wheel.writestr(f"{info}/METADATA", f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n")
        wheel.writestr(f"{info}/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n")
        wheel.writestr(f"{info}/RECORD", "")


def write_program(name: str, body: str) -> None:
    Path(name).write_text(f"#!/bin/sh\n{body}\n")
    Path(name).chmod(0o755)


def cann(version: str) -> str:
    root = Path(f"cann-{version}")
    if not root.exists():
        (root / f"{platform.machine()}-linux").mkdir(parents=True)
        (root / f"{platform.machine()}-linux/ascend_toolkit_install.info").write_text(
            version and f"version={version}\n"
        )
        for part in ("bin", "include", "lib64"):
            (root / part).symlink_to(Path(sys.argv[1], part))
    return f"--cann={root}"


def doctor(status: int, message: str, *words: str, **variables: str) -> str:
    before = set(Path().iterdir())
    result = subprocess.run(["ptoc", "doctor", *words], env=os.environ | variables, capture_output=True, text=True)
    assert result.returncode == status and message in result.stderr, result
    assert not status or set(Path().iterdir()) == before, result
    return result.stdout


Path("wheels").mkdir()
for name, version in [
    ("torch", "2.9.0+cpu"),
    ("torch", "2.12.0"),
    ("numpy", "1"),
    ("pyyaml", "1"),
    ("setuptools", "1"),
]:
    write_wheel(name, version)
for version in ("2.9.0", "2.9.0.post2"):
    write_wheel("torch_npu", version, TORCH_NPU)
os.environ.update(PIP_NO_INDEX="1", PIP_FIND_LINKS=f"{Path.cwd()}/wheels", PIP_CONFIG_FILE=os.devnull)
MAKE = ("--fix", "--venv", "env")

# Nothing is made unless it is asked for, and can work.
doctor(2, "needs --fix", cann("8.5.0"), "--venv", "env")
doctor(2, "--torch-version does not apply to a run without --venv", "--fix", "--torch-version=2.9.0")
doctor(2, "--venv does not apply to --target sim", *MAKE, "--target=sim")
doctor(3, "--cann is nowhere, which is not a folder", *MAKE, "--cann=nowhere")
doctor(3, "there is no NPU 0", *MAKE, cann("8.5.0"), STAND_IN_DEVICES="0")
doctor(2, "but not that of 8.50.0: name the one to install with --torch-npu-version", *MAKE, cann("8.50.0"))
doctor(2, "does not give its version", *MAKE, cann(""))
doctor(2, "for torch 2.9.0, 2.8.0, 2.7.1, 2.6.0, but not for 2.1", *MAKE, cann("8.5.0"), "--torch-version=2.1")
doctor(2, "--torch-version takes a version such as 2.9.0, not '>=2'", *MAKE, cann("8.5.0"), "--torch-version=>=2")
doctor(3, "cannot make the new folder wheels: File exists", "--fix", "--venv=wheels", cann("8.5.0"))
assert any(Path("wheels").iterdir())

# The versions, seen through a Python that fails half way.
write_program("failing", 'touch "$5/half"; exit 1')
for version, options, torch, torch_npu in [
    ("8.1.RC1", [], "2.5.1", "2.5.1"),
    ("9.1.0-beta.3", [], "2.12.0", "2.12.0"),
    ("9.0.0", [], "2.10.0", "2.10.0.post2"),
    ("8.5.1", ["--torch-version=2.7"], "2.7.1", "2.7.1.post2"),
    ("8.5.1", ["--torch-version=2.8.0+cpu"], "2.8.0+cpu", "2.8.0.post2"),
    ("9.2.0", ["--torch-npu-version=2.13.0rc1"], "2.13.0", "2.13.0rc1"),
    ("", ["--torch-version=2.7.0", "--torch-npu-version=2.7.1"], "2.7.0", "2.7.1"),
]:
    doctor(3, f"with torch {torch} and torch_npu {torch_npu}\n", *MAKE, cann(version), "--python=./failing", *options)

# An interrupt leaves nothing.
write_program("hanging", 'touch "$5/half"; exec sleep 600')
with subprocess.Popen(["ptoc", "doctor", *MAKE, cann("8.5.0"), "--python=./hanging"]) as process:
    while not Path("env/half").exists():
        assert process.poll() is None
        time.sleep(0.01)
    process.terminate()
assert process.returncode == -signal.SIGTERM and not Path("env").exists()

# With the real venv and pip. A second run only checks, and never removes what it did not make.
AGAIN = ("--fix", "--venv", "my env", cann("8.5.0"))
report = json.loads(doctor(0, "export PTO_PYTHON='my env/bin/python'", *AGAIN, "--json"))
assert report["python"]["value"] == "my env/bin/python" and "with torch_npu" in report["python"]["detail"]
doctor(3, "was left as it is, but torch 2.9.0 with torch_npu 2.9.0 cannot see the NPU", *AGAIN, BLIND="1")
doctor(3, "it imports torch_npu 2.9.0 from", *AGAIN, "--torch-npu-version=2.9.0.post2")
doctor(0, "it sees the NPU", *AGAIN)

# A copy of that environment is made faster than a new one.
write_program("copying", 'cp -a "my env/." "$5"')
doctor(3, "No matching distribution found for torch==2.10.0", *MAKE, cann("9.0.0"), "--python=./copying")
doctor(
    3,
    "env was not made: torch 2.9.0 with torch_npu 2.9.0 cannot see",
    *MAKE,
    cann("8.5.0"),
    "--python=./copying",
    BLIND="1",
)
