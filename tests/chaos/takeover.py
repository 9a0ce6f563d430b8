"""How long after a worker is killed or frozen its claim is settled by another."""

import math
import random
import signal
import time
from itertools import count

from tests.support.fleets import SHOP, calls_of, make_fleet
from turnwheel_worker.plumbing.local.redis import LocalRedis
from turnwheel_worker.testing import Call, Reply

#: Each way to lose a worker: its signal, and the seconds promised at p99.
WAYS = {"kill": (signal.SIGKILL, 3), "freeze": (signal.SIGSTOP, 15)}

_MOST_VICTIMS = 20
_HEARTBEAT_SECONDS = 0.5


def measure(directory, *, trials, seed, ways=tuple(WAYS)):
    """For each way, the seconds that each trial took. A trial is one worker, holding one call, lost once."""
    chance, numbers, taken = random.Random(seed), count(), {way: [] for way in ways}
    with LocalRedis(directory / "redis") as server, make_fleet(server.url, directory) as fleet:
        fleet.model.script = lambda request: (
            "ok" if request.step else Reply(calls=[Call("hold", {"key": request.prompt})])
        )
        fleet.start_worker(SHOP, "--queues", "model")
        while len(taken[ways[0]]) < trials:
            size = min(_MOST_VICTIMS, trials - len(taken[ways[0]]))
            victims = fleet.start_workers(SHOP, size, "--queues", "tools", "--concurrency", "1")
            # Frozen first, so that the same workers can then be killed.
            for way in sorted(ways):
                keys = [str(next(numbers)) for _ in victims]
                taken[way] += _lose(fleet, victims, keys, WAYS[way][0], chance)
            for victim in victims:
                victim.kill()
    return taken


def _lose(fleet, victims, keys, how, chance):
    turns = {key: fleet.submit(key) for key in keys}
    # With one slot each, every victim holds exactly one of the calls.
    held = {fleet.effects.wait_for("start", key)["pid"]: turn for key, turn in turns.items()}
    lost_at = {}
    for victim in victims:
        time.sleep(chance.uniform(0, _HEARTBEAT_SECONDS))
        lost_at[victim.pid] = time.time()
        victim.signal(how)

    seconds = []
    for pid, turn in held.items():
        turn.result(timeout=60)
        [call] = calls_of(turn)
        assert call.status == "unknown", f"{call.id} is {call.status}"
        # Redis's clock is this machine's.
        seconds.append(call.ended_at.timestamp() - lost_at[pid])
    for victim in victims:
        victim.signal(signal.SIGCONT)
    return seconds


def percentile(values, share):
    return sorted(values)[math.ceil(share * len(values)) - 1]


def judge(taken, say=print):
    """Report the figures, and give the promises that they break."""
    say("lost by  trials    p50    p99    max  promised (seconds)")
    broken = []
    for way, seconds in taken.items():
        p50, p99, promised = percentile(seconds, 0.5), percentile(seconds, 0.99), WAYS[way][1]
        say(f"{way:<7} {len(seconds):>7} {p50:>6.2f} {p99:>6.2f} {max(seconds):>6.2f} {promised:>9}")
        if p99 > promised:
            broken.append(f"takeover after a {way} took {p99:.2f} s at p99")
            say(broken[-1])
    return broken
