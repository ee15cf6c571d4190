# RUN: %{python} %s %{root}/benchmarks
"""Each piece of advice in docs/fast-programs.md still gains on the cycle model."""

import sys

sys.path.append(sys.argv[1])
from advice import ADVICE, times
from harness import Ptoc

stale = []
for each in ADVICE:
    before, after = times(Ptoc("ptoc"), each)
    if before < 1.05 * after:
        stale.append(f"{each.change}: {before:.1f} us before and {after:.1f} us after; take this advice off the page")
sys.exit("\n".join(stale) or 0)
