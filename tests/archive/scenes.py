"""Turns of many kinds, and all that a caller can read of them."""

import time

from tests.support.features import new_session
from tests.support.fleets import calls_of
from turnwheel_worker.plumbing.local.process import until
from turnwheel_worker.testing import Call, Reply

APP = "tests.support.apps.archived:runtime"
ODD = 'NUL \0, \\u0000, "quotes", \U0001f600, \u2028, %s, :name and a\nnew line. '


class Interrupted:
    """A link that calls `meanwhile` once, before the first script that has this argument."""

    def __init__(self, archive, argument, meanwhile):
        self._archive, self._argument, self._meanwhile = archive, argument, meanwhile

    def __getattr__(self, name):
        return getattr(self._archive.link, name)

    def run(self, script, **arguments):
        if script.name != "archive/lease":
            return self.run_each(script, [arguments])[0]
        # Nothing is due until this very moment, so that no worker is quicker.
        if arguments.get("takes"):
            stamp, leased = b"-%d.5" % (time.time() * 1000 + 30_000), []
            for subject in self._archive.waiting():
                self.command("ZADD", self.keys.archivable, stamp, subject)
                leased += subject.encode(), b"1"
            return stamp, leased
        return True

    def run_each(self, script, calls):
        if self._argument in calls[-1]:
            self._argument = None
            self._meanwhile()
        return self._archive.link.run_each(script, calls)


def new_tenant(fleet):
    name = f"t:{new_session()} é%"
    return name, fleet.client.for_tenant(name)


def finished(fleet, input="Go.", script=("ok",), **options):
    turn = fleet.submit(input, script if callable(script) else list(script), **options)
    turn.wait(30)
    return turn


def delegating(*calls):
    """The manager asks the clerk, which makes these calls."""

    def script(request):
        own = [Call("clerk", {"task": ODD})] if request.instructions == "manager" else calls
        return ODD * 3 if request.step else Reply(calls=own)

    return script


def cut_off(fleet, tool="hold", **options):
    """A cancelled turn, and its call, which is unknown."""
    key = new_session()
    turn = fleet.submit("Go.", [holding(key, tool), "ok"], **options)
    fleet.effects.wait_for("start", key)
    turn.cancel()
    if tool == "hold":
        # It heeds the cancel. If its result came later, that would bring the turn back from the archive.
        until(lambda: calls_of(turn)[0].late_result, what="the late result")
    return turn, calls_of(turn)[0]


def holding(key, tool="hold"):
    return Reply(calls=[Call(tool, {"key": key})])


def all_of(turn, cursors=6):
    events, receipts = list(turn.events(timeout=10)), turn.receipts()
    steps = [receipt.id for receipt in receipts if receipt.kind == "model"]
    some = events[:: max(len(events) // cursors, 1)]
    return {
        "report": turn.report(),
        "cancel": turn.cancel(),
        "events": events,
        "from cursors": [list(turn.events(event.cursor, timeout=10)) for event in (*some, events[-1])],
        "receipts": receipts,
        "brief": turn.receipts(brief=True),
        "last": [turn.receipt(receipt.id) for receipt in receipts[-1:]],
        "media": [turn.media(item["digest"]) for receipt in receipts for item in receipt.media],
        "request": turn.request(),
        "sent": [turn.model_request(id) for id in steps[-1:] if turn.report().started_at],
        "children": [all_of(child, 1) for child in turn.children()],
        "children's": [turn.receipt(child.receipts()[0].id) for child in turn.children()],
    }
