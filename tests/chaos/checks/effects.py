"""What the receipts say happened, against the effects that tools logged outside Redis."""

import re
import threading
from collections import Counter, defaultdict

from tests.chaos.plans import AGENTS, IDEMPOTENT, ISOLATED
from turnwheel_worker.store.membership import HEARTBEAT_SECONDS

#: These only make other calls.
_WITHOUT_EFFECT = ("exec", *AGENTS)


class EffectLog:
    """Reads the log as it grows, and keeps each row only until its receipt has been checked."""

    def __init__(self, effects):
        self.count = 0
        self._rows = effects.tail()
        self._keys, self._entered = defaultdict(list), set()
        self._lock = threading.Lock()

    def take(self, calls):
        """The keys that each call has acted on, and the calls whose functions were entered."""
        with self._lock:
            for row in next(self._rows):
                if row["event"] == "entered":
                    self._entered.add(row["key"])
                else:
                    self._keys[row["event"]].append(row["key"])
                    self.count += 1
            effects = {id: self._keys.pop(id, []) for id in {call.id for call in calls}}
            entered = {call.id for call in calls if effects[call.id] or call.id in self._entered}
            self._entered -= entered
        return effects, entered

    def check_rest(self):
        self.take([])
        for receipt_id, keys in self._keys.items():
            yield f"an effect has no receipt, or came long after its turn: {receipt_id} {keys}"


def check_effects(calls, effects):
    """`calls` are all those of one plan: of its turns, their resumptions and their sub-agents."""
    for call in calls:
        count = len(effects[call.id])
        if count > (call.attempts if call.name in IDEMPOTENT else 1):
            yield f"side effect twice: {call.id} ran {count} times"
        elif call.status == "completed" and call.name not in _WITHOUT_EFFECT and not count:
            yield f"{call.id} is completed without its effect"
        elif count and call.status not in ("completed", "unknown"):
            yield f"{call.id} had its effect, and is {call.status}"
        elif call.name == "exec" and call.status == "failed" and call.attempts:
            yield f"the cell {call.id} failed: {call.result}"

    ran = Counter(call.input["key"] for call in calls if effects[call.id] and call.name not in IDEMPOTENT)
    for key, count in ran.items():
        if count > 1:
            yield f"side effect twice: {key} ran under {count} receipts"


def is_false_alarm(rig, call):
    """Whether it was given up for lost, though its worker was neither killed nor frozen."""
    return call.status == "unknown" and "worker" in cause_of(call) and not rig.was_down_during(call)


def is_needlessly_unknown(rig, call):
    """For a call whose function logged nothing. A retry's earlier attempt may have been on a lost worker."""
    if call.status != "unknown" or call.name == "exec" or call.attempts > 1:
        return False
    # Only its worker can correct a cancelled call's receipt, and may need a heartbeat to hear of the cancel.
    if rig.was_down_during(call, or_within=2 * HEARTBEAT_SECONDS):
        return False
    # A cancel may kill a child at its function's first line.
    was_killed = "the turn was" in cause_of(call) and call.name in ISOLATED
    return not was_killed and not is_false_alarm(rig, call)


def cause_of(call):
    return re.search("unknown: (.*) after it started", call.result)[1]
