"""The kernels of LLM serving, against their targets."""

from harness import EXAMPLES, Ptoc, share, table, verdict

MEGAGDN_US = 27700


def serving(ptoc: Ptoc) -> str:
    rows = []

    def add(work: str, time: float, figure: str, target: str, is_met: bool, bound: str) -> None:
        rows.append([work, f"{time:.1f}", figure, target, verdict(is_met), bound])

    point = ptoc.bench(EXAMPLES / "llm/gated_delta_rule.pto", {"H": 256, "N": 64}, "--fuse")
    gain = MEGAGDN_US / point["time_us"]
    figure = f"{gain:.2f} times megagdn-pto's measured speed"
    add("Gated delta rule, 16 x 8192 tokens, 16 heads", point["time_us"], figure, "1.5", gain >= 1.5, point["bound"])
    for work, name in ("Paged attention, 64 x 4096 keys", "paged_attention"), ("Expert layer, 256 rows", "moe_experts"):
        point = ptoc.bench(EXAMPLES / f"llm/{name}.pto", {})
        add(work, point["time_us"], f"{share(point):.0%} of the roofline", "70%", share(point) >= 0.7, point["bound"])
    point = ptoc.bench(EXAMPLES / "llm/kv_cache_update.pto", {"T": 128})
    extra = point["time_us"] - ptoc.bench(EXAMPLES / "gelu.pto", {"M": 1, "N": 1})["roofline_us"]
    add(
        "Cache update, 128 tokens",
        point["time_us"],
        f"{extra:.1f} us more than a launch",
        "8",
        extra <= 8,
        point["bound"],
    )
    point = ptoc.bench(EXAMPLES / "llm/linear_w8a8.pto", {"T": 4096}, "--fuse")
    peak = point["cube_peak_us"] / point["time_us"]
    add("W8A8 layer, 4096 cubed", point["time_us"], f"{peak:.0%} of the `i8` peak", "60%", peak >= 0.6, point["bound"])
    return table(["Work", "Modelled, us", "Figure", "Target", "Verdict", "Bound"], rows)
