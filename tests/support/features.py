"""What the end-to-end tests of features share."""

import json
import os
from contextlib import contextmanager

from tests.support.fleets import make_fleet
from turnwheel_worker.plumbing.local.process import until
from turnwheel_worker.testing import Call, Reply

STUDIO = "tests.support.apps.studio"
CONNECTED = "tests.support.apps.connected:runtime"


@contextmanager
def running(redis_server, tmp_path_factory, target, environ=None):
    """A fleet with one worker, for several tests to share through `afresh`."""
    with make_fleet(redis_server.url, tmp_path_factory.mktemp("fleet")) as fleet:
        fleet.start_worker(target, environ=environ)
        yield fleet


@contextmanager
def afresh(fleet):
    fleet.model.requests.clear()
    fleet.model.refusals.clear()
    fleet.effects.clear()
    yield fleet
    # A turn that the test left going would take the next test's answers.
    for report in list(fleet.client.turns(["queued", "running"])):
        fleet.client.turn(report.id).cancel()
    for worker in fleet.workers:
        print(f"--- {worker.pid}\n{worker.output[-3000:]}")
    assert not fleet.model.refusals


def mcp_servers(**servers):
    """The environment that gives `CONNECTED` these servers."""
    return {"TEST_MCP_SERVERS": json.dumps(servers)}


def new_session():
    return os.urandom(6).hex()


def cell(code):
    return Call("exec", {"code": code})


def submit_calls(fleet, *calls, **options):
    """A turn in which the model makes these calls in one response, and then finishes."""
    return fleet.submit("Go.", [Reply(calls=calls), "ok"], **options)


def told(fleet, turn):
    """Wait for the turn to complete, and give the results that the model was sent."""
    turn.result(timeout=60)
    return fleet.model.requests[-1].results


def run_calls(fleet, *calls, **options):
    return told(fleet, submit_calls(fleet, *calls, **options))


def in_order(*answers):
    """A script that answers by the order of requests, so that a retry gets the next answer."""
    remaining = iter(answers)
    return lambda request: next(remaining)


def waiting(turn, count=1):
    """Wait until exactly `count` calls are waiting, and give their receipts."""

    def found():
        receipts = [receipt for receipt in turn.receipts() if receipt.status == "waiting"]
        return len(receipts) == count and receipts

    return until(found, what=f"{count} waiting calls")


def strings_in(value):
    """Every string value in a JSON document, in order."""
    if isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from strings_in(item)
    elif isinstance(value, str):
        yield value
