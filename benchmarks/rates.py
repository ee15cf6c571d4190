"""The rates of matmuls, and of kernels that memory bounds, with default schedules."""

from harness import EXAMPLES, KERNELS, Json, Ptoc, share, sizes_text, table


def row(work: str, point: Json, figure: str) -> list[object]:
    return [work, sizes_text(point["dims"]), f"{point['time_us']:.1f}", figure, point["bound"]]


def teraflops(point: Json) -> float:
    dims = point["dims"]
    return float(2 * dims["M"] * dims["N"] * dims["K"] / point["time_us"] / 1e6)


def square_gemm(ptoc: Ptoc, size: int) -> list[object]:
    sizes = {"M": size, "N": size, "K": size}
    point = ptoc.bench(EXAMPLES / "gemm.pto", sizes, "--chip", "a3")
    rate, expert = teraflops(point), teraflops(ptoc.bench(KERNELS / "gemm.ir", sizes))
    return row("GEMM on A3", point, f"{rate:.1f} TFLOPS, and {expert:.1f} with pto-isa's tiling")


def unaligned_gemm(ptoc: Ptoc, m: int, n: int, k: int) -> list[object]:
    point = ptoc.bench(EXAMPLES / "gemm.pto", {"M": m, "N": n, "K": k})
    return row("Unaligned GEMM", point, f"{teraflops(point):.1f} TFLOPS")


def skinny_gemm(ptoc: Ptoc, m: int, n: int, k: int) -> list[object]:
    point = ptoc.bench(EXAMPLES / "gemm.pto", {"M": m, "N": n, "K": k})
    return row("Skinny GEMM", point, f"{share(point):.0%} of the roofline")


def stream(ptoc: Ptoc, work: str, example: str, sizes: dict[str, int]) -> list[object]:
    point = ptoc.bench(EXAMPLES / f"{example}.pto", sizes)
    rate = point["needed_bytes"] / point["time_us"] / 1000
    return row(f"{work}, {point['needed_bytes'] / 1e6:.0f} MB", point, f"{rate:.0f} GB/s")


def rates(ptoc: Ptoc) -> str:
    rows = [
        square_gemm(ptoc, 3072),
        square_gemm(ptoc, 6144),
        unaligned_gemm(ptoc, 5000, 1400, 6000),
        unaligned_gemm(ptoc, 3333, 7001, 2500),
        unaligned_gemm(ptoc, 2100, 2900, 9999),
        skinny_gemm(ptoc, 1, 14336, 4096),
        skinny_gemm(ptoc, 16, 14336, 4096),
        skinny_gemm(ptoc, 1, 4096, 14336),
        skinny_gemm(ptoc, 16, 4096, 14336),
        stream(ptoc, "SwiGLU", "swiglu", {"M": 40960}),
        stream(ptoc, "RMS norm", "rms_norm", {"T": 30720}),
        stream(ptoc, "Softmax", "softmax", {"M": 61440, "N": 2048}),
        stream(ptoc, "Softmax", "softmax", {"M": 61000, "N": 2049}),
        stream(ptoc, "Softmax", "softmax", {"M": 25000, "N": 5000}),
        stream(ptoc, "Softmax", "softmax", {"M": 15360, "N": 8192}),
    ]
    return table(["Work", "Sizes", "Modelled, us", "Modelled rate", "Bound"], rows)
