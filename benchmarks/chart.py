"""The chart in the docs: CPU per turn, by where it is spent."""

from pathlib import Path

from matplotlib import pyplot, rc_context

from benchmarks.compare import Row

_NAMES = {
    "langgraph": "LangGraph",
    "sdk": "Bare SDK loop, not durable",
    "dbos": "pydantic-ai on DBOS",
    "temporal": "pydantic-ai on Temporal",
}
_READERS = {"none": "", "client": ", tokens read", "gateway": ", tokens read over HTTP"}
_PARTS = {
    "workers_ms": ("Workers", "#2b6cb0"),
    "server_ms": ("Servers", "#ed8936"),
    "client_ms": ("Client", "#718096"),
}


def draw(rows: list[Row], path: Path) -> None:
    rows = rows[::-1]
    names = [_NAMES.get(row["contender"], row["contender"]) + _READERS[row["reader"]] for row in rows]
    with rc_context({"axes.spines.top": False, "axes.spines.right": False}):
        figure, axes = pyplot.subplots(figsize=(7.5, 3), layout="constrained")
        left = [0.0] * len(rows)
        for part, (label, colour) in _PARTS.items():
            bars = axes.barh(names, [row[part] for row in rows], left=left, label=label, color=colour)
            left = [edge + row[part] for edge, row in zip(left, rows, strict=True)]
        axes.bar_label(bars, [f"{total:.0f}" for total in left], padding=4)
        label = "CPU-ms per turn of 900 streamed tokens and 8 calls (less is better)"
        axes.set(xlabel=label, xlim=(0, max(left) * 1.35))
        figure.legend(frameon=False, loc="upper right")
        figure.savefig(path, dpi=110, metadata={"Software": None})
