"""Draws the graphs of a run directory, which is the one argument."""

import json
import sys
from pathlib import Path
from typing import Any

try:
    import matplotlib
    from matplotlib.figure import Figure
except ImportError:
    sys.exit(f"{sys.executable} has no matplotlib")

Json = dict[str, Any]
FORMS = {"chain": "chain", "single": "chain as one launch", "stream": "chain on a stream", "fused": "fused"}
MOST_BARS = 16


def sizes(point: Json) -> str:
    return "\n".join(f"{name}={size}" for name, size in point["dims"].items()) or "fixed sizes"


class Run:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        index = json.loads((folder / "pipeline_results.json").read_text(encoding="utf-8"))
        self.checks = [step for step in index["steps"] if step["action"] == "validate" and "result" in step]
        timed = [step for step in index["steps"] if step["action"] == "bench" and step["status"] == "passed"]
        # The sweep in order of size, whatever the order of its declaration.
        order = sorted(enumerate(timed[-1]["result"]["points"]), key=lambda each: each[1]["roofline_us"])
        points = {id(step): [step["result"]["points"][i] for i, _ in order] for step in timed}
        self.forms = {step["kernel"]: points[id(step)] for step in timed if "kernel" in step}
        self.stages = {step["stage"]: points[id(step)] for step in timed if "stage" in step}
        self.labels = [sizes(point) for _, point in order]
        self.source = (
            f"measured on a {index['chip']}" if timed[0]["source"] == "device" else f"modelled, {index['chip']}"
        )

    def latency(self, axes: Any) -> None:
        for form, points in self.forms.items():
            axes.plot(self.labels, [point["time_us"] for point in points], marker="o", label=FORMS[form])
        least = [point["roofline_us"] for point in self.forms["chain"]]
        axes.plot(self.labels, least, "--", marker="_", color="grey", label="roofline")
        axes.set(title=f"Latency ({self.source})", ylabel="us", ylim=(0, None))
        axes.legend()

    def shares(self, axes: Any) -> None:
        times = {name: points[-1]["time_us"] for name, points in self.stages.items()}
        longest = sorted(times, key=times.__getitem__)[-MOST_BARS:]
        bars = axes.barh(longest, [100 * times[name] / sum(times.values()) for name in longest], height=0.6)
        axes.bar_label(bars, [f" {times[name]:.1f} us" for name in longest])
        where = self.labels[-1].replace("\n", ", ")
        axes.set(title=f"Each stage alone at {where} ({self.source})", xlabel="% of their sum")
        axes.margins(x=0.15)

    def fusion(self, axes: Any) -> None:
        pairs = zip(self.forms["chain"], self.forms["fused"], strict=True)
        bars = axes.bar(self.labels, [chain["time_us"] / fused["time_us"] for chain, fused in pairs], width=0.5)
        axes.bar_label(bars, fmt="%.2f")
        axes.axhline(1, color="grey", linestyle="--")
        axes.set(title=f"Fused against chained ({self.source})", ylabel="speed-up")
        axes.margins(y=0.12)

    def accuracy(self, axes: Any) -> None:
        worst = {}
        for step in self.checks:
            errors = [check["worst_error"] for point in step["result"]["points"] for check in point["checks"]]
            if errors and None not in errors:
                worst[f"{step.get('stage') or FORMS[step['kernel']]} ({step['source']})"] = 100 * max(errors)
        names = sorted(worst, key=worst.__getitem__)[-MOST_BARS:]
        axes.bar_label(axes.barh(names, [worst[name] for name in names], height=0.6), fmt=" %.2g%%")
        axes.axvline(100, color="firebrick", linestyle="--")
        axes.set(title="Worst error against float64", xlabel="% of the tolerance")

    def roofline(self, axes: Any) -> None:
        """Axes of time, since a stage can mix types and so has no one peak in operations."""
        longest = sorted(self.stages, key=lambda name: -self.stages[name][-1]["time_us"])[:8]
        for name, points in {**{name: self.stages[name] for name in longest}, **self.forms}.items():
            marker = "*" if points is self.forms.get(name) else "o"
            axes.scatter(
                *([point[key] for point in points] for key in ("roofline_us", "time_us")), marker=marker, label=name
            )
        low, high = (
            0.8 * min(point["roofline_us"] for points in self.stages.values() for point in points),
            axes.get_xlim()[1],
        )
        axes.plot([low, high], [low, high], "--", color="grey", label="at the roofline")
        axes.set(title=f"Roofline ({self.source})", xscale="log", yscale="log", ylabel="time, us")
        axes.set_xlabel("least time that memory and the cube allow, us")
        for axis in axes.xaxis, axes.yaxis:
            axis.set_major_formatter("{x:g}")
            axis.set_minor_formatter(lambda x, _: f"{x:g}" if f"{x:g}".strip("0.") in "25" else "")
        axes.legend(loc="upper left", bbox_to_anchor=(1, 1))

    def draw(self) -> None:
        graphs = {"latency": self.latency, "stages": self.shares, "accuracy": self.accuracy, "roofline": self.roofline}
        if "fused" in self.forms:
            graphs["fusion"] = self.fusion
        for name, draw in graphs.items():
            figure = Figure(figsize=(8, 4), dpi=110, layout="constrained")
            draw(figure.subplots())
            figure.savefig(self.folder / "reports" / f"{name}.png")


if __name__ == "__main__":
    matplotlib.rcParams.update({"text.parse_math": False, "axes.spines.top": False, "axes.spines.right": False})
    Run(Path(sys.argv[1])).draw()
