"""A whole decode step of language models of three sizes, as a chain of launches and as one."""

import tempfile
from pathlib import Path

from harness import ROOT, Ptoc, share, table

MODELS = {
    "135M, 1 request, cache of 256": ({}, 1, 256),
    "1B, 4 requests, cache of 1024": ({"L": 16, "V": 128256, "KV": 8, "G": 4, "I": 8192}, 4, 1024),
    "8B, 16 requests, cache of 2048": ({"L": 32, "V": 128256, "KV": 8, "G": 4, "HD": 128, "I": 14336}, 16, 2048),
}


def decode(ptoc: Ptoc) -> str:
    text = (ROOT / "benchmarks" / "decode_step.pto").read_text()
    rows: list[list[object]] = []
    with tempfile.TemporaryDirectory() as folder:
        program = Path(folder, "decode_step.pto")
        for name, (dims, requests, length) in MODELS.items():
            program.write_text(text.replace("sweep 1\n", f"sweep {requests}\n").replace("sweep 256", f"sweep {length}"))
            defines = [word for dim, size in dims.items() for word in ("-D", f"{dim}={size}")]
            for compose in ("stream", "single"):
                point = ptoc.bench(program, {}, "--fuse", "--compose", compose, *defines)
                figures = [f"{point['time_us']:,.0f}", f"{share(point):.0%}", f"{point['workspace_bytes'] / 2**20:.1f}"]
                rows.append([name, f"`{compose}`", *figures, point["launches"]])
    return table(["Model", "`--compose`", "Modelled, us", "Of the roofline", "Workspace, MiB", "Launches"], rows)
