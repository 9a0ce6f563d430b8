"""What `isolated=True` adds to a call, and how soon a cancel has killed one."""

import os
import select
import subprocess
import tempfile
import time
from collections.abc import AsyncIterator
from pathlib import Path
from statistics import median

from benchmarks.compare import Options, Row
from benchmarks.rig import ROOT, percentile
from turnwheel_worker import Runtime, Tools, tool
from turnwheel_worker.plumbing.local.redis import LocalRedis
from turnwheel_worker.testing import Call, Fleet, Reply

_CALLS = 50
_TURNS = 20
_CANCELS = 50


def echo(text: str) -> str:
    return text


@tool(isolated=True)
def spawn(pipe: str) -> None:
    """It and two processes of its own, one in another session, hold the pipe open until they die."""
    with open(pipe, "wb", buffering=0) as held:
        for alone in (False, True):
            subprocess.Popen(["sleep", "60"], stdout=held, start_new_session=alone)
        held.write(b"!")
        time.sleep(60)


runtime = Runtime(Tools([tool(echo, name="shared"), tool(echo, name="isolated", isolated=True), spawn]))


def _seconds_per_call(fleet: Fleet, name: str) -> float:
    """The calls of one response, which run one after another."""
    calls = [Call(name, {"text": str(number)}) for number in range(_CALLS)]
    turn = fleet.submit("Go.", [Reply(calls=calls), "ok"])
    turn.result(timeout=60)
    first, *_, last = (each for each in turn.receipts() if each.kind == "tool")
    assert last.result == str(_CALLS - 1)
    return (last.ended_at - first.ended_at).total_seconds() / (_CALLS - 1)


def _seconds_to_kill(fleet: Fleet, pipe: Path) -> float:
    turn = fleet.submit("Go.", [Reply(calls=[Call("spawn", {"pipe": str(pipe)})])])
    with pipe.open("rb", buffering=0) as held:
        held.read(1)
        began = time.perf_counter()
        turn.cancel()
        assert select.select([held], [], [], 10)[0]
        return time.perf_counter() - began


async def isolated(options: Options) -> AsyncIterator[Row]:
    """The time that a warm child adds to a call, and from `cancel()` until it and its children are dead."""
    with (
        tempfile.TemporaryDirectory() as scratch,
        LocalRedis(Path(scratch)) as server,
        Fleet(server.url, Path(scratch)) as fleet,
    ):
        fleet.start_worker(f"{__name__}:runtime", cwd=ROOT)
        _seconds_per_call(fleet, "isolated")
        pairs = [[_seconds_per_call(fleet, name) for name in ("isolated", "shared")] for _ in range(_TURNS)]
        os.mkfifo(pipe := Path(scratch, "pipe"))
        kills = [1000 * _seconds_to_kill(fleet, pipe) for _ in range(_CANCELS)]
        yield {
            "shared_call_ms": 1000 * median(shared for _, shared in pairs),
            "added_ms": 1000 * median(apart - shared for apart, shared in pairs),
            "kill_p50_ms": percentile(kills, 0.5),
            "kill_max_ms": max(kills),
        }
