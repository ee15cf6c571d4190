"""The cycle model against published measurements. docs/figures.md gives the sources."""

import statistics
from typing import NamedTuple

from harness import KERNELS, Ptoc, table
from operators import time_operators

PROBE_MIB = 448  # what each memory probe moves in all
VECTORS, CUBES, BOTH = 1, 2, 3
CACHED, UNCACHED = 1, 2


class Row(NamedTuple):
    work: str
    kernel: str
    sizes: dict[str, int]
    measured_us: float
    fitted: str = ""  # the constants that were set from this row


def at_rate(gigabytes_per_second: float) -> float:
    return PROBE_MIB * 2**20 / gigabytes_per_second / 1000


def gemm(size: int, measured_us: float, fitted: str = "") -> Row:
    return Row(f"GEMM on A3, {size} cubed", "gemm", {"M": size, "N": size, "K": size}, measured_us, fitted)


def attention(tokens: int, measured_us: float) -> Row:
    return Row(f"Attention, {tokens} tokens", "attention", {"S": tokens}, measured_us)


def read(
    work: str,
    rate: float,
    fitted: str = "",
    mib: int = PROBE_MIB,
    kib: int = 32,
    cores: int = VECTORS,
    path: int = CACHED,
) -> Row:
    sizes = {
        "TILES": 1024 * mib // kib,
        "TOTAL": 1024 * PROBE_MIB // kib,
        "ROWS": kib // 4,
        "CORES": cores,
        "PATH": path,
    }
    return Row(work, "read", sizes, at_rate(rate), fitted)


def weights(
    work: str, measured_us: float, fitted: str = "", burst: int = 1024, percent: int = 100, path: int = CACHED
) -> Row:
    sizes = {"BANDS": PROBE_MIB // 16, "BURST": burst, "PERCENT": percent, "PATH": path}
    return Row(work, "read_weights", sizes, measured_us, fitted)


ROWS = [
    gemm(1536, 38.8),
    gemm(3072, 206.7, "cube paths"),
    gemm(6144, 1506.0, "cube paths"),
    gemm(7680, 3168.0),
    attention(4096, 88.902),
    attention(8192, 292.626),
    attention(16384, 909.058),
    attention(32768, 3262.645),
    read("Read, 8 MB footprint", 4618, mib=8),
    read("Read, 32 MB footprint", 3406, mib=32),
    read("Read, 128 MB footprint", 1664, "L2's replacement", mib=128),
    read("Read, 470 MB footprint", 920, "fill rate"),
    read("Read uncached, 8 MB footprint", 1539, mib=8, path=UNCACHED),
    read("Read uncached, 32 MB footprint", 1533, mib=32, path=UNCACHED),
    read("Read uncached, 128 MB footprint", 1528, mib=128, path=UNCACHED),
    read("Read uncached, 470 MB footprint", 1530, "uncached rate", path=UNCACHED),
    read("Read into L1", 899, cores=CUBES),
    read("Read into UB, 64 KB loads", 919, kib=64),
    read("Read into L1 and UB at once", 911, cores=BOTH),
    weights("Read into L1 as fractals", at_rate(856)),
    read("Read uncached, 8 KB loads", 1029, "miss latency", kib=8, cores=CUBES, path=UNCACHED),
    read("Read uncached, 32 KB loads", 1469, cores=CUBES, path=UNCACHED),
    weights("Read uncached, 256 B bursts", at_rate(909), "burst overhead", burst=256, path=UNCACHED),
    weights("Read uncached, 512 B bursts", at_rate(1140), "burst overhead", burst=512, path=UNCACHED),
    weights("Read each byte once", 560.2),
    weights("Read each byte 1.5 times", 593.2, percent=150),
    weights("Read each byte 1.94 times", 625.2, percent=194),
    weights("Read uncached, each byte once", 367.9, path=UNCACHED),
    weights("Read uncached, each byte 1.5 times", 512.5, percent=150, path=UNCACHED),
    weights("Read uncached, each byte 1.94 times", 667.7, percent=194, path=UNCACHED),
    Row("Write", "write", {"TILES": 32 * PROBE_MIB}, at_rate(1456), "write rate"),
    Row("Copy", "copy", {"TILES": 16 * PROBE_MIB, "PATH": CACHED}, at_rate(890), "mixing"),
    Row("Copy, input uncached", "copy", {"TILES": 16 * PROBE_MIB, "PATH": UNCACHED}, at_rate(1305), "mixing"),
]


KINDS = {
    "gemm": "GEMM",
    "attention": "Attention",
    "memory": "Memory probes",
    "matmul": "CANN's large 16-bit matmuls",
    "stream": "CANN's long elementwise operators",
    "small": "CANN's elementwise operators under 20 us",
}
FITTED_TO = {"stream": "mixing on the 910B4-1", "small": "starting the cores"}


class Result(NamedTuple):
    kind: str
    work: str
    measured_us: float
    modelled_us: float
    fitted: str

    @property
    def error(self) -> float:
        return self.modelled_us / self.measured_us - 1


def time_row(ptoc: Ptoc, row: Row) -> Result:
    modelled = ptoc.bench(KERNELS / f"{row.kernel}.ir", row.sizes)["time_us"]
    return Result(row.kernel if row.kernel in KINDS else "memory", row.work, row.measured_us, modelled, row.fitted)


def summary(name: str, results: list[Result]) -> list[object]:
    errors = [result.error for result in results]
    median = statistics.median(map(abs, errors))
    fitted = sum(bool(result.fitted) for result in results)
    return [name, len(errors), fitted, f"{median:.1%}", f"{min(errors):+.1%} to {max(errors):+.1%}"]


def calibration(ptoc: Ptoc) -> str:
    stand_ins = [time_row(ptoc, row) for row in ROWS]
    results = stand_ins + [Result(*each, FITTED_TO.get(each.kind, "")) for each in time_operators(ptoc)]
    summaries = [summary(name, [each for each in results if each.kind == kind]) for kind, name in KINDS.items()]
    summaries += [
        summary("GEMM, attention and probes together", stand_ins),
        summary("Those of them not used for fitting", [each for each in stand_ins if not each.fitted]),
    ]
    lines = [
        [each.work, f"{each.measured_us:.1f}", f"{each.modelled_us:.1f}", f"{each.error:+.1%}", each.fitted]
        for each in results
    ]
    return "\n\n".join(
        [
            table(["Kind of kernel", "Rows", "Used for fitting", "Median error", "Range of errors"], summaries),
            table(["Work", "Measured, us", "Modelled, us", "Error", "Used to fit"], lines),
        ]
    )
