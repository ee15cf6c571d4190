# RUN: %{python} %s %{root}/benchmarks
"""The cost function against the cycle model, on two generated programs of each family."""

import sys
from statistics import median

sys.path.append(sys.argv[1])
from cost import error_of
from generated import FAMILIES, generate
from harness import Ptoc

errors = sorted(abs(error_of(Ptoc("ptoc"), generate(index, seed=1))) for index in range(2 * len(FAMILIES)))
assert median(errors) <= 0.15 and errors[len(errors) * 3 // 4] <= 0.3, errors
