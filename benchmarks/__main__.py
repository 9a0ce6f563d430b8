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
    **dict.fromkeys(("streams", "variety", "slots"), "streams"),
    **dict.fromkeys(("tokens", "cancel", "readers"), "latency"),
    **dict.fromkeys(("short", "lone", "growth", "crowd"), "compare"),
    **dict.fromkeys(("startup", "workers"), "fleet"),
    **dict.fromkeys(("priority", "tenants"), "shares"),
    **dict.fromkeys(("subagents", "trees"), "subagents"),
    "chats": "chats",
    "cluster": "cluster",
    **dict.fromkeys(("through", "archiving", "revival"), "archive"),
    "listings": "archive_listings",
    "sizes": "sizes",
    "console": "console",
    "interfaces": "interfaces",
    "isolated": "isolation",
}
#: What runs unless others are named. It takes about 13 minutes.
HEADLINE = ("streams", "variety", "slots", "tokens", "cancel", "short", "lone")
_SERVERS = {"turnwheel": "redis-server", "langgraph": "postgres", "dbos": "postgres", "temporal": "temporal"}


def parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("measurements", nargs="*", metavar="NAME", help=f"of: {', '.join(MEASUREMENTS)}")
    parser.add_argument("--peers", nargs="*", choices=PEERS, default=["langgraph", "sdk"])
    parser.add_argument("--shapes", nargs="+", choices=SHAPES, default=list(SHAPES)[:1], help="for `short`")
    parser.add_argument("--turns", type=int, default=60, help="streaming turns in one run")
    parser.add_argument("--seconds", type=float, default=5, help="the length of one run of short replies")
    parser.add_argument("--repeats", type=int, default=3, help="such runs to take the median of")
    parser.add_argument("--scale", type=float, default=1, help="shrinks the archive's runs and `interfaces`")
    parser.add_argument("--only", nargs="+", default=[], metavar="OPERATION", help="for `interfaces`")
    parser.add_argument("--json", type=Path, help="also write the rows here")
    parser.add_argument("--chart", type=Path, help="draw the CPU of `streams` here")
    arguments = parser.parse_args()
    if unknown := set(arguments.measurements) - set(MEASUREMENTS):
        parser.error(f"no such measurement: {', '.join(unknown)}")
    for name in ("turnwheel", *arguments.peers):
        if name in _SERVERS and not shutil.which(_SERVERS[name]):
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
    options = Options(
        ("turnwheel", *arguments.peers),
        arguments.shapes,
        arguments.seconds,
        arguments.repeats,
        arguments.turns,
        arguments.scale,
        arguments.only,
    )
    results: dict[str, list[Row]] = {}
    for name in arguments.measurements or HEADLINE:
        measure = getattr(import_module(f"benchmarks.{MEASUREMENTS[name]}"), name)
        print(f"\n## {name}: {measure.__doc__}\n")
        async for row in measure(options):
            show(row, first=name not in results)
            results.setdefault(name, []).append(row)
    if arguments.json:
        arguments.json.write_text(json.dumps(results, indent=1))
    if arguments.chart and "streams" in results:
        import_module("benchmarks.chart").draw(results["streams"], arguments.chart)


if __name__ == "__main__":
    interrupt_on_termination()
    _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (min(most_files, 65_536), most_files))
    asyncio.run(main(parse()))
