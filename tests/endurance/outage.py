"""Turns in flight through a long outage: `python -m tests.endurance.outage [TURNS] [SECONDS]`."""

import sys
import tempfile
import threading
import time
from collections import Counter
from pathlib import Path

from tests.support.fleets import SHOP, make_fleet
from turnwheel_worker.plumbing.local.process import until
from turnwheel_worker.plumbing.local.redis import LocalRedis
from turnwheel_worker.testing import Call, Failure, Reply


def main(directory, count=1000, seconds=600):
    is_down, refused, moved = threading.Event(), [], {}

    def script(request):
        if is_down.is_set():
            refused.append(time.time())
            return Failure("server_error")
        if refused:
            moved.setdefault(request.prompt, time.time())
        calls = [Call("refund", {"key": request.prompt}), Call("ask")]
        return "ok" if request.step else Reply(calls=calls)

    with LocalRedis(directory / "redis") as server, make_fleet(server.url, directory) as fleet:
        fleet.start_workers(SHOP, 2)

        def submit(numbers):
            return [fleet.submit(str(number), script, client_tools=[{"name": "ask"}]) for number in numbers]

        def answer(turns):
            for turn in turns:
                until(lambda turn=turn: turn.report().blocked_by == "answer")
                turn.answer(f"{turn.id}-1-2", "yes")

        # Half have refunded when it begins, and half have yet to start.
        early = submit(range(count // 2))
        fleet.effects.wait_for("refund", count=len(early))
        is_down.set()
        began = time.time()
        answer(early)
        late = submit(range(count // 2, count))
        time.sleep(began + seconds - time.time())
        is_down.clear()
        back = time.time()
        answer(late)
        endings = Counter(str(turn.wait(timeout=120).status) for turn in early + late)
        refunds = Counter(fleet.effects.keys("refund"))

    rate, slowest = len(refused) / seconds, max(moved.values()) - back
    print(f"{dict(endings)}; {len(refunds)} refunds, at most {max(refunds.values())} for one turn")
    print(f"{len(refused)} requests in the outage, {rate:.2f} a second; all moved {slowest:.1f} s after it")
    return endings == {"completed": count} and refunds.total() == count and rate < 2 and slowest < 10


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        sys.exit(not main(Path(folder), *map(int, sys.argv[1:])))
