# RUN: rm -rf %t && mkdir %t && cd %t && %{python} %s
"""Long work shows its progress on a terminal, and nowhere else. A compiler that waits stands for a slow one."""

import os
import pty
import subprocess
import sys
import unittest
from pathlib import Path

# The stand-in for Python ends only once the test has seen the clock, or is no longer reading.
Path("python").write_text('#!/bin/sh\n[ "$1" = -c ] && exit\nread -r _ <gate\necho gave up >&2\nexit 1\n')
Path("python").chmod(0o755)
Path("model.py").touch()
os.mkfifo("gate")
IMPORT = ["ptoc", "check", "model.py", "--python", "./python"]


def on_terminal(command, until=None):
    """All that it shows. The gate is opened when `until` has appeared."""
    screen, terminal = pty.openpty()
    with subprocess.Popen(command, stderr=terminal, env=os.environ | {"TERM": "xterm", "NO_COLOR": "1"}):
        os.close(terminal)
        shown = b""
        try:
            while part := os.read(screen, 4096):
                shown += part
                if until and until.encode() in shown:
                    Path("gate").write_text("\n")
                    until = None
        except OSError:  # Linux's end of a terminal
            pass
    os.close(screen)
    return shown.decode()


def in_python(code):
    return [sys.executable, "-c", code]


class Progress(unittest.TestCase):
    def test_the_command(self):
        shown = on_terminal(IMPORT, until="importing model.py (1 s)")
        self.assertRegex(shown, r"\r\033\[Kptoc: error: cannot import model.py: gave up\r\n(\r\033\[K)*$")

    def test_the_command_under_python(self):
        code = f"from ptoc._command import run_compiler; assert '(1 s)' not in run_compiler({IMPORT}, '.')[2]"
        shown = on_terminal(in_python(code), until="importing model.py (1 s)")
        self.assertRegex(shown, r"^(\r\033\[Kimporting model.py \(\d+ s\)\r)+\r\033\[K$")

    def test_pythons_own_work(self):
        code = "from ptoc._progress import progress\nwith progress('tracing'), progress('inner'): open('gate').read()"
        self.assertRegex(on_terminal(in_python(code), until=" s)"), r"^(\r\033\[Ktracing \(\d+ s\)\r)+\033\[K$")

    def test_nothing_goes_to_a_pipe(self):
        with subprocess.Popen(IMPORT, stderr=subprocess.PIPE, text=True) as child, open("gate", "w"):
            self.assertRaises(subprocess.TimeoutExpired, child.wait, 1.5)
            child.terminate()
            self.assertEqual(child.stderr.read(), "")


unittest.main()
