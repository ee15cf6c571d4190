"""What each piece of advice in docs/fast-programs.md is worth: one program without it, and the same with it."""

import tempfile
from dataclasses import dataclass
from pathlib import Path

from harness import Ptoc, table


@dataclass(frozen=True)
class Advice:
    change: str
    work: str
    program: str  # with `; ` between its lines, and `$` where the two spellings differ
    spellings: tuple[str, str] = ("", "")
    options: tuple[str, str] = ("", "")


FUSED = ("--fuse", "--fuse")
ATTENTION = "input q: f16[4096, 128]; input k: f16[4096, 128]; input v: f16[4096, 128]; output o: f16[4096, 128]; "
MATMUL = "input a: f16[2048, 2048]; input b: f16[2048, 2000] $; output c: f16[2048, 2000]; c = a @ b"
CACHE = "input rows: f16[4096, 128]; input slot: i32[4096] "
LAYER = "input x: f16[8, 4096]; output y: f16[8, 14336]; "
IN_GROUPS = "y = x @ (codes.view(14336, 32, 128) * scale[..., None]).half().view(14336, 4096).T"

ADVICE = [
    Advice("`--fuse`", "Attention, 4096 tokens", ATTENTION + "o = softmax(q @ k.mT, -1) @ v", options=("", "--fuse")),
    Advice(
        "`--compose single`",
        "Three layers of 512, on 16 rows",
        "input x: f16[16, 512]; input a: f16[512, 512]; input b: f16[512, 512]; input c: f16[512, 512]; "
        "output y: f16[16, 512]; y = softmax(gelu(rms_norm(x, [512]) @ a) @ b, -1) @ c",
        options=("", "--compose single"),
    ),
    Advice(
        "A causal mask from `arange`, not from an input",
        "Attention, 4096 tokens",
        ATTENTION + "$; o = softmax(where(mask, q @ k.mT, -inf), -1) @ v",
        ("input mask: bool[4096, 4096]", "mask = arange(4096)[:, None] >= arange(4096)"),
        FUSED,
    ),
    Advice(
        "A mask from lengths, not from an input",
        "Attention, 256 to 511 of 4096 keys",
        "input q: f16[16, 64, 128]; input k: f16[16, 4096, 128]; input v: f16[16, 4096, 128]; "
        "output o: f16[16, 64, 128]; $; o = softmax(where(mask, q @ k.mT, -inf), -1) @ v",
        (
            "input mask: bool[16, 1, 4096]",
            "input n: i32[16] ~ randint(256, 512); mask = arange(4096) < n[:, None, None]",
        ),
        FUSED,
    ),
    Advice(
        "`f16` operands, not `f32`",
        "A matmul, 2048 cubed",
        "input a: $[2048, 2048]; input b: $[2048, 2048]; output c: f32[2048, 2048]; c = a @ b",
        ("f32", "f16"),
    ),
    Advice("Rows 2048 elements apart, not 2000", "A matmul, N=2000", MATMUL, ("", "stride [2048, 1]")),
    Advice("`layout nz`", "A matmul, N=2000", MATMUL, ("", "layout nz")),
    Advice(
        "An `inout`, not a new output",
        "4096 rows into a cache of 64 MiB",
        CACHE + "unique ~ distinct(0, 262144); $",
        (
            "input old: f16[262144, 128]; output new: f16[262144, 128]; new = index_copy(old, 0, slot, rows)",
            "inout cache: f16[262144, 128]; cache[slot] = rows",
        ),
    ),
    Advice(
        "`unique` indices",
        "4096 rows into a cache of 64 MiB",
        CACHE + "$ ~ distinct(0, 262144); inout cache: f16[262144, 128]; cache[slot] = rows",
        ("", "unique"),
    ),
    Advice(
        "Chunks of 64 steps, not single steps",
        "A recurrence, 1024 steps",
        "input x: f32[64, 1024, 64]; output y: f32[64, 1024, 64]; state = zeros([64, 1, 64]); $; }",
        (
            "for t in range(1024) {; state = 0.9 * state + x[:, t:t + 1]; y[:, t:t + 1] = state",
            "i = arange(64); decay = tril(0.9 ** (i[:, None] - i)); for t in range(0, 1024, 64) {; "
            "chunk = decay @ x[:, t:t + 64] + state * 0.9 ** (i[:, None] + 1); state = chunk[:, -1:]; "
            "y[:, t:t + 64] = chunk",
        ),
    ),
    Advice(
        "A fixed row length, not a dynamic one",
        "A softmax, 65536 rows of 64",
        "dim N $; input x: f16[65536, N]; output y: f16[65536, N]; y = softmax(x, -1)",
        ("in 1..32768 sweep 64", "= 64"),
    ),
    Advice(
        "A long last axis, not one of 3",
        "Normalising a million triples",
        "$, keepdim=True)",
        (
            "input x: f16[1048576, 3]; output y: f16[1048576, 3]; y = x / x.sum(1",
            "input x: f16[3, 1048576]; output y: f16[3, 1048576]; y = x / x.sum(0",
        ),
    ),
    Advice(
        '`gelu` with `approximate="tanh"`',
        "16 million elements",
        "input x: f16[4096, 4096]; output y: f16[4096, 4096]; y = gelu(x, approximate=$)",
        ('"none"', '"tanh"'),
    ),
    Advice(
        "`i32`, not `i64`",
        "`a * b + 1`, a million elements",
        "input a: $[1024, 1024]; input b: $[1024, 1024]; output y: $[1024, 1024]; y = a * b + 1",
        ("i64", "i32"),
    ),
    Advice(
        "`topk`, not a slice of `sort`",
        "8 of 32768, in 64 rows",
        "input x: f32[64, 32768]; output y: f32[64, 8]; y = $",
        ("sort(x, descending=True).values[:, :8]", "topk(x, 8).values"),
    ),
    Advice(
        "The low nibble first, not the high one",
        "4-bit weights, 8 rows",
        LAYER
        + "input w: u8[14336, 2048]; input scale: f16[14336, 32]; codes = stack([$], -1).half() - 8; "
        + IN_GROUPS,
        ("w >> 4, w & 15", "w & 15, w >> 4"),
        FUSED,
    ),
    Advice(
        "Scales in `f16`, not `f32`",
        "4-bit weights, 8 rows",
        LAYER + "input w: i4[14336, 4096]; input scale: $[14336, 32]; codes = w.to($); " + IN_GROUPS,
        ("f32", "f16"),
        FUSED,
    ),
    Advice(
        "Integer codes, not a lookup table",
        "4-bit weights, 8 rows",
        LAYER + "input w: i4[14336, 4096]; input scale: f16[14336, 32]; $; " + IN_GROUPS,
        ("input table: f16[16]; codes = table[w.int() + 8]", "codes = w.half()"),
        FUSED,
    ),
    Advice(
        "The scale after the matmul, not before",
        "8-bit weights, 8 rows",
        LAYER + "input w: i8[14336, 4096]; input scale: f16[14336]; y = $",
        ("x @ (w.half() * scale[:, None]).T", "(x @ w.half().T) * scale"),
        FUSED,
    ),
    Advice(
        "Plain weights, not `layout nz`",
        "8-bit weights, 8 rows",
        LAYER + "input w: i8[14336, 4096] $; input scale: f16[14336]; y = (x @ w.half().T) * scale",
        ("layout nz", ""),
        FUSED,
    ),
]


def times(ptoc: Ptoc, each: Advice) -> list[float]:
    """Without the advice, and with it."""
    found = []
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "advice.pto")
        for spelling, options in zip(each.spellings, each.options, strict=True):
            path.write_text(each.program.replace("$", spelling).replace("; ", "\n"))
            found.append(float(ptoc.bench(path, {}, *options.split())["time_us"]))
    return found


def advice(ptoc: Ptoc) -> str:
    rows = []
    for each in ADVICE:
        before, after = times(ptoc, each)
        rows.append([each.change, each.work, f"{before:.1f}", f"{after:.1f}", f"{before / after:.1f}"])
    return table(["Change", "Work", "Before, us", "After, us", "Speed-up"], rows)
