"""Attention against pto-isa's hand-written kernel, and each example fused against chained."""

from harness import EXAMPLES, KERNELS, Ptoc, examples, share, sizes_text, table

ATTENTION = EXAMPLES / "flash_attention.pto"


def causal_time(ptoc: Ptoc, length: int) -> float:
    masking = {"s * D ** -0.5": "where(tril(ones([S, S], bool)), s * D ** -0.5, -inf)"}
    return float(ptoc.bench_variant(ATTENTION, masking, {"S": length})["time_us"])


def attention(ptoc: Ptoc) -> str:
    rows: list[list[object]] = []
    for length in 8192, 32768:
        time = ptoc.bench(ATTENTION, {"S": length})["time_us"]
        gain = ptoc.bench(KERNELS / "attention.ir", {"S": length})["time_us"] / time
        work, figure = f"Against pto-isa's structure, S={length}", f"{gain:.2f} times its modelled speed"
        rows.append([work, f"{time:.1f}", figure])
    causal = causal_time(ptoc, 32768)
    rows.append(["Causal, S=32768", f"{causal:.1f}", f"{causal / time:.2f} of the full time"])
    point = ptoc.bench(EXAMPLES / "attention_decode.pto", {"S": 131072})
    rows.append(["Decode, S=131072", f"{point['time_us']:.1f}", f"{share(point):.0%} of the roofline"])
    return table(["Work", "Modelled, us", "Figure"], rows)


def fusion(ptoc: Ptoc) -> str:
    rows = []
    for path in examples():
        fused = ptoc.bench(path, {}, "--fuse")
        chained = ptoc.bench(path, fused["dims"], "--no-fuse")
        lines = [line for line in path.read_text().splitlines() if line.strip() and not line.startswith("#")]
        times = (f"{point['time_us']:.1f}" for point in (chained, fused))
        gain, workspace = chained["time_us"] / fused["time_us"], fused["workspace_bytes"] / 2**20
        name = path.relative_to(EXAMPLES).with_suffix("")
        rows.append(
            [
                name,
                len(lines),
                sizes_text(fused["dims"]),
                *times,
                f"{gain:.2f}",
                f"{share(fused):.0%}",
                fused["bound"],
                f"{workspace:.0f}",
            ]
        )
    heading = [
        "Example",
        "Lines",
        "Sizes",
        "Chained, us",
        "Fused, us",
        "Speed-up",
        "Of the roofline",
        "Bound",
        "Workspace, MiB",
    ]
    return table(heading, rows)
