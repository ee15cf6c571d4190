"""The kernels of LLM serving."""

from harness import EXAMPLES, Json, Ptoc, share, table

MEGAGDN_US = 24568  # its fused kernel on the cycle model; time it again when the model changes
CATLASS_US = 3310  # measured by its authors
LLM = EXAMPLES / "llm"


def row(work: str, point: Json, figure: str) -> list[object]:
    return [work, f"{point['time_us']:.1f}", figure, point["bound"]]


def share_of_roofline(work: str, point: Json) -> list[object]:
    return row(work, point, f"{share(point):.0%} of the roofline")


def delta_rule(ptoc: Ptoc) -> list[object]:
    point = ptoc.bench(LLM / "gated_delta_rule.pto", {"H": 256, "N": 64})
    gain = MEGAGDN_US / point["time_us"]
    mebibytes = point["workspace_bytes"] / 2**20
    figure = f"{gain:.2f} times megagdn-pto's modelled speed, in {mebibytes:.0f} MiB"
    return row("Gated delta rule, 16 x 8192 tokens, 16 heads", point, figure)


def kimi_delta_attention(ptoc: Ptoc) -> list[object]:
    point = ptoc.bench(LLM / "kimi_delta_attention.pto", {"H": 16, "N": 256}, "--chip", "a3")
    figure = f"{CATLASS_US / point['time_us']:.2f} times CATLASS's published speed"
    work = "Kimi delta attention on A3, 16384 tokens, 16 heads"
    return row(work, point, figure)


def paged_attention(ptoc: Ptoc) -> list[object]:
    """The example draws any lengths and any pages; here each sequence is full, and has pages of its own."""
    changes = {"1..256": "1..64", "randint(0, POOL)": "distinct(0, POOL)", "randint(1, ": "randint(PAGES * PAGE, "}
    return share_of_roofline(
        "Paged attention, 64 x 4096 keys", ptoc.bench_variant(LLM / "paged_attention.pto", changes, {})
    )


def cache_update(ptoc: Ptoc, compose: str) -> list[object]:
    point = ptoc.bench(LLM / "kv_cache_update.pto", {"T": 128}, "--compose", compose)
    extra = point["time_us"] - ptoc.bench(EXAMPLES / "gelu.pto", {"M": 1, "N": 1})["roofline_us"]
    work = f"Cache update, 128 tokens, `--compose {compose}`"
    return row(work, point, f"{extra:.1f} us more than a launch")


def quantised_layer(ptoc: Ptoc) -> list[object]:
    point = ptoc.bench(LLM / "linear_w8a8.pto", {"T": 4096}, "--fuse")
    peak = point["cube_peak_us"] / point["time_us"]
    return row("W8A8 layer, 4096 cubed, `--fuse`", point, f"{peak:.0%} of the `i8` peak")


def serving(ptoc: Ptoc) -> str:
    rows = [
        delta_rule(ptoc),
        kimi_delta_attention(ptoc),
        paged_attention(ptoc),
        share_of_roofline("Expert layer, 256 rows", ptoc.bench(LLM / "moe_experts.pto", {})),
        cache_update(ptoc, "stream"),
        cache_update(ptoc, "single"),
        quantised_layer(ptoc),
    ]
    return table(["Work", "Modelled, us", "Figure", "Bound"], rows)
