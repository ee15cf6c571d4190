"""Compiled kernels with default schedules, against what experts' kernels reach."""

from harness import EXAMPLES, KERNELS, Json, Ptoc, share, sizes_text, table, verdict


def row(work: str, point: Json, figure: str, target: str, is_met: bool) -> list[object]:
    return [work, sizes_text(point["dims"]), f"{point['time_us']:.1f}", figure, target, verdict(is_met), point["bound"]]


def teraflops(point: Json) -> float:
    dims = point["dims"]
    return float(2 * dims["M"] * dims["N"] * dims["K"] / point["time_us"] / 1e6)


def square_gemm(ptoc: Ptoc, size: int, least: int) -> list[object]:
    sizes = {"M": size, "N": size, "K": size}
    point = ptoc.bench(EXAMPLES / "gemm.pto", sizes, "--chip", "a3")
    rate, expert = teraflops(point), teraflops(ptoc.bench(KERNELS / "gemm.ir", sizes))
    target = f"{least}, and the published tiling's {expert:.1f}"
    return row("GEMM on A3", point, f"{rate:.1f} TFLOPS", target, rate >= max(least, expert))


def ragged_gemm(ptoc: Ptoc, m: int, n: int, k: int) -> list[object]:
    point = ptoc.bench(EXAMPLES / "gemm.pto", {"M": m, "N": n, "K": k})
    return row("Ragged GEMM", point, f"{teraflops(point):.1f} TFLOPS", "230", teraflops(point) >= 230)


def skinny_gemm(ptoc: Ptoc, m: int, n: int, k: int) -> list[object]:
    point = ptoc.bench(EXAMPLES / "gemm.pto", {"M": m, "N": n, "K": k})
    return row("Skinny GEMM", point, f"{share(point):.0%} of the roofline", "80%", share(point) >= 0.8)


def stream(ptoc: Ptoc, work: str, example: str, sizes: dict[str, int], least: int) -> list[object]:
    point = ptoc.bench(EXAMPLES / f"{example}.pto", sizes)
    rate = point["needed_bytes"] / point["time_us"] / 1000
    return row(f"{work}, {point['needed_bytes'] / 1e6:.0f} MB", point, f"{rate:.0f} GB/s", str(least), rate >= least)


def targets(ptoc: Ptoc) -> str:
    rows = [
        square_gemm(ptoc, 3072, 255),
        square_gemm(ptoc, 6144, 280),
        ragged_gemm(ptoc, 5000, 1400, 6000),
        ragged_gemm(ptoc, 3333, 7001, 2500),
        ragged_gemm(ptoc, 2100, 2900, 9999),
        skinny_gemm(ptoc, 1, 14336, 4096),
        skinny_gemm(ptoc, 16, 14336, 4096),
        skinny_gemm(ptoc, 1, 4096, 14336),
        skinny_gemm(ptoc, 16, 4096, 14336),
        stream(ptoc, "SwiGLU", "swiglu", {"M": 40960}, 1200),
        stream(ptoc, "RMS norm", "rms_norm", {"T": 30720}, 1100),
        stream(ptoc, "Softmax", "softmax", {"M": 61440, "N": 2048}, 1000),
        stream(ptoc, "Softmax", "softmax", {"M": 61000, "N": 2049}, 1000),
        stream(ptoc, "Softmax", "softmax", {"M": 25000, "N": 5000}, 1000),
        stream(ptoc, "Softmax", "softmax", {"M": 15360, "N": 8192}, 1000),
    ]
    return table(["Work", "Sizes", "Modelled, us", "Modelled rate", "Target", "Verdict", "Bound"], rows)
