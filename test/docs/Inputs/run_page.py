"""Runs the commands and programs of Markdown pages, and follows their links.

    run_page.py BUILD FOLDER PAGE...

A block whose fence names a file is saved, and a program is also checked. `sh` and `python` blocks are run, in a folder
that has the examples and the build. There `tools/dev` only confirms that it has the command.
"""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parents[3]
BLOCK = re.compile(r"^```(\w*) ?(\S*)\n(.*?)^```$", re.MULTILINE | re.DOTALL)


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def follow_links(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", BLOCK.sub("", page.read_text())):
        target = page.parent / path if path else page
        assert target.exists() and (not anchor or anchor in anchors(target)), f"{page}: no {path}#{anchor}"


def prepare(folder, build):
    shutil.rmtree(folder, ignore_errors=True)
    (folder / "tools").mkdir(parents=True)
    (folder / "examples").symlink_to(ROOT / "examples")
    (folder / "build").symlink_to(build)
    (folder / "tools/dev").write_text(f'#!/bin/sh\n"{ROOT}/tools/dev" help | grep "^  $1 "\n')
    (folder / "tools/dev").chmod(0o755)


def run_blocks(page, folder):
    for language, name, text in BLOCK.findall(page.read_text()):
        assert language, f"{page}: a block has no language"
        if name:
            (folder / name).write_text(text)
        if language == "pto" or name.endswith(".ir"):
            subprocess.run(["ptoc", name, "--emit", "cpp", "-o", "checked.cpp"], cwd=folder, check=True)
        elif language == "sh":
            subprocess.run(["bash", "-euxo", "pipefail", "-c", text], cwd=folder, check=True)
        elif language == "python" and not name:
            subprocess.run([sys.executable, "-c", text], cwd=folder, check=True)


def main():
    build, folder, *pages = map(Path, sys.argv[1:])
    os.environ["PATH"] = os.path.dirname(sys.executable) + os.pathsep + os.environ["PATH"]
    for page in pages:
        follow_links(page)
        prepare(folder, build)
        run_blocks(page, folder)


main()
