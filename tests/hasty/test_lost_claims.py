"""A cancel that overtakes a claim on its way to the worker."""

from tests.support.fleets import calls_of, make_fleet
from tests.support.hasty import PLAIN, ask, outcome
from tests.support.proxy import Proxy
from turnwheel import Client
from turnwheel_worker.plumbing.local.process import until


def test_the_worker_says_that_a_call_never_ran_if_the_reply_that_gave_it_was_lost(redis_server, tmp_path):
    with (
        Proxy(redis_server.port) as proxy,
        make_fleet(proxy.url, tmp_path) as fleet,
        Client(redis_server.url, prefix=fleet.prefix) as direct,
    ):
        fleet.start_worker(PLAIN)
        outcome(ask(fleet, "notify", key="loads the scripts"))
        # The commit of the response, which hands its call to the same worker.
        proxy.loses_reply_to = lambda request: b'"handover"' in request and b'"hold"' in request
        turn = direct.turn(ask(fleet, "hold", key="k").id)
        until(lambda: [call.status for call in calls_of(turn)] == ["running"])
        turn.cancel()
        proxy.loses_reply_to = None
        until(lambda: calls_of(turn)[0].status == "cancelled")
        assert calls_of(turn)[0].result.startswith("This call was not started")
        assert not list(direct.calls("unknown"))
        assert not fleet.effects.rows("start", "k")
