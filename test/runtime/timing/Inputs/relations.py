import json
import subprocess
import sys
from pathlib import Path

EXAMPLES = Path(sys.argv[1], "examples")


def bench(program, at, *options):
    report = json.loads(subprocess.check_output(["ptoc", "bench", program, "--json", "--at", at, *options]))
    assert report["source"] == "model"
    (point,) = report["points"]
    assert point["time_us"] >= point["roofline_us"]
    assert abs(sum(stage["time_us"] for stage in point["stages"]) - point["time_us"]) < 0.01
    return point


swiglu, gemm, square = EXAMPLES / "swiglu.pto", EXAMPLES / "gemm.pto", "M=3072,N=3072,K=3072"
stream = bench(swiglu, "M=16384")
assert stream == bench(swiglu, "M=16384") and stream["bound"] == "memory"
assert stream["gm_read_bytes"] == 2 * stream["gm_write_bytes"]
assert bench(swiglu, "M=16384", "--no-l2-bypass")["time_us"] > 1.2 * stream["time_us"]
assert bench(swiglu, "M=16384", "--cautious")["time_us"] > stream["time_us"]
assert bench(swiglu, "M=1")["bound"] == "launch"

product = bench(gemm, square)
assert product["bound"] == "cube"
assert 20 < bench(gemm, square, "--blocks", "1")["time_us"] / product["time_us"] < 25

# A library is timed as its program is.
subprocess.run(["ptoc", gemm, "--target=sim", "-o", f"{sys.argv[2]}.so"], check=True)
assert bench(f"{sys.argv[2]}.so", square)["time_us"] == product["time_us"]
