"""Run outside the checkout, where pip has installed the package."""

import subprocess
import sys
from pathlib import Path
from unittest import mock

import ptoc
import torch
from ptoc._snapshot import find_offsets

assert ptoc.__file__.startswith(sys.prefix)
assert find_offsets() or sys.version_info >= (3, 14)
Path("model.py").write_text("import torch\ndef f(x): return torch.softmax(x, -1)\n")
subprocess.run(["ptoc", "validate", "model.py", "--module", "f", "--input", "f32[8, 100]"], check=True)
subprocess.run(["ptoc", "model.py", "--module", "f", "--input", "f32[8, 100]", "--emit=cpp", "-o", "f.cpp"], check=True)
subprocess.run(["ptoc", "f.cpp", "-o", "f.so"], check=True)
layer, x = torch.nn.Linear(100, 8), torch.rand(8, 100)
torch.testing.assert_close(ptoc.load("f.so")(x), x.softmax(-1))
torch.testing.assert_close(ptoc.compile(layer, [x])(x), layer(x))
with mock.patch.object(ptoc.Kernel, "_launch", autospec=True, side_effect=ptoc.Kernel._launch) as launch:
    torch.testing.assert_close(torch.compile(layer, backend="ptoc")(x), layer(x))
assert launch.call_count == 1
