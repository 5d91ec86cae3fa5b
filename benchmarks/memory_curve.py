"""Peak memory against file size, for Ray's reader and ours: the README's chart.

python -m benchmarks.memory_curve DATA_FOLDER SCALE
"""

import sys
from pathlib import Path

from benchmarks.inputs import prepare
from benchmarks.isolate import isolated

CHART = "memory.svg"
_INPUTS = ("text-small", "text-128", "text-512", "text-1000")
_READERS = {"ray": "ray.data.read_json", "raysafe": "raysafe.read_json"}

Curve = dict[str, list[float]]  # "megabytes" of each input, and each reader's MiB on it.


def measure(data: Path, scale: float) -> Curve:
    folders = [prepare(name, data, scale) for name in _INPUTS]
    curve = {"megabytes": [(folder / "data.jsonl").stat().st_size / 1e6 for folder in folders]}
    for reader in _READERS:
        results = [isolated("benchmarks.readers", reader, folder, 1) for folder in folders]
        for result in results:
            if "failed" in result:
                raise SystemExit(f"The reader {reader} failed: {result['failed']}")
        curve[reader] = [result["mebibytes"] for result in results]
    return curve


def draw(curve: Curve, path: Path) -> None:
    import matplotlib
    from matplotlib.figure import Figure

    figure = Figure(figsize=(6.4, 3.2), layout="constrained")
    axes = figure.subplots()
    for reader, label in _READERS.items():
        axes.plot(curve["megabytes"], curve[reader], marker="o", label=label)
        end = curve["megabytes"][-1], curve[reader][-1]
        axes.annotate(f"{end[1]:,.0f}", end, xytext=(8, -3), textcoords="offset points")
    axes.set(xlabel="One file of JSON lines, MB", ylabel="Peak memory of one process, MiB")
    axes.set_ylim(bottom=0)
    axes.margins(x=0.1)
    axes.spines[["top", "right"]].set_visible(False)
    axes.legend(frameon=False)
    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": CHART}):
        figure.savefig(path, metadata={"Date": None, "Creator": None})


if __name__ == "__main__":
    folder = Path(sys.argv[1]).resolve()
    found = measure(folder, float(sys.argv[2]))
    draw(found, folder / CHART)
    print(found)
