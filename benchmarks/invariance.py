"""What --batch-invariant costs, at a small batch and at a large one."""

from harness import EXAMPLES, Ptoc, sizes_text, table

# An example, the dims that are fixed, and its points.
CASES: list[tuple[str, dict[str, int], list[dict[str, int]]]] = [
    ("rms_norm", {}, [{"T": 1}, {"T": 4096}]),
    ("softmax", {}, [{"M": 1, "N": 8000}, {"M": 4096, "N": 1000}]),
    ("column_sum", {}, [{"M": 64}, {"M": 16384}]),
    ("gemm", {"N": 4096, "K": 4096}, [{"M": 1}, {"M": 2048}]),
    ("gemm", {"N": 256, "K": 16384}, [{"M": 1}, {"M": 2048}]),
    ("gated_mlp", {}, [{"M": 1}, {"M": 4096}]),
    ("linear_logsumexp", {}, [{"T": 1}, {"T": 4096}]),
    ("llm/paged_attention", {}, [{"B": 1}, {"B": 64}]),
    ("attention_decode", {}, [{"S": 32768}]),
    ("attention_window_softcap", {}, [{"S": 8192}]),
]


def invariance(ptoc: Ptoc) -> str:
    rows = []
    for name, fixed, points in CASES:
        options = ["--fuse", *(["-D", sizes_text(fixed, ",")] if fixed else [])]
        for point in points:
            usual, invariant = (
                ptoc.bench(EXAMPLES / f"{name}.pto", point, *options, *flag)["time_us"]
                for flag in ([], ["--batch-invariant"])
            )
            sizes = sizes_text(point | fixed)
            rows.append([f"`{name}`", sizes, f"{usual:.1f}", f"{invariant:.1f}", f"{invariant / usual:.2f}"])
    return table(["Example", "Sizes", "Without, us", "With, us", "Ratio"], rows)
