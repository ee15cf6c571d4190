"""The examples of one folder, at each point of their sweeps."""

from harness import EXAMPLES, Ptoc, share, sizes_text, table


def folder_table(ptoc: Ptoc, folder: str) -> str:
    rows: list[list[object]] = []
    for program in sorted((EXAMPLES / folder).glob("*.pto")):
        for point in ptoc.run("bench", program, {})["points"]:
            figures = [f"{point['time_us']:.1f}", f"{share(point):.0%}", f"{point['workspace_bytes'] / 2**20:.0f}"]
            rows.append([f"`{program.stem}`", sizes_text(point["dims"]), *figures, point["launches"], point["bound"]])
    return table(["Example", "Sizes", "Modelled, us", "Of the roofline", "Workspace, MiB", "Launches", "Bound"], rows)


def ragged(ptoc: Ptoc) -> str:
    return folder_table(ptoc, "serving")


def quantised(ptoc: Ptoc) -> str:
    return folder_table(ptoc, "quantised")


def vision(ptoc: Ptoc) -> str:
    return folder_table(ptoc, "vision")
