"""Each effect of the cycle model, on a kernel that shows little else."""

import json
import subprocess
import sys
from pathlib import Path

KERNEL = Path(f"{sys.argv[1]}.ir")
CYCLES_PER_US, TIMES = 1800, 180


def bench(program, *options):
    report = json.loads(subprocess.check_output(["ptoc", "bench", program, "--target=sim", "--json", *options]))
    return report["points"][0]


def run(core, tiles, steps, groups=1, times=TIMES):
    """The tiles are declarations such as 'a: ub f32[8, 64] at 0'. R is 32, but only known at run time."""
    claims = "\n".join(f"claim %{tile}" for tile in tiles)
    KERNEL.write_text(f"""module effect
dim R in 1..32
input x: f16[128, 1024]
output y: f32[64]
program for "910b2" workspace 0
kernel effect groups {groups} {{
  {core} {{
    {claims}
    for i from 0 to {times} {{
      {steps}
    }}
  }}
}}
""")
    return bench(KERNEL, "--at", "R=32")


def cycles(tiles, steps, core="vector"):
    """Of one more turn of the steps."""
    once, twice = (run(core, tiles, steps, times=times)["time_us"] for times in (TIMES, 2 * TIMES))
    return round((twice - once) * CYCLES_PER_US / TIMES)


def expect(got, wanted, margin=0):
    assert abs(got - wanted) <= margin, f"got {got}, wanted {wanted}"


def three(shape, left=32768, right=65536):
    return [f"a: ub f32{shape} at 0", f"b: ub f32{shape} at {left}", f"c: ub f32{shape} at {right}"]


# Each vector core starts 0.1 us after the one before, and `device_us` leaves out only the host's launch.
few, many = (run("vector", three([8, 64]), "TADD %a, %b, %c", groups, times=1) for groups in (1, 11))
expect(many["device_us"] - few["device_us"], 2.0, 0.01)
expect(few["device_us"], 0.9, 0.05)
expect(few["time_us"] - few["device_us"], 6.0, 0.01)

# A lone TADD, against the cycles that were measured for it (msopmodeling 1.0.9). A barrier of all pipes is free.
for shape, measured in ([8, 64], 48.5), ([8, 16], 64.7), ([32, 16], 112.2), ([8, 1024], 286.0):
    expect(cycles(three(shape), "TADD %a, %b, %c\nbarrier ALL"), measured, 3)

# 128 repeats take half as long if the sources use different groups of banks, unless the result is in their banks.
ADD = "TADD %a, %b, %c"
expect(cycles(three([32, 256], 65536, 98304), ADD), 256)
expect(cycles(three([32, 256], 65536, 98304 + 256), ADD), 128)
expect(cycles(three([16, 256], 16384, 32768 + 256), ADD), 128)
expect(cycles(three([32, 256], 65536, 98304), "TMUL %a, %b, %b"), 128)

# TCVT makes a call for each row, and the scalar unit issues one in 6 cycles.
for shape, wanted in ([64, 64], 64 * 6), ([1, 4096], 64):
    expect(cycles([f"a: ub f16{shape} at 0", f"b: ub f32{shape} at 32768"], "TCVT.rint %a, %b"), wanted)

# TCOLEXPANDMUL makes a call for each repeat of a row if the width is static, and else one for each row.
tiles = ["a: ub f32[32, 32] at 0", "b: ub f32[32, 32] at 8192", "c: ub f32[1, 32] at 16384"]
expect(cycles(tiles, "TCOLEXPANDMUL %a[R, 32], %b[R, 32], %c"), 32 * 2 + 16)
expect(cycles(tiles, "TCOLEXPANDMUL %a[32, R], %b[32, R], %c[1, R]"), 32 * 6)

# TROWEXPAND waits for each row in turn: two flags, a scalar read and a fill.
expect(cycles(["a: ub f32[32, 64] at 0", "b: ub f32[32, 1] dn at 8192"], "TROWEXPAND %a, %b"), 32 * (8 + 8 + 14 + 14))

# A load into L1 pays for each row that starts inside a line of L2.
aligned, unaligned = (
    cycles(["a: l1 f16[64, 256] at 0"], f"TLOAD %a, x[64, 256] at 0 stride {stride}", "cube") for stride in (512, 513)
)
expect(unaligned - aligned, 63 * 12, 2)
