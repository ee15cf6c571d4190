"""The lit suite. Run it from the build tree: `lit -sv build/test`, or `lit -sv build/test/tools` for one folder."""

import os
import shlex
import shutil
import sys
from pathlib import Path
from typing import Any

import lit.formats

config: Any = globals()["config"]
build = Path(config.build_root)

config.name = "ptoc"
config.test_format = lit.formats.ShTest(execute_external=True)
config.suffixes = [".pto", ".ir", ".test", ".c", ".cpp", ".py"]
config.excludes = ["Inputs", "lit.cfg.py"]
config.test_source_root = str(Path(config.source_root) / "test")
config.test_exec_root = str(build / "test")

folders = [build / "bin", build / "test" / "bin", config.llvm_tools, os.environ["PATH"]]
config.environment["PATH"] = os.pathsep.join(map(str, folders))
config.environment["PYTHONDONTWRITEBYTECODE"] = "1"
config.environment["PYTHONPATH"] = str(build / "share" / "ptoc" / "python")
config.environment["PTO_PYTHON"] = sys.executable
config.environment["PTOC_CACHE"] = str(build / "test" / "cache")
# Kernels from an earlier run would let the tests skip the compiler.
shutil.rmtree(config.environment["PTOC_CACHE"], ignore_errors=True)
config.environment["OMP_NUM_THREADS"] = "1"
# The sanitizers misjudge the thread-local data of a library that was loaded late, and then crash at exit.
config.environment["ASAN_OPTIONS"] = "intercept_tls_get_addr=0"
for name in ("HOME", "OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE"):
    if name in os.environ:
        config.environment[name] = os.environ[name]

config.substitutions += [
    ("%{root}", shlex.quote(config.source_root)),
    ("%{build}", shlex.quote(config.build_root)),
    ("%{cann}", shlex.quote(str(build / "test" / "cann"))),
    ("%{python}", shlex.quote(sys.executable)),
    ("%{cc}", config.cc),
    ("%{cxx}", config.cxx),
]
