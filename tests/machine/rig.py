"""The real store on a real Redis, with a clock that only the test moves."""

import os
from contextlib import contextmanager
from datetime import timedelta

import redis

from tests.machine.model import CALLS_OF_LARGE, LARGE, MISSING, MOST_CHILDREN
from turnwheel.admission import admit, consistency, readmit
from turnwheel.catalog import Catalog
from turnwheel.catalog.published import AS_BUNDLED, models_of
from turnwheel.plumbing.jsontext import dumps, loads
from turnwheel.settings import Settings
from turnwheel.store import scripts, turns
from turnwheel.store.keys import NEW_TURNS_QUEUE, STEPS_QUEUE, TOOLS_QUEUE
from turnwheel.store.partition import Partition
from turnwheel.store.publications import Publication
from turnwheel.store.submitting import Submissions
from turnwheel.store.turns import TurnStore
from turnwheel.transcript import entries
from turnwheel_worker.store import intake
from turnwheel_worker.store.grants import Member, PlannedCall
from turnwheel_worker.store.journal import CellJournal
from turnwheel_worker.store.membership import Membership, Offer
from turnwheel_worker.store.scripts import worker_script
from turnwheel_worker.store.work import WorkStore

QUEUES = [STEPS_QUEUE, TOOLS_QUEUE, NEW_TURNS_QUEUE]

_FOLDERS = scripts.Script("").folder, worker_script("").folder
_CLOCK = "clock"
#: Far ahead of the real clock, by which keys expire. Which places batch work gets depends on it.
_EPOCH_MS = 3_942_720_000_000
# Each script takes a millisecond, so a run is the same however busy the machine is.
_OWN_CLOCK = (
    "prelude",
    "call('TIME')",
    f"(function(ms) return {{math.floor(ms / 1000), ms % 1000 * 1000}} end)(call('INCR', '{_CLOCK}'))",
)
# A chore then takes one turn at a time, and other moves come between its batches.
_SMALLEST_BUDGET = [
    ("lib/budget", "= 400,", "= 1,"),
    ("lib/turns", "budget.is_spent() and not child", f"child.state.agent == '{LARGE.name}' and not child"),
    ("lib/children", ">= constant.MOST_CHILDREN", f">= {MOST_CHILDREN}"),
]
_ABILITIES = [
    "queue:steps",
    "provider:anthropic",
    "option:priority",
    "option:not_before",
    "option:fallback_models",
]
_BUNDLED = Publication.of(models_of("anthropic"), AS_BUNDLED).need
_OFFER = Offer("offer", [*_ABILITIES, _BUNDLED], "toolset", b"[]")


class Rig:
    """Has the server to itself. Each of `edits` is a script's name, some of its text, and a replacement."""

    def __init__(self, url, monkeypatch, edits=(), *, smallest_budget=True):
        self.settings = Settings(redis_url=url, prefix=f"machine-{os.urandom(4).hex()}")
        self.link = Partition(self.settings).link("machine")
        self.keys = self.link.keys
        self.raw = redis.Redis.from_url(url, decode_responses=True)
        self.turns = TurnStore(self.link)
        self._catalog = Catalog.load(None)

        # Admission goes by the real clock.
        monkeypatch.setattr(consistency, "_FURTHEST_AHEAD", timedelta(milliseconds=_EPOCH_MS))
        read, edited = scripts._read, {}
        for name, old, new in (_OWN_CLOCK, *_SMALLEST_BUDGET * smallest_budget, *edits):
            [path] = [path for folder in _FOLDERS if (path := folder / f"{name}.lua").exists()]
            source = edited.get(path) or read(path)
            if old not in source:
                raise LookupError(f"{name}.lua no longer has the text {old!r}")
            edited[path] = source.replace(old, new)
        monkeypatch.setattr(scripts, "_read", lambda path: edited.get(path) or read(path))

    def close(self):
        self.link.close()
        self.raw.close()

    def reset(self):
        self.raw.flushdb()
        self.raw.set(_CLOCK, _EPOCH_MS)

    def pass_time(self, milliseconds):
        """Gives the new time."""
        return self.raw.incrby(_CLOCK, milliseconds)

    @contextmanager
    def out_of_memory(self):
        self.raw.hdel(self.keys.meta, "memory_measured")
        self.raw.config_set("maxmemory", 1)
        try:
            yield
        finally:
            self.raw.config_set("maxmemory", 0)
            self.raw.hdel(self.keys.meta, "memory_measured")

    def submit(self, turn_id, request, tenant=None):
        return (
            Submissions(self.link, self.settings, tenant)
            .admit(turn_id, admit(request, self._catalog), {}, None)
            .id
        )

    def resume(self, turn_id, stopped_id):
        request = readmit(self.turns.stored_request(stopped_id).options, {}, self._catalog)
        return Submissions(self.link, self.settings).resume(turn_id, stopped_id, request, None).id

    def begin_deleting(self, session):
        """As a caller that is lost after its first script."""
        scope = self.turns.scope(session)
        self.link.run(turns._DELETE_SESSION, session=session, scope=scope)

    def work(self, worker=""):
        return WorkStore(self.link, Member(worker, _OFFER.digest))

    def blocked_by(self, turn):
        return self.turns.report(turn.id)[0].blocked_by

    def enrol(self, worker):
        Membership(self.link, worker).enrol(self.settings, {"freeze_time": 10_000}, _OFFER, None, first=True)

    def beat(self, worker):
        return Membership(self.link, worker).beat(_OFFER.digest, QUEUES, 10, first=False)

    def fire(self, timer):
        return bool(Membership(self.link, "").fire([timer]))

    def messages(self):
        """Each queued message as its list, its text and its receipt id, in the order they would be popped."""
        for queue in (NEW_TURNS_QUEUE, TOOLS_QUEUE):
            if self.raw.rpop(self.keys.bell + queue):
                self.link.run(intake._TAKE, queue=queue)
        names = [self.keys.celery + queue for queue in QUEUES]
        lists = self.link.commands([("LRANGE", name, 0, -1) for name in names])
        return [
            (name, text, loads(text)["headers"]["id"])
            for name, texts in zip(names, lists, strict=True)
            for text in reversed(texts)
        ]

    def remove(self, message):
        name, text, _ = message
        self.raw.lrem(name, -1, text)

    def told_to_cell(self, cell_id, grant):
        """The number of each nested call that the journal has a result for, and whether it completed."""
        entries = CellJournal(self.link, cell_id, grant.scope).entries(0, grant.round)
        return sorted((entry.call, entry.completed) for entry in entries if entry.call is not None)

    def transcript(self, scope):
        return [loads(entry) for entry in self.raw.lrange(self.keys.transcript + scope, 0, -1)]

    def stored_keys(self):
        return set(self.raw.keys()) - {_CLOCK}

    def lasting_keys(self):
        """Those with no expiry, other than the few that belong to the fleet."""
        keys = self.keys
        fleets = {keys.format, keys.meta, keys.workers, keys.roster, keys.offers, keys.queues, keys.tally}
        return {name for name in self.stored_keys() - fleets if self.raw.pttl(name) == -1}


def _child(tool, turn_id):
    options = {"model": "anthropic/claude-sonnet-5", "agent": tool.name}
    limits = {"max_calls": CALLS_OF_LARGE if tool is LARGE else None, "parents_caps": {"tokens": 999}}
    input = entries.encode(entries.Input(turn_id, [{"type": "text", "text": "Help."}]))
    fields = {"options": dumps(options), "input": input}
    return {"id": turn_id, "state": {**options, **limits, "tokens": 1}, "fields": fields}


def planned(tool, key):
    """A call as the dispatcher would plan it."""
    if tool.kind == "agent":
        record = {"kind": tool.kind, "name": tool.name, "parallel": True}
        return PlannedCall(record, dumps({"task": "Help."}), child=_child(tool, key.turn_id))
    record, input = {"kind": tool.kind, "name": tool.name}, dumps({"key": key})
    if tool is MISSING:
        return PlannedCall(record, input, "failed", dumps("Unknown tool."))
    runs = tool.waits_for != "answer"
    record |= {
        "queue": TOOLS_QUEUE if runs else None,
        "parallel": tool.parallel or None,
        "idempotent": tool.idempotent or None,
        "waits_for": tool.waits_for,
        "fingerprint": f"{tool.name}{key}" if runs and not tool.idempotent else None,
    }
    return PlannedCall(record, input)
