"""A long turn with 20 KB results on 200,000 tokens: `python -m tests.endurance.long_turn [STEPS]`."""

import json
import os
import sys
import tempfile
from pathlib import Path

import psutil

from tests.support.fleets import SHOP, events_of, make_fleet
from turnwheel_worker.plumbing.local.redis import LocalRedis
from turnwheel_worker.testing import Call, Failure, Reply

MODEL, WINDOW_BYTES = "anthropic/claude-haiku-4-5", 200_000 * 4


def run(fleet, worker, steps, compaction):
    cpu, sent, repeated, refusals, previous = [], 0, 0, 0, ""

    def script(request):
        nonlocal sent, repeated, refusals, previous
        fleet.model.requests.clear()
        body = json.dumps(request.body, separators=(",", ":"))
        sent, repeated, previous = (
            sent + len(body),
            repeated + len(os.path.commonprefix([body, previous])),  # noqa: RUF071
            body,
        )
        if len(body) > WINDOW_BYTES:
            refusals += 1
            return Failure("context")
        if "Write the notes" in request.prompts[-1]:
            return "So far, all is well. " * 100
        cpu.append(sum(worker.cpu_times()[:2]))
        return Reply(calls=[Call("big", {"size": 20_000})], reasoning="More.") if len(cpu) < steps else "done"

    limits = {"max_iterations": steps}
    turn = fleet.submit("Read on.", script, model=MODEL, tools=["big"], compaction=compaction, limits=limits)
    text, fifth = turn.result(timeout=1200).text, steps // 5
    costs = [(cpu[start + fifth - 1] - cpu[start]) / (fifth - 1) * 1000 for start in range(0, steps, fifth)]
    print(
        f"{compaction}: {len(events_of(turn, 'history.compacted'))} compactions, {refusals} refusals, "
        f"{repeated / sent:.0%} of {sent / 1e6:.0f} MB repeated the request before. "
        f"Worker CPU-ms a step, by fifth: {', '.join(f'{cost:.1f}' for cost in costs)}"
    )
    return (
        text == "done" and repeated / sent >= 0.8 and costs[-1] < 1.5 * costs[1] and not fleet.model.refusals
    )


def main(directory, steps=500):
    with LocalRedis(directory / "redis") as server, make_fleet(server.url, directory) as fleet:
        worker = psutil.Process(fleet.start_worker(SHOP).pid)
        outcomes = [run(fleet, worker, steps, compaction) for compaction in ("trim", "summarize")]
    return all(outcomes)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        sys.exit(not main(Path(folder), *map(int, sys.argv[1:])))
