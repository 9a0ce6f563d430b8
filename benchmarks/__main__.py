"""Runs the measurements, printing each as a Markdown table."""

import argparse
import asyncio
import json
import resource
import shutil
from importlib import import_module
from pathlib import Path

from benchmarks.compare import SHAPES, Options, Row
from benchmarks.contenders import PEERS
from turnwheel_worker.plumbing.local.process import interrupt_on_termination

#: Each measurement, and its module.
MEASUREMENTS = {
    **dict.fromkeys(("cpu", "lone", "growth", "crowd"), "compare"),
    **dict.fromkeys(("tokens", "readers", "cancel"), "latency"),
    **dict.fromkeys(("startup", "store", "workers"), "fleet"),
    "sizes": "sizes",
}
_SERVERS = {"turnwheel": "redis-server", "langgraph": "postgres", "dbos": "postgres", "temporal": "temporal"}


def parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("measurements", nargs="*", metavar="NAME", help=f"of: {', '.join(MEASUREMENTS)}")
    parser.add_argument("--peers", nargs="*", choices=PEERS, default=PEERS)
    parser.add_argument("--shapes", nargs="+", choices=SHAPES, default=list(SHAPES))
    parser.add_argument("--seconds", type=float, default=5, help="the length of one run")
    parser.add_argument("--repeats", type=int, default=3, help="runs to take the median of")
    parser.add_argument("--json", type=Path, help="also write the rows here")
    parser.add_argument("--chart", type=Path, help="draw the first shape's CPU here")
    arguments = parser.parse_args()
    if unknown := set(arguments.measurements) - set(MEASUREMENTS):
        parser.error(f"no such measurement: {', '.join(unknown)}")
    for name in ("turnwheel", *arguments.peers):
        if not shutil.which(_SERVERS[name]):
            parser.error(f"{name} needs {_SERVERS[name]} on PATH; --peers chooses which peers run")
    return arguments


def show(row: Row, *, first: bool) -> None:
    if first:
        print(f"| {' | '.join(row)} |\n|{'---|' * len(row)}")
    cells = (
        f"{value:.{2 if value < 10 else 1}f}" if isinstance(value, float) else value for value in row.values()
    )
    print(f"| {' | '.join(map(str, cells))} |", flush=True)


async def main(arguments: argparse.Namespace) -> None:
    options = Options(("turnwheel", *arguments.peers), arguments.shapes, arguments.seconds, arguments.repeats)
    results: dict[str, list[Row]] = {}
    for name in arguments.measurements or MEASUREMENTS:
        measure = getattr(import_module(f"benchmarks.{MEASUREMENTS[name]}"), name)
        print(f"\n## {name}: {measure.__doc__}\n")
        async for row in measure(options):
            show(row, first=name not in results)
            results.setdefault(name, []).append(row)
    if arguments.json:
        arguments.json.write_text(json.dumps(results, indent=1))
    if arguments.chart and "cpu" in results:
        import_module("benchmarks.chart").draw(results["cpu"], arguments.chart)


if __name__ == "__main__":
    interrupt_on_termination()
    _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (min(most_files, 65_536), most_files))
    asyncio.run(main(parse()))
