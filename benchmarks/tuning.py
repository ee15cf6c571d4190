"""How much `ptoc tune` gains over each example's default schedule, within its default budget."""

from statistics import geometric_mean

from harness import EXAMPLES, Ptoc, examples, table

SHRUNK = {
    # A winner must be validated, and with all its experts this layer is too large for that.
    "moe_experts": ["-D", "E=4"],
    # These have hundreds of schedules to try, and the model takes seconds for each at their sweeps.
    "gated_delta_rule": ["--at", "H=48,N=8"],
    "kimi_delta_attention": ["--at", "H=24,N=8"],
}


def tuning(ptoc: Ptoc) -> str:
    rows = []
    for path in examples():
        result = ptoc.run("tune", path, {}, *SHRUNK.get(path.stem, []))
        ratios = [point["default_us"] / point["tuned_us"] for point in result["points"]]
        tried = f"{result['tried']}{'' if result['complete'] else ', cut short'}"
        name = path.relative_to(EXAMPLES).with_suffix("")
        rows.append([name, tried, f"{geometric_mean(ratios):.2f}", f"{max(ratios):.2f}"])
    return table(["Example", "Schedules tried", "Default over tuned", "At the worst point"], rows)
